//! Whether the plans that the server chose explain a run that the model does not predict.
//!
//! The model is run again on those plans. InnoDB's is told them by index hints. Both engines also have
//! the sets of plans that a search tries, for tables of other ages and sizes.

use std::collections::HashSet;
use std::sync::Arc;

use simdb_checker::anomaly::Edges;
use simdb_checker::trace::verification::Agreement;
use simdb_checker::trace::{self, Difference, Observation};
use simdb_engines::Engine;
use simdb_models::condition::Statistics;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::history::Detail;
use simdb_models::id::{IndexId, StepId};
use simdb_models::program::Program;
use simdb_models::sql::{
    IndexHint, InsertRows, Operation, Relation, Select, Statement, WriteAction,
};

use super::paths::{Deviation, takes};

fn other_plannings(fresh: &Engine) -> Result<impl Iterator<Item = Engine>, Diagnostic> {
    let start = fresh.start(Detail::Nothing)?;
    // A search leaves out plans that change nothing, unless it is pinned to them.
    let kinds = Statistics::ALL.chunks(1).chain([&Statistics::ALL[..]]);
    Ok(kinds.flat_map(move |kinds| fresh.plannings(&start, kinds)).flatten())
}

/// Whether the model predicts the whole run once a statement inside a routine takes another path. InnoDB
/// chooses that by the rows of the moment, where EXPLAIN cannot be asked.
pub fn explained_inside_routines(
    fresh: &Engine,
    observation: &Observation,
) -> Result<bool, Diagnostic> {
    let (program, usual) = (fresh.program(), fresh.assumed_paths());
    if program.server().is_postgres() || program.routines.is_empty() {
        return Ok(false);
    }
    for engine in other_plannings(fresh)? {
        let mut new = engine.assumed_paths().into_iter().filter(|path| !usual.contains(path));
        if new.any(|path| program.statements[path.statement.index()].within.is_some())
            && trace::compare_on(observation, Arc::new(engine), Edges::default())?
                .difference
                .is_none()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What a run comes to, given the `deviations` from the plans of the `fresh` engine on which it has
/// this `difference`. `Skipped` says that the model cannot take the server's plans, and that they
/// could be the cause.
pub fn judge(
    fresh: &Engine,
    (observation, difference): (&Observation, Difference),
    deviations: &[Deviation],
) -> Result<(Agreement, Difference), Diagnostic> {
    let others = other_plannings(fresh)?;
    let mut unchanged = fresh.assumed_paths();
    let statement_of = |it: &Deviation| fresh.program().step(it.step).statement;
    unchanged.retain(|path| {
        deviations.iter().all(|it| (statement_of(it), it.table) != (path.statement, path.table))
    });
    let is_the_servers = |engine: &Engine| {
        let paths = engine.assumed_paths();
        deviations.iter().all(|it| takes(engine, it))
            && unchanged.iter().all(|it| paths.contains(it))
    };
    let mut on_its_plans = None;
    for engine in hinted(fresh, deviations).into_iter().chain(others).filter(is_the_servers) {
        match trace::compare_on(observation, Arc::new(engine), Edges::default())?.difference {
            None => return Ok((Agreement::OtherPath, difference)),
            Some(rest) => _ = on_its_plans.get_or_insert(rest),
        }
    }
    Ok(match on_its_plans {
        Some(rest) => (Agreement::Disagrees, rest),
        None if could_cause(fresh, deviations, (observation, &difference)) => {
            (Agreement::Skipped, difference)
        }
        None => (Agreement::Disagrees, difference),
    })
}

/// InnoDB with a hint on each table that the server reads in another way, in a statement's main block.
fn hinted(fresh: &Engine, deviations: &[Deviation]) -> Option<Engine> {
    let mut program = Program::clone(fresh.program());
    for deviation in deviations.iter().filter(|_| !fresh.target().server().is_postgres()) {
        let indexes = &program.schema.table(deviation.table).indexes;
        let is_chosen = |at: &u16| Some(&*indexes[usize::from(*at)].name) == deviation.index();
        let only = (0..indexes.len() as u16).filter(is_chosen).map(IndexId).collect::<Vec<_>>();
        let statement = program.step(deviation.step).statement.index();
        let block = main_block(&mut program.statements[statement].statement);
        for item in block.into_iter().flat_map(|block| &mut block.from) {
            if let Relation::Table { hint, .. } = &mut item.relation
                && item.name == deviation.relation()
            {
                let forced = !only.is_empty();
                *hint = IndexHint { only: Some(only.clone()), forced, ignored: Vec::new() };
            }
        }
    }
    Engine::new(Arc::new(program), fresh.target().level).ok()
}

fn main_block(statement: &mut Statement) -> Option<&mut Select> {
    let Statement::Data(data) = statement else { return None };
    match &mut data.body {
        Operation::Query(select) => Some(select),
        Operation::Write(write) => match &mut write.action {
            WriteAction::Update { rows, .. } | WriteAction::Delete { rows } => Some(rows),
            WriteAction::Insert { rows: InsertRows::Query(select), .. } => Some(select),
            _ => None,
        },
    }
}

/// Whether the deviations can reach the difference at all. A plan changes what its step does to its table.
/// That can change what any client does who comes to that table later, and so what it does to others.
fn could_cause(
    engine: &Engine,
    deviations: &[Deviation],
    (observation, difference): (&Observation, &Difference),
) -> bool {
    let (program, paths) = (engine.program(), engine.assumed_paths());
    let tables_of = |step: StepId| {
        let statement = program.step(step).statement;
        let data = program.statement(statement).as_data();
        let written = data.into_iter().flat_map(|data| data.writes()).map(|write| write.table);
        let related = written.flat_map(|id| {
            let table = program.schema.table(id);
            let parents = table.foreign_keys.iter().map(|key| key.parent);
            parents.chain(table.referenced_by.iter().map(|(child, _)| *child)).chain([id])
        });
        let read = paths.iter().filter(|path| path.statement == statement).map(|path| path.table);
        read.chain(related).collect::<Vec<_>>()
    };
    let (mut tables, mut clients) = (HashSet::new(), HashSet::new());
    // A step that waits goes on after later ones, so the order is passed through twice.
    let has_waits = observation.trace.steps.iter().any(|step| step.waited_until.is_some());
    let order = observation.trace.order.iter().map(|number| StepId(*number as u16 - 1));
    let mut reached = HashSet::new();
    for step in order.clone().chain(order.filter(|_| has_waits)) {
        let (client, own) = (program.script.step(step).client, tables_of(step));
        if deviations.iter().any(|deviation| deviation.step == step)
            || clients.contains(&client)
            || own.iter().any(|table| tables.contains(table))
        {
            clients.insert(client);
            tables.extend(own);
            reached.insert(step);
        }
    }
    match difference {
        Difference::Step { sides, .. } => {
            let step = StepId(sides.recorded.step as u16 - 1);
            let is_constant = tables_of(step).is_empty()
                && program.script.step(step).sql.variables.is_empty()
                && sides.recorded.rows.is_some()
                && sides.predicted.rows.is_some();
            reached.contains(&step) && !is_constant
        }
        Difference::Table(name, _) => {
            tables.iter().any(|table| program.schema.table(*table).name == *name)
        }
        Difference::Invariants(_) | Difference::Order(_) => !reached.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use simdb_checker::schedule::Simulation;
    use simdb_checker::surroundings::Time;
    use simdb_checker::trace::{Model, Scope, Variables};
    use simdb_models::profile::Server;
    use simdb_models::target::Target;

    use super::super::paths::compare;
    use super::*;

    /// The verdict on a run in which `b` fails to commit, if EXPLAIN shows these steps to scan the table.
    /// It fails only if both updates do.
    fn verdict(scanning: &[usize]) -> Agreement {
        let scenario = "CREATE TABLE t (id int PRIMARY KEY, v int);
            INSERT INTO t VALUES (1, 0), (2, 0);
            ---
            a: BEGIN
            b: BEGIN
            a: UPDATE t SET v = 1 WHERE id = 1
            b: UPDATE t SET v = 1 WHERE id = 2
            a: COMMIT
            b: COMMIT";
        let script =
            simdb_scenarios::file::parse("test", scenario, Server::Postgres).unwrap().remove(0);
        let target = Target::parse("postgres:serializable").unwrap();
        let simulation = Simulation::new(&script, target, Edges::default()).unwrap();
        let mut steps: Vec<_> = (1..=5)
            .zip(["a", "b"].iter().cycle())
            .map(|(step, client)| json!({"step": step, "client": client, "status": "ok"}))
            .collect();
        steps.push(json!({"step": 6, "client": "b", "status": "error", "error": "40001"}));
        let trace = json!({
            "engine": "postgres", "isolation": "serializable", "order": [1, 2, 3, 4, 5, 6],
            "steps": steps, "final": {}, "violated": [],
        });
        let observation = Observation {
            script,
            server: String::new(),
            model: Model::of(Server::Postgres, "", &Variables::new()),
            trace: serde_json::from_value(trace).unwrap(),
            time: Time::Moving,
            scope: Scope { effects: false, ..Scope::WHOLE },
        };
        let scan = json!([{"Plan": {"Node Type": "Seq Scan", "Relation Name": "t"}}]).to_string();
        let plan_of = |at| Ok(scanning.contains(&(at + 1)).then(|| vec![vec![Some(scan.clone())]]));
        let deviations = compare(simulation.engine(), plan_of).unwrap();
        let comparison = trace::compare(&observation, target, Edges::default()).unwrap();
        judge(simulation.engine(), (&observation, comparison.difference.unwrap()), &deviations)
            .unwrap()
            .0
    }

    #[test]
    fn only_the_servers_own_plans_excuse() {
        assert_eq!(verdict(&[3, 4]), Agreement::OtherPath);
        assert_eq!(verdict(&[3]), Agreement::Skipped);
    }
}
