//! The actions of ALTER TABLE, each on the definition of its table.

use super::Birth;
use super::constraint::is_constraint;
use super::definition::{
    ColumnDefault, ColumnDefinition, EVERY_ACCESS, KeyPart, TableDefinition, same,
};
use super::expression::UnboundExpr;
use super::mistake::*;
use super::table::TableEditor;
use crate::catalog::TypeName;
use crate::syntax::{Cursor, Parsed};
use simdb_models::profile::Server;
use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::{self};

/// Actions that change nothing that is modelled. Row-level security does not hold for a table's owner.
pub(super) const INERT: [&str; 10] = [
    "owner to",
    "cluster on",
    "replica identity",
    "set without",
    "enable keys",
    "disable keys",
    "enable row level security",
    "disable row level security",
    "enable rule",
    "enable always rule",
];

/// Of a column, likewise.
pub(super) const INERT_FOR_COLUMN: [&str; 5] =
    ["set statistics", "set (", "reset (", "set storage", "set compression"];

/// What ALTER TABLE … DROP names.
#[derive(Clone, Copy, PartialEq)]
enum Dropped {
    Column,
    Constraint,
    PrimaryKey,
    Check,
    ForeignKey,
    Index,
}

/// The words after DROP. PostgreSQL has only the first two.
const DROPPED: [(&str, Dropped); 7] = [
    ("column", Dropped::Column),
    ("constraint", Dropped::Constraint),
    ("primary key", Dropped::PrimaryKey),
    ("foreign key", Dropped::ForeignKey),
    ("check", Dropped::Check),
    ("index", Dropped::Index),
    ("key", Dropped::Index),
];

