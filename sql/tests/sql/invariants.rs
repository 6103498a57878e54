//! An invariant gives a truth value.

use simdb_models::profile::Server::{self, Mysql};

use crate::bind;

fn binds(server: Server, invariant: &str) -> bool {
    let text = format!(
        "CREATE TABLE a (balance int, ok boolean);\n---\nt: SELECT 1\n---\n{invariant}; -- invariant it"
    );
    bind(server, &text)
        .inspect_err(|error| assert!(error.message.contains("true or false")))
        .is_ok()
}

#[test]
fn a_number_is_no_invariant() {
    for server in Server::ALL {
        for invariant in ["SELECT min(balance) FROM a", "SELECT count(*) FROM a", "SELECT 1"] {
            assert!(!binds(server, invariant), "{server}: {invariant}");
        }
        assert!(binds(server, "SELECT ok FROM a"));
    }
}

#[test]
fn mysql_has_truth_values_that_are_numbers() {
    for invariant in [
        "SELECT min(balance >= 0) FROM a",
        "SELECT max(ok) FROM a",
        "SELECT coalesce(min(ok), 1) FROM a",
        "SELECT min(fine) FROM (SELECT if(balance < 0, 0, 1) AS fine FROM a) AS each_row",
    ] {
        assert!(binds(Mysql, invariant), "{invariant}");
    }
    assert!(!binds(Mysql, "SELECT sum(balance < 0) FROM a"));
}
