//! A statement's digest: its part in a request, its tables, and a hash of its text without the values.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::profile::Server;
use simdb_models::shared::fingerprint;
use simdb_models::target::Level;
use simdb_scenarios::command::{Command, start_of_command};
use simdb_scenarios::file::{Word, WordKind, words_as_sent};
use simdb_scenarios::names::{CATALOGS, is_postgres_catalog};
use simdb_scenarios::tables::{Place, places};
use simdb_sql::function_names;

use super::tag::Tag;

/// What drivers and pools call in a query without a table, and the keywords that a bracket can follow.
/// PostgreSQL's own `pg_…` functions count too.
const HARMLESS_CALLS: &str = "select values all and any array as case cast coalesce concat convert else exists \
    extract from if ifnull in not nullif or row then when where \
    charset clock_timestamp collation connection_id convert_tz current_database current_schema current_schemas \
    current_setting current_timestamp current_user database format_type found_rows inet_server_addr \
    inet_server_port now schema set_config setval sleep timediff to_regclass to_regtype user utc_timestamp \
    version";

/// The other keywords that a bracket can follow in a query, and the window functions.
const QUERY_WORDS: &str = "against between by distinct except filter group having index intersect interval \
    is join key lateral like ilike limit materialized offset on over partition rollup cube sets some to union \
    using varying xor zone isnull generate_series unnest \
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number";

/// These give a key or a count that the request may go on to use.
const DRAWS: [&str; 5] = ["nextval", "currval", "lastval", "last_insert_id", "row_count"];

/// Stands for the locks that a session keeps beyond its transactions. No table can have this name.
const SESSION_LOCKS: &str = "";

/// As much of a statement as it takes to find its request.
#[derive(Clone, Debug)]
pub struct Digest {
    pub kind: Kind,
    pub tag: Option<Tag>,
    /// A hash of its [`shape`].
    pub shape: u64,
    /// The isolation level that it gives its transaction.
    pub level: Option<Level>,
    /// The tables that it searches.
    pub reads: Vec<String>,
    pub writes: Option<String>,
    /// It is a query that calls a function which is not known to be pure, such as an extension's.
    pub may_write: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Autocommit(bool),
    /// SET TRANSACTION.
    Modes,
    /// The session's level.
    Level(Level),
    /// Any other setting of the session, by a name that a later one replaces.
    Setting(String),
    /// It takes back the setting of this name, or all of them.
    Reset(Option<String>),
    /// A query that takes no lock.
    Read,
    /// A query with a locking clause, or anything else that only locks.
    Lock,
    /// A write, or a call that may write.
    Write,
    /// A DELETE of a whole table.
    Empty,
    /// DDL, or TRUNCATE.
    Define,
    /// Anything else that can bear on its transaction, such as SET LOCAL.
    Other,
    /// It is about the server or the connection, and about none of the application's rows.
    Noise,
}

