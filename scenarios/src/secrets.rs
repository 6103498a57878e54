//! Blots out the passwords in a file as it is read, so that no trace, report or message can repeat one.
//!
//! A dump has them where it logs in to another server or creates an account:
//! ```text
//! CREATE ROLE ann PASSWORD '…'                       a keyword, and then a string
//! CREATE USER ann IDENTIFIED BY '…'
//! CHANGE MASTER TO MASTER_PASSWORD = '…'             a setting
//! CREATE SUBSCRIPTION s CONNECTION 'password=… '     inside a string, or in a comment
//! ```
//! Only plain comments and such statements are searched, which no model reads and no server is sent. All
//! else can decide a result, and is left alone whatever it looks like. Each byte becomes an `x`, so that
//! positions in the file stay as they were.

use std::ops::Range;
use std::sync::Arc;

use simdb_models::diagnostic::SourceFile;

use crate::text::{Source, TextKind, Token, TokenKind, is_word_char, lex};

/// How the names of secrets end, in lower case.
pub(crate) const SECRETS: [&str; 9] = [
    "password",
    "passwd",
    "pwd",
    "secret",
    "token",
    "api_key",
    "apikey",
    "access_key",
    "private_key",
];

/// What shows a string with `password=` to be about a connection.
const CONNECTION_KEYS: [&str; 9] =
    ["host", "hostaddr", "dbname", "user", "port", "service", "server", "dsn", "uid"];

/// What CREATE and ALTER can give a password.
const HOLDERS: [&str; 7] = ["role", "user", "group", "subscription", "server", "foreign", "system"];

/// The functions that log in to another server.
const DBLINK: [&str; 4] = ["dblink", "dblink_connect", "dblink_connect_u", "dblink_exec"];

/// The storage engines that keep a table on another server.
const REMOTE_ENGINES: [&str; 4] = ["federated", "spider", "connect", "sphinx"];

/// What a statement can follow, in a body or a spec.
const OPENERS: [&str; 6] = [";", "{", "begin", "then", "else", "loop"];

/// Bodies inside bodies are read as SQL to this depth, and then as plain text.
const MAX_NESTING: usize = 4;

/// The file without its passwords.
pub(crate) fn blotted(source: Source, kind: TextKind) -> Arc<SourceFile> {
    let text = &source.file.text;
    let mut finder = Finder { source, lower: text.to_ascii_lowercase(), found: Vec::new() };
    if SECRETS.iter().chain(&["identified", "://"]).any(|sign| finder.lower.contains(sign)) {
        finder.in_sql(0..text.len(), kind, 0);
    }
    if finder.found.is_empty() {
        return source.file.clone();
    }
    let mut bytes = text.clone().into_bytes();
    for range in finder.found {
        bytes[range].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'x');
    }
    let text = String::from_utf8_lossy(&bytes).into_owned();
    Arc::new(SourceFile { name: source.file.name.clone(), text })
}

struct Finder<'s> {
    source: Source<'s>,
    /// The file's text in lower case.
    lower: String,
    found: Vec<Range<usize>>,
}

