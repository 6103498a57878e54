//! The PostgreSQL driver.

use std::net::SocketAddr;

use postgres::config::{ChannelBinding, SslMode};
use postgres::error::Severity;
use postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::TlsMode;
use super::session::{LockReport, Login};
use super::{Answer, Connection, Failure, tls};

/// Connects with the scratch schema as the whole search path. Notices of lock waits go to `report`.
pub fn connect(
    login: &Login,
    proxy: Option<SocketAddr>,
    report: LockReport,
) -> Result<Client, Failure> {
    let address = &login.address;
    let own = [("search_path", login.scratch.as_str()), ("simdb.scratch", &login.scratch)];
    let settings =
        own.iter().chain(&login.startup).map(|(name, value)| format!("-c {name}={value}"));
    let mut config = Config::new();
    config
        .host(&address.host)
        .port(proxy.map_or(address.port, |proxy| proxy.port()))
        .user(&address.user)
        .application_name(&login.scratch)
        // Given at start-up it outranks the role's settings, and is what RESET goes back to.
        .options(&settings.collect::<Vec<_>>().join(" "))
        .ssl_mode(match address.tls.mode {
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        })
        .notice_callback(move |notice| {
            if notice.routine() == Some("ProcSleep") {
                report.set(notice.message());
            }
        });
    if let Some(proxy) = proxy {
        config.hostaddr(proxy.ip());
    }
    if let Some(password) = &address.password {
        config.password(password);
    }
    if !address.database.is_empty() {
        config.dbname(&address.database);
    }
    if address.tls.channel_binding {
        config.channel_binding(ChannelBinding::Require);
    }
    let tls = tls::client_config(&address.tls)
        .map_err(|why| Failure::Lost(format!("cannot read the certificates in the URL: {why}")))?;
    config.connect(MakeRustlsConnect::new(tls)).map_err(failure)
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
