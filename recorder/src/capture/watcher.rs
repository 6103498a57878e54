//! Records one connection, whatever its protocol: its statements, and the rows before each.
//!
//! The rows are read at the last moment, when a statement that needs them is about to be passed on. So
//! a migration's hundreds of schemas are never read, and a transaction's snapshot is taken no earlier
//! than the application's own statement could have taken it.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use simdb_models::capture::{Answer, Connection, Outcome, Statement};
use simdb_models::script::Role;
use simdb_models::trace::TextRow;
use simdb_scenarios::command::Command;
use simdb_scenarios::names::CATALOGS;
use simdb_scenarios::sent::{Sent, without_passwords};

use super::catalog::Catalog;
use super::effect::{self, Reach};
use super::journal::RawRow;
use super::view::{Database, Recording, View, Write, locked};

/// The most that is kept of one statement's text, of one result, and of one table.
pub const MAX_BYTES: usize = 4 << 20;

pub const UNDECODED: &str = "it has a value that simdb cannot decode";

/// After a read that failed, the proxy lets this many times its duration pass before the next.
const BACK_OFF: u32 = 10;

/// After so many INSERTs in a row into one table, the rows are not read again until something else comes.
/// Loading a table row by row would take quadratic time.
const MAX_INSERTS: usize = 100;

/// A way to read a database as one connection sees it.
pub trait RowReader {
    /// The rows of each query. `has_written` says that the connection has writes that are not committed.
    fn query(&mut self, queries: &[String], has_written: bool) -> Result<Vec<Rows>, String>;

    fn catalog(&mut self) -> Result<Catalog, String>;

    fn decode(&self, row: &[u8]) -> TextRow;
}

/// Rows as they arrive, up to the limit of bytes.
#[derive(Default)]
pub struct Rows {
    pub kept: Vec<RawRow>,
    bytes: usize,
}

impl Rows {
    /// One row more than `most` is kept, to show that there were more.
    pub fn push(&mut self, row: &[u8], most: usize) {
        self.bytes += row.len();
        if self.bytes <= MAX_BYTES && self.kept.len() <= most {
            self.kept.push(row.to_vec());
        }
    }

    /// Leaves at most so many rows, and says if any are missing.
    pub fn cut(&mut self, most: usize) -> Option<String> {
        if self.kept.len() > most {
            self.kept.truncate(most);
            return Some(format!("it has more than {most} rows; raise --max-rows"));
        }
        (self.bytes > MAX_BYTES)
            .then(|| format!("its rows pass the limit of {} MiB", MAX_BYTES >> 20))
    }
}

/// A statement that has ended.
pub struct Ended {
    pub sent: Sent,
    pub at: SystemTime,
    pub until: SystemTime,
    pub outcome: Outcome,
    pub in_transaction: bool,
    pub gap: Option<String>,
}

pub struct Watcher {
    recording: Arc<Recording>,
    /// Its position among the records.
    connection: usize,
    database_name: String,
    database: Arc<Database>,
    transaction: Option<Transaction>,
    in_transaction: bool,
    /// From [`Database::gate`].
    exclusion: Option<Arc<()>>,
    resting_until: Instant,
    /// How its latest statements begin, and how many of them do so.
    repeats: (Vec<String>, usize),
}

struct Transaction {
    view: View,
    /// How long the database's log was when it began, and how much of it the view has forgotten by now.
    began: usize,
    caught_up: usize,
    writes: Vec<Write>,
    /// Each with the number of writes before it.
    savepoints: Vec<(String, usize)>,
    has_used_rows: bool,
}

impl Watcher {
    pub fn open(recording: &Arc<Recording>, connection: Connection) -> Watcher {
        Watcher {
            recording: recording.clone(),
            database: recording.database(&connection.database),
            database_name: connection.database.clone(),
            connection: locked(&recording.journal).add_connection(connection),
            transaction: None,
            in_transaction: false,
            exclusion: None,
            resting_until: Instant::now(),
            repeats: Default::default(),
        }
    }

    pub fn database(&self) -> &str {
        &self.database_name
    }

    pub fn use_database(&mut self, name: &str) {
        self.end_transaction();
        (self.database, self.database_name) = (self.recording.database(name), name.to_owned());
    }

    /// Whether the open transaction has run a statement on rows, and so has its snapshot.
    pub fn has_used_rows(&self) -> bool {
        self.transaction.as_ref().is_some_and(|own| own.has_used_rows)
    }

    /// To be called before a statement that excludes readers is passed on.
    pub fn exclude_readers(&mut self) {
        self.exclusion = Some(locked(&self.database.gate).clone());
    }

    pub fn admit_readers(&mut self) {
        self.exclusion = None;
    }

