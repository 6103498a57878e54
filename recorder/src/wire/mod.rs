//! Connections: from a URL to a [`Session`] that runs statements in the text protocol.
//!
//! ```text
//! address    the URL, and what variables and files add to it
//! session    one connection on a thread of its own, so that a statement can wait
//!   postgres, mysql    the two drivers, behind one trait
//!   tls      encryption, and the checks of certificates
//!   proxy    a relay that can cut the connection, to inject faults
//!   socket   TCP or a Unix socket
//! ```

mod address;
mod mysql;
mod postgres;
mod proxy;
mod session;
mod socket;
mod tls;

use simdb_models::trace::TextRow;

pub use address::{Address, Endpoint, Environment, Protocol, TlsMode};
pub use mysql::{Client as MysqlClient, Greeted, Wishes, connect as connect_to_mysql};
pub use session::{Job, Login, Session};
pub use socket::{Socket, connect, without_delay};
pub use tls::{Tunnel, client_config};

/// What a server sent back for a statement that succeeded.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// The result set, if the statement has one.
    pub rows: Option<Vec<TextRow>>,
    /// The rows returned, or else the rows written.
    pub count: u64,
    /// `rows` as SQL that reads back with the same type. Filled only on request.
    pub literals: Vec<Vec<String>>,
    /// A NULL of each column's type. Filled only on request.
    pub nulls: Vec<String>,
}

/// Why a statement has no [`Answer`].
#[derive(Clone, Debug)]
pub enum Failure {
    /// The server answered with an error, and the connection is still good.
    Sql { code: String, message: String },
    /// The connection is gone, or was never made.
    Lost(String),
}

/// What the two drivers have in common. Each call blocks.
trait Connection {
    /// Runs one or more statements, and gives the answer of the last. It returns only when the
    /// server has finished with them, so any locks that an error frees are free by then.
    fn run(&mut self, sql: &str, literals: bool) -> Result<Answer, Failure>;

    /// Rolls back and frees every lock. PostgreSQL also forgets settings and temporary tables.
    fn reset(&mut self) -> Result<(), Failure>;
}

impl Answer {
    pub fn first_cell(&self) -> Option<&str> {
        self.rows.as_ref()?.first()?.first()?.as_deref()
    }
}

impl Failure {
    /// Whether the server has no such table, column, function or variable. One that it only withholds
    /// is not absent.
    pub fn is_absence(&self) -> bool {
        const POSTGRES: [&str; 4] = ["42P01", "42703", "42883", "42704"];
        const MYSQL: [&str; 5] = ["1146", "1109", "1054", "1305", "1193"];
        matches!(self, Failure::Sql { code, .. } if POSTGRES.contains(&&**code) || MYSQL.contains(&&**code))
    }

    /// A driver's error with its causes, which is where "connection refused" is.
    fn lost(error: &dyn std::error::Error) -> Failure {
        let causes = std::iter::successors(Some(error), |error| error.source());
        Failure::Lost(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::lost(&error)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Failure::Sql { code, message } => write!(f, "{message} (error {code})"),
            Failure::Lost(why) => f.write_str(why),
        }
    }
}
