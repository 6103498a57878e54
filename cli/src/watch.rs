//! Long work: its progress on a terminal, and the signals that stop it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use simdb_checker::search::Options;
use simdb_report::sentences::{abandoned, search_so_far};

use crate::exit::Exit;
use crate::output;
use crate::watchdog::Watchdog;

/// Work that ends sooner than this shows no progress at all.
const PATIENCE: Duration = Duration::from_millis(400);
/// How often the work is looked at.
const POLL: Duration = Duration::from_millis(3);

/// Makes Ctrl-C, a cancelled job and a closed terminal set this flag, so that the work can stop, tidy
/// up and report.
pub fn interrupt_sets(interrupt: &Arc<AtomicBool>) {
    for signal in interrupts() {
        // Where no handler can be set, the signal still ends the process.
        let _ = flag::register(signal, interrupt.clone());
    }
}

pub fn interrupts() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM].into_iter().chain(hang_up())
}

/// SIGHUP, unless Linux says that it is ignored: a handler would undo `nohup`.
#[cfg(unix)]
fn hang_up() -> Option<i32> {
    use signal_hook::consts::SIGHUP;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    (ignored & 1 << (SIGHUP - 1) == 0).then_some(SIGHUP)
}

#[cfg(not(unix))]
fn hang_up() -> Option<i32> {
    None
}

/// Does the work, which says how far it has come as the message of a spinner.
pub fn showing<T>(work: impl FnOnce(&ProgressBar) -> T) -> T {
    polling(|_| {}, |_| {}, work)
}

/// The spinner is on standard error, and only if that is a terminal.
fn polling<T>(
    mut guard: impl FnMut(&ProgressBar) + Send,
    redraw: impl Fn(&ProgressBar) + Send,
    work: impl FnOnce(&ProgressBar) -> T,
) -> T {
    let style =
        ProgressStyle::with_template("{spinner} {elapsed} {wide_msg} Ctrl-C stops and reports");
    let spinner = &ProgressBar::hidden().with_style(style.expect("the template is valid"));
    let (done, wait) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut drawn = Instant::now();
            while wait.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                guard(spinner);
                if drawn.elapsed() < PATIENCE {
                    continue;
                }
                drawn = Instant::now();
                if spinner.is_hidden() {
                    spinner.set_draw_target(ProgressDrawTarget::stderr());
                }
                redraw(spinner);
                spinner.tick();
            }
            spinner.finish_and_clear();
        });
        let _done = done;
        work(spinner)
    })
}

/// Does a search that Ctrl-C can stop, showing how far it has come. A search leaves nothing to
/// tidy up, so a second Ctrl-C does not wait for the report.
pub fn searching<T>(options: &Options, work: impl FnOnce() -> T) -> T {
    let monitor = &options.monitor;
    let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
    searching_with(
        options,
        || search_so_far(read(&monitor.states), read(&monitor.sampled_runs)),
        work,
    )
}

/// The same for work that has its own way to say how far it has come.
pub fn searching_with<T>(
    options: &Options,
    status: impl Fn() -> String + Sync,
    work: impl FnOnce() -> T,
) -> T {
    let monitor = &options.monitor;
    let interrupt = || monitor.interrupt.clone();
    // Handlers run in this order, so the first sees the flag as an earlier Ctrl-C left it.
    let _ = flag::register_conditional_shutdown(SIGINT, Exit::Unfinished as i32, interrupt());
    let _ = flag::register(SIGINT, interrupt());
    let mut watchdog = Watchdog::new(options);
    let guard = |spinner: &ProgressBar| {
        if let Some(limit) = watchdog.overrun() {
            spinner.finish_and_clear();
            output::note(&abandoned(limit));
            std::process::exit(Exit::Unfinished as i32);
        }
    };
    let result = polling(guard, |spinner| spinner.set_message(status()), |_| work());
    // Only printing is left, which the first Ctrl-C is to end.
    monitor.interrupt.store(true, Ordering::Relaxed);
    result
}
