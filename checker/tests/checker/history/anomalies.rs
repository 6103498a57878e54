//! One small history for each anomaly, and for each thing that only looks like one.

use simdb_checker::history::{Model, Validity, judge};

use super::{kinds, read};

/// Each transaction is written as its process, its outcome and its micro-operations, such as
/// `0 ok [:r 1 nil]`. Those of one batch run at once, and after those of the batch before.
fn history(batches: &[&[&str]]) -> String {
    let mut text = String::new();
    for batch in batches {
        for is_invocation in [true, false] {
            for txn in *batch {
                let [process, outcome, ops] = txn.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                    panic!("{txn}")
                };
                let kind = if is_invocation { "invoke" } else { outcome };
                text += &format!("{{:type :{kind} :process {process} :value [{ops}]}}\n");
            }
        }
    }
    text
}

#[track_caller]
fn shows(batches: &[&[&str]], anomalies: &str, strongest: &str) {
    let judgement = judge(&read(&history(batches)).unwrap());
    let models: Vec<_> = judgement.strongest_valid().into_iter().map(Model::name).collect();
    assert_eq!((&kinds(&judgement)[..], &models.join(" ")[..]), (anomalies, strongest));
}

const UNCOMMITTED: &str = "strong-read-uncommitted";
const COMMITTED: &str = "cursor-stability strong-read-committed";
const STRICT: &str = "strict-serializable";

#[test]
fn each_cycle_has_adyas_name() {
    let writers = ["0 ok [:append :x 1] [:append :y 1]", "1 ok [:append :x 2] [:append :y 2]"];
    shows(&[&writers, &["2 ok [:r :x [1 2]] [:r :y [2 1]]"]], "G0", "");
    shows(
        &[&["0 ok [:append :x 1] [:r :y [1]]", "1 ok [:append :y 1] [:r :x [1]]"]],
        "G1c",
        UNCOMMITTED,
    );
    shows(&[&[writers[0], "1 ok [:r :x [1]] [:r :y []]"]], "G-single", COMMITTED);
    shows(
        &[&["0 ok [:r :x []] [:append :y 1]", "1 ok [:r :y []] [:append :x 1]"]],
        "G2-item",
        "strong-snapshot-isolation",
    );
}

/// A long fork: two readers see two writes in opposite orders.
#[test]
fn rw_edges_that_are_apart_break_snapshot_isolation() {
    let readers = ["2 ok [:r :x 1] [:r :y nil]", "3 ok [:r :x nil] [:r :y 1]"];
    shows(
        &[&["0 ok [:w :x 1]", "1 ok [:w :y 1]", readers[0], readers[1]]],
        "G-nonadjacent",
        "consistent-view strong-read-committed",
    );
}

#[test]
fn a_cycle_through_an_outside_order_breaks_only_the_models_that_respect_it() {
    let append = ["0 ok [:append :x 1]"];
    shows(
        &[&append, &["0 ok [:r :x []]"]],
        "G-single-process",
        "serializable strong-read-committed",
    );
    let in_session = "strong-session-serializable";
    let stale = format!("{in_session} strong-read-committed");
    shows(&[&append, &["1 ok [:r :x []]"]], "G-single-realtime", &stale);
    let foresight = format!("{in_session} {UNCOMMITTED}");
    shows(&[&["1 ok [:r :x [1]]"], &append], "G1c-realtime", &foresight);
    shows(&[&append, &["1 ok [:append :x 2]", "2 ok [:r :x [2 1]]"]], "G0-realtime", in_session);
    shows(&[&[append[0], "1 ok [:r :x []]"]], "", STRICT);
}

#[test]
fn a_read_can_be_wrong_in_itself() {
    let twice = "0 ok [:append :x 1] [:append :x 2]";
    shows(&[&["0 fail [:append :x 1]", "1 ok [:r :x [1]]"]], "G1a", UNCOMMITTED);
    shows(&[&["0 fail [:w :x 1]", "1 ok [:r :x 1]"]], "G1a", UNCOMMITTED);
    shows(&[&[twice, "1 ok [:r :x [1]]"]], "G1b", UNCOMMITTED);
    shows(&[&["0 ok [:w :x 1] [:w :x 2]", "1 ok [:r :x 1]"]], "G1b", UNCOMMITTED);
    shows(&[&[twice, "1 ok [:r :x [2]]"]], "G-single incompatible-order", UNCOMMITTED);
    shows(&[&[twice, "1 ok [:r :x [1 7 2]]"]], "garbage-read", "");
    shows(&[&["0 ok [:w :x 1]", "1 ok [:r :y 1]"]], "garbage-read", "");
    shows(&[&["0 ok [:append :x 1]", "1 ok [:r :x [1 1]]"]], "duplicate-elements", "");
    shows(&[&["0 ok [:r :x [1]] [:append :x 1]"]], "future-read", UNCOMMITTED);
    shows(
        &[&["0 ok [:append :x 1] [:r :x [1]]", "1 ok [:append :x 2] [:r :x [2]]"]],
        "incompatible-order",
        UNCOMMITTED,
    );
}

