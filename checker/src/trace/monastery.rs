//! Reads `monastery.jsonl`, the event log to which Monastery appends each of its runs.
//!
//! The log has the setup, and each step's start, end, rows and error. It has no row counts and no final
//! tables, and its waits are a matter of timing, so those are not compared.

use std::collections::VecDeque;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value as Json;
use simdb_models::condition::Pins;
use simdb_models::diagnostic::{Diagnostic, SourceFile};
use simdb_models::error::ErrorClass;
use simdb_models::id::StepId;
use simdb_models::profile::{Profile, Server};
use simdb_models::program::Program;
use simdb_models::target::Level;
use simdb_models::trace::{Status, StepTrace, Trace};
use simdb_models::value::Type;
use simdb_scenarios::file;

use super::recording::json_error;
use super::{Comparison, Model, Observation, Scope, Variables, difference, typed};
use crate::search;
use crate::surroundings::Time;

#[derive(Deserialize)]
struct Line {
    run_id: String,
    #[serde(flatten)]
    event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    SessionStart {
        driver: String,
        isolation_level: String,
        script: String,
    },
    PreconditionStart {
        command: String,
    },
    QueryStart {
        client: String,
        command: String,
    },
    QueryEnd(LoggedEnd),
    SessionEnd {
        reason: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct LoggedEnd {
    client: String,
    #[serde(default)]
    suppressed: bool,
    error: Option<String>,
    columns: Option<Vec<String>>,
    rows: Option<Vec<Vec<Json>>>,
}

pub(super) fn read(log: &Arc<SourceFile>) -> Result<Vec<Observation>, Diagnostic> {
    let lines = serde_json::Deserializer::from_str(&log.text).into_iter::<Line>();
    let lines: Vec<Line> = lines.try_collect().map_err(|error| json_error(log, &error))?;
    let runs = lines.iter().into_group_map_by(|line| &line.run_id);
    let observe = |id: &String| {
        let events = runs[id].iter().map(|line| &line.event).collect_vec();
        observation(&format!("{}, run {id}", log.name), &events)
    };
    lines.iter().map(|line| &line.run_id).unique().map(observe).collect()
}

fn observation(name: &str, events: &[&Event]) -> Result<Observation, Diagnostic> {
    let invalid = |problem: &str| Diagnostic::new(format!("{name}: {problem}"));
    let [
        Event::SessionStart { driver, isolation_level, script },
        ..,
        Event::SessionEnd { reason: None },
    ] = events
    else {
        return Err(invalid("the run is cut off, or was interrupted"));
    };
    let engine = match driver.as_str() {
        "postgres" => Server::Postgres,
        "mysql" => Server::Mysql,
        _ => return Err(invalid(&format!("no model has the driver `{driver}`"))),
    };
    let isolation = Level::parse(isolation_level).map_err(|problem| invalid(&problem))?;
    let script =
        file::parse(&format!("{name} ({script})"), &scenario(events), engine)?.swap_remove(0);
    let program = simdb_sql::bind(&script, Profile::newest(engine))?;
    let endings = endings(events).filter(|all| all.len() == script.steps.len());
    let endings = endings.ok_or_else(|| invalid("its steps' starts and ends do not pair up"))?;
    let steps = endings
        .iter()
        .zip((0..).map(StepId))
        .map(|(end, id)| step(&program, id, end))
        .collect_vec();
    let order = (1..=steps.len()).collect();
    let (tables, violated, faults, needs, choices) = Default::default();
    let trace = Trace {
        engine,
        isolation,
        order,
        steps,
        tables,
        violated,
        row_level: false,
        faults,
        needs,
        choices,
    };
    let scope = Scope {
        timing: false,
        effects: false,
        dialect: true,
        either_innodb: !engine.is_postgres(),
    };
    let server = format!("Monastery's `{driver}` driver");
    let model = Model::of(engine, &server, &Variables::new());
    Ok(Observation { script, server, model, trace, time: Time::Moving, scope })
}

/// A scenario whose steps are in the order that they started.
fn scenario(events: &[&Event]) -> String {
    let closed = |command: &str| format!("{};\n", command.trim().trim_end_matches(';'));
    let (mut setup, mut steps) = (String::new(), String::new());
    for event in events {
        match event {
            Event::PreconditionStart { command } => setup += &closed(command),
            Event::QueryStart { client, command } => {
                steps += &format!("{client}: {}", closed(command))
            }
            _ => {}
        }
    }
    format!("{setup}---\n{steps}")
}

/// The end of each step, in the order of their starts.
fn endings<'e>(events: &[&'e Event]) -> Option<Vec<&'e LoggedEnd>> {
    let ends = events
        .iter()
        .filter_map(|event| if let Event::QueryEnd(end) = event { Some(end) } else { None });
    let mut ends: VecDeque<&LoggedEnd> = ends.collect();
    let mut paired = Vec::new();
    for event in events {
        if let Event::QueryStart { client, .. } = event {
            paired.push(ends.remove(ends.iter().position(|end| end.client == *client)?)?);
        }
    }
    ends.is_empty().then_some(paired)
}

