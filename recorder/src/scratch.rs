//! The scratch schema and the sessions that work in it. Sessions last from run to run; the schema
//! is made anew for each, so that no dead row version or statistic carries over.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::ClientId;
use simdb_models::script::{Fault, Script};
use simdb_models::target::Level;
use simdb_models::trace::TextRow;

use crate::admission::Admitted;
use crate::guard::{Guard, UNCHECKED};
use crate::padding::{Padding, quoted};
use crate::server::{self, Dialect, Extensions};
use crate::wire::{Answer, Failure, Job, Session};
use crate::workspace::{BULK_PATIENCE, Workspace};
use crate::{Error, Options};

/// In microseconds. A column of whole seconds cuts a reading or rounds it, so two readings give it the
/// same value if they fall in the same half of a second.
const HALF_SECOND: i64 = 500_000;
/// The time in which the setup is expected to write its rows.
const SETUP_ROOM: Duration = Duration::from_millis(300);

/// How often one run may start again for a statement that an EXECUTE has built.
const MAX_RESTARTS: usize = 100;

pub struct Scratch {
    pub dialect: Box<dyn Dialect>,
    pub options: Options,
    /// Asks who waits and holds purge back. It runs none of the scenario's SQL.
    pub monitor: Session,
    /// Runs the setup, the conditions and the invariants.
    admin: Option<Session>,
    clients: Vec<Session>,
    extensions: Extensions,
    reserved: HashSet<String>,
    salt: u32,
    /// Whether the last scenario may have left something in the sessions.
    tainted: bool,
    /// It comes last, so that the sessions are closed before it is removed.
    workspace: Workspace,
}

impl Scratch {
    pub fn connect(url: &str, options: Options) -> Result<Scratch, Error> {
        let workspace = Workspace::connect(url, &options)?;
        let monitor = Session::open(workspace.login(), false)?;
        let dialect = server::detect(&workspace, &monitor)?;
        let reserved = dialect.reserved_names(&monitor)?;
        let extensions = match dialect.info().engine.is_postgres() {
            true => Extensions::read(&monitor)?,
            false => Extensions::default(),
        };
        let salt = fastrand::u32(1 << 30..1 << 31);
        Ok(Scratch {
            dialect,
            options,
            monitor,
            admin: None,
            clients: Vec::new(),
            extensions,
            reserved,
            salt,
            tainted: false,
            workspace,
        })
    }

    pub fn check_interrupt(&self) -> Result<(), Error> {
        self.options.check_interrupt()
    }

