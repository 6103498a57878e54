//! Where sqlparser's keywords are not the servers'.
//!
//! It knows the words of many dialects, and takes some of them for keywords whatever the dialect. Others are
//! keywords of these servers, which still let them be names. So that valid SQL is not called a mistake, the
//! first kind are always names here, and the second kind are tried as names when a statement cannot be read.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Cursor, POSTGRES};

/// No query or write of these servers has one of these as a keyword.
#[rustfmt::skip]
const FOREIGN: &[Keyword] = &[
    TOP, SORT, PIVOT, UNPIVOT, VIEW, MINUS, CLUSTER, DISTRIBUTE, GLOBAL, ANTI, SEMI, OUTPUT, ASOF,
    MATCH_CONDITION, QUALIFY, PREWHERE, SETTINGS, START, CONNECT, MATCH_RECOGNIZE, SAMPLE, OPEN, EXPLAIN,
    STRUCT, TRY_CAST, SAFE_CAST, EXCLUDE,
];

/// A keyword in some places, and on some server a name in others.
#[rustfmt::skip]
const ALSO_NAMES: &[Keyword] = &[
    INTERVAL, TRIM, EXISTS, FORMAT, PARTITION, SET, VALUES, VALUE, END, ARRAY, OFFSET, RETURNING, WINDOW,
    FULL, CAST, LATERAL, ANY, SOME, ONLY, DIRECTORY, LOCAL, OVERWRITE, FUNCTION, REPLACE, IGNORE, ROW,
];

/// The most words of [`ALSO_NAMES`] in one statement for which each mix of readings is tried.
const MAX_AMBIGUOUS: usize = 6;

/// Valid SQL that sqlparser cannot read: a phrase that gives it away, the servers that have it, and its name.
const UNREADABLE: &[(&str, &[Server], &str)] = &[
    ("EXCLUDE CURRENT ROW", POSTGRES, "EXCLUDE in a window's frame"),
    ("EXCLUDE GROUP", POSTGRES, "EXCLUDE in a window's frame"),
    ("EXCLUDE TIES", POSTGRES, "EXCLUDE in a window's frame"),
    ("EXCLUDE NO OTHERS", POSTGRES, "EXCLUDE in a window's frame"),
    ("ROWS FROM (", POSTGRES, "ROWS FROM"),
    (") SEARCH", POSTGRES, "SEARCH after a recursive WITH query"),
    (") CYCLE", &[Server::Postgres, Server::Mariadb], "CYCLE after a recursive WITH query"),
    ("WHERE CURRENT OF", POSTGRES, "cursors"),
    ("RETURNING WITH (", POSTGRES, "other names for OLD and NEW"),
    (") AS (", POSTGRES, "a list of columns with no alias before it"),
];

fn keyword(token: &TokenWithSpan) -> Keyword {
    match &token.token {
        Token::Word(word) => word.keyword,
        _ => NoKeyword,
    }
}

fn make_name(token: &mut TokenWithSpan) {
    if let Token::Word(word) = &mut token.token {
        word.keyword = NoKeyword;
    }
}

/// A word after a dot is a name too.
pub(super) fn with_foreign_keywords_as_names(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    for at in 0..tokens.len() {
        let follows_dot = at > 0 && matches!(tokens[at - 1].token, Token::Period);
        if follows_dot || FOREIGN.contains(&keyword(&tokens[at])) {
            make_name(&mut tokens[at]);
        }
    }
    tokens
}

/// The tokens with some of the words that can be names made names, the fewest first.
pub(super) fn other_readings(tokens: &[TokenWithSpan]) -> impl Iterator<Item = Vec<TokenWithSpan>> {
    let ambiguous = (0..tokens.len()).filter(|at| ALSO_NAMES.contains(&keyword(&tokens[*at])));
    let ambiguous = Vec::from_iter(ambiguous.take(MAX_AMBIGUOUS));
    let mut mixes = Vec::from_iter(1..1u32 << ambiguous.len());
    simdb_models::sort::by_key(&mut mixes, |mix| mix.count_ones());
    mixes.into_iter().map(move |mix| {
        let mut reading = tokens.to_vec();
        let chosen = ambiguous.iter().enumerate().filter(|(bit, _)| mix & 1 << bit != 0);
        chosen.for_each(|(_, at)| make_name(&mut reading[*at]));
        reading
    })
}

/// Why a statement cannot be read, where that is something other than a slip.
pub(super) fn unreadable_construct(mut cursor: Cursor) -> Option<Diagnostic> {
    let server = cursor.server();
    while !cursor.is_empty() {
        let start = cursor;
        let mut known = UNREADABLE.iter().filter(|(_, servers, _)| servers.contains(&server));
        if let Some((.., construct)) = known.find(|(phrase, ..)| cursor.eat(phrase)) {
            return Some(start.up_to(&cursor).unmodelled(construct));
        }
        cursor.advance();
    }
    None
}
