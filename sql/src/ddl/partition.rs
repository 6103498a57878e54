//! PostgreSQL's declarative partitions: how they are declared, and what they inherit.

use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::{self, AccessExclusive, ShareRowExclusive};

use super::Definitions;
use super::definition::{CheckDefinition, ColumnDefinition, IndexDefinition, TableDefinition};
use super::expression::UnboundExpr;
use super::layout::Birth;
use crate::syntax::{Cursor, Parsed};

/// Partitions of partitions.
const MAX_DEPTH: usize = 16;

/// What follows PARTITION BY.
#[derive(Clone)]
pub(super) struct PartitionKey {
    pub strategy: Strategy,
    pub parts: Vec<UnboundExpr>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    List,
    Range,
    Hash,
}

#[derive(Clone)]
pub(super) struct PartitionDefinition {
    pub parent: String,
    pub bound: BoundDefinition,
}

#[derive(Clone)]
pub(super) enum BoundDefinition {
    List(Vec<UnboundExpr>),
    Range([Vec<UnboundExpr>; 2]),
    Hash { modulus: u32, remainder: u32 },
    Default,
}

impl PartitionKey {
    /// Reads what follows PARTITION BY.
    pub fn read(cursor: &mut Cursor) -> Parsed<PartitionKey> {
        let strategies =
            [("list", Strategy::List), ("range", Strategy::Range), ("hash", Strategy::Hash)];
        let strategy = cursor.choose(&strategies);
        let strategy = strategy.ok_or_else(|| cursor.expected("LIST, RANGE or HASH"))?;
        let items = cursor.bracket()?.items();
        if let Some(item) = items.iter().find(|item| item.contains(&["collate"])) {
            return Err(item.unmodelled("COLLATE in a partition key"));
        }
        let parts = items.into_iter().map(UnboundExpr::of).collect();
        Ok(PartitionKey { strategy, parts })
    }
}

impl BoundDefinition {
    /// Reads DEFAULT or FOR VALUES ….
    pub fn read(cursor: &mut Cursor) -> Parsed<BoundDefinition> {
        let values = |cursor: &mut Cursor| -> Parsed<Vec<UnboundExpr>> {
            Ok(cursor.bracket()?.items().into_iter().map(UnboundExpr::of).collect())
        };
        match cursor.eat_any(&["default", "for values in", "for values from", "for values with"]) {
            Some("default") => Ok(BoundDefinition::Default),
            Some("for values in") => values(cursor).map(BoundDefinition::List),
            Some("for values from") => {
                let (from, _, to) = (values(cursor)?, cursor.expect("to")?, values(cursor)?);
                Ok(BoundDefinition::Range([from, to]))
            }
            Some(_) => {
                let inside = cursor.bracket()?;
                let option = |name: &str| {
                    let mut items = inside.items().into_iter();
                    let item = items.find_map(|mut item| item.eat(name).then_some(item));
                    item.ok_or_else(|| inside.error("write a MODULUS and a REMAINDER"))?.number()
                };
                let (modulus, remainder) = (option("modulus")?, option("remainder")?);
                if remainder >= modulus {
                    return Err(inside.error("the remainder must be less than the modulus"));
                }
                Ok(BoundDefinition::Hash { modulus, remainder })
            }
            None => Err(cursor.expected("FOR VALUES or DEFAULT")),
        }
    }
}

impl TableDefinition {
    pub fn is_partition_of(&self, parent: &str) -> bool {
        self.partition.as_ref().is_some_and(|own| own.parent == parent)
    }

    pub fn is_default_partition(&self) -> bool {
        self.partition.as_ref().is_some_and(|own| matches!(own.bound, BoundDefinition::Default))
    }

