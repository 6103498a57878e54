//! A diagnostic as an editor marks it.

use serde::Serialize;
use simdb_models::diagnostic::{Diagnostic, Span};

#[derive(Serialize)]
pub struct Problem<'d> {
    message: &'d str,
    helps: Vec<&'d str>,
    place: Option<Place>,
}

/// `from` and `to` count UTF-16 units, as JavaScript's strings do.
#[derive(Serialize)]
struct Place {
    line: usize,
    from: usize,
    to: usize,
}

pub fn all(diagnostic: &Diagnostic) -> Vec<Problem<'_>> {
    let mut each = Vec::from_iter(diagnostic.each());
    each.sort_by_key(|it| it.span.as_ref().map(|span| span.range.start));
    let problems = each.into_iter().map(|it| Problem {
        message: &it.message,
        helps: it.helps().collect(),
        place: it.span.as_ref().map(place),
    });
    problems.collect()
}

fn place(span: &Span) -> Place {
    let units = |bytes: usize| span.file.text[..bytes].encode_utf16().count();
    let (line, _) = span.line_and_column();
    Place { line, from: units(span.range.start), to: units(span.range.end) }
}
