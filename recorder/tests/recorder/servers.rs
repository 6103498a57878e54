//! The servers of `scripts/servers`, and a way to look at them that does not pass the recorder.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mysql::prelude::Queryable;
use postgres::{NoTls, SimpleQueryMessage};
use simdb_checker::trace::verification::{Agreement, Case};
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::target::Level;
use simdb_models::trace::Trace;
use simdb_recorder::verify::{Plan, verify};
use simdb_recorder::{Error, Options, Recorder};
use url::Url;

/// Tests take turns on a server, so that any scratch schema there is the running test's.
static TURNS: [Mutex<()>; 3] = [const { Mutex::new(()) }; 3];

pub struct Live {
    pub server: Server,
    pub url: Url,
    _turn: Option<MutexGuard<'static, ()>>,
}

pub fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this under `scripts/servers with`"))
}

/// A file beside the servers' data, such as a certificate.
pub fn data_file(name: &str) -> String {
    format!("{}/data/{name}", variable("SIMDB_SERVERS"))
}

pub fn connect(url: &Url) -> Result<Recorder, String> {
    Recorder::connect(url.as_str(), Options::default()).map_err(|error| error.to_string())
}

/// Waits for what a server does in its own time.
#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Runs `test` on each server, and checks that it leaves no scratch schema.
pub fn on_each_server(test: impl Fn(&Live)) {
    Server::ALL.into_iter().for_each(|server| on_server(server, &test));
}

pub fn on_server(server: Server, test: impl Fn(&Live)) {
    let live = Live::take(server);
    let before = live.scratch_schemas();
    println!("on {server}");
    test(&live);
    assert_eq!(live.scratch_schemas(), before);
}

impl Live {
    pub fn take(server: Server) -> Live {
        let url = variable(&format!("SIMDB_{}_URL", server.name().to_uppercase()));
        let _turn = TURNS[server as usize].lock().unwrap_or_else(PoisonError::into_inner);
        Live { server, url: url.parse().unwrap(), _turn: Some(_turn) }
    }

    /// The second server of this kind, which shares the turn.
    pub fn spare(&self) -> Live {
        let url = variable(&format!("SIMDB_{}_SPARE_URL", self.server.name().to_uppercase()));
        Live { server: self.server, url: url.parse().unwrap(), _turn: None }
    }

    /// Runs `test` with the URL of a new user, whose password needs escapes.
    pub fn with_user(&self, requirement: &str, test: impl FnOnce(Url)) {
        let keyword = self.either("PASSWORD", "IDENTIFIED BY");
        self.admin(&format!("CREATE USER guest {keyword} 'p@ss/w#rd' {requirement}"));
        let mut url = self.url.clone();
        url.set_username("guest").unwrap();
        url.set_password(Some("p@ss/w#rd")).unwrap();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(url)));
        self.admin(self.either("DROP OWNED BY guest; DROP USER guest", "DROP USER guest"));
        outcome.unwrap();
    }

    /// Runs the GRANT with which a message ends.
    pub fn grant_as_told(&self, message: &str) {
        self.admin(message[message.find("GRANT").expect(message)..].trim_end_matches(')'));
    }

    /// The first for PostgreSQL, the second for the others.
    pub fn either<T>(&self, postgres: T, innodb: T) -> T {
        if self.server.is_postgres() { postgres } else { innodb }
    }

    /// Runs SQL as the administrator, and gives the first column of its rows.
    pub fn admin(&self, sql: &str) -> Vec<String> {
        if self.server.is_postgres() {
            let mut client = postgres::Client::connect(self.url.as_str(), NoTls).unwrap();
            let cell = |message| match message {
                SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                _ => None,
            };
            return client.simple_query(sql).unwrap().into_iter().filter_map(cell).collect();
        }
        let mut connection =
            mysql::Conn::new(format!("{}?prefer_socket=false", self.url).as_str()).unwrap();
        sql.split(';')
            .flat_map(|statement| connection.query::<String, _>(statement).unwrap())
            .collect()
    }

    /// Runs `test` between two scripts of the administrator's. On MySQL and MariaDB they share a session,
    /// since the first may change what a new one can do.
    pub fn between<T>(&self, first: &str, second: &str, test: impl FnOnce() -> T) -> T {
        let url = format!("{}?prefer_socket=false", self.url);
        let mut session =
            (!self.server.is_postgres()).then(|| mysql::Conn::new(url.as_str()).unwrap());
        let mut run = |sql: &str| match &mut session {
            Some(session) => sql.split(';').for_each(|it| session.query_drop(it).unwrap()),
            None => drop(self.admin(sql)),
        };
        run(first);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test));
        run(second);
        outcome.unwrap()
    }

    pub fn scratch_schemas(&self) -> Vec<String> {
        self.admin("SELECT schema_name FROM information_schema.schemata WHERE schema_name LIKE 'simdb%' ORDER BY 1")
    }

    pub fn recorder(&self) -> Recorder {
        Recorder::connect(self.url.as_str(), Options::default()).unwrap()
    }

    pub fn script(&self, text: &str) -> Script {
        simdb_scenarios::file::parse("test.sql", text, self.server).unwrap().remove(0)
    }

    pub fn built_in(&self, name: &str) -> Script {
        simdb_scenarios::file::load(name, self.server).unwrap().remove(0)
    }

    /// Verifies the scenario at the server's default level, and checks that it agrees.
    #[track_caller]
    pub fn assert_agrees(&self, text: &str, plan: Plan) -> Case {
        let (script, level) = (self.script(text), Level::default_on(self.server));
        let case = verify(&mut self.recorder(), &script, level, plan).unwrap();
        assert_eq!(case.agreement, Agreement::Agrees, "{case:?}");
        case
    }

    pub fn record(&self, text: &str) -> Result<Trace, Error> {
        Ok(self.recorder().record(&self.script(text), Level::ReadCommitted, &[])?.trace)
    }
}

/// A step's error code, or else its cells, or else its status.
pub fn results(trace: &Trace) -> Vec<String> {
    let result = |step: &simdb_models::trace::StepTrace| match (&step.error, &step.rows) {
        (Some(code), _) => code.clone(),
        (_, Some(rows)) => cells(rows),
        _ => format!("{:?}", step.status).to_lowercase(),
    };
    trace.steps.iter().map(result).collect()
}

pub fn cells(rows: &[Vec<Option<String>>]) -> String {
    rows.iter()
        .flatten()
        .map(|cell| cell.as_deref().unwrap_or("NULL"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Two clients lock two rows in opposite orders.
pub const DEADLOCK: &str = "
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
---
a: BEGIN
b: BEGIN
a: UPDATE t SET v = 1 WHERE id = 1
b: UPDATE t SET v = 2 WHERE id = 2
a: UPDATE t SET v = 1 WHERE id = 2
b: UPDATE t SET v = 2 WHERE id = 1
a: COMMIT
b: COMMIT
";

/// The last to wait is the victim, on every server.
pub fn assert_deadlock(live: &Live, recorder: &mut Recorder) {
    let trace = recorder.record(&live.script(DEADLOCK), Level::ReadCommitted, &[]).unwrap().trace;
    assert_eq!(results(&trace)[4..], ["ok", live.either("40P01", "1213"), "ok", "skipped"]);
    assert_eq!(trace.steps[4].waited_until, Some(6));
    assert_eq!(cells(&trace.tables["t"]), "1 1 2 1");
}
