//! CLIENTS, CHOOSE and IF blocks.

use simdb_models::profile::Server;
use simdb_scenarios::file::parse;

use crate::{conditions, script, steps};

fn choices(text: &str) -> Vec<String> {
    let scripts = parse("test.sql", text, Server::Postgres).unwrap();
    scripts.iter().map(|script| script.choices.join(", ")).collect()
}

#[test]
fn copies_take_each_step_in_turn() {
    let script = script(
        "t: CLIENTS 2;\nt: CHOOSE n IN (-:client);\nt: BEGIN\nu: BEGIN\nt: SELECT 5-:n, ':n'",
    );
    assert_eq!(
        steps(&script),
        [
            "t1: BEGIN",
            "t2: BEGIN",
            "u: BEGIN",
            "t1: SELECT 5-(-1), ':n'",
            "t2: SELECT 5-(-2), ':n'"
        ]
    );
}

#[test]
fn copies_that_nothing_tells_apart_trade_values() {
    let text = "---\nt: CLIENTS 2\nt: CHOOSE n IN (1, 2.5)\nt: SELECT :n";
    assert_eq!(
        choices(text),
        ["t1.n = 1, t2.n = 1", "t1.n = 1, t2.n = 2.5", "t1.n = 2.5, t2.n = 2.5"]
    );
    assert_eq!(choices(&format!("{text} + :client")).len(), 4);
    assert_eq!(choices(&format!("{text}\n---\nSELECT :t2.n = 1 -- invariant i")).len(), 4);
}

#[test]
fn every_combination_of_choices_is_a_script() {
    let found =
        choices("t: CHOOSE (a, b) IN ((1, 'x'), (2, 'y'))\nt: CHOOSE c IN (3, 4)\nt: SELECT :a");
    assert_eq!(found.len(), 4);
    assert_eq!(found[3], "t.a = 2, t.b = 'y', t.c = 4");
}

#[test]
fn a_block_gives_its_condition_to_its_own_clients_steps() {
    let script = script(
        "t: SELECT 1 -- into n
         t: IF :n > 0 THEN
         u: SELECT 2
         t:   SELECT 3 -- if :n < 9
         t: ELSE
         t:   SELECT 4
         t: END IF;
         t: SELECT 5",
    );
    assert_eq!(conditions(&script), ["", "", "(:n > 0) AND (:n < 9)", "(:n > 0) IS NOT TRUE", ""]);
    let combined = script.steps[2].condition.as_ref().unwrap();
    assert_eq!(combined.substitute(|_| "1".into()), "(1 > 0) AND (1 < 9)");
}

#[test]
fn a_transaction_that_ends_in_both_branches_is_closed_by_the_second() {
    let script = script("t: BEGIN\nt: IF 1 = 1 THEN\nt: COMMIT\nt: ELSE\nt: ROLLBACK\nt: END IF");
    assert!(!script.steps[1].closes(&script.steps[0]));
    assert!(script.steps[2].closes(&script.steps[0]));
}

#[test]
fn a_transaction_inside_a_block_is_closed_by_its_own_commit() {
    let script = script("t: IF 1 = 1 THEN\nt: BEGIN\nt: COMMIT\nt: END IF");
    assert!(script.steps[1].closes(&script.steps[0]));
}
