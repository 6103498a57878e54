//! Triggers. Each fires for one row, right before or right after its write, so an AFTER trigger of the first
//! row runs before the second row is even locked. The action of a foreign key fires none.

use simdb_models::id::TableId;
use simdb_models::schema::{Timing, TriggerEvent};
use simdb_models::value::Row;

use crate::exec::ExecResult;
use crate::innodb::execution::Execution;
use crate::routine::{self, Firing};

impl Execution<'_, '_> {
    pub(super) fn has_trigger(&self, kind: (TableId, TriggerEvent), timing: Timing) -> bool {
        routine::triggers(&self.model.program, self.origin, kind, timing).next().is_some()
    }

    /// Gives NEW as the triggers leave it, if any has fired.
    pub(super) fn fire(
        &mut self,
        kind: (TableId, TriggerEvent),
        timing: Timing,
        old: Option<&Row>,
        new: Option<&Row>,
    ) -> ExecResult<Option<Row>> {
        let (model, mut changed) = (self.model, None);
        for (_, trigger) in routine::triggers(&model.program, self.origin, kind, timing) {
            let firing = Firing { old, new: changed.as_ref().or(new), ..Firing::default() };
            let table = model.schema().table(kind.0);
            changed = self
                .in_routine(|x| routine::fire(x, table, trigger, firing))?
                .filter(|_| new.is_some());
        }
        Ok(changed)
    }
}
