//! SET and SHOW.
//!
//! A setting either is modelled, or is known to change nothing that is, or is refused.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::schema::Deferral;
use simdb_models::sql::{Control, Modes, Setting};
use simdb_models::target::Level;
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Bound, refuse, reject};
use crate::syntax::{Cursor, INNODB, POSTGRES};

const MARIADB: &[Server] = &[Server::Mariadb];
const ALL: &[Server] = &Server::ALL;

#[derive(Clone, Copy)]
enum Meaning {
    Level,
    ReadOnly,
    Deferrable,
    Autocommit,
    SnapshotIsolation,
    DeadlockTimeout,
    /// No wait times out in the model. A limit under a second is likely meant to fire, and is refused.
    Timeout,
    /// Changes nothing that is modelled, if it has one of these values; with none listed, any value.
    Inert(&'static [&'static str]),
}

const UTC: Meaning = Meaning::Inert(&["utc", "etc/utc", "gmt", "+00:00", "0"]);
const UTF8: Meaning = Meaning::Inert(&["utf8", "utf-8", "utf8mb4", "unicode"]);
const ANY: Meaning = Meaning::Inert(&[]);
const ON: Meaning = Meaning::Inert(&["on", "1", "true"]);

/// On PostgreSQL the first three also come with `default_` in front, for the whole session.
const SETTINGS: &[(&str, &[Server], Meaning)] = &[
    ("transaction_isolation", ALL, Meaning::Level),
    ("transaction_read_only", ALL, Meaning::ReadOnly),
    ("transaction_deferrable", POSTGRES, Meaning::Deferrable),
    ("tx_isolation", MARIADB, Meaning::Level),
    ("tx_read_only", MARIADB, Meaning::ReadOnly),
    ("autocommit", INNODB, Meaning::Autocommit),
    ("innodb_snapshot_isolation", MARIADB, Meaning::SnapshotIsolation),
    ("deadlock_timeout", POSTGRES, Meaning::DeadlockTimeout),
    ("lock_timeout", POSTGRES, Meaning::Timeout),
    ("statement_timeout", POSTGRES, Meaning::Timeout),
    ("transaction_timeout", POSTGRES, Meaning::Timeout),
    ("idle_in_transaction_session_timeout", POSTGRES, Meaning::Timeout),
    ("max_execution_time", &[Server::Mysql], Meaning::Timeout),
    ("innodb_lock_wait_timeout", INNODB, ANY),
    ("lock_wait_timeout", INNODB, ANY),
    ("wait_timeout", INNODB, ANY),
    ("application_name", POSTGRES, ANY),
    ("client_min_messages", POSTGRES, ANY),
    ("jit", POSTGRES, ANY),
    ("work_mem", POSTGRES, ANY),
    ("extra_float_digits", POSTGRES, Meaning::Inert(&["1", "2", "3"])),
    ("search_path", POSTGRES, Meaning::Inert(&["public", "$user,public"])),
    ("datestyle", POSTGRES, Meaning::Inert(&["iso", "iso,mdy"])),
    ("standard_conforming_strings", POSTGRES, ON),
    ("synchronous_commit", POSTGRES, ON),
    ("foreign_key_checks", INNODB, ON),
    ("unique_checks", INNODB, ON),
    ("sql_auto_is_null", INNODB, Meaning::Inert(&["off", "0", "false"])),
    ("timezone", POSTGRES, UTC),
    ("time_zone", INNODB, UTC),
    ("client_encoding", POSTGRES, UTF8),
    ("names", INNODB, UTF8),
];

/// How long a SET lasts.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Transaction,
    Session,
}

