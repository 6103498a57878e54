//! Which transactions make one request.
//!
//! Tags say so. Without them a request is a transaction, but a read outside any writing transaction joins
//! everything up to the next write of its table: that is how a race in autocommit looks. A lookup that the
//! next call repeats joins nothing. Connections and pauses say nothing, since a pool hands one connection to
//! every request.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::{Capture, Outcome};
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::value::WrittenTime;
use simdb_scenarios::file::{Word, WordKind, words};
use simdb_scenarios::names::is_ledger;

use super::digest::{Digest, Kind, table_at};
use super::tag::Tag;
use super::transactions::{Event, Line, Session, Transaction, events};

/// Within how many transactions a read must meet its write.
const REACH: usize = 8;
/// The most transactions that reads can chain into one request.
const LONGEST: usize = 2 * REACH;

/// Django fills these after its migrations, from the list of models.
const FILLED_AFTER_MIGRATIONS: [&str; 2] = ["django_content_type", "auth_permission"];

/// What happens to the database, in order.
pub enum Piece {
    Request(Request),
    /// A test's wrapper begins.
    Mark,
    /// The latest wrapper is rolled back.
    Undo,
}

/// One call of the application.
pub struct Request {
    /// Its tag's name, or nothing.
    pub name: String,
    pub purpose: Purpose,
    pub connection: usize,
    pub session: Arc<Session>,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Tagged,
    /// It has no tag, so where it begins and ends is a guess.
    Guessed,
    /// It changes the schema or empties tables, as a migration or a fixture does.
    Setup,
}

pub fn pieces(capture: &Capture, digests: &[Digest]) -> Vec<Piece> {
    let (mut pieces, mut stretch) = (Vec::new(), Vec::new());
    let add = |stretch: &mut Vec<Transaction>, pieces: &mut Vec<Piece>| {
        let groups = groups(std::mem::take(stretch), capture, digests).into_iter();
        pieces.extend(groups.map(|group| Piece::Request(Request::of(group, digests))));
    };
    for event in events(capture, digests) {
        match event {
            Event::Transaction(txn) => {
                let matters = |at: usize| !matches!(digests[at].kind, Kind::Begin | Kind::Modes);
                if txn.statements().any(matters) {
                    stretch.push(txn);
                }
            }
            Event::Mark | Event::Undo => {
                add(&mut stretch, &mut pieces);
                pieces.push(if matches!(event, Event::Mark) { Piece::Mark } else { Piece::Undo });
            }
        }
    }
    add(&mut stretch, &mut pieces);
    pieces
}

/// A wrapper's BEGIN is no part of the request, whatever its tag.
fn tag_of<'g>(txn: &Transaction, digests: &'g [Digest]) -> Option<&'g Tag> {
    let own = txn.statements().filter(|at| !matches!(digests[*at].kind, Kind::Begin | Kind::Modes));
    own.filter_map(|at| digests[at].tag.as_ref()).next()
}

/// Whether two transactions send the same statements with the same values, but for readings of the clock.
fn asks_the_same(pair: [&Transaction; 2], capture: &Capture, digests: &[Digest]) -> bool {
    let shapes = pair.map(|txn| txn.statements().map(|at| digests[at].shape).collect_vec());
    let values = |txn: &Transaction| {
        let own =
            txn.statements().flat_map(|at| words(&capture.statements[at].sql, capture.engine));
        let values = own.filter(|word| word.kind == WordKind::Literal).map(|word| word.text);
        // A time in whole seconds may be a booking's slot.
        let is_clock_reading = |value: &str| {
            WrittenTime::parse(value.trim_matches('\''))
                .is_ok_and(|time| time.local.subsec_nanosecond() != 0)
        };
        values.filter(|value| !is_clock_reading(value)).collect_vec()
    };
    shapes[0] == shapes[1] && values(pair[0]) == values(pair[1])
}

