//! Logs the application in to the proxy, and the proxy in to the server with what the application asked for.
//!
//! The application gets the server's own greeting, so it sees the real version, and the number that KILL
//! takes. Source: MySQL's "Connection Phase".

use std::io::Write;

use mysql_common::constants::CapabilityFlags as Can;
use mysql_common::io::ParseBuf;
use mysql_common::scramble::{scramble_native, scramble_sha256};

use super::packet::{END, ERROR, framed, open, string};
use crate::capture::frames::Frames;
use crate::capture::gateway::Gateway;
use crate::wire::{Failure, Greeted, Socket, Wishes};

/// What would hide the packets from the proxy, or give them a form that it does not read.
const WITHHELD: Can = Can::CLIENT_SSL
    .union(Can::CLIENT_COMPRESS)
    .union(Can::CLIENT_ZSTD_COMPRESSION_ALGORITHM)
    .union(Can::CLIENT_OPTIONAL_RESULTSET_METADATA)
    .union(Can::CLIENT_QUERY_ATTRIBUTES)
    .union(Can::MULTI_FACTOR_AUTHENTICATION)
    .union(Can::CLIENT_PROGRESS_OBSOLETE)
    .union(Can::CLIENT_SSL_VERIFY_SERVER_CERT);

/// Of MariaDB's further capabilities, the one that is passed on. It tells a driver which columns are JSON.
const EXTENDED_METADATA: u32 = 1 << 3;

const NATIVE: &[u8] = b"mysql_native_password";
const CACHING_SHA2: &[u8] = b"caching_sha2_password";
const HASH_SUFFICES: [u8; 2] = [1, 3];

const ACCESS_DENIED: &str = "1045";
const HANDSHAKE_FAILED: u16 = 1043;

/// A connection that both ends have logged in to.
pub struct Session {
    pub server: Box<dyn Socket>,
    pub id: u32,
    pub wishes: Wishes,
    /// What the application must hear next.
    pub welcome: Vec<u8>,
}

/// Tells the application if it fails.
pub fn log_in(gateway: &Gateway, client: &mut Frames) -> Option<Session> {
    let mut login = Login { gateway, client, sequence: 0 };
    let why = match login.run() {
        Ok(session) => return Some(session),
        Err(why) => why,
    };
    let (code, message) = match &why {
        Failure::Sql { code, message } => (code.parse().unwrap_or(HANDSHAKE_FAILED), message),
        Failure::Lost(message) => (HANDSHAKE_FAILED, message),
    };
    // Before the greeting, an error has no SQLSTATE.
    let state = match code {
        _ if login.sequence == 0 => "",
        1045 => "#28000",
        1044 | 1049 => "#42000",
        _ => "#08S01",
    };
    login
        .send(&[&[ERROR], &code.to_le_bytes()[..], state.as_bytes(), message.as_bytes()].concat())
        .ok();
    None
}

struct Login<'l> {
    gateway: &'l Gateway,
    client: &'l mut Frames,
    sequence: u8,
}

/// The server's greeting as the application gets it.
struct Offer {
    payload: Vec<u8>,
    id: u32,
    capabilities: Can,
    extended: u32,
    nonce: Vec<u8>,
}

