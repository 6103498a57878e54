//! `simdb completions`.

use clap::{Arg, Command, ValueHint};
use clap_complete::Shell;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Level;

use crate::exit::Exit;
use crate::output;

pub fn print(shell: Shell, command: Command) -> Result<Exit, Diagnostic> {
    let mut command = command.mut_subcommands(|command| command.mut_args(with_choices));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "simdb", &mut script);
    output::file(&String::from_utf8_lossy(&script)).map(|()| Exit::Fine)
}

/// These have parsers of their own, and a shell offers file names for whatever it knows nothing of.
fn with_choices(arg: Arg) -> Arg {
    match arg.get_long() {
        Some("isolation") => arg.value_parser(Level::ALL.map(Level::name)),
        Some("deny" | "faults" | "pin") => arg.value_hint(ValueHint::Other),
        _ => arg,
    }
}
