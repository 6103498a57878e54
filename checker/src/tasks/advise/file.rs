//! A draft of the scenario, with the scripts that it gives and the line that each step came from.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::script::{Script, Step};
use simdb_models::sort;
use simdb_scenarios::file::{self, Draft};

pub(super) struct File {
    pub draft: Draft,
    /// One for each choice of parameter values, in an order that no edit changes.
    pub scripts: Vec<Script>,
    /// For each line: its offset, the place where it stands, and the one that it was read from.
    lines: Vec<(usize, usize, Option<usize>)>,
}

impl File {
    pub fn parse(name: &str, draft: Draft, server: Server) -> Result<File, Diagnostic> {
        let (text, starts) = draft.text_and_starts();
        let mut scripts = file::parse(name, &text, server)?;
        sort::by_key(&mut scripts, |script| sort::sorted(script.choices.clone()));
        let places = draft.places.iter().enumerate();
        let places =
            places.flat_map(|(at, place)| place.lines.iter().map(move |it| (at, it.origin)));
        let lines = starts.into_iter().zip(places).map(|(start, (at, from))| (start, at, from));
        Ok(File { lines: lines.collect(), scripts, draft })
    }

    /// The position of the script with these sorted parameter values.
    pub fn position(&self, choices: &[String]) -> Option<usize> {
        self.scripts.iter().position(|script| sort::sorted(script.choices.clone()) == choices)
    }

    /// The place of the original draft at which the step stands.
    pub fn place(&self, step: &Step) -> usize {
        self.line(step).1
    }

    /// The place that the step was read from, unless it is new.
    pub fn origin(&self, step: &Step) -> Option<usize> {
        self.line(step).2
    }

    fn line(&self, step: &Step) -> (usize, usize, Option<usize>) {
        self.lines[self.lines.partition_point(|line| line.0 <= step.sql.span.range.start) - 1]
    }
}
