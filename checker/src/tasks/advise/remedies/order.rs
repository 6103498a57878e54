//! One order of locks for all, so that no two transactions can each hold what the other wants.
//!
//! Where keys are constants, the writes can be put in order. Where they are variables, only the server
//! can sort them: `SELECT … WHERE id IN (:payer, :payee) ORDER BY id FOR UPDATE`. A parent row serves as
//! one lock for all its children, also for those that do not exist yet.

use itertools::Itertools;
use simdb_models::id::{ColumnId, TableId};
use simdb_models::schema::Table;
use simdb_models::script::Role;
use simdb_models::sort;

use super::locks::exclusive;
use super::{Family, Part};
use crate::tasks::advise::clauses::{Verb, outputs};
use crate::tasks::advise::edit::{LOCK_CLAUSE, Layer, NewLine, Patch, Remedy, Strength};
use crate::tasks::advise::phrase::{Phrase, where_clause};
use crate::tasks::advise::statement::{Statement, columns_of, unique_key_within};
use crate::tasks::advise::subject::{Subject, Work, Written};
use crate::tasks::naming::parent_names;

pub(super) fn sorts(subject: &Subject) -> Family {
    let rows = subject.lines.iter();
    let rows =
        rows.filter_map(|line| sort_rows(subject, line).or_else(|| sort_query(subject, line)));
    let writes = subject.works.iter().flat_map(|work| sort_writes(subject, work));
    vec![rows.chain(writes).collect()]
}

/// The constants of some values, in an order in which 9 comes before 10. `None` if one is not constant.
fn constants(values: impl IntoIterator<Item = Phrase>) -> Option<Vec<(Option<i128>, String)>> {
    let constant = |value: Phrase| value.constant().map(|text| (text.parse().ok(), text));
    values.into_iter().map(constant).collect()
}

fn sort_rows(subject: &Subject, line: &Written) -> Option<Part> {
    let insert = line.statement.as_ref()?;
    let key = |row: &Phrase| {
        let values = insert.inserted(&row.unwrapped().split(","));
        let key = unique_key_within(insert.definition, &values.iter().map(|it| it.0).collect_vec());
        let is_in_key = |column: &ColumnId| key.as_ref().is_none_or(|key| key.contains(column));
        constants(values.into_iter().filter(|(column, _)| is_in_key(column)).map(|it| it.1))
    };
    let (rows, mut sorted) = (insert.rows(), insert.rows());
    sort::by_key(&mut sorted, key);
    let patches =
        rows.iter().zip(&sorted).map(|(old, new)| line.replace(old, new.text())).collect();
    let is_needed = sorted != rows && rows.iter().all(|row| key(row).is_some());
    is_needed.then(|| Part::new(line.place, subject.edit(Remedy::SortRows, &[line.place], patches)))
}

/// An INSERT takes the rows of its query in the order in which they come.
fn sort_query(subject: &Subject, line: &Written) -> Option<Part> {
    let insert = line.statement.as_ref().filter(|it| it.source.starts("select"))?;
    let query = &insert.source;
    let values = insert.inserted(&outputs(&query.part(1..query.find(&["from"])?)));
    let columns = values.iter().map(|(column, _)| *column).collect_vec();
    let key = unique_key_within(insert.definition, &columns)?;
    let key =
        values.iter().filter(|(column, value)| key.contains(column) && value.constant().is_none());
    let order = key.map(|(_, value)| value.text()).join(", ");
    let is_open = !order.is_empty() && query.find(&["order by", "limit", "for"]).is_none();
    let patches = vec![line.append(query, &format!("ORDER BY {order}"))];
    is_open.then(|| Part::new(line.place, subject.edit(Remedy::SortRows, &[line.place], patches)))
}

/// A write may move only if it sets no variable, and its error is not ignored.
fn sort_writes(subject: &Subject, work: &Work) -> Vec<Part> {
    let is_free = |line: &Written| {
        line.role() == Role::Write
            && line.statement.is_some()
            && line.transaction.is_some()
            && line.step.is_some_and(|step| step.captures.is_empty() && !step.continue_on_error)
    };
    let row = |statement: &Statement| {
        let known = statement.known().into_iter();
        let key = statement.fixed_key();
        let known = known.filter(|(column, _)| key.as_ref().is_none_or(|key| key.contains(column)));
        constants(known.map(|(_, value)| value))
    };
    let lines = subject.lines_of(work).collect_vec();
    let runs = lines.split(|line| !is_free(line)).filter_map(|run| {
        let key = |line: &&Written| line.statement.as_ref().map(|it| (it.id, row(it)));
        let mut sorted = run.to_vec();
        sort::by_key(&mut sorted, key);
        let places = run.iter().map(|line| line.place).collect_vec();
        let moves = sorted.iter().zip(&places).filter(|(line, to)| line.place != **to);
        let moves = moves.map(|(line, to)| Patch::Move(line.place, *to)).collect_vec();
        let first = *places.first().filter(|_| !moves.is_empty())?;
        Some(Part::new(first, subject.edit(Remedy::SortWrites, &places, moves)))
    });
    runs.collect()
}

