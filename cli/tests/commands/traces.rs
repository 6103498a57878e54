//! `check`, on trace files that are made from the model's own runs and then changed.

use serde_json::{Value, json};

use crate::{Desk, Ran, simdb, typed};

fn lost_update_on_mysql() -> Value {
    let traces = simdb("run p4 -e mysql -f json").json()["traces"].take();
    let scenario = simdb("show p4").out;
    json!({"format_version": 1, "name": "p4", "scenario": scenario, "server": "MySQL 9.6.0", "traces": traces})
}

fn check(file: &Value, options: &str) -> Ran {
    typed(&format!("check - {options}"), &file.to_string())
}

#[test]
fn a_predicted_trace_passes_and_shows_its_cycle() {
    check(&lost_update_on_mysql(), "").exits(0).says("t2 -rw-> t1").says("predicted observed");
}

#[test]
fn a_changed_value_is_the_first_difference() {
    let mut file = lost_update_on_mysql();
    file["traces"][0]["steps"][3]["rows"][0][0] = json!("101");
    check(&file, "").exits(1).says("The first difference is at step 4");
}

#[test]
fn mysql_does_not_pass_as_mariadb() {
    let file = lost_update_on_mysql();
    check(&file, "-e mariadb")
        .exits(1)
        .says("No serial order explains it")
        .says("mysql:repeatable-read");
    let report = check(&file, "-e mariadb -f json").exits(1).json();
    assert_eq!(report["checks"][0]["observed"], json!(["G-single"]));
}

#[test]
fn a_cut_off_or_foreign_file_is_refused() {
    let whole = lost_update_on_mysql().to_string();
    Desk::with("t.json", &whole[..whole.len() / 2]).simdb("check t.json").refuses("cut off");
    Desk::with("t.json", "{}").simdb("check t.json").refuses("not a trace file");
    simdb("check nowhere.json").refuses("cannot read nowhere.json");
}

#[test]
fn only_the_option_sends_a_search_to_a_server() {
    let desk = Desk::new();
    let output = desk.command("explore p4").env("DATABASE_URL", "not a URL").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    simdb("explore p4 --url postgres://nobody@127.0.0.1/x --deny G-single")
        .refuses("cannot be told");
    simdb("explore p4 --url postgres://nobody@127.0.0.1/x -g row").refuses("between two rows");
}

#[test]
fn sql_that_is_not_modelled_points_to_a_real_server() {
    let desk = Desk::with("t.sql", "a: SELECT point(1, 0) <-> point(0, 0)");
    desk.simdb("explore t.sql").refuses("simdb explore SCENARIO --url URL");
}
