//! CREATE INDEX, DROP INDEX and ALTER INDEX.

use simdb_models::schema::IndexState;
use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::{AccessExclusive, Share, ShareUpdateExclusive};

use super::Definitions;
use super::definition::{IndexDefinition, same};
use super::layout::Birth;
use super::mistake::{INDEX_EXISTS, INDEX_IN_USE, NO_INDEX, NO_INDEX_TO_RENAME};
use crate::syntax::{Cursor, Parsed};

impl Definitions {
    /// Reads what follows CREATE INDEX or CREATE UNIQUE INDEX.
    pub(super) fn create_index(&mut self, mut cursor: Cursor, unique: bool) -> Parsed {
        let is_concurrent = cursor.eat("concurrently") && self.is_step;
        let (may_exist, whole) = (cursor.eat("if not exists"), cursor);
        let name = if cursor.sees(&["on"]) { String::new() } else { cursor.name()? };
        cursor.until(&["on"]);
        cursor.expect("on")?;
        let is_alone = cursor.eat("only");
        let start = cursor;
        let table = cursor.object_name()?;
        match is_concurrent {
            true => self.notes.lock(&table, ShareUpdateExclusive),
            false if is_alone => self.notes.lock(&table, Share),
            false => self.lock_with_partitions(&table, Share),
        }
        let is_taken_elsewhere = self.is_step && self.has_relation(&beside(&table, &name));
        let mut editor = self.editor(&table, &start.up_to(&cursor))?;
        editor.check_size(&start)?;
        if is_concurrent && editor.table.partition_key.is_some() {
            return Err(whole.unmodelled("CONCURRENTLY on a partitioned table"));
        }
        let server = cursor.server();
        let is_taken =
            |index: &IndexDefinition| !index.is_implicit && same(&index.name, &name, server);
        if is_taken_elsewhere || editor.table.indexes.iter().any(is_taken) {
            if may_exist {
                editor.notes.skip(&INDEX_EXISTS, &[&name]);
                return Ok(());
            }
            let error = whole.error(format!("index `{name}` already exists"));
            return Err(editor.notes.reject(server, &INDEX_EXISTS, &[&name], error));
        }
        let before = editor.table.partition_key.is_some().then(|| editor.table.clone());
        let state = if is_concurrent { IndexState::Declared } else { IndexState::Valid };
        editor.defer_error(|editor| {
            let index = IndexDefinition { name, unique, state, ..IndexDefinition::default() };
            editor.add_index(index, &mut cursor)?;
            cursor.expect_end()
        });
        editor.finish(false);
        before.iter().filter(|_| !is_alone).for_each(|before| self.pass_on(before));
        Ok(())
    }

    /// Whether a table, a view, a sequence or an index of PostgreSQL's has this name.
    pub(super) fn has_relation(&self, name: &str) -> bool {
        self.server.is_postgres()
            && (self.tables.contains_key(name)
                || self.views.contains_key(name)
                || self.sequences.position(name).is_some()
                || self.owner_of_index(name).is_some())
    }

    /// The table that has this index of PostgreSQL's, and the index's own name. The setup may leave out a
    /// schema that is in its `search_path`.
    fn owner_of_index(&self, name: &str) -> Option<(String, String)> {
        let own = name.rsplit('.').next().unwrap_or_default();
        let owners =
            || self.tables.values().filter(|it| it.indexes.iter().any(|it| it.name == own));
        let exact = owners().find(|table| beside(&table.name, own) == name);
        let owner = exact.or_else(|| owners().find(|_| !self.is_step))?;
        Some((owner.name.clone(), own.to_owned()))
    }

    pub(super) fn drop_index(&mut self, mut cursor: Cursor) -> Parsed {
        let is_concurrent = cursor.eat("concurrently") && self.is_step;
        let may_be_missing = cursor.eat("if exists");
        for mut item in cursor.items() {
            let (start, written) = (item, item.object_name()?);
            let mut owner = self.owner_of_index(&written);
            if !self.server.is_postgres() {
                item.expect("on")?;
                owner = Some((item.object_name()?, written.clone()));
                while self.notes.read_manner(&mut item)? || self.notes.read_wait(&mut item)? {}
                item.expect_end()?;
            }
            let mut found = None;
            if let Some((table, name)) = owner {
                let mode = if is_concurrent { ShareUpdateExclusive } else { AccessExclusive };
                self.lock_with_partitions(&table, mode);
                let before = self.editor(&table, &start)?.table.clone();
                found = before.index_named(&name).map(|at| (before, at));
            }
            let Some((before, at)) = found else {
                if may_be_missing {
                    self.notes.skip(&NO_INDEX, &[&written]);
                    continue;
                }
                let error = start.error("there is no such index");
                return Err(self.notes.reject(self.server, &NO_INDEX, &[&written], error));
            };
            let index = &before.indexes[at];
            if self.server.is_postgres() && (index.is_constraint || index.parent.is_some()) {
                return self.notes.fail(&start, &INDEX_IN_USE, &[&format!("index {written}")]);
            }
            self.editor(&before.name, &start)?.table.indexes.remove(at);
            self.check_keys_to(&before, &cursor)?;
            self.pass_on(&before);
            if is_concurrent {
                self.editor(&before.name, &start)?.table.indexes.insert(at, index.clone());
                self.advance_index(index.birth, index.state.min(IndexState::Ready));
            }
        }
        Ok(())
    }

