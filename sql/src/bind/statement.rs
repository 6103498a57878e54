//! One statement: tells what kind it is, and hands it to the code that binds that kind.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::script::Sql;
use simdb_models::sql::{DataStatement, Operation, Output, Statement};
use sqlparser::ast;
use sqlparser::tokenizer::Token;

use super::binder::{BindError, Binder, Bound, Context, has_effect, refuse};
use super::query::resolve_outputs;
use super::user_variable;
use crate::syntax::{Cursor, ExtraClauses, Grammar, POSTGRES, Text, tokenize_to_run};

const DATA_VERBS: [&str; 9] =
    ["SELECT", "TABLE", "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "WITH", "VALUES"];
const CONTROL_VERBS: [&str; 8] =
    ["BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "LOCK", "SET"];

/// Statements that are refused, by their first word.
const REFUSED: [(&[&str], &str); 7] = [
    (&["CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "REINDEX"], "DDL as a step"),
    (&["CALL", "DO"], "CALL or DO in this place"),
    (&["XA", "PREPARE TRANSACTION"], "two-phase commit"),
    (&["PREPARE", "EXECUTE", "DEALLOCATE"], "prepared statements"),
    (&["DECLARE", "FETCH", "MOVE", "CLOSE"], "cursors"),
    (&["VACUUM", "ANALYZE", "OPTIMIZE", "CLUSTER"], "table maintenance"),
    (&["LISTEN", "NOTIFY", "UNLISTEN"], "notifications"),
];

/// Binds a step, an invariant, or a statement of the setup that works on rows.
pub fn bind_statement(sql: &Sql, context: Context) -> Result<Statement, Diagnostic> {
    let profile = context.catalog.profile;
    let (text, tokens) = (Text::new(sql, profile), tokenize_to_run(sql, profile)?);
    match bind_tokens(Cursor { text, tokens: &tokens, grammar: Grammar::Statement }, context) {
        Ok(statement) => Ok(statement),
        Err(BindError::Rejected(error)) => Ok(Statement::Rejected(error)),
        Err(error) => Err(error.into_diagnostic(&sql.span)),
    }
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
    if let Some(end) = cursor.tokens.iter().find(|token| matches!(token.token, Token::SemiColon)) {
        let two = Diagnostic::at(&cursor.text.span(end.span), "a step holds one statement");
        return Err(two.with_help("start a new line with the client's name for the next").into());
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
    let mut binder = Binder::new(cursor.text, context, &extra);
    let mut body = binder.operation(&tree)?;
    // How a WITH query runs depends on how often it is named, which only a whole pass can tell.
    if !binder.cte_uses.is_empty() {
        let uses = binder.cte_uses;
        binder = Binder::new(cursor.text, context, &extra);
        binder.known_cte_uses = uses;
        body = binder.operation(&tree)?;
    }
    Ok(binder.finish(body))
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
        self.in_write |= !matches!(statement, ast::Statement::Query(_));
        let write = match statement {
            ast::Statement::Query(query) => return self.outermost(query),
            ast::Statement::Insert(insert) => self.insert(insert)?,
            ast::Statement::Update(update) => self.update(update)?,
            ast::Statement::Delete(delete) => self.delete(delete)?,
            ast::Statement::Merge(merge) => self.merge(merge)?,
            _ => return refuse("this kind of statement"),
        };
        Ok(Operation::Write(Box::new(write)))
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
