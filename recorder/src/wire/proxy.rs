//! A loopback relay for one connection, which can cut it in the middle of a statement.
//!
//! It copies bytes without reading them, so TLS passes through. Once armed, it takes the next
//! bytes in one direction as its cue, throws them away and closes both sockets.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::thread;

use simdb_models::script::Fault;

#[derive(Clone, Default)]
pub struct Proxy {
    armed: Arc<OnceLock<Fault>>,
}

impl Proxy {
    /// Connects to the server, and relays the first connection to the address that it returns.
    pub fn start(&self, host: &str, port: u16) -> io::Result<SocketAddr> {
        let server = TcpStream::connect((host, port))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (address, proxy) = (listener.local_addr()?, self.clone());
        thread::spawn(move || {
            let (client, _) = listener.accept()?;
            drop(listener);
            thread::scope(|scope| {
                scope.spawn(|| proxy.relay(&client, &server, Fault::LostRequest));
                proxy.relay(&server, &client, Fault::LostReply);
            });
            io::Result::Ok(())
        });
        Ok(address)
    }

    pub fn arm(&self, fault: Fault) {
        self.armed.get_or_init(|| fault);
    }

    fn relay(&self, mut from: &TcpStream, mut to: &TcpStream, cut_by: Fault) {
        let mut buffer = [0; 8192];
        to.set_nodelay(true).ok();
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if self.armed.get() == Some(&cut_by) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        // Either may be closed already.
        from.shutdown(Shutdown::Both).ok();
        to.shutdown(Shutdown::Both).ok();
    }
}
