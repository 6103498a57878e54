//! A log has no results, so the model recovers them from a dump.

use simdb_checker::tasks::races::{Plan, Reported, Survey, Why};
use simdb_models::capture::Outcome;
use simdb_models::profile::Server;
use simdb_scenarios::file;

use super::{CANCEL, DEPOSIT, Recording, SHIP, found, postgres, survey};

const DUMP: &str = "CREATE TABLE public.account (id int PRIMARY KEY, balance int);
CREATE TABLE public.stock (id int PRIMARY KEY, held int);
CREATE TABLE public.coupon (id serial PRIMARY KEY, state text);
INSERT INTO public.account VALUES (1, 100);
INSERT INTO public.stock VALUES (1, 1);
INSERT INTO public.coupon VALUES (1, 'new');
SELECT pg_catalog.setval('public.coupon_id_seq', 40, true);";

/// As in a plain log, an error has only a message. That is what follows `error` here.
fn as_log(mut recording: Recording, dump: &str, deadlocks: Vec<Reported>) -> Survey {
    for statement in &mut recording.capture.statements {
        statement.before = None;
        statement.outcome = match &statement.outcome {
            Outcome::Error { code, .. } => {
                Outcome::Error { code: String::new(), message: code.clone() }
            }
            _ => Outcome::Unknown,
        };
    }
    let dump =
        file::parse("dump.sql", &format!("{dump}\n---\na: SELECT 1;"), recording.capture.engine)
            .unwrap()
            .pop();
    survey(&recording.capture, &Plan { dump, deadlocks, skips_fixes: true, ..Plan::default() })
}

#[test]
fn each_request_starts_from_the_rows_and_keys_that_the_earlier_ones_left() {
    let issue = "INSERT INTO coupon (state) VALUES ('new') RETURNING id => ?";
    let redeem = "SELECT state FROM coupon WHERE id = 41 => ?
        UPDATE account SET balance = balance + 1 WHERE id = 1 => ?
        UPDATE coupon SET state = 'used' WHERE id = 41 => ?";
    let survey = as_log(postgres().request("issue", issue).request("redeem", redeem), DUMP, vec![]);
    assert_eq!(found(&survey), ["redeem+redeem@coupon Likely FlagAndEffect"]);
}

#[test]
fn a_log_may_make_its_own_tables() {
    let setup = "DROP TABLE IF EXISTS account
        CREATE TABLE account (id int AUTO_INCREMENT PRIMARY KEY, balance int)
        INSERT INTO account (balance) VALUES (100)";
    let recording = Recording::on(Server::Mysql).request("", setup).request("deposit", DEPOSIT);
    let survey = as_log(recording, "CREATE TABLE account (old int);", vec![]);
    assert_eq!(found(&survey), ["deposit+deposit@account Likely Overwritten"]);
}

#[test]
fn a_dump_that_does_not_fit_and_a_write_that_cannot_be_replayed_leave_doubt() {
    let taken = postgres().request("open", "INSERT INTO account VALUES (1, 0) => ?");
    assert!(matches!(as_log(taken, DUMP, vec![]).unchecked[0].why, Why::Differs { .. }));
    let odd = postgres()
        .request("odd", "UPDATE account SET balance = unheard_of(1) => ?")
        .request("deposit", DEPOSIT);
    let unchecked = as_log(odd, DUMP, vec![]).unchecked;
    assert!(
        matches!([&unchecked[0].why, &unchecked[1].why], [Why::Refused(_), Why::Gap(_)]),
        "{unchecked:?}"
    );
}

#[test]
fn a_reported_deadlock_is_traced_to_its_pair() {
    let report = |line, statements: [&str; 2]| Reported {
        line,
        statements: statements.map(str::to_owned).into(),
    };
    let stock = "UPDATE stock SET held = held + $1 WHERE id = $2";
    let deadlocks = vec![
        report(3, ["update coupon set state = $1 where id = $2 /*route='can", stock]),
        report(9, ["UPDATE account SET balance = 7 WHERE id = 2", stock]),
    ];
    let victim = CANCEL.replace("count 1\n    COMMIT", "error deadlock detected\nROLLBACK");
    assert_ne!(victim, CANCEL);
    let recording =
        postgres().request("ship", SHIP).request("deposit", DEPOSIT).request("cancel", &victim);
    let [explained, other] = &as_log(recording, DUMP, deadlocks).explanations[..] else { panic!() };
    assert_eq!(
        (explained.race.as_deref(), other.race.as_deref()),
        (Some("cancel+ship@deadlock"), None)
    );
    assert_eq!(other.senders, [vec!["deposit"], vec!["ship", "cancel"]]);
}

#[test]
fn a_table_of_tokens_and_a_web_key_are_never_shown() {
    let dump = r#"CREATE TABLE authtoken_token (key text PRIMARY KEY, client_jwks jsonb, uses int, totp_seed text, notes text);
        INSERT INTO authtoken_token VALUES ('hidden-key', '{"d": "hidden"}', 0, 'hidden-seed', '{"api_key":"hidden"}');"#;
    let lines = "SELECT * FROM authtoken_token WHERE key = 'hidden-key' => ?
        UPDATE authtoken_token SET uses = 1 WHERE key = 'hidden-key' => ?";
    let race = as_log(postgres().request("r", lines), dump, vec![]).races.remove(0);
    let shown = format!("{} {:?} {:?}", race.scenario, race.witness, race.reasons);
    assert!(!shown.contains("hidden"), "{shown}");
}
