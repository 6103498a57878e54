//! What names mean: tables in the schema, and columns in the query blocks round an expression.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::SqlError;
use simdb_models::id::{ColumnId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::Table;
use simdb_models::sql::{Aggregate, Expr, FromItem, Output};
use sqlparser::ast::{Ident, ObjectName, Spanned};
use sqlparser::tokenizer::Span;

use super::binder::{BindError, Binder, Bound, refuse, reject};
use super::window::Windows;
use crate::catalog::Access;
use crate::syntax::{INNODB, object_name};

/// PostgreSQL's hidden columns, and InnoDB's.
const SYSTEM_COLUMNS: [&str; 7] = ["ctid", "xmin", "xmax", "cmin", "cmax", "tableoid", "_rowid"];

/// Likely names of columns that sqlparser takes unquoted, and these servers do not.
#[rustfmt::skip]
const RESERVED: [(&[Server], &[&str]); 3] = [
    (&Server::ALL, &["order", "group", "desc", "to", "table", "column", "check", "references", "limit"]),
    (INNODB, &["key", "keys", "index", "range", "condition", "read", "usage", "lock", "change", "rows"]),
    (&[Server::Mysql], &["rank", "groups", "system", "function", "window", "row", "schema", "option"]),
];

/// The names that a FROM clause, or a part of one, brings in.
#[derive(Clone, Default)]
pub struct Namespace {
    pub items: Vec<NamespaceItem>,
    /// What `*` stands for, and where a name without a table is looked up. A column that USING
    /// joins on is here once.
    pub columns: Vec<Output>,
    /// One for each item.
    pub rows: Vec<WholeRow>,
}

/// What an item's name means where a value is wanted.
#[derive(Clone, Default)]
pub struct WholeRow {
    pub item: String,
    /// The table or the view whose type the row has.
    pub table: Option<String>,
    /// The item is a function of one column, and its name means that column.
    pub is_scalar: bool,
    /// After an outer join, a value that is NULL just where the item has no row.
    pub witness: Option<Expr>,
}

/// Something in FROM that has a name.
#[derive(Clone)]
pub struct NamespaceItem {
    pub name: String,
    pub columns: Vec<Output>,
    /// The tables that a locking clause on this item covers.
    pub lockable: Vec<SourceId>,
}

/// What the expressions of one query block can name.
#[derive(Default)]
pub struct Scope {
    pub names: Namespace,
    /// Present in the clauses that may hold aggregates.
    pub aggregates: Option<Aggregates>,
    /// Present in those that may hold window functions.
    pub windows: Option<Windows>,
    pub in_aggregate: bool,
    /// The outputs, in the clauses where MySQL and MariaDB let expressions name them.
    pub aliases: Vec<Output>,
    /// Those of them that come before a column of the same name, outside an aggregate.
    pub preferred: Vec<Output>,
    /// The outputs so far, which on those servers a subquery further on in the select list can name.
    pub earlier: Vec<Output>,
    /// Present in a select list, where PostgreSQL allows a set-returning function. It holds the
    /// FROM item that stands for that function, once there is one.
    pub set_function: Option<Option<FromItem>>,
}

#[derive(Default)]
pub struct Aggregates {
    /// The row of their values, once there is one.
    pub results: Option<SourceId>,
    pub list: Vec<Aggregate>,
}

impl Namespace {
    pub fn of(item: NamespaceItem) -> Namespace {
        let rows = vec![WholeRow { item: item.name.clone(), ..WholeRow::default() }];
        Namespace { columns: item.columns.clone(), items: vec![item], rows }
    }

    pub fn of_table(name: &str, source: SourceId, table: &Table) -> Namespace {
        let columns = table.shown_columns().map(|id| Output {
            name: table.column(id).name.clone(),
            expr: Expr::column(source, id, table.column(id).ty.clone()),
        });
        let mut names = Namespace::of(NamespaceItem {
            name: name.to_owned(),
            columns: columns.collect(),
            lockable: vec![source],
        });
        names.rows[0].table = Some(table.name.clone());
        names
    }

    /// All that the names stand for.
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let columns = self.items.iter_mut().flat_map(|item| &mut item.columns);
        let witnesses = self.rows.iter_mut().flat_map(|row| &mut row.witness);
        columns.chain(&mut self.columns).map(|column| &mut column.expr).chain(witnesses)
    }

    pub fn and(mut self, other: Namespace) -> Namespace {
        self.items.extend(other.items);
        self.columns.extend(other.columns);
        self.rows.extend(other.rows);
        self
    }

    pub fn item(&self, name: &str) -> Option<&NamespaceItem> {
        self.items.iter().find(|item| item.goes_by(name))
    }
}

