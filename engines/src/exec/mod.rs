//! Runs a bound statement: expressions, joins, grouping, sorting and limits.
//!
//! This is plain recursive code that pushes each row to a callback. All that differs between servers
//! is behind `Executor`: how a table is scanned, what is locked when, and how a row is written. A
//! statement that must wait unwinds with `Stop::Paused`, and is later run again from the top against
//! its `Log` of answers, so no operator here needs a state machine.

mod expr;
mod frame;
mod group;
mod join;
mod ranges;
mod reading;
mod recursion;
mod replay;
mod row;
mod select;
mod window;
mod written;

use std::ops::ControlFlow;

use simdb_models::error::{Failure, SqlError};
use simdb_models::protocol::Answer;
use simdb_models::sql::{Effect, Select, Write};
use simdb_models::value::Value;

pub(crate) use expr::{evaluate, holds};
pub(crate) use frame::{Binding, Frame, Position};
pub(crate) use group::HashOrder;
pub(crate) use join::{nested_loops, still_matches};
pub use reading::covers;
pub(crate) use reading::{Baseline, ReadId};
pub(crate) use replay::answers;
pub(crate) use replay::{Log, Replay, Resumable};
pub use row::evaluate_row;
pub(crate) use row::{
    compare_keys, evaluate_at, evaluate_to_store, failed_check, index_key, stored_value,
};
pub(crate) use select::{
    for_each_row, holds_on_rerun, may_hash_distinct, project, run_statement, subquery_rows,
};
pub(crate) use written::{bind_versions, failed_view_check};

use crate::plan::{Access, JoinStep};

/// Why a statement unwinds before it has its result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Failed(Failure),
    /// It waits for a lock or lets others run. The engine has noted which.
    Paused,
}

/// The result of work that can fail, or can pause and be resumed later.
pub(crate) type ExecResult<T> = Result<T, Stop>;

/// Whether the receiver of a row wants another.
pub(crate) type Flow = ControlFlow<()>;
pub(crate) const MORE: Flow = ControlFlow::Continue(());
pub(crate) const ENOUGH: Flow = ControlFlow::Break(());

/// Receives a row, which is bound in the executor's [`Frame`].
pub(crate) type Each<'f, X> = &'f mut dyn FnMut(&mut X) -> ExecResult<Flow>;

/// One engine's side of a running statement.
pub(crate) trait Executor<'a>: Sized {
    /// How the engine's planner says that a table is searched.
    type Path: 'a;
    /// Where the engine keeps a row.
    type Place: Clone;

    fn frame(&mut self) -> &mut Frame<'a, Self::Path, Self::Place>;

    /// Binds `step.source` to each row of the table for which `step.filter` holds, and calls `each`.
    fn scan(
        &mut self,
        block: &Select,
        step: &'a JoinStep<Self::Path>,
        access: &'a Access<Self::Path>,
        each: Each<'_, Self>,
    ) -> ExecResult<Flow>;

    /// Binds each combination of rows that the block's FROM and WHERE give, and calls `each`.
    fn join(&mut self, block: &Select, each: Each<'_, Self>) -> ExecResult<Flow> {
        nested_loops(self, block, each)
    }

    /// Called on each row after sorting and before OFFSET and LIMIT. It may bind newer versions, and
    /// gives false to drop the row.
    fn lock(&mut self, _block: &Select) -> ExecResult<bool> {
        Ok(true)
    }

    /// The order in which GROUP BY, DISTINCT and set operations give their rows. With `None`, groups
    /// are sorted and the other rows stay in the order in which they came.
    fn hash_order(&self) -> Option<HashOrder> {
        None
    }

    /// Whether this subquery of IN, ANY or ALL runs for each outer row, as far as the first match, and not
    /// once to its end.
    fn probes(&mut self, _select: &Select) -> ExecResult<bool> {
        Ok(false)
    }

    /// Called when LIMIT has ended a sorted block, with the last row that it took.
    fn stop_after_sort(&mut self, _block: &Select, _last: Position<Self::Place>) {}

    fn write(&mut self, write: &'a Write) -> ExecResult<Answer>;

    fn effect(&mut self, effect: Effect, arguments: &[Value]) -> ExecResult<Value>;
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Stop {
        Stop::Failed(failure)
    }
}

impl From<SqlError> for Stop {
    fn from(error: SqlError) -> Stop {
        Stop::Failed(error.into())
    }
}
