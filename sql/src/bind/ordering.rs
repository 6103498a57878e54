//! ORDER BY, LIMIT, OFFSET and FETCH.

use simdb_models::profile::Server;
use simdb_models::sql::{CastKind, Expr, ExprKind, Output, Select, SortKey};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present, reject};
use super::grouping::columns_in;
use super::scope::Namespace;
use crate::syntax::POSTGRES;
use crate::typing;

/// The servers that have the standard's OFFSET … ROWS and FETCH FIRST.
const STANDARD: &[Server] = &[Server::Postgres, Server::Mariadb];

/// The clauses after a query's body.
#[derive(Clone, Copy, Default)]
pub struct QueryTail<'a> {
    pub order_by: &'a [ast::OrderByExpr],
    pub limit: Option<&'a ast::Expr>,
    pub offset: Option<&'a ast::Expr>,
    /// Written `OFFSET n ROWS`.
    pub offset_in_rows: bool,
    pub fetch: Option<&'a ast::Fetch>,
    pub locks: &'a [ast::LockClause],
}

impl<'a> QueryTail<'a> {
    pub fn of(query: &'a ast::Query) -> Bound<QueryTail<'a>> {
        let ast::Query {
            with: _,
            body: _,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse_present(&[
            (for_clause.is_some(), "FOR XML or FOR JSON"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "pipe operators"),
        ])?;
        let order_by = match order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), interpolate: None }) => {
                keys
            }
            Some(other) => return refuse(format!("`{other}`")),
        };
        let mut offset_in_rows = false;
        let (limit, offset) = match limit_clause {
            None => (None, None),
            Some(ast::LimitClause::OffsetCommaLimit { offset, limit }) => {
                (Some(limit), Some(offset))
            }
            Some(ast::LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse_present(&[(!limit_by.is_empty(), "LIMIT BY")])?;
                offset_in_rows =
                    offset.as_ref().is_some_and(|offset| offset.rows != ast::OffsetRows::None);
                (limit.as_ref(), offset.as_ref().map(|ast::Offset { value, rows: _ }| value))
            }
        };
        Ok(QueryTail { order_by, limit, offset, offset_in_rows, fetch: fetch.as_ref(), locks })
    }

    pub fn is_empty(&self) -> bool {
        let QueryTail { order_by, limit, offset, offset_in_rows: _, fetch, locks } = self;
        order_by.is_empty() && limit.or(*offset).is_none() && fetch.is_none() && locks.is_empty()
    }
}