impl Digest {
    /// `routines` names the database's own functions.
    pub fn of(sql: &str, server: Server, routines: &BTreeSet<String>) -> Digest {
        let words = words_as_sent(sql, server);
        let (Some(first), Some(last)) = (words.first(), words.last()) else {
            // It is only a comment, or else it cannot be cut into words.
            let is_empty =
                sql.trim().is_empty() || sql.trim_start().starts_with(['/', '-', '#', ';']);
            let kind = if is_empty { Kind::Noise } else { Kind::Write };
            return Digest {
                kind,
                tag: Tag::read([sql, ""]),
                shape: fingerprint(&sql),
                level: None,
                reads: vec![],
                writes: None,
                may_write: false,
            };
        };
        let tag = Tag::read([&sql[..first.range.start], &sql[last.range.end..]]);
        let shape = fingerprint(&shape(&words, server));
        let texts = words.iter().map(|word| word.text.as_str()).collect_vec();
        let start = start_of_command(&texts);
        let (words, texts) = (&words[start..], &texts[start..]);
        let command = Command::of(texts.iter().copied());
        let (mut reads, mut writes) = tables(words, texts, server);
        // After AS or `::` stands a type or an alias.
        let calls = words.iter().tuple_windows().filter(|(before, name, next)| {
            next.text == "("
                && is_name(name)
                && before.text != ":"
                && !before.text.eq_ignore_ascii_case("as")
        });
        let calls = calls.map(|(_, name, _)| name_of(name, server).to_lowercase()).collect_vec();
        let calls = |test: &dyn Fn(&str) -> bool| calls.iter().any(|name| test(name));
        let is_query = matches!(command, Command::Query | Command::Declare);
        let mut kind = kind(command, words, writes.is_some());
        if is_query && kind != Kind::Write {
            let advisory =
                |what: &str| calls(&|name| name.starts_with("pg_") && name.contains(what));
            let is_known = |name: &str| {
                name.starts_with("pg_")
                    || DRAWS.contains(&name)
                    || HARMLESS_CALLS.split_whitespace().any(|known| known == name)
            };
            let asks_server = reads.iter().any(|table| is_catalog(table))
                && reads.iter().all(|it| is_catalog(it) || is_with_query(it, words, server));
            if sql.contains("pg_temp.") || calls(&|name| routines.contains(name)) {
                kind = Kind::Write;
            } else if advisory("advisory_unlock")
                || calls(&|name| matches!(name, "release_lock" | "release_all_locks"))
            {
                (kind, writes) = (Kind::Lock, Some(SESSION_LOCKS.to_owned()));
            } else if advisory("advisory_lock") || calls(&|name| name == "get_lock") {
                kind = Kind::Lock;
                reads.push(SESSION_LOCKS.to_owned());
            } else if advisory("advisory_xact_lock") {
                kind = Kind::Lock;
            } else if asks_server {
                kind = Kind::Noise;
            } else if reads.is_empty() && calls(&|name| !is_known(name)) {
                // It is sent for what the function does, and the model will say whether it knows that.
                kind = Kind::Write;
            } else if reads.is_empty() {
                let is_local = words.iter().any(|word| word.text.eq_ignore_ascii_case("true"));
                let named = words
                    .iter()
                    .tuple_windows()
                    .filter(|(call, _, _)| call.text.eq_ignore_ascii_case("set_config"));
                let settings = named.map(|(_, _, name)| name.text.trim_matches('\'')).join(", ");
                kind = match settings.is_empty() {
                    false if is_local => Kind::Other,
                    false => Kind::Setting(settings.to_lowercase()),
                    true if calls(&|name| DRAWS.contains(&name)) => Kind::Other,
                    true => Kind::Noise,
                };
            }
        }
        let is_pure = |name: &str| {
            [HARMLESS_CALLS, QUERY_WORDS]
                .iter()
                .flat_map(|it| it.split_whitespace())
                .any(|it| it == name)
                || function_names(server).any(|it| it == name)
        };
        let may_write = kind == Kind::Read && calls(&|name| !is_pure(name));
        let level = matches!(kind, Kind::Begin | Kind::Modes).then(|| level(texts)).flatten();
        Digest { kind, tag, shape, level, reads, writes, may_write }
    }

    /// Whether it reads, locks or writes rows.
    pub fn is_on_rows(&self) -> bool {
        matches!(self.kind, Kind::Read | Kind::Lock | Kind::Write | Kind::Empty)
    }

    /// Whether it surely does no more than read. Of any other statement, the model must say what it does.
    pub fn only_reads(&self) -> bool {
        self.kind == Kind::Read && !self.may_write
    }

    pub fn changes_something(&self) -> bool {
        matches!(self.kind, Kind::Write | Kind::Empty | Kind::Define)
    }
}

fn level(texts: &[&str]) -> Option<Level> {
    let named = texts.iter().skip_while(|it| !it.eq_ignore_ascii_case("level")).skip(1).join("-");
    Level::ALL.into_iter().find(|level| named.to_lowercase().starts_with(level.name()))
}

/// Whether the name is given to a query of a WITH.
fn is_with_query(name: &str, words: &[Word], server: Server) -> bool {
    let is =
        |word: &Word, texts: &[&str]| texts.iter().any(|it| word.text.eq_ignore_ascii_case(it));
    words.iter().tuple_windows().any(|(before, own, next, then)| {
        is(before, &["with", "recursive", ","])
            && (is(next, &["("]) || is(next, &["as"]) && is(then, &["(", "materialized", "not"]))
            && name_of(own, server) == name
    })
}

