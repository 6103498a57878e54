//! A history in memory: flat arrays that refer to each other by number.
//!
//! A read is stored as one number, however long its list. The lists of a key form a tree, in which each
//! [`Version`] is its parent with one more element:
//!
//! ```text
//! [] ── 1 ── 2 ── 3        reads of [1], [1 2 3] and [1 4] take four versions in all
//!       └─── 4
//! ```
//! Each value of a register is a child of its initial version.

use std::fmt;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(super) u32);

        impl $name {
            pub(super) fn at(index: usize) -> $name {
                $name(index as u32)
            }

            pub(super) fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A transaction. They are numbered in the order in which they ended.
    TxnId,
    /// A process, which runs one transaction at a time.
    ProcessId,
    /// A list or a register.
    KeyId,
    /// One append, or one write of a register. Those of a transaction are numbered in its order.
    WriteId,
    /// A state of a key. A version has a higher number than its parent.
    VersionId,
}

/// What the transactions of a history do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// They read lists and append to them, so each read shows the order of the writes before it.
    ListAppend,
    /// They read and overwrite single values, which shows much less of that order.
    RwRegister,
}

impl Workload {
    /// Jepsen's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Workload::ListAppend => "list-append",
            Workload::RwRegister => "rw-register",
        }
    }

    /// Jepsen's name for its writes.
    pub fn verb(self) -> &'static str {
        match self {
            Workload::ListAppend => "append",
            Workload::RwRegister => "w",
        }
    }
}

/// How a transaction ended, as far as its client knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It committed.
    Ok,
    /// It did not commit.
    Fail,
    /// It may have committed, or may do so at any later time.
    Info,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Outcome; 3] = [Outcome::Ok, Outcome::Fail, Outcome::Info];

    /// As after `:type`.
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Ok => "ok",
            Outcome::Fail => "fail",
            Outcome::Info => "info",
        }
    }
}

/// A key, a value or a process, as it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Atom {
    Integer(i64),
    /// A position in `History::words`.
    Word(u32),
}

/// A key, a value or a process, as the file has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar<'h> {
    /// A whole number.
    Integer(i64),
    /// Anything else, with its colon or its quotes.
    Word(&'h str),
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Integer(number) => number.fmt(f),
            Scalar::Word(word) => word.fmt(f),
        }
    }
}

/// An invocation together with its completion.
#[derive(Clone, Copy, Debug)]
pub struct Txn {
    /// The `:index` of its last operation, or else that operation's position in the file, from 0.
    pub index: i64,
    /// The line on which that operation starts.
    pub line: usize,
    /// Who ran it, if the file says.
    pub process: Option<ProcessId>,
    /// How it ended.
    pub outcome: Outcome,
    /// How many transactions had ended when it began; 0 if the file has no invocation of it.
    pub(super) began_after: u32,
    /// Its micro-operations end here in `History::ops`.
    pub(super) ops_end: u32,
}

