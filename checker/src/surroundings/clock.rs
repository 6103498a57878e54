//! The clock of a run, kept only as exactly as the scenario can observe it.
//!
//! A counter that every statement advances would make each order of statements a different state. So
//! the clock is the first of these that is enough:
//!
//! | the scenario | its readings |
//! | --- | --- |
//! | only copies them | are all the same |
//! | tests them for equality | differ from step to step, whatever the order of the steps |
//! | sorts or subtracts them, or cuts them to seconds | count the microseconds in the order of the run |
//!
//! With the last, time can also *pause* before a reading: for just as long as it takes for one of the
//! scenario's comparisons to turn, or for the unit to which readings are cut.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use simdb_models::condition::Need;
use simdb_models::id::{Origin, StepId};
use simdb_models::program::{BoundStep, Program};
use simdb_models::protocol::Readings;
use simdb_models::script::Role;
use simdb_models::sql::{Effect, Expr, ExprKind, Moment};
use simdb_models::value::{EPOCH, NOW, Type, WrittenTime};
use web_time::SystemTime;

use super::flow::Flow;
use super::taint::{SECOND, Taint};
use crate::statements::{has_effect, walk_statements};

/// How many ways to place pauses a search may try. That decides how many one run can have.
const PAUSE_PLACEMENTS: usize = 300;
/// Enough for a lease to run out, be taken by another, and run out again.
const LEAST_PAUSES: usize = 2;

/// How the clock goes in a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Time {
    /// Each statement begins a moment after the one before it.
    #[default]
    Moving,
    /// The same, from this second after 1970 on.
    MovingFrom(i64),
    /// Every reading is [`NOW`], as in a trace of format 1.
    Frozen,
    /// As on a real server. The times are in microseconds since 1970.
    Recorded {
        /// Just before the setup.
        setup: i64,
        /// Just before each step, in the order of issue.
        steps: Vec<i64>,
    },
}

/// What a result assumes about time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TimeLimit {
    /// A lease of this length does not run out, and no boundary of such a unit is crossed.
    LongLease(Duration),
    /// A lease whose length is computed can run out only if it is no longer than this.
    ComputedLease(Duration),
    /// Time pauses at most so often in one run.
    Pauses(usize),
    /// The file's own dates are compared with a clock that starts on this day.
    Date(String),
}

/// The rules by which one scenario's clock goes. Instants are microseconds after [`NOW`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    /// When the setup begins.
    pub start: i64,
    pub kind: Ticking,
    /// By `StepId`: whether the time at which the step begins is observed.
    reads_statement: Vec<bool>,
    /// By `StepId`: whether that time is observed if a transaction begins with the step.
    reads_transaction: Vec<bool>,
    /// The steps whose calls of `clock_timestamp()` are observed.
    read_late: BTreeSet<StepId>,
    /// By `StepId`: whether it sleeps.
    sleeps: Vec<bool>,
    /// The lengths that a pause can have, ascending.
    pub pauses: Vec<i64>,
    /// The most pauses in one run.
    pub most_pauses: u8,
    /// The shortest lease that is not to run out, however many pauses add up.
    pub horizon: i64,
    pub limits: Vec<TimeLimit>,
}

/// How readings differ from each other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ticking {
    #[default]
    Still,
    /// The steps begin `gap` after the setup, and `spacing` apart in the order of the file.
    ByStep {
        gap: i64,
        spacing: i64,
    },
    InOrder,
    Recorded(Vec<i64>),
}

