//! A schema as the proxy needs it: how to read each table, and which tables a statement may write.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use simdb_models::capture::{Column, Definition, Schema};
use simdb_models::profile::Server;
use simdb_scenarios::sent::{plain_words, without_passwords};

/// Everything here goes by single words in lower case, whatever the quotes and schemas round them.
/// Two objects may so be taken for one, which only costs a needless read.
pub struct Catalog {
    server: Server,
    pub schema: Schema,
    /// For each table, the query that reads it, or why there is none.
    pub queries: BTreeMap<Arc<str>, Result<String, String>>,
    tables: HashMap<String, Vec<Arc<str>>>,
    /// The words in the code that runs when this table or view is written, or this routine is called.
    sets_off: HashMap<String, HashSet<String>>,
    routines: HashSet<String>,
}

impl Catalog {
    pub fn new(server: Server) -> Catalog {
        let (schema, queries, tables, sets_off, routines) = Default::default();
        Catalog { server, schema, queries, tables, sets_off, routines }
    }

    /// `name` is as SQL needs it, and `bare` is without its schema.
    pub fn add_table(
        &mut self,
        name: &str,
        bare: &str,
        columns: Vec<Column>,
        query: Result<String, String>,
    ) {
        self.schema.tables.insert(name.to_owned(), columns);
        self.queries.insert(name.into(), query);
        self.tables.entry(key(bare)).or_default().push(name.into());
    }

    pub fn define(&mut self, table: Option<&str>, sql: String, after_rows: bool) {
        let sql = without_passwords(&sql, self.server).unwrap_or(sql);
        self.schema.definitions.push(Definition {
            table: table.map(str::to_owned),
            sql,
            after_rows,
        });
    }

    /// Notes that a write of this table or view can write whatever `code` names.
    pub fn link(&mut self, bare: &str, code: &str) {
        self.sets_off.entry(key(bare)).or_default().extend(plain_words(code));
    }

    pub fn add_routine(&mut self, bare: &str, code: &str) {
        self.routines.insert(key(bare));
        self.link(bare, code);
    }

    /// The tables that a statement with these words may write. `None` if it may write any, because it
    /// gets to a routine with dynamic SQL.
    pub fn written(&self, named: &[String], only_by_routines: bool) -> Option<Vec<Arc<str>>> {
        let mut ahead: Vec<&String> = named
            .iter()
            .filter(|word| !only_by_routines || self.routines.contains(*word))
            .collect();
        let (mut seen, mut written) = (HashSet::new(), Vec::new());
        while let Some(word) = ahead.pop() {
            let (tables, code) = (self.tables.get(word), self.sets_off.get(word));
            if tables.is_none() && code.is_none() || !seen.insert(word) {
                continue;
            }
            if self.routines.contains(word) && code.is_some_and(|code| code.contains("execute")) {
                return None;
            }
            written.extend(tables.into_iter().flatten().cloned());
            ahead.extend(code.into_iter().flatten());
        }
        Some(written)
    }
}

fn key(name: &str) -> String {
    plain_words(name).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_followed_through_triggers_and_routines() {
        let mut catalog = Catalog::new(Server::Postgres);
        for table in ["orders", "audit", "other"] {
            catalog.add_table(table, table, Vec::new(), Ok(String::new()));
        }
        catalog.link("orders", "CREATE TRIGGER t AFTER INSERT ON orders EXECUTE FUNCTION note()");
        catalog.add_routine("note", "INSERT INTO Audit VALUES (1)");
        catalog.add_routine("any", "EXECUTE query");
        let written = |sql: &str, only_by_routines| {
            let mut tables =
                catalog.written(&Vec::from_iter(plain_words(sql)), only_by_routines)?;
            tables.sort();
            Some(tables.join(" "))
        };
        assert_eq!(written("DELETE FROM orders", false).unwrap(), "audit orders");
        assert_eq!(written("SELECT note() FROM orders", true).unwrap(), "audit");
        assert_eq!(written("SELECT any()", true), None);
    }
}
