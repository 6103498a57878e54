//! Puts the dependency graph of a run into words: a sentence for each edge.

use serde::{Serialize, Serializer};
use simdb_checker::anomaly::{Anomaly, Conflict, Dependency, EdgeKind, Evidence};
use simdb_models::id::{StepId, TxnId};
use simdb_models::sort;
use simdb_models::symptom::ExternalOrder;

use super::names::{Insides, Names};
use crate::sentences::edges;
use crate::words::series;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagram {
    pub nodes: Vec<Node>,
    /// Those of the cycle come first, in its order.
    pub edges: Vec<Edge>,
    /// What is wrong, where no edge shows it.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Node {
    pub client: usize,
    pub label: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    #[serde(serialize_with = "as_label")]
    pub kind: EdgeKind,
    pub sentence: String,
    /// It is part of the evidence for an anomaly.
    pub marked: bool,
}

fn as_label<S: Serializer>(kind: &EdgeKind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.label())
}

impl Diagram {
    /// Draws these transactions and edges, and marks the evidence for `anomalies`.
    pub fn new(
        (names, insides): (Names, &Insides),
        txns: &[TxnId],
        edges: &[Dependency],
        anomalies: &[Anomaly],
    ) -> Self {
        let evidence = anomalies.iter().flat_map(|anomaly| match &anomaly.evidence {
            Evidence::Cycle(cycle) => &cycle[..],
            Evidence::DirtyRead(read) => std::slice::from_ref(read),
            Evidence::NoSerialOrder(_) => &[],
        });
        let mut txns = txns.to_vec();
        txns.extend(evidence.flat_map(|edge| [edge.from, edge.to]));
        sort::ascending(&mut txns);
        txns.dedup();
        let node =
            |&txn: &TxnId| Node { client: txn.client().index(), label: label(names, txn, &txns) };
        let mut diagram = Diagram { nodes: txns.iter().map(node).collect(), ..Diagram::default() };
        let wording = Wording { names, insides, txns: &txns };
        for anomaly in anomalies {
            match &anomaly.evidence {
                Evidence::Cycle(cycle) => {
                    cycle.iter().for_each(|edge| diagram.add(wording.edge(edge, true)));
                }
                Evidence::DirtyRead(read) => diagram.add(wording.dirty_read(read)),
                Evidence::NoSerialOrder(units) => diagram.remarks.push(wording.no_order(units)),
            }
        }
        edges.iter().for_each(|edge| diagram.add(wording.edge(edge, false)));
        diagram
    }

    /// "t1 -rw-> t2".
    pub fn arrow(&self, edge: &Edge) -> String {
        format!(
            "{} -{}-> {}",
            self.nodes[edge.from].label,
            edge.kind.label(),
            self.nodes[edge.to].label
        )
    }

    /// What follows from the arrows. `None` if nothing orders the transactions, or if a remark says it all.
    pub fn moral(&self) -> Option<String> {
        let marked = || self.edges.iter().filter(|edge| edge.marked);
        let goes_on = |edge: &Edge| marked().any(|next| next.from == edge.to);
        let is_in_time = |edge: &Edge| matches!(edge.kind, EdgeKind::Process | EdgeKind::RealTime);
        let conclusion = if marked().any(goes_on) && marked().any(is_in_time) {
            "The thick arrows form a cycle, so no serial order agrees both with the data and with the order \
             in which the transactions ran."
        } else if marked().any(goes_on) {
            "The thick arrows form a cycle, so each would have to come before itself. No serial order \
             does that: this schedule is not serializable."
        } else if marked().next().is_some() {
            "The thick arrow is a read of what was never committed, which no serial order gives: this \
             schedule is not serializable."
        } else if self.edges.is_empty() || !self.remarks.is_empty() {
            return None;
        } else {
            "A schedule is not serializable when the arrows form a cycle."
        };
        Some(format!(
            "An arrow says which transaction must come first in a serial order. {conclusion}"
        ))
    }

    fn add(&mut self, edge: Edge) {
        let ends = |edge: &Edge| (edge.from, edge.to);
        if !self.edges.iter().any(|known| ends(known) == ends(&edge)) {
            self.edges.push(edge);
        }
    }
}

/// The client's name, and where it has several transactions, the step that began this one.
fn label(names: Names, txn: TxnId, all: &[TxnId]) -> String {
    let mut label = names.txn(txn).to_owned();
    let siblings = all.iter().filter(|other| other.client() == txn.client() && **other != txn);
    if let (true, Some(step)) = (siblings.clone().count() > 0, names.0.script.step_at(txn.0)) {
        label += &format!("@{}", step.number());
    }
    let of_step = siblings.filter(|other| other.0.position == txn.0.position);
    if of_step.clone().any(|other| other.0.attempt != txn.0.attempt) {
        label += &format!(".{}", txn.0.attempt + 1);
    }
    // One CALL can run several.
    let of_call = of_step.filter(|other| other.0.attempt == txn.0.attempt);
    if of_call.clone().count() > 0 {
        label += &format!("/{}", of_call.filter(|other| **other < txn).count() + 1);
    }
    label
}

