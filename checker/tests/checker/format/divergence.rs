//! `diverge-unless`: nothing that is reported rests on what a client did after it left its recording.

use simdb_checker::client::divergences;
use simdb_checker::search::{Exploration, Options};
use simdb_models::profile::Server;
use simdb_models::script::{Cell, Recorded};
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;
use simdb_models::trace::Status;
use simdb_scenarios::file;

use super::{explore_with, options, run, written, wrongs};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL);
INSERT INTO t VALUES (1, 10), (2, 20);
---
";

/// With the reductions and without them, which must find the same.
fn explored(steps: &str, target: &str) -> Exploration {
    let target = Target::parse(target).unwrap();
    let scripts = written(&format!("{TABLE}{steps}"), target.server());
    let [reduced, whole] = [true, false]
        .map(|reduce| explore_with(&scripts, target, &Options { reduce, ..options() }));
    let symptoms = |it: &Exploration| Vec::from_iter(it.found.iter().map(|it| it.symptom.clone()));
    assert_eq!(symptoms(&reduced), symptoms(&whole));
    assert_eq!(reduced.outcome_count, whole.outcome_count);
    reduced
}

#[test]
fn recorded_answers_link_lone_statements() {
    let steps = "c: CLIENTS 2;
c: SELECT v FROM t WHERE id = 1; -- diverge-unless rows (10)
c: UPDATE t SET v = 11 WHERE id = 1; -- diverge-unless affected 1";
    assert_eq!(wrongs(&explored(steps, "postgres")), ["non-serializable"]);
}

#[test]
fn a_count_that_differs_clears_a_version_check() {
    let steps = "c: CLIENTS 2;
c: BEGIN;
c: SELECT v FROM t WHERE id = 1; -- diverge-unless rows (10)
c: UPDATE t SET v = 11 WHERE id = 1 AND v = 10; -- diverge-unless affected 1
c: UPDATE t SET v = v + 1 WHERE id = 2;
c: COMMIT;
---
SELECT v = 21 FROM t WHERE id = 2; -- invariant once";
    for target in ["postgres", "mysql"] {
        assert!(explored(steps, target).found.is_empty(), "{target}");
        let blind = steps.replace("-- diverge-unless affected 1", "");
        assert_eq!(wrongs(&explored(&blind, target)), ["once"].map(|it| format!("violation {it}")));
    }
}

#[test]
fn a_deadlock_counts_only_before_a_divergence() {
    let steps = "a: BEGIN;
a: UPDATE t SET v = 11 WHERE id = 1; -- diverge-unless affected 1
a: UPDATE t SET v = 21 WHERE id = 2; -- diverge-unless affected 1
a: COMMIT;
b: BEGIN;
b: SELECT v FROM t WHERE id = 2 FOR UPDATE; -- diverge-unless rows (20)
b: UPDATE t SET v = 12 WHERE id = 1; -- diverge-unless affected 1
b: COMMIT;";
    for target in ["postgres", "mysql"] {
        assert!(explored(steps, target).deadlocks(), "{target}");
        assert!(explored(&steps.replace("(20)", "(21)"), target).found.is_empty(), "{target}");
    }
}

#[test]
fn an_error_that_is_retried_is_no_divergence() {
    let steps = "c: CLIENTS 2;
c: BEGIN; -- retry 2
c: UPDATE t SET v = v + 1 WHERE id = 1; -- diverge-unless affected 1
c: COMMIT;";
    let report = explored(steps, "si");
    assert!(report.shows(&Symptom::Error("40001".into())));
    assert_eq!(report.retries.unwrap().commits.least, 2);
}

#[test]
fn a_client_that_diverges_keeps_its_locks_and_sends_nothing_more() {
    let steps = "a: BEGIN;
a: SELECT id, v FROM t FOR UPDATE; -- diverge-unless rows (2, *), (1, 11)
a: COMMIT;
b: DELETE FROM t;";
    let script = &written(&format!("{TABLE}{steps}"), Server::Postgres)[0];
    let trace = run(script, Target::parse("postgres").unwrap()).trace;
    let statuses = Vec::from_iter(trace.steps.iter().map(|step| step.status));
    assert_eq!(statuses, [Status::Ok, Status::Ok, Status::Skipped, Status::Stuck]);
    assert_eq!(divergences(script, &trace), [script.clients[0].steps[1]]);
}

#[test]
fn any_text_is_read_back_as_it_is_written() {
    let texts = ["it's; -- # :x", "a\\", "\\'\n\r\0", "", "NULL", "*", "-1.50", "\"`/*", "1e5"];
    let cells = texts.map(|text| Cell::Is(Some(text.into())));
    let recorded = Recorded::Rows(vec![cells.into(), vec![Cell::Any, Cell::Is(None)]]);
    for server in Server::ALL {
        let text = format!("a: SELECT 1; -- diverge-unless {recorded}; into x");
        assert_eq!(written(&text, server)[0].steps[0].recorded.as_ref(), Some(&recorded));
    }
}

#[test]
fn an_answer_that_cannot_be_read_or_given_is_an_error() {
    for answer in ["", "rows", "rows (1", "rows (ann)", "rows (1) (2)", "affected 1", "error"] {
        let text = format!("a: SELECT 1; -- diverge-unless {answer}");
        assert!(file::parse("test.sql", &text, Server::Postgres).is_err(), "{answer}");
    }
}

#[test]
fn the_clock_can_start_at_the_time_of_a_recording() {
    let text = "-- pin: clock=2031-02-03T04:05:06Z\n---\na: SELECT current_date;";
    let trace = run(&written(text, Server::Postgres)[0], Target::parse("postgres").unwrap()).trace;
    assert_eq!(trace.steps[0].rows, Some(vec![vec![Some("2031-02-03".to_owned())]]));
}
