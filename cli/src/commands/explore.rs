//! `simdb explore`.

use clap::{Args, ValueEnum};
use simdb_checker::anomaly::Edges;
use simdb_checker::search::{self, Options, Sampling, Shard, Strategy};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::symptom::{ExternalOrder, Phenomenon, Symptom};
use simdb_report::{document, json};

use crate::exit::Exit;
use crate::options::{EdgeArgs, SearchArgs, Subject};
use crate::output::{self, Presentation};
use crate::watch;

#[derive(Args)]
pub struct ExploreArgs {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    presentation: Presentation,
    /// List every distinct outcome
    #[arg(long)]
    outcomes: bool,
    /// Also exit 1 on these: deadlock, stuck, exhausted, open-transaction, error, a code such as
    /// 40001, anomaly, or a kind of anomaly such as G-single
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = denied)]
    deny: Vec<Symptom>,
    #[command(flatten)]
    edges: EdgeArgs,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
}

/// Reads one of the symptoms that are not always wrong. An error goes by its bare code.
fn denied(text: &str) -> Result<Symptom, String> {
    let is_sqlstate = text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if text.parse::<u16>().is_ok() || (is_sqlstate && text.contains(char::is_numeric)) {
        return Ok(Symptom::Error(text.to_owned().into()));
    }
    let is_deniable =
        |symptom: &Symptom| Symptom::GENERAL.contains(symptom) || symptom.anomaly().is_some();
    Symptom::parse(text).filter(is_deniable).ok_or_else(|| {
        let kinds = Phenomenon::ALL.map(Symptom::from);
        let names: Vec<_> = Symptom::GENERAL.iter().chain(&kinds).map(Symptom::to_string).collect();
        format!("cannot deny `{text}`; choose {}, or a code such as 40001", names.join(", "))
    })
}

/// A kind of anomaly that the search does not look for would never fail.
fn check_edges(deny: &[Symptom], edges: Edges) -> Result<(), Diagnostic> {
    for kind in deny.iter().filter_map(Symptom::anomaly) {
        let missing = match kind.against {
            Some(ExternalOrder::Process) if !edges.process => "process",
            Some(ExternalOrder::RealTime) if !edges.real_time => "realtime",
            _ => continue,
        };
        return Err(Diagnostic::new(format!("this search does not look for {kind}"))
            .with_help(format!("add `--edges {missing}`")));
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum StrategyName {
    Exhaustive,
    Pct,
    Random,
}

#[derive(Args)]
#[command(next_help_heading = "Sampling")]
pub(super) struct SamplingArgs {
    /// Try every schedule, or only sample some
    #[arg(long, value_enum, default_value = "exhaustive")]
    strategy: StrategyName,
    /// How many schedules to sample, also when an exhaustive search meets a limit
    #[arg(long, value_name = "N", default_value_t = Sampling::default().runs)]
    runs: u64,
    /// How many orderings of two actions PCT aims to get right at once
    #[arg(long, value_name = "D", value_parser = clap::value_parser!(u16).range(1..=100))]
    #[arg(default_value_t = Sampling::default().depth as u16)]
    depth: u16,
    /// The same seed gives the same sample
    #[arg(long, value_name = "N", default_value_t = Sampling::default().seed)]
    seed: u64,
    /// Do only share I of N of the runs; `simdb merge` joins the JSON reports
    #[arg(long, value_name = "I/N", default_value_t)]
    shard: Shard,
}

impl SamplingArgs {
    pub fn apply(&self, options: Options) -> Result<Options, Diagnostic> {
        let strategy = match self.strategy {
            StrategyName::Exhaustive if self.shard.count() > 1 => {
                let message = "an exhaustive search cannot be split into shards";
                return Err(Diagnostic::new(message).with_help("add `--strategy pct`"));
            }
            StrategyName::Exhaustive => Strategy::Exhaustive,
            _ if self.runs == 0 => {
                return Err(Diagnostic::new("a sample needs --runs of at least 1"));
            }
            StrategyName::Pct => Strategy::Pct,
            StrategyName::Random => Strategy::Random,
        };
        let SamplingArgs { runs, depth, seed, shard, .. } = *self;
        Ok(Options {
            strategy,
            sampling: Sampling { runs, depth: depth.into(), seed, shard },
            ..options
        })
    }
}

impl ExploreArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (scripts, target) = self.subject.load()?;
        let options = self.sampling.apply(self.search.options())?;
        let options = Options { outcomes: self.outcomes, edges: self.edges.edges(), ..options };
        check_edges(&self.deny, options.edges)?;
        let report =
            watch::searching(&options.monitor, || search::explore(&scripts, target, &options))?;
        let tell = |telling| document::exploration(&report, &scripts, &self.deny, telling);
        output::story(self.presentation, &json::exploration(&report, &self.deny), tell)?;
        Ok(report.verdict(&self.deny).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deny_takes_names_and_codes() {
        assert_eq!(denied("Deadlock"), Ok(Symptom::Deadlock));
        assert_eq!(denied("error"), Ok(Symptom::AnyError));
        assert_eq!(denied("40P01"), Ok(Symptom::Error("40P01".into())));
        assert_eq!(denied("g2-item"), Ok(Phenomenon::G2Item.into()));
        assert!(denied("deadlok").is_err());
    }
}
