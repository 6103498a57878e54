//! `simdb verify`.

use clap::{Args, ValueHint};
use indicatif::ProgressBar;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::script::Script;
use simdb_models::target::Level;
use simdb_recorder::verify::{Case, Plan, Report, Schedules, Verdict, verify};
use simdb_recorder::{Error, Recorder};
use simdb_scenarios::file;

use super::Exit;
use crate::options::{ServerArgs, SuiteFormat};
use crate::story::words::{count, series};
use crate::story::{Line, Tone};
use crate::suite::{Outcome, Suite, SuiteCase};
use crate::terminal::printable;
use crate::{files, output, watch};

#[derive(Args)]
pub struct Verify {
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
    /// Also let the clients run freely this many times
    #[arg(long, value_name = "N", default_value_t = 0)]
    race: usize,
    /// The same seed gives the same sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    format: SuiteFormat,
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

impl Verify {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let scenarios = files::scenarios(&self.scenarios)?;
        let (report, stopped) = self.server.with_recorder(|recorder| {
            let server = recorder.server().clone();
            let scripts = scenarios.iter().map(|name| file::load(name, server.engine));
            let scripts = scripts.collect::<Result<Vec<_>, _>>()?.concat();
            let mut report = Report {
                engine: server.engine,
                server: server.version,
                notes: server.notes,
                cases: Vec::new(),
            };
            let stopped =
                watch::showing(|spinner| self.fill(&mut report, recorder, &scripts, spinner));
            Ok((report, stopped.err()))
        })?;
        let suite = suite(&report, stopped.is_some());
        output::suite(self.format, &report, &suite)?;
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
        report: &mut Report,
        recorder: &mut Recorder,
        scripts: &[Script],
        spinner: &ProgressBar,
    ) -> Result<(), Error> {
        let plan = Plan { schedules: self.schedules, races: self.race, seed: self.seed };
        for script in scripts {
            for &level in &self.isolation {
                spinner.set_message(format!("{} at {level}", printable(&script.file.name)));
                report.cases.push(verify(recorder, script, level, plan)?);
            }
        }
        Ok(())
    }
}

fn suite(report: &Report, cut_short: bool) -> Suite {
    let cases = &report.cases;
    let with = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
    let (all, server) = (count(cases.len(), "case"), &report.server);
    let schedules = count(cases.iter().map(|case| case.schedules + case.races).sum(), "schedule");
    let mut verdict: Line = match (with(Verdict::Disagrees), with(Verdict::Agrees)) {
        (0, agreeing) if agreeing == cases.len() && !cut_short => {
            Tone::Good.of(format!("{server} agrees with the model in {all} ({schedules})"))
        }
        (0, agreeing) => {
            Tone::Wait.of(format!("{server} agrees with the model in {agreeing} of {all}"))
        }
        (disagreeing, _) => {
            Tone::Bad.of(format!("{server} disagrees with the model in {disagreeing} of {all}"))
        }
    };
    for (kind, what) in
        [(Verdict::OtherPath, "on another access path"), (Verdict::Refused, "refused")]
    {
        if with(kind) > 0 {
            verdict.text += &format!("; {} {what}", with(kind));
        }
    }
    verdict.text += if cut_short { "; the rest did not run." } else { "." };
    Suite {
        name: format!("simdb verify on {server}"),
        verdict,
        cases: cases.iter().map(case).collect(),
    }
}

fn case(case: &Case) -> SuiteCase {
    let kinds = |kinds: &[String]| {
        if kinds.is_empty() { "no anomaly".into() } else { series(kinds, "and") }
    };
    let mut remarks = vec![match case.predicted == case.seen {
        true => format!("{}, as predicted", kinds(&case.seen)),
        false => format!("{} predicted, {} seen", kinds(&case.predicted), kinds(&case.seen)),
    }];
    if case.schedules + case.races > 1 {
        let races = (case.races > 0).then(|| count(case.races, "race"));
        remarks[0] += &format!(
            " in {}",
            series([count(case.schedules, "schedule")].into_iter().chain(races), "and")
        );
    }
    if let Some(found) = &case.disagreement {
        let order: Vec<_> = found.recorded.order.iter().map(usize::to_string).collect();
        let when = if found.raced {
            "running freely".into()
        } else {
            format!("with --order {}", order.join(","))
        };
        remarks.push(format!("{when}: {}", found.difference));
    }
    remarks.extend(case.paths.iter().map(|path| {
        format!(
            "step {} reads {} by {}, and the model assumes {}",
            path.step, path.table, path.chosen, path.assumed
        )
    }));
    let (outcome, remarks) = match case.verdict {
        Verdict::Agrees => (Outcome::Passed, remarks),
        Verdict::OtherPath => (Outcome::Inconclusive, remarks),
        Verdict::Disagrees => (Outcome::Failed, remarks),
        Verdict::Refused => (Outcome::Error, case.refusal.iter().cloned().collect()),
    };
    let variant = [case.isolation.to_string()]
        .into_iter()
        .chain(case.choices.clone())
        .collect::<Vec<_>>()
        .join(", ");
    SuiteCase { scenario: case.scenario.clone(), variant, outcome, remarks, seconds: case.seconds }
}
