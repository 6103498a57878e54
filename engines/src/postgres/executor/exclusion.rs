//! Exclusion constraints: no two rows may conflict in every element, as two bookings of one room do if
//! their times overlap.
//!
//! A unique index checks a key while it holds the page that the key goes into. No page covers all that
//! overlaps a range, so here the entry goes in *first* and the search comes after. Two inserts can
//! therefore each find the other's entry, and deadlock:
//!
//! ```text
//! a: adds [1,5) ─────────── finds b's, and waits for b
//! b:      adds [3,8) ─────────── finds a's, and waits for a
//! ```
//! Two upserts do not: the one with the higher id withdraws its row, and the other waits only for that.
//! Source: `check_exclusion_or_unique_constraint`.

use std::ops::Bound;

use simdb_models::error::Failure;
use simdb_models::event::{EventKind, LockReason};
use simdb_models::profile::Server;
use simdb_models::schema::Index;
use simdb_models::value::Row;

use super::Backend;
use super::unique::{Key, OnDuplicate, Patience};
use crate::exec::{ExecResult, Resumable, evaluate_row};
use crate::plan::KeyRange;
use crate::postgres::inspect::key_lock;
use crate::postgres::storage::{Entry, Tid};

/// Whether rows with these keys exclude each other. A NULL conflicts with nothing.
pub fn conflict(index: &Index, mine: &Row, theirs: &Row) -> Result<bool, Failure> {
    for (element, (mine, theirs)) in index.exclusion.iter().zip(mine.iter().zip(theirs.iter())) {
        let pair = [mine.clone(), theirs.clone()];
        if evaluate_row(Server::Postgres, &element.conflicts, &pair, &[])?.truth() != Some(true) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Backend<'_> {
    /// Says whether it noted a possible conflict.
    pub(super) fn add_exclusive_entry(
        &mut self,
        key: Key<'_>,
        tid: Tid,
        on_conflict: OnDuplicate,
    ) -> ExecResult<bool> {
        self.step(|b| {
            b.insert_entry(key, tid)?;
            b.emit(|b| EventKind::Locked {
                lock: key_lock(b.catalog, key),
                why: LockReason::Insert,
            });
            Ok(())
        })?;
        let patience = match on_conflict {
            OnDuplicate::Fail => Patience::Always,
            OnDuplicate::Withdraw => Patience::ForYoungerUpsert,
            OnDuplicate::Recheck => Patience::Never,
        };
        let search = self.attempt(|b| b.search_key(key, Some(tid), patience))?;
        if on_conflict != OnDuplicate::Fail && search.duplicate.is_some() {
            return Ok(true);
        }
        self.require_free(key, search).map(|()| false)
    }

    /// The entries that conflict with the key, in the order in which they were made.
    pub(super) fn conflicting_entries(&self, key: Key<'_>) -> ExecResult<Vec<(u32, Entry)>> {
        let all = KeyRange { prefix: Vec::new(), lower: Bound::Unbounded, upper: Bound::Unbounded };
        let (index, mut found) = (self.table(key.table).index_at(key.index), Vec::new());
        for (position, entry) in self.state.heap(key.table).entries(key.index, &all) {
            if entry.root.is_some() && conflict(index, key.values, &entry.key)? {
                found.push((position, entry));
            }
        }
        Ok(found)
    }
}
