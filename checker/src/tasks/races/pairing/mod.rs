//! Two requests in one scenario.
//!
//! ```text
//! meeting   which units can meet at all
//! copies    a unit beside itself: a double click, the same with two keys swapped, and another user
//! idle      the reads that make no difference to the pair
//! rebase    one unit on the rows of another
//! ```

mod copies;
mod idle;
mod meeting;
mod rebase;

use std::collections::BTreeSet;

use itertools::{Itertools, izip};
pub use meeting::pairs;
use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::id::ClientId;
use simdb_models::script::{Cell, Recorded};
use simdb_scenarios::sent::plain_words;

use super::recording::Kind;
use super::staging::{Mapping, Part, Rows, Stage, Step, Unit};
use super::survey::{Cause, Grade, Reason, Second, slug};

/// Two clients, each of which does alone what its request was recorded to do.
#[derive(Clone)]
pub struct Pairing {
    pub stage: Stage,
    pub parts: [Part; 2],
    pub second: Second,
    /// Where a request begins and ends is a guess, so it may be a test's own statements.
    is_untagged: bool,
    /// The second has left rows that exist for those of the first.
    pub is_brought_together: bool,
    /// See [`Pairing::reading_back`].
    pub reads_back: bool,
    /// For each client, the tables whose new value it may read back in order to check it. A check comes before
    /// what it guards, so one that has inserted rows since its first read has decided, and only reloads.
    late_checks: [BTreeSet<String>; 2],
    /// The rows that either finds when it runs alone, and all that those refer to.
    pub needed: Rows,
}

/// Why two units could not be put side by side.
pub enum Misfit {
    /// No rows were found on which both go as recorded.
    NoCommonRows,
    /// A table was changed between the two.
    OtherSchema,
    Refused(Diagnostic),
}

impl From<Diagnostic> for Misfit {
    fn from(diagnostic: Diagnostic) -> Misfit {
        Misfit::Refused(diagnostic)
    }
}

/// A pairing with the units in the order of its clients, or the model's refusal of a guessed second call.
type Attempt<'u> = Result<([&'u Unit; 2], Pairing), Diagnostic>;

/// Each way to put these two side by side. There is none if one of them can only follow the other.
pub fn pairings<'u>(
    units: [&'u Unit; 2],
    ignored: &BTreeSet<String>,
) -> Result<Vec<Attempt<'u>>, Misfit> {
    let mut all = as_recorded(units, ignored)?;
    let reading_back =
        all.iter().flatten().filter_map(|(units, it)| Some(Ok((*units, it.reading_back()?))));
    all.extend(reading_back.collect_vec());
    Ok(all)
}

fn as_recorded<'u>(
    units: [&'u Unit; 2],
    ignored: &BTreeSet<String>,
) -> Result<Vec<Attempt<'u>>, Misfit> {
    let [one, other] = units;
    if std::ptr::eq(one, other) {
        let pair = |(second, rows, mapping)| Pairing::new(units, (rows, mapping), second, ignored);
        let mut copies = copies::of(one).into_iter().map(pair);
        let double_click = copies.next().ok_or(Misfit::NoCommonRows)??;
        let guesses = copies.filter_map(|pairing| guessed(units, pairing));
        return Ok([Ok((units, double_click))].into_iter().chain(guesses).collect());
    }
    if !meeting::fit(one, other) {
        return Err(Misfit::OtherSchema);
    }
    let (has_twin, mut misfit) = (one.is_twin || other.is_twin, Misfit::NoCommonRows);
    for [host, guest] in [[one, other], [other, one]] {
        match Pairing::new([host, guest], rebase::onto(host, guest), Second::Recorded, ignored) {
            // Moved onto the first call's rows, a twin would only be its copy.
            Ok(pairing) if has_twin && pairing.second != Second::Recorded => {}
            Ok(pairing) if has_twin => return Ok(vec![Ok(([host, guest], pairing))]),
            Ok(pairing) => {
                let moved = [[host, guest], [guest, host]].into_iter().find_map(|units| {
                    let rows = rebase::onto_same_rows(units[0], units[1])?;
                    let pairing = Pairing::new(units, rows, Second::Recorded, ignored);
                    guessed(units, pairing.map(|it| Pairing { is_brought_together: true, ..it }))
                });
                return Ok([Ok(([host, guest], pairing))].into_iter().chain(moved).collect());
            }
            // Rows that do not fit together break the setup.
            Err(Misfit::Refused(why)) if why.kind == DiagnosticKind::Unmodelled => {
                misfit = why.into()
            }
            Err(_) => {}
        }
    }
    let are_apart = has_twin || rebase::follows(one, other) || rebase::follows(other, one);
    if are_apart && matches!(misfit, Misfit::NoCommonRows) { Ok(Vec::new()) } else { Err(misfit) }
}

