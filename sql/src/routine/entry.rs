//! The three ways into a routine: a call, a trigger, and a step such as CALL or DO.

use simdb_models::id::RoutineId;
use simdb_models::routine::{Destination, Instruction, Reports, Routine, WrittenAs};
use simdb_models::schema::{Timing, TriggerEvent};
use simdb_models::script::Sql;
use simdb_models::sql::{Expr, Output};
use simdb_models::value::{Type, Value};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::scope::{Instructions, Lowering, Meaning};
use super::{Library, built_in};
use crate::bind::Context;
use crate::catalog::{Body, Instance, RoutineDefinition, TriggerDefinition};
use crate::syntax::{Cursor, Kept, Parsed, Text};

/// A quick test that spares most statements a second pass of the tokenizer.
pub fn may_be_block(text: &str) -> bool {
    let has = |word: &[u8]| {
        text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word))
    };
    has(b"call") || has(b"do") || has(b"atomic") || text.contains('@')
}

pub fn is_block(cursor: Cursor) -> bool {
    if cursor.server().is_postgres() {
        return cursor.sees(&["call", "do"]);
    }
    cursor.sees(&["call", "begin not atomic"])
        || cursor.sees(&["select", "with"]) && cursor.contains(&["into"])
}

pub fn bind_instance(library: &mut Library, context: Context, id: RoutineId) -> Routine {
    let catalog = context.catalog;
    match catalog.instances.get(id) {
        Instance::Call { definition, parameters, returns } => {
            let text = text_of(&definition.body, context);
            Lowering::new(library, context, id, text).called(&definition, parameters, returns)
        }
        Instance::Trigger { position, event, row, is_condition } => {
            let trigger = &catalog.routines.triggers[position];
            let mut lowering = Lowering::new(library, context, id, trigger.function.cursor().text);
            lowering.declare_trigger_data(trigger, event, row);
            let body = match &trigger.condition {
                Some(condition) if is_condition => lowering.trigger_condition(condition),
                _ => lowering.trigger_body(trigger),
            };
            Routine {
                body: lowering.or_refusal(body),
                is_trigger: !is_condition,
                ..lowering.routine
            }
        }
        Instance::Block => unreachable!("a block is bound with its step"),
    }
}

fn text_of<'b>(body: &'b Body, context: Context) -> Text<'b> {
    match body {
        Body::Plpgsql(sql) => Text::new(sql, context.catalog.profile),
        Body::Sql(tokens) | Body::Stored(tokens) => tokens.cursor().text,
        Body::Unmodelled(_) => unreachable!("a call of it is refused"),
    }
}

