//! Compares the values that a server reads from its clock or draws by chance.
//!
//! Their text cannot be predicted, but what they imply can. So each such cell of a predicted trace is
//! paired with a recorded one, and takes its text if the two are *alike*. What then still differs is a
//! real difference.
//!
//! | cells | are alike if |
//! | --- | --- |
//! | times, where the model ran on the recorded clock | they are within a second, and stand in the same order to all the others |
//! | times, where it ran on a clock of its own | they are about as far from the setup |
//! | uuids | neither is written in the file, and each stands for the other throughout |
//! | process ids | each stands for the other throughout |
//! | random numbers, and anything else that is computed from those | neither is NULL |

use std::cmp::Ordering;

use itertools::Itertools;
use simdb_models::id::StepId;
use simdb_models::sort;
use simdb_models::trace::{TextRow, Trace};
use simdb_models::value::{EPOCH, Interval, NOW, Type, WrittenTime, canonical_uuid};

use super::typed;
use crate::schedule::Run;
use crate::surroundings::{Flow, Ticking, Time};

/// In microseconds, as every time here is.
const SECOND: i64 = 1_000_000;
const HOUR: i64 = 3600 * SECOND;
/// How far a search's pauses, or a real run's delays, can take a reading from the setup.
const DRIFT: i64 = 300 * SECOND;

/// What a column can hold.
#[derive(Clone, Copy)]
enum Holds<'p> {
    Plain,
    /// With whether any is read while its statement runs. The model gives such a one the time at which that began.
    Times(&'p Type, bool),
    Uuids,
    /// Random ones.
    Numbers,
    ProcessIds,
}

/// How the model's clock stands to the server's.
#[derive(Clone, Copy)]
enum Clocks {
    /// The model was given the server's time before each step.
    Same,
    /// Only the times of the two setups are known.
    Apart {
        model: i64,
        server: i64,
    },
    Unrelated,
}

/// A predicted time, and the recorded one.
#[derive(Clone, Copy)]
struct TimePair {
    own: i64,
    seen: i64,
    /// How many digits of the second their column keeps.
    digits: u8,
    /// As in [`Holds::Times`].
    is_running: bool,
}

/// The pairs of cells that have been found alike so far.
struct Pairs {
    clocks: Clocks,
    /// The scenario's text, in lower case.
    file: String,
    times: Vec<TimePair>,
    uuids: Vec<(String, String)>,
    process_ids: Vec<(String, String)>,
}

/// The run's trace with the recorded text in each cell that is alike, or `None` if the scenario has no
/// such cells. `time` is what is known of the server's clock.
pub(super) fn aligned(run: &Run, recorded: &Trace, time: &Time) -> Option<Trace> {
    let program = run.simulation().program();
    let mut columns = program.schema.tables.iter().flat_map(|table| &table.columns);
    // The recorder of format 1 put the model's instant in place of every reading but ON UPDATE's.
    let is_exact = *time == Time::Frozen && columns.all(|column| column.on_update.is_none());
    let times = if is_exact { Flow::default() } else { Flow::of_clock(program) };
    let running = if times.is_empty() { Flow::default() } else { Flow::of_running_clock(program) };
    let uuids = Flow::of_uuids(program);
    let numbers = Flow::of_random_numbers(program);
    let process_ids = Flow::of_process_ids(program);
    if [&times, &uuids, &numbers, &process_ids].into_iter().all(Flow::is_empty) {
        return None;
    }
    let holds = |ty, reaches: &dyn Fn(&Flow) -> bool| match ty {
        &Type::Bool => Holds::Plain,
        _ if reaches(&numbers) => Holds::Numbers,
        _ if reaches(&uuids) => Holds::Uuids,
        _ if reaches(&times) => Holds::Times(ty, reaches(&running)),
        Type::Int { .. } | Type::Text { .. } if reaches(&process_ids) => Holds::ProcessIds,
        _ => Holds::Plain,
    };
    let (clocks, file) = (Clocks::of(run, time), program.script.file.text.to_lowercase());
    let mut pairs =
        Pairs { clocks, file, times: Vec::new(), uuids: Vec::new(), process_ids: Vec::new() };
    let mut trace = run.trace.clone();
    for ((own, seen), step) in trace.steps.iter_mut().zip(&recorded.steps).zip((0..).map(StepId)) {
        let outputs = typed::outputs(program, step).iter().enumerate();
        let columns =
            outputs.map(|(at, it)| holds(&it.expr.ty, &|flow| flow.reaches_result(step, at)));
        if let (Some(own), Some(seen)) = (&mut own.rows, &seen.rows) {
            pairs.align(own, seen, &columns.collect_vec());
        }
    }
    let schema = run.final_schema();
    for (id, table) in schema.table_ids().zip(&schema.tables).filter(|(_, table)| table.exists) {
        let columns = table.shown_columns().map(|at| (table.column(at), at));
        let columns = columns.map(|(it, at)| holds(&it.ty, &|flow| flow.reaches_column(id, at)));
        if let (Some(own), Some(seen)) =
            (trace.tables.get_mut(&table.name), recorded.tables.get(&table.name))
        {
            pairs.align(own, seen, &columns.collect_vec());
        }
    }
    Some(trace)
}

