//! A dependency graph on bare numbers, in two flat arrays, for a few transactions or for millions.
//!
//! Where each of many transactions precedes each of many others, the edges meet in a *junction*, which
//! is a node that is no transaction. A path through junctions counts as one edge.
//!
//! ```text
//! T1 ─┐       ┌─▶ T4
//! T2 ─┼─rw─▶ ● ─▶ T5        nine edges in six links
//! T3 ─┘       └─▶ T6
//! ```

use simdb_models::symptom::ExternalOrder;

use super::EdgeKind;

/// The transactions are numbered from 0, and the junctions follow them.
pub(crate) type Node = u32;

/// The end of a list of links, or a component that was never reached.
const NONE: u32 = u32::MAX;

/// An edge, or the part of one that leads into or out of a junction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub to: Node,
    pub kind: EdgeKind,
    /// Set if the edge holds only provided that no read was stale in this order.
    pub presumes: Option<ExternalOrder>,
    /// The number by which whoever drew the edge can explain it.
    pub reason: u32,
}

impl Link {
    pub fn new(to: Node, kind: EdgeKind, reason: u32) -> Link {
        Link { to, kind, presumes: None, reason }
    }

    pub fn is_rw(self) -> bool {
        self.kind.is_anti_dependency()
    }

    /// The order from outside the database that the edge rests on.
    pub fn order(self) -> Option<ExternalOrder> {
        match self.kind {
            EdgeKind::Process => Some(ExternalOrder::Process),
            EdgeKind::RealTime => Some(ExternalOrder::RealTime),
            _ => self.presumes,
        }
    }
}

/// A link with the node that it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hop {
    pub from: Node,
    pub link: Link,
}

/// Which paths count.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub takes: fn(Link) -> bool,
    /// No rw edge may follow another.
    pub keeps_rw_apart: bool,
}

impl Route {
    pub const ANY: Route = Route::over(|_| true);

    pub const fn over(takes: fn(Link) -> bool) -> Route {
        Route { takes, keeps_rw_apart: false }
    }
}

/// Where a path stands: at a node, and, if its route cares, just after an rw edge or not. Searching
/// places in place of nodes makes "no two rw edges in a row" plain reachability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place(u32);

impl Place {
    pub fn at(node: Node) -> Place {
        Place(node * 2)
    }

    pub fn node(self) -> Node {
        self.0 / 2
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    fn is_after_rw(self) -> bool {
        self.0 % 2 == 1
    }
}

pub(crate) struct Digraph {
    txns: u32,
    /// For each node, the link that was added to it last.
    latest: Vec<u32>,
    /// Each link, with the one that was added to its node before it.
    links: Vec<(Link, u32)>,
}

impl Digraph {
    /// A graph with no edge yet, and room for this many links.
    pub fn new(txns: usize, links: usize) -> Digraph {
        Digraph { txns: txns as u32, latest: vec![NONE; txns], links: Vec::with_capacity(links) }
    }

    pub fn add_junction(&mut self) -> Node {
        self.latest.push(NONE);
        self.latest.len() as Node - 1
    }

    /// The links into and out of a junction must be of one kind.
    pub fn add(&mut self, from: Node, link: Link) {
        let earlier = std::mem::replace(&mut self.latest[from as usize], self.links.len() as u32);
        self.links.push((link, earlier));
    }

    pub fn link_count(&self) -> usize {
        self.links.len()
    }

    pub(super) fn place_count(&self) -> usize {
        self.latest.len() * 2
    }

    pub(super) fn is_junction(&self, node: Node) -> bool {
        node >= self.txns
    }

    pub(super) fn links(&self, from: Node) -> Links<'_> {
        Links { all: &self.links, next: self.latest[from as usize] }
    }

    /// Every link that leaves a transaction.
    pub(super) fn hops(&self) -> impl Iterator<Item = Hop> {
        (0..self.txns).flat_map(|from| self.links(from).map(move |link| Hop { from, link }))
    }

