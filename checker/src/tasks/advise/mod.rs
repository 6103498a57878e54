//! Looks for the changes that an expert would make to a scenario, and proves each by a complete search.
//!
//! ```text
//! file, subject   the scenario as it is written; `phrase`, `clauses` and `statement` read its SQL
//! remedies        what could be changed, and where, as `edit`s of the file's text
//! rounds          which remedies to try, and how to rank those that work
//! plan            pares a remedy down to the places and the locks that are needed
//! trial           tries one change: a `replay` of the witnesses, its `meaning`, and then the search
//! ```
//! A remedy, such as FOR UPDATE, rarely helps until every transaction uses it. So it is first applied
//! everywhere, and what works is then pared down for as long as it works no worse.

mod clauses;
mod edit;
mod file;
mod harm;
mod meaning;
mod phrase;
mod plan;
mod remedies;
mod replay;
mod rounds;
mod statement;
mod subject;
mod trial;

use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::symptom::{AnomalyKind, Symptom};
use simdb_models::target::{Level, Target};
use simdb_scenarios::file::Draft;

use crate::schedule;
use crate::search::{Budget, Exploration, Options, explore};
pub use edit::{Edit, OnDuplicate, Remedy, Strength};
use file::File;
use harm::Harm;
use subject::Subject;
use trial::Baseline;

/// The fixes for one scenario.
#[derive(Clone, Debug)]
pub struct Advice {
    /// Whether it needs a fix, and whether one was found.
    pub conclusion: Conclusion,
    /// Cheapest first.
    pub fixes: Vec<Fix>,
    /// False if a limit or a refusal kept some change from being tried in full, so that a cheaper fix may exist.
    pub tried_all: bool,
    /// The scenario as it stands. A fix's edits name its steps and clients.
    pub original: Script,
    /// Its file, which a fix's differs from only in the lines that matter.
    pub text: String,
    /// What was to count as wrong, though it is the engine doing its job.
    pub deny: Vec<Symptom>,
    /// The search of the scenario as it stands.
    pub exploration: Exploration,
}

/// What the search for fixes came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Conclusion {
    /// The scenario is right, and can neither deadlock, stall nor wait for ever.
    NothingToFix,
    /// There is at least one fix.
    Fixed,
    /// An invariant breaks with no concurrency at all, so no lock or level can keep it.
    BreaksSerially,
    /// Every change was tried, and none works.
    NothingWorks,
    /// Nothing was proved, and a search met its limit or the model refused a change.
    Unfinished,
}

/// A change that a complete search has shown to work.
#[derive(Clone, Debug)]
pub struct Fix {
    /// What it changes in the steps.
    pub edits: Vec<Edit>,
    /// The level to run the fixed scenario at.
    pub isolation: Level,
    /// The whole fixed file.
    pub scenario: String,
    /// What it costs.
    pub price: Price,
}

/// What the fixed scenario can still run into.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Price {
    /// The levels at which its transactions then run.
    pub levels: Vec<Level>,
    /// Anomalies that remain though every invariant holds.
    pub anomalies: Vec<AnomalyKind>,
    /// Some schedule deadlocks.
    pub deadlock: bool,
    /// A step can wait behind a schema change that itself waits.
    pub stall: bool,
    /// The errors after which a transaction must run again.
    pub retry_on: Vec<String>,
    /// The other errors that a step can give, such as a duplicate key or a lock timeout.
    pub errors: Vec<String>,
    /// A step waits for a lock in some schedule.
    pub waits: bool,
    /// Some schedule uses up a transaction's attempts.
    pub exhausts_retries: bool,
}

/// Finds the fixes for one file. `scripts` has one script for each choice of its parameters. The
/// time limit is for all searches together, and that of the scenario as it stands may take half.
pub fn advise(scripts: &[Script], target: Target, options: &Options) -> Result<Advice, Diagnostic> {
    advise_denying(scripts, target, &[], options)
}

/// The same where the symptoms of `deny`, such as an error, also need a fix.
pub fn advise_denying(
    scripts: &[Script],
    target: Target,
    deny: &[Symptom],
    options: &Options,
) -> Result<Advice, Diagnostic> {
    let (budget, server) = (Budget::new(options), target.server());
    let report = explore(scripts, target, &budget.allot(options, 2))?;
    // The scripts of a spec differ in their steps and have no file in common, so one of them is fixed.
    let shown = report.wrongs().chain(&report.found).next();
    let (original, draft) = match Draft::of(scripts, server) {
        Some(draft) => (&scripts[0], draft),
        None => {
            let script = shown.map_or(&scripts[0], |found| found.witness.simulation().script());
            (script, Draft::printed(script, server)?)
        }
    };
    let (original, text) = (original.clone(), draft.text());
    let (mut fixes, mut tried_all) = (Vec::new(), true);
    let harm = Harm::of(&report, deny);
    let conclusion = if harm.needs_fix() {
        let file = File::parse(&original.file.name, draft, server)?;
        let program = schedule::bind(&file.scripts[0], target)?;
        (fixes, tried_all) = match Baseline::new((&file, &report), deny, (options, &budget))? {
            Some(baseline) => {
                rounds::search(&Subject::new(&file, &program, target.level), &baseline)
            }
            None => (Vec::new(), false),
        };
        match (fixes.is_empty(), tried_all) {
            (false, _) => Conclusion::Fixed,
            _ if harm.serial => Conclusion::BreaksSerially,
            (true, true) => Conclusion::NothingWorks,
            (true, false) => Conclusion::Unfinished,
        }
    } else if report.is_conclusive() {
        Conclusion::NothingToFix
    } else {
        Conclusion::Unfinished
    };
    Ok(Advice {
        conclusion,
        fixes,
        tried_all,
        original,
        text,
        deny: deny.to_vec(),
        exploration: report,
    })
}
