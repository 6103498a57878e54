//! ALTER TABLE, CREATE INDEX and DROP INDEX.
//!
//! The setup's rows go into the tables as all of its DDL leaves them. That is right for a change
//! that only adds to a table. Any other change to a table that has rows by then is refused.

use simdb_models::profile::Server;

use super::Definitions;
use super::constraint::is_constraint;
use super::definition::{ColumnDefault, IndexDefinition, KeyPart, TableDefinition, same};
use super::expression::UnboundExpr;
use super::table::TableEditor;
use crate::catalog::TypeName;
use crate::syntax::{Cursor, Parsed};

/// Actions that change nothing that is modelled.
const INERT: [&str; 12] = [
    "owner to",
    "cluster on",
    "replica identity",
    "set tablespace",
    "set without",
    "validate constraint",
    "enable keys",
    "disable keys",
    "algorithm",
    "lock",
    "disable row level security",
    "no force row level security",
];

/// What ALTER TABLE … DROP names.
#[derive(Clone, Copy, PartialEq)]
enum Dropped {
    Column,
    Constraint,
    PrimaryKey,
    CheckOrForeignKey,
    Index,
}

/// The words after DROP. PostgreSQL has only the first two.
const DROPPED: [(&str, Dropped); 7] = [
    ("column", Dropped::Column),
    ("constraint", Dropped::Constraint),
    ("primary key", Dropped::PrimaryKey),
    ("foreign key", Dropped::CheckOrForeignKey),
    ("check", Dropped::CheckOrForeignKey),
    ("index", Dropped::Index),
    ("key", Dropped::Index),
];

impl Definitions {
    pub(super) fn alter_table(&mut self, mut cursor: Cursor) -> Parsed {
        let may_be_missing = cursor.eat("if exists");
        cursor.eat("only");
        let start = cursor;
        let name = cursor.object_name()?;
        let is_other = self.views.contains_key(&name) || self.sequences.position(&name).is_some();
        if !self.tables.contains_key(&name) && (may_be_missing || is_other) {
            return Ok(());
        }
        if cursor.eat_any(&["rename to", "rename as"]).is_some() {
            return self.rename_table(&name, cursor);
        }
        let mut actions = Vec::new();
        for action in cursor.items() {
            actions.extend((!self.switch_triggers(&name, action)?).then_some(action));
        }
        let mut editor = self.editor(&name, &start)?;
        let mut renamed = Vec::new();
        // For some actions MySQL copies the table, which sorts all of its indexes again.
        let mut copies = false;
        for action in actions {
            editor.check_size(&action)?;
            let (checks, keys) = (editor.table.checks.len(), editor.table.foreign_keys.len());
            editor.defer_error(|editor| editor.alter(action, &mut renamed));
            copies |= editor.table.checks.len() > checks || editor.table.foreign_keys.len() > keys;
            copies |= action.sees(&["add primary key", "drop primary key", "modify", "change"]);
        }
        editor.finish(copies && !cursor.server().is_postgres());
        for (old, new) in renamed {
            let keys = self.tables.values_mut().flat_map(|table| &mut table.foreign_keys);
            for key in keys.filter(|key| key.parent == name) {
                rename_in(&mut key.parent_columns, &old, &new, self.server);
            }
            for trigger in self.routines.triggers.iter_mut().filter(|trigger| trigger.table == name)
            {
                rename_in(&mut trigger.columns, &old, &new, self.server);
            }
        }
        self.refuse_relatives(cursor);
        Ok(())
    }

    /// Reads the new name.
    pub(super) fn rename_table(&mut self, old: &str, mut cursor: Cursor) -> Parsed {
        let start = cursor;
        let new = cursor.object_name()?;
        let mut editor = self.editor(old, &start)?;
        editor.defer_error(|editor| editor.table.require_no_rows(&start));
        if let Some(table) = self.tables.remove(old) {
            self.tables.insert(new.clone(), TableDefinition { name: new.clone(), ..table });
        }
        let keys = self.tables.values_mut().flat_map(|table| &mut table.foreign_keys);
        keys.filter(|key| key.parent == old).for_each(|key| key.parent.clone_from(&new));
        let triggers = self.routines.triggers.iter_mut().filter(|trigger| trigger.table == old);
        triggers.for_each(|trigger| trigger.table.clone_from(&new));
        Ok(())
    }

