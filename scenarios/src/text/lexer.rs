//! Cuts text into just enough tokens to tell SQL from what stands round it.
//!
//! A `;`, a `--` or a `:name` means nothing inside quotes, and the servers disagree on where quotes
//! and comments end. Sources: PostgreSQL's `psqlscan.l`, and `add_line` in the `mysql` client.

use std::ops::Range;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::Server;

use super::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TokenKind {
    /// A keyword, a name or a number.
    Word,
    /// A string, a quoted name, or MySQL's `/*! */`, which is code.
    Quoted,
    /// `:name`, or `:client.name`.
    Variable,
    Symbol,
    /// `;`, or what DELIMITER has put in its place.
    Delimiter,
    /// From `--` to the end of the line. It may hold directives.
    Comment,
    /// `#` to the end of the line, or `/* */`.
    Remark,
    /// A line for psql or the `mysql` client, such as `\i FILE`, or a COPY with its rows.
    Command,
    /// A line that is just `---`.
    Separator,
    /// `client:` at the start of a line.
    Label,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'t> {
    pub kind: TokenKind,
    pub text: &'t str,
    /// In the file.
    pub start: usize,
    pub starts_line: bool,
}

/// What the text is, which decides what has a meaning in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TextKind {
    Scenario,
    /// Only SQL, with no steps or sections.
    Sql,
    /// What a server is sent, which has no line for a client program either.
    Sent,
    /// What follows a `--`. It may be prose, so a quote that never closes is an apostrophe.
    Comment,
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// Whether it is this keyword or symbol, in any letter case.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_code(&self) -> bool {
        matches!(
            self.kind,
            TokenKind::Word | TokenKind::Quoted | TokenKind::Variable | TokenKind::Symbol
        )
    }
}

pub(crate) fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Whether the text can name a variable or a label.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_numeric()) && text.chars().all(is_word_char)
}

pub(crate) fn lex(
    source: Source<'_>,
    range: Range<usize>,
    text_kind: TextKind,
) -> Result<Vec<Token<'_>>, Diagnostic> {
    let (text, offset) = (&source.file.text[range.clone()], range.start);
    let span = Span { file: source.file.clone(), range };
    let mut lexer =
        Lexer { text, span, server: source.server, text_kind, delimiter: ";", in_statement: false };
    let (mut tokens, mut at) = (Vec::new(), 0);
    loop {
        let rest = text[at..].trim_start();
        let start = text.len() - rest.len();
        if rest.is_empty() {
            return Ok(tokens);
        }
        let starts_line =
            text_kind != TextKind::Comment && (at == 0 || text[at..start].contains('\n'));
        let is_for_client = starts_line && text_kind != TextKind::Sent;
        let line = if is_for_client { lexer.line(start)? } else { None };
        let (kind, length) = line.map_or_else(|| lexer.token(start), Ok)?;
        at = start + length;
        let token = Token { kind, text: &text[start..at], start: offset + start, starts_line };
        if !matches!(kind, TokenKind::Comment | TokenKind::Remark) {
            lexer.in_statement = token.is_code() || kind == TokenKind::Label;
        }
        tokens.push(token);
    }
}

struct Lexer<'t> {
    text: &'t str,
    span: Span,
    server: Server,
    text_kind: TextKind,
    delimiter: &'t str,
    in_statement: bool,
}