impl Clock {
    /// `also_ordered` has what is observed through other values, as the time in a MySQL uuid is.
    /// Leases of up to `longest` can run out.
    pub(super) fn new(
        program: &Program,
        (flow, also_ordered): (&Flow, &Taint),
        time: &Time,
        longest: Duration,
    ) -> Clock {
        let since_now =
            |micros: i64| micros.saturating_sub(NOW.duration_since(EPOCH).as_micros() as i64);
        let sleeps = |step: &BoundStep| {
            has_effect(program, step.statement, |effect| effect == Effect::Sleep)
        };
        let sleeps: Vec<_> = program.steps.iter().map(sleeps).collect();
        let mut compared = also_ordered.clone();
        compared.add(&flow.ordered);
        let is_ordered = compared.is_tainted();
        compared.add(&flow.equated);
        let mut observed = compared.clone();
        observed.add(&flow.overwritten);
        let is_coarse = !compared.resolutions.is_empty() || !compared.leases.is_empty();
        let start = || match (time, program.script.header.pins.clock) {
            (&Time::MovingFrom(second), _) | (_, Some(second)) => since_now(second * SECOND),
            _ => start(program, flow),
        };
        let (start, kind) = match time {
            Time::Frozen => return Clock::default(),
            Time::Recorded { setup, steps } => (
                since_now(*setup),
                Ticking::Recorded(steps.iter().copied().map(since_now).collect()),
            ),
            _ if !observed.is_tainted() => (start(), Ticking::Still),
            _ if is_ordered || is_coarse || sleeps.contains(&true) => (start(), Ticking::InOrder),
            _ => (start(), Ticking::ByStep { gap: 1, spacing: 1 }),
        };
        let (reads_statement, reads_transaction) = readers(program, &observed);
        let late = observed.readers.iter().filter(|reader| reader.moment == Some(Moment::Call));
        let read_late = late.filter_map(|reader| reader.step).collect();
        let mut clock = Clock {
            start,
            kind,
            reads_statement,
            reads_transaction,
            read_late,
            sleeps,
            ..Clock::default()
        };
        if clock.kind == Ticking::InOrder {
            clock.plan_pauses(program, &observed, longest.as_micros() as i64);
        }
        if flow.meets_constants {
            let readings = Readings::at(start);
            let began = readings.timestamp(Moment::Statement, &Type::Unknown).as_datetime();
            clock.limits.extend(began.map(|began| TimeLimit::Date(began.date().to_string())));
        }
        clock
    }

    /// The other clocks that a search must try, and what each needs.
    ///
    /// Where a reading in whole seconds only overwrites another, all that matters is whether the two
    /// differ. Two more searches tell that, and cost far less than pauses would.
    pub fn others(&self, flow: &Flow, longest: Duration) -> Vec<(Clock, Vec<Need>)> {
        let coarsest =
            flow.overwritten.resolutions.iter().rfind(|unit| **unit <= longest.as_micros() as i64);
        let (Ticking::ByStep { .. }, Some(&unit)) = (&self.kind, coarsest) else {
            return Vec::new();
        };
        let pause = |at: usize| Need::Pause { step: at + 1, microseconds: unit as u64 };
        let pauses = self.reads_statement.iter().positions(|reads| *reads).map(pause).collect_vec();
        let later = Clock { kind: Ticking::ByStep { gap: unit, spacing: 1 }, ..self.clone() };
        let apart = Clock { kind: Ticking::ByStep { gap: unit, spacing: unit }, ..self.clone() };
        let mut others = vec![(later, vec![pause(0)])];
        others.extend((pauses.len() > 1).then_some((apart, pauses)));
        others
    }

    /// When this statement of the setup begins. One past the last is when the steps do.
    pub fn in_setup(&self, position: usize) -> i64 {
        self.start + if self.kind == Ticking::Still { 0 } else { position as i64 }
    }

    /// Whether the time at which this step begins is observed. `begins` says that a transaction may
    /// begin with it.
    pub fn is_read_by(&self, step: StepId, begins: bool) -> bool {
        let is_set = |flags: &[bool]| flags.get(step.index()) == Some(&true);
        is_set(&self.reads_statement) || (begins && is_set(&self.reads_transaction))
    }

    /// Whether it is observed how long after its start this step goes on.
    pub fn is_read_late_by(&self, step: StepId) -> bool {
        self.read_late.contains(&step)
    }

    /// Whether it can matter that this step comes before or after another of which the same is true.
    pub fn orders(&self, step: StepId, begins: bool) -> bool {
        self.kind == Ticking::InOrder
            && (self.is_read_by(step, begins) || self.sleeps[step.index()])
    }

    /// Under [`Ticking::ByStep`], the reading of a step in one attempt.
    pub fn by_step(
        program: &Program,
        (gap, spacing): (i64, i64),
        origin: Origin,
        step: StepId,
    ) -> i64 {
        let place = usize::from(origin.attempt) * program.steps.len() + step.index();
        gap + spacing * place as i64
    }

