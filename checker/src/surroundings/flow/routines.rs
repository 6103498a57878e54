//! Follows those values into routines, triggers and DDL, and out again.

use std::collections::BTreeMap;

use simdb_models::id::{ColumnId, RoutineId, SourceId, StatementId, TableId, VariableId};
use simdb_models::routine::{Destination, Instruction, Target, Targets};
use simdb_models::schema::Timing;
use simdb_models::sql::{Expr, ExprKind, SchemaChange, Statement, TableAction};

use super::{Taint, Walk};

/// A variable or a result. A record's fields are kept apart, or a trigger that sets `NEW.updated_at`
/// would make every column depend on the clock.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Held {
    /// What may be in any part of it.
    anywhere: Taint,
    fields: BTreeMap<usize, Taint>,
}

/// What one routine may hold, when one step runs it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Activation {
    variables: Vec<Held>,
    result: Held,
    /// The columns that it sends to the client.
    sent: Vec<Taint>,
}

impl Held {
    pub fn of(anywhere: Taint) -> Held {
        Held { anywhere, fields: BTreeMap::new() }
    }

    pub fn of_row(columns: impl IntoIterator<Item = Taint>) -> Held {
        Held { anywhere: Taint::default(), fields: columns.into_iter().enumerate().collect() }
    }

    pub fn whole(&self) -> Taint {
        let mut all = self.anywhere.clone();
        self.fields.values().for_each(|field| all.add(field));
        all
    }

    pub fn field(&self, position: usize) -> Taint {
        let mut own = self.anywhere.clone();
        self.fields.get(&position).into_iter().for_each(|field| own.add(field));
        own
    }

    fn add(&mut self, other: &Held) {
        self.anywhere.add(&other.anywhere);
        other.fields.iter().for_each(|(at, field)| self.fields.entry(*at).or_default().add(field));
    }
}

