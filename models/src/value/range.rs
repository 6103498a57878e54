//! PostgreSQL's ranges.
//!
//! An end of a range is a cut in the line of all values: just before one, or just after it. So
//! `[1,5)` runs from before 1 to before 5, and `[5,9]` starts at the very cut where that one ends.
//! With cuts, no operator needs to ask which bounds are included.

use std::cmp::Ordering;

use super::{Collation, Type, Value};
use crate::error::Failure;

/// A place between values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cut {
    /// Before every value, even `-infinity`.
    Start,
    /// A lower bound that is included, or an upper one that is not.
    Before(Value),
    /// An upper bound that is included, or a lower one that is not.
    After(Value),
    /// After every value.
    End,
}

impl Cut {
    /// The value beside it.
    pub fn value(&self) -> Option<&Value> {
        match self {
            Cut::Before(value) | Cut::After(value) => Some(value),
            Cut::Start | Cut::End => None,
        }
    }

    /// Which of two lies further left.
    pub fn compare(&self, other: &Cut) -> Ordering {
        let is_after = |cut: &Cut| matches!(cut, Cut::After(_));
        match (self.value(), other.value()) {
            (Some(own), Some(others)) => {
                own.compare(others, Collation::default()).then(is_after(self).cmp(&is_after(other)))
            }
            _ => self.cmp(other),
        }
    }

    /// Nothing lies between two integers or two dates, so the cut after one is that before the next.
    /// Source: `int4range_canonical`.
    fn canonical(self, element: &Type) -> Result<Cut, Failure> {
        let next = match &self {
            Cut::After(Value::Int(number)) => element
                .integer(i128::from(*number) + 1)
                .ok_or_else(|| Failure::sql("22003", format!("{element} out of range")))?,
            Cut::After(Value::Date(date)) => Value::Date(
                date.tomorrow().map_err(|_| Failure::unmodelled("dates after the year 9999"))?,
            ),
            _ => return Ok(self),
        };
        Ok(Cut::Before(next))
    }
}

/// All values between two cuts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Range {
    /// `None` if it is empty. Otherwise the first lies before the second.
    ends: Option<(Cut, Cut)>,
}

impl From<Range> for Value {
    fn from(range: Range) -> Value {
        Value::Range(range.into())
    }
}

impl Range {
    /// The range that holds nothing.
    pub const EMPTY: Range = Range { ends: None };

    /// From the lower and the upper bound, and whether each is included. NULL is no bound.
    pub fn new(bounds: [Value; 2], included: [bool; 2], element: &Type) -> Result<Range, Failure> {
        let [lower, upper] = bounds;
        if !upper.is_null() && lower.compare(&upper, Collation::default()).is_gt() {
            let message = "range lower bound must be less than or equal to range upper bound";
            return Err(Failure::sql("22000", message));
        }
        let cut = |value: Value, is_before: bool, otherwise: Cut| match value {
            Value::Null => otherwise,
            _ if is_before => Cut::Before(value),
            _ => Cut::After(value),
        };
        let (lower, upper) =
            (cut(lower, included[0], Cut::Start), cut(upper, !included[1], Cut::End));
        if lower.compare(&upper).is_ge() {
            return Ok(Range::EMPTY);
        }
        Ok(Range::between(&lower.canonical(element)?, &upper.canonical(element)?))
    }

    /// Empty unless `lower` lies before `upper`.
    pub fn between(lower: &Cut, upper: &Cut) -> Range {
        Range { ends: lower.compare(upper).is_lt().then(|| (lower.clone(), upper.clone())) }
    }

    /// Where it starts and ends, unless it is empty.
    pub fn ends(&self) -> Option<(&Cut, &Cut)> {
        self.ends.as_ref().map(|(lower, upper)| (lower, upper))
    }

    /// `&&`.
    pub fn overlaps(&self, other: &Range) -> bool {
        let both = self.ends().zip(other.ends());
        both.is_some_and(|(a, b)| a.0.compare(b.1).is_lt() && b.0.compare(a.1).is_lt())
    }

    /// `-|-`.
    pub fn is_adjacent(&self, other: &Range) -> bool {
        let both = self.ends().zip(other.ends());
        both.is_some_and(|(a, b)| a.0.compare(b.1).is_eq() || b.0.compare(a.1).is_eq())
    }

    /// The empty range comes first. Source: `range_cmp`.
    pub fn compare(&self, other: &Range) -> Ordering {
        match (self.ends(), other.ends()) {
            (Some(a), Some(b)) => a.0.compare(b.0).then(a.1.compare(b.1)),
            (a, b) => a.is_some().cmp(&b.is_some()),
        }
    }
}
