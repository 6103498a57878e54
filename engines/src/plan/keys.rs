//! Which conditions can search an index, and the ranges of it that they select.
//!
//! On an index of `(a, b, c)`, `a IN (1, 2) AND b > 5 AND c = 0` searches by `a` and `b`: equalities on
//! a prefix of the keys, then a range on the next. `c` is left to the filter.

use std::ops::Bound;

use simdb_models::id::{ColumnId, SourceId};
use simdb_models::sql::{Comparison, Effect, Expr, ExprKind, Select, SubqueryTest, Volatility};
use simdb_models::value::{Collation, Value};

/// What a scan's conditions say about the keys of one index.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeySearch {
    /// For each key of the prefix.
    pub equal: Vec<KeyTerm>,
    /// The bounds on the next key, each with whether it is inclusive.
    pub lower: Vec<(Expr, bool)>,
    pub upper: Vec<(Expr, bool)>,
    /// `IS NOT NULL` on the next key.
    pub not_null: bool,
    /// For each key that is searched by.
    pub collations: Vec<Collation>,
}

/// The values that one key may have.
#[derive(Clone, Debug)]
pub(crate) enum KeyTerm {
    /// `=`
    One(Expr),
    /// `IN`, or an OR of `=`.
    Several(Vec<Expr>),
    /// `<=>`, with a value that may be NULL.
    Same(Expr),
    /// `IS NULL`
    Null,
    /// `IN (subquery)`
    Subquery(Box<Select>),
}

/// One range of an index. Where the next key has a bound, it cannot be NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeyRange {
    pub prefix: Vec<Value>,
    pub lower: Bound<Value>,
    pub upper: Bound<Value>,
}

impl KeyTerm {
    /// Whether it gives the key one value, which may be NULL.
    pub fn is_single(&self) -> bool {
        matches!(self, KeyTerm::One(_) | KeyTerm::Same(_) | KeyTerm::Null)
    }
}

impl KeySearch {
    /// `keys` are an index's expressions, and `conditions` are those of a scan of `source`. With
    /// `semi_join`, `IN (subquery)` counts as a list.
    pub fn find<'k>(
        keys: impl IntoIterator<Item = &'k Expr>,
        source: SourceId,
        conditions: &[Expr],
        semi_join: bool,
    ) -> KeySearch {
        KeySearch::find_with(keys, source, conditions, semi_join, false)
    }

    /// With `null_tests`, `IS NOT NULL` and `<=>` search too.
    pub fn find_with<'k>(
        keys: impl IntoIterator<Item = &'k Expr>,
        source: SourceId,
        conditions: &[Expr],
        semi_join: bool,
        null_tests: bool,
    ) -> KeySearch {
        let mut search = KeySearch::default();
        for key in keys {
            let matcher = Matcher { key: key.rebased(SourceId::ROW, source), source, null_tests };
            let terms = conditions.iter().filter_map(|condition| matcher.term(condition));
            let terms = terms.filter(|term| semi_join || !matches!(term, KeyTerm::Subquery(_)));
            search.collations.push(key.ty.collation());
            if let Some(term) = terms.min_by_key(|term| !matches!(term, KeyTerm::One(_))) {
                search.equal.push(term);
                continue;
            }
            for (op, value) in
                conditions.iter().filter_map(|condition| matcher.comparison(condition))
            {
                match op {
                    Comparison::Greater => search.lower.push((value.clone(), false)),
                    Comparison::GreaterOrEqual => search.lower.push((value.clone(), true)),
                    Comparison::Less => search.upper.push((value.clone(), false)),
                    Comparison::LessOrEqual => search.upper.push((value.clone(), true)),
                    _ => {}
                }
            }
            search.not_null = conditions.iter().any(|condition| matcher.excludes_null(condition));
            break;
        }
        search
    }

    pub fn has_range(&self) -> bool {
        self.not_null || !(self.lower.is_empty() && self.upper.is_empty())
    }

    /// Whether `IN (subquery)` gives one of its keys.
    pub fn has_subquery(&self) -> bool {
        self.equal.iter().any(|term| matches!(term, KeyTerm::Subquery(_)))
    }

    /// True if the whole index must be read.
    pub fn is_empty(&self) -> bool {
        self.equal.is_empty() && !self.has_range()
    }

    /// Whether each of the first `keys` keys has one value, and not NULL.
    pub fn pins(&self, keys: usize) -> bool {
        self.equal.len() >= keys
            && self.equal[..keys].iter().all(|term| matches!(term, KeyTerm::One(_)))
    }

    /// Whether its values are known before the statement reads any row.
    pub fn is_given(&self) -> bool {
        let is_given = |value: &Expr| {
            !value.contains(|kind| {
                matches!(kind, ExprKind::Column(..) | ExprKind::Subquery(..) | ExprKind::Effect(..))
            })
        };
        self.lower.iter().chain(&self.upper).all(|(value, _)| is_given(value))
            && self.equal.iter().all(|term| match term {
                KeyTerm::One(value) | KeyTerm::Same(value) => is_given(value),
                KeyTerm::Several(values) => values.iter().all(is_given),
                KeyTerm::Null => true,
                KeyTerm::Subquery(_) => false,
            })
    }

    /// Whether an entry with this key lies in the range.
    pub fn contains(&self, range: &KeyRange, key: &[Value]) -> bool {
        let compare = |at: usize, value: &Value| key[at].compare(value, self.collations[at]);
        let next = range.prefix.len();
        let within = |bound: &Bound<Value>, side| match bound {
            Bound::Unbounded => true,
            Bound::Included(value) if compare(next, value).is_eq() => true,
            Bound::Included(value) | Bound::Excluded(value) => {
                !key[next].is_null() && compare(next, value) == side
            }
        };
        range.prefix.iter().enumerate().all(|(at, value)| compare(at, value).is_eq())
            && within(&range.lower, std::cmp::Ordering::Greater)
            && within(&range.upper, std::cmp::Ordering::Less)
    }
}

