//! What SET may change: settings that end with the session, and that alter neither where a name
//! leads, nor who the user is, nor how quotes are read.

use std::collections::HashMap;
use std::ops::Range;

use simdb_models::profile::SqlMode;

use super::lexer::{Token, TokenKind, erase, find_outer, is_at, listed};
use super::{Guard, Refusal};

const POSTGRES: &str = "transaction characteristics constraints time timezone datestyle \
    intervalstyle extra_float_digits check_function_bodies transaction_isolation \
    transaction_read_only transaction_deferrable default_transaction_isolation \
    default_transaction_read_only default_transaction_deferrable lock_timeout statement_timeout \
    transaction_timeout idle_session_timeout idle_in_transaction_session_timeout client_min_messages jit work_mem \
    deadlock_timeout synchronous_commit random_page_cost seq_page_cost cpu_tuple_cost \
    cpu_index_tuple_cost cpu_operator_cost max_parallel_workers_per_gather enable_seqscan \
    enable_indexscan enable_indexonlyscan enable_bitmapscan enable_hashjoin enable_mergejoin \
    enable_nestloop enable_hashagg enable_material enable_sort";

const MYSQL: &str = "autocommit transaction_isolation transaction_read_only tx_isolation \
    tx_read_only innodb_snapshot_isolation innodb_lock_wait_timeout lock_wait_timeout \
    max_execution_time max_statement_time foreign_key_checks unique_checks sql_safe_updates \
    sql_auto_is_null wait_timeout idle_transaction_timeout time_zone optimizer_switch \
    auto_increment_increment auto_increment_offset";

/// Settings that change how quotes are read, with the values that they have anyway.
const FIXED: [(&str, &str); 3] = [
    ("standard_conforming_strings", "on"),
    ("client_encoding", "utf8 utf-8"),
    ("names", "utf8mb4 utf8"),
];

/// The `sql_mode` of the setup's session, and the user variables in which a dump has saved it.
#[derive(Clone, Debug, Default)]
pub struct SqlModes {
    current: String,
    saved: HashMap<String, String>,
}

impl SqlModes {
    pub fn starting_with(current: &str) -> SqlModes {
        SqlModes { current: current.to_owned(), saved: HashMap::new() }
    }
}

impl Guard {
    /// Some modes change how quotes are read, so only a list that is written out can be allowed. Where a
    /// dump puts back the mode that it has saved, this writes it out.
    pub(super) fn follow_sql_mode(&mut self, tokens: &mut [Token]) {
        if self.server.is_postgres() || !is_at(tokens, 0, "set") {
            return;
        }
        let modes = &mut self.sql_modes;
        for (target, value) in assignments(tokens).unwrap_or_default() {
            let (is_mode, name) =
                (names(&tokens[target.clone()], "sql_mode"), tokens[target.start].value.clone());
            let [value] = &mut tokens[value] else { continue };
            if value.kind == TokenKind::Variable && names(std::slice::from_ref(value), "sql_mode") {
                modes.saved.insert(name, modes.current.clone());
            } else if is_mode {
                if let Some(saved) = modes.saved.get(&value.value) {
                    value.text = format!("'{saved}'");
                }
                if let Some(list) = known_modes(value) {
                    list.clone_into(&mut modes.current);
                }
            }
        }
    }

    /// Whether this is a SET that dumps have and that can be dropped from a setup. One that is
    /// meant for the whole server is refused instead, since dropping it in silence would mislead.
    pub(super) fn is_dump_setting(&self, tokens: &[Token]) -> bool {
        let server_wide = |token: &Token| {
            token.is("global persist persist_only password")
                || ["@@global.", "@@persist"].iter().any(|scope| token.value.starts_with(scope))
        };
        let replication = tokens.iter().any(|token| token.value.contains("gtid_"));
        // A dump's timeouts would stay in force on its connection, which later reads the final tables.
        let timeout = tokens.get(1).is_some_and(|name| name.value.ends_with("_timeout"));
        replication || timeout || !self.allows_set(tokens) && !tokens.iter().any(server_wide)
    }

