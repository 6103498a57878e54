//! DROP TABLE, DROP SCHEMA and TRUNCATE, and what foreign keys have to say when a table, a column or an index goes.

use simdb_models::profile::Server;
use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::AccessExclusive;

use super::Definitions;
use super::definition::{ForeignKeyDefinition, IndexDefinition, TableDefinition, same};
use super::mistake::{
    COLUMN_IN_USE, INDEX_IN_USE, NO_TABLE_TO_DROP, TABLE_IN_USE, TRUNCATE_OF_PARENT,
};
use crate::syntax::{Cursor, Parsed};

impl Definitions {
    /// The foreign keys that point to this table, each with its own table.
    pub(super) fn keys_to<'a>(
        &'a self,
        parent: &'a str,
    ) -> impl Iterator<Item = (&'a TableDefinition, &'a ForeignKeyDefinition)> {
        let all =
            self.tables.values().flat_map(|it| it.foreign_keys.iter().map(move |key| (it, key)));
        all.filter(move |(_, key)| key.parent == parent)
    }

    /// The tables outside this list that refer to one in it, or to a table that it is a partition of.
    fn children_outside(&self, names: &[String], name: &str) -> Vec<String> {
        let children = self.lineage(name).flat_map(|table| self.keys_to(&table.name));
        children.map(|(child, _)| child.name.clone()).filter(|it| !names.contains(it)).collect()
    }

    /// Reads what follows DROP TABLE.
    pub(super) fn drop_tables(&mut self, mut cursor: Cursor) -> Parsed {
        let may_be_missing = cursor.eat("if exists");
        let (mut names, mut missing) = (Vec::new(), None);
        for mut item in cursor.items() {
            let (start, name) = (item, item.object_name()?);
            self.notes.read_wait(&mut item)?;
            // A partition's parent is locked first. Source: `RangeVarCallbackForDropRelation`.
            let parent = self.lineage(&name).nth(1).map(|parent| parent.name.clone());
            parent.iter().for_each(|parent| self.notes.lock(parent, AccessExclusive));
            self.notes.lock(&name, AccessExclusive);
            if self.tables.contains_key(&name) {
                names.extend(self.with_partitions(&name));
            } else if may_be_missing {
                self.notes.skip(&NO_TABLE_TO_DROP, &[&name]);
            } else {
                let error = self.no_table(&name, &start);
                missing = Some(self.notes.reject(self.server, &NO_TABLE_TO_DROP, &[&name], error));
                if self.server.is_postgres() {
                    break;
                }
            }
        }
        if let Some(error) = missing {
            if self.server == Server::Mariadb && !names.is_empty() {
                self.notes.rejection = None;
                return Err(cursor.unmodelled("a DROP TABLE that drops some tables and fails"));
            }
            return Err(error);
        }
        let cascades = self.server.is_postgres() && cursor.contains(&["cascade"]);
        for name in names.iter().filter(|_| self.is_step && !cascades) {
            if !self.children_outside(&names, name).is_empty() {
                return self.notes.fail(&cursor, &TABLE_IN_USE, &[name]);
            }
        }
        names.iter().try_for_each(|name| self.drop_table(name, &cursor))
    }

    pub(super) fn drop_table(&mut self, name: &str, at: &Cursor) -> Parsed {
        let Some(table) = self.tables.remove(name) else { return Ok(()) };
        self.notes.lock(name, AccessExclusive);
        self.notes.needs_rows_first |= table.has_rows;
        if let Some(parent) =
            self.parent_of(&table).map(|parent| (parent.name.clone(), parent.birth))
        {
            self.default_partition(&parent.0)
                .iter()
                .for_each(|it| self.notes.lock(it, AccessExclusive));
            self.notes.actions.push((parent.1, TableAction::Redefine));
        }
        self.routines.triggers.retain(|trigger| trigger.table != name);
        self.sequences.remove_owned_by(name, None);
        // On MySQL the foreign keys to it stay, because a dump drops each table and creates it again.
        if self.server.is_postgres() {
            let all = self.tables.values_mut();
            all.for_each(|table| table.foreign_keys.retain(|key| key.parent != name));
            self.drop_views_of(name, None, at)?;
        }
        Ok(())
    }

    /// Reads what follows PostgreSQL's DROP SCHEMA. Without CASCADE the server drops only an empty one.
    pub(super) fn drop_schemas(&mut self, mut cursor: Cursor) -> Parsed {
        cursor.eat("if exists");
        let (whole, schemas) = (cursor, cursor.separated(",", Cursor::name)?);
        if !cursor.eat("cascade") {
            return Ok(());
        }
        let is_inside = |name: &String| {
            let schema = name.split_once('.').map_or("public", |(schema, _)| schema);
            schemas.iter().any(|dropped| dropped == schema)
        };
        let sequences = self.sequences.existing().map(|sequence| sequence.finish().name);
        let relations = self.tables.keys().chain(self.views.keys()).cloned().chain(sequences);
        for name in Vec::from_iter(relations.filter(is_inside)) {
            self.drop_view(&name, &whole)?;
            self.drop_table(&name, &whole)?;
            self.sequences.remove(&name);
        }
        for position in (0..self.routines.definitions.len()).rev() {
            if is_inside(&self.routines.definitions[position].name) {
                self.drop_routine(position, true);
            }
        }
        self.types.declared.retain(|name, _| !is_inside(name));
        self.domains.retain(|name, _| !is_inside(name));
        Ok(())
    }

    /// Reads what follows TRUNCATE.
    pub(super) fn truncate(&mut self, mut cursor: Cursor) -> Parsed {
        cursor.eat("table");
        let whole = cursor;
        let listed =
            cursor.until(&["restart identity", "continue identity", "cascade", "restrict"]);
        let (mut names, mut next) = (Vec::new(), 0);
        for mut item in listed.items() {
            item.eat("only");
            let (start, name) = (item, item.object_name()?);
            item.eat("*");
            self.notes.read_wait(&mut item)?;
            item.expect_end()?;
            self.lock_with_partitions(&name, AccessExclusive);
            self.editor(&name, &start)?;
            names.extend(self.with_partitions(&name));
        }
        let is_checked = self.is_step || self.session.checks_foreign_keys();
        while let Some(name) = names.get(next).filter(|_| is_checked) {
            for child in self.children_outside(&names, name) {
                if !cursor.contains(&["cascade"]) {
                    return self.notes.fail(&whole, &TRUNCATE_OF_PARENT, &[]);
                }
                self.notes.notices.push(format!("truncate cascades to table \"{child}\"").into());
                self.lock_with_partitions(&child, AccessExclusive);
                names.extend(self.with_partitions(&child));
            }
            next += 1;
        }
        for table in names.iter().map(|name| &self.tables[name]) {
            let action = (table.birth, TableAction::Truncate);
            self.notes.needs_rows_first |= table.has_rows;
            if !self.notes.actions.contains(&action) {
                self.notes.actions.push(action);
                let owned =
                    self.sequences.owned_by(&table.name).filter(|_| cursor.sees(&["restart"]));
                self.notes.sequences.extend(owned.map(|it| (it.birth, Some(it.finish().start))));
            }
        }
        self.notes.keeps_catalog = true;
        Ok(())
    }

    /// Once a table has lost an index or a column, deals with the foreign keys that needed it. PostgreSQL's
    /// CASCADE drops them.
    pub(super) fn check_keys_to(&mut self, before: &TableDefinition, statement: &Cursor) -> Parsed {
        let (table, server) = (&self.tables[&before.name], self.server);
        let gone = before.indexes.iter().filter(|index| table.index_born(index.birth).is_none());
        let gone = Vec::from_iter(gone);
        if gone.is_empty() {
            return Ok(());
        }
        let serves = |index: &IndexDefinition, columns: &[String]| match server {
            _ if columns.is_empty() => index.primary,
            Server::Postgres => {
                let has =
                    |column: &String| index.keys.iter().any(|key| key.column() == Some(column));
                index.unique && index.keys.len() == columns.len() && columns.iter().all(has)
            }
            _ => index.starts_with(&IndexDefinition::on(columns), server),
        };
        let lost = |columns: &[String]| {
            let is_served = table.indexes.iter().any(|index| serves(index, columns));
            gone.iter().find(|index| !is_served && serves(index, columns)).map(|it| it.name.clone())
        };
        let mut broken = Vec::new();
        for (child, key) in self.keys_to(&table.name) {
            broken.extend(lost(&key.parent_columns).map(|it| (it, child.name.clone(), key.birth)));
        }
        // InnoDB needs an index on the child's columns too.
        for key in before.foreign_keys.iter().filter(|_| !server.is_postgres()) {
            let dropped = key.columns.iter().find(|column| {
                let old = before.position(column).map(|at| before.columns[at].birth);
                old.is_some_and(|birth| table.column_born(birth).is_none())
            });
            let is_kept = !statement.contains(&["drop foreign key", "drop constraint"]);
            if let Some(column) = dropped.filter(|_| is_kept && self.is_step) {
                return self.notes.fail(statement, &COLUMN_IN_USE, &[column, &before.name]);
            }
            let kept = table.foreign_keys.iter().find(|own| same(&own.name, &key.name, server));
            broken.extend(
                kept.and_then(|own| lost(&own.columns))
                    .map(|it| (it, before.name.clone(), key.birth)),
            );
        }
        for (index, child, key) in broken {
            if server.is_postgres() && statement.contains(&["cascade"]) {
                self.editor(&child, statement)?.table.foreign_keys.retain(|it| it.birth != key);
            } else if self.is_step {
                return self.notes.fail(statement, &INDEX_IN_USE, &[&index]);
            }
        }
        Ok(())
    }
}
