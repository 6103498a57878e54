//! The inside of an engine at one moment, laid out for drawing.
//!
//! Locks lie on a number line of slots. Each key has one, and so has each gap:
//! ```text
//! slot    0    1    2    3    4
//!        -∞   10   ..   20   +∞       a next-key lock on 20 covers slots 2 and 3
//! ```

use serde::Serialize;
use simdb_models::event::LockObject;
use simdb_models::id::TableId;
use simdb_models::inspection::{IndexEntries, Inspection, LockState, RowVersions, VersionState};
use simdb_models::sort;
use simdb_models::value::Row;

use super::locks::Ledger;
use super::names::Names;
use crate::words::count;

/// In a table with more rows than this, only those that were written are drawn.
const MOST_ROWS: usize = 10;
const MOST_LOCKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Scene {
    pub tables: Vec<TableVersions>,
    pub lines: Vec<NumberLine>,
    pub locks: Vec<HeldLock>,
    /// "and 3 more locks".
    pub locks_left_out: Option<String>,
    /// (waiter, the client that it waits for).
    pub waits: Vec<(usize, usize)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TableVersions {
    /// "test(id, value)".
    pub title: String,
    pub rows: Vec<Vec<Version>>,
    /// "12 rows that nobody wrote".
    pub left_out: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Version {
    pub values: String,
    pub writer: Option<usize>,
    pub committed: bool,
    pub seen_by: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NumberLine {
    pub name: String,
    /// Each key, and whether it is deleted.
    pub keys: Vec<(String, bool)>,
    pub bars: Vec<Bar>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Bar {
    pub client: usize,
    pub mode: String,
    pub granted: bool,
    pub first: usize,
    pub last: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HeldLock {
    pub client: usize,
    pub lock: String,
    pub granted: bool,
    pub source: Option<String>,
}

impl Scene {
    pub fn new(names: Names, ledger: &Ledger, inside: &Inspection) -> Scene {
        let mut locks = ledger.listed(inside);
        let all = locks.len();
        if all > MOST_LOCKS {
            sort::by_key(&mut locks, |lock| lock.granted);
            locks.truncate(MOST_LOCKS);
        }
        let tables = || names.0.schema.table_ids();
        let by_index = inside.indexes.iter().map(|index| index_line(names, index, &locks));
        let by_row = tables().map(|table| row_line(names, table, &inside.rows, &locks));
        let held = |LockState { client, lock, granted }: &LockState| HeldLock {
            client: client.index(),
            lock: ledger.lock(lock),
            granted: *granted,
            source: ledger.source(*client, lock),
        };
        Scene {
            tables: tables().filter_map(|table| versions(names, table, inside)).collect(),
            lines: by_index
                .chain(by_row)
                .filter(|line| !line.bars.is_empty())
                .map(abridged)
                .collect(),
            locks: locks.iter().map(held).collect(),
            locks_left_out: (all > locks.len())
                .then(|| format!("and {}", count(all - locks.len(), "more lock"))),
            waits: inside.waits.iter().map(|(one, other)| (one.index(), other.index())).collect(),
        }
    }
}

/// With the name and the columns that the table has at that moment. `None` if there is no such table then.
fn versions(names: Names, id: TableId, inside: &Inspection) -> Option<TableVersions> {
    let table = names.0.in_catalog(inside.catalog).schema.table(id);
    let shown =
        |row: &Row| Vec::from_iter(table.column_order.iter().map(|id| row[id.index()].clone()));
    let mut rows: Vec<_> = inside.rows.iter().filter(|row| row.table == id).collect();
    let all = rows.len();
    if all > MOST_ROWS {
        rows.retain(|row| row.versions.iter().any(|version| version.writer.is_some()));
    }
    let version = |version: &VersionState| Version {
        values: version
            .values
            .as_ref()
            .map_or("deleted".into(), |v| format!("({})", names.values(&shown(v)))),
        writer: version.writer.map(|txn| txn.client().index()),
        committed: version.committed,
        seen_by: version.seen_by.iter().map(|client| client.index()).collect(),
    };
    let columns = Vec::from_iter(table.column_order.iter().map(|id| &table.column(*id).name[..]));
    table.exists.then(|| TableVersions {
        title: format!("{}({})", table.name, columns.join(", ")),
        left_out: (all > rows.len())
            .then(|| format!("{} that nobody wrote", count(all - rows.len(), "row"))),
        rows: rows.iter().map(|row| row.versions.iter().map(version).collect()).collect(),
    })
}

fn index_line(names: Names, of: &IndexEntries, locks: &[LockState]) -> NumberLine {
    let end = 2 * of.entries.len();
    let slot = |key: &Row| Some(2 * of.entries.iter().position(|(entry, _)| entry == key)? + 1);
    let is_this = |table: &TableId, index: &String| *table == of.table && *index == of.index;
    let bars = bars(locks, |object| match object {
        LockObject::Record { table, index, key } if is_this(table, index) => {
            key.as_ref().map_or(Some(end), slot).map(|at| (at, at))
        }
        LockObject::Gap { table, index, after, before, with_record } if is_this(table, index) => {
            let first = after.as_ref().map_or(Some(0), |key| Some(slot(key)? + 1))?;
            let last = |key| Some(slot(key)? - usize::from(!with_record));
            Some((first, before.as_ref().map_or(Some(end), last)?))
        }
        _ => None,
    });
    NumberLine {
        name: format!("{}.{}", names.table(of.table).name, of.index),
        keys: of.entries.iter().map(|(key, deleted)| (names.key(key), *deleted)).collect(),
        bars,
    }
}

/// PostgreSQL locks rows and not index entries, so its line is of rows, in the order of their keys.
fn row_line(names: Names, id: TableId, rows: &[RowVersions], locks: &[LockState]) -> NumberLine {
    let columns = names.key_columns(id);
    let key = |row: &RowVersions| -> Option<Row> {
        let values = row.versions.iter().rev().find_map(|version| version.values.clone())?;
        let key: Row = columns.iter().map(|column| values[column.index()].clone()).collect();
        Some(if key.is_empty() { values } else { key })
    };
    let rows = rows.iter().filter(|row| row.table == id);
    let mut rows: Vec<_> = rows.filter_map(|row| Some((key(row)?, &row.versions))).collect();
    sort::by(&mut rows, |one, other| one.0.cmp(&other.0));
    let bars = bars(locks, |object| match object {
        LockObject::Row { table, row } if *table == id => {
            let is_locked = |version: &VersionState| version.values.as_ref() == Some(row);
            let at = rows.iter().position(|(_, versions)| versions.iter().any(is_locked))?;
            Some((2 * at + 1, 2 * at + 1))
        }
        _ => None,
    });
    let deleted = |versions: &[VersionState]| versions.last().is_some_and(|v| v.values.is_none());
    let keys = rows.iter().map(|(key, versions)| (names.key(key), deleted(versions))).collect();
    NumberLine { name: names.table(id).name.clone(), keys, bars }
}

fn bars(locks: &[LockState], slots: impl Fn(&LockObject) -> Option<(usize, usize)>) -> Vec<Bar> {
    let bar = |LockState { client, lock, granted }: &LockState| {
        let (first, last) = slots(&lock.object)?;
        Some(Bar {
            client: client.index(),
            mode: lock.mode.to_string(),
            granted: *granted,
            first,
            last,
        })
    };
    let mut bars: Vec<_> = locks.iter().filter_map(bar).collect();
    sort::by_key(&mut bars, |bar| (!bar.granted, bar.client, bar.first));
    bars
}

/// On a long line, one "…" stands for each run of keys that no lock begins or ends at.
fn abridged(mut line: NumberLine) -> NumberLine {
    if line.keys.len() <= MOST_ROWS {
        return line;
    }
    let mut wanted = vec![false; line.keys.len() + 1];
    for slot in line.bars.iter().flat_map(|bar| [bar.first, bar.last]) {
        wanted[slot / 2] = true;
        wanted[slot.saturating_sub(1) / 2] = true;
    }
    let mut keys = Vec::new();
    let mut moved_to = Vec::new();
    for (at, key) in line.keys.into_iter().enumerate() {
        moved_to.push(keys.len());
        if wanted[at] {
            keys.push(key);
        } else if at == 0 || wanted[at - 1] {
            keys.push(("…".into(), false));
        }
    }
    moved_to.push(keys.len());
    for slot in line.bars.iter_mut().flat_map(|bar| [&mut bar.first, &mut bar.last]) {
        *slot = 2 * moved_to[*slot / 2] + *slot % 2;
    }
    NumberLine { keys, ..line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_keeps_the_keys_round_each_lock() {
        let keys = (0..100).map(|key| (key.to_string(), false)).collect();
        let bar = |first, last| Bar { client: 0, mode: "X".into(), granted: true, first, last };
        let bars = vec![bar(100, 101), bar(200, 200)];
        let line = abridged(NumberLine { name: String::new(), keys, bars });
        let keys: Vec<_> = line.keys.iter().map(|(key, _)| &key[..]).collect();
        assert_eq!(keys, ["…", "49", "50", "…", "99"]);
        assert_eq!(line.bars, [bar(4, 5), bar(10, 10)]);
    }
}
