//! A TLS connection that one thread can read while another writes to it.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use crate::wire::Failure;
use crate::wire::socket::Socket;

pub struct Tunnel {
    socket: Box<dyn Socket>,
    /// It is never held while the socket is waited for.
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    session: ClientConnection,
    /// What has come from the socket, and the session has had no room for.
    received: Vec<u8>,
}

impl Tunnel {
    pub fn open(
        config: ClientConfig,
        host: &str,
        mut socket: Box<dyn Socket>,
    ) -> Result<Tunnel, Failure> {
        let name = ServerName::try_from(host.to_owned()).map_err(|why| Failure::lost(&why))?;
        let mut session =
            ClientConnection::new(Arc::new(config), name).map_err(|why| Failure::lost(&why))?;
        while session.is_handshaking() {
            session.complete_io(&mut socket)?;
        }
        Ok(Tunnel {
            socket,
            shared: Arc::new(Mutex::new(Shared { session, received: Vec::new() })),
        })
    }

    /// What binds SCRAM to this connection: the hash of the server's certificate.
    pub fn end_point(&self) -> Option<Vec<u8>> {
        super::certificate::end_point(self.shared().session.peer_certificates()?.first()?)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for Tunnel {
    fn read(&mut self, plain: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut shared = self.shared();
            let Shared { session, received } = &mut *shared;
            match session.reader().read(plain) {
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => {}
                done => return done,
            }
            if !received.is_empty() {
                let taken = session.read_tls(&mut received.as_slice())?;
                received.drain(..taken);
                session.process_new_packets().map_err(io::Error::other)?;
                continue;
            }
            drop(shared);
            let mut chunk = [0; 16 << 10];
            match self.socket.read(&mut chunk)? {
                0 => return Ok(0),
                length => self.shared().received.extend_from_slice(&chunk[..length]),
            }
        }
    }
}

impl Write for Tunnel {
    fn write(&mut self, plain: &[u8]) -> io::Result<usize> {
        let (mut shared, mut records) = (self.shared(), Vec::new());
        let taken = shared.session.writer().write(plain)?;
        while shared.session.wants_write() {
            shared.session.write_tls(&mut records)?;
        }
        drop(shared);
        self.socket.write_all(&records).map(|()| taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}

impl Socket for Tunnel {
    fn twin(&self) -> io::Result<Box<dyn Socket>> {
        Ok(Box::new(Tunnel { socket: self.socket.twin()?, shared: self.shared.clone() }))
    }

    fn hang_up(&self) {
        self.socket.hang_up();
    }
}
