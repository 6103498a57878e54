//! The serial oracle: could the committed transactions have given these results one after another?
//!
//! It sends the very requests of the run to a fresh database, a unit at a time, and abandons an order
//! at the first reply that differs. The dependency graph only suggests which order to try first, so a
//! fault in the graph cannot make the oracle agree.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};
use simdb_engines::{Database, Engine};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::{ErrorClass, Failure};
use simdb_models::event::Events;
use simdb_models::history::{Detail, History};
use simdb_models::id::{ClientId, TxnId};
use simdb_models::protocol::{Answer, Command, Reply, Request, Surroundings};
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::sql::{Control, Statement};
use simdb_models::value::{Row, Value};

use super::units::{Extent, SessionUse, units};
use super::{Anomaly, AnomalyKind, EdgeKind, Edges, Evidence, Graph, Judged, Phenomenon};
use crate::statements::{is_schema_change, lists_in_any_order, may_touch_rows};

/// The most units that one search for an order may run. It is enough for every order of eight units,
/// even if each order goes wrong only at its last.
const MAX_UNIT_RUNS: usize = 120_000;

/// A request, and the server's reply to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Exchange {
    /// What the client sent.
    pub request: Request,
    /// What came back.
    pub reply: Reply,
}

/// Whether some serial order explains a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Serial {
    /// This order of the transactions gives the same results and tables.
    Order(Vec<TxnId>),
    /// No order of these units does.
    None(Vec<Vec<TxnId>>),
    /// There were too many orders to try.
    Unknown(Vec<Vec<TxnId>>),
}

/// Runs transactions one after another, from the state that the setup left.
pub struct Oracle {
    start: Database,
    /// By `StepId`.
    session_uses: Vec<SessionUse>,
    /// By `StepId`.
    comparisons: Vec<Comparison>,
    changes_schema: bool,
}

/// What a step's result says about the order of transactions.
#[derive(Clone, Copy)]
enum Comparison {
    /// Nothing, since it touches no rows.
    Nothing,
    /// All of it counts.
    Values,
    /// It lists rows inside a value, as `string_agg` does, in an order that nothing promises.
    Words,
}

impl Oracle {
    /// Runs the setup on a database that keeps no history.
    pub fn new(engine: &Engine, setup: &[Surroundings]) -> Result<Oracle, Diagnostic> {
        let program = engine.program();
        let steps = || program.steps.iter().map(|step| step.statement);
        let comparison = |id| match (may_touch_rows(program, id), lists_in_any_order(program, id)) {
            (false, _) => Comparison::Nothing,
            (true, false) => Comparison::Values,
            (true, true) => Comparison::Words,
        };
        Ok(Oracle {
            start: engine.start_in(Detail::Nothing, setup)?,
            session_uses: steps().map(|id| SessionUse::of(program, id)).collect(),
            changes_schema: steps().any(|id| is_schema_change(program, id)),
            comparisons: steps().map(comparison).collect(),
        })
    }

    /// Every anomaly of a finished run: those of its graph, or else `non-serializable`. `exchanges` has
    /// each client's in order, and `tables` has the final rows by `TableId`. It gives up when it `must_stop`.
    pub fn judge(
        &self,
        engine: &Engine,
        (history, edges): (&History, Edges),
        exchanges: &[Exchange],
        tables: &[Vec<Row>],
        must_stop: &dyn Fn() -> bool,
    ) -> Judged {
        let graph = Graph::of(engine.target().server(), history, edges);
        let mut judged = graph.judge(engine.program(), history);
        if judged.anomalies.iter().all(|anomaly| anomaly.kind.against.is_some()) {
            let committed = Extent::committed_in(history);
            match self.explain_until(engine, (&committed, &graph), exchanges, tables, must_stop) {
                Serial::Order(_) => {}
                Serial::Unknown(_) => judged.gave_up = true,
                Serial::None(units) => {
                    let kind = AnomalyKind::plain(Phenomenon::NonSerializable);
                    let evidence = Evidence::NoSerialOrder(units);
                    judged.anomalies.insert(0, Anomaly { kind, familiar: None, evidence });
                }
            }
        }
        judged
    }

    /// Looks for a serial order of the committed transactions, starting with one that the graph allows.
    pub fn explain(
        &self,
        engine: &Engine,
        (committed, graph): (&[Extent], &Graph),
        exchanges: &[Exchange],
        tables: &[Vec<Row>],
    ) -> Serial {
        self.explain_until(engine, (committed, graph), exchanges, tables, &|| false)
    }

