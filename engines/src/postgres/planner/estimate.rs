//! How many rows the planner expects a condition to keep. It asks the table's sample if there is one,
//! and otherwise guesses from the condition's shape.
//!
//! Source: `clauselist_selectivity`, `get_variable_numdistinct`.

use simdb_models::id::SourceId;
use simdb_models::profile::Server;
use simdb_models::schema::{Index, Table};
use simdb_models::sql::{
    ArrayFunction, Comparison, Effect, Expr, ExprKind, Function, RangeFunction, SubqueryTest,
};
use simdb_models::value::{Row, Type, Value};

use super::statistics::{Sample, Size};
use crate::exec::evaluate_row;

pub const DISTINCT_VALUES: f64 = 200.0;
const INEQUALITY: f64 = 1.0 / 3.0;
/// Also that of BETWEEN and of IS NULL.
const NARROW: f64 = 0.005;
/// Of overlapping ranges, and of the operators on JSON.
const MATCHING: f64 = 0.01;
const UNKNOWN: f64 = 0.5;
/// Of an array whose length the planner cannot see.
const ELEMENTS: f64 = 10.0;

/// In operators. It is the default COST of a function that is not written in C.
const ROUTINE_COST: f64 = 100.0;

pub fn whole_rows(rows: f64) -> f64 {
    rows.round_ties_even().max(1.0)
}

/// How many values `IN` or `= ANY` compares with.
pub fn list_length(list: &[Expr]) -> f64 {
    let length = |item: &Expr| match (&item.kind, &item.ty) {
        (ExprKind::Literal(Value::Array(elements)), _) => elements.len() as f64,
        (ExprKind::Call(Function::Array(_), elements), Type::Array(_)) => elements.len() as f64,
        (_, Type::Array(_)) => ELEMENTS,
        _ => 1.0,
    };
    list.iter().map(length).sum()
}

/// The operators that testing a row runs. Source: `cost_qual_eval`.
pub fn operators(expr: &Expr) -> f64 {
    if super::is_constant(expr) {
        return 0.0;
    }
    let own = match &expr.kind {
        ExprKind::Effect(Effect::Call { .. }, _) => ROUTINE_COST,
        ExprKind::Compare { .. } | ExprKind::Call(..) | ExprKind::Effect(..) => 1.0,
        ExprKind::Cast(inner, _) if !(inner.ty.is_text() && expr.ty.is_text()) => 1.0,
        ExprKind::In { list, .. } if list.len() == 1 && list_length(list) == 1.0 => 1.0,
        // A long list is hashed; a short one is searched half way, on average.
        ExprKind::In { list, .. } if list_length(list) >= 9.0 => 2.0,
        ExprKind::In { list, .. } => list_length(list) / 2.0,
        _ => 0.0,
    };
    own + expr.operands().into_iter().map(operators).sum::<f64>()
}

/// The lower and upper bounds on one value.
struct Range<'c> {
    value: &'c Expr,
    sides: [bool; 2],
    bounds: Vec<&'c Expr>,
}

/// The guesses about one table in a query.
#[derive(Clone, Copy)]
pub struct Estimator<'e> {
    pub table: &'e Table,
    pub source: SourceId,
    pub size: Size,
    pub sample: Option<&'e Sample>,
}

