//! CREATE TRIGGER, and the statements that drop, rename and switch triggers.

use simdb_models::schema::{Deferral, Timing, TriggerEvent};
use simdb_models::sort;
use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::{self, AccessExclusive, ShareRowExclusive};
use sqlparser::tokenizer::Token;

use super::Definitions;
use super::definition::EVERY_ACCESS;
use super::mistake::{NO_TABLE, NO_TRIGGER, TRIGGER_EXISTS};
use crate::catalog::{Routines, TriggerDefinition};
use crate::syntax::{Cursor, Grammar, Kept, Parsed};

const TIMINGS: [(&str, Timing); 3] =
    [("before", Timing::Before), ("after", Timing::After), ("instead of", Timing::Instead)];

const EVENTS: [(&str, TriggerEvent); 4] = [
    ("insert", TriggerEvent::Insert),
    ("update", TriggerEvent::Update),
    ("delete", TriggerEvent::Delete),
    ("truncate", TriggerEvent::Truncate),
];

impl Definitions {
    /// Reads what follows CREATE TRIGGER.
    pub(super) fn create_trigger(&mut self, mut cursor: Cursor, replaces: bool) -> Parsed {
        let may_exist = cursor.eat("if not exists");
        let start = cursor;
        let name = cursor.object_name()?;
        let timing = cursor.choose(&TIMINGS).ok_or_else(|| cursor.expected("BEFORE or AFTER"))?;
        let (events, columns) = read_events(&mut cursor)?;
        cursor.expect("on")?;
        let table = cursor.object_name()?;
        self.redefine(&table, ShareRowExclusive, &start)?;
        let mut trigger = TriggerDefinition {
            name,
            table,
            events,
            timing,
            for_each_row: false,
            columns,
            condition: None,
            function: Kept::of(cursor.up_to(&cursor)),
            arguments: Vec::new(),
            body: None,
            deferral: Deferral::NotDeferrable,
            transition_tables: [None, None],
            is_enabled: true,
            created_after: self.row_statements,
        };
        read_clauses(&mut trigger, &mut cursor)?;
        let is_it = |known: &TriggerDefinition| {
            known.name == trigger.name
                && (known.table == trigger.table || !self.server.is_postgres())
        };
        if let Some(position) = self.routines.triggers.iter().position(is_it) {
            if may_exist {
                self.notes.keeps_catalog = true;
                return Ok(());
            }
            if self.is_step && !replaces {
                return self.notes.fail(&start, &TRIGGER_EXISTS, &[&trigger.name, &trigger.table]);
            }
            self.remove_trigger(position);
        }
        if self.server.is_postgres() {
            read_function_call(&mut trigger, cursor)?;
            let function = trigger.function.cursor().object_name()?;
            if self.is_step && self.routines.named(&function, false).next().is_none() {
                return Err(cursor
                    .unmodelled(format!("a trigger for `{function}`, which is no function here")));
            }
            self.routines.triggers.push(trigger);
            sort::by_key(&mut self.routines.triggers, |trigger| trigger.name.clone());
            return Ok(());
        }
        let mut position = self.routines.triggers.len();
        if let Some(side) = cursor.eat_any(&["follows", "precedes"]) {
            let (at, other) = (cursor, cursor.name()?);
            let found = self.routines.triggers.iter().position(|known| known.name == other);
            position = found.ok_or_else(|| at.error(format!("there is no trigger `{other}`")))?
                + usize::from(side == "follows");
        }
        trigger.body = Some(Kept::of(Cursor { grammar: Grammar::Statement, ..cursor }));
        self.routines.triggers.insert(position, trigger);
        Ok(())
    }

    /// Notes that the statement changes the triggers of a table.
    fn redefine(&mut self, table: &str, mode: TableLockMode, at: &Cursor) -> Parsed {
        if self.is_step || !self.views.contains_key(table) {
            self.lock_with_partitions(table, mode);
            let editor = self.editor(table, at)?;
            editor.notes.actions.push((editor.table.birth, TableAction::Redefine));
        }
        Ok(())
    }

