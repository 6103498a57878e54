//! The recording proxy, with real drivers on one side and real servers on the other.

use std::io::Write;

use mysql::prelude::Queryable;
use postgres::NoTls;
use simdb_models::capture::{Capture, Outcome, Statement, file};
use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::capture::Proxy;
use simdb_recorder::verify::Plan;
use url::Url;

use crate::servers::{Live, cells, eventually, on_each_server, results, variable};

/// An application's connection, by whichever driver.
enum Client {
    Postgres(Box<postgres::Client>),
    Mysql(mysql::Conn),
}

impl Client {
    fn open(url: &Url) -> Result<Client, String> {
        match url.scheme() {
            "postgres" => match postgres::Client::connect(url.as_str(), NoTls) {
                Ok(client) => Ok(Client::Postgres(Box::new(client))),
                Err(why) => Err(format!("{why:?}")),
            },
            _ => mysql::Conn::new(format!("{url}?prefer_socket=false").as_str())
                .map(Client::Mysql)
                .map_err(|why| why.to_string()),
        }
    }

    /// Runs each statement by itself, and gives the first column of the last.
    fn run(&mut self, statements: &str) -> Vec<String> {
        let mut column = Vec::new();
        for sql in statements.split("; ") {
            column = match self {
                Client::Mysql(client) => client.query(sql).unwrap(),
                Client::Postgres(client) => {
                    let cell = |message| match message {
                        postgres::SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                        _ => None,
                    };
                    client.simple_query(sql).unwrap().into_iter().filter_map(cell).collect()
                }
            };
        }
        column
    }
}

/// Runs an application on a database of its own. The proxy's leg to the server has TLS.
fn captured(live: &Live, application: impl FnOnce(&Url)) -> Capture {
    let (folder, mut url) = (tempfile::tempdir().unwrap(), live.url.clone());
    url.set_path("captured");
    let secure = format!("{url}?sslmode=verify-full&sslrootcert={}", variable("SIMDB_CA"));
    let secure = secure + live.either("&channel_binding=require", "");
    let proxy = Proxy::start(&secure, folder.path(), 0, 5).unwrap();
    let remove = live.either("DROP DATABASE captured WITH (FORCE)", "DROP DATABASE captured");
    live.between("CREATE DATABASE captured", remove, || {
        application(&proxy.variables()[0].1.parse().unwrap())
    });
    assert_eq!(proxy.finish().gaps, [""; 0]);
    let text = std::fs::read_to_string(folder.path().join(file::NAME)).unwrap();
    assert!(!text.contains(url.password().unwrap()) && !text.contains("hush"));
    file::read("capture", &text).unwrap()
}

fn tagged<'c>(capture: &'c Capture, tag: &str) -> &'c Statement {
    capture.statements.iter().rfind(|it| it.sql.ends_with(&format!("/*{tag}*/"))).expect(tag)
}

/// The rows of a table before the statement with this tag.
fn before(capture: &Capture, tag: &str, table: &str) -> String {
    let state = tagged(capture, tag).before.as_ref().expect(tag);
    let (_, table) = state.tables.iter().find(|(name, _)| name.trim_matches('`') == table).unwrap();
    cells(&Vec::from_iter(table.rows.iter().map(|row| row.to_vec())))
}

fn answer(capture: &Capture, tag: &str) -> String {
    match &tagged(capture, tag).outcome {
        Outcome::Ok(answer) => {
            answer.rows.as_deref().map_or(format!("{:?}", answer.affected), cells)
        }
        Outcome::Error { code, .. } => code.clone(),
        Outcome::Unknown => "unknown".to_owned(),
    }
}

const TABLES: &str = "CREATE TABLE shelf (id int PRIMARY KEY, stock int); \
    CREATE TABLE loan (shelf int, FOREIGN KEY (shelf) REFERENCES shelf (id) ON DELETE CASCADE)";

