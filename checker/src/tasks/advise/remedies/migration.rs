//! Schema changes that do not stop the application.
//!
//! DDL waits for its lock in the same queue as everybody else, and all who come later wait behind it.
//! It can ask for a lock that they do not mind, hold the strong one only for a moment, or give up.

use itertools::Itertools;
use simdb_models::script::Role;

use super::index::NewIndex;
use super::{Family, Part};
use crate::tasks::advise::clauses::table_at;
use crate::tasks::advise::edit::{Edit, Layer, NewLine, Patch, Remedy};
use crate::tasks::advise::phrase::Phrase;
use crate::tasks::advise::subject::{Subject, Written};

/// The statements that can take CONCURRENTLY, which follows these words.
#[rustfmt::skip]
const CONCURRENT: [&str; 6] = [
    "create index", "create unique index", "drop index", "reindex index", "reindex table", "refresh materialized view",
];

pub(super) fn timeouts(subject: &Subject) -> Family {
    let first = subject.lines.iter().filter(|line| line.is_ddl()).unique_by(|line| line.client);
    let edit = |line: &Written| {
        subject.edit(Remedy::LockTimeout, &[line.place], vec![timeout(subject, line)])
    };
    vec![first.map(|line| Part::new(line.place, edit(line))).collect()]
}

/// It is set for the session, before the client's first change or the transaction that holds it.
fn timeout(subject: &Subject, line: &Written) -> Patch {
    let own = subject.clients[line.client].iter().map(|at| &subject.lines[*at]);
    let first = own.clone().find(|it| it.is_ddl() || it.sql.starts("lock")).unwrap_or(line);
    let start = &subject.lines[first.transaction.unwrap_or(first.place)];
    let place = start.blocks.first().map_or(start.place, |(head, _)| *head);
    let set = if subject.server.is_postgres() {
        "SET lock_timeout = '1s'"
    } else {
        "SET SESSION lock_wait_timeout = 1"
    };
    Patch::Before(place, Layer::Session, NewLine::new(set))
}

pub(super) fn gentler(subject: &Subject) -> Family {
    let ddl = subject.lines.iter().filter(|line| line.is_ddl() && subject.server.is_postgres());
    vec![
        ddl.filter_map(|line| concurrently(subject, line).or_else(|| not_valid(subject, line)))
            .collect(),
    ]
}

/// A migration that locks two tables deadlocks with an application that takes them the other way round.
/// A new foreign key is such a migration: it locks its own table, and then the parent.
pub(super) fn tables_first(subject: &Subject) -> Family {
    let part = |line: &Written| {
        let lock = |table: &Phrase, mode| {
            NewLine::new(format!("LOCK TABLE {} IN {mode} MODE", table.text()))
        };
        let parent = (0..line.sql.len()).find(|at| line.sql.has_at(*at, "references"));
        let work = subject.works.iter().find(|work| work.places.contains(&line.place));
        let (table, mode) = match parent {
            Some(at) => (table_at(&line.sql, at + 1)?, "SHARE ROW EXCLUSIVE"),
            None => {
                let is_later =
                    subject.lines_of(work?).any(|it| it.is_ddl() && it.place < line.place);
                let is_alter = is_later && line.sql.starts("alter table");
                (table_at(&line.sql, 2).filter(|_| is_alter)?, "ACCESS EXCLUSIVE")
            }
        };
        let patches = match work {
            Some(work) => vec![subject.at_start(work, lock(&table, mode))],
            None => vec![
                Patch::Before(line.place, Layer::Transaction, NewLine::new("BEGIN")),
                Patch::Before(line.place, Layer::Lock, lock(&table, mode)),
                Patch::After(line.place, Layer::Transaction, NewLine::new("COMMIT")),
            ],
        };
        Some(Part::new(
            line.place,
            subject.edit(Remedy::LockTable(table.name()?), &[line.place], patches),
        ))
    };
    let ddl = subject.lines.iter().filter(|line| line.is_ddl() && subject.server.is_postgres());
    vec![ddl.filter_map(part).collect()]
}

