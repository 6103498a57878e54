//! The report of a search that was made on a real server.

use simdb_checker::search::{Exploration, Found, Limit, Premise};
use simdb_checker::trace::on_server::{Doubt, ServerExploration};
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::symptom::Symptom;
use simdb_models::trace::Trace;

use super::one_run::on_real_server;
use super::{Document, Exhibit, outcomes};
use crate::sentences::verdict::{UNDECIDED, failure, not_exactly_once, verdict};
use crate::story::{Diagram, Story};
use crate::words::{capitalised, count, number, series};

const NOT_INSIDE: &str = "simdb did not look inside statements";
const MAYBE_SERIAL: &str = "whether every run is serializable cannot be told";

/// The result with what it rests on in words, as JSON has it.
pub fn worded(report: &ServerExploration) -> Exploration<Trace> {
    let premises = assumptions(report).into_iter().map(Premise::Quoted).collect();
    Exploration { premises, ..report.exploration.clone() }
}

/// Shows the search of these scripts. `deny` lists the symptoms that also count as wrong.
pub fn exploration(report: &ServerExploration, scripts: &[Script], deny: &[Symptom]) -> Document {
    let found = &report.exploration;
    let mut line = verdict(found, deny);
    line.text = line.text.replace(UNDECIDED, MAYBE_SERIAL);
    if report.doubt.is_some()
        && let Some(start) = line.text.to_ascii_lowercase().find("no anomaly in any")
    {
        let holds = "the invariants hold in every";
        line.text.replace_range(start..start + "no anomaly in any".len(), holds);
        line.text = capitalised(
            &line.text.replace("and the invariants hold", &format!("but {MAYBE_SERIAL}")),
        );
    }
    line.text += &format!(" {NOT_INSIDE}.");
    let subject =
        on_real_server(&found.scenario, &report.server, (found.target.level, &found.levels));
    let mut document = Document::new(line, subject);
    document.preface = vec![coverage(report)];
    document.exhibits = witnesses(report, scripts);
    let shown_already = found.outcome_count == 1 && !document.exhibits.is_empty();
    if !shown_already && !found.preview.is_empty() && outcomes::comparable(scripts) {
        let mut title = count(found.outcome_count as usize, "outcome");
        if (found.preview.len() as u64) < found.outcome_count {
            title += &format!(
                ", of which these are {} (--outcomes lists all)",
                number(found.preview.len())
            );
        }
        document.tables.push(outcomes::table(title, &found.preview));
    }
    document.assumptions = assumptions(report);
    document.teach(&scripts[0]);
    if outcomes::comparable(scripts) {
        document.list_steps(&scripts[0]);
    }
    document
}

fn coverage(ServerExploration { exploration, seed, .. }: &ServerExploration) -> String {
    let runs = count(exploration.states as usize, "run");
    let rest = match exploration.stopped_by {
        None => return format!("Tried every order of whole statements on the server, in {runs}."),
        Some(Limit::Time) => "Time ran out; --max-time gives it more.",
        Some(Limit::Interrupt) => "It was interrupted.",
        Some(_) => "--runs raises that limit.",
    };
    format!(
        "Sampled {runs} on the server with seed {seed}, which promises nothing about the rest. {rest}"
    )
}

fn assumptions(report: &ServerExploration) -> Vec<String> {
    let mut all = vec![
        format!(
            "{NOT_INSIDE}: each ran on {} until it ended or waited, and no other client ran meanwhile. \
             Two that overlap can do more.",
            report.server
        ),
        "The tables were new, and the plans and settings this server's. Where it races, as when one \
         COMMIT wakes two waiters, only the side that was seen counts."
            .to_owned(),
        "An anomaly is a run whose results and tables no serial run on this server gives. Cycles are not \
         named, and one that changes no result is not seen."
            .to_owned(),
    ];
    all.extend(report.has_drawn_values.then(|| {
        "Times count as equal if they lie as far from their runs, and uuids and random values if each stands \
         for one other throughout."
            .to_owned()
    }));
    all.extend(
        report.doubt.map(|doubt| format!("{}: {}.", capitalised(MAYBE_SERIAL), reason(doubt))),
    );
    if !report.untried_faults.is_empty() {
        let faults = series(report.untried_faults.iter().map(|fault| fault.name()), "and");
        all.push(format!(
            "The header's faults were not tried, since only a model can inject them: {faults}."
        ));
    }
    all
}

fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::TooManyOrders => "one has more serial orders than could be tried",
        Doubt::Chance => {
            "no serial run matched one, but times or random values decide what its statements do"
        }
        Doubt::Blur => {
            "a serial run nearly matched one, and a time, a random value or an aggregate with no ORDER BY \
             may or may not explain the rest"
        }
        Doubt::Sequences => {
            "no serial run matched one, but they could not be given its sequence values"
        }
        Doubt::Locks => "no serial run matched one, but its statements ask which locks are held",
        Doubt::InnerCommit => {
            "no serial run matched one, but a routine that failed in it may have committed"
        }
    }
}

/// What the file itself calls wrong comes first. Symptoms with the same witness share one exhibit.
fn witnesses(report: &ServerExploration, scripts: &[Script]) -> Vec<Exhibit> {
    let mut untold: Vec<_> = report.exploration.found.iter().collect();
    sort::by_key(&mut untold, |found| {
        !matches!(found.symptom, Symptom::Violation(_) | Symptom::Finding(_))
    });
    let mut exhibits = Vec::new();
    while let Some(&Found { witness, .. }) = untold.first() {
        let titles: Vec<_> =
            untold.extract_if(.., |found| found.witness == *witness).map(title).collect();
        let is_its = |script: &&Script| {
            script.choices == witness.choices && script.steps.len() == witness.steps.len()
        };
        let script = scripts.iter().find(is_its).unwrap_or(&scripts[0]);
        let (title, story) = (capitalised(&titles.join("; ")), Story::recorded(script, witness));
        let mut exhibit = Exhibit::of_story(title, story, Diagram::default());
        exhibit.preface.extend(
            (!witness.choices.is_empty()).then(|| format!("With {}.", witness.choices.join(", "))),
        );
        exhibit.replay = replay_command(script, witness);
        exhibits.push(exhibit);
    }
    exhibits
}

fn title(found: &Found<Trace>) -> String {
    match &found.symptom {
        Symptom::Anomaly(_) => "no serial run on this server gives these results and tables".into(),
        Symptom::Violation(name) if found.serial => {
            format!("invariant {name} breaks, even with no concurrency at all")
        }
        Symptom::Violation(name) => format!("invariant {name} breaks"),
        Symptom::Finding(finding) => not_exactly_once(*finding),
        error if Symptom::Deadlock.covers(error) => format!("deadlock: {}", failure(found)),
        Symptom::Error(_) => format!("an error: {}", failure(found)),
        Symptom::Stuck => "a step is left waiting".into(),
        Symptom::Exhausted => "a transaction runs out of attempts".into(),
        Symptom::UnretriedDeadlock => "no retry follows the deadlock".into(),
        Symptom::OpenTransaction => {
            "a transaction is left open, so it rolls back and is not judged".into()
        }
        Symptom::Undecided => "no serial run was found for this one".into(),
        other => other.to_string(),
    }
}

/// It has no URL, which may hold a password.
fn replay_command(script: &Script, trace: &Trace) -> Option<String> {
    let scenario = shlex::try_quote(&script.file.name).ok()?;
    let mut command = format!("simdb record {scenario} --url URL -i {}", trace.isolation);
    for choice in &trace.choices {
        command += &format!(" --choose {}", shlex::try_quote(choice).ok()?);
    }
    let order: Vec<_> = trace.order.iter().map(usize::to_string).collect();
    Some(format!("{command} --order {}", order.join(",")))
}