    /// Where a link leads, if the route may take it from here.
    pub(super) fn follow(&self, route: Route, place: Place, link: Link) -> Option<Place> {
        let arrive = |after_rw| Place(link.to * 2 + u32::from(after_rw));
        if self.is_junction(place.node()) {
            return Some(arrive(place.is_after_rw()));
        }
        let is_rw = route.keeps_rw_apart && link.is_rw();
        ((route.takes)(link) && !(is_rw && place.is_after_rw())).then(|| arrive(is_rw))
    }

    /// The edges that lie on a cycle, of those that rest on no more than this order. Of several
    /// between two transactions that rest on none, only the first in precedence stays.
    pub fn cyclic_part(&self, order: Option<ExternalOrder>) -> Digraph {
        let route = Route::over(match order {
            None => |link| link.order().is_none(),
            Some(ExternalOrder::Process) => |link| link.order() != Some(ExternalOrder::RealTime),
            Some(ExternalOrder::RealTime) => |_| true,
        });
        let components = self.components(route);
        let component = |node| components[Place::at(node).index()];
        let latest = vec![NONE; self.latest.len()];
        let (mut part, mut kept) = (Digraph { txns: self.txns, latest, links: vec![] }, Vec::new());
        for from in 0..self.latest.len() as Node {
            let stays = |link: &Link| (route.takes)(*link) && component(link.to) == component(from);
            kept.extend(self.links(from).filter(stays));
            if kept.len() > 1 {
                kept.sort_unstable_by_key(|link| (link.order(), link.to, link.kind, link.reason));
                kept.dedup_by_key(|link| (link.order().map(|order| (order, link.kind)), link.to));
            }
            kept.drain(..).rev().for_each(|link| part.add(from, link));
        }
        part
    }

    /// The strongly connected component of each place, by Tarjan's algorithm with a stack of its own.
    ///
    /// No path leads to a component with a higher number. The search starts at the last transaction,
    /// so where edges leave it free, the numbers fall as time goes on.
    pub(super) fn components(&self, route: Route) -> Vec<u32> {
        struct Visit<'g> {
            place: Place,
            untried: Links<'g>,
            /// The earliest visit still open that can be reached from here.
            low: u32,
        }
        let mut components = vec![NONE; self.place_count()];
        // When each place was first visited, counting from 1.
        let mut entered = vec![0; self.place_count()];
        let (mut path, mut open) = (Vec::<Visit<'_>>::new(), Vec::new());
        let (mut visits, mut closed) = (0, 0);
        let roots = (0..self.txns).rev().chain(self.txns..self.latest.len() as Node);
        for root in roots.filter(|node| self.latest[*node as usize] != NONE).map(Place::at) {
            let mut found = (entered[root.index()] == 0).then_some(root);
            loop {
                if let Some(place) = found.take() {
                    visits += 1;
                    entered[place.index()] = visits;
                    open.push(place);
                    path.push(Visit { place, untried: self.links(place.node()), low: visits });
                }
                let Some(visit) = path.last_mut() else { break };
                if let Some(link) = visit.untried.next() {
                    match self.follow(route, visit.place, link) {
                        Some(next) if entered[next.index()] == 0 => found = Some(next),
                        Some(next) if components[next.index()] == NONE => {
                            visit.low = visit.low.min(entered[next.index()]);
                        }
                        _ => {}
                    }
                    continue;
                }
                let (place, low) = (visit.place, visit.low);
                path.pop();
                if low == entered[place.index()] {
                    while let Some(member) = open.pop_if(|member| entered[member.index()] >= low) {
                        components[member.index()] = closed;
                    }
                    closed += 1;
                } else if let Some(parent) = path.last_mut() {
                    parent.low = parent.low.min(low);
                }
            }
        }
        components
    }
}

/// The links that leave one node.
pub(super) struct Links<'g> {
    all: &'g [(Link, u32)],
    next: u32,
}

impl Iterator for Links<'_> {
    type Item = Link;

    fn next(&mut self) -> Option<Link> {
        let (link, earlier) = *self.all.get(self.next as usize)?;
        self.next = earlier;
        Some(link)
    }
}
