//! What a client can touch, worked out before it runs, so that a search need not try both orders of
//! two actions that cannot affect each other.
//!
//! One client's action can reach another's in three ways, and a [`Footprint`] has a part for each.
//!
//! | one client | the other | why their order matters |
//! | --- | --- | --- |
//! | commits a write to an item | takes a snapshot that covers it | the snapshot sees the write, or not |
//! | writes an item, or undoes that | reads it at READ UNCOMMITTED | likewise |
//! | contends | contends | locks |
//!
//! The third is coarse on purpose. Who waits, who is woken and who is a deadlock's victim depend on
//! state that spans rows: xid order, lock structs, the order in which waits began, SSI's edges. So
//! once two clients can lock one item, everything that either does with any lock is in conflict. A
//! client whose locks nobody else can want never waits and never blocks, and none of that state can
//! reach it.

use std::ops::BitOr;

use simdb_models::id::{ClientId, Origin};
use simdb_models::schema::Deferral;
use simdb_models::script::{Role, Step};
use simdb_models::sql::{Control, Statement};
use simdb_models::target::Level;

use super::access::{Access, ItemMap, Items};
use super::uses_ssi;
use crate::engine::{Database, Engine};
use crate::levels::Levels;

/// The ways in which some actions of one client can affect those of another, or be affected by them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    sees_committed: Items,
    commits: Items,
    sees_uncommitted: Items,
    changes: Items,
    contends: bool,
}

/// The footprints of all clients of one program.
#[derive(Debug)]
pub struct Footprints {
    clients: Vec<ClientAccess>,
    /// PostgreSQL's SSI may be at work, and then every read leaves a trace.
    reads_contend: bool,
}

/// Where a client is in its work.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    client: ClientId,
    position: usize,
    /// The position at which its open transaction began.
    open_since: Option<usize>,
    keeps_snapshot: bool,
    under_way: bool,
}

#[derive(Debug)]
struct ClientAccess {
    /// By position.
    steps: Vec<Access>,
    /// By position: of that step and all after it.
    onwards: Vec<Access>,
    /// From this position on, an open transaction is the client's last.
    last_stretch: usize,
    levels: Levels,
    contends: bool,
}

impl Footprint {
    /// If not, the two give the same results in either order, and neither enables or disables the other.
    pub fn conflicts_with(&self, other: &Footprint) -> bool {
        let informs = |one: &Footprint, other: &Footprint| {
            one.commits & other.sees_committed != 0 || one.changes & other.sees_uncommitted != 0
        };
        (self.contends && other.contends) || informs(self, other) || informs(other, self)
    }
}

impl Footprints {
    /// `start` is what the setup left. `None` if any step might reach any other: LOCK TABLE and DDL stop even
    /// plain reads, a fault ends a session with whatever it holds, and a deferred trigger makes COMMIT read.
    pub fn of(engine: &Engine, start: &Database) -> Option<Footprints> {
        let program = engine.program();
        let script = &program.script;
        let mut statements =
            program.steps.iter().flat_map(|step| program.reachable(step.statement));
        let mut triggers = program.schema.tables.iter().flat_map(|table| &table.triggers);
        if statements.any(locks_tables)
            || triggers.any(|trigger| trigger.deferral != Deferral::NotDeferrable)
            || script.steps.iter().any(|step| step.fault.is_some())
        {
            return None;
        }
        let items = ItemMap::new(engine, start);
        let mut clients: Vec<ClientAccess> =
            script.client_ids().map(|id| ClientAccess::new(engine, id, &items)).collect();
        let (mut claimed, mut contested) = (0, 0);
        for claims in clients.iter().map(|client| client.onwards[0].claims) {
            contested |= claimed & claims;
            claimed |= claims;
        }
        let all_contend =
            uses_ssi(engine) || (engine.unrelated_locks_affect_waiters() && contested != 0);
        for client in &mut clients {
            client.contends = all_contend || client.onwards[0].claims & contested != 0;
        }
        Some(Footprints { clients, reads_contend: uses_ssi(engine) })
    }

    /// Of the client's step, or of what remains of it. Any statement may fail, and so undo its
    /// transaction and free its locks.
    pub fn of_step(&self, engine: &Engine, standing: &Standing) -> Footprint {
        let (client, at) = (&self.clients[standing.client.index()], standing.position);
        let step = client.steps[at];
        let all = step | client.held(standing);
        let stays_open = step.is_data && standing.open_since.is_some_and(|begin| begin < at);
        // A snapshot that outlives its statement decides what all the later ones see.
        let may_outlive = client.levels.strongest >= Level::RepeatableRead;
        let covered = if may_outlive { client.onwards[at] } else { step };
        let takes_snapshot = step.snapshots && !(stays_open && standing.keeps_snapshot);
        Footprint {
            sees_committed: if takes_snapshot { covered.reads } else { 0 },
            commits: if stays_open { 0 } else { all.writes },
            sees_uncommitted: client.dirty(engine, step.reads),
            ..self.of_locks(client, all)
        }
    }

