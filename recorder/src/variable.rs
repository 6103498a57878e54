//! A client's variables on a real server: each is kept as SQL that reads back with its type.

use simdb_checker::client::Variable;
use simdb_models::profile::Server;
use simdb_models::script::Sql;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literal {
    One(String),
    List(Vec<String>),
}

impl Variable for Literal {
    fn null() -> Literal {
        Literal::One("NULL".to_owned())
    }

    fn boolean(truth: bool) -> Literal {
        Literal::One(truth.to_string())
    }

    fn count(count: u64) -> Literal {
        Literal::One(count.to_string())
    }

    /// Only error codes come this way, and they hold no backslash.
    fn text(text: &str) -> Literal {
        Literal::One(format!("'{}'", text.replace('\'', "''")))
    }

    fn list(items: Vec<Literal>) -> Literal {
        let item = |item| match item {
            Literal::One(sql) => vec![sql],
            Literal::List(items) => items,
        };
        Literal::List(items.into_iter().flat_map(item).collect())
    }
}

/// The text of `sql` with `variables` written in.
pub fn substitute(sql: &Sql, variables: &[Literal], server: Server) -> String {
    let mut text = String::new();
    let mut copied = 0;
    for usage in &sql.variables {
        text += &sql.text[copied..usage.range.start];
        copied = usage.range.end;
        match &variables[usage.variable.index()] {
            Literal::One(literal) => text += &format!(" {literal} "),
            Literal::List(items) => write_list(&mut text, items, server),
        }
    }
    text + &sql.text[copied..]
}

/// SQL has no empty IN list. On PostgreSQL the test becomes one against an empty array. On the others
/// it becomes a constant, as in an ORM, or failing that a query without rows, for which MariaDB may
/// scan and lock the whole table.
fn write_list(text: &mut String, items: &[String], server: Server) {
    let before_in = text.trim_end().strip_suffix('(').and_then(|text| without_word(text, "in"));
    let list = items.join(", ");
    match (before_in, server.is_postgres(), items.is_empty()) {
        (Some(operand), true, true) => {
            *text = match without_word(operand, "not") {
                Some(operand) => format!("{operand} <> ALL ('{{}}'"),
                None => format!("{operand} = ANY ('{{}}'"),
            }
        }
        (None, true, true) => *text += "'{}'",
        (None, true, false) => *text += &format!("ARRAY[{list}]"),
        (operand, false, true) => match operand.and_then(constant_test) {
            Some(constant) => *text = constant,
            None => *text += "SELECT NULL FROM DUAL WHERE FALSE",
        },
        (_, _, false) => *text += &list,
    }
}

/// `text` ends before an IN with an empty list. This puts the result in place of the test, up to its
/// closing parenthesis, if the operand is just a column.
fn constant_test(text: &str) -> Option<String> {
    let negated = without_word(text, "not");
    let operand = negated.unwrap_or(text).trim_end();
    let before = operand.trim_end_matches(|c: char| c.is_alphanumeric() || "_.`".contains(c));
    let starts_test =
        ["where", "and", "or", "on", "not"].iter().any(|word| without_word(before, word).is_some());
    (before != operand && (starts_test || before.trim_end().ends_with('(')))
        .then(|| format!("{before}({}", negated.is_some()))
}

/// `text` without its last word, if that is `word`.
fn without_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let text = text.trim_end();
    let rest = text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
    text[rest.len()..].eq_ignore_ascii_case(word).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_list_leaves_mariadb_nothing_to_scan() {
        let written = |start: &str| {
            let mut text = start.to_owned();
            write_list(&mut text, &[], Server::Mariadb);
            text + ")"
        };
        assert_eq!(written("WHERE t.id IN ("), "WHERE (false)");
        assert_eq!(written("WHERE v = 1 AND `id` NOT IN ("), "WHERE v = 1 AND (true)");
        assert_eq!(
            written("WHERE v + id IN ("),
            "WHERE v + id IN (SELECT NULL FROM DUAL WHERE FALSE)"
        );
    }
}
