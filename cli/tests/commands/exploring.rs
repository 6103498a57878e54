//! Verdicts and exit codes of the commands that need only a model.

use crate::{Desk, simdb, typed};

#[test]
fn the_verdict_names_what_prevents_write_skew() {
    let ssi = simdb("explore g2-item --engine ssi").exits(0);
    assert!(ssi.first_line().starts_with("No anomaly in any schedule of these transactions"));
    assert!(ssi.first_line().contains("fails with 40001"));
    assert!(simdb("explore g2-item --engine 2pl").exits(0).first_line().contains("deadlock"));
}

#[test]
fn deny_makes_a_deadlock_or_a_code_wrong() {
    simdb("explore g2-item -e 2pl --deny deadlock").exits(1).says("--deny");
    simdb("explore g2-item -e ssi --deny deadlock").exits(0);
    simdb("explore g2-item -e ssi --deny deadlock,40001").exits(1);
}

#[test]
fn a_search_that_is_cut_short_or_sampled_never_sounds_clean() {
    for options in ["--max-states 1 --runs 0", "--max-states 1", "--strategy pct --runs 5"] {
        let ran = simdb(&format!("explore g2-item -e ssi {options}")).exits(3);
        let text = ran.out.to_lowercase();
        assert!(
            text.starts_with("unknown") && !text.contains("no anomaly") && !text.contains("safe"),
            "{text}"
        );
    }
}

#[test]
fn the_printed_command_replays_its_witness() {
    let desk = Desk::with("my skew.sql", &simdb("show doctors-on-call").exits(0).out);
    let explored = desk.simdb("explore 'my skew.sql' -e mariadb").exits(1);
    let command = explored.out.lines().find_map(|line| line.strip_prefix("  $ simdb ")).unwrap();
    desk.simdb(command).exits(1).says("Invariant someone_on_call is broken");
}

#[test]
fn a_failed_assertion_fails_the_run_and_shows_both_sides() {
    let desk =
        Desk::with("a.sql", "t1: SELECT 1; -- assert ({2})\nt1: SELECT 3; -- assert ({3})\n");
    desk.simdb("run a.sql").exits(1).says("✗ assert ({2}), but found ({1})").says("✓ assert ({3})");
}

#[test]
fn choose_picks_a_value_of_a_parameter() {
    let desk = Desk::with("a.sql", "t: CHOOSE n IN (10, 20)\nt: SELECT :n + 1;\n");
    desk.simdb("run a.sql").exits(0).says("(11)");
    desk.simdb("run a.sql --choose t.n=20").exits(0).says("(21)");
    desk.simdb("run a.sql --choose t.n=30").refuses("choose from t.n=10, t.n=20");
}

#[test]
fn a_hidden_lock_is_traced_to_the_step_that_took_it() {
    simdb("run foreign-key-deadlock -e mysql")
        .exits(0)
        .says("from the foreign-key check of step 3");
}

#[test]
fn diff_shows_the_lost_update_on_one_side_and_the_error_on_the_other() {
    let ran = simdb("diff p4 mysql:repeatable-read mariadb:repeatable-read").exits(1);
    let (mysql, mariadb) = ran.first_line().split_once(';').unwrap();
    assert!(mysql.contains("lost update") && mariadb.contains("1020"), "{mysql};{mariadb}");
    simdb("diff p4 postgres:read-uncommitted postgres").exits(0).says("the same outcomes");
}

#[test]
fn an_advised_fix_explores_clean() {
    simdb("advise p4 -e mysql")
        .exits(0)
        .says("+ t1: SELECT balance FROM accounts WHERE id = 1 FOR UPDATE;");
    let fixed = simdb("advise p4 -e mysql --fix 1").exits(0).out;
    Desk::with("fixed.sql", &fixed).simdb("explore fixed.sql -e mysql").exits(0);
}

