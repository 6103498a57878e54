//! What an engine says about its own work, as it does it. Explanations are worded from these, so
//! there is no second copy of any rule. Events are collected only when a run is replayed for a reader.

use std::fmt;

use crate::id::{CatalogId, ClientId, Origin, SequenceId, StatementId, TableId, TxnId};
use crate::sql::{LockStrength, TableLockMode, Timeout};
use crate::value::Row;

/// One thing that an engine did or noticed while it ran a statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// The statement that it happened to, which need not be the one that is running.
    pub origin: Origin,
    /// What happened.
    pub kind: EventKind,
}

/// The decisions of an engine that explain a result: what it read, locked, waited for or refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// A statement of a routine begins. Its events, reads and writes have the origin of this event.
    Inside {
        /// The statement.
        statement: StatementId,
        /// The catalog that it is bound for.
        catalog: CatalogId,
    },
    /// A routine tells the client something, with RAISE NOTICE or the like.
    Notice {
        /// Such as `NOTICE` or `WARNING`.
        level: &'static str,
        /// What it says.
        message: String,
    },
    /// The statement is one that commits the open transaction before it does anything else.
    ImplicitCommit,
    /// PostgreSQL: the table was emptied or rewritten after the snapshot was taken, so it shows no rows.
    TableEmptied {
        /// The table that is read.
        table: TableId,
    },
    /// InnoDB: the table or its index was built after the view was made, so the statement fails.
    NewerThanView {
        /// The table that is read.
        table: TableId,
    },
    /// A snapshot or read view is taken, for the transaction or for one statement.
    Snapshot {
        /// Whether later statements will read from it too.
        whole_transaction: bool,
    },
    /// A read finds an older version of a row, because its snapshot hides a newer one.
    OlderVersion {
        /// The table that is read.
        table: TableId,
        /// The version that the snapshot shows, or `None` if it shows no such row.
        seen: Option<Row>,
        /// The hidden version, or `None` if that is a deletion.
        newest: Option<Row>,
        /// The transaction that wrote the hidden version.
        writer: TxnId,
        /// Whether that transaction has committed by now.
        committed: bool,
    },
    /// A dirty read: it finds what an open transaction wrote.
    UncommittedVersion {
        /// The table that is read.
        table: TableId,
        /// The uncommitted version, or `None` if that is a deletion.
        seen: Option<Row>,
        /// The open transaction.
        writer: TxnId,
    },
    /// A write or locking read uses a version that its own snapshot does not show.
    PastSnapshot {
        /// The table that holds the row.
        table: TableId,
        /// The version that is used, or `None` if that is a deletion.
        newest: Option<Row>,
        /// The transaction that committed it after the snapshot was taken.
        writer: TxnId,
    },
    /// The statement fails because the row changed after the snapshot.
    ChangedSinceSnapshot {
        /// The table that holds the row.
        table: TableId,
        /// The row that the statement wanted to lock or to change.
        row: Row,
        /// The transaction that changed it first.
        writer: TxnId,
    },
    /// WHERE is tested again, on a version that was committed after the statement began. PostgreSQL
    /// calls this EvalPlanQual.
    Rechecked {
        /// The table that holds the row.
        table: TableId,
        /// The version that is tested, or `None` if the row was deleted.
        newest: Option<Row>,
        /// The transaction that committed it.
        writer: TxnId,
        /// Whether the row still passes, so that the statement goes on with it.
        matches: bool,
    },
    /// The lock is granted, or is held implicitly from now on.
    Locked {
        /// The lock that the transaction now has.
        lock: Lock,
        /// The part of the statement that needed it.
        why: LockReason,
    },
    /// A lock is given up before the transaction ends.
    Unlocked {
        /// Equal to the lock of the earlier `Locked` event.
        lock: Lock,
    },
    /// The statement cannot have a lock yet, and joins the queue for it.
    Waits {
        /// The lock that it asked for.
        wanted: Lock,
        /// The part of the statement that needs it.
        why: LockReason,
        /// Those who hold a conflicting lock, or asked for one earlier.
        blockers: Vec<Blocker>,
    },
    /// A busy row is passed over, by SKIP LOCKED or else by a semi-consistent read.
    PassedOver {
        /// The lock that the statement would have had to wait for.
        wanted: Lock,
        /// The client that it would have waited for.
        holder: ClientId,
        /// Whether the statement said SKIP LOCKED.
        skip_locked: bool,
    },
    /// Transactions wait for each other in a circle, and the server makes one of them fail.
    Deadlock {
        /// Each member waits for the next, and the last for the first.
        cycle: Vec<ClientId>,
        /// The member whose statement fails.
        victim: ClientId,
        /// How the server chose it.
        why: VictimReason,
    },
    /// The statement's wait runs into a time limit, and the statement fails.
    TimedOut {
        /// The limit that ran out first.
        timeout: Timeout,
    },
    /// InnoDB's purge removes a delete-marked record. It is no statement's work, so it is said of the
    /// admin.
    Purged {
        /// The table that the index belongs to.
        table: TableId,
        /// The name of the index.
        index: String,
        /// The record's key.
        key: Row,
    },
    /// SSI notes an rw-antidependency: one transaction overwrites what a concurrent one read.
    ReadWriteConflict {
        /// The one that did not see the write, and so must come first in any serial order.
        reader: TxnId,
        /// The one that wrote.
        writer: TxnId,
        /// What the reader's SIREAD lock is on. It may be much more than the row that was written.
        covered_by: LockObject,
    },
    /// SSI finds two rw-antidependencies in a row, `reader -rw-> pivot -rw-> first_committer`.
    /// Every cycle that snapshot isolation allows has such a pair, so one of the three is aborted.
    DangerousStructure {
        /// It read something that the pivot overwrote. It may be `first_committer` too.
        reader: TxnId,
        /// The transaction with a conflict both in and out.
        pivot: TxnId,
        /// It overwrote something that the pivot read, and commits before the others.
        first_committer: TxnId,
        /// It fails now, or is marked as doomed and fails later.
        victim: TxnId,
    },
    /// A transaction that SSI marked as doomed learns of it, and its statement fails.
    Doomed,
    /// The transaction ends and frees its locks.
    Ended {
        /// False for a rollback, whoever asked for it.
        committed: bool,
    },
}

