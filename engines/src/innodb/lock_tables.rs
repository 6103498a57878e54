//! LOCK TABLES and UNLOCK TABLES.
//!
//! For InnoDB's tables they are nothing but metadata locks that outlast transactions. While a session has
//! them, it can use no other table.
//!
//! Source: `lock_tables_open_and_lock_tables`.

use simdb_models::error::SqlError;
use simdb_models::event::{LockReason, MetadataMode};
use simdb_models::id::ClientId;
use simdb_models::protocol::Request;
use simdb_models::schema::ReferentialAction;
use simdb_models::sql::{Control, HeldTable, NamedTable, Statement, TableLockMode};

use super::ddl::Change;
use super::ending::{COMMIT, Task, Tasks};
use super::errors;
use super::flavor::{ForeignKeys, RelatedTables};
use super::kernel::Kernel;
use super::metadata::{Denial, Name, Until};
use super::session::{Activity, TxnStart};
use super::tables::{self, Intent, Opened, User};

/// Whether the tables that a rejected statement names are those of a LOCK TABLES.
pub fn is_lock_tables(named: &[NamedTable]) -> bool {
    named.iter().any(|one| one.mode >= TableLockMode::Share)
}

impl Kernel<'_, '_> {
    /// It commits and gives up the tables that the session held, even if it then fails.
    fn begin_to_hold_tables(&mut self, request: Request) {
        let (origin, client) = (request.origin, request.origin.client);
        if !matches!(self.state.sessions.of(client).activity, Activity::Changing(..)) {
            self.commit_implicitly(origin);
            self.unlock_tables(client);
            self.state.sessions.edit(client).activity =
                Activity::Changing(request, Change::default());
        }
    }

    /// One of the tables is not there. The server learns that only when it has the strong locks on all the
    /// names, and comes to open that one.
    pub fn fail_to_hold_tables(
        &mut self,
        request: Request,
        named: &[NamedTable],
        error: &SqlError,
    ) {
        use MetadataMode::*;
        let (origin, client) = (request.origin, request.origin.client);
        self.begin_to_hold_tables(request);
        let missing = named.iter().position(|one| one.table.is_none()).unwrap_or(named.len());
        let (mut first, mut then) = (Vec::new(), Vec::new());
        for (at, one) in named.iter().enumerate() {
            let name = Name::Table(one.name.clone());
            if one.mode == TableLockMode::AccessExclusive {
                first.push((name, SharedNoReadWrite));
            } else if !self.model.flavor.sql_layer.upgrades_held_tables {
                first.push((name, SharedReadOnly));
            } else if at <= missing {
                then.push((name, SharedRead));
            }
        }
        let writes = first.iter().any(|(_, mode)| *mode == SharedNoReadWrite);
        let error = match writes && self.state.sessions.of(client).current.read_only {
            true => errors::read_only(),
            false => match self.lock_in_groups(client, [first, then, Vec::new()]) {
                Err(Denial::Queued) => return,
                Err(denial) => errors::denied(self.model, denial),
                Ok(()) => error.clone(),
            },
        };
        self.fail(origin, error.into(), Tasks::from_slice(&[Task::FreeLocks]));
    }

    pub fn hold_tables(&mut self, request: Request, named: &[HeldTable]) {
        let (origin, client) = (request.origin, request.origin.client);
        self.begin_to_hold_tables(request);
        let opened = tables::of_lock_tables(&self.model.program, self.model.flavor, named);
        let result = match self.lock_names_of(client, &opened) {
            _ if self.state.sessions.of(client).current.read_only
                && named.iter().any(|one| one.writes) =>
            {
                Err(errors::read_only().into())
            }
            Err(Denial::Queued) => return,
            Err(denial) => Err(errors::denied(self.model, denial).into()),
            Ok(()) => Ok(()),
        };
        if result.is_ok() {
            self.state.metadata.keep(client, Until::Released);
            if !self.state.sessions.of(client).autocommit {
                self.begin(origin, TxnStart::Implicit);
            }
            if self.model.flavor.sql_layer.leaves_first_entry_in_use {
                let is_first = |(at, one): &(usize, &Opened)| {
                    opened[..*at].iter().all(|earlier| earlier.table != one.table)
                };
                let firsts = opened.iter().enumerate().filter(is_first).map(|(_, one)| one);
                let of_routines = firsts.filter(|one| matches!(one.user, User::Routine(_)));
                self.state.sessions.edit(client).seemingly_used =
                    of_routines.map(|one| one.table).collect();
            }
            let held = opened.into_iter().filter(|one| self.is_opened(one)).map(|one| HeldTable {
                table: one.table,
                name: one.alias,
                writes: one.intent == Intent::Write,
            });
            let held = held.collect();
            self.state.sessions.edit(client).held_tables = held;
        }
        self.end_plainly(origin, result, Tasks::from_slice(&[Task::FreeLocks]));
    }

