//! The commands. Each has its arguments, calls a library, and picks a rendering.

mod advise;
mod capture;
mod catalogue;
mod check;
mod clean;
mod completions;
mod diff;
mod explore;
mod fuzz;
mod matrix;
mod merge;
mod play;
mod races;
mod record;
mod run;
mod shrink;
mod spec;
mod stress;
mod test;
mod verify;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser, Subcommand};
use simdb_models::diagnostic::Diagnostic;

use crate::exit::Exit;

const EXAMPLES: &str = "\
Start here:
  simdb explore g2-item --engine si    see write skew, step by step
  simdb show g2-item > mine.sql        get a file to edit

Exit codes: 0 nothing is wrong, 1 something is, 2 bad input or no server, 3 not everything was tried";

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an application or its tests through a proxy, and record what it does to its database
    Capture(capture::CaptureArgs),
    /// Find which of a recorded application's requests can race or deadlock, why, and what to change
    Races(races::RacesArgs),
    /// Try every schedule of a scenario, and explain what can go wrong, on a model or with --url on a real server
    Explore(explore::ExploreArgs),
    /// Run one schedule on a model
    Run(run::RunArgs),
    /// Be the scheduler: choose who goes next, and look inside the engine
    Play(play::PlayArgs),
    /// List the built-in scenarios
    List(catalogue::ListArgs),
    /// Print a built-in scenario, as a file to edit and run
    Show(catalogue::ShowArgs),
    /// Tabulate scenarios against engines and levels
    Matrix(matrix::MatrixArgs),
    /// Show the outcomes that only one of two engines or levels can give
    Diff(diff::DiffArgs),
    /// Find the smallest changes that make a scenario right
    Advise(advise::AdviseArgs),
    /// Reduce a failing scenario to a small one that fails in the same way
    Shrink(shrink::ShrinkArgs),
    /// Hold scenario files to what their headers expect
    Test(test::TestArgs),
    /// Run a file of PostgreSQL's isolationtester on the model
    Spec(spec::SpecArgs),
    /// Run one schedule on a real server
    Record(record::RecordArgs),
    /// Compare recorded traces with the model, or hold a Jepsen history to a consistency model
    Check(check::CheckArgs),
    /// Predict, record on a real server, and compare
    Verify(verify::VerifyArgs),
    /// Compare a real server with its model on random scenarios
    Fuzz(fuzz::FuzzArgs),
    /// Run many clients on a real server, and check their history as Jepsen does
    Stress(stress::StressArgs),
    /// Remove the scratch schemas that killed runs have left on a real server
    Clean(clean::CleanArgs),
    /// Join the JSON reports of several shards
    Merge(merge::MergeArgs),
    /// Print a script that makes a shell complete simdb's arguments
    Completions { shell: clap_complete::Shell },
}

pub fn execute(words: Vec<OsString>) -> Result<Exit, Diagnostic> {
    refuse_stray_urls(&words)?;
    match Arguments::parse_from(words).command {
        Command::Capture(command) => command.execute(),
        Command::Races(command) => command.execute(),
        Command::Explore(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Play(command) => command.execute(),
        Command::List(command) => command.execute(),
        Command::Show(command) => command.execute(),
        Command::Matrix(command) => command.execute(),
        Command::Diff(command) => command.execute(),
        Command::Advise(command) => command.execute(),
        Command::Shrink(command) => command.execute(),
        Command::Test(command) => command.execute(),
        Command::Spec(command) => command.execute(),
        Command::Record(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Verify(command) => command.execute(),
        Command::Fuzz(command) => command.execute(),
        Command::Stress(command) => command.execute(),
        Command::Clean(command) => command.execute(),
        Command::Merge(command) => command.execute(),
        Command::Completions { shell } => completions::print(shell, Arguments::command()),
    }
}

/// Error messages repeat arguments, so one that may hold a password is refused here, unrepeated,
/// unless it is the value of `--url`.
fn refuse_stray_urls(words: &[OsString]) -> Result<(), Diagnostic> {
    let mut options_ended = false;
    for (at, (before, word)) in words.iter().zip(&words[1..]).enumerate() {
        options_ended |= before == "--";
        // What follows is another program's, and no message repeats it.
        if words[1] == "capture" && at > 0 && words[1..at].contains(&"--".into()) {
            break;
        }
        let text = word.to_string_lossy().to_lowercase();
        let is_the_url = !options_ended && (before == "--url" || text.starts_with("--url="));
        let has_login = text.split_once('@').is_some_and(|(login, _)| login.contains(':'));
        let is_suspect =
            text.contains("://") || text.replace(' ', "").contains("password=") || has_login;
        if is_suspect && !is_the_url && !Path::new(word).exists() {
            let message = format!("argument {} looks like a server's address", at + 1);
            let help = "give that after `--url`, or in DATABASE_URL, to capture, record, verify, fuzz, explore, stress or clean";
            return Err(Diagnostic::new(message).with_help(help));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_declared_consistently() {
        Arguments::command().debug_assert();
    }
}
