//! Finds a short simple cycle of a wanted shape, by closing an edge with a shortest path back.
//!
//! For most shapes the strongly connected components say in linear time which edges can be closed, so
//! the first try succeeds, and later ones only look for a shorter cycle. G-single is the exception: the
//! way back may take no rw edge, so each rw edge needs a search of its own. Those searches are bounded,
//! and past the bound the answer is "unknown".

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;
use simdb_models::symptom::{AnomalyKind, ExternalOrder, Phenomenon};

use super::EdgeKind;
use super::digraph::{Digraph, Hop, Link, Place, Route};

/// How many links a search follows, besides one for each in the graph, once it has some cycle.
const STEPS_TO_SHORTEN: usize = 200_000;
/// It goes on this many times as long while it has none.
const PATIENCE: usize = 100;

/// The cycles that one search is after.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// If the graph has such a cycle, the search finds one of this name, or a graver one.
    pub phenomenon: Phenomenon,
    closes: fn(Link) -> bool,
    back: Route,
}

impl Shape {
    pub const G0: Shape = Shape {
        phenomenon: Phenomenon::G0,
        closes: |link| link.kind == EdgeKind::WriteWrite && link.presumes.is_none(),
        back: Route::over(|link| (Shape::G0.closes)(link) || link.kind >= EdgeKind::Process),
    };
    pub const G1C: Shape = Shape {
        phenomenon: Phenomenon::G1c,
        closes: |link| matches!(link.kind, EdgeKind::WriteRead | EdgeKind::PredicateWriteRead),
        back: Route::over(|link| !link.is_rw() && link.presumes.is_none()),
    };
    pub const CYCLIC_VERSIONS: Shape = Shape {
        phenomenon: Phenomenon::CyclicVersions,
        closes: |link| !link.is_rw() && link.presumes.is_some(),
        back: Route::over(|link| !link.is_rw()),
    };
    pub const G_SINGLE: Shape = Shape {
        phenomenon: Phenomenon::GSingle,
        closes: Link::is_rw,
        back: Route { takes: |link| !link.is_rw(), keeps_rw_apart: true },
    };
    pub const G_NONADJACENT: Shape = Shape {
        phenomenon: Phenomenon::GNonadjacent,
        closes: Link::is_rw,
        back: Route { takes: |_| true, keeps_rw_apart: true },
    };
    pub const G2_ITEM: Shape = Shape {
        phenomenon: Phenomenon::G2Item,
        closes: |link| link.kind == EdgeKind::ReadWrite,
        back: Route::over(|link| link.kind != EdgeKind::PredicateReadWrite),
    };
    pub const G2: Shape =
        Shape { phenomenon: Phenomenon::G2, closes: Link::is_rw, back: Route::ANY };
}

/// The shortest cycle so far of each kind.
#[derive(Default)]
pub(crate) struct Cycles {
    /// Each starts at an rw edge if it has one, and passes through no junction.
    pub by_kind: BTreeMap<AnomalyKind, Vec<Hop>>,
    /// The kinds that a search gave up on.
    pub undecided: BTreeSet<AnomalyKind>,
    /// G-nonadjacent counts as G2-item, as it does for Adya.
    is_coarse: bool,
}

impl Cycles {
    pub(super) fn with_adyas_names() -> Cycles {
        Cycles { is_coarse: true, ..Cycles::default() }
    }

    /// Keeps the cycle if it is the shortest of its kind.
    pub(super) fn offer(&mut self, mut cycle: Vec<Hop>) {
        let mut kind = super::kind::of_cycle(&cycle);
        if self.is_coarse && kind.phenomenon == Phenomenon::GNonadjacent {
            kind.phenomenon = Phenomenon::G2Item;
        }
        if self.by_kind.get(&kind).is_none_or(|known| cycle.len() < known.len()) {
            let start =
                (0..cycle.len()).min_by_key(|at| (!cycle[*at].link.is_rw(), cycle[*at].from));
            cycle.rotate_left(start.unwrap_or(0));
            self.by_kind.insert(kind, cycle);
        }
    }

    /// Looks for a shape in a graph whose edges rest on no more than the order `against`.
    pub fn search(&mut self, graph: &Digraph, against: Option<ExternalOrder>, shape: Shape) {
        self.search_for(graph, against, shape, STEPS_TO_SHORTEN + graph.link_count());
    }

