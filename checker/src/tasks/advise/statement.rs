//! A statement's clauses beside the definition of its table: which rows it is about, and which columns.

use std::ops::Deref;

use itertools::Itertools;
use simdb_models::id::{ColumnId, TableId};
use simdb_models::program::Program;
use simdb_models::schema::{Column, Index, Table};
use simdb_models::script::ResultPart;
use simdb_models::value::Type;

use super::clauses::{Clauses, Verb};
use super::phrase::Phrase;

pub(super) struct Statement<'s> {
    clauses: Clauses,
    pub id: TableId,
    pub definition: &'s Table,
    /// The variables that hold a list, and so no one value.
    lists: Vec<String>,
}

impl Deref for Statement<'_> {
    type Target = Clauses;

    fn deref(&self) -> &Clauses {
        &self.clauses
    }
}

impl<'s> Statement<'s> {
    /// `None` unless its first table is a real one.
    pub fn new(clauses: Clauses, program: &'s Program) -> Option<Statement<'s>> {
        let (schema, name) = (&program.schema, clauses.table.name()?);
        let qualified = clauses.table.qualifier().map(|schema| format!("{schema}.{name}"));
        let mut names =
            qualified.into_iter().chain([name]).flat_map(|it| [it.clone(), it.to_lowercase()]);
        let id = names.find_map(|name| schema.table_named(&name))?;
        let script = &program.script;
        let lists = script.steps.iter().flat_map(|step| {
            let lists = step.captures.iter().filter(|it| matches!(it.part, ResultPart::All(_)));
            lists.map(|it| script.client(step.client).variables[it.variable.index()].to_lowercase())
        });
        let lists = lists.filter(|list| clauses.filter.variables().contains(list)).collect();
        Some(Statement { clauses, id, definition: schema.table(id), lists })
    }

    pub fn column_named(&self, name: &str) -> Option<ColumnId> {
        let is_it = |id: &ColumnId| self.definition.column(*id).name.eq_ignore_ascii_case(name);
        self.definition.shown_columns().find(is_it)
    }

    /// The column of its first table that the phrase is.
    pub fn column(&self, phrase: &Phrase) -> Option<ColumnId> {
        let is_own = phrase.qualifier().is_none_or(|own| self.is_alias(&own));
        self.column_named(&phrase.name().filter(|_| is_own)?)
    }

    fn is_alias(&self, name: &str) -> bool {
        self.alias.name().is_some_and(|alias| alias.eq_ignore_ascii_case(name))
    }

    /// The columns that the phrase mentions.
    pub fn columns_in(&self, phrase: &Phrase) -> Vec<ColumnId> {
        phrase.names().filter_map(|name| self.column_named(&name)).unique().collect()
    }

    /// The parts of its filter that test a row of the first table by itself.
    pub fn conjuncts(&self) -> Vec<Phrase> {
        let is_own = |conjunct: &Phrase| {
            let names = (0..conjunct.len()).map(|at| conjunct.part(at..at + 3));
            let mut qualifiers =
                names.filter(|it| it.name().is_some()).filter_map(|it| it.qualifier());
            !conjunct.has(&["select"])
                && !self.columns_in(conjunct).is_empty()
                && (!self.is_joined || qualifiers.all(|own| self.is_alias(&own)))
        };
        self.filter.conjuncts().into_iter().filter(is_own).collect()
    }

    /// The column and the value of `column = value`.
    pub fn equality(&self, conjunct: &Phrase) -> Option<(ColumnId, Phrase)> {
        let (left, right) = conjunct.sides()?;
        let is_value = |side: &Phrase| {
            self.columns_in(side).is_empty()
                && !side.starts("any")
                && !side.variables().any(|name| self.lists.contains(&name))
        };
        let sides = [(&left, &right), (&right, &left)].into_iter();
        let mut sides = sides.filter(|(_, value)| is_value(value) && value.name().is_none());
        sides.find_map(|(column, value)| Some((self.column(column)?, value.clone())))
    }

    /// The columns that have one known value in all its rows: by its filter, or in the one row that it inserts.
    pub fn known(&self) -> Vec<(ColumnId, Phrase)> {
        match (self.verb, &self.rows()[..]) {
            (Verb::Insert, [row]) => self.inserted(&row.part(1..row.len() - 1).split(",")),
            _ => self.conjuncts().iter().filter_map(|it| self.equality(it)).collect(),
        }
    }

    /// The column that each of an INSERT's values goes into.
    pub fn inserted(&self, values: &[Phrase]) -> Vec<(ColumnId, Phrase)> {
        let columns = match self.columns.is_empty() {
            true => self.definition.shown_columns().map(Some).collect_vec(),
            false => self.columns.iter().map(|column| self.column(column)).collect(),
        };
        columns
            .into_iter()
            .zip(values)
            .filter_map(|(id, value)| Some((id?, value.clone())))
            .collect()
    }

    pub fn value_of(&self, column: ColumnId) -> Option<Phrase> {
        self.known().into_iter().find(|(own, _)| *own == column).map(|(_, value)| value)
    }

    /// A unique key for all of whose columns it has a value, so that it is about one row at most.
    pub fn fixed_key(&self) -> Option<Vec<ColumnId>> {
        let known = self.known().into_iter().map(|(column, _)| column).collect_vec();
        unique_key_within(self.definition, &known)
    }

    /// The column that each output of a SELECT is, if it is one.
    pub fn output_columns(&self) -> Vec<Option<ColumnId>> {
        let columns = |output: &Phrase| match output.has_at(output.len().saturating_sub(1), "*") {
            true if output.qualifier().is_none_or(|own| self.is_alias(&own)) => {
                self.definition.shown_columns().map(Some).collect()
            }
            _ => vec![self.column(output)],
        };
        self.outputs.iter().flat_map(columns).collect()
    }

    /// The columns that an UPDATE sets.
    pub fn assigned(&self) -> Vec<ColumnId> {
        self.sets.iter().filter_map(|(column, _)| self.column(column)).collect()
    }
}

/// The columns of an index, unless it has an expression.
pub(super) fn columns_of(index: &Index) -> Option<Vec<ColumnId>> {
    index.keys.iter().map(|key| key.expr.as_column()).collect()
}

/// The columns of a unique index that are all among these, with the primary key preferred.
pub(super) fn unique_key_within(table: &Table, known: &[ColumnId]) -> Option<Vec<ColumnId>> {
    let others = table.numbered_indexes().map(|(_, index)| index);
    let unique = table.primary_key().into_iter().chain(others);
    let mut keys = unique.filter(|it| it.unique && it.predicate.is_none()).filter_map(columns_of);
    keys.find(|key| key.iter().all(|column| known.contains(column)))
}

/// Whether the column tells which state its row is in, going by its type and its name. Such a value is
/// neither an amount nor a part of the row's identity.
pub(super) fn is_state(column: &Column) -> bool {
    #[rustfmt::skip]
    const WORDS: [&str; 16] = [
        "state", "status", "stage", "phase", "flag", "is", "has", "active", "enabled", "deleted", "used", "paid",
        "done", "redeemed", "claimed", "processed",
    ];
    let name = column.name.to_lowercase();
    let parts = name.split('_').collect_vec();
    let says_so =
        matches!(parts[..], ["is" | "has", ..]) || WORDS.contains(&parts[parts.len() - 1]);
    let is_amount = matches!(column.ty, Type::Decimal { .. } | Type::Float { .. })
        || matches!(parts[..], ["times" | "num" | "total" | "amount" | "count", _, ..]);
    matches!(column.ty, Type::Bool | Type::Int { bits: 8, .. }) || says_so && !is_amount
}
