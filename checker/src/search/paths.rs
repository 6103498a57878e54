//! The access paths that a search has tried.

use std::collections::{BTreeMap, BTreeSet};

use simdb_engines::{AccessMethod, AssumedPath};
use simdb_models::program::Program;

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