/// A lock in the server's own words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    /// How it is held, which decides whom it blocks.
    pub mode: LockMode,
    /// What it is on.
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
    /// InnoDB's lock on all of a table's rows.
    Table {
        /// X, and not S.
        exclusive: bool,
    },
    /// What InnoDB takes on a table before it locks records there.
    Intention {
        /// IX, and not IS.
        exclusive: bool,
    },
    /// InnoDB's lock on a table's AUTO_INCREMENT counter.
    AutoIncrement,
    /// A lock of MySQL's and MariaDB's SQL layer, on a table's definition or on a name.
    Metadata(MetadataMode),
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

/// The modes of a metadata lock, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MetadataMode {
    /// What CREATE TABLE takes to see whether the table is there already.
    Shared,
    /// What a statement takes on a table that it reads.
    SharedRead,
    /// What it takes on one that it writes, or reads FOR UPDATE.
    SharedWrite,
    /// What ALTER TABLE starts with. It lets reads and writes through, but no other DDL.
    SharedUpgradable,
    /// LOCK TABLES … READ, which keeps writers out.
    SharedReadOnly,
    /// Keeps writers out while ALTER TABLE copies the table.
    SharedNoWrite,
    /// LOCK TABLES … WRITE, which keeps readers out too.
    SharedNoReadWrite,
    /// Lets nothing through. The definition changes under it.
    Exclusive,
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
            LockMode::Table { exclusive: true } => "X",
            LockMode::Table { exclusive: false } => "S",
            LockMode::Intention { exclusive: true } => "IX",
            LockMode::Intention { exclusive: false } => "IS",
            LockMode::AutoIncrement => "AUTO_INC",
            LockMode::Metadata(mode) => match mode {
                MetadataMode::Shared => "SHARED",
                MetadataMode::SharedRead => "SHARED_READ",
                MetadataMode::SharedWrite => "SHARED_WRITE",
                MetadataMode::SharedUpgradable => "SHARED_UPGRADABLE",
                MetadataMode::SharedReadOnly => "SHARED_READ_ONLY",
                MetadataMode::SharedNoWrite => "SHARED_NO_WRITE",
                MetadataMode::SharedNoReadWrite => "SHARED_NO_READ_WRITE",
                MetadataMode::Exclusive => "EXCLUSIVE",
            },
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

