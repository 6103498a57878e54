//! Room for deep recursion.

/// Pages that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;

/// Does the work on a thread with a large stack. Parsing, binding and evaluating recurse as deep as
/// the SQL nests, which can be deeper than an ordinary thread allows.
///
/// `simdb::Check` does this by itself. It is for those who call the other crates directly.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("simdb".into()).stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, work).expect("the process can start a thread");
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
