//! Transactions, and the level that they run at.

use simdb_models::id::StepId;
use simdb_models::sql::{Control, Modes, Statement};
use simdb_models::target::Level;

use super::{Part, Proposal};
use crate::tasks::advise::edit::{Layer, NewLine, Patch, Remedy};
use crate::tasks::advise::subject::{Subject, Written};

/// A transaction round each piece of work that is not yet one.
pub(in crate::tasks::advise) fn wraps(subject: &Subject) -> Proposal {
    let parts = subject.works.iter().filter_map(|work| {
        let edits = subject.in_transaction(work).filter(|edits| !edits.is_empty())?;
        Some(Part { place: work.places[0], edits })
    });
    parts.collect()
}

/// For each client, the session's level, which unlike a transaction's lasts through retries. It also
/// overrules any level that the client's own steps name.
pub(in crate::tasks::advise) fn levels(subject: &Subject, level: Level) -> Proposal {
    let scope = if subject.server.is_postgres() { "SESSION CHARACTERISTICS AS" } else { "SESSION" };
    let set = NewLine::new(format!("SET {scope} TRANSACTION ISOLATION LEVEL {}", level.sql()));
    let part = |own: &Vec<usize>| {
        let lines = own.iter().map(|at| &subject.lines[*at]);
        let first = lines.clone().find(|line| line.step.is_some() || line.sql.starts("if"))?;
        let naming = lines.clone().filter(|line| naming_a_level(subject, line).is_some());
        let mut patches: Vec<_> =
            naming.filter_map(|line| with_level(subject, line, level)).collect();
        let mut opening = lines.take_while(|line| !line.is_data() && line.transaction.is_none());
        if !opening
            .any(|line| matches!(naming_a_level(subject, line), Some(Control::SetSession(_))))
        {
            patches.push(Patch::Before(first.place, Layer::Session, set.clone()));
        }
        Some(Part::new(first.place, subject.edit(Remedy::Level(level), own, patches)))
    };
    subject.clients.iter().filter_map(part).collect()
}

/// Whether any step sets a level, and so would not heed another default.
pub(in crate::tasks::advise) fn names_levels(subject: &Subject) -> bool {
    subject.lines.iter().any(|line| naming_a_level(subject, line).is_some())
}

fn naming_a_level<'a>(subject: &'a Subject, line: &Written) -> Option<&'a Control> {
    use Control::{Begin, SetSession, SetTransaction};
    let step = subject.program.step(StepId(*line.steps.first()? as u16));
    match subject.program.statement(step.statement) {
        Statement::Control(
            control @ (Begin { modes, .. } | SetTransaction(modes) | SetSession(modes)),
        ) => matches!(modes, Modes { level: Some(_), .. }).then_some(control),
        _ => None,
    }
}

/// A level is written as keywords or as a string, in which MySQL and MariaDB put a hyphen.
fn with_level(subject: &Subject, line: &Written, level: Level) -> Option<Patch> {
    let sql = &line.sql;
    let string = |level: Level| match subject.server.is_postgres() {
        true => format!("'{}'", level.sql()),
        false => format!("'{}'", level.name().to_uppercase()),
    };
    let respelt = |(at, old): (usize, Level)| {
        if sql.has_at(at, &old.sql()) {
            return Some(
                line.replace(&sql.part(at..at + old.sql().split(' ').count()), level.sql()),
            );
        }
        let word = sql.part(at..at + 1);
        word.text().eq_ignore_ascii_case(&string(old)).then(|| line.replace(&word, string(level)))
    };
    (0..sql.len()).flat_map(|at| Level::ALL.map(|old| (at, old))).find_map(respelt)
}
