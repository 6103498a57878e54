//! What a complete search reports.

use itertools::Itertools;
use simdb_checker::anomaly::Edges;
use simdb_checker::search::{self, Granularity, Options, Verdict};
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;

use super::{explore, explore_at, load, on_two_rows, options, symptoms, target};

const OPPOSITE_INSERTS: &str = "CREATE TABLE t (id int PRIMARY KEY, v int);
---
a: INSERT INTO t VALUES (1, 0), (2, 0);
b: INSERT INTO t VALUES (2, 0), (1, 0);
";

const UNGUARDED_COUNTER: &str = "t: CLIENTS 3
t: SELECT v FROM t WHERE id = 1; -- into v
t: UPDATE t SET v = :v + 1 WHERE id = 1;";

#[test]
fn two_lone_inserts_deadlock_only_row_by_row() {
    let by_statement = Options { granularity: Granularity::Statement, ..options() };
    for target in Target::all() {
        assert!(!explore_at(OPPOSITE_INSERTS, target, &by_statement).deadlocks(), "{target}");
        let report = explore_at(OPPOSITE_INSERTS, target, &options());
        let row_level = |code: &'static str| {
            report.find(&Symptom::Error(code.into())).unwrap().witness.trace.row_level
        };
        let (deadlock, duplicate) =
            if target.server().is_postgres() { ("40P01", "23505") } else { ("1213", "1062") };
        assert!(report.deadlocks() && row_level(deadlock) && !row_level(duplicate), "{target}");
    }
}

#[test]
fn an_error_is_wrong_only_if_denied() {
    let report = explore("g2-item", "ssi");
    let verdict = |denied: &str| report.verdict(&[Symptom::parse(denied).unwrap()]);
    assert_eq!(report.verdict(&[]), Verdict::Clean);
    assert_eq!(["error", "error 40001"].map(verdict), [Verdict::Wrong; 2]);
    assert_eq!(["deadlock", "error 23505", "stuck"].map(verdict), [Verdict::Clean; 3]);
}

#[test]
fn a_file_with_invariants_is_judged_by_them() {
    let with = |invariant: &str| {
        let steps = UNGUARDED_COUNTER.replace("CLIENTS 3", "CLIENTS 2");
        explore(&on_two_rows(&format!("{steps}\n---\n{invariant} -- invariant it")), "ssi")
    };
    let lenient = with("SELECT v > 0 FROM t WHERE id = 1;");
    assert!(symptoms(&lenient).contains(&"non-serializable".to_owned()));
    assert_eq!(lenient.verdict(&[]), Verdict::Clean);
    assert!(!with("SELECT v = 2 FROM t WHERE id = 1;").violations().next().unwrap().serial);
    assert!(with("SELECT v = 1 FROM t WHERE id = 1;").violations().next().unwrap().serial);
}

#[test]
fn a_witness_switches_as_seldom_as_it_can() {
    let report = explore("g2-item", "si");
    let trace = &report.anomalies().next().unwrap().witness.trace;
    assert_eq!(trace.order.iter().map(|step| &trace.steps[step - 1].client).dedup().count(), 3);
}

#[test]
fn outcomes_that_symmetry_merges_are_counted_and_listed() {
    let listing = Options { outcomes: true, ..options() };
    let scenario = on_two_rows(UNGUARDED_COUNTER);
    let merged = explore_at(&scenario, target("mysql"), &listing);
    let plain = explore_at(&scenario, target("mysql"), &Options { reduce: false, ..listing });
    assert!(merged.states * 3 < plain.states);
    assert_eq!(merged.outcome_count, plain.outcome_count);
    assert_eq!(merged.outcomes.unwrap().len() as u64, plain.outcome_count);
    assert_eq!(
        merged.preview.iter().map(|outcome| outcome.copies).sum::<u64>(),
        plain.outcome_count
    );
}

#[test]
fn threads_do_not_change_a_report() {
    let transfers = "CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0);
---
t: CLIENTS 5
t: BEGIN;
t: UPDATE t SET v = v - :client WHERE id = :client;
t: UPDATE t SET v = v + :client WHERE id = :client % 5 + 1;
t: COMMIT;";
    let report = |threads| {
        let options = Options { threads, ..options() };
        let report = explore_at(transfers, target("mysql:read-uncommitted"), &options);
        // stateright shares out work only after a first block of 1,500 states.
        assert!(report.states > 2000 && report.deadlocks());
        format!("{report:?}")
    };
    assert_eq!(report(1), report(3));
}

#[test]
fn every_parameter_value_is_searched() {
    let steps = "a: CHOOSE amount IN (1, 7)\na: UPDATE t SET v = :amount WHERE id = 1;
---\nSELECT max(v) < 5 FROM t; -- invariant small";
    let report = explore(&on_two_rows(steps), "postgres");
    assert_eq!(report.outcome_count, 2);
    assert!(report.violations().next().unwrap().witness.trace.choices[0].ends_with('7'));
}

#[test]
fn a_stale_read_needs_real_time_edges() {
    let scenario = on_two_rows(
        "a: BEGIN;\na: SELECT v FROM t WHERE id = 1;\na: UPDATE t SET v = 1 WHERE id = 2;\na: COMMIT;
b: UPDATE t SET v = 1 WHERE id = 1;\nc: SELECT v FROM t WHERE id = 2;",
    );
    assert!(explore(&scenario, "si").anomalies().next().is_none());
    let strict = Options { edges: Edges { process: true, real_time: true }, ..options() };
    assert_eq!(symptoms(&explore_at(&scenario, target("si"), &strict)), ["G2-item-realtime"]);
}

#[test]
fn a_run_that_cannot_end_is_reported() {
    let report =
        explore(&on_two_rows("a: BEGIN;\na: DELETE FROM t;\nb: DELETE FROM t;"), "mariadb");
    assert_eq!(report.find(&Symptom::Stuck).unwrap().witness.trace.order, [1, 2, 3]);
    assert_eq!(report.verdict(&[Symptom::Stuck]), Verdict::Wrong);
}

#[test]
fn what_only_another_plan_allows_counts_and_its_witness_says_so() {
    let disjoint = on_two_rows(
        "t: CLIENTS 2\nt: BEGIN;\nt: UPDATE t SET v = 1 WHERE id = :client;\nt: COMMIT;",
    );
    let report =
        search::explore(&load(&disjoint, target("ssi")), target("ssi"), &Options::default())
            .unwrap();
    let failure = report.find(&Symptom::Error("40001".into())).unwrap();
    assert!(!failure.witness.trace.needs.is_empty());
    assert!(explore(&disjoint, "ssi").errors().next().is_none());
}

#[test]
fn a_pinned_locale_that_the_file_rules_out_is_an_error() {
    let scenario = format!("-- settings: lc_collate=C\n{}", on_two_rows("a: SELECT 1;"));
    let options = Options {
        pins: simdb_models::condition::Pins::parse("locale=en_US").unwrap(),
        ..Options::default()
    };
    let refusal =
        search::explore(&load(&scenario, target("postgres")), target("postgres"), &options);
    assert!(refusal.unwrap_err().message.contains("pinned to en_US"));
}
