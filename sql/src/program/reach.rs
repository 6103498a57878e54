//! Which tables and sequences a scenario can touch.
//!
//! A table is within reach if a statement names it, or if a foreign key leads there. A write reaches
//! the table's parents, whose keys it checks. A DELETE, or an UPDATE of a referenced key, reaches
//! the children too. A cascade goes on from a child only if some statement writes to that child,
//! since otherwise it has no rows. A partition brings in its whole family.
//!
//! All else is left out of the program. So a dump of 500 tables costs the search nothing, and what
//! is not modelled in the other tables stops nobody.

use std::collections::BTreeSet;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ColumnId, SequenceId, TableId};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::schema::{ForeignKey, ReferentialAction, Schema, TableKind};
use simdb_models::sql::{
    Action, Assignment, Control, Effect, Expr, ExprKind, HeldTable, MergeAction, OnConflict,
    SchemaChange, Statement, TableAction, Write, WriteAction,
};

use crate::bind::NamedObjects;
use crate::catalog::{Access, Catalog};

/// All that a scenario can touch, and how it can change each table.
#[derive(Default)]
pub struct Reach {
    tables: BTreeSet<TableId>,
    sequences: BTreeSet<SequenceId>,
    changes: Vec<Change>,
}

/// A way in which a statement, or a foreign key's action, can change a table.
#[derive(Clone, PartialEq)]
struct Change {
    table: TableId,
    access: Access,
    /// Those that an update sets.
    columns: Vec<ColumnId>,
}

/// LOCK TABLES … WRITE also locks all that any write to the table could need, such as its triggers' tables.
fn any_change(held: &HeldTable) -> [Change; 3] {
    [Access::Insert, Access::Update, Access::Delete].map(|access| Change {
        table: held.table,
        access,
        columns: Vec::new(),
    })
}

impl Reach {
    /// With `has_other_catalogs`, any table may have got rows in one of those.
    pub fn of(program: &Program, named: NamedObjects, has_other_catalogs: bool) -> Reach {
        let (schema, NamedObjects { tables, sequences, .. }) = (&program.schema, named);
        let mut reach = Reach { tables, sequences, changes: Vec::new() };
        let mut pending = Vec::new();
        for bound in &program.statements {
            match &bound.statement {
                Statement::Data(data) => pending.extend(data.writes().flat_map(changes)),
                Statement::SchemaChange(change) => pending.extend(reach.add_schema_change(change)),
                Statement::Control(Control::HoldTables(held)) => {
                    pending.extend(held.iter().filter(|one| one.writes).flat_map(any_change))
                }
                _ => {}
            }
        }
        pending =
            pending.into_iter().flat_map(|change| through_partitions(schema, change)).collect();
        let mut is_written = vec![has_other_catalogs; schema.tables.len()];
        pending.iter().for_each(|change| is_written[change.table.index()] = true);
        while let Some(change) = pending.pop() {
            if !reach.changes.contains(&change) {
                let actions = reach.follow_foreign_keys(schema, &change).into_iter();
                let actions = actions.filter(|action| is_written[action.table.index()]);
                pending.extend(actions.flat_map(|action| through_partitions(schema, action)));
                reach.changes.push(change);
            }
        }
        if program.server() == Server::Mysql
            && program.statements.iter().any(|it| it.within.is_some())
        {
            reach.add_children_that_follow_updates(schema);
        }
        reach.complete(&[schema]);
        reach
    }

    /// MySQL opens those for any UPDATE of their parent, and the parent once more to check their keys. That
    /// changes how a function or a trigger locks the parent's rows.
    fn add_children_that_follow_updates(&mut self, schema: &Schema) {
        use ReferentialAction::{Cascade, SetNull};
        for change in self.changes.iter().filter(|change| change.access == Access::Update) {
            for &(child, position) in &schema.table(change.table).referenced_by {
                let on_update = schema.table(child).foreign_keys[position].on_update;
                self.tables.extend(matches!(on_update, Cascade | SetNull).then_some(child));
            }
        }
    }

