//! INSERT, REPLACE, UPDATE and DELETE.
//!
//! This file and `insert` are the statements. They work row by row through `row`, which visits each
//! index through `entry` and checks `foreign_key`s on the way.

mod auto_increment;
mod entry;
mod foreign_key;
mod insert;
mod row;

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
use super::scan::Outcome;
use super::undo::Rollback;
use crate::exec::{self, MORE, Resumable, Run, Stop};
use crate::scalar;

/// What a statement has done so far.
struct Tally<'a> {
    write: &'a Write,
    table: &'a Table,
    /// Counts from 1, for error messages.
    row_number: usize,
    affected: u64,
    returned: Vec<Row>,
}

impl<'a> Execution<'a, '_> {
    pub fn run_write(&mut self, write: &'a Write) -> Run<Answer> {
        let table = self.model.schema().table(write.table);
        let mut tally = Tally { write, table, row_number: 0, affected: 0, returned: Vec::new() };
        match &write.action {
            WriteAction::Insert { columns, rows, on_conflict } => {
                self.insert(&mut tally, columns, rows, on_conflict)?;
            }
            WriteAction::Update { rows, set } => {
                self.for_each_target(&mut tally, rows, |x, tally| x.update_target(tally, set))?;
            }
            WriteAction::Delete { rows } => {
                self.for_each_target(&mut tally, rows, Self::delete_target)?
            }
            WriteAction::Merge { .. } => return Err(Failure::unmodelled("MERGE on InnoDB").into()),
        }
        let rows = write.returning.as_ref().map(|_| tally.returned.into());
        Ok(Answer { rows, affected: Some(tally.affected) })
    }

    /// Binds each row that the statement is to change, once. Rows are changed as the scan finds them,
    /// unless that would disturb the scan: then it locks them all first.
    fn for_each_target(
        &mut self,
        tally: &mut Tally<'a>,
        rows: &Select,
        mut change: impl FnMut(&mut Self, &mut Tally<'a>) -> Run<()>,
    ) -> Run<()> {
        let (target, mut seen, mut put_off) = (tally.write.target, BTreeSet::new(), Vec::new());
        let _ = exec::for_each_row(self, rows, &mut |x| {
            let Some(key) = x.frame.binding(target).and_then(|bound| bound.place.clone()) else {
                return Ok(MORE);
            };
            if rows.from.len() > 1 && !seen.insert(key) {
                return Ok(MORE);
            }
            match x.plan.reads_before_writing {
                true => put_off.push(x.frame.position(rows)),
                false => change(x, tally)?,
            }
            Ok(MORE)
        })?;
        for position in put_off {
            self.frame.return_to(position);
            if self.read_again(tally.write)? {
                change(self, tally)?;
            }
        }
        Ok(())
    }

    /// Binds the target's newest version, which a cascade from an earlier row may have written.
    /// False if that deleted it.
    fn read_again(&mut self, write: &Write) -> Run<bool> {
        let (key, _) = self.bound(write.target);
        let clustered = self.model.layout.clustered(write.table);
        let version = self.once(|x| Ok(x.version_behind(clustered, &key, Outcome::Dead)))?;
        let Some(version) = version.filter(|version| !version.deleted) else { return Ok(false) };
        self.frame.bind(write.target, version.values, Some(key));
        Ok(true)
    }

    /// The key and the values of the table row that the source stands on.
    fn bound(&self, source: SourceId) -> (Row, Row) {
        let binding = self.frame.binding(source).expect("the row to change is bound");
        (binding.place.clone().expect("the row to change is in a table"), binding.row.clone())
    }

    fn update_target(&mut self, tally: &mut Tally<'a>, set: &[Assignment]) -> Run<()> {
        tally.row_number += 1;
        self.rows_counted = tally.affected + 1;
        let (key, old) = self.bound(tally.write.target);
        let new = self.assign(tally, set)?;
        let counts = new == old || self.passes_checks(tally, &new)?;
        if counts && new != old {
            self.unless_ignored(tally, |x| x.update_row(tally.write.table, &key, &old, &new))?;
        }
        tally.affected += u64::from(counts || self.model.flavor.counts_rows_that_fail_checks);
        self.give_back(tally, new)
    }

    fn delete_target(&mut self, tally: &mut Tally<'a>) -> Run<()> {
        self.rows_counted = tally.affected;
        let (key, old) = self.bound(tally.write.target);
        if self.unless_ignored(tally, |x| x.delete_row(tally.write.table, &key, &old))?.is_some() {
            tally.affected += 1;
            self.give_back(tally, old)?;
        }
        Ok(())
    }

    /// The target's row after SET. Each assignment sees those to its left.
    fn assign(&mut self, tally: &Tally<'a>, set: &[Assignment]) -> Run<Row> {
        let (key, old) = self.bound(tally.write.target);
        let mut new = old.clone();
        for assignment in set {
            let column = tally.table.column(assignment.column);
            let value = self.value_for(tally, column, assignment.value.as_ref())?;
            Row::make_mut(&mut new)[assignment.column.index()] =
                self.not_null(tally, column, value)?;
            if set.len() > 1 {
                self.frame.bind(tally.write.target, new.clone(), Some(key.clone()));
            }
        }
        if new != old {
            for (at, column) in tally.table.columns.iter().enumerate() {
                if column.on_update.is_some() && !set.iter().any(|given| given.column.index() == at)
                {
                    Row::make_mut(&mut new)[at] =
                        self.value_for(tally, column, column.on_update.as_ref())?;
                }
            }
        }
        Ok(new)
    }

    /// What goes into a column. `None` takes its default.
    fn value_for(&mut self, tally: &Tally<'a>, column: &Column, expr: Option<&Expr>) -> Run<Value> {
        match expr.or(column.default.as_ref()) {
            Some(expr) => {
                let value = exec::evaluate(self, expr)?;
                self.convert(tally, column, value, expr)
            }
            None if column.auto_increment || !column.not_null => Ok(Value::Null),
            None if tally.write.ignore || matches!(column.ty, Type::Enum(_)) => {
                Ok(scalar::implicit_default(self.model.server(), column)?)
            }
            None => Err(errors::no_default(column).into()),
        }
    }

    fn convert(&self, tally: &Tally<'a>, column: &Column, value: Value, from: &Expr) -> Run<Value> {
        let server = self.model.server();
        Ok(match tally.write.ignore {
            true => scalar::store_ignoring(server, value, column)?,
            false => scalar::store(server, value, &from.ty, column, tally.row_number)?,
        })
    }

    fn not_null(&self, tally: &Tally<'a>, column: &Column, value: Value) -> Run<Value> {
        match (value.is_null() && column.not_null, tally.write.ignore) {
            (false, _) => Ok(value),
            (true, true) => Ok(scalar::implicit_default(self.model.server(), column)?),
            (true, false) => Err(errors::null(column).into()),
        }
    }

    /// False if a CHECK fails under IGNORE.
    fn passes_checks(&self, tally: &Tally<'a>, row: &[Value]) -> Run<bool> {
        match exec::failed_check(self.model.server(), tally.table, row)? {
            Some(check) if !tally.write.ignore => {
                Err(errors::check(self.model, tally.table, check).into())
            }
            failed => Ok(failed.is_none()),
        }
    }

    /// Changes one row. Under IGNORE, a violated key takes back just that row, and gives `None`.
    fn unless_ignored<T>(
        &mut self,
        tally: &Tally<'a>,
        change: impl FnOnce(&mut Self) -> Run<T>,
    ) -> Run<Option<T>> {
        if !tally.write.ignore {
            return change(self).map(Some);
        }
        let length = self.undo_length()?;
        match change(self) {
            Err(Stop::Failed(Failure::Sql(error))) if errors::is_ignorable(&error) => {
                self.cascading.clear();
                self.swallows_deadlock = false;
                self.undo_row(length).map(|()| None)
            }
            result => result.map(Some),
        }
    }

    fn undo_length(&mut self) -> Run<usize> {
        self.once(|x| Ok(x.state().txn(x.client).undo.len()))
    }

    /// The row's locks stay.
    fn undo_row(&mut self, length: usize) -> Run<()> {
        self.once(|x| {
            x.kernel.undo_to(x.client, length, Rollback::Partial).then_some(()).ok_or(Stop::Paused)
        })
    }

    /// MariaDB's RETURNING.
    fn give_back(&mut self, tally: &mut Tally<'a>, row: Row) -> Run<()> {
        if let Some(outputs) = &tally.write.returning {
            self.frame.bind(tally.write.target, row, None);
            tally.returned.push(exec::project(self, outputs)?);
        }
        Ok(())
    }
}
