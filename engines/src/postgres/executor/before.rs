//! BEFORE triggers.
//!
//! A table's triggers of one kind fire in the order of their names. One for a row hands the row on to
//! the next, and may change it, or give NULL to leave it alone.
//! Source: `fireBSTriggers`, `ExecBRUpdateTriggers`, `TriggerEnabled`.

use simdb_models::id::{ColumnId, TableId};
use simdb_models::schema::{Timing, Trigger, TriggerEvent};
use simdb_models::sql::{Assignment, ExprKind, MergeAction, OnConflict, Write, WriteAction};
use simdb_models::value::{Row, Value};

use super::Backend;
use super::store::generated_columns;
use crate::exec::ExecResult;
use crate::routine::{self, Firing};

/// The kinds of change that the write can make, in the order of its BEFORE STATEMENT triggers.
pub fn events_of(write: &Write) -> Vec<TriggerEvent> {
    use TriggerEvent::{Delete, Insert, Update};
    match &write.action {
        WriteAction::Insert { on_conflict: OnConflict::Update { .. }, .. } => vec![Insert, Update],
        WriteAction::Insert { .. } => vec![Insert],
        WriteAction::Update { .. } => vec![Update],
        WriteAction::Delete { .. } => vec![Delete],
        WriteAction::Merge { clauses, .. } => {
            let occurs = |event: &TriggerEvent| {
                clauses.iter().any(|clause| match clause.action {
                    MergeAction::Insert(_) => *event == Insert,
                    MergeAction::Update(_) => *event == Update,
                    MergeAction::Delete => *event == Delete,
                    MergeAction::Nothing => false,
                })
            };
            [Insert, Update, Delete].into_iter().filter(occurs).collect()
        }
    }
}

/// The change of one row. It is an INSERT without `old`, and a DELETE without `new`.
pub fn event_of<Old, New>(old: Option<Old>, new: Option<New>) -> TriggerEvent {
    match (old, new) {
        (None, _) => TriggerEvent::Insert,
        (_, None) => TriggerEvent::Delete,
        _ => TriggerEvent::Update,
    }
}

impl<'a> Backend<'a> {
    /// The columns that any SET of the write names, whether or not their values change, and the stored
    /// generated ones that may change with them. Source: `ExecGetAllUpdatedCols`.
    pub(super) fn updated_columns(&self, write: &Write, table: TableId) -> Vec<ColumnId> {
        let sets: Vec<&Vec<Assignment>> = match &write.action {
            WriteAction::Insert { on_conflict: OnConflict::Update { set, .. }, .. }
            | WriteAction::Update { set, .. } => vec![set],
            WriteAction::Merge { clauses, .. } => {
                let sets = clauses.iter().filter_map(|clause| match &clause.action {
                    MergeAction::Update(set) => Some(set),
                    _ => None,
                });
                sets.collect()
            }
            _ => Vec::new(),
        };
        let mut updated: Vec<ColumnId> = sets.into_iter().flatten().map(|set| set.column).collect();
        let any_may_change = self.has_before_row_triggers((table, TriggerEvent::Update));
        for (column, generated) in generated_columns(self.table(table)) {
            let is_updated =
                |kind: &ExprKind| matches!(kind, ExprKind::Column(_, id) if updated.contains(id));
            if generated.is_stored && (any_may_change || generated.expr.contains(is_updated)) {
                updated.push(column);
            }
        }
        updated
    }

    /// Each with its position among the table's.
    pub(super) fn triggers(
        &self,
        on: (TableId, TriggerEvent),
        timing: Timing,
        for_each_row: bool,
    ) -> impl Iterator<Item = (usize, &'a Trigger)> + use<'a> {
        let all = routine::triggers(&self.catalog.program, self.origin, on, timing);
        all.filter(move |(_, trigger)| trigger.for_each_row == for_each_row)
    }

    pub(super) fn has_before_row_triggers(&self, on: (TableId, TriggerEvent)) -> bool {
        self.triggers(on, Timing::Before, true).next().is_some()
    }

    /// Whether the trigger's UPDATE OF and its WHEN let it fire.
    pub(super) fn is_enabled(
        &mut self,
        write: Option<&Write>,
        (table, trigger): (TableId, &Trigger),
        firing: Firing,
    ) -> ExecResult<bool> {
        let names_column = |write| {
            self.updated_columns(write, table).iter().any(|column| trigger.columns.contains(column))
        };
        if trigger.event == TriggerEvent::Update
            && !trigger.columns.is_empty()
            && !write.is_some_and(names_column)
        {
            return Ok(false);
        }
        let table = self.table(table);
        routine::passes_condition(self, table, trigger, firing)
    }

    /// They fire once for a statement, however many of its cascades and WITH queries write the table.
    pub(super) fn fire_before_statement(&mut self, write: &Write) -> ExecResult<()> {
        if self.table(write.table).triggers.is_empty() {
            return Ok(());
        }
        for event in events_of(write) {
            if self.after.begin_statement((write.table, event)) {
                self.fire_statement_triggers(Some(write), (write.table, event), Timing::Before)?;
            }
        }
        Ok(())
    }

    pub(super) fn fire_statement_triggers(
        &mut self,
        write: Option<&Write>,
        (table, event): (TableId, TriggerEvent),
        timing: Timing,
    ) -> ExecResult<()> {
        let definition = self.table(table);
        for (_, trigger) in self.triggers((table, event), timing, false) {
            if self.is_enabled(write, (table, trigger), Firing::default())? {
                routine::fire(self, definition, trigger, Firing::default())?;
            }
        }
        Ok(())
    }

    /// A trigger sees no virtual column, and before the write no `stored` generated one either.
    pub(super) fn without_generated(&self, table: TableId, row: &Row, stored: bool) -> Row {
        let mut values = row.to_vec();
        for (column, generated) in generated_columns(self.table(table)) {
            if stored || !generated.is_stored {
                values[column.index()] = Value::Null;
            }
        }
        values.into()
    }

    /// Fires the triggers for one row. False if one of them leaves it alone.
    pub(super) fn fire_before_row(
        &mut self,
        (write, table): (&Write, TableId),
        old: Option<&Row>,
        mut new: Option<&mut Row>,
    ) -> ExecResult<bool> {
        let definition = self.table(table);
        for (_, trigger) in
            self.triggers((table, event_of(old, new.as_ref())), Timing::Before, true)
        {
            let old = old.map(|old| self.without_generated(table, old, false));
            let shown = new.as_deref().map(|new| self.without_generated(table, new, true));
            let firing = Firing { old: old.as_ref(), new: shown.as_ref(), ..Firing::default() };
            if self.is_enabled(Some(write), (table, trigger), firing)? {
                let Some(row) = routine::fire(self, definition, trigger, firing)? else {
                    return Ok(false);
                };
                if let Some(new) = &mut new {
                    **new = row;
                }
            }
        }
        Ok(true)
    }
}