    fn search_for(
        &mut self,
        graph: &Digraph,
        against: Option<ExternalOrder>,
        shape: Shape,
        steps_to_shorten: usize,
    ) {
        let mut closing = graph.hops().filter(|hop| (shape.closes)(hop.link)).peekable();
        if closing.peek().is_none() {
            return;
        }
        let wanted = AnomalyKind { against, phenomenon: shape.phenomenon };
        let is_single = shape.phenomenon == Phenomenon::GSingle;
        // A cycle with one rw edge has no two in a row, which under snapshot isolation leaves none.
        let around = if is_single { Shape::G_NONADJACENT.back } else { shape.back };
        let components = graph.components(around);
        let ranks = is_single.then(|| graph.components(shape.back));
        let (mut finder, mut has_one) = (PathFinder::new(graph, shape.back), false);
        for hop in closing {
            let goal = Place::at(hop.from);
            let may_reach_goal = |place: Place| {
                let is_upstream = |ranks: &Vec<u32>| {
                    ranks[Place::at(place.node()).index()] >= ranks[goal.index()]
                };
                components[place.index()] == components[goal.index()]
                    && ranks.as_ref().is_none_or(is_upstream)
            };
            let start = graph.follow(around, goal, hop.link);
            let Some(start) = start.filter(|start| may_reach_goal(*start)) else { continue };
            let to_beat = self.by_kind.get(&wanted).map_or(usize::MAX, Vec::len);
            has_one |= to_beat < usize::MAX;
            if to_beat == 2 || has_one && finder.steps > steps_to_shorten {
                return;
            }
            if finder.steps > steps_to_shorten * PATIENCE {
                self.undecided.insert(wanted);
                return;
            }
            if let Some(walk) = finder.close(hop, start, to_beat, may_reach_goal) {
                self.offer(first_loop(without_junctions(graph, &walk)));
                has_one = true;
            }
        }
    }
}

/// Breadth-first searches that share their memory, so that each costs only what it visits.
struct PathFinder<'g> {
    graph: &'g Digraph,
    route: Route,
    /// The links that all the searches have followed.
    steps: usize,
    /// For each place, its position in `reached`. That is stale unless it points back here.
    positions: Vec<u32>,
    /// Each place that this search has reached, the link that led there, and the position before.
    reached: Vec<(Place, Link, u32)>,
}