impl Finder<'_> {
    fn in_sql(&mut self, range: Range<usize>, kind: TextKind, depth: usize) {
        let tokens = (depth <= MAX_NESTING).then(|| lex(self.source, range.clone(), kind).ok());
        let Some(tokens) = tokens.flatten() else { return self.in_unlexed(range) };
        // A setup with no `;` has one statement a line.
        let setup = tokens.iter().position(|token| token.kind == TokenKind::Separator);
        let lines_end = setup
            .filter(|&end| tokens[..end].iter().all(|token| token.kind != TokenKind::Delimiter))
            .map_or(0, |end| tokens[end].start);
        let statements = tokens.chunk_by(|token, next| {
            !matches!(
                token.kind,
                TokenKind::Delimiter | TokenKind::Separator | TokenKind::Label | TokenKind::Command
            ) && (!next.starts_line || next.start >= lines_end)
        });
        let first_step = tokens.iter().find(|token| token.kind == TokenKind::Label);
        for statement in statements {
            let (code, prose): (Vec<Token>, Vec<Token>) =
                statement.iter().partition(|it| it.is_code());
            for token in prose {
                let is_among_steps = first_step.is_some_and(|step| step.start < token.start);
                match token.kind {
                    // The rows of a COPY are a command's text.
                    TokenKind::Command if self.lower[token.range()].starts_with("copy") => {}
                    TokenKind::Comment if is_among_steps => self.in_comment_of_step(&token),
                    _ => self.in_text(token.range(), false),
                }
            }
            self.in_statement(&code, depth);
        }
    }

    /// Two directives hold values, and then only a remark after them is searched.
    fn in_comment_of_step(&mut self, comment: &Token) {
        let end = comment.range().end;
        let inside = end - comment.text.trim_start_matches('-').len()..end;
        let words = lex(self.source, inside, TextKind::Comment).unwrap_or_default();
        let mut pieces = words.split(|token| token.kind == TokenKind::Delimiter);
        if !pieces.any(|piece| piece.first().is_some_and(|name| name.is_any(&["assert", "if"]))) {
            return self.in_text(comment.range(), false);
        }
        if let Some(remark) = words.last().filter(|it| it.text.starts_with('#')) {
            self.in_text(remark.range(), false);
        }
    }

    fn in_statement(&mut self, code: &[Token], depth: usize) {
        let words: Vec<&str> = code.iter().map(|token| &self.lower[token.range()]).collect();
        if let Some(start) = self.login_starts_at(&words, &OPENERS) {
            return self.in_login(&code[start..]);
        }
        let is_postgres = self.source.server.is_postgres();
        let (mut addresses, mut bodies) = (Vec::new(), Vec::new());
        let is_table =
            matches!(words[..], ["create" | "alter", "table", ..]) && !words.contains(&"select");
        let is_routine = matches!(
            words[..],
            ["create", "function" | "procedure", ..]
                | ["create", _, _, "function" | "procedure", ..]
        );
        let mut open = 0;
        for (at, token) in code.iter().enumerate() {
            open += i64::from(token.is("(")) - i64::from(token.is(")"));
            let Some(inside) = self.inside(token) else { continue };
            let is_sql = match words[..at] {
                [.., "connection"] | [.., "connection", "="] if is_table && open == 0 => {
                    addresses.push(inside);
                    continue;
                }
                [.., "execute" | "immediate"] | [.., "execute", "format", "("] => true,
                [.., "prepare", _, "from"] => true,
                [.., "as"] => is_routine,
                ["do", ..] => is_postgres,
                _ => false,
            };
            if is_sql || token.text.starts_with('/') {
                bodies.push((inside, token.text.starts_with(['$', '/'])));
            }
        }
        addresses.into_iter().for_each(|address| self.in_text(address, true));
        for (body, is_verbatim) in bodies {
            if is_verbatim {
                self.in_sql(body.clone(), TextKind::Sql, depth + 1);
            }
            // A variable may take the address to the call.
            if !is_verbatim || calls_dblink(&words_of(&self.lower[body.clone()]).1) {
                self.in_unlexed(body);
            }
        }
    }

    /// Where the first statement among these words starts that makes an account or logs in somewhere.
    fn login_starts_at(&self, words: &[&str], openers: &[&str]) -> Option<usize> {
        let is_mysql = !self.source.server.is_postgres();
        let is_remote = |rest: &[&str]| match rest {
            ["engine", "=", name, ..] => REMOTE_ENGINES.contains(name),
            [")", "engine", name, ..] => REMOTE_ENGINES.contains(name),
            _ => false,
        };
        let is_remote_table = is_mysql
            && matches!(words, ["create" | "alter", ..])
            && (0..words.len()).any(|at| is_remote(&words[at..]));
        if is_remote_table || calls_dblink(words) {
            return Some(0);
        }
        (0..words.len()).find(|&at| match words[at..] {
            ["identified", "by", ..] => true,
            _ if at > 0 && !openers.contains(&words[at - 1]) => false,
            ["create", "or", "replace", kind, ..] if HOLDERS.contains(&kind) => true,
            ["create" | "alter", kind, ..] if HOLDERS.contains(&kind) => true,
            ["alter", "database", ..] | ["grant", ..] | ["comment", "on", ..] => true,
            ["import", "foreign", ..] => true,
            ["set", "password", ..]
            | ["change", "master" | "replication", ..]
            | ["start", "slave" | "replica" | "group_replication", ..] => is_mysql,
            _ => false,
        })
    }

    fn in_login(&mut self, code: &[Token]) {
        let sets_password = code.len() > 1 && code[0].is("set") && code[1].is("password");
        let names_account = sets_password || code.iter().any(|token| token.is("identified"));
        let logs_in = code.iter().any(|token| token.is_any(&DBLINK));
        for (at, token) in code.iter().enumerate() {
            // `_binary'…'` is two tokens.
            let is_prefixed = at > 0
                && code[at - 1].text.starts_with('_')
                && code[at - 1].range().end == token.start;
            let before = |distance: usize| {
                at.checked_sub(distance + usize::from(is_prefixed)).map(|at| &code[at])
            };
            let follows = |words: &[&str]| before(1).is_some_and(|it| it.is_any(words));
            let is_named = |distance| before(distance).is_some_and(|name| self.names_secret(name));
            let is_secret = is_named(1)
                || follows(&["=", "to"]) && is_named(2)
                || names_account && follows(&["by", "as", "using", "replace", "(", "="])
                || sets_password && follows(&["to"]);
            let is_address =
                logs_in || [1, 2].into_iter().flat_map(before).any(|it| it.is("connection"));
            match self.inside(token) {
                Some(inside) if is_secret && !token.text.starts_with('/') => {
                    self.found.push(inside)
                }
                Some(inside) => self.in_text(inside, is_address),
                None if is_secret && token.text.starts_with("0x") => {
                    self.found.push(token.start + "0x".len()..token.range().end);
                }
                None => {}
            }
        }
    }

    /// SQL that stands in quotes, or has a quote that never ends, is searched from its first login on.
    fn in_unlexed(&mut self, range: Range<usize>) {
        let (starts, words) = words_of(&self.lower[range.clone()]);
        if let Some(at) = self.login_starts_at(&words, &[&OPENERS[..], &["\n"]].concat()) {
            self.in_text(range.start + starts[at]..range.end, true);
        }
    }

    fn names_secret(&self, name: &Token) -> bool {
        let is_name = name.kind == TokenKind::Word
            || self.source.server.is_postgres() && name.text.starts_with('"');
        is_name
            && SECRETS
                .iter()
                .any(|end| self.lower[name.range()].trim_end_matches('"').ends_with(end))
    }

    /// What a string holds, or an executable comment.
    fn inside(&self, token: &Token) -> Option<Range<usize>> {
        let text = Some(token.text).filter(|_| token.kind == TokenKind::Quoted)?;
        let (opening, closing) = match text.as_bytes() {
            [b'$', ..] => text[1..].find('$').map(|tag| (tag + 2, tag + 2))?,
            [b'/', ..] => (text.find(|c| !"/*!M0123456789".contains(c))?, 2),
            [b'"', ..] if !self.source.server.is_postgres() => (1, 1),
            [b'"' | b'`', ..] => return None,
            _ => (text.find('\'')? + 1, 1),
        };
        Some(token.start + opening..token.range().end - closing).filter(|inside| !inside.is_empty())
    }

    /// Looks through text that is not SQL, or is SQL in quotes. If it `is_address`, any `password=` counts.
    fn in_text(&mut self, range: Range<usize>, is_address: bool) {
        let text = &self.lower[range.clone()];
        let mut found = Vec::from_iter(passwords_in_urls(text));
        let has_key = |key: &&str| {
            text.match_indices(key).any(|(at, _)| is_assigned(text, at..at + key.len()))
        };
        let is_query = ["select ", "where ", "update "].iter().any(|word| text.contains(word))
            && !text.contains("dblink");
        let is_address = is_address || !is_query && CONNECTION_KEYS.iter().any(has_key);
        let is_account = is_address
            || ["role", "user", "server", "wrapper"].iter().any(|word| text.contains(word));
        for name in SECRETS.iter().chain(&["identified by"]).filter(|_| is_account) {
            let mut done = 0;
            for (at, _) in text.match_indices(name) {
                if at < done {
                    continue;
                }
                let after = &text[at + name.len()..];
                let value = match after.trim_start().strip_prefix('=') {
                    Some(value) if is_address && is_assigned(text, at..at + name.len()) => {
                        value.trim_start()
                    }
                    None if after.starts_with(' ')
                        && after.trim_start().starts_with(['\'', '"', '\\']) =>
                    {
                        after.trim_start()
                    }
                    _ => continue,
                };
                let (start, Range { start: from, end }) = (text.len() - value.len(), extent(value));
                found.push(start + from..start + end);
                done = start + end;
            }
        }
        self.found.extend(found.into_iter().map(|it| range.start + it.start..range.start + it.end));
    }
}

