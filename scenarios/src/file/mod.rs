//! Scenario files, from text to [`Script`]s and back.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::{Header, Script};
use simdb_models::target::Server;

/// Reads the scenario at a path, or the built-in of that name: one script for each choice of
/// parameter values, and so at least one.
pub fn load(_scenario: &str, _server: Server) -> Result<Vec<Script>, Diagnostic> {
    todo!()
}

/// Reads only the header, which may say what server to load the scenario for.
pub fn load_header(_scenario: &str) -> Result<Header, Diagnostic> {
    todo!()
}

/// Reads a scenario from text. It opens no file, so an include is an error.
pub fn parse(_name: &str, _text: &str, _server: Server) -> Result<Vec<Script>, Diagnostic> {
    todo!()
}

/// Writes a script as a file that stands alone and gives this one script.
pub fn print(_script: &Script) -> String {
    todo!()
}
