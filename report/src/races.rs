//! The races of a recording, put into words. This is also their JSON, so merged shards can be shown in every format.

use serde::{Deserialize, Serialize};
use simdb_checker::search::{Inputs, Shard, Verdict};
use simdb_checker::tasks::advise::Fix;
use simdb_checker::tasks::races::{Grade, MOST_STEPS_FOR_ALL_PLANS, Race, Second, Survey, Totals};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::sort;
use simdb_models::target::Level;
use simdb_models::trace::Trace;

use crate::sentences::{advice, races};
use crate::words::{Line, Tone, capitalised, count, series};

/// The fixes after these are left to `simdb advise`.
const MOST_FIXES: usize = 3;

/// The races of one recording.
#[derive(Serialize, Deserialize)]
pub struct RaceReport {
    pub(crate) recording: String,
    pub(crate) engine: Server,
    pub(crate) release: String,
    pub(crate) races: Vec<RaceEntry>,
    pub(crate) unchecked: Vec<UncheckedEntry>,
    pub(crate) deadlocks: Vec<DeadlockEntry>,
    pub(crate) totals: Totals,
    pub(crate) assumptions: Vec<String>,
    /// The shares of the pairs that were searched.
    pub shards: Vec<Shard>,
    inputs: Inputs,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RaceEntry {
    pub id: String,
    pub units: [String; 2],
    pub lines: [usize; 2],
    pub grade: Grade,
    pub accepted: bool,
    pub kind: String,
    pub table: String,
    pub column: Option<String>,
    pub headline: String,
    pub why: String,
    pub second: Second,
    pub assumptions: Vec<String>,
    pub fixes: Vec<FixEntry>,
    /// The path of its file.
    pub scenario: String,
    pub witness: Trace,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FixEntry {
    pub description: String,
    pub isolation: Level,
    pub price: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct UncheckedEntry {
    pub unit: String,
    pub line: Option<usize>,
    pub why: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeadlockEntry {
    pub line: usize,
    pub race: Option<String>,
    pub explanation: String,
}

impl RaceReport {
    /// `path` says where each race's scenario is, and `accepted` has the ids of those that are known.
    pub fn new(
        recording: &str,
        survey: &Survey,
        accepted: &[String],
        path: impl Fn(&Race) -> String,
    ) -> RaceReport {
        let entry = |race: &Race| {
            let reason = &race.reasons[0];
            let fixes = race.advice.iter().flat_map(|all| {
                all.fixes.iter().take(MOST_FIXES).map(move |fix: &Fix| FixEntry {
                    description: advice::description(all, fix),
                    isolation: fix.isolation,
                    price: advice::price(&fix.price),
                })
            });
            RaceEntry {
                id: race.id.clone(),
                units: race.units.clone(),
                lines: race.lines,
                grade: race.grade,
                accepted: accepted.contains(&race.id),
                kind: races::kind(&reason.cause).to_owned(),
                table: reason.table.clone(),
                column: reason.column.as_ref().map(|column| column.name.clone()),
                headline: races::headline(reason),
                why: races::why(race, reason),
                second: race.second,
                assumptions: races::premises(race),
                fixes: fixes.collect(),
                scenario: path(race),
                witness: race.witness.trace.clone(),
            }
        };
        let unchecked = survey.unchecked.iter().map(|it| UncheckedEntry {
            unit: it.unit.as_deref().unwrap_or(recording).to_owned(),
            line: it.line,
            why: races::unchecked(&it.why),
        });
        let deadlocks = survey.explanations.iter().map(|it| DeadlockEntry {
            line: it.line,
            race: it.race.clone(),
            explanation: races::explanation(it),
        });
        let scope = "Two requests run at once, on the recorded rows, and each takes the path that it was recorded on.";
        let plans = format!(
            "A pair of more than {MOST_STEPS_FOR_ALL_PLANS} steps is searched under the plans of a new database, unless --pin names others."
        );
        let caveats = survey.caveats.iter().map(|caveat| capitalised(caveat) + ".");
        RaceReport {
            recording: recording.to_owned(),
            engine: survey.profile.server(),
            release: survey.profile.release().to_string(),
            races: survey.races.iter().map(entry).collect(),
            unchecked: unchecked.collect(),
            deadlocks: deadlocks.collect(),
            totals: survey.totals.clone(),
            assumptions: [scope.to_owned(), plans].into_iter().chain(caveats).collect(),
            shards: vec![survey.shard],
            inputs: survey.inputs.clone(),
        }
    }

    /// Joins this shard and another.
    pub fn merge(mut self, other: RaceReport) -> Result<RaceReport, Diagnostic> {
        if let Some(shard) = other.shards.iter().find(|shard| shard.overlaps_any(&self.shards)) {
            return Err(Diagnostic::new(format!("shard {shard} overlaps another"))
                .with_help("merge each shard once"));
        }
        self.inputs.check_alike(&other.inputs)?;
        self.shards.extend(other.shards);
        sort::ascending(&mut self.shards);
        self.totals.pairs += other.totals.pairs;
        self.races.extend(other.races);
        sort::by_key(&mut self.races, |race| (race.grade, sort::sorted(race.units.clone())));
        // Every shard repeats every request alone.
        for entry in other.unchecked {
            self.unchecked.extend((!self.unchecked.contains(&entry)).then_some(entry));
        }
        for (own, theirs) in
            self.deadlocks.iter_mut().zip(other.deadlocks).filter(|(own, _)| own.race.is_none())
        {
            *own = theirs;
        }
        Ok(self)
    }

    /// Only a likely race that nobody has accepted is wrong.
    pub fn verdict(&self) -> Verdict {
        if self.open(Grade::Likely) > 0 {
            Verdict::Wrong
        } else if !self.unchecked.is_empty() || self.deadlocks.iter().any(|it| it.race.is_none()) {
            Verdict::Unfinished
        } else {
            Verdict::Clean
        }
    }

    fn open(&self, grade: Grade) -> usize {
        self.races.iter().filter(|race| race.grade == grade && !race.accepted).count()
    }

    /// The first line of the report.
    pub(crate) fn summary(&self) -> Line {
        let (likely, possible) = (self.open(Grade::Likely), self.open(Grade::Possible));
        let accepted = self.races.iter().filter(|race| race.accepted).count();
        let unexplained = self.deadlocks.iter().filter(|it| it.race.is_none()).count();
        let found =
            [(likely, "likely race"), (possible, "possible race"), (accepted, "accepted race")];
        let found = found
            .iter()
            .filter(|(amount, _)| *amount > 0)
            .map(|(amount, noun)| count(*amount, noun));
        let mut clauses = vec![series(found, "and")];
        clauses.extend(
            (!self.unchecked.is_empty())
                .then(|| format!("{} could not be checked", count(self.unchecked.len(), "part"))),
        );
        clauses.extend(
            (unexplained > 0)
                .then(|| format!("no pair explains {}", count(unexplained, "reported deadlock"))),
        );
        let (tone, opening) = match self.verdict() {
            Verdict::Wrong => (Tone::Bad, ""),
            Verdict::Unfinished => (Tone::Wait, "unknown: no likely race in what was checked"),
            Verdict::Clean => (
                if possible > 0 { Tone::Wait } else { Tone::Good },
                "no likely race between two of these requests on these rows",
            ),
        };
        clauses.insert(0, opening.to_owned());
        clauses.retain(|clause| !clause.is_empty());
        tone.of(capitalised(&clauses.join("; ")) + ".")
    }
}

impl RaceEntry {
    /// "likely", or "accepted".
    pub fn standing(&self) -> Line {
        match self.grade {
            _ if self.accepted => Tone::Quiet.of("accepted"),
            Grade::Likely => Tone::Bad.of("likely"),
            Grade::Possible => Tone::Wait.of("possible"),
            Grade::Untested => Tone::Plain.of("untested"),
            Grade::Harmless => Tone::Quiet.of("harmless"),
        }
    }

    /// "ship beside cancel", or "deposit twice".
    pub fn who(&self) -> String {
        let [one, other] = &self.units;
        if one == other { format!("{one} twice") } else { format!("{one} beside {other}") }
    }

    /// Why it matters, what it assumes, and what to change.
    pub fn remarks(&self) -> Vec<String> {
        let fix = |(fix, number): (&FixEntry, usize)| {
            format!("Fix {number}: {}. Price: {}.", fix.description, fix.price)
        };
        let mut remarks = [std::slice::from_ref(&self.why), &self.assumptions].concat();
        remarks.extend(self.fixes.iter().zip(1..).map(fix));
        if self.fixes.is_empty() && self.grade <= Grade::Possible {
            remarks.push(
                "No fix was proved here; `simdb advise` on its file looks for longer.".into(),
            );
        }
        remarks.push(format!(
            "Its id for --accept is {}, and its file is {}.",
            self.id, self.scenario
        ));
        remarks
    }
}