impl Lexer<'_> {
    /// The tokens that only the start of a line can hold.
    fn line(&mut self, start: usize) -> Result<Option<(TokenKind, usize)>, Diagnostic> {
        let line = first_line(&self.text[start..]).trim_end();
        let (word, after) = line.split_at(word_length(line));
        let is_command = |name| {
            !self.in_statement && word.eq_ignore_ascii_case(name) && after.starts_with([' ', '\t'])
        };
        let is_label = !word.is_empty()
            && after.strip_prefix(':').is_some_and(|after| !after.starts_with([':', '=']));
        Ok(if self.text_kind == TextKind::Scenario && line == "---" {
            self.delimiter = ";";
            Some((TokenKind::Separator, line.len()))
        } else if self.text_kind == TextKind::Scenario && is_label {
            Some((TokenKind::Label, word.len() + 1))
        } else if line.starts_with('#') {
            Some((TokenKind::Remark, line.len()))
        } else if line.starts_with('\\') || is_command("source") {
            Some((TokenKind::Command, line.len()))
        } else if is_command("delimiter") {
            self.delimiter = after.trim_start();
            Some((TokenKind::Remark, line.len()))
        } else if is_command("copy") && line.to_lowercase().contains("from stdin") {
            Some((TokenKind::Command, self.copy_length(start, line)?))
        } else {
            None
        })
    }

    /// A COPY runs on through its rows, which are no SQL, to a line that is just `\.`.
    fn copy_length(&self, start: usize, line: &str) -> Result<usize, Diagnostic> {
        let span = self.span.slice(start..start + line.len());
        if !line.to_lowercase().trim_end_matches([';', ' ']).ends_with("from stdin") {
            return Err(Diagnostic::unmodelled(&span, "the options of COPY")
                .with_help("leave them out, and write the rows as `pg_dump` does"));
        }
        let rest = &self.text[start..];
        let mut ends = rest.match_indices("\n\\.").map(|(at, mark)| at + mark.len());
        ends.find(|end| first_line(&rest[*end..]).trim().is_empty()).ok_or_else(|| {
            Diagnostic::at(&span, "the rows of this COPY never end")
                .with_help("end them with a line that is just `\\.`")
        })
    }

    fn token(&self, start: usize) -> Result<(TokenKind, usize), Diagnostic> {
        let (before, rest) = self.text.split_at(start);
        let (postgres, in_comment) =
            (self.server.is_postgres(), self.text_kind == TextKind::Comment);
        let first = rest.chars().next().unwrap_or_default();
        let enclosed = |kind, length: Option<usize>| match length {
            Some(length) => Ok((kind, length)),
            None if in_comment => Ok((TokenKind::Symbol, 1)),
            None => Err(self.unclosed(start, first)),
        };
        match first {
            _ if rest.starts_with(self.delimiter) => {
                Ok((TokenKind::Delimiter, self.delimiter.len()))
            }
            '-' if in_comment && rest.starts_with("-- ") => Ok((TokenKind::Delimiter, 2)),
            '-' if !in_comment && self.opens_comment(rest) => {
                Ok((TokenKind::Comment, first_line(rest).len()))
            }
            '#' if in_comment || !postgres => Ok((TokenKind::Remark, first_line(rest).len())),
            '/' if rest.starts_with("/*") => {
                let kind = if !postgres && is_executable(rest) {
                    TokenKind::Quoted
                } else {
                    TokenKind::Remark
                };
                enclosed(kind, comment_length(rest, postgres))
            }
            '\'' | '"' => enclosed(TokenKind::Quoted, quote_length(rest, !postgres)),
            '`' if !postgres => enclosed(TokenKind::Quoted, quote_length(rest, false)),
            'e' | 'E' if postgres && rest[1..].starts_with('\'') => {
                enclosed(TokenKind::Quoted, quote_length(&rest[1..], true).map(|length| length + 1))
            }
            '$' if postgres && let Some(tag) = dollar_tag(rest) => enclosed(
                TokenKind::Quoted,
                rest[tag.len()..].find(tag).map(|at| at + 2 * tag.len()),
            ),
            ':' if !before.ends_with(|c| c == ':' || is_word_char(c))
                && name_length(&rest[1..]) > 0 =>
            {
                let end = 1 + name_length(&rest[1..]);
                let field =
                    rest[end..].strip_prefix('.').map(name_length).filter(|length| *length > 0);
                Ok((TokenKind::Variable, field.map_or(end, |length| end + 1 + length)))
            }
            _ if is_word_char(first) || first == '$' => Ok((TokenKind::Word, self.word_end(rest))),
            _ if first.is_control() && !in_comment => {
                let message = format!("the control character {first:?} stands outside quotes");
                Err(Diagnostic::at(&self.span.slice(start..start + first.len_utf8()), message)
                    .with_help(
                        "save the file as plain UTF-8 text, without a terminal's colour codes",
                    ))
            }
            _ if !in_comment && let Some((message, help)) = pasted(first) => {
                let span = self.span.slice(start..start + first.len_utf8());
                Err(Diagnostic::at(&span, message).with_help(help))
            }
            _ => Ok((TokenKind::Symbol, first.len_utf8())),
        }
    }

    /// To MySQL `5--1` is a subtraction: there a comment's dashes need a space after them.
    fn opens_comment(&self, rest: &str) -> bool {
        let Some(after) = rest.strip_prefix("--") else { return false };
        self.server.is_postgres()
            || !self.in_statement
            || after.chars().next().is_none_or(char::is_whitespace)
    }

    /// A name may hold `$` and a number `.`, and either ends at a delimiter such as `$$`.
    fn word_end(&self, rest: &str) -> usize {
        let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
        let goes_on = |&(at, c): &(usize, char)| {
            (is_word_char(c) || c == '$' || (is_number && c == '.'))
                && !rest[at..].starts_with(self.delimiter)
        };
        rest.char_indices().find(|next| !goes_on(next)).map_or(rest.len(), |(at, _)| at)
    }

    fn unclosed(&self, start: usize, first: char) -> Diagnostic {
        let (what, help) = match first {
            '/' => ("comment", "end it with `*/`"),
            '$' => ("dollar quote", "end it with the same tag"),
            _ => ("quote", "close it; a quote inside a string is written twice"),
        };
        let line = first_line(&self.text[start..]);
        Diagnostic::at(
            &self.span.slice(start..start + line.len()),
            format!("this {what} never ends"),
        )
        .with_help(help)
    }
}

