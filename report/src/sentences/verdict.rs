//! The first line of a search's report, and how much of the search was done.

use std::borrow::Borrow;

use simdb_checker::client::Unlinked;
use simdb_checker::schedule::Run;
use simdb_checker::search::{Exploration, Found, Granularity, Limit, Sampled, Verdict};
use simdb_models::symptom::{Finding, Symptom};
use simdb_models::trace::Trace;

use super::{conditions, kind_name};
use crate::words::{Line, Tone, capitalised, count, first_few, series, server_at, step_id, verb};

const SCOPE: &str = "schedule of these transactions on these rows";

pub trait Witness: Borrow<Trace> {
    /// "t2's COMMIT (step 8)", as far as this witness can tell.
    fn step_name(&self, number: usize) -> String;

    /// "a transaction is left open by t2 (from step 2)", as far as this witness can tell.
    fn open_transaction(&self) -> String;

    /// "web's SELECT (step 4)": what waits behind a schema change, as far as this witness can tell.
    fn stalled(&self) -> String;
}

impl Witness for Run {
    fn step_name(&self, number: usize) -> String {
        let script = self.simulation().script();
        let step = script.step(step_id(number));
        format!("{}'s {} (step {number})", script.client(step.client).name, verb(step))
    }

    fn open_transaction(&self) -> String {
        let script = self.simulation().script();
        let open = self.left_open().into_iter().map(|first| {
            let client = &script.client(script.step(first).client).name;
            format!("{client} (from step {})", first.number())
        });
        format!("a transaction is left open by {}", series(open, "and"))
    }

    fn stalled(&self) -> String {
        series(Run::stalled(self).into_iter().map(|step| self.step_name(step.number())), "and")
    }
}

impl Witness for Trace {
    fn step_name(&self, number: usize) -> String {
        format!("step {number}")
    }

    fn open_transaction(&self) -> String {
        "a transaction is left open".into()
    }

    fn stalled(&self) -> String {
        "a step".into()
    }
}

/// One part of the first line, and the witness that bears it out.
struct Claim<'r> {
    text: String,
    witness: &'r Trace,
    /// It comes before what is said of all schedules, since a reader who stops early must not miss it.
    leads: bool,
}

/// The worst comes first, with what it needs. Then comes what holds in every schedule, and then the
/// errors that are the engine doing its job.
pub fn verdict(report: &Exploration<impl Witness>, deny: &[Symptom]) -> Line {
    let (mut leading, mut rest): (Vec<_>, Vec<_>) =
        claims(report, deny).into_iter().partition(|claim| claim.leads);
    if let Some(worst) = leading.first_mut().or(rest.first_mut()) {
        worst.text = conditions::qualified(&worst.text, worst.witness);
    }
    let [leading, rest] = [leading, rest].map(|claims| claims.into_iter().map(|claim| claim.text));
    let clauses: Vec<_> = leading.chain(assurance(report)).chain(rest).collect();
    let denied = deny.iter().any(|denied| report.shows(denied));
    let text = clauses.join("; ") + if denied { "; that fails --deny." } else { "." };
    let text = capitalised(&text);
    match report.verdict(deny) {
        Verdict::Clean if report.shows(&Symptom::Stall) => Tone::Wait.of(text),
        Verdict::Clean if report.unexpected(&[]).next().is_none() => Tone::Good.of(text),
        Verdict::Wrong => Tone::Bad.of(text),
        Verdict::Clean | Verdict::Unfinished => Tone::Wait.of(text),
    }
}

fn claims<'r, W: Witness>(report: &'r Exploration<W>, deny: &[Symptom]) -> Vec<Claim<'r>> {
    let mut claims = Vec::new();
    // One clause may stand for several things, and then needs only what the likeliest of them does.
    let mut add = |found: &[&'r Found<W>], leads: bool, text: &dyn Fn(&Found<W>) -> String| {
        let is_denied = |found: &&Found<W>| deny.iter().any(|denied| denied.covers(&found.symptom));
        let leads = leads || found.iter().any(is_denied);
        let likeliest = found.iter().min_by_key(|found| found.witness.borrow().needs.len());
        claims.extend(likeliest.map(|&found| Claim {
            text: text(found),
            witness: found.witness.borrow(),
            leads,
        }));
    };
    let covered = |asked: Symptom| -> Vec<&'r Found<W>> {
        report.found.iter().filter(|found| asked.covers(&found.symptom)).collect()
    };
    for found in &report.found {
        match &found.symptom {
            Symptom::Violation(name) => {
                add(&[found], true, &|_| format!("invariant {name} can break"))
            }
            Symptom::Finding(finding) => add(&[found], true, &|_| not_exactly_once(*finding)),
            _ => {}
        }
    }
    let anomalies = covered(Symptom::AnyAnomaly);
    let names = series(anomalies.iter().map(|found| anomaly(found)), "and");
    let verb = if anomalies.len() == 1 { "is" } else { "are" };
    add(&anomalies, report.verdict(&[]) == Verdict::Wrong, &|_| format!("{names} {verb} possible"));
    add(&covered(Symptom::Deadlock), true, &|_| "a deadlock is possible".into());
    add(&covered(Symptom::Stuck), true, &|_| "a step can be left waiting for ever".into());
    let stalls = |found: &Found<W>| {
        format!("a schema change can stall {} while it waits", found.witness.stalled())
    };
    add(&covered(Symptom::Stall), true, &stalls);
    add(&covered(Symptom::OpenTransaction), true, &|found| found.witness.open_transaction());
    let mut errors = covered(Symptom::AnyError);
    errors.retain(|found| !Symptom::Deadlock.covers(&found.symptom));
    let failures = series(errors.iter().map(|found| failure(found)), "or");
    add(&errors, false, &|_| format!("in some schedules {failures}"));
    add(&covered(Symptom::Exhausted), false, &|_| "a transaction can run out of attempts".into());
    claims
}

