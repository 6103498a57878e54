//! `simdb verify`.

use clap::{Args, ValueHint};
use indicatif::ProgressBar;
use simdb_checker::trace::verification::{Regime, Verification};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::target::Level;
use simdb_recorder::verify::{Plan, Schedules, verify};
use simdb_recorder::{Error, MAX_PADDING, Recorder};
use simdb_report::{json, printable, suite};

use crate::exit::Exit;
use crate::options::ServerArgs;
use crate::output::{self, SuiteFormat};
use crate::{files, watch};

#[derive(Args)]
pub struct VerifyArgs {
    /// Files, folders or built-ins [default: all the built-ins]
    #[arg(value_hint = ValueHint::AnyPath)]
    scenarios: Vec<String>,
    #[command(flatten)]
    server: ServerArgs,
    /// One isolation level, or all
    #[arg(short, long, value_name = "LEVEL", default_value = "all", value_parser = levels)]
    isolation: Box<[Level]>,
    /// Which statement orders to record: the file's, all, or a sample of N
    #[arg(long, value_name = "file|all|N", default_value = "file", value_parser = schedules)]
    schedules: Schedules,
    #[command(flatten)]
    treatment: Treatment,
    /// The same seed gives the same sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    format: SuiteFormat,
}

/// How `verify` and `fuzz` treat the server.
#[derive(Args)]
pub(super) struct Treatment {
    /// Also let the clients run freely this many times
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub race: usize,
    /// Leave the server as it comes, with purge running, and hold it to all that `explore` predicts
    #[arg(long)]
    as_is: bool,
    /// Add this many rows that no step matches to each table, and analyze it; implies --as-is
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_PADDING)))]
    pad: Option<u32>,
}

impl Treatment {
    pub fn regime(&self) -> Regime {
        self.pad.map_or(if self.as_is { Regime::AsIs } else { Regime::Idle }, Regime::Padded)
    }
}

fn levels(text: &str) -> Result<Box<[Level]>, String> {
    if text.eq_ignore_ascii_case("all") {
        Ok(Level::ALL.into())
    } else {
        Ok([Level::parse(text)?].into())
    }
}

fn schedules(text: &str) -> Result<Schedules, String> {
    match (text.to_lowercase().as_str(), text.parse()) {
        ("file", _) => Ok(Schedules::File),
        ("all", _) => Ok(Schedules::All),
        (_, Ok(sample @ 1..)) => Ok(Schedules::Sample(sample)),
        _ => Err("write file, all, or a number above 0".into()),
    }
}

impl VerifyArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let scenarios = files::scenarios(&self.scenarios)?;
        let (report, stopped) = self.server.with_recorder(|recorder| {
            let server = recorder.server().clone();
            let scripts = scenarios.iter().map(|scenario| scenario.scripts(server.engine));
            let scripts = scripts.collect::<Result<Vec<_>, _>>()?.concat();
            let mut report = Verification {
                profile: server.model.profile,
                server: server.version,
                notes: server.notes,
                regime: self.treatment.regime(),
                cases: Vec::new(),
            };
            let stopped =
                watch::showing(|spinner| self.fill(&mut report, recorder, &scripts, spinner));
            Ok((report, stopped.err()))
        })?;
        let suite = suite::of_verification(&report, stopped.is_some());
        output::suite(self.format, &json::verification(&report), &suite)?;
        let exit = match stopped {
            None => Exit::Fine,
            Some(Error::Interrupted) => Exit::Unfinished,
            Some(error) => {
                output::error(&error.into_diagnostic());
                Exit::BadInput
            }
        };
        Ok(Exit::worst([exit, Exit::of_suite(&suite)]))
    }

    /// What has been verified stays in the report, even if the server then goes away.
    fn fill(
        &self,
        report: &mut Verification,
        recorder: &mut Recorder,
        scripts: &[Script],
        spinner: &ProgressBar,
    ) -> Result<(), Error> {
        let plan = Plan {
            schedules: self.schedules,
            races: self.treatment.race,
            seed: self.seed,
            regime: report.regime,
        };
        for script in scripts {
            for &level in &self.isolation {
                spinner.set_message(format!("{} at {level}", printable(&script.file.name)));
                report.cases.push(verify(recorder, script, level, plan)?);
            }
        }
        Ok(())
    }
}
