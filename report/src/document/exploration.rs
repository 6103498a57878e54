//! The report of a search: its verdict, a witness for each thing that it found, and its outcomes.

use simdb_checker::search::{Exploration, Found, Retries, Spread};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::symptom::Symptom;
use simdb_models::trace::Trace;

use super::{Document, Exhibit, outcomes};
use crate::sentences::premises::premise;
use crate::sentences::verdict::{
    UNDECIDED, Witness, anomaly, coverage, failure, not_exactly_once, subject, unlinked, verdict,
};
use crate::story::Telling;
use crate::words::{capitalised, count, series};

/// Shows the search of these scripts. `deny` lists the symptoms that also count as wrong.
pub fn exploration(
    report: &Exploration,
    scripts: &[Script],
    deny: &[Symptom],
    telling: Telling,
) -> Result<Document, Diagnostic> {
    let mut document = Document::new(verdict(report, deny), subject(report));
    document.preface = coverage(report);
    document.preface.extend(faults(report));
    document.preface.extend(report.retries.as_ref().map(retries));
    document.preface.extend(unlinked(report));
    document.exhibits = witnesses(report, telling)?;
    let shown_already = report.outcome_count == 1 && !document.exhibits.is_empty();
    if !shown_already && outcomes::comparable(scripts) {
        document.tables.extend(outcomes::of_report(report)?);
    }
    let sentence = |text: String| format!("{}.", capitalised(text.trim_end_matches('.')));
    document.assumptions = report.premises.iter().map(premise).map(sentence).collect();
    document.teach(&scripts[0]);
    if outcomes::comparable(scripts) {
        document.list_steps(&scripts[0]);
    }
    Ok(document)
}

/// Shows several shards of a sample as one. Their witnesses are only traces, so none is told.
pub fn merged(report: &Exploration<Trace>, deny: &[Symptom]) -> Document {
    Document { preface: coverage(report), ..Document::new(verdict(report, deny), subject(report)) }
}

/// What a witness shows.
fn title(found: &Found) -> String {
    match &found.symptom {
        Symptom::Anomaly(_) | Symptom::AnyAnomaly => anomaly(found),
        Symptom::Violation(invariant) => {
            let serial = if found.serial { ", even with no concurrency at all" } else { "" };
            format!("invariant {invariant} breaks{serial}")
        }
        Symptom::Finding(finding) => {
            let from = found.step.map(|step| format!("from step {step}, ")).unwrap_or_default();
            from + &not_exactly_once(*finding)
        }
        Symptom::Deadlock => {
            "deadlock: the server rolls its victim back, and reports success".into()
        }
        error @ (Symptom::Error(_) | Symptom::AnyError) => {
            let label = if Symptom::Deadlock.covers(error) { "deadlock" } else { "an error" };
            format!("{label}: {}", failure(found))
        }
        Symptom::Stuck => "a step is left waiting".into(),
        Symptom::Stall => format!(
            "a stall: only a schema change that waits holds up {}",
            Witness::stalled(&found.witness)
        ),
        Symptom::Exhausted => "a transaction runs out of attempts".into(),
        Symptom::UnretriedDeadlock => "no retry follows the deadlock".into(),
        Symptom::OpenTransaction => {
            format!("{}, so it rolls back and is not judged", found.witness.open_transaction())
        }
        Symptom::Undecided => UNDECIDED.into(),
    }
}

/// What the file itself calls wrong comes first. Symptoms with the same witness share one exhibit.
fn witnesses(report: &Exploration, telling: Telling) -> Result<Vec<Exhibit>, Diagnostic> {
    let mut untold: Vec<&Found> = report.found.iter().collect();
    sort::by_key(&mut untold, |found| {
        !matches!(found.symptom, Symptom::Violation(_) | Symptom::Finding(_))
    });
    let mut exhibits = Vec::new();
    while let Some(&Found { witness, .. }) = untold.first() {
        let alike: Vec<_> =
            untold.extract_if(.., |found| found.witness.trace == witness.trace).collect();
        let titles: Vec<_> = alike.iter().map(|found| title(found)).collect();
        let kinds: Vec<_> = alike.iter().filter_map(|found| found.symptom.anomaly()).collect();
        exhibits.push(Exhibit::witness(capitalised(&titles.join("; ")), witness, &kinds, telling)?);
    }
    Ok(exhibits)
}

fn faults(Exploration { faults, max_faults, .. }: &Exploration) -> Option<String> {
    let kinds = series(faults.iter().map(|fault| fault.name()), "or");
    let most = count((*max_faults).into(), "fault");
    (*max_faults > 0).then(|| format!("Injected up to {most} in each: {kinds}."))
}

fn retries(tally: &Retries) -> String {
    let spread = |Spread { least, most }| match least == most {
        true => least.to_string(),
        false => format!("{least} to {most}"),
    };
    let (commits, retries, exhausted) =
        (spread(tally.commits), spread(tally.retries), spread(tally.exhausted));
    format!(
        "Per schedule, commits that a client hears of: {commits}; retries: {retries}; transactions out of attempts: {exhausted}."
    )
}
