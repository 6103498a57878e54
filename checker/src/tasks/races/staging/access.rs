//! The tables that a bound statement reads, writes and locks.

use std::collections::BTreeSet;

use simdb_models::id::{StatementId, TableId};
use simdb_models::program::Program;
use simdb_models::sql::{
    Assignment, Control, Effect, ExprKind, LockStrength, OnConflict, Output, Statement, Write,
    WriteAction,
};

use super::catalog::Name;
use crate::statements::has_effect;

/// Stands for all advisory and named locks. No table can have this name.
const NAMED_LOCKS: &str = "";

/// These do nothing as they run, but decide how later statements are read.
const BINDING_SETTINGS: [&str; 5] =
    ["sql_mode", "auto_increment", "names", "collation", "intervalstyle"];

/// The tables that a statement or a request can touch, with all that it sets off.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub searches: BTreeSet<Name>,
    pub inserts: BTreeSet<Name>,
    /// Those whose rows it updates or deletes.
    pub changes: BTreeSet<Name>,
    /// Those whose rows it changes or locks.
    pub locks: BTreeSet<Name>,
    /// Those in which it keeps even a foreign key's check waiting.
    pub excludes: BTreeSet<Name>,
    /// Those in which its foreign keys are checked.
    pub checks: BTreeSet<Name>,
    /// The columns, by table and name, whose new value it works out from the old one.
    pub adjusts: BTreeSet<(Name, String)>,
    /// For each column of its result, the stored column that it is, if it is one.
    pub outputs: Vec<Option<(Name, String)>>,
    /// It only reads, and leaves nothing behind in its session.
    pub is_plain_read: bool,
    /// Its count of rows tells whether the old values were equal to the new, as that of an upsert does on MySQL.
    pub counts_changes: bool,
    /// It changes nothing that is modelled.
    pub is_inert: bool,
}

impl Access {
    pub fn of(program: &Program, id: StatementId) -> Access {
        let (schema, mut access) = (&program.schema, Access::default());
        let name = |id: TableId| Name::from(schema.table(id).name.as_str());
        let mut blocked = Vec::new();
        for statement in program.reachable(id) {
            match statement {
                Statement::Control(Control::LockTables { tables, .. }) => {
                    blocked.extend(tables.iter().copied().map(name))
                }
                Statement::Control(Control::HoldTables(held)) => {
                    blocked.extend(held.iter().map(|it| name(it.table)))
                }
                _ => {}
            }
            let Some(data) = statement.as_data() else { continue };
            for block in data.blocks() {
                for (item, table) in
                    block.from.iter().filter_map(|item| Some((item, item.table()?)))
                {
                    access.searches.insert(name(table));
                    let lock = block.lock_on(item.source);
                    access.locks.extend(lock.map(|_| name(table)));
                    access.excludes.extend(
                        lock.filter(|it| it.strength == LockStrength::Update).map(|_| name(table)),
                    );
                }
            }
            for write in data.writes() {
                let (own, table) = (name(write.table), schema.table(write.table));
                access.checks.extend(table.foreign_keys.iter().map(|key| name(key.parent)));
                let relative = assignments(write).iter().filter(|it| is_relative(write, it));
                access
                    .adjusts
                    .extend(relative.map(|it| (own.clone(), table.column(it.column).name.clone())));
                let (inserts, changes, deletes) = match &write.action {
                    WriteAction::Insert { on_conflict: OnConflict::Fail, .. } => {
                        (true, false, false)
                    }
                    WriteAction::Insert { on_conflict, .. } => {
                        (true, true, *on_conflict == OnConflict::Replace)
                    }
                    WriteAction::Update { .. } => (false, true, false),
                    WriteAction::Delete { .. } => (false, true, true),
                    WriteAction::Merge { .. } => (true, true, true),
                };
                access.counts_changes |= !program.server().is_postgres()
                    && matches!(
                        write.action,
                        WriteAction::Insert {
                            on_conflict: OnConflict::Update { .. } | OnConflict::Replace,
                            ..
                        }
                    );
                access.inserts.extend(inserts.then(|| own.clone()));
                let children =
                    table.referenced_by.iter().map(|(child, _)| name(*child)).filter(|_| deletes);
                for table in children.chain(changes.then(|| own.clone())) {
                    for set in [&mut access.searches, &mut access.changes, &mut access.locks] {
                        set.insert(table.clone());
                    }
                }
                access.excludes.extend(deletes.then_some(own));
            }
        }
        if has_effect(program, id, |effect| {
            matches!(effect, Effect::AdvisoryLock { .. } | Effect::NamedLock(_))
        }) {
            blocked.push(NAMED_LOCKS.into());
        }
        for set in
            [&mut access.searches, &mut access.changes, &mut access.locks, &mut access.excludes]
        {
            set.extend(blocked.iter().cloned());
        }
        if !program.server().is_postgres() {
            access.excludes = access.locks.clone();
        }
        if let Some(data) = program.statement(id).as_data() {
            let items = || {
                data.blocks()
                    .flat_map(|block| &block.from)
                    .filter_map(|it| Some((it.source, it.table()?)))
            };
            let stored = |output: &Output| {
                let ExprKind::Column(source, column) = output.expr.kind else { return None };
                let (_, table) = items()
                    .chain(data.writes().map(|it| (it.target, it.table)))
                    .find(|(own, _)| *own == source)?;
                Some((name(table), schema.table(table).columns.get(column.index())?.name.clone()))
            };
            access.outputs = data.body.outputs().unwrap_or_default().iter().map(stored).collect();
        }
        access.is_inert = *program.statement(id) == Statement::Control(Control::Inert)
            && !BINDING_SETTINGS
                .iter()
                .any(|name| program.span(id).text().to_lowercase().contains(name));
        access.is_plain_read = program.statement(id).as_data().is_some()
            && access.locks.is_empty()
            && access.inserts.is_empty()
            && !has_effect(program, id, |_| true);
        access
    }

    pub fn add(&mut self, other: &Access) {
        let own = [
            &mut self.searches,
            &mut self.inserts,
            &mut self.changes,
            &mut self.locks,
            &mut self.excludes,
            &mut self.checks,
        ];
        let theirs = [
            &other.searches,
            &other.inserts,
            &other.changes,
            &other.locks,
            &other.excludes,
            &other.checks,
        ];
        own.into_iter().zip(theirs).for_each(|(own, theirs)| own.extend(theirs.iter().cloned()));
    }

    pub fn writes(&self, table: &Name) -> bool {
        self.inserts.contains(table) || self.changes.contains(table)
    }

    /// All the tables in which it takes a lock or looks for a row.
    pub fn touches(&self) -> impl Iterator<Item = &Name> {
        [&self.searches, &self.inserts, &self.checks].into_iter().flatten()
    }
}

/// What a write sets in a row that is there.
pub fn assignments(write: &Write) -> &[Assignment] {
    match &write.action {
        WriteAction::Update { set, .. }
        | WriteAction::Insert { on_conflict: OnConflict::Update { set, .. }, .. } => set,
        _ => &[],
    }
}

/// Whether the new value is worked out from the old one, as in `stock = stock - 1`.
pub fn is_relative(write: &Write, assignment: &Assignment) -> bool {
    let is_old_value = |kind: &ExprKind| *kind == ExprKind::Column(write.target, assignment.column);
    assignment.value.as_ref().is_some_and(|value| value.contains(is_old_value))
}
