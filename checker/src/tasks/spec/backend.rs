//! The server's side of the tester's connections: queries of several statements, and time.
//!
//! The engine has no clock, and offers each waiter's deadlock check as a move. Here statements take
//! no time, and a check is made once, `deadlock_timeout` after its wait began. That is how a spec
//! picks its victim. A wait that its session limits times out by the same clock, and `pg_sleep` moves
//! that on.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use simdb_engines::{Database, Granularity, Move, MoveKind, Pace};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::{Failure, SqlError};
use simdb_models::event::{EventKind, Events};
use simdb_models::id::{ClientId, Origin, StatementId, StepId};
use simdb_models::protocol::{Answer, Command, Request};
use simdb_models::script::Role;
use simdb_models::sql::{Control, Setting, Statement};
use simdb_models::value::Row;
use simdb_scenarios::spec::{Spec, Turn};

use super::stage::Stage;
use super::table;
use simdb_models::program::Program;

const DEFAULT_DEADLOCK_TIMEOUT: u64 = 1_000;

pub(super) enum Message {
    /// Of one statement, as printed: empty unless it has rows.
    Result(String),
    Error(SqlError),
    /// With its level, such as `WARNING`.
    Notice(&'static str, String),
}

pub(super) struct Backend<'a> {
    spec: &'a Spec,
    stage: Rc<Stage>,
    /// How often each statement has been sent in this permutation.
    runs: BTreeMap<StepId, usize>,
    db: Database,
    connections: Vec<Connection>,
    /// In milliseconds.
    now: u64,
}

