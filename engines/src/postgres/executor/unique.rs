//! Unique checks. They ignore snapshots: a key is taken if any live version has it.
//!
//! Where an open transaction has made or overwritten such a version, the answer depends on how it
//! ends, so the check waits for it and starts again. There is no queue, and a mere row lock causes no
//! wait. Source: `_bt_check_unique`, `HeapTupleSatisfiesDirty`.

use std::ops::Bound;

use simdb_models::error::SqlError;
use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{IndexId, TableId};
use simdb_models::schema::Index;
use simdb_models::value::{Row, Value};

use super::{Backend, Tuple};
use crate::exec::{Baseline, ExecResult, ReadId, Stop};
use crate::plan::KeyRange;
use crate::postgres::errors;
use crate::postgres::inspect::{held_row_lock, key_lock};
use crate::postgres::session::Wait;
use crate::postgres::ssi::SireadTarget;
use crate::postgres::storage::{Entry, Tid, Xid};
use crate::postgres::yield_points::YieldPoint;

/// What a search for a key found.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Search {
    pub duplicate: Option<Tuple>,
    baseline: Baseline,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDuplicate {
    Fail,
    /// The constraint is deferrable: insert all the same, and look again later.
    Recheck,
    /// The index is an arbiter: insert all the same, and then take the row back.
    Withdraw,
}

/// Whether a search waits for a transaction whose row may yet have the key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Always,
    /// Only for an upsert that may withdraw its row, and has a higher id.
    ForYoungerUpsert,
    Never,
}

/// A key in one index.
#[derive(Clone, Copy)]
pub struct Key<'k> {
    pub table: TableId,
    pub index: IndexId,
    pub values: &'k Row,
}

impl Key<'_> {
    /// A key with a NULL in it is never a duplicate, unless the index says NULLS NOT DISTINCT.
    pub fn can_be_duplicate(&self, index: &Index) -> bool {
        index.nulls_not_distinct || !self.values.iter().any(Value::is_null)
    }
}

