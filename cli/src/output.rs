//! The way out to standard output and standard error. A reader that has gone away is no error.

use std::io::{self, IsTerminal, Write};

use clap::{Args, ValueEnum};
use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_report::document::Document;
use simdb_report::suite::Suite;
use simdb_report::terminal::{self, PIPED_WIDTH, Page};
use simdb_report::{Telling, graph, html, json, junit, printable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum DataFormat {
    #[default]
    Text,
    Json,
}

/// For commands that show schedules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum StoryFormat {
    #[default]
    Text,
    Json,
    Html,
    Dot,
    Mermaid,
}

#[derive(Args, Clone, Copy)]
pub struct Presentation {
    /// How to print it; dot and mermaid draw the dependency graph
    #[arg(short, long, value_enum, default_value_t)]
    pub format: StoryFormat,
    /// Say under each step what the engine did, and why
    #[arg(long)]
    pub explain: bool,
}

/// For commands that pass or fail many cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum SuiteFormat {
    #[default]
    Text,
    Json,
    Junit,
}

/// `COLUMNS`, or else the terminal's own width.
pub fn width() -> usize {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse::<u16>().ok());
    let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0);
    asked.or_else(measured).map_or(PIPED_WIDTH, usize::from)
}

/// Prints a page, in colour only where colour is wanted.
pub fn page(page: &Page) -> Result<(), Diagnostic> {
    write(anstream::stdout().lock(), page.as_str())
}

/// Prints a page on a cleared terminal, or after an empty line in a pipe.
pub fn screen(shown: &Page) -> Result<(), Diagnostic> {
    let stdout = io::stdout().lock();
    let clear = if stdout.is_terminal() { "\x1b[H\x1b[2J" } else { "\n" };
    write(stdout, clear).and_then(|()| page(shown))
}

/// Prints a file: byte for byte into a pipe, and with control characters spelt out on a terminal.
pub fn file(text: &str) -> Result<(), Diagnostic> {
    let stdout = io::stdout().lock();
    if !stdout.is_terminal() {
        return write(stdout, text);
    }
    write(stdout, &text.lines().map(|line| printable(line) + "\n").collect::<String>())
}

pub fn json(value: &impl Serialize) -> Result<(), Diagnostic> {
    write(io::stdout().lock(), &json::text(value))
}

fn write(mut out: impl Write, text: &str) -> Result<(), Diagnostic> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Diagnostic::environment(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Tells the user something that is not part of the result.
pub fn note(text: &str) {
    complain(&terminal::note(text, width()));
}

pub fn error(diagnostic: &Diagnostic) {
    complain(&terminal::error(diagnostic, width()));
}

fn complain(text: &str) {
    // With standard error gone too, the exit code is all that is left to tell.
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn document(document: &Document) -> Result<(), Diagnostic> {
    page(&terminal::document(document, width()))
}

/// Prints a result that shows schedules. It is put into words only if the format needs them.
pub fn story(
    Presentation { format, explain }: Presentation,
    data: &impl Serialize,
    tell: impl FnOnce(Telling) -> Result<Document, Diagnostic>,
) -> Result<(), Diagnostic> {
    match format {
        StoryFormat::Json => json(data),
        StoryFormat::Text if explain => document(&tell(Telling::Explained)?),
        StoryFormat::Text => document(&tell(Telling::Brief)?),
        StoryFormat::Html => file(&html::document(&tell(Telling::Staged)?)),
        StoryFormat::Dot => file(&graph::dot(&tell(Telling::Brief)?)),
        StoryFormat::Mermaid => file(&graph::mermaid(&tell(Telling::Brief)?)),
    }
}

pub fn suite(format: SuiteFormat, data: &impl Serialize, suite: &Suite) -> Result<(), Diagnostic> {
    match format {
        SuiteFormat::Text => page(&terminal::suite(suite, width())),
        SuiteFormat::Json => json(data),
        SuiteFormat::Junit => file(&junit::suite(suite)),
    }
}
