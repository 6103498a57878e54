//! Keeps PostgreSQL's scratch tables out of the WAL, where logical replication would find them.
//!
//! An UNLOGGED table has the same row versions, locks and SSI checks as any other.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Sql;

use super::lexer::{Token, find_outer, is_at, is_before};
use super::statement::Definition;
use super::{Guard, Refusal, words};

const NOT_LOGGED: &str = "temp temporary unlogged";

/// Since this release a partitioned table cannot be UNLOGGED. Its partitions can, and hold all its rows.
const LOGS_PARTITIONED_TABLES: u32 = 180_000;

impl Guard {
    /// Rewrites CREATE TABLE and SET LOGGED.
    pub(super) fn keep_unlogged(&self, tokens: &mut [Token]) -> Result<(), Refusal> {
        if !self.unlogged {
            return Ok(());
        }
        // Any other refresh fills a new file, which is not decoded.
        if is_at(tokens, 0, "refresh") && is_at(tokens, 3, "concurrently") {
            let what = "REFRESH CONCURRENTLY, whose rows logical decoding could read,";
            return Err(Refusal::of(&tokens[..4], what));
        }
        let Some(table) = Definition::read(tokens).filter(|it| tokens[it.kind].is("table")) else {
            return Ok(());
        };
        if tokens[0].is("alter") {
            for at in table.name..tokens.len() {
                if tokens[at].is("logged") && is_before(tokens, at, 1, "set") {
                    tokens[at].text = "UNLOGGED".to_owned();
                }
            }
        } else if tokens[0].is("create")
            && !is_before(tokens, table.kind, 1, NOT_LOGGED)
            && !(self.version >= LOGS_PARTITIONED_TABLES && is_partitioned(tokens))
        {
            tokens[table.kind].text.insert_str(0, "UNLOGGED ");
        }
        Ok(())
    }

    /// Rewrites SELECT INTO, which creates a table wherever it is not PL/pgSQL's. A statement inside
    /// another, as in PREPARE, comes here twice.
    pub(super) fn keep_select_into_unlogged(&self, tokens: &mut [Token]) {
        for at in (0..tokens.len()).filter(|_| self.unlogged) {
            if !tokens[at].is("into") || is_before(tokens, at, 1, "insert merge as .") {
                continue;
            }
            let persistence = at + 1 + usize::from(is_at(tokens, at + 1, "local global"));
            if !is_at(tokens, persistence, NOT_LOGGED) {
                append_once(&mut tokens[at], " UNLOGGED ");
            } else if !is_at(tokens, persistence + 1, "table") {
                // Otherwise `INTO temp FROM t` would make a logged table named `temp`.
                append_once(&mut tokens[persistence], " TABLE ");
            }
        }
    }

    /// TRUNCATE of a partitioned table is logged under the table's own name, and
    /// `publish_via_partition_root` sends that. The words are looked for in function bodies too.
    pub fn check_truncation<'s>(
        &self,
        mut scenario: impl Iterator<Item = &'s Sql> + Clone,
    ) -> Result<(), Diagnostic> {
        let has = |sql: &Sql, wanted: &str| words(&sql.text).any(|word| word == wanted);
        let at_risk = self.unlogged
            && self.version >= LOGS_PARTITIONED_TABLES
            && scenario.clone().any(|sql| has(sql, "table") && has(sql, "partition"));
        let Some(truncate) = scenario.find(|sql| at_risk && has(sql, "truncate")) else {
            return Ok(());
        };
        let message =
            "TRUNCATE of a partitioned table could stop this database's logical replication";
        Err(Diagnostic::at(&truncate.span, message).with_help("use DELETE"))
    }
}

fn append_once(token: &mut Token, word: &str) {
    if !token.text.ends_with(word) {
        token.text += word;
    }
}

fn is_partitioned(tokens: &[Token]) -> bool {
    let mut from = 0;
    while let Some(at) = find_outer(tokens, from, "partition") {
        if is_at(tokens, at + 1, "by") && is_at(tokens, at + 3, "(") {
            return true;
        }
        from = at + 1;
    }
    false
}
