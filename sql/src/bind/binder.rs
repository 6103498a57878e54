//! The state that binding one statement needs, and the ways in which it can fail.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::error::{Failure, SqlError};
use simdb_models::id::{SelectId, SequenceId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::program::PreparedUse;
use simdb_models::schema::Schema;
use simdb_models::sql::{Expr, ExprKind, Operation, Select, Volatility};
use simdb_models::value::Type;
use sqlparser::ast::{self, Spanned};

use super::cte::{CteUses, VisibleCte};
use super::local::Locals;
use super::prepared::Prepared;
use super::scope::Scope;
use super::settings::Session;
use super::statement::Writing;
use super::view::ViewUse;
use crate::catalog::Catalog;
use crate::syntax::{ExtraClauses, Text};

/// Operators and query blocks inside one another. A run of ANDs or of ORs counts once.
const MAX_DEPTH: usize = 100;
/// Tables, subqueries and other sources of rows in one statement.
const MAX_SOURCES: usize = 500;
/// BETWEEN and the like repeat an operand, so nesting them doubles the tree each time.
const MAX_COPIED_NODES: usize = 200_000;

/// What was bound, or why it was not.
pub type Bound<T> = Result<T, BindError>;

/// Why a statement was not bound.
pub enum BindError {
    /// Bad input or SQL that is not modelled, with its place in the file.
    Diagnosed(Box<Diagnostic>),
    /// A construct that is not modelled. The nearest expression or statement round it adds the place.
    Unmodelled(Arc<str>),
    /// The server's own error for this statement.
    Rejected(SqlError),
}

impl BindError {
    /// For SQL that has no step to carry the server's error.
    pub fn into_diagnostic(self, span: &Span) -> Diagnostic {
        match self {
            BindError::Diagnosed(diagnostic) => *diagnostic,
            BindError::Unmodelled(construct) => Diagnostic::unmodelled(span, construct),
            BindError::Rejected(error) => {
                Diagnostic::at(span, format!("the server would reject this with error {error}"))
                    .with_help("mend the SQL, so that it runs on this server")
            }
        }
    }
}

impl From<Diagnostic> for BindError {
    fn from(diagnostic: Diagnostic) -> BindError {
        BindError::Diagnosed(Box::new(diagnostic))
    }
}

impl From<Failure> for BindError {
    fn from(failure: Failure) -> BindError {
        match failure {
            Failure::Sql(error) => BindError::Rejected(error),
            Failure::Unmodelled(construct) => BindError::Unmodelled(construct),
        }
    }
}

/// Fails because simdb does not model something.
pub fn refuse<T>(construct: impl Into<Arc<str>>) -> Bound<T> {
    Err(BindError::Unmodelled(construct.into()))
}

/// Refuses the first of these clauses that is present.
pub fn refuse_present(clauses: &[(bool, &str)]) -> Bound<()> {
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, name)| refuse(*name))
}

/// Fails with the error that the server gives.
pub fn reject<T>(code: &'static str, message: impl Into<Arc<str>>) -> Bound<T> {
    Err(BindError::Rejected(SqlError::new(code, message)))
}

/// The tables and sequences that the statements so far have named.
#[derive(Clone, Default)]
pub struct NamedObjects {
    pub tables: BTreeSet<TableId>,
    pub sequences: BTreeSet<SequenceId>,
    /// The type of each `@name`, by the assignments so far.
    pub user_variables: BTreeMap<String, Type>,
    /// Each list of prepared statements that a session has had, for [`Session::prepared`] to point at.
    pub prepared: Vec<Vec<Prepared>>,
    /// That of the statement which was bound last, until its caller takes it.
    pub prepared_use: Option<PreparedUse>,
}

/// What a pass over a statement learns that calls for another pass.
#[derive(Clone, Copy, Default)]
pub struct Findings {
    pub uses_whole_rows: bool,
    /// A subquery or a view was merged into the block round it.
    pub has_merged: bool,
    pub has_groups: bool,
}

/// What a statement is bound against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    /// The catalog's schema, or the part of it that the program keeps. Ids are positions in this one.
    pub schema: &'a Schema,
    /// By `VariableId`: each type that an earlier step may have left in the variable.
    pub variables: &'a [Vec<Type>],
    pub named: &'a RefCell<NamedObjects>,
    /// As the client's earlier steps have left it. Binding a SET changes it.
    pub session: &'a Cell<Session>,
    /// `None` outside a routine.
    pub locals: Option<&'a Locals>,
}

