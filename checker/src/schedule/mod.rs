//! Clients and a modelled server, moved one action at a time.
//!
//! ```text
//! Simulation   a program on an engine, with the state that its setup leaves
//! World        the database and every client: a plain value, changed only by an Action
//! Schedule     a world and the actions that led to it; it issues a step and lets the server settle
//! Run          a finished schedule: its trace, its history, and the frames of its replay
//! ```
//! A list of actions names a run completely, so whatever a reader is shown is made by replaying one.

mod frame;
mod order;
mod run;
mod session;
mod stepping;
mod trace_builder;
mod world;

use std::sync::{Arc, OnceLock};

pub use frame::{Frame, Happening};
pub use order::Order;
pub use run::Run;
pub(crate) use run::{Ending, text_rows};
pub(crate) use session::{EndedStep, Session};
use simdb_engines::Engine;
use simdb_models::condition::Need;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::history::Detail;
use simdb_models::program::Program;
use simdb_models::script::Script;
use simdb_models::target::Target;
pub use stepping::{Schedule, run};
pub use trace_builder::{StepResult, TraceBuilder};
pub(crate) use world::{Action, ActionKind, Actions, Observer, World};

use crate::anomaly::{Edges, Oracle};

/// A scenario that is ready to run on one engine at one level.
pub struct Simulation {
    engine: Engine,
    edges: Edges,
    needs: Vec<Need>,
    start: World,
    oracle: OnceLock<Result<Oracle, Diagnostic>>,
}

impl Simulation {
    /// Binds the script and runs its setup. Anomalies will be judged with these `edges`.
    pub fn new(script: &Script, target: Target, edges: Edges) -> Result<Arc<Self>, Diagnostic> {
        let program = Arc::new(simdb_sql::bind(script, target.profile)?);
        Simulation::on(Engine::new(program, target.level)?, edges, Vec::new())
    }

    /// Runs the setup of the engine's program. Each of its runs has these `needs`.
    pub fn on(engine: Engine, edges: Edges, needs: Vec<Need>) -> Result<Arc<Self>, Diagnostic> {
        let detail = if edges.real_time { Detail::RealTime } else { Detail::Dependencies };
        let start = World::new(&engine.program().script, engine.start(detail)?);
        Ok(Arc::new(Simulation { engine, edges, needs, start, oracle: OnceLock::new() }))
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
        self.oracle.get_or_init(|| Oracle::new(&self.engine)).as_ref().map_err(Clone::clone)
    }

    pub(crate) fn start(&self) -> &World {
        &self.start
    }
}
