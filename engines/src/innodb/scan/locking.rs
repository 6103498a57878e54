//! The locking scan, which UPDATE, DELETE and locking reads all use. Source: `row_search_mvcc`.
//!
//! It goes record by record: lock it, pass over it if it is delete-marked, lock its row, see whether
//! the range has ended, and only then hand the row to WHERE. So it locks what it *passes*, whether or
//! not that matches. After a wait it looks at the same record again, and never goes back.
//!
//! | at REPEATABLE READ and above | locks |
//! | --- | --- |
//! | a primary key that is there | the record alone |
//! | an equality | each match with its gap, then the gap after them |
//! | a range | each record with its gap, and the first one beyond |
//!
//! The low levels lock records only, and give back at once those that they turn out not to want.

use simdb_models::event::EventKind;
use simdb_models::sql::WhenBusy;
use simdb_models::target::Level;
use smallvec::SmallVec;

use super::{Found, Notes, Outcome, Search, Stretch, Visit};
use crate::exec::{Resumable, Run, Stop, holds};
use crate::innodb::execution::Execution;
use crate::innodb::flavor::EarlyUnlock;
use crate::innodb::layout::{Edge, IndexLayout, Key, Side};
use crate::innodb::lock::{Grant, Kind, Manner, Mode, RecordLock, Spot};
use crate::innodb::{describe, errors};

/// A locking scan of one stretch.
pub struct Cursor<'a> {
    search: Search<'a>,
    stretch: Stretch,
    is_equality: bool,
    is_unique: bool,
    is_low: bool,
    position: Edge,
    last: Last,
    /// The locks on the current row that a low level may give back.
    unlockable: SmallVec<[RecordLock; 2]>,
    has_found: bool,
}

/// What the cursor did last, as far as its next step depends on it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Opened,
    Moved,
    Peeked,
    /// The row that it peeked at matches, so now it must be locked.
    Insisted,
    /// It locked the record that equals the range's inclusive end.
    ReachedBound,
    /// It passed over a record beyond the range.
    PassedBeyond,
    Ended,
}

