//! Calibration: a request counts only if the model, running it alone, gives what was recorded.
//!
//! The model runs it twice. The first run starts as the recording did. The second has only the rows that the
//! first one read, other generated keys and a later clock. A cell that differs between the two is one that
//! the application cannot rely on, and any value is taken for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::{Answer, Capture, Outcome, State};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::ErrorClass;
use simdb_models::id::ClientId;
use simdb_models::profile::Profile;
use simdb_models::schema::Table;
use simdb_models::script::Recorded;
use simdb_models::sort;
use simdb_models::sql::ExprKind;
use simdb_models::target::{Level, Target};
use simdb_models::trace::{Status, StepTrace};
use simdb_models::value::{EPOCH, NOW};

use super::access::Access;
use super::catalog::{Catalogs, Name};
use super::generated::bind_keys;
use super::part::Part;
use super::rows::{RowOf, Rows};
use super::secrets::is_secret;
use super::solo::SoloRun;
use super::stage::Stage;
use super::step::{Step, without_temporary_functions};
use crate::statements::draws_uuids;
use crate::surroundings::Flow;
use crate::tasks::races::recording::{Digest, Kind, Line, Purpose, Request};
use crate::tasks::races::survey::{Mismatch, Why};

/// How much later the second run's keys are. It is small, so that they fit any column.
const KEY_SHIFT: i64 = 7;

/// A recording, and the server that it was made on.
pub struct Source<'a> {
    pub capture: &'a Capture,
    pub digests: &'a [Digest],
    pub catalogs: &'a Catalogs,
    pub profile: Profile,
    /// The level of a connection that does not say.
    pub level: Level,
}

/// A request that the model repeats.
pub struct Unit {
    pub name: String,
    pub is_tagged: bool,
    /// It is a later call on another unit's path that writes other rows. A write skew needs both.
    pub is_twin: bool,
    /// Where its first statement is in the recording.
    pub line: usize,
    /// The whole database as it found it.
    pub state: Arc<State>,
    /// With only the rows that it needs.
    pub stage: Stage,
    pub part: Part,
    pub access: Access,
    /// The rows that it found, each with the position of the step that first did.
    pub found: Vec<(usize, RowOf)>,
    pub inserted: Vec<RowOf>,
    /// The columns whose value it changed, by table and name.
    pub changed: BTreeSet<(Name, String)>,
    /// Why the recording lacks some rows of a table that it searches.
    pub gaps: Vec<String>,
}