#[derive(Default)]
struct Connection {
    /// What is left of the query.
    queue: VecDeque<StepId>,
    is_several: bool,
    running: Option<(StepId, StatementId)>,
    transaction: Transaction,
    messages: VecDeque<Message>,
    /// Counts the requests of this permutation.
    position: u16,
    deadlock_timeout: Option<u64>,
    check_at: Option<u64>,
    times_out_at: Option<u64>,
    /// Connections outlive a permutation, and so do these statements' effects. Oldest first.
    settings: Vec<StepId>,
    /// The timeouts that the open transaction has set. They join `settings` if it commits.
    uncommitted_settings: Vec<StepId>,
    /// The DDL of the open transaction, by which its results have other columns.
    changes: Vec<StatementId>,
    /// Its savepoints, each with how many of those came before it.
    savepoints: Vec<(Arc<str>, usize)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Transaction {
    #[default]
    None,
    /// The server's own, round a query of several statements. Source: `exec_simple_query`.
    Implicit,
    /// Opened by this BEGIN.
    Explicit(StepId),
}

impl Message {
    pub fn is_notice(&self) -> bool {
        matches!(self, Message::Notice(..))
    }
}

impl<'a> Backend<'a> {
    pub fn new(spec: &'a Spec) -> Result<Backend<'a>, Diagnostic> {
        let connections = spec.statements.clients.iter().map(|_| Connection::default()).collect();
        let stage = Stage::of(spec, vec![spec.begin], None)?;
        Ok(Backend {
            spec,
            db: stage.fresh.clone(),
            stage,
            runs: BTreeMap::new(),
            connections,
            now: 0,
        })
    }

    /// Goes back to the tables of the setup, for these turns. Sessions keep their settings, and an unended BEGIN.
    pub fn reset(&mut self, turns: &[Turn]) -> Result<(), Diagnostic> {
        let mut kept = Vec::new();
        for connection in &mut self.connections {
            let Connection { mut settings, transaction, .. } = std::mem::take(connection);
            if let Transaction::Explicit(begin) = transaction {
                settings.push(begin);
            }
            kept.push(settings);
        }
        let statements = self.spec.statements_of(turns, &kept.concat());
        self.stage = Stage::of(self.spec, statements, Some(&self.stage))?;
        self.db = self.stage.fresh.clone();
        self.runs.clear();
        for (session, settings) in self.spec.statements.client_ids().zip(kept) {
            settings.iter().try_for_each(|statement| self.send(session, &[*statement]))?;
            self.take_messages(session);
        }
        Ok(())
    }

    pub fn send(&mut self, session: ClientId, block: &[StepId]) -> Result<(), Diagnostic> {
        let connection = &mut self.connections[session.index()];
        (connection.queue, connection.is_several) =
            (block.iter().copied().collect(), block.len() > 1);
        self.start_next(session)?;
        self.settle()
    }

    pub fn is_busy(&self, session: ClientId) -> bool {
        self.connections[session.index()].running.is_some()
    }

    pub fn take_messages(&mut self, session: ClientId) -> VecDeque<Message> {
        std::mem::take(&mut self.connections[session.index()].messages)
    }

    /// A notice is sent at once, where results wait for the end of the query.
    pub fn take_leading_notice(&mut self, session: ClientId) -> Option<Message> {
        let messages = &mut self.connections[session.index()].messages;
        messages.front().is_some_and(Message::is_notice).then(|| messages.pop_front())?
    }

    /// Lets time pass until the session's query ends, and says whether it ever does.
    pub fn wait_for(&mut self, session: ClientId) -> Result<bool, Diagnostic> {
        while self.is_busy(session) && self.skip_to_next_timer()? {}
        Ok(!self.is_busy(session))
    }

    pub fn pass_time(&mut self, milliseconds: u64) -> Result<(), Diagnostic> {
        let until = self.now.saturating_add(milliseconds);
        while self.next_timer().is_some_and(|(at, ..)| at <= until) {
            self.skip_to_next_timer()?;
        }
        self.now = self.now.max(until);
        Ok(())
    }

    /// Says whether any waiter still had its check to make, or its timeout to come.
    pub fn skip_to_next_timer(&mut self) -> Result<bool, Diagnostic> {
        let Some((at, next)) = self.next_timer() else { return Ok(false) };
        self.now = at;
        let connection = &mut self.connections[next.client.index()];
        let is_due = if next.kind == MoveKind::TimeOut {
            connection.times_out_at = None;
            self.stage.engine.waiting(&self.db, next.client).is_some()
        } else {
            connection.check_at = None;
            self.stage.engine.moves(&self.db, Granularity::Row).contains(&next)
        };
        if is_due {
            self.advance(next)?;
            self.settle()?;
        }
        Ok(true)
    }

    fn next_timer(&self) -> Option<(u64, Move)> {
        let timers = self.spec.statements.client_ids().flat_map(|client| {
            let Connection { check_at, times_out_at, .. } = self.connections[client.index()];
            [(check_at, MoveKind::CheckForDeadlock), (times_out_at, MoveKind::TimeOut)]
                .map(|(at, kind)| Some((at?, Move { client, kind })))
        });
        timers.flatten().min()
    }

    /// Runs whatever can run. Where the server would race, the first session goes first.
    fn settle(&mut self) -> Result<(), Diagnostic> {
        while let Some(next) = self
            .stage
            .engine
            .moves(&self.db, Granularity::Row)
            .into_iter()
            .find(|next| next.kind == MoveKind::Run)
        {
            let connection = &mut self.connections[next.client.index()];
            connection.check_at =
                Some(self.now.saturating_add(
                    connection.deadlock_timeout.unwrap_or(DEFAULT_DEADLOCK_TIMEOUT),
                ));
            self.advance(next)?;
            let limit =
                self.stage.engine.waiting(&self.db, next.client).and_then(|wait| wait.limit);
            self.connections[next.client.index()].times_out_at =
                limit.map(|limit| self.now.saturating_add(milliseconds(limit)));
        }
        Ok(())
    }

    fn advance(&mut self, next: Move) -> Result<(), Diagnostic> {
        let mut events = Events::collected();
        self.stage.engine.advance(&mut self.db, next, Pace::Unbroken, &mut events);
        for event in events.take() {
            if let EventKind::Notice { level, message } = event.kind {
                self.connections[next.client.index()]
                    .messages
                    .push_back(Message::Notice(level, message));
            }
        }
        let Some(reply) = self.stage.engine.take_reply(&mut self.db, next.client) else {
            return Ok(());
        };
        let connection = &mut self.connections[next.client.index()];
        (connection.check_at, connection.times_out_at) = (None, None);
        if let Some(slept) = reply.nontransactional.map(|own| own.slept).filter(|t| !t.is_zero()) {
            self.pass_time(milliseconds(slept))?;
        }
        if let Some((step, statement)) = self.connections[next.client.index()].running.take() {
            match reply.result {
                Ok(answer) => self.succeed(next.client, (step, statement), answer),
                Err(Failure::Sql(error)) => self.fail(next.client, step, error),
                Err(Failure::Unmodelled(what)) => {
                    return Err(Diagnostic::unmodelled(
                        &self.spec.statements.step(step).sql.span,
                        what,
                    ));
                }
            }
        }
        self.start_next(next.client)
    }

    fn start_next(&mut self, session: ClientId) -> Result<(), Diagnostic> {
        let spec = self.spec;
        let connection = &mut self.connections[session.index()];
        let needs_transaction = |step: &StepId| {
            let role = spec.statements.step(*step).role;
            connection.is_several && role != Role::Begin && !role.ends_transaction()
        };
        let step = match (connection.queue.front(), connection.transaction) {
            (Some(step), Transaction::None) if needs_transaction(step) => Some(spec.begin),
            (None, Transaction::Implicit) => Some(spec.commit),
            _ => connection.queue.pop_front(),
        };
        let Some(step) = step else { return Ok(()) };
        let origin = Origin::new(session, 0, connection.position);
        let runs = self.runs.entry(step).or_default();
        let statement = self.stage.statement(step, std::mem::replace(runs, *runs + 1));
        connection.running = Some((step, statement));
        connection.position = connection.position.checked_add(1).ok_or_else(|| {
            let message =
                format!("a session may run at most {} statements in one permutation", u16::MAX);
            Diagnostic::at(&spec.statements.step(step).sql.span, message)
        })?;
        let command = Command::Run(statement);
        self.stage.engine.submit(&mut self.db, Request::new(origin, command, Row::default()));
        Ok(())
    }

    fn succeed(&mut self, session: ClientId, (step, id): (StepId, StatementId), answer: Answer) {
        let (engine, connection) = (&self.stage.engine, &mut self.connections[session.index()]);
        let statement =
            connection.catalog(engine.program(), engine.catalog(&self.db)).statement(id);
        connection.follow_changes(id, statement);
        if step == self.spec.begin || step == self.spec.commit {
            connection.keep_settings();
            connection.transaction =
                if step == self.spec.begin { Transaction::Implicit } else { Transaction::None };
            return;
        }
        if let Statement::Control(control) = statement {
            let warning = warning(control, connection.transaction);
            connection.messages.extend(warning.map(|text| Message::Notice("WARNING", text.into())));
            connection.note(control, step);
        }
        connection.messages.push_back(Message::Result(print(statement, answer)));
    }

    /// An error drops the rest of the query. In a failed implicit block, COMMIT rolls back.
    fn fail(&mut self, session: ClientId, step: StepId, error: SqlError) {
        let connection = &mut self.connections[session.index()];
        connection.queue.clear();
        connection.uncommitted_settings.clear();
        if step == self.spec.commit {
            let last = connection.messages.iter().rposition(|message| !message.is_notice());
            last.and_then(|at| connection.messages.remove(at));
        }
        if self.spec.statements.step(step).role.ends_transaction() {
            (connection.transaction, connection.changes) = Default::default();
        }
        connection.messages.push_back(Message::Error(error));
    }
}

impl Connection {
    /// The committed catalog, with the changes of its own transaction.
    fn catalog<'p>(&self, program: &'p Program, committed: &'p Program) -> &'p Program {
        self.changes.iter().fold(committed, |catalog, id| match catalog.statement(*id) {
            Statement::SchemaChange(change) => program.in_catalog(change.leads_to),
            _ => catalog,
        })
    }

