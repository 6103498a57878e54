//! Finds the counters whose keys are *opaque*: the steps only copy them and compare them for equality.
//!
//! Two places, such as a column and a variable, join one class if a value is copied between them or they are
//! compared for equality. Any other use spoils a class. The keys of a counter are opaque if its class is
//! unspoilt, has no other counter, and meets only constants that the counter has passed. Then they can be
//! renamed without any statement giving another result, but for the order of an index, which the
//! [engines](simdb_engines::keys) watch.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::unionfind::UnionFind;
use simdb_engines::keys::{Counter, FIRST_PRIVATE_KEY, MOST_COUNTERS};
use simdb_models::id::{ClientId, ColumnId, SourceId, StatementId, StepId, TableId};
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_models::script::{Cell, InvariantInput, Recorded, ResultPart, Role};
use simdb_models::sql::{AggregateFunction, Assignment, Comparison, Effect, Expr, ExprKind};
use simdb_models::sql::{Grouping, InsertRows, OnConflict, Operation, Relation, Select, Statement};
use simdb_models::sql::{SubqueryTest, Write, WriteAction};
use simdb_models::value::{Type, Value};

use crate::schedule::Simulation;

/// Where opaque keys can get to, each place with the first key that the steps draw.
#[derive(Default)]
pub(crate) struct OpaqueKeys {
    /// Those from which several clients draw.
    pub counters: Vec<Counter>,
    pub columns: BTreeMap<(TableId, ColumnId), i64>,
    /// By the step, and the position in its result.
    pub results: BTreeMap<(StepId, usize), i64>,
}

/// Something that holds a value.
type Place = usize;

/// The place of each column of each step's result.
type Results = Vec<((StepId, usize), Place)>;

/// The class of all that is used in some other way.
const SPOILT: Place = 0;

/// Its methods give `None` for a program that it cannot follow.
struct Classes<'p> {
    program: &'p Program,
    places: UnionFind<Place>,
    constants: Vec<(Place, i128)>,
    counters: BTreeMap<Counter, (Place, BTreeSet<ClientId>)>,
    /// By `TableId`, and then by `ColumnId`.
    columns: Vec<Vec<Place>>,
    statement: Scope,
}

/// What one statement can name.
#[derive(Default)]
struct Scope {
    client: Option<ClientId>,
    variables: Vec<Place>,
    sources: BTreeMap<SourceId, Vec<Place>>,
    ctes: Vec<Vec<Place>>,
    /// The counters whose key `lastval()` or `LAST_INSERT_ID()` may give.
    last_drawn: Vec<Place>,
    drawn: Vec<Place>,
}

impl OpaqueKeys {
    pub fn of(simulation: &Simulation) -> OpaqueKeys {
        let program = simulation.program();
        let counts = |table: &Table| table.columns.iter().any(|column| column.auto_increment);
        let has_counter =
            !program.schema.sequences.is_empty() || program.schema.tables.iter().any(counts);
        has_counter.then(|| OpaqueKeys::find(simulation)).flatten().unwrap_or_default()
    }

    fn find(simulation: &Simulation) -> Option<OpaqueKeys> {
        let (engine, db) = (simulation.engine(), &simulation.start().db);
        let mut classes = Classes::new(simulation.program());
        let results = classes.follow_script()?;
        let class = |place| classes.places.find(place);
        let mut keys = OpaqueKeys::default();
        for (&counter, (place, drawers)) in &classes.counters {
            let is_member = |other: &Place| class(*other) == class(*place);
            let Some(first) = engine.next_key(db, counter) else { continue };
            let columns = (0..).map(TableId).zip(&classes.columns).flat_map(|(table, places)| {
                let members = (0..).map(ColumnId).zip(places).filter(|(_, own)| is_member(own));
                members.map(move |(column, _)| (table, column))
            });
            let has_passed = |number: i128| number < first.into();
            let holds_only_passed = |(table, column): (TableId, ColumnId)| {
                let rows = engine.committed_rows(db, table);
                rows.iter().filter_map(|row| row[column.index()].as_integer()).all(has_passed)
            };
            if drawers.len() > 1
                && !is_member(&SPOILT)
                && (1..FIRST_PRIVATE_KEY / 2).contains(&first)
                && keys.counters.len() < MOST_COUNTERS
                && classes.counters.values().filter(|(other, _)| is_member(other)).count() == 1
                && classes.constants.iter().all(|(at, value)| !is_member(at) || has_passed(*value))
                && columns.clone().all(holds_only_passed)
            {
                keys.counters.push(counter);
                keys.columns.extend(columns.map(|column| (column, first)));
                let shown = results.iter().filter(|(_, place)| is_member(place));
                keys.results.extend(shown.map(|(result, _)| (*result, first)));
            }
        }
        Some(keys)
    }
}

