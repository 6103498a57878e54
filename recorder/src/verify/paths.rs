//! Asks EXPLAIN whether the server reads each table as the model assumed.
//!
//! Another path excuses a disagreement, so this errs towards finding none: paths that differ only
//! in name count as one, and a table that EXPLAIN does not list is taken to be read as assumed.

use serde_json::Value as Json;
use simdb_engines::{AssumedPath, Engine};
use simdb_models::target::Server;
use simdb_models::trace::TextRow;

use super::PathDifference;
use crate::Error;
use crate::scratch::Scratch;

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

/// Explains `sent`, the SQL of each step, on the tables as they now are.
pub fn differences(
    scratch: &Scratch,
    engine: &Engine,
    sent: &[Option<String>],
) -> Result<Vec<PathDifference>, Error> {
    let (program, all_assumed) = (engine.program(), engine.assumed_paths());
    let mut found = Vec::new();
    for (index, (step, sql)) in program.steps.iter().zip(sent).enumerate() {
        let assumed = all_assumed.iter().filter(|path| path.statement == step.statement);
        let assumed: Vec<_> = assumed.map(|path| in_explains_words(engine, path)).collect();
        let Some(sql) = sql.as_ref().filter(|_| !assumed.is_empty()) else { continue };
        let explain = if program.server.is_postgres() {
            "EXPLAIN (FORMAT JSON)"
        } else {
            "EXPLAIN FORMAT=TRADITIONAL"
        };
        let Ok(answer) =
            scratch.run_alone(&format!("{explain} {sql}"), program.span(step.statement))?
        else {
            continue;
        };
        for chosen in chosen_paths(program.server, &answer.rows.unwrap_or_default()) {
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
    let relation = if engine.target().server.is_postgres() { table } else { &path.alias };
    (
        table,
        Path {
            relation: relation.clone(),
            method: path.method.to_owned(),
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
