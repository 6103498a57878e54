//! An anomaly of a long history: the few transactions that show it, and a sentence for each edge.

use std::collections::BTreeMap;

use simdb_checker::anomaly::EdgeKind;
use simdb_checker::history::{
    Conflict, Dependency, Evidence, Flaw, History, MicroOp, Outcome, Presumption, Read, TxnId,
    VersionId, Workload, WriteId,
};
use simdb_models::sort;
use simdb_models::symptom::ExternalOrder;

use super::dependencies::{Edge, Node};
use super::{Beat, Diagram, Story};
use crate::sentences::edges;
use crate::words::Tone;

/// Of a longer list, only the last elements are shown. The JSON has all of them.
const MOST_ELEMENTS: usize = 8;

/// The transactions that the evidence speaks of, in the order in which they ended.
pub fn cast(history: &History, evidence: &Evidence) -> Vec<TxnId> {
    let mut txns = Vec::new();
    match evidence {
        Evidence::Cycle(cycle) => {
            let presumptions = cycle.iter().filter_map(|edge| edge.conflict?.presumption);
            txns.extend(cycle.iter().map(|edge| edge.from));
            txns.extend(presumptions.flat_map(|since| [since.earlier, since.later]));
        }
        Evidence::Read(read, flaw) => {
            txns.push(read.txn);
            txns.extend(match *flaw {
                Flaw::Aborted(write)
                | Flaw::Intermediate(write)
                | Flaw::Duplicate(write)
                | Flaw::Reordered { later: write, .. } => Some(history.writer(write)),
                Flaw::Forked(Read { txn, .. }) | Flaw::LostUpdate(txn) => Some(txn),
                Flaw::Future(_) | Flaw::Garbage(_) | Flaw::MissesOwn(_) | Flaw::Changed(_) => None,
            });
        }
    }
    sort::ascending(&mut txns);
    txns.dedup();
    txns
}

/// The cast with a lane for each process, and a graph with a node for each of the cast.
pub fn tell(history: &History, evidence: &Evidence) -> (Story, Diagram) {
    let wording = Wording { history, cast: cast(history, evidence) };
    let mut story = Story {
        clients: Vec::new(),
        beats: Vec::new(),
        ending: Vec::new(),
        terms: Default::default(),
    };
    let (mut diagram, mut lanes) = (Diagram::default(), BTreeMap::new());
    for &id in &wording.cast {
        let process = history.txn(id).process;
        let client = *lanes.entry(process).or_insert_with(|| {
            let name = process.map(|process| format!("process {}", history.process(process)));
            story.clients.push(name.unwrap_or_else(|| "client".into()));
            story.clients.len() - 1
        });
        story.beats.push(wording.beat(id, client));
        diagram.nodes.push(Node { client, label: label(history, id) });
    }
    match evidence {
        Evidence::Cycle(cycle) => diagram.edges.extend(cycle.iter().map(|edge| wording.edge(edge))),
        Evidence::Read(read, flaw) => {
            let sentence = wording.flaw(*read, *flaw);
            match *flaw {
                Flaw::Aborted(write) | Flaw::Intermediate(write) => {
                    let ends = (history.writer(write), read.txn);
                    diagram.edges.push(wording.arrow(ends, EdgeKind::WriteRead, sentence));
                }
                _ => diagram.remarks.push(sentence + "."),
            }
        }
    }
    (story, diagram)
}

/// "T12", after the `:index` of its completion.
pub fn label(history: &History, txn: TxnId) -> String {
    format!("T{}", history.txn(txn).index)
}

struct Wording<'h> {
    history: &'h History,
    cast: Vec<TxnId>,
}

