//! One connection: its settings, its transaction, and the request that it is working on.

use std::sync::Arc;

use simdb_models::id::{CatalogId, Origin, SequenceId, StatementId, TableId, TxnId};
use simdb_models::protocol::{Reply, Request};
use simdb_models::target::Level;

use super::alteration::Alteration;
use super::executor::{Deferred, Logged, RowWait};
use super::locks::Tag;
use super::settings::Settings;
use super::ssi::Ending;
use super::storage::{Rows, Tid, Xid};
use crate::exec::Log;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Session {
    /// What its next transaction starts with. A rollback undoes a change to these too.
    pub defaults: Characteristics,
    /// The default level that it connected with.
    pub first_level: Level,
    pub settings: Settings,
    pub transaction: Option<Transaction>,
    pub activity: Activity,
    pub wait: Option<Wait>,
    /// Its wait closed a cycle, which its deadlock check has yet to find.
    pub must_check: bool,
    /// The lock that it queued for has been granted, and it has not run since.
    pub was_granted: bool,
    /// The lock that it waits for is one that DDL takes, or that LOCK TABLE takes for DDL.
    pub waits_to_alter: bool,
    pub row_wait: Option<RowWait>,
    /// Its update has come to a page that may or may not have room, and its next move says which.
    pub seeks_room: bool,
    /// The version that its ON CONFLICT has inserted, and may yet withdraw.
    pub speculating: Option<(TableId, Tid)>,
    /// A transaction that has ended and woken its waiters, and how it ended. SSI has not been
    /// told yet.
    pub pending_ssi_release: Option<(TxnId, Ending)>,
    /// What `currval` gives, with the sequence of `lastval` last.
    pub drawn: Vec<(SequenceId, i64)>,
    /// The catalog in which it last sent PREPARE for each name. Kept only if there are several.
    pub prepared_in: Vec<(Arc<str>, CatalogId)>,
    /// The statements of PL/pgSQL that it has a plan for, each in the catalog in which that was made.
    pub planned: Vec<(CatalogId, StatementId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Characteristics {
    pub level: Level,
    pub read_only: bool,
    pub deferrable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Activity {
    #[default]
    Idle,
    Running(Request, Log<Logged>),
    /// The work of a lone statement or a COMMIT is done, and its transaction commits next.
    Committing {
        origin: Origin,
        chain: bool,
        reply: Reply,
    },
    Done(Reply),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// For a transaction or savepoint to end.
    Xid(Xid),
    Lock(Tag),
    /// For a transaction to end, even one that has no id. The server locks its *virtual* id.
    Transaction(TxnId),
    /// For an ON CONFLICT to keep or withdraw its row.
    Speculation(TxnId),
    SafeSnapshot,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transaction {
    pub id: TxnId,
    /// False for a lone statement.
    pub is_block: bool,
    /// An error has undone the innermost savepoint, or else everything.
    pub failed: bool,
    pub characteristics: Characteristics,
    /// It has run a query, so its level is fixed.
    pub has_queried: bool,
    /// What an abort restores: its own characteristics as it got them, and the session's.
    pub initial: Characteristics,
    pub defaults_before: Characteristics,
    pub savepoints: Vec<Savepoint>,
    pub rows: Rows,
    pub constraints: Constraints,
    /// Oldest first.
    pub alterations: Vec<Alteration>,
    /// It is DDL with CONCURRENTLY that has committed a stage, and with it given up its snapshot.
    pub is_between_stages: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Savepoint {
    pub name: Arc<str>,
    pub sub: u32,
    /// What a rollback to it restores.
    pub defaults: Characteristics,
    pub read_only: bool,
    pub constraints: Constraints,
}

/// The checks that wait for COMMIT, and what SET CONSTRAINTS has said.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraints {
    pub deferred: Vec<Deferred>,
    pub all_deferred: Option<bool>,
    /// If a name is there twice, the later entry counts.
    pub named: Vec<(Arc<str>, bool)>,
}

impl Session {
    pub fn new(level: Level) -> Session {
        let defaults = Characteristics { level, read_only: false, deferrable: false };
        Session {
            defaults,
            first_level: level,
            settings: Settings::default(),
            waits_to_alter: false,
            transaction: None,
            activity: Activity::Idle,
            wait: None,
            must_check: false,
            was_granted: false,
            row_wait: None,
            seeks_room: false,
            speculating: None,
            pending_ssi_release: None,
            drawn: Vec::new(),
            prepared_in: Vec::new(),
            planned: Vec::new(),
        }
    }

    pub fn can_run(&self) -> bool {
        let is_busy = matches!(self.activity, Activity::Running(..) | Activity::Committing { .. });
        (is_busy && self.wait.is_none()) || self.pending_ssi_release.is_some()
    }

    /// Those of its transaction, or else those that the next one would get.
    pub fn characteristics(&self) -> Characteristics {
        self.transaction.as_ref().map_or(self.defaults, |txn| txn.characteristics)
    }
}

impl Characteristics {
    /// READ UNCOMMITTED is READ COMMITTED, which takes a snapshot for each statement.
    pub fn keeps_snapshot(self) -> bool {
        self.level >= Level::RepeatableRead
    }
}

impl Transaction {
    /// An error has undone all of it, and it only waits for the client's ROLLBACK.
    pub fn is_aborted(&self) -> bool {
        self.failed && self.savepoints.is_empty()
    }

    /// The id of the innermost savepoint, or else its own.
    pub fn innermost(&self) -> Xid {
        Xid { txn: self.id, sub: self.savepoints.last().map_or(0, |savepoint| savepoint.sub) }
    }

    /// Its own id and those of its savepoints, outermost first.
    pub fn xids(&self) -> impl Iterator<Item = Xid> {
        let subs = self.savepoints.iter().map(|savepoint| savepoint.sub);
        [0].into_iter().chain(subs).map(|sub| Xid { txn: self.id, sub })
    }
}
