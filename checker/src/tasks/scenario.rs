//! Which scenario a task is about, and on which engines and levels.

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server};
use simdb_models::script::{Header, Script};
use simdb_models::sort;
use simdb_models::target::{Level, Target};
use simdb_scenarios::file;

/// A scenario that has yet to be read. Its SQL is read once for each server, since dialects differ.
#[derive(Clone, Debug)]
pub struct Scenario {
    name: String,
    text: Option<String>,
}

/// The engine and the level that the user asks for. Each half overrules that of a file's header.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A server's name, one of its releases such as `mysql-8.4`, or an alias such as `ssi`, which also fixes the level.
    pub engine: Option<String>,
    /// The level of each transaction that does not choose its own.
    pub level: Option<Level>,
}

impl Scenario {
    /// The file at this path, or else the built-in of this name.
    pub fn named(name: impl Into<String>) -> Scenario {
        Scenario { name: name.into(), text: None }
    }

    /// A scenario that is in no file. Messages call it by this name.
    pub fn from_text(name: impl Into<String>, text: impl Into<String>) -> Scenario {
        Scenario { name: name.into(), text: Some(text.into()) }
    }

    /// What reports call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the file says about itself, which may be what server to read it for.
    pub fn header(&self) -> Result<Header, Diagnostic> {
        match &self.text {
            Some(text) => file::parse_header(&self.name, text),
            None => file::load_header(&self.name),
        }
    }

    /// One script for each choice of the file's parameters, and so at least one.
    pub fn scripts(&self, server: Server) -> Result<Vec<Script>, Diagnostic> {
        match &self.text {
            Some(text) => file::parse(&self.name, text, server),
            None => file::load(&self.name, server),
        }
    }

    /// The first engine and level that the selection and the header give, and the scripts for it.
    pub fn load(&self, selection: &Selection) -> Result<(Vec<Script>, Target), Diagnostic> {
        let target = selection.targets(&self.header()?)?[0];
        Ok((self.scripts(target.server())?, target))
    }
}

impl Selection {
    /// The engines and levels that a header names, with this selection in place of either half. There
    /// is at least one: PostgreSQL is the default engine, and each server has a default level.
    pub fn targets(&self, header: &Header) -> Result<Vec<Target>, Diagnostic> {
        let engines: Vec<&str> = match &self.engine {
            Some(engine) => vec![engine],
            None if header.engines.is_empty() => vec![Server::Postgres.name()],
            None => header.engines.iter().map(String::as_str).collect(),
        };
        let mut targets = Vec::new();
        for name in engines {
            let plain = resolve(name, None)?;
            let levels = match self.level {
                Some(_) if self.engine.is_some() => vec![resolve(name, self.level)?.level],
                Some(level) => vec![level],
                None if is_alias(name, plain) || header.levels.is_empty() => vec![plain.level],
                None => header.levels.clone(),
            };
            targets.extend(levels.into_iter().map(|level| Target { level, ..plain }));
        }
        Ok(targets.into_iter().unique().collect())
    }

    /// The server and the level, as far as the selection fixes them by itself.
    pub fn fixed(&self) -> Result<(Option<Server>, Option<Level>), Diagnostic> {
        let Some(engine) = &self.engine else { return Ok((None, self.level)) };
        let target = resolve(engine, self.level)?;
        let level = if is_alias(engine, target) { Some(target.level) } else { self.level };
        Ok((Some(target.server()), level))
    }
}

/// The name by which `--engine` and a header reach this release. The newest goes by its server's.
pub fn engine_name(profile: Profile) -> String {
    let is_newest = profile.release() == Profile::newest(profile.server()).release();
    if is_newest { profile.server().name().to_owned() } else { profile.name() }
}

fn resolve(engine: &str, level: Option<Level>) -> Result<Target, Diagnostic> {
    Target::resolve(engine, level).map_err(Diagnostic::new)
}

fn is_alias(engine: &str, resolved: Target) -> bool {
    let plain = [resolved.server().name(), &resolved.profile.name()];
    !plain.iter().any(|name| engine.eq_ignore_ascii_case(name))
}

/// The first of a file's scripts that has all these parameter values, each written `t1.amount=10`.
pub fn choose(scripts: Vec<Script>, choices: &[String]) -> Result<Script, Diagnostic> {
    let tight = |choice: &String| choice.replacen(" = ", "=", 1);
    let known = scripts.iter().flat_map(|script| &script.choices).map(tight);
    let known = sort::sorted(known).iter().dedup().join(", ");
    let has =
        |script: &Script, wanted| script.choices.iter().any(|own| tight(own) == tight(wanted));
    let found = scripts.into_iter().find(|script| choices.iter().all(|wanted| has(script, wanted)));
    found.ok_or_else(|| {
        let help = match known.is_empty() {
            true => "the file has no CHOOSE".to_owned(),
            false => format!("choose from {known}"),
        };
        Diagnostic::new(format!("the scenario has no choice `{}`", choices.join(" ")))
            .with_help(help)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(engine: Option<&str>, level: Option<Level>, engines: &[&str]) -> Vec<String> {
        let engines = engines.iter().map(|name| name.to_string()).collect();
        let header = Header { engines, levels: vec![Level::ReadUncommitted], ..Header::default() };
        let found =
            Selection { engine: engine.map(str::to_owned), level }.targets(&header).unwrap();
        found.iter().map(|target| format!("{}:{}", target.server(), target.level)).collect()
    }

    #[test]
    fn a_selection_overrides_each_half_of_the_header() {
        assert_eq!(
            names(None, None, &["mysql", "ssi"]),
            ["mysql:read-uncommitted", "postgres:serializable"]
        );
        assert_eq!(names(Some("mariadb"), None, &["ssi"]), ["mariadb:read-uncommitted"]);
        assert_eq!(names(Some("si"), None, &[]), ["postgres:repeatable-read"]);
        assert_eq!(
            names(None, Some(Level::ReadCommitted), &["si", "ssi"]),
            ["postgres:read-committed"]
        );
    }
}
