//! Which of PostgreSQL's states a search may treat as one.
//!
//! The server keeps several orders that a search would otherwise tell apart, and with five writers
//! each has 120 values. `workload` finds out which of them the program can observe. The others are
//! left out when heaps are compared, or are replaced by a fixed order in one pass after each move.
//!
//! | what is forgotten | when | where |
//! | --- | --- | --- |
//! | the order of versions in a heap | no scan's result depends on it | `heap` |
//! | dead index entries | no transaction is SERIALIZABLE, or the table is keyed | `heap` |
//! | the order of transaction ids | no row is locked in a shared mode | `transactions` |
//! | that a commit came after a snapshot | the snapshot will not look at its rows again | `transactions` |
//! | SIREAD locks and their order | no write can meet them | `ssi` |
//! | the order of all readers | every writer scans the one table that is written | `ssi` |
//!
//! A search may go on to find that no move compares an order which some statement could. It then leaves
//! that out too; see [`Reducer::forget_orders`].
//!
//! `conduct` says which plans are alike, so that a search need try only one of them, and
//! `failures` says when other plans can add nothing but error 40001.
//!
//! This file also spares the executor work that cannot matter; see [`spare_executor`].

mod conduct;
mod failures;
mod footprint;
mod heap;
mod ssi;
mod transactions;
mod workload;

use std::sync::OnceLock;

use simdb_models::id::ClientId;
use simdb_models::shared::fingerprint;

pub use self::conduct::{Conduct, Queries};
pub use self::failures::failures_have_no_sequel;
use self::heap::HeapOrder;
pub use self::heap::{ComparedHeap, OrderObserver};
use self::ssi::{RowWriters, SireadAnalysis};
use self::transactions::SingleScans;
use self::workload::Workload;
use super::Postgres;
use super::notes::Part;
use super::session::Activity;
use super::state::State;
use super::yield_points::YieldPoints;
use crate::footprint::{Footprint, Thing};
use crate::keys::{Counter, PrivateKeys};
use crate::reducer::Reducer;

pub struct PostgresReducer {
    workload: Workload,
    /// `None` if every snapshot is kept whole.
    single_scans: Option<SingleScans>,
    /// Found once the setup has made the rows, which are the same each time that it runs.
    row_writers: OnceLock<RowWriters>,
}

impl PostgresReducer {
    fn new(server: &mut Postgres, workload: Workload, single_scans: Option<SingleScans>) -> Self {
        spare_executor(server, &workload);
        PostgresReducer { workload, single_scans, row_writers: OnceLock::new() }
    }
}

impl Reducer for PostgresReducer {
    type Rules = Postgres;

    fn basic(server: &mut Postgres) -> Self {
        PostgresReducer::new(server, Workload::unknown(server), None)
    }

    fn for_statements(server: &mut Postgres, keyed: &[bool]) -> Self {
        let workload = Workload::of(server, keyed);
        // A narrower snapshot lets index entries die sooner, and under SSI that can be observed.
        // A routine can look at any row, with its caller's snapshot or with its own.
        let single_scans =
            (!workload.uses_ssi && server.is_plain()).then(|| SingleScans::of(&server.program));
        PostgresReducer::new(server, workload, single_scans)
    }

    fn after_setup(&self, server: &Postgres, state: &mut State) {
        let (schema, workload) = (&server.program.schema, &self.workload);
        for (table, heap) in schema.table_ids().zip(state.heaps.edit()) {
            // In a keyed table a search that meets a dead entry also meets a live one.
            let table = workload.table(table);
            heap.edit().compare_by(table.order, workload.uses_ssi && !table.is_keyed);
        }
        if workload.uses_ssi {
            self.row_writers.get_or_init(|| RowWriters::of(schema, workload, state));
        }
        self.after_move(server, state, server.program.script.admin());
    }

    fn after_move(&self, _: &Postgres, state: &mut State, client: ClientId) {
        let latest_end = std::mem::take(&mut state.latest_end);
        if !self.workload.shares_rows {
            transactions::forget_id_order(state);
        }
        if let (Some(single_scans), Some(txn)) = (&self.single_scans, latest_end.committed) {
            single_scans.reveal_unrelated_commit(state, txn);
        }
        if let Some(row_writers) = self.row_writers.get() {
            let analysis = SireadAnalysis { workload: &self.workload, row_writers };
            analysis.sort_inert_locks(state, client);
            if latest_end.left_ssi && !self.workload.survives_errors {
                analysis.forget_committed_readers(state);
            }
            if self.workload.conflicts_are_mutual {
                ssi::forget_reader_order(state);
            }
        }
    }

    fn forget_orders(
        &self,
        server: &Postgres,
        state: &mut State,
        is_compared: &dyn Fn(Thing) -> bool,
    ) {
        if !is_compared(Part::XidOrder.into()) {
            transactions::forget_id_order(state);
        }
        for table in server.program.schema.table_ids() {
            if server.order_observers[table.index()] == OrderObserver::Scans
                && state.heaps[table.index()].compares_order()
                && !is_compared(Part::HeapOrder(table).into())
            {
                state.heaps.edit()[table.index()].edit().forget_order();
            }
        }
        ssi::forget_holder_order(state, |table| !is_compared(Part::ReaderOrder(table).into()));
    }

    fn footprint_of(
        &self,
        _: &Postgres,
        moving: (&mut State, ClientId),
        make_move: impl FnOnce(&mut State),
    ) -> Footprint {
        footprint::of_move(moving, self.workload.uses_ssi, make_move)
    }

    fn next_key(&self, server: &Postgres, state: &State, counter: Counter) -> Option<i64> {
        let Counter::Sequence(id) = counter else { return None };
        let (sequence, mut counter) =
            (server.program.schema.sequence(id), state.counters[id.index()]);
        let is_endless = sequence.increment == 1 && sequence.max >= i32::MAX.into();
        counter.draw(sequence).ok().filter(|_| is_endless)
    }

    fn private_keys<'s>(&self, state: &'s mut State) -> &'s mut PrivateKeys {
        &mut state.private_keys
    }

    fn progress(&self, state: &State, client: ClientId) -> (usize, u64) {
        match &state.sessions.of(client).activity {
            Activity::Running(_, log) => (log.calls(), fingerprint(log)),
            _ => (usize::MAX, 0),
        }
    }

    fn blockers(&self, _: &Postgres, state: &State, waiter: ClientId) -> Option<Vec<ClientId>> {
        footprint::blockers(state, waiter)
    }
}

/// Takes away the yield points before work that commutes with all that other clients can do.
///
/// Nobody sees an uncommitted version, so without SSI it does not matter when its index entries are
/// added. A snapshot gives the same rows whenever it is read, so it does not matter when they are
/// fetched either. The heap insert itself fixes two orders, of versions and of transaction ids, and
/// matters only if one of them is observed.
///
/// A keyed table has no phantoms, because no other row has ever had the key that a step searches for.
fn spare_executor(server: &mut Postgres, workload: &Workload) {
    let tables = || server.program.schema.table_ids().map(|table| workload.table(table));
    let orders_every_insert = workload.uses_ssi || workload.shares_rows;
    let heap_insert =
        tables().map(|table| orders_every_insert || table.order != HeapOrder::Unobserved);
    server.yield_points = YieldPoints {
        heap_insert: heap_insert.collect(),
        index_insert: workload.uses_ssi,
        heap_fetch: workload.uses_ssi,
    };
    server.has_phantoms = tables().map(|table| !table.is_keyed).collect();
    server.order_observers = tables().map(|table| table.order_observer).collect();
}
