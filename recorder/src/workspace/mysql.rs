//! A scratch database on MySQL or MariaDB, out of the reach of replication.
//!
//! A replica's filters may pass one statement and drop another that it needs, and the source cannot see
//! them. On a replica itself each logged write is a GTID that its source lacks. So simdb's sessions stay
//! out of the binary log. The log stays open all the same, and it is that which makes MySQL read whole
//! rows and skip an UPDATE that changes nothing (`TABLE::mark_columns_per_binlog_row_image`).
//!
//! A user who may not leave the log is let in only where the server shows that nothing replicates.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;

use super::host::Host;
use super::name;
use crate::wire::{Login, Session};
use crate::{Error, Options};

const NO_BINARY_LOG: &str = "SET sql_log_bin = 0";

/// A server's global values, or its `init_connect`, must not cut what simdb reads, move the ends of its
/// transactions, or time it out. Each session gets those of these that the server has.
const PLAIN_SESSION: [&str; 12] = [
    "autocommit = 1",
    "completion_type = 0",
    "NAMES utf8mb4",
    "sql_select_limit = 18446744073709551615",
    "sql_big_selects = 1",
    "wait_timeout = 604800",
    "lock_wait_timeout = 86400",
    "max_execution_time = 0",
    "max_statement_time = 0",
    "idle_transaction_timeout = 0",
    "idle_readonly_transaction_timeout = 0",
    "idle_write_transaction_timeout = 0",
];

/// Queries that give a row on a server that takes part in replication, and what that row means.
const MYSQL_SIGNS: [(&str, &str); 3] = [
    (
        "SELECT 1 FROM performance_schema.threads WHERE processlist_command LIKE 'Binlog Dump%'",
        "a replica is reading it",
    ),
    (
        "SELECT 1 FROM performance_schema.events_statements_summary_global_by_event_name \
         WHERE event_name LIKE 'statement/com/Binlog Dump%' AND count_star > 0",
        "a replica has read it",
    ),
    (
        "SELECT 1 FROM performance_schema.replication_applier_status",
        "the server is a replica or in a group",
    ),
];

const MARIADB_SIGNS: [(&str, &str); 2] = [
    (
        "SHOW GLOBAL STATUS WHERE variable_name IN ('Slave_connections', 'Slaves_connected') AND value > 0",
        "a replica has read it",
    ),
    (
        "SELECT 1 FROM information_schema.global_status \
         WHERE variable_name = 'Slaves_running' AND variable_value > 0 OR @@gtid_slave_pos <> ''",
        "the server is a replica",
    ),
];

pub struct Mysql {
    is_mariadb: bool,
    server_id: String,
    /// Whether simdb's writes go into the binary log.
    is_logged: bool,
    allows_replication: bool,
}

impl Mysql {
    pub fn enter(keeper: &Session, login: &mut Login, options: &Options) -> Result<Self, Error> {
        let mut known = Vec::new();
        for setting in PLAIN_SESSION {
            known.extend(keeper.attempt(&format!("SET {setting}"))?.is_ok().then_some(setting));
        }
        login.preamble.extend((!known.is_empty()).then(|| format!("SET {}", known.join(", "))));
        let allows_replication = options.allow.replication;
        let has_log = is_on(keeper, "log_bin")?;
        let left_log = has_log && !allows_replication && keeper.attempt(NO_BINARY_LOG)?.is_ok();
        if left_log {
            login.preamble.push(NO_BINARY_LOG.to_owned());
        }
        let server_id = keeper.optional_column("SELECT @@server_id")?.concat();
        login.scratch = name::draw(&server_id);
        let is_mariadb = keeper.value("SELECT version()")?.contains("-MariaDB");
        Ok(Mysql { is_mariadb, server_id, is_logged: has_log && !left_log, allows_replication })
    }

    /// Why the log may have a reader, and the privilege that would get simdb further.
    fn doubt_about_log(&self, keeper: &Session) -> Result<Option<(&str, &str)>, Error> {
        let (signs, leave): (&[_], _) = match self.is_mariadb {
            true => (&MARIADB_SIGNS, "BINLOG ADMIN ON *.*"),
            false => (&MYSQL_SIGNS, "SESSION_VARIABLES_ADMIN ON *.*"),
        };
        // A replica that is offline leaves no other sign.
        let is_numbered = !["", "0", "1"].contains(&self.server_id.as_str());
        let numbered =
            is_numbered.then_some(("the server has a server_id, as for replication", leave));
        if !self.is_mariadb && !is_on(keeper, "performance_schema")? {
            return Ok(Some(("performance_schema=OFF hides who reads it", leave)));
        }
        for &(query, meaning) in signs {
            match keeper.attempt(query)? {
                Ok(answer) if answer.count == 0 => {}
                Ok(_) => return Ok(Some((meaning, leave))),
                Err(_) => {
                    return Ok(numbered
                        .or(Some(("may not see who reads it", "SELECT ON performance_schema.*"))));
                }
            }
        }
        Ok(numbered)
    }
}

fn is_on(keeper: &Session, variable: &str) -> Result<bool, Error> {
    let value = keeper.optional_column(&format!("SELECT @@global.{variable}"))?;
    Ok(value.iter().any(|value| value != "0" && value != "OFF"))
}