fn groups(
    stretch: Vec<Transaction>,
    capture: &Capture,
    digests: &[Digest],
) -> Vec<Vec<Transaction>> {
    let tags = stretch.iter().map(|txn| tag_of(txn, digests)).collect_vec();
    let own = |txn: &'_ Transaction| txn.statements().map(|at| &digests[at]).collect_vec();
    let own = stretch.iter().map(own).collect_vec();
    let writes = |at: usize| own[at].iter().any(|digest| digest.changes_something());
    let shape =
        |at: usize| own[at].iter().find(|digest| digest.is_on_rows()).map(|digest| digest.shape);
    let stands_alone = |at: usize| {
        writes(at) && own[at].iter().any(|it| matches!(it.kind, Kind::Read | Kind::Lock))
    };
    // Each call may begin by looking up its session. A later write then rests on the latest lookup alone.
    let looks_up_anew = |at: usize, next: usize| {
        (at + 1..next).any(stands_alone)
            && asks_the_same([&stretch[at], &stretch[next]], capture, digests)
    };
    // For each transaction, the first of its request.
    let mut firsts: Vec<usize> = Vec::new();
    let (mut calls, mut latest, mut last_write) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut joined_until = 0;
    for (at, tag) in tags.iter().enumerate() {
        let earlier = [at.checked_sub(1), latest.insert(stretch[at].connection, at)];
        let first = match tag {
            Some(tag) if tag.call.is_some() => *calls.entry(tag).or_insert(at),
            // The next call of one route begins as this one did.
            Some(_) => {
                let same = earlier.into_iter().flatten().find(|earlier| tags[*earlier] == *tag);
                let goes_on =
                    |first: &usize| !last_write.contains_key(first) || shape(*first) != shape(at);
                same.map(|earlier| firsts[earlier]).filter(goes_on).unwrap_or(at)
            }
            None => {
                let is_key = own[at].iter().all(|digest| digest.kind == Kind::Other);
                let follows = at > 0 && tags[at - 1].is_none() && (at < joined_until || is_key);
                let first = if follows { firsts[at - 1] } else { at };
                let ahead = (at + 1..tags.len().min(at + 1 + REACH).min(first + LONGEST))
                    .take_while(|next| tags[*next].is_none())
                    .take_while(|next| own[*next].iter().all(|digest| digest.kind != Kind::Define))
                    .take_while(|next| !looks_up_anew(at, *next));
                for table in own[at].iter().flat_map(|digest| &digest.reads).filter(|_| !writes(at))
                {
                    let writes_it = |next: &usize| {
                        own[*next].iter().any(|digest| digest.writes.as_ref() == Some(table))
                    };
                    joined_until =
                        joined_until.max(ahead.clone().find(writes_it).map_or(0, |it| it + 1));
                }
                first
            }
        };
        last_write.extend(writes(at).then_some((first, at)));
        firsts.push(first);
    }
    let mut groups = firsts
        .into_iter()
        .zip(stretch.into_iter().enumerate())
        .into_group_map()
        .into_values()
        .collect_vec();
    sort::by_key(&mut groups, |group| group.last().map(|(at, _)| *at));
    groups.into_iter().map(|group| group.into_iter().map(|(_, txn)| txn).collect()).collect()
}

fn writes_ledger(digest: &Digest) -> bool {
    let table = digest.writes.as_deref().and_then(|name| name.rsplit('.').next());
    table.is_some_and(|table| {
        is_ledger(&table.to_lowercase()) || FILLED_AFTER_MIGRATIONS.contains(&table)
    })
}

impl Request {
    fn of(group: Vec<Transaction>, digests: &[Digest]) -> Request {
        let own =
            group.iter().flat_map(Transaction::statements).map(|at| &digests[at]).collect_vec();
        let tag = tag_of(&group[0], digests);
        let emptied = own.iter().filter(|digest| digest.kind == Kind::Empty).count();
        let purpose = match tag {
            _ if emptied > 1 || own.iter().any(|digest| digest.kind == Kind::Define) => {
                Purpose::Setup
            }
            None if emptied == 1 && own.iter().filter(|it| it.is_on_rows()).count() == 1 => {
                Purpose::Setup
            }
            None => Purpose::Guessed,
            Some(_) => Purpose::Tagged,
        };
        let lines = group.iter().flat_map(|txn| txn.lines.iter().copied()).collect();
        let writer =
            group.iter().find(|txn| txn.statements().any(|at| digests[at].changes_something()));
        let Transaction { connection, session, .. } = writer.unwrap_or(&group[0]);
        let name = tag.map_or(String::new(), |tag| tag.name.clone());
        Request { name, purpose, connection: *connection, session: session.clone(), lines }
    }

