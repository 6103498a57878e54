//! Sends the steps of a permutation, and decides when each is reported.
//!
//! The tester looks at its sessions one at a time, so the output shows the order in which it
//! looked and not that in which steps ended. Source: `run_permutation` in `isolationtester.c`.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_scenarios::spec::{Block, Marker, Spec, Turn};

use super::backend::{Backend, Message};

/// How long the tester waits for a reply before it asks whether the step waits for a lock.
const POLL_MILLISECONDS: u64 = 10;

pub(super) struct Tester<'a> {
    spec: &'a Spec,
    backend: Backend<'a>,
    /// The steps that were sent and are not yet reported as done, oldest first.
    active: Vec<Active>,
    /// By session, how many it has had.
    notices: Vec<usize>,
    output: String,
}

#[derive(Clone)]
struct Active {
    step: usize,
    /// With each count of notices as a total.
    markers: Vec<Marker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Patience {
    UntilItWaits,
    UntilItEnds,
}

impl<'a> Tester<'a> {
    pub fn new(spec: &'a Spec, backend: Backend<'a>) -> Tester<'a> {
        Tester {
            spec,
            backend,
            active: Vec::new(),
            notices: vec![0; spec.sessions.len()],
            output: String::new(),
        }
    }

    pub fn finish(self) -> String {
        self.output
    }

    pub fn run(&mut self, turns: &[Turn]) -> Result<(), Diagnostic> {
        let spec = self.spec;
        let names: Vec<&str> =
            turns.iter().map(|turn| spec.steps[turn.step].name.as_str()).collect();
        self.output += &format!("\nstarting permutation: {}\n", names.join(" "));
        let sessions = || spec.sessions.iter().zip((0..).map(ClientId));
        let own = ClientId(spec.sessions.len() as u8);

        self.backend.reset(turns)?;
        self.execute(own, &spec.setup, true)?;
        sessions().try_for_each(|(session, id)| self.execute(id, &session.setup, true))?;
        turns.iter().try_for_each(|turn| self.take_turn(turn))?;
        self.report_all(self.active.len(), Patience::UntilItEnds)?;
        if let Some(active) = self.active.first() {
            return Err(self.never_reported(active.step));
        }
        sessions().try_for_each(|(session, id)| self.execute(id, &session.teardown, false))?;
        self.execute(own, &spec.teardown, false)
    }

    /// Runs a setup or teardown, of which only the last result is shown.
    fn execute(
        &mut self,
        session: ClientId,
        block: &Block,
        is_setup: bool,
    ) -> Result<(), Diagnostic> {
        let Some(first) = block.first() else { return Ok(()) };
        let span = &self.spec.statements.step(*first).sql.span;
        self.backend.send(session, block)?;
        if !self.backend.wait_for(session)? {
            return Err(Diagnostic::at(span, "this block waits for a lock forever"));
        }
        let messages = self.backend.take_messages(session);
        let (notices, mut results): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(Message::is_notice);
        notices.into_iter().for_each(|notice| self.show(session, notice));
        match results.pop() {
            Some(Message::Error(error)) if is_setup => {
                return Err(Diagnostic::at(span, format!("this setup fails with error {error}")));
            }
            Some(error @ Message::Error(_)) => {
                let name = self
                    .spec
                    .sessions
                    .get(session.index())
                    .map(|it| format!(" of session {}", it.name));
                self.output += &format!("teardown{} failed: ", name.unwrap_or_default());
                self.show(session, error);
            }
            last => last.into_iter().for_each(|result| self.show(session, result)),
        }
        Ok(())
    }

    fn take_turn(&mut self, turn: &Turn) -> Result<(), Diagnostic> {
        let step = &self.spec.steps[turn.step];
        self.free_session(step.session)?;
        self.backend.send(step.session, &step.block)?;
        let markers = turn.markers.iter().map(|marker| match *marker {
            Marker::Notices(other, count) => {
                Marker::Notices(other, count.saturating_add(self.notices_of(other)))
            }
            marker => marker,
        });
        let earlier = self.active.len();
        self.active.push(Active { step: turn.step, markers: markers.collect() });
        let heading = format!("step {}: {}", step.name, step.span.text());
        if turn.markers.contains(&Marker::Waiting)
            || !self.report(earlier, Patience::UntilItWaits, &heading)?
        {
            self.output += &format!("{heading} <waiting ...>\n");
        }
        self.report_all(earlier, Patience::UntilItWaits)
    }

