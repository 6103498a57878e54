//! DDL as a step: where it leads from these definitions, or how the server rejects it.
//!
//! The setup is read leniently, since it ran on a server once. A step is checked as the server would check
//! it, because whether it succeeds depends on the schedule.

use std::collections::BTreeSet;

use simdb_models::profile::Server;
use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::{AccessExclusive, ShareRowExclusive, ShareUpdateExclusive};
use sqlparser::tokenizer::Token;

use super::definition::{KeyPart, TableDefinition, same};
use super::expression::{Template, UnboundExpr};
use super::index::beside;
use super::mistake::*;
use super::view::outputs_of;
use super::{Birth, Definitions, Layout, Notes};
use crate::bind::BindError;
use crate::syntax::{Cursor, Grammar, Parsed};

/// What a DDL statement does to some definitions.
pub struct Transition {
    /// `None` if it is rejected, or leaves the catalog as it is.
    pub after: Option<Definitions>,
    pub notes: Notes,
    /// The tables that it involves, with `None` for all that is no table. Two statements that share none
    /// have the same effect in either order.
    pub involved: BTreeSet<Option<Birth>>,
}

/// How many transactions the statement takes.
pub fn stages_of(statement: Cursor) -> u8 {
    let forms = [
        "create index concurrently",
        "create unique index concurrently",
        "drop index concurrently",
    ];
    if statement.sees(&forms) { 3 } else { 1 }
}

impl Definitions {
    /// Applies one stage of a statement. `text` numbers the texts of the steps' DDL, and `repeat` is how
    /// often this one has changed the catalog so far.
    pub fn step(
        &self,
        statement: Cursor,
        stage: u8,
        (text, repeat): (usize, usize),
    ) -> Parsed<Transition> {
        let statement = Cursor { grammar: Grammar::Ddl, ..statement };
        let is_variable =
            |token: &Token| matches!(token, Token::Placeholder(name) if name.starts_with(':'));
        if statement.tokens.iter().any(|token| is_variable(&token.token)) {
            return Err(statement.unmodelled("a variable in DDL"));
        }
        let mut after = self.clone();
        after.begin_statement();
        after.is_step = true;
        after.last_birth = Birth { statement: usize::MAX - text, repeat, ..Birth::default() };
        let applied = match stage {
            1 if statement.sees(&["comment on"]) => after.comment(statement),
            1 => after.change(statement).and_then(|is_known| match is_known {
                true => Ok(()),
                false => Err(statement.unmodelled("this statement as a step")),
            }),
            _ => after.continue_concurrently(statement, stage),
        };
        let applied = applied.and_then(|()| {
            after.lock_for_foreign_keys(self);
            after.check_step(self, statement)
        });
        let mut notes = std::mem::take(&mut after.notes);
        if let Some(rejection) = notes.rejection.take() {
            return Ok(Transition {
                after: None,
                notes: notes.rejected(rejection),
                involved: BTreeSet::new(),
            });
        }
        applied?;
        let names = notes.locks.iter().map(|lock| &lock.table).chain(&notes.new_names);
        let tables =
            names.flat_map(|name| [self.tables.get(name), after.tables.get(name)]).flatten();
        let births = tables.map(|table| table.birth).chain(notes.actions.iter().map(|it| it.0));
        let others = notes.defines || notes.involves_others || !notes.sequences.is_empty();
        let involved = births.map(Some).chain(others.then_some(None)).collect();
        let is_skipped = !notes.notices.is_empty() && !others && notes.actions.is_empty();
        notes.keeps_catalog |= is_skipped && after.births() == self.births();
        Ok(Transition { after: (!notes.keeps_catalog).then_some(after), notes, involved })
    }

    /// Of all that exists.
    fn births(&self) -> Vec<Birth> {
        let sequences = self.sequences.existing().map(|sequence| sequence.birth);
        self.tables.values().flat_map(TableDefinition::births).chain(sequences).collect()
    }

