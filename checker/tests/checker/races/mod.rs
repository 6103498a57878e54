//! `races`, on small captures that are built here.

mod calibration;
mod grades;
mod logs;
mod pairs;
mod requests;

use std::sync::Arc;
use std::time::Duration;

use simdb_checker::search::{Limits, Options};
use simdb_checker::tasks::races::{self, Grade, Plan, Progress, Survey};
use simdb_models::capture::{
    Answer, Capture, Column, Connection, Definition, Outcome, Schema, Spelling, State, Statement,
    Table,
};
use simdb_models::profile::Server;
use simdb_models::trace::TextRow;

/// Each table's columns, and its rows. `KEY` is the server's kind of generated key, and `LATE` defers a constraint.
const TABLES: [(&str, &str, &str); 9] = [
    (
        "account",
        "id KEY, name varchar(20), balance int, version int",
        "1 ann 100 0; 2 bob 100 0; 3 cy 5 0",
    ),
    ("person", "id KEY, email varchar(20), password varchar(40)", "1 ann@x hash$0123456789"),
    ("stock", "id KEY, held int, sold int", "1 1 0"),
    ("coupon", "id KEY, code varchar(20) UNIQUE, state varchar(20)", "1 TEN new"),
    (
        "basket",
        "id KEY, person_id int REFERENCES person (id), stock_id int REFERENCES stock (id)",
        "7 1 1",
    ),
    ("sale", "id KEY, number varchar(40) UNIQUE, basket_id int REFERENCES basket (id)", ""),
    ("line", "id KEY, sale_id int REFERENCES sale (id) LATE, qty int", ""),
    ("note", "id KEY, made timestamp(6) DEFAULT CURRENT_TIMESTAMP(6)", ""),
    ("sessions", "session_key varchar(40) PRIMARY KEY, session_data text, payload json", ""),
];

/// A capture that is being put together. Every request starts from the same rows, until they are replaced.
struct Recording {
    capture: Capture,
    state: Arc<State>,
}

/// A `~` is a space inside a cell.
fn rows(text: &str) -> Vec<TextRow> {
    let row = |row: &str| {
        row.split_whitespace()
            .map(|cell| (cell != "NULL").then(|| cell.replace('~', " ")))
            .collect()
    };
    text.split(';').filter(|row| !row.trim().is_empty()).map(row).collect()
}

impl Recording {
    fn on(engine: Server) -> Recording {
        let key = if engine.is_postgres() {
            "serial PRIMARY KEY"
        } else {
            "int AUTO_INCREMENT PRIMARY KEY"
        };
        let late = if engine.is_postgres() { "DEFERRABLE INITIALLY DEFERRED" } else { "" };
        let mut schema = Schema::default();
        for (name, columns, _) in TABLES {
            let sql = format!(
                "CREATE TABLE {name} ({})",
                columns.replace("id KEY", &format!("id {key}")).replace("LATE", late)
            );
            schema.definitions.push(Definition {
                table: Some(name.into()),
                sql,
                after_rows: false,
            });
            let column = |text: &str| Column {
                name: text.split(' ').next().unwrap().to_owned(),
                spelling: if text.contains(" int") || text.starts_with("id KEY") {
                    Spelling::Number
                } else {
                    Spelling::Text
                },
                is_identity: false,
            };
            schema.tables.insert(name.into(), columns.split(", ").map(column).collect());
        }
        let connections = vec![Connection::default()];
        let capture = Capture {
            engine,
            version: String::new(),
            connections,
            statements: vec![],
            gaps: vec![],
        };
        let empty = Recording {
            capture,
            state: Arc::new(State { schema: Arc::new(schema), ..State::default() }),
        };
        TABLES.iter().fold(empty, |recording, (name, _, rows)| recording.with_rows(name, rows))
    }

    fn with_rows(mut self, table: &str, text: &str) -> Recording {
        let rows = rows(text).into_iter().map(Arc::new).collect();
        Arc::make_mut(&mut self.state)
            .tables
            .insert(table.into(), Arc::new(Table { rows, gap: None }));
        self
    }

