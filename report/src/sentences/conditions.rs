//! What a run needs of its server, and which conditions a search tried.

use std::time::Duration;

use simdb_models::condition::{Need, Statistics};
use simdb_models::trace::Trace;

use crate::words::series;

/// "once the table jobs is analyzed, and after purge". `None` if the run needs nothing.
pub fn when(trace: &Trace) -> Option<String> {
    let plans = Statistics::ALL.into_iter().filter_map(|kind| plans(&trace.needs, kind));
    let clauses: Vec<_> = plans.chain(trace.needs.iter().filter_map(clause)).collect();
    (!clauses.is_empty()).then(|| clauses.join(", and "))
}

/// The claim, followed by what its witness needs.
pub fn qualified(claim: &str, witness: &Trace) -> String {
    when(witness).map_or_else(|| claim.to_owned(), |when| format!("{claim} {when}"))
}

/// One clause for all the tables of which the planner knows the same.
fn plans(needs: &[Need], kind: Statistics) -> Option<String> {
    let tables = needs.iter().filter_map(|need| match need {
        Need::Statistics { table, statistics } if *statistics == kind => Some(table),
        _ => None,
    });
    let tables: Vec<_> = tables.collect();
    let (noun, is, was) = match tables.len() {
        0 => return None,
        1 => ("table", "is", "was"),
        _ => ("tables", "are", "were"),
    };
    let tables = format!("the {noun} {}", series(tables, "and"));
    Some(match kind {
        Statistics::Fresh => format!("before {tables} {is} analyzed"),
        Statistics::Analyzed => format!("once {tables} {is} analyzed"),
        Statistics::Stale => format!("if {tables} {was} last analyzed while nearly empty"),
        Statistics::Large => format!("once {tables} {is} large"),
    })
}

fn clause(need: &Need) -> Option<String> {
    Some(match need {
        Need::Statistics { .. } => return None,
        Need::CloseCosts => "if the planner takes another plan of about the same cost".into(),
        Need::HashOrder => "if a hash table happens to give these rows in descending order".into(),
        Need::FullPage => "when an updated row's page is full".into(),
        Need::Locale { locale } => format!("in a database whose locale is {locale}"),
        Need::Purge => "after purge".into(),
        Need::Timeout => "if a wait times out".into(),
        Need::Pause { step, microseconds } => {
            format!("if {} before step {step}", passing(Duration::from_micros(*microseconds)))
        }
        Need::UuidOrder => "if random uuids happen to sort as they do here".into(),
    })
}

/// "6 s pass", in the largest unit that keeps it exact.
fn passing(time: Duration) -> String {
    const UNITS: [(&str, u128); 5] =
        [("h", 3_600_000_000), ("min", 60_000_000), ("s", 1_000_000), ("ms", 1000), ("µs", 1)];
    let micros = time.as_micros();
    let fits = |(_, size): &(&str, u128)| micros >= *size && micros.is_multiple_of(*size);
    match UNITS.into_iter().find(fits) {
        Some((unit, size)) if micros == size => format!("1 {unit} passes"),
        Some((unit, size)) if size >= 1_000_000 || micros < 1_000_000 => {
            format!("{} {unit} pass", micros / size)
        }
        _ => format!("{} s pass", time.as_secs_f64()),
    }
}

/// What was tried besides a new and idle server, and the pins that would leave it out.
pub fn tried(conditions: &[Need]) -> Option<String> {
    let (mut names, mut pins) = (Vec::new(), Vec::new());
    let is_tried = |kind: &Statistics| plans(conditions, *kind).is_some();
    let kinds: Vec<_> = Statistics::ALL.into_iter().filter(is_tried).collect();
    for need in conditions {
        let (name, pin) = match need {
            Need::Statistics { .. } => {
                let kinds = series(kinds.iter().map(|kind| kind.name()), "or");
                (format!("the plans for {kinds} tables"), "plans=fresh")
            }
            Need::CloseCosts => ("plans of about equal cost".into(), "plans=fresh"),
            Need::HashOrder => ("another order of hashed rows".into(), "plans=fresh"),
            Need::FullPage => ("full pages".into(), "plans=fresh"),
            Need::Locale { locale } => (format!("the locale {locale}"), "locale=C"),
            Need::Purge => ("purge".into(), "purge=off"),
            Need::Timeout => ("timeouts".into(), "timeouts=off"),
            Need::Pause { .. } => ("pauses between steps".into(), "lease=0s"),
            Need::UuidOrder => ("each order of random uuids".into(), "uuids=off"),
        };
        if !names.contains(&name) {
            names.push(name);
        }
        if !pins.contains(&pin) {
            pins.push(pin);
        }
    }
    let how = format!("To leave that out, use --pin {} or a `-- pin:` header.", pins.join(","));
    (!names.is_empty()).then(|| format!("Also tried {}. {how}", series(names, "and")))
}

#[cfg(test)]
mod tests {
    use simdb_models::condition::Pins;

    use super::*;

    fn table(name: &str, statistics: Statistics) -> Need {
        Need::Statistics { table: name.into(), statistics }
    }

    #[test]
    fn tables_of_one_kind_share_a_clause() {
        let needs = [table("a", Statistics::Large), table("b", Statistics::Large)];
        assert_eq!(plans(&needs, Statistics::Large).unwrap(), "once the tables a and b are large");
        assert_eq!(plans(&needs, Statistics::Stale), None);
    }

    #[test]
    fn a_pause_is_told_exactly() {
        let told = [1, 2000, 6_000_000, 6_000_001, 120_000_000].map(Duration::from_micros);
        assert_eq!(
            told.map(passing),
            ["1 µs passes", "2 ms pass", "6 s pass", "6.000001 s pass", "2 min pass"]
        );
    }

    #[test]
    fn the_pins_that_are_offered_can_be_typed() {
        let pause = Need::Pause { step: 1, microseconds: 1 };
        let conditions = [table("a", Statistics::Stale), Need::FullPage, Need::Purge, pause];
        let sentence = tried(&conditions).unwrap();
        let pins = sentence.split(' ').skip_while(|word| *word != "--pin").nth(1).unwrap();
        assert_eq!(Pins::parse(pins).unwrap().written(), ["plans=fresh", "purge=off", "lease=0s"]);
        assert_eq!(tried(&[]), None);
    }
}
