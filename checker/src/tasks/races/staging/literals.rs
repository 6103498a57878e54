//! The values in a statement, each with the column that it is compared with or stored in.
//!
//! A key can be replaced only where its column is known, since `purchase_id = 1` may stand beside `qty = 1`.

use std::collections::HashMap;
use std::ops::Range;

use simdb_models::profile::Server;
use simdb_scenarios::file::{self, Word, WordKind};

use super::catalog::{Catalog, ColumnRef, Name};
use crate::tasks::races::recording::{is_name, name_of, table_at};

/// A number or a string in a statement.
#[derive(Clone, Debug)]
pub struct Literal {
    /// Its bytes in the statement.
    pub range: Range<usize>,
    /// Without its quotes.
    pub value: String,
    pub is_quoted: bool,
    pub column: Option<ColumnRef>,
    /// The column that it is a bound for, as in `id < 5`. Such a value picks no one row.
    pub bounded: Option<ColumnRef>,
    /// It stands in VALUES or SET, and not in a condition.
    pub is_stored: bool,
    /// If it is a key that the server gave this request, the expression that stands for it.
    pub variable: Option<String>,
}

impl Literal {
    /// Its column, however the two are compared.
    pub fn compared(&self) -> Option<&ColumnRef> {
        self.column.as_ref().or(self.bounded.as_ref())
    }
}

/// `written` is the table that the statement writes.
pub fn literals(words: &[Word], written: Option<&Name>, catalog: &Catalog) -> Vec<Literal> {
    let server = catalog.server();
    let is = |at: usize, texts: &[&str]| {
        words.get(at).is_some_and(|word| texts.iter().any(|it| word.text.eq_ignore_ascii_case(it)))
    };
    let scope = Scope::of(words, written, catalog);
    let inserted = scope.inserted_columns(words, written);
    // The column for the values that follow, and where the statement stands.
    let (mut pending, mut depth, mut is_setting) = (None, 0, false);
    // Inside VALUES: the depth outside its rows, and the position in the current row.
    let mut values: Option<(i32, usize)> = None;
    // By their positions, the values that would be bounds for a column.
    let mut bounds = HashMap::new();
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(word) = words.get(at) {
        let mut next = at + 1;
        match word.text.as_str() {
            "(" | "[" => depth += 1,
            ")" | "]" => depth -= 1,
            _ => {}
        }
        if let Some((outside, position)) = &mut values {
            let starts_row = word.text == "(" && depth == *outside + 1;
            if starts_row || word.text == "," && depth == *outside + 1 {
                *position = if starts_row { 0 } else { *position + 1 };
                pending = inserted.get(*position).cloned().flatten();
                at += 1;
                continue;
            } else if depth < *outside || depth == *outside && !is(at, &[",", ")"]) {
                values = None;
            }
        }
        if word.kind == WordKind::Literal {
            let mirrored = || scope.column_at(words, at + 2).filter(|_| is(at + 1, &["="]));
            found.push(Literal {
                range: word.range.clone(),
                value: unquoted(&word.text, server),
                is_quoted: !word.text.starts_with(|c: char| c.is_ascii_digit()),
                column: pending.clone().or_else(|| mirrored().and_then(|(column, _)| column)),
                bounded: bounds.remove(&at).flatten(),
                is_stored: values.is_some() || is_setting,
                variable: None,
            });
        } else if is(at, &[":"]) && is(at + 1, &[":"]) {
            next = at + 3;
        } else if is(at, &["values"]) && !inserted.is_empty() && !is_setting {
            values = Some((depth, 0));
        } else if is(at, &["set", "where", "from", "returning"]) || is(at, &["update"]) && at > 0 {
            (is_setting, pending) = (is(at, &["set", "update"]), None);
        } else if is(at, &["(", "[", ",", "array", "any", "cast", "x", "_binary"])
            && pending.is_some()
            && !is(at + 1, &["=", "."])
        {
            // These stand between a column and its values.
        } else if let Some((column, end)) = scope.column_at(words, at) {
            let operator = end + usize::from(is(end, &["not"]));
            let compares = is(operator, &["=", "<>", "!=", "in"]);
            if is(operator, &["<", "<=", ">", ">="]) {
                bounds.insert(operator + 1, column.clone());
            } else if is(operator, &["between"]) {
                bounds.extend([1, 3].map(|ahead| (operator + ahead, column.clone())));
            }
            (pending, next) = if compares { (column, operator + 1) } else { (None, end) };
        } else {
            pending = None;
        }
        at = next;
    }
    found
}