impl<'p> Classes<'p> {
    fn new(program: &'p Program) -> Classes<'p> {
        let (constants, counters, columns, statement) = Default::default();
        let places = UnionFind::new(SPOILT + 1);
        let mut new = Classes { program, places, constants, counters, columns, statement };
        for table in &program.schema.tables {
            let places = table.columns.iter().map(|column| new.place_of(&column.ty)).collect();
            new.columns.push(places);
        }
        new
    }

    fn follow_script(&mut self) -> Option<Results> {
        let (program, script) = (self.program, &self.program.script);
        program.schema.table_ids().try_for_each(|table| self.definition(table))?;
        let (mut results, mut all_variables) = (Vec::new(), Vec::new());
        for client in script.client_ids() {
            let variables: Vec<Place> =
                script.client(client).variables.iter().map(|_| self.places.new_set()).collect();
            let mut drawn = Vec::new();
            results.extend(self.follow_client(client, &variables, &mut drawn)?);
            // A later attempt begins with all that an earlier one has drawn.
            if script.client(client).steps.iter().any(|id| script.step(*id).retry.is_some()) {
                self.follow_client(client, &variables, &mut drawn)?;
            }
            all_variables.push(variables);
        }
        for (invariant, &id) in script.invariants.iter().zip(&program.invariants) {
            let input = |input: &InvariantInput| match *input {
                InvariantInput::Variable(client, name) => {
                    all_variables[client.index()][name.index()]
                }
                InvariantInput::Committed(_) => SPOILT,
            };
            let variables = invariant.inputs.iter().map(input).collect();
            let truths = self.run(id, Scope { variables, ..Scope::default() })?;
            self.spoilt(truths);
        }
        Some(results)
    }

    /// `ever` gains the counters that it draws from.
    fn follow_client(
        &mut self,
        client: ClientId,
        variables: &[Place],
        ever: &mut Vec<Place>,
    ) -> Option<Results> {
        let (program, script, mut results) = (self.program, &self.program.script, Vec::new());
        // `latest` leaves out the draws before an insert that is sure to have been made.
        let (mut latest, mut in_block) = (ever.clone(), false);
        for &id in &script.client(client).steps {
            let (step, bound) = (script.step(id), program.step(id));
            let scope = || Scope {
                client: Some(client),
                variables: variables.to_vec(),
                last_drawn: latest.clone(),
                ..Scope::default()
            };
            if let Some(condition) = bound.condition {
                let truth = self.run(condition, scope())?;
                self.spoilt(truth);
            }
            let result = self.run(bound.statement, scope())?;
            for capture in &step.captures {
                let given = match capture.part {
                    ResultPart::First(at) => result.get(at).copied().unwrap_or(SPOILT),
                    ResultPart::All(at) => self.spoilt(result.get(at).copied()),
                    ResultPart::Affected | ResultPart::ErrorCode => SPOILT,
                };
                self.places.union(variables[capture.variable.index()], given);
            }
            if let Some(Recorded::Rows(rows)) = &step.recorded {
                for (place, cell) in rows.iter().flat_map(|row| result.iter().zip(row)) {
                    if let Cell::Is(Some(text)) = cell {
                        self.constants.push((*place, text.parse().unwrap_or(i128::MAX)));
                    }
                }
            }
            if step.assertion.is_some() {
                self.spoilt(result.iter().copied());
            }
            results.extend(result.into_iter().enumerate().map(|(at, it)| ((id, at), it)));

            let is_unconditional = step.condition.is_none() && !step.continue_on_error;
            let drawn = std::mem::take(&mut self.statement.drawn);
            if in_block && is_unconditional && !drawn.is_empty() && self.draws(bound.statement) {
                latest.clear();
            }
            ever.extend(&drawn);
            latest.extend(drawn);
            if step.role.ends_transaction() {
                latest.clone_from(ever);
            }
            in_block = (in_block || (step.role == Role::Begin && is_unconditional))
                && !step.role.ends_transaction();
        }
        Some(results)
    }

    /// Whether it is an insert that draws a key for its first row, or else fails.
    fn draws(&self, id: StatementId) -> bool {
        let write = self.program.statement(id).as_data().and_then(|data| data.body.as_write());
        let Some(Write { table, ignore: false, action, .. }) = write else { return false };
        let is_counted =
            |id: &ColumnId| self.program.schema.table(*table).column(*id).auto_increment;
        matches!(action, WriteAction::Insert { columns, rows: InsertRows::Values(_), on_conflict }
            if *on_conflict == OnConflict::Fail && !columns.iter().any(is_counted))
            && !self.program.server().is_postgres()
    }

    /// What any write to the table may compute.
    fn definition(&mut self, id: TableId) -> Option<()> {
        let table = self.program.schema.table(id);
        if !table.triggers.is_empty() || table.partitioning.is_some() {
            return None;
        }
        self.statement.sources.insert(SourceId::ROW, self.columns[id.index()].clone());
        for (column, place) in table.columns.iter().zip(self.columns[id.index()].clone()) {
            let generated = column.generated.iter().map(|generated| &generated.expr);
            for value in column.default.iter().chain(&column.on_update).chain(generated) {
                self.copy(value, place)?;
            }
            if column.auto_increment {
                let counter = self.counter(Counter::AutoIncrement(id));
                self.places.union(place, counter);
            }
        }
        for index in &table.indexes {
            index.keys.iter().try_for_each(|key| self.value(&key.expr).map(drop))?;
            let elements = index.exclusion.iter().map(|element| &element.expr);
            self.use_otherwise(index.predicate.iter().chain(elements))?;
        }
        for key in &table.foreign_keys {
            for (child, parent) in key.columns.iter().zip(&key.parent_columns) {
                let parent = self.columns[key.parent.index()][parent.index()];
                self.places.union(self.columns[id.index()][child.index()], parent);
            }
        }
        self.use_otherwise(table.checks.iter().map(|check| &check.condition)).map(drop)
    }

    /// Gives the places of its result.
    fn run(&mut self, id: StatementId, scope: Scope) -> Option<Vec<Place>> {
        self.statement = scope;
        let data = match self.program.statement(id) {
            Statement::Data(data) => data,
            Statement::Control(_) | Statement::Rejected(_) => return Some(Vec::new()),
            Statement::SchemaChange(_) | Statement::Block(_) => return None,
        };
        for operation in data.operations() {
            let result = match operation {
                Operation::Query(select) => self.query(select)?,
                Operation::Write(write) => self.write(write)?,
            };
            self.statement.ctes.push(result);
        }
        self.statement.ctes.pop()
    }

    fn query(&mut self, select: &Select) -> Option<Vec<Place>> {
        // An invariant takes no notes, so nothing would tell that it has gone by the order of an index.
        if self.statement.client.is_none() && may_depend_on_order(select) {
            return None;
        }
        for item in &select.from {
            let columns = match &item.relation {
                Relation::Table { table, .. } => self.columns[table.index()].clone(),
                Relation::Query(inner) => self.query(inner)?,
                Relation::Cte(id) => self.statement.ctes.get(id.index())?.clone(),
                _ => return None,
            };
            self.statement.sources.insert(item.source, columns);
        }
        let joins = select.from.iter().flat_map(|item| item.left_join.iter().flatten());
        self.use_otherwise(joins.chain(&select.filter))?;
        if let Some(grouping) = &select.grouping {
            self.use_otherwise(&grouping.keys)?;
            for aggregate in &grouping.aggregates {
                let order = aggregate.order_by.iter().map(|key| &key.expr);
                self.use_otherwise(order.chain(&aggregate.filter))?;
                for argument in &aggregate.arguments {
                    let place = self.value(argument)?;
                    self.spoilt((aggregate.function != AggregateFunction::Count).then_some(place));
                }
            }
            self.statement
                .sources
                .insert(grouping.results, vec![SPOILT; grouping.aggregates.len()]);
            self.use_otherwise(&grouping.having)?;
        }
        let order = select.order_by.iter().map(|key| &key.expr);
        self.use_otherwise(order.filter(|key| !is_fixed(key, &select.filter)))?;
        self.use_otherwise(select.distinct.iter().chain(&select.limit).chain(&select.offset))?;
        select.outputs.iter().map(|output| self.value(&output.expr)).collect()
    }

    fn write(&mut self, write: &Write) -> Option<Vec<Place>> {
        let (id, table) = (write.table, self.program.schema.table(write.table));
        if write.versions.is_some() || !write.others.is_empty() {
            return None;
        }
        let selected = write.rows().map_or(Some(Vec::new()), |rows| self.query(rows))?;
        let places = self.columns[id.index()].clone();
        self.statement.sources.insert(write.target, places.clone());
        match &write.action {
            WriteAction::Insert { columns, rows, on_conflict } => {
                match rows {
                    InsertRows::Values(rows) => {
                        for (column, value) in rows.iter().flat_map(|row| columns.iter().zip(row)) {
                            self.store(id, *column, value.as_ref())?;
                        }
                    }
                    InsertRows::Query(_) => columns.iter().zip(selected).for_each(|(to, from)| {
                        self.places.union(places[to.index()], from);
                    }),
                }
                let omitted = table.shown_columns().filter(|column| !columns.contains(column));
                omitted.into_iter().try_for_each(|column| self.store(id, column, None))?;
                if table.columns.iter().any(|column| column.auto_increment) {
                    let counter = self.draw(Counter::AutoIncrement(id));
                    // It may lock the counter.
                    self.spoilt(matches!(rows, InsertRows::Query(_)).then_some(counter));
                }
                if let OnConflict::Update { proposed, set, filter, .. } = on_conflict {
                    self.statement.sources.insert(*proposed, places);
                    self.use_otherwise(filter)?;
                    self.assign(id, set)?;
                }
            }
            WriteAction::Update { set, .. } => self.assign(id, set)?,
            WriteAction::Delete { .. } => {}
            WriteAction::Merge { .. } => return None,
        }
        self.use_otherwise(write.view_checks.iter().map(|check| &check.condition))?;
        write.returning.iter().flatten().map(|output| self.value(&output.expr)).collect()
    }

    fn assign(&mut self, table: TableId, set: &[Assignment]) -> Option<()> {
        set.iter().try_for_each(|to| self.store(table, to.column, to.value.as_ref()))
    }

    fn store(&mut self, table: TableId, id: ColumnId, value: Option<&Expr>) -> Option<()> {
        let column = self.program.schema.table(table).column(id);
        let Some(value) = value.or(column.default.as_ref()) else { return Some(()) };
        let place = self.columns[table.index()][id.index()];
        // InnoDB compares a key that it is given with those that it has reserved.
        let is_compared = column.auto_increment && !matches!(value.kind, ExprKind::Literal(_));
        self.spoilt(is_compared.then_some(place));
        self.copy(value, place)
    }

    fn value(&mut self, expr: &Expr) -> Option<Place> {
        let place = self.place_of(&expr.ty);
        let given = match &expr.kind {
            ExprKind::Literal(Value::Null) => return Some(self.places.new_set()),
            ExprKind::Literal(value) => {
                self.constants.push((place, value.as_integer().unwrap_or(i128::MAX)));
                return Some(place);
            }
            ExprKind::Variable(id) => *self.statement.variables.get(id.index())?,
            ExprKind::Column(source, id) => *self.statement.sources.get(source)?.get(id.index())?,
            ExprKind::Cast(inner, _) => self.value(inner)?,
            ExprKind::Compare {
                op: Comparison::Equal | Comparison::NotEqual | Comparison::Same,
                left,
                right,
                ..
            } => self.equate([&**left, &**right]).map(|_| SPOILT)?,
            ExprKind::In { value, list, .. } => {
                self.equate(list.iter().chain([&**value])).map(|_| SPOILT)?
            }
            ExprKind::IsNull(operand) => self.value(operand).map(|_| SPOILT)?,
            ExprKind::Coalesce(choices) => self.equate(choices)?,
            ExprKind::Subquery(test, select) => {
                let columns = self.query(select)?;
                match test {
                    SubqueryTest::Scalar => *columns.first()?,
                    SubqueryTest::Exists => SPOILT,
                    // Its values may be hashed or sorted.
                    SubqueryTest::Any { row, condition } => {
                        self.statement.sources.insert(*row, columns.clone());
                        self.spoilt(columns);
                        self.use_otherwise([&**condition])?
                    }
                }
            }
            ExprKind::Effect(Effect::NextValue(id), _) => self.draw(Counter::Sequence(*id)),
            ExprKind::Effect(Effect::CurrentValue(id), _) => self.counter(Counter::Sequence(*id)),
            ExprKind::Effect(Effect::LastInsertId, arguments) if arguments.is_empty() => {
                for counter in self.statement.last_drawn.clone() {
                    self.places.union(place, counter);
                }
                place
            }
            ExprKind::Effect(
                Effect::SetValue(_)
                | Effect::LastValue
                | Effect::LastInsertId
                | Effect::Call { .. },
                _,
            ) => return None,
            _ => self.use_otherwise(expr.operands())?,
        };
        self.places.union(place, given);
        Some(place)
    }

    /// A new one. A private key fits only an integer of 32 bits or more.
    fn place_of(&mut self, ty: &Type) -> Place {
        if matches!(ty, Type::Int { bits: 32.., .. }) { self.places.new_set() } else { SPOILT }
    }

    fn counter(&mut self, counter: Counter) -> Place {
        self.counters.entry(counter).or_insert_with(|| (self.places.new_set(), BTreeSet::new())).0
    }

    fn draw(&mut self, counter: Counter) -> Place {
        let place = self.counter(counter);
        self.counters.entry(counter).or_default().1.extend(self.statement.client);
        self.statement.drawn.push(place);
        place
    }

    fn copy(&mut self, from: &Expr, to: Place) -> Option<()> {
        let from = self.value(from)?;
        self.places.union(from, to);
        Some(())
    }

    fn equate<'e>(&mut self, all: impl IntoIterator<Item = &'e Expr>) -> Option<Place> {
        let place = self.places.new_set();
        all.into_iter().try_for_each(|one| self.copy(one, place)).map(|()| place)
    }

