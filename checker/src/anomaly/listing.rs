//! Finds a cycle of every kind that a scenario's small graph has.
//!
//! Closing edges finds every G0, G1c and G-single, and some cycle in any graph that has one. Whether a
//! cycle with several rw edges lies beside a shorter one is a hard question in general, so that is
//! answered by listing cycles, up to a bound that nine fully connected transactions stay under. Past
//! it, the answer is "unknown".

use simdb_models::sort;
use simdb_models::symptom::{AnomalyKind, ExternalOrder, Phenomenon};

use super::EdgeKind;
use super::cycles::{Cycles, Shape};
use super::digraph::{Digraph, Hop, Place, Route};

/// The most times that a path is made longer while the cycles of one component are listed.
const MAX_STEPS: usize = 1_000_000;

pub(super) fn one_of_each_kind(graph: &Digraph) -> Cycles {
    let mut found = Cycles::with_adyas_names();
    let cyclic = graph.cyclic_part(Some(ExternalOrder::RealTime));
    // A run gets a weaker name only if it does not earn a stronger one.
    for against in [None, Some(ExternalOrder::Process), Some(ExternalOrder::RealTime)] {
        if cyclic.link_count() == 0 || !found.by_kind.is_empty() {
            break;
        }
        let part = cyclic.cyclic_part(against);
        for shape in [Shape::G0, Shape::G1C, Shape::G_SINGLE, Shape::G2_ITEM, Shape::G2] {
            found.search(&part, against, shape);
        }
        let components = part.components(Route::ANY);
        let component = |hop: &Hop| components[Place::at(hop.from).index()];
        let mut rw_edges: Vec<Hop> = part.hops().filter(|hop| hop.link.is_rw()).collect();
        sort::by_key(&mut rw_edges, component);
        for rw_edges in rw_edges.chunk_by(|one, other| component(one) == component(other)) {
            if let Some(phenomenon) = list_cycles(&mut found, &part, rw_edges) {
                found.undecided.insert(AnomalyKind { against, phenomenon });
            }
        }
    }
    found
}

/// Offers the cycles through the rw edges of one component, until none could have a new name. If it
/// gives up, it returns a name that is still open.
fn list_cycles(found: &mut Cycles, graph: &Digraph, rw_edges: &[Hop]) -> Option<Phenomenon> {
    let on_items = rw_edges.iter().filter(|hop| hop.link.kind == EdgeKind::ReadWrite).count();
    let possible =
        [(Phenomenon::G2Item, on_items > 1), (Phenomenon::G2, rw_edges.len() > on_items.max(1))];
    let still_open = |found: &Cycles| {
        let is_found = |phenomenon| found.by_kind.keys().any(|kind| kind.phenomenon == phenomenon);
        let open = possible.iter().find(|(name, is_possible)| *is_possible && !is_found(*name));
        open.map(|(name, _)| *name)
    };
    let mut steps = 0;
    for (at, first) in rw_edges.iter().enumerate() {
        // Depth first through every simple path that leads back.
        let (mut path, mut untried) = (vec![*first], vec![graph.links(first.link.to)]);
        while let (Some(last), Some(links)) = (path.last(), untried.last_mut()) {
            let open = still_open(found)?;
            match links.next().map(|link| Hop { from: last.link.to, link }) {
                None => _ = (path.pop(), untried.pop()),
                // Every cycle through it has been seen.
                Some(hop) if rw_edges[..at].contains(&hop) => {}
                Some(hop) if hop.link.to == first.from => found.offer([&path[..], &[hop]].concat()),
                Some(hop) if path.iter().any(|passed| passed.link.to == hop.link.to) => {}
                Some(_) if steps == MAX_STEPS => return Some(open),
                Some(hop) => {
                    steps += 1;
                    path.push(hop);
                    untried.push(graph.links(hop.link.to));
                }
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::super::digraph::Link;
    use super::*;

    fn search(edges: impl Iterator<Item = (u32, u32, EdgeKind)>) -> (Vec<String>, bool) {
        let mut graph = Digraph::new(12, 0);
        edges.for_each(|(from, to, kind)| graph.add(from, Link::new(to, kind, 0)));
        let found = one_of_each_kind(&graph);
        (found.by_kind.keys().map(ToString::to_string).collect(), !found.undecided.is_empty())
    }

    /// Two rw edges leave one transaction, so no simple cycle has both, but only a listing shows that.
    fn fully_connected(size: u32) -> (Vec<String>, bool) {
        let pairs = (0..size).flat_map(|from| (0..size).map(move |to| (from, to)));
        let kind = |from, to| {
            if from == 0 && to <= 2 { EdgeKind::ReadWrite } else { EdgeKind::WriteWrite }
        };
        search(pairs.filter(|(from, to)| from != to).map(|(from, to)| (from, to, kind(from, to))))
    }

    #[test]
    fn a_listing_that_meets_its_bound_says_so() {
        let kinds = vec!["G0".to_owned(), "G-single".to_owned()];
        assert_eq!(fully_connected(9), (kinds.clone(), false));
        assert_eq!(fully_connected(12), (kinds, true));
    }

    #[test]
    fn a_long_cycle_is_found_beside_shorter_ones() {
        let kind = |from| if from % 6 == 0 { EdgeKind::ReadWrite } else { EdgeKind::WriteWrite };
        let ring = (0..12).map(|from| (from, (from + 1) % 12, kind(from)));
        let back = (0..12).map(|to| ((to + 1) % 12, to, EdgeKind::WriteWrite));
        let (kinds, gave_up) = search(ring.chain(back));
        assert!(kinds.contains(&"G2-item".to_owned()) && !gave_up, "{kinds:?}");
    }
}
