//! What the proxy must read again after each kind of [`Command`]. When in doubt, it reads more.

use simdb_models::profile::Server;
use simdb_models::script::Role;
use simdb_scenarios::command::Command;
use simdb_scenarios::names::{CATALOGS, is_ledger, is_postgres_catalog};
use simdb_scenarios::sent::Sent;

/// How much a statement may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Nothing,
    /// Whatever the routines that it calls write.
    Routines,
    /// The tables that it names, and whatever writing those sets off.
    Named,
    AllRows,
    Schema,
}

pub fn reach(sent: &Sent, server: Server) -> Reach {
    use Command::*;
    // One of MySQL's executable comments starts with a version.
    let is_versioned = sent.verb().starts_with(|c: char| c.is_ascii_digit());
    match sent.command {
        Do if server.is_postgres() => Reach::Schema,
        Query if server.is_postgres() && sent.has("into") => Reach::Schema,
        _ if sent.has("pg_temp") => Reach::AllRows,
        Ddl | DatabaseDdl => Reach::Schema,
        _ if is_versioned && !sent.has("set") => Reach::Schema,
        TemporaryDdl | Truncate | Execute(_) | TwoPhase => Reach::AllRows,
        Query | Call | Do | Declare | Block(Role::Read) | Set(_) | SetLocal => Reach::Routines,
        Write | Copy | Explain | Block(_) | Refresh | Unknown => Reach::Named,
        _ => Reach::Nothing,
    }
}

/// Whether it reads or writes the application's rows.
pub fn is_on_rows(sent: &Sent) -> bool {
    use Command::*;
    matches!(sent.command, Query | Write | Call | Block(_) | Execute(_) | Declare | Copy)
        && !reads_catalogs(sent)
}

/// Whether it asks the server about itself. The answer can hold the hashes of accounts' passwords.
pub fn reads_catalogs(sent: &Sent) -> bool {
    let is_introduced =
        |name: &String| CATALOGS.contains(&name.as_str()) || name.starts_with("pg_get_");
    // A table can also follow a comma or a bracket, and a column can be named `sys`.
    let qualifies = |name: &str| {
        let sql = sent.sql.to_lowercase();
        sql.split(name)
            .skip(1)
            .any(|rest| rest.trim_start_matches(['`', '"', ' ']).starts_with('.'))
    };
    let is_named = |name: &String| {
        is_postgres_catalog(name)
            || name != "pg_catalog" && CATALOGS.contains(&name.as_str()) && qualifies(name)
    };
    sent.verb() == "show"
        || sent.role() != Role::Write
            && (sent.tables.iter().any(is_introduced) || sent.words.iter().any(is_named))
}

/// Whether it is a migration tool's bookkeeping, after which more DDL is likely.
pub fn is_bookkeeping(sent: &Sent) -> bool {
    sent.tables.iter().any(|table| is_ledger(table))
}

/// Whether it is how a driver or a pool tries a connection, or sets one up.
pub fn is_probe(sent: &Sent) -> bool {
    let asks = ["version", "set_config", "current_schema", "current_setting", "database"];
    let calls_nothing_else = !sent.sql.contains('(') || asks.iter().any(|name| sent.has(name));
    sent.verb() == "select" && sent.tables.is_empty() && calls_nothing_else
}

/// Whether it may ask for a lock that even a plain read conflicts with.
pub fn excludes_readers(sent: &Sent, server: Server) -> bool {
    use Command::*;
    reach(sent, server) == Reach::Schema
        || matches!(sent.command, Lock | Truncate | Refresh | Maintenance)
}

#[cfg(test)]
mod tests {
    use simdb_scenarios::sent::split;

    use super::*;

    #[test]
    fn a_statement_reaches_at_least_as_far_as_it_can_write() {
        for (sql, expected, on_rows) in [
            ("BEGIN", Reach::Nothing, false),
            ("SELECT * FROM t FOR UPDATE", Reach::Routines, true),
            ("SELECT relname FROM pg_catalog.pg_class", Reach::Routines, false),
            ("WITH gone AS (DELETE FROM t RETURNING *) TABLE gone", Reach::Named, true),
            ("SELECT * FROM pg_jobs", Reach::Routines, true),
            ("SELECT a.rolpassword FROM users u, pg_authid a", Reach::Routines, false),
            ("SELECT a.* FROM users u, mysql.user a", Reach::Routines, false),
            ("SELECT sys FROM pg_users", Reach::Routines, true),
            ("UPDATE temp SET n = 1", Reach::Named, true),
            ("SET STATEMENT a = 1 FOR UPDATE t SET n = 1", Reach::Named, true),
            ("COPY t FROM STDIN", Reach::Named, true),
            ("TRUNCATE t CASCADE", Reach::AllRows, false),
            ("SELECT * FROM pg_temp.f()", Reach::AllRows, true),
            ("CREATE TEMP TABLE t (n int)", Reach::AllRows, false),
            ("CREATE TABLE temp (n int)", Reach::Schema, false),
            ("DO $$ BEGIN END $$", Reach::Schema, false),
        ] {
            let sent = split(sql, Server::Postgres).remove(0);
            assert_eq!(
                (reach(&sent, Server::Postgres), is_on_rows(&sent)),
                (expected, on_rows),
                "{sql}"
            );
        }
    }
}
