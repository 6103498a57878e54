//! Finds a short simple cycle of each kind.
//!
//! Closing each edge by a shortest path back, over edges of growing strength, finds every G0, G1c and
//! G-single, and some cycle in any graph that has one. Whether a cycle with several rw edges lies
//! beside a shorter one is a hard question in general, so that is answered by listing cycles, up to a
//! bound that nine fully connected transactions stay under. Past it, the answer is "unknown".

use std::collections::BTreeMap;

use petgraph::algo::{astar, tarjan_scc};
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::EdgeFiltered;
use simdb_models::id::TxnId;

use super::{AnomalyKind, Dependency, EdgeKind, Graph, Phenomenon};

/// The most times that a path is made longer while the cycles of one component are listed.
const MAX_STEPS: usize = 1_000_000;

type Net<'g> = DiGraphMap<TxnId, &'g Dependency>;

pub(super) fn one_of_each_kind(graph: &Graph) -> ShortestCycles {
    // A run gets a weaker name only if it does not earn a stronger one.
    for strongest in [EdgeKind::PredicateReadWrite, EdgeKind::Process, EdgeKind::RealTime] {
        let found = among(graph.edges.iter().filter(|edge| edge.kind <= strongest));
        if !found.by_kind.is_empty() || graph.edges.iter().all(|edge| edge.kind <= strongest) {
            return found;
        }
    }
    ShortestCycles::default()
}

fn among<'g>(edges: impl Iterator<Item = &'g Dependency>) -> ShortestCycles {
    let whole: Net<'g> = edges.map(|edge| (edge.from, edge.to, edge)).collect();
    let mut found = ShortestCycles::default();
    for members in tarjan_scc(&whole).into_iter().filter(|members| members.len() > 1) {
        let inside =
            |(from, to, _): &(TxnId, TxnId, _)| members.contains(from) && members.contains(to);
        let net: Net<'g> =
            whole.all_edges().filter(inside).map(|(from, to, edge)| (from, to, *edge)).collect();
        found.close_each_edge(&net);
        found.list_cycles(net);
    }
    found
}

#[derive(Default)]
pub(super) struct ShortestCycles {
    pub by_kind: BTreeMap<AnomalyKind, Vec<Dependency>>,
    /// There may be a cycle of one more kind.
    pub gave_up: bool,
}

impl ShortestCycles {
    /// Keeps the cycle through these transactions if it is the shortest of its kind.
    fn offer(&mut self, net: &Net<'_>, members: &[TxnId]) {
        let next = members.iter().cycle().skip(1);
        let edges = members.iter().zip(next).map(|(from, to)| net[(*from, *to)]);
        let kind = super::kind::of_cycle(edges.clone().map(|edge| edge.kind));
        if self.by_kind.get(&kind).is_none_or(|known| members.len() < known.len()) {
            let mut cycle: Vec<Dependency> = edges.cloned().collect();
            let start = (0..cycle.len())
                .min_by_key(|at| (!cycle[*at].kind.is_anti_dependency(), cycle[*at].from));
            cycle.rotate_left(start.unwrap_or(0));
            self.by_kind.insert(kind, cycle);
        }
    }

    fn close_each_edge(&mut self, net: &Net<'_>) {
        let barred: [fn(EdgeKind) -> bool; 4] = [
            |kind| kind != EdgeKind::WriteWrite,
            EdgeKind::is_anti_dependency,
            |kind| kind == EdgeKind::PredicateReadWrite,
            |_| false,
        ];
        for is_barred in barred {
            let usable = EdgeFiltered::from_fn(net, |(_, _, edge): (_, _, &&Dependency)| {
                !is_barred(edge.kind)
            });
            for (from, to, _) in net.all_edges() {
                if let Some((_, back)) = astar(&usable, to, |txn| txn == from, |_| 1, |_| 0) {
                    self.offer(net, &back);
                }
            }
        }
    }

    fn list_cycles(&mut self, mut net: Net<'_>) {
        let count = |wanted: fn(EdgeKind) -> bool| {
            net.all_edges().filter(|(.., edge)| wanted(edge.kind)).count()
        };
        let on_items = count(|kind| kind == EdgeKind::ReadWrite);
        let on_searches = count(|kind| kind == EdgeKind::PredicateReadWrite);
        let possible = [
            (Phenomenon::G2Item, on_items > 1),
            (Phenomenon::G2, on_searches > 0 && on_items + on_searches > 1),
        ];
        let is_settled = |found: &ShortestCycles| {
            possible.iter().all(|(phenomenon, possible)| {
                !possible || found.by_kind.keys().any(|kind| kind.phenomenon == *phenomenon)
            })
        };
        let rw_edges = net.all_edges().filter(|(.., edge)| edge.kind.is_anti_dependency());
        let mut steps = 0;
        for (from, to) in rw_edges.map(|(from, to, _)| (from, to)).collect::<Vec<_>>() {
            // Depth first through every simple path that leads back.
            let (mut path, mut untried) = (vec![to], vec![net.neighbors(to)]);
            while let Some(neighbours) = untried.last_mut() {
                if is_settled(self) {
                    return;
                }
                match neighbours.next() {
                    None => _ = (path.pop(), untried.pop()),
                    Some(next) if next == from => self.offer(&net, &[&path[..], &[from]].concat()),
                    Some(next) if path.contains(&next) => {}
                    Some(_) if steps == MAX_STEPS => {
                        self.gave_up = true;
                        return;
                    }
                    Some(next) => {
                        steps += 1;
                        path.push(next);
                        untried.push(net.neighbors(next));
                    }
                }
            }
            // Every cycle through it has been seen.
            net.remove_edge(from, to);
        }
    }
}

#[cfg(test)]
mod tests {
    use simdb_models::id::{ClientId, Origin};

    use super::*;

    fn search(edges: impl Iterator<Item = (u8, u8, EdgeKind)>) -> (Vec<String>, bool) {
        let txn = |client| TxnId(Origin { client: ClientId(client), ..Origin::default() });
        let edge =
            |(from, to, kind)| Dependency { from: txn(from), to: txn(to), kind, conflict: None };
        let found = among(edges.map(edge).collect::<Vec<_>>().iter());
        (found.by_kind.keys().map(ToString::to_string).collect(), found.gave_up)
    }

    /// Two rw edges leave one transaction, so no simple cycle has both, but only a listing shows that.
    fn fully_connected(size: u8) -> (Vec<String>, bool) {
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
