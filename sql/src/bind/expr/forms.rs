//! The functions and literals that have a grammar of their own, such as `EXTRACT(day FROM …)`.

use simdb_models::sql::{CastKind, Expr};
use simdb_models::value::Type;
use sqlparser::ast;

use crate::bind::binder::{Binder, Bound, refuse, refuse_present};
use crate::catalog::named_collation;
use crate::syntax::{INNODB, POSTGRES};
use crate::typing;

impl Binder<'_> {
    /// A built-in function with named arguments, as in `make_interval(days => 1)`.
    pub(super) fn call_with_names(&mut self, function: &ast::Function) -> Bound<Option<Expr>> {
        use ast::FunctionArg::{ExprNamed, Named, Unnamed};
        use ast::FunctionArgExpr::Expr as Plain;
        let ast::FunctionArguments::List(list) = &function.args else { return Ok(None) };
        if !self.server.is_postgres() || list.args.iter().all(|it| matches!(it, Unnamed(_))) {
            return Ok(None);
        }
        let name = self.function_name(&function.name)?;
        let is_plain =
            function.over.is_none() && function.filter.is_none() && list.clauses.is_empty();
        if !is_plain || !typing::function_names(self.server).any(|known| known == name) {
            return Ok(None);
        }
        let mut given = Vec::new();
        for argument in &list.args {
            let (label, value) = match argument {
                Unnamed(Plain(value)) => (None, value),
                Named { name, arg: Plain(value), operator: _ }
                | ExprNamed { name: ast::Expr::Identifier(name), arg: Plain(value), operator: _ } => {
                    (Some(self.text.name(name)), value)
                }
                other => return refuse(format!("the argument `{other}`")),
            };
            given.push((label, self.expr(value)?));
        }
        self.apply(&name, typing::positional(&name, given)?).map(Some)
    }

    pub(super) fn special_form(&mut self, expr: &ast::Expr) -> Bound<Expr> {
        use ast::Expr as E;
        let is_plain = |field: &ast::CeilFloorKind| {
            matches!(field, ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime))
        };
        match expr {
            E::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: false }) => {
                let literal = self.literal(&value.value)?;
                // MySQL rejects a bad `DATE '…'`, where a CAST would give NULL.
                let kind =
                    if self.server.is_postgres() { CastKind::Explicit } else { CastKind::Implicit };
                self.convert(literal, data_type, kind)
            }
            E::Convert {
                is_try: false,
                expr,
                data_type: Some(ty),
                charset: None,
                target_before_value: false,
                styles,
            } if styles.is_empty() => {
                self.only_on(INNODB, "CONVERT to a type")?;
                self.cast(&ast::CastKind::Cast, expr, ty)
            }
            E::Prefixed { prefix, value } if prefix.value.eq_ignore_ascii_case("_binary") => {
                self.only_on(INNODB, "character set before a string")?;
                Ok(typing::cast(self.expr(value)?, Type::BYTES, CastKind::Implicit, self.server)?)
            }
            E::Prefixed { prefix, value } if prefix.value.to_lowercase().starts_with("_utf8") => {
                self.only_on(INNODB, "character set before a string")?;
                self.expr(value)
            }
            E::Array(ast::Array { elem, named: true }) => {
                self.only_on(POSTGRES, "arrays")?;
                self.apply_named("array", &Vec::from_iter(elem))
            }
            E::Collate { expr, collation } if self.server.is_postgres() => {
                let name = self.last_part(collation)?.value.to_lowercase();
                let Some(named) = named_collation(Some(&name), self.text.profile) else {
                    return refuse(format!("the collation `{name}`"));
                };
                Ok(typing::collate(self.expr(expr)?, named.alphabet)?)
            }
            E::Collate { expr, collation } => {
                // A column's character set is not kept, and that of a literal is utf8mb4.
                let name = self.last_part(collation)?.value.to_lowercase();
                let named = named_collation(Some(&name), self.text.profile);
                let Some(named) = named.filter(|_| name.starts_with("utf8mb4_")) else {
                    return refuse(format!("the collation `{name}` in an expression"));
                };
                Ok(typing::mysql_collate(self.expr(expr)?, named)?)
            }
            E::Interval(interval) => self.interval(interval),
            E::Extract { field, syntax: ast::ExtractSyntax::From, expr } => {
                let field = typing::string(
                    field.to_string().to_lowercase().trim_matches('\''),
                    self.server,
                );
                Ok(typing::call("extract", vec![field, self.expr(expr)?], self.server)?)
            }
            E::AtTimeZone { timestamp, time_zone } => {
                self.apply_named("timezone", &[time_zone, timestamp])
            }
            E::Ceil { expr, field } if is_plain(field) => self.apply_named("ceil", &[expr]),
            E::Floor { expr, field } if is_plain(field) => self.apply_named("floor", &[expr]),
            E::Position { expr, r#in } => self.apply_named("position", &[expr, r#in]),
            E::Substring {
                expr,
                substring_from: Some(from),
                substring_for,
                special: _,
                shorthand: _,
            } => self.apply_named(
                "substring",
                &Vec::from_iter([&**expr, from].into_iter().chain(substring_for.as_deref())),
            ),
            E::Substring {
                expr,
                substring_from: None,
                substring_for: Some(count),
                special: _,
                shorthand: _,
            } if self.server.is_postgres() => {
                let arguments =
                    vec![self.expr(expr)?, typing::number("1", self.server)?, self.expr(count)?];
                self.apply("substring", arguments)
            }
            E::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    Some(ast::TrimWhereField::Both) | None => "btrim",
                };
                self.apply_named(
                    name,
                    &Vec::from_iter([&**expr].into_iter().chain(trim_what.as_deref())),
                )
            }
            _ => refuse(describe(expr)),
        }
    }

    fn interval(&mut self, interval: &ast::Interval) -> Bound<Expr> {
        let ast::Interval {
            value,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        } = interval;
        refuse_present(&[
            (
                last_field.is_some() && self.server.is_postgres(),
                "an interval with a range of fields",
            ),
            (
                leading_precision.or(*fractional_seconds_precision).is_some(),
                "an interval's precision",
            ),
        ])?;
        // MySQL's HOUR_MINUTE arrives as HOUR TO MINUTE.
        let fields = leading_field.iter().chain(last_field).map(|it| it.to_string().to_lowercase());
        let unit = fields.reduce(|first, last| format!("{first}_{last}"));
        Ok(typing::interval(self.expr(value)?, unit.as_deref(), self.server)?)
    }
}

/// Names an expression that is not modelled.
fn describe(expr: &ast::Expr) -> String {
    use ast::Expr as E;
    let name = match expr {
        E::MatchAgainst { .. } => "full-text search",
        E::GroupingSets(_) | E::Cube(_) | E::Rollup(_) => "grouping sets",
        other => return format!("the expression `{other}`"),
    };
    name.to_owned()
}
