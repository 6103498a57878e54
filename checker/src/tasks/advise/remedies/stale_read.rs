//! A read of a row and a later UPDATE of it, between which another client can change the row.
//!
//! ```text
//! SELECT stock FROM items WHERE id = 1;             -- into stock
//! UPDATE items SET stock = :stock - 1 WHERE id = 1; -- if :stock > 0
//! ```
//! In a recording the application's variables are gone, and only their values are left: the read gave
//! 5, and the UPDATE sets 4.

use itertools::Itertools;
use simdb_models::id::ColumnId;
use simdb_models::script::{Cell, Recorded, ResultPart};
use simdb_models::value::Type;

use crate::tasks::advise::clauses::Verb;
use crate::tasks::advise::edit::Patch;
use crate::tasks::advise::phrase::{Phrase, Replaced};
use crate::tasks::advise::statement::Statement;
use crate::tasks::advise::subject::{Subject, Test, Work, Written};

pub(super) struct StaleRead<'a> {
    pub subject: &'a Subject<'a>,
    pub work: &'a Work,
    pub read: &'a Written<'a>,
    pub select: &'a Statement<'a>,
    pub write: &'a Written<'a>,
    pub update: &'a Statement<'a>,
    /// What the client knows of the row.
    pub fields: Vec<(ColumnId, Seen)>,
}

/// What a client has of a column that it has read.
#[derive(Clone, PartialEq)]
pub(super) enum Seen {
    Variable(String),
    /// As the server sent it in the recording. `None` is NULL.
    Recorded(Option<String>),
}

impl<'a> StaleRead<'a> {
    /// Each UPDATE with the latest read of its row.
    pub fn all(subject: &'a Subject<'a>) -> Vec<StaleRead<'a>> {
        let mut all = Vec::new();
        for work in &subject.works {
            let statements = subject.statements(work);
            let updates =
                statements.clone().filter(|(_, it)| it.verb == Verb::Update && !it.is_joined);
            for (write, update) in updates {
                let reads = statements.clone().rev().filter(|(read, select)| {
                    read.place < write.place
                        && select.verb == Verb::Select
                        && select.id == update.id
                });
                let mut pairs = reads.map(|(read, select)| {
                    let fields = fields(read, select);
                    StaleRead { subject, work, read, select, write, update, fields }
                });
                all.extend(pairs.find(|pair| pair.is_linked() && pair.is_of_one_row()));
            }
        }
        all
    }

    fn is_linked(&self) -> bool {
        self.read.is_recorded() && !self.fields.is_empty()
            || self.draws_on_read(&self.write.sql, self.write.place)
            || !self.tests().is_empty()
    }

    fn is_of_one_row(&self) -> bool {
        let is_same = |column: &ColumnId| {
            let (own, read) = (self.update.value_of(*column), self.select.value_of(*column));
            own.is_some_and(|own| {
                read.is_some_and(|read| read.normal() == own.normal())
                    || self.is_as_read(*column, &own)
            })
        };
        self.update.fixed_key().is_some_and(|key| key.iter().all(is_same))
            || self.update.filter.normal() == self.select.filter.normal()
    }

    pub fn draws_on_read(&self, phrase: &Phrase, place: usize) -> bool {
        self.subject.draws_on((phrase, place), self.read)
    }

    /// What the client tests of the row before it writes.
    pub fn tests(&self) -> Vec<Test> {
        let tests = self.subject.tests(self.write, self.read.place).into_iter();
        tests.filter(|test| self.draws_on_read(&test.holds, test.place)).collect()
    }

    pub fn seen(&self, column: ColumnId) -> Option<&Seen> {
        self.fields.iter().find(|(own, _)| *own == column).map(|(_, seen)| seen)
    }

    /// The column that the variable was read from, if it still has that value at the UPDATE.
    pub fn column_of(&self, variable: &str) -> Option<ColumnId> {
        let is_current = self.subject.setter(variable, self.write.place) == Some(self.read.place);
        let field = self.fields.iter().find(|(_, seen)| *seen == Seen::Variable(variable.into()));
        field.filter(|_| is_current).map(|(column, _)| *column)
    }

    /// Whether the value is just what was read from this column.
    pub fn is_as_read(&self, column: ColumnId, value: &Phrase) -> bool {
        match (self.seen(column), value.constant()) {
            (Some(Seen::Variable(_)), _) => {
                let variable = value.variables().next().filter(|_| value.unwrapped().len() == 1);
                variable.and_then(|name| self.column_of(&name)) == Some(column)
            }
            (Some(Seen::Recorded(None)), Some(written)) => written == "null",
            (Some(Seen::Recorded(Some(sent))), Some(written)) => {
                let ty = &self.update.definition.column(column).ty;
                comparable(sent, ty) == comparable(&written, ty)
            }
            _ => false,
        }
    }

    /// The columns to which the UPDATE gives another value than was read.
    pub fn changed(&self) -> Vec<ColumnId> {
        let changed = |(column, value): &(Phrase, Phrase)| {
            self.update.column(column).filter(|column| !self.is_as_read(*column, value))
        };
        self.update.sets.iter().filter_map(changed).collect()
    }

    pub fn spelling(&self, column: ColumnId) -> String {
        self.subject.spelling(&self.update.definition.column(column).name)
    }

    /// The phrase with each column in place of the variable that it was read into.
    pub fn on_the_row(&self, phrase: &Phrase) -> String {
        phrase.replacing(|word| match word {
            Replaced::Variable(name) => self.column_of(&name).map(|column| self.spelling(column)),
            Replaced::Column(_) => None,
        })
    }

    /// The condition that the column is still as it was read.
    pub fn unchanged(&self, column: ColumnId) -> Option<String> {
        let (name, definition) = (self.spelling(column), self.update.definition.column(column));
        Some(match self.seen(column)? {
            Seen::Variable(variable) if definition.not_null => format!("{name} = :{variable}"),
            Seen::Variable(variable) if self.subject.server.is_postgres() => {
                format!("{name} IS NOT DISTINCT FROM :{variable}")
            }
            Seen::Variable(variable) => format!("{name} <=> :{variable}"),
            Seen::Recorded(None) => format!("{name} IS NULL"),
            Seen::Recorded(Some(text)) if definition.ty == Type::Bool => {
                format!("{name} = {}", comparable(text, &Type::Bool) == "1")
            }
            Seen::Recorded(Some(text)) if is_amount(&definition.ty) => format!("{name} = {text}"),
            // The servers disagree on what a backslash means.
            Seen::Recorded(Some(text)) if text.contains('\\') => return None,
            Seen::Recorded(Some(text)) => format!("{name} = '{}'", text.replace('\'', "''")),
        })
    }

    /// The patches that add these conditions to the UPDATE's WHERE.
    pub fn guarded_by(&self, guards: &[String]) -> Vec<Patch> {
        let (filter, place, end) = (&self.update.filter, self.write.place, self.update.filter_end);
        let word = if filter.is_empty() { "WHERE" } else { "AND" };
        let added = format!(" {word} {}", guards.iter().unique().join(" AND "));
        match guards {
            [] => Vec::new(),
            _ if filter.find(&["or"]).is_some() => {
                vec![self.write.replace(filter, filter.conjunct_text() + &added)]
            }
            _ => vec![Patch::Splice(place, end..end, added)],
        }
    }

    /// The variable that has the UPDATE's row count, and the directive that sets it if that is new.
    pub fn row_count(&self) -> (String, Option<String>) {
        match self.write.capture(ResultPart::Affected) {
            Some(name) => (name, None),
            None => {
                let name = self.subject.new_variable(self.write, "updated");
                (name.clone(), Some(format!("affected {name}")))
            }
        }
    }
}