impl TableEditor<'_> {
    /// `before` is the table as the statement found it.
    pub(super) fn alter(&mut self, mut action: Cursor, before: &TableDefinition) -> Parsed {
        let (whole, birth) = (action, self.table.birth);
        match action.eat_any(&["add", "drop", "alter", "modify", "change", "rename"]) {
            Some("add") => self.add(action),
            Some("drop") => self.drop(action),
            Some("rename") if action.eat_any(&["constraint", "index", "key"]).is_some() => {
                let (old, _, new) = (action.name()?, action.expect("to")?, action.name()?);
                let has =
                    |name: &str| self.table.names().any(|known| same(known, name, whole.server()));
                let postgres = whole.server().is_postgres();
                match (has(&old), has(&new) && !same(&old, &new, whole.server())) {
                    (false, _) if self.is_step => {
                        let mistake = if postgres { &NO_CONSTRAINT } else { &NO_INDEX_TO_RENAME };
                        self.notes.fail(&whole, mistake, &[&old, &before.name])
                    }
                    (_, true) if postgres && self.table.index_named(&new).is_none() => {
                        self.notes.fail(&whole, &CHECK_EXISTS, &[&new, &before.name])
                    }
                    (_, true) if self.table.index_named(&new).is_some() => {
                        self.notes.fail(&whole, &INDEX_EXISTS, &[&new])
                    }
                    _ => {
                        self.table.rename_constraint(&old, &new);
                        Ok(())
                    }
                }
            }
            Some("alter") if action.eat("constraint") => self.alter_foreign_key(action),
            Some(_) if action.sees(&["constraint", "index", "check"]) => {
                Err(whole.unmodelled("this ALTER TABLE"))
            }
            Some(verb) => self.change_column(verb, action),
            None if action.sees(&INERT) => Ok(()),
            None if action.eat("validate constraint") => self.validate(action),
            None if action.sees(&["set (", "reset ("]) => {
                action.advance();
                self.table.set_storage_parameters(&mut action)
            }
            None if action.sees(&["set logged", "set unlogged"]) => {
                self.table.storage.unlogged = action.eat("set unlogged");
                if self.table.storage.unlogged != before.storage.unlogged {
                    self.notes.actions.push((birth, TableAction::Rebuild));
                }
                self.log_sequences_as_table(&action);
                Ok(())
            }
            None if action.sees(&["force row level security", "no force row level security"]) => {
                let label = Some("FORCE".to_owned());
                self.table.refusals.retain(|refusal| refusal.name != label);
                if action.sees(&["force"]) {
                    let construct =
                        format!("row-level security for the owner of table `{}`", before.name);
                    self.table.refuse_named(label, EVERY_ACCESS, whole.unmodelled(construct));
                }
                Ok(())
            }
            None if action.sees(&["inherit"]) => Err(whole.unmodelled("table inheritance")),
            None if action.sees(&["set tablespace"]) && !self.is_step => Ok(()),
            None if action.eat("force") => {
                self.notes.actions.push((birth, TableAction::Rebuild));
                action.expect_end()
            }
            None => {
                if action.contains(&["auto_increment"]) {
                    // phpMyAdmin's dumps number a table only after its rows, which have their keys.
                    if before.columns.iter().any(|column| column.auto_increment) {
                        self.note_order_matters();
                    }
                    self.notes.actions.push((birth, TableAction::SetAutoIncrement));
                }
                if action.contains(&["engine", "row_format", "key_block_size"]) {
                    self.notes.actions.push((birth, TableAction::Rebuild));
                }
                self.table_options(action).map_err(|_| whole.unmodelled("this ALTER TABLE"))
            }
        }
    }

    /// ALTER, RENAME, MODIFY or CHANGE of a column.
    fn change_column(&mut self, verb: &str, mut action: Cursor) -> Parsed {
        action.eat("column");
        let (may_be_missing, whole) = (action.eat("if exists"), action);
        let name = action.name()?;
        if may_be_missing && self.table.position(&name).is_none() {
            self.notes.skip(&NO_COLUMN, &[&name, &self.table.name]);
            return Ok(());
        }
        let at = self.require(&name, &NO_COLUMN, &whole.span())?;
        if verb == "alter" {
            return self.alter_column(at, action);
        }
        action.eat("to");
        let mut definition = if verb == "modify" { whole } else { action };
        let new = definition.clone().name()?;
        if self.table.position(&new).is_some_and(|other| other != at) {
            return self.notes.fail(&whole, &COLUMN_EXISTS, &[&new, &self.table.name]);
        }
        let old = self.table.columns[at].clone();
        self.table.rename_column(at, &new);
        if verb == "rename" {
            self.note_order_matters();
            return Ok(());
        }
        let column = ColumnDefinition { birth: old.birth, ..self.column(&mut definition)? };
        let is_only_numbered = (column.auto_increment, old.auto_increment) == (true, false)
            && (&column.name, &column.ty.name, column.ty.unsigned)
                == (&old.name, &old.ty.name, old.ty.unsigned)
            && old.not_null
            && definition.is_empty();
        if !is_only_numbered {
            self.note_order_matters();
        }
        self.table.columns.remove(at);
        self.place(column, at, definition)
    }

    fn validate(&mut self, mut action: Cursor) -> Parsed {
        let (whole, name) = (action, action.name()?);
        if let Some(check) = self.table.checks.iter_mut().find(|check| check.name == name) {
            check.is_valid = true;
        } else if let Some(key) = self.table.foreign_keys.iter_mut().find(|key| key.name == name) {
            if !std::mem::replace(&mut key.is_valid, true) {
                self.notes.lock_related(&key.parent, TableLockMode::RowShare);
                self.notes.needs_rows_first |= key.created_after > 0 && self.table.has_rows;
            }
        } else if self.is_step {
            return self.notes.fail(&whole, &NO_CONSTRAINT, &[&name, &self.table.name]);
        }
        Ok(())
    }

    /// ALTER CONSTRAINT, which changes when a foreign key is checked.
    fn alter_foreign_key(&mut self, mut action: Cursor) -> Parsed {
        let (whole, name) = (action, action.name()?);
        let key = self.table.foreign_keys.iter_mut().find(|key| key.name == name);
        let Some(key) = key.filter(|_| !action.contains(&["enforced", "inherit"])) else {
            return Err(whole.unmodelled("this ALTER CONSTRAINT"));
        };
        key.deferral = super::constraint::attributes(&mut action).deferral;
        action.expect_end()
    }

    fn add(&mut self, mut action: Cursor) -> Parsed {
        if !action.eat("column") && is_constraint(&action) {
            return self.add_constraint(action);
        }
        if action.eat("if not exists")
            && let name = action.clone().name()?
            && self.table.position(&name).is_some()
        {
            self.notes.skip(&COLUMN_EXISTS, &[&name, &self.table.name]);
            return Ok(());
        }
        let items = if action.sees(&["("]) { action.bracket()?.items() } else { vec![action] };
        items.into_iter().try_for_each(|item| self.add_item(item))
    }

    fn drop(&mut self, mut action: Cursor) -> Parsed {
        let (whole, server) = (action, action.server());
        let known = if server.is_postgres() { &DROPPED[..2] } else { &DROPPED };
        let (noun, kind) = *known.iter().find(|(noun, _)| action.eat(noun)).unwrap_or(&DROPPED[0]);
        let may_be_missing = action.eat("if exists");
        let name =
            if kind == Dropped::PrimaryKey { "PRIMARY".to_owned() } else { action.name()? };
        // The indexes that this statement added are known by their position from the end of the
        // list, so they are checked before a drop can move them.
        self.check_new_indexes();
        if kind == Dropped::Column {
            self.note_order_matters()
        } else {
            self.note_constraint_changes()
        }
        let table = &mut *self.table;
        let before = table.names().count() + table.refusals.len() + table.columns.len();
        table.refusals.retain(|refusal| refusal.name.as_ref() != Some(&name));
        let is_it = |known: &str, own: Dropped| {
            [own, Dropped::Constraint].contains(&kind) && same(known, &name, server)
        };
        match (kind, table.position(&name)) {
            (Dropped::Column, Some(at)) if self.is_step && table.is_hard_to_drop(at) => {
                return Err(whole
                    .unmodelled(format!("dropping `{name}`, which the table's definition needs")));
            }
            (Dropped::Column, at) => at.into_iter().for_each(|at| table.drop_column(at)),
            (Dropped::PrimaryKey | Dropped::Index, _) => {
                table.indexes.retain(|it| !same(&it.name, &name, server))
            }
            (Dropped::Constraint | Dropped::Check | Dropped::ForeignKey, _) => {
                table.checks.retain(|check| !is_it(&check.name, Dropped::Check));
                table.foreign_keys.retain(|key| !is_it(&key.name, Dropped::ForeignKey));
                table.indexes.retain(|index| {
                    let is_constraint =
                        if server.is_postgres() { index.is_constraint } else { index.unique };
                    !(is_constraint && is_it(&index.name, Dropped::Constraint))
                });
            }
        }
        if table.names().count() + table.refusals.len() + table.columns.len() < before {
            return Ok(());
        }
        let mistake = match kind {
            Dropped::Column => &NO_COLUMN_TO_DROP,
            Dropped::Constraint => &NO_CONSTRAINT,
            Dropped::Check => &NO_CHECK,
            Dropped::PrimaryKey | Dropped::Index | Dropped::ForeignKey => &NO_INDEX,
        };
        if may_be_missing {
            self.notes.skip(mistake, &[&name, &table.name]);
            return Ok(());
        }
        let error = whole.error(format!("table `{}` has no {noun} `{name}`", table.name));
        Err(self.notes.reject(server, mistake, &[&name, &table.name], error))
    }

    fn alter_column(&mut self, at: usize, mut action: Cursor) -> Parsed {
        const CHANGES: [&str; 11] = [
            "set not null",
            "drop not null",
            "set default",
            "drop default",
            "drop identity",
            "drop expression",
            "add generated",
            "set generated always",
            "set generated by default",
            "set data type",
            "type",
        ];
        let whole = action;
        if action.sees(&INERT_FOR_COLUMN) {
            return Ok(());
        }
        match action.sees(&CHANGES[..2]) {
            true => self.note_constraint_changes(),
            false => self.note_order_matters(),
        }
        let mut column = self.table.columns[at].clone();
        match action.eat_any(&CHANGES) {
            Some("set not null") => column.not_null = true,
            Some("drop not null") => {
                let mut primary = self.table.indexes.iter().filter(|index| index.primary);
                if primary
                    .any(|index| index.keys.iter().any(|key| key.column() == Some(&column.name)))
                {
                    return self.notes.fail(&whole, &KEY_MAY_BE_NULL, &[&column.name]);
                }
                column.not_null = false
            }
            Some("set default") => {
                column.default = Some(ColumnDefault::Expression(UnboundExpr::of(action.until(&[]))))
            }
            Some("drop default") => column.default = None,
            Some("drop identity") => {
                if std::mem::take(&mut column.is_identity) {
                    (column.default, column.always_generated) = (None, false);
                    self.sequences.remove_owned_by(&self.table.name, Some(&column.name));
                }
                action.eat("if exists");
            }
            Some("drop expression") => column.generated = None,
            Some("add generated") => self.identity(&mut column, &mut action)?,
            Some("set generated always") => column.always_generated = true,
            Some("set generated by default") => column.always_generated = false,
            Some(_) => {
                (column.ty, column.resolved) = (TypeName::parse(&mut action)?, None);
                if action.eat("using") {
                    self.notes.conversions.push((column.birth, UnboundExpr::of(action.until(&[]))));
                }
            }
            None => return Err(whole.unmodelled("this change to a column")),
        }
        self.table.columns[at] = column;
        action.expect_end()
    }
}

