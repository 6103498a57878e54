//! Servers' logs, and their reports of deadlocks.

use simdb_models::capture::{Capture, Outcome};
use simdb_models::profile::Server;
use simdb_scenarios::log::{deadlocks, read};

/// Each statement's session, `+` if a transaction is open after it, its text, and any error or gap.
fn listed(capture: &Capture) -> Vec<String> {
    let lines = capture.statements.iter().map(|it| {
        let (id, open) =
            (capture.connections[it.connection].id, if it.in_transaction { "+" } else { "" });
        let failed = if matches!(it.outcome, Outcome::Error { .. }) { " FAILED" } else { "" };
        format!("{id}{open} {}{failed}{}", it.sql, if it.gap.is_some() { " GAP" } else { "" })
    });
    lines.collect()
}

/// The log as it is, and as Windows saves it.
fn statements(log: &str) -> Vec<String> {
    let plain = listed(&read("log", log).unwrap());
    assert_eq!(
        listed(&read("log", &format!("\u{feff}{}", log.replace('\n', "\r\n"))).unwrap()),
        plain
    );
    plain
}

const STDERR: &str = "\
@7@LOG:  statement: BEGIN
@8@LOG:  statement: SELECT 1; SELECT 2
@7@LOG:  execute S_1: UPDATE t
\tSET a = $1, b = $2
@7@DETAIL:  Parameters: $1 = 'it''s, $2 = ''x''', $2 = NULL
@7@ERROR:  null value in column \"b\"
@7@STATEMENT:  UPDATE t
\tSET a = $1, b = $2
@9@LOG:  checkpoint starting: time
@7@LOG:  statement: ROLLBACK
";

const EXPECTED: [&str; 5] = [
    "7+ BEGIN",
    "8+ SELECT 1",
    "8 SELECT 2",
    "7+ UPDATE t\nSET a = 'it''s, $2 = ''x''', b = NULL FAILED",
    "7 ROLLBACK",
];

fn with_prefix(log: &str, prefix: &str) -> String {
    ["7", "8", "9"]
        .iter()
        .fold(log.to_owned(), |log, id| log.replace(&format!("@{id}@"), &prefix.replace("%p", id)))
}

#[test]
fn the_usual_prefixes_give_the_same_statements() {
    for (prefix, database) in [
        ("2030-01-31 09:05:00.250 UTC [%p] ", ""),
        ("2030-01-31 09:05:00.250 CET [%p] app@shop ", "shop"),
        ("2030-01-31 09:05:00 UTC:10.0.0.1(5120):app@shop:[%p]:", "shop"),
        ("2030-01-31 09:05:00 UTC [%p]: [3-1] user=app,db=shop,app=[unknown] ", "shop"),
        ("2030-01-31 09:05:00 UTC-7104a1bc.%p-", ""),
    ] {
        let log = with_prefix(STDERR, prefix);
        assert_eq!(statements(&log), EXPECTED, "{prefix}");
        let capture = read("log", &log).unwrap();
        assert_eq!((capture.connections[0].database.as_str(), capture.gaps.len()), (database, 0));
        assert_eq!(capture.statements[0].at / 1_000_000, 1_896_080_700);
        assert_eq!(
            statements(&String::from_iter(log.lines().map(|line| format!("db-1  | {line}\n")))),
            EXPECTED
        );
    }
    let nameless = read("log", &with_prefix(STDERR, "2030-01-31 09:05:00 UTC ")).unwrap_err();
    assert_eq!(nameless.message, "log:1: the log does not say which session sent this");
}

