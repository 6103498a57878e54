//! The `simdb` command: arguments in, renderings out. It decides nothing and words no result.
//!
//! ```text
//! commands   one module for each: its arguments, a call of the checker or the recorder, and a
//!            choice of rendering from the report crate
//! options    arguments that several commands share
//! files      the files that arguments name
//! child      the application that `capture` runs
//! watch      progress and signals
//! watchdog   when to end work that does not notice its limits
//! output     standard output and standard error
//! exit       the exit codes
//! ```

mod child;
mod commands;
mod exit;
mod files;
mod options;
mod output;
mod watch;
mod watchdog;

use std::process::ExitCode;

use exit::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let exit = simdb::with_deep_stack(|| {
        commands::execute(std::env::args_os().collect()).unwrap_or_else(|diagnostic| {
            output::error(&diagnostic);
            Exit::BadInput
        })
    });
    ExitCode::from(exit as u8)
}
