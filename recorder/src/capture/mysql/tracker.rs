//! Follows the packets of one connection, and tells which statements ran, with what result.
//!
//! A packet has no tag, so what it is follows from the command that it answers and from the packets
//! before it. Source: MySQL's "Command Phase".

use std::collections::{HashMap, VecDeque};
use std::time::SystemTime;

use mysql_common::constants::{CapabilityFlags, Command, StatusFlags};
use mysql_common::io::ParseBuf;
use simdb_models::capture::{Answer, Outcome};
use simdb_models::profile::Server;
use simdb_models::script::Role;
use simdb_scenarios::sent::{Sent, mysql_text, split, with_parameters};

use super::binary::{self, Shape};
use super::packet::{ERROR, NULL, OK, is_end, text_row};
use crate::capture::watcher::{Ended, Rows, UNDECODED};

const QUIT: u8 = Command::COM_QUIT as u8;
const USE: u8 = Command::COM_INIT_DB as u8;
pub const QUERY: u8 = Command::COM_QUERY as u8;
const FIELD_LIST: u8 = Command::COM_FIELD_LIST as u8;
const PREPARE: u8 = Command::COM_STMT_PREPARE as u8;
const EXECUTE: u8 = Command::COM_STMT_EXECUTE as u8;
const LONG_DATA: u8 = Command::COM_STMT_SEND_LONG_DATA as u8;
const CLOSE: u8 = Command::COM_STMT_CLOSE as u8;
const FETCH: u8 = Command::COM_STMT_FETCH as u8;
pub const RESET: u8 = Command::COM_RESET_CONNECTION as u8;

/// To MariaDB, the statement that was prepared last.
const LATEST: u32 = u32::MAX;

/// The errors that undo the whole transaction: a deadlock, and MariaDB's snapshot conflict.
const ROLLS_BACK: [u16; 2] = [1213, 1020];

/// What has happened on a connection.
pub enum Event {
    Ended(Box<Ended>),
    /// It is on another database from here on.
    Uses(String),
    /// It is as new.
    Reset,
}

struct Request {
    command: u8,
    /// But for a QUERY's or a PREPARE's, which is in `ahead`.
    argument: Vec<u8>,
    ahead: VecDeque<Sent>,
    at: SystemTime,
}

struct Prepared {
    sent: Sent,
    parameters: usize,
    shapes: Vec<Shape>,
    long: HashMap<usize, Vec<u8>>,
}

/// What the server's next packet is.
#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Start,
    /// One of so many definitions of a result's columns.
    Columns(u64),
    EndOfColumns,
    Rows,
    /// One of so many that describe a prepared statement.
    Description(usize),
}

/// The result of the running statement so far.
#[derive(Default)]
struct Partial {
    columns: Vec<(String, Shape)>,
    rows: Option<Rows>,
    gap: Option<String>,
}

pub struct Tracker {
    server: Server,
    capabilities: CapabilityFlags,
    max_rows: usize,
    requests: VecDeque<Request>,
    statements: HashMap<u32, Prepared>,
    latest: u32,
    phase: Phase,
    partial: Partial,
    in_transaction: bool,
    /// The client's packets are a file for LOAD DATA, up to an empty one.
    is_sending_file: bool,
    /// For the caller to take.
    pub events: Vec<Event>,
}

