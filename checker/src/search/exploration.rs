//! What a search found, and the verdict that follows from it.

use serde::{Deserialize, Serialize};
use simdb_engines::{Assumption, Granularity};
use simdb_models::condition::Need;
use simdb_models::script::Fault;
use simdb_models::symptom::{AnomalyKind, Symptom};
use simdb_models::target::{Level, Target};

use super::{Inputs, Limit, Outcome, Sampled, TableAccess};
use crate::anomaly::Familiar;
use crate::client::Unlinked;
use crate::schedule::Run;
use crate::surroundings::TimeLimit;

/// The result of searching one scenario on one engine at one level.
///
/// `W` is the type of a witness. A fresh exploration holds each as a [`Run`], which can be replayed.
/// One that is read back from JSON holds only its trace, which is enough to merge several shards.
#[derive(Clone, Debug)]
pub struct Exploration<W = Run> {
    /// The name of the file or built-in.
    pub scenario: String,
    /// The engine and level that it was searched on.
    pub target: Target,
    /// The levels at which its transactions run, which differ from the target's if the clients set any.
    pub levels: Vec<Level>,
    /// The text and the options that it came from.
    pub inputs: Inputs,
    /// The writes that may depend on a read in a way that the file does not state.
    pub unlinked: Vec<Unlinked>,
    /// Where other clients were let run.
    pub granularity: Granularity,
    /// The faults that were injected wherever they could strike.
    pub faults: Vec<Fault>,
    /// The most injected faults in one run.
    pub max_faults: u8,
    /// Every schedule is accounted for.
    pub complete: bool,
    /// What cut the search short. `None` also when it was asked only to sample.
    pub stopped_by: Option<Limit>,
    /// The distinct states of the exhaustive part.
    pub states: u64,
    /// The sampled part, if there was one.
    pub sampled: Option<Sampled>,
    /// The names of the file's invariants.
    pub invariants: Vec<String>,
    /// Each symptom that some schedule shows: anomalies, violations, findings, errors, and the rest.
    pub found: Vec<Found<W>>,
    /// Whether a step waits for a lock in some schedule.
    pub waits: bool,
    /// `None` unless the file has a `retry`.
    pub retries: Option<Retries>,
    /// The conditions that were tried besides those of a new and idle server.
    pub conditions: Vec<Need>,
    /// What the result rests on.
    pub premises: Vec<Premise>,
    /// How many distinct combinations of step results and final tables were found.
    pub outcome_count: u64,
    /// A few of them, for a table.
    pub preview: Vec<Outcome>,
    /// A run for each of them, if they were asked for.
    pub outcomes: Option<Vec<W>>,
}

/// A symptom, and a run that shows it.
#[derive(Clone, Debug)]
pub struct Found<W = Run> {
    /// What the run shows.
    pub symptom: Symptom,
    /// A short run that shows it.
    pub witness: W,
    /// For an anomaly: what the witness's cycle is commonly called.
    pub familiar: Option<Familiar>,
    /// For a violation: it also happens when each client runs to its end before the next begins.
    pub serial: bool,
    /// For an error, the number of the step that fails, perhaps in an attempt that is then retried.
    /// For a finding, that of the first step of the work.
    pub step: Option<usize>,
    /// For an error: the server's message.
    pub message: Option<String>,
}

/// Something that a result rests on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Premise {
    /// These steps take this access path.
    Access(TableAccess),
    /// The engine's model takes this to be true of the server.
    Engine(Assumption),
    /// Time was let pass only so far.
    Time(TimeLimit),
    /// By statement, each condition that is not pinned is as on a new and idle server.
    IdleServer,
    /// A condition was not varied. It is written as after `--pin`.
    Pinned(String),
    /// A sentence of a report that was read back from JSON.
    Quoted(String),
}

/// What became of the work of a scenario that retries, over all its schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retries {
    /// The transactions and lone writes that their client saw commit.
    pub commits: Spread,
    /// Attempts beyond the first.
    pub retries: Spread,
    /// The transactions that ran out of attempts.
    pub exhausted: Spread,
}

/// The range of a count over all runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    /// The least in any one run.
    pub least: usize,
    /// The most in any one run.
    pub most: usize,
}

/// Whether a scenario is right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every schedule was tried, and nothing is wrong.
    Clean,
    /// Some schedule goes wrong.
    Wrong,
    /// Nothing wrong was found, but not every schedule was tried and judged.
    Unfinished,
}

impl<W> Exploration<W> {
    /// `deny` lists what is the engine doing its job, such as a deadlock, but is to count as wrong.
    pub fn verdict(&self, deny: &[Symptom]) -> Verdict {
        if self.wrongs().next().is_some() || deny.iter().any(|denied| self.shows(denied)) {
            Verdict::Wrong
        } else if self.is_conclusive() {
            Verdict::Clean
        } else {
            Verdict::Unfinished
        }
    }

    /// Whether what was not found cannot happen: every schedule was tried, and each could be judged.
    pub fn is_conclusive(&self) -> bool {
        self.complete && !self.shows(&Symptom::Undecided)
    }

