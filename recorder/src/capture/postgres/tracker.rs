//! Follows the messages of one connection, and tells which statements ran, with what result.
//!
//! A client may send any number of requests before it reads an answer. The server answers them in order,
//! so they wait in a queue. After an error it skips all up to the next Sync. Source: `PostgresMain`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use simdb_models::capture::{Answer, Outcome};
use simdb_models::profile::Server;
use simdb_models::script::Role;
use simdb_scenarios::command::Command;
use simdb_scenarios::sent::{Sent, split, with_parameters};

use super::binary;
use super::message::{Body, open};
use crate::capture::watcher::{Ended, Rows, UNDECODED};

const BYTEA: u32 = 17;

/// What the server has yet to answer.
enum Request {
    Query(VecDeque<Sent>, SystemTime),
    Parse(Vec<u8>, Prepared),
    Bind(Bind),
    /// Of a prepared statement, or else of a portal.
    Describe {
        is_statement: bool,
        name: Vec<u8>,
    },
    Execute(Vec<u8>, SystemTime),
    Close {
        is_statement: bool,
        name: Vec<u8>,
    },
    FunctionCall(SystemTime),
    Sync,
    /// It gets no answer. It is here if the client has sent a COPY's rows before it was asked for them.
    EndOfCopy,
}

#[derive(Clone, Default)]
struct Prepared {
    /// `None` if it is empty.
    sent: Option<Arc<Sent>>,
    declared: Vec<u32>,
    /// The types of the parameters, if the client has asked for them.
    inferred: Vec<u32>,
    columns: Option<Arc<[Column]>>,
}

struct Column {
    name: String,
    oid: u32,
    is_binary: bool,
}

struct Bind {
    portal: Vec<u8>,
    statement: Vec<u8>,
    formats: Vec<u16>,
    values: Vec<Option<Vec<u8>>>,
    result_formats: Vec<u16>,
}

struct Portal {
    bind: Bind,
    prepared: Prepared,
    /// Whether it has sent some of its rows, and stopped at the client's limit.
    is_suspended: bool,
}

#[derive(Default)]
pub struct Tracker {
    max_rows: usize,
    requests: VecDeque<Request>,
    statements: HashMap<Vec<u8>, Prepared>,
    portals: HashMap<Vec<u8>, Portal>,
    /// Of the running statement of a Query.
    columns: Option<Arc<[Column]>>,
    rows: Rows,
    /// The latest statement. What follows it decides whether its transaction goes on, and can still fail.
    latest: Option<Ended>,
    /// As in ReadyForQuery: `I` for idle, `T` in a transaction and `E` in one that has failed.
    pub status: u8,
    lacks_sync: bool,
    is_skipping: bool,
    /// The server ignores a Sync while it takes the rows of a COPY.
    is_copying: bool,
    /// For the caller to take.
    pub ended: Vec<Ended>,
}

impl Tracker {
    pub fn new(max_rows: usize) -> Tracker {
        Tracker { max_rows, status: b'I', ..Tracker::default() }
    }

    /// Whether the server has answered everything, and waits for a new statement.
    pub fn is_idle(&self) -> bool {
        self.requests.is_empty() && !self.lacks_sync
    }

