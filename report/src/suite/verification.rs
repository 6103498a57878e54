//! A real server held to the model, as a suite.

use simdb_checker::CaseStatus;
use simdb_checker::trace::Difference;
use simdb_checker::trace::verification::{Agreement, Case, Disagreement, Verification};
use simdb_models::error::ErrorClass;
use simdb_models::symptom::AnomalyKind;
use simdb_models::trace::StepTrace;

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
    let mut remarks = vec![match (case.predicted == case.seen, case.agreement) {
        (true, Agreement::Agrees) => format!("{}, as predicted", kinds(&case.seen)),
        (false, Agreement::Agrees) => {
            format!("{} predicted, {} seen", kinds(&case.predicted), kinds(&case.seen))
        }
        (false, _) => format!(
            "{}: {} predicted, {} seen",
            surprise(case),
            kinds(&case.predicted),
            kinds(&case.seen)
        ),
        (true, _) => surprise(case).to_owned(),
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
    let reason: Vec<_> = case.refusal.iter().map(ToString::to_string).collect();
    let (status, remarks) = match case.agreement {
        Agreement::Agrees => (CaseStatus::Passed, remarks),
        Agreement::OtherPath => {
            remarks.push("on the server's plan, the model gives what the server gave".to_owned());
            (CaseStatus::Inconclusive, remarks)
        }
        Agreement::Disagrees => (CaseStatus::Failed, remarks),
        Agreement::Skipped if case.disagreement.is_some() => {
            (CaseStatus::Inconclusive, [reason, remarks.split_off(1)].concat())
        }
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

/// What stands first in a case that does not agree.
fn surprise(case: &Case) -> &'static str {
    let Some(Disagreement { difference, recorded, .. }) = &case.disagreement else {
        return "the anomalies differ";
    };
    let is_victim = |step: &StepTrace| {
        step.error.as_ref().is_some_and(|code| ErrorClass::of(code).is_deadlock())
    };
    match difference {
        Difference::Step { sides, .. }
            if is_victim(&sides.predicted) && !recorded.steps.iter().any(is_victim) =>
        {
            "the model deadlocks, and the server did not"
        }
        _ if recorded.steps.iter().any(is_victim) => {
            "the server deadlocked, in a run that the model does not predict"
        }
        _ => "the model does not predict what the server did",
    }
}

#[cfg(test)]
mod tests {
    use simdb_checker::trace::Sides;
    use simdb_models::target::Level;

    use super::*;

    #[test]
    fn a_deadlock_that_the_model_lacks_is_not_called_predicted() {
        let recorded = serde_json::from_value::<simdb_models::trace::Trace>(serde_json::json!({
            "engine": "mysql", "isolation": "serializable", "order": [1], "final": {}, "violated": [],
            "steps": [{"step": 1, "client": "a", "status": "error", "error": "1213"}],
        }));
        let (recorded, none) = (recorded.unwrap(), Vec::new);
        let predicted = StepTrace { error: None, ..recorded.steps[0].clone() };
        let sides = Box::new(Sides { recorded: recorded.steps[0].clone(), predicted });
        let difference = Difference::Step { agreed: 0, sides };
        let failed = Case {
            scenario: "test".into(),
            choices: Vec::new(),
            isolation: Level::Serializable,
            agreement: Agreement::Disagrees,
            schedules: 1,
            races: 0,
            disagreeing: 1,
            disagreement: Some(Disagreement { difference, raced: false, recorded }),
            predicted: none(),
            seen: none(),
            paths: Vec::new(),
            refusal: None,
            seconds: 0.0,
        };
        assert!(case(&failed).remarks[0].starts_with("the server deadlocked"));
    }
}
