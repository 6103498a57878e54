//! Follows those values into the columns that a write fills, and into its constraints.

use simdb_models::id::{ColumnId, SourceId, TableId};
use simdb_models::sql::{
    Assignment, Expr, ExprKind, Function, InsertRows, MergeAction, OnConflict, Write, WriteAction,
};

use super::{Taint, Walk};

impl Walk<'_> {
    pub(super) fn write(&mut self, write: &Write) -> Vec<Taint> {
        let (id, table) = (write.table, self.program.schema.table(write.table));
        let selected = write.rows().map(|rows| self.query(rows)).unwrap_or_default();
        self.bind_row(write.target, id);
        match &write.action {
            WriteAction::Insert { columns, rows, on_conflict } => {
                self.store_defaults(id, columns);
                match rows {
                    InsertRows::Values(rows) => {
                        for (column, value) in rows.iter().flat_map(|row| columns.iter().zip(row)) {
                            self.assign(id, *column, value.as_ref());
                        }
                    }
                    InsertRows::Query(_) => {
                        columns
                            .iter()
                            .zip(&selected)
                            .for_each(|(to, taint)| self.store(id, *to, taint));
                    }
                }
                if let OnConflict::Update { proposed, set, filter, .. } = on_conflict {
                    self.bind_row(*proposed, id);
                    filter.iter().for_each(|filter| _ = self.value(filter));
                    self.update(write, set);
                }
            }
            WriteAction::Update { set, .. } => self.update(write, set),
            WriteAction::Delete { .. } => {}
            WriteAction::Merge { clauses, .. } => {
                for clause in clauses {
                    clause.condition.iter().for_each(|condition| _ = self.value(condition));
                    match &clause.action {
                        MergeAction::Insert(set) => {
                            self.store_defaults(
                                id,
                                &set.iter().map(|to| to.column).collect::<Vec<_>>(),
                            );
                            set.iter()
                                .for_each(|to| _ = self.assign(id, to.column, to.value.as_ref()));
                        }
                        MergeAction::Update(set) => self.update(write, set),
                        MergeAction::Delete | MergeAction::Nothing => {}
                    }
                }
            }
        }
        self.bind_row(SourceId::ROW, id);
        for (column, position) in table.columns.iter().zip(0..) {
            column
                .generated
                .iter()
                .for_each(|own| _ = self.assign(id, ColumnId(position), Some(&own.expr)));
        }
        table.checks.iter().for_each(|check| _ = self.value(&check.condition));
        let elements = table.indexes.iter().flat_map(|index| &index.exclusion);
        elements.for_each(|element| self.order(&element.expr));
        for partition in self.program.schema.with_partitions(id) {
            let place = self.program.schema.table(partition).partition.as_ref();
            place.into_iter().for_each(|own| _ = self.value(&own.condition));
        }
        let unique = table.indexes.iter().filter(|index| index.unique);
        unique.flat_map(|index| &index.keys).for_each(|key| self.equate(&key.expr));
        for column in table.foreign_keys.iter().flat_map(|key| &key.columns) {
            self.decide(&self.flow.columns[id.index()][column.index()].clone());
        }
        write.view_checks.iter().for_each(|check| _ = self.value(&check.condition));
        if let Some(versions) = write.versions {
            let mut row = Taint::default();
            self.flow.columns[id.index()].iter().for_each(|column| row.add(column));
            self.sources.insert(versions, vec![row; 2]);
        }
        write.returning.iter().flatten().map(|output| self.value(&output.expr)).collect()
    }

    /// InnoDB writes no version of a row that has not changed. PostgreSQL always does, but adds index
    /// entries only if a key has changed.
    fn update(&mut self, write: &Write, set: &[Assignment]) {
        let table = self.program.schema.table(write.table);
        let is_key = |column| {
            let mut keys = table.indexes.iter().flat_map(|index| &index.keys);
            keys.any(|key| {
                key.expr.contains(|kind| *kind == ExprKind::Column(SourceId::ROW, column))
            })
        };
        let may_change_nothing =
            !self.program.server().is_postgres() && !set.iter().any(|to| counts(write.target, to));
        for Assignment { column, value } in set {
            let taint = self.assign(write.table, *column, value.as_ref());
            // It would be the same number as before, so the row would seem unchanged.
            self.decide(&taint);
            if self.step.is_some() && (may_change_nothing || is_key(*column)) {
                self.flow.overwritten.add(&taint);
                self.flow.overwritten.add(&self.flow.columns[write.table.index()][column.index()]);
            }
        }
        for (column, id) in table.columns.iter().zip(0..) {
            column
                .on_update
                .iter()
                .for_each(|value| _ = self.assign(write.table, ColumnId(id), Some(value)));
        }
    }

    fn store_defaults(&mut self, table: TableId, given: &[ColumnId]) {
        let columns = (0..self.flow.columns[table.index()].len() as u16).map(ColumnId);
        columns.filter(|id| !given.contains(id)).for_each(|id| _ = self.assign(table, id, None));
    }

    pub(super) fn assign(
        &mut self,
        table: TableId,
        column: ColumnId,
        value: Option<&Expr>,
    ) -> Taint {
        let default = self.program.schema.table(table).column(column).default.as_ref();
        let taint = self.any_of(value.or(default));
        self.store(table, column, &taint);
        taint
    }

    pub(super) fn store(&mut self, table: TableId, column: ColumnId, taint: &Taint) {
        let ty = &self.program.schema.table(table).column(column).ty;
        // A partitioned table and its partitions are read and written through each other.
        let schema = &self.program.schema;
        let parent =
            |table: &TableId| schema.table(*table).partition.as_ref().map(|own| own.parent);
        let root = std::iter::successors(Some(table), parent).last().unwrap_or(table);
        for relative in schema.with_partitions(root) {
            self.flow.columns[relative.index()][column.index()].add(&taint.clone().held_in(ty));
        }
    }

    pub(super) fn bind_row(&mut self, source: SourceId, table: TableId) {
        self.sources.insert(source, self.flow.columns[table.index()].clone());
    }
}

/// Whether it is like `n = n + 1`, which changes its row whatever that holds.
fn counts(target: SourceId, Assignment { column, value }: &Assignment) -> bool {
    let Some(ExprKind::Call(Function::Add | Function::Subtract, operands)) =
        value.as_ref().map(|value| &value.kind)
    else {
        return false;
    };
    matches!(&operands[..], [own, Expr { kind: ExprKind::Literal(step), .. }]
        if own.kind == ExprKind::Column(target, *column) && step.as_integer().is_some_and(|step| step != 0))
}
