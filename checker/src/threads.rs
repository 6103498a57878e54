//! Threads, with room for deep recursion. A browser gives WebAssembly none, so there the caller does the work.

use std::thread::{Builder, Scope, ScopedJoinHandle};

/// Pages that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;
const HAS_THREADS: bool = !cfg!(target_family = "wasm");

/// Does the work on a thread with a large stack. Parsing, binding and evaluating recurse as deep as
/// the SQL nests, which can be deeper than an ordinary thread allows.
///
/// `simdb::Check` does this by itself. It is for those who call the other crates directly.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if !HAS_THREADS {
        return work();
    }
    std::thread::scope(|scope| finish(start(scope, work)))
}

/// What `work` gives for each number below `count`, each on a thread of its own.
pub(crate) fn on_threads<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    if !HAS_THREADS {
        return (0..count).map(work).collect();
    }
    let work = &work;
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..count).map(|number| start(scope, move || work(number))).collect();
        workers.into_iter().map(finish).collect()
    })
}

fn start<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    work: impl FnOnce() -> T + Send + 's,
) -> ScopedJoinHandle<'s, T> {
    let builder = Builder::new().name("simdb".into()).stack_size(STACK_BYTES);
    builder.spawn_scoped(scope, work).expect("the process can start a thread")
}

fn finish<T>(worker: ScopedJoinHandle<'_, T>) -> T {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
