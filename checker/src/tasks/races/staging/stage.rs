//! Writes the text of a scenario, and runs one of its clients alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::quoted;
use simdb_models::condition::{Pins, Statistics};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::history::{Fate, Read};
use simdb_models::id::ClientId;
use simdb_models::script::{Cell, Recorded, Role};
use simdb_models::shared::Shared;
use simdb_models::sort;
use simdb_models::target::Target;
use simdb_models::trace::{Status, StepTrace, TextRow};
use simdb_scenarios::file;

use super::catalog::{Catalog, Name};
use super::definition::terminated;
use super::rows::{Mapping, RowOf, Rows};
use super::step::Step;
use crate::anomaly::Edges;
use crate::schedule::{Run, Schedule, Simulation};
use crate::tasks::engine_name;
use crate::tasks::races::recording::Kind;

/// Each set of plans takes a search of its own, and longer requests have too many. They get the plans of a new
/// database, which is what a test runs on.
pub const MOST_STEPS_FOR_ALL_PLANS: usize = 16;

/// The server, and the rows that the clients find there.
#[derive(Clone)]
pub struct Stage {
    pub catalog: Arc<Catalog>,
    pub target: Target,
    /// In seconds since 1970, if it matters and is known.
    pub clock: Option<i64>,
    pub rows: Rows,
    /// The next value of each sequence or AUTO_INCREMENT counter that is not to start afresh.
    pub counters: BTreeMap<String, i64>,
}

/// One client of a scenario.
#[derive(Clone)]
pub struct Part {
    pub name: String,
    pub steps: Vec<Step>,
    pub mapping: Mapping,
    /// For each step, what it answers when the client runs alone. It is empty until that is known.
    pub answers: Vec<Option<Recorded>>,
}

/// A run in which one client had the server to itself.
pub struct Alone {
    pub run: Run,
    /// Those of that client's steps.
    pub results: Vec<StepTrace>,
    /// Its searches, with those of the transactions that it rolled back, which a history forgets.
    pub reads: Vec<Shared<Read>>,
}

impl Alone {
    /// The starting rows that its searches and checks found, each with the position of the first step to do so.
    pub fn found_rows(&self, stage: &Stage) -> Vec<(usize, RowOf)> {
        let (history, program, catalog) =
            (self.run.history(), self.run.simulation().program(), &stage.catalog);
        let by_key = |table: &Name, row: &TextRow| {
            let key = catalog.keys(table).ok().and_then(|keys| keys.uniques.first());
            let key = key.filter(|key| key.iter().all(|at| row[*at].is_some()));
            (
                table.clone(),
                key.map_or(row.clone(), |key| key.iter().map(|at| row[*at].clone()).collect()),
            )
        };
        let start = stage.rows.iter().map(|row| (by_key(&row.0, &row.1), row)).into_group_map();
        let mut found = Vec::new();
        for read in &self.reads {
            let Some(table) = catalog.table(&program.schema.table(read.table).name) else {
                continue;
            };
            for tested in
                read.tested.iter().filter(|it| it.row.origin.client == program.script.admin())
            {
                let written =
                    history.row(read.table, tested.row).and_then(|row| row.initial.as_ref());
                let values = tested.matched.as_ref().map(|matched| written.unwrap_or(matched));
                let row = values.and_then(|values| catalog.captured(table, values));
                let own = row.and_then(|row| start.get(&by_key(table, &row))).into_iter().flatten();
                found.extend(own.map(|row| (usize::from(read.origin.position), (*row).clone())));
            }
        }
        sort::by_key(&mut found, |(position, _)| *position);
        found.into_iter().unique_by(|(_, row)| row.clone()).collect()
    }
}

impl Stage {
    pub fn text(&self, parts: &[Part]) -> String {
        let (catalog, server) = (&self.catalog, self.target.server());
        let named =
            parts.iter().flat_map(|part| &part.steps).flat_map(|step| step.names.iter().cloned());
        let needed = catalog.closure(named.collect());
        let mut text = format!(
            "-- engine: {}\n-- isolation: {}\n",
            engine_name(self.target.profile),
            self.target.level
        );
        let settings = self.target.profile.changed_variables();
        let settings = settings.iter().map(|(name, value)| format!("{name}={value}")).join(", ");
        let is_long =
            parts.iter().map(|part| part.steps.len()).sum::<usize>() > MOST_STEPS_FOR_ALL_PLANS;
        let plans = is_long.then(|| vec![Statistics::Fresh]);
        let pins = Pins { clock: self.clock, plans, ..Pins::default() }.written().join(", ");
        for (key, value) in
            [("settings", settings), ("pin", pins)].iter().filter(|(_, it)| !it.is_empty())
        {
            text += &format!("-- {key}: {value}\n");
        }
        let definitions = |is_late: bool| {
            let own = catalog.definitions(&needed).filter(|it| it.after_rows == is_late);
            own.map(|it| terminated(&it.sql, server)).join("")
        };
        text += &definitions(false);
        let tables = catalog
            .parents_first(self.rows.iter().map(|(table, _)| table).unique().collect())
            .into_iter();
        for table in tables.filter(|table| needed.contains(&***table)) {
            let rows = self.rows.of(table).map(|row| &**row);
            text.extend(
                catalog.schema.insert(server, catalog.spelt(table), rows).map(|sql| sql + ";\n"),
            );
        }
        for (counter, next) in &self.counters {
            text += &match server.is_postgres() {
                true => {
                    let name = counter
                        .split('.')
                        .map(|part| format!("\"{}\"", part.replace('"', "\"\"")))
                        .join(".");
                    format!("SELECT setval({}, {next}, false);\n", quoted(server, &name))
                }
                false => {
                    format!("ALTER TABLE {} AUTO_INCREMENT = {next};\n", catalog.spelt(counter))
                }
            };
        }
        text += &definitions(true);
        for part in parts {
            for (at, step) in part.steps.iter().enumerate() {
                text.extend(step.calls.as_ref().map(|it| part.sql(&it.1, at, catalog) + ";\n"));
            }
        }
        text += "---\n";
        text + &parts.iter().map(|part| part.text(catalog)).join("\n")
    }

