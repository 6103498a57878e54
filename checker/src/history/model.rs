//! Consistency models, by Elle's names: what each forbids, and which imply which.
//!
//! The levels are Adya's (Weak Consistency, 1999). That snapshot isolation forbids exactly the cycles
//! with no two rw edges in a row is from Cerone and Gotsman (PODC 2016). A `strong-session` model also
//! respects the order of each process, and a `strong` one real time.

use std::fmt;

use simdb_models::diagnostic::did_you_mean;
use simdb_models::symptom::ExternalOrder::{Process, RealTime};
use simdb_models::symptom::Phenomenon::{
    CyclicVersions, DuplicateElements, FutureRead, G0, G1a, G1b, G1c, G2Item, GNonadjacent,
    GSingle, GarbageRead, IncompatibleOrder, Internal, LostUpdate,
};
use simdb_models::symptom::{AnomalyKind, ExternalOrder, Phenomenon};
use simdb_models::target::{Level, Target};

/// A promise about what concurrent transactions can observe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Model(&'static Row);

#[derive(Debug, PartialEq, Eq)]
struct Row {
    /// The usual name comes first.
    names: &'static [&'static str],
    implies: &'static [&'static str],
    /// What it forbids besides all that those do, also in cycles through edges of `order`.
    forbids: &'static [Phenomenon],
    order: Option<ExternalOrder>,
    /// It forbids nothing but what can be found here.
    is_decidable: bool,
}

type Names = &'static [&'static str];

const fn model(names: Names, implies: Names, forbids: &'static [Phenomenon]) -> Row {
    Row { names, implies, forbids, order: None, is_decidable: true }
}

impl Row {
    const fn respecting(self, order: ExternalOrder) -> Row {
        Row { order: Some(order), ..self }
    }

    const fn and_more(self) -> Row {
        Row { is_decidable: false, ..self }
    }
}

const SNAPSHOT_CYCLES: &[Phenomenon] = &[CyclicVersions, GSingle, GNonadjacent];

/// A model implies only those above it.
#[rustfmt::skip]
static MODELS: [Row; 25] = [
    model(&["read-uncommitted", "PL-1"], &[], &[G0, GarbageRead, DuplicateElements]),
    model(&["read-committed", "PL-2"], &["read-uncommitted"], &[G1a, G1b, G1c, FutureRead, IncompatibleOrder]),
    model(&["cursor-stability", "PL-CS"], &["read-committed"], &[LostUpdate]),
    model(&["monotonic-view", "PL-2L"], &["read-committed"], &[]).and_more(),
    model(&["monotonic-snapshot-read", "PL-MSR"], &["read-committed"], &[]).and_more(),
    model(&["monotonic-atomic-view"], &["read-committed"], &[]).and_more(),
    model(&["read-atomic"], &["monotonic-atomic-view"], &[Internal]).and_more(),
    model(&["update-atomic"], &["read-atomic"], &[LostUpdate]).and_more(),
    model(&["causal-cerone"], &["read-atomic"], &[]).and_more(),
    model(&["prefix"], &["causal-cerone"], &[]).and_more(),
    model(&["parallel-snapshot-isolation"], &["causal-cerone", "update-atomic"], &[GSingle]).and_more(),
    model(&["consistent-view", "PL-2+"], &["cursor-stability", "monotonic-view"], &[GSingle, Internal]),
    model(&["forward-consistent-view", "PL-FCV"], &["consistent-view"], &[]).and_more(),
    model(&["update-serializable", "PL-3U"], &["forward-consistent-view"], &[]).and_more(),
    model(&["repeatable-read", "PL-2.99"], &["cursor-stability", "monotonic-atomic-view"], &[GSingle, GNonadjacent, G2Item, Internal]),
    model(&["snapshot-isolation", "PL-SI"], &["forward-consistent-view", "monotonic-snapshot-read", "parallel-snapshot-isolation", "prefix"], SNAPSHOT_CYCLES),
    model(&["serializable", "conflict-serializable", "PL-3"], &["repeatable-read", "snapshot-isolation", "update-serializable"], &[]),

    model(&["strong-session-read-uncommitted", "strong-session-PL-1"], &["read-uncommitted"], &[G0]).respecting(Process),
    model(&["strong-session-read-committed", "strong-session-PL-2"], &["read-committed", "strong-session-read-uncommitted"], &[G1c]).respecting(Process),
    model(&["strong-session-snapshot-isolation"], &["snapshot-isolation", "strong-session-read-committed"], SNAPSHOT_CYCLES).respecting(Process),
    model(&["strong-session-serializable"], &["serializable", "strong-session-snapshot-isolation"], &[G2Item]).respecting(Process),

    model(&["strong-read-uncommitted", "strong-PL-1"], &["strong-session-read-uncommitted"], &[G0]).respecting(RealTime),
    model(&["strong-read-committed", "strong-PL-2"], &["strong-session-read-committed", "strong-read-uncommitted"], &[G1c]).respecting(RealTime),
    model(&["strong-snapshot-isolation"], &["strong-session-snapshot-isolation", "strong-read-committed"], SNAPSHOT_CYCLES).respecting(RealTime),
    model(&["strict-serializable", "strong-serializable", "PL-SS"], &["strong-session-serializable", "strong-snapshot-isolation"], &[G2Item]).respecting(RealTime),
];

