//! Each `.out` file is what PostgreSQL 18's own isolationtester printed for its spec.

use simdb_models::diagnostic::Diagnostic;
use simdb_scenarios::spec;

fn output(text: &str) -> Result<String, Diagnostic> {
    simdb_checker::tasks::spec::run(&spec::parse("test.spec", text)?)
}

#[test]
fn deadlock_timeout_picks_the_victim() {
    assert_eq!(
        output(include_str!("specs/victim.spec")).unwrap(),
        include_str!("specs/victim.out")
    );
}

#[test]
fn a_step_of_several_statements_is_one_transaction() {
    assert_eq!(
        output(include_str!("specs/blocks.spec")).unwrap(),
        include_str!("specs/blocks.out")
    );
}

#[test]
fn every_permutation_runs_when_none_is_listed() {
    assert_eq!(output(include_str!("specs/all.spec")).unwrap(), include_str!("specs/all.out"));
}

#[test]
fn results_and_notices_follow_the_ddl_of_their_permutation() {
    assert_eq!(
        output(include_str!("specs/migration.spec")).unwrap(),
        include_str!("specs/migration.out")
    );
}

#[test]
fn a_step_that_waits_forever_is_an_error() {
    let spec = "setup { CREATE TABLE t (); } session a step hold { BEGIN; LOCK TABLE t; } session b step read { SELECT 1 FROM t; }";
    assert_eq!(
        output(spec).unwrap_err().message,
        "step read waits forever in permutation: hold read"
    );
}

#[test]
fn too_many_permutations_are_refused() {
    let session =
        |name| format!("session {name} step {name}1 {{}} step {name}2 {{}} step {name}3 {{}} ");
    assert!(
        output(&["a", "b", "c", "d"].map(session).concat())
            .unwrap_err()
            .message
            .contains("more than 100000")
    );
}
