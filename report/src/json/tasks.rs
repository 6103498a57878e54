//! The JSON of the commands that need no server, other than `explore`.

use serde::{Deserialize, Serialize};
use simdb_checker::schedule::Run;
use simdb_checker::search::{Inputs, Limit, Races, Shard};
use simdb_checker::tasks::advise::{Advice, Conclusion, Fix, Price};
use simdb_checker::tasks::diff::{Diff, Side};
use simdb_checker::tasks::matrix::{Answer, Cell, Matrix, MatrixRow, Prevention};
use simdb_checker::tasks::shrink::Shrunk;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::sort;
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};
use simdb_models::trace::Trace;
use simdb_scenarios::catalogue::{ENTRIES, Entry};
use simdb_scenarios::file;

use crate::sentences::advice::description;
use crate::sentences::{conditions, shrinking};
use crate::suite::SuiteCase;

/// What `test` prints.
#[derive(Serialize, Deserialize)]
pub struct Tests {
    /// The shares of the files that were tested.
    pub shards: Vec<Shard>,
    /// What all the shards of one whole have in common. It is empty if the whole was not split.
    pub inputs: Inputs,
    /// One for each file, engine and level.
    pub tests: Vec<SuiteCase>,
}

impl Tests {
    /// Joins the results of several shards, in the order of the scenarios' names.
    pub fn merge(reports: Vec<Tests>) -> Result<Tests, Diagnostic> {
        let inputs = reports.first().map(|first| first.inputs.clone()).unwrap_or_default();
        let mut merged = Tests { shards: Vec::new(), inputs, tests: Vec::new() };
        for Tests { shards, inputs, tests } in reports {
            if let Some(shard) = shards.iter().find(|shard| shard.overlaps_any(&merged.shards)) {
                return Err(Diagnostic::new(format!("shard {shard} overlaps another"))
                    .with_help("merge each shard once"));
            }
            merged.inputs.check_alike(&inputs)?;
            merged.shards.extend(shards);
            merged.tests.extend(tests);
        }
        sort::ascending(&mut merged.shards);
        sort::by(&mut merged.tests, |one, other| one.scenario.cmp(&other.scenario));
        Ok(merged)
    }
}

/// What `run` prints.
pub fn runs(races: &Races) -> impl Serialize {
    #[derive(Serialize)]
    struct RunsJson<'a> {
        release: String,
        trace_count: usize,
        stopped_by: Option<Limit>,
        traces: &'a [Trace],
    }
    RunsJson {
        release: release(races.shown[0].simulation().engine().target()),
        trace_count: races.count,
        stopped_by: races.stopped_by,
        traces: &races.traces,
    }
}

/// `engine` stays the bare name of the server, and this stands beside it.
fn release(target: Target) -> String {
    target.profile.release().to_string()
}

/// What `list` prints.
pub fn catalogue() -> Result<impl Serialize, Diagnostic> {
    #[derive(Serialize)]
    struct EntryJson {
        name: &'static str,
        about: Option<Symptom>,
        summary: &'static str,
    }
    let listed = |entry: &Entry| {
        let about = file::parse_header(entry.name, entry.text)?.about;
        Ok(EntryJson { name: entry.name, about, summary: entry.summary() })
    };
    ENTRIES.iter().map(listed).collect::<Result<Vec<_>, _>>()
}

/// What `advise` prints.
pub fn advice<'a>(advice: &'a Advice) -> impl Serialize {
    #[derive(Serialize)]
    struct AdviceJson<'a> {
        engine: Server,
        release: String,
        conclusion: Conclusion,
        tried_all: bool,
        fixes: Vec<FixJson<'a>>,
        /// The scenario as the fixes print it, to show them as differences from.
        original: &'a str,
    }
    #[derive(Serialize)]
    struct FixJson<'a> {
        description: String,
        isolation: Level,
        scenario: &'a str,
        price: &'a Price,
    }
    let fix = |fix: &'a Fix| FixJson {
        description: description(advice, fix),
        isolation: fix.isolation,
        scenario: &fix.scenario,
        price: &fix.price,
    };
    let fixes = advice.fixes.iter().map(fix).collect();
    let target = advice.exploration.target;
    AdviceJson {
        engine: target.server(),
        release: release(target),
        conclusion: advice.conclusion,
        tried_all: advice.tried_all,
        fixes,
        original: &advice.text,
    }
}

