//! Asks the model what can happen in any schedule. Each search is made only if a run needs it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use simdb_checker::schedule::Run;
use simdb_checker::search::{self, Exploration};
use simdb_checker::trace::verification::Regime;
use simdb_checker::trace::{self, Difference, Observation};
use simdb_engines::Granularity;
use simdb_models::condition::Pins;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Locale, Settings};
use simdb_models::script::Script;
use simdb_models::symptom::AnomalyKind;
use simdb_models::target::Target;

use crate::Error;

pub struct Searches<'s> {
    script: &'s Script,
    target: Target,
    regime: Regime,
    options: search::Options,
    by_row: Option<Exploration>,
}

/// Why a search that stopped early says nothing about a run.
pub fn too_large() -> Diagnostic {
    Diagnostic::new("the model has too many schedules to say what can happen in all of them")
        .with_help("verify the file's order, or fewer clients")
}

impl<'s> Searches<'s> {
    /// Each search ends after this many `states`, or once `interrupt` is set.
    pub fn new(
        script: &'s Script,
        (mut target, regime): (Target, Regime),
        (states, interrupt): (usize, Arc<AtomicBool>),
    ) -> Searches<'s> {
        // No fault is injected on the server, whatever the header says.
        let mut options = search::Options { max_faults: 0, ..search::Options::default() };
        (options.sampling.runs, options.limits.states, options.monitor.interrupt) =
            (0, states, interrupt);
        let settings = target.profile.settings();
        if regime == Regime::Idle {
            // Even on an idle server the clock moves, and uuids are random.
            let lease = script.header.pins.lease.or(Some(Pins::DEFAULT_LEASE));
            options.pins = Pins { lease, uuids: Some(true), ..Pins::idle_server() };
        } else if matches!(settings.locale, Some(Locale::C | Locale::English)) {
            // A default search is not told the locale, and is to cover these two.
            target.profile = target.profile.with_settings(Settings { locale: None, ..settings });
        }
        Searches { script, target, regime, options, by_row: None }
    }

    /// The outcome that equals the observed run or comes closest, and where the two part. `None` if no
    /// outcome equals it, but the search did not finish.
    pub fn nearest_outcome(
        &mut self,
        observation: &Observation,
    ) -> Result<Option<(Run, Option<Difference>)>, Error> {
        let report = self.by_row()?;
        let nearest = trace::nearest(report.outcomes.as_deref().unwrap_or_default(), observation);
        let nearest = nearest.filter(|(_, difference)| report.complete || difference.is_none());
        Ok(nearest.map(|(run, difference)| (run.clone(), difference)))
    }

    /// Whether the observed run is an outcome under any of the plans that a default search tries.
    pub fn is_outcome_of_other_plans(&self, observation: &Observation) -> Result<bool, Error> {
        let mut options = self.options.clone();
        options.pins.plans = None;
        let searches = Searches { options, by_row: None, ..*self };
        let outcomes = searches.explore(Granularity::Row)?.outcomes.unwrap_or_default();
        Ok(matches!(trace::nearest(&outcomes, observation), Some((_, None))))
    }

    /// The kinds of anomaly that a schedule of whole statements can show on this server. `None` if the
    /// search did not finish.
    pub fn anomalies(&mut self) -> Result<Option<BTreeSet<AnomalyKind>>, Error> {
        let kinds = |report: &Exploration| {
            report.complete.then(|| BTreeSet::from_iter(report.anomaly_kinds()))
        };
        Ok(match self.regime {
            Regime::Idle => kinds(&self.explore(Granularity::Statement)?),
            _ => kinds(self.by_row()?),
        })
    }

    fn by_row(&mut self) -> Result<&Exploration, Error> {
        let report = self.by_row.take().map_or_else(|| self.explore(Granularity::Row), Ok)?;
        Ok(self.by_row.insert(report))
    }

    fn explore(&self, granularity: Granularity) -> Result<Exploration, Error> {
        let outcomes = granularity == Granularity::Row;
        let options = search::Options { granularity, outcomes, ..self.options.clone() };
        let report = search::explore(std::slice::from_ref(self.script), self.target, &options)?;
        match options.monitor.interrupt.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(report),
        }
    }
}
