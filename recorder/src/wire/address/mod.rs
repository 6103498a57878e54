//! Where a server is and how to log in, found as `psql` and `mysql` find it.
//!
//! ```text
//! text         a URL, a JDBC URL or libpq's `key=value` pairs
//! settings     what each source says, the first that has a setting winning
//!   names      which settings are honoured, which are refused, and which have no effect
//! libpq        then service files, PG* variables, ~/.postgresql and ~/.pgpass
//! option_file  or MySQL's option files and variables
//! security     the TLS options that come of all that
//! redirect     the same address, but for a proxy in front of the server
//! ```
//!
//! No message here quotes a value: in a malformed URL, any part may be the password.

mod libpq;
mod names;
mod option_file;
mod redirect;
mod security;
mod settings;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use simdb_models::diagnostic::Diagnostic;

pub use security::{Authority, Tls, TlsMode};
use settings::Settings;

/// The wire protocol to speak. MariaDB speaks MySQL's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Postgres,
    Mysql,
}

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Tcp(String, u16),
    /// The path of a Unix socket.
    Socket(PathBuf),
}

/// A server and the account to log in with. It has no `Debug`, and displays as its endpoint, so
/// that the password cannot be printed by mistake.
#[derive(Clone)]
pub struct Address {
    pub protocol: Protocol,
    pub endpoint: Endpoint,
    /// The name that the server's certificate must have.
    pub host: String,
    pub user: String,
    pub password: Option<String>,
    /// Why a password that the user has stored is not used.
    pub unused_password: Option<String>,
    pub database: String,
    pub tls: Tls,
    /// PostgreSQL's `options`, for the start of each session.
    pub options: String,
    /// Whether MySQL may ask for the password as it is, as it does for PAM and LDAP.
    pub allows_cleartext: bool,
    /// The RSA key for sending MySQL the password without TLS. Without it, the server is asked for one.
    pub server_key: Option<PathBuf>,
}

/// What a process is given besides its arguments.
pub struct Environment {
    variables: HashMap<String, String>,
    home: Option<PathBuf>,
    /// Where `etc`, `run` and `tmp` are.
    root: PathBuf,
    user: String,
}

impl Environment {
    pub fn of_process() -> Environment {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Environment {
            variables: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
            home: std::env::home_dir(),
            root: "/".into(),
            user: whoami::username().unwrap_or_default(),
        }
    }

    /// An empty variable counts as none.
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The first of these system paths that exists, or else the first.
    fn first_existing(&self, paths: &[String]) -> PathBuf {
        let mut all = paths.iter().map(|path| self.root.join(path));
        all.find(|path| path.exists()).unwrap_or_else(|| self.root.join(&paths[0]))
    }
}

impl Address {
    /// The servers to try, in order. There is at least one.
    pub fn resolve(text: &str, environment: &Environment) -> Result<Vec<Address>, Diagnostic> {
        let settings = text::parse(text)?;
        match settings.protocol {
            Protocol::Postgres => libpq::resolve(settings, environment),
            Protocol::Mysql => option_file::resolve(settings, environment),
        }
    }

    /// Says that a login here has failed, and what may help.
    pub fn unreachable(&self, why: &dyn fmt::Display) -> Diagnostic {
        let message = format!("cannot connect to {self}: {why}");
        let help = match message.contains("UnknownIssuer") {
            true => Some("give the authority that signed it, as sslrootcert=FILE".to_owned()),
            false => self.unused_password.clone(),
        };
        Diagnostic { help, ..Diagnostic::environment(message) }
    }

    /// What all the hosts of these settings have in common.
    fn new(
        settings: &Settings,
        environment: &Environment,
        (host, endpoint): (&str, Endpoint),
        tls: Tls,
    ) -> Result<Address, Diagnostic> {
        let owned = |name| settings.value(name).map(str::to_owned);
        Ok(Address {
            protocol: settings.protocol,
            endpoint,
            host: host.to_owned(),
            user: owned("user").unwrap_or_else(|| environment.user.clone()),
            password: owned("password"),
            unused_password: None,
            database: owned("dbname").unwrap_or_default(),
            tls,
            options: owned("options").unwrap_or_default(),
            allows_cleartext: settings.flag("enablecleartextplugin")? == Some(true),
            server_key: settings.value("serverpublickeypath").map(PathBuf::from),
        })
    }
}

/// A file's mode and owner, where the system has those.
fn mode_and_owner(path: &Path) -> Option<(u32, u32)> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        path.metadata().ok().map(|file| (file.mode(), file.uid()))
    }
    #[cfg(not(unix))]
    path.metadata().ok().and(None)
}

/// A file of settings, without a byte-order mark, and with every line ending in `\n`.
fn read_text(path: &Path) -> std::io::Result<String> {
    let bytes = std::fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.endpoint {
            Endpoint::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Endpoint::Tcp(host, port) => write!(f, "{host}:{port}"),
            Endpoint::Socket(path) => write!(f, "{}", path.display()),
        }
    }
}
