//! The story of a run of which only the trace is known.

use simdb_models::script::Script;
use simdb_models::trace::{Status, StepTrace, Trace};

use super::results::waits;
use super::{Beat, Story};
use crate::words::{Tone, step_id};

impl Story {
    /// The trace must be of this script. It holds only the last attempt of a step that was retried.
    pub fn recorded(script: &Script, trace: &Trace) -> Story {
        let mut beats = Vec::new();
        let mut waiting: Vec<&StepTrace> = Vec::new();
        for (at, &number) in trace.order.iter().enumerate() {
            let Some(step) = trace.steps.iter().find(|step| step.step == number) else { continue };
            let mut beat = Beat::issued(script, step_id(number));
            let is_last_attempt = !trace.order[at + 1..].contains(&number);
            if !is_last_attempt {
                beat.results.push(Tone::Quiet.of("· tried again below"));
            } else if step.waited_until.is_some() || step.status == Status::Stuck {
                beat.results.push(waits());
            } else {
                beat.end(step);
            }
            beats.push(beat);
            for step in waiting.extract_if(.., |step| step.waited_until == Some(number)) {
                let mut beat = Beat::resumed(script, step_id(step.step));
                beat.end(step);
                beats.push(beat);
            }
            waiting.extend((is_last_attempt && step.waited_until.is_some()).then_some(step));
        }
        Story::new(script, beats).conclude(script, trace)
    }
}
