//! Searches for the smallest changes that make a scenario right, and proves each by a complete search.
//!
//! A remedy, such as FOR UPDATE, rarely helps until every transaction uses it. So each remedy and each
//! useful pair of them is first applied everywhere, at every level, since levels are not monotonic.
//! What works is then pared down edit by edit for as long as it works no worse, and is given retries if
//! it can fail. A change that alters what the transactions do when they run alone is no fix.

mod edits;
mod trial;

use itertools::Itertools;
use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::symptom::AnomalyKind;
use simdb_models::target::{Level, Target};

use crate::search::{Budget, Exploration, Options, explore};
use crate::tasks::ddmin::ddmin;
pub use edits::{Edit, locking_clause};
use trial::{Harm, Trials};

/// The fixes for one scenario.
#[derive(Clone, Debug)]
pub struct Advice {
    /// Whether it needs a fix, and whether one was found.
    pub conclusion: Conclusion,
    /// Cheapest first.
    pub fixes: Vec<Fix>,
    /// False if a limit kept some change from being tried in full, so that a cheaper fix may exist.
    pub tried_all: bool,
    /// The scenario as it stands. A fix's edits name its steps and clients.
    pub original: Script,
    /// The search of the scenario as it stands.
    pub exploration: Exploration,
}

/// What the search for fixes came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Conclusion {
    /// The scenario is right, and can neither deadlock nor wait for ever.
    NothingToFix,
    /// There is at least one fix.
    Fixed,
    /// An invariant breaks with no concurrency at all, so no lock or level can keep it.
    BreaksSerially,
    /// Every change was tried, and none works.
    NothingWorks,
    /// A search met its limit before anything was proved.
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
    /// The errors after which a transaction must run again.
    pub retry_on: Vec<String>,
    /// A step waits for a lock in some schedule.
    pub waits: bool,
    /// Some schedule uses up a transaction's attempts.
    pub exhausts_retries: bool,
}

/// A scenario's edits, and the level of all its transactions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Change {
    edits: Vec<Edit>,
    level: Level,
}

/// Finds the fixes for one file. `scripts` has one script for each choice of its parameters. The
/// time limit is for all searches together, and that of the scenario as it stands may take half.
pub fn advise(scripts: &[Script], target: Target, options: &Options) -> Result<Advice, Diagnostic> {
    let budget = Budget::new(options);
    let report = explore(scripts, target, &budget.allot(options, 2))?;
    let (mut fixes, mut tried_all) = (Vec::new(), true);
    let conclusion = if report.violations().any(|violation| violation.serial) {
        Conclusion::BreaksSerially
    } else if Harm::of(&report).needs_fix() {
        let mut trials = Trials::new(scripts, target, (options, &budget))?;
        fixes = search(&mut trials, target.level, Harm::of(&report));
        tried_all = trials.all_finished();
        match (fixes.is_empty(), tried_all) {
            (false, _) => Conclusion::Fixed,
            (true, true) => Conclusion::NothingWorks,
            (true, false) => Conclusion::Unfinished,
        }
    } else if report.is_conclusive() {
        Conclusion::NothingToFix
    } else {
        Conclusion::Unfinished
    };
    Ok(Advice { conclusion, fixes, tried_all, original: scripts[0].clone(), exploration: report })
}

fn search(trials: &mut Trials<'_>, given: Level, before: Harm) -> Vec<Fix> {
    let mut found = Vec::new();
    let remedies = remedies(trials, given);
    trials.try_all(&remedies);
    for whole in remedies {
        if let Some(harm) = trials.harm(&whole).filter(|harm| harm.improves_on(before)) {
            found.push((harm, pare_down(trials, whole, harm, given)));
        }
    }
    // A deadlock that nothing removes is at least survived.
    if found.is_empty() && before.is_only_deadlock() {
        found.push((before, Change { edits: Vec::new(), level: given }));
    }
    let least_anomalous = found.iter().map(|(harm, _)| harm.anomalous).min();
    found.retain(|(harm, _)| Some(harm.anomalous) == least_anomalous);
    let is_needless = |(harm, change): &(Harm, Change)| {
        found.iter().any(|(other_harm, other)| {
            other != change && other_harm <= harm && change.includes(other, given)
        })
    };
    let needed = found
        .iter()
        .filter(|fix| !is_needless(fix))
        .map(|(_, change)| change.clone())
        .unique()
        .collect_vec();
    let mut priced =
        needed.into_iter().filter_map(|change| finish(trials, change, given)).collect_vec();
    sort::by(&mut priced, |(one, _), (other, _)| one.cmp(other));
    priced
        .into_iter()
        .map(|(_, fix)| fix)
        .unique_by(|fix| (fix.scenario.clone(), fix.isolation))
        .collect()
}

