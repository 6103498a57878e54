//! Runs a command as if the shell had: it gets the signals that simdb gets, and simdb its exit code.

use std::ffi::{OsStr, OsString};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use simdb_models::diagnostic::Diagnostic;

use crate::watch;

/// How soon a signal, or the command's end, is noticed.
pub const POLL: Duration = Duration::from_millis(10);

/// Gives the command's exit code.
pub fn run(
    program: &OsStr,
    arguments: &[OsString],
    variables: &[(&str, String)],
) -> Result<i32, Diagnostic> {
    let flags: Vec<_> =
        watch::interrupts().map(|signal| (signal, Arc::new(AtomicBool::new(false)))).collect();
    for (signal, flag) in &flags {
        // Where no handler can be set, the signal still ends the process.
        let _ = signal_hook::flag::register(*signal, flag.clone());
    }
    let failed = |why| Diagnostic::environment(format!("cannot run {}: {why}", program.display()));
    let mut child = Command::new(program)
        .args(arguments)
        .envs(variables.iter().cloned())
        .spawn()
        .map_err(failed)?;
    loop {
        if let Some(status) = child.try_wait().map_err(failed)? {
            return Ok(code_of(status));
        }
        for (signal, _) in flags.iter().filter(|(_, flag)| flag.swap(false, Ordering::Relaxed)) {
            pass_on(*signal, &child);
        }
        std::thread::sleep(POLL);
    }
}

/// A terminal sends its Ctrl-C to the command too, and a second one would cut its tidying short.
#[cfg(unix)]
fn pass_on(signal: i32, child: &Child) {
    use rustix::process::{Pid, Signal, getpgrp, kill_process};
    let terminal = std::fs::File::open("/dev/tty");
    let is_in_front =
        terminal.is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()));
    if let Some(signal) =
        Signal::from_named_raw(signal).filter(|it| *it != Signal::INT || !is_in_front)
    {
        kill_process(Pid::from_child(child), signal).ok();
    }
}

/// A console sends its Ctrl-C to every process that it has.
#[cfg(not(unix))]
fn pass_on(_: i32, _: &Child) {}

fn code_of(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
