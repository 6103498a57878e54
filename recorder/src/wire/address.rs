//! Where a server is and how to log in, read from a URL.
//!
//! No message here quotes the URL: when it is malformed, any part of it may be the password.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use simdb_models::diagnostic::Diagnostic;
use url::{Host, Url};

/// The wire protocol to speak. MariaDB speaks MySQL's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Postgres,
    Mysql,
}

/// How much TLS is asked for, least first. These are the modes that libpq and MySQL's client have
/// in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disable,
    #[default]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The TLS options of a URL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    pub mode: TlsMode,
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub channel_binding: bool,
}

/// A server and the account to log in with. It has no `Debug`, and displays as host and port, so
/// that the password cannot be printed by mistake.
#[derive(Clone)]
pub struct Address {
    pub protocol: Protocol,
    /// A name, an IP address, or the path of a Unix socket (on PostgreSQL, of its folder).
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub tls: Tls,
}

const FORM: &str = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE or mysql://…, \
    and percent-encode any of `@/?#%` in the password";

fn malformed(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(message).with_help(FORM)
}

impl Address {
    pub fn parse(url: &str) -> Result<Address, Diagnostic> {
        let url =
            Url::parse(url).map_err(|why| malformed(format!("the URL is malformed: {why}")))?;
        // Frameworks write their driver after a plus sign.
        let (protocol, port, password_variable) = match url.scheme().split('+').next() {
            Some("postgres" | "postgresql") => (Protocol::Postgres, 5432, "PGPASSWORD"),
            Some("mysql" | "mysql2" | "mariadb") => (Protocol::Mysql, 3306, "MYSQL_PWD"),
            _ => return Err(malformed("the URL is not that of PostgreSQL, MySQL or MariaDB")),
        };
        if url[url::Position::BeforePath..].contains(['@', '#']) {
            return Err(malformed("the URL has an `@` or `#` after its host"));
        }
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut address = Address {
            protocol,
            host: match url.host() {
                Some(Host::Ipv6(ip)) => ip.to_string(),
                _ => decode(url.host_str().unwrap_or_default()),
            },
            port: url.port().unwrap_or(port),
            user: decode(url.username()),
            password: url.password().map(decode).or_else(|| std::env::var(password_variable).ok()),
            database: decode(url.path().trim_start_matches('/')),
            tls: Tls::default(),
        };
        for parameter in url.query().unwrap_or_default().split_terminator('&') {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            address.set(&name.to_lowercase().replace(['-', '_'], ""), decode(value))?;
        }
        address.checked()
    }

    fn set(&mut self, parameter: &str, value: String) -> Result<(), Diagnostic> {
        match parameter {
            "host" | "socket" => self.host = value,
            "port" => self.port = value.parse().map_err(|_| malformed("the port is no number"))?,
            "user" => self.user = value,
            "password" => self.password = Some(value),
            "dbname" => self.database = value,
            "sslmode" => self.tls.mode = TlsMode::parse(&value)?,
            "sslrootcert" if value == "system" => self.tls.mode = TlsMode::VerifyFull,
            "sslrootcert" | "sslca" => self.tls.authority = Some(value.into()),
            "sslcert" => self.tls.certificate = Some(value.into()),
            "sslkey" => self.tls.key = Some(value.into()),
            "channelbinding" => self.tls.channel_binding = value == "require",
            // An application's URL may have these, and the recorder has its own values for them.
            "schema" | "applicationname" | "connecttimeout" | "charset" => {}
            // A misspelt `sslmode` must not pass.
            _ => {
                return Err(Diagnostic::new("the URL has a parameter that simdb does not know").with_help(
                    "it knows sslmode, sslrootcert, sslcert, sslkey, channel_binding, host, port, \
                     user, password and dbname",
                ));
            }
        }
        Ok(())
    }

    fn checked(mut self) -> Result<Address, Diagnostic> {
        let tls = &mut self.tls;
        // Both servers' own clients take a named authority as the wish to check against it.
        if tls.authority.is_some() && tls.mode != TlsMode::Disable {
            tls.mode = tls.mode.max(TlsMode::VerifyCa);
        }
        if tls.mode == TlsMode::VerifyCa && tls.authority.is_none() {
            return Err(
                Diagnostic::new("`verify-ca` needs an authority").with_help("add sslrootcert=FILE")
            );
        }
        if tls.certificate.is_some() != tls.key.is_some() {
            return Err(Diagnostic::new("`sslcert` and `sslkey` go together"));
        }
        if self.host.is_empty() || self.user.is_empty() {
            return Err(malformed("the URL needs a host and a user"));
        }
        Ok(self)
    }

    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }
}

impl TlsMode {
    fn parse(text: &str) -> Result<TlsMode, Diagnostic> {
        match text.to_lowercase().replace('_', "-").as_str() {
            "disable" | "disabled" => Ok(TlsMode::Disable),
            "allow" | "prefer" | "preferred" => Ok(TlsMode::Prefer),
            "require" | "required" => Ok(TlsMode::Require),
            "verify-ca" => Ok(TlsMode::VerifyCa),
            "verify-full" | "verify-identity" => Ok(TlsMode::VerifyFull),
            _ => Err(Diagnostic::new("the URL's `sslmode` is unknown")
                .with_help("choose from disable, prefer, require, verify-ca and verify-full")),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_escapes_and_either_servers_spelling_of_tls() {
        let address =
            Address::parse("postgresql+psycopg://ann:p%40ss%2F@[::1]/shop?sslmode=require")
                .unwrap();
        assert_eq!((address.host.as_str(), address.port), ("::1", 5432));
        assert_eq!(address.password.as_deref(), Some("p@ss/"));
        assert_eq!(address.tls.mode, TlsMode::Require);
        let address =
            Address::parse("mysql://ann@db:3307?ssl-mode=REQUIRED&ssl-ca=ca.pem").unwrap();
        assert_eq!((address.protocol, address.tls.mode), (Protocol::Mysql, TlsMode::VerifyCa));
    }

    #[test]
    fn no_malformed_url_gives_its_password_away() {
        for url in [
            "postgres://ann:4711/secret@db/shop",
            "postgres://ann:4711?secret@db/shop",
            "postgres://ann:4711#secret@db/shop",
            "postgres://ann:secret/db",
            "postgres://ann@db/shop?password=a&secret",
            "postgres://ann@db/shop?sslmode=secret",
            "secret:4711@db",
            "host=db password=secret",
        ] {
            let message = Address::parse(url).err().expect(url).to_string();
            assert!(!message.contains("secret") && !message.contains("4711"), "{message}");
        }
    }
}
