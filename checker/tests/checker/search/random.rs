//! A random number may be stored and shown, and may decide nothing.

use simdb_checker::search;
use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};

use super::{load, options, target};

/// A trigger looks at another field of the rows that hold the number.
const POSTS: &str = "
    CREATE TABLE post (id int PRIMARY KEY, hidden boolean DEFAULT false, shuffle int DEFAULT random() * 100);
    CREATE INDEX ON post (shuffle) WHERE NOT hidden;
    CREATE TABLE total (n int);
    INSERT INTO total VALUES (0);
    CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE total SET n = n + (SELECT count(*) FROM (SELECT added::post AS one FROM added) rows WHERE NOT (one).hidden);
        RETURN NULL;
    END $$;
    CREATE TRIGGER tally AFTER INSERT ON post REFERENCING NEW TABLE AS added EXECUTE FUNCTION tally();
---
a: INSERT INTO post (id) VALUES (1);
";

fn explore(steps: &str) -> Result<(), Diagnostic> {
    let target = target("postgres");
    search::explore(&load(&format!("{POSTS}{steps}"), target), target, &options()).map(|_| ())
}

#[test]
fn a_number_that_is_only_stored_and_shown_is_no_obstacle() {
    explore("b: SELECT * FROM post;\nb: UPDATE post SET hidden = true WHERE id = 1;").unwrap();
}

#[test]
fn a_call_that_no_run_makes_is_no_obstacle() {
    let text = "CREATE TABLE t (n int);\nINSERT INTO t VALUES (0);\n---
        a: UPDATE t SET n = CASE WHEN n = 0 THEN 1 ELSE random() * 9 END;";
    super::explore(text, "postgres");
}

#[test]
fn a_number_that_could_decide_anything_is_refused() {
    for steps in [
        "b: SELECT 1 WHERE random() < 0.1",
        "b: SELECT id FROM post ORDER BY shuffle LIMIT 1",
        "b: SELECT id FROM post WHERE NOT hidden FOR UPDATE",
        "b: DELETE FROM post p WHERE (p).shuffle = 5",
        "b: DELETE FROM post p WHERE to_jsonb(p) ->> 'shuffle' LIKE '5%'",
        "b: INSERT INTO post (id) VALUES (random() * 3)",
        "b: UPDATE total SET n = random() * 3",
        "---\nSELECT random() < 0.9; -- invariant lucky",
        "---\nSELECT shuffle < 90 FROM post; -- invariant lucky",
        "b: SELECT 1 / shuffle FROM post",
        "b: SELECT generate_series(1, shuffle) FROM post",
        "b: SELECT shuffle FROM post; -- into s\nb: DELETE FROM total; -- if :s > 50",
        "b: SELECT shuffle FROM post; -- into s\nb: SELECT n FROM total LIMIT :s",
    ] {
        let error = explore(steps).expect_err(steps);
        assert!(
            error.kind == DiagnosticKind::Unmodelled && error.message.contains("random()"),
            "{error}"
        );
    }
}
