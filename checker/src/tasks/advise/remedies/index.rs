//! Locking less. InnoDB locks every index entry that a search passes, whether or not its row matches.

use itertools::Itertools;
use simdb_models::id::{ColumnId, TableId};
use simdb_models::target::Level;

use super::{Family, Part};
use crate::tasks::advise::clauses::Verb;
use crate::tasks::advise::edit::{Edit, Layer, NewLine, Patch, Remedy};
use crate::tasks::advise::phrase::{Phrase, where_clause};
use crate::tasks::advise::statement::{Statement, columns_of};
use crate::tasks::advise::subject::{Subject, Written};

/// Short enough for every server, with room for a suffix.
const MAX_NAME_BYTES: usize = 56;

/// An index that leads each locking search straight to its rows. At serializable every search locks.
/// MySQL and MariaDB may still scan a small table, unless the statement names the index.
pub(super) fn narrower(subject: &Subject) -> Family {
    let is_serializable = subject.level == Level::Serializable
        || subject.lines.iter().any(|line| line.sql.has(&["level serializable"]));
    let part = |line: &Written, is_forced: bool| {
        let search = line.statement.as_ref().filter(|it| it.verb != Verb::Insert)?;
        let locks = search.locks_rows() && !subject.server.is_postgres();
        let key = key_for(search).filter(|_| locks || is_serializable)?;
        let spelling =
            |column: &ColumnId| subject.spelling(&search.definition.column(*column).name);
        let index = NewIndex::new(
            subject,
            search.id,
            (&key.iter().map(spelling).collect_vec(), &[]),
            false,
        );
        let hint = line.append(&search.alias, &format!("FORCE INDEX ({})", index.name));
        let mut part = Part::new(line.place, index.edit);
        if is_forced && search.verb != Verb::Delete {
            part.edits.push(subject.edit(Remedy::ForceIndex, &[line.place], vec![hint]));
        }
        Some(part)
    };
    let proposal =
        |is_forced| subject.lines.iter().filter_map(|line| part(line, is_forced)).collect();
    vec![proposal(false), proposal(!subject.server.is_postgres())]
}

/// The columns that it fixes, and then those that it takes its first rows by, or else one that it
/// bounds. `None` if an index already starts so.
fn key_for(search: &Statement) -> Option<Vec<ColumnId>> {
    let fixed = search.known().into_iter().map(|(column, _)| column);
    let conjuncts = search.conjuncts();
    let starting = |words: &'static [&str]| {
        conjuncts.iter().filter_map(|it| search.column(&it.part(0..it.find(words)?)))
    };
    let fixed = fixed.chain(starting(&["is null", "in"])).unique().collect_vec();
    let ordered = search.order.iter().filter(|_| !search.limit.is_empty());
    let mut rest = ordered.flat_map(|key| search.columns_in(key)).collect_vec();
    if rest.is_empty() {
        rest.extend(starting(&["<", "<=", ">", ">=", "between"]).next());
    }
    // Each entry ends with the primary key anyway.
    let primary = search.definition.primary_key().and_then(columns_of).unwrap_or_default();
    rest.retain(|column| !primary.contains(column));
    let key = fixed.into_iter().chain(rest).unique().collect_vec();
    let mut indexes = search.definition.numbered_indexes().filter_map(|(_, it)| columns_of(it));
    let serves =
        |index: Vec<ColumnId>| key.iter().all(|it| index.iter().take(key.len()).contains(it));
    (search.fixed_key().is_none() && !key.is_empty() && !indexes.any(serves)).then_some(key)
}

/// An index that the setup is to end with.
pub(super) struct NewIndex {
    name: String,
    pub edit: Edit,
}

impl NewIndex {
    pub fn new(
        subject: &Subject,
        table: TableId,
        (key, predicate): (&[String], &[String]),
        is_unique: bool,
    ) -> NewIndex {
        let (own, key) = (&subject.program.schema.table(table).name, key.join(", "));
        let words = format!("{own} {key}").to_lowercase();
        let words = words.split(|letter: char| !letter.is_ascii_alphanumeric());
        let mut name = words.filter(|word| !word.is_empty()).join("_");
        name.truncate(MAX_NAME_BYTES);
        let entries = format!("({key}){}", where_clause(predicate));
        let shown = format!("{own} {entries}").replace(['"', '`'], "");
        let (remedy, verb, suffix) = match is_unique {
            true => (Remedy::UniqueIndex(shown), "CREATE UNIQUE INDEX", "_uniq"),
            false => (Remedy::Index(shown), "CREATE INDEX", "_idx"),
        };
        name += suffix;
        let sql = format!("{verb} {name} ON {} {entries}", subject.table_spelling(table));
        NewIndex { name, edit: subject.edit(remedy, &[], vec![Patch::Setup(sql)]) }
    }
}

/// A plain read takes no lock, and a write by primary key takes none on a gap, or on a subquery's rows.
pub(super) fn find_first(subject: &Subject) -> Family {
    let part = |line: &Written| {
        let write =
            line.statement.as_ref().filter(|it| matches!(it.verb, Verb::Update | Verb::Delete))?;
        let primary = columns_of(write.definition.primary_key()?)?;
        let mut open = primary.iter().filter(|column| write.value_of(**column).is_none());
        let (column, None) = (open.next()?, open.next()) else { return None };
        let key = subject.spelling(&write.definition.column(*column).name);
        if write.is_joined || write.filter.is_empty() || write.alias != write.table {
            return None;
        }
        let found =
            subject.new_variable(line, if write.verb == Verb::Update { "found" } else { "doomed" });
        let search =
            line.sql.part(line.sql.find(&["where"])?..line.sql.len() - write.returning.len());
        let read =
            NewLine::new(format!("SELECT {key} FROM {} {}", write.table.text(), search.text()));
        let condition = line.condition.iter().map(|it| format!("if {}", it.text()));
        let read = read.with(condition).with([format!("into all {found}")]);
        // The write makes again those tests that lock nothing more.
        let own = write.conjuncts().iter().map(Phrase::conjunct_text).collect_vec();
        let filter = [format!("{key} IN (:{found})")].into_iter().chain(own).join(" AND ");
        let patches = vec![
            Patch::Before(line.place, Layer::Statement, read),
            line.replace(&write.filter, filter),
        ];
        Some(Part::new(line.place, subject.edit(Remedy::FindFirst, &[line.place], patches)))
    };
    vec![subject.lines.iter().filter(|_| !subject.server.is_postgres()).filter_map(part).collect()]
}
