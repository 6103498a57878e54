//! Adya's name for a cycle.

use simdb_models::symptom::{AnomalyKind, Phenomenon};

use super::EdgeKind;
use super::digraph::Hop;

/// The name of the cycle that has these edges, in this order.
pub(super) fn of_cycle(cycle: &[Hop]) -> AnomalyKind {
    let links = || cycle.iter().map(|hop| hop.link);
    let has = |kind| links().any(|link| link.kind == kind);
    let mut pairs = links().zip(links().cycle().skip(1));
    let phenomenon = match links().filter(|link| link.is_rw()).count() {
        0 if links().any(|link| link.presumes.is_some()) => Phenomenon::CyclicVersions,
        0 if has(EdgeKind::WriteRead) || has(EdgeKind::PredicateWriteRead) => Phenomenon::G1c,
        0 => Phenomenon::G0,
        1 => Phenomenon::GSingle,
        _ if has(EdgeKind::PredicateReadWrite) => Phenomenon::G2,
        _ if pairs.any(|(link, next)| link.is_rw() && next.is_rw()) => Phenomenon::G2Item,
        _ => Phenomenon::GNonadjacent,
    };
    AnomalyKind { against: links().filter_map(|link| link.order()).max(), phenomenon }
}
