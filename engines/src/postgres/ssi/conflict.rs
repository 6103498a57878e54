//! The three checks that find conflicts and dangerous structures: on reading, writing and committing.
//!
//! The pivot is the victim if it can still fail. When it is not the one that is running, it is doomed,
//! and learns of that at its own next check.

use simdb_models::error::SqlError;
use simdb_models::event::LockObject;
use simdb_models::event::{EventKind, Events};
use simdb_models::id::{Origin, TableId, TxnId};

use super::{Participant, Phase, SireadTarget, Ssi};
use crate::footprint::Notes;
use crate::postgres::errors;
use crate::postgres::notes::note_dismissal;

/// The checks of one transaction, which report what they find to `events`.
pub struct ConflictCheck<'c> {
    pub ssi: &'c mut Ssi,
    pub own: TxnId,
    pub origin: Origin,
    pub events: &'c mut Events,
    pub notes: &'c mut Notes,
}

/// `reader -rw-> pivot -rw-> first_committer`
#[derive(Clone, Copy)]
struct DangerousStructure {
    reader: TxnId,
    pivot: TxnId,
    first_committer: TxnId,
}

impl ConflictCheck<'_> {
    pub fn not_doomed(&mut self) -> Result<(), SqlError> {
        if self.ssi.is_doomed(self.own) {
            self.events.emit(self.origin, || EventKind::Doomed);
            return Err(errors::dangerous_structure());
        }
        Ok(())
    }

    /// A scan has met a write of `writer` that its snapshot does not show.
    /// Source: `CheckForSerializableConflictOut`.
    pub fn read(&mut self, writer: TxnId, what: &LockObject) -> Result<(), SqlError> {
        let (Some(own), Some(other)) =
            (self.ssi.participant(self.own), self.ssi.participant(writer))
        else {
            return Ok(());
        };
        // A read-only transaction can go first in the serial order, unless the writer is a pivot.
        let is_harmless = own.read_only
            && other.phase == Phase::Committed
            && self.ssi.earlier_out_conflict(writer, own).is_none();
        if other.phase == Phase::Doomed || is_harmless {
            return Ok(());
        }
        self.conflict(self.own, writer, what)
    }

    /// The transaction is about to change what `target` covers.
    /// Source: `CheckForSerializableConflictIn`.
    pub fn write(
        &mut self,
        table: TableId,
        target: SireadTarget,
        what: &LockObject,
    ) -> Result<(), SqlError> {
        self.not_doomed()?;
        let Some(own) = self.ssi.participant_mut(self.own) else { return Ok(()) };
        own.wrote = true;
        for reader in self.ssi.holders(table, target) {
            let has_committed =
                self.ssi.participant(reader).is_some_and(|r| r.phase == Phase::Committed);
            let is_earlier = self
                .ssi
                .participant(self.own)
                .is_some_and(|own| own.earlier_commits.contains(&reader));
            if reader != self.own && !(has_committed && is_earlier) {
                self.conflict(reader, self.own, what)?;
            }
        }
        Ok(())
    }

    /// Dooms each pivot of which this transaction is about to be the first committer.
    /// Source: `PreCommit_CheckForSerializationFailure`.
    pub fn commit(&mut self) -> Result<(), SqlError> {
        self.not_doomed()?;
        let Some(own) = self.ssi.participant(self.own) else { return Ok(()) };
        for pivot in own.in_conflicts.clone() {
            let Some(participant) = self.ssi.participant(pivot).filter(|pivot| pivot.is_running())
            else {
                continue;
            };
            let may_close_cycle = |reader: &&Participant| {
                reader.txn == self.own || (reader.is_running() && !reader.read_only)
            };
            let reader =
                self.ssi.readers_of(participant).find(may_close_cycle).map(|reader| reader.txn);
            if let Some(reader) = reader {
                self.fail_or_doom(
                    DangerousStructure { reader, pivot, first_committer: self.own },
                    pivot,
                )?;
            }
        }
        if let Some(own) = self.ssi.participant_mut(self.own) {
            own.phase = Phase::Prepared;
        }
        Ok(())
    }

    /// A check that fails records nothing, so after ROLLBACK TO the transaction can still commit.
    /// Source: `FlagRWConflict`.
    fn conflict(
        &mut self,
        reader: TxnId,
        writer: TxnId,
        what: &LockObject,
    ) -> Result<(), SqlError> {
        if self.ssi.participant(writer).is_none_or(|writer| writer.in_conflicts.contains(&reader)) {
            return Ok(());
        }
        let event = || EventKind::ReadWriteConflict { reader, writer, covered_by: what.clone() };
        self.events.emit(self.origin, event);
        if let Some(structure) = self.ssi.completed_by(reader, writer) {
            return self.fail_or_doom(structure, writer);
        }
        if let Some(writer) = self.ssi.participant_mut(writer) {
            writer.in_conflicts.push(reader);
        }
        Ok(())
    }

    /// Dooms the candidate. If that is this transaction, or has already passed its commit check,
    /// this transaction fails at once.
    fn fail_or_doom(
        &mut self,
        structure: DangerousStructure,
        candidate: TxnId,
    ) -> Result<(), SqlError> {
        let DangerousStructure { reader, pivot, first_committer } = structure;
        let is_past_failing = self.ssi.participant(candidate).is_some_and(Participant::is_prepared);
        let victim = if is_past_failing { self.own } else { candidate };
        let event = || EventKind::DangerousStructure { reader, pivot, first_committer, victim };
        self.events.emit(self.origin, event);
        if victim == self.own {
            return Err(errors::dangerous_structure());
        }
        note_dismissal(self.notes, self.ssi, victim);
        self.ssi.doom(victim);
        Ok(())
    }
}

impl Ssi {
    fn readers_of<'s>(&'s self, writer: &'s Participant) -> impl Iterator<Item = &'s Participant> {
        writer.in_conflicts.iter().filter_map(|&reader| self.participant(reader))
    }

    /// The structure that a new conflict would complete, with either of its ends as the pivot.
    /// Source: `OnConflict_CheckForSerializationFailure`.
    fn completed_by(&self, reader: TxnId, writer: TxnId) -> Option<DangerousStructure> {
        let (reader, writer) = (self.participant(reader)?, self.participant(writer)?);
        let commits_first = |first: &&Participant| {
            first.is_prepared()
                && first.in_conflicts.contains(&writer.txn)
                && reader.follows(first.txn)
                && writer.follows(first.txn)
        };
        let earlier_writer = writer.earlier_out_conflicts.first().copied();
        if let Some(first) =
            earlier_writer.or_else(|| Some(self.participants.iter().find(commits_first)?.txn))
        {
            return Some(DangerousStructure {
                reader: reader.txn,
                pivot: writer.txn,
                first_committer: first,
            });
        }
        if !writer.is_prepared() || reader.read_only {
            return None;
        }
        let outer = self.readers_of(reader).find(|outer| outer.follows(writer.txn))?;
        Some(DangerousStructure {
            reader: outer.txn,
            pivot: reader.txn,
            first_committer: writer.txn,
        })
    }
}
