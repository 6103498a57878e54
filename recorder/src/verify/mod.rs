//! Predicts, records and compares.
//!
//! A schedule agrees when its trace is among those that the model gives for the same order. A free
//! race has no order, and a server that is left as it comes need not keep to the model's plans, so
//! their results must be among the outcomes of a row-by-row exploration.

mod orders;
mod paths;
mod search;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use simdb_checker::anomaly::{Anomaly, Edges};
use simdb_checker::schedule::{Order, Simulation};
use simdb_checker::search::Limits;
use simdb_checker::surroundings::Flow;
use simdb_checker::trace::verification::{Agreement, Case, Disagreement, Regime};
use simdb_checker::trace::{self, Difference, Observation, Scope};
use simdb_models::id::StepId;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::symptom::AnomalyKind;
use simdb_models::target::{Level, Target};

use orders::{AllOrders, random_step};
use search::Searches;

use crate::admission::Admitted;
use crate::padding::Padding;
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
    /// How the server is treated.
    pub regime: Regime,
}

/// The most states of a search in a quick verification.
const QUICK_STATES: usize = 100_000;

/// Verifies one scenario at one level. A scenario that is not taken is a verdict, not an error.
pub fn verify(
    recorder: &mut Recorder,
    script: &Script,
    level: Level,
    plan: Plan,
) -> Result<Case, Error> {
    judge(recorder, script, level, plan, Effort::Thorough)
}

/// The same, but it asks EXPLAIN only if the runs differ, and gives up a large search sooner.
pub fn verify_quickly(
    recorder: &mut Recorder,
    script: &Script,
    level: Level,
    plan: Plan,
) -> Result<Case, Error> {
    judge(recorder, script, level, plan, Effort::Quick)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    Thorough,
    Quick,
}