    /// Reads what follows CREATE INDEX or CREATE UNIQUE INDEX.
    pub(super) fn create_index(&mut self, mut cursor: Cursor, unique: bool) -> Parsed {
        cursor.eat("concurrently");
        let (may_exist, whole) = (cursor.eat("if not exists"), cursor);
        let name = if cursor.sees(&["on"]) { String::new() } else { cursor.name()? };
        cursor.until(&["on"]);
        cursor.expect("on")?;
        cursor.eat("only");
        let start = cursor;
        let table = cursor.object_name()?;
        if self.views.contains_key(&table) {
            return Ok(());
        }
        let mut editor = self.editor(&table, &start.up_to(&cursor))?;
        editor.check_size(&start)?;
        let is_taken = |index: &IndexDefinition| {
            !index.is_implicit && same(&index.name, &name, cursor.server())
        };
        if editor.table.indexes.iter().any(is_taken) {
            return if may_exist {
                Ok(())
            } else {
                Err(whole.error(format!("index `{name}` already exists")))
            };
        }
        editor.defer_error(|editor| {
            editor.add_index(
                IndexDefinition { name, unique, ..IndexDefinition::default() },
                &mut cursor,
            )?;
            cursor.expect_end()
        });
        editor.finish(false);
        Ok(())
    }

    /// The table that has this index of PostgreSQL's, and the index's own name.
    fn owner_of_index(
        &mut self,
        cursor: &mut Cursor,
    ) -> Parsed<Option<(&mut TableDefinition, String)>> {
        let name = cursor.object_name()?;
        let name = name.rsplit('.').next().unwrap_or_default().to_owned();
        let owner = self
            .tables
            .values_mut()
            .find(|table| table.indexes.iter().any(|index| index.name == name));
        Ok(owner.map(|table| (table, name)))
    }

    pub(super) fn drop_index(&mut self, mut cursor: Cursor) -> Parsed {
        cursor.eat("concurrently");
        let may_be_missing = cursor.eat("if exists");
        for mut item in cursor.items() {
            let start = item;
            let owner = if self.server.is_postgres() {
                self.owner_of_index(&mut item)?
            } else {
                let name = item.name()?;
                item.expect("on")?;
                self.tables.get_mut(&item.object_name()?).map(|table| (table, name))
            };
            if !owner.is_some_and(|(table, name)| table.drop_index(&name)) && !may_be_missing {
                return Err(start.error("there is no such index"));
            }
        }
        Ok(())
    }

    /// Of all that ALTER INDEX can do, only RENAME changes something that is modelled.
    pub(super) fn alter_index(&mut self, mut cursor: Cursor) -> Parsed {
        cursor.eat("if exists");
        if let Some((table, name)) = self.owner_of_index(&mut cursor)?
            && cursor.eat("rename to")
        {
            table.rename_constraint(&name, &cursor.name()?);
        }
        Ok(())
    }
}

fn rename_in(names: &mut [String], old: &str, new: &str, server: Server) {
    names.iter_mut().filter(|name| same(name, old, server)).for_each(|name| *name = new.to_owned());
}