impl Walk<'_> {
    /// Follows a statement of the script and all that it sets off. Gives the columns of its result.
    pub(super) fn with_consequences(&mut self, id: StatementId) -> Vec<Taint> {
        let (program, variables) = (self.program, self.variables.clone());
        let mut result = self.inner(id).iter().map(Held::whole).collect();
        let routines = program.routines_of(id, usize::MAX);
        if let Statement::Block(block) = program.statement(id) {
            self.pass(*block, &variables);
        }
        for table in program.schema.table_ids() {
            for trigger in &program.schema.table(table).triggers {
                if routines.contains(&trigger.routine) {
                    trigger.condition.into_iter().for_each(|when| self.fire(table, when, false));
                    self.fire(table, trigger.routine, trigger.timing == Timing::Before);
                }
            }
        }
        for &routine in &routines {
            program
                .routine(routine)
                .instructions()
                .into_iter()
                .for_each(|one| self.instruction(routine, one));
            if matches!(program.statement(id), Statement::Block(_)) {
                merge_columns(&mut result, &self.activation(routine).sent);
            }
        }
        result
    }

    /// Gives what the function may return.
    pub(super) fn call_routine(&mut self, routine: RoutineId, arguments: &[Expr]) -> Held {
        let arguments: Vec<Held> = arguments.iter().map(|argument| self.held(argument)).collect();
        self.pass(routine, &arguments);
        self.activation(routine).result.clone()
    }

    /// An expression's value, with its fields kept apart if it is a variable.
    pub(super) fn held(&mut self, expr: &Expr) -> Held {
        match &expr.kind {
            ExprKind::Variable(id) => self.variables.get(id.index()).cloned().unwrap_or_default(),
            _ => Held::of(self.value(expr)),
        }
    }

    fn activation(&mut self, routine: RoutineId) -> &mut Activation {
        let count = self.program.routines.get(&routine).map_or(0, |known| known.variables.len());
        let activation = self.flow.activations.entry((self.catalog, self.step, routine));
        activation.or_insert_with(|| Activation {
            variables: vec![Held::default(); count],
            ..Activation::default()
        })
    }

    fn pass(&mut self, routine: RoutineId, arguments: &[Held]) {
        let parameters = self.activation(routine).variables.iter_mut();
        parameters.zip(arguments).for_each(|(parameter, argument)| parameter.add(argument));
    }

    fn fire(&mut self, table: TableId, routine: RoutineId, changes_row: bool) {
        let shown: Vec<ColumnId> = self.program.schema.table(table).shown_columns().collect();
        let columns = &self.flow.columns[table.index()];
        let row = self.record(shown.iter().map(|column| columns[column.index()].clone()).collect());
        let rows = Held::of(row.whole());
        self.pass(routine, &[row.clone(), row, rows.clone(), rows]);
        let result = self.activation(routine).result.clone();
        for (position, column) in shown.into_iter().enumerate().filter(|_| changes_row) {
            self.store(table, column, &result.field(position));
        }
    }

    /// Follows one statement with the variables that the walk has now.
    fn inner(&mut self, id: StatementId) -> Vec<Held> {
        (self.sources, self.ctes) = Default::default();
        if let Statement::SchemaChange(change) = self.program.statement(id) {
            self.change_schema(change);
        }
        let Some(data) = self.program.statement(id).as_data() else { return Vec::new() };
        match data.as_computation() {
            Some(outputs) => outputs.iter().map(|output| self.held(&output.expr)).collect(),
            None => self.statement(data).into_iter().map(Held::of).collect(),
        }
    }

    /// DDL can give each row a value.
    fn change_schema(&mut self, change: &SchemaChange) {
        let after = &self.root.in_catalog(change.leads_to).schema;
        for (table, action) in change.table_actions() {
            let (column, value) = match action {
                TableAction::AddColumn { column, .. } => {
                    (column, after.table(table).column(*column).default.as_ref())
                }
                TableAction::Convert { column, value, .. } => (column, Some(value)),
                _ => continue,
            };
            self.bind_row(SourceId::ROW, table);
            let taint = self.any_of(value);
            self.store(table, *column, &taint);
        }
        change.followers().for_each(|follower| _ = self.inner(follower));
    }

    fn instruction(&mut self, routine: RoutineId, instruction: &Instruction) {
        self.variables = self.activation(routine).variables.clone();
        let mut row = Vec::new();
        instruction.statements().into_iter().for_each(|id| row = self.inner(id));
        match instruction {
            Instruction::Run { destination: Destination::Client, .. } => {
                let columns: Vec<Taint> = row.iter().map(Held::whole).collect();
                merge_columns(&mut self.activation(routine).sent, &columns);
            }
            Instruction::Run { destination: Destination::Variables(targets, _), .. }
            | Instruction::Loop { rows: Some((_, targets)), .. } => {
                self.fill(routine, targets, &row)
            }
            Instruction::Run { destination: Destination::Results(targets, result), .. } => {
                self.fill(routine, targets, &row);
                self.give(routine, *result);
            }
            Instruction::Return(Some(result)) | Instruction::ReturnNext(result) => {
                self.give(routine, *result)
            }
            Instruction::Open { cursor, .. } => self.fill(routine, &Targets::Record(*cursor), &row),
            Instruction::Fetch { cursor, targets } => {
                let (rows, width) =
                    (&self.variables[cursor.index()], self.variables[cursor.index()].fields.len());
                let row: Vec<Held> = (0..width).map(|at| Held::of(rows.field(at))).collect();
                self.fill(routine, targets, &row);
            }
            Instruction::Call { routine: callee, outputs, .. } => {
                self.pass(*callee, &row);
                for (parameter, target) in outputs {
                    let value = self.activation(*callee).variables[parameter.index()].clone();
                    self.set(routine, *target, &value);
                }
            }
            _ => {}
        }
    }

    fn give(&mut self, routine: RoutineId, result: VariableId) {
        let Activation { variables, result: given, .. } = self.activation(routine);
        given.add(&variables[result.index()]);
    }

    fn fill(&mut self, routine: RoutineId, targets: &Targets, row: &[Held]) {
        match targets {
            Targets::Each(each) => {
                each.iter().zip(row).for_each(|(target, value)| self.set(routine, *target, value))
            }
            Targets::Record(variable) => {
                let record = self.record(row.iter().map(Held::whole).collect());
                self.activation(routine).variables[variable.index()].add(&record);
            }
        }
    }

    fn set(&mut self, routine: RoutineId, Target { variable, field }: Target, value: &Held) {
        let ty = &self.program.routine(routine).variables[variable.index()].ty;
        if field.is_some() {
            self.decide(&value.whole());
        }
        let held = &mut self.activation(routine).variables[variable.index()];
        match field {
            Some(at) => {
                held.fields.entry(at).or_default().add(&value.whole().held_in(&ty.fields()[at].ty))
            }
            None if ty.fields().is_empty() => held.anywhere.add(&value.whole().held_in(ty)),
            None => held.add(value),
        }
    }
}

pub(super) fn merge_columns(all: &mut Vec<Taint>, more: &[Taint]) {
    all.resize(all.len().max(more.len()), Taint::default());
    all.iter_mut().zip(more).for_each(|(column, other)| column.add(other));
}
