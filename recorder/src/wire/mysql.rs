//! The driver for MySQL and MariaDB.

use std::net::SocketAddr;

use mysql::consts::{CapabilityFlags, ColumnType};
use mysql::prelude::Queryable;
use mysql::{ClientIdentity, Column, Conn, DriverError, Error, OptsBuilder, SslOpts, Value};

use super::address::{Address, Tls, TlsMode};
use super::{Answer, Connection, Failure};

/// The errors that end a connection: the server is shutting down, has killed it, or has timed it
/// out.
const FATAL_ERRORS: [u16; 3] = [1053, 1927, 4031];

/// The number of the character set `binary`.
const BINARY: u16 = 63;

/// Connects without selecting a database, not even the URL's, so that a name without a qualifier
/// cannot mean one of the user's tables. `relay` starts a proxy for one attempt, if one is wanted.
pub fn connect(
    address: &Address,
    relay: impl Fn() -> Result<Option<SocketAddr>, Failure>,
) -> Result<Conn, Failure> {
    let connected = match Conn::new(options(address, relay()?).ssl_opts(tls_options(&address.tls)))
    {
        Err(Error::DriverError(DriverError::TlsNotSupported))
            if address.tls.mode == TlsMode::Prefer =>
        {
            Conn::new(options(address, relay()?))
        }
        connected => connected,
    };
    connected.map_err(failure)
}

fn options(address: &Address, proxy: Option<SocketAddr>) -> OptsBuilder {
    OptsBuilder::new()
        .ip_or_hostname(
            Some(proxy.map_or(address.host.clone(), |proxy| proxy.ip().to_string()))
                .filter(|_| !address.is_socket()),
        )
        .tcp_port(proxy.map_or(address.port, |proxy| proxy.port()))
        .socket(Some(&address.host).filter(|_| address.is_socket()))
        .prefer_socket(false)
        .user(Some(&address.user))
        .pass(address.password.as_ref())
        .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS)
}

fn tls_options(tls: &Tls) -> Option<SslOpts> {
    let identity = tls.certificate.clone().zip(tls.key.clone());
    let options = SslOpts::default()
        .with_root_cert_path(tls.authority.clone())
        .with_client_identity(identity.map(|(chain, key)| ClientIdentity::new(chain, key)))
        .with_danger_accept_invalid_certs(tls.mode < TlsMode::VerifyCa)
        .with_danger_skip_domain_validation(tls.mode < TlsMode::VerifyFull);
    (tls.mode != TlsMode::Disable).then_some(options)
}

impl Connection for Conn {
    fn run(&mut self, sql: &str, literals: bool) -> Result<Answer, Failure> {
        let mut results = self.query_iter(sql).map_err(failure)?;
        let mut answer = Answer::default();
        while let Some(result) = results.iter() {
            let columns = result.columns().as_ref().to_vec();
            answer.count = result.affected_rows();
            let rows = result.map(|row| row.map(mysql::Row::unwrap));
            let rows: Vec<_> = rows.collect::<Result<_, _>>().map_err(failure)?;
            // CALL ends with a result that has no columns.
            if columns.is_empty() {
                continue;
            }
            answer.count = rows.len() as u64;
            answer.rows = Some(rows.iter().map(|row| row.iter().map(text).collect()).collect());
            if literals {
                let typed = |row: &Vec<Value>| row.iter().zip(&columns).map(literal).collect();
                answer.literals = rows.iter().map(typed).collect();
                answer.nulls = vec!["NULL".to_owned(); columns.len()];
            }
        }
        Ok(answer)
    }

    /// Not COM_RESET_CONNECTION: after it a session of MySQL 9.6 checks foreign keys in InnoDB and
    /// no longer in the SQL layer, which takes other locks and gives other errors.
    fn reset(&mut self) -> Result<(), Failure> {
        let sql = "ROLLBACK; UNLOCK TABLES; DO RELEASE_ALL_LOCKS(), LAST_INSERT_ID(0)";
        self.run(sql, false).map(drop)
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        _ => None,
    }
}

/// SQL that gives this cell's value with its column's type, for use in place of a variable.
fn literal((value, column): (&Value, &Column)) -> String {
    use ColumnType::*;
    let Value::Bytes(bytes) = value else { return "NULL".to_owned() };
    let text = String::from_utf8_lossy(bytes);
    let quoted = value.as_sql(false);
    let hex =
        || format!("x'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    match column.column_type() {
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE if !text.contains('e') => format!("({text}e0)"),
        MYSQL_TYPE_BIT => format!("({} + 0)", hex()),
        MYSQL_TYPE_DATE => format!("CAST({quoted} AS DATE)"),
        MYSQL_TYPE_TIME => format!("TIME {quoted}"),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => format!("TIMESTAMP {quoted}"),
        MYSQL_TYPE_JSON => format!("CAST({quoted} AS JSON)"),
        // LIMIT takes only bare digits.
        ty if ty.is_numeric_type() && text.starts_with('-') => format!("({text})"),
        ty if ty.is_numeric_type() => text.into_owned(),
        _ if column.character_set() == BINARY => format!("_binary {}", hex()),
        _ => quoted,
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::MySqlError(error) if FATAL_ERRORS.contains(&error.code) => {
            Failure::Lost(error.message)
        }
        Error::MySqlError(error) => {
            Failure::Sql { code: error.code.to_string(), message: error.message }
        }
        Error::IoError(error) => Failure::lost(&error),
        Error::DriverError(error) => Failure::lost(&error),
        Error::CodecError(error) => Failure::lost(&error),
        other => Failure::lost(&other),
    }
}
