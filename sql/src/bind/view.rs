//! Views, which are bound anew wherever they are named.
//!
//! A simple view is merged into the query that names it, so that the two share one WHERE, and a locking
//! clause or a write reaches the table under it. Any other is a subquery in FROM.
//! Source: PostgreSQL, `rewriteTargetView` and `view_query_is_auto_updatable`; MySQL, `merge_derived`.

use simdb_models::id::{ColumnId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::Table;
use simdb_models::sql::{Expr, FromItem, Output, Relation, Select, ViewCheck, Write, WriteAction};
use sqlparser::ast;

use super::binder::{Binder, Bound, has_effect, refuse, refuse_present, reject};
use super::from::{only_joins, tables_beneath, typed_names};
use super::join::FromClause;
use super::query::resolve_outputs;
use super::scope::{Namespace, NamespaceItem};
use super::statement::Verb;
use crate::catalog::{CheckOption, View};
use crate::syntax::object_name;

/// Views inside one another.
const MAX_VIEW_DEPTH: usize = 12;

/// One place where a statement names a view.
#[derive(Clone)]
pub struct ViewUse {
    name: String,
    /// The FROM items that stand for it, each with its table if it is one.
    items: Vec<(SourceId, Option<TableId>)>,
    pub columns: Vec<Output>,
    /// Its WHERE and those of the views under it, each with whether a written row must meet it.
    conditions: Vec<(ViewCheck, bool)>,
    is_merged: bool,
    /// Whether the server turns a write to it into one to a table.
    is_updatable: bool,
}

impl<'a> Binder<'a> {
    /// The view that a name stands for, with its name in the catalog.
    pub fn find_view(&self, written: &ast::ObjectName) -> Option<(String, &'a View)> {
        let parts = written.0.iter().filter_map(ast::ObjectNamePart::as_ident);
        let name = object_name(parts.map(|part| self.text.name(part)).collect(), self.server);
        let view = self.catalog.views.get(&name)?;
        Some((name, view))
    }

    /// `None` if the name is neither a view's nor that of a [system table](super::system).
    pub fn view(
        &mut self,
        written: &ast::ObjectName,
        is_target: bool,
    ) -> Bound<Option<FromClause>> {
        let Some((name, view)) = self.find_view(written) else {
            return if is_target { Ok(None) } else { self.system_table(written) };
        };
        let first_inner = self.views.len();
        let (mut select, names_one_relation) = self.view_query(view)?;
        select
            .outputs
            .iter_mut()
            .zip(&view.columns)
            .for_each(|(output, name)| output.name.clone_from(name));
        let is_own = |inner: &&ViewUse| select.from.iter().any(|item| inner.has(item.source));
        let inner = Vec::from_iter(self.views[first_inner..].iter().filter(is_own).cloned());
        let is_plain = self.is_plain(&select, view);
        let is_updatable = is_plain
            && inner.iter().all(|inner| inner.is_updatable)
            && (names_one_relation || !self.server.is_postgres());
        if is_target {
            self.check_updatable(&name, &select, is_updatable, &inner)?;
            select.order_by.clear();
        }
        let is_merged = is_target
            || is_plain
                && self.merges
                && !view.is_fenced
                && select.order_by.is_empty()
                && !select.expressions().into_iter().any(has_effect);
        let conditions = conditions(&name, view, &select, &inner, self.server);
        // On MySQL and MariaDB a locking clause stops at a view that is stored in a table.
        let reaches = is_plain || self.server.is_postgres();
        let lockable = if reaches { tables_beneath(&select) } else { Vec::new() };
        let mut rows = if is_merged {
            let item = NamespaceItem { name: String::new(), columns: select.outputs, lockable };
            FromClause { from: select.from, filter: select.filter, names: Namespace::of(item) }
        } else {
            let columns = typed_names(&select.outputs);
            let mut rows = self.relation(Relation::Query(Box::new(select)), "", columns)?;
            rows.names.items[0].lockable = lockable;
            rows
        };
        self.findings.has_merged |= is_merged;
        if let [only] = &mut rows.from[..] {
            only.name.clear();
        }
        rows = self.renamed(rows, self.last_part(written)?);
        rows.names.rows[0].table = Some(name.clone());
        let items = rows.from.iter().map(|item| (item.source, item.table())).collect();
        let columns = rows.names.columns.clone();
        let used = ViewUse { name, items, columns, conditions, is_merged, is_updatable };
        self.writing.view = if is_target { Some(used.clone()) } else { self.writing.view.take() };
        self.views.push(used);
        Ok(Some(rows))
    }

    /// Also says whether the view's own FROM is just one table or view.
    fn view_query(&mut self, view: &View) -> Bound<(Select, bool)> {
        let Some(query) = &view.query else { return Err(view.refusal.clone().into()) };
        self.check_limit(self.view_depth + 1, MAX_VIEW_DEPTH, "views inside one another")?;
        let (tree, extra) = query.cursor().parse_statement()?;
        let ast::Statement::Query(written) = &*tree else {
            return Err(view.refusal.clone().into());
        };
        let select = self.elsewhere(query.cursor().text, &extra, |binder| binder.query(written))?;
        Ok((resolve_outputs(select), names_one_relation(written)))
    }

    /// Whether each of its rows is one row of each thing that it joins.
    fn is_plain(&self, select: &Select, view: &View) -> bool {
        let is_stored = view.is_fenced && !self.server.is_postgres();
        let is_joined =
            |item: &FromItem| matches!(item.relation, Relation::Table { .. } | Relation::Query(_));
        only_joins(select) && select.from.iter().all(is_joined) && !is_stored
    }

    fn check_updatable(
        &self,
        name: &str,
        select: &Select,
        is_updatable: bool,
        inner: &[ViewUse],
    ) -> Bound<()> {
        let verb = self.writing.verb;
        let has_triggers =
            |view: &str| self.catalog.routines.triggers.iter().any(|trigger| trigger.table == view);
        if verb == Verb::Merge && has_triggers(name)
            || inner.iter().any(|inner| has_triggers(&inner.name))
        {
            return refuse(format!("this write to `{name}`, which reaches a view's triggers"));
        }
        if !is_updatable {
            let code = if verb == Verb::Insert { "1471" } else { "1288" };
            let message = format!("the view \"{name}\" is not updatable");
            return self.reject_either(("55000", &message), (code, &message));
        }
        let is_join = select.from.len() > 1;
        if is_join && verb == Verb::Delete {
            return reject("1395", format!("Can not delete from join view '{name}'"));
        }
        let is_unusual = |item: &FromItem| item.table().is_none() || item.left_join.is_some();
        if select.from.iter().any(is_unusual)
            || is_join && verb != Verb::Update
            || !self.server.is_postgres() && !select.order_by.is_empty()
        {
            return refuse(format!("this write through the view `{name}`"));
        }
        Ok(())
    }

    /// MySQL's UPDATE of a view that joins tables changes the one whose columns it sets.
    pub fn with_one_target(&self, mut rows: FromClause) -> Bound<FromClause> {
        let (named, mut owners) = (&mut rows.names.items[0], Vec::new());
        for ident in self.writing.assigned.iter().filter(|_| rows.from.len() > 1) {
            if let Some(shown) = self.only_match(&named.columns, ident)? {
                self.written_column(&shown)?;
                owners.extend(rows.from.iter().position(|item| shown.mentions(item.source)));
            }
        }
        owners.dedup();
        if owners.len() > 1 {
            return reject("1393", "Can not modify more than one base table through a join view");
        }
        let target = &mut rows.from[owners.pop().unwrap_or(0)];
        target.name.clone_from(&named.name);
        named.lockable = vec![target.source];
        Ok(rows)
    }

    /// The column of `table` that a write sets by this name, if the write goes through a view of it.
    pub fn column_under_view(&self, table: &Table, ident: &ast::Ident) -> Bound<Option<ColumnId>> {
        let is_it = |(_, id): &(SourceId, Option<TableId>)| {
            id.is_some_and(|id| self.schema.table(id).name == table.name)
        };
        let Some(view) = self.writing.view.as_ref().filter(|view| view.items.iter().any(is_it))
        else {
            let is_named = |column: &Output| self.text.same(&column.name, &ident.value);
            let mut joined = self.views.iter().filter(|view| view.items.iter().any(is_it));
            let lacks_it =
                table.columns.iter().all(|column| !self.text.same(&column.name, &ident.value));
            if lacks_it && joined.any(|view| view.columns.iter().any(is_named)) {
                return refuse("a write to a view in a join");
            }
            return Ok(None);
        };
        match self.only_match(&view.columns, ident)? {
            Some(shown) => self.written_column(&shown).map(Some),
            None => {
                let known = view.columns.iter().map(|column| column.name.as_str()).collect();
                Err(self.no_column(ident, &format!("view `{}` has", view.name), known))
            }
        }
    }

    /// The table's column that a view's column shows.
    pub fn written_column(&self, shown: &Expr) -> Bound<ColumnId> {
        let message = "cannot write to a column that the view computes";
        shown
            .as_column()
            .map_or_else(|| self.reject_either(("0A000", message), ("1348", message)), Ok)
    }

    /// Adds the check options to a write that has been bound.
    pub fn through_views(&mut self, write: &mut Write) -> Bound<()> {
        let Some(view) = self.writing.view.take() else {
            let is_reached = |view: &&ViewUse| write.parts().any(|part| view.has(part.target));
            return self.views.iter().find(is_reached).map_or(Ok(()), |view| {
                refuse(format!("a write to the view `{}` in a join", view.name))
            });
        };
        let checks = view.conditions.iter().filter(|(_, is_checked)| *is_checked);
        write.view_checks = checks.map(|(check, _)| check.clone()).collect();
        let is_join = view.items.len() > 1;
        let is_joined = |rows: &Select| rows.from.iter().any(|item| item.source == write.target);
        let is_merge = matches!(write.action, WriteAction::Merge { .. });
        refuse_present(&[
            (
                is_merge && !write.rows().is_some_and(is_joined),
                "MERGE into a view that computes columns",
            ),
            (
                is_join && !write.view_checks.is_empty(),
                "WITH CHECK OPTION on a view that joins tables",
            ),
        ])?;
        let WriteAction::Insert { columns, .. } = &write.action else { return Ok(()) };
        if self.server.is_postgres() {
            return Ok(());
        }
        let shown = Vec::from_iter(view.columns.iter().map(|column| column.expr.as_column()));
        // MariaDB passes over a column that the view computes, if it is given no value.
        let is_in_the_way = |at: usize| match shown[at] {
            None => self.server == Server::Mysql,
            column => shown[..at].contains(&column),
        };
        if (0..shown.len()).any(is_in_the_way) {
            return reject(
                "1471",
                format!("The target table {} of the INSERT is not insertable-into", view.name),
            );
        }
        let table = self.schema.table(write.table);
        let lacks_value = table.shown_columns().filter(|id| !columns.contains(id)).any(|id| {
            let column = table.column(id);
            column.not_null && column.default.is_none() && !column.auto_increment
        });
        refuse_present(&[(
            lacks_value,
            "an INSERT through a view that leaves out a column with no default",
        )])
    }

    /// Whether the item is a view that is read as a subquery.
    pub fn is_unmerged_view(&self, source: SourceId) -> bool {
        self.views.iter().any(|view| !view.is_merged && view.has(source))
    }
}

impl ViewUse {
    fn has(&self, source: SourceId) -> bool {
        self.items.iter().any(|(own, _)| *own == source)
    }
}

/// The conditions of the views under this one, and then its own.
fn conditions(
    name: &str,
    view: &View,
    select: &Select,
    inner: &[ViewUse],
    server: Server,
) -> Vec<(ViewCheck, bool)> {
    let mut all = inner.last().map_or(Vec::new(), |inner| inner.conditions.clone());
    for (_, is_checked) in &mut all {
        // MariaDB looks only at the option of the view that is written to. Source: `prep_check_option`.
        *is_checked &= server != Server::Mariadb;
        *is_checked |= view.check_option == Some(CheckOption::Cascaded);
    }
    let inherited = all.len().min(select.filter.len());
    all.extend(select.filter[inherited..].iter().map(|condition| {
        (
            ViewCheck { view: name.to_owned(), condition: condition.clone() },
            view.check_option.is_some(),
        )
    }));
    all
}

fn names_one_relation(query: &ast::Query) -> bool {
    match &*query.body {
        _ if query.with.is_some() => false,
        ast::SetExpr::Query(inner) => names_one_relation(inner),
        ast::SetExpr::Select(select) => matches!(&select.from[..], [only]
            if only.joins.is_empty() && matches!(only.relation, ast::TableFactor::Table { args: None, .. })),
        _ => false,
    }
}
