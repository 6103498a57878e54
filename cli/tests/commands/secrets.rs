//! A password reaches no output, wherever it is typed.

use std::net::TcpListener;

use crate::{Desk, Ran};

#[test]
fn no_message_repeats_a_password() {
    // A server of the test's own, which hangs up on every caller.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let url = format!("postgres://ann:hunter2@{address}/shop");
    let lines = [
        "record --help".to_owned(),
        "help verify".into(),
        "record p4".into(),
        format!("record p4 --url {url}"),
        format!("verify p4 --url=mysql://ann:hunter2@{address}/shop"),
        format!("record p4 --url gopher://ann:hunter2@{address}"),
        format!("record p4 --url {url} --url {url}"),
        format!("record p4 {url}"),
        format!("record p4 --ulr={url}"),
        format!("record p4 -i {url}"),
        format!("record -- --url {url}"),
        format!("record p4 ann:hunter2@{address}"),
        format!("run p4 --url {url}"),
        format!("run p4 --url={url}"),
        format!("test {url}"),
        "record p4 'user=ann password=hunter2'".into(),
        "record p4 'user=ann password = hunter2'".into(),
        url.clone(),
    ];
    for line in lines {
        let ran = Ran::of(Desk::new().command(&line).env("DATABASE_URL", &url));
        assert!(!format!("{ran:?}").contains("hunter2"), "{line}: {ran:?}");
        assert_eq!(ran.code, if line.contains("help") { 0 } else { 2 }, "{line}: {ran:?}");
    }
}

#[test]
fn no_output_repeats_a_password_of_a_dump() {
    let dump = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0);
        CREATE SUBSCRIPTION s CONNECTION 'host=db.invalid password=hunter2' PUBLICATION p;";
    let client =
        |name| format!("{name}: SELECT v FROM t -- into v\n{name}: UPDATE t SET v = :v + 1\n");
    let desk = Desk::with("dump.sql", dump);
    desk.write("race.sql", &format!("\\i dump.sql\n---\n{}{}", client("a"), client("b")));
    desk.write("wrong.sql", "CREATE ROLE ann PASSWORD 'hunter2'; CRATE TABLE t;\n---\na: SELECT 1");
    for (line, shown) in
        [("advise race.sql -f json", "SUBSCRIPTION"), ("run wrong.sql", "CREATE ROLE")]
    {
        let printed = format!("{:?}", desk.simdb(line));
        assert!(printed.contains(shown) && !printed.contains("hunter2"), "{printed}");
    }
}

#[test]
fn a_value_that_looks_like_a_password_keeps_its_result() {
    let scenario = "CREATE TABLE hooks (id int, url text DEFAULT 'https://bot:abc@example.com');
INSERT INTO hooks (id) VALUES (1);
---
a: SELECT url FROM hooks -- assert ({https://bot:abc@example.com})";
    let ran = Desk::with("hooks.sql", scenario).simdb("run hooks.sql -f json");
    assert!(ran.code == 0 && format!("{ran:?}").contains("bot:abc@"), "{ran:?}");
}
