//! Advice on a terminal.

use simdb_checker::tasks::advise::Advice;

use super::Page;
use crate::document::fixes;
use crate::words::Tone;

/// The conclusion, and each fix with its price and the lines that it changes.
pub fn advice(advice: &Advice, width: usize) -> Page {
    let (worded, mut page) = (fixes(advice), Page::new(width));
    page.spans(&[worded.conclusion]);
    page.paragraph(Tone::Quiet, &worded.subject);
    page.definition(Tone::Quiet.of("As it stands: "), Tone::Plain, &worded.as_it_stands);
    worded.unlinked.iter().for_each(|text| page.paragraph(Tone::Quiet, text));
    for (fix, number) in worded.fixes.iter().zip(1..) {
        page.gap();
        page.definition(Tone::Strong.of(format!("{number}. ")), Tone::Strong, &fix.description);
        page.item("   ", Tone::Wait, &fix.price);
        page.gap();
        fix.changes.iter().for_each(|line| page.line(line.tone, format!("   {}", line.text)));
    }
    if !worded.fixes.is_empty() {
        page.gap();
        page.paragraph(Tone::Quiet, "--fix N prints the whole fixed file.");
    }
    page
}
