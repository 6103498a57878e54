//! `check` on long histories: its exit codes, its formats and its words.

use serde_json::json;

use crate::{Desk, typed};

const WRITE_SKEW: &str = "\
{:index 0, :type :invoke, :process 0, :value [[:r :x nil] [:append :y 1]]}
{:index 1, :type :invoke, :process 1, :value [[:r :y nil] [:append :x 1]]}
{:index 2, :type :ok, :process 0, :value [[:r :x []] [:append :y 1]]}
{:index 3, :type :ok, :process 1, :value [[:r :y []] [:append :x 1]]}
";

fn desk() -> Desk {
    Desk::with("h.edn", WRITE_SKEW)
}

#[test]
fn the_model_decides_the_exit_code() {
    let desk = desk();
    let invalid = desk.simdb("check h.edn --model serializable").exits(1);
    assert_eq!(invalid.first_line(), "The history violates serializable: it shows G2-item.");
    invalid
        .says("The strongest model that holds is strong-snapshot-isolation.")
        .says("Write skew (G2-item), which serializable forbids")
        .says("T2 -rw-> T3 T2 read key :x = [], which T3 then extended with 1.");
    desk.simdb("check h.edn -m PL-SI").exits(0).says("It shows G2-item, which that model allows.");
    typed("check - -m Serializable", WRITE_SKEW).exits(1);
}

#[test]
fn an_engine_and_a_level_stand_for_what_that_server_promises() {
    let desk = desk();
    desk.simdb("check h.edn -e postgres -i repeatable-read").exits(0).says("snapshot-isolation.");
    desk.simdb("check h.edn -e mysql").exits(0).says("satisfies read-committed.");
    desk.simdb("check h.edn -e ssi").exits(1).says("violates serializable");
}

#[test]
fn a_model_that_cannot_be_decided_is_never_said_to_hold() {
    let fractured =
        "{:type :ok :value [[:w 1 1] [:w 2 1]]} {:type :ok :value [[:r 1 1] [:r 2 nil]]}";
    typed("check - -m read-atomic", fractured).exits(3).says("Cannot tell");
    assert_eq!(typed("check - -m read-atomic -f json", fractured).json()["valid"], json!(null));
}

#[test]
fn wrong_arguments_and_files_are_refused() {
    let desk = desk();
    desk.simdb("check h.edn").refuses("needs a model");
    desk.simdb("check h.edn -m serialisable").refuses("did you mean `serializable`?");
    desk.simdb("check h.edn -m serializable -e mysql").refuses("cannot be used with");
    desk.simdb("check h.edn -m serializable --edges process").refuses("is for traces");
    desk.simdb("check h.edn h.edn -m serializable").refuses("on its own");
    desk.simdb("check none.edn -m serializable").refuses("cannot read none.edn");
    let twice = WRITE_SKEW.replace(":append :x", ":append :y");
    typed("check - -m serializable", &twice).refuses("-:4: the value 1 is written twice");
}

#[test]
fn the_json_has_the_transactions_and_a_sentence_for_each_edge() {
    let report = desk().simdb("check h.edn -m serializable -f json").exits(1).json();
    assert_eq!(report["valid"], false);
    assert_eq!(report["transactions"], json!({"ok": 2, "fail": 0, "info": 0}));
    assert_eq!(report["strongest_valid"], json!(["strong-snapshot-isolation"]));
    assert_eq!(report["weakest_invalid"], json!(["repeatable-read"]));
    let anomaly = &report["anomalies"][0];
    assert_eq!((&anomaly["kind"], &anomaly["forbidden"]), (&json!("G2-item"), &json!(true)));
    assert_eq!(anomaly["transactions"][0]["value"], json!([["r", "x", []], ["append", "y", 1]]));
    let sentence = "T3 read key :y = [], which T2 then extended with 1.";
    let edge = json!({"from": "T3", "to": "T2", "kind": "rw", "sentence": sentence});
    assert_eq!(anomaly["edges"][1], edge);
}

#[test]
fn a_key_stays_text_in_every_format() {
    let desk = Desk::with("h.edn", &WRITE_SKEW.replace(":x", "\"</script>\u{1b}[2J\""));
    for (format, edge) in [
        ("text", "T2 -rw-> T3"),
        ("html", "then extended with 1."),
        ("dot", "n0_0 -> n0_1 [label=\"rw\""),
        ("mermaid", "n0_0 ==>|rw| n0_1"),
    ] {
        let out = desk.simdb(&format!("check h.edn -m serializable -f {format}")).says(edge).out;
        assert!(!out.contains('\u{1b}'), "{out}");
        assert!(format != "html" || out.matches("</script>").count() == 2, "{out}");
    }
}

#[test]
fn each_flaw_of_a_read_has_its_sentence() {
    let (twice, once) = ("ok [:append 5 1] [:append 5 2]", "ok [:append 5 1]");
    for (txns, sentence) in [
        (
            &["fail [:append 5 1]", "ok [:r 5 [1]]"][..],
            "T1 read key 5 = [1], with the element 1, which T0 wrote but never committed.",
        ),
        (
            &["ok [:w 5 1] [:w 5 2]", "ok [:r 5 1]"],
            "T1 read key 5 = 1, which T0 wrote but changed to 2 before it committed.",
        ),
        (&["ok [:r 5 1] [:w 5 1]"], "T0 read key 5 = 1, which it wrote only afterwards."),
        (&[once, "ok [:r 5 [7 1]]"], "key 5 = [7 1], with the element 7, which nobody wrote."),
        (&[once, "ok [:r 5 [1 1]]"], "with the element 1 twice, which T0 appended once."),
        (
            &[twice, "ok [:r 5 [2]]"],
            "with the element 2 and no 1 before it, which T0 appended first.",
        ),
        (
            &[once, "ok [:append 5 2] [:r 5 [2]]", "ok [:r 5 [1]]"],
            "T2 read key 5 = [1] and T1 read [2], which differ at position 1",
        ),
        (&["ok [:w 5 1] [:r 5 nil]"], "T0 wrote 1, and then read key 5 = nil."),
        (
            &[once, "ok [:r 5 []] [:r 5 [1]]"],
            "T1 read key 5 = [] and then [1], which its own writes",
        ),
        (
            &["ok [:r 5 nil] [:w 5 1]", "ok [:r 5 nil] [:w 5 2]"],
            "T0 and T1 both read key 5 = nil, and both wrote it.",
        ),
        (
            &["ok [:w 5 1]", "ok [:w 5 2]", "ok [:r 5 1]"],
            "T2 read key 5 = 1, which T1 then changed to 2. The same client ran T0 and then T1, so \
             the 2 of T1 should be newer than the 1 of T0.",
        ),
    ] {
        let line =
            |txn: &&str| format!("{{:process 0 :type :{}]}}", txn.replacen(' ', " :value [", 1));
        let history: String = txns.iter().map(line).collect();
        typed("check - -m strict-serializable", &history).exits(1).says(sentence);
    }
}
