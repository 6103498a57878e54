//! PostgreSQL: a scratch schema, and waits as `pg_locks` shows them.
//!
//! A waiter looks for a deadlock once, `deadlock_timeout` after it starts to wait, and whoever
//! finds one is the victim. So the next step may go only when every waiter has looked: on a busy
//! machine a late look would see a later step's cycle, and change the victim. With
//! `log_lock_waits` the waiter says "still waiting" right after it has looked (`ProcSleep`), and
//! `client_min_messages = log` brings that to the client. A user who may not set these has the
//! recorder wait until the look must be over.

use std::collections::HashSet;
use std::time::Duration;

use simdb_checker::trace::Variables;
use simdb_models::profile::Server;
use simdb_models::target::Level;

use super::{Dialect, ServerInfo, Wait, has_cycle, read_variables, variable_names};
use crate::Error;
use crate::wire::Session;
use crate::workspace::Workspace;

/// Session settings that only a superuser, or someone who was granted them, can change.
const PRIVILEGED: &str =
    "SET deadlock_timeout = '1ms'; SET log_lock_waits = on; SET lc_messages = 'C';";

/// What a waiter is given to look for a deadlock, beyond `deadlock_timeout`, if it does not report.
const MARGIN: Duration = Duration::from_millis(300);

/// The database's locale, as a variable. The catalogue's columns for it differ from release to release.
pub const LOCALE: &str = "SELECT CASE own->>'datlocprovider' WHEN 'i' THEN 'icu_locale' ELSE 'lc_collate' END, \
    coalesce(own->>'datlocale', own->>'daticulocale', own->>'datcollate') \
    FROM pg_database, to_jsonb(pg_database) AS own WHERE datname = current_database()";

pub struct Postgres {
    info: ServerInfo,
    scratch: String,
    privileged: bool,
    patience: Duration,
}

impl Postgres {
    pub fn detect(workspace: &Workspace, monitor: &Session) -> Result<Postgres, Error> {
        let names = variable_names(Server::Postgres);
        let variables = format!(
            "SELECT name, setting FROM pg_settings WHERE name IN ({names}) UNION ALL {LOCALE}"
        );
        let mut info = ServerInfo::of(workspace, read_variables(monitor, &variables)?);
        let privileged = monitor.attempt(PRIVILEGED)?.is_ok();
        let timeout =
            monitor.value("SELECT setting FROM pg_settings WHERE name = 'deadlock_timeout'")?;
        let mut patience = Duration::from_millis(timeout.parse().unwrap_or(1000)) + MARGIN;
        if privileged {
            patience = patience.max(Duration::from_secs(2));
        } else {
            let user = monitor.value("SELECT quote_ident(current_user)")?;
            info.notes.push(format!(
                "each wait for a lock takes {patience:.1?}; to make it quick, GRANT SET ON PARAMETER \
                 deadlock_timeout, log_lock_waits, lc_messages TO {user}"
            ));
        }
        Ok(Postgres { info, scratch: workspace.name().to_owned(), privileged, patience })
    }
}

impl Dialect for Postgres {
    fn info(&self) -> &ServerInfo {
        &self.info
    }

    fn settings(&self, level: Level, variables: &Variables) -> String {
        let own: String =
            variables.iter().map(|(name, value)| format!("SET {name} = '{value}'; ")).collect();
        format!(
            "{} SET client_min_messages = log; SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'; \
             SET IntervalStyle = postgres; SET lock_timeout = 0; SET statement_timeout = 0; \
             SET idle_in_transaction_session_timeout = 0; \
             {own}SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {}",
            if self.privileged { PRIVILEGED } else { "" },
            level.sql()
        )
    }

    fn collation<'a>(&'a self, _: &'a Variables) -> Option<&'a str> {
        None
    }

