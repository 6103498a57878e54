//! Outcomes as a compact table: a row each, with only the results that tell them apart.

use simdb_checker::schedule::Run;
use simdb_checker::search::{Exploration, Found, Outcome};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::symptom::Symptom;
use simdb_models::trace::{Status, StepTrace};

use super::Table;
use crate::story::outcome;
use crate::words::{Line, Tone};
use crate::words::{count, number, rows};

/// More clients than this share one column.
const MOST_COLUMNS: usize = 3;

/// Whether a step's number means the same in all these scripts. In those of a spec it need not.
pub(super) fn comparable<'s>(scripts: impl IntoIterator<Item = &'s Script>) -> bool {
    let places = |script: &Script| {
        script.steps.iter().map(|step| step.sql.span.range.clone()).collect::<Vec<_>>()
    };
    let mut places = scripts.into_iter().map(places);
    places.next().is_some_and(|first| places.all(|other| other == first))
}

pub(super) fn of_report(report: &Exploration) -> Result<Option<Table>, Diagnostic> {
    let outcomes = match &report.outcomes {
        Some(runs) => runs.iter().map(of_run).collect::<Result<_, _>>()?,
        None => with_those_that_go_wrong(report)?,
    };
    let mut title = count(report.outcome_count as usize, "outcome");
    let shown: u64 = outcomes.iter().map(|outcome| outcome.copies).sum();
    if shown < report.outcome_count {
        title += &format!(", of which these are {} (--outcomes lists all)", number(shown as usize));
    }
    Ok((!outcomes.is_empty()).then(|| table(title, &outcomes)))
}

/// A search keeps a few outcomes whatever they show, so a witness adds the one that its symptom lacks.
fn with_those_that_go_wrong(report: &Exploration) -> Result<Vec<Outcome>, Diagnostic> {
    let mut outcomes = report.preview.clone();
    for Found { symptom, witness, .. } in report.violations().chain(report.anomalies()) {
        let shows = |outcome: &Outcome| match symptom {
            Symptom::Violation(name) => outcome.violated.iter().any(|broken| **broken == **name),
            _ => symptom.anomaly().is_some_and(|kind| outcome.anomalies.contains(&kind)),
        };
        let listed: u64 = outcomes.iter().map(|outcome| outcome.copies).sum();
        if listed < report.outcome_count && !outcomes.iter().any(shows) {
            outcomes.insert(0, of_run(witness)?);
        }
    }
    Ok(outcomes)
}

pub(super) fn of_run(run: &Run) -> Result<Outcome, Diagnostic> {
    let anomalies = run.anomalies()?.iter().map(|anomaly| anomaly.kind).collect();
    let trace = run.trace.clone();
    Ok(Outcome {
        steps: trace.steps,
        tables: trace.tables,
        violated: trace.violated,
        anomalies,
        copies: 1,
    })
}

/// There is at least one outcome, and their scripts are comparable.
pub(super) fn table(title: String, outcomes: &[Outcome]) -> Table {
    // What varies cannot be told from one outcome, or from those that stand for their mirror images.
    let in_full = outcomes.len() == 1 || outcomes.iter().any(|outcome| outcome.copies > 1);
    let any_wrong =
        outcomes.iter().any(|outcome| outcome.violated.len() + outcome.anomalies.len() > 0);
    let telling: Vec<bool> = (0..outcomes[0].steps.len())
        .map(|at| {
            varies(outcomes, at)
                || (in_full && outcomes.iter().any(|of| reads_or_skips(&of.steps[at])))
        })
        .collect();
    let first = &outcomes[0].tables;
    let differs =
        |name: &&String| outcomes.iter().any(|other| other.tables.get(*name) != first.get(*name));
    let mut tables: Vec<&String> = first.keys().filter(differs).collect();
    if tables.is_empty() {
        tables = first.keys().filter(|name| !first[*name].is_empty()).collect();
    }
    let lanes = lanes(&outcomes[0]);
    let row = |outcome: &Outcome| {
        let lanes = lanes.iter().map(|client| results(outcome, *client, &telling));
        lanes
            .chain([ending(outcome, &tables)])
            .chain(any_wrong.then(|| judgement(outcome)))
            .collect()
    };
    let mut header: Vec<_> =
        lanes.iter().map(|name| name.map_or("steps".into(), String::clone)).collect();
    header.push(if let [only] = tables[..] {
        format!("{only} at the end")
    } else {
        "at the end".into()
    });
    header.extend(any_wrong.then(|| "anomaly".into()));
    Table { title, header, rows: outcomes.iter().map(row).collect() }
}

