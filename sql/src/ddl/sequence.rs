//! PostgreSQL's sequences, including those behind serial and identity columns.

use std::collections::HashMap;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::schema::Sequence;

use super::Definitions;
use super::definition::{ColumnDefault, ColumnDefinition};
use super::index::beside;
use super::layout::Birth;
use super::mistake::{NO_TABLE, TABLE_EXISTS};
use super::names::postgres_name;
use crate::catalog::TypeName;
use crate::syntax::{Cursor, Parsed, object_name};

/// A dropped sequence keeps its position and loses its name.
#[derive(Clone, Default)]
pub(super) struct Sequences {
    pub all: Vec<SequenceDefinition>,
    pub positions: HashMap<String, usize>,
}

#[derive(Clone, Default)]
pub(super) struct SequenceDefinition {
    pub birth: Birth,
    name: String,
    /// The table and the column that it is dropped with.
    owner: Option<(String, String)>,
    /// What RESTART has asked for: a value, or else its start.
    restart: Option<Option<i64>>,
    bits: u8,
    start: Option<i64>,
    increment: Option<i64>,
    min: Option<i64>,
    max: Option<i64>,
    cycles: bool,
    unlogged: bool,
    pub refusal: Option<Diagnostic>,
}

impl Sequences {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn existing(&self) -> impl Iterator<Item = &SequenceDefinition> {
        let all = self.all.iter().enumerate();
        all.filter(|(at, it)| self.position(&it.name) == Some(*at)).map(|(_, sequence)| sequence)
    }

    pub fn owned_by(&self, table: &str) -> impl Iterator<Item = &SequenceDefinition> {
        self.existing().filter(move |it| it.is_owned_by(table, None))
    }

    /// Adds the sequence behind a serial or identity column.
    pub fn add_owned(
        &mut self,
        table: &str,
        column: &ColumnDefinition,
        (options, birth): (Cursor, Birth),
    ) -> Parsed {
        let schema = table.rfind('.').map_or("", |dot| &table[..=dot]);
        let is_taken = |name: &str| self.position(&format!("{schema}{name}")).is_some();
        let name = format!("{schema}{}", postgres_name(table, &[&column.name], "seq", is_taken));
        let owner = Some((table.to_owned(), column.name.clone()));
        let mut sequence = SequenceDefinition {
            birth,
            name,
            owner,
            bits: width(&column.ty),
            ..SequenceDefinition::default()
        };
        sequence.change(options);
        self.add(sequence, &options)
    }

    fn add(&mut self, sequence: SequenceDefinition, cursor: &Cursor) -> Parsed {
        let position = self.all.len();
        if position >= super::MAX_TABLES {
            return Err(
                cursor.error(format!("the setup makes more than {} sequences", super::MAX_TABLES))
            );
        }
        self.positions.insert(sequence.name.clone(), position);
        self.all.push(sequence);
        Ok(())
    }

    /// From PostgreSQL 15 on, a table's own sequences are logged only if it is.
    pub fn follow(&mut self, table: &str, unlogged: bool) {
        let owned = self.all.iter_mut().filter(|sequence| sequence.is_owned_by(table, None));
        owned.for_each(|sequence| sequence.unlogged = unlogged);
    }

    pub fn remove(&mut self, name: &str) {
        self.positions.remove(name);
    }

    pub fn remove_owned_by(&mut self, table: &str, column: Option<&str>) {
        self.positions.retain(|_, position| !self.all[*position].is_owned_by(table, column));
    }

    /// Gives the newest sequence the options of the one behind this default.
    pub fn copy_options(&mut self, default: &Option<ColumnDefault>) {
        let model = self.all.iter().find(|it| *default == Some(ColumnDefault::Sequence(it.birth)));
        if let Some((model, new)) = model.cloned().zip(self.all.last_mut()) {
            (new.start, new.increment, new.min, new.max) =
                (model.start, model.increment, model.min, model.max);
            new.refusal = model.refusal;
        }
    }

    /// Each table and column that owns one.
    pub fn owners(&mut self) -> impl Iterator<Item = &mut (String, String)> {
        self.all.iter_mut().flat_map(|sequence| &mut sequence.owner)
    }
}

impl Definitions {
    /// Reads what follows CREATE SEQUENCE.
    pub(super) fn create_sequence(&mut self, mut cursor: Cursor, unlogged: bool) -> Parsed {
        let (may_exist, start) = (cursor.eat("if not exists"), cursor);
        let name = cursor.object_name()?;
        if self.sequences.position(&name).is_some() || self.is_step && self.has_relation(&name) {
            self.notes.skip(&TABLE_EXISTS, &[&name]);
            return if may_exist {
                Ok(())
            } else {
                self.notes.fail(&start, &TABLE_EXISTS, &[&name])
            };
        }
        let birth = self.last_birth.next();
        let mut sequence =
            SequenceDefinition { birth, name, bits: 64, unlogged, ..SequenceDefinition::default() };
        sequence.change(cursor);
        if !cursor.server().is_postgres() {
            sequence.refusal = Some(cursor.unmodelled("MariaDB's sequences"));
        }
        self.notes.involves_others = true;
        self.sequences.add(sequence, &cursor)
    }

