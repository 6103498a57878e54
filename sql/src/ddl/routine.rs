//! CREATE, ALTER and DROP of functions and procedures.

use std::sync::Arc;

use simdb_models::script::Sql;
use simdb_models::sql::Volatility;
use sqlparser::tokenizer::Token;

use super::Definitions;
use crate::catalog::{Body, Parameter, RoutineDefinition, TypeName};
use crate::syntax::{Cursor, Grammar, Kept, Parsed, tokenize};

/// The words that can follow the result's type on PostgreSQL.
#[rustfmt::skip]
const OPTIONS: [&str; 23] = [
    "as", "language", "immutable", "stable", "volatile", "strict", "called on", "returns null",
    "security", "external", "leakproof", "not leakproof", "parallel", "cost", "rows", "support", "set",
    "reset", "window", "transform", "return", "begin atomic", ";",
];

const VOLATILITIES: [(&str, Volatility); 3] = [
    ("immutable", Volatility::Immutable),
    ("stable", Volatility::Stable),
    ("volatile", Volatility::Volatile),
];

/// What MySQL and MariaDB take before a body, and that changes nothing here.
#[rustfmt::skip]
const INERT_CHARACTERISTICS: [&str; 8] = [
    "language sql", "not deterministic", "contains sql", "no sql", "reads sql data",
    "modifies sql data", "sql security definer", "sql security invoker",
];

/// Settings that a function may set for itself with no effect on what it does.
const INERT_SETTINGS: [&str; 5] =
    ["client_min_messages", "work_mem", "jit", "check_function_bodies", "application_name"];

impl Definitions {
    /// Reads what follows CREATE FUNCTION or CREATE PROCEDURE.
    pub(super) fn create_routine(&mut self, mut cursor: Cursor, is_procedure: bool) -> Parsed {
        let may_exist = cursor.eat("if not exists");
        let start = cursor;
        let name = routine_name(&mut cursor)?;
        let unread = start.up_to(&cursor).unmodelled(format!("the declaration of `{name}`"));
        let mut routine = RoutineDefinition {
            name,
            is_procedure,
            parameters: Vec::new(),
            returns: None,
            returns_set: false,
            volatility: Volatility::Volatile,
            is_strict: false,
            body: Body::Unmodelled(unread),
            replaced_after: 0,
        };
        // As with a table, what cannot be read stops only a scenario that calls it.
        if let Err(error) = read_declaration(&mut routine, cursor) {
            routine.body = Body::Unmodelled(error);
        }
        let server = self.server;
        let known = self.routines.definitions.iter().position(|known| {
            (&known.name, known.is_procedure) == (&routine.name, is_procedure)
                && (!server.is_postgres() || signature(known) == signature(&routine))
        });
        match known {
            Some(_) if may_exist => {}
            Some(position) => {
                routine.replaced_after = self.row_statements;
                self.routines.definitions[position] = Arc::new(routine);
            }
            None => {
                let was_dropped = self.dropped_routines.contains(&routine.name);
                routine.replaced_after = if was_dropped { self.row_statements } else { 0 };
                self.routines.definitions.push(Arc::new(routine));
            }
        }
        Ok(())
    }

    pub(super) fn alter_routine(&mut self, mut cursor: Cursor) -> Parsed {
        let whole = cursor;
        for position in self.routines_meant(&mut cursor)? {
            let (mut rest, postgres) = (cursor, self.server.is_postgres());
            let routine = Arc::make_mut(&mut self.routines.definitions[position]);
            if rest.eat("rename to") {
                let schema = routine.name.rfind('.').map_or("", |dot| &routine.name[..=dot]);
                let own = rest.name()?;
                let new = format!("{schema}{own}");
                let old = std::mem::replace(&mut routine.name, new);
                // A trigger keeps its function, whatever that is called.
                let functions = self.routines.triggers.iter_mut().map(|it| &mut it.function);
                for function in functions.filter(|_| routine.parameters.is_empty()) {
                    if function.cursor().object_name().is_ok_and(|name| name == old)
                        && let Some(last) = function.tokens.last_mut()
                    {
                        last.token = Token::make_word(&own, Some('"'));
                    }
                }
            } else if postgres
                && !rest.sees(&["owner to"])
                && read_options(routine, rest, &mut None).is_err()
            {
                let construct = format!("this change to `{}`", routine.name);
                routine.body = Body::Unmodelled(whole.unmodelled(construct));
            }
        }
        Ok(())
    }