    fn read_clock(&self) -> &'static str {
        "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
    }

    fn list_schemas(&self) -> &'static str {
        "SELECT nspname FROM pg_namespace"
    }

    /// Those that take an `internal` cannot be called from SQL; the `_to_xml` family reads any table.
    fn reserved_names(&self, monitor: &Session) -> Result<HashSet<String>, Error> {
        let names = monitor.column(
            "SELECT relname FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace \
             UNION SELECT proname FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace \
             AND (provolatile = 'v' OR proname LIKE '%to_xml%') AND prorettype <> 'trigger'::regtype \
             AND NOT 'internal'::regtype = ANY (proargtypes)",
        )?;
        Ok(names.into_iter().collect())
    }

    fn list_tables(&self) -> String {
        format!(
            "SELECT relname, 'SELECT * FROM ' || oid::regclass FROM pg_class \
             WHERE relnamespace = '{}'::regnamespace AND relkind IN ('r', 'p')",
            self.scratch
        )
    }

    fn cancel(&self, session: u64) -> String {
        format!("SELECT pg_cancel_backend({session})")
    }

    fn hold_purge(&self) -> Option<&'static str> {
        None
    }

    fn silence(&self) -> Option<&'static str> {
        Some("SET client_min_messages = error")
    }

    fn waits(
        &self,
        monitor: &Session,
        sessions: &[&Session],
        _: bool,
    ) -> Result<Option<Vec<Wait>>, Error> {
        let pids: Vec<_> = sessions.iter().map(|session| session.id).collect();
        // The lock is worded as `DescribeLockTag` words it. Waits for strangers do not count.
        let rows = monitor.query(&format!(
            "SELECT CASE locktype \
                 WHEN 'transactionid' THEN 'transaction ' || transactionid \
                 WHEN 'tuple' THEN format('tuple (%s,%s)', page, tuple) \
                 WHEN 'relation' THEN 'relation ' || relation \
                 WHEN 'advisory' THEN format('advisory lock [%s,%s,%s,%s]', database, classid, objid, objsubid) \
                 ELSE left(locktype, 4) END, \
               array_to_string(blockers, ' '), \
               blockers <@ ARRAY(SELECT pid FROM pg_stat_get_activity(NULL) WHERE application_name = '{}'), \
               (SELECT wait_event = 'SafeSnapshot' FROM pg_stat_get_activity(session.pid)) \
             FROM unnest(ARRAY{pids:?}) WITH ORDINALITY AS session (pid, position) \
             LEFT JOIN pg_lock_status() AS lock ON lock.pid = session.pid AND NOT granted, \
             array_cat(pg_blocking_pids(session.pid), pg_safe_snapshot_blocking_pids(session.pid)) AS blockers \
             ORDER BY position",
            self.scratch
        ))?;
        let wait = |(session, row): (&&Session, &Vec<Option<String>>)| {
            let [lock, Some(blockers), Some(ours), deferred] = row.as_slice() else { return None };
            let blockers: Vec<u64> = blockers.split(' ').flat_map(str::parse).collect();
            // `GetSafeSnapshotBlockingPids` names nobody while SSI still keeps an earlier transaction
            // of the waiter's session. The wait event alone outlasts the wait for a moment.
            if blockers.is_empty() && deferred.as_deref() == Some("t") {
                return Some(Wait { what: "a safe snapshot".into(), patience: MARGIN, blockers });
            }
            if blockers.is_empty() || ours != "t" {
                return None;
            }
            // A deferrable transaction waits for a snapshot. No deadlock check sees that.
            let Some(lock) = lock else {
                return Some(Wait {
                    what: format!("{blockers:?}"),
                    patience: Duration::ZERO,
                    blockers: Vec::new(),
                });
            };
            let report = session.lock_report();
            let looked = report.contains("still waiting") && report.contains(lock);
            let patience = if looked { Duration::ZERO } else { self.patience };
            Some(Wait { what: lock.clone(), patience, blockers })
        };
        let waits: Option<Vec<_>> = sessions.iter().zip(&rows).map(wait).collect();
        Ok(waits.filter(|waits| waits.len() == sessions.len() && !has_cycle(sessions, waits)))
    }
}
