//! The catalogs that the DDL of a script's steps can lead to.
//!
//! A client sends its statements in order, but any of them may fail or be rolled back, and other clients'
//! come between. So the catalogs are found by a search of their own, which knows nothing of rows or locks.
//! It takes the histories with the fewest failures first. Past its limit, a statement that would lead to yet
//! another catalog refuses the run that gets to it.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{CatalogId, ClientId};
use simdb_models::script::{Script, Sql};

use super::setup::Setup;
use crate::ddl::{Birth, Definitions, Notes, Transition, stages_of};
use crate::syntax::{Kept, Parsed};

const MAX_CATALOGS: usize = 128;
/// Combinations of a catalog with how far each client has come.
const MAX_POSITIONS: usize = 20_000;

/// One transaction's worth of DDL. Statements that are written alike share one.
pub struct Operation {
    pub statement: Kept,
    /// 1, but for the later stages of CONCURRENTLY, which follow it in the list.
    pub stage: u8,
}

/// DDL that a step holds, itself or in a routine.
pub struct Held {
    pub statement: Kept,
    pub is_in_routine: bool,
}

/// Where an operation leads from a catalog.
pub type Outcome = Parsed<(CatalogId, Notes)>;

#[derive(Default)]
pub struct Migrations {
    pub operations: Vec<Operation>,
    /// The position of each statement's first operation, by its text.
    by_text: HashMap<String, usize>,
    /// By `CatalogId`, from 1 on.
    pub later: Vec<Definitions>,
    /// By catalog, and then by operation.
    pub outcomes: Vec<Vec<Outcome>>,
    /// By `StepId`: the operation that the step is, unless it only holds some.
    pub of_step: Vec<Option<usize>>,
}

/// One of a client's operations.
#[derive(Clone, Copy)]
struct Turn {
    operation: usize,
    /// It is sent only if the one before has succeeded, and is undone if that is.
    needs_previous: bool,
}

/// For each table, the operations that have changed it, in order. Equal histories give equal catalogs.
type History = BTreeMap<Option<Birth>, Vec<usize>>;

impl Migrations {
    /// `ddl` is by `StepId`.
    pub fn explore(setup: &Setup, ddl: Vec<Vec<Held>>) -> Migrations {
        let mut migrations = Migrations { of_step: vec![None; ddl.len()], ..Migrations::default() };
        let (script, first) = (setup.script, &setup.definitions);
        let clients =
            Vec::from_iter(script.client_ids().map(|id| migrations.turns_of(script, id, &ddl)));
        let mut search = Search {
            operations: &migrations.operations,
            first,
            later: Vec::new(),
            histories: vec![History::new()],
            outcomes: HashMap::new(),
        };
        search.run(&clients);
        let catalogs = 0..=search.later.len();
        for at in catalogs
            .flat_map(|it| (0..migrations.operations.len()).map(move |operation| (it, operation)))
        {
            search.outcome(at, false);
            if at.1 == 0 {
                migrations.outcomes.push(Vec::new());
            }
            migrations.outcomes[at.0].extend(search.outcomes.remove(&at));
        }
        migrations.later = search.later;
        migrations.refuse_racing_definitions(&clients);
        migrations
    }

    /// The first operation of a statement, if a step holds it.
    pub fn find(&self, statement: &Kept) -> Option<usize> {
        self.by_text.get(&text_of(statement)).copied()
    }

    fn add(&mut self, statement: &Kept) -> usize {
        *self.by_text.entry(text_of(statement)).or_insert_with(|| {
            let (first, stages) = (self.operations.len(), 1..=stages_of(statement.cursor()));
            self.operations
                .extend(stages.map(|stage| Operation { statement: statement.clone(), stage }));
            first
        })
    }

    fn turns_of(&mut self, script: &Script, client: ClientId, ddl: &[Vec<Held>]) -> Vec<Turn> {
        let steps = &script.client(client).steps;
        let has_savepoints =
            steps.iter().any(|id| script.step(*id).sql.text.to_lowercase().contains("savepoint"));
        let (mut turns, mut boundaries) = (Vec::new(), Boundaries::default());
        // Whether the last operation is sure to have run in the transaction that is still open.
        let mut is_chained = false;
        for id in steps {
            let step = script.step(*id);
            let condition = |condition: &Option<Sql>| condition.as_ref().map(Sql::one_line);
            for Held { statement, is_in_routine } in &ddl[id.index()] {
                let first = self.add(statement);
                self.of_step[id.index()] = Some(first).filter(|_| !is_in_routine);
                let stages = first..first + usize::from(stages_of(statement.cursor()));
                turns.extend(stages.map(|operation| Turn {
                    operation,
                    needs_previous: is_chained || operation > first,
                }));
                is_chained = statement.cursor().server().is_postgres()
                    && !(has_savepoints || *is_in_routine)
                    && boundaries
                        .begin()
                        .is_some_and(|it| condition(&it.condition) == condition(&step.condition));
            }
            is_chained &= !step.role.ends_transaction();
            boundaries.pass(step);
        }
        turns
    }

