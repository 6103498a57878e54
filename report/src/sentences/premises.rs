//! What the result of a search rests on.

use simdb_checker::search::{Assumption, Premise, TableAccess};

pub fn premise(premise: &Premise) -> String {
    match premise {
        Premise::Access(path) => access(path),
        Premise::Engine(assumed) => assumption(*assumed).to_owned(),
        Premise::Pinned(pin) => format!("nothing but the pinned condition `{pin}` was tried"),
        Premise::Quoted(sentence) => sentence.clone(),
    }
}

/// "steps 3, 4 read accounts by Index Scan on accounts_pkey".
fn access(TableAccess { steps, table, method, index }: &TableAccess) -> String {
    let (subject, verb) = if steps.len() == 1 { ("step", "reads") } else { ("steps", "read") };
    let numbers: Vec<_> = steps.iter().map(usize::to_string).collect();
    let index = index.as_ref().map(|index| format!(" on {index}")).unwrap_or_default();
    format!("{subject} {} {verb} {table} by {}{index}", numbers.join(", "), method.name())
}

fn assumption(assumption: Assumption) -> &'static str {
    match assumption {
        Assumption::TablesNeverAnalyzed => {
            "The plans are those for tables that were never analyzed."
        }
        Assumption::TablesSmallAndAnalyzed => {
            "The plans are those for small tables that have been analyzed."
        }
        Assumption::RelationsFitOnePage => "Each table and each index fits on one page.",
        Assumption::NoVacuumOrTimeout => "VACUUM does not run, and no lock or statement times out.",
        Assumption::NoPurge => {
            "Purge does not run, so a deleted index record stays, can be locked and bounds a gap."
        }
        Assumption::NoLockWaitTimeout => "No lock wait times out.",
        Assumption::IndexesFitOnePage => {
            "Each index fits on one page, which decides how much locks weigh in a deadlock."
        }
    }
}