struct Wording<'a> {
    names: Names<'a>,
    insides: &'a Insides,
    txns: &'a [TxnId],
}

impl Wording<'_> {
    fn label(&self, txn: TxnId) -> String {
        label(self.names, txn, self.txns)
    }

    fn edge(&self, edge: &Dependency, marked: bool) -> Edge {
        let (from, to) = (self.label(edge.from), self.label(edge.to));
        let sentence = match (&edge.conflict, edge.kind) {
            (Some(conflict), kind) => self.conflict(kind, &from, &to, conflict),
            (None, EdgeKind::Process) => edges::in_order(ExternalOrder::Process, &from, &to),
            (None, _) => edges::in_order(ExternalOrder::RealTime, &from, &to),
        };
        self.finish(edge, sentence, marked)
    }

    fn conflict(&self, kind: EdgeKind, from: &str, to: &str, conflict: &Conflict) -> String {
        let (old, next) = self.fate(conflict);
        let table = &self.names.table(conflict.table).name;
        let change = self.change(conflict);
        match kind {
            EdgeKind::WriteWrite | EdgeKind::ReadWrite if conflict.before.is_some() => {
                edges::overwrite(kind, from, &old, to, &next)
            }
            EdgeKind::WriteWrite => format!("{from} deleted a row, and {to} then {change}"),
            EdgeKind::WriteRead => edges::write_read(from, &change, to),
            EdgeKind::PredicateWriteRead => {
                format!("{from} {change}, which decided what the search of {to} found")
            }
            _ => format!(
                "{from} searched {table}, and {to} then {change}, which changes what that search finds"
            ),
        }
    }

    fn dirty_read(&self, read: &Dependency) -> Edge {
        let (writer, reader) = (self.label(read.from), self.label(read.to));
        let sentence = match &read.conflict {
            Some(conflict @ Conflict { before: Some(_), after: Some(_), .. }) => {
                let (old, next) = self.fate(conflict);
                edges::intermediate_read(&reader, &old, &writer, &next)
            }
            Some(Conflict { table, before: Some(row), .. }) => {
                let row = self.names.version(*table, row);
                edges::aborted_read(&reader, &row, &writer)
            }
            _ => format!("{reader} missed a row whose deletion {writer} never committed"),
        };
        self.finish(read, sentence, true)
    }

    fn no_order(&self, units: &[Vec<TxnId>]) -> String {
        let unit = |unit: &Vec<TxnId>| unit.iter().map(|&txn| self.label(txn)).collect::<Vec<_>>();
        let named = series(units.iter().map(|txns| unit(txns).join("+")), "and");
        let linked = units.iter().any(|unit| unit.len() > 1);
        let why = if linked { " Transactions that share a variable count as one." } else { "" };
        format!("Running {named} one after another gives these results in no order.{why}")
    }

    /// The old version, and what became of it: "test(id=2) = 20" and "changed to 21".
    fn fate(&self, Conflict { table, before, after, .. }: &Conflict) -> (String, String) {
        match (before, after) {
            (Some(before), Some(after)) => {
                let (old, new) = self.names.contrast(*table, before, after);
                let verb = if before == after { "rewrote with" } else { "changed to" };
                (old, format!("{verb} {new}"))
            }
            (Some(before), None) => (self.names.version(*table, before), "deleted".into()),
            (None, _) => Default::default(),
        }
    }

    /// "changed test(id=2) = 20 to 21".
    fn change(&self, Conflict { table, before, after, .. }: &Conflict) -> String {
        match (before, after) {
            (Some(before), Some(after)) if before == after => {
                format!("rewrote {}", self.names.version(*table, after))
            }
            (Some(before), Some(after)) => {
                let (old, new) = self.names.contrast(*table, before, after);
                format!("changed {old} to {new}")
            }
            (None, Some(after)) => format!("inserted {}", self.names.version(*table, after)),
            (Some(before), None) => format!("deleted {}", self.names.version(*table, before)),
            (None, None) => {
                format!("inserted and deleted a row of {}", self.names.table(*table).name)
            }
        }
    }

    fn finish(&self, edge: &Dependency, sentence: String, marked: bool) -> Edge {
        let node = |txn| self.txns.partition_point(|known| *known < txn);
        let steps =
            edge.conflict.as_ref().map(|Conflict { statements: (first, second), .. }| {
                let step = |origin| self.names.0.script.step_at(origin).map_or(0, StepId::number);
                let place = |origin| {
                    let inside = self
                        .insides
                        .of(origin)
                        .map(|at| format!(" [{}, line {}]", at.routine, at.line));
                    format!("{}{}", step(origin), inside.unwrap_or_default())
                };
                format!(" (steps {} and {})", place(*first), place(*second))
            });
        let sentence = format!("{sentence}{}.", steps.unwrap_or_default());
        Edge { from: node(edge.from), to: node(edge.to), kind: edge.kind, sentence, marked }
    }
}