    fn use_otherwise<'e>(&mut self, all: impl IntoIterator<Item = &'e Expr>) -> Option<Place> {
        all.into_iter().try_for_each(|one| self.copy(one, SPOILT)).map(|()| SPOILT)
    }

    fn spoilt(&mut self, places: impl IntoIterator<Item = Place>) -> Place {
        places.into_iter().for_each(|place| _ = self.places.union(place, SPOILT));
        SPOILT
    }
}

/// Whether the conditions give the sort key one value, as in an ORM's `WHERE id = :id ORDER BY id LIMIT 1`.
fn is_fixed(key: &Expr, conditions: &[Expr]) -> bool {
    let is_given = |value: &Expr| {
        !value.contains(|kind| matches!(kind, ExprKind::Column(..) | ExprKind::Effect(..)))
    };
    matches!(key.kind, ExprKind::Column(..))
        && conditions.iter().any(|condition| {
            matches!(&condition.kind, ExprKind::Compare { op: Comparison::Equal, left, right, .. }
                if left.kind == key.kind && is_given(right))
        })
}

fn may_depend_on_order(select: &Select) -> bool {
    let mut aggregates = select.grouping.iter().flat_map(|grouping| &grouping.aggregates);
    // MySQL and MariaDB take a column that is not grouped by from the group's first row.
    let is_ungrouped = |grouping: &Grouping| {
        let shown = select.outputs.iter().map(|output| &output.expr).chain(&grouping.having);
        let names_row = |expr: &Expr| select.from.iter().any(|item| expr.mentions(item.source));
        shown.filter(|expr| !grouping.keys.contains(expr)).any(names_row)
    };
    let mut has_effect = false;
    select.walk(&mut |expr| has_effect |= matches!(expr.kind, ExprKind::Effect(..)));
    has_effect
        || select.grouping.as_ref().is_some_and(is_ungrouped)
        || select.limit.is_some()
        || select.offset.is_some()
        || !select.distinct.is_empty()
        || aggregates
            .any(|one| one.function.depends_on_order() || matches!(one.ty, Type::Float { .. }))
}
