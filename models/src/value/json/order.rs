//! How JSON compares. Values of different kinds go by their kinds, which the servers rank otherwise.

use std::cmp::Ordering;

use super::{Document, Json};
use crate::value::{Collation, Value};

/// The order in which keys are stored.
pub(super) fn of_keys(left: &str, right: &str) -> Ordering {
    (left.len(), left).cmp(&(right.len(), right))
}

fn first_difference(mut orders: impl Iterator<Item = Ordering>) -> Ordering {
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

impl Document {
    /// SQL's order, in which 1.0 equals 1. PostgreSQL orders strings by the collation.
    pub fn compare(&self, other: &Document, collation: Collation) -> Ordering {
        // PostgreSQL stores a lone scalar as an array of one, and so after the empty array.
        let is_empty_array = |json: &Json| self.is_postgres && *json == Json::Array(Vec::new());
        let by_emptiness = is_empty_array(&other.root).cmp(&is_empty_array(&self.root));
        by_emptiness
            .then_with(|| self.root.compare(&other.root, self.is_postgres.then_some(collation)))
    }
}

impl Json {
    /// Whether two trees whose keys are sorted mean the same.
    pub fn means(&self, other: &Json) -> bool {
        self.compare(other, None).is_eq()
    }

    /// Source: PostgreSQL, `compareJsonbContainers`, and MySQL, `Json_wrapper::compare`.
    fn compare(&self, other: &Json, on_postgres: Option<Collation>) -> Ordering {
        let (postgres, collation) = (on_postgres.is_some(), on_postgres.unwrap_or_default());
        self.rank(postgres).cmp(&other.rank(postgres)).then_with(|| match (self, other) {
            (Json::Scalar(left), Json::Scalar(right)) => left.compare(right, collation),
            (Json::Array(left), Json::Array(right)) => {
                let by_length = left.len().cmp(&right.len());
                let by_items = first_difference(
                    left.iter().zip(right).map(|(l, r)| l.compare(r, on_postgres)),
                );
                if postgres { by_length.then(by_items) } else { by_items.then(by_length) }
            }
            (Json::Object(left), Json::Object(right)) => {
                let orders = left.iter().zip(right).map(|((l_key, l), (r_key, r))| {
                    let by_key = if postgres {
                        collation.compare(l_key, r_key)
                    } else {
                        of_keys(l_key, r_key)
                    };
                    by_key.then_with(|| l.compare(r, on_postgres))
                });
                left.len().cmp(&right.len()).then_with(|| first_difference(orders))
            }
            _ => self.cmp(other),
        })
    }

    fn rank(&self, postgres: bool) -> u8 {
        let (on_postgres, on_mysql) = match self {
            Json::Scalar(Value::Null) => (0, 0),
            Json::Scalar(Value::Text(_)) => (1, 2),
            Json::Scalar(Value::Bool(_)) => (3, 5),
            Json::Array(_) => (4, 4),
            Json::Object(_) => (5, 3),
            Json::Scalar(Value::Date(_)) => (6, 6),
            Json::Scalar(Value::Time { .. }) => (7, 7),
            Json::Scalar(Value::Timestamp { .. }) => (8, 8),
            Json::Verbatim(_) => (9, 9),
            Json::Scalar(_) => (2, 1),
        };
        if postgres { on_postgres } else { on_mysql }
    }
}
