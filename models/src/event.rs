//! What an engine says about its own work, as it does it. Explanations are worded from these, so
//! there is no second copy of any rule. Events are collected only when a run is replayed for a reader.

use std::fmt;

use crate::id::{ClientId, Origin, TableId, TxnId};
use crate::sql::{LockStrength, TableLockMode};
use crate::value::Row;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// The statement that it happened to, which need not be the one that is running.
    pub origin: Origin,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// A snapshot or read view is taken, for the transaction or for one statement.
    Snapshot {
        whole_transaction: bool,
    },
    /// A read finds `seen` where there is a newer version. `None` is no row.
    OlderVersion {
        table: TableId,
        seen: Option<Row>,
        newest: Option<Row>,
        writer: TxnId,
        committed: bool,
    },
    /// A read finds what an open transaction wrote.
    UncommittedVersion {
        table: TableId,
        seen: Option<Row>,
        writer: TxnId,
    },
    /// A write or locking read uses a version that its own snapshot does not show.
    PastSnapshot {
        table: TableId,
        newest: Option<Row>,
        writer: TxnId,
    },
    /// The statement fails because the row changed after the snapshot.
    ChangedSinceSnapshot {
        table: TableId,
        row: Row,
        writer: TxnId,
    },
    /// WHERE is tested again on the version that `writer` committed meanwhile.
    Rechecked {
        table: TableId,
        newest: Option<Row>,
        writer: TxnId,
        matches: bool,
    },
    /// The lock is granted, or is held implicitly from now on.
    Locked {
        lock: Lock,
        why: LockReason,
    },
    /// A lock is given up before the transaction ends.
    Unlocked {
        lock: Lock,
    },
    Waits {
        wanted: Lock,
        why: LockReason,
        blockers: Vec<Blocker>,
    },
    /// A busy row is passed over, by SKIP LOCKED or else by a semi-consistent read.
    PassedOver {
        wanted: Lock,
        holder: ClientId,
        skip_locked: bool,
    },
    /// Each member waits for the next, and the last for the first.
    Deadlock {
        cycle: Vec<ClientId>,
        victim: ClientId,
        why: VictimReason,
    },
    /// SSI notes that `writer` overwrites what `reader` read, which its SIREAD lock on `covered_by` covers.
    ReadWriteConflict {
        reader: TxnId,
        writer: TxnId,
        covered_by: LockObject,
    },
    /// SSI finds `reader -rw-> pivot -rw-> first_committer`. The victim fails now or is doomed.
    DangerousStructure {
        reader: TxnId,
        pivot: TxnId,
        first_committer: TxnId,
        victim: TxnId,
    },
    /// A doomed transaction learns of it.
    Doomed,
    /// The transaction ends and frees its locks.
    Ended {
        committed: bool,
    },
}

/// A lock in the server's own words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    pub mode: LockMode,
    pub object: LockObject,
}

/// How a lock is held. `Display` spells it as `pg_locks` or `performance_schema.data_locks` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockMode {
    /// An InnoDB lock on an index record, on the gap below it, or on both.
    Record {
        /// X, and not S.
        exclusive: bool,
        /// What it covers.
        extent: RecordExtent,
    },
    /// InnoDB's lock on a table's AUTO_INCREMENT counter.
    AutoIncrement,
    /// A PostgreSQL row lock, such as `FOR KEY SHARE`.
    Row(LockStrength),
    /// A mode of PostgreSQL's lock manager, on a table or an advisory key.
    Heavyweight(TableLockMode),
    /// An uncommitted unique key. It is no lock to PostgreSQL, but others wait for it as for one.
    UniqueKey,
    /// The wait of a DEFERRABLE transaction for a safe snapshot.
    SafeSnapshot,
    /// SSI's note of a read. It blocks nobody, and stays after the commit.
    Siread,
}

/// The part of an index that an InnoDB record lock covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordExtent {
    /// The record alone.
    Record,
    /// The gap below the record.
    Gap,
    /// The record and the gap below it.
    NextKey,
    /// The wish to insert into the gap below a record.
    InsertIntention,
    /// The wish to insert above the last record.
    InsertIntentionAtEnd,
}

impl fmt::Display for LockMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            LockMode::Record { exclusive, extent } => {
                f.write_str(if *exclusive { "X" } else { "S" })?;
                match extent {
                    RecordExtent::Record => ",REC_NOT_GAP",
                    RecordExtent::Gap => ",GAP",
                    RecordExtent::NextKey => "",
                    RecordExtent::InsertIntention => ",GAP,INSERT_INTENTION",
                    RecordExtent::InsertIntentionAtEnd => ",INSERT_INTENTION",
                }
            }
            LockMode::AutoIncrement => "AUTO_INC",
            LockMode::Row(LockStrength::KeyShare) => "FOR KEY SHARE",
            LockMode::Row(LockStrength::Share) => "FOR SHARE",
            LockMode::Row(LockStrength::NoKeyUpdate) => "FOR NO KEY UPDATE",
            LockMode::Row(LockStrength::Update) => "FOR UPDATE",
            LockMode::Heavyweight(mode) => return write!(f, "{mode:?}Lock"),
            LockMode::UniqueKey => "unique key",
            LockMode::SafeSnapshot => "SafeSnapshot",
            LockMode::Siread => "SIReadLock",
        };
        f.write_str(name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LockObject {
    Table(TableId),
    /// A PostgreSQL row, by the values of the locked version.
    Row {
        table: TableId,
        row: Row,
    },
    /// An index entry; `None` is the end of the index.
    Record {
        table: TableId,
        index: String,
        key: Option<Row>,
    },
    /// The space between two index entries; `None` is that end of the index.
    Gap {
        table: TableId,
        index: String,
        after: Option<Row>,
        before: Option<Row>,
        with_record: bool,
    },
    /// A whole page of an index, or of the table itself.
    Page {
        table: TableId,
        index: Option<String>,
    },
    Advisory {
        key: String,
    },
    /// The end of a transaction, which a deferrable snapshot waits for.
    Transaction(TxnId),
}

/// Why a statement takes a lock. All but the first three are locks that no statement spells out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockReason {
    /// A locking clause, LOCK TABLE or an advisory lock function.
    Asked,
    Write,
    Insert,
    /// The search of an UPDATE or DELETE, or a read that feeds a write.
    Scan,
    SerializableRead,
    DuplicateCheck,
    ForeignKeyCheck,
    ForeignKeyAction,
    AutoIncrement,
    /// Passed on from a neighbouring record that came or went.
    Inherited,
    SafeSnapshot,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub client: ClientId,
    /// Equal to the lock of the blocker's own `Locked` or `Waits` event.
    pub lock: Lock,
    /// False if it is only ahead in the queue.
    pub granted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VictimReason {
    /// PostgreSQL: its own deadlock check found the cycle.
    FoundTheCycle,
    /// InnoDB: undo records plus lock structs, for each member of the cycle.
    Lightest { weights: Vec<usize> },
}

/// Where an engine puts events. Building one costs nothing unless somebody listens.
#[derive(Debug, Default)]
pub struct Events(Option<Vec<Event>>);

impl Events {
    pub fn ignored() -> Events {
        Events(None)
    }

    pub fn collected() -> Events {
        Events(Some(Vec::new()))
    }

    pub fn wanted(&self) -> bool {
        self.0.is_some()
    }

    pub fn emit(&mut self, origin: Origin, kind: impl FnOnce() -> EventKind) {
        if let Some(events) = &mut self.0 {
            events.push(Event { origin, kind: kind() });
        }
    }

    /// The events since the last call.
    pub fn take(&mut self) -> Vec<Event> {
        self.0.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