    /// Judges a header's `expect`: all that it lists must be found, and nothing [unexpected](Self::unexpected).
    pub fn against(&self, expected: &[Symptom]) -> Verdict {
        if self.unexpected(expected).next().is_some() {
            Verdict::Wrong
        } else if !self.is_conclusive() {
            Verdict::Unfinished
        } else if expected.iter().all(|symptom| self.shows(symptom)) {
            Verdict::Clean
        } else {
            Verdict::Wrong
        }
    }

    /// What fails a test unless its header lists it: all that is wrong, a deadlock that no retry
    /// absorbs, an endless wait, and a transaction that is left open. One race often shows as
    /// several kinds of anomaly, so to list one is to allow the others.
    pub fn unexpected<'e>(&'e self, expected: &'e [Symptom]) -> impl Iterator<Item = &'e Found<W>> {
        let lists = |general: Symptom| expected.iter().any(|listed| general.covers(listed));
        let (lists_anomaly, lists_deadlock) =
            (lists(Symptom::AnyAnomaly), lists(Symptom::Deadlock));
        let fails = move |symptom: &Symptom| match symptom.portable() {
            Symptom::Anomaly(_) if lists_anomaly => false,
            Symptom::Deadlock => self.retries.is_none() && !lists_deadlock,
            Symptom::UnretriedDeadlock => !lists_deadlock,
            Symptom::Stuck | Symptom::OpenTransaction => true,
            other => other.is_wrong(!self.invariants.is_empty()),
        };
        let is_listed = |symptom: &Symptom| expected.iter().any(|listed| listed.covers(symptom));
        self.found.iter().filter(move |found| fails(&found.symptom) && !is_listed(&found.symptom))
    }

    /// The first thing found that the symptom covers.
    pub fn find(&self, symptom: &Symptom) -> Option<&Found<W>> {
        self.found.iter().find(|found| symptom.covers(&found.symptom))
    }

    /// Whether some schedule shows the symptom.
    pub fn shows(&self, symptom: &Symptom) -> bool {
        self.find(symptom).is_some()
    }

    /// Whether some schedule deadlocks.
    pub fn deadlocks(&self) -> bool {
        self.shows(&Symptom::Deadlock)
    }

    /// What makes the verdict wrong.
    pub fn wrongs(&self) -> impl Iterator<Item = &Found<W>> {
        self.found.iter().filter(|found| found.symptom.is_wrong(!self.invariants.is_empty()))
    }

    /// One for each kind of anomaly.
    pub fn anomalies(&self) -> impl Iterator<Item = &Found<W>> {
        self.found.iter().filter(|found| matches!(found.symptom, Symptom::Anomaly(_)))
    }

    /// The kinds of anomaly that some schedule shows.
    pub fn anomaly_kinds(&self) -> Vec<AnomalyKind> {
        self.found.iter().filter_map(|found| found.symptom.anomaly()).collect()
    }

    /// One for each invariant that can break.
    pub fn violations(&self) -> impl Iterator<Item = &Found<W>> {
        self.found.iter().filter(|found| matches!(found.symptom, Symptom::Violation(_)))
    }

    /// One for each way in which work is not done exactly once.
    pub fn findings(&self) -> impl Iterator<Item = &Found<W>> {
        self.found.iter().filter(|found| matches!(found.symptom, Symptom::Finding(_)))
    }

    /// One for each error code, those of deadlocks too.
    pub fn errors(&self) -> impl Iterator<Item = &Found<W>> {
        self.found.iter().filter(|found| matches!(found.symptom, Symptom::Error(_)))
    }
}

impl<W> Found<W> {
    /// With none of the details that only some symptoms have.
    pub fn new(symptom: Symptom, witness: W) -> Found<W> {
        Found { symptom, witness, familiar: None, serial: false, step: None, message: None }
    }
}

/// Where a symptom's group stands in a report.
pub(super) fn group(symptom: &Symptom) -> u8 {
    match symptom {
        Symptom::Anomaly(_) | Symptom::AnyAnomaly => 0,
        Symptom::Violation(_) => 1,
        Symptom::Finding(_) => 2,
        Symptom::Deadlock | Symptom::Error(_) | Symptom::AnyError => 3,
        Symptom::Stuck | Symptom::Stall => 4,
        Symptom::Exhausted => 5,
        Symptom::UnretriedDeadlock => 6,
        Symptom::OpenTransaction => 7,
        Symptom::Undecided => 8,
    }
}

impl Retries {
    pub(super) fn with(self, other: Retries) -> Retries {
        Retries {
            commits: self.commits.with(other.commits),
            retries: self.retries.with(other.retries),
            exhausted: self.exhausted.with(other.exhausted),
        }
    }
}

impl Spread {
    pub(super) fn of(count: usize) -> Spread {
        Spread { least: count, most: count }
    }

    fn with(self, other: Spread) -> Spread {
        Spread { least: self.least.min(other.least), most: self.most.max(other.most) }
    }
}
