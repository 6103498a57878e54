//! Purge: the background work that removes delete-marked records.
//!
//! A marked record still bounds two gaps, and can still be locked. Once its mark is committed and every
//! read view sees that, purge may take it away at any moment. The locks on it then pass to the next
//! record, as gap locks, and those who waited for it go on.
//!
//! ```text
//! before:  [10]-----[20, marked]=====[30]     a gap lock below 30 lets 15 in
//! after:   [10]======================[30]     now it does not
//! ```
//! The server purges a table in the order of commits. Here any mark may go first.
//!
//! Source: `row_purge_del_mark`, `row_purge_poss_sec`, `lock_update_delete`.

use simdb_models::event::EventKind;
use simdb_models::id::{Origin, TxnId};

use super::Innodb;
use super::execution::Logged;
use super::kernel::Kernel;
use super::layout::{IndexLayout, Key};
use super::session::{Activity, Session};
use super::state::State;
use super::storage::Record;

impl Innodb {
    /// The marked records that purge may remove now, in the indexes where somebody could notice.
    pub(super) fn purgeable<'s>(
        &'s self,
        state: &'s State,
    ) -> impl Iterator<Item = (&'s IndexLayout, &'s Record)> {
        self.purged_indexes.iter().filter_map(|page| self.layout.page(*page).1).flat_map(
            move |index| {
                let marked = state.records(index).changed().filter(|record| record.delete_marked);
                let free = marked.filter(move |record| !self.is_needed(state, index, &record.key));
                free.map(move |record| (index, record))
            },
        )
    }

    /// Whether a version that a view could read, or a rollback restore, has this record.
    fn is_needed(&self, state: &State, index: &IndexLayout, key: &Key) -> bool {
        let is_seen_by_all = |writer: TxnId| {
            let mut views = state.sessions.iter().filter_map(Session::view);
            !state.is_open(writer) && !views.any(|view| view.committed_since(writer))
        };
        let row = state.row(self.layout.clustered(index.table), &index.row_key(key));
        let oldest_needed =
            row.versions.iter().rposition(|version| version.writer.is_none_or(is_seen_by_all));
        let needed = &row.versions[oldest_needed.unwrap_or(0)..];
        needed.iter().any(|version| self.has_entry(index, row, version, key))
    }
}

impl Kernel<'_, '_> {
    /// Removes the record that has this place among the [purgeable](Innodb::purgeable) ones. An entry
    /// must lead to a row, so a row takes its entries with it.
    pub fn purge(&mut self, place: usize) {
        let model = self.model;
        let found = model.purgeable(self.state).nth(place);
        let Some((page, key)) = found.map(|(index, record)| (index.page, record.key.clone()))
        else {
            return;
        };
        let index = model.layout.index(page);
        self.tell_running_statements(index, &key);
        let secondaries = &model.layout.table(index.table).indexes[1..];
        for secondary in secondaries.iter().filter(|_| index.clustered) {
            let entries = self.state.records(secondary).changed().map(|entry| &entry.key);
            let own =
                entries.filter(|entry| index.compare(&secondary.row_key(entry), &key).is_eq());
            for entry in own.cloned().collect::<Vec<_>>() {
                self.purge_record(secondary, &entry);
            }
        }
        self.purge_record(index, &key);
    }

    fn purge_record(&mut self, index: &IndexLayout, key: &Key) {
        let origin = Origin { client: self.model.program.script.admin(), ..Origin::default() };
        self.events.emit(origin, || EventKind::Purged {
            table: index.table,
            index: index.name.clone(),
            key: key.clone(),
        });
        self.note_purge(index, key);
        self.remove_record(index, key);
    }

    /// A scan that began before the row's last change would have learnt from the mark that the row has gone.
    fn tell_running_statements(&mut self, index: &IndexLayout, key: &Key) {
        if !self.state.history.is_kept() {
            return;
        }
        let record = self.state.row(self.model.layout.clustered(index.table), &index.row_key(key));
        let rows: Vec<_> =
            record.versions.iter().map(|version| (index.table, version.row)).collect();
        for client in self.state.sessions.clients() {
            let is_outdated = |answer: &Logged| {
                matches!(answer, Logged::Baseline(baseline)
                    if rows.iter().any(|&row| baseline.lags(&self.state.history, row)))
            };
            if matches!(&self.state.sessions.of(client).activity,
                Activity::Running(_, progress) if progress.log.answers().any(is_outdated))
                && let Activity::Running(_, progress) =
                    &mut self.state.sessions.edit(client).activity
            {
                for row in &rows {
                    if let Err(at) = progress.purged_rows.binary_search(row) {
                        progress.purged_rows.insert(at, *row);
                    }
                }
            }
        }
    }
}
