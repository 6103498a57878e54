//! Asks EXPLAIN whether the server reads each table as the model assumed.
//!
//! Another path excuses a disagreement, so this errs towards finding none: paths that differ only
//! in name count as one, and a table that EXPLAIN does not list is taken to be read as assumed.

use serde_json::Value as Json;
use simdb_checker::trace::verification::PathDifference;
use simdb_engines::{AssumedPath, Engine};
use simdb_models::profile::Server;
use simdb_models::trace::TextRow;

use crate::scratch::Scratch;
use crate::{Error, Recorder};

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

/// Explains `sent`, the SQL of each step, on the tables as they now are.
pub fn differences(
    scratch: &Scratch,
    engine: &Engine,
    sent: &[Option<String>],
) -> Result<Vec<PathDifference>, Error> {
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
pub fn differences_in_place(
    recorder: &mut Recorder,
    engine: &Engine,
    order: &[usize],
) -> Result<Vec<PathDifference>, Error> {
    let (program, prefix) = (engine.program(), explain(engine.target().server()));
    compare(engine, |index| {
        let mut script = program.script.clone();
        let step = &mut script.steps[index];
        step.captures.clear();
        step.sql.text.insert_str(0, prefix);
        for used in &mut step.sql.variables {
            used.range = used.range.start + prefix.len()..used.range.end + prefix.len();
        }
        Ok(recorder
            .record(&script, engine.target().level, order)?
            .trace
            .steps
            .swap_remove(index)
            .rows)
    })
}

/// `plan_of` gives EXPLAIN's rows for the step at a position, if the server has any.
fn compare(
    engine: &Engine,
    mut plan_of: impl FnMut(usize) -> Result<Option<Vec<TextRow>>, Error>,
) -> Result<Vec<PathDifference>, Error> {
    let (program, all_assumed) = (engine.program(), engine.assumed_paths());
    let mut found = Vec::new();
    for (index, step) in program.steps.iter().enumerate() {
        let assumed = all_assumed.iter().filter(|path| path.statement == step.statement);
        let assumed: Vec<_> = assumed.map(|path| in_explains_words(engine, path)).collect();
        if assumed.is_empty() {
            continue;
        }
        for chosen in chosen_paths(program.server(), &plan_of(index)?.unwrap_or_default()) {
            let mut rivals =
                assumed.iter().filter(|(_, path)| path.relation == chosen.relation).peekable();
            if let Some(&(table, first)) = rivals.peek()
                && rivals.all(|(_, path)| path.essence() != chosen.essence())
            {
                found.push(PathDifference {
                    step: index + 1,
                    table: (*table).to_owned(),
                    assumed: first.describe(),
                    chosen: chosen.describe(),
                });
            }
        }
    }
    Ok(found)
}

fn in_explains_words<'e>(engine: &'e Engine, path: &AssumedPath) -> (&'e str, Path) {
    let table = &engine.program().schema.table(path.table).name;
    let relation = if engine.target().server().is_postgres() { table } else { &path.alias };
    (
        table,
        Path {
            relation: relation.clone(),
            method: path.method.name().to_owned(),
            index: path.index.clone(),
        },
    )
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
