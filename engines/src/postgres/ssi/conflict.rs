//! The three checks that find conflicts and dangerous structures: on reading, writing and committing.
//!
//! The pivot is the victim if it can still fail. When it is not the one that is running, it is doomed,
//! and learns of that at its own next check.

use simdb_models::error::SqlError;
use simdb_models::event::LockObject;
use simdb_models::event::{EventKind, Events};
use simdb_models::id::{Origin, TableId, TxnId};

use super::{Member, Phase, Ssi, Target};
use crate::postgres::errors;

/// One transaction's check.
pub struct Check<'c> {
    pub ssi: &'c mut Ssi,
    pub own: TxnId,
    pub origin: Origin,
    pub events: &'c mut Events,
}

/// `reader -rw-> pivot -rw-> first_committer`
#[derive(Clone, Copy)]
struct Structure {
    reader: TxnId,
    pivot: TxnId,
    first_committer: TxnId,
}

impl Check<'_> {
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
        let (Some(own), Some(other)) = (self.ssi.member(self.own), self.ssi.member(writer)) else {
            return Ok(());
        };
        // A read-only transaction can go first in the serial order, unless the writer is a pivot.
        let is_harmless = own.read_only
            && other.phase == Phase::Committed
            && self.ssi.overtaken_before(writer, own).is_none();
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
        target: Target,
        what: &LockObject,
    ) -> Result<(), SqlError> {
        self.not_doomed()?;
        let Some(own) = self.ssi.member_mut(self.own) else { return Ok(()) };
        own.wrote = true;
        for reader in self.ssi.holders(table, target) {
            let has_committed =
                self.ssi.member(reader).is_some_and(|r| r.phase == Phase::Committed);
            let is_earlier =
                self.ssi.member(self.own).is_some_and(|own| own.after.contains(&reader));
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
        let Some(own) = self.ssi.member(self.own) else { return Ok(()) };
        for pivot in own.readers.clone() {
            let Some(member) = self.ssi.member(pivot).filter(|pivot| pivot.is_running()) else {
                continue;
            };
            let may_close_cycle = |reader: &&Member| {
                reader.txn == self.own || (reader.is_running() && !reader.read_only)
            };
            let reader = self.ssi.readers_of(member).find(may_close_cycle).map(|reader| reader.txn);
            if let Some(reader) = reader {
                self.break_up(Structure { reader, pivot, first_committer: self.own }, pivot)?;
            }
        }
        if let Some(own) = self.ssi.member_mut(self.own) {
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
        if self.ssi.member(writer).is_none_or(|writer| writer.readers.contains(&reader)) {
            return Ok(());
        }
        let event = || EventKind::ReadWriteConflict { reader, writer, covered_by: what.clone() };
        self.events.emit(self.origin, event);
        if let Some(structure) = self.ssi.completed_by(reader, writer) {
            return self.break_up(structure, writer);
        }
        if let Some(writer) = self.ssi.member_mut(writer) {
            writer.readers.push(reader);
        }
        Ok(())
    }

    /// Dooms the suspect. If that is this transaction, or is past failing, this one fails now.
    fn break_up(&mut self, structure: Structure, suspect: TxnId) -> Result<(), SqlError> {
        let Structure { reader, pivot, first_committer } = structure;
        let is_past_failing = self.ssi.member(suspect).is_some_and(Member::is_prepared);
        let victim = if is_past_failing { self.own } else { suspect };
        let event = || EventKind::DangerousStructure { reader, pivot, first_committer, victim };
        self.events.emit(self.origin, event);
        if victim == self.own {
            return Err(errors::dangerous_structure());
        }
        self.ssi.doom(victim);
        Ok(())
    }
}

impl Ssi {
    fn readers_of<'s>(&'s self, writer: &'s Member) -> impl Iterator<Item = &'s Member> {
        writer.readers.iter().filter_map(|&reader| self.member(reader))
    }

    /// The structure that a new conflict would complete, with either of its ends as the pivot.
    /// Source: `OnConflict_CheckForSerializationFailure`.
    fn completed_by(&self, reader: TxnId, writer: TxnId) -> Option<Structure> {
        let (reader, writer) = (self.member(reader)?, self.member(writer)?);
        let commits_first = |first: &&Member| {
            first.is_prepared()
                && first.readers.contains(&writer.txn)
                && reader.follows(first.txn)
                && writer.follows(first.txn)
        };
        let overtaker = writer.overtaken_by.first().copied();
        if let Some(first) =
            overtaker.or_else(|| Some(self.members.iter().find(commits_first)?.txn))
        {
            return Some(Structure {
                reader: reader.txn,
                pivot: writer.txn,
                first_committer: first,
            });
        }
        if !writer.is_prepared() || reader.read_only {
            return None;
        }
        let outer = self.readers_of(reader).find(|outer| outer.follows(writer.txn))?;
        Some(Structure { reader: outer.txn, pivot: reader.txn, first_committer: writer.txn })
    }
}
