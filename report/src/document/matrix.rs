//! Scenarios against engines and levels, with a word in each cell.

use serde::{Serialize, Serializer};
use simdb_checker::anomaly::Familiar;
use simdb_checker::tasks::engine_name;
use simdb_checker::tasks::matrix::{Answer, Cell, Matrix, MatrixRow, Prevention};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::symptom::Symptom;
use simdb_models::target::Target;

use super::{Document, Exhibit};
use crate::sentences::{anomaly_name, conditions, glossary, kind_name};
use crate::story::Telling;
use crate::words::{Line, Tone, count, paragraphs, series};

pub const LEGEND: &str = "YES: some schedule shows what the scenario is about. Otherwise a cell says \
    what prevents it: a snapshot, a wait, a deadlock, the error of that code, a skip over a locked row, \
    or no, if it is none of these.";

const WITHOUT_ABOUT: &str = "Without an `about` line, YES is a wrong result, and `deadlock` or `stall` \
    says that some schedule has one.";

#[derive(Serialize)]
pub struct Grid {
    #[serde(serialize_with = "servers_and_levels")]
    pub targets: Vec<Target>,
    pub rows: Vec<GridRow>,
    /// Why cells have no answer, and what the marked ones need.
    #[serde(skip)]
    pub footnotes: Vec<String>,
}

#[derive(Serialize)]
pub struct GridRow {
    pub scenario: String,
    pub about: Option<Symptom>,
    /// The same in the words that engineers use, where it has such a name.
    topic: String,
    /// The first line of its lesson.
    summary: Option<String>,
    /// Each with the position of its exhibit, if it has a witness.
    pub cells: Vec<(Line, Option<usize>)>,
}

fn servers_and_levels<S: Serializer>(targets: &[Target], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(targets.iter().map(|target| (target.profile.to_string(), target.level.name())))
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
            rows.push(GridRow {
                scenario: row.scenario.clone(),
                about: row.about.clone(),
                topic: row.about.as_ref().map(Symptom::to_string).unwrap_or_default(),
                summary: row.lesson.first().cloned(),
                cells,
            });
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
        if matrix.rows.iter().any(|row| row.about.is_none()) {
            footnotes.push(WITHOUT_ABOUT.into());
        }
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
        Answer::Prevented(Prevention::Stall) => Tone::Wait.of("stall"),
        Answer::Prevented(Prevention::Error(code)) => Tone::Wait.of(code),
        Answer::Unknown => Tone::Quiet.of("?"),
        Answer::Refused(_) => Tone::Quiet.of("n/a"),
    }
}

/// The grid and every witness, in the order in which the grid counts them.
pub fn matrix(matrix: &Matrix) -> Result<Document, Diagnostic> {
    let verdict = Tone::Strong.of("What can happen where, and what prevents it elsewhere");
    let mut document =
        Document::new(verdict, format!("matrix of {}", count(matrix.rows.len(), "scenario")));
    let mut grid = Grid::new(matrix);
    document.preface.push(format!("{LEGEND} Open a cell to see its schedule."));
    document.preface.extend(grid.footnotes.clone());
    for (row, shown) in matrix.rows.iter().zip(&mut grid.rows) {
        let familiar = familiar(row)?;
        if let Some(kind) = row.about.as_ref().and_then(Symptom::anomaly) {
            shown.topic = familiar.map_or(kind.to_string(), |_| kind_name(kind, familiar));
        }
        for cell in &row.cells {
            document.exhibits.extend(exhibit(row, &shown.topic, cell)?);
            if let Answer::Prevented(Prevention::Error(code)) = &cell.answer {
                document.background.terms.extend(glossary::error(code));
            }
        }
        document.background.terms.extend(familiar.map(glossary::anomaly));
    }
    document.background.matrix = Some(grid);
    Ok(document)
}

/// What the row's anomaly is commonly called, by the first witness of it.
fn familiar(row: &MatrixRow) -> Result<Option<Familiar>, Diagnostic> {
    let mut possible = row.cells.iter().filter(|cell| matches!(cell.answer, Answer::Possible(_)));
    let Some(witness) = possible.find_map(|cell| cell.witness.as_ref()) else { return Ok(None) };
    let about = row.about.as_ref().and_then(Symptom::anomaly);
    Ok(witness.anomalies()?.iter().find(|it| Some(it.kind) == about).and_then(|it| it.familiar))
}

fn exhibit(row: &MatrixRow, topic: &str, cell: &Cell) -> Result<Option<Exhibit>, Diagnostic> {
    let Some(witness) = &cell.witness else { return Ok(None) };
    let (claim, kind) = match (&cell.answer, &row.about) {
        (Answer::Possible(symptom), None) => (format!("{symptom} is possible"), symptom.anomaly()),
        (Answer::Possible(symptom), _) => (format!("{topic} is possible"), symptom.anomaly()),
        (Answer::Prevented(Prevention::Deadlock), None) => ("a deadlock is possible".into(), None),
        (Answer::Prevented(Prevention::Stall), None) => ("a stall is possible".into(), None),
        (Answer::Prevented(how), None) => {
            (format!("a wrong result is prevented {}", glossary::prevention(how)), None)
        }
        (Answer::Prevented(how), _) => {
            (format!("{topic} is prevented {}", glossary::prevention(how)), None)
        }
        (Answer::Unknown | Answer::Refused(_), _) => unreachable!("these have no witness"),
    };
    let title = format!("{} on {}: {claim}", row.scenario, cell.target);
    let mut exhibit = Exhibit::witness(title, witness, kind.as_slice(), Telling::Staged)?;
    exhibit.lesson = paragraphs(&row.lesson);
    if matches!(cell.answer, Answer::Prevented(_)) {
        let others = series(witness.anomalies()?.iter().map(anomaly_name), "and");
        exhibit.preface.extend((!others.is_empty()).then(|| {
            format!(
                "This schedule still shows {others}, which its graph marks. The cell is not about that."
            )
        }));
    }
    Ok(Some(exhibit))
}
