//! The serial oracle on a real server: could the committed transactions have given these results and
//! tables one after another?
//!
//! It sends the run's own statements to a fresh schema, a unit at a time, and leaves an order at the first
//! result that differs. A server cannot step back, so each way back runs the setup again.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use simdb_checker::trace::on_server::Doubt;
use simdb_models::script::Role;
use simdb_models::target::Level;
use simdb_models::trace::TextRow;

use super::chance::{Chance, Place, Tables};
use super::likeness::{Likeness, Partners, Period};
use super::sight::{self, Sights};
use super::transactions::{Transaction, Transactions, met_contention, verb};
use crate::Error;
use crate::admission::Admitted;
use crate::guard::{listed, words};
use crate::run::{Exchange, Recorded};
use crate::scratch::{Scratch, unless_unchecked};
use crate::variable::Literal;
use crate::wire::{Answer, Failure, Job};

/// How often one search may run the setup.
const MAX_STARTS: usize = 250;
/// How often it may once time is up, so that the last run is still judged if that is quick.
const STARTS_IN_OVERTIME: usize = 8;

/// What tells a statement of another client's locks, other than a wait or an error.
const SEE_LOCKS: &str = "pg_try_advisory_lock pg_try_advisory_xact_lock pg_try_advisory_lock_shared \
    pg_try_advisory_xact_lock_shared pg_locks pg_stat_activity get_lock is_free_lock is_used_lock \
    lock_not_available";

/// Whether some serial order explains a run.
pub enum Serial {
    /// One does. In it the transactions at these positions change a table.
    Order(Vec<usize>),
    None,
    Unknown(Doubt),
}

pub fn search(
    scratch: &mut Scratch,
    (admitted, level, deadline): (&Admitted, Level, Instant),
    (recorded, period, transactions, sights): (&Recorded, &Period, &Transactions, &Sights),
    chance: &Chance,
) -> Result<Serial, Error> {
    let skips = recorded
        .exchanges
        .iter()
        .any(|it| sights.locks_before(it).is_some_and(|all| !all.is_empty()));
    let mut serial = Serial::None;
    // The locks that were seen need not all have been in the statement's way.
    for locks_rows in [true, false].into_iter().take(1 + usize::from(skips)) {
        let found = scratch.checking_built_sql(admitted, |scratch| {
            Search {
                scratch,
                admitted,
                level,
                deadline,
                recorded,
                period,
                transactions,
                sights,
                chance,
                units: transactions.units(),
                locks_rows,
                state: State::default(),
                dead_ends: HashSet::new(),
                starts: 0,
                started: Instant::now(),
                doubt: None,
            }
            .finish()
        })?;
        match found {
            Serial::Order(_) => return Ok(found),
            Serial::Unknown(_) => serial = found,
            Serial::None => {}
        }
    }
    Ok(serial)
}

struct Search<'a> {
    scratch: &'a mut Scratch,
    admitted: &'a Admitted<'a>,
    level: Level,
    deadline: Instant,
    recorded: &'a Recorded,
    period: &'a Period,
    transactions: &'a Transactions<'a>,
    sights: &'a Sights,
    chance: &'a Chance,
    units: Vec<Vec<usize>>,
    locks_rows: bool,
    state: State,
    /// Where no order went on to the end: the units that had run, the tables that they left, and the
    /// state's `overwriters` and `likeness`.
    dead_ends: HashSet<(Vec<usize>, Tables, Vec<usize>, Likeness)>,
    starts: usize,
    /// When the setup last began.
    started: Instant,
    doubt: Option<Doubt>,
}

/// Where the server is.
#[derive(Clone, Default)]
struct State {
    /// The units that have run on it, or `None` if it has to start again.
    order: Option<Vec<usize>>,
    tables: Tables,
    changes: Vec<usize>,
    /// The units that replaced drawn values, in order. Two times cannot be told apart, but their makers can.
    overwriters: Vec<usize>,
    /// How well the results so far match.
    likeness: Likeness,
    partners: Partners,
    /// What stands for each drawn value that went into a variable.
    literals: HashMap<String, String>,
}

