//! Symmetry between clients that run the same steps.
//!
//! No engine looks at a client's number, so if two such clients, called twins here, trade places in a run, they trade places
//! in its result, and nothing else changes. It is enough to search the states in which each set of
//! twins is sorted.
//!
//! A state that is out of order is not rewritten, which would need every engine to list each place
//! where it keeps a client's name. Its trail is walked again with the twins renamed. So each state
//! that is searched is one that the engine really reached, and a poor sort costs time but loses nothing.

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;
use simdb_models::id::{ClientId, StepId};
use simdb_models::program::Program;
use simdb_models::script::{InvariantInput, Sql};
use simdb_models::sql::{Control, Effect, Statement};

use crate::schedule::{Action, Actions, EndedStep, Session, Simulation, World};
use crate::statements::{calls, draws_uuids};

/// By `ClientId`, the client that takes its place.
pub(crate) type Renaming = Vec<ClientId>;
type Renamings<'a> = Box<dyn Iterator<Item = Renaming> + 'a>;

pub(crate) struct Symmetry {
    /// Each has two or more clients, ascending.
    twins: Vec<Vec<ClientId>>,
    clients: u8,
}

impl Symmetry {
    /// `None` if no two clients are alike.
    pub fn of(program: &Program) -> Option<Symmetry> {
        let script = &program.script;
        let inputs = script.invariants.iter().flat_map(|invariant| &invariant.inputs);
        let named = inputs
            .map(|(InvariantInput::Variable(client, _) | InvariantInput::Committed(client))| {
                *client
            })
            .collect_vec();
        let mut twins: Vec<Vec<ClientId>> = Vec::new();
        for client in script.client_ids().filter(|client| !named.contains(client)) {
            match twins
                .iter_mut()
                .find(|set| program.catalogs().all(|catalog| are_twins(catalog, set[0], client)))
            {
                Some(set) => set.push(client),
                None => twins.push(vec![client]),
            }
        }
        twins.retain(|set| set.len() > 1);
        let clients = script.clients.len() as u8;
        // A uuid and a process id are made from the name of the client, so twins get different ones.
        let is_named =
            draws_uuids(program) || calls(program, |effect| effect == Effect::BackendPid);
        (!twins.is_empty() && !is_named).then_some(Symmetry { twins, clients })
    }

    /// How many clients are in its largest set of twins.
    pub fn most_twins(&self) -> usize {
        self.twins.iter().map(Vec::len).max().unwrap_or(1)
    }

    /// The first of the client's twins, itself included.
    pub fn leader(&self, client: ClientId) -> ClientId {
        self.twins.iter().find(|set| set.contains(&client)).map_or(client, |set| set[0])
    }

    /// How to sort the world, unless it is sorted. Among twins that look alike, the one that `moved`
    /// goes last, so that they stand in the order in which they joined any queue.
    pub fn renaming(
        &self,
        (simulation, world): (&Simulation, &World),
        offered: &Actions,
        moved: ClientId,
    ) -> Option<Renaming> {
        let place = |client| {
            let can_act = offered.iter().any(|action| action.client == client);
            (Reverse(simulation.engine().progress(&world.db, client)), can_act, client == moved)
        };
        let renaming = self.sorting_by(|one, other| {
            compare(world.session(one), world.session(other))
                .then_with(|| place(one).cmp(&place(other)))
        });
        (!renaming.is_sorted()).then_some(renaming)
    }

    /// Of twins that have yet to touch the database, only the first need act.
    pub fn narrow(&self, simulation: &Simulation, world: &World, actions: &mut Actions) {
        let (offered, script) = (actions.clone(), simulation.script());
        let stands_for = |first: &Action, later: &Action| {
            let (one, other) = (world.session(first.client), world.session(later.client));
            let has_both =
                |set: &Vec<_>| set.contains(&first.client) && set.contains(&later.client);
            first.client < later.client
                && (first.kind, first.pause) == (later.kind, later.pause)
                && self.twins.iter().any(has_both)
                && compare(one, other).is_eq()
                && one.client.fault(script) == other.client.fault(script)
        };
        actions.retain(|later| {
            later.is_purge()
                || !is_fresh(simulation, world.session(later.client))
                || !offered.iter().any(|first| !first.is_purge() && stands_for(first, later))
        });
    }

    /// Sorts twins by these results, which are by client.
    pub fn sorting(&self, results: &[u64]) -> Renaming {
        self.sorting_by(|one, other| results[one.index()].cmp(&results[other.index()]))
    }

