//! What must hold of every search, tried on seeded random scenarios. `SEEDS=5000` tries more.

use std::collections::BTreeSet;

use simdb_checker::anomaly::{Extent, Serial};
use simdb_checker::schedule::{self, Run};
use simdb_checker::search::{Exploration, Granularity, Options, Outcome};
use simdb_models::condition::Pins;
use simdb_models::script::Fault;
use simdb_models::target::Target;

use super::generate::{case, case_with_conditions, case_with_server_code};
use super::{explore_at, options, symptoms};

/// Each property has its own scenarios, two for each engine and level.
fn seeds(property: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("SEEDS").map_or(24, |count| count.parse().expect("a number"));
    (0..count).map(move |seed| property * 12_000_000 + seed)
}

pub fn listing(granularity: Granularity) -> Options {
    Options { granularity, outcomes: true, ..options() }
}

fn outcomes(report: &Exploration) -> BTreeSet<Outcome> {
    report.outcomes.iter().flatten().map(Outcome::of).collect()
}

fn assert_reductions_lose_nothing(seed: u64, options: Options) {
    assert!(compare_without_reductions(seed, case(seed), options));
}

/// False if the search without them meets a limit.
pub fn compare_without_reductions(
    seed: u64,
    (text, target): (String, Target),
    options: Options,
) -> bool {
    let whole = explore_at(&text, target, &Options { reduce: false, ..options.clone() });
    if !whole.complete {
        return false;
    }
    let reduced = explore_at(&text, target, &options);
    let summary = |report: &Exploration| {
        let retries = report.retries;
        (report.complete, symptoms(report), report.waits, retries, report.outcome_count)
    };
    assert_eq!(summary(&reduced), summary(&whole), "seed {seed} on {target}\n{text}");
    assert_eq!(outcomes(&reduced), outcomes(&whole), "seed {seed} on {target}\n{text}");
    true
}

#[test]
fn reductions_lose_nothing_by_row() {
    seeds(0).for_each(|seed| assert_reductions_lose_nothing(seed, listing(Granularity::Row)));
}

#[test]
fn reductions_lose_nothing_by_statement() {
    seeds(1).for_each(|seed| assert_reductions_lose_nothing(seed, listing(Granularity::Statement)));
}

#[test]
fn reductions_lose_nothing_with_server_code() {
    let is_compared = |seed: &u64| {
        let by_row = seed / 12 % 4 != 1;
        let mut options = listing(if by_row { Granularity::Row } else { Granularity::Statement });
        (options.limits.states, options.sampling.runs) = (3000, 0);
        compare_without_reductions(*seed, case_with_server_code(*seed), options)
    };
    assert!(seeds(7).filter(is_compared).count() > seeds(7).count() / 2);
}

#[test]
fn reductions_lose_nothing_under_faults() {
    for seed in seeds(2).step_by(5) {
        let faults = vec![Fault::ALL[seed as usize / 7 % Fault::ALL.len()]];
        assert_reductions_lose_nothing(seed, Options { faults, ..listing(Granularity::Row) });
    }
}

#[test]
fn reductions_lose_nothing_under_any_condition() {
    let is_compared = |seed: &u64| {
        let (text, target) = case_with_conditions(*seed);
        let search = |reduce| {
            let mut options =
                Options { reduce, pins: Pins::default(), ..listing(Granularity::Row) };
            (options.limits.states, options.sampling.runs) = (5000, 0);
            let report = explore_at(&text, target, &options);
            report.complete.then(|| (symptoms(&report), outcomes(&report)))
        };
        let Some(whole) = search(false) else { return false };
        assert_eq!(search(true), Some(whole), "seed {seed} on {target}\n{text}");
        true
    };
    let tried = || seeds(6).step_by(2);
    assert!(tried().filter(is_compared).count() > tried().count() / 3);
}

#[test]
fn each_outcome_by_statement_is_one_by_row() {
    for seed in seeds(3) {
        let (text, target) = case(seed);
        let [coarse, fine] = [Granularity::Statement, Granularity::Row]
            .map(|granularity| outcomes(&explore_at(&text, target, &listing(granularity))));
        assert_eq!(coarse.difference(&fine).next(), None, "seed {seed} on {target}\n{text}");
    }
}

#[test]
fn a_witness_replays_by_its_order() {
    let mut replayed = 0;
    for seed in seeds(4) {
        let (text, target) = case(seed);
        let report = explore_at(&text, target, &listing(Granularity::Row));
        let witnesses = report.found.iter().map(|found| &found.witness);
        for run in
            witnesses.chain(report.outcomes.iter().flatten()).filter(|run| !run.trace.row_level)
        {
            let again = schedule::run(run.simulation(), &run.trace.order).unwrap();
            assert!(
                again.iter().any(|one| one.trace == run.trace),
                "seed {seed} on {target}\n{text}"
            );
            replayed += 1;
        }
    }
    assert!(replayed >= seeds(4).count());
}

#[test]
fn a_graph_with_no_anomaly_has_a_matching_serial_run() {
    let is_explained = |run: &Run| {
        let (simulation, committed) = (run.simulation(), Extent::committed_in(run.history()));
        let (oracle, engine) = (simulation.oracle().unwrap(), simulation.engine());
        let serial =
            oracle.explain(engine, (&committed, &run.graph()), &run.exchanges(), run.tables());
        matches!(serial, Serial::Order(_))
    };
    for seed in seeds(5) {
        let (text, target) = case(seed);
        for run in explore_at(&text, target, &listing(Granularity::Row)).outcomes.unwrap() {
            let is_acyclic =
                run.graph().judge(run.simulation().program(), run.history()).anomalies.is_empty();
            assert!(!is_acyclic || is_explained(&run), "seed {seed} on {target}\n{text}{run:?}");
        }
    }
}
