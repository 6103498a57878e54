//! Freeing locks, and choosing which waiters get them.

use std::cmp::Reverse;

use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::ClientId;
use simdb_models::sort;
use smallvec::SmallVec;

use super::queue::LockStruct;
use super::{Kind, RecordLock, Spot};
use crate::footprint::Use;
use crate::innodb::describe;
use crate::innodb::flavor::{EarlyUnlock, Queueing};
use crate::innodb::kernel::Kernel;
use crate::innodb::layout::Page;
use crate::innodb::notes::Part;

impl Kernel<'_, '_> {
    /// Frees the client's newest struct. False if it had none.
    pub fn release_newest(&mut self, client: ClientId) -> bool {
        let pages = (0..).map(Page).zip(self.state.queues.iter());
        let own = pages.flat_map(|(page, queue)| {
            let structs = queue.structs().iter().enumerate();
            structs
                .filter(|(_, lock)| lock.owner == client)
                .map(move |(at, lock)| (lock.serial, page, at))
        });
        let Some((_, page, at)) = own.max() else { return false };
        self.remove_struct(page, at);
        true
    }

    /// Frees the lock that the client's statement has on a counter.
    pub fn release_counters(&mut self, client: ClientId) {
        for page in self.model.layout.pages() {
            if self.model.layout.page(page).1.is_none()
                && let Some(at) =
                    self.state.queue(page).structs().iter().position(|lock| lock.owner == client)
            {
                self.report_unlock(client, &RecordLock::on_counter(page));
                self.withdraw_struct(page, at);
            }
        }
    }

    /// Removes a struct whose owner may go on to make more.
    fn withdraw_struct(&mut self, page: Page, at: usize) {
        let LockStruct { owner, serial, .. } = self.state.queue(page).structs[at];
        self.remove_struct(page, at);
        let is_later = |lock: &LockStruct| lock.owner == owner && lock.serial > serial;
        for page in self.model.layout.pages() {
            if self.state.queue(page).structs().iter().any(is_later) {
                let structs = self.state.queue_mut(page).structs.iter_mut();
                structs.filter(|lock| is_later(lock)).for_each(|lock| lock.serial -= 1);
            }
        }
    }

    /// Takes back the client's waiting request, if it has one.
    pub fn cancel_wait(&mut self, client: ClientId) {
        if let Some(wait) = self.state.waits.end(client)
            && let Some(at) = self.state.queue(wait.page).position_of_wait(client)
        {
            self.withdraw_struct(wait.page, at);
            // Those behind it have just been pointed at its blocker, which its own wait's end strikes off again.
            if wait.why == LockReason::AutoIncrement {
                self.state.waits.spare_from_check(wait.blocker);
            }
        }
    }

    /// Gives up one lock before the transaction ends. Source: `lock_rec_unlock`.
    pub fn unlock(&mut self, client: ClientId, lock: &RecordLock) {
        // MariaDB's first struct may be that of an insert which once waited here. The lock then stays.
        let any_kind = self.model.flavor.early_unlock == EarlyUnlock::ClusteredScans;
        let found = self.state.queue(lock.page).on(&lock.spot).find(|(_, own)| {
            own.owner == client && own.mode == lock.mode && (any_kind || own.kind == Kind::Record)
        });
        let Some((at, cleared)) = found.map(|(at, own)| (at, own.lock_on(lock.page, &lock.spot)))
        else {
            return;
        };
        self.report_unlock(client, &cleared);
        self.note_release(lock.page, at, Some(&lock.spot));
        self.state.queue_mut(lock.page).structs[at].clear(&lock.spot);
        match self.model.flavor.queueing {
            Queueing::ContentionAware => self.grant_heaviest_first(client, lock.page, &lock.spot),
            Queueing::FirstCome => self.grant_in_order(lock.page, Some(&lock.spot)),
        }
        self.after_edges_moved();
    }