    /// Of the ROLLBACK that follows a failed step.
    pub fn of_rollback(&self, standing: &Standing) -> Footprint {
        let client = &self.clients[standing.client.index()];
        self.of_locks(client, client.held(standing))
    }

    /// Of all that the client may still do, if it runs nothing before the position `earliest`.
    pub fn of_future(&self, engine: &Engine, standing: &Standing, earliest: u16) -> Footprint {
        let (client, at) = (&self.clients[standing.client.index()], usize::from(earliest));
        let (rest, script) = (client.onwards[at], &engine.program().script);
        let all = rest | client.held(standing);
        // An error in a transaction that BEGIN opened skips the rest, so no later step runs outside it.
        // Only a deadlock's victim can lose its transaction without an error, on MySQL.
        let is_last = standing.open_since.filter(|_| !client.contends).is_some_and(|begin| {
            let first = script.step(script.client(standing.client).steps[begin]);
            begin < at && begin + 1 >= client.last_stretch && first.role == Role::Begin
        });
        Footprint {
            sees_committed: if is_last && standing.keeps_snapshot { 0 } else { rest.reads },
            commits: all.writes,
            sees_uncommitted: client.dirty(engine, rest.reads),
            ..self.of_locks(client, all)
        }
    }

    /// The footprint of taking these locks and making these writes, or of giving them up.
    fn of_locks(&self, client: &ClientAccess, access: Access) -> Footprint {
        let leaves_trace = access.claims != 0 || (self.reads_contend && access.snapshots);
        let contends = client.contends && leaves_trace;
        Footprint { changes: access.writes, contends, ..Footprint::default() }
    }
}

fn locks_tables(statement: &Statement) -> bool {
    matches!(
        statement,
        Statement::Control(Control::LockTables { .. } | Control::HoldTables(_))
            | Statement::SchemaChange(_)
    )
}

impl Standing {
    /// `origin` names the client's next step, or the one that is `under_way`.
    pub fn new(engine: &Engine, db: &Database, origin: Origin, under_way: bool) -> Standing {
        let client = origin.client;
        Standing {
            client,
            position: origin.position.into(),
            open_since: engine.transaction(db, client).map(|txn| txn.0.position.into()),
            keeps_snapshot: engine.keeps_snapshot(db, client),
            under_way,
        }
    }
}

impl ClientAccess {
    fn new(engine: &Engine, id: ClientId, items: &ItemMap<'_>) -> ClientAccess {
        let (program, levels) =
            (engine.program(), Levels::of_client(engine.program(), id, engine.target().level));
        let ids = &program.script.client(id).steps;
        let reads_lock = !program.server().is_postgres() && levels.may_be_serializable();
        let access_of = |&step| items.access(program.step(step).statement, reads_lock);
        let steps: Vec<Access> = ids.iter().map(access_of).collect();
        let mut onwards = vec![Access::default(); steps.len() + 1];
        for at in (0..steps.len()).rev() {
            onwards[at] = steps[at] | onwards[at + 1];
        }
        let stays_inside = |at: usize, step: &Step| {
            let ends_last = at + 1 == ids.len() && step.role.ends_transaction();
            (steps[at].is_data || ends_last) && !step.continue_on_error
        };
        let leaves = (0..ids.len()).rfind(|&at| !stays_inside(at, program.script.step(ids[at])));
        let last_stretch = leaves.map_or(0, |at| at + 1);
        ClientAccess { steps, onwards, last_stretch, levels, contends: false }
    }

    /// What its transaction may have done, up to and including the current step. A statement that
    /// is under way outside a transaction may still be clearing up after any earlier one.
    fn held(&self, standing: &Standing) -> Access {
        let begin = standing.open_since.or(standing.under_way.then_some(0));
        let so_far = self.steps.iter().take(standing.position + 1);
        so_far.skip(begin.unwrap_or(usize::MAX)).copied().fold(Access::default(), BitOr::bitor)
    }

    /// The items, if it may read them before they are committed.
    fn dirty(&self, engine: &Engine, reads: Items) -> Items {
        let is_innodb = !engine.program().server().is_postgres();
        if is_innodb && self.levels.may_read_uncommitted() { reads } else { 0 }
    }
}
