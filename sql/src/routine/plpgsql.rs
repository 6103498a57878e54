//! PL/pgSQL. Source: PostgreSQL, `pl_gram.y`.

use std::sync::Arc;

use simdb_models::id::StatementId;
use simdb_models::routine::{Destination, Handler, Instruction, Label, Reports, StatusVariables};
use simdb_models::routine::{Targets, WrittenAs};
use simdb_models::script::Sql;
use simdb_models::value::Type;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::conditions;
use super::control::{end, expression_until, split_range};
use super::scope::{Instructions, Lowering, Meaning};
use super::statements::{read_into, whole};
use crate::bind::{Locals, Precedence};
use crate::syntax::{Cursor, Grammar, Kept, Parsed, Text, tokenize};

/// Stands for TG_ARGV where that has a subscript, which alone among arrays counts from 0.
pub const TRIGGER_ARGUMENTS: &str = "\0tg_argv";

impl Lowering<'_> {
    pub fn plpgsql_body(&mut self, sql: &Sql) -> Parsed<Instructions> {
        let text = Text::new(sql, self.text.profile);
        let tokens = with_trigger_arguments_renumbered(text, tokenize(sql, text.profile)?);
        let mut cursor = Cursor { text, tokens: &tokens, grammar: Grammar::Statement };
        if cursor.eat("# variable_conflict") {
            let choices = [
                ("use_column", Precedence::Column),
                ("use_variable", Precedence::Variable),
                ("error", Precedence::Neither),
            ];
            self.precedence =
                cursor.choose(&choices).ok_or_else(|| cursor.expected("use_column"))?;
        }
        let found = self.declare_status().found;
        self.declare("found", Meaning::Variable(found));
        let mut body = self.plpgsql_statement(&mut cursor)?;
        cursor.eat(";");
        cursor.expect_end()?;
        if self.result.is_some() && self.outputs.is_empty() && !self.routine.returns_set {
            body.push(
                self.fixed_error(("2F005", ""), "control reached end of function without RETURN"),
            );
        } else {
            body.extend(self.plain_return(cursor)?);
        }
        Ok(body)
    }

    pub fn declare_status(&mut self) -> StatusVariables {
        let (found, row_count) =
            (self.temporary("found", Type::Bool), self.temporary("row_count", Type::BIGINT));
        *self.routine.status.insert(StatusVariables { found, row_count })
    }

    pub fn plpgsql_statement(&mut self, cursor: &mut Cursor) -> Parsed<Instructions> {
        let name = cursor
            .eat("<<")
            .then(|| cursor.name().and_then(|name| cursor.expect(">>").map(|()| name)));
        let name = name.transpose()?;
        if cursor.sees(&["declare", "begin"]) {
            return self.scoped((name, false), |this, label| this.plpgsql_block(cursor, label));
        }
        let Some(keyword) = cursor.eat_any(&["loop", "while", "for", "foreach"]) else {
            let read = self.simple_plpgsql_statement(cursor.until(&[";"]));
            return Ok(self.or_refusal(read));
        };
        if keyword == "loop" {
            return self.plain_loop(cursor, name, (None, "loop"));
        }
        let header = expression_until(cursor, &["loop"]);
        cursor.expect("loop")?;
        if keyword == "while" {
            return self.plain_loop(cursor, name, (Some(header), "loop"));
        }
        self.scoped((name, true), |this, label| {
            let mut query = header;
            if let Ok(into) = read_into(&mut query)
                && query.eat("in execute")
            {
                return this.loop_over_executed(cursor, label, (&into.targets, query));
            }
            let mut checks = Vec::new();
            let rows = this.loop_rows(header, keyword == "foreach", &mut checks);
            let body = this.loop_body(cursor, "loop")?;
            Ok(this.or_refusal(rows.map(|rows| {
                checks.push(Instruction::Loop { label, rows: Some(rows), body });
                checks
            })))
        })
    }

    /// `FOR targets IN EXECUTE …`. The rows' type is that of a text, so the body is read once for each.
    fn loop_over_executed(
        &mut self,
        cursor: &mut Cursor,
        label: Label,
        (targets, query): (&[Cursor], Cursor),
    ) -> Parsed<Instructions> {
        let start = *cursor;
        self.scoped((None, false), |this, _| this.loop_body(cursor, "loop"))?;
        let read = self.execute(query, &|this, statement| {
            let rows = Some((statement, this.targets(targets, statement)?));
            Ok(vec![Instruction::Loop {
                label,
                rows,
                body: this.loop_body(&mut start.clone(), "loop")?,
            }])
        });
        Ok(self.or_refusal(read))
    }

    fn plpgsql_block(&mut self, cursor: &mut Cursor, label: Label) -> Parsed<Instructions> {
        let mut declarations = Vec::new();
        while !cursor.eat("begin") {
            if !cursor.eat("declare") {
                let read = self.plpgsql_declaration(cursor.until(&[";"]));
                declarations.extend(self.or_refusal(read));
                cursor.expect(";")?;
            }
        }
        let (body, mut handlers) = (self.sequence(cursor, &["exception", "end"])?, Vec::new());
        if cursor.eat("exception") {
            let state = Some(self.declare_variable("sqlstate", Type::text(self.server)));
            while cursor.eat("when") {
                let conditions = cursor.separated("or", conditions::read_postgres)?;
                cursor.expect("then")?;
                let (start, may_ask) = (*cursor, asks_for_detail(*cursor));
                let detail =
                    may_ask.then(|| self.declare_variable(DETAIL, Type::text(self.server)));
                let body = self.sequence(cursor, &["when", "end"])?;
                let detail = detail.filter(|_| asks_for_detail(start.up_to(cursor)));
                handlers.push(Handler { conditions, continues: false, state, detail, body });
            }
        }
        end(cursor, "end")?;
        declarations.push(Instruction::Block { label, body, handlers });
        Ok(declarations)
    }

    /// Gives what sets the variable each time that its block is entered.
    fn plpgsql_declaration(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        let name = written.name()?;
        if written.eat("alias for") {
            let value = self.expression(written, WrittenAs::Expression)?;
            let outputs =
                self.library.statement(value).as_data().and_then(|data| data.as_computation());
            let Some([aliased]) = outputs else { return Err(written.expected("a variable")) };
            self.declare(
                &name,
                match aliased.expr.kind {
                    simdb_models::sql::ExprKind::Variable(variable) => Meaning::Variable(variable),
                    _ => Meaning::Constant(aliased.expr.clone()),
                },
            );
            return Ok(Vec::new());
        }
        written.eat_any(&["constant", "no scroll", "scroll"]);
        if let Some(kind) = written.eat_any(&["cursor for", "cursor is", "refcursor"]) {
            let (cursor, query) = (self.temporary(&name, Type::Void), Kept::of(written));
            self.declare(
                &name,
                Meaning::Cursor(cursor, (kind != "refcursor").then_some(query), None),
            );
            return Ok(Vec::new());
        }
        let ty = written.until(&["not null", "default", ":=", "="]);
        let not_null = written.eat("not null");
        let value = written
            .advance()
            .map(|_| self.expression(written, WrittenAs::Assignment))
            .transpose()?;
        if ty.sees(&["record"]) && ty.tokens.len() == 1 {
            self.declare(&name, Meaning::Record(Vec::new()));
            return match value {
                Some(_) => Err(written.unmodelled("a record with a default")),
                None => Ok(Vec::new()),
            };
        }
        let like =
            ty.contains(&["% type"]).then(|| self.target(&mut ty.clone(), &Type::Unknown).ok());
        let ty = match like.flatten() {
            Some(other) => {
                let whole = self.type_of(other.variable);
                other.field.map_or(whole, |field| &whole.fields()[field].ty).clone()
            }
            None => self.context.catalog.declared_type(ty)?,
        };
        let variable = self.declare_variable(&name, ty);
        self.routine.variables[variable.index()].not_null = not_null;
        self.initialize(variable, value, written)
    }

    /// Reads what stands between FOR and LOOP, and gives a query for the loop's rows. What must run before that
    /// query is added to `checks`. Source: `exec_stmt_fori`, `exec_stmt_foreach_a`.
    fn loop_rows(
        &mut self,
        mut header: Cursor,
        is_over_array: bool,
        checks: &mut Instructions,
    ) -> Parsed<(StatementId, Targets)> {
        let start = header;
        let targets = read_into(&mut header)?.targets;
        if !header.eat("in") {
            return Err(start.unmodelled("this kind of loop"));
        }
        let query = if is_over_array {
            header.expect("array")?;
            let error = self.fixed_error(("22004", ""), "FOREACH expression must not be null");
            let array = self.not_null(header, error, checks)?;
            self.bind("SELECT unnest(?)", &[array.cursor()], WrittenAs::Cursor)?
        } else if header
            .sees(&["select", "with", "values", "insert", "update", "delete", "( select"])
            && split_range(header).is_none()
        {
            self.bind("?", &[header], WrittenAs::Cursor)?
        } else {
            let query = self.integer_range(header, checks)?;
            self.declare_variable(&targets[0].clone().name()?, Type::INT);
            query
        };
        let targets = match self.targets(&targets, query)? {
            Targets::Record(record) if is_over_array => self.whole_or_fields(record, query),
            targets => targets,
        };
        Ok((query, targets))
    }

    /// `[REVERSE] low .. high [BY step]`.
    fn integer_range(
        &mut self,
        mut header: Cursor,
        checks: &mut Instructions,
    ) -> Parsed<StatementId> {
        let (start, sign) = (header, if header.eat("reverse") { "-" } else { "" });
        let range = split_range(header.until(&["by"]));
        let (low, high) = range.ok_or_else(|| start.unmodelled("this kind of loop"))?;
        let mut parts = Vec::new();
        for written in
            [low.cursor(), high.cursor()].into_iter().chain(header.eat("by").then_some(header))
        {
            let error = self.fixed_error(("22004", ""), "bound or step of FOR loop cannot be null");
            parts.push(self.not_null(written, error, checks)?);
        }
        let parts = Vec::from_iter(parts.iter().map(Kept::cursor));
        let mut step = "1";
        if let Some(&written) = parts.get(2) {
            let is_bad = self.bind("SELECT ?::int <= 0", &[written], WrittenAs::Expression)?;
            let error =
                self.fixed_error(("22023", ""), "BY value of FOR loop must be greater than zero");
            checks.push(Instruction::If {
                branches: vec![(is_bad, vec![error])],
                otherwise: Vec::new(),
            });
            step = "?";
        }
        let template = format!("SELECT generate_series(?::int, ?::int, {sign}({step})::int)");
        self.bind(&template, &parts, WrittenAs::Cursor)
    }

    fn simple_plpgsql_statement(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        let mut value = written;
        let target = value.until(&[":=", "="]);
        let is_variable = target
            .clone()
            .name()
            .is_ok_and(|name| self.meaning(&name).is_some() || self.label(Some(&name)).is_some());
        let after_name = Cursor { tokens: written.tokens.get(1..).unwrap_or_default(), ..written };
        if is_variable && after_name.sees(&[":=", "=", ".", "["]) && value.advance().is_some() {
            return self.assignment(target, value);
        }
        if let Some(read) = self.cursor_statement(written) {
            return read;
        }
        let keywords = [
            "null",
            "return next",
            "return query",
            "return",
            "raise",
            "assert",
            "perform",
            "execute",
            "call",
            "exit",
            "continue",
            "get diagnostics",
            "get current diagnostics",
            "get stacked diagnostics",
        ];
        match written.eat_any(&keywords) {
            None => self.sql_statement(written, WrittenAs::Statement),
            Some("null") => Ok(Vec::new()),
            Some("return") if written.is_empty() => self.plain_return(written),
            Some("return") => self.return_value(written),
            Some(kind @ ("return next" | "return query")) => {
                self.return_more(written, kind == "return query")
            }
            Some("raise") => self.raise(written),
            Some("assert") => self.assert(written),
            Some("perform") => {
                let statement = self.bind("SELECT ?", &[written], WrittenAs::Statement)?;
                Ok(vec![Instruction::Run {
                    statement,
                    destination: Destination::Nowhere,
                    reports: Reports::Found,
                }])
            }
            Some("execute") => self.execute(written, &|_, statement| {
                let (destination, reports) = (Destination::Nowhere, Reports::RowCount);
                Ok(vec![Instruction::Run { statement, destination, reports }])
            }),
            Some("call") => Ok(self.call(written, false)?.0),
            Some("exit") => self.jump(written, Instruction::Leave),
            Some("continue") => self.jump(written, Instruction::Continue),
            Some("get stacked diagnostics") => self.get_stacked_diagnostics(written),
            Some(_) => self.get_diagnostics(written),
        }
    }

    /// Puts the OUT parameters together as the result.
    fn result_from_outputs(&mut self, at: Cursor) -> Parsed<Instructions> {
        let Some(result) = self.result.filter(|_| !self.outputs.is_empty()) else {
            return Ok(Vec::new());
        };
        let values = self.outputs.iter().map(|output| self.value_of(*output)).collect();
        let statement = self.bind_values(values, at.span())?;
        let targets = if self.outputs.len() == 1 { whole(result) } else { Targets::Record(result) };
        Ok(vec![self.store(statement, targets)])
    }

    fn plain_return(&mut self, at: Cursor) -> Parsed<Instructions> {
        let mut body =
            if self.routine.returns_set { Vec::new() } else { self.result_from_outputs(at)? };
        body.push(Instruction::Return(self.result));
        Ok(body)
    }

    /// RETURN NEXT and RETURN QUERY.
    fn return_more(&mut self, mut written: Cursor, is_query: bool) -> Parsed<Instructions> {
        let result = self.result.filter(|_| self.routine.returns_set);
        let result = result.ok_or_else(|| written.error("this function returns no set"))?;
        if is_query && written.eat("execute") {
            return self.execute(written, &|this, statement| Ok(this.return_rows(statement)));
        }
        if is_query {
            let statement = self.bind("?", &[written], WrittenAs::Statement)?;
            return Ok(self.return_rows(statement));
        }
        let mut body = self.result_from_outputs(written)?;
        if !written.is_empty() {
            let value = self.expression(written, WrittenAs::Expression)?;
            body.push(self.store(value, whole(result)));
        }
        body.push(Instruction::ReturnNext(result));
        Ok(body)
    }

    /// The columns must have the very types that the function declares. Source: `build_attrmap_by_position`.
    fn return_rows(&mut self, statement: StatementId) -> Instructions {
        let result = self.result.expect("a function that returns a set has a result");
        let wanted = match self.type_of(result) {
            Type::Record(record) => record.fields.iter().map(|field| &field.ty).collect(),
            other => vec![other],
        };
        let columns = self.columns(statement);
        let fits = columns.len() == wanted.len()
            && columns.iter().zip(&wanted).all(|(column, ty)| {
                column.ty.unlimited().to_string() == ty.unlimited().to_string()
            });
        if !fits && !columns.is_empty() {
            return vec![self.fixed_error(
                ("42804", ""),
                "structure of query does not match function result type",
            )];
        }
        let destination = Destination::Results(self.whole_or_fields(result, statement), result);
        vec![Instruction::Run { statement, destination, reports: Reports::Found }]
    }

    /// `EXECUTE text [INTO targets] [USING values]`. The statement can name only those values. Without INTO,
    /// `run` says what becomes of it.
    fn execute(
        &mut self,
        mut written: Cursor,
        run: &dyn Fn(&mut Self, StatementId) -> Parsed<Instructions>,
    ) -> Parsed<Instructions> {
        let (whole_statement, expression) = (written.span(), written.until(&["into", "using"]));
        let text = self.expression(expression, WrittenAs::Expression)?;
        let (mut body, mut into, mut locals) = (Vec::new(), None, Locals::default());
        locals.tables = self.transition_tables.clone();
        while !written.is_empty() {
            if written.eat("into") {
                into = Some(written);
                read_into(&mut written)?;
                continue;
            }
            written.expect("using")?;
            for value in written.until(&["into"]).items() {
                let value = self.expression(value, WrittenAs::Expression)?;
                let variable = self.temporary("USING", self.value_type(value));
                locals.parameters.push(self.value_of(variable));
                body.push(self.store(value, whole(variable)));
            }
        }
        let mut known: Vec<(Arc<str>, Instructions)> = Vec::new();
        for sql in self.library.dynamic_sql.texts_at(&expression.span()) {
            let dynamic =
                Sql { text: sql.to_string(), span: whole_statement.clone(), variables: Vec::new() };
            let read = tokenize(&dynamic, self.text.profile).and_then(|tokens| {
                let cursor = Cursor {
                    text: Text::new(&dynamic, self.text.profile),
                    tokens: &tokens,
                    ..written
                };
                let statement = self.bind_with(
                    &locals,
                    (cursor, whole_statement.clone()),
                    WrittenAs::Statement,
                )?;
                match into {
                    Some(mut into) => {
                        self.run_into(statement, read_into(&mut into)?, Reports::RowCount)
                    }
                    None => run(self, statement),
                }
            });
            known.push((sql, self.or_refusal(read)));
        }
        body.push(Instruction::Execute { text, known });
        Ok(body)
    }

    fn get_diagnostics(&mut self, written: Cursor) -> Parsed<Instructions> {
        let mut body = Vec::new();
        for mut item in written.items() {
            let target = self.target(&mut item, &Type::BIGINT)?;
            let is_count = item.eat_any(&["= row_count", ":= row_count"]).is_some();
            let status = self.routine.status.filter(|_| is_count);
            let status = status.ok_or_else(|| item.unmodelled("this item of GET DIAGNOSTICS"))?;
            let count = self.bind_values(vec![self.value_of(status.row_count)], written.span())?;
            body.push(self.store(count, Targets::Each(vec![target])));
        }
        Ok(body)
    }

    fn get_stacked_diagnostics(&mut self, written: Cursor) -> Parsed<Instructions> {
        let mut body = Vec::new();
        for mut item in written.items() {
            let target = self.target(&mut item, &Type::text(self.server))?;
            item.eat_any(&["=", ":="]);
            let name =
                item.choose(&[("returned_sqlstate", "sqlstate"), ("pg_exception_detail", DETAIL)]);
            let Some(Meaning::Variable(source)) = name.and_then(|name| self.meaning(name).cloned())
            else {
                return Err(written.unmodelled("this item of GET STACKED DIAGNOSTICS"));
            };
            let value = self.bind_values(vec![self.value_of(source)], written.span())?;
            body.push(self.store(value, Targets::Each(vec![target])));
        }
        Ok(body)
    }
}

/// The variable that holds PG_EXCEPTION_DETAIL. No user can have written this name.
const DETAIL: &str = "\0detail";

fn asks_for_detail(mut cursor: Cursor) -> bool {
    while !cursor.sees(&["pg_exception_detail"]) && cursor.advance().is_some() {}
    !cursor.is_empty()
}

/// Turns each `TG_ARGV[n]` into a subscript that counts from 1.
fn with_trigger_arguments_renumbered(text: Text, tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut cursor = Cursor { text, tokens: &tokens, grammar: Grammar::Statement };
    let mut renumbered = Vec::new();
    while let Some(next) = cursor.tokens.first() {
        if cursor.eat("tg_argv [") {
            let name =
                [TokenWithSpan::new(Token::make_word(TRIGGER_ARGUMENTS, Some('"')), next.span)];
            renumbered.extend(Kept::spliced(text, "?[1 +", &[&name]).tokens);
        } else {
            renumbered.push(next.clone());
            cursor.advance();
        }
    }
    renumbered
}
