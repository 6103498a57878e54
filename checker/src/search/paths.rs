//! The access paths that a search has tried.

use std::collections::BTreeMap;

use simdb_engines::{AccessMethod, AssumedPath};
use simdb_models::program::Program;

/// The steps that read one table in the same ways.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableAccess {
    /// Their numbers, ascending.
    pub steps: Vec<usize>,
    /// The table's name.
    pub table: String,
    /// Each way that was tried: the method, and the index as EXPLAIN names it.
    pub ways: Vec<(AccessMethod, Option<String>)>,
}

/// Groups the steps by table and by the ways in which they read it. `paths` has those of every set of
/// plans that was tried.
pub(super) fn accesses(program: &Program, paths: &[AssumedPath]) -> Vec<TableAccess> {
    let mut steps: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (step, number) in program.steps.iter().zip(1..) {
        program
            .statements_of(step.statement)
            .into_iter()
            .for_each(|id| steps.entry(id).or_default().push(number));
    }
    let mut ways: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let steps_of = |path: &AssumedPath| steps.get(&path.statement).into_iter().flatten().copied();
    for (path, step) in paths.iter().flat_map(|path| steps_of(path).map(move |step| (path, step))) {
        let (known, way) = (
            ways.entry((path.table, step, &path.alias)).or_default(),
            (path.method, path.index.clone()),
        );
        if !known.contains(&way) {
            known.push(way);
        }
    }
    let mut all: Vec<TableAccess> = Vec::new();
    for ((table, step, _), ways) in ways {
        let table = program.schema.table(table).name.clone();
        match all.iter_mut().find(|access| (&access.table, &access.ways) == (&table, &ways)) {
            Some(access) if access.steps.contains(&step) => {}
            Some(access) => access.steps.push(step),
            None => all.push(TableAccess { steps: vec![step], table, ways }),
        }
    }
    all
}
