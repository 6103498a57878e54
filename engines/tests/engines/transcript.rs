//! Transcripts: scenarios in which each step is followed by what a real server gave.
//!
//! After `=>` stand the step's rows, the number that it changed or its error, and the step that it waited
//! for. A step without `=>` succeeded at once and gave nothing. Clients go on after an error.

use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{self, Run, Simulation};
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_models::trace::{Status, StepTrace};

pub fn parse(setup: &str, steps: &str, server: Server) -> Vec<Script> {
    let text = format!("{setup}\n---\n{steps}\n");
    simdb_scenarios::file::parse("test.sql", &text, server)
        .unwrap_or_else(|error| panic!("{error}"))
}

pub fn run(setup: &str, steps: &str, target: Target) -> Vec<Run> {
    let script = &parse(setup, steps, target.server())[0];
    let simulation = Simulation::new(script, target, Edges::default());
    schedule::run(&simulation.unwrap_or_else(|error| panic!("{error}")), &[]).unwrap()
}

/// The steps, and what stands after each one's `=>`.
pub fn split(transcript: &str) -> (String, Vec<&str>) {
    let lines = transcript.trim().lines().map(|line| line.split_once("=>").unwrap_or((line, "ok")));
    let step =
        |(sql, result): (&str, _)| (format!("{}; -- on-error continue\n", sql.trim()), result);
    lines.map(step).unzip()
}

/// One of the results that ` | ` separates. A lone result stands for all.
pub fn column(results: &[&str], at: usize) -> Vec<String> {
    results.iter().map(|result| result.split('|').nth(at).unwrap_or(result).trim().into()).collect()
}

/// The result of each step, in each trace that the model gives.
pub fn predict(setup: &str, steps: &str, target: Target) -> Vec<Vec<String>> {
    run(setup, steps, target)
        .iter()
        .map(|run| run.trace.steps.iter().map(summary).collect())
        .collect()
}

pub fn summary(step: &StepTrace) -> String {
    let row = |row: &Vec<Option<String>>| {
        let values: Vec<_> = row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect();
        format!("({})", values.join(", "))
    };
    let result = match (&step.error, &step.rows, step.affected) {
        (Some(code), ..) => format!("error {code}"),
        (_, Some(rows), _) if rows.is_empty() => "no rows".into(),
        (_, Some(rows), _) => rows.iter().map(row).collect::<Vec<_>>().join(" "),
        (_, _, Some(count)) => count.to_string(),
        _ if step.status == Status::Ok => "ok".into(),
        _ => format!("{:?}", step.status).to_lowercase(),
    };
    step.waited_until.map_or(result.clone(), |until| format!("{result} after step {until}"))
}
