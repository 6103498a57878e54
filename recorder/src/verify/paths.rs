//! Asks EXPLAIN whether the server reads each table as the model assumed.
//!
//! Paths that differ only in name count as one, and a table that EXPLAIN does not list is taken to be
//! read as assumed.

use serde_json::Value as Json;
use simdb_checker::schedule::Order;
use simdb_checker::trace::verification::PathDifference;
use simdb_engines::{AssumedPath, Engine};
use simdb_models::id::{StepId, TableId};
use simdb_models::profile::Server;
use simdb_models::trace::TextRow;

use crate::padding::without_schema;
use crate::scratch::Scratch;
use crate::{Error, run};

/// A table that the server reads in another way than the model assumes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deviation {
    pub step: StepId,
    pub table: TableId,
    assumed: Path,
    chosen: Path,
}

impl Deviation {
    pub fn relation(&self) -> &str {
        &self.chosen.relation
    }

    /// The index that the server follows, unless it reads the whole table.
    pub fn index(&self) -> Option<&str> {
        self.chosen.essence().1
    }

    pub fn describe(&self, engine: &Engine) -> PathDifference {
        PathDifference {
            step: self.step.number(),
            table: engine.program().schema.table(self.table).name.clone(),
            assumed: self.assumed.describe(),
            chosen: self.chosen.describe(),
        }
    }
}

/// Whether this engine may read the table as the server does.
pub fn takes(engine: &Engine, Deviation { step, chosen, .. }: &Deviation) -> bool {
    let statement = engine.program().step(*step).statement;
    let paths = engine.assumed_paths();
    let own = paths.iter().filter(|path| path.statement == statement);
    own.map(|path| in_explains_words(engine, path))
        .any(|path| path.relation == chosen.relation && path.essence() == chosen.essence())
}

/// One way to read a table, in EXPLAIN's words.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Path {
    /// The table on PostgreSQL, which renames aliases, and the alias on MySQL.
    relation: String,
    method: String,
    index: Option<String>,
}

impl Path {
    /// What decides which entries are visited and locked.
    fn essence(&self) -> (&str, Option<&str>) {
        match (self.method.as_str(), self.index.as_deref()) {
            ("index", Some("PRIMARY")) => ("ALL", None),
            (
                "system" | "const" | "eq_ref" | "ref" | "range" | "unique_subquery"
                | "index_subquery",
                index,
            ) => ("search", index),
            ("Index Only Scan", index) => ("Index Scan", index),
            other => other,
        }
    }

    fn describe(&self) -> String {
        self.index
            .as_ref()
            .map_or(self.method.clone(), |index| format!("{} on {index}", self.method))
    }
}

fn explain(server: Server) -> &'static str {
    if server.is_postgres() { "EXPLAIN (FORMAT JSON) " } else { "EXPLAIN FORMAT=TRADITIONAL " }
}

/// SET, DO and CALL can read tables in subqueries, but EXPLAIN takes none of them. Only PostgreSQL's takes
/// an EXECUTE.
fn can_explain(server: Server, sql: &str) -> bool {
    let verb = sql.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    match verb.to_ascii_lowercase().as_str() {
        "set" | "do" | "call" => false,
        "execute" => server.is_postgres(),
        _ => true,
    }
}

/// Explains `sent`, the SQL of each step, on the tables as they now are.
pub fn deviations(
    scratch: &Scratch,
    engine: &Engine,
    sent: &[Option<String>],
) -> Result<Vec<Deviation>, Error> {
    let program = engine.program();
    compare(engine, |index| {
        let Some(sql) = &sent[index] else { return Ok(None) };
        let (sql, span) =
            (format!("{}{sql}", explain(program.server())), &program.script.steps[index].sql.span);
        Ok(scratch.run_alone(&sql, span)?.ok().and_then(|answer| answer.rows))
    })
}

