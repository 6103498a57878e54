//! What the `mysql` and `mariadb` clients add to an address: option files, then variables, then
//! defaults. Source: `search_default_file_with_ext`.

use std::path::{Path, PathBuf};

use simdb_models::diagnostic::Diagnostic;

use super::names::MYSQL_VARIABLES;
use super::security::settle_mode;
use super::settings::Settings;
use super::{Address, Endpoint, Environment, Protocol, Tls, TlsMode, mode_and_owner, read_text};

const PORT: u16 = 3306;
const GROUPS: [&str; 5] = ["client", "mysql", "client-server", "client-mariadb", "mariadb-client"];
const SOCKETS: [&str; 3] =
    ["var/run/mysqld/mysqld.sock", "var/lib/mysql/mysql.sock", "tmp/mysql.sock"];

/// The clients' own limit.
const MAX_INCLUDE_DEPTH: u32 = 10;

pub fn resolve(
    mut settings: Settings,
    environment: &Environment,
) -> Result<Vec<Address>, Diagnostic> {
    // In a URL `localhost` is a name like any other, and a socket is meant if it names one.
    let (has_host, has_socket) = (settings.get("host").is_some(), settings.get("socket").is_some());
    let has_port = settings.get("port").is_some();
    let mut files = option_files(environment)?;
    if settings.get("user").is_some()
        && files.value("user").is_some_and(|own| Some(own) != settings.value("user"))
    {
        files.take("password");
    }
    let insists = settings.get("sslrootcert").is_some();
    settings.fall_back_on(files);
    settings.fall_back_on(Settings::of_variables(Protocol::Mysql, &MYSQL_VARIABLES, environment)?);
    settings.refuse_unsupported()?;
    let insists = insists || settings.get("sslmode").is_none();
    let mut tls = Tls::of(&settings, None, insists)?;
    let protocol = settings.choose("protocol", &[("tcp", false), ("socket", true)])?;
    let hosts = settings.value("host").unwrap_or("localhost");
    let is_local = !has_host && !has_port && protocol.unwrap_or(cfg!(unix) && hosts == "localhost");
    if has_socket || is_local || hosts.starts_with('/') {
        let named = Some(hosts).filter(|host| host.starts_with('/')).or(settings.value("socket"));
        let usual = || environment.first_existing(&SOCKETS.map(str::to_owned));
        let endpoint = Endpoint::Socket(named.map_or_else(usual, PathBuf::from));
        // Nobody can listen in there, so the clients use TLS only if they must.
        if tls.mode < TlsMode::Require {
            tls.mode = TlsMode::Disable;
        }
        return Ok(vec![Address::new(&settings, environment, ("localhost", endpoint), tls)?]);
    }
    let address = |(index, host): (usize, &str)| {
        let endpoint = Endpoint::Tcp(host.to_owned(), settings.port(index)?.unwrap_or(PORT));
        Address::new(&settings, environment, (host, endpoint), tls.clone())
    };
    hosts.split(',').enumerate().map(address).collect()
}

/// A later file overrides an earlier one.
fn option_files(environment: &Environment) -> Result<Settings, Diagnostic> {
    let system = ["etc/my.cnf", "etc/mysql/my.cnf"].map(|file| environment.root.join(file));
    let installed = environment.variable("MARIADB_HOME").or(environment.variable("MYSQL_HOME"));
    let installed = installed.map(|folder| Path::new(folder).join("my.cnf"));
    let own = environment.home.as_ref().map(|home| home.join(".my.cnf"));
    let suffix = environment.variable("MYSQL_GROUP_SUFFIX").unwrap_or_default();
    let mut settings = Settings::new(Protocol::Mysql);
    for file in system.into_iter().chain(installed).chain(own) {
        let mut later = Settings::new(Protocol::Mysql);
        read(&file, suffix, 0, &mut later)?;
        settle_mode(&mut later, false)?;
        later.fall_back_on(settings);
        settings = later;
    }
    Ok(settings)
}

