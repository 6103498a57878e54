//! Runs sqlparser's grammar, and owns the trees that it gives.
//!
//! sqlparser's tree is some hundreds of types that all hold one another. Code that clones, compares
//! or drops any one of them, even a table's alias or a name with dots, has the code for all of them
//! compiled beside it. So the rest of this crate only borrows nodes, and tests them with `matches!`.

use std::borrow::Borrow;
use std::ops::Deref;

use simdb_models::diagnostic::Diagnostic;
use sqlparser::ast;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::keywords::{other_readings, unreadable_construct, with_sure_names};
use super::{Cursor, Grammar, MAX_NESTING, Parsed, Text};

/// A syntax tree. It is a trait object so that the code that drops it is compiled only here.
pub struct Tree<T>(Box<dyn Borrow<T>>);

impl<T> Deref for Tree<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}

impl Text<'_> {
    pub(super) fn parse_statement(
        &self,
        tokens: Vec<TokenWithSpan>,
    ) -> Parsed<Tree<ast::Statement>> {
        self.parse(tokens, |parser| Ok(Tree(Box::new(parser.parse_statement()?))))
    }

    pub fn parse_expr(&self, tokens: Vec<TokenWithSpan>) -> Parsed<Tree<ast::Expr>> {
        self.parse(tokens, expr)
    }

    /// One or more expressions with commas between them.
    pub(super) fn parse_exprs(&self, tokens: Vec<TokenWithSpan>) -> Parsed<Vec<Tree<ast::Expr>>> {
        self.parse(tokens, |parser| {
            let mut exprs = vec![expr(parser)?];
            while parser.consume_token(&Token::Comma) {
                exprs.push(expr(parser)?);
            }
            Ok(exprs)
        })
    }

    /// Runs a rule of the grammar, which must use up all the tokens.
    fn parse<T>(
        &self,
        tokens: Vec<TokenWithSpan>,
        rule: fn(&mut Parser) -> Result<T, ParserError>,
    ) -> Parsed<T> {
        let attempt = |tokens: Vec<TokenWithSpan>| {
            let mut parser = Parser::new(self.dialect())
                .with_recursion_limit(4 * MAX_NESTING)
                .with_tokens_with_locations(tokens);
            let parsed = rule(&mut parser).and_then(|tree| expect_end(&parser).map(|()| tree));
            parsed.map_err(|error| (error, parser.into_tokens()))
        };
        let (error, tokens) = match attempt(with_sure_names(tokens, self.server)) {
            Ok(tree) => return Ok(tree),
            Err(failure) => failure,
        };
        if let Some(tree) = other_readings(&tokens).find_map(|tokens| attempt(tokens).ok()) {
            return Ok(tree);
        }
        let complaint = if let ParserError::ParserError(message) = &error { message } else { "" };
        let cursor = Cursor { text: *self, tokens: &tokens, grammar: Grammar::Statement };
        Err(unreadable_construct(cursor, complaint)
            .unwrap_or_else(|| self.parser_error(error, &tokens)))
    }

    /// sqlparser gives an error's place only as words at the end of its message.
    fn parser_error(&self, error: ParserError, tokens: &[TokenWithSpan]) -> Diagnostic {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error
        else {
            return self.too_big("is nested too deeply");
        };
        let located = message.rsplit_once(" at Line: 1, Column: ");
        let located = located.and_then(|(cause, column)| Some((cause, column.parse().ok()?)));
        let (cause, column): (&str, u64) = located.unwrap_or((&message, 0));
        let stop = match cause.ends_with("found: EOF") {
            true => tokens.len(),
            false => tokens.iter().position(|it| it.span.start.column >= column).unwrap_or(0),
        };
        let cause = cause.replace("Expected: ", "expected ").replace("found: ", "found ");
        self.unreadable(&self.rest_from(column.saturating_sub(1) as usize), &cause, (tokens, stop))
    }
}

fn expr(parser: &mut Parser) -> Result<Tree<ast::Expr>, ParserError> {
    Ok(Tree(Box::new(parser.parse_expr()?)))
}

fn expect_end(parser: &Parser) -> Result<(), ParserError> {
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(()),
        extra => parser.expected("the end of the statement", extra),
    }
}
