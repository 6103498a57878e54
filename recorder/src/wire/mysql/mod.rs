//! The driver for MySQL and MariaDB: the text protocol, on the packets of `mysql_common`.
//!
//! The `mysql` crate cannot be given a check of certificates. Its own refuses those that MySQL's client
//! takes, and trusts the public authorities besides the one that the user names.

mod login;

use mysql_common::constants::{ColumnType, StatusFlags};
use mysql_common::io::ParseBuf;
use mysql_common::packets::Column;
use mysql_common::proto::sync_framed::MySyncFramed;
use mysql_common::value::Value;

use super::socket::Socket;
use super::{Answer, Connection, Failure};
pub use login::{Greeted, Wishes, connect};

/// The first byte of a command.
const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;

/// The first byte of a reply, or of a cell.
const OK: u8 = 0x00;
const NULL: u8 = 0xfb;
const END: u8 = 0xfe;
const ERROR: u8 = 0xff;

/// The protocol's own limit. The server has a lower one.
const MAX_PACKET: u32 = 1 << 30;

/// The errors that end a connection: the server is shutting down, has killed it, or has timed it
/// out.
const FATAL_ERRORS: [u16; 3] = [1053, 1927, 4031];

/// The number of the character set `binary`.
const BINARY: u16 = 63;

pub struct Client {
    packets: MySyncFramed<Box<dyn Socket>>,
    /// Whether the session ends with this client.
    quits: bool,
}

impl Client {
    fn new(stream: Box<dyn Socket>) -> Client {
        let mut packets = MySyncFramed::new(stream);
        packets.codec_mut().max_allowed_packet = MAX_PACKET as usize;
        Client { packets, quits: true }
    }

    /// Gives up the connection, for a caller that speaks the protocol itself.
    pub fn into_socket(mut self) -> std::io::Result<Box<dyn Socket>> {
        self.quits = false;
        self.packets.get_ref().twin()
    }

    /// Runs statements, and gathers the rows of each result undecoded.
    pub fn stream<T: Default>(
        &mut self,
        sql: &str,
        add: impl Fn(&mut T, &[u8]),
    ) -> Result<Vec<T>, Failure> {
        self.command(QUERY, sql)?;
        let (mut results, more) = (Vec::new(), StatusFlags::SERVER_MORE_RESULTS_EXISTS.bits());
        loop {
            let status = if let [OK, rest @ ..] = self.receive()?.as_slice() {
                count_and_status(rest)?.1
            } else {
                let mut rows = T::default();
                self.receive_list(|_| Some(()))?;
                let (_, status) = self.receive_list(|row| {
                    add(&mut rows, row.0);
                    Some(())
                })?;
                results.push(rows);
                status
            };
            if status & more == 0 {
                return Ok(results);
            }
        }
    }

    fn command(&mut self, kind: u8, argument: &str) -> Result<(), Failure> {
        self.packets.codec_mut().reset_seq_id();
        self.send(&[&[kind], argument.as_bytes()].concat())
    }

    fn send(&mut self, mut packet: &[u8]) -> Result<(), Failure> {
        self.packets.send(&mut packet).map_err(|why| Failure::lost(&why))
    }

    /// The next packet, unless it is an error.
    fn receive(&mut self) -> Result<Vec<u8>, Failure> {
        let mut packet = Vec::new();
        if !self.packets.next_packet(&mut packet).map_err(|why| Failure::lost(&why))? {
            return Err(Failure::Lost("the server has closed the connection".into()));
        }
        let [ERROR, low, high, rest @ ..] = packet.as_slice() else { return Ok(packet) };
        let code = u16::from_le_bytes([*low, *high]);
        // Once the greeting is over, `#` and an SQLSTATE come first.
        let message = rest.strip_prefix(b"#").and_then(|rest| rest.get(5..)).unwrap_or(rest);
        let message = String::from_utf8_lossy(message).into_owned();
        Err(match FATAL_ERRORS.contains(&code) {
            true => Failure::Lost(message),
            false => Failure::Sql { code: code.to_string(), message },
        })
    }

