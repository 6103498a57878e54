//! What a statement takes from other transactions outside all isolation: the next values of sequences,
//! and which rows are locked. Both are looked at between the steps of a run, and handed to a serial run.

use std::collections::{BTreeMap, HashMap};

use simdb_models::id::StepId;
use simdb_models::profile::Server;
use simdb_models::script::Sql;
use simdb_models::trace::TextRow;

use super::chance::{Chance, Column, Place};
use crate::Error;
use crate::admission::Admitted;
use crate::guard::words;
use crate::padding::quoted;
use crate::run::Exchange;
use crate::scratch::Scratch;

/// By the name of each sequence or table: the arguments of `setval`, or the next AUTO_INCREMENT value.
type Counters = BTreeMap<String, String>;

pub struct Sights {
    /// By `StepId`, whether it may skip locked rows.
    skips: Vec<bool>,
    /// Before each turn, and after the last. `None` where they could not be read.
    counters: Vec<Option<Counters>>,
    /// Before each turn: statements that lock the rows which its step would skip.
    locks: Vec<Option<Vec<String>>>,
    /// The tables as they were at the start.
    tables: Vec<Table>,
    has_counters: bool,
    /// The order went another way this time, so they are only a guess.
    pub are_of_another_run: bool,
}

struct Table {
    /// As a trace has it.
    name: String,
    /// As SQL has it.
    quoted: String,
    /// Each with whether it is in the primary key.
    columns: Vec<(String, bool)>,
}

impl Sights {
    pub fn new(admitted: &Admitted) -> Sights {
        let script = admitted.script;
        let says_so = |sql: &Sql| {
            words(&sql.text).any(|it| it == "skip") && words(&sql.text).any(|it| it == "locked")
        };
        let in_setup = script.setup.iter().any(says_so);
        let calls = |sql: &Sql| {
            words(&sql.text).any(|word| admitted.has_routine(&word) || word == "execute")
        };
        let skips =
            script.steps.iter().map(|it| says_so(&it.sql) || in_setup && calls(&it.sql)).collect();
        Sights {
            skips,
            counters: Vec::new(),
            locks: Vec::new(),
            tables: Vec::new(),
            has_counters: false,
            are_of_another_run: false,
        }
    }

    /// Looks at a server that has come to rest, before `next` is issued.
    pub fn look(
        &mut self,
        (scratch, admitted): (&Scratch, &Admitted),
        next: Option<StepId>,
        chance: &Chance,
    ) -> Result<(), Error> {
        let server = scratch.dialect.info().engine;
        // A schema change may hold what is to be read.
        scratch.admin().query(match server {
            Server::Postgres => "SET lock_timeout = '50ms'",
            Server::Mysql => "SET lock_wait_timeout = 1, information_schema_stats_expiry = 0",
            Server::Mariadb => "SET lock_wait_timeout = 0",
        })?;
        let is_first = self.counters.is_empty();
        if is_first {
            self.tables = tables(scratch, admitted)?;
        }
        let counters = read_counters(scratch)?;
        self.has_counters |= counters.as_ref().is_none_or(|all| !all.is_empty());
        self.counters.push(counters);
        let mut locks = Some(Vec::new());
        for table in
            self.tables.iter().filter(|_| next.is_some_and(|step| self.skips[step.index()]))
        {
            let more = table.locked_rows(scratch, chance)?;
            locks = locks.zip(more).map(|(locks, more)| [locks, more].concat());
        }
        self.locks.push(locks);
        Ok(())
    }

    pub fn has_counters(&self) -> bool {
        self.has_counters
    }

    pub fn has_skips(&self) -> bool {
        self.skips.contains(&true)
    }

    /// The columns of all tables.
    pub fn columns(&self) -> Vec<Column> {
        let mut all = Vec::new();
        for Table { name, columns, .. } in &self.tables {
            for (at, (column, _)) in columns.iter().enumerate() {
                all.push((Place::Table(name.clone()), at, column.to_lowercase()));
            }
        }
        all
    }

    /// Statements that lock the rows which this one may have skipped, or `None` if those are not known.
    pub fn locks_before(&self, exchange: &Exchange) -> Option<&[String]> {
        match self.skips[exchange.step.index()] {
            true => self.locks.get(exchange.turns[0])?.as_deref(),
            false => Some(&[]),
        }
    }

    /// Each counter that moved while this statement ran, as it was before. `None` if that is not known.
    pub fn drawn_by(&self, exchange: &Exchange) -> Option<Counters> {
        let mut drawn = Counters::new();
        let [issued, finished] = exchange.turns;
        for turn in [issued].into_iter().chain((finished > issued).then_some(finished)) {
            for (name, before) in self.moved_in(turn)? {
                // It drew both before and after its wait.
                if drawn.insert(name, before).is_some() {
                    return None;
                }
            }
        }
        Some(drawn)
    }

    pub fn moved_in(&self, turn: usize) -> Option<Counters> {
        if !self.has_counters {
            return Some(Counters::new());
        }
        let (before, after) =
            (self.counters.get(turn)?.as_ref()?, self.counters.get(turn + 1)?.as_ref()?);
        let moved =
            before.iter().filter(|(name, value)| after.get(*name).is_some_and(|it| it != *value));
        Some(moved.map(|(name, value)| (name.clone(), value.clone())).collect())
    }
}

