//! One run of a scenario on a real server. The clients are the same state machines that drive the
//! models; only the answers come from elsewhere.

mod orders;
mod settle;

use std::sync::Arc;
use std::time::{Duration, Instant};

use simdb_checker::client::{ClientState, Next};
use simdb_checker::schedule::{StepResult, TraceBuilder};
use simdb_checker::trace::{RecordedRun, ServerClock};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ClientId, Origin, StepId};
use simdb_models::script::{Fault, InvariantInput, ResultPart, Role, Script, Sql};
use simdb_models::target::Level;
use simdb_models::trace::TextRow;

pub use orders::{Orders, random_step};

use crate::Error;
use crate::admission::Admitted;
use crate::scratch::{Scratch, unless_unchecked};
use crate::server::Wait;
use crate::variable::Literal;
use crate::wire::{Answer, Failure, Job};

/// The time in which a step is expected to reach the server and read its clock.
const STEP_ROOM: Duration = Duration::from_millis(150);
/// Keeps the readings of two steps apart in a column of milliseconds.
const STEP_GAP: Duration = Duration::from_millis(2);

/// A run, and the SQL that each step last sent.
pub struct Recorded {
    pub run: RecordedRun,
    pub sent: Vec<Option<String>>,
    /// Every statement that got a reply, in the order of the replies.
    pub exchanges: Vec<Exchange>,
    /// The clients as they ended.
    pub clients: Vec<ClientState<Literal>>,
}

/// One attempt at a step, and what its client heard.
pub struct Exchange {
    pub origin: Origin,
    pub step: StepId,
    /// It is the client's own ROLLBACK after `step` failed.
    pub rollback: bool,
    pub variables: Arc<[Literal]>,
    pub fault: Option<Fault>,
    /// The places in the run's order at which it was issued, and at which it finished.
    pub turns: [usize; 2],
    /// The error is its code and its message.
    pub reply: Result<Answer, (String, String)>,
}

/// Issues the step that `choose` takes from those that are ready, lets the server settle, and repeats.
pub fn in_turns(
    scratch: &mut Scratch,
    admitted: &Admitted,
    level: Level,
    mut choose: impl FnMut(&LiveRun) -> Result<Option<StepId>, Error>,
) -> Result<Recorded, Error> {
    let mut taken = Vec::new();
    scratch.checking_built_sql(admitted, |scratch| {
        let mut live = LiveRun::start(scratch, admitted, level)?;
        for step in taken.clone() {
            if live.ready().contains(&step) {
                live.take_turn(step)?;
            }
        }
        while let Some(step) = choose(&live)? {
            taken.push(step);
            live.take_turn(step)?;
        }
        live.finish()
    })
}

/// Lets every client go on as soon as it has its reply. No step waits for its time to be noted.
pub fn freely(
    scratch: &mut Scratch,
    admitted: &Admitted,
    level: Level,
    random: &mut fastrand::Rng,
) -> Result<Recorded, Error> {
    scratch.checking_built_sql(admitted, |scratch| {
        let mut live = LiveRun::start(scratch, admitted, level)?;
        loop {
            if let Some(step) = live.first_to_roll_back() {
                live.roll_back(step);
            } else if let Some(step) = random.choice(live.ready()) {
                live.issue(step)?;
            } else if !live.await_reply()? {
                return live.finish();
            }
        }
    })
}

pub struct LiveRun<'a> {
    scratch: &'a mut Scratch,
    admitted: &'a Admitted<'a>,
    script: &'a Script,
    level: Level,
    /// The scenario names a setting that limits a wait for a lock.
    limits_waits: bool,
    clients: Vec<LiveClient>,
    trace: TraceBuilder,
    /// Each step counts as stuck from its issue until its result follows.
    results: Vec<(Origin, StepResult)>,
    sent: Vec<Option<String>>,
    exchanges: Vec<Exchange>,
    clock: Option<ServerClock>,
}

struct LiveClient {
    client: ClientState<Literal>,
    pending: Option<Pending>,
}

/// A statement whose reply has not come.
struct Pending {
    step: StepId,
    /// It is the client's own ROLLBACK after `step` failed.
    rollback: bool,
    counts_rows: bool,
    /// The place in the run's order at which it was sent.
    turn: usize,
    fault: Option<Fault>,
    /// What it was last seen to wait for, and since when.
    wait: Option<(Wait, Instant)>,
}

