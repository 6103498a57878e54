//! What can be told of the order of a register's versions, each of which erases the one before.
//!
//! | rule | the other order would be | so it holds under |
//! | --- | --- | --- |
//! | `nil` comes first | | every model |
//! | What a transaction writes comes after what it read | G1c | read committed and up |
//! | What a transaction reads or writes is no older than what an earlier one did | G1c or G-single, with a process or real-time edge | the strong kinds of snapshot isolation and up |
//!
//! The second rule needs no ww edge, since a wr edge is already there. It adds only rw edges, which no
//! model below read committed minds. The edges of the third are marked with what they presume, so that
//! a cycle through one counts only against the models of that row.

use simdb_models::symptom::ExternalOrder;

use super::edges::Edges;
use super::evidence::{Conflict, Presumption};
use super::groups::Groups;
use super::reads::Reads;
use super::store::{History, Outcome, TxnId, VersionId};

/// Of the accesses to a key that all ran at once, only this many are compared with a later one. That
/// keeps the graph linear, and can only lose edges.
const MAX_CONCURRENT: usize = 32;

/// A transaction, and a committed value that it read or wrote.
type Access = (TxnId, VersionId);

/// Adds the ww and rw edges.
pub(super) fn order(history: &History, reads: &Reads, edges: &mut Edges<'_>) {
    let installed = history.version_ids().filter_map(|version| {
        let id = history.version(version).write?;
        let write = history.write(id);
        (write.is_final && reads.is_committed(write.txn))
            .then_some((write.key.index(), (version, id)))
    });
    let by_key = Groups::new(history.keys.len(), installed);
    let (mut later, mut accesses) = (Vec::new(), Vec::<Access>::new());
    for (at, key) in history.keys.iter().enumerate() {
        let after = |version, write| Conflict { version, write, presumption: None };
        later.clear();
        later.extend(by_key.get(at).iter().map(|(_, write)| after(key.initial, *write)));
        edges.add_read_write(&later);
        accesses.clear();
        for &(version, write) in by_key.get(at) {
            let readers = reads.readers(version);
            later.clear();
            later.extend(readers.iter().filter_map(|reader| Some(after(version, reader.write?))));
            edges.add_read_write(&later);
            accesses.push((history.writer(write), version));
            accesses.extend(readers.iter().map(|reader| (reader.txn, version)));
        }
        accesses.sort_unstable();
        later.clear();
        presume(history, &accesses, ExternalOrder::RealTime, &mut later);
        add_presumed(history, edges, &mut later);

        let process = |(txn, _): &Access| history.txn(*txn).process;
        accesses.retain(|access| process(access).is_some());
        accesses.sort_unstable_by_key(|access| (process(access), *access));
        later.clear();
        for own in accesses.chunk_by(|one, other| process(one) == process(other)) {
            presume(history, own, ExternalOrder::Process, &mut later);
        }
        add_presumed(history, edges, &mut later);
    }
}

/// Puts the value of each access after those of the accesses just before it. They are sorted by
/// transaction, and for the process order are all of one process.
fn presume(
    history: &History,
    accesses: &[Access],
    order: ExternalOrder,
    found: &mut Vec<Conflict>,
) {
    if accesses.len() < 2 {
        return;
    }
    // The transactions that precede one are those with a number below this.
    let began_after = |txn: TxnId| match order {
        ExternalOrder::Process => txn.0,
        ExternalOrder::RealTime => history.txn(txn).began_after,
    };
    // Each access with a known end, and the latest beginning among those up to it.
    let mut latest = 0;
    let ended = accesses.iter().filter(|(txn, _)| history.txn(*txn).outcome == Outcome::Ok);
    let ended = ended.map(|&(txn, version)| {
        latest = began_after(txn).max(latest);
        (txn, version, latest)
    });
    let ended: Vec<_> = ended.collect();
    for &(later, newer) in accesses {
        let before = &ended[..ended.partition_point(|(txn, ..)| txn.0 < began_after(later))];
        let (Some(&(.., latest)), Some(write)) = (before.last(), history.version(newer).write)
        else {
            continue;
        };
        // One that precedes another of these is ordered through that other.
        let nearest = before.iter().rev().take_while(|(txn, ..)| txn.0 >= latest);
        let others = nearest.take(MAX_CONCURRENT).filter(|(_, version, _)| *version != newer);
        found.extend(others.map(|&(earlier, version, _)| Conflict {
            version,
            write,
            presumption: Some(Presumption { earlier, later, order }),
        }));
    }
}

fn add_presumed(history: &History, edges: &mut Edges<'_>, presumed: &mut Vec<Conflict>) {
    // If the later transaction is the writer, a path of other edges already leads to it.
    let needs_edge = |conflict: &Conflict| {
        conflict.presumption.is_some_and(|since| since.later != history.writer(conflict.write))
    };
    presumed
        .sort_unstable_by_key(|conflict| (conflict.version, conflict.write, needs_edge(conflict)));
    presumed.dedup_by_key(|conflict| (conflict.version, conflict.write));
    for later in presumed.chunk_by(|one, other| one.version == other.version) {
        later.iter().filter(|own| needs_edge(own)).for_each(|own| edges.add_write_write(*own));
        edges.add_read_write(later);
    }
}
