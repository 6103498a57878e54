//! Transaction control, read straight from the tokens.
//!
//! sqlparser rejects some spellings of these statements and drops words from others, and their
//! grammar is small.

use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::sql::{Control, Modes, TableLockMode};
use simdb_models::target::Level;

use super::binder::{Binder, Bound, INNODB, POSTGRES, refuse};
use super::words::Words;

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

impl Binder<'_> {
    /// `None` if the statement is of another kind.
    pub fn control(&self, mut words: Words) -> Bound<Option<Control>> {
        let words = &mut words;
        let control = if words.eat("BEGIN") {
            self.noise_word(words);
            if !words.rest.is_empty() {
                self.only_on(
                    POSTGRES,
                    "options after BEGIN; use SET TRANSACTION, then START TRANSACTION",
                )?;
            }
            self.begin(words)?
        } else if words.eat("START TRANSACTION") {
            self.begin(words)?
        } else if self.eat_verb(words, "COMMIT", "END")? {
            Control::Commit { chain: self.chain(words)? }
        } else if self.eat_verb(words, "ROLLBACK", "ABORT")? {
            if words.eat_any(&["TO SAVEPOINT", "TO"]) {
                Control::RollbackTo(self.savepoint(words)?)
            } else {
                Control::Rollback { chain: self.chain(words)? }
            }
        } else if words.eat("SAVEPOINT") {
            Control::Savepoint(self.savepoint(words)?)
        } else if words.eat("RELEASE") {
            if !words.eat("SAVEPOINT") {
                self.only_on(POSTGRES, "RELEASE without the word SAVEPOINT")?;
            }
            Control::Release(self.savepoint(words)?)
        } else if words.eat("LOCK") {
            self.lock_tables(words)?
        } else if words.eat("SET") {
            self.set(words)?
        } else if words.eat("SHOW") {
            self.show(words)?
        } else {
            return Ok(None);
        };
        if !words.rest.is_empty() {
            return Err(words.expected("the end of the statement").into());
        }
        Ok(Some(control))
    }

    fn noise_word(&self, words: &mut Words) {
        if !words.eat("WORK") && self.server.is_postgres() {
            words.eat("TRANSACTION");
        }
    }

    fn eat_verb(&self, words: &mut Words, standard: &str, postgres: &str) -> Bound<bool> {
        if words.eat(postgres) {
            self.only_on(POSTGRES, format!("{postgres}; it is spelt {standard}"))?;
        } else if !words.eat(standard) {
            return Ok(false);
        }
        self.noise_word(words);
        Ok(true)
    }

    fn begin(&self, words: &mut Words) -> Bound<Control> {
        let mut modes = Modes::default();
        let mut consistent_snapshot = false;
        self.each_mode(words, |words| {
            if words.eat("WITH CONSISTENT SNAPSHOT") {
                consistent_snapshot = true;
                return self.only_on(INNODB, "WITH CONSISTENT SNAPSHOT");
            }
            self.mode(words, &mut modes)
        })?;
        if modes.level.is_some() {
            self.only_on(POSTGRES, "level on START TRANSACTION; use SET TRANSACTION before it")?;
        }
        Ok(Control::Begin { modes, consistent_snapshot })
    }

    /// What follows SET TRANSACTION.
    pub fn modes(&self, words: &mut Words) -> Bound<Modes> {
        if words.eat("SNAPSHOT") {
            return refuse("imported snapshots");
        }
        let mut modes = Modes::default();
        self.each_mode(words, |words| self.mode(words, &mut modes))?;
        if modes == Modes::default() {
            return Err(words.expected("a transaction mode").into());
        }
        Ok(modes)
    }

    /// Only PostgreSQL does without the commas.
    fn each_mode(
        &self,
        words: &mut Words,
        mut read: impl FnMut(&mut Words) -> Bound<()>,
    ) -> Bound<()> {
        let mut more = !words.rest.is_empty();
        while more {
            read(words)?;
            more = words.eat(",") || self.server.is_postgres() && !words.rest.is_empty();
        }
        Ok(())
    }

    fn mode(&self, words: &mut Words, modes: &mut Modes) -> Bound<()> {
        if words.eat("ISOLATION LEVEL") {
            modes.level = Some(level(words)?);
        } else if let Some(only) = words.choose(&[("READ ONLY", true), ("READ WRITE", false)]) {
            modes.read_only = Some(only);
        } else if let Some(defers) =
            words.choose(&[("DEFERRABLE", true), ("NOT DEFERRABLE", false)])
        {
            self.only_on(POSTGRES, "DEFERRABLE transactions")?;
            modes.deferrable = Some(defers);
        } else {
            return Err(words.expected("ISOLATION LEVEL, READ ONLY or READ WRITE").into());
        }
        Ok(())
    }

    fn chain(&self, words: &mut Words) -> Bound<bool> {
        if words.eat("PREPARED") {
            return refuse("two-phase commit");
        }
        let chain = words.choose(&[("AND CHAIN", true), ("AND NO CHAIN", false)]).unwrap_or(false);
        if !self.server.is_postgres() && !words.eat("NO RELEASE") && words.eat("RELEASE") {
            return refuse("closing the connection with RELEASE");
        }
        Ok(chain)
    }

    fn savepoint(&self, words: &mut Words) -> Bound<Arc<str>> {
        let name = self.text.name(&words.name()?);
        Ok(if self.server.is_postgres() { name } else { name.to_lowercase() }.into())
    }

    fn lock_tables(&self, words: &mut Words) -> Bound<Control> {
        if !self.server.is_postgres() {
            return refuse(format!("LOCK TABLES on {}", self.server.product()));
        }
        words.eat("TABLE");
        let names = words.list(|words| {
            words.eat("ONLY");
            words.qualified_name()
        })?;
        let tables = names.iter().map(|name| self.find_table(name)).collect::<Bound<_>>()?;
        let mode = if words.eat("IN") {
            words.choose(&TABLE_LOCK_MODES).ok_or_else(|| words.expected("a lock mode and MODE"))?
        } else {
            TableLockMode::AccessExclusive
        };
        Ok(Control::LockTables { tables, mode, nowait: words.eat("NOWAIT") })
    }
}

fn level(words: &mut Words) -> Result<Level, Diagnostic> {
    Level::ALL.into_iter().find(|level| words.eat(&level.sql())).ok_or_else(|| {
        let known = Level::ALL.map(Level::sql).join(", ");
        words.expected("an isolation level").with_help(format!("choose from {known}"))
    })
}
