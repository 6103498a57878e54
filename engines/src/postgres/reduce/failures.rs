//! When other plans can add nothing to a verdict but error 40001.
//!
//! Plans that read the same rows in the same order, but leave coarser SIREAD locks, differ only in that
//! SSI fails more transactions. Take a run under them up to its first symptom, and leave out the
//! transactions that SSI has failed by then. The others saw nothing of those, and have fewer conflicts
//! under the finer locks, so they can do just the same there and show the same symptom.
//!
//! That needs a failed transaction to be without consequence: its client does nothing else, nothing
//! judges whether it committed, and it has drawn nothing from a sequence.
//!
//! SKIP LOCKED does see a transaction that later fails, so a failure can change the order in which rows
//! are claimed. It is let through only where that order can make neither an anomaly nor a broken
//! constraint: every transaction is SERIALIZABLE, and only updates columns that no constraint names.

use simdb_models::script::{Role, Step};
use simdb_models::sql::{Expr, ExprKind, WhenBusy, Write, WriteAction};
use simdb_models::target::Level;

use super::workload::has_generated_column;
use crate::levels::Levels;
use crate::postgres::Postgres;
use crate::postgres::prepared::assignments;

/// Whether nothing follows in this program from the failure of a transaction.
pub fn failures_have_no_sequel(server: &Postgres) -> bool {
    let (program, script) = (&server.program, &server.program.script);
    let statements =
        || program.steps.iter().filter_map(|step| program.statement(step.statement).as_data());
    let is_effect = |kind: &ExprKind| matches!(kind, ExprKind::Effect(..));
    let only_updates =
        statements().flat_map(|one| one.writes()).all(|write| is_plain_update(server, write));
    let columns = program.schema.tables.iter().flat_map(|table| &table.columns);
    let mut defaults = columns.flat_map(|column| &column.default);
    let mut has_effect = !only_updates && defaults.any(|default| default.contains(is_effect));
    for operation in statements().flat_map(|statement| statement.operations()) {
        operation.walk(&mut |expr: &Expr| has_effect |= is_effect(&expr.kind));
    }
    let mut locks = statements().flat_map(|one| one.blocks()).flat_map(|block| &block.locks);
    let skips = locks.any(|lock| lock.when_busy == WhenBusy::SkipLocked);
    let any_order_is_safe =
        only_updates && Levels::of_program(program, server.level).weakest == Level::Serializable;
    let runs_one_transaction = |id| {
        let steps: Vec<&Step> = script.client(id).steps.iter().map(|&at| script.step(at)).collect();
        is_one_transaction(&steps)
    };
    program.invariants.is_empty()
        && server.is_plain()
        && !has_effect
        && (!skips || any_order_is_safe)
        && script.client_ids().all(runs_one_transaction)
}

/// One statement or one block, which is not run again and of which no result is asserted.
fn is_one_transaction(steps: &[&Step]) -> bool {
    let is_plain = |step: &&Step| {
        !step.continue_on_error
            && step.retry.is_none()
            && step.fault.is_none()
            && step.assertion.is_none()
            && step.recorded.is_none()
    };
    let is_data = |step: &&Step| matches!(step.role, Role::Read | Role::Write);
    steps.iter().all(is_plain)
        && match steps {
            [first, body @ .., last] => {
                first.role == Role::Begin
                    && first.condition.is_none()
                    && body.iter().all(is_data)
                    && last.role.ends_transaction()
            }
            _ => true,
        }
}

/// An UPDATE that gives values of its own to columns that no key, CHECK or foreign key names.
fn is_plain_update(server: &Postgres, write: &Write) -> bool {
    let table = server.program.schema.table(write.table);
    let is_free = |(column, value): (_, Option<&Expr>)| {
        value.is_some()
            && !server.catalogs[0].layout(write.table).is_indexed(column)
            && !table.foreign_keys.iter().any(|key| key.columns.contains(&column))
    };
    matches!(write.action, WriteAction::Update { .. })
        && table.checks.is_empty()
        && !has_generated_column(table)
        && assignments(write).into_iter().all(is_free)
}
