//! Everything that MySQL and MariaDB, and their releases, do differently.
//!
//! The two have developed InnoDB apart since 2013. The rest of this folder never asks which server
//! it is: it asks for one of these rules by name.

mod sql_layer;

use simdb_models::profile::{Profile, Server};

pub use self::sql_layer::{Alters, LockNames, RelatedTables, SqlLayer};
use super::lock::Kind;
use super::planner::{Costs, MostRows};

/// The rules of one server, release and choice of settings.
#[derive(Debug)]
pub struct Flavor {
    pub queueing: Queueing,
    /// Whether a request stores the requester's own implicit lock, as it does anybody else's.
    pub stores_own_implicit_lock: bool,
    /// Whether the writer of a row counts as the owner of all its secondary entries, unless the ids of
    /// the open transactions rule that out. Source: MariaDB, `lock_sec_rec_some_has_impl`.
    pub presumes_own_entries: bool,
    pub upgrade_passes: UpgradePasses,
    /// Whether undoing a statement or a savepoint first stores the implicit locks that would go
    /// with the changes. Source: MySQL, `row_convert_impl_to_expl_if_needed`.
    pub partial_rollback_keeps_locks: bool,
    pub read_committed_inheritance: ReadCommittedInheritance,

    /// The lock on the live entry that a lookup in a unique secondary index finds.
    pub unique_secondary_hit: Kind,
    /// Whether InnoDB is told where a range ends, and so can spare what lies past it.
    /// Source: MySQL, `row_compare_row_to_range`.
    pub knows_range_end: bool,
    /// Whether a descending range tests its pushed conditions before it locks a row.
    pub pushes_down_descending: bool,
    /// Whether a scan below REPEATABLE READ passes over a committed delete mark without locking it.
    pub skips_committed_deletes: bool,
    pub early_unlock: EarlyUnlock,
    /// Whether an early unlock compares the row's writer id with the transaction's even if that has none,
    /// and so depends on whether purge has reset the former.
    pub early_unlock_races_purge: bool,
    /// Whether opening a table moves its AUTO_INCREMENT counter past a value that an insert has only tried.
    pub opening_skips_tried_value: bool,
    /// The S lock that a duplicate check takes on the entry after the equal ones.
    pub after_duplicates: Kind,
    /// Whether a subquery's lookups of constant keys come before those of the query around it.
    pub plans_subqueries_first: bool,
    /// Whether a one-table UPDATE or DELETE locks a row before it tests a subquery that names none.
    pub writes_test_subqueries_per_row: bool,
    /// Whether it tests a bare EXISTS or IN first all the same, and locks no row if that fails.
    pub writes_test_existence_first: bool,
    /// When the subquery of `IN` can drive a one-table UPDATE or DELETE.
    pub subquery_drives_write: DrivesWrite,
    /// Whether EXISTS and a correlated NOT EXISTS become joins, as IN does on both.
    pub joins_every_simple_subquery: bool,
    pub unindexed_semi_joins: UnindexedSemiJoins,
    /// The outer tables that are too small to store a subquery's rows for.
    pub probes_for: MostRows,
    /// Whether the first table of a LEFT JOIN without an index is read into a buffer, as in an inner one.
    pub buffers_left_joins: bool,
    /// Whether a LEFT JOIN tests what ON says of the outer row before it searches for a partner.
    pub guards_outer_joins: bool,
    /// Whether `min` and `max` can be read from the end of a key that is declared DESC.
    pub finds_extremes_descending: bool,
    /// Whether a subquery on a materialized derived table can bound a range. MariaDB fills such a table
    /// only after it has chosen the ranges.
    pub ranges_use_derived_tables: bool,
    pub costs: Costs,
    /// Whether costs lead away from the planner's rules even on a table of a few rows.
    pub costs_decide_tiny_tables: bool,
    /// Whether a BEGIN that commits an open transaction also drops that one's own level.
    pub begin_resets_level: bool,

    pub foreign_keys: ForeignKeys,
    /// Whether UPDATE IGNORE counts a row that a CHECK turned down.
    pub counts_rows_that_fail_checks: bool,

