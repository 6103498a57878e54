//! The state of a run, and the actions that change it.
//!
//! A client acts by taking its turn: it skips a step, sends one, or sends the ROLLBACK that it owes.
//! The server acts by making one of its moves. The two granularities differ only in which of these
//! are on offer: by row, all of them; by statement, a client's only when the server has settled.

use std::time::Duration;

use simdb_engines::footprint::Footprint;
use simdb_engines::{Database, Engine, Granularity, Move, MoveKind, Pace};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::Failure;
use simdb_models::event::Events;
use simdb_models::history::Fate;
use simdb_models::id::{ClientId, Origin, StepId};
use simdb_models::protocol::{Command, Readings, Reply};
use simdb_models::script::{Fault, Script};
use simdb_models::shared::Shared;
use simdb_models::sql::Statement;
use smallvec::SmallVec;

use super::Simulation;
use super::session::{EndedStep, Sent, Session};
use super::time::Elapsed;
use crate::client::Next;

/// The whole state of a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct World {
    pub db: Database,
    /// By `ClientId`.
    pub sessions: Vec<Shared<Session>>,
    /// How many faults a search has injected.
    pub injected: u8,
    pub elapsed: Elapsed,
}

/// One thing that a client does, or that the server does for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Action {
    pub client: ClientId,
    pub kind: ActionKind,
    pub granularity: Granularity,
    pub pace: Pace,
    /// Which of the clock's pauses comes before it, counted from 1. With 0 there is none.
    pub pause: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ActionKind {
    /// The client takes its turn, and the server makes its first move on what was sent.
    Issue,
    /// The same, but this fault strikes.
    IssueWithFault(Fault),
    /// The server makes a move of this kind.
    Move(MoveKind),
    /// A wait that the scenario does not limit times out, as an injected fault.
    InjectTimeout,
}

impl Action {
    /// The fault that it injects.
    pub fn fault(self) -> Option<Fault> {
        match self.kind {
            ActionKind::IssueWithFault(fault) => Some(fault),
            ActionKind::InjectTimeout => Some(Fault::Timeout),
            ActionKind::Issue | ActionKind::Move(_) => None,
        }
    }

    /// The move by which its statement goes on.
    pub fn next_move(self) -> Action {
        Action { kind: ActionKind::Move(MoveKind::Run), pause: 0, ..self }
    }

    /// Purge is the one action that is no client's. It has the admin's id.
    pub fn is_purge(self) -> bool {
        matches!(self.kind, ActionKind::Move(MoveKind::Purge(_)))
    }
}

pub(crate) type Actions = SmallVec<[Action; 16]>;

/// Collects what a reader is shown, and by default nothing.
#[derive(Default)]
pub(crate) struct Observer {
    pub events: Events,
    pub ended: Vec<EndedStep>,
    /// If there is one, it becomes that of the server's move, which then reports no events.
    pub footprint: Option<Footprint>,
}

impl World {
    pub fn new(script: &Script, db: Database) -> World {
        let sessions =
            script.client_ids().map(|id| Shared::new(Session::new(script, id))).collect();
        World { db, sessions, injected: 0, elapsed: Elapsed::default() }
    }

    pub fn session(&self, client: ClientId) -> &Session {
        &self.sessions[client.index()]
    }

    /// What can happen next, by client, without injected faults or disturbances. Nothing, when the run is over.
    pub fn actions(&self, engine: &Engine, granularity: Granularity) -> Actions {
        let script = &engine.program().script;
        let others_can_cut_in =
            granularity == Granularity::Row && self.present_clients(engine).nth(1).is_some();
        let pace = if others_can_cut_in { Pace::OneStep } else { Pace::WhileAlone };
        let action = |client, kind| Action { client, kind, granularity, pace, pause: 0 };
        let moves = engine.moves(&self.db, granularity).into_iter();
        let mut actions: Actions =
            moves.map(|next| action(next.client, ActionKind::Move(next.kind))).collect();
        if granularity == Granularity::Statement {
            if actions.is_empty() {
                let overdue = script.client_ids().filter(|id| self.is_overdue(engine, *id));
                actions.extend(overdue.map(|id| action(id, ActionKind::Move(MoveKind::TimeOut))));
            }
            if !actions.is_empty() {
                return actions;
            }
            if let Some(client) = self.first_to_roll_back(script) {
                actions.push(action(client, ActionKind::Issue));
                return actions;
            }
        }
        let idle = script.client_ids().filter(|id| self.session(*id).turn(script).is_some());
        actions.extend(idle.map(|client| action(client, ActionKind::Issue)));
        actions.sort_by_key(|action| action.client);
        actions
    }

