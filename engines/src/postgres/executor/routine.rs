//! The statements of functions, procedures and triggers, each a query inside the client's statement.
//!
//! What such a query sees depends on what its routine promises:
//!
//! | routine | others' commits | its own transaction's writes |
//! | --- | --- | --- |
//! | VOLATILE | at READ COMMITTED, those up to now | all, even the rows that its caller has just changed |
//! | STABLE, IMMUTABLE | those that its caller sees | those that its caller sees |
//!
//! So two queries of one VOLATILE function can disagree, and a STABLE one that is called after a wait
//! still shows the time before it. A block with an EXCEPTION clause is a savepoint.
//! Source: `_SPI_execute_plan`, `fmgr_sql`, `exec_stmt_block`.

use simdb_models::error::{ErrorClass, Failure, SqlError};
use simdb_models::event::EventKind;
use simdb_models::id::{Origin, RoutineId, StatementId, TxnId};
use simdb_models::program::Program;
use simdb_models::protocol::{Answer, Readings};
use simdb_models::sql::{Control, Statement, Volatility};
use simdb_models::value::Value;

use super::{Backend, Frame, Query};
use crate::exec::{self, ExecResult, Resumable};
use crate::postgres::errors;
use crate::postgres::prepared::Prepared;
use crate::routine::{self, Effort, Host, Inner};

impl<'a> Backend<'a> {
    pub(super) fn call_routine(&mut self, id: RoutineId, arguments: &[Value]) -> ExecResult<Value> {
        let early = &mut self.kept.early_calls;
        let made = early.iter().position(|call| call.0 == id && *call.1 == *arguments);
        if let Some(at) = made.filter(|_| !self.kept.is_early) {
            return Ok(early.remove(at).2);
        }
        let result = routine::call(self, id, arguments)?;
        if self.kept.is_early {
            self.kept.early_calls.push((id, arguments.into(), result.clone()));
        }
        Ok(result)
    }

    fn run_inner_statement(&mut self, inner: Inner) -> ExecResult<Answer> {
        let is_volatile = inner.volatility == Volatility::Volatile;
        let is_query =
            !matches!(self.catalog.program.statement(inner.statement), Statement::Control(_));
        if self.txn_is_new && is_query {
            self.txn_is_new = false;
            self.note_query()?;
        }
        if let Some(change) = self.catalog.schema_change(inner.statement) {
            if !is_volatile {
                return Err(errors::not_volatile(&change.command).into());
            }
            return self.change_schema(inner.statement).map(|()| Answer::default());
        }
        let (id, catalog) = (self.open_statement(inner.statement, &inner.variables)?, self.catalog);
        match catalog.program.statement(id) {
            Statement::Data(statement) => {
                let prepared = catalog.prepared(id);
                let query = match &prepared.changing_command {
                    _ if is_volatile => self.next_query(false),
                    Some(command) => return Err(errors::not_volatile(command).into()),
                    None => Query { takes_snapshot: false, for_foreign_key: None, ..self.query },
                };
                let mut frame = self.frame_for((statement, prepared), inner.variables);
                frame.rows_wanted = inner.rows_wanted;
                self.run_inner_query(prepared, frame, query)
            }
            Statement::Block(block) => routine::run_block(self, *block, &inner.variables),
            Statement::Control(Control::Commit { .. }) => self.restart_transaction(true),
            Statement::Control(Control::Rollback { .. }) => self.restart_transaction(false),
            Statement::Control(_) if !is_volatile => {
                Err(Failure::unmodelled("this statement in a function that is not VOLATILE").into())
            }
            other => self.run_utility(other),
        }
    }