/// Recognizes conditions on one key.
struct Matcher {
    key: Expr,
    source: SourceId,
    null_tests: bool,
}

impl Matcher {
    /// Whether the value can be worked out before the scan starts.
    fn is_known(&self, value: &Expr) -> bool {
        !value.mentions(self.source) && !varies(value)
    }

    /// Reads the condition as `key op value`.
    fn comparison<'c>(&self, condition: &'c Expr) -> Option<(Comparison, &'c Expr)> {
        let ExprKind::Compare { op, left, right, collation } = &condition.kind else { return None };
        let sides = [(*op, left, right), (op.mirrored(), right, left)];
        let (op, _, value) = sides
            .into_iter()
            .find(|(_, key, value)| key.kind == self.key.kind && self.is_known(value))?;
        (*collation == self.key.ty.collation()).then_some((op, value))
    }

    fn excludes_null(&self, condition: &Expr) -> bool {
        let ExprKind::Not(inner) = &condition.kind else { return false };
        self.null_tests && matches!(&inner.kind, ExprKind::IsNull(key) if key.kind == self.key.kind)
    }

    fn term(&self, condition: &Expr) -> Option<KeyTerm> {
        match &condition.kind {
            ExprKind::IsNull(key) if key.kind == self.key.kind => Some(KeyTerm::Null),
            ExprKind::In { value, list, collation } => (value.kind == self.key.kind
                && *collation == self.key.ty.collation()
                && list.iter().all(|item| self.is_known(item)))
            .then(|| KeyTerm::Several(list.clone())),
            ExprKind::Or(alternatives) => {
                let mut all = Vec::new();
                for alternative in alternatives {
                    match self.term(alternative)? {
                        KeyTerm::One(value) => all.push(value),
                        KeyTerm::Several(values) => all.extend(values),
                        KeyTerm::Same(_) | KeyTerm::Null | KeyTerm::Subquery(_) => return None,
                    }
                }
                Some(KeyTerm::Several(all))
            }
            ExprKind::Subquery(SubqueryTest::Any { row, condition }, select) => {
                let (op, value) = self.comparison(condition)?;
                let is_first_column = value.kind == ExprKind::Column(*row, ColumnId(0));
                (op == Comparison::Equal && is_first_column && !super::is_correlated(select))
                    .then(|| KeyTerm::Subquery(select.clone()))
            }
            _ => match self.comparison(condition)? {
                (Comparison::Equal, value) => Some(KeyTerm::One(value.clone())),
                (Comparison::Same, value) if self.null_tests => Some(match &value.kind {
                    ExprKind::Literal(Value::Null) => KeyTerm::Null,
                    ExprKind::Literal(_) => KeyTerm::One(value.clone()),
                    _ => KeyTerm::Same(value.clone()),
                }),
                _ => None,
            },
        }
    }
}

/// Whether each evaluation may give another value. A subquery runs once, whatever is in it.
fn varies(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Effect(Effect::LastInsertId, arguments) => !arguments.is_empty(),
        ExprKind::Effect(Effect::BackendPid, _) => false,
        ExprKind::Effect(Effect::Call { volatility, .. }, arguments) => {
            *volatility == Volatility::Volatile || arguments.iter().any(varies)
        }
        ExprKind::Effect(effect, _) => !effect.reads_session(),
        _ => expr.operands().into_iter().any(varies),
    }
}