    fn sorting_by(&self, compare: impl Fn(ClientId, ClientId) -> Ordering) -> Renaming {
        let mut renaming: Renaming = (0..self.clients).map(ClientId).collect();
        for set in &self.twins {
            let sorted = set.iter().sorted_by(|one, other| compare(**one, **other));
            sorted.zip(set).for_each(|(client, place)| renaming[client.index()] = *place);
        }
        renaming
    }

    /// In how many distinct ways twins can share out these results, which are by client.
    pub fn arrangement_count(&self, results: &[u64]) -> u64 {
        let mut count: u128 = 1;
        for set in &self.twins {
            for (at, client) in set.iter().enumerate() {
                let equal =
                    set[..=at].iter().filter(|c| results[c.index()] == results[client.index()]);
                count = count.saturating_mul(at as u128 + 1) / equal.count() as u128;
            }
        }
        count.try_into().unwrap_or(u64::MAX)
    }

    /// One renaming for each of those ways. Ten twins can have millions, so each is made when asked for.
    pub fn arrangements<'a>(&'a self, results: &'a [u64]) -> Renamings<'a> {
        let unchanged: Renaming = (0..self.clients).map(ClientId).collect();
        let mut all: Renamings<'a> = Box::new(std::iter::once(unchanged));
        for set in &self.twins {
            all = Box::new(all.flat_map(move |earlier| {
                distinct_orders(set.clone(), results).map(move |way| {
                    let mut renaming = earlier.clone();
                    way.iter()
                        .zip(set)
                        .for_each(|(client, place)| renaming[client.index()] = *place);
                    renaming
                })
            }));
        }
        all
    }
}

/// By their results so far, and then the furthest first. Counters and queues hand out ascending values,
/// so this is mostly the order in which twins began, and few moves put them out of order.
fn compare(one: &Session, other: &Session) -> Ordering {
    fn result(entry: &EndedStep) -> impl Ord {
        (entry.fault, entry.reply.as_ref().map(|reply| &reply.result))
    }
    let progress = |session: &Session| {
        let origin = session.client.origin();
        Reverse((session.ended.len(), origin.attempt, origin.position, session.sent.is_some()))
    };
    let mut results = one.ended.iter().zip(&other.ended).map(|(a, b)| result(a).cmp(&result(b)));
    results.find(|order| order.is_ne()).unwrap_or_else(|| progress(one).cmp(&progress(other)))
}

/// The orders of these clients that give distinct sequences of results.
fn distinct_orders(clients: Vec<ClientId>, results: &[u64]) -> Renamings<'_> {
    if clients.is_empty() {
        return Box::new(std::iter::once(Vec::new()));
    }
    let firsts = clients.clone().into_iter().unique_by(move |client| results[client.index()]);
    Box::new(firsts.flat_map(move |first| {
        let rest = clients.iter().copied().filter(|client| *client != first).collect();
        distinct_orders(rest, results).map(move |order| [vec![first], order].concat())
    }))
}

fn are_twins(program: &Program, one: ClientId, other: ClientId) -> bool {
    let essence = |&id: &StepId| {
        let (step, bound) = (program.script.step(id), program.step(id));
        let condition = bound.condition.map(|id| program.statement(id));
        let condition = (condition, step.condition.as_ref().map(Sql::one_line));
        let directives = (
            step.role,
            &step.captures,
            step.continue_on_error,
            step.retry,
            step.fault,
            &step.recorded,
        );
        let settings = program.statements[bound.statement.index()].settings;
        (program.statement(bound.statement), settings, condition, directives)
    };
    let steps = |client| program.script.client(client).steps.iter().map(essence);
    steps(one).eq(steps(other))
}

/// Whether the client has sent nothing but a BEGIN, of which the server keeps no time.
fn is_fresh(simulation: &Simulation, session: &Session) -> bool {
    let (program, origin) = (simulation.program(), session.client.origin());
    let first = program.step(program.script.client(origin.client).steps[0]).statement;
    let only_begins = matches!(
        program.statement(first),
        Statement::Control(Control::Begin { consistent_snapshot: false, .. })
    );
    let is_timed =
        simulation.clock().is_read_by(program.script.client(origin.client).steps[0], true);
    let untouched = u16::from(only_begins && !is_timed && !simulation.edges().real_time);
    session.sent.is_none() && origin.attempt == 0 && origin.position <= untouched
}