impl Tracker {
    pub fn new(server: Server, capabilities: CapabilityFlags, max_rows: usize) -> Tracker {
        Tracker {
            server,
            capabilities,
            max_rows,
            requests: VecDeque::new(),
            statements: HashMap::new(),
            latest: 0,
            phase: Phase::Start,
            partial: Partial::default(),
            in_transaction: false,
            is_sending_file: false,
            events: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn is_sending_file(&self) -> bool {
        self.is_sending_file
    }

    /// Notes a packet of the client's, and adds the statements that it runs to `coming`.
    pub fn on_request(&mut self, payload: &[u8], coming: &mut Vec<Sent>) {
        let Some((&command, argument)) = payload.split_first().filter(|_| !self.is_sending_file)
        else {
            self.is_sending_file &= !payload.is_empty();
            return;
        };
        let (argument, ahead) = match command {
            QUERY | PREPARE => (Vec::new(), split(&mysql_text(argument), self.server)),
            _ => (argument.to_vec(), Vec::new()),
        };
        match command {
            QUERY => coming.extend(ahead.iter().cloned()),
            EXECUTE => {
                coming.extend(self.prepared(&mut ParseBuf(&argument)).map(|it| it.sent.clone()))
            }
            _ => {}
        }
        self.requests.push_back(Request {
            command,
            argument,
            ahead: ahead.into(),
            at: SystemTime::now(),
        });
        self.take_unanswered();
    }

    /// Some commands get no answer, and take effect when all before them have had theirs.
    fn take_unanswered(&mut self) {
        while let Some(request) =
            self.requests.pop_front_if(|it| matches!(it.command, QUIT | CLOSE | LONG_DATA))
        {
            let mut fields = ParseBuf(&request.argument);
            if request.command == CLOSE {
                self.statements.remove(&fields.checked_eat_u32_le().unwrap_or_default());
            } else if let Some((prepared, at)) =
                self.prepared(&mut fields).zip(fields.checked_eat_u16_le())
            {
                prepared.long.entry(at.into()).or_default().extend(fields.0);
            }
        }
    }

    fn prepared(&mut self, fields: &mut ParseBuf) -> Option<&mut Prepared> {
        let id = fields.checked_eat_u32_le()?;
        self.statements.get_mut(if id == LATEST { &self.latest } else { &id })
    }

    /// Notes a packet of the server's. `None` if it is not what must come.
    pub fn on_response(&mut self, payload: &[u8]) -> Option<()> {
        let has_end_of_columns = !self.capabilities.contains(CapabilityFlags::CLIENT_DEPRECATE_EOF);
        let (first, mut fields) = (*payload.first()?, ParseBuf(&payload[1..]));
        // A server says why it closes an idle connection.
        let Some(command) = self.requests.front().map(|it| it.command) else {
            return (first == ERROR).then_some(());
        };
        match (self.phase, command) {
            _ if first == ERROR => self.on_error(fields)?,
            (Phase::Start, QUERY | EXECUTE | USE) if first == OK => self.on_ok(fields)?,
            (Phase::Start, QUERY | EXECUTE) if first == NULL => {
                self.is_sending_file = true;
                self.partial.gap = Some("the rows of a LOAD DATA are not recorded".to_owned());
            }
            (Phase::Start, QUERY | EXECUTE) => {
                if self.partial.rows.replace(Rows::default()).is_some() {
                    self.partial.gap = Some("only the last of its results is recorded".to_owned());
                }
                self.partial.columns.clear();
                self.phase = Phase::Columns(ParseBuf(payload).checked_eat_lenenc_int()?);
            }
            (Phase::Start, PREPARE) => self.on_prepared(fields, has_end_of_columns)?,
            (Phase::Start, FETCH | FIELD_LIST) if !is_end(payload) => {}
            (Phase::Start, RESET) => {
                self.statements.clear();
                self.in_transaction = false;
                self.events.push(Event::Reset);
                self.end_request();
            }
            (Phase::Start | Phase::Description(1), _) => self.end_request(),
            (Phase::Description(left), _) => self.phase = Phase::Description(left - 1),
            (Phase::Columns(left), _) => {
                self.partial.columns.push(binary::column(payload)?);
                self.phase = match left {
                    2.. => Phase::Columns(left - 1),
                    _ if has_end_of_columns => Phase::EndOfColumns,
                    _ => Phase::Rows,
                };
            }
            (Phase::Rows, _) if !is_end(payload) => {
                self.partial.rows.as_mut()?.push(payload, self.max_rows)
            }
            (phase, _) => {
                // Without CLIENT_DEPRECATE_EOF it has warnings and a status, and with it, it is an OK.
                let _counts = match has_end_of_columns || payload.len() == 5 {
                    true => fields.checked_eat_u16_le().map(u64::from),
                    false => fields.checked_eat_lenenc_int().and(fields.checked_eat_lenenc_int()),
                };
                self.on_end_of_list(
                    phase,
                    StatusFlags::from_bits_truncate(fields.checked_eat_u16_le()?),
                );
            }
        }
        Some(())
    }

    fn on_prepared(&mut self, mut fields: ParseBuf, has_ends: bool) -> Option<()> {
        self.latest = fields.checked_eat_u32_le()?;
        let [columns, parameters] =
            [fields.checked_eat_u16_le()?, fields.checked_eat_u16_le()?].map(usize::from);
        if let Some(sent) = self.requests.front_mut()?.ahead.pop_front() {
            self.statements.insert(
                self.latest,
                Prepared { sent, parameters, shapes: Vec::new(), long: HashMap::new() },
            );
        }
        match [columns, parameters]
            .map(|count| count + usize::from(has_ends && count > 0))
            .iter()
            .sum()
        {
            0 => self.end_request(),
            packets => self.phase = Phase::Description(packets),
        }
        Some(())
    }

    fn on_end_of_list(&mut self, phase: Phase, status: StatusFlags) {
        if status.contains(StatusFlags::SERVER_STATUS_CURSOR_EXISTS) {
            self.partial.gap = Some("its rows are fetched through a cursor".to_owned());
        } else if let Phase::EndOfColumns = phase {
            self.phase = Phase::Rows;
            return;
        }
        self.phase = Phase::Start;
        // A routine sends any number of results, and then an OK of its own.
        let ahead = self.requests.front().map(|request| &request.ahead);
        let goes_on = ahead
            .is_some_and(|ahead| ahead.len() <= 1 || matches!(ahead[0].verb(), "call" | "begin"));
        if !(goes_on && status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS)) {
            self.on_success(status, |_| Answer::default());
        }
    }

    fn on_ok(&mut self, mut fields: ParseBuf) -> Option<()> {
        let (count, insert_id) =
            (fields.checked_eat_lenenc_int()?, fields.checked_eat_lenenc_int()?);
        let (status, _warnings) = (fields.checked_eat_u16_le()?, fields.checked_eat_u16_le());
        let info = String::from_utf8_lossy(fields.checked_eat_lenenc_str().unwrap_or_default());
        let counts_matches = self.capabilities.contains(CapabilityFlags::CLIENT_FOUND_ROWS);
        self.on_success(StatusFlags::from_bits_truncate(status), |sent| Answer {
            affected: (sent.role() == Role::Write)
                .then(|| if counts_matches { count } else { matched(sent, count, &info) }),
            insert_id: Some(insert_id).filter(|id| *id != 0),
            ..Answer::default()
        });
        Some(())
    }

    fn on_success(&mut self, status: StatusFlags, answer: impl FnOnce(&Sent) -> Answer) {
        if let Some((sent, at, gap)) = self.take_statement() {
            let mut answer = answer(&sent);
            let gap = gap.or(self.take_result(&mut answer));
            // With autocommit off, the server only counts a transaction once it has touched a table.
            let is_implied = !status.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT)
                && (sent.verb() == "savepoint" || self.in_transaction && sent.role() == Role::Read);
            self.in_transaction =
                status.contains(StatusFlags::SERVER_STATUS_IN_TRANS) || is_implied;
            let database = (sent.verb() == "use").then(|| used_database(&sent.sql));
            self.end(sent, at, Outcome::Ok(answer), gap);
            self.events.extend(database.map(Event::Uses));
        }
        if !status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS) {
            self.end_request();
        }
    }

    /// Moves the rows into the answer, and says if they are not all.
    fn take_result(&mut self, answer: &mut Answer) -> Option<String> {
        let Partial { columns, rows, gap } = std::mem::take(&mut self.partial);
        let Some(mut rows) = rows else { return gap };
        let gap = gap.or(rows.cut(self.max_rows));
        let shapes: Vec<_>;
        (answer.columns, shapes) = columns.into_iter().unzip();
        let is_binary = self.requests.front().is_some_and(|request| request.command == EXECUTE);
        let decode =
            |row: &Vec<u8>| if is_binary { binary::row(row, &shapes) } else { text_row(row) };
        answer.rows = rows.kept.iter().map(decode).collect();
        gap.or(answer.rows.is_none().then(|| UNDECODED.to_owned()))
    }

    fn on_error(&mut self, mut fields: ParseBuf) -> Option<()> {
        let code = fields.checked_eat_u16_le()?;
        // `#` and an SQLSTATE come first.
        let message = String::from_utf8_lossy(fields.0.get(6..).unwrap_or_default()).into_owned();
        self.in_transaction &= !ROLLS_BACK.contains(&code);
        if let Some((sent, at, gap)) = self.take_statement() {
            self.end(sent, at, Outcome::Error { code: code.to_string(), message }, gap);
        }
        self.requests.front_mut()?.ahead.clear();
        self.end_request();
        Some(())
    }

    /// The connection has ended, whatever was running.
    pub fn on_close(&mut self) {
        if self.requests.front().is_some_and(|request| request.command == EXECUTE) {
            self.abandon();
        }
        self.end_request();
    }

    fn abandon(&mut self) {
        if let Some((sent, at, _)) = self.take_statement() {
            self.end(
                sent,
                at,
                Outcome::Unknown,
                Some("the server gave no answer to it".to_owned()),
            );
        }
    }

    /// The running statement, when it was sent, and any gap in its text.
    fn take_statement(&mut self) -> Option<(Sent, SystemTime, Option<String>)> {
        let request = self.requests.front_mut()?;
        let (at, argument) = (request.at, std::mem::take(&mut request.argument));
        let (sent, gap) = match request.command {
            EXECUTE => self.executed(ParseBuf(&argument))?,
            USE => {
                let name = String::from_utf8_lossy(&argument).replace('`', "``");
                (split(&format!("USE `{name}`"), self.server).pop()?, None)
            }
            _ => (request.ahead.pop_front()?, None),
        };
        Some((sent, at, gap))
    }

    fn executed(&mut self, mut fields: ParseBuf) -> Option<(Sent, Option<String>)> {
        let server = self.server;
        let prepared = self.prepared(&mut fields)?;
        let _cursor_and_repeats = fields.checked_eat(5)?;
        let long = std::mem::take(&mut prepared.long);
        let literals = binary::literals(fields, prepared.parameters, &mut prepared.shapes, long);
        let sent = prepared.sent.clone();
        Some(match literals.and_then(|literals| with_parameters(&sent.sql, server, &literals)) {
            Some(sql) => (Sent { sql, ..sent }, None),
            None => (sent, Some(UNDECODED.to_owned())),
        })
    }

    fn end(&mut self, sent: Sent, at: SystemTime, outcome: Outcome, gap: Option<String>) {
        let (until, in_transaction) = (SystemTime::now(), self.in_transaction);
        self.events.push(Event::Ended(Box::new(Ended {
            sent,
            at,
            until,
            outcome,
            in_transaction,
            gap,
        })));
    }

    fn end_request(&mut self) {
        while self.requests.front().is_some_and(|it| it.command == QUERY && !it.ahead.is_empty()) {
            self.abandon();
        }
        (self.phase, self.partial) = (Phase::Start, Partial::default());
        self.requests.pop_front();
        self.take_unanswered();
    }
}

