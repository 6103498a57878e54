//! One table: its rows, the order in which their versions were appended, and its indexes.
//!
//! Every insert and update appends a version. An update that changes no indexed column is HOT: it
//! adds no index entry, and is reached from the entry of its chain's root. Any other adds one to every
//! index. So a sequential scan meets an updated row last, and a bitmap scan where its root lies.
//!
//! The setup's rows are kept apart and shared by all states, so rows that nobody touches cost nothing.
//! Not modelled: a second page, and the reuse of positions after pruning.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use simdb_models::history::VersionId;
use simdb_models::id::{ColumnId, IndexId, RowId, TxnId};
use simdb_models::schema::Table;
use simdb_models::shared::Shared;
use simdb_models::value::{Row, Value};
use smallvec::SmallVec;

use super::btree::Btree;
use super::chain::Placement;
use super::{Chain, Tid, Version, Xid, Xmin};
use crate::plan::KeyRange;

#[derive(Clone, Debug)]
pub struct Heap {
    /// The rows as the setup left them.
    initial: OrdMap<RowId, Shared<Chain>>,
    /// The rows that differ from `initial`. An empty chain is a row that is gone.
    changed: OrdMap<RowId, Shared<Chain>>,
    indexes: Arc<Vec<Btree>>,
    /// The index entries whose versions are gone. Each stays until a scan meets it.
    dead_entries: OrdSet<(IndexId, Row)>,
    /// The last position that the setup used, and the last that anybody did.
    last_setup_position: u32,
    last_position: u32,
}

/// The position of every dead index entry. Versions start at 1.
const NOWHERE: u32 = 0;

/// An index entry, as a scan lists it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub key: Row,
    /// `None` if the versions that it led to are gone.
    pub root: Option<Tid>,
}

impl Heap {
    pub fn new(table: &Table) -> Heap {
        Heap {
            initial: OrdMap::new(),
            changed: OrdMap::new(),
            indexes: Arc::new(table.indexes.iter().map(Btree::new).collect()),
            dead_entries: OrdSet::new(),
            last_setup_position: NOWHERE,
            last_position: NOWHERE,
        }
    }

    /// Makes the rows so far the initial ones, which all later states share.
    pub fn finish_setup(&mut self) {
        self.initial = std::mem::take(&mut self.changed);
        self.last_setup_position = self.last_position;
    }

    /// Whether the table has ever held a version, live or dead.
    pub fn is_used(&self) -> bool {
        self.last_position != NOWHERE
    }

    /// The rows that are not as the setup left them.
    pub fn changed(&self) -> &OrdMap<RowId, Shared<Chain>> {
        &self.changed
    }

    /// The index and key of each entry whose versions are gone.
    pub fn dead_entries(&self) -> &OrdSet<(IndexId, Row)> {
        &self.dead_entries
    }

    /// Whether the version at this position was appended by the setup.
    pub fn is_from_setup(&self, position: u32) -> bool {
        position <= self.last_setup_position
    }

    pub fn chain(&self, row: RowId) -> Option<&Chain> {
        self.changed.get(&row).or_else(|| self.initial.get(&row)).map(|chain| &**chain)
    }

    /// The chain of a row that the caller's snapshot keeps alive.
    pub fn chain_of(&self, tid: Tid) -> &Chain {
        self.chain(tid.row).expect("a version outlives the snapshots that can reach it")
    }

    pub fn has(&self, tid: Tid) -> bool {
        self.chain(tid.row)
            .is_some_and(|chain| chain.versions().iter().any(|v| v.number == tid.number))
    }

    pub fn version(&self, tid: Tid) -> &Version {
        self.chain_of(tid).version(tid.number)
    }

    pub fn version_mut(&mut self, tid: Tid) -> &mut Version {
        self.chain_mut(tid.row).version_mut(tid.number)
    }

    fn chain_mut(&mut self, row: RowId) -> &mut Chain {
        let initial = || self.initial.get(&row).cloned().unwrap_or_default();
        self.changed.entry(row).or_insert_with(initial).edit()
    }