impl<'a> LiveRun<'a> {
    fn start(
        scratch: &'a mut Scratch,
        admitted: &'a Admitted<'a>,
        level: Level,
    ) -> Result<LiveRun<'a>, Error> {
        let script = admitted.script;
        let clock = scratch.set_up(admitted)?.map(|setup| ServerClock { setup, steps: Vec::new() });
        scratch.open_sessions(admitted, level)?;
        let clients = script
            .client_ids()
            .map(|id| LiveClient { client: ClientState::new(script, id), pending: None })
            .collect();
        Ok(LiveRun {
            scratch,
            admitted,
            script,
            level,
            limits_waits: script.file.text.to_lowercase().contains("lock_wait_timeout"),
            clients,
            trace: TraceBuilder::new(script),
            results: Vec::new(),
            sent: vec![None; script.steps.len()],
            exchanges: Vec::new(),
            clock,
        })
    }

    fn take_turn(&mut self, step: StepId) -> Result<(), Error> {
        if let Some(clock) = &mut self.clock {
            std::thread::sleep(STEP_GAP);
            clock.steps.push(self.scratch.time_with_room(STEP_ROOM)?);
        }
        self.issue(step)?;
        while self.await_reply()? {}
        while let Some(step) = self.first_to_roll_back() {
            self.roll_back(step);
            while self.await_reply()? {}
        }
        Ok(())
    }

    pub fn scratch(&self) -> &Scratch {
        self.scratch
    }

    pub fn client(&self, id: ClientId) -> &ClientState<Literal> {
        &self.clients[id.index()].client
    }

    /// The steps issued so far.
    pub fn order(&self) -> &[StepId] {
        self.trace.order()
    }

    fn turn(&self) -> usize {
        self.order().len() - 1
    }

    fn idle_clients(&self) -> impl Iterator<Item = &ClientState<Literal>> {
        self.clients.iter().filter(|live| live.pending.is_none()).map(|live| &live.client)
    }

    /// The next step of each client that does not wait.
    pub fn ready(&self) -> Vec<StepId> {
        let step = |client: &ClientState<Literal>| match client.next(self.script) {
            Next::Send(step) | Next::Skip(step) => Some(step),
            Next::Rollback | Next::Done => None,
        };
        self.idle_clients().filter_map(step).collect()
    }

    /// The lowest step whose client owes a ROLLBACK for it.
    fn first_to_roll_back(&self) -> Option<StepId> {
        let failed =
            self.idle_clients().filter(|client| client.next(self.script) == Next::Rollback);
        failed.filter_map(|client| self.script.step_at(client.origin())).min()
    }

    fn roll_back(&mut self, step: StepId) {
        let client = self.script.step(step).client;
        self.scratch.client(client).send(Job::new("ROLLBACK"));
        let turn = self.turn();
        self.clients[client.index()].pending = Some(Pending {
            step,
            rollback: true,
            counts_rows: false,
            turn,
            fault: None,
            wait: None,
        });
    }

    fn issue(&mut self, id: StepId) -> Result<(), Error> {
        self.scratch.check_interrupt()?;
        let step = self.script.step(id);
        self.note_issue(id);
        let client = &self.clients[step.client.index()].client;
        let (variables, fault) = (client.variables(), client.fault(self.script));
        if client.next(self.script) == Next::Skip(id)
            || !self.holds(step.condition.as_ref(), variables)?
        {
            self.note_result(step.client, StepResult::Skipped);
            self.clients[step.client.index()].client.skip(self.script);
            return Ok(());
        }
        let confined = self.admitted.step(id, variables)?;
        let literals = step
            .captures
            .iter()
            .any(|capture| matches!(capture.part, ResultPart::First(_) | ResultPart::All(_)));
        let mut job = Job { literals, ..Job::new(&confined.sql) };
        let session = self.scratch.client(step.client);
        match fault {
            None => {}
            Some(Fault::Error) => job = Job::new("ROLLBACK"),
            Some(cut) => {
                // A notice would pass for the reply. A failed transaction refuses this, and sends none.
                self.scratch.dialect.silence().map(|sql| session.attempt(sql)).transpose()?;
                session.cut(cut);
            }
        }
        session.send(job);
        self.sent[id.index()] = Some(confined.sql);
        let pending = Pending {
            step: id,
            rollback: false,
            counts_rows: confined.counts_rows,
            turn: self.turn(),
            fault,
            wait: None,
        };
        self.clients[step.client.index()].pending = Some(pending);
        Ok(())
    }

    fn note_issue(&mut self, id: StepId) {
        let pending = self.clients.iter().filter_map(|live| live.pending.as_ref());
        self.trace.issue(id, pending.filter(|sent| !sent.rollback).map(|sent| sent.step));
        self.note_result(self.script.step(id).client, StepResult::Stuck);
    }

    /// Call it before the client is told, while it still stands at the step.
    fn note_result(&mut self, client: ClientId, result: StepResult) {
        self.results.push((self.clients[client.index()].client.origin(), result));
    }

    fn holds(&self, condition: Option<&Sql>, variables: &[Literal]) -> Result<bool, Error> {
        let Some(condition) = condition else { return Ok(true) };
        let query = self.admitted.condition(condition, variables)?;
        let answer = self.scratch.run_alone(&query.sql, &condition.span)?;
        let failed = |why| Diagnostic::at(&condition.span, format!("the condition fails: {why}"));
        Ok(answer.map_err(failed)?.first_cell() == Some("1"))
    }

    /// Tells a client what came of its statement.
    fn deliver(
        &mut self,
        id: ClientId,
        pending: &Pending,
        reply: Result<Answer, Failure>,
    ) -> Result<(), Error> {
        let reply = unless_unchecked(reply, &self.script.step(pending.step).sql.span)?;
        let (code, message) = match (reply, pending.fault) {
            (Err(Failure::Lost(why)), None | Some(Fault::Error)) => return Err(Error::lost(&why)),
            _ if pending.rollback => {
                self.note_exchange(id, pending, Ok(Answer::default()));
                self.clients[id.index()].client.rolled_back(self.script);
                return Ok(());
            }
            (_, Some(fault)) => {
                if fault != Fault::Error {
                    self.scratch.reconnect(id, self.admitted, self.level)?;
                }
                let error = fault.error(self.scratch.dialect.info().engine);
                (error.code.to_owned(), error.message.to_string())
            }
            (Err(Failure::Sql { code, message }), None) => (code, message),
            (Ok(answer), None) => return self.succeed(id, pending, answer),
        };
        self.note_exchange(id, pending, Err((code.clone(), message.clone())));
        self.note_result(id, StepResult::Error { code: code.clone(), message });
        let client = &mut self.clients[id.index()].client;
        if !client.diverge_at(self.script, Err(&code)) {
            client.fail(self.script, &code);
        }
        Ok(())
    }

    fn note_exchange(
        &mut self,
        id: ClientId,
        pending: &Pending,
        reply: Result<Answer, (String, String)>,
    ) {
        let (client, &Pending { step, rollback, fault, turn, .. }) = (self.client(id), pending);
        let (origin, variables) = (client.origin(), client.variables().clone());
        let turns = [turn, self.turn()];
        self.exchanges.push(Exchange { origin, step, rollback, variables, fault, turns, reply });
    }

    fn succeed(&mut self, id: ClientId, pending: &Pending, answer: Answer) -> Result<(), Error> {
        let step = self.script.step(pending.step);
        let beyond = |part| matches!(part, ResultPart::First(at) | ResultPart::All(at) if at >= answer.nulls.len());
        if step.captures.iter().any(|capture| beyond(capture.part)) {
            let message = format!(
                "`into` names more variables than the {} columns of the result",
                answer.nulls.len()
            );
            return Err(Diagnostic::at(&step.sql.span, message).into());
        }
        self.note_exchange(id, pending, Ok(answer.clone()));
        let typed = |row: Vec<String>| row.into_iter().map(Literal::One).collect();
        let mut rows: Vec<Vec<Literal>> = answer.literals.into_iter().map(typed).collect();
        let lists = step.captures.iter().any(|capture| matches!(capture.part, ResultPart::All(_)));
        if rows.is_empty() && !lists {
            rows.push(typed(answer.nulls));
        }
        let affected = pending.counts_rows.then_some(answer.count);
        self.note_result(id, StepResult::Ok { rows: answer.rows.clone(), affected });
        // A trace has no count for MySQL's EXECUTE, but the client knows what it has prepared.
        let affected = affected.or((step.role == Role::Write).then_some(answer.count));
        let client = &mut self.clients[id.index()].client;
        if !client.diverge_at(self.script, Ok((&answer.rows.unwrap_or_default(), affected))) {
            client.succeed(self.script, &rows, affected);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Recorded, Error> {
        self.cancel_stuck()?;
        self.scratch.reset_sessions(self.script)?;
        let (tables, violated) = (self.scratch.tables(self.admitted)?, self.violated()?);
        let target = (self.scratch.dialect.info().engine, self.level);
        let trace = self.trace.finish(self.script, target, self.results, tables, &violated);
        let run = RecordedRun { trace, clock: self.clock };
        let clients = self.clients.into_iter().map(|live| live.client).collect();
        Ok(Recorded { run, sent: self.sent, exchanges: self.exchanges, clients })
    }

    /// The positions of the invariants that do not hold.
    fn violated(&self) -> Result<Vec<usize>, Error> {
        let input = |&input| {
            let (InvariantInput::Variable(client, _) | InvariantInput::Committed(client)) = input;
            self.clients[client.index()].client.input(input)
        };
        let mut violated = Vec::new();
        let is_whole = !self.clients.iter().any(|live| live.client.has_diverged());
        for (at, invariant) in self.script.invariants.iter().enumerate().filter(|_| is_whole) {
            let inputs: Vec<_> = invariant.inputs.iter().map(input).collect();
            let query = self.admitted.invariant(&invariant.sql, &inputs)?;
            let answer = self.scratch.run_alone(&query, &invariant.sql.span)?;
            let rows = answer.ok().and_then(|answer| answer.rows).unwrap_or_default();
            let Some(truths) = rows.iter().map(truth).collect::<Option<Vec<_>>>() else {
                let message = format!(
                    "the invariant `{}` must give one column, which is true or false",
                    invariant.name
                );
                return Err(Diagnostic::at(&invariant.sql.span, message).into());
            };
            if truths.is_empty() || truths.contains(&false) {
                violated.push(at);
            }
        }
        Ok(violated)
    }
}

/// Whether a row of an invariant is true, if it is a truth value at all. NULL is not true.
fn truth(row: &TextRow) -> Option<bool> {
    let [cell] = row.as_slice() else { return None };
    match cell.as_deref() {
        Some("t" | "1" | "\u{1}") => Some(true),
        Some("f" | "0" | "\0") | None => Some(false),
        Some(_) => None,
    }
}
