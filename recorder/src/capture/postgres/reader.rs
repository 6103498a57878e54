//! Reads a database on the application's own connection, which alone sees its uncommitted rows.
//!
//! Each read is wrapped in a savepoint or a transaction that is rolled back, so it leaves no lock, no
//! setting and no error behind. It uses a statement and a portal with a name, since a plain query would
//! drop the application's unnamed ones. It waits for no lock.

use simdb_models::capture::{Column, Spelling};
use simdb_models::profile::Server;
use simdb_models::trace::TextRow;

use super::message::{open, tagged, text_row};
use crate::capture::catalog::Catalog;
use crate::capture::frames::Frames;
use crate::capture::watcher::{RowReader, Rows};
use crate::wire::Socket;

const NAME: &[u8] = b"simdb capture\0";

const SETTINGS: &str = "SELECT pg_catalog.set_config('lock_timeout', '1', true), \
    pg_catalog.set_config('statement_timeout', '10s', true), pg_catalog.set_config('jit', 'off', true)";

/// The answers up to one ReadyForQuery.
#[derive(Default)]
pub struct Reply {
    results: Vec<Rows>,
    running: Rows,
    error: Option<String>,
}

impl Reply {
    /// From a connection that the application does not have.
    pub fn read(frames: &mut Frames) -> std::io::Result<Reply> {
        let mut reply = Reply::default();
        while let message = frames.one()?
            && message[0] != b'Z'
        {
            reply.take(message);
        }
        Ok(reply)
    }

    /// Takes a message, unless it is meant for the application.
    pub fn take(&mut self, message: &[u8]) -> bool {
        match open(message) {
            (b'D', body) => self.running.push(body.rest(), usize::MAX),
            (b'C', _) => self.results.push(std::mem::take(&mut self.running)),
            (b'E', body) if body.field(b'V') == "ERROR" => self.error = Some(body.field(b'M')),
            (b'E' | b'A' | b'S', _) => return false,
            _ => {}
        }
        true
    }

    pub fn results(self) -> Result<Vec<Rows>, String> {
        self.error.map_or(Ok(self.results), Err)
    }
}

pub struct Reader<'c> {
    pub server: &'c mut dyn Socket,
    /// Waits for the next reply. There is none once the server has gone.
    pub receive: &'c mut dyn FnMut() -> Option<Reply>,
    pub in_transaction: bool,
}

impl Reader<'_> {
    /// It takes no snapshot to ask this.
    pub fn is_serializable(&mut self) -> bool {
        let level = self
            .run(&["SHOW transaction_isolation"])
            .ok()
            .and_then(|mut all| all.pop()?.kept.pop());
        level.is_none_or(|level| text_row(&level) == [Some("serializable".to_owned())])
    }

    fn run(&mut self, statements: &[&str]) -> Result<Vec<Rows>, String> {
        let close = [tagged(b'C', &[b"P", NAME]), tagged(b'C', &[b"S", NAME])].concat();
        let execute =
            [tagged(b'B', &[NAME, NAME, &[0; 6]]), tagged(b'E', &[NAME, &[0; 4]])].concat();
        let mut messages = close.clone();
        for sql in statements {
            for part in [&tagged(b'P', &[NAME, sql.as_bytes(), &[0; 3]]), &execute, &close] {
                messages.extend_from_slice(part);
            }
        }
        messages.extend(tagged(b'S', &[]));
        self.server.write_all(&messages).map_err(|why| why.to_string())?;
        (self.receive)().ok_or("the connection was closed")?.results()
    }

    fn isolated(&mut self, queries: &[&str]) -> Result<Vec<Rows>, String> {
        let (start, end): (_, &[_]) = match self.in_transaction {
            true => {
                ("SAVEPOINT simdb_capture", &["ROLLBACK TO simdb_capture", "RELEASE simdb_capture"])
            }
            false => ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &["ROLLBACK"]),
        };
        let results = self.run(&[&[start, SETTINGS], queries, end].concat());
        if results.is_err() {
            self.run(end)?;
        }
        Ok(results?.into_iter().skip(2).take(queries.len()).collect())
    }
}

impl RowReader for Reader<'_> {
    fn query(&mut self, queries: &[String], _: bool) -> Result<Vec<Rows>, String> {
        self.isolated(&Vec::from_iter(queries.iter().map(String::as_str)))
    }

    fn catalog(&mut self) -> Result<Catalog, String> {
        let queries = [include_str!("columns.sql"), include_str!("definitions.sql")];
        let mut texts = Vec::new();
        for mut rows in self.isolated(&queries)? {
            if let Some(gap) = rows.cut(usize::MAX) {
                return Err(format!("the schema is too large: {gap}"));
            }
            let strings = |row| text_row(row).into_iter().map(Option::unwrap_or_default).collect();
            texts.push(
                rows.kept.iter().map(Vec::as_slice).map(strings).collect::<Vec<Vec<String>>>(),
            );
        }
        let mut catalog = Catalog::new(Server::Postgres);
        catalog.define(None, "SET check_function_bodies = false".to_owned(), false);
        let [columns, definitions] = &texts[..] else {
            return Err("the server left out a result".into());
        };
        columns
            .chunk_by(|one, next| one.first() == next.first())
            .for_each(|it| add_table(&mut catalog, it));
        for row in definitions {
            let [kind, table, trigger, sql] = &row[..] else { continue };
            match kind.as_str() {
                "routine" => catalog.add_routine(trigger, sql),
                _ if !trigger.is_empty() => catalog.link(trigger, sql),
                _ => {}
            }
            catalog.define(
                Some(table.as_str()).filter(|it| !it.is_empty()),
                sql.clone(),
                kind == "late",
            );
        }
        Ok(catalog)
    }

    fn decode(&self, row: &[u8]) -> TextRow {
        text_row(row)
    }
}

/// From one table's rows of `columns.sql`.
fn add_table(catalog: &mut Catalog, rows: &[Vec<String>]) {
    let [table, bare, may_read, ..] = &rows[0][..] else { return };
    let column = |row: &Vec<String>| match &row[3..] {
        [name, is_number, is_identity] if !name.is_empty() => Some(Column {
            name: name.clone(),
            spelling: if is_number == "t" { Spelling::Number } else { Spelling::Text },
            is_identity: is_identity == "t",
        }),
        _ => None,
    };
    let columns: Vec<Column> = rows.iter().filter_map(column).collect();
    let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ");
    let query = (may_read == "t").then(|| format!("SELECT {names} FROM ONLY {table}"));
    catalog.add_table(
        table,
        bare,
        columns,
        query.ok_or("the application's user may not read it".into()),
    );
}