    /// Parses each packet up to the one that ends a list, and gives the status that this has.
    fn receive_list<T>(
        &mut self,
        mut parse: impl FnMut(&mut ParseBuf) -> Option<T>,
    ) -> Result<(Vec<T>, u16), Failure> {
        let mut items = Vec::new();
        loop {
            match self.receive()?.as_slice() {
                &[END, _, _, low, high] => return Ok((items, u16::from_le_bytes([low, high]))),
                packet => items.push(parse(&mut ParseBuf(packet)).ok_or_else(garbled)?),
            }
        }
    }

    /// Reads the result of one statement, and gives the server's status after it.
    fn receive_result(&mut self, answer: &mut Answer, literals: bool) -> Result<u16, Failure> {
        // CALL ends with such a result, after the one with its rows.
        if let [OK, rest @ ..] = self.receive()?.as_slice() {
            let status;
            (answer.count, status) = count_and_status(rest)?;
            return Ok(status);
        }
        let (columns, _) = self.receive_list(|packet| packet.parse::<Column>(()).ok())?;
        let (rows, status): (Vec<Vec<_>>, _) =
            self.receive_list(|packet| columns.iter().map(|_| cell(packet)).collect())?;
        answer.count = rows.len() as u64;
        answer.rows = Some(rows.iter().map(|row| row.iter().map(text).collect()).collect());
        if literals {
            let typed = |row: &Vec<Value>| row.iter().zip(&columns).map(literal).collect();
            answer.literals = rows.iter().map(typed).collect();
            answer.nulls = vec!["NULL".to_owned(); columns.len()];
        }
        Ok(status)
    }
}

/// A server counts a connection that just ends as aborted, and may log it.
impl Drop for Client {
    fn drop(&mut self) {
        if self.quits {
            self.command(QUIT, "").ok();
        }
    }
}

impl Connection for Client {
    fn run(&mut self, sql: &str, literals: bool) -> Result<Answer, Failure> {
        self.command(QUERY, sql)?;
        let (mut answer, more) =
            (Answer::default(), StatusFlags::SERVER_MORE_RESULTS_EXISTS.bits());
        while self.receive_result(&mut answer, literals)? & more != 0 {}
        Ok(answer)
    }

    /// Not COM_RESET_CONNECTION: after it a session of MySQL 9.6 checks foreign keys in InnoDB and
    /// no longer in the SQL layer, which takes other locks and gives other errors.
    fn reset(&mut self) -> Result<(), Failure> {
        let sql = "ROLLBACK; UNLOCK TABLES; DO RELEASE_ALL_LOCKS(), LAST_INSERT_ID(0)";
        self.run(sql, false).map(drop)
    }
}

/// From an OK packet.
fn count_and_status(rest: &[u8]) -> Result<(u64, u16), Failure> {
    let mut fields = ParseBuf(rest);
    let (count, _last_insert_id) =
        (fields.checked_eat_lenenc_int(), fields.checked_eat_lenenc_int());
    count.zip(fields.checked_eat_u16_le()).ok_or_else(garbled)
}

fn garbled() -> Failure {
    Failure::Lost("the server does not follow MySQL's protocol".into())
}

fn cell(row: &mut ParseBuf) -> Option<Value> {
    if row.0.first() == Some(&NULL) {
        row.skip(1);
        return Some(Value::NULL);
    }
    Some(Value::Bytes(row.checked_eat_lenenc_str()?.to_vec()))
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        _ => None,
    }
}

/// SQL that gives this cell's value with its column's type, for use in place of a variable.
fn literal((value, column): (&Value, &Column)) -> String {
    use ColumnType::*;
    let Value::Bytes(bytes) = value else { return "NULL".to_owned() };
    let text = String::from_utf8_lossy(bytes);
    let quoted = value.as_sql(false);
    let hex =
        || format!("x'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    match column.column_type() {
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE if !text.contains('e') => format!("({text}e0)"),
        MYSQL_TYPE_BIT => format!("({} + 0)", hex()),
        MYSQL_TYPE_DATE => format!("CAST({quoted} AS DATE)"),
        MYSQL_TYPE_TIME => format!("TIME {quoted}"),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => format!("TIMESTAMP {quoted}"),
        MYSQL_TYPE_JSON => format!("CAST({quoted} AS JSON)"),
        // LIMIT takes only bare digits.
        ty if ty.is_numeric_type() && text.starts_with('-') => format!("({text})"),
        ty if ty.is_numeric_type() => text.into_owned(),
        _ if column.character_set() == BINARY => format!("_binary {}", hex()),
        _ => quoted,
    }
}
