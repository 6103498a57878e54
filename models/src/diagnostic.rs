//! Why simdb gives no answer, pointed at in the file that holds the cause.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A scenario, a schema or a spec, kept whole so that a message can quote its lines.
#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// The path as the user gave it, or the name of a built-in.
    pub name: String,
    /// The contents, which every [`Span`] counts its bytes in.
    pub text: String,
}

/// A stretch of a file, in bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Span {
    /// The file, which all of its spans share.
    pub file: Arc<SourceFile>,
    /// Offsets into the file's text. Both ends fall between characters.
    pub range: Range<usize>,
}

impl Span {
    /// The span from the file's first byte to its last.
    pub fn whole(file: &Arc<SourceFile>) -> Span {
        Span { file: file.clone(), range: 0..file.text.len() }
    }

    /// What the file says here.
    pub fn text(&self) -> &str {
        &self.file.text[self.range.clone()]
    }

    /// A part of this span, by offsets from its start. Offsets past its end are cut back to it.
    pub fn slice(&self, part: Range<usize>) -> Span {
        let clamp = |offset: usize| {
            self.file.text.floor_char_boundary((self.range.start + offset).min(self.range.end))
        };
        Span { file: self.file.clone(), range: clamp(part.start)..clamp(part.end) }
    }

    /// The line and the column at which it starts, both counted from 1.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = &self.file.text[..self.range.start];
        let line = before.rsplit('\n').next().unwrap_or_default();
        (before.matches('\n').count() + 1, line.chars().count() + 1)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.line_and_column();
        write!(f, "{}:{line}:{column}", self.file.name)
    }
}

/// What is wrong, where, and a way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Whose the problem is.
    pub kind: DiagnosticKind,
    /// The cause, in lower case and without a full stop, as a compiler would put it.
    pub message: String,
    /// The text at fault, unless the problem is in no file.
    pub span: Option<Span>,
    /// What the user might do about it.
    pub help: Option<String>,
    /// All else that was found in the same pass. None of them has others of its own.
    pub others: Box<[Diagnostic]>,
}

/// The reasons for which simdb gives no answer. They ask different things of the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiagnosticKind {
    /// A file or an option is wrong, or is past a stated limit. The user can mend it.
    BadInput,
    /// A server would run this SQL, but simdb does not know what it would do.
    Unmodelled,
    /// A file cannot be read or written, or a server cannot be used.
    Environment,
}

impl Diagnostic {
    /// For a problem that is in no file, such as a bad option.
    pub fn new(message: impl Into<String>) -> Diagnostic {
        let kind = DiagnosticKind::BadInput;
        Diagnostic { kind, message: message.into(), span: None, help: None, others: Box::default() }
    }

    /// For bad input at a known place in a file.
    pub fn at(span: &Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic { span: Some(span.clone()), ..Diagnostic::new(message) }
    }

    /// The refusal of SQL that a server would run.
    pub fn unmodelled(span: &Span, construct: impl fmt::Display) -> Diagnostic {
        let help = "docs/sql.md lists what is modelled";
        let refusal = Diagnostic::at(span, format!("simdb does not model {construct}"));
        Diagnostic { kind: DiagnosticKind::Unmodelled, ..refusal.with_help(help) }
    }

    /// For a problem with a file system or a server, and not with what the user wrote.
    pub fn environment(message: impl Into<String>) -> Diagnostic {
        Diagnostic { kind: DiagnosticKind::Environment, ..Diagnostic::new(message) }
    }

    /// All of these as one, each of them once. The first that is not a refusal leads, since it is the
    /// user's to mend whatever simdb models.
    pub fn together(all: impl IntoIterator<Item = Diagnostic>) -> Option<Diagnostic> {
        let (mut distinct, mut seen) = (Vec::new(), HashSet::new());
        for mut first in all {
            let others = std::mem::take(&mut first.others);
            distinct.extend([first].into_iter().chain(others).filter(|it| {
                let place =
                    it.span.as_ref().map(|span| (span.file.name.clone(), span.range.clone()));
                seen.insert((place, it.message.clone()))
            }));
        }
        let leader = distinct.iter().position(|it| it.kind != DiagnosticKind::Unmodelled);
        let first = (!distinct.is_empty()).then(|| distinct.remove(leader.unwrap_or(0)))?;
        Some(Diagnostic { others: distinct.into(), ..first })
    }

    /// Itself, and then the others.
    pub fn each(&self) -> impl Iterator<Item = &Diagnostic> {
        [self].into_iter().chain(&self.others)
    }

    /// Adds a way out, in place of any that it had.
    pub fn with_help(self, help: impl Into<String>) -> Diagnostic {
        Diagnostic { help: Some(help.into()), ..self }
    }

    /// Every way out. SQL that is not modelled has one more, whoever refused it.
    pub fn helps(&self) -> impl Iterator<Item = &str> {
        let on_server = "`simdb explore SCENARIO --url URL` needs no model: it tries the statements' orders on a real server";
        let is_unmodelled = self.kind == DiagnosticKind::Unmodelled;
        self.help.as_deref().into_iter().chain(is_unmodelled.then_some(on_server))
    }

    /// Offers the known name nearest to `wrong`, if one is near.
    pub fn suggest<'a>(self, wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Diagnostic {
        Diagnostic { help: did_you_mean(wrong, known).or(self.help), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(span) = &self.span {
            write!(f, "{span:?}: ")?;
        }
        f.write_str(&self.message)?;
        self.helps().try_for_each(|help| write!(f, " ({help})"))?;
        self.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}

impl std::error::Error for Diagnostic {}

/// Asks whether the nearest known name was meant, if a third of the letters or fewer differ.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let wrong = wrong.to_lowercase();
    let edits = |name: &str| strsim::osa_distance(&wrong, &name.to_lowercase());
    let nearest = known.into_iter().min_by_key(|name| edits(name))?;
    (edits(nearest) <= wrong.len().div_ceil(3)).then(|| format!("did you mean `{nearest}`?"))
}