    /// Makes the changes that took its parent from `old` to `new`.
    fn inherit(&mut self, old: &TableDefinition, new: &TableDefinition) {
        for gone in old.columns.iter().filter(|it| new.column_born(it.birth).is_none()) {
            self.position(&gone.name).into_iter().for_each(|at| self.drop_column(at));
        }
        for column in &new.columns {
            let before = old.column_born(column.birth);
            let Some(at) = self.position(&before.unwrap_or(column).name) else {
                self.columns.push(ColumnDefinition { birth: Birth::default(), ..column.clone() });
                continue;
            };
            let Some(before) = before else { continue };
            self.rename_column(at, &column.name);
            let own = &mut self.columns[at];
            own.ty = column.ty.clone();
            if before.not_null != column.not_null {
                own.not_null = column.not_null;
            }
            if before.default != column.default {
                own.default.clone_from(&column.default);
            }
        }
        let has_check = |table: &TableDefinition, name: &str| {
            table.checks.iter().any(|check| check.name == name)
        };
        self.checks.retain(|check| has_check(new, &check.name) || !has_check(old, &check.name));
        for check in &new.checks {
            match self.checks.iter_mut().find(|own| own.name == check.name) {
                Some(own) => own.is_valid |= check.is_valid,
                None => {
                    self.checks.push(CheckDefinition { birth: Birth::default(), ..check.clone() })
                }
            }
        }
        self.indexes.retain(|index| index.parent.is_none_or(|it| new.index_born(it).is_some()));
        // An index of its own serves, if it is alike. Source: `AttachPartitionEnsureIndexes`.
        for index in new.indexes.iter().filter(|index| old.index_born(index.birth).is_none()) {
            let parent = Some(index.birth);
            match self.indexes.iter_mut().find(|own| own.parent.is_none() && own.is_like(index)) {
                Some(own) => own.parent = parent,
                None => {
                    let (birth, name) = Default::default();
                    self.indexes.push(IndexDefinition { birth, name, parent, ..index.clone() });
                }
            }
        }
    }
}

impl Definitions {
    pub(super) fn parent_of(&self, table: &TableDefinition) -> Option<&TableDefinition> {
        self.tables.get(&table.partition.as_ref()?.parent)
    }

    /// The table, its parent, and so on up.
    pub(super) fn lineage(&self, name: &str) -> impl Iterator<Item = &TableDefinition> {
        std::iter::successors(self.tables.get(name), |table| self.parent_of(table))
    }

    /// The names of the table's own partitions, oldest first.
    pub(super) fn partitions_of(&self, name: &str) -> Vec<String> {
        if self.tables.get(name).is_none_or(|table| table.partition_key.is_none()) {
            return Vec::new();
        }
        let mut found = Vec::from_iter(self.tables.values().filter(|it| it.is_partition_of(name)));
        simdb_models::sort::by_key(&mut found, |table| table.statement_number);
        found.into_iter().map(|table| table.name.clone()).collect()
    }

    /// The table and its partitions at any depth, level by level. Source: `find_all_inheritors`.
    pub(super) fn with_partitions(&self, name: &str) -> Vec<String> {
        let (mut all, mut next) = (vec![name.to_owned()], 0);
        while let Some(parent) = all.get(next) {
            all.extend(self.partitions_of(parent));
            next += 1;
        }
        all
    }

    pub(super) fn lock_with_partitions(&mut self, name: &str, mode: TableLockMode) {
        self.with_partitions(name).iter().for_each(|table| self.notes.lock(table, mode));
    }

    pub(super) fn lock_related(&mut self, name: &str, mode: TableLockMode) {
        self.with_partitions(name).iter().for_each(|table| self.notes.lock_related(table, mode));
    }

    /// Passes on to a table's partitions whatever has changed since it was `old`.
    pub(super) fn pass_on(&mut self, old: &TableDefinition) {
        for partition in self.partitions_of(&old.name) {
            let parent = self.tables[&old.name].clone();
            self.inherit(&partition, old, &parent);
        }
    }

    fn inherit(&mut self, partition: &str, old: &TableDefinition, new: &TableDefinition) {
        let names_nearby = self.names_near(partition);
        let Some(table) = self.tables.get_mut(partition) else { return };
        let before = table.clone();
        table.inherit(old, new);
        table.fill_in_names(&names_nearby);
        table.note_births(&mut self.last_birth);
        if table.has_rows && table.indexes.len() > before.indexes.len() {
            table.storage.indexed_after = Some(self.row_statements);
        }
        self.pass_on(&before);
    }

    /// Makes a table a partition, for PARTITION OF and ATTACH PARTITION.
    pub(super) fn attach(&mut self, name: &str, place: PartitionDefinition, at: Cursor) -> Parsed {
        let parent = self.editor(&place.parent, &at)?.table.clone();
        let own = self.editor(name, &at)?.table.clone();
        if parent.partition_key.is_none() {
            let cause = parent.refusals.first().map(|refusal| refusal.diagnostic.clone());
            let plain = || at.error(format!("table `{}` is not partitioned", parent.name));
            return Err(cause.unwrap_or_else(plain));
        }
        if own.partition.is_some() || self.lineage(&parent.name).any(|it| it.name == name) {
            return Err(at.error(format!("table `{name}` cannot become a partition here")));
        }
        if own.partition_key.is_some() && self.lineage(&parent.name).count() >= MAX_DEPTH {
            return Err(at.error(format!("partitions are nested more than {MAX_DEPTH} deep")));
        }
        let has_all = |one: &TableDefinition, other: &TableDefinition| {
            other.columns.iter().all(|column| one.position(&column.name).is_some())
        };
        let has_same_columns = has_all(&own, &parent) && has_all(&parent, &own);
        if !own.columns.is_empty() && !has_same_columns {
            return Err(at.error(format!("`{name}` and `{}` have other columns", parent.name)));
        }
        self.check_default_partition(&parent.name);
        // A row that is there by now may have gone to the default partition.
        self.notes.needs_rows_first |= parent.has_rows || own.has_rows;
        let blank = TableDefinition::new(String::new(), self.server, 0, parent.span.clone());
        self.inherit(name, &blank, &parent);
        self.editor(name, &at)?.table.partition = Some(place);
        self.lock_keys_of_partitioned(&parent.name, ShareRowExclusive);
        self.notes.actions.push((parent.birth, TableAction::Redefine));
        Ok(())
    }

