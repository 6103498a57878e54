//! The errors that the servers give for DDL which does not fit the catalog.
//!
//! In a step they are results like any other: the table may be there on one schedule and not on the next.

use simdb_models::error::SqlError;
use simdb_models::profile::Server;

/// The codes of PostgreSQL, MySQL and MariaDB, and the words of PostgreSQL and of the other two. `{0}` and
/// `{1}` stand for names. A server that does not make the check has no code.
pub(super) struct Mistake([&'static str; 3], &'static str, &'static str);

impl Mistake {
    pub fn error(&self, server: Server, names: &[&str]) -> SqlError {
        let Mistake([postgres, mysql, mariadb], own_words, other_words) = *self;
        let (code, template) = match server {
            Server::Postgres => (postgres, own_words),
            Server::Mysql => (mysql, other_words),
            Server::Mariadb => (mariadb, other_words),
        };
        let mut message = String::new();
        for (at, part) in template.split(['{', '}']).enumerate() {
            let name =
                part.parse().ok().filter(|_| at % 2 == 1).and_then(|at: usize| names.get(at));
            message += name.unwrap_or(&part);
        }
        SqlError::new(code, message)
    }
}

macro_rules! mistakes {
    ($($name:ident $codes:tt $postgres:literal $others:literal;)*) => {
        $(pub(super) const $name: Mistake = Mistake($codes, $postgres, $others);)*
    };
}

#[rustfmt::skip]
mistakes! {
    TABLE_EXISTS ["42P07", "1050", "1050"]
        "relation \"{0}\" already exists" "Table '{0}' already exists";
    NO_TABLE ["42P01", "1146", "1146"]
        "relation \"{0}\" does not exist" "Table '{0}' doesn't exist";
    NO_TABLE_TO_DROP ["42P01", "1051", "1051"]
        "table \"{0}\" does not exist" "Unknown table '{0}'";
    NO_PARENT ["42P01", "1824", "1005"]
        "relation \"{0}\" does not exist" "Failed to open the referenced table '{0}'";
    TABLE_IN_USE ["2BP01", "3730", "1451"]
        "cannot drop table {0} because other objects depend on it"
        "Cannot drop table '{0}' referenced by a foreign key constraint";
    TRUNCATE_OF_PARENT ["0A000", "1701", "1701"]
        "cannot truncate a table referenced in a foreign key constraint"
        "Cannot truncate a table referenced in a foreign key constraint";
    COLUMN_EXISTS ["42701", "1060", "1060"]
        "column \"{0}\" of relation \"{1}\" already exists" "Duplicate column name '{0}'";
    NO_COLUMN ["42703", "1054", "1054"]
        "column \"{0}\" of relation \"{1}\" does not exist" "Unknown column '{0}' in '{1}'";
    NO_COLUMN_TO_DROP ["42703", "1091", "1091"]
        "column \"{0}\" of relation \"{1}\" does not exist"
        "Can't DROP '{0}'; check that column/key exists";
    NO_KEY_COLUMN ["42703", "1072", "1072"]
        "column \"{0}\" does not exist" "Key column '{0}' doesn't exist in table";
    NO_PARENT_COLUMN ["42703", "3734", "1005"]
        "column \"{0}\" referenced in foreign key constraint does not exist"
        "Failed to add the foreign key constraint. Missing column '{0}' in the referenced table";
    COLUMN_IN_USE ["2BP01", "1828", "1553"]
        "cannot drop column {0} of table {1} because other objects depend on it"
        "Cannot drop column '{0}': needed in a foreign key constraint";
    KEY_MAY_BE_NULL ["42P16", "1171", "1171"]
        "column \"{0}\" is in a primary key" "All parts of a PRIMARY KEY must be NOT NULL";
    TWO_PRIMARY_KEYS ["42P16", "1068", "1068"]
        "multiple primary keys for table \"{0}\" are not allowed" "Multiple primary key defined";
    INDEX_EXISTS ["42P07", "1061", "1061"]
        "relation \"{0}\" already exists" "Duplicate key name '{0}'";
    NO_INDEX ["42704", "1091", "1091"]
        "index \"{0}\" does not exist" "Can't DROP '{0}'; check that column/key exists";
    NO_INDEX_TO_RENAME ["42P01", "1176", "1176"]
        "relation \"{0}\" does not exist" "Key '{0}' doesn't exist in table '{1}'";
    INDEX_IN_USE ["2BP01", "1553", "1553"]
        "cannot drop {0} because other objects depend on it"
        "Cannot drop index '{0}': needed in a foreign key constraint";
    CHECK_EXISTS ["42710", "3822", "1826"]
        "constraint \"{0}\" for relation \"{1}\" already exists"
        "Duplicate check constraint name '{0}'.";
    FOREIGN_KEY_EXISTS ["42710", "1826", "1005"]
        "constraint \"{0}\" for relation \"{1}\" already exists"
        "Duplicate foreign key constraint name '{0}'";
    NO_CONSTRAINT ["42704", "3940", "1091"]
        "constraint \"{0}\" of relation \"{1}\" does not exist" "Constraint '{0}' does not exist.";
    NO_CHECK ["", "3821", "1091"] "" "Check constraint '{0}' is not found in the table.";
    TRIGGER_EXISTS ["42710", "1359", "1359"]
        "trigger \"{0}\" for relation \"{1}\" already exists" "Trigger already exists";
    NO_TRIGGER ["42704", "1360", "1360"]
        "trigger \"{0}\" for table \"{1}\" does not exist" "Trigger does not exist";
    ROUTINE_EXISTS ["42723", "1304", "1304"]
        "function \"{0}\" already exists with same argument types" "{0} already exists";
    NO_ROUTINE ["42883", "1305", "1305"] "function {0} does not exist" "{0} does not exist";
    ROUTINE_IN_USE ["2BP01", "", ""] "cannot drop function {0} because other objects depend on it" "";
    TYPE_EXISTS ["42710", "", ""] "type \"{0}\" already exists" "";
    NOT_POPULATED ["0A000", "", ""]
        "CONCURRENTLY cannot be used when the materialized view is not populated" "";
    NO_UNIQUE_INDEX ["55000", "", ""] "cannot refresh materialized view \"public.{0}\" concurrently" "";
}
