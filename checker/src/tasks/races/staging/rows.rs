//! Sets of rows, and new keys for them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::{Column, Spelling, State};
use simdb_models::id::ColumnId;
use simdb_models::trace::TextRow;
use simdb_models::value::{Value, canonical_uuid};

use super::catalog::{Catalog, ColumnRef, Name};
use super::literals::Literal;

/// A row, and the table that has it.
pub type RowOf = (Name, Arc<TextRow>);

/// Some rows of a database, each once, in the order in which they were added.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    all: Vec<RowOf>,
    known: HashSet<RowOf>,
}

impl Rows {
    /// Gives whether it is new.
    pub fn add(&mut self, row: RowOf) -> bool {
        let is_new = self.known.insert(row.clone());
        self.all.extend(is_new.then_some(row));
        is_new
    }

    pub fn iter(&self) -> impl Iterator<Item = &RowOf> + Clone {
        self.all.iter()
    }

    pub fn of<'r>(&'r self, table: &'r str) -> impl Iterator<Item = &'r Arc<TextRow>> + Clone {
        self.all.iter().filter(move |(own, _)| **own == *table).map(|(_, row)| row)
    }

    /// The same, for a caller that does not keep the name.
    pub fn listed(&self, table: &str) -> std::vec::IntoIter<&Arc<TextRow>> {
        self.all
            .iter()
            .filter(|(own, _)| **own == *table)
            .map(|(_, row)| row)
            .collect_vec()
            .into_iter()
    }

    pub fn has(&self, row: &RowOf) -> bool {
        self.known.contains(row)
    }

    /// Adds a row after all that it refers to. `source` gives the rows of a table.
    pub fn add_with_parents<'s, I: Iterator<Item = &'s Arc<TextRow>>>(
        &mut self,
        row: RowOf,
        catalog: &Catalog,
        source: &impl Fn(&str) -> I,
    ) {
        // A depth-first walk. Each row is on the stack twice: to be opened, and then to be added.
        let (mut ahead, mut opened) = (vec![(row, false)], HashSet::new());
        while let Some((row, is_open)) = ahead.pop() {
            if is_open {
                self.add(row);
            } else if !self.has(&row) && opened.insert(row.clone()) {
                ahead.push((row.clone(), true));
                ahead.extend(
                    catalog.parents(&row, source).into_iter().map(|parent| (parent, false)),
                );
            }
        }
    }
}

impl FromIterator<RowOf> for Rows {
    fn from_iter<T: IntoIterator<Item = RowOf>>(rows: T) -> Rows {
        let mut all = Rows::default();
        rows.into_iter().for_each(|row| _ = all.add(row));
        all
    }
}

impl Catalog {
    /// The rows of a table in this state. There are none if it has no such table.
    pub fn stored<'s>(&self, state: &'s State, table: &str) -> std::slice::Iter<'s, Arc<TextRow>> {
        self.rows_in(state, table).map_or(&[][..], |table| &table.rows).iter()
    }

    /// The rows that this one refers to.
    pub fn parents<'s, I: Iterator<Item = &'s Arc<TextRow>>>(
        &self,
        (table, row): &RowOf,
        source: &impl Fn(&str) -> I,
    ) -> Vec<RowOf> {
        let keys = self.keys(table).into_iter().flat_map(|keys| &keys.references);
        let parents = keys.filter_map(|key| {
            let is_parent = |parent: &&Arc<TextRow>| {
                let mut pairs = key.columns.iter().zip(&key.parent_columns);
                pairs.all(|(own, theirs)| row[*own].is_some() && row[*own] == parent[*theirs])
            };
            Some((key.parent.clone(), source(&key.parent).find(is_parent)?.clone()))
        });
        parents.collect()
    }

    /// Whether the table could not hold both rows, or they are equal.
    pub fn collide(&self, table: &str, one: &TextRow, other: &TextRow) -> bool {
        let mut uniques = self.keys(table).into_iter().flat_map(|keys| &keys.uniques);
        one == other
            || uniques.any(|key| key.iter().all(|at| one[*at].is_some() && one[*at] == other[*at]))
    }

    /// A row of the model, as a capture would have it.
    pub fn captured(&self, table: &str, row: &[Value]) -> Option<TextRow> {
        let (keys, columns) = (self.keys(table).ok()?, &self.schema.tables[self.spelt(table)]);
        let cell = |(id, column): (&ColumnId, &Column)| {
            let value = &row[id.index()];
            match column.spelling {
                Spelling::Hex => value
                    .to_bytes(self.server())
                    .map(|it| it.iter().map(|byte| format!("{byte:02X}")).join("")),
                _ => value.to_text(self.server()),
            }
        };
        Some(keys.ids.iter().zip(columns).map(cell).collect())
    }
}

/// Values that stand in for others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// By [domain](Catalog::domain), or in any place at all.
    values: BTreeMap<(Option<ColumnRef>, String), String>,
}

impl Mapping {
    /// The first replacement of a value stays.
    pub fn insert(&mut self, domain: Option<ColumnRef>, old: &str, new: String) {
        self.values.entry((domain, key_text(old))).or_insert(new);
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn get(
        &self,
        column: Option<&ColumnRef>,
        value: &str,
        catalog: &Catalog,
    ) -> Option<&String> {
        if self.is_empty() {
            return None;
        }
        let in_domain = self.values.get(&(column.map(|it| catalog.domain(it)), key_text(value)));
        in_domain.or_else(|| self.values.get(&(None, key_text(value))))
    }

    pub fn of_literal(&self, literal: &Literal, catalog: &Catalog) -> Option<&String> {
        self.get(literal.column.as_ref(), &literal.value, catalog)
    }

    pub fn of_row(&self, (table, row): &RowOf, catalog: &Catalog) -> RowOf {
        let cell = |(at, cell): (usize, &Option<String>)| {
            let column = ColumnRef { table: table.clone(), at };
            cell.as_ref()
                .map(|value| self.get(Some(&column), value, catalog).unwrap_or(value).clone())
        };
        (table.clone(), Arc::new(row.iter().enumerate().map(cell).collect()))
    }
}

/// One text for all spellings of a key. A client may write a uuid without the hyphens that the server gives it.
pub fn key_text(value: &str) -> String {
    canonical_uuid(value).unwrap_or_else(|| value.to_owned())
}

/// A value of the same form that is not `taken`: a later number, or the same text with other last characters.
pub fn fresh(value: &str, taken: impl Fn(&str) -> bool) -> String {
    let candidate = |count: u32| match value.parse::<i64>() {
        Ok(number) if number.to_string() == value => {
            (i128::from(number) + i128::from(count)).to_string()
        }
        // Digits fit a uuid, a hash and a name alike.
        _ => {
            let (mut letters, digits) = (value.chars().collect_vec(), count.to_string());
            let places = letters.iter_mut().rev().filter(|letter| letter.is_alphanumeric());
            let written =
                places.zip(digits.chars().rev()).map(|(place, digit)| *place = digit).count();
            if written < digits.len() {
                format!("{value}{digits}")
            } else {
                letters.into_iter().collect()
            }
        }
    };
    (1..)
        .map(candidate)
        .find(|new| new != value && !taken(new))
        .expect("only so many values are taken")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fresh_value_has_the_form_of_the_old_one() {
        let fresh = |value| fresh(value, |it| ["8", "an1"].contains(&it));
        assert_eq!(["7", "ann", "007", "0a-1", ""].map(fresh), ["9", "an2", "001", "0a-2", "1"]);
    }
}