/// Binds one statement. Its methods are spread over this folder, by the clause that they bind.
pub struct Binder<'a> {
    pub text: Text<'a>,
    pub server: Server,
    pub catalog: &'a Catalog,
    pub schema: &'a Schema,
    pub variables: &'a [Vec<Type>],
    pub named: &'a RefCell<NamedObjects>,
    pub session: &'a Cell<Session>,
    pub locals: Option<&'a Locals>,
    pub extra: &'a ExtraClauses,
    /// Innermost last.
    pub scopes: Vec<Scope>,
    pub visible_ctes: Vec<VisibleCte>,
    pub cte_uses: CteUses,
    /// The counts from an earlier pass over the statement, if there was one.
    pub known_cte_uses: CteUses,
    pub ctes: Vec<Operation>,
    /// By `SourceId`: how many columns the source has.
    pub source_widths: Vec<usize>,
    /// The row that `VALUES(column)` reads.
    pub proposed_row: Option<(SourceId, TableId)>,
    pub allows_subqueries: bool,
    pub in_write: bool,
    pub writing: Writing,
    pub views: Vec<ViewUse>,
    pub view_depth: usize,
    pub findings: Findings,
    /// Whether simple subqueries and views are merged into the block round them.
    pub merges: bool,
    /// Whether an outer join must let a missing row be told from a row of NULLs.
    pub marks_rows: bool,
    selects: u16,
    depth: usize,
    copied_nodes: usize,
}

impl<'a> Binder<'a> {
    pub fn new(text: Text<'a>, context: Context<'a>, extra: &'a ExtraClauses) -> Binder<'a> {
        let Context { catalog, schema, variables, named, session, locals } = context;
        Binder {
            text,
            server: text.server,
            catalog,
            schema,
            variables,
            named,
            session,
            locals,
            extra,
            scopes: Vec::new(),
            visible_ctes: Vec::new(),
            cte_uses: CteUses::default(),
            known_cte_uses: CteUses::default(),
            ctes: Vec::new(),
            // The first is `SourceId::ROW`.
            source_widths: vec![0],
            proposed_row: None,
            allows_subqueries: true,
            in_write: false,
            writing: Writing::default(),
            views: Vec::new(),
            view_depth: 0,
            findings: Findings::default(),
            merges: true,
            marks_rows: false,
            selects: 0,
            depth: 0,
            copied_nodes: 0,
        }
    }

    /// What it binds against, for a piece of SQL that has other local names.
    pub fn context<'l>(&self, locals: Option<&'l Locals>) -> Context<'l>
    where
        'a: 'l,
    {
        let Binder { catalog, schema, variables, named, session, .. } = *self;
        Context { catalog, schema, variables, named, session, locals }
    }

    /// Binds a part of this statement that was written elsewhere, and sees none of its names.
    pub fn elsewhere<T>(
        &mut self,
        text: Text,
        extra: &ExtraClauses,
        bind: impl Fn(&mut Binder) -> Bound<T>,
    ) -> Bound<T> {
        let Binder { in_write, findings, merges, marks_rows, selects, depth, copied_nodes, .. } =
            *self;
        let mut known_cte_uses = CteUses::default();
        loop {
            let mut inner = Binder {
                ctes: self.ctes.clone(),
                source_widths: self.source_widths.clone(),
                views: self.views.clone(),
                view_depth: self.view_depth + 1,
                known_cte_uses,
                in_write,
                findings,
                merges,
                marks_rows,
                selects,
                depth,
                copied_nodes,
                ..Binder::new(text, self.context(None), extra)
            };
            let bound = bind(&mut inner)?;
            if inner.known_cte_uses.is_empty() && !inner.cte_uses.is_empty() {
                known_cte_uses = inner.cte_uses;
                continue;
            }
            (self.ctes, self.source_widths, self.views) =
                (inner.ctes, inner.source_widths, inner.views);
            (self.findings, self.selects, self.copied_nodes) =
                (inner.findings, inner.selects, inner.copied_nodes);
            return Ok(bound);
        }
    }