fn calls_dblink(words: &[&str]) -> bool {
    words.windows(2).any(|pair| DBLINK.contains(&pair[0]) && pair[1] == "(")
}

/// Words, symbols and line ends, whatever quotes they stand in, and where each starts.
fn words_of(text: &str) -> (Vec<usize>, Vec<&str>) {
    let (mut words, mut at) = (Vec::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        let word = text[at..].find(|c| !is_word_char(c)).unwrap_or(text.len() - at);
        let end = at + word.max(first.len_utf8());
        if first == '\n' || !first.is_whitespace() {
            words.push((at, &text[at..end]));
        }
        at = end;
    }
    words.into_iter().unzip()
}

/// Whether `=` follows the name, and it is no `:variable`.
fn is_assigned(text: &str, name: Range<usize>) -> bool {
    text[name.end..].trim_start().starts_with('=')
        && !text[..name.start]
            .trim_end_matches(|c: char| c.is_alphanumeric() || c == '_')
            .ends_with(':')
}

/// Each `password` of `scheme://user:password@host`.
fn passwords_in_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end_of_last = 0;
    text.split("://").filter_map(move |piece| {
        let start = end_of_last;
        end_of_last += piece.len() + "://".len();
        let url =
            piece.split(|c: char| c.is_whitespace() || c == '\'').next().filter(|_| start > 0)?;
        let login = &url[..url.rfind('@')?];
        let colon = login.find(':').filter(|&colon| !login[..colon].contains('/'))?;
        Some(start + colon + 1..start + login.len())
    })
}

