//! The order of a list's versions, which its reads spell out.
//!
//! A read of `[1 2 3]` shows that 1, 2 and 3 were appended in that order, so every read of a key should
//! be a prefix of its longest. A committed append that no read shows came after all those that one does.

use super::edges::Edges;
use super::evidence::{Conflict, Flaw, Flaws};
use super::groups::Groups;
use super::reads::Reads;
use super::store::{History, VersionId, WriteId};

/// Adds the ww and rw edges, and notes the reads that fit no order.
pub(super) fn order(history: &History, reads: &Reads, edges: &mut Edges<'_>, flaws: &mut Flaws) {
    let is_child = |id: &VersionId| !history.is_initial(*id);
    let parents = history.version_ids().filter(is_child);
    let parents = parents.map(|id| (history.version(id).parent.index(), id));
    let committed = history.write_ids().filter(|id| reads.is_committed(history.writer(*id)));
    let keyed = committed.map(|id| (history.write(id).key.index(), id));
    let appends = Groups::new(history.keys.len(), keyed);
    let mut walk = Walk {
        history,
        reads,
        edges,
        flaws,
        children: Groups::new(history.versions.len(), parents),
        successors: vec![None; history.versions.len()],
        in_list: vec![false; history.writes.len()],
        was_read: vec![false; history.writes.len()],
    };
    for (at, key) in history.keys.iter().enumerate() {
        let Some(version) = walk.key(key.initial) else { continue };
        let unread = appends.get(at).iter().filter(|write| !walk.was_read[write.index()]);
        let mut later: Vec<_> =
            unread.map(|&write| Conflict { version, write, presumption: None }).collect();
        later.dedup_by_key(|conflict| history.writer(conflict.write));
        later.iter().for_each(|conflict| walk.edges.add_write_write(*conflict));
        walk.edges.add_read_write(&later);
    }
}

/// A depth-first walk through the tree of each key's versions.
struct Walk<'w, 'a> {
    history: &'w History,
    reads: &'w Reads,
    edges: &'w mut Edges<'a>,
    flaws: &'w mut Flaws,
    children: Groups<VersionId>,
    /// For each committed version, the first committed one that was seen to follow it.
    successors: Vec<Option<VersionId>>,
    /// By write: the version that the walk is at has it.
    in_list: Vec<bool>,
    /// By write: some version has it.
    was_read: Vec<bool>,
}

enum Move {
    /// To a version, from the last committed one above it.
    Enter {
        version: VersionId,
        base: VersionId,
    },
    Leave(WriteId),
}

impl Walk<'_, '_> {
    /// Returns the key's last committed version, unless its reads disagree on which that is.
    fn key(&mut self, initial: VersionId) -> Option<VersionId> {
        let (mut last, mut has_forked) = (initial, false);
        let mut moves = vec![Move::Enter { version: initial, base: initial }];
        while let Some(next) = moves.pop() {
            let (version, mut base) = match next {
                Move::Enter { version, base } => (version, base),
                Move::Leave(write) => {
                    self.in_list[write.index()] = false;
                    continue;
                }
            };
            if let Some(write) = self.fresh_append(version) {
                self.in_list[write.index()] = true;
                self.was_read[write.index()] = true;
                moves.push(Move::Leave(write));
                if self.reads.is_committed(self.history.writer(write)) {
                    has_forked |= !self.follows(base, version, write);
                    (base, last) = (version, version);
                }
            }
            let children = self.children.get(version.index()).iter().rev();
            moves.extend(children.map(|&version| Move::Enter { version, base }));
        }
        (!has_forked).then_some(last)
    }

    /// The append that ends a version, unless nobody made it or the list already has it.
    fn fresh_append(&mut self, version: VersionId) -> Option<WriteId> {
        let (write, read) = (self.history.version(version).write?, self.reads.witness(version)?);
        if self.in_list[write.index()] {
            self.flaws.note(read, Flaw::Duplicate(write));
            return None;
        }
        let previous = self.history.write(write).previous;
        if let Some(earlier) = previous.filter(|earlier| !self.in_list[earlier.index()]) {
            self.flaws.note(read, Flaw::Reordered { earlier, later: write });
        }
        Some(write)
    }

    /// Draws the edges for `write`, which made `version` after `base`. False if another did that too.
    fn follows(&mut self, base: VersionId, version: VersionId, write: WriteId) -> bool {
        let conflict = Conflict { version: base, write, presumption: None };
        self.edges.add_write_write(conflict);
        let first = *self.successors[base.index()].get_or_insert(version);
        if first == version {
            self.edges.add_read_write(&[conflict]);
        } else if let [Some(read), Some(other)] = [version, first].map(|id| self.reads.witness(id))
        {
            self.flaws.note(read, Flaw::Forked(other));
        }
        first == version
    }
}
