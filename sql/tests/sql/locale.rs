//! When a search has to try a second locale.

use simdb_models::profile::Server::Postgres;

use crate::bind;

fn depends(setup: &str, steps: &str) -> bool {
    let text = format!("CREATE TABLE u (name text PRIMARY KEY, note text);\n{setup}\n---\n{steps}");
    bind(Postgres, &text).unwrap().depends_on_locale
}

const ROWS: &str = "INSERT INTO u VALUES ('alice', 'done'), ('bob', 'Open');";

#[test]
fn text_that_sorts_alike_or_is_never_sorted_needs_one_search() {
    for (setup, steps) in [
        (ROWS, "t: SELECT name FROM u WHERE note <> 'Open' ORDER BY name"),
        (ROWS, "t: SELECT note FROM u ORDER BY note COLLATE \"C\""),
        (ROWS, "t: UPDATE u SET note = note || 'X' WHERE lower(name) = 'bob'"),
        ("INSERT INTO u SELECT 'user' || n FROM generate_series(1, 20) AS n;", "t: DELETE FROM u"),
        (&format!("CREATE DATABASE d LOCALE 'en_US.UTF-8'; {ROWS}"), "t: SELECT max(note) FROM u"),
    ] {
        assert!(!depends(setup, steps), "{setup} {steps}");
    }
}

#[test]
fn an_order_or_a_case_that_could_differ_needs_two() {
    for steps in [
        "t: SELECT name FROM u ORDER BY note",
        "t: SELECT min(n) FROM (SELECT note AS n FROM u) AS notes",
        "t: DELETE FROM u WHERE name < 'Carol'",
        "t: INSERT INTO u VALUES ('Carol')",
        "t: INSERT INTO u VALUES ('al_z')",
        "t: UPDATE u SET name = upper(name) WHERE name = 'bob'",
        "t: SELECT note FROM u; -- into n\nt: INSERT INTO u VALUES (:n)",
        "t: SELECT lower('É') FROM u",
    ] {
        assert!(depends(ROWS, steps), "{steps}");
    }
}