impl Clocks {
    fn of(run: &Run, time: &Time) -> Clocks {
        let clock = run.simulation().clock();
        match (&clock.kind, time) {
            (Ticking::Recorded(_), _) => Clocks::Same,
            (_, &Time::Recorded { setup, .. }) => {
                let model = NOW.duration_since(EPOCH).as_micros() as i64 + clock.start;
                Clocks::Apart { model, server: setup }
            }
            _ => Clocks::Unrelated,
        }
    }
}

impl Pairs {
    /// Rows pair up by their plain cells, and then by their times.
    fn align(&mut self, own: &mut [TextRow], seen: &[TextRow], columns: &[Holds]) {
        let keys = |rows: &[TextRow]| {
            sort::sorted(rows.iter().enumerate().map(|(at, row)| (self.key(row, columns), at)))
        };
        let (own_keys, seen_keys) = (keys(own), keys(seen));
        // Of rows that differ only in their uuids, none can be told to be another's partner.
        let are_partners = own_keys.iter().tuple_windows().all(|((a, _), (b, _))| a.0 != b.0);
        for ((_, at), (_, partner)) in own_keys.into_iter().zip(seen_keys) {
            for ((own, seen), holds) in own[at].iter_mut().zip(&seen[partner]).zip(columns) {
                let (Some(own), Some(seen)) = (own, seen) else { continue };
                let is_alike = match holds {
                    Holds::Plain => false,
                    Holds::Numbers => true,
                    Holds::ProcessIds => pair_up(&mut self.process_ids, own.clone(), seen.clone()),
                    Holds::Times(ty, is_running) => self.add_times(own, seen, (ty, *is_running)),
                    Holds::Uuids => self.add_uuids(own, seen, are_partners),
                };
                if is_alike {
                    own.clone_from(seen);
                }
            }
        }
    }

    fn key(&self, row: &TextRow, columns: &[Holds]) -> (TextRow, Vec<Option<i64>>) {
        let (mut plain, mut times) = (Vec::new(), Vec::new());
        for (cell, holds) in row.iter().zip(columns) {
            plain.push(cell.as_ref().map(|text| match holds {
                Holds::Plain => text.clone(),
                Holds::Uuids if self.is_written(text) => text.clone(),
                _ => String::new(),
            }));
            if let Holds::Times(..) = holds {
                times.push(cell.as_deref().and_then(instant));
            }
        }
        (plain, times)
    }

    fn add_times(
        &mut self,
        own_text: &str,
        seen_text: &str,
        (ty, is_running): (&Type, bool),
    ) -> bool {
        if !ty.has_date() {
            return true;
        }
        let (Some(own), Some(seen)) = (instant(own_text), instant(seen_text)) else { return false };
        let is_dated_by_file =
            |text: &str| text.split(' ').next().is_some_and(|day| self.is_written(day));
        match (self.clocks, ty) {
            (Clocks::Same, &Type::Timestamp { digits, .. }) => {
                let pair = TimePair { own, seen, digits, is_running };
                let is_alike = (own - seen).abs() <= SECOND && self.keeps_order(pair);
                self.times.extend(is_alike.then_some(pair));
                is_alike
            }
            (Clocks::Same, _) => false,
            // A reading that was cut to an hour or more has lost its distance from the setup.
            (Clocks::Apart { .. }, _) if seen % HOUR == 0 && !is_dated_by_file(seen_text) => {
                !is_dated_by_file(own_text)
            }
            (Clocks::Apart { model, server }, _) => {
                let (own, seen) = (own - model, seen.saturating_sub(server));
                // Months differ in length.
                let slack = if own.abs() > 27 * Interval::DAY_MICROS {
                    3 * Interval::DAY_MICROS
                } else {
                    DRIFT
                };
                own.saturating_sub(seen).saturating_abs() <= slack
            }
            (Clocks::Unrelated, _) => !is_dated_by_file(own_text),
        }
    }

    /// The server reads its clock a moment after the recorder does. So two readings that are cut or
    /// rounded may be equal on one side only.
    fn keeps_order(&self, new: TimePair) -> bool {
        self.times.iter().filter(|other| other.digits == new.digits).all(|other| {
            let orders = [new.own.cmp(&other.own), new.seen.cmp(&other.seen)];
            orders[0] == orders[1]
                || new.digits < 6 && orders.contains(&Ordering::Equal)
                || (new.is_running || other.is_running) && orders[0] == Ordering::Equal
        })
    }

    fn add_uuids(&mut self, own: &str, seen: &str, are_partners: bool) -> bool {
        if self.is_written(own) || self.is_written(seen) {
            return false;
        }
        match (canonical_uuid(own), canonical_uuid(seen)) {
            (Some(own), Some(seen)) if are_partners => pair_up(&mut self.uuids, own, seen),
            (own, seen) => own.is_some() == seen.is_some(),
        }
    }

    fn is_written(&self, text: &str) -> bool {
        self.file.contains(&format!("'{}", text.to_lowercase()))
    }
}

/// Adds a pair, unless either of the two stands for another already.
fn pair_up(pairs: &mut Vec<(String, String)>, own: String, seen: String) -> bool {
    let is_alike = pairs.iter().all(|(a, b)| (*a == own) == (*b == seen));
    pairs.extend(is_alike.then_some((own, seen)));
    is_alike
}

/// Since 1970.
fn instant(text: &str) -> Option<i64> {
    Some(WrittenTime::parse(text).ok()?.utc().duration_since(EPOCH).as_micros() as i64)
}
