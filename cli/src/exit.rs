//! The exit codes.

use simdb_checker::CaseStatus;
use simdb_checker::search::Verdict;
use simdb_report::suite::Suite;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    Wrong = 1,
    BadInput = 2,
    Unfinished = 3,
}

impl Exit {
    pub fn wrong_if(wrong: bool) -> Exit {
        if wrong { Exit::Wrong } else { Exit::Fine }
    }

    pub fn of_suite(suite: &Suite) -> Exit {
        Exit::worst(suite.cases.iter().map(|case| case.status.into()))
    }

    /// Of many cases: something wrong wins over bad input, and both over an unfinished search.
    pub fn worst(exits: impl IntoIterator<Item = Exit>) -> Exit {
        let exits: Vec<_> = exits.into_iter().collect();
        let order = [Exit::Wrong, Exit::BadInput, Exit::Unfinished];
        order.into_iter().find(|exit| exits.contains(exit)).unwrap_or(Exit::Fine)
    }
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Exit {
        match verdict {
            Verdict::Clean => Exit::Fine,
            Verdict::Wrong => Exit::Wrong,
            Verdict::Unfinished => Exit::Unfinished,
        }
    }
}

impl From<CaseStatus> for Exit {
    fn from(status: CaseStatus) -> Exit {
        match status {
            CaseStatus::Passed => Exit::Fine,
            CaseStatus::Failed => Exit::Wrong,
            CaseStatus::Error => Exit::BadInput,
            CaseStatus::Inconclusive => Exit::Unfinished,
        }
    }
}
