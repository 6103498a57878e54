//! What a session has SET: its time limits, and the application's own settings.
//!
//! A SET is part of its transaction. A rollback undoes it, also one to a savepoint, and SET LOCAL ends
//! at COMMIT too. Source: `AtEOXact_GUC`, `ProcessInterrupts`.

use std::sync::Arc;
use std::time::Duration;

use simdb_models::error::SqlError;
use simdb_models::sql::Timeout;

use super::errors;
use super::locks::Scope;

/// The SETs that are in force, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings(Vec<Set>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Set {
    parameter: Parameter,
    local: bool,
    /// What must roll back to undo it. Once it is committed, nothing can.
    scope: Scope,
}

/// A setting with its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    Timeout(Timeout, Option<Duration>),
    Custom { name: Arc<str>, value: Arc<str> },
}

impl Parameter {
    /// The same setting with its default value.
    fn reset(&self) -> Parameter {
        match self {
            Parameter::Timeout(timeout, _) => Parameter::Timeout(*timeout, None),
            Parameter::Custom { name, .. } => {
                Parameter::Custom { name: name.clone(), value: "".into() }
            }
        }
    }
}

impl Settings {
    pub fn set(&mut self, parameter: Parameter, local: bool, scope: Scope) {
        // Once it has been named, a custom setting exists for the rest of the session.
        if matches!(&parameter, Parameter::Custom { name, .. } if self.custom(name).is_none()) {
            self.0.push(Set { parameter: parameter.reset(), local: false, scope: Scope::Session });
        }
        if scope == Scope::Session {
            self.0.retain(|earlier| earlier.parameter.reset() != parameter.reset());
        }
        self.0.push(Set { parameter, local, scope });
    }

    pub fn reset_all(&mut self, scope: Scope) {
        self.0.clone().iter().for_each(|set| self.set(set.parameter.reset(), false, scope));
    }

    pub fn custom(&self, wanted: &str) -> Option<Arc<str>> {
        self.0.iter().rev().find_map(|set| match &set.parameter {
            Parameter::Custom { name, value } if **name == *wanted => Some(value.clone()),
            _ => None,
        })
    }

    pub fn limit(&self, wanted: Timeout) -> Option<Duration> {
        self.0.iter().rev().find_map(|set| match set.parameter {
            Parameter::Timeout(timeout, limit) if timeout == wanted => Some(limit),
            _ => None,
        })?
    }

    /// Of these timeouts, the one with the shortest limit. The first wins a tie.
    pub fn shortest(&self, timeouts: &[Timeout]) -> Option<(Timeout, Duration)> {
        let limits = timeouts.iter().filter_map(|&timeout| Some((timeout, self.limit(timeout)?)));
        limits.min_by_key(|(_, limit)| *limit)
    }

    pub fn commit(&mut self) {
        for set in std::mem::take(&mut self.0).into_iter().filter(|set| !set.local) {
            self.set(set.parameter, false, Scope::Session);
        }
    }

    /// Undoes what was set since this savepoint, or with 0 since the transaction began.
    pub fn roll_back(&mut self, sub: u32) {
        self.0.retain(|set| set.scope < Scope::Transaction { sub });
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
