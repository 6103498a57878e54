//! Runs of the operators that bind more tightly than a comparison, such as `~2 + 3 << 1`.
//!
//! sqlparser ranks several of them otherwise than the servers do. So its tree for such a run is laid
//! flat again, and grouped by the server's own table. Comparisons and the other tests keep
//! sqlparser's grouping, and are refused where a server's could differ.

use std::collections::VecDeque;

use simdb_models::profile::Server;
use simdb_models::sql::{Expr, ExprKind};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::binder::{Binder, Bound, refuse};
use super::predicate::not;
use crate::typing;

static ARROWS: [BinaryOperator; 2] = [BinaryOperator::Arrow, BinaryOperator::LongArrow];

enum Item<'a> {
    Operand(&'a ast::Expr),
    Prefix(&'a UnaryOperator),
    Infix(&'a BinaryOperator),
}

/// Loosest first. Source: the `%left` lines of PostgreSQL's `gram.y` and of MySQL's `sql_yacc.yy`.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rank {
    Comparison,
    /// MySQL's `|`, and every operator of PostgreSQL's that is not named below.
    Other,
    BitAnd,
    Shift,
    Sum,
    Product,
    /// `^`.
    Power,
    Sign,
    /// MySQL's `->`, which belongs to the column before it.
    Path,
}

fn infix_rank(op: &BinaryOperator, server: Server) -> Rank {
    use BinaryOperator::*;
    match op {
        And | Or | Xor | Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | Overlaps => {
            Rank::Comparison
        }
        Assignment => Rank::Comparison,
        Multiply | Divide | Modulo | MyIntegerDivide => Rank::Product,
        Plus | Minus => Rank::Sum,
        PGExp | BitwiseXor => Rank::Power,
        Arrow | LongArrow if !server.is_postgres() => Rank::Path,
        PGBitwiseShiftLeft | PGBitwiseShiftRight if !server.is_postgres() => Rank::Shift,
        BitwiseAnd if !server.is_postgres() => Rank::BitAnd,
        _ => Rank::Other,
    }
}

fn prefix_rank(op: &UnaryOperator, server: Server) -> Rank {
    match op {
        UnaryOperator::Not => Rank::Comparison,
        UnaryOperator::Plus | UnaryOperator::Minus => Rank::Sign,
        _ if server.is_postgres() => Rank::Other,
        _ => Rank::Sign,
    }
}

/// The kinds of test, which rank differently.
#[derive(Clone, Copy)]
enum Test {
    /// IN, BETWEEN and LIKE.
    Membership,
    Comparison,
    Null,
    /// IS TRUE and its kin.
    Truth,
    Distinct,
}

/// The kind of a test, and those of its operands that no brackets of its own enclose.
fn test_of(expr: &ast::Expr) -> Option<(Test, Vec<&ast::Expr>)> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
    use ast::Expr as E;
    Some(match expr {
        E::In { expr, .. } => (Test::Membership, vec![expr]),
        E::Between { expr, low, high, .. } => (Test::Membership, vec![expr, low, high]),
        E::Like { expr, pattern, .. }
        | E::ILike { expr, pattern, .. }
        | E::RLike { expr, pattern, .. }
        | E::SimilarTo { expr, pattern, .. } => (Test::Membership, vec![expr, pattern]),
        E::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship, right } => {
            (Test::Comparison, vec![left, right])
        }
        E::AnyOp { left, .. } | E::AllOp { left, .. } => (Test::Comparison, vec![left]),
        E::IsNull(operand) | E::IsNotNull(operand) => (Test::Null, vec![operand]),
        E::IsTrue(operand)
        | E::IsNotTrue(operand)
        | E::IsFalse(operand)
        | E::IsNotFalse(operand)
        | E::IsUnknown(operand)
        | E::IsNotUnknown(operand) => (Test::Truth, vec![operand]),
        E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => {
            (Test::Distinct, vec![left, right])
        }
        _ => return None,
    })
}

