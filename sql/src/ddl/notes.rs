//! What a DDL statement does that cannot be seen by comparing the definitions before and after it.

use std::sync::Arc;
use std::time::Duration;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::SqlError;
use simdb_models::profile::Server;
use simdb_models::sql::{Algorithm, AlterLock, TableAction, TableLockMode};

use super::expression::UnboundExpr;
use super::layout::Birth;
use super::mistake::Mistake;
use crate::syntax::{Cursor, Kept, Parsed};

/// They are taken while a statement is read.
#[derive(Clone, Default)]
pub struct Notes {
    /// Such as `ALTER TABLE`.
    pub(super) command: String,
    pub(super) locks: Vec<Lock>,
    /// The first thing that the server would find wrong: its error, and the same as bad input.
    pub rejection: Option<(SqlError, Diagnostic)>,
    pub(super) notices: Vec<Arc<str>>,
    /// What it does to tables without changing their definitions.
    pub(super) actions: Vec<(Birth, TableAction)>,
    /// The USING of each column that is converted with one.
    pub(super) conversions: Vec<(Birth, UnboundExpr)>,
    /// The sequences that it alters, and the next value of those that start anew.
    pub(super) sequences: Vec<(Birth, Option<i64>)>,
    /// The names that it gives to tables.
    pub(super) new_names: Vec<String>,
    /// It makes, changes or drops something that has no rows and no lock, such as a function.
    pub defines: bool,
    /// It makes or drops a sequence that no table owns.
    pub(super) involves_others: bool,
    /// It changes nothing that is modelled.
    pub(super) is_inert: bool,
    /// The index that a stage of CONCURRENTLY takes to its next state.
    pub(super) advanced_index: Option<Birth>,
    /// It leaves the catalog as it is.
    pub(super) keeps_catalog: bool,
    /// The table that it fills from a query, and the statements that do so.
    pub fill: Option<(String, Vec<Kept>)>,
    /// It would not be the same if the setup's rows came after it.
    pub(super) needs_rows_first: bool,
    pub(super) algorithm: Option<Algorithm>,
    pub(super) alter_lock: Option<AlterLock>,
    pub(super) wait: Option<Duration>,
}

/// A lock that PostgreSQL takes.
#[derive(Clone)]
pub(super) struct Lock {
    pub table: String,
    pub mode: TableLockMode,
    pub is_related: bool,
}

impl Notes {
    /// What is left of them if the statement is rejected, and so does nothing once it has its locks.
    pub fn rejected(self, rejection: (SqlError, Diagnostic)) -> Notes {
        let Notes { command, locks, new_names, algorithm, alter_lock, wait, .. } = self;
        let rejection = Some(rejection);
        Notes {
            command,
            locks,
            rejection,
            new_names,
            algorithm,
            alter_lock,
            wait,
            ..Notes::default()
        }
    }

    pub(super) fn lock(&mut self, table: &str, mode: TableLockMode) {
        self.add_lock(Lock { table: table.to_owned(), mode, is_related: false });
    }

    pub(super) fn lock_related(&mut self, table: &str, mode: TableLockMode) {
        self.add_lock(Lock { table: table.to_owned(), mode, is_related: true });
    }

    fn add_lock(&mut self, lock: Lock) {
        if !self.locks.iter().any(|held| held.table == lock.table && held.mode >= lock.mode) {
            self.locks.push(lock);
        }
    }

    /// Notes the server's error, with these names in it, and gives back the diagnostic.
    pub(super) fn reject(
        &mut self,
        server: Server,
        mistake: &Mistake,
        names: &[&str],
        diagnostic: Diagnostic,
    ) -> Diagnostic {
        self.rejection.get_or_insert_with(|| (mistake.error(server, names), diagnostic.clone()));
        diagnostic
    }

    /// Rejects the statement at this place, in the server's own words.
    pub(super) fn fail<T>(&mut self, at: &Cursor, mistake: &Mistake, names: &[&str]) -> Parsed<T> {
        let error = mistake.error(at.server(), names);
        let diagnostic = at.error(format!("the server would reject this with error {error}"));
        Err(self.reject(at.server(), mistake, names, diagnostic))
    }

    /// Notes that IF EXISTS or IF NOT EXISTS spares the statement this error.
    pub(super) fn skip(&mut self, mistake: &Mistake, names: &[&str]) {
        let error = mistake.error(Server::Postgres, names);
        self.notices.push(format!("{}, skipping", error.message).into());
    }

    /// Reads `ALGORITHM = …` or `LOCK = …`, if that comes next.
    pub(super) fn read_manner(&mut self, cursor: &mut Cursor) -> Parsed<bool> {
        let Some(option) = cursor.eat_any(&["algorithm", "lock"]) else { return Ok(false) };
        let start = *cursor;
        match (option, cursor.setting()?.as_str()) {
            (_, "default") => {}
            ("algorithm", "copy") => self.algorithm = Some(Algorithm::Copy),
            ("algorithm", "inplace") => self.algorithm = Some(Algorithm::Inplace),
            ("algorithm", "instant") => self.algorithm = Some(Algorithm::Instant),
            ("algorithm", "nocopy") if start.server() == Server::Mariadb => {
                self.algorithm = Some(Algorithm::Nocopy)
            }
            ("lock", "none") => self.alter_lock = Some(AlterLock::None),
            ("lock", "shared") => self.alter_lock = Some(AlterLock::Shared),
            ("lock", "exclusive") => self.alter_lock = Some(AlterLock::Exclusive),
            _ => return Err(start.error(format!("there is no such {}", option.to_uppercase()))),
        }
        Ok(true)
    }

    /// Reads MariaDB's `WAIT n` or NOWAIT, if that comes next.
    pub(super) fn read_wait(&mut self, cursor: &mut Cursor) -> Parsed<bool> {
        if cursor.server() != Server::Mariadb || !cursor.sees(&["wait", "nowait"]) {
            return Ok(false);
        }
        let seconds =
            if cursor.eat("nowait") { 0 } else { cursor.expect("wait").and(cursor.number())? };
        self.wait = Some(Duration::from_secs(seconds));
        Ok(true)
    }
}