    fn comment(&mut self, mut cursor: Cursor) -> Parsed {
        let whole = cursor;
        let kind = cursor.eat_any(&["comment on table", "comment on column"]);
        let kind = kind.ok_or_else(|| whole.unmodelled("this COMMENT as a step"))?;
        let mut parts = cursor.separated(".", Cursor::name)?;
        let column = if kind.ends_with("column") { parts.pop() } else { None };
        let name = crate::syntax::object_name(parts, self.server);
        self.notes.command = "COMMENT".to_owned();
        self.notes.keeps_catalog = true;
        self.notes.lock(&name, ShareUpdateExclusive);
        let mut editor = self.editor(&name, &whole)?;
        editor.notes.actions.push((editor.table.birth, TableAction::Redefine));
        column
            .iter()
            .try_for_each(|column| editor.require(column, &NO_COLUMN, &whole.span()).map(drop))
    }

    /// A foreign key has triggers on both of its tables, so making or dropping one locks both.
    pub(super) fn lock_for_foreign_keys(&mut self, before: &Definitions) {
        let mut locks = Vec::new();
        for (from, to, mode) in
            [(before, &*self, AccessExclusive), (&*self, before, ShareRowExclusive)]
        {
            let kept = BTreeSet::from_iter(
                to.tables.values().flat_map(|it| &it.foreign_keys).map(|key| key.birth),
            );
            for table in from.tables.values() {
                for key in table.foreign_keys.iter().filter(|key| !kept.contains(&key.birth)) {
                    let both = [&table.name, &key.parent].into_iter();
                    let old = both.filter(|name| before.tables.contains_key(*name));
                    locks.extend(old.map(|name| (name.clone(), mode)));
                }
            }
        }
        locks.iter().for_each(|(name, mode)| self.lock_related(name, *mode));
    }

    /// Makes the checks that reading the statement leaves out.
    fn check_step(&mut self, before: &Definitions, statement: Cursor) -> Parsed {
        let names = self.notes.locks.iter().map(|lock| &lock.table).chain(&self.notes.new_names);
        let changed = Vec::from_iter(names.filter_map(|name| self.tables.get(name)).cloned());
        let old = BTreeSet::from_iter(before.births());
        for table in &changed {
            self.check_names(table, &old, before, &statement)?;
            self.check_new_keys(table, &old, &statement)?;
        }
        let mut wanted = BTreeSet::new();
        for table in &changed {
            let children = self.keys_to(&table.name).map(|(child, _)| &child.name);
            let tied = children.chain(table.foreign_keys.iter().map(|key| &key.parent));
            let tied =
                tied.filter_map(|name| self.tables.get(name)).chain(self.lineage(&table.name));
            let tied = tied.flat_map(|table| self.with_partitions(&table.name));
            wanted.extend(tied.map(|name| self.tables[&name].birth));
        }
        let [was, mut is] = [before, &*self].map(|definitions| {
            definitions.catalog(&Layout::of_some(&[definitions], |it| wanted.contains(&it.birth)))
        });
        // A constraint that is not modelled matters even if no later step meets it: the rows must pass it.
        let known = Vec::from_iter(was.table_refusals.iter().flatten().map(|it| &it.diagnostic));
        let new = is
            .table_refusals
            .iter()
            .flatten()
            .find(|refusal| !known.contains(&&refusal.diagnostic));
        let Some(refusal) = new.map(|refusal| refusal.diagnostic.clone()) else { return Ok(()) };
        is.is_changing = true;
        is.table_refusals.iter_mut().for_each(Vec::clear);
        for table in &changed {
            for expression in table.expressions() {
                let mut query = Template::new(expression.cursor().text);
                query.put("SELECT ?", &[expression.cursor()]);
                query.table("FROM", &table.name);
                if let Err(BindError::Rejected(error)) = outputs_of(&query.finish(), &is) {
                    self.notes.rejection.get_or_insert((error, refusal.clone()));
                }
            }
        }
        Err(refusal)
    }