/// Like the clients, it passes over a file that it cannot read, or that anyone can write.
fn read(file: &Path, suffix: &str, depth: u32, settings: &mut Settings) -> Result<(), Diagnostic> {
    let is_open = mode_and_owner(file).is_some_and(|(mode, _)| mode & 0o002 != 0);
    let Some(text) = read_text(file).ok().filter(|_| !is_open) else { return Ok(()) };
    let mut is_for_clients = false;
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let place = || format!("{}:{number}", file.display());
        if let Some(directive) = line.strip_prefix('!') {
            if depth == MAX_INCLUDE_DEPTH {
                let message = format!("{}: includes are nested more than {depth} deep", place());
                return Err(Diagnostic::new(message).with_help("does a file include itself?"));
            }
            included(directive)
                .iter()
                .try_for_each(|file| read(file, suffix, depth + 1, settings))?;
        } else if let Some((group, _)) =
            line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            let group = group.trim();
            let is = |name: &str| GROUPS.iter().any(|own| own.eq_ignore_ascii_case(name));
            is_for_clients = is(group) || group.strip_suffix(suffix).is_some_and(is);
        } else if is_for_clients && !line.is_empty() && !line.starts_with(['#', ';']) {
            let (name, value) = option(without_comment(line));
            let origin = format!("`{name}` at {}", place());
            // The clients have many options that do not bear on connecting.
            if !settings.set(&name, &value, origin.clone())?
                && name.starts_with("ssl")
                && !name.starts_with("ssl-session")
            {
                return Err(Diagnostic::new(format!(
                    "{origin} is an option that simdb does not know"
                )));
            }
        }
    }
    Ok(())
}

fn included(directive: &str) -> Vec<PathBuf> {
    match directive.split_once(char::is_whitespace) {
        Some(("include", file)) => vec![file.trim().into()],
        Some(("includedir", folder)) => {
            let entries = std::fs::read_dir(folder.trim()).into_iter().flatten().flatten();
            let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
            files.retain(|file| file.extension().is_some_and(|extension| extension == "cnf"));
            files.sort();
            files
        }
        _ => Vec::new(),
    }
}

fn without_comment(line: &str) -> &str {
    let (mut quote, mut is_escaped) = (None, false);
    for (at, next) in line.char_indices() {
        match next {
            '#' if quote.is_none() => return &line[..at],
            '\'' | '"' if !is_escaped && quote.is_none() => quote = Some(next),
            _ if !is_escaped && quote == Some(next) => quote = None,
            _ => {}
        }
        is_escaped = quote.is_some() && next == '\\' && !is_escaped;
    }
    line
}

/// A name that stands alone is a switch, but `password` alone asks for a prompt.
fn option(line: &str) -> (String, String) {
    let (name, value) =
        line.split_once('=').map_or((line, None), |(name, value)| (name, Some(value)));
    let name = name.trim().to_lowercase().replace('_', "-");
    let name = name.trim_start_matches("loose-");
    let off = name.strip_prefix("skip-").or(name.strip_prefix("disable-"));
    let (name, value) = match (value, off) {
        (Some(value), _) => (name, unquoted(value.trim())),
        (None, Some(name)) => (name, "0".to_owned()),
        (None, None) if name == "enable-ssl" => ("ssl", "1".to_owned()),
        (None, None) if matches!(name, "password" | "password1") => (name, String::new()),
        (None, None) => (name, "1".to_owned()),
    };
    (name.to_owned(), value)
}

fn unquoted(value: &str) -> String {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let (mut text, mut chars) =
        (String::new(), inside('"').or(inside('\'')).unwrap_or(value).chars());
    while let Some(next) = chars.next() {
        match (next == '\\').then(|| chars.next()).flatten() {
            None => text.push(next),
            Some('n') => text.push('\n'),
            Some('t') => text.push('\t'),
            Some('r') => text.push('\r'),
            Some('b') => text.push('\u{8}'),
            Some('s') => text.push(' '),
            Some(same @ ('\\' | '\'' | '"')) => text.push(same),
            Some(other) => text.extend([next, other]),
        }
    }
    text
}
