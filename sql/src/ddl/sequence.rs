//! PostgreSQL's sequences, including those behind serial and identity columns.

use std::collections::HashMap;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::schema::Sequence;

use super::definition::ColumnDefinition;
use super::names::postgres_name;
use crate::catalog::TypeName;
use crate::syntax::{Cursor, Parsed, object_name};

/// A dropped sequence keeps its position and loses its name.
#[derive(Default)]
pub(super) struct Sequences {
    pub all: Vec<SequenceDefinition>,
    pub positions: HashMap<String, usize>,
}

#[derive(Default)]
pub(super) struct SequenceDefinition {
    name: String,
    /// The table that it is dropped with.
    owner: Option<String>,
    bits: u8,
    start: Option<i64>,
    increment: Option<i64>,
    min: Option<i64>,
    max: Option<i64>,
    unlogged: bool,
    pub refusal: Option<Diagnostic>,
}

impl Sequences {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// Reads what follows CREATE SEQUENCE.
    pub fn create(&mut self, mut cursor: Cursor, unlogged: bool) -> Parsed {
        cursor.eat("if not exists");
        let name = cursor.object_name()?;
        if self.position(&name).is_none() {
            let mut sequence =
                SequenceDefinition { name, bits: 64, unlogged, ..SequenceDefinition::default() };
            sequence.change(cursor);
            if !cursor.server().is_postgres() {
                sequence.refusal = Some(cursor.unmodelled("MariaDB's sequences"));
            }
            self.add(sequence, &cursor)?;
        }
        Ok(())
    }

    /// Adds the sequence behind a serial or identity column, and gives its position.
    pub fn add_owned(
        &mut self,
        table: &str,
        column: &ColumnDefinition,
        options: Cursor,
    ) -> Parsed<usize> {
        let schema = table.rfind('.').map_or("", |dot| &table[..=dot]);
        let is_taken = |name: &str| self.position(&format!("{schema}{name}")).is_some();
        let name = format!("{schema}{}", postgres_name(table, &[&column.name], "seq", is_taken));
        let owner = Some(table.to_owned());
        let mut sequence = SequenceDefinition {
            name,
            owner,
            bits: width(&column.ty),
            ..SequenceDefinition::default()
        };
        sequence.change(options);
        self.add(sequence, &options)
    }

    fn add(&mut self, sequence: SequenceDefinition, cursor: &Cursor) -> Parsed<usize> {
        let position = self.all.len();
        if position >= super::MAX_TABLES {
            return Err(
                cursor.error(format!("the setup makes more than {} sequences", super::MAX_TABLES))
            );
        }
        self.positions.insert(sequence.name.clone(), position);
        self.all.push(sequence);
        Ok(position)
    }

    /// Reads what follows ALTER SEQUENCE. The setup's rows are inserted after all of its DDL, so
    /// once it has rows, a change to the values that the sequence gives would reach back to them.
    pub fn alter(&mut self, mut cursor: Cursor, after_rows: bool) -> Parsed {
        let (may_be_missing, start) = (cursor.eat("if exists"), cursor);
        let name = cursor.object_name()?;
        match self.position(&name).map(|position| &mut self.all[position]) {
            Some(_) if cursor.sees(&["owner to"]) => {}
            Some(sequence) if after_rows && !cursor.sees(&["owned by"]) => {
                sequence.refusal =
                    Some(start.unmodelled("changing a sequence after rows were inserted"));
            }
            Some(sequence) => sequence.change(cursor),
            None if may_be_missing => {}
            None => return Err(start.error(format!("there is no sequence `{name}`"))),
        }
        Ok(())
    }

    /// From PostgreSQL 15 on, a table's own sequences are logged only if it is.
    pub fn follow(&mut self, table: &str, unlogged: bool) {
        let owned = self.all.iter_mut().filter(|sequence| sequence.owner.as_deref() == Some(table));
        owned.for_each(|sequence| sequence.unlogged = unlogged);
    }

    pub fn remove(&mut self, name: &str) {
        self.positions.remove(name);
    }

    pub fn remove_owned_by(&mut self, table: &str) {
        self.positions.retain(|_, position| self.all[*position].owner.as_deref() != Some(table));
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
    fn change(&mut self, mut options: Cursor) {
        while !options.is_empty() && self.refusal.is_none() {
            self.refusal = self.option(&mut options).err();
        }
    }

    fn option(&mut self, cursor: &mut Cursor) -> Parsed {
        const OPTIONS: [&str; 17] = [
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
            Some("start with" | "start" | "restart with" | "restart") => {
                self.start = Some(cursor.number()?)
            }
            Some("increment by" | "increment") => {
                self.increment = Some(cursor.number::<std::num::NonZeroI64>()?.get())
            }
            Some("minvalue") => self.min = Some(cursor.number()?),
            Some("maxvalue") => self.max = Some(cursor.number()?),
            Some("no minvalue") => self.min = None,
            Some("no maxvalue") => self.max = None,
            // With a cache, each session draws from a range of its own.
            Some("cache") if cursor.number::<i64>()? > 1 => {
                return Err(start.unmodelled("sequences with a CACHE"));
            }
            Some("owned by") => {
                let mut parts = cursor.separated(".", Cursor::name)?;
                parts.pop();
                self.owner = Some(object_name(parts, cursor.server()));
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
            unlogged: self.unlogged,
        }
    }
}
