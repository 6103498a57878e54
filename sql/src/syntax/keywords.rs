//! Where sqlparser's keywords are not the servers'.
//!
//! It knows the words of many dialects, and takes some of them for keywords whatever the dialect. Others are
//! keywords of these servers, which still let them be names. So that valid SQL is not called a mistake, the
//! first kind are always names here, and the second kind are tried as names when a statement cannot be read.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Cursor, INNODB, POSTGRES};

/// No query or write of these servers has one of these as a keyword.
#[rustfmt::skip]
const FOREIGN: &[Keyword] = &[
    TOP, SORT, PIVOT, UNPIVOT, VIEW, MINUS, CLUSTER, DISTRIBUTE, GLOBAL, ANTI, SEMI, OUTPUT, ASOF,
    MATCH_CONDITION, QUALIFY, PREWHERE, SETTINGS, START, CONNECT, MATCH_RECOGNIZE, SAMPLE, OPEN, EXPLAIN,
    STRUCT, TRY_CAST, SAFE_CAST, EXCLUDE,
];

/// A keyword only before a bracket.
const CALLED: &[Keyword] =
    &[TRIM, EXISTS, CAST, CUBE, ROLLUP, UNNEST, OPERATOR, MATCH, ANY, SOME, CONVERT];

/// An operator between two values, and so an alias where no value follows.
const INFIX: &[Keyword] =
    &[BETWEEN, DIV, GLOB, MEMBER, REGEXP, RLIKE, XOR, ILIKE, OVERLAPS, SIMILAR];

/// A keyword in some places, and on some server a name in others.
#[rustfmt::skip]
const ALSO_NAMES: &[Keyword] = &[
    FORMAT, PARTITION, SET, VALUES, VALUE, END, ARRAY, OFFSET, RETURNING, WINDOW, FULL, ONLY,
    DIRECTORY, LOCAL, OVERWRITE, FUNCTION, REPLACE, IGNORE, RECURSIVE, UNNEST,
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
    ("SEARCH DEPTH FIRST", POSTGRES, "SEARCH after a recursive WITH query"),
    ("SEARCH BREADTH FIRST", POSTGRES, "SEARCH after a recursive WITH query"),
    (") CYCLE", &[Server::Postgres, Server::Mariadb], "CYCLE after a recursive WITH query"),
    ("WHERE CURRENT OF", POSTGRES, "cursors"),
    ("RETURNING WITH (", POSTGRES, "other names for OLD and NEW"),
    ("BETWEEN SYMMETRIC", POSTGRES, "BETWEEN SYMMETRIC"),
    ("FETCH FIRST (", POSTGRES, "an expression after FETCH; write LIMIT"),
    ("FETCH NEXT (", POSTGRES, "an expression after FETCH; write LIMIT"),
    ("COLLATION FOR (", POSTGRES, "COLLATION FOR"),
    ("AT LOCAL", POSTGRES, "AT LOCAL"),
    ("VARIADIC", POSTGRES, "VARIADIC before an argument"),
    ("XMLELEMENT (", POSTGRES, "XML"),
    ("XMLFOREST (", POSTGRES, "XML"),
    ("XMLPARSE (", POSTGRES, "XML"),
    ("XMLSERIALIZE (", POSTGRES, "XML"),
    ("JSON_TABLE (", POSTGRES, "JSON_TABLE"),
    ("THEN INSERT DEFAULT VALUES", POSTGRES, "DEFAULT VALUES in MERGE"),
    ("SOUNDS LIKE", INNODB, "SOUNDS LIKE"),
    ("{ OJ", INNODB, "ODBC escapes"),
    ("CHAR CHARACTER SET", INNODB, "a cast to a character set"),
    (") CHARACTER SET", INNODB, "a cast to a character set"),
    ("CHAR CHARSET", INNODB, "a cast to a character set"),
    ("ROWS EXAMINED", &[Server::Mariadb], "LIMIT ROWS EXAMINED"),
    ("VALUE FOR", &[Server::Mariadb], "sequences on MariaDB"),
];

