//! Small random scenarios, shaped so that every reduction has something to work on.

use fastrand::Rng;
use simdb_models::profile::Server;
use simdb_models::target::{Level, Target};

const SETUP: &str = "CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE u (id int PRIMARY KEY, k int, v int);
CREATE INDEX u_k ON u (k);
INSERT INTO t VALUES (1, 0), (2, 0), (3, 0);
INSERT INTO u VALUES (1, 10, 0), (3, 30, 0);
---
";

/// `#` is a key and `@` a value. These leave `t` keyed, so that single rows are told apart.
const LOOKUPS: [&str; 8] = [
    "SELECT v FROM t WHERE id = #;",
    "SELECT v FROM t WHERE id = #;",
    "SELECT 6 / (1 - v) FROM t WHERE id = #;",
    "UPDATE t SET v = @ WHERE id = #;",
    "UPDATE t SET v = v + 1 WHERE id = #;",
    "UPDATE t SET v = 1 WHERE id = # AND v = 0;",
    "SELECT v FROM t WHERE id = # FOR UPDATE;",
    "SELECT v FROM t WHERE id = # SHARE;",
];

/// Scans, gaps and secondary indexes.
const OTHERS: [&str; 10] = [
    "SELECT sum(v) FROM t;",
    "UPDATE t SET v = v + 1 WHERE v = 0;",
    "SELECT id, v FROM u;",
    "SELECT id FROM u WHERE k >= #0 ORDER BY id LIMIT 1;",
    "SELECT v FROM u WHERE id = # FOR UPDATE;",
    "INSERT INTO u VALUES (#, #0, @);",
    "DELETE FROM u WHERE id = #;",
    "UPDATE u SET k = #0 WHERE id = #;",
    "UPDATE u SET v = @ WHERE k = #0;",
    "UPDATE u SET v = (SELECT v FROM t WHERE id = #) WHERE id = 1;",
];

/// Readings of the clock that are stored, compared and sorted. `NOW` has microseconds.
const TIMES: [&str; 5] = [
    "UPDATE w SET at = NOW WHERE id = @;",
    "UPDATE w SET at = NOW WHERE id = @ AND at < NOW - INTERVAL '2' SECOND;",
    "UPDATE t SET v = @ WHERE id = # AND (SELECT at FROM w WHERE id = 1) < NOW - INTERVAL '2' SECOND;",
    "SELECT id FROM w ORDER BY at, id LIMIT 1;",
    "DELETE FROM u WHERE id = #;",
];

const TIMES_SETUP: &str = "CREATE TABLE w (id int PRIMARY KEY, at timestamp(6) NULL);
INSERT INTO w VALUES (1, NOW), (2, NOW);
";

/// A scenario's text and where to run it. No variable is used, and each LIMIT has a total order.
pub fn case(seed: u64) -> (String, Target) {
    generate(seed, false)
}

/// One that can notice plans, purge, timeouts or the clock.
pub fn case_with_conditions(seed: u64) -> (String, Target) {
    let (text, target) = generate(seed, true);
    let (now, timeout) = match target.server() {
        Server::Postgres => ("now()", "lock_timeout = 900"),
        _ => ("now(6)", "innodb_lock_wait_timeout = 9"),
    };
    let limit = if (seed / 5).is_multiple_of(4) {
        format!("---\nt1: SET {timeout};\n")
    } else {
        "---\n".into()
    };
    ((TIMES_SETUP.to_owned() + &text).replace("NOW", now).replace("---\n", &limit), target)
}

fn generate(seed: u64, has_conditions: bool) -> (String, Target) {
    let mut rng = Rng::with_seed(seed);
    let target = Target::all().nth(seed as usize % 12).unwrap();
    let clients = rng.usize(2..=3);
    let (scans, tells_time) = (rng.bool() || has_conditions, has_conditions && rng.bool());
    let mut client = Client { target, scans, tells_time, length: 6 - clients, rng };
    let mut programs: Vec<Vec<String>> = (0..clients).map(|_| client.program()).collect();
    if client.rng.u8(..4) == 0 {
        programs[1] = programs[0].clone();
    }
    let lines = programs
        .iter()
        .zip(1..)
        .flat_map(|(steps, n)| steps.iter().map(move |sql| format!("t{n}: {sql}\n")));
    (SETUP.to_owned() + &lines.collect::<String>(), target)
}

struct Client {
    rng: Rng,
    target: Target,
    scans: bool,
    tells_time: bool,
    /// It sends fewer statements than this.
    length: usize,
}

impl Client {
    fn program(&mut self) -> Vec<String> {
        let mut steps: Vec<String> =
            (0..self.rng.usize(1..self.length)).map(|_| self.statement()).collect();
        let (first, last) = (self.rng.usize(..4) / 3, steps.len() - self.rng.usize(..4) / 3);
        if first >= last || self.rng.u8(..6) == 0 {
            return steps;
        }
        if self.rng.u8(..12) > 0 {
            steps.insert(last, if self.rng.u8(..6) == 0 { "ROLLBACK;" } else { "COMMIT;" }.into());
        }
        let begin = match self.rng.u8(..8) {
            0 => "BEGIN; -- retry 2",
            1 if !self.target.server().is_postgres() => {
                "START TRANSACTION WITH CONSISTENT SNAPSHOT;"
            }
            _ => "BEGIN;",
        };
        let may_retry = steps.len() > last && steps[last].ends_with("COMMIT;");
        steps.insert(
            first,
            if may_retry || !begin.contains("retry") { begin } else { "BEGIN;" }.into(),
        );
        if self.rng.u8(..8) == 0 {
            let level = self.rng.choice(Level::ALL).unwrap().sql();
            let after_begin = usize::from(self.target.server() == Server::Postgres);
            steps.insert(first + after_begin, format!("SET TRANSACTION ISOLATION LEVEL {level};"));
        }
        steps
    }

    fn statement(&mut self) -> String {
        let shapes = if self.scans && self.rng.bool() { &OTHERS[..] } else { &LOOKUPS[..] };
        let shapes = if self.tells_time && self.rng.bool() { &TIMES[..] } else { shapes };
        let share =
            if self.target.server().is_postgres() { "FOR SHARE" } else { "LOCK IN SHARE MODE" };
        let phenomenon = self.rng.choice(shapes).unwrap().replace("SHARE", share);
        let fill = |letter| match letter {
            '#' => self.rng.char('1'..='3'),
            '@' => self.rng.char('1'..='2'),
            other => other,
        };
        let sql: String = phenomenon.chars().map(fill).collect();
        if self.rng.u8(..8) == 0 { sql + " -- on-error continue" } else { sql }
    }
}
