//! What a scenario's text says may become of its drawn values. No model binds that text, so each answer
//! errs towards "it may".

use super::likeness::SECOND;
use super::pieces::{Piece, pieces};
use crate::guard::{listed, words};

/// What ends one expression and begins another.
const BETWEEN_EXPRESSIONS: &str = ", = select from where set values returning and or not is in as on \
    by into for limit if then do null distinct";
/// After these a parenthesis opens a list or a query, and is no operand.
const BEFORE_LISTS: &str = ", values conflict as in from join exists where and or not";

/// PostgreSQL's operators that take a part of a document, and others that only look like a bound.
const PATHS: [&str; 4] = ["->>", "->", "#>>", "#>"];
const NO_BOUNDS: [&str; 4] = ["<>", "@>", "<@", "=>"];

/// Whether a statement computes with a `drawn` column or variable, or mixes what one of `sources` gives with
/// `stored` ones. To copy a value, or to test it for equality, is not to compute.
pub fn computes(code: &str, drawn: &[String], (sources, stored): (&str, &[String])) -> bool {
    code.split(';').any(|statement| {
        let tokens = tokens(statement);
        let has = |tokens: &[String], names: &[String]| tokens.iter().any(|it| names.contains(it));
        let mixes = |it: &&[String]| {
            it.len() > 1 && has(it, drawn)
                || has(it, stored) && it.iter().any(|word| listed(sources, word))
        };
        // The server's own variables are not followed.
        let assigns = statement.contains(":=")
            || tokens.iter().any(|it| it == "@")
            || tokens.windows(2).any(|it| it[1] == "into" && !listed("insert ignore", &it[0]));
        assigns && has(&tokens, drawn) || expressions(&tokens).iter().any(mixes)
    })
}

/// Words and signs, without qualifiers or the colons of variables.
fn tokens(statement: &str) -> Vec<String> {
    let mut all: Vec<String> = Vec::new();
    let mut rest = statement;
    while let Some(first) = rest.chars().next() {
        let in_word = |it: char| it.is_alphanumeric() || it == '_';
        let word = rest.find(|it| !in_word(it)).unwrap_or(rest.len());
        let length = if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) };
        match &rest[..length] {
            "." => drop(all.pop()),
            token if first.is_whitespace() || listed(": \" `", token) => {}
            token => all.push(token.to_owned()),
        }
        rest = &rest[length..];
    }
    all
}

fn expressions(tokens: &[String]) -> Vec<&[String]> {
    // `depth` counts the parentheses that are open within the expression.
    let (mut all, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, token) in tokens.iter().enumerate() {
        let is_before = |back, list| at >= back && listed(list, &tokens[at - back]);
        let ends = match token.as_str() {
            "(" => depth == 0 && (is_before(1, BEFORE_LISTS) || is_before(2, "into")),
            ")" => depth == 0,
            _ => depth == 0 && listed(BETWEEN_EXPRESSIONS, token),
        };
        if ends {
            all.push(&tokens[start..at]);
            start = at + 1;
        } else {
            depth += i32::from(token == "(") - i32::from(token == ")");
        }
    }
    all.push(&tokens[start..]);
    all
}

/// Whether a statement sorts or bounds one of these columns, or may do so with a part of one.
pub fn sorts_or_bounds(text: &str, columns: &[String]) -> bool {
    let text = PATHS.iter().fold(text.to_owned(), |text, path| text.replace(path, " _path "));
    let text = NO_BOUNDS.iter().fold(text, |text, sign| text.replace(sign, " "));
    text.replace(['<', '>'], " _bound ").split(';').any(|statement| {
        let words: Vec<_> = words(statement).collect();
        let bounds = |word: &String| listed("_bound between min max", word);
        let is_compared = |at: usize| {
            let (mut before, next) = (words[..at].iter().rev(), words.get(at + 1));
            let ends_order = |word: &&String| listed("order select limit for from", word);
            next.is_some_and(|it| it == "_path") && words.iter().any(bounds)
                || before.clone().take(2).chain(next).any(bounds)
                || before.find(ends_order).is_some_and(|word| word == "order")
        };
        (0..words.len()).any(|at| columns.contains(&words[at]) && is_compared(at))
    })
}

/// In microseconds, what divides every interval that the text spells out. Longer ones count as an hour.
pub fn time_step(text: &str) -> i64 {
    let words = pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Word(word) => Some(word),
        _ => None,
    });
    let (mut step, mut previous) = (3600 * SECOND, "");
    for word in words {
        let unit = word.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
        let count = if unit == word { previous } else { &word[..word.len() - unit.len()] };
        let length = match unit {
            "microsecond" | "microseconds" => 1,
            "ms" | "millisecond" | "milliseconds" => 1000,
            "s" if count.parse::<f64>().is_err() => 0,
            "s" | "sec" | "secs" | "second" | "seconds" | "epoch" => SECOND,
            "mins" | "minute" | "minutes" => 60 * SECOND,
            // Such as `00:00:05`.
            _ if unit.starts_with(':') => SECOND,
            _ => 0,
        };
        let count = count.parse().ok().filter(|_| !unit.starts_with(':')).unwrap_or(1.0);
        let mut other = (count * length as f64) as i64;
        while other > 0 {
            (step, other) = (other, step % other);
        }
        previous = word;
    }
    step
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_copy_or_test_a_value_is_not_to_compute() {
        let [drawn, stored] =
            [&["n"][..], &["n", "m"]].map(|it| Vec::from_iter(it.iter().map(|it| it.to_string())));
        for (code, expected) in [
            ("select id, t.n from t where n = :n and m = m + 1", false),
            ("insert into t (m, n) values (1, :n), (2, random() * 9) returning n", false),
            ("update t set n = md5(random()::text) where n is null", false),
            ("update t set n = :n + 1", true),
            ("update t set n = md5(concat(n, 'a'))", true),
            ("update t set m = (select n from t) + 1", true),
            ("insert into t select m + random() from t", true),
            ("select n into v from t", true),
        ] {
            assert_eq!(computes(code, &drawn, ("random", &stored)), expected, "{code}");
        }
    }

    #[test]
    fn a_path_into_a_document_is_no_bound() {
        let steers = |text| sorts_or_bounds(text, &["doc".to_owned()]);
        assert!(!steers("select doc->>'n' from t; select 1 < 2"));
        assert!(steers("select 1 from t where (doc->>'at')::timestamptz < now()"));
    }

    #[test]
    fn the_step_divides_every_interval() {
        assert_eq!(time_step("interval '30 days' from s"), 3600 * SECOND);
        assert_eq!(time_step("interval 45 second + interval '2 minutes'"), 15 * SECOND);
        assert_eq!(time_step("interval '1.5s'"), 3 * SECOND / 2);
        assert_eq!(time_step("interval '00:00:05'"), SECOND);
    }
}
