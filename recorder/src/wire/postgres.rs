//! The PostgreSQL driver.

use std::error::Error;
use std::net::IpAddr;

use postgres::config::{ChannelBinding, SslMode, SslNegotiation};
use postgres::error::{Severity, SqlState};
use postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Endpoint, TlsMode};
use super::session::{LockReport, Login};
use super::{Answer, Connection, Failure, tls};

/// Connects with the scratch schema as the whole search path. Notices of lock waits go to `report`.
/// `route` gives the endpoint for one attempt.
pub fn connect(
    login: &Login,
    route: impl Fn() -> Result<Endpoint, Failure>,
    report: &LockReport,
) -> Result<Client, Failure> {
    let mut tls = tls::client_config(&login.address.tls)?;
    tls.alpn_protocols = vec![b"postgresql".to_vec()];
    let tls = MakeRustlsConnect::new(tls);
    let attempt = |mode| {
        let mut config = config(login, &route()?, report.clone());
        Ok::<_, Failure>(config.ssl_mode(mode).connect(tls.clone()))
    };
    let (first, second) = match login.address.tls.mode {
        TlsMode::Disable => (SslMode::Disable, None),
        TlsMode::Allow => (SslMode::Disable, Some(SslMode::Require)),
        TlsMode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
        _ => (SslMode::Require, None),
    };
    match (attempt(first)?, second) {
        (Err(why), Some(second)) if may_depend_on_tls(&why) => attempt(second)?.or(Err(why)),
        (connected, _) => connected,
    }
    .map_err(failure)
}

/// The handshake has failed, or `pg_hba.conf` has no line for this kind of connection. libpq also
/// tries again after a wrong password, which could send that in the clear.
fn may_depend_on_tls(error: &postgres::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

fn config(login: &Login, endpoint: &Endpoint, report: LockReport) -> Config {
    let address = &login.address;
    // Given at start-up these outrank the role's settings and the user's options, and are what RESET
    // goes back to.
    let own = [("search_path", login.scratch.as_str()), ("simdb.scratch", &login.scratch)];
    let own = own.iter().chain(&login.startup).map(|(name, value)| format!(" -c {name}={value}"));
    let options = address.options.clone() + &own.collect::<String>();
    let mut config = Config::new();
    config
        .user(&address.user)
        .dbname(&address.database)
        .application_name(&login.scratch)
        .options(options.trim_start())
        .channel_binding(match address.tls.channel_binding {
            Some(true) => ChannelBinding::Require,
            None => ChannelBinding::Prefer,
            Some(false) => ChannelBinding::Disable,
        })
        .notice_callback(move |notice| {
            if notice.routine() == Some("ProcSleep") {
                report.set(notice.message());
            }
        });
    match endpoint {
        Endpoint::Tcp(host, port) => {
            config.host(&address.host).port(*port);
            if let Ok(number) = host.parse::<IpAddr>() {
                config.hostaddr(number);
            }
        }
        // The driver takes the folder, and the port with which the socket's name ends.
        Endpoint::Socket(path) => {
            let port = path.extension().and_then(|port| port.to_str()?.parse().ok());
            let folder = path.parent().unwrap_or(path);
            config.host(&folder.to_string_lossy()).port(port.unwrap_or_default());
        }
    }
    if let Some(password) = &address.password {
        config.password(password);
    }
    if address.tls.is_direct {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    config
}

impl Connection for Client {
    fn run(&mut self, sql: &str, literals: bool) -> Result<Answer, Failure> {
        let messages = self.simple_query(sql).map_err(failure);
        if let Err(Failure::Sql { .. }) = messages {
            // An error is sent before the transaction is undone and its locks are freed
            // (`PostgresMain`). The answer to an empty statement comes after.
            self.batch_execute("").map_err(failure)?;
        }
        let mut answer = Answer::default();
        let mut rows = None;
        for message in messages? {
            match message {
                SimpleQueryMessage::RowDescription(_) => rows = Some(Vec::new()),
                SimpleQueryMessage::Row(row) => {
                    let cells = (0..row.len()).map(|column| row.get(column).map(str::to_owned));
                    rows.get_or_insert_default().push(cells.collect());
                }
                SimpleQueryMessage::CommandComplete(count) => {
                    (answer.rows, answer.count) = (rows.take(), count)
                }
                _ => {}
            }
        }
        if let Some(rows) = answer.rows.as_ref().filter(|_| literals) {
            // The driver hides the types of a text result. Describing the statement afterwards
            // takes no lock and no snapshot that running it has not taken.
            let statement = self.prepare(sql).map_err(failure)?;
            let types: Vec<_> =
                statement.columns().iter().map(|column| column.type_().name()).collect();
            answer.nulls = types.iter().map(|ty| literal(None, ty)).collect();
            let typed = |row: &Vec<Option<String>>| {
                row.iter().zip(&types).map(|(cell, ty)| literal(cell.as_deref(), ty)).collect()
            };
            answer.literals = rows.iter().map(typed).collect();
        }
        Ok(answer)
    }

    /// DISCARD ALL would also drop the driver's own prepared statements.
    fn reset(&mut self) -> Result<(), Failure> {
        let sql = "ROLLBACK; CLOSE ALL; RESET ALL; DISCARD TEMP; DISCARD SEQUENCES; \
            SELECT pg_advisory_unlock_all()";
        self.batch_execute(sql).map_err(failure)
    }
}

fn literal(text: Option<&str>, ty: &str) -> String {
    let value = text.map_or("NULL".to_owned(), |text| format!("'{}'", text.replace('\'', "''")));
    format!("({value}::\"{}\")", ty.replace('"', "\"\""))
}

fn failure(error: postgres::Error) -> Failure {
    match error.as_db_error() {
        Some(error) if error.parsed_severity() == Some(Severity::Error) => Failure::Sql {
            code: error.code().code().to_owned(),
            message: error.message().to_owned(),
        },
        Some(fatal) => Failure::Lost(fatal.message().to_owned()),
        None => Failure::lost(&error),
    }
}
