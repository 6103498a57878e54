//! DDL as a statement of a transaction.
//!
//! It takes ordinary table locks and keeps them to the end, and that is why a quick change can stop a
//! busy table:
//!
//! ```text
//! a: SELECT … FROM t         holds ACCESS SHARE until it ends
//! m: ALTER TABLE t ADD …     waits for a
//! b: SELECT … FROM t         conflicts with no holder, but queues behind m
//! ```
//! With its locks it changes the catalog, for its own transaction alone, and then brings the rows into line:
//! `rewrite` gives them their new shape, `index` builds indexes, and `validate` checks constraints.
//! `concurrently` is the way to make or drop an index without keeping writers out.
//! Source: `ATController`, `ATRewriteTables`, `ExecuteTruncateGuts`, `RefreshMatViewByOid`.

mod concurrently;
mod index;
mod rewrite;
mod validate;

use simdb_models::error::Failure;
use simdb_models::event::{EventKind, Lock, LockMode, LockObject, LockReason};
use simdb_models::id::{SequenceId, StatementId, TableId};
use simdb_models::schema::{TableKind, Timing, TriggerEvent};
use simdb_models::sql::{Action, NamedTable, SchemaChange, TableAction};
use simdb_models::value::Row;

use super::open::{locks_of, locks_on};
use super::{Backend, Query};
use crate::exec::{ExecResult, Resumable};
use crate::postgres::alteration::Altered;
use crate::postgres::catalog::Catalog;
use crate::postgres::errors;
use crate::postgres::locks::{Mode, Tag};
use crate::postgres::prepared::locked_sequence;
use crate::postgres::ssi::SireadTarget;
use crate::postgres::storage::Slot;
use crate::routine::Host;

/// The commands that refuse a table whose rows have triggers still to fire. Source: `CheckTableNotInUse`.
const NEED_SETTLED_TABLE: [&str; 5] =
    ["ALTER TABLE", "CREATE INDEX", "DROP INDEX", "DROP TABLE", "TRUNCATE TABLE"];

impl<'a> Backend<'a> {
    pub(super) fn change_schema(&mut self, id: StatementId) -> ExecResult<()> {
        let change = self.bound_change(id)?;
        if self.characteristics.read_only && &*change.command != "ANALYZE" {
            return Err(errors::read_only(&change.command).into());
        }
        if change.stage.is_some() || &*change.command == "VACUUM" {
            let suffix = if change.stage.is_some() { " CONCURRENTLY" } else { "" };
            let command = format!("{}{suffix}", change.command);
            if self.is_in_block() {
                return Err(errors::inside_transaction(&command).into());
            } else if self.origin.part > 0 {
                return Err(errors::inside_function(&command).into());
            }
        }
        match change.command.starts_with("REFRESH") {
            // It runs the view's query with the snapshot from before its wait.
            true => self.with_snapshot(false, |b| b.lock_and_change(id, Some(b.query.slot))),
            false => self.lock_and_change(id, None),
        }
    }

