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
    use std::sync::Arc;

    use stateright::{Checker, Model, Property};

    use super::Graph;

    struct GraphModel<G>(Arc<G>);

    pub fn visit_all<G: Graph>(graph: &Arc<G>, threads: usize) {
        GraphModel(graph.clone()).checker().threads(threads.max(1)).spawn_dfs().join();
    }

    impl<G: Graph> Model for GraphModel<G> {
        type State = G::State;
        type Action = G::Action;

        fn init_states(&self) -> Vec<G::State> {
            vec![self.0.root()]
        }

        fn actions(&self, state: &G::State, actions: &mut Vec<G::Action>) {
            self.0.visit(state, actions);
        }

        fn next_state(&self, state: &G::State, action: G::Action) -> Option<G::State> {
            self.0.follow(state, action)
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

    /// The subsets of four things, each reached by adding one.
    #[derive(Default)]
    struct Subsets {
        visited: Mutex<Vec<u8>>,
    }

    impl Graph for Subsets {
        type State = u8;
        type Action = u8;

        fn root(&self) -> u8 {
            0
        }

        fn visit(&self, subset: &u8, actions: &mut Vec<u8>) {
            self.visited.lock().unwrap().push(*subset);
            actions.extend([1, 2, 4, 8]);
        }

        fn follow(&self, subset: &u8, thing: u8) -> Option<u8> {
            Some(subset | thing)
        }
    }

    #[test]
    fn the_loop_visits_the_states_in_the_order_of_stateright() {
        let [ours, theirs] = [in_a_loop::visit_all, in_stateright::visit_all].map(|visit_all| {
            let graph = Arc::new(Subsets::default());
            visit_all(&graph, 1);
            graph.visited.lock().unwrap().clone()
        });
        assert_eq!(ours.len(), 16);
        assert_eq!(ours, theirs);
    }
}
