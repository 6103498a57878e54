//! What the runs so far have shown, each with its first witness.

use std::collections::{BTreeMap, BTreeSet};

use simdb_checker::client::Tally;
use simdb_checker::search::{Found, Retries, Spread};
use simdb_checker::trace::on_server::Doubt;
use simdb_models::error::ErrorClass;
use simdb_models::script::Script;
use simdb_models::symptom::Symptom;
use simdb_models::trace::{Status, Trace};

use super::transactions;
use crate::run::Recorded;

#[derive(Default)]
pub struct Findings {
    pub runs: u64,
    pub found: BTreeMap<Symptom, Found<Trace>>,
    pub doubt: Option<(Doubt, Trace)>,
    pub waits: bool,
    pub retries: Option<Retries>,
}

impl Findings {
    pub fn add(&mut self, symptom: Symptom, witness: &Trace) -> &mut Found<Trace> {
        self.found.entry(symptom.clone()).or_insert_with(|| Found::new(symptom, witness.clone()))
    }

    /// Notes all that a run shows by itself.
    pub fn note_run(
        &mut self,
        script: &Script,
        Recorded { run, exchanges, clients, .. }: &Recorded,
    ) {
        let trace = &run.trace;
        let mut turns: Vec<_> = trace.order.iter().map(|it| script.steps[it - 1].client).collect();
        turns.dedup();
        let is_serial = turns.len() == BTreeSet::from_iter(&turns).len() && !has_waits(trace);
        for name in &trace.violated {
            let found = self.add(Symptom::Violation(name.as_str().into()), trace);
            if is_serial && !found.serial {
                (found.serial, found.witness) = (true, trace.clone());
            }
        }
        for exchange in exchanges {
            if let Err((code, message)) = &exchange.reply {
                let found = self.add(Symptom::Error(code.clone().into()), trace);
                found.step.get_or_insert(exchange.step.number());
                found.message.get_or_insert_with(|| message.clone());
            }
        }
        let tally: Tally = clients.iter().map(|client| client.tally()).sum();
        let has_retry = script.steps.iter().any(|step| step.retry.is_some());
        let mut codes = trace.steps.iter().flat_map(|step| &step.error);
        let is_whole = !clients.iter().any(|client| client.has_diverged());
        for (symptom, shows) in [
            (
                Symptom::Stuck,
                is_whole && trace.steps.iter().any(|step| step.status == Status::Stuck),
            ),
            (Symptom::Exhausted, tally.exhausted > 0),
            (
                Symptom::UnretriedDeadlock,
                has_retry && codes.any(|it| ErrorClass::of(it).is_deadlock()),
            ),
            (
                Symptom::OpenTransaction,
                is_whole
                    && clients.iter().any(|it| {
                        transactions::is_left_open(script, it)
                            && (trace.engine.is_postgres()
                                || !transactions::has_ended_implicitly(script, it.id, exchanges))
                    }),
            ),
        ] {
            if shows {
                self.add(symptom, trace);
            }
        }
        self.waits |= has_waits(trace);
        if has_retry {
            let widened = |count, known: fn(Retries) -> Spread| match self.retries.map(known) {
                Some(Spread { least, most }) => {
                    Spread { least: least.min(count), most: most.max(count) }
                }
                None => Spread { least: count, most: count },
            };
            self.retries = Some(Retries {
                commits: widened(tally.commits, |all| all.commits),
                retries: widened(tally.retries, |all| all.retries),
                exhausted: widened(tally.exhausted, |all| all.exhausted),
            });
        }
    }
}

fn has_waits(trace: &Trace) -> bool {
    trace.steps.iter().any(|step| step.waited_until.is_some() || step.status == Status::Stuck)
}