    pub statement_timer: StatementTimer,
    /// Whether SLEEP of NULL or of a negative time is error 1210, and not a sleep of no time.
    pub checks_sleep_argument: bool,

    pub nowait_error: NowaitError,
    pub check_error: CheckError,
    /// Whether error 1062 says `t.PRIMARY` and not just `PRIMARY`.
    pub qualifies_key_names: bool,

    pub sql_layer: SqlLayer,
}

/// Which one-table writes can be turned into a semi-join. The others scan their table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrivesWrite {
    Never,
    WithoutOrderOrLimit,
    /// All but an UPDATE that has both.
    UnlessUpdateHasOrderAndLimit,
}

/// Which table a query's semi-join reads to its end first, if no index ties the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnindexedSemiJoins {
    HashSubquery,
    /// A small outer table is then scanned, even if the subquery gives its keys.
    BufferOuterTable,
    /// Neither: the subquery's rows are stored when they are first needed.
    StoreSubquery,
}

/// How requests line up, who is granted next, and which of equally light transactions is a
/// deadlock's victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queueing {
    /// Granted locks go to the front, and the waiter that holds up most others is served first.
    /// Source: MySQL, `lock_rec_grant_by_heap_no`.
    ContentionAware,
    /// Source: MariaDB, `lock_rec_dequeue_from_page`.
    FirstCome,
}

/// Which waiting requests a transaction goes ahead of, when it holds a record and wants it exclusively.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpgradePasses {
    /// It queues behind those who wait for it, which is a deadlock.
    Nobody,
    ExclusiveWaiters,
    AllWaiters,
}

/// Below REPEATABLE READ, which locks turn into gap locks when their record is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadCommittedInheritance {
    /// All, from a statement's first duplicate check to its end.
    AfterDuplicateCheck,
    /// The S locks, or instead the X locks during a REPLACE or ON DUPLICATE KEY UPDATE.
    ModeOfDuplicateChecks,
}

/// Below REPEATABLE READ, what a scan unlocks when a row turns out not to match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlyUnlock {
    /// Each record that the scan newly locked, delete-marked ones too.
    /// Source: MySQL, `row_prebuilt_t::try_unlock`.
    EveryIndex,
    /// Only what a scan of the clustered index locked, by clearing the record from the owner's first
    /// struct of that mode. Source: MariaDB, `row_unlock_for_mysql` and `lock_rec_unlock`.
    ClusteredScans,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForeignKeys {
    /// Ordinary locking reads, made before the row is touched.
    SqlLayer,
    /// A search of their own, made as the write reaches each index.
    /// Source: MariaDB, `row_ins_check_foreign_constraint`.
    Engine,
}

/// The setting that limits the time of a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementTimer {
    /// It times only SELECT, with or without locks. Source: MySQL, `is_timer_applicable_to_statement`.
    MaxExecutionTime,
    /// It times every statement.
    MaxStatementTime,
}

/// The error of NOWAIT on a record that is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NowaitError {
    /// `ER_LOCK_NOWAIT`
    LockNowait,
    /// `ER_LOCK_WAIT_TIMEOUT`, as for a wait that has timed out.
    LockWaitTimeout,
}

/// The error of a row that fails a CHECK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckError {
    /// `ER_CHECK_CONSTRAINT_VIOLATED`
    Violated,
    /// `ER_CONSTRAINT_FAILED`
    ConstraintFailed,
}

