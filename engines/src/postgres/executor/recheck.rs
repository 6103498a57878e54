//! What a statement does when the row that its snapshot showed has since been changed.
//!
//! With a snapshot for the whole transaction it fails: the first updater wins. At READ COMMITTED it
//! locks the newest version and tests its conditions again on that one alone. Its join partners and
//! subqueries stay as the snapshot showed them, and rows that did not match then are never looked at.
//! Source: `ExecLockRows`, `EvalPlanQual`.

use simdb_models::error::SqlError;
use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{SourceId, TableId};
use simdb_models::sql::{ExprKind, RowLock, Select, WhenBusy};

use super::row_lock::{Verdict, Want};
use super::{Backend, Place};
use crate::exec::{Resumable, Run, Stop, evaluate, still_matches};
use crate::postgres::errors;
use crate::postgres::storage::Tid;

impl Backend<'_> {
    /// Locks the current row of a locking SELECT. False drops it, but what was locked stays so.
    pub(super) fn lock_rows(&mut self, block: &Select) -> Run<bool> {
        if block.locks.is_empty() {
            return Ok(true);
        }
        self.run_output_subqueries(block)?;
        let mut changed = Vec::new();
        for &lock in &block.locks {
            let Some(place) = self.place(lock.source) else { continue };
            let why = self.query.for_foreign_key.unwrap_or(LockReason::Asked);
            let RowLock { strength, when_busy, .. } = lock;
            let want =
                Want { table: place.table, strength, when_busy, marks_later_versions: true, why };
            let mut verdict = match self.was_skipped(lock, &place) {
                true => Verdict::Busy,
                false => self.attempt(|b| b.lock_version(want, place.found.tid))?,
            };
            if matches!(verdict, Verdict::Updated | Verdict::Deleted(_)) {
                self.fail_if_snapshot_is_kept(
                    place.table,
                    place.found.tid,
                    errors::concurrent_update,
                )?;
                verdict = self.move_to_newest(want, lock.source, &place, verdict)?;
                changed.push(lock.source);
            }
            if verdict == Verdict::Busy {
                self.nontransactional.skipped.push(place.found.tid.row);
            }
            if !matches!(verdict, Verdict::Granted(_)) {
                return Ok(false);
            }
        }
        if changed.is_empty() { Ok(true) } else { self.recheck(block, &changed) }
    }

    /// The select list is computed below the lock, so its subqueries read before any wait.
    fn run_output_subqueries(&mut self, block: &Select) -> Run<()> {
        for output in &block.outputs {
            if output.expr.contains(|kind| matches!(kind, ExprKind::Subquery(..)))
                && !output.expr.contains(|kind| matches!(kind, ExprKind::Effect(..)))
            {
                evaluate(self, &output.expr)?;
            }
        }
        Ok(())
    }

    /// A serial rerun skips what the run that it is compared with skipped.
    fn was_skipped(&self, lock: RowLock, place: &Place) -> bool {
        let skipped =
            self.given_luck.as_ref().map_or(&[][..], |nontransactional| &nontransactional.skipped);
        lock.when_busy == WhenBusy::SkipLocked && skipped.contains(&place.found.tid.row)
    }

    pub(super) fn place(&self, source: SourceId) -> Option<Place> {
        self.frame.binding(source)?.place.clone()
    }

    /// Writing on would bury a change that a lasting snapshot can never see.
    pub(super) fn fail_if_snapshot_is_kept(
        &mut self,
        table: TableId,
        tid: Tid,
        error: fn() -> SqlError,
    ) -> Run<()> {
        if !self.characteristics.keeps_snapshot() {
            return Ok(());
        }
        self.once(|b| {
            let version = b.state.heap(table).version(tid);
            let writer =
                version.overwrite().map(|(xid, _)| xid).or(version.creator.map(|by| by.xid));
            if let Some(xid) = writer {
                let row = version.values.clone();
                b.emit(|_| EventKind::ChangedSinceSnapshot { table, row, writer: xid.txn });
            }
            Err(Stop::from(error()))
        })
    }

    /// Locks and binds the row's newest version. The verdict is never `Updated`.
    pub(super) fn move_to_newest(
        &mut self,
        want: Want,
        source: SourceId,
        place: &Place,
        mut verdict: Verdict,
    ) -> Run<Verdict> {
        let (table, tid) = (place.table, place.found.tid);
        while verdict == Verdict::Updated {
            verdict = self.attempt(|b| b.lock_newest(want, tid))?;
        }
        match &verdict {
            Verdict::Granted(found) => self.bind(source, Place { found: found.clone(), ..*place }),
            Verdict::Deleted(deletion) => {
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
            Verdict::SelfModified | Verdict::Updated | Verdict::Busy => {}
        }
        Ok(verdict)
    }

    /// Whether the block's conditions still hold, now that these sources stand on newer versions.
    pub(super) fn recheck(&mut self, block: &Select, changed: &[SourceId]) -> Run<bool> {
        let places: Vec<Place> = changed.iter().filter_map(|&source| self.place(source)).collect();
        let is_row = still_matches(self, block)?;
        let matches = is_row && changed.iter().all(|&source| self.frame.binding(source).is_some());
        self.once(|b| {
            for Place { table, found, .. } in places {
                if let Some(stamp) = b.state.heap(table).version(found.tid).creator {
                    let (newest, writer) = (Some(found.values), stamp.xid.txn);
                    b.emit(|_| EventKind::Rechecked { table, newest, writer, matches });
                }
            }
            Ok(())
        })?;
        Ok(is_row)
    }
}