impl Lowering<'_> {
    fn called(
        mut self,
        definition: &RoutineDefinition,
        types: Vec<Type>,
        returns: Type,
    ) -> Routine {
        self.describe(definition);
        // The arguments go into the first variables, so OUT parameters come after those that are passed.
        let (passed, others): (Vec<_>, Vec<_>) = definition
            .parameters
            .iter()
            .zip(types)
            .enumerate()
            .partition(|(_, (parameter, _))| definition.takes(parameter));
        let mut declared = Vec::new();
        for (position, (parameter, ty)) in passed.into_iter().chain(others) {
            declared.push((position, parameter, self.declare_variable(&parameter.name, ty)));
        }
        declared.sort_by_key(|(position, ..)| *position);
        let is_sql = matches!(definition.body, Body::Sql(_));
        for (_, parameter, variable) in declared {
            if !is_sql || parameter.is_input {
                self.parameters.push(self.value_of(variable));
            }
            self.outputs.extend(parameter.is_output.then_some(variable));
        }
        let has_result = returns != Type::Void && (is_sql || !definition.is_procedure);
        self.result = has_result.then(|| self.temporary("result", returns.clone()));
        self.routine.gives_void = returns == Type::Void;
        let body = self.body(&definition.body);
        Routine { body: self.or_refusal(body), ..self.routine }
    }

    fn describe(&mut self, definition: &RoutineDefinition) {
        self.routine.title = definition.title();
        self.is_procedure = definition.is_procedure;
        self.routine.volatility = definition.volatility;
        self.routine.is_strict = definition.is_strict;
        self.routine.returns_set = definition.returns_set;
        if self.server.is_postgres() {
            self.name_outermost_scope(&definition.name);
        }
    }

    fn body(&mut self, body: &Body) -> Parsed<Instructions> {
        match body {
            Body::Plpgsql(sql) => self.plpgsql_body(sql),
            Body::Sql(statements) => Ok(self.sql_body(statements.cursor())),
            Body::Stored(statement) => self.stored_body(statement.cursor()),
            Body::Unmodelled(why) => Err(why.clone()),
        }
    }

    /// The first four variables are the arguments that every trigger gets.
    fn declare_trigger_data(
        &mut self,
        trigger: &TriggerDefinition,
        event: TriggerEvent,
        row: Type,
    ) {
        self.routine.title = format!("trigger `{}`", trigger.name);
        let new = self.declare_variable("new", row.clone());
        self.declare_variable("old", row.clone());
        for name in &trigger.transition_tables {
            let rows = self.temporary("transition table", Type::Array(row.clone().into()));
            let expr = self.value_of(rows);
            self.transition_tables.extend(name.clone().map(|name| Output { name, expr }));
        }
        if !self.server.is_postgres() {
            self.outputs.push(new);
            return;
        }
        self.result = Some(self.temporary("result", row));
        let (schema, table) = trigger.table.split_once('.').unwrap_or(("public", &trigger.table));
        let timing = match trigger.timing {
            Timing::Before => "BEFORE",
            Timing::After => "AFTER",
            Timing::Instead => "INSTEAD OF",
        };
        let text = Type::text(self.server);
        for (name, value) in [
            ("tg_name", trigger.name.as_str()),
            ("tg_when", timing),
            ("tg_level", if trigger.for_each_row { "ROW" } else { "STATEMENT" }),
            ("tg_op", &format!("{event:?}").to_uppercase()),
            ("tg_table_name", table),
            ("tg_relname", table),
            ("tg_table_schema", schema),
        ] {
            self.declare(name, Meaning::Constant(Expr::literal(Value::text(value), text.clone())));
        }
        let count = Expr::literal(Value::Int(trigger.arguments.len() as i64), Type::INT);
        self.declare("tg_nargs", Meaning::Constant(count));
        let arguments =
            Value::Array(trigger.arguments.iter().map(|word| Value::text(&**word)).collect());
        let arguments = Expr::literal(arguments, Type::Array(text.into()));
        self.declare(super::plpgsql::TRIGGER_ARGUMENTS, Meaning::Constant(arguments));
    }

    fn trigger_condition(&mut self, condition: &Kept) -> Parsed<Instructions> {
        // Here `OLD.*` can only mean the whole row.
        let mut whole_rows = condition.clone();
        let is_star = |pair: &[TokenWithSpan]| {
            (&pair[0].token, &pair[1].token) == (&Token::Period, &Token::Mul)
        };
        while let Some(at) = whole_rows.tokens.windows(2).position(is_star) {
            whole_rows.tokens.drain(at..at + 2);
        }
        self.result = Some(self.temporary("result", Type::Bool));
        self.return_value(whole_rows.cursor())
    }

    fn trigger_body(&mut self, trigger: &TriggerDefinition) -> Parsed<Instructions> {
        if let Some(body) = &trigger.body {
            let mut body = self.stored_body(body.cursor())?;
            body.push(Instruction::Return(self.outputs.first().copied()));
            return Ok(body);
        }
        let name = trigger.function.cursor().object_name()?;
        let mut named = self.context.catalog.routines.named(&name, false);
        let Some(definition) = named.find(|definition| definition.parameters.is_empty()) else {
            let function = trigger.function.cursor();
            let unknown = || function.unmodelled(format!("the trigger function `{name}`"));
            let text = built_in::body(&name, trigger).ok_or_else(unknown)?;
            return self.plpgsql_body(&Sql { text, span: function.span(), variables: Vec::new() });
        };
        let title = std::mem::take(&mut self.routine.title);
        self.describe(definition);
        self.routine.title = title;
        self.body(&definition.body)
    }

    /// CALL, DO, BEGIN NOT ATOMIC, or SELECT … INTO user variables.
    pub fn block_step(mut self, mut cursor: Cursor) -> Parsed<Routine> {
        for types in self.context.variables {
            self.temporary("a client's variable", types.first().cloned().unwrap_or(Type::Unknown));
        }
        let body = if cursor.eat("call") {
            self.routine.title = "the CALL".to_owned();
            let (mut body, outputs) = self.call(cursor.until(&[";"]), true)?;
            if !outputs.is_empty() {
                let values = outputs.into_iter().map(|output| self.value_of(output)).collect();
                let statement = self.bind_values(values, cursor.text.statement.clone())?;
                body.push(Instruction::Run {
                    statement,
                    destination: Destination::Client,
                    reports: Reports::Nothing,
                });
            }
            body
        } else if cursor.eat("do") {
            self.routine.title = "the DO block".to_owned();
            self.do_block(cursor)?
        } else if cursor.sees(&["begin"]) {
            self.routine.title = "the block".to_owned();
            self.stored_body(cursor)?
        } else {
            self.routine.title = "the SELECT".to_owned();
            self.sql_statement(cursor.until(&[";"]), WrittenAs::Statement)?
        };
        Ok(Routine { body, ..self.routine })
    }

    fn do_block(&mut self, mut cursor: Cursor) -> Parsed<Instructions> {
        let language = |cursor: &mut Cursor| match cursor
            .eat("language")
            .then(|| cursor.setting())
            .transpose()?
        {
            Some(other) if other != "plpgsql" => {
                Err(cursor.unmodelled(format!("the language `{other}`")))
            }
            _ => Ok(()),
        };
        language(&mut cursor)?;
        let code = cursor.quoted_code()?;
        language(&mut cursor)?;
        cursor.eat(";");
        cursor.expect_end()?;
        self.plpgsql_body(&code)
    }
}
