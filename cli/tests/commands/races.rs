//! `simdb races`, on a log that is written here.

use crate::Desk;

const DUMP: &str = "CREATE TABLE account (id int PRIMARY KEY, balance int);
CREATE TABLE item (id int PRIMARY KEY, sold int);
INSERT INTO account VALUES (1, 100), (2, 555);
INSERT INTO item VALUES (1, 0);";

const ID: &str = "pay_b+pay_b@account";

/// The route is `/pay/<b>`.
fn desk(more: &[&str]) -> Desk {
    let own = [
        "SELECT balance FROM account WHERE id = 1 /*route='%2Fpay%2F%3Cb%3E'*/",
        "UPDATE account SET balance = 90 WHERE id = 1 /*route='%2Fpay%2F%3Cb%3E'*/",
        "UPDATE item SET sold = sold + 1 WHERE id = 1 /*route='count'*/",
    ];
    let line = |sql: &&str| format!("2030-01-01 10:00:00.000 UTC [7] LOG:  statement: {sql}\n");
    let desk = Desk::with("app.log", &own.iter().chain(more).map(line).collect::<String>());
    desk.write("dump.sql", DUMP);
    desk
}

const RACES: &str = "races app.log --dump dump.sql";

#[test]
fn a_likely_race_fails_and_leaves_a_private_scenario() {
    let desk = desk(&[]);
    let ran = desk
        .simdb(RACES)
        .exits(1)
        .says("/pay/<b> twice an update of account.balance is lost")
        .says("Fix 1:");
    assert_eq!(ran.first_line(), "1 likely race.");
    let replay = ran.out.lines().find_map(|line| line.trim().strip_prefix("$ simdb ")).unwrap();
    desk.simdb(replay).says("non-serializable");
    let folder = desk.path().join("app.log.races");
    let path = folder.join(format!("{ID}.sql"));
    desk.simdb(&format!("explore {}", path.display())).exits(1);
    desk.simdb("test app.log.races").exits(0);
    assert!(!std::fs::read_to_string(&path).unwrap().contains("555"));
    assert_eq!(std::fs::read_to_string(folder.join(".gitignore")).unwrap(), "*\n");
    #[cfg(unix)]
    for (path, mode) in [(folder, 0o700), (path, 0o600)] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn every_format_has_the_race_and_keeps_its_name_as_text() {
    let desk = desk(&[]);
    let json = desk.simdb(&format!("{RACES} --no-fixes -f json")).exits(1).json();
    assert_eq!(json["races"][0]["units"], serde_json::json!(["/pay/<b>", "/pay/<b>"]));
    assert_eq!(
        (&json["races"][0]["grade"], &json["unchecked"]),
        (&"likely".into(), &serde_json::json!([]))
    );
    desk.simdb(&format!("{RACES} --no-fixes -f junit"))
        .exits(1)
        .says("failures=\"1\"")
        .says("/pay/&#60;b&#62; twice");
    let html =
        desk.simdb(&format!("{RACES} --no-fixes -f html")).exits(1).says("account.balance is lost");
    assert!(!html.out.contains("/pay/<b>"));
}

#[test]
fn a_known_race_or_table_does_not_fail() {
    let desk = desk(&[]);
    desk.write(
        "known.txt",
        &format!("\u{feff}# Ours.\r\n\r\n\t{ID}  # for now\r\ngone+gone@item\r\n"),
    );
    let ran = desk
        .simdb(&format!("{RACES} --no-fixes --accepted known.txt"))
        .exits(0)
        .says("1 accepted race");
    assert!(ran.err.contains("gone+gone@item is accepted, but was not found"));
    desk.simdb(&format!("{RACES} --no-fixes --accept {ID}")).exits(0);
    desk.simdb(&format!("{RACES} --ignore-table account")).exits(0).says("No likely race");
}

#[test]
fn what_was_not_checked_is_never_clean() {
    let desk = desk(&["UPDATE item SET sold = unheard_of(1) /*route='odd'*/"]);
    let ran = desk
        .simdb(&format!("{RACES} --ignore-table account"))
        .exits(3)
        .says("Not checked")
        .says("unheard_of");
    assert!(ran.first_line().starts_with("Unknown"));
}

#[test]
fn shards_merge_into_the_whole() {
    let desk = desk(&[]);
    let report =
        |shard: &str| desk.simdb(&format!("{RACES} --no-fixes -f json --shard {shard}")).out;
    desk.write("1.json", &report("1/2"));
    desk.write("2.json", &report("2/2"));
    let (merged, whole) = (desk.simdb("merge 2.json 1.json").exits(1).json(), report("1/1"));
    let whole: serde_json::Value = serde_json::from_str(&whole).unwrap();
    assert_eq!((&merged["races"], &merged["totals"]), (&whole["races"], &whole["totals"]));
    desk.simdb("merge 1.json 2.json -f text").exits(1).says("account.balance is lost");
    desk.simdb("merge 2.json").exits(3);
    desk.simdb("merge 1.json 1.json").refuses("overlaps");

    for (option, value) in [("--isolation", "serializable"), ("--accept", ID)] {
        desk.write("other.json", &report(&format!("2/2 {option} {value}")));
        desk.simdb("merge 1.json other.json").refuses(option);
    }
    desk.write("dump.sql", &DUMP.replace("555", "556"));
    desk.write("other.json", &report("2/2"));
    desk.simdb("merge 1.json other.json").refuses("--dump");
}

#[test]
fn a_wrong_input_is_named() {
    let desk = desk(&[]);
    desk.simdb("races app.log").refuses("--dump");
    desk.simdb("races .").refuses("has no capture");
    desk.simdb(&format!("{RACES} --engine mysql")).refuses("a log of PostgreSQL");
    desk.simdb(&format!("{RACES} --out .")).refuses("has other files");
}
