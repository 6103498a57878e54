//! A report as one HTML file that works offline. It holds the document as JSON, and the script that
//! draws it. That script builds only text nodes, so users' SQL and data stay text.

use askama::Template;

use crate::document::Document;

const STYLE: &str = include_str!("../web/src/report.css");
/// Each module comes after those that it imports.
const MODULES: [&str; 9] = [
    include_str!("../web/src/address-bar.js"),
    include_str!("../web/src/dom.js"),
    include_str!("../web/src/graph.js"),
    include_str!("../web/src/scene.js"),
    include_str!("../web/src/player.js"),
    include_str!("../web/src/exhibit.js"),
    include_str!("../web/src/matrix.js"),
    include_str!("../web/src/document.js"),
    include_str!("../web/src/report.js"),
];

#[derive(Template)]
#[template(path = "report.html")]
struct HtmlPage<'a> {
    document: &'a Document,
    script: String,
}

/// A page on which each of the document's schedules can be stepped through.
pub fn document(document: &Document) -> String {
    // Joined into one module they share a scope, so a build of simdb needs no bundler. Each import
    // must therefore be on one line.
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    HtmlPage { document, script: lines.filter(|line| !line.starts_with("import ")).collect() }
        .to_string()
}
