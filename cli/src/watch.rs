//! Long work: its progress on a terminal, and Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use simdb_checker::search::Monitor;
use simdb_report::sentences::search_so_far;

use crate::exit::Exit;

/// Work that ends sooner than this shows no progress at all.
const PATIENCE: Duration = Duration::from_millis(400);

/// Makes Ctrl-C set this flag, so that the work can stop, tidy up and report.
pub fn interrupt_sets(flag: &Arc<AtomicBool>) {
    let flag = flag.clone();
    on_interrupt(move || flag.store(true, Ordering::Relaxed));
}

fn on_interrupt(handler: impl FnMut() + Send + 'static) {
    // Where no handler can be set, Ctrl-C still ends the process.
    let _ = ctrlc::set_handler(handler);
}

/// Does the work, which says how far it has come as the message of a spinner.
pub fn showing<T>(work: impl FnOnce(&ProgressBar) -> T) -> T {
    polling(|_| {}, work)
}

/// The spinner is on standard error, and only if that is a terminal.
fn polling<T>(poll: impl Fn(&ProgressBar) + Send, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let style =
        ProgressStyle::with_template("{spinner} {elapsed} {wide_msg} Ctrl-C stops and reports");
    let spinner = &ProgressBar::hidden().with_style(style.expect("the template is valid"));
    let (done, wait) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while wait.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                if spinner.is_hidden() {
                    spinner.set_draw_target(ProgressDrawTarget::stderr());
                }
                poll(spinner);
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
pub fn searching<T>(monitor: &Monitor, work: impl FnOnce() -> T) -> T {
    let flag = monitor.interrupt.clone();
    on_interrupt(move || {
        if flag.swap(true, Ordering::Relaxed) {
            std::process::exit(Exit::Unfinished as i32);
        }
    });
    let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
    let status = || search_so_far(read(&monitor.states), read(&monitor.sampled_runs));
    polling(|spinner| spinner.set_message(status()), |_| work())
}
