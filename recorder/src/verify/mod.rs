//! Predicts, records and compares.
//!
//! A schedule agrees when its trace is among those that the model gives for the same order. A free
//! race has no order, so its results must be among the outcomes of a row-by-row exploration.

mod orders;
mod paths;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use simdb_checker::anomaly::{Anomaly, Edges};
use simdb_checker::schedule::{Order, Simulation};
use simdb_checker::search;
use simdb_checker::trace::verification::{Agreement, Case, Disagreement};
use simdb_checker::trace::{self, Difference, Scope};
use simdb_engines::Granularity;
use simdb_models::condition::Pins;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::StepId;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::symptom::AnomalyKind;
use simdb_models::target::{Level, Target};

use orders::{AllOrders, random_step};

use crate::admission::Admitted;
use crate::run::{LiveRun, Recorded};
use crate::scratch::Scratch;
use crate::{Error, Recorder};

/// Which statement orders to record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedules {
    /// The order of the file.
    #[default]
    File,
    /// Every order that the server allows.
    All,
    /// This many seeded random orders.
    Sample(usize),
}

/// What to record of each scenario.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    /// The orders in which the steps are issued one at a time.
    pub schedules: Schedules,
    /// How often the clients also run freely.
    pub races: usize,
    /// The same seed gives the same sample.
    pub seed: u64,
}

/// Verifies one scenario at one level. A scenario that is not taken is a verdict, not an error.
pub fn verify(
    recorder: &mut Recorder,
    script: &Script,
    level: Level,
    plan: Plan,
) -> Result<Case, Error> {
    judge(recorder, script, level, plan, Explain::FirstRunToo)
}

/// Verifies the file's order, and asks EXPLAIN only if the runs differ.
pub fn verify_quickly(
    recorder: &mut Recorder,
    script: &Script,
    level: Level,
) -> Result<Case, Error> {
    judge(recorder, script, level, Plan::default(), Explain::OnDisagreement)
}

/// Which runs to ask EXPLAIN about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Explain {
    FirstRunToo,
    OnDisagreement,
}

fn judge(
    recorder: &mut Recorder,
    script: &Script,
    level: Level,
    plan: Plan,
    explain: Explain,
) -> Result<Case, Error> {
    let start = Instant::now();
    let mut case = Case::new(script, level);
    match fill(&mut case, recorder, script, plan, explain) {
        Ok(()) => {}
        Err(Error::Input(why)) => case.refuse(why),
        Err(error) => return Err(error),
    }
    case.seconds = start.elapsed().as_secs_f64();
    Ok(case)
}

fn fill(
    case: &mut Case,
    recorder: &mut Recorder,
    script: &Script,
    plan: Plan,
    explain: Explain,
) -> Result<(), Error> {
    let target = Target::new(recorder.server().engine, case.isolation);
    let simulation = Simulation::new(script, target, Edges::default())?;
    let admitted = recorder.admit(script)?;
    recorder.with_scratch(|scratch| {
        let mut verifier = Verifier {
            scratch,
            admitted: &admitted,
            simulation: simulation.clone(),
            case,
            replayed: BTreeSet::new(),
            seen: BTreeSet::new(),
            forked: false,
            explain,
        };
        let mut random = fastrand::Rng::with_seed(plan.seed);
        verifier.schedules(plan.schedules, &mut random)?;
        verifier.races(plan.races, &mut random)?;
        verifier.case.seen = by_name(&verifier.seen);
        Ok(())
    })?;
    if let Some(Disagreement { raced: false, recorded, .. }) = &case.disagreement
        && case.paths.is_empty()
        && !target.server().is_postgres()
    {
        case.paths = paths::differences_in_place(recorder, simulation.engine(), &recorded.order)?;
        if !case.paths.is_empty() {
            case.agreement = Agreement::OtherPath;
        }
    }
    Ok(())
}

struct Verifier<'a> {
    scratch: &'a mut Scratch,
    admitted: &'a Admitted<'a>,
    simulation: Arc<Simulation>,
    case: &'a mut Case,
    /// The kinds of anomaly that the model gives for the recorded orders.
    replayed: BTreeSet<AnomalyKind>,
    seen: BTreeSet<AnomalyKind>,
    /// Whether one of those orders has more than one possible trace.
    forked: bool,
    explain: Explain,
}

