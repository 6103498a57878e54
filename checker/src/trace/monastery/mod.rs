//! Reads `monastery.jsonl`, the event log to which Monastery appends each of its runs.
//!
//! The log has the setup, and each step's start, end, rows and error. It has no row counts and no final
//! tables, and its waits are a matter of timing, so those are not compared.

mod script;
mod values;

use std::collections::VecDeque;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value as Json;
use simdb_models::condition::Pins;
use simdb_models::diagnostic::{Diagnostic, SourceFile};
use simdb_models::error::ErrorClass;
use simdb_models::id::StepId;
use simdb_models::profile::{Profile, Server};
use simdb_models::program::Program;
use simdb_models::target::{Level, Target};
use simdb_models::trace::{Status, StepTrace, Trace};

use self::script::Fate;
use super::recording::json_error;
use super::{
    Comparison, Model, Observation, Scope, Variables, closeness, compare, difference, typed,
};
use crate::anomaly::Edges;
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

/// One line of a script's steps, and what came of it.
struct Command<'e> {
    client: &'e str,
    text: &'e str,
    end: &'e LoggedEnd,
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
    let commands =
        commands(events).ok_or_else(|| invalid("its steps' starts and ends do not pair up"))?;
    let setup = events.iter().filter_map(|event| match event {
        Event::PreconditionStart { command } => Some(command.as_str()),
        _ => None,
    });
    let (name, setup) = (format!("{name} ({script})"), setup.collect_vec());
    let observe = |culprits: &[usize]| {
        let (script, fates) = script::build((&name, engine), &setup, (&commands, culprits))?;
        let program = simdb_sql::bind(&script, Profile::newest(engine))?;
        Ok::<_, Diagnostic>(observed(
            &program,
            (driver, isolation),
            steps(&program, &commands, &fates),
        ))
    };
    // Which statement of a command failed is not logged, so the one is taken that fits the model best.
    let (mut culprits, target) =
        (vec![0; commands.len()], Target { profile: Profile::newest(engine), level: isolation });
    for (at, Command { text, end, .. }) in commands.iter().enumerate() {
        let later_statements = text.trim_end_matches([';', ' ']).matches(';').count();
        if end.error.is_some() && !end.suppressed && later_statements > 0 {
            let mut fits = Vec::new();
            for culprit in (0..=later_statements).rev() {
                culprits[at] = culprit;
                let difference =
                    compare(&observe(&culprits)?, target, Edges::default())?.difference;
                fits.push((closeness(&difference), culprit));
            }
            culprits[at] =
                fits.into_iter().max_by(|a, b| a.0.cmp(&b.0)).map_or(0, |(_, culprit)| culprit);
        }
    }
    observe(&culprits)
}

fn observed(
    program: &Program,
    (driver, isolation): (&str, Level),
    steps: Vec<StepTrace>,
) -> Observation {
    let (engine, script) = (program.server(), program.script.clone());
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
    Observation { script, server, model, trace, time: Time::Moving, scope }
}

/// In the order of their starts.
fn commands<'e>(events: &[&'e Event]) -> Option<Vec<Command<'e>>> {
    let ends = events
        .iter()
        .filter_map(|event| if let Event::QueryEnd(end) = event { Some(end) } else { None });
    let mut ends: VecDeque<&LoggedEnd> = ends.collect();
    let mut paired = Vec::new();
    for event in events {
        if let Event::QueryStart { client, command } = event {
            let end = ends.remove(ends.iter().position(|end| end.client == *client)?)?;
            paired.push(Command { client, text: command.trim(), end });
        }
    }
    ends.is_empty().then_some(paired)
}

/// Of a command's result sets the log has the first.
fn steps(program: &Program, commands: &[Command], fates: &[Fate]) -> Vec<StepTrace> {
    let mut untold = commands
        .iter()
        .map(|it| it.end.columns.as_ref().is_some_and(|all| !all.is_empty()))
        .collect_vec();
    let mut step = |id: StepId, fate: Fate| {
        let outputs = typed::outputs(program, id);
        let row = |row: &Vec<Json>| {
            let ty = |at: usize| outputs.get(at).map(|output| &output.expr.ty);
            row.iter()
                .enumerate()
                .map(|(at, cell)| values::text(program.server(), cell, ty(at)))
                .collect()
        };
        let written = program.script.step(id);
        let is_last = |at| !matches!(fates.get(id.index() + 1), Some(Fate::Succeeded(Some(next))) if *next == at);
        let has_rows = !outputs.is_empty() || written.sql.text.to_lowercase().starts_with("show");
        let (status, error, rows) = match fate {
            Fate::Succeeded(Some(at))
                if (has_rows || is_last(at)) && std::mem::take(&mut untold[at]) =>
            {
                (Status::Ok, None, Some(commands[at].end.rows.iter().flatten().map(row).collect()))
            }
            Fate::Succeeded(_) => (Status::Ok, None, None),
            Fate::Failed(message) => (Status::Error, Some(message), None),
            Fate::NotSent => (Status::Skipped, None, None),
        };
        StepTrace {
            step: id.number(),
            client: program.script.client(written.client).name.clone(),
            status,
            rows,
            affected: None,
            error: error.map(|message| values::error_code(message).unwrap_or(message).to_owned()),
            message: error.map(str::to_owned),
            waited_until: None,
            attempt: None,
        }
    };
    (0..).map(StepId).zip(fates).map(|(id, fate)| step(id, *fate)).collect()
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