    /// Its statements' positions in the capture.
    pub fn statements(&self) -> impl Iterator<Item = usize> + Clone {
        self.lines
            .iter()
            .filter_map(|line| if let Line::Sent(at) = line { Some(*at) } else { None })
    }

    /// The same with each run of lone writes in one transaction. Inside a test's wrapper, a framework may join
    /// that transaction without a savepoint, and only a deferred constraint then shows that there was one.
    pub fn with_writes_joined(&self, digests: &[Digest]) -> Request {
        let mut is_open = false;
        let is_lone_write = |line: &&Line| {
            let kind = if let Line::Sent(at) = line { Some(&digests[*at].kind) } else { None };
            is_open = (is_open || **line == Line::Begin || kind == Some(&Kind::Begin))
                && !matches!(line, Line::Commit | Line::Rollback);
            !is_open && kind == Some(&Kind::Write)
        };
        let mut lines = Vec::new();
        for (is_joined, run) in &self.lines.iter().chunk_by(is_lone_write) {
            lines.extend(is_joined.then_some(Line::Begin).into_iter().chain(run.copied()));
            lines.extend(is_joined.then_some(Line::Commit));
        }
        Request { lines, name: self.name.clone(), session: self.session.clone(), ..*self }
    }

    /// Whether it is part of a migration: a tool's note of what has run, or writes that were sent along with
    /// DDL, so that no rows were recorded before them.
    pub fn is_bookkeeping(&self, capture: &Capture, digests: &[Digest]) -> bool {
        const NEAR: usize = 20;
        let is_blind_write = |at: &usize| {
            let statement = &capture.statements[*at];
            matches!(digests[*at].kind, Kind::Write | Kind::Empty)
                && statement.before.is_none()
                && statement.gap.is_none()
        };
        let follows_ddl = |at: usize| {
            let own = (at.saturating_sub(NEAR)..=at).rev().filter(|at| {
                capture.statements[*at].connection == self.connection
                    && (digests[*at].is_on_rows() || digests[*at].kind == Kind::Define)
            });
            own.into_iter()
                .find(|at| !is_blind_write(at))
                .is_some_and(|at| digests[at].kind == Kind::Define)
        };
        let mut writes = self.statements().filter(|at| digests[*at].changes_something()).peekable();
        writes.peek().is_some() && writes.all(|at| writes_ledger(&digests[at]) || follows_ddl(at))
    }

    /// Whether it has a tag and writes rows beside its DDL, as a route does that makes its table on first use.
    /// A fixture drops or empties several tables, and picks no rows from any other before it fills them.
    pub fn is_route_with_ddl(&self, capture: &Capture, digests: &[Digest]) -> bool {
        if self.purpose != Purpose::Setup || self.name.is_empty() {
            return false;
        }
        let (mut cleared, mut clearings) = (HashSet::new(), 0);
        let (mut has_picked, mut decides, mut writes) = (false, false, false);
        for at in self.statements() {
            let (digest, own) = (&digests[at], words(&capture.statements[at].sql, capture.engine));
            let is = |word: &Word, text: &str| word.text.eq_ignore_ascii_case(text);
            let starts = |verb: &str| own.first().is_some_and(|word| is(word, verb));
            if starts("drop") || starts("truncate") {
                clearings += own.split(|word| word.text == ",").count();
                let names = (0..own.len()).filter_map(|at| table_at(&own, at, capture.engine));
                cleared.extend(names.map(|(table, _)| table));
            } else if starts("delete") {
                clearings += usize::from(digest.kind == Kind::Empty);
                cleared.extend(digest.writes.clone());
            } else if digest.is_on_rows() && own.iter().any(|word| is(word, "where")) {
                let mut tables = digest.reads.iter().chain(&digest.writes);
                has_picked |= tables.any(|table| !cleared.contains(table));
            }
            let is_write = digest.kind == Kind::Write && !writes_ledger(digest);
            writes |= is_write;
            decides |= is_write && has_picked;
        }
        decides || writes && clearings <= 1
    }