impl Binder<'_> {
    pub fn order_and_limit(&mut self, select: &mut Select, tail: &QueryTail) -> Bound<()> {
        for key in tail.order_by {
            let expr = self.sort_expr(&key.expr, &select.outputs)?;
            select.order_by.push(self.sort_key(key, expr)?);
        }
        select.offset = tail.offset.map(|count| self.row_count(count)).transpose()?;
        select.limit = tail.limit.map(|count| self.row_count(count)).transpose()?;
        if let Some(ast::Fetch { with_ties, percent, quantity }) = tail.fetch {
            self.only_on(STANDARD, "FETCH FIRST; write LIMIT")?;
            refuse_present(&[
                (*with_ties, "WITH TIES"),
                (*percent, "PERCENT"),
                (select.limit.is_some(), "both LIMIT and FETCH"),
            ])?;
            select.limit = Some(match quantity {
                Some(count) => self.row_count(count)?,
                None => self.as_row_count(typing::number("1", self.server)?)?,
            });
        }
        if select.offset.is_some() && select.limit.is_none() {
            let servers = if tail.offset_in_rows { STANDARD } else { POSTGRES };
            self.only_on(servers, "OFFSET without LIMIT")?;
        }
        Ok(())
    }

    fn row_count(&mut self, written: &ast::Expr) -> Bound<Expr> {
        use ast::Value::{Number, Placeholder};
        let is_plain = match written {
            ast::Expr::Value(count) => matches!(count.value, Number(..) | Placeholder(_)),
            ast::Expr::Identifier(_) => self.locals.is_some(),
            _ => false,
        };
        if !is_plain {
            self.only_on(POSTGRES, "LIMIT or OFFSET but a plain number")?;
        }
        let count = self.within(Namespace::default(), |binder| binder.expr(written))?;
        // It is computed before the block's first row, when only the blocks round it have one.
        let own = self.scopes.last().into_iter().flat_map(|scope| &scope.names.items);
        let own =
            Vec::from_iter(own.flat_map(|item| &item.columns).flat_map(|it| columns_in(&it.expr)));
        if columns_in(&count).iter().any(|column| own.contains(column)) {
            return refuse("a column of the query itself in its LIMIT or OFFSET");
        }
        self.as_row_count(count)
    }

    fn as_row_count(&self, count: Expr) -> Bound<Expr> {
        // MySQL has no OFFSET without LIMIT, so people write `LIMIT 18446744073709551615`.
        if matches!(count.ty, Type::Int { bits: 64, unsigned: true })
            && matches!(count.kind, ExprKind::Literal(_))
        {
            return Ok(typing::number(&i64::MAX.to_string(), self.server)?);
        }
        Ok(typing::cast(count, Type::BIGINT, CastKind::Implicit, self.server)?)
    }

    /// In ORDER BY a bare name means an output before it means a column.
    pub fn sort_expr(&mut self, written: &ast::Expr, outputs: &[Output]) -> Bound<Expr> {
        let named = match written {
            ast::Expr::Identifier(name) => self.only_match(outputs, name)?,
            _ => self.numbered_output(written, outputs)?,
        };
        Ok(typing::resolved(match named {
            Some(output) => self.copy(&output)?,
            None => self.expr(written)?,
        }))
    }

    /// The output that a bare number stands for in ORDER BY or GROUP BY.
    pub fn numbered_output(&self, written: &ast::Expr, outputs: &[Output]) -> Bound<Option<Expr>> {
        let ast::Expr::Value(constant) = written else { return Ok(None) };
        let digits = match &constant.value {
            ast::Value::Number(digits, _) => digits,
            ast::Value::Null | ast::Value::SingleQuotedString(_) | ast::Value::Boolean(_)
                if self.server.is_postgres() =>
            {
                return reject("42601", "non-integer constant in ORDER BY or GROUP BY");
            }
            _ => return Ok(None),
        };
        let position = digits.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        match position.and_then(|position| outputs.get(position)) {
            Some(output) => Ok(Some(output.expr.clone())),
            None => Err(self
                .error_at_node(written, format!("there is no column {digits} in the select list"))
                .with_help("a bare number here counts the selected columns from 1")
                .into()),
        }
    }

    pub fn check_sortable(&self, key: &Expr) -> Bound<()> {
        match (&key.ty, self.server) {
            (Type::Json { normalized: false }, Server::Postgres) => {
                reject("42883", "could not identify an ordering operator for type json")
            }
            (Type::Json { .. }, Server::Mysql) => refuse("sorting or grouping by JSON"),
            _ => Ok(()),
        }
    }

    pub fn sort_key(&self, written: &ast::OrderByExpr, expr: Expr) -> Bound<SortKey> {
        let ast::OrderByExpr {
            expr: _,
            options: ast::OrderByOptions { sort, nulls_first },
            with_fill,
        } = written;
        refuse_present(&[
            (with_fill.is_some(), "WITH FILL"),
            (matches!(sort, Some(ast::OrderBySort::Using(_))), "ORDER BY … USING"),
        ])?;
        if nulls_first.is_some() {
            self.only_on(POSTGRES, "NULLS FIRST or NULLS LAST")?;
        }
        self.check_sortable(&expr)?;
        let descending = matches!(sort, Some(ast::OrderBySort::Desc));
        // NULL is the greatest value on PostgreSQL, and the least on the others.
        let nulls_first = nulls_first.unwrap_or(descending == self.server.is_postgres());
        Ok(SortKey { expr, descending, nulls_first })
    }
}
