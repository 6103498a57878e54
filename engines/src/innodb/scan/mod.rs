//! Reading a table: through a view, without one, or with locks.

mod foreign_key;
mod locking;
mod merge;
mod padding;
mod plain;
mod range;
mod recorder;
mod search;
mod subquery;

use simdb_models::event::{EventKind, LockReason};
use simdb_models::sql::{Select, WhenBusy};
use simdb_models::target::Level;

pub use foreign_key::ForeignKeyCursor;
pub use locking::Cursor;
pub use range::IndexRange;
pub use recorder::ReadRecorder;
pub use search::Search;

use super::errors;
use super::execution::Execution;
use super::layout::{Key, Page};
use super::lock::Mode;
use super::planner::{Path, Role};
use super::session::{Session, TxnStart};
use super::storage::Version;
use crate::assumption::AccessMethod;
use crate::exec::{Binding, ENOUGH, Each, ExecResult, Flow, MORE, holds, subquery_rows};
use crate::plan::{Access, JoinStep};

/// A row that a scan has come to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Found {
    /// The key of its clustered record.
    pub key: Key,
    pub version: Version,
}

/// What happened at one index record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Visit {
    pub key: Key,
    pub status: RecordStatus,
    /// The version of the record's row, where the scan has a use for it.
    pub version: Option<Version>,
}

/// What a scan makes of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordStatus {
    /// It holds a row. `unlockable` if the scan has just locked it without a wait, and would unlock
    /// it if it did not match.
    Live { unlockable: bool },
    /// It holds no row for this scan.
    Dead,
    /// Another transaction has locked it, and SKIP LOCKED passes over it.
    Skipped,
    /// Another transaction has locked it, and the scan tests its last committed version without a
    /// lock.
    SemiConsistent,
}

/// How a scan locks: in which mode, what it does at a busy record, and why.
pub type Locking = (Mode, WhenBusy, LockReason);

/// One run of one loop of a join.
pub struct Scan<'a, 'e, X> {
    step: &'a JoinStep<Path>,
    path: &'a Path,
    backward: bool,
    recorder: ReadRecorder<'a>,
    each: Each<'e, X>,
}

impl Session {
    /// How its running statement locks a table, or `None` for a plain read. Source:
    /// `ha_innobase::store_lock`.
    pub fn locking(&self, role: Role) -> Option<Locking> {
        let shared = |why| Some((Mode::Shared, WhenBusy::Wait, why));
        let is_lone = self.txn.as_ref().is_some_and(|txn| txn.start == TxnStart::Statement);
        match role {
            Role::Asked(mode, when_busy) => Some((mode, when_busy, LockReason::Asked)),
            Role::Target { .. } => Some((Mode::Exclusive, WhenBusy::Wait, LockReason::Scan)),
            Role::Source if self.skips_gap_locks() => None,
            Role::Source | Role::LockedSource => shared(LockReason::Scan),
            // A lone SELECT is known to be read-only, so one view makes it serializable.
            Role::Read if self.current.level == Level::Serializable && !is_lone => {
                shared(LockReason::SerializableRead)
            }
            Role::Read => None,
        }
    }
}

