//! Advice on a terminal.

use simdb_checker::tasks::advise::Advice;
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{ChangeTag, group_diff_ops};

use super::Page;
use crate::sentences::advice::{conclusion, description, price};
use crate::sentences::verdict;
use crate::words::{Tone, capitalised, series};

/// The conclusion, and each fix with its price and the lines that it changes.
pub fn advice(advice: &Advice, width: usize) -> Page {
    let mut page = Page::new(width);
    page.spans(&[conclusion(advice)]);
    page.paragraph(Tone::Quiet, &verdict::subject(&advice.exploration));
    page.definition(
        Tone::Quiet.of("As it stands: "),
        Tone::Plain,
        &verdict::verdict(&advice.exploration, &advice.deny).text,
    );
    verdict::unlinked(&advice.exploration)
        .iter()
        .for_each(|text| page.paragraph(Tone::Quiet, text));
    for (fix, number) in advice.fixes.iter().zip(1..) {
        page.gap();
        page.definition(
            Tone::Strong.of(format!("{number}. ")),
            Tone::Strong,
            &capitalised(&description(advice, fix)),
        );
        page.item(
            "   ",
            Tone::Wait,
            &format!("Price, at {}: {}.", series(&fix.price.levels, "and"), price(&fix.price)),
        );
        changes(&mut page, &advice.text, &fix.scenario);
    }
    if !advice.fixes.is_empty() {
        page.gap();
        page.paragraph(Tone::Quiet, "--fix N prints the whole fixed file.");
    }
    page
}

/// A unified diff, with one line of context. Spaces that only align directives do not count.
fn changes(page: &mut Page, before: &str, after: &str) {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let [before, after] = [before, after].map(|text| text.lines().map(squeeze).collect::<Vec<_>>());
    // `similar`'s shorter calls choose the algorithm at run time, and so compile all of them.
    let mut edits = Compact::new(Replace::new(Capture::new()), &before, &after);
    let Ok(()) = myers::diff(&mut edits, &before, 0..before.len(), &after, 0..after.len());
    let hunks = group_diff_ops(edits.into_inner().into_inner().into_ops(), 1);
    page.gap();
    for (at, hunk) in hunks.iter().enumerate() {
        if at > 0 {
            page.line(Tone::Quiet, "     …");
        }
        for change in hunk.iter().flat_map(|op| op.iter_changes(&before, &after)) {
            let tone = match change.tag() {
                ChangeTag::Equal => Tone::Quiet,
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Insert => Tone::Good,
            };
            page.line(tone, format!("   {} {}", change.tag(), change.value_ref()));
        }
    }
}
