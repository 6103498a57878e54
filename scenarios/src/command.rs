//! Which SQL command a statement is, going by its words.
//!
//! This is the one classifier for SQL that is not bound. A scenario's client takes its [`Role`] from it, the
//! proxy which tables to read again, and `races` where transactions and requests end.

use simdb_models::script::Role;
use simdb_models::target::Level;

/// The setting that holds a session's level on PostgreSQL.
pub const DEFAULT_LEVEL: &str = "default_transaction_isolation";

const WRITES: [&str; 5] = ["insert", "update", "delete", "replace", "merge"];

/// No command needs more of its keywords and names to be told from another.
const LONGEST_OPENING: usize = 12;

/// What a statement asks of the server. Each name is in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// BEGIN or START TRANSACTION.
    Begin,
    /// COMMIT, under any of its names.
    Commit {
        /// With AND CHAIN.
        chain: bool,
    },
    /// A ROLLBACK of the whole transaction.
    Rollback {
        /// With AND CHAIN.
        chain: bool,
    },
    /// SAVEPOINT.
    Savepoint(String),
    /// RELEASE SAVEPOINT.
    Release(String),
    /// ROLLBACK TO SAVEPOINT.
    RollbackTo(String),
    /// PREPARE TRANSACTION, which takes the transaction from its session.
    PrepareTransaction,
    /// COMMIT PREPARED, ROLLBACK PREPARED, or one of MySQL's XA statements.
    TwoPhase,
    /// `SET autocommit`, with the new value.
    SetAutocommit(bool),
    /// SET TRANSACTION.
    SetTransaction,
    /// SET LOCAL or SET CONSTRAINTS, which last for one transaction.
    SetLocal,
    /// It sets the session's isolation level.
    SetLevel(Level),
    /// Any other SET, with the names of all that it sets.
    Set(String),
    /// It takes back the setting of this name, or all of them.
    Reset(Option<String>),
    /// SELECT, VALUES, TABLE, or a WITH that only reads.
    Query,
    /// INSERT, UPDATE, DELETE, REPLACE, MERGE, or a WITH that holds one.
    Write,
    /// CALL.
    Call,
    /// DO, which is a block on PostgreSQL and an expression on MySQL.
    Do,
    /// MariaDB's BEGIN NOT ATOMIC, with the role of what it holds.
    Block(Role),
    /// EXECUTE, with the role of its text if that is given.
    Execute(Role),
    /// DECLARE, of a cursor.
    Declare,
    /// COPY or LOAD DATA.
    Copy,
    /// EXPLAIN, which with ANALYZE runs its statement.
    Explain,
    /// LOCK TABLE.
    Lock,
    /// TRUNCATE.
    Truncate,
    /// REFRESH MATERIALIZED VIEW.
    Refresh,
    /// DDL that is none of the next three.
    Ddl,
    /// DDL of a temporary object.
    TemporaryDdl,
    /// DDL of a whole database.
    DatabaseDdl,
    /// GRANT, REVOKE or COMMENT.
    Grant,
    /// VACUUM and the like, which change no row but may lock a whole table.
    Maintenance,
    /// It uses what its session holds, as FETCH, PREPARE and UNLOCK do.
    Session,
    /// It is about the server or the connection, as SHOW and USE are. So is an empty statement.
    Utility,
    /// Anything else.
    Unknown,
}

impl Command {
    /// From a statement's tokens as they are written, without its comments.
    pub fn of<'t>(tokens: impl IntoIterator<Item = &'t str>) -> Command {
        let mut words = tokens.into_iter().filter(|it| *it != "(").map(str::to_lowercase);
        match words.next() {
            None => Command::Utility,
            // Nearly every statement is one of these, and may be long.
            Some(verb) if verb == "select" => Command::Query,
            Some(verb) if WRITES.contains(&verb.as_str()) => Command::Write,
            Some(verb) => {
                let words = Vec::from_iter([verb].into_iter().chain(words));
                let words = Vec::from_iter(words.iter().map(String::as_str));
                match start_of_command(&words) {
                    0 => classify(&words),
                    start => Command::of(words[start..].to_vec()),
                }
            }
        }
    }

    /// What it is to a client.
    pub fn role(&self) -> Role {
        match *self {
            Command::Begin => Role::Begin,
            Command::Commit { chain } => Role::Commit { chain },
            Command::Rollback { chain } => Role::Rollback { chain },
            Command::SetAutocommit(is_on) => Role::SetAutocommit(is_on),
            Command::Write => Role::Write,
            // A CALL is like `SELECT pay(1)`: only the binder can tell that it writes.
            Command::Query | Command::Call => Role::Read,
            Command::Block(role) | Command::Execute(role) => role,
            _ => Role::Other,
        }
    }

    /// Its role when EXECUTE runs it.
    pub(crate) fn prepared_role(&self) -> Role {
        Some(self.role()).filter(|it| matches!(it, Role::Read | Role::Write)).unwrap_or(Role::Other)
    }

    /// The statement in a string, as PREPARE and EXECUTE IMMEDIATE take it.
    pub(crate) fn in_string(quoted: &str) -> Command {
        Command::of(unquoted(quoted).replace('(', " ").replace(')', " ) ").split_whitespace())
    }
}

