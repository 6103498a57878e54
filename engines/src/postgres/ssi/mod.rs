//! Serializable snapshot isolation.
//!
//! Snapshot isolation goes wrong only through a *dangerous structure*: two conflicts in a row, in each
//! of which a transaction reads what a concurrent one overwrites, and whose far end commits first.
//! ```text
//! reader ──rw──▶ pivot ──rw──▶ first committer        (the reader may be the first committer)
//! ```
//! The server notes each conflict, from whichever side comes second, and fails a transaction as soon
//! as two line up. It never looks for the rest of the cycle, so some failures are needless.
//!
//! The server orders commits and snapshots by a counter. Here each member lists the commits that came
//! before it, and a commit is forgotten once every open member began after it.
//! Source: `predicate.c`, and Ports and Grittner, VLDB 2012.

mod conflict;
mod siread;

use simdb_models::id::TxnId;

pub use conflict::Check;
pub use siread::{Siread, Target};

/// Only SERIALIZABLE transactions take part, each from its snapshot on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ssi {
    /// Sorted by transaction.
    pub members: Vec<Member>,
    /// Sorted by target. The holders of one target are in the order in which they came.
    pub locks: Vec<Siread>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Member {
    pub txn: TxnId,
    pub phase: Phase,
    /// It was declared so, or has committed without a write.
    read_only: bool,
    wrote: bool,
    /// The members that passed their commit check before its snapshot or, once it has committed a
    /// write, before that commit. Sorted.
    pub after: Vec<TxnId>,
    /// Those that read what it overwrites, in the order in which that was noticed.
    pub readers: Vec<TxnId>,
    /// Set when it commits: those that overwrote what it read, and committed before it.
    overtaken_by: Vec<TxnId>,
    /// For DEFERRABLE: the writers that could still make its snapshot unsafe.
    pub awaited: Vec<TxnId>,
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

impl Member {
    fn is_prepared(&self) -> bool {
        matches!(self.phase, Phase::Prepared | Phase::Committed)
    }

    fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Prepared)
    }

    /// Whether `first`, which is prepared, is early enough to end a structure that has this member
    /// in it. A read-only member is safe unless `first` committed before its snapshot.
    fn follows(&self, first: TxnId) -> bool {
        !(self.read_only || self.phase == Phase::Committed) || self.after.contains(&first)
    }
}

impl Ssi {
    fn member(&self, txn: TxnId) -> Option<&Member> {
        self.members.iter().find(|member| member.txn == txn)
    }

    fn member_mut(&mut self, txn: TxnId) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.txn == txn)
    }

    pub fn has(&self, txn: TxnId) -> bool {
        self.member(txn).is_some()
    }

    pub fn is_doomed(&self, txn: TxnId) -> bool {
        self.member(txn).is_some_and(|member| member.phase == Phase::Doomed)
    }

    fn prepared(&self) -> Vec<TxnId> {
        self.members.iter().filter(|member| member.is_prepared()).map(|member| member.txn).collect()
    }

    /// The transaction takes its snapshot. Source: `GetSerializableTransactionSnapshotInt`.
    pub fn join(&mut self, txn: TxnId, read_only: bool, deferrable: bool) {
        let writers = self.members.iter().filter(|member| member.is_running() && !member.read_only);
        let mut awaited: Vec<TxnId> = writers.map(|member| member.txn).collect();
        // A pivot of its would have to be running now.
        if read_only && awaited.is_empty() {
            return;
        }
        if !(read_only && deferrable) {
            awaited.clear();
        }
        let member =
            Member { txn, read_only, after: self.prepared(), awaited, ..Member::default() };
        self.members.insert(self.members.partition_point(|other| other.txn < txn), member);
    }

    /// Source: `GetSafeSnapshot`.
    pub fn safety(&self, txn: TxnId) -> Safety<'_> {
        match self.member(txn) {
            Some(member) if member.is_unsafe => Safety::Unsafe,
            Some(member) if !member.awaited.is_empty() => Safety::Awaits(&member.awaited),
            _ => Safety::Safe,
        }
    }

    /// The transaction has ended. Source: `ReleasePredicateLocks`.
    pub fn release(&mut self, txn: TxnId, ending: Ending) {
        match ending {
            Ending::Commit => self.record_commit(txn),
            Ending::Abort => self.forget(txn),
        }
        self.members.iter_mut().for_each(|member| member.awaited.retain(|other| *other != txn));
        self.forget_old_commits();
    }

    fn record_commit(&mut self, txn: TxnId) {
        let mut overtaken_by = Vec::new();
        let mut finished = Vec::new();
        for other in &mut self.members {
            if other.phase == Phase::Committed && other.readers.contains(&txn) {
                other.readers.retain(|reader| *reader != txn);
                overtaken_by.push(other.txn);
            }
            if other.phase == Phase::Committed || other.read_only {
                finished.push(other.txn);
            }
        }
        let prepared = self.prepared();
        let Some(member) = self.member_mut(txn) else { return };
        member.phase = Phase::Committed;
        // Such a reader can no longer be a pivot, nor can this one be with it.
        member.readers.retain(|reader| !finished.contains(reader));
        if !member.wrote {
            member.read_only = true;
            return;
        }
        (member.after, member.overtaken_by) = (prepared, overtaken_by);
        for at in 0..self.members.len() {
            let waiter = &self.members[at];
            if waiter.awaited.contains(&txn) && self.overtaken_before(txn, waiter).is_some() {
                self.members[at].is_unsafe = true;
            }
        }
    }

    /// One that overtook the committed `pivot` early enough to endanger `reader`.
    fn overtaken_before(&self, pivot: TxnId, reader: &Member) -> Option<TxnId> {
        let mut overtakers = self.member(pivot)?.overtaken_by.iter().copied();
        overtakers.find(|&first| !self.has(first) || reader.follows(first))
    }

    /// Source: `ClearOldPredicateLocks`.
    fn forget_old_commits(&mut self) {
        let is_old = |ssi: &Ssi, member: &Member| {
            let mut running = ssi.members.iter().filter(|other| other.is_running());
            member.phase == Phase::Committed && running.all(|open| open.after.contains(&member.txn))
        };
        while let Some(old) = self.members.iter().find(|member| is_old(self, member)) {
            self.forget(old.txn);
        }
    }

    fn forget(&mut self, txn: TxnId) {
        self.members.retain(|member| member.txn != txn);
        self.locks.retain(|lock| lock.holder != txn);
        for member in &mut self.members {
            member.after.retain(|other| *other != txn);
            member.readers.retain(|other| *other != txn);
        }
    }

    /// No check counts a doomed transaction's locks or conflicts, so they go with it.
    fn doom(&mut self, txn: TxnId) {
        self.forget(txn);
        let member = Member { txn, phase: Phase::Doomed, ..Member::default() };
        self.members.insert(self.members.partition_point(|other| other.txn < txn), member);
    }
}
