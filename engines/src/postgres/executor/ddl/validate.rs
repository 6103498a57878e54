//! Checking the rows that a table already has against a new constraint.
//!
//! The scan takes a new snapshot at every level, and locks no row. With NOT VALID it is left to a later
//! VALIDATE CONSTRAINT, whose weak lock lets writers through: they check the constraint themselves.
//! Source: `ATRewriteTable`, `RI_Initial_Check`.

use simdb_models::error::{Failure, SqlError};
use simdb_models::id::{ColumnId, TableId};
use simdb_models::schema::PartitionBound;
use simdb_models::sort;
use simdb_models::sql::{Expr, SchemaChange, TableAction};
use simdb_models::value::{Row, Value};

use crate::exec::{ExecResult, Resumable};
use crate::postgres::errors;
use crate::postgres::executor::{Backend, Tuple};

impl Backend<'_> {
    /// Foreign keys come last, when both their tables are in their new shape.
    pub(super) fn validate(&mut self, change: &SchemaChange) -> ExecResult<()> {
        let mut actions: Vec<_> = change.table_actions().collect();
        sort::by_key(&mut actions, |(_, action)| {
            matches!(action, TableAction::ValidateForeignKey(_))
        });
        for (id, action) in actions {
            let table = self.table(id);
            match action {
                TableAction::SetNotNull(column) => self.validate_not_null(id, *column)?,
                // Only a default can spare a new column the scan, and a new type scans as it rewrites.
                TableAction::AddColumn { column, rewrites }
                | TableAction::Convert { column, rewrites, .. } => {
                    let definition = table.column(*column);
                    let is_new = matches!(action, TableAction::AddColumn { .. });
                    if definition.not_null
                        && (*rewrites || (is_new && definition.default.is_none()))
                    {
                        self.validate_not_null(id, *column)?;
                    }
                }
                TableAction::ValidateCheck(name) => {
                    for check in table.checks.iter().filter(|check| check.name == **name) {
                        let error = errors::violated_by_some_row(
                            &table.name,
                            &format!("check constraint \"{name}\""),
                        );
                        self.validate_condition(id, &check.condition, error)?;
                    }
                }
                TableAction::ValidatePartition => self.validate_partition(id)?,
                TableAction::ValidateForeignKey(name) => {
                    self.with_snapshot(true, |b| b.validate_key(id, name))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn scan_rows(&mut self, table: TableId) -> ExecResult<Vec<Tuple>> {
        self.step(|b| b.visible_rows(table))
    }

    fn validate_not_null(&mut self, table: TableId, column: ColumnId) -> ExecResult<()> {
        let (rows, table) = (self.with_snapshot(true, |b| b.scan_rows(table))?, self.table(table));
        match rows.iter().any(|row| row.values[column.index()].is_null()) {
            true => Err(errors::contains_nulls(&table.name, &table.column(column).name).into()),
            false => Ok(()),
        }
    }

    fn validate_condition(
        &mut self,
        table: TableId,
        condition: &Expr,
        error: SqlError,
    ) -> ExecResult<()> {
        self.with_snapshot(true, |b| {
            for row in b.scan_rows(table)? {
                if b.value_on(&row.values, condition)?.truth() == Some(false) {
                    return Err(error.into());
                }
            }
            Ok(())
        })
    }

    fn validate_partition(&mut self, table: TableId) -> ExecResult<()> {
        let catalog = self.catalog;
        let is_default = catalog
            .table(table)
            .partition
            .as_ref()
            .is_some_and(|own| own.bound == PartitionBound::Default);
        for leaf in catalog.program.schema.with_partitions(table) {
            let name = &catalog.table(leaf).name;
            let error = match is_default {
                true => errors::default_partition_violated(name),
                false => errors::violated_by_some_row(name, "partition constraint"),
            };
            for partition in catalog.ancestry(table).flat_map(|id| &catalog.table(id).partition) {
                self.validate_condition(leaf, &partition.condition, error.clone())?;
            }
        }
        Ok(())
    }

    fn validate_key(&mut self, table: TableId, name: &str) -> ExecResult<()> {
        let (catalog, schema) = (self.catalog, &self.catalog.program.schema);
        let key = catalog.key_named(table, name).map(|key| catalog.foreign_key(key));
        let key = key.ok_or_else(|| Failure::unmodelled("the validation of this foreign key"))?;
        let key_of = |row: &Tuple, columns: &[ColumnId]| -> Row {
            columns.iter().map(|column| row.values[column.index()].clone()).collect()
        };
        let compare = |left: &Row, right: &Row| {
            let parts = left.iter().zip(right.iter()).zip(&key.parent_columns);
            let mut orders = parts.map(|((left, right), column)| {
                left.compare(right, catalog.table(key.parent).column(*column).ty.collation())
            });
            orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
        };
        for child in schema.with_partitions(table) {
            let mut wanted: Vec<Row> =
                self.scan_rows(child)?.iter().map(|row| key_of(row, &key.columns)).collect();
            wanted.retain(|wanted| !wanted.iter().any(Value::is_null));
            let mut parents = Vec::new();
            for parent in
                schema.with_partitions(key.parent).into_iter().filter(|_| !wanted.is_empty())
            {
                parents.extend(
                    self.scan_rows(parent)?.iter().map(|row| key_of(row, &key.parent_columns)),
                );
            }
            sort::by(&mut parents, compare);
            if wanted
                .iter()
                .any(|wanted| parents.binary_search_by(|parent| compare(parent, wanted)).is_err())
            {
                return Err(errors::missing_parent(&catalog.table(child).name, name).into());
            }
        }
        Ok(())
    }
}