fn is_catalog(table: &str) -> bool {
    is_postgres_catalog(table)
        || table
            .split_once('.')
            .is_some_and(|(schema, _)| CATALOGS.contains(&&*schema.to_lowercase()))
}

/// What a command is to a request, before the functions that it calls are looked at.
fn kind(command: Command, words: &[Word], writes: bool) -> Kind {
    let has = |text: &str| words.iter().any(|word| word.text.eq_ignore_ascii_case(text));
    let follows = |one: &str, next: &[&str]| {
        words.iter().tuple_windows().any(|(first, second)| {
            first.text.eq_ignore_ascii_case(one)
                && next.iter().any(|next| second.text.eq_ignore_ascii_case(next))
        })
    };
    let locks = || follows("for", &["update", "share", "no", "key"]) || follows("lock", &["in"]);
    let deletes = words.first().is_some_and(|it| it.text.eq_ignore_ascii_case("delete"))
        && follows("delete", &["from"]);
    use Command as C;
    match command {
        C::Begin => Kind::Begin,
        C::Commit { .. } => Kind::Commit,
        C::Rollback { .. } => Kind::Rollback,
        C::Savepoint(name) => Kind::Savepoint(name),
        C::Release(name) => Kind::Release(name),
        C::RollbackTo(name) => Kind::RollbackTo(name),
        // What it sets beside that must not be lost.
        C::SetAutocommit(_) if has(",") => Kind::Setting("autocommit".into()),
        C::SetAutocommit(is_on) => Kind::Autocommit(is_on),
        C::SetTransaction => Kind::Modes,
        C::SetLevel(level) => Kind::Level(level),
        C::Set(names) => Kind::Setting(names),
        C::Reset(name) => Kind::Reset(name),
        C::Query | C::Declare if writes => Kind::Write,
        C::Query | C::Declare if !locks() => Kind::Read,
        C::Query | C::Declare | C::Lock => Kind::Lock,
        C::Write if deletes && !has("where") && !has("limit") => Kind::Empty,
        C::Explain if writes && has("analyze") => Kind::Write,
        C::Write | C::Call | C::Do | C::Block(_) | C::Execute(_) | C::Copy => Kind::Write,
        C::Refresh | C::TwoPhase | C::Unknown => Kind::Write,
        C::Ddl | C::Truncate | C::Grant => Kind::Define,
        C::SetLocal | C::TemporaryDdl | C::Session | C::PrepareTransaction => Kind::Other,
        C::Explain | C::DatabaseDdl | C::Maintenance | C::Utility => Kind::Noise,
    }
}

/// The tables that it reads, and the first that it writes.
fn tables(words: &[Word], texts: &[&str], server: Server) -> (Vec<String>, Option<String>) {
    let (mut reads, mut writes) = (Vec::new(), None);
    for Place { at, is_written } in places(texts) {
        let Some((table, end)) = table_at(words, at, server) else { continue };
        if is_written {
            writes.get_or_insert(table);
        } else if texts.get(end) != Some(&"(") && !texts[at].eq_ignore_ascii_case("dual") {
            reads.push(table);
        }
    }
    (reads, writes)
}

pub fn is_name(word: &Word) -> bool {
    matches!(word.kind, WordKind::Bare | WordKind::QuotedName)
}

/// The name that a word stands for. PostgreSQL folds it unless it is quoted.
pub fn name_of(word: &Word, server: Server) -> String {
    match word.kind {
        WordKind::QuotedName => {
            let (quote, inside) = (&word.text[..1], &word.text[1..word.text.len() - 1]);
            inside.replace(&quote.repeat(2), quote)
        }
        WordKind::Bare if server.is_postgres() => word.text.to_ascii_lowercase(),
        _ => word.text.clone(),
    }
}

