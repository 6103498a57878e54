//! The first line of a search's report, and how much of the search was done.

use simdb_checker::schedule::Run;
use simdb_checker::search::{Exploration, Found, Granularity, Limit, Sampled, Verdict};
use simdb_models::symptom::{Finding, Symptom};
use simdb_models::trace::Trace;

use super::kind_name;
use crate::words::{Line, Tone, capitalised, count, series, step_id, verb};

const SCOPE: &str = "schedule of these transactions on these rows";

pub trait Witness {
    /// "t2's COMMIT (step 8)", as far as this witness can tell.
    fn step_name(&self, number: usize) -> String;
}

impl Witness for Run {
    fn step_name(&self, number: usize) -> String {
        let script = self.simulation().script();
        let step = script.step(step_id(number));
        format!("{}'s {} (step {number})", script.client(step.client).name, verb(step))
    }
}

impl Witness for Trace {
    fn step_name(&self, number: usize) -> String {
        format!("step {number}")
    }
}

pub fn verdict(report: &Exploration<impl Witness>, deny: &[Symptom]) -> Line {
    let mut clauses = vec![headline(report)];
    if report.deadlocks() {
        clauses.push("some schedules deadlock".into());
    }
    let errors = report.errors().filter(|found| !Symptom::Deadlock.covers(&found.symptom));
    let errors: Vec<_> = errors.map(failure).collect();
    if !errors.is_empty() {
        clauses.push(format!("in some schedules {}", series(errors, "or")));
    }
    if report.shows(&Symptom::Stuck) {
        clauses.push("a step can be left waiting for ever".into());
    }
    if report.shows(&Symptom::Exhausted) {
        clauses.push("a transaction can run out of attempts".into());
    }
    let denied = deny.iter().any(|denied| report.shows(denied));
    let text = clauses.join("; ") + if denied { "; that fails --deny." } else { "." };
    match report.verdict(deny) {
        Verdict::Clean => Tone::Good.of(text),
        Verdict::Wrong => Tone::Bad.of(text),
        Verdict::Unfinished => Tone::Wait.of(text),
    }
}

fn headline<W>(report: &Exploration<W>) -> String {
    let anomalies = series(report.anomalies().map(anomaly), "and");
    let verb = if report.anomalies().count() == 1 { "is" } else { "are" };
    let anomalies = (!anomalies.is_empty()).then(|| format!("{anomalies} {verb} possible"));
    let clause = |found: &Found<W>| match &found.symptom {
        Symptom::Violation(invariant) => Some(format!("invariant {invariant} can break")),
        Symptom::Finding(finding) => Some(not_exactly_once(*finding)),
        _ => None,
    };
    let mut wrong: Vec<_> = report.found.iter().filter_map(clause).collect();
    match (report.verdict(&[]), anomalies) {
        (Verdict::Wrong, anomalies) => {
            wrong.extend(anomalies);
            capitalised(&wrong.join("; "))
        }
        (Verdict::Clean, Some(anomalies)) => {
            format!("The invariants hold in every {SCOPE}, though {anomalies}")
        }
        (Verdict::Clean, None) if report.invariants.is_empty() => {
            format!("No anomaly in any {SCOPE}")
        }
        (Verdict::Clean, None) => format!("No anomaly in any {SCOPE}, and the invariants hold"),
        (Verdict::Unfinished, Some(anomalies)) => {
            format!("Unknown: {anomalies}, and not every schedule was tried against the invariants")
        }
        (Verdict::Unfinished, None) => {
            "Unknown: not every schedule was tried, and those tried showed nothing wrong".into()
        }
    }
}

/// "write skew (G2-item)".
pub fn anomaly<W>(found: &Found<W>) -> String {
    found
        .symptom
        .anomaly()
        .map_or(found.symptom.to_string(), |kind| kind_name(kind, found.familiar))
}

/// "a unit of work commits its writes twice (applied-twice)".
pub fn not_exactly_once(finding: Finding) -> String {
    let what = match finding {
        Finding::AppliedTwice => "commits its writes twice",
        Finding::FalseFailure => "commits, but its client takes it to have failed",
        Finding::FalseSuccess => "does not commit, but its client takes it to have committed",
    };
    format!("a unit of work {what} ({})", finding.name())
}

/// "t2's COMMIT (step 8) fails with 40001".
pub fn failure(found: &Found<impl Witness>) -> String {
    let step = found.step.map_or("a step".into(), |step| found.witness.step_name(step));
    format!("{step} fails with {}", found.symptom.error_code().unwrap_or("an error"))
}

pub fn subject<W>(report: &Exploration<W>) -> String {
    format!("{} on {}", report.scenario, report.target)
}

/// As after `--granularity`, and in JSON.
pub fn granularity(granularity: Granularity) -> &'static str {
    match granularity {
        Granularity::Row => "row",
        Granularity::Statement => "statement",
    }
}

/// Which part of the search was exhaustive, and which was sampled.
pub fn coverage<W>(report: &Exploration<W>) -> Vec<String> {
    let states = count(report.states as usize, "state");
    let stopped = report.stopped_by.map(|limit| match limit {
        Limit::States => format!("The search stopped at {states}; --max-states raises that limit."),
        Limit::Time => format!("The search ran out of time at {states}; --max-time gives it more."),
        Limit::Memory => {
            format!("The search ran out of memory at {states}; --max-memory gives it more.")
        }
        Limit::Interrupt => format!("The search was interrupted at {states}."),
    });
    let whole = format!(
        "Tried every schedule at {} granularity, in {states}.",
        granularity(report.granularity)
    );
    let searched = if report.complete { Some(whole) } else { stopped };
    searched.into_iter().chain(report.sampled.as_ref().map(sample)).collect()
}

fn sample(Sampled { runs, seed, clients, actions, depth, odds, .. }: &Sampled) -> String {
    let runs = count(*runs as usize, "run");
    let Some(odds) = odds else {
        return format!(
            "Sampled {runs} at random with seed {seed}, which promises nothing about the rest."
        );
    };
    format!(
        "Sampled {runs} by PCT with seed {seed}. Each meets a given fault of depth {depth} with \
         probability at least 1/(n·k^(d−1)) = 1/({clients}·{actions}^{}) = {}, and together they \
         do with at least {}.",
        depth.saturating_sub(1),
        chance(odds.per_run),
        chance(odds.in_all_runs)
    )
}

/// A sample is never certain, so this never rounds up to 1.
fn chance(probability: f64) -> String {
    if probability < 0.001 {
        return format!("{probability:.1e}");
    }
    format!("{:.3}", (probability * 1000.0).floor().min(999.0) / 1000.0)
}
