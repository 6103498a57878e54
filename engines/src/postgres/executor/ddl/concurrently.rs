//! CREATE INDEX CONCURRENTLY and DROP INDEX CONCURRENTLY, which let writers through.
//!
//! Each commits in stages, and between them waits for the transactions that may not know of the last one:
//!
//! | CREATE | then waits for | DROP | then waits for |
//! | --- | --- | --- | --- |
//! | declares the index, so that HOT updates respect it | the table's writers | stops searches | the table's users |
//! | builds it from a snapshot; writers now add to it | the table's writers | stops writes to it | the table's users |
//! | adds the rows that it missed | every snapshot, on any table | | |
//! | lets searches use it | | removes it | |
//!
//! It waits for them one by one, and is in no lock's queue, so nobody queues behind it. An error leaves the
//! index as the last stage made it: useless to searches, but perhaps rejecting duplicates.
//! Source: `DefineIndex`, `validate_index`, `index_drop`, `WaitForLockers`, `WaitForOlderSnapshots`.

use simdb_models::error::Failure;
use simdb_models::event::{Blocker, EventKind, Lock, LockMode, LockObject, LockReason};
use simdb_models::id::{ClientId, IndexId, StatementId, TableId, TxnId};
use simdb_models::protocol::Command;
use simdb_models::schema::IndexState;
use simdb_models::sql::{Statement, TableAction};

use crate::exec::{ExecResult, Log, Resumable};
use crate::postgres::errors;
use crate::postgres::executor::unique::Patience;
use crate::postgres::executor::{Backend, Key, Tuple};
use crate::postgres::locks::{LockRequest, Mode, Scope, Tag};
use crate::postgres::session::{Activity, Wait};
use crate::postgres::ssi::{Ending, SireadTarget};
use crate::postgres::storage::{Slot, Tid};

