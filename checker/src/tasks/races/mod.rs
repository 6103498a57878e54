//! The races of an application, predicted from one run in which nothing overlapped.
//!
//! ```text
//! recording   finds the requests among the statements, and keeps one for each path through the application
//! staging     makes a scenario of each, and holds the model to what was recorded
//! pairing     puts two that can meet into one scenario
//! trial       searches it, and `grade` says what each run that goes wrong amounts to
//! findings    names the races, pares down their rows, and asks for a fix
//! ```
//! No branch of the application is inferred. Each step carries its recorded answer, and a client that gets
//! another one stops. So a race is a run in which both requests do just what they were seen to do.

mod analysis;
mod findings;
mod grade;
mod ids;
mod pairing;
mod progress;
mod recording;
mod reports;
mod staging;
mod survey;
mod trial;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use analysis::Analysis;
use itertools::Itertools;
pub use progress::{Phase, Progress};
use recording::Digest;
pub use reports::Reported;
use simdb_models::capture::Capture;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Profile;
use simdb_models::script::Script;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::target::{Level, Target};
pub use staging::MOST_STEPS_FOR_ALL_PLANS;
use staging::{Catalogs, Source};
pub use survey::{
    Cause, Change, Explanation, Grade, Mismatch, Race, Reason, Second, Survey, Totals, Unchecked,
    Why,
};

use crate::search::{Budget, Inputs, Limits, Options, Shard, source_hash};
use crate::tasks::engine_name;
use crate::trace::Model;

/// What to search, besides the recording.
#[derive(Clone, Default)]
pub struct Plan {
    /// For a log: a script whose setup is the dump of the rows from which it starts.
    pub dump: Option<Script>,
    /// The model to use, in place of the one that is nearest to the recorded server.
    pub profile: Option<Profile>,
    /// The level at which sessions start, which a log does not say.
    pub level: Option<Level>,
    /// The tables in which no race counts.
    pub ignored: BTreeSet<String>,
    /// The ids of the races that fail nothing, so that the search of their pairs must go on.
    pub accepted: Vec<String>,
    /// Whether to check the statements without a tag even where others have one.
    pub untagged: bool,
    /// Whether to do without the fixes, which take most of the time.
    pub skips_fixes: bool,
    /// The deadlocks to explain.
    pub deadlocks: Vec<Reported>,
    /// The share of the pairs to search.
    pub shard: Shard,
}

/// Finds the races of a capture, or of a log and its dump. The limits of the options are for each pair, and
/// their deadline is for all.
///
/// # Errors
///
/// If the dump does not load, or a table to ignore does not exist. All else is among the [`Survey::unchecked`].
pub fn races(
    capture: &Capture,
    plan: &Plan,
    options: &Options,
    progress: &Progress,
) -> Result<Survey, Diagnostic> {
    let unlimited = Limits { time: Duration::MAX, ..options.limits };
    let budget = Budget::new(&Options { limits: unlimited, ..options.clone() });
    let digests = digests(capture, plan, &budget);
    let pieces = recording::pieces(capture, &digests);
    let writer = digests
        .iter()
        .rposition(Digest::is_on_rows)
        .and_then(|at| capture.connections.get(capture.statements[at].connection));
    let model = Model::of(
        capture.engine,
        &capture.version,
        &writer.map(|it| it.variables.clone()).unwrap_or_default(),
    );
    let target = Target {
        profile: plan.profile.unwrap_or(model.profile),
        level: plan.level.unwrap_or(Level::default_on(capture.engine)),
    };
    let catalogs = Catalogs::default();
    let source = Source {
        capture,
        digests: &digests,
        catalogs: &catalogs,
        profile: target.profile,
        level: target.level,
    };
    let mut replayed = None;
    if let Some(dump) = &plan.dump {
        progress.begin(Phase::Replaying, pieces.len());
        let go_on = || {
            progress.advance();
            budget.out_of_time().is_none()
        };
        let statements = staging::replay(&source, &pieces, dump, go_on)?;
        let (version, connections, gaps) =
            (capture.version.clone(), capture.connections.clone(), capture.gaps.clone());
        replayed = Some(Capture { engine: capture.engine, version, connections, statements, gaps });
    }
    let source = Source { capture: replayed.as_ref().unwrap_or(capture), ..source };
    let statements = capture.statements.iter().map(|statement| &statement.sql).collect_vec();
    let reported = plan.deadlocks.iter().map(|it| &it.statements).collect_vec();
    let inputs = Inputs::new(fingerprint(&statements), options)
        .with("--dump", format!("{:016x}", plan.dump.as_ref().map_or(0, source_hash)))
        .with("--deadlocks", format!("{:016x}", fingerprint(&reported)))
        .with("--engine", engine_name(target.profile))
        .with("--isolation", target.level.name())
        .with("--accept", sort::sorted(&plan.accepted).into_iter().dedup().join(","))
        .with("--ignore-table", plan.ignored.iter().join(","))
        .with("--untagged", plan.untagged);
    let gap = |gap: &String| Unchecked { unit: None, line: None, why: Why::Gap(gap.clone()) };
    let survey = Survey {
        profile: target.profile,
        caveats: model.caveats,
        totals: Totals::default(),
        races: Vec::new(),
        unchecked: capture.gaps.iter().map(gap).collect(),
        explanations: Vec::new(),
        shard: plan.shard,
        inputs,
    };
    let mut analysis = Analysis { source, plan, options, budget, progress, survey };
    analysis.check_ignored_tables()?;
    let units = analysis.calibrate(&pieces);
    analysis.search(&units);
    Ok(analysis.survey)
}

fn digests(capture: &Capture, plan: &Plan, budget: &Budget) -> Vec<Digest> {
    let states = capture.statements.iter().filter_map(|statement| statement.before.as_ref());
    let schemas = states.map(|state| &state.schema).unique_by(|schema| Arc::as_ptr(schema));
    let defined = schemas.flat_map(|schema| &schema.definitions).map(|it| it.sql.as_str());
    let dumped = plan.dump.iter().flat_map(|dump| &dump.setup).map(|sql| sql.text.as_str());
    let sent = capture.statements.iter().map(|statement| statement.sql.as_str());
    let routines = staging::routines(defined.chain(dumped).chain(sent.clone()), capture.engine);
    // To look at the limits is to show that the work is alive.
    sent.inspect(|_| _ = budget.out_of_time())
        .map(|sql| Digest::of(sql, capture.engine, &routines))
        .collect()
}
