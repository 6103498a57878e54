//! Who waits for whom, and who is rolled back when that is a cycle.
//!
//! A waiter may conflict with many locks, but InnoDB remembers one *blocker* for it and searches only
//! those edges. A cycle through another of the locks goes unseen until releases move the edges onto it.
//!
//! The victim is the member with the least *weight*: the rows that it has written plus its lock
//! structs. That need not be the one that closed the cycle.

use simdb_models::event::{EventKind, LockReason, VictimReason};
use simdb_models::id::ClientId;

use crate::footprint::Use;
use crate::innodb::flavor::Queueing;
use crate::innodb::kernel::Kernel;
use crate::innodb::layout::Page;
use crate::innodb::notes::Part;

/// About how many pages the other rows of a large table fill. A scan of them needs a struct for each.
const PADDING_PAGES: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waits {
    /// In the order in which they began.
    waits: Vec<Wait>,
    /// The waiters from which MariaDB will search for a deadlock when the next transaction ends.
    to_check: Vec<ClientId>,
    /// That search is due, and its victim depends on which of them it starts from.
    is_undecided: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wait {
    pub client: ClientId,
    pub blocker: ClientId,
    pub page: Page,
    pub why: LockReason,
    /// How many waits have begun since this one did.
    pub later_waits: u8,
}

impl Waits {
    pub fn all(&self) -> &[Wait] {
        &self.waits
    }

    pub fn of(&self, client: ClientId) -> Option<&Wait> {
        self.waits.iter().find(|wait| wait.client == client)
    }

    /// Whether a search for a deadlock may now start from this waiter.
    pub fn may_search_from(&self, client: ClientId) -> bool {
        self.is_undecided && self.to_check.contains(&client)
    }

    /// Whether a search for deadlocks is due, or would find one from this waiter.
    pub fn may_lead_to_victim(&self, client: ClientId) -> bool {
        !self.to_check.is_empty() || self.reach_cycle(client).is_some()
    }

    pub fn all_mut(&mut self) -> &mut [Wait] {
        &mut self.waits
    }

    pub(super) fn blocker(&self, client: ClientId) -> Option<ClientId> {
        self.of(client).map(|wait| wait.blocker)
    }

    pub(super) fn redirect(&mut self, client: ClientId, blocker: ClientId) {
        let own = self.waits.iter_mut().filter(|wait| wait.client == client);
        own.for_each(|wait| wait.blocker = blocker);
    }

    pub(super) fn check_later(&mut self, client: ClientId) {
        if self.of(client).is_some() && !self.to_check.contains(&client) {
            self.to_check.push(client);
        }
    }

    /// A wait that ends also takes its blocker off the list of those to check. So a second cycle
    /// through that blocker can stay unseen for good. Source: MariaDB,
    /// `lock_reset_lock_and_trx_wait`.
    pub(super) fn end(&mut self, client: ClientId) -> Option<Wait> {
        let wait = self.waits.remove(self.waits.iter().position(|wait| wait.client == client)?);
        self.spare_from_check(wait.blocker);
        self.spare_from_check(client);
        Some(wait)
    }

    pub(super) fn spare_from_check(&mut self, client: ClientId) {
        self.to_check.retain(|waiter| *waiter != client);
        self.is_undecided &= !self.to_check.is_empty();
    }

    /// The waiter's weight in contention-aware scheduling: how many transactions it holds up,
    /// itself included. One that has waited while many other waits began counts for as many as
    /// there are waiters, so that it does not starve. Source: MySQL,
    /// `lock_wait_compute_initial_weights`.
    pub(super) fn schedule_weight(&self, client: ClientId, victims_rolling_back: usize) -> usize {
        let waiters = self.waits.len() + victims_rolling_back;
        let own =
            |wait: &Wait| if usize::from(wait.later_waits) >= 2 * waiters { waiters } else { 1 };
        let held_up = |wait: &&Wait| self.chain(wait.client).take(waiters).any(|on| on == client);
        self.waits.iter().filter(held_up).map(own).sum()
    }

    /// The client, its blocker, that one's blocker, and so on.
    fn chain(&self, client: ClientId) -> impl Iterator<Item = ClientId> {
        std::iter::successors(Some(client), |client| self.blocker(*client))
    }

    /// The cycle that the client is in, from its blocker round to itself.
    fn cycle(&self, client: ClientId) -> Option<Vec<ClientId>> {
        let others =
            self.chain(client).skip(1).take(self.waits.len()).position(|on| on == client)?;
        Some(self.chain(client).skip(1).take(others + 1).collect())
    }

    /// A member of the cycle that the client's edges lead to, by Brent's algorithm. Which member that
    /// is decides ties. Source: MariaDB, `Deadlock::find_cycle`.
    fn reach_cycle(&self, client: ClientId) -> Option<ClientId> {
        let (mut tortoise, mut power, mut steps) = (client, 1, 0);
        for hare in self.chain(client).skip(1) {
            if hare == tortoise {
                return Some(hare);
            }
            steps += 1;
            if steps == power {
                (tortoise, power, steps) = (hare, 2 * power, 0);
            }
        }
        None
    }
}

impl Kernel<'_, '_> {
    pub(super) fn begin_wait(
        &mut self,
        client: ClientId,
        page: Page,
        blocker: ClientId,
        why: LockReason,
    ) {
        debug_assert!(
            self.state.waits.of(client).is_none(),
            "a transaction waits for one lock at a time"
        );
        self.state.notes.uses(Part::Waits, Use::Exclusive);
        let waits = &mut self.state.waits.waits;
        waits
            .iter_mut()
            .for_each(|earlier| earlier.later_waits = earlier.later_waits.saturating_add(1));
        waits.push(Wait { client, blocker, page, why, later_waits: 0 });
    }

    /// Searches for a cycle once the client's statement has stopped to wait.
    pub fn after_wait_began(&mut self, client: ClientId) {
        match self.model.flavor.queueing {
            Queueing::ContentionAware => self.after_edges_moved(),
            Queueing::FirstCome => self.search_from(client, true),
        }
    }

    /// MySQL searches all the edges, in the background, whenever one changes. Of equally light members
    /// it takes the last on the way round to the latest waiter. Source: `lock_wait_choose_victim`.
    pub(super) fn after_edges_moved(&mut self) {
        while self.model.flavor.queueing == Queueing::ContentionAware {
            let waits = &self.state.waits;
            let Some(cycle) = waits.all().iter().rev().find_map(|wait| waits.cycle(wait.client))
            else {
                return;
            };
            let victim = cycle.iter().rev().min_by_key(|member| self.weight(**member));
            self.roll_back_victim(*victim.expect("a cycle has members"), cycle);
        }
    }

    /// MariaDB searches from the waiters that a release pointed others at, once the releaser has ended.
    /// It takes them in the order of their addresses in memory, so where that decides the victim, each is a
    /// move of its own. Source: `lock_sys_t::deadlock_check`.
    pub fn after_release(&mut self) {
        while let Some(&first) = self.state.waits.to_check.first() {
            let mut victims =
                self.state.waits.to_check.iter().filter_map(|waiter| self.victim_from(*waiter));
            let one = victims.next();
            if one.is_some_and(|(one, cycle)| {
                victims.any(|(other, _)| other != one && cycle.contains(&other))
            }) {
                self.state.waits.is_undecided = true;
                return;
            }
            self.check_waiter(first);
        }
    }

    pub fn check_waiter(&mut self, waiter: ClientId) {
        self.state.waits.is_undecided = false;
        self.state.waits.to_check.retain(|other| *other != waiter);
        self.search_from(waiter, false);
    }

    /// Of equally light members, MariaDB takes the one that it searched from, or else the first.
    /// Source: `Deadlock::report`.
    fn victim_from(&self, client: ClientId) -> Option<(ClientId, Vec<ClientId>)> {
        let waits = &self.state.waits;
        let cycle = waits.cycle(waits.reach_cycle(client)?)?;
        let victim = cycle.iter().min_by_key(|member| (self.weight(**member), **member != client));
        Some((*victim?, cycle))
    }

    fn search_from(&mut self, client: ClientId, is_running: bool) {
        let Some((victim, cycle)) = self.victim_from(client) else { return };
        self.roll_back_victim(victim, cycle);
        if is_running && victim == client {
            self.after_release();
        }
    }

    /// What a rollback would throw away: its changed rows and its lock structs. Source:
    /// `TRX_WEIGHT`.
    fn weight(&self, client: ClientId) -> usize {
        let txn = self.state.txn(client);
        let rows = txn.undo.iter().filter(|undo| self.model.layout.index(undo.page).clustered);
        let structs =
            usize::from(self.struct_count(client)) + PADDING_PAGES * txn.padding_passed.len();
        rows.count() + txn.table_locks.len() + structs
    }

    fn roll_back_victim(&mut self, victim: ClientId, cycle: Vec<ClientId>) {
        if self.events.wanted() {
            let weights = cycle.iter().map(|member| self.weight(*member)).collect();
            let why = VictimReason::Lightest { weights };
            self.emit(victim, |_, _| EventKind::Deadlock { cycle, victim, why });
        }
        self.fail_as_victim(victim);
        self.cancel_wait(victim);
    }
}
