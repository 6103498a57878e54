//! A lock on a name, for work that has no row to lock.

use itertools::Itertools;
use simdb_models::id::TableId;
use simdb_models::profile::Server;
use simdb_models::script::Role;
use simdb_models::target::Level;

use super::{Family, Part, Proposal};
use crate::tasks::advise::clauses::Verb;
use crate::tasks::advise::edit::{Layer, NewLine, Patch, Remedy};
use crate::tasks::advise::phrase::Phrase;
use crate::tasks::advise::subject::{Subject, Work, Written};

/// MariaDB's `GET_LOCK` cannot wait for ever. This is as long as InnoDB waits for a row by default.
const MARIADB_WAIT_SECONDS: u32 = 50;

/// A name for each value that the clients search for, and else one for the whole table.
///
/// PostgreSQL can let go of the lock when the transaction ends. But above read-committed the statement
/// that waits has already taken the snapshot, so there the session has to lock before BEGIN.
pub(super) fn locks(subject: &Subject) -> Family {
    let table = contested(subject);
    let name = table
        .map_or("work", |table| &subject.program.schema.table(table).name)
        .replace(['\'', '\\'], "");
    let each = table.map(|table| by_value(subject, table, &name)).unwrap_or_default();
    let whole = subject.works.iter().map(|work| (work, format!("'{name}'"))).collect_vec();
    let ends_by_itself = subject.server.is_postgres() && subject.level <= Level::ReadCommitted;
    let scopes =
        [true, false].into_iter().filter(|of_transaction| ends_by_itself || !of_transaction);
    let proposal = |(of_transaction, names): (bool, Vec<(&Work, String)>)| -> Proposal {
        names.iter().filter_map(|(work, name)| lock(subject, work, name, of_transaction)).collect()
    };
    scopes.cartesian_product([each, whole]).map(proposal).collect()
}

/// The first table that some piece of work reads and then writes, or else the first that is written.
fn contested(subject: &Subject) -> Option<TableId> {
    let written = subject.works.iter().flat_map(|work| {
        let statements = subject.statements(work).map(|(_, statement)| statement);
        let reads = statements.clone().filter(|it| it.verb == Verb::Select);
        let writes = statements.filter(|it| it.verb != Verb::Select);
        writes.map(move |write| (write.id, reads.clone().any(|read| read.id == write.id)))
    });
    written.min_by_key(|(_, is_read)| !is_read).map(|(table, _)| table)
}

/// For each piece of work on the table, a name made of the values by which all of them first search it.
fn by_value<'a>(subject: &'a Subject, table: TableId, name: &str) -> Vec<(&'a Work, String)> {
    let known = subject.works.iter().filter_map(|work| {
        let (line, first) = subject.statements(work).find(|(_, it)| it.id == table)?;
        let is_early = |value: &Phrase| {
            value.variables().all(|name| subject.setter(&name, line.place) < Some(work.places[0]))
        };
        let known = first.known().into_iter().filter(|(_, value)| is_early(value));
        Some((work, known.filter(|_| first.verb != Verb::Insert).collect_vec()))
    });
    let known = known.collect_vec();
    let has = |own: &[_], column| own.iter().any(|(own, _)| *own == column);
    let named = known.iter().map(|(work, own)| {
        let shared =
            own.iter().filter(|(column, _)| known.iter().all(|(_, own)| has(own, *column)));
        let (_, value) = shared.min_by_key(|(column, _)| *column)?;
        Some((*work, format!("concat('{name}:', {})", value.text())))
    });
    named.collect::<Option<_>>().unwrap_or_default()
}

fn lock(subject: &Subject, work: &Work, name: &str, of_transaction: bool) -> Option<Part> {
    let (first, last) = (work.places[0], work.places[work.places.len() - 1]);
    let about = subject.lines_of(work).find(|line| line.is_data() || line.is_ddl())?.place;
    let remedy = || Remedy::AdvisoryLock { of_session: !of_transaction };
    let part = |patches| Part::new(about, subject.edit(remedy(), &[about], patches));
    if of_transaction {
        let take = NewLine::new(format!("SELECT pg_advisory_xact_lock(hashtext({name}))"));
        return part(vec![subject.at_start(work, take)]).within(subject, work);
    }
    let [take, release] = match subject.server {
        Server::Postgres => {
            ["lock", "unlock"].map(|verb| format!("pg_advisory_{verb}(hashtext({name}))"))
        }
        Server::Mysql => [format!("GET_LOCK({name}, -1)"), format!("RELEASE_LOCK({name})")],
        Server::Mariadb => {
            [format!("GET_LOCK({name}, {MARIADB_WAIT_SECONDS})"), format!("RELEASE_LOCK({name})")]
        }
    }
    .map(|call| NewLine::new(format!("SELECT {call}")));
    let (mut before, mut after) = (vec![take], vec![release]);
    if subject.server == Server::Mariadb {
        let locked = subject.new_variable(&subject.lines[about], "locked");
        before[0].directives.push(format!("into {locked}"));
        before.push(NewLine::new(format!("IF :{locked} = 1 THEN")));
        after.push(NewLine::new("END IF"));
    }
    let before = before.into_iter().map(|line| Patch::Before(first, Layer::Session, line));
    Some(part(
        before
            .chain(after.into_iter().map(|line| Patch::After(last, Layer::Session, line)))
            .collect(),
    ))
}

/// A lock that is released before COMMIT lets the next client in while the writes are still invisible.
pub(super) fn unlock_later(subject: &Subject) -> Family {
    let is_unlock = |line: &&Written| {
        line.role() == Role::Read
            && line.transaction.is_some()
            && line.sql.has(&["release_lock (", "pg_advisory_unlock ("])
    };
    let moved = |work: &Work, line: &Written| {
        let new = NewLine::new(line.line.sql.clone()).with(line.line.directives.clone());
        let last = work.places[work.places.len() - 1];
        let patches = vec![Patch::Remove(line.place), Patch::After(last, Layer::Session, new)];
        Part::new(line.place, subject.edit(Remedy::UnlockAfterCommit, &[line.place], patches))
    };
    let parts = subject.works.iter().flat_map(|work| {
        subject.lines_of(work).filter(is_unlock).map(move |line| moved(work, line))
    });
    vec![parts.collect()]
}
