//! The trace file: what `record` writes and `check` reads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::script::{Role, Script};
use simdb_models::trace::Trace;
use simdb_scenarios::file;

use super::{Model, Observation, Scope, Variables, monastery};
use crate::surroundings::Time;

/// Raise it with any change that an older release would misread, and keep reading the older files.
pub const FORMAT_VERSION: u32 = 2;
/// The year 9000, in microseconds since 1970. A lease can still be added to it.
const LATEST_TIME: i64 = 221_845_392_000_000_000;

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
    /// The server's variables that change results, before the scenario's own `settings`.
    #[serde(default)]
    pub settings: Variables,
    /// One for each run that was recorded.
    pub traces: Vec<RecordedRun>,
}

/// What a real server did in one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedRun {
    /// What the clients saw.
    #[serde(flatten)]
    pub trace: Trace,
    /// `None` if the scenario does not read the clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<ServerClock>,
}

/// What a server's clock showed during a run, in microseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerClock {
    /// Just before the setup wrote its rows.
    pub setup: i64,
    /// Just before each step of the trace's `order`.
    pub steps: Vec<i64>,
}

impl RecordedRun {
    /// How the model's clock must go in order to follow this run.
    pub fn time(&self) -> Time {
        let recorded = |ServerClock { setup, steps }| Time::Recorded { setup, steps };
        self.clock.clone().map_or(Time::Moving, recorded)
    }
}

impl Recording {
    /// A file in the current format. `server` is the server's name and version.
    pub fn new(
        script: &Script,
        (server, settings): (&str, &Variables),
        traces: Vec<RecordedRun>,
    ) -> Recording {
        Recording {
            format_version: FORMAT_VERSION,
            name: script.file.name.clone(),
            scenario: file::print(script),
            server: server.to_owned(),
            settings: settings.clone(),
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
        let observe = |run: RecordedRun| {
            let (label, engine) = (format!("{name} ({})", self.name), run.trace.engine);
            let mut script = file::parse(&label, &self.scenario, engine)?.swap_remove(0);
            fits(&script, &run).map_err(invalid)?;
            let mut time = run.time();
            if self.format_version == 1 {
                // The server was sent one fixed instant in place of `now()`.
                time = Time::Frozen;
                go_on_after_errors_outside_begin(&mut script);
            }
            let (server, model) =
                (self.server.clone(), Model::of(engine, &self.server, &self.settings));
            Ok(Observation { script, server, model, trace: run.trace, time, scope: Scope::WHOLE })
        };
        self.traces.into_iter().map(observe).collect()
    }
}

/// The clients of format 1 rolled back after an error only in a transaction that BEGIN had opened, and
/// not after `SET autocommit = 0` or AND CHAIN.
fn go_on_after_errors_outside_begin(script: &mut Script) {
    let mut clients = vec![(Boundaries::default(), false); script.clients.len()];
    for step in &mut script.steps {
        let (boundaries, is_chained) = &mut clients[step.client.index()];
        let is_implicit =
            boundaries.begin().is_none() && (*is_chained || !boundaries.runs_alone(step));
        match step.role {
            Role::Read | Role::Write | Role::Other => step.continue_on_error |= is_implicit,
            Role::Commit { chain } | Role::Rollback { chain } => *is_chained = chain,
            Role::Begin | Role::SetAutocommit(_) => {}
        }
        boundaries.pass(step);
    }
}

/// Whether the trace has the steps of this script, and its clock a time for each.
fn fits(script: &Script, RecordedRun { trace, clock }: &RecordedRun) -> Result<(), String> {
    if let Some(ServerClock { setup, steps }) = clock {
        let is_time = |time: &i64| (0..LATEST_TIME).contains(time);
        if steps.len() != trace.order.len() || !steps.iter().chain([setup]).all(is_time) {
            return Err("a trace's clock lacks a time for the setup or for a step".to_owned());
        }
    }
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
    if let Some(other) = versions.find(|version| !(1..=FORMAT_VERSION).contains(version)) {
        let problem = format!(
            "{name} is in trace format {other}, and this simdb reads formats 1 to {FORMAT_VERSION}"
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
