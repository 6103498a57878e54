//! AUTO_INCREMENT. Values are reserved before their rows go in, and are never given back.
//!
//! A VALUES list reserves one for each of its rows at once. INSERT … SELECT cannot know how many it
//! needs, so it reserves 1, then 2, then 4, and loses what is left over.
//! Under `auto_increment_increment` and `auto_increment_offset` a session takes only the values of
//! its own [`Series`].
//! Source: `handler::update_auto_increment` and `ha_innobase::get_auto_increment`.

use simdb_models::error::Failure;
use simdb_models::event::LockReason;
use simdb_models::id::TableId;
use simdb_models::profile::{AutoIncrementLocking, Settings};
use simdb_models::protocol::{Command, Request};
use simdb_models::value::{Row, Value};

use crate::exec::{ExecResult, Resumable, Stop};
use crate::footprint::Use;
use crate::innodb::errors;
use crate::innodb::execution::{Execution, Resumption};
use crate::innodb::layout::Page;
use crate::innodb::lock::{RecordLock, WaitPolicy};
use crate::innodb::notes::Part;
use crate::innodb::procedure::Call;
use crate::innodb::state::Counters;
use crate::keys::Counter;

const LARGEST_BATCH: usize = 65_535;

/// The values that one statement has reserved and not yet used.
pub struct ReservedValues {
    /// `None` for INSERT … SELECT.
    row_count: Option<usize>,
    reserved: std::ops::Range<i128>,
    /// Where `reserved` started before the latest row that spelt its value out.
    start_before_given: i128,
    batches: u32,
    /// The rows that InnoDB still expects for its last batch.
    expected: usize,
}

impl ReservedValues {
    pub fn new(row_count: Option<usize>) -> ReservedValues {
        ReservedValues { row_count, reserved: 0..0, start_before_given: 0, batches: 0, expected: 0 }
    }

    fn next_batch(&mut self) -> usize {
        if self.expected == 0 {
            let doubling = 2_usize.saturating_pow(self.batches).min(LARGEST_BATCH);
            self.expected = self.row_count.filter(|_| self.batches == 0).unwrap_or(doubling);
        }
        self.batches += 1;
        self.expected
    }
}

/// The values `offset`, `offset + step`, `offset + 2 * step` and so on.
#[derive(Clone, Copy)]
struct Series {
    offset: i128,
    step: i128,
}

impl Series {
    const ALL: Series = Series { offset: 1, step: 1 };

    fn of(settings: Settings) -> Result<Series, Failure> {
        let (offset, step) = (settings.auto_increment_offset, settings.auto_increment_increment);
        // The SQL layer and InnoDB then disagree about the series.
        if offset > step {
            return Err(Failure::unmodelled("an auto_increment_offset above the increment"));
        }
        Ok(Series { offset: offset.into(), step: step.into() })
    }

    /// Its first value that is not below this one. Source: `compute_next_insert_id`.
    fn round_up(self, least: i128) -> i128 {
        least + (self.offset - least).rem_euclid(self.step)
    }
}

impl Execution<'_, '_> {
    /// The settings of the session, as they are for the statement that its client sent.
    fn session_settings(&self) -> Settings {
        let (catalog, id) = match self.session().call.as_deref() {
            Some(Call { catalog, request: Request { command: Command::Run(id), .. }, .. }) => {
                (*catalog, *id)
            }
            _ => (self.progress.catalog, self.progress.statement),
        };
        self.kernel.root.at(catalog).program.statements[id.index()].settings
    }

    fn counter_locking(&self) -> Option<AutoIncrementLocking> {
        self.model.program.profile.settings().auto_increment_locking
    }