/// A guess at a further call need not fit. Of one that is refused, nobody knows.
fn guessed(units: [&Unit; 2], pairing: Result<Pairing, Misfit>) -> Option<Attempt<'_>> {
    match pairing {
        Ok(pairing) => Some(Ok((units, pairing))),
        Err(Misfit::Refused(why)) if why.kind == DiagnosticKind::Unmodelled => Some(Err(why)),
        Err(_) => None,
    }
}

impl Pairing {
    /// The gravest grade that a reason can have, given what is guessed about these two clients.
    pub fn gravest(&self, reason: &Reason) -> Grade {
        let may_check = self.late_checks[reason.client].contains(&reason.table);
        if may_check || self.is_untagged && self.may_be_test_code(reason) {
            Grade::Possible
        } else {
            Grade::Likely
        }
    }

    /// A fixture writes, and an assertion reads, with the same SQL as an application.
    fn may_be_test_code(&self, reason: &Reason) -> bool {
        let is_moved = self.second == Second::Rebased && !self.parts[1].mapping.is_empty();
        let has_transaction = |part: &Part| part.steps.iter().any(|it| it.kind == Kind::Begin);
        let searches = |step: &&Step| {
            step.access.is_plain_read && step.access.searches.contains(reason.table.as_str())
        };
        let has_condition = |step: &Step| plain_words(step.as_sent()).any(|word| word == "where");
        match reason.cause {
            // A transaction's bounds are no guess.
            Cause::Deadlock { .. } => is_moved && !self.parts.iter().all(has_transaction),
            Cause::Searches { .. } => {
                let mut reads = self.parts[reason.client].steps.iter().filter(searches).peekable();
                is_moved || reads.peek().is_some() && !reads.any(has_condition)
            }
            _ => is_moved,
        }
    }

    /// A request may read a number, add to it, and read it back. Whoever adds second then diverges, though
    /// the harm is done by then. Here the clients take any value for what they read back. `None` if none does so.
    fn reading_back(&self) -> Option<Pairing> {
        let (mut parts, mut late_checks) = (self.parts.clone(), self.late_checks.clone());
        for (part, late_checks) in parts.iter_mut().zip(&mut late_checks) {
            let [mut read, mut acted_on, mut adjusted] = [(); 3].map(|()| BTreeSet::new());
            for (step, answer) in part.steps.iter().zip(&mut part.answers) {
                adjusted.extend(step.access.adjusts.iter().filter(|column| read.contains(column)));
                if step.is_insert && step.access.adjusts.is_empty() {
                    acted_on.clone_from(&read);
                }
                let Some(Recorded::Rows(rows)) = answer else { continue };
                for (cell, output) in
                    rows.iter_mut().flat_map(|row| row.iter_mut().zip(&step.access.outputs))
                {
                    if let Some(column) = output.as_ref().filter(|it| adjusted.contains(it)) {
                        *cell = Cell::Any;
                        late_checks
                            .extend((!acted_on.contains(column)).then(|| column.0.to_string()));
                    }
                }
                read.extend(
                    step.access.outputs.iter().flatten().filter(|_| step.access.is_plain_read),
                );
            }
        }
        let differs = parts.iter().zip(&self.parts).any(|(new, old)| new.answers != old.answers);
        (differs && self.second != Second::Swapped).then(|| Pairing {
            parts,
            reads_back: true,
            late_checks,
            ..self.clone()
        })
    }