    fn lock_names_of(&mut self, client: ClientId, opened: &[Opened]) -> Result<(), Denial> {
        use MetadataMode::*;
        let upgrades = self.model.flavor.sql_layer.upgrades_held_tables;
        let name = |one: &Opened| Name::table(&self.model.schema().table(one.table).name);
        let (mut first, mut then, mut last) = (Vec::new(), Vec::new(), Vec::new());
        for one in opened {
            let (weak, strong) = match one.intent {
                Intent::Write => (SharedWrite, SharedNoReadWrite),
                Intent::Read | Intent::Share => (SharedRead, SharedReadOnly),
            };
            match (one.user, upgrades) {
                (User::Statement(_), true) if one.intent != Intent::Write => {
                    then.push((name(one), weak));
                    last.push((name(one), strong));
                }
                (User::Statement(_), _) => first.push((name(one), strong)),
                (_, true) => then.push((name(one), weak)),
                (User::ForeignKey, false) if self.is_read_before_written(one, opened) => {
                    then.extend([(name(one), SharedReadOnly), (name(one), strong)])
                }
                (_, false) => then.push((name(one), strong)),
            }
        }
        // With autocommit off InnoDB locks the tables too, which shows on those that are only weakly held.
        if upgrades && !self.state.sessions.of(client).autocommit {
            let unnamed = opened.iter().filter(|one| !matches!(one.user, User::Statement(_)));
            last.extend(unnamed.map(|one| {
                (
                    Name::Rows(one.table),
                    if one.intent == Intent::Write { Exclusive } else { SharedNoWrite },
                )
            }));
        }
        self.lock_in_groups(client, [first, then, last])
    }

    /// The strong locks of the named tables come first, in the order of the names.
    fn lock_in_groups(
        &mut self,
        client: ClientId,
        [mut first, then, last]: [Vec<(Name, MetadataMode)>; 3],
    ) -> Result<(), Denial> {
        simdb_models::sort::by_key(&mut first, |(name, mode)| {
            (name.clone(), std::cmp::Reverse(*mode))
        });
        let groups = [
            (&first, LockReason::Asked),
            (&then, LockReason::TableUse),
            (&last, LockReason::Asked),
        ];
        let result =
            groups.into_iter().try_for_each(|(locks, why)| self.lock_all(client, locks, None, why));
        let metadata = &self.state.metadata;
        let has = |locks: &[(Name, MetadataMode)]| {
            locks.iter().all(|(name, mode)| metadata.covers(client, name, *mode))
        };
        let can_back_off = metadata.held_by(client).all(|ticket| ticket.until == Until::Statement);
        // The second group is opened as any statement's tables are, so after a deadlock it starts again. The
        // upgrades of the third always do. Source: `MDL_deadlock_and_lock_abort_error_handler`.
        if result == Err(Denial::Deadlock) && has(&first) && (has(&then) || can_back_off) {
            self.free_names(client, |ticket| ticket.until == Until::Statement);
            return Err(Denial::Queued);
        }
        result
    }

    /// Whether the client's LOCK TABLES only locks this name, and does not open the table. It then does not offer
    /// itself as a deadlock's victim. Source: MySQL 8, `open_and_process_routine`.
    pub fn only_locks_name(&self, client: ClientId, name: &Name) -> bool {
        let Activity::Changing(request, _) = &self.state.sessions.of(client).activity else {
            return false;
        };
        let Some(Ok(id)) = self.statement_now(request) else { return false };
        let program = &self.model.program;
        let Statement::Control(Control::HoldTables(named)) = program.statement(id) else {
            return false;
        };
        let opened = tables::of_lock_tables(program, self.model.flavor, named);
        !opened.iter().any(|one| {
            self.is_opened(one) && *name == Name::table(&program.schema.table(one.table).name)
        })
    }

    /// MySQL 8 only locks the names of the tables that foreign keys lead to.
    fn is_opened(&self, one: &Opened) -> bool {
        let flavor = self.model.flavor;
        one.user != User::ForeignKey
            || flavor.sql_layer.related_tables == RelatedTables::Children
            || flavor.foreign_keys == ForeignKeys::SqlLayer
    }

    /// MySQL opens a child for its parent's UPDATE first, which may only read it, and then for DELETE.
    /// Source: `process_table_fks`.
    fn is_read_before_written(&self, child: &Opened, opened: &[Opened]) -> bool {
        use ReferentialAction::{Cascade, SetNull};
        let is_held = |parent| {
            opened.iter().any(|one| {
                one.table == parent && one.intent == Intent::Write && one.user != User::ForeignKey
            })
        };
        let mut keys = self.model.schema().table(child.table).foreign_keys.iter();
        child.intent == Intent::Write
            && keys.any(|key| is_held(key.parent) && !matches!(key.on_update, Cascade | SetNull))
    }

    /// UNLOCK TABLES commits only if there is something to unlock.
    pub fn tasks_to_unlock_tables(&self, client: ClientId) -> Tasks {
        let mut tasks = Tasks::new();
        if !self.state.sessions.of(client).held_tables.is_empty() {
            tasks
                .extend(COMMIT.into_iter().chain([Task::ResetCharacteristics, Task::UnlockTables]));
        }
        tasks
    }

    pub fn unlock_tables(&mut self, client: ClientId) {
        let session = self.state.sessions.edit(client);
        (session.held_tables, session.seemingly_used) = Default::default();
        // A table that MySQL holds for reading and for writing has two locks. The later and stronger one goes
        // first, so a waiter that only this one kept out passes those before it in the queue.
        if !self.model.flavor.sql_layer.upgrades_held_tables {
            self.free_names(client, |ticket| {
                ticket.until == Until::Released && ticket.mode == MetadataMode::SharedNoReadWrite
            });
        }
        self.free_names(client, |ticket| {
            ticket.until == Until::Released && !matches!(ticket.name, Name::User(_))
        });
    }
}
