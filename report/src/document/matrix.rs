//! Scenarios against engines and levels, with a word in each cell.

use simdb_checker::tasks::engine_name;
use simdb_checker::tasks::matrix::{Answer, Cell, Matrix, MatrixRow, Prevention};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;

use super::{Document, Exhibit};
use crate::sentences::conditions;
use crate::story::Telling;
use crate::words::{Line, Tone, count, series};

pub const LEGEND: &str = "YES: some schedule shows what the scenario is about. Otherwise a cell says \
    what prevents it: a snapshot, a wait, a deadlock, the error of that code, a skip over a locked row, \
    or just no where none of these does.";

pub struct Grid {
    pub targets: Vec<Target>,
    pub rows: Vec<GridRow>,
    /// Why cells have no answer, and what the marked ones need.
    pub footnotes: Vec<String>,
}

pub struct GridRow {
    pub scenario: String,
    pub about: Option<Symptom>,
    /// Each with the position of its exhibit, if it has a witness.
    pub cells: Vec<(Line, Option<usize>)>,
}

impl GridRow {
    /// What the scenario is about, as its header spells it.
    pub fn subject(&self) -> String {
        self.about.as_ref().map(Symptom::to_string).unwrap_or_default()
    }
}

impl Grid {
    pub fn new(matrix: &Matrix) -> Grid {
        let (mut exhibits, mut footnotes) = (0.., Vec::new());
        let mut rows = Vec::new();
        for row in &matrix.rows {
            let cell = |cell: &Cell| {
                (marked_word(cell), cell.witness.as_ref().and_then(|_| exhibits.next()))
            };
            let cells = row.cells.iter().map(cell).collect();
            rows.push(GridRow { scenario: row.scenario.clone(), about: row.about.clone(), cells });
            footnotes.extend(row.cells.iter().filter_map(|cell| match &cell.answer {
                Answer::Refused(why) => {
                    Some(format!("n/a on {}: {}", engine_name(cell.target.profile), why.message))
                }
                Answer::Unknown => Some(format!("?: a limit stopped a search of {}", row.scenario)),
                _ => None,
            }));
            footnotes.extend(conditions_of(row));
        }
        footnotes.dedup();
        Grid { targets: matrix.targets.clone(), rows, footnotes }
    }

    /// Each server, and how many neighbouring columns are its own.
    pub fn servers(&self) -> Vec<(String, usize)> {
        let groups = self.targets.chunk_by(|one, next| one.profile == next.profile);
        groups.map(|group| (group[0].profile.to_string(), group.len())).collect()
    }
}

/// What the cell's phenomenon needs in order to be possible.
fn needs(cell: &Cell) -> Option<String> {
    let witness = cell.witness.as_ref().filter(|_| matches!(cell.answer, Answer::Possible(_)))?;
    conditions::when(&witness.trace)
}

/// A footnote for each run of cells that need the same.
fn conditions_of(row: &MatrixRow) -> Vec<String> {
    let marked = row.cells.iter().filter_map(|cell| Some((cell.target, needs(cell)?)));
    let marked: Vec<_> = marked.collect();
    let note = |alike: &[(Target, String)]| {
        let mut engines: Vec<_> = alike.iter().map(|(at, _)| engine_name(at.profile)).collect();
        engines.dedup();
        format!("YES*: {} on {}, {}", row.scenario, series(engines, "and"), alike[0].1)
    };
    marked.chunk_by(|one, next| one.1 == next.1).map(note).collect()
}

fn marked_word(cell: &Cell) -> Line {
    let Line { tone, text } = word(&cell.answer);
    tone.of(text + needs(cell).map_or("", |_| "*"))
}

fn word(answer: &Answer) -> Line {
    match answer {
        Answer::Possible(_) => Tone::Bad.of("YES"),
        Answer::Prevented(Prevention::Snapshot) => Tone::Good.of("snapshot"),
        Answer::Prevented(Prevention::Skip) => Tone::Good.of("skip"),
        Answer::Prevented(Prevention::Other) => Tone::Good.of("no"),
        Answer::Prevented(Prevention::Wait) => Tone::Good.of("wait"),
        Answer::Prevented(Prevention::Deadlock) => Tone::Wait.of("deadlock"),
        Answer::Prevented(Prevention::Error(code)) => Tone::Wait.of(code),
        Answer::Unknown => Tone::Quiet.of("?"),
        Answer::Refused(_) => Tone::Quiet.of("n/a"),
    }
}

/// Every witness of the matrix, in the order in which its grid counts them.
pub fn witnesses(matrix: &Matrix, grid: &Grid) -> Result<Document, Diagnostic> {
    let verdict = Tone::Strong.of("What can happen where, and what prevents it elsewhere");
    let mut document =
        Document::new(verdict, format!("matrix of {}", count(matrix.rows.len(), "scenario")));
    document.preface.push(format!("{LEGEND} Open a cell to see its schedule."));
    document.preface.extend(grid.footnotes.clone());
    for row in &matrix.rows {
        for Cell { target, answer, witness } in &row.cells {
            let Some(witness) = witness else { continue };
            let (claim, kind) = match answer {
                Answer::Possible(symptom) => (format!("{symptom} is possible"), symptom.anomaly()),
                Answer::Prevented(Prevention::Other) => ("not possible".into(), None),
                _ => (format!("prevented ({})", word(answer).text), None),
            };
            let title = format!("{} on {target}: {claim}", row.scenario);
            document.exhibits.push(Exhibit::witness(
                title,
                witness,
                kind.as_slice(),
                Telling::Staged,
            )?);
        }
    }
    Ok(document)
}
