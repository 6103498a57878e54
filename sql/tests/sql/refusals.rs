//! Bad input and SQL that is not modelled get a message that names the cause.

use simdb_models::diagnostic::DiagnosticKind::{BadInput, Unmodelled};
use simdb_models::profile::Server::{self, Mariadb, Mysql, Postgres};

use crate::{bind, refusal, setup, step};

#[test]
fn an_unknown_name_is_pointed_at_and_gets_the_nearest() {
    for (sql, kind, wrong, nearest) in [
        ("SELECT 'é',\n  balanse FROM accounts", BadInput, "balanse", "`balance`"),
        ("SELECT * FROM acounts", BadInput, "acounts", "`accounts`"),
        ("SELECT acc.id FROM accounts AS acct", BadInput, "acc", "`acct`"),
        ("UPDATE accounts SET ownr = 'x'", BadInput, "ownr", "`owner`"),
        // A server has more functions and statements than the model knows of.
        ("SELECT coalese(balance, 0) FROM accounts", Unmodelled, "coalese", "`coalesce`"),
        ("SELCT 1", Unmodelled, "SELCT", "`SELECT`"),
    ] {
        for server in Server::ALL {
            let error = refusal(server, sql, kind);
            assert_eq!(error.span.unwrap().text(), wrong);
            assert!(error.help.unwrap().contains(nearest), "{sql}");
        }
    }
}

#[test]
fn a_syntax_error_points_past_variables_and_wide_characters() {
    let error = refusal(
        Mysql,
        "SELECT 1; -- into number\nt: SELECT 'é', :number FROM accounts WHERE ) = 1",
        BadInput,
    );
    assert_eq!(error.span.unwrap().text(), ") = 1");
}

#[test]
fn a_reserved_word_needs_its_quotes() {
    let select = |name| step(Mysql, &format!("SELECT {name} FROM (SELECT 1 AS `key`) AS one"));
    assert_eq!(select("key").unwrap_err().help.unwrap(), "write `key`");
    assert!(select("`key`").is_ok() && select("one.key").is_ok());
}

#[test]
fn what_was_pasted_with_the_sql_is_named() {
    for (sql, cause) in [
        ("SELECT id\u{a0}FROM accounts", "no-break space"),
        ("SELECT \u{200b}id FROM accounts", "zero-width space"),
        ("SELECT id FROM accounts WHERE owner = \u{2018}ann\u{2019}", "smart quote"),
        ("SELECT \u{201c}id\u{201d} FROM accounts", "smart quote"),
        ("UPDATE accounts SET balance = balance \u{2013} 1", "dash"),
        ("SELECT id FROM accounts WHERE id = ?", "`?` is a driver's placeholder"),
        ("SELECT id FROM accounts WHERE id=?", "`?` is a driver's placeholder"),
        ("SELECT id FROM accounts WHERE id=%s", "`%s` is a driver's placeholder"),
        ("INSERT INTO accounts (id) VALUES (%(id)s)", "`%(id)s` is a driver's placeholder"),
    ] {
        for server in Server::ALL {
            let message = refusal(server, sql, BadInput).message;
            assert!(message.contains(cause), "{sql}: {message}");
        }
    }
    for server in Server::ALL {
        step(server, "SELECT '\u{2018}?%s', id %s FROM (SELECT 5 AS id, 2 AS s) AS one").unwrap();
    }
}

#[test]
fn a_keyword_that_the_servers_do_not_reserve_is_a_name() {
    for word in ["top", "sample", "output", "view", "start", "trim", "member", "format", "value"] {
        let sql = format!(
            "SELECT {word}, {word}.{word} + 1, max({word}) {word} FROM (SELECT 1 {word}) {word} GROUP BY 1"
        );
        Server::ALL.into_iter().for_each(|server| _ = step(server, &sql).expect(&sql));
    }
    step(
        Postgres,
        "SELECT interval, interval '1 day', '1 day'::interval FROM (SELECT 1 AS interval) one",
    )
    .unwrap();
}