    /// A session takes one step at a time, so the tester sits out the one before.
    fn free_session(&mut self, session: ClientId) -> Result<(), Diagnostic> {
        while let Some(at) =
            self.active.iter().position(|active| self.spec.steps[active.step].session == session)
        {
            let (step, before) = (self.active[at].step, self.active.len());
            self.report_again(at, Patience::UntilItEnds)?;
            self.report_all(self.active.len(), Patience::UntilItWaits)?;
            if self.active.len() == before && !self.backend.skip_to_next_timer()? {
                return Err(self.never_reported(step));
            }
        }
        Ok(())
    }

    /// Looks at the oldest `count` steps, and again for as long as that may release a marker.
    fn report_all(&mut self, mut count: usize, patience: Patience) -> Result<(), Diagnostic> {
        loop {
            let before = (count, self.notices.clone());
            let mut at = 0;
            while at < count {
                if self.report_again(at, patience)? { count -= 1 } else { at += 1 }
            }
            let has_markers = self.active[..count].iter().any(|active| !active.markers.is_empty());
            if !has_markers || (count, &self.notices) == (before.0, &before.1) {
                return Ok(());
            }
        }
    }

    fn report_again(&mut self, at: usize, patience: Patience) -> Result<bool, Diagnostic> {
        let heading =
            format!("step {}: <... completed>", self.spec.steps[self.active[at].step].name);
        self.report(at, patience, &heading)
    }

    /// Prints an active step's results and forgets it, if it is done and no marker holds it back.
    fn report(&mut self, at: usize, patience: Patience, heading: &str) -> Result<bool, Diagnostic> {
        let Active { step, markers } = self.active[at].clone();
        let session = self.spec.steps[step].session;
        if patience == Patience::UntilItEnds && !self.backend.wait_for(session)? {
            return Err(self.never_reported(step));
        }
        let is_done = !self.backend.is_busy(session);
        if !is_done {
            self.backend.pass_time(POLL_MILLISECONDS)?;
        }
        while let Some(notice) = self.backend.take_leading_notice(session) {
            self.show(session, notice);
        }
        if !is_done || markers.iter().any(|marker| self.holds_back(*marker)) {
            return Ok(false);
        }
        self.output += &format!("{heading}\n");
        self.backend
            .take_messages(session)
            .into_iter()
            .for_each(|message| self.show(session, message));
        self.active.remove(at);
        Ok(true)
    }

    fn holds_back(&self, marker: Marker) -> bool {
        match marker {
            Marker::Waiting => false,
            Marker::After(other) => self.active.iter().any(|active| active.step == other),
            Marker::Notices(other, total) => self.notices_of(other) < total,
        }
    }

    fn notices_of(&self, step: usize) -> usize {
        self.notices[self.spec.steps[step].session.index()]
    }

    fn show(&mut self, session: ClientId, message: Message) {
        match message {
            Message::Result(text) => self.output += &text,
            Message::Error(error) => self.output += &format!("ERROR:  {}\n", error.message),
            // Those of the tester's own connection are not shown.
            Message::Notice(level, text) => {
                if let Some(own) = self.spec.sessions.get(session.index()) {
                    self.output += &format!("{}: {level}:  {text}\n", own.name);
                    self.notices[session.index()] += 1;
                }
            }
        }
    }

    /// The real tester would sit for six minutes, and then cancel the step or give up.
    fn never_reported(&self, step: usize) -> Diagnostic {
        let step = &self.spec.steps[step];
        let permutation =
            self.output.rsplit("\nstarting ").next().and_then(|last| last.lines().next());
        Diagnostic::at(&step.span, format!("step {} waits forever in {}", step.name, permutation.unwrap_or_default()))
            .with_help("list only permutations in which a waiting session is released before its next step, or use `simdb explore`")
    }
}