    fn follow_changes(&mut self, id: StatementId, statement: &Statement) {
        match statement {
            Statement::SchemaChange(_) if self.transaction != Transaction::None => {
                self.changes.push(id)
            }
            Statement::Control(Control::Savepoint(name)) => {
                self.savepoints.push((name.clone(), self.changes.len()))
            }
            Statement::Control(Control::RollbackTo(name)) => {
                let savepoint = self.savepoints.iter().rfind(|(known, _)| known == name);
                self.changes.truncate(savepoint.map_or(0, |(_, before)| *before));
            }
            Statement::Control(Control::Commit { .. } | Control::Rollback { .. }) => {
                self.changes.clear()
            }
            _ => {}
        }
    }

    fn note(&mut self, control: &Control, step: StepId) {
        match control {
            Control::Begin { .. } => self.transaction = Transaction::Explicit(step),
            Control::Commit { chain: false } | Control::Rollback { chain: false } => {
                self.transaction = Transaction::None
            }
            Control::SetDeadlockTimeout { milliseconds } => {
                self.deadlock_timeout = Some((*milliseconds).into())
            }
            _ => {}
        }
        match control {
            Control::SetSession(_) | Control::SetDeadlockTimeout { .. } => self.keep(step),
            Control::SetTimeout { local: false, .. }
            | Control::SetCustom { local: false, .. }
            | Control::ResetAll { .. } => self.uncommitted_settings.push(step),
            Control::Rollback { .. } => self.uncommitted_settings.clear(),
            _ => {}
        }
        if self.transaction == Transaction::None || matches!(control, Control::Commit { .. }) {
            self.keep_settings();
        }
    }

