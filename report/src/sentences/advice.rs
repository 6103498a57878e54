//! What advice came to, what each fix does, and what it costs.

use std::collections::BTreeSet;
use std::mem::discriminant;

use simdb_checker::tasks::advise::{Advice, Conclusion, Edit, Fix, Price, locking_clause};
use simdb_models::script::Script;
use simdb_models::sort;

use crate::words::{Line, Tone, series};

pub fn conclusion(advice: &Advice) -> Line {
    match (advice.conclusion, advice.fixes.len()) {
        (Conclusion::NothingToFix, _) => Tone::Good.of("Nothing needs fixing."),
        (Conclusion::Fixed, fixes) if !advice.tried_all => {
            let work = if fixes == 1 { "One fix works".into() } else { format!("{fixes} fixes work") };
            Tone::Good.of(format!(
                "{work} in every schedule of these transactions on these rows; a limit stopped the search for cheaper ones."
            ))
        }
        (Conclusion::Fixed, 1) => Tone::Good.of("One fix works in every schedule of these transactions on these rows."),
        (Conclusion::Fixed, fixes) => {
            Tone::Good.of(format!("{fixes} fixes work in every schedule of these transactions on these rows; the cheapest is first."))
        }
        (Conclusion::BreaksSerially, _) => {
            Tone::Bad.of("No fix: an invariant breaks with no concurrency at all, so no lock or level can keep it.")
        }
        (Conclusion::NothingWorks, _) => {
            Tone::Bad.of("No fix: no locking read, level, retry, transaction or order of writes that simdb tries works.")
        }
        (Conclusion::Unfinished, _) => Tone::Wait.of("Unknown: a limit stopped a search before anything was proved."),
    }
}

pub fn price(
    Price { anomalies, deadlock, retry_on, waits, exhausts_retries, .. }: &Price,
) -> String {
    let costs = [
        (*waits, "statements can wait".to_owned()),
        (*deadlock, "it can deadlock".into()),
        (
            !retry_on.is_empty(),
            format!("a transaction must run again after {}", series(retry_on, "or")),
        ),
        (*exhausts_retries, "its attempts can run out".into()),
        (
            !anomalies.is_empty(),
            format!("the invariants hold, but {} can still occur", series(anomalies, "and")),
        ),
    ];
    let costs: Vec<_> = costs.into_iter().filter_map(|(paid, cost)| paid.then_some(cost)).collect();
    if costs.is_empty() { "no wait, deadlock or retry".into() } else { costs.join("; ") }
}

/// Says in one sentence what a fix changes.
pub fn description(advice: &Advice, fix: &Fix) -> String {
    let (script, given) = (&advice.original, advice.exploration.target);
    let new_level = Some(fix.isolation).filter(|level| *level != given.level);
    let mut parts = Vec::from_iter(new_level.map(|level| match fix.price.levels == [level] {
        true => format!("run every transaction at {level}"),
        false => format!("make {level} the level of each transaction that sets none"),
    }));
    let mut edits: Vec<&Edit> = fix.edits.iter().collect();
    sort::ascending(&mut edits);
    for alike in edits.chunk_by(|one, next| discriminant(*one) == discriminant(*next)) {
        let (clients, steps) = (clients(script, alike), steps(alike));
        parts.push(match alike[0] {
            Edit::Wrap(_) => format!("put the lone statements of {clients} in a transaction"),
            Edit::SortWrites(_) => format!("write in order of table and key at {steps}"),
            Edit::SortRows(_) => format!("sort the rows of {steps}"),
            Edit::Lock { exclusive, .. } => {
                let clause = locking_clause(given.server(), *exclusive);
                format!("add {clause} to the read at {steps}")
            }
            Edit::Level(_, level) => format!("run {clients} at {level}"),
            Edit::Retry(_, attempts) => {
                format!("retry {clients} on failure, up to {attempts} attempts")
            }
        });
    }
    parts.join(", and ")
}

/// "t1 and t2".
fn clients(script: &Script, edits: &[&Edit]) -> String {
    let client = |edit: &&Edit| match edit {
        Edit::Level(client, _) | Edit::Retry(client, _) => *client,
        _ => script.steps[steps_of(edit)[0]].client,
    };
    let mut named = BTreeSet::new();
    let clients = edits.iter().map(client).filter(|client| named.insert(*client));
    series(clients.map(|client| &script.client(client).name), "and")
}

/// "steps 3 and 4".
fn steps(edits: &[&Edit]) -> String {
    let steps: BTreeSet<_> = edits.iter().flat_map(|edit| steps_of(edit)).collect();
    let plural = if steps.len() > 1 { "s" } else { "" };
    format!("step{plural} {}", series(steps.into_iter().map(|at| at + 1), "and"))
}

fn steps_of(edit: &Edit) -> &[usize] {
    match edit {
        Edit::Wrap(steps) | Edit::SortWrites(steps) => steps,
        Edit::SortRows(step) | Edit::Lock { step, .. } => std::slice::from_ref(step),
        Edit::Level(..) | Edit::Retry(..) => &[],
    }
}
