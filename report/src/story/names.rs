//! What to call the things that an engine knows only by number.

use std::collections::HashMap;

use simdb_checker::schedule::Run;
use simdb_models::event::{Event, EventKind};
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
        value.to_text(self.0.server()).unwrap_or_else(|| "NULL".into())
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
}

/// The most characters of a routine's statement that a sentence quotes.
const QUOTED: usize = 60;

/// Where each statement that a routine ran is written. A run knows it only by its number.
#[derive(Default)]
pub struct Insides(HashMap<Origin, Inside>);

pub struct Inside {
    /// Such as "trigger `tally`".
    pub routine: String,
    pub line: usize,
    /// The start of the statement, on one line.
    pub sql: String,
}

impl Insides {
    pub fn of_run(run: &Run) -> Insides {
        let (program, mut insides) = (run.simulation().program(), Insides::default());
        if program.catalogs().any(|catalog| !catalog.routines.is_empty()) {
            run.frames().iter().for_each(|frame| insides.note(program, &frame.events));
        }
        insides
    }

    pub fn note(&mut self, program: &Program, events: &[Event]) {
        for Event { origin, kind } in events {
            let EventKind::Inside { statement, catalog } = kind else { continue };
            let program = program.in_catalog(*catalog);
            let bound = &program.statements[statement.index()];
            let Some(within) = bound.within else { continue };
            let mut sql = bound.span.text().split_whitespace().collect::<Vec<_>>().join(" ");
            if let Some((end, _)) = sql.char_indices().nth(QUOTED) {
                sql.replace_range(end.., "…");
            }
            let (routine, (line, _)) =
                (program.routine(within.routine).title.clone(), bound.span.line_and_column());
            self.0.insert(*origin, Inside { routine, line, sql });
        }
    }

    /// `None` for a statement that a client sent.
    pub fn of(&self, origin: Origin) -> Option<&Inside> {
        self.0.get(&origin)
    }
}
