//! What can befall a run on a server in production, though no client asks for it.
//!
//! Each is one more action that a state may offer. A run that takes one says so in its trace, and
//! witnesses are looked for first among the runs that take none.

use simdb_engines::{Granularity, MoveKind, Pace};
use simdb_models::condition::{Need, Pins};
use simdb_models::sql::{Control, Effect, NamedLockCall, Statement};

use crate::schedule::{Action, ActionKind, Actions, Simulation, World};
use crate::statements::has_effect;

/// The kinds of disturbance that a search tries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Disturbances {
    /// InnoDB's purge removes a delete mark.
    pub purge: bool,
    /// A wait runs into a time limit that the scenario has set.
    pub timeouts: bool,
    /// Time passes before a step reads the clock.
    pub pauses: bool,
}

impl Disturbances {
    /// Those that are not pinned, and that this scenario could notice.
    pub fn of(simulation: &Simulation, pins: &Pins) -> Disturbances {
        let program = simulation.program();
        let sets_limit = |statement: &Statement| match statement {
            Statement::SchemaChange(change) => change.wait.is_some(),
            other => matches!(other, Statement::Control(Control::SetTimeout { .. })),
        };
        let sets_timeout = program.steps.iter().any(|step| {
            program.reachable(step.statement).any(sets_limit)
                || has_effect(program, step.statement, |effect| {
                    effect == Effect::NamedLock(NamedLockCall::Get)
                })
        });
        Disturbances {
            purge: pins.purge != Some(false) && simulation.engine().may_purge(),
            timeouts: pins.timeouts != Some(false) && sets_timeout,
            pauses: !simulation.clock().pauses.is_empty(),
        }
    }

    /// What a report lists as tried. A pause has no step there, since it was tried before each.
    pub fn needs(self, simulation: &Simulation) -> Vec<Need> {
        let pauses = simulation.clock().pauses.iter().filter(|_| self.pauses);
        let pauses = pauses.map(|micros| Need::Pause { step: 0, microseconds: *micros as u64 });
        let others = [self.purge.then_some(Need::Purge), self.timeouts.then_some(Need::Timeout)];
        others.into_iter().flatten().chain(pauses).collect()
    }

    /// None of them, then each alone, and then all.
    pub fn subsets(self) -> Vec<Disturbances> {
        let none = Disturbances::default();
        let Disturbances { purge, timeouts, pauses } = self;
        let mut sets = vec![none];
        for set in [
            Disturbances { purge, ..none },
            Disturbances { timeouts, ..none },
            Disturbances { pauses, ..none },
            self,
        ] {
            if !sets.contains(&set) {
                sets.push(set);
            }
        }
        sets
    }

    /// Adds to the `actions` of a world those that these disturbances allow. With `injects_timeout`,
    /// a wait that the scenario does not limit may time out too.
    pub fn offer(
        self,
        (simulation, world): (&Simulation, &World),
        granularity: Granularity,
        injects_timeout: bool,
        actions: &mut Actions,
    ) {
        let (engine, script) = (simulation.engine(), simulation.script());
        if (self == Disturbances::default() && !injects_timeout)
            || world.is_settling(script, actions)
        {
            return;
        }
        let pace = if granularity == Granularity::Row { Pace::OneStep } else { Pace::WhileAlone };
        let action = |client, kind| Action { client, kind, granularity, pace, pause: 0 };
        if self.pauses {
            let turns = actions.clone();
            actions
                .extend(turns.into_iter().flat_map(|turn| world.pauses_before(simulation, turn)));
        }
        for client in script.client_ids() {
            let kind = match engine.waiting(&world.db, client) {
                Some(wait) if wait.is_limited_by_scenario && self.timeouts => {
                    ActionKind::Move(MoveKind::TimeOut)
                }
                Some(_) if injects_timeout => ActionKind::InjectTimeout,
                _ => continue,
            };
            actions.push(action(client, kind));
        }
        // A purge after the last step changes no result. But if locks are left, the search must learn what it does to them.
        if self.purge && world.present_clients(engine).next().is_some() {
            let purges = engine.purges(&world.db).into_iter();
            actions.extend(purges.map(|next| action(next.client, ActionKind::Move(next.kind))));
        }
    }
}
