//! Reduces a failing scenario to a small one that fails in the same way.
//!
//! Searching every candidate would take far too long while the scenario is large. So the steps are first
//! put in the order of a witness, and a candidate is kept if that one order still fails. Only what is
//! left then is searched in full, which is what proves that nothing more can go.

mod pieces;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::script::{Header, Script};
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;

pub use pieces::minimize;

use crate::schedule::{Run, Simulation};
use crate::search::{Budget, Exploration, Found, Limit, Options, Sampling, Strategy};
use crate::search::{each_run, explore};
use crate::tasks::engine_name;
use crate::tasks::rewrite::{each_serial_run, reread};

/// A small scenario that fails as a larger one did.
#[derive(Clone, Debug)]
pub struct Shrunk {
    /// The name of the larger scenario.
    pub original: String,
    /// The engine and level that both fail on.
    pub target: Target,
    /// What fails.
    pub symptom: Symptom,
    /// The small scenario, with its steps in the order of `witness`.
    pub script: Script,
    /// A run of it that fails.
    pub witness: Run,
    /// The (clients, steps) before, and after.
    pub sizes: [(usize, usize); 2],
    /// Complete searches showed that dropping any one transaction, statement or row loses the failure.
    pub minimal: bool,
}

/// What came of an attempt to shrink.
#[derive(Clone, Debug)]
pub enum Shrinking {
    /// The scenario fails, and this is what is left of it.
    Shrunk(Box<Shrunk>),
    /// The search found nothing that takes concurrency to go wrong.
    NoFailure(Box<Exploration>),
}

/// Shrinks the first failure of these: a violation, work not done exactly once, an anomaly, a deadlock.
/// The time limit is for all searches together. When it is met, the smallest scenario so far is the result.
pub fn shrink(
    scripts: &[Script],
    target: Target,
    options: &Options,
) -> Result<Shrinking, Diagnostic> {
    let budget = Budget::new(options);
    let faults =
        scripts.first().map_or(&[][..], |script| options.faults_for(&script.header)).to_vec();
    let quiet = Options { outcomes: false, ..options.clone() };
    // A sample finds a shallow fault among many clients long before a search does.
    let sample = Options {
        strategy: Strategy::Pct,
        sampling: Sampling { runs: 200, ..quiet.sampling },
        ..budget.allot(&quiet, 2)
    };
    let mut report = explore(scripts, target, &sample)?;
    if report.violations().all(|violation| violation.serial)
        && (!report.invariants.is_empty() || report.anomalies().next().is_none())
    {
        report = explore(scripts, target, &budget.allot(&quiet, 2))?;
    }
    let Some(Found { symptom, witness, .. }) = first_failure(&report) else {
        return Ok(Shrinking::NoFailure(report.into()));
    };
    let original = witness.simulation().script();
    let mut kept = KeptFailure {
        symptom: symptom.portable(),
        most_needs: witness.trace.needs.len(),
        target,
        options: Options { sampling: Sampling { runs: 0, ..quiet.sampling }, ..quiet },
        budget,
        latest: witness.clone(),
        proved: true,
    };

    kept.proved &= kept.minimize(in_order_of(witness, target)?).is_ok();
    let witness = kept.latest;
    let mut ordered = in_order_of(&witness, target)?;
    ordered.header = Header {
        engines: vec![engine_name(target.profile)],
        levels: vec![target.level],
        faults,
        pins: options.pins.or(&original.header.pins),
        settings: original.header.settings.clone(),
        ..Header::default()
    };
    let sizes = [original, &ordered].map(|script| (script.clients.len(), script.steps.len()));
    Ok(Shrinking::Shrunk(Box::new(Shrunk {
        original: original.file.name.clone(),
        target,
        symptom: kept.symptom,
        script: ordered,
        witness,
        sizes,
        minimal: kept.proved,
    })))
}

