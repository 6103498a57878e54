//! Rebuilds as much of a history as a trace's values prove, with no model of locks or snapshots.
//!
//! The writes are replayed in the order that they finished, each on the newest rows. A read is then tied
//! to a version only where that version alone can explain what came back. If a write is too involved to
//! replay, or the replay contradicts a recorded count or the final table, that table proves nothing.
//! Nor does one that holds readings of the clock, which no replay has.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use simdb_engines::exec::evaluate_row;
use simdb_engines::plan::{Argument, row_test};
use simdb_engines::scalar;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::history::{Detail, History, Predicate, Reach, Read, Tested, VersionId};
use simdb_models::id::{ColumnId, Origin, RowId, TableId};
use simdb_models::program::Program;
use simdb_models::sort;
use simdb_models::sql::{
    Control, Expr, InsertRows, OnConflict, Operation, Select, Statement, Write, WriteAction,
};
use simdb_models::trace::{Status, StepTrace, TextRow, Trace};
use simdb_models::value::{Row, Value};

use super::Scope;
use super::judge::Sent;
use crate::schedule::{Simulation, text_rows};
use crate::surroundings::Flow;

pub(super) fn history(
    simulation: &Simulation,
    trace: &Trace,
    steps: (&[Sent], &[Row]),
    scope: Scope,
) -> Result<History, Diagnostic> {
    let (engine, program) = (simulation.engine(), &**simulation.program());
    let start = engine.start(Detail::Nothing)?;
    let origin = Origin::new(program.script.admin(), 0, 0);
    let mut initial = BTreeMap::new();
    for table in program.schema.table_ids() {
        let rows = engine.committed_rows(&start, table).into_iter().zip(0..);
        initial.extend(rows.map(|(row, ordinal)| ((table, RowId { origin, ordinal }), row)));
    }
    let replay = |opaque| {
        let history = History::new(if simulation.edges().real_time {
            Detail::RealTime
        } else {
            Detail::Dependencies
        });
        let mut replay = Replay { program, initial: &initial, history, opaque };
        replay.run(trace, steps);
        replay
    };
    let times = Flow::of_clock(program);
    let holds_times = |id: &TableId| {
        (0..program.schema.table(*id).columns.len() as u16)
            .any(|at| times.reaches_column(*id, ColumnId(at)))
    };
    let mut opaque = written_by_the_server(simulation);
    opaque.extend(program.schema.table_ids().filter(holds_times));
    let mut first = replay(opaque);
    for (table, id) in
        program.schema.tables.iter().zip(program.schema.table_ids()).filter(|_| scope.effects)
    {
        let rows = first.newest(id).into_iter().map(|(_, _, row)| row).collect_vec();
        let recorded = trace.tables.get(&table.name).into_iter().flatten();
        if sort::sorted(&text_rows(program.server(), &rows)) != sort::sorted(recorded) {
            first.opaque.insert(id);
        }
    }
    Ok(replay(first.opaque).history)
}

/// The tables whose rows do not follow from the steps' own SQL, because routines or DDL change them, or
/// because they have triggers, generated columns or partitions.
fn written_by_the_server(simulation: &Simulation) -> BTreeSet<TableId> {
    let program = simulation.program();
    let is_computed = |id: &TableId| {
        let table = program.schema.table(*id);
        simulation.changes_schema
            || !table.triggers.is_empty()
            || table.partitioning.is_some()
            || table.partition.is_some()
            || table.columns.iter().any(|column| column.generated.is_some())
    };
    let inner = program.statements.iter().filter(|bound| bound.within.is_some());
    let writes = inner.filter_map(|bound| bound.statement.as_data()).flat_map(|data| data.writes());
    let children =
        |table| program.schema.table(table).referenced_by.iter().map(|(child, _)| *child);
    let written = writes.flat_map(|write| children(write.table).chain([write.table]));
    program.schema.table_ids().filter(is_computed).chain(written).collect()
}

struct Replay<'r> {
    program: &'r Program,
    initial: &'r BTreeMap<(TableId, RowId), Row>,
    history: History,
    /// The tables that prove nothing.
    opaque: BTreeSet<TableId>,
}

/// A row, and what it was and becomes.
type Change = (RowId, Option<Row>, Option<Row>);

