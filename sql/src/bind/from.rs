//! The items of a FROM clause: tables and subqueries, and the way to views and functions.

use simdb_models::id::{ColumnId, IndexId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::IndexState;
use simdb_models::sql::{Expr, ExprKind, FromItem, IndexHint, Output, Relation, Select};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound, has_effect, refuse, refuse_present, reject};
use super::join::FromClause;
use super::query::resolve_outputs;
use super::scope::{Namespace, NamespaceItem, WholeRow};
use super::sets::Callee;
use crate::syntax::POSTGRES;

/// A merged subquery's outputs are copied to wherever they are named, so they must be small.
const MAX_MERGED_OUTPUT_NODES: usize = 16;

/// Reserved words of PostgreSQL that call a function with no brackets.
#[rustfmt::skip]
const BARE_FUNCTIONS: [&str; 8] = [
    "current_catalog", "current_date", "current_time", "current_timestamp", "current_user", "localtime",
    "localtimestamp", "session_user",
];

impl Binder<'_> {
    /// Binds one item of FROM. `left` holds the names that a lateral item may use.
    pub fn factor(&mut self, factor: &ast::TableFactor, left: &Namespace) -> Bound<FromClause> {
        use ast::TableFactor as F;
        match factor {
            F::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives,
                inheritance,
            } => {
                refuse_present(&[
                    (!partitions.is_empty(), "partitions"),
                    (sample.is_some(), "TABLESAMPLE"),
                    (*with_ordinality && args.is_none(), "WITH ORDINALITY after a table"),
                    (version.is_some(), "a table as of a time"),
                    (!with_hints.is_empty(), "WITH (…) after a table"),
                    (json_path.is_some(), "a JSON path after a table"),
                ])?;
                if inheritance.is_some() {
                    self.only_on(POSTGRES, "ONLY")?;
                }
                if let Some(ast::TableInheritance::Only { .. }) = inheritance
                    && let Ok(table) = self.find_table(name)
                {
                    self.check_only(table)?;
                }
                match args {
                    None => self.named(name, alias.as_ref(), index_directives),
                    Some(ast::TableFunctionArgs { args, settings: None }) => self.table_function(
                        Callee::Named(name, args),
                        *with_ordinality,
                        alias.as_ref(),
                        left,
                    ),
                    Some(_) => refuse("SETTINGS"),
                }
            }
            F::Derived { lateral, subquery, alias, sample: None } => {
                if alias.is_none() {
                    self.since_postgres(16, "a subquery in FROM without an alias")?;
                }
                self.subquery_item(*lateral, subquery, alias.as_ref(), left)
            }
            F::Function { lateral: _, name, args, with_ordinality, alias } => self.table_function(
                Callee::Named(name, args),
                *with_ordinality,
                alias.as_ref(),
                left,
            ),
            F::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality,
            } => self.table_function(
                Callee::Unnest(array_exprs),
                *with_ordinality,
                alias.as_ref(),
                left,
            ),
            F::JsonTable { json_expr, json_path, columns, alias } => {
                let Some(alias) = alias else {
                    return self.reject_by_server(
                        ["42601", "3667", "1064"],
                        "Every table function must have an alias",
                    );
                };
                let rows = self.within(left.clone(), |binder| {
                    binder.json_table(json_expr, &json_path.value, columns)
                })?;
                let rows = self.rows_of(rows, "")?;
                self.aliased(rows, Some(alias))
            }
            F::NestedJoin { table_with_joins, alias: None } => {
                self.nested(|binder| binder.join_tree(table_with_joins, left))
            }
            other => refuse(format!("`{other}` in FROM")),
        }
    }

    /// ONLY changes nothing for a table that has no partitions.
    pub fn check_only(&self, table: TableId) -> Bound<()> {
        let is_partitioned = self.schema.table(table).partitioning.is_some();
        refuse_present(&[(is_partitioned, "ONLY before a partitioned table")])
    }

    fn named(
        &mut self,
        name: &ast::ObjectName,
        alias: Option<&ast::TableAlias>,
        hints: &[ast::TableIndexDirective],
    ) -> Bound<FromClause> {
        let (ident, is_target) =
            (self.last_part(name)?, std::mem::take(&mut self.writing.awaits_target));
        if name.0.len() == 1
            && let Some(rows) = self.cte_reference(ident)?
        {
            refuse_present(&[(!hints.is_empty(), "an index hint on a WITH query")])?;
            return self.aliased(rows, alias);
        }
        if name.0.len() == 1
            && let Some(rows) = self.transition_table(&self.text.name(ident))?
        {
            return self.aliased(rows, alias);
        }
        if let Some(rows) = self.view(name, is_target)? {
            refuse_present(&[(!hints.is_empty(), "an index hint on a view")])?;
            let rows = self.aliased(rows, alias)?;
            return if is_target { self.with_one_target(rows) } else { Ok(rows) };
        }
        let word = ident.value.to_lowercase();
        if self.server.is_postgres()
            && ident.quote_style.is_none()
            && BARE_FUNCTIONS.contains(&&*word)
        {
            return refuse(format!("`{word}` in FROM"));
        }
        let table = self.find_table(name)?;
        let rows = self.table(table, self.index_hint(table, hints)?)?;
        self.aliased(rows, alias)
    }

    pub fn table(&mut self, id: TableId, hint: IndexHint) -> Bound<FromClause> {
        let table = self.schema.table(id);
        let source = self.new_source(table.columns.len())?;
        let relation = Relation::Table { table: id, hint };
        let item = FromItem { source, name: table.name.clone(), relation, left_join: None };
        Ok(FromClause {
            from: vec![item],
            filter: Vec::new(),
            names: Namespace::of_table(&table.name, source, table),
        })
    }

    fn index_hint(
        &self,
        table: TableId,
        directives: &[ast::TableIndexDirective],
    ) -> Bound<IndexHint> {
        let mut hint = IndexHint::default();
        for directive in directives {
            let ast::TableIndexDirective::MySql(ast::TableIndexHints {
                hint_type,
                index_type: _,
                for_clause: None | Some(ast::TableIndexHintForClause::Join),
                index_names,
            }) = directive
            else {
                return refuse(format!("the index hint `{directive}`"));
            };
            let indexes = index_names
                .iter()
                .map(|name| self.index(table, name))
                .collect::<Bound<Vec<_>>>()?;
            match hint_type {
                ast::TableIndexHintType::Ignore => hint.ignored.extend(indexes),
                ast::TableIndexHintType::Use | ast::TableIndexHintType::Force => {
                    hint.forced |= *hint_type == ast::TableIndexHintType::Force;
                    hint.only.get_or_insert_default().extend(indexes);
                }
            }
        }
        Ok(hint)
    }

    pub fn index(&self, table: TableId, ident: &ast::Ident) -> Bound<IndexId> {
        let (table, name) = (self.schema.table(table), self.text.name(ident));
        let mut usable =
            table.numbered_indexes().filter(|(_, index)| index.state == IndexState::Valid);
        let found = usable.find(|(_, index)| self.text.same(&index.name, &name));
        if found.is_none() && self.catalog.is_changing {
            let message = format!("table \"{}\" has no index \"{name}\"", table.name);
            return self.reject_either(("42704", &message), ("1176", &message));
        }
        found.map(|(id, _)| id).ok_or_else(|| {
            let known = table.indexes.iter().map(|index| index.name.as_str());
            self.error_at(ident, format!("table `{}` has no index `{name}`", table.name))
                .with_help(format!(
                    "its indexes are: {}",
                    known.clone().collect::<Vec<_>>().join(", ")
                ))
                .suggest(&name, known)
                .into()
        })
    }

    fn subquery_item(
        &mut self,
        lateral: bool,
        query: &ast::Query,
        alias: Option<&ast::TableAlias>,
        left: &Namespace,
    ) -> Bound<FromClause> {
        if lateral {
            self.only_on(&[Server::Postgres, Server::Mysql], "LATERAL")?;
        }
        if alias.is_none() {
            self.only_on(POSTGRES, "subqueries in FROM without an alias")?;
        }
        let visible = if lateral { left.clone() } else { Namespace::default() };
        // On MariaDB a subquery in FROM sees nothing outside itself.
        let outer = if self.server == Server::Mariadb {
            std::mem::take(&mut self.scopes)
        } else {
            Vec::new()
        };
        let select = self.within(visible, |binder| binder.query(query))?;
        self.scopes.extend(outer);
        self.derived(resolve_outputs(select), alias)
    }

    /// A subquery as a FROM item. The servers merge a simple one into the block round it, so that
    /// the outer WHERE chooses its index and limits its locks; the same is done here.
    /// Source: PostgreSQL, `is_simple_subquery`; MySQL, `Query_block::merge_derived`.
    pub fn derived(
        &mut self,
        select: Select,
        alias: Option<&ast::TableAlias>,
    ) -> Bound<FromClause> {
        // Only PostgreSQL's locking clauses reach into subqueries.
        let lockable = if self.server.is_postgres() { tables_beneath(&select) } else { Vec::new() };
        let merges =
            self.merges && is_simple(&select) && (self.server.is_postgres() || !self.in_write);
        self.findings.has_merged |= merges;
        let mut rows = if merges {
            let item = NamespaceItem {
                name: String::new(),
                columns: select.outputs,
                lockable: Vec::new(),
            };
            FromClause { from: select.from, filter: select.filter, names: Namespace::of(item) }
        } else {
            let columns = typed_names(&select.outputs);
            self.relation(Relation::Query(Box::new(select)), "", columns)?
        };
        rows.names.items[0].lockable = lockable;
        self.aliased(rows, alias)
    }

    /// One FROM item that is no table, with these columns.
    pub fn relation(
        &mut self,
        relation: Relation,
        name: &str,
        columns: Vec<(String, Type)>,
    ) -> Bound<FromClause> {
        let source = self.new_source(columns.len())?;
        let columns = (0..).map(ColumnId).zip(columns);
        let columns =
            columns.map(|(id, (name, ty))| Output { name, expr: Expr::column(source, id, ty) });
        let names = Namespace::of(NamespaceItem {
            name: name.to_owned(),
            columns: columns.collect(),
            lockable: Vec::new(),
        });
        let item = FromItem { source, name: name.to_owned(), relation, left_join: None };
        Ok(FromClause { from: vec![item], filter: Vec::new(), names })
    }

    /// Gives the one named item in `rows` its alias, which may rename its columns too.
    pub fn aliased(
        &self,
        mut rows: FromClause,
        alias: Option<&ast::TableAlias>,
    ) -> Bound<FromClause> {
        let Some(alias) = alias else { return Ok(rows) };
        if !alias.columns.is_empty() && self.text.profile.is_before(Server::Mariadb, 11) {
            return reject("1064", "an alias cannot name columns on this release of MariaDB");
        }
        self.apply_column_aliases(&mut rows.names.items[0].columns, alias)?;
        Ok(self.renamed(rows, &alias.name))
    }

    /// Renames the one named item in `rows`.
    pub fn renamed(&self, mut rows: FromClause, name: &ast::Ident) -> FromClause {
        let mut item = rows.names.items.swap_remove(0);
        let name = self.text.name(name);
        if let [only] = rows.from.as_mut_slice()
            && only.name == item.name
        {
            only.name.clone_from(&name);
        }
        let whole = WholeRow { item: name.clone(), ..rows.names.rows.swap_remove(0) };
        item.name = name;
        FromClause { names: Namespace { rows: vec![whole], ..Namespace::of(item) }, ..rows }
    }

    /// Applies the `(a, b)` of `AS t (a, b)`.
    pub fn apply_column_aliases(
        &self,
        columns: &mut [Output],
        alias: &ast::TableAlias,
    ) -> Bound<()> {
        let ast::TableAlias { explicit: _, name, columns: names, at } = alias;
        refuse_present(&[
            (at.is_some(), "AT in an alias"),
            (names.iter().any(|name| name.data_type.is_some()), "types in an alias"),
        ])?;
        self.rename_columns(columns, name, &Vec::from_iter(names.iter().map(|column| &column.name)))
    }

    /// Gives the first columns of the item `name` these names.
    pub fn rename_columns(
        &self,
        columns: &mut [Output],
        name: &ast::Ident,
        names: &[&ast::Ident],
    ) -> Bound<()> {
        let too_few =
            !names.is_empty() && names.len() < columns.len() && !self.server.is_postgres();
        if names.len() > columns.len() || too_few {
            let message =
                format!("`{name}` has {} columns, and {} are named", columns.len(), names.len());
            return Err(self.error_at(name, message).with_help("name each column once").into());
        }
        for (column, renamed) in columns.iter_mut().zip(names) {
            column.name = self.text.name(renamed);
        }
        Ok(())
    }
}

