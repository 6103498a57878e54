//! What can happen when two recorded requests run at once, and why some could not be checked.

use simdb_checker::tasks::races::{
    Cause, Change, Explanation, Mismatch, Phase, Race, Reason, Second, Totals, Why,
};

use super::verdict::stop;
use crate::words::{count, first_few, number, series};

/// A value or a statement is cut after so many characters.
const LONGEST_VALUE: usize = 40;
const LONGEST_STATEMENT: usize = 240;

/// The text, or its beginning.
pub fn clipped(text: &str, longest: usize) -> String {
    match text.char_indices().nth(longest) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// An ORM names every column and quotes every name, which hides what a statement is about.
pub fn abridged(sql: &str) -> String {
    const LONGEST_LIST: usize = 60;
    let mut is_in_string = false;
    let mut text: String = sql
        .chars()
        .filter(|letter| {
            is_in_string ^= *letter == '\'';
            is_in_string || !matches!(letter, '"' | '`')
        })
        .collect();
    if let Some(end) =
        text.find(" FROM ").filter(|end| text.starts_with("SELECT ") && *end > LONGEST_LIST)
    {
        text.replace_range("SELECT ".len()..end, "…");
    }
    clipped(&text, LONGEST_STATEMENT)
}

fn value(text: &Option<String>) -> String {
    text.as_deref().map_or("NULL".to_owned(), |text| clipped(text, LONGEST_VALUE))
}

/// The name of a cause in JSON.
pub fn kind(cause: &Cause) -> &'static str {
    match cause {
        Cause::Deadlock { .. } => "deadlock",
        Cause::Overdrawn { .. } => "overdrawn",
        Cause::Overwritten => "lost-update",
        Cause::WrittenBack => "written-back",
        Cause::FlagAndEffect { .. } => "done-twice",
        Cause::Searches { .. } => "missed-rows",
        Cause::StaleBeforeUpdate { .. } => "stale-before-update",
        Cause::ClaimsLate { .. } => "claims-late",
        Cause::Transition => "transition",
        Cause::Document => "document-overwritten",
        Cause::Stale => "stale-read",
        Cause::StaleCommit => "stale-commit",
        Cause::Unexplained => "unexplained",
        Cause::ClearsNothing => "clears-nothing",
        Cause::Fails(_) => "write-fails",
        Cause::FindsNoRow => "finds-no-row",
        Cause::Constants => "constants",
    }
}

/// What goes wrong, in a few words.
pub fn headline(Reason { cause, table, column, .. }: &Reason) -> String {
    let place = column.as_ref().map_or(table.clone(), |column| format!("{table}.{}", column.name));
    match cause {
        Cause::Deadlock { other_table, .. } if other_table == table => {
            format!("deadlock in {table}")
        }
        Cause::Deadlock { other_table, .. } => {
            format!("deadlock between {table} and {other_table}")
        }
        Cause::Overdrawn { bound: None } => format!("{place} goes below zero"),
        Cause::Overdrawn { bound: Some((bound, _)) } => format!("{place} goes past {bound}"),
        Cause::Overwritten => format!("an update of {place} is lost"),
        Cause::WrittenBack => format!("a stale {place} is written back"),
        Cause::FlagAndEffect { effect } => format!("both pass {place}, and both write {effect}"),
        Cause::Searches { .. } => format!("each misses the other's rows in {table}"),
        Cause::StaleBeforeUpdate { .. } => format!("{place} is stale when it is updated"),
        Cause::ClaimsLate { effect } => {
            format!("both write {effect} before one finds its row of {table} gone")
        }
        Cause::Transition => format!("both move {place} on from one value"),
        Cause::Document => format!("a change to {place} is overwritten"),
        Cause::Stale => format!("a write follows a stale read of {place}"),
        Cause::StaleCommit => format!("a COMMIT follows a stale read of {place}"),
        Cause::Unexplained if table.is_empty() => "no serial order gives the result".into(),
        Cause::Unexplained => format!("no serial order gives what both do to {table}"),
        Cause::ClearsNothing => {
            format!("a write misses its rows of {table}, and more writes follow")
        }
        Cause::Fails(code) if table.is_empty() => format!("a COMMIT fails with {code}"),
        Cause::Fails(code) => format!("a statement on {table} fails with {code}"),
        Cause::FindsNoRow => format!("a write finds no row in {table}"),
        Cause::Constants => format!("both write constants to {place}"),
    }
}