impl Search<'_> {
    fn finish(mut self) -> Result<Serial, Error> {
        let is_found = self.complete(&mut Vec::new())?;
        self.scratch.reset_sessions(self.admitted.script)?;
        Ok(match self.doubt.or_else(|| self.unseen_influence()) {
            _ if is_found => Serial::Order(self.state.changes),
            Some(doubt) => Serial::Unknown(doubt),
            None => Serial::None,
        })
    }

    /// Extends `order` so that the run matches, if that can be done.
    fn complete(&mut self, order: &mut Vec<usize>) -> Result<bool, Error> {
        if !self.go_to(order)? {
            return Ok(false);
        } else if order.len() == self.units.len() {
            let (wanted, own) = (&self.recorded.run.trace.tables, self.state.clone());
            let is_alike = |((name, wanted), own): ((&String, &Vec<_>), &Vec<_>)| {
                self.pair_rows(&Place::Table(name.clone()), [wanted, own]).is_some()
            };
            let matches = wanted.keys().eq(own.tables.keys())
                && wanted.iter().zip(own.tables.values()).all(is_alike);
            if matches && self.state.likeness == Likeness::Unsure {
                self.doubt = Some(Doubt::Blur);
            }
            return Ok(matches && self.state.likeness == Likeness::Same);
        }
        let mut done = order.clone();
        done.sort_unstable();
        let State { tables, overwriters, likeness, .. } = &self.state;
        let tables = self.chance.skeletons(tables);
        if !self.dead_ends.insert((done.clone(), tables, overwriters.clone(), *likeness)) {
            return Ok(false);
        }
        for next in (0..self.units.len()).filter(|unit| !done.contains(unit)) {
            if !self.go_to(order)? {
                break;
            } else if self.run(next)? {
                order.push(next);
                let fits = self.state.likeness == Likeness::Same;
                if self.complete(order)? {
                    return Ok(true);
                }
                order.pop();
                // One that only reads, and fits here, is of no more use later.
                if fits && self.only_reads(next) {
                    break;
                }
            }
        }
        Ok(false)
    }

    fn go_to(&mut self, order: &[usize]) -> Result<bool, Error> {
        if self.state.order.as_deref() == Some(order) {
            return Ok(true);
        } else if self.starts == MAX_STARTS
            || self.starts >= STARTS_IN_OVERTIME && Instant::now() > self.deadline
        {
            self.doubt = Some(Doubt::TooManyOrders);
            return Ok(false);
        }
        self.starts += 1;
        self.scratch.reset_sessions(self.admitted.script)?;
        self.started = Instant::now();
        self.scratch.set_up(self.admitted)?;
        self.scratch.open_sessions(self.admitted, self.level)?;
        let tables = self.scratch.tables(self.admitted)?;
        self.state = State { order: Some(Vec::new()), tables, ..State::default() };
        for &unit in order {
            if !self.run(unit)? {
                self.doubt.get_or_insert(Doubt::Chance);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn only_reads(&self, unit: usize) -> bool {
        let all = self.transactions;
        let mut statements = self.units[unit].iter().flat_map(|at| &all.all[*at].statements);
        statements.all(|it| all.step(it).role == Role::Read && !all.calls_routine(it))
    }

    /// Runs a unit, and says whether its results match.
    fn run(&mut self, unit: usize) -> Result<bool, Error> {
        let (before, transactions) = (self.state.clone(), self.transactions);
        for at in self.units[unit].clone() {
            if !self.run_transaction(&transactions.all[at])? {
                self.state = before;
                self.state.order = self.state.order.take().filter(|_| self.only_reads(unit));
                return Ok(false);
            }
            let tables = self.scratch.tables(self.admitted)?;
            self.state.changes.extend((tables != self.state.tables).then_some(at));
            let overwrites = self.chance.is_overwritten(&self.state.tables, &tables);
            self.state.overwriters.extend(overwrites.then_some(unit));
            self.state.tables = tables;
        }
        self.state.order.iter_mut().for_each(|order| order.push(unit));
        Ok(true)
    }

    fn run_transaction(&mut self, txn: &Transaction) -> Result<bool, Error> {
        let (all, end) = (self.transactions, &self.recorded.exchanges[txn.end]);
        let client = end.origin.client;
        for exchange in txn.preamble.iter().filter(|it| !listed("lock unlock", &verb(all.step(it))))
        {
            self.send(exchange)?;
        }
        if !txn.is_lone {
            self.scratch.client(client).query("BEGIN")?;
        }
        let mut matches = true;
        for exchange in txn.statements.iter().filter(|it| !met_contention(it)) {
            matches = matches && self.send(exchange)?;
        }
        if matches && !txn.is_lone && all.step(end).role.ends_transaction() {
            // A deferred trigger may draw values.
            self.hand_counters(end)?;
        }
        let session = self.scratch.client(client);
        matches &= session.attempt(if matches { "COMMIT" } else { "ROLLBACK" })?.is_ok();
        session.query(match self.is_postgres() {
            true => "SELECT pg_advisory_unlock_all()",
            false => "DO RELEASE_ALL_LOCKS()",
        })?;
        Ok(matches)
    }

    /// Sends a statement again, and says whether its result matches.
    fn send(&mut self, exchange: &Exchange) -> Result<bool, Error> {
        let step = self.transactions.step(exchange);
        let own = |literal: &String| self.state.literals.get(literal).unwrap_or(literal).clone();
        let variable = |variable: &Literal| match variable {
            Literal::One(literal) => Literal::One(own(literal)),
            Literal::List(items) => Literal::List(items.iter().map(own).collect()),
        };
        let variables: Vec<_> = exchange.variables.iter().map(variable).collect();
        let sql = self.admitted.statement(&step.sql, &variables)?.sql;
        let literals = exchange.reply.as_ref().is_ok_and(|answer| !answer.literals.is_empty());
        self.hand_counters(exchange)?;
        let reply = self.among_locked_rows(exchange, Job { literals, ..Job::new(sql) })?;
        Ok(match (&exchange.reply, unless_unchecked(reply, &step.sql.span)?) {
            (_, Err(Failure::Lost(why))) => return Err(Error::lost(&why)),
            (Ok(_), Ok(_)) if !self.transactions.touches_tables(exchange) => true,
            (Ok(wanted), Ok(own)) => self.pair_answers(exchange, wanted, &own),
            (Err((wanted, _)), Err(Failure::Sql { code, .. })) => *wanted == code,
            _ => false,
        })
    }

    fn pair_answers(&mut self, exchange: &Exchange, wanted: &Answer, own: &Answer) -> bool {
        let rows = [wanted, own].map(|answer| answer.rows.as_deref().unwrap_or_default());
        let place = Place::Result(exchange.step);
        let Some(pairs) = self.pair_rows(&place, rows) else { return false };
        for (at, partner) in pairs {
            let literals = wanted.literals.get(at).zip(own.literals.get(partner));
            let literals = literals.into_iter().flat_map(|(wanted, own)| wanted.iter().zip(own));
            for (column, (wanted, own)) in literals.enumerate() {
                if wanted != own && self.chance.is_drawn(&place, column) {
                    self.state.literals.insert(wanted.clone(), own.clone());
                }
            }
        }
        self.transactions.step(exchange).role != Role::Write || wanted.count == own.count
    }

    /// The positions of the rows that stand for each other, unless the rows are sure to differ.
    fn pair_rows(&mut self, place: &Place, rows: [&[TextRow]; 2]) -> Option<Vec<(usize, usize)>> {
        let periods = [self.period, &(self.started..Instant::now())];
        let (likeness, pairs) =
            self.chance.pair_rows(place, rows, (periods, &mut self.state.partners));
        self.state.likeness = self.state.likeness.max(likeness);
        (likeness != Likeness::Different).then_some(pairs)
    }

    /// Makes the statement draw the values that it drew in the run.
    fn hand_counters(&mut self, exchange: &Exchange) -> Result<(), Error> {
        let Some(drawn) = self.sights.drawn_by(exchange) else {
            self.doubt.get_or_insert(Doubt::Sequences);
            return Ok(());
        };
        let (all, text) = (self.transactions, &self.transactions.step(exchange).sql.text);
        let is_rival = |other: &&Exchange| {
            let shared = other.turns.iter().filter(|turn| exchange.turns.contains(turn));
            !std::ptr::eq(*other, exchange)
                && !other.rollback
                && (all.step(other).role == Role::Write || all.calls_routine(other))
                && shared
                    .into_iter()
                    .any(|turn| self.sights.moved_in(*turn).is_some_and(|it| !it.is_empty()))
        };
        let is_control = all.step(exchange).role.ends_transaction();
        let mut is_exact =
            is_control || !self.recorded.exchanges.iter().any(|other| is_rival(&other));
        let sql = if drawn.is_empty() || is_control && !self.is_postgres() {
            return Ok(());
        } else if self.is_postgres() {
            let calls: Vec<_> =
                drawn.iter().map(|(name, to)| format!("setval({name}, {to})")).collect();
            format!("SELECT {}", calls.join(", "))
        } else {
            // A counter cannot go back, but a session can be told its next value, for one table.
            let named =
                drawn.iter().find(|(table, _)| words(text).any(|it| it == table.to_lowercase()));
            is_exact &= named.is_some() && drawn.len() == 1;
            self.scratch.taint();
            format!(
                "SET insert_id = {}",
                named.or(drawn.first_key_value()).map_or("1", |(_, to)| to)
            )
        };
        // In the client's own transaction, a `setval` that fails would abort it.
        let session = if self.is_postgres() {
            self.scratch.admin()
        } else {
            self.scratch.client(exchange.origin.client)
        };
        if self.is_postgres() {
            session.query("SET lock_timeout = '50ms'")?;
        }
        if session.attempt(&sql)?.is_err() || !is_exact {
            self.doubt.get_or_insert(Doubt::Sequences);
        }
        Ok(())
    }

    /// Runs the job while the rows are locked that its SKIP LOCKED may have skipped. They are freed if
    /// it comes to wait for one.
    fn among_locked_rows(
        &mut self,
        exchange: &Exchange,
        job: Job,
    ) -> Result<Result<Answer, Failure>, Error> {
        let locks = self.sights.locks_before(exchange);
        if locks.is_none() {
            self.doubt.get_or_insert(Doubt::Locks);
        }
        let locks = locks.filter(|locks| self.locks_rows && !locks.is_empty());
        let (scratch, mut is_holding) = (&*self.scratch, locks.is_some());
        let (admin, session) = (scratch.admin(), scratch.client(exchange.origin.client));
        if let Some(locks) = locks {
            let begin = sight::begin(self.is_postgres(), "COMMITTED");
            // The table may be gone in this order.
            admin.attempt(&format!("{begin}; {}", locks.join("; ")))?.ok();
        }
        session.send(job);
        let start = Instant::now();
        loop {
            let reply = session.poll();
            if is_holding
                && (reply.is_some()
                    || scratch.dialect.waits(&scratch.monitor, &[session], false)?.is_some())
            {
                is_holding = false;
                admin.query("ROLLBACK")?;
            }
            scratch.check_interrupt()?;
            if let Some(reply) = reply {
                return Ok(reply);
            } else if start.elapsed() > scratch.options.timeout {
                return Err(scratch.hang(&self.transactions.step(exchange).sql.span));
            }
            std::thread::park_timeout(Duration::from_millis(10));
        }
    }

    /// What else could make every serial order differ, though the run was right.
    fn unseen_influence(&self) -> Option<Doubt> {
        let (all, setup) = (self.transactions, &self.admitted.script.setup);
        let says = |text: &str, list| words(text).any(|word| listed(list, &word));
        let routines_say = |list| {
            setup
                .iter()
                .any(|sql| says(&sql.text, "function procedure trigger") && says(&sql.text, list))
        };
        let sees_locks =
            |it: &Exchange| all.touches_tables(it) && says(&all.step(it).sql.text, SEE_LOCKS);
        let may_have_committed = |txn: &Transaction| {
            let is_code = |it: &&Exchange| listed("call do", &verb(all.step(it)));
            !txn.is_committed
                && txn.statements.iter().any(is_code)
                && (routines_say("commit") || txn.is_lone && !self.is_postgres())
        };
        let is_guess = self.sights.are_of_another_run;
        if is_guess && self.sights.has_counters() {
            Some(Doubt::Sequences)
        } else if is_guess && self.sights.has_skips()
            || routines_say(SEE_LOCKS)
            || self.recorded.exchanges.iter().any(sees_locks)
        {
            Some(Doubt::Locks)
        } else {
            all.all.iter().any(may_have_committed).then_some(Doubt::InnerCommit)
        }
    }

    fn is_postgres(&self) -> bool {
        self.scratch.dialect.info().engine.is_postgres()
    }
}
