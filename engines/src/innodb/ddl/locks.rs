//! The names that each kind of DDL locks, and when.
//!
//! MySQL keeps each foreign key in the definitions of both its tables, so it locks the other one's name too.
//! MariaDB leaves foreign keys to InnoDB, and there waits only for those who have locked rows of a child.

use simdb_models::event::MetadataMode::{self, *};
use simdb_models::id::TableId;
use simdb_models::schema::Schema;
use simdb_models::sql::{AlterLock, SchemaChange, TableAction};

use super::method::{Method, Work, altered_table};
use crate::innodb::Innodb;
use crate::innodb::flavor::RelatedTables;
use crate::innodb::metadata::Name;

type Locks = Vec<(Name, MetadataMode)>;

#[derive(Default)]
pub struct LockPlan {
    /// What it needs to find out whether it is valid.
    pub first: Locks,
    /// The names that it then finds in the table's foreign keys.
    pub related: Locks,
    /// What it needs to read the rows.
    pub to_start: Locks,
    /// What its lock on the table then falls back to, if it lets others in while it works.
    pub while_building: Option<(Name, MetadataMode)>,
    /// What a copy needs to take over the last writes.
    pub to_catch_up: Locks,
    /// What it needs to change the catalog.
    pub to_end: Locks,
}

/// Several names are locked in their order, so that two statements cannot deadlock over them.
fn in_order(names: impl IntoIterator<Item = (Name, MetadataMode)>) -> Locks {
    let mut locks = Vec::from_iter(names);
    simdb_models::sort::ascending(&mut locks);
    locks
}

fn tables(schema: &Schema, ids: impl IntoIterator<Item = TableId>, mode: MetadataMode) -> Locks {
    in_order(ids.into_iter().map(|id| (Name::table(&schema.table(id).name), mode)))
}

fn children(schema: &Schema, table: TableId) -> impl Iterator<Item = TableId> {
    let all = schema.table(table).referenced_by.iter().map(|(child, _)| *child);
    all.filter(move |child| *child != table)
}

fn parents(schema: &Schema, table: TableId) -> impl Iterator<Item = TableId> {
    let all = schema.table(table).foreign_keys.iter().map(|key| key.parent);
    all.filter(move |parent| *parent != table)
}

/// The parents by those of the table's keys that it has in `schema` and not in `other`.
fn parents_only_in(schema: &Schema, other: &Schema, table: TableId) -> Vec<TableId> {
    let keys = schema.table(table).foreign_keys.iter();
    let own = keys
        .filter(|key| !other.table(table).foreign_keys.iter().any(|known| known.name == key.name));
    own.map(|key| key.parent).filter(|parent| *parent != table).collect()
}

fn rows_of_children(schema: &Schema, table: TableId) -> Locks {
    children(schema, table).map(|child| (Name::Rows(child), Exclusive)).collect()
}