    /// The second or third transaction of CREATE or DROP INDEX CONCURRENTLY.
    pub(super) fn continue_concurrently(&mut self, mut cursor: Cursor, stage: u8) -> Parsed {
        use IndexState::{Absent, Declared, Ready, Valid};
        let (whole, is_dropped) = (cursor, cursor.sees(&["drop"]));
        self.notes.command = if is_dropped { "DROP INDEX" } else { "CREATE INDEX" }.to_owned();
        cursor.until(&["concurrently"]);
        cursor.advance();
        cursor.eat("if exists");
        let dropped = if is_dropped { self.owner_of_index(&cursor.object_name()?) } else { None };
        let (state, was) = match (is_dropped, stage) {
            (false, 2) => (Ready, Declared),
            (false, _) => (Valid, Ready),
            (true, 2) => (Declared, Ready),
            (true, _) => (Absent, Declared),
        };
        let is_it = |table: &str, index: &IndexDefinition| match &dropped {
            Some(owner) => *owner == (table.to_owned(), index.name.clone()) && index.state <= was,
            None => index.birth.statement == self.last_birth.statement && index.state == was,
        };
        let all = self
            .tables
            .values()
            .flat_map(|it| it.indexes.iter().map(move |index| (&it.name, index)));
        let latest = all.filter(|(table, index)| is_it(table, index)).map(|it| it.1.birth).max();
        self.advance_index(
            latest.ok_or_else(|| whole.unmodelled("this order of changes to an index"))?,
            state,
        );
        Ok(())
    }

    fn advance_index(&mut self, birth: Birth, state: IndexState) {
        for table in self.tables.values_mut() {
            let Some(at) = table.indexes.iter().position(|it| it.birth == birth) else { continue };
            self.notes.lock(&table.name, ShareUpdateExclusive);
            self.notes.advanced_index = Some(birth);
            table.indexes[at].state = state;
            table.indexes.retain(|index| index.state != IndexState::Absent);
        }
    }

    /// Of all that ALTER INDEX can do, RENAME and ATTACH PARTITION change something that is modelled.
    pub(super) fn alter_index(&mut self, mut cursor: Cursor) -> Parsed {
        let may_be_missing = cursor.eat("if exists");
        let (start, written) = (cursor, cursor.object_name()?);
        let Some((table, name)) = self.owner_of_index(&written) else {
            return match self.is_step && !may_be_missing {
                true => self.notes.fail(&start, &NO_INDEX_TO_RENAME, &[&written]),
                false => Ok(()),
            };
        };
        if cursor.eat("rename to") {
            let new = cursor.name()?;
            if self.is_step && self.has_relation(&beside(&table, &new)) {
                return self.notes.fail(&start, &INDEX_EXISTS, &[&new]);
            }
            // It locks only the index, in a mode that no query or write waits for.
            self.notes.defines = true;
            let editor = self.editor(&table, &start)?;
            editor.table.rename_constraint(&name, &new);
            editor.notes.actions.push((editor.table.birth, TableAction::Redefine));
        } else if self.is_step {
            return Err(start.unmodelled("this ALTER INDEX as a step"));
        } else if cursor.eat("attach partition")
            && let Some((partition, own)) = self.owner_of_index(&cursor.object_name()?)
        {
            let parent =
                self.tables[&table].indexes.iter().find(|it| it.name == name).map(|it| it.birth);
            let indexes = self.editor(&partition, &start)?.table.indexes.iter_mut();
            indexes.filter(|index| index.name == own).for_each(|index| index.parent = parent);
        }
        Ok(())
    }
}

/// The full name of something that is in the same schema as this table.
pub(super) fn beside(table: &str, name: &str) -> String {
    format!("{}{name}", table.rfind('.').map_or("", |dot| &table[..=dot]))
}
