//! The built-in scenarios give what real servers gave over every order of their statements.

use simdb_checker::tasks::Scenario;
use simdb_checker::tasks::diff::diff;
use simdb_checker::tasks::matrix::{Answer, Prevention, matrix};
use simdb_models::profile::Server;
use simdb_models::symptom::{Phenomenon, Symptom};
use simdb_models::target::Level::{ReadCommitted, ReadUncommitted, RepeatableRead, Serializable};
use simdb_models::target::Target;

use super::{explore_at, options, target};

fn assert_possible(scenario: &str, kind: &str, is_possible: impl Fn(Target) -> bool) {
    for target in Target::all() {
        let report = explore_at(scenario, target, &options());
        assert!(report.complete);
        let found = report.shows(&Symptom::parse(kind).unwrap());
        assert_eq!(found, is_possible(target), "{kind} in {scenario} on {target}");
    }
}

#[test]
fn no_engine_allows_a_dirty_write() {
    assert_possible("g0", "G0", |_| false);
}

#[test]
fn only_innodb_at_read_uncommitted_reads_dirty() {
    for (scenario, kind) in [("g1a", "G1a"), ("g1b", "G1b"), ("g1c", "G1c")] {
        assert_possible(scenario, kind, |at| {
            at.level == ReadUncommitted && !at.server().is_postgres()
        });
    }
}

#[test]
fn read_skew_and_phantoms_end_at_repeatable_read() {
    for scenario in ["pmp", "g-single"] {
        assert_possible(scenario, "G-single", |at| at.level <= ReadCommitted);
    }
}

#[test]
fn only_mysql_loses_an_update_at_repeatable_read() {
    let mysql = Target::new(Server::Mysql, RepeatableRead);
    assert_possible("p4", "G-single", |at| at.level <= ReadCommitted || at == mysql);
}

#[test]
fn write_skew_needs_serializable() {
    for (scenario, kind) in [("g2-item", "G2-item"), ("g2", "G2")] {
        assert_possible(scenario, kind, |at| at.level != Serializable);
    }
}

#[test]
fn a_matrix_says_how_each_engine_prevents_a_phenomenon() {
    let answers = |scenario: &str| {
        let targets = ["si", "ssi", "2pl"].map(target);
        let row =
            matrix(&[Scenario::named(scenario)], &targets, &options()).unwrap().rows.remove(0);
        row.cells.into_iter().map(|cell| cell.answer).collect::<Vec<_>>()
    };
    let failure = Answer::Prevented(Prevention::Error("40001".into()));
    let possible = Answer::Possible(Phenomenon::G2Item.into());
    assert_eq!(answers("g2-item"), [possible, failure, Answer::Prevented(Prevention::Deadlock)]);
    let dirty_read = [Prevention::Snapshot, Prevention::Snapshot, Prevention::Wait];
    assert_eq!(answers("g1a"), dirty_read.map(Answer::Prevented));
}

#[test]
fn mariadb_has_an_error_where_mysql_has_a_lost_update() {
    let targets = ["mysql:repeatable-read", "mariadb:repeatable-read"].map(target);
    let difference = diff(&Scenario::named("p4"), targets, &options()).unwrap();
    let [mysql, mariadb] = &difference.sides;
    assert!(mysql.symptoms.contains(&Phenomenon::GSingle.into()));
    assert!(!mysql.outcomes[0].anomalies().unwrap().is_empty());
    assert_eq!(mariadb.symptoms, [Symptom::Error("1020".into())]);
    assert!(difference.complete && difference.shared > 0);
}