impl Backend<'_> {
    /// The statement has its lock on the table, and keeps it through all stages.
    pub(super) fn change_concurrently(&mut self, first: StatementId) -> ExecResult<()> {
        let is_drop = &*self.bound_change(first)?.command == "DROP INDEX";
        let mut next = Some(first);
        while let Some(id) = next {
            self.refresh_catalog()?;
            let change = self.bound_change(id)?;
            let (table, index) = match change.table_actions().next() {
                Some((
                    table,
                    TableAction::AddIndex(index)
                    | TableAction::AdvanceIndex(index)
                    | TableAction::DropIndex(index),
                )) => (table, *index),
                _ => return Err(Failure::unmodelled("this use of CONCURRENTLY").into()),
            };
            if id != first {
                self.wait_for_lockers(
                    table,
                    if is_drop { Mode::AccessExclusive } else { Mode::Share },
                )?;
            }
            let becoming = self.server.in_catalog(change.leads_to).table(table).index_at(index);
            match (is_drop, becoming.state) {
                (true, IndexState::Declared) => {
                    self.transfer_sireads(table, |target| target == SireadTarget::IndexPage(index))?
                }
                (true, _) | (_, IndexState::Absent) => {}
                (false, IndexState::Declared) => {
                    self.enter_catalog(id)?;
                    self.fold_predicate(becoming)?
                }
                (false, IndexState::Ready) => {
                    self.with_snapshot(true, |b| b.build_from_snapshot(table, index))?
                }
                (false, IndexState::Valid) => {
                    self.with_snapshot(true, |b| b.add_missed_rows(table, index))?;
                    self.wait_for_snapshots()?;
                }
            }
            self.step(|b| b.commit_stage(id))?;
            next = change.stage.and_then(|stage| stage.next);
        }
        Ok(())
    }

    /// The stages write no rows, so all that a commit does is to publish the catalog and give up the snapshot.
    fn commit_stage(&mut self, id: StatementId) -> ExecResult<()> {
        let change = self.server.in_catalog(self.state.catalog).schema_change(id);
        let change =
            change.ok_or_else(|| Failure::unmodelled("so many schema changes in one scenario"))?;
        self.state.catalog = change.leads_to;
        let txn = self.state.transaction_mut(self.client);
        txn.is_between_stages = true;
        txn.alterations.clear();
        let xid = txn.innermost();
        self.state.transactions.edit().end(xid);
        self.state.release_snapshot(self.client, Slot::ACTIVE);
        if self.state.ssi.has(self.txn) {
            self.state.ssi.edit().release(self.txn, Ending::Abort);
        }
        self.state.wake();
        Ok(())
    }

    fn build_from_snapshot(&mut self, table: TableId, index: IndexId) -> ExecResult<()> {
        let rows: Vec<Tuple> = self.once(|b| {
            b.state.heap_mut(table).clear_index(index);
            Ok(b.live_rows(table))
        })?;
        self.enter_rows(table, index, &rows, &rows)
    }

    /// Those were written by transactions that began during the build. Each is checked as an insert is.
    fn add_missed_rows(&mut self, table: TableId, index: IndexId) -> ExecResult<()> {
        let missed: Vec<Tuple> = self.once(|b| {
            let mut rows = b.live_rows(table);
            rows.retain(|row| !b.state.heap(table).version(row.tid).has_entry_in(index));
            Ok(rows)
        })?;
        let definition = self.table(table).index_at(index);
        for (tid, values) in self.keys_of(definition, &missed)? {
            let key = Key { table, index, values: &values };
            self.attempt(|b| {
                let root = Tid { number: b.state.heap(table).version(tid).root, ..tid };
                if definition.unique && key.can_be_duplicate(definition) {
                    let search = b.search_key(key, Some(root), Patience::Always)?;
                    // A row that has been deleted since the snapshot is no duplicate.
                    if search.duplicate.is_some() && b.first_live(table, root).is_some() {
                        return Err(errors::duplicate_key(&definition.name).into());
                    }
                }
                b.state.heap_mut(table).index_chain(index, values.clone(), tid);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Waits for the end of each transaction that now holds a lock which conflicts with this mode.
    fn wait_for_lockers(&mut self, table: TableId, mode: Mode) -> ExecResult<()> {
        let request = LockRequest { client: self.client, mode, scope: Scope::Session };
        let holds_conflicting = move |b: &Self, client| {
            let mut holders =
                b.state.locks.get(Tag::Table(table)).into_iter().flat_map(|lock| &lock.holders);
            holders.any(|held| held.client == client && held.blocks(&request))
        };
        self.wait_for_each(holds_conflicting, |_, _| true)
    }

    /// One that has given up its snapshot by the time that its turn comes is not waited for.
    fn wait_for_snapshots(&mut self) -> ExecResult<()> {
        self.wait_for_each(Self::has_snapshot, Self::has_snapshot)
    }

    /// A statement takes one before it looks up its tables, so it has one while it waits for those too.
    fn has_snapshot(&self, client: ClientId) -> bool {
        let session = self.state.sessions.of(client);
        let runs_query = matches!(&session.activity, Activity::Running(request, log)
            if *log != Log::default() && matches!(request.command, Command::Run(id)
                if !matches!(self.server.program.statement(id), Statement::Control(_))));
        session.transaction.as_ref().is_some_and(|txn| !txn.is_between_stages)
            && (runs_query || self.state.transactions.top_snapshot(client).is_some())
    }

    fn wait_for_each(
        &mut self,
        is_listed: impl Fn(&Self, ClientId) -> bool,
        is_still_due: impl Fn(&Self, ClientId) -> bool,
    ) -> ExecResult<()> {
        let listed: Vec<TxnId> = self.step(|b| {
            let others = b
                .state
                .sessions
                .clients()
                .filter(|&other| other != b.client && is_listed(b, other));
            Ok(others.map(|other| b.state.transaction(other).id).collect())
        })?;
        for txn in listed {
            let client = txn.client();
            self.attempt(|b| {
                if !(b.state.is_under_way(txn) && is_still_due(b, client)) {
                    return Ok(());
                }
                b.emit(|_| {
                    let lock = |mode| Lock {
                        mode: LockMode::Heavyweight(mode),
                        object: LockObject::VirtualTransaction(client),
                    };
                    let blockers =
                        vec![Blocker { client, lock: lock(Mode::Exclusive), granted: true }];
                    EventKind::Waits {
                        wanted: lock(Mode::Share),
                        why: LockReason::OlderTransactions,
                        blockers,
                    }
                });
                Err(b.wait(Wait::Transaction(txn)))
            })?;
        }
        Ok(())
    }
}
