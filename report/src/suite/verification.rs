//! A real server held to the model, as a suite.

use simdb_checker::CaseStatus;
use simdb_checker::trace::verification::{Agreement, Case, Verification};
use simdb_models::symptom::AnomalyKind;

use super::{Suite, SuiteCase};
use crate::sentences::difference;
use crate::words::{Line, Tone, count, series};

/// The cases that were verified. `cut_short` says that there were more, which did not run.
pub fn of_verification(report: &Verification, cut_short: bool) -> Suite {
    let cases = &report.cases;
    let with = |agreement| cases.iter().filter(|case| case.agreement == agreement).count();
    let (all, server) =
        (count(cases.len(), "case"), difference::server_under(&report.server, report.regime));
    let schedules = count(cases.iter().map(|case| case.schedules + case.races).sum(), "schedule");
    let mut verdict: Line = match (with(Agreement::Disagrees), with(Agreement::Agrees)) {
        (0, agreeing) if agreeing == cases.len() && !cut_short => {
            Tone::Good.of(format!("{server} agrees with the model in {all} ({schedules})"))
        }
        (0, agreeing) => {
            Tone::Wait.of(format!("{server} agrees with the model in {agreeing} of {all}"))
        }
        (disagreeing, _) => {
            Tone::Bad.of(format!("{server} disagrees with the model in {disagreeing} of {all}"))
        }
    };
    for (kind, what) in [
        (Agreement::OtherPath, "on another access path"),
        (Agreement::Skipped, "skipped"),
        (Agreement::Refused, "refused"),
    ] {
        if with(kind) > 0 {
            verdict.text += &format!("; {} {what}", with(kind));
        }
    }
    verdict.text += if cut_short { "; the rest did not run." } else { "." };
    Suite {
        name: format!("simdb verify on {server}"),
        verdict,
        cases: cases.iter().map(case).collect(),
    }
}

fn case(case: &Case) -> SuiteCase {
    let kinds = |kinds: &[AnomalyKind]| {
        if kinds.is_empty() { "no anomaly".into() } else { series(kinds, "and") }
    };
    let mut remarks = vec![match case.predicted == case.seen {
        true => format!("{}, as predicted", kinds(&case.seen)),
        false => format!("{} predicted, {} seen", kinds(&case.predicted), kinds(&case.seen)),
    }];
    if case.schedules + case.races > 1 {
        let races = (case.races > 0).then(|| count(case.races, "race"));
        remarks[0] += &format!(
            " in {}",
            series([count(case.schedules, "schedule")].into_iter().chain(races), "and")
        );
    }
    if let Some(found) = &case.disagreement {
        let order: Vec<_> = found.recorded.order.iter().map(usize::to_string).collect();
        let when = if found.raced {
            "running freely".into()
        } else {
            format!("with --order {}", order.join(","))
        };
        remarks.push(format!("{when}: {}", difference::sentence(&found.difference)));
    }
    remarks.extend(case.paths.iter().map(difference::path));
    let reason = case.refusal.iter().map(ToString::to_string).collect();
    let (status, remarks) = match case.agreement {
        Agreement::Agrees => (CaseStatus::Passed, remarks),
        Agreement::OtherPath => (CaseStatus::Inconclusive, remarks),
        Agreement::Disagrees => (CaseStatus::Failed, remarks),
        Agreement::Skipped => (CaseStatus::Inconclusive, reason),
        Agreement::Refused => (CaseStatus::Error, reason),
    };
    let variant = [case.isolation.to_string()]
        .into_iter()
        .chain(case.choices.clone())
        .collect::<Vec<_>>()
        .join(", ");
    SuiteCase { scenario: case.scenario.clone(), variant, status, remarks, seconds: case.seconds }
}
