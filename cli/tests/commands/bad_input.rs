//! Bad input exits 2, and says where, why, and what to do.

use crate::{Desk, simdb};

const SETUP: &str = "CREATE TABLE accounts (id int PRIMARY KEY, balance int);\n---\n";

#[test]
fn a_diagnostic_points_at_the_text() {
    let desk = Desk::with("a.sql", &format!("{SETUP}t1: UPDATE accounts SET balanse = 90;\n"));
    insta::assert_snapshot!(desk.simdb("explore a.sql").exits(2).err);
}

#[test]
fn faulty_files_are_refused() {
    let deep = format!("t1: SELECT {}1{};", "(".repeat(20_000), ")".repeat(20_000));
    let long = format!("t1: SELECT 1{};", " + 1".repeat(200_000));
    let faults = [
        (String::new(), "a.sql"),
        (SETUP.into(), "a.sql"),
        (format!("{SETUP}t1: SELECT 1; -- inot n\n"), "into"),
        (format!("{SETUP}t1: SELECT :n;\n"), "a.sql:3"),
        (format!("{SETUP}t1: SELECT * FROM accounts TABLESAMPLE SYSTEM (50);\n"), "does not model"),
        (deep, "a.sql:1"),
        (long, "a.sql"),
    ];
    for (text, expected) in faults {
        let refused = Desk::with("a.sql", &text).simdb("explore a.sql").refuses(expected);
        assert!(refused.err.len() < 2000, "{} bytes of error", refused.err.len());
    }
}

#[test]
fn a_diagnostic_spells_out_control_characters() {
    let desk = Desk::with(
        "a.sql",
        &format!("{SETUP}t1: SELECT '\u{9b}', \"\x1b[2J\x07\" FROM accounts;\n"),
    );
    let refused = crate::Ran::of(desk.command("run a.sql").env("CLICOLOR_FORCE", "1")).exits(2);
    assert!(
        !refused.err.contains("\x1b[2J") && !refused.err.contains(['\x07', '\u{9b}']),
        "{refused:?}"
    );
}

#[test]
fn faulty_arguments_are_refused() {
    simdb("explore g2-itme").refuses("did you mean `g2-item`?");
    simdb("show g2-itme").refuses("did you mean `g2-item`?");
    simdb("run p4 -e postgress").refuses("did you mean `postgres`?");
    simdb("run p4 -e si -i serializable").refuses("`si` means");
    simdb("run p4 --order 9").refuses("9");
    simdb("explore p4 --shard 1/2").refuses("--strategy pct");
    simdb("explore p4 --strategy pct --runs 0").refuses("--runs");
    simdb("explore p4 --deny dedlock").refuses("deadlock");
    simdb("record p4").refuses("--url");
    simdb("test .").refuses("no .sql file");
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_report() {
    let text = simdb("show doctors-on-call").out;
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let report = |text| Desk::with("a.sql", text).simdb("explore a.sql --explain").exits(1).out;
    assert_eq!(report(&windows), report(&text));
}
