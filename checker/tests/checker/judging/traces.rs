use serde_json::json;
use simdb_checker::anomaly::{Edges, Serial};
use simdb_checker::trace::{self, CheckOptions, Checked, Difference, RecordedRun, Recording};
use simdb_models::profile::{Profile, Server};
use simdb_models::target::Target;
use simdb_models::trace::Trace;

use super::run;

/// The file that a server would leave if it did what the model does, but for `change`.
fn recorded(scenario: &str, target: &str, change: impl FnOnce(&mut Trace)) -> String {
    let run = run(scenario, target, Edges::default());
    let mut trace = run.trace.clone();
    change(&mut trace);
    let runs = vec![RecordedRun { trace, clock: None }];
    let recording = Recording::new(run.simulation().script(), ("test", &Default::default()), runs);
    serde_json::to_string_pretty(&recording).unwrap()
}

fn checked(file: &str, options: CheckOptions) -> Checked {
    trace::check(&trace::read("trace.json", file).unwrap()[0], options).unwrap()
}

#[test]
fn every_fact_of_a_trace_is_compared() {
    let steps = "a: BEGIN | a: UPDATE t SET v = 1 | b: DELETE FROM t WHERE id = 3 - v * 2 OR id = 2 AND v < 0 \
                 | a: SELECT * FROM t ORDER BY id | a: COMMIT";
    let first = |change: fn(&mut Trace)| {
        checked(&recorded(steps, "mysql", change), CheckOptions::default()).comparison.difference
    };
    let step = |change| first(change).unwrap().step();
    assert_eq!(first(|_| {}), None);
    assert_eq!(step(|trace| trace.steps[1].affected = Some(1)), Some(2));
    assert_eq!(step(|trace| trace.steps[2].waited_until = None), Some(3));
    assert_eq!(step(|trace| trace.steps[3].rows.as_mut().unwrap().reverse()), Some(4));
    let emptied = first(|trace| trace.tables.values_mut().for_each(Vec::clear));
    assert!(matches!(emptied, Some(Difference::Table(name, _)) if name == "t"));
    let broken = first(|trace| trace.violated.push("x".into()));
    assert!(matches!(broken, Some(Difference::Invariants(sides)) if sides.recorded == ["x"]));
    let cut_short = first(|trace| trace.order.truncate(2));
    assert!(matches!(cut_short, Some(Difference::Order(sides)) if sides.recorded == [1, 2]));
}

#[test]
fn a_lost_update_that_mariadb_forbids_is_judged_on_its_values() {
    let as_mariadb =
        CheckOptions { profile: Some(Profile::newest(Server::Mariadb)), ..CheckOptions::default() };
    let checked = checked(&recorded("p4", "mysql", |_| {}), as_mariadb);
    assert_eq!(checked.predicted, []);
    assert_eq!(checked.observed[0].familiar.unwrap().name(), "lost update");
    let judgement = checked.judgement.unwrap();
    assert!(matches!(judgement.serial, Some(Serial::None(_))));
    assert!(judgement.explained_by.contains(&Target::parse("mysql").unwrap()));
    assert!(!judgement.explained_by.contains(&Target::parse("si").unwrap()));
}

#[test]
fn a_damaged_or_foreign_file_is_an_error() {
    let whole = recorded("p4", "si", |_| {});
    let problem = |text: &str| trace::read("trace.json", text).unwrap_err().message;
    assert!(problem(&whole[..whole.len() / 2]).contains("cut off"));
    assert!(problem("").contains("not a trace file"));
    assert!(problem("{\"traces\": []}").contains("not a trace file"));
    assert!(problem("SELECT 1;").contains("not a trace file"));
    assert!(
        problem(&whole.replace("\"format_version\": 2", "\"format_version\": 3"))
            .contains("format 3")
    );
    assert!(problem(&recorded("p4", "si", |trace| _ = trace.steps.pop())).contains("steps, but"));
    assert!(problem(&recorded("p4", "si", |trace| trace.order.push(99))).contains("no step 99"));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let file = format!("\u{feff}{}", recorded("p4", "si", |_| {}).replace('\n', "\r\n"));
    assert!(checked(&file, CheckOptions::default()).agrees());
}