fn step(program: &Program, id: StepId, end: &LoggedEnd) -> StepTrace {
    let error = end.error.as_deref().filter(|_| !end.suppressed);
    let outputs = typed::outputs(program, id);
    let row = |row: &Vec<Json>| {
        let ty = |at: usize| outputs.get(at).map(|output| &output.expr.ty);
        row.iter().enumerate().map(|(at, cell)| text(program.server(), cell, ty(at))).collect()
    };
    let has_result = end.columns.as_ref().is_some_and(|columns| !columns.is_empty());
    StepTrace {
        step: id.number(),
        client: end.client.clone(),
        status: match error {
            Some(_) => Status::Error,
            None if end.suppressed => Status::Skipped,
            None => Status::Ok,
        },
        rows: has_result.then(|| end.rows.iter().flatten().map(row).collect()),
        affected: None,
        error: error.map(|message| code(message).unwrap_or(message).to_owned()),
        message: error.map(str::to_owned),
        waited_until: None,
        attempt: None,
    }
}

/// Go's drivers write `Error 1213 (40001): …` and `pq: … (40001)`.
fn code(message: &str) -> Option<&str> {
    match message.strip_prefix("Error ") {
        Some(rest) => rest.split([' ', ':']).next(),
        None => Some(message.strip_suffix(')')?.rsplit_once('(')?.1),
    }
}

/// Undoes what the Go driver and Go's JSON did to a value. Whatever a driver leaves as bytes is in
/// base64: on MySQL all but numbers, and on PostgreSQL all but numbers, booleans, text and times.
fn text(server: Server, cell: &Json, ty: Option<&Type>) -> Option<String> {
    match (cell, server.is_postgres(), ty) {
        (Json::Null, ..) => None,
        (Json::Bool(truth), ..) => Some(if *truth { "t" } else { "f" }.to_owned()),
        (Json::String(text), true, None | Some(Type::Text { .. } | Type::Unknown)) => {
            Some(text.clone())
        }
        (Json::String(time), true, Some(ty @ (Type::Date | Type::Timestamp { .. }))) => {
            typed::value(server, Some(&time.replace('T', " ").replace('Z', "+00")), ty)
                .to_text(server)
        }
        (Json::String(encoded), ..) => Some(match BASE64_STANDARD.decode(encoded) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(_) => encoded.clone(),
        }),
        (other, ..) => Some(other.to_string()),
    }
}

/// Monastery does not wait for PostgreSQL's deadlock check before it sends the next step, so any member
/// of a cycle may be the victim. Such a run agrees if some schedule gives its results.
pub(super) fn allowing_late_deadlock_checks(
    comparison: Comparison,
    observation: &Observation,
) -> Result<Comparison, Diagnostic> {
    let Observation { trace, scope, .. } = observation;
    let deadlocks = |trace: &Trace| {
        trace.steps.iter().any(|step| {
            step.error.as_deref().is_some_and(|code| ErrorClass::of(code).is_deadlock())
        })
    };
    let late = !scope.timing
        && trace.engine.is_postgres()
        && deadlocks(trace)
        && deadlocks(&comparison.nearest.trace);
    if comparison.difference.is_none() || !late {
        return Ok(comparison);
    }
    let (target, scripts) =
        (comparison.nearest.simulation().engine().target(), [observation.script.clone()]);
    let options = search::Options {
        outcomes: true,
        pins: Pins::idle_server(),
        max_faults: 0,
        ..search::Options::default()
    };
    let outcomes = search::explore(&scripts, target, &options)?.outcomes;
    Ok(match outcomes.into_iter().flatten().find(|run| difference(run, observation).is_none()) {
        Some(nearest) => Comparison { nearest, difference: None, ..comparison },
        None => comparison,
    })
}
