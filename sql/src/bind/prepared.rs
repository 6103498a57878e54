//! PREPARE, EXECUTE and DEALLOCATE.
//!
//! The binder follows each client's prepared statements from step to step, as it does its settings. EXECUTE
//! is bound as the statement that it names, with the arguments in the places of the parameters.

use simdb_models::diagnostic::DiagnosticKind;
use simdb_models::error::SqlError;
use simdb_models::id::VariableId;
use simdb_models::profile::Server;
use simdb_models::program::PreparedUse;
use simdb_models::script::Sql;
use simdb_models::sql::{CastKind, Control, Expr, ExprKind, NamedTable, Statement};
use simdb_models::value::Type;
use sqlparser::tokenizer::Token;

use super::binder::{
    BindError, Binder, Bound, Context, has_effect, refuse, refuse_present, reject,
};
use super::local::Locals;
use super::settings::Session;
use super::statement::{DATA_VERBS, bind_tokens};
use crate::syntax::{Cursor, Grammar, Kept, Text, tokenize_to_run};
use crate::typing;

/// A statement that a session has prepared.
#[derive(Clone)]
pub struct Prepared {
    name: String,
    /// Its parameters are all written `$1` and so on.
    statement: Kept,
    /// One for each parameter, unknown where it is neither declared nor inferred.
    types: Vec<Type>,
    /// PREPARE did not declare them all.
    infers_types: bool,
}

/// `None` if the statement is of another kind.
pub fn bind_prepared(mut cursor: Cursor, context: Context) -> Bound<Option<Statement>> {
    let is_postgres = cursor.server().is_postgres();
    let verbs: &[_] = if is_postgres {
        &["DEALLOCATE PREPARE", "DEALLOCATE"]
    } else {
        &["DEALLOCATE PREPARE", "DROP PREPARE"]
    };
    if cursor.sees(&["PREPARE TRANSACTION"])
        || !(cursor.sees(&["PREPARE", "EXECUTE"]) || cursor.sees(verbs))
    {
        return Ok(None);
    }
    refuse_present(&[(context.locals.is_some(), "prepared statements inside a routine")])?;
    let mut all = prepared_in(context);
    if cursor.eat("EXECUTE") {
        return execute(cursor, &all, context).map(Some);
    }
    let mut statement = Statement::Control(Control::Inert);
    if cursor.eat("PREPARE") {
        let (prepared, tables) = prepare(cursor, context)?;
        if is_postgres && all.iter().any(|known| known.name == prepared.name) {
            return reject(
                "42P05",
                format!("prepared statement \"{}\" already exists", prepared.name),
            );
        }
        statement = match tables {
            Ok(tables) => Statement::Control(Control::Prepare(tables)),
            // It may have been prepared on another schema, and its EXECUTE then meets this same error.
            Err(error) if context.catalog.is_changing => Statement::Rejected(error),
            Err(error) => return Err(BindError::Rejected(error)),
        };
        context.named.borrow_mut().prepared_use =
            Some(PreparedUse::Defines(prepared.name.as_str().into()));
        all.retain(|known| known.name != prepared.name);
        all.push(prepared);
    } else if cursor.eat_any(verbs).is_some() && is_postgres && cursor.eat("ALL") {
        cursor.expect_end()?;
        all.clear();
    } else {
        all.remove(position(&mut cursor, &all)?);
        cursor.expect_end()?;
    }
    let lists = &mut context.named.borrow_mut().prepared;
    let prepared = (!all.is_empty()).then_some(lists.len());
    lists.push(all);
    context.session.set(Session { prepared, ..context.session.get() });
    Ok(Some(statement))
}

fn prepared_in(context: Context) -> Vec<Prepared> {
    context
        .session
        .get()
        .prepared
        .map_or(Vec::new(), |list| context.named.borrow().prepared[list].clone())
}

fn name(cursor: &mut Cursor) -> Bound<String> {
    let name = cursor.name()?;
    Ok(if cursor.server().is_postgres() { name } else { name.to_lowercase() })
}

fn position(cursor: &mut Cursor, all: &[Prepared]) -> Bound<usize> {
    let (name, code) =
        (name(cursor)?, if cursor.server().is_postgres() { "26000" } else { "1243" });
    let found = all.iter().position(|known| known.name == name);
    found.map_or_else(|| reject(code, format!("prepared statement \"{name}\" does not exist")), Ok)
}

