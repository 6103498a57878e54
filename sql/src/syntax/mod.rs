//! From a statement's text to sqlparser's tokens and trees, and from those back to the file.
//!
//! sqlparser counts lines and characters. Here every token is moved to line 1, with its byte offset
//! as its column, so any node or error leads straight to a [`Span`].

mod value_rows;

pub use value_rows::ValueRows;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::Server;
use simdb_models::script::Sql;
use sqlparser::ast::Ident;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan, Tokenizer, Whitespace, Word};

const MAX_BYTES: usize = 4 << 20;
/// Brackets, CASEs and NOTs inside one another.
pub(crate) const MAX_NESTING: usize = 48;
/// Tokens with no comma between them. `a OR b OR c …` needs no brackets to make a deep tree, and
/// even dropping a tree takes stack.
const MAX_CHAIN: usize = 4000;
/// PostgreSQL cuts longer names. Source: `NAMEDATALEN`.
pub(crate) const POSTGRES_NAME_BYTES: usize = 63;

/// One piece of SQL in one server's dialect.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub sql: &'a Sql,
    pub server: Server,
}

impl<'a> Text<'a> {
    pub fn new(sql: &'a Sql, server: Server) -> Text<'a> {
        Text { sql, server }
    }

    fn dialect(&self) -> &'static dyn Dialect {
        if self.server.is_postgres() { &PostgreSqlDialect {} } else { &MySqlDialect {} }
    }

    /// The tokens without spaces and comments. A variable is a placeholder: `:` and its number.
    pub fn tokens(&self) -> Result<Vec<TokenWithSpan>, Diagnostic> {
        self.significant(self.all_tokens()?)
    }

    /// The same for a statement that will run, where no comment may be one that the server obeys.
    pub fn tokens_to_run(&self) -> Result<Vec<TokenWithSpan>, Diagnostic> {
        let tokens = self.all_tokens()?;
        tokens.iter().try_for_each(|token| self.refuse_active_comment(token))?;
        self.significant(tokens)
    }

    fn significant(
        &self,
        mut tokens: Vec<TokenWithSpan>,
    ) -> Result<Vec<TokenWithSpan>, Diagnostic> {
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        // The servers, too, take a no-break space for a letter.
        let is_spaced =
            |word: &Word| word.quote_style.is_none() && word.value.contains(char::is_whitespace);
        if let Some(token) =
            tokens.iter().find(|token| matches!(&token.token, Token::Word(word) if is_spaced(word)))
        {
            return Err(Diagnostic::at(
                &self.span(token.span),
                "this holds a no-break space, or another that SQL does not know",
            )
            .with_help("replace it with a plain space"));
        }
        self.check_depth(&tokens)?;
        Ok(tokens)
    }

    fn all_tokens(&self) -> Result<Vec<TokenWithSpan>, Diagnostic> {
        if self.sql.text.len() > MAX_BYTES {
            return Err(self.too_big(format!("is longer than {} MiB", MAX_BYTES >> 20)));
        }
        let masked = self.with_variables_masked();
        let mut cursor = Cursor::new(&masked);
        let mut tokens =
            Tokenizer::new(self.dialect(), &masked).tokenize_with_location().map_err(|error| {
                self.syntax_error(cursor.advance_to(error.location), &error.message)
            })?;
        for token in &mut tokens {
            let start = cursor.advance_to(token.span.start);
            token.span = place(start, cursor.advance_to(token.span.end));
            let variables = &self.sql.variables;
            if let Ok(found) = variables.binary_search_by_key(&start, |used| used.range.start + 1)
                && let Token::Number(..) = token.token
            {
                let used = &variables[found];
                token.token = Token::Placeholder(format!(":{}", used.variable.0));
                token.span = place(used.range.start, used.range.end);
            }
        }
        Ok(tokens)
    }

    /// Puts a lone digit in each variable's place, which every dialect reads as one token.
    fn with_variables_masked(&self) -> String {
        let mut masked = self.sql.text.clone();
        for used in &self.sql.variables {
            masked.replace_range(used.range.clone(), &format!("{:1$}", " 0", used.range.len()));
        }
        masked
    }

    /// A hint can change the access path, and with it the locks.
    fn refuse_active_comment(&self, token: &TokenWithSpan) -> Result<(), Diagnostic> {
        let Token::Whitespace(Whitespace::MultiLineComment(comment)) = &token.token else {
            return Ok(());
        };
        let construct = match self.server {
            Server::Mysql if comment.starts_with('+') && !is_time_limit(comment) => {
                "optimizer hints"
            }
            Server::Mariadb if comment.starts_with("M!") => "SQL inside `/*M! … */`",
            _ => return Ok(()),
        };
        Err(Diagnostic::unmodelled(&self.span(token.span), construct))
    }