    /// The versions that an index entry leads to, oldest first.
    pub fn hot_chain(&self, root: Tid) -> SmallVec<[Tid; 4]> {
        let versions =
            self.chain(root.row).into_iter().flat_map(|chain| chain.hot_chain(root.number));
        versions.map(|version| Tid { number: version.number, ..root }).collect()
    }

    pub fn chains(&self) -> impl Iterator<Item = (RowId, &Chain)> {
        let untouched = self.initial.iter().filter(|(row, _)| !self.changed.contains_key(*row));
        untouched.chain(&self.changed).map(|(row, chain)| (*row, &**chain))
    }

    /// Every version, in the order of a sequential scan.
    pub fn versions(&self) -> Vec<(RowId, &Version)> {
        let mut all = Vec::new();
        for (row, chain) in self.chains() {
            all.extend(chain.versions().iter().map(|version| (row, version)));
        }
        all.sort_by_key(|(_, version)| version.placement.position);
        all
    }

    /// Adds the row's next version, as yet without index entries of its own.
    pub fn append(
        &mut self,
        row: RowId,
        values: Row,
        (xmin, in_history): (Xmin, VersionId),
        hot: bool,
    ) -> Tid {
        self.last_position += 1;
        let position = self.last_position;
        let chain = &mut self.chain_mut(row).0;
        let number = chain.last().map_or(0, |last| last.number + 1);
        let (root, placement) = match chain.last().filter(|_| hot) {
            Some(last) => (last.root, Placement { position, ..last.placement.clone() }),
            None => (number, Placement { position, root_position: position, keys: Arc::default() }),
        };
        let (xmin, xmax) = (Some(xmin), Default::default());
        chain.push(Version { number, root, values, xmin, xmax, in_history, placement });
        Tid { row, number }
    }

    /// Takes the row's newest version out of its HOT chain, so that it can get index entries of its own.
    pub fn make_root(&mut self, tid: Tid) {
        let version = self.version_mut(tid);
        let position = version.placement.position;
        version.root = version.number;
        version.placement = Placement { position, root_position: position, keys: Arc::default() };
    }

    /// Whether the version's root lies among the setup's rows, and no version of those is gone yet.
    pub fn is_on_unpruned_page(&self, tid: Tid) -> bool {
        let oldest = |chain: &Chain| chain.versions().first().map(|version| version.number);
        let is_pruned = |(row, chain): (_, &Shared<Chain>)| {
            self.initial.get(row).is_some_and(|initial| oldest(initial) != oldest(chain))
        };
        self.is_from_setup(self.version(tid).placement.root_position)
            && !self.changed.iter().any(is_pruned)
    }

    /// Removes every row and index entry. No transaction may be open.
    pub fn truncate(&mut self) {
        self.changed = self.initial.keys().map(|row| (*row, Shared::<Chain>::default())).collect();
        Arc::make_mut(&mut self.indexes).iter_mut().for_each(Btree::clear);
        self.dead_entries.clear();
    }

    pub fn add_entry(&mut self, index: IndexId, key: Row, root: Tid) {
        let placement = &mut self.version_mut(root).placement;
        Arc::make_mut(&mut placement.keys).push((index, key.clone()));
        let position = placement.position;
        self.btree_mut(index).insert(key, position, Some(root));
    }

    /// Gives an entry in a new index to the HOT chain that this version is on.
    pub fn index_chain(&mut self, index: IndexId, key: Row, member: Tid) {
        let version = self.version(member);
        let (root, position) = (version.root, version.placement.root_position);
        for rows in [&mut self.initial, &mut self.changed] {
            let versions =
                rows.get_mut(&member.row).into_iter().flat_map(|chain| &mut chain.edit().0);
            for version in versions.filter(|version| version.root == root) {
                Arc::make_mut(&mut version.placement.keys).push((index, key.clone()));
            }
        }
        self.btree_mut(index).insert(key, position, Some(Tid { number: root, ..member }));
    }

