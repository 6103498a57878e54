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
//! Below REPEATABLE READ a scan locks records only, and at once unlocks those that do not match. There
//! an UPDATE also reads *semi-consistently*: it tests the last committed version of a locked row, and
//! waits for the lock only if that version matches.

use simdb_models::error::Failure;
use simdb_models::event::EventKind;
use simdb_models::sql::{Timeout, WhenBusy};
use simdb_models::target::Level;
use smallvec::SmallVec;

use super::padding::Encounter;
use super::{Found, IndexRange, ReadRecorder, RecordStatus, Search, Visit};
use crate::exec::{ExecResult, Resumable, Stop, holds};
use crate::innodb::execution::{Execution, Resumption};
use crate::innodb::flavor::EarlyUnlock;
use crate::innodb::layout::{Boundary, IndexLayout, Key, Side};
use crate::innodb::lock::{Grant, Kind, Mode, RecordLock, Spot, WaitPolicy};
use crate::innodb::{describe, errors};

/// A locking scan of one range.
pub struct Cursor<'a> {
    search: Search<'a>,
    range: IndexRange,
    is_equality: bool,
    is_unique: bool,
    skips_gap_locks: bool,
    position: Boundary,
    last: Last,
    /// The locks on the current row that are freed again if it does not match.
    unlockable: SmallVec<[RecordLock; 2]>,
    has_found: bool,
}

/// What the cursor did last, as far as its next step depends on it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Opened,
    Moved,
    SemiConsistent,
    /// The row that it read semi-consistently matches, so now it must be locked.
    Rereading,
    /// It locked the record that equals the range's inclusive end.
    ReachedBound,
    /// It passed over a record beyond the range.
    PassedBeyond,
    Ended,
}

