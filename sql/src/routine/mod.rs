//! Binds the bodies of the routines that a scenario can reach.
//!
//! ```text
//!              ┌─ plpgsql ───────┐   control: IF, CASE, loops
//! a body's ────┼─ stored ────────┼── statements: SQL, INTO, CALL ──▶ instructions, and a bound
//! tokens       └─ sql_function ──┘   scope: variables and labels     statement for each piece of SQL
//! ```
//! The three languages are read straight into one list of [instructions](Instruction). Each statement and
//! expression in them goes to the ordinary binder, which is lent the variables that are in scope there.
//! One that does not bind becomes an instruction that refuses the run, so that what is not modelled stops
//! only a scenario that gets to it.

mod built_in;
mod conditions;
mod control;
mod entry;
mod plpgsql;
mod raise;
mod scope;
mod sql_function;
mod statements;
mod stored;

use std::collections::BTreeMap;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::dynamic_sql::DynamicSql;
use simdb_models::id::{RoutineId, StatementId};
use simdb_models::program::{BoundStatement, Program};
use simdb_models::routine::{Destination, Instruction, Routine};
use simdb_models::script::Sql;
use simdb_models::sql::{Effect, Expr, ExprKind, Statement};
use simdb_models::value::Type;

use self::scope::Lowering;
use crate::bind::{Context, Session};
use crate::catalog::Instance;
use crate::syntax::{Cursor, Grammar, Text, tokenize_to_run};

/// The routines that have been bound so far, and the statements in them.
pub struct Library {
    /// The id of the first of `statements`. They come after all that a script has itself.
    first_statement: usize,
    statements: Vec<BoundStatement>,
    routines: BTreeMap<RoutineId, Routine>,
    /// The steps that are routines, with all that their binding rests on, so that equal ones share one.
    blocks: Vec<(BlockKey, RoutineId)>,
    dynamic_sql: DynamicSql,
}

type BlockKey = (String, Vec<u16>, Vec<Vec<Type>>, Session);

impl Library {
    pub fn new(first_statement: usize, dynamic_sql: DynamicSql) -> Library {
        let (statements, routines, blocks) = Default::default();
        Library { first_statement, statements, routines, blocks, dynamic_sql }
    }

    /// Binds a statement of a script if it is one that runs as a routine, such as CALL or DO.
    pub fn bind_block(
        &mut self,
        sql: &Sql,
        context: Context,
    ) -> Result<Option<Statement>, Diagnostic> {
        let profile = context.catalog.profile;
        if !entry::may_be_block(&sql.text) {
            return Ok(None);
        }
        let (text, tokens) = (Text::new(sql, profile), tokenize_to_run(sql, profile)?);
        let cursor = Cursor { text, tokens: &tokens, grammar: Grammar::Statement };
        if !entry::is_block(cursor) {
            return Ok(None);
        }
        let used = sql.variables.iter().map(|used| used.variable.0).collect();
        let key = (sql.text.clone(), used, context.variables.to_vec(), context.session.get());
        if let Some((_, id)) = self.blocks.iter().find(|(known, _)| *known == key) {
            return Ok(Some(Statement::Block(*id)));
        }
        let id = context.catalog.instances.id_of(Instance::Block);
        let routine = Lowering::new(self, context, id, text).block_step(cursor)?;
        self.blocks.push((key, id));
        self.add(id, routine, context);
        Ok(Some(Statement::Block(id)))
    }

    /// Binds the functions that an expression calls.
    pub fn bind_calls(&mut self, expr: &Expr, context: Context) {
        let mut called = Vec::new();
        expr.walk(&mut |expr| called.extend(callee(expr)));
        called.into_iter().for_each(|id| self.bind_routine(id, context));
    }

    /// Binds the functions that a statement calls.
    pub fn bind_calls_in(&mut self, statement: &Statement, context: Context) {
        callees(statement).into_iter().for_each(|id| self.bind_routine(id, context));
    }

    /// Binds a routine and all that it calls, unless that has been done.
    pub fn bind_routine(&mut self, id: RoutineId, context: Context) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            if !self.routines.contains_key(&id) {
                let session = &Session::new(context.catalog.profile).into();
                let context = Context { variables: &[], session, locals: None, ..context };
                let routine = entry::bind_instance(self, context, id);
                pending.extend(self.called_by(&routine));
                self.routines.insert(id, routine);
            }
        }
    }

    fn add(&mut self, id: RoutineId, routine: Routine, context: Context) {
        let called = self.called_by(&routine);
        self.routines.insert(id, routine);
        called.into_iter().for_each(|id| self.bind_routine(id, context));
    }

    fn called_by(&self, routine: &Routine) -> Vec<RoutineId> {
        let mut called = Vec::new();
        for instruction in routine.instructions() {
            if let Instruction::Call { routine, .. } = instruction {
                called.push(*routine);
            }
            called.extend(
                instruction.statements().into_iter().flat_map(|id| callees(self.statement(id))),
            );
        }
        called
    }

    fn statement(&self, id: StatementId) -> &Statement {
        &self.statements[id.index() - self.first_statement].statement
    }

    /// The types of the columns of each result that a block can send to its client.
    pub fn results_of(&self, block: RoutineId) -> Vec<Vec<Type>> {
        let (mut results, mut routines, mut next) = (Vec::new(), vec![block], 0);
        while let Some(id) = routines.get(next) {
            next += 1;
            for instruction in self.routines[id].instructions() {
                match instruction {
                    Instruction::Call { routine, .. } if !routines.contains(routine) => {
                        routines.push(*routine)
                    }
                    Instruction::Run { statement, destination: Destination::Client, .. } => {
                        let outputs = self
                            .statement(*statement)
                            .as_data()
                            .and_then(|data| data.body.outputs());
                        results.extend(
                            outputs.map(|all| {
                                all.iter().map(|output| output.expr.ty.clone()).collect()
                            }),
                        );
                    }
                    _ => {}
                }
            }
        }
        results
    }

    /// Gives the program what has been bound since the last call.
    pub fn add_to(&self, program: &mut Program) {
        let known = program.statements.len() - self.first_statement;
        program.statements.extend_from_slice(&self.statements[known..]);
        for (id, routine) in &self.routines {
            program.routines.entry(*id).or_insert_with(|| routine.clone());
        }
    }
}

fn callee(expr: &Expr) -> Option<RoutineId> {
    match expr.kind {
        ExprKind::Effect(Effect::Call { routine, .. }, _) => Some(routine),
        _ => None,
    }
}

fn callees(statement: &Statement) -> Vec<RoutineId> {
    let mut called = Vec::new();
    let operations = statement.as_data().into_iter().flat_map(|data| data.operations());
    operations.for_each(|operation| operation.walk(&mut |expr| called.extend(callee(expr))));
    called
}
