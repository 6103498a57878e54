//! A dependency graph as Graphviz or Mermaid source. The edges of the anomaly are drawn thick.

use crate::document::Document;
use crate::story::Diagram;
use crate::words::printable;

/// Graphviz source, with a cluster for each of the document's schedules.
pub fn dot(document: &Document) -> String {
    let quoted = |text: &str| {
        let text = printable(text).replace('\\', r"\\").replace('"', "\\\"");
        format!("\"{}\"", text.replace('&', "&amp;"))
    };
    let mut out = String::from("digraph dependencies {\n  rankdir=LR;\n");
    for (at, title, graph) in graphs(document) {
        out += &format!("  subgraph cluster_{at} {{\n    label={};\n", quoted(title));
        for (node, txn) in graph.nodes.iter().enumerate() {
            out += &format!("    n{at}_{node} [label={}];\n", quoted(&txn.label));
        }
        for edge in &graph.edges {
            let look = if edge.marked { "color=red3, penwidth=2.5" } else { "style=dashed" };
            let (kind, why) = (quoted(edge.kind.label()), quoted(&edge.sentence));
            let (from, to) = (edge.from, edge.to);
            out +=
                &format!("    n{at}_{from} -> n{at}_{to} [label={kind}, {look}, tooltip={why}];\n");
        }
        out += "  }\n";
    }
    out + "}\n"
}

/// Mermaid source, with a subgraph for each of the document's schedules.
pub fn mermaid(document: &Document) -> String {
    // Mermaid reads markup even between quotes, but it reads `#60;` as the character of that code.
    let escaped = |c: char| match c {
        _ if c.is_alphanumeric() || " -().,@".contains(c) => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    let quoted = |text: &str| format!("\"{}\"", text.chars().map(escaped).collect::<String>());
    let mut out = String::from("flowchart LR\n");
    for (at, title, graph) in graphs(document) {
        out += &format!("  subgraph g{at} [{}]\n", quoted(title));
        for (node, txn) in graph.nodes.iter().enumerate() {
            out += &format!("    n{at}_{node}(({}))\n", quoted(&txn.label));
        }
        for edge in &graph.edges {
            let arrow = if edge.marked { "==>" } else { "-.->" };
            out += &format!(
                "    n{at}_{} {arrow}|{}| n{at}_{}\n",
                edge.from,
                edge.kind.label(),
                edge.to
            );
        }
        out += "  end\n";
    }
    out
}

fn graphs(document: &Document) -> impl Iterator<Item = (usize, &str, &Diagram)> {
    document.exhibits.iter().enumerate().map(|(at, exhibit)| {
        // Mermaid rejects an empty label.
        let title = if exhibit.title.is_empty() { &document.subject } else { &exhibit.title };
        (at, &title[..], &exhibit.graph)
    })
}