impl<'a> Cursor<'a> {
    pub fn new(x: &Execution<'a, '_>, mut search: Search<'a>, range: IndexRange) -> Cursor<'a> {
        let (index, session) = (search.index, x.session());
        let (is_equality, is_unique) =
            (search.knows_end && range.is_equality(index), range.is_unique(index));
        search.backward &= !is_unique;
        search.covered = search.spares_rows || (search.covered && search.mode == Mode::Shared);
        if search.backward && (is_equality || !x.model.flavor.pushes_down_descending) {
            search.pushed = None;
        }
        search.semi_consistent &= index.clustered
            && !is_unique
            && session.skips_gap_locks()
            && !(session.snapshot_isolation && session.current.level == Level::ReadCommitted);
        Cursor {
            position: if search.backward { range.end.clone() } else { range.start.clone() },
            search,
            range,
            is_equality,
            is_unique,
            skips_gap_locks: session.skips_gap_locks(),
            last: Last::Opened,
            unlockable: SmallVec::new(),
            has_found: false,
        }
    }

    /// The next row of the range. It is locked, unless [`Cursor::read_semi_consistently`].
    pub fn next(
        &mut self,
        x: &mut Execution<'a, '_>,
        recorder: &mut ReadRecorder<'_>,
    ) -> ExecResult<Option<Found>> {
        // Without gap locks, rows can arrive behind a scan even while it waits at its first record.
        if self.skips_gap_locks && !(self.is_unique && self.search.index.clustered) {
            recorder.open(x)?;
        }
        let first_side = if self.search.backward { Side::After } else { Side::Before };
        if self.last == Last::Opened && self.covers_padding(first_side) {
            x.attempt(|x, waited_at| x.lock_padding(self.search, Encounter::Passes, waited_at))?;
            // The lock on the padding has the gap at which a descending scan begins.
            self.last = Last::Moved;
        }
        while self.last != Last::Ended {
            self.unlockable.clear();
            let found = match x.attempt(|x, waited_at| self.visit(x, waited_at))? {
                Some(visit) => self.follow(x, visit, recorder)?,
                None => {
                    self.last = Last::Ended;
                    None
                }
            };
            recorder.open(x)?;
            if found.is_some() {
                self.has_found = true;
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub fn read_semi_consistently(&self) -> bool {
        self.last == Last::SemiConsistent
    }

    /// Goes back to lock the row that was read semi-consistently.
    pub fn reread_with_lock(&mut self) {
        self.position = Boundary::past(self.position.prefix.clone(), !self.search.backward);
        self.last = Last::Rereading;
    }

    /// The current row does not match, so the locks that were just taken on it may be freed.
    pub fn reject(&mut self, x: &mut Execution<'a, '_>) -> ExecResult<()> {
        let locks = std::mem::take(&mut self.unlockable);
        if locks.is_empty() {
            return Ok(());
        }
        x.once(|x| {
            if x.may_mistake_for_own(self.search.index, &self.position.prefix) {
                x.progress.races_purge ^= true;
                match (x.progress.races_purge, x.resumption == Resumption::AfterPurge) {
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
    fn visit(
        &self,
        x: &mut Execution<'a, '_>,
        waited_at: Option<Spot>,
    ) -> ExecResult<Option<Visit>> {
        let Search { index, mode, backward, .. } = self.search;
        x.kernel.lock_table(x.client, index.table, mode);
        if waited_at == Some(Spot::Padding) {
            return self.run_off_the_end(x, waited_at).map(|()| None);
        }
        if backward && self.last == Last::Opened && waited_at.is_none() {
            self.lock_gap(
                x,
                Spot::of(index, x.state().records(index).above(index, &self.position)),
            )?;
        }
        let resumed = waited_at
            .as_ref()
            .and_then(Spot::key)
            .map(|key| Boundary::past(key.clone(), !backward));
        let position = resumed.as_ref().unwrap_or(&self.position);
        let next = x.state().records(index).next(index, position, backward);
        let next = next.map(|record| (record.key.clone(), record.delete_marked));
        self.note_step(x, position, next.as_ref());
        let Some((key, is_delete_marked)) = next else {
            return self.run_off_the_end(x, None).map(|()| None);
        };
        match self.kind_for(x, &key, is_delete_marked) {
            None => Ok(None),
            Some(Kind::Gap) => self.lock_gap(x, Spot::Record(key)).map(|()| None),
            Some(kind) => self.lock_record(x, key, (kind, is_delete_marked), waited_at).map(Some),
        }
    }

    /// Notes the stretch that it crosses. Where it locks nothing beyond its range, that ends with the range.
    fn note_step(&self, x: &mut Execution<'a, '_>, from: &Boundary, next: Option<&(Key, bool)>) {
        if !x.state().notes.are_taken() {
            return;
        }
        let Search { index, backward, .. } = self.search;
        let stops_at_end = self.skips_gap_locks && self.kind_beyond(x) == Some(Kind::Gap);
        let next = next.filter(|(key, _)| !stops_at_end || self.range.contains(index, key));
        let to = match next {
            Some((key, _)) => key.clone(),
            None if !stops_at_end => Key::default(),
            None if backward => self.range.start.prefix.clone(),
            None => self.range.end.prefix.clone(),
        };
        let (low, high) = if backward { (&to, &from.prefix) } else { (&from.prefix, &to) };
        x.kernel.note_span(index, low, high);
        next.iter().for_each(|(key, is_marked)| x.kernel.note_visit(index, key, *is_marked));
    }

    /// The scan has passed the last of the scenario's records.
    fn run_off_the_end(
        &self,
        x: &mut Execution<'a, '_>,
        waited_at: Option<Spot>,
    ) -> ExecResult<()> {
        let Search { index, backward, knows_end, pushed, .. } = self.search;
        let side = if backward { Side::Before } else { Side::After };
        let knows_range_end = knows_end && x.model.flavor.knows_range_end;
        if index.padding != Some(side) {
            let knows_it_is_out =
                self.last == Last::PassedBeyond && knows_range_end && pushed.is_none();
            return if backward || knows_it_is_out {
                Ok(())
            } else {
                self.lock_gap(x, Spot::Supremum)
            };
        }
        if self.covers_padding(side) {
            return x.lock_padding(self.search, Encounter::Passes, waited_at);
        }
        match self.kind_beyond(x) {
            None => Ok(()),
            Some(Kind::Gap) => self.lock_gap(x, Spot::Padding),
            Some(_) => x.lock_padding(self.search, Encounter::Stops, waited_at),
        }
    }

    fn covers_padding(&self, side: Side) -> bool {
        self.search.index.padding == Some(side) && self.range.is_open(side)
    }

    /// The lock for a record that is out of the range.
    fn kind_beyond(&self, x: &Execution<'a, '_>) -> Option<Kind> {
        let Search { index, backward, knows_end, is_range, .. } = self.search;
        // In a backward scan, at most the first read tells InnoDB which values are wanted.
        if self.is_equality && !(backward && (self.has_found || is_range)) {
            Some(Kind::Gap)
        } else if self.skips_gap_locks {
            Some(Kind::Record)
        } else if index.clustered && !backward && knows_end && x.model.flavor.knows_range_end {
            (self.last != Last::ReachedBound).then_some(Kind::Gap)
        } else {
            Some(Kind::NextKey)
        }
    }

    /// The lock for the next record. A gap lock, or none, means that the range has ended.
    fn kind_for(&self, x: &Execution<'a, '_>, key: &Key, is_delete_marked: bool) -> Option<Kind> {
        let (Search { index, backward, .. }, flavor) = (self.search, &x.model.flavor);
        if !self.range.contains(index, key) {
            return self.kind_beyond(x);
        }
        if self.skips_gap_locks {
            return Some(Kind::Record);
        }
        if !index.clustered {
            let is_hit = self.is_unique && !is_delete_marked;
            return Some(if is_hit { flavor.unique_secondary_hit } else { Kind::NextKey });
        }
        if backward {
            return Some(Kind::NextKey);
        }
        // No key in the gap below a record that equals the lower bound can be in the range.
        let starts_here = !self.has_found && is_at(index, key, &self.range.start, Side::Before);
        Some(if starts_here { Kind::Record } else { Kind::NextKey })
    }

    fn lock_gap(&self, x: &mut Execution<'a, '_>, spot: Spot) -> ExecResult<()> {
        if !self.skips_gap_locks {
            let lock = RecordLock::new(self.search.index.page, spot, self.search.mode, Kind::Gap);
            x.acquire(lock, WaitPolicy::Wait, self.search.why)?;
        }
        Ok(())
    }

    fn lock_record(
        &self,
        x: &mut Execution<'a, '_>,
        key: Key,
        (kind, is_delete_marked): (Kind, bool),
        waited_at: Option<Spot>,
    ) -> ExecResult<Visit> {
        // A wait ends a rereading, which shows if the record has gone meanwhile. Source: `row_search_mvcc`.
        let is_semi_consistent =
            self.search.semi_consistent && (self.last != Last::Rereading || waited_at.is_some());
        let has_waited = waited_at.is_some_and(|spot| spot.key() == Some(&key));
        let Search { index, mode, covered, pushed, .. } = self.search;
        let lock = RecordLock::new(index.page, Spot::Record(key.clone()), mode, kind);
        let is_gone = is_delete_marked
            && self.skips_gap_locks
            && x.model.flavor.skips_committed_deletes
            && !x.is_being_written(index, &key);
        let mut status = if is_gone {
            RecordStatus::Dead
        } else {
            self.lock(x, index, &lock, has_waited, is_semi_consistent)?
        };
        if is_delete_marked && let RecordStatus::Live { unlockable } = status {
            if unlockable && x.model.flavor.early_unlock == EarlyUnlock::EveryIndex {
                x.kernel.unlock(x.client, &lock);
            }
            status = RecordStatus::Dead;
        }
        let only_leads_to_row = matches!(status, RecordStatus::Live { .. })
            && !(index.clustered || covered || pushed.is_some_and(|(_, tests)| !tests.is_empty()));
        let version = if only_leads_to_row { None } else { x.current_version(index, &key, status) };
        if status == RecordStatus::SemiConsistent
            && version.as_ref().is_none_or(|version| version.deleted)
        {
            status = RecordStatus::Dead;
        }
        Ok(Visit { key, status, version })
    }

    /// Locks an entry or a row, unless it is busy and the search has something else to do then.
    fn lock(
        &self,
        x: &mut Execution<'a, '_>,
        index: &IndexLayout,
        lock: &RecordLock,
        has_waited: bool,
        is_semi_consistent: bool,
    ) -> ExecResult<RecordStatus> {
        let key = lock.spot.key().expect("only a record can be busy");
        let skips = self.search.when_busy == WhenBusy::SkipLocked;
        if skips && x.was_skipped(index, key) {
            return Ok(RecordStatus::Skipped);
        }
        let waits = self.search.when_busy == WhenBusy::Wait && !is_semi_consistent;
        if waits && x.kernel.events.wanted() && !has_waited {
            let before =
                x.current_version(index, key, RecordStatus::Dead).map(|version| version.number);
            x.progress.version_before_wait = Some(before.unwrap_or_default());
        }
        match x.acquire(
            lock.clone(),
            if waits { WaitPolicy::Wait } else { WaitPolicy::Try },
            self.search.why,
        )? {
            Grant::Busy(_) if !(skips || is_semi_consistent) => Err(errors::busy(x.model).into()),
            // The request fails before the scan can learn that the record is busy.
            Grant::Busy(_) if x.session().time_limits.never_waits() => Err(match skips {
                true => Failure::unmodelled("SKIP LOCKED with innodb_lock_wait_timeout = 0").into(),
                false => x.give_up(Timeout::Lock),
            }),
            Grant::Busy(holder) => {
                x.kernel.emit(x.client, |model, state| EventKind::PassedOver {
                    wanted: describe::lock(model, state, lock),
                    holder,
                    skip_locked: skips,
                });
                Ok(if skips { RecordStatus::Skipped } else { RecordStatus::SemiConsistent })
            }
            grant => {
                let can_unlock = self.search.index.clustered
                    || x.model.flavor.early_unlock == EarlyUnlock::EveryIndex;
                Ok(RecordStatus::Live {
                    unlockable: grant == Grant::New
                        && self.skips_gap_locks
                        && can_unlock
                        && !has_waited,
                })
            }
        }
    }

    /// Goes on from a record to its row, if it has one for the caller.
    fn follow(
        &mut self,
        x: &mut Execution<'a, '_>,
        visit: Visit,
        recorder: &mut ReadRecorder<'_>,
    ) -> ExecResult<Option<Found>> {
        let Search { index, backward, .. } = self.search;
        let is_beyond = !self.range.contains(index, &visit.key);
        let at_bound = visit.status != RecordStatus::Skipped
            && is_at(index, &visit.key, &self.range.end, Side::After);
        self.position = Boundary::past(visit.key.clone(), backward);
        self.last = match (is_beyond, at_bound) {
            (true, _) => Last::PassedBeyond,
            (false, true) => Last::ReachedBound,
            (false, false) => Last::Moved,
        };
        let row = match visit.status {
            RecordStatus::Live { .. } if !index.clustered => {
                self.follow_entry(x, visit, is_beyond)?
            }
            _ => Some(visit),
        };
        let Some(Visit { key, status, version }) = row else { return Ok(None) };
        match status {
            RecordStatus::Skipped => x
                .nontransactional
                .skipped
                .extend(version.filter(|_| !is_beyond).map(|version| version.row)),
            RecordStatus::Dead => {
                recorder.absence(x, version.as_ref())?;
                if index.clustered && self.is_unique {
                    self.last = Last::Ended;
                }
            }
            RecordStatus::SemiConsistent | RecordStatus::Live { .. } => {
                self.hold(x.model.layout.clustered(index.table), &key, status);
                if is_beyond || self.is_unique {
                    self.last = Last::Ended;
                } else if status == RecordStatus::SemiConsistent {
                    self.last = Last::SemiConsistent;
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
    ) -> ExecResult<Option<Visit>> {
        let Search { index, mode, covered, pushed, .. } = self.search;
        self.hold(index, &entry.key, entry.status);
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
            return Ok(Some(Visit {
                key,
                status: RecordStatus::Live { unlockable: false },
                ..entry
            }));
        }
        x.attempt(|x, waited_at| {
            let key = x.state().row(clustered, &key).key.clone();
            let lock =
                RecordLock::new(clustered.page, Spot::Record(key.clone()), mode, Kind::Record);
            let status = self.lock(x, clustered, &lock, waited_at.is_some(), false)?;
            let version = x.current_version(clustered, &key, status);
            let is_dead = status != RecordStatus::Skipped
                && version.as_ref().is_none_or(|version| version.deleted);
            Ok(Some(Visit {
                key,
                status: if is_dead { RecordStatus::Dead } else { status },
                version,
            }))
        })
    }

    fn hold(&mut self, index: &IndexLayout, key: &Key, status: RecordStatus) {
        if status == (RecordStatus::Live { unlockable: true }) {
            let spot = Spot::Record(key.clone());
            self.unlockable.push(RecordLock::new(index.page, spot, self.search.mode, Kind::Record));
        }
    }
}

/// Whether the boundary is an inclusive bound that names this very record.
fn is_at(index: &IndexLayout, key: &Key, boundary: &Boundary, inclusive: Side) -> bool {
    boundary.side == inclusive
        && boundary.prefix.len() == key.len()
        && index.compare(key, &boundary.prefix).is_eq()
}