/// What `shrink` prints.
pub fn shrunk(shrunk: &Shrunk) -> impl Serialize {
    serde_json::json!({
        "engine": shrunk.target.server(),
        "release": release(shrunk.target),
        "symptom": shrunk.symptom,
        "when": conditions::when(&shrunk.witness.trace),
        "minimal": shrunk.minimal,
        "scenario": shrinking::file(shrunk),
        "witness": shrunk.witness,
    })
}

/// What `diff` prints.
pub fn diff<'a>(diff: &'a Diff) -> impl Serialize {
    #[derive(Serialize)]
    struct DiffJson<'a> {
        complete: bool,
        shared: usize,
        alike_when_idle: bool,
        sides: [SideJson<'a>; 2],
    }
    #[derive(Serialize)]
    struct SideJson<'a> {
        engine: Server,
        release: String,
        isolation: Level,
        levels: &'a [Level],
        symptoms: &'a [Symptom],
        outcomes: &'a [Run],
    }
    let side = |Side { target, levels, symptoms, outcomes }: &'a Side| SideJson {
        engine: target.server(),
        release: release(*target),
        isolation: target.level,
        levels,
        symptoms,
        outcomes,
    };
    DiffJson {
        complete: diff.complete,
        shared: diff.shared,
        alike_when_idle: diff.alike_when_idle,
        sides: diff.sides.each_ref().map(side),
    }
}

/// What `matrix` prints.
pub fn matrix<'a>(matrix: &'a Matrix) -> impl Serialize {
    #[derive(Serialize)]
    struct MatrixJson<'a> {
        rows: Vec<RowJson<'a>>,
    }
    #[derive(Serialize)]
    struct RowJson<'a> {
        scenario: &'a str,
        about: &'a Option<Symptom>,
        cells: Vec<CellJson<'a>>,
    }
    let row = |MatrixRow { scenario, about, cells, lesson: _ }: &'a MatrixRow| RowJson {
        scenario,
        about,
        cells: cells.iter().map(CellJson::of).collect(),
    };
    MatrixJson { rows: matrix.rows.iter().map(row).collect() }
}

#[derive(Serialize)]
struct CellJson<'a> {
    engine: Server,
    release: String,
    isolation: Level,
    #[serde(flatten)]
    answer: AnswerJson<'a>,
    witness: &'a Option<Run>,
}

#[derive(Serialize)]
#[serde(tag = "answer", rename_all = "lowercase")]
enum AnswerJson<'a> {
    Possible {
        symptom: &'a Symptom,
        when: Option<String>,
    },
    Prevented {
        by: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a str>,
    },
    Unknown,
    Refused {
        reason: &'a str,
    },
}

impl CellJson<'_> {
    fn of(Cell { target, answer, witness }: &Cell) -> CellJson<'_> {
        let prevented = |by, error| AnswerJson::Prevented { by, error };
        let answer = match answer {
            Answer::Possible(symptom) => {
                let when = witness.as_ref().and_then(|run| conditions::when(&run.trace));
                AnswerJson::Possible { symptom, when }
            }
            Answer::Prevented(Prevention::Stall) => prevented("stall", None),
            Answer::Prevented(Prevention::Skip) => prevented("skip", None),
            Answer::Prevented(Prevention::Other) => prevented("other", None),
            Answer::Prevented(Prevention::Snapshot) => prevented("snapshot", None),
            Answer::Prevented(Prevention::Wait) => prevented("wait", None),
            Answer::Prevented(Prevention::Deadlock) => prevented("deadlock", None),
            Answer::Prevented(Prevention::Error(code)) => prevented("error", Some(code.as_str())),
            Answer::Unknown => AnswerJson::Unknown,
            Answer::Refused(why) => AnswerJson::Refused { reason: &why.message },
        };
        CellJson {
            engine: target.server(),
            release: release(*target),
            isolation: target.level,
            answer,
            witness,
        }
    }
}