    fn plan_pauses(&mut self, program: &Program, observed: &Taint, longest: i64) {
        let units = observed.resolutions.iter().copied();
        let (units, long_units): (Vec<_>, Vec<_>) = units.partition(|unit| *unit <= longest);
        let known = observed.leases.iter().flatten().copied();
        let (mut leases, long): (BTreeSet<_>, BTreeSet<_>) =
            known.partition(|lease| *lease <= longest);
        let length = |micros: i64| Duration::from_micros(micros as u64);
        if observed.leases.contains(&None) {
            leases.extend((longest > 0).then_some(longest));
            self.limits.push(TimeLimit::ComputedLease(length(longest)));
        }
        let long = long.into_iter().chain(long_units).collect::<BTreeSet<_>>();
        self.horizon = long.first().copied().unwrap_or(i64::MAX);
        self.limits.extend(long.into_iter().map(|lease| TimeLimit::LongLease(length(lease))));

        // Readings in whole seconds can be exactly a lease apart, where `<` and `<=` differ.
        let beyond = units.last().map(|unit| leases.iter().map(|lease| lease + unit).collect_vec());
        let pauses: BTreeSet<i64> =
            leases.into_iter().chain(beyond.into_iter().flatten()).chain(units).collect();
        self.pauses = pauses.into_iter().collect();
        let is_place =
            |at: &usize| self.is_read_by(StepId(*at as u16), is_outside_transaction(program, *at));
        let places = (0..program.steps.len()).filter(is_place).count();
        let most = most_pauses(places, self.pauses.len());
        self.most_pauses = most.try_into().unwrap_or(u8::MAX);
        if most < places && !self.pauses.is_empty() {
            self.limits.push(TimeLimit::Pauses(most));
        }
    }
}

/// Whether no BEGIN of its client is open before this step, as far as the file shows.
fn is_outside_transaction(program: &Program, at: usize) -> bool {
    let steps = &program.script.steps;
    let mut earlier = steps[..at].iter().rev().filter(|step| step.client == steps[at].client);
    let boundary = earlier.find(|step| step.role == Role::Begin || step.role.ends_transaction());
    boundary.is_none_or(|step| step.role != Role::Begin)
}

/// The most pauses for which there are few enough ways to give `places` one of `lengths` each.
fn most_pauses(places: usize, lengths: usize) -> usize {
    let (mut with_so_many, mut ways) = (1, 1);
    for pauses in 1..=places {
        with_so_many = with_so_many * (places + 1 - pauses) * lengths / pauses;
        ways += with_so_many;
        if ways > PAUSE_PLACEMENTS && pauses > LEAST_PAUSES {
            return pauses - 1;
        }
    }
    places.max(LEAST_PAUSES)
}

/// By `StepId`: whether its own start is observed, and whether that of a transaction which it begins is.
fn readers(program: &Program, observed: &Taint) -> (Vec<bool>, Vec<bool>) {
    let reads = |id: StepId, of_transaction: bool| {
        let mut own = observed.readers.iter().filter(|reader| reader.step == Some(id));
        own.any(|reader| (reader.moment == Some(Moment::Transaction)) == of_transaction)
    };
    let script = &program.script;
    let ids = || (0..script.steps.len() as u16).map(StepId);
    let begins_reader = |id: StepId| {
        let (first, own) = (script.step(id), &script.client(script.step(id).client).steps);
        let opens = matches!(
            first.role,
            Role::Begin | Role::Commit { chain: true } | Role::Rollback { chain: true }
        );
        let inside = own.iter().skip_while(|step| **step <= id).take_while(|step| {
            let step = script.step(**step);
            !(step.role.ends_transaction() && step.condition.is_none())
        });
        reads(id, true) || (opens && inside.copied().any(|step| reads(step, true)))
    };
    (ids().map(|id| reads(id, false)).collect(), ids().map(begins_reader).collect())
}

/// When the setup begins. That is [`NOW`], so that output is the same from day to day, unless the
/// file has a date which is on one side of that and on the other side of today.
fn start(program: &Program, flow: &Flow) -> i64 {
    if !flow.meets_constants {
        return 0;
    }
    let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let today = since_1970.as_secs() as i64 * SECOND - NOW.duration_since(EPOCH).as_micros() as i64;
    let mut is_between = false;
    let mut look = |expr: &Expr| {
        let ExprKind::Literal(value) = &expr.kind else { return };
        let written = || Some(WrittenTime::parse(value.as_str()?).ok()?.utc());
        if let Some(at) = value.as_datetime().or_else(written) {
            let at = at.duration_since(NOW).as_micros() as i64;
            is_between |= (today.min(0)..=today.max(0)).contains(&at);
        }
    };
    walk_statements(program, &mut look);
    if is_between { today } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_scenario_can_pause_before_every_reading_and_a_large_one_twice() {
        assert_eq!(most_pauses(8, 1), 8);
        assert_eq!(most_pauses(6, 3), 2);
        assert_eq!(most_pauses(200, 3), 2);
    }
}