/// The name in a USE.
fn used_database(sql: &str) -> String {
    match sql.split_once('`').and_then(|(_, rest)| rest.rsplit_once('`')) {
        Some((quoted, _)) => quoted.replace("``", "`"),
        None => {
            let mut rest =
                sql.split_whitespace().skip_while(|word| !word.eq_ignore_ascii_case("use"));
            rest.nth(1).unwrap_or_default().to_owned()
        }
    }
}

/// The count that CLIENT_FOUND_ROWS would have given. `info` is in the server's language, but its numbers
/// keep their order: "Rows matched: 1  Changed: 0" or "Records: 3  Duplicates: 1". Sources: `mysql_update`
/// and `Sql_cmd_insert_values::execute_inner`.
fn matched(sent: &Sent, changed: u64, info: &str) -> u64 {
    let numbers: Vec<u64> =
        info.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect();
    let is_upsert = sent.words.windows(3).any(|words| words == ["on", "duplicate", "key"])
        && !sent.has("ignore");
    match numbers[..] {
        [] if is_upsert => changed.max(1),
        [records, updated, _] if is_upsert => records.saturating_add(updated),
        [matched, _, _] if matches!(sent.verb(), "update" | "with") => matched,
        _ => changed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_counted_as_matched_in_any_language() {
        let count = |sql, changed, info| matched(&split(sql, Server::Mysql)[0], changed, info);
        let upsert = "INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE n = 1";
        assert_eq!(
            count("UPDATE t SET n = 1", 0, "Datensätze gefunden: 3  Geändert: 0  Warnungen: 0"),
            3
        );
        assert_eq!([count(upsert, 0, ""), count(upsert, 2, "")], [1, 2]);
        assert_eq!(count(upsert, 3, "Records: 3  Duplicates: 1  Warnings: 0"), 4);
        assert_eq!(
            count(
                "INSERT IGNORE INTO t VALUES (1), (2)",
                1,
                "Records: 2  Duplicates: 1  Warnings: 0"
            ),
            1
        );
    }

    #[test]
    fn a_calls_results_are_its_own_and_an_error_ends_the_message() {
        const IN_TRANSACTION_AND_MORE: u8 = 0b1011;
        let column = [&[0; 4][..], &[1, b'n', 0, 12], &[0; 6], &[3, 0, 0, 0, 0, 0]].concat();
        let end = [0xfe, 0, 0, IN_TRANSACTION_AND_MORE, 0];
        let ok = [OK, 0, 0, IN_TRANSACTION_AND_MORE, 0, 0, 0];
        let mut tracker = Tracker::new(Server::Mysql, CapabilityFlags::empty(), 10);
        tracker.on_request(b"\x03CALL p(); DELETE FROM t; SELECT 1", &mut Vec::new());
        for packet in
            [&[1][..], &column, &end, &[1, b'7'], &end, &ok, b"\xff\xbd\x04#40001deadlock"]
        {
            tracker.on_response(packet).unwrap();
        }
        let [Event::Ended(call), Event::Ended(delete)] = &tracker.events[..] else {
            panic!("two statements ran")
        };
        assert!(
            matches!(&call.outcome, Outcome::Ok(it) if it.rows == Some(vec![vec![Some("7".into())]]))
        );
        assert!(matches!(&delete.outcome, Outcome::Error { code, .. } if code == "1213"));
        assert!(call.in_transaction && !delete.in_transaction && tracker.is_idle());
    }
}
