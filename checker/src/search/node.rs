//! The states that a search stores, and the successors that it must try from each.
//!
//! Where one action alone is a persistent set there is nothing to choose. Such actions are *fused* with the
//! one before, and the states between them are never stored.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use simdb_engines::{Granularity, MoveKind, Pace};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::shared::fingerprint;

use super::space::Space;
use crate::reduce::{Choice, Independence, Outlook, Outlooks};
use crate::schedule::{Action, ActionKind, Actions, World};

/// After so many fused moves of one statement in a row, the next are tried several at a time.
const MOVES_BEFORE_STRIDING: u32 = 16;

/// A world, and one way to reach it.
#[derive(Clone)]
pub(super) struct Node {
    pub world: World,
    pub trail: Vec<Action>,
    pub offered: Actions,
    /// A step waits for a lock here, or did or would have on the way from the last node.
    pub waits: bool,
    /// Tells its world from those that are not alike. The way to it is no part of that.
    key: u64,
}

/// An action that a search follows from a node.
#[derive(Clone)]
pub(super) struct Branch {
    pub action: Action,
    /// The world after it, if it has been tried, and how many more moves its statement has made there.
    tried: Option<(World, usize)>,
    /// Those of all the node's actions.
    outlooks: Outlooks,
}

/// The moves of one statement that have been fused in a row.
#[derive(Default)]
struct Streak {
    moves: u32,
    /// How many to try at once, as a power of two.
    stride: u32,
}

impl Space {
    pub fn root(&self) -> Result<Node, Diagnostic> {
        let mut origin = self.origin.clone();
        // What is forgotten here mostly stays so, which spares each later state the work.
        if let Some(independence) = self.forgetful().filter(|_| origin == *self.simulation.start())
        {
            independence.forget_orders(&self.simulation, &mut origin);
        }
        if !self.private_keys.is_empty() {
            self.simulation.engine().make_keys_private(&mut origin.db, &self.private_keys);
        }
        self.arrive(origin, Vec::new(), Outlooks::unknown(&self.origin))
    }

    /// Of the node's actions, those that a search must try, in their order.
    pub fn branches(&self, node: &Node) -> Result<Vec<Branch>, Diagnostic> {
        let Node { world, offered, .. } = node;
        let (mut chosen, mut outlooks) = (offered.clone(), Outlooks::unknown(world));
        let (mut tried, mut without_outlook) = (Vec::new(), Vec::new());
        if let Some(independence) = self.independence_in(world) {
            for &action in offered {
                let (mut next, outlook) = self.try_action(independence, world, action)?;
                without_outlook.extend(outlook.is_none().then_some(action.client));
                let mut moves = Vec::from_iter(outlook);
                self.run_past_polls(independence, (world, offered), action, &mut next, &mut moves)?;
                tried.push((next, moves.len().saturating_sub(1)));
                moves.into_iter().for_each(|outlook| outlooks.add(action.client, outlook));
            }
            without_outlook.into_iter().for_each(|client| outlooks.forget(client));
            if self.can_narrow(world, offered) {
                chosen = self.choice(world, offered).take_smallest_set(&outlooks);
            }
        }
        if let Some(symmetry) = self.twins() {
            symmetry.narrow(&self.simulation, world, &mut chosen);
        }
        let mut tried = tried.into_iter();
        let all = offered.iter().map(|&action| (action, tried.next()));
        let branch = |(action, tried)| Branch { action, tried, outlooks: outlooks.clone() };
        Ok(all.filter(|(action, _)| chosen.contains(action)).map(branch).collect())
    }

    pub fn successor(&self, node: &Node, branch: Branch) -> Result<Node, Diagnostic> {
        let Branch { action, tried, mut outlooks } = branch;
        let (world, further_moves) = match tried {
            Some(tried) => tried,
            None => {
                let mut world = node.world.clone();
                self.apply(&mut world, action).map(|()| (world, 0))?
            }
        };
        let mut trail = Vec::with_capacity(node.trail.len() + 8);
        trail.extend_from_slice(&node.trail);
        trail.push(action);
        trail.extend(std::iter::repeat_n(action.next_move(), further_moves));
        let waits = outlooks.has_idle_wait();
        outlooks.pass(action.client);
        let next = self.arrive(world, trail, outlooks)?;
        Ok(Node { waits: next.waits || waits, ..next })
    }