    /// Whether something must be read before these statements are passed on.
    pub fn must_read_rows(&mut self, coming: &[Sent]) -> bool {
        let mut on_rows = coming.iter().filter(|sent| effect::is_on_rows(sent)).peekable();
        let can_wait = |sent| effect::is_bookkeeping(sent) || effect::is_probe(sent);
        let is_loading = |sent: &Sent| {
            sent.verb() == "insert"
                && self.repeats.1 >= MAX_INSERTS
                && sent.words.starts_with(&self.repeats.0)
        };
        on_rows.peek().is_some()
            && !coming.iter().all(is_loading)
            && self.has_forgotten()
            && (self.open_transaction().view.catalog.is_some() || !on_rows.all(can_wait))
    }

    /// Whether there is anything to read, and it is worth trying.
    pub fn has_forgotten(&mut self) -> bool {
        if !self.in_transaction {
            self.transaction = None;
        }
        self.caught_up().view.state.is_none()
            && !self.database_name.is_empty()
            && !self.is_among_catalogs()
            && Instant::now() >= self.resting_until
            && locked(&self.recording.journal).is_open()
    }

    /// MySQL's own databases can be opened as any other, and one holds its accounts.
    fn is_among_catalogs(&self) -> bool {
        !self.recording.server.is_postgres()
            && CATALOGS.contains(&self.database_name.to_lowercase().as_str())
    }

    /// Reads what has been forgotten. If that fails, the coming statement is recorded without a state.
    pub fn read_rows(&mut self, reader: &mut dyn RowReader) {
        let (database, start) = (self.database.clone(), Instant::now());
        let gate = locked(&database.gate);
        if Arc::strong_count(&gate) > 1 {
            return;
        }
        if let Err(why) = self.read(reader) {
            // DDL that the proxy has not seen may be the cause, as in a routine.
            self.open_transaction().view.forget(&Write::Schema);
            self.resting_until = Instant::now() + start.elapsed() * BACK_OFF;
            let note = format!("the rows before some statements could not be read: {why}");
            locked(&self.recording.journal).add_note(note);
        }
        let mut committed = locked(&database.committed);
        if let Some(own) = &self.transaction
            && own.writes.is_empty()
            && own.began == committed.log.len()
        {
            committed.view = own.view.clone();
        }
    }

    fn read(&mut self, reader: &mut dyn RowReader) -> Result<(), String> {
        let (recording, database) = (self.recording.clone(), self.database_name.clone());
        let Transaction { view, writes, .. } = self.caught_up();
        let (schema, catalog) = match view.catalog.clone() {
            Some(known) => known,
            None => {
                let catalog = reader.catalog()?;
                let schema = locked(&recording.journal).add_schema(&catalog.schema);
                view.catalog.insert((schema, Arc::new(catalog))).clone()
            }
        };
        // Both are in the order of the tables' names.
        let mut known = view.contents.keys().peekable();
        let forgotten: Vec<_> =
            catalog.queries.iter().filter(|(name, _)| known.next_if_eq(name).is_none()).collect();
        let limit = recording.max_rows + 1;
        let queries = forgotten.iter().filter_map(|(_, query)| query.as_ref().ok());
        let queries: Vec<_> = queries.map(|query| format!("{query} LIMIT {limit}")).collect();
        let results = if queries.is_empty() {
            Vec::new()
        } else {
            reader.query(&queries, !writes.is_empty())?
        };
        let (mut results, mut journal) = (results.into_iter(), locked(&recording.journal));
        for (name, query) in forgotten {
            let (rows, gap) = match query {
                Ok(_) => {
                    let mut rows = results.next().ok_or("the server left out a result")?;
                    let gap = rows.cut(recording.max_rows);
                    (rows.kept, gap)
                }
                Err(why) => (Vec::new(), Some(why.clone())),
            };
            if let Some(gap) = &gap {
                journal.add_note(format!("not all of the table {name} is recorded: {gap}"));
            }
            let table = (database.clone(), name.clone());
            let rows = journal.add_rows(table, rows, gap, |row| reader.decode(row));
            Arc::make_mut(&mut view.contents).insert(name.clone(), rows);
        }
        view.state = Some(journal.add_state(schema, &view.contents));
        Ok(())
    }

