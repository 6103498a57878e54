//! SET in the setup.
//!
//! The setup has a session of its own, so what it sets reaches its later statements and no client.
//! A dump changes many settings and puts each back:
//! ```sql
//! SET @OLD_SQL_MODE = @@SQL_MODE, SQL_MODE = 'NO_AUTO_VALUE_ON_ZERO';
//! INSERT …
//! SET SQL_MODE = @OLD_SQL_MODE;
//! ```
//! So a value is judged only when a statement runs under it, or when the setup ends with it. One that
//! is left in force was probably meant for the clients. It is refused, and not dropped.

use std::collections::{BTreeMap, HashMap};

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::{Profile, Settings, SqlMode, switch};

use crate::bind::{changes_nothing, is_setting};
use crate::syntax::{Assignment, Cursor, Grammar, Parsed, Scope};

/// Settings that serve the loading of a dump, and that no scenario can observe in its rows.
const FOR_LOADING: [&str; 21] = [
    "character_set_results",
    "check_function_bodies",
    "client_min_messages",
    "collation_connection",
    "default_tablespace",
    "default_toast_compression",
    "default_with_oids",
    "escape_string_warning",
    "gtid_purged",
    "gtid_slave_pos",
    "innodb_strict_mode",
    "maintenance_work_mem",
    "note_verbosity",
    "role",
    "row_security",
    "search_path",
    "session_authorization",
    "sql_log_bin",
    "sql_notes",
    "synchronous_commit",
    "xmloption",
];

/// They switch checks off while a dump is loaded. The model makes those of unique keys all the same.
const CHECKS: [&str; 3] = ["foreign_key_checks", "unique_checks", "session_replication_role"];
/// They matter only to a statement with text that is not ASCII.
const ENCODINGS: [&str; 4] =
    ["names", "client_encoding", "character_set_client", "character_set_connection"];
/// With the one value that is modelled.
const STORAGE: [(&str, &str); 3] = [
    ("default_table_access_method", "heap"),
    ("default_storage_engine", "innodb"),
    ("storage_engine", "innodb"),
];

/// What `@@name` gives for a variable that the setup has not set. Setting it to this undoes the SET.
const DEFAULT: &str = "default";

/// What the setup has set so far.
#[derive(Clone)]
pub(super) struct SetupSession {
    /// The server as it was when the session began.
    profile: Profile,
    /// Each value, with the place where it was set.
    changed: BTreeMap<String, (String, Span)>,
    user_variables: HashMap<String, String>,
}

impl SetupSession {
    pub fn new(profile: Profile) -> SetupSession {
        SetupSession { profile, changed: BTreeMap::new(), user_variables: HashMap::new() }
    }

    /// Reads what follows SET or RESET. SET GLOBAL changes the `server`. Says whether it gives values to user
    /// variables for later statements to use, and so must run.
    pub fn set(&mut self, mut cursor: Cursor, server: &mut Profile) -> Parsed<bool> {
        if cursor.contains(&["isolation level", "read only"]) {
            return Err(for_the_setup_only(&cursor.span(), "transaction_isolation", server));
        }
        // The model checks each of the setup's statements as it ends, and stops if that fails.
        if cursor.sees(&["constraints"]) {
            return Ok(false);
        }
        if cursor.eat("all") {
            self.changed.clear();
            return Ok(false);
        }
        let mut must_run = !cursor.span().text().contains("@@");
        for assignment in cursor.assignments()? {
            must_run &= assignment.name.starts_with('@');
            let name = assignment.name.clone();
            let value = assignment.value(&|name| self.read(name));
            if FOR_LOADING.contains(&&*name) {
                continue;
            } else if name.starts_with('@') {
                self.user_variables.remove(&name);
                self.user_variables.extend(value.map(|value| (name, value)));
            } else if assignment.scope == Scope::Global {
                set_for_all(server, &assignment)?;
            } else {
                self.assign(&assignment, value)?;
            }
        }
        Ok(must_run)
    }

    pub fn checks_foreign_keys(&self) -> bool {
        let value = self.changed.get("foreign_key_checks").map(|(value, _)| switch(value));
        value != Some(Some(false)) && self.replica_role().is_none()
    }

    /// The SET by which PostgreSQL fires no triggers, not even those of foreign keys.
    pub fn replica_role(&self) -> Option<&Span> {
        let (value, span) = self.changed.get("session_replication_role")?;
        (value == "replica").then_some(span)
    }

    fn assign(&mut self, assignment: &Assignment, value: Option<String>) -> Parsed {
        let (name, whole) = (assignment.name.as_str(), assignment.whole);
        let is_known = is_setting(name, self.profile)
            || self.profile.variable(name).is_some()
            || CHECKS.iter().chain(&ENCODINGS).any(|known| *known == name)
            || STORAGE.iter().any(|(known, _)| *known == name);
        if !is_known {
            return Err(whole.unmodelled(format!("the setting `{name}`")));
        }
        let value = value.ok_or_else(|| whole.unmodelled(format!("this value for `{name}`")))?;
        let is_local_limit = assignment.scope == Scope::Local && name.ends_with("timeout");
        if value == DEFAULT || self.profile.variable(name).as_ref() == Some(&value) {
            self.changed.remove(name);
        } else if !is_local_limit {
            self.changed.insert(name.to_owned(), (value, whole.span()));
        }
        Ok(())
    }

