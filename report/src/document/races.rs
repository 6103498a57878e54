//! The report of a recording: a table of its races, a witness for each, and what could not be checked.

use simdb_checker::tasks::races::{Grade, Race, Survey};
use simdb_models::diagnostic::Diagnostic;

use super::{Document, Exhibit, Table};
use crate::races::{RaceEntry, RaceReport};
use crate::sentences::races::{abridged, clipped, totals};
use crate::story::Telling;
use crate::words::{Tone, capitalised};

/// A result or a sentence about rows is cut after so many characters.
const LONGEST_RESULT: usize = 120;
const LONGEST_SENTENCE: usize = 400;

/// `survey` is what the report was made from. Merged shards have none, and so no witness is told.
pub fn races(
    report: &RaceReport,
    survey: Option<&Survey>,
    telling: Telling,
) -> Result<Document, Diagnostic> {
    let subject = format!("{} on {} {}", report.recording, report.engine.product(), report.release);
    let mut document = Document::new(report.summary(), subject);
    document.preface = totals(&report.totals);
    document.preface.extend(report.deadlocks.iter().map(|deadlock| deadlock.explanation.clone()));
    let row = |race: &RaceEntry| {
        vec![race.standing(), Tone::Plain.of(race.who()), Tone::Plain.of(&race.headline)]
    };
    let mut add = |title: &str, header: &[&str], rows: Vec<_>| {
        let header = header.iter().map(|it| it.to_string()).collect();
        document.tables.extend((!rows.is_empty()).then(|| Table {
            title: title.to_owned(),
            header,
            rows,
        }));
    };
    add("Findings", &["grade", "requests", "what happens"], report.races.iter().map(row).collect());
    let unchecked = report.unchecked.iter().map(|it| {
        let line = it.line.map(|line| line.to_string()).unwrap_or_default();
        vec![Tone::Wait.of(&it.unit), Tone::Plain.of(line), Tone::Plain.of(&it.why)]
    });
    add("Not checked", &["request", "line", "why"], unchecked.collect());
    let races = report.races.iter().zip(survey.iter().flat_map(|survey| &survey.races));
    // A page has room for all, and a terminal only for those that call for action.
    let is_told = |entry: &RaceEntry| {
        telling == Telling::Staged || !entry.accepted && entry.grade <= Grade::Possible
    };
    for (entry, race) in races.filter(|(entry, _)| is_told(entry)) {
        document.exhibits.push(exhibit(entry, race, telling)?);
    }
    document.assumptions = report.assumptions.clone();
    Ok(document)
}

fn exhibit(entry: &RaceEntry, race: &Race, telling: Telling) -> Result<Exhibit, Diagnostic> {
    let title =
        format!("{}: {}: {}", capitalised(&entry.standing().text), entry.who(), entry.headline);
    let mut exhibit = Exhibit::witness(title, &race.witness, &[], telling)?;
    exhibit.preface.splice(0..0, entry.remarks());
    let order = Vec::from_iter(race.witness.trace.order.iter().map(usize::to_string)).join(",");
    let path = shlex::try_quote(&entry.scenario).ok();
    exhibit.replay =
        exhibit.replay.and(path).map(|path| format!("simdb run {path} --order {order}"));
    for beat in &mut exhibit.story.beats {
        beat.sql = abridged(&beat.sql);
        beat.results
            .iter_mut()
            .for_each(|result| result.text = clipped(&result.text, LONGEST_RESULT));
        beat.notes.iter_mut().for_each(|note| *note = clipped(note, LONGEST_SENTENCE));
    }
    let ending = format!("{} ends with", entry.table);
    exhibit
        .story
        .ending
        .retain(|line| line.text.starts_with(&ending) || !line.text.contains(" ends with "));
    exhibit
        .story
        .ending
        .iter_mut()
        .for_each(|line| line.text = clipped(&line.text, LONGEST_SENTENCE));
    exhibit
        .graph
        .edges
        .iter_mut()
        .for_each(|edge| edge.sentence = clipped(&edge.sentence, LONGEST_SENTENCE));
    Ok(exhibit)
}
