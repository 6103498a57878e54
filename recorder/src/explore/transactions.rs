//! The transactions of a run as the server had them, which is not always as the clients believe.

use std::collections::{BTreeMap, HashMap};

use petgraph::unionfind::UnionFind;
use simdb_checker::client::{ClientState, Next};
use simdb_models::boundaries::Boundaries;
use simdb_models::error::{ErrorClass, rolls_back_transaction};
use simdb_models::id::{ClientId, Origin, StepId, VariableId};
use simdb_models::script::{Fault, ResultPart, Role, Script, Step};
use simdb_models::symptom::Finding;

use crate::admission::Admitted;
use crate::guard::{listed, words};
use crate::run::{Exchange, Recorded};
use crate::variable::Literal;

/// Statements before and after which MySQL and MariaDB commit.
const COMMIT_IMPLICITLY: &str = "create alter drop rename truncate lock analyze optimize";
/// Statements that come to no table, unless they have a FROM or call a routine.
const MAY_BE_IDLE: &str = "select values set reset savepoint release rollback show lock unlock listen \
    unlisten notify prepare deallocate use";
/// What reads the state that an earlier statement left in the session.
const READ_SESSION: &str = "last_insert_id lastval currval row_count found_rows";
/// A statement ran out of time, on PostgreSQL, MySQL and MariaDB.
const TIMEOUTS: &str = "57014 3024 1969";

pub struct Transactions<'r> {
    admitted: &'r Admitted<'r>,
    exchanges: &'r [Exchange],
    is_postgres: bool,
    /// Each client's in order.
    pub all: Vec<Transaction<'r>>,
}

pub struct Transaction<'r> {
    first: Origin,
    /// Lone statements before it that come to no table, such as a SET.
    pub preamble: Vec<&'r Exchange>,
    /// Without those that begin or end it.
    pub statements: Vec<&'r Exchange>,
    /// It is one statement, with no BEGIN.
    pub is_lone: bool,
    pub is_committed: bool,
    /// The position among the run's exchanges of the one that ended it.
    pub end: usize,
}

impl<'r> Transactions<'r> {
    pub fn of(admitted: &'r Admitted<'r>, recorded: &'r Recorded) -> Transactions<'r> {
        let (exchanges, is_postgres) =
            (&recorded.exchanges, recorded.run.trace.engine.is_postgres());
        let mut transactions = Transactions { admitted, exchanges, is_postgres, all: Vec::new() };
        for client in admitted.script.client_ids() {
            transactions
                .add_client(exchanges.iter().enumerate().filter(|it| it.1.origin.client == client));
        }
        transactions
    }

    fn add_client(&mut self, exchanges: impl Iterator<Item = (usize, &'r Exchange)>) {
        let (mut open, mut preamble, mut autocommit) = (None, Vec::new(), true);
        for (at, exchange) in exchanges {
            let step = self.step(exchange);
            let new = |is_lone| Transaction {
                first: exchange.origin,
                preamble: Vec::new(),
                statements: Vec::new(),
                is_lone,
                is_committed: false,
                end: at,
            };
            let mut end = |this: &mut Self, open: &mut Option<Transaction<'r>>, commits: bool| {
                let Some(mut txn) = open.take() else { return };
                // PostgreSQL answers the COMMIT of a failed transaction, and rolls back.
                let has_failed =
                    this.is_postgres && txn.statements.last().is_some_and(|it| it.reply.is_err());
                (txn.is_committed, txn.end) = (commits && !has_failed, at);
                if txn.is_lone && !this.touches_tables(txn.statements[0]) {
                    return preamble
                        .extend(txn.statements.into_iter().filter(|it| it.reply.is_ok()));
                } else if txn.is_committed {
                    txn.preamble = std::mem::take(&mut preamble);
                }
                this.all.push(txn);
            };
            let (is_ok, verb) = (exchange.reply.is_ok(), verb(step));
            let commits_implicitly = !self.is_postgres && commits_on_mysql(step);
            match step.role {
                _ if exchange.rollback => end(self, &mut open, false),
                Role::Commit { chain } | Role::Rollback { chain } => {
                    let took_effect = is_ok || exchange.fault == Some(Fault::LostReply);
                    end(self, &mut open, took_effect && matches!(step.role, Role::Commit { .. }));
                    open = (chain && is_ok).then(|| new(false));
                    autocommit |= exchange.fault.is_some_and(|fault| fault != Fault::Error);
                }
                Role::Begin | Role::SetAutocommit(_) if !is_ok => {}
                Role::Begin if self.is_postgres && open.is_some() => {}
                Role::Begin => {
                    end(self, &mut open, true);
                    open = Some(new(false));
                }
                Role::SetAutocommit(on) => {
                    if on && !autocommit {
                        end(self, &mut open, true);
                    }
                    autocommit = on;
                }
                _ => {
                    if commits_implicitly {
                        end(self, &mut open, true);
                    }
                    let is_lone =
                        autocommit || commits_implicitly || !self.touches_tables(exchange);
                    let txn = open.get_or_insert_with(|| new(is_lone));
                    txn.statements.push(exchange);
                    if txn.is_lone {
                        // Each statement of a procedure commits, up to the one that fails.
                        let commits = is_ok || verb == "call" && !met_contention(exchange);
                        end(self, &mut open, commits);
                    } else if exchange
                        .reply
                        .as_ref()
                        .is_err_and(|(code, _)| rolls_back_transaction(code))
                    {
                        end(self, &mut open, false);
                    }
                }
            }
        }
    }

    pub fn step(&self, exchange: &Exchange) -> &'r Step {
        self.admitted.script.step(exchange.step)
    }

