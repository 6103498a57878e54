//! Looking up a statement's tables, and locking them.
//!
//! A lock is on a table and not on its name. While the statement waits, the holder may change that table,
//! drop it, or give its name to another. So after each lock the names are looked up again, and a lock on
//! a table that is no longer meant is given back. Source: `RangeVarGetRelidExtended`.

use simdb_models::error::Failure;
use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{ColumnId, StatementId};
use simdb_models::program::PreparedUse;
use simdb_models::schema::Schema;
use simdb_models::sql::{Control, DataStatement, Expr, ExprKind, NamedTable, Statement};
use simdb_models::value::{Type, Value};

use super::Backend;
use crate::exec::{ExecResult, Resumable};
use crate::postgres::catalog::Catalog;
use crate::postgres::errors;
use crate::postgres::inspect::managed_lock;
use crate::postgres::locks::{LockRequest, Tag};
use crate::postgres::prepared::{Prepared, TableLock, assignments};

/// The locks on those of these tables that exist.
pub fn locks_on<'t>(
    tables: impl IntoIterator<Item = &'t NamedTable>,
    why: LockReason,
) -> Vec<TableLock> {
    let lock = |named: &NamedTable| Some(TableLock { table: named.table?, mode: named.mode, why });
    tables.into_iter().filter_map(lock).collect()
}

/// The locks that a query takes before it runs.
pub fn locks_of(catalog: &Catalog, prepared: &Prepared, variables: &[Value]) -> Vec<TableLock> {
    let partitions = prepared.partition_locks.iter();
    let kept = partitions
        .filter(|(_, pruning)| pruning.keeps_given(&catalog.program.schema, Some(variables)));
    prepared.table_locks.iter().chain(kept.map(|(lock, _)| lock)).copied().collect()
}

/// The name and the type of each column of the result.
/// Whether the statement reads or sets a column that has one type in the first schema and another in the second.
/// A parameter's type has no length, so text of another length is no other type.
fn names_retyped_column(statement: &DataStatement, schemas: [&Schema; 2]) -> bool {
    let is_retyped = |table, column: ColumnId| {
        let types =
            schemas.map(|schema| schema.table(table).columns.get(column.index()).map(|it| &it.ty));
        match types {
            [Some(Type::Text { .. }), Some(Type::Text { .. })] => false,
            [then, now] => then != now,
        }
    };
    let mut found = statement
        .writes()
        .any(|write| assignments(write).iter().any(|(column, _)| is_retyped(write.table, *column)));
    let items = Vec::from_iter(statement.blocks().flat_map(|block| &block.from));
    let mut note = |expr: &Expr| {
        if let ExprKind::Column(source, column) = expr.kind {
            let table =
                items.iter().find(|item| item.source == source).and_then(|item| item.table());
            found |= table.is_some_and(|table| is_retyped(table, column));
        }
    };
    statement.operations().for_each(|operation| operation.walk(&mut note));
    found
}

fn headings(statement: &DataStatement) -> impl Iterator<Item = (&String, &Type)> {
    statement
        .body
        .outputs()
        .unwrap_or_default()
        .iter()
        .map(|output| (&output.name, &output.expr.ty))
}

impl<'a> Backend<'a> {
    /// Takes in the DDL that has been committed meanwhile. Source: `AcceptInvalidationMessages`.
    pub(super) fn refresh_catalog(&mut self) -> ExecResult<()> {
        self.catalog = self.newest_catalog()?;
        Ok(())
    }

