//! One row for each key. A list is text with a space before each element, which any server can extend.

use simdb_checker::history::Workload;
use simdb_models::profile::Server;
use simdb_models::target::Level;

use super::generate::MicroOp;
use crate::Error;
use crate::wire::Session;

/// The key of a row that no transaction touches.
const SENTINEL: i64 = -1;

pub struct Table {
    pub engine: Server,
    pub level: Level,
    pub workload: Workload,
    pub unlogged: bool,
}

impl Table {
    pub fn create(&self, session: &Session) -> Result<(), Error> {
        let kind = if self.unlogged { "UNLOGGED TABLE" } else { "TABLE" };
        let storage = if self.engine.is_postgres() { "" } else { " ENGINE = InnoDB" };
        session
            .query(&format!("CREATE {kind} stress (id bigint PRIMARY KEY, val text){storage}"))?;
        let row = format!("INSERT INTO stress (id, val) VALUES ({SENTINEL}, '')");
        [&self.begin(), &row, "COMMIT"].into_iter().try_for_each(|sql| session.query(sql).map(drop))
    }

    /// Whether the rows have gone for no fault of the server's: PostgreSQL empties an unlogged table
    /// when it recovers from a crash.
    pub fn is_emptied(&self, session: &Session) -> Result<bool, Error> {
        let sql = format!("SELECT id FROM stress WHERE id = {SENTINEL}");
        Ok(self.unlogged && session.query(&sql)?.is_empty())
    }

    /// What each session runs first.
    pub fn settings(&self) -> Option<String> {
        let sql = format!("SET SESSION TRANSACTION ISOLATION LEVEL {}", self.level.sql());
        Some(sql).filter(|_| !self.engine.is_postgres())
    }

    pub fn begin(&self) -> String {
        match self.engine.is_postgres() {
            true => format!("BEGIN ISOLATION LEVEL {}", self.level.sql()),
            false => "START TRANSACTION".to_owned(),
        }
    }

    pub fn statement(&self, op: &MicroOp) -> String {
        let (key, value) = match op {
            MicroOp::Read { key, .. } => return format!("SELECT val FROM stress WHERE id = {key}"),
            MicroOp::Write { key, value } => (key, format!("' {value}'")),
        };
        let clash = match self.engine.is_postgres() {
            true => "ON CONFLICT (id) DO UPDATE SET",
            false => "ON DUPLICATE KEY UPDATE",
        };
        let changed = match self.workload {
            Workload::ListAppend => format!("CONCAT(stress.val, {value})"),
            Workload::RwRegister => value.clone(),
        };
        format!("INSERT INTO stress (id, val) VALUES ({key}, {value}) {clash} val = {changed}")
    }
}
