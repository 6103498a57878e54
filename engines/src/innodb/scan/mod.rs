//! Reading a table: through a view, without one, or with locks.

mod locking;
mod notes;
mod plain;
mod probe;
mod search;
mod stretch;

use simdb_models::event::{EventKind, LockReason};
use simdb_models::sql::{Select, WhenBusy};
use simdb_models::target::Level;

pub use locking::Cursor;
pub use notes::Notes;
pub use probe::Probe;
pub use search::Search;
pub use stretch::Stretch;

use super::execution::Execution;
use super::layout::Key;
use super::lock::Mode;
use super::planner::{Path, Role};
use super::session::Extent;
use super::storage::Version;
use crate::exec::{Binding, ENOUGH, Each, Flow, MORE, Run, holds, subquery_rows};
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
    pub outcome: Outcome,
    /// The version of the record's row, where the scan has a use for it.
    pub version: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// `unlockable` if a low level has just locked it without a wait.
    Live { unlockable: bool },
    /// It holds no row for this scan.
    Dead,
    /// It is busy, and SKIP LOCKED passes over it.
    Skipped,
    /// It is busy, and a semi-consistent read has a look at its last committed version.
    Peeked,
}

/// One run of one loop of a join.
pub struct Scan<'a, 'e, X> {
    step: &'a JoinStep<Path>,
    path: &'a Path,
    backward: bool,
    notes: Notes<'a>,
    each: Each<'e, X>,
}

impl<'a> Execution<'a, '_> {
    pub fn scan_table(
        &mut self,
        step: &'a JoinStep<Path>,
        access: &'a Access<Path>,
        each: Each<'_, Self>,
    ) -> Run<Flow> {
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
    ) -> Run<Flow> {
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
    ) -> Run<Flow> {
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
    ) -> Run<Flow> {
        let path = &access.path;
        let stretches = self.stretches(path, backward)?;
        if stretches.is_empty() {
            return Ok(MORE);
        }
        let mut scan = Scan { step, path, backward, notes: Notes::of_scan(access), each };
        let flow = match self.locking(path.role) {
            Some(locking) => self.scan_with_locks(&mut scan, locking, stretches)?,
            None if self.session().current.level == Level::ReadUncommitted => {
                self.scan_newest(&mut scan, &stretches)?
            }
            None => self.scan_view(&mut scan, &stretches)?,
        };
        // The history knows the path's own order only, so a read against it counts as reading all.
        scan.notes.close(self, if backward == path.backward { flow } else { MORE });
        Ok(flow)
    }

    /// How a table is locked, or `None` for a plain read. Source: `ha_innobase::store_lock`.
    fn locking(&self, role: Role) -> Option<(Mode, WhenBusy, LockReason)> {
        let shared = |why| Some((Mode::Shared, WhenBusy::Wait, why));
        let session = self.session();
        match role {
            Role::Asked(mode, when_busy) => Some((mode, when_busy, LockReason::Asked)),
            Role::Target { .. } => Some((Mode::Exclusive, WhenBusy::Wait, LockReason::Scan)),
            Role::Source if session.is_low() => None,
            Role::Source | Role::LockedSource => shared(LockReason::Scan),
            // A lone SELECT is known to be read-only, so one view makes it serializable.
            Role::Read
                if session.current.level == Level::Serializable
                    && self.state().txn(self.client).extent != Extent::Statement =>
            {
                shared(LockReason::SerializableRead)
            }
            Role::Read => None,
        }
    }

    fn scan_with_locks(
        &mut self,
        scan: &mut Scan<'a, '_, Self>,
        (mode, when_busy, why): (Mode, WhenBusy, LockReason),
        stretches: Vec<Stretch>,
    ) -> Run<Flow> {
        let path = scan.path;
        let search = Search {
            backward: scan.backward,
            knows_end: path.ends.is_empty(),
            when_busy,
            covered: path.covered,
            pushed: path.pushed.as_deref().map(|conditions| (scan.step.source, conditions)),
            semi_consistent: path.role == Role::Target { semi_consistent: true },
            ..Search::new(self.model.layout.index(path.index), mode, why)
        };
        for stretch in stretches {
            let mut cursor = Cursor::new(self, search, stretch);
            while let Some(found) = cursor.next(self, &mut scan.notes)? {
                let matches = self.test(scan, &found)?;
                self.explain_recheck(search, &found.version, matches);
                match (matches, cursor.has_peeked()) {
                    (true, true) => cursor.insist(),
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
    fn test(&mut self, scan: &mut Scan<'a, '_, Self>, found: &Found) -> Run<bool> {
        scan.notes.row(self, &found.version)?;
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
        } else if matches
            && self.session().view().is_some_and(|view| view.committed_too_late(writer))
        {
            self.kernel.emit(self.client, |_, _| EventKind::PastSnapshot { table, newest, writer });
        }
    }
}
