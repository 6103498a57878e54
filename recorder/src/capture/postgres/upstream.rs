//! The proxy's own login to PostgreSQL, with the parameters that the application started with.

use std::io::{Read, Write};

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};

use super::message::{self, Body, open, tagged, untagged};
use crate::capture::frames::Frames;
use crate::wire::{Address, Endpoint, Failure, Socket, TlsMode, Tunnel, client_config, connect};

/// In place of a version, at the start of a connection.
pub const CANCEL: u32 = 80877102;
pub const ASK_FOR_TLS: u32 = 80877103;
pub const ASK_FOR_GSS: u32 = 80877104;

/// What an Authentication message says.
const LOGGED_IN: u32 = 0;
pub const SEND_PASSWORD: u32 = 3;
const SEND_MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

/// `pg_hba.conf` has no line for this kind of connection.
const NO_ENTRY: &str = "28000";

/// A session that is ready for its first statement.
pub struct Upstream {
    pub frames: Frames,
    /// All that the server has said but its questions about the password.
    pub welcome: Vec<u8>,
}

/// A connection, and what binds SCRAM to it if it has TLS.
type Channel = (Box<dyn Socket>, Option<Vec<u8>>);

pub fn log_in(address: &Address, startup: &[u8]) -> Result<Upstream, Failure> {
    let attempt = |channel| authenticate(address, startup, channel);
    let has_no_entry = |why: &Failure| matches!(why, Failure::Sql { code, .. } if code == NO_ENTRY);
    let first = attempt(open_channel(address)?);
    // libpq also tries again after a wrong password, which could send that in the clear.
    match (first, address.tls.mode) {
        (Err(why), TlsMode::Allow) if has_no_entry(&why) => {
            encrypted(address).and_then(attempt).or(Err(why))
        }
        (Err(why), TlsMode::Prefer) if has_no_entry(&why) => {
            plain(address).and_then(attempt).or(Err(why))
        }
        (first, _) => first,
    }
}

/// Passes on a request to cancel a statement, and waits until the server has acted on it.
pub fn cancel(address: &Address, request: &[u8]) -> Result<(), Failure> {
    let (mut socket, _) = open_channel(address)?;
    socket.write_all(request)?;
    socket.read(&mut [0]).map(drop).map_err(Failure::from)
}

fn open_channel(address: &Address) -> Result<Channel, Failure> {
    match address.tls.mode {
        _ if matches!(address.endpoint, Endpoint::Socket(_)) => plain(address),
        TlsMode::Disable | TlsMode::Allow => plain(address),
        TlsMode::Prefer => encrypted(address).or_else(|_| plain(address)),
        _ => encrypted(address),
    }
}

fn plain(address: &Address) -> Result<Channel, Failure> {
    Ok((connect(&address.endpoint)?, None))
}

fn encrypted(address: &Address) -> Result<Channel, Failure> {
    let (mut socket, mut answer) = (connect(&address.endpoint)?, [0]);
    if !address.tls.is_direct {
        socket.write_all(&untagged(&[&ASK_FOR_TLS.to_be_bytes()]))?;
        socket.read_exact(&mut answer)?;
        match &answer {
            b"S" => {}
            b"N" if address.tls.mode == TlsMode::Prefer => return Ok((socket, None)),
            _ => return Err(Failure::Lost("the server does not support TLS".into())),
        }
    }
    let mut config = client_config(&address.tls)?;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    let tunnel = Tunnel::open(config, &address.host, socket)?;
    let end_point = tunnel.end_point();
    Ok((Box::new(tunnel), end_point))
}

fn authenticate(
    address: &Address,
    startup: &[u8],
    (socket, end_point): Channel,
) -> Result<Upstream, Failure> {
    let (mut frames, mut welcome) = (Frames::new(socket, message::measure), Vec::new());
    let mut exchange = Exchange { address, end_point, scram: None, is_bound: false };
    frames.socket.write_all(startup)?;
    loop {
        let message = frames.one()?;
        match open(message) {
            (b'E', body) => {
                return Err(Failure::Sql { code: body.field(b'C'), message: body.field(b'M') });
            }
            (b'R', body) => {
                if let Some(reply) = exchange.answer(body)? {
                    frames.socket.write_all(&tagged(b'p', &[&reply]))?;
                } else if body.rest() == LOGGED_IN.to_be_bytes() {
                    welcome.extend(message);
                }
            }
            (b'Z', _) => {
                exchange.check_end()?;
                welcome.extend(message);
                return Ok(Upstream { frames, welcome });
            }
            _ => welcome.extend(message),
        }
    }
}

struct Exchange<'a> {
    address: &'a Address,
    end_point: Option<Vec<u8>>,
    /// Until the server has proved that it knows the password.
    scram: Option<ScramSha256>,
    is_bound: bool,
}

impl Exchange<'_> {
    fn answer(&mut self, mut question: Body) -> Result<Option<Vec<u8>>, Failure> {
        let refuse = |why: &str| Failure::Lost(why.to_owned());
        let kind = question
            .int()
            .ok_or_else(|| refuse("the server does not follow PostgreSQL's protocol"))?;
        let address = self.address;
        let password =
            || address.password.as_deref().ok_or_else(|| refuse("the server asks for a password"));
        if matches!(kind, LOGGED_IN | SEND_PASSWORD | SEND_MD5) {
            self.check_end()?;
        }
        Ok(Some(match (kind, &mut self.scram, question.rest().first_chunk()) {
            (LOGGED_IN, ..) => return Ok(None),
            (SEND_PASSWORD, ..) => [password()?, "\0"].concat().into_bytes(),
            (SEND_MD5, _, Some(salt)) => {
                (md5_hash(address.user.as_bytes(), password()?.as_bytes(), *salt) + "\0")
                    .into_bytes()
            }
            (SASL, None, _) => self.start_scram(password()?, question),
            (SASL_CONTINUE, Some(scram), _) => {
                scram.update(question.rest())?;
                scram.message().to_vec()
            }
            (SASL_FINAL, Some(scram), _) => {
                scram.finish(question.rest())?;
                self.scram = None;
                return Ok(None);
            }
            _ => return Err(refuse("the server asks for a kind of login that simdb lacks")),
        }))
    }

    fn start_scram(&mut self, password: &str, mut offered: Body) -> Vec<u8> {
        let can_bind = std::iter::from_fn(|| offered.text()).any(|name| name == SCRAM_SHA_256_PLUS);
        let end_point =
            self.end_point.take().filter(|_| self.address.tls.channel_binding != Some(false));
        let (name, binding) = match end_point {
            Some(hash) if can_bind => {
                (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
            }
            Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        self.is_bound = name == SCRAM_SHA_256_PLUS;
        let first = self.scram.insert(ScramSha256::new(password.as_bytes(), binding)).message();
        [name.as_bytes(), &[0], &(first.len() as u32).to_be_bytes(), first].concat()
    }

    fn check_end(&self) -> Result<(), Failure> {
        if self.scram.is_some() {
            Err(Failure::Lost("the server has not proved that it knows the password".into()))
        } else if self.address.tls.channel_binding == Some(true) && !self.is_bound {
            Err(Failure::Lost("the server did not use channel binding".into()))
        } else {
            Ok(())
        }
    }
}
