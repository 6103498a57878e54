//! Scenarios against engines and levels, with a word in each cell.

use simdb_checker::tasks::matrix::{Answer, Cell, Matrix, Prevention};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;

use super::{Document, Exhibit};
use crate::story::Telling;
use crate::words::count;
use crate::words::{Line, Tone};

pub const LEGEND: &str = "YES: some schedule shows what the scenario is about. Otherwise a cell says \
    what prevents it: a snapshot, a wait, a deadlock, or the error of that code.";

pub struct Grid {
    pub targets: Vec<Target>,
    pub rows: Vec<GridRow>,
    /// Why cells have no answer.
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
                (word(&cell.answer), cell.witness.as_ref().and_then(|_| exhibits.next()))
            };
            let cells = row.cells.iter().map(cell).collect();
            rows.push(GridRow { scenario: row.scenario.clone(), about: row.about.clone(), cells });
            footnotes.extend(row.cells.iter().filter_map(|cell| match &cell.answer {
                Answer::Refused(why) => {
                    Some(format!("n/a on {}: {}", cell.target.server(), why.message))
                }
                Answer::Unknown => Some(format!("?: a limit stopped a search of {}", row.scenario)),
                _ => None,
            }));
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

fn word(answer: &Answer) -> Line {
    match answer {
        Answer::Possible(_) => Tone::Bad.of("YES"),
        Answer::Prevented(Prevention::Snapshot) => Tone::Good.of("snapshot"),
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