impl TableDefinition {
    /// Whether the server rejects the drop, or does more than is modelled.
    fn is_hard_to_drop(&self, at: usize) -> bool {
        let name = &self.columns[at].name;
        let generated = self.columns.iter().flat_map(|column| &column.generated).map(|it| &it.0);
        let mut needs = generated.chain(self.partition_key.iter().flat_map(|key| &key.parts));
        let is_shared = |check: &UnboundExpr| {
            check.mentions(name)
                && self.columns.iter().filter(|it| check.mentions(&it.name)).count() > 1
        };
        let is_cut = |index: &super::definition::IndexDefinition| {
            index.unique && index.keys.len() > 1 && index.mentions(name, self.server)
        };
        needs.any(|expression| expression.mentions(name))
            || self.partition.is_some()
            || !self.server.is_postgres()
                && (self.columns.len() == 1
                    || self.checks.iter().any(|it| is_shared(&it.condition)))
            || self.server == Server::Mariadb && self.indexes.iter().any(is_cut)
    }

    pub fn rename_constraint(&mut self, old: &str, new: &str) {
        let indexes = self.indexes.iter_mut().map(|index| &mut index.name);
        let checks = self.checks.iter_mut().map(|check| &mut check.name);
        for name in
            indexes.chain(checks).chain(self.foreign_keys.iter_mut().map(|key| &mut key.name))
        {
            rename_in(std::slice::from_mut(name), old, new, self.server);
        }
    }

