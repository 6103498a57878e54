//! How conditions and releases show in each command.

use crate::{Desk, simdb};

/// `C` puts capitals first, and a dictionary does not.
const FIRST_NAME: &str = "CREATE TABLE names (name varchar(9) PRIMARY KEY, greeted int);
INSERT INTO names VALUES ('Zoe', 0), ('adam', 0);
---
host: SELECT min(name) FROM names; -- into first
host: UPDATE names SET greeted = 1 WHERE name = :first;
---
SELECT greeted = 1 FROM names WHERE name = 'Zoe'; -- invariant zoe_is_first";

const IN_ENGLISH: &str = "in a database whose locale is en_US";

#[test]
fn a_witness_says_what_it_needs_in_every_format() {
    let desk = Desk::with("a.sql", FIRST_NAME);
    let ran = desk.simdb("explore a.sql").exits(1).says("--pin locale=C");
    assert_eq!(ran.first_line(), format!("Invariant zoe_is_first can break {IN_ENGLISH}."));
    assert!(!ran.out.contains("$ simdb run"));
    desk.simdb("explore a.sql -f html").says(&format!("This happens {IN_ENGLISH}"));
    assert_eq!(desk.simdb("explore a.sql -f json").json()["violations"][0]["when"], IN_ENGLISH);
}

#[test]
fn what_a_condition_allows_counts_unless_it_is_pinned() {
    let desk = Desk::with("a.sql", FIRST_NAME);
    desk.simdb("test a.sql").exits(1).says(IN_ENGLISH);
    desk.simdb("test a.sql --pin locale=C").exits(0);
    desk.simdb("advise a.sql").exits(1).says(IN_ENGLISH);
    desk.simdb("matrix a.sql -e postgres").says(&format!("YES*: a.sql on postgres, {IN_ENGLISH}"));
    desk.write("b.sql", &format!("-- pin: locale=C\n{FIRST_NAME}"));
    desk.simdb("explore b.sql").exits(0).says("locale=C");
}

#[test]
fn diff_tells_a_condition_from_a_difference_of_engines() {
    // MySQL sorts as a dictionary does. PostgreSQL may too, so only the other order is its own.
    let desk = Desk::with("a.sql", FIRST_NAME);
    desk.simdb("diff a.sql postgres mysql")
        .exits(1)
        .says("They differ: postgres:read-committed has 1 outcome of its own.");
    desk.write(
        "b.sql",
        "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES (1, 0), (2, 0);\n---\n\
        c: CLIENTS 2\nc: BEGIN\nc: UPDATE t SET v = 1 WHERE id = :client\nc: COMMIT",
    );
    desk.simdb("diff b.sql ssi 2pl").exits(1).says("on a new and idle server both give the same");
    desk.simdb("diff b.sql ssi 2pl -g statement").exits(0);
}

#[test]
fn diff_answers_the_question_before_an_upgrade() {
    let ran = simdb("diff p4 mariadb-10.11 mariadb").exits(1);
    ran.says("mariadb-10.11:repeatable-read has 2 outcomes of its own, with lost update")
        .says("with error 1020");
}

#[test]
fn a_release_is_named_wherever_a_result_goes() {
    let report = simdb("explore p4 -e mariadb-10.11 -f json").exits(1).json();
    assert_eq!([&report["engine"], &report["release"]], ["mariadb", "10.11"]);
    simdb("explore p4 -e mariadb-10.11").says("$ simdb run p4 -e mariadb-10.11 -i");
    let matrix = simdb("matrix p4 -e mariadb,mariadb-10.11 -i repeatable-read -f markdown");
    matrix.says("| mariadb-10.11 RR | mariadb RR |").says("| **YES** | 1020 |");
    simdb("advise p4 -e postgres-14 -f json").says(r"-- engine: postgres-14\n");
    simdb("completions bash").says("mysql-8.4");
}

#[test]
fn shrink_keeps_the_release_the_settings_and_the_pins() {
    let header = "-- settings: innodb_snapshot_isolation=off\n-- pin: purge=off\n";
    let desk = Desk::with("a.sql", &(header.to_owned() + &simdb("show p4").out));
    let shrunk = desk.simdb("shrink a.sql -e mariadb --pin plans=fresh").exits(0);
    desk.write("b.sql", &shrunk.out);
    shrunk.says("-- pin: plans=fresh, purge=off -- settings: innodb_snapshot_isolation=off");
    desk.simdb("explore b.sql").exits(1);
    simdb("shrink p4 -e mariadb-10.11").exits(0).says("-- engine: mariadb-10.11");
}

#[test]
fn the_stories_about_conditions_go_wrong_only_under_them() {
    simdb("explore greedy-claim").exits(1).says("can break if the table mails was last analyzed");
    simdb("explore greedy-claim --pin plans=fresh").exits(0);
    for engine in ["postgres", "mysql", "mariadb"] {
        simdb(&format!("explore greedy-claim-cured -e {engine}")).exits(0);
        simdb(&format!("explore lease-runs-out -e {engine}")).exits(1).says("s pass before step");
        simdb(&format!("explore lease-runs-out -e {engine} --pin lease=10s")).exits(0);
    }
}

#[test]
fn diff_takes_two_readings_of_the_clock_for_the_same() {
    let stamped = "CREATE TABLE t (id int PRIMARY KEY, at timestamp(6) NULL);\n---\na: INSERT INTO t VALUES (1, now());";
    Desk::with("a.sql", stamped).simdb("diff a.sql postgres mariadb").exits(0);
}
