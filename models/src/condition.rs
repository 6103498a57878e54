//! What a scenario leaves open about its server, and a search therefore tries.
//!
//! A new server on an idle machine has fresh tables, purges nothing and lets no wait time out. One in
//! production does not keep still. Each way in which it can differ is a *condition*. A file or an
//! option can [pin](Pins) one, and a run that depends on one says that it [needs](Need) it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::diagnostic::did_you_mean;
use crate::profile::Locale;

/// What the planner knows about a table.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Statistics {
    /// Only what the setup told it.
    #[default]
    Fresh,
    /// The table is as small as the file says, and has been analyzed.
    Analyzed,
    /// It was analyzed long ago, when it had one row or none.
    Stale,
    /// It has been analyzed, and has many more rows, which no statement of the file matches.
    Large,
}

/// Something that a run depends on, and that a new and idle server would not do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Need {
    /// The planner knows this about a table.
    Statistics {
        /// The table's name.
        table: String,
        /// What it knows.
        statistics: Statistics,
    },
    /// Of two plans that cost about the same, the planner takes the other.
    CloseCosts,
    /// PostgreSQL finds no room for a new version on the page of the old one.
    FullPage,
    /// PostgreSQL's hash tables happen to give larger keys first.
    HashOrder,
    /// The database sorts text by this locale.
    Locale {
        /// Its name, as [`Locale::name`] gives it.
        locale: String,
    },
    /// InnoDB's purge removes a delete-marked record.
    Purge,
    /// A wait runs into its timeout.
    Timeout,
    /// Time passes just before a step.
    Pause {
        /// The step's place in the file, counted from 1. It is 0 for any step.
        step: usize,
        /// How much time.
        microseconds: u64,
    },
    /// Random uuids happen to sort in one order.
    UuidOrder,
}

/// The conditions that a file or an option has fixed. A search tries all that are `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pins {
    /// The only kinds of table to plan for.
    pub plans: Option<Vec<Statistics>>,
    /// The locale of a PostgreSQL database that the setup does not create.
    pub locale: Option<Locale>,
    /// Whether purge may run.
    pub purge: Option<bool>,
    /// Whether a wait may run into a timeout that the scenario sets.
    pub timeouts: Option<bool>,
    /// Whether random uuids may sort in any order.
    pub uuids: Option<bool>,
    /// The longest lease that can run out between two steps.
    pub lease: Option<Duration>,
    /// When the setup begins, in seconds since 1970.
    pub clock: Option<i64>,
}

impl Statistics {
    /// Every kind, the least demanding first.
    pub const ALL: [Statistics; 4] =
        [Statistics::Fresh, Statistics::Analyzed, Statistics::Stale, Statistics::Large];

    /// As after `plans=`.
    pub fn name(self) -> &'static str {
        match self {
            Statistics::Fresh => "fresh",
            Statistics::Analyzed => "analyzed",
            Statistics::Stale => "stale",
            Statistics::Large => "large",
        }
    }
}

impl Pins {
    /// The lease that can run out unless another is pinned.
    pub const DEFAULT_LEASE: Duration = Duration::from_secs(60);
    const NAMES: [&str; 7] = ["plans", "locale", "purge", "timeouts", "uuids", "lease", "clock"];

    /// A new server on an idle machine, which leaves nothing open but the schedule.
    pub fn idle_server() -> Pins {
        Pins {
            plans: Some(vec![Statistics::Fresh]),
            locale: Some(Locale::C),
            purge: Some(false),
            timeouts: Some(false),
            uuids: Some(false),
            lease: Some(Duration::ZERO),
            clock: None,
        }
    }

    /// Reads a list such as `plans=fresh+analyzed, purge=off, lease=5min`, in any letter case.
    pub fn parse(text: &str) -> Result<Pins, String> {
        let mut pins = Pins::default();
        for item in text.to_lowercase().split(',') {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            if pins.set(name.trim(), value.trim())? {
                return Err(format!("`{}` is pinned twice", name.trim()));
            }
        }
        Ok(pins)
    }

