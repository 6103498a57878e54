//! Two ways to make an UPDATE safe from a [stale read](super::stale_read) without a lock on the read.
//!
//! ```text
//! atomic          UPDATE items SET stock = stock - 1 WHERE id = 1 AND stock > 0
//! version check   UPDATE items SET stock = :stock - 1 WHERE id = 1 AND stock = :stock
//! ```
//! Either way the row count now says what the test of the read used to say.

use itertools::Itertools;
use simdb_models::id::ColumnId;
use simdb_models::script::Role;

use super::stale_read::{Seen, StaleRead, is_amount};
use super::{Family, Part};
use crate::tasks::advise::edit::{Layer, NewLine, Patch, Remedy};
use crate::tasks::advise::phrase::Phrase;
use crate::tasks::advise::statement::is_state;
use crate::tasks::advise::subject::{Subject, Test, Written};

/// Without its read a transaction cannot see anything stale, so that is tried first.
pub(super) fn updates(subject: &Subject) -> Family {
    let pairs = StaleRead::all(subject);
    let atomics = pairs.iter().filter_map(Atomic::new).collect_vec();
    let replacing =
        atomics.iter().filter_map(|it| it.in_place_of_read().or_else(|| it.after_read()));
    vec![replacing.collect(), atomics.iter().filter_map(Atomic::after_read).collect()]
}

pub(super) fn version_checks(subject: &Subject) -> Family {
    vec![StaleRead::all(subject).iter().filter_map(version_check).collect()]
}

fn version_check(pair: &StaleRead) -> Option<Part> {
    let StaleRead { subject, update, write, .. } = pair;
    let name = |column: &ColumnId| update.definition.column(*column).name.clone();
    let tested = pair.tests().into_iter().flat_map(|test| test.holds.variables().collect_vec());
    let tested = tested.filter_map(|variable| pair.column_of(&variable));
    let mut columns = update.assigned().into_iter().chain(tested).unique().collect_vec();
    columns.retain(|column| pair.seen(*column).is_some() && update.value_of(*column).is_none());
    let is_version = |column: &ColumnId| name(column).to_lowercase().ends_with("version");
    if let Some(version) =
        pair.changed().into_iter().find(|it| is_version(it) && columns.contains(it))
    {
        columns = vec![version];
    }
    let guards =
        columns.iter().map(|column| pair.unchanged(*column)).collect::<Option<Vec<_>>>()?;
    let mut patches = pair.guarded_by(Some(&guards).filter(|all| !all.is_empty())?);
    let remedy = Remedy::VersionCheck(columns.iter().map(name).collect());
    patches.extend(start_again_on_no_row(pair));
    with_retry(pair, Part::new(write.place, subject.edit(remedy, &[write.place], patches)))
}

/// A recorded client that counts no row has diverged, and what it then does is not in the file.
fn start_again_on_no_row(pair: &StaleRead) -> Vec<Patch> {
    if pair.write.is_recorded() {
        return Vec::new();
    }
    let (count, directive) = pair.row_count();
    let counted = directive.map(|new| Patch::Directive(pair.write.place, "affected", Some(new)));
    counted
        .into_iter()
        .chain([pair.subject.start_again(pair.write, &format!(":{count} = 0"))])
        .collect()
}

fn with_retry(pair: &StaleRead, part: Part) -> Option<Part> {
    if pair.write.is_recorded() { Some(part) } else { part.retried(pair.subject, pair.work) }
}

/// An UPDATE that takes its values from the row, and makes the client's tests itself.
struct Atomic<'a> {
    pair: &'a StaleRead<'a>,
    tests: Vec<Test>,
    /// What changes in SET.
    sets: Vec<Patch>,
    is_relative: bool,
    /// Another recorded write repeats the old or the new amount, and would be left with a stale one.
    is_copied: bool,
    guards: Vec<String>,
}

