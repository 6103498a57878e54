//! `simdb matrix`.

use clap::{Args, ValueEnum, ValueHint};
use simdb_checker::tasks::matrix::{columns, matrix};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;
use simdb_report::{document, html, json, terminal};

use crate::exit::Exit;
use crate::options::{EngineName, SearchArgs};
use crate::{files, output, watch};

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Markdown,
    Json,
    Html,
}

#[derive(Args)]
pub struct MatrixArgs {
    /// Files, folders or built-ins [default: all the built-ins]
    #[arg(value_hint = ValueHint::AnyPath)]
    scenarios: Vec<String>,
    /// These engines or releases [default: the newest release of each server]
    #[arg(short, long, value_name = "ENGINES", value_delimiter = ',', value_parser = EngineName)]
    engine: Vec<String>,
    /// Only these levels
    #[arg(short, long, value_name = "LEVELS", value_delimiter = ',', value_parser = Level::parse)]
    isolation: Vec<Level>,
    /// How to print it; in HTML, a cell opens its schedule
    #[arg(short, long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    search: SearchArgs,
}

impl MatrixArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let scenarios = files::scenarios(&self.scenarios)?;
        let targets = columns(&self.engine, &self.isolation)?;
        let options = self.search.options_for_many();
        let matrix = watch::searching(&options, || matrix(&scenarios, &targets, &options))?;
        match self.format {
            Format::Text => output::page(&terminal::matrix(&matrix, output::width())),
            Format::Markdown => output::file(&terminal::markdown_matrix(&matrix)),
            Format::Json => output::json(&json::matrix(&matrix)),
            Format::Html => output::file(&html::document(&document::matrix(&matrix)?)),
        }?;
        let cells = matrix.rows.iter().flat_map(|row| &row.cells);
        Ok(Exit::worst(cells.map(|cell| cell.status().into())))
    }
}