/// The user, as GRANT takes it.
pub fn account(session: &Session) -> Result<String, Error> {
    let account = session.value("SELECT current_user()")?;
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok(format!("'{user}'@'{host}'"))
}

/// The product and the name of its release, from what `version()` gives.
pub fn identify(version: &str) -> (Server, String) {
    let (engine, number) = match version.split_once("-MariaDB") {
        Some((number, _)) => (Server::Mariadb, number),
        None => (Server::Mysql, version),
    };
    (engine, format!("{} {number}", engine.product()))
}

impl Host for Mysql {
    fn identify(&self, version: &str) -> (Server, String) {
        identify(version)
    }

    fn check_safety(&self, keeper: &Session) -> Result<(), Error> {
        // An administrator could write in spite of it.
        if is_on(keeper, "read_only")? {
            return Err(Error::read_only("read_only is on, as on a replica"));
        }
        if self.allows_replication {
            return Ok(());
        }
        let anyway = "give `--allow replication` if every replica copies everything";
        let refuse =
            |message, help| Error::Server(Diagnostic::environment(message).with_help(help));
        // Galera copies what the binary log leaves out, and each DDL holds up every node.
        if is_on(keeper, "wsrep_on")? {
            let message =
                "the server is in a Galera cluster, where simdb's DDL would stall every node";
            return Err(refuse(
                message.to_owned(),
                format!("use a server that stands alone, or {anyway}"),
            ));
        }
        if !self.is_logged {
            return Ok(());
        }
        let Some((sign, privilege)) = self.doubt_about_log(keeper)? else { return Ok(()) };
        Err(refuse(
            format!(
                "simdb could stop a replica: this user may not leave the binary log, and {sign}"
            ),
            format!(
                "{anyway}, or have an administrator run GRANT {privilege} TO {}",
                account(keeper)?
            ),
        ))
    }

    fn check_privilege(&self, keeper: &Session, schema: &str) -> Result<(), Error> {
        let Err(why) = keeper.attempt(&self.drop_schema(schema))? else { return Ok(()) };
        let account = account(keeper)?;
        if !is_on(keeper, "partial_revokes")? {
            let grant = format!("GRANT ALL ON `simdb\\_%`.* TO {account}");
            return Err(Error::lacks("a scratch database", &why, &grant));
        }
        let grant = format!(
            "GRANT CREATE, DROP, ALTER, INDEX, REFERENCES, SELECT, INSERT, UPDATE, DELETE, LOCK TABLES, \
             CREATE TEMPORARY TABLES, CREATE VIEW, SHOW VIEW, TRIGGER, CREATE ROUTINE, ALTER ROUTINE, \
             EXECUTE ON *.* TO {account}"
        );
        let cause = "with partial_revokes=ON a grant on `simdb\\_%` is no pattern, so only a global one \
            will do, which REVOKE can then take back for your own databases";
        Err(Error::lacks("a scratch database", &cause, &grant))
    }

    fn needs_unlogged(&self, _: &Session) -> Result<bool, Error> {
        Ok(false)
    }

    fn create_schema(&self, schema: &str, collation: Option<&str>) -> String {
        match collation {
            Some(collation) => format!("CREATE DATABASE {schema} COLLATE {collation}"),
            None => format!("CREATE DATABASE {schema} CHARACTER SET utf8mb4"),
        }
    }

    fn drop_schema(&self, schema: &str) -> String {
        format!("DROP DATABASE IF EXISTS {schema}")
    }

    fn choose(&self, schema: &str) -> Option<String> {
        Some(format!("USE {schema}"))
    }

    /// A replica's applier, too, has the database of the statement that it runs.
    fn list_sessions(&self, schema: &str) -> String {
        format!(
            "SELECT id FROM information_schema.processlist \
             WHERE db = '{schema}' AND id <> CONNECTION_ID() AND user <> 'system user'"
        )
    }

    fn kill(&self, session: u64) -> String {
        format!("KILL CONNECTION {session}")
    }

    fn list_schemas(&self) -> &'static str {
        "SHOW DATABASES"
    }

    /// A replica's copy of a live run's database has no claim on it, and must not pass for a dead run's.
    fn seal(&self) -> &str {
        &self.server_id
    }

    fn claim(&self, keeper: &Session, schema: &str) -> Result<(), Error> {
        keeper.attempt(&format!("DO GET_LOCK('{schema}', 1)")).map(drop)
    }

    fn is_claimed(&self, keeper: &Session, schema: &str) -> Result<bool, Error> {
        let is_free = keeper.column_unless_withheld(&format!("SELECT IS_FREE_LOCK('{schema}')"))?;
        Ok(!is_free.is_ok_and(|is_free| is_free == ["1"]))
    }

    fn user_of_extensions(&self, _: &Session, _: &str) -> Result<Option<String>, Error> {
        Ok(None)
    }

    fn objection_to_dropping(&self, keeper: &Session, _: &str) -> Result<Option<String>, Error> {
        self.check_safety(keeper).map(|()| None)
    }
}
