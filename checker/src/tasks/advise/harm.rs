//! What is wrong with a scenario, and whether a change makes that better.

use simdb_models::error::ErrorClass;
use simdb_models::symptom::Symptom;

use crate::search::{Exploration, Verdict};

/// What is still wrong with a scenario, or costs something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Harm {
    /// `explore` would exit 1, or a step would wait forever.
    pub wrong: bool,
    /// An invariant breaks with no concurrency at all.
    pub serial: bool,
    /// Something shows that the user has denied.
    pub denied: bool,
    pub deadlock: bool,
    pub stall: bool,
    pub anomalous: bool,
    /// A transaction can have to run again.
    pub fails: bool,
}

impl Harm {
    pub fn of(report: &Exploration, deny: &[Symptom]) -> Harm {
        Harm {
            wrong: report.verdict(&[Symptom::Stuck]) == Verdict::Wrong,
            serial: report.violations().any(|violation| violation.serial),
            denied: deny.iter().any(|denied| report.shows(denied)),
            deadlock: report.deadlocks(),
            stall: report.shows(&Symptom::Stall),
            anomalous: report.anomalies().next().is_some(),
            fails: error_codes(report).any(is_retryable),
        }
    }

    pub fn needs_fix(self) -> bool {
        self.is_wrong() || self.blocks()
    }

    pub fn is_wrong(self) -> bool {
        self.wrong || self.denied
    }

    pub fn blocks(self) -> bool {
        self.deadlock || self.stall
    }

    /// Whether clients get in each other's way, so that locks and levels could help. To make the
    /// application wait somewhere else would end a stall in name only.
    pub fn is_of_a_race(self) -> bool {
        !self.serial && (self.wrong || !self.stall)
    }

    /// Whether a change that leaves this is a fix. A deadlock may be the price of a right result.
    pub fn improves_on(self, before: Harm) -> bool {
        !self.is_wrong() && (before.wrong || !self.blocks())
    }

    pub fn is_no_worse_than(self, other: Harm) -> bool {
        self.with(other) == other
    }

    /// All that either has.
    pub fn with(self, other: Harm) -> Harm {
        Harm {
            wrong: self.wrong || other.wrong,
            serial: self.serial || other.serial,
            denied: self.denied || other.denied,
            deadlock: self.deadlock || other.deadlock,
            stall: self.stall || other.stall,
            anomalous: self.anomalous || other.anomalous,
            fails: self.fails || other.fails,
        }
    }
}

pub(super) fn error_codes(report: &Exploration) -> impl Iterator<Item = &str> {
    report.errors().filter_map(|found| found.symptom.error_code())
}

pub(super) fn is_retryable(code: &str) -> bool {
    ErrorClass::of(code).is_retryable()
}