/// The same where only sqlparser's complaint gives it away: how that begins, a phrase that the statement
/// must have too, the servers and the name.
const COMPLAINTS: &[(&str, &str, &[Server], &str)] = &[
    ("Expected: joined table", "(", INNODB, "a table or a list of tables in brackets"),
    ("Expected: ), found: USING", "CHAR (", INNODB, "CHAR(… USING …)"),
    (
        "Expected: the end of the statement, found: DESC",
        "GROUP BY",
        &[Server::Mariadb],
        "DESC in GROUP BY",
    ),
    (
        "Expected: the end of the statement, found: ASC",
        "GROUP BY",
        &[Server::Mariadb],
        "ASC in GROUP BY",
    ),
    ("Expected: ), found: [", "INSERT INTO", POSTGRES, "an element as a column of an INSERT"),
    ("Expected: ON, found: ", "JOIN", POSTGRES, "a join after MERGE's USING; put it in a subquery"),
    ("Expected: VALUES, found: OVERRIDING", "MERGE", POSTGRES, "OVERRIDING in MERGE"),
    (
        "Expected: IN or BETWEEN after NOT, found: SIMILAR",
        "SUBSTRING (",
        POSTGRES,
        "SUBSTRING with SIMILAR",
    ),
    (
        "Expected: an identifier after AS",
        ") AS (",
        POSTGRES,
        "a list of columns with no alias before it",
    ),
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

/// Makes a name of each word that its neighbours show to be one.
pub(super) fn with_sure_names(
    mut tokens: Vec<TokenWithSpan>,
    server: Server,
) -> Vec<TokenWithSpan> {
    for at in 0..tokens.len() {
        let (before, after) =
            (at.checked_sub(1).map(|at| &tokens[at]), tokens.get(at + 1).map(|next| &next.token));
        let is_name = match keyword(&tokens[at]) {
            NoKeyword => continue,
            _ if before.is_some_and(|before| matches!(before.token, Token::Period)) => true,
            SQL_NO_CACHE | SQL_BUFFER_RESULT => matches!(after, Some(Token::Period)),
            // On PostgreSQL it begins a literal or names a type, and is otherwise a name.
            INTERVAL if server.is_postgres() => {
                let begins_literal = matches!(
                    after,
                    Some(
                        Token::SingleQuotedString(_)
                            | Token::EscapedStringLiteral(_)
                            | Token::DollarQuotedString(_)
                            | Token::Placeholder(_)
                            | Token::Number(..)
                    )
                );
                let is_type = before.is_some_and(|before| match &before.token {
                    Token::Word(word) => matches!(word.keyword, AS | NoKeyword),
                    other => matches!(other, Token::DoubleColon),
                });
                !begins_literal && !is_type
            }
            word if INFIX.contains(&word) => {
                matches!(after, None | Some(Token::Comma | Token::RParen))
                    || tokens.get(at + 1).is_some_and(|next| keyword(next) == FROM)
            }
            LATERAL | TABLESAMPLE if server == Server::Mariadb => true,
            ROLLUP if before.is_some_and(|before| keyword(before) == WITH) => false,
            word => {
                FOREIGN.contains(&word)
                    || CALLED.contains(&word) && !matches!(after, Some(Token::LParen))
            }
        };
        if is_name {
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
pub(super) fn unreadable_construct(statement: Cursor, complaint: &str) -> Option<Diagnostic> {
    let find = |phrase: &str| {
        let mut starts = (0..statement.tokens.len())
            .map(|at| Cursor { tokens: &statement.tokens[at..], ..statement });
        starts.find_map(|start| {
            let mut after = start;
            after.eat(phrase).then(|| start.up_to(&after))
        })
    };
    let complained = COMPLAINTS.iter().filter(|(beginning, ..)| complaint.starts_with(beginning));
    let all = UNREADABLE
        .iter()
        .copied()
        .chain(complained.map(|&(_, phrase, on, name)| (phrase, on, name)));
    let mut known = all.filter(|(_, servers, _)| servers.contains(&statement.server()));
    known.find_map(|(phrase, _, construct)| Some(find(phrase)?.unmodelled(construct)))
}
