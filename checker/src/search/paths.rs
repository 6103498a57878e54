//! The access paths that a result rests on, and what changes if a planner takes others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_engines::reduce::keyed_tables;
use simdb_engines::{AccessMethod, AssumedPath, Engine, Planning};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::program::Program;
use simdb_models::sort;
use simdb_models::symptom::Symptom;

use super::budget::Budget;
use super::collector::{Collector, Goal};
use super::exhaustive::exhaust;
use super::final_state::{Symptoms, report_order};
use super::outcomes::finish;
use super::space::Space;
use super::witness::{Trails, witnesses};
use super::{Exploration, Options, Premise};
use crate::schedule::Run;

/// The search on other paths is an aside, and may not take much longer than most main ones.
const OTHER_PATH_STATES: u64 = 20_000;
/// Other paths are mostly full scans, which make a state cost more with every row. Past this many rows
/// the search gets fewer states in proportion.
const ROWS_AT_FULL_BUDGET: u64 = 40;

/// The steps that read one table in one way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableAccess {
    /// Their numbers, ascending.
    pub steps: Vec<usize>,
    /// The table's name.
    pub table: String,
    /// How they read it.
    pub method: AccessMethod,
    /// The index that they use, as EXPLAIN names it.
    pub index: Option<String>,
}

/// What other access paths do to the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherPathEffect {
    /// Other symptoms can happen, or some of these cannot.
    Changes,
    /// The same can happen.
    None,
    /// A limit stopped the search on them before it found any change.
    Unknown,
}

/// How the result changes if the server's planner takes other paths than those assumed.
#[derive(Clone, Debug)]
pub struct OtherPaths<W = Run> {
    /// Those paths.
    pub paths: Vec<Premise>,
    /// What can then happen too.
    pub gained: Vec<Gained<W>>,
    /// What then cannot.
    pub lost: Vec<Symptom>,
}

/// A symptom that only other access paths allow.
#[derive(Clone, Debug)]
pub struct Gained<W = Run> {
    /// What can happen.
    pub symptom: Symptom,
    /// A run on those paths that shows it.
    pub witness: W,
}

/// Groups the steps' paths by table, method and index.
pub(super) fn accesses(program: &Program, paths: &[AssumedPath]) -> Vec<TableAccess> {
    let steps: BTreeMap<_, _> = program.steps.iter().map(|step| step.statement).zip(1..).collect();
    let mut ways = BTreeMap::new();
    for path in paths {
        let Some(&step) = steps.get(&path.statement) else { continue };
        let way = ways.entry((path.table, path.method.name(), &path.index));
        way.or_insert((path, BTreeSet::new())).1.insert(step);
    }
    let access = |(path, steps): (&AssumedPath, BTreeSet<usize>)| TableAccess {
        steps: steps.into_iter().collect(),
        table: program.schema.table(path.table).name.clone(),
        method: path.method,
        index: path.index.clone(),
    };
    ways.into_values().map(access).collect()
}

/// Adds to a complete report what the other paths change about the symptoms that it `found`.
pub(super) fn try_others(
    usual: &Space,
    found: &Symptoms,
    (options, budget): (&Options, &Budget),
    report: &mut Exploration,
) -> Result<(), Diagnostic> {
    let (program, usual_engine) = (usual.simulation.program(), usual.simulation.engine());
    let engine = Engine::new(program.clone(), report.target.level, Planning::Alternative)?;
    let (usual_paths, mut paths) = (usual_engine.assumed_paths(), engine.assumed_paths());
    // In a table that is keyed on these paths too, they find the same rows and take the same locks.
    let keyed = keyed_tables(&engine);
    paths.retain(|path| !usual_paths.contains(path) && !keyed[path.table.index()]);
    let rows_of =
        |path: &AssumedPath| usual_engine.committed_rows(&usual.origin.db, path.table).len() as u64;
    let rows = paths.iter().unique_by(|path| path.table).map(rows_of).sum::<u64>();
    let states = OTHER_PATH_STATES * ROWS_AT_FULL_BUDGET / rows.max(ROWS_AT_FULL_BUDGET);
    let paths = accesses(program, &paths);
    if paths.is_empty() {
        return Ok(());
    }
    let (space, budget) = (Space::on(engine, options)?, budget.with_states(states));
    let collector = Arc::new(Collector::new(Goal::Survey { outcomes: 0 }));
    // One thread, so that a search which is cut short still finds the same on every run.
    let complete = exhaust(&space, &collector, &budget, 1)?.stopped_by.is_none();
    let symptoms = collector.take().symptoms;
    let lost = found.iter().filter(|symptom| complete && !symptoms.contains_key(symptom));
    let mut lost = lost.collect_vec();
    sort::by_key(&mut lost, |symptom| report_order(&program.script, symptom));
    let lost = lost.into_iter().map(Symptom::portable).collect_vec();
    let gained = symptoms.into_iter().filter(|(symptom, _)| !found.contains(symptom));
    let gained: Trails = gained.map(|(symptom, (_, trail))| (symptom, trail)).collect();
    let mut gained = Vec::from_iter(witnesses(&space, gained, None)?);
    sort::by_key(&mut gained, |(symptom, _)| report_order(&program.script, symptom));
    let with_witness = |(symptom, trail): &(Symptom, Vec<_>)| {
        finish(&space, trail).map(|witness| Gained { symptom: symptom.portable(), witness })
    };
    let gained: Vec<_> = gained.iter().map(with_witness).try_collect()?;
    let effect = match (gained.is_empty() && lost.is_empty(), complete) {
        (false, _) => OtherPathEffect::Changes,
        (true, true) => OtherPathEffect::None,
        (true, false) => OtherPathEffect::Unknown,
    };
    report.premises.push(Premise::OtherPaths(paths.clone(), effect));
    if effect == OtherPathEffect::Changes {
        let paths = paths.into_iter().map(Premise::Access).collect();
        report.other_paths = Some(OtherPaths { paths, gained, lost });
    }
    Ok(())
}
