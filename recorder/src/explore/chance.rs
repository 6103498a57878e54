//! Values that a clock or a generator gave, and that no other run can give again.
//!
//! With no model to say where those flow, one order is run twice. A column whose values then differ
//! holds drawn ones. Rows are paired by their other columns, and then compared piece by piece.

use std::collections::{BTreeMap, BTreeSet};

use simdb_checker::search::Outcome;
use simdb_models::id::StepId;
use simdb_models::script::{ResultPart, Script};
use simdb_models::trace::{StepTrace, TextRow, Trace};

use super::flow;
use super::likeness::{Habits, Likeness, Pairing, Partners, Period, SECOND};
use super::lists::Lists;
use super::pieces::{DRAWN, epoch, skeleton};
use crate::guard::{CLOCKS, listed, words};

/// What gives a new number or token in each run.
const GENERATORS: &str = "random rand random_normal random_bytes gen_random_bytes gen_salt uuid_short \
    sys_guid timeofday age pg_backend_pid pid connection_id is_used_lock txid_current \
    pg_current_xact_id xmin xmax oid tableoid";
const UUIDS: &str = "gen_random_uuid uuid uuidv4 uuidv7 uuid_v4 uuid_v7 uuid_generate_v1 \
    uuid_generate_v1mc uuid_generate_v4";

/// A shorter value, such as a count, may well differ between two runs because of what was drawn.
const SHORTEST_DRAWN: usize = 3;

pub type Tables = BTreeMap<String, Vec<TextRow>>;

/// Where rows come from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Result(StepId),
    Table(String),
}

/// A column of a table: its place, its position, and its name in lower case.
pub type Column = (Place, usize, String);

pub struct Chance {
    /// The scenario's SQL, in lower case.
    text: String,
    /// Of that, the steps and the routines.
    code: String,
    has_source: bool,
    lists: Lists,
    habits: Habits,
    /// The columns that hold drawn values, by their positions.
    columns: BTreeMap<Place, BTreeMap<usize, Drawn>>,
}

#[derive(Default)]
struct Drawn {
    /// More than times and uuids varies in it.
    has_tokens: bool,
    /// The values that both runs of some order had, and not because they fell in one second.
    steady: BTreeSet<String>,
}

impl Chance {
    pub fn of(script: &Script, reads_clock: bool) -> Chance {
        let [setup, steps] =
            [Vec::from_iter(&script.setup), script.steps.iter().map(|step| &step.sql).collect()]
                .map(|all| Vec::from_iter(all.iter().map(|sql| sql.text.to_lowercase() + ";")));
        let routines = setup.iter().filter(|sql| says(sql, "function procedure trigger view"));
        let code = routines.chain(&steps).cloned().collect();
        let text = setup.concat() + &steps.concat();
        let habits = Habits {
            has_epochs: says(&text, "epoch unix_timestamp"),
            has_running_clock: says(&text, "clock_timestamp sysdate"),
            ..Habits::default()
        };
        let has_source = reads_clock || says(&text, GENERATORS) || says(&text, UUIDS);
        Chance {
            text,
            code,
            has_source,
            lists: Lists::of(script),
            habits,
            columns: BTreeMap::new(),
        }
    }

    pub fn has_learnt(&self) -> bool {
        !self.columns.is_empty()
    }

    pub fn is_drawn(&self, place: &Place, column: usize) -> bool {
        self.drawn(place, column).is_some()
    }

    fn drawn(&self, place: &Place, column: usize) -> Option<&Drawn> {
        self.columns.get(place)?.get(&column)
    }

    /// Compares two runs of one order, and says whether that showed a new column to be drawn.
    pub fn learn(
        &mut self,
        script: &Script,
        [one, other]: [&Trace; 2],
        columns: &[Column],
    ) -> bool {
        if !self.has_source || !go_alike(one, other) {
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
            let runs = [rows, others].map(|rows| self.with_sorted_lists(&place, rows));
            for at in 0..rows.first().map_or(0, Vec::len) {
                let [own, known] = runs.each_ref().map(|rows| {
                    BTreeSet::from_iter(rows.iter().filter_map(|row| row.get(at)?.as_ref()))
                });
                let new =
                    own.difference(&known).filter(|it| looks_drawn(it) && !self.is_written(it));
                let new = BTreeSet::from_iter(new.map(|text| skeleton(text)));
                if !new.is_empty() || self.is_drawn(&place, at) {
                    has_learnt |= !self.is_drawn(&place, at);
                    let drawn =
                        self.columns.entry(place.clone()).or_default().entry(at).or_default();
                    drawn.has_tokens |=
                        !new.is_subset(&known.iter().map(|it| skeleton(it)).collect());
                    let timeless = own.intersection(&known).filter(|it| skeleton(it) == ***it);
                    drawn.steady.extend(timeless.map(|it| it.to_string()));
                }
            }
        }
        self.learn_habits(script, columns);
        has_learnt
    }

