//! A file that cannot be read as a scenario or a spec gets an error with its line and cause.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::diagnostic::DiagnosticKind::{self, BadInput, Unmodelled};
use simdb_models::profile::Server;
use simdb_scenarios::{file, spec};

/// Each file, the line that its error points at, and words that the error must have.
const SCENARIOS: &[(&str, usize, &str)] = &[
    ("", 1, "the file is empty"),
    ("CREATE TABLE t (a int);\n---\n", 2, "no steps"),
    ("CREATE TABLE t (a int);\nt: BEGIN", 1, "belongs to no client"),
    ("t: BEGIN;\n---\nSELECT 1 -- invariant i", 1, "a step stands in the setup"),
    ("---\nt: BEGIN\n---\n---", 4, "fourth section"),
    ("t: SELECT 'a\nt: COMMIT", 1, "quote never ends"),
    ("\x1b[1mt: BEGIN", 1, "colour codes"),
    ("t: BEGIN;\nCOMMIT;", 2, "this is a second"),
    ("t: BEGIN\nT: COMMIT", 2, "only in letter case"),
    ("t: SELECT 1 -- inot n", 1, "did you mean `into`?"),
    ("t: SELECT 1 -- on error continue", 1, "did you mean `on-error`?"),
    ("t: SELECT 1 -- into n; asert ok", 1, "did you mean `assert`?"),
    ("t: SELECT 1 -- into n\nt: SELECT 2 -- when :n > 0", 2, "mentions `:n`"),
    ("t: SELECT 1 -- into the table", 1, "cannot read the directive"),
    ("t: SELECT 1 -- if", 1, "cannot read the directive"),
    ("t: SELECT 1 -- assert (1)", 1, "cannot read the directive"),
    ("t: SELECT 1 -- if true; if false", 1, "a second `if`"),
    ("t: SELECT 1 -- into a, a", 1, "sets `a` twice"),
    ("---\n-- if true\nt: BEGIN", 2, "follows no step"),
    ("t: SELECT :n -- into n", 1, "unbound"),
    ("t: SELECT 1 -- into total\nu: SELECT :total", 2, "no earlier step of u"),
    ("t: SELECT 1 -- into total\nt: SELECT :totl", 2, "did you mean `total`?"),
    ("t: SELECT 1 -- affected n", 1, "belongs on an INSERT"),
    ("t: BEGIN -- retry 0", 1, "from 1 to 100"),
    ("t: BEGIN -- retry 99999999999999999999", 1, "from 1 to 100"),
    ("t: COMMIT -- retry 2", 1, "belongs on a transaction's BEGIN"),
    ("t: BEGIN\nt: ROLLBACK -- retry", 2, "whose BEGIN has a limit"),
    ("t: BEGIN -- fault crash", 1, "belongs on a COMMIT"),
    ("t: COMMIT -- fault lost", 1, "choose from lost-reply"),
    ("t: SELECT 1 -- invariant i", 1, "third section"),
    ("---\nt: BEGIN\n---\nSELECT 1;\nSELECT 2; -- invariant i", 4, "has no name"),
    ("---\nt: BEGIN\n---\nDELETE FROM t -- invariant i", 4, "is a query"),
    ("---\nt: BEGIN\n---\nSELECT :n -- invariant i", 4, "`:t.n`"),
    ("---\nt: BEGIN\n---\nSELECT :t.comitted -- invariant i", 4, "did you mean `committed`?"),
    ("t: IF true THEN\nt: BEGIN", 1, "no END IF"),
    ("t: IF true THEN\nt: BEGIN\nu: END IF", 3, "no IF of this client"),
    (
        "t: SELECT 1 -- into n\nt: IF :n THEN\nt: SELECT 2 -- into n\nt: SELECT 3\nt: END IF",
        3,
        "inside an IF block",
    ),
    ("t: CLIENTS 64\nt: BEGIN", 1, "limit of 63"),
    ("t: CLIENTS 40\nt: BEGIN\nu: CLIENTS 40\nu: BEGIN", 3, "limit of 63 clients"),
    ("t: CLIENTS 60\nt: CHOOSE n IN (1, 2, 3)\nt: SELECT :client", 1, "limit of 1000 combinations"),
    ("t: CLIENTS 2\nt: BEGIN\nt1: BEGIN", 3, "two clients are named `t1`"),
    ("t: CHOOSE n IN ()\nt: BEGIN", 1, "cannot read this CHOOSE"),
    ("t: CHOOSE n IN (1)\nt: SELECT 1 -- into n", 2, "is a parameter"),
    ("-- expct: clean\nt: BEGIN", 1, "did you mean `expect`?"),
    ("-- expect clean\nt: BEGIN", 1, "`-- expect: clean`"),
    ("-- expect: violation nope\nt: BEGIN", 1, "no invariant is named"),
    ("-- engine: ssi\n-- isolation: read-committed\nt: BEGIN", 2, "`ssi` means"),
    ("SELECT 1;\n-- engine: mysql\n---\nt: BEGIN", 2, "not in the header"),
    ("t: BEGIN\n-- expect: clean", 2, "not in the header"),
    ("-- isolation level: read committed\nt: BEGIN", 1, "`-- isolation: read committed`"),
    ("-- transaction_isolation = 'SERIALIZABLE'\nt: BEGIN", 1, "`-- isolation: SERIALIZABLE`"),
    ("# A lesson.\n# engine: mysql\nt: BEGIN", 2, "`-- engine: mysql`"),
    ("/* database: PostgreSQL 16 */\nt: BEGIN", 1, "`-- engine: postgres-16`"),
    ("SELECT 1;\n# expected: deadlock\n---\nt: BEGIN", 2, "`-- expect: deadlock`"),
    ("# settings: sql_mode=ansi\nt: BEGIN", 1, "`-- settings: sql_mode=ansi`"),
    ("-- innodb_autoinc_lock_mode = 1\nt: BEGIN", 1, "`-- settings: innodb_autoinc_lock_mode=1`"),
    ("-- version: 10.11\nt: BEGIN", 1, "`-- engine: mariadb-10.11`"),
    (
        "-- set: innodb_autoinc_lock_mode=1\nt: BEGIN",
        1,
        "`-- settings: innodb_autoinc_lock_mode=1`",
    ),
    ("-- deny: error\nt: BEGIN", 1, "`--deny error`"),
    ("carol: BEGIN\ncraol: DELETE FROM t\ncarol: COMMIT", 2, "the only step of craol"),
    ("-- purge: off\nt: BEGIN", 1, "`-- pin: purge=off`"),
    ("-- pin: purge off\nt: BEGIN", 1, "`-- pin: purge=off`"),
    ("t: BEGIN -- retries 3", 1, "`-- retry 3`"),
    ("t: BEGIN -- max attempts: 3", 1, "`-- retry 3`"),
    ("t: BEGIN -- the checkout; retry 3", 1, "`-- retry 3`"),
    ("t: BEGIN /* retry 3 */", 1, "`-- retry 3`"),
    ("t: SELECT 1 -- into b\nt: SELECT 2; /* if :b > 0 */", 2, "`-- if :b > 0`"),
    ("t: SELECT 1 -- into b\nt: SELECT 2; /* if 0<:b */", 2, "`-- if 0<:b`"),
    ("t: SELECT 1 -- into b\nt: SELECT 2; /* if b > 0 */", 2, "`-- if :b > 0`"),
    ("t: SELECT 1 -- into b\nt: SELECT 2 /* into b */\nt: SELECT :b", 2, "`-- into b`"),
    ("t: SELECT 1 -- continue on error", 1, "`-- on-error continue`"),
    ("t: SELECT 1 /* assert ({2}) */", 1, "`-- assert ({2})`"),
    ("t: COMMIT -- (fault crash)", 1, "`-- fault crash`"),
    ("t: COMMIT -- fault timeout", 1, "`-- faults: timeout`"),
    ("ana: BEGIN\nann: COMMIT", 2, "ann has begun no transaction, and ana leaves one open"),
    ("aan: BEGIN\nana: DELETE FROM t\nana: COMMIT", 3, "one client?"),
    ("\\i schema.sql\n---\nt: BEGIN", 1, "read from a file"),
];