    /// A new partition takes keys from the default one, which must have no row with such a key.
    fn check_default_partition(&mut self, parent: &str) {
        let Some(default) = self.default_partition(parent) else { return };
        self.lock_with_partitions(&default, AccessExclusive);
        self.notes.actions.push((self.tables[&default].birth, TableAction::ValidatePartition));
    }

    pub(super) fn default_partition(&self, parent: &str) -> Option<String> {
        self.partitions_of(parent).into_iter().find(|it| self.tables[it].is_default_partition())
    }

    /// Locks the other ends of the foreign keys that a partition gains or loses. Source:
    /// `CloneForeignKeyConstraints`.
    fn lock_keys_of_partitioned(&mut self, parent: &str, mode: TableLockMode) {
        let mut others = Vec::new();
        for table in self.lineage(parent) {
            others.extend(self.keys_to(&table.name).map(|(child, _)| child.name.clone()));
            others.extend(table.foreign_keys.iter().map(|key| key.parent.clone()));
        }
        others.iter().for_each(|other| self.lock_related(other, mode));
    }

    /// Applies an action of ALTER TABLE if it attaches or detaches a partition, and says whether it does.
    pub(super) fn attach_or_detach(&mut self, parent: &str, mut action: Cursor) -> Parsed<bool> {
        let whole = action;
        let Some(verb) = action.eat_any(&["attach partition", "detach partition"]) else {
            return Ok(false);
        };
        let name = action.object_name()?;
        self.lock_with_partitions(&name, AccessExclusive);
        if verb == "detach partition" {
            if !action.is_empty() && self.is_step {
                return Err(whole.unmodelled("DETACH PARTITION CONCURRENTLY"));
            }
            return self.detach(&name, parent, whole).map(|()| true);
        }
        let birth = self.editor(&name, &whole)?.table.birth;
        let attached = BoundDefinition::read(&mut action).and_then(|bound| {
            self.attach(&name, PartitionDefinition { parent: parent.to_owned(), bound }, whole)
        });
        if attached.is_err() {
            self.editor(parent, &whole)?.defer_error(|_| attached.clone());
            self.editor(&name, &whole)?.defer_error(|_| attached);
            return Ok(true);
        }
        let keys = self.lineage(parent).flat_map(|table| &table.foreign_keys);
        let checks = keys.map(|key| TableAction::ValidateForeignKey(key.name.as_str().into()));
        let checks = Vec::from_iter([TableAction::ValidatePartition].into_iter().chain(checks));
        self.notes.actions.extend(checks.into_iter().map(|check| (birth, check)));
        Ok(true)
    }

    fn detach(&mut self, name: &str, parent: &str, at: Cursor) -> Parsed {
        if !self.editor(name, &at)?.table.is_partition_of(parent) {
            return self.notes.fail(&at, &super::mistake::NO_TABLE, &[name]);
        }
        if self.lineage(parent).any(|table| self.keys_to(&table.name).next().is_some()) {
            return Err(at.unmodelled("detaching a partition that a foreign key refers to"));
        }
        self.default_partition(parent).iter().for_each(|it| self.notes.lock(it, AccessExclusive));
        self.lock_keys_of_partitioned(parent, ShareRowExclusive);
        let keys = Vec::from_iter(self.lineage(parent).flat_map(|it| it.foreign_keys.clone()));
        let above = &self.tables[parent];
        self.notes.needs_rows_first |= above.has_rows;
        self.notes.actions.push((above.birth, TableAction::Redefine));
        let editor = self.editor(name, &at)?;
        editor.notes.actions.push((editor.table.birth, TableAction::Redefine));
        editor.table.partition = None;
        editor.table.foreign_keys.extend(keys);
        editor.table.indexes.iter_mut().for_each(|index| index.parent = None);
        Ok(())
    }
}
