//! Keeps a scenario inside its scratch schema.
//!
//! Sessions start with the scratch schema as their only default, so a plain `DROP TABLE test` is
//! harmless. What is left is whatever says where to go, and every statement passes through here
//! just before it is sent:
//!
//! ```text
//! lexer       the server's own tokens; executable comments become code, other comments go
//! copy        a dump's COPY data becomes an INSERT
//! statement   an allow-list of statements; a dump's owners, grants and settings are dropped
//!   settings  an allow-list of what SET may change, and `sql_mode` for what changes the lexer
//!   database  what CREATE DATABASE says about text goes to the scratch database
//!   unlogged  where logical replication could read a table, it is made UNLOGGED
//!   routine   the same checks inside DO blocks, functions and triggers
//!   dynamic   and inside PREPARE and EXECUTE
//! names       `shop.orders` becomes `<scratch>.orders`; the server's own objects are refused
//!   functions an allow-list of functions; sequence names, lock keys and channels are mapped
//!   catalogs  a few of PostgreSQL's can be read, through views
//! tables      the way back, from `orders` to `shop.orders`
//! ```

mod catalogs;
mod copy;
mod database;
mod dynamic;
mod functions;
mod lexer;
mod names;
mod routine;
mod settings;
mod sql_mode;
mod statement;
mod tables;
#[cfg(test)]
mod tests;
mod unlogged;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::{Locale, Server};

pub use dynamic::UNCHECKED;
pub use lexer::listed;
use lexer::{Token, TokenKind, find_outer, is_at, is_before};
use statement::Definition;
pub use statement::EXTENSIONS;
pub use tables::TableNames;

const WRITES: &str = "insert update delete replace merge";

/// The names by which a statement reads the clock, on any of the servers.
pub const CLOCKS: &str = "now current_timestamp current_date current_time localtimestamp localtime \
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
    /// The server's own `sql_mode`, as simdb's sessions have it.
    pub sql_mode: String,
    /// Whether a step may have changed how quotes are read.
    pub quotes_vary: bool,
    /// Whether tables must be UNLOGGED, to keep them from logical replication.
    pub unlogged: bool,
    /// Whether the setup makes something in `pg_temp`, which its steps then find in the scratch schema.
    pub shares_pg_temp: bool,
    /// The schema of each operator class that belongs to one of the database's extensions.
    pub operator_classes: HashMap<String, String>,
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
            sql_mode: String::new(),
            quotes_vary: false,
            unlogged: false,
            shares_pg_temp: false,
            operator_classes: HashMap::new(),
        }
    }

    /// Confines a step, a condition or an invariant.
    pub fn step(&self, sql: &str) -> Result<Confined, Refusal> {
        let mut tokens = self.tokenize(sql)?;
        self.check_statement(&mut tokens, Place::Top)?;
        self.map_names(&mut tokens, &[])?;
        Ok(Confined { sql: lexer::write(&tokens), counts_rows: ends_in_write(&tokens) })
    }

    /// Confines the next statement of the setup, and learns the names that it declares. `None` is
    /// a statement that is dropped.
    pub fn setup(&mut self, sql: &str) -> Result<Option<String>, Refusal> {
        let mut tokens = self.tokenize(self.copy_as_insert(sql).as_deref().unwrap_or(sql))?;
        self.learn(&tokens);
        if self.is_dump_chatter(&tokens) {
            return self.adapt_scratch(&tokens);
        }
        self.check_statement(&mut tokens, Place::Top)?;
        self.map_names(&mut tokens, &[])?;
        Ok(Some(lexer::write(&tokens)))
    }

    /// Whether the step can be in a cycle among metadata locks on MariaDB. A connection remembers each that it has
    /// lost, even after a reset, and is then spared in the next.
    pub fn may_lose_name_cycle(&self, sql: &str) -> bool {
        let locks_strongly = "alter create drop rename truncate table tables get_lock";
        self.server == Server::Mariadb && words(sql).any(|word| listed(locks_strongly, &word))
    }

    /// Whether `sql` may leave something in a session that a reset does not clear, such as a user
    /// variable. The next run then needs a new connection.
    pub fn taints_session(&self, sql: &str) -> bool {
        if self.server.is_postgres() {
            // RESET ALL leaves a setting of the application's own defined, and empty.
            return words(sql).any(|word| listed("prepare listen current_setting pg_temp", &word));
        }
        let taints = |token: &Token| {
            token.kind == TokenKind::Variable
                || token.is("temporary procedure function trigger prepare atomic")
        };
        self.tokenize(sql).is_ok_and(|tokens| is_at(&tokens, 0, "set") || tokens.iter().any(taints))
    }

    /// Whether these statements may delete entries from InnoDB's indexes, if only through a routine.
    pub fn leaves_marks<'s>(&self, mut setup: impl Iterator<Item = &'s str>) -> bool {
        let mut has_routine_that_does = false;
        !self.server.is_postgres()
            && setup.any(|sql| {
                let tokens = self.tokenize(sql).unwrap_or_default();
                let deletes = (0..tokens.len()).any(|at| {
                    tokens[at].is("delete update replace")
                        && !is_before(&tokens, at, 1, "on or for before after")
                        && !is_at(&tokens, at + 1, "(")
                });
                let is_definition = Definition::read(&tokens).is_some();
                has_routine_that_does |= deletes && is_definition;
                let runs_code = is_at(&tokens, 0, "insert call select do");
                deletes && !is_definition || has_routine_that_does && runs_code
            })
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
        if self.quotes_vary {
            self.read_under_any_mode(&mut tokens)?;
        }
        Ok(tokens)
    }

    fn learn(&mut self, tokens: &[Token]) {
        let schema =
            Definition::read(tokens).filter(|object| tokens[object.kind].is("schema database"));
        let schema =
            if is_at(tokens, 0, "use") { Some(1) } else { schema.map(|schema| schema.name) };
        self.schemas.extend(schema.and_then(|name| Some(tokens.get(name)?.value.clone())));
        self.routines.extend(routine_name(tokens));
        self.shares_pg_temp |=
            Definition::read(tokens).is_some_and(|it| is_at(tokens, it.name, "pg_temp"));
    }
}

/// The words of `sql` in lower case, with those inside quotes, where a routine's body is.
pub fn words(sql: &str) -> impl Iterator<Item = String> {
    let words = sql.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn ends_in_write(tokens: &[Token]) -> bool {
    let main_verb = find_outer(tokens, 0, "select values table insert update delete merge");
    is_at(tokens, main_verb.filter(|_| is_at(tokens, 0, "with")).unwrap_or(0), WRITES)
}

fn routine_name(tokens: &[Token]) -> Option<String> {
    let object = Definition::read(tokens)
        .filter(|object| tokens[0].is("create") && tokens[object.kind].is("function procedure"))?;
    let qualified = is_at(tokens, object.name + 1, ".");
    Some(tokens.get(object.name + if qualified { 2 } else { 0 })?.value.clone())
}
