//! Writes to several tables, and generated columns.

use simdb_models::target::Level::RepeatableRead;

use super::{TWO, check};

const GENERATED: &str = "
    CREATE TABLE g (id int PRIMARY KEY, a int, b int, s int AS (a + b) VIRTUAL, UNIQUE KEY (s));
    INSERT INTO g (id, a, b) VALUES (1, 1, 1), (2, 2, 2);";

#[test]
fn an_update_of_two_tables_locks_and_counts_the_rows_of_both() {
    let transcript = "
        a: BEGIN
        a: UPDATE t JOIN u ON u.id = t.id SET t.v = 1, u.v = t.id + 4 WHERE t.id = 2 => 2
        b: UPDATE u SET v = v + 1 WHERE id = 2                                       => 1 after step 4
        a: COMMIT
        b: SELECT v FROM u                                                           => (0) (7)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn a_delete_of_two_tables_passes_over_a_missing_partner() {
    let transcript = "
        a: DELETE t, u FROM t LEFT JOIN u ON u.id = t.id + 1 => 3
        a: SELECT id FROM u                                  => (1)";
    check(RepeatableRead, TWO, transcript);
}

#[test]
fn an_index_on_a_generated_column_follows_its_base() {
    let transcript = "
        a: BEGIN
        a: UPDATE g SET b = 2 WHERE id = 1           => 1
        b: INSERT INTO g (id, a, b) VALUES (3, 0, 3) => error 1062 after step 4
        a: COMMIT
        b: SELECT id FROM g WHERE s = 3              => (1)
        b: UPDATE g SET s = 1                        => error 3105 | error 1906";
    check(RepeatableRead, GENERATED, transcript);
}
