//! A run replayed for a reader: one frame for each action, with all that the engine says about it.

use simdb_models::event::{Event, Events};
use simdb_models::id::{ClientId, StepId};
use simdb_models::inspection::Inspection;
use simdb_models::script::Fault;
use simdb_models::trace::StepTrace;
use simdb_models::value::Row;

use super::run::step_trace;
use super::{Action, ActionKind, EndedStep, Observer, Simulation, World};
use crate::client::Next;

/// One action of a run, and the state that it leaves.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The client that acts, or that the server works for.
    pub client: ClientId,
    /// `None` for the ROLLBACK that a client sends by itself after an error.
    pub step: Option<StepId>,
    /// 0 for the first attempt.
    pub attempt: u8,
    /// Whether the step begins here or goes on.
    pub happening: Happening,
    /// The fault that strikes what is issued, from the file or from a search.
    pub fault: Option<Fault>,
    /// The client's variables, as the step uses them.
    pub variables: Row,
    /// The steps that ended, which may be other clients' too. They have no `waited_until`.
    pub ended: Vec<StepTrace>,
    /// The steps that now wait for a lock.
    pub waiting: Vec<StepId>,
    /// The steps that are under way and could go on.
    pub paused: Vec<StepId>,
    /// What the engine says that it did.
    pub events: Vec<Event>,
    /// The engine afterwards.
    pub inspection: Inspection,
}

/// Whose action a frame shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Happening {
    /// The client takes its turn: it sends the step, or skips it.
    Issued,
    /// The server goes on with what the client sent earlier.
    Resumed,
    /// Purge removes a delete mark. The frame's client and step have no part in that.
    Purged,
}

pub(super) fn replay(simulation: &Simulation, actions: &[Action]) -> Vec<Frame> {
    let mut world = simulation.start().clone();
    actions.iter().map(|action| next_frame(simulation, &mut world, *action)).collect()
}

/// Every turn of every step, in the order in which they ended.
pub(super) fn ended_steps(simulation: &Simulation, actions: &[Action]) -> Vec<EndedStep> {
    let mut world = simulation.start().clone();
    actions.iter().flat_map(|action| observe(simulation, &mut world, *action).ended).collect()
}

fn observe(simulation: &Simulation, world: &mut World, action: Action) -> Observer {
    let mut observer = Observer { events: Events::collected(), ..Observer::default() };
    let applied = world.apply(simulation, action, &mut observer);
    applied.expect("these actions have been applied before");
    observer
}

fn next_frame(simulation: &Simulation, world: &mut World, action: Action) -> Frame {
    let (engine, script) = (simulation.engine(), simulation.script());
    // Purge belongs to no client, and is told beside the first.
    let client = if action.is_purge() { ClientId(0) } else { action.client };
    let before = world.session(client).clone();
    let mut observer = observe(simulation, world, action);

    let inspection = engine.inspect(&world.db);
    let (mut waiting, mut paused) = (Vec::new(), Vec::new());
    for session in world.sessions.iter().filter(|session| session.awaits_step(script)) {
        let waits = engine.waiting(&world.db, session.client.id).is_some();
        if waits { &mut waiting } else { &mut paused }.extend(session.step(script));
    }
    let skipped =
        observer.ended.first().is_some_and(|own| own.seen(engine.target().server()).is_none());
    let (happening, fault) = match action.kind {
        ActionKind::Issue => (Happening::Issued, before.client.fault(script).filter(|_| !skipped)),
        ActionKind::IssueWithFault(fault) => (Happening::Issued, Some(fault)),
        _ if action.is_purge() => (Happening::Purged, None),
        ActionKind::Move(_) | ActionKind::InjectTimeout => (Happening::Resumed, action.fault()),
    };
    Frame {
        client,
        step: before.step(script).filter(|_| before.client.next(script) != Next::Rollback),
        attempt: before.client.origin().attempt,
        happening,
        fault,
        variables: before.client.variables().clone(),
        ended: observer.ended.iter().map(|entry| step_trace(simulation.program(), entry)).collect(),
        waiting,
        paused,
        events: observer.events.take(),
        inspection,
    }
}
