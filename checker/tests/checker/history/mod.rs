//! Long histories: each anomaly, the ways a file can be written or be wrong, and a brute-force oracle.

mod anomalies;
mod files;
mod oracle;

use simdb_checker::history::{self, History, Judgement};
use simdb_models::diagnostic::Diagnostic;

fn read(text: &str) -> Result<History, Diagnostic> {
    history::read("h.edn", &mut text.as_bytes())
}

fn kinds(judgement: &Judgement) -> String {
    let kinds = judgement.anomalies.iter().map(|anomaly| anomaly.kind.to_string());
    kinds.collect::<Vec<_>>().join(" ")
}
