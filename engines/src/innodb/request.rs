//! Hands a request to the code for its kind of statement. Source: `mysql_execute_command`.

use simdb_models::error::Failure;
use simdb_models::id::{ClientId, StatementId};
use simdb_models::program::PreparedUse;
use simdb_models::protocol::{Command, Request};
use simdb_models::sql::{Control, Statement};

use super::ending::Tasks;
use super::errors;
use super::execution::Resumption;
use super::kernel::Kernel;
use super::lock_tables::is_lock_tables;
use super::metadata::Until;
use super::opening::is_written;
use super::session::Activity;

impl Kernel<'_, '_> {
    /// The next move of the client's request.
    pub fn go_on(&mut self, client: ClientId) {
        match &self.state.sessions.of(client).activity {
            Activity::Submitted(request) | Activity::Changing(request, _) => {
                self.dispatch(request.clone())
            }
            Activity::Running(..) => self.resume(client, Resumption::Usual),
            Activity::Ending(..) => self.resume_ending(client),
            Activity::Idle | Activity::Replied(_) => {}
        }
    }

    /// The request's statement in the current catalog. `None` if it asks for a rollback.
    pub fn statement_now(&self, request: &Request) -> Option<Result<StatementId, Failure>> {
        let Command::Run(id) = request.command else { return None };
        let Some(call) = &self.state.sessions.of(request.origin.client).call else {
            return Some(Ok(id));
        };
        let now = self.model.program.counterpart(id, &self.root.at(call.catalog).program);
        Some(now.ok_or_else(|| Failure::unmodelled("DDL that changes a procedure while it runs")))
    }

    /// Whether a PREPARE succeeds can depend on the catalog, and so its EXECUTE is bound as if it had.
    fn follow_prepared(&mut self, client: ClientId, id: StatementId) -> Result<(), Failure> {
        let bound = &self.model.program.statements[id.index()];
        let unprepared = &self.state.sessions.of(client).unprepared;
        match &bound.prepared {
            Some(PreparedUse::Runs { name, .. }) if unprepared.contains(name) => {
                return Err(errors::not_prepared(name).into());
            }
            Some(PreparedUse::Defines(name)) => {
                let fails = matches!(bound.statement, Statement::Rejected(_));
                if fails != unprepared.contains(name) {
                    let unprepared = &mut self.state.sessions.edit(client).unprepared;
                    unprepared.retain(|known| known != name);
                    unprepared.extend(fails.then(|| name.clone()));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn dispatch(&mut self, request: Request) {
        let (origin, model) = (request.origin, self.model);
        let id = match self.statement_now(&request) {
            None => return self.run_control(origin, &Control::Rollback { chain: false }),
            Some(Err(refusal)) => return self.fail(origin, refusal, Tasks::new()),
            Some(Ok(id)) => id,
        };
        if let Err(error) = self.follow_prepared(origin.client, id) {
            return self.fail(origin, error, Tasks::new());
        }
        let is_read_only = self.state.sessions.of(origin.client).current.read_only;
        match model.program.statement(id) {
            Statement::Control(Control::HoldTables(tables)) => self.hold_tables(request, tables),
            Statement::Control(control @ Control::Prepare(_)) => {
                if self.open_tables(origin, id) {
                    self.free_names(origin.client, |ticket| ticket.until == Until::Statement);
                    self.run_control(origin, control)
                }
            }
            Statement::Control(control) => self.run_control(origin, control),
            Statement::SchemaChange(change) => self.change_schema(request, change),
            Statement::Block(routine) => self.begin_call(request, *routine),
            Statement::Data(_) if is_read_only && model.plan(id).locks_exclusively => {
                self.fail(origin, errors::read_only().into(), Tasks::new())
            }
            Statement::Data(_) => {
                if self.open_tables(origin, id) {
                    self.start_statement(request, id)
                }
            }
            Statement::Rejected(error) if is_lock_tables(model.program.tables_only_opened(id)) => {
                self.fail_to_hold_tables(request, model.program.tables_only_opened(id), error)
            }
            // The server refuses to write a table before it looks for it.
            Statement::Rejected(_)
                if is_read_only && model.program.tables_only_opened(id).iter().any(is_written) =>
            {
                self.fail(origin, errors::read_only().into(), Tasks::new())
            }
            Statement::Rejected(error) => {
                if self.open_tables(origin, id) {
                    self.reject(origin, error)
                }
            }
        }
    }
}
