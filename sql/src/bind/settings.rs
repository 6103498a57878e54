//! SET, RESET and SHOW.
//!
//! A setting either is modelled, or is known to change nothing that is, or is refused.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server, Settings, switch};
use simdb_models::schema::Deferral;
use simdb_models::sql::{Control, Modes, Setting, Timeout};
use simdb_models::target::Level;
use simdb_models::value::Collation;

use super::about::Touched;
use super::binder::{Binder, Bound, refuse, reject};
use super::timeouts::{self, Unit};
use crate::catalog::{default_collation, named_collation};
use crate::syntax::{Assignment, Cursor, INNODB, POSTGRES, Scope};

const MYSQL: &[Server] = &[Server::Mysql];
const MARIADB: &[Server] = &[Server::Mariadb];
const ALL: &[Server] = &Server::ALL;

/// The settings that decide what a client's later statements mean. The binder follows them from step
/// to step, so they are no part of the server's state.
#[derive(Clone, Copy, PartialEq)]
pub struct Session {
    pub settings: Settings,
    /// That of a string in the SQL, on MySQL and MariaDB.
    pub collation: Collation,
    /// Where its prepared statements are in [`NamedObjects`](super::NamedObjects), if it has any.
    pub prepared: Option<usize>,
    pub touched: Touched,
    /// `intervalstyle = iso_8601`, which Rails sets.
    pub has_iso_intervals: bool,
}

impl Session {
    pub fn new(profile: Profile) -> Session {
        let collation = named_collation(None, profile).expect("each default is modelled");
        Session {
            settings: profile.settings(),
            collation,
            prepared: None,
            touched: Touched::default(),
            has_iso_intervals: false,
        }
    }
}

#[derive(Clone, Copy)]
enum Meaning {
    Level,
    ReadOnly,
    Deferrable,
    Autocommit,
    SnapshotIsolation,
    DeadlockTimeout,
    Timeout(Timeout, Unit),
    /// One of [`Session::settings`].
    Variable,
    /// The connection's character set, its collation, or both.
    Names,
    /// Changes nothing that is modelled, if it has one of these values; with none listed, any value.
    Inert(&'static [&'static str]),
}

const UTC: Meaning = Meaning::Inert(&["utc", "etc/utc", "gmt", "+00:00", "+0:00", "0", "system"]);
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
    ("lock_timeout", POSTGRES, Meaning::Timeout(Timeout::Lock, Unit::Named)),
    ("statement_timeout", POSTGRES, Meaning::Timeout(Timeout::Statement, Unit::Named)),
    ("transaction_timeout", POSTGRES, Meaning::Timeout(Timeout::Transaction, Unit::Named)),
    ("idle_in_transaction_session_timeout", POSTGRES, ends_session(Unit::Named)),
    ("idle_session_timeout", POSTGRES, ends_session(Unit::Named)),
    ("innodb_lock_wait_timeout", INNODB, Meaning::Timeout(Timeout::Lock, Unit::Seconds)),
    ("max_execution_time", MYSQL, Meaning::Timeout(Timeout::Statement, Unit::Milliseconds)),
    ("max_statement_time", MARIADB, Meaning::Timeout(Timeout::Statement, Unit::Fractions)),
    ("wait_timeout", INNODB, ends_session(Unit::Seconds)),
    ("idle_transaction_timeout", MARIADB, ends_session(Unit::Seconds)),
    ("lock_wait_timeout", INNODB, Meaning::Timeout(Timeout::MetadataLock, Unit::Seconds)),
    ("sql_mode", INNODB, Meaning::Variable),
    ("auto_increment_increment", INNODB, Meaning::Variable),
    ("auto_increment_offset", INNODB, Meaning::Variable),
    ("application_name", POSTGRES, ANY),
    ("client_min_messages", POSTGRES, ANY),
    ("jit", POSTGRES, ANY),
    ("row_security", POSTGRES, ON),
    ("bytea_output", POSTGRES, Meaning::Inert(&["hex"])),
    ("intervalstyle", POSTGRES, Meaning::Inert(&["postgres"])),
    ("session_authorization", POSTGRES, Meaning::Inert(&["default"])),
    ("names", POSTGRES, UTF8),
    ("character_set_client", INNODB, UTF8),
    ("character_set_results", INNODB, Meaning::Inert(&["null", "utf8", "utf8mb4"])),
    ("net_read_timeout", INNODB, ANY),
    ("net_write_timeout", INNODB, ANY),
    ("session_track_schema", INNODB, ANY),
    ("session_track_state_change", INNODB, ANY),
    ("session_track_system_variables", INNODB, ANY),
    ("session_track_transaction_info", INNODB, ANY),
    ("sql_select_limit", INNODB, Meaning::Inert(&["18446744073709551615"])),
    ("sql_safe_updates", INNODB, Meaning::Inert(&["off", "0", "false"])),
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
    ("names", INNODB, Meaning::Names),
    ("collation_connection", INNODB, Meaning::Names),
];

