//! PostgreSQL's LANGUAGE sql: a list of statements, of which the last gives the result.

use simdb_models::routine::{
    Destination, Instruction, Reports, RowsExpected, Target, Targets, WrittenAs,
};
use simdb_models::sql::Operation;
use simdb_models::value::Type;

use super::scope::{Instructions, Lowering};
use crate::bind::Precedence;
use crate::syntax::{Cursor, Parsed};

impl Lowering<'_> {
    pub fn sql_body(&mut self, mut cursor: Cursor) -> Instructions {
        self.precedence = Precedence::Column;
        let mut statements = Vec::new();
        while !cursor.is_empty() {
            statements.extend(Some(cursor.until(&[";"])).filter(|written| !written.is_empty()));
            cursor.eat(";");
        }
        let mut body = Vec::new();
        for (at, written) in statements.iter().enumerate() {
            let read = self.sql_function_statement(
                *written,
                (statements.len() == 1, at + 1 == statements.len()),
            );
            body.extend(self.or_refusal(read));
        }
        body.push(Instruction::Return(self.result));
        body
    }

    fn sql_function_statement(
        &mut self,
        mut written: Cursor,
        (is_only, is_last): (bool, bool),
    ) -> Parsed<Instructions> {
        let template = if written.eat("return") { "SELECT ?" } else { "?" };
        let statement = self.bind(template, &[written], WrittenAs::Statement)?;
        // Without a result to take, the call gives NULL, unless the planner has put the one expression in its
        // place. Source: `fmgr_sql`, `inline_function`.
        let body = self.library.statement(statement).as_data().map(|data| &data.body);
        self.routine.gives_void &= matches!(body, Some(Operation::Query(select))
            if is_only && select.from.is_empty() && matches!(&select.outputs[..], [one] if one.expr.ty == Type::Void));
        let destination = match self.result.filter(|_| is_last) {
            None => Destination::Nowhere,
            // A procedure's result is in its OUT parameters.
            Some(_) if self.is_procedure => {
                let outputs = self.outputs.iter().map(|&variable| Target { variable, field: None });
                Destination::Variables(Targets::Each(outputs.collect()), RowsExpected::First)
            }
            Some(result) => {
                let targets = self.whole_or_fields(result, statement);
                if self.routine.returns_set {
                    Destination::Results(targets, result)
                } else {
                    Destination::Variables(targets, RowsExpected::FirstIfAny)
                }
            }
        };
        Ok(vec![Instruction::Run { statement, destination, reports: Reports::Nothing }])
    }
}