    pub(super) fn newest_catalog(&mut self) -> ExecResult<&'a Catalog> {
        let server = self.server;
        if server.catalogs.len() == 1 {
            return Ok(self.catalog);
        }
        Ok(server.in_catalog(self.once(|b| Ok(server.catalog_of(b.state, b.client)?.id))?))
    }

    /// Locks the statement's tables, and gives its id in the catalog that holds afterwards.
    pub(super) fn open_statement(
        &mut self,
        id: StatementId,
        variables: &[Value],
    ) -> ExecResult<StatementId> {
        let written_for = self.catalog;
        let statement = written_for.program.statement(id);
        let may_wait =
            !matches!(statement, Statement::Control(Control::LockTables { nowait: true, .. }));
        self.open_tables(may_wait, |catalog| {
            let (id, program) = (catalog.counterpart(id, written_for)?, &catalog.program);
            let locks = match *program.statement(id) {
                Statement::Data(_) => locks_of(catalog, catalog.prepared(id), variables),
                Statement::Control(Control::LockTables { ref tables, mode, .. }) => {
                    let tables =
                        tables.iter().flat_map(|&table| program.schema.with_partitions(table));
                    tables.map(|table| TableLock { table, mode, why: LockReason::Asked }).collect()
                }
                _ => locks_on(program.tables_only_opened(id), LockReason::Scan),
            };
            Ok((id, locks))
        })
    }

    /// EXECUTE reads its statement again after DDL, but the client has been told which columns to expect. Source:
    /// `RevalidateCachedQuery`.
    pub(super) fn follow_prepared(&mut self, id: StatementId) -> ExecResult<()> {
        let (server, now) = (self.server, self.catalog);
        let bound = &now.program.statements[id.index()];
        match bound.prepared.as_ref().filter(|_| server.catalogs.len() > 1) {
            None => Ok(()),
            Some(PreparedUse::Defines(name)) => self.once(|b| {
                let all = &mut b.state.sessions.edit(b.client).prepared_in;
                all.retain(|(known, _)| known != name);
                all.push((name.clone(), now.id));
                Ok(())
            }),
            Some(PreparedUse::Runs { name, infers_types }) => {
                let then = self.once(|b| {
                    let mut all = b.state.sessions.of(b.client).prepared_in.iter();
                    Ok(all.find(|(known, _)| known == name).map_or(now.id, |(_, then)| *then))
                })?;
                let earlier = &server.in_catalog(then).program;
                match (earlier.statement(id), &bound.statement) {
                    (Statement::Rejected(error), _) if matches!(error.code, "42P01" | "42703") => {
                        Err(errors::not_prepared(name).into())
                    }
                    (Statement::Data(then), Statement::Data(now))
                        if !headings(then).eq(headings(now)) =>
                    {
                        Err(errors::result_type_changed().into())
                    }
                    // The server keeps the types that it inferred at PREPARE. The binder infers them anew.
                    (Statement::Data(data), _) | (_, Statement::Data(data))
                        if *infers_types
                            && names_retyped_column(
                                data,
                                [&earlier.schema, &now.program.schema],
                            ) =>
                    {
                        let construct = "EXECUTE after one of its columns has changed type, unless PREPARE declares its parameters' types";
                        Err(Failure::unmodelled(construct).into())
                    }
                    _ => Ok(()),
                }
            }
        }
    }

    /// Takes the locks that `look_up` asks for one by one, and asks it again after each.
    pub(super) fn open_tables<T>(
        &mut self,
        may_wait: bool,
        look_up: impl Fn(&'a Catalog) -> Result<(T, Vec<TableLock>), Failure>,
    ) -> ExecResult<T> {
        let mut held: Vec<TableLock> = Vec::new();
        loop {
            self.refresh_catalog()?;
            let (found, wanted) = look_up(self.catalog)?;
            if let Some(stale) =
                held.pop_if(|last| wanted.iter().all(|lock| lock.table != last.table))
            {
                self.unlock_table(stale)?;
            }
            let Some(next) = wanted.into_iter().find(|lock| !held.contains(lock)) else {
                return Ok(found);
            };
            self.lock_table(next, may_wait)?;
            held.push(next);
        }
    }

    pub(super) fn lock_table(&mut self, lock: TableLock, may_wait: bool) -> ExecResult<()> {
        let TableLock { table, mode, why } = lock;
        match self
            .attempt(|b| b.acquire(Tag::Table(table), mode, b.transaction_scope(), why, may_wait))?
        {
            true => Ok(()),
            false => Err(errors::table_busy(&self.table(table).name).into()),
        }
    }

    fn unlock_table(&mut self, TableLock { table, mode, .. }: TableLock) -> ExecResult<()> {
        self.once(|b| {
            let request = LockRequest { client: b.client, mode, scope: b.transaction_scope() };
            b.state.locks.edit().release(Tag::Table(table), request);
            b.emit(|b| EventKind::Unlocked {
                lock: managed_lock(b.state, Tag::Table(table), mode),
            });
            b.state.wake();
            Ok(())
        })
    }
}
