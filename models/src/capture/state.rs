//! A database at one moment: its schema and its rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::profile::Server;
use crate::trace::TextRow;

/// A database at one moment. It shares whatever has not changed with the states around it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// What makes its tables.
    pub schema: Arc<Schema>,
    /// The rows of each table of the schema, by the table's name there.
    pub tables: BTreeMap<Arc<str>, Arc<Table>>,
}

/// What a database defines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// In an order in which they can run.
    pub definitions: Vec<Definition>,
    /// The stored columns of each table, which leaves out the generated ones. A table's name is
    /// written as SQL needs it, so it may have quotes.
    pub tables: BTreeMap<String, Vec<Column>>,
}

/// One statement of DDL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// The table that it makes or belongs to, as [`Schema::tables`] names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// Without its `;`.
    pub sql: String,
    /// It makes a foreign key or a trigger, which must not act on the rows as they are loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub after_rows: bool,
}

/// A stored column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// As SQL needs it, so it may have quotes.
    pub name: String,
    /// How a cell's text becomes a literal.
    pub spelling: Spelling,
    /// It is GENERATED ALWAYS AS IDENTITY, so an INSERT must insist on its value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_identity: bool,
}

/// How the text of a cell is written in SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spelling {
    /// As it is.
    Number,
    /// In quotes.
    Text,
    /// It is the hexadecimal digits of one of MySQL's binary strings.
    Hex,
}

/// The rows of one table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// In the order of a plain scan, with a cell for each of its [`Column`]s.
    pub rows: Vec<Arc<TextRow>>,
    /// Why these are not all of its rows.
    pub gap: Option<String>,
}

impl Schema {
    /// The statement that puts these rows into a table. `None` if there is no such table, or no row.
    pub fn insert<'r>(
        &self,
        server: Server,
        table: &str,
        rows: impl IntoIterator<Item = &'r TextRow>,
    ) -> Option<String> {
        let columns = self.tables.get(table)?;
        let tuple = |row: &TextRow| {
            let cells =
                columns.iter().zip(row).map(|(it, cell)| it.literal(server, cell.as_deref()));
            format!("({})", cells.collect::<Vec<_>>().join(", "))
        };
        let tuples: Vec<String> = rows.into_iter().map(tuple).collect();
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let insists = columns.iter().any(|column| column.is_identity);
        let overriding = if insists { " OVERRIDING SYSTEM VALUE" } else { "" };
        (!tuples.is_empty()).then(|| {
            let (names, tuples) = (names.join(", "), tuples.join(",\n  "));
            format!("INSERT INTO {table} ({names}){overriding} VALUES\n  {tuples}")
        })
    }
}

impl Column {
    /// SQL that stores this cell in this column.
    pub fn literal(&self, server: Server, cell: Option<&str>) -> String {
        let Some(text) = cell else { return "NULL".to_owned() };
        match self.spelling {
            // Not `NaN`, nor `Infinity`.
            Spelling::Number if text.parse::<f64>().is_ok_and(f64::is_finite) => text.to_owned(),
            Spelling::Hex if text.bytes().all(|it| it.is_ascii_hexdigit()) => format!("x'{text}'"),
            _ => quoted(server, text),
        }
    }
}

/// A string literal, on one line, as a session with default settings reads it.
pub fn quoted(server: Server, text: &str) -> String {
    let text = text.replace('\'', "''");
    if server.is_postgres() && !text.contains(['\n', '\r']) {
        return format!("'{text}'");
    }
    let escaped =
        text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r").replace('\0', r"\0");
    format!("{}'{escaped}'", if server.is_postgres() { "E" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_a_value_whatever_it_holds() {
        let literal = |server, spelling, cell| {
            Column { name: "c".to_owned(), spelling, is_identity: false }.literal(server, cell)
        };
        assert_eq!(literal(Server::Postgres, Spelling::Number, Some("-1.5")), "-1.5");
        assert_eq!(literal(Server::Postgres, Spelling::Number, Some("NaN")), "'NaN'");
        assert_eq!(literal(Server::Postgres, Spelling::Number, Some("1); --")), "'1); --'");
        assert_eq!(literal(Server::Postgres, Spelling::Text, Some(r"a\'b")), r"'a\''b'");
        assert_eq!(literal(Server::Postgres, Spelling::Text, Some("\\\r\n")), r"E'\\\r\n'");
        assert_eq!(literal(Server::Mysql, Spelling::Text, Some(r"a\'b")), r"'a\\''b'");
        assert_eq!(literal(Server::Mysql, Spelling::Hex, Some("00FF")), "x'00FF'");
        assert_eq!(literal(Server::Mysql, Spelling::Hex, None), "NULL");
    }
}
