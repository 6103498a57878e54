//! Tells the history what a search has read.

use std::collections::BTreeSet;
use std::sync::Arc;

use simdb_models::history::{Predicate, RowTest};
use simdb_models::id::{RowId, TableId};
use simdb_models::value::Row;

use crate::exec::{Baseline, ExecResult, Flow, ReadId, Resumable};
use crate::footprint::{RowSearch, Touch};
use crate::innodb::execution::Execution;
use crate::innodb::layout::Key;
use crate::innodb::planner::Path;
use crate::innodb::storage::Version;
use crate::plan::Access;

/// Notes what one search reads. The read begins as late as it can, mostly when the search has got
/// past its first record, because a locking search reads what is committed when its wait ends.
pub struct ReadRecorder<'a> {
    table: TableId,
    subject: Subject<'a>,
    /// It reads what a plain SELECT would, and not the latest committed versions.
    pub is_plain: bool,
    read: Option<ReadId>,
    found: BTreeSet<RowId>,
    last: Option<Row>,
}

enum Subject<'a> {
    Scan(&'a Access<Path>),
    Check(&'a Arc<RowTest>, Key),
}

impl<'a> ReadRecorder<'a> {
    pub fn of_scan(access: &'a Access<Path>) -> ReadRecorder<'a> {
        ReadRecorder::new(access.table, Subject::Scan(access))
    }

    /// For a unique or foreign-key check of `key`.
    pub fn of_check(table: TableId, test: &'a Arc<RowTest>, key: Key) -> ReadRecorder<'a> {
        ReadRecorder::new(table, Subject::Check(test, key))
    }

    fn new(table: TableId, subject: Subject<'a>) -> ReadRecorder<'a> {
        ReadRecorder {
            table,
            subject,
            is_plain: false,
            read: None,
            found: BTreeSet::new(),
            last: None,
        }
    }

    /// `None` if no history is kept, or if the scan is there only for its locks.
    pub fn open(&mut self, x: &mut Execution<'_, '_>) -> ExecResult<Option<ReadId>> {
        let only_locks = matches!(self.subject, Subject::Scan(access) if access.path.only_locks);
        if self.read.is_none() && !only_locks && x.state().history.is_kept() {
            let baseline = x.once(|x| {
                if x.state().notes.are_taken() && !self.is_plain {
                    x.kernel.state.notes.add(Touch::ReadsCommitted(self.search(x)));
                }
                let (state, client) = (x.state(), x.client);
                Ok(Baseline::of(&state.history, self.table, |version| match self.is_plain {
                    true => state.sees(client, version.txn),
                    false => state.is_own_or_committed(client, version.txn),
                }))
            })?;
            self.read = Some(match &self.subject {
                Subject::Scan(access) => x.frame.open_read(access, baseline),
                Subject::Check(test, key) => {
                    x.frame.key_read(self.table, test, key.clone(), baseline)
                }
            });
        }
        Ok(self.read)
    }

    /// The rows that can make a difference to it.
    pub fn search(&self, x: &Execution<'_, '_>) -> RowSearch {
        match &self.subject {
            Subject::Scan(access) => {
                RowSearch { table: self.table, predicate: x.frame.exact_predicate(access) }
            }
            Subject::Check(test, key) => {
                let predicate = Predicate { test: Arc::clone(test), arguments: key.clone() };
                RowSearch::for_key(self.table, predicate)
            }
        }
    }

    /// The search evaluates this version.
    pub fn row(&mut self, x: &mut Execution<'_, '_>, version: &Version) -> ExecResult<()> {
        if let Some(read) = self.open(x)? {
            x.frame.note_version(read, version.row, version.number, Some(&version.values));
            self.found.insert(version.row);
            self.last = Some(version.values.clone());
        }
        Ok(())
    }

    /// The search learns that the row is not here, as of this version. That says nothing new about a
    /// row that it has found under another key.
    pub fn absence(
        &mut self,
        x: &mut Execution<'_, '_>,
        version: Option<&Version>,
    ) -> ExecResult<()> {
        if let (Some(read), Some(version)) = (self.open(x)?, version)
            && !self.found.contains(&version.row)
        {
            x.frame.note_version(read, version.row, version.number, None);
        }
        Ok(())
    }

    pub fn close(&self, x: &mut Execution<'_, '_>, flow: Flow) {
        if let (Some(read), Subject::Scan(access)) = (self.read, &self.subject) {
            x.frame.close_read(read, access, self.last.as_ref().filter(|_| flow.is_break()));
        }
    }
}
