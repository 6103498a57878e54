//! Locking clauses on the reads that the scenario already has.

use simdb_models::script::Role;

use super::queue::is_claim;
use super::{Family, Part, Proposal};
use crate::tasks::advise::clauses::Verb;
use crate::tasks::advise::edit::{LOCK_CLAUSE, Remedy, Strength};
use crate::tasks::advise::statement::Statement;
use crate::tasks::advise::subject::{Subject, Work, Written};

/// The locks that shut out other writers, weakest first. Paring tries the shared ones afterwards.
pub(super) fn exclusive(subject: &Subject) -> impl Iterator<Item = Strength> {
    Strength::all(subject.server).iter().copied().filter(|it| *it > Strength::Share)
}

/// A lock on each plain read.
pub(super) fn on_reads(subject: &Subject) -> Family {
    let lock = |strength, work: &Work, line: &Written| {
        let is_locking = line.sql.find(&["for", "lock in"]).is_some();
        let is_of_table = line.statement.is_some() || line.sql.find(&["from"]).is_some();
        if line.role() != Role::Read || !is_of_table || is_locking {
            return None;
        }
        // PostgreSQL cannot lock the side of an outer join that may be missing.
        let is_outer = subject.server.is_postgres() && line.sql.find(&["left"]).is_some();
        let only = line.statement.as_ref().filter(|_| is_outer);
        let of = only.map(|select| format!(" OF {}", select.alias.unqualified().text()));
        let patch = line.append(&line.sql, &format!("{LOCK_CLAUSE}{}", of.unwrap_or_default()));
        let edit = subject.edit(Remedy::Lock, &[line.place], vec![patch]);
        let edit = edit.locking(
            strength,
            line.statement.as_ref().is_none_or(|it| subject.writes(work, it.id)),
        );
        Part::new(line.place, edit).within(subject, work)
    };
    let proposal = |strength| {
        let lines =
            subject.works.iter().flat_map(|work| subject.lines_of(work).map(move |it| (work, it)));
        lines.filter_map(|(work, line)| lock(strength, work, line)).collect()
    };
    exclusive(subject).map(proposal).collect()
}

/// Workers that each want any one job need not wait for the same one.
pub(super) fn skip_locked(subject: &Subject) -> Family {
    vec![on_selects(subject, |work, line, select| {
        if !is_claim(subject, work, line) || select.locking.has(&["skip", "nowait"]) {
            return None;
        }
        let clause =
            if select.locking.is_empty() { "FOR UPDATE SKIP LOCKED" } else { "SKIP LOCKED" };
        let edit =
            subject.edit(Remedy::SkipLocked, &[line.place], vec![line.append(&line.sql, clause)]);
        Part::new(line.place, edit).within(subject, work)
    })]
}

/// Two clients that share a lock deadlock when both go on to write. And FOR UPDATE, unlike FOR NO KEY
/// UPDATE, waits for the lock that each new child row holds on its parent.
pub(super) fn other_strength(subject: &Subject) -> Family {
    let change = |strength: Strength| {
        on_selects(subject, |work, line, select| {
            let last =
                select.locking.find(&["update", "mode"]).or(select.locking.find(&["share"]))?;
            let old = select.locking.part(0..last + 1);
            let is_new = !old.text().eq_ignore_ascii_case(strength.clause(subject.server));
            let edit = subject.edit(
                Remedy::ChangeLock,
                &[line.place],
                vec![line.replace(&old, LOCK_CLAUSE)],
            );
            Part::new(line.place, edit.locking(strength, subject.writes(work, select.id)))
                .within(subject, work)
                .filter(|_| is_new)
        })
    };
    exclusive(subject).map(change).collect()
}

fn on_selects(
    subject: &Subject,
    part: impl Fn(&Work, &Written, &Statement) -> Option<Part>,
) -> Proposal {
    let all =
        subject.works.iter().flat_map(|work| subject.statements(work).map(move |it| (work, it)));
    let selects = all.filter(|(_, (_, statement))| statement.verb == Verb::Select);
    selects.filter_map(|(work, (line, select))| part(work, line, select)).collect()
}
