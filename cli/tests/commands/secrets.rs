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
        url.clone(),
    ];
    for line in lines {
        let ran = Ran::of(Desk::new().command(&line).env("DATABASE_URL", &url));
        assert!(!format!("{ran:?}").contains("hunter2"), "{line}: {ran:?}");
        assert_eq!(ran.code, if line.contains("help") { 0 } else { 2 }, "{line}: {ran:?}");
    }
}
