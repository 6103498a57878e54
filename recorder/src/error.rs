//! Why there is no recording. An SQL error in a step is not here: that is the step's result.

use std::fmt::Display;

use simdb_models::diagnostic::Diagnostic;

/// What keeps a recorder from going on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The URL or the scenario is at fault. The recorder can go on with another scenario.
    #[error(transparent)]
    Input(#[from] Diagnostic),
    /// The server is unreachable, has stopped answering, or withholds a privilege.
    #[error(transparent)]
    Server(Diagnostic),
    /// [`Options::interrupt`](crate::Options::interrupt) was set.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn lost(why: &str) -> Error {
        Error::Server(Diagnostic::environment(format!(
            "the connection to the server was lost: {why}"
        )))
    }

    /// The server rejects a statement of the recorder's own.
    pub(crate) fn refused(sql: &str, why: &dyn Display) -> Error {
        let start: Vec<_> = sql.split_whitespace().take(6).collect();
        Error::Server(Diagnostic::environment(format!(
            "the server refuses `{} …`: {why}",
            start.join(" ")
        )))
    }

    pub(crate) fn lacks(privilege: &str, why: &dyn Display, grant: &str) -> Error {
        let message = format!("simdb needs {privilege}: {why}");
        Error::Server(
            Diagnostic::environment(message)
                .with_help(format!("have an administrator run {grant}")),
        )
    }

    pub(crate) fn pooler(address: &dyn Display, sign: &str) -> Error {
        let message = format!("{address} is a connection pooler, such as PgBouncer: {sign}");
        Error::Server(Diagnostic::environment(message).with_help(
            "give the host and port of the server itself; simdb needs sessions of its own, \
             which start in its scratch schema",
        ))
    }

    pub(crate) fn read_only(cause: &str) -> Error {
        let message = format!("the server is read-only: {cause}");
        Error::Server(Diagnostic::environment(message).with_help(
            "simdb writes to a scratch schema, so give the address of a server that takes writes",
        ))
    }

    /// For showing to the user.
    pub fn into_diagnostic(self) -> Diagnostic {
        match self {
            Error::Input(diagnostic) | Error::Server(diagnostic) => diagnostic,
            Error::Interrupted => Diagnostic::environment(self.to_string()),
        }
    }
}
