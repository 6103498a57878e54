//! Which server, at which isolation level.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::profile::{Profile, Server};

/// The four isolation levels of the SQL standard, weakest first.
///
/// The names are the standard's, but each server gives them a meaning of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    /// On InnoDB, a plain read sees uncommitted writes. PostgreSQL treats it as `ReadCommitted`.
    ReadUncommitted,
    /// Each statement reads from a new snapshot of what is committed.
    ReadCommitted,
    /// The plain reads of a transaction all use one snapshot. On PostgreSQL this is snapshot
    /// isolation. InnoDB's writes and locking reads go to the newest version of a row.
    RepeatableRead,
    /// The committed transactions behave as if they had run one at a time. PostgreSQL aborts those
    /// that might not (SSI), and InnoDB makes reads take shared locks (two-phase locking).
    Serializable,
}

impl Level {
    /// Every level, weakest first.
    pub const ALL: [Level; 4] =
        [Level::ReadUncommitted, Level::ReadCommitted, Level::RepeatableRead, Level::Serializable];

    /// The spelling on the command line and in JSON, such as `read-committed`.
    pub fn name(self) -> &'static str {
        match self {
            Level::ReadUncommitted => "read-uncommitted",
            Level::ReadCommitted => "read-committed",
            Level::RepeatableRead => "repeatable-read",
            Level::Serializable => "serializable",
        }
    }

    /// The level of a transaction that names none, on a server with default settings.
    pub fn default_on(server: Server) -> Level {
        if server.is_postgres() { Level::ReadCommitted } else { Level::RepeatableRead }
    }

    /// The spelling after `ISOLATION LEVEL`, such as `READ COMMITTED`.
    pub fn sql(self) -> String {
        self.name().replace('-', " ").to_uppercase()
    }

    /// Reads a level's name. It takes any letter case, and a space or `_` for the hyphen.
    pub fn parse(text: &str) -> Result<Level, String> {
        let name = text.trim().to_lowercase().replace([' ', '_'], "-");
        let found = Level::ALL.into_iter().find(|level| level.name() == name);
        found.ok_or_else(|| unknown("isolation level", text, &Level::ALL.map(Level::name)))
    }
}

/// A server, and the level of each transaction that does not choose its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    /// The server, with its release and settings.
    pub profile: Profile,
    /// The default level of every session.
    pub level: Level,
}

/// Every name that `--engine` takes, besides those of releases. An alias also fixes the level.
pub const ENGINE_NAMES: [(&str, Server, Option<Level>); 7] = [
    ("postgres", Server::Postgres, None),
    ("mysql", Server::Mysql, None),
    ("mariadb", Server::Mariadb, None),
    ("si", Server::Postgres, Some(Level::RepeatableRead)),
    ("ssi", Server::Postgres, Some(Level::Serializable)),
    ("2pl", Server::Mysql, Some(Level::Serializable)),
    ("snapshot-rr", Server::Mariadb, Some(Level::RepeatableRead)),
];

impl Target {
    /// The server's newest modelled release, at this level.
    pub fn new(server: Server, level: Level) -> Target {
        Target { profile: Profile::newest(server), level }
    }

    /// The product, which decides the dialect.
    pub fn server(self) -> Server {
        self.profile.server()
    }

    /// Every server at every level.
    pub fn all() -> impl Iterator<Item = Target> {
        Server::ALL
            .into_iter()
            .flat_map(|server| Level::ALL.map(|level| Target::new(server, level)))
    }

    /// Combines an engine's name or alias with a level, which defaults to the server's own.
    pub fn resolve(engine: &str, level: Option<Level>) -> Result<Target, String> {
        if let Some(profile) = Profile::all().find(|own| own.name().eq_ignore_ascii_case(engine)) {
            let level = level.unwrap_or(Level::default_on(profile.server()));
            return Ok(Target { profile, level });
        }
        if let Some(error) = other_release(engine) {
            return Err(error);
        }
        let (name, server, fixed) = ENGINE_NAMES
            .into_iter()
            .find(|(name, ..)| name.eq_ignore_ascii_case(engine))
            .ok_or_else(|| unknown("engine", engine, &ENGINE_NAMES.map(|(name, ..)| name)))?;
        match (fixed, level) {
            (Some(fixed), Some(level)) if fixed != level => Err(format!(
                "`{name}` means {server} at {fixed}; for {level}, name the engine `{server}`"
            )),
            _ => Ok(Target::new(server, fixed.or(level).unwrap_or(Level::default_on(server)))),
        }
    }

    /// Reads `ENGINE` or `ENGINE:LEVEL`.
    pub fn parse(text: &str) -> Result<Target, String> {
        match text.split_once(':') {
            Some((engine, level)) => Target::resolve(engine, Some(Level::parse(level)?)),
            None => Target::resolve(text, None),
        }
    }
}

/// The error for a name such as `mysql-5.7`, which points to the nearest modelled release.
fn other_release(engine: &str) -> Option<String> {
    let lower = engine.to_lowercase();
    let (product, numbers) = lower.split_at(lower.find(|letter: char| letter.is_ascii_digit())?);
    let product = product.trim_end_matches(['-', '_', ' ']).replace("postgresql", "postgres");
    let server = Server::ALL.into_iter().find(|server| server.name() == product)?;
    // A series stands for its latest patch release.
    let mut version = [u32::MAX; 3];
    for (number, digits) in version.iter_mut().zip(numbers.split('.')) {
        *number = digits.parse().ok()?;
    }
    let nearest = Profile::nearest(server, version);
    let settings = nearest.changed_variables().into_iter();
    let settings = settings.map(|(name, value)| format!(" with `-- settings: {name}={value}`"));
    let all = Profile::all().filter(|profile| profile.server() == server).map(Profile::name);
    Some(format!(
        "`{engine}` is not a modelled release; the nearest is `{}`{} (there are {})",
        nearest.name(),
        String::from_iter(settings),
        Vec::from_iter(all).join(", ")
    ))
}

fn unknown(what: &str, text: &str, names: &[&str]) -> String {
    let hint = crate::diagnostic::did_you_mean(text, names.iter().copied());
    let hint = hint.unwrap_or_else(|| format!("choose from {}", names.join(", ")));
    format!("unknown {what} `{text}`; {hint}")
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.profile, self.level)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_fixes_its_level() {
        let ssi = Target::new(Server::Postgres, Level::Serializable);
        assert_eq!(Target::resolve("SSI", None), Ok(ssi));
        assert_eq!(Target::parse("postgres:Serializable"), Ok(ssi));
        assert!(Target::resolve("ssi", Some(Level::ReadCommitted)).is_err());
    }

    #[test]
    fn another_release_gets_the_nearest_that_is_modelled() {
        for (engine, nearest) in [
            ("mysql-5.7", "`mysql-8.0`"),
            ("mysql-8.0.36", "`mysql-8.0`"),
            ("postgres-13", "`postgres-14`"),
            ("PostgreSQL16.2", "`postgres-16`"),
            ("mariadb-11.4", "`mariadb-11.8` with `-- settings: innodb_snapshot_isolation=off`"),
        ] {
            let error = Target::parse(engine).unwrap_err();
            assert!(error.contains(&format!("the nearest is {nearest}")), "{error}");
        }
    }

    #[test]
    fn a_misspelt_engine_gets_the_nearest_name() {
        assert!(Target::parse("postgress").unwrap_err().contains("did you mean `postgres`?"));
    }
}
