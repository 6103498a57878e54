//! Several reports as one: those of a file's parameter values, or of a sample's shards.

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::trace::Trace;

use super::outcomes::PREVIEW;
use super::{Report, Retries};

/// Joins the reports of the shards of one sample. Shards may meet the same outcome, so the count of
/// outcomes is only the largest of any one.
pub fn merge(reports: Vec<Report<Trace>>) -> Result<Report<Trace>, Diagnostic> {
    let subject = |report: &Report<Trace>| {
        let plan = report.sampled.as_ref().map(|s| (s.strategy, s.seed, s.depth, s.actions));
        (report.scenario.clone(), report.engine, report.isolation, report.granularity.clone(), plan)
    };
    if !reports.iter().map(subject).all_equal() {
        return Err(Diagnostic::new("these reports are not shards of one sample")
            .with_help("give every shard the same scenario and options, and its own --shard"));
    }
    let shards = reports.iter().flat_map(|report| &report.sampled).flat_map(|s| &s.shards);
    let mut shards = shards.copied().collect_vec();
    shards.sort();
    if shards.iter().tuple_windows().any(|(one, next)| one == next || one.count() != next.count()) {
        let message = format!("the shards {} overlap", shards.iter().join(", "));
        return Err(Diagnostic::new(message).with_help("give each of 1/N to N/N at most once"));
    }
    let outcome_count = reports.iter().map(|report| report.outcome_count).max().unwrap_or(0);
    let by_shard =
        reports.into_iter().sorted_by_key(|r| r.sampled.as_ref().map(|s| s.shards.clone()));
    let merged =
        by_shard.reduce(Report::join).ok_or_else(|| Diagnostic::new("no report to merge"))?;
    let outcomes = merged.outcomes.map(|traces| traces.into_iter().sorted().dedup().collect());
    Ok(Report { outcome_count, outcomes, ..merged })
}

impl<W> Report<W> {
    /// Where both have a witness for one thing, this one's is kept.
    pub(super) fn join(mut self, other: Report<W>) -> Report<W> {
        for violation in &mut self.violations {
            let same =
                other.violations.iter().find(|theirs| theirs.invariant == violation.invariant);
            violation.serial |= same.is_some_and(|theirs| theirs.serial);
        }
        let sampled = self.sampled.into_iter().chain(other.sampled).reduce(|mut sum, more| {
            sum.shards = union(sum.shards, more.shards, |shard| shard.to_string());
            sum.actions = sum.actions.max(more.actions);
            sum.add_runs(more.runs);
            sum
        });
        let retries = self.retries.into_iter().chain(other.retries).reduce(|one, other| Retries {
            commits: one.commits.with(other.commits),
            retries: one.retries.with(other.retries),
            exhausted: one.exhausted.with(other.exhausted),
            witness: one.witness.or(other.witness),
        });
        Report {
            complete: self.complete && other.complete,
            stopped_by: self.stopped_by.or(other.stopped_by),
            states: self.states + other.states,
            sampled,
            deadlock: self.deadlock || other.deadlock,
            anomalies: union(self.anomalies, other.anomalies, |found| found.kind.clone()),
            violations: union(self.violations, other.violations, |found| found.invariant.clone()),
            errors: union(self.errors, other.errors, |found| found.error.clone()),
            findings: union(self.findings, other.findings, |found| found.kind.clone()),
            stuck: self.stuck.or(other.stuck),
            waits: self.waits || other.waits,
            retries,
            other_paths: self.other_paths.or(other.other_paths),
            assumptions: union(self.assumptions, other.assumptions, String::clone),
            outcome_count: self.outcome_count.saturating_add(other.outcome_count),
            preview: self.preview.into_iter().chain(other.preview).take(PREVIEW).collect(),
            outcomes: self
                .outcomes
                .map(|own| own.into_iter().chain(other.outcomes.into_iter().flatten()).collect()),
            ..self
        }
    }
}

fn union<T>(one: Vec<T>, other: Vec<T>, name: impl Fn(&T) -> String) -> Vec<T> {
    one.into_iter().chain(other).unique_by(name).collect()
}
