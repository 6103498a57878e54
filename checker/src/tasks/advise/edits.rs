//! The changes that advice may make to a scenario, one at a time.

use itertools::Itertools;
use simdb_models::id::{ClientId, StepId};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::script::{Retry, Role, Script, Sql, Step};
use simdb_models::sort;
use simdb_models::sql::{Control, ExprKind, Modes, Operation, Statement};
use simdb_models::target::Level;
use simdb_sql::ValueRows;

use crate::tasks::rewrite::transactions;

/// One change to a scenario. Steps are positions in the original `Script::steps`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Edit {
    /// BEGIN and COMMIT round these lone statements.
    Wrap(Vec<usize>),
    /// These neighbouring writes, by table and key.
    SortWrites(Vec<usize>),
    /// The rows of this INSERT, by their text.
    SortRows(usize),
    /// A locking clause on a plain read.
    Lock {
        /// The read.
        step: usize,
        /// FOR UPDATE, and not a shared lock.
        exclusive: bool,
    },
    /// Each of the client's transactions runs at this level.
    Level(ClientId, Level),
    /// Each of the client's transactions gets this many attempts.
    Retry(ClientId, u8),
}

pub(super) fn wraps(script: &Script) -> Vec<Edit> {
    let is_lone = |txn: &Vec<usize>| {
        txn.len() == 1 && matches!(script.steps[txn[0]].role, Role::Read | Role::Write)
    };
    let runs = transactions(script)
        .into_iter()
        .chunk_by(|txn| (script.steps[txn[0]].client, is_lone(txn)));
    let lone = runs.into_iter().filter(|((_, lone), _)| *lone);
    lone.map(|(_, txns)| Edit::Wrap(txns.flatten().collect())).collect()
}

/// Enough attempts for each client to lose once to every other.
pub(super) fn retries(script: &Script) -> Vec<Edit> {
    let attempts = script.clients.len().clamp(3, 10) as u8;
    script.client_ids().map(|client| Edit::Retry(client, attempts)).collect()
}

/// A locking clause for each plain read of a table.
pub(super) fn locks(program: &Program, exclusive: bool) -> Vec<Edit> {
    let is_plain_read =
        |step: &usize| match statement(program, *step).as_data().map(|data| &data.body) {
            Some(Operation::Query(select)) => {
                select.locks.is_empty() && select.from.iter().any(|item| item.table().is_some())
            }
            _ => false,
        };
    (0..program.steps.len())
        .filter(is_plain_read)
        .map(|step| Edit::Lock { step, exclusive })
        .collect()
}

/// The edits that make all clients write in one order. A write may move only if it sets no variable
/// and its error is not ignored.
pub(super) fn sorts(program: &Program) -> Vec<Edit> {
    let script = &program.script;
    let is_free = |at: &usize| {
        let step = &script.steps[*at];
        step.role == Role::Write && step.captures.is_empty() && !step.continue_on_error
    };
    let mut edits = Vec::new();
    for txn in transactions(script) {
        let runs = txn.iter().copied().chunk_by(is_free);
        for run in runs.into_iter().filter(|(free, _)| *free).map(|(_, run)| run.collect_vec()) {
            if !run.iter().map(|step| sort_key(program, *step)).is_sorted() {
                edits.push(Edit::SortWrites(run));
            }
        }
        let unsorted = |at: &usize| {
            ValueRows::of(&script.steps[*at].sql, program.server())
                .is_some_and(|values| !values.rows.is_sorted())
        };
        edits.extend(txn.into_iter().filter(unsorted).map(Edit::SortRows));
    }
    edits
}

fn statement(program: &Program, step: usize) -> &Statement {
    program.statement(program.step(StepId(step as u16)).statement)
}

/// The table that a step writes, and the constants by which it finds or makes its rows.
fn sort_key(program: &Program, step: usize) -> Option<impl Ord> {
    let write = statement(program, step).as_data()?.body.as_write()?;
    let exprs =
        write.rows().map_or_else(|| write.expressions(), |rows| rows.filter.iter().collect());
    let mut constants = Vec::new();
    for expr in exprs {
        expr.walk(&mut |inner| {
            if let ExprKind::Literal(value) = &inner.kind {
                constants.push(value);
            }
        });
    }
    Some((write.table, constants))
}

/// The script with these edits, fit only for printing.
pub(super) fn apply(program: &Program, edits: &[Edit]) -> Script {
    let mut draft = Draft {
        program,
        slots: program.script.steps.iter().map(|step| vec![step.clone()]).collect(),
    };
    // Each kind builds on those before it, but statements must move and change before others join them.
    let (in_place, others): (Vec<_>, Vec<_>) = sort::sorted(edits)
        .into_iter()
        .partition(|edit| matches!(edit, Edit::SortRows(_) | Edit::Lock { .. }));
    let (moves, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|edit| matches!(edit, Edit::SortWrites(_)));
    in_place.into_iter().chain(moves).chain(others).for_each(|edit| draft.apply(edit));
    Script { steps: draft.slots.concat(), ..program.script.clone() }
}