/// Those inside the dollar quotes of a function that writes one table.
pub fn literals_in_body(words: &[Word], catalog: &Catalog) -> Vec<Literal> {
    let Some(body) = words.iter().find(|word| word.text.starts_with('$')) else {
        return Vec::new();
    };
    let quote = body.text[1..].find('$').map_or(0, |end| end + 2);
    let inside = file::words(
        body.text.get(quote..body.text.len() - quote).unwrap_or_default(),
        catalog.server(),
    );
    let into = inside.iter().position(|word| word.text.eq_ignore_ascii_case("into"));
    let written =
        into.and_then(|at| catalog.table(&table_at(&inside, at + 1, catalog.server())?.0));
    let shift = |at: usize| at + body.range.start + quote;
    let found = literals(&inside, written, catalog).into_iter();
    found.map(|it| Literal { range: shift(it.range.start)..shift(it.range.end), ..it }).collect()
}

fn unquoted(text: &str, server: Server) -> String {
    let escapes = !server.is_postgres() || text.starts_with(['e', 'E']);
    let Some(inside) = text.trim_start_matches(['e', 'E']).strip_prefix('\'') else {
        return text.to_owned();
    };
    let (mut value, mut letters) =
        (String::new(), inside.strip_suffix('\'').unwrap_or(inside).chars());
    while let Some(letter) = letters.next() {
        value.extend(match letter {
            '\'' => letters.next(),
            '\\' if escapes => letters.next().map(|letter| match letter {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                letter => letter,
            }),
            letter => Some(letter),
        });
    }
    value
}

/// The tables that a statement names, each under every name that it may go by.
struct Scope<'c> {
    catalog: &'c Catalog,
    tables: Vec<(String, Name)>,
}

impl<'c> Scope<'c> {
    fn of(words: &[Word], written: Option<&Name>, catalog: &'c Catalog) -> Scope<'c> {
        let server = catalog.server();
        let bare =
            |table: &Name| (table.rsplit('.').next().unwrap_or_default().to_owned(), table.clone());
        let mut tables = Vec::from_iter(written.map(bare));
        for at in 1..words.len() {
            let introduces = ["from", "join", "into", "update", "using", "only", ",", "("];
            if introduces.iter().any(|it| words[at - 1].text.eq_ignore_ascii_case(it))
                && let Some((name, end)) = table_at(words, at, server)
                && let Some(table) = catalog.table(&name)
            {
                let has_as = words.get(end).is_some_and(|it| it.text.eq_ignore_ascii_case("as"));
                let alias = words.get(end + usize::from(has_as)).filter(|it| is_name(it));
                tables.push(bare(table));
                tables.extend(alias.map(|alias| (name_of(alias, server), table.clone())));
            }
        }
        Scope { catalog, tables }
    }

    /// If a dotted name starts here: the column that it is, if it is one, and the position after it.
    fn column_at(&self, words: &[Word], mut at: usize) -> Option<(Option<ColumnRef>, usize)> {
        let (server, mut qualifier) = (self.catalog.server(), None);
        words.get(at).filter(|it| is_name(it))?;
        while let Some([name, dot, next]) = words.get(at..at + 3)
            && dot.text == "."
            && is_name(next)
        {
            (qualifier, at) = (Some(name_of(name, server)), at + 2);
        }
        let name = name_of(&words[at], server);
        let named =
            self.tables.iter().filter(|(own, _)| qualifier.as_ref().is_none_or(|it| it == own));
        let column = named.into_iter().find_map(|(_, table)| {
            Some(ColumnRef {
                table: table.clone(),
                at: self.catalog.keys(table).ok()?.column(&name)?,
            })
        });
        Some((column, at + 1))
    }

    /// For an INSERT, the column at each position of its rows.
    fn inserted_columns(&self, words: &[Word], written: Option<&Name>) -> Vec<Option<ColumnRef>> {
        let server = self.catalog.server();
        let into = words.iter().position(|word| word.text.eq_ignore_ascii_case("into"));
        let (Some(table), Some((_, end))) =
            (written, into.and_then(|at| table_at(words, at + 1, server)))
        else {
            return Vec::new();
        };
        let Ok(keys) = self.catalog.keys(table) else { return Vec::new() };
        let column = |name: &str| Some(ColumnRef { table: table.clone(), at: keys.column(name)? });
        let has_alias = words.get(end).is_some_and(|it| it.text.eq_ignore_ascii_case("as"));
        match words.get(end + 2 * usize::from(has_alias)..) {
            Some([open, list @ ..]) if open.text == "(" => {
                let names =
                    list.iter().take_while(|word| word.text != ")").filter(|it| is_name(it));
                names.map(|word| column(&name_of(word, server))).collect()
            }
            _ => keys.model.shown_columns().map(|id| column(&keys.model.column(id).name)).collect(),
        }
    }
}
