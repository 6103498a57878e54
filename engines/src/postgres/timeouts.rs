//! The limits on a wait, a statement and a transaction: which a session has, and which ends a wait.
//!
//! A SET is part of its transaction. A rollback undoes it, also one to a savepoint, and SET LOCAL ends
//! at COMMIT too. Source: `AtEOXact_GUC`, `ProcessInterrupts`.

use std::time::Duration;

use simdb_models::error::SqlError;
use simdb_models::sql::Timeout;

use super::errors;
use super::locks::Scope;

/// The SETs that are in force, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Timeouts(Vec<TimeoutSetting>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeoutSetting {
    pub timeout: Timeout,
    pub limit: Option<Duration>,
    pub local: bool,
    /// What must roll back to undo it. Once it is committed, nothing can.
    pub scope: Scope,
}

impl Timeouts {
    pub fn set(&mut self, setting: TimeoutSetting) {
        if setting.scope == Scope::Session {
            self.0.retain(|earlier| earlier.timeout != setting.timeout);
        }
        self.0.push(setting);
    }

    pub fn limit(&self, timeout: Timeout) -> Option<Duration> {
        self.0.iter().rfind(|setting| setting.timeout == timeout)?.limit
    }

    /// Of these timeouts, the one with the shortest limit. The first wins a tie.
    pub fn shortest(&self, timeouts: &[Timeout]) -> Option<(Timeout, Duration)> {
        let limits = timeouts.iter().filter_map(|&timeout| Some((timeout, self.limit(timeout)?)));
        limits.min_by_key(|(_, limit)| *limit)
    }

    pub fn commit(&mut self) {
        for setting in std::mem::take(&mut self.0).into_iter().filter(|setting| !setting.local) {
            self.set(TimeoutSetting { scope: Scope::Session, ..setting });
        }
    }

    /// Undoes what was set since this savepoint, or with 0 since the transaction began.
    pub fn roll_back(&mut self, sub: u32) {
        self.0.retain(|setting| setting.scope < Scope::Transaction { sub });
    }
}

pub fn error_of(timeout: Timeout) -> SqlError {
    match timeout {
        Timeout::Lock | Timeout::MetadataLock => errors::lock_timeout(),
        Timeout::Statement => errors::statement_timeout(),
        Timeout::Transaction => errors::transaction_timeout(),
        Timeout::Session => unreachable!("a session that waits is not idle"),
    }
}