impl<'a> Atomic<'a> {
    fn new(pair: &'a StaleRead<'a>) -> Option<Atomic<'a>> {
        let StaleRead { subject, select, update, write, .. } = pair;
        let (tests, changed) = (pair.tests(), pair.changed());
        let last_change = update.sets.iter().rposition(|(column, _)| {
            update.column(column).is_some_and(|column| changed.contains(&column))
        })?;
        let mut atomic = Atomic {
            pair,
            tests,
            sets: Vec::new(),
            is_relative: false,
            is_copied: false,
            guards: Vec::new(),
        };
        let mut assigned = Vec::new();
        for (at, (target, value)) in update.sets.iter().enumerate() {
            let column = update.column(target)?;
            if !changed.contains(&column) {
                let bytes = match at < last_change {
                    true => target.range().start..update.sets[at + 1].0.range().start,
                    false => update.sets[at - 1].1.range().end..value.range().end,
                };
                atomic.sets.push(Patch::Splice(write.place, bytes, String::new()));
                continue;
            }
            // MySQL and MariaDB assign from left to right, so a later value would see the new one.
            let mut sources = value.variables().filter_map(|name| pair.column_of(&name));
            if !subject.server.is_postgres() && sources.any(|source| assigned.contains(&source)) {
                return None;
            }
            assigned.push(column);
            let new = atomic.inferred(column, value).unwrap_or_else(|| pair.on_the_row(value));
            if new != value.text() {
                atomic.sets.push(write.replace(value, new));
                atomic.is_relative = true;
            }
        }
        let is_always_true = |guard: &Phrase| {
            let column = guard.part(0..1).variables().find_map(|name| pair.column_of(&name));
            guard.len() == 4
                && guard.has_at(1, "is not null")
                && column.is_some_and(|column| update.definition.column(column).not_null)
        };
        let stated = atomic.tests.iter().flat_map(|test| test.holds.conjuncts());
        let stated = stated.filter(|guard| !is_always_true(guard)).collect_vec();
        let on_the_row = |guard: &Phrase| Phrase::of(&pair.on_the_row(guard), subject.server);
        atomic.guards.extend(stated.iter().map(|guard| on_the_row(guard).conjunct_text()));
        // A read that finds a row only while it is in some state is a test too.
        if !atomic.tests.is_empty() || pair.read.is_recorded() || atomic.finds_row_by_read() {
            let tests_change =
                |it: &Phrase| select.columns_in(it).iter().any(|it| changed.contains(it));
            atomic
                .guards
                .extend(atomic.only_in_read().iter().filter(|it| tests_change(it)).map(guard));
        }
        (!atomic.is_copied && (!atomic.sets.is_empty() || !atomic.guards.is_empty()))
            .then_some(atomic)
    }

    /// The arithmetic that leads from a recorded amount to the literal that replaced it. An amount that
    /// goes down is taken to have been checked, unless it went below zero. So is a state that changes.
    fn inferred(&mut self, column: ColumnId, value: &Phrase) -> Option<String> {
        let pair = self.pair;
        let Seen::Recorded(old) = pair.seen(column)? else { return None };
        // To fill in a NULL, as with `used_at = now()`, is to change a state.
        let Some(old) = old else {
            self.guards.extend(pair.unchanged(column));
            return None;
        };
        let new = value.constant()?;
        let (definition, name) = (pair.update.definition, pair.spelling(column));
        let is_reference = definition.column(column).name.to_lowercase().ends_with("_id")
            || definition.foreign_keys.iter().any(|key| key.columns.contains(&column));
        if is_state(definition.column(column)) {
            self.guards.extend(pair.unchanged(column));
            return None;
        } else if is_reference || !is_amount(&definition.column(column).ty) {
            return None;
        }
        let difference = difference(old, &new)?;
        // 0, 1 and the difference itself stand in other writes for other reasons.
        let telling = [old.as_str(), new.as_str()]
            .into_iter()
            .filter(|it| !["0", "1", difference.trim_start_matches('-')].contains(it));
        for amount in telling {
            let spellings = [amount, &format!("'{amount}'")];
            self.is_copied |= self.other_writes().any(|line| line.sql.has(&spellings));
        }
        let Some(less) = difference.strip_prefix('-') else {
            return Some(format!("{name} + {difference}"));
        };
        self.guards.extend((!new.starts_with('-')).then(|| format!("{name} >= {less}")));
        Some(format!("{name} - {less}"))
    }

    /// The writes after the read, but for the UPDATE itself.
    fn other_writes(&self) -> impl Iterator<Item = &'a Written<'a>> + use<'a> {
        let StaleRead { subject, read, write, .. } = self.pair;
        subject
            .after(read)
            .filter(move |line| line.place != write.place && line.role() == Role::Write)
    }

    fn finds_row_by_read(&self) -> bool {
        self.pair.draws_on_read(&self.pair.update.filter, self.pair.write.place)
    }

    /// The conditions of the read's WHERE that the UPDATE's lacks.
    fn only_in_read(&self) -> Vec<Phrase> {
        let own = self.pair.update.conjuncts().iter().map(Phrase::normal).collect_vec();
        self.pair.select.conjuncts().into_iter().filter(|it| !own.contains(&it.normal())).collect()
    }

    fn part(&self, replaces_read: bool, patches: Vec<Patch>) -> Part {
        let StaleRead { subject, write, read, .. } = self.pair;
        let is_guarded = !self.guards.is_empty();
        let remedy = match self.is_relative || is_guarded {
            true => {
                Remedy::AtomicUpdate { is_guarded, replaces_read, is_inferred: read.is_recorded() }
            }
            false => Remedy::ChangedColumns { replaces_read },
        };
        Part::new(write.place, subject.edit(remedy, &[write.place], patches))
    }

    /// Whether the phrase has a value that was read from a column which the UPDATE changes.
    fn is_stale(&self, phrase: &Phrase, place: usize) -> bool {
        let (pair, changed) = (self.pair, self.pair.changed());
        let is_changed =
            |name: String| pair.column_of(&name).is_some_and(|it| changed.contains(&it));
        pair.draws_on_read(phrase, place) && phrase.variables().any(is_changed)
    }

    /// The read stays. Where other writes rest on a test of it, they are undone if the UPDATE's fails.
    fn after_read(&self) -> Option<Part> {
        let StaleRead { subject, work, read, write, .. } = self.pair;
        let mut others = subject.after(read).filter(|line| line.place != write.place);
        if others.any(|line| line.step.is_some() && self.is_stale(&line.sql, line.place)) {
            return None;
        }
        let mut patches = [self.sets.clone(), self.pair.guarded_by(&self.guards)].concat();
        let writes = subject.lines_of(work).filter(|line| line.role() == Role::Write);
        if self.guards.is_empty() || writes.count() == 1 {
            return Some(self.part(false, patches));
        }
        patches.extend(start_again_on_no_row(self.pair));
        with_retry(self.pair, self.part(false, patches))
    }

    /// The read goes, or follows the UPDATE if its other columns are needed. Each test of it becomes a
    /// test of the row count, and the UPDATE moves up to the first of them.
    fn in_place_of_read(&self) -> Option<Part> {
        let pair @ StaleRead { subject, work, read, select, write, update, .. } = self.pair;
        let is_plain = |test: &Test| test.is_exit || test.place == write.place;
        if self.tests.len() > 1 && !self.tests.iter().all(is_plain) {
            return None;
        }
        // A recording does not show its tests, and the other writes may rest on one.
        let is_bare = self.guards.is_empty() && !self.is_relative;
        if read.is_recorded() && is_bare && self.other_writes().next().is_some() {
            return None;
        }
        let (count, counting) = pair.row_count();
        let mut patches = vec![Patch::Remove(read.place)];
        let (mut first_test, mut uses) = (None, Vec::new());
        let block = self.block_of_its_own();
        patches.extend(block.iter().flatten().map(|place| Patch::Remove(*place)));
        patches.extend(block.map(|[head, _]| Patch::Indent(write.place, head)));
        let others = subject.after(read).filter(|line| line.place != write.place);
        for line in others.filter(|line| !block.is_some_and(|block| block.contains(&line.place))) {
            let condition = line.condition.as_ref().filter(|it| pair.draws_on_read(it, line.place));
            match condition.map(|condition| (condition, self.outcome_meant_by(line, condition))) {
                Some((condition, Some(outcome))) => {
                    first_test.get_or_insert(line);
                    patches.push(match line.step {
                        Some(_) => Patch::Directive(
                            line.place,
                            "if",
                            Some(format!("if :{count} {outcome}")),
                        ),
                        None => line.replace(condition, format!(":{count} {outcome}")),
                    });
                }
                Some((condition, None)) => uses.push((condition, line.place)),
                None => {}
            }
            if line.step.is_some() && pair.draws_on_read(&line.sql, line.place) {
                uses.push((&line.sql, line.place));
            }
        }
        let moves_to = first_test.filter(|line| line.place < write.place);
        let place = moves_to.map_or(write.place, |line| line.place);
        let tests_change =
            select.columns_in(&select.filter).iter().any(|it| pair.changed().contains(it));
        let is_lost = |(phrase, at): &(&Phrase, usize)| {
            *at < place || tests_change || self.is_stale(phrase, *at)
        };
        if uses.iter().any(is_lost) || subject.is_read_by_invariant(read) {
            return None;
        }
        let reread = NewLine::new(read.line.sql.clone()).with(read.line.directives.clone());
        let reread = Some(reread).filter(|_| !uses.is_empty());

        let mut splices = self.sets.clone();
        if self.finds_row_by_read() {
            select
                .fixed_key()
                .filter(|_| select.conjuncts().len() == select.filter.conjuncts().len())?;
            let own = update.filter.conjuncts();
            let own = own
                .iter()
                .filter(|it| !pair.draws_on_read(it, write.place))
                .map(Phrase::conjunct_text);
            let all = self
                .only_in_read()
                .iter()
                .map(guard)
                .chain(own)
                .chain(self.guards.clone())
                .collect_vec();
            splices.push(write.replace(&update.filter, all.iter().unique().join(" AND ")));
        } else {
            splices.extend(pair.guarded_by(&self.guards));
        }
        let counting = counting.filter(|_| first_test.is_some());
        let is_tested_here = self.tests.iter().any(|test| test.place == write.place);
        if moves_to.is_none() {
            patches.extend(splices);
            patches.extend(is_tested_here.then_some(Patch::Directive(place, "if", None)));
            patches.extend(counting.map(|new| Patch::Directive(place, "affected", Some(new))));
            patches.extend(reread.map(|line| Patch::After(place, Layer::Statement, line)));
            return Some(self.part(true, patches));
        }
        // It may not move out of the reach of any other condition.
        let is_free = subject.tests(write, read.place).len() == self.tests.len()
            && moves_to.is_some_and(|line| line.blocks == read.blocks);
        let moved = NewLine::new(spliced(write, splices))
            .with(write.directives_but(&["if"]))
            .with(counting);
        patches.push(Patch::Remove(write.place));
        patches.extend(
            [moved]
                .into_iter()
                .chain(reread)
                .map(|new| Patch::Before(place, Layer::Statement, new)),
        );
        self.part(true, patches).within(subject, work).filter(|_| is_free)
    }

    /// The IF and the END IF of a block that tests the read, and holds only the UPDATE.
    fn block_of_its_own(&self) -> Option<[usize; 2]> {
        let StaleRead { subject, write, .. } = self.pair;
        let head = &subject.lines[write.blocks.last()?.0];
        let (only, end) = subject.after(head).next_tuple()?;
        let is_test = self.tests.iter().any(|test| test.place == head.place);
        (is_test && only.place == write.place && end.sql.starts("end if"))
            .then_some([head.place, end.place])
    }

    /// The test of the row count that says the same as the line's condition, if any does.
    fn outcome_meant_by(&self, line: &Written, condition: &Phrase) -> Option<&'static str> {
        let negation = condition.negated(self.pair.subject.server).normal();
        let is_negated =
            match (self.tests.iter().find(|it| it.place == line.place), &self.tests[..]) {
                (Some(test), _) => test.is_negated,
                (None, [only]) if only.holds.normal() == condition.normal() => false,
                (None, [only]) if only.holds.normal() == negation => true,
                (None, _) => return None,
            };
        Some(if is_negated { "= 0" } else { "> 0" })
    }
}

