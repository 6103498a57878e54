//! CREATE TABLE, from a list of columns, as a partition, or from a query.

use super::definition::{EVERY_ACCESS, TableDefinition};
use super::mistake::TABLE_EXISTS;
use super::partition::{BoundDefinition, PartitionDefinition};
use super::{Definitions, MAX_TABLES};
use crate::syntax::{Cursor, Parsed};
use simdb_models::schema::TableKind;
use simdb_models::sql::TableLockMode::{AccessExclusive, AccessShare};

impl Definitions {
    pub(super) fn create_table(&mut self, mut cursor: Cursor, modifiers: Cursor) -> Parsed {
        let start = cursor;
        let Some(name) = self.add_table(&mut cursor, modifiers.contains(&["replace"]))? else {
            return Ok(());
        };
        let editor = self.editor(&name, &cursor)?;
        editor.table.storage.unlogged = modifiers.contains(&["unlogged"]);
        if modifiers.contains(&["temporary", "temp"]) {
            editor.table.refuse(EVERY_ACCESS, start.unmodelled("temporary tables"));
        }
        let made = if cursor.eat("partition of") {
            self.create_partition(&name, cursor)
        } else if self.server.is_postgres() && cursor.contains(&["as"]) {
            self.create_from_query(&name, cursor)
        } else {
            return self.create_from_items(&name, cursor);
        };
        self.editor(&name, &start)?.defer_error(|_| made);
        Ok(())
    }

    pub(super) fn create_materialized_view(&mut self, mut cursor: Cursor) -> Parsed {
        let Some(name) = self.add_table(&mut cursor, false)? else { return Ok(()) };
        self.editor(&name, &cursor)?.table.kind =
            TableKind::MaterializedView { is_populated: false };
        let made = self.create_from_query(&name, cursor);
        self.editor(&name, &cursor)?.defer_error(|_| made);
        Ok(())
    }

    /// Reads a name and makes an empty table of it, unless IF NOT EXISTS finds one.
    fn add_table(&mut self, cursor: &mut Cursor, replaces: bool) -> Parsed<Option<String>> {
        let may_exist = cursor.eat("if not exists");
        let start = *cursor;
        let name = cursor.object_name()?;
        let written = start.up_to(cursor);
        if !self.server.is_postgres() {
            self.notes.lock(&name, AccessExclusive);
        }
        if replaces {
            self.drop_table(&name, &written)?;
        }
        if self.tables.contains_key(&name) || self.is_step && self.has_relation(&name) {
            if may_exist {
                self.notes.skip(&TABLE_EXISTS, &[&name]);
                return Ok(None);
            }
            let error = written.error(format!("table `{name}` already exists"));
            let error = error.with_help("drop it first, or choose another name");
            return Err(self.notes.reject(self.server, &TABLE_EXISTS, &[&name], error));
        }
        if self.tables.len() >= MAX_TABLES {
            return Err(start.error(format!("the setup makes more than {MAX_TABLES} tables")));
        }
        let mut table =
            TableDefinition::new(name.clone(), self.server, self.statement_number, written.span());
        let inherited = self.profile.settings().collation.map(str::to_owned);
        table.collation = self.databases.collation_for(start).or(inherited);
        table.note_births(&mut self.last_birth);
        self.notes.new_names.push(name.clone());
        self.tables.insert(name.clone(), table);
        Ok(Some(name))
    }

    fn create_from_items(&mut self, name: &str, mut cursor: Cursor) -> Parsed {
        let items = match cursor.sees(&["like"]) {
            true => vec![cursor.until(&[])],
            false if cursor.sees(&["("]) => cursor.bracket()?.items(),
            false => Vec::new(),
        };
        let mut models = Vec::new();
        for mut item in items.iter().copied().filter(|item| item.sees(&["like"])) {
            let (_, start, model) = (item.advance(), item, item.object_name()?);
            self.notes.lock_related(&model, AccessShare);
            models.push((self.editor(&model, &start)?.table.clone(), item));
        }
        let mut models = models.iter();
        let mut editor = self.editor(name, &cursor)?;
        editor.defer_error(|editor| editor.table_options(cursor));
        for item in items {
            editor.check_size(&item)?;
            editor.defer_error(|editor| {
                match item.sees(&["like"]).then(|| models.next()).flatten() {
                    Some((model, options)) => editor.copy(model, *options),
                    None => editor.add_item(item),
                }
            });
        }
        editor.finish(true);
        self.refuse_relatives(cursor);
        Ok(())
    }

    /// Reads what follows PARTITION OF.
    fn create_partition(&mut self, name: &str, mut cursor: Cursor) -> Parsed {
        let (start, parent) = (cursor, cursor.object_name()?);
        self.notes.lock(&parent, AccessExclusive);
        let items = if cursor.sees(&["("]) { cursor.bracket()?.items() } else { Vec::new() };
        let attached = BoundDefinition::read(&mut cursor).and_then(|bound| {
            self.attach(name, PartitionDefinition { parent: parent.clone(), bound }, start)
        });
        self.editor(&parent, &start)?.defer_error(|_| attached.clone());
        attached?;
        let mut editor = self.editor(name, &cursor)?;
        editor.defer_error(|editor| editor.table_options(cursor));
        items
            .into_iter()
            .for_each(|item| editor.defer_error(|editor| editor.add_to_partition(item)));
        editor.finish(false);
        Ok(())
    }

    fn create_from_query(&mut self, name: &str, mut cursor: Cursor) -> Parsed {
        let names = if cursor.sees(&["("]) { cursor.names()? } else { Vec::new() };
        self.editor(name, &cursor)?.table_options(cursor.until(&["as"]))?;
        cursor.expect("as")?;
        self.make_from_query(name, &names, cursor)
    }

    /// Refuses the other tables that INHERITS names, since a query on a parent also reads its children.
    pub(super) fn refuse_relatives(&mut self, mut cursor: Cursor) {
        cursor.until(&["inherits", "inherit"]);
        let whole = cursor;
        let relatives = match cursor.eat_any(&["inherits", "inherit"]) {
            Some("inherits") => cursor.bracket().map(Cursor::items).unwrap_or_default(),
            _ => vec![cursor],
        };
        for mut relative in relatives {
            if let Some(table) =
                relative.object_name().ok().and_then(|name| self.tables.get_mut(&name))
            {
                table.refuse(EVERY_ACCESS, whole.unmodelled("table inheritance"));
            }
        }
    }
}