    /// One statement a line, with its answer after `=>`: `rows 1 ann; 2 bob`, `count 1`, `key 5` or `error 23505`.
    fn request(mut self, route: &str, lines: &str) -> Recording {
        for line in lines.lines().map(str::trim) {
            let (sql, answer) = line.split_once(" => ").unwrap_or((line, ""));
            let (word, rest) = answer.split_once(' ').unwrap_or((answer, ""));
            let returned = sql
                .split_once(" RETURNING ")
                .map(|(_, names)| names.split(", ").map(str::to_owned).collect());
            let (columns, blank) = (returned.unwrap_or_default(), Answer::default());
            let outcome = match word {
                "rows" => Outcome::Ok(Answer { rows: Some(rows(rest)), columns, ..blank }),
                "count" => Outcome::Ok(Answer { affected: rest.parse().ok(), ..blank }),
                "key" => {
                    Outcome::Ok(Answer { affected: Some(1), insert_id: rest.parse().ok(), ..blank })
                }
                "error" => Outcome::Error { code: rest.into(), message: String::new() },
                _ => Outcome::Ok(blank),
            };
            let statements = &mut self.capture.statements;
            let was_open = statements.last().is_some_and(|last| last.in_transaction);
            let is_tagged = !route.is_empty() && !answer.is_empty();
            statements.push(Statement {
                sql: if is_tagged { format!("{sql} /*route='{route}'*/") } else { sql.to_owned() },
                outcome,
                in_transaction: sql.starts_with("BEGIN")
                    || was_open && !["COMMIT", "ROLLBACK"].contains(&sql),
                before: (!answer.is_empty()).then(|| self.state.clone()),
                line: statements.len() + 1,
                ..Statement::default()
            });
        }
        self
    }

    fn survey(&self) -> Survey {
        survey(&self.capture, &Plan { skips_fixes: true, ..Plan::default() })
    }
}

fn postgres() -> Recording {
    Recording::on(Server::Postgres)
}

/// No limit on time, so that a busy machine gives the same result.
fn options() -> Options {
    let limits = Limits { time: Duration::from_secs(86_400), ..Limits::default() };
    Options { threads: 1, limits, ..Options::default() }
}

fn survey(capture: &Capture, plan: &Plan) -> Survey {
    races::races(capture, plan, &options(), &Progress::default()).unwrap()
}

/// Each race as `id grade cause`, without the grade that a milder one has in its id. Everything must have been checked.
#[track_caller]
fn found(survey: &Survey) -> Vec<String> {
    assert!(survey.unchecked.is_empty(), "{:#?}", survey.unchecked);
    let told = survey.races.iter().map(|race| {
        let cause = format!("{:?}", race.reasons[0].cause);
        let id = race.id.split('.').next().unwrap();
        format!("{id} {:?} {}", race.grade, cause.split([' ', '(']).next().unwrap())
    });
    told.collect()
}

fn likely(survey: &Survey) -> usize {
    assert!(survey.unchecked.is_empty(), "{:#?}", survey.unchecked);
    survey.races.iter().filter(|race| race.grade == Grade::Likely).count()
}

const DEPOSIT: &str = "BEGIN
    SELECT balance FROM account WHERE id = 1 => rows 100
    UPDATE account SET balance = 110 WHERE id = 1 => count 1
    COMMIT";

const LOCKED_DEPOSIT: &str = "BEGIN
    SELECT balance FROM account WHERE id = 2 FOR UPDATE => rows 100
    UPDATE account SET balance = 110 WHERE id = 2 => count 1
    COMMIT";

const SHIP: &str = "BEGIN
    UPDATE coupon SET state = 'sent' WHERE id = 1 => count 1
    UPDATE stock SET held = held + 1 WHERE id = 1 => count 1
    COMMIT";

const CANCEL: &str = "BEGIN
    UPDATE stock SET held = held + 2 WHERE id = 1 => count 1
    UPDATE coupon SET state = 'void' WHERE id = 1 => count 1
    COMMIT";
