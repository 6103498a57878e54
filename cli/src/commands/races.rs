//! `simdb races`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, ValueHint};
use simdb_checker::search::Shard;
use simdb_checker::tasks::races::{self, Plan, Progress, Race, Reported};
use simdb_models::capture::{self, Capture};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::{Level, Target};
use simdb_recorder::capture::check_private_folder;
use simdb_report::races::RaceReport;
use simdb_report::{Telling, document, html, junit, sentences, suite, terminal};
use simdb_scenarios::{file, log};

use crate::exit::Exit;
use crate::options::{EngineName, SearchArgs};
use crate::{files, output, watch};

#[derive(Args)]
#[command(mut_arg("faults", |it| it.hide(true)), mut_arg("max_faults", |it| it.hide(true)))]
pub struct RacesArgs {
    /// The folder that `simdb capture` wrote, or a statement log of PostgreSQL, MySQL or MariaDB
    #[arg(value_hint = ValueHint::AnyPath)]
    recording: String,
    /// Do not fail on these known races, by their ids
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    accept: Vec<String>,
    /// The same, from a file with one id a line; `#` starts a remark
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    accepted: Option<String>,
    /// Report no race in these tables, such as one of sessions
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    ignore_table: Vec<String>,
    /// Where some statements have sqlcommenter tags, check those without one too
    #[arg(long)]
    untagged: bool,
    /// Do not look for fixes, which takes most of the time
    #[arg(long)]
    no_fixes: bool,
    /// The folder for the findings' scenario files [default: `races` in the capture, or LOG.races]
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// A server's report of deadlocks, each of which is traced to the pair that explains it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    deadlocks: Option<String>,
    /// Do only share I of N of the pairs; `simdb merge` joins the JSON reports
    #[arg(long, value_name = "I/N", default_value_t)]
    shard: Shard,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    format: Format,
    /// The output of pg_dump or mysqldump, with the rows from which the log starts
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "For a log")]
    dump: Option<String>,
    /// The server's release, such as postgres-16 [default: the log's, or the newest]
    #[arg(short, long, value_parser = EngineName, requires = "dump", help_heading = "For a log")]
    engine: Option<String>,
    /// The level at which sessions start [default: the server's]
    #[arg(short, long, value_name = "LEVEL", value_parser = Level::parse, requires = "dump", help_heading = "For a log")]
    isolation: Option<Level>,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Junit,
    Html,
}

impl RacesArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (capture, folder) = self.read()?;
        let plan = self.plan(&capture)?;
        let accepted = &plan.accepted;
        let (options, progress) = (self.search.options_for_many(), Progress::default());
        if !options.faults.is_empty() {
            return Err(Diagnostic::new(
                "a recording does not show what the application does after a fault",
            )
            .with_help("give --faults to `simdb explore`, on a finding's file"));
        }
        let folder = self.out.clone().unwrap_or(folder);
        check_private_folder(&folder)?;
        let status = || sentences::races_so_far(progress.read());
        let survey = watch::searching_with(&options, status, || {
            races::races(&capture, &plan, &options, &progress)
        })?;

        let path = |race: &Race| folder.join(format!("{}.sql", race.id));
        files::write_private(
            &folder,
            survey.races.iter().map(|race| (path(race), race.scenario.as_str())),
        )?;
        let report = RaceReport::new(&self.recording, &survey, accepted, |race| {
            path(race).display().to_string()
        });
        let told = |telling| document::races(&report, Some(&survey), telling);
        match self.format {
            Format::Text => {
                output::page(&terminal::tables_first(&told(Telling::Brief)?, output::width()))
            }
            Format::Json => output::json(&report),
            Format::Junit => output::file(&junit::suite(&suite::of_races(&report))),
            Format::Html => output::file(&html::document(&told(Telling::Staged)?)),
        }?;
        let is_whole = self.shard.count() == 1;
        for id in
            accepted.iter().filter(|id| is_whole && survey.races.iter().all(|race| race.id != **id))
        {
            output::note(&format!("{id} is accepted, but was not found"));
        }
        Ok(report.verdict().into())
    }

    /// The recording, and the usual folder for its scenarios.
    fn read(&self) -> Result<(Capture, PathBuf), Diagnostic> {
        let given = Path::new(&self.recording);
        let is_capture =
            given.is_dir() || given.file_name().is_some_and(|name| name == capture::file::NAME);
        let path = if given.is_dir() { given.join(capture::file::NAME) } else { given.to_owned() };
        let name = path.display().to_string();
        if given.is_dir() && !path.exists() {
            return Err(Diagnostic::new(format!("the folder {} has no capture", self.recording))
                .with_help("make one with `simdb capture --out DIR -- COMMAND`"));
        }
        match (is_capture, &self.dump) {
            (true, None) => Ok((
                capture::file::read(&name, &log::text_of(&path)?)?,
                path.with_file_name("races"),
            )),
            (true, Some(_)) => {
                Err(Diagnostic::new("a capture has its own rows, and takes no --dump"))
            }
            (false, dump) => {
                let log = log::read(&name, &log::text_of(&path)?)?;
                let lacks = || {
                    Diagnostic::new("a log has neither the schema nor the rows").with_help(
                        "give --dump the output of pg_dump or mysqldump from where the log starts",
                    )
                };
                dump.as_ref()
                    .map(|_| (log, PathBuf::from(format!("{name}.races"))))
                    .ok_or_else(lacks)
            }
        }
    }

    fn plan(&self, capture: &Capture) -> Result<Plan, Diagnostic> {
        let named = self.engine.as_ref().map(|engine| Target::resolve(engine, self.isolation));
        let named = named.transpose().map_err(Diagnostic::new)?;
        if let Some(other) =
            named.filter(|it| it.server().is_postgres() != capture.engine.is_postgres())
        {
            let (log, engine) = (capture.engine.product(), other.server().product());
            return Err(Diagnostic::new(format!("this is a log of {log}, and not of {engine}")));
        }
        let server = named.map_or(capture.engine, Target::server);
        let mut deadlocks = Vec::new();
        if let Some(name) = &self.deadlocks {
            deadlocks.extend(
                log::deadlocks(name, &log::text_of(Path::new(name))?)?.into_iter().map(
                    |deadlock| Reported {
                        line: deadlock.line,
                        statements: deadlock.waiters.into_iter().map(|waiter| waiter.sql).collect(),
                    },
                ),
            );
        }
        Ok(Plan {
            dump: self
                .dump
                .as_ref()
                .map(|path| file::load_dump(Path::new(path), server))
                .transpose()?,
            profile: named.map(|target| target.profile),
            level: named.map(|target| target.level).or(self.isolation),
            ignored: self.ignore_table.iter().cloned().collect(),
            accepted: self.accepted()?,
            untagged: self.untagged,
            skips_fixes: self.no_fixes,
            deadlocks,
            shard: self.shard,
        })
    }

    fn accepted(&self) -> Result<Vec<String>, Diagnostic> {
        let text = self.accepted.as_deref().map(files::read).transpose()?.unwrap_or_default();
        let lines = text
            .trim_start_matches('\u{feff}')
            .split(['\n', '\r'])
            .filter_map(|line| line.split('#').next());
        let listed = lines.flat_map(str::split_whitespace).map(str::to_owned);
        Ok(listed.chain(self.accept.iter().cloned()).collect())
    }
}
