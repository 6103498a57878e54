//! Finds a short simple cycle of each kind.
//!
//! Closing each edge by a shortest path back, over edges of growing strength, finds every G0, G1c and
//! G-single, and some cycle in any graph that has one. Whether a cycle with several rw edges lies
//! beside a shorter one is a hard question in general, so that is answered by listing cycles, up to a
//! bound that nine fully connected transactions stay under.

use std::collections::BTreeMap;

use petgraph::algo::{all_simple_paths, astar, tarjan_scc};
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::EdgeFiltered;
use simdb_models::id::TxnId;

use super::{AnomalyKind, Dependency, EdgeKind, Graph, Phenomenon};

const MAX_CYCLES_LISTED: usize = 150_000;
/// The most transactions that a listed cycle has besides the two of its first edge.
const MAX_DETOUR: usize = 7;

type Net<'g> = DiGraphMap<TxnId, &'g Dependency>;

pub(super) fn one_of_each_kind(graph: &Graph) -> BTreeMap<AnomalyKind, Vec<Dependency>> {
    // A run gets a weaker name only if it does not earn a stronger one.
    for strongest in [EdgeKind::PredicateReadWrite, EdgeKind::Process, EdgeKind::RealTime] {
        let found = among(graph.edges.iter().filter(|edge| edge.kind <= strongest));
        if !found.is_empty() || graph.edges.iter().all(|edge| edge.kind <= strongest) {
            return found;
        }
    }
    BTreeMap::new()
}

fn among<'g>(
    edges: impl Iterator<Item = &'g Dependency>,
) -> BTreeMap<AnomalyKind, Vec<Dependency>> {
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
    found.0
}

#[derive(Default)]
struct ShortestCycles(BTreeMap<AnomalyKind, Vec<Dependency>>);

impl ShortestCycles {
    /// Keeps the cycle through these transactions if it is the shortest of its kind.
    fn offer(&mut self, net: &Net<'_>, members: &[TxnId]) {
        let next = members.iter().cycle().skip(1);
        let edges = members.iter().zip(next).map(|(from, to)| net[(*from, *to)]);
        let kind = super::kind::of_cycle(edges.clone().map(|edge| edge.kind));
        if self.0.get(&kind).is_none_or(|known| members.len() < known.len()) {
            let mut cycle: Vec<Dependency> = edges.cloned().collect();
            let start = (0..cycle.len())
                .min_by_key(|at| (!cycle[*at].kind.is_anti_dependency(), cycle[*at].from));
            cycle.rotate_left(start.unwrap_or(0));
            self.0.insert(kind, cycle);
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
                !possible || found.0.keys().any(|kind| kind.phenomenon == *phenomenon)
            })
        };
        let rw_edges = net.all_edges().filter(|(.., edge)| edge.kind.is_anti_dependency());
        let mut budget = MAX_CYCLES_LISTED;
        for (from, to) in rw_edges.map(|(from, to, _)| (from, to)).collect::<Vec<_>>() {
            let mut paths = all_simple_paths::<Vec<_>, _, foldhash::fast::FixedState>(
                &net,
                to,
                from,
                0,
                Some(MAX_DETOUR),
            );
            while budget > 0 && !is_settled(self) {
                let Some(back) = paths.next() else { break };
                self.offer(&net, &back);
                budget -= 1;
            }
            drop(paths);
            // Every cycle through it has been seen.
            net.remove_edge(from, to);
        }
    }
}
