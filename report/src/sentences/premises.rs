//! What the result of a search rests on.

use simdb_checker::search::{AccessMethod, Assumption, Premise, TableAccess, UntriedPlan};

use crate::words::series;

pub fn premise(premise: &Premise) -> String {
    match premise {
        Premise::Access(path) => access(path),
        Premise::Engine(assumed) => assumption(*assumed).to_owned(),
        Premise::Time(limit) => super::time::limit(limit),
        Premise::IdleServer => "by statement, no other plans or conditions are tried than those of a new and idle server".to_owned(),
        Premise::Pinned(pin) => format!("nothing but the pinned condition `{pin}` was tried"),
        Premise::Quoted(sentence) => sentence.clone(),
    }
}

/// "steps 3, 4 read accounts by Index Scan on accounts_pkey".
fn access(TableAccess { steps, table, ways }: &TableAccess) -> String {
    let (subject, verb) = if steps.len() == 1 { ("step", "reads") } else { ("steps", "read") };
    let numbers: Vec<_> = steps.iter().map(usize::to_string).collect();
    let way = |(method, index): &(AccessMethod, Option<String>)| {
        let index = index.as_ref().map(|index| format!(" on {index}")).unwrap_or_default();
        format!("by {}{index}", method.name())
    };
    format!(
        "{subject} {} {verb} {table} {}",
        numbers.join(", "),
        series(ways.iter().map(way), "or")
    )
}

fn assumption(assumption: Assumption) -> &'static str {
    match assumption {
        Assumption::RelationsFitOnePage => {
            "The scenario's rows share one page of each table and of each index."
        }
        Assumption::NoVacuum => "VACUUM does not run, and no plan changes during a run.",
        Assumption::TwoHashOrders => {
            "Rows that the server may hash, for GROUP BY, DISTINCT, a set operation or IN, come in \
             ascending or descending order, alike in all statements. Those that EXISTS picks come \
             in the order of their table's scan."
        }
        Assumption::TablesAgeTogether => {
            "Tables are tried as all fresh, all analyzed, all stale or all large, and in a mix only \
             where that gives a statement another plan."
        }
        Assumption::NoUnsetTimeout => {
            "Only a wait or a sleep can time out, and only under a limit that the scenario sets."
        }
        Assumption::NoSessionTimeout => {
            "No session is ended for being idle, and `transaction_timeout` ends one only in a wait \
             that has no shorter limit."
        }
        Assumption::NoDefaultLockWaitTimeout => {
            "No lock wait runs into the server's own limit, unless the fault `timeout` is tried."
        }
        Assumption::NoIdleTimeout => "No session stays idle until the server ends it.",
        Assumption::RowsShareOnePage => {
            "In each index the scenario's rows are neighbours on one page, which decides the gaps \
             and how much locks weigh in a deadlock."
        }
        Assumption::PlanNotTaken(plan) => plan_not_taken(plan),
    }
}

fn plan_not_taken(plan: UntriedPlan) -> &'static str {
    match plan {
        UntriedPlan::SubqueryStrategy => {
            "A subquery of EXISTS never drives a join, and one of IN that does is read to its end \
             first. Under another strategy the server locks other rows, or in another order."
        }
        UntriedPlan::RangeWithoutSubquery => {
            "A subquery's value bounds the search of an index. If MariaDB finds the subquery too \
             costly to run first, it scans and locks more."
        }
        UntriedPlan::MergedOuterJoin => {
            "A subquery or a join on the right of a LEFT JOIN is read and locked whole. The server \
             may look its rows up one by one."
        }
        UntriedPlan::NegatedRanges => {
            "No index is searched by NOT IN, NOT BETWEEN or another negation. If the server does \
             that, it locks other rows, or in another order."
        }
        UntriedPlan::SkipScan => {
            "No index is read by a skip scan or a loose index scan, which would lock other entries."
        }
        UntriedPlan::WideIntersection => {
            "At most two indexes are intersected. A third would lock its entries too."
        }
    }
}
