use simdb_models::profile::Server::*;
use simdb_models::target::Level::*;
use simdb_models::target::Target;

use super::{built_in, explore, written};

/// Checks, at every engine and level, whether each scenario can show what it is about.
#[track_caller]
fn assert_possible(names: &[&str], about: &str, expected: fn(Target) -> bool) {
    for (name, target) in
        names.iter().flat_map(|name| Target::all().map(move |target| (name, target)))
    {
        let scripts = built_in(name, target.server());
        let symptom = scripts[0].header.about.as_ref().unwrap();
        assert_eq!(symptom.to_string(), about);
        assert_eq!(
            explore(&scripts, target).shows(symptom),
            expected(target),
            "{name} on {target}"
        );
    }
}

fn reads_dirty(target: Target) -> bool {
    target.level == ReadUncommitted && target.server() != Postgres
}

fn locks_gaps(target: Target) -> bool {
    target.level >= RepeatableRead && target.server() != Postgres
}

#[test]
fn no_engine_lets_a_write_be_dirty() {
    assert_possible(&["g0", "bowling-shoes"], "G0", |_| false);
}

#[test]
fn only_innodb_at_read_uncommitted_reads_what_is_not_committed() {
    assert_possible(&["g1a"], "G1a", reads_dirty);
    assert_possible(&["g1b"], "G1b", reads_dirty);
    assert_possible(&["g1c"], "G1c", reads_dirty);
    assert_possible(&["otv"], "G-single", reads_dirty);
}

#[test]
fn one_snapshot_prevents_phantoms_and_read_skew() {
    assert_possible(&["pmp", "g-single"], "G-single", |target| target.level <= ReadCommitted);
}

#[test]
fn mysql_alone_writes_past_its_snapshot_at_repeatable_read() {
    assert_possible(&["p4", "pmp-write", "g-single-write"], "G-single", |target| {
        target.level <= ReadCommitted || target == Target::new(Mysql, RepeatableRead)
    });
}

#[test]
fn only_serializable_prevents_write_skew() {
    let below_serializable = |target: Target| target.level < Serializable;
    assert_possible(
        &["g2-item", "doctors-on-call", "read-only-anomaly"],
        "G2-item",
        below_serializable,
    );
    assert_possible(&["g2"], "G2", below_serializable);
    assert_possible(&["get-or-create"], "violation one_user", below_serializable);
}

#[test]
fn gap_locks_prevent_a_double_booking_and_can_deadlock() {
    assert_possible(&["double-booking"], "violation no_overlap", |target| {
        target.level < Serializable && !locks_gaps(target)
    });
    assert_possible(&["gap-lock-deadlock"], "deadlock", locks_gaps);
}

#[test]
fn locks_that_no_statement_names_can_deadlock() {
    assert_possible(&["foreign-key-deadlock"], "deadlock", |target| target.server() != Postgres);
    assert_possible(&["upsert-order"], "deadlock", |_| true);
}

#[test]
fn skip_locked_runs_no_job_twice() {
    assert_possible(&["skip-locked-queue"], "violation no_job_runs_twice", |_| false);
}

#[test]
fn no_level_keeps_a_cursor_from_skipping_an_event() {
    assert_possible(&["outbox-cursor"], "violation no_event_skipped", |_| true);
}

#[test]
fn the_examples_in_the_manual_do_as_it_says() {
    let blocks = include_str!("../../../../docs/scenarios.md").split("```sql\n").skip(1);
    let examples = blocks.map(|block| written(block.split("```").next().unwrap(), Postgres));
    let target = Target::new(Postgres, RepeatableRead);
    let found = examples.map(|scripts| (scripts.len(), explore(&scripts, target).wrongs().count()));
    assert_eq!(found.collect::<Vec<_>>(), [(1, 1), (1, 0), (1, 1), (3, 0), (1, 0)]);
}