    /// Gives the row the next value if it has NULL or 0 there, and says whether it did.
    pub(super) fn assign_auto_increment(
        &mut self,
        table: TableId,
        numbers: &mut ReservedValues,
        row: &mut Row,
    ) -> ExecResult<bool> {
        let Some((column, page)) = self.model.layout.table(table).auto_increment else {
            return Ok(false);
        };
        let settings = self.session_settings();
        let series = Series::of(settings)?;
        let is_stored = |given: &i128| *given != 0 || settings.sql_mode.keeps_zero;
        if let Some(given) = row[column.index()].as_integer().filter(is_stored) {
            numbers.start_before_given = numbers.reserved.start;
            if numbers.batches > 0 {
                numbers.reserved.start = numbers.reserved.start.max(series.round_up(given + 1));
            }
            return Ok(false);
        }
        let rerun = self.to_repeat.as_ref().and_then(|nontransactional| {
            nontransactional.drawn.get(self.nontransactional.drawn.len())
        });
        let value = match rerun.cloned() {
            Some(value) => value,
            None => {
                if numbers.reserved.is_empty() {
                    self.reserve(page, numbers, series)?;
                }
                let ty = &self.model.schema().table(table).column(column).ty;
                let value = ty.integer(numbers.reserved.start);
                value.ok_or_else(|| {
                    Failure::unmodelled("an AUTO_INCREMENT column that has run out")
                })?
            }
        };
        self.nontransactional.drawn.push(value.clone());
        Row::make_mut(row)[column.index()] = value;
        Ok(true)
    }

    fn reserve(
        &mut self,
        page: Page,
        numbers: &mut ReservedValues,
        series: Series,
    ) -> ExecResult<()> {
        let (batch, at_least) = (numbers.next_batch() as i128, numbers.reserved.start);
        let is_singly = self.counter_locking() == Some(AutoIncrementLocking::Traditional);
        let length = series.step * if is_singly { 1 } else { batch };
        let is_bulk = numbers.row_count.is_none();
        let first = self
            .attempt(|x, _| {
                let (state, table) = (&mut *x.kernel.state, x.model.layout.page(page).0);
                let private = Counter::AutoIncrement(table);
                if let Some(first) =
                    state.notes.draw(&mut state.private_keys, private, batch as i64)
                {
                    return Ok(first.into());
                }
                x.progress.awaits_values = true;
                let counters = *x.lock_counter(page, is_bulk)?;
                x.progress.awaits_values = false;
                let next = counters.auto_increment + i128::from(x.is_opened_first(counters)?);
                let first = series.round_up(at_least.max(next));
                // In mode 0 a VALUES list moves the counter only once its row is in.
                let next = if !is_singly || is_bulk { first + length } else { next };
                x.kernel.state.counters.edit()[table.index()].advance_to(next);
                Ok(first)
            })
            .inspect_err(|stop| self.progress.awaits_values &= *stop == Stop::Paused)
            .map_err(errors::while_reserving)?;
        numbers.reserved = first..first + length;
        Ok(())
    }

    /// MySQL logs a row's value before it tries the insert, and moves the counter only once the row is in.
    /// Source: `dict_table_autoinc_log`.
    pub(super) fn note_tried_value(
        &mut self,
        table: TableId,
        row: &[Value],
        generated: bool,
    ) -> ExecResult<()> {
        let is_counted =
            generated && self.counter_locking() != Some(AutoIncrementLocking::Traditional);
        let counted = self.model.layout.table(table).auto_increment;
        let Some((column, page)) =
            counted.filter(|_| self.model.flavor.opening_skips_tried_value && !is_counted)
        else {
            return Ok(());
        };
        let Some(value) = row[column.index()].as_integer() else { return Ok(()) };
        self.once(|x| {
            let state = &mut *x.kernel.state;
            if value >= state.counters[table.index()].auto_increment
                && !state.private_keys.has(Counter::AutoIncrement(table))
            {
                let counter = RecordLock::on_counter(page);
                state.notes.uses(Part::Queue(page, &counter.spot), Use::Exclusive);
                let tried = &mut state.counters.edit()[table.index()].highest_tried;
                *tried = value.max(*tried);
            }
            Ok(())
        })
    }

