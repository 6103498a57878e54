//! Statements that fit some of a script's catalogs and not others.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{StatementId, TableId};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::sql::{
    Control, DataStatement, LockStrength, NamedTable, Statement, TableLockMode,
};

use super::catalogs::Catalogs;
use super::statements::Bound;
use crate::bind::BindError;

/// The errors for a table or a column that is not there. The first two are for a query's table.
const UNKNOWN_NAMES: [&str; 7] = ["42P01", "1146", "42703", "1051", "1054", "1072", "1824"];

/// Why each statement fails that can run in no catalog. The steps run in the first `live` of them.
pub fn in_every_catalog(
    catalogs: &Catalogs,
    bound: &[Bound],
    live: usize,
    strict: &[(StatementId, Diagnostic)],
) -> Vec<(StatementId, Diagnostic)> {
    let find =
        |failures: &[(StatementId, Diagnostic)], id| failures.iter().find(|it| it.0 == id).cloned();
    let is_of_setup = |id: &StatementId| id.index() < catalogs.setup.statements.len();
    let in_setup = bound.iter().flat_map(|it| &it.failures).filter(|(id, _)| is_of_setup(id));
    let mut found =
        Vec::from_iter(in_setup.map(|failure| find(strict, failure.0).unwrap_or(failure.clone())));
    let (program, live) = (&bound[0].program, &bound[..live]);
    let fits = |bound: &Bound, id| match bound.program.statement(id) {
        Statement::Rejected(_) => false,
        Statement::SchemaChange(change) => change.rejection.is_none(),
        _ => find(&bound.failures, id).is_none() && !bound.spoiled.contains(&id),
    };
    let own = catalogs.setup.statements.len()..catalogs.first_follower();
    for id in own.map(|at| StatementId(at as u32)).filter(|id| !live.iter().any(|it| fits(it, *id)))
    {
        // DDL that is always rejected never gets to the catalog that it would lead to.
        let step = program.steps.iter().position(|it| it.statement == id);
        let own = step.and_then(|step| catalog_after(catalogs, step));
        let mut reached = live.iter().enumerate().filter(|(at, _)| *at == 0 || Some(*at) != own);
        let failure = reached.find_map(|(_, it)| find(&it.failures, id)).map(|it| it.1);
        let failure = failure.or_else(|| match live[0].is_ddl(id) {
            true => unknown_name(catalogs, step?),
            false => slip(live, id, find(strict, id)?.1),
        });
        found.extend(failure.map(|diagnostic| (id, diagnostic)));
    }
    found
}

/// Where a DDL step leads from catalog 0.
fn catalog_after(catalogs: &Catalogs, step: usize) -> Option<usize> {
    let operation = (*catalogs.migrations.of_step.get(step)?)?;
    Some(catalogs.migrations.outcomes.first()?[operation].as_ref().ok()?.0.index())
}

/// What is wrong with a query or a write that is rejected everywhere. `first` is why it does not fit catalog 0.
/// If it gets past its names in another, its error there is a result like any other.
fn slip(live: &[Bound], id: StatementId, first: Diagnostic) -> Option<Diagnostic> {
    let errors =
        Vec::from_iter(live.iter().filter_map(|bound| match bound.program.statement(id) {
            Statement::Rejected(error) => Some(error),
            _ => None,
        }));
    let Some(other) = errors.iter().find(|error| error.code != errors[0].code) else {
        return Some(first);
    };
    let error = if UNKNOWN_NAMES[..2].contains(&other.code) { errors[0] } else { other };
    let span = live[0].program.span(id);
    errors
        .iter()
        .all(|error| UNKNOWN_NAMES.contains(&error.code))
        .then(|| BindError::Rejected(error.clone()).into_diagnostic(span))
}

/// The slip in a DDL step that names something which is never there, unless the file expects the error.
fn unknown_name(catalogs: &Catalogs, step: usize) -> Option<Diagnostic> {
    let (written, migrations) = (&catalogs.setup.script.steps[step], catalogs.migrations);
    let operation = (*migrations.of_step.get(step)?)?;
    let rejections =
        migrations.outcomes.iter().map(|all| all[operation].as_ref().ok()?.1.rejection.as_ref());
    let rejections = rejections.collect::<Option<Vec<_>>>()?;
    let is_slip = rejections.iter().all(|(error, _)| UNKNOWN_NAMES.contains(&error.code))
        && !written.continue_on_error
        && written.assertion.is_none();
    rejections.first().filter(|_| is_slip).map(|(_, diagnostic)| diagnostic.clone())
}

/// A server locks each table before it looks at its columns, and so may wait before it rejects a statement.
/// Which tables the statement names is known from a catalog that it fits.
pub fn name_tables(programs: &mut [Program]) {
    for at in (0..programs.len()).filter(|_| programs.len() > 1).collect::<Vec<_>>() {
        let (here, mut all) = (&programs[at], Vec::new());
        for id in (0..here.statements.len() as u32).map(StatementId) {
            if !matches!(here.statement(id), Statement::Rejected(_)) {
                continue;
            }
            let fitting = programs.iter().find_map(|other| {
                Some((
                    other,
                    table_locks(other.server(), other.statement(other.counterpart(id, here)?))?,
                ))
            });
            let Some((other, locks)) = fitting else { continue };
            let mut named = Vec::new();
            for (table, mode) in locks {
                let name = other.schema.table(table).name.as_str();
                let table = here.schema.table_named(name);
                named.push(NamedTable { name: name.into(), table, mode, is_related: false });
                // LOCK TABLES locks its names before it looks for any table.
                if table.is_none() && mode < TableLockMode::Share {
                    break;
                }
            }
            all.push((id, named));
        }
        programs[at].named_by_rejected.extend(all);
    }
}

fn table_locks(server: Server, statement: &Statement) -> Option<Vec<(TableId, TableLockMode)>> {
    let Statement::Control(Control::HoldTables(held)) = statement else {
        let data = statement.as_data()?;
        // To MySQL and MariaDB, FOR SHARE is a read.
        let own = |(table, mode)| match mode {
            TableLockMode::RowShare if !server.is_postgres() && !is_for_update(data, table) => {
                (table, TableLockMode::AccessShare)
            }
            _ => (table, mode),
        };
        return Some(data.table_locks().into_iter().map(own).collect());
    };
    let mode = |writes| if writes { TableLockMode::AccessExclusive } else { TableLockMode::Share };
    Some(held.iter().map(|one| (one.table, mode(one.writes))).collect())
}

fn is_for_update(data: &DataStatement, table: TableId) -> bool {
    data.blocks().any(|block| {
        let items = block.from.iter().filter(|item| item.table() == Some(table));
        items
            .filter_map(|item| block.lock_on(item.source))
            .any(|lock| lock.strength > LockStrength::Share)
    })
}
