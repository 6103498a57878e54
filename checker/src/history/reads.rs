//! What the reads show before any order is known: who committed, who read what, and which reads are
//! wrong in themselves.
//!
//! Only the reads of `:ok` transactions count. A transaction that ended in `:info` is taken to have
//! committed if such a read shows one of its writes, and is otherwise left out. That accuses nobody
//! falsely from read committed up: had it not committed, the read would be G1a.

use super::evidence::{Flaw, Flaws, Read};
use super::groups::Groups;
use super::store::{History, MicroOp, Outcome, TxnId, VersionId, Workload, WriteId};

/// A transaction that read a version which another committed, or the initial one.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    pub txn: TxnId,
    /// Its last write of the same key.
    pub write: Option<WriteId>,
}

pub(super) struct Reads {
    committed: Vec<bool>,
    /// For each version, a read of it or of a longer list that starts with it.
    witnesses: Vec<Option<Read>>,
    /// By version, in the order of the transactions. A dirty read is not here, and so adds no edge.
    readers: Groups<Reader>,
}

impl Reads {
    pub fn of(history: &History, flaws: &mut Flaws) -> Reads {
        let mut scan = Scan {
            history,
            flaws,
            committed: history.txns.iter().map(|txn| txn.outcome == Outcome::Ok).collect(),
            witnesses: vec![None; history.versions.len()],
            keys: vec![OwnView::default(); history.keys.len()],
            last_readers: vec![None; history.versions.len()],
            readers: Vec::with_capacity(history.ops.len()),
        };
        let answered = history.txn_ids().filter(|txn| history.txn(*txn).outcome == Outcome::Ok);
        answered.for_each(|txn| scan.transaction(txn));
        let by_version = scan.readers.iter().map(|(version, reader)| (version.index(), *reader));
        let readers = Groups::new(history.versions.len(), by_version);
        let reads = Reads { committed: scan.committed, witnesses: scan.witnesses, readers };
        history.version_ids().for_each(|version| reads.note_lost_update(version, flaws));
        reads
    }

    pub fn is_committed(&self, txn: TxnId) -> bool {
        self.committed[txn.index()]
    }

    pub fn witness(&self, version: VersionId) -> Option<Read> {
        self.witnesses[version.index()]
    }

    pub fn readers(&self, version: VersionId) -> &[Reader] {
        self.readers.get(version.index())
    }

    /// Whichever of the two wrote second missed the other's write, so this needs no order of versions.
    fn note_lost_update(&self, version: VersionId, flaws: &mut Flaws) {
        let mut writers = self.readers(version).iter().filter(|reader| reader.write.is_some());
        if let (Some(first), Some(second)) = (writers.next(), writers.next()) {
            flaws.note(Read { txn: first.txn, version }, Flaw::LostUpdate(second.txn));
        }
    }
}

/// What one transaction has done to a key so far.
#[derive(Clone, Copy, Default)]
struct OwnView {
    last_read: Option<VersionId>,
    last_write: Option<WriteId>,
    writes_since_read: usize,
}

struct Scan<'a> {
    history: &'a History,
    flaws: &'a mut Flaws,
    committed: Vec<bool>,
    witnesses: Vec<Option<Read>>,
    /// By key. All are blank between two transactions.
    keys: Vec<OwnView>,
    /// By version, so that a transaction that reads it twice is one reader.
    last_readers: Vec<Option<TxnId>>,
    readers: Vec<(VersionId, Reader)>,
}

impl Scan<'_> {
    fn transaction(&mut self, txn: TxnId) {
        let (history, first_reader) = (self.history, self.readers.len());
        for &op in history.ops(txn) {
            let key = history.key_id(op).index();
            let own = self.keys[key];
            self.keys[key] = match op {
                MicroOp::Write(write) => {
                    let writes_since_read = own.writes_since_read + 1;
                    OwnView { last_write: Some(write), writes_since_read, ..own }
                }
                MicroOp::Read(version) => {
                    self.read(Read { txn, version }, own);
                    OwnView { last_read: Some(version), writes_since_read: 0, ..own }
                }
                MicroOp::Unanswered(_) => own,
            };
        }
        for (version, reader) in &mut self.readers[first_reader..] {
            reader.write = self.keys[history.version(*version).key.index()].last_write;
        }
        for &op in history.ops(txn) {
            self.keys[history.key_id(op).index()] = OwnView::default();
        }
    }

    fn read(&mut self, read: Read, own: OwnView) {
        let history = self.history;
        self.trace_elements(read);
        if let Some(flaw) = self.contradiction(read.version, own) {
            self.flaws.note(read, flaw);
        }
        let is_clean = match history.version(read.version).write {
            None => history.is_initial(read.version),
            Some(write) if history.writer(write) == read.txn => {
                if own.last_write < Some(write) {
                    self.flaws.note(read, Flaw::Future(write));
                }
                false
            }
            Some(write) if !self.committed[history.writer(write).index()] => false,
            Some(write) if !history.write(write).is_final => {
                self.flaws.note(read, Flaw::Intermediate(write));
                false
            }
            Some(_) => true,
        };
        if is_clean && self.last_readers[read.version.index()].replace(read.txn) != Some(read.txn) {
            self.readers.push((read.version, Reader { txn: read.txn, write: None }));
        }
    }

    /// Looks up the writer of each element that no earlier read showed after the same prefix.
    fn trace_elements(&mut self, read: Read) {
        let history = self.history;
        for version in history.lineage(read.version) {
            if self.witnesses[version.index()].is_some() {
                break;
            }
            self.witnesses[version.index()] = Some(read);
            match history.version(version).write {
                None => self.flaws.note(read, Flaw::Garbage(version)),
                Some(write) if history.txn(history.writer(write)).outcome == Outcome::Fail => {
                    self.flaws.note(read, Flaw::Aborted(write));
                }
                Some(write) => self.committed[history.writer(write).index()] = true,
            }
        }
    }

    /// A read should give what the transaction last read, with its own writes since then applied.
    fn contradiction(&self, mut version: VersionId, own: OwnView) -> Option<Flaw> {
        let history = self.history;
        let writes = std::iter::successors(own.last_write, |write| history.write(*write).previous);
        for write in writes.take(own.writes_since_read) {
            if history.version(version).write != Some(write) {
                return Some(Flaw::MissesOwn(write));
            }
            if history.workload == Workload::RwRegister {
                return None;
            }
            version = history.version(version).parent;
        }
        own.last_read.filter(|earlier| *earlier != version).map(Flaw::Changed)
    }
}