    /// Notes a message of the client's, and adds the statements that it is about to `coming`. `None` if
    /// it is malformed, which the server will say too.
    pub fn on_request(&mut self, message: &[u8], coming: &mut Vec<Sent>) -> Option<()> {
        let ((tag, mut body), now) = (open(message), SystemTime::now());
        let name = |body: &mut Body| body.string().map(<[u8]>::to_vec);
        let request = match tag {
            b'c' | b'f' => {
                if !std::mem::take(&mut self.is_copying) && !self.requests.is_empty() {
                    self.requests.push_back(Request::EndOfCopy);
                }
                return Some(());
            }
            b'S' if self.is_copying => return Some(()),
            b'S' => Request::Sync,
            _ if self.is_skipping => return Some(()),
            b'Q' => {
                let all = split(&body.text()?, Server::Postgres);
                coming.extend(all.iter().cloned());
                Request::Query(all.into(), now)
            }
            b'P' => {
                let (name, sent) =
                    (name(&mut body)?, split(&body.text()?, Server::Postgres).into_iter().next());
                coming.extend(sent.clone());
                let declared = body.list(Body::int)?;
                Request::Parse(
                    name,
                    Prepared { sent: sent.map(Arc::new), declared, ..Prepared::default() },
                )
            }
            b'B' => {
                let (portal, statement, formats) =
                    (name(&mut body)?, name(&mut body)?, body.list(Body::short)?);
                let values = body.list(|body| Some(body.cell()?.map(<[u8]>::to_vec)))?;
                if !matches!(self.requests.back(), Some(Request::Parse(name, _)) if *name == statement)
                {
                    coming.extend(
                        self.statements.get(&statement).and_then(|it| it.sent.as_deref().cloned()),
                    );
                }
                Request::Bind(Bind {
                    portal,
                    statement,
                    formats,
                    values,
                    result_formats: body.list(Body::short)?,
                })
            }
            b'D' => {
                Request::Describe { is_statement: body.byte()? == b'S', name: name(&mut body)? }
            }
            b'C' => Request::Close { is_statement: body.byte()? == b'S', name: name(&mut body)? },
            b'E' => Request::Execute(name(&mut body)?, now),
            b'F' => Request::FunctionCall(now),
            _ => return Some(()),
        };
        self.lacks_sync = !matches!(tag, b'S' | b'Q' | b'F');
        self.is_skipping = false;
        self.requests.push_back(request);
        Some(())
    }

    /// Notes a message of the server's. `None` if it answers no request.
    pub fn on_response(&mut self, message: &[u8]) -> Option<()> {
        let (tag, mut body) = open(message);
        match tag {
            b'D' => self.rows.push(body.rest(), self.max_rows),
            b'1' | b'2' | b'3' => self.on_acknowledgement()?,
            b't' => {
                let Request::Describe { name, .. } = self.requests.front()? else { return None };
                if let Some(prepared) = self.statements.get_mut(name) {
                    prepared.inferred = body.list(Body::int)?;
                }
            }
            b'T' => self.on_description(Some(body.list(column)?.into()))?,
            b'n' => self.on_description(None)?,
            b'C' => self.on_completion(Some(&body.text()?))?,
            b's' => self.on_completion(None)?,
            b'I' => drop(self.requests.pop_front_if(|it| matches!(it, Request::Execute(..)))),
            b'G' => self.on_copy(),
            b'E' => {
                self.on_error(Outcome::Error { code: body.field(b'C'), message: body.field(b'M') })
            }
            b'Z' => self.on_ready(body.byte()?)?,
            _ => {}
        }
        while self.requests.pop_front_if(|it| matches!(it, Request::EndOfCopy)).is_some() {}
        Some(())
    }

    /// A client need not know that a statement is a COPY, and may have sent its usual Sync.
    fn on_copy(&mut self) {
        let end = self.requests.iter().position(|it| matches!(it, Request::EndOfCopy));
        self.requests
            .drain(1.min(self.requests.len())..end.map_or(self.requests.len(), |at| at + 1));
        self.is_copying = end.is_none();
        self.lacks_sync |= matches!(self.requests.back(), Some(Request::Execute(..)));
    }

    fn on_acknowledgement(&mut self) -> Option<()> {
        match self.requests.pop_front()? {
            Request::Parse(name, prepared) => drop(self.statements.insert(name, prepared)),
            Request::Bind(bind) => {
                let prepared = self.prepared(&bind.statement);
                self.portals
                    .insert(bind.portal.clone(), Portal { bind, prepared, is_suspended: false });
            }
            Request::Close { is_statement: true, name } => drop(self.statements.remove(&name)),
            Request::Close { name, .. } => drop(self.portals.remove(&name)),
            _ => return None,
        }
        Some(())
    }

    /// One that SQL's PREPARE has made is run as SQL would.
    fn prepared(&self, name: &[u8]) -> Prepared {
        self.statements.get(name).cloned().unwrap_or_else(|| {
            let sent = stand_in(&format!("EXECUTE \"{}\"", String::from_utf8_lossy(name)));
            Prepared { sent: Some(Arc::new(sent)), ..Prepared::default() }
        })
    }

