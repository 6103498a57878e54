//! Cycles among those who wait for names.
//!
//! Unlike InnoDB, the SQL layer follows every edge, and does so as each wait begins. Work done counts for
//! nothing: the victim is chosen by what it waits for, so that DDL outlives ordinary statements.
//!
//! Source: `MDL_context::find_deadlock`.

use simdb_models::event::{EventKind, LockReason, MetadataMode, VictimReason};
use simdb_models::id::ClientId;

use super::{Denial, Metadata, Name, Until, Waiter};
use crate::innodb::kernel::Kernel;

/// The lowest in a cycle loses. Source: `MDL_ticket::get_deadlock_weight`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Statement,
    NamedLock,
    Ddl,
}

impl Metadata {
    /// Extends a chain of waiters to a cycle through its first member, if there is one.
    fn closes_cycle(&self, chain: &mut Vec<ClientId>, tried: &mut Vec<ClientId>) -> bool {
        let waiter = chain.last().and_then(|last| self.waiter(*last));
        let Some(waiter) = waiter.filter(|waiter| !matches!(waiter.wanted.name, Name::Rows(_)))
        else {
            return false;
        };
        let blockers = || self.in_the_way(&waiter.wanted).map(|(other, _)| other.client);
        if blockers().any(|blocker| blocker == chain[0]) {
            return true;
        }
        for blocker in blockers() {
            if !tried.contains(&blocker) {
                tried.push(blocker);
                chain.push(blocker);
                if self.closes_cycle(chain, tried) {
                    return true;
                }
                chain.pop();
            }
        }
        false
    }
}

impl Kernel<'_, '_> {
    /// The client's wait has just begun. Among equals it loses itself, or else the one nearest to it.
    pub(super) fn break_name_cycles(&mut self, client: ClientId) {
        loop {
            let mut cycle = vec![client];
            if !self.state.metadata.closes_cycle(&mut cycle, &mut Vec::new()) {
                return;
            }
            let weight =
                |member| (self.rank(member), self.state.sessions.of(member).name_cycles_lost);
            let victim = *cycle.iter().min_by_key(|member| weight(**member)).unwrap_or(&client);
            if self.model.flavor.sql_layer.spares_earlier_victims {
                let lost = &mut self.state.sessions.edit(victim).name_cycles_lost;
                *lost = lost.saturating_add(1);
            }
            let why = VictimReason::LowestRank;
            self.emit(victim, |_, _| EventKind::Deadlock { cycle, victim, why });
            self.fail_name_wait(victim, Denial::Deadlock);
        }
    }

    fn rank(&self, client: ClientId) -> Option<Rank> {
        let metadata = &self.state.metadata;
        let Waiter { wanted, why, .. } = metadata.waiter(client)?;
        // Source: `set_force_dml_deadlock_weight`.
        let can_back_off = *why == LockReason::TableUse
            && metadata.held_by(client).all(|ticket| ticket.until == Until::Statement)
            && !self.only_locks_name(client, &wanted.name);
        Some(match wanted.name {
            Name::User(_) if self.model.flavor.sql_layer.named_locks_rank_below_ddl => {
                Rank::NamedLock
            }
            _ if wanted.mode >= MetadataMode::SharedUpgradable && !can_back_off => Rank::Ddl,
            _ => Rank::Statement,
        })
    }
}
