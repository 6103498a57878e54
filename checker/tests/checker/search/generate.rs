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

type Shapes = &'static [&'static str];

/// Definitions for the setup, and the statements that use them. `~` begins a user variable.
struct Extra {
    setup: &'static str,
    statements: Shapes,
}

const POSTGRES_EXTRAS: [Extra; 7] = [
    Extra {
        setup: "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN UPDATE t SET v = v + 1 WHERE id = 1; RETURN NULL; END $$;
            CREATE TRIGGER f AFTER INSERT OR UPDATE OR DELETE ON u FOR EACH ROW EXECUTE FUNCTION f();",
        statements: &["INSERT INTO u VALUES (#, #0, @);", "UPDATE u SET v = @ WHERE id = #;"],
    },
    Extra {
        setup: "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN NEW.v := (SELECT sum(v) FROM t); RETURN NEW; END $$;
            CREATE TRIGGER f BEFORE INSERT OR UPDATE ON u FOR EACH ROW EXECUTE FUNCTION f();",
        statements: &["INSERT INTO u VALUES (#, #0, @);", "UPDATE u SET k = k + 1 WHERE id = 1;"],
    },
    Extra {
        setup: "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN IF (SELECT sum(v) FROM t) > 1 THEN RAISE 'full'; END IF; RETURN NULL; END $$;
            CREATE CONSTRAINT TRIGGER f AFTER UPDATE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION f();",
        statements: &["UPDATE t SET v = v + 1 WHERE id = #;"],
    },
    Extra {
        setup: "CREATE FUNCTION now_at(a int) RETURNS int VOLATILE LANGUAGE sql AS 'SELECT v FROM t WHERE id = a';
            CREATE FUNCTION then_at(a int) RETURNS int STABLE LANGUAGE sql AS 'SELECT v FROM t WHERE id = a';",
        statements: &[
            "SELECT now_at(#), now_at(#);",
            "SELECT then_at(#), now_at(#);",
            "UPDATE t SET v = now_at(#) + 1 WHERE id = #;",
            "INSERT INTO u VALUES (2, 20, then_at(#));",
        ],
    },
    Extra {
        setup: "CREATE PROCEDURE twice(a int, b int) LANGUAGE plpgsql AS $$ DECLARE x int;
            BEGIN UPDATE t SET v = v + 1 WHERE id = a RETURNING v INTO x; COMMIT;
            UPDATE t SET v = x + (SELECT v FROM t WHERE id = 1) WHERE id = b; END $$;
            CREATE FUNCTION try(a int) RETURNS int LANGUAGE plpgsql AS $$
            BEGIN UPDATE t SET v = v + 1 WHERE id = a; INSERT INTO u VALUES (a, 0, 0); RETURN 1;
            EXCEPTION WHEN OTHERS THEN RETURN (SELECT sum(v) FROM t); END $$;",
        statements: &["CALL twice(#, #);", "SELECT try(#);"],
    },
    Extra {
        setup: "CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
            CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (3);
            CREATE TABLE high PARTITION OF p DEFAULT;
            INSERT INTO p VALUES (1, 0), (2, 0);
            CREATE TABLE e (r int4range, EXCLUDE USING gist (r WITH &&));",
        statements: &[
            "UPDATE p SET id = id + 2 WHERE id = @;",
            "UPDATE p SET v = v + 1;",
            "SELECT id, v FROM low;",
            "INSERT INTO e VALUES ('[#,4)');",
            "INSERT INTO e VALUES ('[#,4)') ON CONFLICT DO NOTHING;",
        ],
    },
    Extra {
        setup: "",
        statements: &[
            "ALTER TABLE t ADD CHECK (v < 2);",
            "ALTER TABLE u ALTER v TYPE bigint;",
            "CREATE INDEX CONCURRENTLY ON t (v);",
            "TRUNCATE u;",
        ],
    },
];

