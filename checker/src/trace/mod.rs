//! Is a recorded run one that the model predicts? And if not, what does the run itself show?
//!
//! [`compare`] replays the recorded order on the model. On a disagreement, [`judge()`] puts the model of
//! concurrency aside: it draws the dependencies that the recorded values reveal, looks for a serial
//! order, and tries the other engines and levels. [`verification`] and [`campaign`] hold what many
//! such comparisons add up to, which `simdb-recorder` fills in.

pub mod campaign;
mod chance;
mod difference;
mod judge;
mod monastery;
pub mod on_server;
mod recording;
mod revealed;
mod server;
mod typed;
pub mod verification;

use std::sync::Arc;
use std::time::Duration;

use simdb_engines::Engine;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server, Settings};
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::target::{Level, Target};
use simdb_models::trace::Trace;

pub use difference::{Difference, Scope, Sides};
pub use judge::{Judgement, judge};
pub use recording::{FORMAT_VERSION, RecordedRun, Recording, ServerClock, read};
pub use server::{Model, Variables, version_in};

use crate::anomaly::{Anomaly, Edges};
use crate::schedule::{self, Run, Simulation};
use crate::surroundings::{ClockAndUuidChoices, Time};

/// One run of a real server, with all that is known about it.
#[derive(Clone, Debug)]
pub struct Observation {
    /// The scenario that ran.
    pub script: Script,
    /// The server's name and version, as far as the file tells.
    pub server: String,
    /// The release and the settings that it is held to.
    pub model: Model,
    /// What the server did.
    pub trace: Trace,
    /// What its clock showed.
    pub time: Time,
    /// Which of the trace's facts the file really holds.
    pub scope: Scope,
}

/// What to hold a run to, in place of what its file says.
#[derive(Clone, Copy, Debug, Default)]
pub struct CheckOptions {
    /// The release and the settings whose model to use. The database keeps its locale.
    pub profile: Option<Profile>,
    /// The level to run that model at.
    pub level: Option<Level>,
    /// The extra edges of the dependency graph.
    pub edges: Edges,
}

/// A recorded run beside the model's runs of the same order.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The predicted run that equals the recorded one, or else follows it furthest.
    pub nearest: Run,
    /// Every run that the model gives for this order.
    pub predicted: Vec<Run>,
    /// `None` when they agree.
    pub difference: Option<Difference>,
}

/// A recorded run, compared with the model and judged.
#[derive(Clone, Debug)]
pub struct Checked {
    /// The engine and level that it was held to.
    pub target: Target,
    /// Whether the model predicts it.
    pub comparison: Comparison,
    /// One of each kind that any predicted run shows.
    pub predicted: Vec<Anomaly>,
    /// Those of the agreeing run, or else those that the recorded values reveal.
    pub observed: Vec<Anomaly>,
    /// Only on a disagreement.
    pub judgement: Option<Judgement>,
}

impl Checked {
    /// Whether the recorded run is one that the model gives.
    pub fn agrees(&self) -> bool {
        self.comparison.difference.is_none()
    }
}

/// Compares an observation with what the model gives for its order and its times. Random uuids may
/// sort in any order that makes the two agree.
pub fn compare(
    observation: &Observation,
    target: Target,
    edges: Edges,
) -> Result<Comparison, Diagnostic> {
    let program = Arc::new(schedule::bind(&observation.script, target)?);
    compare_on(observation, Arc::new(Engine::new(program, target.level)?), edges)
}

/// The same on an engine that the caller has planned.
pub fn compare_on(
    observation: &Observation,
    engine: Arc<Engine>,
    edges: Edges,
) -> Result<Comparison, Diagnostic> {
    let Observation { trace, time, .. } = observation;
    let mut best: Option<Comparison> = None;
    for outside in ClockAndUuidChoices::of(&engine, time, Duration::ZERO)?.each {
        let simulation = Simulation::on((engine.clone(), outside), edges, Vec::new())?;
        let predicted = schedule::run(&simulation, &trace.order)?;
        let (run, difference) = nearest(&predicted, observation).expect("a schedule has a run");
        if best.as_ref().is_none_or(|best| closeness(&difference) > closeness(&best.difference)) {
            let agrees = difference.is_none();
            best = Some(Comparison { nearest: run.clone(), difference, predicted });
            if agrees {
                break;
            }
        }
    }
    Ok(best.expect("uuids have at least one order"))
}

/// The run that equals the observed one or else follows it furthest, and where the two part.
pub fn nearest<'r>(
    runs: &'r [Run],
    observation: &Observation,
) -> Option<(&'r Run, Option<Difference>)> {
    let differences = runs.iter().map(|run| (run, difference(run, observation)));
    differences.max_by_key(|(_, difference)| closeness(difference))
}

fn closeness(difference: &Option<Difference>) -> impl Ord + use<> {
    (difference.is_none(), difference.as_ref().map(Difference::agreement))
}

fn difference(
    run: &Run,
    Observation { trace, time, scope, .. }: &Observation,
) -> Option<Difference> {
    let aligned = chance::aligned(run, trace, time);
    difference::first(
        run.simulation().program(),
        aligned.as_ref().unwrap_or(&run.trace),
        trace,
        *scope,
    )
}

/// Compares an observation with the model, and judges it if they disagree.
pub fn check(observation: &Observation, options: CheckOptions) -> Result<Checked, Diagnostic> {
    let Observation { model, trace, scope, .. } = observation;
    let level = options.level.unwrap_or(trace.isolation);
    let attempt = |profile: Profile| {
        let locale = model.profile.settings().locale.filter(|_| profile.server().is_postgres());
        let profile = profile.with_settings(Settings { locale, ..profile.settings() });
        let comparison = compare(observation, Target { profile, level }, options.edges)?;
        monastery::allowing_late_deadlock_checks(comparison, observation)
    };
    let mut comparison = attempt(options.profile.unwrap_or(model.profile))?;
    if comparison.difference.is_some() && options.profile.is_none() && scope.either_innodb {
        comparison = Some(attempt(Profile::newest(Server::Mariadb))?)
            .filter(|other| other.difference.is_none())
            .unwrap_or(comparison);
    }
    let mut predicted = Vec::new();
    for run in &comparison.predicted {
        predicted.extend(run.anomalies()?);
    }
    sort::by_key(&mut predicted, |anomaly| anomaly.kind);
    predicted.dedup_by_key(|anomaly| anomaly.kind);
    let simulation = comparison.nearest.simulation();
    let judgement =
        comparison.difference.as_ref().map(|_| judge(simulation, observation)).transpose()?;
    let observed = match &judgement {
        Some(judgement) => judgement.anomalies.clone(),
        None => comparison.nearest.anomalies()?,
    };
    Ok(Checked { target: simulation.engine().target(), comparison, predicted, observed, judgement })
}