    /// PostgreSQL drops each index that has the column, and MySQL takes the column out of it.
    pub fn drop_column(&mut self, at: usize) {
        let (name, server) = (self.columns.remove(at).name, self.server);
        if !server.is_postgres() {
            for index in self.indexes.iter_mut().filter(|index| index.mentions(&name, server)) {
                index.birth = Birth::default();
                index
                    .keys
                    .retain(|key| !key.column().is_some_and(|column| same(column, &name, server)));
            }
        }
        self.indexes.retain(|index| !index.keys.is_empty() && !index.mentions(&name, server));
        self.checks.retain(|check| !check.condition.mentions(&name));
        self.foreign_keys
            .retain(|key| !key.columns.iter().any(|column| same(column, &name, server)));
    }

    pub fn rename_column(&mut self, at: usize, new: &str) {
        let (old, server) =
            (std::mem::replace(&mut self.columns[at].name, new.to_owned()), self.server);
        for index in &mut self.indexes {
            for key in &mut index.keys {
                match &mut key.part {
                    KeyPart::Column(name) => {
                        rename_in(std::slice::from_mut(name), &old, new, server)
                    }
                    KeyPart::Expression(expression) => expression.rename(&old, new),
                }
            }
            rename_in(&mut index.include, &old, new, server);
            index.predicate.iter_mut().for_each(|predicate| predicate.rename(&old, new));
        }
        let checks = self.checks.iter_mut().map(|check| &mut check.condition);
        let generated =
            self.columns.iter_mut().flat_map(|column| &mut column.generated).map(|it| &mut it.0);
        let key = self.partition_key.iter_mut().flat_map(|key| &mut key.parts);
        checks.chain(generated).chain(key).for_each(|expression| expression.rename(&old, new));
        self.foreign_keys.iter_mut().for_each(|key| rename_in(&mut key.columns, &old, new, server));
    }
}

pub(super) fn rename_in(names: &mut [String], old: &str, new: &str, server: Server) {
    names.iter_mut().filter(|name| same(name, old, server)).for_each(|name| *name = new.to_owned());
}
