//! Errors and notes on a terminal, with the text that they are about underlined.

use std::collections::HashSet;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use simdb_models::diagnostic::Diagnostic;

use super::page::NARROWEST;
use crate::words::printable;

/// The most errors that are shown with their text. Any more get a line each.
const MOST_QUOTED: usize = 20;

/// All the reasons why there is no result. A way out that several share is given with the first.
pub fn error(diagnostic: &Diagnostic, width: usize) -> String {
    let mut given = HashSet::new();
    let each = diagnostic.each().enumerate().map(|(at, one)| match &one.span {
        Some(span) if at >= MOST_QUOTED => {
            printable(&format!("{span:?}: {}", one.message)).to_string()
        }
        _ => render(Level::ERROR, one, one.helps().filter(|help| given.insert(*help)), width),
    });
    each.collect::<Vec<_>>().join("\n")
}

/// Something to tell the user that is not part of the result.
pub fn note(text: &str, width: usize) -> String {
    render(Level::NOTE, &Diagnostic::new(text), [].into_iter(), width)
}

fn render<'a>(
    level: Level,
    diagnostic: &Diagnostic,
    helps: impl Iterator<Item = &'a str>,
    width: usize,
) -> String {
    let mut group =
        annotate_snippets::Group::with_title(level.primary_title(printable(&diagnostic.message)));
    if let Some(span) = &diagnostic.span {
        // The renderer spells out the ASCII controls; a C1 control gives way to as many bytes.
        let source = span.file.text.replace(|c| ('\u{80}'..='\u{9f}').contains(&c), "¿");
        let snippet = Snippet::source(source).path(printable(&span.file.name));
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(span.range.clone())));
    }
    for help in helps {
        group = group.element(Level::HELP.message(printable(help)));
    }
    Renderer::styled().term_width(width.max(NARROWEST)).render(&[group])
}
