//! What a search found. This is the JSON form.
//!
//! A fresh report holds each witness as a [`Run`], which can be replayed. One that is read back from
//! JSON holds only its [`Trace`], which is enough to merge the reports of several shards.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use simdb_models::error::ErrorClass;
use simdb_models::profile::Server;
use simdb_models::symptom::Symptom;
use simdb_models::target::Level;
use simdb_models::trace::{StepTrace, TextRow};

use super::{Shard, Strategy};
use crate::schedule::Run;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report<W = Run> {
    /// The name of the file or built-in.
    pub scenario: String,
    pub engine: Server,
    pub isolation: Level,
    /// `row` or `statement`.
    pub granularity: String,
    /// Every schedule is accounted for.
    pub complete: bool,
    /// What cut the search short. `None` also when it was asked only to sample.
    pub stopped_by: Option<Limit>,
    /// The distinct states of the exhaustive part.
    pub states: u64,
    pub sampled: Option<Sampled>,
    /// The witness is that of the error 40P01 or 1213.
    pub deadlock: bool,
    /// The names of the file's invariants.
    pub invariants: Vec<String>,
    pub anomalies: Vec<FoundAnomaly<W>>,
    pub violations: Vec<Violation<W>>,
    pub errors: Vec<FoundError<W>>,
    pub findings: Vec<FoundMisfire<W>>,
    /// A run that ends with a step still waiting.
    pub stuck: Option<W>,
    /// Whether a step waits for a lock in some schedule.
    pub waits: bool,
    /// `None` unless the file has a `retry`.
    pub retries: Option<Retries<W>>,
    /// `None` unless other access paths would change what is found.
    pub other_paths: Option<OtherPaths<W>>,
    pub assumptions: Vec<String>,
    /// How many distinct combinations of step results and final tables were found.
    pub outcome_count: u64,
    /// A few of them, for a table.
    #[serde(skip)]
    pub preview: Vec<Outcome>,
    /// All of them, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcomes: Option<Vec<W>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    States,
    Time,
    Memory,
    Interrupt,
}

/// The sampled part of a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampled {
    pub strategy: Strategy,
    pub runs: u64,
    pub seed: u64,
    pub shards: Vec<Shard>,
    /// PCT's `n`, `k` and `d`: the clients, the most actions of a run, and the depth.
    pub clients: usize,
    pub actions: usize,
    pub depth: usize,
    /// `None` for [`Strategy::Random`], which promises nothing.
    pub odds: Option<Odds>,
}

/// The least chance of meeting a given fault of the sample's depth, if there is one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Odds {
    /// 1/(n·k^(d−1)).
    pub per_run: f64,
    pub in_all_runs: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundAnomaly<W> {
    /// Such as `G2-item`.
    pub kind: String,
    /// What the witness's cycle is commonly called, such as `write skew`.
    pub familiar: Option<String>,
    pub witness: W,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Violation<W> {
    pub invariant: String,
    /// It also breaks when each client runs to its end before the next begins.
    pub serial: bool,
    pub witness: W,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundError<W> {
    pub error: String,
    /// The step that fails in the witness, perhaps in an attempt that is then retried.
    pub step: usize,
    pub message: String,
    pub witness: W,
}

/// Work that is not done exactly once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundMisfire<W> {
    /// A name from [`simdb_models::script::Finding::name`].
    pub kind: String,
    /// The first step of that work in the witness.
    pub step: usize,
    pub witness: W,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retries<W> {
    pub commits: Spread,
    pub retries: Spread,
    /// The transactions that ran out of attempts.
    pub exhausted: Spread,
    /// A run in which one does.
    pub witness: Option<W>,
}

/// The least and the most of something in any one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub least: usize,
    pub most: usize,
}

/// How the result changes if the server's planner takes other paths than those assumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OtherPaths<W> {
    /// Those paths, as sentences.
    pub paths: Vec<String>,
    /// What can then happen too, each named as in a header's `expect`.
    pub gained: Vec<Gained<W>>,
    /// What then cannot.
    pub lost: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gained<W> {
    pub symptom: String,
    pub witness: W,
}

/// Step results and final tables, whichever schedule gave them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    /// In file order, without `waited_until` and `message`. Rows are sorted unless ORDER BY placed them.
    pub steps: Vec<StepTrace>,
    pub tables: BTreeMap<String, Vec<TextRow>>,
    pub violated: Vec<String>,
    /// The kinds of anomaly in any run that ends so.
    pub anomalies: Vec<String>,
    /// It stands for this many outcomes, which differ in which of several identical clients got what.
    pub copies: u64,
}

