//! The report of advice: each fix with its price and the lines that it changes.

use serde::Serialize;
use simdb_checker::tasks::advise::{Advice, Fix};
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{ChangeTag, group_diff_ops};

use crate::sentences::advice::{conclusion, description, price};
use crate::sentences::verdict;
use crate::words::{Line, Tone, capitalised, series};

/// Advice in words.
#[derive(Serialize)]
pub struct Fixes {
    pub(crate) conclusion: Line,
    pub(crate) subject: String,
    /// The verdict on the scenario before any fix.
    pub(crate) as_it_stands: String,
    pub(crate) unlinked: Option<String>,
    pub(crate) fixes: Vec<WordedFix>,
}

#[derive(Serialize)]
pub(crate) struct WordedFix {
    pub description: String,
    pub price: String,
    pub changes: Vec<Line>,
    /// The whole fixed file, and the level to run it at.
    pub scenario: String,
    pub level: &'static str,
}

/// Words the advice.
pub fn fixes(advice: &Advice) -> Fixes {
    let worded = |fix: &Fix| WordedFix {
        description: capitalised(&description(advice, fix)),
        price: format!("Price, at {}: {}.", series(&fix.price.levels, "and"), price(&fix.price)),
        changes: changes(&advice.text, &fix.scenario),
        scenario: fix.scenario.clone(),
        level: fix.isolation.name(),
    };
    Fixes {
        conclusion: conclusion(advice),
        subject: verdict::subject(&advice.exploration),
        as_it_stands: verdict::verdict(&advice.exploration, &advice.deny).text,
        unlinked: verdict::unlinked(&advice.exploration),
        fixes: advice.fixes.iter().map(worded).collect(),
    }
}

/// A unified diff, with one line of context. Spaces that only align directives do not count.
fn changes(before: &str, after: &str) -> Vec<Line> {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let [before, after] = [before, after].map(|text| text.lines().map(squeeze).collect::<Vec<_>>());
    // `similar`'s shorter calls choose the algorithm at run time, and so compile all of them.
    let mut edits = Compact::new(Replace::new(Capture::new()), &before, &after);
    let Ok(()) = myers::diff(&mut edits, &before, 0..before.len(), &after, 0..after.len());
    let mut lines = Vec::new();
    for hunk in group_diff_ops(edits.into_inner().into_inner().into_ops(), 1) {
        if !lines.is_empty() {
            lines.push(Tone::Quiet.of("  …"));
        }
        for change in hunk.iter().flat_map(|op| op.iter_changes(&before, &after)) {
            let tone = match change.tag() {
                ChangeTag::Equal => Tone::Quiet,
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Insert => Tone::Good,
            };
            lines.push(tone.of(format!("{} {}", change.tag(), change.value_ref())));
        }
    }
    lines
}
