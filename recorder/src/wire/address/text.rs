//! What the user gives as `--url`. Sources: libpq's `conninfo_uri_parse_options` and `conninfo_parse`.
//!
//! These are not the URLs of the web: every part may be missing, and there may be several hosts.

use percent_encoding::percent_decode_str;
use simdb_models::diagnostic::Diagnostic;

use super::Protocol;
use super::names::{Use, use_of};
use super::security::settle_mode;
use super::settings::{Setting, Settings};

const FORM: &str = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE or mysql://…, \
    and percent-encode any of `@/?#%` in the password";

fn malformed(message: &str) -> Diagnostic {
    Diagnostic::new(message).with_help(FORM)
}

/// What a wrong separator has joined to a host, a name or a path would be printed with it.
fn misplaced() -> Diagnostic {
    Diagnostic::new("the address has a setting inside another of its parts").with_help(
        "in a URL write `?` before the first setting and `&` between them; in pairs, a space",
    )
}

fn names_password(text: &str) -> bool {
    ["pass", "pwd"].iter().any(|word| text.to_lowercase().contains(word))
}

fn sets_password(text: &str) -> bool {
    text.rsplit_once('=').is_some_and(|(before, _)| names_password(before))
}

pub fn parse(text: &str) -> Result<Settings, Diagnostic> {
    let text = text.trim();
    let jdbc = text.strip_prefix("jdbc:");
    let has_pairs = text.find([':', '=']).is_some_and(|at| text[at..].starts_with('='));
    let mut settings =
        if has_pairs { pairs(text)? } else { url(jdbc.unwrap_or(text), jdbc.is_some())? };
    // To Prisma, which alone has `sslaccept`, `sslcert` is the authority's.
    if settings.get("sslaccept").is_some()
        && settings.get("sslkey").is_none()
        && let Some(authority) = settings.take("sslcert")
    {
        settings.put("sslrootcert", authority);
    }
    // PostgreSQL's JDBC driver checks everything once it is told to use TLS.
    let verifies = jdbc.is_some() && settings.protocol == Protocol::Postgres;
    settle_mode(&mut settings, verifies)?;
    Ok(settings)
}

fn url(text: &str, is_jdbc: bool) -> Result<Settings, Diagnostic> {
    let (scheme, rest) = text.split_once(':').unwrap_or_default();
    // Frameworks write their driver after a plus sign.
    let mut settings = Settings::new(match scheme.to_lowercase().split('+').next() {
        Some("postgres" | "postgresql" | "postgis" | "pgsql") => Protocol::Postgres,
        Some("mysql" | "mysql2" | "mariadb" | "trilogy") => Protocol::Mysql,
        _ if !text.contains([':', '@', '/']) => {
            return Err(Diagnostic::new("a name alone does not say which kind of server has it")
                .with_help("write postgres:///DATABASE or mysql:///DATABASE"));
        }
        _ => return Err(malformed("the URL is not that of PostgreSQL, MySQL or MariaDB")),
    });
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
        None if is_jdbc && !rest.contains(':') => ("", rest.trim_start_matches('/')),
        None => return Err(malformed("the URL has no `//` after its scheme")),
    };
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let parameters = query.split('&').filter(|it| !it.is_empty());
    let parameters: Vec<_> = parameters.map(|it| it.split_once('=').unwrap_or((it, ""))).collect();
    // The host would be a piece of the password.
    let has_stray_at = |&(name, value): &(&str, &str)| {
        name.contains('@')
            || value.contains('@') && !["user", "username", "password"].contains(&name)
    };
    if database.contains('@') || text.contains('#') || parameters.iter().any(has_stray_at) {
        return Err(malformed("the URL has an `@` or `#` after its host"));
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if [hosts, database].iter().any(|part| part.contains('='))
        || [user, hosts, database].iter().any(|part| sets_password(&decode(part)))
    {
        return Err(misplaced());
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).unzip();
    let ports = if ports.concat().is_empty() { String::new() } else { ports.join(",") };
    let parts = [("user", user), ("password", password), ("dbname", database)];
    for (name, part) in parts.into_iter().chain([("host", &*hosts.join(",")), ("port", &ports)]) {
        if !part.is_empty() {
            settings
                .put(name, Setting { value: decode(part), origin: format!("the URL's {name}") });
        }
    }
    let decode_value = |value: &str| decode(&value.replace('+', if is_jdbc { " " } else { "+" }));
    let decoded = parameters.into_iter().map(|(name, value)| (decode(name), decode_value(value)));
    add_parameters(settings, decoded)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.strip_prefix(':').unwrap_or(port)),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}

/// A misspelt `sslmode` must not pass. After a password, a name may be the rest of that.
fn add_parameters(
    mut settings: Settings,
    parameters: impl IntoIterator<Item = (String, String)>,
) -> Result<Settings, Diagnostic> {
    let mut follows_password = false;
    for (name, value) in parameters {
        if use_of(&name, settings.protocol) != Use::Honoured("password") && sets_password(&value) {
            return Err(misplaced());
        }
        follows_password |= names_password(&name);
        if !settings.set(&name, &value, format!("`{name}` in the URL"))? {
            let named = if follows_password { String::new() } else { format!(", `{name}`") };
            let message = format!("the URL has a parameter that simdb does not know{named}");
            return Err(
                Diagnostic::new(message).with_help("docs/connecting.md lists those that it does")
            );
        }
    }
    Ok(settings)
}

/// Such as `host=db password='it\'s'`.
fn pairs(mut text: &str) -> Result<Settings, Diagnostic> {
    let malformed = |message| {
        Diagnostic::new(message)
            .with_help("write host=HOST dbname='MY DATABASE' and so on, or a URL")
    };
    let mut pairs = Vec::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=').ok_or_else(|| malformed("a setting has no `=`"))?;
        let mut chars = rest.trim_start().chars();
        let is_quoted = chars.as_str().starts_with('\'') && chars.next().is_some();
        let mut value = String::new();
        loop {
            match chars.next() {
                None if is_quoted => return Err(malformed("a setting's quote has no end")),
                None => break,
                Some('\\') => value.extend(chars.next()),
                Some('\'') if is_quoted => break,
                Some(space) if space.is_whitespace() && !is_quoted => break,
                Some(other) => value.push(other),
            }
        }
        pairs.push((name.trim().to_owned(), value));
        text = chars.as_str().trim_start();
    }
    add_parameters(Settings::new(Protocol::Postgres), pairs)
}
