//! Servers' logs: the statements of a run, and the reports of deadlocks.
//!
//! ```text
//! entries    PostgreSQL's three formats, as one list of entries
//! postgres   the statements among those
//! mysql      the general log of MySQL and MariaDB
//! sessions   whose each statement is, and where its transaction ends
//! deadlock   who waited with which statement
//! ```
//! A log has no results and no rows, so they are left for a model to recover from a dump.

mod deadlock;
mod entries;
mod mysql;
mod postgres;
mod sessions;

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use deadlock::{Deadlock, Waiter};
use simdb_models::capture::Capture;
use simdb_models::capture::file::MAX_BYTES;
use simdb_models::diagnostic::Diagnostic;

use crate::as_utf8;
use crate::sent::mysql_text;

/// The text of a log, a report or a capture's file. A log may have a binary string as it was sent.
///
/// # Errors
///
/// If it cannot be read, or is past the limit of size.
pub fn text_of(path: &Path) -> Result<String, Diagnostic> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let failed = |why| Diagnostic::environment(format!("cannot read {name}: {why}"));
    let file = File::open(path).map_err(failed)?;
    let most = MAX_BYTES as u64;
    if file.metadata().is_ok_and(|file| file.len() > most)
        || as_utf8(file).take(most + 1).read_to_end(&mut bytes).map_err(failed)? > MAX_BYTES
    {
        let message = format!("{name} is larger than the limit of {} GiB", MAX_BYTES >> 30);
        return Err(Diagnostic::new(message).with_help("keep only the part that has the run"));
    }
    Ok(String::from_utf8(bytes).unwrap_or_else(|not_text| {
        not_text.as_bytes().split_inclusive(|byte| *byte == b'\n').map(mysql_text).collect()
    }))
}

/// Reads a log of statements, of whichever server and format. `name` is for messages.
///
/// # Errors
///
/// If it has no statements, does not say whose they are, or is damaged.
pub fn read(name: &str, text: &str) -> Result<Capture, Diagnostic> {
    let text = with_plain_line_ends(text);
    refuse_decoration(name, &text)?;
    let capture = match mysql::is_general_log(&text) {
        true => mysql::read(&text),
        false => postgres::read(name, entries::read(name, &text)?)?,
    };
    if capture.statements.is_empty() {
        return Err(Diagnostic::new(format!("{name} has no statements, or is no server's log")).with_help(
            "on PostgreSQL set log_statement = 'all' and lc_messages = 'C'; on MySQL and MariaDB set general_log = ON",
        ));
    }
    Ok(capture)
}

/// The deadlocks that a server reports in this text, which may be a whole log.
///
/// # Errors
///
/// If there is none, or none that says which statements waited.
pub fn deadlocks(name: &str, text: &str) -> Result<Vec<Deadlock>, Diagnostic> {
    let text = with_plain_line_ends(text);
    refuse_decoration(name, &text)?;
    let mut found = deadlock::of_innodb(&text);
    if found.is_empty() {
        found = entries::read(name, &text)?.iter().filter_map(deadlock::of_postgres).collect();
    }
    if found.is_empty() {
        return Err(Diagnostic::new(format!("{name} reports no deadlock with its statements")).with_help(
            "give the entry in PostgreSQL's own log, which says more than the client's error; what SHOW ENGINE INNODB STATUS prints; \
             or MySQL's error log under log_error_verbosity = 3",
        ));
    }
    Ok(found)
}

/// A web page or a terminal can leave characters that hide where an entry starts. Inside a value they are
/// the application's own.
fn refuse_decoration(name: &str, text: &str) -> Result<(), Diagnostic> {
    const NO_BREAK: char = '\u{a0}';
    let marks = [
        "statement: ",
        "execute ",
        "duration: ",
        "arameters: ",
        "Process ",
        "*** (",
        " thread id ",
    ];
    let outline = |line: &str| {
        let before_values = line.split('\'').next().unwrap_or_default();
        (
            mysql::starts_entry(line),
            entries::starts_field(line),
            marks.map(|it| before_values.contains(it)),
        )
    };
    for (line, number) in text.lines().zip(1..) {
        let (what, help) = if line.starts_with('\u{1b}') {
            (
                "a terminal's colour codes",
                "save the log without them, as with `docker compose logs --no-color`",
            )
        } else if line.contains(NO_BREAK) && outline(line) != outline(&line.replace(NO_BREAK, " "))
        {
            (
                "a no-break space (U+00A0)",
                "give the server's own file, and not a copy from a web page",
            )
        } else {
            continue;
        };
        return Err(
            Diagnostic::new(format!("{name}:{number}: this line has {what}")).with_help(help)
        );
    }
    Ok(())
}

/// Where the first line ends in `\n` alone, a `\r` is part of a statement.
fn with_plain_line_ends(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    match text.find(['\r', '\n']).map(|at| &text[at..]) {
        Some(end) if end.starts_with("\r\n") => text.replace("\r\n", "\n").into(),
        Some(end) if end.starts_with('\r') => text.replace('\r', "\n").into(),
        _ => text.into(),
    }
}
