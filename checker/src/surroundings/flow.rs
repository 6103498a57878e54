//! Follows the values that come from the clock, or from chance, through a program.
//!
//! `created_at DEFAULT now()` that no statement looks at cannot change what happens. `locked_until <
//! now()` can. The difference is whether two such values ever *meet*: in a comparison, a sort or an
//! index. This is a taint analysis. It ignores the order of statements, and repeats until no column
//! or variable gains anything, so it may see a meeting that no run has but never misses one.

mod numbers;
mod routines;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use simdb_models::id::{
    CatalogId, ClientId, ColumnId, RoutineId, SourceId, StatementId, StepId, TableId,
};
use simdb_models::program::Program;
use simdb_models::schema::Index;
use simdb_models::script::{InvariantInput, ResultPart};
use simdb_models::sql::{AggregateFunction, Assignment, Comparison, DataStatement, Effect, Expr};
use simdb_models::sql::{
    ExprKind, Function, InsertRows, MergeAction, Moment, OnConflict, Operation,
};
use simdb_models::sql::{
    Relation, Select, SetOperator, SubqueryTest, TimeFunction, Write, WriteAction,
};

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

    fn query(&mut self, select: &Select) -> Vec<Taint> {
        for item in &select.from {
            let columns = self.relation(item.source, &item.relation);
            self.sources.insert(item.source, columns);
        }
        let joins = select.from.iter().flat_map(|item| item.left_join.iter().flatten());
        let conditions: Vec<&Expr> = joins.chain(&select.filter).collect();
        conditions.iter().for_each(|condition| _ = self.value(condition));
        for item in &select.from {
            item.table().iter().for_each(|table| self.scan(*table, item.source, &conditions));
        }
        if let Some(grouping) = &select.grouping {
            grouping.keys.iter().for_each(|key| self.equate(key));
            let mut results = Vec::new();
            for aggregate in &grouping.aggregates {
                let taint = self.any_of(&aggregate.arguments);
                aggregate.filter.iter().for_each(|filter| _ = self.value(filter));
                aggregate.order_by.iter().for_each(|key| self.order(&key.expr));
                if aggregate.distinct {
                    self.flow.equated.add(&taint);
                }
                results.push(match aggregate.function {
                    AggregateFunction::Count => Taint::default(),
                    function if function.depends_on_order() => taint,
                    _ => {
                        self.flow.ordered.add(&taint.meeting(&taint));
                        taint
                    }
                });
            }
            self.sources.insert(grouping.results, results);
            grouping.having.iter().for_each(|having| _ = self.value(having));
        }
        if self.source == Source::Number {
            select.limit.iter().chain(&select.offset).for_each(|count| self.equate(count));
        }
        select.distinct.iter().for_each(|key| self.equate(key));
        select.order_by.iter().for_each(|key| self.order(&key.expr));
        select.outputs.iter().map(|output| self.value(&output.expr)).collect()
    }

    fn relation(&mut self, source: SourceId, relation: &Relation) -> Vec<Taint> {
        match relation {
            Relation::Table { table, .. } => self.flow.columns[table.index()].clone(),
            Relation::Query(select) => self.query(select),
            Relation::Cte(id) => self.ctes.get(id.index()).cloned().unwrap_or_default(),
            Relation::Values(rows) => {
                let width = rows.first().map_or(0, Vec::len);
                (0..width).map(|at| self.any_of(rows.iter().map(|row| &row[at]))).collect()
            }
            Relation::SetOperation { op, all, left, right } => {
                let mut columns = self.query(left);
                columns.iter_mut().zip(self.query(right)).for_each(|(own, other)| own.add(&other));
                if !(*all && *op == SetOperator::Union) {
                    columns.iter().for_each(|column| self.flow.equated.add(column));
                }
                columns
            }
            Relation::Series { start, stop, step } => {
                let bounds = self.any_of([start, stop, step].map(|bound| &**bound));
                self.decide(&bounds);
                vec![bounds]
            }
            Relation::Unnest(arrays) => arrays.iter().map(|array| self.value(array)).collect(),
            Relation::Windows { input, windows } => {
                let mut columns = self.query(input);
                self.sources.insert(source, columns.clone());
                for window in windows {
                    // Any of these may be sorted by, compared in a `min` or passed on.
                    let exprs = window.expressions();
                    exprs.iter().for_each(|expr| self.order(expr));
                    let taint = self.any_of(exprs);
                    columns.extend(window.calls.iter().map(|_| taint.clone()));
                }
                columns
            }
            Relation::Recursive { start, step, all, previous } => {
                let mut columns = self.query(start);
                // In each round a value can move to another column.
                for _ in 0..=columns.len() {
                    self.sources.insert(*previous, columns.clone());
                    columns.iter_mut().zip(self.query(step)).for_each(|(own, new)| own.add(&new));
                }
                columns.iter().filter(|_| !all).for_each(|column| self.flow.equated.add(column));
                columns
            }
            Relation::FullJoin { left, right, on } => {
                let columns = [self.query(left), self.query(right)].concat();
                self.sources.insert(source, columns.clone());
                on.iter().for_each(|condition| _ = self.value(condition));
                columns
            }
        }
    }

    /// A step that may follow an index meets its rows, and locks them, in the order of its keys. A
    /// key that the conditions fix with `=` orders nothing.
    fn scan(&mut self, table: TableId, source: SourceId, conditions: &[&Expr]) {
        let is_fixed = |key: &Expr| {
            conditions.iter().any(|condition| match &condition.kind {
                ExprKind::Compare { op: Comparison::Equal, left, right, .. } => {
                    left.kind == key.kind || right.kind == key.kind
                }
                _ => false,
            })
        };
        // InnoDB locks the gap round a key that is searched for, and a new uuid may fall into that.
        let locks_gaps = self.source == Source::Uuid && !self.program.server().is_postgres();
        let is_clustered = |index: &Index| index.primary && !self.program.server().is_postgres();
        let indexes = &self.program.schema.table(table).indexes;
        let keys_of = |index: &Index| -> Vec<Expr> {
            index.keys.iter().map(|key| key.expr.rebased(SourceId::ROW, source)).collect()
        };
        let finds_one_row = |index: &Index| index.unique && keys_of(index).iter().all(is_fixed);
        if self.step.is_none() || (!locks_gaps && indexes.iter().any(finds_one_row)) {
            return;
        }
        let mut free = Vec::new();
        for index in indexes {
            let keys = keys_of(index);
            let is_searched = keys.first().is_some_and(|first| {
                conditions.iter().any(|condition| condition.contains(|kind| *kind == first.kind))
            });
            let is_implied =
                index.predicate.iter().any(|it| self.may_imply(conditions, it, source));
            if is_searched || is_clustered(index) || is_implied {
                free.extend(keys.into_iter().filter(|key| locks_gaps || !is_fixed(key)));
            }
        }
        free.iter().for_each(|key| self.order(key));
    }

    fn write(&mut self, write: &Write) -> Vec<Taint> {
        let (id, table) = (write.table, self.program.schema.table(write.table));
        let selected = write.rows().map(|rows| self.query(rows)).unwrap_or_default();
        self.bind_row(write.target, id);
        match &write.action {
            WriteAction::Insert { columns, rows, on_conflict } => {
                self.store_defaults(id, columns);
                match rows {
                    InsertRows::Values(rows) => {
                        for (column, value) in rows.iter().flat_map(|row| columns.iter().zip(row)) {
                            self.assign(id, *column, value.as_ref());
                        }
                    }
                    InsertRows::Query(_) => {
                        columns
                            .iter()
                            .zip(&selected)
                            .for_each(|(to, taint)| self.store(id, *to, taint));
                    }
                }
                if let OnConflict::Update { proposed, set, filter, .. } = on_conflict {
                    self.bind_row(*proposed, id);
                    filter.iter().for_each(|filter| _ = self.value(filter));
                    self.update(write, set);
                }
            }
            WriteAction::Update { set, .. } => self.update(write, set),
            WriteAction::Delete { .. } => {}
            WriteAction::Merge { clauses, .. } => {
                for clause in clauses {
                    clause.condition.iter().for_each(|condition| _ = self.value(condition));
                    match &clause.action {
                        MergeAction::Insert(set) => {
                            self.store_defaults(
                                id,
                                &set.iter().map(|to| to.column).collect::<Vec<_>>(),
                            );
                            set.iter()
                                .for_each(|to| _ = self.assign(id, to.column, to.value.as_ref()));
                        }
                        MergeAction::Update(set) => self.update(write, set),
                        MergeAction::Delete | MergeAction::Nothing => {}
                    }
                }
            }
        }
        self.bind_row(SourceId::ROW, id);
        for (column, position) in table.columns.iter().zip(0..) {
            column
                .generated
                .iter()
                .for_each(|own| _ = self.assign(id, ColumnId(position), Some(&own.expr)));
        }
        table.checks.iter().for_each(|check| _ = self.value(&check.condition));
        let elements = table.indexes.iter().flat_map(|index| &index.exclusion);
        elements.for_each(|element| self.order(&element.expr));
        for partition in self.program.schema.with_partitions(id) {
            let place = self.program.schema.table(partition).partition.as_ref();
            place.into_iter().for_each(|own| _ = self.value(&own.condition));
        }
        let unique = table.indexes.iter().filter(|index| index.unique);
        unique.flat_map(|index| &index.keys).for_each(|key| self.equate(&key.expr));
        for column in table.foreign_keys.iter().flat_map(|key| &key.columns) {
            self.decide(&self.flow.columns[id.index()][column.index()].clone());
        }
        write.view_checks.iter().for_each(|check| _ = self.value(&check.condition));
        if let Some(versions) = write.versions {
            let mut row = Taint::default();
            self.flow.columns[id.index()].iter().for_each(|column| row.add(column));
            self.sources.insert(versions, vec![row; 2]);
        }
        write.returning.iter().flatten().map(|output| self.value(&output.expr)).collect()
    }

    /// InnoDB writes no version of a row that has not changed. PostgreSQL always does, but adds index
    /// entries only if a key has changed.
    fn update(&mut self, write: &Write, set: &[Assignment]) {
        let table = self.program.schema.table(write.table);
        let is_key = |column| {
            let mut keys = table.indexes.iter().flat_map(|index| &index.keys);
            keys.any(|key| {
                key.expr.contains(|kind| *kind == ExprKind::Column(SourceId::ROW, column))
            })
        };
        let may_change_nothing =
            !self.program.server().is_postgres() && !set.iter().any(|to| counts(write.target, to));
        for Assignment { column, value } in set {
            let taint = self.assign(write.table, *column, value.as_ref());
            // It would be the same number as before, so the row would seem unchanged.
            self.decide(&taint);
            if self.step.is_some() && (may_change_nothing || is_key(*column)) {
                self.flow.overwritten.add(&taint);
                self.flow.overwritten.add(&self.flow.columns[write.table.index()][column.index()]);
            }
        }
        for (column, id) in table.columns.iter().zip(0..) {
            column
                .on_update
                .iter()
                .for_each(|value| _ = self.assign(write.table, ColumnId(id), Some(value)));
        }
    }

    fn store_defaults(&mut self, table: TableId, given: &[ColumnId]) {
        let columns = (0..self.flow.columns[table.index()].len() as u16).map(ColumnId);
        columns.filter(|id| !given.contains(id)).for_each(|id| _ = self.assign(table, id, None));
    }

    fn assign(&mut self, table: TableId, column: ColumnId, value: Option<&Expr>) -> Taint {
        let default = self.program.schema.table(table).column(column).default.as_ref();
        let taint = self.any_of(value.or(default));
        self.store(table, column, &taint);
        taint
    }

    fn store(&mut self, table: TableId, column: ColumnId, taint: &Taint) {
        let ty = &self.program.schema.table(table).column(column).ty;
        // A partitioned table and its partitions are read and written through each other.
        let schema = &self.program.schema;
        let parent =
            |table: &TableId| schema.table(*table).partition.as_ref().map(|own| own.parent);
        let root = std::iter::successors(Some(table), parent).last().unwrap_or(table);
        for relative in schema.with_partitions(root) {
            self.flow.columns[relative.index()][column.index()].add(&taint.clone().held_in(ty));
        }
    }

    fn bind_row(&mut self, source: SourceId, table: TableId) {
        self.sources.insert(source, self.flow.columns[table.index()].clone());
    }

    fn order(&mut self, key: &Expr) {
        let taint = self.value(key);
        self.flow.ordered.add(&taint.meeting(&taint));
    }

    fn equate(&mut self, key: &Expr) {
        let taint = self.value(key);
        self.flow.equated.add(&taint);
    }

    fn any_of<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Taint {
        let mut all = Taint::default();
        exprs.into_iter().for_each(|expr| all.add(&self.value(expr)));
        all
    }

    fn value(&mut self, expr: &Expr) -> Taint {
        let taint = match &expr.kind {
            kind if self.source.gives(kind) => {
                let moment = if let ExprKind::Clock(moment) = kind { Some(*moment) } else { None };
                Taint::of(Reader { step: self.step, moment })
            }
            ExprKind::Variable(_) => self.held(expr).whole(),
            ExprKind::Call(Function::Field(position), record) => {
                let (width, position) = (record[0].ty.fields().len(), usize::from(*position));
                let taint = self.held(&record[0]).field(position);
                if self.may_be_in_field(width, position) { taint } else { Taint::default() }
            }
            ExprKind::Call(Function::Record, fields) if self.source == Source::Number => {
                let fields = Vec::from_iter(fields.iter().map(|field| self.value(field)));
                self.record(fields).whole()
            }
            ExprKind::Effect(Effect::Call { routine, .. }, arguments) => {
                self.call_routine(*routine, arguments).whole()
            }
            ExprKind::Column(source, id) => self
                .sources
                .get(source)
                .and_then(|row| row.get(id.index()))
                .cloned()
                .unwrap_or_default(),
            ExprKind::Compare { op, left, right, .. } => self.compare(*op, left, right),
            ExprKind::In { value, list, .. } => {
                list.iter().for_each(|item| _ = self.compare(Comparison::Equal, value, item));
                Taint::default()
            }
            ExprKind::Subquery(test, select) => {
                let columns = self.query(select);
                match test {
                    SubqueryTest::Scalar => columns.into_iter().next().unwrap_or_default(),
                    SubqueryTest::Exists => Taint::default(),
                    SubqueryTest::Any { row, condition } => {
                        self.sources.insert(*row, columns);
                        self.value(condition)
                    }
                }
            }
            ExprKind::Call(function, arguments) => self.call(*function, arguments),
            ExprKind::IsNull(operand) => {
                self.value(operand);
                Taint::default()
            }
            ExprKind::Effect(Effect::SetUserVariable | Effect::SetCustomSetting, arguments) => {
                let taint = self.any_of(arguments);
                self.flow.user_variables.add(&taint);
                taint
            }
            ExprKind::Effect(Effect::UserVariable(_) | Effect::CustomSetting, _) => {
                self.flow.user_variables.clone()
            }
            ExprKind::Effect(Effect::TimeOrderedUuid, time) => self.any_of(time),
            // No step receives the message.
            ExprKind::Effect(Effect::Notify, arguments) if self.source == Source::Number => {
                self.any_of(arguments);
                Taint::default()
            }
            // An advisory lock's key meets those of other clients.
            ExprKind::Effect(_, arguments) => {
                arguments.iter().for_each(|argument| self.equate(argument));
                Taint::default()
            }
            _ => self.any_of(expr.operands()),
        };
        self.note_use(expr, &taint);
        taint.held_in(&expr.ty)
    }

    fn compare(&mut self, op: Comparison, left: &Expr, right: &Expr) -> Taint {
        let (own, other) = (self.value(left), self.value(right));
        let is_equality = matches!(op, Comparison::Equal | Comparison::NotEqual | Comparison::Same);
        let constant = match (own.is_tainted(), other.is_tainted()) {
            (false, false) => return own,
            (true, true) => None,
            (true, false) => Some(right),
            (false, true) => Some(left),
        };
        let both = own.meeting(&other);
        match constant {
            None if is_equality => self.flow.equated.add(&both),
            None => self.flow.ordered.add(&both),
            Some(limit) if both.is_elapsed => {
                self.flow.ordered.add(&both.limited_by(limit, self.program.server()))
            }
            Some(_) if self.source == Source::Uuid && !is_equality => self.flow.ordered.add(&both),
            Some(_) => self.flow.meets_constants = true,
        }
        Taint::default()
    }

    fn call(&mut self, function: Function, arguments: &[Expr]) -> Taint {
        let (mut tainted, mut plain) = (Vec::new(), Vec::new());
        for argument in arguments {
            let taint = self.value(argument);
            if taint.is_tainted() { tainted.push(taint) } else { plain.push(argument) }
        }
        if matches!(function, Function::Divide | Function::Modulo) && self.source == Source::Number
        {
            self.equate(&arguments[1]);
        }
        let picks = matches!(function, Function::Greatest | Function::Least | Function::NullIf);
        let all = match (function, &tainted[..]) {
            (_, []) => return Taint::default(),
            (Function::Subtract, [to, from])
            | (Function::Time(TimeFunction::Difference(_)), [from, to]) => to.minus(from),
            (_, [first, rest @ ..]) => {
                rest.iter().fold(first.clone(), |all, next| all.meeting(next))
            }
        };
        self.flow.meets_constants |= picks && !plain.is_empty();
        if picks && tainted.len() > 1 {
            self.flow.ordered.add(&all);
        }
        all.through(function, &plain, self.program.server())
    }
}

/// Whether it is like `n = n + 1`, which changes its row whatever that holds.
fn counts(target: SourceId, Assignment { column, value }: &Assignment) -> bool {
    let Some(ExprKind::Call(Function::Add | Function::Subtract, operands)) =
        value.as_ref().map(|value| &value.kind)
    else {
        return false;
    };
    matches!(&operands[..], [own, Expr { kind: ExprKind::Literal(step), .. }]
        if own.kind == ExprKind::Column(target, *column) && step.as_integer().is_some_and(|step| step != 0))
}