const INNODB_EXTRAS: [Extra; 7] = [
    Extra {
        setup: "CREATE TRIGGER f AFTER INSERT ON u FOR EACH ROW UPDATE t SET v = v + 1 WHERE id = 1;
            CREATE TRIGGER g BEFORE UPDATE ON u FOR EACH ROW SET NEW.k = (SELECT sum(v) FROM t);",
        statements: &["INSERT INTO u VALUES (#, #0, @);", "UPDATE u SET v = @ WHERE id = #;"],
    },
    Extra {
        setup: "DELIMITER $$
            CREATE FUNCTION plain(a int) RETURNS int READS SQL DATA
            BEGIN DECLARE x int; SELECT v INTO x FROM t WHERE id = a; RETURN x; END$$
            CREATE FUNCTION bump(a int) RETURNS int DETERMINISTIC
            BEGIN UPDATE t SET v = v + 1 WHERE id = a; RETURN (SELECT sum(v) FROM t); END$$
            DELIMITER ;",
        statements: &["SELECT plain(#), plain(#);", "SELECT bump(#);", "UPDATE u SET v = plain(#) WHERE id = 1;"],
    },
    Extra {
        setup: "DELIMITER $$
            CREATE PROCEDURE copy(a int, b int) BEGIN DECLARE x int;
            SELECT v INTO x FROM t WHERE id = a; UPDATE t SET v = x + 1 WHERE id = b; END$$
            CREATE PROCEDURE opens(a int) BEGIN START TRANSACTION; SELECT v FROM t WHERE id = a; END$$
            DELIMITER ;",
        statements: &["CALL copy(#, #);", "CALL opens(#);"],
    },
    Extra {
        setup: "DELIMITER $$
            CREATE PROCEDURE try(a int) BEGIN DECLARE CONTINUE HANDLER FOR SQLEXCEPTION COMMIT;
            INSERT INTO u VALUES (a, 0, 0); UPDATE t SET v = v + 1 WHERE id = a; END$$
            DELIMITER ;",
        statements: &["CALL try(#);"],
    },
    Extra {
        setup: "",
        statements: &[
            "SELECT GET_LOCK('@', 60);",
            "SELECT GET_LOCK('@', 0);",
            "SELECT RELEASE_LOCK('@');",
            "SELECT IS_FREE_LOCK('@');",
        ],
    },
    Extra {
        setup: "",
        statements: &[
            "SELECT v INTO ~x FROM t WHERE id = #;",
            "SET ~x = (SELECT sum(v) FROM t);",
            "UPDATE t SET v = coalesce(~x, 0) + 1 WHERE id = #;",
            "SELECT v FROM t WHERE id = coalesce(~x, 0) + 1 FOR UPDATE;",
            "SELECT ROW_COUNT();",
        ],
    },
    Extra {
        setup: "",
        statements: &[
            "ALTER TABLE t ADD CHECK (v < 2);",
            "ALTER TABLE u MODIFY v bigint;",
            "ALTER TABLE t ADD INDEX (v);",
            "TRUNCATE u;",
            "LOCK TABLES t READ;",
        ],
    },
];

/// A scenario's text and where to run it. No variable is used, and each LIMIT has a total order.
pub fn case(seed: u64) -> (String, Target) {
    generate(seed, false, None)
}

/// One with triggers, routines, DDL, partitions, named locks or user variables.
pub fn case_with_server_code(seed: u64) -> (String, Target) {
    let is_postgres = target_for(seed).server().is_postgres();
    let extras = if is_postgres { &POSTGRES_EXTRAS } else { &INNODB_EXTRAS };
    let extra = &extras[seed as usize % extras.len()];
    let (text, target) = generate(seed, false, Some(extra.statements));
    // DDL that runs twice is refused.
    let text = if text.contains("ALTER") || text.contains("CONCURRENTLY") {
        text.replace(" -- retry 2", "")
    } else {
        text
    };
    (text.replace("---\n", &format!("{}\n---\n", extra.setup)), target)
}

fn target_for(seed: u64) -> Target {
    Target::all().nth(seed as usize % 12).unwrap()
}

/// One that can notice plans, purge, timeouts or the clock.
pub fn case_with_conditions(seed: u64) -> (String, Target) {
    let (text, target) = generate(seed, true, None);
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

fn generate(seed: u64, has_conditions: bool, extra: Option<Shapes>) -> (String, Target) {
    let mut rng = Rng::with_seed(seed);
    let target = target_for(seed);
    let clients = rng.usize(2..=3);
    let (scans, tells_time) = (rng.bool() || has_conditions, has_conditions && rng.bool());
    let length = if extra.is_some() { 3 } else { 6 - clients };
    let mut client = Client { target, scans, tells_time, extra, length, rng };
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
    extra: Option<Shapes>,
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
        let shapes = self.extra.filter(|_| self.rng.bool()).unwrap_or(shapes);
        let share =
            if self.target.server().is_postgres() { "FOR SHARE" } else { "LOCK IN SHARE MODE" };
        let phenomenon = self.rng.choice(shapes).unwrap().replace("SHARE", share);
        let fill = |letter| match letter {
            '#' => self.rng.char('1'..='3'),
            '@' => self.rng.char('1'..='2'),
            '~' => '@',
            other => other,
        };
        let sql: String = phenomenon.chars().map(fill).collect();
        if self.rng.u8(..8) == 0 { sql + " -- on-error continue" } else { sql }
    }
}
