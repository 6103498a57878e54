//! A scratch schema on PostgreSQL, out of the reach of replication.
//!
//! A physical standby copies everything, and comes to no harm. Two other things pass on a part:
//!
//! - **Logical decoding** sends rows but no DDL, so a subscriber of `FOR ALL TABLES` gets rows for a
//!   table that it lacks, and retries for ever. An UNLOGGED table writes no WAL to decode and is in no
//!   publication (`is_publishable_class`), whenever that is made and whichever plug-in reads it.
//! - **Event triggers** are how DDL is copied, and may do anything else. They are turned off for
//!   simdb's sessions, or the database is refused.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;

use super::host::Host;
use super::name;
use crate::wire::{Login, Session};
use crate::{Error, Options};

/// Unlike `session_replication_role`, this leaves foreign keys and triggers on. It came in release 17.
const NO_EVENT_TRIGGERS: &str = "SET event_triggers = off";

/// What a server, a database or a role has for these must not change how simdb's values and names read, or
/// time it out. Each session starts with those of them that the server has.
const PLAIN_SESSION: [(&str, &str); 9] = [
    ("extra_float_digits", "1"),
    ("bytea_output", "hex"),
    ("array_nulls", "on"),
    ("quote_all_identifiers", "off"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("transaction_timeout", "0"),
    ("idle_session_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
];

const EVENT_TRIGGERS: &str = "SELECT quote_ident(evtname) FROM pg_event_trigger \
    WHERE evtenabled <> 'D' AND evtevent <> 'login' ORDER BY 1";

/// `wal_level` changes only at a restart, unless the server has `effective_wal_level`.
const DECODABLE: &str = "SELECT name FROM pg_settings \
    WHERE name = 'wal_level' AND setting = 'logical' OR name = 'effective_wal_level'";

/// At any `wal_level`, this keeps a table without a key from being updated.
const PUBLISHES_ALL: &str = "SELECT pubname FROM pg_publication WHERE puballtables";

pub struct Postgres {
    /// Whether event triggers would fire, and the user has not allowed that.
    fears_event_triggers: bool,
    allows_replication: bool,
}

impl Postgres {
    pub fn enter(keeper: &Session, login: &mut Login, options: &Options) -> Result<Self, Error> {
        // A pooler passes on only the settings that it knows, and `search_path` may be among those. A server
        // that only speaks the protocol may know no others.
        let is_genuine = keeper.value("SELECT version()")?.starts_with("PostgreSQL");
        let mark = if is_genuine { "SHOW simdb.scratch" } else { "SHOW search_path" };
        if keeper.optional_column(mark)? != [login.scratch.as_str()] {
            return Err(Error::pooler(&login.address, "it drops the settings of a new session"));
        }
        for (name, value) in PLAIN_SESSION {
            let is_known = keeper.attempt(&format!("SET {name} = {value}"))?.is_ok();
            login.startup.extend(is_known.then_some((name, value)));
        }
        let allowed = options.allow.event_triggers;
        let silenced = !allowed && keeper.attempt(NO_EVENT_TRIGGERS)?.is_ok();
        if silenced {
            login.startup.push(("event_triggers", "off"));
        }
        Ok(Postgres {
            fears_event_triggers: !allowed && !silenced,
            allows_replication: options.allow.replication,
        })
    }

    fn event_trigger(&self, keeper: &Session) -> Result<Option<String>, Error> {
        if !self.fears_event_triggers {
            return Ok(None);
        }
        let risk = "would run for simdb's DDL, and may copy it to other servers";
        Ok(match keeper.column_unless_withheld(EVENT_TRIGGERS)? {
            Ok(names) => names.first().map(|name| format!("the event trigger {name} {risk}")),
            Err(why) => Some(format!("simdb cannot see whether an event trigger {risk}: {why}")),
        })
    }
}

/// The key of the advisory lock that claims a schema, in the two halves that `pg_locks` shows.
fn claim_key(schema: &str) -> (u32, u32) {
    let number = name::number(schema).unwrap_or_default();
    ((number >> 33) as u32, number as u32 >> 1)
}

impl Host for Postgres {
    fn identify(&self, version: &str) -> (Server, String) {
        (Server::Postgres, version.split([' ', ',']).take(2).collect::<Vec<_>>().join(" "))
    }

    fn check_safety(&self, keeper: &Session) -> Result<(), Error> {
        let Some(danger) = self.event_trigger(keeper)? else { return Ok(()) };
        let user = keeper.value("SELECT quote_ident(current_user)")?;
        Err(Error::Server(Diagnostic::environment(danger).with_help(format!(
            "use a database without one (CREATE DATABASE simdb TEMPLATE template0); or give \
             `--allow event-triggers` if it is harmless; or, since release 17, GRANT SET ON PARAMETER \
             event_triggers TO {user}"
        ))))
    }

    fn check_privilege(&self, keeper: &Session, schema: &str) -> Result<(), Error> {
        if keeper.optional_column("SHOW transaction_read_only")? == ["on"] {
            let standby = keeper.optional_column("SELECT pg_is_in_recovery()")? == ["t"];
            let cause =
                if standby { "it is a standby" } else { "default_transaction_read_only is on" };
            return Err(Error::read_only(cause));
        }
        let may = "SELECT has_database_privilege(current_database(), 'CREATE')";
        if keeper.optional_column(may)? != ["f"] {
            return Ok(());
        }
        let user = keeper.value("SELECT quote_ident(current_user)")?;
        let database = keeper.value("SELECT quote_ident(current_database())")?;
        Err(Error::lacks(
            "the CREATE privilege for its scratch schema",
            &format!("{user} may not create {schema}"),
            &format!("GRANT CREATE ON DATABASE {database} TO {user}"),
        ))
    }

    fn needs_unlogged(&self, keeper: &Session) -> Result<bool, Error> {
        let may_have = |sign| {
            keeper.column_unless_withheld(sign).map(|rows| !rows.is_ok_and(|rows| rows.is_empty()))
        };
        Ok(!self.allows_replication && may_have(DECODABLE)? || may_have(PUBLISHES_ALL)?)
    }

    fn create_schema(&self, schema: &str, _: Option<&str>) -> String {
        format!("CREATE SCHEMA {schema}")
    }

    fn drop_schema(&self, schema: &str) -> String {
        format!("DROP SCHEMA IF EXISTS {schema} CASCADE")
    }

    fn choose(&self, _: &str) -> Option<String> {
        None
    }

    fn list_sessions(&self, schema: &str) -> String {
        format!(
            "SELECT pid FROM pg_stat_get_activity(NULL) WHERE application_name = '{schema}' AND pid <> pg_backend_pid()"
        )
    }

    fn kill(&self, session: u64) -> String {
        format!("SELECT pg_terminate_backend({session})")
    }

    fn list_schemas(&self) -> &'static str {
        "SELECT nspname FROM pg_namespace"
    }

    /// No copy of a scratch schema can be dropped: a standby is read-only, and a subscriber has none.
    fn seal(&self) -> &str {
        ""
    }

    fn claim(&self, keeper: &Session, schema: &str) -> Result<(), Error> {
        let (high, low) = claim_key(schema);
        keeper.optional_column(&format!("SELECT pg_advisory_lock_shared({high}, {low})")).map(drop)
    }

    /// It takes the lock itself for a moment, so that a server whose `pg_locks` shows no claims counts
    /// every schema as in use.
    fn is_claimed(&self, keeper: &Session, schema: &str) -> Result<bool, Error> {
        let (high, low) = claim_key(schema);
        let holders = keeper.column_unless_withheld(&format!(
            "SELECT pg_advisory_xact_lock_shared({high}, {low}); SELECT pid FROM pg_locks \
             WHERE locktype = 'advisory' AND classid = {high} AND objid = {low} AND objsubid = 2"
        ))?;
        Ok(!holders.is_ok_and(|holders| holders == [keeper.id.to_string()]))
    }

    fn user_of_extensions(&self, keeper: &Session, schema: &str) -> Result<Option<String>, Error> {
        let extensions = keeper.column_unless_withheld(&format!(
            "SELECT extname FROM pg_extension JOIN pg_namespace ON extnamespace = pg_namespace.oid \
             WHERE nspname = '{schema}'"
        ))?;
        match extensions {
            Ok(extensions) if extensions.is_empty() => Ok(None),
            _ => dependent(keeper, schema),
        }
    }

    fn objection_to_dropping(
        &self,
        keeper: &Session,
        schema: &str,
    ) -> Result<Option<String>, Error> {
        let owner = keeper.column(&format!(
            "SELECT nspowner::regrole FROM pg_namespace \
             WHERE nspname = '{schema}' AND NOT pg_has_role(nspowner, 'USAGE')"
        ))?;
        if let Some(owner) = owner.first() {
            return Ok(Some(format!("it belongs to the role {owner}")));
        }
        match dependent(keeper, schema)? {
            Some(object) => Ok(Some(format!("the {object} depends on it"))),
            None => self.event_trigger(keeper),
        }
    }
}

/// An object of the user's that CASCADE would take with the schema, such as a column that has come to use
/// the type of an extension there.
fn dependent(keeper: &Session, schema: &str) -> Result<Option<String>, Error> {
    // An identity names the schema of the object, or of its table. Ids below 16384 are built in.
    let dependents = keeper.column(&format!(
        "SELECT user_of.type || ' ' || user_of.identity FROM pg_depend, \
           pg_identify_object(refclassid, refobjid, 0) AS used, \
           pg_identify_object(classid, objid, objsubid) AS user_of \
         WHERE deptype = 'n' AND refobjid >= 16384 AND used.schema = '{schema}' \
           AND user_of.schema IS DISTINCT FROM '{schema}' AND user_of.identity !~ '(^| )pg_temp[_0-9]*[.]' \
           AND (user_of.schema IS NOT NULL OR strpos(user_of.identity, '{schema}.') = 0) ORDER BY 1"
    ))?;
    Ok(dependents.into_iter().next())
}
