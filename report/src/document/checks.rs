//! The report of recorded traces held to the model.

use simdb_checker::anomaly::{Anomaly, Serial};
use simdb_checker::tasks::engine_name;
use simdb_checker::trace::{Checked, Difference, Judgement, Observation};
use simdb_models::sort;

use super::{Document, Exhibit, Table};
use crate::sentences::{anomaly_name, difference as wording};
use crate::story::{Diagram, Names, Story, Telling};
use crate::words::{Line, Tone};
use crate::words::{capitalised, count, series, short};

/// Of more traces than this, those that agree get only their row in the table.
const FEW: usize = 4;

/// Says whether the model predicts each trace, and shows where one that it does not parts from it.
pub fn checks(checked: &[(Observation, Checked)], telling: Telling) -> Document {
    let differing = checked.iter().filter(|(_, result)| !result.agrees()).count();
    let verdict = match (checked, differing) {
        ([_], 0) => Tone::Good.of("The model predicts this trace."),
        ([_], _) => Tone::Bad.of("The model does not predict this trace."),
        (_, 0) => {
            Tone::Good.of(format!("The model predicts all {}.", count(checked.len(), "trace")))
        }
        _ => Tone::Bad.of(format!(
            "The model does not predict {differing} of {}.",
            count(checked.len(), "trace")
        )),
    };
    let mut servers: Vec<_> = checked.iter().map(|(observation, _)| &observation.server).collect();
    sort::ascending(&mut servers);
    servers.dedup();
    let mut document = Document::new(verdict, format!("recorded on {}", series(servers, "and")));
    for (observation, result) in checked {
        let title = format!("{} against {}", observation.script.file.name, result.target);
        match (&result.comparison.difference, &result.judgement) {
            (Some(difference), Some(judgement)) => {
                document.exhibits.push(disagreement(
                    &title,
                    observation,
                    result,
                    difference,
                    judgement,
                ));
                let title = format!("{title}: what the model does");
                document.exhibits.push(Exhibit::new(
                    title,
                    &result.comparison.nearest,
                    &[],
                    telling,
                ));
            }
            _ if checked.len() <= FEW || telling != Telling::Brief => {
                document.exhibits.push(Exhibit::new(
                    title,
                    &result.comparison.nearest,
                    &result.observed,
                    telling,
                ));
            }
            _ => {}
        }
    }
    let header = ["trace", "model", "agrees", "predicted", "observed"].map(String::from).into();
    let rows = checked.iter().map(|(observation, result)| row(observation, result)).collect();
    document.tables.push(Table { title: "Anomalies".into(), header, rows });
    document
}

fn row(observation: &Observation, checked: &Checked) -> Vec<Line> {
    let named = |anomalies: &[Anomaly]| match anomalies {
        [] => Tone::Quiet.of("none"),
        _ => Tone::Plain.of(series(anomalies.iter().map(anomaly_name), "and")),
    };
    vec![
        Tone::Plain.of(&observation.script.file.name),
        Tone::Plain.of(format!("{} {}", engine_name(checked.target.profile), checked.target.level)),
        if checked.agrees() { Tone::Good.of("yes") } else { Tone::Bad.of("NO") },
        named(&checked.predicted),
        named(&checked.observed),
    ]
}

fn disagreement(
    title: &str,
    observation: &Observation,
    checked: &Checked,
    difference: &Difference,
    judgement: &Judgement,
) -> Exhibit {
    let names = Names(checked.comparison.nearest.simulation().program());
    let mut story = Story::recorded(&observation.script, &observation.trace);
    let differs =
        Tone::Bad.of(format!("≠ the model gives {}", wording::sides(difference).predicted));
    match story.beats.iter_mut().rfind(|beat| beat.step.is_some() && beat.step == difference.step())
    {
        Some(beat) => beat.results.push(differs),
        None => story.ending.push(differs.tone.of(format!(
            "{} for {}",
            differs.text,
            wording::place(difference)
        ))),
    }
    let graph = Diagram::new(
        (names, &Default::default()),
        &judgement.graph.txns,
        &judgement.graph.edges,
        &judgement.anomalies,
    );
    let others = match &judgement.explained_by[..] {
        [] => "No other engine or level would give these results.".to_owned(),
        targets => {
            format!("These results would fit {}.", series(targets.iter().copied().map(short), "or"))
        }
    };
    let preface = vec![
        format!("The first difference is at {}.", wording::sentence(difference)),
        format!(
            "Without the model: {}. {}.",
            revealed(judgement, &graph),
            capitalised(&serial(names, judgement))
        ),
        others,
    ];
    Exhibit { preface, ..Exhibit::of_story(format!("{title}: what the server did"), story, graph) }
}

fn revealed(judgement: &Judgement, graph: &Diagram) -> String {
    let edges = series(graph.edges.iter().map(|edge| graph.arrow(edge)), "and");
    match (&judgement.anomalies[..], edges.is_empty()) {
        ([], true) => "its values reveal no dependency".into(),
        ([], false) => format!("its values reveal {edges}, and no cycle"),
        (found, _) => {
            format!("its values reveal {}", series(found.iter().map(anomaly_name), "and"))
        }
    }
}

fn serial(names: Names, judgement: &Judgement) -> String {
    match &judgement.serial {
        Some(Serial::Order(order)) => {
            let order: Vec<_> = order.iter().map(|txn| names.txn(*txn)).collect();
            format!("the serial order [{}] explains it", order.join(", "))
        }
        Some(Serial::None(_)) => "no serial order explains it".into(),
        Some(Serial::Unknown(_)) | None => {
            "whether a serial order explains it cannot be told".into()
        }
    }
}
