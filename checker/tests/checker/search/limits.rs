//! Searches that are cut short, and samples.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use simdb_checker::search::{Limit, Limits, Options, Sampling, Strategy, Verdict};

use super::{explore_at, on_two_rows, options, target};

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
