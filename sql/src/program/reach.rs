//! Which tables and sequences a scenario can touch.
//!
//! A table is within reach if a statement names it, or if a foreign key leads there. A write reaches
//! the table's parents, whose keys it checks. A DELETE, or an UPDATE of a referenced key, reaches
//! the children too. A cascade goes on from a child only if some statement writes to that child,
//! since otherwise it has no rows.
//!
//! All else is left out of the program. So a dump of 500 tables costs the search nothing, and what
//! is not modelled in the other tables stops nobody.

use std::collections::BTreeSet;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ColumnId, SequenceId, TableId};
use simdb_models::program::Program;
use simdb_models::schema::{ForeignKey, ReferentialAction, Schema};
use simdb_models::sql::{
    Assignment, Effect, Expr, ExprKind, MergeAction, OnConflict, Write, WriteAction,
};

use crate::bind::NamedObjects;
use crate::catalog::{Access, Catalog};

/// All that a scenario can touch, and how it can change each table.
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

impl Reach {
    pub fn of(program: &Program, named: NamedObjects) -> Reach {
        let NamedObjects { tables, sequences, .. } = named;
        let mut reach = Reach { tables, sequences, changes: Vec::new() };
        let statements = program.statements.iter().filter_map(|bound| bound.statement.as_data());
        let mut pending: Vec<Change> =
            statements.flat_map(|data| data.writes()).flat_map(changes).collect();
        let mut is_written = vec![false; program.schema.tables.len()];
        pending.iter().for_each(|change| is_written[change.table.index()] = true);
        while let Some(change) = pending.pop() {
            if !reach.changes.contains(&change) {
                let actions = reach.follow_foreign_keys(&program.schema, &change);
                pending
                    .extend(actions.into_iter().filter(|action| is_written[action.table.index()]));
                reach.changes.push(change);
            }
        }
        let columns = reach.tables.iter().flat_map(|table| &program.schema.table(*table).columns);
        for default in columns.flat_map(|column| &column.default) {
            default.walk(&mut |expr| {
                if let ExprKind::Effect(mut effect, _) = expr.kind {
                    reach.sequences.extend(sequence_of(&mut effect).copied());
                }
            });
        }
        reach
    }

    /// Each way in which a table can be changed.
    pub fn changes(&self) -> impl Iterator<Item = (TableId, Access)> {
        self.changes.iter().map(|change| (change.table, change.access))
    }

    /// Adds the tables that the change makes the server check, and gives what it may do to them.
    fn follow_foreign_keys(&mut self, schema: &Schema, change: &Change) -> Vec<Change> {
        let table = schema.table(change.table);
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

    /// Fails if something that is not modelled, such as a rule, is within reach.
    pub fn check(&self, catalog: &Catalog) -> Result<(), Diagnostic> {
        let reads = self.tables.iter().map(|table| (*table, Access::Read));
        let mut all = reads.chain(self.changes.iter().map(|change| (change.table, change.access)));
        all.find_map(|(table, access)| catalog.refusal(table, access)).map_or(Ok(()), Err)
    }

    /// The schema without the rest, and the names of the tables left out. `None` if all is touched.
    pub fn prune(&self, whole: &Schema) -> Option<(Schema, Vec<String>)> {
        if (self.tables.len(), self.sequences.len()) == (whole.tables.len(), whole.sequences.len())
        {
            return None;
        }
        let new_id = |table: TableId| TableId(self.tables.range(..table).count() as u16);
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
            let defaults = table.columns.iter_mut().flat_map(|column| &mut column.default);
            defaults.for_each(|default| self.renumber_sequences(default));
            table
        });
        let sequences = self.sequences.iter().map(|id| whole.sequence(*id).clone());
        let idle = whole.table_ids().filter(|id| !self.tables.contains(id));
        let schema = Schema { tables: tables.collect(), sequences: sequences.collect() };
        Some((schema, idle.map(|id| whole.table(id).name.clone()).collect()))
    }

    fn renumber_sequences(&self, expr: &mut Expr) {
        if let ExprKind::Effect(effect, _) = &mut expr.kind
            && let Some(id) = sequence_of(effect)
        {
            *id = SequenceId(self.sequences.range(..*id).count() as u16);
        }
        expr.operands_mut().into_iter().for_each(|operand| self.renumber_sequences(operand));
    }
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