    /// These pins, and those of `others` for the conditions that these leave open.
    pub fn or(&self, others: &Pins) -> Pins {
        Pins {
            plans: self.plans.clone().or_else(|| others.plans.clone()),
            locale: self.locale.or(others.locale),
            purge: self.purge.or(others.purge),
            timeouts: self.timeouts.or(others.timeouts),
            uuids: self.uuids.or(others.uuids),
            lease: self.lease.or(others.lease),
            clock: self.clock.or(others.clock),
        }
    }

    /// Each pin as [`Pins::parse`] reads it.
    pub fn written(&self) -> Vec<String> {
        let switch = |on: bool| if on { "on" } else { "off" }.to_owned();
        let plans = |kinds: &Vec<Statistics>| {
            kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join("+")
        };
        let values = [
            self.plans.as_ref().map(plans),
            self.locale.map(|locale| locale.name().to_owned()),
            self.purge.map(switch),
            self.timeouts.map(switch),
            self.uuids.map(switch),
            self.lease.map(|lease| format!("{}s", lease.as_secs_f64())),
            self.clock.and_then(|at| Some(jiff::Timestamp::from_second(at).ok()?.to_string())),
        ];
        let pins = Pins::NAMES.into_iter().zip(values);
        pins.filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect()
    }

    /// Gives whether the condition was pinned already.
    fn set(&mut self, name: &str, value: &str) -> Result<bool, String> {
        let wrong = |wanted: &str| format!("`{name}` takes {wanted}, and not `{value}`");
        let switch = || match value {
            "on" | "off" => Ok(value == "on"),
            _ => Err(wrong("on or off")),
        };
        Ok(match name {
            "plans" => {
                let named = |word: &str| Statistics::ALL.into_iter().find(|k| k.name() == word);
                let kinds = value.split('+').map(str::trim).map(named).collect::<Option<_>>();
                let kinds = kinds.ok_or_else(|| wrong("fresh, analyzed, stale or large"))?;
                self.plans.replace(kinds).is_some()
            }
            "locale" => {
                let locale = Locale::parse(value).ok_or_else(|| wrong("C or en_US"))?;
                self.locale.replace(locale).is_some()
            }
            "purge" => self.purge.replace(switch()?).is_some(),
            "timeouts" => self.timeouts.replace(switch()?).is_some(),
            "uuids" => self.uuids.replace(switch()?).is_some(),
            "lease" => {
                let lease = value.parse::<jiff::SignedDuration>().ok();
                let lease = lease.and_then(|lease| Duration::try_from(lease).ok());
                let lease = lease.filter(|lease| lease.as_secs() <= LONGEST_LEASE_SECONDS);
                let lease = lease.ok_or_else(|| wrong("a time such as 0s, 90s, 5min or 24h"))?;
                self.lease.replace(lease).is_some()
            }
            "clock" => {
                let at = value.parse::<jiff::Timestamp>().ok().map(|at| at.as_second());
                let at = at.filter(|at| (0..=i64::from(u32::MAX)).contains(at));
                let at = at.ok_or_else(|| wrong("a time such as 2030-01-31T12:00:00Z"))?;
                self.clock.replace(at).is_some()
            }
            _ => {
                let all = format!("choose from {}", Pins::NAMES.join(", "));
                let hint = did_you_mean(name, Pins::NAMES).unwrap_or(all);
                return Err(format!("unknown condition `{name}`; {hint}"));
            }
        })
    }
}

/// A leap year, so that no run can take the clock past the end of the calendar.
const LONGEST_LEASE_SECONDS: u64 = 366 * 24 * 3600;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_are_read_back_as_they_are_written() {
        let pins =
            Pins::parse("Plans = fresh + large, locale=en_US, PURGE=off,lease=5min").unwrap();
        let written = pins.written().join(", ");
        assert_eq!(written, "plans=fresh+large, locale=en_US, purge=off, lease=300s");
        assert_eq!(Pins::parse(&written), Ok(pins));
        let clock = Pins::parse("clock=2030-01-31T13:00:00+01:00").unwrap().written();
        assert_eq!(clock, ["clock=2030-01-31T12:00:00Z"]);
    }

    #[test]
    fn a_pin_that_cannot_be_obeyed_is_an_error() {
        for (text, cause) in [
            ("plan=fresh", "did you mean `plans`?"),
            ("purge", "takes on or off"),
            ("lease=-5s", "a time such as"),
            ("purge=on, purge=off", "pinned twice"),
        ] {
            assert!(Pins::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
