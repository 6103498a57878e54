//! Taking jobs from a queue in one statement.
//!
//! PostgreSQL may run a subquery of an UPDATE once for each row, and with LIMIT and SKIP LOCKED each run
//! finds other rows. A WITH query that locks rows runs just once.

use itertools::Itertools;
use simdb_models::script::Role;

use super::stale_read::StaleRead;
use super::{Family, Part};
use crate::tasks::advise::clauses::{Clauses, Verb};
use crate::tasks::advise::edit::{Patch, Remedy};
use crate::tasks::advise::phrase::Phrase;
use crate::tasks::advise::statement::Statement;
use crate::tasks::advise::subject::{Subject, Work, Written};

pub(super) fn claims(subject: &Subject) -> Family {
    if !subject.server.is_postgres() {
        return Vec::new();
    }
    let nested = subject.lines.iter().filter_map(|line| from_subquery(subject, line));
    vec![nested.chain(StaleRead::all(subject).iter().filter_map(from_two_steps)).collect()]
}

/// Whether the line reads the first few rows of some kind, and a later one takes them out of that kind.
pub(super) fn is_claim(subject: &Subject, work: &Work, read: &Written) -> bool {
    let Some(select) = &read.statement else { return false };
    let takes = |(line, write): (&Written, &Statement)| {
        let is_linked = subject.draws_on((&write.filter, line.place), read) || read.is_recorded();
        let tested = select.columns_in(&select.filter);
        let leaves =
            write.verb == Verb::Delete || write.assigned().iter().any(|it| tested.contains(it));
        line.place > read.place && write.id == select.id && is_linked && leaves
    };
    // Django fetches 21 rows where it expects one.
    let is_of_first_few = !select.limit.is_empty() && select.limit.text() != "21";
    is_of_first_few && select.fixed_key().is_none() && subject.statements(work).any(takes)
}

fn from_subquery(subject: &Subject, line: &Written) -> Option<Part> {
    let write = line.statement.as_ref().filter(|_| line.role() == Role::Write)?;
    write.filter.conjuncts().iter().find_map(|conjunct| {
        let at = conjunct.find(&["in", "="])?;
        let (column, query) = (conjunct.part(0..at), conjunct.from(at + 1).unwrapped());
        let select =
            Clauses::of(&query).filter(|it| !it.limit.is_empty() && !conjunct.has(&["not in"]))?;
        let locking = if select.locking.is_empty() { " FOR UPDATE SKIP LOCKED" } else { "" };
        let outputs = select.outputs.iter().map(|output| output.unqualified().text()).join(", ");
        let patches = claim(line, &(query.text() + locking), (conjunct, &column), &outputs);
        Some(Part::new(line.place, subject.edit(Remedy::ClaimWith, &[line.place], patches)))
    })
}

/// A SELECT of one job and the UPDATE of it become one statement, which returns what the SELECT did.
fn from_two_steps(pair: &StaleRead) -> Option<Part> {
    let StaleRead { subject, work, read, select, write, update, .. } = pair;
    let ([key], [conjunct]) = (&update.fixed_key()?[..], &update.filter.conjuncts()[..]) else {
        return None;
    };
    let is_only_for_a_job = pair.tests().iter().all(|test| {
        test.place == write.place && test.holds.len() == 4 && test.holds.has_at(1, "is not null")
    });
    let returned = select.output_columns().into_iter().collect::<Option<Vec<_>>>()?;
    let is_needed = |column| {
        let is_of_it = |name: String| pair.column_of(&name) == Some(column);
        subject.after(write).any(|line| line.phrases().flat_map(Phrase::variables).any(is_of_it))
    };
    if !is_claim(subject, work, read)
        || select.limit.text() != "1"
        || select.is_joined
        || !is_only_for_a_job
        || !update.returning.is_empty()
        || read.condition.is_some()
        || read.is_recorded()
        || subject.after(read).next()?.place != write.place
        || update.assigned().into_iter().any(is_needed)
    {
        return None;
    }
    let key = pair.spelling(*key);
    let rest = read.sql.part(read.sql.find(&["from"])?..read.sql.len() - select.locking.len());
    let query = format!("SELECT {key} {} FOR UPDATE SKIP LOCKED", rest.text());
    let mut patches = claim(write, &query, (conjunct, &Phrase::of(&key, subject.server)), &key);
    patches
        .extend(update.sets.iter().map(|(_, value)| write.replace(value, pair.on_the_row(value))));
    let returned = returned.into_iter().map(|column| pair.spelling(column)).join(", ");
    patches.extend([
        write.append(&write.sql, &format!("RETURNING {returned}")),
        Patch::Remove(read.place),
    ]);
    patches.extend((!pair.tests().is_empty()).then_some(Patch::Directive(write.place, "if", None)));
    patches.push(Patch::Directive(write.place, "into", Some(read.line.directives.join("; "))));
    Some(Part::new(
        write.place,
        subject.edit(Remedy::ClaimWith, &[read.place, write.place], patches),
    ))
}

/// The patches that name the query, and make one conjunct of the write look its `column` up there.
fn claim(
    line: &Written,
    query: &str,
    (conjunct, column): (&Phrase, &Phrase),
    outputs: &str,
) -> Vec<Patch> {
    vec![
        Patch::Splice(line.place, 0..0, format!("WITH claimed AS ({query}) ")),
        line.replace(conjunct, format!("{} IN (SELECT {outputs} FROM claimed)", column.text())),
    ]
}