#[test]
fn csv_and_json_give_the_same_statements() {
    let update = "UPDATE t\nSET a = $1, b = $2";
    let entries = [
        (7, "LOG", "statement: BEGIN", "", ""),
        (8, "LOG", "statement: SELECT 1; SELECT 2", "", ""),
        (
            7,
            "LOG",
            &format!("execute S_1: {update}"),
            "parameters: $1 = 'it''s, $2 = ''x''', $2 = NULL",
            "",
        ),
        (7, "ERROR", "null value", "", update),
        (7, "LOG", "statement: ROLLBACK", "", ""),
    ];
    let csv = entries.map(|(id, severity, message, detail, sql)| {
        format!("2030-01-31 09:05:00 UTC,app,shop,{id},,a.{id},1,,,,0,{severity},23502,\"{message}\",\"{detail}\",,,,,\"{sql}\",,,\n")
    });
    let json = entries.map(|(id, severity, message, detail, sql)| {
        format!("{{\"pid\":{id},\"error_severity\":{severity:?},\"message\":{message:?},\"detail\":{detail:?},\"statement\":{sql:?}}}\n")
    });
    for log in [csv.concat(), json.concat()] {
        assert_eq!(statements(&log), EXPECTED);
        let error = read("log", &log[..log.len() - 25]).unwrap_err().message;
        assert!(error.contains("is not one whole entry"), "{error}");
    }
    for (log, cause) in [
        (format!("[\n{}]", json.join(",")), "an array"),
        (format!("```json\n{}```", json.concat()), "a Markdown fence"),
        (format!("# From staging.\n{}", json.concat()), "a comment"),
    ] {
        let error = read("log", &log).unwrap_err().message;
        assert!(error.starts_with("log:1:") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_log_of_durations_has_a_failed_statement_only_in_its_error() {
    let log = "\
[7] LOG:  duration: 0.1 ms  parse <unnamed>: SELECT 1 / $1
[7] LOG:  duration: 0.1 ms  bind <unnamed>: SELECT 1 / $1
[7] DETAIL:  Parameters: $1 = '1'
[7] LOG:  duration: 0.1 ms  execute <unnamed>: SELECT 1 / $1
[7] DETAIL:  Parameters: $1 = '1'
[7] LOG:  duration: 0.1 ms  bind <unnamed>: SELECT 1 / $1
[7] DETAIL:  Parameters: $1 = '0'
[7] ERROR:  division by zero
[7] STATEMENT:  SELECT 1 / $1
";
    assert_eq!(statements(log), ["7 SELECT 1 / '1'", "7 SELECT 1 / '0' FAILED"]);
    assert_eq!(read("log", &log.replace("0.1 ms", "250.0 ms")).unwrap().gaps.len(), 1);
}

#[test]
fn what_a_log_lacks_is_marked_and_a_password_is_not_kept() {
    let log = "\
[7] LOG:  execute <unnamed>: DELETE FROM t WHERE id = $1
[7] LOG:  statement: DELETE FROM t
WHERE id = 1
[7] LOG:  statement: ALTER ROLE app PASSWORD 'abc'
";
    assert_eq!(
        statements(log),
        ["7 DELETE FROM t WHERE id = $1 GAP", "7 DELETE FROM t\nWHERE id = 1 GAP", "7 ALTER ROLE"]
    );
    assert!(read("log", log).unwrap().gaps[0].contains("only some statements"));
    assert!(read("log", "SELECT 1;").unwrap_err().message.contains("has no statements"));
}

#[test]
fn a_character_that_hides_an_entry_is_named() {
    let log = "[7] LOG:  statement: SELECT '\u{a0}'\n[7] LOG:  statement: SELECT 2\n";
    assert_eq!(statements(log).len(), 2);
    for (from, to, cause) in [
        (": SELECT 2", ":\u{a0}SELECT 2", "no-break space"),
        ("\n[7]", "\n\u{1b}[32m[7]", "colour codes"),
    ] {
        let message = read("log", &log.replace(from, to)).unwrap_err().message;
        assert!(message.starts_with("log:2: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_general_log_has_transactions_where_the_server_would() {
    let entries = [
        "5 Connect\tapp@localhost on shop using TCP/IP",
        "5 Query\tSET autocommit = 0",
        "5 Prepare\tUPDATE t SET a = ?",
        "5 Execute\tUPDATE t\n  SET a = 'x\n\n 6 Query'",
        "6 Init DB\tother",
        "5 Query\tALTER TABLE t ADD b int",
        "5 Query\tSELECT 1",
        "5 Query\tSET autocommit = 1",
        "5 Quit\t",
    ];
    for (start, time, engine, version) in [
        (
            "mysqld, Version: 8.4.2 (MySQL). started with:\nTime Id Command Argument\n",
            "2030-01-31T09:05:00.000000Z\t   ",
            Server::Mysql,
            "MySQL 8.4.2",
        ),
        ("300131  9:05:00\t     4 Quit\t\n", "\t\t     ", Server::Mariadb, ""),
    ] {
        let log = start.to_owned() + &entries.map(|entry| format!("{time}{entry}\n")).concat();
        let expected = [
            "5 SET autocommit = 0",
            "5+ UPDATE t\n  SET a = 'x\n\n 6 Query'",
            "6 USE `other`",
            "5 ALTER TABLE t ADD b int",
            "5+ SELECT 1",
            "5 SET autocommit = 1",
        ];
        assert_eq!(statements(&log), expected);
        let capture = read("log", &log).unwrap();
        assert_eq!(
            (capture.engine, &*capture.version, &*capture.connections[0].database),
            (engine, version, "shop")
        );
        assert_eq!(capture.statements[0].at, 1_896_080_700_000_000);
    }
}

#[test]
fn a_deadlock_report_gives_each_waiters_statement() {
    let postgres = "\
ERROR:  deadlock detected
DETAIL:  Process 7 waits for ShareLock on transaction 2; blocked by process 8.
\tProcess 8 waits for ShareLock on transaction 1; blocked by process 7.
\tProcess 7: UPDATE t
\tSET a = 1
\tProcess 8: DELETE FROM t;
HINT:  See server log for query details.
";
    let innodb = "\
*** (1) TRANSACTION:
TRANSACTION 11, ACTIVE 1 sec starting index read
MySQL thread id 7, OS thread handle 1, query id 20 localhost app updating
UPDATE t
SET a = 1

*** (1) HOLDS THE LOCK(S):
RECORD LOCKS space id 0 page no 4 n bits 80 index PRIMARY of table `shop`.`t`
*** (2) TRANSACTION:
MariaDB thread id 8, OS thread handle 2, query id 21 localhost app Updating
DELETE FROM t
2030-01-31  9:05:00 8 [Note] InnoDB: *** WAITING FOR THIS LOCK TO BE GRANTED:
*** WE ROLL BACK TRANSACTION (1)
------------
MySQL thread id 9, OS thread handle 3, query id 22 localhost app starting
";
    let in_batch_mode = format!("InnoDB\t\t\\n{}", innodb.replace('\n', r"\n"));
    for report in [postgres, &postgres.replace('\t', ""), innodb, &in_batch_mode] {
        let found = deadlocks("report", report).unwrap();
        let waiters = found
            .iter()
            .flat_map(|it| &it.waiters)
            .map(|it| (it.connection, &*it.sql, it.is_victim));
        assert_eq!(
            Vec::from_iter(waiters),
            [(7, "UPDATE t\nSET a = 1", true), (8, "DELETE FROM t", false)]
        );
    }
    let to_the_client = postgres.split("\tProcess 7:").next().unwrap();
    assert!(
        deadlocks("report", to_the_client).unwrap_err().message.contains("reports no deadlock")
    );
}
