//! The ways in which a history can be written, and those in which it can be wrong.

use std::io::{self, Read};

use simdb_checker::history::{self, Model, Outcome, Validity, is_history, judge};

use super::{kinds, read};

const READ_SKEW: &str = "\
{:type :invoke, :process 0, :value [[:append :x 1] [:append :y 1]]}
{:type :invoke, :process 1, :value [[:r :x nil] [:r :y nil]]}
{:type :ok, :process 1, :value [[:r :x [1]] [:r :y nil]]}
{:type :ok, :process 0, :value [[:append :x 1] [:append :y 1]]}
";

const JSON: &str = r#"{"type": "invoke", "process": 0, "value": [["append", "x", 1], ["append", "y", 1]]}
{"type":"info","process":"nemesis","value":{"n1":["cut \"off\" ]",-1.5e3,true]}}
{"value" : [["r","x",[1]],["r","y",null]], "type" : "ok", "process" : 1}
{"type": "ok", "process": 0, "value": [["append", "x", 1], ["append", "y", 1]]}"#;

#[test]
fn every_spelling_of_a_history_gives_the_same_result() {
    let noise = r#"{:type :info, :process :nemesis, :f :start, :value [:isolated {"n1" #{"n2"}}]}
        ; a remark with a " and a ]
        #_{:type :ok, :value [[:r :x [9]]]}
        {:type :info :process :nemesis :at #inst "2020-01-01" :error [\] \newline ##Inf 1/2 "a
        \"b"] #_ :dropped #_ #_ [1] 2}"#;
    for text in [
        READ_SKEW.to_owned(),
        format!("\u{feff}{}", READ_SKEW.replace('\n', "\r\n").replace(' ', "\t")),
        format!("[{}]", READ_SKEW.replace('\n', " ")),
        format!("({})", READ_SKEW.replace('[', "(").replace(']', ")")),
        READ_SKEW.replace('{', "#jepsen.history.Op{").replace("[1]", "[1N]"),
        READ_SKEW.replacen('\n', &format!("\n{noise}\n"), 1),
        READ_SKEW.replace(":y nil]]}", ":y []]]}"),
        JSON.to_owned(),
        JSON.replace("[1]", "[1.0]"),
        format!("[\n{}\n]", JSON.replace('\n', ",\n")),
    ] {
        let history = read(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
        assert_eq!((history.count(Outcome::Ok), &kinds(&judge(&history))[..]), (2, "G-single"));
        assert!(is_history(text.as_bytes()), "{text}");
    }
}

#[test]
fn an_invocation_that_never_completes_has_an_unknown_outcome() {
    let unfinished = READ_SKEW.lines().take(3).collect::<String>();
    let timed_out = unfinished.clone() + "{:type :info, :process 0, :value :timed-out}";
    for text in [unfinished, timed_out] {
        let history = read(&text).unwrap();
        assert_eq!((history.count(Outcome::Info), &kinds(&judge(&history))[..]), (1, "G-single"));
    }
}

#[test]
fn a_trace_is_not_taken_for_a_history() {
    for start in [r#"{"format_version": 2, "traces": []}"#, r#"{"event": "session_start"}"#, ""] {
        assert!(!is_history(start.as_bytes()));
    }
}

#[test]
fn a_history_that_breaks_an_assumption_is_refused_at_its_line() {
    for (last, problem) in [
        ("{:type :fail :value [[:append :x 1]]}", "written twice to key :x, here and at line 4"),
        ("{:type :ok :value [[:append :z 1] [:append :z 1]]}", "written twice to key :z"),
        ("{:type :ok :value [[:w :z 1]]}", "both lists and registers"),
        ("{:type :ok :value [[:r :x 1]]}", "both lists and registers"),
        ("{:type :ok :value [[:append :z nil]]}", "nil cannot be written"),
        ("{:type :ok :value [[:append [1 2] 1]]}", "must be a number or a name"),
        ("{:type :ok :value [[:r :x [[1]]]]}", "must be a number or a name"),
        ("{:type :ok :value [[:cas :x [1 2]]]}", "only list-append and rw-register"),
        ("{:type :ok :f :read :value 3}", "only list-append and rw-register"),
        ("{:type :invoke :process 7} {:type :invoke :process 7}", "still running what line 5"),
        ("{:type :invoke :value [[:append :z 1]]} {:type :ok}", "that line 5 invoked"),
        ("{:type :invoke :value [[:r :z nil]]} {:type :ok}", "that line 5 invoked"),
        (
            "{:type :invoke :value [[:r :z nil]]} {:type :ok :value [[:r :x nil]]}",
            "that line 5 invoked",
        ),
        ("{:type :ok :index 9} {:type :ok :index 8}", "index 8 follows 9"),
        ("{:type :ok :index \"9\"}", "`:index` must be a whole number"),
        ("{:type :ok :value [[:R :x nil]]}", "\"R\" is not r, append or w"),
        (
            "{:type :invoke :value [[:append :z 1]]} {:type :ok :process 7 :value [[:append :z 1]]}",
            "need the same `:process`",
        ),
        ("{:type :done}", "needs a `:type`"),
        ("{:type :ok :type :fail}", "a key twice"),
        ("{:type :ok :value}", "a key without a value"),
        ("12", "expected an operation"),
        ("{:type :ok :value [[:r :x nil]}", "closes nothing"),
        ("{:type :ok :value [[:r :x\n", "cut off"),
        ("{:type :ok :error \"one\ntwo", "cut off"),
        ("[", "cut off"),
        ("\u{1f}", "not UTF-8 text"),
        (&"[".repeat(1_000_000), "nests more than 1000 deep"),
        (&"#_".repeat(1_000_000), "nests more than 1000 deep"),
    ] {
        let message = read(&format!("{READ_SKEW}{last}")).unwrap_err().message;
        assert!(message.starts_with("h.edn:5: ") && message.contains(problem), "{message}");
    }
}

#[test]
fn a_history_in_which_nothing_happens_is_refused() {
    for text in ["", "[]", "; only a remark", "{:type :info :process :nemesis}"] {
        assert_eq!(
            read(text).unwrap_err().message,
            "h.edn has no transaction that reads or writes"
        );
    }
}

#[test]
fn an_error_while_reading_is_not_taken_for_the_end() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the disk failed"))
        }
    }
    let error = history::read("h.edn", &mut READ_SKEW.as_bytes().chain(Broken)).unwrap_err();
    assert_eq!(error.message, "cannot read h.edn: the disk failed");
}

