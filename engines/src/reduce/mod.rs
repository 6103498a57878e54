//! What an engine can learn from a program before it runs, so that a search has fewer states.

mod keyed;

use self::keyed::keyed_tables;
use crate::engine::Engine;
use crate::levels::Levels;

impl Engine {
    /// Lets the engine forget what no step of this program can observe, so that more states are equal.
    /// Call it before [`Engine::start`].
    pub fn reduce_states(&mut self) {
        self.reduce_for_statements(&keyed_tables(self));
    }
}

/// Whether some client may run under PostgreSQL's SSI, where even a plain read affects others.
fn uses_ssi(engine: &Engine) -> bool {
    let (program, default) = (engine.program(), engine.target().level);
    let is_serializable = |id| Levels::of_client(program, id, default).may_be_serializable();
    program.server().is_postgres() && program.script.client_ids().any(is_serializable)
}
