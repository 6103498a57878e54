//! One client's session in a world: its state machine, what it awaits, and what came of its steps so far.

use std::time::Duration;

use simdb_models::error::{Failure, SqlError};
use simdb_models::history::{Fate, History};
use simdb_models::id::{ClientId, Origin, StepId};
use simdb_models::profile::Server;
use simdb_models::protocol::{Answer, Readings, Reply};
use simdb_models::script::{Fault, Script};
use simdb_models::shared::Shared;
use simdb_models::value::Row;

use super::text_rows;
use crate::client::{ClientState, Next};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Session {
    pub client: ClientState,
    /// Set while the server owes it a reply.
    pub sent: Option<Sent>,
    /// In the order in which they ended. An attempt that left nothing behind is forgotten.
    pub ended: Vec<Shared<EndedStep>>,
    /// The position of its first step to wait only because a schema change waited ahead of it.
    pub stalled: Option<u16>,
    /// The codes that those forgotten attempts met, sorted.
    forgotten_errors: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sent {
    /// The client will see this fault in place of the reply.
    pub fault: Option<Fault>,
    /// How long other clients have slept during its wait, if that has a time limit.
    pub waited: Duration,
    pub clock: Readings,
}

/// One turn of one step. With neither a reply nor a fault, it was skipped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct EndedStep {
    pub origin: Origin,
    /// As they were when the step was sent.
    pub variables: Row,
    pub clock: Readings,
    pub reply: Option<Reply>,
    pub fault: Option<Fault>,
}

impl EndedStep {
    /// What the client saw, unless it skipped the step.
    pub fn seen(&self, server: Server) -> Option<Result<&Answer, SqlError>> {
        if let Some(fault) = self.fault {
            return Some(Err(fault.error(server)));
        }
        Some(self.reply.as_ref()?.result.as_ref().map_err(|failure| match failure {
            Failure::Sql(error) => error.clone(),
            Failure::Unmodelled(_) => unreachable!("what is not modelled ends the run"),
        }))
    }

    /// An injected error is left out: it would pass for one that the engine can give.
    pub fn error_code(&self, server: Server) -> Option<&'static str> {
        let error = self.seen(server)?.err().filter(|_| self.fault != Some(Fault::Error))?;
        Some(error.code)
    }
}

impl Session {
    pub fn new(script: &Script, id: ClientId) -> Session {
        let client = ClientState::new(script, id);
        Session {
            client,
            sent: None,
            ended: Vec::new(),
            stalled: None,
            forgotten_errors: Vec::new(),
        }
    }

    /// What the client does next, unless it awaits a reply or has nothing left to do.
    pub fn turn(&self, script: &Script) -> Option<Next> {
        Some(self.client.next(script)).filter(|next| self.sent.is_none() && *next != Next::Done)
    }

    /// Whether a step is under way, and not just a ROLLBACK after an error.
    pub fn awaits_step(&self, script: &Script) -> bool {
        self.sent.is_some() && self.client.next(script) != Next::Rollback
    }

    pub fn has_begun(&self) -> bool {
        self.sent.is_some()
            || self.client.origin() != Origin { client: self.client.id, ..Origin::default() }
    }

    pub fn is_done(&self, script: &Script) -> bool {
        self.client.next(script) == Next::Done
    }

    /// The step that is next or under way. For a ROLLBACK after an error, the step that failed.
    pub fn step(&self, script: &Script) -> Option<StepId> {
        script.step_at(self.client.origin())
    }

    /// The code of every error that the client has met.
    pub fn errors(&self, server: Server) -> impl Iterator<Item = &'static str> {
        let kept = self.ended.iter().filter_map(move |entry| entry.error_code(server));
        kept.chain(self.forgotten_errors.iter().copied())
    }

    /// The last attempt of each step that has ended, in the client's order.
    pub fn last_attempts(&self) -> Vec<&EndedStep> {
        let mut last: Vec<&EndedStep> = Vec::with_capacity(self.ended.len());
        for entry in &self.ended {
            last.truncate(usize::from(entry.origin.position));
            last.push(entry);
        }
        last.truncate(usize::from(self.client.origin().position));
        last
    }

    /// Tells the client what came of its step.
    pub fn end_step(&mut self, script: &Script, server: Server, entry: EndedStep) {
        if entry.reply.iter().flat_map(|reply| &reply.nontransactional).any(|own| own.silent_victim)
        {
            self.client.note_silent_victim();
        }
        match entry.seen(server) {
            None => self.client.skip(script),
            Some(seen) if self.diverge_at(script, server, &seen) => {}
            Some(Ok(Answer { rows, affected })) => {
                self.client.succeed(script, rows.as_deref().unwrap_or_default(), *affected);
            }
            Some(Err(error)) => self.client.fail(script, error.code),
        }
        self.sent = None;
        self.ended.push(Shared::new(entry));
    }

    /// Only a step that has a recorded answer pays for the text of its rows.
    fn diverge_at(
        &mut self,
        script: &Script,
        server: Server,
        seen: &Result<&Answer, SqlError>,
    ) -> bool {
        if self.step(script).is_none_or(|step| script.step(step).recorded.is_none()) {
            return false;
        }
        match seen {
            Ok(Answer { rows, affected }) => {
                let rows = text_rows(server, rows.as_deref().unwrap_or_default());
                self.client.diverge_at(script, Ok((&rows, *affected)))
            }
            Err(error) => self.client.diverge_at(script, Err(error.code)),
        }
    }

    /// Once a retry has begun, the results of the attempt before it are read only by the serial
    /// oracle, and only if it committed. Dropping the others lets runs that failed differently merge.
    pub fn forget_failed_attempt(&mut self, server: Server, history: &History) {
        let next = self.client.origin();
        let is_undone = |origin: Origin| {
            origin.client == next.client
                && origin.position >= next.position
                && origin.attempt + 1 == next.attempt
        };
        if next.attempt == 0
            || history.txns().any(|txn| is_undone(txn.id.0) && txn.fate == Fate::Committed)
        {
            return;
        }
        while let Some(entry) = self.ended.pop_if(|entry| is_undone(entry.origin)) {
            self.forgotten_errors.extend(entry.error_code(server));
        }
        self.forgotten_errors.sort_unstable();
        self.forgotten_errors.dedup();
    }
}
