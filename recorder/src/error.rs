//! Why there is no recording. An SQL error in a step is not here: that is the step's result.

use simdb_models::diagnostic::Diagnostic;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The URL or the scenario is at fault. The recorder can go on with another scenario.
    #[error(transparent)]
    Input(#[from] Diagnostic),
    /// The server is unreachable, has stopped answering, or withholds a privilege.
    #[error(transparent)]
    Server(Diagnostic),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub fn into_diagnostic(self) -> Diagnostic {
        match self {
            Error::Input(diagnostic) | Error::Server(diagnostic) => diagnostic,
            Error::Interrupted => Diagnostic::new(self.to_string()),
        }
    }
}
