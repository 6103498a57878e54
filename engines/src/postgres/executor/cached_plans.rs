//! What a session remembers of PL/pgSQL that it has run, once DDL has changed a column's type.
//!
//! Each statement is planned when the session first gets to it, for the types that the fields of `NEW`, `OLD`
//! and other records have then. Only a change to a table that the statement names has it planned again. So
//! after ALTER COLUMN … TYPE a trigger fails in the sessions that have run it before, and works in new ones.
//! Source: `plpgsql_param_eval_recfield`.

use simdb_models::error::Failure;
use simdb_models::id::StatementId;
use simdb_models::program::Program;
use simdb_models::routine::Routine;
use simdb_models::sql::{DataStatement, ExprKind, Function};
use simdb_models::value::Type;

use super::Backend;
use crate::exec::{ExecResult, Resumable};
use crate::postgres::errors;

impl Backend<'_> {
    /// Notes that the session has planned a routine's statement, or fails if its old plan no longer fits.
    pub(super) fn use_cached_plan(&mut self, id: StatementId) -> ExecResult<()> {
        let (server, now) = (self.server, self.catalog);
        if !server.retypes_columns || self.client == server.program.script.admin() {
            return Ok(());
        }
        let program = &*now.program;
        if routine_of(program, id).is_none_or(|routine| routine.status.is_none()) {
            return Ok(());
        }
        self.once(|b| {
            let planned = &b.state.sessions.of(b.client).planned;
            let known = planned.iter().position(|&(catalog, then)| {
                let other = &*server.in_catalog(catalog).program;
                other.span(then).range == program.span(id).range
                    && program.written_alike(then, other) == Some(id)
            });
            if let Some((catalog, then)) = known.map(|at| planned[at])
                && !needs_new_plan((&*server.in_catalog(catalog).program, then), (program, id))?
            {
                return Ok(());
            }
            let planned = &mut b.state.sessions.edit(b.client).planned;
            known.map(|at| planned.remove(at));
            planned.push((now.id, id));
            Ok(())
        })
    }
}

/// Whether some column has two types among the catalogs.
pub fn retypes_columns(program: &Program) -> bool {
    let mut types = std::collections::HashMap::new();
    let tables = program.catalogs().flat_map(|catalog| &catalog.schema.tables);
    let mut columns =
        tables.flat_map(|table| table.columns.iter().map(|column| (&table.name, column)));
    !program.later_catalogs.is_empty()
        && columns.any(|(table, column)| {
            **types.entry((table, &column.name)).or_insert(&column.ty) != column.ty
        })
}

fn routine_of(program: &Program, id: StatementId) -> Option<&Routine> {
    Some(program.routine(program.statements[id.index()].within?.routine))
}

fn needs_new_plan(
    (before, old): (&Program, StatementId),
    (after, new): (&Program, StatementId),
) -> Result<bool, Failure> {
    let (Some(then), Some(now)) = (before.statement(old).as_data(), after.statement(new).as_data())
    else {
        return Ok(true);
    };
    let columns = |program: &Program, table| {
        let all = program.schema.table(table).columns.iter();
        Vec::from_iter(all.map(|column| (column.name.clone(), column.ty.clone())))
    };
    let is_stale = then
        .table_locks()
        .iter()
        .any(|(table, _)| columns(before, *table) != columns(after, *table));
    for (planned, given) in
        field_types(then).into_iter().zip(field_types(now)).filter(|_| !is_stale)
    {
        match (planned, given) {
            // The model cannot tell a `varchar` with no limit from `text`.
            (Type::Text { limit: old, .. }, Type::Text { limit: new, .. })
                if old.is_some() != new.is_some() =>
            {
                return Err(Failure::unmodelled(
                    "a change between varchar and text in a field that this session has used",
                ));
            }
            (Type::Text { padded: old, .. }, Type::Text { padded: new, .. }) if old == new => {}
            _ if planned.unlimited() == given.unlimited() => {}
            _ => return Err(errors::parameter_type_changed(given, planned).into()),
        }
    }
    // A session resolves %TYPE once, but the model has the routine only as it is bound now.
    let declared = |program, id| {
        let variables = routine_of(program, id).into_iter().flat_map(|routine| &routine.variables);
        variables.map(|variable| &variable.ty).filter(|ty| !holds_records(ty))
    };
    if !declared(before, old).eq(declared(after, new)) {
        return Err(Failure::unmodelled(
            "a %TYPE that has changed since this session ran the routine",
        ));
    }
    Ok(is_stale)
}

fn holds_records(ty: &Type) -> bool {
    match ty {
        Type::Array(element) => holds_records(element),
        _ => matches!(ty, Type::Record(_)),
    }
}

/// The type of each field that the statement takes from a record variable.
fn field_types(statement: &DataStatement) -> Vec<&Type> {
    let mut types = Vec::new();
    for operation in statement.operations() {
        operation.walk(&mut |expr| {
            if let ExprKind::Call(Function::Field(_), record) = &expr.kind
                && matches!(record[0].kind, ExprKind::Variable(_))
            {
                types.push(&expr.ty);
            }
        });
    }
    types
}