    /// Whether it may read or write a table. Only then does its result say something about the order.
    pub fn touches_tables(&self, exchange: &Exchange) -> bool {
        let step = self.step(exchange);
        let is_idle = listed(MAY_BE_IDLE, &verb(step)) || !self.is_postgres && verb(step) == "do";
        !is_idle || words(&step.sql.text).any(|it| it == "from") || self.calls_routine(exchange)
    }

    pub fn calls_routine(&self, exchange: &Exchange) -> bool {
        words(&self.step(exchange).sql.text).any(|word| self.admitted.has_routine(&word))
    }

    /// The committed transactions, by their positions, in the groups that a serial run keeps together: those
    /// that a variable or the session's state links. The groups are in the order in which they ended.
    pub fn units(&self) -> Vec<Vec<usize>> {
        let (script, mut linked) = (self.admitted.script, UnionFind::<usize>::new(self.all.len()));
        let committed = || self.all.iter().enumerate().filter(|(_, txn)| txn.is_committed);
        // The variable `None` is the session.
        let mut last_recorded = BTreeMap::new();
        let mut last_set: HashMap<(_, Option<VariableId>), usize> = HashMap::new();
        for (at, txn) in committed() {
            let client = txn.first.client;
            for position in txn.first.position..=self.exchanges[txn.end].origin.position {
                let step = script.step(script.client(client).steps[usize::from(position)]);
                let is_shared = !self.is_postgres && step.sql.text.replace("@@", "").contains('@');
                let reads_session =
                    is_shared || words(&step.sql.text).any(|it| listed(READ_SESSION, &it));
                let used =
                    [&step.sql].into_iter().chain(&step.condition).flat_map(|sql| &sql.variables);
                for carrier in used.map(|it| Some(it.variable)).chain(reads_session.then_some(None))
                {
                    last_set.get(&(client, carrier)).map(|&setter| linked.union(setter, at));
                }
                // All of a client's later steps depend on a recorded answer.
                last_recorded.get(&client).map(|&earlier| linked.union(earlier, at));
                last_recorded.extend(step.recorded.as_ref().map(|_| (client, at)));
                if txn
                    .statements
                    .iter()
                    .any(|it| it.origin.position == position && it.reply.is_ok())
                {
                    let sets_session = is_shared || step.role == Role::Write;
                    let set = step
                        .captures
                        .iter()
                        .map(|it| Some(it.variable))
                        .chain(sets_session.then_some(None));
                    last_set.extend(set.map(|carrier| ((client, carrier), at)));
                }
            }
        }
        let mut units = BTreeMap::<usize, Vec<usize>>::new();
        committed().for_each(|(at, _)| units.entry(linked.find(at)).or_default().push(at));
        let mut units = Vec::from_iter(units.into_values());
        units.sort_by_key(|unit| unit.last().map(|at| self.all[*at].end));
        units
    }

