//! What the steps may lock and write, worked out before any of them runs.
//!
//! A search pays for each condition that it tries. This says where none can be noticed.

use simdb_models::id::{ClientId, StatementId, TableId};
use simdb_models::schema::ReferentialAction;
use simdb_models::sql::{Assignment, DataStatement, ExprKind, OnConflict, Write, WriteAction};
use simdb_models::target::Level;

use super::Innodb;
use super::layout::{IndexLayout, Page};
use super::planner::{Path, Role, StatementPlan, may_change, untried_plans};
use crate::assumption::UntriedPlan;
use crate::levels::Levels;

/// One statement that touches data, of a step or of a routine that a step sets off.
pub struct Use<'m> {
    pub client: ClientId,
    pub statement: StatementId,
    pub data: &'m DataStatement,
    pub plan: &'m StatementPlan,
    is_in_routine: bool,
    /// The strongest level at which it may run.
    pub level: Level,
}

impl<'m> Use<'m> {
    pub fn may_lock(&self, role: Role) -> bool {
        match role {
            Role::Read => self.level == Level::Serializable,
            Role::Source => self.level >= Level::RepeatableRead || self.is_in_routine,
            Role::Asked(..) | Role::Target { .. } | Role::LockedSource => true,
        }
    }

    pub fn locking_paths(&self) -> impl Iterator<Item = &'m Path> {
        self.plan.possible_scans().filter(|path| self.may_lock(path.role))
    }
}

impl Innodb {
    pub(super) fn uses(&self) -> impl Iterator<Item = Use<'_>> {
        let program = &self.program;
        let strongest = |client| Levels::of_client(program, client, self.level).strongest;
        let levels: Vec<Level> = program.script.client_ids().map(strongest).collect();
        let steps = program.script.steps.iter().zip(&program.steps);
        let statements = steps.flat_map(|(step, bound)| {
            program.statements_of(bound.statement).into_iter().map(|id| (step.client, id))
        });
        statements.filter_map(move |(client, statement)| {
            let bound = &program.statements[statement.index()];
            let (data, is_in_routine) = (bound.statement.as_data()?, bound.within.is_some());
            let (plan, level) = (self.plan(statement), levels[client.index()]);
            Some(Use { client, statement, data, plan, is_in_routine, level })
        })
    }

    fn writes(&self) -> impl Iterator<Item = &Write> {
        self.uses().flat_map(|step| step.data.writes())
    }

    /// The indexes in which a step may leave a delete mark that makes a difference to a lock.
    pub(super) fn indexes_worth_purging(&self) -> Vec<Page> {
        let is_worth = |index: &&IndexLayout| {
            self.may_mark(index) && self.may_lock_in(index) && self.is_contended(index.table)
        };
        self.layout.indexes().filter(is_worth).map(|index| index.page).collect()
    }

    /// The plans that are not modelled, and that could change what a step locks in another client's way.
    pub(super) fn untried_plans(&self) -> Vec<UntriedPlan> {
        let contended = Vec::from_iter(self.schema().table_ids().map(|id| self.is_contended(id)));
        let of_step = |step: Use<'_>| {
            untried_plans((&self.layout, self.flavor), (step.data, step.plan), |path| {
                step.may_lock(path.role) && contended[self.layout.index(path.index).table.index()]
            })
        };
        self.uses().flat_map(of_step).collect()
    }

    /// Whether two clients may lock in the table.
    pub(super) fn is_contended(&self, table: TableId) -> bool {
        let tied = self.tied_to(table);
        let locks = |step: &Use<'_>| {
            step.data.writes().any(|write| tied.contains(&write.table))
                || step.locking_paths().any(|path| self.layout.index(path.index).table == table)
        };
        let mut clients = self.uses().filter(locks).map(|step| step.client);
        clients.next().is_some_and(|first| clients.any(|other| other != first))
    }

    /// Whether a scan or the check of a key may lock in the index. Writes alone do not meet in any other.
    pub(super) fn may_lock_in(&self, index: &IndexLayout) -> bool {
        let tables = self.schema().table_ids().map(|table| self.layout.table(table));
        let mut keys = tables.flat_map(|table| &table.references);
        (index.unique && self.may_enter(index))
            || keys.any(|key| [key.parent_index, key.child_index].contains(&index.page))
            || self.uses().any(|step| step.locking_paths().any(|path| path.index == index.page))
    }

    /// Whether a step may set a delete mark in the index.
    pub(super) fn may_mark(&self, index: &IndexLayout) -> bool {
        let acts =
            |action| matches!(action, ReferentialAction::Cascade | ReferentialAction::SetNull);
        let keys = &self.schema().table(index.table).foreign_keys;
        let follows_parent = keys.iter().any(|key| acts(key.on_delete) || acts(key.on_update));
        let tied = if follows_parent { self.tied_to(index.table) } else { Vec::new() };
        let frees_key = |write: &Write| {
            let mut indexes = self.layout.table(write.table).indexes.iter();
            tied.contains(&write.table)
                && !self.schema().table(write.table).referenced_by.is_empty()
                && indexes.any(|index| self.marks(write, index))
        };
        self.writes().any(|w| self.marks(w, index) || frees_key(w))
    }

    /// Whether a step may put a record into the index.
    pub(super) fn may_enter(&self, index: &IndexLayout) -> bool {
        self.writes().any(|write| {
            write.table == index.table
                && (matches!(write.action, WriteAction::Insert { .. })
                    || self.moves_in(write, index))
        })
    }

    fn marks(&self, write: &Write, index: &IndexLayout) -> bool {
        let deletes = matches!(
            write.action,
            WriteAction::Delete { .. }
                | WriteAction::Insert { on_conflict: OnConflict::Replace, .. }
        );
        write.table == index.table && (deletes || self.moves_in(write, index))
    }

    /// Whether the write's SET can change a row's key in the index.
    pub(super) fn moves_in(&self, write: &Write, index: &IndexLayout) -> bool {
        let set: &[Assignment] = match &write.action {
            WriteAction::Update { set, .. }
            | WriteAction::Insert { on_conflict: OnConflict::Update { set, .. }, .. } => set,
            _ => return false,
        };
        let table = self.schema().table(index.table);
        let names_changed = |kind: &ExprKind| matches!(kind, ExprKind::Column(_, id) if may_change(table, set, *id));
        index
            .parts
            .iter()
            .filter_map(|part| part.expr.as_ref())
            .any(|key| key.contains(names_changed))
    }

    /// The table, and all that a chain of foreign keys ties to it.
    fn tied_to(&self, table: TableId) -> Vec<TableId> {
        let (mut tied, mut next) = (vec![table], 0);
        while let Some(table) = tied.get(next).map(|id| self.schema().table(*id)) {
            let parents = table.foreign_keys.iter().map(|key| key.parent);
            for other in parents.chain(table.referenced_by.iter().map(|(child, _)| *child)) {
                if !tied.contains(&other) {
                    tied.push(other);
                }
            }
            next += 1;
        }
        tied
    }
}
