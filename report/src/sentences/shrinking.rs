//! What came of shrinking a scenario.

use simdb_checker::search::Exploration;
use simdb_checker::tasks::shrink::Shrunk;
use simdb_scenarios::file;

use super::conditions;
use super::verdict::verdict;
use crate::words::count;

/// The small scenario as a file, whose first line says what it shows and where it came from.
pub fn file(Shrunk { original, target, symptom, script, witness, .. }: &Shrunk) -> String {
    let mut script = script.clone();
    script.header.lesson = vec![format!("{symptom} on {target}, shrunk from {original}.")];
    let when = conditions::when(&witness.trace);
    script
        .header
        .lesson
        .extend(when.map(|when| format!("It happens {when}, so only a search shows it.")));
    file::print(&script)
}

/// How much smaller it is, and whether that is proved to be the smallest.
pub fn summary(Shrunk { symptom, sizes, minimal, .. }: &Shrunk) -> String {
    let [before, after] = sizes.map(|(clients, steps)| {
        format!("{} and {}", count(clients, "client"), count(steps, "step"))
    });
    let proof = match minimal {
        true => "nothing more can go",
        false => "a limit stopped the proof that nothing more can go",
    };
    format!("{symptom}: from {before} to {after}; {proof}")
}

/// Why this exploration leaves nothing to shrink.
pub fn nothing_to_shrink(exploration: &Exploration) -> String {
    let verdict = verdict(exploration, &[]).text;
    format!("found nothing to shrink that takes concurrency to go wrong. {verdict}")
}
