//! Steps, their directives, invariants and the header.

use simdb_models::id::{ClientId, VariableId};
use simdb_models::profile::Server;
use simdb_models::script::{Fault, InvariantInput, ResultPart, Retry, Role};
use simdb_models::symptom::{Phenomenon, Symptom};
use simdb_models::target::Level;
use simdb_scenarios::catalogue;
use simdb_scenarios::file::print;

use crate::{conditions, script, script_on, setup, steps};

#[test]
fn a_step_runs_to_the_next_label() {
    let script =
        script("t1: SELECT a\n  # why\n  FROM t -- prose\n  WHERE\nb::int = 1\n\tt2:COMMIT");
    assert_eq!(steps(&script), ["t1: SELECT a FROM t WHERE b::int = 1", "t2: COMMIT"]);
    assert!(script.setup.is_empty());
}

#[test]
fn nothing_has_a_meaning_inside_quotes() {
    for quoted in [
        "'a''; -- if :x\n---\nt2: b'",
        "$q$ :x; $$\nt2: $q$",
        "/* ; /* :x */\n--- \n*/ 1",
        "E'\\'; :x'",
        "\":x;\"",
    ] {
        let script = script(&format!("t1: SELECT {quoted};"));
        assert_eq!(script.steps.len(), 1);
        assert_eq!(script.steps[0].sql.text, format!("SELECT {quoted}"));
    }
}

#[test]
fn each_server_has_its_own_quotes_and_comments() {
    let mysql = script_on(
        Server::Mysql,
        "t1: SELECT 'it\\'s; :x', `a;b`, 5--1 # why\nt1: $SHOW_ISOLATION;--into level",
    );
    assert_eq!(
        steps(&mysql),
        ["t1: SELECT 'it\\'s; :x', `a;b`, 5--1", "t1: SELECT @@transaction_isolation"]
    );
    assert_eq!(mysql.clients[0].variables, ["level"]);
    let postgres = script("t1: SELECT 'c:\\', 5 # 1--1\nt1: $SHOW_ISOLATION");
    assert_eq!(steps(&postgres), ["t1: SELECT 'c:\\', 5 # 1", "t1: SHOW transaction_isolation"]);
}

#[test]
fn a_setup_with_no_semicolon_has_one_statement_a_line() {
    let script = script("create table t (a int)\ninsert into t values (';')\n---\nt1: begin");
    assert_eq!(setup(&script), ["create table t (a int)", "insert into t values (';')"]);
}

#[test]
fn how_an_editor_saves_a_file_changes_nothing() {
    for entry in catalogue::ENTRIES {
        let saved = format!("\u{feff}{}", entry.text.replace('\n', "\r\n"));
        assert_eq!(print(&script(&saved)), print(&script(entry.text)));
    }
}

#[test]
fn every_built_in_prints_as_a_file_that_reads_back_the_same() {
    for (entry, server) in
        catalogue::ENTRIES.iter().flat_map(|entry| Server::ALL.map(|server| (entry, server)))
    {
        let original = script_on(server, entry.text_for(server));
        let again = script_on(server, &print(&original));
        assert_eq!((steps(&again), conditions(&again)), (steps(&original), conditions(&original)));
        assert_eq!((setup(&again), &again.header), (setup(&original), &original.header));
        assert!(original.header.about.is_some(), "{} names no phenomenon", entry.name);
    }
}

#[test]
fn directives_are_read_and_printed() {
    let script = script(
        "t: BEGIN; -- RETRY 3 # at most
         t: SELECT 1, 2; -- into a, b; assert won => ({1, 2}, {x y, NULL}) or () or lost => error; group g
         t: SELECT 1; -- into all ids
         t: DELETE FROM t WHERE id IN (:IDS); -- affected n; on-error into code
            -- if :a <> ';#'
         t: ROLLBACK; -- if :n = 0; retry
         t: COMMIT; -- fault lost-reply; on-error continue",
    );
    let parts = script.steps.iter().flat_map(|step| &step.captures).map(|capture| capture.part);
    use ResultPart::*;
    assert_eq!(parts.collect::<Vec<_>>(), [First(0), First(1), All(0), Affected, ErrorCode]);
    assert_eq!(
        (script.steps[0].retry, script.steps[4].retry),
        (Some(Retry::Attempts(3)), Some(Retry::Now))
    );
    assert_eq!(script.steps[5].fault, Some(Fault::LostReply));
    assert_eq!(
        script.steps[3].sql.substitute(|id| format!("${}", id.0)),
        "DELETE FROM t WHERE id IN ($2)"
    );
    let printed = print(&script);
    assert_eq!(
        printed.lines().filter_map(|line| Some(line.split_once(" -- ")?.1)).collect::<Vec<_>>(),
        [
            "retry 3",
            "into a, b; group g; assert won => ({1, 2}, {x y, NULL}) or () or lost => error",
            "into all ids",
            "if :a <> ';#'; affected n; on-error into code",
            "if :n = 0; retry",
            "fault lost-reply; on-error continue",
        ]
    );
}

#[test]
fn prose_stays_prose() {
    for comment in [
        "it doesn't wait; if anything, t2 does",
        "# if :n is set",
        "note: at 12:30, a::int",
        "is ':x'",
        "",
        "-----",
    ] {
        let script = script(&format!("t1: SELECT 1; -- {comment}"));
        assert_eq!(print(&script), "---\nt1: SELECT 1;\n");
    }
}

