//! All that the page offers to choose from.

use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server};
use simdb_models::target::{ENGINE_NAMES, Level, Target};
use simdb_scenarios::{catalogue, file};

#[derive(Serialize)]
pub struct Catalogue {
    scenarios: Vec<BuiltIn>,
    engines: Vec<Engine>,
    levels: [&'static str; 4],
}

#[derive(Serialize)]
struct BuiltIn {
    name: &'static str,
    summary: &'static str,
    /// Its file for each server.
    texts: [(&'static str, &'static str); 3],
    /// The level that its header asks for.
    level: Option<&'static str>,
}

/// A name that `--engine` takes, and what it stands for.
#[derive(Serialize)]
struct Engine {
    name: String,
    server: &'static str,
    release: String,
    title: String,
    level: &'static str,
}

impl Catalogue {
    pub fn new() -> Result<Catalogue, Diagnostic> {
        let releases = Profile::all().map(Profile::name);
        let names = releases.chain(ENGINE_NAMES.map(|(name, ..)| name.to_owned()));
        Ok(Catalogue {
            scenarios: catalogue::ENTRIES.iter().map(built_in).collect::<Result<_, _>>()?,
            engines: names.map(engine).collect::<Result<_, _>>()?,
            levels: Level::ALL.map(Level::name),
        })
    }
}

fn built_in(entry: &catalogue::Entry) -> Result<BuiltIn, Diagnostic> {
    let header = file::parse_header(entry.name, entry.text)?;
    Ok(BuiltIn {
        name: entry.name,
        summary: entry.summary(),
        texts: Server::ALL.map(|server| (server.name(), entry.text_for(server))),
        level: header.levels.first().map(|level| level.name()),
    })
}

fn engine(name: String) -> Result<Engine, Diagnostic> {
    let Target { profile, level } = Target::parse(&name).map_err(Diagnostic::new)?;
    let (server, level) = (profile.server().name(), level.name());
    Ok(Engine { name, server, release: profile.name(), title: profile.to_string(), level })
}