impl Source<'_> {
    /// The request's steps on all the rows of the tables that it names.
    pub fn staged(
        &self,
        request: &Request,
        state: &Arc<State>,
    ) -> Result<(Stage, Part), Diagnostic> {
        let catalog = self.catalogs.of(&state.schema, self.profile);
        let sent = |at: usize| {
            let statement = &self.capture.statements[at];
            let mut step = Step::sent(&statement.sql, (at, &self.digests[at]), &catalog);
            step.fails = matches!(&statement.outcome, Outcome::Error { code, message } if !is_contention(code, message));
            step
        };
        let step = |line: &Line| match *line {
            Line::Sent(at) => sent(at),
            Line::Begin => Step::added("BEGIN", Kind::Begin),
            Line::Commit => Step::added("COMMIT", Kind::Commit),
            Line::Rollback => Step::added("ROLLBACK", Kind::Rollback),
            Line::Savepoint(depth) => Step::added(format!("SAVEPOINT s{depth}"), Kind::Other),
            Line::RollbackTo(depth) => Step::added(
                format!("ROLLBACK TO SAVEPOINT s{depth}"),
                Kind::RollbackTo(String::new()),
            ),
        };
        let settings =
            sort::sorted(request.session.settings.values().copied()).into_iter().map(sent);
        let steps = settings.chain(request.lines.iter().map(step)).collect();
        let part = Part::new("alone", without_temporary_functions(steps, &catalog));
        let named = part.steps.iter().flat_map(|step| step.names.iter().cloned());
        let mut rows = Rows::default();
        for table in catalog.closure(named.collect()).iter().filter_map(|name| catalog.table(name))
        {
            catalog.keys(table)?;
            catalog.stored(state, table).for_each(|row| _ = rows.add((table.clone(), row.clone())));
        }
        let target = Target { profile: self.profile, level: self.level_of(request) };
        let began = request.statements().find(|at| self.digests[*at].is_on_rows());
        let began = began.map_or(0, |at| self.capture.statements[at].at / 1_000_000);
        let clock = (began > 0).then_some(began + 1);
        Ok((Stage { catalog, target, clock, rows, counters: BTreeMap::new() }, part))
    }

    fn level_of(&self, request: &Request) -> Level {
        let first = self.capture.connections.get(request.connection).and_then(|it| it.isolation);
        request.session.level.or(first).unwrap_or(self.level)
    }

    /// Whether its plain reads may take locks, as InnoDB's do in a SERIALIZABLE transaction.
    pub fn reads_lock(&self, request: &Request) -> bool {
        let asks = |at: usize| self.digests[at].level == Some(Level::Serializable);
        !self.profile.server().is_postgres()
            && (self.level_of(request) == Level::Serializable || request.statements().any(asks))
    }

    /// The rows that it started from, which stay as they are until its first write.
    pub fn state_before(&self, request: &Request) -> Option<&Arc<State>> {
        let mut early =
            request.statements().take_while_inclusive(|at| !self.digests[*at].changes_something());
        early.find_map(|at| self.capture.statements[at].before.as_ref())
    }

    fn outcome(&self, step: &Step) -> &Outcome {
        step.sent.map_or(&Outcome::Unknown, |at| &self.capture.statements[at].outcome)
    }

    pub fn calibrate(&self, request: &Request, name: String) -> Result<Unit, Why> {
        let statements = request.statements().map(|at| &self.capture.statements[at]);
        if let Some(gap) = statements.clone().find_map(|statement| statement.gap.clone()) {
            return Err(Why::Gap(gap));
        }
        let first =
            request.statements().find(|at| self.digests[*at].is_on_rows()).ok_or(Why::NoRows)?;
        let state = self.state_before(request).ok_or(Why::NoRows)?.clone();
        let (mut stage, mut part) = self.staged(request, &state)?;
        let catalog = stage.catalog.clone();
        let answer = |step: &Step| {
            if let Outcome::Ok(answer) = self.outcome(step) { Some(answer) } else { None }
        };
        let first_keys = bind_keys(&mut part.steps, answer, (&catalog, &state));
        // Until it is bound, only a statement's own table is known to take rows.
        for step in part.steps.iter_mut().filter(|step| step.is_insert) {
            step.access.inserts.extend(step.written.clone());
        }
        stage.count_past_rows(std::slice::from_ref(&part));
        stage.counters.extend(first_keys);
        let first_run = self.first_run(&mut stage, &mut part)?;
        let (run, results) = (&first_run.run, &first_run.results);

        let program = run.simulation().program();
        let reads_clock =
            !Flow::of_clock(program).is_empty() || program.schema.tables.iter().any(has_clock);
        stage.clock = stage.clock.filter(|_| reads_clock);
        let mut unit = Unit {
            name,
            is_tagged: request.purpose == Purpose::Tagged,
            is_twin: false,
            line: self.capture.statements[first].line,
            state,
            stage: stage.clone(),
            part,
            access: Access::default(),
            found: Vec::new(),
            inserted: Vec::new(),
            changed: BTreeSet::new(),
            gaps: Vec::new(),
        };
        unit.note_effects(&first_run);
        let is_settled = !reads_clock && !draws_uuids(program) && stage.counters.is_empty();
        let again = match unit.second_run().filter(|again| alike(results, again, is_settled)) {
            Some(again) => again,
            // What a statement read is forgotten if it fails outside a transaction.
            None => {
                unit.stage.rows = stage.rows;
                unit.second_run()
                    .filter(|again| alike(results, again, false))
                    .ok_or(Why::LostKey)?
            }
        };
        for ((step, result), again) in unit.part.steps.iter_mut().zip(results).zip(&again) {
            let rows = result.rows.iter().flatten().zip(again.rows.iter().flatten()).enumerate();
            for (row, (one, other)) in rows {
                step.varying
                    .extend((0..one.len()).filter(|at| one[*at] != other[*at]).map(|at| (row, at)));
            }
            if let Some(mismatch) = mismatch(step, self.outcome(step), result) {
                return Err(Why::Differs { sql: step.as_sent().to_owned(), mismatch });
            }
            unit.part.answers.push(step.answer(result));
        }
        Ok(unit)
    }

    /// Only a bound statement tells which tables its triggers and routines insert into, so it may take two tries.
    fn first_run(&self, stage: &mut Stage, part: &mut Part) -> Result<SoloRun, Why> {
        let mut simulation = stage.simulation(&stage.text(std::slice::from_ref(part)))?;
        let program = simulation.program();
        for (step, bound) in part.steps.iter_mut().zip(&program.steps) {
            step.access = Access::of(program, bound.statement);
        }
        let recorded = stage.counters.clone();
        stage.count_past_rows(std::slice::from_ref(part));
        let inserted = part.steps.iter().flat_map(|step| &step.access.inserts);
        let counters = inserted.filter_map(|table| stage.catalog.keys(table).ok()?.counted.clone());
        stage.counters.extend(recorded.clone());
        if stage.counters != recorded {
            simulation = stage.simulation(&stage.text(std::slice::from_ref(part)))?;
        }
        for (_, counter) in counters.collect_vec() {
            stage.counters.entry(counter).or_insert(1);
        }
        let alone = part.run_alone(&simulation, ClientId(0))?;
        // An error explains whatever differs after it, so it is told first.
        for (step, result) in
            part.steps.iter().zip(&alone.results).filter(|(_, it)| it.status != Status::Ok)
        {
            if let Some(mismatch) = mismatch(step, self.outcome(step), result) {
                return Err(Why::Differs { sql: step.as_sent().to_owned(), mismatch });
            }
        }
        Ok(alone)
    }
}

