//! What SET may change: settings that end with the session, and that alter neither where a name
//! leads nor who the user is.

use std::ops::Range;

use super::lexer::{Token, TokenKind, erase, find_outer, is_at, listed};
use super::{Guard, Refusal};

const POSTGRES: &str = "transaction characteristics constraints time timezone datestyle \
    intervalstyle extra_float_digits check_function_bodies transaction_isolation \
    transaction_read_only transaction_deferrable default_transaction_isolation \
    default_transaction_read_only default_transaction_deferrable lock_timeout statement_timeout \
    transaction_timeout idle_session_timeout idle_in_transaction_session_timeout client_min_messages jit work_mem \
    deadlock_timeout synchronous_commit random_page_cost seq_page_cost cpu_tuple_cost \
    cpu_index_tuple_cost cpu_operator_cost max_parallel_workers_per_gather effective_cache_size \
    maintenance_work_mem plan_cache_mode join_collapse_limit from_collapse_limit row_security \
    bytea_output constraint_exclusion xmloption";

const MYSQL: &str = "autocommit transaction_isolation transaction_read_only tx_isolation \
    tx_read_only innodb_snapshot_isolation innodb_lock_wait_timeout lock_wait_timeout \
    max_execution_time max_statement_time foreign_key_checks unique_checks sql_safe_updates \
    sql_auto_is_null wait_timeout idle_transaction_timeout time_zone optimizer_switch \
    auto_increment_increment auto_increment_offset interactive_timeout net_read_timeout \
    net_write_timeout sql_notes sql_warnings sql_select_limit sql_big_selects group_concat_max_len \
    cte_max_recursion_depth max_recursive_iterations max_sp_recursion_depth div_precision_increment \
    information_schema_stats_expiry innodb_strict_mode innodb_table_locks check_constraint_checks \
    explicit_defaults_for_timestamp alter_algorithm old_alter_table lc_time_names \
    session_track_schema session_track_state_change session_track_system_variables";

/// Settings that say how bytes are read. They may name UTF-8, which they are anyway.
const MYSQL_ENCODINGS: &str =
    "character_set_client character_set_connection character_set_results collation_connection";

/// PostgreSQL's settings that change how quotes are read, with the values that they have anyway.
const FIXED: [(&str, &str); 2] =
    [("standard_conforming_strings", "on"), ("client_encoding", "utf8 utf-8")];

/// Whether PostgreSQL's setting of this name may change. One with a dot is an application's own.
pub fn is_postgres_setting(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    listed(POSTGRES, &name) || name.starts_with("enable_") || name.contains('.')
}

impl Guard {
    /// Whether this is a SET that dumps have and that can be dropped from a setup. One that is
    /// meant for the whole server is refused instead, since dropping it in silence would mislead.
    pub(super) fn is_dump_setting(&self, tokens: &[Token]) -> bool {
        let server_wide = |token: &Token| {
            token.is("global persist persist_only password")
                || ["@@global.", "@@persist"].iter().any(|scope| token.value.starts_with(scope))
        };
        let replication = tokens.iter().any(|token| token.value.contains("gtid_"));
        // These would stay in force on a dump's connection, which later reads the final tables.
        let lasts = |name: &Token| {
            name.value.ends_with("_timeout") || name.is("row_security sql_select_limit")
        };
        // The rows are sent in UTF-8, whatever the dump saves and restores.
        let encoding = tokens.iter().any(|token| listed(MYSQL_ENCODINGS, &token.value));
        replication
            || tokens.get(1).is_some_and(lasts)
            || (encoding || !self.allows_set(tokens)) && !tokens.iter().any(server_wide)
    }

    pub(super) fn check_set(&self, tokens: &mut [Token]) -> Result<(), Refusal> {
        let name = postgres_setting(tokens);
        // The name of the application is how the recorder finds its own sessions.
        let mapped = is_at(tokens, name, "search_path application_name");
        if self.server.is_postgres() && tokens[0].is("set") && mapped {
            erase(&mut tokens[name + 1..]);
            tokens[name].text = format!("{} = {}", tokens[name].value, self.scratch);
            return Ok(());
        }
        let refusal = Refusal::of(tokens, "a change of this setting");
        if !self.allows_set(tokens) {
            return Err(refusal);
        } else if self.server.is_postgres() {
            keep_setting_name(tokens);
            return Ok(());
        }
        for (target, value) in assignments(tokens).unwrap_or_default() {
            if names(&tokens[target], "sql_mode") {
                let (before, value) = tokens[..value.end].split_at_mut(value.start);
                if !self.confine_modes(&mut before[before.len() - 1], value) {
                    return Err(refusal);
                }
            }
        }
        Ok(())
    }

    pub(super) fn allows_set(&self, tokens: &[Token]) -> bool {
        if self.server.is_postgres() {
            let at = postgres_setting(tokens);
            let is_fixed = |(name, values): &(&str, &str)| match &tokens[at..] {
                [own, _, value] => own.is(name) && listed(values, &value.value.to_lowercase()),
                _ => false,
            };
            return tokens.get(at).is_some_and(|name| {
                name.is_name() && (is_postgres_setting(&name.value) || is_at(tokens, at + 1, "."))
                    || FIXED.iter().any(is_fixed)
            });
        }
        let is_utf8 = |word: &Token| word.value.starts_with("utf8") || word.is("collate null");
        let is_allowed = |(target, value): (Range<usize>, Range<usize>)| match &tokens[target] {
            target if names(target, "sql_mode") => self.allows_modes(&tokens[value]),
            target if names(target, MYSQL_ENCODINGS) || names(target, "names") => {
                tokens[value].iter().all(is_utf8)
            }
            target => is_mysql_setting(target),
        };
        let scoped = usize::from(is_at(tokens, 1, "session local"));
        tokens[0].is("set")
            && (is_at(tokens, 1 + scoped, "transaction")
                || assignments(tokens).is_some_and(|all| all.into_iter().all(is_allowed)))
    }
}

/// The first part of `app.tenant` is no schema, and must not be mapped as one.
pub fn keep_setting_name(tokens: &mut [Token]) {
    let at = postgres_setting(tokens);
    if is_at(tokens, at + 1, ".") {
        tokens[at].kind = TokenKind::Opaque;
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
        let (target_end, value) = match is_at(tokens, start, "names") {
            true => (start + 1, start + 1),
            false => {
                let sign = find_outer(tokens, start, "= :")?;
                (sign, sign + 1 + usize::from(tokens[sign].is(":") && is_at(tokens, sign + 1, "=")))
            }
        };
        let comma = find_outer(tokens, value, ",");
        found.push((start..target_end, value..comma.unwrap_or(tokens.len())));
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