/// Explains each step at its place in `order`, by one more run for each. InnoDB's planner counts index
/// entries, and some of those that a step met may be gone by the end.
pub fn deviations_in_place(
    scratch: &mut Scratch,
    engine: &Engine,
    order: &[usize],
) -> Result<Vec<Deviation>, Error> {
    let (program, prefix) = (engine.program(), explain(engine.target().server()));
    compare(engine, |index| {
        let mut script = program.script.clone();
        let step = &mut script.steps[index];
        step.captures.clear();
        step.sql.text.insert_str(0, prefix);
        for used in &mut step.sql.variables {
            used.range = used.range.start + prefix.len()..used.range.end + prefix.len();
        }
        let admitted = scratch.admit(&script)?;
        let (mut order, level) = (Order::new(&script, order)?, engine.target().level);
        let recorded =
            run::in_turns(scratch, &admitted, level, |live| Ok(order.take(live.ready())))?;
        let mut steps = recorded.run.trace.steps;
        Ok(steps.swap_remove(index).rows)
    })
}

/// `plan_of` gives EXPLAIN's rows for the step at a position, if the server has any.
pub fn compare(
    engine: &Engine,
    mut plan_of: impl FnMut(usize) -> Result<Option<Vec<TextRow>>, Error>,
) -> Result<Vec<Deviation>, Error> {
    let (program, all_assumed) = (engine.program(), engine.assumed_paths());
    let mut found = Vec::new();
    for (index, step) in program.steps.iter().enumerate() {
        let assumed = all_assumed.iter().filter(|path| path.statement == step.statement);
        let assumed: Vec<_> =
            assumed.map(|path| (path.table, in_explains_words(engine, path))).collect();
        let sql = &program.script.steps[index].sql.text;
        if assumed.is_empty() || !can_explain(program.server(), sql) {
            continue;
        }
        for chosen in chosen_paths(program.server(), &plan_of(index)?.unwrap_or_default()) {
            let mut rivals =
                assumed.iter().filter(|(_, path)| path.relation == chosen.relation).peekable();
            if let Some(&(table, first)) = rivals.peek()
                && rivals.all(|(_, path)| path.essence() != chosen.essence())
            {
                let (step, assumed) = (StepId(index as u16), first.clone());
                found.push(Deviation { step, table: *table, assumed, chosen });
            }
        }
    }
    Ok(found)
}

fn in_explains_words(engine: &Engine, path: &AssumedPath) -> Path {
    let table = without_schema(&engine.program().schema.table(path.table).name);
    let relation = if engine.target().server().is_postgres() { table } else { &path.alias };
    let index = path.index.as_deref().map(|index| without_schema(index).to_owned());
    Path { relation: relation.to_owned(), method: path.method.name().to_owned(), index }
}

fn chosen_paths(server: Server, rows: &[TextRow]) -> Vec<Path> {
    if server.is_postgres() {
        let plan = rows.concat().pop().flatten().and_then(|json| serde_json::from_str(&json).ok());
        return postgres_scans(&plan.unwrap_or(Json::Null)[0]["Plan"]);
    }
    // MySQL has a column for partitions before the method, and MariaDB has none.
    let method = if server == Server::Mysql { 4 } else { 3 };
    let path = |row: &TextRow| {
        let cell = |column: usize| row.get(column).cloned().flatten();
        let is_target = matches!(cell(1).as_deref(), Some("INSERT" | "REPLACE"));
        Some(Path { relation: cell(2)?, method: cell(method)?, index: cell(method + 2) })
            .filter(|_| !is_target)
    };
    rows.iter().filter_map(path).collect()
}

fn postgres_scans(node: &Json) -> Vec<Path> {
    let children = node["Plans"].as_array().into_iter().flatten();
    let own = node["Relation Name"].as_str().zip(node["Node Type"].as_str());
    let own = own.filter(|(_, method)| method.ends_with("Scan")).map(|(relation, method)| Path {
        relation: relation.to_owned(),
        method: method.to_owned(),
        index: first_index(node).filter(|_| method != "Seq Scan").map(str::to_owned),
    });
    own.into_iter().chain(children.flat_map(postgres_scans)).collect()
}

/// A bitmap scan names its indexes in the nodes below it.
fn first_index(node: &Json) -> Option<&str> {
    let children = node["Plans"].as_array().into_iter().flatten();
    let mut inputs = children
        .filter(|child| matches!(child["Parent Relationship"].as_str(), Some("Outer" | "Member")));
    node["Index Name"].as_str().or_else(|| inputs.find_map(first_index))
}