fn fields(read: &Written, select: &Statement) -> Vec<(ColumnId, Seen)> {
    let recorded = match read.step.and_then(|step| step.recorded.as_ref()) {
        Some(Recorded::Rows(rows)) if rows.len() == 1 => &rows[0][..],
        _ => &[],
    };
    let field = |(at, column): (usize, Option<ColumnId>)| {
        let seen = match (read.capture(ResultPart::First(at)), recorded.get(at)) {
            (Some(variable), _) => Seen::Variable(variable),
            (None, Some(Cell::Is(text))) => Seen::Recorded(text.clone()),
            (None, _) => return None,
        };
        Some((column?, seen))
    };
    select.output_columns().into_iter().enumerate().filter_map(field).collect()
}

pub(super) fn is_amount(ty: &Type) -> bool {
    matches!(ty, Type::Int { .. } | Type::Decimal { .. } | Type::Float { .. })
}

/// A driver spells some values differently from its server: `true` for `t`, `1.5` for `1.50`, and a
/// time with a `T` and a longer zone.
fn comparable(text: &str, ty: &Type) -> String {
    match text {
        _ if matches!(ty, Type::Text { .. }) => text.into(),
        "t" | "true" => "1".into(),
        "f" | "false" => "0".into(),
        _ if is_amount(ty) && text.contains('.') => {
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        _ if text.len() > 10 && text.as_bytes()[4] == b'-' && text.contains(':') => {
            text.replace(|sign: char| !sign.is_ascii_digit(), "").trim_end_matches('0').into()
        }
        _ => text.into(),
    }
}
