//! Tries one change: does it leave serial results alone, and what does a complete search then find?

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::program::Program;
use simdb_models::script::{Role, Script};
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;
use simdb_scenarios::file;

use super::edits::{self, Edit};
use super::{Change, Price};
use crate::anomaly::Edges;
use crate::schedule::{self, Run, Simulation};
use crate::search::{Budget, Exploration, Limit, Options, Sampling, Verdict, explore};
use crate::tasks::engine_name;
use crate::tasks::rewrite::{each_serial_run, reread};
use crate::tasks::side_by_side::side_by_side;

/// One change may take half of the time that is left, so that a hopeless one leaves some to the others.
const TRIAL_SHARE: u32 = 2;

/// What is still wrong with a scenario, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Harm {
    /// `explore` would exit 1, or a step would wait forever.
    wrong: bool,
    pub anomalous: bool,
    deadlock: bool,
}

impl Harm {
    pub fn of(report: &Exploration) -> Harm {
        let wrong = report.verdict(&[Symptom::Stuck]) == Verdict::Wrong;
        Harm { wrong, anomalous: report.anomalies().next().is_some(), deadlock: report.deadlocks() }
    }

    pub fn improves_on(self, before: Harm) -> bool {
        !self.wrong && (before.wrong || !self.deadlock)
    }

    pub fn needs_fix(self) -> bool {
        self.wrong || self.deadlock
    }

    pub fn is_only_deadlock(self) -> bool {
        self.deadlock && !self.wrong
    }
}

pub(super) struct Trials<'t> {
    /// One for each choice of the file's parameters. A change must work for all.
    programs: Vec<Arc<Program>>,
    /// `None` where a limit was met.
    serial_results: Vec<Option<u64>>,
    target: Target,
    options: &'t Options,
    budget: &'t Budget,
    tried: HashMap<Change, Trial>,
    /// Whether a limit kept some edit from being compared with the serial results.
    was_cut_short: AtomicBool,
}

enum Trial {
    Searched(Harm, Price),
    /// The change is refused, or alters serial results.
    Unfit,
    Unfinished,
}