impl Table {
    /// Statements that lock the rows which are locked now, in a run that may have drawn other values.
    fn locked_rows(
        &self,
        scratch: &Scratch,
        chance: &Chance,
    ) -> Result<Option<Vec<String>>, Error> {
        let (is_postgres, place) =
            (scratch.dialect.info().engine.is_postgres(), Place::Table(self.name.clone()));
        let plain = self.columns.iter().enumerate().filter(|(at, _)| !chance.is_drawn(&place, *at));
        let plain: Vec<_> = plain.map(|(_, column)| column).collect();
        let in_key = self.columns.iter().filter(|it| it.1).count();
        let by_key = in_key > 0 && plain.iter().filter(|it| it.1).count() == in_key;
        let names = plain
            .iter()
            .filter(|it| it.1 || !by_key)
            .map(|it| quoted(scratch.dialect.info().engine, &it.0));
        let names = names.map(|name| format!(", {name}")).collect::<String>();
        let key = match is_postgres {
            true => format!("md5(concat_ws(',', ''{names}))"),
            false => format!("HEX(CONCAT_WS(',', _binary ''{names}))"),
        };
        let table = &self.quoted;
        let count = |level: &str, clause: &str| -> Result<_, Error> {
            let sql = format!("{}; SELECT {key} FROM {table} {clause}", begin(is_postgres, level));
            let rows = attempt(scratch, &sql)?;
            scratch.admin().query("ROLLBACK")?;
            Ok(rows.map(|rows| {
                let mut counts = HashMap::<String, usize>::new();
                rows.into_iter()
                    .flatten()
                    .flatten()
                    .for_each(|key| *counts.entry(key).or_default() += 1);
                counts
            }))
        };
        // InnoDB also skips rows whose insertion is not committed.
        let (Some(free), Some(committed), Some(newest)) = (
            count("COMMITTED", "FOR UPDATE SKIP LOCKED")?,
            count("COMMITTED", "")?,
            count("UNCOMMITTED", "")?,
        ) else {
            return Ok(None);
        };
        let lock = |(value, all): (&String, &usize)| {
            let locked =
                all.checked_sub(free.get(value).copied().unwrap_or(0)).filter(|it| *it > 0)?;
            Some(format!(
                "SELECT 1 FROM {table} WHERE {key} = '{value}' LIMIT {locked} FOR UPDATE SKIP LOCKED"
            ))
        };
        Ok(Some(committed.iter().chain(&newest).filter_map(lock).collect()))
    }
}

/// Opens a transaction at READ COMMITTED or READ UNCOMMITTED, which locks only the rows that match.
pub fn begin(is_postgres: bool, level: &str) -> String {
    match is_postgres {
        true => format!("BEGIN ISOLATION LEVEL READ {level}"),
        false => format!("SET TRANSACTION ISOLATION LEVEL READ {level}; BEGIN"),
    }
}

fn attempt(scratch: &Scratch, sql: &str) -> Result<Option<Vec<TextRow>>, Error> {
    Ok(scratch.admin().attempt(sql)?.ok().map(|answer| answer.rows.unwrap_or_default()))
}

fn tables(scratch: &Scratch, admitted: &Admitted) -> Result<Vec<Table>, Error> {
    let is_postgres = scratch.dialect.info().engine.is_postgres();
    let rows = scratch.admin().query(match is_postgres {
        true => {
            "SELECT relname, attname, (attnum = ANY (indkey))::int FROM pg_class \
             JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped \
             LEFT JOIN pg_index ON indrelid = pg_class.oid AND indisprimary \
             WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' ORDER BY 1, attnum"
        }
        false => {
            "SELECT table_name, column_name, column_key = 'PRI' FROM information_schema.columns \
             WHERE table_schema = DATABASE() AND extra NOT LIKE '%INVISIBLE%' \
             AND table_name IN (SELECT table_name FROM information_schema.tables \
             WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE') ORDER BY 1, ordinal_position"
        }
    })?;
    let table = |columns: &[TextRow]| {
        let name = columns[0][0].as_deref()?;
        let column = |row: &TextRow| Some((row[1].clone()?, row[2].as_deref() == Some("1")));
        let columns = columns.iter().filter_map(column).collect();
        Some(Table {
            name: admitted.table_name(name),
            quoted: quoted(scratch.dialect.info().engine, name),
            columns,
        })
    };
    Ok(rows.chunk_by(|a, b| a[0] == b[0]).filter_map(table).collect())
}

fn read_counters(scratch: &Scratch) -> Result<Option<Counters>, Error> {
    let sql = match scratch.dialect.info().engine.is_postgres() {
        // A sequence with a cache gives values without moving, so its query is made to fail.
        true => scratch.admin().value(
            "SELECT string_agg(format('SELECT %L, last_value || '', '' || is_called FROM %s WHERE 1 / %s = 1', \
             quote_literal(seqrelid::regclass), seqrelid::regclass, (seqcache = 1)::int), ' UNION ALL ') \
             FROM pg_sequence JOIN pg_class ON oid = seqrelid WHERE relnamespace = current_schema()::regnamespace",
        )?,
        false => "SELECT table_name, COALESCE(auto_increment, 1) FROM information_schema.tables \
            WHERE table_schema = DATABASE() AND table_name IN (SELECT table_name FROM information_schema.columns \
            WHERE table_schema = DATABASE() AND extra LIKE '%auto_increment%')"
            .to_owned(),
    };
    let pair = |row: TextRow| Some((row[0].clone()?, row[1].clone()?));
    Ok(attempt(scratch, &sql)?.map(|rows| rows.into_iter().filter_map(pair).collect()))
}
