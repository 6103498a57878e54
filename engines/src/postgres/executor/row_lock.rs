//! Row locks: who must wait for a version, and in what order.
//!
//! A row lock is a mark on a version, and to wait for it is to wait for the mark's transaction. All
//! waiters would wake at once, so they first line up for an ordinary lock on the version, and only its
//! holder waits for the mark.
//! ```text
//! c ──queue──▶ b ──transaction──▶ a, whose mark is on the version
//! ```
//! A request that conflicts with no mark passes the queue by, and so does a transaction that already
//! has a mark there: behind a waiter that waits for it, it would deadlock. The queue belongs to one
//! version. Writers that find the row updated leave it and race for the next version.
//! Source: `heap_lock_tuple`, `heap_update`, `README.tuplock`.

use simdb_models::event::{EventKind, LockReason};
use simdb_models::history::VersionId;
use simdb_models::id::{RowId, TableId};
use simdb_models::sql::{LockStrength, WhenBusy};

use super::{Backend, Found};
use crate::exec::{Run, Stop};
use crate::postgres::errors;
use crate::postgres::inspect::{held_row_lock, row_lock};
use crate::postgres::locks::{Claim, Tag, queue_mode, strengths_conflict};
use crate::postgres::storage::{Mark, Overwrite, Tid, Version, Xid};

/// What a statement wants of a row.
#[derive(Clone, Copy)]
pub struct Want {
    pub table: TableId,
    pub strength: LockStrength,
    pub when_busy: WhenBusy,
    /// A locking SELECT also marks the later versions, which is how FOR KEY SHARE passes an update.
    pub marks_later_versions: bool,
    pub why: LockReason,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// The version that was locked, or that was written.
    Granted(Found),
    /// This statement has already changed the row.
    SelfModified,
    /// A committed transaction made a newer version.
    Updated,
    Deleted(VersionId),
    /// SKIP LOCKED passes it over.
    Busy,
}

/// How far a request has got. It outlasts each wait.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowWait {
    tid: Tid,
    /// The holders that it found in its way, lowest id first. It waits for one at a time, so a
    /// deadlock with a later one stays hidden until that one's turn.
    rivals: Vec<Xid>,
    /// Who had overwritten the version when it looked.
    overwriter: Option<Xid>,
    queues: bool,
}

impl Want {
    pub fn for_write(table: TableId, strength: LockStrength, why: LockReason) -> Want {
        Want { table, strength, when_busy: WhenBusy::Wait, marks_later_versions: false, why }
    }
}