impl Backend<'_> {
    /// Adds one index entry, and says whether it noted a possible duplicate.
    pub(super) fn add_entry(
        &mut self,
        table: TableId,
        index: IndexId,
        values: Row,
        tid: Tid,
        on_duplicate: OnDuplicate,
    ) -> ExecResult<bool> {
        let (key, definition) =
            (Key { table, index, values: &values }, self.table(table).index_at(index));
        if !definition.exclusion.is_empty() {
            return self.add_exclusive_entry(key, tid, on_duplicate);
        }
        if !(definition.unique && key.can_be_duplicate(definition)) {
            let yields = self.yields_at(YieldPoint::IndexInsert) && !definition.keys.is_empty();
            self.step_if(yields, |b| b.insert_entry(key, tid))?;
            return Ok(false);
        }
        let fails = on_duplicate == OnDuplicate::Fail;
        let search = self.attempt(|b| {
            let search = if fails {
                b.check_key(key, None)?
            } else {
                b.search_key(key, None, Patience::Never)?
            };
            if !fails || search.duplicate.is_none() {
                b.insert_entry(key, tid)?;
                b.emit(|b| EventKind::Locked {
                    lock: key_lock(b.catalog, key),
                    why: LockReason::Insert,
                });
            }
            Ok(search)
        })?;
        if !fails && search.duplicate.is_some() {
            return Ok(true);
        }
        self.require_free(key, search).map(|()| false)
    }

    /// Searches for a duplicate that would be an error. SSI checks the write first, so a
    /// transaction that had read that the key was free gets 40001, which tells it to retry.
    pub(super) fn check_key(&mut self, key: Key<'_>, own: Option<Tid>) -> ExecResult<Search> {
        let search = self.search_key(key, own, Patience::Always)?;
        if search.duplicate.is_some() && self.table(key.table).index_at(key.index).unique {
            self.check_write(key.table, &[SireadTarget::IndexPage(key.index)])?;
        }
        Ok(search)
    }

    /// Only a routine can ask for the error's detail. That of an index on expressions is not modelled.
    fn duplicate(&self, key: Key<'_>) -> SqlError {
        let (table, program) = (self.table(key.table), &self.server.program);
        let index = table.index_at(key.index);
        let columns =
            index.keys.iter().map(|part| Some(table.column(part.expr.as_column()?).name.as_str()));
        let detail = columns
            .collect::<Option<Vec<_>>>()
            .filter(|_| !program.routines.is_empty())
            .map(|columns| {
                let values = key
                    .values
                    .iter()
                    .map(|value| value.to_text(program.server()).unwrap_or("null".into()));
                errors::key_exists(&columns, &Vec::from_iter(values.take(columns.len()))).into()
            });
        SqlError { detail, ..errors::duplicate_key(&index.name) }
    }

    pub(super) fn require_free(&mut self, key: Key<'_>, search: Search) -> ExecResult<()> {
        let is_taken = search.duplicate.is_some();
        self.note_search(key, search);
        let index = self.table(key.table).index_at(key.index);
        match is_taken {
            true if index.unique => Err(self.duplicate(key).into()),
            true => Err(errors::excluded(&index.name).into()),
            false => Ok(()),
        }
    }

    /// Enters a search in the history, as a read of the key's presence.
    pub(super) fn note_search(&mut self, key: Key<'_>, search: Search) -> ReadId {
        let test = self.catalog.layout(key.table).key_test(key.index);
        self.frame.key_read(key.table, test, key.values.clone(), search.baseline)
    }

    pub(super) fn insert_entry(&mut self, key: Key<'_>, tid: Tid) -> ExecResult<()> {
        self.check_write(key.table, &[SireadTarget::IndexPage(key.index)])?;
        self.note_change(key.table, tid);
        self.state.heap_mut(key.table).add_entry(key.index, key.values.clone(), tid);
        Ok(())
    }

    /// Looks for a live version with the key, other than through the entry of `own`. One that may yet
    /// be live counts too, unless it is waited for.
    pub(super) fn search_key(
        &mut self,
        key: Key<'_>,
        own: Option<Tid>,
        patience: Patience,
    ) -> ExecResult<Search> {
        let Key { table, index, values } = key;
        let range =
            KeyRange { prefix: values.to_vec(), lower: Bound::Unbounded, upper: Bound::Unbounded };
        let entries: Vec<(u32, Entry)> = match self.table(table).index_at(index).unique {
            true => self.state.heap(table).entries(index, &range).collect(),
            false => self.conflicting_entries(key)?,
        };
        self.note_key_search(key, entries.len());
        let mut duplicate = None;
        for (_, entry) in
            entries.into_iter().filter(|(_, entry)| own.is_none() || entry.root != own)
        {
            let Some(root) = entry.root else {
                self.state.heap_mut(table).kill_entry(index, &entry.key);
                continue;
            };
            match self.first_live(table, root) {
                Some((tid, Some(writer))) if self.waits_for(patience, (table, tid), writer) => {
                    return Err(self.wait_for_key(key, tid, writer));
                }
                Some((tid, _)) => duplicate = Some(self.found(table, tid)),
                None => continue,
            }
            break;
        }
        Ok(Search { duplicate, baseline: self.latest_baseline(table) })
    }

    fn waits_for(&self, patience: Patience, version: (TableId, Tid), writer: Xid) -> bool {
        let rank = |txn| self.state.transactions.running.iter().position(|xid| xid.txn == txn);
        match patience {
            Patience::ForYoungerUpsert => {
                self.state.sessions.of(writer.txn.client()).speculating == Some(version)
                    && rank(self.txn) < rank(writer.txn)
            }
            _ => patience == Patience::Always,
        }
    }

    /// The first version from this entry that is or may be live, and the other transaction on which
    /// that depends.
    pub(super) fn first_live(&self, table: TableId, root: Tid) -> Option<(Tid, Option<Xid>)> {
        let heap = self.state.heap(table);
        let is_undecided =
            |xid: &Xid| xid.txn != self.txn && self.state.transactions.is_running(*xid);
        heap.hot_chain(root).into_iter().find_map(|tid| {
            let version = heap.version(tid);
            let overwriter = version.overwrite().map(|(xid, _)| xid);
            let creator = version.xmin.map(|xmin| xmin.xid);
            let writer = creator.into_iter().chain(overwriter).find(is_undecided);
            (writer.is_some() || overwriter.is_none()).then_some((tid, writer))
        })
    }

    fn wait_for_key(&mut self, key: Key<'_>, tid: Tid, writer: Xid) -> Stop {
        let locks = |b: &Self| {
            let held = match b.state.heap(key.table).version(tid).is_created_by(writer.txn) {
                true => key_lock(b.catalog, key),
                false => held_row_lock(b.state, key.table, tid, writer),
            };
            (key_lock(b.catalog, key), held)
        };
        if self.state.sessions.of(writer.txn.client()).speculating == Some((key.table, tid)) {
            self.report_wait(writer, LockReason::DuplicateCheck, locks);
            return self.wait(Wait::Speculation(writer.txn));
        }
        self.wait_for(writer, LockReason::DuplicateCheck, locks)
    }
}