impl<'a> Cursor<'a> {
    pub fn new(x: &Execution<'a, '_>, mut search: Search<'a>, stretch: Stretch) -> Cursor<'a> {
        let (index, session) = (search.index, x.session());
        let (is_equality, is_unique) =
            (search.knows_end && stretch.is_equality(index), stretch.is_unique(index));
        search.backward &= !is_unique;
        search.covered &= search.mode == Mode::Shared;
        if search.backward && (is_equality || !x.model.flavor.pushes_down_descending) {
            search.pushed = None;
        }
        search.semi_consistent &= index.clustered
            && !is_unique
            && session.is_low()
            && !(session.snapshot_isolation && session.current.level == Level::ReadCommitted);
        Cursor {
            position: if search.backward { stretch.end.clone() } else { stretch.start.clone() },
            search,
            stretch,
            is_equality,
            is_unique,
            is_low: session.is_low(),
            last: Last::Opened,
            unlockable: SmallVec::new(),
            has_found: false,
        }
    }

    /// The next row of the stretch. It is locked, unless [`Cursor::has_peeked`].
    pub fn next(&mut self, x: &mut Execution<'a, '_>, notes: &mut Notes<'_>) -> Run<Option<Found>> {
        // Without gap locks, rows can arrive behind a scan even while it waits at its first record.
        if self.is_low && !(self.is_unique && self.search.index.clustered) {
            notes.open(x)?;
        }
        while self.last != Last::Ended {
            self.unlockable.clear();
            let found = match x.attempt(|x, waited_at| self.visit(x, waited_at))? {
                Some(visit) => self.follow(x, visit, notes)?,
                None => {
                    self.last = Last::Ended;
                    None
                }
            };
            notes.open(x)?;
            if found.is_some() {
                self.has_found = true;
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub fn has_peeked(&self) -> bool {
        self.last == Last::Peeked
    }

    /// Goes back to lock the row that was peeked at.
    pub fn insist(&mut self) {
        self.position = Edge::past(self.position.prefix.clone(), !self.search.backward);
        self.last = Last::Insisted;
    }

    /// The current row is not wanted.
    pub fn reject(&mut self, x: &mut Execution<'a, '_>) -> Run<()> {
        let locks = std::mem::take(&mut self.unlockable);
        if locks.is_empty() {
            return Ok(());
        }
        x.once(|x| {
            if x.may_mistake_for_own(self.search.index, &self.position.prefix) {
                x.progress.races_purge ^= true;
                match (x.progress.races_purge, x.lost_to_purge) {
                    (true, _) => return Err(Stop::Paused),
                    (false, false) => return Ok(()),
                    (false, true) => {}
                }
            }
            locks.iter().for_each(|lock| x.kernel.unlock(x.client, lock));
            Ok(())
        })
    }

    /// Finds the next record and locks it. `None` ends the scan.
    fn visit(&self, x: &mut Execution<'a, '_>, waited_at: Option<Spot>) -> Run<Option<Visit>> {
        let Search { index, mode, backward, .. } = self.search;
        x.kernel.lock_table(x.client, index.table, mode);
        if backward && self.last == Last::Opened && waited_at.is_none() {
            self.lock_gap(x, Spot::of(x.state().records(index).above(index, &self.position)))?;
        }
        let resumed =
            waited_at.as_ref().and_then(Spot::key).map(|key| Edge::past(key.clone(), !backward));
        let position = resumed.as_ref().unwrap_or(&self.position);
        let Some(record) = x.state().records(index).next(index, position, backward) else {
            let knows_it_is_out = self.last == Last::PassedBeyond
                && self.search.knows_end
                && x.model.flavor.knows_range_end
                && self.search.pushed.is_none();
            if !backward && !knows_it_is_out {
                self.lock_gap(x, Spot::Supremum)?;
            }
            return Ok(None);
        };
        let (key, is_marked) = (record.key.clone(), record.marked);
        match self.kind_for(x, &key, is_marked) {
            None => Ok(None),
            Some(Kind::Gap) => self.lock_gap(x, Spot::Record(key)).map(|()| None),
            Some(kind) => {
                let has_waited = waited_at.is_some_and(|spot| spot.key() == Some(&key));
                self.lock_record(x, key, (kind, is_marked), has_waited).map(Some)
            }
        }
    }

    /// The lock for the next record. A gap lock, or none, means that the stretch has ended.
    fn kind_for(&self, x: &Execution<'a, '_>, key: &Key, is_marked: bool) -> Option<Kind> {
        let (Search { index, backward, .. }, flavor) = (self.search, &x.model.flavor);
        let is_beyond = !self.stretch.contains(index, key);
        // Going down, only the first read is told which values are wanted.
        if is_beyond && self.is_equality && !(backward && self.has_found) {
            return Some(Kind::Gap);
        }
        if self.is_low {
            return Some(Kind::Record);
        }
        if !index.clustered {
            let is_hit = self.is_unique && !is_marked;
            return Some(if is_hit { flavor.unique_secondary_hit } else { Kind::NextKey });
        }
        if backward {
            return Some(Kind::NextKey);
        }
        if is_beyond && self.search.knows_end && flavor.knows_range_end {
            return (self.last != Last::ReachedBound).then_some(Kind::Gap);
        }
        // No key in the gap below a record that equals the lower bound can be in the range.
        let starts_here = !self.has_found && is_at(index, key, &self.stretch.start, Side::Before);
        Some(if starts_here { Kind::Record } else { Kind::NextKey })
    }

    fn lock_gap(&self, x: &mut Execution<'a, '_>, spot: Spot) -> Run<()> {
        if !self.is_low {
            let lock = RecordLock::new(self.search.index.page, spot, self.search.mode, Kind::Gap);
            x.acquire(lock, Manner::Wait, self.search.why)?;
        }
        Ok(())
    }

    fn lock_record(
        &self,
        x: &mut Execution<'a, '_>,
        key: Key,
        (kind, is_marked): (Kind, bool),
        has_waited: bool,
    ) -> Run<Visit> {
        let Search { index, mode, covered, pushed, .. } = self.search;
        let lock = RecordLock::new(index.page, Spot::Record(key.clone()), mode, kind);
        let is_gone = is_marked
            && self.is_low
            && x.model.flavor.skips_committed_deletes
            && !x.is_being_written(index, &key);
        let mut outcome =
            if is_gone { Outcome::Dead } else { self.lock(x, index, &lock, has_waited)? };
        if is_marked && let Outcome::Live { unlockable } = outcome {
            if unlockable && x.model.flavor.early_unlock == EarlyUnlock::EveryIndex {
                x.kernel.unlock(x.client, &lock);
            }
            outcome = Outcome::Dead;
        }
        let only_leads_to_row = matches!(outcome, Outcome::Live { .. })
            && !(index.clustered || covered || pushed.is_some_and(|(_, tests)| !tests.is_empty()));
        let version = if only_leads_to_row { None } else { x.version_behind(index, &key, outcome) };
        if outcome == Outcome::Peeked && version.as_ref().is_none_or(|version| version.deleted) {
            outcome = Outcome::Dead;
        }
        Ok(Visit { key, outcome, version })
    }

    /// Locks an entry or a row, unless it is busy and the search has something else to do then.
    fn lock(
        &self,
        x: &mut Execution<'a, '_>,
        index: &IndexLayout,
        lock: &RecordLock,
        has_waited: bool,
    ) -> Run<Outcome> {
        let key = lock.spot.key().expect("only a record can be busy");
        let skips = self.search.when_busy == WhenBusy::SkipLocked;
        if skips && x.was_skipped(index, key) {
            return Ok(Outcome::Skipped);
        }
        let peeks = self.search.semi_consistent && self.last != Last::Insisted;
        let waits = self.search.when_busy == WhenBusy::Wait && !peeks;
        if waits && x.kernel.events.wanted() && !has_waited {
            let before = x.version_behind(index, key, Outcome::Dead).map(|version| version.number);
            x.progress.version_before_wait = Some(before.unwrap_or_default());
        }
        match x.acquire(
            lock.clone(),
            if waits { Manner::Wait } else { Manner::Try },
            self.search.why,
        )? {
            Grant::Busy(_) if !(skips || peeks) => Err(errors::busy(x.model).into()),
            Grant::Busy(holder) => {
                x.kernel.emit(x.client, |model, state| EventKind::PassedOver {
                    wanted: describe::lock(model, state, lock),
                    holder,
                    skip_locked: skips,
                });
                Ok(if skips { Outcome::Skipped } else { Outcome::Peeked })
            }
            grant => {
                let can_unlock = self.search.index.clustered
                    || x.model.flavor.early_unlock == EarlyUnlock::EveryIndex;
                Ok(Outcome::Live {
                    unlockable: grant == Grant::New && self.is_low && can_unlock && !has_waited,
                })
            }
        }
    }

    /// Goes on from a record to its row, if it has one for the caller.
    fn follow(
        &mut self,
        x: &mut Execution<'a, '_>,
        visit: Visit,
        notes: &mut Notes<'_>,
    ) -> Run<Option<Found>> {
        let Search { index, backward, .. } = self.search;
        let is_beyond = !self.stretch.contains(index, &visit.key);
        let at_bound = visit.outcome != Outcome::Skipped
            && is_at(index, &visit.key, &self.stretch.end, Side::After);
        self.position = Edge::past(visit.key.clone(), backward);
        self.last = match (is_beyond, at_bound) {
            (true, _) => Last::PassedBeyond,
            (false, true) => Last::ReachedBound,
            (false, false) => Last::Moved,
        };
        let row = match visit.outcome {
            Outcome::Live { .. } if !index.clustered => self.follow_entry(x, visit, is_beyond)?,
            _ => Some(visit),
        };
        let Some(Visit { key, outcome, version }) = row else { return Ok(None) };
        match outcome {
            Outcome::Skipped => x
                .nontransactional
                .skipped
                .extend(version.filter(|_| !is_beyond).map(|version| version.row)),
            Outcome::Dead => {
                notes.absence(x, version.as_ref())?;
                if index.clustered && self.is_unique {
                    self.last = Last::Ended;
                }
            }
            Outcome::Peeked | Outcome::Live { .. } => {
                self.hold(x.model.layout.clustered(index.table), &key, outcome);
                if is_beyond || self.is_unique {
                    self.last = Last::Ended;
                } else if outcome == Outcome::Peeked {
                    self.last = Last::Peeked;
                }
                if !is_beyond {
                    return Ok(version.map(|version| Found { key, version }));
                }
                if !backward && self.search.knows_end {
                    self.reject(x)?;
                }
            }
        }
        Ok(None)
    }

    /// From a locked secondary entry to its clustered record. `None` if the pushed tests stop it.
    fn follow_entry(
        &mut self,
        x: &mut Execution<'a, '_>,
        entry: Visit,
        is_beyond: bool,
    ) -> Run<Option<Visit>> {
        let Search { index, mode, covered, pushed, .. } = self.search;
        self.hold(index, &entry.key, entry.outcome);
        if let Some((source, tests)) = pushed {
            if let Some(version) = &entry.version {
                x.frame.bind(source, version.values.clone(), None);
            }
            if is_beyond || !holds(x, tests)? {
                self.last = if is_beyond { Last::Ended } else { self.last };
                return self.reject(x).map(|()| None);
            }
        }
        let (clustered, key) = (x.model.layout.clustered(index.table), index.row_key(&entry.key));
        if covered {
            return Ok(Some(Visit { key, outcome: Outcome::Live { unlockable: false }, ..entry }));
        }
        x.attempt(|x, waited_at| {
            let key = x.state().row(clustered, &key).key.clone();
            let lock =
                RecordLock::new(clustered.page, Spot::Record(key.clone()), mode, Kind::Record);
            let outcome = self.lock(x, clustered, &lock, waited_at.is_some())?;
            let version = x.version_behind(clustered, &key, outcome);
            let is_dead = outcome != Outcome::Skipped
                && version.as_ref().is_none_or(|version| version.deleted);
            Ok(Some(Visit { key, outcome: if is_dead { Outcome::Dead } else { outcome }, version }))
        })
    }

    fn hold(&mut self, index: &IndexLayout, key: &Key, outcome: Outcome) {
        if outcome == (Outcome::Live { unlockable: true }) {
            let spot = Spot::Record(key.clone());
            self.unlockable.push(RecordLock::new(index.page, spot, self.search.mode, Kind::Record));
        }
    }
}

/// Whether the edge is an inclusive bound that names this very record.
fn is_at(index: &IndexLayout, key: &Key, edge: &Edge, inclusive: Side) -> bool {
    edge.side == inclusive
        && edge.prefix.len() == key.len()
        && index.compare(key, &edge.prefix).is_eq()
}
