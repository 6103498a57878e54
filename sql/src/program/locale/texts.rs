//! Which strings an expression can give, in any schedule.
//!
//! Strings start as literals, and flow through writes into columns and through `into` into variables.
//! The flow is followed until nothing new arrives anywhere.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use simdb_models::id::{ColumnId, SourceId, TableId};
use simdb_models::program::Program;
use simdb_models::schema::Timing;
use simdb_models::sql::{
    AggregateFunction, ArrayFunction, Assignment, DataStatement, Expr, ExprKind, Function,
    InsertRows, MergeAction, OnConflict, Output, Relation, Statement, TableAction, TextFunction,
    Write, WriteAction,
};
use simdb_models::value::{Type, Value};

use super::holds_text;

/// Where an expression stands, which decides what its columns are.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Row(TableId),
    Statement(&'a DataStatement),
}

#[derive(Clone, PartialEq)]
pub enum Texts {
    Among(BTreeSet<String>),
    Any,
}

/// A column that still gains strings after so many rounds feeds itself, as in `log = log || 'x'`.
const ROUNDS: usize = 6;
/// The most strings that one `||` is followed for.
const MAX_JOINED: usize = 1000;
/// The most bytes that each of its sides is followed for.
const MAX_JOINED_BYTES: usize = 10_000;

/// These stand for all whole numbers, and for all digests and uuids: one is a prefix of another,
/// and they start with the first and the last character that any can.
const NUMBERS: [&str; 4] = ["0", "1", "10", "9"];
const DIGESTS: [&str; 4] = ["00", "9f", "a0", "ff"];

impl Texts {
    const NONE: Texts = Texts::Among(BTreeSet::new());

    fn of<'a>(strings: impl IntoIterator<Item = &'a str>) -> Texts {
        Texts::Among(strings.into_iter().map(str::to_owned).collect())
    }

    fn or(self, other: Texts) -> Texts {
        let (Texts::Among(mut own), Texts::Among(other)) = (self, other) else { return Texts::Any };
        own.extend(other);
        Texts::Among(own)
    }

    fn map(self, change: fn(&str) -> String) -> Texts {
        let Texts::Among(own) = self else { return Texts::Any };
        Texts::Among(own.iter().map(|text| change(text)).collect())
    }

    fn followed_by(self, other: Texts) -> Texts {
        let is_short = |text: &String| text.len() <= MAX_JOINED_BYTES;
        match (self, other) {
            (Texts::Among(own), Texts::Among(other))
                if own.len() * other.len() <= MAX_JOINED
                    && own.iter().chain(&other).all(is_short) =>
            {
                let joined =
                    own.iter().flat_map(|start| other.iter().map(|end| start.clone() + end));
                Texts::Among(joined.collect())
            }
            _ => Texts::Any,
        }
    }
}

/// The string that a value is, or those in its array or record.
pub fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) | Value::Record(items) => items.iter().flat_map(strings_in).collect(),
        _ => Vec::from_iter(value.as_str()),
    }
}

/// A column, or `None` for all variables together.
type Store = Option<(TableId, ColumnId)>;

/// The strings that reach each column and the variables.
pub struct StoredTexts {
    stored: BTreeMap<Store, Texts>,
    /// What follows from that for the columns of the program's statements. Without it, a chain of WITH
    /// queries that each name the last twice would double the work with each.
    derived: RefCell<BTreeMap<(*const DataStatement, SourceId, ColumnId), Texts>>,
}

impl StoredTexts {
    pub fn of(program: &Program) -> StoredTexts {
        let stored = unfollowed(program).into_iter().map(|store| (store, Texts::Any)).collect();
        let (mut flow, sources) =
            (StoredTexts { stored, derived: RefCell::default() }, sources(program));
        for round in 0.. {
            let mut is_settled = true;
            for (store, values) in &sources {
                let each = values.iter().map(|(place, expr)| flow.texts(*place, expr));
                let (old, new) = (flow.held(*store), each.fold(Texts::NONE, Texts::or));
                if old != Texts::Any && new != old {
                    flow.stored.insert(*store, if round < ROUNDS { new } else { Texts::Any });
                    flow.derived.get_mut().clear();
                    is_settled = false;
                }
            }
            if is_settled {
                break;
            }
        }
        flow
    }

    fn held(&self, store: Store) -> Texts {
        self.stored.get(&store).cloned().unwrap_or(Texts::NONE)
    }

