//! Searches that are cut short, and samples.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use simdb_checker::CaseStatus;
use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::Simulation;
use simdb_checker::search::{Limit, Limits, Options, Races, Sampling, Strategy, Verdict, races};
use simdb_checker::tasks::advise::{Conclusion, advise};
use simdb_checker::tasks::diff::diff;
use simdb_checker::tasks::matrix::{Answer, matrix};
use simdb_checker::tasks::shrink::{Shrinking, shrink};
use simdb_checker::tasks::suite::{TestCase, test_all};
use simdb_checker::tasks::{Scenario, Selection};

use super::{explore, explore_at, load, on_two_rows, options, run, target};

fn limited(limits: Limits) -> Options {
    Options { limits, sampling: Sampling { runs: 0, ..Sampling::default() }, ..options() }
}

fn sampling(runs: u64, depth: usize) -> Options {
    Options {
        strategy: Strategy::Pct,
        sampling: Sampling { runs, depth, ..Sampling::default() },
        ..options()
    }
}

#[test]
fn a_limit_never_gives_a_clean_verdict() {
    let interrupted = options();
    interrupted.monitor.interrupt.store(true, Relaxed);
    let crowd = on_two_rows("t: CLIENTS 7\nt: UPDATE t SET v = v * 10 + :client WHERE id = 1;");
    for (options, limit) in [
        (limited(Limits { states: 5, ..Limits::default() }), Limit::States),
        (limited(Limits { time: Duration::ZERO, ..Limits::default() }), Limit::Time),
        (limited(Limits { memory: 1, ..Limits::default() }), Limit::Memory),
        (interrupted, Limit::Interrupt),
    ] {
        let report = explore_at(&crowd, target("mysql"), &options);
        assert_eq!((report.stopped_by, report.verdict(&[])), (Some(limit), Verdict::Unfinished));
    }
}

#[test]
fn a_limit_that_is_just_enough_is_not_met() {
    let states = explore_at("g2-item", target("ssi"), &options()).states as usize;
    let complete = |states| {
        explore_at("g2-item", target("ssi"), &limited(Limits { states, ..Limits::default() }))
            .complete
    };
    assert!(complete(states) && !complete(states - 1));
}

#[test]
fn a_sample_follows_a_limit_and_what_it_finds_wins() {
    let options = Options {
        strategy: Strategy::Exhaustive,
        limits: Limits { states: 1, ..Limits::default() },
        ..sampling(50, 2)
    };
    let report = explore_at("p4", target("mysql"), &options);
    assert_eq!((report.complete, report.verdict(&[])), (false, Verdict::Wrong));
    assert_eq!((report.states, report.sampled.as_ref().unwrap().runs), (1, 50));
    assert!(!report.anomalies().next().unwrap().witness.trace.row_level);
}

#[test]
fn a_sample_that_finds_nothing_is_unfinished() {
    for strategy in [Strategy::Pct, Strategy::Random] {
        let report = explore_at("g2-item", target("ssi"), &Options { strategy, ..sampling(30, 3) });
        assert_eq!(report.verdict(&[]), Verdict::Unfinished);
        assert_eq!(report.sampled.unwrap().odds.is_some(), strategy == Strategy::Pct);
    }
}

/// A lost update needs two orderings: each read before the other's commit. So depth 1 never finds it,
/// and depth 2 does in at least one run of n·k.
#[test]
fn pct_keeps_its_bound() {
    assert!(explore_at("p4", target("mysql"), &sampling(100, 1)).anomalies().next().is_none());
    let one_run = |seed| {
        let mut options = sampling(1, 2);
        options.sampling.seed = seed;
        explore_at("p4", target("mysql"), &options)
    };
    let sampled = one_run(0).sampled.unwrap();
    let bound = sampled.odds.unwrap().per_run;
    assert_eq!(bound, 1.0 / (sampled.clients * sampled.actions) as f64);
    let hits = (0..100).filter(|seed| one_run(*seed).anomalies().next().is_some()).count();
    assert!(hits as f64 >= 100.0 * bound, "{hits} hits");
}

fn at_most(states: usize) -> Options {
    limited(Limits { states, ..options().limits })
}