/// How many tokens come before the command itself. MariaDB's `SET STATEMENT … FOR` only lends it some settings.
pub fn start_of_command(tokens: &[&str]) -> usize {
    let mut start = 0;
    while let [set, statement, rest @ ..] = &tokens[start..]
        && set.eq_ignore_ascii_case("set")
        && statement.eq_ignore_ascii_case("statement")
        && let Some(settings) = rest.iter().position(|it| it.eq_ignore_ascii_case("for"))
    {
        start += settings + 3;
    }
    start
}

fn classify(words: &[&str]) -> Command {
    let is_sign = |it: &&str| it.chars().all(|c| c.is_ascii_punctuation() && c != '_');
    let names = words.iter().map(|it| unquoted(it)).filter(|it| !is_sign(it));
    let opening = Vec::from_iter(names.take(LONGEST_OPENING));
    let last = || opening.last().map_or(String::new(), |name| (*name).to_owned());
    let chain = words.windows(2).any(|pair| pair == ["and", "chain"]);
    match *words {
        // Only a block that surely writes nothing is a read.
        ["begin", "not", "atomic", ..] => {
            let may_write = |it: &&str| WRITES.contains(it) || ["call", "execute"].contains(it);
            Command::Block(if words.iter().any(may_write) { Role::Write } else { Role::Read })
        }
        ["begin", ..] | ["start", "transaction", ..] => Command::Begin,
        ["commit" | "rollback", "prepared", ..] | ["xa", ..] => Command::TwoPhase,
        ["prepare", "transaction", ..] => Command::PrepareTransaction,
        ["commit" | "end", ..] => Command::Commit { chain },
        ["rollback" | "abort", ..] if words.contains(&"to") => Command::RollbackTo(last()),
        ["rollback" | "abort", ..] => Command::Rollback { chain },
        ["savepoint", ..] => Command::Savepoint(last()),
        ["release", ..] => Command::Release(last()),
        ["set", .., "autocommit", "=", value] | ["set", .., "autocommit", ":", "=", value]
            if !opening.contains(&"global") =>
        {
            Command::SetAutocommit(!matches!(unquoted(value), "0" | "off" | "false"))
        }
        ["set", ref rest @ ..] => setting(&opening[1..], rest),
        ["reset" | "discard", "all"] => Command::Reset(None),
        ["reset", ref rest @ ..] => Command::Reset(Some(variable(rest))),
        ["with", ..] if words.windows(2).any(starts_write) => Command::Write,
        ["with" | "values" | "table", ..] => Command::Query,
        ["call", ..] => Command::Call,
        ["do", ..] => Command::Do,
        ["execute", "immediate", text, ..] => {
            Command::Execute(Command::in_string(text).prepared_role())
        }
        ["execute", ..] => Command::Execute(Role::Other),
        ["declare", ..] => Command::Declare,
        ["copy" | "load", ..] => Command::Copy,
        ["explain", ..] => Command::Explain,
        ["lock", ..] => Command::Lock,
        ["truncate", ..] => Command::Truncate,
        ["refresh", ..] => Command::Refresh,
        ["create" | "drop", ..] if is_temporary(words) => Command::TemporaryDdl,
        ["create" | "drop" | "alter", "database", ..] => Command::DatabaseDdl,
        ["create" | "drop" | "alter" | "rename" | "import", ..] => Command::Ddl,
        ["grant" | "revoke" | "comment", ..] => Command::Grant,
        ["vacuum" | "cluster" | "reindex" | "optimize" | "flush", ..] => Command::Maintenance,
        ["unlock" | "fetch" | "move" | "close" | "prepare" | "notify", ..] => Command::Session,
        [
            "show" | "describe" | "desc" | "use" | "deallocate" | "listen" | "unlisten" | "discard"
            | "analyze" | "checkpoint",
            ..,
        ] => Command::Utility,
        _ => Command::Unknown,
    }
}