/// The patches that take the line's transaction away, if that holds only DDL.
fn outside_transaction(subject: &Subject, line: &Written) -> Option<Vec<Patch>> {
    let own = subject.clients[line.client].iter().map(|at| &subject.lines[*at]);
    let own = own.filter(|it| it.transaction.is_some() && it.transaction == line.transaction);
    let bounds = own.filter(|it| !it.is_ddl());
    let is_bound = |it: &Written| matches!(it.role(), Role::Begin | Role::Commit { chain: false });
    bounds.map(|it| is_bound(it).then_some(Patch::Remove(it.place))).collect()
}

fn concurrently(subject: &Subject, line: &Written) -> Option<Part> {
    let opening = CONCURRENT
        .iter()
        .find(|words| line.sql.starts(words) && !line.sql.has(&["concurrently"]))?;
    let mut patches =
        vec![line.append(&line.sql.part(0..opening.split(' ').count()), "CONCURRENTLY")];
    let is_refresh = line.sql.starts("refresh");
    if !is_refresh {
        patches.extend(outside_transaction(subject, line)?);
    }
    let mut part =
        Part::new(line.place, subject.edit(Remedy::Concurrently, &[line.place], patches));
    part.edits.extend(
        table_at(&line.sql, 3).filter(|_| is_refresh).and_then(|view| view_key(subject, &view)),
    );
    Some(part)
}

/// To be refreshed concurrently, a view needs a unique index. The columns that it groups by make one.
fn view_key(subject: &Subject, view: &Phrase) -> Option<Edit> {
    let (program, name) = (subject.program, view.name()?);
    let id = program.schema.table_named(&name)?;
    if program.schema.table(id).numbered_indexes().any(|(_, index)| index.unique) {
        return None;
    }
    let setup = program.script.setup.iter().filter(|sql| sql.text.contains(&name));
    let defines_it = |sql: &Phrase| {
        sql.starts("create materialized view")
            && table_at(sql, 3).and_then(|it| it.name()).as_ref() == Some(&name)
    };
    let sql = setup.map(|sql| Phrase::of(&sql.text, subject.server)).find(defines_it)?;
    let groups = sql.from(sql.find(&["group by"])? + 2);
    let groups =
        groups.part(0..groups.find(&["having", "order by", "with"]).unwrap_or(groups.len()));
    let key = groups.split(",").iter().map(|column| column.unqualified().text()).collect_vec();
    Some(NewIndex::new(subject, id, (&key, &[]), true).edit)
}

/// The strong lock is then held for no scan of the table, but it still has to be waited for. So it
/// comes with a timeout.
fn not_valid(subject: &Subject, line: &Written) -> Option<Part> {
    let sql = &line.sql;
    let last =
        sql.split(",").pop().filter(|_| sql.starts("alter table") && !sql.has(&["not valid"]))?;
    let add = last.find(&["add"])?;
    let is_named = last.has_at(add + 1, "constraint");
    let kind = add + if is_named { 3 } else { 1 };
    if !last.has_at(kind, "check") && !last.has_at(kind, "foreign key") {
        return None;
    }
    let table = sql.part(2..sql.find(&["add", "drop", "alter column"])?);
    let mut patches = vec![line.append(sql, "NOT VALID")];
    let name = if is_named {
        last.part(add + 2..kind).text()
    } else {
        let suffix = if last.has_at(kind, "check") { "check" } else { "fkey" };
        let column = last.from(kind + 1).names().find(|name| !name.eq_ignore_ascii_case("key"))?;
        let name = format!("{}_{column}_{suffix}", table.names().last()?).to_lowercase();
        patches.push(line.append(&last.part(add..kind), &format!("CONSTRAINT {name}")));
        name
    };
    let validate = NewLine::new(format!("ALTER TABLE {} VALIDATE CONSTRAINT {name}", table.text()));
    let own = subject
        .after(line)
        .filter(|it| line.transaction.is_some() && it.transaction == line.transaction);
    let end = own.last().map_or(line.place, |end| end.place);
    // A migration stops at its first error.
    let is_checked = line.transaction.is_none() && line.line.directives.is_empty();
    let failed = subject.new_variable(line, "failed");
    patches.extend(
        is_checked
            .then(|| Patch::Directive(end, "on-error", Some(format!("on-error into {failed}")))),
    );
    let validate = validate.with(is_checked.then(|| format!("if :{failed} IS NULL")));
    patches.extend([Patch::After(end, Layer::Session, validate), timeout(subject, line)]);
    Some(Part::new(line.place, subject.edit(Remedy::NotValid, &[line.place], patches)))
}
