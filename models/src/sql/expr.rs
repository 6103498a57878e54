//! Expressions.

use std::cmp::Ordering;

use super::{Function, Select};
use crate::id::{ColumnId, SequenceId, SourceId, VariableId};
use crate::value::{Collation, Type, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprKind {
    Literal(Value),
    Variable(VariableId),
    Column(SourceId, ColumnId),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    IsNull(Box<Expr>),
    Compare {
        op: Comparison,
        left: Box<Expr>,
        right: Box<Expr>,
        collation: Collation,
    },
    /// An item that is an array stands for its elements, as in `IN (:ids)` and `= ANY (…)`.
    In {
        value: Box<Expr>,
        list: Vec<Expr>,
        collation: Collation,
    },
    Case {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    /// Converts to the expression's own type.
    Cast(Box<Expr>, CastKind),
    /// An operator or function whose result depends on its arguments alone.
    Call(Function, Vec<Expr>),
    /// A function that reads or changes the session or the server.
    Effect(Effect, Vec<Expr>),
    Subquery(SubqueryTest, Box<Select>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `IS NOT DISTINCT FROM` and `<=>`: never unknown.
    Same,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastKind {
    /// Written by the user.
    Explicit,
    /// Added so that operands agree.
    Implicit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    NextValue(SequenceId),
    CurrentValue(SequenceId),
    /// Takes the value and, optionally, whether it counts as drawn.
    SetValue(SequenceId),
    /// `lastval()`.
    LastValue,
    /// With an argument, it also sets what the next call gives.
    LastInsertId,
    RandomUuid,
    /// Takes one or two numbers.
    AdvisoryLock {
        shared: bool,
        until_commit: bool,
        wait: bool,
    },
    AdvisoryUnlock {
        shared: bool,
    },
    AdvisoryUnlockAll,
    Setting(Setting),
}

/// A setting that a statement can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// `transaction_isolation`, on every server.
    Isolation,
    /// PostgreSQL's `default_transaction_isolation`.
    DefaultIsolation,
    Autocommit,
}

/// What an expression asks of a subquery's rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SubqueryTest {
    /// The one value of its one row.
    Scalar,
    Exists,
    /// Whether `condition` holds for some row, which it names as the source `row`. `IN` and `ANY`
    /// are this, and `ALL` is its negation.
    Any {
        row: SourceId,
        condition: Box<Expr>,
    },
}

impl Comparison {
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
            ExprKind::Literal(_) | ExprKind::Variable(_) | ExprKind::Column(..) => vec![],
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
    pub fn literal(value: Value, ty: Type) -> Expr {
        Expr { kind: ExprKind::Literal(value), ty }
    }

    pub fn column(source: SourceId, column: ColumnId, ty: Type) -> Expr {
        Expr { kind: ExprKind::Column(source, column), ty }
    }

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

    /// Whether [`Expr::walk`] meets an expression that passes the test.
    pub fn contains(&self, test: impl Fn(&ExprKind) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |expr| found |= test(&expr.kind));
        found
    }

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