const fn ends_session(unit: Unit) -> Meaning {
    Meaning::Timeout(Timeout::Session, unit)
}

fn meaning_on(name: &str, server: Server) -> Option<Meaning> {
    // An application's own setting, such as `app.tenant`.
    if server.is_postgres() && name.contains('.') {
        return Some(ANY);
    }
    let name =
        name.strip_prefix("default_").filter(|it| it.starts_with("transaction")).unwrap_or(name);
    let found = SETTINGS.iter().find(|(known, on, _)| *known == name && on.contains(&server));
    found.map(|(.., meaning)| *meaning)
}

/// Whether a step could set this.
pub fn is_setting(name: &str, profile: Profile) -> bool {
    meaning_on(name, profile.server()).is_some()
}

/// Whether a session with this setting does all that it would do without.
pub fn changes_nothing(name: &str, value: &str, profile: Profile) -> bool {
    match meaning_on(name, profile.server()) {
        Some(Meaning::Inert(values)) => values.is_empty() || values.contains(&value),
        Some(Meaning::Autocommit) => switch(value) == Some(true),
        Some(Meaning::ReadOnly | Meaning::Deferrable) => switch(value) == Some(false),
        Some(Meaning::Timeout(timeout, unit)) => unit.read(value).is_some_and(|limit| {
            let control = timeouts::set(timeout, Some(limit), false, profile.server());
            !matches!(control, Control::SetTimeout { limit: Some(_), .. })
        }),
        _ => false,
    }
}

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
        if cursor.sees(&["STATEMENT"]) {
            return refuse("SET STATEMENT");
        }
        let mut control = Control::Inert;
        for assignment in cursor.assignments()? {
            if !assignment.has_value() {
                return Err(cursor.expected("a word, a number or a string").into());
            }
            control = match (control, self.assignment(&assignment)?) {
                (Control::Inert, only) | (only, Control::Inert) => only,
                _ => return refuse("a SET of several transaction settings or timeouts at once"),
            };
        }
        Ok(control)
    }

    /// What follows PostgreSQL's RESET.
    pub fn reset(&self, cursor: &mut Cursor) -> Bound<Control> {
        match &cursor.assignments()?[..] {
            [only] if only.name == "all" => Ok(Control::ResetAll { discards: false }),
            [only] if !only.has_value() => self.assignment(only),
            _ => Err(cursor.expected("only the name of a setting").into()),
        }
    }

    /// What follows PostgreSQL's DISCARD, which a pool sends before it lends a connection again.
    pub fn discard(&self, cursor: &mut Cursor) -> Bound<Control> {
        Ok(if cursor.eat("ALL") {
            self.session.set(Session { prepared: None, ..self.session.get() });
            Control::ResetAll { discards: true }
        } else if cursor.eat_any(&["PLANS", "TEMP", "TEMPORARY"]).is_some() {
            Control::Inert
        } else {
            return refuse("this DISCARD; write DISCARD ALL");
        })
    }

    fn assignment(&self, assignment: &Assignment) -> Bound<Control> {
        let (written, scope) = (assignment.name.as_str(), assignment.scope);
        // On PostgreSQL a mode is set for the transaction, unless its name starts with `default_`. On
        // MySQL it is set for the session, unless its name starts with a bare `@@`.
        let (name, extent) = match (self.server, scope) {
            (_, Scope::Global) => return refuse("SET GLOBAL in a step"),
            (Server::Postgres, _) if written.starts_with("default_transaction") => {
                (&written["default_".len()..], Extent::Session)
            }
            (Server::Postgres, _) | (_, Scope::Unstated) => (written, Extent::Transaction),
            _ => (written, Extent::Session),
        };
        if scope == Scope::Local && extent == Extent::Session {
            return refuse(format!("SET LOCAL {written}"));
        }
        let meaning = self.meaning(name)?;
        let session = self.session.get();
        self.session.set(Session { touched: session.touched.with(name), ..session });
        if self.server.is_postgres() && name.contains('.') {
            let Some(value) = assignment.text() else {
                return refuse(format!("this value for {name}"));
            };
            return Ok(Control::SetCustom {
                name: name.into(),
                value: value.into(),
                local: scope == Scope::Local,
            });
        }
        let current = self.text.profile.with_settings(self.session.get().settings);
        let Some(value) = assignment.value(&|name| current.variable(name)) else {
            return refuse(format!("a computed value for {name}"));
        };
        let control = match meaning {
            _ if name == "intervalstyle" && value == "iso_8601" => {
                self.session.set(Session { has_iso_intervals: true, ..self.session.get() });
                Some(Control::Inert)
            }
            Meaning::Timeout(..) if assignment.is_quoted() && !self.server.is_postgres() => {
                return reject("1232", format!("Incorrect argument type to variable '{name}'"));
            }
            Meaning::Variable => {
                let default = self.text.profile.variable(name).filter(|_| value == "default");
                let changed = current.with_variable(name, default.as_ref().unwrap_or(&value));
                let refusal = Diagnostic::unmodelled(&assignment.whole.span(), name);
                let settings =
                    changed.map_err(|message| Diagnostic { message, ..refusal })?.settings();
                self.session.set(Session { settings, ..self.session.get() });
                Some(Control::Inert)
            }
            _ => self.control_for(meaning, &value, extent, scope == Scope::Local),
        };
        control.map_or_else(|| refuse(format!("the value `{value}` for {name}")), Ok)
    }

    fn meaning(&self, name: &str) -> Bound<Meaning> {
        if name.starts_with('@') {
            return refuse("user variables; a step's `-- into name` sets `:name`");
        }
        self.check_release(name)?;
        meaning_on(name, self.server).ok_or_else(|| {
            let names = SETTINGS.iter().map(|(known, ..)| *known);
            let construct = format!("setting `{name}`");
            if names.clone().any(|known| known == name) {
                return self.text.server_lacks(&construct).into();
            }
            let refusal = Diagnostic::unmodelled(self.text.statement, format!("the {construct}"));
            refusal.suggest(name, names).into()
        })
    }

    /// Rejects a setting that came after this release.
    pub fn check_release(&self, name: &str) -> Bound<()> {
        let profile = self.text.profile;
        match name {
            "transaction_timeout" if profile.is_before(Server::Postgres, 17) => {
                reject("42704", format!("unrecognized configuration parameter \"{name}\""))
            }
            "transaction_isolation" | "transaction_read_only"
                if profile.is_before(Server::Mariadb, 11) =>
            {
                reject("1193", format!("Unknown system variable '{name}'"))
            }
            _ => Ok(()),
        }
    }

    /// `None` if the value is not modelled.
    fn control_for(
        &self,
        meaning: Meaning,
        value: &str,
        extent: Extent,
        local: bool,
    ) -> Option<Control> {
        let modes = Modes::default();
        let (flag, is_default) = (|| switch(value), value == "default");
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
            Meaning::SnapshotIsolation if is_default => {
                Control::SetSnapshotIsolation(self.text.profile.settings().snapshot_isolation)
            }
            Meaning::SnapshotIsolation => Control::SetSnapshotIsolation(flag()?),
            Meaning::DeadlockTimeout => {
                let value = if is_default { "1s" } else { value };
                Control::SetDeadlockTimeout { milliseconds: timeouts::milliseconds(value)? }
            }
            Meaning::Timeout(timeout, unit) => {
                let limit = if is_default { None } else { Some(unit.read(value)?) };
                timeouts::set(timeout, limit, local, self.server)
            }
            Meaning::Names => {
                let last = value.rsplit(',').next().filter(|name| name.starts_with("utf8"))?;
                let profile = self.text.profile;
                let name =
                    if last.contains('_') { last } else { &default_collation(last, profile) };
                let collation = named_collation(Some(name), profile)?;
                self.session.set(Session { collation, ..self.session.get() });
                Control::Inert
            }
            Meaning::Variable => return None,
            Meaning::Inert(values) => (is_default || values.is_empty() || values.contains(&value))
                .then_some(Control::Inert)?,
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
        let triggers = self.catalog.routines.triggers.iter();
        let known = known.chain(triggers.map(|trigger| (&*trigger.name, trigger.deferral)));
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

    /// The setting that `current_setting(name)` or `@@name` reads.
    pub fn readable_setting(&self, name: &str) -> Bound<Setting> {
        self.check_release(&name.to_lowercase())?;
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