/// What goes wrong, with the values of the witness.
pub fn why(race: &Race, reason: &Reason) -> String {
    let clients = &race.witness.simulation().script().clients;
    let (own, other, table) =
        (&clients[reason.client].name, &clients[1 - reason.client].name, &reason.table);
    let stale = match &reason.column {
        // A secret's values are all `…`.
        Some(Change { name, read, changed, .. }) if read == changed => {
            format!("{own} reads {table}.{name}, and {other} then changes it.")
        }
        Some(Change { name, read, changed, .. }) => {
            format!(
                "{own} reads {table}.{name} = {}, and {other} then changes it to {}.",
                value(read),
                value(changed)
            )
        }
        None => format!("{own} searches {table}, and {other} then changes what it would find."),
    };
    let last = reason.column.as_ref().map_or(String::new(), |column| value(&column.last));
    match &reason.cause {
        Cause::Deadlock { steps: [victim, survivor], .. } => format!(
            "{own} at step {victim} and {other} at step {survivor} each wait for a lock that the other holds, and the server rolls {own} back."
        ),
        Cause::Overdrawn { bound } => {
            let past = bound
                .as_ref()
                .map_or("below zero".to_owned(), |(name, value)| format!("past {name} = {value}"));
            format!(
                "{stale} {own} still takes it on to {last}, {past}: both take the last of what there was."
            )
        }
        Cause::Overwritten => {
            format!("{stale} {own} writes {last} over that, so the change is lost.")
        }
        Cause::WrittenBack => {
            format!("{stale} {own} writes the old value back, so the change is lost.")
        }
        Cause::FlagAndEffect { effect } => {
            format!("{stale} {own} goes on as if it were first, and writes {effect} too.")
        }
        Cause::Searches { other_table } => format!(
            "{own} searches {table} and {other} searches {other_table}. Each then writes a row that would have changed what the other found."
        ),
        Cause::StaleBeforeUpdate { .. } => {
            format!(
                "{stale} {own} takes it on to {last}. That is wrong if it checked what it read."
            )
        }
        Cause::Transition => {
            format!("{stale} {own} sets it to {last}. That is wrong if only one of them may.")
        }
        Cause::Document => format!(
            "{stale} {own} overwrites it. That is wrong if it changed only a part of what it read."
        ),
        Cause::Stale => format!(
            "{stale} {own} goes on to write. That is wrong if the write depends on what it read."
        ),
        Cause::StaleCommit => format!(
            "{stale} {own} commits what it wrote before. That is wrong if the read was to check that write."
        ),
        Cause::Unexplained => format!(
            "No order of {own} and {other} gives this run, and the SQL does not show whether that does harm."
        ),
        Cause::ClaimsLate { effect } => format!(
            "{own} commits a row in {effect}, and only then finds that {other} has taken its row of {table}. That is wrong unless it undoes the first."
        ),
        Cause::Fails(code) => format!(
            "{own} gets {code}. The recording does not show whether the application handles that."
        ),
        Cause::ClearsNothing => format!(
            "A write of {own} finds fewer rows in {table} than it did alone, since {other} came first. Unless {own} looks at the count, its later writes stand beside those of {other}."
        ),
        Cause::FindsNoRow => format!(
            "A write of {own} finds fewer rows in {table} than it did alone. The recording does not show whether the application looks at the count."
        ),
        Cause::Constants => format!(
            "No order of {own} and {other} gives this run, but neither writes anything that looks computed from a stale read."
        ),
    }
}

/// What a race takes for granted about the application.
pub fn premises(race: &Race) -> Vec<String> {
    let second = &race.witness.simulation().script().clients[1].name;
    let origin = match race.second {
        Second::Copy | Second::Recorded => None,
        Second::OtherUser => {
            Some(format!("{second} is another user, with copies of the first one's own rows."))
        }
        Second::Rebased => Some(format!(
            "{second} was recorded on other rows, and is taken to do the same on these."
        )),
        Second::Swapped => Some(format!(
            "{second} has two keys the other way round, which cannot happen if the application sorts them."
        )),
    };
    let reads_back =
        "The request reads the new value back, and is taken to go on whatever that is.";
    let computed = "The new value is taken to be worked out from the one that was read.";
    let others =
        [(race.reads_back, reads_back), (race.reasons[0].cause == Cause::Overwritten, computed)];
    origin.into_iter().chain(others.iter().filter(|it| it.0).map(|it| it.1.to_owned())).collect()
}

