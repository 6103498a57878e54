//! The server on which a permutation runs: its statements bound and planned, and the tables of the setup.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use simdb_engines::{Database, Engine};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::history::Detail;
use simdb_models::id::{StatementId, StepId};
use simdb_models::profile::{Profile, Server};
use simdb_models::target::Level;
use simdb_scenarios::spec::{Cast, Spec};
use simdb_sql::bind;

pub(super) struct Stage {
    pub engine: Engine,
    pub fresh: Database,
    /// What it was made for.
    statements: Vec<StepId>,
    places: BTreeMap<StepId, Vec<StepId>>,
}

impl Stage {
    /// Most permutations have the statements of the one before, and get the `latest` stage again.
    pub fn of(
        spec: &Spec,
        statements: Vec<StepId>,
        latest: Option<&Rc<Stage>>,
    ) -> Result<Rc<Stage>, Diagnostic> {
        if let Some(latest) = latest.filter(|latest| latest.statements == statements) {
            return Ok(latest.clone());
        }
        let Cast { script, places } = spec.cast(&statements)?;
        let listens =
            |text: &str| text.get(..6).is_some_and(|word| word.eq_ignore_ascii_case("listen"));
        if let Some(step) = script.steps.iter().find(|step| listens(&step.sql.text)) {
            return Err(Diagnostic::unmodelled(
                &step.sql.span,
                "the notifications that a listener gets",
            ));
        }
        let program = Arc::new(bind(&script, Profile::newest(Server::Postgres))?);
        let engine = Engine::new(program, Level::default_on(Server::Postgres))?;
        Ok(Rc::new(Stage { fresh: engine.start(Detail::Nothing)?, engine, statements, places }))
    }

    /// What to run for this statement of the spec, after it has run so many times.
    pub fn statement(&self, step: StepId, earlier_runs: usize) -> StatementId {
        let places = &self.places[&step];
        self.engine.program().step(places[earlier_runs.min(places.len() - 1)]).statement
    }
}
