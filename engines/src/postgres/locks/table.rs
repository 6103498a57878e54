//! Table locks, advisory locks, and the tuple locks for which the waiters of a row queue.
//!
//! A request waits if it conflicts with a holder or with a waiter, so a stream of readers cannot
//! starve a writer. One exception keeps that fairness from making deadlocks: a holder's further
//! request goes ahead of the first waiter that it already blocks.
//! Source: `LockAcquire`, `JoinWaitQueue`, `ProcLockWakeup`.

use std::collections::BTreeMap;

use simdb_models::id::{ClientId, SequenceId, TableId};

use super::Mode;
use super::modes::conflict;
use crate::postgres::storage::Tid;

/// What is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tag {
    Table(TableId),
    Sequence(SequenceId),
    /// A tuple lock: the right to be the next who waits for a version. The row lock itself is in
    /// `xmax`.
    Tuple(TableId, Tid),
    Advisory(AdvisoryKey),
}

/// One number and two numbers never name the same lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AdvisoryKey(pub i64, pub Option<i64>);

/// How long a lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// Until it is unlocked as often as it was taken.
    Session,
    /// Until the transaction ends or this savepoint rolls back.
    Transaction { sub: u32 },
}

/// A lock that is held or asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LockRequest {
    pub client: ClientId,
    pub mode: Mode,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acquired {
    Granted,
    Queued,
    /// It would have to wait, and was asked not to.
    Refused,
    /// It and this waiter each hold what the other wants.
    Deadlocked(ClientId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LockTable(BTreeMap<Tag, Lock>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lock {
    /// Sorted.
    pub holders: Vec<LockRequest>,
    pub queue: Vec<LockRequest>,
}

impl LockRequest {
    pub fn blocks(&self, other: &LockRequest) -> bool {
        self.client != other.client && conflict(self.mode, other.mode)
    }
}

impl Lock {
    fn is_free_for(&self, request: &LockRequest, ahead: &[LockRequest]) -> bool {
        !self.holders.iter().chain(ahead).any(|other| other.blocks(request))
    }

    fn holder_blocks(&self, holder: ClientId, request: &LockRequest) -> bool {
        self.holders.iter().any(|held| held.client == holder && held.blocks(request))
    }

    fn grant(&mut self, request: LockRequest) {
        let outlasts = |held: &LockRequest| {
            (held.client, held.mode) == (request.client, request.mode)
                && held.scope != Scope::Session
        };
        if request.scope == Scope::Session || !self.holders.iter().any(outlasts) {
            self.holders.insert(self.holders.partition_point(|held| *held < request), request);
        }
    }

    /// Grants, in order, each waiter that conflicts with no holder and no waiter ahead of it.
    fn grant_waiters(&mut self) {
        for request in std::mem::take(&mut self.queue) {
            if self.is_free_for(&request, &self.queue) {
                self.grant(request);
            } else {
                self.queue.push(request);
            }
        }
    }
}

impl LockTable {
    pub fn get(&self, tag: Tag) -> Option<&Lock> {
        self.0.get(&tag)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Tag, &Lock)> {
        self.0.iter().map(|(tag, lock)| (*tag, lock))
    }

    pub fn is_queued(&self, tag: Tag, client: ClientId) -> bool {
        self.get(tag).is_some_and(|lock| lock.queue.iter().any(|request| request.client == client))
    }

    /// Whether the client holds or wants any lock.
    pub fn involves(&self, client: ClientId) -> bool {
        let mut requests = self.0.values().flat_map(|lock| lock.holders.iter().chain(&lock.queue));
        requests.any(|request| request.client == client)
    }

    pub fn acquire(&mut self, tag: Tag, request: LockRequest, may_wait: bool) -> Acquired {
        let lock = self.0.entry(tag).or_default();
        let is_held =
            |held: &LockRequest| (held.client, held.mode) == (request.client, request.mode);
        let blocked =
            lock.queue.iter().position(|waiter| lock.holder_blocks(request.client, waiter));
        let place = blocked.unwrap_or(lock.queue.len());
        if lock.holders.iter().any(is_held) || lock.is_free_for(&request, &lock.queue[..place]) {
            lock.grant(request);
            return Acquired::Granted;
        }
        match lock.queue.get(place).map(|waiter| waiter.client) {
            _ if !may_wait => Acquired::Refused,
            Some(waiter) if lock.holder_blocks(waiter, &request) => Acquired::Deadlocked(waiter),
            _ => {
                lock.queue.insert(place, request);
                Acquired::Queued
            }
        }
    }

    /// Gives up one hold, and says whether there was one.
    pub fn release(&mut self, tag: Tag, request: LockRequest) -> bool {
        let Some(lock) = self.0.get_mut(&tag) else { return false };
        let Ok(at) = lock.holders.binary_search(&request) else { return false };
        lock.holders.remove(at);
        self.grant_waiters();
        true
    }

    /// Takes the client out of every queue, and frees its locks of these scopes.
    pub fn release_all(&mut self, client: ClientId, ends: impl Fn(Scope) -> bool) {
        for lock in self.0.values_mut() {
            lock.queue.retain(|request| request.client != client);
            lock.holders.retain(|request| request.client != client || !ends(request.scope));
        }
        self.grant_waiters();
    }

    /// Puts a queue into the order that the deadlock detector found.
    pub fn reorder(&mut self, tag: Tag, queue: Vec<LockRequest>) {
        self.0.entry(tag).or_default().queue = queue;
        self.grant_waiters();
    }

    fn grant_waiters(&mut self) {
        self.0.values_mut().for_each(Lock::grant_waiters);
        self.0.retain(|_, lock| !lock.holders.is_empty());
    }
}