    fn explain_until(
        &self,
        engine: &Engine,
        (committed, graph): (&[Extent], &Graph),
        exchanges: &[Exchange],
        tables: &[Vec<Row>],
        must_stop: &dyn Fn() -> bool,
    ) -> Serial {
        let succeeded =
            |origin| exchanges.iter().any(|e| e.request.origin == origin && e.reply.result.is_ok());
        let committed = match self.changes_schema {
            true => with_schema_changes(engine, committed, exchanges),
            false => committed.to_vec(),
        };
        let extents = units((engine.program(), &self.session_uses), &committed, succeeded);
        let names: Vec<Vec<TxnId>> =
            extents.iter().map(|unit| unit.iter().map(|e| e.txn).collect()).collect();
        let units: Vec<Unit<'_>> =
            extents.iter().map(|unit| Unit::new(engine, unit, exchanges)).collect();
        let mut order = suggested_order(&names, graph);
        let comparisons = &self.comparisons;
        let mut search = Search {
            engine,
            units,
            tables,
            comparisons,
            dead_ends: HashSet::new(),
            runs: 0,
            must_stop,
        };
        // Only the graph can judge a run that no serial one could repeat.
        let is_unrepeatable = |exchange: &Exchange| {
            committed.iter().any(|txn| txn.contains(exchange.request.origin))
                && did_part_of_its_work(engine, exchange)
        };
        if exchanges.iter().any(is_unrepeatable) || search.complete(&self.start, &mut order, 0) {
            Serial::Order(order.into_iter().flat_map(|unit| names[unit].clone()).collect())
        } else if search.runs < MAX_UNIT_RUNS {
            Serial::None(names)
        } else {
            Serial::Unknown(names)
        }
    }
}

/// On MySQL and MariaDB, DDL takes effect outside any transaction, so each such step counts as one.
fn with_schema_changes(
    engine: &Engine,
    committed: &[Extent],
    exchanges: &[Exchange],
) -> Vec<Extent> {
    let (program, mut all) = (engine.program(), committed.to_vec());
    if program.server().is_postgres() {
        return all;
    }
    for Exchange { request: Request { origin, command, .. }, reply } in exchanges {
        let changes_schema = matches!(command, Command::Run(id) if is_schema_change(program, *id));
        if changes_schema
            && reply.result.is_ok()
            && !committed.iter().any(|txn| txn.contains(*origin))
        {
            all.push(Extent { txn: TxnId(*origin), last_position: origin.position });
        }
    }
    all
}

/// Whether another client made a part of the statement fail, and the rest of it stands. A routine can
/// handle such an error, and a procedure on MySQL or MariaDB keeps what it did before one.
fn did_part_of_its_work(engine: &Engine, exchange: &Exchange) -> bool {
    let is_procedure = matches!(statement(engine, exchange), Some(Statement::Block(_)));
    exchange.reply.nontransactional.as_ref().is_some_and(|got| got.handled_contention)
        || is_procedure && !engine.program().server().is_postgres() && met_contention(exchange)
}

/// For each unit, the other units that must precede it.
fn predecessors(units: &[Vec<TxnId>], graph: &Graph) -> Vec<Vec<usize>> {
    let unit_of = |txn| units.iter().position(|unit| unit.contains(&txn));
    let mut before = vec![Vec::new(); units.len()];
    for edge in graph.edges.iter().filter(|edge| edge.kind < EdgeKind::Process) {
        if let (Some(from), Some(to)) = (unit_of(edge.from), unit_of(edge.to))
            && from != to
        {
            before[to].push(from);
        }
    }
    before
}

/// A topological order, if there is one.
fn suggested_order(units: &[Vec<TxnId>], graph: &Graph) -> Vec<usize> {
    let before = predecessors(units, graph);
    let mut order: Vec<usize> = (0..units.len()).collect();
    for at in 0..order.len() {
        let is_ready =
            |next: &usize| before[order[*next]].iter().all(|unit| order[..at].contains(unit));
        let ready = (at..order.len()).find(is_ready).unwrap_or(at);
        order.swap(at, ready);
    }
    order
}

struct Unit<'r> {
    client: ClientId,
    exchanges: Vec<&'r Exchange>,
}

impl<'r> Unit<'r> {
    fn new(engine: &Engine, txns: &[Extent], all: &'r [Exchange]) -> Unit<'r> {
        let client = txns[0].txn.client();
        let end = txns.iter().map(|extent| extent.last_position).max().unwrap_or(0);
        let belongs = |exchange: &&Exchange| {
            let origin = exchange.request.origin;
            let sets_session = matches!(
                statement(engine, exchange),
                Some(Statement::Control(
                    Control::SetAutocommit(_)
                        | Control::SetCustom { local: false, .. }
                        | Control::ResetAll { .. }
                ))
            );
            (txns.iter().any(|extent| extent.contains(origin)) && !met_contention(exchange))
                || (sets_session && origin.client == client && origin.position < end)
        };
        Unit { client, exchanges: all.iter().filter(belongs).collect() }
    }
}

fn statement<'e>(engine: &'e Engine, exchange: &Exchange) -> Option<&'e Statement> {
    match exchange.request.command {
        Command::Run(id) => Some(engine.program().statement(id)),
        Command::Rollback | Command::Fail => None,
    }
}

