//! The access paths that a result rests on, and what changes if a planner takes others.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use simdb_engines::reduce::keyed_tables;
use simdb_engines::{AssumedPath, Engine, Planning};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::program::Program;

use super::budget::Budget;
use super::exhaustive::exhaust;
use super::harvest::{Goal, Reaper};
use super::judge::{Sign, Signs};
use super::outcomes::finish;
use super::space::Space;
use super::witness::{Trails, witnesses};
use super::{Gained, Options, OtherPaths, Report};
use crate::schedule::Run;

/// The search on other paths is an aside, and may not take much longer than most main ones.
const OTHER_PATH_STATES: u64 = 20_000;
/// Other paths are mostly full scans, which make a state cost more with every row. Past this many rows
/// the search gets fewer states in proportion.
const ROWS_AT_FULL_BUDGET: u64 = 40;

/// One sentence for the steps that read one table in one way.
pub(super) fn sentences(program: &Program, paths: &[AssumedPath]) -> Vec<String> {
    let steps: BTreeMap<_, _> = program.steps.iter().map(|step| step.statement).zip(1..).collect();
    let mut ways = BTreeMap::<_, Vec<usize>>::new();
    for path in paths {
        let way = (path.table, path.method.name(), &path.index);
        steps
            .get(&path.statement)
            .into_iter()
            .for_each(|step| ways.entry(way).or_default().push(*step));
    }
    let sentence = |((table, method, index), steps): ((_, _, &Option<String>), Vec<usize>)| {
        let steps = steps.into_iter().sorted().dedup().collect_vec();
        let (subject, verb) = if steps.len() == 1 { ("step", "reads") } else { ("steps", "read") };
        let (numbers, table) = (steps.iter().join(", "), &program.schema.table(table).name);
        let index = index.as_ref().map(|index| format!(" on {index}")).unwrap_or_default();
        format!("{subject} {numbers} {verb} {table} by {method}{index}")
    };
    ways.into_iter().map(sentence).collect()
}

/// Adds to a complete report what the other paths change about the signs that it `found`.
pub(super) fn try_others(
    usual: &Space,
    found: &Signs,
    (options, budget): (&Options, &Budget),
    report: &mut Report,
) -> Result<(), Diagnostic> {
    let (program, usual_engine) = (usual.simulation.program(), usual.simulation.engine());
    let engine = Engine::new(program.clone(), report.isolation, Planning::Alternative)?;
    let (usual_paths, mut paths) = (usual_engine.assumed_paths(), engine.assumed_paths());
    // In a table that is keyed on these paths too, they find the same rows and take the same locks.
    let keyed = keyed_tables(&engine);
    paths.retain(|path| !usual_paths.contains(path) && !keyed[path.table.index()]);
    let rows_of =
        |path: &AssumedPath| usual_engine.committed_rows(&usual.origin.db, path.table).len() as u64;
    let rows = paths.iter().unique_by(|path| path.table).map(rows_of).sum::<u64>();
    let states = OTHER_PATH_STATES * ROWS_AT_FULL_BUDGET / rows.max(ROWS_AT_FULL_BUDGET);
    let paths = sentences(program, &paths);
    if paths.is_empty() {
        return Ok(());
    }
    let (space, budget) = (Space::on(engine, options)?, budget.with_states(states));
    let reaper = Arc::new(Reaper::new(Goal::Survey { outcomes: 0 }));
    // One thread, so that a search which is cut short still finds the same on every run.
    let complete = exhaust(&space, &reaper, &budget, 1)?.stopped_by.is_none();
    let signs = reaper.take().signs;
    let lost = found.iter().filter(|sign| complete && !signs.contains_key(sign));
    let lost = lost.map(|sign| sign.name(&program.script)).collect_vec();
    let gained = signs.into_iter().filter(|(sign, _)| !found.contains(sign));
    let gained: Trails = gained.map(|(sign, (_, trail))| (sign, trail)).collect();
    let witness = |(sign, trail): (&Sign, &Vec<_>)| -> Result<Gained<Run>, Diagnostic> {
        Ok(Gained { symptom: sign.name(&program.script), witness: finish(&space, trail)? })
    };
    let gained: Vec<_> = witnesses(&space, gained, None)?.iter().map(witness).try_collect()?;
    let is_same = gained.is_empty() && lost.is_empty();
    let effect = match (is_same, complete) {
        (false, _) => "that changes what can happen",
        (true, true) => "the same can happen then",
        (true, false) => "only some of those schedules were tried",
    };
    report
        .assumptions
        .push(format!("a planner may instead decide that {}; {effect}", paths.join(", and ")));
    report.other_paths = (!is_same).then_some(OtherPaths { paths, gained, lost });
    Ok(())
}