    pub(super) fn drop_routines(&mut self, mut cursor: Cursor) -> Parsed {
        cursor.eat("if exists");
        let cascades = cursor.contains(&["cascade"]);
        for mut item in cursor.items() {
            for position in self.routines_meant(&mut item)?.into_iter().rev() {
                self.drop_routine(position, cascades);
            }
        }
        Ok(())
    }

    pub(super) fn drop_routine(&mut self, position: usize, with_triggers: bool) {
        let name = self.routines.definitions.remove(position).name.clone();
        let calls_it = |function: &Kept| function.cursor().object_name().is_ok_and(|it| it == name);
        self.routines.triggers.retain(|trigger| !(with_triggers && calls_it(&trigger.function)));
        self.dropped_routines.push(name);
    }

    /// Reads a name and perhaps the parameters, and gives the positions of the routines that have them.
    fn routines_meant(&self, cursor: &mut Cursor) -> Parsed<Vec<usize>> {
        let name = routine_name(cursor)?;
        let listed = cursor.sees(&["("]).then(|| read_parameters(cursor)).transpose()?;
        let all = self.routines.definitions.iter().enumerate();
        let named: Vec<_> = all.filter(|(_, known)| known.name == name).collect();
        let is_meant = |known: &RoutineDefinition| {
            named.len() == 1
                && listed
                    .as_ref()
                    .is_none_or(|listed| types(listed).len() == signature(known).len())
                || listed.as_ref().is_none_or(|listed| types(listed) == signature(known))
        };
        Ok(named.iter().filter(|(_, known)| is_meant(known)).map(|(at, _)| *at).collect())
    }
}

/// On MySQL and MariaDB the letter case of a routine's name does not count.
fn routine_name(cursor: &mut Cursor) -> Parsed<String> {
    let name = cursor.object_name()?;
    Ok(if cursor.server().is_postgres() { name } else { name.to_lowercase() })
}

/// What tells a PostgreSQL routine from others of its name.
fn signature(routine: &RoutineDefinition) -> Vec<String> {
    types(&routine.parameters)
}

fn types(parameters: &[Parameter]) -> Vec<String> {
    let name = |parameter: &Parameter| {
        let mut cursor = parameter.ty.cursor();
        let suffix = if cursor.contains(&["["]) { "[]" } else { "" };
        let name = TypeName::parse(&mut cursor).map(|ty| ty.name).unwrap_or_default();
        let name = match name.as_str() {
            "int" | "int4" => "integer",
            "int8" => "bigint",
            "int2" => "smallint",
            "bool" => "boolean",
            "decimal" => "numeric",
            "float" | "float8" => "double",
            "float4" => "real",
            "char" | "bpchar" => "character",
            other => other,
        };
        format!("{name}{suffix}")
    };
    parameters.iter().filter(|parameter| parameter.is_input).map(name).collect()
}

fn read_declaration(routine: &mut RoutineDefinition, mut cursor: Cursor) -> Parsed {
    routine.parameters = read_parameters(&mut cursor)?;
    if !cursor.server().is_postgres() {
        return read_stored_program(routine, cursor);
    }
    if cursor.eat("returns table") {
        let columns = read_parameters(&mut cursor)?.into_iter();
        let as_output = |column| Parameter { is_input: false, is_output: true, ..column };
        routine.parameters.extend(columns.map(as_output));
        routine.returns_set = true;
    } else if !cursor.sees(&["returns null"]) && cursor.eat("returns") {
        routine.returns_set = cursor.eat("setof");
        routine.returns = Some(Kept::of(cursor.until(&OPTIONS)));
    }
    let mut source = Some(Source::default());
    read_options(routine, cursor, &mut source)?;
    let Source { language, text, statements } = source.unwrap_or_default();
    routine.body = match (language.as_str(), text, statements) {
        (_, _, Some(statements)) => Body::Sql(statements),
        ("plpgsql", Some(sql), _) => Body::Plpgsql(sql),
        ("sql", Some(sql), _) => {
            let (profile, grammar) = (cursor.text.profile, Grammar::Statement);
            let (text, tokens) =
                (crate::syntax::Text::new(&sql, profile), tokenize(&sql, profile)?);
            Body::Sql(Kept::of(Cursor { text, tokens: &tokens, grammar }))
        }
        _ => return Err(cursor.unmodelled(format!("a function in the language `{language}`"))),
    };
    Ok(())
}

fn read_parameters(cursor: &mut Cursor) -> Parsed<Vec<Parameter>> {
    cursor.bracket()?.items().into_iter().map(read_parameter).collect()
}

