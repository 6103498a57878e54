//! The tests on many values at once, by ANY, ALL and IN, and subqueries as values.

use std::sync::Arc;

use simdb_models::sql::{
    CastKind, Comparison, Expr, ExprKind, FromItem, Output, Relation, Select, SubqueryTest,
};
use simdb_models::value::Type;
use sqlparser::ast::{self, BinaryOperator};

use super::not;
use crate::bind::binder::{Binder, Bound, refuse, reject};
use crate::bind::from::columns_of;
use crate::bind::query::resolve_outputs;
use crate::syntax::POSTGRES;
use crate::typing;

impl Binder<'_> {
    /// Binds `x op ANY (…)`. With `fails` it asks instead whether the comparison fails for some
    /// element or row, which is the negation of `x op ALL (…)`.
    pub(super) fn any(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        fails: bool,
    ) -> Bound<Expr> {
        let comparison = self.comparison(op)?;
        if let ast::Expr::Subquery(query) = right {
            let Some(op) = comparison else {
                return refuse(format!("{op} with ANY or ALL of a query"));
            };
            let row = self.row(left)?;
            return self.any_of_query(row, op, query, fails);
        }
        self.only_on(POSTGRES, "ANY or ALL over an array")?;
        let (value, mut array) = (self.expr(left)?, self.expr(right)?);
        if array.ty == Type::Unknown {
            let ty = Type::Array(Arc::new(typing::resolved(value.clone()).ty));
            array = typing::cast(array, ty, CastKind::Implicit, self.server)?;
        }
        let Type::Array(element) = array.ty.clone() else {
            return reject("42809", "op ANY/ALL (array) requires array on right side");
        };
        if comparison == Some(if fails { Comparison::NotEqual } else { Comparison::Equal }) {
            return self.in_list(vec![value, array]);
        }
        let (source, name) = (self.new_source(1)?, "unnest".to_owned());
        let outputs = vec![Output {
            name: name.clone(),
            expr: Expr::column(source, Default::default(), (*element).clone()),
        }];
        let from = vec![FromItem {
            source,
            name,
            relation: Relation::Unnest(vec![array]),
            left_join: None,
        }];
        let elements = Select { from, outputs, ..self.new_select()? };
        self.any_of(vec![value], elements, fails, |binder, left, right| match comparison {
            Some(op) => binder.compare_rows(left, op, right),
            None => {
                Ok(typing::condition(binder.infix(op, [left, right].concat())?, binder.server)?)
            }
        })
    }

    pub(super) fn any_of_query(
        &mut self,
        row: Vec<Expr>,
        op: Comparison,
        query: &ast::Query,
        fails: bool,
    ) -> Bound<Expr> {
        let select = self.subquery(query)?;
        if !self.server.is_postgres() && select.limit.is_some() {
            let product = self.server.product();
            return reject(
                "1235",
                format!(
                    "This version of {product} doesn't yet support 'LIMIT & IN/ALL/ANY/SOME subquery'"
                ),
            );
        }
        self.any_of(row, select, fails, |binder, left, right| binder.compare_rows(left, op, right))
    }

    fn any_of(
        &mut self,
        row: Vec<Expr>,
        select: Select,
        fails: bool,
        test: impl FnOnce(&mut Self, Vec<Expr>, Vec<Expr>) -> Bound<Expr>,
    ) -> Bound<Expr> {
        // The left side is computed anew for each of the subquery's rows.
        let left = self.copy_row(&row)?;
        let source = self.new_source(select.outputs.len())?;
        let right =
            columns_of(source, &select.outputs).into_iter().map(|column| column.expr).collect();
        let holds = test(self, left, right)?;
        let condition = Box::new(if fails { not(holds) } else { holds });
        Ok(Expr::condition(ExprKind::Subquery(
            SubqueryTest::Any { row: source, condition },
            Box::new(select),
        )))
    }

    pub fn subquery(&mut self, query: &ast::Query) -> Bound<Select> {
        if !self.allows_subqueries {
            return refuse("a subquery in a condition or a table's definition");
        }
        Ok(resolve_outputs(self.query(query)?))
    }

    pub fn scalar_subquery(&mut self, query: &ast::Query) -> Bound<Expr> {
        let select = self.subquery(query)?;
        self.scalar(select)
    }

    pub fn scalar(&self, select: Select) -> Bound<Expr> {
        self.check_widths(1, select.outputs.len())?;
        let ty = select.outputs[0].expr.ty.clone();
        Ok(Expr { kind: ExprKind::Subquery(SubqueryTest::Scalar, Box::new(select)), ty })
    }
}
