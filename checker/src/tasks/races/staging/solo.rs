//! Runs one client of a scenario alone, for its answers and the rows that it finds.

use std::sync::Arc;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::history::{Fate, Read};
use simdb_models::id::ClientId;
use simdb_models::script::{Cell, Recorded, Role};
use simdb_models::shared::Shared;
use simdb_models::sort;
use simdb_models::trace::{Status, StepTrace, TextRow};

use super::catalog::Name;
use super::part::Part;
use super::rows::RowOf;
use super::stage::Stage;
use super::step::Step;
use crate::schedule::{Run, Schedule, Simulation};
use crate::tasks::races::recording::Kind;

/// A run in which one client had the server to itself.
pub struct SoloRun {
    pub run: Run,
    /// Those of that client's steps.
    pub results: Vec<StepTrace>,
    /// Its searches, with those of the transactions that it rolled back, which a history forgets.
    pub reads: Vec<Shared<Read>>,
}

impl SoloRun {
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

impl Part {
    /// Runs this part, which is that `client` of the simulation, while no other moves.
    pub fn run_alone(
        &self,
        simulation: &Arc<Simulation>,
        client: ClientId,
    ) -> Result<SoloRun, Diagnostic> {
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
        Ok(SoloRun { run, results, reads })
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
            (Status::Ok, None, Some(count))
                if self.written.is_some() && !self.access.counts_changes =>
            {
                Some(Recorded::Affected(count))
            }
            (Status::Ok, ..) if matches!(self.kind, Kind::Commit | Kind::Write | Kind::Lock) => {
                Some(Recorded::Ok)
            }
            _ => None,
        }
    }
}
