//! InnoDB's own search for a foreign key's values, which MariaDB uses in place of a scan. It locks a live
//! match without its gap, and starts again after a wait. Source: `row_ins_check_foreign_constraint`.

use simdb_models::event::LockReason;

use super::{Found, Notes, Outcome, Visit};
use crate::exec::Run;
use crate::innodb::execution::Execution;
use crate::innodb::layout::{Edge, IndexLayout, Key};
use crate::innodb::lock::{Kind, Manner, Mode, RecordLock, Spot};

pub struct Probe<'a> {
    index: &'a IndexLayout,
    values: Key,
    position: Edge,
}

impl<'a> Probe<'a> {
    pub fn new(index: &'a IndexLayout, values: Key) -> Probe<'a> {
        Probe { index, position: Edge::before(values.clone()), values }
    }

    /// The next live match.
    pub fn next(&mut self, x: &mut Execution<'a, '_>, notes: &mut Notes<'_>) -> Run<Option<Visit>> {
        while let Some(visit) = x.attempt(|x, waited_at| self.visit(x, waited_at.is_some()))? {
            self.position = Edge::after(visit.key.clone());
            if visit.outcome != Outcome::Dead {
                return Ok(Some(visit));
            }
            notes.absence(x, visit.version.as_ref())?;
        }
        notes.absence(x, None).map(|()| None)
    }

    fn visit(&self, x: &mut Execution<'a, '_>, has_waited: bool) -> Run<Option<Visit>> {
        let (index, is_low) = (self.index, x.session().is_low());
        x.kernel.lock_table(x.client, index.table, Mode::Shared);
        let start = Edge::before(self.values.clone());
        let next =
            x.state().records(index).above(index, if has_waited { &start } else { &self.position });
        let matching = next.filter(|record| index.compare(&record.key, &self.values).is_eq());
        let (spot, matching) =
            (Spot::of(next), matching.map(|record| (record.key.clone(), record.marked)));
        let kind = match matching {
            None if is_low => return Ok(None),
            None => Kind::Gap,
            Some((_, true)) if !is_low => Kind::NextKey,
            Some(_) => Kind::Record,
        };
        x.acquire(
            RecordLock::new(index.page, spot, Mode::Shared, kind),
            Manner::Wait,
            LockReason::ForeignKeyCheck,
        )?;
        Ok(matching.map(|(key, is_marked)| {
            let outcome =
                if is_marked { Outcome::Dead } else { Outcome::Live { unlockable: false } };
            Visit { version: x.version_behind(index, &key, outcome), key, outcome }
        }))
    }

    /// The row of the next live match, with an X lock. Source: `row_ins_foreign_check_on_constraint`.
    pub fn next_row(
        &mut self,
        x: &mut Execution<'a, '_>,
        notes: &mut Notes<'_>,
    ) -> Run<Option<Found>> {
        let clustered = x.model.layout.clustered(self.index.table);
        while let Some(entry) = self.next(x, notes)? {
            let row = x.attempt(|x, waited_at| {
                let key = x.state().row(clustered, &self.index.row_key(&entry.key)).key.clone();
                x.kernel.lock_table(x.client, clustered.table, Mode::Exclusive);
                x.acquire(
                    RecordLock::of_writer(clustered.page, &key),
                    Manner::Wait,
                    LockReason::ForeignKeyAction,
                )?;
                let outcome = Outcome::Live { unlockable: false };
                let visit =
                    Visit { version: x.version_behind(clustered, &key, outcome), key, outcome };
                Ok(waited_at.is_none().then_some(visit))
            })?;
            match row {
                None => self.position = Edge::before(self.values.clone()),
                Some(Visit { key, version: Some(version), .. }) if !version.deleted => {
                    return Ok(Some(Found { key, version }));
                }
                Some(_) => {}
            }
        }
        Ok(None)
    }
}
