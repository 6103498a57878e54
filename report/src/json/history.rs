//! What `check` and `stress` print about a long history.

use serde::Serialize;
use serde_json::{Value, json};
use simdb_checker::history::{
    Anomaly, History, Judgement, MicroOp, Model, Outcome, Scalar, TxnId, Validity, Workload,
};
use simdb_models::symptom::AnomalyKind;

use crate::story;

#[derive(Serialize)]
struct Report<'a> {
    history: &'a str,
    workload: &'static str,
    model: &'static str,
    /// Null where it cannot be told.
    valid: Option<bool>,
    transactions: Counts,
    strongest_valid: Vec<&'static str>,
    weakest_invalid: Vec<&'static str>,
    undecided: &'a [AnomalyKind],
    anomalies: Vec<Found>,
}

#[derive(Serialize)]
struct Counts {
    ok: usize,
    fail: usize,
    info: usize,
}

#[derive(Serialize)]
struct Found {
    kind: AnomalyKind,
    familiar: Option<&'static str>,
    forbidden: bool,
    transactions: Vec<Transaction>,
    edges: Vec<Edge>,
    remarks: Vec<String>,
}

#[derive(Serialize)]
struct Transaction {
    name: String,
    index: i64,
    line: usize,
    process: Option<Value>,
    r#type: &'static str,
    value: Vec<Value>,
}

#[derive(Serialize)]
struct Edge {
    from: String,
    to: String,
    kind: &'static str,
    sentence: String,
}

/// Whether the history satisfies the model, with one anomaly of each kind that it has.
pub fn history<'a>(
    history: &'a History,
    judgement: &'a Judgement,
    model: Model,
) -> impl Serialize + 'a {
    let [ok, fail, info] = Outcome::ALL.map(|outcome| history.count(outcome));
    let names = |models: Vec<Model>| models.into_iter().map(Model::name).collect();
    let validity = judgement.validity(model);
    Report {
        history: &history.name,
        workload: history.workload.name(),
        model: model.name(),
        valid: (validity != Validity::Unknown).then_some(validity == Validity::Valid),
        transactions: Counts { ok, fail, info },
        strongest_valid: names(judgement.strongest_valid()),
        weakest_invalid: names(judgement.weakest_invalid()),
        undecided: &judgement.undecided,
        anomalies: judgement.anomalies.iter().map(|own| found(history, own, model)).collect(),
    }
}

fn found(history: &History, anomaly: &Anomaly, model: Model) -> Found {
    let (_, graph) = story::history::tell(history, &anomaly.evidence);
    let cast = story::history::cast(history, &anomaly.evidence);
    let name = |node: usize| graph.nodes[node].label.clone();
    let edges = graph.edges.iter().map(|edge| Edge {
        from: name(edge.from),
        to: name(edge.to),
        kind: edge.kind.label(),
        sentence: edge.sentence.clone(),
    });
    Found {
        kind: anomaly.kind,
        familiar: anomaly.familiar.map(|familiar| familiar.name()),
        forbidden: model.forbids(anomaly.kind),
        transactions: cast.into_iter().map(|id| transaction(history, id)).collect(),
        edges: edges.collect(),
        remarks: graph.remarks,
    }
}

fn transaction(history: &History, id: TxnId) -> Transaction {
    let micro_op = |&op: &MicroOp| {
        let (verb, value) = match op {
            MicroOp::Read(version) => {
                let mut values = history.values(version).into_iter().map(scalar);
                match history.workload {
                    Workload::ListAppend => ("r", values.collect()),
                    Workload::RwRegister => ("r", values.next().unwrap_or_default()),
                }
            }
            MicroOp::Unanswered(_) => ("r", Value::Null),
            MicroOp::Write(write) => (history.workload.verb(), scalar(history.written(write))),
        };
        json!([verb, scalar(history.key(op)), value])
    };
    let txn = history.txn(id);
    Transaction {
        name: story::history::label(history, id),
        index: txn.index,
        line: txn.line,
        process: txn.process.map(|process| scalar(history.process(process))),
        r#type: txn.outcome.name(),
        value: history.ops(id).iter().map(micro_op).collect(),
    }
}

/// A keyword becomes a string, as in elle-cli's JSON.
fn scalar(scalar: Scalar<'_>) -> Value {
    match scalar {
        Scalar::Integer(number) => number.into(),
        Scalar::Word(word) => {
            serde_json::from_str(word).unwrap_or_else(|_| word.trim_start_matches(':').into())
        }
    }
}