impl TableEditor<'_> {
    /// `renamed` collects the old and new names of columns, for the foreign keys that point here.
    fn alter(&mut self, mut action: Cursor, renamed: &mut Vec<(String, String)>) -> Parsed {
        let whole = action;
        match action.eat_any(&["add", "drop", "alter", "modify", "change", "rename"]) {
            Some("add") => self.add(action),
            Some("drop") => self.drop(action),
            Some("rename") if action.eat_any(&["constraint", "index", "key"]).is_some() => {
                let (old, _, new) = (action.name()?, action.expect("to")?, action.name()?);
                self.table.rename_constraint(&old, &new);
                Ok(())
            }
            Some(_) if action.sees(&["constraint", "index", "check"]) => {
                Err(whole.unmodelled("this ALTER TABLE"))
            }
            Some(verb) => {
                action.eat("column");
                let definition = action;
                let name = action.name()?;
                let at = self.table.require(&name, &whole.span())?;
                if verb == "alter" {
                    return self.alter_column(at, action);
                }
                self.table.require_no_rows(&whole)?;
                action.eat("to");
                let mut definition = if verb == "modify" { definition } else { action };
                let new = definition.clone().name()?;
                self.table.rename_column(at, &new);
                renamed.push((name, new));
                if verb == "rename" {
                    return Ok(());
                }
                let column = self.column(&mut definition)?;
                self.table.columns.remove(at);
                self.place(column, at, definition)
            }
            None if action.sees(&INERT) => Ok(()),
            None if action.sees(&["set (", "reset ("]) => {
                action.advance();
                self.table.set_storage_parameters(&mut action)
            }
            None if action.sees(&["set logged", "set unlogged"]) => {
                self.table.storage.unlogged = action.eat("set unlogged");
                self.log_sequences_as_table(&action);
                Ok(())
            }
            None if action.sees(&["enable row level security", "force row level security"]) => {
                Err(whole
                    .unmodelled(format!("the row-level security of table `{}`", self.table.name)))
            }
            None if action.sees(&["attach", "inherit"]) => {
                Err(whole.unmodelled("partitions and table inheritance"))
            }
            None if action.sees(&["auto_increment"]) => {
                self.table.require_no_rows(&whole).and_then(|()| self.table_options(action))
            }
            None => self.table_options(action).map_err(|_| whole.unmodelled("this ALTER TABLE")),
        }
    }

    fn add(&mut self, mut action: Cursor) -> Parsed {
        if !action.eat("column") && is_constraint(&action) {
            return self.add_constraint(action);
        }
        if action.eat("if not exists") && self.table.position(&action.clone().name()?).is_some() {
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
        let table = &mut *self.table;
        let before = table.names().count() + table.refusals.len() + table.columns.len();
        table.refusals.retain(|refusal| refusal.name.as_ref() != Some(&name));
        match (kind, table.position(&name)) {
            (Dropped::Column, Some(at)) => {
                table.require_no_rows(&whole).map(|()| table.drop_column(at))?
            }
            (Dropped::Column, None) => {}
            (Dropped::PrimaryKey | Dropped::Index, _) => _ = table.drop_index(&name),
            (Dropped::Constraint | Dropped::CheckOrForeignKey, _) => {
                table.checks.retain(|check| !same(&check.name, &name, server));
                table.foreign_keys.retain(|key| !same(&key.name, &name, server));
                table.indexes.retain(|index| {
                    !(kind == Dropped::Constraint
                        && index.unique
                        && same(&index.name, &name, server))
                });
            }
        }
        if may_be_missing
            || table.names().count() + table.refusals.len() + table.columns.len() < before
        {
            return Ok(());
        }
        Err(whole.error(format!("table `{}` has no {noun} `{name}`", table.name)))
    }

    fn alter_column(&mut self, at: usize, mut action: Cursor) -> Parsed {
        const INERT: [&str; 5] =
            ["set statistics", "set storage", "set compression", "set (", "reset ("];
        const CHANGES: [&str; 8] = [
            "set not null",
            "drop not null",
            "set default",
            "drop default",
            "drop identity",
            "add generated",
            "set data type",
            "type",
        ];
        let whole = action;
        if action.sees(&INERT) {
            return Ok(());
        }
        if !action.sees(&["set not null", "drop not null"]) {
            self.table.require_no_rows(&whole)?;
        }
        let mut column = self.table.columns[at].clone();
        match action.eat_any(&CHANGES) {
            Some("set not null") => column.not_null = true,
            Some("drop not null") => column.not_null = false,
            Some("set default") => {
                column.default = Some(ColumnDefault::Expression(UnboundExpr::of(action)))
            }
            Some("drop default" | "drop identity") => {
                (column.default, column.always_generated) = (None, false)
            }
            Some("add generated") => self.identity(&mut column, &mut action)?,
            Some(_) => column.ty = TypeName::parse(&mut action)?,
            None => return Err(whole.unmodelled("this change to a column")),
        }
        self.table.columns[at] = column;
        Ok(())
    }
}

impl TableDefinition {
    pub fn require_no_rows(&self, change: &Cursor) -> Parsed {
        if !self.has_rows {
            return Ok(());
        }
        let refusal =
            change.unmodelled(format!("this change to table `{}` once it has rows", self.name));
        Err(refusal.with_help("move the change before the setup's first use of the table"))
    }

    fn drop_index(&mut self, name: &str) -> bool {
        let found = self.indexes.iter().position(|index| same(&index.name, name, self.server));
        found.map(|at| self.indexes.remove(at)).is_some()
    }

    fn rename_constraint(&mut self, old: &str, new: &str) {
        let indexes = self.indexes.iter_mut().map(|index| &mut index.name);
        let checks = self.checks.iter_mut().map(|check| &mut check.name);
        for name in
            indexes.chain(checks).chain(self.foreign_keys.iter_mut().map(|key| &mut key.name))
        {
            rename_in(std::slice::from_mut(name), old, new, self.server);
        }
    }

    /// PostgreSQL drops each index that has the column, and MySQL takes the column out of it.
    fn drop_column(&mut self, at: usize) {
        let (name, server) = (self.columns.remove(at).name, self.server);
        if !server.is_postgres() {
            for index in &mut self.indexes {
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

    fn rename_column(&mut self, at: usize, new: &str) {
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
        self.checks.iter_mut().for_each(|check| check.condition.rename(&old, new));
        self.foreign_keys.iter_mut().for_each(|key| rename_in(&mut key.columns, &old, new, server));
    }
}