#[test]
fn a_monastery_log_is_compared_on_what_it_holds() {
    let log = |name: &str| {
        let events = [
            json!({"event": "session_start", "driver": "mysql", "isolation_level": "repeatable-read", "script": "s.sql"}),
            json!({"event": "precondition_start", "command": "create table t (id int primary key, name text)"}),
            json!({"event": "query_start", "client": "t1", "command": "insert into t values (1, 'Lin');"}),
            json!({"event": "query_end", "client": "t1", "columns": [], "rows": null}),
            json!({"event": "query_start", "client": "t2", "command": "insert into t values (1, 'Al');"}),
            json!({"event": "query_end", "client": "t2", "error": "Error 1062 (23000): Duplicate entry"}),
            json!({"event": "query_start", "client": "t2", "command": "select * from t;"}),
            json!({"event": "query_end", "client": "t2", "columns": ["id", "name"], "rows": [[1, name]]}),
            json!({"event": "session_end"}),
        ];
        events.map(|event| event.to_string().replacen('{', "{\"run_id\":\"r\",", 1)).join("\n")
    };
    assert!(checked(&log("TGlu"), CheckOptions::default()).agrees());
    let difference = checked(&log("QWw="), CheckOptions::default()).comparison.difference.unwrap();
    let Difference::Step { sides, .. } = difference else { panic!("{difference:?}") };
    let names = sides.map(|step| (step.step, step.rows.clone().unwrap()[0][1].clone().unwrap()));
    assert_eq!([names.recorded, names.predicted], [(3, "Al".into()), (3, "Lin".into())]);
    assert!(trace::read("log", log("TGlu").rsplit_once('\n').unwrap().0).is_err());
}

/// The log of one run. Each command comes with its client, and with what its end has besides.
fn monastery(
    driver: &str,
    setup: &[&str],
    commands: &[(&str, &str, serde_json::Value)],
) -> Checked {
    let mut events = vec![
        json!({"event": "session_start", "driver": driver, "isolation_level": "read-committed", "script": "s"}),
    ];
    events.extend(setup.iter().map(|line| json!({"event": "precondition_start", "command": line})));
    for (client, command, end) in commands {
        let mut end = end.clone();
        (end["event"], end["client"]) = (json!("query_end"), json!(client));
        events.extend([json!({"event": "query_start", "client": client, "command": command}), end]);
    }
    events.push(json!({"event": "session_end"}));
    let lines =
        events.iter().map(|event| event.to_string().replacen('{', "{\"run_id\":\"r\",", 1) + "\n");
    checked(&lines.collect::<String>(), CheckOptions::default())
}

fn one_cell(cell: serde_json::Value) -> serde_json::Value {
    json!({"columns": ["c"], "rows": [[cell]]})
}

#[test]
fn monasterys_values_are_read_as_its_drivers_write_them() {
    for (driver, expression, cell) in [
        ("postgres", "'09:30:00.25'::time", json!("0000-01-01T09:30:00.25Z")),
        ("postgres", "'\\x00ff'::bytea", json!("AP8=")),
        ("postgres", "'2024-02-29'::date", json!("2024-02-29T00:00:00Z")),
        ("postgres", "'2024-02-29 23:00+00'::timestamptz", json!("2024-03-01T01:00:00+02:00")),
        ("postgres", "1e15::float8", json!(1_000_000_000_000_000_u64)),
        ("postgres", "0.00001::float8", json!(0.00001)),
        ("postgres", "0.1::float4", json!(f64::from(0.1_f32))),
        ("postgres", "1.50", json!("MS41MA==")),
        ("postgres", "'TGlu'::char(4)", json!("TGlu")),
        ("mysql", "1e15", json!(1_000_000_000_000_000_u64)),
        ("mysql", "CAST('2024-02-29' AS DATE)", json!("MjAyNC0wMi0yOQ==")),
        ("mysql", "CAST('2024-02-29 10:00:00' AS DATETIME)", json!("2024-02-29T10:00:00Z")),
    ] {
        let difference = |cell| {
            let commands = [("t1", &*format!("SELECT {expression}"), one_cell(cell))];
            monastery(driver, &[], &commands).comparison.difference
        };
        assert_eq!(difference(cell), None, "{expression}");
        assert!(difference(json!(2)).is_some(), "{expression}");
    }
}

