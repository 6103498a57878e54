//! Where a statement meets SSI: its first snapshot, each version that it scans, and each write.

use simdb_models::event::{Blocker, EventKind, Lock, LockMode, LockObject, LockReason};
use simdb_models::id::{TableId, TxnId};

use super::Backend;
use crate::exec::ExecResult;
use crate::footprint::{Touch, Use};
use crate::postgres::inspect::{siread_lock, siread_object};
use crate::postgres::notes::Part;
use crate::postgres::session::{Characteristics, Wait};
use crate::postgres::ssi::{ConflictCheck, Ending, Safety, Siread, SireadTarget};
use crate::postgres::storage::{Slot, Tid};

impl Backend<'_> {
    /// READ ONLY DEFERRABLE waits until the writers of the moment have ended. If one of them turns
    /// out to be a possible pivot it starts over; otherwise it needs SSI no more.
    pub(super) fn take_transaction_snapshot(&mut self) -> ExecResult<()> {
        let Characteristics { read_only, deferrable, .. } = self.characteristics;
        let was_waiting = self.state.ssi.has(self.txn);
        let is_safe = was_waiting && self.state.ssi.safety(self.txn) == Safety::Safe;
        if self.is_serializable() {
            match read_only {
                // It awaits every writer, whatever that writes.
                true if deferrable => self.state.notes.add(Touch::Everything),
                true => self.state.note_change_of_phase(),
                false => self.state.notes.uses(Part::CommitOrder, Use::Shared),
            }
        }
        if was_waiting {
            self.state.ssi.edit().release(self.txn, Ending::Abort);
        }
        if is_safe {
            return Ok(());
        }
        self.note_snapshot(Slot::ACTIVE);
        self.state.take_snapshot(self.client, Slot::ACTIVE);
        self.emit(|_| EventKind::Snapshot { whole_transaction: true });
        if self.is_serializable() {
            self.state.ssi.edit().join(self.txn, read_only, deferrable);
        }
        let Safety::Awaits(writers) = self.state.ssi.safety(self.txn) else { return Ok(()) };
        self.events.emit(self.origin, || {
            let end =
                |txn| Lock { mode: LockMode::SafeSnapshot, object: LockObject::Transaction(txn) };
            let blocker =
                |&txn: &TxnId| Blocker { client: txn.client(), lock: end(txn), granted: true };
            let blockers = writers.iter().map(blocker).collect();
            EventKind::Waits { wanted: end(writers[0]), why: LockReason::SafeSnapshot, blockers }
        });
        Err(self.wait(Wait::SafeSnapshot))
    }

    fn check(&mut self) -> ConflictCheck<'_> {
        ConflictCheck {
            ssi: self.state.ssi.edit(),
            own: self.txn,
            origin: self.origin,
            events: self.events,
            notes: &mut self.state.notes,
        }
    }

    pub(super) fn fail_if_doomed(&mut self) -> ExecResult<()> {
        self.note_doom_check();
        if self.state.ssi.is_doomed(self.txn) {
            self.check().not_doomed()?;
        }
        Ok(())
    }

    pub(super) fn lock_for_read(&mut self, table: TableId, target: SireadTarget) {
        let lock = Siread { table, target, holder: self.txn };
        if self.state.ssi.needs(&lock) {
            let lock = self.state.ssi.promoted(lock);
            self.note_siread(table, lock.target);
            self.state.notes.uses(Part::ReaderOrder(table), Use::Joins);
            self.state.ssi.edit().lock(lock);
            let why = LockReason::SerializableRead;
            self.emit(|b| EventKind::Locked { lock: siread_lock(b.catalog, b.state, lock), why });
        }
    }

    /// A scan visits a version, whether or not its filter will keep it. The conflict is with whoever
    /// overwrote a visible version, or made an invisible one.
    /// Source: `HeapCheckForSerializableConflictOut`.
    pub(super) fn check_read(
        &mut self,
        table: TableId,
        tid: Tid,
        is_visible: bool,
    ) -> ExecResult<()> {
        if !self.is_serializable() {
            return Ok(());
        }
        self.fail_if_doomed()?;
        let version = self.state.heap(table).version(tid);
        let writer = match is_visible {
            true => version.overwrite().map(|(xid, _)| xid.txn),
            false => version.xmin.map(|xmin| xmin.xid.txn),
        };
        if let Some(writer) =
            writer.filter(|&writer| self.snapshot_in(Slot::ACTIVE).is_concurrent(writer))
        {
            self.note_conflict(self.txn, writer);
            let what = self.describe(table, SireadTarget::Version(tid));
            self.check().read(writer, &what)?;
        }
        Ok(())
    }

    /// Checks a write against the SIREAD locks on these targets. It comes after any wait for the
    /// row, and before the change.
    pub(super) fn check_write(
        &mut self,
        table: TableId,
        targets: &[SireadTarget],
    ) -> ExecResult<()> {
        if !self.state.ssi.has(self.txn) {
            return Ok(());
        }
        let in_savepoint = !self.state.transaction(self.client).savepoints.is_empty();
        for &target in targets {
            self.note_write_check(table, target);
            let what = self.describe(table, target);
            self.check().write(table, target, &what)?;
            // Inside a savepoint the write may yet be undone, and the read would then be unguarded.
            if matches!(target, SireadTarget::Version(_)) && !in_savepoint {
                self.state.ssi.edit().unlock(table, target, self.txn);
            }
        }
        Ok(())
    }

    /// Names what a conflict is on. The name is worked out only if somebody listens to events.
    fn describe(&self, table: TableId, target: SireadTarget) -> LockObject {
        match self.events.wanted() {
            true => siread_object(self.catalog, self.state, table, target),
            false => LockObject::Table(table),
        }
    }
}
