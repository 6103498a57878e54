//! What to call the things that an engine knows only by number.

use simdb_models::event::{Lock, LockObject, LockReason};
use simdb_models::id::{ClientId, ColumnId, Origin, TableId, TxnId};
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_models::value::{Row, Value};

#[derive(Clone, Copy)]
pub struct Names<'a>(pub &'a Program);

impl<'a> Names<'a> {
    pub fn client(self, id: ClientId) -> &'a str {
        self.0.script.clients.get(id.index()).map_or("the setup", |client| &client.name)
    }

    pub fn txn(self, id: TxnId) -> &'a str {
        self.client(id.client())
    }

    /// "step 3".
    pub fn step(self, origin: Origin) -> String {
        let step = self.0.script.step_at(origin);
        step.map_or("the setup".into(), |step| format!("step {}", step.number()))
    }

    pub fn table(self, id: TableId) -> &'a Table {
        self.0.schema.table(id)
    }

    pub fn value(self, value: &Value) -> String {
        value.to_text(self.0.server).unwrap_or_else(|| "NULL".into())
    }

    /// "10, 20".
    pub fn values(self, values: &[Value]) -> String {
        values.iter().map(|value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    /// An index key: bare if it has one column, and otherwise in brackets.
    pub fn key(self, key: &Row) -> String {
        if key.len() == 1 { self.values(key) } else { format!("[{}]", self.values(key)) }
    }

    /// The columns of the primary key; none if there is no such key.
    pub fn key_columns(self, table: TableId) -> Vec<ColumnId> {
        let keys = self.table(table).primary_key().into_iter().flat_map(|index| &index.keys);
        keys.filter_map(|key| key.expr.as_column()).collect()
    }

    /// "test(id=2)", or all the values where there is no primary key.
    pub fn row(self, id: TableId, row: &Row) -> String {
        let table = self.table(id);
        let keys = self.key_columns(id);
        if keys.is_empty() {
            return self.version(id, row);
        }
        let named = keys.into_iter().map(|column| {
            format!("{}={}", table.column(column).name, self.value(&row[column.index()]))
        });
        format!("{}({})", table.name, named.collect::<Vec<_>>().join(", "))
    }

    /// "test(2, 20)".
    pub fn version(self, table: TableId, row: &Row) -> String {
        format!("{}({})", self.table(table).name, self.values(row))
    }

    /// Two versions of a row by the columns that tell them apart, as "test(id=2) = 20" and "21".
    /// A column is named where the table has more than one that could be meant.
    pub fn contrast(self, id: TableId, one: &Row, other: &Row) -> (String, String) {
        let (columns, keys) = (&self.table(id).columns, self.key_columns(id));
        let differing: Vec<_> = (0..columns.len()).filter(|&at| one[at] != other[at]).collect();
        let is_key = |at: usize| keys.iter().any(|key| key.index() == at);
        let (row, value) = (self.row(id, one), |row: &Row, at: usize| self.value(&row[at]));
        match differing[..] {
            [] => (row, "the same values".into()),
            _ if keys.is_empty() || differing.iter().any(|&at| is_key(at)) => {
                (self.version(id, one), format!("({})", self.values(other)))
            }
            [at] if columns.len() == keys.len() + 1 => {
                (format!("{row} = {}", value(one, at)), value(other, at))
            }
            [at] => (format!("{row}.{} = {}", columns[at].name, value(one, at)), value(other, at)),
            _ => {
                let names: Vec<_> = differing.iter().map(|&at| &columns[at].name[..]).collect();
                let values = |row| differing.iter().map(|&at| value(row, at)).collect::<Vec<_>>();
                let (one, other) = (values(one).join(", "), values(other).join(", "));
                (format!("{row}.({}) = ({one})", names.join(", ")), format!("({other})"))
            }
        }
    }

    /// "X,GAP on the gap (10, 20) of test.PRIMARY".
    pub fn lock(self, lock: &Lock) -> String {
        match &lock.object {
            // PostgreSQL has no lock on a key: an insert waits for whoever wrote the same one.
            LockObject::Record { index, key: Some(key), .. } if self.0.server.is_postgres() => {
                format!("the {} {} of {index}", lock.mode, self.key(key))
            }
            object => format!("{} on {}", lock.mode, self.object(object)),
        }
    }

    pub fn object(self, object: &LockObject) -> String {
        let index_of = |table: &TableId, index| format!("{}.{index}", self.table(*table).name);
        let end = |key: &Option<Row>, open: &str| key.as_ref().map_or(open.into(), |k| self.key(k));
        match object {
            LockObject::Table(table) => format!("the table {}", self.table(*table).name),
            LockObject::Row { table, row } => self.row(*table, row),
            LockObject::Record { table, index, key: Some(key) } => {
                format!("the record {} of {}", self.key(key), index_of(table, index))
            }
            LockObject::Record { table, index, key: None } => {
                format!("the supremum of {}", index_of(table, index))
            }
            LockObject::Gap { table, index, after, before, with_record } => {
                let (from, to) = (end(after, "-∞"), end(before, "+∞"));
                let index = index_of(table, index);
                if *with_record && before.is_some() {
                    format!("the gap and record ({from}, {to}] of {index}")
                } else {
                    format!("the gap ({from}, {to}) of {index}")
                }
            }
            LockObject::Page { table, index: Some(index) } => {
                format!("a page of {}", index_of(table, index))
            }
            LockObject::Page { table, index: None } => {
                format!("a page of {}", self.table(*table).name)
            }
            LockObject::Advisory { key } => format!("the advisory key {key}"),
            LockObject::Transaction(txn) => format!("the transaction of {}", self.txn(*txn)),
        }
    }
}

/// The work for which a lock is taken, to follow "the" or "its".
pub fn purpose(why: LockReason) -> &'static str {
    match why {
        LockReason::Asked => "explicit lock",
        LockReason::Write => "write",
        LockReason::Insert => "insert",
        LockReason::Scan => "search",
        LockReason::SerializableRead => "serializable read",
        LockReason::DuplicateCheck => "duplicate-key check",
        LockReason::ForeignKeyCheck => "foreign-key check",
        LockReason::ForeignKeyAction => "foreign-key action",
        LockReason::AutoIncrement => "AUTO_INCREMENT",
        LockReason::Inherited => "inherited lock",
        LockReason::SafeSnapshot => "safe snapshot",
    }
}
