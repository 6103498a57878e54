//! The checker's results as single sentences, which documents, JSON and notes to the user share.

pub(crate) mod advice;
pub(crate) mod assertions;
pub(crate) mod conditions;
pub(crate) mod difference;
pub(crate) mod edges;
pub(crate) mod glossary;
pub(crate) mod play;
pub(crate) mod premises;
mod progress;
pub(crate) mod races;
pub mod shrinking;
mod time;
pub(crate) mod verdict;

use simdb_checker::anomaly::{Anomaly, Familiar};
use simdb_checker::tasks::advise::Advice;
use simdb_models::symptom::AnomalyKind;

pub use play::attempt;
pub use progress::{abandoned, campaign_so_far, search_so_far};
pub use races::races_so_far;

/// Whether advice found fixes, and how many.
pub fn conclusion(advice: &Advice) -> String {
    advice::conclusion(advice).text
}

pub(crate) fn anomaly_name(anomaly: &Anomaly) -> String {
    kind_name(anomaly.kind, anomaly.familiar)
}

/// "write skew (G2-item)".
pub(crate) fn kind_name(kind: AnomalyKind, familiar: Option<Familiar>) -> String {
    familiar
        .map_or_else(|| format!("a {kind} anomaly"), |known| format!("{} ({kind})", known.name()))
}
