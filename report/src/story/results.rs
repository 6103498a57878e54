//! How steps and runs end, as anybody outside the server can see.

use simdb_checker::client::{AssertionResult, divergences};
use simdb_models::script::Script;
use simdb_models::trace::{Status, StepTrace, Trace};

use super::Story;
use crate::sentences::{assertions, glossary};
use crate::words::{Line, Tone};
use crate::words::{count, rows, series};

/// With more tables than this, the empty ones go unmentioned.
const FEW_TABLES: usize = 4;

/// A step's result in as few words as possible.
pub fn outcome(step: &StepTrace) -> Line {
    match (step.status, &step.rows, step.affected) {
        (Status::Ok, Some(found), _) => Tone::Data.of(rows(found)),
        (Status::Ok, None, Some(affected)) => Tone::Data.of(count(affected as usize, "row")),
        (Status::Ok, None, None) => Tone::Plain.of("ok"),
        (Status::Error, ..) => Tone::Bad.of(step.error.as_deref().unwrap_or("error")),
        (Status::Skipped, ..) => Tone::Quiet.of("skipped"),
        (Status::Stuck, ..) => Tone::Wait.of("stuck"),
        (Status::NotRun, ..) => Tone::Quiet.of("not run"),
    }
}

/// A step's result, to stand under its statement.
pub fn result(step: &StepTrace) -> Line {
    let Line { tone, text } = outcome(step);
    tone.of(match (step.status, &step.message) {
        (Status::Error, Some(message)) => format!("✗ {text}: {message}"),
        (Status::Error, None) => format!("✗ {text}"),
        (Status::Ok, _) if step.rows.is_none() && step.affected.is_some() => {
            format!("→ {text} affected")
        }
        (Status::Ok, _) => format!("→ {text}"),
        _ => format!("· {text}"),
    })
}

pub(super) fn waits() -> Line {
    Tone::Wait.of("… waits")
}

impl super::Beat {
    /// A bare success goes without saying, unless it had to be waited for.
    pub(super) fn end(&mut self, step: &StepTrace) {
        let bare = step.status == Status::Ok && step.rows.is_none() && step.affected.is_none();
        if self.resumed || !bare {
            self.results.push(result(step));
        }
    }
}

impl Story {
    pub(super) fn conclude(mut self, script: &Script, trace: &Trace) -> Story {
        let diverged = divergences(script, trace);
        let codes = trace.steps.iter().filter_map(|step| step.error.as_deref());
        self.terms.extend(codes.filter_map(glossary::error));
        for id in &diverged {
            if let Some(beat) = self.beats.iter_mut().rfind(|beat| beat.step == Some(id.number())) {
                beat.results.push(Tone::Wait.of("· diverges from the recording, and stops"));
            }
            let client = script.client(script.step(*id).client);
            let unsent: Vec<_> =
                client.steps.iter().skip_while(|step| *step != id).skip(1).collect();
            self.beats.retain(|beat| !unsent.iter().any(|step| beat.step == Some(step.number())));
        }
        for (status, what) in
            [(Status::Stuck, "Still waiting at the end"), (Status::NotRun, "Never sent")]
        {
            let steps = trace.steps.iter().filter(|step| step.status == status);
            let steps = series(steps.map(|step| format!("step {}", step.step)), "and");
            self.ending
                .extend((!steps.is_empty()).then(|| Tone::Wait.of(format!("{what}: {steps}."))));
        }
        for (table, found) in &trace.tables {
            if !found.is_empty() || trace.tables.len() <= FEW_TABLES {
                self.ending.push(Tone::Plain.of(format!("{table} ends with {}", rows(found))));
            }
        }
        for name in script.invariants.iter().map(|it| &it.name).filter(|_| diverged.is_empty()) {
            self.ending.push(match trace.violated.contains(name) {
                true => Tone::Bad.of(format!("✗ invariant {name} is broken")),
                false => Tone::Good.of(format!("✓ invariant {name} holds")),
            });
        }
        self
    }

    /// Puts each assertion under its step, and each group at the end.
    pub fn add_checks(&mut self, checks: &[AssertionResult]) {
        for check in checks {
            let (expected, found) = (assertions::expected(check), assertions::found(check));
            let verdict = |what: String| match check.holds() {
                true => Tone::Good.of(format!("✓ {what} {expected}")),
                false => Tone::Bad.of(format!("✗ {what} {expected}, but found {found}")),
            };
            let AssertionResult::Step { step, .. } = check else {
                self.ending.push(verdict(format!("{}: expected", assertions::subject(check))));
                continue;
            };
            match self.beats.iter_mut().rfind(|beat| beat.step == Some(step.number())) {
                Some(beat) => beat.results.push(verdict("assert".into())),
                None => self.ending.push(verdict(format!("step {}: assert", step.number()))),
            }
        }
    }
}
