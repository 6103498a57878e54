//! RAISE, ASSERT and SIGNAL.

use simdb_models::routine::{Condition, Instruction, Raise, Severity, WrittenAs};
use sqlparser::tokenizer::Token;

use super::conditions::{self, lasting};
use super::scope::{Instructions, Lowering};
use crate::syntax::{Cursor, Parsed};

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

    /// Reads what follows RAISE.
    pub fn raise(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        if written.is_empty() {
            return Ok(vec![Instruction::Reraise]);
        }
        let notice = written.choose(&NOTICES);
        written.eat("exception");
        let (mut code, mut pieces, mut arguments) =
            ("P0001".to_owned(), None, written.up_to(&written));
        if let Ok(format) = written.clone().quoted_code() {
            written.advance();
            written.eat(",");
            (pieces, arguments) = (Some(split_format(&format.text)), written.until(&["using"]));
        } else if !written.sees(&["using"]) {
            let Condition::State(state) = conditions::read_postgres(&mut written)? else {
                return Err(written.expected("a condition"));
            };
            code = state;
        }
        written.eat("using");
        for mut option in written.items() {
            let name = option.name()?;
            option.advance();
            match name.as_str() {
                "errcode" => code = conditions::read_error_code(option)?,
                "message" => (pieces, arguments) = (Some(vec![String::new(); 2]), option),
                _ => self.refuse_query_in(option)?,
            }
        }
        let severity = match notice {
            None => Severity::Error { code: lasting(&code), state: None },
            Some(Some(level)) => Severity::Notice(level),
            Some(None) => return self.refuse_query_in(arguments).map(|()| Vec::new()),
        };
        self.message(severity, pieces.unwrap_or(vec![code]), arguments)
    }

    /// Clients go by an error's code. So a message that simdb cannot put together does not stop a run, if
    /// the server would do nothing else to make it.
    fn message(
        &mut self,
        severity: Severity,
        pieces: Vec<String>,
        arguments: Cursor,
    ) -> Parsed<Instructions> {
        let bound =
            (!arguments.is_empty()).then(|| self.expression(arguments, WrittenAs::Expression));
        let raise = match bound.transpose() {
            Ok(arguments) => Raise { severity, pieces, arguments },
            Err(error) if self.refuse_query_in(arguments).is_err() => return Err(error),
            Err(_) => Raise { severity, pieces: vec![pieces.join("%")], arguments: None },
        };
        Ok(vec![Instruction::Raise(raise)])
    }

    /// For a text that is left out.
    fn refuse_query_in(&self, written: Cursor) -> Parsed {
        let routines = &self.context.catalog.routines.definitions;
        let asks_server = |word: &str| {
            ["select", "nextval"].contains(&word)
                || routines.iter().any(|known| known.name.rsplit('.').next() == Some(word))
        };
        if written.tokens.iter().any(|token| matches!(&token.token, Token::Word(word) if asks_server(&word.value.to_lowercase()))) {
            return Err(written.unmodelled("a query in this part of a message"));
        }
        Ok(())
    }

    pub fn assert(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        let branches = vec![(self.condition(written.until(&[","]))?, Vec::new())];
        let otherwise = vec![self.fixed_error(("P0004", ""), "assertion failed")];
        self.refuse_query_in(written).map(|()| vec![Instruction::If { branches, otherwise }])
    }

    /// Reads what follows SIGNAL. The class of the SQLSTATE decides the error's number.
    pub fn signal(&mut self, mut written: Cursor) -> Parsed<Instructions> {
        let start = written;
        let state = match self.stored_condition(&mut written) {
            Ok(Condition::State(state)) if !state.starts_with("01") => state,
            _ => return Err(start.unmodelled("this form of SIGNAL")),
        };
        let mut code = if state.starts_with("02") { "1643" } else { "1644" }.to_owned();
        let (mut pieces, mut arguments) =
            (vec!["Unhandled user-defined condition".to_owned()], start.up_to(&start));
        written.eat("set");
        for mut item in written.items() {
            if item.eat("mysql_errno =") {
                let number = item.number::<u16>().ok().filter(|_| item.is_empty());
                code = number
                    .ok_or_else(|| start.unmodelled("an error number that is computed"))?
                    .to_string();
            } else if item.eat("message_text =") {
                (pieces, arguments) = match item.clone().string() {
                    Ok(text) if item.tokens.len() == 1 => (vec![text], arguments),
                    _ => (vec![String::new(); 2], item),
                };
            }
        }
        self.message(
            Severity::Error { code: lasting(&code), state: Some(lasting(&state)) },
            pieces,
            arguments,
        )
    }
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