    /// Reads what follows ALTER SEQUENCE.
    pub(super) fn alter_sequence(&mut self, mut cursor: Cursor) -> Parsed {
        let (may_be_missing, start) = (cursor.eat("if exists"), cursor);
        let name = cursor.object_name()?;
        match self.sequences.position(&name) {
            Some(position) => self.change_sequence(position, cursor),
            None if may_be_missing => {
                self.notes.skip(&NO_TABLE, &[&name]);
                Ok(())
            }
            None => {
                let error = start.error(format!("there is no sequence `{name}`"));
                Err(self.notes.reject(self.server, &NO_TABLE, &[&name], error))
            }
        }
    }

    pub(super) fn change_sequence(&mut self, position: usize, mut options: Cursor) -> Parsed {
        let is_run = self.is_step || self.is_staged;
        let sequence = &mut self.sequences.all[position];
        if options.eat("rename to") {
            let new = beside(&sequence.name, &options.name()?);
            self.sequences.positions.remove(&sequence.name);
            self.sequences.positions.insert(new.clone(), position);
            // A default that names it goes on drawing from it.
            let old = std::mem::replace(&mut sequence.name, new);
            let defaults = self
                .tables
                .values_mut()
                .flat_map(|it| &mut it.columns)
                .flat_map(|it| &mut it.default);
            for default in defaults.filter(|default| default.draws_from(&old)) {
                *default = ColumnDefault::Sequence(sequence.birth);
            }
        } else if !options.sees(&["owner to"]) {
            let start = sequence.finish().start;
            sequence.change(options);
            let is_new = self.row_statements == 0 || options.sees(&["owned by"]);
            self.notes.needs_rows_first |= !is_new;
            // Its start is also its first value, which only RESTART changes once it exists.
            if !is_run && sequence.restart.is_none() && options.contains(&["start"]) {
                sequence.start = Some(start);
            }
        }
        let restart = sequence.restart.take().map(|value| value.unwrap_or(sequence.finish().start));
        if !is_run {
            sequence.start = restart.or(sequence.start);
        }
        self.notes.sequences.push((sequence.birth, restart));
        sequence.refusal.clone().filter(|_| self.is_step).map_or(Ok(()), Err)
    }
}

fn width(ty: &TypeName) -> u8 {
    match ty.name.as_str() {
        "smallint" | "int2" => 16,
        "integer" | "int" | "int4" => 32,
        _ => ty.serial_bits(Server::Postgres).unwrap_or(64),
    }
}

impl SequenceDefinition {
    fn is_owned_by(&self, table: &str, column: Option<&str>) -> bool {
        self.owner.as_ref().is_some_and(|own| own.0 == table && column.is_none_or(|it| own.1 == it))
    }

    fn change(&mut self, mut options: Cursor) {
        while !options.is_empty() && self.refusal.is_none() {
            self.refusal = self.option(&mut options).err();
        }
    }

    fn option(&mut self, cursor: &mut Cursor) -> Parsed {
        const OPTIONS: [&str; 18] = [
            "as",
            "start with",
            "start",
            "restart with",
            "restart",
            "increment by",
            "increment",
            "minvalue",
            "maxvalue",
            "no minvalue",
            "no maxvalue",
            "no cycle",
            "cycle",
            "cache",
            "owned by",
            "sequence name",
            "logged",
            "unlogged",
        ];
        let start = *cursor;
        cursor.eat("set");
        match cursor.eat_any(&OPTIONS) {
            Some("as") => self.bits = width(&TypeName::parse(cursor)?),
            Some("start with" | "start") => self.start = Some(cursor.number()?),
            Some("restart with") => self.restart = Some(Some(cursor.number()?)),
            Some("restart") => {
                self.restart =
                    Some(cursor.clone().number().ok().inspect(|_| _ = cursor.number::<i64>()))
            }
            Some("increment by" | "increment") => {
                self.increment = Some(cursor.number::<std::num::NonZeroI64>()?.get())
            }
            Some("minvalue") => self.min = Some(cursor.number()?),
            Some("maxvalue") => self.max = Some(cursor.number()?),
            Some(word @ ("cycle" | "no cycle")) => self.cycles = word == "cycle",
            Some("no minvalue") => self.min = None,
            Some("no maxvalue") => self.max = None,
            // With a cache, each session draws from a range of its own.
            Some("cache") if cursor.number::<i64>()? > 1 => {
                return Err(start.unmodelled("sequences with a CACHE"));
            }
            Some("owned by") => {
                let mut parts = cursor.separated(".", Cursor::name)?;
                let column = parts.pop().unwrap_or_default();
                self.owner = Some((object_name(parts, cursor.server()), column));
            }
            Some("sequence name") => self.name = cursor.object_name()?,
            Some(word @ ("logged" | "unlogged")) => self.unlogged = word == "unlogged",
            Some(_) => {}
            None => return Err(start.unmodelled("this option of a sequence")),
        }
        Ok(())
    }

    pub fn finish(&self) -> Sequence {
        let increment = self.increment.unwrap_or(1);
        let most = i64::MAX >> (64 - self.bits);
        let (min, max) = if increment > 0 { (1, most) } else { (-most - 1, -1) };
        let (min, max) = (self.min.unwrap_or(min), self.max.unwrap_or(max));
        let start = self.start.unwrap_or(if increment > 0 { min } else { max });
        Sequence {
            name: self.name.clone(),
            exists: true,
            start,
            increment,
            min,
            max,
            cycles: self.cycles,
            unlogged: self.unlogged,
        }
    }
}
