//! The inside of an engine on a terminal: row versions, locks on a number line, and waits.

use textwrap::core::display_width;

use super::page::{Page, pad};
use crate::story::{NumberLine, Scene, Version};
use crate::words::{Tone, printable, series};

pub fn versions(page: &mut Page, scene: &Scene, clients: &[String]) {
    for table in &scene.tables {
        page.heading(&table.title);
        for row in &table.rows {
            for (at, version) in row.iter().enumerate() {
                let tone = if version.committed { Tone::Plain } else { Tone::Wait };
                page.item(if at == 0 { "  " } else { "   → " }, tone, &describe(version, clients));
            }
        }
        if let Some(rest) = &table.left_out {
            page.item("  ", Tone::Quiet, rest);
        } else if table.rows.is_empty() {
            page.item("  ", Tone::Quiet, "no rows");
        }
    }
}

fn describe(version: &Version, clients: &[String]) -> String {
    let state = if version.committed { "committed" } else { "uncommitted" };
    let writer = version.writer.map(|writer| format!("by {}, {state}", clients[writer]));
    let readers = series(version.seen_by.iter().map(|&reader| &clients[reader]), "and");
    let readers = if readers.is_empty() { "nobody" } else { &readers };
    format!(
        "{}  {}; seen by {readers}",
        version.values,
        writer.as_deref().unwrap_or("from the setup")
    )
}

pub fn locks(page: &mut Page, scene: &Scene, clients: &[String]) {
    for line in &scene.lines {
        page.heading(&line.name);
        number_line(page, line, clients);
    }
    page.heading(if scene.locks.is_empty() { "Nobody holds a lock." } else { "Locks" });
    for held in &scene.locks {
        let (tone, verb) =
            if held.granted { (Tone::Plain, "holds") } else { (Tone::Wait, "waits for") };
        let source =
            held.source.as_ref().map(|source| format!(", from {source}")).unwrap_or_default();
        page.item("  ", tone, &format!("{} {verb} {}{source}", clients[held.client], held.lock));
    }
    if let Some(rest) = &scene.locks_left_out {
        page.item("  ", Tone::Quiet, rest);
    }
    for &(waiter, holder) in &scene.waits {
        page.item("  ", Tone::Wait, &format!("{} waits for {}", clients[waiter], clients[holder]));
    }
}

/// ```text
/// -∞───[10]─────[20]───+∞
///          =========       t1 X
/// ```
fn number_line(page: &mut Page, line: &NumberLine, clients: &[String]) {
    let mut slots = vec!["-∞───".to_owned()];
    for (key, deleted) in &line.keys {
        let mark = if *deleted { " deleted" } else { "" };
        slots.extend([format!("[{}{mark}]", printable(key)), "─────".into()]);
    }
    let axis = slots.concat();
    page.line(Tone::Plain, format!("  {axis}+∞"));
    let cells = |slots: &[String]| display_width(&slots.concat());
    for bar in &line.bars {
        let (tone, ink, verb) =
            if bar.granted { (Tone::Data, "=", "") } else { (Tone::Wait, "?", "wants ") };
        let drawn = " ".repeat(cells(&slots[..bar.first]))
            + &ink.repeat(cells(&slots[bar.first..=bar.last]));
        let drawn = pad(&drawn, display_width(&axis) + 2);
        page.line(tone, format!("  {drawn}  {} {verb}{}", clients[bar.client], bar.mode));
    }
}
