//! The graph that a search walks: which actions a state offers, and where each leads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use simdb_engines::Granularity;
use simdb_engines::keys::Counter;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::script::Fault;
use simdb_models::symptom::Symptom;

use super::blur::Blur;
use super::disturbance::Disturbances;
use super::{Options, final_state};
use crate::reduce::{Independence, Symmetry};
use crate::schedule::{Action, ActionKind, Actions, Observer, Simulation, World};

/// The states of one simulation that a search may visit.
#[derive(Clone)]
pub(super) struct Space {
    pub simulation: Arc<Simulation>,
    /// Where every path begins.
    pub origin: World,
    pub granularity: Granularity,
    pub faults: Vec<Fault>,
    pub max_faults: u8,
    pub disturbances: Disturbances,
    /// Each client runs to its end before the next begins.
    pub serial: bool,
    /// `None` if outcomes are told apart by all their values.
    pub blur: Option<Arc<Blur>>,
    pub independence: Option<Arc<Independence>>,
    /// Only a search by row has it. By statement, clients that owe a ROLLBACK go in the order of the
    /// file, which tells identical clients apart.
    pub symmetry: Option<Arc<Symmetry>>,
    /// The counters from which each client draws keys of its own. Only a node's world has such keys, so a trail
    /// that is walked from the origin shows the real ones.
    pub private_keys: Vec<Counter>,
}

/// Private keys tell twins apart. With more twins than this, symmetry saves more than they do.
const MOST_TWINS_WITH_PRIVATE_KEYS: usize = 3;

impl Space {
    pub fn new(simulation: Arc<Simulation>, options: &Options) -> Space {
        let faults = options.faults_for(&simulation.script().header).to_vec();
        let by_row = options.granularity == Granularity::Row;
        let pins = options.pins_for(&simulation.script().header);
        let symmetry =
            (options.reduce && by_row).then(|| Symmetry::of(simulation.program())).flatten();
        Space {
            disturbances: Disturbances::of(&simulation, &pins),
            origin: simulation.start().clone(),
            granularity: options.granularity,
            max_faults: if faults.is_empty() { 0 } else { options.max_faults },
            faults,
            serial: false,
            blur: (!options.outcomes).then(|| Blur::of(&simulation)).flatten().map(Arc::new),
            independence: (options.reduce)
                .then(|| Independence::of(&simulation, symmetry.as_ref()))
                .flatten()
                .map(Arc::new),
            symmetry: symmetry.map(Arc::new),
            private_keys: Vec::new(),
            simulation,
        }
    }

    /// `None` if it would gain nothing, or could not tell when the order of those keys matters.
    pub fn with_private_keys(&self, counters: &[Counter]) -> Option<Space> {
        let twins = self.symmetry.as_deref().map_or(1, Symmetry::most_twins);
        if counters.is_empty() || twins > MOST_TWINS_WITH_PRIVATE_KEYS {
            return None;
        }
        self.independence_in(&self.origin)?;
        let independence = Independence::of(&self.simulation, None)?;
        Some(Space {
            independence: Some(Arc::new(independence.with_private_keys(counters.len()))),
            private_keys: counters.to_vec(),
            ..self.clone()
        })
    }

    /// The private counters but for those on whose order a search has depended. `None` if it has on none.
    pub fn unordered_keys(&self) -> Option<Vec<Counter>> {
        let ordered = self.independence.as_ref()?.ordered_keys.load(Relaxed);
        let counters = self.private_keys.iter().enumerate();
        let unordered = counters.filter(|(at, _)| ordered >> at & 1 == 0).map(|(_, one)| *one);
        (ordered != 0).then(|| unordered.collect())
    }

    /// The symmetry by which it skips states.
    pub fn twins(&self) -> Option<&Symmetry> {
        self.symmetry.as_deref().filter(|_| self.private_keys.is_empty())
    }

    pub fn by_statement(&self) -> Space {
        Space { granularity: Granularity::Statement, symmetry: None, ..self.clone() }
    }

    pub fn without_faults(&self) -> Space {
        Space { max_faults: 0, ..self.clone() }
    }

    pub fn undisturbed(&self) -> Space {
        Space { disturbances: Disturbances::default(), ..self.clone() }
    }

    pub fn serially(&self) -> Space {
        let private_keys = Vec::new();
        Space {
            serial: true,
            independence: None,
            private_keys,
            ..self.by_statement().undisturbed()
        }
    }

    /// Whether a run that shows the symptom makes the scenario's verdict wrong.
    pub fn is_wrong(&self, symptom: &Symptom) -> bool {
        symptom.is_wrong(!self.simulation.script().invariants.is_empty())
    }

    /// Everything that can happen next, before any reduction.
    pub fn offer(&self, world: &World) -> Actions {
        let engine = self.simulation.engine();
        let mut actions = world.actions(engine, self.granularity);
        if self.may_inject(world) {
            for turn in
                actions.clone().into_iter().filter(|action| action.kind == ActionKind::Issue)
            {
                let faults =
                    self.faults.iter().filter(|f| world.admits_fault(&self.simulation, turn, **f));
                actions.extend(
                    faults.map(|fault| Action { kind: ActionKind::IssueWithFault(*fault), ..turn }),
                );
            }
        }
        let injects_timeout = self.may_inject(world) && self.faults.contains(&Fault::Timeout);
        self.disturbances.offer(
            (&self.simulation, world),
            self.granularity,
            injects_timeout,
            &mut actions,
        );
        if self.serial {
            let script = self.simulation.script();
            let running = world
                .sessions
                .iter()
                .find(|session| session.has_begun() && !session.is_done(script));
            actions
                .retain(|action| running.is_none_or(|session| session.client.id == action.client));
        }
        actions
    }

    /// Whether a run can end with these actions on offer. Purge need never come.
    pub fn can_end(offered: &Actions) -> bool {
        offered.iter().all(|action| action.is_purge())
    }

    /// By client, a fingerprint of the results that tell one outcome from another.
    pub fn results(&self, world: &World) -> Vec<u64> {
        match &self.blur {
            Some(blur) => blur.results(&self.simulation, world),
            None => final_state::results(self.simulation.program(), world),
        }
    }

    pub fn apply(&self, world: &mut World, action: Action) -> Result<(), Diagnostic> {
        world.apply(&self.simulation, action, &mut Observer::default())
    }

    /// `None` while no two actions are independent.
    pub fn independence_in(&self, world: &World) -> Option<&Independence> {
        self.independence.as_deref().filter(|_| !self.may_inject(world))
    }

    /// The end of the same trail, walked by other clients. `None` if they cannot walk it.
    pub fn renamed(
        &self,
        trail: &[Action],
        names: &[ClientId],
    ) -> Result<Option<(World, Vec<Action>)>, Diagnostic> {
        let rename = |action: &Action| {
            // Purge acts as the admin, who has no twin.
            let client = *names.get(action.client.index()).unwrap_or(&action.client);
            Action { client, ..*action }
        };
        let (mut world, trail) =
            (self.origin.clone(), trail.iter().map(rename).collect::<Vec<_>>());
        for action in &trail {
            if !world.allows(self.simulation.engine(), *action) {
                return Ok(None);
            }
            self.apply(&mut world, *action)?;
        }
        Ok(Some((world, trail)))
    }

    /// Whether a fault can still be injected. Until then no two actions are independent: each competes
    /// for the same fault, and a crash reaches everybody.
    fn may_inject(&self, world: &World) -> bool {
        world.injected < self.max_faults
    }
}