    /// Adds what DDL touches, and gives the tables that it empties.
    fn add_schema_change(&mut self, change: &SchemaChange) -> Vec<Change> {
        self.tables.extend(change.tables.iter().filter_map(|named| named.table));
        let mut emptied = Vec::new();
        for action in &change.actions {
            match action {
                Action::Table(table, action) => {
                    self.tables.insert(*table);
                    match action {
                        TableAction::Truncate => emptied.push(Change {
                            table: *table,
                            access: Access::Truncate,
                            columns: Vec::new(),
                        }),
                        TableAction::Convert { value, .. } => self.add_sequences_of(value),
                        _ => {}
                    }
                }
                Action::CreateSequence(sequence)
                | Action::AlterSequence { sequence, .. }
                | Action::DropSequence(sequence) => _ = self.sequences.insert(*sequence),
                Action::Define => {}
            }
        }
        emptied
    }

    fn add_sequences_of(&mut self, expr: &Expr) {
        expr.walk(&mut |expr| {
            if let ExprKind::Effect(mut effect, _) = expr.kind {
                self.sequences.extend(sequence_of(&mut effect).copied());
            }
        });
    }

    /// Adds what is within reach in another catalog.
    pub fn add(&mut self, other: Reach) {
        self.tables.extend(other.tables);
        self.sequences.extend(other.sequences);
    }

