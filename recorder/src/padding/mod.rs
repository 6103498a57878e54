//! Makes a scenario's tables large, without changing what its statements match.
//!
//! A large table gets other plans, full pages, and a real record where a small one has only its end.
//! The added rows must not show in any result, so each column's values lie to one side of all that the
//! scenario writes:
//! ```text
//! the scenario's   10  20  30
//! the padding                    1000000  1000001  1000002 …     or as far below
//! ```
//! A table is padded if some choice of sides passes its CHECKs, and keeps the rows out of every step's
//! reach. One that a step reads whole stays as it is.

mod fill;
mod reach;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::TableId;
use simdb_models::profile::Server;
use simdb_models::program::Program;

use fill::Fill;

/// The most rows that can be added to a table, each with a text of its own.
pub const MAX_PADDING: u32 = 400_000;
const ROWS_PER_INSERT: u32 = 5000;
/// The most choices of sides that are tried for one table.
const MAX_CHOICES: usize = 256;

/// The rows to add. The default adds none.
#[derive(Clone, Debug, Default)]
pub struct Padding {
    rows: u32,
    /// Parents come before their children.
    tables: Vec<PaddedTable>,
}

#[derive(Clone, Debug)]
struct PaddedTable {
    id: TableId,
    server: Server,
    /// In quotes.
    name: String,
    /// By `ColumnId`, with each name in quotes.
    columns: Vec<(String, Fill)>,
}

impl Padding {
    /// Pads each table that can be, and fails if none can.
    pub fn of(program: &Program, rows: u32) -> Result<Padding, Diagnostic> {
        let mut padding = Padding { rows: rows.clamp(1, MAX_PADDING), tables: Vec::new() };
        for id in program.schema.table_ids() {
            let table = padding.choose(program, id);
            padding.tables.extend(table);
        }
        if padding.tables.is_empty() {
            return Err(Diagnostic::new("no table can be padded with rows that no step matches"));
        }
        Ok(padding)
    }

    /// What adds the rows to the tables of the `scratch` schema, and analyzes them.
    pub fn statements(&self, scratch: &str) -> impl Iterator<Item = String> {
        self.tables.iter().flat_map(move |table| {
            let name = format!("{scratch}.{}", table.name);
            let (overriding, analyze) = match table.server {
                Server::Postgres => ("OVERRIDING SYSTEM VALUE ", format!("ANALYZE {name}")),
                _ => ("", format!("ANALYZE TABLE {name}")),
            };
            let columns: Vec<_> = table.columns.iter().map(|(name, _)| name.as_str()).collect();
            let insert = move |first: u32| {
                let rows =
                    (first..self.rows.min(first + ROWS_PER_INSERT)).map(|row| table.row(row));
                let (columns, rows) = (columns.join(", "), rows.collect::<Vec<_>>().join(","));
                format!("INSERT INTO {name} ({columns}) {overriding}VALUES {rows}")
            };
            (0..self.rows).step_by(ROWS_PER_INSERT as usize).map(insert).chain([analyze])
        })
    }

    /// The query, with a WITH query of the scenario's own rows in place of each padded table.
    pub fn hidden_from(&self, query: &str, scratch: &str) -> String {
        if self.tables.is_empty() {
            return query.to_owned();
        }
        let own_rows = |table: &PaddedTable| {
            let (column, fill) = table.columns.iter().find(|(_, fill)| fill.is_distinct())?;
            let (name, [low, high]) = (&table.name, fill.bounds(self.rows));
            let test = format!("({column} BETWEEN {low} AND {high}) IS NOT TRUE");
            Some(format!("{name} AS (SELECT * FROM {scratch}.{name} WHERE {test})"))
        };
        let tables = self.tables.iter().filter_map(own_rows).collect::<Vec<_>>().join(", ");
        let query = query.replace(&format!("{scratch}."), "");
        match query.trim_start().get(..4).is_some_and(|word| word.eq_ignore_ascii_case("with")) {
            true => format!("WITH {tables} SELECT * FROM ({query}) AS unpadded"),
            false => format!("WITH {tables} {query}"),
        }
    }

