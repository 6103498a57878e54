//! SQL at the stated limits binds, and SQL past them is refused. These tests run on a test's thread,
//! whose stack is 2 MiB, so a recursion that went too deep would abort them.

use simdb_models::diagnostic::DiagnosticKind::BadInput;
use simdb_models::profile::Server::{Mysql, Postgres};

use crate::{refusal, step};

#[test]
fn sql_that_is_thousands_deep_is_refused() {
    let nested = |open: &str, close: &str, depth| {
        format!("SELECT {}1{}", open.repeat(depth), close.repeat(depth))
    };
    for depth in [150, 1200, 20_000] {
        for sql in [
            nested("(", ")", depth),
            nested("(SELECT ", ")", depth),
            nested("CASE WHEN true THEN ", " END", depth),
            nested("NOT ", "", depth),
            nested("- ", "", depth),
            nested("", " + 1", depth),
            nested("", " IS NULL", depth),
            nested("", ", 1 UNION SELECT 1", depth),
        ] {
            for server in [Postgres, Mysql] {
                assert!(
                    refusal(server, &sql, BadInput).message.starts_with("this statement"),
                    "{sql:.40}"
                );
            }
        }
    }
    let doubling = nested("(", " BETWEEN 0 AND 1)", 40);
    assert!(refusal(Mysql, &doubling, BadInput).message.contains("written out"));
}

#[test]
fn long_lists_and_runs_are_not_deep() {
    let ors: Vec<_> = (0..900).map(|id| format!("id = {id}")).collect();
    step(Postgres, &format!("SELECT * FROM accounts WHERE {}", ors.join(" OR "))).unwrap();
    let rows: Vec<_> = (0..5000).map(|id| format!("({id})")).collect();
    step(Mysql, &format!("INSERT INTO accounts (id) VALUES {}", rows.join(", "))).unwrap();
    step(Postgres, &format!("SELECT {}1{}", "(SELECT ".repeat(40), ")".repeat(40))).unwrap();
}

/// In a debug build sqlparser's frames are so large that these need its `recursive-protection`
/// feature, which grows the stack when it runs low.
#[test]
fn sql_at_the_limits_binds() {
    let nested = |open: &str, close: &str| format!("{}1{}", open.repeat(48), close.repeat(48));
    for server in [Postgres, Mysql] {
        for expr in [
            nested("(", ")"),
            nested("(SELECT ", ")"),
            nested("* FROM (SELECT ", ") AS t"),
            nested("CASE WHEN true THEN ", " END"),
            // MySQL's heading for this column is the whole expression, printed from its tree.
            format!("true{}", " OR true".repeat(1990)),
        ] {
            step(server, &format!("SELECT {expr}")).unwrap();
        }
    }
}
