//! Comparisons and the other tests, on single values, on rows and on subqueries.
//!
//! A comparison of row values is rewritten into comparisons of their parts. `(a, b) < (x, y)`
//! becomes `a < x OR (a = x AND b < y)`, which is also right when a part is NULL.

mod subqueries;

use simdb_models::profile::Server;
use simdb_models::sql::{Comparison, Expr, ExprKind, SubqueryTest};
use simdb_models::value::{Type, Value};
use sqlparser::ast::{self, BinaryOperator};

use super::binder::{Binder, Bound, refuse};
use super::call::Call;
use super::local::fields_of;
use super::scope::WholeRow;
use crate::syntax::{INNODB, POSTGRES};
use crate::typing;

impl Binder<'_> {
    /// `None` if the expression is not one of the tests that have a grammar of their own.
    pub fn predicate(&mut self, whole: &ast::Expr) -> Bound<Option<Expr>> {
        use ast::Expr as E;
        let (test, negated) = match whole {
            E::IsNull(operand) => (self.each_part(operand, is_null)?, false),
            E::IsNotNull(operand) => (self.each_part(operand, |part| not(is_null(part)))?, false),
            E::IsUnknown(operand) => (is_null(self.condition(operand)?), false),
            E::IsNotUnknown(operand) => (is_null(self.condition(operand)?), true),
            E::IsTrue(operand) => (is_true(self.condition(operand)?), false),
            E::IsNotTrue(operand) => (is_true(self.condition(operand)?), true),
            E::IsFalse(operand) => (is_true(not(self.condition(operand)?)), false),
            E::IsNotFalse(operand) => (is_true(not(self.condition(operand)?)), true),
            E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => {
                self.only_on(POSTGRES, "IS DISTINCT FROM; its `<=>` is IS NOT DISTINCT FROM")?;
                let (left, right) = self.rows(left, right)?;
                (
                    self.compare_rows(left, Comparison::Same, right)?,
                    matches!(whole, E::IsDistinctFrom(..)),
                )
            }
            E::Between { expr, negated, low, high } => {
                (self.between(expr, low, high, *negated)?, false)
            }
            E::In { expr, target, negated, global: false } => (self.is_in(expr, target)?, *negated),
            E::Like { negated, any: false, expr, pattern, escape_char } => {
                (self.like("like", expr, pattern, escape_char.as_deref())?, *negated)
            }
            E::Like { negated, any: true, expr, pattern, escape_char: None }
            | E::ILike { negated, any: true, expr, pattern, escape_char: None } => {
                let sign = if matches!(whole, E::Like { .. }) { "~~" } else { "~~*" };
                let op =
                    BinaryOperator::Custom(format!("{}{sign}", if *negated { "!" } else { "" }));
                (self.any(expr, &op, pattern, false)?, false)
            }
            E::ILike { negated, any: false, expr, pattern, escape_char } => {
                self.only_on(POSTGRES, "ILIKE; its LIKE ignores case")?;
                (self.like("ilike", expr, pattern, escape_char.as_deref())?, *negated)
            }
            E::RLike { negated, expr, pattern, regexp: _ } => {
                self.only_on(INNODB, "REGEXP; write `~`")?;
                (self.like("regexp", expr, pattern, None)?, *negated)
            }
            E::SimilarTo { negated, expr, pattern, escape_char } => {
                self.only_on(POSTGRES, "SIMILAR TO; write REGEXP")?;
                (self.like("similar to", expr, pattern, escape_char.as_deref())?, *negated)
            }
            E::MemberOf(ast::MemberOf { value, array }) => {
                self.only_on(&[Server::Mysql], "MEMBER OF")?;
                (self.apply_named("member of", &[value, array])?, false)
            }
            E::IsJson { expr, kind, unique_keys: None, negated } if self.server.is_postgres() => {
                self.since_postgres(16, "IS JSON")?;
                let kind = kind.as_ref().map(|kind| kind.to_string().to_lowercase());
                let kind = typing::string(kind.as_deref().unwrap_or("value"), self.server);
                let value = self.expr(expr)?;
                (self.apply("is json", vec![value, kind])?, *negated)
            }
            E::AnyOp { left, compare_op, right, is_some: _ } => {
                (self.any(left, compare_op, right, false)?, false)
            }
            E::AllOp { left, compare_op, right } => {
                (self.any(left, compare_op, right, true)?, true)
            }
            E::Exists { subquery, negated } => {
                let select = Box::new(self.subquery(subquery)?);
                (Expr::condition(ExprKind::Subquery(SubqueryTest::Exists, select)), *negated)
            }
            _ => return Ok(None),
        };
        Ok(Some(if negated { not(test) } else { test }))
    }

    pub fn comparison(&self, op: &BinaryOperator) -> Bound<Option<Comparison>> {
        Ok(Some(match op {
            BinaryOperator::Eq => Comparison::Equal,
            BinaryOperator::NotEq => Comparison::NotEqual,
            BinaryOperator::Lt => Comparison::Less,
            BinaryOperator::LtEq => Comparison::LessOrEqual,
            BinaryOperator::Gt => Comparison::Greater,
            BinaryOperator::GtEq => Comparison::GreaterOrEqual,
            BinaryOperator::Spaceship => {
                self.only_on(INNODB, "`<=>`; write IS NOT DISTINCT FROM")?;
                Comparison::Same
            }
            _ => return Ok(None),
        }))
    }

    /// The parts of a row value, in which `t.*` is all columns of `t`, or else the one value.
    pub fn row(&mut self, expr: &ast::Expr) -> Bound<Vec<Expr>> {
        use ast::FunctionArg::Unnamed;
        let arguments = match expr {
            _ if !is_row(expr) => return Ok(vec![self.expr(expr)?]),
            ast::Expr::Nested(inner) => return self.row(inner),
            ast::Expr::Function(ast::Function {
                args: ast::FunctionArguments::List(list), ..
            }) => &list.args,
            _ => return self.spread(row_parts(expr).unwrap_or_default()),
        };
        let mut parts = Vec::new();
        for argument in arguments {
            match argument {
                Unnamed(ast::FunctionArgExpr::Expr(part)) => parts.extend(self.spread([part])?),
                Unnamed(ast::FunctionArgExpr::QualifiedWildcard(table)) => {
                    parts.extend(self.all_columns(table)?)
                }
                other => return refuse(format!("`{other}` in a row")),
            }
        }
        Ok(parts)
    }

    /// Two rows compare part by part, but a row compares with a record as a whole.
    fn rows(&mut self, left: &ast::Expr, right: &ast::Expr) -> Bound<(Vec<Expr>, Vec<Expr>)> {
        let (mut one, mut other) = (self.row(left)?, self.row(right)?);
        let is_record = |row: &[Expr]| matches!(row, [only] if matches!(only.ty, Type::Record(_)));
        match (is_row(left), is_row(right)) {
            (true, false) if is_record(&other) => one = vec![typing::record(one)],
            (false, true) if is_record(&one) => other = vec![typing::record(other)],
            _ => {}
        }
        Ok((one, other))
    }

    fn copy_row(&mut self, row: &[Expr]) -> Bound<Vec<Expr>> {
        row.iter().map(|part| self.copy(part)).collect()
    }

    fn each_part(&mut self, operand: &ast::Expr, test: fn(Expr) -> Expr) -> Bound<Expr> {
        let mut parts = self.row(operand)?;
        // A record is null if all of its fields are, and not null if none is.
        if let ([record], false) = (&parts[..], is_row(operand))
            && !record.ty.fields().is_empty()
        {
            let fields = Vec::from_iter(fields_of(record).into_iter().map(|field| field.expr));
            parts = self.copy_row(&fields)?;
        }
        if !self.server.is_postgres() {
            self.check_widths(1, parts.len())?;
        }
        Ok(joined(ExprKind::And, parts.into_iter().map(test).collect()))
    }

    pub fn compare(&mut self, left: &ast::Expr, op: Comparison, right: &ast::Expr) -> Bound<Expr> {
        if let (Some(_), ast::Expr::Subquery(_)) = (row_parts(left), right) {
            return refuse("comparing a row with a subquery; write IN");
        }
        let (left, right) = self.rows(left, right)?;
        self.compare_rows(left, op, right)
    }

    pub fn compare_values(&self, left: Expr, op: Comparison, right: Expr) -> Bound<Expr> {
        if matches!(left.ty, Type::Array(_)) != matches!(right.ty, Type::Array(_))
            && ![&left.ty, &right.ty].contains(&&Type::Unknown)
        {
            return refuse("comparing a list with one value; write IN (…)");
        }
        let mut operands = [left, right];
        let is_equality = matches!(op, Comparison::Equal | Comparison::NotEqual | Comparison::Same);
        let convert = if is_equality { typing::comparable } else { typing::ordered };
        let collation = convert(&mut operands, self.server)?;
        let [left, right] = operands.map(Box::new);
        let test = Expr::condition(ExprKind::Compare { op, left, right, collation });
        let is_null = op != Comparison::Same && is_folded_to_null(&test, self.server);
        Ok(if is_null { Expr::literal(Value::Null, Type::Bool) } else { test })
    }

    fn compare_rows(&mut self, left: Vec<Expr>, op: Comparison, right: Vec<Expr>) -> Bound<Expr> {
        self.check_widths(left.len(), right.len())?;
        let strict = match op {
            Comparison::Less | Comparison::LessOrEqual => Comparison::Less,
            Comparison::Greater | Comparison::GreaterOrEqual => Comparison::Greater,
            Comparison::Equal | Comparison::Same | Comparison::NotEqual => {
                let pairs = left.into_iter().zip(right);
                let parts = pairs.map(|(left, right)| self.compare_values(left, op, right));
                let junction =
                    if op == Comparison::NotEqual { ExprKind::Or } else { ExprKind::And };
                return Ok(joined(junction, parts.collect::<Bound<_>>()?));
            }
        };
        let width = left.len();
        let (mut ties, mut cases) = (Vec::new(), Vec::new());
        for (position, (left, right)) in (1..).zip(left.into_iter().zip(right)) {
            let mut case = self.copy_row(&ties)?;
            if position < width {
                let (left, right) = (self.copy(&left)?, self.copy(&right)?);
                ties.push(self.compare_values(left, Comparison::Equal, right)?);
            }
            case.push(self.compare_values(
                left,
                if position < width { strict } else { op },
                right,
            )?);
            cases.push(joined(ExprKind::And, case));
        }
        Ok(joined(ExprKind::Or, cases))
    }

    fn check_widths(&self, wanted: usize, given: usize) -> Bound<()> {
        if wanted == given && wanted > 0 {
            return Ok(());
        }
        self.reject_either(
            ("42601", &format!("expected {wanted} column(s) in this operand, found {given}")),
            ("1241", &format!("Operand should contain {wanted} column(s)")),
        )
    }

    fn between(
        &mut self,
        value: &ast::Expr,
        low: &ast::Expr,
        high: &ast::Expr,
        negated: bool,
    ) -> Bound<Expr> {
        let (value, low, high) = (self.expr(value)?, self.expr(low)?, self.expr(high)?);
        if matches!(value.ty, Type::Json { .. }) && !self.server.is_postgres() {
            return refuse("BETWEEN on JSON; unquote it first");
        }
        let again = self.copy(&value)?;
        let (junction, from, to): (fn(_) -> _, _, _) = if negated {
            (ExprKind::Or, Comparison::Less, Comparison::Greater)
        } else {
            (ExprKind::And, Comparison::GreaterOrEqual, Comparison::LessOrEqual)
        };
        Ok(joined(
            junction,
            vec![self.compare_values(value, from, low)?, self.compare_values(again, to, high)?],
        ))
    }

    /// In a WHERE or an ON of MySQL's, IS NULL on a DATE or DATETIME that is NOT NULL finds the zero
    /// date, for the sake of ODBC. Source: `Item_func_isnull::fix_fields`.
    pub fn find_zero_dates(&self, condition: &mut Expr) -> Bound<()> {
        match &mut condition.kind {
            ExprKind::And(all) | ExprKind::Or(all) => {
                all.iter_mut().try_for_each(|it| self.find_zero_dates(it))
            }
            ExprKind::IsNull(column)
                if matches!(column.ty, Type::Date | Type::Timestamp { zoned: false, .. }) =>
            {
                let Some(row) = self.row_that_requires(column) else { return Ok(()) };
                let zero = Expr::literal(Value::ZeroDate { digits: None }, Type::Date);
                let is_zero = self.compare_values((**column).clone(), Comparison::Equal, zero)?;
                *condition = match row.witness {
                    Some(_) => joined(ExprKind::Or, vec![condition.clone(), is_zero]),
                    None => is_zero,
                };
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The table's row, if the expression is one of its columns that are NOT NULL.
    fn row_that_requires(&self, column: &Expr) -> Option<&WholeRow> {
        let (names, position) = (&self.scopes.last()?.names, column.as_column()?.index());
        let item =
            names.items.iter().find(|item| item.columns.iter().any(|it| it.expr == *column))?;
        let row = names.rows.iter().find(|row| row.item == item.name)?;
        let table =
            self.schema.tables.iter().find(|table| Some(&table.name) == row.table.as_ref())?;
        table.columns.get(position)?.not_null.then_some(row)
    }

    /// `(start, end) OVERLAPS (start, length)`.
    pub fn overlaps(&mut self, periods: [&ast::Expr; 2]) -> Bound<Expr> {
        self.only_on(POSTGRES, "OVERLAPS")?;
        let mut ends = Vec::new();
        for period in periods {
            let mut period = self.row(period)?;
            self.check_widths(2, period.len())?;
            if period[1].ty == Type::Interval {
                let operands = self.copy_row(&period)?;
                period[1] = self.apply("+", operands)?;
            }
            ends.extend(period);
        }
        if ends.iter().any(|end| end.ty == Type::Unknown) {
            return refuse("OVERLAPS with a literal that has no type");
        }
        self.apply("overlaps", ends)
    }

    fn like(
        &mut self,
        name: &str,
        value: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<&ast::Expr>,
    ) -> Bound<Expr> {
        self.apply_named(name, &Vec::from_iter([value, pattern].into_iter().chain(escape)))
    }

    fn is_in(&mut self, value: &ast::Expr, target: &ast::InTarget) -> Bound<Expr> {
        let mut row = self.row(value)?;
        let list = match target {
            ast::InTarget::List(list) => list,
            ast::InTarget::Subquery(query) => {
                return self.any_of_query(row, Comparison::Equal, query, false);
            }
            ast::InTarget::Unnest(_) | ast::InTarget::Table { .. } => {
                return refuse("IN without brackets");
            }
        };
        match list.as_slice() {
            // `IN ((SELECT …))` is still a test on all of the subquery's rows.
            [ast::Expr::Subquery(query)] => self.any_of_query(row, Comparison::Equal, query, false),
            _ if row.len() == 1 => {
                row.extend(self.exprs(list)?);
                self.in_list(row)
            }
            _ => {
                let mut cases = Vec::new();
                for item in list {
                    let (row, item) = (self.copy_row(&row)?, self.row(item)?);
                    cases.push(self.compare_rows(row, Comparison::Equal, item)?);
                }
                Ok(joined(ExprKind::Or, cases))
            }
        }
    }

    /// Whether the first operand is among the others.
    fn in_list(&self, mut operands: Vec<Expr>) -> Bound<Expr> {
        if matches!(operands[0].ty, Type::Json { .. }) && !self.server.is_postgres() {
            return refuse("IN on JSON; unquote it first");
        }
        let collation = typing::comparable(&mut operands, self.server)?;
        let value = Box::new(operands.remove(0));
        // An empty array makes the test false, even of NULL.
        let folds = value.kind == ExprKind::Literal(Value::Null)
            && !operands.iter().any(|item| matches!(item.ty, Type::Array(_)));
        let test = Expr::condition(ExprKind::In { value, list: operands, collation });
        let is_null = folds && is_folded_to_null(&test, self.server);
        Ok(if is_null { Expr::literal(Value::Null, Type::Bool) } else { test })
    }
}

/// Whether it is `(a, b)` or `ROW(…)`.
pub fn is_row(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::Nested(inner) => is_row(inner),
        ast::Expr::Function(function) => {
            matches!(&function.args, ast::FunctionArguments::List(list) if list.clauses.is_empty())
                && function.over.is_none()
                && function.filter.is_none()
                && function.name.to_string().eq_ignore_ascii_case("row")
        }
        _ => matches!(expr, ast::Expr::Tuple(_)),
    }
}

/// The parts of `(a, b)` or `ROW(a, b)`.
pub fn row_parts(expr: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match expr {
        ast::Expr::Tuple(parts) => Some(parts.iter().collect()),
        ast::Expr::Nested(inner) => row_parts(inner),
        ast::Expr::Function(function) if function.name.to_string().eq_ignore_ascii_case("row") => {
            Call::of(function).and_then(|call| call.plain()).ok()
        }
        _ => None,
    }
}

/// Whether PostgreSQL replaces this operator by NULL while it plans, and so never computes the other
/// operand of `NULL + n / 0`. Constants are computed first. Source: `evaluate_function`.
pub fn is_folded_to_null(operator: &Expr, server: Server) -> bool {
    let is_null = |operand: &&Expr| operand.kind == ExprKind::Literal(Value::Null);
    if !server.is_postgres() || !operator.operands().iter().any(is_null) {
        return false;
    }
    let (mut computes, mut computes_a_constant) = (false, false);
    operator.operands().into_iter().for_each(|operand| {
        operand.walk(&mut |part| {
            if let ExprKind::Call(..) | ExprKind::Cast(..) = part.kind {
                computes = true;
                computes_a_constant |= !part.contains(|kind| matches!(kind, ExprKind::Column(..)));
            }
        })
    });
    computes
        && !computes_a_constant
        && !operator.contains(|kind| matches!(kind, ExprKind::Subquery(..)))
}

pub fn not(condition: Expr) -> Expr {
    Expr::condition(ExprKind::Not(Box::new(condition)))
}

pub fn is_null(value: Expr) -> Expr {
    Expr::condition(ExprKind::IsNull(Box::new(value)))
}

pub fn is_true(condition: Expr) -> Expr {
    let branches = vec![(condition, typing::boolean(true))];
    Expr::condition(ExprKind::Case { branches, otherwise: Box::new(typing::boolean(false)) })
}

fn joined(junction: fn(Vec<Expr>) -> ExprKind, parts: Vec<Expr>) -> Expr {
    match <[Expr; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) => Expr::condition(junction(parts)),
    }
}
