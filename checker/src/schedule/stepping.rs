//! One schedule: issue a step, let the server settle, and repeat.
//!
//! Settling is where a real server can race, as when one COMMIT wakes two waiters that want the same
//! row. So issuing a step gives every state in which the server may come to rest.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use simdb_engines::{Granularity, MoveKind};
use simdb_models::condition::Need;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ClientId, StepId};
use simdb_models::inspection::Inspection;
use simdb_models::shared::fingerprint;
use simdb_models::trace::Injection;

use super::frame::{Frame, replay};
use super::{Action, ActionKind, Observer, Order, Run, Simulation, TraceBuilder, World};
use crate::client::Next;

/// The most states that the races of one schedule may pass through.
const MAX_RACING_STATES: usize = 500_000;

/// A run under way. It is a value: keep a clone to undo a step.
#[derive(Clone)]
pub struct Schedule {
    pub(super) simulation: Arc<Simulation>,
    pub(super) world: World,
    pub(super) actions: Vec<Action>,
    pub(super) trace: TraceBuilder,
}

/// Every run that issuing the steps in this order can give, sorted by trace. `order` lists step
/// numbers, and is empty for the order of the file.
pub fn run(simulation: &Arc<Simulation>, order: &[usize]) -> Result<Vec<Run>, Diagnostic> {
    let mut pending = vec![(Schedule::new(simulation), Order::new(simulation.script(), order)?)];
    let (mut seen, mut racing_states) = (HashSet::new(), 0);
    let mut runs = BTreeMap::new();
    while let Some((schedule, mut order)) = pending.pop() {
        let Some(step) = order.take(schedule.ready()) else {
            let run = schedule.finish()?;
            runs.entry(run.trace.clone()).or_insert(run);
            continue;
        };
        let client = simulation.script().step(step).client;
        let settled = schedule.settle_after(client, &mut racing_states)?;
        let is_new = |next: &Schedule| racing_states == 0 || seen.insert(next.fingerprint());
        pending.extend(settled.into_iter().filter(is_new).map(|next| (next, order.clone())));
    }
    Ok(runs.into_values().collect())
}

impl Schedule {
    /// A run in which only the setup has happened.
    pub fn new(simulation: &Arc<Simulation>) -> Schedule {
        let mut trace = TraceBuilder::new(simulation.script());
        simulation.needs().iter().for_each(|need| trace.need(need.clone()));
        Schedule {
            simulation: simulation.clone(),
            world: simulation.start().clone(),
            actions: Vec::new(),
            trace,
        }
    }

    pub(crate) fn after(
        simulation: &Arc<Simulation>,
        actions: &[Action],
    ) -> Result<Self, Diagnostic> {
        let mut schedule = Schedule::new(simulation);
        actions.iter().try_for_each(|action| schedule.apply(*action))?;
        Ok(schedule)
    }

    /// The scenario and the engine that it runs on.
    pub fn simulation(&self) -> &Arc<Simulation> {
        &self.simulation
    }

    /// The steps issued so far.
    pub fn order(&self) -> &[StepId] {
        self.trace.order()
    }

    /// The next step of each client that is not waiting. None is left when the run is over.
    pub fn ready(&self) -> Vec<StepId> {
        let turns = self.world.actions(self.simulation.engine(), Granularity::Statement);
        let issued = |turn| self.world.issued_by(self.simulation.script(), turn);
        turns.into_iter().filter_map(issued).collect()
    }

    /// Issues the client's next step, and lets the server settle. There is one result unless it races.
    pub fn issue(&self, client: ClientId) -> Result<Vec<Schedule>, Diagnostic> {
        self.clone().settle_after(client, &mut 0)
    }

    /// The engine's versions, locks and waits, as they are now.
    pub fn inspect(&self) -> Inspection {
        self.simulation.engine().inspect(&self.world.db)
    }

    /// Everything that has happened so far, move by move.
    pub fn frames(&self) -> Vec<Frame> {
        replay(&self.simulation, &self.actions)
    }

    /// Rolls back the open transactions, and reads the tables and the invariants.
    pub fn finish(self) -> Result<Run, Diagnostic> {
        Run::new(self)
    }

    pub(crate) fn world(&self) -> &World {
        &self.world
    }

    fn settle_after(
        mut self,
        client: ClientId,
        racing_states: &mut usize,
    ) -> Result<Vec<Schedule>, Diagnostic> {
        let simulation = self.simulation.clone();
        let (engine, script) = (simulation.engine(), simulation.script());
        let turns = self.world.actions(engine, Granularity::Statement);
        let Some(turn) = turns.into_iter().find(|turn| turn.client == client) else {
            let name = &script.client(client).name;
            return Err(Diagnostic::new(format!("{name} is waiting, or has no step left")));
        };
        self.apply(turn)?;
        let (mut pending, mut settled, mut seen) = (vec![self], Vec::new(), HashSet::new());
        while let Some(mut schedule) = pending.pop() {
            let mut actions = schedule.world.actions(engine, Granularity::Statement);
            actions.retain(|action| schedule.world.issued_by(script, *action).is_none());
            match actions[..] {
                [] => settled.push(schedule),
                [only] if seen.is_empty() => {
                    schedule.apply(only)?;
                    pending.push(schedule);
                }
                _ => {
                    for &action in actions.iter().rev() {
                        let mut next = schedule.clone();
                        next.apply(action)?;
                        pending.extend(seen.insert(next.fingerprint()).then_some(next));
                    }
                    *racing_states += 1;
                }
            }
            if *racing_states > MAX_RACING_STATES {
                let message = "too many woken statements race to list every result";
                return Err(Diagnostic::new(message).with_help("use fewer clients, or `explore`"));
            }
        }
        Ok(settled)
    }

    fn apply(&mut self, action: Action) -> Result<(), Diagnostic> {
        let (script, trace) = (self.simulation.script(), &mut self.trace);
        let issued = self.world.issued_by(script, action);
        if let Some(issued) = issued {
            let awaiting = self.world.sessions.iter().filter(|session| session.awaits_step(script));
            trace.issue(issued, awaiting.filter_map(|session| session.step(script)));
        }
        if let Some(fault) = action.fault() {
            let session = self.world.session(action.client);
            trace.inject(Injection {
                kind: fault.name().to_owned(),
                step: session.step(script).map_or(0, StepId::number),
                attempt: session.client.origin().attempt + 1,
                in_rollback: session.client.next(script) == Next::Rollback,
            });
        }
        if let (Some(step), Some(micros)) = (issued, action.pause(self.simulation.clock())) {
            trace.need(Need::Pause { step: step.number(), microseconds: micros as u64 });
        }
        match action.kind {
            ActionKind::Move(MoveKind::Purge(_)) => trace.need(Need::Purge),
            ActionKind::Move(MoveKind::RunOnFullPage) => trace.need(Need::FullPage),
            ActionKind::Move(MoveKind::TimeOut)
                if !self.world.is_overdue(self.simulation.engine(), action.client) =>
            {
                trace.need(Need::Timeout);
            }
            _ => {}
        }
        self.actions.push(action);
        self.world.apply(&self.simulation, action, &mut Observer::default())
    }

    fn fingerprint(&self) -> u64 {
        fingerprint(&(&self.world, &self.trace))
    }
}
