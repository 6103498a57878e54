//! The uuids of a run, where their order can be observed.
//!
//! PostgreSQL's are random, so they may sort in any order among themselves and among those that the
//! file spells out. Each such order is a condition with a search of its own. MySQL's and MariaDB's
//! begin with the low bits of the time. So they sort in the order in which they are drawn, but may begin
//! anywhere among the file's own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;
use simdb_models::id::{StatementId, StepId};
use simdb_models::program::Program;
use simdb_models::sql::{DataStatement, Expr, ExprKind, InsertRows, Operation, WriteAction};
use simdb_models::value::{Value, canonical_uuid};

use super::flow::{Flow, Source};
use crate::statements::walk_statements;

/// The most orders that a search tries: all those of six uuids.
const MOST_ORDERS: usize = 720;
const MOST_PLACED: usize = 6;
/// For how many rows a statement gets placed uuids, if only a run tells how many it writes. A search starts
/// with one row, and learns of more: see [`Overdrawn`].
const UNKNOWN_ROWS: usize = 2;
/// The same where they ascend, and so cost nothing.
const UNKNOWN_ASCENDING_ROWS: usize = 256;
/// A random uuid does not fall between two that are closer than this.
const NARROWEST_GAP: u128 = 1 << 100;

/// Which uuids the statements of a run draw.
#[derive(Clone, Debug, Default)]
pub(crate) enum Uuids {
    /// Nothing looks at their order, so the engine makes them up.
    #[default]
    Unordered,
    /// They ascend with the clock, from this first field. It has how many each statement may draw.
    Ascending(u32, Draws<usize>),
    /// They are these.
    Placed(Draws<Vec<u128>>, Overdrawn),
}

/// The steps that a run has seen draw more uuids than were placed for them, with the most that each drew. The
/// search then starts again with that many. Copies share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Overdrawn(Arc<Mutex<BTreeMap<StepId, usize>>>);

impl Overdrawn {
    fn counts(&self) -> MutexGuard<'_, BTreeMap<StepId, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It grows whenever a run draws more than is known.
    pub fn total(&self) -> usize {
        self.counts().values().sum()
    }

    /// Whether a search could still try every order of them.
    pub fn can_be_placed(&self) -> bool {
        self.total() <= MOST_PLACED
    }
}

/// Something for each statement that can draw uuids.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draws<T> {
    /// By the position in the setup.
    setup: Vec<T>,
    /// By `StepId`.
    steps: Vec<T>,
}

/// The orders that a search tries.
pub(crate) struct Orders {
    pub each: Vec<Uuids>,
    /// Whether there are no others.
    pub are_all: bool,
}

/// A statement that draws.
#[derive(Clone, Copy)]
pub(crate) enum Drawer {
    Setup(usize),
    /// A step, and its attempt.
    Step(StepId, u8),
}

impl Uuids {
    /// Every order that the program can tell from the others. `in_setup` has how many uuids each
    /// statement of the setup draws. Only a search is told of what is `overdrawn`.
    pub fn orders(
        program: &Program,
        flow: &Flow,
        in_setup: Vec<usize>,
        overdrawn: Option<&Overdrawn>,
    ) -> Orders {
        let is_ordered = |step| flow.ordered.readers.iter().any(|reader| reader.step == step);
        let is_random = program.server().is_postgres();
        let unknown_rows = match (is_random, overdrawn) {
            (false, _) => UNKNOWN_ASCENDING_ROWS,
            (true, None) => UNKNOWN_ROWS,
            (true, Some(_)) => 1,
        };
        let overdrawn = overdrawn.cloned().unwrap_or_default();
        let in_step = |at: usize| {
            let (id, is_ordered) =
                (program.steps[at].statement, is_ordered(Some(StepId(at as u16))));
            let mut counts = Vec::new();
            for catalog in program.catalogs().filter(|_| is_ordered) {
                counts = counts.max(draws_of_step(catalog, id));
            }
            let each = counts.into_iter().map(|(each, rows)| each * rows.unwrap_or(unknown_rows));
            let seen = overdrawn.counts().get(&StepId(at as u16)).copied();
            each.sum::<usize>().max(seen.unwrap_or(0))
        };
        let steps = (0..program.steps.len()).map(in_step).collect_vec();
        let counts = Draws { setup: if is_ordered(None) { in_setup } else { Vec::new() }, steps };
        if !is_random {
            let ascending = |first| Uuids::Ascending(first, counts.clone());
            return Orders::up_to_limit(first_fields(program).map(ascending));
        }
        let (total, gaps) = (counts.setup.iter().chain(&counts.steps).sum(), gaps(program));
        let arrangements =
            (0..gaps.len()).combinations_with_replacement(total).flat_map(|gap_of_rank| {
                let values = place(&gaps, &gap_of_rank);
                values.into_iter().permutations(total)
            });
        Orders::up_to_limit(
            arrangements.map(|values| Uuids::Placed(counts.deal(values), overdrawn.clone())),
        )
    }