    fn bound_change(&self, id: StatementId) -> Result<&'a SchemaChange, Failure> {
        let too_many = || Failure::unmodelled("so many schema changes in one scenario");
        self.catalog.schema_change(id).ok_or_else(too_many)
    }

    fn lock_and_change(&mut self, mut id: StatementId, snapshot: Option<Slot>) -> ExecResult<()> {
        // A new table has its name before it adds its foreign keys.
        if &*self.bound_change(id)?.command == "CREATE TABLE" {
            id = self.open_change(id, |named| {
                !named.is_related || named.mode != Mode::ShareRowExclusive
            })?;
            self.claim_names(self.bound_change(id)?)?;
        }
        id = self.open_change(id, |_| true)?;
        let change = self.bound_change(id)?;
        change.notices.iter().for_each(|notice| self.notice("NOTICE", notice.to_string()));
        if let Some(error) = &change.rejection {
            return Err(error.clone().into());
        }
        self.require_settled(change)?;
        for sequence in change.actions.iter().filter_map(locked_sequence) {
            let (tag, why) = (Tag::Sequence(sequence), LockReason::SchemaChange);
            self.attempt(|b| {
                b.acquire(tag, Mode::ShareRowExclusive, b.transaction_scope(), why, true)
            })?;
        }
        self.claim_names(change)?;
        if change.stage.is_some() && !change.actions.is_empty() {
            return self.change_concurrently(id);
        }
        let bound_for = self.catalog;
        self.enter_catalog(id)?;
        self.carry_out((change, bound_for), snapshot)
    }

    /// Locks those of the change's tables that are `due`, and gives its id in the catalog after that.
    fn open_change(
        &mut self,
        id: StatementId,
        due: impl Fn(&NamedTable) -> bool,
    ) -> ExecResult<StatementId> {
        let written_for = self.catalog;
        self.open_tables(true, |catalog| {
            let id = catalog.counterpart(id, written_for)?;
            let tables = catalog.schema_change(id).into_iter().flat_map(|change| &change.tables);
            Ok((id, locks_on(tables.filter(|named| due(named)), LockReason::SchemaChange)))
        })
    }

    fn require_settled(&mut self, change: &SchemaChange) -> ExecResult<()> {
        self.once(|b| {
            let deferred = &b.state.transaction(b.client).constraints.deferred;
            let mut own = change.tables.iter().filter(|named| !named.is_related);
            match own.find(|named| deferred.iter().any(|one| Some(one.table()) == named.table)) {
                Some(named) if NEED_SETTLED_TABLE.contains(&&*change.command) => {
                    let command = change.command.replace("TRUNCATE TABLE", "TRUNCATE");
                    Err(errors::pending_triggers(&command, &named.name).into())
                }
                _ => Ok(()),
            }
        })
    }

    /// Nothing locks a name that no table has. Of two who create it, even with IF NOT EXISTS, the second
    /// waits at a unique index of the catalog, and fails there if the first commits.
    fn claim_names(&mut self, change: &SchemaChange) -> ExecResult<()> {
        for name in change.new_names.iter().filter(|_| change.rejection.is_none()) {
            let claim = Altered::Name(name.clone());
            self.attempt(|b| {
                if let Some(rival) = b.state.rival(b.client, |other| *other == claim) {
                    let lock = Lock {
                        mode: LockMode::UniqueKey,
                        object: LockObject::Name(name.to_string()),
                    };
                    return Err(
                        b.wait_for(rival, LockReason::DuplicateCheck, |_| (lock.clone(), lock))
                    );
                }
                if b.server.catalog_of(b.state, b.client)?.has_relation(name)
                    && !b.catalog.has_relation(name)
                {
                    let is_table = &*change.command == "CREATE TABLE";
                    let index = if is_table {
                        "pg_type_typname_nsp_index"
                    } else {
                        "pg_class_relname_nsp_index"
                    };
                    return Err(errors::duplicate_key(index).into());
                }
                if !b.state.has_altered(b.client, &claim) {
                    b.assign_xid();
                    b.state.alter(b.client, claim);
                    b.emit(|_| {
                        let lock = Lock {
                            mode: LockMode::UniqueKey,
                            object: LockObject::Name(name.to_string()),
                        };
                        EventKind::Locked { lock, why: LockReason::SchemaChange }
                    });
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// From here on the transaction sees the catalog that the statement leads to.
    fn enter_catalog(&mut self, statement: StatementId) -> ExecResult<()> {
        let (change, server) = (self.bound_change(statement)?, self.server);
        let defines = |change: &SchemaChange| change.actions.contains(&Action::Define);
        let is_definition = |other: &Altered| match *other {
            Altered::Catalog { statement, bound_for } => {
                server.in_catalog(bound_for).schema_change(statement).is_some_and(defines)
            }
            _ => false,
        };
        self.once(|b| {
            if defines(change) && b.state.rival(b.client, is_definition).is_some() {
                return Err(Failure::unmodelled(
                    "two open transactions that define functions or types",
                )
                .into());
            }
            if !change.actions.is_empty() {
                b.assign_xid();
                b.state.alter(b.client, Altered::Catalog { statement, bound_for: b.catalog.id });
            }
            Ok(())
        })?;
        self.catalog = server.in_catalog(change.leads_to);
        Ok(())
    }

    /// `snapshot` is that with which a materialized view's query runs.
    fn carry_out(
        &mut self,
        (change, bound_for): (&'a SchemaChange, &'a Catalog),
        snapshot: Option<Slot>,
    ) -> ExecResult<()> {
        self.fire_truncate_triggers(change, Timing::Before)?;
        for action in &change.actions {
            match *action {
                Action::CreateSequence(sequence) => {
                    let start = self.catalog.program.schema.sequence(sequence).start;
                    self.alter_counter(sequence, Some(start))?
                }
                Action::AlterSequence { sequence, restart } => {
                    self.alter_counter(sequence, restart)?
                }
                Action::Table(table, TableAction::Truncate | TableAction::Drop) => {
                    self.truncate(table)?
                }
                Action::Table(table, TableAction::DropIndex(index)) => {
                    self.transfer_sireads(table, |target| target == SireadTarget::IndexPage(index))?
                }
                _ => {}
            }
        }
        self.reshape_tables(change, bound_for)?;
        for (table, action) in change.table_actions() {
            match action {
                TableAction::AddIndex(index) => self.build_index(table, *index)?,
                TableAction::Fill(statements) => self.fill(table, statements, snapshot)?,
                _ => {}
            }
        }
        self.validate(change)?;
        self.fire_truncate_triggers(change, Timing::After)
    }

    fn fire_truncate_triggers(&mut self, change: &SchemaChange, timing: Timing) -> ExecResult<()> {
        for (table, _) in
            change.table_actions().filter(|(_, action)| **action == TableAction::Truncate)
        {
            self.with_snapshot(false, |b| {
                b.fire_statement_triggers(None, (table, TriggerEvent::Truncate), timing)
            })?;
        }
        Ok(())
    }

    /// The sequence gets a new file, so a rollback also takes back what is drawn from then on.
    fn alter_counter(&mut self, id: SequenceId, restart: Option<i64>) -> ExecResult<()> {
        self.once(|b| {
            let before = b.state.counters[id.index()];
            b.state.counters.edit()[id.index()] =
                before.altered(b.catalog.program.schema.sequence(id), restart)?;
            b.state.alter(b.client, Altered::Counter(id, before));
            Ok(())
        })
    }

    fn transfer_sireads(
        &mut self,
        table: TableId,
        is_gone: impl Fn(SireadTarget) -> bool,
    ) -> ExecResult<()> {
        self.once(|b| {
            b.state.ssi.edit().transfer_to_table(table, is_gone);
            Ok(())
        })
    }

    /// Runs the statements that fill a table. They read the others with the `older` snapshot, if there is one.
    fn fill(
        &mut self,
        table: TableId,
        statements: &[StatementId],
        older: Option<Slot>,
    ) -> ExecResult<()> {
        let catalog = self.catalog;
        let planned: Vec<_> =
            statements.iter().filter_map(|&id| catalog.data_statement(id)).collect();
        if planned.len() < statements.len() {
            return Err(Failure::unmodelled("this query as the content of a table").into());
        }
        for lock in planned.iter().flat_map(|(_, prepared)| locks_of(catalog, prepared, &[])) {
            if lock.table != table {
                self.lock_table(lock, true)?;
            }
        }
        self.once(|b| {
            if b.has_rewritten(table) && b.table(table).kind != TableKind::Table {
                b.state.alter(b.client, Altered::Freezes(table));
            }
            Ok(())
        })?;
        self.with_snapshot(false, |b| {
            planned.into_iter().try_for_each(|(statement, prepared)| {
                let (command, refreshes) =
                    (b.next_query(false).command, older.map(|slot| (table, slot)));
                let query = Query { command, takes_snapshot: false, refreshes, ..b.query };
                let frame = b.frame_for((statement, prepared), Row::default());
                b.run_inner_query(prepared, frame, query).map(|_| ())
            })
        })
    }
}