impl<'t> Trials<'t> {
    pub fn new(
        scripts: &[Script],
        target: Target,
        (options, budget): (&'t Options, &'t Budget),
    ) -> Result<Trials<'t>, Diagnostic> {
        let programs = scripts
            .iter()
            .map(|script| schedule::bind(script, target).map(Arc::new))
            .try_collect()?;
        let serial_results =
            scripts.iter().map(|script| serial_results(script, target, budget)).try_collect()?;
        let (tried, was_cut_short) = Default::default();
        Ok(Trials { programs, serial_results, target, options, budget, tried, was_cut_short })
    }

    pub fn program(&self) -> Arc<Program> {
        self.programs[0].clone()
    }

    pub fn all_finished(&self) -> bool {
        !self.was_cut_short.load(Relaxed)
            && !self.tried.values().any(|trial| matches!(trial, Trial::Unfinished))
    }

    /// Tries these side by side, so that they are known when they are asked about.
    pub fn try_all(&mut self, changes: &[Change]) {
        let trials =
            side_by_side(changes, self.options, |change, options| self.search(change, options));
        self.tried.extend(changes.iter().cloned().zip(trials));
    }

    /// `None` if the change is refused, alters serial results, or cannot be searched in full.
    pub fn harm(&mut self, change: &Change) -> Option<Harm> {
        self.outcome(change).map(|(harm, _)| harm)
    }

    pub fn price(&mut self, change: &Change) -> Option<Price> {
        self.outcome(change).map(|(_, price)| price)
    }

    /// Whether the server takes the edited SQL, and gives the same serial results.
    pub fn is_harmless(&self, edit: &Edit) -> bool {
        self.scripts(&Change { edits: vec![edit.clone()], level: self.target.level }).is_some()
    }

    /// Whether the change would read differently without this edit.
    pub fn changes_text(&self, change: &Change, edit: &Edit) -> bool {
        let edits = change.edits.iter().filter(|other| *other != edit).cloned().collect();
        self.text(change) != self.text(&Change { edits, level: change.level })
    }

    pub fn text(&self, change: &Change) -> String {
        let mut script = edits::apply(&self.programs[0], &change.edits);
        script.header.expect = script.header.expect.map(|_| Vec::new());
        // The fix is proved only under what the options pin.
        script.header.pins = self.options.pins.or(&script.header.pins);
        if change.level != self.target.level {
            (script.header.engines, script.header.levels) =
                (vec![engine_name(self.target.profile)], vec![change.level]);
        }
        file::print(&script)
    }

    fn outcome(&mut self, change: &Change) -> Option<(Harm, Price)> {
        if !self.tried.contains_key(change) {
            let (trial, _) = self.search(change, self.options);
            self.tried.insert(change.clone(), trial);
        }
        match &self.tried[change] {
            Trial::Searched(harm, price) => Some((*harm, price.clone())),
            Trial::Unfit | Trial::Unfinished => None,
        }
    }

    fn scripts(&self, change: &Change) -> Option<Vec<Script>> {
        let target = Target { level: change.level, ..self.target };
        let edited = |(program, before): (&Arc<Program>, &Option<u64>)| {
            let mut unchanged = None;
            if before.is_some() && self.budget.out_of_time().is_none() {
                let script = reread(&edits::apply(program, &change.edits), target.server()).ok()?;
                let after = serial_results(&script, target, self.budget).ok()?;
                unchanged = after.map(|_| (after == *before).then_some(script));
            }
            self.was_cut_short.fetch_or(unchanged.is_none(), Relaxed);
            unchanged.flatten()
        };
        self.programs.iter().zip(&self.serial_results).map(edited).collect()
    }

    fn search(&self, change: &Change, options: &Options) -> (Trial, Option<Limit>) {
        let Some(scripts) = self.scripts(change) else { return (Trial::Unfit, None) };
        let sampling = Sampling { runs: 0, ..options.sampling };
        let options =
            Options { sampling, outcomes: false, ..self.budget.allot(options, TRIAL_SHARE) };
        let target = Target { level: change.level, ..self.target };
        let Ok(report) = explore(&scripts, target, &options) else { return (Trial::Unfit, None) };
        if report.verdict(&[]) == Verdict::Unfinished {
            return (Trial::Unfinished, report.stopped_by);
        }
        let codes = report.errors().filter_map(|found| found.symptom.error_code());
        let retry_on = codes.filter(|code| ErrorClass::of(code).is_retryable());
        let price = Price {
            levels: report.levels.clone(),
            anomalies: report.anomaly_kinds(),
            deadlock: report.deadlocks(),
            retry_on: retry_on.map(str::to_owned).collect(),
            waits: report.waits,
            exhausts_retries: report.shows(&Symptom::Exhausted),
        };
        (Trial::Searched(Harm::of(&report), price), None)
    }
}

/// A fingerprint of what each client's reads and writes give, and of the tables, in each serial run.
/// `None` if a limit is met.
fn serial_results(
    script: &Script,
    target: Target,
    budget: &Budget,
) -> Result<Option<u64>, Diagnostic> {
    let results = |run: Run| {
        let on_rows = run
            .trace
            .steps
            .into_iter()
            .zip(&script.steps)
            .filter(|(_, step)| matches!(step.role, Role::Read | Role::Write));
        let results = on_rows.map(|(step, _)| {
            (step.client, step.status, step.rows.map(sort::sorted), step.affected, step.error)
        });
        (sort::sorted(results), run.trace.tables)
    };
    let (simulation, mut each) = (Simulation::new(script, target, Edges::default())?, Vec::new());
    let stopped_by =
        each_serial_run(&simulation, budget, |run| each.push(fingerprint(&results(run))))?;
    Ok(stopped_by.is_none().then(|| fingerprint(&each)))
}
