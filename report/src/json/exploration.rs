//! The JSON of `explore`, in both directions.

use std::borrow::Borrow;

use serde::de::Error;
use serde::{Deserialize, Serialize};
use simdb_checker::anomaly::Familiar;
use simdb_checker::client::Unlinked;
use simdb_checker::search::{Exploration, Found, Granularity, Limit};
use simdb_checker::search::{Inputs, Premise, Retries, Sampled};
use simdb_models::condition::Need;
use simdb_models::profile::Server;
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};
use simdb_models::trace::Trace;

use crate::sentences::conditions;
use crate::sentences::premises::premise;
use crate::sentences::verdict::{granularity, unlinked};

/// The fields are those of [`Exploration`], with what was found listed group by group.
#[derive(Serialize, Deserialize)]
struct ExplorationJson<W> {
    scenario: String,
    engine: Server,
    release: String,
    isolation: Level,
    levels: Vec<Level>,
    inputs: Inputs,
    deny: Vec<Symptom>,
    granularity: String,
    complete: bool,
    stopped_by: Option<Limit>,
    states: u64,
    sampled: Option<Sampled>,
    deadlock: bool,
    invariants: Vec<String>,
    anomalies: Vec<AnomalyJson<W>>,
    violations: Vec<ViolationJson<W>>,
    errors: Vec<ErrorJson<W>>,
    findings: Vec<FindingJson<W>>,
    stuck: Option<W>,
    stall: Option<W>,
    /// A run in which a deadlock's victim is told of no error.
    unreported_deadlock: Option<W>,
    open_transaction: Option<W>,
    /// A run whose anomalies could not be told. With one, `complete` is false.
    undecided: Option<W>,
    waits: bool,
    retries: Option<RetriesJson<W>>,
    conditions: Vec<Need>,
    assumptions: Vec<String>,
    unlinked: Vec<Unlinked>,
    remarks: Vec<String>,
    outcome_count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcomes: Option<Vec<W>>,
}

#[derive(Serialize, Deserialize)]
struct AnomalyJson<W> {
    kind: Symptom,
    familiar: Option<String>,
    when: Option<String>,
    witness: W,
}

#[derive(Serialize, Deserialize)]
struct ViolationJson<W> {
    invariant: String,
    serial: bool,
    when: Option<String>,
    witness: W,
}

#[derive(Serialize, Deserialize)]
struct ErrorJson<W> {
    error: String,
    step: Option<usize>,
    message: Option<String>,
    when: Option<String>,
    witness: W,
}

#[derive(Serialize, Deserialize)]
struct FindingJson<W> {
    kind: Symptom,
    step: Option<usize>,
    when: Option<String>,
    witness: W,
}

#[derive(Serialize, Deserialize)]
struct RetriesJson<W> {
    #[serde(flatten)]
    counts: Retries,
    /// A run in which a transaction runs out of attempts.
    witness: Option<W>,
    /// A run in which no retry follows a deadlock.
    unretried_deadlock: Option<W>,
}

/// What `explore` prints. `deny` is kept for `merge`.
pub fn exploration<W: Serialize + Borrow<Trace>>(
    exploration: &Exploration<W>,
    deny: &[Symptom],
) -> impl Serialize {
    let witness = |symptom| {
        exploration.found.iter().find(|found| found.symptom == symptom).map(|found| &found.witness)
    };
    let mut report = ExplorationJson {
        scenario: exploration.scenario.clone(),
        engine: exploration.target.server(),
        release: exploration.target.profile.release().to_string(),
        isolation: exploration.target.level,
        levels: exploration.levels.clone(),
        inputs: exploration.inputs.clone(),
        deny: deny.to_vec(),
        granularity: granularity(exploration.granularity).to_owned(),
        complete: exploration.is_conclusive(),
        stopped_by: exploration.stopped_by,
        states: exploration.states,
        sampled: exploration.sampled.clone(),
        deadlock: exploration.deadlocks(),
        invariants: exploration.invariants.clone(),
        anomalies: Vec::new(),
        violations: Vec::new(),
        errors: Vec::new(),
        findings: Vec::new(),
        stuck: witness(Symptom::Stuck),
        stall: witness(Symptom::Stall),
        unreported_deadlock: witness(Symptom::Deadlock),
        open_transaction: witness(Symptom::OpenTransaction),
        undecided: witness(Symptom::Undecided),
        waits: exploration.waits,
        retries: (exploration.retries).map(|counts| RetriesJson {
            counts,
            witness: witness(Symptom::Exhausted),
            unretried_deadlock: witness(Symptom::UnretriedDeadlock),
        }),
        conditions: exploration.conditions.clone(),
        assumptions: exploration.premises.iter().map(premise).collect(),
        unlinked: exploration.unlinked.clone(),
        remarks: unlinked(exploration).into_iter().collect(),
        outcome_count: exploration.outcome_count,
        outcomes: exploration.outcomes.as_ref().map(|runs| runs.iter().collect()),
    };
    exploration.found.iter().for_each(|found| report.list(found));
    report
}