#[test]
fn a_history_in_which_nothing_committed_is_refused() {
    for outcome in [":fail", ":info"] {
        let text = READ_SKEW.replace(":ok", outcome) + "{:type :ok :value []}";
        assert!(read(&text).unwrap_err().message.ends_with("reads or writes has committed"));
    }
}

/// Each source is endless.
#[test]
fn an_operation_that_never_ends_is_refused_at_its_line() {
    for (start, filler) in [("{:type :ok ", b' '), ("{\"type\": \"", b'a')] {
        let start = format!("{READ_SKEW}{start}");
        let mut source = start.as_bytes().chain(io::repeat(filler));
        let message = history::read("h.edn", &mut source).unwrap_err().message;
        assert!(message.starts_with("h.edn:5: this operation is over 16 MiB"), "{message}");
    }
}

#[test]
fn a_model_is_not_said_to_hold_without_the_order_that_it_respects() {
    use Validity::{Invalid, Unknown, Valid};
    let verdicts = |[writer, reader]: [&str; 2]| {
        let text = format!(
            "{{:type :ok {writer} :value [[:append :x 1]]}} {{:type :ok {reader} :value [[:r :x []]]}}"
        );
        let judgement = judge(&read(&text).unwrap());
        ["serializable", "strong-session-serializable", "strict-serializable"]
            .map(|name| judgement.validity(Model::parse(name).unwrap()))
    };
    assert_eq!(verdicts(["", ""]), [Valid, Unknown, Unknown]);
    assert_eq!(verdicts([":process 0", ":process 1"]), [Valid, Valid, Unknown]);
    assert_eq!(verdicts([":process 0", ":process 0"]), [Valid, Invalid, Invalid]);
}
