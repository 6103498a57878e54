//! A report as one HTML file that works offline. The template escapes all that it is given, and the
//! page's script builds only text nodes, so users' SQL and data stay text.

use askama::Template;
use simdb_checker::tasks::matrix::Matrix;
use simdb_models::diagnostic::Diagnostic;

use crate::document::Document;
use crate::document::matrix::{Grid, witnesses};

const STYLE: &str = include_str!("../web/src/report.css");
const SCRIPTS: [&str; 4] = [
    include_str!("../web/src/dom.js"),
    include_str!("../web/src/scene.js"),
    include_str!("../web/src/graph.js"),
    include_str!("../web/src/player.js"),
];

#[derive(Template)]
#[template(path = "report.html")]
struct HtmlPage<'a> {
    document: &'a Document,
    matrix: Option<&'a Grid>,
}

/// A page on which each of the document's schedules can be stepped through.
pub fn document(document: &Document) -> String {
    HtmlPage { document, matrix: None }.to_string()
}

/// A page with the matrix, whose cells open their witnesses.
pub fn matrix(matrix: &Matrix) -> Result<String, Diagnostic> {
    let grid = Grid::new(matrix);
    Ok(HtmlPage { document: &witnesses(matrix, &grid)?, matrix: Some(&grid) }.to_string())
}
