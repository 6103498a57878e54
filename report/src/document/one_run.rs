//! The report of one schedule, on a model or on a server.

use simdb_checker::anomaly::Judged;
use simdb_checker::client::divergences;
use simdb_checker::client::{check_assertions, failed_assertions, levels_in_use};
use simdb_checker::schedule::Run;
use simdb_checker::search::Races;
use simdb_checker::trace::on_server::levels_of;
use simdb_checker::trace::{Model, Variables};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::script::Script;
use simdb_models::target::{Level, Target};
use simdb_models::trace::{Status, Trace};

use super::{Document, Exhibit};
use crate::sentences::anomaly_name;
use crate::sentences::verdict::{Witness, not_exactly_once, stop};
use crate::story::{Diagram, Story, Telling};
use crate::words::{Line, Tone};
use crate::words::{capitalised, count, first_few, number, series, server_at};

/// Shows a schedule on the model, or a few of the ways in which it can end. The serial oracle gives up
/// when it `must_stop`.
pub fn predicted(
    races: &Races,
    telling: Telling,
    must_stop: &dyn Fn() -> bool,
) -> Result<Document, Diagnostic> {
    let (runs, is_only) = (&races.shown, races.count == 1 && races.stopped_by.is_none());
    let simulation = runs[0].simulation();
    let script = simulation.script();
    let target = simulation.engine().target();
    let levels = levels_in_use(simulation.program(), target.level);
    let subject = format!("{} on {}", script.file.name, server_at(target, &levels));
    let mut document = Document::new(ways(races), subject);
    for (at, run) in runs.iter().enumerate() {
        let judged = run.judge_until(must_stop)?;
        let summary = summary(run, &judged);
        let title =
            if is_only { String::new() } else { format!("Way {}. {}", at + 1, summary.text) };
        let mut exhibit = Exhibit::new(title, run, &judged.anomalies, telling);
        exhibit.story.add_checks(&check_assertions(script, &run.trace));
        document.exhibits.push(exhibit);
        if is_only {
            document.verdict = summary;
        }
    }
    if runs.len() < races.count {
        let shown = runs.len();
        document.preface.push(format!(
            "Here are {shown} of them. Any in which something goes wrong were chosen first."
        ));
    }
    document.preface.extend(choices(script));
    document.teach(script);
    Ok(document)
}

fn ways(races: &Races) -> Line {
    let ways = count(races.count, "way");
    let mut text = match races.stopped_by {
        Some(limit) => format!(
            "The server races here, and can end in at least {ways}: the count was {}",
            stop(limit)
        ),
        None => format!("The server races here, and can end in {ways}"),
    };
    if races.failing == 0 {
        return Tone::Wait.of(text + ".");
    }
    text += &format!("; an assertion or invariant fails in {}.", number(races.failing));
    Tone::Bad.of(text)
}

/// Shows what the real server of this name and version did.
pub fn recorded(script: &Script, trace: &Trace, server: &str) -> Document {
    let profile = Model::of(trace.engine, server, &Variables::new()).profile;
    let levels = levels_of(script, Target { profile, level: trace.isolation });
    let subject = on_real_server(&script.file.name, server, (trace.isolation, &levels));
    let mut document = Document::new(
        sum_up(failures(script, trace), trace, Tone::Good.of("no assertion or invariant fails")),
        subject,
    );
    let mut story = Story::recorded(script, trace);
    story.add_checks(&check_assertions(script, trace));
    document.exhibits.push(Exhibit::of_story(String::new(), story, Diagram::default()));
    document.preface.extend(choices(script));
    document.teach(script);
    document
}

/// A banner, with the `levels` that the transactions run at where sessions start at another.
pub(super) fn on_real_server(
    scenario: &str,
    server: &str,
    (start, levels): (Level, &[Level]),
) -> String {
    let own = if levels == [start] { "" } else { " (as the file sets it)" };
    format!("{scenario} on a real {server} at {}{own}", series(levels, "and"))
}

/// What went wrong in a run of the model, in one line.
pub fn summary(run: &Run, Judged { anomalies, gave_up }: &Judged) -> Line {
    let mut wrong = failures(run.simulation().script(), &run.trace);
    if !anomalies.is_empty() {
        wrong.push(format!(
            "this schedule shows {}",
            series(anomalies.iter().map(anomaly_name), "and")
        ));
    }
    wrong.extend(run.exactly_once_failures().iter().map(|found| not_exactly_once(found.finding)));
    let otherwise = match gave_up {
        true => Tone::Wait.of(
            "unknown: this schedule has too many transactions to tell whether it is serializable",
        ),
        false if !divergences(run.simulation().script(), &run.trace).is_empty() => {
            Tone::Wait.of("a client diverges from its recording, so this schedule is not judged")
        }
        false => Tone::Good.of("no anomaly in this one schedule"),
    };
    let mut line = sum_up(wrong, &run.trace, otherwise);
    if !run.left_open().is_empty() {
        line.text = format!("{}; {}.", line.text.trim_end_matches('.'), run.open_transaction());
    }
    line
}

fn failures(script: &Script, trace: &Trace) -> Vec<String> {
    let broken = trace.violated.iter().map(|name| format!("invariant {name} is broken"));
    let failed = failed_assertions(script, trace).len();
    broken.chain((failed > 0).then(|| format!("{} failed", count(failed, "assertion")))).collect()
}

fn sum_up(wrong: Vec<String>, trace: &Trace, otherwise: Line) -> Line {
    let mishaps = trace.steps.iter().filter_map(|step| match (&step.error, step.status) {
        (Some(code), _) => Some(format!("step {} fails with {code}", step.step)),
        (None, Status::Stuck) => Some(format!("step {} never ends", step.step)),
        _ => None,
    });
    let mishaps = series(first_few(mishaps, 3), "and");
    let mut codes = trace.steps.iter().flat_map(|step| &step.error);
    let deadlocks = codes.any(|code| ErrorClass::of(code).is_deadlock());
    let (tone, mut clauses) = match (wrong.is_empty(), deadlocks) {
        (true, true) => {
            (Tone::Wait, vec![format!("a deadlock happens: {mishaps}"), otherwise.text])
        }
        (true, false) => (otherwise.tone, vec![otherwise.text, mishaps]),
        (false, _) => (Tone::Bad, [wrong, vec![mishaps]].concat()),
    };
    clauses.retain(|clause| !clause.is_empty());
    tone.of(capitalised(&clauses.join("; ")) + ".")
}

fn choices(script: &Script) -> Option<String> {
    (!script.choices.is_empty())
        .then(|| format!("With {}; --choose picks others.", script.choices.join(", ")))
}
