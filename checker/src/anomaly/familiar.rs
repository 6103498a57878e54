//! The names by which engineers know the common cycles.
//!
//! One kind of cycle has several, and the graph alone does not say which fits. A reader whose row was
//! changed under it loses an update with `SET n = :n - 1`, and none with `SET n = n - 1`.

use simdb_models::history::{History, Read};
use simdb_models::id::{Origin, TxnId};
use simdb_models::program::Program;
use simdb_models::sql::{
    Assignment, DataStatement, ExprKind, MergeAction, OnConflict, WhenBusy, Write, WriteAction,
};
use simdb_models::symptom::{AnomalyKind, Phenomenon};

use super::{Conflict, Dependency, EdgeKind};

/// What a cycle is commonly called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Familiar {
    /// Two transactions overwrite each other's uncommitted writes.
    DirtyWrite,
    /// A transaction reads a version that is never committed.
    DirtyRead,
    /// Each transaction reads what the other wrote.
    CircularInformationFlow,
    /// A transaction overwrites a change that it did not see.
    LostUpdate,
    /// A transaction reads a row, and writes it after another's change, which it leaves intact.
    WriteAfterStaleRead,
    /// A transaction reads one row before and after another's change.
    NonRepeatableRead,
    /// A transaction reads one row before another's commit, and a second row after it.
    ReadSkew,
    /// A transaction's search misses a row that it later depends on.
    Phantom,
    /// Each transaction changes a row that the other read.
    WriteSkew,
    /// Each transaction changes what the other's search would find.
    PhantomWriteSkew,
    /// The writers alone are serializable, but not together with a transaction that only reads.
    ReadOnlyAnomaly,
    /// A transaction misses a write that was committed before it began.
    StaleRead,
    /// The reads that miss a write are those of SKIP LOCKED, which promises no consistent view.
    SkipLockedView,
}

impl Familiar {
    /// Every familiar name.
    pub const ALL: [Familiar; 13] = [
        Familiar::DirtyWrite,
        Familiar::DirtyRead,
        Familiar::CircularInformationFlow,
        Familiar::LostUpdate,
        Familiar::WriteAfterStaleRead,
        Familiar::NonRepeatableRead,
        Familiar::ReadSkew,
        Familiar::Phantom,
        Familiar::WriteSkew,
        Familiar::PhantomWriteSkew,
        Familiar::ReadOnlyAnomaly,
        Familiar::StaleRead,
        Familiar::SkipLockedView,
    ];

    /// As in reports and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Familiar::DirtyWrite => "dirty write",
            Familiar::DirtyRead => "dirty read",
            Familiar::CircularInformationFlow => "circular information flow",
            Familiar::LostUpdate => "lost update",
            Familiar::NonRepeatableRead => "non-repeatable read",
            Familiar::ReadSkew => "read skew",
            Familiar::Phantom => "phantom",
            Familiar::WriteSkew => "write skew",
            Familiar::PhantomWriteSkew => "write skew on a phantom",
            Familiar::ReadOnlyAnomaly => "read-only anomaly",
            Familiar::StaleRead => "stale read",
            Familiar::WriteAfterStaleRead => "write after a stale read",
            Familiar::SkipLockedView => "inconsistent view under SKIP LOCKED",
        }
    }

    pub(super) fn of(
        kind: AnomalyKind,
        cycle: &[Dependency],
        program: &Program,
        history: &History,
    ) -> Option<Familiar> {
        let overwritten = cycle.iter().find(|edge| edge.kind.is_anti_dependency());
        if kind.against.is_none() && overwritten.is_some() && misses_only_in_claims(cycle, program)
        {
            return Some(Familiar::SkipLockedView);
        }
        let only_reads = |txn: TxnId| {
            !history.rows().any(|row| row.standing().any(|(_, version)| version.txn == txn))
        };
        Familiar::of_cycle(
            kind,
            || cycle.iter().any(|edge| only_reads(edge.from)),
            || overwritten.map(|edge| Familiar::of_one_overwrite(edge, cycle, program, history)),
        )
    }

    /// The name of a cycle, as far as its kind decides it. The caller knows whether a transaction
    /// on the cycle only reads, and what to call a lone rw edge.
    pub(crate) fn of_cycle(
        kind: AnomalyKind,
        has_reader: impl Fn() -> bool,
        of_one_overwrite: impl FnOnce() -> Option<Familiar>,
    ) -> Option<Familiar> {
        use Phenomenon::{CyclicVersions, G0, G1c, G2, G2Item, GSingle};
        match (kind.against, kind.phenomenon) {
            (Some(_), G0 | G1c | CyclicVersions) => None,
            (Some(_), _) => Some(Familiar::StaleRead),
            (None, G0) => Some(Familiar::DirtyWrite),
            (None, G1c) => Some(Familiar::CircularInformationFlow),
            (None, GSingle) => of_one_overwrite(),
            (None, G2Item | G2) if has_reader() => Some(Familiar::ReadOnlyAnomaly),
            (None, G2) => Some(Familiar::PhantomWriteSkew),
            (None, G2Item) => Some(Familiar::WriteSkew),
            (None, _) => None,
        }
    }

    /// The name depends on what the reader later did with the row that was changed under it.
    fn of_one_overwrite(
        edge: &Dependency,
        cycle: &[Dependency],
        program: &Program,
        history: &History,
    ) -> Familiar {
        let (EdgeKind::ReadWrite, Some(conflict)) = (edge.kind, &edge.conflict) else {
            return Familiar::Phantom;
        };
        let row_of = |edge: &Dependency| edge.conflict.as_ref().map(|on| (on.table, on.row));
        let writes = later_writes(edge, conflict, program, history);
        if writes.iter().any(|meant| meant.iter().all(|write| overwrites(write, conflict))) {
            Familiar::LostUpdate
        } else if !writes.is_empty() {
            Familiar::WriteAfterStaleRead
        } else if cycle.iter().all(|other| row_of(other) == row_of(edge)) {
            Familiar::NonRepeatableRead
        } else {
            Familiar::ReadSkew
        }
    }
}