    fn choose(&self, program: &Program, id: TableId) -> Option<PaddedTable> {
        let (table, server) = (program.schema.table(id), program.server());
        let tests = reach::Tests::on(program, id, self.rows);
        let options: Vec<_> =
            (0..table.columns.len()).map(|at| self.options(program, id, at, &tests)).collect();
        let count = options.iter().fold(1, |count: usize, own| count.saturating_mul(own.len()));
        let choice = |mut number: usize| {
            let pick = |own: &Vec<Fill>| {
                let fill = own[number % own.len()].clone();
                number /= own.len();
                fill
            };
            options.iter().map(pick).collect::<Vec<_>>()
        };
        let mut choices = (0..count.min(MAX_CHOICES)).map(choice);
        let fills =
            choices.find(|fills| fills.iter().any(Fill::is_distinct) && tests.pass(fills))?;
        let columns = table.columns.iter().map(|column| quoted(server, &column.name)).zip(fills);
        Some(PaddedTable {
            id,
            server,
            name: quoted(server, without_schema(&table.name)),
            columns: columns.collect(),
        })
    }

    /// What one column may be filled with, the best first.
    fn options(
        &self,
        program: &Program,
        id: TableId,
        at: usize,
        tests: &reach::Tests,
    ) -> Vec<Fill> {
        let table = program.schema.table(id);
        let column = &table.columns[at];
        let parent = table.foreign_keys.iter().find_map(|key| {
            let position = key.columns.iter().position(|own| own.index() == at)?;
            Some((key.parent, key.parent_columns[position]))
        });
        let mut options = match parent {
            Some((parent, key)) => {
                let padded = self.tables.iter().filter(|table| table.id == parent);
                padded.map(|table| table.columns[key.index()].1.clone()).collect()
            }
            None => Fill::on_each_side(column, self.rows),
        };
        options.retain(|fill| tests.lies_aside(fill, &column.ty));
        options.extend((!column.not_null && !column.auto_increment).then_some(Fill::Null));
        if !tests.look_at(at) {
            options.truncate(1);
        }
        options
    }
}

impl PaddedTable {
    fn row(&self, row: u32) -> String {
        let cells: Vec<_> = self.columns.iter().map(|(_, fill)| fill.sql(row)).collect();
        format!("({})", cells.join(","))
    }
}

/// A model's name for a table, as the scratch schema has it.
pub fn without_schema(table: &str) -> &str {
    table.split_once('.').map_or(table, |(_, name)| name)
}

pub fn quoted(server: Server, name: &str) -> String {
    let quote = if server.is_postgres() { "\"" } else { "`" };
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

#[cfg(test)]
mod tests {
    use simdb_models::profile::Profile;

    use super::*;

    const TABLES: &str = "CREATE TABLE p (id int PRIMARY KEY, n int NOT NULL CHECK (n >= 0));
        CREATE TABLE c (id int PRIMARY KEY, p_id int NOT NULL, FOREIGN KEY (p_id) REFERENCES p (id));";

    /// The first row that is added to each table.
    fn first_rows(setup: &str, steps: &str) -> Vec<String> {
        let text = format!("{setup}\n---\n{steps}");
        let script = simdb_scenarios::file::parse("test", &text, Server::Mysql).unwrap().remove(0);
        let program = simdb_sql::bind(&script, Profile::newest(Server::Mysql)).unwrap();
        let tables = Padding::of(&program, 20_000).unwrap_or_default().tables;
        tables
            .iter()
            .map(|table| format!("{} {}", table.name, table.row(0)).replace(['`', '\''], ""))
            .collect()
    }

    #[test]
    fn each_column_lies_on_the_side_that_no_step_matches() {
        let steps = "a: SELECT * FROM p WHERE id > 5\na: DELETE FROM c WHERE id < 5";
        assert_eq!(first_rows(TABLES, steps), ["p (-1019999,1000000)", "c (1000000,-1019999)"]);
    }

    #[test]
    fn a_table_whose_padding_a_step_would_see_stays_small() {
        let joined = "a: SELECT * FROM p JOIN c ON c.p_id = p.id";
        assert_eq!(first_rows(TABLES, &format!("{joined} WHERE c.id = 1")).len(), 2);
        assert_eq!(first_rows(TABLES, joined), [""; 0]);
        assert_eq!(first_rows(TABLES, "a: SELECT * FROM p WHERE n > 5"), [""; 0]);
        assert_eq!(
            first_rows(TABLES, "a: SELECT * FROM p WHERE id % 2 = 1 OR id % 2 = -1"),
            [""; 0]
        );
        assert_eq!(first_rows(TABLES, "a: DELETE FROM c"), ["p (1000000,1000000)"]);
    }

    #[test]
    fn padding_moves_no_counter_and_passes_no_value_of_the_file() {
        let table =
            "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int NOT NULL, s varchar(6));";
        let rows = first_rows(table, "a: INSERT INTO t (n) VALUES (5000000)");
        assert_eq!(rows, ["t (-1019999,-1019999,zzaaaa)"]);
    }
}
