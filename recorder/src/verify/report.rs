//! What a verification found. This is the JSON form.

use serde::Serialize;
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::target::Level;
use simdb_models::trace::Trace;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub engine: Server,
    /// Such as `PostgreSQL 18.6`.
    pub server: String,
    pub notes: Vec<String>,
    pub cases: Vec<Case>,
}

/// One scenario at one level.
#[derive(Clone, Debug, Serialize)]
pub struct Case {
    pub scenario: String,
    /// The parameter values, if the file has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    pub isolation: Level,
    pub verdict: Verdict,
    /// How many schedules were recorded.
    pub schedules: usize,
    /// How often the clients ran freely.
    pub races: usize,
    /// How many of those schedules and races the model does not predict.
    pub disagreeing: usize,
    /// The first of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disagreement: Option<Disagreement>,
    /// The kinds of anomaly that the model finds: in the file's order, or else in any order.
    pub predicted: Vec<String>,
    /// The kinds of anomaly in the recorded schedules.
    pub seen: Vec<String>,
    pub paths: Vec<PathDifference>,
    /// Why nothing was compared, when the verdict is [`Verdict::Refused`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    pub seconds: f64,
}

impl Case {
    pub(super) fn new(script: &Script, isolation: Level) -> Case {
        Case {
            scenario: script.file.name.clone(),
            choices: script.choices.clone(),
            isolation,
            verdict: Verdict::Agrees,
            schedules: 0,
            races: 0,
            disagreeing: 0,
            disagreement: None,
            predicted: Vec::new(),
            seen: Vec::new(),
            paths: Vec::new(),
            refusal: None,
            seconds: 0.0,
        }
    }

    /// A disagreement that was found before stands.
    pub(super) fn refuse(&mut self, why: String) {
        (self.verdict, self.refusal) = (self.verdict.max(Verdict::Refused), Some(why));
    }
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Agrees,
    /// The runs differ, but the server took an access path that the model did not assume.
    OtherPath,
    /// The model or the recorder does not take the scenario.
    Refused,
    Disagrees,
}

#[derive(Clone, Debug, Serialize)]
pub struct Disagreement {
    /// The first difference, as a sentence.
    pub difference: String,
    /// The clients ran freely, so `order` need not replay it.
    pub raced: bool,
    pub recorded: Trace,
}

/// A table that the server reads in another way than the model assumes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PathDifference {
    pub step: usize,
    pub table: String,
    pub assumed: String,
    pub chosen: String,
}
