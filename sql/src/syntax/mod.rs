//! From a statement's text to tokens and syntax trees, and from those back to places in the file.
//!
//! ```text
//! text ── tokens ─┬─ cursor ─────────── DDL, transaction control, SET and SHOW
//!                 └─ bridge ── tree ─── queries, writes and expressions
//! ```
//! The sqlparser crate makes the tokens and the trees. It rejects much of the DDL in a dump, and
//! drops words from some of the statements that control transactions. So those grammars are read
//! straight from the tokens, with a [`Cursor`]. For the rest, the [`bridge`] first rewrites the few
//! phrases that sqlparser would misread.

mod assignment;
mod bridge;
mod cursor;
mod kept;
mod keywords;
mod lexical;
mod placeholders;
mod slips;
mod subscripts;
mod tokens;
mod tree;
mod value_rows;

use std::fmt::Display;

pub use assignment::{Assignment, Scope};
pub use bridge::{ExtraClauses, LockingClause, WHOLE_ROW};
pub use cursor::{Cursor, Grammar};
pub use kept::Kept;
use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::{Profile, Server};
use simdb_models::script::Sql;
use sqlparser::ast::Ident;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::tokenizer;
pub use subscripts::SET_ELEMENT;
pub use tokens::{tokenize, tokenize_to_run};
pub use value_rows::ValueRows;

/// Brackets, CASEs and NOTs inside one another.
pub const MAX_NESTING: usize = 48;
/// PostgreSQL cuts longer names. Source: `NAMEDATALEN`.
pub const POSTGRES_NAME_BYTES: usize = 63;

/// For a piece of syntax that only PostgreSQL has.
pub const POSTGRES: &[Server] = &[Server::Postgres];
/// For a piece of syntax that only MySQL and MariaDB have.
pub const INNODB: &[Server] = &[Server::Mysql, Server::Mariadb];

/// What was read, or why it could not be.
pub type Parsed<T = ()> = Result<T, Diagnostic>;

/// Where a statement stands in its file, and whose dialect it is in. That is all that its tokens
/// need to become names and messages.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub statement: &'a Span,
    /// In bytes. It differs from the span's where a parameter's value was written into the SQL.
    pub length: usize,
    pub profile: Profile,
    /// The profile's.
    pub server: Server,
}

impl<'a> Text<'a> {
    pub fn new(sql: &'a Sql, profile: Profile) -> Text<'a> {
        Text { statement: &sql.span, length: sql.text.len(), profile, server: profile.server() }
    }

    fn dialect(&self) -> &'static dyn Dialect {
        if self.server.is_postgres() { &PostgreSqlDialect {} } else { &MySqlDialect {} }
    }

    fn rest_from(&self, offset: usize) -> Span {
        self.statement.slice(offset..self.length)
    }

    /// The refusal of a statement that is past a limit.
    pub fn too_big(&self, how: impl Display) -> Diagnostic {
        Diagnostic::at(self.statement, format!("this statement {how}"))
            .with_help("simplify it or split it; docs/sql.md lists the limits")
    }

    /// The error for syntax that only other servers have.
    pub fn server_lacks(&self, construct: &str) -> Diagnostic {
        let (product, name) = (self.server.product(), self.server.name());
        Diagnostic::at(self.statement, format!("{product} has no {construct}")).with_help(format!(
            "choose another engine, or put this server's version of the scenario in FILE.sql.{name}"
        ))
    }

    /// Where a token or a node stands; the whole statement if sqlparser does not know.
    pub fn span(&self, span: tokenizer::Span) -> Span {
        let bytes = tokens::bytes_of_span(span);
        if bytes.is_empty() { self.statement.clone() } else { self.statement.slice(bytes) }
    }

    /// The name that an identifier stands for. PostgreSQL folds it unless it is quoted.
    pub fn name(&self, ident: &Ident) -> String {
        if !self.server.is_postgres() {
            return ident.value.clone();
        }
        let name = &ident.value[..ident.value.floor_char_boundary(POSTGRES_NAME_BYTES)];
        if ident.quote_style.is_some() { name.to_owned() } else { name.to_ascii_lowercase() }
    }

    /// Whether two names of columns or indexes mean the same. Names of tables always compare exactly.
    pub fn same(&self, one: &str, other: &str) -> bool {
        let folded = |name| str::chars(name).flat_map(char::to_lowercase);
        one == other || !self.server.is_postgres() && folded(one).eq(folded(other))
    }
}

/// The name by which a table, type or sequence is known, from the parts between its dots. MySQL's
/// database and PostgreSQL's default schemas are left out, and any other schema stays.
pub fn object_name(mut parts: Vec<String>, server: Server) -> String {
    let name = parts.pop().unwrap_or_default();
    match parts.pop() {
        Some(schema) if server.is_postgres() && !matches!(&*schema, "public" | "pg_catalog") => {
            format!("{schema}.{name}")
        }
        _ => name,
    }
}