pub fn unchecked(why: &Why) -> String {
    let partners = |names: &[String]| series(first_few(names.iter().cloned(), 3), "or");
    match why {
        Why::Gap(gap) => format!("the recording is not whole: {gap}"),
        Why::Empty => "the recording has no request that reads or writes a table".into(),
        Why::Refused(diagnostic) => {
            let sql =
                diagnostic.span.as_ref().map(|span| format!(", at `{}`", abridged(span.text())));
            format!("{}{}", diagnostic.message, sql.unwrap_or_default())
        }
        Why::NoRows => "the rows that it started from were not recorded".into(),
        Why::Differs { sql, mismatch } => {
            let how = match mismatch {
                Mismatch::Error { recorded, model } => {
                    let recorded =
                        recorded.as_ref().map_or("no error".into(), |code| format!("error {code}"));
                    format!(
                        "{} where the recording has {recorded}",
                        model.as_ref().map_or("no error", String::as_str)
                    )
                }
                Mismatch::Count { recorded, model } => {
                    format!("{} where the recording has {recorded}", count(*model as usize, "row"))
                }
                Mismatch::Value { column, values: Some([recorded, model]) } => {
                    format!(
                        "{column} = {} where the recording has {}",
                        value(model),
                        value(recorded)
                    )
                }
                Mismatch::Value { column, values: None } => format!("another {column}"),
            };
            format!("alone on the model, `{}` gives {how}", abridged(sql))
        }
        Why::LostKey => {
            "it uses a generated key or the server's time in a way that simdb cannot follow".into()
        }
        Why::NoCommonRows(names) => {
            format!("no rows were found on which it and {} both go as recorded", partners(names))
        }
        Why::Untagged => "only statements without a tag write; --untagged checks those".into(),
        Why::Ddl => "it sends DDL beside its writes".into(),
        Why::RolledBack => {
            "all its writes are rolled back though nothing fails, perhaps by a test".into()
        }
        Why::OtherSchema(names) => {
            format!("it and {} were recorded on different schemas", partners(names))
        }
        Why::Stuck(names) => format!("a step can wait for ever beside {}", partners(names)),
        Why::SilentDeadlock(names) => {
            format!("it can deadlock with {}, and no statement then fails", partners(names))
        }
        Why::Stopped(limit, names) if names.is_empty() => stop(*limit).into(),
        Why::Stopped(limit, names) => format!("{} beside {}", stop(*limit), partners(names)),
    }
}

/// What a server's report of a deadlock points to.
pub fn explanation(Explanation { line, race, senders }: &Explanation) -> String {
    let sent_by = |names: &Vec<String>| match names.is_empty() {
        true => "no request that was checked".to_owned(),
        false => series(first_few(names.iter().cloned(), 3), "or"),
    };
    match race {
        Some(id) => format!("The deadlock at line {line} of the server's report is {id}."),
        None => format!(
            "No pair explains the deadlock at line {line} of the server's report. Its statements come from {}.",
            series(senders.iter().map(sent_by), "and from")
        ),
    }
}

/// What became of the requests.
pub fn totals(totals: &Totals) -> Vec<String> {
    let Totals {
        requests,
        read_only,
        checked,
        units,
        pairs,
        guessed,
        setup_statements,
        untagged_statements,
    } = *totals;
    let mut lines = vec![format!(
        "Of {}, {} only read. Checked {} that write or lock, on {} through the application, in {}.",
        count(requests, "request"),
        number(read_only),
        number(checked),
        count(units, "path"),
        count(pairs, "pair"),
    )];
    let mut add = |amount: usize, noun: &str, text: &dyn Fn(String) -> String| {
        lines.extend((amount > 0).then(|| text(count(amount, noun))));
    };
    add(guessed, "request", &|some| {
        format!("The bounds of {some} without a sqlcommenter tag are guessed.")
    });
    add(setup_statements, "statement", &|some| format!("Took {some} for migrations and fixtures."));
    add(untagged_statements, "statement", &|some| {
        format!("Left out {some} without a tag; --untagged checks those too.")
    });
    lines
}

/// "searching pair 12 of 80".
pub fn races_so_far((phase, done, all): (Phase, usize, usize)) -> String {
    let what = match phase {
        Phase::Reading => return "finding the requests".into(),
        Phase::Replaying => "replaying request",
        Phase::Calibrating => "repeating path",
        Phase::Searching => "searching pair",
        Phase::Advising => "looking for the fix of race",
    };
    format!("{what} {} of {}", number(all.min(done + 1)), number(all))
}
