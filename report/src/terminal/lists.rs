//! Lists on a terminal: the cases of a suite, the findings of a campaign, and the built-in scenarios.

use simdb_checker::CaseStatus;
use simdb_checker::trace::campaign::CampaignResult;
use simdb_scenarios::catalogue::ENTRIES;

use super::Page;
use crate::sentences::campaign_so_far;
use crate::sentences::difference::server_under;
use crate::suite::Suite;
use crate::words::{Line, Tone};

/// Each scenario's cases under its name, and then the verdict.
pub fn suite(suite: &Suite, width: usize) -> Page {
    let mut page = Page::new(width);
    for cases in suite.cases.chunk_by(|one, next| one.scenario == next.scenario) {
        page.line(Tone::Strong, &cases[0].scenario);
        let widest = cases.iter().map(|case| case.variant.len()).max().unwrap_or_default();
        for case in cases {
            let mark = mark(case.status);
            let term = mark.tone.of(format!("  {:5} {:widest$}  ", mark.text, case.variant));
            let mut remarks = case.remarks.iter();
            page.definition(term, Tone::Plain, remarks.next().map_or("", String::as_str));
            remarks.for_each(|remark| page.item("        ", Tone::Plain, remark));
        }
    }
    page.gap();
    page.spans(std::slice::from_ref(&suite.verdict));
    page
}

fn mark(status: CaseStatus) -> Line {
    match status {
        CaseStatus::Passed => Tone::Good.of("ok"),
        CaseStatus::Failed => Tone::Bad.of("FAIL"),
        CaseStatus::Error => Tone::Bad.of("ERROR"),
        CaseStatus::Inconclusive => Tone::Wait.of("?"),
    }
}

/// The counts, and then each scenario that failed, as a file.
pub fn campaign(
    CampaignResult { totals, findings }: &CampaignResult<String>,
    width: usize,
) -> Page {
    let mut page = Page::new(width);
    let tone = if totals.status() == CaseStatus::Passed { Tone::Good } else { Tone::Bad };
    let early = if totals.complete { "" } else { ", stopped early" };
    let counts = campaign_so_far(totals);
    let server = server_under(&totals.server, totals.regime);
    page.line(tone, format!("{server}, seed {}{early}: {counts}.", totals.seed));
    for finding in findings {
        let what = if finding.refused { "is refused" } else { "disagrees" };
        page.heading(&format!("Scenario {} {what} at {}", finding.number, finding.isolation));
        page.paragraph(Tone::Bad, &finding.cause);
        page.gap();
        finding.scenario.lines().for_each(|line| page.line(Tone::Plain, line));
    }
    page
}

/// The name and the summary of each built-in scenario.
pub fn catalogue(width: usize) -> Page {
    let mut page = Page::new(width);
    let widest = ENTRIES.iter().map(|entry| entry.name.len()).max().unwrap_or_default();
    for entry in ENTRIES.iter() {
        let name = Tone::Strong.of(format!("{:widest$}  ", entry.name));
        page.definition(name, Tone::Plain, entry.summary());
    }
    page.gap();
    let next = "`simdb show NAME` prints one, and `simdb explore NAME` tries its schedules.";
    page.paragraph(Tone::Quiet, next);
    page
}
