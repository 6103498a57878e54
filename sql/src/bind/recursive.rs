//! Recursive WITH queries: `start UNION [ALL] step`, where `step` names the query itself.
//!
//! Source: PostgreSQL, `checkWellFormedRecursion`; MySQL, `Query_expression::prepare`.

use simdb_models::id::{ColumnId, SourceId};
use simdb_models::sql::{CastKind, Expr, FromItem, Output, Relation, Select};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present, reject};
use super::cte::Rows;
use super::from::typed_names;
use super::join::FromClause;
use super::ordering::QueryTail;
use super::query::resolve_outputs;
use crate::typing;

impl Binder<'_> {
    /// Binds a query of WITH RECURSIVE, which is the last in scope. It need not name itself.
    pub fn perhaps_recursive(
        &mut self,
        query: &ast::Query,
        alias: &ast::TableAlias,
    ) -> Bound<Select> {
        let own = self.visible_ctes.len() - 1;
        let ast::SetExpr::SetOperation {
            left,
            op: op @ ast::SetOperator::Union,
            set_quantifier,
            right,
        } = &*query.body
        else {
            return self.query(query);
        };
        let tail = QueryTail::of(query)?;
        self.with(query.with.as_ref(), false, |binder| {
            let start = binder.nested(|binder| binder.set_expr(left, QueryTail::default()))?;
            let mut columns = resolve_outputs(start.clone()).outputs;
            binder.apply_column_aliases(&mut columns, alias)?;
            let previous = binder.new_source(columns.len())?;
            binder.visible_ctes[own].rows = Rows::Working { previous, columns, uses: 0 };
            let (last, tail) = binder.split_tail(tail);
            let step = binder.nested(|binder| binder.set_expr(right, last))?;
            let rows = match binder.visible_ctes[own].rows {
                Rows::Working { uses: 0, .. } => {
                    binder.set_operation([start, step], op, set_quantifier)?
                }
                Rows::Working { uses: 1, .. } if tail.is_empty() => {
                    let all = *set_quantifier == ast::SetQuantifier::All;
                    binder.recursion(resolve_outputs(start), step, all, previous)?
                }
                Rows::Working { uses: 1, .. } if binder.server.is_postgres() => {
                    return reject(
                        "0A000",
                        "ORDER BY, LIMIT and FOR UPDATE in a recursive query are not implemented",
                    );
                }
                Rows::Working { uses: 1, .. } => {
                    return refuse("ORDER BY or LIMIT on a recursive WITH query");
                }
                _ => return binder.ill_formed("names itself more than once"),
            };
            binder.all_of(rows, tail)
        })
    }

    /// PostgreSQL rejects these. MySQL and MariaDB run some of them.
    pub fn ill_formed<T>(&self, how: &str) -> Bound<T> {
        if self.server.is_postgres() {
            return reject("42P19", format!("a recursive query {how}"));
        }
        refuse(format!("a recursive WITH query that {how}"))
    }

    /// The rows of the round before, as the second query reads them.
    pub fn working_table(
        &mut self,
        name: &str,
        previous: SourceId,
        columns: &[Output],
    ) -> Bound<FromClause> {
        let array = |(at, column): (u16, &Output)| {
            Expr::column(previous, ColumnId(at), Type::Array(column.expr.ty.clone().into()))
        };
        let arrays = (0..).zip(columns).map(array).collect();
        self.relation(Relation::Unnest(arrays), name, typed_names(columns))
    }

    fn recursion(
        &mut self,
        start: Select,
        mut step: Select,
        all: bool,
        previous: SourceId,
    ) -> Bound<FromClause> {
        self.check_same_width(&start, &step, "UNION")?;
        let Some(reader) = reader_of(&step, previous) else {
            return self.ill_formed("names itself in a subquery or an outer join");
        };
        if reader.grouping.as_ref().is_some_and(|grouping| !grouping.aggregates.is_empty()) {
            return self.ill_formed("has an aggregate in its second part");
        }
        if self.server.is_postgres() && !(start.locks.is_empty() && step.locks.is_empty()) {
            return reject("0A000", "FOR UPDATE is not allowed with UNION/INTERSECT/EXCEPT");
        }
        if !self.server.is_postgres() {
            let position = step.from.iter().position(|item| is_working_table(item, previous));
            let is_plain =
                step.grouping.is_none() && step.distinct.is_empty() && step.limit.is_none();
            let Some(position) = position.filter(|_| is_plain && step.order_by.is_empty()) else {
                return self.ill_formed("does more than join and filter in its second part");
            };
            // MySQL reads the working table first.
            step.from[..=position].rotate_right(1);
        }
        for (first, later) in start.outputs.iter().zip(&mut step.outputs) {
            later.expr = self.in_type_of(&first.expr, later.expr.clone())?;
        }
        let columns = typed_names(&start.outputs);
        let (start, step) = (Box::new(start), Box::new(step));
        self.relation(Relation::Recursive { start, step, all, previous }, "", columns)
    }

    /// The first query alone decides the type of each column.
    fn in_type_of(&self, first: &Expr, mut later: Expr) -> Bound<Expr> {
        if self.server.is_postgres() {
            let common = typing::unify(&mut [&mut first.clone(), &mut later], self.server)?;
            return match common == first.ty {
                true => Ok(later),
                false => reject(
                    "42804",
                    format!(
                        "a column of a recursive query has type {} at first, and {common} overall",
                        first.ty
                    ),
                ),
            };
        }
        let is_alike = std::mem::discriminant(&first.ty) == std::mem::discriminant(&later.ty);
        refuse_present(&[(
            !is_alike && later.ty != Type::Unknown,
            "a recursive WITH query whose two parts give a column different types",
        )])?;
        if first.ty.is_text() {
            return Ok(later);
        }
        Ok(typing::cast(later, first.ty.clone(), CastKind::Implicit, self.server)?)
    }
}

fn is_working_table(item: &FromItem, previous: SourceId) -> bool {
    matches!(&item.relation, Relation::Unnest(arrays) if arrays.iter().any(|array| array.mentions(previous)))
}

/// The block that has the working table in its FROM, unless that is in an expression or may be padded
/// with NULLs.
fn reader_of(block: &Select, previous: SourceId) -> Option<&Select> {
    let mut items = block.from.iter().filter(|item| item.left_join.is_none());
    items.find_map(|item| match item.relation {
        _ if is_working_table(item, previous) => Some(block),
        Relation::FullJoin { .. } => None,
        _ => item.blocks().into_iter().find_map(|inner| reader_of(inner, previous)),
    })
}
