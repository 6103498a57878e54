//! Visits each state of a [`Graph`] once, depth first.
//!
//! stateright does that, and remembers each state by a 64-bit fingerprint. Its properties have fixed names and
//! keep one path each, which does not fit a set of anomalies that is not known beforehand. So its model has
//! one property that always holds, and the graph judges its own states.
//!
//! stateright always starts threads. In a browser, which has none, a plain loop takes its place.

use std::hash::Hash;

/// What stateright's `Model` asks for.
pub(super) trait Graph: Send + Sync + 'static {
    type State: Clone + PartialEq + Hash + Send + Sync;
    type Action: Clone + PartialEq;

    fn root(&self) -> Self::State;

    /// Is called once for each state. The last action is followed first.
    fn visit(&self, state: &Self::State, actions: &mut Vec<Self::Action>);

    fn follow(&self, state: &Self::State, action: Self::Action) -> Option<Self::State>;
}

#[cfg(target_family = "wasm")]
pub(super) use in_a_loop::visit_all;
#[cfg(not(target_family = "wasm"))]
pub(super) use in_stateright::visit_all;

#[cfg(not(target_family = "wasm"))]
mod in_stateright {
    use std::sync::{Arc, Mutex};

    use foldhash::HashSet;
    use simdb_models::shared::fingerprint;
    use stateright::{Checker, Model, Property};

    use super::Graph;

    /// How many states are visited breadth first, for each thread.
    const OPENING_STATES: usize = 150;
    const UNPOISONED: &str = "no thread panics while it holds the lock";

    /// stateright hands an idle thread the newer half of a stack. From one root those are the deepest states, which
    /// are soon done, and the thread is idle again. So several threads begin with a broad frontier of roots.
    pub fn visit_all<G: Graph>(graph: &Arc<G>, threads: usize) {
        let mut opened = Opened { visited: HashSet::default(), frontier: vec![graph.root()] };
        if threads > 1 {
            let opening = Opening { most: OPENING_STATES * threads, opened: Mutex::default() };
            let model = GraphModel { graph: graph.clone(), start: opened, opening: Some(opening) };
            let checker = model.checker().spawn_bfs().join();
            let opening = checker.model().opening.as_ref().expect("it was given one");
            opened = std::mem::take(&mut opening.opened.lock().expect(UNPOISONED));
        }
        if !opened.frontier.is_empty() {
            let model = GraphModel { graph: graph.clone(), start: opened, opening: None };
            model.checker().threads(threads.max(1)).spawn_dfs().join();
        }
    }

    struct GraphModel<G: Graph> {
        graph: Arc<G>,
        start: Opened<G::State>,
        /// If it is to stop at a frontier.
        opening: Option<Opening<G::State>>,
    }

    struct Opening<State> {
        most: usize,
        opened: Mutex<Opened<State>>,
    }

    /// The fingerprints of the states that have been visited, and the states that follow those.
    struct Opened<State> {
        visited: HashSet<u64>,
        frontier: Vec<State>,
    }

    impl<State> Default for Opened<State> {
        fn default() -> Self {
            Opened { visited: HashSet::default(), frontier: Vec::new() }
        }
    }

    impl<G: Graph> Model for GraphModel<G> {
        type State = G::State;
        type Action = G::Action;

        fn init_states(&self) -> Vec<G::State> {
            self.start.frontier.clone()
        }

        fn within_boundary(&self, state: &G::State) -> bool {
            !self.start.visited.contains(&fingerprint(state))
        }

        fn actions(&self, state: &G::State, actions: &mut Vec<G::Action>) {
            if let Some(Opening { most, opened }) = &self.opening {
                let mut opened = opened.lock().expect(UNPOISONED);
                if opened.visited.len() == *most {
                    return opened.frontier.push(state.clone());
                }
                opened.visited.insert(fingerprint(state));
            }
            self.graph.visit(state, actions);
        }

        fn next_state(&self, state: &G::State, action: G::Action) -> Option<G::State> {
            self.graph.follow(state, action)
        }

        fn properties(&self) -> Vec<Property<Self>> {
            vec![Property::always("the search goes on", |_, _| true)]
        }
    }
}

#[cfg(any(test, target_family = "wasm"))]
mod in_a_loop {
    use std::sync::Arc;

    use foldhash::HashSet;
    use simdb_models::shared::fingerprint;

    use super::Graph;

    pub fn visit_all<G: Graph>(graph: &Arc<G>, _threads: usize) {
        let (mut pending, mut actions) = (vec![graph.root()], Vec::new());
        let mut generated = HashSet::from_iter(pending.iter().map(fingerprint));
        while let Some(state) = pending.pop() {
            graph.visit(&state, &mut actions);
            let successors = actions.drain(..).filter_map(|action| graph.follow(&state, action));
            pending.extend(successors.filter(|next| generated.insert(fingerprint(next))));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;

    const THINGS: u16 = 10;

    /// The subsets of some things, each reached by adding one or two.
    #[derive(Default)]
    struct Subsets {
        visited: Mutex<Vec<u16>>,
    }

    impl Graph for Subsets {
        type State = u16;
        type Action = u16;

        fn root(&self) -> u16 {
            0
        }

        fn visit(&self, subset: &u16, actions: &mut Vec<u16>) {
            self.visited.lock().unwrap().push(*subset);
            actions.extend((0..THINGS).map(|thing| 1 << thing).chain([0b11]));
        }

        fn follow(&self, subset: &u16, things: u16) -> Option<u16> {
            Some(subset | things)
        }
    }

    fn visits(visit_all: fn(&Arc<Subsets>, usize), threads: usize) -> Vec<u16> {
        let graph = Arc::new(Subsets::default());
        visit_all(&graph, threads);
        graph.visited.lock().unwrap().clone()
    }

    #[test]
    fn two_threads_visit_each_state_once() {
        let mut visited = visits(in_stateright::visit_all, 2);
        visited.sort_unstable();
        assert_eq!(visited, Vec::from_iter(0..1 << THINGS));
    }

    #[test]
    fn the_loop_visits_the_states_in_the_order_of_stateright() {
        let (ours, theirs) = (visits(in_a_loop::visit_all, 1), visits(in_stateright::visit_all, 1));
        assert_eq!(ours.len(), 1 << THINGS);
        assert_eq!(ours, theirs);
    }
}