struct Draft<'p> {
    program: &'p Program,
    /// What stands in the place of each original step.
    slots: Vec<Vec<Step>>,
}

impl Draft<'_> {
    fn apply(&mut self, edit: &Edit) {
        let (script, server) = (&self.program.script, self.program.server());
        match edit {
            Edit::Lock { step, exclusive } => {
                let sql = &mut self.slots[*step][0].sql;
                sql.text =
                    format!("{} {}", sql.text.trim_end(), locking_clause(server, *exclusive));
            }
            Edit::SortRows(step) => {
                if let Some(mut values) = ValueRows::of(&script.steps[*step].sql, server) {
                    sort::ascending(&mut values.rows);
                    self.slots[*step][0].sql.text = values.text();
                }
            }
            Edit::SortWrites(steps) => {
                let mut sorted = steps.clone();
                sort::by_key(&mut sorted, |step| sort_key(self.program, *step));
                let moved = sorted.iter().map(|step| self.slots[*step].clone()).collect_vec();
                steps.iter().zip(moved).for_each(|(place, slot)| self.slots[*place] = slot);
            }
            Edit::Wrap(steps) => {
                let (first, last) = (steps[0], steps[steps.len() - 1]);
                self.slots[first].insert(0, new_step(&script.steps[first], "BEGIN", Role::Begin));
                self.slots[last].push(new_step(
                    &script.steps[last],
                    "COMMIT",
                    Role::Commit { chain: false },
                ));
            }
            Edit::Level(client, level) => self.set_level(*client, *level),
            Edit::Retry(client, attempts) => {
                for begin in self.steps_of(*client).filter(|step| step.role == Role::Begin) {
                    begin.retry.get_or_insert(Retry::Attempts(*attempts));
                }
            }
        }
    }

    fn steps_of(&mut self, client: ClientId) -> impl Iterator<Item = &mut Step> {
        self.slots.iter_mut().flatten().filter(move |step| step.client == client)
    }

    /// Sets the session's level, which unlike a transaction's lasts through retries, and overrules any
    /// level that the client's own steps name.
    fn set_level(&mut self, client: ClientId, level: Level) {
        let own = &self.program.script.client(client).steps;
        for id in own.iter().filter(|id| names_a_level(statement(self.program, id.index()))) {
            for step in &mut self.slots[id.index()] {
                step.sql.text = with_level(&step.sql.text, level);
            }
        }
        let scope = if self.program.server().is_postgres() {
            "SESSION CHARACTERISTICS AS"
        } else {
            "SESSION"
        };
        let text = format!("SET {scope} TRANSACTION ISOLATION LEVEL {}", level.sql());
        self.slots[own[0].index()]
            .insert(0, new_step(self.program.script.step(own[0]), &text, Role::Other));
    }
}

pub(super) fn names_a_level(statement: &Statement) -> bool {
    use Control::{Begin, SetSession, SetTransaction};
    matches!(statement, Statement::Control(Begin { modes, .. } | SetTransaction(modes) | SetSession(modes)) if matches!(modes, Modes { level: Some(_), .. }))
}

fn with_level(text: &str, level: Level) -> String {
    let text = text.split_whitespace().join(" ");
    let upper = text.to_ascii_uppercase();
    let spellings = Level::ALL.into_iter().flat_map(|old| {
        [(old.sql(), level.sql()), (old.name().to_uppercase(), level.name().to_uppercase())]
    });
    let found = spellings
        .filter_map(|(old, new)| upper.find(&old).map(|at| (at..at + old.len(), new)))
        .next();
    found.map_or(text.clone(), |(old, new)| {
        format!("{}{new}{}", &text[..old.start], &text[old.end..])
    })
}

/// The SQL that [`Edit::Lock`] adds.
pub fn locking_clause(server: Server, exclusive: bool) -> &'static str {
    match (exclusive, server) {
        (true, _) => "FOR UPDATE",
        (false, Server::Mariadb) => "LOCK IN SHARE MODE",
        (false, Server::Postgres | Server::Mysql) => "FOR SHARE",
    }
}

fn new_step(beside: &Step, text: &str, role: Role) -> Step {
    Step::new(
        beside.client,
        Sql { text: text.to_owned(), span: beside.sql.span.clone(), variables: Vec::new() },
        role,
    )
}