/// Also gives the tables that the statement names, or the error with which the server rejects it.
fn prepare(
    mut cursor: Cursor,
    context: Context,
) -> Bound<(Prepared, Result<Vec<NamedTable>, SqlError>)> {
    let name = name(&mut cursor)?;
    let prepared = if cursor.server().is_postgres() {
        let declared = if cursor.sees(&["("]) { cursor.bracket()?.items() } else { Vec::new() };
        let types =
            declared.into_iter().map(|ty| Ok(context.catalog.declared_type(ty)?.unlimited()));
        let mut types = types.collect::<Bound<Vec<_>>>()?;
        cursor.expect("AS")?;
        let numbers = cursor.tokens.iter().filter_map(|next| match &next.token {
            Token::Placeholder(written) => written.strip_prefix('$')?.parse::<u16>().ok(),
            _ => None,
        });
        types.resize(types.len().max(numbers.max().unwrap_or(0).into()), Type::Unknown);
        let infers_types = types.contains(&Type::Unknown);
        let mut prepared = Prepared { name, statement: Kept::of(cursor), types, infers_types };
        if infers_types {
            infer_types(&mut prepared, context);
        }
        prepared
    } else {
        cursor.expect("FROM")?;
        let prepared = from_string(name, &mut cursor)?;
        cursor.expect_end()?;
        prepared
    };
    let statement = prepared.statement.cursor();
    let is_variable =
        |token: &Token| matches!(token, Token::Placeholder(name) if name.starts_with(':'));
    refuse_present(&[
        (
            statement.tokens.iter().any(|next| is_variable(&next.token)),
            "a `:name` inside PREPARE; pass it to EXECUTE",
        ),
        (
            !statement.sees(&DATA_VERBS) && !statement.sees(&["("]),
            "PREPARE of anything but a query or a write",
        ),
    ])?;
    // The server finds a wrong name or type now. What else stops a statement may depend on its arguments.
    let nulls = prepared.types.iter().map(|_| typing::null()).collect();
    match bind_with(&prepared, nulls, context) {
        Err(BindError::Rejected(error)) if prepared.types.is_empty() => Ok((prepared, Err(error))),
        Err(BindError::Diagnosed(wrong)) if wrong.kind == DiagnosticKind::BadInput => {
            Err(BindError::Diagnosed(wrong))
        }
        Ok(Statement::Data(data)) => {
            let named = |(table, mode)| NamedTable {
                name: context.schema.table(table).name.as_str().into(),
                table: Some(table),
                mode,
                is_related: false,
            };
            Ok((prepared, Ok(data.table_locks().into_iter().map(named).collect())))
        }
        _ => Ok((prepared, Ok(Vec::new()))),
    }
}

/// Gives each undeclared parameter the type that a quoted literal would get in its place. So in `WHERE id = $1`
/// an argument of 1.4 is rounded, and finds row 1. Source: PostgreSQL, `variable_coerce_param_hook`.
fn infer_types(prepared: &mut Prepared, context: Context) {
    let markers = (0..)
        .zip(&prepared.types)
        .map(|(at, ty)| Expr { kind: ExprKind::Variable(VariableId(at)), ty: ty.clone() });
    let locals = Locals::of_parameters(markers.collect());
    let context = Context { locals: Some(&locals), ..context };
    let Ok(Statement::Data(data)) = bind_tokens(prepared.statement.cursor(), context) else {
        return;
    };
    let mut uses = vec![Vec::new(); prepared.types.len()];
    for operation in data.operations() {
        operation.walk(&mut |expr| {
            let operand = match &expr.kind {
                ExprKind::Cast(operand, _) if operand.ty == Type::Unknown => operand,
                _ => expr,
            };
            if let ExprKind::Variable(id) = operand.kind
                && expr.ty != Type::Unknown
            {
                uses[id.index()].push(expr.ty.unlimited());
            }
        });
    }
    for (ty, uses) in prepared.types.iter_mut().zip(uses).filter(|(ty, _)| **ty == Type::Unknown) {
        // The server goes by the use that it comes to first. Among integers, that changes no value that fits all.
        let are_alike = |one: &Type, other: &Type| {
            one == other || matches!((one, other), (Type::Int { .. }, Type::Int { .. }))
        };
        let fits_all = |one: &&Type| {
            uses.iter()
                .all(|other| are_alike(one, other) && typing::converts_implicitly(one, other))
        };
        *ty = uses.iter().find(fits_all).cloned().unwrap_or(Type::Unknown);
    }
}

