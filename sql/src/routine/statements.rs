//! The SQL in a routine, and the ways in which its results reach variables.

use simdb_models::id::{StatementId, VariableId};
use simdb_models::routine::{
    Destination, Instruction, Reports, RowsExpected, Target, Targets, WrittenAs,
};
use simdb_models::sql::Statement;
use simdb_models::value::Type;
use sqlparser::tokenizer::Token;

use super::scope::{Instructions, Lowering, Meaning};
use crate::bind::{BindError, Context, bind_procedure_call};
use crate::syntax::{Cursor, Kept, Parsed};

/// An INTO clause that has been taken out of its statement.
pub struct Into<'c> {
    pub is_strict: bool,
    pub targets: Vec<Cursor<'c>>,
}

/// Reads what follows INTO.
pub fn read_into<'c>(cursor: &mut Cursor<'c>) -> Parsed<Into<'c>> {
    let is_strict = cursor.server().is_postgres() && cursor.eat("strict");
    let target = |cursor: &mut Cursor<'c>| {
        let start = *cursor;
        cursor.dotted_idents().map(|_| start.up_to(cursor))
    };
    Ok(Into { is_strict, targets: cursor.separated(",", target)? })
}

/// Like PL/pgSQL, it takes any INTO for the clause but that of INSERT and MERGE.
fn split_into<'c>(written: Cursor<'c>) -> Parsed<(Kept, Option<Into<'c>>)> {
    let mut cursor = written;
    let has_target = cursor.server().is_postgres() || cursor.sees(&["select", "with", "("]);
    while has_target && !cursor.is_empty() {
        let before = written.up_to(&cursor);
        if cursor.eat("into") {
            let into = read_into(&mut cursor)?;
            return Ok((
                Kept::spliced(written.text, "? ?", &[before.tokens, cursor.tokens]),
                Some(into),
            ));
        }
        if cursor.eat_any(&["insert into", "merge into"]).is_none() {
            cursor.skip();
        }
    }
    Ok((Kept::of(written), None))
}

fn is_user_variable(target: Cursor) -> bool {
    matches!(target.peek(), Some(Token::Word(word)) if word.value.starts_with('@') && word.quote_style.is_none())
}

pub fn whole(variable: VariableId) -> Targets {
    Targets::Each(vec![Target { variable, field: None }])
}