/// Something that is the engine doing its job, but that the user wants to count as wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deny {
    Deadlock,
    Stuck,
    /// A transaction runs out of attempts.
    Exhausted,
    AnyError,
    Error(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every schedule was tried, and nothing is wrong.
    Clean,
    Wrong,
    /// Nothing wrong was found, but not every schedule was tried.
    Unfinished,
}

impl<W> Report<W> {
    pub fn verdict(&self, deny: &[Deny]) -> Verdict {
        if !self.wrongs().is_empty() || deny.iter().any(|denied| self.meets(denied)) {
            Verdict::Wrong
        } else if self.complete {
            Verdict::Clean
        } else {
            Verdict::Unfinished
        }
    }

    pub fn meets(&self, denied: &Deny) -> bool {
        match denied {
            Deny::Deadlock => self.deadlock,
            Deny::Stuck => self.stuck.is_some(),
            Deny::Exhausted => self.retries.as_ref().is_some_and(|r| r.exhausted.most > 0),
            Deny::AnyError => !self.errors.is_empty(),
            Deny::Error(code) => self.errors.iter().any(|e| e.error.eq_ignore_ascii_case(code)),
        }
    }

    /// A run that shows the symptom, if one was found.
    pub fn witness(&self, symptom: &Symptom) -> Option<&W> {
        let name = symptom.to_string();
        let mut symptoms = self.symptoms().into_iter();
        symptoms.find(|(found, _)| found.eq_ignore_ascii_case(&name)).map(|(_, witness)| witness)
    }

    /// Everything that was found, named as in a header's `expect`, each with its witness.
    pub fn symptoms(&self) -> Vec<(String, &W)> {
        let anomalies = self.anomalies.iter().map(|a| (a.kind.clone(), &a.witness));
        let violations = self
            .violations
            .iter()
            .map(|v| (Symptom::Violation(v.invariant.as_str().into()), &v.witness));
        let findings = self.findings.iter().map(|f| (f.kind.clone(), &f.witness));
        let deadlock = self.errors.iter().find(|e| ErrorClass::of(&e.error).is_deadlock());
        let deadlock = deadlock.map(|e| (Symptom::Deadlock, &e.witness));
        let errors =
            self.errors.iter().map(|e| (Symptom::Error(e.error.clone().into()), &e.witness));
        let named = |(symptom, witness): (Symptom, _)| (symptom.to_string(), witness);
        let faults = anomalies.chain(violations.map(named)).chain(findings);
        faults.chain(deadlock.into_iter().chain(errors).map(named)).collect()
    }

    /// Those of the symptoms that make the verdict wrong. A file that states invariants is judged by
    /// them, and not by its anomalies.
    pub fn wrongs(&self) -> Vec<(String, &W)> {
        let first = if self.invariants.is_empty() { 0 } else { self.anomalies.len() };
        let end = self.anomalies.len() + self.violations.len() + self.findings.len();
        self.symptoms().drain(first..end).collect()
    }

    /// Judges a header's `expect`: each symptom listed must be found, and none listed means clean.
    pub fn against(&self, expected: &[Symptom]) -> Verdict {
        if expected.is_empty() {
            self.verdict(&[])
        } else if expected.iter().all(|symptom| self.witness(symptom).is_some()) {
            Verdict::Clean
        } else if self.complete {
            Verdict::Wrong
        } else {
            Verdict::Unfinished
        }
    }
}

impl Spread {
    pub(super) fn of(count: usize) -> Spread {
        Spread { least: count, most: count }
    }

    pub(super) fn with(self, other: Spread) -> Spread {
        Spread { least: self.least.min(other.least), most: self.most.max(other.most) }
    }
}

impl FromStr for Deny {
    type Err = String;

    fn from_str(text: &str) -> Result<Deny, String> {
        let is_sqlstate = text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_code =
            text.parse::<u16>().is_ok() || (is_sqlstate && text.contains(char::is_numeric));
        match text.to_lowercase().as_str() {
            "deadlock" => Ok(Deny::Deadlock),
            "stuck" => Ok(Deny::Stuck),
            "exhausted" => Ok(Deny::Exhausted),
            "error" => Ok(Deny::AnyError),
            _ if is_code => Ok(Deny::Error(text.to_owned())),
            _ => Err(format!(
                "cannot deny `{text}`; choose deadlock, stuck, exhausted, error, or a code such as 40001"
            )),
        }
    }
}
