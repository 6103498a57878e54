//! Aggregates, GROUP BY and HAVING.
//!
//! An aggregate call becomes a column of one more source, the group's row of results. Any other
//! column must have one value in the group. PostgreSQL knows that of the keys, and of a table whose
//! primary key is among them. MySQL also follows unique keys and the equalities in WHERE. MariaDB
//! does not ask, and takes the group's first row.

use std::collections::HashSet;

use simdb_models::id::{ColumnId, SourceId};
use simdb_models::profile::Server;
use simdb_models::schema::{Deferral, IndexState};
use simdb_models::sql::{
    Aggregate, Comparison, Expr, ExprKind, FromItem, Grouping, Output, Select,
};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, reject};
use super::call::Call;
use super::join::FromClause;
use super::predicate::is_true;
use super::query::MAX_OUTPUTS;
use super::scope::Aggregates;
use crate::syntax::{INNODB, POSTGRES};
use crate::typing;

/// A column of one of the statement's sources.
type ColumnRef = (SourceId, ColumnId);

impl Binder<'_> {
    pub fn aggregate(&mut self, name: &str, call: Call) -> Bound<Expr> {
        // The list is taken out of the scope while the arguments are bound, so that an aggregate
        // among them is rejected.
        let Some(mut aggregates) = self.scopes.last_mut().and_then(|scope| scope.aggregates.take())
        else {
            if self.scopes.iter().any(|scope| scope.aggregates.is_some()) {
                return refuse("an aggregate in a subquery's WHERE");
            }
            return self.reject_either(
                ("42803", "aggregate functions are not allowed here"),
                ("1111", "Invalid use of group function"),
            );
        };
        let windows = self.scope().windows.take();
        self.scope().in_aggregate = true;
        let aggregate = self.aggregate_call(name, call)?;
        self.scope().in_aggregate = false;
        self.scope().windows = windows;
        let own = self
            .scope()
            .names
            .columns
            .iter()
            .flat_map(|column| columns_in(&column.expr))
            .collect::<HashSet<_>>();
        let named: HashSet<ColumnRef> = aggregate.arguments.iter().flat_map(columns_in).collect();
        let has_subquery =
            |expr: &Expr| expr.contains(|kind| matches!(kind, ExprKind::Subquery(..)));
        if !named.is_empty()
            && named.is_disjoint(&own)
            && !aggregate.arguments.iter().any(has_subquery)
        {
            return refuse("an aggregate over the columns of an outer query");
        }
        let result = self.add_aggregate(&mut aggregates, aggregate)?;
        self.scope().aggregates = Some(aggregates);
        Ok(result)
    }

    pub fn aggregate_call(&mut self, name: &str, call: Call) -> Bound<Aggregate> {
        let Call { mut arguments, star, distinct, filter, mut order_by, separator, within_group } =
            call;
        // These take the value that they sort after WITHIN GROUP.
        match (matches!(name, "percentile_cont" | "percentile_disc" | "mode"), within_group) {
            (true, [key]) if order_by.is_empty() && !distinct => {
                arguments.insert(0, &key.expr);
                order_by = within_group;
            }
            (false, []) => {}
            _ => return refuse(format!("`{name}` with or without this WITHIN GROUP")),
        }
        if star != arguments.is_empty() {
            return refuse(format!("`{name}` without an argument"));
        }
        let mut arguments = self.exprs(arguments)?;
        if name == "group_concat" {
            let comma = ast::Value::SingleQuotedString(",".to_owned());
            arguments.push(self.literal(separator.unwrap_or(&comma))?);
        } else if separator.is_some() {
            self.only_on(INNODB, "SEPARATOR")?;
            return refuse(format!("SEPARATOR in `{name}`"));
        }
        if filter.is_some() {
            self.only_on(POSTGRES, "FILTER on an aggregate")?;
        }
        let filter = filter.map(|filter| self.condition(filter)).transpose()?;
        let mut keys = Vec::new();
        for key in order_by {
            if matches!(key.expr, ast::Expr::Value(_)) {
                return refuse("a constant in an aggregate's ORDER BY");
            }
            let expr = self.expr(&key.expr)?;
            keys.push(self.sort_key(key, expr)?);
        }
        Ok(Aggregate { distinct, filter, order_by: keys, ..self.plain_aggregate(name, arguments)? })
    }

    fn plain_aggregate(&self, name: &str, arguments: Vec<Expr>) -> Bound<Aggregate> {
        let Some(typed) = typing::aggregate(name, arguments, self.server) else {
            return refuse(format!("the aggregate `{name}`"));
        };
        let (function, arguments, ty) = typed?;
        if matches!(ty, Type::Bytes { .. }) && self.text.profile.is_before(Server::Postgres, 18) {
            return reject("42883", format!("function {name}(bytea) does not exist"));
        }
        Ok(Aggregate {
            function,
            arguments,
            distinct: false,
            filter: None,
            order_by: Vec::new(),
            ty,
        })
    }

    fn add_aggregate(&mut self, aggregates: &mut Aggregates, aggregate: Aggregate) -> Bound<Expr> {
        let results = aggregates.results.map_or_else(|| self.new_source(0), Ok)?;
        let list = &mut aggregates.list;
        let position = list.iter().position(|known| *known == aggregate).unwrap_or(list.len());
        let column = Expr::column(results, ColumnId(position as u16), aggregate.ty.clone());
        if position == list.len() {
            list.push(aggregate);
        }
        self.check_limit(list.len(), MAX_OUTPUTS, "aggregates in one query")?;
        self.source_widths[results.index()] = list.len();
        aggregates.results = Some(results);
        Ok(column)
    }

    /// `ARRAY(query)`, as `(SELECT coalesce(array_agg(c), '{}') FROM (query))`.
    pub fn array_of(&mut self, query: &ast::Query) -> Bound<Expr> {
        let rows = self.subquery(query)?;
        let rows = self.derived(rows, None)?;
        self.array_of_rows(rows)
    }

    pub fn array_of_rows(&mut self, FromClause { from, filter, names }: FromClause) -> Bound<Expr> {
        let aggregate = self.plain_aggregate(
            "array_agg",
            names.columns.into_iter().map(|column| column.expr).collect(),
        )?;
        let results = self.new_source(1)?;
        let all = Expr::column(results, ColumnId(0), aggregate.ty.clone());
        let expr = self.coalesce(vec![all, typing::string("{}", self.server)])?;
        let grouping =
            Some(Grouping { keys: Vec::new(), aggregates: vec![aggregate], results, having: None });
        let outputs = vec![Output { name: "array".to_owned(), expr }];
        let select = Select { from, filter, grouping, outputs, ..self.new_select()? };
        self.scalar(select)
    }

    pub fn group_clauses(
        &mut self,
        outputs: &[Output],
        group_by: &[ast::Expr],
        having: Option<&ast::Expr>,
    ) -> Bound<(Vec<Expr>, Option<Expr>)> {
        let (aggregates, windows) = (self.scope().aggregates.take(), self.scope().windows.take());
        // On PostgreSQL, brackets round several keys mean nothing.
        let is_postgres = self.server.is_postgres();
        let written = group_by.iter().flat_map(|key| match key {
            ast::Expr::Tuple(keys) if is_postgres && !keys.is_empty() => keys,
            _ => std::slice::from_ref(key),
        });
        let keys = written.map(|key| self.group_key(key, outputs)).collect::<Bound<Vec<_>>>()?;
        let results = aggregates.as_ref().and_then(|aggregates| aggregates.results);
        if results.is_some_and(|results| keys.iter().any(|key| key.mentions(results))) {
            return self.reject_either(
                ("42803", "aggregate functions are not allowed in GROUP BY"),
                ("1056", "Can't group on an aggregate"),
            );
        }
        self.scope().aggregates = aggregates;
        // In HAVING, MySQL's aliases hide every column that is not a key.
        let keyed = |column: &Output| keys.contains(&column.expr);
        let columns = self
            .scope()
            .names
            .columns
            .iter()
            .filter(|column| keyed(column))
            .cloned()
            .collect::<Vec<_>>();
        let hidden =
            |alias: &&Output| columns.iter().any(|key| self.text.same(&key.name, &alias.name));
        let preferred = outputs
            .iter()
            .filter(|alias| !self.server.is_postgres() && !hidden(alias))
            .cloned()
            .collect();
        self.scope().preferred = preferred;
        let having = having.map(|having| self.condition(having)).transpose()?;
        self.scope().preferred.clear();
        if let Some(results) = windows.as_ref().and_then(|windows| windows.results)
            && keys.iter().chain(&having).any(|expr| expr.mentions(results))
        {
            return match self.server {
                Server::Postgres => reject("42P20", "window functions are not allowed in GROUP BY"),
                _ => refuse("the alias of a window function in GROUP BY or HAVING"),
            };
        }
        self.scope().windows = windows;
        Ok((keys, having))
    }

    /// After HAVING, MariaDB lets no expression name an aggregate by its alias.
    pub fn hide_aggregate_aliases(&mut self) {
        let is_mariadb = self.server == Server::Mariadb;
        let scope = self.scope();
        if let Some(Aggregates { results: Some(results), list: _ }) = scope.aggregates
            && is_mariadb
        {
            scope.aliases.retain(|alias| !alias.expr.mentions(results));
        }
    }

    /// In GROUP BY a bare name means a column before it means an output.
    fn group_key(&mut self, written: &ast::Expr, outputs: &[Output]) -> Bound<Expr> {
        let columns = self.scope().names.columns.clone();
        let named = match written {
            ast::Expr::Identifier(name) if self.only_match(&columns, name)?.is_none() => {
                self.only_match(outputs, name)?
            }
            _ => self.numbered_output(written, outputs)?,
        };
        match named {
            Some(output) => self.copy(&output),
            None => self.expr(written),
        }
        .and_then(|key| self.check_sortable(&key).map(|()| key))
    }

    /// Makes the block a grouped one, if it has keys, aggregates or a HAVING.
    pub fn group(
        &mut self,
        select: &mut Select,
        keys: Vec<Expr>,
        having: Option<Expr>,
    ) -> Bound<()> {
        let Aggregates { results, list } = self.scope().aggregates.take().unwrap_or_default();
        if keys.is_empty() && list.is_empty() && (having.is_none() || !self.server.is_postgres()) {
            // Without groups, MySQL's HAVING is a WHERE that no index serves.
            select.filter.extend(having.map(is_true));
            return Ok(());
        }
        let results = results.map_or_else(|| self.new_source(0), Ok)?;
        select.grouping = Some(Grouping { keys, aggregates: list, results, having });
        self.findings.has_groups = true;
        Ok(())
    }

    /// `later` is what the block computes from its groups outside its own clauses.
    pub fn check_grouped(&self, select: &Select, later: Vec<&Expr>) -> Bound<()> {
        let is_checked = self.session.get().settings.sql_mode.full_group_by;
        let Some(Grouping { keys, having, .. }) = select.grouping.as_ref().filter(|_| is_checked)
        else {
            return Ok(());
        };
        // MariaDB does not reason about which columns a key decides.
        let is_naive = self.server == Server::Mariadb;
        let fixed = if is_naive { Default::default() } else { self.fixed_columns(select, keys) };
        // MySQL drops the ORDER BY of a query that gives one row.
        let sorted =
            select.order_by.iter().filter(|_| self.server.is_postgres() || !keys.is_empty());
        let outputs = select.outputs.iter().map(|output| &output.expr);
        let mut used = outputs.chain(sorted.map(|key| &key.expr)).chain(having).chain(later);
        let Some((item, column)) =
            used.find_map(|expr| ungrouped_column(expr, keys, &fixed, &select.from))
        else {
            return Ok(());
        };
        let name = match item.table() {
            Some(table) => {
                format!("{}.{}", item.name, self.schema.table(table).column(column).name)
            }
            None => item.name.clone(),
        };
        let simple =
            select.from.iter().all(|item| item.table().is_some() && item.left_join.is_none());
        match self.server {
            Server::Postgres => reject(
                "42803",
                format!(
                    "column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
                ),
            ),
            Server::Mariadb => {
                refuse(format!("`{name}` outside GROUP BY, under ONLY_FULL_GROUP_BY"))
            }
            _ if !simple => refuse(format!(
                "`{name}` outside GROUP BY, with an outer join or a subquery in FROM"
            )),
            _ => reject(
                if keys.is_empty() { "1140" } else { "1055" },
                format!(
                    "nonaggregated column '{name}' is incompatible with sql_mode=only_full_group_by"
                ),
            ),
        }
    }

    /// The columns that the server knows to have one value in each group.
    fn fixed_columns(&self, select: &Select, keys: &[Expr]) -> HashSet<ColumnRef> {
        let mut fixed: HashSet<ColumnRef> = keys.iter().filter_map(column_ref).collect();
        let mysql = !self.server.is_postgres();
        let is_own =
            |(source, _): &ColumnRef| select.from.iter().any(|item| item.source == *source);
        loop {
            let before = fixed.len();
            for condition in select.filter.iter().filter(|_| mysql) {
                if let ExprKind::Compare { op: Comparison::Equal, left, right, .. } =
                    &condition.kind
                {
                    for (one, other) in [(left, right), (right, left)] {
                        if columns_in(other)
                            .iter()
                            .all(|column_ref| fixed.contains(column_ref) || !is_own(column_ref))
                        {
                            fixed.extend(column_ref(one));
                        }
                    }
                }
            }
            for item in &select.from {
                let Some(table) = item.table().map(|id| self.schema.table(id)) else { continue };
                let is_fixed = |column| {
                    fixed.contains(&(item.source, column)) && table.column(column).not_null
                };
                let mut unique = table.indexes.iter().filter(|index| {
                    (index.primary || mysql && index.unique)
                        && index.state == IndexState::Valid
                        && index.deferral == Deferral::NotDeferrable
                });
                if unique.any(|index| {
                    index.keys.iter().all(|key| key.expr.as_column().is_some_and(is_fixed))
                }) {
                    fixed.extend(
                        (0..table.columns.len() as u16)
                            .map(|column| (item.source, ColumnId(column))),
                    );
                }
            }
            if fixed.len() == before {
                return fixed;
            }
        }
    }
}

/// A column of `from` in the expression that may differ within a group.
fn ungrouped_column<'a>(
    expr: &Expr,
    keys: &[Expr],
    fixed: &HashSet<ColumnRef>,
    from: &'a [FromItem],
) -> Option<(&'a FromItem, ColumnId)> {
    let ungrouped = |column_ref: ColumnRef| {
        Some((
            from.iter().find(|item| item.source == column_ref.0 && !fixed.contains(&column_ref))?,
            column_ref.1,
        ))
    };
    match &expr.kind {
        _ if keys.contains(expr) => None,
        ExprKind::Column(..) | ExprKind::Subquery(..) => {
            columns_in(expr).into_iter().find_map(ungrouped)
        }
        _ => expr
            .operands()
            .into_iter()
            .find_map(|operand| ungrouped_column(operand, keys, fixed, from)),
    }
}

fn column_ref(expr: &Expr) -> Option<ColumnRef> {
    match expr.kind {
        ExprKind::Column(source, column) => Some((source, column)),
        _ => None,
    }
}

/// Every column that the expression names.
pub fn columns_in(expr: &Expr) -> Vec<ColumnRef> {
    let mut found = Vec::new();
    expr.walk(&mut |expr| found.extend(column_ref(expr)));
    found
}
