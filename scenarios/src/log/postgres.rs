//! The statements in PostgreSQL's log.
//!
//! `log_statement` writes a statement before it runs, so its error comes later. `log_min_duration_statement`
//! writes it afterwards, and only if it has not failed. Sources: `exec_simple_query` and
//! `exec_execute_message`.

use std::collections::HashMap;
use std::ops::Range;

use simdb_models::capture::{Capture, Outcome};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;

use super::entries::Entry;
use super::sessions::{Place, Sessions, time_in};
use crate::sent::without_passwords;

/// A session's latest message, which an error may yet be about.
struct Running {
    sql: String,
    parameters: Vec<String>,
    /// Where its statements are. There are none while it is only bound.
    statements: Range<usize>,
}

struct Reader {
    sessions: Sessions,
    running: HashMap<u64, Running>,
    session_of_process: HashMap<u64, String>,
    /// Whether some statement shows that the log is not one of slow statements alone.
    has_quick_statement: bool,
}

pub(super) fn read(name: &str, entries: Vec<Entry>) -> Result<Capture, Diagnostic> {
    let mut reader = Reader {
        sessions: Sessions::new(Server::Postgres),
        running: HashMap::new(),
        session_of_process: HashMap::new(),
        has_quick_statement: false,
    };
    for entry in entries {
        if let Some(version) = entry.message.strip_prefix("starting PostgreSQL ") {
            reader.sessions.capture.version =
                format!("PostgreSQL {}", version.split(' ').next().unwrap_or_default());
        } else if let Some(process) = entry.process {
            reader.add(process, &entry);
        } else if logged(&entry.message).is_some() {
            let message =
                format!("{name}:{}: the log does not say which session sent this", entry.line);
            return Err(
                Diagnostic::new(message).with_help("set log_line_prefix = '%m [%p] %u@%d '")
            );
        }
    }
    let mut capture = reader.sessions.capture;
    if !reader.has_quick_statement || !reader.sessions.has_reads {
        capture.gaps.push(
            "the log seems to have only some statements; set log_statement = 'all'".to_owned(),
        );
    }
    Ok(capture)
}

impl Reader {
    fn add(&mut self, process: u64, entry: &Entry) {
        let earlier = self.session_of_process.insert(process, entry.session.clone());
        let authorized = entry.message.strip_prefix("connection authorized: ");
        if earlier.is_some_and(|it| it != entry.session)
            || authorized.is_some()
            || entry.message.starts_with("disconnection: ")
        {
            self.sessions.close(process);
            self.running.remove(&process);
        }
        let place = Place { session: process, line: entry.line, at: time_in(&entry.time) };
        if let Some((_, rest)) = authorized.and_then(|it| it.split_once(" database=")) {
            self.sessions.open(process, rest.split(' ').next().unwrap_or_default());
        } else if entry.severity == "ERROR" && !entry.statement.is_empty() {
            self.add_error(place, entry);
        } else if let Some((millis, kind, sql)) =
            logged(&entry.message).filter(|_| entry.severity == "LOG")
        {
            let (parameters, first) =
                (parameters(&entry.detail), self.sessions.capture.statements.len());
            if kind != "bind" {
                self.has_quick_statement |= millis.is_none_or(|millis| millis < 1.0);
                self.sessions.open(process, &entry.database);
                for statement in self.sessions.add(place, sql, &parameters) {
                    statement.took = (millis.unwrap_or_default() * 1000.0) as u64;
                    if kind == "execute fetch from" {
                        statement.gap =
                            Some("it fetches more rows of a statement that ran earlier".to_owned());
                    } else if let Some(line) = entry.stray_line {
                        statement.gap =
                            Some(format!("line {line} may be a part of it, or something else"));
                    }
                }
            }
            let statements = first..self.sessions.capture.statements.len();
            self.running.insert(process, Running { sql: sql.to_owned(), parameters, statements });
            if millis.is_some() && kind != "bind" {
                self.running.remove(&process);
            }
        }
    }

    fn add_error(&mut self, place: Place, entry: &Entry) {
        let running = self
            .running
            .remove(&place.session)
            .filter(|it| it.sql.trim() == entry.statement.trim());
        self.sessions.open(place.session, &entry.database);
        let statements = match running {
            Some(running) if !running.statements.is_empty() => {
                &mut self.sessions.capture.statements[running.statements]
            }
            _ => self.sessions.add(
                place,
                &entry.statement,
                &running.map_or(Vec::new(), |it| it.parameters),
            ),
        };
        if let [only] = statements {
            // It may quote the statement.
            let has_password = without_passwords(&entry.statement, Server::Postgres).is_some();
            let message = if has_password { String::new() } else { entry.message.clone() };
            only.outcome = Outcome::Error { code: entry.code.clone(), message };
        } else {
            let gap = "it was sent with others, and the log does not say which of them failed";
            statements.iter_mut().for_each(|statement| statement.gap = Some(gap.to_owned()));
        }
    }
}

/// If a message logs a statement: the milliseconds that it took, what was done with it, and its text.
fn logged(message: &str) -> Option<(Option<f64>, &'static str, &str)> {
    let timed = message.strip_prefix("duration: ").and_then(|rest| rest.split_once(" ms "));
    let (millis, rest) =
        timed.map_or((None, message), |(millis, rest)| (millis.parse().ok(), rest.trim_start()));
    let (head, sql) = rest.split_once(": ")?;
    let is_kind = |kind: &&str| {
        head.strip_prefix(kind).is_some_and(|name| name.is_empty() || name.starts_with(' '))
    };
    let kind = ["statement", "execute fetch from", "execute", "bind"].into_iter().find(is_kind)?;
    (kind != "statement" || head == kind).then_some((millis, kind, sql))
}

/// The literals in `Parameters: $1 = 'it''s', $2 = NULL`. They have no types, so the server's rules for
/// a quoted literal give them those.
fn parameters(detail: &str) -> Vec<String> {
    let mut rest = detail
        .strip_prefix(['P', 'p'])
        .and_then(|it| it.strip_prefix("arameters: "))
        .unwrap_or_default();
    let mut literals = Vec::new();
    while let Some(value) = rest.strip_prefix(&format!("${} = ", literals.len() + 1)) {
        let mut is_quoted = false;
        let end = value.find(|c| {
            is_quoted ^= c == '\'';
            c == ',' && !is_quoted
        });
        let (literal, after) = value.split_at(end.unwrap_or(value.len()));
        let text = literal.trim_end().strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        literals.push(match text {
            Some(text) if !is_quoted => {
                simdb_models::capture::quoted(Server::Postgres, &text.replace("''", "'"))
            }
            None if literal.trim_end() == "NULL" => "NULL".to_owned(),
            _ => break,
        });
        rest = after.trim_start_matches([',', ' ']);
    }
    literals
}
