//! Text to tokens, and the limits that keep a statement's tree shallow enough to recurse over.
//!
//! sqlparser places a token by line and character. Here every token is moved to line 1, with its
//! byte offset as its column, so that any node or error leads straight to a place in the file.

use std::ops::Range;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server};
use simdb_models::script::Sql;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan, Tokenizer, Whitespace, Word};

use super::lexical::{unescaped, with_versioned_comments_resolved, with_vertical_tabs};
use super::{MAX_NESTING, Parsed, Text};

const MAX_BYTES: usize = 4 << 20;
/// Tokens with no comma between them. `a OR b OR c …` needs no brackets to make a deep tree, and
/// even dropping a tree takes stack.
const MAX_CHAIN: usize = 4000;

/// The tokens without spaces and comments. A variable is a placeholder: `:` and its number.
pub fn tokenize(sql: &Sql, profile: Profile) -> Parsed<Vec<TokenWithSpan>> {
    let text = Text::new(sql, profile);
    text.significant(text.all_tokens(sql)?)
}

/// The same for a statement that will run, where no comment may be one that the server obeys.
pub fn tokenize_to_run(sql: &Sql, profile: Profile) -> Parsed<Vec<TokenWithSpan>> {
    let text = Text::new(sql, profile);
    let tokens = text.all_tokens(sql)?;
    tokens.iter().try_for_each(|token| text.refuse_active_comment(token))?;
    text.significant(tokens)
}

impl Text<'_> {
    fn significant(
        &self,
        mut tokens: Vec<TokenWithSpan>,
    ) -> Result<Vec<TokenWithSpan>, Diagnostic> {
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        tokens.iter().try_for_each(|token| self.check_letters(token))?;
        self.check_depth(&tokens)?;
        Ok(tokens)
    }

    /// sqlparser, like the servers, takes most characters beyond ASCII for letters. The error for the word
    /// that results would puzzle someone who cannot see the character, or cannot tell it from another.
    fn check_letters(&self, token: &TokenWithSpan) -> Parsed {
        let fault = match &token.token {
            Token::Word(Word { value, quote_style: None, .. }) if !value.is_ascii() => {
                value.chars().find_map(pasted)
            }
            Token::Char(letter) => pasted(*letter),
            _ => None,
        };
        fault.map_or(Ok(()), |(what, cure)| {
            Err(Diagnostic::at(&self.span(token.span), format!("this holds {what}"))
                .with_help(cure))
        })
    }

    fn all_tokens(&self, sql: &Sql) -> Result<Vec<TokenWithSpan>, Diagnostic> {
        if sql.text.len() > MAX_BYTES {
            return Err(self.too_big(format!("is longer than {} MiB", MAX_BYTES >> 20)));
        }
        let masked = with_versioned_comments_resolved(with_variables_masked(sql), self.profile);
        let mut offsets = ByteOffsets::new(&masked);
        let mut tokens =
            Tokenizer::new(self.dialect(), &masked).tokenize_with_location().map_err(|error| {
                self.slip(&self.rest_from(offsets.advance_to(error.location)), &error.message)
            })?;
        for token in &mut tokens {
            let start = offsets.advance_to(token.span.start);
            token.span = span_of_bytes(start, offsets.advance_to(token.span.end));
            if let Token::SingleQuotedString(value)
            | Token::DoubleQuotedString(value)
            | Token::NationalStringLiteral(value) = &mut token.token
                && !self.server.is_postgres()
                && let written = &masked[bytes_of_span(token.span)]
                && written.contains('\\')
            {
                *value = unescaped(written);
            }
            if let Token::EscapedStringLiteral(value) = &mut token.token
                && !self.profile.is_before(Server::Postgres, 17)
                && let Some(mended) = with_vertical_tabs(&masked[bytes_of_span(token.span)])
            {
                *value = mended;
            }
            if let Token::Word(Word { value, quote_style: None, .. }) = &token.token
                && !self.server.is_postgres()
                && let Some(bits) = value.strip_prefix("0b")
                && !bits.is_empty()
                && bits.bytes().all(|digit| matches!(digit, b'0' | b'1'))
            {
                token.token = Token::SingleQuotedByteStringLiteral(bits.to_owned());
            }
            let variables = &sql.variables;
            if let Ok(found) = variables.binary_search_by_key(&start, |used| used.range.start + 1)
                && let Token::Number(..) = token.token
            {
                let used = &variables[found];
                token.token = Token::Placeholder(format!(":{}", used.variable.0));
                token.span = span_of_bytes(used.range.start, used.range.end);
            }
        }
        Ok(tokens)
    }

    /// A server obeys some comments. An optimizer hint can change which index a statement uses,
    /// and so which locks it takes.
    fn refuse_active_comment(&self, token: &TokenWithSpan) -> Result<(), Diagnostic> {
        let Token::Whitespace(Whitespace::MultiLineComment(comment)) = &token.token else {
            return Ok(());
        };
        let construct = match self.server {
            Server::Mysql if is_time_limit(comment) => {
                "the hint MAX_EXECUTION_TIME; SET max_execution_time in a step before"
            }
            Server::Mysql if comment.starts_with('+') => "optimizer hints",
            _ => return Ok(()),
        };
        Err(Diagnostic::unmodelled(&self.span(token.span), construct))
    }

    /// Applies the limits before any tree exists, since building and dropping a tree recurse.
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
        // Each set operator makes the tree deeper too, whatever commas stand between them.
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
}

