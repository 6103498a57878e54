//! Metadata locks: how the SQL layer keeps a table's definition from changing under a transaction.
//!
//! Each statement locks the *names* of its tables until its transaction ends. Those locks never conflict
//! with each other, so nobody notices them until DDL wants a name to itself. While it waits, it keeps all
//! later statements out too:
//!
//! ```text
//! a: BEGIN; SELECT * FROM t       holds SHARED_READ
//! b: ALTER TABLE t ADD x int      waits for a, for EXCLUSIVE
//! c: SELECT * FROM t              conflicts with nothing that is held, and waits behind b
//! ```
//! The locks of `GET_LOCK` are kept here too. InnoDB knows nothing of any of them, so a cycle through both
//! a row and a name is not seen.
//!
//! A program that has no DDL and no LOCK TABLES takes no lock on a table's name.
//!
//! Source: `sql/mdl.cc`.

mod deadlock;
mod modes;

use std::sync::Arc;

use simdb_models::event::MetadataMode;
use simdb_models::event::{Blocker, EventKind, Lock, LockMode, LockObject, LockReason};
use simdb_models::id::{ClientId, TableId};
use simdb_models::inspection::LockState;

use super::kernel::Kernel;
use super::timeout::Limit;
use crate::mechanism::Waiting;

/// What a lock is on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    Table(Arc<str>),
    /// InnoDB's own lock on a table, which MariaDB takes for DDL on a parent, and for LOCK TABLES. It queues
    /// alike, but belongs to no graph that is searched here.
    Rows(TableId),
    /// That of `GET_LOCK`.
    User(Arc<str>),
}

/// What frees a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Until {
    /// Every lock begins so. A statement keeps its locks for longer only once it has them all.
    Statement,
    Transaction,
    /// UNLOCK TABLES or `RELEASE_LOCK`.
    Released,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub client: ClientId,
    pub name: Name,
    pub mode: MetadataMode,
    pub until: Until,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Metadata {
    /// Sorted. A named lock is here once for each time that it was taken.
    granted: Vec<Ticket>,
    /// In the order in which they came.
    waiters: Vec<Waiter>,
    /// The waits that have failed, of which their clients have yet to learn. Sorted.
    failed: Vec<(ClientId, Denial)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Waiter {
    wanted: Ticket,
    limit: Limit,
    why: LockReason,
}

/// Why a request was not granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Denial {
    /// It has joined the queue. Once the client can move again, it asks again.
    Queued,
    Deadlock,
    TimedOut(simdb_models::sql::Timeout),
}

impl Name {
    pub fn table(name: &str) -> Name {
        Name::Table(name.into())
    }
}

impl Ticket {
    fn described(&self) -> Lock {
        let object = match &self.name {
            Name::Table(name) => LockObject::Definition(name.to_string()),
            Name::User(name) => LockObject::Named(name.to_string()),
            Name::Rows(table) => LockObject::Table(*table),
        };
        let mode = match (&self.name, self.mode) {
            (Name::Rows(_), mode) if mode > MetadataMode::SharedWrite => {
                LockMode::Table { exclusive: mode == MetadataMode::Exclusive }
            }
            (Name::Rows(_), mode) => {
                LockMode::Intention { exclusive: mode == MetadataMode::SharedWrite }
            }
            (_, mode) => LockMode::Metadata(mode),
        };
        Lock { mode, object }
    }
}

impl Metadata {
    pub fn is_waiting(&self, client: ClientId) -> bool {
        self.waiter(client).is_some()
    }

    fn waiter(&self, client: ClientId) -> Option<&Waiter> {
        self.waiters.iter().find(|waiter| waiter.wanted.client == client)
    }

    /// Whether the client waits only because another does.
    pub fn is_behind_waiter(&self, client: ClientId) -> bool {
        self.waiter(client)
            .is_some_and(|waiter| self.in_the_way(&waiter.wanted).any(|(_, granted)| !granted))
    }

    pub fn granted(&self) -> &[Ticket] {
        &self.granted
    }

    pub fn held_by(&self, client: ClientId) -> impl Iterator<Item = &Ticket> {
        self.granted.iter().filter(move |ticket| ticket.client == client)
    }