impl Model {
    /// Every model, each after those that it implies.
    pub fn all() -> impl Iterator<Item = Model> + Clone {
        MODELS.iter().map(Model)
    }

    /// Reads a model's name. It takes any letter case, a space or `_` for a hyphen, and EDN's colon.
    pub fn parse(text: &str) -> Result<Model, String> {
        let name = text.trim().trim_start_matches(':').replace([' ', '_'], "-");
        let is_meant =
            |model: &Model| model.0.names.iter().any(|own| own.eq_ignore_ascii_case(&name));
        Model::all().find(is_meant).ok_or_else(|| {
            let usual: Vec<_> = Model::all().filter(|model| model.is_decidable()).collect();
            let usual: Vec<_> = usual.into_iter().map(Model::name).collect();
            let hint = did_you_mean(&name, Model::all().map(Model::name));
            let hint = hint.unwrap_or_else(|| format!("choose from {}", usual.join(", ")));
            format!("unknown consistency model `{text}`; {hint}")
        })
    }

    fn named(name: &str) -> Model {
        Model::all().find(|model| model.name() == name).expect("the table has this name")
    }

    /// What a server's manual promises at a level, which need not be the model of that name.
    pub fn promised_by(Target { profile, level }: Target) -> Model {
        let is_postgres = profile.server().is_postgres();
        Model::named(match level {
            Level::ReadUncommitted if !is_postgres => "read-uncommitted",
            Level::ReadUncommitted | Level::ReadCommitted => "read-committed",
            Level::RepeatableRead if is_postgres || profile.settings().snapshot_isolation => {
                "snapshot-isolation"
            }
            // InnoDB's writes go past the snapshot to the newest version, which its transaction
            // then reads. So updates can be lost, and reads do not always repeat.
            Level::RepeatableRead => "read-committed",
            Level::Serializable => "serializable",
        })
    }

    /// As on the command line and in JSON.
    pub fn name(self) -> &'static str {
        self.0.names[0]
    }

    /// Whether the absence of what it [forbids](Model::forbids) shows that it holds. The others also
    /// forbid anomalies that are not looked for, and are known to hold only where a stronger one does.
    pub fn is_decidable(self) -> bool {
        self.0.is_decidable
    }

    /// The order that it respects, beside the dependencies.
    pub fn order(self) -> Option<ExternalOrder> {
        self.0.order
    }

    /// Whether no history with such an anomaly satisfies it.
    pub fn forbids(self, kind: AnomalyKind) -> bool {
        self.0.forbids.contains(&kind.phenomenon) && kind.against <= self.0.order
            || self.next_weaker().any(|weaker| weaker.forbids(kind))
    }

    /// Whether every history that satisfies it also satisfies the other.
    pub fn implies(self, other: Model) -> bool {
        self.name() == other.name() || self.next_weaker().any(|weaker| weaker.implies(other))
    }

    fn next_weaker(self) -> impl Iterator<Item = Model> {
        self.0.implies.iter().map(|name| Model::named(name))
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_implies_only_earlier_ones_and_the_last_implies_all() {
        for (at, model) in Model::all().enumerate() {
            assert!(Model::all().skip(at + 1).all(|later| !model.implies(later)), "{model}");
            assert!(Model::named("strict-serializable").implies(model), "{model}");
        }
    }

    #[test]
    fn a_server_promises_what_its_manual_does() {
        for (target, model) in [
            ("postgres:read-uncommitted", "read-committed"),
            ("postgres:repeatable-read", "snapshot-isolation"),
            ("mysql:read-uncommitted", "read-uncommitted"),
            ("mysql:repeatable-read", "read-committed"),
            ("mariadb:repeatable-read", "snapshot-isolation"),
            ("mariadb-10.11:repeatable-read", "read-committed"),
            ("2pl", "serializable"),
        ] {
            assert_eq!(
                Model::promised_by(Target::parse(target).unwrap()).name(),
                model,
                "{target}"
            );
        }
    }
}
