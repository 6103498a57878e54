//! Query blocks, set operations and VALUES lists.

use simdb_models::profile::Server;
use simdb_models::sql::{FromItem, Output, Relation, Select, SetOperator, Window};
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present, reject};
use super::join::FromClause;
use super::local::fields_of;
use super::ordering::QueryTail;
use super::scope::Aggregates;
use super::sets::is_grouped_by;
use crate::syntax::{POSTGRES, WHOLE_ROW};
use crate::typing;

/// PostgreSQL's own limit, and less than a `ColumnId` can count.
pub const MAX_OUTPUTS: usize = 1664;

impl Binder<'_> {
    /// Binds a query. Its outputs may still be of unknown type, for a UNION or an INSERT to decide.
    pub fn query(&mut self, query: &ast::Query) -> Bound<Select> {
        self.nested(|binder| {
            binder.with(query.with.as_ref(), false, |binder| binder.query_body(query))
        })
    }

    /// A query whose WITH is already in scope.
    pub fn query_body(&mut self, query: &ast::Query) -> Bound<Select> {
        self.set_expr(&query.body, QueryTail::of(query)?)
    }

    pub fn set_expr(&mut self, body: &ast::SetExpr, mut tail: QueryTail) -> Bound<Select> {
        use ast::SetExpr as S;
        let rows = match body {
            S::Select(select) => return self.block(select, tail),
            S::Query(inner) if tail.is_empty() => return self.query(inner),
            S::Query(inner) => {
                let inner = resolve_outputs(self.query(inner)?);
                self.derived(inner, None)?
            }
            S::SetOperation { left, op, set_quantifier, right } => {
                let last;
                (last, tail) = self.split_tail(tail);
                self.nested(|binder| {
                    let sides = [
                        binder.set_expr(left, QueryTail::default())?,
                        binder.set_expr(right, last)?,
                    ];
                    binder.set_operation(sides, op, set_quantifier)
                })?
            }
            S::Values(values) => self.values(values)?,
            S::Table(_) => return refuse("TABLE as a query"),
            S::Insert(_) | S::Update(_) | S::Delete(_) | S::Merge(_) => {
                return refuse("a write inside a query");
            }
        };
        self.all_of(rows, tail)
    }

    /// What follows a UNION, as the part that belongs to its last query and the part that is its own. MySQL
    /// and MariaDB read a lone locking clause as part of the last SELECT.
    pub fn split_tail<'t>(&self, tail: QueryTail<'t>) -> (QueryTail<'t>, QueryTail<'t>) {
        let is_last = !self.server.is_postgres() && QueryTail { locks: &[], ..tail }.is_empty();
        if is_last { (tail, QueryTail::default()) } else { (QueryTail::default(), tail) }
    }

    /// `SELECT * FROM rows`.
    pub fn all_of(&mut self, rows: FromClause, tail: QueryTail) -> Bound<Select> {
        if !tail.locks.is_empty() && !self.server.is_postgres() {
            return refuse("a locking clause after brackets, or after a UNION's ORDER BY or LIMIT");
        }
        let FromClause { from, filter, names } = rows;
        let mut select =
            Select { from, filter, outputs: names.columns.clone(), ..self.new_select()? };
        self.within(names, |binder| {
            binder.order_and_limit(&mut select, &tail)?;
            binder.lock(&mut select, tail.locks)
        })?;
        Ok(select)
    }

    fn block(&mut self, written: &ast::Select, tail: QueryTail) -> Bound<Select> {
        let clauses = self.clauses(written)?;
        let FromClause { from, filter, names } =
            self.join_list(clauses.from, FromClause::default())?;
        let mut select = Select { from, filter, ..self.new_select()? };
        self.within(names, |binder| {
            binder.restrict(&mut select, clauses.selection)?;
            binder.scope().aggregates = Some(Aggregates::default());
            binder.allow_windows(clauses.windows)?;
            binder.scope().set_function = Some(None);
            select.outputs = binder.select_list(clauses.projection)?;
            binder.scope().earlier.clear();
            let functions = binder.scope().set_function.take().flatten();
            if !binder.server.is_postgres() {
                binder.scope().aliases = select.outputs.clone();
            }
            let (keys, having) =
                binder.group_clauses(&select.outputs, clauses.group_by, clauses.having)?;
            binder.hide_aggregate_aliases();
            binder.order_and_limit(&mut select, &tail)?;
            binder.distinct(&mut select, clauses.distinct)?;
            binder.group(&mut select, keys, having)?;
            binder.finish_block(&mut select, functions, tail.locks)
        })?;
        Ok(select)
    }

    /// Adds what comes after grouping: the locks, the windows, and then the functions that give rows.
    fn finish_block(
        &mut self,
        select: &mut Select,
        mut functions: Option<FromItem>,
        locks: &[ast::LockClause],
    ) -> Bound<()> {
        let windows = self.take_windows(select);
        let in_windows = windows.iter().flat_map(|all| &all.windows).flat_map(Window::expressions);
        let after_groups = functions.iter().filter(|functions| !is_grouped_by(select, functions));
        let later = Vec::from_iter(in_windows.chain(after_groups.flat_map(FromItem::arguments)));
        if let Some(functions) = functions.as_ref().filter(|_| windows.is_some()) {
            let mut earlier = later
                .iter()
                .copied()
                .chain(select.grouping.iter().flat_map(|grouping| &grouping.keys));
            let construct = "a function that gives rows, in a window or as a key beside one";
            refuse_present(&[(earlier.any(|expr| expr.mentions(functions.source)), construct)])?;
        }
        self.check_grouped(select, later)?;
        if self.server.is_postgres()
            && !locks.is_empty()
            && (windows.is_some() || functions.is_some())
        {
            return reject(
                "0A000",
                "FOR UPDATE is not allowed with window functions or set-returning functions",
            );
        }
        self.lock(select, locks)?;
        if let Some(windows) = windows {
            let arguments = functions.iter_mut().flat_map(FromItem::arguments_mut).collect();
            self.apply_windows(select, windows, arguments)?;
        }
        functions.map_or(Ok(()), |functions| self.apply_set_functions(select, functions))
    }

    /// Refuses every clause but the modelled ones.
    fn clauses<'s>(&self, select: &'s ast::Select) -> Bound<Clauses<'s>> {
        let ast::Select {
            select_token: _,
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        // SQL_NO_CACHE changes nothing, since the model has no query cache.
        let no_cache = ast::SelectModifiers { sql_no_cache: true, ..Default::default() };
        refuse_present(&[
            (into.is_some(), "SELECT INTO; a step's `-- into name` sets `:name`"),
            (
                select_modifiers.as_ref().is_some_and(|words| *words != no_cache),
                "SELECT's modifiers, such as STRAIGHT_JOIN",
            ),
            (qualify.is_some(), "QUALIFY"),
            (top.is_some(), "TOP"),
            (exclude.is_some(), "EXCLUDE"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (
                cluster_by.len() + distribute_by.len() + sort_by.len() > 0,
                "CLUSTER, DISTRIBUTE or SORT BY",
            ),
            (value_table_mode.is_some(), "SELECT AS"),
            (*flavor != ast::SelectFlavor::Standard, "FROM before SELECT"),
        ])?;
        let group_by = match group_by {
            ast::GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys,
            other => return refuse(format!("`{other}`")),
        };
        let (distinct, selection, having) =
            (distinct.as_ref(), selection.as_ref(), having.as_ref());
        Ok(Clauses {
            distinct,
            projection,
            from,
            selection,
            group_by,
            having,
            windows: named_window,
        })
    }

    pub fn select_list(&mut self, items: &[ast::SelectItem]) -> Bound<Vec<Output>> {
        use ast::{SelectItem as I, SelectItemQualifiedWildcardKind::ObjectName};
        let mut outputs = Vec::new();
        for item in items {
            match item {
                // The server too computes the record again for each field.
                I::UnnamedExpr(ast::Expr::CompoundFieldAccess { root, access_chain }) if matches!(&access_chain[..], [ast::AccessExpr::Dot(ast::Expr::Identifier(all))] if all.value == WHOLE_ROW) =>
                {
                    let record = self.expr(root)?;
                    if record.ty.fields().is_empty() {
                        return reject("42809", format!("type {} is not composite", record.ty));
                    }
                    outputs.extend(fields_of(&record));
                }
                I::UnnamedExpr(written) => {
                    let expr = self.expr(written)?;
                    outputs.push(Output { name: self.heading(written, &expr), expr });
                }
                I::ExprWithAlias { expr, alias } => {
                    let output = Output { name: self.text.name(alias), expr: self.expr(expr)? };
                    if !self.server.is_postgres() {
                        self.scope().earlier.push(output.clone());
                    }
                    outputs.push(output);
                }
                I::Wildcard(options) if is_plain(options) => {
                    if self.scope().names.items.is_empty() {
                        return self.reject_either(
                            ("42601", "SELECT * with no tables specified is not valid"),
                            ("1096", "No tables used"),
                        );
                    }
                    outputs.extend_from_slice(&self.scope().names.columns);
                }
                I::QualifiedWildcard(ObjectName(table), options) if is_plain(options) => {
                    outputs.extend_from_slice(&self.item(self.last_part(table)?)?.columns);
                }
                other => return refuse(format!("`{other}` in a select list")),
            }
            self.check_limit(outputs.len(), MAX_OUTPUTS, "columns in one list")?;
        }
        Ok(outputs)
    }

    pub fn check_same_width(&self, left: &Select, right: &Select, operator: &str) -> Bound<()> {
        if left.outputs.len() == right.outputs.len() {
            return Ok(());
        }
        self.reject_either(
            ("42601", &format!("each {operator} query must have the same number of columns")),
            ("1222", "The used SELECT statements have a different number of columns"),
        )
    }

    pub fn set_operation(
        &mut self,
        sides: [Select; 2],
        op: &ast::SetOperator,
        quantifier: &ast::SetQuantifier,
    ) -> Bound<FromClause> {
        let operator = match op {
            ast::SetOperator::Union => SetOperator::Union,
            ast::SetOperator::Intersect => SetOperator::Intersect,
            ast::SetOperator::Except => SetOperator::Except,
            ast::SetOperator::Minus => return refuse("MINUS"),
        };
        let all = match quantifier {
            ast::SetQuantifier::All => true,
            ast::SetQuantifier::Distinct | ast::SetQuantifier::None => false,
            other => return refuse(format!("{op} {other}")),
        };
        let [mut left, mut right] = sides.map(Box::new);
        if self.server.is_postgres() && !(left.locks.is_empty() && right.locks.is_empty()) {
            return reject("0A000", "FOR UPDATE is not allowed with UNION/INTERSECT/EXCEPT");
        }
        self.check_same_width(&left, &right, &op.to_string())?;
        let mut columns = Vec::new();
        for (one, other) in left.outputs.iter_mut().zip(&mut right.outputs) {
            columns.push((
                one.name.clone(),
                typing::unify(&mut [&mut one.expr, &mut other.expr], self.server)?,
            ));
        }
        self.relation(
            Relation::SetOperation { op: operator, all, left, right },
            &op.to_string(),
            columns,
        )
    }

    fn values(&mut self, values: &ast::Values) -> Bound<FromClause> {
        let ast::Values { explicit_row, value_keyword: _, rows } = values;
        if *explicit_row {
            self.only_on(&[Server::Mysql], "VALUES ROW(…)")?;
        } else {
            self.only_on(&[Server::Postgres, Server::Mariadb], "VALUES as a query without ROW(…)")?;
        }
        let bind = |binder: &mut Self| {
            rows.iter().map(|row| binder.exprs(&row.content)).collect::<Bound<Vec<_>>>()
        };
        let mut bound = self.within(Default::default(), bind)?;
        let first = rows.first().map_or(&[][..], |row| &row.content);
        if bound.iter().any(|row| row.len() != first.len()) {
            return self.reject_either(
                ("42601", "VALUES lists must all be the same length"),
                ("1136", "Column count doesn't match value count"),
            );
        }
        let mut columns = Vec::new();
        for (position, written) in first.iter().enumerate() {
            let name = match self.server {
                Server::Postgres => format!("column{}", position + 1),
                Server::Mysql => format!("column_{position}"),
                Server::Mariadb => self.heading(written, &bound[0][position]),
            };
            let mut column: Vec<_> = bound.iter_mut().map(|row| &mut row[position]).collect();
            columns.push((name, typing::unify(&mut column, self.server)?));
        }
        self.relation(Relation::Values(bound), "VALUES", columns)
    }

    fn distinct(&mut self, select: &mut Select, distinct: Option<&ast::Distinct>) -> Bound<()> {
        let sorted_by =
            |keys: &[_]| select.order_by.iter().take_while(|key| keys.contains(&key.expr)).count();
        select.distinct = match distinct {
            None | Some(ast::Distinct::All) => Vec::new(),
            Some(ast::Distinct::Distinct) => {
                let keys = select
                    .outputs
                    .iter()
                    .map(|output| self.copy(&output.expr))
                    .collect::<Bound<Vec<_>>>()?;
                match self.server {
                    _ if sorted_by(&keys) == select.order_by.len() => keys,
                    Server::Postgres => {
                        return reject(
                            "42P10",
                            "for SELECT DISTINCT, ORDER BY expressions must appear in select list",
                        );
                    }
                    _ => return refuse("DISTINCT with an ORDER BY that is not in the select list"),
                }
            }
            Some(ast::Distinct::On(written)) => {
                self.only_on(POSTGRES, "DISTINCT ON")?;
                let keys = written
                    .iter()
                    .map(|key| self.sort_expr(key, &select.outputs))
                    .collect::<Bound<Vec<_>>>()?;
                if sorted_by(&keys) < keys.len().min(select.order_by.len()) {
                    return reject(
                        "42P10",
                        "SELECT DISTINCT ON expressions must match initial ORDER BY expressions",
                    );
                }
                keys
            }
        };
        Ok(())
    }
}

struct Clauses<'a> {
    distinct: Option<&'a ast::Distinct>,
    projection: &'a [ast::SelectItem],
    from: &'a [ast::TableWithJoins],
    selection: Option<&'a ast::Expr>,
    group_by: &'a [ast::Expr],
    having: Option<&'a ast::Expr>,
    windows: &'a [ast::NamedWindowDefinition],
}

/// Whether a `*` stands alone, without another dialect's EXCEPT or REPLACE.
fn is_plain(options: &ast::WildcardAdditionalOptions) -> bool {
    matches!(
        options,
        ast::WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike: None,
            opt_exclude: None,
            opt_except: None,
            opt_replace: None,
            opt_rename: None,
            opt_alias: None,
        }
    )
}

/// Gives a type to the outputs that their context gave none.
pub fn resolve_outputs(mut select: Select) -> Select {
    select.outputs = resolved(select.outputs);
    select
}

pub fn resolved(outputs: Vec<Output>) -> Vec<Output> {
    outputs
        .into_iter()
        .map(|Output { name, expr }| Output { name, expr: typing::resolved(expr) })
        .collect()
}
