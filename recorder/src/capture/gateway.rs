//! Who may use the proxy, and where it leads.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use subtle::ConstantTimeEq;

use super::view::{Recording, locked};
use crate::wire::Address;

/// How long a client may stay silent while it logs in. MySQL waits twice as long for the proxy.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The proxy logs in with the user's own credentials, and any user of this machine can reach a loopback
/// port. So it has a password of its own, which ends with the run.
pub struct Gateway {
    pub address: Address,
    pub password: String,
    pub recording: Arc<Recording>,
}

/// What a first login shows of a server.
pub struct Greeting {
    pub engine: Server,
    pub version: String,
    pub is_read_only: bool,
}

impl Gateway {
    pub fn draw_password() -> Result<String, Diagnostic> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_err(|why| Diagnostic::environment(format!("cannot draw a password: {why}")))?;
        Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
    }

    /// Checks what a client has given for the password against what that should be.
    pub fn admit(&self, user: &[u8], proof: &[u8], expected: &[u8]) -> Result<(), String> {
        let why = if !bool::from(proof.ct_eq(expected)) {
            "it lacks the one-time password that is in DATABASE_URL"
        } else if user != self.address.user.as_bytes() {
            "it is for another user than the one in DATABASE_URL"
        } else {
            return Ok(());
        };
        locked(&self.recording.journal).add_note(format!("a connection was refused: {why}"));
        Err(format!("simdb capture refuses this connection: {why}"))
    }
}

/// Limits the waits for a client until it has logged in, and lifts the limit after that.
pub fn set_login_timeout(client: &TcpStream, is_logged_in: bool) -> std::io::Result<()> {
    client.set_read_timeout((!is_logged_in).then_some(LOGIN_TIMEOUT))
}