/// Whether the block only joins, filters and picks columns, perhaps in an order.
pub fn only_joins(select: &Select) -> bool {
    let Select { from, grouping, distinct, offset, limit, locks, .. } = select;
    let is_own_stage = |item: &FromItem| {
        matches!(item.relation, Relation::Windows { .. } | Relation::Recursive { .. })
    };
    grouping.is_none()
        && distinct.is_empty()
        && locks.is_empty()
        && offset.is_none()
        && limit.is_none()
        && !from.is_empty()
        && !from.iter().any(is_own_stage)
}

fn is_simple(select: &Select) -> bool {
    let is_small = |Output { name: _, expr }: &Output| {
        let mut nodes = 0;
        expr.walk(&mut |_| nodes += 1);
        nodes <= MAX_MERGED_OUTPUT_NODES
            && !has_effect(expr)
            && !expr.contains(|kind| matches!(kind, ExprKind::Subquery(..)))
    };
    only_joins(select)
        && select.order_by.is_empty()
        && select.outputs.iter().all(is_small)
        && !select.filter.iter().any(has_effect)
}

pub fn tables_beneath(select: &Select) -> Vec<SourceId> {
    let each = select.from.iter().flat_map(|item| match &item.relation {
        Relation::Table { .. } => vec![item.source],
        _ => item.blocks().into_iter().flat_map(tables_beneath).collect(),
    });
    each.collect()
}

pub fn typed_names(outputs: &[Output]) -> Vec<(String, Type)> {
    outputs.iter().map(|output| (output.name.clone(), output.expr.ty.clone())).collect()
}

/// A block's outputs, as the columns of the source that stands for its rows.
pub fn columns_of(source: SourceId, outputs: &[Output]) -> Vec<Output> {
    let columns = (0..).map(ColumnId).zip(outputs);
    columns
        .map(|(id, output)| Output {
            name: output.name.clone(),
            expr: Expr::column(source, id, output.expr.ty.clone()),
        })
        .collect()
}
