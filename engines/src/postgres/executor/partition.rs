//! Partitioned tables: reading one partition after another, and finding the one that a new row goes to.
//!
//! Each partition is a table of its own, with its own versions, indexes and locks. So two transactions
//! that keep to different partitions never meet, not even in SSI.
//! Source: `ExecAppend`, `ExecFindPartition`, `ExecPartitionCheck`.

use simdb_models::error::Failure;
use simdb_models::event::LockReason;
use simdb_models::id::TableId;
use simdb_models::schema::Table;
use simdb_models::value::Row;

use super::Backend;
use crate::exec::{ENOUGH, Each, ExecResult, Flow, MORE};
use crate::plan::JoinStep;
use crate::postgres::errors;
use crate::postgres::locks::Mode;
use crate::postgres::planner::{PartitionScan, Path, may_hold};
use crate::postgres::prepared::TableLock;

impl<'a> Backend<'a> {
    pub(super) fn scan_partitions(
        &mut self,
        step: &'a JoinStep<Path>,
        scans: &'a [PartitionScan],
        each: Each<'_, Self>,
    ) -> ExecResult<Flow> {
        'scans: for PartitionScan { access, pruning } in scans {
            for (partition, search) in pruning.searches() {
                let ranges = search.ranges(self)?;
                if !may_hold(&self.catalog.program.schema, *partition, &ranges) {
                    continue 'scans;
                }
            }
            if self.scan_table(step, access, each)?.is_break() {
                return Ok(ENOUGH);
            }
        }
        Ok(MORE)
    }

    /// The table that a row goes into when it is inserted into this one.
    pub(super) fn route(&mut self, mut table: TableId, row: &Row) -> ExecResult<TableId> {
        if self.table(table).partitioning.is_some() && !self.fits_partition(table, row)? {
            return Err(errors::outside_partition(&self.table(table).name).into());
        }
        'down: while let Some(partitioning) = &self.table(table).partitioning {
            for &partition in &partitioning.partitions {
                if self.takes(self.table(partition), row)? {
                    self.open_partition(partition, row)?;
                    table = partition;
                    continue 'down;
                }
            }
            return Err(errors::no_partition(&self.table(table).name).into());
        }
        Ok(table)
    }

    /// Whether the row may be in this table, as any may in one that is no partition.
    pub(super) fn fits_partition(&mut self, table: TableId, row: &Row) -> ExecResult<bool> {
        let catalog = self.catalog;
        for table in catalog.ancestry(table) {
            if !self.takes(catalog.table(table), row)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn takes(&mut self, table: &Table, row: &Row) -> ExecResult<bool> {
        let Some(partition) = &table.partition else { return Ok(true) };
        Ok(self.value_on(row, &partition.condition)?.truth() == Some(true))
    }

    /// A partition is locked only when a row comes to it. The default one may have got a sibling for that
    /// row during the wait, and the insert then fails, since it does not start over.
    fn open_partition(&mut self, table: TableId, row: &Row) -> ExecResult<()> {
        if !self.server.contested.tables.contains(&table) {
            return Ok(());
        }
        self.lock_table(
            TableLock { table, mode: Mode::RowExclusive, why: LockReason::Write },
            true,
        )?;
        let (then, now) = (self.table(table), self.newest_catalog()?.table(table));
        let outline = |table: &Table| {
            let counts = [table.checks.len(), table.triggers.len(), table.foreign_keys.len()];
            let states: Vec<_> = table.indexes.iter().map(|index| index.state).collect();
            (table.exists, states, counts)
        };
        if outline(then) != outline(now) {
            return Err(
                Failure::unmodelled("DDL on a partition while a row is on its way there").into()
            );
        }
        if self.takes(now, row)? {
            Ok(())
        } else {
            Err(errors::outside_partition(&now.name).into())
        }
    }
}
