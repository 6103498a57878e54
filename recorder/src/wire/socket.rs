//! A connection to an endpoint, over TCP or a Unix socket.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
#[cfg(unix)]
use std::os::unix::net::UnixStream;

use super::address::Endpoint;

pub trait Socket: Read + Write + Send {
    /// Another handle to the same connection.
    fn twin(&self) -> io::Result<Box<dyn Socket>>;

    /// Ends the connection for all its handles, unless it has ended already.
    fn hang_up(&self);
}

pub fn connect(endpoint: &Endpoint) -> io::Result<Box<dyn Socket>> {
    match endpoint {
        Endpoint::Tcp(host, port) => without_delay(TcpStream::connect((host.as_str(), *port))?),
        #[cfg(unix)]
        Endpoint::Socket(path) => Ok(Box::new(UnixStream::connect(path)?)),
        #[cfg(not(unix))]
        Endpoint::Socket(_) => Err(io::ErrorKind::Unsupported.into()),
    }
}

pub fn without_delay(stream: TcpStream) -> io::Result<Box<dyn Socket>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

impl Socket for TcpStream {
    fn twin(&self) -> io::Result<Box<dyn Socket>> {
        Ok(Box::new(self.try_clone()?))
    }

    fn hang_up(&self) {
        self.shutdown(Shutdown::Both).ok();
    }
}

#[cfg(unix)]
impl Socket for UnixStream {
    fn twin(&self) -> io::Result<Box<dyn Socket>> {
        Ok(Box::new(self.try_clone()?))
    }

    fn hang_up(&self) {
        self.shutdown(Shutdown::Both).ok();
    }
}