    pub fn union<'e>(&self, place: Place, exprs: impl IntoIterator<Item = &'e Expr>) -> Texts {
        exprs.into_iter().map(|expr| self.texts(place, expr)).fold(Texts::NONE, Texts::or)
    }

    /// Of a value that is no text, those that it is printed as.
    fn texts(&self, place: Place, expr: &Expr) -> Texts {
        match (&expr.kind, &expr.ty) {
            (ExprKind::Literal(value @ (Value::Null | Value::Text(_))), _) => {
                Texts::of(strings_in(value))
            }
            (_, Type::Int { .. }) => Texts::of(NUMBERS),
            (_, Type::Uuid) | (ExprKind::Call(Function::Text(TextFunction::Md5), _), _) => {
                Texts::of(DIGESTS)
            }
            (_, Type::Enum(labels)) => Texts::of(labels.labels.iter().map(|label| &**label)),
            (_, ty) if !holds_text(ty) => Texts::Any,
            (ExprKind::Literal(value), _) => Texts::of(strings_in(value)),
            (ExprKind::Variable(_), _) => self.held(None),
            (ExprKind::Column(source, column), _) => self.column(place, *source, *column),
            (ExprKind::Case { branches, otherwise }, _) => {
                self.union(place, branches.iter().map(|(_, result)| result).chain([&**otherwise]))
            }
            (ExprKind::Subquery(_, select), _) => self.texts(place, &select.outputs[0].expr),
            (ExprKind::Call(Function::Text(function), arguments), _) => {
                let mut each = arguments.iter().map(|argument| self.texts(place, argument));
                let first = each.next().unwrap_or(Texts::Any);
                match function {
                    TextFunction::Concat => each.fold(first, Texts::followed_by),
                    TextFunction::Lower => first.map(str::to_lowercase),
                    TextFunction::Upper => first.map(str::to_uppercase),
                    _ => Texts::Any,
                }
            }
            (
                ExprKind::Call(
                    Function::Array(ArrayFunction::Element | ArrayFunction::Slice),
                    arguments,
                ),
                _,
            ) => self.texts(place, &arguments[0]),
            (
                ExprKind::Call(
                    Function::Regex(_)
                    | Function::Array(ArrayFunction::Join | ArrayFunction::Split),
                    _,
                ),
                _,
            ) => Texts::Any,
            (ExprKind::Cast(..) | ExprKind::Coalesce(_) | ExprKind::Call(..), _) => {
                self.union(place, expr.operands())
            }
            _ => Texts::Any,
        }
    }

    fn column(&self, place: Place, source: SourceId, column: ColumnId) -> Texts {
        let data = match place {
            Place::Row(table) => return self.held(Some((table, column))),
            Place::Statement(data) => data,
        };
        let key = (std::ptr::from_ref(data), source, column);
        if let Some(known) = self.derived.borrow().get(&key) {
            return known.clone();
        }
        let texts = self.derive(data, source, column);
        self.derived.borrow_mut().insert(key, texts.clone());
        texts
    }

    fn derive(&self, data: &DataStatement, source: SourceId, column: ColumnId) -> Texts {
        let place = Place::Statement(data);
        let output = |outputs: &[Output]| {
            outputs.get(column.index()).map_or(Texts::Any, |output| self.texts(place, &output.expr))
        };
        for write in data.writes() {
            let is_proposed = matches!(&write.action,
                WriteAction::Insert { on_conflict: OnConflict::Update { proposed, .. }, .. } if *proposed == source);
            if write.target == source || is_proposed {
                return self.held(Some((write.table, column)));
            }
        }
        for block in data.blocks() {
            if let Some(grouping) = block.grouping.as_ref().filter(|it| it.results == source) {
                let aggregate = &grouping.aggregates[column.index()];
                let is_joined = aggregate.function == AggregateFunction::Join;
                return if is_joined {
                    Texts::Any
                } else {
                    self.union(place, &aggregate.arguments)
                };
            }
            let Some(item) = block.from.iter().find(|item| item.source == source) else { continue };
            return match &item.relation {
                Relation::Table { table, .. } => self.held(Some((*table, column))),
                Relation::Query(select) => output(&select.outputs),
                Relation::Cte(id) => output(data.ctes[id.index()].outputs().unwrap_or_default()),
                Relation::SetOperation { left, right, .. } => {
                    output(&left.outputs).or(output(&right.outputs))
                }
                Relation::Values(rows) => {
                    self.union(place, rows.iter().map(|row| &row[column.index()]))
                }
                Relation::Unnest(arrays) => self.union(place, arrays.get(column.index())),
                Relation::Series { .. }
                | Relation::Windows { .. }
                | Relation::Recursive { .. }
                | Relation::FullJoin { .. } => Texts::Any,
            };
        }
        Texts::Any
    }
}