    /// No new index or constraint may have the name of another.
    fn check_names(
        &mut self,
        table: &TableDefinition,
        old: &BTreeSet<Birth>,
        before: &Definitions,
        at: &Cursor,
    ) -> Parsed {
        let (server, remaining) = (self.server, BTreeSet::from_iter(table.births()));
        let twice = |name: &str, names: &mut dyn Iterator<Item = &String>| {
            names.filter(|known| same(known, name, server)).count() > 1
        };
        for index in table.indexes.iter().filter(|index| !old.contains(&index.birth)) {
            let was_own =
                before.tables.values().find(|it| it.birth == table.birth).is_some_and(|it| {
                    it.indexes
                        .iter()
                        .any(|it| it.name == index.name && !remaining.contains(&it.birth))
                });
            if twice(&index.name, &mut table.indexes.iter().map(|index| &index.name))
                || !was_own && before.has_relation(&beside(&table.name, &index.name))
            {
                return self.notes.fail(at, &INDEX_EXISTS, &[&index.name]);
            }
        }
        // MySQL keeps the names of constraints for the whole database.
        let scope = Vec::from_iter(
            self.tables.values().filter(|it| it.birth == table.birth || !server.is_postgres()),
        );
        for check in table.checks.iter().filter(|check| !old.contains(&check.birth)) {
            let scope =
                scope.iter().filter(|it| it.birth == table.birth || server == Server::Mysql);
            if twice(&check.name, &mut scope.flat_map(|it| &it.checks).map(|it| &it.name)) {
                return self.notes.fail(at, &CHECK_EXISTS, &[&check.name, &table.name]);
            }
        }
        for key in table.foreign_keys.iter().filter(|key| !old.contains(&key.birth)) {
            if twice(
                &key.name,
                &mut scope.iter().flat_map(|it| &it.foreign_keys).map(|it| &it.name),
            ) {
                return self.notes.fail(at, &FOREIGN_KEY_EXISTS, &[&key.name, &table.name]);
            }
        }
        Ok(())
    }

    fn check_new_keys(
        &mut self,
        table: &TableDefinition,
        old: &BTreeSet<Birth>,
        at: &Cursor,
    ) -> Parsed {
        for key in table.foreign_keys.iter().filter(|key| !old.contains(&key.birth)) {
            let Some(parent) = self.tables.get(&key.parent) else {
                self.notes.lock_related(&key.parent, ShareRowExclusive);
                return self.notes.fail(at, &NO_PARENT, &[&key.parent]);
            };
            if let Some(column) = key.columns.iter().find(|it| table.position(it).is_none()) {
                return self.notes.fail(at, &NO_KEY_COLUMN, &[column]);
            }
            if let Some(column) = key.parent_columns.iter().find(|it| parent.position(it).is_none())
            {
                return self.notes.fail(at, &NO_PARENT_COLUMN, &[column]);
            }
        }
        Ok(())
    }
}

impl TableDefinition {
    /// Its own, and those of all its parts.
    fn births(&self) -> impl Iterator<Item = Birth> {
        let columns = self.columns.iter().map(|column| column.birth);
        let indexes = self.indexes.iter().map(|index| index.birth);
        let checks = self.checks.iter().map(|check| check.birth);
        let keys = self.foreign_keys.iter().map(|key| key.birth);
        columns.chain(indexes).chain(checks).chain(keys).chain([self.birth])
    }

    /// Those that can name its columns.
    fn expressions(&self) -> impl Iterator<Item = &UnboundExpr> {
        let keys =
            self.indexes.iter().flat_map(|index| &index.keys).filter_map(|key| match &key.part {
                KeyPart::Expression(expression) => Some(expression),
                KeyPart::Column(_) => None,
            });
        let predicates = self.indexes.iter().flat_map(|index| &index.predicate);
        let generated = self.columns.iter().flat_map(|column| &column.generated).map(|it| &it.0);
        keys.chain(predicates).chain(generated).chain(self.checks.iter().map(|it| &it.condition))
    }
}
