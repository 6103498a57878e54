//! Rendering for a terminal. It reads as well in a pipe, and without colour.
//!
//! Each function takes the width of the terminal, in columns.

mod advice;
mod board;
mod diagnostic;
mod lanes;
mod lists;
mod matrix;
mod page;
mod scene;

pub use advice::advice;
pub use board::Board;
pub use diagnostic::{error, note};
pub use lists::{campaign, catalogue, suite};
pub use matrix::{markdown_matrix, matrix};
pub use page::Page;
use page::pad;

use crate::document::{Document, Exhibit};
use crate::story::Diagram;
use crate::words::Tone;

/// The width of output that goes into a pipe or a file.
pub const PIPED_WIDTH: usize = 100;

/// The verdict on the first line, and then all that bears it out.
pub fn document(document: &Document, width: usize) -> Page {
    laid_out(document, width, false)
}

/// The same for a document whose tables sum up its schedules, and so come before them.
pub fn tables_first(document: &Document, width: usize) -> Page {
    laid_out(document, width, true)
}

fn laid_out(document: &Document, width: usize, tables_first: bool) -> Page {
    let mut page = Page::new(width);
    // Scripts read the verdict as the first line, so it is never broken.
    page.spans(std::slice::from_ref(&document.verdict));
    page.paragraph(Tone::Quiet, &document.subject);
    document.preface.iter().for_each(|text| page.paragraph(Tone::Quiet, text));
    let (before, after) =
        document.exhibits.split_at(if tables_first { 0 } else { document.exhibits.len() });
    before.iter().for_each(|shown| exhibit(&mut page, shown));
    for table in &document.tables {
        page.heading(&table.title);
        page.table(&table.header, &table.rows);
    }
    after.iter().for_each(|shown| exhibit(&mut page, shown));
    if !document.assumptions.is_empty() {
        page.heading("This rests on");
        document.assumptions.iter().for_each(|text| page.item("  - ", Tone::Quiet, text));
    }
    page
}

fn exhibit(page: &mut Page, exhibit: &Exhibit) {
    if !exhibit.title.is_empty() {
        page.heading(&exhibit.title);
    }
    exhibit.preface.iter().for_each(|text| page.paragraph(Tone::Plain, text));
    page.gap();
    lanes::draw(page, &exhibit.story);
    evidence(page, &exhibit.graph);
    if let Some(command) = &exhibit.replay {
        page.gap();
        page.line(Tone::Quiet, format!("  $ {command}"));
    }
}

/// The marked edges of a graph, each with its sentence.
fn evidence(page: &mut Page, graph: &Diagram) {
    let marked = || graph.edges.iter().filter(|edge| edge.marked);
    let widest = marked().map(|edge| graph.arrow(edge).len()).max();
    if widest.is_some() || !graph.remarks.is_empty() {
        page.gap();
    }
    for edge in marked() {
        let arrow = pad(&graph.arrow(edge), widest.unwrap_or_default());
        page.definition(Tone::Bad.of(format!("  {arrow}  ")), Tone::Plain, &edge.sentence);
    }
    graph.remarks.iter().for_each(|remark| page.item("  ", Tone::Plain, remark));
}