/// Rows that one statement is about.
struct Rows<'a> {
    line: &'a Written<'a>,
    table: TableId,
    conjuncts: Vec<Phrase>,
    is_one_row: bool,
}

/// First the rows that a transaction locks anyway, and then also those that it only reads.
pub(super) fn rows(subject: &Subject) -> Family {
    let proposal = |(with_reads, strength)| {
        let parts = subject.works.iter().flat_map(|work| {
            let statements = subject.statements(work).filter(|(_, statement)| {
                // Rows that happen to exist are no lock on a set that can grow: it may also be empty.
                let adds_to_it = |(_, other): (_, &Statement)| {
                    other.verb == Verb::Insert && other.id == statement.id
                };
                let can_grow =
                    statement.fixed_key().is_none() && subject.statements(work).any(adds_to_it);
                statement.locks_rows() || with_reads && statement.verb == Verb::Select && !can_grow
            });
            let rows =
                statements.filter_map(|(line, it)| own_rows(subject, line, it)).collect_vec();
            let takes_one_lock = matches!(&rows[..], [only] if only.is_one_row);
            lock_first(
                subject,
                work,
                if takes_one_lock { &[] } else { &rows },
                (Remedy::LockRows, strength),
            )
        });
        parts.collect()
    };
    [false, true]
        .into_iter()
        .cartesian_product(exclusive(subject).collect_vec())
        .map(proposal)
        .collect()
}

fn own_rows<'a>(subject: &Subject, line: &'a Written, statement: &Statement) -> Option<Rows<'a>> {
    if let Some(key) = statement.fixed_key() {
        let values = key.into_iter().map(|column| Some((column, statement.value_of(column)?)));
        return Some(Rows::with(subject, line, statement.id, values.collect::<Option<_>>()?));
    }
    let conjuncts = statement.conjuncts().iter().map(Phrase::unqualified).collect_vec();
    let is_known = statement.filter.is_empty() && !statement.is_joined || !conjuncts.is_empty();
    let rows = Rows { line, table: statement.id, conjuncts, is_one_row: false };
    (is_known && !statement.locking.has(&["skip"])).then_some(rows)
}

pub(super) fn parents(subject: &Subject) -> Family {
    let proposal = |strength| {
        let parts = subject.works.iter().flat_map(|work| {
            let rows =
                subject.statements(work).flat_map(|(line, it)| parent_rows(subject, line, it));
            lock_first(subject, work, &rows.collect_vec(), (Remedy::LockParent, strength))
        });
        parts.collect()
    };
    exclusive(subject).map(proposal).collect()
}

fn parent_rows<'a>(subject: &Subject, line: &'a Written, child: &Statement) -> Vec<Rows<'a>> {
    let rows = child.rows();
    let rows = rows.iter().map(|row| child.inserted(&row.part(1..row.len() - 1).split(",")));
    let rows = rows.chain((child.verb != Verb::Insert).then(|| child.known())).collect_vec();
    let parent = |((columns, parent, key), row): (&Reference, &Vec<(ColumnId, Phrase)>)| {
        let value = |(own, parents): (&ColumnId, &ColumnId)| {
            let (_, value) = row.iter().find(|(column, _)| column == own)?;
            (!value.has(&["null", "default", "last_insert_id"])).then(|| (*parents, value.clone()))
        };
        Some(Rows::with(
            subject,
            line,
            *parent,
            columns.iter().zip(key).map(value).collect::<Option<_>>()?,
        ))
    };
    references(subject, child.definition)
        .iter()
        .cartesian_product(&rows)
        .filter_map(parent)
        .collect()
}

/// A child's columns, the parent, and the parent's columns.
type Reference = (Vec<ColumnId>, TableId, Vec<ColumnId>);

/// Its foreign keys, and those that only a name declares.
fn references(subject: &Subject, child: &Table) -> Vec<Reference> {
    let schema = &subject.program.schema;
    let declared = child.foreign_keys.iter();
    let declared =
        declared.map(|key| (key.columns.clone(), key.parent, key.parent_columns.clone()));
    let named = child.shown_columns().filter_map(|column| {
        let names = parent_names(&child.name, &child.column(column).name);
        let parent = names.iter().find_map(|name| schema.table_named(name))?;
        let key = columns_of(schema.table(parent).primary_key()?).filter(|key| key.len() == 1)?;
        Some((vec![column], parent, key))
    });
    declared.chain(named).unique().collect()
}