    pub fn new_source(&mut self, width: usize) -> Bound<SourceId> {
        self.check_limit(self.source_widths.len(), MAX_SOURCES, "tables and subqueries")?;
        self.source_widths.push(width);
        Ok(SourceId(self.source_widths.len() as u16 - 1))
    }

    pub fn new_select(&mut self) -> Bound<Select> {
        self.selects += 1;
        self.check_limit(self.selects.into(), MAX_SOURCES, "query blocks")?;
        Ok(Select { id: SelectId(self.selects - 1), ..Select::default() })
    }

    pub fn check_limit(&self, count: usize, limit: usize, what: &str) -> Bound<()> {
        if count > limit {
            return Err(self.text.too_big(format!("has more than {limit} {what}")).into());
        }
        Ok(())
    }

    /// Goes one level down the tree, unless that passes the limit.
    pub fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Bound<T>) -> Bound<T> {
        self.depth += 1;
        self.check_limit(self.depth, MAX_DEPTH, "levels of operators and subqueries")?;
        let bound = bind(self)?;
        self.depth -= 1;
        Ok(bound)
    }

    /// Copies an expression that the server computes once and uses twice, as BETWEEN does its
    /// operand. The copy is computed again, which is the same only if it has no side effects.
    pub fn copy(&mut self, expr: &Expr) -> Bound<Expr> {
        if has_effect(expr) {
            return refuse("a second use of the value of a function with side effects");
        }
        expr.walk(&mut |_| self.copied_nodes += 1);
        self.check_limit(self.copied_nodes, MAX_COPIED_NODES, "terms when written out")?;
        Ok(expr.clone())
    }

    /// Fails unless the server is one of those that have this syntax.
    pub fn only_on(&self, servers: &[Server], construct: &str) -> Bound<()> {
        if servers.contains(&self.server) {
            Ok(())
        } else {
            Err(self.text.server_lacks(construct).into())
        }
    }

    /// Rejects syntax that PostgreSQL has only from this release on.
    pub fn since_postgres(&self, major: u8, construct: &str) -> Bound<()> {
        if self.text.profile.is_before(Server::Postgres, major) {
            return reject(
                "42601",
                format!("syntax error: {construct} came in PostgreSQL {major}"),
            );
        }
        Ok(())
    }

    /// Rejects the statement with PostgreSQL's code and message, or with those of MySQL and MariaDB.
    pub fn reject_either<T>(
        &self,
        postgres: (&'static str, &str),
        innodb: (&'static str, &str),
    ) -> Bound<T> {
        let (code, message) = if self.server.is_postgres() { postgres } else { innodb };
        reject(code, message)
    }

    /// Rejects the statement with the code of PostgreSQL, of MySQL or of MariaDB.
    pub fn reject_by_server<T>(
        &self,
        [postgres, mysql, mariadb]: [&'static str; 3],
        message: &str,
    ) -> Bound<T> {
        match self.server {
            Server::Postgres => reject(postgres, message),
            Server::Mysql => reject(mysql, message),
            Server::Mariadb => reject(mariadb, message),
        }
    }

    /// Bad input at a node of the tree.
    pub fn error_at_node(&self, node: &impl Spanned, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(&self.text.span(node.span()), message)
    }

    /// A name without the schema or the table before it.
    pub fn last_part<'n>(&self, name: &'n ast::ObjectName) -> Bound<&'n ast::Ident> {
        let last = name.0.last().and_then(ast::ObjectNamePart::as_ident);
        last.map_or_else(|| refuse(format!("the name `{name}`")), Ok)
    }
}

/// Whether computing it twice differs from computing it once.
pub fn has_effect(expr: &Expr) -> bool {
    use simdb_models::sql::Effect::{Call, CurrentValue, LastInsertId, LastValue};
    expr.contains(|kind| match kind {
        ExprKind::Effect(CurrentValue(_) | LastValue, _) => false,
        ExprKind::Effect(effect, _) if effect.reads_session() => false,
        ExprKind::Effect(Call { volatility, .. }, _) => *volatility == Volatility::Volatile,
        ExprKind::Effect(LastInsertId, arguments) => !arguments.is_empty(),
        other => matches!(other, ExprKind::Effect(..)),
    })
}