/// One step of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MicroOp {
    /// A read by a transaction that is known to have committed.
    Read(VersionId),
    /// A read by any other, whose result says nothing.
    Unanswered(KeyId),
    /// An append or a write.
    Write(WriteId),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Write {
    pub txn: TxnId,
    pub key: KeyId,
    pub value: Atom,
    /// The same transaction's write of this key before this one.
    pub previous: Option<WriteId>,
    /// The transaction does not write this key again.
    pub is_final: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Version {
    pub key: KeyId,
    /// The initial version is its own parent.
    pub parent: VersionId,
    /// The last element. It means nothing in the initial version.
    pub value: Atom,
    /// The write of that element, if there is one.
    pub write: Option<WriteId>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    pub name: Atom,
    pub initial: VersionId,
}

/// What the clients of a database asked, and what they were told.
#[derive(Debug)]
pub struct History {
    /// The file, as the user named it.
    pub name: String,
    /// What its transactions do.
    pub workload: Workload,
    pub(super) txns: Vec<Txn>,
    pub(super) ops: Vec<MicroOp>,
    pub(super) writes: Vec<Write>,
    pub(super) versions: Vec<Version>,
    pub(super) keys: Vec<Key>,
    pub(super) processes: Vec<Atom>,
    pub(super) words: Vec<String>,
    /// Whether a transaction that may have committed after another has no invocation in the file.
    pub(super) lacks_invocations: bool,
}

impl History {
    /// How many transactions ended in this way.
    pub fn count(&self, outcome: Outcome) -> usize {
        self.txns.iter().filter(|txn| txn.outcome == outcome).count()
    }

    /// Who ran a transaction, how it ended and where the file has it.
    pub fn txn(&self, id: TxnId) -> &Txn {
        &self.txns[id.index()]
    }

    /// What a transaction did, in order.
    pub fn ops(&self, id: TxnId) -> &[MicroOp] {
        let start = id.index().checked_sub(1).map_or(0, |before| self.txns[before].ops_end);
        &self.ops[start as usize..self.txn(id).ops_end as usize]
    }

    /// The name of a process.
    pub fn process(&self, id: ProcessId) -> Scalar<'_> {
        self.scalar(self.processes[id.index()])
    }

    /// The name of the key that a micro-operation is about.
    pub fn key(&self, op: MicroOp) -> Scalar<'_> {
        self.scalar(self.keys[self.key_id(op).index()].name)
    }

    /// The value that was appended or written.
    pub fn written(&self, id: WriteId) -> Scalar<'_> {
        self.scalar(self.write(id).value)
    }

    /// The transaction that a write is part of.
    pub fn writer(&self, id: WriteId) -> TxnId {
        self.write(id).txn
    }

    /// The same transaction's next write of the same key.
    pub fn next_write(&self, id: WriteId) -> Option<WriteId> {
        self.ops(self.writer(id)).iter().find_map(|op| match *op {
            MicroOp::Write(next) if self.write(next).previous == Some(id) => Some(next),
            _ => None,
        })
    }

    /// The elements of a list, or the value of a register unless it is `nil`.
    pub fn values(&self, id: VersionId) -> Vec<Scalar<'_>> {
        let mut values: Vec<_> =
            self.lineage(id).map(|id| self.scalar(self.version(id).value)).collect();
        values.reverse();
        values
    }

    pub(super) fn scalar(&self, atom: Atom) -> Scalar<'_> {
        match atom {
            Atom::Integer(number) => Scalar::Integer(number),
            Atom::Word(at) => Scalar::Word(&self.words[at as usize]),
        }
    }

    pub(super) fn key_id(&self, op: MicroOp) -> KeyId {
        match op {
            MicroOp::Read(version) => self.version(version).key,
            MicroOp::Unanswered(key) => key,
            MicroOp::Write(write) => self.write(write).key,
        }
    }

    pub(super) fn write(&self, id: WriteId) -> &Write {
        &self.writes[id.index()]
    }

    pub(super) fn version(&self, id: VersionId) -> &Version {
        &self.versions[id.index()]
    }

    /// The transaction that wrote a version's last element.
    pub(super) fn author(&self, id: VersionId) -> Option<TxnId> {
        self.version(id).write.map(|write| self.writer(write))
    }

    pub(super) fn is_initial(&self, id: VersionId) -> bool {
        self.version(id).parent == id
    }

    /// A version and its ancestors, without the initial one.
    pub(super) fn lineage(&self, id: VersionId) -> impl Iterator<Item = VersionId> {
        let ancestors = std::iter::successors(Some(id), |id| Some(self.version(*id).parent));
        ancestors.take_while(|id| !self.is_initial(*id))
    }

    pub(super) fn txn_ids(&self) -> impl DoubleEndedIterator<Item = TxnId> + Clone + use<> {
        (0..self.txns.len()).map(TxnId::at)
    }

    pub(super) fn write_ids(&self) -> impl Iterator<Item = WriteId> + Clone + use<> {
        (0..self.writes.len()).map(WriteId::at)
    }

    pub(super) fn version_ids(&self) -> impl Iterator<Item = VersionId> + Clone + use<> {
        (0..self.versions.len()).map(VersionId::at)
    }
}