#[test]
#[ignore = "needs real servers"]
fn each_statement_has_the_rows_that_its_own_transaction_sees() {
    on_each_server(|live| {
        let capture = captured(live, |url| {
            let (mut suite, mut other) = (Client::open(url).unwrap(), Client::open(url).unwrap());
            suite.run(TABLES);
            suite.run("BEGIN; INSERT INTO shelf VALUES (1, 5); INSERT INTO loan VALUES (1); SAVEPOINT test");
            suite.run("DELETE FROM shelf /*fixtures*/; SELECT 1 FROM shelf /*cascaded*/");
            suite.run("ROLLBACK TO SAVEPOINT test; UPDATE shelf SET stock = 5 /*restored*/");
            other.run("SELECT 1 FROM shelf /*outside*/");
            suite.run("COMMIT");
            other.run("SELECT 1 FROM shelf /*committed*/; TRUNCATE loan");
            suite.run(
                "INSERT INTO shelf VALUES (2, 0), (3, 0), (4, 0), (5, 0), (6, 0) /*truncated*/",
            );
            suite.run("SELECT id FROM shelf /*many*/");
        });
        let loans = ["fixtures", "cascaded", "restored", "outside", "committed", "truncated"];
        assert_eq!(loans.map(|tag| before(&capture, tag, "loan")), ["1", "", "1", "", "1", ""]);
        // The Rust driver for MySQL asks for the rows that were changed, and there are none.
        assert_eq!(answer(&capture, "restored"), "Some(1)");
        assert!(
            tagged(&capture, "restored").in_transaction
                && !tagged(&capture, "outside").in_transaction
        );
        let many = tagged(&capture, "many");
        let cut =
            many.before.iter().flat_map(|it| it.tables.values()).filter(|it| it.gap.is_some());
        assert_eq!((many.gap.is_some(), cut.count()), (true, 1));
        assert_eq!(capture.connections[0].isolation, Some(Level::default_on(live.server)));
        assert!(capture.version.starts_with(live.server.product()));
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_table_that_is_loaded_row_by_row_is_not_read_after_each() {
    let capture = captured(&Live::take(Server::Postgres), |url| {
        let mut client = Client::open(url).unwrap();
        client.run(TABLES);
        (1..=150)
            .for_each(|n| drop(client.run(&format!("INSERT INTO loan VALUES (NULL) /*{n}*/"))));
        client.run("INSERT INTO shelf VALUES (1, 1) /*next*/");
    });
    let has_state = ["100", "101", "150", "next"].map(|tag| tagged(&capture, tag).before.is_some());
    assert_eq!(has_state, [true, false, false, true]);
}

#[test]
#[ignore = "needs real servers"]
fn a_captured_state_is_a_setup_that_the_model_takes() {
    on_each_server(|live| {
        let capture = captured(live, |url| {
            let mut client = Client::open(url).unwrap();
            client.run(TABLES);
            client.run(live.either(
                "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN count AS int CHECK (VALUE > 0); \
                 CREATE TABLE \"Odd\" (id int GENERATED ALWAYS AS IDENTITY, n serial UNIQUE, m mood, c count, b bytea, \
                   t text, g int GENERATED ALWAYS AS (c * 2) STORED); CREATE INDEX ON \"Odd\" (c) WHERE c > 1; \
                 INSERT INTO \"Odd\" (m, c, b, t) VALUES ('ok', 2, '\\x00ff', E'it''s\\\\\\n'); \
                 CREATE VIEW odd AS SELECT m, g, b, t FROM \"Odd\"",
                "CREATE TABLE `O d` (id int AUTO_INCREMENT PRIMARY KEY, m enum('ok'), c bit(3), b blob, t text, \
                   g int AS (length(t)) STORED); INSERT INTO `O d` (m, c, b, t) VALUES ('ok', 5, x'00ff', 'it''s\\\\\\n'); \
                 CREATE VIEW odd AS SELECT m, g, c + 0 AS c, HEX(b) AS b, t FROM `O d`",
            ));
            client.run("INSERT INTO shelf VALUES (1, 5); INSERT INTO loan VALUES (1)");
            match client {
                Client::Mysql(mut client) => {
                    client.query_drop("SELECT * FROM odd, loan /*all*/").unwrap()
                }
                Client::Postgres(mut client) => {
                    client.batch_execute("SELECT * FROM odd, loan /*all*/").unwrap()
                }
            }
        });
        let state = tagged(&capture, "all").before.clone().unwrap();
        let defined = |late| {
            state
                .schema
                .definitions
                .iter()
                .filter(move |it| it.after_rows == late)
                .map(|it| it.sql.clone())
        };
        let inserts = state.tables.iter().flat_map(|(name, table)| {
            state.schema.insert(live.server, name, table.rows.iter().map(|it| &**it))
        });
        let setup = Vec::from_iter(defined(false).chain(inserts).chain(defined(true))).join(";\n");
        let scenario = format!("{setup};\n---\na: SELECT * FROM odd, loan");
        assert_eq!(results(&live.record(&scenario).unwrap()), [answer(&capture, "all")]);
        live.assert_agrees(&scenario, Plan::default());
    });
}

#[test]
#[ignore = "needs real servers"]
fn the_proxy_lets_nobody_in_without_its_password_and_stores_no_other() {
    on_each_server(|live| {
        let capture = captured(live, |url| {
            for (user, password) in [
                (url.username(), live.url.password()),
                (url.username(), Some("x")),
                ("guest", url.password()),
            ] {
                let mut wrong = url.clone();
                wrong.set_username(user).and(wrong.set_password(password)).unwrap();
                assert!(Client::open(&wrong).err().unwrap().contains("simdb capture refuses"));
            }
            let mut client = Client::open(url).unwrap();
            client.run(&format!(
                "CREATE USER guest {} 'hush'",
                live.either("PASSWORD", "IDENTIFIED BY")
            ));
            let hashes =
                live.either("SELECT rolname FROM pg_authid", "SELECT user FROM mysql.user");
            assert!(client.run(hashes).contains(&"guest".to_owned()));
            if !live.server.is_postgres() {
                client.run("USE mysql; SELECT user FROM user");
            }
            client.run("DROP USER guest");
        });
        assert_eq!(capture.connections.len(), 1);
        assert_eq!(
            format!("{:?}", capture.statements).matches("guest").count(),
            1,
            "only in DROP USER"
        );
    });
}

#[test]
#[ignore = "needs real servers"]
fn postgres_keeps_no_trace_of_the_proxys_reads() {
    let capture = captured(&Live::take(Server::Postgres), |url| {
        let mut client = Client::open(url).unwrap();
        let locks = "SELECT mode FROM pg_locks WHERE pid = pg_backend_pid() AND relation > 16000";
        client.run(TABLES);
        client.run("BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; INSERT INTO loan VALUES (NULL) /*first*/");
        assert_eq!(
            client.run(&format!("INSERT INTO loan VALUES (NULL); {locks}")),
            ["RowExclusiveLock"]
        );
        client.run("COMMIT; BEGIN; INSERT INTO loan VALUES (NULL); INSERT INTO loan VALUES (NULL) /*later*/");
        assert_eq!(client.run(locks), ["RowExclusiveLock"]);
        assert_eq!(client.run("SHOW lock_timeout"), ["0"]);
        // The read of `loan` fails now. That must neither wait nor end the application's transaction.
        client.run("COMMIT AND CHAIN; LOCK loan");
        let mut other = Client::open(url).unwrap();
        other.run("BEGIN; INSERT INTO shelf VALUES (1, 1) /*locked out*/; COMMIT");
        assert_eq!(other.run("SELECT count(*) FROM shelf"), ["1"]);
    });
    assert_eq!(["first", "later"].map(|tag| before(&capture, tag, "loan")), ["", "NULL NULL NULL"]);
    assert_eq!(tagged(&capture, "locked out").before, None);
}

#[test]
#[ignore = "needs real servers"]
fn innodb_keeps_no_trace_of_the_proxys_reads() {
    for server in [Server::Mysql, Server::Mariadb] {
        captured(&Live::take(server), |url| {
            let (mut client, mut other) = (Client::open(url).unwrap(), Client::open(url).unwrap());
            client.run(TABLES);
            client.run(
                "BEGIN; INSERT INTO loan VALUES (NULL); INSERT INTO loan VALUES (NULL), (NULL)",
            );
            other.run("INSERT INTO shelf VALUES (1, 1)");
            // This opens the read view, and so sees the other's row.
            assert_eq!(client.run("SELECT concat(ROW_COUNT(), ' ', count(*)) FROM shelf"), ["2 1"]);
        });
    }
}

#[test]
#[ignore = "needs real servers"]
fn postgres_binary_values_copy_and_cancel_pass_through() {
    const VALUES: &str = "SELECT -7::int2, 1e-7::float8, -0.0500, 1e20, 'NaN'::numeric, '\\x00ff'::bytea, true, NULL::int, \
        '1999-12-31'::date, '2030-01-31 09:05:00.25'::timestamp, 'infinity'::timestamptz, '1 mon -2 days 00:00:03'::interval, \
        '{\"a b\",NULL}'::text[], '{\"a\": 1}'::jsonb, md5('')::uuid, '10.0.0.0/8'::cidr";
    let capture = captured(&Live::take(Server::Postgres), |url| {
        let mut client = postgres::Client::connect(url.as_str(), NoTls).unwrap();
        client.batch_execute(&format!("{TABLES}; {VALUES} /*text*/")).unwrap();
        client.query(&format!("{VALUES} /*binary*/"), &[]).unwrap();
        let mut rows = client.copy_in("COPY shelf FROM STDIN /*copy*/").unwrap();
        rows.write_all(b"1\t5\n").unwrap();
        rows.finish().unwrap();
        let sql = "UPDATE shelf SET stock = stock-$1 WHERE $2 <> '$1' /*bound*/";
        assert_eq!(client.execute(sql, &[&-2, &"it's"]).unwrap(), 1);
        client.execute("INSERT INTO loan VALUES ($1) /*orphan*/", &[&9]).unwrap_err();
        let token = client.cancel_token();
        std::thread::scope(|scope| {
            let sleep = scope
                .spawn(|| client.batch_execute("SELECT pg_sleep(60) /*cancelled*/").unwrap_err());
            eventually("it is cancelled", || {
                token.cancel_query(NoTls).is_ok() && sleep.is_finished()
            });
        });
    });
    assert_eq!(answer(&capture, "binary"), answer(&capture, "text"));
    assert!(tagged(&capture, "copy").gap.is_some());
    assert_eq!(
        tagged(&capture, "bound").sql,
        "UPDATE shelf SET stock = stock-(-2) WHERE 'it''s' <> '$1' /*bound*/"
    );
    assert_eq!(before(&capture, "bound", "shelf"), "1 5");
    assert_eq!(["orphan", "cancelled"].map(|tag| answer(&capture, tag)), ["23503", "57014"]);
}

#[test]
#[ignore = "needs real servers"]
fn innodb_binary_values_and_generated_keys_are_recorded() {
    const VALUES: &str = "SELECT -7, 1e0 / 3, -0.0500, NULL, 'é', CAST(-1 AS UNSIGNED), DATE '1999-12-31', \
        TIMESTAMP '2030-01-31 09:05:00.250', TIME '-30:00:01'";
    for server in [Server::Mysql, Server::Mariadb] {
        let capture = captured(&Live::take(server), |url| {
            let Ok(Client::Mysql(mut client)) = Client::open(url) else { panic!("no connection") };
            client.query_drop(format!("{VALUES} /*text*/")).unwrap();
            client.exec_drop(format!("{VALUES} /*binary*/"), ()).unwrap();
            client.query_drop("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int, b blob) AUTO_INCREMENT = 40").unwrap();
            client
                .exec_drop("INSERT INTO t (n, b) VALUES (?, ?) /*bound*/", (-2, vec![0xff_u8]))
                .unwrap();
            client
                .exec_drop(
                    "INSERT INTO t (id) VALUES (?) ON DUPLICATE KEY UPDATE n = n /*same*/",
                    (40,),
                )
                .unwrap();
        });
        assert_eq!(answer(&capture, "binary"), answer(&capture, "text"));
        let bound = tagged(&capture, "bound");
        assert_eq!(bound.sql, "INSERT INTO t (n, b) VALUES (-2, x'ff') /*bound*/");
        assert!(matches!(&bound.outcome, Outcome::Ok(answer) if answer.insert_id == Some(40)));
        assert_eq!(
            [before(&capture, "same", "t"), answer(&capture, "same")],
            ["40 -2 FF", "Some(1)"]
        );
    }
}
