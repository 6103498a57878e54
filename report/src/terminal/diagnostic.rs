//! Errors and notes on a terminal, with the text that they are about underlined.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use simdb_models::diagnostic::Diagnostic;

use super::page::NARROWEST;
use crate::words::printable;

/// The reason why there is no result.
pub fn error(diagnostic: &Diagnostic, width: usize) -> String {
    render(Level::ERROR, diagnostic, width)
}

/// Something to tell the user that is not part of the result.
pub fn note(text: &str, width: usize) -> String {
    render(Level::NOTE, &Diagnostic::new(text), width)
}

fn render(level: Level, diagnostic: &Diagnostic, width: usize) -> String {
    let mut group =
        annotate_snippets::Group::with_title(level.primary_title(printable(&diagnostic.message)));
    if let Some(span) = &diagnostic.span {
        // The renderer spells out the ASCII controls; a C1 control gives way to as many bytes.
        let source = span.file.text.replace(|c| ('\u{80}'..='\u{9f}').contains(&c), "¿");
        let snippet = Snippet::source(source).path(printable(&span.file.name));
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(span.range.clone())));
    }
    for help in diagnostic.helps() {
        group = group.element(Level::HELP.message(printable(help)));
    }
    Renderer::styled().term_width(width.max(NARROWEST)).render(&[group])
}
