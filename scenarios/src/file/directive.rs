//! Directives: the comments that tell a client what to do, as `-- into n` does. Any other comment
//! is prose.
//!
//! A misspelt `if` that passed for prose would drop a condition and change the verdict. So a comment
//! that starts almost as a directive does, or that mentions a variable, is an error.

mod recorded;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::script::{Assertion, Fault, Recorded, ResultPart, Retry};

use super::{assertion, near_miss};
use crate::limits::MAX_ATTEMPTS;
use crate::text::{Source, TextKind, Token, TokenKind, is_name, is_word_char, lex, trim};

/// Each directive's name, and how it is written.
const FORMS: [(&str, &str); 10] = [
    ("into", "`into a, b` for the first row, or `into all ids` for every row"),
    ("affected", "`affected n`"),
    ("if", "`if :n > 0`"),
    ("on-error", "`on-error continue` or `on-error into code`"),
    ("retry", "`retry 3` on BEGIN, or a bare `retry` on ROLLBACK"),
    ("fault", "`fault lost-reply`"),
    ("assert", "`assert ok`, `assert error` or `assert ({1, 10}, {2, 20})`, joined by `or`"),
    (
        "diverge-unless",
        "`diverge-unless` and then `rows (1, 'a', NULL, *)`, `no rows`, `affected 1`, `error 23505` or `ok`",
    ),
    ("group", "`group NAME`"),
    ("invariant", "`invariant NAME`"),
];

/// A near miss of a shorter name is not reported, since too many ordinary words are one edit from it.
const SHORTEST_GUARDED_NAME: usize = 4;

pub(super) struct Directive<'t> {
    pub name: &'static str,
    pub span: Span,
    pub kind: DirectiveKind<'t>,
}

/// Which directive it is, with its argument.
pub(super) enum DirectiveKind<'t> {
    /// Variables, and the part of the result that goes into each.
    Into(Vec<(&'t str, ResultPart)>),
    Affected(&'t str),
    If(Vec<Token<'t>>),
    /// Go on after an error, with its code in this variable.
    OnError(Option<&'t str>),
    Retry(Retry),
    Fault(Fault),
    Assert(Assertion),
    DivergeUnless(Recorded),
    Group(&'t str),
    Invariant(&'t str),
}

/// The directives in all the comments among these tokens.
pub(super) fn read<'t>(
    source: Source<'t>,
    tokens: &[Token],
) -> Result<Vec<Directive<'t>>, Diagnostic> {
    // A `#` that starts its line is how a file says that something is a remark.
    let is_misplaced = |token: &&Token| {
        token.kind == TokenKind::Remark && (token.text.starts_with("/*") || !token.starts_line)
    };
    for remark in tokens.iter().filter(is_misplaced) {
        let mut pieces = remark.text.split(';');
        pieces.try_for_each(|piece| reject_near_miss(source, &[*remark], piece))?;
    }
    let mut directives = Vec::new();
    for comment in tokens.iter().filter(|token| token.kind == TokenKind::Comment) {
        let end = comment.range().end;
        let words =
            lex(source, end - comment.text.trim_start_matches('-').len()..end, TextKind::Comment)?;
        let mut pieces =
            words.split(|token| token.kind == TokenKind::Delimiter).filter_map(trim).peekable();
        if pieces.peek().is_some_and(|first| find_form(source, first).is_some()) {
            pieces.try_for_each(|piece| {
                parse(source, piece).map(|directive| directives.push(directive))
            })?;
        } else if let Some(first) = pieces.next() {
            check_prose(source, first, &words)?;
            for piece in [first].into_iter().chain(pieces) {
                reject_near_miss(source, piece, text(source, piece))?;
            }
        }
    }
    Ok(directives)
}

fn text<'t>(source: Source<'t>, tokens: &[Token]) -> &'t str {
    &source.file.text[source.span(tokens).range]
}

fn first_word(text: &str) -> &str {
    text.split(|c| !is_word_char(c) && c != '-').next().unwrap_or_default()
}

fn find_form(source: Source, piece: &[Token]) -> Option<(&'static str, &'static str)> {
    let word = first_word(text(source, piece));
    FORMS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word))
}

fn check_prose(source: Source, first: &[Token], words: &[Token]) -> Result<(), Diagnostic> {
    const REMARK: &str = "start it with `#` if it is a remark";
    let word = first_word(text(source, first));
    // With its first space taken for a hyphen, `on error` is one word too.
    let joined = text(source, first).replacen(' ', "-", 1).to_lowercase();
    let near = FORMS.into_iter().map(|(name, _)| name).find(|name| {
        name.len() >= SHORTEST_GUARDED_NAME
            && (strsim::osa_distance(name, &word.to_lowercase()) == 1
                || first_word(&joined) == *name)
    });
    if let Some(name) = near {
        let error = source.error(first, format!("unknown directive `{word}`"));
        return Err(error.with_help(format!("did you mean `{name}`? Or {REMARK}")));
    }
    match words.iter().find(|token| token.kind == TokenKind::Variable) {
        Some(variable) => Err(source
            .error(words, format!("this comment mentions `{}`, but is no directive", variable.text))
            .with_help(format!("a condition is written `-- if {} > 0`; {REMARK}", variable.text))),
        None => Ok(()),
    }
}