fn first_failure(report: &Exploration) -> Option<&Found> {
    let violations = report.violations().filter(|violation| !violation.serial);
    let mut failures = violations.chain(report.findings()).chain(report.anomalies());
    failures.next().or_else(|| report.find(&Symptom::Deadlock))
}

/// The witness's scenario with its steps as issued. Assertions go, since they hold for one order only.
fn in_order_of(witness: &Run, target: Target) -> Result<Script, Diagnostic> {
    let mut script = witness.simulation().script().clone();
    let numbers = witness.trace.order.iter().copied().chain(1..=script.steps.len()).unique();
    script.steps = numbers.map(|number| script.steps[number - 1].clone()).collect();
    script.steps.iter_mut().for_each(|step| (step.assertion, step.group) = (None, None));
    reread(&script, target.server())
}

/// The failure to keep. A candidate that the model refuses, or whose setup fails, does not show it.
struct KeptFailure {
    symptom: Symptom,
    /// A smaller scenario that fails only under further conditions would be a worse example.
    most_needs: usize,
    target: Target,
    options: Options,
    budget: Budget,
    /// A run that fails, of the smallest scenario so far.
    latest: Run,
    proved: bool,
}

impl KeptFailure {
    fn minimize(&mut self, mut small: Script) -> Result<(), Limit> {
        let server = self.target.server();
        if self.fails_as_written(&small)? {
            small = minimize(&small, server, |candidate| self.fails_as_written(candidate))?;
        }
        small = minimize(&small, server, |candidate| self.fails_in_a_search(candidate))?;
        self.fails_in_a_search(&small).map(drop)
    }

    fn check_time(&self) -> Result<(), Limit> {
        self.budget.out_of_time().map_or(Ok(()), Err)
    }

    fn shows(&self, run: &Run) -> bool {
        let mut codes = run.trace.steps.iter().flat_map(|step| &step.error);
        match &self.symptom {
            Symptom::Violation(name) => run.trace.violated.iter().any(|broken| **broken == **name),
            Symptom::Anomaly(kind) => {
                let judged = run.judge_until(&|| self.check_time().is_err());
                judged.is_ok_and(|judged| {
                    judged.anomalies.iter().any(|anomaly| anomaly.kind == *kind)
                })
            }
            Symptom::Deadlock => codes.any(|code| ErrorClass::of(code).is_deadlock()),
            // A finding may need an injected fault, so only a search is asked about it.
            _ => false,
        }
    }

    fn fails_as_written(&mut self, script: &Script) -> Result<bool, Limit> {
        self.check_time()?;
        let Ok(simulation) = Simulation::new(script, self.target, self.options.edges) else {
            return Ok(false);
        };
        let (mut failing, mut fails_serially) = (None, false);
        let raced = each_run(&simulation, &[], &self.budget.part_of_rest(2), |run| {
            failing = failing.take().or_else(|| self.shows(&run).then_some(run));
            Ok(())
        });
        let (Ok(_), Some(failing)) = (raced, failing) else { return Ok(false) };
        let serial =
            each_serial_run(&simulation, &self.budget, |run| fails_serially |= self.shows(&run));
        let fails = matches!(serial, Ok(None)) && !fails_serially;
        if fails {
            self.latest = failing;
        }
        Ok(fails)
    }

    fn fails_in_a_search(&mut self, script: &Script) -> Result<bool, Limit> {
        self.check_time()?;
        let options = self.budget.allot(&self.options, 1);
        let Ok(report) = explore(std::slice::from_ref(script), self.target, &options) else {
            return Ok(false);
        };
        // A search that ran out of time may not have seen that the failure needs no concurrency.
        self.check_time()?;
        let mut found =
            report.found.iter().filter(|found| found.witness.trace.needs.len() <= self.most_needs);
        let found = found.find(|found| found.symptom.portable() == self.symptom && !found.serial);
        self.proved &= found.is_some() || report.is_conclusive();
        if let Some(found) = found {
            self.latest = found.witness.clone();
        }
        Ok(found.is_some())
    }
}
