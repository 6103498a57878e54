//! What came of holding a real server to the model, scenario by scenario.

use serde::{Deserialize, Serialize};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Profile;
use simdb_models::script::Script;
use simdb_models::symptom::AnomalyKind;
use simdb_models::target::Level;
use simdb_models::trace::Trace;

use super::Difference;

/// All the cases that were tried on one server.
#[derive(Clone, Debug)]
pub struct Verification {
    /// The release and the settings whose model the server was held to.
    pub profile: Profile,
    /// Its name and version, such as `PostgreSQL 18.6`.
    pub server: String,
    /// The ways in which the server is not set up as the model assumes.
    pub notes: Vec<String>,
    /// How the server was treated.
    pub regime: Regime,
    /// In the order in which they ran.
    pub cases: Vec<Case>,
}

/// How a real server is treated, and so what it is held to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Regime {
    /// Its tables are fresh and purge is held back. It must do what `run` predicts.
    #[default]
    Idle,
    /// It is left as it comes. Whatever it does must be among the outcomes of a default `explore`.
    AsIs,
    /// The same, and its tables get this many more rows and are analyzed.
    Padded(u32),
}

/// One scenario at one level.
#[derive(Clone, Debug)]
pub struct Case {
    /// The name of the file or built-in.
    pub scenario: String,
    /// The parameter values, if the file has any.
    pub choices: Vec<String>,
    /// The level of each transaction that does not choose its own.
    pub isolation: Level,
    /// The worst that any of its runs came to.
    pub agreement: Agreement,
    /// How many schedules were recorded.
    pub schedules: usize,
    /// How often the clients ran freely.
    pub races: usize,
    /// How many of those schedules and races the model does not predict.
    pub disagreeing: usize,
    /// The first of them.
    pub disagreement: Option<Disagreement>,
    /// The kinds of anomaly that the model finds: in the file's order, or else in any order.
    pub predicted: Vec<AnomalyKind>,
    /// The kinds of anomaly in the recorded schedules.
    pub seen: Vec<AnomalyKind>,
    /// The tables that the server reads in another way than the model assumes.
    pub paths: Vec<PathDifference>,
    /// Why the comparison stopped, if the scenario was refused or skipped.
    pub refusal: Option<Diagnostic>,
    /// How long it took.
    pub seconds: f64,
}

impl Case {
    /// A case in which nothing has run yet.
    pub fn new(script: &Script, isolation: Level) -> Case {
        Case {
            scenario: script.file.name.clone(),
            choices: script.choices.clone(),
            isolation,
            agreement: Agreement::Agrees,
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

    /// Notes a refusal. A disagreement that was found before it stands.
    pub fn refuse(&mut self, why: Diagnostic) {
        (self.agreement, self.refusal) = (self.agreement.max(Agreement::Refused), Some(why));
    }

    /// Notes why the comparison cannot be made. A disagreement that was found before stands.
    pub fn skip(&mut self, why: Diagnostic) {
        (self.agreement, self.refusal) = (self.agreement.max(Agreement::Skipped), Some(why));
    }
}

/// How well a server and the model agree, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Agreement {
    /// The model predicts every run.
    Agrees,
    /// The server took an access path that the model did not assume, and on that path the two agree.
    OtherPath,
    /// No table can be padded, the model has too many schedules to list their outcomes, or it cannot
    /// take the path that the server took.
    Skipped,
    /// The model or the recorder does not take the scenario.
    Refused,
    /// The runs differ, and nothing excuses it.
    Disagrees,
}

/// A recorded run that the model does not predict.
#[derive(Clone, Debug)]
pub struct Disagreement {
    /// Where it first parts from the nearest predicted run.
    pub difference: Difference,
    /// The clients ran freely, so its `order` need not replay it.
    pub raced: bool,
    /// What the server did.
    pub recorded: Trace,
}

/// A table that the server reads in another way than the model assumes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PathDifference {
    /// The number of the step that reads it.
    pub step: usize,
    /// The table's name.
    pub table: String,
    /// The model's method and index, as EXPLAIN would name them.
    pub assumed: String,
    /// The server's, from EXPLAIN.
    pub chosen: String,
}
