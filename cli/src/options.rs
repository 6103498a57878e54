//! Arguments that several commands share.

use std::ffi::OsStr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use clap::builder::{PossibleValue, PossibleValuesParser, StringValueParser, TypedValueParser};
use clap::{Arg, Args, Command, ValueEnum, ValueHint};
use simdb_checker::anomaly::Edges;
use simdb_checker::search::{Granularity, Limits, Options};
use simdb_checker::tasks::{Scenario, Selection, choose};
use simdb_models::condition::Pins;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Profile;
use simdb_models::script::{Fault, Script};
use simdb_models::target::{ENGINE_NAMES, Level, Target};
use simdb_recorder::{Allow, Recorder};

use crate::{output, watch};

/// One scenario on one model.
#[derive(Args)]
pub struct Subject {
    /// A scenario file, or a name from `simdb list`
    #[arg(value_hint = ValueHint::FilePath)]
    scenario: String,
    /// postgres, mysql or mariadb, for the newest release; a release such as mysql-8.4; or si, ssi,
    /// 2pl or snapshot-rr, which also fix the level [default: the file's, or postgres]
    #[arg(short, long, value_parser = EngineName)]
    engine: Option<String>,
    /// read-uncommitted, read-committed, repeatable-read or serializable [default: the file's, or
    /// the server's]
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse)]
    isolation: Option<Level>,
}

impl Subject {
    pub fn scenario(&self) -> Scenario {
        Scenario::named(&self.scenario)
    }

    /// There is one script for each choice of the file's parameters.
    pub fn load(&self) -> Result<(Vec<Script>, Target), Diagnostic> {
        self.scenario().load(&self.selection())
    }

    pub fn selection(&self) -> Selection {
        Selection { engine: self.engine.clone(), level: self.isolation }
    }
}

/// Offers every engine's name to help and to completion. It takes any other too, since whoever
/// resolves a name has the better message for a wrong one.
#[derive(Clone)]
pub struct EngineName;

impl TypedValueParser for EngineName {
    type Value = String;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        static RELEASES: LazyLock<Vec<String>> =
            LazyLock::new(|| Profile::all().map(Profile::name).collect());
        let names = ENGINE_NAMES.into_iter().map(|(name, ..)| name);
        Some(Box::new(names.chain(RELEASES.iter().map(String::as_str)).map(PossibleValue::new)))
    }
}

/// Reads `ENGINE` or `ENGINE:LEVEL`.
pub fn target() -> impl TypedValueParser<Value = Target> {
    EngineName.try_map(|text| Target::parse(&text))
}

/// Which one schedule.
#[derive(Args)]
pub struct OneSchedule {
    /// Issue the steps in this order, such as 1,3,2; the rest follow as in the file
    #[arg(long, value_name = "STEPS", value_delimiter = ',')]
    pub order: Vec<usize>,
    #[command(flatten)]
    pub choice: Choice,
}

#[derive(Args)]
pub struct Choice {
    /// The value of a CHOOSE parameter, such as t1.amount=10 [default: its first]
    #[arg(long, value_name = "NAME=VALUE")]
    pub choose: Vec<String>,
}

impl Choice {
    pub fn pick(&self, scripts: Vec<Script>) -> Result<Script, Diagnostic> {
        choose(scripts, &self.choose)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ExtraEdge {
    Process,
    Realtime,
}

#[derive(Args)]
pub struct EdgeArgs {
    /// Add these edges to the graph, to find runs that are serializable but not strictly so
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    edges: Vec<ExtraEdge>,
}

impl EdgeArgs {
    pub fn edges(&self) -> Edges {
        let has = |edge| self.edges.contains(&edge);
        Edges { process: has(ExtraEdge::Process), real_time: has(ExtraEdge::Realtime) }
    }
}

/// What every search takes.
#[derive(Args)]
#[command(next_help_heading = "Search")]
pub struct SearchArgs {
    /// Where other clients may run: between rows, as on a server, or only between statements
    #[arg(short, long, default_value = "row", value_parser = granularity())]
    granularity: Granularity,
    /// Try these faults wherever they can strike: lost-reply, lost-request, error, crash, timeout
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = Fault::parse)]
    faults: Vec<Fault>,
    /// The most injected faults in one schedule
    #[arg(long, value_name = "N", default_value_t = Options::default().max_faults)]
    max_faults: u8,
    /// Do not vary these conditions: plans=fresh|analyzed|stale|large, locale=C|en_US, purge=off,
    /// timeouts=off, uuids=off, lease=TIME [default: the file's]
    #[arg(long, value_name = "NAME=VALUE,…", value_parser = Pins::parse)]
    pin: Vec<Pins>,
    /// How many threads search; the output is the same [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Turn off the reductions, which skip only schedules that cannot differ
    #[arg(long)]
    no_reduce: bool,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Args)]
