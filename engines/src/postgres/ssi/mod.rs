//! Serializable snapshot isolation (SSI): what SERIALIZABLE adds to REPEATABLE READ.
//!
//! Two doctors are on call, and each leaves if the other is still there. They write different rows, so
//! nobody waits, and snapshots alone would let both commit. This is write skew. Under SSI:
//!
//! ```text
//! a: SELECT count(*) FROM doctors WHERE on_call          takes a SIREAD lock on the table
//! b: SELECT count(*) FROM doctors WHERE on_call          takes one too
//! a: UPDATE doctors SET on_call = false WHERE id = 1     meets b's lock:  b ──rw──▶ a
//! b: UPDATE doctors SET on_call = false WHERE id = 2     meets a's lock:  a ──rw──▶ b
//! a: COMMIT                                              finds a ──rw──▶ b ──rw──▶ a, and dooms b
//! b: COMMIT                                              fails with 40001
//! ```
//! An *rw-conflict* `r ──rw──▶ w` says that r did not see a write of w's to something that it read, so r
//! must come before w in any serial order. It is an *out-conflict* of r and an *in-conflict* of w. If the
//! read comes first, the write finds its SIREAD lock (`siread`). If the write comes first, the read finds
//! a version that its snapshot does not show (`conflict`).
//!
//! Every cycle that snapshot isolation allows has two such conflicts in a row, and the transaction at
//! their far end is the first of the cycle to commit. This is the *dangerous structure*:
//!
//! ```text
//! reader ──rw──▶ pivot ──rw──▶ first committer        (the reader may be the first committer)
//! ```
//! The server fails a transaction as soon as it sees one, and prefers the pivot. It never looks for the
//! rest of the cycle, so some failures are needless. One case is known to be harmless: a reader that only
//! reads is in danger only if the first committer committed before that reader's snapshot. A committed
//! transaction's locks and conflicts stay until every transaction that overlapped it has ended.
//!
//! # How the model differs
//!
//! - The server orders commits and snapshots by a counter, `commitSeqNo`. Here each participant lists the
//!   commits that came before it.
//! - A conflict is stored once, with its writer, and a doomed transaction's are dropped at once.
//! - A READ ONLY transaction that is not DEFERRABLE keeps its locks even if its snapshot later turns out
//!   to be safe. They can then be part of no dangerous structure.
//! - Memory never runs short, so old transactions are never summarized.
//!
//! Source: `predicate.c`, `README-SSI`, and Ports and Grittner, VLDB 2012.

mod conflict;
mod siread;

use simdb_models::id::TxnId;

pub use conflict::ConflictCheck;
pub use siread::{Siread, SireadTarget};

/// Only SERIALIZABLE transactions take part, each from its snapshot on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ssi {
    /// Sorted by transaction.
    pub participants: Vec<Participant>,
    /// Sorted by target. The holders of one target are in the order in which they came.
    pub locks: Vec<Siread>,
}

/// What SSI knows of one transaction. It is the server's `SERIALIZABLEXACT`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Participant {
    pub txn: TxnId,
    pub phase: Phase,
    /// It was declared READ ONLY, or has committed without a write.
    read_only: bool,
    wrote: bool,
    /// The participants that passed their commit check before its snapshot was taken. Once it has
    /// committed a write, those that passed it before that commit. Sorted.
    pub earlier_commits: Vec<TxnId>,
    /// The transactions that read what it overwrites, in the order in which that was noticed.
    pub in_conflicts: Vec<TxnId>,
    /// The transactions that overwrote what it read and committed before it did. It is set at
    /// commit.
    earlier_out_conflicts: Vec<TxnId>,
    /// For DEFERRABLE: the writers that could still make its snapshot unsafe.
    pub awaited_writers: Vec<TxnId>,
    /// For DEFERRABLE: one of those writers has made it unsafe.
    is_unsafe: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Phase {
    #[default]
    Open,
    /// It fails at its next read, write or COMMIT.
    Doomed,
    /// It has passed its commit check, and has not yet told SSI that it is done.
    Prepared,
    Committed,
}

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    Commit,
    Abort,
}

/// What a DEFERRABLE transaction knows of its snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safety<'s> {
    Safe,
    Unsafe,
    Awaits(&'s [TxnId]),
}

impl Participant {
    fn is_prepared(&self) -> bool {
        matches!(self.phase, Phase::Prepared | Phase::Committed)
    }

    fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Prepared)
    }

    /// Whether `first`, which has passed its commit check, did so early enough to be the first
    /// committer of a dangerous structure with this participant in it. For a read-only participant
    /// that means before its snapshot.
    fn follows(&self, first: TxnId) -> bool {
        !(self.read_only || self.phase == Phase::Committed) || self.earlier_commits.contains(&first)
    }
}

impl Ssi {
    fn participant(&self, txn: TxnId) -> Option<&Participant> {
        self.participants.iter().find(|participant| participant.txn == txn)
    }

    fn participant_mut(&mut self, txn: TxnId) -> Option<&mut Participant> {
        self.participants.iter_mut().find(|participant| participant.txn == txn)
    }

    pub fn has(&self, txn: TxnId) -> bool {
        self.participant(txn).is_some()
    }

    pub fn is_doomed(&self, txn: TxnId) -> bool {
        self.participant(txn).is_some_and(|participant| participant.phase == Phase::Doomed)
    }

    /// Only a pivot is doomed, and a pivot has written.
    pub fn can_be_doomed(&self, txn: TxnId) -> bool {
        self.participant(txn).is_some_and(|own| own.wrote || own.phase == Phase::Doomed)
    }

