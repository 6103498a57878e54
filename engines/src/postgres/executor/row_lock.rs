//! Row locks: who must wait for a version, and in what order.
//!
//! A row lock is the holder's id in the version's `xmax`, and to wait for it is to wait for that
//! transaction to end. All waiters would then wake at once. So they first line up for a *tuple lock*,
//! an ordinary lock on the version, and only its holder waits for the transaction.
//! ```text
//! c ──tuple lock──▶ b ──transaction id──▶ a, which is in xmax
//! ```
//! A request that conflicts with nobody in `xmax` skips that queue. So does a transaction that is in
//! `xmax` already, because it would deadlock behind a waiter that waits for it. The queue belongs to one
//! version. Writers that find the row updated leave it and race for the next version.
//! Source: `heap_lock_tuple`, `heap_update`, `README.tuplock`.

use simdb_models::event::{EventKind, LockReason};
use simdb_models::history::VersionId;
use simdb_models::id::{RowId, TableId};
use simdb_models::sql::{LockStrength, WhenBusy};

use super::{Backend, Tuple};
use crate::exec::{ExecResult, Stop};
use crate::footprint::Use;
use crate::postgres::errors;
use crate::postgres::inspect::{held_row_lock, row_lock};
use crate::postgres::locks::{LockRequest, Tag, queue_mode, strengths_conflict};
use crate::postgres::notes::Part;
use crate::postgres::storage::{
    CommandId, Overwrite, OverwriteKind, Tid, Version, Xid, XmaxMember,
};

/// The lock that a statement needs on a row, and what it does if it cannot have it at once.
#[derive(Clone, Copy)]
pub struct RowLockRequest {
    pub table: TableId,
    pub strength: LockStrength,
    pub when_busy: WhenBusy,
    /// A locking SELECT also locks the later versions, which is how FOR KEY SHARE passes an update.
    pub locks_later_versions: bool,
    pub why: LockReason,
}

/// How an attempt to lock or write a version ends. It is the server's `TM_Result`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LockResult {
    /// The version that was locked, or that was written.
    Granted(Tuple),
    /// This command of its own transaction has changed the row: the statement, or one inside it.
    SelfModified(CommandId),
    /// A committed transaction made a newer version.
    Updated,
    /// A committed transaction deleted the row.
    Deleted(VersionId),
    /// SKIP LOCKED passes it over.
    Busy,
}

/// How far a request has got, which it must remember while it waits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowWait {
    tid: Tid,
    /// The holders that it found in its way, lowest id first. It waits for one at a time, so a
    /// deadlock with a later one stays hidden until that one's turn.
    blockers: Vec<Xid>,
    /// Who had overwritten the version when it looked.
    overwriter: Option<Xid>,
    /// It takes the tuple lock before it waits for the blockers.
    queues: bool,
}

impl RowWait {
    /// Whether it waits for nobody but this transaction.
    pub fn is_for(&self, xid: Xid) -> bool {
        self.blockers.iter().all(|blocker| blocker.txn == xid.txn)
    }
}

impl RowLockRequest {
    pub fn for_write(table: TableId, strength: LockStrength, why: LockReason) -> RowLockRequest {
        RowLockRequest {
            table,
            strength,
            when_busy: WhenBusy::Wait,
            locks_later_versions: false,
            why,
        }
    }
}

