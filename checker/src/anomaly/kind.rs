//! Adya's name for a cycle.

use simdb_models::symptom::{AnomalyKind, ExternalOrder, Phenomenon};

use super::EdgeKind;

/// The name of the cycle that has these edges.
pub(super) fn of_cycle(edges: impl Iterator<Item = EdgeKind> + Clone) -> AnomalyKind {
    let has = |kind| edges.clone().any(|edge| edge == kind);
    let phenomenon = match edges.clone().filter(|edge| edge.is_anti_dependency()).count() {
        0 if has(EdgeKind::WriteRead) || has(EdgeKind::PredicateWriteRead) => Phenomenon::G1c,
        0 => Phenomenon::G0,
        1 => Phenomenon::GSingle,
        _ if has(EdgeKind::PredicateReadWrite) => Phenomenon::G2,
        _ => Phenomenon::G2Item,
    };
    let orders = [
        (EdgeKind::RealTime, ExternalOrder::RealTime),
        (EdgeKind::Process, ExternalOrder::Process),
    ];
    let against = orders.into_iter().find(|(edge, _)| has(*edge)).map(|(_, order)| order);
    AnomalyKind { against, phenomenon }
}
