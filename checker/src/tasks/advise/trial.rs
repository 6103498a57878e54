//! Tries one change: does it keep what the transactions mean, and what does a complete search then find?

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::error::ErrorClass;
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};

use super::Price;
use super::edit::{self, Edit, OnDuplicate, Remedy};
use super::file::File;
use super::harm::{Harm, error_codes, is_retryable};
use super::meaning::Meaning;
use super::replay::Witness;
use crate::anomaly::Edges;
use crate::schedule::Simulation;
use crate::search::{Budget, Exploration, Limit, Options, Sampling, Verdict, explore};
use crate::tasks::engine_name;

/// One change may take half of the time that is left, so that a hopeless one leaves some to the others.
const TRIAL_SHARE: u32 = 2;

/// A scenario's edits, and the level of all its transactions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Change {
    pub edits: Vec<Edit>,
    pub level: Level,
}

/// The scenario as it stands, which each change is held against.
pub(super) struct Baseline<'b> {
    file: &'b File,
    pub target: Target,
    pub harm: Harm,
    report: &'b Exploration,
    deny: &'b [Symptom],
    pub options: &'b Options,
    budget: &'b Budget,
    /// One for each script.
    meanings: Vec<Meaning>,
    witnesses: Vec<Witness>,
}

impl<'b> Baseline<'b> {
    /// `None` if a limit is met.
    pub fn new(
        (file, report): (&'b File, &'b Exploration),
        deny: &'b [Symptom],
        (options, budget): (&'b Options, &'b Budget),
    ) -> Result<Option<Baseline<'b>>, Diagnostic> {
        let (target, mut meanings) = (report.target, Vec::new());
        for script in &file.scripts {
            let simulation = Simulation::new(script, target, Edges::default())?;
            let Some(meaning) = Meaning::of(file, &simulation, budget)? else { return Ok(None) };
            meanings.push(meaning);
        }
        // A replay is on a new and idle server, which these pins may rule out.
        let pins = options.pins.or(&file.scripts[0].header.pins);
        let runs = report.found.iter().map(|found| &found.witness);
        let runs = runs.filter(|_| pins.plans.is_none() && pins.locale.is_none());
        let runs = runs.unique_by(|run| (&run.trace.order, &run.trace.choices));
        let witnesses = runs.filter_map(|run| Witness::of(file, run)).collect();
        let harm = Harm::of(report, deny);
        Ok(Some(Baseline {
            file,
            target,
            harm,
            report,
            deny,
            options,
            budget,
            meanings,
            witnesses,
        }))
    }

    /// Whether all that needs a fix is errors after which a transaction can run again.
    pub fn needs_only_retries(&self) -> bool {
        let found = self.report.found.iter().map(|found| &found.symptom);
        let mut denied = found.filter(|found| self.deny.iter().any(|denied| denied.covers(found)));
        let Harm { wrong, stall, fails, .. } = self.harm;
        fails && !wrong && !stall && denied.all(|it| it.error_code().is_some_and(is_retryable))
    }

    fn edited(&self, edits: &[Edit]) -> Option<File> {
        let server = self.target.server();
        let draft = edit::apply(&self.file.draft, edits, server)?;
        File::parse(&self.file.scripts[0].file.name, draft, server).ok()
    }

    /// The whole fixed file, whose header says where it was proved.
    pub fn text(&self, change: &Change) -> Option<String> {
        let mut draft = edit::apply(&self.file.draft, &change.edits, self.target.server())?;
        let mut header = self.file.scripts[0].header.clone();
        header.expect = header.expect.map(|_| Vec::new());
        header.pins = self.options.pins.or(&header.pins);
        let engines = vec![engine_name(self.target.profile)];
        let names_others = header.engines != engines && !header.engines.is_empty()
            || header.levels.iter().any(|level| *level != change.level);
        if names_others || change.level != self.target.level {
            let is_default =
                Target::resolve(&engines[0], None).is_ok_and(|it| it.level == change.level);
            let goes_unsaid =
                is_default && header.levels.is_empty() && change.level == self.target.level;
            header.levels = Vec::from_iter((!goes_unsaid).then_some(change.level));
            header.engines = engines;
        }
        draft.set_header(&header);
        Some(draft.text())
    }
}

/// The trials of one line of thought, on one thread.
pub(super) struct Trials<'t> {
    pub baseline: &'t Baseline<'t>,
    options: &'t Options,
    searched: HashMap<Change, Option<(Harm, Price)>>,
    /// What kept some change from being tried in full.
    pub stopped_by: Option<Limit>,
    /// Whether some change has SQL that is not modelled, so that it may well work on a server.
    is_refused: bool,
}

