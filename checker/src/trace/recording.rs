//! The trace file: what `record` writes and `check` reads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::script::Script;
use simdb_models::trace::Trace;
use simdb_scenarios::file;

use super::{Observation, Scope, monastery};

/// Raise it with any change that an older release would misread, and keep reading the older files.
pub const FORMAT_VERSION: u32 = 1;

/// A trace file. This is also its JSON form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recording {
    /// The [`FORMAT_VERSION`] of the release that wrote it.
    pub format_version: u32,
    /// The scenario's file or built-in name.
    pub name: String,
    /// Its whole text, so that the file stands alone.
    pub scenario: String,
    /// Such as `PostgreSQL 18.6`.
    pub server: String,
    /// One for each run that was recorded.
    pub traces: Vec<Trace>,
}

impl Recording {
    /// A file in the current format. `server` is the server's name and version.
    pub fn new(script: &Script, server: &str, traces: Vec<Trace>) -> Recording {
        let (name, scenario) = (script.file.name.clone(), file::print(script));
        Recording {
            format_version: FORMAT_VERSION,
            name,
            scenario,
            server: server.to_owned(),
            traces,
        }
    }

    fn observations(self, name: &str) -> Result<Vec<Observation>, Diagnostic> {
        let invalid = |problem: String| {
            Diagnostic::new(format!("{name}: {problem}")).with_help("record it again")
        };
        if self.traces.is_empty() {
            return Err(invalid("the file holds no trace".to_owned()));
        }
        let observe = |trace: Trace| {
            let label = format!("{name} ({})", self.name);
            let script = file::parse(&label, &self.scenario, trace.engine)?.swap_remove(0);
            fits(&script, &trace).map_err(invalid)?;
            Ok(Observation { script, server: self.server.clone(), trace, scope: Scope::WHOLE })
        };
        self.traces.into_iter().map(observe).collect()
    }
}

/// Whether the trace has the steps of this script.
fn fits(script: &Script, trace: &Trace) -> Result<(), String> {
    let (wanted, found) = (script.steps.len(), trace.steps.len());
    if wanted != found {
        return Err(format!("the scenario has {wanted} steps, but a trace has {found}"));
    }
    for ((step, traced), number) in script.steps.iter().zip(&trace.steps).zip(1..) {
        let client = &script.client(step.client).name;
        if (traced.step, &traced.client) != (number, client) {
            return Err(format!(
                "step {number} is {client}'s, but a trace has step {} of {} there",
                traced.step, traced.client
            ));
        }
    }
    crate::schedule::Order::new(script, &trace.order).map(drop).map_err(|problem| problem.message)
}

/// Reads trace files, one or several in a row, or the log of Monastery.
pub fn read(name: &str, text: &str) -> Result<Vec<Observation>, Diagnostic> {
    #[derive(Deserialize)]
    struct Signature {
        format_version: Option<u32>,
        event: Option<String>,
    }

    let text = text.trim_start_matches('\u{feff}');
    let file = Arc::new(SourceFile { name: name.to_owned(), text: text.to_owned() });
    let unreadable = |error| json_error(&file, &error);
    let signatures = serde_json::Deserializer::from_str(text).into_iter::<Signature>();
    let signatures = signatures.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
    if signatures.first().is_some_and(|first| first.event.is_some()) {
        return monastery::read(&file);
    }
    if signatures.is_empty()
        || signatures.iter().any(|signature| signature.format_version.is_none())
    {
        return Err(Diagnostic::new(format!("{name} is not a trace file")).with_help(EXPECTED));
    }
    let mut versions = signatures.iter().filter_map(|signature| signature.format_version);
    if let Some(other) = versions.find(|version| *version != FORMAT_VERSION) {
        let problem = format!(
            "{name} is in trace format {other}, and this simdb reads format {FORMAT_VERSION}"
        );
        return Err(Diagnostic::new(problem).with_help("check it with a newer simdb"));
    }
    let mut observations = Vec::new();
    for recording in serde_json::Deserializer::from_str(text).into_iter::<Recording>() {
        observations.extend(recording.map_err(unreadable)?.observations(name)?);
    }
    Ok(observations)
}

const EXPECTED: &str =
    "give what `simdb record --format json` prints, or Monastery's monastery.jsonl";

pub(super) fn json_error(file: &Arc<SourceFile>, error: &serde_json::Error) -> Diagnostic {
    let line: usize =
        file.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let at = line + error.column().saturating_sub(1);
    let problem = if error.is_eof() {
        "the file is cut off".to_owned()
    } else {
        format!("this is not a trace file: {error}")
    };
    Diagnostic::at(&Span::whole(file).slice(at..at + 1), problem).with_help(EXPECTED)
}
