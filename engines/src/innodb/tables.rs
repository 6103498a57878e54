//! The tables that the SQL layer opens for a statement, before it runs.
//!
//! They are more than the statement names. The server *prelocks* the tables of each function that it
//! calls and each trigger that it could fire, whether or not those come to run, and also the tables that
//! foreign keys tie to those it writes.
//!
//! Source: `open_tables`, `DML_prelocking_strategy`, `sp_head::merge_table_list`.

use simdb_models::id::{RoutineId, SourceId, TableId};
use simdb_models::program::Program;
use simdb_models::routine::Instruction;
use simdb_models::schema::{ReferentialAction, TriggerEvent};
use simdb_models::sql::{DataStatement, Effect, Expr, ExprKind, HeldTable, LockStrength};
use simdb_models::sql::{OnConflict, Write, WriteAction};

use super::flavor::{Flavor, RelatedTables};

/// One use of a table.
#[derive(Clone, Debug)]
pub struct Opened {
    pub table: TableId,
    /// What the statement or the routine calls it.
    pub alias: String,
    pub intent: Intent,
    pub user: User,
    /// The kinds of write that it may get.
    events: Vec<TriggerEvent>,
}

/// Weakest first. Source: `thr_lock_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Intent {
    Read,
    /// LOCK IN SHARE MODE.
    Share,
    /// A write, or FOR UPDATE.
    Write,
}

/// On whose behalf a table is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Statement(SourceId),
    /// A routine opens each of its tables once, for the strongest of its statements.
    Routine(RoutineId),
    ForeignKey,
}

/// Works through the list, to which each table may add more.
struct Opener<'p> {
    program: &'p Program,
    flavor: &'p Flavor,
    tables: Vec<Opened>,
    routines: Vec<RoutineId>,
}

/// In the order in which they are opened, the statement's own first.
pub fn of_statement(program: &Program, flavor: &Flavor, data: &DataStatement) -> Vec<Opened> {
    Opener::of(program, flavor, data).finish(true)
}

/// The same, if its tables' triggers are not loaded.
pub fn without_triggers(program: &Program, flavor: &Flavor, data: &DataStatement) -> Vec<Opened> {
    Opener::of(program, flavor, data).finish(false)
}

/// LOCK TABLES cannot know what is to come, so it prepares for each kind of write.
pub fn of_lock_tables(program: &Program, flavor: &Flavor, held: &[HeldTable]) -> Vec<Opened> {
    let opened = |held: &HeldTable| {
        let all = [TriggerEvent::Insert, TriggerEvent::Update, TriggerEvent::Delete];
        let (intent, events) =
            if held.writes { (Intent::Write, all.into()) } else { (Intent::Read, Vec::new()) };
        let user = User::Statement(SourceId::ROW);
        Opened { table: held.table, alias: held.name.clone(), intent, user, events }
    };
    Opener { program, flavor, tables: held.iter().map(opened).collect(), routines: Vec::new() }
        .finish(true)
}

/// Whether the function may write to some table.
pub fn is_written_by(program: &Program, flavor: &Flavor, function: RoutineId) -> bool {
    let mut opener = Opener { program, flavor, tables: Vec::new(), routines: Vec::new() };
    opener.add_routine(function);
    opener.tables.iter().any(|opened| !opened.events.is_empty())
}

/// The functions that the statement calls itself.
fn calls_in(data: &DataStatement) -> Vec<RoutineId> {
    let mut routines = Vec::new();
    let mut note = |expr: &Expr| {
        if let ExprKind::Effect(Effect::Call { routine, .. }, _) = expr.kind {
            routines.push(routine);
        }
    };
    data.operations().for_each(|operation| operation.walk(&mut note));
    routines
}

fn events_of(write: &Write) -> Vec<TriggerEvent> {
    use TriggerEvent::{Delete, Insert, Update};
    match &write.action {
        WriteAction::Insert { on_conflict: OnConflict::Update { .. }, .. } => vec![Insert, Update],
        WriteAction::Insert { on_conflict: OnConflict::Replace, .. } => vec![Insert, Delete],
        WriteAction::Insert { .. } => vec![Insert],
        WriteAction::Update { .. } | WriteAction::Merge { .. } => vec![Update],
        WriteAction::Delete { .. } => vec![Delete],
    }
}

