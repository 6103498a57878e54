//! The keys that the server gave a request, and that its later statements use.
//!
//! In another schedule the server gives other keys, so each becomes a variable. A later value is taken for
//! such a key only in the key's own column, or in one that refers to it.

use std::collections::BTreeMap;

use itertools::Itertools;
use simdb_models::capture::{Answer, State};

use super::catalog::{Catalog, ColumnRef};
use super::literals::Literal;
use super::rows::key_text;
use super::step::Step;
use crate::tasks::races::recording::Kind;

/// The keys that one step was given.
struct Given {
    /// The column that they go into.
    column: ColumnRef,
    values: Vec<String>,
    /// Where they are in its result. `None` if they came beside it, as MySQL's do.
    output: Option<usize>,
}

/// Puts variables in the steps, and gives the first value that each counter gave.
pub fn bind_keys<'a>(
    steps: &mut Vec<Step>,
    answer_of: impl Fn(&Step) -> Option<&'a Answer>,
    (catalog, state): (&Catalog, &State),
) -> BTreeMap<String, i64> {
    let (mut counters, mut at, mut variables) = (BTreeMap::new(), 0, 0);
    while at < steps.len() {
        let (earlier, later) = steps.split_at_mut(at + 1);
        let given =
            answer_of(&earlier[at]).and_then(|answer| given(&earlier[at], later, answer, catalog));
        at += 1;
        let Some(given) = given else { continue };
        // An upsert may give the key of a row that was there.
        let is_new = |value: &String| {
            catalog
                .stored(state, &given.column.table)
                .all(|row| row[given.column.at].as_ref() != Some(value))
        };
        let first =
            given.values.iter().filter(|it| is_new(it)).filter_map(|it| it.parse().ok()).min();
        if let Some((counter, first)) = counter(&earlier[at - 1], &given, catalog).zip(first) {
            counters.entry(counter).or_insert(first);
        }
        let variable = format!("key{}", variables + 1);
        let mut is_used = false;
        for literal in later.iter_mut().flat_map(|step| &mut step.literals) {
            let position =
                given.values.iter().position(|value| key_text(value) == key_text(&literal.value));
            let Some(position) =
                position.filter(|_| means(literal, &given.column, earlier, (catalog, state)))
            else {
                continue;
            };
            is_used = true;
            literal.variable = Some(match (given.output, given.values.len(), position) {
                (Some(_), 1, _) | (None, _, 0) => format!(":{variable}"),
                (Some(_), ..) => format!("(:{variable})[{}]", position + 1),
                (None, ..) => format!("(:{variable} + {position})"),
            });
        }
        if !is_used {
            continue;
        }
        variables += 1;
        let unused =
            (0..given.output.unwrap_or(0)).map(|column| format!("unused{column}_{variables}"));
        let all = if given.output.is_some() && given.values.len() > 1 { "all " } else { "" };
        let keeps = Some(format!("into {all}{}", unused.chain([variable]).join(", ")));
        match given.output {
            Some(_) => steps[at - 1].keeps = keeps,
            None => {
                let mut ask = Step::added("SELECT LAST_INSERT_ID()", Kind::Other);
                ask.keeps = keeps;
                steps.insert(at, ask);
            }
        }
    }
    counters
}

fn given(step: &Step, later: &[Step], answer: &Answer, catalog: &Catalog) -> Option<Given> {
    let output = |at: usize| {
        answer.rows.iter().flatten().filter_map(|row| row.get(at)?.clone()).collect_vec()
    };
    if step.kind == Kind::Other {
        // `SELECT nextval(…)` and its kin. The first key that is stored or used with that value tells the column.
        let values = output(0);
        let literals =
            later.iter().flat_map(|step| &step.literals).filter(|it| values.contains(&it.value));
        let domains = literals.filter_map(|it| Some(catalog.domain(it.column.as_ref()?)));
        let mut keys = domains.filter(|it| {
            catalog.keys(&it.table).is_ok_and(|keys| keys.uniques.first() == Some(&vec![it.at]))
        });
        return Some(Given { column: keys.next()?, values, output: Some(0) });
    }
    let table = step.written.as_ref().filter(|_| step.is_insert)?;
    let keys = catalog.keys(table).ok()?;
    let mut columns = keys.generated.iter().map(|at| ColumnRef { table: table.clone(), at: *at });
    columns.find_map(|column| {
        let is_stated =
            |it: &Literal| it.is_stored && it.column.as_ref() == Some(&column) && it.value != "0";
        if step.literals.iter().any(is_stated) {
            return None;
        }
        match answer.columns.iter().position(|name| *name == keys.columns[column.at]) {
            Some(at) => Some(Given { column, values: output(at), output: Some(at) }),
            None => {
                let first = answer.insert_id.filter(|id| *id > 0)?;
                let values =
                    (0..answer.affected?.max(1)).map(|row| first.saturating_add(row).to_string());
                Some(Given {
                    column,
                    values: values.take(step.literals.len().max(1)).collect(),
                    output: None,
                })
            }
        }
    })
}

/// The sequence or the table whose counter gave these keys.
fn counter(step: &Step, given: &Given, catalog: &Catalog) -> Option<String> {
    if step.kind == Kind::Other {
        return step.names.iter().find(|name| catalog.table(name).is_none()).cloned();
    }
    let (at, counter) = catalog.keys(&given.column.table).ok()?.counted.clone()?;
    (at == given.column.at).then_some(counter)
}

/// Whether a value in this place means a key of that column. Some schemas declare no foreign keys. There the
/// column's name must end as the key's does, and the value must be new to the column.
fn means(
    literal: &Literal,
    key: &ColumnRef,
    earlier: &[Step],
    (catalog, state): (&Catalog, &State),
) -> bool {
    let Some(column) = literal.compared() else { return false };
    let (Ok(own), Ok(theirs)) = (catalog.keys(&column.table), catalog.keys(&key.table)) else {
        return false;
    };
    let (name, key_name) =
        (own.columns[column.at].to_lowercase(), theirs.columns[key.at].to_lowercase());
    let is_known = || {
        let mut literals = earlier.iter().flat_map(|step| &step.literals);
        literals.any(|it| it.value == literal.value && it.column == literal.column)
            || catalog
                .stored(state, &column.table)
                .any(|row| row[column.at].as_ref() == Some(&literal.value))
    };
    let names_the_table = |stem: &str| {
        let stem = stem.trim_end_matches(['_', 'y']).replace('_', "");
        !stem.is_empty() && key.table.to_lowercase().replace('_', "").contains(&stem)
    };
    catalog.domain(column) == catalog.domain(key)
        || !own.refers(column.at)
            && name.strip_suffix(&key_name).is_some_and(names_the_table)
            && !is_known()
}
