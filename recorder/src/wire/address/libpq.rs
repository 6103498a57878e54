//! What libpq adds to an address: a service's settings, then variables, then defaults and a stored
//! password. Sources: `conninfo_add_defaults`, `parseServiceFile` and `passwordFromFile`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use simdb_models::diagnostic::Diagnostic;

use super::names::POSTGRES_VARIABLES;
use super::security::settle_mode;
use super::settings::Settings;
use super::{Address, Endpoint, Environment, Protocol, Tls, TlsMode, mode_and_owner, read_text};

const PORT: u16 = 5432;

/// Which of these a libpq looks in depends on who built it.
const SOCKET_FOLDERS: [&str; 3] = ["var/run/postgresql", "run/postgresql", "tmp"];

pub fn resolve(
    mut settings: Settings,
    environment: &Environment,
) -> Result<Vec<Address>, Diagnostic> {
    let insists = settings.get("sslrootcert").is_some();
    if let Some(folder) = settings.take("socket") {
        settings.put("host", folder);
    }
    if let Some(name) = settings.value("service").or(environment.variable("PGSERVICE")) {
        let service = service(name, environment)?;
        settings.fall_back_on(service);
    }
    let mut variables =
        Settings::of_variables(Protocol::Postgres, &POSTGRES_VARIABLES, environment)?;
    settle_mode(&mut variables, false)?;
    settings.fall_back_on(variables);
    settings.refuse_unsupported()?;
    settings.allow_only("targetsessionattrs", "any read-write primary prefer-standby")?;
    settings.allow_only("minprotocolversion", "3.0")?;
    settings.allow_only("requireauth", "none")?;
    settings.allow_only("replication", "0 false off no")?;
    let tls = Tls::of(&settings, own_file(environment, ".postgresql", "").as_deref(), insists)?;
    let list = |name| settings.value(name).map_or(Vec::new(), |list| list.split(',').collect());
    let (hosts, numbers): (Vec<&str>, Vec<&str>) = (list("host"), list("hostaddr"));
    if !hosts.is_empty() && !numbers.is_empty() && hosts.len() != numbers.len() {
        return Err(Diagnostic::new("`host` and `hostaddr` are lists of different lengths"));
    }
    let address = |index: usize| {
        let [host, number] =
            [&hosts, &numbers].map(|list| list.get(index).map_or("", |it| it.trim()));
        address(
            &settings,
            environment,
            (host, number, settings.port(index)?.unwrap_or(PORT)),
            tls.clone(),
        )
    };
    (0..hosts.len().max(numbers.len()).max(1)).map(address).collect()
}

/// `number` is the IP address to connect to, if `host` is only the name to check.
fn address(
    settings: &Settings,
    environment: &Environment,
    (host, number, port): (&str, &str, u16),
    mut tls: Tls,
) -> Result<Address, Diagnostic> {
    let socket = format!(".s.PGSQL.{port}");
    let usual =
        environment.first_existing(&SOCKET_FOLDERS.map(|folder| format!("{folder}/{socket}")));
    let endpoint = match host {
        _ if number.parse::<IpAddr>().is_ok() => Endpoint::Tcp(number.to_owned(), port),
        _ if !number.is_empty() => return Err(Diagnostic::new("`hostaddr` is not an IP address")),
        "" if cfg!(unix) => Endpoint::Socket(usual.clone()),
        "" => Endpoint::Tcp("localhost".to_owned(), port),
        folder if folder.starts_with('/') => Endpoint::Socket(Path::new(folder).join(socket)),
        name => Endpoint::Tcp(name.to_owned(), port),
    };
    if let Endpoint::Socket(_) = endpoint {
        // libpq uses no TLS on a Unix socket, whatever the mode.
        (tls.mode, tls.is_direct) = (TlsMode::Disable, false);
        settings.allow_only("requirepeer", "")?;
    }
    let is_local = endpoint == Endpoint::Socket(usual);
    let name =
        [host, number, "localhost"].into_iter().find(|name| !name.is_empty()).unwrap_or(host);
    let mut address = Address::new(settings, environment, (name, endpoint), tls)?;
    if address.database.is_empty() {
        address.database = address.user.clone();
    }
    let file = settings.value("passfile").map(PathBuf::from);
    if let Some(file) = file.or_else(|| own_file(environment, ".pgpass", "pgpass.conf"))
        && address.password.is_none()
    {
        let name = if is_local { "localhost" } else { name };
        match stored_password(&file, [name, &port.to_string(), &address.database, &address.user]) {
            Ok(password) => address.password = password,
            Err(why) => address.unused_password = Some(why),
        }
    }
    // With no password to give, the driver hangs up on a server that asks for one.
    if let Some(none) = settings.get("requireauth")
        && address.password.take().is_some()
    {
        address.unused_password = Some(format!("{} forbids sending the password", none.origin));
    }
    Ok(address)
}