    /// Whether the conflict is known, and stays so while both its ends take part and `own` is one that runs.
    pub fn keeps_conflict(&self, reader: TxnId, writer: TxnId, own: TxnId) -> bool {
        self.participant(writer).is_some_and(|writer| writer.in_conflicts.contains(&reader))
            && (own == writer || self.participant(reader).is_some_and(|reader| !reader.read_only))
    }

    /// Whether a DEFERRABLE transaction waits for this one.
    pub fn is_awaited(&self, txn: TxnId) -> bool {
        self.participants.iter().any(|other| other.awaited_writers.contains(&txn))
    }

    fn prepared(&self) -> Vec<TxnId> {
        self.participants
            .iter()
            .filter(|participant| participant.is_prepared())
            .map(|participant| participant.txn)
            .collect()
    }

    /// The transaction takes its snapshot. Source: `GetSerializableTransactionSnapshotInt`.
    pub fn join(&mut self, txn: TxnId, read_only: bool, deferrable: bool) {
        debug_assert!(!self.has(txn), "a transaction takes part with one snapshot");
        let writers = self
            .participants
            .iter()
            .filter(|participant| participant.is_running() && !participant.read_only);
        let mut awaited_writers: Vec<TxnId> = writers.map(|participant| participant.txn).collect();
        // A read-only transaction is in danger only from a writer that was already running when it
        // took its snapshot. With none, it needs no SIREAD locks and takes no part.
        if read_only && awaited_writers.is_empty() {
            return;
        }
        if !(read_only && deferrable) {
            awaited_writers.clear();
        }
        let participant = Participant {
            txn,
            read_only,
            earlier_commits: self.prepared(),
            awaited_writers,
            ..Participant::default()
        };
        self.participants
            .insert(self.participants.partition_point(|other| other.txn < txn), participant);
    }

    /// Whether a DEFERRABLE transaction can start to read. Source: `GetSafeSnapshot`.
    pub fn safety(&self, txn: TxnId) -> Safety<'_> {
        match self.participant(txn) {
            Some(participant) if participant.is_unsafe => Safety::Unsafe,
            Some(participant) if !participant.awaited_writers.is_empty() => {
                Safety::Awaits(&participant.awaited_writers)
            }
            _ => Safety::Safe,
        }
    }

    /// The transaction has ended. Source: `ReleasePredicateLocks`.
    pub fn release(&mut self, txn: TxnId, ending: Ending) {
        match ending {
            Ending::Commit => self.record_commit(txn),
            Ending::Abort => self.forget(txn),
        }
        self.participants
            .iter_mut()
            .for_each(|participant| participant.awaited_writers.retain(|other| *other != txn));
        self.forget_old_commits();
    }

    fn record_commit(&mut self, txn: TxnId) {
        let mut earlier_out_conflicts = Vec::new();
        let mut finished = Vec::new();
        for other in &mut self.participants {
            if other.phase == Phase::Committed && other.in_conflicts.contains(&txn) {
                other.in_conflicts.retain(|reader| *reader != txn);
                earlier_out_conflicts.push(other.txn);
            }
            if other.phase == Phase::Committed || other.read_only {
                finished.push(other.txn);
            }
        }
        let prepared = self.prepared();
        let Some(participant) = self.participant_mut(txn) else { return };
        participant.phase = Phase::Committed;
        // A conflict from a reader that committed earlier, or that is read-only, is not needed any
        // more. Such a reader cannot be a pivot with this transaction as the first committer, and
        // any structure with this transaction as the pivot has been found by now.
        participant.in_conflicts.retain(|reader| !finished.contains(reader));
        if !participant.wrote {
            participant.read_only = true;
            return;
        }
        (participant.earlier_commits, participant.earlier_out_conflicts) =
            (prepared, earlier_out_conflicts);
        for at in 0..self.participants.len() {
            let waiter = &self.participants[at];
            if waiter.awaited_writers.contains(&txn)
                && self.earlier_out_conflict(txn, waiter).is_some()
            {
                self.participants[at].is_unsafe = true;
            }
        }
    }

    /// An out-conflict of the committed `pivot` whose writer committed early enough to make
    /// `reader` part of a dangerous structure.
    fn earlier_out_conflict(&self, pivot: TxnId, reader: &Participant) -> Option<TxnId> {
        let mut out_conflicts = self.participant(pivot)?.earlier_out_conflicts.iter().copied();
        out_conflicts.find(|&first| !self.has(first) || reader.follows(first))
    }

    /// Forgets each committed transaction that overlaps no running one. Source:
    /// `ClearOldPredicateLocks`.
    fn forget_old_commits(&mut self) {
        let is_old = |ssi: &Ssi, participant: &Participant| {
            let mut running = ssi.participants.iter().filter(|other| other.is_running());
            participant.phase == Phase::Committed
                && running.all(|open| open.earlier_commits.contains(&participant.txn))
        };
        while let Some(old) = self.participants.iter().find(|participant| is_old(self, participant))
        {
            self.forget(old.txn);
        }
    }

    fn forget(&mut self, txn: TxnId) {
        self.participants.retain(|participant| participant.txn != txn);
        self.locks.retain(|lock| lock.holder != txn);
        for participant in &mut self.participants {
            participant.earlier_commits.retain(|other| *other != txn);
            participant.in_conflicts.retain(|other| *other != txn);
        }
    }

    /// No check counts a doomed transaction's locks or conflicts, so they go with it.
    fn doom(&mut self, txn: TxnId) {
        self.forget(txn);
        let participant = Participant { txn, phase: Phase::Doomed, ..Participant::default() };
        self.participants
            .insert(self.participants.partition_point(|other| other.txn < txn), participant);
    }
}