    /// Whether the client has a lock that keeps out all that this one would.
    pub fn covers(&self, client: ClientId, name: &Name, mode: MetadataMode) -> bool {
        self.held_by(client).any(|held| held.name == *name && modes::covers(held.mode, mode))
    }

    /// What stands in the way of a request, each with whether it is granted. A waiting request counts by its
    /// mode, wherever it is in the queue.
    fn in_the_way<'m>(&'m self, wanted: &'m Ticket) -> impl Iterator<Item = (&'m Ticket, bool)> {
        let granted = self.granted.iter().filter(|held| modes::conflicts(wanted.mode, held.mode));
        let waiting = self.waiters.iter().map(|waiter| &waiter.wanted);
        let waiting = waiting.filter(|other| modes::gives_way(wanted.mode, other.mode));
        (granted.map(|held| (held, true)).chain(waiting.map(|other| (other, false))))
            .filter(|(other, _)| other.name == wanted.name && other.client != wanted.client)
    }

    pub fn add(&mut self, ticket: Ticket) {
        self.granted.insert(self.granted.partition_point(|known| *known < ticket), ticket);
    }

    /// Makes the locks of the client's statement last longer.
    pub fn keep(&mut self, client: ClientId, until: Until) {
        let is_new = |ticket: &Ticket| ticket.client == client && ticket.until == Until::Statement;
        self.granted.iter_mut().filter(|ticket| is_new(ticket)).for_each(|new| {
            // InnoDB's own locks outlast no transaction.
            new.until = if matches!(new.name, Name::Rows(_)) { Until::Transaction } else { until };
        });
        simdb_models::sort::ascending(&mut self.granted);
    }

    /// `locks_for_ddl` says whether a client is running a LOCK TABLES under which it will run DDL.
    pub fn waiting(
        &self,
        client: ClientId,
        locks_for_ddl: impl Fn(ClientId) -> bool,
    ) -> Option<Waiting> {
        let waiter = self.waiter(client)?;
        let is_stuck_change = |other: &Ticket| {
            let other = self.waiter(other.client);
            other.is_some_and(|other| {
                (other.why == LockReason::SchemaChange || locks_for_ddl(other.wanted.client))
                    && !other.limit.is_brief()
            })
        };
        let is_stalled = waiter.why == LockReason::TableUse
            && self.in_the_way(&waiter.wanted).all(|(other, _)| is_stuck_change(other));
        Some(Waiting { is_stalled, ..waiter.limit.waiting() })
    }

    /// The granted locks, and then the requests.
    pub fn locks(&self) -> impl Iterator<Item = LockState> {
        let granted = self.granted.chunk_by(|one, next| one == next).map(|holds| (&holds[0], true));
        let all = granted.chain(self.waiters.iter().map(|waiter| (&waiter.wanted, false)));
        all.map(|(ticket, granted)| LockState {
            client: ticket.client,
            lock: ticket.described(),
            granted,
        })
    }

    /// Each waiter, with the first that is in its way.
    pub fn waits(&self) -> impl Iterator<Item = (ClientId, ClientId)> {
        self.waiters.iter().filter_map(|Waiter { wanted, .. }| {
            Some((wanted.client, self.in_the_way(wanted).next()?.0.client))
        })
    }

    /// Panics if two granted locks conflict, or if a request waits for nothing.
    pub fn check_invariants(&self) {
        for held in &self.granted {
            let rival = self.in_the_way(held).find(|(_, granted)| *granted);
            assert!(rival.is_none(), "{held:?} was granted together with {rival:?}");
        }
        assert_eq!(self.waits().count(), self.waiters.len(), "a request waits for nothing");
    }
}