const SPECS: &[(&str, usize, &str)] = &[
    ("", 1, "expected `session`"),
    ("session s\nstep a { SELECT 1;", 2, "no `}`"),
    ("session s\nstep a { }\nstep a { }", 3, "two steps are named"),
    ("session s\nstep read { }\npermutation raed", 3, "did you mean `read`?"),
    ("session s\nstep a { }\nstep b { }\npermutation a(b) b", 4, "its own session"),
    ("session s\nstep a { }\nsession t\nstep b { }\npermutation a(b)", 5, "not in its permutation"),
];

#[track_caller]
fn assert_points_at(error: &Diagnostic, kind: DiagnosticKind, line: usize, words: &str) {
    assert_eq!(error.kind, kind, "{error}");
    let error = error.to_string();
    assert!(
        error.starts_with(&format!("bad:{line}:")) && error.contains(words),
        "wanted line {line} and {words:?} in {error:?}"
    );
}

#[test]
fn an_error_in_a_scenario_names_its_line_and_cause() {
    for (text, line, words) in SCENARIOS {
        let error = file::parse("bad", text, Server::Postgres).expect_err(text);
        assert_points_at(&error, BadInput, *line, words);
    }
}

#[test]
fn prose_that_only_resembles_a_setting_or_a_directive_is_read() {
    for text in [
        "# Engine: whichever you like.\n# Expect deadlock.\n-- # level: serializable\nt: BEGIN",
        "# Isolation: serializable\n-- isolation: serializable\nt: BEGIN",
        "-- Host: localhost    Database: mysql\n-- Server version\t8.4.2\nt: BEGIN",
        "t: BEGIN -- gives up after 3 retries\n# retry 3\nt: COMMIT -- expected: deadlock",
        "t: DELETE FROM t /* affected rows */ /* if any */ /* route='/users/:id' */",
        "# sql_mode: it makes no difference here.\n-- settings: sql_mode='ansi,traditional'\nt: BEGIN",
        "t1: BEGIN\nt1: COMMIT\nt2: COMMIT",
        "-- Version: 16\nwriter: BEGIN\nwaiter: SELECT 1\nwriters: SELECT 1\nwriter: COMMIT",
    ] {
        file::parse("prose", text, Server::Postgres).expect(text);
    }
}