    /// Whether it changes rows and takes all of that back, though nothing fails. The rollback may be a test's.
    pub fn is_rolled_back(&self, capture: &Capture, digests: &[Digest]) -> bool {
        // Going backwards: whether the transaction is undone, and the outermost savepoint that is.
        let (mut is_undone, mut undone_to, mut has_lost_writes) = (false, None, false);
        for line in self.lines.iter().rev() {
            match *line {
                Line::Begin | Line::Commit => is_undone = false,
                Line::Rollback => is_undone = true,
                Line::RollbackTo(depth) => undone_to = undone_to.or(Some(depth)),
                Line::Savepoint(depth) => _ = undone_to.take_if(|it| *it == depth),
                Line::Sent(at) => match &capture.statements[at].outcome {
                    Outcome::Error { .. } => return false,
                    _ if digests[at].kind == Kind::Begin => is_undone = false,
                    Outcome::Ok(answer) if answer.affected == Some(0) => {}
                    _ if !digests[at].changes_something() => {}
                    _ if is_undone || undone_to.is_some() => has_lost_writes = true,
                    _ => return false,
                },
            }
        }
        has_lost_writes
    }

    /// Two requests with the same signature take the same path through the application: they send the same
    /// SQL, get results of the same sizes, and write back the same parts of what they read.
    pub fn signature(&self, capture: &Capture, digests: &[Digest]) -> u64 {
        let mut read = Vec::new();
        let part = |line: &Line| {
            let Line::Sent(at) = *line else { return fingerprint(line) };
            let statement = &capture.statements[at];
            let is_update = statement
                .sql
                .trim_start()
                .get(..6)
                .is_some_and(|it| it.eq_ignore_ascii_case("update"));
            let written = words(if is_update { &statement.sql } else { "" }, capture.engine);
            let assigned =
                written.iter().take_while(|word| !word.text.eq_ignore_ascii_case("where"));
            let values = assigned.filter(|word| word.kind == WordKind::Literal);
            let repeats =
                values.map(|word| read.contains(&word.text.trim_matches('\''))).collect_vec();
            let result = match &statement.outcome {
                Outcome::Unknown => Err(""),
                Outcome::Error { code, .. } => Err(code.as_str()),
                Outcome::Ok(answer) => {
                    read.extend(
                        answer
                            .rows
                            .iter()
                            .flatten()
                            .take(1)
                            .flatten()
                            .flatten()
                            .map(String::as_str),
                    );
                    Ok((
                        answer.rows.as_ref().map(|rows| rows.len().min(2)),
                        answer.affected.map(|it| it.min(2)),
                    ))
                }
            };
            fingerprint(&(digests[at].shape, repeats, result))
        };
        let parts = self.lines.iter().map(part).collect_vec();
        fingerprint(&(&self.name, self.session.level, parts))
    }

    /// The values by which its writes and locks choose their rows, in order.
    pub fn keys(&self, capture: &Capture, digests: &[Digest]) -> Vec<String> {
        let locking =
            self.statements().filter(|at| matches!(digests[*at].kind, Kind::Write | Kind::Lock));
        let keys = |at: usize| {
            let words = words(&capture.statements[at].sql, capture.engine).into_iter();
            let condition = words.skip_while(|word| !word.text.eq_ignore_ascii_case("where"));
            condition.filter(|word| word.kind == WordKind::Literal).map(|word| word.text)
        };
        locking.flat_map(keys).collect()
    }

    /// For a request without a tag: its last write, and a few digits of its signature.
    pub fn made_up_name(&self, capture: &Capture, digests: &[Digest], signature: u64) -> String {
        let writes = self
            .statements()
            .filter(|at| digests[*at].writes.as_ref().is_some_and(|it| !it.is_empty()));
        let what = writes.last().map_or("request".to_owned(), |at| {
            let verb = words(&capture.statements[at].sql, capture.engine).into_iter().next();
            let verb = verb.map_or("write".to_owned(), |word| word.text);
            format!("{}-{}", verb.to_lowercase(), digests[at].writes.as_deref().unwrap_or_default())
        });
        format!("{what}-{:04x}", signature as u16)
    }
}