/// What is wrong with a character that comes with text from a web page or a word processor, and the cure.
fn pasted(character: char) -> Option<(String, &'static str)> {
    let code = format!("U+{:04X}", u32::from(character));
    let smart = || format!("`{character}` is a smart quote, which SQL does not know");
    Some(match character {
        '‘' | '’' | '‚' | '‛' => (smart(), "type a straight one: '"),
        '“' | '”' | '„' | '‟' => {
            (smart(), "type a straight one: \" round a name, and ' round text")
        }
        '\u{200b}' | '\u{2060}' => (
            format!("a zero-width space ({code}) stands here"),
            "delete it, or type the line again",
        ),
        '\u{feff}' => (
            "a zero-width space (U+FEFF) stands here, as where two files were joined".to_owned(),
            "delete it",
        ),
        '\u{ad}' | '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' => (
            format!("an invisible character ({code}) stands here"),
            "delete it, or type the line again",
        ),
        _ => return None,
    })
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word_char(c)).unwrap_or(text.len())
}

fn name_length(text: &str) -> usize {
    if text.starts_with(char::is_numeric) { 0 } else { word_length(text) }
}

/// `$$` or `$tag$`, if the text starts with one.
fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + name_length(&text[1..]);
    text[end..].starts_with('$').then(|| &text[..=end])
}

/// The length of the quoted text that `text` starts with. A doubled quote stands for itself.
fn quote_length(text: &str, backslash_escapes: bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            b'\\' if backslash_escapes => at += 2,
            byte if byte != bytes[0] => at += 1,
            _ if bytes.get(at + 1) == Some(&bytes[0]) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

fn comment_length(text: &str, nests: bool) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"*/" => (at, depth) = (at + 2, depth - 1),
            b"/*" if nests => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }
    Some(at)
}

/// Whether MySQL or MariaDB runs what is in this comment.
///
/// `mariadb-dump` opens with a line for its client, under a version that no server will reach.
fn is_executable(comment: &str) -> bool {
    let code = comment.strip_prefix("/*!").or(comment.strip_prefix("/*M!"));
    code.is_some_and(|code| !code.starts_with("999999"))
}