#[test]
fn monasterys_clients_are_followed_after_an_error() {
    let setup = ["-- a remark", "create table t (id int primary key)", "insert into t values (1);"];
    let (ok, duplicate) = (json!({}), json!({"error": "pq: duplicate key (23505)"}));
    let (unsent, count) = (json!({"suppressed": true}), "select count(*) from t");
    let rests = [
        vec![
            ("abort", &unsent),
            ("insert into t values (3)", &unsent),
            ("begin", &ok),
            ("insert into t values (4)", &ok),
            ("commit", &ok),
        ],
        vec![("rollback to s", &unsent), ("insert into t values (3)", &ok), ("rollback", &ok)],
        vec![("begin", &ok), ("insert into t values (3)", &ok), ("commit", &ok)],
        vec![("commit", &unsent), ("insert into t values (3)", &ok)],
    ];
    for rest in rests {
        let agrees = |rows: usize| {
            let start = [
                ("begin", &ok),
                ("insert into t values (2)", &ok),
                ("savepoint s", &ok),
                ("insert into t values (1)", &duplicate),
            ];
            let own =
                start.iter().chain(&rest).map(|(sql, end)| ("client 1", *sql, (*end).clone()));
            let commands: Vec<_> =
                own.chain([("client 2", count, one_cell(json!(rows)))]).collect();
            monastery("postgres", &setup, &commands).agrees()
        };
        assert!(agrees(2) && !agrees(3), "{rest:?}");
    }
}

#[test]
fn a_command_of_monasterys_may_have_several_statements() {
    let (setup, both) = (
        ["create table t (id int primary key)"],
        "insert into t values (1); insert into t values (1);",
    );
    let then_count = |driver, end, rows: usize| {
        let count = "begin; select count(*) from t; select 7";
        monastery(driver, &setup, &[("a", both, end), ("b", count, one_cell(json!(rows)))]).agrees()
    };
    let duplicate = json!({"error": "pq: duplicate key (23505)"});
    assert!(then_count("postgres", duplicate.clone(), 0) && !then_count("postgres", duplicate, 1));
    assert!(then_count("mysql", json!({"error": "Error 1062 (23000): Duplicate entry"}), 1));
    assert!(then_count("mysql", json!({"error": "Error 1064 (42000): You have an error"}), 0));
    assert!(!then_count("postgres", json!({}), 2));
}

#[test]
fn a_banner_has_the_levels_that_the_clients_set_even_for_sql_that_is_refused() {
    for query in ["SELECT * FROM t", "SELECT point(a, 0) <-> point(0, 0) FROM t"] {
        let text = format!(
            "CREATE TABLE t (a int);\n---\na: BEGIN ISOLATION LEVEL SERIALIZABLE\na: {query}\na: COMMIT"
        );
        let script = simdb_scenarios::file::parse("t", &text, Server::Postgres).unwrap().remove(0);
        let levels = trace::on_server::levels_of(&script, Target::parse("postgres").unwrap());
        assert_eq!(levels, [simdb_models::target::Level::Serializable]);
    }
}

#[test]
fn a_server_draws_its_own_uuids() {
    let text =
        "CREATE TABLE t (id uuid DEFAULT gen_random_uuid());\n---\na: INSERT INTO t DEFAULT VALUES";
    let agrees = |value: &str| {
        let drawn =
            |trace: &mut Trace| _ = trace.tables.insert("t".into(), vec![vec![Some(value.into())]]);
        checked(&recorded(text, "postgres", drawn), CheckOptions::default()).agrees()
    };
    assert!(agrees("3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"));
    assert!(!agrees("3f2b8c1e"));
}

#[test]
fn a_trace_is_held_to_its_servers_release_and_settings() {
    let agrees = |server: &str, settings| {
        let mut file: serde_json::Value =
            serde_json::from_str(&recorded("p4", "mariadb-10.11", |_| {})).unwrap();
        (file["server"], file["settings"]) = (json!(server), settings);
        checked(&file.to_string(), CheckOptions::default()).agrees()
    };
    assert!(agrees("MariaDB 10.11.18", json!({})));
    assert!(!agrees("MariaDB 11.8.9", json!({})));
    assert!(agrees("MariaDB 11.8.9", json!({"innodb_snapshot_isolation": "OFF"})));
}