    /// Those who have steps left, or have left a transaction open whose locks purge may move.
    pub fn present_clients(&self, engine: &Engine) -> impl Iterator<Item = ClientId> {
        let script = &engine.program().script;
        script.client_ids().filter(move |id| {
            !self.session(*id).is_done(script)
                || engine.may_purge() && engine.is_in_transaction(&self.db, *id)
        })
    }

    /// Whether any client waits for a lock.
    pub fn has_waiter(&self, engine: &Engine) -> bool {
        let mut awaiting = self.sessions.iter().filter(|session| session.sent.is_some());
        awaiting.any(|session| engine.waiting(&self.db, session.client.id).is_some())
    }

    /// Whether other clients have slept for as long as this one's wait may last.
    pub fn is_overdue(&self, engine: &Engine, client: ClientId) -> bool {
        let waited = self.session(client).sent.map_or(Duration::ZERO, |sent| sent.waited);
        !waited.is_zero()
            && engine
                .waiting(&self.db, client)
                .and_then(|wait| wait.limit)
                .is_some_and(|limit| limit <= waited)
    }

    /// Whether a fault has struck a request, and has yet to take effect.
    pub fn has_fault_under_way(&self) -> bool {
        self.sessions.iter().any(|session| session.sent.is_some_and(|sent| sent.fault.is_some()))
    }

    /// By statement, whether the actions on offer are still part of the last step.
    pub fn is_settling(&self, script: &Script, offered: &Actions) -> bool {
        offered.first().is_some_and(|first| {
            first.granularity == Granularity::Statement && self.issued_by(script, *first).is_none()
        })
    }

    /// Whether the client, or the server, is in a position to take this action.
    pub fn allows(
        &self,
        engine: &Engine,
        Action { client, kind, granularity, .. }: Action,
    ) -> bool {
        match kind {
            ActionKind::Move(MoveKind::TimeOut) | ActionKind::InjectTimeout => {
                engine.waiting(&self.db, client).is_some()
            }
            ActionKind::Move(kind @ MoveKind::Purge(_)) => {
                engine.purges(&self.db).contains(&Move { client, kind })
            }
            ActionKind::Move(kind) => {
                engine.moves(&self.db, granularity).contains(&Move { client, kind })
            }
            _ => self.session(client).turn(&engine.program().script).is_some(),
        }
    }

    /// The step that this action issues. A ROLLBACK after an error is none.
    pub fn issued_by(&self, script: &Script, action: Action) -> Option<StepId> {
        if matches!(action.kind, ActionKind::Move(_) | ActionKind::InjectTimeout) {
            return None;
        }
        match self.session(action.client).turn(script)? {
            Next::Send(step) | Next::Skip(step) => Some(step),
            _ => None,
        }
    }

    /// Whether the client's turn sends something that this fault can strike.
    pub(crate) fn admits_fault(&self, simulation: &Simulation, turn: Action, fault: Fault) -> bool {
        let (script, session) = (simulation.script(), self.session(turn.client));
        session.client.admits_fault(script, fault)
            && match session.turn(script) {
                Some(Next::Send(step)) => {
                    let (clock, _) = self.read_clock(simulation, turn, step);
                    self.wants(simulation.engine(), turn.client, (step, clock)) == Ok(true)
                }
                turn => turn.is_some(),
            }
    }

    /// Fails if the server meets something that is not modelled.
    pub fn apply(
        &mut self,
        simulation: &Simulation,
        action: Action,
        observer: &mut Observer,
    ) -> Result<(), Diagnostic> {
        let engine = simulation.engine();
        let next = match action.kind {
            ActionKind::Move(kind) => Some(Move { client: action.client, kind }),
            ActionKind::Issue => self.take_turn(simulation, action, None, observer)?,
            ActionKind::IssueWithFault(fault) => {
                self.injected += 1;
                self.take_turn(simulation, action, Some(fault), observer)?
            }
            ActionKind::InjectTimeout => {
                self.injected += 1;
                Some(Move { client: action.client, kind: MoveKind::TimeOut })
            }
        };
        if let Some(next) = next {
            self.restart_wait(next.client);
            self.tell_time(simulation, next.client);
            match &mut observer.footprint {
                Some(footprint) => {
                    *footprint = engine.advance_and_note(&mut self.db, next, action.pace)
                }
                None => engine.advance(&mut self.db, next, action.pace, &mut observer.events),
            }
        }
        self.take_replies(simulation, observer)?;
        if simulation.changes_schema {
            self.note_stalls(engine);
        }
        Ok(())
    }