pub struct LimitArgs {
    /// Stop a search after this many states
    #[arg(long, value_name = "N", default_value_t = Limits::default().states)]
    max_states: usize,
    /// Stop the command after this long [default: 45, and in matrix, test and races 45 for each case]
    #[arg(long, value_name = "SECONDS")]
    max_time: Option<u32>,
    /// Stop a search when the process has this much memory
    #[arg(long, value_name = "MIB", default_value_t = Limits::default().memory >> 20)]
    max_memory: usize,
}

impl LimitArgs {
    /// The usual options with these limits. The clock starts now.
    pub fn options(&self) -> Options {
        let given = self.max_time.map(|seconds| Duration::from_secs(seconds.into()));
        let time = given.unwrap_or(Limits::default().time);
        let memory = self.max_memory.saturating_mul(1 << 20);
        let limits = Limits { states: self.max_states, time, memory };
        Options { limits, deadline: Instant::now().checked_add(time), ..Options::default() }
    }
}

fn granularity() -> impl TypedValueParser<Value = Granularity> {
    let parse =
        |name: String| if name == "row" { Granularity::Row } else { Granularity::Statement };
    PossibleValuesParser::new(["row", "statement"]).map(parse)
}

impl SearchArgs {
    /// For any number of cases, which have a time limit in common only if one is given.
    pub fn options_for_many(&self) -> Options {
        let options = self.options();
        Options { deadline: self.limits.max_time.and(options.deadline), ..options }
    }

    pub fn options(&self) -> Options {
        let usual = self.limits.options();
        Options {
            granularity: self.granularity,
            faults: self.faults.clone(),
            max_faults: self.max_faults,
            pins: self.pin.iter().fold(Pins::default(), |earlier, later| later.or(&earlier)),
            threads: self.threads.map_or(usual.threads, usize::from),
            reduce: !self.no_reduce,
            ..usual
        }
    }
}

/// A real server.
#[derive(Args)]
pub struct ServerArgs {
    /// postgres://… or mysql://…, completed as by psql or mysql; simdb works there only in a scratch schema of its own
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    url: String,
    /// Give up on a statement that neither ends nor waits for another client in this time
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(default_value_t = simdb_recorder::Options::default().timeout.as_secs() as u32)]
    timeout: u32,
    /// Let the scratch schema's work reach these, if you know that it does no harm there
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Reach>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Reach {
    Replication,
    EventTriggers,
}

impl ServerArgs {
    pub fn url(&self) -> &str {
        &self.url
    }

    /// From here on a signal sets the `interrupt` of these options, and no longer ends the process.
    pub fn options(&self) -> simdb_recorder::Options {
        let options = simdb_recorder::Options {
            timeout: Duration::from_secs(self.timeout.into()),
            allow: Allow {
                replication: self.allow.contains(&Reach::Replication),
                event_triggers: self.allow.contains(&Reach::EventTriggers),
            },
            ..Default::default()
        };
        watch::interrupt_sets(&options.interrupt);
        options
    }

    /// Connects, does the work, and removes the scratch schema however the work ends.
    pub fn with_recorder<T>(
        &self,
        work: impl FnOnce(&mut Recorder) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let mut recorder = Recorder::connect(self.url(), self.options())
            .map_err(simdb_recorder::Error::into_diagnostic)?;
        recorder.server().notes.iter().for_each(|note| output::note(note));
        let result = work(&mut recorder);
        if let Err(left_behind) = recorder.close() {
            output::error(&left_behind.into_diagnostic());
        }
        result
    }
}