impl Lowering<'_> {
    /// A query, a write or transaction control.
    pub fn sql_statement(
        &mut self,
        written: Cursor,
        written_as: WrittenAs,
    ) -> Parsed<Instructions> {
        let (sql, into) = split_into(written)?;
        let statement =
            self.bind_with(&self.locals(), (sql.cursor(), written.span()), written_as)?;
        let bound = self.library.statement(statement);
        if self.server.is_postgres()
            && matches!(bound, Statement::Control(_))
            && written.sees(&[
                "begin",
                "start",
                "savepoint",
                "release",
                "rollback to",
                "set transaction",
            ])
        {
            return Err(written.unmodelled("this transaction control inside a PostgreSQL routine"));
        }
        let outputs = bound.as_data().map(|data| data.body.outputs().is_some());
        let reports = if outputs.is_some() { Reports::Found } else { Reports::Nothing };
        let Some(into) = into else {
            let is_postgres = self.server.is_postgres();
            let destination = if is_postgres { Destination::Nowhere } else { Destination::Client };
            let mut body = vec![Instruction::Run { statement, destination, reports }];
            if is_postgres && outputs == Some(true) && !written.sees(&["notify"]) {
                body.push(
                    self.fixed_error(("42601", ""), "query has no destination for result data"),
                );
            }
            return Ok(body);
        };
        self.run_into(statement, into, reports)
    }

    pub fn run_into(
        &mut self,
        statement: StatementId,
        into: Into,
        reports: Reports,
    ) -> Parsed<Instructions> {
        let data = self.library.statement(statement).as_data();
        let writes = data.is_some_and(|data| data.body.as_write().is_some());
        let expected = match (into.is_strict, writes) {
            _ if !self.server.is_postgres() => RowsExpected::OneOrNotFound,
            (true, _) => RowsExpected::ExactlyOne,
            (false, true) if reports == Reports::Found => RowsExpected::AtMostOne,
            (false, _) => RowsExpected::First,
        };
        let columns = self.columns(statement);
        if !self.server.is_postgres() && data.is_some() && columns.len() != into.targets.len() {
            return Ok(vec![self.fixed_error(
                ("", "1222"),
                "The used SELECT statements have a different number of columns",
            )]);
        }
        if !into.targets.iter().copied().any(is_user_variable) {
            let destination =
                Destination::Variables(self.targets(&into.targets, statement)?, expected);
            return Ok(vec![Instruction::Run { statement, destination, reports }]);
        }
        // A user variable is no variable of the routine, so it is set from one that is, if there is a row.
        let (mut targets, mut afterwards) = (Vec::new(), Vec::new());
        for (written, column) in into.targets.into_iter().zip(columns) {
            let (target, set) = self.target_or_user_variable(written, &column.ty)?;
            targets.push(target);
            afterwards.extend(set);
        }
        let found = self.routine.status.unwrap_or_else(|| self.declare_status()).found;
        let condition =
            self.bind_values(vec![self.value_of(found)], self.text.statement.clone())?;
        let destination = Destination::Variables(Targets::Each(targets), expected);
        Ok(vec![
            Instruction::Run { statement, destination, reports },
            Instruction::If { branches: vec![(condition, afterwards)], otherwise: Vec::new() },
        ])
    }

    /// A target for a value of this type, and the SET that passes it on if it is for a user variable.
    fn target_or_user_variable(
        &mut self,
        mut written: Cursor,
        ty: &Type,
    ) -> Parsed<(Target, Option<Instruction>)> {
        if !is_user_variable(written) {
            return Ok((self.target(&mut written, ty)?, None));
        }
        let (variable, name) = self.hidden_variable(ty.clone());
        let value = Cursor { tokens: &name, ..written };
        let statement = self.bind("SET ? = ?", &[written, value], WrittenAs::Expression)?;
        let set = Instruction::Run {
            statement,
            destination: Destination::Nowhere,
            reports: Reports::Nothing,
        };
        Ok((Target { variable, field: None }, Some(set)))
    }

    /// Where the rows of a statement go. A lone record takes all the columns.
    pub fn targets(&mut self, written: &[Cursor], statement: StatementId) -> Parsed<Targets> {
        let (row, columns) = (self.row_type(statement), self.columns(statement));
        if let [only] = written {
            let target = self.target(&mut only.clone(), &row)?;
            let is_record =
                target.field.is_none() && matches!(self.type_of(target.variable), Type::Record(_));
            return Ok(if is_record {
                Targets::Record(target.variable)
            } else {
                Targets::Each(vec![target])
            });
        }
        let types =
            columns.iter().map(|column| &column.ty).chain(std::iter::repeat(&Type::Unknown));
        let each =
            written.iter().zip(types).map(|(target, ty)| self.target(&mut target.clone(), ty));
        each.collect::<Parsed<_>>().map(Targets::Each)
    }

    /// For a result: a record is made of the statement's columns, unless its one column is a record.
    pub fn whole_or_fields(&self, result: VariableId, statement: StatementId) -> Targets {
        let is_whole =
            matches!(&self.columns(statement)[..], [only] if matches!(only.ty, Type::Record(_)));
        match self.type_of(result) {
            Type::Record(_) if !is_whole => Targets::Record(result),
            _ => whole(result),
        }
    }

    pub fn expression(&mut self, written: Cursor, written_as: WrittenAs) -> Parsed<StatementId> {
        self.bind("SELECT ?", &[written], written_as)
    }

    /// Any value can be a condition. On MySQL and MariaDB, NOT makes a truth value of it. PL/pgSQL reads its
    /// text as one. Source: `exec_eval_boolean`.
    pub fn condition(&mut self, written: Cursor) -> Parsed<StatementId> {
        if !self.server.is_postgres() {
            return self.bind("SELECT NOT (NOT (?))", &[written], WrittenAs::Expression);
        }
        let value = self.expression(written, WrittenAs::Expression)?;
        if self.columns(value).iter().all(|column| column.ty == Type::Bool) {
            return Ok(value);
        }
        self.bind("SELECT (SELECT ?)::text::boolean", &[written], WrittenAs::Expression)
    }

    /// Gives these targets the value of an expression.
    pub fn store(&self, statement: StatementId, targets: Targets) -> Instruction {
        let destination = Destination::Variables(targets, RowsExpected::AtMostOne);
        Instruction::Run { statement, destination, reports: Reports::Nothing }
    }

    pub fn assignment(&mut self, mut target: Cursor, value: Cursor) -> Parsed<Instructions> {
        let statement = self.expression(value, WrittenAs::Assignment)?;
        let assigned = self.target(&mut target, &self.value_type(statement))?;
        target.expect_end()?;
        Ok(vec![self.store(statement, Targets::Each(vec![assigned]))])
    }

    pub fn return_value(&mut self, value: Cursor) -> Parsed<Instructions> {
        let result = self.result.ok_or_else(|| value.error("this routine returns no value"))?;
        let statement = self.expression(value, WrittenAs::Expression)?;
        Ok(vec![self.store(statement, whole(result)), Instruction::Return(Some(result))])
    }

    /// Reads what follows CALL. In a step on PostgreSQL, the OUT parameters are the result, and it gives the
    /// variables that hold them.
    pub fn call(
        &mut self,
        mut cursor: Cursor,
        is_step: bool,
    ) -> Parsed<(Instructions, Vec<VariableId>)> {
        let start = cursor;
        let name = cursor.object_name()?;
        let name = if self.server.is_postgres() { name } else { name.to_lowercase() };
        let routines = &self.context.catalog.routines;
        let Some(first) = routines.named(&name, true).next() else {
            let known = routines.definitions.iter().map(|known| known.name.as_str());
            let unknown = start.up_to(&cursor).error(format!("there is no procedure `{name}`"));
            return Err(unknown.with_help("create it in the setup").suggest(&name, known));
        };
        let written = if cursor.is_empty() { Vec::new() } else { cursor.bracket()?.items() };
        cursor.expect_end()?;
        let mut arguments = Vec::new();
        for (at, mut argument) in written.into_iter().enumerate() {
            let is_named =
                Cursor { tokens: argument.tokens.get(1..).unwrap_or_default(), ..argument }
                    .sees(&["=>", ":="]);
            let name =
                is_named.then(|| argument.name().inspect(|_| argument.skip())).transpose()?;
            let is_read = self.server.is_postgres()
                || first.parameters.get(at).is_none_or(|known| known.is_input);
            arguments.push((name, argument, is_read));
        }
        let locals = self.locals();
        let context = Context { locals: (!is_step).then_some(&locals), ..self.context };
        let values = arguments
            .iter()
            .map(|(name, value, is_read)| (name.clone(), is_read.then_some(*value)));
        let call = match bind_procedure_call(&name, (values.collect(), start), context) {
            Ok(call) => call,
            Err(BindError::Rejected(error)) => {
                return Ok((
                    vec![self.fixed_error((error.code, error.code), &error.message)],
                    Vec::new(),
                ));
            }
            Err(error) => return Err(error.into_diagnostic(&start.span())),
        };
        let (mut outputs, mut afterwards, mut results) = (Vec::new(), Vec::new(), Vec::new());
        let parameters = call.definition.parameters.iter().zip(call.parameters).enumerate();
        for (at, (parameter, ty)) in parameters.filter(|(_, (parameter, _))| parameter.is_output) {
            let named = arguments.iter().find(|(name, ..)| name.as_ref() == Some(&parameter.name));
            let target = match named.or(arguments.get(at)) {
                Some((_, written, _)) if !(is_step && self.server.is_postgres()) => {
                    let (target, set) = self.target_or_user_variable(*written, &ty)?;
                    afterwards.extend(set);
                    target
                }
                _ => {
                    results.push(self.temporary(&parameter.name, ty));
                    Target { variable: results[results.len() - 1], field: None }
                }
            };
            outputs.push((VariableId(at as u16), target));
        }
        let arguments = self.bind_values(call.arguments, start.span())?;
        afterwards.insert(0, Instruction::Call { routine: call.routine, arguments, outputs });
        Ok((afterwards, results))
    }

    /// OPEN, FETCH or CLOSE, if that comes next.
    pub fn cursor_statement(&mut self, mut written: Cursor) -> Option<Parsed<Instructions>> {
        let verb = written.eat_any(&["open", "fetch", "close"])?;
        Some(self.cursor_instruction(verb, written).map(|instruction| vec![instruction]))
    }

    fn cursor_instruction(&mut self, verb: &str, mut written: Cursor) -> Parsed<Instruction> {
        let start = written;
        written.eat("next");
        written.eat_any(&["from", "in"]);
        let name = written.name()?;
        let Some(Meaning::Cursor(cursor, declared, opened)) = self.meaning(&name).cloned() else {
            return Err(start.unmodelled("this use of a cursor"));
        };
        match (verb, &declared, opened) {
            ("open", ..) => {
                let query = match &declared {
                    Some(query) if written.is_empty() => query.cursor(),
                    None if written.eat("for") && !written.sees(&["execute"]) => written,
                    _ => return Err(start.unmodelled("this way to open a cursor")),
                };
                let locals = self.locals_before(declared.is_some().then_some(cursor));
                let query = self.bind_with(&locals, (query, query.span()), WrittenAs::Cursor)?;
                if opened.is_some_and(|earlier| self.columns(earlier) != self.columns(query)) {
                    return Err(start.unmodelled("a cursor whose queries have different columns"));
                }
                if let Some(Meaning::Cursor(.., opened)) = self.meaning(&name) {
                    *opened = Some(query);
                }
                Ok(Instruction::Open { cursor, query })
            }
            ("fetch", _, Some(query)) if written.eat("into") => {
                let targets = read_into(&mut written)?.targets;
                written.expect_end()?;
                Ok(Instruction::Fetch { cursor, targets: self.targets(&targets, query)? })
            }
            ("close", ..) => Ok(Instruction::Close(cursor)),
            _ => Err(start.unmodelled("this use of a cursor")),
        }
    }
}
