//! What a statement is to its client, going by its first few words.

use simdb_models::script::Role;

use super::lexer::Token;

const WRITES: [&str; 5] = ["insert", "update", "delete", "replace", "merge"];

pub(crate) fn role(tokens: &[Token]) -> Role {
    role_of(&words(tokens))
}

/// The name that a PREPARE gives, and the role of each EXECUTE of that.
pub(crate) fn prepared(tokens: &[Token]) -> Option<(String, Role)> {
    let words = tokens.first()?.is("prepare").then(|| words(tokens))?;
    let role = match &words[..] {
        [_, _, from, text] if from == "from" => role_of_string(text),
        _ => on_rows(role_of(&words[words.iter().position(|word| word == "as")? + 1..])),
    };
    Some((words.get(1)?.clone(), role))
}

/// The name after EXECUTE.
pub(crate) fn executed(tokens: &[Token]) -> Option<String> {
    tokens.first()?.is("execute").then(|| words(tokens))?.into_iter().nth(1)
}

fn words(tokens: &[Token]) -> Vec<String> {
    let code = tokens.iter().filter(|token| token.is_code() && !token.is("("));
    code.map(|token| token.text.to_lowercase()).collect()
}

fn role_of(words: &[String]) -> Role {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let chain = words.windows(2).any(|pair| pair == ["and", "chain"]);
    match words[..] {
        // MariaDB's block begins no transaction. Only one that surely writes nothing is a read.
        ["begin", "not", "atomic", ..] => {
            let may_write =
                |word: &&str| WRITES.contains(word) || ["call", "execute"].contains(word);
            if words.iter().any(may_write) { Role::Write } else { Role::Read }
        }
        ["begin", ..] | ["start", "transaction", ..] => Role::Begin,
        ["commit" | "rollback", "prepared", ..] => Role::Other,
        ["commit" | "end", ..] => Role::Commit { chain },
        ["rollback" | "abort", ..] if !words.contains(&"to") => Role::Rollback { chain },
        ["set", .., "autocommit", "=", value] | ["set", .., "autocommit", ":", "=", value] => {
            Role::SetAutocommit(!matches!(value.trim_matches(['\'', '"']), "0" | "off" | "false"))
        }
        [verb, ..] if WRITES.contains(&verb) => Role::Write,
        ["with", ..] if words.windows(2).any(starts_write) => Role::Write,
        // A CALL is like `SELECT pay(1)`: only the binder can tell that it writes.
        ["select" | "values" | "table" | "with" | "call", ..] => Role::Read,
        ["execute", "immediate", text, ..] => role_of_string(text),
        _ => Role::Other,
    }
}

fn role_of_string(quoted: &str) -> Role {
    let text = quoted.trim_matches(['\'', '"']).replace('(', " ").replace(')', " ) ");
    on_rows(role_of(&Vec::from_iter(text.split_whitespace().map(str::to_owned))))
}

fn on_rows(role: Role) -> Role {
    if matches!(role, Role::Read | Role::Write) { role } else { Role::Other }
}

/// Inside a WITH, a write follows `AS (` or the `)` of the last query. FOR UPDATE does neither.
fn starts_write(pair: &[&str]) -> bool {
    matches!(pair, ["as" | "materialized" | ")", "insert" | "update" | "delete" | "merge"])
}
