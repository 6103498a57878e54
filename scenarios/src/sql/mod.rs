//! Binds SQL.

pub(crate) mod syntax;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::program::Program;
use simdb_models::script::Script;
use simdb_models::target::Server;

/// Resolves a scenario's SQL for one server.
pub fn bind(_script: &Script, _server: Server) -> Result<Program, Diagnostic> {
    todo!()
}