impl Kernel<'_, '_> {
    /// Takes a lock for the running statement, unless the client has as much. Source:
    /// `MDL_context::acquire_lock`.
    pub fn lock_name(
        &mut self,
        client: ClientId,
        (name, mode): (&Name, MetadataMode),
        limit: Limit,
        why: LockReason,
    ) -> Result<(), Denial> {
        self.learn_of_failed_wait(client)?;
        let metadata = &self.state.metadata;
        if metadata.covers(client, name, mode) {
            return Ok(());
        }
        let wanted = Ticket { client, name: name.clone(), mode, until: Until::Statement };
        if metadata.in_the_way(&wanted).next().is_none() {
            self.grant_name(wanted, why);
            return Ok(());
        }
        if limit.length.is_some_and(|length| length.is_zero()) {
            self.emit(client, |_, _| EventKind::TimedOut { timeout: limit.timeout });
            return Err(Denial::TimedOut(limit.timeout));
        }
        self.emit(client, |_, state| {
            let blocker = |(other, granted): (&Ticket, bool)| Blocker {
                client: other.client,
                lock: other.described(),
                granted,
            };
            let mut blockers: Vec<_> = state.metadata.in_the_way(&wanted).map(blocker).collect();
            blockers.dedup_by_key(|blocker| blocker.client);
            EventKind::Waits { wanted: wanted.described(), why, blockers }
        });
        self.state.metadata.waiters.push(Waiter { wanted, limit, why });
        self.break_name_cycles(client);
        self.learn_of_failed_wait(client)?;
        if self.state.metadata.is_waiting(client) { Err(Denial::Queued) } else { Ok(()) }
    }

    pub fn learn_of_failed_wait(&mut self, client: ClientId) -> Result<(), Denial> {
        let failed = &mut self.state.metadata.failed;
        failed
            .iter()
            .position(|(own, _)| *own == client)
            .map_or(Ok(()), |at| Err(failed.remove(at).1))
    }

    fn grant_name(&mut self, ticket: Ticket, why: LockReason) {
        self.emit(ticket.client, |_, _| EventKind::Locked { lock: ticket.described(), why });
        self.state.metadata.add(ticket);
    }

    /// Frees those of the client's locks that pass the test, and says how many they were.
    pub fn free_names(&mut self, client: ClientId, mut test: impl FnMut(&Ticket) -> bool) -> usize {
        let granted = &mut self.state.metadata.granted;
        let freed: Vec<_> =
            granted.extract_if(.., |ticket| ticket.client == client && test(ticket)).collect();
        for ticket in freed.iter().filter(|ticket| ticket.until == Until::Released) {
            self.emit(client, |_, _| EventKind::Unlocked { lock: ticket.described() });
        }
        self.wake_name_waiters();
        freed.len()
    }

    /// Grants, in the order of the queue, each request that nothing is in the way of. Source:
    /// `MDL_lock::reschedule_waiters`.
    fn wake_name_waiters(&mut self) {
        let first_free = |metadata: &Metadata| {
            let mut waiters = metadata.waiters.iter();
            waiters.position(|waiter| metadata.in_the_way(&waiter.wanted).next().is_none())
        };
        while let Some(at) = first_free(&self.state.metadata) {
            let Waiter { wanted, why, .. } = self.state.metadata.waiters.remove(at);
            self.grant_name(wanted, why);
        }
    }

    fn fail_name_wait(&mut self, client: ClientId, denial: Denial) {
        let metadata = &mut self.state.metadata;
        metadata.waiters.retain(|waiter| waiter.wanted.client != client);
        metadata.failed.push((client, denial));
        simdb_models::sort::ascending(&mut metadata.failed);
        self.wake_name_waiters();
    }

    /// Lets the client's wait for a name run out. False if it has none.
    pub fn time_out_name_wait(&mut self, client: ClientId) -> bool {
        let Some(timeout) = self.state.metadata.waiter(client).map(|waiter| waiter.limit.timeout)
        else {
            return false;
        };
        self.emit(client, |_, _| EventKind::TimedOut { timeout });
        self.fail_name_wait(client, Denial::TimedOut(timeout));
        true
    }

    pub fn withdraw_name_wait(&mut self, client: ClientId) {
        self.state.metadata.waiters.retain(|waiter| waiter.wanted.client != client);
        self.wake_name_waiters();
    }

    /// The client's connection has gone.
    pub fn forget_names(&mut self, client: ClientId) {
        self.withdraw_name_wait(client);
        self.state.metadata.failed.retain(|(own, _)| *own != client);
        self.free_names(client, |_| true);
    }
}