/// The client of each column, or `None` for one column that all share.
fn lanes(outcome: &Outcome) -> Vec<Option<&String>> {
    let mut lanes = Vec::new();
    for client in outcome.steps.iter().map(|step| Some(&step.client)) {
        if !lanes.contains(&client) {
            lanes.push(client);
        }
    }
    if lanes.len() > MOST_COLUMNS { vec![None] } else { lanes }
}

fn reads_or_skips(step: &StepTrace) -> bool {
    step.rows.is_some() || step.status == Status::Skipped
}

/// Whether the step can have different results, errors and what they take with them aside.
fn varies(outcomes: &[Outcome], at: usize) -> bool {
    let untroubled = outcomes.iter().map(|outcome| &outcome.steps[..=at]).filter_map(|steps| {
        let step = &steps[at];
        let failed = |earlier: &StepTrace| earlier.client == step.client && earlier.error.is_some();
        (step.status == Status::Ok || (step.status == Status::Skipped && !steps.iter().any(failed)))
            .then_some(step)
    });
    let mut results = untroubled.map(|step| (step.status, &step.rows, step.affected));
    results.next().is_some_and(|first| results.any(|other| other != first))
}

/// "3 → (10); 7 ✗ 40001", for one client or for all. Steps that an error takes with it are left out.
fn results(of: &Outcome, client: Option<&String>, telling: &[bool]) -> Line {
    let mut failed: Vec<&String> = Vec::new();
    let mut parts = Vec::new();
    let is_asked = |step: &&StepTrace| client.is_none_or(|name| *name == step.client);
    for step in of.steps.iter().filter(is_asked) {
        let sign = match step.status {
            Status::Ok if step.rows.is_none() && step.affected.is_none() => continue,
            Status::Ok if telling[step.step - 1] => "→ ",
            Status::Error => "✗ ",
            Status::Skipped if telling[step.step - 1] && !failed.contains(&&step.client) => "",
            Status::Stuck => "",
            _ => continue,
        };
        failed.extend((step.status == Status::Error).then_some(&step.client));
        parts.push(format!("#{} {sign}{}", step.step, outcome(step).text));
    }
    let attempts = of.steps.iter().filter(is_asked).filter_map(|step| step.attempt).max();
    parts.extend(attempts.map(|attempts| format!("{attempts} attempts")));
    match (parts.is_empty(), failed.is_empty()) {
        (true, _) => Tone::Quiet.of("ok"),
        (_, true) => Tone::Plain.of(parts.join("; ")),
        (_, false) => Tone::Wait.of(parts.join("; ")),
    }
}

fn ending(of: &Outcome, tables: &[&String]) -> Line {
    let table = |name: &&String| {
        let found = rows(of.tables.get(*name).map_or(&[], Vec::as_slice));
        if tables.len() == 1 { found } else { format!("{name}: {found}") }
    };
    let mut parts: Vec<_> = tables.iter().map(table).collect();
    parts.extend((of.copies > 1).then(|| format!("and {} with clients swapped", of.copies - 1)));
    Tone::Plain.of(parts.join("; "))
}

fn judgement(of: &Outcome) -> Line {
    let broken = of.violated.iter().map(|invariant| format!("breaks {invariant}"));
    let wrong: Vec<_> = of.anomalies.iter().map(ToString::to_string).chain(broken).collect();
    if wrong.is_empty() { Tone::Quiet.of("-") } else { Tone::Bad.of(wrong.join(", ")) }
}
