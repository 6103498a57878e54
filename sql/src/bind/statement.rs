//! One statement: tells what kind it is, and hands it to the code that binds that kind.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::SourceId;
use simdb_models::profile::Server;
use simdb_models::script::Sql;
use simdb_models::sql::{DataStatement, Expr, Operation, Output, Statement};
use simdb_models::value::Type;
use sqlparser::ast;
use sqlparser::tokenizer::Token;

use super::about;
use super::binder::{BindError, Binder, Bound, Context, has_effect, refuse};
use super::prepared::bind_prepared;
use super::query::resolve_outputs;
use super::user_variable;
use super::view::ViewUse;
use crate::syntax::{Cursor, ExtraClauses, Grammar, POSTGRES, Text, tokenize_to_run};

pub const DATA_VERBS: [&str; 9] =
    ["SELECT", "TABLE", "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "WITH", "VALUES"];
const CONTROL_VERBS: [&str; 8] =
    ["BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "LOCK", "SET"];

const DDL_VERBS: [&str; 9] = [
    "CREATE",
    "ALTER",
    "DROP",
    "TRUNCATE",
    "RENAME",
    "REINDEX",
    "REFRESH",
    "COMMENT ON",
    "OPTIMIZE",
];

/// Statements that are refused, by their first word.
const REFUSED: &[(&[&str], &str)] = &[
    (&["CALL", "DO"], "CALL or DO in this place"),
    (&["XA", "PREPARE TRANSACTION"], "two-phase commit"),
    (&["DECLARE", "FETCH", "MOVE", "CLOSE"], "cursors"),
    (&["VACUUM", "ANALYZE", "CLUSTER"], "table maintenance"),
];

/// The kinds of write. REPLACE is an INSERT.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Verb {
    #[default]
    Insert,
    Update,
    Delete,
    Merge,
}

/// What is known of the write that is being bound.
#[derive(Default)]
pub struct Writing {
    pub verb: Verb,
    /// The alias of its target, or else the name.
    pub name: String,
    /// The next table to be named is its one target.
    pub awaits_target: bool,
    /// The columns that an UPDATE sets.
    pub assigned: Vec<ast::Ident>,
    /// The target, if that is a view.
    pub view: Option<ViewUse>,
    /// The source for OLD and NEW, if RETURNING needs one.
    pub versions: Option<SourceId>,
}

/// Binds a step, an invariant, or a statement of the setup that works on rows.
pub fn bind_statement(sql: &Sql, context: Context) -> Result<Statement, Diagnostic> {
    let profile = context.catalog.profile;
    let (text, tokens) = (Text::new(sql, profile), tokenize_to_run(sql, profile)?);
    match bind_tokens(Cursor { text, tokens: &tokens, grammar: Grammar::Statement }, context) {
        Ok(statement) if context.session.get().has_iso_intervals && spells_interval(&statement) => {
            Err(Diagnostic::unmodelled(
                &sql.span,
                "an interval as text, under `intervalstyle = iso_8601`",
            ))
        }
        Ok(statement) => Ok(statement),
        Err(BindError::Rejected(error)) => Ok(Statement::Rejected(error)),
        Err(error) => Err(error.into_diagnostic(&sql.span)),
    }
}

/// Whether an interval reaches the client, or is made into text.
fn spells_interval(statement: &Statement) -> bool {
    let Some(data) = statement.as_data() else { return false };
    let is_interval = |expr: &Expr| expr.ty == Type::Interval;
    let mut found =
        data.body.outputs().unwrap_or_default().iter().any(|output| is_interval(&output.expr));
    for operation in data.operations() {
        operation.walk(&mut |expr| {
            let holds_text = matches!(
                expr.ty,
                Type::Text { .. } | Type::Json { .. } | Type::Array(_) | Type::Record(_)
            );
            found |= holds_text && expr.operands().into_iter().any(is_interval);
        });
    }
    found
}

/// Binds a step's `if`, as a query with one output and no table.
pub fn bind_condition(sql: &Sql, context: Context) -> Result<Statement, Diagnostic> {
    let profile = context.catalog.profile;
    let (text, tokens) = (Text::new(sql, profile), tokenize_to_run(sql, profile)?);
    let (tree, extra) =
        Cursor { text, tokens: &tokens, grammar: Grammar::Statement }.parse_expr()?;
    let mut binder = Binder::new(text, context, &extra);
    binder.allows_subqueries = false;
    let bound = binder.condition(&tree).and_then(|expr| {
        if has_effect(&expr) {
            return refuse("a function with side effects in a condition");
        }
        let mut select = binder.new_select()?;
        select.outputs.push(Output { name: "if".to_owned(), expr });
        Ok(binder.finish(Operation::Query(Box::new(select))))
    });
    bound.map_err(|error| error.into_diagnostic(&sql.span))
}

/// Binds a statement that has been made into tokens.
pub fn bind_tokens(mut cursor: Cursor, context: Context) -> Bound<Statement> {
    while let Some((last, before)) = cursor.tokens.split_last()
        && matches!(last.token, Token::SemiColon)
    {
        cursor.tokens = before;
    }
    if cursor.sees(&DDL_VERBS) && !cursor.sees(&["DROP PREPARE"]) {
        return Ok(context.catalog.schema_change(cursor));
    }
    if let Some(end) = cursor.tokens.iter().find(|token| matches!(token.token, Token::SemiColon)) {
        let two = Diagnostic::at(&cursor.text.span(end.span), "a step holds one statement");
        return Err(two.with_help("start a new line with the client's name for the next").into());
    }
    if let Some(statement) = bind_prepared(cursor, context)? {
        return Ok(statement);
    }
    if let Some(statement) = about::session_statement(cursor, context)? {
        return Ok(statement);
    }
    if let Some(evaluation) = user_variable::evaluation(cursor, context)? {
        return Ok(evaluation);
    }
    if let Some(control) =
        Binder::new(cursor.text, context, &ExtraClauses::default()).control(cursor)?
    {
        return Ok(Statement::Control(control));
    }
    if cursor.sees(&["MERGE"]) {
        Binder::new(cursor.text, context, &ExtraClauses::default()).since_postgres(15, "MERGE")?;
    }
    check_verb(cursor)?;
    let (tree, extra) = cursor.parse_statement()?;
    let mut first = Binder::new(cursor.text, context, &extra);
    let body = first.operation(&tree)?;
    // How a WITH query runs depends on how often it is named, and an outer join on whether a whole row is.
    // Only a whole pass can tell.
    let again = |merges| {
        let mut binder = Binder::new(cursor.text, context, &extra);
        binder.known_cte_uses = first.cte_uses.clone();
        (binder.marks_rows, binder.merges) = (first.findings.uses_whole_rows, merges);
        binder.operation(&tree).map(|body| binder.finish(body))
    };
    // PostgreSQL checks GROUP BY before it merges subqueries, while a constant in one is still a column.
    if cursor.server().is_postgres()
        && first.findings.has_merged
        && first.findings.has_groups
        && let Err(BindError::Rejected(error)) = again(false)
    {
        return Err(BindError::Rejected(error));
    }
    if first.cte_uses.is_empty() && !first.findings.uses_whole_rows {
        Ok(first.finish(body))
    } else {
        again(true)
    }
}

fn check_verb(mut cursor: Cursor) -> Bound<()> {
    if cursor.sees(&["("]) || cursor.sees(&DATA_VERBS) {
        return Ok(());
    }
    if let Some((_, construct)) = REFUSED.iter().find(|(verbs, _)| cursor.sees(verbs)) {
        return refuse(*construct);
    }
    let Ok(verb) = cursor.ident() else { return Err(cursor.expected("a statement").into()) };
    let construct = format!("a statement that starts with `{verb}`");
    let refusal = Diagnostic::unmodelled(&cursor.text.span(verb.span), construct);
    Err(refusal.suggest(&verb.value, DATA_VERBS.into_iter().chain(CONTROL_VERBS)).into())
}

impl Binder<'_> {
    pub fn finish(self, body: Operation) -> Statement {
        let Binder { ctes, source_widths, .. } = self;
        Statement::Data(Box::new(DataStatement { ctes, body, source_widths }))
    }

    pub fn operation(&mut self, statement: &ast::Statement) -> Bound<Operation> {
        if let ast::Statement::Query(query) = statement {
            return self.outermost(query);
        }
        self.in_write = true;
        let target = self.begin_write(statement)?;
        if let Some(target) = target
            && let Some(calls) = self.instead_of(statement, target)?
        {
            return Ok(Operation::Query(Box::new(calls)));
        }
        let mut write = match statement {
            ast::Statement::Insert(insert) => self.insert(insert)?,
            ast::Statement::Update(update) => self.update(update)?,
            ast::Statement::Delete(delete) => self.delete(delete)?,
            ast::Statement::Merge(merge) => self.merge(merge)?,
            _ => return refuse("this kind of statement"),
        };
        self.through_views(&mut write)?;
        write.versions = std::mem::take(&mut self.writing).versions;
        Ok(Operation::Write(Box::new(write)))
    }

    /// Gives the name of the write's target, unless MySQL has a join in its place.
    fn begin_write<'s>(
        &mut self,
        statement: &'s ast::Statement,
    ) -> Bound<Option<&'s ast::ObjectName>> {
        use ast::FromTable::{WithFromKeyword, WithoutKeyword};
        let named = |factor: &'s ast::TableFactor| match factor {
            ast::TableFactor::Table { name, alias, .. } => {
                Some((name, alias.as_ref().map(|alias| &alias.name)))
            }
            _ => None,
        };
        let alone =
            |tree: &'s ast::TableWithJoins| named(&tree.relation).filter(|_| tree.joins.is_empty());
        let mut assigned = Vec::new();
        let (verb, target) = match statement {
            ast::Statement::Insert(ast::Insert {
                table: ast::TableObject::TableName(name),
                table_alias,
                ..
            }) => (Verb::Insert, Some((name, table_alias.as_ref().map(|alias| &alias.alias)))),
            ast::Statement::Update(ast::Update { table, assignments, .. }) => {
                for assignment in assignments {
                    if let ast::AssignmentTarget::ColumnName(name) = &assignment.target {
                        assigned.push(self.last_part(name)?.clone());
                    }
                }
                (Verb::Update, alone(table))
            }
            ast::Statement::Delete(ast::Delete {
                tables,
                from: WithFromKeyword(from) | WithoutKeyword(from),
                using,
                ..
            }) => {
                let is_plain = tables.is_empty() && (using.is_none() || self.server.is_postgres());
                (Verb::Delete, from.first().filter(|_| is_plain).and_then(alone))
            }
            ast::Statement::Merge(merge) => (Verb::Merge, named(&merge.table)),
            _ => (Verb::Insert, None),
        };
        let name = match target {
            Some((name, alias)) => self.text.name(alias.unwrap_or(self.last_part(name)?)),
            None => String::new(),
        };
        self.writing = Writing {
            verb,
            name,
            awaits_target: target.is_some(),
            assigned,
            view: None,
            versions: None,
        };
        Ok(target.map(|(name, _)| name))
    }

    /// The one query whose WITH may hold writes, and whose body may be one.
    fn outermost(&mut self, query: &ast::Query) -> Bound<Operation> {
        match written_by(query) {
            None => self.with(query.with.as_ref(), true, |binder| {
                Ok(Operation::Query(Box::new(resolve_outputs(binder.query_body(query)?))))
            }),
            Some(write) => {
                match write {
                    ast::Statement::Merge(_) => self.only_on(POSTGRES, "MERGE")?,
                    ast::Statement::Insert(_) => self.only_on(POSTGRES, "WITH before INSERT")?,
                    _ => self.only_on(&[Server::Postgres, Server::Mysql], "WITH before a write")?,
                }
                self.in_write = true;
                self.with(query.with.as_ref(), true, |binder| binder.operation(write))
            }
        }
    }
}

/// The write that sqlparser has wrapped in a query, for its WITH.
pub fn written_by(query: &ast::Query) -> Option<&ast::Statement> {
    use ast::SetExpr::{Delete, Insert, Merge, Update};
    match &*query.body {
        Insert(write) | Update(write) | Delete(write) | Merge(write) => Some(write),
        _ => None,
    }
}
