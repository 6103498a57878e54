//! The planner's guesses without statistics: how many rows a table has, and how many a condition keeps.
//!
//! Source: `table_block_relation_estimate_size`, `clauselist_selectivity`, `get_variable_numdistinct`.

use simdb_models::id::SourceId;
use simdb_models::schema::{Index, Table};
use simdb_models::sql::{Comparison, Expr, ExprKind, Function, SubqueryTest};
use simdb_models::value::{Type, Value};

use crate::postgres::planner::Planning;

const UNKNOWN_PAGES: f64 = 10.0;
const PAGE_BYTES: u32 = 8168;
const ROW_OVERHEAD_BYTES: u32 = 28;
/// Stands for any table of a few rows.
const SMALL: Size = Size { pages: 1.0, tuples: 5.0 };

pub const DISTINCT_VALUES: f64 = 200.0;
const INEQUALITY: f64 = 1.0 / 3.0;
/// Also that of BETWEEN and of IS NULL.
const NARROW: f64 = 0.005;
const UNKNOWN: f64 = 0.5;
/// Of an array whose length the planner cannot see.
const ELEMENTS: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub pages: f64,
    pub tuples: f64,
}

pub fn whole_rows(rows: f64) -> f64 {
    rows.round_ties_even().max(1.0)
}

impl Size {
    pub fn of(table: &Table, planning: Planning) -> Size {
        let width: u32 = table.columns.iter().map(|column| average_width(&column.ty)).sum();
        let per_page = (PAGE_BYTES / (width + ROW_OVERHEAD_BYTES)).max(1);
        match planning {
            Planning::Usual => {
                Size { pages: UNKNOWN_PAGES, tuples: UNKNOWN_PAGES * f64::from(per_page) }
            }
            Planning::Alternative => SMALL,
        }
    }
}

/// In bytes, with four to a character. Source: `get_typavgwidth`.
fn average_width(ty: &Type) -> u32 {
    const GUESS: u32 = 32;
    let half_used =
        |most: u32| if most <= GUESS { most } else { GUESS + (most.min(1000) - GUESS) / 2 };
    match *ty {
        Type::Bool => 1,
        Type::Int { bits, .. } | Type::Float { bits } => u32::from(bits / 8),
        Type::Date | Type::Enum(_) => 4,
        Type::Time { .. } | Type::Timestamp { .. } => 8,
        Type::Interval | Type::Uuid => 16,
        Type::Decimal { precision: Some(digits), .. } => {
            half_used(8 + (u32::from(digits) + 6) / 4 * 2)
        }
        Type::Text { limit: Some(length), padded: true, .. } => 4 * length + 4,
        Type::Text { limit: Some(length), .. } => half_used(4 * length + 4),
        _ => GUESS,
    }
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

/// The guesses about one table in a query.
#[derive(Clone, Copy)]
pub struct Estimator<'e> {
    pub table: &'e Table,
    pub source: SourceId,
    pub size: Size,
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
            _ if self
                .table
                .indexes
                .iter()
                .any(|i| i.unique && i.predicate.is_none() && is_key(i)) =>
            {
                self.size.tuples
            }
            _ => DISTINCT_VALUES.min(self.size.tuples),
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
        let mut bounded: Vec<(&Expr, [bool; 2])> = Vec::new();
        for condition in conditions {
            let (value, side) = match self.comparison(condition) {
                Some((value, Comparison::Greater | Comparison::GreaterOrEqual, _)) => (value, 0),
                Some((value, Comparison::Less | Comparison::LessOrEqual, _)) => (value, 1),
                _ => {
                    selectivity *= self.one(condition);
                    continue;
                }
            };
            let at = bounded
                .iter()
                .position(|(known, _)| known.kind == value.kind)
                .unwrap_or(bounded.len());
            bounded.resize(bounded.len().max(at + 1), (value, [false; 2]));
            bounded[at].1[side] = true;
        }
        let range =
            |(_, sides): &(_, [bool; 2])| if *sides == [true; 2] { NARROW } else { INEQUALITY };
        selectivity * bounded.iter().map(range).product::<f64>()
    }

    fn one(&self, condition: &Expr) -> f64 {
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
            ExprKind::Call(Function::Text(_), _) => NARROW,
            ExprKind::Subquery(SubqueryTest::Any { .. } | SubqueryTest::Exists, _)
            | ExprKind::Column(..) => UNKNOWN,
            _ => INEQUALITY,
        }
    }
}
