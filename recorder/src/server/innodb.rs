//! MySQL and MariaDB: a scratch database, and waits as InnoDB shows them.
//!
//! A request joins the lock queue a moment before its thread goes to sleep, and it is in that
//! moment that MariaDB looks for a deadlock (`lock_wait`) and MySQL notes who began to wait last
//! (`lock_wait_suspend_thread`). Both then raise `Innodb_row_lock_current_waits`, so a wait is
//! final once that counter covers it. MySQL looks for deadlocks in the background and follows only
//! one blocker of each waiter, so a cycle is final only when it has outlasted that search.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use simdb_checker::trace::Variables;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server};
use simdb_models::target::Level;

use super::{Dialect, ServerInfo, Wait, has_cycle, read_variables, variable_names};
use crate::Error;
use crate::wire::Session;
use crate::workspace::{Workspace, mysql_account};

/// For a wait that the counter does not cover: one for a table, or a sloppy count on MySQL.
const UNCOUNTED: Duration = Duration::from_millis(300);

/// MySQL's search runs whenever a wait begins, and at least once a second.
const HIDDEN_CYCLE: Duration = Duration::from_millis(1500);
const HALF_THE_SHORTEST_LIMIT: Duration = Duration::from_millis(500);

/// The same background thread weighs a chain of waiters, which decides who is granted first.
const CHAIN: Duration = Duration::from_millis(15);

/// The modes that change how quotes are read, and those that stand for them.
const LEXICAL_MODES: [&str; 8] = [
    "ANSI",
    "ANSI_QUOTES",
    "NO_BACKSLASH_ESCAPES",
    "ORACLE",
    "MSSQL",
    "DB2",
    "MAXDB",
    "POSTGRESQL",
];

/// What a table's text is compared by, unless it names a collation. It is given to the scratch database.
const COLLATION: &str = "collation_server";

const NO_BINARY_LOG: &str =
    "the binary log is off, so an UPDATE that changes nothing may differ from the model's";

/// A record lock's `thread_id` can be that of the session which made an implicit lock explicit, so
/// a transaction's session is found through its table locks.
const MYSQL_WAITS: &str = "WITH owner AS (\
      SELECT DISTINCT engine_transaction_id AS trx, processlist_id AS session \
      FROM performance_schema.data_locks JOIN performance_schema.threads USING (thread_id) \
      WHERE lock_type = 'TABLE') \
    SELECT waiter.session, requesting_engine_lock_id, blocker.session \
    FROM performance_schema.data_lock_waits \
    JOIN owner waiter ON waiter.trx = requesting_engine_transaction_id \
    JOIN owner blocker ON blocker.trx = blocking_engine_transaction_id";

/// MariaDB serves its lock tables from a cache that polling keeps stale. This report is live.
const MARIADB_WAITS: &str = "SHOW ENGINE INNODB STATUS";

pub struct InnoDb {
    info: ServerInfo,
    scratch: String,
}

impl InnoDb {
    pub fn detect(workspace: &Workspace, monitor: &Session) -> Result<InnoDb, Error> {
        let (engine, database) = (workspace.engine, workspace.login().address.database.as_str());
        let names = variable_names(engine);
        let mut variables =
            read_variables(monitor, &format!("SHOW VARIABLES WHERE variable_name IN ({names})"))?;
        let mut notes = Vec::from_iter(drop_lexical_modes(&mut variables));
        notes.extend(take_collation(monitor, (engine, database), &mut variables)?);
        if engine == Server::Mysql && monitor.value("SELECT @@log_bin")? == "0" {
            notes.push(NO_BINARY_LOG.to_owned());
        }
        let mut info = ServerInfo::of(workspace, variables);
        info.notes.extend(notes);
        let server = InnoDb { info, scratch: workspace.name().to_owned() };
        server.check_sight_of_waits(monitor)?;
        Ok(server)
    }

