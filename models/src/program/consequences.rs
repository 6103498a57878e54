//! What else runs when a statement does: the routines that it calls and the triggers that it sets off.
//!
//! Whoever asks what a step can touch must ask it of all of [`Program::statements_of`].

use std::collections::BTreeSet;

use super::Program;
use crate::id::{Origin, RoutineId, StatementId, TableId};
use crate::routine::Instruction;
use crate::schema::ReferentialAction::{NoAction, Restrict};
use crate::sql::{Control, Effect, Expr, ExprKind, Statement};

impl Program {
    /// All that may run for a statement of the script, in whichever catalog.
    pub fn reachable(&self, id: StatementId) -> impl Iterator<Item = &Statement> {
        self.catalogs().flat_map(move |catalog| {
            catalog.statements_of(id).into_iter().map(|id| catalog.statement(id))
        })
    }

    /// Whether the client may run DDL, in this step or a later one, while it has the table locks that this step
    /// asks for. On MySQL and MariaDB those outlast a COMMIT.
    pub fn leads_to_ddl(&self, origin: Origin) -> bool {
        let is_postgres = self.server().is_postgres();
        let later = (origin.position..=u16::MAX)
            .map_while(|position| self.script.step_at(Origin { position, ..origin }));
        let mut while_held =
            later.take_while(|id| match self.statement(self.step(*id).statement) {
                Statement::Control(Control::UnlockTables | Control::Begin { .. }) => is_postgres,
                _ => {
                    let step = self.script.step(*id);
                    !(is_postgres && step.role.ends_transaction() && step.condition.is_none())
                }
            });
        while_held.any(|id| {
            self.reachable(self.step(id).statement)
                .any(|it| matches!(it, Statement::SchemaChange(_)))
        })
    }

    /// The statement itself, and then each one that may run on its behalf.
    pub fn statements_of(&self, id: StatementId) -> Vec<StatementId> {
        let routines = self.routines_of(id, usize::MAX).into_iter();
        let instructions = routines.flat_map(|routine| self.routine(routine).instructions());
        let written = [id].into_iter().chain(instructions.flat_map(Instruction::statements));
        written.flat_map(|id| self.with_followers(id)).collect()
    }

    /// The statement and, if it is DDL, its later stages and those that fill its tables.
    fn with_followers(&self, id: StatementId) -> Vec<StatementId> {
        let mut all = vec![id];
        if let Statement::SchemaChange(change) = self.statement(id) {
            all.extend(change.followers().flat_map(|follower| self.with_followers(follower)));
        }
        all
    }

    /// The routines that the statement may run, at any depth, once so many statements of the setup have run.
    pub fn routines_of(&self, id: StatementId, setup_position: usize) -> BTreeSet<RoutineId> {
        let mut found = BTreeSet::new();
        let mut pending =
            if self.routines.is_empty() { Vec::new() } else { self.set_off_by(id, setup_position) };
        while let Some(next) = pending.pop() {
            let Some(routine) = self.routines.get(&next).filter(|_| found.insert(next)) else {
                continue;
            };
            for instruction in routine.instructions() {
                if let Instruction::Call { routine, .. } = instruction {
                    pending.push(*routine);
                }
                pending.extend(
                    instruction
                        .statements()
                        .into_iter()
                        .flat_map(|id| self.set_off_by(id, setup_position)),
                );
            }
        }
        found
    }

    /// It counts every trigger of a table that it can change, whatever the event.
    fn set_off_by(&self, id: StatementId, setup_position: usize) -> Vec<RoutineId> {
        let (mut data, mut changed) = (Vec::new(), Vec::new());
        for id in self.with_followers(id) {
            match self.statement(id) {
                Statement::Block(routine) => return vec![*routine],
                Statement::SchemaChange(change) => {
                    changed.extend(change.table_actions().map(|(table, _)| table))
                }
                statement => data.extend(statement.as_data()),
            }
        }
        let mut routines = Vec::new();
        let mut note_call = |expr: &Expr| {
            if let ExprKind::Effect(Effect::Call { routine, .. }, _) = expr.kind {
                routines.push(routine);
            }
        };
        data.iter()
            .flat_map(|data| data.operations())
            .for_each(|operation| operation.walk(&mut note_call));
        let written = data.iter().flat_map(|data| data.writes()).map(|write| write.table);
        let tables = self.with_cascades(written.chain(changed).collect());
        let tables = || tables.iter().map(|table| self.schema.table(*table));
        tables().flat_map(|table| table.expressions()).for_each(|expr| expr.walk(&mut note_call));
        let triggers = tables()
            .flat_map(|table| &table.triggers)
            .filter(|trigger| trigger.created_after <= setup_position);
        routines.extend(
            triggers.flat_map(|trigger| [trigger.routine].into_iter().chain(trigger.condition)),
        );
        routines
    }

    /// These tables, their partitions, and those to which their foreign keys' actions can pass a change on.
    fn with_cascades(&self, mut pending: Vec<TableId>) -> BTreeSet<TableId> {
        let mut found = BTreeSet::new();
        while let Some(table) = pending.pop() {
            if found.insert(table) {
                pending.extend(self.schema.with_partitions(table));
                pending.extend(self.schema.table(table).partition.as_ref().map(|own| own.parent));
                let children =
                    self.schema.table(table).referenced_by.iter().filter(|(child, position)| {
                        let key = &self.schema.table(*child).foreign_keys[*position];
                        [key.on_delete, key.on_update]
                            .iter()
                            .any(|action| !matches!(action, NoAction | Restrict))
                    });
                pending.extend(children.map(|(child, _)| *child));
            }
        }
        found
    }
}
