//! `simdb test`.

use clap::{Args, ValueHint};
use simdb_checker::search::{Inputs, Shard};
use simdb_checker::tasks::Selection;
use simdb_checker::tasks::suite::{inputs, test_all};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;
use simdb_report::json::Tests;
use simdb_report::suite::{self, SuiteCase};

use crate::exit::Exit;
use crate::options::{EngineName, SearchArgs};
use crate::output::{self, SuiteFormat};
use crate::{files, watch};

#[derive(Args)]
pub struct TestArgs {
    /// Scenario files, or folders of them
    #[arg(required = true, value_hint = ValueHint::AnyPath)]
    scenarios: Vec<String>,
    /// Use this engine or release, whatever the headers say
    #[arg(short, long, value_parser = EngineName)]
    engine: Option<String>,
    /// Use this level, whatever the headers say
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse)]
    isolation: Option<Level>,
    /// Do only share I of N of the files; `simdb merge` joins the JSON reports
    #[arg(long, value_name = "I/N", default_value_t)]
    shard: Shard,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    format: SuiteFormat,
    #[command(flatten)]
    search: SearchArgs,
}

impl TestArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let scenarios = files::scenarios(&self.scenarios)?;
        let selection = Selection { engine: self.engine, level: self.isolation };
        let options = self.search.options_for_many();
        let own = scenarios.iter().zip(0..).filter(|(_, number)| self.shard.owns(*number));
        let own = own.map(|(scenario, _)| scenario);
        let run_all = || test_all(own, &selection, &options, |case| SuiteCase::from(case));
        let tests = watch::searching(&options, run_all);
        let inputs = match self.shard.count() {
            1 => Inputs::default(),
            _ => inputs(&scenarios, &selection, &options),
        };
        print(&Tests { shards: vec![self.shard], inputs, tests }, self.format)
    }
}

pub(super) fn print(tests: &Tests, format: SuiteFormat) -> Result<Exit, Diagnostic> {
    let suite = suite::of_tests(tests.tests.clone());
    output::suite(format, tests, &suite)?;
    Ok(Exit::of_suite(&suite))
}
