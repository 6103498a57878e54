//! What the setup says about pages and statistics.

use simdb_models::profile::Server::{Mariadb, Postgres};

use super::table;

const CREATE: &str = "CREATE TABLE t (id int PRIMARY KEY, v int);";
const INSERT: &str = "INSERT INTO t (id) SELECT count(*) FROM t;";

#[test]
fn statistics_are_dated_by_the_statements_on_rows_before_them() {
    for (server, between, analyzed, indexed) in [
        (Postgres, "ANALYZE;", Some(1), None),
        (Postgres, "VACUUM (VERBOSE, ANALYZE) t (v);", Some(1), None),
        (Postgres, "VACUUM FULL t;", None, Some(1)),
        (Postgres, "CREATE INDEX ON t (v);", None, Some(1)),
        (Mariadb, "ANALYZE TABLE t PERSISTENT FOR ALL;", Some(1), None),
        (Mariadb, "", None, None),
    ] {
        let t = table(server, &format!("{CREATE} {INSERT} {between} {INSERT}"), "t");
        assert_eq!((t.analyzed_after, t.indexed_after), (analyzed, indexed), "{between}");
    }
}

#[test]
fn the_last_word_on_logging_and_fill_factor_counts() {
    let create =
        "CREATE UNLOGGED TABLE t (id int) WITH (autovacuum_enabled='off', fillfactor='70');";
    for (alter, expected) in [
        ("", (true, Some(70))),
        ("ALTER TABLE t SET LOGGED, SET (fillfactor = 50);", (false, Some(50))),
        ("ALTER TABLE t RESET (fillfactor);", (true, None)),
    ] {
        let t = table(Postgres, &format!("{create} {alter}"), "t");
        assert_eq!((t.unlogged, t.fill_factor), expected, "{alter}");
    }
}
