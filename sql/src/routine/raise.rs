//! RAISE, ASSERT and SIGNAL.

use simdb_models::id::StatementId;
use simdb_models::routine::{Condition, Destination, Instruction, Raise, Reports};
use simdb_models::routine::{Severity, WrittenAs};
use simdb_models::sql::Expr;
use simdb_models::value::{Type, Value};
use sqlparser::tokenizer::Token;

use super::conditions::{self, lasting};
use super::scope::{Instructions, Lowering, Meaning};
use super::statements::whole;
use crate::syntax::{Cursor, Kept, Parsed};

/// RAISE's levels below EXCEPTION, and what the client is told. It hears nothing of DEBUG and LOG.
const NOTICES: [(&str, Option<&str>); 5] = [
    ("debug", None),
    ("log", None),
    ("info", Some("INFO")),
    ("notice", Some("NOTICE")),
    ("warning", Some("WARNING")),
];

impl Lowering<'_> {
    /// An error of the server's own, with PostgreSQL's code or with that of MySQL and MariaDB.
    pub fn fixed_error(
        &self,
        (postgres, innodb): (&'static str, &'static str),
        message: &str,
    ) -> Instruction {
        let code = if self.server.is_postgres() { postgres } else { innodb };
        let severity = Severity::Error { code, state: None };
        Instruction::Raise(Raise { severity, pieces: vec![message.to_owned()], arguments: None })
    }

    /// Adds to `body` what computes a value once and gives `error` if it is NULL. The result stands for the value.
    pub fn not_null(
        &mut self,
        written: Cursor,
        error: Instruction,
        body: &mut Instructions,
    ) -> Parsed<Kept> {
        let value = self.expression(written, WrittenAs::Expression)?;
        let (variable, name) = self.hidden_variable(self.value_type(value));
        let name = Cursor { tokens: &name, ..written };
        let is_null = self.bind("SELECT ? IS NULL", &[name], WrittenAs::Expression)?;
        body.push(self.store(value, whole(variable)));
        body.push(Instruction::If {
            branches: vec![(is_null, vec![error])],
            otherwise: Vec::new(),
        });
        Ok(Kept::of(name))
    }

    /// Reads what follows RAISE.
    pub fn raise(&mut self, written: Cursor) -> Parsed<Instructions> {
        if written.is_empty() {
            return Ok(vec![Instruction::Reraise]);
        }
        self.scoped((None, false), |this, _| {
            this.declare_error_message(written);
            this.raise_new(written)
        })
    }

    /// simdb lacks the servers' exact messages, but clients go by an error's code. So SQLERRM may be part of
    /// another message, unless a query or a routine could make something else of it.
    fn declare_error_message(&mut self, written: Cursor) {
        let routines = &self.context.catalog.routines.definitions;
        let asks_server = |token: &Token| {
            let Token::Word(word) = token else { return false };
            let word = word.value.to_lowercase();
            word == "select" || routines.iter().any(|it| it.name.rsplit('.').next() == Some(&word))
        };
        let is_only_shown = !written.tokens.iter().any(|token| asks_server(&token.token));
        if is_only_shown && self.meaning("sqlstate").is_some() && self.meaning("sqlerrm").is_none()
        {
            let stand_in = Expr::literal(Value::text("<SQLERRM>"), Type::text(self.server));
            self.declare("sqlerrm", Meaning::Constant(stand_in));
        }
    }

    /// Every part is computed even if nobody hears it, since it may fail, or change something.
    /// Source: `exec_stmt_raise`.
    fn raise_new(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        let notice = written.choose(&NOTICES);
        written.eat("exception");
        let (mut code, mut pieces, mut arguments) = ("P0001".to_owned(), None, None);
        if let Ok(format) = written.clone().quoted_code() {
            written.advance();
            written.eat(",");
            let (parts, values) = (split_format(&format.text), written.until(&["using"]));
            if !values.is_empty() {
                arguments = Some(self.expression(values, WrittenAs::Expression)?);
            }
            pieces = Some(parts);
        } else if !written.sees(&["using"]) {
            let Condition::State(state) = conditions::read_postgres(&mut written)? else {
                return Err(written.expected("a condition"));
            };
            code = state;
        }
        written.eat("using");
        let mut body = Vec::new();
        for mut option in written.items() {
            let name = option.name()?;
            option.advance();
            if name == "errcode" {
                code = conditions::read_error_code(option)?;
                continue;
            }
            let error = self.fixed_error(("22004", ""), "RAISE statement option cannot be null");
            let value = self.not_null(option, error, &mut body)?;
            if name == "message" {
                pieces = Some(vec![String::new(); 2]);
                arguments = Some(self.expression(value.cursor(), WrittenAs::Expression)?);
            }
        }
        let severity = match notice {
            None => Severity::Error { code: lasting(&code), state: None },
            Some(Some(level)) => Severity::Notice(level),
            Some(None) => {
                body.extend(arguments.map(compute));
                return Ok(body);
            }
        };
        let pieces = pieces.unwrap_or(vec![code]);
        body.push(Instruction::Raise(Raise { severity, pieces, arguments }));
        Ok(body)
    }

    pub fn assert(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        let branches = vec![(self.condition(written.until(&[","]))?, Vec::new())];
        let mut otherwise = Vec::new();
        if written.eat(",") {
            let message = self.expression(written, WrittenAs::Expression);
            otherwise = self.or_refusal(message.map(|message| vec![compute(message)]));
        }
        otherwise.push(self.fixed_error(("P0004", ""), "assertion failed"));
        Ok(vec![Instruction::If { branches, otherwise }])
    }

    /// Reads what follows SIGNAL. The class of the SQLSTATE decides the error's number.
    pub fn signal(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        let start = written;
        let state = match self.stored_condition(&mut written) {
            Ok(Condition::State(state)) if !state.starts_with("01") => state,
            _ => return Err(start.unmodelled("this form of SIGNAL")),
        };
        let mut code = if state.starts_with("02") { "1643" } else { "1644" }.to_owned();
        let mut pieces = vec!["Unhandled user-defined condition".to_owned()];
        let (mut body, mut arguments) = (Vec::new(), None);
        written.eat("set");
        for mut item in written.items() {
            if item.eat("mysql_errno =") {
                let number = item.number::<u16>().ok().filter(|_| item.is_empty());
                code = number
                    .ok_or_else(|| start.unmodelled("an error number that is computed"))?
                    .to_string();
            } else if item.eat("message_text =") {
                if let Some(text) = item.clone().string().ok().filter(|_| item.tokens.len() == 1) {
                    pieces = vec![text];
                    continue;
                }
                let message = "Variable 'MESSAGE_TEXT' can't be set to the value of 'NULL'";
                let text =
                    self.not_null(item, self.fixed_error(("", "1231"), message), &mut body)?;
                pieces = vec![String::new(); 2];
                arguments = Some(self.expression(text.cursor(), WrittenAs::Expression)?);
            }
        }
        let severity = Severity::Error { code: lasting(&code), state: Some(lasting(&state)) };
        body.push(Instruction::Raise(Raise { severity, pieces, arguments }));
        Ok(body)
    }
}

/// Computes values that nobody uses.
fn compute(statement: StatementId) -> Instruction {
    Instruction::Run { statement, destination: Destination::Nowhere, reports: Reports::Nothing }
}

/// Splits at each `%`. Two stand for one.
fn split_format(format: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    let mut letters = format.chars().peekable();
    while let Some(letter) = letters.next() {
        if letter == '%' && letters.next_if_eq(&'%').is_none() {
            pieces.push(String::new());
        } else if let Some(last) = pieces.last_mut() {
            last.push(letter);
        }
    }
    pieces
}
