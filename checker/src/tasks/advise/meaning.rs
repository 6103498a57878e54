//! What a scenario does with no concurrency, which a fix has to leave as it is.
//!
//! A transaction that does nothing has no anomaly. So each client runs alone, and then all of them one
//! after another in each order. After a fix, each such run must leave the same tables, each statement
//! that is still the same must give the same answer, and none may fail in a new way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::script::Role;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::trace::{Status, TextRow};
use simdb_models::value::canonical_uuid;

use super::file::File;
use crate::client::divergences;
use crate::schedule::{Run, Schedule, Simulation};
use crate::search::Budget;
use crate::tasks::rewrite::each_serial_run;

/// The runs of one script without concurrency.
pub(super) struct Meaning(Vec<Outcome>);

struct Outcome {
    tables: u64,
    /// By client and by the place that the step was read from.
    answers: BTreeMap<(String, usize), u64>,
    errors: BTreeSet<String>,
    diverges: bool,
    /// An invariant says that this is not what was meant.
    is_wrong: bool,
}

impl Meaning {
    /// `None` if a limit is met.
    pub fn of(
        file: &File,
        simulation: &Arc<Simulation>,
        budget: &Budget,
    ) -> Result<Option<Meaning>, Diagnostic> {
        let (script, mut outcomes) = (simulation.script(), Vec::new());
        for (_, client) in sort::sorted(script.client_ids().map(|id| (&script.client(id).name, id)))
        {
            let Some(run) = alone(simulation, client, budget)? else { return Ok(None) };
            outcomes.push(Outcome::of(file, &run));
        }
        // A recorded client that comes second reads something else, and stops.
        if script.steps.iter().any(|step| step.recorded.is_some()) {
            return Ok(Some(Meaning(outcomes)));
        }
        let keep = |run| outcomes.push(Outcome::of(file, &run));
        let stopped_by = each_serial_run(simulation, budget, keep)?;
        Ok(stopped_by.is_none().then_some(Meaning(outcomes)))
    }

    /// The statements at the places `reworded` may answer differently.
    pub fn is_kept_by(&self, fixed: &Meaning, reworded: &[usize]) -> bool {
        let is_kept = |(before, after): (&Outcome, &Outcome)| {
            let is_same = |(step, answer): (&(String, usize), &u64)| {
                reworded.contains(&step.1) || before.answers.get(step) == Some(answer)
            };
            before.tables == after.tables
                && after.answers.iter().all(is_same)
                && after.errors.is_subset(&before.errors)
                && before.diverges == after.diverges
        };
        let mut meant = self.0.iter().zip(&fixed.0).filter(|(before, _)| !before.is_wrong);
        self.0.len() == fixed.0.len() && meant.all(is_kept)
    }
}

/// `None` if a limit is met.
fn alone(
    simulation: &Arc<Simulation>,
    client: ClientId,
    budget: &Budget,
) -> Result<Option<Run>, Diagnostic> {
    let mut schedule = Schedule::new(simulation);
    while schedule.ready().iter().any(|step| simulation.script().step(*step).client == client) {
        if budget.out_of_time().is_some() {
            return Ok(None);
        }
        schedule = schedule.issue(client)?.swap_remove(0);
    }
    schedule.finish().map(Some)
}

impl Outcome {
    fn of(file: &File, run: &Run) -> Outcome {
        let (script, trace) = (run.simulation().script(), &run.trace);
        let is_whole = trace.steps.iter().all(|step| step.status != Status::NotRun);
        let steps = trace.steps.iter().zip(&script.steps);
        let on_rows = steps.filter(|(_, step)| matches!(step.role, Role::Read | Role::Write));
        let answers = on_rows.filter_map(|(own, step)| {
            let answer =
                (own.status, own.rows.as_deref().map(comparable), own.affected, &own.error);
            Some(((own.client.clone(), file.origin(step)?), fingerprint(&answer)))
        });
        let tables = trace.tables.iter().filter(|(_, rows)| !rows.is_empty());
        Outcome {
            tables: fingerprint(&tables.map(|(name, rows)| (name, comparable(rows))).collect_vec()),
            answers: answers.collect(),
            errors: trace.steps.iter().filter_map(|step| step.error.clone()).collect(),
            is_wrong: is_whole && !trace.violated.is_empty(),
            diverges: !divergences(script, trace).is_empty(),
        }
    }
}

/// Sorted, and without uuids: a random one is named after the position of the step that drew it.
fn comparable(rows: &[TextRow]) -> Vec<Vec<Option<&str>>> {
    let is_uuid = |text: &str| canonical_uuid(text).is_some_and(|it| it == text);
    let rows = rows.iter().map(|row| {
        row.iter()
            .map(|value| value.as_deref().map(|it| if is_uuid(it) { "" } else { it }))
            .collect()
    });
    sort::sorted(rows)
}
