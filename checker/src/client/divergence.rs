//! A client that leaves the path on which it was recorded.
//!
//! Nobody knows what the application does there, so the client does nothing more: it neither commits nor
//! rolls back, and keeps its locks. The run is then the beginning of one that can really happen. So a
//! deadlock or an error in it is real, but its end is not, and is not judged.

use simdb_models::error::ErrorClass;
use simdb_models::id::StepId;
use simdb_models::script::{Heard, Retry, Script};
use simdb_models::trace::{Status, StepTrace, Trace};

use super::{ClientState, Phase, Variable};

impl<V: Variable> ClientState<V> {
    /// Stops the client for good if its step has `diverge-unless`, and this is another answer. A driver calls
    /// `succeed` or `fail` only if it gives false. An error that a `retry` takes care of is no divergence.
    pub fn diverge_at(&mut self, script: &Script, heard: Heard) -> bool {
        let step = self.step_at(script, self.position);
        if step.recorded.as_ref().is_none_or(|recorded| recorded.admits(heard)) {
            return false;
        }
        let has_attempts = matches!(
            self.step_at(script, self.begin).retry,
            Some(Retry::Attempts(limit)) if self.saved.is_some() && self.attempt + 1 < limit
        );
        let is_retryable = heard.is_err_and(|code| ErrorClass::of(code).is_retryable());
        if has_attempts && is_retryable && !step.continue_on_error {
            return false;
        }
        (self.phase, self.saved) = (Phase::Diverged, None);
        self.position += 1;
        true
    }

    /// Whether it has stopped so.
    pub fn has_diverged(&self) -> bool {
        self.phase == Phase::Diverged
    }
}

/// The steps at which clients diverged in this run.
pub fn divergences(script: &Script, trace: &Trace) -> Vec<StepId> {
    let diverging = trace.steps.iter().filter(|step| diverges(script, step));
    diverging.map(|step| StepId(step.step as u16 - 1)).collect()
}

/// Whether this result of one of the script's steps is not the recorded one.
pub fn diverges(script: &Script, step: &StepTrace) -> bool {
    let heard = match step.status {
        Status::Ok => Ok((step.rows.as_deref().unwrap_or_default(), step.affected)),
        Status::Error => Err(step.error.as_deref().unwrap_or_default()),
        Status::Skipped | Status::Stuck | Status::NotRun => return false,
    };
    let written = script.steps.get(step.step.wrapping_sub(1));
    written.and_then(|step| step.recorded.as_ref()).is_some_and(|recorded| !recorded.admits(heard))
}