/// The stores that get text by ways that are not followed: from routines, and from changes of type.
fn unfollowed(program: &Program) -> Vec<Store> {
    let mut stores = Vec::from_iter((!program.routines.is_empty()).then_some(None));
    let is_converted = |table: TableId, column: ColumnId| {
        program.statements.iter().any(|bound| {
            let Statement::SchemaChange(change) = &bound.statement else { return false };
            change.table_actions().any(|(changed, action)| {
                changed == table
                    && matches!(action, TableAction::Convert { column: it, .. } if *it == column)
            })
        })
    };
    for id in program.schema.table_ids() {
        let table = program.schema.table(id);
        let has_trigger =
            table.triggers.iter().any(|it| it.timing == Timing::Before && it.for_each_row);
        let columns = (0..table.columns.len() as u16).map(ColumnId);
        // Partitions and their parent share rows.
        let is_shared = table.partition.is_some() || table.partitioning.is_some();
        let columns =
            columns.filter(|column| has_trigger || is_shared || is_converted(id, *column));
        stores.extend(columns.map(|column| Some((id, column))));
    }
    stores
}

/// For each store of text, the expressions whose values go into it.
fn sources(program: &Program) -> BTreeMap<Store, Vec<(Place<'_>, &Expr)>> {
    let mut sources: BTreeMap<Store, Vec<_>> = BTreeMap::new();
    let mut add = |table: TableId, column: ColumnId, place, value| {
        if holds_text(&program.schema.table(table).column(column).ty) {
            sources.entry(Some((table, column))).or_default().push((place, value));
        }
    };
    for table in program.schema.table_ids() {
        for (id, column) in (0..).map(ColumnId).zip(&program.schema.table(table).columns) {
            let computed = column.default.iter().chain(column.generated.iter().map(|it| &it.expr));
            computed.for_each(|value| add(table, id, Place::Row(table), value));
        }
    }
    for data in program.statements.iter().filter_map(|bound| bound.statement.as_data()) {
        for write in data.writes() {
            for (column, value) in stored_by(write) {
                add(write.table, column, Place::Statement(data), value);
            }
        }
    }
    for (step, bound) in program.script.steps.iter().zip(&program.steps) {
        if let (Some(data), false) =
            (program.statement(bound.statement).as_data(), step.captures.is_empty())
        {
            let outputs = data.body.outputs().unwrap_or_default().iter().map(|output| &output.expr);
            let texts = outputs.filter(|expr| holds_text(&expr.ty));
            sources
                .entry(None)
                .or_default()
                .extend(texts.map(|expr| (Place::Statement(data), expr)));
        }
    }
    sources
}

fn stored_by(write: &Write) -> Vec<(ColumnId, &Expr)> {
    fn assigned(set: &[Assignment]) -> Vec<(ColumnId, &Expr)> {
        set.iter().filter_map(|it| Some((it.column, it.value.as_ref()?))).collect()
    }
    match &write.action {
        WriteAction::Insert { columns, rows, on_conflict } => {
            let mut all = match on_conflict {
                OnConflict::Update { set, .. } => assigned(set),
                _ => Vec::new(),
            };
            let columns = || columns.iter().copied();
            match rows {
                InsertRows::Values(rows) => {
                    let pairs = rows.iter().flat_map(|row| columns().zip(row));
                    all.extend(pairs.filter_map(|(column, value)| Some((column, value.as_ref()?))));
                }
                InsertRows::Query(select) => {
                    all.extend(columns().zip(select.outputs.iter().map(|output| &output.expr)))
                }
            }
            all
        }
        WriteAction::Update { set, .. } => assigned(set),
        WriteAction::Delete { .. } => Vec::new(),
        WriteAction::Merge { clauses, .. } => {
            let each = clauses.iter().flat_map(|clause| match &clause.action {
                MergeAction::Insert(set) | MergeAction::Update(set) => assigned(set),
                MergeAction::Delete | MergeAction::Nothing => Vec::new(),
            });
            each.collect()
        }
    }
}