    /// The open transaction, which begins here if need be.
    fn open_transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| {
            let committed = locked(&self.database.committed);
            Transaction {
                view: committed.view.clone(),
                began: committed.log.len(),
                caught_up: committed.log.len(),
                writes: Vec::new(),
                savepoints: Vec::new(),
                has_used_rows: false,
            }
        })
    }

    /// The same, once it has forgotten what others have committed.
    fn caught_up(&mut self) -> &mut Transaction {
        let database = self.database.clone();
        let own = self.open_transaction();
        let log = &locked(&database.committed).log;
        log[own.caught_up..].iter().for_each(|write| own.view.forget(write));
        own.caught_up = log.len();
        own
    }

    /// To be called before the application hears the answer, so that its next statement, on whatever
    /// connection, finds these writes noted.
    pub fn record(&mut self, ended: Ended) {
        let (sent, is_on_rows) = (&ended.sent, effect::is_on_rows(&ended.sent));
        let write = self.write_of(sent);
        let start = &sent.words[..sent.words.len().min(3)];
        self.repeats =
            (start.to_vec(), if start == self.repeats.0 { self.repeats.1 + 1 } else { 1 });
        let own = self.open_transaction();
        let state = own.view.state.filter(|_| is_on_rows);
        own.has_used_rows |= is_on_rows;
        if let Some(write) = write {
            own.view.forget(&write);
            own.writes.push(write);
        } else if matches!(ended.outcome, Outcome::Ok(_)) {
            own.follow_savepoints(sent);
        }
        self.tell_other_databases(sent);
        // MySQL commits before a BEGIN.
        let commits = sent.role() == Role::Begin && !self.recording.server.is_postgres();
        self.in_transaction = ended.in_transaction;
        if !ended.in_transaction
            || commits
            || matches!(sent.role(), Role::Commit { .. } | Role::Rollback { .. })
        {
            self.end_transaction();
        }
        let statement = self.statement(ended);
        locked(&self.recording.journal).add_statement(statement, state);
    }

    fn write_of(&mut self, sent: &Sent) -> Option<Write> {
        let chooses_names = matches!(sent.verb(), "set" | "reset")
            && (sent.has("search_path") || sent.has("role"))
            || sent.has("set_config") && sent.sql.contains("'search_path'");
        let last_choice = || {
            std::mem::replace(
                &mut locked(&self.database.committed).choice_of_names,
                sent.sql.clone(),
            )
        };
        if chooses_names && last_choice() != sent.sql {
            return Some(Write::Schema);
        }
        let reach = effect::reach(sent, self.recording.server);
        match (reach, &self.open_transaction().view.catalog) {
            (Reach::Nothing, _) => None,
            (Reach::Schema, _) => Some(Write::Schema),
            (Reach::Routines, None) if !effect::is_on_rows(sent) || effect::is_probe(sent) => None,
            (Reach::AllRows, _) | (_, None) => Some(Write::AllRows),
            (_, Some((_, catalog))) => match catalog.written(&sent.words, reach == Reach::Routines)
            {
                Some(tables) => (!tables.is_empty()).then_some(Write::Tables(tables)),
                None => Some(Write::AllRows),
            },
        }
    }

    /// Any server drops one database from another, and MySQL also writes to one from another.
    fn tell_other_databases(&self, sent: &Sent) {
        let server = self.recording.server;
        let write = match effect::reach(sent, server) {
            Reach::Schema if sent.has("database") || !server.is_postgres() => Write::Schema,
            Reach::Named | Reach::AllRows if !server.is_postgres() => Write::AllRows,
            _ => return,
        };
        for (name, database) in locked(&self.recording.databases).iter() {
            if *name != self.database_name && sent.sql.contains(name.as_str()) {
                locked(&database.committed).add(write.clone());
            }
        }
    }

    /// A rollback counts as a commit does: MySQL's may leave some writes in place.
    fn end_transaction(&mut self) {
        let writes = self.transaction.take().map(|own| own.writes).unwrap_or_default();
        let mut committed = locked(&self.database.committed);
        writes.into_iter().for_each(|write| committed.add(write));
    }

    fn statement(&self, ended: Ended) -> Statement {
        let Ended { sent, at, until, mut outcome, in_transaction, mut gap } = ended;
        let server = self.recording.server;
        let clean = without_passwords(&sent.sql, server);
        match &mut outcome {
            // It may quote the statement.
            Outcome::Error { message, .. } if clean.is_some() => message.clear(),
            Outcome::Ok(Answer { rows: rows @ Some(_), .. })
                if effect::reads_catalogs(&sent) || self.is_among_catalogs() =>
            {
                (*rows, gap) = (None, Some("what a server says of itself is not recorded".into()));
            }
            _ => {}
        }
        let mut sql = clean.unwrap_or(sent.sql);
        if sql.len() > MAX_BYTES {
            sql.truncate(sql.floor_char_boundary(MAX_BYTES));
            gap = Some(format!("its text passes the limit of {} MiB", MAX_BYTES >> 20));
        }
        let micros = |from, to: SystemTime| to.duration_since(from).unwrap_or_default().as_micros();
        Statement {
            connection: self.connection,
            sql,
            at: micros(SystemTime::UNIX_EPOCH, at) as i64,
            took: micros(at, until) as u64,
            outcome,
            in_transaction,
            gap,
            ..Statement::default()
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.end_transaction();
    }
}

impl Transaction {
    fn follow_savepoints(&mut self, sent: &Sent) {
        let find = |name: &String| self.savepoints.iter().rposition(|(own, _)| own == name);
        match &sent.command {
            Command::Savepoint(name) => self.savepoints.push((name.clone(), self.writes.len())),
            Command::Release(name) => self.savepoints.truncate(find(name).unwrap_or(0)),
            Command::RollbackTo(name) => {
                let found = find(name);
                let kept = found.map_or(0, |at| self.savepoints[at].1);
                self.writes[kept..].iter().for_each(|write| self.view.forget(write));
                self.savepoints.truncate(found.map_or(0, |at| at + 1));
            }
            _ => {}
        }
    }
}