impl Wording<'_> {
    fn label(&self, txn: TxnId) -> String {
        label(self.history, txn)
    }

    fn beat(&self, id: TxnId, client: usize) -> Beat {
        let (history, txn) = (self.history, self.history.txn(id));
        let step = |op: &MicroOp| {
            let key = history.key(*op);
            match *op {
                MicroOp::Read(version) => format!("r {key} {}", self.value(version)),
                MicroOp::Unanswered(_) => format!("r {key} ?"),
                MicroOp::Write(write) => {
                    format!("{} {key} {}", history.workload.verb(), history.written(write))
                }
            }
        };
        let steps: Vec<String> = history.ops(id).iter().map(step).collect();
        let (tone, ending) = match txn.outcome {
            Outcome::Ok => (Tone::Quiet, "committed"),
            Outcome::Fail => (Tone::Bad, "failed"),
            Outcome::Info => (Tone::Wait, "outcome unknown, but a write of it was read"),
        };
        Beat {
            client,
            step: usize::try_from(txn.index).ok(),
            sql: steps.join(", "),
            resumed: false,
            results: vec![tone.of(format!("→ {ending} (line {})", txn.line))],
            notes: Vec::new(),
            scene: None,
            deadlock: None,
        }
    }

    fn edge(&self, edge: &Dependency) -> Edge {
        let (from, to) = (self.label(edge.from), self.label(edge.to));
        let sentence = match (edge.conflict, edge.kind) {
            (Some(Conflict { version, .. }), EdgeKind::WriteRead) => {
                edges::write_read(&from, &format!("wrote {}", self.version(version)), &to)
            }
            (Some(Conflict { version, write, presumption }), kind) => {
                let (old, next) = (self.version(version), self.next(write));
                let why = presumption.map(|since| self.presumption(since, version, write));
                edges::overwrite(kind, &from, &old, &to, &next) + &why.unwrap_or_default()
            }
            (None, EdgeKind::Process) => edges::in_order(ExternalOrder::Process, &from, &to),
            (None, _) => edges::in_order(ExternalOrder::RealTime, &from, &to),
        };
        self.arrow((edge.from, edge.to), edge.kind, sentence)
    }

    fn arrow(&self, (from, to): (TxnId, TxnId), kind: EdgeKind, sentence: String) -> Edge {
        let [from, to] = [from, to].map(|txn| self.cast.partition_point(|known| *known < txn));
        Edge { from, to, kind, sentence: sentence + ".", marked: true }
    }

    fn presumption(&self, since: Presumption, version: VersionId, write: WriteId) -> String {
        let (earlier, later) = (self.label(since.earlier), self.label(since.later));
        let (old, new) = (self.value(version), self.history.written(write));
        let order = edges::in_order(since.order, &earlier, &later);
        format!(". {order}, so the {new} of {later} should be newer than the {old} of {earlier}")
    }

    fn flaw(&self, read: Read, flaw: Flaw) -> String {
        let history = self.history;
        let (reader, got) = (self.label(read.txn), self.version(read.version));
        let writer = |write| self.label(history.writer(write));
        // The one element that is at fault, where a read has several.
        let part = |element: String| match history.workload {
            Workload::ListAppend => format!("{got}, with the element {element}"),
            Workload::RwRegister => got.clone(),
        };
        let written = |write| history.written(write).to_string();
        match flaw {
            Flaw::Aborted(write) => {
                edges::aborted_read(&reader, &part(written(write)), &writer(write))
            }
            Flaw::Intermediate(write) => {
                let next = history.next_write(write).map(|next| self.next(next));
                edges::intermediate_read(&reader, &got, &writer(write), &next.unwrap_or_default())
            }
            Flaw::Future(_) => format!("{reader} read {got}, which it wrote only afterwards"),
            Flaw::Garbage(version) => {
                let element = history.values(version).pop().map(|last| last.to_string());
                format!("{reader} read {}, which nobody wrote", part(element.unwrap_or_default()))
            }
            Flaw::Duplicate(write) => format!(
                "{reader} read {} twice, which {} appended once",
                part(written(write)),
                writer(write)
            ),
            Flaw::Forked(other) => {
                let [own, others] = [read, other].map(|read| history.values(read.version));
                let shared =
                    own.iter().zip(&others).take_while(|(one, other)| one == other).count();
                format!(
                    "{reader} read {got} and {} read {}, which differ at position {}, so no one \
                     order of appends gives both",
                    self.label(other.txn),
                    self.value(other.version),
                    shared + 1
                )
            }
            Flaw::Reordered { earlier, later } => format!(
                "{reader} read {} and no {} before it, which {} appended first",
                part(written(later)),
                written(earlier),
                writer(earlier)
            ),
            Flaw::MissesOwn(write) => {
                let verb = match history.workload {
                    Workload::ListAppend => "appended",
                    Workload::RwRegister => "wrote",
                };
                format!("{reader} {verb} {}, and then read {got}", written(write))
            }
            Flaw::Changed(earlier) => format!(
                "{reader} read {} and then {}, which its own writes do not account for",
                self.version(earlier),
                self.value(read.version)
            ),
            Flaw::LostUpdate(other) => {
                format!("{reader} and {} both read {got}, and both wrote it", self.label(other))
            }
        }
    }

    /// "key 5 = [1 2]".
    fn version(&self, version: VersionId) -> String {
        format!("key {} = {}", self.history.key(MicroOp::Read(version)), self.value(version))
    }

    fn value(&self, version: VersionId) -> String {
        let values = self.history.values(version);
        let left_out = values.len().saturating_sub(MOST_ELEMENTS);
        let shown: Vec<String> = values[left_out..].iter().map(ToString::to_string).collect();
        match self.history.workload {
            Workload::ListAppend if left_out > 0 => format!("[… {}]", shown.join(" ")),
            Workload::ListAppend => format!("[{}]", shown.join(" ")),
            Workload::RwRegister => shown.into_iter().next().unwrap_or_else(|| "nil".into()),
        }
    }

    /// What a write did to the version before it.
    fn next(&self, write: WriteId) -> String {
        match self.history.workload {
            Workload::ListAppend => format!("extended with {}", self.history.written(write)),
            Workload::RwRegister => format!("changed to {}", self.history.written(write)),
        }
    }
}
