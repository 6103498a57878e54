//! MyISAM tables, such as MediaWiki's `searchindex`, where they cannot be told from InnoDB's.
//!
//! MyISAM locks whole tables, undoes nothing, opens no read view, and scans rows in the order of its file. None
//! of that shows if one client alone uses the table, outside transactions, one row at a time. Such a table is run
//! as InnoDB's, and every other use of it is refused.

use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{StatementId, TableId};
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_models::sql::{Comparison, Control, DataStatement, Effect, Expr, ExprKind, InsertRows};
use simdb_models::sql::{OnConflict, Select, Statement, WriteAction};

use crate::catalog::Catalog;

/// The first use of a MyISAM table that could show its engine.
pub fn refusal(program: &Program, catalog: &Catalog) -> Option<Diagnostic> {
    catalog.myisam_tables.iter().find_map(|&table| {
        let (id, how) = telling_use(program, table)?;
        let construct = format!("the MyISAM table `{}` {how}", program.schema.table(table).name);
        let help =
            "one client may read or write it outside transactions, one row by its key at a time";
        Some(Diagnostic::unmodelled(program.span(id), construct).with_help(help))
    })
}

fn telling_use(program: &Program, table: TableId) -> Option<(StatementId, &'static str)> {
    let uses = |id: StatementId| names(program.statement(id), table);
    for (id, bound) in (0..).map(StatementId).zip(&program.statements).filter(|it| uses(it.0)) {
        let in_setup = program.setup.contains(&id);
        match bound.statement.as_data() {
            _ if bound.within.is_some() => return Some((id, "in a routine")),
            // An error stops the setup, so it may insert many rows at once.
            Some(data) if in_setup && data.blocks().next().is_none() => {}
            Some(data) if !is_for_one_row(data, program.schema.table(table)) => {
                return Some((id, "in a statement that is not for one row by its key"));
            }
            None if !in_setup => return Some((id, "in DDL or LOCK TABLES")),
            _ => {}
        }
    }
    let mut user = None;
    for (position, client) in program.script.clients.iter().enumerate() {
        let (mut boundaries, mut has_set_next) = (Boundaries::default(), false);
        for &step in &client.steps {
            let (written, id) = (program.script.step(step), program.step(step).statement);
            // Only a statement on an InnoDB table uses up what SET TRANSACTION has chosen.
            if uses(id) && (has_set_next || !boundaries.runs_alone(written)) {
                return Some((id, "in a transaction, or after SET TRANSACTION"));
            }
            if uses(id) && *user.get_or_insert(position) != position {
                return Some((id, "with more than one client"));
            }
            has_set_next |=
                matches!(program.statement(id), Statement::Control(Control::SetTransaction(_)));
            boundaries.pass(written);
        }
    }
    None
}

fn names(statement: &Statement, table: TableId) -> bool {
    match statement {
        Statement::Data(data) => data.table_locks().iter().any(|(named, _)| *named == table),
        Statement::SchemaChange(change) => change.tables.iter().any(|it| it.table == Some(table)),
        Statement::Control(Control::HoldTables(held)) => held.iter().any(|it| it.table == table),
        _ => false,
    }
}

/// Whether it meets at most one row, and nothing else. REPLACE of a row by itself counts 2 only on MyISAM.
fn is_for_one_row(data: &DataStatement, table: &Table) -> bool {
    let mut calls_routine = false;
    data.body.walk(&mut |expr| {
        calls_routine |= matches!(expr.kind, ExprKind::Effect(Effect::Call { .. }, _));
    });
    let blocks = Vec::from_iter(data.blocks());
    match (data.body.as_write().map(|write| &write.action), &blocks[..]) {
        _ if calls_routine => false,
        (Some(WriteAction::Insert { rows: InsertRows::Values(rows), on_conflict, .. }), []) => {
            rows.len() == 1 && *on_conflict != OnConflict::Replace
        }
        (Some(WriteAction::Insert { .. }), _) => false,
        (_, [block]) => block.from.len() == 1 && names_whole_key(block, table),
        _ => false,
    }
}

fn names_whole_key(block: &Select, table: &Table) -> bool {
    let is_fixed = |expr: &Expr| {
        !expr.contains(|kind| matches!(kind, ExprKind::Column(..) | ExprKind::Effect(..)))
    };
    let is_pinned = |key: &Expr| {
        block.filter.iter().any(|condition| match &condition.kind {
            ExprKind::Compare { op: Comparison::Equal, left, right, collation } => {
                key.as_column().is_some_and(|column| left.as_column() == Some(column))
                    && *collation == key.ty.collation()
                    && is_fixed(right)
            }
            _ => false,
        })
    };
    let mut unique = table.index_order.iter().map(|id| table.index_at(*id)).filter(|it| it.unique);
    unique.any(|index| index.keys.iter().all(|key| is_pinned(&key.expr)))
}
