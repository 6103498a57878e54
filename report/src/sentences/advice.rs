//! What advice came to, what each fix does, and what it costs.

use std::collections::BTreeSet;

use simdb_checker::tasks::advise::{Advice, Conclusion, Edit, Fix, OnDuplicate, Price, Remedy};
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::sort;

use crate::words::{Line, Tone, series};

pub fn conclusion(advice: &Advice) -> Line {
    match (advice.conclusion, advice.fixes.len()) {
        (Conclusion::NothingToFix, _) => Tone::Good.of("Nothing needs fixing."),
        (Conclusion::Fixed, fixes) if !advice.tried_all => {
            let work = if fixes == 1 { "One fix works".into() } else { format!("{fixes} fixes work") };
            Tone::Good.of(format!(
                "{work} in every schedule of these transactions on these rows; a limit, or SQL that is not modelled, kept other changes from being tried."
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
            Tone::Bad.of("No fix: none of the changes that simdb tries works.")
        }
        (Conclusion::Unfinished, _) => Tone::Wait.of("Unknown: a limit, or SQL that is not modelled, stopped a search before anything was proved."),
    }
}

pub fn price(
    Price { anomalies, deadlock, stall, retry_on, errors, waits, exhausts_retries, .. }: &Price,
) -> String {
    let costs = [
        (*waits, "statements can wait".to_owned()),
        (*deadlock, "it can deadlock".into()),
        (*stall, "a schema change can stall other clients".into()),
        (!errors.is_empty(), format!("a statement can fail with {}", series(errors, "or"))),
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
    sort::by_key(&mut edits, |edit| (edit.remedy.clone(), edit.lock));
    for alike in edits.chunk_by(|one, next| (&one.remedy, one.lock) == (&next.remedy, next.lock)) {
        parts.push(remedy(alike, script, given.server()));
    }
    parts.join(", and ")
}

fn numbered(positions: &BTreeSet<usize>) -> String {
    let plural = if positions.len() > 1 { "s" } else { "" };
    format!("step{plural} {}", series(positions.iter().map(|at| at + 1), "and"))
}

/// What these edits do, which differ only in their steps.
fn remedy(edits: &[&Edit], script: &Script, server: Server) -> String {
    let positions: BTreeSet<usize> = edits.iter().flat_map(|edit| edit.steps.clone()).collect();
    let clients: BTreeSet<_> = positions.iter().map(|at| script.steps[*at].client).collect();
    let clients = series(clients.into_iter().map(|client| &script.client(client).name), "and");
    let steps = numbered(&positions);
    let next = numbered(&edits.iter().flat_map(|edit| edit.locks_before.clone()).collect());
    let clause = edits[0].lock.map_or("", |strength| strength.clause(server));
    match &edits[0].remedy {
        Remedy::Wrap => format!("put the statements of {clients} in one transaction"),
        Remedy::AtomicUpdate { is_guarded, replaces_read, is_inferred } => {
            let test = if *is_guarded {
                ", with the test in its WHERE and a check of its row count"
            } else {
                ""
            };
            let caveat = if *is_inferred { " (as inferred from the recorded values)" } else { "" };
            let unread = if *replaces_read { " in place of a read and a write" } else { "" };
            format!("use one atomic UPDATE at {steps}{unread}{test}{caveat}")
        }
        Remedy::ChangedColumns { replaces_read } => {
            let unread = if *replaces_read { ", with no read before it" } else { "" };
            format!("UPDATE only the columns that change at {steps}{unread}")
        }
        Remedy::VersionCheck(columns) => format!(
            "add a version check on {} to the UPDATE at {steps}, and start again if it finds no row",
            series(columns, "and")
        ),
        Remedy::UniqueIndex(index) => format!("add a unique index on {index}"),
        Remedy::OnDuplicate(handling) => match handling {
            OnDuplicate::Update => format!("make the INSERT at {steps} an upsert"),
            OnDuplicate::Ignore => {
                format!("let the INSERT at {steps} do nothing on a duplicate key")
            }
            OnDuplicate::InsertFirst => {
                format!(
                    "INSERT at {steps} without looking first, and do nothing on a duplicate key"
                )
            }
            OnDuplicate::StartAgain => {
                format!("start again if the INSERT at {steps} meets a duplicate key")
            }
            OnDuplicate::Fail => format!("handle the duplicate key at {steps}"),
        },
        Remedy::ClaimWith => format!("claim the rows of {steps} in a WITH query"),
        Remedy::Lock => format!("add {clause} to the read at {steps}"),
        Remedy::SkipLocked => format!("read FOR UPDATE SKIP LOCKED at {steps}"),
        Remedy::ChangeLock => format!("change the lock of the read at {steps} to {clause}"),
        Remedy::LockParent(table) => {
            format!("lock the parent row in {table} first, {clause}, before {next}")
        }
        Remedy::LockRows(table) => {
            format!("lock the rows of {table} first, in key order and {clause}, before {next}")
        }
        Remedy::SortWrites => format!("write in order of table and key at {steps}"),
        Remedy::SortRows => format!("sort the rows of {steps}"),
        Remedy::Index(index) => format!("add an index on {index}, so that less is locked"),
        Remedy::ForceIndex => format!("name it with FORCE INDEX at {steps}"),
        Remedy::FindFirst => {
            format!("find the rows of {steps} with a plain SELECT, and write them by primary key")
        }
        Remedy::AdvisoryLock { of_session: false } => {
            format!("take the transaction's advisory lock before {next}")
        }
        Remedy::AdvisoryLock { of_session: true } => format!(
            "take the session's advisory lock before {next}, outside the transaction, and release it after that has ended"
        ),
        Remedy::UnlockAfterCommit => format!("release the lock of {steps} only after COMMIT"),
        Remedy::LockTable(table) => format!("lock the table {table} first, before {steps}"),
        Remedy::Concurrently => format!("run {steps} CONCURRENTLY"),
        Remedy::NotValid => format!(
            "add the constraint of {steps} NOT VALID, under a lock timeout, and validate it afterwards"
        ),
        Remedy::LockTimeout => format!("give {clients} a lock timeout before {steps}"),
        Remedy::Level(level) => format!("run {clients} at {level}"),
        Remedy::Retry(attempts) => format!("retry {clients} on failure, up to {attempts} attempts"),
    }
}