#[test]
fn a_role_comes_from_the_first_words() {
    for (sql, role) in [
        ("start transaction read only", Role::Begin),
        ("/* app */ END", Role::Commit { chain: false }),
        ("COMMIT AND NO CHAIN", Role::Commit { chain: false }),
        ("abort and chain", Role::Rollback { chain: true }),
        ("ROLLBACK WORK TO SAVEPOINT s", Role::Other),
        ("SET @@session.autocommit=OFF", Role::SetAutocommit(false)),
        ("WITH a AS (DELETE FROM t RETURNING 1) SELECT 1", Role::Write),
        ("WITH a AS (SELECT 1) UPDATE t SET v = 1", Role::Write),
        ("WITH a AS (SELECT 1 FROM t FOR UPDATE) SELECT 1", Role::Read),
        ("(SELECT 1) UNION (SELECT 2)", Role::Read),
        ("CALL pay(1)", Role::Read),
        ("DO pay(1)", Role::Read),
        ("DO 'BEGIN PERFORM pay(1); END'", Role::Other),
        ("BEGIN NOT ATOMIC SELECT 1; DELETE FROM t; END", Role::Write),
        ("EXECUTE IMMEDIATE 'update t set v = 1'", Role::Write),
        ("EXECUTE IMMEDIATE 'COMMIT'", Role::Other),
    ] {
        assert_eq!(script(&format!("t: {sql}")).steps[0].role, role, "{sql}");
    }
}

#[test]
fn a_name_may_stand_above_or_after_its_invariant() {
    for section in [
        "SELECT 1; -- invariant a\nSELECT\n2 -- invariant b",
        "SELECT 1 -- invariant a\nSELECT 2 -- invariant b",
        "-- invariant a\nSELECT 1;\n-- invariant b\nSELECT 2;",
        "SELECT -- invariant a\n1;\nSELECT 2;\n-- invariant b",
    ] {
        let invariants = script(&format!("---\nt: BEGIN\n---\n{section}")).invariants;
        let found: Vec<_> =
            invariants.iter().map(|it| format!("{}: {}", it.name, it.sql.one_line())).collect();
        assert_eq!(found, ["a: SELECT 1", "b: SELECT 2"]);
    }
}

#[test]
fn an_invariant_reads_variables_and_commits() {
    let script = script(
        "---\na: BEGIN\nb: SELECT 1 -- into n\n---\nSELECT :a.committed OR :b.n = :b.n -- invariant i",
    );
    let inputs = [
        InvariantInput::Committed(ClientId(0)),
        InvariantInput::Variable(ClientId(1), VariableId(0)),
    ];
    assert_eq!(script.invariants[0].inputs, inputs);
    assert_eq!(
        script.invariants[0].sql.substitute(|id| format!("${}", id.0)),
        "SELECT $0 OR $1 = $1"
    );
}

#[test]
fn the_header_holds_a_lesson_and_settings() {
    let header = script(
        "# One.\n#\n-- Engine: MySQL, mariadb\n-- level: read committed\n-- about this file\n\
         -- faults: crash\n-- expect: g2-item, error 1213\nt: BEGIN",
    )
    .header;
    assert_eq!(header.lesson, ["One.", ""]);
    assert_eq!(header.engines, ["mysql", "mariadb"]);
    assert_eq!((header.levels, header.faults), (vec![Level::ReadCommitted], vec![Fault::Crash]));
    assert_eq!(header.expect, Some(vec![Phenomenon::G2Item.into(), Symptom::Error("1213".into())]));
    assert_eq!(header.about, None);
}

#[test]
fn a_setup_may_end_only_some_of_its_lines() {
    let text = "drop table if exists t\ncreate table t (a int,\n  b int references u\n  on\n  update no action);
        insert into t values (1)\ninsert into t\n  values (2) on conflict (a) do\n  update set b = 1\nupdate t set a = 3;
        with gone as (select 1)\ndelete from t;\n---\na: SELECT 1";
    let script = script(text);
    let starts: Vec<_> = crate::setup(&script).iter().map(|sql| &sql[..4]).collect();
    assert_eq!(starts, ["drop", "crea", "inse", "inse", "upda", "with"]);
}

#[test]
fn a_clients_name_may_have_several_words() {
    let script = script(
        "client 1: BEGIN\nclient-2:SELECT a[\nb + 1:2],\n  c d::int FROM t\nclient 1: COMMIT",
    );
    let expected =
        ["client 1: BEGIN", "client-2: SELECT a[ b + 1:2], c d::int FROM t", "client 1: COMMIT"];
    assert_eq!(steps(&script), expected);
    assert_eq!(steps(&crate::script(&simdb_scenarios::file::print(&script))), expected);
}

#[test]
fn a_line_may_have_several_statements_where_that_has_one_meaning() {
    let script = script("a: BEGIN; SELECT 1; -- assert ({1})\na: DELETE FROM t; COMMIT;");
    assert_eq!(steps(&script), ["a: BEGIN", "a: SELECT 1", "a: DELETE FROM t", "a: COMMIT"]);
    assert!(script.steps[1].assertion.is_some());
    for (text, problem) in [
        ("a: SELECT 1; SELECT 2", "outside a transaction"),
        ("a: BEGIN; SELECT 1; COMMIT -- assert ok", "either statement"),
        ("a: BEGIN; then it reads", "this is a second"),
    ] {
        let error = simdb_scenarios::file::parse("test.sql", text, Server::Postgres).unwrap_err();
        assert!(error.message.contains(problem), "{error}");
    }
}

#[test]
fn an_execute_is_what_its_client_prepared() {
    let text = "a: PREPARE s (int) AS UPDATE t SET v = $1
                b: PREPARE s FROM 'SELECT (1)'
                a: EXECUTE S (1); -- affected n
                b: EXECUTE s
                c: EXECUTE s";
    let roles = Vec::from_iter(script(text).steps.iter().map(|step| step.role));
    assert_eq!(roles, [Role::Other, Role::Other, Role::Write, Role::Read, Role::Other]);
}
