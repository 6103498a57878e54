//! The file of a capture: one JSON [`Record`] a line, in the order in which things happened.
//!
//! A record refers only to earlier ones, by their position among those of their kind. So the file is
//! written as the run goes, and one that was cut short still reads. Rows and states are stored as
//! changes to earlier ones, so the file grows with what the run wrote, and not with what it left alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Capture, Connection, Schema, State, Statement, Table};
use crate::diagnostic::Diagnostic;
use crate::profile::Server;
use crate::trace::TextRow;

/// What the file is called in a capture's folder.
pub const NAME: &str = "capture.jsonl";

/// The version of the format that is written and read.
pub const FORMAT: u32 = 1;

/// The size at which the recording stops, and past which a file or a log is refused.
pub const MAX_BYTES: usize = 1 << 30;

/// One line of the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    /// The first line.
    Capture {
        /// [`FORMAT`].
        format: u32,
        /// The product.
        engine: Server,
        /// Its release.
        version: String,
    },
    /// A session has started.
    Connection(Connection),
    /// A schema that was not seen before.
    Schema(Schema),
    /// The contents of a table.
    Rows {
        /// The earlier contents that `pieces` takes rows from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        base: Option<usize>,
        /// The rows, in order.
        pieces: Vec<Piece>,
        /// Why these are not all.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        gap: Option<String>,
    },
    /// A database at one moment.
    State {
        /// Its schema.
        schema: usize,
        /// An earlier state with that schema, which has the tables that are not listed here.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        base: Option<usize>,
        /// The contents of each table.
        tables: BTreeMap<String, usize>,
    },
    /// A statement has ended.
    Statement {
        /// What it was.
        #[serde(flatten)]
        statement: Statement,
        /// The state before it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        state: Option<usize>,
    },
    /// The last line.
    End {
        /// Why some of the run was not recorded.
        gaps: Vec<String>,
    },
}

/// Some of a table's rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Piece {
    /// The rows of the base from one position up to another.
    Same(usize, usize),
    /// A row that the base lacks.
    Row(TextRow),
}

/// Reads the text of a capture's file. `name` is for messages.
///
/// # Errors
///
/// If it is no capture, has another format, or is damaged anywhere but in its last line.
pub fn read(name: &str, text: &str) -> Result<Capture, Diagnostic> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.trim().is_empty()).peekable();
    let mut reader = Reader::new(name, lines.next().map_or("", |(line, _)| line))?;
    while let Some((line, number)) = lines.next() {
        let added = match serde_json::from_str(line) {
            Ok(record) => reader.add(record, number).map_err(str::to_owned),
            Err(error) if error.is_eof() && lines.peek().is_none() => break,
            Err(error) => Err(error.to_string().replace(" at line 1 column", " at column")),
        };
        added.map_err(|why| {
            Diagnostic::new(format!("{name}:{number}: the capture is damaged: {why}"))
                .with_help("capture the run again")
        })?;
    }
    if !reader.has_ended {
        reader.capture.gaps.push("the recording was killed, or its file was cut short".to_owned());
    }
    Ok(reader.capture)
}

struct Reader {
    capture: Capture,
    schemas: Vec<Arc<Schema>>,
    tables: Vec<Arc<Table>>,
    states: Vec<Arc<State>>,
    has_ended: bool,
}

impl Reader {
    fn new(name: &str, first_line: &str) -> Result<Reader, Diagnostic> {
        let header: serde_json::Value = serde_json::from_str(first_line).unwrap_or_default();
        if let Some(format) =
            header["capture"]["format"].as_u64().filter(|&it| it != u64::from(FORMAT))
        {
            let message = format!("{name} has format {format}, and this simdb reads {FORMAT}");
            return Err(Diagnostic::new(message).with_help("capture the run again"));
        }
        let Ok(Record::Capture { engine, version, .. }) = serde_json::from_value(header) else {
            return Err(Diagnostic::new(format!("{name}:1: this is not a capture"))
                .with_help("make one with `simdb capture --out DIR -- COMMAND`"));
        };
        let capture =
            Capture { engine, version, connections: vec![], statements: vec![], gaps: vec![] };
        Ok(Reader { capture, schemas: vec![], tables: vec![], states: vec![], has_ended: false })
    }