/// A file of PostgreSQL's in which each step is a query of client `a`, and gives these rows.
fn with_rows(steps: &[(&str, serde_json::Value)], clock: serde_json::Value) -> String {
    let scenario: String = steps.iter().map(|(sql, _)| format!("a: {sql}\n")).collect();
    let step = |((_, rows), number): (&(_, _), usize)| json!({"step": number, "client": "a", "status": "ok", "rows": rows});
    let trace = json!({
        "engine": "postgres", "isolation": "read-committed", "order": Vec::from_iter(1..=steps.len()),
        "steps": Vec::from_iter(steps.iter().zip(1..).map(step)), "final": {}, "violated": [], "clock": clock,
    });
    json!({"format_version": 2, "name": "t", "scenario": scenario, "server": "PostgreSQL 18.6", "traces": [trace]}).to_string()
}

#[test]
fn times_are_compared_by_their_order_their_equalities_and_a_tolerance() {
    // 2033-05-18 03:33:20, in microseconds.
    let start = 2_000_000_000_000_000_i64;
    let file = |[first, twin, second]: [&str; 3], times: &[i64]| {
        let at = |seconds| format!("2033-05-18 03:33:{seconds}+00");
        let steps = [
            ("SELECT now(), now()", json!([[at(first), at(twin)]])),
            ("SELECT now()", json!([[at(second)]])),
        ];
        with_rows(&steps, json!({"setup": start, "steps": times}))
    };
    let agrees = |cells| {
        checked(&file(cells, &[start + 1000, start + 9000]), CheckOptions::default()).agrees()
    };
    assert!(agrees(["20.0013", "20.0013", "20.0094"]));
    assert!(!agrees(["20.0013", "20.0014", "20.0094"]));
    assert!(!agrees(["20.0013", "20.0013", "20.0013"]));
    assert!(!agrees(["20.0013", "20.0013", "20.0012"]));
    assert!(!agrees(["20.0013", "20.0013", "25.0094"]));
    for times in [&[start][..], &[start, i64::MAX]] {
        let problem = trace::read("t", &file(["20"; 3], times)).unwrap_err();
        assert!(problem.message.contains("lacks a time"));
    }
}

#[test]
fn uuids_agree_in_any_order_but_each_stays_itself() {
    let (low, high) =
        ("1f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b", "ef2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b");
    let agrees = |first, second, (again, is_less)| {
        let steps = [
            ("SELECT gen_random_uuid() -- into x", json!([[first]])),
            ("SELECT gen_random_uuid() -- into y", json!([[second]])),
            ("SELECT :x, :x < :y", json!([[again, is_less]])),
        ];
        checked(&with_rows(&steps, json!(null)), CheckOptions::default()).agrees()
    };
    assert!(agrees(low, high, (low, "t")) && agrees(high, low, (high, "f")));
    assert!(!agrees(low, high, (high, "t")));
}

#[test]
fn a_process_id_may_be_any_but_stays_itself() {
    let agrees = |again: &str| {
        let steps = ["4711", again].map(|pid| ("SELECT pg_backend_pid()", json!([[pid]])));
        checked(&with_rows(&steps, json!(null)), CheckOptions::default()).agrees()
    };
    assert!(agrees("4711") && !agrees("4712"));
}

#[test]
fn a_running_clock_may_have_gone_on_since_its_statement_began() {
    let start = 2_000_000_000_000_000_i64;
    let agrees = |later: &str| {
        let row = ["20.0013", later].map(|seconds| format!("2033-05-18 03:33:{seconds}+00"));
        let steps = [("SELECT now(), clock_timestamp()", json!([row]))];
        let file = with_rows(&steps, json!({"setup": start, "steps": [start + 1000]}));
        checked(&file, CheckOptions::default()).agrees()
    };
    assert!(agrees("20.0017") && !agrees("25.0017"));
}
