//! The clauses of a SELECT, INSERT, UPDATE or DELETE, as [phrases](super::phrase).

use super::phrase::Phrase;

/// What can follow a statement's WHERE clause.
#[rustfmt::skip]
const AFTER_FILTER: [&str; 12] = [
    "group by", "having", "window", "order by", "limit", "offset", "fetch", "for update", "for no", "for share",
    "for key", "lock in",
];
const LOCKING: [&str; 5] = ["for update", "for no", "for share", "for key", "lock in"];
#[rustfmt::skip]
const JOINS: [&str; 10] =
    [",", "join", "inner", "left", "right", "full", "cross", "natural", "straight_join", "using"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Verb {
    #[default]
    Select,
    Insert,
    Update,
    Delete,
}

/// A phrase that the statement lacks is empty.
#[derive(Clone, Debug, Default)]
pub(super) struct Clauses {
    pub verb: Verb,
    /// The name of its first table.
    pub table: Phrase,
    /// What that table's columns are qualified with.
    pub alias: Phrase,
    /// Whether it names further tables outside its subqueries.
    pub is_joined: bool,
    /// What a SELECT gives, without the names that AS adds.
    pub outputs: Vec<Phrase>,
    /// Each column that an UPDATE sets, with its value.
    pub sets: Vec<(Phrase, Phrase)>,
    /// The columns that an INSERT lists.
    pub columns: Vec<Phrase>,
    /// An INSERT's VALUES or its query.
    pub source: Phrase,
    /// Whether an INSERT says what to do about a duplicate.
    pub handles_duplicates: bool,
    /// What follows WHERE.
    pub filter: Phrase,
    /// The byte at which the filter ends, or at which WHERE would go.
    pub filter_end: usize,
    pub order: Vec<Phrase>,
    /// What follows LIMIT.
    pub limit: Phrase,
    /// From FOR UPDATE, or its like, to the end.
    pub locking: Phrase,
    /// From RETURNING to the end.
    pub returning: Phrase,
}

impl Clauses {
    /// `None` for any other statement, and for one with WITH or UNION.
    pub fn of(whole: &Phrase) -> Option<Clauses> {
        let end = whole.find(&["returning"]).unwrap_or(whole.len());
        let (sql, returning) = (whole.part(0..end), whole.from(end));
        let own = match sql.words().first()?.text.to_lowercase().as_str() {
            _ if sql.find(&["union", "intersect", "except"]).is_some() => None,
            "select" => select(&sql),
            "insert" => insert(&sql),
            "update" => update(&sql),
            "delete" => filtered(&sql, sql.find(&["from"])? + 1, Verb::Delete),
            _ => None,
        }?;
        Some(Clauses { returning, ..own })
    }

    /// The rows of VALUES, each in its parentheses.
    pub fn rows(&self) -> Vec<Phrase> {
        if self.source.starts("values") { self.source.from(1).split(",") } else { Vec::new() }
    }

    /// Whether it locks the rows that it finds.
    pub fn locks_rows(&self) -> bool {
        matches!(self.verb, Verb::Update | Verb::Delete) || !self.locking.is_empty()
    }
}

fn select(sql: &Phrase) -> Option<Clauses> {
    let from = sql.find(&["from"])?;
    Some(Clauses { outputs: outputs(&sql.part(1..from)), ..filtered(sql, from + 1, Verb::Select)? })
}

/// The items of a select list, without the names that AS adds.
pub(super) fn outputs(list: &Phrase) -> Vec<Phrase> {
    let unnamed = |item: &Phrase| item.part(0..item.find(&["as"]).unwrap_or(item.len()));
    list.split(",").iter().map(unnamed).collect()
}

fn update(sql: &Phrase) -> Option<Clauses> {
    let (set, mut own) = (sql.find(&["set"])?, filtered(sql, 1, Verb::Update)?);
    let end = sql.find(&["from", "where", "order by", "limit"]).unwrap_or(sql.len());
    let assignment = |set: &Phrase| {
        let at = set.find(&["="])?;
        Some((set.part(0..at), set.from(at + 1))).filter(|(column, _)| column.name().is_some())
    };
    own.sets = sql.part(set + 1..end).split(",").iter().map(assignment).collect::<Option<_>>()?;
    own.is_joined |= sql.has_at(end, "from");
    Some(own).filter(|own| !own.sets.is_empty())
}

fn insert(sql: &Phrase) -> Option<Clauses> {
    let start = sql.find(&["into"])? + 1;
    let (table, source) = (table_at(sql, start)?, sql.find(&["values", "select"])?);
    let conflict = sql.find(&["on conflict", "on duplicate"]);
    let rows = sql.part(source..conflict.unwrap_or(sql.len()));
    // MySQL can name the new row after VALUES.
    let alias = rows.find(&["as"]).filter(|_| rows.starts("values"));
    let columns = sql.part(start + table.len()..source).unwrapped().split(",");
    Some(Clauses {
        verb: Verb::Insert,
        alias: table.clone(),
        table,
        columns,
        source: rows.part(0..alias.unwrap_or(rows.len())),
        handles_duplicates: conflict.is_some() || sql.has_at(1, "ignore"),
        ..Clauses::default()
    })
}

/// The clauses that all but INSERT share. The first table is named at `start`.
fn filtered(sql: &Phrase, start: usize, verb: Verb) -> Option<Clauses> {
    let table = table_at(sql, start)?;
    let rest = sql.from(start + table.len());
    let end = rest.find(&AFTER_FILTER).unwrap_or(rest.len());
    let tables = rest.part(0..rest.find(&["set", "where"]).unwrap_or(end));
    let joins = tables.find(&JOINS);
    let alias = tables.part(usize::from(tables.starts("as"))..joins.unwrap_or(tables.len()));
    let clause = |words: &str| {
        let after = rest.from(rest.find(&[words])? + words.split(' ').count());
        Some(after.part(0..after.find(&AFTER_FILTER).unwrap_or(after.len())))
    };
    Some(Clauses {
        verb,
        alias: if alias.name().is_some() { alias } else { table.clone() },
        is_joined: joins.is_some(),
        filter: clause("where").unwrap_or_default(),
        filter_end: sql.part(0..start + table.len() + end).range().end,
        order: clause("order by").unwrap_or_default().split(","),
        limit: clause("limit").or_else(|| clause("fetch")).unwrap_or_default(),
        locking: rest.from(rest.find(&LOCKING).unwrap_or(rest.len())),
        table,
        ..Clauses::default()
    })
}

/// The name that starts at this word, with its schema.
pub(super) fn table_at(sql: &Phrase, start: usize) -> Option<Phrase> {
    let dots = (start + 1..).step_by(2).take_while(|at| sql.has_at(*at, ".")).count();
    Some(sql.part(start..start + 1 + 2 * dots)).filter(|table| table.name().is_some())
}
