//! The statements of functions and triggers, which run inside another.
//!
//! They are parts of the outer statement: they share its transaction and its read view, and only its failure
//! undoes them. They also use the [tables](super::tables) that it opened for them, and InnoDB chose how to lock
//! each of those *then*, by the kind of the outer statement. So the same function reads without a lock under
//! SELECT, and with one under UPDATE:
//!
//! | The inner statement | reads a table that its routine also writes | reads any other |
//! | --- | --- | --- |
//! | `SELECT … INTO`, below SERIALIZABLE | plain | plain |
//! | any other, such as `RETURN (SELECT …)` | X | as a subquery of the outer statement would |
//!
//! Source: `ha_innobase::store_lock` and `start_stmt`, `THD::reset_sub_statement_state`.

use simdb_models::error::{Failure, SqlError};
use simdb_models::event::{EventKind, LockReason};
use simdb_models::id::{Origin, RoutineId, SourceId, StatementId};
use simdb_models::program::Program;
use simdb_models::protocol::{Answer, Readings};
use simdb_models::routine::WrittenAs;
use simdb_models::sql::{Control, Statement, WhenBusy};
use simdb_models::target::Level;
use simdb_models::value::Value;

use super::errors;
use super::execution::Execution;
use super::flavor::ForeignKeys;
use super::lock::Mode;
use super::planner::{Role, StatementPlan};
use super::scan::Locking;
use super::tables::{Intent, Opened, User};
use crate::exec::{ExecResult, Frame, Resumable, Stop};
use crate::routine::{self, Effort, Host, Inner};

/// What a statement knows of the routines that it is running.
#[derive(Default)]
pub struct Nesting<'a> {
    /// The plans of the statements round the current one, outermost first.
    outer: Vec<&'a StatementPlan>,
    functions: Vec<RoutineId>,
    pub effort: Effort,
    /// How many statements of routines have begun.
    pub parts: u16,
    /// What `LAST_INSERT_ID()` gives inside the routine, if that has changed it.
    pub last_insert_id: Option<Value>,
    /// What `ROW_COUNT()` gives, once an inner statement has ended.
    pub row_count: Option<i64>,
    /// The sum of all their row counts.
    pub rows_counted: i64,
}

impl Nesting<'_> {
    pub fn is_inside(&self) -> bool {
        !self.outer.is_empty()
    }
}

