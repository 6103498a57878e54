//! The server during one move. The lock manager, the undo log and the ending of transactions are all
//! methods of [`Kernel`], because each of them can call on the others.

use simdb_models::event::{EventKind, Events};
use simdb_models::id::{ClientId, Origin};

use super::Innodb;
use super::state::State;
use crate::mechanism::Pace;

/// The rules, the state that the move changes, and whoever listens to what happens.
pub struct Kernel<'m, 's> {
    /// The model that holds those of all catalogs.
    pub root: &'m Innodb,
    /// That of the current catalog.
    pub model: &'m Innodb,
    pub state: &'s mut State,
    pub events: &'s mut Events,
    pub pace: Pace,
    /// The statement of a function or a trigger that is running.
    pub inner: Option<Origin>,
}

impl<'m, 's> Kernel<'m, 's> {
    pub fn new(root: &'m Innodb, state: &'s mut State, events: &'s mut Events, pace: Pace) -> Self {
        Kernel { root, model: root.at(state.catalog), state, events, pace, inner: None }
    }

    /// Whether the client should stop here and let others run.
    pub fn should_yield(&self, client: ClientId) -> bool {
        let can_move = |other| other != client && self.state.can_move(other);
        self.pace.yields(|| self.state.sessions.clients().any(can_move))
    }

    /// Reports something that happened to the client, if anybody listens.
    pub fn emit(&mut self, client: ClientId, event: impl FnOnce(&Innodb, &State) -> EventKind) {
        if self.events.wanted()
            && let Some(origin) = (self.inner.filter(|inner| inner.client == client)).or(self
                .state
                .sessions
                .of(client)
                .origin())
        {
            self.events.emit(origin, || event(self.model, self.state));
        }
    }
}
