//! What SET may change: settings that end with the session, and that alter neither where a name
//! leads, nor who the user is, nor how quotes are read.

use super::lexer::{Token, TokenKind, erase, find_outer, is_at, listed};
use super::{Guard, Refusal};

const POSTGRES: &str = "transaction characteristics constraints time timezone datestyle \
    intervalstyle extra_float_digits check_function_bodies transaction_isolation \
    transaction_read_only transaction_deferrable default_transaction_isolation \
    default_transaction_read_only default_transaction_deferrable lock_timeout statement_timeout \
    transaction_timeout idle_in_transaction_session_timeout client_min_messages jit work_mem \
    deadlock_timeout synchronous_commit random_page_cost seq_page_cost cpu_tuple_cost \
    cpu_index_tuple_cost cpu_operator_cost max_parallel_workers_per_gather enable_seqscan \
    enable_indexscan enable_indexonlyscan enable_bitmapscan enable_hashjoin enable_mergejoin \
    enable_nestloop enable_hashagg enable_material enable_sort";

const MYSQL: &str = "autocommit transaction_isolation transaction_read_only tx_isolation \
    tx_read_only innodb_snapshot_isolation innodb_lock_wait_timeout lock_wait_timeout \
    max_execution_time max_statement_time foreign_key_checks unique_checks sql_safe_updates \
    sql_auto_is_null wait_timeout time_zone optimizer_switch auto_increment_increment auto_increment_offset";

/// Settings that change how quotes are read, with the values that they have anyway.
const FIXED: [(&str, &str); 3] = [
    ("standard_conforming_strings", "on"),
    ("client_encoding", "utf8 utf-8"),
    ("names", "utf8mb4 utf8"),
];

impl Guard {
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
        tokens[0].is("set")
            && (is_at(tokens, 1 + scoped, "transaction") || assigns_only(tokens, is_mysql_setting))
    }
}

fn postgres_setting(tokens: &[Token]) -> usize {
    1 + usize::from(is_at(tokens, 1, "session local"))
}

/// Whether each target of MySQL's `SET a = …, b = …` is allowed.
pub fn assigns_only(tokens: &[Token], allowed: impl Fn(&[Token]) -> bool) -> bool {
    let mut start = 1;
    while let Some(sign) = find_outer(tokens, start, "= :") {
        if !allowed(&tokens[start..sign]) {
            return false;
        }
        match find_outer(tokens, sign, ",") {
            Some(comma) => start = comma + 1,
            None => return true,
        }
    }
    false
}

pub fn is_mysql_setting(target: &[Token]) -> bool {
    match target {
        [scope, name] => scope.is("session local") && name.is(MYSQL),
        [name] if name.kind == TokenKind::Variable => match name.value.strip_prefix("@@") {
            Some(system) => {
                let (scope, name) = system.split_once('.').unwrap_or(("session", system));
                listed("session local", scope) && listed(MYSQL, name)
            }
            None => true,
        },
        [name] => name.is(MYSQL),
        _ => false,
    }
}
