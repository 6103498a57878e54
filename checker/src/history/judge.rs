//! Finds a history's anomalies, and says what they mean for each model.

use simdb_models::sort;
use simdb_models::symptom::{AnomalyKind, ExternalOrder};

use super::edges::Edges;
use super::evidence::{Anomaly, Dependency, Evidence, Flaws};
use super::model::Model;
use super::reads::Reads;
use super::store::{History, MicroOp, Outcome, Txn, Workload};
use super::{lists, registers};
use crate::anomaly::Familiar;
use crate::anomaly::cycles::{Cycles, Shape};
use crate::anomaly::digraph::Digraph;

/// In two rounds, since the last says less than G-single does, and mostly comes with it.
const SHAPES: [&[Shape]; 2] = [
    &[Shape::G0, Shape::G1C, Shape::G_SINGLE, Shape::G_NONADJACENT, Shape::G2_ITEM],
    &[Shape::CYCLIC_VERSIONS],
];

/// What a history shows, under any model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    /// One of each kind that was found, sorted by kind.
    pub anomalies: Vec<Anomaly>,
    /// The kinds that the search gave up on.
    pub undecided: Vec<AnomalyKind>,
    /// The orders that the file does not show in full, so that a cycle through one may be missed.
    pub unknown_orders: Vec<ExternalOrder>,
}

/// Whether a history satisfies a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    /// It shows nothing that the model forbids.
    Valid,
    /// It shows something that the model forbids.
    Invalid,
    /// The search gave up, the file lacks an order that the model respects, or the model also forbids
    /// anomalies that are not looked for.
    Unknown,
}

/// Looks for every kind of anomaly.
pub fn judge(history: &History) -> Judgement {
    let mut flaws = Flaws::default();
    let (graph, reasons) = {
        let reads = Reads::of(history, &mut flaws);
        let mut edges = Edges::new(history, &reads);
        match history.workload {
            Workload::ListAppend => lists::order(history, &reads, &mut edges, &mut flaws),
            Workload::RwRegister => registers::order(history, &reads, &mut edges),
        }
        edges.finish()
    };
    let mut anomalies = flaws.into_anomalies();
    let cycles = find_cycles(graph, &anomalies);
    for (kind, hops) in cycles.by_kind {
        let cycle: Vec<Dependency> = hops.into_iter().map(|hop| reasons.explain(hop)).collect();
        let familiar = familiar(history, kind, &cycle);
        anomalies.push(Anomaly { kind, familiar, evidence: Evidence::Cycle(cycle) });
    }
    sort::by_key(&mut anomalies, |anomaly| anomaly.kind);
    let is_open = |kind: &AnomalyKind| anomalies.iter().all(|anomaly| anomaly.kind != *kind);
    let undecided = cycles.undecided.into_iter().filter(is_open).collect();
    Judgement { anomalies, undecided, unknown_orders: unknown_orders(history) }
}

fn unknown_orders(history: &History) -> Vec<ExternalOrder> {
    let is_nobodys = |txn: &Txn| txn.process.is_none() && txn.outcome != Outcome::Fail;
    let lacks_processes = history.txns.len() > 1 && history.txns.iter().any(is_nobodys);
    let process = lacks_processes.then_some(ExternalOrder::Process);
    process
        .into_iter()
        .chain(history.lacks_invocations.then_some(ExternalOrder::RealTime))
        .collect()
}

/// A kind with process or real-time edges is looked for only if it would rule out a model that the
/// earlier rounds left standing.
fn find_cycles(graph: Digraph, flawed_reads: &[Anomaly]) -> Cycles {
    let mut cycles = Cycles::default();
    let cyclic = graph.cyclic_part(Some(ExternalOrder::RealTime));
    drop(graph);
    if cyclic.link_count() == 0 {
        return cycles;
    }
    for against in [None, Some(ExternalOrder::Process), Some(ExternalOrder::RealTime)] {
        let part = cyclic.cyclic_part(against);
        for shapes in SHAPES {
            let found =
                flawed_reads.iter().map(|read| read.kind).chain(cycles.by_kind.keys().copied());
            let is_standing = |model: &Model| !found.clone().any(|kind| model.forbids(kind));
            let standing: Vec<Model> = Model::all().filter(is_standing).collect();
            for &shape in shapes {
                let kind = AnomalyKind { against, phenomenon: shape.phenomenon };
                if against.is_none() || standing.iter().any(|model| model.forbids(kind)) {
                    cycles.search(&part, against, shape);
                }
            }
        }
    }
    cycles
}

fn familiar(history: &History, kind: AnomalyKind, cycle: &[Dependency]) -> Option<Familiar> {
    let writes = |edge: &Dependency| {
        let ops = history.ops(edge.from).iter().filter(|op| matches!(op, MicroOp::Write(_)));
        ops.map(|op| history.key_id(*op))
    };
    let key = |edge: &Dependency| edge.conflict.map(|on| history.write(on.write).key);
    let of_one_overwrite = || {
        let overwritten = cycle.first()?;
        let writes_it_too = writes(overwritten).any(|own| Some(own) == key(overwritten));
        Some(match history.workload {
            Workload::RwRegister if writes_it_too => Familiar::LostUpdate,
            Workload::ListAppend if writes_it_too => Familiar::WriteAfterStaleRead,
            _ if cycle.iter().all(|edge| key(edge) == key(overwritten)) => {
                Familiar::NonRepeatableRead
            }
            _ => Familiar::ReadSkew,
        })
    };
    let has_reader = || cycle.iter().any(|edge| writes(edge).next().is_none());
    Familiar::of_cycle(kind, has_reader, of_one_overwrite)
}

impl Judgement {
    /// Whether the history satisfies a model.
    pub fn validity(&self, model: Model) -> Validity {
        if self.violates(model) {
            Validity::Invalid
        } else if Model::all().any(|stronger| stronger.implies(model) && self.proves(stronger)) {
            Validity::Valid
        } else {
            Validity::Unknown
        }
    }

    /// The models that hold, without those that another of them implies.
    pub fn strongest_valid(&self) -> Vec<Model> {
        let valid: Vec<Model> = Model::all().filter(|model| self.proves(*model)).collect();
        let is_implied = |model: Model| valid.iter().any(|own| *own != model && own.implies(model));
        valid.iter().copied().filter(|model| !is_implied(*model)).collect()
    }

    /// The decidable models that do not hold, without those that imply another of them.
    pub fn weakest_invalid(&self) -> Vec<Model> {
        let is_invalid = |model: &Model| model.is_decidable() && self.violates(*model);
        let invalid: Vec<Model> = Model::all().filter(is_invalid).collect();
        let follows = |model: Model| invalid.iter().any(|own| *own != model && model.implies(*own));
        invalid.iter().copied().filter(|model| !follows(*model)).collect()
    }

    fn violates(&self, model: Model) -> bool {
        self.anomalies.iter().any(|anomaly| model.forbids(anomaly.kind))
    }

    fn proves(&self, model: Model) -> bool {
        let is_in_doubt = self.undecided.iter().any(|kind| model.forbids(*kind))
            || model.order().is_some_and(|order| self.unknown_orders.contains(&order));
        model.is_decidable() && !is_in_doubt && !self.violates(model)
    }
}