impl<'a> Execution<'a, '_> {
    pub fn scan_table(
        &mut self,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
        each: Each<'_, Self>,
    ) -> ExecResult<Flow> {
        if access.path.fills_join_buffer {
            return self.scan_into_buffer(step, access, each);
        }
        if access.path.ends.is_empty() {
            return self.scan_from(step, access, access.path.backward, each);
        }
        for &backward in &access.path.ends {
            let _ = self.scan_from(step, access, backward, &mut |x| each(x).map(|_| ENOUGH))?;
        }
        Ok(MORE)
    }

    /// The optimizer makes every constant lookup before it notices that one found nothing, so the later
    /// ones still lock. Source: MySQL, `JOIN::extract_func_dependent_tables`.
    pub fn look_up_constant(
        &mut self,
        block: &Select,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
        each: Each<'_, Self>,
    ) -> ExecResult<Flow> {
        let mut found = false;
        let flow = self.scan_table(step, access, &mut |x| {
            found = true;
            each(x)
        })?;
        if found {
            return Ok(flow);
        }
        let steps = self.frame.plan.block(block).steps.iter();
        let mut unread = vec![step.source];
        for later in steps.skip_while(|earlier| earlier.source != step.source).skip(1) {
            let is_free =
                !later.filter.iter().any(|test| unread.iter().any(|source| test.mentions(*source)));
            if let Some(access) =
                later.access.as_ref().filter(|access| access.path.constant && is_free)
            {
                let _ = self.scan_table(later, access, &mut |_| Ok(MORE))?;
            }
            unread.push(later.source);
        }
        for (_, subquery) in self.plan.joined_constants.iter().filter(|(id, _)| *id == block.id) {
            subquery_rows(self, subquery, usize::MAX)?;
        }
        Ok(flow)
    }

    fn scan_into_buffer(
        &mut self,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
        each: Each<'_, Self>,
    ) -> ExecResult<Flow> {
        let mut buffer = Vec::new();
        let _ = self.scan_from(step, access, access.path.backward, &mut |x| {
            buffer.extend(x.frame.binding(step.source).cloned());
            Ok(MORE)
        })?;
        for Binding { row, place } in buffer {
            self.frame.bind(step.source, row, place);
            if each(self)?.is_break() {
                return Ok(ENOUGH);
            }
        }
        Ok(MORE)
    }

    fn scan_from(
        &mut self,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
        backward: bool,
        each: Each<'_, Self>,
    ) -> ExecResult<Flow> {
        let path = &access.path;
        let index_ranges = self.index_ranges(path, backward)?;
        if index_ranges.is_empty() && path.merge.is_none() {
            return Ok(MORE);
        }
        if index_ranges.len() > 1 {
            let starts = index_ranges.iter().flat_map(|range| range.start.prefix.iter());
            self.kernel.state.notes.orders(starts);
        }
        path.scans().iter().try_for_each(|scan| self.check_index_is_readable(scan.index))?;
        let mut scan = Scan { step, path, backward, recorder: ReadRecorder::of_scan(access), each };
        let flow = match (self.locking(step.source, path.role), &path.merge) {
            (Some(locking), Some(merge)) => self.scan_merged(&mut scan, merge, locking)?,
            (Some(locking), None) => self.scan_with_locks(&mut scan, locking, index_ranges)?,
            (None, Some(_)) => unreachable!("costs choose only among paths that lock"),
            (None, None) if self.session().current.level == Level::ReadUncommitted => {
                self.scan_newest(&mut scan, &index_ranges)?
            }
            (None, None) => self.scan_view(&mut scan, &index_ranges)?,
        };
        // The history knows the path's own order only, so a read against it counts as reading all.
        let is_in_order = backward == path.backward && !path.follows_subquery;
        scan.recorder.close(self, if is_in_order { flow } else { MORE });
        Ok(flow)
    }

    /// Even a locking search fails in an index that is newer than the view. Source:
    /// `ha_innobase::change_active_index`.
    pub fn check_index_is_readable(&mut self, index: Page) -> ExecResult<()> {
        // No index of an open table is built, and a view that is made from now on sees them all.
        if !self.session().view().is_some_and(|view| view.is_older_than(index)) {
            return Ok(());
        }
        let table = self.model.layout.page(index).0;
        if self.is_explained() {
            self.kernel.emit(self.client, |_, _| EventKind::NewerThanView { table });
        }
        Err(errors::definition_changed().into())
    }

    fn scan_with_locks(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        (mode, when_busy, why): Locking,
        index_ranges: Vec<IndexRange>,
    ) -> ExecResult<Flow> {
        let path = scan.path;
        let search = Search {
            backward: scan.backward,
            knows_end: path.ends.is_empty(),
            is_range: path.method == AccessMethod::Range,
            when_busy,
            covered: path.covered,
            pushed: path.pushed.as_deref().map(|conditions| (scan.step.source, conditions)),
            semi_consistent: path.role == Role::Target { semi_consistent: true },
            ..Search::new(self.model.layout.index(path.index), mode, why)
        };
        for range in index_ranges {
            let mut cursor = Cursor::new(self, search, range);
            while let Some(found) = cursor.next(self, &mut scan.recorder)? {
                let matches = self.test(scan, &found)?;
                if !cursor.read_semi_consistently() {
                    self.explain_recheck(search, &found.version, matches);
                }
                match (matches, cursor.read_semi_consistently()) {
                    (true, true) => cursor.reread_with_lock(),
                    (true, false) if (scan.each)(self)?.is_break() => return Ok(ENOUGH),
                    // The optimizer reads a constant row itself, and never tells InnoDB to let go.
                    (false, false) if !path.constant => cursor.reject(self)?,
                    _ => {}
                }
            }
        }
        Ok(MORE)
    }

    /// Binds the row, and tests WHERE on it.
    fn test(&mut self, scan: &mut Scan<'a, '_, Self>, found: &Found) -> ExecResult<bool> {
        scan.recorder.row(self, &found.version)?;
        self.frame.bind(scan.step.source, found.version.values.clone(), Some(found.key.clone()));
        holds(self, &scan.step.filter)
    }

    /// Says so if a locking read has found another version than the client might expect.
    fn explain_recheck(&mut self, search: Search<'_>, version: &Version, matches: bool) {
        let Some(writer) = version.writer.filter(|_| self.is_explained()) else { return };
        let (table, newest) = (search.index.table, version.live_values().cloned());
        if self.progress.version_before_wait.take().is_some_and(|before| before != version.number) {
            self.kernel.emit(self.client, |_, _| EventKind::Rechecked {
                table,
                newest,
                writer,
                matches,
            });
        } else if matches && self.session().view().is_some_and(|view| view.committed_since(writer))
        {
            self.kernel.emit(self.client, |_, _| EventKind::PastSnapshot { table, newest, writer });
        }
    }
}