/// Where the value with which `text` starts lies: inside its quotes, or else up to a space. The quotes may
/// themselves be escaped, for the string that they stand in.
fn extent(text: &str) -> Range<usize> {
    let quotes = ["\\'", "''", "\\\"", "'", "\"", "{"];
    let opening = quotes.into_iter().find(|quote| text.starts_with(quote)).unwrap_or_default();
    let closing = if opening == "{" { "}" } else { opening };
    let mut at = opening.len();
    while let Some(next) = text[at..].chars().next() {
        let closes = !closing.is_empty() && text[at..].starts_with(closing);
        if closes && text[at + closing.len()..].starts_with(closing) {
            at += 2 * closing.len();
        } else if closes || closing.is_empty() && (next.is_whitespace() || &text[at..] == "*/") {
            break;
        } else {
            let escaped = text[at + next.len_utf8()..].chars().next().filter(|_| next == '\\');
            at += next.len_utf8() + escaped.map_or(0, char::len_utf8);
        }
    }
    opening.len()..at
}

#[cfg(test)]
mod tests {
    use simdb_models::profile::Server::{self, Mariadb, Mysql, Postgres};

    use super::*;

    fn blot(server: Server, text: &str) -> String {
        let file = Arc::new(SourceFile { name: "test.sql".into(), text: text.into() });
        blotted(Source { file: &file, server }, TextKind::Scenario).text.clone()
    }

    /// The password is what stands between `«` and `»`.
    #[track_caller]
    fn assert_blots(server: Server, marked: &[&str]) {
        for marked in marked {
            let pieces = marked.split(['«', '»']).enumerate();
            let expected: String = pieces
                .map(|(at, piece)| if at % 2 == 1 { "x".repeat(piece.len()) } else { piece.into() })
                .collect();
            assert_eq!(blot(server, &marked.replace(['«', '»'], "")), expected);
        }
    }

    #[test]
    fn postgresqls_passwords_go() {
        assert_blots(
            Postgres,
            &[
                "CREATE SUBSCRIPTION s CONNECTION 'host=db password=«pé;w» user=ann' PUBLICATION p;",
                r"ALTER SUBSCRIPTION s CONNECTION 'password = ''«a b\''c»'' sslpassword=«k»';",
                "CREATE SUBSCRIPTION s CONNECTION $$password=«pw»$$ PUBLICATION p;",
                "CREATE SUBSCRIPTION s CONNECTION 'postgres://ann:«p@w»@db/shop' PUBLICATION p;",
                "CREATE USER MAPPING FOR ann SERVER far OPTIONS (\n  \"password\" '«it''s»',\n  \"user\" 'ann');",
                "CREATE SERVER s FOREIGN DATA WRAPPER w OPTIONS (api_key '«k»', host 'db');",
                r"ALTER ROLE ann WITH ENCRYPTED PASSWORD E'«a\'b»' VALID UNTIL '2030-01-01';",
                "ALTER DATABASE shop SET \"app.jwt_secret\" TO '«k»';",
                "DO $$ BEGIN CREATE ROLE ann PASSWORD $p$«pw»$p$; END $$;",
                "DO $$ BEGIN EXECUTE 'CREATE ROLE ann PASSWORD ''«pw»'''; END $$;",
                "INSERT INTO t SELECT * FROM dblink('dbname=a password=«pw»', 'SELECT 1') AS (v int);",
                "CREATE FUNCTION f() RETURNS text AS 'SELECT dblink_connect(''host=db password=«pw» '')' LANGUAGE sql;",
                "# From postgres://ann:«pw»@db/shop\n-- host=db password=«pw»\na: SELECT 1",
                "CREATE ROLE ann PASSWORD '«unclosed»",
                "DO $$ DECLARE c text := 'host=db password=«pw» '; BEGIN PERFORM dblink_exec(c, q); END $$;",
                "-- if need be, postgres://ann:«pw»@db\na: SELECT 1 -- assert ok # as on postgres://ann:«pw»@db",
            ],
        );
    }

