//! Runs a program, and takes its time and peak memory.

use std::io::{Write, read_to_string};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use tempfile::NamedTempFile;
use wait4::Wait4;

use crate::Result;

/// A run that takes less than this many seconds is repeated, and the median counts.
const BRIEF: f64 = 0.5;
const REPEATS: usize = 5;

pub struct Simdb(PathBuf);

pub struct Measured {
    pub seconds: f64,
    /// User and system time, which other load on the machine disturbs less.
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
    pub output: String,
    pub exit: Option<i32>,
}

impl Simdb {
    pub fn build() -> Result<Simdb> {
        if let Some(path) = std::env::var_os("SIMDB") {
            return Ok(Simdb(path.into()));
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "build",
            "--release",
            "-p",
            "simdb",
            "--message-format=json-render-diagnostics",
        ]);
        let built = measure(&mut cargo)?.output;
        let mut messages =
            built.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let path = messages.find_map(|message| message["executable"].as_str().map(PathBuf::from));
        Ok(Simdb(path.ok_or("the release build failed")?))
    }

    pub fn command(&self) -> Command {
        Command::new(&self.0)
    }

    pub fn explore(&self, scenario: &str, options: &str) -> Result<Measured> {
        self.on_file("explore", scenario, &format!("{options} --format json"))
    }

    pub fn on_file(&self, command: &str, scenario: &str, options: &str) -> Result<Measured> {
        let file = file_with(scenario)?;
        let path = file.path().to_string_lossy();
        self.measure(
            &[command, &path].into_iter().chain(options.split_whitespace()).collect::<Vec<_>>(),
        )
    }

    pub fn measure(&self, arguments: &[&str]) -> Result<Measured> {
        let once = || measure(self.command().args(arguments));
        let mut runs = vec![once()?];
        if !matches!(runs[0].exit, Some(0 | 1 | 3)) {
            return Err(format!("simdb {} failed", arguments.join(" ")).into());
        }
        while runs[0].seconds < BRIEF && runs.len() < REPEATS {
            runs.push(once()?);
        }
        runs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
        Ok(runs.swap_remove(runs.len() / 2))
    }
}

pub fn file_with(text: &str) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

pub fn measure(command: &mut Command) -> Result<Measured> {
    let began = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let output = read_to_string(child.stdout.take().ok_or("no pipe")?)?;
    let used = child.wait4()?;
    let seconds = began.elapsed().as_secs_f64();
    let cpu_seconds = (used.rusage.utime + used.rusage.stime).as_secs_f64();
    Ok(Measured {
        seconds,
        cpu_seconds,
        peak_bytes: used.rusage.maxrss,
        output,
        exit: used.status.code(),
    })
}

impl Measured {
    /// Empty for a command that searched none.
    pub fn states(&self) -> String {
        let report = self.report();
        match (report["states"].as_u64(), report["complete"].as_bool()) {
            (Some(states), Some(true)) => states.to_string(),
            (Some(states @ 1..), _) => format!("{states} (incomplete)"),
            _ => String::new(),
        }
    }

    pub fn time(&self) -> String {
        if self.seconds < 1.0 {
            format!("{:.0} ms", self.seconds * 1e3)
        } else {
            format!("{:.1} s", self.seconds)
        }
    }

    pub fn memory(&self) -> String {
        format!("{} MB", self.peak_bytes / 1_000_000)
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.output).unwrap_or_default()
    }
}