/// What a character is and how to mend it, if it is one that an editor or a web page puts into SQL.
fn pasted(letter: char) -> Option<(&'static str, &'static str)> {
    Some(match letter {
        '\u{2018}'..='\u{201b}' => ("a smart quote", "replace it with a straight one: '"),
        '\u{201c}'..='\u{201f}' => ("a smart quote", "replace it with a straight one: \""),
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{ad}' => (
            "a zero-width space, or another character that cannot be seen",
            "delete it, or type the word again",
        ),
        '\u{2013}' | '\u{2014}' | '\u{2212}' => {
            ("a dash that is not a minus sign", "replace it with - or --")
        }
        _ if letter.is_whitespace() => {
            ("a no-break space, or another that SQL does not know", "replace it with a plain space")
        }
        _ => return None,
    })
}

/// Puts a lone digit in each variable's place, which every dialect reads as one token.
fn with_variables_masked(sql: &Sql) -> String {
    let mut masked = sql.text.clone();
    for used in &sql.variables {
        masked.replace_range(used.range.clone(), &format!("{:1$}", " 0", used.range.len()));
    }
    masked
}

/// The keyword that a token is, if it is one and is not quoted.
fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Whether an optimizer hint is `MAX_EXECUTION_TIME(n)` and no more.
fn is_time_limit(hint: &str) -> bool {
    let name =
        hint.trim_matches(|c: char| c.is_ascii_digit() || c.is_whitespace() || "+()".contains(c));
    hint.starts_with('+') && name.eq_ignore_ascii_case("MAX_EXECUTION_TIME")
}

/// The bytes of the statement that a token or a node covers. They are none if sqlparser has lost them.
pub(super) fn bytes_of_span(span: tokenizer::Span) -> Range<usize> {
    match (span.start.column as usize, span.end.column as usize) {
        (0, _) | (_, 0) => 0..0,
        (start, end) => start - 1..end - 1,
    }
}

fn span_of_bytes(start: usize, end: usize) -> tokenizer::Span {
    tokenizer::Span::new(Location::new(1, start as u64 + 1), Location::new(1, end as u64 + 1))
}

/// Turns ascending lines and columns into byte offsets, in one pass over the text.
struct ByteOffsets<'a> {
    rest: std::str::CharIndices<'a>,
    location: Location,
}

impl ByteOffsets<'_> {
    fn new(text: &str) -> ByteOffsets<'_> {
        ByteOffsets { rest: text.char_indices(), location: Location::new(1, 1) }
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
