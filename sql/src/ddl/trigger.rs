//! CREATE TRIGGER, and the statements that drop, rename and switch triggers.

use simdb_models::schema::{Deferral, Timing, TriggerEvent};
use simdb_models::sort;
use sqlparser::tokenizer::Token;

use super::Definitions;
use crate::catalog::{Access, TriggerDefinition};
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
    pub(super) fn create_trigger(&mut self, mut cursor: Cursor) -> Parsed {
        let may_exist = cursor.eat("if not exists");
        let start = cursor;
        let name = cursor.object_name()?;
        let timing = cursor.choose(&TIMINGS).ok_or_else(|| cursor.expected("BEFORE or AFTER"))?;
        let (events, columns) = read_events(&mut cursor)?;
        cursor.expect("on")?;
        let table = cursor.object_name()?;
        if !self.views.contains_key(&table) {
            self.editor(&table, &start)?;
        }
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
        let is_it =
            |known: &TriggerDefinition| known.name == trigger.name && known.table == trigger.table;
        if may_exist && self.routines.triggers.iter().any(is_it) {
            return Ok(());
        }
        self.drop_trigger(&trigger.name, Some(&trigger.table), start)?;
        if self.server.is_postgres() {
            read_function_call(&mut trigger, cursor)?;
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

    /// On MySQL and MariaDB a trigger's name is enough to find it.
    pub(super) fn drop_trigger(&mut self, name: &str, table: Option<&str>, at: Cursor) -> Parsed {
        let is_it = |known: &TriggerDefinition| {
            known.name == name && table.is_none_or(|table| known.table == table)
        };
        if let Some(position) = self.routines.triggers.iter().position(is_it) {
            let trigger = self.routines.triggers.remove(position);
            self.note_trigger_gone(&trigger, at)?;
        }
        Ok(())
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
        let only = action.eat_any(&["all", "user"]).is_none().then(|| action.name()).transpose()?;
        for position in 0..self.routines.triggers.len() {
            let trigger = self.routines.triggers[position].clone();
            let is_meant =
                trigger.table == table && only.as_ref().is_none_or(|only| *only == trigger.name);
            if is_meant && trigger.is_enabled != enables {
                self.note_trigger_gone(&trigger, start)?;
                let created_after = self.row_statements;
                self.routines.triggers[position] =
                    TriggerDefinition { is_enabled: enables, created_after, ..trigger };
            }
        }
        Ok(true)
    }

    /// The setup's rows are written once all of its DDL is applied, so a trigger that they set off must
    /// still be there.
    fn note_trigger_gone(&mut self, trigger: &TriggerDefinition, at: Cursor) -> Parsed {
        let may_have_fired = trigger.is_enabled && trigger.created_after < self.row_statements;
        if may_have_fired && self.tables.get(&trigger.table).is_some_and(|table| table.has_rows) {
            let refusal =
                at.unmodelled("a setup that takes a trigger away after it may have fired");
            self.editor(&trigger.table, &at)?.table.refuse_named(None, &[Access::Read], refusal);
        }
        Ok(())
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