/// What a lock is on. It is given by values and names, so that it can be shown to a reader.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LockObject {
    /// A whole table.
    Table(TableId),
    /// A PostgreSQL row, by the values of the locked version.
    Row {
        /// The table that holds the row.
        table: TableId,
        /// All of its columns.
        row: Row,
    },
    /// One entry of an index.
    Record {
        /// The table that the index belongs to.
        table: TableId,
        /// The name of the index.
        index: String,
        /// The entry's key, or `None` for the end of the index, which InnoDB calls the supremum.
        /// Here and in a gap, a key with no values is one of the other rows of a large table.
        key: Option<Row>,
    },
    /// The space between two neighbouring entries of an index, where new keys would go.
    Gap {
        /// The table that the index belongs to.
        table: TableId,
        /// The name of the index.
        index: String,
        /// The key below the gap, or `None` at the start of the index.
        after: Option<Row>,
        /// The key above the gap, or `None` at the end of the index.
        before: Option<Row>,
        /// Whether the entry above the gap is locked too, as by a next-key lock.
        with_record: bool,
    },
    /// A whole page of an index, or of the table itself.
    Page {
        /// The table that the page, or its index, belongs to.
        table: TableId,
        /// The name of the index, or `None` for a page of the table's rows.
        index: Option<String>,
    },
    /// A number to which only the application gives a meaning, as in `pg_advisory_lock(42)`.
    Advisory {
        /// The number or the pair of numbers, as text.
        key: String,
    },
    /// The end of a transaction, which a deferrable snapshot waits for.
    Transaction(TxnId),
    /// A PostgreSQL sequence.
    Sequence(SequenceId),
    /// The end of whatever transaction the client is in, which DDL with CONCURRENTLY waits for.
    VirtualTransaction(ClientId),
    /// A name in PostgreSQL's catalog that an open transaction is creating.
    Name(String),
    /// The definition of the table that has this name, whether or not there is one.
    Definition(String),
    /// A name to which only the application gives a meaning, as in `GET_LOCK('job', 5)`.
    Named(String),
}

/// Why a statement takes a lock. All but the first three are locks that no statement spells out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockReason {
    /// A locking clause, LOCK TABLE or an advisory lock function.
    Asked,
    /// The row is updated or deleted.
    Write,
    /// The row is inserted, or needs room in a gap.
    Insert,
    /// The search of an UPDATE or DELETE, or a read that feeds a write.
    Scan,
    /// A plain read at SERIALIZABLE, which locks what it reads.
    SerializableRead,
    /// A unique index is searched for the key that is about to go into it.
    DuplicateCheck,
    /// A foreign key looks for a row's parent, or for its children.
    ForeignKeyCheck,
    /// A foreign key changes the children of a row, as with ON DELETE CASCADE.
    ForeignKeyAction,
    /// An INSERT draws from the table's AUTO_INCREMENT counter.
    AutoIncrement,
    /// Passed on from a neighbouring record that came or went.
    Inherited,
    /// A DEFERRABLE transaction waits for a snapshot that can be part of no anomaly.
    SafeSnapshot,
    /// DDL changes the table, or one that is tied to it.
    SchemaChange,
    /// DDL with CONCURRENTLY waits for those who may not know of its latest stage.
    OlderTransactions,
    /// A statement keeps the definition of a table that it uses from changing.
    TableUse,
}

/// Somebody who stands in the way of a request for a lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    /// The client that is waited for.
    pub client: ClientId,
    /// Equal to the lock of the blocker's own `Locked` or `Waits` event.
    pub lock: Lock,
    /// False if it is only ahead in the queue.
    pub granted: bool,
}

/// How a server chose which member of a deadlock fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VictimReason {
    /// PostgreSQL: its own deadlock check found the cycle.
    FoundTheCycle,
    /// InnoDB: it has done the least work, and so is the cheapest to roll back.
    Lightest {
        /// Undo records plus lock structs, for each member of the cycle.
        weights: Vec<usize>,
    },
    /// Metadata locks: ordinary statements give way to DDL, and among equals the one that closed the cycle.
    LowestRank,
}

/// Where an engine puts events. Building one costs nothing unless somebody listens.
#[derive(Debug, Default)]
pub struct Events(Option<Vec<Event>>);

impl Events {
    /// For a search, which needs no explanations.
    pub fn ignored() -> Events {
        Events(None)
    }

    /// For a replay that somebody will read.
    pub fn collected() -> Events {
        Events(Some(Vec::new()))
    }

    /// Whether anybody listens. Work that only serves an event can be skipped if not.
    pub fn wanted(&self) -> bool {
        self.0.is_some()
    }

    /// Adds an event. `kind` is called only if somebody listens.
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
