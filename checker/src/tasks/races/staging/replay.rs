//! A log has no results and no rows. Running its requests on the model, one after another from the rows of a
//! dump, recovers both.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::{Answer, Outcome, Statement, Table};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::script::Script;
use simdb_models::target::Target;
use simdb_models::trace::Status;
use simdb_models::value::Value;

use super::catalog::Catalog;
use super::dump::Database;
use super::part::Part;
use super::solo::SoloRun;
use super::unit::Source;
use crate::tasks::races::recording::{Kind, Line, Piece, Purpose, Request};

/// The log's statements, each with its result and the rows before it. Those of a request that only reads get
/// neither, nor do those that come after `go_on` has said no.
pub fn replay(
    source: &Source,
    pieces: &[Piece],
    dump: &Script,
    mut go_on: impl FnMut() -> bool,
) -> Result<Vec<Statement>, Diagnostic> {
    let database = Database::load(dump, Target { profile: source.profile, level: source.level })?;
    let mut replay = Replay { source, database, statements: source.capture.statements.clone() };
    let mut marks = Vec::new();
    for piece in pieces.iter().take_while(|_| go_on()) {
        match piece {
            Piece::Mark => marks.push(replay.database.state()),
            Piece::Undo => {
                marks.pop().into_iter().for_each(|earlier| replay.database.restore(earlier))
            }
            Piece::Request(request) if request.purpose == Purpose::Setup => replay.set_up(request),
            Piece::Request(request) => replay.run(request),
        }
    }
    Ok(replay.statements)
}

struct Replay<'a> {
    source: &'a Source<'a>,
    database: Database,
    statements: Vec<Statement>,
}

