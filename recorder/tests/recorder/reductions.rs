//! A search finds the same with and without its reductions, in scenarios from the fuzzer's grammars.
//! `SEEDS=50000` tries more. It needs no server.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;
use simdb_checker::search::{Exploration, Granularity, Options, explore};
use simdb_models::condition::Pins;
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};
use simdb_recorder::fuzz::{Feature, scenario, scenario_with};
use simdb_scenarios::file;

/// A scenario loses steps until the search without reductions is no larger than this.
const MOST_STATES: usize = 4000;
const MOST_STATEMENTS: usize = 6;

/// The lines of a file, some of which are steps.
struct Case {
    lines: Vec<String>,
    target: Target,
    options: Options,
    /// A further client runs the steps of the first.
    has_twin: bool,
}

/// Grammars that aim at one reduction each, with how many clients they can have.
const AIMED: [(Feature, RangeInclusive<u32>); 4] = [
    (Feature::new("keys", include_str!("reductions/keys.txt")), 2..=3),
    (Feature::new("locks", include_str!("reductions/locks.txt")), 2..=4),
    (DOOM, 2..=3),
    (GAPS, 2..=2),
];
const DOOM: Feature = Feature::new("doom", include_str!("reductions/doom.txt"));
const GAPS: Feature = Feature::new("gaps", include_str!("reductions/gaps.txt"));

impl Case {
    fn new(seed: u64, rng: &mut Rng) -> Case {
        let mut target =
            Target::new(Server::ALL[seed as usize % 3], Level::ALL[seed as usize / 3 % 4]);
        let text = match AIMED.get(seed as usize / 12 % 8) {
            Some((feature, clients)) => {
                if *feature == DOOM {
                    target = Target::new(Server::Postgres, Level::Serializable);
                } else if *feature == GAPS {
                    let server = [Server::Mysql, Server::Mariadb][seed as usize % 2];
                    target = Target::new(server, Level::RepeatableRead);
                }
                scenario_with(target.server(), &[*feature], rng.u32(clients.clone()), rng)
            }
            None => scenario(target.server(), Feature::ALL, rng),
        };
        let mut options = Options { threads: 1, ..Options::default() };
        options.limits.time = Duration::from_secs(3600);
        options.sampling.runs = 0;
        match rng.u8(..8) {
            0 => options.granularity = Granularity::Statement,
            1..4 => {}
            _ => options.pins = Pins { purge: None, timeouts: None, ..Pins::idle_server() },
        }
        let lines = text.lines().map(str::to_owned).collect();
        Case { lines, target, options, has_twin: rng.u8(..4) == 0 }
    }

    fn text(&self) -> String {
        let first = self.lines.iter().filter_map(|line| line.strip_prefix("t1: "));
        let twin = first.filter(|_| self.has_twin).map(|step| format!("t5: {step}"));
        self.lines.iter().cloned().chain(twin).collect::<Vec<_>>().join("\n")
    }

    /// The steps that no other needs.
    fn statements(&self) -> Vec<usize> {
        let is_needed = |line: &str| {
            ["BEGIN;", "START", "COMMIT", "ROLLBACK;", "into", "SAVEPOINT b"]
                .iter()
                .any(|word| line.contains(word))
        };
        let steps = self.lines.iter().enumerate().skip_while(|(_, line)| *line != "---").skip(1);
        steps.filter(|(_, line)| !is_needed(line)).map(|(at, _)| at).collect()
    }

    fn keep_statements(&mut self, count: usize, rng: &mut Rng) {
        while let Some(at) =
            rng.choice(self.statements()).filter(|_| self.statements().len() > count)
        {
            self.lines.remove(at);
        }
    }

    /// `None` if the scenario is refused, or has more states.
    fn search(&self, reduce: bool, states: usize) -> Option<Exploration> {
        let mut options = Options { reduce, ..self.options.clone() };
        options.limits.states = states;
        let scripts = file::parse("random.sql", &self.text(), self.target.server()).ok()?;
        explore(&scripts, self.target, &options).ok().filter(|report| report.complete)
    }
}

/// Each run of the reduced search is a real one, so as many outcomes are the same outcomes.
fn summary(report: Exploration) -> impl PartialEq + std::fmt::Debug {
    let symptoms: Vec<_> = report.found.into_iter().map(|found| found.symptom).collect();
    (symptoms, report.waits, report.retries, report.outcome_count)
}

/// False if no part of the seed's scenario is small enough.
pub fn compare(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let mut case = Case::new(seed, &mut rng);
    let whole = (1..=MOST_STATEMENTS).rev().step_by(2).find_map(|count| {
        case.keep_statements(count - usize::from(case.has_twin), &mut rng);
        case.search(false, MOST_STATES)
    });
    let Some(whole) = whole else { return false };
    assert_eq!(
        case.search(true, MOST_STATES).map(summary),
        Some(summary(whole)),
        "seed {seed} on {}, by {:?}, with {:?}\n{}",
        case.target,
        case.options.granularity,
        case.options.pins.written(),
        case.text()
    );
    true
}

#[test]
fn reductions_lose_nothing_in_any_feature() {
    let count = std::env::var("SEEDS").map_or(96, |count| count.parse().expect("a number"));
    let compared = (0..count).filter(|seed| compare(*seed)).count();
    assert!(compared as u64 > count * 3 / 4, "only {compared} of {count} were compared");
}