    fn add(&mut self, record: Record, line: usize) -> Result<(), &'static str> {
        match record {
            _ if self.has_ended => return Err("it goes on after its end"),
            Record::Capture { .. } => return Err("it starts twice"),
            Record::Connection(connection) => self.capture.connections.push(connection),
            Record::Schema(schema) => self.schemas.push(Arc::new(schema)),
            Record::Rows { base, pieces, gap } => {
                let base = base.map(|base| earlier(&self.tables, base)).transpose()?;
                let rows = assemble(base.map_or(&[], |base| &base.rows), pieces)?;
                self.tables.push(Arc::new(Table { rows, gap }));
            }
            Record::State { schema, base, tables } => {
                let state = self.state(schema, base, tables)?;
                self.states.push(Arc::new(state));
            }
            Record::Statement { statement, state } => {
                earlier(&self.capture.connections, statement.connection)?;
                let before = state.map(|state| earlier(&self.states, state)).transpose()?.cloned();
                self.capture.statements.push(Statement { before, line, ..statement });
            }
            Record::End { gaps } => (self.capture.gaps, self.has_ended) = (gaps, true),
        }
        Ok(())
    }

    fn state(
        &self,
        schema: usize,
        base: Option<usize>,
        changes: BTreeMap<String, usize>,
    ) -> Result<State, &'static str> {
        const MISFIT: &str = "these rows do not fit their schema";
        let schema = earlier(&self.schemas, schema)?.clone();
        let mut tables = match base.map(|base| earlier(&self.states, base)).transpose()? {
            Some(base) if Arc::ptr_eq(&base.schema, &schema) => base.tables.clone(),
            Some(_) => return Err(MISFIT),
            None => BTreeMap::new(),
        };
        for (name, contents) in changes {
            let width = schema.tables.get(&name).ok_or(MISFIT)?.len();
            let table = earlier(&self.tables, contents)?;
            if table.rows.iter().any(|row| row.len() != width) {
                return Err(MISFIT);
            }
            tables.insert(name.into(), table.clone());
        }
        if tables.len() == schema.tables.len() { Ok(State { schema, tables }) } else { Err(MISFIT) }
    }
}

fn earlier<T>(records: &[T], position: usize) -> Result<&T, &'static str> {
    records.get(position).ok_or("it refers to a record that is not there")
}

/// Each row of the base is taken at most once, so a small file cannot ask for a vast table.
fn assemble(base: &[Arc<TextRow>], pieces: Vec<Piece>) -> Result<Vec<Arc<TextRow>>, &'static str> {
    let (mut rows, mut taken) = (Vec::new(), 0);
    for piece in pieces {
        match piece {
            Piece::Row(row) => rows.push(Arc::new(row)),
            Piece::Same(start, end) => {
                let same = base.get(start..end).filter(|same| taken + same.len() <= base.len());
                let same = same.ok_or("it refers to rows that are not there")?;
                taken += same.len();
                rows.extend_from_slice(same);
            }
        }
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"{"capture":{"format":1,"engine":"postgres","version":"PostgreSQL 18.1"}}
{"connection":{"id":7,"database":"shop","isolation":"read-committed","variables":{},"settings":{}}}
{"schema":{"definitions":[],"tables":{"t":[{"name":"n","spelling":"number"}]}}}
{"rows":{"pieces":[{"row":["1"]},{"row":["2"]}]}}
{"state":{"schema":0,"tables":{"t":0}}}
{"rows":{"base":0,"pieces":[{"same":[1,2]},{"row":[null]}]}}
{"state":{"schema":0,"base":0,"tables":{"t":1}}}
{"statement":{"connection":0,"sql":"DELETE FROM t","at":5,"took":1,"outcome":{"status":"ok","affected":2},"state":1}}
{"end":{"gaps":[]}}
"#;

    #[test]
    fn rows_are_put_together_from_earlier_ones() {
        let capture = read("f", FILE).unwrap();
        let state = capture.statements[0].before.as_ref().unwrap();
        let rows = state.tables["t"].rows.iter().map(|row| &**row);
        let insert = state.schema.insert(capture.engine, "t", rows).unwrap();
        assert_eq!(insert, "INSERT INTO t (n) VALUES\n  (2),\n  (NULL)");
        assert_eq!((capture.statements[0].line, capture.gaps.len()), (8, 0));
    }

    #[test]
    fn a_file_that_is_cut_anywhere_says_so() {
        for length in FILE.find('\n').unwrap()..FILE.len() - 1 {
            assert_eq!(read("f", &FILE[..length]).unwrap().gaps.len(), 1, "{length}");
        }
    }

    #[test]
    fn damage_is_an_error_with_its_line() {
        for (from, to, message) in [
            ("\"format\":1", "\"format\":2", "f has format 2"),
            ("{\"capture\"", "{\"trace\"", "f:1: this is not a capture"),
            ("[1,2]", "[1,3]", "f:6: the capture is damaged: it refers to rows"),
            ("[null]", "[null,null]", "f:7: the capture is damaged: these rows do not fit"),
            ("\"state\":1", "\"state\":2", "f:8: the capture is damaged: it refers to a record"),
        ] {
            let error = read("f", &FILE.replace(from, to)).unwrap_err().message;
            assert!(error.starts_with(message), "{error}");
        }
    }
}
