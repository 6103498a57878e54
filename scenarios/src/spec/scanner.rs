//! The tokens of a spec. Source: `src/test/isolation/specscanner.l`.

use std::sync::Arc;

use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};

const KEYWORDS: [&str; 6] = ["setup", "teardown", "session", "step", "permutation", "notices"];
/// Not the newline, which a block keeps at its ends and the tester prints.
const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token {
    /// A keyword, or one of `( ) , *`.
    Fixed(&'static str),
    Name(String),
    Number(usize),
    /// Its span is the SQL inside the braces. The first `}` ends it, even in a string.
    Sql,
    End,
}

pub(super) fn scan(file: &Arc<SourceFile>) -> Result<Vec<(Token, Span)>, Diagnostic> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    loop {
        let rest = file.text[at..].trim_start();
        at = file.text.len() - rest.len();
        let from_here = Span { file: file.clone(), range: at..file.text.len() };
        if rest.starts_with('#') {
            at += rest.find('\n').unwrap_or(rest.len());
            continue;
        }
        let (token, length) =
            token(rest).map_err(|message| Diagnostic::at(&from_here.slice(0..1), message))?;
        let mut span = from_here.slice(0..length);
        if token == Token::Sql {
            let sql = rest[1..length - 1].trim_start_matches(BLANKS);
            let start = length - 1 - sql.len();
            span = from_here.slice(start..start + sql.trim_end_matches(BLANKS).len());
        }
        tokens.push((token, span));
        at += length;
        if rest.is_empty() {
            return Ok(tokens);
        }
    }
}

/// What the text starts with, and its length.
fn token(text: &str) -> Result<(Token, usize), String> {
    let length_of = |inside: fn(char) -> bool| text.find(|c| !inside(c)).unwrap_or(text.len());
    let symbol = ["(", ")", ",", "*"].into_iter().find(|symbol| text.starts_with(symbol));
    match text.chars().next() {
        None => Ok((Token::End, 0)),
        Some('{') => Ok((Token::Sql, text.find('}').ok_or("this block has no `}`")? + 1)),
        Some('"') => quoted_name(text).ok_or("this name has no closing quote on its line".into()),
        Some('0'..='9') => {
            let length = length_of(|c| c.is_ascii_digit());
            Ok((
                Token::Number(text[..length].parse().map_err(|_| "this number is too large")?),
                length,
            ))
        }
        Some(first) if first.is_alphabetic() || first == '_' => {
            let name = &text[..length_of(|c| c.is_alphanumeric() || c == '_' || c == '$')];
            let keyword = KEYWORDS.into_iter().find(|keyword| *keyword == name);
            Ok((keyword.map_or_else(|| Token::Name(name.into()), Token::Fixed), name.len()))
        }
        Some(other) => Ok((
            Token::Fixed(symbol.ok_or(format!("{other:?} cannot stand outside a block of SQL"))?),
            1,
        )),
    }
}

/// A doubled quote stands for itself.
fn quoted_name(text: &str) -> Option<(Token, usize)> {
    let mut length = 0;
    while let Some(rest) = text[length..].strip_prefix('"') {
        length += rest.find(['"', '\n']).filter(|end| rest[*end..].starts_with('"'))? + 2;
    }
    Some((Token::Name(text[1..length - 1].replace("\"\"", "\"")), length))
}