fn has_clock(table: &Table) -> bool {
    let is_clock = |kind: &_| matches!(kind, ExprKind::Clock(_));
    table
        .expressions()
        .chain(table.columns.iter().flat_map(|it| &it.on_update))
        .any(|it| it.contains(is_clock))
}

/// An error that another client caused says nothing about what the statement does alone. PostgreSQL's plain log
/// has only the message.
fn is_contention(code: &str, message: &str) -> bool {
    const MESSAGES: [&str; 4] = [
        "deadlock detected",
        "could not serialize access",
        "could not obtain lock",
        "canceling statement due to lock timeout",
    ];
    let class = ErrorClass::of(code);
    class.is_retryable()
        || class.is_deadlock()
        || class == ErrorClass::LockNotAvailable
        || code.is_empty() && MESSAGES.iter().any(|known| message.starts_with(known))
}

impl Unit {
    fn note_effects(&mut self, alone: &SoloRun) {
        let run = &alone.run;
        let (catalog, state) = (self.stage.catalog.clone(), self.state.clone());
        self.part.steps.iter().for_each(|step| self.access.add(&step.access));
        let schema = &run.simulation().program().schema;
        for row in run.history().rows() {
            let table = schema.table(row.table);
            let Some(name) = catalog.table(&table.name) else { continue };
            let last = row.versions.last().and_then(|version| version.values.as_ref());
            match (&row.initial, last) {
                (None, Some(last)) => self
                    .inserted
                    .extend(catalog.captured(name, last).map(|row| (name.clone(), row.into()))),
                (Some(first), Some(last)) => {
                    let changed =
                        table.columns.iter().enumerate().filter(|(at, _)| first[*at] != last[*at]);
                    self.changed
                        .extend(changed.map(|(_, column)| (name.clone(), column.name.clone())));
                }
                (_, None) => {}
            }
        }
        self.found = alone.found_rows(&self.stage);
        self.stage.rows = Rows::default();
        for (_, row) in &self.found {
            self.stage
                .rows
                .add_with_parents(row.clone(), &catalog, &|table| catalog.stored(&state, table));
        }
        let gap = |table: &Name| {
            Some(format!("{table}: {}", catalog.rows_in(&state, table)?.gap.as_ref()?))
        };
        self.gaps = self.access.searches.iter().filter_map(gap).collect();
    }

