//! `simdb explore`.

use clap::builder::ArgPredicate;
use clap::{Arg, Args, ValueEnum};
use simdb_checker::anomaly::Edges;
use simdb_checker::search::{self, Granularity, Options, Sampling, Shard, Strategy};
use simdb_checker::tasks::Selection;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::script::Header;
use simdb_models::symptom::{ExternalOrder, Phenomenon, Symptom};
use simdb_models::target::Level;
use simdb_recorder::Error;
use simdb_recorder::explore::Plan;
use simdb_report::document::on_server;
use simdb_report::{document, json};

use crate::exit::Exit;
use crate::options::{EdgeArgs, SearchArgs, ServerArgs, Subject};
use crate::output::{self, Presentation};
use crate::watch;

/// What only a model can do.
const NOT_ON_A_SERVER: [&str; 12] = [
    "explain",
    "edges",
    "faults",
    "max_faults",
    "pin",
    "threads",
    "no_reduce",
    "max_states",
    "max_memory",
    "strategy",
    "depth",
    "shard",
];

#[derive(Args)]
#[command(mut_arg("url", url_by_request))]
#[command(mut_arg("granularity", |it| it.default_value_if("url", ArgPredicate::IsPresent, "statement")))]
#[command(mut_arg("runs", |it| it.default_value_if("url", ArgPredicate::IsPresent, "100000")))]
pub struct ExploreArgs {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    presentation: Presentation,
    /// List every distinct outcome
    #[arg(long)]
    outcomes: bool,
    /// Also exit 1 on these: deadlock, stuck, stall, exhausted, open-transaction, error, a code such as
    /// 40001, anomaly, or a kind of anomaly such as G-single
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = denied)]
    deny: Vec<Symptom>,
    #[command(flatten)]
    edges: EdgeArgs,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten, next_help_heading = "On a real server")]
    server: Option<ServerArgs>,
}

/// DATABASE_URL is set in many a shell, and must not send a search to a server.
fn url_by_request(url: Arg) -> Arg {
    let help = "Try every order of whole statements on this server, up to --max-time or --runs, and ask no \
        model. It takes SQL that is not modelled, but none that could reach outside its scratch schema";
    url.env(None).required(false).help(help).conflicts_with_all(NOT_ON_A_SERVER)
}

/// Reads one of the symptoms that are not always wrong. An error goes by its bare code.
pub(super) fn denied(text: &str) -> Result<Symptom, String> {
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
pub(super) fn check_edges(deny: &[Symptom], edges: Edges) -> Result<(), Diagnostic> {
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
        if let Some(server) = &self.server {
            return self.execute_on(server);
        }
        let (scripts, target) = self.subject.load()?;
        let options = self.sampling.apply(self.search.options())?;
        let options = Options { outcomes: self.outcomes, edges: self.edges.edges(), ..options };
        check_edges(&self.deny, options.edges)?;
        let report = watch::searching(&options, || search::explore(&scripts, target, &options))?;
        let tell = |telling| document::exploration(&report, &scripts, &self.deny, telling);
        output::story(self.presentation, &json::exploration(&report, &self.deny), tell)?;
        Ok(report.verdict(&self.deny).into())
    }

    fn execute_on(&self, server: &ServerArgs) -> Result<Exit, Diagnostic> {
        let (scenario, plan) = (self.subject.scenario(), self.plan()?);
        let header = scenario.header()?;
        let (report, scripts) = server.with_recorder(|recorder| {
            let engine = recorder.server().engine;
            let level = level_on(engine, &self.subject.selection(), &header)?;
            let scripts = scenario.scripts(engine)?;
            let report = watch::showing(|spinner| {
                let progress = |runs| spinner.set_message(format!("{runs} orders"));
                simdb_recorder::explore::explore(recorder, &scripts, (level, &plan), progress)
            });
            Ok((report.map_err(Error::into_diagnostic)?, scripts))
        })?;
        let tell = |_| Ok(on_server::exploration(&report, &scripts, &self.deny));
        let worded = on_server::worded(&report);
        output::story(self.presentation, &json::exploration(&worded, &self.deny), tell)?;
        Ok(worded.verdict(&self.deny).into())
    }

    fn plan(&self) -> Result<Plan, Diagnostic> {
        let options = self.search.options();
        let only_anomaly = Symptom::from(Phenomenon::NonSerializable);
        if options.granularity == Granularity::Row {
            return Err(Diagnostic::new("a real server cannot be stopped between two rows")
                .with_help("leave out `--granularity row`, or `--url`"));
        } else if let Some(kind) =
            self.deny.iter().find(|it| it.anomaly().is_some() && **it != only_anomaly)
        {
            let message = format!("on a real server, {kind} cannot be told from other anomalies");
            return Err(Diagnostic::new(message).with_help("use `--deny anomaly`"));
        }
        Ok(Plan {
            runs: self.sampling.runs,
            time: options.limits.time,
            seed: self.sampling.seed,
            outcomes: self.outcomes,
            denies_anomalies: self.deny.iter().any(|denied| denied.covers(&only_anomaly)),
        })
    }
}

/// The level of the command line, or else the one that the header gives this server, or else its own.
fn level_on(server: Server, selection: &Selection, header: &Header) -> Result<Level, Diagnostic> {
    if let (Some(named), _) = selection.fixed()?
        && named != server
    {
        let message = format!(
            "--engine names {}, but the URL leads to {}",
            named.product(),
            server.product()
        );
        return Err(Diagnostic::new(message).with_help("leave out --engine"));
    }
    let plain = Selection { engine: Some(server.name().to_owned()), level: selection.level };
    let own = selection.targets(header)?.into_iter().find(|target| target.server() == server);
    Ok(own.unwrap_or(plain.targets(header)?[0]).level)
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