impl Estimator<'_> {
    pub fn rows(&self, conditions: &[Expr]) -> f64 {
        whole_rows(self.size.tuples * self.all(conditions))
    }

    pub fn distinct_values(&self, expr: &Expr) -> f64 {
        let is_key = |index: &Index| match index.keys.as_slice() {
            [key] => key.expr.rebased(SourceId::ROW, self.source).kind == expr.kind,
            _ => false,
        };
        match expr.ty {
            Type::Bool => 2.0,
            _ if super::valid_indexes(self.table)
                .any(|(_, i)| i.unique && i.predicate.is_none() && is_key(i)) =>
            {
                self.size.tuples
            }
            _ => match self.sample.zip(expr.as_column().filter(|_| expr.mentions(self.source))) {
                Some((sample, column)) => sample.distinct_values(column),
                None => DISTINCT_VALUES.min(self.size.tuples),
            },
        }
    }

    /// Reads a comparison as `own op other`, where only `own` is of this table.
    pub fn comparison<'c>(&self, condition: &'c Expr) -> Option<(&'c Expr, Comparison, &'c Expr)> {
        let ExprKind::Compare { op, left, right, .. } = &condition.kind else { return None };
        match (left.mentions(self.source), right.mentions(self.source)) {
            (true, false) => Some((left, *op, right)),
            (false, true) => Some((right, op.mirrored(), left)),
            _ => None,
        }
    }

    /// Conditions count as independent, but for a lower and an upper bound on one value.
    pub fn all<'c>(&self, conditions: impl IntoIterator<Item = &'c Expr>) -> f64 {
        let mut selectivity = 1.0;
        let mut ranges: Vec<Range<'_>> = Vec::new();
        for condition in conditions {
            let (value, side) = match self.comparison(condition) {
                Some((value, Comparison::Greater | Comparison::GreaterOrEqual, _)) => (value, 0),
                Some((value, Comparison::Less | Comparison::LessOrEqual, _)) => (value, 1),
                _ => {
                    selectivity *= self.one(condition);
                    continue;
                }
            };
            let at = ranges.iter().position(|range| range.value.kind == value.kind);
            let at = at.unwrap_or_else(|| {
                ranges.push(Range { value, sides: [false; 2], bounds: Vec::new() });
                ranges.len() - 1
            });
            ranges[at].sides[side] = true;
            ranges[at].bounds.push(condition);
        }
        selectivity * ranges.iter().map(|range| self.within(range)).product::<f64>()
    }

    fn within(&self, Range { value, sides, bounds }: &Range<'_>) -> f64 {
        let guess = if *sides == [true; 2] { NARROW } else { INEQUALITY };
        let is_given = |bound: &&Expr| {
            self.comparison(bound).is_some_and(|(.., other)| super::is_constant(other))
        };
        match self.sample.filter(|_| value.as_column().is_some() && bounds.iter().all(is_given)) {
            // The server sees a variable's value, which is one that the scenario's rows are near.
            Some(sample) => self.measured(bounds).unwrap_or(sample.share_of_own(guess)),
            None => guess,
        }
    }

    /// What the sample says of conditions that each compare a plain column with literals.
    fn measured(&self, conditions: &[&Expr]) -> Option<f64> {
        let sample = self.sample?;
        let is_own = |expr: &Expr| expr.as_column().is_some() && expr.mentions(self.source);
        let is_known = |expr: &Expr| {
            super::is_constant(expr)
                && !expr.contains(|kind| matches!(kind, ExprKind::Variable(_) | ExprKind::Clock(_)))
        };
        let is_measurable = |condition: &&Expr| {
            let operands = condition.operands();
            let mut unknown = operands.iter().filter(|operand| !is_known(operand));
            is_own(condition) || (unknown.next().is_some_and(|o| is_own(o)) && unknown.count() == 0)
        };
        if !conditions.iter().all(is_measurable) {
            return None;
        }
        let tests: Vec<Expr> =
            conditions.iter().map(|one| one.rebased(self.source, SourceId::ROW)).collect();
        let passes = |row: &Row, test| {
            evaluate_row(Server::Postgres, test, row, &[])
                .is_ok_and(|value| value.truth() == Some(true))
        };
        Some(sample.share(|row| tests.iter().all(|test| passes(row, test))))
    }

    fn one(&self, condition: &Expr) -> f64 {
        let is_inequality =
            matches!(condition.kind, ExprKind::Compare { op: Comparison::NotEqual, .. });
        let is_negated = is_inequality
            || matches!(&condition.kind, ExprKind::Not(inner) if inner.as_column().is_none());
        if !is_negated && let Some(share) = self.measured(&[condition]) {
            return share;
        }
        let equal = || {
            self.comparison(condition).map_or(NARROW, |(own, ..)| 1.0 / self.distinct_values(own))
        };
        match &condition.kind {
            ExprKind::Not(inner) => 1.0 - self.one(inner),
            ExprKind::And(all) => self.all(all),
            ExprKind::Or(any) => 1.0 - any.iter().map(|one| 1.0 - self.one(one)).product::<f64>(),
            ExprKind::IsNull(_) => NARROW,
            ExprKind::Compare { op: Comparison::Equal | Comparison::Same, .. } => equal(),
            ExprKind::Compare { op: Comparison::NotEqual, .. } => 1.0 - equal(),
            ExprKind::Compare { .. } => INEQUALITY,
            ExprKind::In { value, list, .. } => {
                (list_length(list) / self.distinct_values(value)).min(1.0)
            }
            ExprKind::Call(
                Function::Text(_)
                | Function::Range(RangeFunction::Contains)
                | Function::Array(ArrayFunction::Contains),
                _,
            ) => NARROW,
            ExprKind::Call(Function::Array(ArrayFunction::Overlaps), sides) => {
                NARROW * list_length(&sides[1..])
            }
            ExprKind::Call(Function::Range(RangeFunction::Overlaps) | Function::Json(_), _) => {
                MATCHING
            }
            ExprKind::Subquery(SubqueryTest::Any { .. } | SubqueryTest::Exists, _)
            | ExprKind::Column(..) => UNKNOWN,
            _ => INEQUALITY,
        }
    }
}
