//! Adds to a program the routines and triggers that it can set off.
//!
//! A write sets off triggers, whose statements write to more tables, which have triggers too. So this goes
//! round until nothing is added.

use std::collections::BTreeSet;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{StatementId, TableId};
use simdb_models::program::{BoundStatement, Program};
use simdb_models::schema::{Table, Trigger, TriggerEvent};
use simdb_models::sql::{Expr, Statement, TableAction};
use sqlparser::tokenizer::Token;

use super::reach::Reach;
use crate::bind::Context;
use crate::catalog::{Access, Instance, TriggerDefinition};
use crate::routine::Library;

/// `resolve` is given each statement of a routine, to say what its DDL does. The flag is whether the script
/// has other catalogs. The result is the statement of the setup that cannot run, if there is one.
pub fn add_routines(
    program: &mut Program,
    library: &mut Library,
    (context, has_other_catalogs): (Context, bool),
    resolve: &mut dyn FnMut(StatementId, &mut BoundStatement),
) -> Option<(StatementId, Diagnostic)> {
    let routines = &context.catalog.routines;
    let (mut handled, mut seen) = (BTreeSet::new(), BTreeSet::new());
    let (mut resolved, mut called) = (program.statements.len(), 0);
    loop {
        for bound in &program.statements[called..] {
            library.bind_calls_in(&bound.statement, context);
            conversions(&bound.statement).for_each(|value| library.bind_calls(value, context));
        }
        called = program.statements.len();
        library.add_to(program);
        for (at, bound) in program.statements.iter_mut().enumerate().skip(resolved) {
            resolve(StatementId(at as u32), bound);
        }
        resolved = program.statements.len();
        if routines.definitions.is_empty() && routines.triggers.is_empty() {
            return None;
        }
        let reach = Reach::of(program, context.named.borrow().clone(), has_other_catalogs);
        // DDL computes a table's defaults and keys in the catalog that it leads to.
        let computed =
            Vec::from_iter(reach.tables().filter(|id| has_other_catalogs && seen.insert(*id)));
        let events = reach.changes().filter_map(|(table, access)| Some((table, event_of(access)?)));
        let new: Vec<_> = events.filter(|change| handled.insert(*change)).collect();
        if new.is_empty() && computed.is_empty() && called == resolved {
            return check_setup_sees_no_later_definition(program, context);
        }
        let expressions = computed.iter().flat_map(|id| context.schema.table(*id).expressions());
        expressions.for_each(|expr| library.bind_calls(expr, context));
        for (table, event) in new {
            add_triggers(program, (table, event), library, context);
        }
    }
}

/// The new values that DDL gives to columns.
fn conversions(statement: &Statement) -> impl Iterator<Item = &Expr> {
    let change = if let Statement::SchemaChange(change) = statement { Some(change) } else { None };
    change.into_iter().flat_map(|change| change.table_actions()).filter_map(|(_, action)| {
        match action {
            TableAction::Convert { value, .. } => Some(value),
            _ => None,
        }
    })
}

fn event_of(access: Access) -> Option<TriggerEvent> {
    match access {
        Access::Read => None,
        Access::Insert => Some(TriggerEvent::Insert),
        Access::Update => Some(TriggerEvent::Update),
        Access::Delete => Some(TriggerEvent::Delete),
        Access::Truncate => Some(TriggerEvent::Truncate),
    }
}

/// Binds the table's triggers for this event, and the functions that its columns and constraints call.
fn add_triggers(
    program: &mut Program,
    (id, event): (TableId, TriggerEvent),
    library: &mut Library,
    context: Context,
) {
    let (catalog, table) = (context.catalog, context.schema.table(id));
    table.expressions().for_each(|expr| library.bind_calls(expr, context));
    for (position, definition) in
        catalog.routines.triggers_on(&table.name, event).filter(|_| table.exists)
    {
        let mut routine = |is_condition| {
            let instance =
                Instance::Trigger { position, event, row: table.row_type(), is_condition };
            let id = catalog.instances.id_of(instance);
            library.bind_routine(id, context);
            id
        };
        program.schema.tables[id.index()].triggers.push(Trigger {
            name: definition.name.clone(),
            event,
            timing: definition.timing,
            for_each_row: definition.for_each_row,
            columns: if event == TriggerEvent::Update {
                watched(table, definition)
            } else {
                Vec::new()
            },
            named_in_new: named_in_new(table, definition),
            condition: definition.condition.as_ref().map(|_| routine(true)),
            routine: routine(false),
            deferral: definition.deferral,
            has_transition_tables: definition.transition_tables.iter().any(Option::is_some),
            created_after: definition.created_after,
        });
    }
}

fn watched(table: &Table, trigger: &TriggerDefinition) -> Vec<simdb_models::id::ColumnId> {
    table.shown_columns().filter(|id| trigger.columns.contains(&table.column(*id).name)).collect()
}

/// Unless the setup is staged, its rows are written with each routine's last body.
fn check_setup_sees_no_later_definition(
    program: &Program,
    context: Context,
) -> Option<(StatementId, Diagnostic)> {
    let definitions = &context.catalog.routines.definitions;
    let latest = definitions.iter().map(|definition| definition.replaced_after).max().unwrap_or(0);
    for (position, &statement) in program.setup.iter().enumerate().take(latest) {
        for id in program.routines_of(statement, position) {
            let name = match context.catalog.instances.get(id) {
                Instance::Call { definition, .. } => definition.name.clone(),
                Instance::Trigger { position, .. } => context.catalog.routines.triggers[position]
                    .function
                    .cursor()
                    .object_name()
                    .unwrap_or_default(),
                Instance::Block => continue,
            };
            if definitions.iter().any(|known| known.name == name && known.replaced_after > position)
            {
                let construct = format!("a setup that runs `{name}` and later replaces it");
                return Some((
                    statement,
                    Diagnostic::unmodelled(program.span(statement), construct),
                ));
            }
        }
    }
    None
}

fn named_in_new(table: &Table, trigger: &TriggerDefinition) -> Vec<simdb_models::id::ColumnId> {
    let tokens = trigger.body.as_ref().map_or(&[][..], |body| &body.tokens);
    let is_word = |token: &Token, wanted: &str| matches!(token, Token::Word(word) if word.value.to_lowercase() == wanted.to_lowercase());
    let is_named = |name: &str| {
        tokens.windows(3).any(|it| {
            it[1].token == Token::Period
                && is_word(&it[0].token, "new")
                && is_word(&it[2].token, name)
        })
    };
    table.shown_columns().filter(|id| is_named(&table.column(*id).name)).collect()
}