    /// A COMMIT shows that autocommit was turned off for the setup's own rows, as some dumps do.
    pub fn commit(&mut self) {
        self.changed.remove("autocommit");
    }

    fn read(&self, name: &str) -> Option<String> {
        if name.starts_with('@') {
            return self.user_variables.get(name).cloned();
        }
        let changed = self.changed.get(name).map(|(value, _)| value.clone());
        changed.or_else(|| self.profile.variable(name)).or(Some(DEFAULT.to_owned()))
    }

    /// The settings under which a statement on rows, or one that defines a table, runs.
    pub fn settings_for(&self, statement: Cursor) -> Parsed<Settings> {
        let mut profile = self.profile;
        for (name, (value, span)) in &self.changed {
            let refuse = |what: String| Grammar::Ddl.unmodelled(span, &what);
            let is_harmless = match name.as_str() {
                // Where a strict mode gives no error, which would stop the setup, it changes nothing.
                "sql_mode" => {
                    let mode = SqlMode::parse(value);
                    let sql_mode = mode.map_err(|word| refuse(format!("the sql_mode {word}")))?;
                    profile = profile.with_settings(Settings { sql_mode, ..profile.settings() });
                    true
                }
                "auto_increment_increment" | "auto_increment_offset" => {
                    profile.with_variable(name, value).map(|set| profile = set).is_ok()
                }
                name if CHECKS.contains(&name) => true,
                name if ENCODINGS.contains(&name) => {
                    value.starts_with("utf") || statement.span().text().is_ascii()
                }
                // The setup runs alone, so it never waits and sees the same at every level.
                name if name.contains("timeout") || name.ends_with("isolation") => true,
                "autocommit" => true,
                name => self.is_as_modelled(name, value),
            };
            if !is_harmless {
                return Err(refuse(format!("the value `{value}` for `{name}`")));
            }
        }
        Ok(profile.settings())
    }

    fn is_as_modelled(&self, name: &str, value: &str) -> bool {
        STORAGE.contains(&(name, value))
            || changes_nothing(name, value, self.profile)
            || self.profile.with_variable(name, value) == Ok(self.profile)
    }

    /// Fails if the setup ends with a setting that would change what a client does.
    pub fn finish(&self, server: &Profile) -> Parsed {
        for (name, (value, span)) in &self.changed {
            let is_for_loading = CHECKS.iter().chain(&ENCODINGS).any(|known| known == name)
                || self.zero_left_in_force().is_some() && name == "sql_mode";
            let holds_anyway = server.with_variable(name, value) == Ok(*server);
            if !is_for_loading && !holds_anyway && !self.is_as_modelled(name, value) {
                return Err(for_the_setup_only(span, name, server));
            }
        }
        Ok(())
    }

    /// The SET of NO_AUTO_VALUE_ON_ZERO with which phpMyAdmin starts a dump, and which it leaves in
    /// force. That is wrong only if a client could tell.
    pub fn zero_left_in_force(&self) -> Option<&Span> {
        let (value, span) = self.changed.get("sql_mode")?;
        (value == "no_auto_value_on_zero").then_some(span)
    }
}

/// Sets a variable for every session that starts later.
pub(super) fn set_for_all(server: &mut Profile, assignment: &Assignment) -> Parsed {
    let (name, whole) = (assignment.name.as_str(), assignment.whole);
    let value = assignment.value(&|name| server.variable(name));
    let value = value.ok_or_else(|| whole.unmodelled(format!("this value for `{name}`")))?;
    if name == "search_path" || changes_nothing(name, &value, *server) {
        return Ok(());
    }
    *server = server.with_variable(name, &value).map_err(|why| match server.variable(name) {
        Some(_) => Diagnostic { message: why, ..whole.unmodelled(name) },
        None => whole
            .unmodelled(format!("changing `{name}` for every session"))
            .with_help(where_it_belongs(name, server)),
    })?;
    Ok(())
}

/// The error for a SET that reaches no client, though it looks as if it were meant to.
pub fn for_the_setup_only(span: &Span, name: &str, server: &Profile) -> Diagnostic {
    let what = if name.ends_with("_isolation") && server.variable(name).is_none() {
        "the transaction's mode".to_owned()
    } else {
        format!("`{name}`")
    };
    Diagnostic::at(span, format!("this sets {what} for the setup's own session, and for no client"))
        .with_help(where_it_belongs(name, server))
}

fn where_it_belongs(name: &str, server: &Profile) -> String {
    if server.variable(name).is_some() {
        format!(
            "write `-- settings: {name}=…` at the top of the file, or put it back before the setup ends"
        )
    } else if name.ends_with("_isolation") {
        "write `-- isolation: LEVEL` at the top of the file, or make the SET a client's step"
            .to_owned()
    } else {
        "make the SET a step of each client that it is meant for".to_owned()
    }
}