    /// Reads what follows DROP TRIGGER. On MySQL and MariaDB a trigger's name is enough to find it.
    pub(super) fn drop_triggers(&mut self, mut cursor: Cursor) -> Parsed {
        let (may_be_missing, start) = (cursor.eat("if exists"), cursor);
        let name = cursor.object_name()?;
        let table = cursor.eat("on").then(|| cursor.object_name()).transpose()?;
        let is_it = |known: &TriggerDefinition| {
            known.name == name && table.as_ref().is_none_or(|table| known.table == *table)
        };
        if let Some(position) = self.routines.triggers.iter().position(is_it) {
            self.redefine(
                &self.routines.triggers[position].table.clone(),
                AccessExclusive,
                &start,
            )?;
            self.remove_trigger(position);
            return Ok(());
        }
        let table = table.unwrap_or_default();
        let (mistake, names) = match self.tables.contains_key(&table) || table.is_empty() {
            true => (&NO_TRIGGER, [&*name, &*table]),
            false => (&NO_TABLE, [&*table, ""]),
        };
        if self.server.is_postgres() {
            // The table is opened to look for the trigger. Source: `get_object_address_relobject`.
            self.notes.lock(&table, TableLockMode::AccessShare);
        }
        self.notes.skip(mistake, &names);
        if may_be_missing || !self.is_step {
            Ok(())
        } else {
            self.notes.fail(&start, mistake, &names)
        }
    }

    fn remove_trigger(&mut self, position: usize) {
        let trigger = self.routines.triggers.remove(position);
        self.note_trigger_gone(&trigger);
    }

    /// The routines, with a copy in each partition of the row triggers above it.
    pub(super) fn routines_with_inherited_triggers(&self) -> Routines {
        let mut routines = self.routines.clone();
        for trigger in self.routines.triggers.iter().filter(|trigger| trigger.for_each_row) {
            let partitions = self.with_partitions(&trigger.table).into_iter().skip(1);
            routines
                .triggers
                .extend(partitions.map(|table| TriggerDefinition { table, ..trigger.clone() }));
        }
        if routines.triggers.len() > self.routines.triggers.len() {
            sort::by_key(&mut routines.triggers, |trigger| trigger.name.clone());
        }
        routines
    }

    /// ALTER TRIGGER, which can only rename.
    pub(super) fn alter_trigger(&mut self, mut cursor: Cursor) -> Parsed {
        let name = cursor.name()?;
        cursor.expect("on")?;
        let table = cursor.object_name()?;
        if cursor.eat("rename to") {
            let (new, triggers) = (cursor.name()?, self.routines.triggers.iter_mut());
            let meant = triggers.filter(|known| known.name == name && known.table == table);
            meant.for_each(|trigger| trigger.name.clone_from(&new));
            sort::by_key(&mut self.routines.triggers, |trigger| trigger.name.clone());
        }
        Ok(())
    }

    /// Applies an action of ALTER TABLE if it is one such as `DISABLE TRIGGER name`, and says whether it
    /// was. A replica's triggers never fire here.
    pub(super) fn switch_triggers(&mut self, table: &str, mut action: Cursor) -> Parsed<bool> {
        let (start, switches) = (
            action,
            [
                ("enable trigger", true),
                ("enable always trigger", true),
                ("enable replica trigger", false),
                ("disable trigger", false),
            ],
        );
        let Some(enables) = action.choose(&switches) else { return Ok(false) };
        let group = action.eat_any(&["all", "user"]);
        let only = group.is_none().then(|| action.name()).transpose()?;
        self.redefine(table, ShareRowExclusive, &start)?;
        let is_meant =
            |trigger: &TriggerDefinition| only.as_ref().is_none_or(|only| *only == trigger.name);
        let above = Vec::from_iter(self.lineage(table).skip(1).map(|parent| &parent.name));
        if self.routines.triggers.iter().any(|it| above.contains(&&it.table) && is_meant(it)) {
            return Err(start.unmodelled("switching a trigger that a partition inherits"));
        }
        let mut is_found = false;
        for position in 0..self.routines.triggers.len() {
            let trigger = self.routines.triggers[position].clone();
            if trigger.table == table && is_meant(&trigger) {
                is_found = true;
                if trigger.is_enabled != enables {
                    self.note_trigger_gone(&trigger);
                    let created_after = self.row_statements;
                    self.routines.triggers[position] =
                        TriggerDefinition { is_enabled: enables, created_after, ..trigger };
                }
            }
        }
        match only {
            Some(name) if !is_found && self.is_step => {
                self.notes.fail(&start, &NO_TRIGGER, &[&name, table])
            }
            None if group == Some("all") => {
                self.switch_foreign_keys(table, enables, start).map(|()| true)
            }
            _ => Ok(true),
        }
    }

