//! Servers' reports of deadlocks. Sources: PostgreSQL's `DeadLockReport`, and InnoDB's
//! `Deadlock_notifier::notify`.

use simdb_models::profile::Server;

use super::entries::Entry;
use crate::sent::without_passwords;

/// A ring of sessions, each waiting for the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deadlock {
    /// Where its report starts, counted from 1.
    pub line: usize,
    /// In the report's order. There are at least two.
    pub waiters: Vec<Waiter>,
}

/// One session in a deadlock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    /// The server's number for it.
    pub connection: u64,
    /// The statement that waited. It may have `$1` or `?` for a value, and a long one is cut short.
    pub sql: String,
    /// Whether the server rolled it back.
    pub is_victim: bool,
}

/// The detail says who waits for whom, and then has a line `Process 7: UPDATE …` for each. The first is
/// the process that found the ring, and gave up.
pub(super) fn of_postgres(entry: &Entry) -> Option<Deadlock> {
    let mut waiters = Vec::<Waiter>::new();
    for line in entry.detail.lines().filter(|_| entry.message.starts_with("deadlock detected")) {
        let own = line.trim_start().strip_prefix("Process ").and_then(|rest| rest.split_once(": "));
        match (own.and_then(|(number, sql)| Some((number.parse().ok()?, sql))), waiters.last_mut())
        {
            (Some((connection, sql)), last) => {
                let is_victim = last.is_none();
                waiters.push(Waiter { connection, sql: sql.to_owned(), is_victim });
            }
            (None, Some(last)) => last.sql.extend(["\n", line]),
            (None, None) => {}
        }
    }
    finished(Deadlock { line: entry.line, waiters }, Server::Postgres)
}

/// Each transaction has a heading, and its statement follows the line with its thread's id.
pub(super) fn of_innodb(text: &str) -> Vec<Deadlock> {
    // In batch mode the client prints the whole status on one line.
    if text.contains(r"\n*** (1) TRANSACTION:\n") {
        let parts = text.split(r"\\").map(|part| part.replace(r"\n", "\n").replace(r"\t", "\t"));
        return of_lines(&Vec::from_iter(parts).join(r"\"));
    }
    of_lines(text)
}

fn of_lines(text: &str) -> Vec<Deadlock> {
    enum Next {
        Heading,
        Thread,
        Statement,
    }
    let (mut all, mut next) = (Vec::<Deadlock>::new(), Next::Heading);
    for (text, line) in text.lines().zip(1..) {
        // The error log puts its own prefix before a heading.
        let marked = text
            .split_once("*** ")
            .filter(|(prefix, _)| prefix.trim().is_empty() || prefix.contains("[Note]"));
        let heading = marked.map(|(_, heading)| heading.trim_end());
        if heading == Some("(1) TRANSACTION:") {
            all.push(Deadlock { line, waiters: Vec::new() });
        }
        let Some(Deadlock { waiters, .. }) = all.last_mut() else { continue };
        let number = |text: &str, after| {
            text.split_once(after)?.1.split([',', ')']).next()?.parse::<u64>().ok()
        };
        match (heading, &next, waiters.last_mut()) {
            (Some(heading), ..) if heading.ends_with(") TRANSACTION:") => next = Next::Thread,
            (Some(heading), ..) => {
                let victim = number(heading, "WE ROLL BACK TRANSACTION (");
                waiters
                    .iter_mut()
                    .zip(1..)
                    .for_each(|(waiter, at)| waiter.is_victim |= victim == Some(at));
                next = Next::Heading;
            }
            (None, Next::Thread, _) => {
                if let Some(connection) = number(text, " thread id ") {
                    waiters.push(Waiter { connection, sql: String::new(), is_victim: false });
                    next = Next::Statement;
                }
            }
            (None, Next::Statement, Some(waiter)) if !text.contains(" [Note] ") => {
                waiter.sql.extend([text, "\n"])
            }
            _ => {}
        }
    }
    all.into_iter().filter_map(|deadlock| finished(deadlock, Server::Mysql)).collect()
}

fn finished(mut deadlock: Deadlock, server: Server) -> Option<Deadlock> {
    for waiter in &mut deadlock.waiters {
        let sql = waiter.sql.trim().trim_end_matches(';');
        waiter.sql = without_passwords(sql, server).unwrap_or_else(|| sql.to_owned());
    }
    (deadlock.waiters.len() > 1).then_some(deadlock)
}
