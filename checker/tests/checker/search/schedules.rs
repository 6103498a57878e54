//! One schedule: the order of issue, waits, races, and runs that never end.

use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{Order, Schedule, Simulation};
use simdb_checker::search::{Hint, hint};
use simdb_models::id::ClientId;
use simdb_models::trace::Status;

use super::{load, on_two_rows, options, run, target};

const BLOCKED: &str = "a: BEGIN;
a: UPDATE t SET v = 1 WHERE id = 1;
b: UPDATE t SET v = 2 WHERE id = 1;
b: SELECT v FROM t WHERE id = 1;";

#[test]
fn a_waiting_client_is_passed_over_until_it_wakes() {
    let runs = run(&on_two_rows(&format!("{BLOCKED}\na: COMMIT;")), "postgres", &[]);
    let [only] = &runs[..] else { panic!("one waiter cannot race") };
    assert_eq!(only.trace.order, [1, 2, 3, 5, 4]);
    let waits: Vec<_> = only.trace.steps.iter().map(|step| step.waited_until).collect();
    assert_eq!(waits, [None, None, Some(5), None, None]);
}

#[test]
fn a_wait_that_never_ends_is_stuck_and_the_holder_rolls_back() {
    for engine in ["postgres", "mysql"] {
        let trace = run(&on_two_rows(BLOCKED), engine, &[]).remove(0).trace;
        let statuses: Vec<_> = trace.steps.iter().map(|step| step.status).collect();
        assert_eq!(statuses, [Status::Ok, Status::Ok, Status::Stuck, Status::NotRun]);
        assert_eq!(trace.tables["t"][0][1].as_deref(), Some("0"));
    }
}

#[test]
fn two_woken_waiters_race_for_the_row() {
    let steps = "a: BEGIN;
a: UPDATE t SET v = 1 WHERE id = 1;
b: UPDATE t SET v = v * 10 WHERE id = 1;
c: UPDATE t SET v = v + 2 WHERE id = 1;
a: COMMIT;";
    let runs = run(&on_two_rows(steps), "postgres", &[]);
    let finals: Vec<_> = runs.iter().map(|run| run.trace.tables["t"][0][1].as_deref()).collect();
    assert_eq!(finals, [Some("12"), Some("30")]);
}

#[test]
fn steps_that_an_order_leaves_out_follow_as_in_the_file() {
    assert_eq!(run(&on_two_rows(BLOCKED), "postgres", &[3, 1])[0].trace.order, [3, 1, 2, 4]);
}

#[test]
fn an_impossible_order_is_refused() {
    let script = &load(&on_two_rows(BLOCKED), target("postgres"))[0];
    let refusal = |numbers: &[usize]| Order::new(script, numbers).unwrap_err().message;
    assert_eq!(refusal(&[0]), "there is no step 0");
    assert_eq!(refusal(&[1, 5]), "there is no step 5");
    assert_eq!(refusal(&[2, 1]), "the order has step 2 before step 1");
    assert_eq!(refusal(&[1, 1]), "the order has step 1 twice");
}

#[test]
fn frames_end_each_step_once() {
    let run = run("g2-item", "ssi", &[]).remove(0);
    let mut ended: Vec<_> = run.frames().into_iter().flat_map(|frame| frame.ended).collect();
    ended.sort();
    assert_eq!(ended, run.trace.steps);
}

#[test]
fn following_the_hints_leads_to_the_anomaly() {
    let simulation =
        Simulation::new(&load("p4", target("mysql"))[0], target("mysql"), Edges::default());
    let start = Schedule::new(&simulation.unwrap());
    let mut hinted = start.clone();
    while let Hint::Issue(client) = hint(&hinted, &options()).unwrap() {
        hinted = hinted.issue(client).unwrap().remove(0);
    }
    assert!(hinted.ready().is_empty());
    assert!(!hinted.finish().unwrap().anomalies().unwrap().is_empty());

    let mut serial = start;
    while let Ok(mut next) = serial.issue(ClientId(0)) {
        serial = next.remove(0);
    }
    assert_eq!(hint(&serial, &options()).unwrap(), Hint::Unreachable);
}

#[test]
fn the_hints_of_a_scenario_about_a_deadlock_lead_to_it() {
    let (script, target) = (load("gap-lock-deadlock", target("mysql")).remove(0), target("mysql"));
    let mut hinted = Schedule::new(&Simulation::new(&script, target, Edges::default()).unwrap());
    while let Hint::Issue(client) = hint(&hinted, &options()).unwrap() {
        hinted = hinted.issue(client).unwrap().remove(0);
    }
    let steps = hinted.finish().unwrap().trace.steps;
    assert_eq!(steps.iter().filter(|step| step.status == Status::Error).count(), 1);
}