#[test]
fn valid_sql_that_cannot_be_read_is_no_mistake() {
    for (server, sql, construct) in [
        (Postgres, "SELECT 1 BETWEEN SYMMETRIC 2 AND 0", "SYMMETRIC"),
        (Postgres, "SELECT sum(id) OVER (ROWS 1 PRECEDING EXCLUDE TIES) FROM accounts", "EXCLUDE"),
        (Postgres, "SELECT * FROM ROWS FROM (generate_series(1, 2))", "ROWS FROM"),
        (Postgres, "WITH RECURSIVE x AS (TABLE y), y AS (SELECT 1) TABLE x", "before its WITH"),
        (Mysql, "SELECT 1 FROM (accounts, entries)", "in brackets"),
        (Mysql, "INSERT INTO accounts (id, balance) VALUES (1, id)", "names a column"),
        (Mariadb, "SELECT 'a' SOUNDS LIKE 'b'", "SOUNDS LIKE"),
        (Postgres, "SELECT substring('abc' FOR 1 FROM 2)", "this syntax"),
        (Postgres, "SELECT json_query('{}', '$' WITH WRAPPER)", "this syntax"),
        (Postgres, "SELECT normalize(owner, NFC) FROM accounts", "normalize"),
        (Postgres, "SELECT * FROM current_date", "in FROM"),
        (Mysql, "SELECT interval(1, 2, 3)", "this syntax"),
    ] {
        let message = refusal(server, sql, Unmodelled).message;
        assert!(message.contains(construct), "{message}");
    }
}

#[test]
fn a_plain_slip_is_the_writers() {
    for (sql, help) in [
        ("SELECT * FORM accounts", "did you mean `FROM`?"),
        ("SELECT id FROM accounts WHRE id = 1", "did you mean `WHERE`?"),
        ("SELECT id, FROM accounts", "mend"),
        ("SELECT id FROM accounts WHERE id =", "mend"),
        ("SELECT (1 + (2) FROM accounts", "mend"),
    ] {
        for server in Server::ALL {
            assert!(refusal(server, sql, BadInput).help.unwrap().contains(help), "{sql}");
        }
    }
}

#[test]
fn a_word_that_is_special_in_one_place_is_a_name_in_others() {
    let setup = "CREATE TABLE quick (a int); CREATE TABLE sql_no_cache (a int);\n---\n";
    for sql in ["UPDATE quick SET a = 0b10", "SELECT sql_no_cache.a FROM sql_no_cache"] {
        bind(Mysql, &format!("{setup}t: {sql}")).expect(sql);
    }
    step(Postgres, "RELEASE savepoint").unwrap();
}

#[test]
fn a_part_of_a_table_or_of_a_column_is_not_taken_for_the_whole() {
    let setup = "CREATE TYPE pair AS (a int, b int);
        CREATE TABLE whole (id int, p pair) PARTITION BY LIST (id);
        CREATE TABLE part PARTITION OF whole DEFAULT;\n---\n";
    for (sql, construct) in [
        ("SELECT * FROM ONLY whole", "ONLY"),
        ("DELETE FROM ONLY whole", "ONLY"),
        ("UPDATE ONLY whole SET id = 1", "ONLY"),
        ("LOCK TABLE ONLY whole", "ONLY"),
        ("UPDATE whole SET p.a = 1", "one field"),
    ] {
        let error = bind(Postgres, &format!("{setup}t: {sql}")).expect_err(sql);
        assert!(error.kind == Unmodelled && error.message.contains(construct), "{error}");
    }
    bind(Postgres, &format!("{setup}t: SELECT * FROM ONLY part")).unwrap();
}

