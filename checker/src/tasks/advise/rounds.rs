//! The order in which changes are tried, and the order in which fixes are given.
//!
//! ```text
//! round 1   each remedy by itself, and each other level
//! round 2   two remedies together, or one at another level     if no local fix is free of deadlocks
//! last      retries alone                                      if nothing ends a deadlock or an error
//! ```
//! Each remedy is a job of its own, so the jobs of a round run side by side.

use std::mem::discriminant;

use itertools::Itertools;
use simdb_models::sort;
use simdb_models::target::Level;

use super::Fix;
use super::edit::{Edit, Remedy};
use super::plan::{Plan, Proved};
use super::remedies::{self, Part};
use super::subject::Subject;
use super::trial::{Baseline, Trials};
use crate::tasks::side_by_side::side_by_side;

/// The most fixes that are given, besides those that only change the level for all.
const MAX_LOCAL_FIXES: usize = 5;

/// The ways to apply a remedy, of which the first that works well is enough.
type Job = Vec<Plan>;

/// The fixes, cheapest first, and whether every change was tried in full.
pub(super) fn search(subject: &Subject, baseline: &Baseline) -> (Vec<Fix>, bool) {
    let given = subject.level;
    let plans = |family: Vec<_>| {
        family.iter().map(|it| Plan::new(subject, it, given)).unique().collect_vec()
    };
    let families = remedies::families(subject, baseline.harm).into_iter().map(plans).collect_vec();
    let levels = if baseline.harm.is_of_a_race() { at_each_level(subject) } else { Vec::new() };
    let mut rounds = Rounds { subject, baseline, found: Vec::new(), tried_all: true };

    let fit = rounds.run(&[&families[..], &levels].concat(), true);
    if !rounds.found.iter().any(|fix| !fix.harm.blocks() && !is_for_everyone(subject, fix)) {
        let (families, levels) = fit.split_at(families.len());
        let pairs = families
            .iter()
            .array_combinations()
            .map(|[one, other]| (one, other))
            .chain(families.iter().cartesian_product(levels));
        let both = |(one, other): (&Job, &Job)| {
            one.iter().cartesian_product(other).map(|(one, other)| one.with(other)).collect_vec()
        };
        rounds.run(&pairs.map(both).collect_vec(), false);
    }
    if rounds.found.is_empty() && baseline.needs_only_retries() {
        let mut trials = Trials::new(baseline, baseline.options);
        rounds.found.extend(Proved::survived(subject, &mut trials));
        rounds.tried_all &= trials.tried_all();
    }
    (ranked(subject, baseline, rounds.found), rounds.tried_all)
}

/// Transactions round all the work, at each level. No scenario is made right by dirty reads, and levels
/// are not monotonic, so the lower ones are tried too.
fn at_each_level(subject: &Subject) -> Vec<Job> {
    let wraps = remedies::wraps(subject);
    let plan = |more: Vec<Part>, level| Plan::new(subject, &[wraps.clone(), more].concat(), level);
    let retry = |(client, own): (usize, &Vec<usize>)| Part {
        place: own[0],
        edits: vec![subject.retry(client)],
    };
    let retries = subject.clients.iter().enumerate().map(retry).collect();
    let names_levels = remedies::names_levels(subject);
    let job = |level| {
        let overruled = names_levels.then(|| plan(remedies::levels(subject, level), subject.level));
        let as_default = (level != subject.level).then(|| plan(Vec::new(), level));
        as_default.into_iter().chain(overruled).collect()
    };
    let levels = [Level::ReadCommitted, Level::RepeatableRead, Level::Serializable].map(job);
    [vec![plan(retries, subject.level)]].into_iter().chain(levels).collect()
}

struct Rounds<'r> {
    subject: &'r Subject<'r>,
    baseline: &'r Baseline<'r>,
    found: Vec<Proved>,
    tried_all: bool,
}

