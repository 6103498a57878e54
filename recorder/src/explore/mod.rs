//! Tries every order of statements on a real server, and judges each run without the model.
//!
//! ```text
//! turns          which orders can differ
//! transactions   what a run committed, and whether its clients know
//! serial         whether the same server gives the same, one transaction after another
//!   chance       which values need not be the same, because a clock or a generator gave them
//!     pieces     the times, uuids and words inside a value
//!     likeness   how far two of those may differ
//!     flow       whether a statement computes with them
//!     lists      aggregates whose order nothing promises
//!   sight        the sequence values and the locked rows that a serial run is handed
//! findings       what all the runs add up to
//! ```
//! The orders are drawn at random and none twice, so a search that stops early is a seeded sample.

mod chance;
mod findings;
mod flow;
mod likeness;
mod lists;
mod pieces;
mod serial;
mod sight;
mod transactions;
mod turns;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use simdb_checker::schedule::Order;
use simdb_checker::search::{Exploration, Found, Granularity, Inputs, Limit, Outcome};
use simdb_checker::trace::on_server::{Doubt, ServerExploration, levels_of};
use simdb_models::id::StepId;
use simdb_models::script::Script;
use simdb_models::symptom::{Phenomenon, Symptom};
use simdb_models::target::{Level, Target};
use simdb_models::trace::Trace;

use chance::{Chance, Column, go_alike};
use findings::Findings;
use likeness::{Likeness, Period};
use serial::Serial;
use sight::Sights;
use transactions::Transactions;

use crate::admission::Admitted;
use crate::run::{self, Orders, Recorded, random_step};
use crate::scratch::Scratch;
use crate::{Error, Recorder};

/// How many outcomes a report has for a table.
const PREVIEW: usize = 12;
/// How many orders of whole clients are tried, to see if an invariant breaks with no concurrency.
const SERIAL_ORDERS: usize = 24;
/// How often an order may be run once more, for a race to go as it first did.
const RERUNS: usize = 6;

/// How much to try.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The most orders.
    pub runs: u64,
    /// No order is begun after this long.
    pub time: Duration,
    /// The same seed gives the same orders.
    pub seed: u64,
    /// Whether to list every outcome.
    pub outcomes: bool,
    /// Whether anomalies count even if the file states invariants.
    pub denies_anomalies: bool,
}

/// Explores the scripts of one file, and calls `progress` with the count of orders after each. An
/// interrupt ends it early, with a report of what has been found.
pub fn explore(
    recorder: &mut Recorder,
    scripts: &[Script],
    (level, plan): (Level, &Plan),
    mut progress: impl FnMut(u64),
) -> Result<ServerExploration, Error> {
    let server = recorder.server().clone();
    let mut explorers = Vec::new();
    for script in scripts {
        explorers.push(Explorer::new(recorder.admit(script)?, level, server.engine.is_postgres()));
    }
    let (mut findings, deadline) = (Findings::default(), Instant::now() + plan.time);
    let mut random = fastrand::Rng::with_seed(plan.seed);
    let searched = recorder.with_scratch(|scratch| {
        while explorers.iter().any(|explorer| !explorer.orders.are_spent()) {
            for explorer in explorers.iter_mut().filter(|explorer| !explorer.orders.are_spent()) {
                let is_late = findings.runs > 0 && Instant::now() >= deadline;
                if is_late || findings.runs >= plan.runs {
                    explorers
                        .iter()
                        .try_for_each(|it| it.try_whole_clients(scratch, &mut findings))?;
                    return Ok(Some(if is_late { Limit::Time } else { Limit::States }));
                }
                let (recorded, period) = timed(|| explorer.next_run(scratch, &mut random))?;
                findings.runs += 1;
                findings.note_run(explorer.admitted.script, &recorded);
                explorer.judge(scratch, (&recorded, &period, deadline), &mut findings)?;
                progress(findings.runs);
            }
        }
        Ok(None)
    });
    let stopped_by = match searched {
        Err(Error::Interrupted) => Some(Limit::Interrupt),
        other => other?,
    };

    let (first, target) = (&scripts[0], Target { profile: server.model.profile, level });
    let doubt = findings.doubt.take();
    let doubt = doubt.filter(|_| !findings.found.contains_key(&Phenomenon::NonSerializable.into()));
    if let Some((_, witness)) = &doubt
        && (first.invariants.is_empty() || plan.denies_anomalies)
    {
        findings.add(Symptom::Undecided, witness);
    }
    let outcomes = explorers.iter().flat_map(|it| it.outcomes.values().flatten());
    let mut outcomes: Vec<_> = outcomes.map(|it| (&it.trace, it.is_anomalous)).collect();
    outcomes.sort_by_key(|&(trace, is_anomalous)| (!is_anomalous, trace));
    let preview = outcomes.iter().take(if plan.outcomes { usize::MAX } else { PREVIEW });
    let exploration = Exploration {
        scenario: first.file.name.clone(),
        target,
        levels: levels_of(first, target),
        inputs: Inputs::default().with("server", &server.version).with("--seed", plan.seed),
        unlinked: Vec::new(),
        granularity: Granularity::Statement,
        faults: Vec::new(),
        max_faults: 0,
        complete: stopped_by.is_none() && first.header.faults.is_empty(),
        stopped_by,
        states: findings.runs,
        sampled: None,
        invariants: first.invariants.iter().map(|invariant| invariant.name.clone()).collect(),
        found: findings.found.into_values().collect(),
        waits: findings.waits,
        retries: findings.retries,
        conditions: Vec::new(),
        premises: Vec::new(),
        outcome_count: outcomes.len() as u64,
        preview: preview.map(|(trace, is_anomalous)| outcome(trace, *is_anomalous)).collect(),
        outcomes: plan.outcomes.then(|| outcomes.iter().map(|&(it, _)| it.clone()).collect()),
    };
    Ok(ServerExploration {
        exploration,
        server: server.version,
        seed: plan.seed,
        doubt: doubt.map(|(doubt, _)| doubt),
        has_drawn_values: explorers.iter().any(|explorer| explorer.chance.has_learnt()),
        untried_faults: first.header.faults.clone(),
    })
}

