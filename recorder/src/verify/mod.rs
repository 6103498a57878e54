//! Predicts, records and compares.
//!
//! A schedule agrees when its trace is among those that the model gives for the same order. A free
//! race has no order, and a server that is left as it comes need not keep to the model's plans, so
//! their results must be among the outcomes of a row-by-row exploration.

mod paths;
mod plans;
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
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::StepId;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::symptom::AnomalyKind;
use simdb_models::target::{Level, Target};

use paths::Deviation;
use search::Searches;

use crate::admission::Admitted;
use crate::padding::Padding;
use crate::run::{self, Orders, Recorded, random_step};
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

/// At tens of milliseconds each, this many orders take about an hour.
const MAX_ORDERS: f64 = 100_000.0;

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
    })
}

fn check_order_count(script: &Script) -> Result<(), Diagnostic> {
    // The multinomial coefficient, one factor at a time.
    let own_positions = script.clients.iter().flat_map(|client| 1..=client.steps.len());
    let count: f64 = own_positions.zip(1..).map(|(own, all)| f64::from(all) / own as f64).product();
    if count <= MAX_ORDERS {
        return Ok(());
    }
    let message =
        format!("the steps have up to {count:.1e} orders, and simdb records at most {MAX_ORDERS}");
    Err(Diagnostic::new(message).with_help("record a sample, with --schedules N"))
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
                check_order_count(script)?;
                let mut orders = Orders::default();
                while !orders.are_spent() {
                    self.schedule(|ready| orders.take(ready.to_vec(), |new| new.first().copied()))?;
                    orders.end_run();
                }
            }
            Schedules::Sample(count) => {
                (0..count)
                    .try_for_each(|_| self.schedule(|ready| random_step(script, ready, random)))?;
            }
        }
        self.compare_anomalies(schedules == Schedules::All)
    }

    fn schedule(
        &mut self,
        mut choose: impl FnMut(&[StepId]) -> Option<StepId>,
    ) -> Result<(), Error> {
        let level = self.case.isolation;
        let recorded =
            run::in_turns(self.scratch, self.admitted, level, |live| Ok(choose(&live.ready())))?;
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
        self.note((recorded, &observation), difference, false)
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
            let recorded = run::freely(self.scratch, self.admitted, self.case.isolation, random)?;
            self.case.races += 1;
            let observation = self.observe(&recorded, Scope::RESULTS);
            match self.searches.nearest_outcome(&observation)? {
                Some((_, difference)) => self.note((recorded, &observation), difference, true)?,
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

    /// Counts a run, and keeps the first of those that disagree most.
    fn note(
        &mut self,
        (recorded, observation): (Recorded, &Observation),
        difference: Option<Difference>,
        raced: bool,
    ) -> Result<(), Error> {
        let explains = std::mem::take(&mut self.explains_next_run);
        let Some(difference) = difference else {
            // With nothing to excuse, a suspicion must hold on fresh tables, which take long to make.
            if explains && !self.deviations(&recorded)?.is_empty() {
                let early = self.deviations_at_start(&recorded)?;
                self.list(&early);
            }
            return Ok(());
        };
        self.case.disagreeing += 1;
        if self.case.agreement == Agreement::Disagrees {
            return Ok(());
        }
        let (agreement, difference) = self.excuse((&recorded, observation), difference, raced)?;
        if agreement > self.case.agreement || self.case.disagreement.is_none() {
            self.case.disagreement =
                Some(Disagreement { difference, raced, recorded: recorded.run.trace });
        }
        self.case.agreement = self.case.agreement.max(agreement);
        if agreement == Agreement::Skipped {
            let message = match self.case.paths.is_empty() {
                true => {
                    "another path inside a routine would explain it, and EXPLAIN cannot show those"
                }
                false => "the model cannot take the server's plan, which may be why they differ",
            };
            self.case.skip(Diagnostic::new(message));
        }
        Ok(())
    }

    /// What a run that differs comes to, once the model has been given the server's plans. Those excuse
    /// only an idle server, since a default search is to cover every plan.
    fn excuse(
        &mut self,
        (recorded, observation): (&Recorded, &Observation),
        difference: Difference,
        raced: bool,
    ) -> Result<(Agreement, Difference), Error> {
        let simulation = self.simulation.clone();
        let (engine, late) = (simulation.engine(), self.deviations(recorded)?);
        if !self.is_idle {
            self.list(&late);
            return Ok((Agreement::Disagrees, difference));
        }
        // InnoDB's planner counts the rows of the moment.
        let deviations = match self.target.server().is_postgres() || raced {
            true => self.deviations_at_start(recorded)?,
            false => paths::deviations_in_place(self.scratch, engine, &recorded.run.trace.order)?,
        };
        self.list(&deviations);
        if deviations.is_empty() {
            let is_open = !raced && plans::explained_inside_routines(engine, observation)?;
            return Ok((
                if is_open { Agreement::Skipped } else { Agreement::Disagrees },
                difference,
            ));
        }
        Ok(match plans::judge(engine, (observation, difference.clone()), &deviations)? {
            // That search does not say whether the plans were the server's.
            (Agreement::Disagrees, _)
                if raced && self.searches.is_outcome_of_other_plans(observation)? =>
            {
                (Agreement::Skipped, difference)
            }
            // What one order of whole statements leaves over says little of a race.
            (agreement, _) if raced => (agreement, difference),
            judged => judged,
        })
    }

    /// On the tables as they now are.
    fn deviations(&self, recorded: &Recorded) -> Result<Vec<Deviation>, Error> {
        paths::deviations(self.scratch, self.simulation.engine(), &recorded.sent)
    }

    fn deviations_at_start(&mut self, recorded: &Recorded) -> Result<Vec<Deviation>, Error> {
        self.scratch.set_up(self.admitted)?;
        self.deviations(recorded)
    }

    fn list(&mut self, deviations: &[Deviation]) {
        for path in deviations.iter().map(|it| it.describe(self.simulation.engine())) {
            if !self.case.paths.contains(&path) {
                self.case.paths.push(path);
            }
        }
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

#[cfg(test)]
mod tests {
    use simdb_models::profile::Server;

    #[test]
    fn too_many_orders_are_refused() {
        let steps = "a: SELECT 1\nb: SELECT 1\n".repeat(10);
        let scripts = simdb_scenarios::file::parse("test", &steps, Server::Postgres).unwrap();
        assert!(super::check_order_count(&scripts[0]).is_err());
    }
}
