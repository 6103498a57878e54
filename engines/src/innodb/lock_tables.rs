//! LOCK TABLES and UNLOCK TABLES.
//!
//! For InnoDB's tables they are nothing but metadata locks that outlast transactions. While a session has
//! them, it can use no other table.
//!
//! Source: `lock_tables_open_and_lock_tables`.

use simdb_models::event::{LockReason, MetadataMode};
use simdb_models::id::ClientId;
use simdb_models::protocol::Request;
use simdb_models::schema::ReferentialAction;
use simdb_models::sql::HeldTable;

use super::ddl::Change;
use super::ending::{COMMIT, Task, Tasks};
use super::errors;
use super::flavor::{ForeignKeys, RelatedTables};
use super::kernel::Kernel;
use super::metadata::{Denial, Name, Until};
use super::session::{Activity, TxnStart};
use super::tables::{self, Intent, Opened, User};

impl Kernel<'_, '_> {
    pub fn hold_tables(&mut self, request: Request, named: &[HeldTable]) {
        let (origin, client) = (request.origin, request.origin.client);
        if !matches!(self.state.sessions.of(client).activity, Activity::Changing(..)) {
            self.commit_implicitly(origin);
            self.unlock_tables(client);
            self.state.sessions.edit(client).activity =
                Activity::Changing(request, Change::default());
        }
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
            // MySQL 8 only locks the names of the tables that foreign keys lead to.
            let flavor = self.model.flavor;
            let opens_related = flavor.sql_layer.related_tables == RelatedTables::Children
                || flavor.foreign_keys == ForeignKeys::SqlLayer;
            let is_usable = |one: &Opened| opens_related || one.user != User::ForeignKey;
            let held = opened.into_iter().filter(is_usable).map(|one| HeldTable {
                table: one.table,
                name: one.alias,
                writes: one.intent == Intent::Write,
            });
            self.state.sessions.edit(client).held_tables = held.collect();
        }
        self.end_plainly(origin, result, Tasks::from_slice(&[Task::FreeLocks]));
    }

    /// The strong locks of the named tables come first, in the order of the names.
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
        // The second group is opened as any statement's tables are, so after a deadlock it starts again.
        if result == Err(Denial::Deadlock) && has(&first) && !has(&then) && can_back_off {
            self.free_names(client, |_| true);
            return Err(Denial::Queued);
        }
        result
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
        self.state.sessions.edit(client).held_tables.clear();
        self.free_names(client, |ticket| {
            ticket.until == Until::Released && !matches!(ticket.name, Name::User(_))
        });
    }
}
