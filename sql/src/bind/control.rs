//! Transaction control, table locks and notifications, read straight from the tokens.
//!
//! sqlparser rejects some spellings of these statements and drops words from others, and their
//! grammar is small.

use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::sql::{Control, HeldTable, Modes, TableLockMode};
use simdb_models::target::Level;

use super::binder::{Binder, Bound, refuse, reject};
use crate::syntax::{Cursor, INNODB, POSTGRES};

const TABLE_LOCK_MODES: [(&str, TableLockMode); 8] = [
    ("ACCESS SHARE MODE", TableLockMode::AccessShare),
    ("ROW SHARE MODE", TableLockMode::RowShare),
    ("ROW EXCLUSIVE MODE", TableLockMode::RowExclusive),
    ("SHARE UPDATE EXCLUSIVE MODE", TableLockMode::ShareUpdateExclusive),
    ("SHARE MODE", TableLockMode::Share),
    ("SHARE ROW EXCLUSIVE MODE", TableLockMode::ShareRowExclusive),
    ("EXCLUSIVE MODE", TableLockMode::Exclusive),
    ("ACCESS EXCLUSIVE MODE", TableLockMode::AccessExclusive),
];

/// A notification's payload has fewer bytes. Source: PostgreSQL, `NOTIFY_PAYLOAD_MAX_LENGTH`.
const PAYLOAD_LIMIT: usize = 8000;