    fn check_sight_of_waits(&self, monitor: &Session) -> Result<(), Error> {
        let (probe, grant) = match self.info.engine {
            Server::Mysql => (MYSQL_WAITS, "SELECT ON performance_schema.*"),
            _ => (MARIADB_WAITS, "PROCESS ON *.*"),
        };
        // Its tables are then there, and empty.
        if self.info.engine == Server::Mysql && monitor.value("SELECT @@performance_schema")? == "0"
        {
            let message = "simdb cannot see who waits: the server runs with performance_schema=OFF";
            let help = "set performance_schema=ON in its configuration, and restart it";
            return Err(Error::Server(Diagnostic::environment(message).with_help(help)));
        }
        let Err(why) = monitor.attempt(probe)? else { return Ok(()) };
        let grant = format!("GRANT {grant} TO {}", mysql_account(monitor)?);
        Err(Error::lacks("to see who waits", &why, &grant))
    }

    /// The waits for InnoDB's own locks in the whole server, by session.
    fn lock_waits(&self, monitor: &Session) -> Result<HashMap<u64, Wait>, Error> {
        if self.info.engine == Server::Mariadb {
            let status = monitor.query(MARIADB_WAITS)?.concat().pop().flatten();
            return Ok(waits_in_status(&status.unwrap_or_default()));
        }
        let mut waits: HashMap<u64, Wait> = HashMap::new();
        for row in monitor.query(MYSQL_WAITS)? {
            let [Some(waiter), Some(lock), Some(blocker)] = row.as_slice() else { continue };
            let (Ok(waiter), Ok(blocker)) = (waiter.parse(), blocker.parse()) else { continue };
            waits.entry(waiter).or_insert_with(|| wait_for(lock)).blockers.push(blocker);
        }
        Ok(waits)
    }
}

/// Gives a note if the server's `sql_mode` has any.
fn drop_lexical_modes(variables: &mut Variables) -> Option<String> {
    let list = variables.get_mut("sql_mode")?;
    let (dropped, kept): (Vec<_>, Vec<_>) =
        list.split(',').partition(|mode| LEXICAL_MODES.contains(mode));
    let note = format!("simdb's sessions run without the sql_mode {}", dropped.join(","));
    let note = (!dropped.is_empty()).then_some(note);
    *list = kept.join(",");
    note
}

/// Takes the collation of the URL's database, or else the server's. Gives a note if the scratch database
/// cannot have it.
fn take_collation(
    monitor: &Session,
    (engine, database): (Server, &str),
    variables: &mut Variables,
) -> Result<Option<String>, Error> {
    let all = "SELECT schema_name, default_collation_name FROM information_schema.schemata";
    let of_server = monitor.value("SELECT @@collation_server")?;
    let own = read_variables(monitor, all)?.remove(database).unwrap_or(of_server);
    if own.starts_with("utf8mb4_") && Profile::newest(engine).with_variable(COLLATION, &own).is_ok()
    {
        variables.insert(COLLATION.to_owned(), own);
        return Ok(None);
    }
    variables.remove(COLLATION);
    let usual = monitor.value("SELECT collation(CONVERT('' USING utf8mb4))")?;
    Ok((own != usual)
        .then(|| format!("your database has the collation {own}, and simdb's has {usual}")))
}

fn wait_for(what: &str) -> Wait {
    Wait { what: what.to_owned(), patience: Duration::ZERO, blockers: Vec::new() }
}

/// Reads the list of transactions in SHOW ENGINE INNODB STATUS. A transaction's next wait adds a
/// lock struct, so its `LOCK WAIT` line tells its waits apart.
fn waits_in_status(status: &str) -> HashMap<u64, Wait> {
    let transactions = status.split("\n---TRANSACTION ").skip(1);
    let wait = |transaction: &str| {
        let (_, rest) = transaction.split_once("\nLOCK WAIT")?;
        let (locks, rest) = rest.split_once("thread id ")?;
        let (session, rest) = rest.split_once(',')?;
        let query = rest.split_whitespace().skip_while(|&word| word != "query").nth(2)?;
        Some((session.parse().ok()?, wait_for(&format!("{query}{locks}"))))
    };
    transactions.filter_map(wait).collect()
}

