//! The statements of the setup, one by one: DDL is applied, and what works on rows is left to run.
//!
//! The rows usually go into the tables as all of the DDL leaves them. That gives the same database as long as
//! later DDL only adds to a table. From the first statement for which that is not so, the setup is *staged*:
//! each DDL statement is run in its turn, as a step's would be.

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::Settings;
use simdb_models::schema::TableKind;
use simdb_models::script::Sql;
use sqlparser::tokenizer::Token;

use super::definition::{ForeignKeyDefinition, TableDefinition};
use super::expression::Template;
use super::{Definitions, Notes};
use crate::syntax::{Cursor, Grammar, Kept, Parsed, Text, tokenize};

/// Statements that change nothing that a scenario's clients can see: the setup's own transactions and
/// locks, privileges and comments.
const INERT_STATEMENTS: [&str; 10] = [
    "grant",
    "revoke",
    "comment on",
    "security label",
    "begin",
    "start transaction",
    "lock",
    "unlock tables",
    "flush",
    "select pg_catalog . set_config ( 'search_path'",
];

const DDL_VERBS: [&str; 6] = ["create", "alter", "drop", "rename", "truncate", "refresh"];

fn only_adds(mut ddl: Cursor) -> bool {
    if ddl.eat("alter table") {
        ddl.contains(&["add", "attach partition"]) && !ddl.contains(&["drop", "alter", "rename"])
    } else if ddl.eat("create") {
        ddl.eat_any(&["unique", "unlogged"]);
        ddl.sees(&["index", "sequence", "type", "schema", "view"])
            || ddl.sees(&["table"]) && !ddl.contains(&["as"])
    } else {
        ddl.sees(&INERT_STATEMENTS)
    }
}

/// A statement that the setup has left to run.
pub struct Applied {
    pub work: Work,
    pub span: Span,
    pub settings: Settings,
    pub checks_foreign_keys: bool,
}

pub enum Work {
    /// The statement as it is written.
    AsWritten,
    /// One out of a DO block, or the INSERT of a CREATE TABLE … AS.
    Part(Kept),
    /// It fills this materialized view, and need not run unless the scenario can read that.
    Refresh(String, Kept),
    /// A query for the rows that break a foreign key of this name, which came after them.
    Orphans(String, Kept),
    /// DDL of a staged setup, with the definitions before it.
    Change(Box<(Definitions, Notes)>),
}

impl Definitions {
    /// Applies the next statement of the setup.
    pub fn apply(&mut self, sql: &Sql) -> Parsed<Vec<Applied>> {
        let (text, tokens) = (Text::new(sql, self.profile), tokenize(sql, self.profile)?);
        let mut applied = Vec::new();
        self.apply_tokens(
            Cursor { text, tokens: &tokens, grammar: Grammar::Ddl },
            false,
            &mut applied,
        )?;
        Ok(applied)
    }

    /// Applies DDL that a routine executes for the next statement of the setup. It comes before all of that
    /// statement, so it must do the same whether or not the routine has written rows by then.
    pub fn apply_executed(&mut self, sql: &Sql) -> Parsed<Vec<Applied>> {
        let (text, tokens) = (Text::new(sql, self.profile), tokenize(sql, self.profile)?);
        let mut rest = Cursor { text, tokens: &tokens, grammar: Grammar::Ddl };
        let mut applied = Vec::new();
        while !rest.is_empty() {
            let (statement, _) = (rest.until(&[";"]), rest.eat(";"));
            if !statement.is_empty() && !only_adds(statement) {
                let construct =
                    format!("a routine that runs this DDL for the setup: `{}`", sql.one_line());
                return Err(Diagnostic::unmodelled(&sql.span, construct));
            }
            self.apply_tokens(statement, true, &mut applied)?;
        }
        Ok(applied)
    }

    pub(super) fn apply_tokens(
        &mut self,
        mut cursor: Cursor,
        is_part: bool,
        applied: &mut Vec<Applied>,
    ) -> Parsed {
        self.begin_statement();
        let whole = cursor;
        if whole.is_empty() || whole.sees(&INERT_STATEMENTS) && !whole.sees(&["begin not atomic"]) {
            return Ok(());
        }
        if whole.sees(&DDL_VERBS) {
            return self.apply_ddl(whole, applied);
        }
        let is_done = if cursor.eat_any(&["set", "reset"]).is_some() {
            !self.session.set(cursor, &mut self.profile)?
        } else if cursor.eat("commit") {
            self.session.commit();
            true
        } else if cursor.eat("use") {
            self.databases.choose(cursor).map(|()| true)?
        } else if cursor.sees(&["analyze", "analyse", "vacuum"]) {
            self.maintain(cursor).map(|()| true)?
        } else if cursor.sees(&["rollback", "abort", "savepoint"]) {
            return Err(whole.unmodelled("undoing a part of the setup"));
        } else {
            self.server.is_postgres() && cursor.eat("do") && self.apply_block(cursor, applied)?
        };
        if !is_done {
            self.note_rows(whole)?;
            let part = || Work::Part(Kept::of(Cursor { grammar: Grammar::Statement, ..whole }));
            applied.push(self.leave_to_run(if is_part { part() } else { Work::AsWritten }, whole)?);
        }
        Ok(())
    }

