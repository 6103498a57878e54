use simdb_models::error::LOST_CONNECTION;
use simdb_models::profile::Server;
use simdb_scenarios::file::parse;

use super::*;

/// Drives one client against a server that fails the given sends, counted from 1. A count is the
/// number of that send, and a condition is true if it says so. Gives what the client did: the
/// number of each step that it sent, in brackets if skipped, and `R` for its own ROLLBACK.
fn drive(text: &str, errors: &[(u64, &str)]) -> (String, ClientState) {
    let steps: String = text.split('|').map(|step| format!("t: {step}\n")).collect();
    let script = &parse("test", &steps, Server::Postgres).unwrap()[0];
    let mut client = ClientState::<Value>::new(script, ClientId(0));
    let is_due = |step| {
        script.step(step).condition.as_ref().is_none_or(|condition| condition.text == "true")
    };
    let (mut done, mut sent) = (Vec::new(), 0);
    loop {
        match client.next(script) {
            Next::Done => return (done.join(" "), client),
            Next::Rollback => {
                done.push("R".into());
                client.rolled_back(script);
            }
            Next::Send(step) if is_due(step) => {
                done.push(step.number().to_string());
                sent += 1;
                let fault = client.fault(script).map(|fault| fault.error(Server::Postgres).code);
                match fault.or(errors.iter().find(|(at, _)| *at == sent).map(|(_, code)| *code)) {
                    Some(code) => client.fail(script, code),
                    None => client.succeed(script, &[[Value::Int(7)], [Value::Int(8)]], Some(sent)),
                }
            }
            Next::Send(step) | Next::Skip(step) => {
                done.push(format!("({})", step.number()));
                client.skip(script);
            }
        }
    }
}

#[test]
fn an_error_rolls_back_and_skips_to_the_closing_step() {
    let text = "BEGIN | DELETE | ROLLBACK -- if true | COMMIT | SELECT";
    assert_eq!(drive(text, &[(2, "23505")]).0, "1 2 R (3) (4) 5");
}

#[test]
fn a_conditional_end_that_runs_skips_the_rest() {
    assert_eq!(
        drive("BEGIN | COMMIT -- if true | DELETE | COMMIT | SELECT", &[]).0,
        "1 2 (3) (4) 5"
    );
    assert_eq!(
        drive("BEGIN | COMMIT -- if false | DELETE | COMMIT | SELECT", &[]).0,
        "1 (2) 3 4 5"
    );
}

#[test]
fn nothing_is_rolled_back_outside_a_transaction_or_under_on_error() {
    assert_eq!(drive("DELETE | SELECT", &[(1, "40001")]).0, "1 2");
    assert_eq!(drive("BEGIN | DELETE -- on-error continue | COMMIT", &[(2, "40001")]).0, "1 2 3");
    assert_eq!(drive("BEGIN | COMMIT | SELECT", &[(2, "40001")]).0, "1 2 3");
}

#[test]
fn a_retry_starts_again_until_no_attempt_is_left() {
    let text = "BEGIN -- retry 2 | DELETE | COMMIT";
    let (done, client) = drive(text, &[(2, "40P01")]);
    assert_eq!(
        (done.as_str(), client.tally()),
        ("1 2 R 1 2 3", Tally { commits: 1, retries: 1, exhausted: 0 })
    );
    let (done, client) = drive(text, &[(3, "40001"), (5, "1020")]);
    assert_eq!(
        (done.as_str(), client.tally()),
        ("1 2 3 1 2 R (3)", Tally { commits: 0, retries: 1, exhausted: 1 })
    );
    assert_eq!(drive(text, &[(2, "23505")]).0, "1 2 R (3)");
    assert_eq!(
        drive("BEGIN -- retry 2 | ROLLBACK -- if true; retry | COMMIT", &[]).0,
        "1 2 1 2 (3)"
    );
}

#[test]
fn an_attempt_starts_with_the_variables_of_its_begin() {
    let text = "DELETE -- affected n | BEGIN -- retry 2 | DELETE -- affected n | COMMIT";
    assert_eq!(**drive(text, &[(4, "40001"), (6, "23505")]).1.variables(), [Value::Int(1)]);
}

#[test]
fn a_fault_strikes_only_the_first_attempt() {
    assert_eq!(drive("BEGIN -- retry 3 | COMMIT -- fault lost-reply", &[]).0, "1 2 1 2");
}

#[test]
fn a_lost_connection_needs_no_rollback_and_stays_lost_to_the_end_of_the_transaction() {
    assert_eq!(drive("BEGIN | DELETE | COMMIT | SELECT", &[(2, LOST_CONNECTION)]).0, "1 2 (3) 4");
    let text = "BEGIN | DELETE -- on-error continue | COMMIT -- on-error into a | SELECT -- on-error into b";
    assert_eq!(
        **drive(text, &[(2, LOST_CONNECTION)]).1.variables(),
        [Value::Text(LOST_CONNECTION.into()), Value::Null]
    );
}

#[test]
fn a_step_that_fails_sets_only_its_error_code() {
    let text = "SELECT -- into first | SELECT -- into all every | SELECT -- into first; on-error into code";
    let every = Value::Array([Value::Int(7), Value::Int(8)].into());
    assert_eq!(
        **drive(text, &[(3, "22012")]).1.variables(),
        [Value::Int(7), every, Value::Text("22012".into())]
    );
}

#[test]
fn committed_is_about_the_last_transaction_or_lone_write() {
    let committed =
        |text, errors| drive(text, errors).1.input(InvariantInput::Committed(ClientId(0)));
    assert_eq!(committed("BEGIN | COMMIT | SELECT", &[]), Value::Bool(true));
    assert_eq!(committed("DELETE | BEGIN | ROLLBACK", &[]), Value::Bool(false));
    assert_eq!(committed("BEGIN | COMMIT | DELETE", &[(3, "23503")]), Value::Bool(false));
}

#[test]
fn a_transaction_that_no_begin_opened_is_rolled_back_too() {
    let after_deadlock = |steps| drive(&format!("SET autocommit = 0 | {steps}"), &[(2, "1213")]).0;
    assert_eq!(after_deadlock("DELETE | DELETE | COMMIT | DELETE"), "1 2 R (3) (4) 5");
    assert_eq!(after_deadlock("DELETE | DELETE | SET autocommit = 1 | DELETE"), "1 2 R (3) 4 5");
    assert_eq!(after_deadlock("DELETE | BEGIN | DELETE | COMMIT"), "1 2 R 3 4 5");
    let chained = "BEGIN | COMMIT AND CHAIN | DELETE | DELETE | COMMIT";
    assert_eq!(drive(chained, &[(3, "1213")]).0, "1 2 3 R (4) (5)");
}