    /// The same, for nobody's eyes. It gives what the action touched in the server.
    pub fn apply_and_note(
        &mut self,
        simulation: &Simulation,
        action: Action,
    ) -> Result<Footprint, Diagnostic> {
        let mut observer =
            Observer { footprint: Some(Footprint::default()), ..Observer::default() };
        self.apply(simulation, action, &mut observer)?;
        Ok(observer.footprint.unwrap_or_default())
    }

    /// A stall passes, and only final states are judged, so the session remembers it.
    fn note_stalls(&mut self, engine: &Engine) {
        for session in self.sessions.iter_mut().filter(|session| session.stalled.is_none()) {
            if engine.waiting(&self.db, session.client.id).is_some_and(|wait| wait.is_stalled) {
                session.edit().stalled = Some(session.client.origin().position);
            }
        }
    }

    fn take_replies(
        &mut self,
        simulation: &Simulation,
        observer: &mut Observer,
    ) -> Result<(), Diagnostic> {
        let engine = simulation.engine();
        for client in engine.program().script.client_ids() {
            if let Some(sent) = self.session(client).sent
                && let Some(reply) = engine.take_reply(&mut self.db, client)
            {
                self.sleep_through(simulation, &reply);
                if let Some(own) = reply.nontransactional.as_ref().filter(|own| own.uuids > 1)
                    && let Next::Send(step) = self.session(client).client.next(simulation.script())
                {
                    simulation.outside.note_uuids(step, own.uuids as usize);
                }
                self.receive(engine, client, (sent, reply), observer)?;
            }
        }
        Ok(())
    }

    /// Counts the time that a statement has slept against each wait that has a limit.
    fn sleep_through(&mut self, simulation: &Simulation, reply: &Reply) {
        let engine = simulation.engine();
        let slept = reply.nontransactional.as_ref().map_or(Duration::ZERO, |own| own.slept);
        self.pass_time(simulation, slept);
        for session in self.sessions.iter_mut().filter(|_| !slept.is_zero()) {
            if engine.waiting(&self.db, session.client.id).is_some_and(|wait| wait.limit.is_some())
                && let Some(sent) = &mut session.edit().sent
            {
                sent.waited = sent.waited.saturating_add(slept);
            }
        }
    }

    /// A client that moves is no longer in the wait that was being timed.
    fn restart_wait(&mut self, client: ClientId) {
        if let Some(session) = self.sessions.get_mut(client.index())
            && let Some(sent) = session.sent.filter(|sent| !sent.waited.is_zero())
        {
            session.edit().sent = Some(Sent { waited: Duration::ZERO, ..sent });
        }
    }

    /// Of the clients that owe a ROLLBACK, the one whose step comes first in the file.
    fn first_to_roll_back(&self, script: &Script) -> Option<ClientId> {
        let owing =
            self.sessions.iter().filter(|session| session.turn(script) == Some(Next::Rollback));
        owing.min_by_key(|session| session.step(script)).map(|session| session.client.id)
    }

    /// Whether the step's `if` holds.
    fn wants(
        &self,
        engine: &Engine,
        client: ClientId,
        (step, clock): (StepId, Readings),
    ) -> Result<bool, Diagnostic> {
        let condition = engine.program().step(step).condition;
        condition.map_or(Ok(true), |id| {
            engine.condition(id, (self.session(client).client.variables(), clock))
        })
    }

    /// The client skips its step, or sends it or its ROLLBACK. If the server then has exactly one move
    /// for it, that move is returned, to be made as part of the same action.
    fn take_turn(
        &mut self,
        simulation: &Simulation,
        turn: Action,
        injected: Option<Fault>,
        observer: &mut Observer,
    ) -> Result<Option<Move>, Diagnostic> {
        let (engine, program, client) = (simulation.engine(), simulation.program(), turn.client);
        let mut clock = Readings::default();
        // A statement reads the clock as it arrives, and others can get ahead of it after that.
        let mut can_be_overtaken = false;
        if let Some(step) = self.issued_by(&program.script, turn) {
            let is_data =
                !matches!(program.statement(program.step(step).statement), Statement::Control(_));
            can_be_overtaken =
                is_data && turn.pace == Pace::OneStep && self.uses_clock(simulation, client).0;
            (clock, self.elapsed) = self.read_clock(simulation, turn, step);
        }
        let state = &self.session(client).client;
        let fault = injected.or_else(|| state.fault(&program.script));
        let command = match state.next(&program.script) {
            Next::Rollback => Command::Rollback,
            Next::Send(step) if self.wants(engine, client, (step, clock))? => match fault {
                Some(Fault::Error) => failing(&program.script, step),
                _ => Command::Run(program.step(step).statement),
            },
            Next::Send(_) | Next::Skip(_) => {
                self.end_step(engine, client, (None, None), observer);
                return Ok(None);
            }
            Next::Done => unreachable!("a client that is done has no turn"),
        };
        match fault {
            Some(Fault::Crash) => self.crash(simulation, client, observer)?,
            Some(Fault::LostRequest) => {
                engine.disconnect(&mut self.db, client, &mut observer.events);
                self.end_step(engine, client, (None, fault), observer);
            }
            _ => {
                let (origin, variables) = (state.origin(), state.variables().clone());
                engine
                    .submit(&mut self.db, simulation.request(origin, command, (variables, clock)));
                self.sessions[client.index()].edit().sent =
                    Some(Sent { fault, waited: Duration::ZERO, clock });
                let moves = engine.moves(&self.db, turn.granularity);
                let mut own = moves.into_iter().filter(|next| next.client == client);
                return Ok(own.next().filter(|_| own.next().is_none() && !can_be_overtaken));
            }
        }
        Ok(None)
    }

