//! The settings that limit time, and the unit in which each counts.

use std::time::Duration;

use simdb_models::profile::Server;
use simdb_models::sql::{Control, Timeout};

/// How a setting writes a length of time.
#[derive(Clone, Copy)]
pub enum Unit {
    /// PostgreSQL's: milliseconds, unless a unit follows the number.
    Named,
    Milliseconds,
    /// Whole seconds.
    Seconds,
    /// Seconds, with a fraction.
    Fractions,
}

/// InnoDB takes this many seconds for no limit.
const ENDLESS_LOCK_WAIT: Duration = Duration::from_secs(100_000_000);
/// The default of `wait_timeout`, which connection pools raise.
const LONG_IDLE_TIME: Duration = Duration::from_secs(8 * 3600);

impl Unit {
    pub fn read(self, value: &str) -> Option<Duration> {
        match self {
            Unit::Named => milliseconds(value).map(|count| Duration::from_millis(count.into())),
            Unit::Milliseconds => value.parse().ok().map(Duration::from_millis),
            Unit::Seconds => value.parse().ok().map(Duration::from_secs),
            Unit::Fractions => Duration::try_from_secs_f64(value.parse().ok()?).ok(),
        }
    }
}

/// Reads a duration as PostgreSQL's settings write it. Source: `parse_int`.
pub fn milliseconds(value: &str) -> Option<u32> {
    let number = value.trim_end().trim_end_matches(char::is_alphabetic);
    let unit = match value[number.len()..].trim_end() {
        "us" => 0.001,
        "" | "ms" => 1.0,
        "s" => 1e3,
        "min" => 60e3,
        "h" => 3600e3,
        "d" => 24.0 * 3600e3,
        _ => return None,
    };
    let count = (number.trim().parse::<f64>().ok()? * unit).round_ties_even();
    (0.0..=f64::from(i32::MAX)).contains(&count).then_some(count as u32)
}

/// What setting a timeout does. `given` is `None` for DEFAULT.
pub fn set(timeout: Timeout, given: Option<Duration>, local: bool, server: Server) -> Control {
    let limit = match (timeout, server) {
        // On MariaDB 0 means not to wait at all. MySQL raises it to its least value.
        (Timeout::Lock | Timeout::MetadataLock, Server::Mariadb) => {
            given.filter(|limit| *limit < ENDLESS_LOCK_WAIT)
        }
        (Timeout::Lock | Timeout::MetadataLock, Server::Mysql) => given
            .map(|limit| limit.max(Duration::from_secs(1)))
            .filter(|limit| *limit < ENDLESS_LOCK_WAIT),
        _ => given.filter(|limit| !limit.is_zero()),
    };
    match timeout {
        // Several settings can end a session, and lifting one of them must not lift the others.
        Timeout::Session if limit.is_none_or(|limit| limit >= LONG_IDLE_TIME) => Control::Inert,
        _ => Control::SetTimeout { timeout, limit, local },
    }
}
