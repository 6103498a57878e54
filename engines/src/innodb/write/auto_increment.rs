//! AUTO_INCREMENT. Values are reserved before their rows go in, and are never given back.
//!
//! A VALUES list reserves one for each of its rows at once. INSERT … SELECT cannot know how many it
//! needs, so it reserves 1, then 2, then 4, and loses what is left over.
//! Source: `handler::update_auto_increment` and `ha_innobase::get_auto_increment`.

use simdb_models::error::Failure;
use simdb_models::event::LockReason;
use simdb_models::id::TableId;
use simdb_models::value::{Row, Value};

use crate::exec::{ExecResult, Resumable};
use crate::innodb::execution::Execution;
use crate::innodb::layout::Page;
use crate::innodb::lock::{RecordLock, WaitPolicy};

const LARGEST_BATCH: usize = 65_535;

/// The values that one statement has reserved and not yet used.
pub struct ReservedValues {
    /// `None` for INSERT … SELECT.
    row_count: Option<usize>,
    reserved: std::ops::Range<i128>,
    batches: u32,
    /// The rows that InnoDB still expects for its last batch.
    expected: usize,
}

impl ReservedValues {
    pub fn new(row_count: Option<usize>) -> ReservedValues {
        ReservedValues { row_count, reserved: 0..0, batches: 0, expected: 0 }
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

impl Execution<'_, '_> {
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
        if let Some(given) = row[column.index()].as_integer().filter(|given| *given != 0) {
            if numbers.batches > 0 {
                numbers.reserved.start = numbers.reserved.start.max(given + 1);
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
                    self.reserve(page, numbers)?;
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

    fn reserve(&mut self, page: Page, numbers: &mut ReservedValues) -> ExecResult<()> {
        let (count, at_least) = (numbers.next_batch() as i128, numbers.reserved.start);
        let is_bulk = numbers.row_count.is_none();
        let first = self.attempt(|x, _| {
            let counter = x.lock_counter(page, is_bulk)?;
            let first = at_least.max(*counter);
            *counter = first + count;
            Ok(first)
        })?;
        numbers.reserved = first..first + count;
        Ok(())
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
        if went_in && generated {
            self.first_generated.get_or_insert_with(|| row[column.index()].clone());
            numbers.reserved.start += i128::from(!numbers.reserved.is_empty());
        }
        if went_in && (!generated || self.to_repeat.is_some()) {
            self.move_counter_past(table, row, numbers.row_count.is_none())?;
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
        let Some((column, page)) = self.model.layout.table(table).auto_increment else {
            return Ok(());
        };
        let Some(value) = row[column.index()].as_integer() else { return Ok(()) };
        self.once(|x| {
            x.progress.forget_wait();
            let counter = x.lock_counter(page, is_bulk)?;
            *counter = (value + 1).max(*counter);
            Ok(())
        })
    }

    /// Other statements take the lock only if somebody has it or waits for it.
    /// Source: MariaDB, `ha_innobase::innobase_lock_autoinc`.
    fn lock_counter(&mut self, page: Page, is_bulk: bool) -> ExecResult<&mut i128> {
        let is_contended = !self.state().queue(page).structs().is_empty();
        if self.model.bulk_insert_locks_counter() && (is_bulk || is_contended) {
            self.acquire(
                RecordLock::on_counter(page),
                WaitPolicy::Wait,
                LockReason::AutoIncrement,
            )?;
        }
        let table = self.model.layout.page(page).0;
        Ok(&mut self.kernel.state.counters.edit()[table.index()].auto_increment)
    }
}