    /// Takes note that a step has drawn so many.
    pub fn note(&self, step: StepId, drawn: usize) {
        if let Uuids::Placed(values, overdrawn) = self
            && values
                .steps
                .get(step.index())
                .is_some_and(|placed| (1..drawn).contains(&placed.len()))
        {
            let mut counts = overdrawn.counts();
            let most = counts.entry(step).or_default();
            *most = drawn.max(*most);
        }
    }

    /// Those of one statement, which begins this many microseconds after the setup did.
    pub fn of(&self, drawer: Drawer, elapsed: i64) -> Option<Arc<[Value]>> {
        let drawn: Arc<[Value]> = match self {
            Uuids::Unordered => return None,
            Uuids::Ascending(first, counts) => {
                // The first field counts the time, and the last tells apart the rows of one statement.
                let time = u128::from(*first) + elapsed as u128 + 1;
                let uuid = |at: usize| time << 96 | 0x1000_8000 << 48 | at as u128;
                (0..*counts.of(drawer)?).map(uuid).map(spelt).collect()
            }
            Uuids::Placed(values, _) => {
                let attempt = if let Drawer::Step(_, attempt) = drawer { attempt } else { 0 };
                values.of(drawer)?.iter().map(|value| spelt(value + u128::from(attempt))).collect()
            }
        };
        (!drawn.is_empty()).then_some(drawn)
    }
}

impl Orders {
    fn up_to_limit(all: impl Iterator<Item = Uuids>) -> Orders {
        let mut each = all.take(MOST_ORDERS + 1).collect_vec();
        let are_all = each.len() <= MOST_ORDERS;
        each.truncate(MOST_ORDERS);
        Orders { each, are_all }
    }
}

impl<T> Draws<T> {
    fn of(&self, drawer: Drawer) -> Option<&T> {
        match drawer {
            Drawer::Setup(position) => self.setup.get(position),
            Drawer::Step(step, _) => self.steps.get(step.index()),
        }
    }
}

impl Draws<usize> {
    fn deal(&self, values: Vec<u128>) -> Draws<Vec<u128>> {
        let mut values = values.into_iter();
        let mut deal = |counts: &[usize]| {
            counts.iter().map(|count| values.by_ref().take(*count).collect()).collect()
        };
        Draws { setup: deal(&self.setup), steps: deal(&self.steps) }
    }
}

/// The [`draws`] of each operation that a step may run. Only a run tells how often a routine's does.
fn draws_of_step(program: &Program, step: StatementId) -> Vec<(usize, Option<usize>)> {
    let mut counts = Vec::new();
    for id in program.statements_of(step) {
        let operations =
            program.statement(id).as_data().into_iter().flat_map(DataStatement::operations);
        let each = operations.map(|operation| draws(program, operation));
        counts.extend(
            each.filter(|(each, _)| *each > 0)
                .map(|(each, rows)| (each, rows.filter(|_| id == step))),
        );
    }
    counts
}