impl NamespaceItem {
    /// PostgreSQL's table `audit.log` is also plain `log`.
    fn goes_by(&self, name: &str) -> bool {
        self.name
            .strip_suffix(name)
            .is_some_and(|schema| schema.is_empty() || schema.ends_with('.'))
    }
}

impl Binder<'_> {
    /// Binds with these names in scope, inside those that are already.
    pub fn within<T>(
        &mut self,
        names: Namespace,
        bind: impl FnOnce(&mut Self) -> Bound<T>,
    ) -> Bound<T> {
        self.enter_scope(names);
        let bound = bind(self);
        self.leave_scope();
        bound
    }

    fn enter_scope(&mut self, names: Namespace) {
        self.scopes.push(Scope { names, ..Scope::default() });
    }

    fn leave_scope(&mut self) {
        self.scopes.pop();
    }

    /// The innermost scope. Every clause is bound [within](Binder::within) one.
    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a clause is bound within a scope")
    }

    /// Bad input at an identifier.
    pub fn error_at(&self, ident: &Ident, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(&self.text.span(ident.span), message)
    }

    /// The table that a name in the tree stands for.
    pub fn find_table(&self, written: &ObjectName) -> Bound<TableId> {
        let parts = written.0.iter().filter_map(|part| part.as_ident());
        self.table_at(parts.map(|part| self.text.name(part)).collect(), written.span())
    }

    /// The same for a name that is not in a tree, from the parts between its dots.
    pub fn table_named(&self, parts: &[Ident]) -> Bound<TableId> {
        let span = Span::union_iter(parts.iter().map(|part| part.span));
        self.table_at(parts.iter().map(|part| self.text.name(part)).collect(), span)
    }

    fn table_at(&self, parts: Vec<String>, span: Span) -> Bound<TableId> {
        let is_system = is_system_table(&parts, self.server);
        let name = object_name(parts, self.server);
        if let Some(view) = self.catalog.views.get(&name) {
            return Err(view.refusal.clone().into());
        }
        if let Some(id) = self.schema.table_named(&name) {
            self.named.borrow_mut().tables.insert(id);
            // A table that could not be built whole would give misleading errors from here on.
            let refusal =
                self.catalog.table(&name).and_then(|id| self.catalog.refusal(id, Access::Read));
            return refusal.map_or(Ok(id), |refusal| Err(refusal.into()));
        }
        let is_sequence = self.catalog.sequence(&name).is_some();
        if (is_system || is_sequence) && self.catalog.unmodelled_relation(&name).is_none() {
            let kind = if is_sequence { "a query on the sequence" } else { "the system table" };
            let construct = format!("{kind} `{name}`");
            return Err(Diagnostic::unmodelled(&self.text.span(span), construct).into());
        }
        if self.catalog.is_changing && self.catalog.unmodelled_relation(&name).is_none() {
            return self.reject_either(
                ("42P01", &format!("relation \"{name}\" does not exist")),
                ("1146", &format!("Table '{name}' doesn't exist")),
            );
        }
        let known = self.schema.tables.iter().map(|table| table.name.as_str());
        let unknown = || {
            Diagnostic::at(&self.text.span(span), format!("there is no table `{name}`"))
                .with_help("create it in the setup, above the first `---`")
                .suggest(&name, known)
        };
        Err(self.catalog.unmodelled_relation(&name).unwrap_or_else(unknown).into())
    }

    pub fn table_column(&self, table: &Table, ident: &Ident) -> Bound<ColumnId> {
        if let Some(column) = self.column_under_view(table, ident)? {
            return Ok(column);
        }
        let name = self.text.name(ident);
        let known = table.shown_columns().map(|id| table.column(id).name.as_str());
        match table.shown_columns().find(|id| self.text.same(&table.column(*id).name, &name)) {
            Some(column) => Ok(column),
            None => {
                Err(self.no_column(ident, &format!("table `{}` has", table.name), known.collect()))
            }
        }
    }

    /// A column reference, from its last part and the one before.
    pub fn column(&mut self, table: Option<&Ident>, ident: &Ident) -> Bound<Expr> {
        let found = match table {
            Some(table) => {
                let item = self.item(table)?;
                match self.only_match(&item.columns, ident)? {
                    Some(found) => found,
                    None if self.server.is_postgres()
                        && self
                            .catalog
                            .routines
                            .named(&self.text.name(ident), false)
                            .next()
                            .is_some() =>
                    {
                        return refuse(format!("a call of `{ident}` that is written as a column"));
                    }
                    None => {
                        let known = names(&item.columns).collect();
                        return Err(self.no_column(ident, &format!("`{}` has", item.name), known));
                    }
                }
            }
            None => {
                let mut column = self.unqualified(ident);
                if column.is_err() && self.names_a_row(ident) {
                    column = self.whole_row(ident);
                }
                self.column_or_variable(ident, column)?
            }
        };
        self.copy(&found)
    }

    /// `schema.table.column`. On PostgreSQL the schema tells tables of one name apart.
    pub fn qualified_column(&mut self, [schema, table, ident]: [&Ident; 3]) -> Bound<Expr> {
        let name = object_name(vec![self.text.name(schema), self.text.name(table)], self.server);
        let mut items = self.scopes.iter().rev().flat_map(|scope| &scope.names.items);
        let own = items.find(|item| item.name == name).filter(|_| self.server.is_postgres());
        match own.map(|item| self.only_match(&item.columns, ident)).transpose()?.flatten() {
            Some(found) => self.copy(&found),
            None if self.server.is_postgres()
                && own.is_none()
                && self.schema.table_named(&name).is_some() =>
            {
                reject(
                    "42P01",
                    format!("invalid reference to FROM-clause entry for table \"{}\"", table.value),
                )
            }
            None => self.column(Some(table), ident),
        }
    }

    /// On PostgreSQL a name that no column has may be that of an item in FROM.
    fn names_a_row(&self, ident: &Ident) -> bool {
        let (name, mut scopes) = (self.text.name(ident), self.scopes.iter());
        self.server.is_postgres()
            && !scopes.clone().any(|scope| names(&scope.names.columns).any(|column| column == name))
            && scopes.any(|scope| scope.names.item(&name).is_some())
    }

    pub fn check_unreserved(&self, ident: &Ident) -> Bound<()> {
        let mut reserved = RESERVED
            .iter()
            .filter(|(servers, _)| servers.contains(&self.server))
            .flat_map(|(_, words)| *words);
        if ident.quote_style.is_none()
            && reserved.any(|word| word.eq_ignore_ascii_case(&ident.value))
        {
            let quote = if self.server.is_postgres() { '"' } else { '`' };
            let message = format!("{ident} is a reserved word on {}", self.server.product());
            return Err(self
                .error_at(ident, message)
                .with_help(format!("write {quote}{ident}{quote}"))
                .into());
        }
        Ok(())
    }

    fn unqualified(&self, ident: &Ident) -> Bound<Expr> {
        self.check_unreserved(ident)?;
        for (depth, scope) in self.scopes.iter().rev().enumerate() {
            let earlier = if depth > 0 { &scope.earlier[..] } else { &[] };
            let preferred = if scope.aggregates.is_some() { &scope.preferred[..] } else { &[] };
            for columns in [preferred, &scope.names.columns, &scope.aliases, earlier] {
                if let Some(found) = self.only_match(columns, ident)? {
                    return Ok(found);
                }
            }
        }
        let owner = match self.scopes.last().map(|scope| scope.names.items.as_slice()) {
            Some([only]) => format!("`{}` has", only.name),
            _ => "there is".to_owned(),
        };
        let known = self.scopes.iter().flat_map(|scope| names(&scope.names.columns));
        Err(self.no_column(ident, &owner, known.collect()))
    }

    pub fn item(&self, ident: &Ident) -> Bound<&NamespaceItem> {
        let name = self.text.name(ident);
        let in_query = self.scopes.iter().rev().find_map(|scope| {
            let mut found = scope.names.items.iter().filter(|item| item.goes_by(&name));
            found.next().map(|first| (first, found.any(|other| other.name != first.name)))
        });
        if let Some((_, true)) = in_query {
            return reject("42P09", format!("table reference \"{name}\" is ambiguous"));
        }
        if let Some(item) = in_query.map(|(item, _)| item).or_else(|| self.local_qualifier(&name)) {
            return Ok(item);
        }
        if self.server.is_postgres() && self.in_write && matches!(name.as_str(), "old" | "new") {
            return reject("42P01", format!("missing FROM-clause entry for table \"{name}\""));
        }
        let known = self.scopes.iter().flat_map(|scope| &scope.names.items);
        Err(self
            .error_at(ident, format!("no table or alias `{name}` can be named here"))
            .with_help("add it to FROM; a table that has an alias goes by the alias alone")
            .suggest(&name, known.map(|item| item.name.as_str()))
            .into())
    }

    /// The column of this name, which is an error if there are two different ones.
    pub fn only_match(&self, columns: &[Output], ident: &Ident) -> Bound<Option<Expr>> {
        let name = self.text.name(ident);
        let mut matches = columns.iter().filter(|column| self.text.same(&column.name, &name));
        let Some(first) = matches.next() else { return Ok(None) };
        if matches.all(|other| other.expr == first.expr) {
            Ok(Some(first.expr.clone()))
        } else if self.server.is_postgres() {
            reject("42702", format!("column reference \"{name}\" is ambiguous"))
        } else {
            reject("1052", format!("Column '{name}' is ambiguous"))
        }
    }

    /// The error for an unknown column. `owner` starts its sentence, as in "table `t` has".
    pub fn no_column(&self, ident: &Ident, owner: &str, known: Vec<&str>) -> BindError {
        let name = self.text.name(ident);
        if SYSTEM_COLUMNS.contains(&name.as_str()) {
            return BindError::Unmodelled(format!("the system column `{name}`").into());
        }

        if self.catalog.is_changing {
            return BindError::Rejected(match self.server {
                Server::Postgres => {
                    SqlError::new("42703", format!("column \"{name}\" does not exist"))
                }
                _ => SqlError::new("1054", format!("Unknown column '{name}'")),
            });
        }
        let unknown = self.error_at(ident, format!("{owner} no column `{name}`"));
        match known.iter().find(|known| known.eq_ignore_ascii_case(&name)) {
            Some(cased) => unknown.with_help(format!("letter case counts here: write \"{cased}\"")),
            None if known.is_empty() => {
                unknown.with_help("text goes in single quotes, and a variable is written `:name`")
            }
            None => {
                unknown.with_help(format!("choose from {}", known.join(", "))).suggest(&name, known)
            }
        }
        .into()
    }
}

/// Whether the name is that of a table in which the server describes itself, such as `pg_locks`.
fn is_system_table(parts: &[String], server: Server) -> bool {
    match parts {
        [name, ..] if server.is_postgres() && name.starts_with("pg_") => true,
        [schema, _] => ["information_schema", "performance_schema"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(schema)),
        _ => false,
    }
}

pub fn names(columns: &[Output]) -> impl Iterator<Item = &str> {
    columns.iter().map(|column| column.name.as_str())
}
