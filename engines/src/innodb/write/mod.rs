//! INSERT, REPLACE, UPDATE and DELETE.
//!
//! This file and `insert` are the statements. They work row by row through `row`, which visits each
//! index through `entry` and checks `foreign_key`s on the way.

mod auto_increment;
mod entry;
mod foreign_key;
mod insert;
mod row;

pub use self::entry::Insertion;

use std::collections::BTreeSet;

use simdb_models::error::Failure;
use simdb_models::id::SourceId;
use simdb_models::protocol::Answer;
use simdb_models::schema::{Column, Table};
use simdb_models::sql::{Assignment, Expr, Select, Write, WriteAction};
use simdb_models::value::{Row, Type, Value};

pub use foreign_key::Cascading;

use super::errors;
use super::execution::Execution;
use super::scan::RecordStatus;
use super::undo::Rollback;
use crate::exec::{self, ExecResult, MORE, Resumable, Stop};
use crate::scalar;

/// What a statement has done so far.
struct WriteProgress<'a> {
    write: &'a Write,
    table: &'a Table,
    /// Counts from 1, for error messages.
    row_number: usize,
    affected: u64,
    returned: Vec<Row>,
}

impl<'a> Execution<'a, '_> {
    pub fn run_write(&mut self, write: &'a Write) -> ExecResult<Answer> {
        if !write.others.is_empty() {
            return Err(Failure::unmodelled("a write to several tables at once").into());
        }
        let table = self.model.schema().table(write.table);
        let mut progress =
            WriteProgress { write, table, row_number: 0, affected: 0, returned: Vec::new() };
        match &write.action {
            WriteAction::Insert { columns, rows, on_conflict } => {
                self.insert(&mut progress, columns, rows, on_conflict)?;
            }
            WriteAction::Update { rows, set } => {
                self.for_each_target(&mut progress, rows, |x, progress| {
                    x.update_target(progress, set)
                })?;
            }
            WriteAction::Delete { rows } => {
                self.for_each_target(&mut progress, rows, Self::delete_target)?
            }
            WriteAction::Merge { .. } => return Err(Failure::unmodelled("MERGE on InnoDB").into()),
        }
        let rows = write.returning.as_ref().map(|_| progress.returned.into());
        Ok(Answer { rows, affected: Some(progress.affected) })
    }

    /// Binds each row that the statement is to change, once. Rows are changed as the scan finds them,
    /// unless that would disturb the scan: then it locks them all first.
    fn for_each_target(
        &mut self,
        progress: &mut WriteProgress<'a>,
        rows: &Select,
        mut change: impl FnMut(&mut Self, &mut WriteProgress<'a>) -> ExecResult<()>,
    ) -> ExecResult<()> {
        let (target, mut seen, mut buffered) = (progress.write.target, BTreeSet::new(), Vec::new());
        let _ = exec::for_each_row(self, rows, &mut |x| {
            let Some(key) = x.frame.binding(target).and_then(|bound| bound.place.clone()) else {
                return Ok(MORE);
            };
            if rows.from.len() > 1 && !seen.insert(key) {
                return Ok(MORE);
            }
            match x.plan.reads_before_writing {
                true => buffered.push(x.frame.position(rows)),
                false => change(x, progress)?,
            }
            Ok(MORE)
        })?;
        for position in buffered {
            self.frame.return_to(position);
            if self.read_again(progress.write)? {
                change(self, progress)?;
            }
        }
        Ok(())
    }

    /// Binds the target's newest version, which a cascade from an earlier row may have written.
    /// False if that deleted it.
    fn read_again(&mut self, write: &Write) -> ExecResult<bool> {
        let (key, _) = self.bound(write.target);
        let clustered = self.model.layout.clustered(write.table);
        let version = self.once(|x| Ok(x.current_version(clustered, &key, RecordStatus::Dead)))?;
        let Some(version) = version.filter(|version| !version.deleted) else { return Ok(false) };
        self.frame.bind(write.target, version.values, Some(key));
        Ok(true)
    }

    /// The key and the values of the table row that the source stands on.
    fn bound(&self, source: SourceId) -> (Row, Row) {
        let binding = self.frame.binding(source).expect("the row to change is bound");
        (binding.place.clone().expect("the row to change is in a table"), binding.row.clone())
    }

    fn update_target(
        &mut self,
        progress: &mut WriteProgress<'a>,
        set: &[Assignment],
    ) -> ExecResult<()> {
        progress.row_number += 1;
        self.rows_counted = progress.affected + 1;
        let (key, old) = self.bound(progress.write.target);
        let new = self.assign(progress, set)?;
        let counts = new == old || self.passes_checks(progress, &new)?;
        if counts && new != old {
            self.unless_ignored(progress, |x| {
                x.update_row(progress.write.table, &key, &old, &new)
            })?;
        }
        progress.affected += u64::from(counts || self.model.flavor.counts_rows_that_fail_checks);
        self.add_returning_row(progress, new)
    }

    fn delete_target(&mut self, progress: &mut WriteProgress<'a>) -> ExecResult<()> {
        self.rows_counted = progress.affected;
        let (key, old) = self.bound(progress.write.target);
        if self
            .unless_ignored(progress, |x| x.delete_row(progress.write.table, &key, &old))?
            .is_some()
        {
            progress.affected += 1;
            self.add_returning_row(progress, old)?;
        }
        Ok(())
    }

    /// The target's row after SET. Each assignment sees those to its left.
    fn assign(&mut self, progress: &WriteProgress<'a>, set: &[Assignment]) -> ExecResult<Row> {
        let (key, old) = self.bound(progress.write.target);
        let mut new = old.clone();
        for assignment in set {
            let column = progress.table.column(assignment.column);
            let value = self.value_for(progress, column, assignment.value.as_ref())?;
            Row::make_mut(&mut new)[assignment.column.index()] =
                self.not_null(progress, column, value)?;
            if set.len() > 1 {
                self.frame.bind(progress.write.target, new.clone(), Some(key.clone()));
            }
        }
        if new != old {
            for (at, column) in progress.table.columns.iter().enumerate() {
                if column.on_update.is_some() && !set.iter().any(|given| given.column.index() == at)
                {
                    Row::make_mut(&mut new)[at] =
                        self.value_for(progress, column, column.on_update.as_ref())?;
                }
            }
        }
        Ok(new)
    }

    /// What goes into a column. `None` takes its default.
    fn value_for(
        &mut self,
        progress: &WriteProgress<'a>,
        column: &Column,
        expr: Option<&Expr>,
    ) -> ExecResult<Value> {
        match expr.or(column.default.as_ref()) {
            Some(expr) => {
                let value = exec::evaluate_to_store(self, expr)?;
                self.convert(progress, column, value, expr)
            }
            None if column.auto_increment || !column.not_null => Ok(Value::Null),
            None if progress.write.ignore || matches!(column.ty, Type::Enum(_)) => {
                Ok(scalar::implicit_default(self.model.server(), column)?)
            }
            None => Err(errors::no_default(column).into()),
        }
    }

    fn convert(
        &self,
        progress: &WriteProgress<'a>,
        column: &Column,
        value: Value,
        from: &Expr,
    ) -> ExecResult<Value> {
        let server = self.model.server();
        Ok(match progress.write.ignore {
            true => scalar::store_ignoring(server, value, column)?,
            false => scalar::store(server, value, &from.ty, column, progress.row_number)?,
        })
    }

    fn not_null(
        &self,
        progress: &WriteProgress<'a>,
        column: &Column,
        value: Value,
    ) -> ExecResult<Value> {
        match (value.is_null() && column.not_null, progress.write.ignore) {
            (false, _) => Ok(value),
            (true, true) => Ok(scalar::implicit_default(self.model.server(), column)?),
            (true, false) => Err(errors::null(column).into()),
        }
    }

    /// False if a CHECK fails under IGNORE.
    fn passes_checks(&self, progress: &WriteProgress<'a>, row: &[Value]) -> ExecResult<bool> {
        match exec::failed_check(
            (self.model.server(), self.frame.surroundings.clock),
            progress.table,
            row,
        )? {
            Some(check) if !progress.write.ignore => {
                Err(errors::check(self.model, progress.table, check).into())
            }
            failed => Ok(failed.is_none()),
        }
    }

    /// Changes one row, or gives `None` if the statement goes on without it. Under IGNORE, a violated key
    /// takes back just that row. A timeout that is swallowed leaves its cascade half done.
    fn unless_ignored<T>(
        &mut self,
        progress: &WriteProgress<'a>,
        change: impl FnOnce(&mut Self) -> ExecResult<T>,
    ) -> ExecResult<Option<T>> {
        let length = progress.write.ignore.then(|| self.undo_length()).transpose()?;
        match (change(self), length) {
            (Err(Stop::Failed(Failure::Sql(error))), Some(length))
                if errors::is_ignorable(&error) =>
            {
                self.undo_row(length)?
            }
            (Err(Stop::Failed(failure)), _)
                if self.swallows_failed_wait
                    && errors::is_lock_wait_timeout(&failure)
                    && !errors::ends_transaction(self.model, &failure) => {}
            (result, _) => return result.map(Some),
        }
        self.cascading.clear();
        self.swallows_failed_wait = false;
        Ok(None)
    }

    fn undo_length(&mut self) -> ExecResult<usize> {
        self.once(|x| Ok(x.state().txn(x.client).undo.len()))
    }

    /// Undoes the current row's changes. Its locks stay.
    fn undo_row(&mut self, length: usize) -> ExecResult<()> {
        self.once(|x| {
            x.kernel.undo_to(x.client, length, Rollback::Partial).then_some(()).ok_or(Stop::Paused)
        })
    }

    /// MariaDB's RETURNING.
    fn add_returning_row(&mut self, progress: &mut WriteProgress<'a>, row: Row) -> ExecResult<()> {
        if let Some(outputs) = &progress.write.returning {
            self.frame.bind(progress.write.target, row, None);
            progress.returned.push(exec::project(self, outputs)?);
        }
        Ok(())
    }
}