    pub fn simulation(&self, text: &str) -> Result<Arc<Simulation>, Diagnostic> {
        let scripts = file::parse("the request", text, self.target.server())?;
        Simulation::new(&scripts[0], self.target, Edges::default())
    }

    /// Keeps the counters of the tables that these clients insert into, and moves each past its table's rows.
    pub fn count_past_rows(&mut self, parts: &[Part]) {
        let steps = || parts.iter().flat_map(|part| &part.steps);
        let tables: BTreeSet<&Name> = steps().flat_map(|step| &step.access.inserts).collect();
        for table in tables {
            let Some((at, counter)) =
                self.catalog.keys(table).ok().and_then(|it| it.counted.as_ref())
            else {
                continue;
            };
            let keys = self.rows.of(table).filter_map(|row| row[*at].as_ref()?.parse::<i64>().ok());
            if let Some(next) = keys.max().map(|last| last.saturating_add(1)) {
                let known = self.counters.entry(counter.clone()).or_insert(next);
                *known = next.max(*known);
            }
        }
    }
}

impl Part {
    pub fn new(name: &str, steps: Vec<Step>) -> Part {
        Part { name: name.to_owned(), steps, mapping: Mapping::default(), answers: Vec::new() }
    }

    /// The step at this position, or the function that it calls. That gets a name of its own.
    fn sql(&self, step: &Step, at: usize, catalog: &Catalog) -> String {
        let mut sql = step.sql(&self.mapping, catalog);
        let Some((name, _)) = self.steps[at].calls.as_deref() else { return sql };
        sql = sql.replace("pg_temp.", "");
        for word in
            file::words(&sql, catalog.server()).iter().rev().filter(|word| word.text == *name)
        {
            sql.replace_range(word.range.clone(), &format!("{}_{at}", self.name));
        }
        sql
    }

    fn text(&self, catalog: &Catalog) -> String {
        let line = |(at, step): (usize, &Step)| {
            let answer = self.answers.get(at).and_then(Option::as_ref);
            let directives = [
                step.keeps.clone(),
                step.fails.then(|| "on-error continue".to_owned()),
                answer.map(|answer| format!("diverge-unless {answer}")),
            ];
            let directives = directives.into_iter().flatten().join("; ");
            let comment = if directives.is_empty() { "" } else { " -- " };
            format!("{}: {};{comment}{directives}\n", self.name, self.sql(step, at, catalog))
        };
        self.steps.iter().enumerate().map(line).collect()
    }

    /// Runs this part, which is that `client` of the simulation, while no other moves.
    pub fn run_alone(
        &self,
        simulation: &Arc<Simulation>,
        client: ClientId,
    ) -> Result<Alone, Diagnostic> {
        let (mut schedule, script) = (Schedule::new(simulation), simulation.script());
        let mut reads = Vec::new();
        while let Some(next) =
            schedule.ready().into_iter().map(|id| script.step(id)).find(|it| it.client == client)
        {
            if matches!(next.role, Role::Rollback { .. }) {
                let open = simulation
                    .engine()
                    .history(&schedule.world().db)
                    .txns()
                    .filter(|it| it.fate == Fate::Open);
                reads.extend(open.flat_map(|txn| txn.reads.iter().cloned()));
            }
            schedule = schedule.issue(client)?.swap_remove(0);
        }
        let run = schedule.finish()?;
        let results =
            script.client(client).steps.iter().map(|id| run.trace.steps[id.index()].clone());
        let results = results.collect_vec();
        if results.len() != self.steps.len() {
            return Err(Diagnostic::new("one of its statements reads as several"));
        }
        reads.extend(run.history().txns().flat_map(|txn| txn.reads.iter().cloned()));
        Ok(Alone { run, results, reads })
    }
}

impl Step {
    /// What a client must hear again in order to go on. BEGIN and the like need nothing.
    pub fn answer(&self, result: &StepTrace) -> Option<Recorded> {
        let cell = |row: usize| {
            move |(column, value): (usize, &Option<String>)| match self
                .varying
                .contains(&(row, column))
            {
                true => Cell::Any,
                false => Cell::Is(value.clone()),
            }
        };
        match (result.status, &result.rows, result.affected) {
            (Status::Error, ..) => result.error.clone().map(Recorded::Error),
            (Status::Ok, ..) if self.sent.is_none() && self.kind != Kind::Commit => None,
            (Status::Ok, Some(rows), _) => {
                let rows = rows
                    .iter()
                    .enumerate()
                    .map(|(at, row)| row.iter().enumerate().map(cell(at)).collect());
                Some(Recorded::Rows(rows.collect()))
            }
            (Status::Ok, None, Some(count)) if self.written.is_some() => {
                Some(Recorded::Affected(count))
            }
            (Status::Ok, ..) if matches!(self.kind, Kind::Commit | Kind::Write | Kind::Lock) => {
                Some(Recorded::Ok)
            }
            _ => None,
        }
    }
}