impl Replay<'_> {
    /// DDL changes the definitions, and each stretch of statements between runs as a request.
    fn set_up(&mut self, request: &Request) {
        let (digests, statements) = (self.source.digests, &self.source.capture.statements);
        let ran = request
            .statements()
            .filter(|at| !matches!(statements[*at].outcome, Outcome::Error { .. }));
        let own = ran.filter(|at| digests[*at].changes_something()).collect_vec();
        for stretch in
            own.chunk_by(|one, next| digests[*one].is_on_rows() && digests[*next].is_on_rows())
        {
            if digests[stretch[0]].kind == Kind::Define {
                self.database.define(&statements[stretch[0]].sql);
            } else {
                let lines = stretch.iter().map(|at| Line::Sent(*at)).collect();
                self.run(&Request {
                    lines,
                    name: String::new(),
                    session: request.session.clone(),
                    ..*request
                });
            }
        }
    }

    fn run(&mut self, request: &Request) {
        let digests = self.source.digests;
        if !request.statements().any(|at| {
            digests[at].changes_something()
                || !digests[at].only_reads() && digests[at].kind != Kind::Begin
        }) {
            return;
        }
        let state = self.database.state();
        request.statements().for_each(|at| self.statements[at].before = Some(state.clone()));
        if self.run_on_model(request).is_ok() {
            return;
        }
        // Its own calibration will say why. All that searches its tables afterwards is in doubt too.
        let catalog = self.source.catalogs.of(&state.schema, self.source.profile);
        for at in request.statements() {
            if let Some(table) = digests[at].writes.as_deref().and_then(|name| catalog.table(name))
            {
                let gap = Some(format!(
                    "the write at line {} could not be replayed",
                    self.statements[at].line
                ));
                let rows = catalog.stored(&state, table).cloned().collect();
                self.database.set_rows(catalog.spelt(table), Table { rows, gap });
            }
        }
    }

    fn run_on_model(&mut self, request: &Request) -> Result<(), Diagnostic> {
        let (mut stage, mut part) = self.source.staged(request, &self.database.state())?;
        let catalog = stage.catalog.clone();
        let named = catalog
            .closure(part.steps.iter().flat_map(|step| step.names.iter().cloned()).collect());
        let counted =
            named.iter().filter_map(|table| Some(catalog.keys(table).ok()?.counted.clone()?.1));
        let counters: BTreeSet<String> = counted.chain(named.iter().cloned()).collect();
        stage.counters = self.database.counters.clone();
        stage.counters.retain(|counter, _| counters.contains(counter));
        part.steps.iter_mut().for_each(|step| step.fails = step.sent.is_some());
        let alone = part
            .run_alone(&stage.simulation(&stage.text(std::slice::from_ref(&part)))?, ClientId(0))?;
        self.note_results(&part, &alone, &catalog);
        self.note_rows(&alone, &catalog);
        Ok(())
    }

    fn note_results(&mut self, part: &Part, alone: &SoloRun, catalog: &Catalog) {
        let (program, exchanges) = (alone.run.simulation().program(), alone.run.exchanges());
        for (position, (step, result)) in part.steps.iter().zip(&alone.results).enumerate() {
            let exchange =
                exchanges.iter().find(|it| usize::from(it.request.origin.position) == position);
            let drawn = exchange
                .and_then(|it| it.reply.nontransactional.as_ref())
                .into_iter()
                .flat_map(|it| &it.drawn);
            let drawn =
                drawn.filter_map(|value| i64::try_from(value.as_integer()?).ok()).collect_vec();
            // A sequence gives no value back, whatever becomes of the row.
            let counter = match &step.written {
                Some(table) if result.affected.is_none_or(|count| count == 0) => {
                    catalog.keys(table).ok().and_then(|it| Some(it.counted.clone()?.1))
                }
                Some(_) => None,
                None => step
                    .names
                    .iter()
                    .find(|name| step.kind == Kind::Other && catalog.table(name).is_none())
                    .cloned(),
            };
            counter
                .zip(drawn.iter().max())
                .into_iter()
                .for_each(|(counter, last)| self.count_past(counter, *last));
            let Some(at) = step.sent else { continue };
            let next = part.steps.get(position + 1).map(|next| &next.kind);
            let was_handled = matches!(next, Some(Kind::Rollback | Kind::RollbackTo(_)));
            let was_logged = matches!(self.statements[at].outcome, Outcome::Error { .. });
            let outputs = program
                .statement(program.steps[position].statement)
                .as_data()
                .and_then(|it| it.body.outputs());
            self.statements[at].outcome = match (result.status, &result.error) {
                (Status::Error, Some(code)) if was_handled || was_logged => {
                    Outcome::Error { code: code.clone(), message: String::new() }
                }
                (Status::Ok, _) if !was_logged => Outcome::Ok(Answer {
                    columns: outputs
                        .into_iter()
                        .flatten()
                        .map(|output| output.name.clone())
                        .collect(),
                    rows: result.rows.clone(),
                    affected: result.affected,
                    insert_id: drawn
                        .first()
                        .filter(|_| !catalog.server().is_postgres())
                        .map(|first| *first as u64),
                }),
                // The two disagree, or another client caused the error. Calibration tells which.
                _ => continue,
            };
        }
    }

    fn note_rows(&mut self, alone: &SoloRun, catalog: &Catalog) {
        let (history, schema) = (alone.run.history(), &alone.run.simulation().program().schema);
        let exchanges = alone.run.exchanges();
        let drawn = exchanges
            .iter()
            .flat_map(|it| &it.reply.nontransactional)
            .flat_map(|it| &it.drawn)
            .collect_vec();
        let state = self.database.state();
        for id in schema.table_ids().filter(|id| history.rows_of(*id).next().is_some()) {
            let name = &schema.table(id).name;
            let (Some(old), Ok(keys)) = (catalog.rows_in(&state, name), catalog.keys(name)) else {
                continue;
            };
            let mut table = old.clone();
            for row in history.rows_of(id) {
                if let Some((at, counter)) = &keys.counted {
                    let values = row
                        .versions
                        .iter()
                        .flat_map(|version| &version.values)
                        .map(|it| &it[keys.ids[*at].index()]);
                    let moves =
                        |key: &&Value| !catalog.server().is_postgres() || drawn.contains(key);
                    let last = values
                        .filter(moves)
                        .filter_map(|key| i64::try_from(key.as_integer()?).ok())
                        .max();
                    last.filter(|_| row.initial.is_none())
                        .into_iter()
                        .for_each(|last| self.count_past(counter.clone(), last));
                }
                let Some((_, last)) = row.standing().last() else { continue };
                let before = row.initial.as_ref().and_then(|values| catalog.captured(name, values));
                let place =
                    before.and_then(|before| table.rows.iter().position(|it| **it == before));
                let after = last
                    .values
                    .as_ref()
                    .and_then(|values| catalog.captured(name, values))
                    .map(Arc::new);
                let place = place.map_or(table.rows.len()..table.rows.len(), |at| at..at + 1);
                table.rows.splice(place, after);
            }
            self.database.set_rows(catalog.spelt(name), table);
        }
    }

    fn count_past(&mut self, counter: String, last: i64) {
        let next = self.database.counters.entry(counter).or_default();
        *next = last.saturating_add(1).max(*next);
    }
}