fn reject_near_miss(source: Source, place: &[Token], comment: &str) -> Result<(), Diagnostic> {
    let comment = near_miss::inside(comment);
    let bare = comment.strip_suffix([')', ']']).filter(|rest| !rest.contains(['(', '[']));
    match near_miss::directive(bare.unwrap_or(comment), &source.file.text) {
        Some(meant) => {
            Err(source.error(place, "this reads as a directive, but would be ignored").with_help(
                format!("write `-- {meant}` after the step, or start a remark with `-- #`"),
            ))
        }
        None => Ok(()),
    }
}

fn parse<'t>(source: Source<'t>, piece: &[Token<'t>]) -> Result<Directive<'t>, Diagnostic> {
    let (span, whole) = (source.span(piece), text(source, piece));
    let (name, form) = find_form(source, piece).ok_or_else(|| {
        Diagnostic::at(&span, format!("`{whole}` is not a directive"))
            .with_help("a remark after directives starts with `#`")
            .suggest(first_word(whole), FORMS.map(|(name, _)| name))
    })?;
    let argument = whole[name.len()..].trim();
    let kind = match name {
        "fault" if Fault::parse(argument) == Ok(Fault::Timeout) => {
            return Err(Diagnostic::at(&span, "a timeout strikes a wait, and not a given step")
                .with_help(
                    "write `-- faults: timeout` in the header, or set a timeout in a step",
                ));
        }
        "fault" if !argument.is_empty() => Some(DirectiveKind::Fault(
            Fault::parse(argument).map_err(|message| Diagnostic::at(&span, message))?,
        )),
        "retry" if argument.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
            let attempts = argument.parse().ok().filter(|count| (1..=MAX_ATTEMPTS).contains(count));
            Some(DirectiveKind::Retry(Retry::Attempts(attempts.ok_or_else(|| {
                Diagnostic::at(
                    &span,
                    format!("`retry` takes a number from 1 to {MAX_ATTEMPTS}, not `{argument}`"),
                )
                .with_help("it counts all the attempts, the first one too")
            })?)))
        }
        "if" => trim(&piece[1..]).map(|condition| DirectiveKind::If(condition.to_vec())),
        _ => plain_kind(name, argument),
    };
    let malformed = || {
        Diagnostic::at(&span, format!("cannot read the directive `{whole}`"))
            .with_help(format!("write {form}; a remark starts with `#`"))
    };
    Ok(Directive { name, kind: kind.ok_or_else(malformed)?, span })
}

fn plain_kind<'t>(name: &str, argument: &'t str) -> Option<DirectiveKind<'t>> {
    let is_label = |text: &str| !text.is_empty() && first_word(text) == text;
    match name {
        "into" => match after_keyword(argument, "all") {
            Some(names) => captures(names, ResultPart::All),
            None => captures(argument, ResultPart::First),
        },
        "affected" => variable(argument).map(DirectiveKind::Affected),
        "on-error" if argument.eq_ignore_ascii_case("continue") => {
            Some(DirectiveKind::OnError(None))
        }
        "on-error" => {
            Some(DirectiveKind::OnError(Some(variable(after_keyword(argument, "into")?)?)))
        }
        "retry" if argument.is_empty() => Some(DirectiveKind::Retry(Retry::Now)),
        "assert" => assertion::parse(argument).map(DirectiveKind::Assert),
        "diverge-unless" => recorded::parse(argument).map(DirectiveKind::DivergeUnless),
        "group" if !argument.is_empty() => Some(DirectiveKind::Group(argument)),
        "invariant" if is_label(argument) => Some(DirectiveKind::Invariant(argument)),
        _ => None,
    }
}

fn after_keyword<'t>(text: &'t str, keyword: &str) -> Option<&'t str> {
    let (first, rest) = text.split_once(char::is_whitespace)?;
    first.eq_ignore_ascii_case(keyword).then_some(rest)
}

fn captures(names: &str, part: fn(usize) -> ResultPart) -> Option<DirectiveKind<'_>> {
    let captures =
        names.split(',').enumerate().map(|(column, name)| Some((variable(name)?, part(column))));
    captures.collect::<Option<_>>().map(DirectiveKind::Into)
}

fn variable(text: &str) -> Option<&str> {
    let name = text.trim();
    Some(name.strip_prefix(':').unwrap_or(name)).filter(|name| is_name(name))
}
