//! MERGE: a join that decides, for each source row, whether to update, delete or insert.
//!
//! It is no upsert. "Not matched" means not in the snapshot, so two of them can both insert, and the
//! second then fails on a unique index. A matched row that changes meanwhile is judged again from the
//! first clause, and may become an insert. Source: `ExecMergeMatched`, `ExecMergeNotMatched`.

use simdb_models::sql::{MergeAction, MergeClause, OnConflict, Select};

use super::Backend;
use super::change::{Outcome, Tally};
use crate::exec::{MORE, Run, for_each_row, holds};
use crate::postgres::errors;

impl Backend<'_> {
    pub(super) fn merge_rows(
        &mut self,
        done: &mut Tally<'_>,
        rows: &Select,
        clauses: &[MergeClause],
    ) -> Run<()> {
        let _ = for_each_row(self, rows, &mut |b| {
            if !b.merge_matched(done, rows, clauses)?
                && let Some(MergeAction::Insert(set)) = b.first_action(clauses, false)?
            {
                let given =
                    set.iter().map(|assignment| (assignment.column, assignment.value.as_ref()));
                b.insert_row(done, &given.collect::<Vec<_>>(), &OnConflict::Fail)?;
            }
            Ok(MORE)
        })?;
        Ok(())
    }

    /// False if the source row has no partner, or has lost it.
    fn merge_matched(
        &mut self,
        done: &mut Tally<'_>,
        rows: &Select,
        clauses: &[MergeClause],
    ) -> Run<bool> {
        let (table, target) = (done.write.table, done.write.target);
        let assigned = clauses.iter().flat_map(|clause| match &clause.action {
            MergeAction::Update(set) => set.as_slice(),
            _ => &[],
        });
        let relock = self.server.layout(table).strength_for(assigned);
        while self.place(target).is_some() {
            let set = match self.first_action(clauses, true)? {
                Some(MergeAction::Update(set)) => Some(set.as_slice()),
                Some(MergeAction::Delete) => None,
                _ => return Ok(true),
            };
            match self.change_row(done, set, Some(relock))? {
                Outcome::Changed => return Ok(true),
                Outcome::AlreadyChanged => return Err(errors::affected_twice("MERGE").into()),
                Outcome::MovedOn if self.recheck(rows, &[target])? => {}
                Outcome::MovedOn | Outcome::Gone => self.frame.unbind(target),
            }
        }
        Ok(false)
    }

    fn first_action<'c>(
        &mut self,
        clauses: &'c [MergeClause],
        matched: bool,
    ) -> Run<Option<&'c MergeAction>> {
        for clause in clauses.iter().filter(|clause| clause.matched == matched) {
            if holds(self, &clause.condition)? {
                return Ok(Some(&clause.action));
            }
        }
        Ok(None)
    }
}
