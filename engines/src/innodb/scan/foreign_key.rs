//! InnoDB's own search for a foreign key's values, which MariaDB and MySQL 8 use in place of a scan. It
//! locks a live match without its gap, and starts again after a wait.
//! Source: `row_ins_check_foreign_constraint`.

use simdb_models::event::LockReason;

use super::{Found, ReadRecorder, RecordStatus, Visit};
use crate::exec::ExecResult;
use crate::innodb::execution::Execution;
use crate::innodb::layout::{Boundary, IndexLayout, Key};
use crate::innodb::lock::{Kind, Mode, RecordLock, Spot, WaitPolicy};

pub struct ForeignKeyCursor<'a> {
    index: &'a IndexLayout,
    values: Key,
    position: Boundary,
}

impl<'a> ForeignKeyCursor<'a> {
    pub fn new(index: &'a IndexLayout, values: Key) -> ForeignKeyCursor<'a> {
        ForeignKeyCursor { index, position: Boundary::before(values.clone()), values }
    }

    /// The next live match.
    pub fn next(
        &mut self,
        x: &mut Execution<'a, '_>,
        recorder: &mut ReadRecorder<'_>,
    ) -> ExecResult<Option<Visit>> {
        while let Some(visit) = x.attempt(|x, waited_at| self.visit(x, waited_at.is_some()))? {
            self.position = Boundary::after(visit.key.clone());
            if visit.status != RecordStatus::Dead {
                return Ok(Some(visit));
            }
            recorder.absence(x, visit.version.as_ref())?;
        }
        recorder.absence(x, None).map(|()| None)
    }

    fn visit(&self, x: &mut Execution<'a, '_>, has_waited: bool) -> ExecResult<Option<Visit>> {
        let (index, skips_gap_locks) = (self.index, x.session().skips_gap_locks());
        x.kernel.lock_table(x.client, index.table, Mode::Shared);
        let start = Boundary::before(self.values.clone());
        let next =
            x.state().records(index).above(index, if has_waited { &start } else { &self.position });
        let matching = next.filter(|record| index.compare(&record.key, &self.values).is_eq());
        let (spot, matching) = (
            Spot::of(index, next),
            matching.map(|record| (record.key.clone(), record.delete_marked)),
        );
        x.kernel.note_span(index, &self.values, &self.values);
        matching.iter().for_each(|(key, is_marked)| x.kernel.note_visit(index, key, *is_marked));
        let kind = match matching {
            None if skips_gap_locks => return Ok(None),
            None => Kind::Gap,
            Some((_, true)) if !skips_gap_locks => Kind::NextKey,
            Some(_) => Kind::Record,
        };
        x.acquire(
            RecordLock::new(index.page, spot, Mode::Shared, kind),
            WaitPolicy::Wait,
            LockReason::ForeignKeyCheck,
        )?;
        Ok(matching.map(|(key, is_delete_marked)| {
            let status = if is_delete_marked {
                RecordStatus::Dead
            } else {
                RecordStatus::Live { unlockable: false }
            };
            Visit { version: x.current_version(index, &key, status), key, status }
        }))
    }

    /// The row of the next live match, with an X lock. Source: `row_ins_foreign_check_on_constraint`.
    pub fn next_row(
        &mut self,
        x: &mut Execution<'a, '_>,
        recorder: &mut ReadRecorder<'_>,
    ) -> ExecResult<Option<Found>> {
        let clustered = x.model.layout.clustered(self.index.table);
        while let Some(entry) = self.next(x, recorder)? {
            let row = x.attempt(|x, waited_at| {
                let key = x.state().row(clustered, &self.index.row_key(&entry.key)).key.clone();
                x.kernel.lock_table(x.client, clustered.table, Mode::Exclusive);
                x.acquire(
                    RecordLock::of_writer(clustered.page, &key),
                    WaitPolicy::Wait,
                    LockReason::ForeignKeyAction,
                )?;
                let status = RecordStatus::Live { unlockable: false };
                let visit =
                    Visit { version: x.current_version(clustered, &key, status), key, status };
                Ok(waited_at.is_none().then_some(visit))
            })?;
            match row {
                None => self.position = Boundary::before(self.values.clone()),
                Some(Visit { key, version: Some(version), .. }) if !version.deleted => {
                    return Ok(Some(Found { key, version }));
                }
                Some(_) => {}
            }
        }
        Ok(None)
    }
}
