//! How far a search let time pass.

use std::time::Duration;

use simdb_checker::surroundings::TimeLimit;

use crate::words::count;

pub fn limit(limit: &TimeLimit) -> String {
    match limit {
        TimeLimit::LongLease(lease) => {
            let (length, seconds) = (length(*lease), lease.as_secs_f64());
            format!("no lease or period of {length} runs out; `--pin lease={seconds}s` lets it")
        }
        TimeLimit::ComputedLease(longest) => {
            format!(
                "a lease of computed length runs out only if it is at most {}",
                length(*longest)
            )
        }
        TimeLimit::Pauses(most) => format!("time jumps ahead at most {most} times in one run"),
        TimeLimit::Date(day) => format!("the date is {day}"),
    }
}

/// "5 minutes", in the largest unit that divides it.
fn length(time: Duration) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
    let divides = |(seconds, _): &(u64, _)| {
        time.subsec_nanos() == 0 && !time.is_zero() && time.as_secs().is_multiple_of(*seconds)
    };
    match units.into_iter().find(divides) {
        Some((seconds, unit)) => count((time.as_secs() / seconds) as usize, unit),
        None => format!("{} seconds", time.as_secs_f64()),
    }
}
