//! A run for each way in which the clients of a scenario race, for a task that judges them itself.

use std::collections::BTreeMap;

use simdb_models::diagnostic::Diagnostic;

use super::budget::Budget;
use super::space::Space;
use super::{Limit, outcomes};
use crate::schedule::{Action, Run};

/// The most runs that are kept.
pub(super) const MOST_RACY_RUNS: usize = 2000;

/// The runs with an anomaly or a deadlock.
#[derive(Clone, Default)]
pub(crate) struct Racy {
    /// One for each set of dependencies and failed steps, by a hash of that.
    pub runs: BTreeMap<u64, Run>,
    /// The limit that kept some from being listed.
    pub stopped_by: Option<Limit>,
}

impl Racy {
    pub(super) fn add(
        &mut self,
        space: &Space,
        trails: &BTreeMap<u64, Vec<Action>>,
        budget: &Budget,
    ) -> Result<(), Diagnostic> {
        for (key, trail) in trails {
            if self.runs.contains_key(key) {
                continue;
            }
            let is_full = self.runs.len() == MOST_RACY_RUNS;
            if let Some(limit) = budget.expired().or(is_full.then_some(Limit::States)) {
                self.stopped_by = Some(limit);
                break;
            }
            self.runs.insert(*key, outcomes::finish(space, trail)?);
        }
        Ok(())
    }
}