    /// The model makes its uuids from the client's number, so here another client comes first.
    fn second_run(&self) -> Option<Vec<StepTrace>> {
        let mut stage = self.stage.clone();
        stage.count_past_rows(std::slice::from_ref(&self.part));
        stage.counters.values_mut().for_each(|next| *next = next.saturating_add(KEY_SHIFT));
        stage.clock = Some(stage.clock.unwrap_or(NOW.duration_since(EPOCH).as_secs()) + 1);
        let parts =
            [Part::new("idle", vec![Step::added("SELECT 1", Kind::Other)]), self.part.clone()];
        let simulation = stage.simulation(&stage.text(&parts)).ok()?;
        self.part.run_alone(&simulation, ClientId(1)).ok().map(|alone| alone.results)
    }
}

/// Whether the steps ended alike, with results of the same sizes or, if `exactly`, with the same values.
fn alike(one: &[StepTrace], other: &[StepTrace], exactly: bool) -> bool {
    let size =
        |it: &StepTrace| (it.status, it.error.clone(), it.affected, it.rows.as_ref().map(Vec::len));
    one.iter()
        .zip(other)
        .all(|(one, other)| size(one) == size(other) && (!exactly || one.rows == other.rows))
}

fn mismatch(step: &Step, recorded: &Outcome, model: &StepTrace) -> Option<Mismatch> {
    let failure = || {
        Some(format!("{}: {}", model.error.as_ref()?, model.message.as_deref().unwrap_or_default()))
    };
    match (recorded, model.status) {
        (Outcome::Error { code, .. }, _) if step.fails => {
            let is_same = model.error.as_ref().is_some_and(|own| code.is_empty() || own == code);
            (!is_same).then(|| Mismatch::Error { recorded: Some(code.clone()), model: failure() })
        }
        (_, Status::Error | Status::Stuck) => {
            Some(Mismatch::Error { recorded: None, model: failure() })
        }
        (Outcome::Ok(Answer { rows: Some(rows), columns, .. }), Status::Ok) => {
            let own = model.rows.as_deref().unwrap_or_default();
            if own.len() != rows.len() {
                return Some(Mismatch::Count {
                    recorded: rows.len() as u64,
                    model: own.len() as u64,
                });
            }
            let answer = step.answer(model).filter(|answer| matches!(answer, Recorded::Rows(_)))?;
            (!answer.admits(Ok((rows, None)))).then(|| {
                let cells = own.iter().zip(rows).enumerate().flat_map(|(row, (own, theirs))| {
                    own.iter()
                        .zip(theirs)
                        .enumerate()
                        .map(move |(column, cells)| ((row, column), cells))
                });
                let differing =
                    cells.filter(|(at, (own, theirs))| own != theirs && !step.varying.contains(at));
                let shown = differing
                    .map(|((_, at), cells)| (columns.get(at).cloned().unwrap_or_default(), cells))
                    .next();
                let (column, (own, theirs)) = shown.unwrap_or((String::new(), (&None, &None)));
                let values = (!is_secret(&column)).then(|| [theirs.clone(), own.clone()]);
                Mismatch::Value { column, values }
            })
        }
        (Outcome::Ok(Answer { affected: Some(count), .. }), Status::Ok) => {
            // Without CLIENT_FOUND_ROWS, MySQL counts 0 for an upsert that changes nothing.
            let differs = |own: &u64| own != count && !(step.is_insert && *count < *own);
            model.affected.filter(differs).map(|model| Mismatch::Count { recorded: *count, model })
        }
        _ => None,
    }
}