fn guard(conjunct: &Phrase) -> String {
    conjunct.unqualified().conjunct_text()
}

/// The line's SQL after these splices, which are in order.
fn spliced(line: &Written, splices: Vec<Patch>) -> String {
    let mut sql = line.line.sql.clone();
    for splice in splices.into_iter().rev() {
        if let Patch::Splice(_, bytes, text) = splice {
            sql.replace_range(bytes, &text);
        }
    }
    sql
}

/// `new - old`, for two decimal numbers.
fn difference(old: &str, new: &str) -> Option<String> {
    let places = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let scale = places(old).max(places(new));
    let units = |text: &str| {
        (text.replace('.', "") + &"0".repeat(scale - places(text))).parse::<i128>().ok()
    };
    let difference = units(new)?.checked_sub(units(old)?)?;
    let digits = format!("{:0>1$}", difference.unsigned_abs(), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if difference < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{whole}{point}{fraction}"))
}

#[cfg(test)]
mod tests {
    use super::difference;

    #[test]
    fn a_difference_is_exact() {
        assert_eq!(difference("5", "4").unwrap(), "-1");
        assert_eq!(difference("100.00", "99.9").unwrap(), "-0.10");
        assert_eq!(difference("-0.5", "2").unwrap(), "2.5");
        assert_eq!(difference("1", "1e3"), None);
    }
}
