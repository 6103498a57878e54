//! What the page's worker calls, and what it is told meanwhile.

use std::sync::atomic::Ordering::Relaxed;

use simdb_checker::search::{Monitor, Options};
use simdb_report::sentences::search_so_far;
use wasm_bindgen::prelude::wasm_bindgen;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = simdb)]
    fn progress(so_far: &str);
    #[wasm_bindgen(js_namespace = simdb)]
    fn panicked(message: &str);
}

/// See [`crate::answer`].
#[wasm_bindgen]
pub fn answer(request: &str) -> String {
    // A panic is only a trap here, which would not say why.
    std::panic::set_hook(Box::new(|panic| panicked(&panic.to_string())));
    let monitor = Monitor { on_pulse: Some(tell_progress), ..Monitor::default() };
    crate::answer(request, &Options { monitor, threads: 1, ..Options::default() })
}

fn tell_progress(monitor: &Monitor) {
    progress(&search_so_far(monitor.states.load(Relaxed), monitor.sampled_runs.load(Relaxed)));
}