    pub fn admit<'s>(&self, script: &'s Script) -> Result<Admitted<'s>, Error> {
        self.check_interrupt()?;
        Ok(Admitted::new(script, (self.dialect.info(), &self.extensions), self.guard()?)?)
    }

    /// A guard that knows the schemas which the server has now.
    fn guard(&self) -> Result<Guard, Error> {
        let schemas = self.monitor.column(self.dialect.list_schemas())?;
        let server = self.dialect.info();
        Ok(Guard {
            salt: self.salt,
            schemas: schemas.iter().map(|name| name.to_lowercase()).collect(),
            reserved: self.reserved.clone(),
            locale: server.model.profile.settings().locale,
            unlogged: server.unlogged,
            operator_classes: self.extensions.operator_classes.clone(),
            ..Guard::new(server.engine, server.version_number(), self.workspace.name().to_owned())
        })
    }

    /// Does work that begins with the setup. Each time that an EXECUTE builds a statement which the guard
    /// has not seen, the guard checks it, and the work starts again.
    pub fn checking_built_sql<T>(
        &mut self,
        scenario: &Admitted,
        mut work: impl FnMut(&mut Scratch) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut restarts = 0;
        loop {
            match work(self) {
                Err(Error::Input(Diagnostic { message, span: Some(span), .. }))
                    if message.starts_with(UNCHECKED) =>
                {
                    restarts += 1;
                    if restarts > MAX_RESTARTS {
                        let message =
                            format!("EXECUTE builds more than {MAX_RESTARTS} different statements");
                        let help =
                            "simdb checks each before it runs; pass values that vary with USING";
                        return Err(Diagnostic::at(&span, message).with_help(help).into());
                    }
                    scenario.admit_built(&message[UNCHECKED.len()..], &span)?;
                    self.remove()?;
                }
                result => return result,
            }
        }
    }

    /// Makes the next run begin with new sessions.
    pub fn taint(&mut self) {
        self.tainted = true;
    }

    /// Makes the schema anew, and runs the scenario's setup in it. If the scenario reads the clock, this
    /// gives the time at which the setup began to write rows.
    pub fn set_up(&mut self, scenario: &Admitted) -> Result<Option<i64>, Error> {
        if std::mem::replace(&mut self.tainted, scenario.taints) {
            (self.admin, self.clients) = (None, Vec::new());
        }
        if self.admin.is_none() {
            self.admin = Some(Session::open(self.workspace.login(), false)?);
        }
        let settings = self
            .dialect
            .settings(Level::default_on(self.dialect.info().engine), &scenario.variables);
        self.reset(&[self.admin()], "SELECT 1")?;
        self.workspace.create(self.dialect.collation(&scenario.variables))?;
        self.workspace.await_extensions(&scenario.extensions, &self.options)?;
        self.admin().query(&settings)?;
        scenario.prelude().map(|sql| self.admin().query(&sql)).transpose()?;
        let (definitions, rest) = scenario.setup.split_at(scenario.clock_starts_at.unwrap_or(0));
        let changes = scenario.leaves_marks.then(|| self.changes_counted()).transpose()?;
        self.run_setup(definitions)?;
        let time = scenario.clock_starts_at.map(|_| self.time_with_room(SETUP_ROOM)).transpose()?;
        self.run_setup(rest)?;
        // A setup may end inside a transaction, or with tables locked.
        self.admin().query("COMMIT")?;
        let has_marks = changes.is_some() && changes != Some(self.changes_counted()?);
        self.reset(&[self.admin()], &settings)?;
        if has_marks {
            self.rebuild_tables()?;
        }
        self.pad(&scenario.padding)?;
        Ok(time)
    }

    /// How many rows the setup's session has updated and deleted on InnoDB. A rebuild is not without effect,
    /// since MariaDB clears each row's transaction id, so it is made only if these have grown.
    fn changes_counted(&self) -> Result<Vec<TextRow>, Error> {
        self.admin().query(
            "SHOW SESSION STATUS WHERE variable_name IN ('Handler_update', 'Handler_delete')",
        )
    }

    /// A run starts with no delete-marked record. When purge removes one cannot be told, and any old
    /// snapshot on the server stops it, so the tables are written anew without them.
    fn rebuild_tables(&self) -> Result<(), Error> {
        for table in self.admin().column(&self.dialect.list_tables())? {
            self.check_interrupt()?;
            let table = quoted(self.dialect.info().engine, &table);
            let sql = format!(
                "SET @mode = @@sql_mode, sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; ALTER TABLE {table} FORCE; \
                 SET sql_mode = @mode, @mode = NULL"
            );
            self.admin().send(Job::new(&sql));
            self.admin().reply(BULK_PATIENCE)?.map_err(|why| Error::refused(&sql, &why))?;
        }
        Ok(())
    }

    fn run_setup(&self, statements: &[(String, &Span)]) -> Result<(), Error> {
        for (sql, span) in statements {
            self.run_alone(sql, span)?.map_err(|why| {
                Diagnostic::at(span, format!("the setup fails: {why}"))
                    .with_help("each statement before the first `---` must succeed")
            })?;
        }
        Ok(())
    }

    fn pad(&self, padding: &Padding) -> Result<(), Error> {
        for sql in padding.statements(self.workspace.name()) {
            self.check_interrupt()?;
            self.admin().send(Job::new(sql));
            let refused = |why| Diagnostic::new(format!("the server rejects the padding: {why}"));
            self.admin().reply(BULK_PATIENCE)?.map_err(refused)?;
        }
        Ok(())
    }

    /// The server's time, once at least `room` is left of the half second that it falls in.
    pub fn time_with_room(&self, room: Duration) -> Result<i64, Error> {
        let read = || {
            let sql = self.dialect.read_clock();
            self.monitor.value(sql)?.parse::<i64>().map_err(|why| Error::refused(sql, &why))
        };
        let mut time = read()?;
        // A clock that stands still would never leave the room.
        for _ in 0..3 {
            let left =
                Duration::from_micros((HALF_SECOND - time.rem_euclid(HALF_SECOND)).unsigned_abs());
            if left >= room {
                break;
            }
            std::thread::sleep(left);
            time = read()?;
        }
        Ok(time)
    }

    /// Gives each client a session as good as new.
    pub fn open_sessions(&mut self, scenario: &Admitted, level: Level) -> Result<(), Error> {
        let script = scenario.script;
        for (index, client) in script.clients.iter().enumerate() {
            let mut faults = client.steps.iter().filter_map(|&step| script.step(step).fault);
            let cuttable = faults.any(|fault| fault != Fault::Error);
            if index == self.clients.len() {
                self.clients.push(Session::open(self.workspace.login(), cuttable)?);
            } else if cuttable && !self.clients[index].is_cuttable() {
                self.clients[index] = Session::open(self.workspace.login(), cuttable)?;
            }
        }
        let sessions: Vec<_> = self.clients.iter().take(script.clients.len()).collect();
        self.reset(&sessions, &self.dialect.settings(level, &scenario.variables))?;
        let hold = self.dialect.hold_purge().filter(|_| scenario.holds_purge);
        hold.iter().try_for_each(|sql| self.monitor.query(sql).map(drop))
    }

    pub fn client(&self, client: ClientId) -> &Session {
        &self.clients[client.index()]
    }

    /// Replaces a session that was cut, once the server has undone what it left open.
    pub fn reconnect(
        &mut self,
        client: ClientId,
        scenario: &Admitted,
        level: Level,
    ) -> Result<(), Error> {
        self.workspace.await_end_of(self.client(client).id)?;
        self.clients[client.index()] = Session::open(self.workspace.login(), true)?;
        self.client(client).query(&self.dialect.settings(level, &scenario.variables)).map(drop)
    }

    /// Rolls back what the clients left open. None of them may be running a statement.
    pub fn reset_sessions(&self, script: &Script) -> Result<(), Error> {
        self.reset_clients(script.client_ids())?;
        self.dialect.hold_purge().iter().try_for_each(|_| self.monitor.query("ROLLBACK").map(drop))
    }

    pub fn reset_clients(&self, clients: impl Iterator<Item = ClientId>) -> Result<(), Error> {
        self.reset(&Vec::from_iter(clients.map(|client| self.client(client))), "SELECT 1")
    }

    /// Runs confined SQL of the scenario's that belongs to no client.
    pub fn run_alone(&self, sql: &str, span: &Span) -> Result<Result<Answer, Failure>, Error> {
        self.check_interrupt()?;
        self.admin().send(Job::new(sql));
        match self.admin().wait(self.options.timeout, Some(&self.options.interrupt)) {
            Some(Err(Failure::Lost(why))) => Err(Error::lost(&why)),
            Some(reply) => unless_unchecked(reply, span),
            None => Err(self.check_interrupt().err().unwrap_or_else(|| self.hang(span))),
        }
    }

    pub fn admin(&self) -> &Session {
        self.admin.as_ref().expect("the setup opens the admin session")
    }

    pub fn hang(&self, statement: &Span) -> Error {
        let message = format!(
            "after {:.0?} this statement has neither finished nor come to wait for another client",
            self.options.timeout
        );
        Error::Server(
            Diagnostic::at(statement, message).with_help("if it is only slow, raise --timeout"),
        )
    }

    /// The committed rows of every table, sorted, without the padding.
    pub fn tables(&self, scenario: &Admitted) -> Result<BTreeMap<String, Vec<TextRow>>, Error> {
        let (mut tables, padding) = (BTreeMap::new(), &scenario.padding);
        for row in self.admin().query(&self.dialect.list_tables())? {
            if let [Some(name), Some(query)] = row.as_slice() {
                let mut rows =
                    self.admin().query(&padding.hidden_from(query, self.workspace.name()))?;
                rows.sort();
                tables.insert(scenario.table_name(name), rows);
            }
        }
        Ok(tables)
    }

    /// Ends every session, whatever it is doing, and drops the schema.
    pub fn remove(&mut self) -> Result<(), Error> {
        if !self.workspace.is_made() {
            return Ok(());
        }
        (self.admin, self.clients) = (None, Vec::new());
        self.workspace.remove()?;
        self.monitor = Session::open(self.workspace.login(), false)?;
        Ok(())
    }

    fn reset(&self, sessions: &[&Session], sql: &str) -> Result<(), Error> {
        sessions.iter().for_each(|session| session.send(Job { reset: true, ..Job::new(sql) }));
        sessions.iter().try_for_each(|session| {
            session.reply(1)?.map(drop).map_err(|why| Error::refused(sql, &why))
        })
    }
}

/// The reply to the scenario's statement at `span`, unless it is a call for [`Scratch::checking_built_sql`].
pub fn unless_unchecked(
    reply: Result<Answer, Failure>,
    span: &Span,
) -> Result<Result<Answer, Failure>, Error> {
    match reply {
        Err(Failure::Sql { message, .. }) if message.starts_with(UNCHECKED) => {
            Err(Diagnostic::at(span, message).into())
        }
        reply => Ok(reply),
    }
}