fn judge(
    recorder: &mut Recorder,
    script: &Script,
    level: Level,
    plan: Plan,
    effort: Effort,
) -> Result<Case, Error> {
    let start = Instant::now();
    let mut case = Case::new(script, level);
    match fill(&mut case, recorder, script, plan, effort) {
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
    effort: Effort,
) -> Result<(), Error> {
    let target = Target { profile: recorder.server().model.profile, level: case.isolation };
    let simulation = Simulation::new(script, target, Edges::default())?;
    let (program, is_idle) = (simulation.program(), plan.regime == Regime::Idle);
    let mut admitted = recorder.admit(script)?;
    admitted.holds_purge = is_idle;
    if let Regime::Padded(rows) = plan.regime {
        match Padding::of(program, rows) {
            Ok(padding) => admitted.padding = padding,
            Err(why) => {
                case.skip(why);
                return Ok(());
            }
        }
    }
    recorder.with_scratch(|scratch| {
        let states = if effort == Effort::Quick { QUICK_STATES } else { Limits::default().states };
        let interrupt = scratch.options.interrupt.clone();
        let mut verifier = Verifier {
            scratch,
            admitted: &admitted,
            simulation: simulation.clone(),
            searches: Searches::new(script, (target, plan.regime), (states, interrupt)),
            target,
            is_idle,
            case,
            replayed: BTreeSet::new(),
            seen: BTreeSet::new(),
            forked: !Flow::of_clock(program).is_empty() || !Flow::of_uuids(program).is_empty(),
            explains_next_run: is_idle && effort == Effort::Thorough,
        };
        let mut random = fastrand::Rng::with_seed(plan.seed);
        verifier.schedules(plan.schedules, &mut random)?;
        verifier.races(plan.races, &mut random)?;
        verifier.case.seen = by_name(&verifier.seen);
        Ok(())
    })?;
    if let Some(Disagreement { raced: false, recorded, .. }) = &case.disagreement
        && is_idle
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
    searches: Searches<'a>,
    /// The server's, without the settings that the file adds.
    target: Target,
    is_idle: bool,
    case: &'a mut Case,
    /// The kinds of anomaly that the model gives for the recorded orders.
    replayed: BTreeSet<AnomalyKind>,
    seen: BTreeSet<AnomalyKind>,
    /// Whether one of those orders has more than one possible trace, if only by the clock or by chance.
    forked: bool,
    /// Whether to ask EXPLAIN even if the run agrees.
    explains_next_run: bool,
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
        let observation =
            self.observe(&recorded, if self.is_idle { Scope::WHOLE } else { Scope::RESULTS });
        let comparison = trace::compare(&observation, self.target, Edges::default())?;
        self.forked |= comparison.predicted.len() > 1;
        for run in &comparison.predicted {
            self.replayed.extend(kinds(run.anomalies()?));
        }
        let (mut nearest, mut difference) = (comparison.nearest, comparison.difference);
        // Each run that the model gives for one order is among the outcomes, and far cheaper to find.
        if difference.is_some() && !self.is_idle {
            let Some(outcome) = self.searches.nearest_outcome(&observation)? else {
                self.case.skip(search::too_large());
                return Ok(());
            };
            if outcome.1.is_none() {
                (nearest, difference) = outcome;
                self.replayed.extend(kinds(nearest.anomalies()?));
            }
        }
        self.seen.extend(kinds(match difference {
            None => nearest.anomalies()?,
            Some(_) => trace::judge(nearest.simulation(), &observation)?.anomalies,
        }));
        self.note(recorded, difference, false)
    }

    /// What was seen must have been predicted. If every order was recorded on an idle server and none
    /// could go two ways, the converse holds too.
    fn compare_anomalies(&mut self, all_orders: bool) -> Result<(), Error> {
        let Some(predicted) = self.searches.anomalies()? else {
            self.case.skip(search::too_large());
            return Ok(());
        };
        let unseen = all_orders && self.is_idle && !self.forked && !predicted.is_subset(&self.seen);
        if self.case.agreement == Agreement::Agrees && (unseen || !self.seen.is_subset(&predicted))
        {
            self.case.agreement = Agreement::Disagrees;
        }
        self.case.predicted = by_name(&predicted);
        Ok(())
    }

    fn races(&mut self, count: usize, random: &mut fastrand::Rng) -> Result<(), Error> {
        for _ in 0..count {
            let recorded =
                LiveRun::start(self.scratch, self.admitted, self.case.isolation)?.freely(random)?;
            self.case.races += 1;
            match self.searches.nearest_outcome(&self.observe(&recorded, Scope::RESULTS))? {
                Some((_, difference)) => self.note(recorded, difference, true)?,
                None => self.case.skip(search::too_large()),
            }
        }
        Ok(())
    }

    fn observe(&self, Recorded { run, .. }: &Recorded, scope: Scope) -> Observation {
        let server = self.scratch.dialect.info();
        Observation {
            script: self.admitted.script.clone(),
            server: server.version.clone(),
            model: server.model.clone(),
            trace: run.trace.clone(),
            time: run.time(),
            scope,
        }
    }

    /// Counts a run, and keeps the first that disagrees. Another access path excuses only an idle
    /// server, since a default search is to cover every plan.
    fn note(
        &mut self,
        recorded: Recorded,
        difference: Option<Difference>,
        raced: bool,
    ) -> Result<(), Error> {
        self.case.disagreeing += usize::from(difference.is_some());
        let difference = difference.filter(|_| self.case.disagreement.is_none());
        if !std::mem::take(&mut self.explains_next_run) && difference.is_none() {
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
        let mut early = Vec::new();
        if self.is_idle {
            self.scratch.set_up(self.admitted)?;
            early = paths::differences(self.scratch, engine, &recorded.sent)?;
        }
        for path in early.into_iter().chain(late) {
            if !self.case.paths.contains(&path) {
                self.case.paths.push(path);
            }
        }
        if let Some(difference) = difference {
            let is_excused = self.is_idle && !self.case.paths.is_empty();
            self.case.agreement =
                if is_excused { Agreement::OtherPath } else { Agreement::Disagrees };
            self.case.disagreement =
                Some(Disagreement { difference, raced, recorded: recorded.run.trace });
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
