//! The matrix as text. Servers stand side by side where they fit, and otherwise one under another.

use std::ops::Range;

use simdb_checker::tasks::engine_name;
use simdb_checker::tasks::matrix::Matrix;
use simdb_models::symptom::Symptom;
use simdb_models::target::Level;
use textwrap::core::display_width;

use super::page::{Page, pad};
use crate::document::matrix::{Grid, GridRow, LEGEND};
use crate::words::printable;
use crate::words::{Line, Tone};

const RULE: &str = "│ ";

/// The columns of one server.
struct Block {
    server: String,
    columns: Range<usize>,
}

struct Layout<'a> {
    grid: &'a Grid,
    /// Each row's scenario and phenomenon, and the width of them all.
    labels: Vec<String>,
    names: usize,
    /// Of each column, with the space after it.
    widths: Vec<usize>,
}

/// The matrix as a table, with its legend and footnotes.
pub fn matrix(matrix: &Matrix, width: usize) -> Page {
    let (grid, mut page) = (&Grid::new(matrix), Page::new(width));
    let layout = Layout::new(grid);
    let mut start = 0;
    let block = |(server, count): (String, usize)| {
        start += count;
        Block { server, columns: start - count..start }
    };
    let blocks: Vec<Block> = grid.servers().into_iter().map(block).collect();
    let whole = layout.names + blocks.iter().map(|block| layout.width(block) + 2).sum::<usize>();
    for band in blocks.chunks(if whole <= page.width + 1 { blocks.len() } else { 1 }) {
        layout.band(&mut page, band);
        page.gap();
    }
    page.paragraph(Tone::Quiet, LEGEND);
    page.paragraph(
        Tone::Quiet,
        "RU, RC, RR and SER are the levels from read-uncommitted to serializable.",
    );
    grid.footnotes.iter().for_each(|note| page.item("  ", Tone::Quiet, note));
    page
}

impl Layout<'_> {
    fn new(grid: &Grid) -> Layout<'_> {
        let names: Vec<_> = grid.rows.iter().map(|row| printable(&row.scenario)).collect();
        let widest_name = names.iter().map(|name| display_width(name)).max().unwrap_or_default();
        let label = |(name, row): (&String, &GridRow)| {
            // The name of an invariant would take more room than it is worth.
            let about = match row.about {
                Some(Symptom::Violation(_)) => "violation".into(),
                _ => row.subject(),
            };
            format!("{} {about}", pad(name, widest_name))
        };
        let labels: Vec<_> = names.iter().zip(&grid.rows).map(label).collect();
        let names = labels.iter().map(|label| display_width(label)).max().unwrap_or_default() + 1;
        let widest =
            |at: usize| grid.rows.iter().map(|row| row.cells[at].0.text.len()).fold(3, usize::max);
        let widths = (0..grid.targets.len()).map(|at| widest(at) + 1).collect();
        Layout { grid, labels, names, widths }
    }

    fn width(&self, block: &Block) -> usize {
        self.widths[block.columns.clone()].iter().sum::<usize>().max(block.server.len() + 1)
    }

    fn band(&self, page: &mut Page, blocks: &[Block]) {
        let cells = |block: &Block, cell: &dyn Fn(usize) -> Line| -> Vec<Line> {
            let padded = |at| cell(at).tone.of(pad(&cell(at).text, self.widths[at]));
            block.columns.clone().map(padded).collect()
        };
        self.row(page, "", blocks, |block| vec![Tone::Strong.of(&block.server)]);
        let level = |at: usize| Tone::Strong.of(initials(self.grid.targets[at].level));
        self.row(page, "", blocks, |block| cells(block, &level));
        let rules = blocks.iter().map(|block| format!("┼─{}", "─".repeat(self.width(block))));
        let rule = "─".repeat(self.names) + &rules.collect::<String>();
        page.line(Tone::Quiet, rule.strip_suffix('─').unwrap_or(&rule));
        for (label, row) in self.labels.iter().zip(&self.grid.rows) {
            self.row(page, label, blocks, |block| cells(block, &|at| row.cells[at].0.clone()));
        }
    }

    fn row(
        &self,
        page: &mut Page,
        name: &str,
        blocks: &[Block],
        cells: impl Fn(&Block) -> Vec<Line>,
    ) {
        let mut spans = vec![Tone::Plain.of(pad(name, self.names))];
        for block in blocks {
            let cells = cells(block);
            let used: usize = cells.iter().map(|cell| display_width(&cell.text)).sum();
            spans.push(Tone::Quiet.of(RULE));
            spans.extend(cells);
            spans.push(Tone::Plain.of(" ".repeat(self.width(block) - used)));
        }
        page.spans(&spans);
    }
}

fn initials(level: Level) -> &'static str {
    match level {
        Level::ReadUncommitted => "RU",
        Level::ReadCommitted => "RC",
        Level::RepeatableRead => "RR",
        Level::Serializable => "SER",
    }
}

/// The matrix as a Markdown table, for a README.
pub fn markdown_matrix(matrix: &Matrix) -> String {
    let grid = Grid::new(matrix);
    let escape =
        |c: char| if r"\`*_[]<>|&~$".contains(c) { format!("\\{c}") } else { c.to_string() };
    let escaped = |text: &str| printable(text).chars().map(escape).collect::<String>();
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let titles = grid
        .targets
        .iter()
        .map(|target| format!("{} {}", engine_name(target.profile), initials(target.level)));
    let mut text = line(["scenario".into(), "about".into()].into_iter().chain(titles).collect());
    text += &line(vec!["---".into(); grid.targets.len() + 2]);
    for row in &grid.rows {
        let cells = row.cells.iter().map(|(cell, _)| match cell.tone {
            Tone::Bad => format!("**{}**", escaped(&cell.text)),
            _ => cell.text.clone(),
        });
        text += &line(
            [escaped(&row.scenario), escaped(&row.subject())].into_iter().chain(cells).collect(),
        );
    }
    let notes = grid.footnotes.iter().map(|note| format!("\n{}\n", escaped(note)));
    format!("{text}\n{LEGEND}\n{}", notes.collect::<String>())
}
