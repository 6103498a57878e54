//! From the candidates of all pairs to the races that are reported: one of each name, on few rows, with its fix.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use simdb_models::sort;
use simdb_scenarios::file;

use super::ids::Ids;
use super::pairing::Pairing;
use super::staging::{RowOf, Rows, Unit};
use super::survey::{Cause, Grade, Race, Reason};
use super::trial::{Candidate, Trial};
use crate::search::{Budget, Options};
use crate::tasks::advise::advise;
use crate::tasks::ddmin::ddmin;

/// The part of one search's time that the advice for a race may take.
const ADVICE_SHARE: u32 = 9;

/// A candidate, and the pair that it is about.
pub struct Finding<'u> {
    pub units: [&'u Unit; 2],
    pub pairing: Pairing,
    pub candidate: Candidate,
    /// What a search of the scenario finds, as after `expect:`.
    pub expect: &'static str,
    /// The pair's place among all, so that the same one is chosen whichever thread ends first.
    pub order: usize,
}

/// The gravest finding for each two names and subject.
#[derive(Default)]
pub struct Findings<'u>(BTreeMap<([&'u str; 2], String), Finding<'u>>);

impl<'u> Findings<'u> {
    pub fn add(&mut self, units: [&'u Unit; 2], pairing: &Pairing, trial: &Trial, order: usize) {
        let deadlocks = trial.candidates.iter().any(|candidate| candidate.subject() == "deadlock");
        let expect = match (trial.has_anomaly, deadlocks) {
            (true, true) => "anomaly, deadlock",
            (true, false) => "anomaly",
            (false, true) => "deadlock",
            (false, false) => "clean",
        };
        // Requests that are guessed make so many pairs that their milder findings would bury the rest.
        let is_guess =
            !std::ptr::eq(units[0], units[1]) && units.iter().any(|unit| !unit.is_tagged);
        let mildest = if is_guess { Grade::Possible } else { Grade::Harmless };
        for candidate in trial.candidates.iter().filter(|it| it.grade <= mildest) {
            let rank = |it: &Finding| {
                let Pairing { reads_back, is_brought_together, second, .. } = it.pairing;
                (it.candidate.grade, reads_back, is_brought_together, second, it.order)
            };
            let finding = Finding {
                units,
                pairing: pairing.clone(),
                candidate: candidate.clone(),
                expect,
                order,
            };
            let key = (finding.names(), candidate.subject().to_owned());
            if self.0.get(&key).is_none_or(|known| rank(&finding) < rank(known)) {
                self.0.insert(key, finding);
            }
        }
    }

    /// Each with its id, the gravest first. A mild or unspecific one is left out where the same requests have another.
    ///
    /// A stale read races with every writer of its row. So where two were only brought together by a guess, it
    /// is told just once.
    pub fn in_order(self, ids: &Ids) -> Vec<(String, Finding<'u>)> {
        let (mut all, mut reported) = (self.0.into_values().collect_vec(), BTreeSet::new());
        sort::by_key(&mut all, |it| {
            (it.candidate.grade, it.pairing.is_brought_together, it.names(), it.is_unspecific())
        });
        let mut stale_reads = BTreeSet::new();
        all.retain(|it| {
            let Reason { cause, client, table, .. } = &it.candidate.reasons[0];
            let is_new = matches!(cause, Cause::Deadlock { .. })
                || stale_reads.insert((&it.units[*client].name, table.clone()));
            is_new || !it.pairing.is_brought_together
        });
        all.retain(|it| {
            reported.insert(it.names())
                || it.candidate.grade <= Grade::Possible && !it.is_unspecific()
        });
        all.into_iter().map(|it| (ids.of(it.units, &it.candidate), it)).collect()
    }
}

impl<'u> Finding<'u> {
    fn names(&self) -> [&'u str; 2] {
        let mut names = self.units.map(|unit| unit.name.as_str());
        names.sort_unstable();
        names
    }

    /// Whether it says only that some write came after a read. In a run with one race, every other read is stale too.
    fn is_unspecific(&self) -> bool {
        matches!(self.candidate.reasons[0].cause, Cause::Stale | Cause::Unexplained)
    }

    pub fn race(
        &self,
        id: &str,
        (ignored, wants_fix): (&BTreeSet<String>, bool),
        options: &Options,
    ) -> Race {
        let budget = Budget::new(options);
        let (scenario, candidate) = self.on_few_rows(id, ignored, (options, &budget));
        let target = self.pairing.stage.target;
        let advice = (wants_fix
            && candidate.grade <= Grade::Possible
            && budget.out_of_time().is_none())
        .then(|| {
            let scripts = file::parse(&format!("{id}.sql"), &scenario, target.server()).ok()?;
            advise(&scripts, target, &budget.allot(options, ADVICE_SHARE)).ok()
        });
        Race {
            id: id.to_owned(),
            units: self.units.map(|unit| unit.name.clone()),
            lines: self.units.map(|unit| unit.line),
            grade: candidate.grade,
            second: self.pairing.second,
            reads_back: self.pairing.reads_back,
            reasons: candidate.reasons,
            witness: candidate.witness,
            scenario,
            advice: advice.flatten(),
        }
    }

    /// The rows that the two find are nearly always enough. A gap lock can also need a neighbour.
    fn on_few_rows(
        &self,
        id: &str,
        ignored: &BTreeSet<String>,
        (options, budget): (&Options, &Budget),
    ) -> (String, Candidate) {
        let Pairing { stage, needed, .. } = &self.pairing;
        let text = |more: &[RowOf]| {
            let mut kept = needed.clone();
            for row in more {
                kept.add_with_parents(row.clone(), &stage.catalog, &|table| {
                    stage.rows.listed(table)
                });
            }
            let mut stage = stage.clone();
            stage.rows = stage.rows.iter().filter(|row| kept.has(row)).cloned().collect::<Rows>();
            let summary = format!(
                "# Two recorded requests that run at once: {id}.\n# The rows are copied from the recorded database."
            );
            format!(
                "{summary}\n-- expect: {}\n{}",
                self.expect,
                stage.masked_text(&self.pairing.parts)
            )
        };
        let shown = |more: &[RowOf]| {
            let (text, changed) = (text(more), self.units.map(|unit| &unit.changed));
            let mut trial = Trial::begin(&text, &self.pairing, (changed, ignored), budget).ok()?;
            let is_same = |candidate: &&Candidate| {
                candidate.subject() == self.candidate.subject()
                    && candidate.grade == self.candidate.grade
            };
            if !trial.candidates.iter().any(|candidate| is_same(&candidate))
                && budget.out_of_time().is_none()
            {
                trial.complete(options, &|_| false).ok()?;
            }
            Some((text, trial.candidates.iter().find(is_same)?.clone()))
        };
        let others = stage.rows.iter().filter(|row| !needed.has(row)).cloned().collect_vec();
        let fewest = || {
            let keeps = |more: &[RowOf]| {
                budget.out_of_time().map_or_else(|| Ok(shown(more).is_some()), Err)
            };
            shown(&ddmin(others.clone(), keeps).ok()?)
        };
        let is_late = budget.out_of_time().is_some();
        let found = if is_late { None } else { shown(&[]).or_else(fewest) };
        found.unwrap_or_else(|| (text(&others), self.candidate.clone()))
    }
}