    /// A counter that equals the highest logged value looks as it does after a restart, so whoever opens the table
    /// moves it on by one. That happens when a session finds no open table in its cache, which a scenario does not
    /// tell, so it pauses here for the driver to try both. Source: `ha_innobase::open`.
    fn is_opened_first(&mut self, counters: Counters) -> ExecResult<bool> {
        let has_paused = std::mem::take(&mut self.progress.races_open);
        if counters.highest_tried != counters.auto_increment {
            return Ok(false);
        } else if !has_paused {
            self.progress.races_open = true;
            return Err(Stop::Paused);
        }
        Ok(self.resumption == Resumption::AfterOpen)
    }

    /// After the attempt to insert a row. One that did not go in leaves its value to the next.
    pub(super) fn after_auto_increment_row(
        &mut self,
        table: TableId,
        numbers: &mut ReservedValues,
        row: &[Value],
        generated: bool,
        went_in: bool,
    ) -> ExecResult<()> {
        let Some((column, _)) = self.model.layout.table(table).auto_increment else {
            return Ok(());
        };
        numbers.expected = numbers.expected.saturating_sub(1);
        if !went_in && !generated {
            // Source: `handler::restore_auto_increment`.
            numbers.reserved.start = numbers.start_before_given;
        }
        if went_in && generated {
            self.tally.first_generated.get_or_insert_with(|| row[column.index()].clone());
            if !numbers.reserved.is_empty() {
                numbers.reserved.start += Series::of(self.session_settings())?.step;
            }
        }
        let is_singly = self.counter_locking() == Some(AutoIncrementLocking::Traditional);
        let is_bulk = numbers.row_count.is_none();
        // Source: `ha_innobase::write_row`, which counts a duplicate too in INSERT … SELECT.
        if went_in && (!generated || self.to_repeat.is_some()) || is_singly && (went_in || is_bulk)
        {
            // InnoDB learns of the session's series only when it reserves values.
            let series = Series::of(self.session_settings())?;
            self.advance_counter(
                table,
                row,
                is_bulk,
                if numbers.batches > 0 { series } else { Series::ALL },
            )?;
        }
        Ok(())
    }

    /// A larger value that a statement spells out moves the counter.
    pub(super) fn move_counter_past(
        &mut self,
        table: TableId,
        row: &[Value],
        is_bulk: bool,
    ) -> ExecResult<()> {
        self.advance_counter(table, row, is_bulk, Series::ALL)
    }

    fn advance_counter(
        &mut self,
        table: TableId,
        row: &[Value],
        is_bulk: bool,
        series: Series,
    ) -> ExecResult<()> {
        let Some((column, page)) = self.model.layout.table(table).auto_increment else {
            return Ok(());
        };
        let Some(value) = row[column.index()].as_integer() else { return Ok(()) };
        self.once(|x| {
            x.progress.forget_wait();
            if x.state().private_keys.has(Counter::AutoIncrement(table)) {
                return Ok(());
            }
            x.lock_counter(page, is_bulk)?.advance_to(series.round_up(value + 1));
            Ok(())
        })
    }

    /// In mode 1, other statements take the lock only if somebody has it or waits for it.
    /// Source: MariaDB, `ha_innobase::innobase_lock_autoinc`.
    fn lock_counter(&mut self, page: Page, is_bulk: bool) -> ExecResult<&mut Counters> {
        let counter = RecordLock::on_counter(page);
        self.kernel.state.notes.uses(Part::Queue(page, &counter.spot), Use::Exclusive);
        let is_contended = !self.state().queue(page).structs().is_empty();
        let always = self.counter_locking() == Some(AutoIncrementLocking::Traditional);
        if self.model.bulk_insert_locks_counter() && (always || is_bulk || is_contended) {
            self.acquire(counter, WaitPolicy::Wait, LockReason::AutoIncrement)?;
        }
        let table = self.model.layout.page(page).0;
        Ok(&mut self.kernel.state.counters.edit()[table.index()])
    }
}