const MYSQL_9_6: Flavor = Flavor {
    queueing: Queueing::ContentionAware,
    stores_own_implicit_lock: true,
    presumes_own_entries: false,
    upgrade_passes: UpgradePasses::ExclusiveWaiters,
    partial_rollback_keeps_locks: true,
    read_committed_inheritance: ReadCommittedInheritance::AfterDuplicateCheck,
    unique_secondary_hit: Kind::Record,
    knows_range_end: true,
    pushes_down_descending: true,
    skips_committed_deletes: false,
    early_unlock: EarlyUnlock::EveryIndex,
    early_unlock_races_purge: false,
    opening_skips_tried_value: true,
    after_duplicates: Kind::Gap,
    plans_subqueries_first: false,
    writes_test_subqueries_per_row: false,
    subquery_drives_write: DrivesWrite::WithoutOrderOrLimit,
    writes_test_existence_first: false,
    joins_every_simple_subquery: true,
    unindexed_semi_joins: UnindexedSemiJoins::HashSubquery,
    probes_for: MostRows { whole_table: 3, range: 2 },
    buffers_left_joins: false,
    guards_outer_joins: false,
    finds_extremes_descending: false,
    ranges_use_derived_tables: true,
    costs: Costs::MYSQL,
    costs_decide_tiny_tables: false,
    begin_resets_level: false,
    foreign_keys: ForeignKeys::SqlLayer,
    counts_rows_that_fail_checks: true,
    statement_timer: StatementTimer::MaxExecutionTime,
    checks_sleep_argument: true,
    nowait_error: NowaitError::LockNowait,
    check_error: CheckError::Violated,
    qualifies_key_names: true,
    sql_layer: SqlLayer::MYSQL,
};

/// MySQL 8.4, and 8.0 from 8.0.29 on.
const MYSQL_8: Flavor =
    Flavor { foreign_keys: ForeignKeys::Engine, sql_layer: SqlLayer::MYSQL_8, ..MYSQL_9_6 };

const MARIADB_11_8: Flavor = Flavor {
    queueing: Queueing::FirstCome,
    stores_own_implicit_lock: false,
    presumes_own_entries: true,
    upgrade_passes: UpgradePasses::AllWaiters,
    partial_rollback_keeps_locks: false,
    read_committed_inheritance: ReadCommittedInheritance::ModeOfDuplicateChecks,
    unique_secondary_hit: Kind::NextKey,
    knows_range_end: false,
    pushes_down_descending: false,
    skips_committed_deletes: true,
    early_unlock: EarlyUnlock::ClusteredScans,
    early_unlock_races_purge: true,
    opening_skips_tried_value: false,
    after_duplicates: Kind::NextKey,
    plans_subqueries_first: true,
    writes_test_subqueries_per_row: true,
    subquery_drives_write: DrivesWrite::UnlessUpdateHasOrderAndLimit,
    writes_test_existence_first: false,
    joins_every_simple_subquery: false,
    unindexed_semi_joins: UnindexedSemiJoins::BufferOuterTable,
    probes_for: MostRows { whole_table: 3, range: 9 },
    buffers_left_joins: true,
    guards_outer_joins: true,
    finds_extremes_descending: true,
    ranges_use_derived_tables: false,
    costs: Costs::MARIADB_11,
    costs_decide_tiny_tables: false,
    begin_resets_level: true,
    foreign_keys: ForeignKeys::Engine,
    counts_rows_that_fail_checks: false,
    statement_timer: StatementTimer::MaxStatementTime,
    checks_sleep_argument: false,
    nowait_error: NowaitError::LockWaitTimeout,
    check_error: CheckError::ConstraintFailed,
    qualifies_key_names: false,
    sql_layer: SqlLayer::MARIADB_11,
};

const MARIADB_10_11: Flavor = Flavor {
    upgrade_passes: UpgradePasses::Nobody,
    writes_test_existence_first: true,
    subquery_drives_write: DrivesWrite::Never,
    unindexed_semi_joins: UnindexedSemiJoins::StoreSubquery,
    probes_for: MostRows { whole_table: 1, range: 1 },
    costs: Costs::MARIADB_10,
    costs_decide_tiny_tables: true,
    sql_layer: SqlLayer::MARIADB_10,
    ..MARIADB_11_8
};

impl Flavor {
    /// The rules of the profile's release. Those that a setting decides are read from the profile itself.
    pub fn of(profile: Profile) -> &'static Flavor {
        match (profile.server(), profile.release().number()) {
            (Server::Mysql, (8, _)) => &MYSQL_8,
            (Server::Mysql, _) => &MYSQL_9_6,
            (Server::Mariadb, (10, _)) => &MARIADB_10_11,
            (Server::Mariadb, _) => &MARIADB_11_8,
            _ => unreachable!("{profile} has a profile, but no InnoDB flavor"),
        }
    }
}
