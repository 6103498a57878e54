//! What a run gets from outside the database: the time, and uuids.
//!
//! An engine has neither a clock nor chance. Each request brings its readings and its uuids along, and
//! this module decides them. It first works out what the scenario can observe of either ([`Flow`]),
//! because a search pays for every difference between two runs.

mod clock;
mod flow;
mod taint;
mod uuids;

use std::time::Duration;

pub(crate) use clock::{Clock, Ticking};
pub use clock::{Time, TimeLimit};
pub use flow::Flow;
use flow::Source;
use simdb_engines::Engine;
use simdb_models::condition::Need;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{Origin, StepId};
use simdb_models::program::Program;
use simdb_models::protocol::{Readings, Surroundings};
use simdb_models::sql::Moment;
use taint::Taint;
pub(crate) use uuids::Overdrawn;
use uuids::{Drawer, Orders, Uuids};

use crate::statements::restarts_transaction;

/// How the time goes and which uuids are drawn, in every run of one simulation.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClockAndUuids {
    pub clock: Clock,
    uuids: Uuids,
    chance_decides: bool,
    /// What a run needs in order to go so.
    pub needs: Vec<Need>,
}

/// The ways in which the outside can differ, as far as a scenario can tell.
pub(crate) struct ClockAndUuidChoices {
    /// The first needs nothing.
    pub each: Vec<ClockAndUuids>,
    /// False if there are too many orders of uuids to list.
    pub are_all: bool,
}

impl Flow {
    /// Where readings of the clock can get to.
    pub fn of_clock(program: &Program) -> Flow {
        Flow::of(program, Source::Clock)
    }

    /// The same for only those of `clock_timestamp()` and its kin.
    pub fn of_running_clock(program: &Program) -> Flow {
        Flow::of(program, Source::RunningClock)
    }

    /// Where the uuids that statements draw can get to.
    pub fn of_uuids(program: &Program) -> Flow {
        Flow::of(program, Source::Uuid)
    }

    /// Where the process ids of PostgreSQL's sessions can get to.
    pub fn of_process_ids(program: &Program) -> Flow {
        Flow::of(program, Source::Process)
    }

    /// A request brings the start of one transaction. After a COMMIT in a procedure PostgreSQL's `now()` is that of
    /// the next, which shows if it is compared.
    fn check_transaction_starts(&self, program: &Program) -> Result<(), Diagnostic> {
        let compared = self.ordered.readers.iter().chain(&self.equated.readers);
        let stale = compared
            .filter(|reader| reader.moment == Some(Moment::Transaction))
            .filter_map(|reader| reader.step)
            .find(|step| restarts_transaction(program, program.step(*step).statement));
        stale.map_or(Ok(()), |step| {
            let construct = "comparing a now() from a routine that commits or rolls back";
            Err(Diagnostic::unmodelled(&program.script.step(step).sql.span, construct))
        })
    }
}

impl ClockAndUuidChoices {
    /// Leases of up to `longest` can run out.
    pub fn of(
        engine: &Engine,
        time: &Time,
        longest: Duration,
    ) -> Result<ClockAndUuidChoices, Diagnostic> {
        ClockAndUuidChoices::for_search(engine, time, longest, None)
    }

    /// The same for a search that starts again when steps have `overdrawn` their uuids.
    pub fn for_search(
        engine: &Engine,
        time: &Time,
        longest: Duration,
        overdrawn: Option<&Overdrawn>,
    ) -> Result<ClockAndUuidChoices, Diagnostic> {
        let program = engine.program();
        let chance_decides = Flow::chance_decides(program)?;
        let (times, drawn) = (Flow::of_clock(program), Flow::of_uuids(program));
        times.check_transaction_starts(program)?;
        let orders = if drawn.ordered.is_tainted() {
            Uuids::orders(program, &drawn, engine.uuids_drawn_in_setup()?, overdrawn)
        } else {
            Orders { each: vec![Uuids::Unordered], are_all: true }
        };
        let timed_uuids =
            if program.server().is_postgres() { &Taint::default() } else { &drawn.ordered };
        let clock = Clock::new(program, (&times, timed_uuids), time, longest);
        let others = clock.others(&times, longest);
        let mut each = Vec::new();
        for (clock, needs) in [(clock, Vec::new())].into_iter().chain(others) {
            for (at, uuids) in orders.each.iter().enumerate() {
                // Under a clock that stands still, uuids that tell the time would be equal.
                let is_stopped = matches!(uuids, Uuids::Ascending(..)) && *time == Time::Frozen;
                let uuids = if is_stopped { Uuids::Unordered } else { uuids.clone() };
                let needs =
                    needs.iter().cloned().chain((at > 0).then_some(Need::UuidOrder)).collect();
                each.push(ClockAndUuids { clock: clock.clone(), uuids, chance_decides, needs });
            }
        }
        Ok(ClockAndUuidChoices { each, are_all: orders.are_all })
    }
}

impl ClockAndUuids {
    pub fn varies(&self) -> bool {
        self.clock.kind != Ticking::Still || !matches!(self.uuids, Uuids::Unordered)
    }

    /// Takes note that a step has drawn so many uuids.
    pub fn note_uuids(&self, step: StepId, drawn: usize) {
        self.uuids.note(step, drawn);
    }

    /// What each statement of the setup gets.
    pub fn of_setup(&self, program: &Program) -> Vec<Surroundings> {
        let at = |position| {
            let began = self.clock.in_setup(position);
            let uuids = self.uuids.of(Drawer::Setup(position), began - self.clock.start);
            Surroundings { clock: Readings::at(began), uuids, chance_decides: self.chance_decides }
        };
        (0..program.setup.len()).map(at).collect()
    }

    /// What a step gets, which has read the `clock` so.
    pub fn of_step(&self, program: &Program, origin: Origin, clock: Readings) -> Surroundings {
        let drawer = program.script.step_at(origin).map(|step| Drawer::Step(step, origin.attempt));
        let elapsed = (clock.statement - self.clock.start).max(0);
        let uuids = drawer.and_then(|drawer| self.uuids.of(drawer, elapsed));
        Surroundings { clock, uuids, chance_decides: self.chance_decides }
    }
}
