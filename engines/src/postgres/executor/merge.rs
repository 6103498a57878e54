//! MERGE: a join that decides, for each source row, whether to update, delete or insert.
//!
//! It is no upsert. "Not matched" means not in the snapshot, so two of them can both insert, and the
//! second then fails on a unique index. A matched row that changes meanwhile is judged again from the
//! first clause, and may become an insert. Source: `ExecMergeMatched`, `ExecMergeNotMatched`.

use simdb_models::sql::{MergeAction, MergeClause, OnConflict, Select};

use super::Backend;
use super::change::{WriteAttempt, WriteProgress};
use crate::exec::{ExecResult, MORE, for_each_row, holds};
use crate::postgres::errors;

impl Backend<'_> {
    pub(super) fn merge_rows(
        &mut self,
        progress: &mut WriteProgress<'_>,
        rows: &Select,
        clauses: &[MergeClause],
    ) -> ExecResult<()> {
        let _ = for_each_row(self, rows, &mut |b| {
            if !b.merge_matched(progress, rows, clauses)?
                && let Some(MergeAction::Insert(set)) = b.first_action(clauses, false)?
            {
                let given =
                    set.iter().map(|assignment| (assignment.column, assignment.value.as_ref()));
                b.insert_row(progress, &given.collect::<Vec<_>>(), &OnConflict::Fail)?;
            }
            Ok(MORE)
        })?;
        Ok(())
    }

    /// False if the source row has no partner, or has lost it.
    fn merge_matched(
        &mut self,
        progress: &mut WriteProgress<'_>,
        rows: &Select,
        clauses: &[MergeClause],
    ) -> ExecResult<bool> {
        let target = progress.write.target;
        while self.place(target).is_some() {
            let set = match self.first_action(clauses, true)? {
                Some(MergeAction::Update(set)) => Some(set.as_slice()),
                Some(MergeAction::Delete) => None,
                _ => return Ok(true),
            };
            match self.change_row(progress, set)? {
                WriteAttempt::Done => return Ok(true),
                WriteAttempt::AlreadyChanged => return Err(errors::affected_twice("MERGE").into()),
                WriteAttempt::NeedsRecheck if self.recheck(rows, &[target])? => {}
                WriteAttempt::NeedsRecheck | WriteAttempt::Gone => self.frame.unbind(target),
            }
        }
        Ok(false)
    }

    fn first_action<'c>(
        &mut self,
        clauses: &'c [MergeClause],
        matched: bool,
    ) -> ExecResult<Option<&'c MergeAction>> {
        for clause in clauses.iter().filter(|clause| clause.matched == matched) {
            if holds(self, &clause.condition)? {
                return Ok(Some(&clause.action));
            }
        }
        Ok(None)
    }
}