impl Dialect for InnoDb {
    fn info(&self) -> &ServerInfo {
        &self.info
    }

    fn settings(&self, level: Level, variables: &Variables) -> String {
        let mode = variables.get("sql_mode").or(self.info.variables.get("sql_mode"));
        let others =
            variables.iter().filter(|(name, _)| !["sql_mode", COLLATION].contains(&name.as_str()));
        let others: String = others.map(|(name, value)| format!(", {name} = {value}")).collect();
        format!(
            "SET NAMES utf8mb4, autocommit = 1, completion_type = 0, sql_mode = '{}', time_zone = '+00:00', \
             sql_select_limit = 18446744073709551615, innodb_lock_wait_timeout = 86400, \
             default_storage_engine = InnoDB{others}; \
             SET SESSION TRANSACTION ISOLATION LEVEL {}; USE {}",
            mode.map_or("", String::as_str),
            level.sql(),
            self.scratch
        )
    }

    fn collation<'a>(&'a self, variables: &'a Variables) -> Option<&'a str> {
        variables.get(COLLATION).or(self.info.variables.get(COLLATION)).map(String::as_str)
    }

    fn read_clock(&self) -> &'static str {
        "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
    }

    fn list_schemas(&self) -> &'static str {
        "SHOW DATABASES"
    }

    fn reserved_names(&self, _: &Session) -> Result<HashSet<String>, Error> {
        Ok(HashSet::new())
    }

    fn list_tables(&self) -> String {
        format!(
            "SELECT table_name, CONCAT('SELECT * FROM `', REPLACE(table_name, '`', '``'), '`') \
             FROM information_schema.tables WHERE table_schema = '{}' AND table_type = 'BASE TABLE'",
            self.scratch
        )
    }

    fn cancel(&self, session: u64) -> String {
        format!("KILL QUERY {session}")
    }

    /// A delete-marked record bounds a gap until it is purged, and a read view holds purge back.
    fn hold_purge(&self) -> Option<&'static str> {
        Some(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT",
        )
    }

    fn silence(&self) -> Option<&'static str> {
        None
    }

    fn waits(
        &self,
        monitor: &Session,
        sessions: &[&Session],
        can_run_out: bool,
    ) -> Result<Option<Vec<Wait>>, Error> {
        let mut all = self.lock_waits(monitor)?;
        let queued = all.len();
        if sessions.iter().any(|session| !all.contains_key(&session.id)) {
            // Metadata locks, LOCK TABLES and GET_LOCK are the server's and not InnoDB's.
            for row in monitor.query("SHOW PROCESSLIST")? {
                if let [Some(id), _, _, _, _, _, Some(state), ..] = row.as_slice()
                    && (state.starts_with("Waiting for table")
                        || state.ends_with("metadata lock")
                        || state == "User lock")
                    && let Ok(id) = id.parse()
                {
                    all.insert(id, Wait { patience: UNCOUNTED, ..wait_for(state) });
                }
            }
        }
        let waits: Option<Vec<_>> =
            sessions.iter().map(|session| all.remove(&session.id)).collect();
        let Some(mut waits) = waits else { return Ok(None) };
        let counter = monitor.query("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'")?;
        let asleep = counter.concat().pop().flatten().and_then(|count| count.parse().ok());
        let cycle = has_cycle(sessions, &waits);
        let for_cycle = if can_run_out { HALF_THE_SHORTEST_LIMIT } else { HIDDEN_CYCLE };
        for wait in &mut waits {
            wait.blockers.sort_unstable();
            let chained = sessions.iter().any(|session| wait.blockers.contains(&session.id));
            wait.what += &format!(" {:?} {chained} {cycle}", wait.blockers);
            let reasons =
                [(asleep < Some(queued), UNCOUNTED), (chained, CHAIN), (cycle, for_cycle)];
            let longest =
                reasons.into_iter().filter_map(|(holds, time)| holds.then_some(time)).max();
            wait.patience = wait.patience.max(longest.unwrap_or_default());
        }
        Ok(Some(waits))
    }
}
