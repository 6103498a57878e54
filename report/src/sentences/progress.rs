//! How far long work has come.

use simdb_checker::search::Limit;
use simdb_checker::trace::campaign::Totals;

use super::verdict::stop;
use crate::words::{count, number};

/// "1,200 states, 30 sampled runs".
pub fn search_so_far(states: u64, sampled_runs: u64) -> String {
    let states = count(states as usize, "state");
    match sampled_runs {
        0 => states,
        runs => format!("{states}, {}", count(runs as usize, "sampled run")),
    }
}

/// Why the process ends without a report.
pub fn abandoned(limit: Limit) -> String {
    format!(
        "unknown: {} in the middle of one long statement or run, so there is no report",
        stop(limit)
    )
}

/// How many schedules a campaign has run, and how they came out.
pub fn campaign_so_far(totals: &Totals) -> String {
    let [agreeing, disagreeing, other_path, refused] =
        [totals.agreeing, totals.disagreeing, totals.other_path, totals.refused]
            .map(|n| number(n as usize));
    let schedules = count(totals.schedules as usize, "schedule");
    let skipped =
        (totals.skipped > 0).then(|| format!(", {} skipped", number(totals.skipped as usize)));
    let skipped = skipped.unwrap_or_default();
    format!(
        "{schedules}; {agreeing} agree, {disagreeing} disagree, {other_path} on another access path, {refused} refused{skipped}"
    )
}
