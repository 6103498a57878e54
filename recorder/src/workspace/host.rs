//! What a workspace needs of a server.

use simdb_models::profile::Server;

use crate::Error;
use crate::wire::Session;

/// A server that only speaks the protocol may lack a catalogue or a setting. It then lacks the feature
/// too. But a question that fails for any other reason has no answer, and the worse one is assumed.
pub trait Host: Send {
    /// The product and its release, from what `version()` gives.
    fn identify(&self, version: &str) -> (Server, String);

    /// Refuses a server on which scratch work could reach a replica.
    fn check_safety(&self, keeper: &Session) -> Result<(), Error>;

    /// Refuses a user who may not create `schema`.
    fn check_privilege(&self, keeper: &Session, schema: &str) -> Result<(), Error>;

    fn needs_unlogged(&self, keeper: &Session) -> Result<bool, Error>;

    fn create_schema(&self, schema: &str, collation: Option<&str>) -> String;

    fn drop_schema(&self, schema: &str) -> String;

    /// Makes `schema` a session's default, unless logging in has done so.
    fn choose(&self, schema: &str) -> Option<String>;

    /// Lists the other sessions of the run that owns `schema`, by a mark that a restarted server would
    /// not reuse.
    fn list_sessions(&self, schema: &str) -> String;

    fn kill(&self, session: u64) -> String;

    /// Lists the schemas that this user can see.
    fn list_schemas(&self) -> &'static str;

    /// What the names of this server's scratch schemas are sealed with.
    fn seal(&self) -> &str;

    /// Takes the lock that shows `schema` to be in use, for as long as `keeper` lives.
    fn claim(&self, keeper: &Session, schema: &str) -> Result<(), Error>;

    fn is_claimed(&self, keeper: &Session, schema: &str) -> Result<bool, Error>;

    /// An object of the user's that would go with `schema`, if that holds an extension.
    fn user_of_extensions(&self, keeper: &Session, schema: &str) -> Result<Option<String>, Error>;

    /// Why it would do harm to drop a dead run's schema.
    fn objection_to_dropping(
        &self,
        keeper: &Session,
        schema: &str,
    ) -> Result<Option<String>, Error>;
}
