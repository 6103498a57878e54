//! How the two servers differ above InnoDB: in routines, triggers, named locks and DDL.

#[derive(Debug)]
pub struct SqlLayer {
    /// Whether UPDATE and INSERT … SELECT in a function or a trigger read plainly below REPEATABLE READ, as
    /// they do outside one.
    pub inner_sources_stay_plain: bool,
    /// Whether SKIP LOCKED and NOWAIT do nothing there.
    pub prelocking_drops_skip_locked: bool,
    /// Whether a trigger sees `ON UPDATE CURRENT_TIMESTAMP` applied even to a row that does not change.
    pub stamps_unchanged_rows: bool,
    /// Whether AFTER UPDATE fires for a row that IGNORE has left as it was.
    pub fires_after_ignored_update: bool,
    /// Whether an upsert counts a row as changed though a trigger has taken back what SET did.
    pub counts_restored_rows: bool,
    /// Whether `ROW_COUNT()` after a CALL counts all of its statements, and not just the last.
    pub call_sums_row_counts: bool,
    /// Whether DO reports success whatever befalls it.
    pub do_ignores_errors: bool,

    pub lock_names: LockNames,
    /// Whether `GET_LOCK` is a deadlock's victim before DDL is, with an error number of its own.
    pub named_locks_rank_below_ddl: bool,
    /// Whether a session weighs more in a cycle among names for each one that it has lost. Source: MariaDB,
    /// `MDL_context::inc_deadlock_overweight`.
    pub spares_earlier_victims: bool,
    pub related_tables: RelatedTables,
    /// Whether LOCK TABLES … READ first takes the lock of a plain read, and keeps no more than that on
    /// tables that it does not name.
    pub upgrades_held_tables: bool,
    /// Whether a table that LOCK TABLES first opens for a trigger counts as in use, until a statement takes that very
    /// entry. Statements take the latest that fits, so a second trigger's entry makes both fail with error 1442.
    pub leaves_first_entry_in_use: bool,
    /// Whether a table that is held for reading has no triggers loaded, as since MySQL 9.1.
    pub loads_triggers_for_writes: bool,
    /// The default of `lock_wait_timeout`, in days.
    pub metadata_wait_days: u64,

    pub alters: Alters,
    /// Whether an empty table is rebuilt where a column could be added or dropped instantly.
    pub rebuilds_empty_tables: bool,
    /// Whether online DDL keeps its lock if the table is empty, since the work then takes no time.
    pub holds_empty_tables: bool,
    /// Whether others can write a table while ALTER TABLE copies it.
    pub copies_online: bool,
    /// Whether a copy commits its rows before it waits to take the table's place, so that a read view made
    /// during that wait can read it.
    pub commits_copy_early: bool,
    /// Whether a copy checks the foreign keys that the table had before.
    pub copy_checks_old_keys: bool,
    /// Whether online DDL learns of each write at once, and not when it commits.
    pub logs_uncommitted_writes: bool,
    /// Whether a NULL that a rebuild's scan finds in a NOT NULL column is error 1138, as in its log, and not 1265.
    pub names_no_null_column: bool,
    /// Whether text that a copy cannot turn into a number is error 1292, and not 1366.
    pub copies_bad_number_as_1292: bool,
}

/// The arguments of `GET_LOCK`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockNames {
    /// Case is ignored, a missing name is an error, and a negative time is no limit.
    Folded,
    /// Case counts, and a missing name or a negative time gives NULL.
    Exact,
}

/// The names that a write locks because a foreign key ties them to its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelatedTables {
    ParentsAndChildren,
    /// DDL on a parent must then wait inside InnoDB for those who write its children.
    Children,
}

/// When a column can come or go without a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alters {
    /// Only if all the statement's other parts are instant too. Older read views then lose the table.
    InstantAlone,
    /// Unless the statement builds an index. Columns can move too, and older read views go on.
    InstantWithDrops,
}

impl SqlLayer {
    pub(super) const MYSQL: SqlLayer = SqlLayer {
        inner_sources_stay_plain: true,
        prelocking_drops_skip_locked: true,
        stamps_unchanged_rows: false,
        fires_after_ignored_update: false,
        counts_restored_rows: true,
        call_sums_row_counts: false,
        do_ignores_errors: false,
        lock_names: LockNames::Folded,
        named_locks_rank_below_ddl: true,
        spares_earlier_victims: false,
        related_tables: RelatedTables::ParentsAndChildren,
        upgrades_held_tables: false,
        leaves_first_entry_in_use: false,
        loads_triggers_for_writes: true,
        metadata_wait_days: 365,
        alters: Alters::InstantAlone,
        rebuilds_empty_tables: true,
        holds_empty_tables: false,
        copies_online: false,
        commits_copy_early: false,
        copy_checks_old_keys: true,
        logs_uncommitted_writes: true,
        names_no_null_column: true,
        copies_bad_number_as_1292: false,
    };

    pub(super) const MYSQL_8: SqlLayer = SqlLayer {
        loads_triggers_for_writes: false,
        rebuilds_empty_tables: false,
        ..SqlLayer::MYSQL
    };

    pub(super) const MARIADB_11: SqlLayer = SqlLayer {
        inner_sources_stay_plain: false,
        prelocking_drops_skip_locked: false,
        stamps_unchanged_rows: true,
        fires_after_ignored_update: true,
        counts_restored_rows: false,
        call_sums_row_counts: true,
        do_ignores_errors: true,
        lock_names: LockNames::Exact,
        named_locks_rank_below_ddl: false,
        spares_earlier_victims: true,
        related_tables: RelatedTables::Children,
        upgrades_held_tables: true,
        leaves_first_entry_in_use: true,
        loads_triggers_for_writes: false,
        metadata_wait_days: 1,
        alters: Alters::InstantWithDrops,
        rebuilds_empty_tables: false,
        holds_empty_tables: true,
        copies_online: true,
        commits_copy_early: true,
        copy_checks_old_keys: false,
        logs_uncommitted_writes: false,
        names_no_null_column: false,
        copies_bad_number_as_1292: true,
    };

    pub(super) const MARIADB_10: SqlLayer =
        SqlLayer { copies_online: false, ..SqlLayer::MARIADB_11 };
}