/// The dotted name that starts here, as the binder knows a table, and the position after it. MySQL's
/// database and PostgreSQL's default schemas are left out.
pub fn table_at(words: &[Word], at: usize, server: Server) -> Option<(String, usize)> {
    let (mut name, mut end) = (name_of(words.get(at).filter(|it| is_name(it))?, server), at + 1);
    let mut schema = None;
    while let Some([dot, next]) = words.get(end..end + 2)
        && dot.text == "."
        && is_name(next)
    {
        schema = Some(std::mem::replace(&mut name, name_of(next, server)));
        end += 2;
    }
    let is_kept = |schema: &String| match server.is_postgres() {
        true => !matches!(schema.as_str(), "public" | "pg_catalog"),
        false => CATALOGS.contains(&&*schema.to_lowercase()),
    };
    Some((schema.filter(is_kept).map_or(name.clone(), |schema| format!("{schema}.{name}")), end))
}

/// The statement without its values. Lists of values of any length, parameters and casts of values all look alike.
pub fn shape(words: &[Word], server: Server) -> String {
    let (mut shape, mut rest) = (String::new(), words);
    while let [word, after @ ..] = rest {
        rest = after;
        let is_constant =
            ["true", "false", "null"].iter().any(|it| word.text.eq_ignore_ascii_case(it));
        let is_parameter = word.text.starts_with('$') || word.text == "?";
        if word.kind == WordKind::Literal || is_constant || is_parameter {
            if shape.ends_with("? , ") {
                shape.truncate(shape.len() - 2);
            } else {
                shape += "? ";
            }
        } else if let (":", [colon, _, after @ ..]) = (word.text.as_str(), rest)
            && colon.text == ":"
        {
            rest = after;
        } else {
            shape += &name_of(word, server).to_lowercase();
            shape.push(' ');
        }
    }
    shape
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(sql: &str) -> Digest {
        Digest::of(sql, Server::Postgres, &BTreeSet::from(["pay".to_owned()]))
    }

    #[test]
    fn a_statement_is_known_by_its_words() {
        for (sql, kind) in [
            ("SELECT a FROM t", Kind::Read),
            ("(select a from t) for no key update", Kind::Lock),
            ("SELECT pg_advisory_xact_lock(1)", Kind::Lock),
            ("SELECT pay(1)", Kind::Write),
            ("WITH gone AS (DELETE FROM t WHERE a = 1 RETURNING a) TABLE gone", Kind::Write),
            ("DELETE FROM t", Kind::Empty),
            ("SELECT 1", Kind::Noise),
            ("SELECT relname FROM pg_catalog.pg_class", Kind::Noise),
            ("COPY t FROM STDIN", Kind::Write),
            ("SELECT n FROM pg_jobs", Kind::Read),
            ("SELECT debit(1, 10)", Kind::Write),
            ("SELECT release_stock(1)", Kind::Write),
            ("SELECT pg_catalog.version(), CAST('a' AS varchar(9))", Kind::Noise),
            ("-- ping", Kind::Noise),
            ("SELECT a, (SELECT setting FROM pg_settings) FROM t", Kind::Read),
            ("WITH r AS (SELECT oid FROM pg_type) SELECT * FROM r, pg_range", Kind::Noise),
            ("SELECT a FROM (SELECT 1) z, t", Kind::Read),
            ("TABLE t", Kind::Read),
            ("LOCK t", Kind::Lock),
            ("SET STATEMENT a = 1 FOR SELECT a FROM t", Kind::Read),
        ] {
            assert_eq!(digest(sql).kind, kind, "{sql}");
        }
    }

    #[test]
    fn a_write_keeps_its_tag_and_its_table() {
        for sql in ["COPY t (a) FROM STDIN", "SET STATEMENT a = 1 FOR UPDATE t SET a = 1"] {
            let Digest { tag, writes, .. } = digest(&format!("{sql} /*route='r'*/"));
            assert_eq!((tag.unwrap().name, writes.unwrap()), ("r".into(), "t".into()), "{sql}");
        }
    }

    #[test]
    fn values_do_not_change_a_shape() {
        let shape = |sql| digest(sql).shape;
        assert_eq!(
            shape("SELECT a FROM t WHERE b IN (1, '2'::int)"),
            shape("select \"a\" from t where b in ($1)")
        );
        assert_ne!(shape("SELECT a FROM t WHERE b = 1"), shape("SELECT a FROM t WHERE c = 1"));
    }
}
