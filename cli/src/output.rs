//! The way out to standard output and standard error. A reader that has gone away is no error.

use std::io::{self, IsTerminal, Write};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;
use simdb_models::diagnostic::Diagnostic;

use crate::options::{Presentation, StoryFormat, SuiteFormat};
use crate::story::{Document, Telling};
use crate::suite::Suite;
use crate::terminal::{self, Page, printable, width};
use crate::{graph, html};

/// Prints a page, in colour only where colour is wanted.
pub fn page(page: &Page) -> Result<(), Diagnostic> {
    write(anstream::stdout().lock(), page.as_str())
}

/// Prints a page on a cleared terminal, or after an empty line in a pipe.
pub fn screen(shown: &Page) -> Result<(), Diagnostic> {
    let stdout = io::stdout().lock();
    let clear = if stdout.is_terminal() { "\x1b[H\x1b[2J" } else { "\n" };
    write(stdout, clear).and_then(|()| page(shown))
}

/// Prints a file: byte for byte into a pipe, and with control characters spelt out on a terminal.
pub fn file(text: &str) -> Result<(), Diagnostic> {
    let stdout = io::stdout().lock();
    if !stdout.is_terminal() {
        return write(stdout, text);
    }
    write(stdout, &text.lines().map(|line| printable(line) + "\n").collect::<String>())
}

pub fn json(value: &impl Serialize) -> Result<(), Diagnostic> {
    let text = serde_json::to_string_pretty(value).expect("reports have only text keys");
    // JSON lets DEL and the C1 controls stand raw in a string, and terminals obey them.
    let mut escaped = String::with_capacity(text.len() + 1);
    for c in text.chars().chain(['\n']) {
        match c {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    write(io::stdout().lock(), &escaped)
}

fn write(mut out: impl Write, text: &str) -> Result<(), Diagnostic> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Diagnostic::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Tells the user something that is not part of the result.
pub fn note(text: &str) {
    complain(Level::NOTE, &Diagnostic::new(text));
}

pub fn error(diagnostic: &Diagnostic) {
    complain(Level::ERROR, diagnostic);
}

fn complain(level: Level, diagnostic: &Diagnostic) {
    let mut group =
        annotate_snippets::Group::with_title(level.primary_title(printable(&diagnostic.message)));
    if let Some(span) = &diagnostic.span {
        // The renderer spells out the ASCII controls; a C1 control gives way to as many bytes.
        let source = span.file.text.replace(|c| ('\u{80}'..='\u{9f}').contains(&c), "¿");
        let snippet = Snippet::source(source).path(printable(&span.file.name));
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(span.range.clone())));
    }
    if let Some(help) = &diagnostic.help {
        group = group.element(Level::HELP.message(printable(help)));
    }
    let text = Renderer::styled().term_width(width()).render(&[group]);
    // With standard error gone too, the exit code is all that is left to tell.
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// Prints a result that shows schedules. It is put into words only if the format needs them.
pub fn story(
    Presentation { format, explain }: Presentation,
    data: &impl Serialize,
    document: impl FnOnce(Telling) -> Result<Document, Diagnostic>,
) -> Result<(), Diagnostic> {
    match format {
        StoryFormat::Json => json(data),
        StoryFormat::Text if explain => page(&terminal::document(&document(Telling::Explained)?)),
        StoryFormat::Text => page(&terminal::document(&document(Telling::Brief)?)),
        StoryFormat::Html => file(&html::render(&document(Telling::Staged)?, None)),
        StoryFormat::Dot => file(&graph::dot(&document(Telling::Brief)?.exhibits)),
        StoryFormat::Mermaid => file(&graph::mermaid(&document(Telling::Brief)?.exhibits)),
    }
}

pub fn suite(format: SuiteFormat, data: &impl Serialize, suite: &Suite) -> Result<(), Diagnostic> {
    match format {
        SuiteFormat::Text => page(&suite.page()),
        SuiteFormat::Json => json(data),
        SuiteFormat::Junit => file(&suite.to_string()),
    }
}