    fn learn_habits(&mut self, script: &Script, columns: &[Column]) {
        let mut all = columns.to_vec();
        for (step, id) in script.steps.iter().zip((0..).map(StepId)) {
            for capture in &step.captures {
                if let ResultPart::First(at) | ResultPart::All(at) = capture.part {
                    let name = &script.client(step.client).variables[capture.variable.index()];
                    all.push((Place::Result(id), at, name.to_lowercase()));
                }
            }
        }
        let names = |test: fn(Option<&Drawn>) -> bool| -> Vec<_> {
            let chosen = all.iter().filter(|(place, at, _)| test(self.drawn(place, *at)));
            chosen.map(|(.., name)| name.clone()).collect()
        };
        let stored = names(|_| true);
        let sources = if says(&self.text, GENERATORS) { GENERATORS } else { CLOCKS };
        let tokens = names(|it| it.is_some_and(|it| it.has_tokens));
        let moves_times = flow::computes(&self.code, &names(|it| it.is_some()), (CLOCKS, &stored));
        let step = flow::time_step(&self.text);
        self.habits = Habits {
            computes: flow::computes(&self.code, &tokens, (sources, &stored)),
            time_step: moves_times.then_some(if self.habits.has_epochs {
                step.min(SECOND)
            } else {
                step
            }),
            ..self.habits
        };
    }

    /// What a run has in common with all that may end alike.
    pub fn essence(&self, script: &Script, trace: &Trace) -> Outcome {
        let mut steps = trace.steps.clone();
        for (step, id) in steps.iter_mut().zip((0..).map(StepId)) {
            (step.waited_until, step.message) = (None, None);
            let Some(rows) = &mut step.rows else { continue };
            let place = Place::Result(id);
            let mut masked = self.masked(&place, &self.with_sorted_lists(&place, rows));
            if says(&script.step(id).sql.text, "order") {
                masked.sort_by_key(|(_, position)| *position);
            }
            *rows = masked.into_iter().map(|(row, _)| row).collect();
        }
        let masked = |(name, rows): (&String, &Vec<TextRow>)| {
            let rows = self.masked(&Place::Table(name.clone()), rows);
            (name.clone(), rows.into_iter().map(|(row, _)| row).collect())
        };
        let (tables, violated) =
            (trace.tables.iter().map(masked).collect(), trace.violated.clone());
        Outcome { steps, tables, violated, anomalies: Vec::new(), copies: 1 }
    }

    /// How alike the drawn values are, in two runs with one essence.
    pub fn compare(&self, [one, other]: [&Trace; 2], periods: [&Period; 2]) -> Likeness {
        let mut partners = Partners::default();
        let drawn =
            places(one).zip(places(other)).filter(|(it, _)| self.columns.contains_key(&it.0));
        let compare = |((place, one), (_, other)): ((Place, &Vec<_>), (Place, &Vec<_>))| {
            self.pair_rows(&place, [one, other], (periods, &mut partners)).0
        };
        drawn.map(compare).max().unwrap_or_default()
    }

    /// The tables without the times and uuids that were drawn.
    pub fn skeletons(&self, tables: &Tables) -> Tables {
        let mut tables = tables.clone();
        for (name, rows) in &mut tables {
            for &at in
                self.columns.get(&Place::Table(name.clone())).into_iter().flat_map(BTreeMap::keys)
            {
                for text in rows.iter_mut().filter_map(|row| row.get_mut(at)?.as_mut()) {
                    *text = skeleton(text);
                }
            }
            rows.sort();
        }
        tables
    }

    /// Whether a drawn value is gone from these tables, whose rows are sorted.
    pub fn is_overwritten(&self, before: &Tables, after: &Tables) -> bool {
        before.iter().zip(after.values()).any(|((name, old), new)| {
            self.columns.contains_key(&Place::Table(name.clone()))
                && old.iter().any(|row| new.binary_search(row).is_err())
        })
    }

    /// How alike two sets of rows are, and the positions of those that stand for each other.
    pub fn pair_rows(
        &self,
        place: &Place,
        rows: [&[TextRow]; 2],
        (periods, partners): ([&Period; 2], &mut Partners),
    ) -> (Likeness, Vec<(usize, usize)>) {
        let [one, other] = rows.map(|rows| self.with_sorted_lists(place, rows));
        let (own, others) = (self.masked(place, &one), self.masked(place, &other));
        if !own.iter().map(|(row, _)| row).eq(others.iter().map(|(row, _)| row)) {
            return (self.unless_shuffled([&one, &other]), Vec::new());
        }
        let mut pairing = Pairing { habits: self.habits, periods, partners, binds: true };
        let (mut likeness, mut pairs) = (Likeness::Same, Vec::new());
        for group in own.chunk_by(|a, b| a.0 == b.0) {
            let mut free =
                Vec::from_iter(others[pairs.len()..][..group.len()].iter().rev().map(|it| it.1));
            pairing.binds = group.len() == 1;
            for &(_, a) in group {
                let mut best = (Likeness::Different, 0);
                for (at, &b) in free.iter().enumerate().rev() {
                    best =
                        best.min((self.pair_cells(place, [&one[a], &other[b]], &mut pairing), at));
                    if best.0 == Likeness::Same {
                        break;
                    }
                }
                if best.0 == Likeness::Different {
                    return (self.unless_shuffled([&one, &other]), Vec::new());
                }
                likeness = likeness.max(best.0);
                pairs.push((a, free.remove(best.1)));
            }
        }
        (likeness, pairs)
    }