#[test]
fn no_task_comes_to_a_conclusion_after_an_interrupt_or_its_deadline() {
    let interrupted = options();
    interrupted.monitor.interrupt.store(true, Relaxed);
    let (mysql, file) = (target("mysql"), [Scenario::named("p4")]);
    for options in &[interrupted, Options { deadline: Some(Instant::now()), ..options() }] {
        let scripts = load("p4", mysql);
        assert_eq!(advise(&scripts, mysql, options).unwrap().conclusion, Conclusion::Unfinished);
        let shrunk = shrink(&scripts, mysql, options).unwrap();
        assert!(matches!(shrunk, Shrinking::NoFailure(report) if !report.is_conclusive()));
        assert_eq!(diff(&file[0], [mysql; 2], options).unwrap().verdict(), Verdict::Unfinished);
        assert_eq!(
            matrix(&file, &[mysql], options).unwrap().rows[0].cells[0].answer,
            Answer::Unknown
        );
        let statuses = test_all(file.iter(), &Selection::default(), options, TestCase::status);
        assert_eq!(statuses[0], CaseStatus::Inconclusive);
    }
}

/// Nine identical clients take few states, and can share out their results in 9! ways.
#[test]
fn a_list_of_outcomes_that_is_cut_short_is_not_complete() {
    let crowd = "CREATE SEQUENCE s;\n---\nt: CLIENTS 9\nt: SELECT nextval('s') * 10;";
    let counted = explore(crowd, "postgres");
    assert_eq!((counted.complete, counted.outcome_count), (true, 362_880));
    let options = Options { outcomes: true, ..at_most(counted.states as usize + 100) };
    let listed = explore_at(crowd, target("postgres"), &options);
    assert_eq!(
        (listed.stopped_by, listed.verdict(&[])),
        (Some(Limit::States), Verdict::Unfinished)
    );
    assert_eq!((listed.outcome_count, listed.outcomes.unwrap().len()), (362_880, 100));
}

/// A COMMIT wakes clients that each append their digit to one row.
fn queue(waiters: usize, ending: &str) -> String {
    let update = |n| format!("c{n}: UPDATE t SET v = v * 10 + {n} WHERE id = 1;\n");
    let updates: String = (1..=waiters).map(update).collect();
    on_two_rows(&format!(
        "h: BEGIN;\nh: UPDATE t SET v = 0 WHERE id = 1;\n{updates}h: COMMIT;\n{ending}"
    ))
}

fn raced(scenario: &str, traces: usize, options: &Options) -> Races {
    let script = &load(scenario, target("postgres"))[0];
    let simulation = Simulation::new(script, target("postgres"), Edges::default()).unwrap();
    races(&simulation, &[], traces, options).unwrap()
}

#[test]
fn races_are_counted_and_the_one_that_fails_is_among_those_shown() {
    let scenario = queue(4, "---\nSELECT v <> 4321 FROM t WHERE id = 1; -- invariant in_order");
    let found = raced(&scenario, 100, &options());
    assert_eq!((found.count, found.failing, found.verdict()), (24, 1, Verdict::Wrong));
    let broken = found.shown.iter().filter(|run| !run.trace.violated.is_empty());
    assert_eq!((found.shown.len(), broken.count()), (6, 1));
    let all = run(&scenario, "postgres", &[]).into_iter().map(|run| run.trace);
    assert_eq!(found.traces, all.collect::<Vec<_>>());
}

#[test]
fn races_that_are_cut_short_give_a_run_and_no_verdict() {
    let found = raced(&queue(10, ""), 0, &at_most(0));
    assert_eq!((found.shown.len(), found.stopped_by), (1, Some(Limit::States)));
    assert_eq!(found.verdict(), Verdict::Unfinished);
}

#[test]
fn advice_is_the_same_on_any_number_of_threads() {
    let fixes = |threads| {
        let advice = advise(
            &load("p4", target("mysql")),
            target("mysql"),
            &Options { threads, ..options() },
        )
        .unwrap();
        assert!(advice.tried_all && !advice.fixes.is_empty());
        advice.fixes.into_iter().map(|fix| fix.scenario).collect::<Vec<_>>()
    };
    assert_eq!(fixes(1), fixes(3));
}

/// Following each name back to its definition would take 2⁴⁰ steps.
#[test]
fn a_chain_of_with_queries_that_each_name_the_last_twice_is_searched() {
    let link = |n: usize| {
        format!(
            ", w{n} AS (SELECT a.id, coalesce(a.s, b.s) AS s FROM w{0} a JOIN w{0} b ON a.id = b.id)",
            n - 1
        )
    };
    let links: String = (1..40).map(link).collect();
    let steps = format!(
        "a: WITH w0 AS (SELECT id, 'x'::text AS s FROM t){links} SELECT s FROM w39 ORDER BY s;"
    );
    assert_eq!(explore(&on_two_rows(&steps), "postgres").verdict(&[]), Verdict::Clean);
}
