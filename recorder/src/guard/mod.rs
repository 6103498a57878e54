//! Keeps a scenario inside its scratch schema.
//!
//! Sessions start with the scratch schema as their only default, so a plain `DROP TABLE test` is
//! harmless. What is left is whatever says where to go, and every statement passes through here
//! just before it is sent:
//!
//! ```text
//! lexer       the server's own tokens; executable comments become code, other comments go
//! statement   an allow-list of statements; a dump's owners, grants and settings are dropped
//!   settings  an allow-list of what SET may change
//!   database  what CREATE DATABASE says about text goes to the scratch database
//!   routine   the same checks inside DO blocks, functions and triggers; no dynamic SQL
//! names       `shop.orders` becomes `<scratch>.orders`; the server's own objects are refused
//!   functions an allow-list of functions; sequence names and lock keys are mapped
//! ```

mod database;
mod functions;
mod lexer;
mod names;
mod routine;
mod settings;
mod statement;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::{Locale, Server};

use lexer::{Token, TokenKind, find_outer, is_at};
pub use settings::SqlModes;
use statement::Definition;

const WRITES: &str = "insert update delete replace merge";

/// The names by which a statement reads the clock, on any of the servers.
const CLOCKS: &str = "now current_timestamp current_date current_time localtimestamp localtime \
    transaction_timestamp statement_timestamp clock_timestamp sysdate utc_timestamp curdate utc_date \
    curtime utc_time unix_timestamp";

/// What has to be known about one server to check statements for it.
#[derive(Clone, Debug)]
pub struct Guard {
    pub server: Server,
    /// The server's version as an executable comment writes it: 90600 for 9.6.0.
    pub version: u32,
    /// The name of the scratch schema.
    pub scratch: String,
    /// Mixed into the keys of advisory locks. Those belong to no schema, so they could otherwise
    /// collide with an application's.
    pub salt: u32,
    /// The schemas that the server has, and those that the setup names. In lower case.
    pub schemas: HashSet<String>,
    /// PostgreSQL's catalogue tables, and those of its functions that can have an effect.
    pub reserved: HashSet<String>,
    /// The functions and procedures that the setup defines.
    pub routines: HashSet<String>,
    /// The locale of a PostgreSQL database, if it is one that is modelled.
    pub locale: Option<Locale>,
    /// The database to which the setup has given a character set or a collation, with that clause.
    pub collated: Option<(String, String)>,
    pub sql_modes: SqlModes,
}

/// Where a statement stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// A step, an invariant, or a statement of the setup.
    Top,
    /// Inside a function, procedure, trigger or DO block.
    Body,
}

/// A statement that is safe to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confined {
    pub sql: String,
    /// Whether it counts the rows that it writes, as INSERT does, with or without a WITH before it.
    pub counts_rows: bool,
}

/// Why a statement is not sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The bytes of the statement that are at fault.
    range: Range<usize>,
    /// Completes the sentence "simdb does not send … to a real server".
    what: String,
}

impl Refusal {
    fn new(range: Range<usize>, what: impl Into<String>) -> Refusal {
        Refusal { range, what: what.into() }
    }

    /// Points at `tokens`, which is not empty.
    fn of(tokens: &[Token], what: impl Into<String>) -> Refusal {
        let end = tokens.last().map_or(0, |last| last.range.end);
        Refusal::new(tokens.first().map_or(0, |first| first.range.start)..end, what)
    }

    pub fn at(self, statement: &Span) -> Diagnostic {
        let message = format!("simdb does not send {} to a real server", self.what);
        Diagnostic::at(&statement.slice(self.range), message).with_help(
            "it sends only what is sure to stay in its scratch schema; \
             docs/real-servers.md lists what is allowed",
        )
    }
}

impl Guard {
    /// A guard that knows of no schema and no reserved name yet.
    pub fn new(server: Server, version: u32, scratch: String) -> Guard {
        Guard {
            server,
            version,
            scratch,
            salt: 0,
            schemas: HashSet::new(),
            reserved: HashSet::new(),
            routines: HashSet::new(),
            locale: None,
            collated: None,
            sql_modes: SqlModes::default(),
        }
    }

    /// Confines a step, a condition or an invariant.
    pub fn step(&self, sql: &str) -> Result<Confined, Refusal> {
        let mut tokens = self.tokenize(sql)?;
        self.check_statement(&mut tokens, Place::Top)?;
        self.map_names(&mut tokens, &[])?;
        let main_verb = find_outer(&tokens, 0, "select values table insert update delete merge");
        let verb = main_verb.filter(|_| is_at(&tokens, 0, "with")).unwrap_or(0);
        Ok(Confined { sql: lexer::write(&tokens), counts_rows: is_at(&tokens, verb, WRITES) })
    }

    /// Confines the next statement of the setup, and learns the names that it declares. `None` is
    /// a statement that is dropped.
    pub fn setup(&mut self, sql: &str) -> Result<Option<String>, Refusal> {
        let mut tokens = self.tokenize(sql)?;
        self.learn(&tokens);
        self.follow_sql_mode(&mut tokens);
        if self.is_dump_chatter(&tokens) {
            return self.adapt_scratch(&tokens);
        }
        self.check_statement(&mut tokens, Place::Top)?;
        self.map_names(&mut tokens, &[])?;
        Ok(Some(lexer::write(&tokens)))
    }

    /// Whether `sql` may leave something in a session that a reset does not clear, such as a user
    /// variable. The next run then needs a new connection.
    pub fn taints_session(&self, sql: &str) -> bool {
        let taints = |token: &Token| {
            token.kind == TokenKind::Variable || token.is("temporary procedure function trigger")
        };
        !self.server.is_postgres()
            && self
                .tokenize(sql)
                .is_ok_and(|tokens| is_at(&tokens, 0, "set") || tokens.iter().any(taints))
    }

    /// Whether `sql` may read the clock, or define something that does.
    pub fn reads_clock(&self, sql: &str) -> bool {
        self.tokenize(sql).is_ok_and(|tokens| {
            tokens.iter().any(|token| token.is_name() && lexer::listed(CLOCKS, &token.value))
        })
    }

    /// Whether `sql` is an INSERT, an UPDATE or another write of rows.
    pub fn is_write(&self, sql: &str) -> bool {
        self.tokenize(sql).is_ok_and(|tokens| is_at(&tokens, 0, WRITES))
    }

    /// The name of the function or procedure that `sql` defines.
    pub fn routine(&self, sql: &str) -> Option<String> {
        routine_name(&self.tokenize(sql).ok()?)
    }

    fn tokenize(&self, sql: &str) -> Result<Vec<Token>, Refusal> {
        let mut tokens = lexer::tokenize(sql, self.server, self.version)?;
        while tokens.pop_if(|last| last.is(";")).is_some() {}
        Ok(tokens)
    }

    fn learn(&mut self, tokens: &[Token]) {
        let schema =
            Definition::read(tokens).filter(|object| tokens[object.kind].is("schema database"));
        let schema =
            if is_at(tokens, 0, "use") { Some(1) } else { schema.map(|schema| schema.name) };
        self.schemas.extend(schema.and_then(|name| Some(tokens.get(name)?.value.clone())));
        self.routines.extend(routine_name(tokens));
    }
}

fn routine_name(tokens: &[Token]) -> Option<String> {
    let object =
        Definition::read(tokens).filter(|object| tokens[object.kind].is("function procedure"))?;
    let qualified = is_at(tokens, object.name + 1, ".");
    Some(tokens.get(object.name + if qualified { 2 } else { 0 })?.value.clone())
}
