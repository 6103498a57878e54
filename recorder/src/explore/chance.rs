//! Values that a clock or a generator gave, and that no other run can give again.
//!
//! With no model to say where those flow, one order is run twice. A column whose values then differ
//! holds drawn ones. There, any value that the file does not spell out stands for any other, except that
//! a uuid keeps its identity: two workers that claim one job are not two that claim two.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use simdb_checker::search::Outcome;
use simdb_models::id::StepId;
use simdb_models::script::Script;
use simdb_models::trace::{StepTrace, TextRow, Trace};
use simdb_models::value::canonical_uuid;

use super::sight::Sights;
use crate::guard::{listed, words};

/// What gives a new value in each run, besides the clock.
const SOURCES: &str = "random rand random_normal random_bytes gen_random_uuid gen_random_bytes gen_salt \
    uuid uuid_short sys_guid uuidv4 uuidv7 uuid_v4 uuid_v7 uuid_generate_v1 uuid_generate_v1mc \
    uuid_generate_v4 timeofday age pg_backend_pid pid connection_id is_used_lock txid_current \
    pg_current_xact_id xmin xmax oid tableoid";

/// A shorter value, such as a count, may well differ between two runs because of what was drawn.
const SHORTEST_DRAWN: usize = 3;

/// Stands for a drawn value. No text on a server has this character.
const DRAWN: &str = "\0";

/// Where rows come from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Result(StepId),
    Table(String),
}

pub struct Chance {
    /// The scenario's SQL, in lower case.
    text: String,
    has_source: bool,
    /// The positions of the columns that hold drawn values.
    columns: BTreeMap<Place, BTreeSet<usize>>,
}

/// Each uuid of one run, and the one that stands for it in another.
pub type Partners = HashMap<String, String>;

impl Chance {
    pub fn of(script: &Script, reads_clock: bool) -> Chance {
        let all = script.setup.iter().chain(script.steps.iter().map(|step| &step.sql));
        let text = all.map(|sql| sql.text.to_lowercase() + ";").collect::<String>();
        let has_source = reads_clock || words(&text).any(|word| listed(SOURCES, &word));
        Chance { text, has_source, columns: BTreeMap::new() }
    }

    pub fn has_learnt(&self) -> bool {
        !self.columns.is_empty()
    }

    pub fn is_drawn(&self, place: &Place, column: usize) -> bool {
        self.columns.get(place).is_some_and(|columns| columns.contains(&column))
    }

    /// Compares two runs of one order, and says whether that showed anything new.
    pub fn learn(&mut self, one: &Trace, other: &Trace) -> bool {
        let shape = |step: &StepTrace| (step.status, step.affected, step.waited_until);
        if !self.has_source || !one.steps.iter().map(shape).eq(other.steps.iter().map(shape)) {
            return false;
        }
        // Where one step wakes two, any value may differ. Then only those count that look drawn.
        let woken: Vec<_> = one.steps.iter().filter_map(|step| step.waited_until).collect();
        let may_race = BTreeSet::from_iter(&woken).len() < woken.len();
        let looks_drawn = |text: &str| {
            text.len() >= SHORTEST_DRAWN
                && !(may_race && text.parse::<i32>().is_ok_and(|it| it < 1 << 30))
        };
        let (others, mut has_learnt) = (BTreeMap::from_iter(places(other)), false);
        for (place, rows) in places(one) {
            let Some(others) = others.get(&place).filter(|it| it.len() == rows.len()) else {
                continue;
            };
            for at in 0..rows.first().map_or(0, Vec::len) {
                let known: BTreeSet<_> = others.iter().filter_map(|row| row.get(at)).collect();
                let mut new =
                    rows.iter().map(|row| &row[at]).filter(|it| !known.contains(it)).flatten();
                if new.any(|text| looks_drawn(text) && !self.is_written(text)) {
                    has_learnt |= self.columns.entry(place.clone()).or_default().insert(at);
                }
            }
        }
        has_learnt
    }