/// A file of the user's, by its names on Unix and on Windows.
fn own_file(environment: &Environment, unix: &str, windows: &str) -> Option<PathBuf> {
    if cfg!(windows) {
        return Some(Path::new(environment.variable("APPDATA")?).join("postgresql").join(windows));
    }
    Some(environment.home.as_ref()?.join(unix))
}

/// The first line of `host:port:database:user:password` that matches.
fn stored_password(file: &Path, wanted: [&str; 4]) -> Result<Option<String>, String> {
    if !file.is_file() {
        return Ok(None);
    }
    if mode_and_owner(file).is_some_and(|(mode, _)| mode & 0o077 != 0) {
        return Err(format!(
            "{} is ignored, since it has group or world access: chmod 600 it",
            file.display()
        ));
    }
    let text = read_text(file).map_err(|why| format!("cannot read {}: {why}", file.display()))?;
    let password = |mut line: &str| {
        for wanted in wanted {
            line = line.strip_prefix("*:").or_else(|| {
                let (value, rest) = field(line);
                rest.filter(|_| value == wanted)
            })?;
        }
        Some(field(line).0)
    };
    Ok(text.lines().filter(|line| !line.starts_with('#')).find_map(password))
}

/// The text up to a colon that has no backslash before it, and the text after that colon.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut value, mut chars) = (String::new(), line.chars());
    while let Some(next) = chars.next() {
        match next {
            ':' => return (value, Some(chars.as_str())),
            '\\' => value.push(chars.next().unwrap_or(next)),
            _ => value.push(next),
        }
    }
    (value, None)
}

fn service(name: &str, environment: &Environment) -> Result<Settings, Diagnostic> {
    let own = environment.variable("PGSERVICEFILE").map(PathBuf::from);
    let own = own.or_else(|| own_file(environment, ".pg_service.conf", ".pg_service.conf"));
    let shared = match environment.variable("PGSYSCONFDIR") {
        Some(folder) => Path::new(folder).join("pg_service.conf"),
        None => environment.first_existing(
            &["etc/postgresql-common", "etc/sysconfig/pgsql", "etc"]
                .map(|it| format!("{it}/pg_service.conf")),
        ),
    };
    let files: Vec<_> = own.into_iter().chain([shared]).collect();
    for file in files.iter().filter(|file| file.exists()) {
        if let Some(settings) = service_in(file, name)? {
            return Ok(settings);
        }
    }
    let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
    Err(Diagnostic::new(format!("the service `{name}` is not defined in {}", files.join(" or "))))
}

fn service_in(file: &Path, name: &str) -> Result<Option<Settings>, Diagnostic> {
    let unreadable =
        |why| Diagnostic::environment(format!("cannot read {}: {why}", file.display()));
    let (text, heading) = (read_text(file).map_err(unreadable)?, format!("[{name}]"));
    let mut lines = text.lines().map(str::trim).zip(1..);
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let mut settings = Settings::new(Protocol::Postgres);
    let lines = lines.take_while(|(line, _)| !line.starts_with('['));
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        let place = format!("{}:{number}", file.display());
        let (name, value) = line.split_once('=').unwrap_or_default();
        let (name, mut one) = (name.trim(), Settings::new(Protocol::Postgres));
        if name == "service" || !one.set(name, value.trim(), format!("`{name}` at {place}"))? {
            return Err(Diagnostic::new(format!("{place}: this is not a setting of a service"))
                .with_help("write NAME=VALUE; docs/connecting.md lists the names"));
        }
        // Of two lines for one setting, the first counts.
        settings.fall_back_on(one);
    }
    settle_mode(&mut settings, false)?;
    Ok(Some(settings))
}