fn named_in(program: &Program, data: &DataStatement) -> Vec<Opened> {
    let written = |write: &Write, alias: &str| Opened {
        table: write.table,
        alias: alias.to_owned(),
        intent: Intent::Write,
        user: User::Statement(write.target),
        events: events_of(write),
    };
    let inserts = data.writes().filter(|write| matches!(write.action, WriteAction::Insert { .. }));
    let mut tables: Vec<_> =
        inserts.map(|write| written(write, &program.schema.table(write.table).name)).collect();
    for block in data.blocks() {
        for (item, table) in block.from.iter().filter_map(|item| Some((item, item.table()?))) {
            let intent = match block.lock_on(item.source).map(|lock| lock.strength) {
                None => Intent::Read,
                Some(LockStrength::KeyShare | LockStrength::Share) => Intent::Share,
                Some(_) => Intent::Write,
            };
            let (alias, user) = (item.name.clone(), User::Statement(item.source));
            tables.push(match data.writes().find(|write| write.target == item.source) {
                Some(write) => written(write, &item.name),
                None => Opened { table, alias, intent, user, events: Vec::new() },
            });
        }
    }
    tables
}

impl<'p> Opener<'p> {
    fn of(program: &'p Program, flavor: &'p Flavor, data: &DataStatement) -> Self {
        let mut opener =
            Opener { program, flavor, tables: named_in(program, data), routines: Vec::new() };
        calls_in(data).into_iter().for_each(|routine| opener.add_routine(routine));
        opener
    }

    fn finish(mut self, has_triggers: bool) -> Vec<Opened> {
        let mut next = 0;
        while let Some(opened) = self.tables.get(next).cloned() {
            let triggers = &self.program.schema.table(opened.table).triggers;
            // A cascade fires no trigger.
            for trigger in
                triggers.iter().filter(|_| has_triggers && opened.user != User::ForeignKey)
            {
                if opened.events.contains(&trigger.event) {
                    self.add_routine(trigger.routine);
                }
            }
            self.add_related(&opened);
            next += 1;
        }
        self.tables
    }

    fn add_routine(&mut self, id: RoutineId) {
        // The program lacks the routines that only a statement which never runs would call.
        let Some(routine) = self.program.routines.get(&id).filter(|_| !self.routines.contains(&id))
        else {
            return;
        };
        self.routines.push(id);
        let (first, mut callees) = (self.tables.len(), Vec::new());
        for instruction in routine.instructions() {
            if let Instruction::Call { routine, .. } = instruction {
                callees.push(*routine);
            }
            let statements = instruction.statements().into_iter();
            for data in statements.filter_map(|id| self.program.statement(id).as_data()) {
                callees.extend(calls_in(data));
                for new in named_in(self.program, data) {
                    let mut own = self.tables[first..].iter_mut();
                    match own.find(|known| known.table == new.table && known.alias == new.alias) {
                        Some(known) => {
                            known.intent = known.intent.max(new.intent);
                            known.events.extend(new.events);
                        }
                        None => self.tables.push(Opened { user: User::Routine(id), ..new }),
                    }
                }
            }
        }
        callees.into_iter().for_each(|callee| self.add_routine(callee));
    }

    /// Source: MySQL, `process_table_fks`; MariaDB, `prepare_fk_prelocking_list`.
    fn add_related(&mut self, opened: &Opened) {
        let (schema, related) = (&self.program.schema, self.flavor.sql_layer.related_tables);
        let gets = |event| opened.events.contains(&event);
        let (inserts, updates, deletes) =
            (gets(TriggerEvent::Insert), gets(TriggerEvent::Update), gets(TriggerEvent::Delete));
        let table = schema.table(opened.table);
        if related == RelatedTables::ParentsAndChildren && (inserts || updates) {
            table.foreign_keys.iter().for_each(|key| self.add_for_key(key.parent, Vec::new()));
        }
        if updates || deletes || (inserts && related == RelatedTables::Children) {
            for &(child, position) in &table.referenced_by {
                let key = &schema.table(child).foreign_keys[position];
                let passed_on = |action, as_cascade| match action {
                    ReferentialAction::Cascade => Some(as_cascade),
                    ReferentialAction::SetNull => Some(TriggerEvent::Update),
                    _ => None,
                };
                let on_update = passed_on(key.on_update, TriggerEvent::Update).filter(|_| updates);
                let on_delete = passed_on(key.on_delete, TriggerEvent::Delete).filter(|_| deletes);
                self.add_for_key(child, on_update.into_iter().chain(on_delete).collect());
            }
        }
    }

    fn add_for_key(&mut self, table: TableId, events: Vec<TriggerEvent>) {
        let is_same = |known: &Opened| known.table == table && known.events == events;
        if !self.tables.iter().any(|known| known.user == User::ForeignKey && is_same(known)) {
            let intent = if events.is_empty() { Intent::Read } else { Intent::Write };
            let alias = self.program.schema.table(table).name.clone();
            self.tables.push(Opened { table, alias, intent, user: User::ForeignKey, events });
        }
    }
}