impl<'g> PathFinder<'g> {
    fn new(graph: &'g Digraph, route: Route) -> PathFinder<'g> {
        let positions = vec![0; graph.place_count()];
        PathFinder { graph, route, steps: 0, positions, reached: Vec::new() }
    }

    /// The shortest closed walk that begins with `first`, if it has fewer edges than `to_beat`.
    fn close(
        &mut self,
        first: Hop,
        start: Place,
        to_beat: usize,
        may_reach_goal: impl Fn(Place) -> bool,
    ) -> Option<Vec<Hop>> {
        let graph = self.graph;
        self.reached.clear();
        self.reach(start, first.link, 0);
        // With each position, the number of transactions that the walk has arrived at.
        let mut queue = VecDeque::from([(0, usize::from(!graph.is_junction(start.node())))]);
        while let Some((at, length)) = queue.pop_front().filter(|(_, length)| length + 1 < to_beat)
        {
            let (place, ..) = self.reached[at as usize];
            for link in graph.links(place.node()) {
                self.steps += 1;
                let next = graph.follow(self.route, place, link);
                let next = next.filter(|next| may_reach_goal(*next) && !self.has_reached(*next));
                let Some(next) = next else { continue };
                let position = self.reach(next, link, at);
                if next == Place::at(first.from) {
                    return Some(self.walk_to(position, first));
                } else if graph.is_junction(link.to) {
                    queue.push_front((position, length));
                } else {
                    queue.push_back((position, length + 1));
                }
            }
        }
        None
    }

    fn has_reached(&self, place: Place) -> bool {
        let position = self.positions[place.index()] as usize;
        self.reached.get(position).is_some_and(|(known, ..)| *known == place)
    }

    fn reach(&mut self, place: Place, link: Link, before: u32) -> u32 {
        let position = self.reached.len() as u32;
        self.positions[place.index()] = position;
        self.reached.push((place, link, before));
        position
    }

    fn walk_to(&self, mut position: u32, first: Hop) -> Vec<Hop> {
        let mut walk = Vec::new();
        while position != 0 {
            let (_, link, before) = self.reached[position as usize];
            walk.push(Hop { from: self.reached[before as usize].0.node(), link });
            position = before;
        }
        walk.push(first);
        walk.reverse();
        walk
    }
}

/// Joins the links of each edge. The last of them has the edge's reason.
fn without_junctions(graph: &Digraph, walk: &[Hop]) -> Vec<Hop> {
    let edges = walk.chunk_by(|_, next| graph.is_junction(next.from));
    edges.map(|links| Hop { from: links[0].from, link: links[links.len() - 1].link }).collect()
}

/// A shortest walk that keeps rw edges apart may pass a transaction twice: it arrives by an rw edge,
/// and goes round a loop so that it may leave by another. That loop keeps them apart too, and is simple.
fn first_loop(walk: Vec<Hop>) -> Vec<Hop> {
    let mut reached = HashMap::default();
    let again = (0..walk.len()).find_map(|at| Some(reached.insert(walk[at].link.to, at)? + 1..=at));
    again.map(|stretch| walk[stretch].to_vec()).unwrap_or(walk)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(size: u32, edges: impl IntoIterator<Item = (u32, u32, EdgeKind)>) -> Digraph {
        let mut graph = Digraph::new(size as usize, 0);
        edges.into_iter().for_each(|(from, to, kind)| graph.add(from, Link::new(to, kind, 0)));
        graph
    }

    fn found(cycles: &Cycles) -> Vec<(String, usize)> {
        cycles.by_kind.iter().map(|(kind, cycle)| (kind.to_string(), cycle.len())).collect()
    }

    #[test]
    fn a_walk_that_passes_a_transaction_twice_is_no_cycle() {
        use EdgeKind::{ReadWrite, WriteRead, WriteWrite};
        let edges = [(0, 1, ReadWrite), (1, 2, WriteRead), (2, 1, WriteWrite), (1, 3, ReadWrite)];
        let graph = graph(4, edges.into_iter().chain([(3, 0, WriteWrite)]));
        let mut cycles = Cycles::default();
        cycles.search(&graph, None, Shape::G_NONADJACENT);
        assert_eq!(found(&cycles), [("G1c".to_owned(), 2)]);
    }

    /// Whether a simple cycle of a wanted kind continues this path, by trying them all.
    fn has_cycle(graph: &Digraph, path: &[Hop], is_wanted: &dyn Fn(Phenomenon) -> bool) -> bool {
        let from = path[path.len() - 1].link.to;
        if from == path[0].from {
            return is_wanted(super::super::kind::of_cycle(path).phenomenon);
        }
        let mut fresh =
            graph.links(from).filter(|link| path.iter().all(|hop| hop.link.to != link.to));
        fresh.any(|link| has_cycle(graph, &[path, &[Hop { from, link }]].concat(), is_wanted))
    }

    #[test]
    fn the_gravest_kind_in_a_random_graph_is_found_with_no_time_to_shorten() {
        use EdgeKind::{ReadWrite, WriteRead, WriteWrite};
        let mut gravest_kinds = BTreeSet::new();
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let edges = (0..12).map(|_| {
                let (from, step) = (random.u32(..7), random.u32(1..7));
                let kind = [WriteWrite, WriteRead, ReadWrite, ReadWrite][random.usize(..4)];
                (from, (from + step) % 7, kind)
            });
            let (graph, mut cycles) = (graph(7, edges), Cycles::default());
            let shapes =
                [Shape::G0, Shape::G1C, Shape::G_SINGLE, Shape::G_NONADJACENT, Shape::G2_ITEM];
            shapes.into_iter().for_each(|shape| cycles.search_for(&graph, None, shape, 1));
            let gravest = shapes.map(|shape| shape.phenomenon).into_iter().find(|wanted| {
                graph.hops().any(|hop| has_cycle(&graph, &[hop], &|found| found == *wanted))
            });
            let first_found = cycles.by_kind.keys().next().map(|kind| kind.phenomenon);
            assert_eq!(first_found, gravest, "seed {seed}");
            gravest_kinds.insert(gravest);
        }
        assert_eq!(gravest_kinds.len(), 6);
    }

    /// Two chains, with rw edges from the end of each to every transaction of the other.
    #[test]
    fn a_search_for_g_single_that_meets_its_bound_says_so() {
        let chains = (0..199).filter(|from| *from != 99).map(|from| (from, from + 1));
        let across = (0..99).flat_map(|at| [(99, 100 + at), (199, at)]);
        let edges = chains.map(|(from, to)| (from, to, EdgeKind::WriteWrite));
        let graph =
            graph(200, edges.chain(across.map(|(from, to)| (from, to, EdgeKind::ReadWrite))));
        let undecided = |steps| {
            let mut cycles = Cycles::default();
            cycles.search_for(&graph, None, Shape::G_SINGLE, steps);
            assert_eq!(found(&cycles), []);
            cycles.undecided.len()
        };
        assert_eq!((undecided(1), undecided(1000)), (1, 0));
    }

    #[test]
    fn a_cycle_of_any_length_needs_no_deep_stack() {
        let size = 200_000;
        let ring = (0..size).map(|from| (from, (from + 1) % size, EdgeKind::WriteWrite));
        let mut cycles = Cycles::default();
        cycles.search(&graph(size, ring), None, Shape::G0);
        assert_eq!(found(&cycles), [("G0".to_owned(), size as usize)]);
    }
}