impl Binder<'_> {
    /// What follows SET.
    pub fn set(&self, cursor: &mut Cursor) -> Bound<Control> {
        if cursor.eat("SESSION CHARACTERISTICS AS TRANSACTION") {
            self.only_on(POSTGRES, "SET SESSION CHARACTERISTICS; use SET SESSION TRANSACTION")?;
            return Ok(Control::SetSession(self.modes(cursor)?));
        }
        if cursor.eat("TRANSACTION") {
            return Ok(Control::SetTransaction(self.modes(cursor)?));
        }
        if cursor.eat_any(&["SESSION TRANSACTION", "LOCAL TRANSACTION"]).is_some() {
            // PostgreSQL reads SESSION here, and ignores it.
            let extent =
                if self.server.is_postgres() { Extent::Transaction } else { Extent::Session };
            return Ok(set_modes(extent, self.modes(cursor)?));
        }
        if cursor.eat("CONSTRAINTS") {
            return self.set_constraints(cursor);
        }
        let mut control = self.assignment(cursor)?;
        while cursor.eat(",") {
            control = match (control, self.assignment(cursor)?) {
                (Control::Inert, only) | (only, Control::Inert) => only,
                _ => return refuse("a SET of several transaction settings at once"),
            };
        }
        Ok(control)
    }

    fn assignment(&self, cursor: &mut Cursor) -> Bound<Control> {
        let global = ["GLOBAL", "PERSIST", "PERSIST_ONLY", "@@GLOBAL", "@@PERSIST", "STATEMENT"];
        if let Some(word) = global.iter().find(|word| cursor.eat(word)) {
            return refuse(format!("SET {word}"));
        }
        let local = self.server.is_postgres() && cursor.eat("LOCAL");
        cursor.eat_any(&["SESSION", "LOCAL", "@@SESSION .", "@@LOCAL ."]);
        let written = if cursor.eat("TIME ZONE") {
            "timezone".to_owned()
        } else {
            let parts: Vec<String> =
                cursor.dotted_idents()?.iter().map(ToString::to_string).collect();
            parts.join(".").to_lowercase()
        };
        cursor.eat_any(&["=", ":=", "TO"]);
        let value = self.setting_value(cursor)?;
        // On PostgreSQL a mode is set for the transaction, unless its name starts with `default_`. On
        // MySQL it is set for the session, unless its name starts with a bare `@@`.
        let (name, extent) = match (self.server, written.strip_prefix("@@")) {
            (Server::Postgres, _) if written.starts_with("default_transaction") => {
                (&written["default_".len()..], Extent::Session)
            }
            (Server::Postgres, _) => (written.as_str(), Extent::Transaction),
            (_, Some(name)) => (name, Extent::Transaction),
            (_, None) => (written.as_str(), Extent::Session),
        };
        if local && extent == Extent::Session {
            return refuse(format!("SET LOCAL {written}"));
        }
        let control = self.apply(self.meaning(name)?, &value, extent);
        control.map_or_else(|| refuse(format!("the value `{value}` for {name}")), Ok)
    }

    fn meaning(&self, name: &str) -> Bound<Meaning> {
        if name.starts_with('@') {
            return refuse("user variables; a step's `-- into name` sets `:name`");
        }
        // An application's own setting, such as `app.tenant`. Reading one is refused.
        if self.server.is_postgres() && name.contains('.') {
            return Ok(ANY);
        }
        let Some((_, servers, meaning)) = SETTINGS.iter().find(|(known, ..)| *known == name) else {
            let refusal =
                Diagnostic::unmodelled(self.text.statement, format!("the setting `{name}`"));
            return Err(refusal.suggest(name, SETTINGS.iter().map(|(known, ..)| *known)).into());
        };
        self.only_on(servers, &format!("setting `{name}`"))?;
        Ok(*meaning)
    }

    /// In lower case and without quotes or spaces round commas. Only PostgreSQL has lists.
    fn setting_value(&self, cursor: &mut Cursor) -> Bound<String> {
        let mut parts = Vec::new();
        while parts.is_empty() || self.server.is_postgres() && cursor.eat(",") {
            parts.push(match cursor.peek() {
                Some(Token::Word(word)) => word.value.clone(),
                Some(Token::SingleQuotedString(text) | Token::DoubleQuotedString(text)) => {
                    text.replace(", ", ",")
                }
                Some(Token::Number(number, _)) => number.clone(),
                _ => return Err(cursor.expected("a word, a number or a string").into()),
            });
            cursor.advance();
        }
        Ok(parts.join(",").to_lowercase())
    }

    fn apply(&self, meaning: Meaning, value: &str, extent: Extent) -> Option<Control> {
        let modes = Modes::default();
        let flag = || match value {
            "on" | "1" | "true" => Some(true),
            "off" | "0" | "false" => Some(false),
            _ => None,
        };
        Some(match meaning {
            Meaning::Level => {
                let space = if self.server.is_postgres() { " " } else { "-" };
                let spelt = |level: &Level| level.name().replace('-', space) == value;
                set_modes(
                    extent,
                    Modes { level: Some(Level::ALL.into_iter().find(spelt)?), ..modes },
                )
            }
            Meaning::ReadOnly => set_modes(extent, Modes { read_only: Some(flag()?), ..modes }),
            Meaning::Deferrable => set_modes(extent, Modes { deferrable: Some(flag()?), ..modes }),
            Meaning::Autocommit => Control::SetAutocommit(flag()?),
            Meaning::SnapshotIsolation => Control::SetSnapshotIsolation(flag()?),
            Meaning::DeadlockTimeout => {
                Control::SetDeadlockTimeout { milliseconds: milliseconds(value)? }
            }
            Meaning::Timeout => {
                let is_long = value == "default" || !(1..1000).contains(&milliseconds(value)?);
                is_long.then_some(Control::Inert)?
            }
            Meaning::Inert(values) => {
                (values.is_empty() || values.contains(&value)).then_some(Control::Inert)?
            }
        })
    }

    fn set_constraints(&self, cursor: &mut Cursor) -> Bound<Control> {
        self.only_on(POSTGRES, "SET CONSTRAINTS")?;
        let idents = if cursor.eat("ALL") {
            Vec::new()
        } else {
            cursor.separated(",", Cursor::dotted_idents)?
        };
        let deferred = cursor.choose(&[("DEFERRED", true), ("IMMEDIATE", false)]);
        let deferred = deferred.ok_or_else(|| cursor.expected("DEFERRED or IMMEDIATE"))?;
        let known = self.catalog.schema.tables.iter().flat_map(|table| {
            let unique = table.indexes.iter().map(|index| (&*index.name, index.deferral));
            let checks = table.checks.iter().map(|check| (&*check.name, Deferral::NotDeferrable));
            unique
                .chain(checks)
                .chain(table.foreign_keys.iter().map(|key| (&*key.name, key.deferral)))
        });
        let mut names = Vec::new();
        for ident in idents.iter().filter_map(|parts| parts.last()) {
            let name = self.text.name(ident);
            match known.clone().find(|(known, _)| *known == name) {
                None => {
                    let unknown = self.error_at(ident, format!("there is no constraint `{name}`"));
                    return Err(unknown.suggest(&name, known.map(|(known, _)| known)).into());
                }
                Some((_, Deferral::NotDeferrable)) if deferred => {
                    return reject("42809", format!("constraint \"{name}\" is not deferrable"));
                }
                Some(_) => names.push(name.into()),
            }
        }
        Ok(Control::SetConstraints { names, deferred })
    }

    /// What follows SHOW.
    pub fn show(&self, cursor: &mut Cursor) -> Bound<Control> {
        let known = [
            ("TRANSACTION ISOLATION LEVEL", Setting::Isolation),
            ("transaction_isolation", Setting::Isolation),
            ("default_transaction_isolation", Setting::DefaultIsolation),
        ];
        match cursor.choose(&known) {
            Some(setting) if self.server.is_postgres() => Ok(Control::Show(setting)),
            _ => refuse("this SHOW; `$SHOW_ISOLATION` shows the level on every server"),
        }
    }

    /// The setting that `current_setting(name)` or `@@name` reads.
    pub fn readable_setting(&self, name: &str) -> Bound<Setting> {
        match (name.to_lowercase().as_str(), self.server) {
            ("transaction_isolation", _) | ("tx_isolation", Server::Mariadb) => {
                Ok(Setting::Isolation)
            }
            ("default_transaction_isolation", Server::Postgres) => Ok(Setting::DefaultIsolation),
            ("autocommit", Server::Mysql | Server::Mariadb) => Ok(Setting::Autocommit),
            _ => refuse(format!("reading the setting `{name}`")),
        }
    }
}

fn set_modes(extent: Extent, modes: Modes) -> Control {
    match extent {
        Extent::Transaction => Control::SetTransaction(modes),
        Extent::Session => Control::SetSession(modes),
    }
}

/// Reads a duration as PostgreSQL's settings write it.
fn milliseconds(value: &str) -> Option<u32> {
    let number = value.trim_end_matches(char::is_alphabetic);
    let unit = match &value[number.len()..] {
        "" | "ms" => 1,
        "s" => 1000,
        "min" => 60_000,
        "h" => 3_600_000,
        _ => return None,
    };
    number.trim().parse::<u32>().ok()?.checked_mul(unit)
}