impl Replay<'_> {
    fn run(&mut self, trace: &Trace, (steps, variables): (&[Sent], &[Row])) {
        for sent in steps {
            self.history.begin(sent.txn);
            let traced = &trace.steps[sent.step.index()];
            if traced.status == Status::Ok {
                self.step(sent, traced, &variables[sent.step.index()]);
            }
            match sent.ends {
                Some(true) => self.history.commit(sent.txn, sent.origin),
                Some(false) => self.history.abort(sent.txn),
                None => {}
            }
        }
        let unfinished =
            steps.iter().map(|sent| sent.txn).filter(|txn| !self.history.is_committed(*txn));
        unfinished.collect_vec().into_iter().for_each(|txn| self.history.abort(txn));
    }

    fn step(&mut self, sent: &Sent, traced: &StepTrace, variables: &[Value]) {
        let data = match self.program.statement(self.program.step(sent.step).statement) {
            Statement::Data(data) => data,
            Statement::Control(Control::RollbackTo(_)) => {
                return self.opaque.extend(self.program.schema.table_ids());
            }
            _ => return,
        };
        self.opaque
            .extend(data.ctes.iter().filter_map(Operation::as_write).map(|write| write.table));
        match &data.body {
            Operation::Query(_) if traced.rows.is_none() => {}
            Operation::Query(select) => {
                let read = self.read(
                    sent.origin,
                    select,
                    traced.rows.as_deref().unwrap_or_default(),
                    variables,
                );
                self.history.add_reads(sent.txn, read.into_iter().collect());
            }
            Operation::Write(write) if !write.others.is_empty() => {
                self.opaque.extend(write.parts().map(|part| part.table));
            }
            Operation::Write(write) => {
                let children = &self.program.schema.table(write.table).referenced_by;
                self.opaque.extend(children.iter().map(|(child, _)| *child));
                let changes = self
                    .changes(sent.origin, write, variables)
                    .filter(|_| !self.opaque.contains(&write.table));
                match changes.filter(|changes| {
                    traced.affected.is_none_or(|count| count == changes.len() as u64)
                }) {
                    Some(changes) => {
                        for (row, before, after) in
                            changes.into_iter().filter(|(_, before, after)| before != after)
                        {
                            self.history.write(
                                (sent.txn, sent.origin),
                                (write.table, row),
                                before.as_ref(),
                                after,
                            );
                        }
                    }
                    None => _ = self.opaque.insert(write.table),
                }
            }
        }
    }

    /// Each row with every version that it has had.
    fn versions(&self, table: TableId) -> BTreeMap<RowId, Vec<(VersionId, Option<&Row>)>> {
        let initial = self.initial.iter().filter(|((own, _), _)| *own == table);
        let mut rows: BTreeMap<_, _> =
            initial.map(|((_, id), row)| (*id, vec![(VersionId::INITIAL, Some(row))])).collect();
        for row in self.history.rows_of(table) {
            let ids = (0..=row.versions.len() as u16).map(VersionId);
            rows.insert(row.row, ids.map(|id| (id, row.values(id))).collect());
        }
        rows
    }

    fn newest(&self, table: TableId) -> Vec<(RowId, VersionId, Row)> {
        let newest = |(id, versions): (RowId, Vec<(VersionId, Option<&Row>)>)| {
            let standing = self.history.row(table, id).and_then(|row| row.standing().next_back());
            let (version, values) =
                versions[standing.map_or(0, |(version, _)| usize::from(version.0))];
            Some((id, version, values?.clone()))
        };
        self.versions(table).into_iter().filter_map(newest).collect()
    }

    /// `None` if the expression needs more than the row and the variables.
    fn value(&self, expr: &Expr, row: &[Value], variables: &[Value]) -> Option<Value> {
        evaluate_row(self.program.server(), expr, row, variables).ok()
    }

    fn matches(&self, select: &Select, row: &[Value], variables: &[Value]) -> Option<bool> {
        let truths = select
            .filter
            .iter()
            .map(|condition| Some(self.value(condition, row, variables)?.truth() == Some(true)));
        Some(truths.collect::<Option<Vec<_>>>()?.into_iter().all(|truth| truth))
    }

    /// The row with these columns set. A column without an expression takes its default.
    fn assign<'e>(
        &self,
        (table, old): (TableId, &[Value]),
        set: impl Iterator<Item = (ColumnId, Option<&'e Expr>)>,
        variables: &[Value],
    ) -> Option<Row> {
        let mut new = old.to_vec();
        for (id, expr) in set {
            let column = self.program.schema.table(table).column(id);
            if let Some(expr) = expr.or(column.default.as_ref()) {
                let value = self.value(expr, old, variables)?;
                new[id.index()] =
                    scalar::store(self.program.server(), value, &expr.ty, column, 1).ok()?;
            }
        }
        Some(new.into())
    }

    fn changes(&self, origin: Origin, write: &Write, variables: &[Value]) -> Option<Vec<Change>> {
        let (select, set) = match &write.action {
            WriteAction::Insert {
                columns,
                rows: InsertRows::Values(rows),
                on_conflict: OnConflict::Fail,
            } => {
                let blank = vec![Value::Null; self.program.schema.table(write.table).columns.len()];
                let insert = |(values, ordinal): (&Vec<Option<Expr>>, u32)| {
                    let given = |id| {
                        (
                            id,
                            columns
                                .iter()
                                .position(|own| *own == id)
                                .and_then(|at| values[at].as_ref()),
                        )
                    };
                    let set = (0..blank.len() as u16).map(ColumnId).map(given);
                    Some((
                        RowId { origin, ordinal },
                        None,
                        Some(self.assign((write.table, &blank), set, variables)?),
                    ))
                };
                return rows.iter().zip(0..).map(insert).collect();
            }
            WriteAction::Update { rows, set } => (rows, Some(set)),
            WriteAction::Delete { rows } => (rows, None),
            WriteAction::Insert { .. } | WriteAction::Merge { .. } => return None,
        };
        plain_scan(select)?;
        let mut changes = Vec::new();
        for (id, _, row) in self.newest(write.table) {
            if self.matches(select, &row, variables)? {
                let set = set.map(|set| {
                    set.iter().map(|assignment| (assignment.column, assignment.value.as_ref()))
                });
                let after = match set {
                    Some(set) => Some(self.assign((write.table, &row), set, variables)?),
                    None => None,
                };
                changes.push((id, Some(row), after));
            }
        }
        Some(changes)
    }

    fn read(
        &self,
        origin: Origin,
        select: &Select,
        returned: &[TextRow],
        variables: &[Value],
    ) -> Option<Read> {
        let table = plain_scan(select).filter(|table| !self.opaque.contains(table))?;
        // What the query gives for each version: its projection, or nothing.
        let mut results = Vec::new();
        for (row, versions) in self.versions(table) {
            for (version, values) in versions {
                let result = match values {
                    Some(values) if self.matches(select, values, variables)? => {
                        let outputs = select
                            .outputs
                            .iter()
                            .map(|output| self.value(&output.expr, values, variables));
                        Some(
                            outputs
                                .map(|value| Some(value?.to_text(self.program.server())))
                                .collect::<Option<TextRow>>()?,
                        )
                    }
                    _ => None,
                };
                results.push((row, version, values, result));
            }
        }
        let came_back =
            |result: &Option<TextRow>| result.as_ref().is_some_and(|row| returned.contains(row));
        let mut tested = Vec::new();
        for (row, own) in &results.iter().chunk_by(|(row, ..)| *row) {
            let own = own.collect_vec();
            let found = own.iter().filter(|(.., result)| came_back(result)).collect_vec();
            match found[..] {
                [(_, version, values, result)]
                    if results.iter().filter(|(.., other)| other == result).count() == 1 =>
                {
                    tested.push(Tested { row, version: *version, matched: values.cloned() });
                }
                // Absent, and all the versions that explain that lie together.
                [] => {
                    let runs = own
                        .iter()
                        .dedup_by(|a, b| a.3.is_none() == b.3.is_none())
                        .filter(|(.., result)| result.is_none());
                    tested.extend(runs.exactly_one().ok().map(|(_, version, ..)| Tested {
                        row,
                        version: *version,
                        matched: None,
                    }));
                }
                _ => {}
            }
        }
        let (test, arguments) = row_test(select.from[0].source, &select.filter, Vec::new());
        let argument = |argument: &Argument| match argument {
            Argument::Variable(variable) => Some(variables[variable.index()].clone()),
            Argument::Clock(..) | Argument::Column(..) | Argument::Subquery(_) => None,
        };
        let predicate =
            Predicate { test, arguments: arguments.iter().map(argument).collect::<Option<Row>>()? };
        // A row that is inserted later was absent too.
        let unclear = results
            .iter()
            .map(|(row, ..)| *row)
            .dedup()
            .filter(|row| tested.iter().all(|known| known.row != *row));
        Some(Read {
            origin,
            table,
            predicate,
            reach: Reach::Everything,
            skipped: unclear.collect(),
            tested,
        })
    }
}

/// The table, if the block only filters the rows of one.
fn plain_scan(select: &Select) -> Option<TableId> {
    let skips =
        select.locks.iter().any(|lock| lock.when_busy == simdb_models::sql::WhenBusy::SkipLocked);
    let plain =
        select.grouping.is_none() && select.limit.is_none() && select.offset.is_none() && !skips;
    select.from.iter().exactly_one().ok().filter(|_| plain)?.table()
}