    /// COMMIT or ROLLBACK in a procedure or a DO block, after which it goes on in a new transaction. Only one
    /// that the client has called outside a transaction block may do that. Source: `_SPI_commit`.
    fn restart_transaction(&mut self, commits: bool) -> ExecResult<Answer> {
        if !self.may_commit() {
            return Err(errors::invalid_termination().into());
        } else if self.once(|b| Ok(!b.state.transaction(b.client).savepoints.is_empty()))? {
            return Err(errors::subtransaction_active(if commits {
                "commit"
            } else {
                "roll back"
            })
            .into());
        }
        if commits {
            self.fire_deferred()?;
        }
        let mut frames = std::mem::take(&mut self.past_frames);
        let ended = self.step(|b| {
            let (catalog, mut ended) = (b.server.catalog_of(b.state, b.client)?.id, Ok(()));
            for frame in &mut frames {
                frame.finish_reads(&mut b.state.history, b.txn, &b.nontransactional.skipped);
            }
            match commits {
                true => ended = b.state.commit(b.origin, catalog, b.events),
                false => b.state.roll_back(b.origin, b.events),
            }
            b.state.release_from_ssi(b.client);
            b.state.begin(b.origin, b.characteristics, false);
            Ok(ended?)
        });
        (self.txn, self.txn_is_new) = (TxnId(self.origin), true);
        ended.map(|()| Answer::default())
    }

    /// Runs a query that has its table locks, and then its AFTER triggers.
    pub(super) fn run_inner_query(
        &mut self,
        prepared: &'a Prepared,
        frame: Frame<'a>,
        query: Query,
    ) -> ExecResult<Answer> {
        let outer_triggers = std::mem::take(&mut self.after);
        let answer = self.nested(frame, query, |b| {
            b.start_query(prepared)?;
            let answer = exec::run_statement(b)?;
            b.fire_triggers().map(|()| answer)
        });
        self.after = outer_triggers;
        answer
    }
}

impl<'a> Host<'a> for Backend<'a> {
    fn program(&self) -> &'a Program {
        &self.catalog.program
    }

    fn effort(&mut self) -> &mut Effort {
        &mut self.effort
    }

    fn clock(&self) -> Readings {
        self.frame.surroundings.clock
    }

    fn use_plan(&mut self, statement: StatementId) -> ExecResult<()> {
        self.use_cached_plan(statement)
    }

    fn run_inner(&mut self, inner: Inner) -> ExecResult<Answer> {
        let (caller, catalog) = (self.origin, self.catalog);
        self.origin = Origin { part: inner.part, ..caller };
        let announced = self.once(|b| {
            b.emit(|_| EventKind::Inside { statement: inner.statement, catalog: catalog.id });
            Ok(())
        });
        let answer = announced.and_then(|()| self.run_inner_statement(inner));
        (self.origin, self.catalog) = (caller, catalog);
        answer
    }

    fn begin_subtransaction(&mut self) -> ExecResult<()> {
        self.subtransactions = self.subtransactions.checked_add(1).ok_or_else(|| {
            Failure::unmodelled(format!("more than {} subtransactions in one statement", u16::MAX))
        })?;
        self.once(|b| {
            b.state.savepoint(b.origin, "".into(), b.subtransactions);
            Ok(())
        })
    }

    /// A rollback frees locks, so others may run before it, but not while a failed wait is still
    /// in its queue.
    fn end_subtransaction(&mut self, succeeded: bool) -> ExecResult<()> {
        let is_queued = self.state.sessions.of(self.client).wait.is_some();
        self.step_if(!succeeded && !is_queued, |b| {
            b.state.end_subtransaction(b.client, succeeded);
            Ok(())
        })
    }

    fn may_commit(&self) -> bool {
        !self.is_in_block() && self.runs_block && !self.query.command.is_nested()
    }

    fn lets_handle(&self, error: &SqlError) -> bool {
        ErrorClass::of(error.code) != ErrorClass::LostConnection
    }

    fn notice(&mut self, level: &'static str, message: String) {
        // It can neither fail nor pause.
        let _ = self.once(|b| {
            b.emit(|_| EventKind::Notice { level, message });
            Ok(())
        });
    }
}