impl Backend<'_> {
    /// Locks this version.
    pub(super) fn lock_version(&mut self, want: Want, tid: Tid) -> Run<Verdict> {
        let verdict = self.contend(want, tid)?;
        if matches!(verdict, Verdict::Granted(_)) {
            self.leave_mark(want, tid, None);
        }
        Ok(verdict)
    }

    /// Follows the row's committed updates from this version, and locks the last. On the way it waits
    /// for each open writer without queueing. Source: `heapam_tuple_lock`.
    pub(super) fn lock_newest(&mut self, want: Want, from: Tid) -> Run<Verdict> {
        if let Some(wait) = &self.state.sessions.of(self.client).row_wait {
            return self.lock_version(want, wait.tid);
        }
        let versions = self.state.heap(want.table).chain_of(from).after(from.number);
        let is_settled = |version: &&Version| {
            version.overwrite().is_some_and(|(xid, _)| !self.state.transactions.is_running(xid))
        };
        let newest = versions.iter().find(|version| !is_settled(version)).or(versions.last());
        let tid = Tid { number: newest.map_or(from.number, |version| version.number), ..from };
        match self.state.heap(want.table).version(tid).overwrite() {
            None => self.lock_version(want, tid),
            Some((xid, _)) if xid.txn == self.txn => Ok(Verdict::SelfModified),
            Some((xid, _)) if self.state.transactions.is_running(xid) => self.meet(want, tid, xid),
            Some((_, write)) => Ok(Verdict::Deleted(write.in_history)),
        }
    }

    /// Waits until the version is free or has been overwritten. It leaves no mark on it.
    pub(super) fn contend(&mut self, want: Want, tid: Tid) -> Run<Verdict> {
        let verdict = self.outlast_rivals(want, tid)?;
        if self.state.sessions.of(self.client).row_wait.is_some() {
            self.state.sessions.edit(self.client).row_wait = None;
            let (mode, scope) = (queue_mode(want.strength), self.transaction_scope());
            let claim = Claim { client: self.client, mode, scope };
            self.state.locks.edit().release(Tag::RowQueue(want.table, tid), claim);
            self.state.wake();
        }
        Ok(verdict)
    }

    fn outlast_rivals(&mut self, want: Want, tid: Tid) -> Run<Verdict> {
        loop {
            let earlier = self.state.sessions.of(self.client).row_wait.clone();
            if let Some(verdict) =
                earlier.as_ref().map(|wait| self.serve(want, wait)).transpose()?.flatten()
            {
                return Ok(verdict);
            }
            let version = self.state.heap(want.table).version(tid);
            let (held, overwrite) = (version.held_by(self.txn), version.overwrite());
            let overwriter = overwrite.map(|(xid, _)| xid);
            if overwriter.is_some_and(|xid| xid.txn == self.txn) {
                return Ok(Verdict::SelfModified);
            }
            let granted = Verdict::Granted(Found::new(tid, version, self.txn));
            if held >= Some(want.strength) {
                return Ok(granted);
            }
            if self.rival_marks(want, version).next().is_none() {
                return Ok(self.mark_later_versions(want, tid)?.unwrap_or(granted));
            }
            let running = self.state.transactions.running.iter().copied();
            let is_rival = |xid: &Xid| self.rival_marks(want, version).any(|mark| mark.xid == *xid);
            let rivals: Vec<Xid> = running.filter(is_rival).collect();
            let is_held =
                version.marks.iter().any(|mark| self.state.transactions.is_running(mark.xid));
            let is_unchanged = earlier.as_ref().is_some_and(|wait| wait.overwriter == overwriter);
            if let Some((_, write)) =
                overwrite.filter(|_| rivals.is_empty() && (!is_held || is_unchanged))
            {
                return Ok(self.overwritten(want.table, tid, write));
            }
            let queues = earlier.map_or(held.is_none(), |wait| wait.queues);
            self.state.sessions.edit(self.client).row_wait =
                Some(RowWait { tid, rivals, overwriter, queues });
        }
    }

    /// Goes through the queue and waits out the rivals. `None` means: look at the version again.
    fn serve(&mut self, want: Want, wait: &RowWait) -> Run<Option<Verdict>> {
        let (tag, mode) = (Tag::RowQueue(want.table, wait.tid), queue_mode(want.strength));
        let (scope, may_wait) = (self.transaction_scope(), want.when_busy == WhenBusy::Wait);
        let rival =
            wait.rivals.iter().copied().find(|&xid| self.state.transactions.is_running(xid));
        if wait.queues && !self.acquire(tag, mode, scope, want.why, may_wait)? {
            return self.give_up(want, wait.tid, rival).map(Some);
        }
        if let Some(rival) = rival {
            return self.meet(want, wait.tid, rival).map(Some);
        }
        let overwrite = self.state.heap(want.table).version(wait.tid).overwrite();
        match overwrite.map(|(xid, _)| xid) == wait.overwriter {
            true => self.mark_later_versions(want, wait.tid),
            false => Ok(None),
        }
    }

    /// An open transaction is in the way.
    fn meet(&mut self, want: Want, tid: Tid, rival: Xid) -> Run<Verdict> {
        match want.when_busy {
            WhenBusy::Wait => Err(self.wait_for_row(want, tid, rival)),
            WhenBusy::SkipLocked | WhenBusy::NoWait => self.give_up(want, tid, Some(rival)),
        }
    }

    fn give_up(&mut self, want: Want, tid: Tid, rival: Option<Xid>) -> Run<Verdict> {
        if want.when_busy == WhenBusy::NoWait {
            return Err(errors::row_busy(&self.table(want.table).name).into());
        }
        if let Some(rival) = rival {
            self.emit(|b| {
                let wanted = row_lock(b.state, want.table, tid, want.strength);
                EventKind::PassedOver { wanted, holder: rival.txn.client(), skip_locked: true }
            });
        }
        Ok(Verdict::Busy)
    }

    fn wait_for_row(&mut self, want: Want, tid: Tid, rival: Xid) -> Stop {
        self.wait_for(rival, want.why, |b| {
            let wanted = row_lock(b.state, want.table, tid, want.strength);
            (wanted, held_row_lock(b.state, want.table, tid, rival))
        })
    }

    fn rival_marks<'v>(
        &self,
        want: Want,
        version: &'v Version,
    ) -> impl Iterator<Item = &'v Mark> + use<'v> {
        let own = self.txn;
        let is_rival = move |mark: &&Mark| {
            mark.xid.txn != own && strengths_conflict(mark.strength, want.strength)
        };
        version.marks.iter().filter(is_rival)
    }

    fn overwritten(&self, table: TableId, tid: Tid, write: Overwrite) -> Verdict {
        match self.state.heap(table).chain_of(tid).after(tid.number) {
            [] => Verdict::Deleted(write.in_history),
            _ => Verdict::Updated,
        }
    }

    /// It waits even under NOWAIT, and in no queue. A committed rival ends the walk with a verdict.
    /// Source: `heap_lock_updated_tuple`.
    fn mark_later_versions(&mut self, want: Want, from: Tid) -> Run<Option<Verdict>> {
        let later = self.state.heap(want.table).chain_of(from).after(from.number).len() as u32;
        for number in (from.number + 1..=from.number + later).filter(|_| want.marks_later_versions)
        {
            self.assign_xid();
            let tid = Tid { number, ..from };
            let version = self.state.heap(want.table).version(tid);
            if version.held_by(self.txn).is_some() {
                continue;
            }
            let mut running = self.state.transactions.running.iter();
            let open =
                running.find(|&&xid| self.rival_marks(want, version).any(|mark| mark.xid == xid));
            if let Some(&rival) = open {
                return Err(self.wait_for_row(want, tid, rival));
            }
            if let Some(write) = self.rival_marks(want, version).find_map(|mark| mark.write) {
                return Ok(Some(self.overwritten(want.table, tid, write)));
            }
            self.leave_mark(want, tid, None);
        }
        Ok(None)
    }

    /// A write inherits a stronger mode that its transaction holds, and keeps it after the commit.
    pub(super) fn leave_mark(&mut self, want: Want, tid: Tid, write: Option<Overwrite>) {
        let held = self.state.heap(want.table).version(tid).held_by(self.txn);
        if write.is_none() && held >= Some(want.strength) {
            return;
        }
        let (xid, strength) = (self.assign_xid(), held.unwrap_or(want.strength).max(want.strength));
        self.touch(want.table, tid.row);
        self.state.heap_mut(want.table).version_mut(tid).add_mark(Mark { xid, strength, write });
        if held != Some(strength) {
            let why = want.why;
            self.emit(|b| EventKind::Locked {
                lock: row_lock(b.state, want.table, tid, strength),
                why,
            });
        }
    }

    /// A savepoint gets its id after those around it. Source: `AssignTransactionId`.
    pub(super) fn assign_xid(&mut self) -> Xid {
        let txn = self.state.transaction(self.client);
        let innermost = txn.innermost();
        let lacking: Vec<Xid> =
            txn.xids().filter(|&xid| !self.state.transactions.is_running(xid)).collect();
        for xid in lacking {
            self.state.transactions.edit().assign(xid);
        }
        innermost
    }

    /// Notes a row that the end of the transaction must visit.
    pub(super) fn touch(&mut self, table: TableId, row: RowId) {
        if let Err(at) = self.state.transaction(self.client).rows.binary_search(&(table, row)) {
            self.state.transaction_mut(self.client).rows.edit().insert(at, (table, row));
        }
    }
}
