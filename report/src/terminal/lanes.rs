//! A schedule with a column for each client, and time running down the page.
//!
//! ```text
//!  # │ t1                       │ t2
//! ───┼──────────────────────────┼──────────────────────────
//!  3 │ UPDATE t SET v = 11      │
//!    │ → 1 row                  │
//!  4 │                          │ UPDATE t SET v = 12
//!    │                          │ … waits
//!    │ ↳ t2 wants FOR NO KEY UPDATE on t(id=1): t1 holds …
//! ```
//! Where the columns would be too narrow to read, each step is listed after its client's name.

use simdb_models::sort;
use textwrap::core::display_width;

use super::page::{Page, WIDEST_PROSE, pad, wrap};
use crate::story::{Beat, Story};
use crate::words::printable;
use crate::words::{Line, Tone};

const NARROWEST_LANE: usize = 22;
const RULE: &str = " │ ";

struct Layout {
    number: usize,
    /// One width for each client; or, if they share one column, that of the names and its own.
    columns: Vec<usize>,
    shared: bool,
}

pub fn draw(page: &mut Page, story: &Story) {
    let layout = Layout::fit(story, page.width);
    let titles =
        if layout.shared { &["client".into(), "statement".into()] } else { &story.clients[..] };
    layout.row(page, "#", titles.iter().map(|title| Tone::Strong.of(title)).collect());
    let rules = layout.columns.iter().map(|width| "─".repeat(*width));
    let rules: Vec<_> = ["─".repeat(layout.number)].into_iter().chain(rules).collect();
    page.line(Tone::Quiet, rules.join("─┼─"));
    for beat in &story.beats {
        layout.beat(page, story, beat);
    }
    page.gap();
    for line in &story.ending {
        page.item("  ", line.tone, &line.text);
    }
}

impl Layout {
    fn fit(story: &Story, width: usize) -> Layout {
        let steps = story.beats.iter().filter_map(|beat| beat.step);
        let number = steps.max().unwrap_or(0).to_string().len() + 1;
        let mut wanted: Vec<_> = story.clients.iter().map(|name| display_width(name)).collect();
        let widest_name = wanted.iter().copied().chain(["client".len()]).max().unwrap_or_default();
        for beat in &story.beats {
            let texts = beat.results.iter().map(|line| &line.text);
            let widest = texts.chain([&beat.sql]).map(|text| display_width(&printable(text))).max();
            wanted[beat.client] = wanted[beat.client].max(widest.unwrap_or_default());
        }
        let room = |columns: usize| width.saturating_sub(number + columns * display_width(RULE));
        let columns = share(&wanted, room(wanted.len()));
        let cramped = |(got, wanted): (&usize, &usize)| got < wanted && *got < NARROWEST_LANE;
        if columns.iter().zip(&wanted).any(cramped) {
            let rest = room(2).saturating_sub(widest_name).max(NARROWEST_LANE);
            let rest = rest.min(wanted.iter().copied().max().unwrap_or(rest));
            return Layout { number, columns: vec![widest_name, rest], shared: true };
        }
        Layout { number, columns, shared: false }
    }

    fn beat(&self, page: &mut Page, story: &Story, beat: &Beat) {
        let column = if self.shared { 1 } else { beat.client };
        let sql = if beat.resumed { Tone::Quiet } else { Tone::Plain }.of(&beat.sql);
        let lines = [&sql].into_iter().chain(&beat.results).flat_map(|line| {
            wrap(&line.text, self.columns[column], 2).into_iter().map(|text| line.tone.of(text))
        });
        for (at, line) in lines.enumerate() {
            let mut cells = vec![Tone::Plain.of(""); self.columns.len()];
            if self.shared && at == 0 {
                cells[0] = Tone::Strong.of(&story.clients[beat.client]);
            }
            cells[column] = line;
            let number = beat.step.filter(|_| at == 0).map(|step| step.to_string());
            self.row(page, &number.unwrap_or_default(), cells);
        }
        let margin = " ".repeat(self.number) + RULE;
        for note in &beat.notes {
            let room = page.width.min(WIDEST_PROSE).saturating_sub(display_width(&margin));
            for line in wrap(&format!("↳ {note}"), room, 2) {
                page.line(Tone::Quiet, format!("{margin}{line}"));
            }
        }
    }

    fn row(&self, page: &mut Page, number: &str, cells: Vec<Line>) {
        let mut spans = vec![Tone::Quiet.of(format!("{number:>0$}", self.number))];
        for (cell, width) in cells.into_iter().zip(&self.columns) {
            spans.extend([Tone::Quiet.of(RULE), cell.tone.of(pad(&cell.text, *width))]);
        }
        page.spans(&spans);
    }
}

/// Gives each column what it wants if there is room. Those that want most share what is left.
fn share(wanted: &[usize], mut room: usize) -> Vec<usize> {
    let mut modest_first: Vec<usize> = (0..wanted.len()).collect();
    sort::by_key(&mut modest_first, |&column| wanted[column]);
    let mut widths = vec![0; wanted.len()];
    for (served, column) in modest_first.into_iter().enumerate() {
        widths[column] = wanted[column].min(room / (wanted.len() - served));
        room -= widths[column];
    }
    widths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_modest_column_leaves_its_room_to_the_others() {
        assert_eq!(share(&[90, 10, 70], 90), [40, 10, 40]);
        assert_eq!(share(&[20, 10], 90), [20, 10]);
    }
}