    /// Removes what an earlier build of the index has left.
    pub fn clear_index(&mut self, index: IndexId) {
        let is_entered = |version: &Version| version.has_entry_in(index);
        for rows in [&mut self.initial, &mut self.changed] {
            let entered = rows.iter().filter(|(_, chain)| chain.0.iter().any(is_entered));
            for row in entered.map(|(row, _)| *row).collect::<Vec<_>>() {
                for version in &mut rows[&row].edit().0 {
                    Arc::make_mut(&mut version.placement.keys).retain(|(of, _)| *of != index);
                }
            }
        }
        self.btree_mut(index).clear();
        self.dead_entries =
            self.dead_entries.iter().filter(|(of, _)| *of != index).cloned().collect();
    }

    /// Gives a version its value in a new column. The server keeps that value in the catalog.
    pub fn fill_column(&mut self, tid: Tid, column: ColumnId, value: Value) {
        let mut values = self.version(tid).values.to_vec();
        if std::mem::replace(&mut values[column.index()], value.clone()) != value {
            self.version_mut(tid).values = values.into();
        }
    }

    /// Drops every version that has been overwritten, whoever could still see it. No writer may be open.
    pub fn drop_replaced(&mut self) {
        for row in self.changed.keys().copied().collect::<Vec<_>>() {
            let versions = &mut self.chain_mut(row).0;
            let replaced =
                versions.iter().take_while(|version| version.overwrite().is_some()).count();
            let gone = versions.drain(..replaced).collect();
            self.prune(row, gone);
        }
    }

    fn btree_mut(&mut self, index: IndexId) -> &mut Btree {
        &mut Arc::make_mut(&mut self.indexes)[index.index()]
    }

    /// The entries in the range and at its ends, by key, each with the position of its root.
    pub fn entries<'h>(
        &'h self,
        index: IndexId,
        range: &KeyRange,
    ) -> impl Iterator<Item = (u32, Entry)> + use<'h> {
        let slots = self.indexes[index.index()].around(range);
        slots.map(|slot| (slot.position, Entry { key: slot.key.clone(), root: slot.root }))
    }

    /// Removes a dead entry, so that later scans do not meet it. Source: `_bt_killitems`.
    pub fn kill_entry(&mut self, index: IndexId, key: &Row) {
        self.dead_entries.remove(&(index, key.clone()));
        self.btree_mut(index).remove(key.clone(), NOWHERE);
    }

    /// Ends a committing transaction's locks on the row, and says whether it wrote the row.
    pub fn commit(&mut self, row: RowId, txn: TxnId) -> bool {
        let wrote = self.chain_mut(row).commit(txn);
        self.prune(row, Vec::new());
        wrote
    }

    /// Erases what `xid` did to the row, and gives the writes that the history must undo.
    pub fn roll_back(&mut self, row: RowId, xid: Xid) -> Vec<VersionId> {
        let (gone, writes) = self.chain_mut(row).roll_back(xid);
        self.prune(row, gone);
        writes
    }

    /// Drops the versions that `txn` overwrote, now that every snapshot sees it.
    pub fn freeze(&mut self, row: RowId, txn: TxnId) {
        let gone = self.chain_mut(row).freeze(txn);
        self.prune(row, gone);
    }

    /// Removes the entries of versions that are gone, and the row's copy if it is as it was.
    fn prune(&mut self, row: RowId, gone: Vec<Version>) {
        let chain = self.changed[&row].clone();
        for version in gone.iter().filter(|version| chain.hot_chain(version.root).next().is_none())
        {
            for (index, key) in version.placement.keys.iter().cloned() {
                self.btree_mut(index).remove(key.clone(), version.placement.root_position);
                self.btree_mut(index).insert(key.clone(), NOWHERE, None);
                self.dead_entries.insert((index, key));
            }
        }
        if self.initial.get(&row).map_or(chain.0.is_empty(), |initial| *initial == chain) {
            self.changed.remove(&row);
        }
    }
}
