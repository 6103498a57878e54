//! How a statement finds its tables under LOCK TABLES, which has opened them all already.

use simdb_models::error::SqlError;
use simdb_models::event::MetadataMode;
use simdb_models::id::{ClientId, StatementId};

use super::errors;
use super::flavor::RelatedTables;
use super::kernel::Kernel;
use super::metadata::Name;
use super::tables::{self, Intent, Opened, User};

impl Kernel<'_, '_> {
    /// Under LOCK TABLES a statement opens only what the session holds, and then writes only what it holds
    /// for that. Source: `open_table`, `check_lock_and_start_stmt`.
    pub fn check_held_tables(&mut self, client: ClientId, id: StatementId) -> Result<(), SqlError> {
        let (program, flavor) = (&self.model.program, self.model.flavor);
        let held = &self.state.sessions.of(client).held_tables;
        let mut named = program.tables_only_opened(id).iter();
        if let Some(other) =
            named.find(|one| !held.iter().any(|held| Some(held.table) == one.table))
        {
            return Err(errors::not_locked(&other.name));
        }
        let Some(data) = program.statement(id).as_data() else { return Ok(()) };
        if flavor.sql_layer.loads_triggers_for_writes {
            self.match_held_tables(client, &tables::without_triggers(program, flavor, data))?;
        }
        let untaken = self.match_held_tables(client, &self.model.plan(id).tables)?;
        let session = self.state.sessions.edit(client);
        session.seemingly_used.retain(|table| {
            let first = session.held_tables.iter().position(|held| held.table == *table);
            first.is_some_and(|first| untaken.contains(&first))
        });
        Ok(())
    }

    /// Each use of a table needs an entry of its own, under the same alias. That goes for a routine's too,
    /// even if it never runs. It gives the positions of the entries that are left.
    fn match_held_tables(
        &self,
        client: ClientId,
        opened: &[Opened],
    ) -> Result<Vec<usize>, SqlError> {
        let held = &self.state.sessions.of(client).held_tables;
        let mut free = Vec::from_iter((0..held.len()).rev());
        let mut unwritable = None;
        for Opened { table, alias, intent, user, .. } in
            opened.iter().filter(|one| one.user != User::ForeignKey)
        {
            let writes = *intent == Intent::Write;
            let fitting =
                free.iter().filter(|at| held[**at].table == *table && held[**at].name == *alias);
            let best = fitting.min_by_key(|at| held[**at].writes != writes);
            let best = *best.ok_or_else(|| errors::not_locked(alias))?;
            free.retain(|at| *at != best);
            let is_own = matches!(user, User::Statement(_));
            unwritable = unwritable.or((is_own && writes && !held[best].writes).then_some(alias));
        }
        let is_held = |related: &Opened| match self.model.flavor.sql_layer.related_tables {
            RelatedTables::Children => free.iter().any(|at| held[*at].table == related.table),
            RelatedTables::ParentsAndChildren => self.state.metadata.covers(
                client,
                &Name::table(&related.alias),
                MetadataMode::SharedRead,
            ),
        };
        if let Some(other) = opened.iter().find(|one| one.user == User::ForeignKey && !is_held(one))
        {
            return Err(errors::not_locked(&other.alias));
        }
        unwritable.map_or(Ok(free), |alias| Err(errors::locked_for_reading(alias)))
    }
}
