//! One schedule: issue a step, let the server settle, and repeat.
//!
//! Settling is where a real server can race, as when one COMMIT wakes two waiters that want the same
//! row. So issuing a step gives every state in which the server may come to rest.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use simdb_engines::{Granularity, MoveKind};
use simdb_models::condition::Need;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ClientId, StepId};
use simdb_models::inspection::Inspection;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::trace::Injection;

use super::frame::{Frame, replay};
use super::{Action, ActionKind, Observer, Order, Run, Simulation, TraceBuilder, World};
use crate::client::Next;

/// The most states that races may pass through, and the most runs that they may end in, where all are kept.
const MAX_RACING_STATES: u64 = 2_000_000;
const MAX_RUNS: usize = 10_000;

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
    let mut runs = Vec::new();
    let keep = |run| {
        runs.push(run);
        if runs.len() > MAX_RUNS { Err(too_many_races()) } else { Ok(()) }
    };
    let refuse = |races| (races >= MAX_RACING_STATES).then(too_many_races);
    if let Some(refusal) = Schedule::new(simulation).each_run(order, refuse, keep)? {
        return Err(refusal);
    }
    sort::by(&mut runs, |one, other| one.trace.cmp(&other.trace));
    Ok(runs)
}

fn too_many_races() -> Diagnostic {
    Diagnostic::new("too many woken statements race to list every result")
        .with_help("use fewer clients, or `explore`")
}

/// A depth-first walk through the server's races. It holds one path with its forks, and fingerprints.
struct Settling<T> {
    /// Each with what its caller needs in order to go on from it.
    pending: Vec<(Schedule, T)>,
    seen: HashSet<u64>,
    /// How many states had several moves.
    races: u64,
}

impl<T: Clone> Settling<T> {
    fn new(schedule: Schedule, rest: T) -> Settling<T> {
        Settling { pending: vec![(schedule, rest)], seen: HashSet::new(), races: 0 }
    }

    /// Takes one pending schedule a move further, or gives it back if the server has newly settled there.
    fn advance(&mut self) -> Result<Option<(Schedule, T)>, Diagnostic> {
        let Some((mut schedule, rest)) = self.pending.pop() else { return Ok(None) };
        let (simulation, world) = (&schedule.simulation, &schedule.world);
        let mut moves = world.actions(simulation.engine(), Granularity::Statement);
        moves.retain(|action| world.issued_by(simulation.script(), *action).is_none());
        if moves.len() != 1 && self.races > 0 && !self.seen.insert(schedule.fingerprint()) {
            return Ok(None);
        }
        let Some((first, others)) = moves.split_first() else { return Ok(Some((schedule, rest))) };
        self.races += u64::from(!others.is_empty());
        for action in others.iter().rev() {
            let mut next = schedule.clone();
            next.apply(*action)?;
            self.pending.push((next, rest.clone()));
        }
        schedule.apply(*first)?;
        self.pending.push((schedule, rest));
        Ok(None)
    }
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
        let (mut settling, mut settled) =
            (Settling::new(self.clone().send(client)?, ()), Vec::new());
        while !settling.pending.is_empty() {
            settled.extend(settling.advance()?.map(|(schedule, ())| schedule));
            if settling.races >= MAX_RACING_STATES || settled.len() > MAX_RUNS {
                return Err(too_many_races());
            }
        }
        Ok(settled)
    }

    /// Hands over each run that this order can give, one for each trace, and keeps none. After the
    /// first run, `stop` is told how many races there have been, and may give a reason to end early.
    pub(crate) fn each_run<Reason>(
        self,
        order: &[usize],
        stop: impl Fn(u64) -> Option<Reason>,
        mut each: impl FnMut(Run) -> Result<(), Diagnostic>,
    ) -> Result<Option<Reason>, Diagnostic> {
        let order = Rc::new(Order::new(self.simulation.script(), order)?);
        let (mut settling, mut traces) = (Settling::new(self, order), HashSet::new());
        while !settling.pending.is_empty() {
            if let Some(reason) = stop(settling.races).filter(|_| !traces.is_empty()) {
                return Ok(Some(reason));
            }
            let Some((schedule, mut order)) = settling.advance()? else { continue };
            if let Some(step) = Rc::make_mut(&mut order).take(schedule.ready()) {
                let client = schedule.simulation.script().step(step).client;
                settling.pending.push((schedule.send(client)?, order));
                continue;
            }
            let run = schedule.finish()?;
            if traces.insert(fingerprint(&run.trace)) {
                each(run)?;
            }
        }
        Ok(None)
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

    fn send(mut self, client: ClientId) -> Result<Schedule, Diagnostic> {
        let simulation = self.simulation.clone();
        let (engine, script) = (simulation.engine(), simulation.script());
        let turns = self.world.actions(engine, Granularity::Statement);
        let Some(turn) = turns.into_iter().find(|turn| turn.client == client) else {
            let name = &script.client(client).name;
            return Err(Diagnostic::new(format!("{name} is waiting, or has no step left")));
        };
        self.apply(turn)?;
        Ok(self)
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