impl LockPlan {
    /// `method` is `None` if the statement asks for one that will not do.
    pub fn of(
        before: &Innodb,
        after: &Innodb,
        change: &SchemaChange,
        method: Option<&Method>,
    ) -> LockPlan {
        let locks_related =
            before.flavor.sql_layer.related_tables == RelatedTables::ParentsAndChildren;
        let (old, new) = (before.schema(), after.schema());
        let named = || change.tables.iter().filter(|named| !named.is_related);
        let own = |mode| in_order(named().map(|named| (Name::Table(named.name.clone()), mode)));
        let renames = change.table_actions().any(|(_, action)| *action == TableAction::Rename);
        let new_names = change.new_names.iter().map(|name| (Name::Table(name.clone()), Exclusive));
        let related = |mode| {
            let ids = named().filter_map(|named| named.table).filter(|_| locks_related);
            tables(old, ids.flat_map(|id| children(old, id).chain(parents(old, id))), mode)
        };
        let mut plan = LockPlan::default();
        match &*change.command {
            "ALTER TABLE" | "CREATE INDEX" | "DROP INDEX" => {
                let new_name = change.table_actions().filter(|_| renames).map(|(id, _)| id).take(1);
                plan.first =
                    in_order([own(SharedUpgradable), tables(new, new_name, Exclusive)].concat());
                if let Some(table) = altered_table(change) {
                    if !(renames && change.actions.len() == 1) {
                        plan.related = related(SharedUpgradable);
                    }
                    if let Some(method) =
                        method.filter(|_| change.notices.is_empty() || !change.actions.is_empty())
                    {
                        plan.alter((old, new), (table, change, method), locks_related);
                    }
                }
                plan.to_end.extend(related(Exclusive).into_iter().filter(|_| renames));
            }
            "CREATE TABLE" => {
                let exists = change.actions.is_empty();
                plan.first = if exists {
                    own(Shared)
                } else {
                    in_order(own(Exclusive).into_iter().chain(new_names.take(1)))
                };
                let made = || change.table_actions().map(|(id, _)| id);
                let is_parent =
                    |id| made().any(|table| parents(new, table).any(|parent| parent == id));
                let others = change.tables.iter().filter(|named| named.is_related);
                let sources = others.filter_map(|named| named.table).filter(|id| !is_parent(*id));
                plan.to_start = tables(old, sources.filter(|_| !exists), SharedRead);
                let parents =
                    made().filter(|_| locks_related).flat_map(|table| parents(new, table));
                plan.to_end = tables(new, parents, Exclusive);
            }
            "CREATE TRIGGER" | "DROP TRIGGER" => {
                (plan.first, plan.to_end) = (own(SharedNoWrite), own(Exclusive));
            }
            "TRUNCATE TABLE" => plan.first = own(Exclusive),
            _ => {
                plan.first = in_order(own(Exclusive).into_iter().chain(new_names));
                plan.related = related(Exclusive);
                let renamed =
                    named().filter_map(|named| named.table).filter(|_| renames && !locks_related);
                plan.to_end = renamed.flat_map(|table| rows_of_children(old, table)).collect();
            }
        }
        plan
    }

    fn alter(
        &mut self,
        (old, new): (&Schema, &Schema),
        (table, change, method): (TableId, &SchemaChange, &Method),
        locks_related: bool,
    ) {
        let name = Name::table(&old.table(table).name);
        let own = |mode| vec![(name.clone(), mode)];
        let new_parents = parents_only_in(new, old, table);
        let is_exclusive = change.lock == Some(AlterLock::Exclusive);
        let weaker = if method.is_online { SharedUpgradable } else { SharedNoWrite };
        if locks_related {
            self.related.extend(tables(old, new_parents.iter().copied(), SharedUpgradable));
        }
        match method.work {
            _ if is_exclusive => self.to_start = own(Exclusive),
            Work::Instant if locks_related && !method.is_online => {
                self.to_start = own(SharedNoWrite)
            }
            Work::Instant => {}
            Work::InPlace | Work::Rebuild => {
                (self.to_start, self.while_building) =
                    (own(Exclusive), Some((name.clone(), weaker)));
            }
            Work::Copy => {
                self.to_start = own(SharedNoWrite);
                self.while_building = method.is_online.then(|| (name.clone(), weaker));
                self.to_catch_up = own(SharedNoWrite);
            }
        }
        // No parent row may go while the children are checked.
        if locks_related {
            self.to_start.extend(tables(old, new_parents.iter().copied(), SharedReadOnly));
        } else {
            self.to_start.splice(..0, tables(old, new_parents.iter().copied(), SharedNoWrite));
        }
        self.to_end.extend(own(Exclusive));
        if locks_related {
            let changed = new_parents.into_iter().chain(parents_only_in(old, new, table));
            self.to_end.extend(tables(old, children(old, table).chain(changed), Exclusive));
        } else if method.reaches_engine {
            self.to_end.extend(rows_of_children(old, table));
        }
    }
}
