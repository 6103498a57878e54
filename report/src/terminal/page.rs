//! Text for a terminal. All that is added to a page is first made printable, so the only control
//! sequences on it are its own colours.

use anstyle::{AnsiColor, Style};
use comfy_table::{Attribute, Cell, Color, ContentArrangement, LineStyle, Table, TableStyle};
use textwrap::core::display_width;

use crate::words::{Line, Tone, printable};

/// A page is never narrower than this, however narrow the terminal is.
pub const NARROWEST: usize = 40;
/// A space at which a table does not break a line.
const GLUE: &str = "\u{a0}";
/// Longer lines of prose are hard to read, however wide the terminal is.
pub const WIDEST_PROSE: usize = 120;

/// Breaks text into printable lines. All but the first are indented by `hang`.
pub fn wrap(text: &str, width: usize, hang: usize) -> Vec<String> {
    let indent = " ".repeat(hang);
    let options = textwrap::Options::new(width)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&printable(text), options).into_iter().map(String::from).collect()
}

/// Fills with spaces on the right, up to a width in terminal cells.
pub fn pad(text: &str, width: usize) -> String {
    text.to_owned() + &" ".repeat(width.saturating_sub(display_width(text)))
}

/// Lines of text, with colours as ANSI escape sequences, which the printer may strip.
pub struct Page {
    text: String,
    pub(super) width: usize,
}

impl Page {
    pub(super) fn new(width: usize) -> Page {
        Page { text: String::new(), width: width.max(NARROWEST) }
    }

    /// The text, to print as it is.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Adds one line that is never broken.
    pub(super) fn spans(&mut self, spans: &[Line]) {
        let used = spans.iter().rposition(|span| !span.text.trim().is_empty());
        for (at, span) in spans.iter().enumerate().take(used.map_or(0, |last| last + 1)) {
            let text = if Some(at) == used { span.text.trim_end() } else { &span.text };
            let style = style(if text.trim().is_empty() { Tone::Plain } else { span.tone });
            self.text += &format!("{style}{}{style:#}", printable(text));
        }
        self.text.push('\n');
    }

    pub(super) fn line(&mut self, tone: Tone, text: impl Into<String>) {
        self.spans(&[tone.of(text)]);
    }

    pub(super) fn paragraph(&mut self, tone: Tone, text: &str) {
        self.item("", tone, text);
    }

    /// Adds a paragraph that hangs from a marker, such as a bullet or only an indent.
    pub(super) fn item(&mut self, marker: &str, tone: Tone, text: &str) {
        self.definition(Tone::Quiet.of(marker), tone, text);
    }

    /// Adds a paragraph that hangs from a term.
    pub(super) fn definition(&mut self, term: Line, tone: Tone, text: &str) {
        let indent = display_width(&printable(&term.text));
        let room = self.width.min(WIDEST_PROSE).saturating_sub(indent).max(NARROWEST / 2);
        for (at, line) in wrap(text, room, 0).into_iter().enumerate() {
            let term = if at == 0 { term.clone() } else { Tone::Plain.of(" ".repeat(indent)) };
            self.spans(&[term, tone.of(line)]);
        }
    }

    /// Leaves one empty line, however often it is asked to.
    pub(super) fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub(super) fn heading(&mut self, text: &str) {
        self.gap();
        self.paragraph(Tone::Strong, text);
    }

    /// Adds another page, after a gap.
    pub(super) fn append(&mut self, other: &Page) {
        self.gap();
        self.text += &other.text;
    }

    /// Leaves the cursor after the text, for the user to type there.
    pub(super) fn prompt(&mut self, text: &str) {
        self.gap();
        self.text += &printable(text);
    }

    /// Adds a table whose cells wrap to fit the page.
    pub(super) fn table(&mut self, header: &[impl AsRef<str>], rows: &[Vec<Line>]) {
        let mut table = Table::new();
        table
            .load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')))
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(self.width as u16)
            .enforce_styling()
            .set_header(header.iter().map(|title| cell(&Tone::Strong.of(title.as_ref()))))
            .add_rows(rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>()))
            .style_text_only();
        self.text += &table.trim_fmt().replace(GLUE, " ");
        self.text.push('\n');
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Quiet => Style::new().dimmed(),
        Tone::Data => AnsiColor::Cyan.on_default(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Wait => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    }
}

/// Keeps each row and each short phrase of a list on one line, by breaking only between them.
fn glued(text: &str) -> String {
    const LONGEST_PHRASE: usize = 24;
    let glue = |phrase: &str| match phrase.strip_suffix(' ') {
        _ if display_width(phrase) > LONGEST_PHRASE => phrase.to_owned(),
        Some(phrase) => phrase.replace(' ', GLUE) + " ",
        None => phrase.replace(' ', GLUE),
    };
    text.split_inclusive("; ").flat_map(|part| part.split_inclusive("), ")).map(glue).collect()
}

fn cell(line: &Line) -> Cell {
    let cell = Cell::new(glued(&printable(&line.text)));
    match line.tone {
        Tone::Plain => cell,
        Tone::Strong => cell.add_attribute(Attribute::Bold),
        Tone::Quiet => cell.add_attribute(Attribute::Dim),
        Tone::Data => cell.fg(Color::DarkCyan),
        Tone::Good => cell.fg(Color::DarkGreen),
        Tone::Wait => cell.fg(Color::DarkYellow),
        Tone::Bad => cell.fg(Color::DarkRed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_take_two_cells() {
        assert_eq!(pad("日本", 6), "日本  ");
        assert_eq!(wrap("日本 日本 日本", 9, 2), ["日本 日本", "  日本"]);
    }
}