/// What can be said of the schedules in which nothing wrong was found.
fn assurance<W>(report: &Exploration<W>) -> Option<String> {
    let has_anomaly = report.shows(&Symptom::AnyAnomaly);
    Some(match report.verdict(&[]) {
        Verdict::Wrong => return None,
        Verdict::Clean if has_anomaly => format!("the invariants hold in every {SCOPE}"),
        Verdict::Clean if report.invariants.is_empty() => format!("no anomaly in any {SCOPE}"),
        Verdict::Clean => format!("no anomaly in any {SCOPE}, and the invariants hold"),
        Verdict::Unfinished if report.complete => format!("unknown: {UNDECIDED}"),
        Verdict::Unfinished if has_anomaly => {
            "unknown: not every schedule was tried against the invariants".into()
        }
        Verdict::Unfinished if report.unexpected(&[]).next().is_some() || report.deadlocks() => {
            "the rest is unknown, since not every schedule was tried".into()
        }
        Verdict::Unfinished => {
            "unknown: not every schedule was tried, and those tried showed nothing wrong".into()
        }
    })
}

pub const UNDECIDED: &str = "a schedule has too many transactions to tell which anomalies it has";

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
    format!("{} on {}", report.scenario, server_at(report.target, &report.levels))
}

/// Says where a write may depend on a read in the application, though not in the file.
pub fn unlinked<W>(report: &Exploration<W>) -> Option<String> {
    let pairs = report
        .unlinked
        .iter()
        .map(|Unlinked { client, read, write }| format!("{client} (steps {read} and {write})"));
    let pairs = series(first_few(pairs, 2), "or");
    (!pairs.is_empty()).then(|| {
        format!(
            "simdb sees no link between the read and the later write of {pairs}. If the application \
             acts on what it reads, say so with `-- into` and `-- if`."
        )
    })
}

/// As after `--granularity`, and in JSON.
pub fn granularity(granularity: Granularity) -> &'static str {
    match granularity {
        Granularity::Row => "row",
        Granularity::Statement => "statement",
    }
}

/// Why work that has no count of states to show is unfinished.
pub fn stop(limit: Limit) -> &'static str {
    match limit {
        Limit::States => "stopped by --max-states",
        Limit::Time => "stopped by --max-time",
        Limit::Memory => "stopped by --max-memory",
        Limit::UuidOrders => "stopped by too many orders of uuids",
        Limit::Interrupt => "interrupted",
    }
}

/// Which part of the search was exhaustive, which was sampled, and under which conditions.
pub fn coverage<W>(report: &Exploration<W>) -> Vec<String> {
    let states = count(report.states as usize, "state");
    let stopped = report.stopped_by.map(|limit| match limit {
        Limit::States => format!("The search stopped at {states}; --max-states raises that limit."),
        Limit::Time => format!("The search ran out of time at {states}; --max-time gives it more."),
        Limit::Memory => {
            format!("The search ran out of memory at {states}; --max-memory gives it more.")
        }
        Limit::UuidOrders => {
            "The scenario looks at the order of too many random uuids to try every one; \
            `--pin uuids=off` keeps to one order."
                .to_owned()
        }
        Limit::Interrupt => format!("The search was interrupted at {states}."),
    });
    let whole = format!(
        "Tried every schedule at {} granularity, in {states}.",
        granularity(report.granularity)
    );
    let searched = if report.complete { Some(whole) } else { stopped };
    let sampled = report.sampled.as_ref().map(sample);
    searched.into_iter().chain(sampled).chain(conditions::tried(&report.conditions)).collect()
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
