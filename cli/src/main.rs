//! The `simdb` command: arguments in, renderings out. Every decision is made in the library crates.
//!
//! ```text
//! commands   one module for each: its arguments, one library call, and a choice of rendering
//! story      runs, events and findings put into words, once for all renderings
//! terminal   html   graph   suite      the renderings
//! ```

mod commands;
mod files;
mod graph;
mod html;
mod options;
mod output;
mod story;
mod suite;
mod terminal;
mod watch;

use std::process::ExitCode;

use commands::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Parsing, binding and evaluating recurse as deep as the SQL nests. Pages that are never touched
/// cost nothing.
const STACK_BYTES: usize = 256 << 20;

fn main() -> ExitCode {
    let work = || {
        commands::execute(std::env::args_os().collect()).unwrap_or_else(|diagnostic| {
            output::error(&diagnostic);
            Exit::BadInput
        })
    };
    let worker =
        std::thread::Builder::new().name("simdb".into()).stack_size(STACK_BYTES).spawn(work);
    match worker.expect("the process can start a thread").join() {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(panic) => std::panic::resume_unwind(panic),
    }
}
