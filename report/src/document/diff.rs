//! The report of what tells two engines or levels apart.

use simdb_checker::tasks::diff::{Diff, Side};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::symptom::Symptom;

use super::one_run::summary;
use super::{Document, Exhibit, outcomes};
use crate::sentences::{anomaly_name, conditions};
use crate::story::Telling;
use crate::words::Tone;
use crate::words::{count, series, server_at, short};

/// Unless all are asked for, each side shows this many of its outcomes step by step.
const FEW: usize = 2;
/// The most that it lists in a table.
const MOST_LISTED: usize = 20;

/// Says what only one side can do, and shows a few such schedules, or `all`.
pub fn diff(
    scenario: &str,
    found: &Diff,
    all: bool,
    telling: Telling,
) -> Result<Document, Diagnostic> {
    let differing = found.sides.iter().filter(|side| !side.outcomes.is_empty());
    let claims = differing.clone().map(claim).collect::<Result<Vec<_>, _>>()?;
    let verdict = match (found.complete, claims.is_empty()) {
        (true, true) => Tone::Good.of("Both give the same outcomes, over every schedule of these transactions on these rows."),
        (true, false) if found.alike_when_idle => Tone::Bad.of(format!(
            "They differ: {}; on a new and idle server both give the same outcomes.",
            claims.join("; ")
        )),
        (true, false) => Tone::Bad.of(format!("They differ: {}.", claims.join("; "))),
        (false, _) => Tone::Wait.of("Unknown: not every schedule was tried, so either side may give what is listed for the other."),
    };
    let [one, other] = found.sides.each_ref().map(|side| server_at(side.target, &side.levels));
    let mut document = Document::new(verdict, format!("{scenario} on {one} and on {other}"));
    document.preface.push(format!("They have {} in common.", count(found.shared, "outcome")));
    for side in differing {
        let shown = if all { side.outcomes.len() } else { FEW };
        for (run, number) in side.outcomes.iter().take(shown).zip(1..) {
            let title = match side.outcomes.len() {
                1 => format!("Only on {}", side.target),
                all => format!("Only on {}: outcome {number} of {all}", side.target),
            };
            let mut exhibit = Exhibit::witness(title, run, &[], telling)?;
            exhibit.preface.insert(0, summary(run, &run.judge()?).text);
            document.exhibits.push(exhibit);
        }
        let scripts = side.outcomes.iter().map(|run| run.simulation().script());
        if side.outcomes.len() > shown && outcomes::comparable(scripts) {
            let title = format!(
                "{} only on {} (--all shows a schedule for each)",
                count(side.outcomes.len(), "outcome"),
                side.target
            );
            let listed = side
                .outcomes
                .iter()
                .take(MOST_LISTED)
                .map(outcomes::of_run)
                .collect::<Result<Vec<_>, _>>()?;
            document.tables.push(outcomes::table(title, &listed));
        }
    }
    if let Some(run) = found.sides.iter().flat_map(|side| &side.outcomes).next() {
        document.teach(run.simulation().script());
    }
    Ok(document)
}

/// "mysql:repeatable-read has 2 outcomes of its own, with lost update (G-single)".
fn claim(side: &Side) -> Result<String, Diagnostic> {
    let anomalies = side.outcomes[0].anomalies()?;
    let familiar = |symptom: &Symptom| {
        let shown = anomalies.iter().find(|anomaly| Some(anomaly.kind) == symptom.anomaly());
        shown.map_or(symptom.to_string(), anomaly_name)
    };
    let symptoms = series(side.symptoms.iter().map(familiar), "and");
    let with = if symptoms.is_empty() { "" } else { ", with " };
    let outcomes = count(side.outcomes.len(), "outcome");
    let when = match conditions::when(&side.outcomes[0].trace) {
        Some(when) if side.outcomes.len() == 1 => format!(", {when}"),
        Some(when) => format!(", the first of them {when}"),
        None => String::new(),
    };
    Ok(format!("{} has {outcomes} of its own{with}{symptoms}{when}", short(side.target)))
}