fn read_parameter(mut cursor: Cursor) -> Parsed<Parameter> {
    const MODES: [(&str, (bool, bool)); 4] = [
        ("inout", (true, true)),
        ("in out", (true, true)),
        ("in", (true, false)),
        ("out", (false, true)),
    ];
    if cursor.contains(&["variadic"]) {
        return Err(cursor.unmodelled("VARIADIC parameters"));
    }
    let mode = cursor.choose(&MODES);
    let mut declared = cursor.until(&["default", "="]);
    // It has a name unless all of it reads as a type.
    let mut after_type = declared;
    let is_type = TypeName::parse(&mut after_type).is_ok()
        && (after_type.is_empty() || after_type.sees(&["%"]))
        && cursor.server().is_postgres();
    let name = if is_type { String::new() } else { declared.name()? };
    let (is_input, is_output) = mode.or_else(|| declared.choose(&MODES)).unwrap_or((true, false));
    let default = cursor.advance().map(|_| Kept::of(cursor));
    Ok(Parameter { name, is_input, is_output, ty: Kept::of(declared), default })
}

/// Where a PostgreSQL routine's body is.
#[derive(Default)]
struct Source {
    language: String,
    /// The string after AS.
    text: Option<Sql>,
    /// The standard's forms, RETURN and BEGIN ATOMIC.
    statements: Option<Kept>,
}

/// Reads PostgreSQL's options, which come in any order. ALTER has no `source`.
fn read_options(
    routine: &mut RoutineDefinition,
    mut cursor: Cursor,
    source: &mut Option<Source>,
) -> Parsed {
    while !cursor.is_empty() {
        let start = cursor;
        if let Some(volatility) = cursor.choose(&VOLATILITIES) {
            routine.volatility = volatility;
        } else if cursor.eat_any(&["strict", "returns null on null input"]).is_some() {
            routine.is_strict = true;
        } else if cursor.eat("called on null input") {
            routine.is_strict = false;
        } else if cursor.eat("set") {
            check_setting(cursor.until(&OPTIONS))?;
        } else if cursor
            .eat_any(&[
                "security",
                "external",
                "leakproof",
                "not leakproof",
                "parallel",
                "cost",
                "rows",
                "support",
                ";",
            ])
            .is_some()
        {
            cursor.until(&OPTIONS);
        } else if let Some(source) = source {
            match cursor.eat_any(&["language", "as", "return", "begin atomic"]) {
                Some("language") => source.language = cursor.setting()?,
                Some("as") => {
                    source.text = Some(cursor.quoted_code()?);
                    // A function in C names its library and then its symbol.
                    cursor.until(&OPTIONS);
                }
                Some("return") => {
                    source.statements =
                        Some(Kept::spliced(cursor.text, "SELECT ?", &[cursor.tokens]));
                    return Ok(());
                }
                Some(_) => {
                    let end =
                        cursor.tokens.iter().rposition(|token| token.token != Token::SemiColon);
                    let tokens = &cursor.tokens[..end.unwrap_or(0)];
                    source.statements = Some(Kept::spliced(cursor.text, "?", &[tokens]));
                    return Ok(());
                }
                None => return Err(start.unmodelled("this option of a function")),
            }
        } else {
            return Err(start.unmodelled("this option of a function"));
        }
    }
    Ok(())
}

/// A function's own `search_path` changes nothing if names with no schema still mean those in `public`.
fn check_setting(mut setting: Cursor) -> Parsed {
    let (whole, name) = (setting, setting.name()?);
    setting.eat_any(&["to", "="]);
    let is_default = |mut schema: Cursor| {
        let path = schema.setting().unwrap_or_default();
        path.split(',')
            .all(|name| matches!(name.trim(), "" | "public" | "pg_catalog" | "pg_temp" | "$user"))
    };
    let keeps_names = name == "search_path"
        && (setting.sees(&["from current"]) || setting.items().into_iter().all(is_default));
    if keeps_names || INERT_SETTINGS.contains(&name.as_str()) {
        return Ok(());
    }
    Err(whole.unmodelled(format!("a function that sets `{name}` for itself")))
}

fn read_stored_program(routine: &mut RoutineDefinition, mut cursor: Cursor) -> Parsed {
    if cursor.eat("returns") {
        let start = cursor;
        TypeName::parse(&mut cursor)?;
        routine.returns = Some(Kept::of(start.up_to(&cursor)));
    }
    loop {
        if cursor.eat("deterministic") {
            routine.volatility = Volatility::Immutable;
        } else if cursor.eat("comment") {
            cursor.string()?;
        } else if cursor.eat_any(&INERT_CHARACTERISTICS).is_none() {
            routine.body = Body::Stored(Kept::of(Cursor { grammar: Grammar::Statement, ..cursor }));
            return Ok(());
        }
    }
}
