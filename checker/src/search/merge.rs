//! Several explorations as one: those of a file's parameter values, or of a sample's shards.

use std::borrow::Borrow;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::sort;
use simdb_models::trace::Trace;

use super::exploration::group;
use super::outcomes::PREVIEW;
use super::{Exploration, Retries};

/// Joins the reports of the shards of one sample. Shards may meet the same outcome, so the count of
/// outcomes is only the largest of any one.
pub fn merge(mut reports: Vec<Exploration<Trace>>) -> Result<Exploration<Trace>, Diagnostic> {
    let inputs = |report: &Exploration<Trace>| {
        report
            .inputs
            .clone()
            .with("the scenario", &report.scenario)
            .with("the engine", report.target)
    };
    for (one, next) in reports.iter().map(inputs).tuple_windows() {
        one.check_alike(&next)?;
    }
    let shards = reports.iter().flat_map(|report| &report.sampled).flat_map(|s| &s.shards);
    let mut shards = shards.copied().collect_vec();
    sort::ascending(&mut shards);
    if shards.iter().tuple_windows().any(|(one, next)| one.overlaps_any(&[*next])) {
        let message = format!("the shards {} overlap", shards.iter().join(", "));
        return Err(Diagnostic::new(message).with_help("give each of 1/N to N/N at most once"));
    }
    let outcome_count = reports.iter().map(|report| report.outcome_count).max().unwrap_or(0);
    sort::by_key(&mut reports, |r| r.sampled.as_ref().map(|s| s.shards.clone()));
    let merged = reports
        .into_iter()
        .reduce(Exploration::join)
        .ok_or_else(|| Diagnostic::new("no report to merge"))?;
    let outcomes = merged.outcomes.map(|traces| sort::sorted(traces).into_iter().dedup().collect());
    Ok(Exploration { outcome_count, outcomes, ..merged })
}

impl<W: Borrow<Trace>> Exploration<W> {
    /// Where both have a witness for one thing, this one's is kept, unless the other's needs less.
    pub(super) fn join(mut self, other: Exploration<W>) -> Exploration<W> {
        let mut found = std::mem::take(&mut self.found);
        for mut theirs in other.found {
            let Some(ours) = found.iter_mut().find(|ours| ours.symptom == theirs.symptom) else {
                found.push(theirs);
                continue;
            };
            if theirs.witness.borrow().needs.len() < ours.witness.borrow().needs.len() {
                std::mem::swap(ours, &mut theirs);
            }
            ours.serial |= theirs.serial;
        }
        sort::by_key(&mut found, |found| group(&found.symptom));
        let sampled = self.sampled.into_iter().chain(other.sampled).reduce(|mut sum, more| {
            sum.shards = union(sum.shards, more.shards, PartialEq::eq);
            sum.actions = sum.actions.max(more.actions);
            sum.add_runs(more.runs);
            sum
        });
        Exploration {
            complete: self.complete && other.complete,
            stopped_by: self.stopped_by.or(other.stopped_by),
            states: self.states + other.states,
            sampled,
            found,
            levels: sort::sorted(union(self.levels, other.levels, PartialEq::eq)),
            waits: self.waits || other.waits,
            retries: self.retries.into_iter().chain(other.retries).reduce(Retries::with),
            conditions: union(self.conditions, other.conditions, PartialEq::eq),
            premises: union(self.premises, other.premises, PartialEq::eq),
            outcome_count: self.outcome_count.saturating_add(other.outcome_count),
            preview: self.preview.into_iter().chain(other.preview).take(PREVIEW).collect(),
            outcomes: self
                .outcomes
                .map(|own| own.into_iter().chain(other.outcomes.into_iter().flatten()).collect()),
            ..self
        }
    }
}

impl Exploration {
    /// Joins the searches of one script under two conditions.
    pub(super) fn under_another_condition(mut self, mut other: Exploration) -> Exploration {
        // A fault may show under only one of them, so the odds are those of the smaller sample.
        let samples = self.sampled.take().into_iter().chain(other.sampled.take());
        let sampled = samples.min_by_key(|sample| sample.runs);
        let mut preview =
            [std::mem::take(&mut self.preview), std::mem::take(&mut other.preview)].concat();
        sort::by_key(&mut preview, |outcome| outcome.violated.is_empty());
        preview.truncate(PREVIEW);
        sort::ascending(&mut preview);
        Exploration { sampled, preview, ..self.join(other) }
    }
}

/// Adds those of `more` that are like none so far.
fn union<T>(mut all: Vec<T>, more: Vec<T>, are_alike: impl Fn(&T, &T) -> bool) -> Vec<T> {
    for item in more {
        if !all.iter().any(|known| are_alike(known, &item)) {
            all.push(item);
        }
    }
    all
}
