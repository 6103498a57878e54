//! What went into a search, kept beside its result so that unlike results are never merged.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::shared::fingerprint;
use simdb_models::sort;

use super::Options;

/// Each thing that decides what a search finds, by name. Limits and threads are not among them, since
/// they may differ between machines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs(BTreeMap<String, String>);

impl Inputs {
    /// `source` is a hash of all the text that is searched.
    pub(crate) fn new(source: u64, options: &Options) -> Inputs {
        let Options {
            granularity,
            strategy,
            edges,
            faults,
            max_faults,
            outcomes,
            pins,
            reduce,
            sampling,
            threads: _,
            limits: _,
            deadline: _,
            monitor: _,
        } = options;
        let edges = [("process", edges.process), ("realtime", edges.real_time)];
        Inputs::default()
            .with("source", format!("{source:016x}"))
            .with("version", env!("CARGO_PKG_VERSION"))
            .with("--granularity", format!("{granularity:?}").to_lowercase())
            .with("--strategy", format!("{strategy:?}").to_lowercase())
            .with(
                "--edges",
                edges.iter().filter(|(_, drawn)| *drawn).map(|(name, _)| name).join(","),
            )
            .with("--faults", sort::sorted(faults).iter().map(|fault| fault.name()).join(","))
            .with("--max-faults", max_faults)
            .with("--outcomes", outcomes)
            .with("--pin", pins.written().join(","))
            .with("--no-reduce", !reduce)
            .with("--runs", sampling.runs)
            .with("--depth", sampling.depth)
            .with("--seed", sampling.seed)
    }

    /// These, and one more.
    pub fn with(mut self, name: &str, value: impl ToString) -> Inputs {
        self.0.insert(name.to_owned(), value.to_string());
        self
    }

    /// Fails unless the results of these inputs and of the `others` can be shards of one whole.
    pub fn check_alike(&self, others: &Inputs) -> Result<(), Diagnostic> {
        let mut names = self.0.keys().chain(others.0.keys());
        let Some(name) = names.find(|name| self.0.get(*name) != others.0.get(*name)) else {
            return Ok(());
        };
        let [one, other] =
            [self, others].map(|inputs| inputs.0.get(name).map_or("", String::as_str));
        let what = match name.as_str() {
            "source" => "their scenario files differ".to_owned(),
            _ => format!("{name} is `{one}` in one and `{other}` in another"),
        };
        Err(Diagnostic::new(format!("these reports are not shards of one whole: {what}"))
            .with_help("give every shard the same files and options, and its own --shard"))
    }
}

/// A hash of the script's file and of all that it includes, whichever line endings they have.
pub(crate) fn source_hash(script: &Script) -> u64 {
    let texts = [&script.file.text].into_iter().chain(script.setup.iter().map(|sql| &sql.text));
    fingerprint(&texts.flat_map(|text| text.lines()).collect_vec())
}