    fn keep_settings(&mut self) {
        std::mem::take(&mut self.uncommitted_settings).into_iter().for_each(|step| self.keep(step));
    }

    fn keep(&mut self, setting: StepId) {
        self.settings.retain(|earlier| *earlier != setting);
        self.settings.push(setting);
    }
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Sources: `BeginTransactionBlock`, `EndTransactionBlock`, `WarnNoTransactionBlock`.
fn warning(control: &Control, transaction: Transaction) -> Option<&'static str> {
    use Transaction::{Explicit, Implicit, None as Outside};
    Some(match (control, transaction) {
        (Control::Begin { .. }, Explicit(_)) => "there is already a transaction in progress",
        (Control::Commit { .. } | Control::Rollback { .. }, Outside | Implicit) => {
            "there is no transaction in progress"
        }
        (Control::SetTransaction(_), Outside) => {
            "SET TRANSACTION can only be used in transaction blocks"
        }
        (Control::SetConstraints { .. }, Outside) => {
            "SET CONSTRAINTS can only be used in transaction blocks"
        }
        (Control::SetTimeout { local: true, .. }, Outside) => {
            "SET LOCAL can only be used in transaction blocks"
        }
        _ => return None,
    })
}

fn print(statement: &Statement, answer: Answer) -> String {
    let headings = match statement {
        Statement::Control(Control::Show(Setting::DefaultIsolation)) => {
            vec!["default_transaction_isolation"]
        }
        Statement::Control(Control::ShowConstant { name, .. }) => vec![&**name],
        Statement::Control(Control::Show(_)) => vec!["transaction_isolation"],
        _ => {
            let outputs = statement.as_data().and_then(|data| data.body.outputs());
            outputs.unwrap_or_default().iter().map(|output| output.name.as_str()).collect()
        }
    };
    let cells = |row: &Row| {
        row.iter().map(|value| value.to_isolationtester_text().unwrap_or_default()).collect()
    };
    let rows: Vec<Vec<String>> =
        answer.rows.iter().flat_map(|rows| rows.iter()).map(cells).collect();
    table::print(&headings, &rows)
}