impl Rounds<'_> {
    /// Keeps the best fix of each job. In the first round it gives back the plans that proved fit.
    fn run(&mut self, jobs: &[Job], is_first: bool) -> Vec<Job> {
        let (subject, baseline) = (self.subject, self.baseline);
        let done = side_by_side(jobs, baseline.options, |job, options| {
            let (mut trials, mut fit, mut found) =
                (Trials::new(baseline, options), Vec::new(), Vec::new());
            for plan in job {
                let plan = if is_first { plan.fit_part(&mut trials) } else { Some(plan.clone()) };
                found.extend(
                    plan.as_ref().and_then(|plan| plan.prove(subject, &mut trials, is_first)),
                );
                fit.extend(plan);
                if found.last().is_some_and(|fix| !fix.harm.blocks()) {
                    break;
                }
            }
            let best = found.into_iter().min_by_key(|fix| cost(subject, fix));
            ((best, fit, trials.tried_all()), trials.stopped_by)
        });
        let keep = |(best, fit, tried_all): (Option<Proved>, Job, bool)| {
            self.found.extend(best);
            self.tried_all &= tried_all;
            fit
        };
        done.into_iter().map(keep).collect()
    }
}

/// Whether it changes the level of every client.
fn is_for_everyone(subject: &Subject, fix: &Proved) -> bool {
    let levels = fix.change.edits.iter().filter(|edit| matches!(edit.remedy, Remedy::Level(_)));
    fix.change.level != subject.level || levels.count() == subject.clients.len()
}

/// A reviewer wants a change that stays local, cannot deadlock and needs no retries. Of those, one that
/// makes nobody wait is best, and then one that uses a single remedy.
fn cost(subject: &Subject, fix: &Proved) -> impl Ord + use<> {
    let Proved { change, harm, .. } = fix;
    let kinds =
        change.edits.iter().map(|edit| &edit.remedy).unique_by(|remedy| discriminant(*remedy));
    let remedies = kinds.map(Remedy::cost).sum::<u8>() + if harm.fails { 4 } else { 0 };
    (is_for_everyone(subject, fix), harm.blocks(), remedies, harm.anomalous, change.edits.len())
}

fn ranked(subject: &Subject, baseline: &Baseline, mut found: Vec<Proved>) -> Vec<Fix> {
    sort::by_key(&mut found, |fix| cost(subject, fix));
    let is_part_of = |part: &Proved, whole: &Proved| {
        // To lock a read's rows just before it is to lock the read.
        let is_like = |own: &Edit, other: &Edit| match (&own.remedy, &other.remedy) {
            (Remedy::Lock, Remedy::LockRows(_)) => own.steps == other.steps,
            _ => own == other,
        };
        let is_in_whole = |edit: &Edit| whole.change.edits.iter().any(|other| is_like(edit, other));
        [subject.level, whole.change.level].contains(&part.change.level)
            && part.change.edits.iter().all(is_in_whole)
            && part.harm.is_no_worse_than(whole.harm)
    };
    // A fix is not needed beside a cheaper one that it contains, nor is a deadlock where others have none.
    let has_better =
        found.first().is_some_and(|best| !best.harm.blocks() && !is_for_everyone(subject, best));
    let needed = found.iter().enumerate().filter(|(at, fix)| {
        !found[..*at].iter().any(|cheaper| is_part_of(cheaper, fix))
            && (!has_better || !fix.harm.blocks() || is_for_everyone(subject, fix))
    });
    let needed = needed.filter_map(|(_, fix)| Some((fix, baseline.text(&fix.change)?)));
    let (general, local): (Vec<_>, Vec<_>) = needed
        .unique_by(|(_, text)| text.clone())
        .partition(|(fix, _)| is_for_everyone(subject, fix));
    let general = general.into_iter().unique_by(|(fix, _)| fix.price.levels.clone());
    let fix = |(Proved { change, price, .. }, scenario): (&Proved, String)| Fix {
        edits: change.edits.clone(),
        isolation: change.level,
        scenario,
        price: price.clone(),
    };
    local.into_iter().take(MAX_LOCAL_FIXES).chain(general).map(fix).collect()
}