    fn apply_ddl(&mut self, statement: Cursor, applied: &mut Vec<Applied>) -> Parsed {
        let before = self.is_staged.then(|| self.clone());
        let first_new = self.last_birth;
        if !self.change(statement)? {
            return Err(statement.expected("TABLE, INDEX or another kind of object"));
        }
        self.needs_staging |= self.notes.needs_rows_first;
        let fill = self.notes.fill.take();
        if let Some(before) = before {
            self.lock_for_foreign_keys(&before);
            // PostgreSQL's DDL is transactional, so the change before can take in one that only adds.
            let Notes { needs_rows_first, defines, .. } = self.notes;
            let only_adds = !(needs_rows_first || defines) && self.notes.sequences.is_empty();
            let is_taken_in = self.ends_in_change && only_adds && self.server.is_postgres();
            if !self.notes.is_inert && !is_taken_in {
                let change = Work::Change(Box::new((before, self.notes.clone())));
                applied.push(self.leave_to_run(change, statement)?);
            }
        } else if self.row_statements > 0 {
            let names = self.notes.locks.iter().filter_map(|lock| self.tables.get(&lock.table));
            let mut queries = Vec::new();
            for table in names.filter(|table| table.has_rows) {
                let new =
                    table.foreign_keys.iter().filter(|key| key.birth > first_new && key.is_valid);
                queries.extend(new.filter_map(|key| self.orphans(table, key, statement.text)));
            }
            for query in queries {
                applied.push(self.leave_to_run(query, statement)?);
            }
        }
        for (name, statements) in fill.into_iter() {
            let table = self.editor(&name, &statement)?.table;
            let is_view = table.kind != TableKind::Table;
            table.has_rows = true;
            for insert in statements {
                // What it reads must stay as it is until it has run.
                self.note_tables(insert.cursor());
                let work =
                    if is_view { Work::Refresh(name.clone(), insert) } else { Work::Part(insert) };
                applied.push(self.leave_to_run(work, statement)?);
            }
        }
        Ok(())
    }

    fn leave_to_run(&mut self, work: Work, statement: Cursor) -> Parsed<Applied> {
        self.row_statements += 1;
        self.ends_in_change = matches!(work, Work::Change(_));
        let is_written = matches!(work, Work::AsWritten);
        let span = if is_written { statement.text.statement.clone() } else { statement.span() };
        let settings = match work {
            Work::Change(_) => self.profile.settings(),
            _ => self.session.settings_for(statement)?,
        };
        Ok(Applied {
            work,
            span,
            settings,
            checks_foreign_keys: self.session.checks_foreign_keys(),
        })
    }

    fn orphans(
        &self,
        child: &TableDefinition,
        key: &ForeignKeyDefinition,
        text: Text,
    ) -> Option<Work> {
        let primary = self.tables.get(&key.parent)?.indexes.iter().filter(|index| index.primary);
        let mut referenced = Vec::from_iter(key.parent_columns.iter().map(String::as_str));
        if referenced.is_empty() {
            referenced.extend(primary.flat_map(|index| &index.keys).filter_map(|key| key.column()));
        }
        let mut query = Template::new(text);
        query.table("SELECT 1 FROM", &child.name);
        query.put("AS child WHERE", &[]);
        for column in &key.columns {
            query.column("child.", column);
            query.put("IS NOT NULL AND", &[]);
        }
        query.table("NOT EXISTS (SELECT 1 FROM", &key.parent);
        query.put("AS parent WHERE", &[]);
        query.list(key.columns.iter().zip(referenced), "AND", |query, (own, referenced)| {
            query.column("parent.", referenced);
            query.column("= child.", own);
        });
        query.put(")", &[]);
        Some(Work::Orphans(key.name.clone(), query.finish()))
    }

    fn note_rows(&mut self, statement: Cursor) -> Parsed {
        let is_plain_insert = statement.sees(&["insert"])
            && !statement.contains(&["ignore", "on conflict", "on duplicate"]);
        let runs_code = self.note_tables(statement) || statement.sees(&["do", "call", "begin"]);
        if runs_code {
            if let Some(set) = self.session.replica_role() {
                return Err(
                    Grammar::Ddl.unmodelled(set, &"triggers under `session_replication_role`")
                );
            }
            self.tables.values_mut().for_each(|table| table.has_rows = true);
        }
        self.has_changed_rows |=
            runs_code || !is_plain_insert && !statement.sees(&["select", "set"]);
        Ok(())
    }

    /// Any table that a statement names may have rows from here on. Says whether it may reach others, through
    /// a trigger, a routine or a view.
    fn note_tables(&mut self, mut rest: Cursor) -> bool {
        let mut runs_code = false;
        while let Some(token) = rest.peek() {
            let mut after = rest;
            if matches!(token, Token::Word(_))
                && let Ok(name) = after.object_name()
            {
                let ancestors = Vec::from_iter(self.lineage(&name).map(|table| table.name.clone()));
                for name in self.with_partitions(&name).iter().chain(&ancestors) {
                    self.tables.get_mut(name).into_iter().for_each(|table| table.has_rows = true);
                    runs_code |=
                        self.routines.triggers.iter().any(|it| it.is_enabled && it.table == *name);
                }
                runs_code |= self.views.contains_key(&name)
                    || after.sees(&["("]) && self.routines.named(&name, false).next().is_some();
            }
            rest.advance();
        }
        runs_code
    }

    /// Whether the last statement was DDL that changed something.
    pub fn has_just_defined(&self) -> bool {
        !self.notes.command.is_empty() && !self.notes.is_inert
    }

    /// From here on, each DDL statement is run in its turn.
    pub fn stage(&mut self) {
        self.is_staged = true;
    }

    /// Whether a statement that was not staged should have been.
    pub fn needs_staging(&self) -> bool {
        self.needs_staging && !self.is_staged
    }

    /// Ends the setup's session. Gives the place of a NO_AUTO_VALUE_ON_ZERO that it leaves in force.
    pub fn finish(&self) -> Parsed<Option<Span>> {
        self.session.finish(&self.profile)?;
        Ok(self.session.zero_left_in_force().cloned())
    }
}