#[test]
fn advice_fixes_an_error_only_if_it_is_denied() {
    simdb("advise p4 -e si").exits(0).says("Nothing needs fixing.");
    let fixed = simdb("advise p4 -e si --deny 40001 --fix 1").exits(0).out;
    Desk::with("fixed.sql", &fixed).simdb("explore fixed.sql -e si --deny error").exits(0);
    simdb("advise p4 --deny eror").exits(2);
}

#[test]
fn a_shrunk_file_fails_in_its_own_order() {
    let shrunk = simdb("shrink doctors-on-call -e si").exits(0).out;
    Desk::with("small.sql", &shrunk).simdb("run small.sql").exits(1);
    assert_eq!(simdb("shrink g2-item -e ssi").exits(1).out, "");
}

#[test]
fn play_hints_undoes_and_switches_engine() {
    let play = |moves| typed("play g2-item -e si", moves).exits(0);
    play("1 2 1 2 1 2 1 2\n").says("The end. This schedule shows write skew");
    play("1 2 1 2 1 2 1 2\nlevel serializable\n").says("step 8 fails with 40001");
    play("1 1 1 1 hint\n").says("from here no move can show an anomaly");
    play("1 1 1 1 undo hint\n").says("let t2 go next");
    play("nobody\n").says("no client and no command");
}

#[test]
fn spec_prints_what_isolationtester_does() {
    let desk = Desk::with("a.spec", "session s1\nstep one { SELECT 1 AS n; }\n");
    let expected = "Parsed test spec with 1 sessions\n\nstarting permutation: one\n\
        step one: SELECT 1 AS n;\nn\n-\n1\n(1 row)\n\n";
    assert_eq!(desk.simdb("spec a.spec").exits(0).out, expected);
}

#[test]
fn a_spec_whose_permutations_have_different_steps_is_reported() {
    let spec = "setup { CREATE TABLE t (id int PRIMARY KEY); }\n\
        session a\nstep a1 { SELECT * FROM t; }\nstep a2 { INSERT INTO t VALUES (1); }\n\
        session b\nstep b1 { INSERT INTO t VALUES (1); }\n\
        permutation a1\npermutation a1 a2 b1\n";
    let desk = Desk::with("a.spec", spec);
    desk.simdb("explore a.spec").exits(0).says("fails with 23505");
    desk.simdb("diff a.spec postgres ssi --all").says("in common");
}

#[test]
fn overlapping_statements_say_how_far_they_had_come() {
    let ran =
        simdb("explore upsert-order").exits(0).says("no order of whole statements gives this");
    ran.says("… under way ↳ t1 takes").says("wants the unique key");
}

#[test]
fn a_clean_verdict_names_the_faults_that_were_tried() {
    simdb("explore lost-commit-idempotent --faults error,crash")
        .exits(0)
        .says("1 fault in each: error or crash");
}

#[test]
fn a_gap_lock_keeps_its_source_when_the_gap_changes() {
    let text = "CREATE TABLE t (id int PRIMARY KEY);\nINSERT INTO t VALUES (10), (20);\n---\n\
        a: BEGIN;\na: SELECT * FROM t WHERE id = 17 FOR UPDATE;\na: INSERT INTO t VALUES (15);\n\
        b: INSERT INTO t VALUES (18);\n";
    let ran = Desk::with("a.sql", text).simdb("run a.sql -e mysql").exits(0);
    ran.says(
        "the gap (15, 20) of t.PRIMARY: a holds X,GAP on it, from the explicit lock of step 2",
    );
}

#[test]
fn the_outcomes_of_identical_clients_show_what_each_read() {
    let text = "CREATE TABLE t (v int);\nINSERT INTO t VALUES (0);\n---\n\
        c: CLIENTS 2\nc: UPDATE t SET v = v + 1 RETURNING v;\n";
    let ran = Desk::with("a.sql", text).simdb("explore a.sql").exits(0);
    ran.says("2 outcomes").says("#1 → (").says("#2 → (");
}
