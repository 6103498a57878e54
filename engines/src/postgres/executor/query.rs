//! The queries that one statement consists of: its own, and those that routines, foreign keys and DDL run
//! inside it.
//!
//! Each has a command id, which decides what it sees of its own transaction, and a snapshot, which decides
//! what it sees of the others. An inner query leaves those of the outer one as they were.
//! Source: `CommandCounterIncrement`, `PushActiveSnapshot`.

use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{RoutineId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::sql::DataStatement;
use simdb_models::value::{Row, Value};

use super::{Backend, Frame, Listing};
use crate::exec::{self, ExecResult, Resumable, Stop};
use crate::postgres::errors;
use crate::postgres::prepared::Prepared;
use crate::postgres::storage::{CommandId, Slot};

type Planned<'a> = (&'a DataStatement, &'a Prepared);

/// Which query of the statement is running, and how it sees and locks.
#[derive(Clone, Copy)]
pub(super) struct Query {
    pub command: CommandId,
    /// The snapshot that it reads with.
    pub slot: Slot,
    /// It takes that snapshot itself, and does not share the transaction's or its caller's.
    pub takes_snapshot: bool,
    /// The lowest slot that a query inside it may use.
    pub free_slot: Slot,
    /// `None` unless the server has written it itself.
    pub for_foreign_key: Option<LockReason>,
    /// It fills this materialized view, and reads every other table with this older snapshot.
    pub refreshes: Option<(TableId, Slot)>,
}

/// What the running query keeps, so as not to do the work again.
#[derive(Default)]
pub(super) struct Kept {
    /// The inner sides of joins that are scanned only once.
    pub materialized: Vec<(SourceId, Listing)>,
    /// While an INSERT computes its RETURNING: whether it has updated the row instead.
    pub has_updated: Option<bool>,
    /// The calls that a select list made before its row was locked, with their results.
    pub early_calls: Vec<(RoutineId, Row, Value)>,
    /// Calls are now added to those, and not answered from them.
    pub is_early: bool,
}

impl<'a> Backend<'a> {
    /// The transaction's next command, inside the running one. It sees all that was written so far,
    /// and at READ COMMITTED, or if it `looks_past` the transaction's snapshot, all that is committed.
    pub(super) fn next_query(&mut self, looks_past: bool) -> Query {
        self.commands += 1;
        let takes_snapshot = looks_past || !self.characteristics.keeps_snapshot();
        let free_slot = self.query.free_slot;
        Query {
            command: CommandId { query: self.commands, ..self.query.command },
            slot: if takes_snapshot { free_slot } else { Slot::ACTIVE },
            takes_snapshot,
            free_slot: if takes_snapshot { free_slot.above() } else { free_slot },
            for_foreign_key: None,
            refreshes: None,
        }
    }

    /// A frame for a query inside the running one.
    pub(super) fn frame_for(
        &self,
        (statement, prepared): Planned<'a>,
        variables: Row,
    ) -> Frame<'a> {
        let inputs = (variables, self.frame.surroundings.clone());
        Frame::new(Server::Postgres, (statement, &prepared.plan), self.origin, inputs)
    }

    /// Does work that is no query as the transaction's next command, with the snapshot that one would get.
    pub(super) fn with_snapshot<T>(
        &mut self,
        looks_past: bool,
        work: impl FnOnce(&mut Self) -> ExecResult<T>,
    ) -> ExecResult<T> {
        let (empty, query) = (&self.server.empty_query, self.next_query(looks_past));
        let frame = self.frame_for((&empty.statement, &empty.prepared), Row::default());
        self.nested(frame, query, |b| {
            if query.takes_snapshot {
                b.take_snapshot()?;
            }
            work(b)
        })
    }

    fn take_snapshot(&mut self) -> ExecResult<()> {
        self.once(|b| {
            b.note_snapshot(b.query.slot);
            b.state.take_snapshot(b.client, b.query.slot);
            Ok(())
        })
    }

    /// Does the work of a query that runs inside the current one, and then returns to that.
    pub(super) fn nested<T>(
        &mut self,
        frame: Frame<'a>,
        query: Query,
        work: impl FnOnce(&mut Self) -> ExecResult<T>,
    ) -> ExecResult<T> {
        use std::mem::{replace, take};
        let origin = replace(&mut self.origin, frame.origin);
        let outer = (replace(&mut self.query, query), take(&mut self.kept));
        let frame = replace(&mut self.frame, frame);
        let result = work(self);
        self.past_frames.push(replace(&mut self.frame, frame));
        (self.origin, (self.query, self.kept)) = (origin, outer);
        if query.takes_snapshot
            && query.slot != Slot::ACTIVE
            && !matches!(result, Err(Stop::Paused))
        {
            self.once(|b| {
                b.state.release_snapshot(b.client, query.slot);
                Ok(())
            })?;
        }
        result
    }

    /// A snapshot that is taken for the query follows any wait for a table. The transaction's came
    /// before, so it does not show what the lock's holder committed.
    pub(super) fn start_query(&mut self, prepared: &'a Prepared) -> ExecResult<()> {
        let plans_apart = self.query.takes_snapshot;
        // The planner has a snapshot of its own, so the query's comes after any wait in these.
        for estimate in prepared.estimates.iter().filter(|_| plans_apart) {
            self.take_snapshot()?;
            exec::evaluate(self, estimate)?;
        }
        for (table, column, value) in &prepared.constants {
            let column = self.table(*table).column(*column);
            exec::stored_value(self, column, Some(value), 0)?;
        }
        if let Some(command) =
            prepared.changing_command.as_ref().filter(|_| self.characteristics.read_only)
        {
            return Err(errors::read_only(command).into());
        }
        if self.query.takes_snapshot && prepared.uses_snapshot {
            self.step(|b| {
                b.note_snapshot(b.query.slot);
                b.state.take_snapshot(b.client, b.query.slot);
                if b.query.for_foreign_key.is_none() {
                    b.emit(|_| EventKind::Snapshot { whole_transaction: false });
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