    /// What a run has in common with all that end alike.
    pub fn essence(&self, script: &Script, trace: &Trace) -> Outcome {
        let (mut steps, mut uuids) = (trace.steps.clone(), Vec::new());
        for (step, id) in steps.iter_mut().zip((0..).map(StepId)) {
            (step.waited_until, step.message) = (None, None);
            let Some(rows) = &mut step.rows else { continue };
            let mut masked = self.sorted(&Place::Result(id), rows);
            if let [(row, _)] = &mut masked[..] {
                for (cell, own) in row.iter_mut().zip(&rows[0]).filter(|(cell, own)| *cell != *own)
                {
                    if let Some(uuid) = own.as_deref().and_then(canonical_uuid) {
                        uuids.push(uuid.clone());
                        *cell =
                            Some(format!("{DRAWN}{:?}", uuids.iter().position(|it| *it == uuid)));
                    }
                }
            }
            if words(&script.step(id).sql.text).any(|word| word == "order") {
                masked.sort_by_key(|(_, position)| *position);
            }
            *rows = masked.into_iter().map(|(row, _)| row).collect();
        }
        let (tables, violated) = (self.masked_tables(&trace.tables), trace.violated.clone());
        Outcome { steps, tables, violated, anomalies: Vec::new(), copies: 1 }
    }

    pub fn masked_tables(
        &self,
        tables: &BTreeMap<String, Vec<TextRow>>,
    ) -> BTreeMap<String, Vec<TextRow>> {
        let masked = |(name, rows): (&String, &Vec<TextRow>)| {
            let rows = self.sorted(&Place::Table(name.clone()), rows);
            (name.clone(), rows.into_iter().map(|(row, _)| row).collect())
        };
        tables.iter().map(masked).collect()
    }

    /// The positions of the rows that stand for each other, if all do. Their uuids become `partners`.
    pub fn pair_rows(
        &self,
        place: &Place,
        [one, other]: [&[TextRow]; 2],
        partners: &mut Partners,
    ) -> Option<Vec<(usize, usize)>> {
        let (own, others) = (self.sorted(place, one), self.sorted(place, other));
        if !own.iter().map(|(row, _)| row).eq(others.iter().map(|(row, _)| row)) {
            return None;
        }
        let pairs: Vec<_> = own.iter().zip(&others).map(|((_, a), (_, b))| (*a, *b)).collect();
        // Of rows that differ only in what was drawn, none can be told to be another's partner.
        let is_alone = |at: usize| {
            [at.wrapping_sub(1), at + 1]
                .iter()
                .all(|near| own.get(*near).is_none_or(|it| it.0 != own[at].0))
        };
        for (_, &(a, b)) in pairs.iter().enumerate().filter(|(at, _)| is_alone(*at)) {
            for (a, b) in one[a].iter().zip(&other[b]).filter(|(a, b)| a != b) {
                let [Some(a), Some(b)] = [a, b].map(|it| it.as_deref().and_then(canonical_uuid))
                else {
                    continue;
                };
                if partners.iter().any(|(x, y)| (*x == a) != (*y == b)) {
                    return None;
                }
                partners.insert(a, b);
            }
        }
        Some(pairs)
    }

    /// Whether drawn values may decide what else a run gives, so that a serial run differs for that
    /// reason alone: the order does not repeat its outcome, or a statement sorts or bounds such a column.
    pub fn may_steer(&self, sights: &Sights, repeats: bool) -> bool {
        let names: Vec<_> = sights.drawn_columns(self).collect();
        let spaced = self.text.replace(['<', '>'], " _bound ").replace(';', " _end ");
        let words: Vec<_> = words(&spaced).collect();
        let is_compared = |at: usize| {
            let mut before = words[..at].iter().rev();
            let ends_order = |word: &&String| listed("_end order select limit for from", word);
            before
                .clone()
                .take(2)
                .chain(words.get(at + 1))
                .any(|it| listed("_bound between min max", it))
                || before.find(ends_order).is_some_and(|word| word == "order")
        };
        self.has_source && !repeats
            || (0..words.len()).any(|at| names.contains(&words[at]) && is_compared(at))
    }

    /// The rows without their drawn values, sorted, each with its position.
    fn sorted(&self, place: &Place, rows: &[TextRow]) -> Vec<(TextRow, usize)> {
        let mut rows: Vec<_> = rows.iter().cloned().zip(0..).collect();
        for &at in self.columns.get(place).into_iter().flatten() {
            for text in rows.iter_mut().filter_map(|(row, _)| row.get_mut(at)?.as_mut()) {
                if !self.is_written(text) {
                    DRAWN.clone_into(text);
                }
            }
        }
        rows.sort();
        rows
    }

    fn is_written(&self, value: &str) -> bool {
        self.text.contains(&format!("'{}'", value.to_lowercase()))
    }
}

fn places(trace: &Trace) -> impl Iterator<Item = (Place, &Vec<TextRow>)> {
    let steps = trace.steps.iter().zip((0..).map(StepId));
    let results = steps.filter_map(|(step, id)| Some((Place::Result(id), step.rows.as_ref()?)));
    results.chain(trace.tables.iter().map(|(name, rows)| (Place::Table(name.clone()), rows)))
}