    fn on_description(&mut self, columns: Option<Arc<[Column]>>) -> Option<()> {
        if let Request::Query(..) = self.requests.front()? {
            self.columns = columns;
            return Some(());
        }
        let Request::Describe { is_statement, mut name } = self.requests.pop_front()? else {
            return None;
        };
        if !is_statement {
            let Some(portal) = self.portals.get_mut(&name) else { return Some(()) };
            (portal.prepared.columns, name) = (columns.clone(), portal.bind.statement.clone());
        }
        self.statements.entry(name).and_modify(|prepared| prepared.columns = columns);
        Some(())
    }

    /// A statement has ended with this tag, or has stopped at the client's limit of rows.
    fn on_completion(&mut self, tag: Option<&str>) -> Option<()> {
        let (sent, at, columns, formats, mut gap);
        if let Request::Query(ahead, since) = self.requests.front_mut()? {
            let next = ahead.pop_front();
            gap =
                next.is_none().then(|| "simdb cannot tell where this statement begins".to_owned());
            (sent, at) = (next.unwrap_or_else(|| stand_in(tag.unwrap_or_default())), *since);
            columns = self.columns.take();
            formats =
                columns.iter().flat_map(|all| all.iter().map(|it| it.is_binary.into())).collect();
        } else {
            let Request::Execute(name, since) = self.requests.pop_front()? else { return None };
            (sent, gap) = self.statement_of_portal(&name);
            let portal = self.portals.get_mut(&name);
            (at, columns) = (since, portal.as_ref().and_then(|it| it.prepared.columns.clone()));
            formats = portal.as_ref().map_or(Vec::new(), |it| it.bind.result_formats.clone());
            if portal.is_some_and(|it| std::mem::replace(&mut it.is_suspended, tag.is_none())) {
                gap = Some("it fetches more rows of a statement that ran earlier".to_owned());
            }
        }
        let mut rows = std::mem::take(&mut self.rows);
        gap = gap.or(rows.cut(self.max_rows));
        let (verb, count) = tag
            .and_then(|tag| tag.split(' ').next().zip(tag.rsplit(' ').next()))
            .unwrap_or_default();
        if verb == "COPY" {
            gap = Some("the rows of a COPY are not recorded".to_owned());
        }
        let has_rows = columns.is_some()
            || !rows.kept.is_empty()
            || verb == "SELECT" && sent.role() == Role::Read;
        let columns = columns.unwrap_or_default();
        let decoded: Option<Vec<_>> =
            rows.kept.iter().map(|row| decode(row, &columns, &formats)).collect();
        gap = gap.or(decoded.is_none().then(|| UNDECODED.to_owned()));
        let answer = Answer {
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            rows: decoded.filter(|_| has_rows),
            affected: count
                .parse()
                .ok()
                .filter(|_| ["INSERT", "UPDATE", "DELETE", "MERGE"].contains(&verb)),
            insert_id: None,
        };
        self.end(sent, at, Outcome::Ok(answer), gap);
        Some(())
    }

    fn statement_of_portal(&self, name: &[u8]) -> (Sent, Option<String>) {
        match self.portals.get(name) {
            Some(portal) => filled(&portal.prepared, &portal.bind),
            // A cursor that SQL has declared.
            None => (stand_in(&format!("FETCH \"{}\"", String::from_utf8_lossy(name))), None),
        }
    }

    fn on_error(&mut self, error: Outcome) {
        (self.rows, self.columns, self.is_copying) = (Rows::default(), None, false);
        let now = SystemTime::now();
        let failed = match self.requests.front_mut() {
            Some(Request::Query(ahead, at)) => {
                std::mem::take(ahead).pop_front().map(|sent| ((sent, None), *at))
            }
            Some(Request::FunctionCall(_)) | None => return,
            Some(Request::Sync) => None,
            Some(_) => {
                let failed = self.failed_statement().map(|statement| (statement, now));
                while self.requests.pop_front_if(|it| !matches!(it, Request::Sync)).is_some() {}
                self.is_skipping = self.requests.is_empty();
                failed
            }
        };
        match (failed, &mut self.latest) {
            (Some(((sent, gap), at)), _) => self.end(sent, at, error, gap),
            // The commit at the end of a pipeline has failed, on a deferred constraint for one.
            (None, Some(latest)) => latest.outcome = error,
            (None, None) => {}
        }
    }

