//! What takes a process of its own and a real server: signals, variables and the user's files.
//!
//! ```text
//! scripts/servers with cargo test --workspace --test live -- --ignored
//! ```
#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const SIMDB: &str = env!("CARGO_BIN_EXE_simdb");

fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this under `scripts/servers with`"))
}

/// A home folder, which is also the folder to work in.
struct Home(TempDir);

impl Home {
    fn with(files: &[(&str, &str)]) -> Home {
        let home = Home(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| home.write(name, text, 0o600));
        home
    }

    fn write(&self, name: &str, text: &str, mode: u32) {
        fs::write(self.0.path().join(name), text).unwrap();
        fs::set_permissions(self.0.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        command.env("PATH", variable("PATH")).env("COLUMNS", "999");
        command
    }

    /// The exit code, and all that it prints.
    fn simdb(&self, arguments: &[&str], variables: &[(&str, &str)]) -> (i32, String) {
        let output =
            self.command(SIMDB, arguments).envs(variables.iter().copied()).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }
}

/// The password and the port in one of the URLs of `scripts/servers`.
fn password_and_port(name: &str) -> (String, String) {
    let url = variable(name);
    let parts: Vec<_> = url.split([':', '@', '/']).collect();
    (parts[4].to_owned(), parts[6].to_owned())
}

fn send(signal: &str, child: &Child) {
    let kill = format!("kill -s {signal} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// Runs SQL with the server's own client program, and gives what that prints.
fn admin(server: &str, sql: &str) -> String {
    let (name, url) = (server.to_lowercase(), format!("SIMDB_{server}_URL"));
    let (password, port) = password_and_port(&url);
    let program = if name == "postgres" { "psql" } else { &name };
    let mut client = Command::new(format!("{}/{name}/bin/{program}", variable("SIMDB_SERVERS")));
    match program {
        "psql" => client.args([&variable(&url), "-XAtc", sql]),
        _ => client.args(["--no-defaults", "-uroot", "-h127.0.0.1", "-P", &port, "-NBe", sql]),
    };
    let output = client.env("MYSQL_PWD", password).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Waits until `look` finds something.
#[track_caller]
fn eventually<T>(look: impl Fn() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain");
    }
}

/// The other tests use the spares, so every scratch schema here is this test's.
#[test]
#[ignore = "needs real servers"]
fn a_signal_cleans_up_and_clean_removes_what_a_kill_leaves() {
    for server in ["POSTGRES", "MYSQL", "MARIADB"] {
        let url = variable(&format!("SIMDB_{server}_URL"));
        let [extension, sleep, sleeper, wake] = match server {
            "POSTGRES" => [
                "CREATE EXTENSION citext;",
                "pg_sleep",
                "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
                "SELECT pg_cancel_backend($ID)",
            ],
            _ => [
                "",
                "sleep",
                "SELECT id FROM information_schema.processlist WHERE state = 'User sleep'",
                "KILL QUERY $ID",
            ],
        };
        let home = Home::with(&[(
            "slow.sql",
            &format!(
                "{extension}CREATE TABLE t (v int);\n---\na: BEGIN\na: INSERT INTO t VALUES (1)\na: SELECT {sleep}(600)"
            ),
        )]);
        let clean =
            |option: &[&str]| home.simdb(&[&["clean", "--url", &url], option].concat(), &[]).1;
        let start = |program, command: &[&str]| {
            let mut run = home.command(
                program,
                &[command, &["slow.sql", "--timeout=600", "--url", &url]].concat(),
            );
            let child = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            (child, eventually(|| Some(admin(server, sleeper)).filter(|id| !id.is_empty())))
        };
        for (signal, command, code) in [("TERM", "verify", 3), ("HUP", "record", 2)] {
            let (mut child, _) = start(SIMDB, &[command]);
            send(signal, &child);
            assert_eq!(child.wait().unwrap().code(), Some(code), "{server} {signal}");
            assert_eq!(clean(&["--dry-run"]), "There is no scratch schema.\n");
            if server == "POSTGRES" {
                let own = "CREATE EXTENSION IF NOT EXISTS citext; SELECT 'a'::citext; DROP EXTENSION citext";
                assert!(admin(server, own).contains("\na\n"));
            }
        }
        if cfg!(target_os = "linux") {
            let (mut child, sleeper) = start("nohup", &[SIMDB, "record"]);
            send("HUP", &child);
            admin(server, &wake.replace("$ID", &sleeper));
            assert_eq!(child.wait().unwrap().code(), Some(0), "{server}");
        }
        let (mut child, _) = start(SIMDB, &["record"]);
        assert!(clean(&[]).contains("its run is alive"));
        child.kill().unwrap();
        child.wait().unwrap();
        eventually(|| clean(&["--dry-run"]).contains("would be removed").then_some(()));
        assert!(home.simdb(&["record", "p4", "--url", &url], &[]).1.contains("`simdb clean`"));
        assert!(clean(&[]).ends_with(": removed\n"));
        assert_eq!(clean(&[]), "There is no scratch schema.\n");
    }
}

#[test]
#[ignore = "needs real servers"]
fn libpqs_variables_and_password_file_are_enough() {
    let (password, port) = password_and_port("SIMDB_POSTGRES_SPARE_URL");
    let line = format!("localhost:{port}:*:postgres:{password}\n");
    let home = Home::with(&[(".pgpass", &line)]);
    let record = |url, more: &[_]| {
        let usual = [("PGHOST", "localhost"), ("PGPORT", &port), ("PGUSER", "postgres")];
        home.simdb(&["record", "p4", "--url", url], &[&usual[..], more].concat())
    };
    let authority = variable("SIMDB_CA");
    assert_eq!(record("postgres://", &[]).0, 0);
    assert_eq!(record("jdbc:postgresql:postgres?ssl=true", &[("PGSSLROOTCERT", &authority)]).0, 0);
    for (url, variables, cause) in [
        ("postgres://", &[("PGSSLMODE", "verify-full")][..], "certificate"),
        ("postgres://?sslmode=prefer&sslrootcert=system", &[], "too weak"),
        ("postgres://", &[("PGOPTIONS", "-c default_transaction_read_only=on")], "read-only"),
    ] {
        let (code, text) = record(url, variables);
        assert!(code == 2 && text.contains(cause), "{text}");
    }
    home.write(".pgpass", &line, 0o644);
    let (code, text) = record("postgres://", &[]);
    assert!(code == 2 && text.contains("chmod 600"), "{text}");
}

#[test]
#[ignore = "needs real servers"]
fn an_option_file_is_enough() {
    let (password, port) = password_and_port("SIMDB_MARIADB_SPARE_URL");
    let options =
        format!("[client]\nhost=127.0.0.1\nport={port}\nuser=root\npassword={password}\n");
    let home = Home::with(&[(".my.cnf", &options)]);
    assert_eq!(home.simdb(&["record", "p4", "--url", "mysql://"], &[]).0, 0);
    home.write(".my.cnf", &format!("{options}ssl-mode=REQUIRED"), 0o600);
    let (code, text) = home.simdb(&["record", "p4", "--url", "mysql://"], &[]);
    assert!(code == 2 && text.contains("does not support TLS"), "{text}");
}

#[test]
#[ignore = "needs real servers"]
fn a_trace_lacks_a_dumps_password_and_still_checks() {
    let dump = "CREATE TABLE t (v int);
        CREATE SUBSCRIPTION s CONNECTION 'host=db.invalid password=hunter2' PUBLICATION p WITH (connect = false);";
    let home = Home::with(&[
        ("dump.sql", dump),
        ("test.sql", "\\i dump.sql\n---\na: INSERT INTO t VALUES (1)"),
    ]);
    let url = variable("SIMDB_POSTGRES_SPARE_URL");
    let (code, trace) = home.simdb(&["record", "test.sql", "--format=json", "--url", &url], &[]);
    assert!(code == 0 && trace.contains("SUBSCRIPTION") && !trace.contains("hunter2"), "{trace}");
    home.write("trace.json", &trace, 0o600);
    assert_eq!(home.simdb(&["check", "trace.json"], &[]).0, 0);
}

/// Where NULL equals NULL, as it does not in the model, `b` takes a step that closes the circle.
#[test]
#[ignore = "needs real servers"]
fn a_deadlock_that_only_the_server_has_is_not_called_predicted() {
    let scenario = "CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
---
b: SELECT NULL::int = NULL -- into equal
a: BEGIN
b: BEGIN
a: UPDATE t SET v = 1 WHERE id = 1
b: UPDATE t SET v = 2 WHERE id = 2
a: UPDATE t SET v = 1 WHERE id = 2
b: UPDATE t SET v = 2 WHERE id = 1 -- if :equal
b: COMMIT
a: COMMIT";
    let (home, url) = (Home::with(&[("test.sql", scenario)]), variable("SIMDB_POSTGRES_SPARE_URL"));
    let arguments = ["verify", "test.sql", "-i", "read-committed", "--url", &url];
    assert_eq!(home.simdb(&arguments, &[]).0, 0);
    let (code, text) = home.simdb(&arguments, &[("PGOPTIONS", "-c transform_null_equals=on")]);
    assert!(code == 1 && text.contains("the server deadlocked"), "{text}");
    assert!(!text.contains("as predicted"), "{text}");
}

/// A lending library, as a shell script on the server's own client. It connects by the variables that
/// `capture` sets. Only `lend` has a race: it writes back a count that it has read.
const LIBRARY: &str = r#"
set -e
$SQL "CREATE TABLE books (id int PRIMARY KEY, copies int NOT NULL); INSERT INTO books VALUES (1, 3), (2, 3)"
copies=$($SQL "SELECT copies FROM books WHERE id = 1 /*route='lend'*/")
$SQL "UPDATE books SET copies = $((copies - 1)) WHERE id = 1 /*route='lend'*/"
$SQL "UPDATE books SET copies = copies + 1 WHERE id = 2 /*route='give_back'*/"
$SQL "DROP TABLE books"
exit 7
"#;

#[test]
#[ignore = "needs real servers"]
fn an_applications_run_is_captured_in_private() {
    for server in ["POSTGRES", "MYSQL", "MARIADB"] {
        let (home, name) = (Home::with(&[("library.sh", LIBRARY)]), server.to_lowercase());
        let url = variable(&format!("SIMDB_{server}_URL"));
        let url = format!("{}/lending", url.rsplit_once('/').unwrap().0);
        let bin = format!("{}/{name}/bin", variable("SIMDB_SERVERS"));
        let client = match server {
            "POSTGRES" => format!("{bin}/psql -XAtqc"),
            _ => {
                format!("{bin}/{name} --no-defaults -uroot --protocol=tcp --comments lending -NBe")
            }
        };
        admin(server, "CREATE DATABASE lending");
        let variables = [("DATABASE_URL", &*url), ("SQL", &client)];
        let (code, said) =
            home.simdb(&["capture", "--out", "run", "--", "sh", "library.sh"], &variables);
        admin(server, "DROP DATABASE lending");
        assert_eq!(code, 7, "{said}");
        let path = |name| home.0.path().join(name);
        let mode = |name| fs::metadata(path(name)).unwrap().permissions().mode() & 0o777;
        assert_eq!([mode("run"), mode("run/capture.jsonl")], [0o700, 0o600]);
        assert_eq!(fs::read_to_string(path("run/.gitignore")).unwrap(), "*\n");
        let text = fs::read_to_string(path("run/capture.jsonl")).unwrap();
        assert!(text.contains("SET copies = 2 WHERE id = 1"), "{text}");
        assert!(!(text + &said).contains(&password_and_port(&format!("SIMDB_{server}_URL")).0));
        let (code, said) = home.simdb(&["races", "run", "--no-fixes"], &[]);
        assert_eq!((code, said.lines().next()), (1, Some("1 likely race.")), "{said}");
        assert!(said.contains("lend twice"), "{said}");
    }
}

#[test]
#[ignore = "needs real servers"]
fn a_signal_reaches_the_captured_command_or_ends_the_listening() {
    let (home, url) = (Home::with(&[]), variable("SIMDB_POSTGRES_URL"));
    let start = |arguments: &[&str]| {
        let mut command = home.command(SIMDB, &["capture", "--out", "run", "--url", &url]);
        let mut child = command.args(arguments).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (child, line)
    };
    let (mut child, _) = start(&["--", "sh", "-c", "echo postgres://a:b@c; exec sleep 60"]);
    send("TERM", &child);
    assert_eq!(child.wait().unwrap().code(), Some(128 + 15));

    let (mut child, proxy) = start(&["--listen"]);
    let psql = format!("{}/postgres/bin/psql", variable("SIMDB_SERVERS"));
    let printed = home.command(&psql, &[&proxy, "-XAtc", "SELECT 6 * 7"]).output().unwrap().stdout;
    send("INT", &child);
    assert_eq!((child.wait().unwrap().code(), &printed[..]), (Some(0), &b"42\n"[..]));
    let text = fs::read_to_string(home.0.path().join("run/capture.jsonl")).unwrap();
    assert!(text.contains(r#"[["42"]]"#) && text.ends_with("{\"end\":{\"gaps\":[]}}\n"), "{text}");
}