    /// The work that was not done exactly once, each with its first step. `changes` lists the transactions
    /// that changed a table. Where that is not known, one counts that wrote a row.
    pub fn not_exactly_once(&self, changes: Option<&[usize]>) -> Vec<(Finding, StepId)> {
        let mut work = BTreeMap::<_, Vec<usize>>::new();
        for (at, txn) in self.all.iter().enumerate().filter(|(_, txn)| !txn.is_lone) {
            work.entry(self.admitted.script.step_at(txn.first)).or_default().push(at);
        }
        let writes = |txn: &Transaction<'r>| {
            let writes =
                txn.statements.iter().copied().filter(|it| self.step(it).role == Role::Write);
            writes.collect::<Vec<_>>()
        };
        let is_applied = |at: &&usize| {
            let wrote = |it: &&Exchange| it.reply.as_ref().is_ok_and(|answer| answer.count > 0);
            let txn = &self.all[**at];
            changes.map_or_else(
                || txn.is_committed && writes(txn).iter().any(wrote),
                |all| all.contains(at),
            )
        };
        let mut findings = Vec::new();
        for (step, attempts) in work {
            let (applied, last) = (
                attempts.iter().filter(is_applied).count(),
                &self.all[attempts[attempts.len() - 1]],
            );
            let misled = match self.is_believed_committed(last) {
                Some(false) if applied > 0 => Some(Finding::FalseFailure),
                Some(true) if applied == 0 && !last.is_committed && !writes(last).is_empty() => {
                    Some(Finding::FalseSuccess)
                }
                _ => None,
            };
            let all = (applied > 1).then_some(Finding::AppliedTwice).into_iter().chain(misled);
            findings.extend(all.filter_map(|finding| Some((finding, step?))));
        }
        findings
    }

    /// `None` if its client rolled back by its own choice, or looks into the error itself.
    fn is_believed_committed(&self, txn: &Transaction) -> Option<bool> {
        let mut later =
            self.exchanges[txn.end..].iter().filter(|it| it.origin.client == txn.first.client);
        let end = later.find(|it| it.rollback || self.step(it).role.ends_transaction())?;
        let step = self.step(end);
        let inspects = step.captures.iter().any(|capture| capture.part == ResultPart::ErrorCode);
        match step.role {
            _ if end.rollback => Some(false),
            Role::Commit { .. } if end.reply.is_ok() => Some(true),
            Role::Commit { .. } => (!inspects).then_some(step.continue_on_error),
            _ => step.retry.map(|_| false),
        }
    }
}

pub fn verb(step: &Step) -> String {
    words(&step.sql.text).next().unwrap_or_default()
}

/// Whether it failed because of another client, or of its own transaction's state. That says nothing
/// about the data, so a serial run leaves it out.
pub fn met_contention(exchange: &Exchange) -> bool {
    let Err((code, _)) = &exchange.reply else { return false };
    ErrorClass::of(code) != ErrorClass::Other || listed(TIMEOUTS, code)
}

/// A transaction that the last step chained holds nothing, and does not count.
pub fn is_left_open(script: &Script, client: &ClientState<Literal>) -> bool {
    let last = script.client(client.id).steps.last().map(|step| script.step(*step));
    client.in_transaction()
        && client.next(script) == Next::Done
        && last.is_some_and(|it| {
            !matches!(it.role, Role::Commit { chain: true } | Role::Rollback { chain: true })
        })
}

/// Whether DDL or the like has committed the client's transaction on MySQL or MariaDB, and nothing has begun another.
pub fn has_ended_implicitly(script: &Script, client: ClientId, exchanges: &[Exchange]) -> bool {
    let (mut boundaries, mut has_committed) = (Boundaries::default(), false);
    for exchange in exchanges.iter().filter(|it| it.origin.client == client && !it.rollback) {
        let step = script.step(exchange.step);
        boundaries.pass(step);
        if commits_on_mysql(step) {
            boundaries.end_early();
            has_committed = true;
        }
    }
    has_committed && !boundaries.is_open()
}

fn commits_on_mysql(step: &Step) -> bool {
    listed(COMMIT_IMPLICITLY, &verb(step))
        && words(&step.sql.text).nth(1).is_none_or(|word| word != "temporary")
}
