//! Searches that do not depend on each other, shared out among threads.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use simdb_models::sort;

use crate::search::{Limit, Options};
use crate::threads::{on_threads, with_deep_stack};

/// The result of each job, in order. Most searches are too short to share out, so threads take whole ones.
///
/// `work` also gives the limit that stopped it. The memory limit is on the whole process, so a job that
/// meets it may have been crowded out by another, and is done again alone.
pub(super) fn side_by_side<Job: Sync, T: Send>(
    jobs: &[Job],
    options: &Options,
    work: impl Fn(&Job, &Options) -> (T, Option<Limit>) + Sync,
) -> Vec<T> {
    let workers = options.threads.min(jobs.len()).max(1);
    let shared = &Options { threads: options.threads / workers, ..options.clone() };
    let next = AtomicUsize::new(0);
    let take_jobs = |_| {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        taken.map_while(|at| Some((at, work(jobs.get(at)?, shared)))).collect_vec()
    };
    let mut done = on_threads(workers, take_jobs).into_iter().flatten().collect_vec();
    sort::by_key(&mut done, |(at, _)| *at);
    let settle = |(at, (result, stopped_by)): (usize, (T, Option<Limit>))| match stopped_by {
        Some(Limit::Memory) if workers > 1 => with_deep_stack(|| work(&jobs[at], options).0),
        _ => result,
    };
    done.into_iter().map(settle).collect()
}