#[test]
fn a_transaction_sees_its_own_writes_and_no_change_by_others() {
    shows(&[&["0 ok [:append :x 1] [:r :x [1]] [:append :x 2] [:r :x [1 2]]"]], "", STRICT);
    shows(&[&["0 ok [:r :x nil] [:w :x 1] [:r :x 1] [:w :x 2] [:r :x 2]"]], "", STRICT);
    shows(&[&["0 ok [:append :x 1] [:r :x []]"]], "internal", COMMITTED);
    shows(&[&["0 ok [:w :x 1] [:w :x 2] [:r :x 1]"]], "internal", COMMITTED);
    shows(
        &[&["0 ok [:w :x 1]", "1 ok [:w :x 2]", "2 ok [:r :x 1] [:r :x 2]"]],
        "internal",
        COMMITTED,
    );
}

#[test]
fn a_lost_update_needs_no_order_of_the_two_writes() {
    let first = "0 ok [:r :x nil] [:w :x 1]";
    shows(&[&[first, "1 ok [:r :x nil] [:w :x 2]"]], "lost-update", "strong-read-committed");
    shows(&[&[first, "1 fail [:r :x nil] [:w :x 2]", "2 info [:r :x nil] [:w :x 3]"]], "", STRICT);
}

#[test]
fn an_unknown_outcome_may_be_a_commit_at_any_later_time_or_none() {
    let unknown = ["0 info [:append :x 1] [:append :y 1] [:r :z [9]]"];
    shows(&[&unknown, &["0 ok [:r :x []]"]], "", STRICT);
    shows(&[&unknown, &["0 ok [:r :x []]"], &["1 ok [:r :x [1]]"]], "", STRICT);
    shows(&[&unknown, &["1 ok [:r :x [1]] [:r :y []]"]], "G-single", COMMITTED);
    let early = "strong-session-serializable strong-read-uncommitted";
    shows(&[&["1 ok [:r :x [1]]"], &unknown], "G1c-realtime", early);
}

#[test]
fn real_time_orders_a_registers_versions_only_for_the_models_that_respect_it() {
    let (one, two) = ("0 ok [:w :x 1]", "1 ok [:w :x 2]");
    let stale = "strong-session-serializable strong-read-committed";
    shows(&[&[one], &[two], &["2 ok [:r :x 1]"]], "G-single-realtime", stale);
    shows(&[&[one, two], &["2 ok [:r :x 1]"]], "", STRICT);
    let linked = ["0 ok [:w :x 1] [:w :y 1]", "1 ok [:r :y 1] [:w :x 2]"];
    shows(&[&linked, &["2 ok [:r :x 1]"]], "cyclic-versions-realtime", stale);
    shows(&[&[one, two], &["2 ok [:r :x 1]"], &["3 ok [:r :x 2]"]], "G-single-realtime", stale);
    shows(
        &[&[one], &["0 ok [:w :x 2]"], &["0 ok [:r :x 1]"]],
        "G-single-process",
        "serializable strong-read-committed",
    );
}

#[test]
fn a_model_that_forbids_more_than_is_looked_for_holds_only_where_a_stronger_one_does() {
    let validity = |reader| {
        let text = history(&[&["0 ok [:append :x 1] [:append :y 1]", reader]]);
        judge(&read(&text).unwrap()).validity(Model::parse("monotonic-atomic-view").unwrap())
    };
    assert_eq!(validity("1 ok [:r :x [1]] [:r :y [1]]"), Validity::Valid);
    assert_eq!(validity("1 ok [:r :x [1]] [:r :y []]"), Validity::Unknown);
    assert_eq!(validity("1 ok [:r :x [2]]"), Validity::Invalid);
}

/// Were there an edge for each pair, there would be 25 million.
#[test]
fn many_readers_and_many_writers_of_one_key_meet_in_a_junction() {
    let readers = (0..5000).map(|process| format!("{process} ok [:r :x nil]"));
    let writers = (5000..10_000).map(|process| format!("{process} ok [:w :x {process}]"));
    let txns: Vec<String> = readers.chain(writers).collect();
    let txns: Vec<&str> = txns.iter().map(String::as_str).collect();
    let (readers, writers) = txns.split_at(5000);
    shows(&[readers, writers], "", STRICT);
    let judgement = judge(&read(&history(&[writers, readers])).unwrap());
    assert!(kinds(&judgement).starts_with("G-single-realtime"), "{judgement:?}");
}
