//! The report of a search: its verdict, a witness for each thing that it found, and its outcomes.

use simdb_checker::schedule::Run;
use simdb_checker::search::{Deny, Options, OtherPaths, Report, Retries, Spread};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::script::Script;

use super::verdict::{anomaly, coverage, failure, misfire, subject, verdict};
use super::words::{capitalised, count, series};
use super::{Document, Exhibit, Telling, outcomes};

/// The scripts and options are those of the search.
pub fn exploration(
    report: &Report,
    (scripts, options): (&[Script], &Options),
    deny: &[Deny],
    telling: Telling,
) -> Result<Document, Diagnostic> {
    let mut document = Document::new(verdict(report, deny), subject(report));
    document.preface = coverage(report);
    document.preface.extend(faults(options));
    document.preface.extend(report.retries.as_ref().map(retries));
    document.preface.extend(report.other_paths.as_ref().map(other_paths));
    document.exhibits = witnesses(report, telling)?;
    let shown_already = report.outcome_count == 1 && !document.exhibits.is_empty();
    if !shown_already && outcomes::comparable(scripts) {
        document.tables.extend(outcomes::of_report(report)?);
    }
    let sentence = |text: &String| format!("{}.", capitalised(text.trim_end_matches('.')));
    document.assumptions = report.assumptions.iter().map(sentence).collect();
    Ok(document)
}

/// One thing that was found.
struct Point<'r> {
    title: String,
    /// The kind of anomaly, if it is one.
    kind: Option<&'r str>,
    witness: &'r Run,
}

fn points(report: &Report) -> Vec<Point<'_>> {
    let mut points = Vec::new();
    let mut add = |title: String, kind, witness| points.push(Point { title, kind, witness });
    for found in &report.violations {
        let serial = if found.serial { ", even with no concurrency at all" } else { "" };
        add(format!("invariant {} breaks{serial}", found.invariant), None, &found.witness);
    }
    for found in &report.findings {
        add(format!("from step {}, {}", found.step, misfire(&found.kind)), None, &found.witness);
    }
    for found in &report.anomalies {
        add(anomaly(found), Some(&found.kind[..]), &found.witness);
    }
    for found in &report.errors {
        let label =
            if ErrorClass::of(&found.error).is_deadlock() { "deadlock" } else { "an error" };
        add(format!("{label}: {}", failure(found)), None, &found.witness);
    }
    if let Some(witness) = &report.stuck {
        add("a step is left waiting".into(), None, witness);
    }
    if let Some(witness) = report.retries.iter().find_map(|retries| retries.witness.as_ref()) {
        add("a transaction runs out of attempts".into(), None, witness);
    }
    points
}

/// Points that have the same witness share one exhibit.
fn witnesses(report: &Report, telling: Telling) -> Result<Vec<Exhibit>, Diagnostic> {
    let mut points = points(report);
    let mut exhibits = Vec::new();
    while let Some(&Point { witness, .. }) = points.first() {
        let alike: Vec<_> =
            points.extract_if(.., |point| point.witness.trace == witness.trace).collect();
        let titles: Vec<_> = alike.iter().map(|point| &point.title[..]).collect();
        let kinds: Vec<_> = alike.iter().filter_map(|point| point.kind).collect();
        exhibits.push(Exhibit::witness(capitalised(&titles.join("; ")), witness, &kinds, telling)?);
    }
    for gained in report.other_paths.iter().flat_map(|other| &other.gained) {
        let title = format!("On other access paths: {}", gained.symptom);
        let exhibit = Exhibit::witness(title, &gained.witness, &[&gained.symptom], telling)?;
        exhibits.push(Exhibit { replay: None, ..exhibit });
    }
    Ok(exhibits)
}

fn faults(Options { faults, max_faults, .. }: &Options) -> Option<String> {
    let kinds = series(faults.iter().map(|fault| fault.name()), "or");
    let most = count((*max_faults).into(), "fault");
    (!faults.is_empty() && *max_faults > 0)
        .then(|| format!("Injected up to {most} in each: {kinds}."))
}

fn retries(tally: &Retries<Run>) -> String {
    let spread = |Spread { least, most }| match least == most {
        true => least.to_string(),
        false => format!("{least} to {most}"),
    };
    let (commits, retries, exhausted) =
        (spread(tally.commits), spread(tally.retries), spread(tally.exhausted));
    format!(
        "Per schedule, commits: {commits}; retries: {retries}; transactions out of attempts: {exhausted}."
    )
}

fn other_paths(other: &OtherPaths<Run>) -> String {
    let gained = series(other.gained.iter().map(|gained| &gained.symptom), "and");
    let changes = [(gained, "can"), (series(&other.lost, "and"), "cannot")];
    let changes = changes.iter().filter(|(symptoms, _)| !symptoms.is_empty());
    let changes = series(changes.map(|(symptoms, can)| format!("{symptoms} {can} happen")), "and");
    format!(
        "The planner might choose other access paths, and then {changes}: {}",
        other.paths.join(" ")
    )
}