impl Backend<'_> {
    /// Locks this version.
    pub(super) fn lock_version(
        &mut self,
        request: RowLockRequest,
        tid: Tid,
    ) -> ExecResult<LockResult> {
        let result = self.wait_until_free(request, tid)?;
        if matches!(result, LockResult::Granted(_)) {
            self.set_xmax(request, tid, None);
        }
        Ok(result)
    }

    /// Follows the row's committed updates from this version, and locks the last. On the way it waits
    /// for each open writer without queueing. Source: `heapam_tuple_lock`.
    pub(super) fn lock_newest(
        &mut self,
        request: RowLockRequest,
        from: Tid,
    ) -> ExecResult<LockResult> {
        if let Some(wait) = &self.state.sessions.of(self.client).row_wait {
            return self.lock_version(request, wait.tid);
        }
        self.note_row_request(request, from, true);
        let versions = self.state.heap(request.table).chain_of(from).after(from.number);
        let is_replaced = |version: &&Version| {
            version.overwrite().is_some_and(|(xid, _)| !self.state.transactions.is_running(xid))
        };
        let newest = versions.iter().find(|version| !is_replaced(version)).or(versions.last());
        let tid = Tid { number: newest.map_or(from.number, |version| version.number), ..from };
        match self.state.heap(request.table).version(tid).overwrite() {
            None => self.lock_version(request, tid),
            Some((xid, write)) if xid.txn == self.txn => {
                Ok(LockResult::SelfModified(write.command))
            }
            Some((xid, _)) if self.state.transactions.is_running(xid) => {
                self.note_idle_wait(request, tid);
                self.wait_or_give_up(request, tid, xid)
            }
            Some((_, write)) if write.kind == OverwriteKind::Move => {
                Err(errors::moved_meanwhile().into())
            }
            Some((_, write)) => Ok(LockResult::Deleted(write.in_history)),
        }
    }

    /// Waits until the version is free or has been overwritten. It does not set `xmax`.
    pub(super) fn wait_until_free(
        &mut self,
        request: RowLockRequest,
        tid: Tid,
    ) -> ExecResult<LockResult> {
        self.note_row_request(request, tid, false);
        self.note_idle_wait(request, tid);
        let result = self.wait_for_blockers(request, tid)?;
        if self.state.sessions.of(self.client).row_wait.is_some() {
            self.state.sessions.edit(self.client).row_wait = None;
            let (mode, scope) = (queue_mode(request.strength), self.transaction_scope());
            let tuple_lock = LockRequest { client: self.client, mode, scope };
            self.state.locks.edit().release(Tag::Tuple(request.table, tid), tuple_lock);
            self.state.wake();
        }
        Ok(result)
    }

    fn wait_for_blockers(&mut self, request: RowLockRequest, tid: Tid) -> ExecResult<LockResult> {
        loop {
            let earlier = self.state.sessions.of(self.client).row_wait.clone();
            if let Some(result) = earlier
                .as_ref()
                .map(|wait| self.wait_in_queue(request, wait))
                .transpose()?
                .flatten()
            {
                return Ok(result);
            }
            let version = self.state.heap(request.table).version(tid);
            let (held, overwrite) = (version.held_by(self.txn), version.overwrite());
            let overwriter = overwrite.map(|(xid, _)| xid);
            if let Some((_, write)) = overwrite.filter(|(xid, _)| xid.txn == self.txn) {
                return Ok(LockResult::SelfModified(write.command));
            }
            let granted = LockResult::Granted(Tuple::new(tid, version, self.txn));
            if held >= Some(request.strength) {
                return Ok(granted);
            }
            if self.conflicting_members(request, version).next().is_none() {
                return Ok(self.lock_later_versions(request, tid)?.unwrap_or(granted));
            }
            let running = self.state.transactions.running.iter().copied();
            let is_blocker = |xid: &Xid| {
                self.conflicting_members(request, version).any(|member| member.xid == *xid)
            };
            let blockers: Vec<Xid> = running.filter(is_blocker).collect();
            let is_held =
                version.xmax.iter().any(|member| self.state.transactions.is_running(member.xid));
            let is_unchanged = earlier.as_ref().is_some_and(|wait| wait.overwriter == overwriter);
            if let Some((_, write)) =
                overwrite.filter(|_| blockers.is_empty() && (!is_held || is_unchanged))
            {
                return Ok(self.overwritten(request.table, tid, write));
            }
            let queues = earlier.map_or(held.is_none(), |wait| wait.queues);
            self.state.sessions.edit(self.client).row_wait =
                Some(RowWait { tid, blockers, overwriter, queues });
        }
    }

    /// Takes the tuple lock, and waits for each blocker to end. `None` means that the caller must
    /// look at the version again.
    fn wait_in_queue(
        &mut self,
        request: RowLockRequest,
        wait: &RowWait,
    ) -> ExecResult<Option<LockResult>> {
        let (tag, mode) = (Tag::Tuple(request.table, wait.tid), queue_mode(request.strength));
        let (scope, may_wait) = (self.transaction_scope(), request.when_busy == WhenBusy::Wait);
        let blocker =
            wait.blockers.iter().copied().find(|&xid| self.state.transactions.is_running(xid));
        if wait.queues && !self.acquire(tag, mode, scope, request.why, may_wait)? {
            return self.give_up(request, wait.tid, blocker).map(Some);
        }
        if let Some(blocker) = blocker {
            return self.wait_or_give_up(request, wait.tid, blocker).map(Some);
        }
        let overwrite = self.state.heap(request.table).version(wait.tid).overwrite();
        match overwrite.map(|(xid, _)| xid) == wait.overwriter {
            true => self.lock_later_versions(request, wait.tid),
            false => Ok(None),
        }
    }

    /// An open transaction is in the way.
    fn wait_or_give_up(
        &mut self,
        request: RowLockRequest,
        tid: Tid,
        blocker: Xid,
    ) -> ExecResult<LockResult> {
        match request.when_busy {
            WhenBusy::Wait => Err(self.wait_for_row(request, tid, blocker)),
            WhenBusy::SkipLocked | WhenBusy::NoWait => self.give_up(request, tid, Some(blocker)),
        }
    }

    fn give_up(
        &mut self,
        request: RowLockRequest,
        tid: Tid,
        blocker: Option<Xid>,
    ) -> ExecResult<LockResult> {
        if request.when_busy == WhenBusy::NoWait {
            return Err(errors::row_busy(&self.table(request.table).name).into());
        }
        if let Some(blocker) = blocker {
            self.emit(|b| {
                let wanted = row_lock(b.state, request.table, tid, request.strength);
                EventKind::PassedOver { wanted, holder: blocker.txn.client(), skip_locked: true }
            });
        }
        Ok(LockResult::Busy)
    }

    fn wait_for_row(&mut self, request: RowLockRequest, tid: Tid, blocker: Xid) -> Stop {
        self.state.notes.uses(Part::Row(request.table, tid.row), Use::Exclusive);
        self.wait_for(blocker, request.why, |b| {
            let wanted = row_lock(b.state, request.table, tid, request.strength);
            (wanted, held_row_lock(b.state, request.table, tid, blocker))
        })
    }

    fn conflicting_members<'v>(
        &self,
        request: RowLockRequest,
        version: &'v Version,
    ) -> impl Iterator<Item = &'v XmaxMember> + use<'v> {
        let own = self.txn;
        let is_blocker = move |member: &&XmaxMember| {
            member.xid.txn != own && strengths_conflict(member.strength, request.strength)
        };
        version.xmax.iter().filter(is_blocker)
    }

    fn overwritten(&self, table: TableId, tid: Tid, write: Overwrite) -> LockResult {
        match self.state.heap(table).chain_of(tid).after(tid.number) {
            [] if write.kind != OverwriteKind::Move => LockResult::Deleted(write.in_history),
            _ => LockResult::Updated,
        }
    }

    /// Locks the versions that follow `from`. It waits for them even under NOWAIT, and takes no
    /// tuple lock. A committed write that conflicts ends the walk with a result. Source:
    /// `heap_lock_updated_tuple`.
    fn lock_later_versions(
        &mut self,
        request: RowLockRequest,
        from: Tid,
    ) -> ExecResult<Option<LockResult>> {
        let later = self.state.heap(request.table).chain_of(from).after(from.number).len() as u32;
        for number in
            (from.number + 1..=from.number + later).filter(|_| request.locks_later_versions)
        {
            self.assign_xid();
            let tid = Tid { number, ..from };
            let version = self.state.heap(request.table).version(tid);
            if version.held_by(self.txn).is_some() {
                continue;
            }
            let mut running = self.state.transactions.running.iter();
            let open = running.find(|&&xid| {
                self.conflicting_members(request, version).any(|member| member.xid == xid)
            });
            if let Some(&blocker) = open {
                return Err(self.wait_for_row(request, tid, blocker));
            }
            if let Some(write) =
                self.conflicting_members(request, version).find_map(|member| member.write)
            {
                return Ok(Some(self.overwritten(request.table, tid, write)));
            }
            self.set_xmax(request, tid, None);
        }
        Ok(None)
    }

    /// Adds this transaction to the `xmax` of the version. A write inherits a stronger mode that
    /// its transaction holds, and keeps it after the commit.
    pub(super) fn set_xmax(&mut self, request: RowLockRequest, tid: Tid, write: Option<Overwrite>) {
        let held = self.state.heap(request.table).version(tid).held_by(self.txn);
        if write.is_none() && held >= Some(request.strength) {
            return;
        }
        let (xid, strength) =
            (self.assign_xid(), held.unwrap_or(request.strength).max(request.strength));
        self.note_row(request.table, tid.row);
        self.state.heap_mut(request.table).version_mut(tid).add_to_xmax(XmaxMember {
            xid,
            strength,
            write,
        });
        self.note_row_lock(request.table, tid, strength);
        if held != Some(strength) {
            let why = request.why;
            self.emit(|b| EventKind::Locked {
                lock: row_lock(b.state, request.table, tid, strength),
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
            self.state.notes.uses(Part::XidOrder, Use::Joins);
            self.state.transactions.edit().assign(xid);
        }
        innermost
    }

    /// Notes a row whose locks and versions the end of the transaction must deal with.
    pub(super) fn note_row(&mut self, table: TableId, row: RowId) {
        if let Err(at) = self.state.transaction(self.client).rows.binary_search(&(table, row)) {
            self.state.transaction_mut(self.client).rows.edit().insert(at, (table, row));
        }
    }
}