    pub(super) fn check_set(&self, tokens: &mut [Token]) -> Result<(), Refusal> {
        let name = postgres_setting(tokens);
        // The name of the application is how the recorder finds its own sessions.
        let mapped = is_at(tokens, name, "search_path application_name");
        if self.server.is_postgres() && tokens[0].is("set") && mapped {
            erase(&mut tokens[name + 1..]);
            tokens[name].text = format!("{} = {}", tokens[name].value, self.scratch);
        } else if !self.allows_set(tokens) {
            return Err(Refusal::of(tokens, "a change of this setting"));
        }
        Ok(())
    }

    pub(super) fn allows_set(&self, tokens: &[Token]) -> bool {
        if let [_, name, value] | [_, name, _, value] = tokens
            && (tokens.len() == 3 || tokens[2].is("= to"))
            && FIXED.iter().any(|(fixed, values)| {
                name.is(fixed) && listed(values, &value.value.to_lowercase())
            })
        {
            return true;
        }
        if self.server.is_postgres() {
            let name = postgres_setting(tokens);
            return is_at(tokens, name, POSTGRES) && !is_at(tokens, name + 1, ".");
        }
        let scoped = usize::from(is_at(tokens, 1, "session local"));
        let is_allowed = |(target, value): (Range<usize>, Range<usize>)| match &tokens[value] {
            [mode] if names(&tokens[target.clone()], "sql_mode") => known_modes(mode).is_some(),
            _ => is_mysql_setting(&tokens[target]),
        };
        tokens[0].is("set")
            && (is_at(tokens, 1 + scoped, "transaction")
                || assignments(tokens).is_some_and(|all| all.into_iter().all(is_allowed)))
    }
}

fn postgres_setting(tokens: &[Token]) -> usize {
    1 + usize::from(is_at(tokens, 1, "session local"))
}

/// Whether each target of MySQL's `SET a = …, b = …` is allowed.
pub fn assigns_only(tokens: &[Token], allowed: impl Fn(&[Token]) -> bool) -> bool {
    assignments(tokens)
        .is_some_and(|all| all.into_iter().all(|(target, _)| allowed(&tokens[target])))
}

/// Where each target and each value of such a SET stands.
fn assignments(tokens: &[Token]) -> Option<Vec<(Range<usize>, Range<usize>)>> {
    let (mut start, mut found) = (1, Vec::new());
    loop {
        let sign = find_outer(tokens, start, "= :")?;
        let comma = find_outer(tokens, sign, ",");
        found.push((start..sign, sign + 1..comma.unwrap_or(tokens.len())));
        match comma {
            Some(comma) => start = comma + 1,
            None => return Some(found),
        }
    }
}

pub fn is_mysql_setting(target: &[Token]) -> bool {
    let is_user_variable =
        |name: &Token| name.kind == TokenKind::Variable && !name.value.starts_with("@@");
    names(target, MYSQL) || matches!(target, [name] if is_user_variable(name))
}

/// Whether the target is the session's value of one of these system variables.
fn names(target: &[Token], variables: &str) -> bool {
    match target {
        [scope, name] => scope.is("session local") && name.is(variables),
        [name] if name.kind == TokenKind::Variable => {
            name.value.strip_prefix("@@").is_some_and(|system| {
                let (scope, name) = system.split_once('.').unwrap_or(("session", system));
                listed("session local", scope) && listed(variables, name)
            })
        }
        [name] => name.is(variables),
        _ => false,
    }
}

/// The list in a string, if all its modes are modelled. None of those changes how quotes are read.
fn known_modes(value: &Token) -> Option<&str> {
    let inside = |quote| value.text.strip_prefix(quote)?.strip_suffix(quote);
    inside('\'').or(inside('"')).filter(|list| SqlMode::parse(list).is_ok())
}
