//! Reads a database on a connection of the proxy's own.
//!
//! A read on the application's connection would open its read view early, and clear its warnings and its
//! ROW_COUNT(). At READ UNCOMMITTED another connection sees its uncommitted rows just as well, and a plain
//! read locks no row.

use std::collections::BTreeMap;
use std::sync::Mutex;

use simdb_models::capture::{Column, Spelling};
use simdb_models::profile::Server;
use simdb_models::trace::TextRow;

use super::packet::text_row;
use crate::capture::catalog::Catalog;
use crate::capture::view::locked;
use crate::capture::watcher::{RowReader, Rows};
use crate::wire::{Address, Failure, MysqlClient, connect_to_mysql};

/// MySQL's shortest wait for a table's lock is a second.
const SETTINGS: &str = "SET NAMES utf8mb4; SET autocommit = 1, lock_wait_timeout = 1, sql_mode = '', \
    sql_select_limit = 18446744073709551615, sql_quote_show_create = 1, time_zone = '+00:00'";

const TABLES: &str = "SELECT table_name, table_type FROM information_schema.tables \
    WHERE table_schema = DATABASE() AND table_type <> 'TEMPORARY' ORDER BY 1";

const COLUMNS: &str = "SELECT table_name, column_name, data_type FROM information_schema.columns \
    WHERE table_schema = DATABASE() AND coalesce(generation_expression, '') = '' ORDER BY ordinal_position";

const ROUTINES: &str = "SELECT routine_name, routine_type FROM information_schema.routines \
    WHERE routine_schema = DATABASE() ORDER BY 1";

const TRIGGERS: &str = "SELECT event_object_table, trigger_name, action_timing, event_manipulation, action_statement \
    FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY 1, action_order, 2";

const NUMBERS: &str = "tinyint smallint mediumint int bigint decimal float double year";
const BYTES: &str = "binary varbinary tinyblob blob mediumblob longblob vector geometry point linestring \
    polygon multipoint multilinestring multipolygon geometrycollection geomcollection";

/// The one connection that reads for all of the application's. It is opened when it is first needed.
#[derive(Default)]
pub struct Observer(Mutex<Option<MysqlClient>>);

impl Observer {
    /// The rows of each statement that has any.
    pub fn run(&self, address: &Address, sql: &str) -> Result<Vec<Rows>, Failure> {
        let mut slot = locked(&self.0);
        let attempt = |client: &mut MysqlClient| {
            client.stream(sql, |rows: &mut Rows, row| rows.push(row, usize::MAX))
        };
        match slot.as_mut().map(attempt) {
            // The server may have closed it while it was idle.
            None | Some(Err(Failure::Lost(_))) => {
                *slot = None;
                let mut client = connect_to_mysql(address, &address.endpoint)?;
                client.stream(SETTINGS, |_: &mut (), _| {})?;
                attempt(slot.insert(client))
            }
            Some(results) => results,
        }
    }

    /// The same as text, with nothing for NULL.
    pub fn texts(&self, address: &Address, sql: &str) -> Result<Vec<Vec<Vec<String>>>, Failure> {
        let strings = |row: &Vec<u8>| {
            text_row(row).into_iter().flatten().map(Option::unwrap_or_default).collect()
        };
        let whole = |mut rows: Rows| match rows.cut(usize::MAX) {
            Some(gap) => Err(Failure::Lost(format!("the schema is too large: {gap}"))),
            None => Ok(rows.kept.iter().map(strings).collect()),
        };
        self.run(address, sql)?.into_iter().map(whole).collect()
    }
}

pub struct OtherConnection<'o> {
    pub observer: &'o Observer,
    pub address: &'o Address,
    pub database: String,
}

