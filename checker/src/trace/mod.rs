//! Is a recorded run one that the model predicts? And if not, what does the run itself show?
//!
//! [`compare`] replays the recorded order on the model. On a disagreement, [`judge`] puts the model of
//! concurrency aside: it draws the dependencies that the recorded values reveal, looks for a serial
//! order, and tries the other engines and levels. [`verification`] and [`campaign`] hold what many
//! such comparisons add up to, which `simdb-recorder` fills in.

pub mod campaign;
mod chance;
mod difference;
mod judge;
mod monastery;
mod recording;
mod revealed;
mod typed;
pub mod verification;

use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::target::{Level, Target};
use simdb_models::trace::Trace;

pub use difference::{Difference, Scope, Sides};
pub use judge::{Judgement, judge};
pub use recording::{FORMAT_VERSION, Recording, read};

use crate::anomaly::{Anomaly, Edges};
use crate::schedule::{self, Run, Simulation};

/// One run of a real server, as read from a file.
#[derive(Clone, Debug)]
pub struct Observation {
    /// The scenario that ran.
    pub script: Script,
    /// The server's name and version, as far as the file tells.
    pub server: String,
    /// What the server did.
    pub trace: Trace,
    /// Which of the trace's facts the file really holds.
    pub scope: Scope,
}

/// What to hold a run to, in place of what its file says.
#[derive(Clone, Copy, Debug, Default)]
pub struct CheckOptions {
    /// The server whose model to use.
    pub server: Option<Server>,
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

/// Compares a whole trace with what the model gives for its order.
pub fn compare(simulation: &Arc<Simulation>, trace: &Trace) -> Result<Comparison, Diagnostic> {
    compare_within(simulation, trace, Scope::WHOLE)
}

/// The first way in which a recorded trace is not this predicted one.
pub fn difference(predicted: &Run, recorded: &Trace, scope: Scope) -> Option<Difference> {
    let program = predicted.simulation().program();
    match chance::masked(program, &predicted.trace, recorded) {
        Some([predicted, recorded]) => difference::first(program, &predicted, &recorded, scope),
        None => difference::first(program, &predicted.trace, recorded, scope),
    }
}

fn compare_within(
    simulation: &Arc<Simulation>,
    trace: &Trace,
    scope: Scope,
) -> Result<Comparison, Diagnostic> {
    let predicted = schedule::run(simulation, &trace.order)?;
    let differences = predicted.iter().map(|run| (run, difference(run, trace, scope)));
    let (nearest, difference) = differences
        .max_by_key(|(_, difference)| {
            (difference.is_none(), difference.as_ref().map(Difference::agreement))
        })
        .expect("a schedule has at least one run");
    Ok(Comparison { nearest: nearest.clone(), difference, predicted })
}

/// Compares an observation with the model, and judges it if they disagree.
pub fn check(observation: &Observation, options: CheckOptions) -> Result<Checked, Diagnostic> {
    let Observation { script, trace, scope, .. } = observation;
    let level = options.level.unwrap_or(trace.isolation);
    let attempt = |server| {
        let simulation = Simulation::new(script, Target::new(server, level), options.edges)?;
        monastery::allowing_late_deadlock_checks(
            compare_within(&simulation, trace, *scope)?,
            observation,
        )
    };
    let mut comparison = attempt(options.server.unwrap_or(trace.engine))?;
    if comparison.difference.is_some() && options.server.is_none() && scope.either_innodb {
        comparison = Some(attempt(Server::Mariadb)?)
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
        comparison.difference.as_ref().map(|_| judge(simulation, trace, *scope)).transpose()?;
    let observed = match &judgement {
        Some(judgement) => judgement.anomalies.clone(),
        None => comparison.nearest.anomalies()?,
    };
    Ok(Checked { target: simulation.engine().target(), comparison, predicted, observed, judgement })
}