    fn failed_statement(&self) -> Option<(Sent, Option<String>)> {
        match (self.requests.front()?, self.requests.get(1)) {
            (Request::Parse(name, prepared), Some(Request::Bind(bind)))
                if bind.statement == *name =>
            {
                Some(filled(prepared, bind))
            }
            (Request::Parse(_, prepared), _) => Some((prepared.sent.as_deref()?.clone(), None)),
            (Request::Bind(bind), _) => Some(filled(&self.prepared(&bind.statement), bind)),
            (Request::Execute(name, _), _) => Some(self.statement_of_portal(name)),
            _ => None,
        }
    }

    fn on_ready(&mut self, status: u8) -> Option<()> {
        match self.requests.pop_front()? {
            Request::Query(ahead, at) => self.abandon(ahead, at),
            Request::FunctionCall(at) => {
                let gap = "it calls a function by its number, as for a large object".to_owned();
                self.end(stand_in("SELECT fast_path()"), at, Outcome::Unknown, Some(gap));
            }
            Request::Sync => {}
            _ => return None,
        }
        self.status = status;
        if status == b'I' {
            self.portals.clear();
        }
        self.ended
            .extend(self.latest.take().map(|it| Ended { in_transaction: status != b'I', ..it }));
        Some(())
    }

    /// The connection has ended, whatever was running.
    pub fn on_close(&mut self) {
        match self.requests.pop_front() {
            Some(Request::Query(ahead, at)) => self.abandon(ahead, at),
            Some(Request::Execute(name, at)) => {
                self.abandon([self.statement_of_portal(&name).0].into(), at)
            }
            _ => {}
        }
        self.requests.clear();
        self.ended.extend(self.latest.take());
    }

    fn abandon(&mut self, ahead: VecDeque<Sent>, at: SystemTime) {
        for sent in ahead {
            self.end(
                sent,
                at,
                Outcome::Unknown,
                Some("the server gave no answer to it".to_owned()),
            );
        }
    }

    fn end(&mut self, sent: Sent, at: SystemTime, outcome: Outcome, gap: Option<String>) {
        let in_transaction =
            !matches!(sent.role(), Role::Commit { chain: false } | Role::Rollback { chain: false });
        let ended = Ended { sent, at, until: SystemTime::now(), outcome, in_transaction, gap };
        self.ended.extend(self.latest.replace(ended));
    }
}

fn column(body: &mut Body) -> Option<Column> {
    let (name, _table, _number, oid) = (body.text()?, body.int()?, body.short()?, body.int()?);
    let (_size, _modifier, format) = (body.short()?, body.int()?, body.short()?);
    Some(Column { name, oid, is_binary: format == 1 })
}

/// One format stands for all, and none means text.
fn is_binary(formats: &[u16], at: usize) -> bool {
    formats.get(at).or(formats.first()) == Some(&1)
}

fn decode(row: &[u8], columns: &[Column], formats: &[u16]) -> Option<Vec<Option<String>>> {
    let cells = Body::of(row).list(Body::cell)?.into_iter().enumerate();
    let text = |at, cell| {
        binary::text(columns.get(at).map_or(0, |it: &Column| it.oid), is_binary(formats, at), cell)
    };
    cells.map(|(at, cell)| cell.map_or(Some(None), |cell| text(at, cell).map(Some))).collect()
}

