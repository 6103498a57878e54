//! The values of a row that is about to be written: what the statement gives, then defaults and generated
//! columns, then what BEFORE triggers make of those, and only then NOT NULL and CHECK.
//!
//! Source: `fill_record_n_invoke_before_triggers`.

use simdb_models::error::Failure;
use simdb_models::id::ColumnId;
use simdb_models::schema::{Column, Table, Timing, TriggerEvent};
use simdb_models::sql::{Assignment, Expr};
use simdb_models::value::{Row, Type, Value};

use super::WriteProgress;
use crate::exec::{self, ExecResult};
use crate::innodb::errors;
use crate::innodb::execution::Execution;
use crate::scalar;

/// What an INSERT gives for one column.
pub enum Given<'e> {
    Default,
    Expr(&'e Expr),
    /// An output of the SELECT.
    Value(Value, &'e Expr),
}

impl<'a> Execution<'a, '_> {
    /// The AUTO_INCREMENT column may still be NULL.
    pub(super) fn inserted_row<'e>(
        &mut self,
        progress: &WriteProgress<'a>,
        columns: &[ColumnId],
        given: impl Iterator<Item = Given<'e>>,
    ) -> ExecResult<Row> {
        let (table, kind) = (progress.table, (progress.write.table, TriggerEvent::Insert));
        let has_triggers = self.has_trigger(kind, Timing::Before);
        let (mut row, mut lacking) = (vec![Value::Null; table.columns.len()], Vec::new());
        let left_out =
            table.shown_columns().filter(|id| !columns.contains(id)).map(|id| (id, Given::Default));
        for (id, given) in left_out.chain(columns.iter().copied().zip(given)) {
            let column = table.column(id);
            let value = match given {
                _ if column.generated.is_some() => continue,
                Given::Default if has_triggers && column.default.is_none() => {
                    lacking.push(id);
                    continue;
                }
                Given::Default => self.value_for(progress, column, None)?,
                Given::Expr(expr) => self.value_for(progress, column, Some(expr))?,
                Given::Value(value, expr) => self.convert(progress, column, value, expr)?,
            };
            let is_due = !has_triggers && !column.auto_increment;
            row[id.index()] = if is_due { self.not_null(progress, column, value)? } else { value };
        }
        let mut row = Row::from(row);
        if has_triggers {
            row = self.before_insert(progress, row)?;
            for id in lacking {
                if row[id.index()].is_null() {
                    Row::make_mut(&mut row)[id.index()] =
                        self.value_for(progress, table.column(id), None)?;
                }
            }
        }
        self.settle(progress, &mut row, has_triggers)?;
        Ok(row)
    }

    /// The triggers see 0 for a key that is yet to be generated.
    fn before_insert(&mut self, progress: &WriteProgress<'a>, mut row: Row) -> ExecResult<Row> {
        let counted = self.model.layout.table(progress.write.table).auto_increment;
        let pending = counted.map(|(column, _)| column.index()).filter(|at| row[*at].is_null());
        pending.into_iter().for_each(|at| Row::make_mut(&mut row)[at] = Value::Int(0));
        self.generate(progress.table, &mut row, progress.row_number)?;
        let kind = (progress.write.table, TriggerEvent::Insert);
        let mut row = self.fire(kind, Timing::Before, None, Some(&row))?.unwrap_or(row);
        if let Some(at) = pending.filter(|at| row[*at] == Value::Int(0)) {
            Row::make_mut(&mut row)[at] = Value::Null;
        }
        Ok(row)
    }

    /// The target's row after SET and the BEFORE triggers, and whether either of them changed it.
    pub(super) fn updated_row(
        &mut self,
        progress: &WriteProgress<'a>,
        set: &[Assignment],
    ) -> ExecResult<(Row, bool)> {
        let ((key, old), kind) =
            (self.bound(progress.write.target), (progress.write.table, TriggerEvent::Update));
        let has_triggers = self.has_trigger(kind, Timing::Before);
        let mut new = old.clone();
        for Assignment { column: id, value } in set {
            let column = progress.table.column(*id);
            if column.generated.is_none() {
                let value = self.value_for(progress, column, value.as_ref())?;
                Row::make_mut(&mut new)[id.index()] =
                    if has_triggers { value } else { self.not_null(progress, column, value)? };
            }
            if set.len() > 1 && progress.assigns_in_turn {
                self.frame.bind(progress.write.target, new.clone(), Some(key.clone()));
            }
        }
        let (mut differs, is_given) = (new != old, |id| set.iter().any(|given| given.column == id));
        let is_stamped = differs
            || (self.model.flavor.sql_layer.stamps_unchanged_rows
                && !progress.table.triggers.is_empty());
        if is_stamped {
            self.stamp(progress, &mut new, is_given)?;
        }
        if has_triggers {
            self.generate(progress.table, &mut new, progress.row_number)?;
            let seen = new.clone();
            new = self.fire(kind, Timing::Before, Some(&old), Some(&seen))?.unwrap_or(new);
            let fired = new.clone();
            if fired != seen && !is_stamped {
                self.stamp(progress, &mut new, |id| {
                    is_given(id) || fired[id.index()] != seen[id.index()]
                })?;
            }
            differs |= fired != seen;
        }
        self.settle(progress, &mut new, has_triggers)?;
        Ok((new, differs))
    }

    /// Applies `ON UPDATE CURRENT_TIMESTAMP`.
    fn stamp(
        &mut self,
        progress: &WriteProgress<'a>,
        row: &mut Row,
        is_given: impl Fn(ColumnId) -> bool,
    ) -> ExecResult<()> {
        for id in progress.table.shown_columns() {
            let column = progress.table.column(id);
            if column.on_update.is_some() && !is_given(id) {
                Row::make_mut(row)[id.index()] =
                    self.value_for(progress, column, column.on_update.as_ref())?;
            }
        }
        Ok(())
    }

    /// Computes the generated columns, and tests NOT NULL where that has been put off.
    fn settle(
        &self,
        progress: &WriteProgress<'a>,
        row: &mut Row,
        had_triggers: bool,
    ) -> ExecResult<()> {
        self.generate(progress.table, row, progress.row_number)?;
        for id in progress.table.shown_columns() {
            let column = progress.table.column(id);
            if (had_triggers || column.generated.is_some())
                && !column.auto_increment
                && row[id.index()].is_null()
            {
                Row::make_mut(row)[id.index()] = self.not_null(progress, column, Value::Null)?;
            }
        }
        Ok(())
    }

    /// A virtual column is kept in the row too: it can only be read as it would be computed.
    pub(super) fn generate(
        &self,
        table: &Table,
        row: &mut Row,
        row_number: usize,
    ) -> Result<(), Failure> {
        for id in table.shown_columns() {
            if let Some(generated) = &table.column(id).generated {
                let (server, expr) = (self.model.server(), &generated.expr);
                let value = exec::evaluate_row(server, expr, row, &[])?;
                Row::make_mut(row)[id.index()] =
                    scalar::store(server, value, &expr.ty, table.column(id), row_number)?;
            }
        }
        Ok(())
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

    /// False if a CHECK, or a view's CHECK OPTION, fails under IGNORE.
    pub(super) fn passes_checks(
        &mut self,
        progress: &WriteProgress<'a>,
        row: &Row,
    ) -> ExecResult<bool> {
        let inputs = (self.model.server(), self.frame.surroundings.clock);
        let failed = match exec::failed_view_check(self, progress.write, row)? {
            Some(error) => Some(error),
            None => exec::failed_check(inputs, progress.table, row)?
                .map(|check| errors::check(self.model, progress.table, check)),
        };
        match failed {
            Some(error) if !progress.write.ignore => Err(error.into()),
            failed => Ok(failed.is_none()),
        }
    }
}