    /// Adds the families of the tables, and the sequences of their columns, as any of these schemas has them.
    pub fn complete(&mut self, schemas: &[&Schema]) {
        let mut count = 0;
        while std::mem::replace(&mut count, self.tables.len()) < self.tables.len() {
            for schema in schemas {
                let families =
                    Vec::from_iter(self.tables.iter().flat_map(|id| family(schema, *id)));
                self.tables.extend(families);
            }
        }
        for (schema, id) in schemas
            .iter()
            .flat_map(|it| self.tables.clone().into_iter().map(move |id| (it, id)))
            .collect::<Vec<_>>()
        {
            let defaults = schema.table(id).columns.iter().flat_map(|column| &column.default);
            defaults.for_each(|default| self.add_sequences_of(default));
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = TableId> {
        self.tables.iter().copied()
    }

    /// Each way in which a table can be changed.
    pub fn changes(&self) -> impl Iterator<Item = (TableId, Access)> {
        self.changes.iter().map(|change| (change.table, change.access))
    }

    /// Adds the tables that the change makes the server check, and gives what it may do to them.
    fn follow_foreign_keys(&mut self, schema: &Schema, change: &Change) -> Vec<Change> {
        let table = schema.table(change.table);
        self.tables.insert(change.table);
        self.tables.extend(table.foreign_keys.iter().map(|key| key.parent));
        let mut actions = Vec::new();
        for &(child, position) in &table.referenced_by {
            let key = &schema.table(child).foreign_keys[position];
            let action = match change.access {
                Access::Delete => key.on_delete,
                _ if key.parent_columns.iter().any(|column| change.columns.contains(column)) => {
                    key.on_update
                }
                _ => continue,
            };
            self.tables.insert(child);
            let access = match action {
                ReferentialAction::NoAction | ReferentialAction::Restrict => continue,
                ReferentialAction::Cascade => change.access,
                ReferentialAction::SetNull | ReferentialAction::SetDefault => Access::Update,
            };
            actions.push(Change { table: child, access, columns: key.columns.clone() });
        }
        actions
    }

    /// All within reach that is not modelled, such as a rule.
    pub fn refusals<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = Diagnostic> {
        let all = self.tables().map(|table| (table, Access::Read)).chain(self.changes());
        all.flat_map(|(table, access)| catalog.refusals(table, access)).cloned()
    }

    fn table_id(&self, table: TableId) -> TableId {
        TableId(self.tables.range(..table).count() as u16)
    }

    fn sequence_id(&self, sequence: SequenceId) -> SequenceId {
        SequenceId(self.sequences.range(..sequence).count() as u16)
    }

    /// Gives a change the ids of the schema without the rest.
    pub fn renumber(&self, change: &mut SchemaChange) {
        let tables = change.tables.iter_mut().flat_map(|named| &mut named.table);
        tables.for_each(|table| *table = self.table_id(*table));
        for action in &mut change.actions {
            match action {
                Action::Table(table, action) => {
                    *table = self.table_id(*table);
                    if let TableAction::Convert { value, .. } = action {
                        self.renumber_sequences(value);
                    }
                }
                Action::CreateSequence(sequence)
                | Action::AlterSequence { sequence, .. }
                | Action::DropSequence(sequence) => *sequence = self.sequence_id(*sequence),
                Action::Define => {}
            }
        }
    }

    /// The schema without the rest, and the names of the tables left out. `None` if all is touched.
    pub fn prune(&self, whole: &Schema) -> Option<(Schema, Vec<String>)> {
        if (self.tables.len(), self.sequences.len()) == (whole.tables.len(), whole.sequences.len())
        {
            return None;
        }
        let new_id = |table: TableId| self.table_id(table);
        let kept = |key: &ForeignKey| self.tables.contains(&key.parent);
        let tables = self.tables.iter().map(|&id| {
            let mut table = whole.table(id).clone();
            table.foreign_keys.retain(kept);
            table.foreign_keys.iter_mut().for_each(|key| key.parent = new_id(key.parent));
            table.referenced_by.retain(|(child, _)| self.tables.contains(child));
            for (child, position) in &mut table.referenced_by {
                let earlier = &whole.table(*child).foreign_keys[..*position];
                (*child, *position) =
                    (new_id(*child), earlier.iter().filter(|key| kept(key)).count());
            }
            let partitions = table.partitioning.iter_mut().flat_map(|all| &mut all.partitions);
            let parent = table.partition.iter_mut().map(|own| &mut own.parent);
            partitions.chain(parent).for_each(|id| *id = new_id(*id));
            let defaults = table.columns.iter_mut().flat_map(|column| &mut column.default);
            defaults.for_each(|default| self.renumber_sequences(default));
            table
        });
        let sequences = self.sequences.iter().map(|id| whole.sequence(*id).clone());
        let is_table =
            |id: &TableId| whole.table(*id).exists && whole.table(*id).kind == TableKind::Table;
        let idle = whole.table_ids().filter(|id| !self.tables.contains(id)).filter(is_table);
        let schema = Schema { tables: tables.collect(), sequences: sequences.collect() };
        Some((schema, idle.map(|id| whole.table(id).name.clone()).collect()))
    }

    fn renumber_sequences(&self, expr: &mut Expr) {
        if let ExprKind::Effect(effect, _) = &mut expr.kind
            && let Some(id) = sequence_of(effect)
        {
            *id = self.sequence_id(*id);
        }
        expr.operands_mut().into_iter().for_each(|operand| self.renumber_sequences(operand));
    }
}

/// All the tables under the same partitioned table as this one, and that too.
fn family(schema: &Schema, mut id: TableId) -> Vec<TableId> {
    while let Some(partition) = &schema.table(id).partition {
        id = partition.parent;
    }
    schema.with_partitions(id)
}

/// A row may be in any partition, and an update may move it to another.
fn through_partitions(schema: &Schema, change: Change) -> Vec<Change> {
    let family = family(schema, change.table);
    let mut accesses = vec![change.access];
    if family.len() > 1 && change.access == Access::Update {
        accesses.extend([Access::Delete, Access::Insert]);
    }
    let all =
        family.into_iter().flat_map(|table| accesses.iter().map(move |access| (table, *access)));
    all.map(|(table, access)| Change { table, access, ..change.clone() }).collect()
}

fn sequence_of(effect: &mut Effect) -> Option<&mut SequenceId> {
    match effect {
        Effect::NextValue(id) | Effect::CurrentValue(id) | Effect::SetValue(id) => Some(id),
        _ => None,
    }
}

fn changes(write: &Write) -> Vec<Change> {
    let change = |access, set: &[Assignment]| Change {
        table: write.table,
        access,
        columns: set.iter().map(|assignment| assignment.column).collect(),
    };
    let (insert, delete) = (change(Access::Insert, &[]), change(Access::Delete, &[]));
    match &write.action {
        WriteAction::Insert { on_conflict, .. } => match on_conflict {
            OnConflict::Fail | OnConflict::Nothing { .. } => vec![insert],
            OnConflict::Update { set, .. } => vec![insert, change(Access::Update, set)],
            OnConflict::Replace => vec![insert, delete],
        },
        WriteAction::Update { set, .. } => vec![change(Access::Update, set)],
        WriteAction::Delete { .. } => vec![delete],
        WriteAction::Merge { clauses, .. } => {
            let each = clauses.iter().filter_map(|clause| match &clause.action {
                MergeAction::Insert(_) => Some(insert.clone()),
                MergeAction::Update(set) => Some(change(Access::Update, set)),
                MergeAction::Delete => Some(delete.clone()),
                MergeAction::Nothing => None,
            });
            each.collect()
        }
    }
}