/// The statement with its parameters written in, or as it was and with a gap.
fn filled(prepared: &Prepared, bind: &Bind) -> (Sent, Option<String>) {
    let sent = prepared.sent.as_deref().cloned().unwrap_or_else(|| stand_in(""));
    if bind.values.is_empty() {
        return (sent, None);
    }
    let literal = |(at, value): (usize, &Option<Vec<u8>>)| {
        let declared = prepared.declared.get(at).copied().filter(|oid| *oid != 0);
        let known = declared.or(prepared.inferred.get(at).copied());
        // A client that neither says nor asks what the type is has no other binary form to send. The cast
        // makes the statement fail on a model if that is wrong.
        let declared = declared
            .or((known.is_none() && is_binary(&bind.formats, at) && value.is_some())
                .then_some(BYTEA));
        let oid = known.or(declared).unwrap_or(0);
        let text = value
            .as_ref()
            .map(|bytes| binary::text(oid, is_binary(&bind.formats, at), bytes).ok_or(()));
        Some(binary::literal(oid, declared.is_some(), text.transpose().ok()?.as_deref()))
    };
    let literals: Option<Vec<_>> = bind.values.iter().enumerate().map(literal).collect();
    match literals.and_then(|literals| with_parameters(&sent.sql, Server::Postgres, &literals)) {
        Some(sql) => (Sent { sql, ..sent }, None),
        None => (sent, Some(UNDECODED.to_owned())),
    }
}

/// For a request that has no text.
fn stand_in(sql: &str) -> Sent {
    let empty = || Sent {
        sql: String::new(),
        words: Vec::new(),
        tables: Vec::new(),
        command: Command::Utility,
    };
    split(sql, Server::Postgres).pop().unwrap_or_else(empty)
}

#[cfg(test)]
mod tests {
    use super::super::message::tagged;
    use super::*;

    /// Each line is what the client (`>`) or the server (`<`) sends: tags, and any text after a colon.
    fn statements(dialogue: &[&str]) -> Vec<String> {
        let mut tracker = Tracker::new(10);
        for line in dialogue {
            for message in line[1..].split('|').map(str::trim) {
                let (tag, text) =
                    (message.as_bytes()[0], message.get(2..).unwrap_or_default().as_bytes());
                let before: &[u8] = match (&line[..1], tag) {
                    (">", b'P') => b"\0",
                    ("<", b'E') => b"C",
                    _ => b"",
                };
                let message = tagged(tag, &[before, text, &[0; 8]]);
                match &line[..1] {
                    ">" => tracker.on_request(&message, &mut Vec::new()).unwrap(),
                    _ => tracker.on_response(&message).unwrap(),
                }
            }
        }
        assert!(tracker.is_idle());
        let shown = |it: &Ended| {
            let code = if let Outcome::Error { code, .. } = &it.outcome { code } else { "ok" };
            format!("{} {code}{}", it.sent.sql, if it.in_transaction { " +" } else { "" })
        };
        tracker.ended.iter().map(shown).collect()
    }

    #[test]
    fn a_pipeline_is_one_transaction_and_an_error_skips_its_rest() {
        let dialogue = [
            "> P:one | B | E | P:two | B | E | P:three | B | E",
            "< 1 | 2 | C:UPDATE 1 | 1 | E:22012",
            "> P:four | B | E | S | Q:five",
            "< Z:I | C:SET | Z:I",
        ];
        assert_eq!(statements(&dialogue), ["one ok +", "two 22012", "five ok"]);
    }

    #[test]
    fn a_statement_fails_with_the_commit_that_follows_it() {
        assert_eq!(
            statements(&["> P:one | B | E | S", "< 1 | 2 | C:INSERT 0 1 | E:23505 | Z:I"]),
            ["one 23505"]
        );
    }

    #[test]
    fn a_copy_swallows_a_sync_whenever_its_rows_are_sent() {
        let next = ["> P:next | B | E | S", "< 1 | 2 | C:SET | Z:I"];
        for (copy, expected) in [
            (
                &["> P:copy | B | E | S", "< 1 | 2 | G", "> d | c | S", "< C:COPY 1 | Z:I"][..],
                "copy ok",
            ),
            (&["> P:copy | B | E | S | d | c | S", "< 1 | 2 | G | C:COPY 1 | Z:I"], "copy ok"),
            (&["> Q:copy | d | c", "< G | C:COPY 1 | Z:I"], "copy ok"),
            (&["> Q:copy | d | c", "< E:42P01 | Z:I"], "copy 42P01"),
            (
                &["> P:copy | B | E | S", "< 1 | 2 | G | E:22P02", "> d | c | S", "< Z:I"],
                "copy 22P02",
            ),
        ] {
            assert_eq!(statements(&[copy, &next].concat()), [expected, "next ok"]);
        }
    }
}