/// Each remedy applied wherever it can be, at each level.
fn remedies(trials: &mut Trials<'_>, given: Level) -> Vec<Change> {
    let program = trials.program();
    let harmless =
        |edits: Vec<Edit>| edits.into_iter().filter(|edit| trials.is_harmless(edit)).collect_vec();
    let (wraps, sorts) =
        (harmless(edits::wraps(&program.script)), harmless(edits::sorts(&program)));
    let locks = [
        Vec::new(),
        harmless(edits::locks(&program, true)),
        harmless(edits::locks(&program, false)),
    ];
    let mut sets = locks.into_iter().map(|locks| [wraps.clone(), locks].concat()).collect_vec();
    sets.extend(sets.clone().into_iter().map(|set| [set, sorts.clone()].concat()));
    sets.extend([Vec::new(), [wraps, edits::retries(&program.script)].concat()]);

    // No scenario is made right by dirty reads.
    let levels = [given]
        .into_iter()
        .chain([Level::ReadCommitted, Level::RepeatableRead, Level::Serializable])
        .unique();
    let names_levels =
        program.statements.iter().any(|bound| edits::names_a_level(&bound.statement));
    let at_level = |(level, edits): (Level, Vec<Edit>)| {
        let overruled = program
            .script
            .client_ids()
            .filter(|_| names_levels)
            .map(|client| Edit::Level(client, level));
        [
            Change { edits: edits.clone(), level },
            Change { edits: edits.into_iter().chain(overruled).collect(), level: given },
        ]
    };
    let changes =
        levels.cartesian_product(sets.into_iter().unique().collect_vec()).flat_map(at_level);
    changes.filter(|change| !change.edits.is_empty() || change.level != given).unique().collect()
}

/// Drops each edit that is not needed, and keeps a new level to the clients that need it.
fn pare_down(trials: &mut Trials<'_>, whole: Change, harm: Harm, given: Level) -> Change {
    let clients = trials
        .program()
        .script
        .client_ids()
        .map(|client| Edit::Level(client, whole.level))
        .collect_vec();
    let mut fewest = |edits: Vec<Edit>, change: &dyn Fn(&[Edit]) -> Change| {
        let works =
            |kept: &[Edit]| Ok::<_, ()>(trials.harm(&change(kept)).is_some_and(|own| own <= harm));
        ddmin(edits.clone(), works).unwrap_or(edits)
    };
    let edits = fewest(whole.edits, &|kept| Change { edits: kept.to_vec(), level: whole.level });
    if whole.level != given {
        let only = |clients: &[Edit]| Change { edits: [&edits, clients].concat(), level: given };
        let some = fewest(clients.clone(), &only);
        if some.len() < clients.len() {
            return only(&some);
        }
    }
    Change { edits, level: whole.level }
}

/// Adds retries where the change can make a transaction fail, and gives the fix with its sort key.
fn finish(
    trials: &mut Trials<'_>,
    change: Change,
    given: Level,
) -> Option<(impl Ord + use<>, Fix)> {
    let program = trials.program();
    let mut chosen = change.clone();
    if !trials.price(&change)?.retry_on.is_empty() {
        let with = |edits: &[Edit]| Change {
            edits: edits.iter().cloned().unique().collect(),
            ..change.clone()
        };
        let harm = trials.harm(&change);
        let all = change.edits.iter().cloned().chain(edits::retries(&program.script)).collect_vec();
        let useful = all.iter().filter(|edit| {
            !matches!(edit, Edit::Retry(..)) || trials.changes_text(&with(&all), edit)
        });
        let retried = with(&useful.cloned().collect_vec());
        if trials.harm(&retried).is_some_and(|own| Some(own) <= harm) {
            chosen = retried;
        }
    }
    let price = trials.price(&chosen)?;
    let new_level = Some(chosen.level).filter(|level| *level != given);
    if chosen.edits.is_empty() && new_level.is_none() {
        return None;
    }
    let cost = (
        price.deadlock,
        !price.retry_on.is_empty(),
        new_level.is_some(),
        chosen.edits.len(),
        price.waits,
    );
    Some((
        cost,
        Fix { scenario: trials.text(&chosen), isolation: chosen.level, edits: chosen.edits, price },
    ))
}

impl Change {
    fn includes(&self, other: &Change, given: Level) -> bool {
        (other.level == given || other.level == self.level)
            && other.edits.iter().all(|edit| self.edits.contains(edit))
    }
}