impl Verifier<'_> {
    fn schedules(&mut self, schedules: Schedules, random: &mut fastrand::Rng) -> Result<(), Error> {
        let script = self.admitted.script;
        match schedules {
            Schedules::File => {
                let mut order = Order::new(script, &[])?;
                self.schedule(|ready| order.take(ready.iter().copied()))?;
                self.case.predicted = by_name(&self.replayed);
                return Ok(());
            }
            Schedules::All => {
                let mut orders = AllOrders::new(script)?;
                while let Some(choose) = orders.next_run() {
                    self.schedule(choose)?;
                }
            }
            Schedules::Sample(count) => {
                (0..count)
                    .try_for_each(|_| self.schedule(|ready| random_step(script, ready, random)))?;
            }
        }
        self.compare_anomalies(schedules == Schedules::All)
    }

    fn schedule(&mut self, choose: impl FnMut(&[StepId]) -> Option<StepId>) -> Result<(), Error> {
        let recorded =
            LiveRun::start(self.scratch, self.admitted, self.case.isolation)?.in_turns(choose)?;
        self.case.schedules += 1;
        let comparison = trace::compare(&self.simulation, &recorded.trace)?;
        self.forked |= comparison.predicted.len() > 1;
        for run in &comparison.predicted {
            self.replayed.extend(kinds(run.anomalies()?));
        }
        self.seen.extend(kinds(match comparison.difference {
            None => comparison.nearest.anomalies()?,
            Some(_) => trace::judge(&self.simulation, &recorded.trace, Scope::WHOLE)?.anomalies,
        }));
        self.note(recorded, comparison.difference, false)
    }

    /// What was seen must have been predicted. If every order was recorded and none could go two
    /// ways, the converse holds too.
    fn compare_anomalies(&mut self, all_orders: bool) -> Result<(), Error> {
        let predicted = BTreeSet::from_iter(self.explore(Granularity::Statement)?.anomaly_kinds());
        let unseen = all_orders && !self.forked && !predicted.is_subset(&self.seen);
        if self.case.agreement == Agreement::Agrees && (unseen || !self.seen.is_subset(&predicted))
        {
            self.case.agreement = Agreement::Disagrees;
        }
        self.case.predicted = by_name(&predicted);
        Ok(())
    }

    fn races(&mut self, count: usize, random: &mut fastrand::Rng) -> Result<(), Error> {
        if count == 0 {
            return Ok(());
        }
        let outcomes = self.explore(Granularity::Row)?.outcomes.unwrap_or_default();
        for _ in 0..count {
            let recorded =
                LiveRun::start(self.scratch, self.admitted, self.case.isolation)?.freely(random)?;
            self.case.races += 1;
            let differences = outcomes
                .iter()
                .map(|outcome| trace::difference(outcome, &recorded.trace, Scope::RESULTS));
            let nearest = differences
                .collect::<Option<Vec<_>>>()
                .and_then(|all| all.into_iter().max_by_key(Difference::agreement));
            self.note(recorded, nearest, true)?;
        }
        Ok(())
    }

    fn explore(&self, granularity: Granularity) -> Result<search::Exploration, Error> {
        let mut options = search::Options {
            granularity,
            outcomes: granularity == Granularity::Row,
            pins: Pins::idle_server(),
            // No fault is injected on the server, whatever the header says.
            max_faults: 0,
            ..search::Options::default()
        };
        options.sampling.runs = 0;
        options.monitor.interrupt = self.scratch.options.interrupt.clone();
        let scripts = std::slice::from_ref(self.admitted.script);
        let report = search::explore(scripts, self.simulation.engine().target(), &options)?;
        self.scratch.check_interrupt()?;
        if !report.complete {
            let message = "the model has too many schedules to say what can happen in all of them";
            return Err(Diagnostic::new(message)
                .with_help("verify the file's order, or fewer clients")
                .into());
        }
        Ok(report)
    }

    /// Counts a run, and keeps the first that disagrees.
    fn note(
        &mut self,
        recorded: Recorded,
        difference: Option<Difference>,
        raced: bool,
    ) -> Result<(), Error> {
        self.case.disagreeing += usize::from(difference.is_some());
        let difference = difference.filter(|_| self.case.disagreement.is_none());
        let explain = std::mem::replace(&mut self.explain, Explain::OnDisagreement);
        if difference.is_none() && explain == Explain::OnDisagreement {
            return Ok(());
        }
        let engine = self.simulation.engine();
        // InnoDB's planner counts the rows, so a late step may be planned as on the final tables.
        let mut late = paths::differences(self.scratch, engine, &recorded.sent)?;
        if difference.is_none() {
            // With nothing to excuse, a suspicion must hold on fresh tables, which take long to make.
            if late.is_empty() {
                return Ok(());
            }
            late.clear();
        }
        self.scratch.set_up(self.admitted)?;
        let early = paths::differences(self.scratch, engine, &recorded.sent)?;
        for path in early.into_iter().chain(late) {
            if !self.case.paths.contains(&path) {
                self.case.paths.push(path);
            }
        }
        if let Some(difference) = difference {
            self.case.agreement = if self.case.paths.is_empty() {
                Agreement::Disagrees
            } else {
                Agreement::OtherPath
            };
            self.case.disagreement =
                Some(Disagreement { difference, raced, recorded: recorded.trace });
        }
        Ok(())
    }
}

/// In the order in which a case lists them.
fn by_name(kinds: &BTreeSet<AnomalyKind>) -> Vec<AnomalyKind> {
    let mut kinds = Vec::from_iter(kinds.iter().copied());
    sort::by_key(&mut kinds, AnomalyKind::to_string);
    kinds
}

fn kinds(anomalies: Vec<Anomaly>) -> impl Iterator<Item = AnomalyKind> {
    anomalies.into_iter().map(|anomaly| anomaly.kind)
}