    fn new(
        [host, guest]: [&Unit; 2],
        (rows, mapping): (Rows, Mapping),
        mut second: Second,
        ignored: &BTreeSet<String>,
    ) -> Result<Pairing, Misfit> {
        let mut parts = [(host, guest), (guest, host)]
            .map(|(own, other)| own.part.beside(&other.access, own.stage.target.level, ignored));
        let names = [host, guest].map(|unit| client_name(&unit.name));
        let is_one_name = names[0].eq_ignore_ascii_case(&names[1]);
        for ((part, name), number) in parts.iter_mut().zip(names).zip(1..) {
            part.name = if is_one_name { format!("{name}_{number}") } else { name };
        }
        let (level, own) = (host.stage.target.level, guest.stage.target.level);
        if own != level {
            let scope =
                if host.stage.target.server().is_postgres() { "CHARACTERISTICS AS " } else { "" };
            let sql = format!("SET SESSION {scope}TRANSACTION ISOLATION LEVEL {}", own.sql());
            parts[1].steps.insert(0, Step::added(sql, Kind::Level(own)));
            parts[1].answers.insert(0, None);
        }
        if second == Second::Recorded && !mapping.is_empty() {
            second = Second::Rebased;
        }
        parts[1].mapping = mapping;
        let mut stage =
            Stage { rows, clock: host.stage.clock.or(guest.stage.clock), ..host.stage.clone() };
        for (counter, next) in &guest.stage.counters {
            let known = stage.counters.entry(counter.clone()).or_insert(*next);
            *known = (*next).max(*known);
        }
        stage.count_past_rows(&parts);

        let recorded = [0, 1].map(|at| std::mem::take(&mut parts[at].answers));
        let (simulation, mut runs) = (stage.simulation(&stage.text(&parts))?, Vec::new());
        for ((part, recorded), client) in parts.iter_mut().zip(recorded).zip(0..) {
            let alone = part.run_alone(&simulation, ClientId(client))?;
            part.answers = izip!(&part.steps, &alone.results, &recorded)
                .map(|(step, it, recorded)| recorded.as_ref().and(step.answer(it)))
                .collect();
            if !part.answers.iter().map(size).eq(recorded.iter().map(size)) {
                return Err(Misfit::NoCommonRows);
            } else if second == Second::Recorded && part.answers != recorded {
                second = Second::Rebased;
            }
            runs.push(alone);
        }
        let mut needed = Rows::default();
        for (at, level) in [level, own].into_iter().enumerate() {
            let counting;
            (parts[at], counting) = parts[at].apart_from([&runs[at], &runs[1 - at]], level);
            runs[at].reads.retain(|read| counting.contains(&read.origin.position.into()));
            for (_, row) in runs[at].found_rows(&stage) {
                needed.add_with_parents(row, &stage.catalog, &|table| stage.rows.listed(table));
            }
        }
        Ok(Pairing {
            is_untagged: !host.is_tagged || !guest.is_tagged,
            stage,
            parts,
            second,
            is_brought_together: false,
            reads_back: false,
            late_checks: Default::default(),
            needed,
        })
    }
}

/// All of an answer but its values.
fn size(answer: &Option<Recorded>) -> Option<Recorded> {
    match answer {
        Some(Recorded::Rows(rows)) => Some(Recorded::Rows(vec![Vec::new(); rows.len()])),
        other => other.clone(),
    }
}

fn client_name(request: &str) -> String {
    let name = slug(request).replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name
    } else {
        format!("r{name}")
    }
}
