//! ALTER TABLE and RENAME TABLE.

use simdb_models::profile::Server;
use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::{
    self, AccessExclusive, ShareRowExclusive, ShareUpdateExclusive,
};

use super::constraint::{constraint_name, is_constraint};
use super::definition::{
    ColumnDefault, ColumnDefinition, EVERY_ACCESS, KeyPart, TableDefinition, same,
};
use super::expression::UnboundExpr;
use super::index::beside;
use super::mistake::*;
use super::table::TableEditor;
use super::{Birth, Definitions};
use crate::catalog::TypeName;
use crate::syntax::{Cursor, Parsed};

/// Actions that change nothing that is modelled. Row-level security does not hold for a table's owner.
const INERT: [&str; 10] = [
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
const INERT_FOR_COLUMN: [&str; 5] =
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

/// The lock that PostgreSQL takes for an action. Source: `AlterTableGetLockLevel`.
fn lock_for(mut action: Cursor) -> TableLockMode {
    let weak = [
        "validate constraint",
        "cluster on",
        "set without cluster",
        "set (",
        "reset (",
        "attach partition",
    ];
    let triggers =
        ["enable trigger", "enable always trigger", "enable replica trigger", "disable trigger"];
    if action.sees(&weak) {
        return ShareUpdateExclusive;
    }
    let is_trigger = action.sees(&triggers);
    match action.eat_any(&["add", "alter column", "alter"]) {
        Some("add") if constraint_name(&mut action).is_ok() && action.sees(&["foreign key"]) => {
            ShareRowExclusive
        }
        Some("alter column" | "alter")
            if action.name().is_ok() && action.sees(&INERT_FOR_COLUMN[..3]) =>
        {
            ShareUpdateExclusive
        }
        _ if is_trigger => ShareRowExclusive,
        _ => AccessExclusive,
    }
}

impl Definitions {
    pub(super) fn alter_table(&mut self, mut cursor: Cursor) -> Parsed {
        let may_be_missing = cursor.eat("if exists");
        let is_alone = cursor.eat("only");
        let start = cursor;
        let name = cursor.object_name()?;
        self.notes.read_wait(&mut cursor)?;
        self.notes.is_inert = cursor.sees(&INERT) && cursor.items().len() == 1;
        if !self.tables.contains_key(&name) {
            if let Some(position) = self.sequences.position(&name) {
                return self.change_sequence(position, cursor);
            }
            if self.views.contains_key(&name) && !self.is_step {
                return self.alter_view(&name, cursor);
            }
            if may_be_missing {
                self.notes.skip(&NO_TABLE, &[&name]);
                return Ok(());
            }
        }
        let mode = cursor.items().into_iter().map(lock_for).max().unwrap_or(AccessExclusive);
        match is_alone || cursor.sees(&["attach", "detach", "rename to", "set (", "reset ("]) {
            true => self.notes.lock(&name, mode),
            false => self.lock_with_partitions(&name, mode),
        }
        let before = self.editor(&name, &start)?.table.clone();
        let (mut actions, mut new_name) = (Vec::new(), None);
        for mut action in cursor.items() {
            if action.eat("set schema") {
                let own = name.rsplit('.').next().unwrap_or_default().to_owned();
                new_name = Some(crate::syntax::object_name(vec![action.name()?, own], self.server));
            } else if let Some(new) = self.new_name(&name, action)? {
                new_name = Some(new);
            } else if !self.notes.read_manner(&mut action)?
                && !self.switch_triggers(&name, action)?
                && !self.attach_or_detach(&name, action)?
            {
                actions.push(action);
            }
        }
        let mut editor = self.editor(&name, &start)?;
        // For some actions MySQL copies the table, which sorts all of its indexes again.
        let mut copies = false;
        for action in &actions {
            editor.check_size(action)?;
            let (checks, keys) = (editor.table.checks.len(), editor.table.foreign_keys.len());
            editor.defer_error(|editor| editor.alter(*action, &before));
            copies |= editor.table.checks.len() > checks || editor.table.foreign_keys.len() > keys;
            copies |= action.sees(&["add primary key", "drop primary key", "modify", "change"]);
        }
        editor.finish(copies && !cursor.server().is_postgres());
        // Each action that IF EXISTS or IF NOT EXISTS spares has left a notice.
        if self.notes.notices.len() < actions.len() || new_name.is_none() && actions.is_empty() {
            self.notes.actions.push((before.birth, TableAction::Redefine));
        }
        self.follow_columns(&before, &cursor)?;
        self.check_keys_to(&before, &cursor)?;
        if !is_alone {
            self.pass_on(&before);
        }
        self.refuse_relatives(cursor);
        new_name.map_or(Ok(()), |new| self.rename_table(&name, new, &start))
    }

    /// The table's new name, if the action gives one.
    fn new_name(&self, old: &str, mut action: Cursor) -> Parsed<Option<String>> {
        let is_bare =
            action.sees(&["rename"]) && !self.server.is_postgres() && !action.contains(&["to"]);
        if action.eat_any(&["rename to", "rename as"]).is_none()
            && !(is_bare && action.eat("rename"))
        {
            return Ok(None);
        }
        Ok(Some(beside(old, &action.object_name()?)))
    }

    fn alter_view(&mut self, name: &str, cursor: Cursor) -> Parsed {
        let Some(mut view) = self.views.remove(name) else { return Ok(()) };
        let new = self.new_name(name, cursor)?;
        if let Some(new) = &new {
            self.outdate_views(name, None, &cursor);
            let own = self.routines.triggers.iter_mut().filter(|trigger| trigger.table == name);
            own.for_each(|trigger| trigger.table.clone_from(new));
        } else if !self.notes.is_inert {
            (view.query, view.refusal) =
                (None, cursor.unmodelled(format!("this change to the view `{name}`")));
        }
        self.views.insert(new.unwrap_or_else(|| name.to_owned()), view);
        Ok(())
    }

    /// Carries the changes to a table's columns over to all else that names them.
    fn follow_columns(&mut self, before: &TableDefinition, statement: &Cursor) -> Parsed {
        let (table, server) = (self.tables[&before.name].clone(), self.server);
        if table.columns.iter().any(|column| before.column_born(column.birth).is_none()) {
            self.outdate_views(&table.name, Some(""), statement);
        }
        for old in &before.columns {
            let Some(new) = table.column_born(old.birth) else {
                self.sequences.remove_owned_by(&table.name, Some(&old.name));
                self.drop_views_of(&table.name, Some(&old.name), statement)?;
                continue;
            };
            if self.types.column_type(&old.ty).ok() != self.types.column_type(&new.ty).ok()
                && server.is_postgres()
            {
                self.drop_views_of(&table.name, Some(&old.name), statement)?;
                self.lock_keys_on(&table, &new.name);
            }
            if old.name == new.name {
                continue;
            }
            self.outdate_views(&table.name, Some(&old.name), statement);
            let keys = self.tables.values_mut().flat_map(|table| &mut table.foreign_keys);
            for key in keys.filter(|key| key.parent == table.name) {
                rename_in(&mut key.parent_columns, &old.name, &new.name, server);
            }
            for trigger in self.routines.triggers.iter_mut().filter(|it| it.table == table.name) {
                rename_in(&mut trigger.columns, &old.name, &new.name, server);
            }
            let owners =
                self.sequences.owners().filter(|it| (&it.0, &it.1) == (&table.name, &old.name));
            owners.for_each(|owner| owner.1.clone_from(&new.name));
        }
        Ok(())
    }

    /// PostgreSQL drops the foreign keys of a column that changes its type, and makes them again.
    fn lock_keys_on(&mut self, table: &TableDefinition, column: &String) {
        let is_in_primary =
            table.indexes.iter().any(|it| it.primary && it.mentions(column, self.server));
        let children = self.keys_to(&table.name).filter(|(_, key)| {
            key.parent_columns.contains(column) || key.parent_columns.is_empty() && is_in_primary
        });
        let parents = table.foreign_keys.iter().filter(|key| key.columns.contains(column));
        let others = children.map(|(child, _)| &child.name).chain(parents.map(|key| &key.parent));
        Vec::from_iter(others.cloned())
            .iter()
            .for_each(|other| self.lock_related(other, AccessExclusive));
    }

    /// Reads what follows RENAME TABLE.
    pub(super) fn rename_tables(&mut self, cursor: Cursor) -> Parsed {
        let mut pairs = Vec::new();
        for mut item in cursor.items() {
            let (start, old) = (item, item.object_name()?);
            self.notes.read_wait(&mut item)?;
            let new = item.expect("to").and_then(|()| item.object_name())?;
            item.expect_end()?;
            self.notes.lock(&old, AccessExclusive);
            self.notes.new_names.push(new.clone());
            pairs.push((start, old, new));
        }
        pairs.into_iter().try_for_each(|(at, old, new)| self.rename_table(&old, new, &at))
    }

    fn rename_table(&mut self, old: &str, new: String, at: &Cursor) -> Parsed {
        if !self.notes.new_names.contains(&new) {
            self.notes.new_names.push(new.clone());
        }
        self.editor(old, at)?.note_order_matters();
        if self.tables.contains_key(&new) || self.is_step && self.has_relation(&new) {
            return self.notes.fail(at, &TABLE_EXISTS, &[&new]);
        }
        if self.server.is_postgres() {
            self.outdate_views(old, None, at);
            self.renamed_tables.insert(new.clone());
        }
        if let Some(mut table) = self.tables.remove(old) {
            // The names that MySQL and MariaDB made up for constraints follow the table's.
            let checks = table.checks.iter_mut().map(|check| &mut check.name);
            for name in checks.chain(table.foreign_keys.iter_mut().map(|key| &mut key.name)) {
                let rest = name.strip_prefix(old).filter(|_| !self.server.is_postgres());
                if let Some(rest) =
                    rest.filter(|it| it.starts_with("_ibfk_") || it.starts_with("_chk_"))
                {
                    *name = format!("{new}{rest}");
                }
            }
            self.tables.insert(new.clone(), TableDefinition { name: new.clone(), ..table });
        }
        let mut names = Vec::from_iter(self.sequences.owners().map(|owner| &mut owner.0));
        names.extend(self.routines.triggers.iter_mut().map(|trigger| &mut trigger.table));
        for table in self.tables.values_mut() {
            names.extend(table.foreign_keys.iter_mut().map(|key| &mut key.parent));
            names.extend(table.partition.as_mut().map(|own| &mut own.parent));
        }
        names.into_iter().filter(|name| *name == old).for_each(|name| name.clone_from(&new));
        Ok(())
    }
}

fn rename_in(names: &mut [String], old: &str, new: &str, server: Server) {
    names.iter_mut().filter(|name| same(name, old, server)).for_each(|name| *name = new.to_owned());
}

impl TableEditor<'_> {
    /// `before` is the table as the statement found it.
    fn alter(&mut self, mut action: Cursor, before: &TableDefinition) -> Parsed {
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
