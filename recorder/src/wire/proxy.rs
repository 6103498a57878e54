//! A local relay for one connection, which can cut it in the middle of a statement.
//!
//! It copies bytes without reading them, so TLS passes through. Once armed, it takes the next
//! bytes in one direction as its cue, throws them away and closes both sockets.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, OnceLock};
use std::thread;

use simdb_models::script::Fault;

use super::address::Endpoint;
use super::socket::{self, Socket};

type Accept = Box<dyn FnOnce() -> io::Result<Box<dyn Socket>> + Send>;

#[derive(Clone, Default)]
pub struct Proxy {
    armed: Arc<OnceLock<Fault>>,
}

impl Proxy {
    /// Connects to the server, and relays the first connection to the endpoint that it returns.
    pub fn start(&self, server: &Endpoint) -> io::Result<Endpoint> {
        let upstream = socket::connect(server)?;
        let ((endpoint, accept), proxy) = (listen_like(server)?, self.clone());
        thread::spawn(move || {
            let client = accept()?;
            let twins = (client.twin()?, upstream.twin()?);
            thread::scope(|scope| {
                scope.spawn(|| proxy.relay(twins.0, twins.1, Fault::LostRequest));
                proxy.relay(upstream, client, Fault::LostReply);
            });
            io::Result::Ok(())
        });
        Ok(endpoint)
    }

    pub fn arm(&self, fault: Fault) {
        self.armed.get_or_init(|| fault);
    }

    fn relay(&self, mut from: Box<dyn Socket>, mut to: Box<dyn Socket>, cut_by: Fault) {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if self.armed.get() == Some(&cut_by) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        from.hang_up();
        to.hang_up();
    }
}

fn listen_like(server: &Endpoint) -> io::Result<(Endpoint, Accept)> {
    // A server takes the other end of a Unix socket for this user, so no other user may get at the relay.
    #[cfg(unix)]
    if let Endpoint::Socket(path) = server {
        use std::os::unix::{fs::DirBuilderExt, net::UnixListener};
        let folder = std::env::temp_dir().join(format!("simdb-{:08x}", fastrand::u32(..)));
        std::fs::DirBuilder::new().mode(0o700).create(&folder)?;
        let own = folder.join(path.file_name().unwrap_or_default());
        let listener = UnixListener::bind(&own)?;
        let accept = move || {
            let client = listener.accept();
            std::fs::remove_dir_all(folder)?;
            Ok(Box::new(client?.0) as Box<dyn Socket>)
        };
        return Ok((Endpoint::Socket(own), Box::new(accept)));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let endpoint = Endpoint::Tcp(Ipv4Addr::LOCALHOST.to_string(), listener.local_addr()?.port());
    Ok((endpoint, Box::new(move || socket::without_delay(listener.accept()?.0))))
}
