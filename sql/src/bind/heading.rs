//! The name that a server gives to a result column that has no alias, such as `?column?`.

use simdb_models::sql::{Expr, ExprKind, SubqueryTest};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::Binder;

impl Binder<'_> {
    pub fn heading(&self, written: &ast::Expr, bound: &Expr) -> String {
        if !self.server.is_postgres() {
            return match written {
                ast::Expr::Identifier(column) => column.value.clone(),
                ast::Expr::CompoundIdentifier(parts) => parts[parts.len() - 1].value.clone(),
                ast::Expr::Nested(inner) => self.heading(inner, bound),
                ast::Expr::Value(value) => {
                    value.value.clone().into_string().unwrap_or_else(|| value.to_string())
                }
                other => other.to_string(),
            };
        }
        self.own_name(written, bound).unwrap_or_else(|| fallback(written, &bound.ty).to_owned())
    }

    /// The name that shows through casts and brackets. Source: PostgreSQL, `FigureColnameInternal`.
    fn own_name(&self, written: &ast::Expr, bound: &Expr) -> Option<String> {
        use ast::Expr as E;
        let name = match written {
            E::Identifier(column) => return Some(self.text.name(column)),
            E::CompoundIdentifier(parts) => {
                return parts.last().map(|column| self.text.name(column));
            }
            E::Function(function) => return self.function_name(&function.name).ok(),
            E::Nested(inner)
            | E::Cast { expr: inner, .. }
            | E::Case { else_result: Some(inner), .. } => {
                return self.own_name(inner, bound);
            }
            // The last field that is named, and after only subscripts the array's own name.
            E::CompoundFieldAccess { root, access_chain } => {
                let field = access_chain.iter().rev().find_map(|access| match access {
                    ast::AccessExpr::Dot(field) => Some(field),
                    ast::AccessExpr::Subscript(_) => None,
                });
                return self.own_name(field.unwrap_or(root), bound);
            }
            E::Subquery(_) => return subquery_heading(bound),
            E::Exists { negated: false, .. } => "exists",
            E::Array(_) => "array",
            E::Extract { .. } => "extract",
            E::AtTimeZone { .. } => "timezone",
            E::Ceil { .. } => "ceil",
            E::Floor { .. } => "floor",
            E::Position { .. } => "position",
            E::Substring { shorthand: true, .. } => "substr",
            E::Substring { .. } => "substring",
            E::Trim { trim_where: Some(ast::TrimWhereField::Leading), .. } => "ltrim",
            E::Trim { trim_where: Some(ast::TrimWhereField::Trailing), .. } => "rtrim",
            E::Trim { .. } => "btrim",
            _ => return None,
        };
        Some(name.to_owned())
    }
}

fn subquery_heading(bound: &Expr) -> Option<String> {
    match &bound.kind {
        ExprKind::Subquery(SubqueryTest::Scalar, select) => {
            Some(select.outputs.first()?.name.clone())
        }
        _ => subquery_heading(bound.operands().last()?),
    }
}

fn fallback<'a>(written: &ast::Expr, ty: &'a Type) -> &'a str {
    match written {
        ast::Expr::Nested(inner) => fallback(inner, ty),
        ast::Expr::Cast {
            data_type: ast::DataType::Varchar(_) | ast::DataType::CharacterVarying(_),
            ..
        } => "varchar",
        ast::Expr::Cast { .. } | ast::Expr::TypedString(_) | ast::Expr::Interval(_) => {
            catalog_name(ty)
        }
        ast::Expr::Case { .. } => "case",
        _ => "?column?",
    }
}

/// A type's name in `pg_type`.
fn catalog_name(ty: &Type) -> &str {
    match ty {
        Type::Bool => "bool",
        Type::Int { bits: 16, .. } => "int2",
        Type::Int { bits: 32, .. } => "int4",
        Type::Int { .. } => "int8",
        Type::Decimal { .. } => "numeric",
        Type::Float { bits: 32 } => "float4",
        Type::Float { .. } => "float8",
        Type::Text { padded: true, .. } => "bpchar",
        Type::Bytes { .. } => "bytea",
        Type::Bit { .. } => "bit",
        Type::Date => "date",
        Type::Time { .. } => "time",
        Type::Timestamp { zoned: true, .. } => "timestamptz",
        Type::Timestamp { .. } => "timestamp",
        Type::Interval => "interval",
        Type::Enum(named) => &named.name,
        Type::Uuid => "uuid",
        Type::Json { normalized: true } => "jsonb",
        Type::Json { .. } => "json",
        Type::Array(element) => catalog_name(element),
        _ => "text",
    }
}
