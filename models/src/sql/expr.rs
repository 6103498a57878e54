//! Expressions: what a statement computes from the rows on which it stands.
//!
//! Each FROM item is a *source*, which stands on one row at a time. A column is named by its source
//! and its position, so evaluating an expression looks up no names.

use std::cmp::Ordering;

use super::{Effect, Function, Select};
use crate::id::{ColumnId, SourceId, VariableId};
use crate::value::{Collation, Type, Value};

/// An expression whose names are resolved and whose type is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    /// What it computes, and from what.
    pub kind: ExprKind,
    /// The type of its result.
    pub ty: Type,
}

/// The forms of expression. Conditions follow SQL's three-valued logic, with NULL for unknown.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprKind {
    /// A constant.
    Literal(Value),
    /// A `:name`, whose value comes with the request.
    Variable(VariableId),
    /// A reading of the clock, as a timestamp of the expression's type. It comes with the request too,
    /// so it has one value throughout a statement and can be the bound of an index scan.
    Clock(Moment),
    /// A column of the row on which this source stands.
    Column(SourceId, ColumnId),
    /// Unknown if its operand is.
    Not(Box<Expr>),
    /// False if any operand is, and otherwise unknown if any is.
    And(Vec<Expr>),
    /// True if any operand is, and otherwise unknown if any is.
    Or(Vec<Expr>),
    /// `IS NULL`, which is never unknown.
    IsNull(Box<Expr>),
    /// A comparison of two values whose types already agree.
    Compare {
        /// The test that the two must pass.
        op: Comparison,
        /// The operand before the operator.
        left: Box<Expr>,
        /// The operand after the operator.
        right: Box<Expr>,
        /// How the two compare if they are text.
        collation: Collation,
    },
    /// Whether a value equals any item of a list.
    In {
        /// What is looked for.
        value: Box<Expr>,
        /// An item that is an array stands for its elements, as in `IN (:ids)` and `= ANY (…)`.
        list: Vec<Expr>,
        /// How they compare if they are text.
        collation: Collation,
    },
    /// CASE, which evaluates only the result that it chooses.
    Case {
        /// Each WHEN condition with its THEN result. The first that is true wins.
        branches: Vec<(Expr, Expr)>,
        /// The ELSE result, which is NULL if none was written.
        otherwise: Box<Expr>,
    },
    /// The first operand that is not NULL.
    Coalesce(Vec<Expr>),
    /// Converts to the expression's own type.
    Cast(Box<Expr>, CastKind),
    /// An operator or function whose result depends on its arguments alone.
    Call(Function, Vec<Expr>),
    /// A function that reads or changes the session or the server.
    Effect(Effect, Vec<Expr>),
    /// A query inside an expression. It may name the sources of the blocks round it.
    Subquery(SubqueryTest, Box<Select>),
}

/// Which instant a reading of the clock gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Moment {
    /// The start of the transaction, which is PostgreSQL's `now()`.
    Transaction,
    /// The start of the statement, which is MySQL's.
    Statement,
    /// That of the call, as with `clock_timestamp()` and `SYSDATE()`. It is later than the start of
    /// the statement only in a value that is stored, which a write may compute after it has waited.
    Call,
}

/// A comparison operator. All but `Same` are unknown when an operand is NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    /// `=`.
    Equal,
    /// `<>` and `!=`.
    NotEqual,
    /// `<`.
    Less,
    /// `<=`.
    LessOrEqual,
    /// `>`.
    Greater,
    /// `>=`.
    GreaterOrEqual,
    /// `IS NOT DISTINCT FROM` and `<=>`: never unknown.
    Same,
}

/// Who asked for a conversion. PostgreSQL cuts text that is too long only if the user did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastKind {
    /// Written by the user.
    Explicit,
    /// Added so that operands agree.
    Implicit,
}

/// What an expression asks of a subquery's rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SubqueryTest {
    /// The one value of its one row.
    Scalar,
    /// Whether it has any row.
    Exists,
    /// Whether a condition holds for some row. `IN` and `ANY` are this, and `ALL` is its negation.
    Any {
        /// The source by which the condition names the subquery's row.
        row: SourceId,
        /// What is tested on each row, such as `x = row.first_column`.
        condition: Box<Expr>,
    },
}

impl Comparison {
    /// Whether the comparison is true of a left operand that sorts this way against the right.
    pub fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Comparison::Equal | Comparison::Same => ordering.is_eq(),
            Comparison::NotEqual => ordering.is_ne(),
            Comparison::Less => ordering.is_lt(),
            Comparison::LessOrEqual => ordering.is_le(),
            Comparison::Greater => ordering.is_gt(),
            Comparison::GreaterOrEqual => ordering.is_ge(),
        }
    }

    /// The same test with its operands exchanged.
    pub fn mirrored(self) -> Comparison {
        match self {
            Comparison::Less => Comparison::Greater,
            Comparison::LessOrEqual => Comparison::GreaterOrEqual,
            Comparison::Greater => Comparison::Less,
            Comparison::GreaterOrEqual => Comparison::LessOrEqual,
            symmetric => symmetric,
        }
    }
}