/// Reads what `explore` printed, and what it denied. The JSON does not say which faults were injected.
pub fn read_exploration(
    json: serde_json::Value,
) -> serde_json::Result<(Exploration<Trace>, Vec<Symptom>)> {
    let mut report: ExplorationJson<Trace> = serde_json::from_value(json)?;
    let by_statement = report.granularity == granularity(Granularity::Statement);
    let engine = format!("{}-{}", report.engine, report.release);
    let target = Target::resolve(&engine, Some(report.isolation)).map_err(Error::custom)?;
    let exploration = Exploration {
        found: report.take_found(),
        scenario: report.scenario,
        target,
        levels: report.levels,
        inputs: report.inputs,
        unlinked: report.unlinked,
        granularity: if by_statement { Granularity::Statement } else { Granularity::Row },
        faults: Vec::new(),
        max_faults: 0,
        complete: report.complete,
        stopped_by: report.stopped_by,
        states: report.states,
        sampled: report.sampled,
        invariants: report.invariants,
        waits: report.waits,
        retries: report.retries.map(|retries| retries.counts),
        conditions: report.conditions,
        premises: report.assumptions.into_iter().map(Premise::Quoted).collect(),
        outcome_count: report.outcome_count,
        preview: Vec::new(),
        outcomes: report.outcomes,
    };
    Ok((exploration, report.deny))
}

impl<'e, W: Borrow<Trace>> ExplorationJson<&'e W> {
    /// Adds it to the list of its group, if that has one.
    fn list(&mut self, found: &'e Found<W>) {
        let Found { ref symptom, ref witness, familiar, serial, step, ref message } = *found;
        let when = conditions::when(witness.borrow());
        match symptom {
            Symptom::Anomaly(_) => {
                let familiar = familiar.map(|familiar| familiar.name().to_owned());
                self.anomalies.push(AnomalyJson { kind: symptom.clone(), familiar, when, witness });
            }
            Symptom::Violation(name) => {
                self.violations.push(ViolationJson {
                    invariant: name.to_string(),
                    serial,
                    when,
                    witness,
                });
            }
            Symptom::Finding(_) => {
                self.findings.push(FindingJson { kind: symptom.clone(), step, when, witness });
            }
            Symptom::Error(code) => {
                let (error, message) = (code.to_string(), message.clone());
                self.errors.push(ErrorJson { error, step, message, when, witness });
            }
            _ => {}
        }
    }
}

impl ExplorationJson<Trace> {
    fn take_found(&mut self) -> Vec<Found<Trace>> {
        let mut all = Vec::new();
        for AnomalyJson { kind, familiar, witness, .. } in self.anomalies.drain(..) {
            let mut known = Familiar::ALL.into_iter();
            let familiar = known.find(|known| Some(known.name()) == familiar.as_deref());
            all.push(Found { familiar, ..Found::new(kind, witness) });
        }
        for ViolationJson { invariant, serial, witness, .. } in self.violations.drain(..) {
            all.push(Found { serial, ..Found::new(Symptom::Violation(invariant.into()), witness) });
        }
        for FindingJson { kind, step, witness, .. } in self.findings.drain(..) {
            all.push(Found { step, ..Found::new(kind, witness) });
        }
        for ErrorJson { error, step, message, witness, .. } in self.errors.drain(..) {
            all.push(Found { step, message, ..Found::new(Symptom::Error(error.into()), witness) });
        }
        let (exhausted, unretried) = (self.retries.as_mut())
            .map_or((None, None), |all| (all.witness.take(), all.unretried_deadlock.take()));
        for (symptom, witness) in [
            (Symptom::Deadlock, self.unreported_deadlock.take()),
            (Symptom::Stuck, self.stuck.take()),
            (Symptom::Stall, self.stall.take()),
            (Symptom::Exhausted, exhausted),
            (Symptom::UnretriedDeadlock, unretried),
            (Symptom::OpenTransaction, self.open_transaction.take()),
            (Symptom::Undecided, self.undecided.take()),
        ] {
            all.extend(witness.map(|witness| Found::new(symptom, witness)));
        }
        all
    }
}