    fn report_unlock(&mut self, client: ClientId, lock: &RecordLock) {
        self.emit(client, |model, state| EventKind::Unlocked {
            lock: describe::lock(model, state, lock),
        });
    }

    fn remove_struct(&mut self, page: Page, at: usize) {
        self.note_release(page, at, None);
        let freed = self.state.queue_mut(page).structs.remove(at);
        if !self.state.queue(page).structs().iter().any(|lock| lock.waiting) {
            return;
        }
        match self.model.flavor.queueing {
            Queueing::ContentionAware => {
                for spot in &freed.spots {
                    self.grant_heaviest_first(freed.owner, page, spot);
                }
            }
            Queueing::FirstCome => self.grant_in_order(page, None),
        }
        self.after_edges_moved();
    }

    /// The clients that wait on the page, or on one spot of it, in list order.
    fn waiters(&self, page: Page, spot: Option<&Spot>) -> SmallVec<[ClientId; 4]> {
        let structs = self.state.queue(page).structs().iter();
        let waiting = structs.filter(|lock| lock.waiting && spot.is_none_or(|spot| lock.has(spot)));
        waiting.map(|lock| lock.owner).collect()
    }

    fn wanted_by(&self, client: ClientId, page: Page) -> (usize, RecordLock) {
        let queue = self.state.queue(page);
        let at = queue.position_of_wait(client).expect("a waiter has a waiting struct");
        (at, queue.structs[at].lock_on(page, &queue.structs[at].spots[0]))
    }

    /// Grants each request that conflicts with nothing ahead of it, granted or waiting.
    fn grant_in_order(&mut self, page: Page, spot: Option<&Spot>) {
        for client in self.waiters(page, spot) {
            let (at, lock) = self.wanted_by(client, page);
            match self.first_conflict(client, &lock, at) {
                (Some(blocker), _) => {
                    self.state.waits.redirect(client, blocker);
                    self.state.waits.check_later(blocker);
                }
                (None, first_passed) => self.grant(client, &lock, at, first_passed.unwrap_or(at)),
            }
        }
    }

    /// Looks only at those who waited for the releaser, and grants each request that conflicts with
    /// no granted lock. So a heavy waiter can overtake a lighter one that came first.
    fn grant_heaviest_first(&mut self, releaser: ClientId, page: Page, spot: &Spot) {
        let mut waiters = self.waiters(page, Some(spot));
        waiters.retain(|client| self.state.waits.blocker(*client) == Some(releaser));
        if waiters.len() > 1 {
            let victims = self.victims_rolling_back();
            sort::by_key(&mut waiters, |client| {
                Reverse(self.state.waits.schedule_weight(*client, victims))
            });
        }
        let mut newly_granted = 0;
        for client in waiters {
            let (at, lock) = self.wanted_by(client, page);
            // Those granted in this pass stand at the front, the latest first.
            let in_the_way = |new: bool| {
                let queue = self.state.queue(page).on(spot);
                let mut granted =
                    queue.filter(|(at, other)| !other.waiting && (*at < newly_granted) == new);
                granted
                    .rfind(|(_, other)| other.blocks(client, &lock))
                    .map(|(_, other)| other.owner)
            };
            match in_the_way(false).or_else(|| in_the_way(true)) {
                Some(blocker) => self.state.waits.redirect(client, blocker),
                None => {
                    self.grant(client, &lock, at, 0);
                    newly_granted += 1;
                }
            }
        }
    }

    fn grant(&mut self, client: ClientId, lock: &RecordLock, at: usize, new_position: usize) {
        let queue = self.state.queue_mut(lock.page);
        queue.structs[at].waiting = false;
        queue.move_to(at, new_position);
        self.note_lock(lock);
        self.state.notes.uses(Part::StructOrder(lock.page), Use::Joins);
        if let Some(wait) = self.state.waits.end(client) {
            self.report_lock(client, lock, wait.why);
        }
    }
}