impl OtherConnection<'_> {
    fn texts(&self, statements: &[impl AsRef<str>]) -> Result<Vec<Vec<Vec<String>>>, String> {
        let statements: String = statements.iter().flat_map(|sql| ["; ", sql.as_ref()]).collect();
        let sql = format!("USE {}{statements}", quoted(&self.database));
        self.observer.texts(self.address, &sql).map_err(|why| why.to_string())
    }

    /// The text in this column of each SHOW CREATE.
    fn shown(&self, objects: &[(&str, &str)], column: usize) -> Result<Vec<String>, String> {
        let show = |(kind, name): &(&str, &str)| format!("SHOW CREATE {kind} {}", quoted(name));
        let results = self.texts(&Vec::from_iter(objects.iter().map(show)))?;
        Ok(results
            .iter()
            .map(|rows| rows.concat().get(column).cloned().unwrap_or_default())
            .collect())
    }

    fn add_table(&self, catalog: &mut Catalog, bare: &str, sql: &str, types: &[(&str, &str)]) {
        let column = |&(name, ty): &(&str, &str)| {
            let (name, is_in) =
                (quoted(name), |list: &str| list.split_whitespace().any(|it| it == ty));
            let (read, spelling) = match ty {
                "bit" => (format!("{name} + 0"), Spelling::Number),
                _ if is_in(NUMBERS) => (name.clone(), Spelling::Number),
                _ if is_in(BYTES) => (format!("HEX({name})"), Spelling::Hex),
                _ => (name.clone(), Spelling::Text),
            };
            (read, Column { name, spelling, is_identity: false })
        };
        let ((reads, columns), name): ((Vec<_>, Vec<_>), _) =
            (types.iter().map(column).unzip(), quoted(bare));
        let query = format!("SELECT {} FROM {}.{name}", reads.join(", "), quoted(&self.database));
        catalog.add_table(&name, bare, columns, Ok(query));
        for (parent, actions) in
            sql.lines().filter_map(|line| line.split_once(" REFERENCES ")?.1.split_once(" ("))
        {
            if actions.contains("CASCADE") || actions.contains(" SET ") {
                catalog.link(parent, bare);
            }
        }
        catalog.define(Some(&name), without_counter(sql), false);
    }
}

impl RowReader for OtherConnection<'_> {
    fn query(&mut self, queries: &[String], has_written: bool) -> Result<Vec<Rows>, String> {
        let level = if has_written { "UNCOMMITTED" } else { "COMMITTED" };
        let sql =
            format!("SET SESSION TRANSACTION ISOLATION LEVEL READ {level}; {}", queries.join("; "));
        self.observer.run(self.address, &sql).map_err(|why| why.to_string())
    }

    fn catalog(&mut self) -> Result<Catalog, String> {
        let lists = self.texts(&[TABLES, COLUMNS, ROUTINES, TRIGGERS])?;
        let [relations, columns, routines, triggers] = &lists[..] else {
            return Err("the server left out a result".into());
        };
        let mut types = BTreeMap::<&str, Vec<_>>::new();
        for [table, name, ty] in columns.iter().filter_map(|row| row.first_chunk()) {
            types.entry(table).or_default().push((name.as_str(), ty.as_str()));
        }
        let mut catalog = Catalog::new(Server::Mysql);
        catalog.define(None, "SET foreign_key_checks = 0".to_owned(), false);
        let (views, tables): (Vec<_>, Vec<_>) =
            objects(relations).partition(|(kind, _)| *kind == "VIEW");
        let tables: Vec<_> = tables.into_iter().map(|(_, name)| ("TABLE", name)).collect();
        for ((_, name), sql) in tables.iter().zip(self.shown(&tables, 1)?) {
            self.add_table(&mut catalog, name, &sql, types.get(name).map_or(&[], Vec::as_slice));
        }
        let routines: Vec<_> = objects(routines).collect();
        for ((_, name), sql) in routines.iter().zip(self.shown(&routines, 2)?) {
            // The user may run it and not read it. It could then write anything.
            catalog.add_routine(name, if sql.is_empty() { "EXECUTE" } else { &sql });
            if !sql.is_empty() {
                catalog.define(None, sql, false);
            }
        }
        for view in views {
            // That takes a privilege of its own.
            let Some(sql) = self.shown(&[view], 1).unwrap_or_default().pop() else { continue };
            catalog.link(view.1, &sql);
            catalog.define(None, sql, false);
        }
        for [table, name, timing, event, body] in
            triggers.iter().filter_map(|row| row.first_chunk())
        {
            catalog.link(table, body);
            let (table, name) = (quoted(table), quoted(name));
            let sql =
                format!("CREATE TRIGGER {name} {timing} {event} ON {table} FOR EACH ROW {body}");
            catalog.define(Some(&table), sql, true);
        }
        catalog.define(None, "SET foreign_key_checks = 1".to_owned(), true);
        Ok(catalog)
    }

    fn decode(&self, row: &[u8]) -> TextRow {
        text_row(row).unwrap_or_default()
    }
}

/// The kind and the name in each row.
fn objects(rows: &[Vec<String>]) -> impl Iterator<Item = (&str, &str)> {
    rows.iter()
        .filter_map(|row| row.first_chunk())
        .map(|[name, kind]| (kind.as_str(), name.as_str()))
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The counter's value belongs to the moment at which the schema was read, and not to the schema.
fn without_counter(table: &str) -> String {
    let Some((columns, options)) = table.rsplit_once("\n) ") else { return table.to_owned() };
    let options = options.split(' ').filter(|option| !option.starts_with("AUTO_INCREMENT="));
    format!("{columns}\n) {}", Vec::from_iter(options).join(" "))
}
