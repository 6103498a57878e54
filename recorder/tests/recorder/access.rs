//! Passwords, TLS and privileges.

use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::{Options, Recorder};
use url::Url;

use crate::servers::{Live, assert_deadlock, on_each_server, variable};

fn connect(url: &Url) -> Result<Recorder, String> {
    Recorder::connect(url.as_str(), Options::default()).map_err(|error| error.to_string())
}

/// Runs `test` with the URL of a new user, whose password needs escapes.
fn with_user(live: &Live, requirement: &str, test: impl FnOnce(Url)) {
    let remove = live.either("DROP OWNED BY guest; DROP USER guest", "DROP USER guest");
    live.admin(&format!(
        "CREATE USER guest {} 'p@ss/w#rd' {requirement}",
        live.either("PASSWORD", "IDENTIFIED BY")
    ));
    let mut url = live.url.clone();
    url.set_username("guest").unwrap();
    url.set_password(Some("p@ss/w#rd")).unwrap();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(url)));
    live.admin(remove);
    outcome.unwrap();
}

/// Runs each GRANT that the recorder asks for, until it is content.
fn grant_what_it_names(live: &Live, url: &Url) -> (Recorder, usize) {
    for grants in 0..3 {
        match connect(url) {
            Ok(recorder) => return (recorder, grants),
            Err(message) => {
                live.admin(message[message.find("GRANT").expect(&message)..].trim_end_matches(')'))
            }
        };
    }
    panic!("the grants that it names are not enough");
}

#[test]
#[ignore = "needs real servers"]
fn a_wrong_password_is_reported_and_not_shown() {
    on_each_server(|live| {
        let mut url = live.url.clone();
        url.set_password(Some("hunter2")).unwrap();
        let message = connect(&url).err().unwrap();
        assert!(message.contains("password") && !message.contains("hunter2"), "{message}");
    });
}

#[test]
#[ignore = "needs real servers"]
fn it_names_each_privilege_that_it_needs_and_works_with_just_those() {
    on_each_server(|live| {
        with_user(live, "", |url| {
            let (mut recorder, grants) = grant_what_it_names(live, &url);
            assert_eq!(grants, live.either(1, 2));
            assert_deadlock(live, &mut recorder);
            recorder.record(&live.built_in("lost-commit"), Level::ReadCommitted, &[]).unwrap();
            if live.server == Server::Postgres {
                let note = &recorder.server().notes[0];
                live.admin(&note[note.find("GRANT").unwrap()..]);
                assert_eq!(connect(&url).unwrap().server().notes, [""; 0]);
            }
            recorder.close().unwrap();
        });
    });
}

#[test]
#[ignore = "needs real servers"]
fn each_tls_mode_checks_what_it_promises() {
    on_each_server(|live| {
        let authority = format!("sslrootcert={}", variable("SIMDB_CA"));
        // The certificate names only the address.
        for (host, parameters, accepted) in [
            ("localhost", "sslmode=require".to_owned(), true),
            ("localhost", format!("sslmode=verify-ca&{authority}"), true),
            ("localhost", format!("sslmode=verify-full&{authority}"), false),
            ("127.0.0.1", format!("sslmode=verify-full&{authority}"), true),
            ("127.0.0.1", "sslmode=verify-full".to_owned(), false),
        ] {
            let mut url = live.url.clone();
            url.set_host(Some(host)).unwrap();
            url.set_query(Some(&parameters));
            match connect(&url) {
                Ok(_) => assert!(accepted, "{host} {parameters}"),
                Err(why) => {
                    assert!(!accepted && why.contains("certificate"), "{host} {parameters}: {why}")
                }
            }
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn the_default_is_to_encrypt() {
    let live = Live::take(Server::Mariadb);
    with_user(&live, "REQUIRE SSL", |mut url| {
        grant_what_it_names(&live, &url);
        url.set_query(Some("sslmode=disable"));
        assert!(connect(&url).is_err());
    });
}