    #[test]
    fn mysqls_passwords_go() {
        for server in [Mysql, Mariadb] {
            assert_blots(
                server,
                &[
                    r"CREATE USER 'ann'@'%' IDENTIFIED BY '«a\'b»', bob IDENTIFIED WITH 'plug' AS 0x«24AB»;",
                    "ALTER USER ann IDENTIFIED BY \"«new»\" REPLACE '«old»';",
                    "GRANT ALL ON *.* TO ann IDENTIFIED VIA ed25519 USING PASSWORD('«pw»');",
                    "CREATE TABLE t (v int)\nSET PASSWORD FOR 'ann'@'%' = '«pw»'\n---\na: SELECT 1",
                    "CHANGE MASTER TO MASTER_USER='ann',\nMASTER_PASSWORD='«pw»';",
                    "/*!80023 START REPLICA USER='ann' PASSWORD='«pw»' */;",
                    "CREATE TABLE t (v int) ENGINE=FEDERATED CONNECTION='mysql://ann:«pw»@db:3306/shop/t';",
                    "CREATE TABLE t (v int) ENGINE=SPIDER COMMENT='wrapper \"mysql\", password \"«pw»\"';",
                    "CREATE TABLE t (v int) ENGINE=CONNECT CONNECTION='DSN=far;PWD={«a b»};UID=ann';",
                    "ALTER TABLE t CONNECTION = 'mysql://ann:«pw»@db/shop/t';",
                    "CREATE SERVER far FOREIGN DATA WRAPPER mysql OPTIONS (USER 'ann', PASSWORD '«pw»');",
                ],
            );
        }
    }

    #[test]
    fn whatever_can_decide_a_result_stays_as_it_is() {
        let places = [
            "CREATE TABLE t (connection text DEFAULT '%' CHECK (connection = '%'), v text AS ('%'));",
            "ALTER TABLE t ALTER server SET DEFAULT '%';",
            "CREATE TABLE t AS SELECT 1 FROM u WHERE connection = '%';",
            "CREATE VIEW v AS SELECT '%';",
            "CREATE TYPE e AS ENUM ('%');",
            "CREATE INDEX i ON t (v) WHERE v <> '%';",
            "CREATE FUNCTION f(v text DEFAULT $$%$$) RETURNS text AS $$ BEGIN RETURN '%'; END $$;",
            "CREATE FUNCTION f() RETURNS text AS 'SELECT ''%''';",
            "DO $$ BEGIN EXECUTE 'INSERT INTO t VALUES (''%'')'; END $$;",
            "INSERT INTO dblinks (v) VALUES ('%'), ('CREATE ROLE ann PASSWORD ''%''');",
            "a: SELECT '%', token '%' -- assert ({%})",
            "a: CALL p('%') -- into v; if :w = '%'",
            "a: SET @v = '%'",
            "a: SELECT 1\n---\nSELECT '%' -- invariant plain",
        ];
        for value in ["https://bot:abc@example.com", "host=db user=ann password=abc"] {
            for server in Server::ALL {
                places.iter().for_each(|it| assert_blots(server, &[&it.replace('%', value)]));
            }
            assert_blots(Mysql, &[&format!("/*!50001 CREATE VIEW v AS SELECT '{value}' */;")]);
        }
    }

    #[test]
    fn a_scenario_about_passwords_stays_as_it_is() {
        let scenario = "CREATE TABLE users (name text, password text DEFAULT 'none' CHECK (password = 'a'));
            INSERT INTO users VALUES ('reset password ', 'host=db password=a'), ('https://a:b@c', 'b');
            CREATE FUNCTION f() RETURNS int AS 'SELECT 1 FROM users WHERE user = 1 AND password = 2';
            ---
            a: SELECT password FROM users WHERE password = 'a' -- into password
            a: UPDATE users
               SET password = 'b' -- if :user = 1 AND :password = 'a'";
        let steps = scenario.split_once("---").unwrap().1;
        for server in Server::ALL {
            assert_blots(server, &[scenario, steps]);
        }
    }
}
