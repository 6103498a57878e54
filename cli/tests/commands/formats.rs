//! The output formats, and what users' data may not do to them.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::{Desk, Ran, simdb};

#[test]
fn run_prints_traces() {
    let trace = &simdb("run p4 -e si -f json").exits(0).json()["traces"][0];
    assert_eq!(trace["isolation"], "repeatable-read");
    assert_eq!(
        trace["steps"][2],
        json!({"step": 3, "client": "t1", "status": "ok", "rows": [["100"]]})
    );
    assert_eq!(
        (&trace["steps"][5]["error"], &trace["steps"][5]["waited_until"]),
        (&json!("40001"), &json!(7))
    );
    assert_eq!(trace["final"]["accounts"], json!([["1", "110"], ["2", "200"]]));
}

#[test]
fn explore_lists_outcomes_only_when_asked() {
    let report = simdb("explore g2-item -e si -f json").exits(1).json();
    assert_eq!(
        (&report["complete"], &report["anomalies"][0]["kind"]),
        (&json!(true), &json!("G2-item"))
    );
    assert!(report.get("outcomes").is_none());
    let report = simdb("explore g2-item -e si -f json --outcomes").json();
    assert_eq!(report["outcomes"].as_array().unwrap().len(), 3);
}

#[test]
fn graphs_mark_the_cycle() {
    let mermaid = simdb("explore g2-item -e si -f mermaid").exits(1).out;
    assert!(
        mermaid.contains("n0_0 ==>|rw| n0_1") && mermaid.contains("n0_1 ==>|rw| n0_0"),
        "{mermaid}"
    );
    assert_eq!(simdb("explore g2-item -e si -f dot").out.matches("penwidth").count(), 2);
}

#[test]
fn a_shell_completes_engines_and_levels_by_name() {
    let script = simdb("completions bash").exits(0).out;
    for (option, offer) in [("--engine)", "mysql-8.4"), ("--isolation)", "repeatable-read")] {
        let replies = script.split(option).skip(1).map(|rest| rest.lines().nth(1).unwrap());
        let replies: Vec<_> = replies.collect();
        assert!(!replies.is_empty() && replies.iter().all(|it| it.contains(offer)), "{replies:?}");
    }
}

#[test]
fn the_matrix_has_a_markdown_form() {
    let ran = simdb("matrix p4 -i repeatable-read -f markdown").exits(0);
    ran.says("| p4 | G-single | 40001 | **YES** | 1020 |");
}

/// Two clients that each miss the other's insert, which holds `text`.
fn phantom_with(text: &str) -> Desk {
    let steps = |name| {
        format!(
            "{name}: BEGIN;\n{name}: SELECT * FROM t;\n{name}: INSERT INTO t VALUES ('{name}{text}');\n{name}: COMMIT;\n"
        )
    };
    Desk::with(
        "odd.sql",
        &format!("CREATE TABLE t (id text PRIMARY KEY);\n---\n{}{}", steps("a"), steps("b")),
    )
}

#[test]
fn control_characters_in_data_never_come_out_raw() {
    let desk = phantom_with("\x1b[2J\x07\u{9b}\u{202e}");
    for line in [
        "explore odd.sql --explain",
        "run odd.sql",
        "diff odd.sql si ssi",
        "explore odd.sql -f dot",
    ] {
        let ran = Ran::of(desk.command(line).env("CLICOLOR_FORCE", "1"));
        assert!(
            !ran.out.contains("\x1b[2J") && !ran.out.contains(['\x07', '\u{9b}', '\u{202e}']),
            "{line}"
        );
        assert!(ran.out.contains("u{1b}[2J"), "{line}: {ran:?}");
    }
    let ran = desk.simdb("run odd.sql -f json");
    assert!(!ran.out.contains(['\x1b', '\u{9b}']));
    assert_eq!(ran.json()["traces"][0]["final"]["t"][0][0], "a\x1b[2J\x07\u{9b}\u{202e}");
}

#[test]
fn markup_in_data_stays_text() {
    let desk = phantom_with("\"</script><!--");
    let html = desk.simdb("explore odd.sql -f html").exits(1).out;
    assert_eq!((html.matches("</script>").count(), html.matches("<!--").count()), (2, 0));
    desk.simdb("explore odd.sql -f dot").says(r#"a\"</script>"#);
}

#[test]
fn colour_comes_only_when_wanted() {
    assert!(!simdb("explore p4").out.contains('\x1b'));
    assert!(
        Ran::of(Desk::new().command("explore p4").env("CLICOLOR_FORCE", "1")).out.contains('\x1b')
    );
}

#[test]
fn many_clients_are_listed_within_the_width() {
    let desk = Desk::with(
        "many.sql",
        "t: CLIENTS 9\nt: SELECT 'a statement that is much too long for a ninth of the width', :client;\n",
    );
    let ran = desk.simdb("run many.sql").exits(0).says("client statement");
    assert!(ran.out.lines().all(|line| line.chars().count() <= 80), "{}", ran.out);
}

#[test]
fn a_closed_pipe_is_no_error() {
    for arguments in
        [&["list"][..], &["run", "p4", "-f", "json"], &["completions", "bash"], &["--help"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_simdb"));
        let output =
            command.args(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    }
}