    fn pair_cells(&self, place: &Place, rows: [&TextRow; 2], pairing: &mut Pairing) -> Likeness {
        let compare = |(&at, drawn): (&usize, &Drawn)| {
            let cells = [rows[0].get(at)?.as_deref()?, rows[1].get(at)?.as_deref()?];
            let is_steady = |cell: &&str| drawn.has_tokens && drawn.steady.contains(*cell);
            let is_spelt =
                |cell: &&str| drawn.has_tokens && words(&self.text).any(|it| it == *cell);
            // A time as a number is steady within its second.
            let is_time = pairing.habits.has_epochs && epoch(cells[0]).is_some();
            Some(if cells[0] == cells[1] {
                Likeness::Same
            } else if is_time {
                pairing.values(cells, drawn.has_tokens)
            } else if cells[0].len() >= SHORTEST_DRAWN && is_steady(&cells[0]) {
                Likeness::Different
            } else if cells.iter().any(|it| is_steady(it) || is_spelt(it)) {
                Likeness::Unsure
            } else {
                pairing.values(cells, drawn.has_tokens)
            })
        };
        self.columns.get(place).into_iter().flatten().filter_map(compare).max().unwrap_or_default()
    }

    /// For rows that do not match. A list that was stored, or built on, can no longer be sorted. It keeps its letters, though.
    fn unless_shuffled(&self, rows: [&[TextRow]; 2]) -> Likeness {
        let [one, other] = rows.map(|rows| {
            let cells = |row: &TextRow| Vec::from_iter(row.iter().flatten().map(|it| skeleton(it)));
            let mut rows = Vec::from_iter(rows.iter().filter(|_| self.lists.has_any).map(cells));
            rows.sort();
            rows
        });
        let letters = |rows: &[Vec<String>]| {
            let sorted = |cell: &String| {
                let mut letters = cell.clone().into_bytes();
                letters.sort_unstable();
                letters
            };
            let mut rows =
                Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(sorted))));
            rows.sort();
            rows
        };
        if one != other && letters(&one) == letters(&other) {
            Likeness::Unsure
        } else {
            Likeness::Different
        }
    }

    /// Whether drawn values may decide what else a run gives, so that a serial run differs for that
    /// reason alone: the order does not repeat its outcome, or a statement sorts or bounds such a column.
    pub fn may_steer(&self, columns: &[Column], repeats: bool) -> bool {
        let drawn = columns.iter().filter(|(place, at, _)| self.is_drawn(place, *at));
        let names: Vec<_> = drawn.map(|(.., name)| name.clone()).collect();
        self.has_source && !repeats || flow::sorts_or_bounds(&self.text, &names)
    }

    fn with_sorted_lists(&self, place: &Place, rows: &[TextRow]) -> Vec<TextRow> {
        let mut rows = rows.to_vec();
        if let Place::Result(step) = place {
            rows.iter_mut().flatten().flatten().for_each(|it| *it = self.lists.sorted(*step, it));
        }
        rows
    }

    /// The rows without their drawn values, sorted, each with its position.
    fn masked(&self, place: &Place, rows: &[TextRow]) -> Vec<(TextRow, usize)> {
        let mut rows: Vec<_> = rows.iter().cloned().zip(0..).collect();
        for &at in self.columns.get(place).into_iter().flat_map(BTreeMap::keys) {
            for text in rows.iter_mut().filter_map(|(row, _)| row.get_mut(at)?.as_mut()) {
                if !self.is_written(text) {
                    *text = DRAWN.to_string();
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

/// Whether the same steps waited, failed and wrote in both runs.
pub fn go_alike(one: &Trace, other: &Trace) -> bool {
    let shape = |step: &StepTrace| (step.status, step.affected, step.waited_until);
    one.steps.iter().map(shape).eq(other.steps.iter().map(shape))
}

fn says(text: &str, list: &str) -> bool {
    words(text).any(|word| listed(list, &word))
}

fn places(trace: &Trace) -> impl Iterator<Item = (Place, &Vec<TextRow>)> {
    let steps = trace.steps.iter().zip((0..).map(StepId));
    let results = steps.filter_map(|(step, id)| Some((Place::Result(id), step.rows.as_ref()?)));
    results.chain(trace.tables.iter().map(|(name, rows)| (Place::Table(name.clone()), rows)))
}
