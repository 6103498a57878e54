//! The races of a recording as cases, for a CI system.

use simdb_checker::CaseStatus;
use simdb_checker::tasks::races::Grade;

use super::{Suite, SuiteCase};
use crate::races::RaceReport;
use crate::sentences::races::totals;

/// A likely race fails unless it is accepted, and what could not be checked is skipped.
pub fn of_races(report: &RaceReport) -> Suite {
    let case = |scenario: &str, variant: &str, status, remarks| SuiteCase {
        scenario: scenario.to_owned(),
        variant: variant.to_owned(),
        status,
        remarks,
        seconds: 0.0,
    };
    let mut cases = Vec::new();
    for race in &report.races {
        let status = if race.grade == Grade::Likely && !race.accepted {
            CaseStatus::Failed
        } else {
            CaseStatus::Passed
        };
        cases.push(case(
            &race.who(),
            &format!("{} ({})", race.id, race.standing().text),
            status,
            race.remarks(),
        ));
    }
    for entry in &report.unchecked {
        let place =
            entry.line.map_or("unchecked".to_owned(), |line| format!("unchecked at line {line}"));
        cases.push(case(&entry.unit, &place, CaseStatus::Inconclusive, vec![entry.why.clone()]));
    }
    for deadlock in &report.deadlocks {
        let status =
            if deadlock.race.is_some() { CaseStatus::Passed } else { CaseStatus::Inconclusive };
        let place = format!("deadlock at line {}", deadlock.line);
        cases.push(case(&report.recording, &place, status, vec![deadlock.explanation.clone()]));
    }
    // Some CI systems take a report with no case for a failure.
    cases.extend(
        cases.is_empty().then(|| {
            case(&report.recording, "no race", CaseStatus::Passed, totals(&report.totals))
        }),
    );
    Suite { name: "simdb races".to_owned(), verdict: report.summary(), cases }
}
