//! The language of MySQL's and MariaDB's stored programs. Source: MySQL, `sp_proc_stmt` in `sql_yacc.yy`.

use simdb_models::id::{StatementId, VariableId};
use simdb_models::routine::{Condition, Handler, Instruction, Label, WrittenAs};
use simdb_models::value::Type;

use super::conditions;
use super::control::{end, expression_until, leave_on};
use super::scope::{Instructions, Lowering, Meaning};
use super::statements::whole;
use crate::syntax::{Cursor, Kept, Parsed};
use crate::typing;

impl Lowering<'_> {
    pub fn stored_body(&mut self, mut cursor: Cursor) -> Parsed<Instructions> {
        let mut body = self.statement(&mut cursor)?;
        cursor.eat(";");
        cursor.expect_end()?;
        if self.result.is_some() {
            body.push(self.fixed_error(("", "1321"), "FUNCTION ended without RETURN"));
        }
        Ok(body)
    }

    pub fn stored_statement(&mut self, cursor: &mut Cursor) -> Parsed<Instructions> {
        let mut after_label = *cursor;
        let name = after_label.name().ok().filter(|_| after_label.eat(":"));
        if name.is_some() {
            *cursor = after_label;
        }
        match cursor.eat_any(&["begin not atomic", "begin", "loop", "while", "repeat"]) {
            Some("loop") => self.plain_loop(cursor, name, (None, "loop")),
            Some("while") => {
                let condition = expression_until(cursor, &["do"]);
                cursor.expect("do")?;
                self.plain_loop(cursor, name, (Some(condition), "while"))
            }
            Some("repeat") => self.scoped((name, true), |this, label| this.repeat(cursor, label)),
            Some(_) => self.scoped((name, false), |this, label| this.stored_block(cursor, label)),
            None => {
                let read = self.simple_stored_statement(cursor.until(&[";"]));
                Ok(self.or_refusal(read))
            }
        }
    }

    fn repeat(&mut self, cursor: &mut Cursor, label: Label) -> Parsed<Instructions> {
        let mut body = self.sequence(cursor, &["until"])?;
        cursor.expect("until")?;
        let condition = self.condition(expression_until(cursor, &["end"]));
        body.extend(self.or_refusal(condition.map(|test| leave_on(test, true, label))));
        end(cursor, "end repeat")?;
        Ok(vec![Instruction::Loop { label, rows: None, body }])
    }

    fn stored_block(&mut self, cursor: &mut Cursor, label: Label) -> Parsed<Instructions> {
        let (mut declarations, mut handlers) = (Vec::new(), Vec::new());
        while cursor.eat("declare") {
            match cursor.choose(&[("continue handler for", true), ("exit handler for", false)]) {
                Some(continues) => {
                    let mut conditions = vec![self.stored_condition(cursor)?];
                    while cursor.eat(",") {
                        conditions.push(self.stored_condition(cursor)?);
                    }
                    let body = self.scoped((None, false), |this, _| this.statement(cursor))?;
                    handlers.push(Handler {
                        conditions,
                        continues,
                        state: None,
                        detail: None,
                        body,
                    });
                }
                None => declarations.extend(self.stored_declaration(cursor.until(&[";"]))?),
            }
            cursor.expect(";")?;
        }
        let body = self.sequence(cursor, &["end"])?;
        end(cursor, "end")?;
        declarations.push(Instruction::Block { label, body, handlers });
        Ok(declarations)
    }

    pub fn stored_condition(&mut self, cursor: &mut Cursor) -> Parsed<Condition> {
        let mut after_name = *cursor;
        if let Ok(name) = after_name.name()
            && let Some(Meaning::Condition(condition)) = self.meaning(&name)
        {
            *cursor = after_name;
            return Ok(condition.clone());
        }
        conditions::read_stored(cursor)
    }

    fn stored_declaration(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        let names = written.separated(",", Cursor::name)?;
        if written.eat("cursor for") {
            let cursor = self.temporary(&names[0], Type::Void);
            self.declare(&names[0], Meaning::Cursor(cursor, Some(Kept::of(written)), None));
            return Ok(Vec::new());
        }
        if written.eat("condition for") {
            self.declare(&names[0], Meaning::Condition(conditions::read_stored(&mut written)?));
            return Ok(Vec::new());
        }
        let ty = self.context.catalog.declared_type(written.until(&["default"]))?;
        let value = written
            .advance()
            .map(|_| self.expression(written, WrittenAs::Assignment))
            .transpose()?;
        let mut body = Vec::new();
        for name in names {
            let variable = self.declare_variable(&name, ty.clone());
            body.extend(self.initialize(variable, value, written)?);
        }
        Ok(body)
    }

    /// A block in a loop is entered many times, and its variables start afresh each time.
    pub fn initialize(
        &mut self,
        variable: VariableId,
        value: Option<StatementId>,
        at: Cursor,
    ) -> Parsed<Instructions> {
        let value = match value {
            Some(value) => value,
            None if self.label(None).is_none() => return Ok(Vec::new()),
            None => self.bind_values(vec![typing::null()], at.span())?,
        };
        Ok(vec![self.store(value, whole(variable))])
    }

    fn simple_stored_statement(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        if let Some(read) = self.cursor_statement(written) {
            return read;
        }
        let start = written;
        match written
            .eat_any(&["set", "return", "leave", "iterate", "signal", "resignal", "call", "get"])
        {
            None => self.sql_statement(written, WrittenAs::Statement),
            Some("set") => self.set(start, written),
            Some("return") => self.return_value(written),
            Some("leave") => self.jump(written, Instruction::Leave),
            Some("iterate") => self.jump(written, Instruction::Continue),
            Some("resignal") if written.is_empty() => Ok(vec![Instruction::Reraise]),
            Some("signal" | "resignal") => self.signal(written),
            Some("call") => Ok(self.call(written, false)?.0),
            Some(_) => {
                let has_keyword =
                    written.eat_any(&["diagnostics", "current diagnostics"]).is_some();
                let target = written.until(&["="]);
                if !(has_keyword && written.eat("= row_count") && written.is_empty()) {
                    return Err(start.unmodelled("this item of GET DIAGNOSTICS"));
                }
                let set = Kept::spliced(start.text, "? = ROW_COUNT()", &[target.tokens]);
                self.set_one(set.cursor())
            }
        }
    }

    fn set(&mut self, statement: Cursor, items: Cursor) -> Parsed<Instructions> {
        if items.sees(&["transaction", "session transaction"]) {
            return self.sql_statement(statement, WrittenAs::Statement);
        }
        let mut body = Vec::new();
        for item in items.items() {
            body.extend(self.set_one(item)?);
        }
        Ok(body)
    }

    fn set_one(&mut self, item: Cursor) -> Parsed<Instructions> {
        let mut value = item;
        let target = value.until(&["=", ":="]);
        value.advance();
        if target.clone().name().is_ok_and(|name| self.meaning(&name).is_some()) {
            return self.assignment(target, value);
        }
        let set = Kept::spliced(item.text, "SET ?", &[item.tokens]);
        self.sql_statement(set.cursor(), WrittenAs::Assignment)
    }
}
