//! The first line of a search's report, and how much of the search was done.

use simdb_checker::schedule::Run;
use simdb_checker::search::{Deny, FoundAnomaly, FoundError, Limit, Report, Sampled, Verdict};
use simdb_models::error::ErrorClass;
use simdb_models::symptom::Finding;
use simdb_models::target::Target;
use simdb_models::trace::Trace;

use super::words::{capitalised, count, series};
use super::{Line, Tone, step_id, verb};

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

pub fn verdict(report: &Report<impl Witness>, deny: &[Deny]) -> Line {
    let mut clauses = vec![headline(report)];
    if report.deadlock {
        clauses.push("some schedules deadlock".into());
    }
    let errors = report.errors.iter().filter(|found| !ErrorClass::of(&found.error).is_deadlock());
    let errors: Vec<_> = errors.map(failure).collect();
    if !errors.is_empty() {
        clauses.push(format!("in some schedules {}", series(errors, "or")));
    }
    if report.stuck.is_some() {
        clauses.push("a step can be left waiting for ever".into());
    }
    if report.meets(&Deny::Exhausted) {
        clauses.push("a transaction can run out of attempts".into());
    }
    if let Some(other) = report.other_paths.as_ref().filter(|other| !other.gained.is_empty()) {
        let gained = series(other.gained.iter().map(|gained| &gained.symptom), "and");
        clauses.push(format!("other access paths would allow {gained}"));
    }
    let denied = deny.iter().any(|denied| report.meets(denied));
    let text = clauses.join("; ") + if denied { "; that fails --deny." } else { "." };
    match report.verdict(deny) {
        Verdict::Clean => Tone::Good.of(text),
        Verdict::Wrong => Tone::Bad.of(text),
        Verdict::Unfinished => Tone::Wait.of(text),
    }
}

fn headline<W>(report: &Report<W>) -> String {
    let anomalies = series(report.anomalies.iter().map(anomaly), "and");
    let verb = if report.anomalies.len() == 1 { "is" } else { "are" };
    let anomalies = (!anomalies.is_empty()).then(|| format!("{anomalies} {verb} possible"));
    let broken =
        report.violations.iter().map(|found| format!("invariant {} can break", found.invariant));
    let misfires = report.findings.iter().map(|found| misfire(&found.kind));
    let mut wrong: Vec<_> = broken.chain(misfires).collect();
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
pub(super) fn anomaly<W>(found: &FoundAnomaly<W>) -> String {
    super::dependencies::named(&found.kind, found.familiar.as_deref())
}

/// "a unit of work commits its writes twice (applied-twice)".
pub(super) fn misfire(kind: &str) -> String {
    let finding = Finding::ALL.into_iter().find(|finding| finding.name() == kind);
    format!("a unit of work {} ({kind})", finding.map_or("is not done once", meaning))
}

/// Completes a sentence whose subject is the unit of work.
fn meaning(finding: Finding) -> &'static str {
    match finding {
        Finding::AppliedTwice => "commits its writes twice",
        Finding::FalseFailure => "commits, but its client takes it to have failed",
        Finding::FalseSuccess => "does not commit, but its client takes it to have committed",
    }
}

/// "t2's COMMIT (step 8) fails with 40001".
pub(super) fn failure(found: &FoundError<impl Witness>) -> String {
    format!("{} fails with {}", found.witness.step_name(found.step), found.error)
}

pub fn subject<W>(report: &Report<W>) -> String {
    format!("{} on {}", report.scenario, Target::new(report.engine, report.isolation))
}

/// Which part of the search was exhaustive, and which was sampled.
pub fn coverage<W>(report: &Report<W>) -> Vec<String> {
    let states = count(report.states as usize, "state");
    let stopped = report.stopped_by.map(|limit| match limit {
        Limit::States => format!("The search stopped at {states}; --max-states raises that limit."),
        Limit::Time => format!("The search ran out of time at {states}; --max-time gives it more."),
        Limit::Memory => {
            format!("The search ran out of memory at {states}; --max-memory gives it more.")
        }
        Limit::Interrupt => format!("The search was interrupted at {states}."),
    });
    let whole = format!("Tried every schedule at {} granularity, in {states}.", report.granularity);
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