impl Binder<'_> {
    /// `None` if the statement is of another kind.
    pub fn control(&self, mut cursor: Cursor) -> Bound<Option<Control>> {
        let cursor = &mut cursor;
        let control = if cursor.eat("BEGIN") {
            self.noise_word(cursor);
            if !cursor.is_empty() {
                self.only_on(
                    POSTGRES,
                    "options after BEGIN; use SET TRANSACTION, then START TRANSACTION",
                )?;
            }
            self.begin(cursor)?
        } else if cursor.eat("START TRANSACTION") {
            self.begin(cursor)?
        } else if self.eat_verb(cursor, "COMMIT", "END")? {
            Control::Commit { chain: self.chain(cursor)? }
        } else if self.eat_verb(cursor, "ROLLBACK", "ABORT")? {
            if cursor.eat_any(&["TO SAVEPOINT", "TO"]).is_some() {
                Control::RollbackTo(self.savepoint(cursor)?)
            } else {
                Control::Rollback { chain: self.chain(cursor)? }
            }
        } else if cursor.eat("SAVEPOINT") {
            Control::Savepoint(self.savepoint(cursor)?)
        } else if cursor.eat("RELEASE") {
            // Alone, the word is a savepoint's name.
            if cursor.tokens.len() == 1 || !cursor.eat("SAVEPOINT") {
                self.only_on(POSTGRES, "RELEASE without the word SAVEPOINT")?;
            }
            Control::Release(self.savepoint(cursor)?)
        } else if cursor.eat("LOCK") {
            self.lock_tables(cursor)?
        } else if cursor.eat_any(&["UNLOCK TABLES", "UNLOCK TABLE"]).is_some() {
            self.only_on(INNODB, "UNLOCK TABLES")?;
            Control::UnlockTables
        } else if self.server.is_postgres() && cursor.sees(&["LISTEN", "UNLISTEN", "NOTIFY"]) {
            notification(cursor)?
        } else if cursor.eat("SET") {
            self.set(cursor)?
        } else if self.server.is_postgres() && cursor.eat("RESET") {
            self.reset(cursor)?
        } else if cursor.eat("SHOW") {
            self.show(cursor)?
        } else {
            return Ok(None);
        };
        cursor.expect_end()?;
        Ok(Some(control))
    }

    /// Takes the WORK or TRANSACTION that may follow a verb.
    fn noise_word(&self, cursor: &mut Cursor) {
        if !cursor.eat("WORK") && self.server.is_postgres() {
            cursor.eat("TRANSACTION");
        }
    }

    /// Takes a verb, in the standard's spelling or in the one that only PostgreSQL has.
    fn eat_verb(&self, cursor: &mut Cursor, standard: &str, postgres: &str) -> Bound<bool> {
        if cursor.eat(postgres) {
            self.only_on(POSTGRES, &format!("{postgres}; it is spelt {standard}"))?;
        } else if !cursor.eat(standard) {
            return Ok(false);
        }
        self.noise_word(cursor);
        Ok(true)
    }

    fn begin(&self, cursor: &mut Cursor) -> Bound<Control> {
        let mut modes = Modes::default();
        let mut consistent_snapshot = false;
        self.each_mode(cursor, |cursor| {
            if cursor.eat("WITH CONSISTENT SNAPSHOT") {
                consistent_snapshot = true;
                return self.only_on(INNODB, "WITH CONSISTENT SNAPSHOT");
            }
            self.mode(cursor, &mut modes)
        })?;
        if modes.level.is_some() {
            self.only_on(POSTGRES, "level on START TRANSACTION; use SET TRANSACTION before it")?;
        }
        Ok(Control::Begin { modes, consistent_snapshot })
    }

    /// What follows SET TRANSACTION.
    pub fn modes(&self, cursor: &mut Cursor) -> Bound<Modes> {
        if cursor.eat("SNAPSHOT") {
            return refuse("imported snapshots");
        }
        let mut modes = Modes::default();
        self.each_mode(cursor, |cursor| self.mode(cursor, &mut modes))?;
        if modes == Modes::default() {
            return Err(cursor.expected("a transaction mode").into());
        }
        Ok(modes)
    }

    /// Reads a list of transaction modes. Only PostgreSQL lets the commas between them be left out.
    fn each_mode(
        &self,
        cursor: &mut Cursor,
        mut read: impl FnMut(&mut Cursor) -> Bound<()>,
    ) -> Bound<()> {
        let mut more = !cursor.is_empty();
        while more {
            read(cursor)?;
            more = cursor.eat(",") || self.server.is_postgres() && !cursor.is_empty();
        }
        Ok(())
    }

    fn mode(&self, cursor: &mut Cursor, modes: &mut Modes) -> Bound<()> {
        if cursor.eat("ISOLATION LEVEL") {
            modes.level = Some(level(cursor)?);
        } else if let Some(only) = cursor.choose(&[("READ ONLY", true), ("READ WRITE", false)]) {
            modes.read_only = Some(only);
        } else if let Some(defers) =
            cursor.choose(&[("DEFERRABLE", true), ("NOT DEFERRABLE", false)])
        {
            self.only_on(POSTGRES, "DEFERRABLE transactions")?;
            modes.deferrable = Some(defers);
        } else {
            return Err(cursor.expected("ISOLATION LEVEL, READ ONLY or READ WRITE").into());
        }
        Ok(())
    }

    fn chain(&self, cursor: &mut Cursor) -> Bound<bool> {
        if cursor.eat("PREPARED") {
            return refuse("two-phase commit");
        }
        let chain = cursor.choose(&[("AND CHAIN", true), ("AND NO CHAIN", false)]).unwrap_or(false);
        if !self.server.is_postgres() && !cursor.eat("NO RELEASE") && cursor.eat("RELEASE") {
            return refuse("closing the connection with RELEASE");
        }
        Ok(chain)
    }

    fn savepoint(&self, cursor: &mut Cursor) -> Bound<Arc<str>> {
        let name = cursor.name()?;
        Ok(if self.server.is_postgres() { name } else { name.to_lowercase() }.into())
    }

    fn lock_tables(&self, cursor: &mut Cursor) -> Bound<Control> {
        if !self.server.is_postgres() {
            return self.hold_tables(cursor);
        }
        cursor.eat("TABLE");
        let names =
            cursor.separated(",", |cursor| Ok((cursor.eat("ONLY"), cursor.dotted_idents()?)))?;
        let tables = names.iter().map(|(is_alone, name)| {
            let table = self.table_named(name)?;
            if *is_alone { self.check_only(table).map(|()| table) } else { Ok(table) }
        });
        let tables = tables.collect::<Bound<_>>()?;
        let mode = if cursor.eat("IN") {
            cursor
                .choose(&TABLE_LOCK_MODES)
                .ok_or_else(|| cursor.expected("a lock mode and MODE"))?
        } else {
            TableLockMode::AccessExclusive
        };
        Ok(Control::LockTables { tables, mode, nowait: cursor.eat("NOWAIT") })
    }

    /// What follows LOCK on MySQL and MariaDB. To InnoDB, READ LOCAL is READ.
    fn hold_tables(&self, cursor: &mut Cursor) -> Bound<Control> {
        if cursor.eat_any(&["TABLES", "TABLE"]).is_none() {
            return refuse("this kind of LOCK");
        }
        let mut held: Vec<HeldTable> = Vec::new();
        while held.is_empty() || cursor.eat(",") {
            let table = self.table_named(&cursor.dotted_idents()?)?;
            let name = match cursor.eat("AS") || !cursor.sees(&["READ", "WRITE", "LOW_PRIORITY"]) {
                true => cursor.ident()?.value,
                false => self.schema.table(table).name.clone(),
            };
            let writes = cursor.choose(&[("READ LOCAL", false), ("READ", false), ("WRITE", true)]);
            if cursor.sees(&["LOW_PRIORITY", "CONCURRENT", "WAIT", "NOWAIT"]) {
                return refuse("this option of LOCK TABLES");
            }
            let writes = writes.ok_or_else(|| cursor.expected("READ or WRITE"))?;
            if held.iter().any(|earlier| earlier.name == name) {
                return reject("1066", format!("Not unique table/alias: '{name}'"));
            }
            held.push(HeldTable { table, name, writes });
        }
        Ok(Control::HoldTables(held))
    }
}

/// LISTEN, UNLISTEN and NOTIFY take no snapshot, and no lock that a client could notice.
fn notification(cursor: &mut Cursor) -> Bound<Control> {
    let verb = cursor.eat_any(&["LISTEN", "UNLISTEN", "NOTIFY"]);
    if !(verb == Some("UNLISTEN") && cursor.eat("*")) {
        cursor.name()?;
    }
    if verb == Some("NOTIFY") && cursor.eat(",") && cursor.string()?.len() >= PAYLOAD_LIMIT {
        return reject("22023", "payload string too long");
    }
    Ok(Control::Inert)
}

fn level(cursor: &mut Cursor) -> Result<Level, Diagnostic> {
    Level::ALL.into_iter().find(|level| cursor.eat(&level.sql())).ok_or_else(|| {
        let known = Level::ALL.map(Level::sql).join(", ");
        cursor.expected("an isolation level").with_help(format!("choose from {known}"))
    })
}
