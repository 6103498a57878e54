//! The names that the servers give to indexes and constraints that were declared without one.
//! Error messages, index hints and `ON CONFLICT ON CONSTRAINT` all use them.

use simdb_models::profile::Server;

use super::Definitions;
use super::definition::{IndexDefinition, KeyPart, TableDefinition, same};
use crate::syntax::POSTGRES_NAME_BYTES;

/// `table_columns_label`, with a number after the label if that name is taken. The longer of the
/// first two parts is cut until the whole fits. Source: PostgreSQL, `ChooseRelationName`.
pub(super) fn postgres_name(
    table: &str,
    columns: &[&str],
    label: &str,
    is_taken: impl Fn(&str) -> bool,
) -> String {
    let (table, columns) = (table.rsplit('.').next().unwrap_or(table), columns.join("_"));
    first_free(is_taken, |attempt| {
        let label = if attempt == 0 { label.to_owned() } else { format!("{label}{attempt}") };
        let room = POSTGRES_NAME_BYTES - label.len() - 1 - usize::from(!columns.is_empty());
        let of_columns = columns.len().min((room / 2).max(room.saturating_sub(table.len())));
        let parts = [(table, room - of_columns), (&columns, of_columns), (&label, label.len())];
        let parts = parts.map(|(part, length)| &part[..part.floor_char_boundary(length)]);
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
    })
}

fn first_free(is_taken: impl Fn(&str) -> bool, candidate: impl Fn(usize) -> String) -> String {
    (0..).map(candidate).find(|name| !is_taken(name)).unwrap_or_default()
}

impl Definitions {
    /// On PostgreSQL, names are unique in a schema. These are the ones that a default name in this table could
    /// run into: those in a table that was renamed, or whose name is this one's with more words or fewer.
    pub(super) fn names_near(&self, table: &str) -> Vec<String> {
        if !self.server.is_postgres() {
            return Vec::new();
        }
        let stem = format!("{table}_");
        let longer = self.tables.range(stem.clone()..).map(|(name, _)| name.as_str());
        let longer = longer.take_while(|name| name.starts_with(&stem));
        let shorter = table.match_indices('_').map(|(end, _)| &table[..end]);
        let near = longer.chain(shorter).chain(self.renamed_tables.iter().map(String::as_str));
        let near = near.filter(|name| *name != table && schema_of(name) == schema_of(table));
        near.filter_map(|name| self.tables.get(name))
            .flat_map(|other| other.names())
            .cloned()
            .collect()
    }
}

fn schema_of(table: &str) -> Option<&str> {
    table.rsplit_once('.').map(|(schema, _)| schema)
}

impl TableDefinition {
    /// Names whatever has no name yet. `nearby` has the names that are taken outside this table.
    pub fn fill_in_names(&mut self, nearby: &[String]) {
        for at in 0..self.indexes.len() {
            if self.indexes[at].name.is_empty()
                || self.indexes[at].primary && !self.server.is_postgres()
            {
                self.indexes[at].name = self.index_name(&self.indexes[at], nearby);
            }
        }
        for at in 0..self.checks.len() {
            if self.checks[at].name.is_empty() {
                self.checks[at].name = self.check_name(at, nearby);
            }
        }
        for at in 0..self.foreign_keys.len() {
            if self.foreign_keys[at].name.is_empty() {
                let columns: Vec<&str> =
                    self.foreign_keys[at].columns.iter().map(String::as_str).collect();
                self.foreign_keys[at].name = match self.server {
                    Server::Postgres => self.postgres_name(&columns, "fkey", nearby),
                    _ => self.numbered(&format!("{}_ibfk_", self.name)),
                };
            }
        }
    }

    fn postgres_name(&self, columns: &[&str], label: &str, nearby: &[String]) -> String {
        postgres_name(&self.name, columns, label, |name| {
            self.names().chain(nearby).any(|known| known == name)
        })
    }

    /// The stem and a number, which is one more than the highest that follows this stem so far.
    fn numbered(&self, stem: &str) -> String {
        let numbers = self.names().filter_map(|name| name.strip_prefix(stem)?.parse::<u32>().ok());
        format!("{stem}{}", u64::from(numbers.max().unwrap_or(0)) + 1)
    }

    fn index_name(&self, index: &IndexDefinition, nearby: &[String]) -> String {
        let parts = index.keys.iter().map(|key| match &key.part {
            KeyPart::Column(name) => name.clone(),
            KeyPart::Expression(_) if !self.server.is_postgres() => "functional_index".to_owned(),
            KeyPart::Expression(expression) => {
                let mut cursor = expression.cursor();
                let function =
                    cursor.name().ok().filter(|_| cursor.bracket().is_ok() && cursor.is_empty());
                function.unwrap_or_else(|| "expr".to_owned())
            }
        });
        let parts: Vec<String> = parts.chain(index.include.iter().cloned()).collect();
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        match self.server {
            Server::Postgres if index.primary => self.postgres_name(&[], "pkey", nearby),
            Server::Postgres if !index.exclusion.is_empty() => {
                self.postgres_name(&parts, "excl", nearby)
            }
            Server::Postgres => {
                self.postgres_name(&parts, if index.is_constraint { "key" } else { "idx" }, nearby)
            }
            _ if index.primary => "PRIMARY".to_owned(),
            // Source: MySQL, `make_unique_key_name`.
            _ => first_free(
                |name| self.indexes.iter().any(|known| same(&known.name, name, self.server)),
                |attempt| {
                    if attempt == 0 {
                        parts[0].to_owned()
                    } else {
                        format!("{}_{}", parts[0], attempt + 1)
                    }
                },
            ),
        }
    }

    fn check_name(&self, at: usize, nearby: &[String]) -> String {
        let condition = &self.checks[at].condition;
        let columns = self.columns.iter().map(|column| column.name.as_str());
        let columns: Vec<&str> = columns.filter(|name| condition.mentions(name)).collect();
        match self.server {
            Server::Postgres => {
                self.postgres_name(if columns.len() == 1 { &columns } else { &[] }, "check", nearby)
            }
            Server::Mysql => self.numbered(&format!("{}_chk_", self.name)),
            Server::Mariadb => self.numbered("CONSTRAINT_"),
        }
    }
}