    fn check_depth(&self, tokens: &[TokenWithSpan]) -> Result<(), Diagnostic> {
        // The length of the chain at each bracket that is still open.
        let mut open = Vec::new();
        let mut chain = 0;
        for token in tokens {
            chain += 1;
            match (&token.token, keyword(&token.token)) {
                (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => open.push(chain),
                (Token::RParen | Token::RBracket, _) | (_, Keyword::END) => {
                    chain = open.pop().unwrap_or(chain);
                }
                (Token::Comma, _) => chain = open.last().copied().unwrap_or(0),
                _ => {}
            }
            if open.len() > MAX_NESTING {
                return Err(self.too_big(format!("is nested more than {MAX_NESTING} deep")));
            }
            if chain > MAX_CHAIN {
                return Err(self.too_big(format!("chains more than {MAX_CHAIN} tokens")));
            }
        }
        // Past its own limit, sqlparser takes NOT for a column's name.
        if tokens
            .split(|token| keyword(&token.token) != Keyword::NOT)
            .any(|run| run.len() > MAX_NESTING)
        {
            return Err(self.too_big(format!("is nested more than {MAX_NESTING} deep")));
        }
        // A comma in a select list does not end a chain of these.
        let is_set_operator = |token: &&TokenWithSpan| {
            matches!(
                keyword(&token.token),
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::MINUS
            )
        };
        if tokens.iter().filter(is_set_operator).count() > MAX_NESTING {
            return Err(self.too_big(format!("has more than {MAX_NESTING} set operations")));
        }
        Ok(())
    }

    /// Runs a rule of the grammar, which must use up all the tokens.
    pub fn parse<T>(
        &self,
        tokens: Vec<TokenWithSpan>,
        rule: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<T, Diagnostic> {
        let mut parser = Parser::new(self.dialect())
            .with_recursion_limit(4 * MAX_NESTING)
            .with_tokens_with_locations(tokens);
        let parsed = rule(&mut parser).and_then(|tree| match parser.peek_token() {
            TokenWithSpan { token: Token::EOF, .. } => Ok(tree),
            extra => parser.expected("the end of the statement", extra),
        });
        parsed.map_err(|error| match error {
            ParserError::RecursionLimitExceeded => self.too_big("is nested too deeply"),
            ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
                let located = message.rsplit_once(" at Line: 1, Column: ");
                match located
                    .and_then(|(cause, column)| Some((cause, column.parse::<usize>().ok()?)))
                {
                    Some((cause, column)) => self.syntax_error(column.saturating_sub(1), cause),
                    None => self.syntax_error(0, &message),
                }
            }
        })
    }

    pub fn syntax_error(&self, offset: usize, cause: &str) -> Diagnostic {
        let span = self.sql.span.slice(offset..self.sql.text.len());
        let cause = cause.replace("Expected: ", "expected ").replace("found: ", "found ");
        Diagnostic::at(&span, format!("cannot read this as {} SQL: {cause}", self.server.product()))
            .with_help(
                "mend the statement; if the server takes it, see docs/sql.md for what is modelled",
            )
    }

    /// The refusal of a statement that is past a limit.
    pub fn too_big(&self, how: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::at(&self.sql.span, format!("this statement {how}"))
            .with_help("simplify it or split it; docs/sql.md lists the limits")
    }

    /// Where a token or a node stands; the whole statement if sqlparser does not know.
    pub fn span(&self, span: tokenizer::Span) -> Span {
        match (span.start.column as usize, span.end.column as usize) {
            (start, end) if 0 < start && start < end => self.sql.span.slice(start - 1..end - 1),
            _ => self.sql.span.clone(),
        }
    }

    /// The name that an identifier stands for. PostgreSQL folds it unless it is quoted.
    pub fn name(&self, ident: &Ident) -> String {
        if !self.server.is_postgres() {
            return ident.value.clone();
        }
        let name = &ident.value[..ident.value.floor_char_boundary(POSTGRES_NAME_BYTES)];
        if ident.quote_style.is_some() { name.to_owned() } else { name.to_ascii_lowercase() }
    }

    /// Whether two names of columns or indexes are one. Names of tables always compare exactly.
    pub fn same(&self, one: &str, other: &str) -> bool {
        let folded = |name| str::chars(name).flat_map(char::to_lowercase);
        one == other || !self.server.is_postgres() && folded(one).eq(folded(other))
    }
}

/// The keyword that a token is, if it is one and is not quoted.
pub(crate) fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// What follows a phrase of unquoted words and signs, in any letter case, if the tokens start so.
pub(crate) fn after_phrase<'t>(
    tokens: &'t [TokenWithSpan],
    phrase: &str,
) -> Option<&'t [TokenWithSpan]> {
    let spells = |token: &Token, part: &str| match token {
        Token::Word(word) => word.quote_style.is_none() && word.value.eq_ignore_ascii_case(part),
        Token::LParen => part == "(",
        Token::RParen => part == ")",
        Token::Comma => part == ",",
        _ => !part.starts_with(char::is_alphabetic) && token.to_string() == part,
    };
    let mut rest = tokens.iter();
    let found =
        phrase.split(' ').all(|part| rest.next().is_some_and(|next| spells(&next.token, part)));
    found.then_some(rest.as_slice())
}

/// Whether an optimizer hint is `MAX_EXECUTION_TIME(n)` and no more.
fn is_time_limit(hint: &str) -> bool {
    let name =
        hint.trim_matches(|c: char| c.is_ascii_digit() || c.is_whitespace() || "+()".contains(c));
    name.eq_ignore_ascii_case("MAX_EXECUTION_TIME")
}

fn place(start: usize, end: usize) -> tokenizer::Span {
    tokenizer::Span::new(Location::new(1, start as u64 + 1), Location::new(1, end as u64 + 1))
}

/// Turns ascending lines and columns into byte offsets, in one pass over the text.
struct Cursor<'a> {
    rest: std::str::CharIndices<'a>,
    location: Location,
}

impl Cursor<'_> {
    fn new(text: &str) -> Cursor<'_> {
        Cursor { rest: text.char_indices(), location: Location::new(1, 1) }
    }

    fn advance_to(&mut self, target: Location) -> usize {
        while self.location < target {
            match self.rest.next() {
                Some((_, '\n')) => self.location = Location::new(self.location.line + 1, 1),
                Some(_) => self.location.column += 1,
                None => break,
            }
        }
        self.rest.offset()
    }
}
