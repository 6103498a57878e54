//! Clients and a modelled server, moved one action at a time.
//!
//! ```text
//! Simulation   a program on an engine, with the state that its setup leaves
//! World        the database and every client: a plain value, changed only by an Action
//! Schedule     a world and the actions that led to it; it issues a step and lets the server settle
//! Run          a finished schedule: its trace, its history, and the frames of its replay
//! ```
//! A list of actions names a run completely, so whatever a reader is shown is made by replaying one.

mod binding;
mod frame;
mod order;
mod run;
mod session;
mod stepping;
mod time;
mod trace_builder;
mod world;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use binding::{bind, learning_dynamic_sql};
pub use frame::{Frame, Happening};
pub use order::Order;
pub use run::Run;
pub(crate) use run::{Ending, text_rows};
pub(crate) use session::{EndedStep, Session};
use simdb_engines::Engine;
use simdb_models::condition::Need;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::history::Detail;
use simdb_models::id::Origin;
use simdb_models::program::Program;
use simdb_models::protocol::{Command, Readings, Request};
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_models::value::Row;
pub use stepping::{Schedule, run};
pub use trace_builder::{StepResult, TraceBuilder};
pub(crate) use world::{Action, ActionKind, Actions, Observer, World};

use crate::anomaly::{Edges, Oracle};
use crate::statements::is_schema_change;
use crate::surroundings::{Clock, ClockAndUuidChoices, ClockAndUuids, Time};

/// A scenario that is ready to run on one engine at one level.
pub struct Simulation {
    engine: Arc<Engine>,
    outside: ClockAndUuids,
    edges: Edges,
    needs: Vec<Need>,
    /// Whether any step can run DDL.
    pub(crate) changes_schema: bool,
    start: World,
    oracle: OnceLock<Result<Oracle, Diagnostic>>,
}

impl Simulation {
    /// Binds the script and runs its setup. Anomalies will be judged with these `edges`.
    pub fn new(script: &Script, target: Target, edges: Edges) -> Result<Arc<Self>, Diagnostic> {
        let first = Simulation::for_each_uuid_order(script, target, (edges, &Time::Moving))?.next();
        first.expect("uuids have at least one order")
    }

    /// One simulation for each order of random uuids that the script can observe, up to a limit. Most
    /// scripts have one.
    pub fn for_each_uuid_order(
        script: &Script,
        target: Target,
        (edges, time): (Edges, &Time),
    ) -> Result<impl Iterator<Item = Result<Arc<Self>, Diagnostic>> + use<>, Diagnostic> {
        let program = Arc::new(bind(script, target)?);
        let engine = Arc::new(Engine::new(program, target.level)?);
        let outsides = ClockAndUuidChoices::of(&engine, time, Duration::ZERO)?.each.into_iter();
        Ok(outsides
            .map(move |outside| Simulation::on((engine.clone(), outside), edges, Vec::new())))
    }

    /// Runs the setup of the engine's program. Each of its runs has these `needs`.
    pub(crate) fn on(
        (engine, outside): (Arc<Engine>, ClockAndUuids),
        edges: Edges,
        needs: Vec<Need>,
    ) -> Result<Arc<Self>, Diagnostic> {
        let detail = if edges.real_time { Detail::RealTime } else { Detail::Dependencies };
        let db = engine.start_in(detail, &outside.of_setup(engine.program()))?;
        let start = World::new(&engine.program().script, db);
        let program = engine.program();
        let changes_schema =
            program.steps.iter().any(|step| is_schema_change(program, step.statement));
        Ok(Arc::new(Simulation {
            engine,
            outside,
            edges,
            needs,
            changes_schema,
            start,
            oracle: OnceLock::new(),
        }))
    }

    /// The modelled server.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The scenario, bound for that server.
    pub fn program(&self) -> &Arc<Program> {
        self.engine.program()
    }

    /// The scenario as it was written.
    pub fn script(&self) -> &Script {
        &self.program().script
    }

    /// What a server needs in order to be this one.
    pub fn needs(&self) -> &[Need] {
        &self.needs
    }

    /// The extra edges with which its runs are judged.
    pub fn edges(&self) -> Edges {
        self.edges
    }

    /// It runs the setup once more, so it is made only when a run is judged.
    pub fn oracle(&self) -> Result<&Oracle, Diagnostic> {
        self.oracle
            .get_or_init(|| Oracle::new(&self.engine, &self.outside.of_setup(self.program())))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Whether times or uuids can differ between two runs that are otherwise alike.
    pub(crate) fn outside_varies(&self) -> bool {
        self.outside.varies()
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.outside.clock
    }

    /// The request that a client sends for a step that has read the `clock` so.
    pub(crate) fn request(
        &self,
        origin: Origin,
        command: Command,
        (variables, clock): (Row, Readings),
    ) -> Request {
        let surroundings = self.outside.of_step(self.program(), origin, clock);
        Request { surroundings, ..Request::new(origin, command, variables) }
    }

    pub(crate) fn start(&self) -> &World {
        &self.start
    }
}
