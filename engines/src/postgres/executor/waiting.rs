//! The two things that a statement waits for: a lock, and the end of another transaction.

use simdb_models::event::{Blocker, EventKind, Lock, LockReason, VictimReason};

use super::Backend;
use crate::exec::{ExecResult, Stop};
use crate::footprint::Use;
use crate::postgres::errors;
use crate::postgres::inspect::{lock_blockers, managed_lock};
use crate::postgres::locks::{Acquired, LockRequest, Mode, Scope, Tag};
use crate::postgres::notes::{Part, use_of_lock};
use crate::postgres::session::Wait;
use crate::postgres::storage::Xid;

impl Backend<'_> {
    /// Asks the lock manager. False if it would have to wait and may not.
    pub(super) fn acquire(
        &mut self,
        tag: Tag,
        mode: Mode,
        scope: Scope,
        why: LockReason,
        may_wait: bool,
    ) -> ExecResult<bool> {
        let request = LockRequest { client: self.client, mode, scope };
        if !matches!(tag, Tag::Tuple(..)) {
            let how = if may_wait { use_of_lock(tag, mode) } else { Use::Exclusive };
            self.state.notes.uses(Part::Lock(tag), how);
        }
        let acquired = match std::mem::take(&mut self.state.sessions.edit(self.client).was_granted)
        {
            true => Acquired::Granted,
            false => self.state.locks.edit().acquire(tag, request, may_wait),
        };
        let waits = |b: &Self| {
            let (wanted, blockers) =
                (managed_lock(b.state, tag, mode), lock_blockers(b.state, tag, request));
            EventKind::Waits { wanted, why, blockers }
        };
        match acquired {
            Acquired::Granted if matches!(tag, Tag::Tuple(..)) => Ok(true),
            Acquired::Granted => {
                self.emit(|b| EventKind::Locked { lock: managed_lock(b.state, tag, mode), why });
                Ok(true)
            }
            Acquired::Refused => Ok(false),
            Acquired::Queued => {
                self.emit(waits);
                let locks_for_ddl = matches!((why, tag), (LockReason::Asked, Tag::Table(_)))
                    && self.server.program.leads_to_ddl(self.origin);
                self.state.sessions.edit(self.client).waits_to_alter =
                    why == LockReason::SchemaChange || locks_for_ddl;
                Err(self.wait(Wait::Lock(tag)))
            }
            Acquired::Deadlocked(other) => {
                self.state.notes.uses(Part::Lock(tag), Use::Exclusive);
                let (victim, why) = (self.client, VictimReason::FoundTheCycle);
                self.emit(waits);
                self.emit(|_| EventKind::Deadlock { cycle: vec![victim, other], victim, why });
                Err(errors::deadlock().into())
            }
        }
    }

    /// Waits for the savepoint or transaction that holds a row or a key. A savepoint that has been
    /// released can no longer be waited for, so its transaction is. Source: `XactLockTableWait`.
    pub(super) fn wait_for(
        &mut self,
        holder: Xid,
        why: LockReason,
        wanted_and_held: impl FnOnce(&Self) -> (Lock, Lock),
    ) -> Stop {
        self.report_wait(holder, why, wanted_and_held);
        let is_current =
            self.state.transaction(holder.txn.client()).xids().any(|xid| xid == holder);
        self.wait(Wait::Xid(if is_current { holder } else { Xid::top_level(holder.txn) }))
    }

    pub(super) fn report_wait(
        &mut self,
        holder: Xid,
        why: LockReason,
        wanted_and_held: impl FnOnce(&Self) -> (Lock, Lock),
    ) {
        self.emit(|b| {
            let (wanted, lock) = wanted_and_held(b);
            let blockers = vec![Blocker { client: holder.txn.client(), lock, granted: true }];
            EventKind::Waits { wanted, why, blockers }
        });
    }

    pub(super) fn wait(&mut self, wait: Wait) -> Stop {
        self.state.begin_wait(self.client, wait);
        Stop::Paused
    }
}
