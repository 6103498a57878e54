//! The general log of MySQL and MariaDB.
//!
//! An entry is a time, a session's number, a command and its argument, which may run on over more lines.
//! MariaDB leaves out the time while it stays the same. The server writes a prepared statement's
//! parameters into its Execute. Source: `File_query_log::write_general`.

use simdb_models::capture::Capture;
use simdb_models::profile::Server;

use super::sessions::{Place, Sessions, time_in};
use crate::sent::plain_words;

/// Those that begin with another's name come first.
const COMMANDS: [&str; 25] = [
    "Query",
    "Execute",
    "Prepare",
    "Close stmt",
    "Reset stmt",
    "Long Data",
    "Fetch",
    "Connect Out",
    "Connect",
    "Quit",
    "Init DB",
    "Change user",
    "Reset Connection",
    "Reset connection",
    "Field List",
    "Statistics",
    "Ping",
    "Set option",
    "Refresh",
    "Processlist",
    "Kill",
    "Debug",
    "Shutdown",
    "Binlog Dump GTID",
    "Binlog Dump",
];

struct Entry<'t> {
    time: &'t str,
    session: u64,
    command: &'static str,
    argument: String,
}

/// Whether its first entry is one of a general log. A statement in PostgreSQL's log may hold anything.
pub(super) fn is_general_log(text: &str) -> bool {
    let is_postgres =
        |line: &str| line.contains("LOG:  ") || line.contains(",LOG,") || line.starts_with('{');
    text.lines().find_map(|line| entry(line).map(|_| true).or(is_postgres(line).then_some(false)))
        == Some(true)
}

pub(super) fn read(text: &str) -> Capture {
    let (mut entries, mut version, mut goes_on) = (Vec::<(usize, Entry)>::new(), "", false);
    for (text, line) in text.split('\n').zip(1..) {
        if let Some(entry) = entry(text) {
            entries.push((line, entry));
            goes_on = true;
        } else if let Some((_, rest)) =
            text.split_once(", Version: ").filter(|_| text.trim_end().ends_with("started with:"))
        {
            (version, goes_on) = (rest.split(' ').next().unwrap_or_default(), false);
        } else if let Some((_, entry)) = entries.last_mut().filter(|_| goes_on) {
            entry.argument.extend(["\n", text]);
        }
    }
    let is_mariadb = match version {
        "" => entries.iter().all(|(_, entry)| !entry.time.contains('T')),
        _ => version.contains("MariaDB"),
    };
    let engine = if is_mariadb { Server::Mariadb } else { Server::Mysql };
    let (mut sessions, mut at) = (Sessions::new(engine), 0);
    if let Some(number) = version.split('-').next().filter(|number| !number.is_empty()) {
        sessions.capture.version = format!("{} {number}", engine.product());
    }
    for (line, entry) in entries {
        if !entry.time.is_empty() {
            at = time_in(&in_full(entry.time));
        }
        add(&mut sessions, Place { session: entry.session, line, at }, &entry);
    }
    sessions.capture
}

fn add(sessions: &mut Sessions, place: Place, entry: &Entry) {
    let argument = entry.argument.trim();
    match entry.command {
        "Connect" | "Change user" if !argument.starts_with("Access denied") => {
            let database = argument
                .split_once(" on ")
                .map_or("", |(_, rest)| rest.split(' ').next().unwrap_or_default());
            sessions.close(place.session);
            sessions.open(place.session, database);
        }
        "Quit" | "Reset Connection" | "Reset connection" => sessions.close(place.session),
        "Init DB" => {
            sessions.add(place, &format!("USE `{}`", argument.replace('`', "``")), &[]);
        }
        "Query" | "Execute" => match plain_words(argument).next().as_deref() {
            // The server logs what SQL's own EXECUTE runs once more, with the values.
            Some("prepare" | "execute" | "deallocate") => {}
            verb => {
                let has_echo = verb == Some("call") && sessions.capture.engine == Server::Mysql;
                for statement in sessions.add(place, argument, &[]).iter_mut().filter(|_| has_echo)
                {
                    statement.gap = Some(
                        "MySQL logs a routine's statements as if the client had sent them"
                            .to_owned(),
                    );
                }
            }
        },
        _ => {}
    }
}

pub(super) fn starts_entry(line: &str) -> bool {
    entry(line).is_some()
}

fn entry(line: &str) -> Option<Entry<'_>> {
    let (head, rest) =
        line.split_at(line.find(|c: char| c.is_alphabetic() && c != 'T' && c != 'Z')?);
    let (time, session) = head.strip_suffix(' ')?.rsplit_once([' ', '\t'])?;
    let (time, command) =
        (time.trim(), COMMANDS.into_iter().find(|command| rest.starts_with(command))?);
    let argument = &rest[command.len()..];
    // The tabs may have become spaces on the way here.
    let has_columns = if time.is_empty() {
        head.starts_with("\t\t") || head.starts_with("        ")
    } else {
        time.contains(':')
    };
    let is_whole = argument.is_empty() || argument.starts_with(['\t', ' ']);
    let session = session.parse().ok().filter(|_| has_columns && is_whole)?;
    Some(Entry { time, session, command, argument: argument.trim_start().to_owned() })
}

/// MariaDB's `300131  9:05:00` as `20300131 9:05:00`.
fn in_full(time: &str) -> String {
    if time.contains('T') { time.to_owned() } else { format!("20{time}") }
}