impl Binder<'_> {
    /// Refuses a test of a test without brackets, such as `a = b IN (…)` or `a LIKE b BETWEEN …`.
    /// sqlparser groups these from the left. The servers group some otherwise, and reject the rest.
    pub fn check_grouping(&self, expr: &ast::Expr) -> Bound<()> {
        let Some((test, operands)) = test_of(expr) else { return Ok(()) };
        let postgres = self.server.is_postgres();
        let is_sure = |(position, operand): (usize, &ast::Expr)| match (test, test_of(operand)) {
            (_, None) => true,
            (_, Some((Test::Distinct, _))) => false,
            (Test::Comparison | Test::Distinct, Some((Test::Membership, _))) => true,
            (_, Some(_)) if position > 0 => false,
            (Test::Membership, _) => false,
            (Test::Comparison, Some((Test::Comparison, _))) => !postgres,
            (_, Some((Test::Truth, _))) => postgres,
            _ => true,
        };
        // MySQL's grammar takes no operator in a pattern.
        let has_computed_pattern = self.server == Server::Mysql
            && matches!(expr, ast::Expr::Like { pattern, .. } if matches!(**pattern, ast::Expr::BinaryOp { .. }));
        if has_computed_pattern {
            return Err(self
                .text
                .server_lacks("operators in a LIKE pattern")
                .with_help("put the pattern in brackets")
                .into());
        }
        if !operands.into_iter().enumerate().all(is_sure) {
            return refuse("a comparison of a comparison, without brackets");
        }
        Ok(())
    }

    /// Whether the expression is such a run.
    pub fn is_run(&self, expr: &ast::Expr) -> bool {
        match expr {
            ast::Expr::UnaryOp { op, .. } => prefix_rank(op, self.server) > Rank::Comparison,
            ast::Expr::BinaryOp { op, .. } => infix_rank(op, self.server) > Rank::Comparison,
            _ => false,
        }
    }

    pub fn run(&mut self, expr: &ast::Expr) -> Bound<Expr> {
        let mut items = VecDeque::new();
        self.lay_flat(expr, &mut items)?;
        self.group_above(Rank::Comparison, &mut items)
    }

    fn lay_flat<'e>(&mut self, expr: &'e ast::Expr, items: &mut VecDeque<Item<'e>>) -> Bound<()> {
        match expr {
            ast::Expr::UnaryOp { op, expr: operand } if self.is_run(expr) => {
                items.push_back(Item::Prefix(op));
                self.nested(|binder| binder.lay_flat(operand, items))
            }
            ast::Expr::BinaryOp { left, op, right } if self.is_run(expr) => self.nested(|binder| {
                binder.lay_flat(left, items)?;
                // The server ends an operator before a sign, where sqlparser reads on: `->-1`.
                let arrow = match op {
                    BinaryOperator::Custom(name) => {
                        ARROWS.iter().find(|it| format!("{it}-") == *name)
                    }
                    _ => None,
                };
                items.push_back(Item::Infix(arrow.unwrap_or(op)));
                items.extend(arrow.map(|_| Item::Prefix(&UnaryOperator::Minus)));
                binder.lay_flat(right, items)
            }),
            _ => {
                items.push_back(Item::Operand(expr));
                Ok(())
            }
        }
    }

    /// Takes an operand, with all the operators after it that rank above `floor`.
    fn group_above(&mut self, floor: Rank, items: &mut VecDeque<Item>) -> Bound<Expr> {
        let mut left = match (items.pop_front(), items.front()) {
            (Some(Item::Operand(operand)), _) => self.expr(operand)?,
            // The sign is part of the literal, or the least integer would not fit its type.
            (
                Some(Item::Prefix(UnaryOperator::Minus)),
                Some(Item::Operand(ast::Expr::Value(value))),
            ) if matches!(value.value, ast::Value::Number(_, false)) => {
                items.pop_front();
                typing::number(&format!("-{value}"), self.server)?
            }
            (Some(Item::Prefix(op)), _) => {
                let operand = self.group_above(prefix_rank(op, self.server), items)?;
                self.apply(&op.to_string(), vec![operand])?
            }
            _ => unreachable!("an operand follows each operator"),
        };
        while let Some(&Item::Infix(op)) = items.front()
            && infix_rank(op, self.server) > floor
        {
            items.pop_front();
            let operands = vec![left, self.group_above(infix_rank(op, self.server), items)?];
            left = self.infix(op, operands)?;
        }
        Ok(left)
    }

    pub fn infix(&self, op: &BinaryOperator, operands: Vec<Expr>) -> Bound<Expr> {
        let name = match op {
            // As pg_dump writes one: `OPERATOR(public.@>)`.
            BinaryOperator::PGCustomBinaryOperator(parts) => {
                parts.last().cloned().unwrap_or_default()
            }
            _ => op.to_string().to_lowercase(),
        };
        match (&*name, self.server) {
            ("^", Server::Postgres) => self.apply("power", operands),
            ("^", _) => self.apply("#", operands),
            ("~~", _) => self.apply("like", operands),
            ("~~*", _) => self.apply("ilike", operands),
            ("!~~" | "!~~*" | "!~" | "!~*", _) => {
                self.infix(&BinaryOperator::Custom(name[1..].to_owned()), operands).map(not)
            }
            ("->" | "->>", Server::Mariadb) => {
                let lacking = self.text.server_lacks(&format!("`{name}`"));
                Err(lacking.with_help("write JSON_EXTRACT, or JSON_VALUE").into())
            }
            ("->" | "->>", Server::Mysql) => {
                if operands[0].as_column().is_none()
                    || !matches!(operands[1].kind, ExprKind::Literal(_))
                {
                    return refuse(format!("`{name}` but between a column and a quoted path"));
                }
                let found = self.apply("json_extract", operands)?;
                if name == "->" { Ok(found) } else { self.apply("json_unquote", vec![found]) }
            }
            _ => self.apply(&name, operands),
        }
    }
}