    /// `None` if some actions take no notes, as those before an injected fault do not.
    fn forgetful(&self) -> Option<&Independence> {
        self.independence_in(&self.origin)
    }

    fn key_of(&self, world: &World) -> u64 {
        let Some(independence) = self.forgetful() else { return fingerprint(world) };
        let mut world = world.clone();
        independence.forget_orders(&self.simulation, &mut world);
        fingerprint(&world)
    }

    fn choice<'c>(&'c self, world: &'c World, offered: &'c Actions) -> Choice<'c> {
        let (simulation, may_purge) = (&self.simulation, self.disturbances.purge);
        let may_put_off_waits = self.granularity == Granularity::Row && !self.disturbances.timeouts;
        Choice { simulation, world, offered, may_purge, may_put_off_waits }
    }

    fn can_narrow(&self, world: &World, offered: &Actions) -> bool {
        !world.is_settling(self.simulation.script(), offered) && !world.has_fault_under_way()
    }

    /// The world after the action, and its outlook. By statement, an action that sets off others has none,
    /// since they belong to it and have not been tried.
    fn try_action(
        &self,
        independence: &Independence,
        world: &World,
        action: Action,
    ) -> Result<(World, Option<Arc<Outlook>>), Diagnostic> {
        let mut next = world.clone();
        let outlook = independence.apply(&self.simulation, &mut next, action)?;
        let sets_off_more = action.granularity == Granularity::Statement
            && next.is_settling(self.simulation.script(), &self.offer(&next));
        Ok((next, (!sets_off_more).then_some(outlook)))
    }

    /// Under SSI a statement looks again and again whether it has been doomed. If it does nothing in between that
    /// others can meet, to fail at a later look is the same as to fail at the first. So the moves up to that
    /// later look are one. `next` is the world after the action, and `moves` has its outlook.
    fn run_past_polls(
        &self,
        independence: &Independence,
        (world, offered): (&World, &Actions),
        action: Action,
        next: &mut World,
        moves: &mut Vec<Arc<Outlook>>,
    ) -> Result<(), Diagnostic> {
        let (client, choice) = (action.client, self.choice(world, offered));
        let meets_nobody = |part: &Option<Arc<Outlook>>| {
            part.as_ref().is_some_and(|part| choice.take_alone_with(client, part))
        };
        let is_alone = |offered: &Actions, action: Action| {
            offered.iter().filter(|other| other.client == client).eq([&action])
        };
        if moves.first().is_none_or(|first| first.apart_from_polls.is_none())
            || action.pace != Pace::OneStep
            || !is_alone(offered, action)
            || !self.can_narrow(world, offered)
            || world.uses_clock(&self.simulation, client).0
        {
            return Ok(());
        }
        let goes_on_alone = |ahead: &World| {
            let next = self.offer(ahead);
            next.len() == offered.len() && is_alone(&next, action.next_move())
        };
        let (mut ahead, mut taken) = (next.clone(), moves.len());
        while ahead.session(client).sent.is_some()
            && moves.last().is_some_and(|last| meets_nobody(&last.apart_from_polls))
            && goes_on_alone(&ahead)
        {
            let outlook = independence.apply(&self.simulation, &mut ahead, action.next_move())?;
            if meets_nobody(&outlook.before_poll) {
                (*next, taken) = (ahead.clone(), moves.len() + 1);
            }
            moves.push(outlook);
        }
        moves.truncate(taken);
        Ok(())
    }

    /// Fuses all that it can. `earlier` has outlooks from before the last action, which mostly still hold,
    /// and spare it trying the actions that cannot be fused.
    fn arrive(
        &self,
        mut world: World,
        mut trail: Vec<Action>,
        mut earlier: Outlooks,
    ) -> Result<Node, Diagnostic> {
        let mover = trail.last().map(|action| action.client);
        let (mut waits, mut streak) = (false, Streak::default());
        let mut offered = loop {
            let offered = self.offer(&world);
            waits |= world.has_waiter(self.simulation.engine());
            let Some(independence) = self.independence_in(&world) else { break offered };
            let last = trail.last().map(|action| action.client);
            let fused =
                self.fuse(independence, (&mut world, &offered), (&mut earlier, last), &mut streak)?;
            let Some(action) = fused else { break offered };
            waits |= earlier.has_idle_wait();
            earlier.pass(action.client);
            trail.push(action);
        };
        if let (Some(symmetry), Some(mover)) = (self.twins(), mover)
            && let Some(renaming) = symmetry.renaming((&self.simulation, &world), &offered, mover)
            && let Some(renamed) = self.renamed(&trail, &renaming)?
        {
            (world, trail) = renamed;
            offered = self.offer(&world);
        }
        Ok(Node { key: self.key_of(&world), world, trail, offered, waits })
    }

    /// Takes an action that is a persistent set by itself, if it finds one. It looks first to the `last` mover.
    fn fuse(
        &self,
        independence: &Independence,
        (world, offered): (&mut World, &Actions),
        (outlooks, last): (&mut Outlooks, Option<ClientId>),
        streak: &mut Streak,
    ) -> Result<Option<Action>, Diagnostic> {
        let is_sole = |action: &&Action| {
            !action.is_purge()
                && offered.iter().filter(|other| other.client == action.client).count() == 1
        };
        let (own, others): (Actions, Actions) =
            offered.iter().filter(is_sole).copied().partition(|action| Some(action.client) == last);
        if let Some(&action) = own.first()
            && let Some(stride) = self.stride(independence, (world, offered), action, streak)?
        {
            outlooks.forget(action.client);
            return Ok(Some(stride));
        }
        let can_narrow = self.can_narrow(world, offered);
        for action in own.into_iter().chain(others) {
            if offered.len() == 1 {
                independence.apply(&self.simulation, world, action)?;
                outlooks.forget(action.client);
                return Ok(Some(action));
            }
            let (client, choice) = (action.client, self.choice(world, offered));
            if !outlooks.is_known(client) {
                independence
                    .guess(&self.simulation, world, client)
                    .into_iter()
                    .for_each(|it| outlooks.add(client, it));
            }
            if !can_narrow || (outlooks.is_known(client) && !choice.is_alone(outlooks, client)) {
                continue;
            }
            let (next, outlook) = self.try_action(independence, world, action)?;
            outlooks.forget(client);
            outlook.into_iter().for_each(|outlook| outlooks.add(client, outlook));
            if choice.take_alone(outlooks, client) {
                *world = next;
                return Ok(Some(action));
            }
        }
        Ok(None)
    }

    /// Takes many moves of a long statement at once, if they too are a persistent set and wake nobody.
    fn stride(
        &self,
        independence: &Independence,
        (world, offered): (&mut World, &Actions),
        action: Action,
        streak: &mut Streak,
    ) -> Result<Option<Action>, Diagnostic> {
        if (action.kind, action.pace) != (ActionKind::Move(MoveKind::Run), Pace::OneStep) {
            *streak = Streak::default();
            return Ok(None);
        }
        streak.moves += 1;
        if streak.moves <= MOVES_BEFORE_STRIDING || !self.can_narrow(world, offered) {
            return Ok(None);
        }
        let others =
            |offered: &Actions| offered.iter().filter(|one| one.client != action.client).count();
        for stride in (1..=(streak.stride + 1).min(15)).rev() {
            let action = Action { pace: Pace::Steps(1 << stride), ..action };
            let (next, outlook) = self.try_action(independence, world, action)?;
            let choice = self.choice(world, offered);
            if others(&self.offer(&next)) == others(offered)
                && outlook.is_some_and(|outlook| choice.take_alone_with(action.client, &outlook))
            {
                (*world, streak.stride) = (next, stride);
                return Ok(Some(action));
            }
        }
        streak.stride = 0;
        Ok(None)
    }
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Node) -> bool {
        self.key == other.key
    }
}

impl PartialEq for Branch {
    fn eq(&self, other: &Branch) -> bool {
        self.action == other.action
    }
}
