//! PostgreSQL's isolationtester, on the model of PostgreSQL.
//!
//! The `tester` sends steps and reports them, a `backend` stands for the server's side of the
//! connections, a `stage` is the bound statements of one permutation, and a `table` is printed as libpq prints one.

mod backend;
mod stage;
mod table;
mod tester;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::sort;
use simdb_scenarios::spec::{Spec, Turn};

use crate::schedule::learning_dynamic_sql;
use backend::Backend;
use tester::Tester;

/// The most permutations of a spec that lists none, and so asks for all.
const MAX_PERMUTATIONS: usize = 100_000;

/// What isolationtester prints for this spec.
pub fn run(spec: &Spec) -> Result<String, Diagnostic> {
    learning_dynamic_sql(&spec.statements, || run_permutations(spec))
}

fn run_permutations(spec: &Spec) -> Result<String, Diagnostic> {
    let mut tester = Tester::new(spec, Backend::new(spec)?);
    if spec.permutations.is_empty() {
        all_permutations(spec)?.try_for_each(|turns| tester.run(&turns))?;
    } else {
        spec.permutations.iter().try_for_each(|turns| tester.run(turns))?;
    }
    let sessions = spec.sessions.len();
    Ok(format!(
        "{}Parsed test spec with {sessions} sessions\n{}",
        unused_steps(spec),
        tester.finish()
    ))
}

fn unused_steps(spec: &Spec) -> String {
    let mut used = vec![spec.permutations.is_empty(); spec.steps.len()];
    spec.permutations.iter().flatten().for_each(|turn| used[turn.step] = true);
    let unused = spec.steps.iter().zip(used).filter(|(_, used)| !used).map(|(step, _)| &step.name);
    sort::sorted(unused).into_iter().map(|name| format!("unused step name: {name}\n")).collect()
}

/// Every order in which each session keeps its own, sorted by whose turn it is.
fn all_permutations(spec: &Spec) -> Result<impl Iterator<Item = Vec<Turn>>, Diagnostic> {
    let first: Vec<usize> = spec.steps.iter().map(|step| step.session.index()).collect();
    let sequences =
        std::iter::successors(Some(first.clone()), |sessions| next_arrangement(sessions));
    if sequences.clone().nth(MAX_PERMUTATIONS).is_some() {
        let start = Span::whole(&spec.statements.file).slice(0..0);
        return Err(Diagnostic::at(
            &start,
            format!("these steps have more than {MAX_PERMUTATIONS} permutations"),
        )
        .with_help("list the ones to print, or let `simdb explore` cover them all"));
    }
    let starts: Vec<usize> =
        (0..spec.sessions.len()).map(|session| first.partition_point(|at| *at < session)).collect();
    Ok(sequences.map(move |sessions| {
        let mut next = starts.clone();
        let turn = |session: usize| {
            next[session] += 1;
            Turn { step: next[session] - 1, markers: Vec::new() }
        };
        sessions.into_iter().map(turn).collect()
    }))
}

/// The next order of the same items, as in a dictionary.
fn next_arrangement(items: &[usize]) -> Option<Vec<usize>> {
    let pivot = items.windows(2).rposition(|pair| pair[0] < pair[1])?;
    let mut next = items.to_vec();
    next.swap(pivot, items.iter().rposition(|item| *item > items[pivot])?);
    next[pivot + 1..].reverse();
    Some(next)
}
