//! `simdb stress`.

use std::fs::File;
use std::io::{self, BufWriter};
use std::sync::atomic::Ordering;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint, value_parser};
use simdb_checker::history::{self, Model, Workload};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;
use simdb_recorder::Error;
use simdb_recorder::stress::{Plan, Stress};

use super::check;
use crate::exit::Exit;
use crate::options::ServerArgs;
use crate::output::{self, Presentation, StoryFormat};
use crate::watch;

#[derive(Args)]
pub struct StressArgs {
    #[command(flatten)]
    server: ServerArgs,
    /// read-uncommitted, read-committed, repeatable-read or serializable [default: read-committed on
    /// PostgreSQL, repeatable-read on MySQL and MariaDB]
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse)]
    isolation: Option<Level>,
    /// Hold the history to this consistency model, by Elle's name [default: what the server promises
    /// at that level]
    #[arg(short, long, value_parser = Model::parse)]
    model: Option<Model>,
    /// What the transactions do; lists reveal more anomalies
    #[arg(long, default_value = Plan::default().workload.name(), value_parser = workload())]
    workload: Workload,
    /// How many connections run transactions at once
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1000))]
    #[arg(default_value_t = Plan::default().clients as u16)]
    clients: u16,
    /// How long they run
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_t = Plan::default().duration.as_secs() as u32)]
    seconds: u32,
    /// How many keys are in use at a time; with fewer, more transactions meet
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    #[arg(default_value_t = Plan::default().keys as u16)]
    keys: u16,
    /// Decides the transactions, though not who runs them or when
    #[arg(long, value_name = "N", default_value_t = Plan::default().seed)]
    seed: u64,
    /// Where to write the history [default: the first of history-1.edn, history-2.edn, … that is free]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    out: Option<String>,
    /// How to print the result; dot and mermaid draw the dependency graph
    #[arg(short, long, value_enum, default_value_t)]
    format: StoryFormat,
}

fn workload() -> impl TypedValueParser<Value = Workload> {
    let [lists, registers] = [Workload::ListAppend, Workload::RwRegister];
    let parse = move |name: String| if name == lists.name() { lists } else { registers };
    PossibleValuesParser::new([lists.name(), registers.name()]).map(parse)
}

impl StressArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let plan = Plan {
            workload: self.workload,
            level: self.isolation,
            clients: self.clients.into(),
            duration: Duration::from_secs(self.seconds.into()),
            keys: self.keys.into(),
            seed: self.seed,
        };
        let options = self.server.options();
        let interrupt = options.interrupt.clone();
        let mut stress =
            Stress::prepare(self.server.url(), options, plan).map_err(Error::into_diagnostic)?;
        stress.notes().iter().for_each(|note| output::note(note));
        let model = self.model.unwrap_or(Model::promised_by(stress.target));
        let recorded = self.record(&mut stress);
        if let Err(left_behind) = stress.close() {
            output::error(&left_behind.into_diagnostic());
        }
        let name = recorded?;
        let mut file = File::open(&name).map_err(|error| check::unreadable(&name, &error))?;
        let presentation = Presentation { format: self.format, explain: false };
        let exit = check::report(&history::read(&name, &mut file)?, model, presentation)?;
        let is_cut_short = interrupt.load(Ordering::Relaxed);
        Ok(Exit::worst([exit].into_iter().chain(is_cut_short.then_some(Exit::Unfinished))))
    }

    /// Runs the clients, and returns the name of the file that has their history.
    fn record(&self, stress: &mut Stress) -> Result<String, Diagnostic> {
        let (name, file) = match &self.out {
            Some(name) => (name.clone(), File::create(name)),
            None => free_file(),
        };
        let file =
            file.map_err(|error| Diagnostic::environment(format!("cannot write {name}: {error}")))?;
        let notes = watch::showing(|spinner| {
            spinner.set_message(format!("{} clients are writing {name}", self.clients));
            stress.run(&mut BufWriter::new(file))
        });
        notes.map_err(Error::into_diagnostic)?.iter().for_each(|note| output::note(note));
        Ok(name)
    }
}

/// An earlier history may be the only evidence of a rare anomaly, so none is overwritten.
fn free_file() -> (String, io::Result<File>) {
    let mut attempts = (1u64..).map(|number| {
        let name = format!("history-{number}.edn");
        let file = File::create_new(&name);
        (name, file)
    });
    let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
    attempts.find(|(_, file)| !file.as_ref().is_err_and(is_taken)).expect("the numbers never end")
}
