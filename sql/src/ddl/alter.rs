//! ALTER TABLE and RENAME TABLE: what they lock, and what they change in other tables.

use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::{
    self, AccessExclusive, ShareRowExclusive, ShareUpdateExclusive,
};

use super::Definitions;
use super::alter_actions::{INERT, INERT_FOR_COLUMN, rename_in};
use super::constraint::constraint_name;
use super::definition::TableDefinition;
use super::index::beside;
use super::mistake::*;
use crate::syntax::{Cursor, Parsed};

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
            let is_of_column = |action: &Cursor| {
                action.sees(&["alter", "modify", "change", "rename column"])
                    && !action.sees(&["alter index", "alter check", "alter constraint"])
            };
            let restates = !self.server.is_postgres() && actions.iter().all(is_of_column);
            let action = if restates { TableAction::Restate } else { TableAction::Redefine };
            self.notes.actions.push((before.birth, action));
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
