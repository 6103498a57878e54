//! The time in a world, and what each step reads of it.

use std::time::Duration;

use simdb_models::id::{ClientId, StepId};
use simdb_models::protocol::Readings;
use simdb_models::script::Role;

use super::{Action, ActionKind, EndedStep, Simulation, World};
use crate::surroundings::{Clock, Ticking};

/// How far the clock has gone. It stays at zero unless the scenario can observe the order of readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Elapsed {
    /// Since the setup ended. Under a recorded clock it counts the steps that have been issued.
    micros: i64,
    pauses: u8,
}

impl World {
    /// What the step reads if its client takes its turn now, and the time afterwards.
    pub(super) fn read_clock(
        &self,
        simulation: &Simulation,
        action: Action,
        step: StepId,
    ) -> (Readings, Elapsed) {
        let (program, clock) = (simulation.program(), simulation.clock());
        let (session, mut elapsed) = (self.session(action.client), self.elapsed);
        let ready = clock.in_setup(program.setup.len());
        let is_read = clock.is_read_by(step, self.may_begin(simulation, action.client, step));
        let statement = match clock.kind {
            Ticking::Recorded(ref times) => {
                elapsed.micros += 1;
                times.get(self.elapsed.micros as usize).or(times.last()).copied().unwrap_or(ready)
            }
            Ticking::ByStep { gap, spacing } if is_read => {
                ready + Clock::by_step(program, (gap, spacing), session.client.origin(), step)
            }
            Ticking::InOrder if is_read => {
                elapsed.micros =
                    elapsed.micros.saturating_add(1 + action.pause(clock).unwrap_or(0));
                elapsed.pauses += u8::from(action.pause > 0);
                ready.saturating_add(elapsed.micros)
            }
            _ => ready,
        };
        let began = |last: &EndedStep| match program.script.step_at(last.origin) {
            Some(step) if program.script.step(step).role.ends_transaction() => last.clock.statement,
            _ => last.clock.transaction,
        };
        let last = session.ended.iter().rfind(|ended| ended.reply.is_some());
        let last = last.filter(|_| simulation.engine().is_in_transaction(&self.db, action.client));
        (
            Readings {
                transaction: last.map_or(statement, |last| began(last)),
                ..Readings::at(statement)
            },
            elapsed,
        )
    }

    /// Before a statement goes on, lets its calls of `clock_timestamp()` see that others have read the
    /// clock meanwhile.
    pub(super) fn tell_time(&mut self, simulation: &Simulation, client: ClientId) {
        let (clock, script) = (simulation.clock(), simulation.script());
        let Some(session) =
            self.sessions.get(client.index()).filter(|session| session.awaits_step(script))
        else {
            return;
        };
        let Some(mut sent) = session
            .sent
            .filter(|_| session.step(script).is_some_and(|step| clock.is_read_late_by(step)))
        else {
            return;
        };
        let now = match &clock.kind {
            Ticking::Recorded(times) => times
                .iter()
                .take(self.elapsed.micros as usize)
                .next_back()
                .copied()
                .unwrap_or(clock.start),
            Ticking::InOrder => {
                clock.in_setup(simulation.program().setup.len()).saturating_add(self.elapsed.micros)
            }
            Ticking::Still | Ticking::ByStep { .. } => return,
        };
        if now > sent.clock.statement + sent.clock.delay {
            self.elapsed.micros += i64::from(clock.kind == Ticking::InOrder);
            sent.clock.delay = now + 1 - sent.clock.statement;
            simulation.engine().delay(&mut self.db, client, sent.clock.delay);
            self.sessions[client.index()].edit().sent = Some(sent);
        }
    }

    /// What an invariant reads once the run is over.
    pub(super) fn final_reading(&self, simulation: &Simulation) -> Readings {
        let clock = simulation.clock();
        let readings = self.sessions.iter().flat_map(|session| &session.ended);
        let latest = match clock.kind {
            Ticking::Still => clock.start,
            Ticking::InOrder => {
                clock.in_setup(simulation.program().setup.len()).saturating_add(self.elapsed.micros)
                    + 1
            }
            _ => readings.map(|ended| ended.clock.statement).max().unwrap_or(clock.start) + 1,
        };
        Readings::at(latest)
    }

    /// The same turn after each pause that it can notice.
    pub fn pauses_before(
        &self,
        simulation: &Simulation,
        turn: Action,
    ) -> impl Iterator<Item = Action> {
        let clock = simulation.clock();
        let step =
            self.issued_by(simulation.script(), turn).filter(|_| turn.kind == ActionKind::Issue);
        let is_read = step.is_some_and(|step| {
            clock.is_read_by(step, self.may_begin(simulation, turn.client, step))
        });
        let may_pause = is_read && self.elapsed.pauses < clock.most_pauses;
        let fits = move |pause: &&i64| {
            may_pause
                && (self.elapsed.pauses == 0
                    || self.elapsed.micros.saturating_add(**pause) < clock.horizon)
        };
        clock
            .pauses
            .iter()
            .take_while(fits)
            .zip(1..=u8::MAX)
            .map(move |(_, pause)| Action { pause, ..turn })
    }

    /// Whether the client's next action reads or moves a clock whose order is observed, and whether any
    /// later one may.
    pub fn uses_clock(&self, simulation: &Simulation, client: ClientId) -> (bool, bool) {
        let (clock, script, session) =
            (simulation.clock(), simulation.script(), self.session(client));
        if clock.kind != Ticking::InOrder || session.is_done(script) {
            return (false, false);
        }
        let next = session.step(script);
        let next =
            next.is_some_and(|step| clock.orders(step, self.may_begin(simulation, client, step)));
        let rest =
            script.client(client).steps.iter().skip(session.client.earliest_position().into());
        (next, rest.copied().any(|step| clock.orders(step, true)))
    }

    /// Lets the time pass for which a statement has slept.
    pub(super) fn pass_time(&mut self, simulation: &Simulation, slept: Duration) {
        if simulation.clock().kind == Ticking::InOrder {
            let micros = i64::try_from(slept.as_micros()).unwrap_or(i64::MAX);
            self.elapsed.micros = self.elapsed.micros.saturating_add(micros);
        }
    }

    fn may_begin(&self, simulation: &Simulation, client: ClientId, step: StepId) -> bool {
        let role = simulation.script().step(step).role;
        matches!(role, Role::Commit { chain: true } | Role::Rollback { chain: true })
            || !simulation.engine().is_in_transaction(&self.db, client)
    }
}

impl Action {
    /// For how many microseconds time pauses before it.
    pub fn pause(self, clock: &Clock) -> Option<i64> {
        clock.pauses.get(usize::from(self.pause.checked_sub(1)?)).copied()
    }
}
