//! A report as one HTML file that works offline. The template escapes all that it is given, and the
//! page's script builds only text nodes, so users' SQL and data stay text.

use askama::Template;

use crate::story::Document;
use crate::story::matrix::Grid;

const STYLE: &str = include_str!("../web/src/report.css");
const SCRIPTS: [&str; 4] = [
    include_str!("../web/src/dom.js"),
    include_str!("../web/src/scene.js"),
    include_str!("../web/src/graph.js"),
    include_str!("../web/src/player.js"),
];

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    document: &'a Document,
    matrix: Option<&'a Grid>,
}

/// With a matrix, its cells open the document's exhibits.
pub fn render(document: &Document, matrix: Option<&Grid>) -> String {
    Report { document, matrix }.to_string()
}