/// Whether the statement failed because of another client, or of its own transaction's state. That
/// says nothing about the data, so a serial run leaves the statement out.
fn met_contention(exchange: &Exchange) -> bool {
    let Err(Failure::Sql(error)) = &exchange.reply.result else { return false };
    match ErrorClass::of(error.code) {
        ErrorClass::LockNotAvailable | ErrorClass::RefusedByTransaction => true,
        class => class.is_retryable(),
    }
}

struct Search<'r> {
    engine: &'r Engine,
    units: Vec<Unit<'r>>,
    tables: &'r [Vec<Row>],
    comparisons: &'r [Comparison],
    /// Fingerprints of (units still to run, rows, catalog) from which no order succeeds.
    dead_ends: HashSet<u64>,
    runs: usize,
    must_stop: &'r dyn Fn() -> bool,
}

impl Search<'_> {
    /// Arranges `order[done..]` so that the run matches, if that can be done.
    fn complete(&mut self, db: &Database, order: &mut [usize], done: usize) -> bool {
        let rows = || self.engine.shown_tables(db);
        if done == order.len() {
            return rows().iter().zip(self.tables).all(|(own, wanted)| self.same_rows(own, wanted));
        }
        // Until an order has failed there is nothing to look up, and most runs match at once.
        let backtracked = self.runs > done;
        if backtracked
            && !self.dead_ends.insert(fingerprint(&(
                sort::sorted(&order[done..]),
                rows(),
                std::ptr::from_ref(self.engine.catalog(db)),
            )))
        {
            return false;
        }
        for next in done..order.len() {
            // The first order is always tried, which costs no more than the run itself did.
            if (order.len()..MAX_UNIT_RUNS).contains(&self.runs) && (self.must_stop)() {
                self.runs = MAX_UNIT_RUNS;
            }
            if self.runs >= MAX_UNIT_RUNS {
                break;
            }
            self.runs += 1;
            order.swap(done, next);
            let mut db = db.clone();
            if self.run_matches(&mut db, &self.units[order[done]])
                && self.complete(&db, order, done + 1)
            {
                return true;
            }
            order.swap(done, next);
        }
        false
    }

    fn run_matches(&self, db: &mut Database, unit: &Unit<'_>) -> bool {
        let matches = unit.exchanges.iter().all(|exchange| {
            let nontransactional = exchange.reply.nontransactional.clone();
            let result =
                self.engine.run_alone(db, Request { nontransactional, ..exchange.request.clone() });
            let step = self.engine.program().script.step_at(exchange.request.origin);
            let wanted = &exchange.reply.result;
            match step.map_or(Comparison::Nothing, |step| self.comparisons[step.index()]) {
                Comparison::Nothing => true,
                Comparison::Values => result.is_some_and(|own| self.same_result(&own, wanted)),
                Comparison::Words => result.is_some_and(|own| {
                    self.same_result(&self.in_words(&own), &self.in_words(wanted))
                }),
            }
        });
        self.engine.disconnect(db, unit.client, &mut Events::ignored());
        matches
    }

    /// The result with the words and numbers of each value sorted.
    fn in_words(&self, result: &Result<Answer, Failure>) -> Result<Answer, Failure> {
        let sorted = |value: &Value| match value.to_text(self.engine.target().server()) {
            Some(text) => Value::text(
                sort::sorted(text.split(|letter: char| !letter.is_alphanumeric())).join(" "),
            ),
            None => Value::Null,
        };
        let rows =
            |rows: Arc<[Row]>| rows.iter().map(|row| row.iter().map(sorted).collect()).collect();
        result.clone().map(|answer| Answer { rows: answer.rows.map(rows), ..answer })
    }

    fn same_result(&self, own: &Result<Answer, Failure>, wanted: &Result<Answer, Failure>) -> bool {
        let rows = |answer: &Answer| answer.rows.clone().unwrap_or_else(|| Arc::new([]));
        match (own, wanted) {
            (Ok(own), Ok(wanted)) => {
                wanted.affected.is_none_or(|count| own.affected == Some(count))
                    && self.same_rows(&rows(own), &rows(wanted))
            }
            (Err(Failure::Sql(own)), Err(Failure::Sql(wanted))) => own.code == wanted.code,
            _ => false,
        }
    }

    /// As multisets, and by their text where the wanted rows come from a real server.
    fn same_rows(&self, own: &[Row], wanted: &[Row]) -> bool {
        if own == wanted {
            return true;
        }
        let server = self.engine.target().server();
        let text = |row: &Row| row.iter().map(|value: &Value| value.to_text(server)).collect_vec();
        // Most rows are on both sides, and those need no text.
        let (mut only_own, mut only_wanted) = (Vec::new(), Vec::new());
        for row in sort::sorted(own).into_iter().merge_join_by(sort::sorted(wanted), Ord::cmp) {
            match row {
                EitherOrBoth::Left(row) => only_own.push(text(row)),
                EitherOrBoth::Right(row) => only_wanted.push(text(row)),
                EitherOrBoth::Both(..) => {}
            }
        }
        sort::sorted(only_own) == sort::sorted(only_wanted)
    }
}
