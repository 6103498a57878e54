//! EvalPlanQual: what a statement does when the row that it wants to lock or write has been changed
//! since its snapshot.
//!
//! ```text
//!                                                       the row is (id 1, v 10)
//! a: UPDATE t SET v = v + 1 WHERE id = 1                not committed yet
//! b: UPDATE t SET v = v * 2 WHERE v = 10                finds v = 10 in its snapshot, and waits for a
//! a: COMMIT
//! ```
//! b wakes to find a committed `xmax` on the version that it holds. It cannot update that version, or
//! a's update would be lost. What it does depends on its level:
//!
//! - At REPEATABLE READ and SERIALIZABLE it fails with 40001, since its snapshot can never show the
//!   newer version. The first updater wins.
//! - At READ COMMITTED it follows `ctid` to the newest version, locks that, and *re-checks*: it runs its
//!   WHERE again on that one version. Here 11 is not 10, so b updates nothing, and keeps the lock. With
//!   `WHERE id = 1` it would compute SET again too, and write 22. If a had deleted the row, b would skip it.
//!
//! Only that row is refreshed. Its join partners and the statement's subqueries stay as the snapshot
//! showed them, and a row that did not match under the snapshot is never looked at. So `WHERE v = 11`
//! updates nothing either, and one statement can act on a state that never existed as a whole.
//!
//! # How the model differs
//!
//! The server runs a second copy of the plan, in which each scan returns only its current row. Here the
//! newer version is bound in place of the old one, and the block's conditions are evaluated again.
//!
//! Source: `ExecUpdate`, `ExecLockRows`, `EvalPlanQual`, and the executor's README.

use simdb_models::error::SqlError;
use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{SourceId, TableId};
use simdb_models::sql::{ExprKind, RowLock, Select, WhenBusy};

use super::row_lock::{LockResult, RowLockRequest};
use super::{Backend, Place};
use crate::exec::{ExecResult, Resumable, Stop, evaluate, still_matches};
use crate::postgres::errors;
use crate::postgres::prepared::is_call;
use crate::postgres::storage::Tid;

