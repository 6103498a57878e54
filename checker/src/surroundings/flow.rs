//! Follows the values that come from the clock, or from chance, through a program.
//!
//! `created_at DEFAULT now()` that no statement looks at cannot change what happens. `locked_until <
//! now()` can. The difference is whether two such values ever *meet*: in a comparison, a sort or an
//! index. This is a taint analysis. It ignores the order of statements, and repeats until no column
//! or variable gains anything, so it may see a meeting that no run has but never misses one.

mod expressions;
mod numbers;
mod queries;
mod routines;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use simdb_models::id::{
    CatalogId, ClientId, ColumnId, RoutineId, SourceId, StatementId, StepId, TableId,
};
use simdb_models::program::Program;
use simdb_models::script::{InvariantInput, ResultPart};
use simdb_models::sql::{DataStatement, Effect, Expr, ExprKind, Moment, Operation};

use self::routines::{Activation, Held, merge_columns};
use super::taint::{Reader, Taint};
use crate::statements::walk_statements;

/// Where the values that are followed come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Clock,
    /// Only the readings that a statement makes as it goes, such as `clock_timestamp()`.
    RunningClock,
    Uuid,
    /// `random()`.
    Number,
    /// `pg_backend_pid()`.
    Process,
}

/// Where one kind of value can get to in a program, and what is asked of it there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flow {
    /// By `TableId`, and then by `ColumnId`.
    columns: Vec<Vec<Taint>>,
    /// By `ClientId`, and then by `VariableId`.
    variables: Vec<Vec<Taint>>,
    /// By `StepId`, and then by the position in its result.
    results: Vec<Vec<Taint>>,
    /// What any of MySQL's `@name`s, or of PostgreSQL's custom settings, may hold.
    user_variables: Taint,
    /// By the catalog's position, the step that runs the routine, and the routine.
    activations: BTreeMap<(usize, Option<StepId>, RoutineId), Activation>,
    /// The values whose order or distance is looked at.
    pub(super) ordered: Taint,
    /// Those that are tested for equality.
    pub(super) equated: Taint,
    /// Those that overwrite a value, where the engine cares whether that is a change.
    pub(super) overwritten: Taint,
    /// Whether one is compared with a value that the file spells out.
    pub(super) meets_constants: bool,
    /// The fields that can hold a random number: the width of the record, and the position in it.
    fields: BTreeSet<(usize, usize)>,
    /// Whether a random number decides something, other than by a comparison or a sort.
    decides: bool,
}

/// One statement, while it is followed.
struct Walk<'w> {
    flow: &'w mut Flow,
    /// That which has all the catalogs.
    root: &'w Program,
    program: &'w Program,
    /// The position of the catalog that `program` is bound for.
    catalog: usize,
    source: Source,
    /// `None` in the setup and in an invariant.
    step: Option<StepId>,
    variables: Vec<Held>,
    sources: HashMap<SourceId, Vec<Taint>>,
    ctes: Vec<Vec<Taint>>,
}

impl Flow {
    /// Whether this column of the table can hold such a value, or one that is computed from it.
    pub fn reaches_column(&self, table: TableId, column: ColumnId) -> bool {
        is_tainted(&self.columns, table.index(), column.index())
    }

    /// The same for a column of the step's result, counted from 0.
    pub fn reaches_result(&self, step: StepId, position: usize) -> bool {
        is_tainted(&self.results, step.index(), position)
    }

    /// Whether the program has no such value at all.
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty() && self.results.is_empty()
    }

    pub(super) fn of(program: &Program, source: Source) -> Flow {
        if !source.occurs_in(program) {
            return Flow::default();
        }
        let clean = |width: usize| vec![Taint::default(); width];
        let mut flow = Flow {
            columns: program.schema.tables.iter().map(|table| clean(table.columns.len())).collect(),
            variables: program.script.clients.iter().map(|c| clean(c.variables.len())).collect(),
            results: vec![Vec::new(); program.steps.len()],
            ..Flow::default()
        };
        loop {
            let before = flow.clone();
            // Until the last pass, a column may not yet be known to hold such values.
            flow.meets_constants = false;
            for catalog in 0..program.catalogs().count() {
                flow.follow_once((program, catalog), source);
            }
            if flow == before {
                return flow;
            }
        }
    }

    fn follow_once(&mut self, (root, catalog): (&Program, usize), source: Source) {
        let program = root.in_catalog(CatalogId(catalog as u16));
        let follow = |flow: &mut Flow, id: StatementId, step, variables: Vec<Taint>| {
            let (sources, ctes) = Default::default();
            let variables = variables.into_iter().map(Held::of).collect();
            Walk { flow, root, program, catalog, source, step, variables, sources, ctes }
                .with_consequences(id)
        };
        program.setup.iter().for_each(|id| _ = follow(self, *id, None, Vec::new()));
        for ((step, bound), id) in program.script.steps.iter().zip(&program.steps).zip(0..) {
            let (id, client) = (StepId(id), step.client.index());
            let variables = self.variables[client].clone();
            bound
                .condition
                .iter()
                .for_each(|test| _ = follow(self, *test, Some(id), variables.clone()));
            let result = follow(self, bound.statement, Some(id), variables);
            for capture in &step.captures {
                if let ResultPart::First(at) | ResultPart::All(at) = capture.part
                    && let Some(column) = result.get(at)
                {
                    self.variables[client][capture.variable.index()].add(column);
                }
            }
            merge_columns(&mut self.results[id.index()], &result);
        }
        for (invariant, id) in program.script.invariants.iter().zip(&program.invariants) {
            let input = |input: &InvariantInput| match *input {
                InvariantInput::Variable(ClientId(client), variable) => {
                    self.variables[usize::from(client)][variable.index()].clone()
                }
                InvariantInput::Committed(_) => Taint::default(),
            };
            let inputs = invariant.inputs.iter().map(input).collect();
            follow(self, *id, None, inputs);
        }
    }
}

fn is_tainted(rows: &[Vec<Taint>], row: usize, column: usize) -> bool {
    rows.get(row).and_then(|row| row.get(column)).is_some_and(Taint::is_tainted)
}

impl Source {
    pub fn gives(self, kind: &ExprKind) -> bool {
        match self {
            Source::Clock => matches!(kind, ExprKind::Clock(_)),
            Source::Uuid => matches!(kind, ExprKind::Effect(Effect::RandomUuid, _)),
            Source::RunningClock => matches!(kind, ExprKind::Clock(Moment::Call)),
            Source::Process => matches!(kind, ExprKind::Effect(Effect::BackendPid, _)),
            Source::Number => matches!(kind, ExprKind::Effect(Effect::RandomNumber, _)),
        }
    }

    fn occurs_in(self, program: &Program) -> bool {
        let mut found = false;
        let mut look = |expr: &Expr| found |= self.gives(&expr.kind);
        walk_statements(program, &mut look);
        for table in program.catalogs().flat_map(|catalog| &catalog.schema.tables) {
            let automatic = table.columns.iter().flat_map(|c| c.default.iter().chain(&c.on_update));
            let checks = table.checks.iter().map(|check| &check.condition);
            automatic.chain(checks).for_each(|expr| expr.walk(&mut look));
        }
        found
    }
}

impl Walk<'_> {
    fn statement(&mut self, data: &DataStatement) -> Vec<Taint> {
        let mut result = Vec::new();
        for operation in data.operations() {
            result = match operation {
                Operation::Query(select) => self.query(select),
                Operation::Write(write) => {
                    write.others.iter().for_each(|other| _ = self.write(other));
                    self.write(write)
                }
            };
            self.ctes.push(result.clone());
        }
        result
    }
}
