//! The address of a proxy, written as the user wrote that of the server.

use std::net::SocketAddr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::names::{Use, use_of};
use super::{Address, Environment, Protocol};

/// All but what a URL leaves unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

impl Address {
    /// `DATABASE_URL` and the client library's own variables, for a proxy that speaks no TLS. The URL keeps
    /// the scheme of `written`, and its parameters that tune a driver or a session.
    pub fn redirected(
        &self,
        written: &str,
        environment: &Environment,
        proxy: SocketAddr,
        password: &str,
    ) -> Vec<(&'static str, String)> {
        let is_url = written.find([':', '=']).is_some_and(|at| written[at..].starts_with(':'));
        let written = if is_url { written.trim() } else { "postgres://" };
        let (rest, query) = written.split_once('?').unwrap_or((written, ""));
        let scheme = rest.split_once("://").or(rest.rsplit_once(':')).unwrap_or_default().0;
        let meaning =
            |pair: &str| use_of(pair.split('=').next().unwrap_or_default(), self.protocol);
        let is_kept =
            |pair: &&str| matches!(meaning(pair), Use::Ignored | Use::Honoured("options"));
        let mut parameters: Vec<_> = query.split('&').filter(is_kept).map(str::to_owned).collect();
        // Not every driver takes this parameter, so it is only given to one that has had it.
        let has_mode = query.split('&').any(|pair| pair.starts_with("sslmode="));
        if self.protocol == Protocol::Postgres
            && (has_mode || environment.variable("PGSSLMODE").is_some())
        {
            parameters.push("sslmode=disable".to_owned());
        }
        let [user, database] =
            [&self.user, &self.database].map(|it| utf8_percent_encode(it, ESCAPED));
        let mut login = format!("{user}:{password}@");
        if scheme.starts_with("jdbc:") {
            parameters.extend([format!("user={user}"), format!("password={password}")]);
            login.clear();
        }
        let mark = if parameters.is_empty() { "" } else { "?" };
        let url = format!("{scheme}://{login}{proxy}/{database}{mark}{}", parameters.join("&"));
        let names: &[_] = match self.protocol {
            Protocol::Postgres => {
                &["DATABASE_URL", "PGHOST", "PGPORT", "PGPASSWORD", "PGUSER", "PGDATABASE"]
            }
            Protocol::Mysql => &["DATABASE_URL", "MYSQL_HOST", "MYSQL_TCP_PORT", "MYSQL_PWD"],
        };
        let (host, port) = (proxy.ip().to_string(), proxy.port().to_string());
        let values =
            [url, host, port, password.to_owned(), self.user.clone(), self.database.clone()];
        names.iter().copied().zip(values).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxys_url_keeps_what_the_driver_needs_and_no_secret() {
        let environment = Environment {
            variables: [].into(),
            home: None,
            root: "/nonexistent".into(),
            user: "me".into(),
        };
        for (written, expected) in [
            (
                "postgresql+psycopg://a%40b:secret@db/shop?sslmode=require&application_name=x",
                "postgresql+psycopg://a%40b:once@127.0.0.1:9/shop?application_name=x&sslmode=disable",
            ),
            ("host=db dbname=shop password=a:b?c", "postgres://me:once@127.0.0.1:9/shop"),
            (
                "mysql2://a@db/shop?password=secret&ssl=true&pool=5",
                "mysql2://a:once@127.0.0.1:9/shop?pool=5",
            ),
            (
                "jdbc:mysql://db/shop?user=a&password=secret",
                "jdbc:mysql://127.0.0.1:9/shop?user=a&password=once",
            ),
        ] {
            let address = Address::resolve(written, &environment).unwrap().remove(0);
            let variables =
                address.redirected(written, &environment, "127.0.0.1:9".parse().unwrap(), "once");
            assert_eq!(variables[0].1, expected);
        }
    }
}