impl<'a> Rows<'a> {
    /// The one row whose key has these values.
    fn with(
        subject: &Subject,
        line: &'a Written,
        table: TableId,
        key: Vec<(ColumnId, Phrase)>,
    ) -> Rows<'a> {
        let equality = |(column, value): (ColumnId, Phrase)| {
            let name = subject.spelling(&subject.program.schema.table(table).column(column).name);
            Phrase::of(&format!("{name} = {}", value.text()), subject.server)
        };
        Rows { line, table, conjuncts: key.into_iter().map(equality).collect(), is_one_row: true }
    }

    /// The last line that must have run for its values to be known.
    fn known_after(&self, subject: &Subject) -> Option<usize> {
        let variables = self.conjuncts.iter().flat_map(Phrase::variables);
        variables.filter_map(|name| subject.setter(&name, self.line.place)).max()
    }
}

/// One locking read for each table, in the order of the tables, as early as their values are known. Rows
/// that are found only after the first of them is touched are left out.
fn lock_first(
    subject: &Subject,
    work: &Work,
    rows: &[Rows],
    (remedy, strength): (fn(String) -> Remedy, Strength),
) -> Vec<Part> {
    let Some(first) = rows.first().map(|rows| rows.line.place) else { return Vec::new() };
    let mut rows = rows.iter().filter(|rows| rows.known_after(subject) < Some(first)).collect_vec();
    let known_after = rows.iter().filter_map(|rows| rows.known_after(subject)).max();
    let opened = |place: &usize| {
        let mut begins = subject.lines_of(work).filter(|line| line.role() == Role::Begin);
        work.places.contains(place) && (!work.is_transaction || begins.all(|it| it.place < *place))
    };
    sort::by_key(&mut rows, |rows| rows.table);
    let lock = |rows: &[&Rows]| {
        let (id, table) = (rows[0].table, subject.program.schema.table(rows[0].table));
        let key = columns_of(table.primary_key()?)?;
        let key = key.iter().map(|column| subject.spelling(&table.column(*column).name)).join(", ");
        let (filter, is_several) = any_of(rows);
        let order = if is_several { format!(" ORDER BY {key}") } else { String::new() };
        let sql = format!(
            "SELECT {key} FROM {}{filter}{order} {LOCK_CLAUSE}",
            subject.table_spelling(id)
        );
        let patch = match known_after.filter(opened) {
            Some(place) => Patch::After(place, Layer::Lock, NewLine::new(sql)),
            None => subject.at_start(work, NewLine::new(sql)),
        };
        let edit = subject.edit(remedy(table.name.clone()), &[first], vec![patch]);
        let edit = edit.locking(strength, subject.writes(work, id));
        Part::new(first, edit).within(subject, work)
    };
    rows.chunk_by(|one, next| one.table == next.table).filter_map(lock).collect()
}

/// The WHERE clause that finds all these rows of one table, and whether they can be several.
fn any_of(all: &[&Rows]) -> (String, bool) {
    let normal = |rows: &Rows| rows.conjuncts.iter().map(Phrase::normal).collect_vec();
    let all = all.iter().unique_by(|rows| normal(rows)).collect_vec();
    let is_common = |it: &&Phrase| all.iter().all(|rows| normal(rows).contains(&it.normal()));
    let mut conjuncts =
        all[0].conjuncts.iter().filter(is_common).map(Phrase::conjunct_text).collect_vec();
    let own =
        all.iter().map(|rows| rows.conjuncts.iter().filter(|it| !is_common(it)).collect_vec());
    let own = own.collect_vec();
    let sides =
        own.iter().map(|own| own.iter().exactly_one().ok()?.sides()).collect::<Option<Vec<_>>>();
    if let Some(sides) = sides.filter(|all| all.iter().map(|(left, _)| left.normal()).all_equal()) {
        let values = sides.iter().map(|(_, value)| value.text()).join(", ");
        conjuncts.push(format!("{} IN ({values})", sides[0].0.text()));
    } else if own.iter().all(|own| !own.is_empty()) {
        let each = own.iter().map(|own| own.iter().map(|it| it.conjunct_text()).join(" AND "));
        conjuncts.push(format!("({})", each.format(" OR ")));
    }
    (where_clause(&conjuncts), all.len() > 1 || !all[0].is_one_row)
}
