//! Certificates made as in PostgreSQL's manual are taken, or refused, as `psql` takes or refuses them.

use std::process::Command;

use simdb_models::profile::Server;
use simdb_models::target::Level;

use crate::servers::{Live, connect, data_file, eventually, variable};

fn psql_connects(url: &url::Url) -> bool {
    let psql = format!("{}/postgres/bin/psql", variable("SIMDB_SERVERS"));
    Command::new(psql).args(["-Xwc", "", url.as_str()]).output().unwrap().status.success()
}

fn present(live: &Live, certificate: &str) {
    live.admin(&format!("ALTER SYSTEM SET ssl_cert_file = '{certificate}'"));
    live.admin("SELECT pg_reload_conf()");
    eventually("the server reloads", || live.admin("SHOW ssl_cert_file") == [certificate]);
}

#[test]
#[ignore = "needs real servers"]
fn each_certificate_gets_psqls_verdict() {
    let live = Live::take(Server::Postgres);
    let spare = live.spare();
    let tls_12 = "sslmode=verify-full&ssl_max_protocol_version=TLSv1.2";
    // The last is the one that the server starts with.
    for (certificate, host, mode, authority, accepted) in [
        ("own", "localhost", "sslmode=verify-full", "own", true),
        ("own", "localhost", "sslmode=verify-ca", "ca", false),
        ("expired", "localhost", "sslmode=verify-ca", "ca", false),
        ("forged", "localhost", "sslmode=verify-ca", "ca", false),
        ("chained", "localhost", "sslmode=verify-full&channel_binding=require", "ca", true),
        ("chained", "localhost", "sslmode=verify-full&sslnegotiation=direct", "ca", true),
        ("chained", "localhost", tls_12, "ca", true),
        ("chained", "localhost", "sslmode=require", "own", false),
        ("chained", "127.0.0.1", "sslmode=verify-ca", "ca", true),
        ("chained", "127.0.0.1", "sslmode=verify-full", "ca", false),
    ] {
        let [certificate, authority] =
            [certificate, authority].map(|name| data_file(&format!("{name}.pem")));
        present(&spare, &certificate);
        let mut url = spare.url.clone();
        url.set_host(Some(host)).unwrap();
        url.set_query(Some(&format!("{mode}&sslrootcert={authority}")));
        let refusal = connect(&url).err();
        let case = format!("{certificate} {host} {mode}: {refusal:?}");
        assert_eq!((refusal.is_none(), psql_connects(&url)), (accepted, accepted), "{case}");
        assert!(refusal.is_none_or(|why| why.contains("certificate")), "{case}");
    }
}

#[test]
#[ignore = "needs real servers"]
fn each_line_of_pg_hba_is_met_as_psql_meets_it() {
    let live = Live::take(Server::Postgres);
    let spare = live.spare();
    let identity =
        format!("sslcert={}&sslkey={}", data_file("client.pem"), data_file("client.key"));
    for (user, parameters, accepted) in [
        ("encrypted", "", true),
        ("encrypted", "sslmode=allow", true),
        ("encrypted", "sslmode=disable", false),
        ("unencrypted", "", true),
        ("unencrypted", "sslmode=require", false),
        ("certified", &identity, true),
        ("certified", "sslmode=require", false),
    ] {
        spare.admin(&format!(
            "CREATE USER {user} SUPERUSER PASSWORD '{}'",
            spare.url.password().unwrap()
        ));
        let mut url = spare.url.clone();
        url.set_username(user).unwrap();
        url.set_query(Some(parameters));
        let verdicts = (connect(&url).err(), psql_connects(&url));
        spare.admin(&format!("DROP USER {user}"));
        assert_eq!(
            (verdicts.0.is_none(), verdicts.1),
            (accepted, accepted),
            "{user} {parameters}: {verdicts:?}"
        );
    }
}

/// The spare's certificate is its own authority. Past the login, simdb meets `performance_schema=OFF`.
#[test]
#[ignore = "needs real servers"]
fn mysql_has_the_same_checks() {
    let live = Live::take(Server::Mysql);
    for (authority, outcome) in [("own.pem", "performance_schema=OFF"), ("ca.pem", "certificate")] {
        let mut url = live.spare().url;
        url.set_host(Some("localhost")).unwrap();
        url.set_query(Some(&format!("ssl-mode=VERIFY_IDENTITY&ssl-ca={}", data_file(authority))));
        let message = connect(&url).err().unwrap();
        assert!(message.contains(outcome), "{message}");
    }
}

#[test]
#[ignore = "needs real servers"]
fn a_connection_can_be_lost_whatever_it_runs_over() {
    for live in Server::ALL.map(Live::take) {
        let socket = live.either(
            format!("host={}", data_file("")),
            format!("socket={}", data_file(&format!("{}.sock", live.server))),
        );
        let verified = format!("sslmode=verify-full&sslrootcert={}", variable("SIMDB_CA"));
        let spare = live.spare();
        let mut ways = vec![(live.either(&spare, &live), socket), (&live, verified)];
        // This one has no TLS at all.
        ways.extend((live.server == Server::Mariadb).then_some((&spare, String::new())));
        for (server, parameters) in ways {
            let mut url = server.url.clone();
            url.set_query(Some(&parameters));
            let run = connect(&url).unwrap().record(
                &live.built_in("lost-commit"),
                Level::ReadCommitted,
                &[],
            );
            assert!(
                run.unwrap().trace.steps.iter().any(|step| step.attempt == Some(2)),
                "{parameters}"
            );
        }
    }
}

/// The authority may sign only for `example.com`, and has signed the Common Name `localhost`.
#[test]
#[ignore = "needs real servers"]
fn a_common_name_does_not_get_round_an_authoritys_constraints() {
    let live = Live::take(Server::Postgres);
    let spare = live.spare();
    present(&spare, &data_file("outsider.pem"));
    let [chain, name] = ["verify-ca", "verify-full"].map(|mode| {
        let mut url = spare.url.clone();
        url.set_host(Some("localhost")).unwrap();
        url.set_query(Some(&format!("sslmode={mode}&sslrootcert={}", data_file("ca.pem"))));
        connect(&url).err()
    });
    present(&spare, &data_file("chained.pem"));
    assert_eq!(chain, None);
    assert!(name.unwrap().contains("not valid for"));
}