impl<'a> Execution<'a, '_> {
    /// The plan of the statement that opened the tables.
    pub fn outermost(&self) -> &'a StatementPlan {
        self.nesting.outer.first().unwrap_or(&self.plan)
    }

    pub fn call_function(&mut self, function: RoutineId, arguments: &[Value]) -> ExecResult<Value> {
        if self.nesting.functions.contains(&function) {
            return Err(errors::recursive_function().into());
        }
        self.nesting.functions.push(function);
        let result = self.in_routine(|x| routine::call(x, function, arguments));
        self.nesting.functions.pop();
        result
    }

    /// Runs a function or a trigger. The keys that it generates are hidden from its caller.
    pub fn in_routine<T>(&mut self, run: impl FnOnce(&mut Self) -> ExecResult<T>) -> ExecResult<T> {
        let outer = self.nesting.last_insert_id.clone();
        let result = run(self);
        self.nesting.last_insert_id = outer;
        self.tally.has_failed_in_routine = result.is_err();
        result
    }

    /// How the running statement locks a FROM item, or `None` for a plain read.
    pub fn locking(&self, source: SourceId, role: Role) -> Option<Locking> {
        let session = self.session();
        let Some(outermost) = self.nesting.outer.first() else { return session.locking(role) };
        let keeps_own = match role {
            Role::Target { .. } => true,
            Role::Read => session.current.level != Level::Serializable,
            Role::Source => {
                session.skips_gap_locks() && self.model.flavor.sql_layer.inner_sources_stay_plain
            }
            Role::Asked(..) | Role::LockedSource => false,
        };
        let own = self.plan.tables.iter().find(|own| own.user == User::Statement(source));
        let Some(own) = own.filter(|_| !keeps_own) else { return session.locking(role) };
        // Of the times that the table was opened for a routine, it takes the weakest that will do. MySQL 9 also
        // opens a table to check a foreign key in it, with shared locks.
        let opens_related = self.model.flavor.foreign_keys == ForeignKeys::SqlLayer;
        let offered = |opened: &Opened| match opened.user {
            _ if (opened.table, &opened.alias) != (own.table, &own.alias) => None,
            User::Routine(_) => Some(opened.intent),
            User::ForeignKey if opens_related => Some(opened.intent.max(Intent::Share)),
            _ => None,
        };
        let intent =
            outermost.tables.iter().filter_map(offered).filter(|it| *it >= own.intent).min();
        let why = if own.intent > Intent::Read { LockReason::Asked } else { LockReason::Scan };
        match intent.unwrap_or(own.intent) {
            Intent::Read => session.locking(outermost.reads_as),
            // SKIP LOCKED and NOWAIT were not known when the table was opened.
            Intent::Share => Some((Mode::Shared, WhenBusy::Wait, why)),
            Intent::Write => Some((Mode::Exclusive, WhenBusy::Wait, why)),
        }
    }

    /// Whether the statement may run in a function or a trigger, on the tables that it names.
    fn check_inner(&self, inner: &Inner, plan: &StatementPlan) -> Result<(), Failure> {
        let within = self.model.program.statements[inner.statement.index()].within;
        let is_statement = within.is_some_and(|within| within.written_as == WrittenAs::Statement);
        if plan.is_select && is_statement && inner.rows_wanted == usize::MAX {
            return Err(errors::result_from_function().into());
        }
        let skips = |role| matches!(role, Role::Asked(_, WhenBusy::SkipLocked | WhenBusy::NoWait));
        if !self.model.flavor.sql_layer.prelocking_drops_skip_locked
            && plan.paths.iter().any(|path| skips(path.role))
        {
            return Err(Failure::unmodelled("SKIP LOCKED in a function or a trigger on MariaDB"));
        }
        let named = |plan: &'_ StatementPlan, test: &dyn Fn(&Opened) -> bool| {
            plan.tables
                .iter()
                .find(|one| matches!(one.user, User::Statement(_)) && test(one))
                .cloned()
        };
        let is_in_use = |own: &Opened| {
            let mut users = self.nesting.outer.iter().chain([&self.plan]);
            own.intent == Intent::Write
                && (self.session().seemingly_used.contains(&own.table)
                    || users.any(|user| named(user, &|used| used.table == own.table).is_some()))
        };
        if let Some(own) = named(plan, &is_in_use) {
            return Err(errors::table_in_use(self.model.schema().table(own.table)).into());
        }
        let held = &self.session().held_tables;
        let is_held_for_reading = |own: &Opened| {
            let mut entries =
                held.iter().filter(|held| held.table == own.table && held.name == own.alias);
            !held.is_empty() && own.intent == Intent::Write && !entries.any(|held| held.writes)
        };
        named(plan, &is_held_for_reading)
            .map_or(Ok(()), |own| Err(errors::locked_for_reading(&own.alias).into()))
    }

    /// A handler may catch its failure. What it has written by then stays.
    fn run_data_inside(&mut self, inner: Inner, origin: Origin) -> ExecResult<Answer> {
        let plan = self.model.plan(inner.statement);
        self.check_inner(&inner, plan)?;
        self.nesting.outer.push(std::mem::replace(&mut self.plan, plan));
        let (tally, outer_origin) =
            (std::mem::take(&mut self.tally), self.kernel.inner.replace(origin));
        let result = self.choose_plan(&inner).and_then(|()| {
            let given = (inner.variables, self.frame.surroundings.clone());
            let data = self.plan.statement(self.model.program.statement(inner.statement));
            let mut frame =
                Frame::new(self.model.server(), (data, &self.plan.blocks), origin, given);
            frame.rows_wanted = inner.rows_wanted;
            let frame = std::mem::replace(&mut self.frame, frame);
            let result = self.run();
            if result == Err(Stop::Paused) {
                return result;
            }
            self.end_inner(inner.statement, &result)?;
            self.frame = frame;
            result
        });
        if result != Err(Stop::Paused) {
            self.plan = self.nesting.outer.pop().expect("an inner statement has an outer one");
            (self.tally, self.kernel.inner) = (tally, outer_origin);
        }
        result
    }

    fn choose_plan(&mut self, inner: &Inner) -> ExecResult<()> {
        if !self.plan.choices.is_empty() {
            let given = (&inner.variables[..], self.frame.surroundings.clock);
            let rival = self.once(|x| {
                let (rival, dived) =
                    x.model.rival_for(x.state(), given, x.plan, &|source, role| {
                        x.locking(source, role).is_some()
                    });
                x.kernel.note_dives(dived);
                Ok(rival)
            })?;
            self.plan = rival.map_or(self.plan, |rival| self.plan.rival(rival));
        }
        Ok(())
    }

    fn end_inner(&mut self, id: StatementId, result: &ExecResult<Answer>) -> ExecResult<()> {
        if self.state().history.is_kept() && self.plan.touches_tables {
            self.once(|x| {
                x.hand_in_reads();
                Ok(())
            })?;
        }
        self.nesting.last_insert_id =
            self.tally.first_generated.take().or(self.nesting.last_insert_id.take());
        if let Some(count) = self.row_count_after(id, result.as_ref().ok()) {
            self.nesting.row_count = Some(count);
            self.nesting.rows_counted += count.max(0);
        }
        Ok(())
    }
}

impl<'a> Host<'a> for Execution<'a, '_> {
    fn program(&self) -> &'a Program {
        &self.model.program
    }

    fn effort(&mut self) -> &mut Effort {
        &mut self.nesting.effort
    }

    fn clock(&self) -> Readings {
        self.frame.surroundings.clock
    }

    fn run_inner(&mut self, inner: Inner) -> ExecResult<Answer> {
        self.nesting.parts = inner.part;
        let part = self.origin.part.checked_add(inner.part).ok_or_else(errors::too_many_parts)?;
        let (origin, statement) = (Origin { part, ..self.origin }, inner.statement);
        if self.kernel.events.wanted() && self.progress.parts_begun < inner.part {
            let catalog = self.progress.catalog;
            self.kernel.events.emit(origin, || EventKind::Inside { statement, catalog });
        }
        self.progress.parts_begun = self.progress.parts_begun.max(inner.part);
        match self.model.program.statement(statement) {
            Statement::Data(_) => self.run_data_inside(inner, origin),
            Statement::Rejected(error) => Err(error.clone().into()),
            Statement::Control(Control::Inert) => Ok(Answer::default()),
            Statement::Control(
                Control::Begin { .. } | Control::Commit { .. } | Control::Rollback { .. },
            )
            | Statement::SchemaChange(_) => Err(errors::commit_in_function().into()),
            Statement::Control(_) | Statement::Block(_) => {
                Err(Failure::unmodelled("a savepoint or a setting in a function or a trigger")
                    .into())
            }
        }
    }

    fn lets_handle(&self, error: &SqlError) -> bool {
        !errors::is_kill(error) && !errors::is_fatal_inside(error)
    }
}