#[test]
fn syntax_of_another_server_never_runs() {
    for (server, sql, construct) in [
        (Mariadb, "SELECT * FROM accounts FOR SHARE", "FOR SHARE"),
        (Mariadb, "SELECT * FROM accounts FOR UPDATE OF accounts", "FOR UPDATE OF"),
        (Mariadb, "UPDATE accounts SET balance = 0 RETURNING id", "RETURNING"),
        (Mysql, "INSERT INTO accounts (id) VALUES (1) RETURNING id", "RETURNING"),
        (Mysql, "INSERT INTO accounts (id) VALUES (1) ON CONFLICT DO NOTHING", "ON CONFLICT"),
        (Mysql, "SELECT * FROM accounts FOR KEY SHARE", "FOR KEY SHARE"),
        (Mysql, "BEGIN ISOLATION LEVEL SERIALIZABLE", "BEGIN"),
        (Mysql, "SET innodb_snapshot_isolation = OFF", "innodb_snapshot_isolation"),
        (Postgres, "SELECT * FROM accounts LOCK IN SHARE MODE", "LOCK IN SHARE MODE"),
        (Postgres, "DELETE FROM accounts LIMIT 1", "LIMIT"),
        (Postgres, "START TRANSACTION WITH CONSISTENT SNAPSHOT", "CONSISTENT SNAPSHOT"),
    ] {
        let message = refusal(server, sql, BadInput).message;
        assert!(message.starts_with(&format!("{} has no", server.product())), "{message}");
        assert!(message.contains(construct), "{message}");
    }
}

#[test]
fn what_is_not_modelled_is_named() {
    for (server, sql, construct) in [
        (Postgres, "SELECT cmax FROM accounts", "system column"),
        (Postgres, "SELECT 1 FROM accounts a FULL JOIN accounts b ON a.id < b.id", "FULL JOIN"),
        (Postgres, "SET intervalstyle = iso_8601;\nt: SELECT interval '1 day'", "iso_8601"),
        (Mysql, "SET time_zone = '+00:00';\nt: SELECT @@time_zone", "time_zone"),
        (Mysql, "PREPARE s FROM @text", "computed"),
        (Postgres, "SET enable_seqscan = off", "enable_seqscan"),
        (Postgres, "SET lock_timeout = 'soon'", "lock_timeout"),
        (Postgres, "SELECT nextval('entries_id_seq') BETWEEN 1 AND 2", "side effects"),
        (Mysql, "SELECT /*+ NO_INDEX(accounts) */ * FROM accounts", "optimizer hints"),
        (Mysql, "SET GLOBAL autocommit = 0", "SET GLOBAL"),
        (Mysql, "SELECT /*+ MAX_EXECUTION_TIME(5) */ id FROM accounts", "MAX_EXECUTION_TIME"),
        (Mariadb, "SET sql_mode = 'ANSI_QUOTES'", "ANSI_QUOTES"),
    ] {
        let message = refusal(server, sql, Unmodelled).message;
        assert!(
            message.starts_with("simdb does not model") && message.contains(construct),
            "{message}"
        );
    }
}

#[test]
fn a_name_that_only_the_server_knows_is_not_bad_input() {
    for (server, known, unknown) in [
        (Postgres, "SELECT * FROM pg_catalog.pg_locks", "SELECT * FROM locks"),
        (Mysql, "SELECT * FROM performance_schema.data_locks", "SELECT * FROM shop.data_locks"),
        (Mysql, "SELECT CAST('a' AS BINARY(2))", "SELECT CAST('a' AS TEXT)"),
    ] {
        refusal(server, known, Unmodelled);
        refusal(server, unknown, BadInput);
    }
}

#[test]
fn directives_must_fit_their_statement() {
    for (steps, kind, cause) in [
        ("t: SELECT id FROM accounts; -- into a, b", BadInput, "column 2"),
        ("t: DELETE FROM accounts; -- into a", BadInput, "gives 0"),
        ("t: SELECT 1; -- into a\nt: SELECT 2; -- if :a IN (SELECT 1)", Unmodelled, "subquery"),
        ("t: SELECT 1; -- into a\nt: SELECT true; -- into a\nt: SELECT :a", Unmodelled, "types"),
        (
            "t: SELECT 1\n---\nSELECT owner FROM accounts; -- invariant named",
            BadInput,
            "true or false",
        ),
    ] {
        let error = bind(Postgres, &format!("{}---\n{steps}", setup(Postgres))).expect_err(steps);
        assert!(error.kind == kind && error.message.contains(cause), "{error}");
    }
}