#[test]
fn an_error_in_a_spec_names_its_line_and_cause() {
    for (text, line, words) in SPECS {
        assert_points_at(&spec::parse("bad", text).expect_err(text), BadInput, *line, words);
    }
}

#[test]
fn what_comes_with_pasted_text_is_named() {
    for (text, line, words) in [
        ("t: SELECT ‘a’", 1, "smart quote"),
        ("t: BEGIN\nt: SELECT\u{200b} 1", 2, "zero-width space"),
        ("t: SELECT 1 WHERE a = %s", 1, "`%s` is a driver's placeholder"),
        ("t: INSERT INTO t VALUES (1, %(name)s)", 1, "`%(name)s` is a driver's placeholder"),
        ("t: SELECT 1 LIMIT ?", 1, "`?` is a driver's placeholder"),
        ("t1: BEGIN\nt2 : BEGIN", 2, "its colon"),
        ("t1: BEGIN\nt2 : CALL pay(1)", 2, "its colon"),
        ("t1: BEGIN\nt2 : SET lock_timeout = 1", 2, "its colon"),
        ("t1: BEGIN;\nt2 :SELECT 1;", 2, "its colon"),
        ("SELECT 1;\n----\nt: BEGIN", 2, "exactly three dashes"),
        (
            "SELECT 1;\n---\nt: BEGIN;\n-----\nSELECT true; -- invariant holds",
            4,
            "exactly three dashes",
        ),
        ("COPY t FROM stdin;\n1\n---\nt: BEGIN", 1, "never end"),
    ] {
        let error = file::parse("bad", text, Server::Postgres).expect_err(text);
        assert_points_at(&error, BadInput, line, words);
    }
    let sound = "-------\nSELECT '‘?’'; -- “so”\n---\nt: SELECT a %s, j ? 'k', j @? '$'; -- into start\nt: SELECT 1\nOFFSET :start";
    file::parse("sound", sound, Server::Postgres).unwrap();
}

#[test]
fn what_a_server_would_run_is_not_called_bad_input() {
    let copy = "COPY t (a) FROM stdin WITH (FORMAT csv);\nit's\n\\.\n---\nt: BEGIN";
    let error = file::parse("bad", copy, Server::Postgres).unwrap_err();
    assert_points_at(&error, Unmodelled, 1, "the options of COPY");
    let error = spec::parse("bad", "setup { SELECT 1; }\nsetup { }").unwrap_err();
    assert_points_at(&error, Unmodelled, 1, "a query at the end of a setup block");
}

#[test]
fn too_many_steps_are_refused() {
    assert!(file::parse("bad", &"t: BEGIN\n".repeat(10_000), Server::Mysql).is_ok());
    let error = file::parse("bad", &"t: BEGIN\n".repeat(10_001), Server::Mysql).unwrap_err();
    assert_points_at(&error, BadInput, 10_001, "limit of 10000 steps");
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_read_or_refused_with_a_place() {
    let text = "# é\n-- about: G0\nSELECT $a$é$a$, E'\\é' /*! é */;\n---\né: CHOOSE (é) IN ((1))\n\
                é: SELECT `é`, :é -- into ü; assert l => ({é}) or ok\n---\nSELECT :é.ü -- invariant é";
    for (end, _) in text.char_indices() {
        for server in Server::ALL {
            let error = file::parse("cut", &text[..end], server).err();
            assert!(error.is_none_or(|error| error.to_string().starts_with("cut:")));
        }
    }
}

#[test]
fn an_unknown_scenario_gets_the_nearest_built_in() {
    let error = file::load("g2-itme", Server::Postgres).unwrap_err();
    assert_eq!(error.help.as_deref(), Some("did you mean `g2-item`?"));
}
