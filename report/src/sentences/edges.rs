//! Why one transaction precedes another, in the same words for a scenario's rows and a history's keys.

use simdb_checker::anomaly::EdgeKind;
use simdb_models::symptom::ExternalOrder;

/// A ww or an rw edge. `next` is what became of `old`, such as "changed to 21".
pub fn overwrite(kind: EdgeKind, from: &str, old: &str, to: &str, next: &str) -> String {
    let verb = if kind == EdgeKind::WriteWrite { "wrote" } else { "read" };
    format!("{from} {verb} {old}, which {to} then {next}")
}

/// A wr edge. `change` starts with a verb.
pub fn write_read(from: &str, change: &str, to: &str) -> String {
    format!("{from} {change}, which {to} read")
}

pub fn in_order(order: ExternalOrder, from: &str, to: &str) -> String {
    match order {
        ExternalOrder::Process => format!("The same client ran {from} and then {to}"),
        ExternalOrder::RealTime => format!("{from} committed before {to} began"),
    }
}

/// G1a.
pub fn aborted_read(reader: &str, version: &str, writer: &str) -> String {
    format!("{reader} read {version}, which {writer} wrote but never committed")
}

/// G1b.
pub fn intermediate_read(reader: &str, old: &str, writer: &str, next: &str) -> String {
    format!("{reader} read {old}, which {writer} wrote but {next} before it committed")
}