/// Both are what follows SET. `opening` has neither signs nor quotes.
fn setting(opening: &[&str], words: &[&str]) -> Command {
    let level = match *opening {
        ["transaction", ..] => return Command::SetTransaction,
        ["local" | "constraints", ..] if words[0] != "@" => return Command::SetLocal,
        ["session", "transaction", "isolation", "level", ref level @ ..]
        | ["session", "characteristics", _, _, "isolation", "level", ref level @ ..]
        | [DEFAULT_LEVEL | "tx_isolation", ref level @ ..]
        | ["session", DEFAULT_LEVEL | "transaction_isolation" | "tx_isolation", ref level @ ..] => {
            level.strip_prefix(&["to"]).unwrap_or(level).join("-").replace(' ', "-")
        }
        ["transaction_isolation", "default"] => "default".to_owned(),
        _ => String::new(),
    };
    match Level::ALL.into_iter().find(|it| it.name() == level) {
        Some(level) => Command::SetLevel(level),
        None if level == "default" => Command::Reset(Some(DEFAULT_LEVEL.into())),
        None => {
            // A comma parts MySQL's assignments, but also the items of one value, as in a search path.
            let items = words.split(|it| *it == ",").enumerate();
            let assignments = items.filter(|(at, item)| *at == 0 || item.contains(&"="));
            Command::Set(Vec::from_iter(assignments.map(|(_, item)| variable(item))).join(", "))
        }
    }
}

/// The name that these words start with, such as `app.tenant` or `@n`, without the session's scope.
fn variable(words: &[&str]) -> String {
    match *words {
        ["session", ref rest @ ..]
        | ["@", "@", "session" | "local", ".", ref rest @ ..]
        | ["@", "@", ref rest @ ..] => dotted_name(rest),
        _ => dotted_name(words),
    }
}

fn dotted_name(words: &[&str]) -> String {
    if words.starts_with(&["time", "zone"]) {
        return "timezone".to_owned();
    }
    let mut name = String::new();
    for word in words {
        if !name.is_empty() && !name.ends_with(['.', '@']) && *word != "." {
            break;
        }
        name += unquoted(word);
    }
    name
}

fn is_temporary(ddl: &[&str]) -> bool {
    let object = ddl.iter().skip(1).find(|it| !["or", "replace", "global", "local"].contains(it));
    matches!(object, Some(&"temp" | &"temporary")) || ddl.contains(&"pg_temp")
}

/// Inside a WITH, a write follows `AS (` or the `)` of the last query. FOR UPDATE does neither.
fn starts_write(pair: &[&str]) -> bool {
    matches!(pair, ["as" | "materialized" | ")", "insert" | "update" | "delete" | "merge"])
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(['\'', '"', '`'])
}

#[cfg(test)]
mod tests {
    use simdb_models::profile::Server;

    use super::*;
    use crate::sent::split;

    #[test]
    fn a_command_is_known_by_its_words() {
        let set = |names: &str| Command::Set(names.into());
        for (sql, command) in [
            ("(select 1) for update", Command::Query),
            ("WITH gone AS (DELETE FROM t RETURNING a) TABLE gone", Command::Write),
            ("COMMIT AND CHAIN", Command::Commit { chain: true }),
            ("ROLLBACK TO SAVEPOINT \"S1\"", Command::RollbackTo("s1".into())),
            ("SET @@session.autocommit = 0", Command::SetAutocommit(false)),
            (
                "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
                Command::SetLevel(Level::ReadCommitted),
            ),
            (
                "SET default_transaction_isolation TO 'repeatable read'",
                Command::SetLevel(Level::RepeatableRead),
            ),
            ("SET app.tenant = 1", set("app.tenant")),
            ("SET SESSION \"app.user\" TO 'a'", set("app.user")),
            ("RESET app.tenant", Command::Reset(Some("app.tenant".into()))),
            ("SET search_path TO a, b", set("search_path")),
            ("SET TIME ZONE 'UTC'", set("timezone")),
            ("SET @a = 1, @@session.sql_mode = ''", set("@a, sql_mode")),
            ("CREATE TABLE weather (temp real)", Command::Ddl),
            ("CREATE LOCAL TEMP TABLE t (n int)", Command::TemporaryDdl),
            ("DISCARD ALL", Command::Reset(None)),
            ("SET STATEMENT a = 5, b = 6 FOR UPDATE t SET n = 1", Command::Write),
            ("set statement a = 5 for SELECT n FROM t FOR UPDATE", Command::Query),
            ("SET", set("")),
        ] {
            assert_eq!(split(sql, Server::Postgres)[0].command, command, "{sql}");
        }
    }
}
