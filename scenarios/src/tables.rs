//! Where a statement that is not bound names its tables.

/// After one of these, a comma no longer parts the items of FROM.
const ENDS_OF_FROM: [&str; 16] = [
    "where",
    "group",
    "having",
    "window",
    "order",
    "limit",
    "offset",
    "fetch",
    "for",
    "union",
    "intersect",
    "except",
    "returning",
    "set",
    "values",
    "with",
];

/// Where the name of a table starts, or that of whatever else supplies rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its position among the tokens.
    pub at: usize,
    /// Whether the statement writes it.
    pub is_written: bool,
}

/// The statement itself, or what stands in one pair of its brackets.
#[derive(Default)]
struct Nest {
    /// Elsewhere FROM belongs to a function, as in `extract(day FROM made)`.
    is_query: bool,
    is_in_from: bool,
}

/// From a statement's tokens as they are written, without its comments.
pub fn places(tokens: &[&str]) -> Vec<Place> {
    let is = |at: usize, texts: &[&str]| {
        tokens.get(at).is_some_and(|own| texts.iter().any(|it| own.eq_ignore_ascii_case(it)))
    };
    let (mut found, mut outer) = (Vec::new(), Vec::new());
    let mut nest = Nest { is_query: true, is_in_from: false };
    // If a table comes next: whether it is written.
    let mut coming = None;
    for at in 0..tokens.len() {
        let (before, expected) = (at.wrapping_sub(1), coming.take());
        if is(at, &["(", "["]) {
            coming = expected.filter(|is_written| !is_written);
            let inner = Nest { is_query: false, is_in_from: coming.is_some() };
            outer.push(std::mem::replace(&mut nest, inner));
        } else if is(at, &[")", "]"]) {
            nest = outer.pop().unwrap_or_default();
        } else if is(before, &["."]) {
            // Any word can be a column's name here.
        } else if is(at, &["select", "delete"]) {
            nest = Nest { is_query: true, is_in_from: false };
        } else if is(at, &ENDS_OF_FROM) {
            nest.is_in_from &= is(at, &["with"]) && is(at + 1, &["ordinality"]);
        } else if is(at, &["from"]) && nest.is_query && !is(before, &["distinct"]) {
            (coming, nest.is_in_from) = (Some(is(before, &["delete"])), true);
        } else if is(at, &["join", "straight_join", "table"]) || is(at, &[","]) && nest.is_in_from {
            coming = Some(false);
        } else if is(at, &["into"]) && is(before, &["insert", "ignore", "replace", "merge"])
            || is(at, &["update"]) && !is(before, &["for", "key", "do", "on", "then"])
            || is(at, &["copy"]) && at == 0
        {
            (coming, nest.is_query) = (Some(true), !is(at, &["copy"]));
        } else if is(at, &["update"]) {
            nest.is_in_from = false;
        } else if is(at, &["only", "ignore", "lateral"]) {
            coming = expected;
        } else {
            found.extend(expected.map(|is_written| Place { at, is_written }));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_table_is_found_and_nothing_else() {
        for (sql, expected) in [
            ("SELECT a , b FROM ( SELECT 1 , 2 ) z , t ORDER BY a , b", "t"),
            ("SELECT 1 FROM ( t JOIN u ON f ( a , b ) ) , ONLY v FOR UPDATE OF t , u", "t u v"),
            ("SELECT extract ( day FROM a ) , a IS DISTINCT FROM b , c FROM t", "t"),
            ("WITH a AS ( UPDATE t SET a = 1 , b = 2 FROM u , v ) TABLE a", "t! u v a"),
            (
                "INSERT INTO t ( a , b ) SELECT 1 FROM u ON DUPLICATE KEY UPDATE a = 1 , b = 2",
                "t! u",
            ),
            ("DELETE FROM t WHERE a IN ( 1 , 2 )", "t!"),
            ("COPY t ( a ) FROM STDIN", "t!"),
        ] {
            let tokens = Vec::from_iter(sql.split(' '));
            let name = |it: Place| tokens[it.at].to_owned() + if it.is_written { "!" } else { "" };
            assert_eq!(Vec::from_iter(places(&tokens).into_iter().map(name)).join(" "), expected);
        }
    }
}