/// At most how many uuids the operation draws for each row, and for how many rows if that is known.
fn draws(program: &Program, operation: &Operation) -> (usize, Option<usize>) {
    let mut calls = 0;
    let mut count = |expr: &Expr| calls += usize::from(Source::Uuid.gives(&expr.kind));
    operation.walk(&mut count);
    let has_rows = operation.blocks().first().is_some_and(|block| !block.from.is_empty());
    let Some((table, WriteAction::Insert { columns, rows, .. })) =
        operation.as_write().map(|write| (write.table, &write.action))
    else {
        return (calls, (!has_rows).then_some(1));
    };
    let is_default = |row: Option<&Vec<Option<Expr>>>, column: usize| {
        let given = columns.iter().position(|id| id.index() == column);
        given.is_none_or(|at| row.is_some_and(|row| row[at].is_none()))
    };
    let (written, known) = match rows {
        InsertRows::Values(rows) => (rows.iter().map(Some).collect(), true),
        InsertRows::Query(select) => (vec![None], select.from.is_empty()),
    };
    for row in written {
        let all = program.schema.table(table).columns.iter().enumerate();
        all.filter(|(at, _)| is_default(row, *at))
            .flat_map(|(_, column)| &column.default)
            .for_each(|default| default.walk(&mut count));
    }
    (calls, known.then_some(1))
}

/// The stretches between the uuids that the file spells out, as far as a random one can fall there.
fn gaps(program: &Program) -> Vec<(u128, u128)> {
    let mut bounds = BTreeSet::from([0, u128::MAX]);
    let mut look = |expr: &Expr| {
        if let ExprKind::Literal(Value::Text(text)) = &expr.kind {
            let digits = canonical_uuid(text).map(|uuid| uuid.replace('-', ""));
            bounds.extend(digits.and_then(|digits| u128::from_str_radix(&digits, 16).ok()));
        }
    };
    walk_statements(program, &mut look);
    bounds.into_iter().tuple_windows().filter(|(low, high)| high - low >= NARROWEST_GAP).collect()
}

/// Where ascending uuids may begin: below all the text that the file spells out, and in each gap above that.
fn first_fields(program: &Program) -> impl Iterator<Item = u32> {
    const DIGITS: usize = 8;
    let mut bounds = BTreeSet::from([0, u32::MAX]);
    let mut look = |expr: &Expr| {
        let ExprKind::Literal(Value::Text(text)) = &expr.kind else { return };
        let digits: String =
            text.chars().take(DIGITS).take_while(char::is_ascii_hexdigit).collect();
        // As a uuid, `e` sorts before all that begin so, and `ex` after them.
        let is_above = text[digits.len()..].starts_with(|next| next > '9');
        let field =
            if is_above { format!("{digits:f<DIGITS$}") } else { format!("{digits:0<DIGITS$}") };
        bounds.extend(u32::from_str_radix(&field, 16).ok());
    };
    walk_statements(program, &mut look);
    let is_wide = |(low, high): &(u32, u32)| u128::from(high - low) << 96 >= NARROWEST_GAP;
    let later = bounds.into_iter().tuple_windows().filter(is_wide).filter(|(low, _)| *low > 0);
    [0].into_iter().chain(later.map(|(low, high)| low.midpoint(high)))
}

/// Ascending uuids of version 4, each in the gap that has this position.
fn place(gaps: &[(u128, u128)], gap_of_rank: &[usize]) -> Vec<u128> {
    let uuid = |(rank, gap): (usize, &usize)| {
        let (low, high) = gaps[*gap];
        let inside = low + (high - low) / (gap_of_rank.len() as u128 + 1) * (rank as u128 + 1);
        inside >> 80 << 80 | 0x4000_8000 << 48
    };
    gap_of_rank.iter().enumerate().map(uuid).collect()
}

fn spelt(uuid: u128) -> Value {
    let hex = format!("{uuid:032x}");
    Value::text([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}