/// The statement that the client sent, or all that routines may run on its behalf: a history does not say which of
/// those it was. So what is said of an origin must hold of each that can be meant.
fn statements(program: &Program, origin: Origin) -> Vec<&DataStatement> {
    let Some(step) = program.script.step_at(origin) else { return Vec::new() };
    let own = program.step(step).statement;
    let meant =
        program.statements_of(own).into_iter().filter(|id| (*id == own) == (origin.part == 0));
    meant.filter_map(|id| program.statement(id).as_data()).collect()
}

/// Whether each rw edge starts at a statement with SKIP LOCKED.
fn misses_only_in_claims(cycle: &[Dependency], program: &Program) -> bool {
    let skips = |data: &&DataStatement| {
        let mut locks = data.blocks().flat_map(|block| &block.locks);
        locks.any(|lock| lock.when_busy == WhenBusy::SkipLocked)
    };
    cycle.iter().filter(|edge| edge.kind.is_anti_dependency()).all(|edge| {
        let Some(on) = &edge.conflict else { return false };
        let mut reads = statements(program, on.statements.0);
        if on.statements.0.part > 0 {
            reads.retain(|data| {
                data.blocks()
                    .flat_map(|block| &block.from)
                    .any(|item| item.table() == Some(on.table))
            });
        }
        !reads.is_empty() && reads.iter().all(skips)
    })
}

/// What the reader did to the row after the other had changed it. On InnoDB an UPDATE that writes what
/// is already there makes no version, so it shows only as a search that found the row. Each item has the
/// writes that one of them can be.
fn later_writes<'p>(
    edge: &Dependency,
    on: &Conflict,
    program: &'p Program,
    history: &History,
) -> Vec<Vec<&'p Write>> {
    let versions = || history.row(on.table, on.row).into_iter().flat_map(|row| row.standing());
    let Some((changed, _)) = versions().find(|(_, version)| version.txn == edge.to) else {
        return Vec::new();
    };
    let own = versions().filter(|(id, version)| *id > changed && version.txn == edge.from);
    let on_table = |data: &'p DataStatement| data.writes().filter(|write| write.table == on.table);
    let own = own.map(|(_, version)| {
        let mut writes =
            Vec::from_iter(statements(program, version.origin).into_iter().flat_map(on_table));
        // A row that is already there is not written by a plain INSERT beside it.
        if writes.len() > 1 {
            writes.retain(|write| {
                !matches!(write.action, WriteAction::Insert { .. })
                    || !assignments(write).is_empty()
            });
        }
        writes
    });
    let finds_it = |read: &Read| {
        let mut found = read.tested.iter().filter(|tested| tested.matched.is_some());
        read.table == on.table
            && found.any(|tested| tested.row == on.row && tested.version >= changed)
    };
    let searches = history.txn(edge.from).into_iter().flat_map(|txn| &txn.reads);
    let idle = searches.filter(|read| finds_it(read)).map(|read| {
        // With a subquery, the search that found the row need not be the one for the rows to write.
        let plain =
            statements(program, read.origin).into_iter().filter(|data| data.blocks().count() <= 1);
        Vec::from_iter(plain.flat_map(on_table).filter(|write| !assignments(write).is_empty()))
    });
    own.chain(idle).filter(|writes| !writes.is_empty()).collect()
}

/// What the write sets in a row that is already there.
fn assignments(write: &Write) -> Vec<&Assignment> {
    match &write.action {
        WriteAction::Update { set, .. }
        | WriteAction::Insert { on_conflict: OnConflict::Update { set, .. }, .. } => {
            set.iter().collect()
        }
        WriteAction::Merge { clauses, .. } => {
            let sets = clauses.iter().filter_map(|clause| match &clause.action {
                MergeAction::Update(set) => Some(set),
                _ => None,
            });
            sets.flatten().collect()
        }
        WriteAction::Insert { .. } | WriteAction::Delete { .. } => Vec::new(),
    }
}

/// Whether the write does away with the other's change: it removes the row, or sets a changed column
/// without regard to what that holds.
fn overwrites(write: &Write, Conflict { before, after, .. }: &Conflict) -> bool {
    let is_blind = |Assignment { column, value }: &Assignment| {
        let [before, after] =
            [before, after].map(|row| row.as_ref().map(|row| &row[column.index()]));
        let is_itself = |kind: &ExprKind| *kind == ExprKind::Column(write.target, *column);
        before != after && !value.as_ref().is_some_and(|value| value.contains(is_itself))
    };
    let set = assignments(write);
    set.is_empty() || set.into_iter().any(is_blind)
}