fn outcome(trace: &Trace, is_anomalous: bool) -> Outcome {
    let Trace { steps, tables, violated, .. } = trace.clone();
    let anomaly = Symptom::from(Phenomenon::NonSerializable).anomaly().filter(|_| is_anomalous);
    Outcome { steps, tables, violated, anomalies: Vec::from_iter(anomaly), copies: 1 }
}

/// The search of one script.
struct Explorer<'s> {
    admitted: Admitted<'s>,
    level: Level,
    orders: Orders,
    /// By `StepId`, whether it may as well come just before its client's next step.
    unnoticed: Vec<bool>,
    reads_clock: bool,
    chance: Chance,
    /// A run of each outcome, by its essence.
    outcomes: BTreeMap<Outcome, Vec<Judged>>,
}

struct Judged {
    trace: Trace,
    period: Period,
    /// No serial order explains it.
    is_anomalous: bool,
}

fn timed<T>(run: impl FnOnce() -> Result<T, Error>) -> Result<(T, Period), Error> {
    let start = Instant::now();
    Ok((run()?, start..Instant::now()))
}

impl<'s> Explorer<'s> {
    fn new(mut admitted: Admitted<'s>, level: Level, is_postgres: bool) -> Explorer<'s> {
        // No model follows these runs, so their times need not be noted.
        let reads_clock = admitted.clock_starts_at.take().is_some();
        Explorer {
            unnoticed: turns::unnoticed_steps(admitted.script, reads_clock && is_postgres),
            chance: Chance::of(admitted.script, reads_clock),
            admitted,
            level,
            orders: Orders::default(),
            reads_clock,
            outcomes: BTreeMap::new(),
        }
    }

    /// The first run keeps to the file's order, which was often written to show the fault.
    fn next_run(
        &mut self,
        scratch: &mut Scratch,
        random: &mut fastrand::Rng,
    ) -> Result<Recorded, Error> {
        let (script, is_first) = (self.admitted.script, self.outcomes.is_empty());
        let mut turns = turns::Turns::new(script, &self.unnoticed);
        let recorded = run::in_turns(scratch, &self.admitted, self.level, |live| {
            let step = self.orders.take(turns.worth_trying(live), |untried| match is_first {
                true => untried.iter().copied().min(),
                false => random_step(script, untried, random),
            });
            Ok(step.inspect(|&step| turns.take(live, step)))
        })?;
        self.orders.end_run();
        Ok(recorded)
    }

    /// Looks for a serial order, unless a run with this outcome has been judged. The order is run again
    /// for that, to see what chance decides and what the serial run must be handed.
    fn judge(
        &mut self,
        scratch: &mut Scratch,
        (recorded, period, deadline): (&Recorded, &Period, Instant),
        findings: &mut Findings,
    ) -> Result<(), Error> {
        let (script, trace) = (self.admitted.script, &recorded.run.trace);
        if self.known(trace, period, Likeness::Same).next().is_some() {
            return Ok(());
        }
        if recorded.clients.iter().any(|client| client.has_diverged()) {
            self.keep(Judged { trace: trace.clone(), period: period.clone(), is_anomalous: false });
            return Ok(());
        }
        let mut serial = Serial::None;
        // An alarm is raised only at the second try, which starts from what the first has learnt.
        for is_second in [false, true] {
            if self.reads_clock && (is_second || self.outcomes.is_empty()) {
                // A clock of whole seconds shows itself only in another second.
                std::thread::sleep(Duration::from_secs(1));
            }
            let reruns = if is_second { RERUNS } else { 0 };
            let ((again, mut sights), later) = self.repeat(scratch, trace, reruns)?;
            let (runs, columns) = ([trace, &again.run.trace], sights.columns());
            self.learn(runs, &columns);
            if self.known(trace, period, Likeness::Same).next().is_some() {
                return Ok(());
            }
            let repeats = again.run.trace.order == trace.order
                && self.chance.essence(script, trace) == self.chance.essence(script, runs[1])
                && self.chance.compare(runs, [period, &later]) != Likeness::Different;
            if !repeats {
                sights.are_of_another_run = true;
            }
            let transactions = Transactions::of(&self.admitted, recorded);
            let run = (recorded, period, &transactions, &sights);
            serial = match serial::search(
                scratch,
                (&self.admitted, self.level, deadline),
                run,
                &self.chance,
            )? {
                Serial::None if self.chance.may_steer(&columns, repeats) => {
                    Serial::Unknown(Doubt::Chance)
                }
                serial => serial,
            };
            if matches!(
                serial,
                Serial::Order(_) | Serial::Unknown(Doubt::TooManyOrders | Doubt::Blur)
            ) {
                break;
            }
        }
        let changes = if let Serial::Order(changes) = &serial { Some(&changes[..]) } else { None };
        let transactions = Transactions::of(&self.admitted, recorded);
        for (finding, step) in transactions.not_exactly_once(changes) {
            findings.add(Symptom::Finding(finding), trace).step.get_or_insert(step.number());
        }
        match serial {
            Serial::Order(_) => {}
            Serial::None => _ = findings.add(Phenomenon::NonSerializable.into(), trace),
            Serial::Unknown(doubt) => _ = findings.doubt.get_or_insert((doubt, trace.clone())),
        }
        let is_anomalous = matches!(serial, Serial::None);
        self.keep(Judged { trace: trace.clone(), period: period.clone(), is_anomalous });
        Ok(())
    }

    /// The runs that have been judged, and are at least so alike.
    fn known(
        &self,
        trace: &Trace,
        period: &Period,
        likeness: Likeness,
    ) -> impl Iterator<Item = &Judged> {
        let alike = self.outcomes.get(&self.chance.essence(self.admitted.script, trace));
        alike.into_iter().flatten().filter(move |it| {
            self.chance.compare([&it.trace, trace], [&it.period, period]) <= likeness
        })
    }

    /// Counts a run as an outcome, unless chance alone may set it apart from another.
    fn keep(&mut self, run: Judged) {
        let is_alike = |it: &Judged| it.is_anomalous == run.is_anomalous;
        if !self.known(&run.trace, &run.period, Likeness::Unsure).any(is_alike) {
            let essence = self.chance.essence(self.admitted.script, &run.trace);
            self.outcomes.entry(essence).or_default().push(run);
        }
    }

    fn learn(&mut self, runs: [&Trace; 2], columns: &[Column]) {
        if self.chance.learn(self.admitted.script, runs, columns) {
            let known = std::mem::take(&mut self.outcomes).into_values().flatten();
            known.for_each(|run| self.keep(run));
        }
    }

    /// Runs the order again, and up to `reruns` times more while a race goes the other way.
    fn repeat(
        &mut self,
        scratch: &mut Scratch,
        trace: &Trace,
        reruns: usize,
    ) -> Result<((Recorded, Sights), Period), Error> {
        let mut last = timed(|| self.run_again(scratch, trace))?;
        for _ in 0..reruns {
            let ((earlier, sights), _) = &last;
            if go_alike(trace, &earlier.run.trace) {
                break;
            }
            let next = timed(|| self.run_again(scratch, trace))?;
            // The other side of the race shows as well which columns are drawn.
            let ((later, _), _) = &next;
            self.learn([&earlier.run.trace, &later.run.trace], &sights.columns());
            last = next;
        }
        Ok(last)
    }

    fn run_again(&self, scratch: &mut Scratch, trace: &Trace) -> Result<(Recorded, Sights), Error> {
        let mut order = Order::new(self.admitted.script, &trace.order)?;
        let mut sights = Sights::new(&self.admitted);
        let again = run::in_turns(scratch, &self.admitted, self.level, |live| {
            let step = order.take(live.ready());
            sights.look((live.scratch(), &self.admitted), step, &self.chance)?;
            Ok(step)
        })?;
        Ok((again, sights))
    }

    /// A sample is unlikely to have run the clients one after another, which a whole search has done.
    fn try_whole_clients(
        &self,
        scratch: &mut Scratch,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        let script = self.admitted.script;
        for ranks in turns::client_orders(script.clients.len()).take(SERIAL_ORDERS) {
            let is_open =
                |it: &Found<Trace>| matches!(it.symptom, Symptom::Violation(_)) && !it.serial;
            if findings.found.values().any(is_open) {
                let rank = |step: &StepId| ranks[script.step(*step).client.index()];
                let first = |live: &run::LiveRun| Ok(live.ready().into_iter().min_by_key(rank));
                findings
                    .note_run(script, &run::in_turns(scratch, &self.admitted, self.level, first)?);
            }
        }
        Ok(())
    }
}
