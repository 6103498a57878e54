//! `simdb advise`.

use clap::Args;
use simdb_checker::advise::{Advice, Conclusion, Fix, Price, advise};
use simdb_models::diagnostic::Diagnostic;

use similar::{ChangeTag, TextDiff};

use super::Exit;
use crate::options::{DataFormat, SearchArgs, Subject};
use crate::story::words::{capitalised, series};
use crate::story::{Line, Tone, verdict};
use crate::terminal::Page;
use crate::{output, watch};

#[derive(Args)]
pub struct Advise {
    #[command(flatten)]
    subject: Subject,
    /// Print the whole file with fix number N applied
    #[arg(long, value_name = "N", conflicts_with = "format")]
    fix: Option<usize>,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    format: DataFormat,
    #[command(flatten)]
    search: SearchArgs,
}

impl Advise {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (scripts, target) = self.subject.load()?;
        let options = self.search.options(&scripts[0].header);
        let advice = watch::searching(&options.monitor, || advise(&scripts, target, &options))?;
        match (self.fix, self.format) {
            (Some(number), _) => output::file(&numbered(&advice, number)?.scenario),
            (None, DataFormat::Json) => output::json(&advice),
            (None, DataFormat::Text) => output::page(&page(&advice)),
        }?;
        Ok(match advice.conclusion {
            Conclusion::NothingToFix | Conclusion::Fixed => Exit::Fine,
            Conclusion::BreaksSerially | Conclusion::NothingWorks => Exit::Wrong,
            Conclusion::Unfinished => Exit::Unfinished,
        })
    }
}

fn numbered(advice: &Advice, number: usize) -> Result<&Fix, Diagnostic> {
    let fix = number.checked_sub(1).and_then(|at| advice.fixes.get(at));
    fix.ok_or_else(|| {
        Diagnostic::new(format!("there is no fix number {number}"))
            .with_help(conclusion(advice).text)
    })
}

fn conclusion(advice: &Advice) -> Line {
    match (advice.conclusion, advice.fixes.len()) {
        (Conclusion::NothingToFix, _) => Tone::Good.of("Nothing needs fixing."),
        (Conclusion::Fixed, 1) => Tone::Good.of("One fix works in every schedule of these transactions on these rows."),
        (Conclusion::Fixed, fixes) => {
            Tone::Good.of(format!("{fixes} fixes work in every schedule of these transactions on these rows; the cheapest is first."))
        }
        (Conclusion::BreaksSerially, _) => {
            Tone::Bad.of("No fix: an invariant breaks with no concurrency at all, so no lock or level can keep it.")
        }
        (Conclusion::NothingWorks, _) => {
            Tone::Bad.of("No fix: no locking read, level, retry, transaction or order of writes that simdb tries works.")
        }
        (Conclusion::Unfinished, _) => Tone::Wait.of("Unknown: a limit stopped a search before anything was proved."),
    }
}

fn page(advice: &Advice) -> Page {
    let mut page = Page::new();
    page.spans(&[conclusion(advice)]);
    page.paragraph(Tone::Quiet, &verdict::subject(&advice.report));
    page.definition(
        Tone::Quiet.of("As it stands: "),
        Tone::Plain,
        &verdict::verdict(&advice.report, &[]).text,
    );
    for (fix, number) in advice.fixes.iter().zip(1..) {
        page.gap();
        page.definition(
            Tone::Strong.of(format!("{number}. ")),
            Tone::Strong,
            &capitalised(&fix.description),
        );
        page.item(
            "   ",
            Tone::Wait,
            &format!("Price, at {}: {}.", fix.isolation, price(&fix.price)),
        );
        changes(&mut page, &advice.original, &fix.scenario);
    }
    if !advice.fixes.is_empty() {
        page.gap();
        page.paragraph(Tone::Quiet, "--fix N prints the whole fixed file.");
    }
    page
}

fn price(Price { anomalies, deadlock, retry_on, waits, exhausts_retries }: &Price) -> String {
    let costs = [
        (*waits, "statements can wait".to_owned()),
        (*deadlock, "it can deadlock".into()),
        (
            !retry_on.is_empty(),
            format!("a transaction must run again after {}", series(retry_on, "or")),
        ),
        (*exhausts_retries, "its attempts can run out".into()),
        (
            !anomalies.is_empty(),
            format!("the invariants hold, but {} can still occur", series(anomalies, "and")),
        ),
    ];
    let costs: Vec<_> = costs.into_iter().filter_map(|(paid, cost)| paid.then_some(cost)).collect();
    if costs.is_empty() { "no wait, deadlock or retry".into() } else { costs.join("; ") }
}

/// A unified diff, with one line of context. Spaces that only align directives do not count.
fn changes(page: &mut Page, before: &str, after: &str) {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    let [before, after] = [before, after].map(|text| text.lines().map(squeeze).collect::<String>());
    let diff = TextDiff::from_lines(&before, &after);
    page.gap();
    for (at, hunk) in diff.grouped_ops(1).iter().enumerate() {
        if at > 0 {
            page.line(Tone::Quiet, "     …");
        }
        for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
            let tone = match change.tag() {
                ChangeTag::Equal => Tone::Quiet,
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Insert => Tone::Good,
            };
            page.line(tone, format!("   {} {}", change.tag(), change.value().trim_end()));
        }
    }
}