impl<'t> Trials<'t> {
    pub fn new(baseline: &'t Baseline, options: &'t Options) -> Trials<'t> {
        Trials { baseline, options, searched: HashMap::new(), stopped_by: None, is_refused: false }
    }

    pub fn tried_all(&self) -> bool {
        self.stopped_by.is_none() && !self.is_refused
    }

    fn unless_refused<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.inspect_err(|why| self.is_refused |= why.kind == DiagnosticKind::Unmodelled).ok()
    }

    /// What a complete search finds, if that is `acceptable`, which more harm must never be if less is not.
    /// `None` also if the change is refused, alters the meaning, or cannot be searched in full.
    pub fn outcome(
        &mut self,
        change: &Change,
        acceptable: impl Fn(Harm) -> bool,
    ) -> Option<(Harm, Price)> {
        if change.edits.is_empty() && change.level == self.baseline.target.level {
            return None;
        } else if !self.searched.contains_key(change) {
            let (file, simulations) = self.prepare(change)?;
            if !acceptable(self.first_look(&file, &simulations)?) {
                return None;
            }
            let is_fit = self.keeps_meaning(change, &file, &simulations);
            let outcome = is_fit.then(|| self.search(change, &file)).flatten();
            self.searched.insert(change.clone(), outcome);
        }
        self.searched[change].clone().filter(|(harm, _)| acceptable(*harm))
    }

    /// Whether the server takes the edited SQL, and it means what it did.
    pub fn is_fit(&mut self, change: &Change) -> bool {
        let prepared = self.prepare(change);
        prepared.is_some_and(|(file, simulations)| self.keeps_meaning(change, &file, &simulations))
    }

    fn prepare(&mut self, change: &Change) -> Option<(File, Vec<Arc<Simulation>>)> {
        let target = Target { level: change.level, ..self.baseline.target };
        self.has_time()?;
        let file = self.baseline.edited(&change.edits)?;
        let simulations = file.scripts.iter().map(|script| {
            self.has_time()?;
            self.unless_refused(Simulation::new(script, target, Edges::default()))
        });
        let simulations = simulations.collect::<Option<_>>()?;
        Some((file, simulations))
    }

    fn has_time(&mut self) -> Option<()> {
        let limit = self.baseline.budget.out_of_time();
        self.stopped_by = self.stopped_by.or(limit);
        limit.is_none().then_some(())
    }

    /// Harm that the change certainly leaves.
    fn first_look(&mut self, file: &File, simulations: &[Arc<Simulation>]) -> Option<Harm> {
        let Baseline { witnesses, deny, budget, .. } = self.baseline;
        witnesses.iter().try_fold(Harm::default(), |harm, witness| {
            let simulation = &simulations[file.position(&witness.choices).unwrap_or(0)];
            Some(harm.with(self.unless_refused(witness.replay(
                (file, simulation),
                deny,
                budget,
            ))?))
        })
    }

    fn keeps_meaning(
        &mut self,
        change: &Change,
        file: &File,
        simulations: &[Arc<Simulation>],
    ) -> bool {
        let Baseline { meanings, budget, .. } = self.baseline;
        let reworded = change.edits.iter().flat_map(Edit::reworded).collect_vec();
        meanings.iter().zip(simulations).all(|(before, simulation)| {
            match self.unless_refused(Meaning::of(file, simulation, budget)) {
                Some(Some(after)) => before.is_kept_by(&after, &reworded),
                Some(None) => {
                    self.stopped_by = budget.expired().or(Some(Limit::States));
                    false
                }
                None => false,
            }
        })
    }

    fn search(&mut self, change: &Change, file: &File) -> Option<(Harm, Price)> {
        let Baseline { budget, deny, target, report: before, .. } = self.baseline;
        let sampling = Sampling { runs: 0, ..self.options.sampling };
        let options =
            Options { sampling, outcomes: false, ..budget.allot(self.options, TRIAL_SHARE) };
        let target = Target { level: change.level, ..*target };
        let report = self.unless_refused(explore(&file.scripts, target, &options))?;
        let harm = Harm::of(&report, deny);
        if report.verdict(&[]) == Verdict::Unfinished && !harm.is_wrong() {
            self.stopped_by = report.stopped_by.or(Some(Limit::States));
            return None;
        }
        let (retry_on, others): (Vec<_>, Vec<_>) =
            error_codes(&report).partition(|it| is_retryable(it));
        let errors =
            others.into_iter().filter(|code| !ErrorClass::of(code).is_deadlock()).collect_vec();
        // A client that fails in a new way is kept from doing harm by being kept from its work.
        let is_new = |code: &&str| !error_codes(before).contains(code);
        if errors
            .iter()
            .any(|code| is_new(code) && !change.edits.iter().any(|it| expects(it, code)))
        {
            return None;
        }
        let price = Price {
            levels: report.levels.clone(),
            anomalies: report.anomaly_kinds(),
            deadlock: harm.deadlock,
            stall: harm.stall,
            retry_on: retry_on.into_iter().map(str::to_owned).collect(),
            errors: errors.into_iter().map(str::to_owned).collect(),
            waits: report.waits,
            exhausts_retries: report.shows(&Symptom::Exhausted),
        };
        Some((harm, price))
    }
}

/// Whether the error is how the edit works.
fn expects(edit: &Edit, code: &str) -> bool {
    match edit.remedy {
        Remedy::OnDuplicate(OnDuplicate::StartAgain | OnDuplicate::Fail) => {
            matches!(code, "23505" | "1062")
        }
        // The rest of a migration that has given up finds its objects missing.
        Remedy::LockTimeout | Remedy::NotValid => {
            ErrorClass::of(code) == ErrorClass::LockNotAvailable
                || code.starts_with("42")
                || matches!(code, "1054" | "1091" | "1146")
        }
        _ => false,
    }
}
