//! States per second on one core, and the time of whole searches.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use simdb_benches::Workload;
use simdb_checker::search::{Options, Strategy, explore};
use simdb_checker::tasks::Scenario;
use simdb_checker::tasks::matrix::matrix;
use simdb_models::condition::Pins;
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_scenarios::{catalogue, file};

const ENGINES: [&str; 4] = ["si", "ssi", "2pl", "snapshot-rr"];

fn load(text: &str, engine: &str) -> (Vec<Script>, Target) {
    let target = Target::parse(engine).expect("a known engine");
    (file::parse("workload", text, target.server()).expect("a valid scenario"), target)
}

fn one_thread() -> Options {
    Options { threads: 1, pins: Pins::idle_server(), ..Options::default() }
}

/// Criterion's elements are distinct states.
fn unreduced(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("unreduced ring 3");
    let options = Options { reduce: false, ..one_thread() };
    for engine in ENGINES {
        let (scripts, target) = load(&Workload::Ring.scenario(3), engine);
        let search =
            || explore(black_box(&scripts), target, &options).expect("it is modelled").states;
        group.throughput(Throughput::Elements(search()));
        group.bench_function(engine, |bencher| bencher.iter(search));
    }
}

fn reduced(criterion: &mut Criterion) {
    for workload in Workload::ON_ONE_TABLE {
        let mut group = criterion.benchmark_group(format!("{} 4", workload.name()));
        for engine in ENGINES {
            let ((scripts, target), options) = (load(&workload.scenario(4), engine), one_thread());
            group.bench_function(engine, |bencher| {
                bencher.iter(|| explore(&scripts, target, &options))
            });
        }
    }
}

fn sampled(criterion: &mut Criterion) {
    let (scripts, target) = load(&Workload::Ring.scenario(30), "si");
    let mut options = Options { strategy: Strategy::Pct, ..one_thread() };
    options.sampling.runs = 100;
    criterion.bench_function("100 PCT runs of ring 30", |bencher| {
        bencher.iter(|| explore(&scripts, target, &options))
    });
}

fn whole_matrix(criterion: &mut Criterion) {
    let names: Vec<_> =
        catalogue::ENTRIES.iter().map(|entry| Scenario::named(entry.name)).collect();
    let (targets, options): (Vec<Target>, _) = (Target::all().collect(), one_thread());
    criterion.bench_function("matrix of the catalogue", |bencher| {
        bencher.iter(|| matrix(&names, &targets, &options))
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = unreduced, reduced, sampled, whole_matrix
}
criterion_main!(benches);