/// Lists an expression's operands, by shared or by mutable reference.
macro_rules! operands {
    ($kind:expr, $iter:ident, $($borrow:tt)+) => {
        match $kind {
            ExprKind::Literal(_)
            | ExprKind::Variable(_)
            | ExprKind::Clock(_)
            | ExprKind::Column(..) => vec![],
            ExprKind::Not(one) | ExprKind::IsNull(one) | ExprKind::Cast(one, _) => {
                vec![$($borrow)+ **one]
            }
            ExprKind::And(all)
            | ExprKind::Or(all)
            | ExprKind::Coalesce(all)
            | ExprKind::Call(_, all)
            | ExprKind::Effect(_, all) => all.$iter().collect(),
            ExprKind::Compare { left, right, .. } => vec![$($borrow)+ **left, $($borrow)+ **right],
            ExprKind::In { value, list, .. } => {
                [$($borrow)+ **value].into_iter().chain(list).collect()
            }
            ExprKind::Case { branches, otherwise } => {
                let branches = branches.$iter().flat_map(|(when, then)| [when, then]);
                branches.chain([$($borrow)+ **otherwise]).collect()
            }
            ExprKind::Subquery(SubqueryTest::Any { condition, .. }, _) => {
                vec![$($borrow)+ **condition]
            }
            ExprKind::Subquery(..) => vec![],
        }
    };
}

impl Expr {
    /// A constant. The type is given too, because a NULL does not tell its own.
    pub fn literal(value: Value, ty: Type) -> Expr {
        Expr { kind: ExprKind::Literal(value), ty }
    }

    /// A reference to one column of a source.
    pub fn column(source: SourceId, column: ColumnId, ty: Type) -> Expr {
        Expr { kind: ExprKind::Column(source, column), ty }
    }

    /// An expression of type boolean.
    pub fn condition(kind: ExprKind) -> Expr {
        Expr { kind, ty: Type::Bool }
    }

    /// The column, if the expression is nothing more.
    pub fn as_column(&self) -> Option<ColumnId> {
        match self.kind {
            ExprKind::Column(_, column) => Some(column),
            _ => None,
        }
    }

    /// The expressions directly below this one, not counting those inside a subquery.
    pub fn operands(&self) -> Vec<&Expr> {
        operands!(&self.kind, iter, &)
    }

    /// The same as [`Expr::operands`], for rewriting them in place.
    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        operands!(&mut self.kind, iter_mut, &mut)
    }

    /// Visits this expression and all below it, those inside subqueries too.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        self.operands().into_iter().for_each(|operand| operand.walk(visit));
        if let ExprKind::Subquery(_, select) = &self.kind {
            select.walk(visit);
        }
    }

    /// Puts what `replace` gives in the place of each outermost expression for which it gives one, inside
    /// subqueries too.
    pub fn rewrite(&mut self, replace: &mut dyn FnMut(&Expr) -> Option<Expr>) {
        if let Some(replacement) = replace(self) {
            *self = replacement;
            return;
        }
        self.operands_mut().into_iter().for_each(|operand| operand.rewrite(replace));
        if let ExprKind::Subquery(_, select) = &mut self.kind {
            select.rewrite(replace);
        }
    }

    /// Whether [`Expr::walk`] meets an expression that passes the test.
    pub fn contains(&self, test: impl Fn(&ExprKind) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |expr| found |= test(&expr.kind));
        found
    }

    /// Whether it reads any column of this source, in a subquery or not.
    pub fn mentions(&self, source: SourceId) -> bool {
        self.contains(|kind| matches!(kind, ExprKind::Column(named, _) if *named == source))
    }

    /// A copy that names `to` wherever this names `from`, outside subqueries.
    pub fn rebased(&self, from: SourceId, to: SourceId) -> Expr {
        fn rebase(expr: &mut Expr, from: SourceId, to: SourceId) {
            match &mut expr.kind {
                ExprKind::Column(source, _) if *source == from => *source = to,
                _ => expr.operands_mut().into_iter().for_each(|inner| rebase(inner, from, to)),
            }
        }
        let mut copy = self.clone();
        rebase(&mut copy, from, to);
        copy
    }

    /// The conditions that are ANDed together.
    pub fn conjuncts(self) -> Vec<Expr> {
        match self.kind {
            ExprKind::And(all) => all.into_iter().flat_map(Expr::conjuncts).collect(),
            _ => vec![self],
        }
    }
}
