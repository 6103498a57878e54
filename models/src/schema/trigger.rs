//! Triggers: routines that a write sets off.

use super::Deferral;
use crate::id::{ColumnId, RoutineId};

/// A trigger for one event. One that is declared for several events is here once for each.
///
/// Its routines take four arguments: NEW, OLD, and the rows of the new and the old transition table.
#[derive(Clone, Debug)]
pub struct Trigger {
    /// The name that SET CONSTRAINTS takes, and by which PostgreSQL orders a table's triggers.
    pub name: String,
    /// The kind of write that sets it off.
    pub event: TriggerEvent,
    /// When in that write it fires.
    pub timing: Timing,
    /// FOR EACH ROW, and not once for the statement.
    pub for_each_row: bool,
    /// With UPDATE OF, it fires only for a statement that sets one of these.
    pub columns: Vec<ColumnId>,
    /// On MySQL and MariaDB, the columns that its body names as `NEW.column`, to read or to set.
    pub named_in_new: Vec<ColumnId>,
    /// Its WHEN, as a routine that runs no query and gives a truth value.
    pub condition: Option<RoutineId>,
    /// What it runs. The result is the row to go on with, or NULL to leave the row alone.
    pub routine: RoutineId,
    /// Only a constraint trigger can be deferred.
    pub deferral: Deferral,
    /// It has REFERENCING, and so must be given all the rows that the statement changed.
    pub has_transition_tables: bool,
    /// How many statements of [`Program::setup`](crate::program::Program::setup) ran before it was
    /// created, and so did not fire it.
    pub created_after: usize,
}

/// What a trigger is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TriggerEvent {
    /// A new row.
    Insert,
    /// A new version of a row.
    Update,
    /// The end of a row.
    Delete,
    /// PostgreSQL's TRUNCATE.
    Truncate,
}

/// When a trigger fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timing {
    /// Before the write, which it can change or prevent.
    Before,
    /// On InnoDB right after the row's write, and on PostgreSQL when the statement ends.
    After,
    /// In place of a write to a view.
    Instead,
}