    /// ALL takes in the triggers of foreign keys. A dump of only rows switches them off round each table's.
    fn switch_foreign_keys(&mut self, name: &str, enables: bool, at: Cursor) -> Parsed {
        let (is_parent, position) = (self.keys_to(name).next().is_some(), self.row_statements);
        let (table, label) = (self.editor(name, &at)?.table, Some("ALL".to_owned()));
        let were_off = table.refusals.extract_if(.., |refusal| refusal.name == label).count() > 0;
        if !enables && (is_parent || !table.foreign_keys.is_empty()) {
            table.refuse_named(
                label,
                EVERY_ACCESS,
                at.unmodelled("foreign keys whose triggers are off"),
            );
        } else if were_off {
            table.foreign_keys.iter_mut().for_each(|key| key.created_after = position);
            self.notes.needs_rows_first |= self.has_changed_rows;
        }
        Ok(())
    }

    /// Rows that it may have fired for must be written before it goes.
    fn note_trigger_gone(&mut self, trigger: &TriggerDefinition) {
        let may_have_fired = trigger.is_enabled && trigger.created_after < self.row_statements;
        let has_rows = self.tables.get(&trigger.table).is_some_and(|table| table.has_rows);
        self.notes.needs_rows_first |= may_have_fired && has_rows;
    }
}

fn read_events(cursor: &mut Cursor) -> Parsed<(Vec<TriggerEvent>, Vec<String>)> {
    let (mut events, mut columns) = (Vec::new(), Vec::new());
    loop {
        let event = cursor.choose(&EVENTS);
        events.push(event.ok_or_else(|| cursor.expected("INSERT, UPDATE or DELETE"))?);
        if cursor.eat("of") {
            columns = cursor.separated(",", Cursor::name)?;
        }
        if !cursor.eat("or") {
            return Ok((events, columns));
        }
    }
}

/// Reads all between the table's name and what the trigger does.
fn read_clauses(trigger: &mut TriggerDefinition, cursor: &mut Cursor) -> Parsed {
    if !cursor.server().is_postgres() {
        trigger.for_each_row = true;
        return cursor.expect("for each row");
    }
    while !cursor.sees(&["execute"]) {
        if cursor.eat_any(&["for each row", "for row"]).is_some() {
            trigger.for_each_row = true;
        } else if cursor.eat("initially deferred") {
            trigger.deferral = Deferral::InitiallyDeferred;
        } else if cursor.eat("deferrable") {
            if trigger.deferral == Deferral::NotDeferrable {
                trigger.deferral = Deferral::InitiallyImmediate;
            }
        } else if let Some(which) = cursor.choose(&[("new table", 0), ("old table", 1)]) {
            cursor.eat("as");
            trigger.transition_tables[which] = Some(cursor.name()?);
        } else if cursor.eat("when") {
            trigger.condition = Some(Kept::of(cursor.bracket()?));
        } else if cursor.eat("from") {
            cursor.object_name()?;
        } else {
            let defaults = [
                "for each statement",
                "for statement",
                "not deferrable",
                "initially immediate",
                "referencing",
            ];
            cursor.eat_any(&defaults).ok_or_else(|| cursor.expected("EXECUTE FUNCTION"))?;
        }
    }
    Ok(())
}

fn read_function_call(trigger: &mut TriggerDefinition, mut cursor: Cursor) -> Parsed {
    let call = cursor.eat_any(&["execute function", "execute procedure"]);
    call.ok_or_else(|| cursor.expected("EXECUTE FUNCTION"))?;
    trigger.function = Kept::of(cursor.until(&["("]));
    for mut argument in cursor.bracket()?.items() {
        trigger.arguments.push(match argument.peek() {
            Some(Token::Number(digits, _)) => digits.clone(),
            Some(Token::Word(_)) => argument.name()?,
            _ => argument.string()?,
        });
    }
    // This one does nothing on an UPDATE that sets none of the columns which it reads.
    let name = trigger.function.cursor().object_name()?;
    if name == "tsvector_update_trigger" && trigger.columns.is_empty() {
        trigger.columns = trigger.arguments.iter().skip(2).cloned().collect();
    }
    Ok(())
}
