//! Passwords, TLS and privileges.

use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::Recorder;
use url::Url;

use crate::servers::{Live, assert_deadlock, connect, on_each_server, variable};

/// Runs each GRANT that the recorder asks for, until it is content.
fn grant_what_it_names(live: &Live, url: &Url) -> (Recorder, usize) {
    for grants in 0..3 {
        match connect(url) {
            Ok(recorder) => return (recorder, grants),
            Err(message) => live.grant_as_told(&message),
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
        live.with_user("", |url| {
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
    live.with_user("REQUIRE SSL", |mut url| {
        grant_what_it_names(&live, &url);
        url.set_query(Some("sslmode=disable"));
        assert!(connect(&url).is_err());
    });
}

#[test]
#[ignore = "needs real servers"]
fn mysql_takes_a_password_without_tls_by_either_plug_in() {
    let live = Live::take(Server::Mysql);
    live.with_user("", |mut url| {
        grant_what_it_names(&live, &url);
        for plugin in ["sha256_password", "caching_sha2_password"] {
            for mode in ["sslmode=disable", "sslmode=require"] {
                // This also makes the server forget the hash that would spare it the password.
                live.admin(&format!("ALTER USER guest IDENTIFIED WITH {plugin} BY 'p@ss/w#rd'"));
                url.set_query(Some(mode));
                assert_eq!(connect(&url).err(), None, "{plugin} {mode}");
            }
        }
    });
}

#[test]
#[ignore = "needs real servers"]
fn partial_revokes_is_named_with_a_grant_that_works() {
    let live = Live::take(Server::Mysql);
    live.with_user("", |url| {
        grant_what_it_names(&live, &url);
        live.admin("SET GLOBAL partial_revokes = ON");
        let refusal = connect(&url).err().unwrap_or_default();
        live.grant_as_told(&refusal);
        assert_deadlock(&live, &mut connect(&url).unwrap());
        live.admin("SET GLOBAL partial_revokes = OFF");
        assert!(refusal.contains("partial_revokes=ON"), "{refusal}");
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_pooler_is_named_whether_it_refuses_settings_or_drops_them() {
    let url: Url = variable("SIMDB_POOLER_URL").parse().unwrap();
    let mut console =
        postgres::Client::connect(url.join("pgbouncer").unwrap().as_str(), postgres::NoTls)
            .unwrap();
    for (ignored, sign) in [("options", "drops"), ("", "refuses")] {
        console.batch_execute(&format!("SET ignore_startup_parameters = '{ignored}'")).unwrap();
        let refusal = connect(&url).err().unwrap();
        assert!(refusal.contains("is a connection pooler") && refusal.contains(sign), "{refusal}");
    }
}

#[test]
#[ignore = "needs real servers"]
fn of_several_hosts_the_first_that_answers_is_used() {
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("@{},", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    on_each_server(|live| {
        let url = live.url.as_str().replace('@', &hosts);
        assert_deadlock(live, &mut Recorder::connect(&url, Default::default()).unwrap());
    });
}