/// MySQL's statement is in a string, and each of its parameters is a `?`.
fn from_string(name: String, cursor: &mut Cursor) -> Bound<Prepared> {
    let start = *cursor;
    let Ok(text) = cursor.string() else {
        return refuse("a prepared statement whose text is computed");
    };
    let span = start.up_to(cursor).span().slice(1..1 + text.len());
    let (sql, profile) = (Sql { text, span, variables: Vec::new() }, cursor.text.profile);
    let (mut tokens, mut types) = (tokenize_to_run(&sql, profile)?, Vec::new());
    for next in &mut tokens {
        if matches!(&next.token, Token::Placeholder(written) if written == "?") {
            types.push(Type::Unknown);
            next.token = Token::Placeholder(format!("${}", types.len()));
        }
    }
    let statement = Kept::of(Cursor {
        text: Text::new(&sql, profile),
        tokens: &tokens,
        grammar: Grammar::Statement,
    });
    Ok(Prepared { name, statement, infers_types: !types.is_empty(), types })
}

fn execute(mut cursor: Cursor, all: &[Prepared], context: Context) -> Bound<Statement> {
    let server = cursor.server();
    let prepared = match server == Server::Mariadb && cursor.eat("IMMEDIATE") {
        true => &from_string(String::new(), &mut cursor)?,
        false => &all[position(&mut cursor, all)?],
    };
    context.named.borrow_mut().prepared_use = Some(PreparedUse::Runs {
        name: prepared.name.as_str().into(),
        infers_types: prepared.infers_types,
    });
    let written = match server {
        Server::Postgres if cursor.sees(&["("]) => cursor.bracket()?.items(),
        Server::Mysql | Server::Mariadb if cursor.eat("USING") => cursor.until(&[]).items(),
        _ => Vec::new(),
    };
    cursor.expect_end()?;
    let is_user_variable = |argument: &Cursor| matches!(argument.tokens, [only] if matches!(&only.token, Token::Word(word) if word.value.starts_with('@')));
    if server == Server::Mysql && !written.iter().all(is_user_variable) {
        return Err(cursor.text.server_lacks("argument after USING but a user variable").into());
    }
    // PostgreSQL does not look at the arguments of a statement that takes none.
    if written.len() != prepared.types.len() && !(server.is_postgres() && prepared.types.is_empty())
    {
        let code = if server.is_postgres() { "42601" } else { "1210" };
        return reject(
            code,
            format!("wrong number of parameters for prepared statement \"{}\"", prepared.name),
        );
    }
    let arguments =
        written.into_iter().take(prepared.types.len()).map(|written| argument(written, context));
    bind_with(prepared, arguments.collect::<Bound<_>>()?, context)
}

fn argument(written: Cursor, context: Context) -> Bound<Expr> {
    let (tree, extra) = written.parse_expr()?;
    let mut binder = Binder::new(written.text, context, &extra);
    binder.allows_subqueries = false;
    let value = binder.within(Default::default(), |binder| binder.expr(&tree))?;
    refuse_present(&[(has_effect(&value), "an argument of EXECUTE that has side effects")])?;
    Ok(value)
}

fn bind_with(prepared: &Prepared, arguments: Vec<Expr>, context: Context) -> Bound<Statement> {
    let statement = prepared.statement.cursor();
    let server = statement.server();
    let mut parameters = Vec::new();
    for ((argument, ty), number) in arguments.into_iter().zip(&prepared.types).zip(1..) {
        parameters.push(match ty {
            Type::Unknown if server.is_postgres() && argument.ty != Type::Unknown => {
                return refuse(format!("the type of ${number} here, unless PREPARE declares it"));
            }
            Type::Unknown => argument,
            _ if !typing::is_assignable(&argument.ty, ty) => {
                let given = &argument.ty;
                return reject(
                    "42804",
                    format!(
                        "parameter ${number} of type {given} cannot be coerced to the expected type {ty}"
                    ),
                );
            }
            _ => typing::cast(argument, ty.clone(), CastKind::Implicit, server)?,
        });
    }
    let locals = Locals::of_parameters(parameters);
    bind_tokens(statement, Context { locals: Some(&locals), ..context })
}