impl Login<'_> {
    fn run(&mut self) -> Result<Session, Failure> {
        let address = &self.gateway.address;
        let server = Greeted::at(&address.endpoint)?;
        let offer = offer(&server.greeting).ok_or_else(|| garbled("server"))?;
        let wishes = self.admit(&offer);
        // A server blocks a host that leaves too many logins unfinished, so this one is always finished.
        let logged_in = server.log_in(address, wishes.as_ref().unwrap_or(&Wishes::default()));
        let (wishes, (server, welcome)) = (wishes?, logged_in?);
        let welcome = framed(self.sequence, &welcome);
        Ok(Session { server: server.into_socket()?, id: offer.id, wishes, welcome })
    }

    fn admit(&mut self, offer: &Offer) -> Result<Wishes, Failure> {
        self.send(&offer.payload)?;
        let response = self.receive()?;
        let (wishes, [user, proof, plugin]) =
            read_response(&response, offer).ok_or_else(|| garbled("client"))?;
        let (nonce, password) = (&offer.nonce, self.gateway.password.as_bytes());
        let (proof, expected) = match plugin {
            CACHING_SHA2 => (proof.to_vec(), scramble_sha256(nonce, password).map(Vec::from)),
            NATIVE | b"" => (proof.to_vec(), scramble_native(nonce, password).map(Vec::from)),
            _ => {
                self.send(&[&[END], NATIVE, &[0], nonce, &[0]].concat())?;
                (self.receive()?, scramble_native(nonce, password).map(Vec::from))
            }
        };
        let admitted =
            self.gateway.admit(user, &proof, &expected.expect("the password is not empty"));
        admitted.map_err(|message| Failure::Sql { code: ACCESS_DENIED.to_owned(), message })?;
        if plugin == CACHING_SHA2 {
            self.send(&HASH_SUFFICES)?;
        }
        Ok(wishes)
    }

    fn send(&mut self, payload: &[u8]) -> Result<(), Failure> {
        self.client.socket.write_all(&framed(self.sequence, payload))?;
        self.sequence += 1;
        Ok(())
    }

    fn receive(&mut self) -> Result<Vec<u8>, Failure> {
        self.sequence += 1;
        Ok(open(self.client.one()?).1.into_owned())
    }
}

fn garbled(who: &str) -> Failure {
    Failure::Lost(format!(
        "the {who} does not follow MySQL's protocol, or asks simdb capture for TLS"
    ))
}

fn offer(greeting: &[u8]) -> Option<Offer> {
    let mut fields = ParseBuf(greeting.get(1..)?);
    let _version = string(&mut fields);
    let (id, start_of_nonce, _filler) =
        (fields.checked_eat_u32_le()?, fields.checked_eat(8)?, fields.checked_eat(1)?);
    let at = greeting.len() - fields.len();
    let (low, _collation_and_status) = (fields.checked_eat_u16_le()?, fields.checked_eat(3)?);
    let (high, _length_and_filler) = (fields.checked_eat_u16_le()?, fields.checked_eat(7)?);
    let extended = fields.checked_eat_u32_le()? & EXTENDED_METADATA;
    let nonce = [start_of_nonce, fields.checked_eat(12)?].concat();
    let capabilities = Can::from_bits_retain(u32::from(high) << 16 | u32::from(low)) - WITHHELD;
    let (mut payload, bits) = (greeting.to_vec(), capabilities.bits().to_le_bytes());
    payload[at..at + 2].copy_from_slice(&bits[..2]);
    payload[at + 5..at + 7].copy_from_slice(&bits[2..]);
    payload[at + 14..at + 18].copy_from_slice(&extended.to_le_bytes());
    Some(Offer { payload, id, capabilities, extended, nonce })
}

/// What the client asks for, and then its user, its proof and that proof's plug-in.
fn read_response<'r>(response: &'r [u8], offer: &Offer) -> Option<(Wishes, [&'r [u8]; 3])> {
    let mut fields = ParseBuf(response);
    let asked = Can::from_bits_retain(fields.checked_eat_u32_le()?);
    let (_max_packet, collation, _filler) =
        (fields.checked_eat(4)?, fields.checked_eat_u8()?, fields.checked_eat(19)?);
    let (extended, user) = (fields.checked_eat_u32_le()? & offer.extended, string(&mut fields));
    let proof = fields.checked_eat_lenenc_str()?;
    let mut string_if =
        |capability| if asked.contains(capability) { string(&mut fields) } else { &[] };
    let (database, plugin) =
        (string_if(Can::CLIENT_CONNECT_WITH_DB).to_vec(), string_if(Can::CLIENT_PLUGIN_AUTH));
    let (capabilities, attributes) = (asked & offer.capabilities, fields.0.to_vec());
    let wishes = Wishes { capabilities, extended, collation, database, attributes };
    asked.contains(Can::CLIENT_PROTOCOL_41).then_some((wishes, [user, proof, plugin]))
}