    fn receive(
        &mut self,
        engine: &Engine,
        client: ClientId,
        (Sent { fault, .. }, reply): (Sent, Reply),
        observer: &mut Observer,
    ) -> Result<(), Diagnostic> {
        let program = engine.program();
        let Next::Send(step) = self.session(client).client.next(&program.script) else {
            self.change_session(engine, client, |session| {
                session.sent = None;
                session.client.rolled_back(&program.script);
            });
            return Ok(());
        };
        if let Err(Failure::Unmodelled(what)) = &reply.result {
            return Err(Diagnostic::unmodelled(program.span(program.step(step).statement), what));
        }
        if fault == Some(Fault::LostReply) {
            engine.disconnect(&mut self.db, client, &mut observer.events);
        }
        // An injected error stands in for the step, which the server never ran.
        let reply = Some(reply).filter(|_| fault != Some(Fault::Error));
        self.end_step(engine, client, (reply, fault), observer);
        Ok(())
    }

    /// The step that `sender` was about to send fails, as does each that is under way.
    fn crash(
        &mut self,
        simulation: &Simulation,
        sender: ClientId,
        observer: &mut Observer,
    ) -> Result<(), Diagnostic> {
        let engine = simulation.engine();
        // A commit whose reply is lost is a fault of another kind. So a statement that has committed, and
        // is only releasing its locks, gets to finish before the crash.
        let has_committed = |world: &World, client| {
            let Origin { attempt, position, .. } = world.session(client).client.origin();
            engine.history(&world.db).txns().any(|txn| {
                (txn.id.client(), txn.id.0.attempt, txn.last_position, txn.fate)
                    == (client, attempt, position, Fate::Committed)
            })
        };
        while let Some(next) = engine
            .moves(&self.db, Granularity::Row)
            .into_iter()
            .find(|next| next.kind == MoveKind::Run && has_committed(self, next.client))
        {
            engine.advance(&mut self.db, next, Pace::Unbroken, &mut observer.events);
        }
        self.take_replies(simulation, observer)?;
        engine.crash(&mut self.db, &mut observer.events);
        let script = &engine.program().script;
        for client in script.client_ids() {
            let session = self.session(client);
            let sends_step = matches!(session.client.next(script), Next::Send(_));
            if sends_step && (client == sender || session.sent.is_some()) {
                self.end_step(engine, client, (None, Some(Fault::Crash)), observer);
            } else {
                self.change_session(engine, client, |session| {
                    session.sent = None;
                    session.client.disconnect(script);
                });
            }
        }
        Ok(())
    }

    fn end_step(
        &mut self,
        engine: &Engine,
        client: ClientId,
        (reply, fault): (Option<Reply>, Option<Fault>),
        observer: &mut Observer,
    ) {
        let (program, state) = (engine.program(), &self.session(client).client);
        let (origin, variables) = (state.origin(), state.variables().clone());
        let clock = self.session(client).sent.map_or(Readings::default(), |sent| sent.clock);
        let entry = EndedStep { origin, variables, clock, reply, fault };
        if observer.events.wanted() {
            observer.ended.push(entry.clone());
        }
        let end =
            |session: &mut Session| session.end_step(&program.script, program.server(), entry);
        self.change_session(engine, client, end);
    }

    fn change_session(
        &mut self,
        engine: &Engine,
        client: ClientId,
        change: impl FnOnce(&mut Session),
    ) {
        let session = self.sessions[client.index()].edit();
        change(session);
        session.forget_failed_attempt(engine.program().server(), engine.history(&self.db));
    }
}

/// What the server is sent so that the step fails. A COMMIT that fails ends its transaction.
fn failing(script: &Script, step: StepId) -> Command {
    if script.step(step).role.ends_transaction() { Command::Rollback } else { Command::Fail }
}
