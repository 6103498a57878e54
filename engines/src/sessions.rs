//! A server's sessions, one for each client. What a session holds is each engine's own.

use simdb_models::id::ClientId;
use simdb_models::script::Script;
use simdb_models::shared::Shared;

/// By `ClientId`. The last belongs to the admin, who runs the setup and the invariants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sessions<S>(Vec<Shared<S>>);

impl<S: Clone> Sessions<S> {
    /// Gives every client of the script, and the admin, a copy of the `fresh` session.
    pub fn new(script: &Script, fresh: S) -> Sessions<S> {
        Sessions(vec![Shared::new(fresh); script.admin().index() + 1])
    }

    /// Everybody who has a session, including the admin.
    pub fn clients(&self) -> impl Iterator<Item = ClientId> + use<S> {
        (0..self.0.len() as u8).map(ClientId)
    }

    pub fn iter(&self) -> impl Iterator<Item = &S> {
        self.0.iter().map(|session| &**session)
    }

    pub fn of(&self, client: ClientId) -> &S {
        &self.0[client.index()]
    }

    /// Copies the session first if another state shares it.
    pub fn edit(&mut self, client: ClientId) -> &mut S {
        self.0[client.index()].edit()
    }
}