impl Backend<'_> {
    /// Locks the current row of a locking SELECT. False means that the row is left out of the
    /// result, though any lock that was taken on it stays.
    pub(super) fn lock_rows(&mut self, block: &Select) -> ExecResult<bool> {
        if block.locks.is_empty() {
            return Ok(true);
        }
        self.compute_outputs_early(block)?;
        let early_calls = std::mem::take(&mut self.kept.early_calls);
        let mut changed = Vec::new();
        for &lock in &block.locks {
            let Some(place) = self.place(lock.source) else { continue };
            let why = self.query.for_foreign_key.unwrap_or(LockReason::Asked);
            let RowLock { strength, when_busy, .. } = lock;
            let request = RowLockRequest {
                table: place.table,
                strength,
                when_busy,
                locks_later_versions: true,
                why,
            };
            let mut result = match self.was_skipped(lock, &place) {
                true => LockResult::Busy,
                false => self.attempt(|b| b.lock_version(request, place.found.tid))?,
            };
            if matches!(result, LockResult::Updated | LockResult::Deleted(_)) {
                self.fail_unless_read_committed(
                    place.table,
                    place.found.tid,
                    errors::concurrent_update,
                )?;
                result = self.move_to_newest(request, lock.source, &place, result)?;
                changed.push(lock.source);
            }
            if result == LockResult::Busy {
                self.nontransactional.skipped.push(place.found.tid.row);
            }
            if !matches!(result, LockResult::Granted(_)) {
                return Ok(false);
            }
        }
        if !changed.is_empty() {
            return self.recheck(block, &changed);
        }
        self.kept.early_calls = early_calls;
        Ok(true)
    }

    /// The plan computes the select list before it locks the row, so the subqueries and routines in that
    /// list run before any wait. Only a re-check calls those routines again.
    fn compute_outputs_early(&mut self, block: &Select) -> ExecResult<()> {
        let reads = |kind: &ExprKind| matches!(kind, ExprKind::Subquery(..)) || is_call(kind);
        let draws = |kind: &ExprKind| matches!(kind, ExprKind::Effect(..)) && !is_call(kind);
        let outputs = block.outputs.iter().map(|output| &output.expr);
        let mut early = outputs.filter(|expr| expr.contains(reads) && !expr.contains(draws));
        self.kept.early_calls.clear();
        let was_early = std::mem::replace(&mut self.kept.is_early, true);
        let result = early.try_for_each(|expr| evaluate(self, expr).map(|_| ()));
        self.kept.is_early = was_early;
        result
    }

    /// A serial rerun skips what the run that it is compared with skipped.
    fn was_skipped(&self, lock: RowLock, place: &Place) -> bool {
        let skipped =
            self.to_repeat.as_ref().map_or(&[][..], |nontransactional| &nontransactional.skipped);
        lock.when_busy == WhenBusy::SkipLocked && skipped.contains(&place.found.tid.row)
    }

    pub(super) fn place(&self, source: SourceId) -> Option<Place> {
        self.frame.binding(source)?.place.clone()
    }

    /// Fails a transaction that keeps its snapshot. To go on would overwrite a change that it can
    /// never see.
    pub(super) fn fail_unless_read_committed(
        &mut self,
        table: TableId,
        tid: Tid,
        error: fn() -> SqlError,
    ) -> ExecResult<()> {
        if !self.characteristics.keeps_snapshot() {
            return Ok(());
        }
        self.once(|b| {
            let version = b.state.heap(table).version(tid);
            let writer = version.overwrite().map(|(xid, _)| xid).or(version.xmin.map(|by| by.xid));
            if let Some(xid) = writer {
                let row = version.values.clone();
                b.emit(|_| EventKind::ChangedSinceSnapshot { table, row, writer: xid.txn });
            }
            Err(Stop::from(error()))
        })
    }

    /// Locks and binds the row's newest version. The result is never `Updated`.
    pub(super) fn move_to_newest(
        &mut self,
        request: RowLockRequest,
        source: SourceId,
        place: &Place,
        mut result: LockResult,
    ) -> ExecResult<LockResult> {
        let (table, tid) = (place.table, place.found.tid);
        while result == LockResult::Updated {
            result = self.attempt(|b| b.lock_newest(request, tid))?;
        }
        match &result {
            LockResult::Granted(found) => {
                self.bind(source, Place { found: found.clone(), ..*place })
            }
            LockResult::Deleted(deletion) => {
                self.frame.note_version(place.read, tid.row, *deletion, None);
                self.once(|b| {
                    if let Some((writer, _)) = b.state.heap(table).chain_of(tid).last_write() {
                        b.emit(|_| EventKind::Rechecked {
                            table,
                            newest: None,
                            writer,
                            matches: false,
                        });
                    }
                    Ok(())
                })?;
            }
            LockResult::SelfModified(_) | LockResult::Updated | LockResult::Busy => {}
        }
        Ok(result)
    }

    /// Whether the block's conditions still hold, now that these sources stand on newer versions.
    pub(super) fn recheck(&mut self, block: &Select, changed: &[SourceId]) -> ExecResult<bool> {
        let places: Vec<Place> = changed.iter().filter_map(|&source| self.place(source)).collect();
        let is_row = still_matches(self, block)?;
        let matches = is_row && changed.iter().all(|&source| self.frame.binding(source).is_some());
        self.once(|b| {
            for Place { table, found, .. } in places {
                if let Some(xmin) = b.state.heap(table).version(found.tid).xmin {
                    let (newest, writer) = (Some(found.values), xmin.xid.txn);
                    b.emit(|_| EventKind::Rechecked { table, newest, writer, matches });
                }
            }
            Ok(())
        })?;
        Ok(is_row)
    }
}
