//! Making a record, and reaching into a record, an array or JSON.

use simdb_models::sql::{Expr, ExprKind, Function};
use simdb_models::value::{Field, Type};
use sqlparser::ast::{self, AccessExpr, Subscript};

use crate::bind::binder::{Binder, Bound, has_effect, refuse};
use crate::syntax::POSTGRES;
use crate::typing;

impl Binder<'_> {
    /// `ROW(a, b)` or `(a, b)`, as one value.
    pub(super) fn row_value(&mut self, row: &ast::Expr) -> Bound<Expr> {
        if !self.server.is_postgres() {
            return refuse("a row value outside a comparison");
        }
        Ok(typing::record(self.row(row)?))
    }

    /// `(x).a`, `t.a[1]`, `a[1:2]` and chains of them.
    pub(super) fn access(&mut self, root: &ast::Expr, mut chain: &[AccessExpr]) -> Bound<Expr> {
        self.only_on(POSTGRES, "subscripts or fields")?;
        let mut value = match root {
            // Without brackets, the first names are those of a table and its column.
            ast::Expr::Identifier(first) => {
                let mut names = vec![first.clone()];
                while let [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..] = chain {
                    names.push(name.clone());
                    chain = rest;
                }
                self.reference(&names)?
            }
            _ => self.expr(root)?,
        };
        self.check_limit(chain.len(), 100, "subscripts and fields in a row")?;
        let is_subscript = |access: &AccessExpr| matches!(access, AccessExpr::Subscript(_));
        for run in chain.chunk_by(|one, next| is_subscript(one) && is_subscript(next)) {
            value = match run {
                [AccessExpr::Dot(ast::Expr::Identifier(name))] => {
                    typing::field(value, &self.text.name(name))?
                }
                [
                    AccessExpr::Subscript(Subscript::Slice {
                        lower_bound,
                        upper_bound,
                        stride: None,
                    }),
                ] => {
                    let from = lower_bound.as_ref().map(|it| self.expr(it)).transpose()?;
                    let to = upper_bound.as_ref().map(|it| self.expr(it)).transpose()?;
                    typing::slice(value, from, to)?
                }
                _ => {
                    let keys = run.iter().map(|access| match access {
                        AccessExpr::Subscript(Subscript::Index { index }) => self.expr(index),
                        other => refuse(format!("`{other}` after a value")),
                    });
                    typing::subscript(value, keys.collect::<Bound<_>>()?)?
                }
            };
        }
        Ok(value)
    }

    /// The rows of MySQL's JSON_TABLE, as an array of records.
    pub fn json_table(
        &mut self,
        document: &ast::Expr,
        path: &ast::Value,
        columns: &[ast::JsonTableColumn],
    ) -> Bound<Expr> {
        use ast::JsonTableColumnErrorHandling::Null;
        if self.server.is_postgres() {
            return refuse("JSON_TABLE");
        }
        let mut bound = Vec::new();
        for column in columns {
            let (name, ty, path) = match column {
                ast::JsonTableColumn::ForOrdinality(name) => (name, Type::UNSIGNED, typing::null()),
                ast::JsonTableColumn::Named(ast::JsonTableNamedColumn {
                    name,
                    r#type,
                    path,
                    exists: false,
                    on_empty: None | Some(Null),
                    on_error: None | Some(Null),
                }) => (
                    name,
                    self.catalog.types.of_column(&self.text, r#type)?,
                    self.literal(&path.value)?,
                ),
                other => return refuse(format!("the column `{other}` of JSON_TABLE")),
            };
            bound.push((Field { name: self.text.name(name), ty }, path));
        }
        Ok(typing::json_table(self.expr(document)?, self.literal(path)?, bound)?)
    }

    /// `pg_typeof`, as text. The model keeps neither a domain nor `varchar` apart from its base type.
    pub fn type_name(&self, value: &Expr) -> Bound<Expr> {
        let element = match &value.ty {
            Type::Array(element) => element,
            ty => ty,
        };
        let is_named = matches!(element, Type::Enum(_) | Type::Record(_));
        let mut declared = self.catalog.types.declared.values();
        let is_surely_text = match value.kind {
            ExprKind::Call(Function::Text(_), _) => true,
            // A `name` is text with a collation of its own.
            ExprKind::Variable(_) => {
                !self.catalog.types.may_pass_for_text && *element == Type::text(self.server)
            }
            _ => false,
        };
        let is_unsure = matches!(element, Type::Text { limit: None, .. }) && !is_surely_text
            || !is_named && declared.any(|ty| ty.as_ref().is_ok_and(|ty| ty == element))
            || matches!(element, Type::Unmodelled(_))
            || matches!(value.kind, ExprKind::Variable(_)) && self.locals.is_none()
            || has_effect(value);
        if is_unsure {
            return refuse(format!("pg_typeof of this value of type {}", value.ty));
        }
        Ok(typing::resolved(typing::string(&value.ty.to_string(), self.server)))
    }
}