    /// Two sessions that make or change one function or type wait for each other in the system's own tables.
    fn refuse_racing_definitions(&mut self, clients: &[Vec<Turn>]) {
        let defines = |operation: usize| {
            self.outcomes
                .iter()
                .any(|all| all[operation].as_ref().is_ok_and(|(_, notes)| notes.defines))
        };
        let defining = Vec::from_iter((0..self.operations.len()).filter(|at| defines(*at)));
        let definers =
            clients.iter().filter(|turns| turns.iter().any(|it| defining.contains(&it.operation)));
        if definers.count() > 1 {
            for operation in defining {
                let statement = self.operations[operation].statement.cursor();
                let refusal =
                    statement.unmodelled("two clients that define functions, types or extensions");
                self.outcomes.iter_mut().for_each(|all| all[operation] = Err(refusal.clone()));
            }
        }
    }
}

fn text_of(statement: &Kept) -> String {
    statement.tokens.iter().map(|token| format!("{:?}", token.token)).collect()
}

struct Search<'a> {
    operations: &'a [Operation],
    first: &'a Definitions,
    later: Vec<Definitions>,
    /// By catalog.
    histories: Vec<History>,
    /// By catalog and operation.
    outcomes: HashMap<(usize, usize), Outcome>,
}

impl Search<'_> {
    fn run(&mut self, clients: &[Vec<Turn>]) {
        // A catalog, and for each client the turn after the last that it has taken. A move that passes over
        // turns, or comes between another client's stages, waits at the back.
        let mut pending = VecDeque::from([(0, vec![0; clients.len()], None::<(usize, usize)>)]);
        let mut seen = HashSet::new();
        while let Some((mut catalog, mut positions, next)) = pending.pop_front() {
            if let Some((client, at)) = next {
                // One that is rejected leads back to the same catalog.
                if let Ok((next, _)) = self.outcome((catalog, clients[client][at].operation), true)
                {
                    catalog = next.index();
                }
                positions[client] = at + 1;
            }
            if seen.len() >= MAX_POSITIONS || !seen.insert((catalog, positions.clone())) {
                continue;
            }
            let is_between_stages = |client: &usize| {
                let next = clients[*client].get(positions[*client]).map(|turn| turn.operation);
                next.is_some_and(|it| self.operations[it].stage > 1 && self.can_go_on(catalog, it))
            };
            let staged = (0..clients.len()).find(is_between_stages);
            for (client, turns) in clients.iter().enumerate() {
                for (at, turn) in turns.iter().enumerate().skip(positions[client]) {
                    let next = (catalog, positions.clone(), Some((client, at)));
                    if !self.can_go_on(catalog, turn.operation) {
                        continue;
                    } else if at == positions[client] && staged.is_none_or(|it| it == client) {
                        pending.push_front(next);
                    } else if at == positions[client] || !turn.needs_previous {
                        pending.push_back(next);
                    }
                }
            }
        }
    }

    /// CONCURRENTLY keeps other DDL off its table. So once that has come between two stages, the statement
    /// must have failed.
    fn can_go_on(&self, catalog: usize, operation: usize) -> bool {
        let is_latest =
            |changes: &Vec<usize>| changes.last().is_some_and(|last| last + 1 == operation);
        self.operations[operation].stage == 1 || self.histories[catalog].values().any(is_latest)
    }

    fn outcome(&mut self, at: (usize, usize), may_be_new: bool) -> &Outcome {
        if !self.outcomes.contains_key(&at) {
            let outcome = self.apply(at, may_be_new);
            self.outcomes.insert(at, outcome);
        }
        &self.outcomes[&at]
    }

    fn apply(&mut self, (catalog, operation): (usize, usize), may_be_new: bool) -> Outcome {
        let Operation { statement, stage } = &self.operations[operation];
        let mut history = self.histories[catalog].clone();
        let all = history.values().flatten();
        // Each time that it ran, it was noted at least once.
        let (text, repeat) =
            (operation + 1 - usize::from(*stage), all.filter(|it| **it == operation).count());
        let before = catalog.checked_sub(1).map_or(self.first, |at| &self.later[at]);
        let Transition { after, notes, involved } =
            before.step(statement.cursor(), *stage, (text, repeat))?;
        let Some(after) = after else { return Ok((CatalogId(catalog as u16), notes)) };
        involved.into_iter().for_each(|table| history.entry(table).or_default().push(operation));
        let known = self.histories.iter().position(|known| *known == history);
        if known.is_none() && (!may_be_new || self.histories.len() >= MAX_CATALOGS) {
            return Err(too_many(statement));
        }
        let next = known.unwrap_or_else(|| {
            self.histories.push(history);
            self.later.push(after);
            self.later.len()
        });
        Ok((CatalogId(next as u16), notes))
    }
}

fn too_many(statement: &Kept) -> Diagnostic {
    let construct =
        format!("DDL that runs twice, or that leads to more than {MAX_CATALOGS} different schemas");
    statement.cursor().unmodelled(construct)
}
