//! `simdb list` and `simdb show`.

use clap::Args;
use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::target::Target;
use simdb_scenarios::catalogue::{self, ENTRIES, Entry};
use simdb_scenarios::file;

use super::Exit;
use crate::options::DataFormat;
use crate::output;
use crate::story::Tone;
use crate::terminal::Page;

#[derive(Args)]
pub struct List {
    #[arg(short, long, value_enum, default_value_t)]
    format: DataFormat,
}

#[derive(Serialize)]
struct Listed {
    name: &'static str,
    about: Option<String>,
    summary: &'static str,
}

impl List {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let listed = |entry: &Entry| {
            let header = &file::parse(entry.name, entry.text, Server::Postgres)?[0].header;
            let about = header.about.as_ref().map(ToString::to_string);
            Ok(Listed { name: entry.name, about, summary: entry.summary() })
        };
        let listed = ENTRIES.iter().map(listed).collect::<Result<Vec<_>, Diagnostic>>()?;
        if self.format == DataFormat::Json {
            return output::json(&listed).map(|()| Exit::Fine);
        }
        let mut page = Page::new();
        let widest = listed.iter().map(|entry| entry.name.len()).max().unwrap_or_default();
        for entry in &listed {
            page.definition(
                Tone::Strong.of(format!("{:widest$}  ", entry.name)),
                Tone::Plain,
                entry.summary,
            );
        }
        page.gap();
        page.paragraph(
            Tone::Quiet,
            "`simdb show NAME` prints one, and `simdb explore NAME` tries its schedules.",
        );
        output::page(&page).map(|()| Exit::Fine)
    }
}

#[derive(Args)]
pub struct Show {
    /// A name from `simdb list`
    name: String,
    /// Whose SQL to print, where the servers need different SQL
    #[arg(short, long, default_value = "postgres", value_parser = Target::parse)]
    engine: Target,
}

impl Show {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let entry = catalogue::find(&self.name).ok_or_else(|| {
            Diagnostic::new(format!("there is no built-in scenario `{}`", self.name))
                .with_help("`simdb list` names them all")
                .suggest(&self.name, ENTRIES.iter().map(|entry| entry.name))
        })?;
        output::file(entry.text_for(self.engine.server())).map(|()| Exit::Fine)
    }
}
