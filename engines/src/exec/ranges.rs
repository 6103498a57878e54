//! Works out which ranges of an index a scan reads, once the values in its conditions are known.

use std::ops::Bound;

use simdb_models::sort;
use simdb_models::sql::{Expr, Select};
use simdb_models::value::{Collation, Value};

use super::{ExecResult, Executor, Stop, evaluate, subquery_rows};
use crate::plan::{KeyRange, KeySearch, KeyTerm};

/// Gives the value of an expression. For the subquery of `IN`, it gives an array of its values.
type Evaluate<'f> = &'f mut dyn FnMut(Operand<'_>) -> ExecResult<Value>;

enum Operand<'e> {
    Expr(&'e Expr),
    Subquery(&'e Select),
}

impl KeySearch {
    /// The ranges to read, by ascending values. A comparison with NULL selects none.
    pub fn ranges<'a>(&self, x: &mut impl Executor<'a>) -> ExecResult<Vec<KeyRange>> {
        self.ranges_by(&mut |operand| match operand {
            Operand::Expr(expr) => evaluate(x, expr),
            Operand::Subquery(select) => {
                let rows = subquery_rows(x, select, usize::MAX)?;
                Ok(Value::Array(rows.iter().map(|row| row[0].clone()).collect()))
            }
        })
    }

    /// The same before the statement runs. `None` if a value is not known by then.
    pub fn known_ranges(&self, known: &dyn Fn(&Expr) -> Option<Value>) -> Option<Vec<KeyRange>> {
        let ranges = self.ranges_by(&mut |operand| match operand {
            Operand::Expr(expr) => known(expr).ok_or(Stop::Paused),
            Operand::Subquery(_) => Err(Stop::Paused),
        });
        ranges.ok()
    }

    fn ranges_by(&self, evaluate: Evaluate<'_>) -> ExecResult<Vec<KeyRange>> {
        let mut prefixes = vec![Vec::new()];
        for (term, &collation) in self.equal.iter().zip(&self.collations) {
            let values = term.values(evaluate, collation)?;
            let extended = |prefix: &Vec<Value>| {
                let prefix = prefix.clone();
                values.iter().map(move |value| prefix.iter().chain([value]).cloned().collect())
            };
            prefixes = prefixes.iter().flat_map(extended).collect();
        }
        let collation = self.collations.last().copied().unwrap_or_default();
        let lower = tightest(evaluate, &self.lower, |new, old| new.compare(old, collation))?;
        let upper = tightest(evaluate, &self.upper, |new, old| old.compare(new, collation))?;
        let (Some(mut lower), Some(upper)) = (lower, upper) else { return Ok(Vec::new()) };
        if self.not_null && lower == Bound::Unbounded {
            lower = Bound::Excluded(Value::Null);
        }
        let range = |prefix| KeyRange { prefix, lower: lower.clone(), upper: upper.clone() };
        Ok(prefixes.into_iter().map(range).collect())
    }
}

impl KeyTerm {
    /// Ascending, and each once.
    fn values(&self, evaluate: Evaluate<'_>, collation: Collation) -> ExecResult<Vec<Value>> {
        let mut values = Vec::new();
        let mut spread = |value| match value {
            Value::Array(elements) => values.extend(elements.iter().cloned()),
            value => values.push(value),
        };
        match self {
            KeyTerm::Null => return Ok(vec![Value::Null]),
            KeyTerm::Same(expr) => return Ok(vec![evaluate(Operand::Expr(expr))?]),
            KeyTerm::One(expr) => values.push(evaluate(Operand::Expr(expr))?),
            KeyTerm::Several(exprs) => {
                for expr in exprs {
                    spread(evaluate(Operand::Expr(expr))?);
                }
            }
            KeyTerm::Subquery(select) => spread(evaluate(Operand::Subquery(select))?),
        }
        values.retain(|value| !value.is_null());
        sort::by(&mut values, |left, right| left.compare(right, collation));
        values.dedup_by(|left, right| left.compare(right, collation).is_eq());
        Ok(values)
    }
}

/// The bound that lets least through, where a `Greater` one is tighter. `None` if one is NULL.
fn tightest(
    evaluate: Evaluate<'_>,
    bounds: &[(Expr, bool)],
    tightness: impl Fn(&Value, &Value) -> std::cmp::Ordering,
) -> ExecResult<Option<Bound<Value>>> {
    let evaluated =
        bounds.iter().map(|(expr, inclusive)| Ok((evaluate(Operand::Expr(expr))?, *inclusive)));
    let evaluated = evaluated.collect::<ExecResult<Vec<_>>>()?;
    if evaluated.iter().any(|(value, _)| value.is_null()) {
        return Ok(None);
    }
    let best = evaluated.into_iter().max_by(|a, b| tightness(&a.0, &b.0).then(b.1.cmp(&a.1)));
    Ok(Some(match best {
        Some((value, true)) => Bound::Included(value),
        Some((value, false)) => Bound::Excluded(value),
        None => Bound::Unbounded,
    }))
}
