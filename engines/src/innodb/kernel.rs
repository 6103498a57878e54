//! The server during one move. The lock manager, the undo log and the ending of transactions are all
//! methods of [`Kernel`], because each of them can call on the others.

use simdb_models::event::{EventKind, Events};
use simdb_models::id::ClientId;

use super::Innodb;
use super::state::State;
use crate::mechanism::Pace;

/// The rules, the state that the move changes, and whoever listens to what happens.
pub struct Kernel<'m, 's> {
    pub model: &'m Innodb,
    pub state: &'s mut State,
    pub events: &'s mut Events,
    pub pace: Pace,
}

impl Kernel<'_, '_> {
    /// Whether the client should stop here and let others run.
    pub fn should_yield(&self, client: ClientId) -> bool {
        let can_move = |other| other != client && self.state.can_move(other);
        self.pace.yields(|| self.state.sessions.clients().any(can_move))
    }

    /// Reports something that happened to the client, if anybody listens.
    pub fn emit(&mut self, client: ClientId, event: impl FnOnce(&Innodb, &State) -> EventKind) {
        if self.events.wanted()
            && let Some(origin) = self.state.sessions.of(client).origin()
        {
            self.events.emit(origin, || event(self.model, self.state));
        }
    }
}
