//! Cuts a stream of bytes into a protocol's messages.

use std::io::{self, Read};

use crate::wire::Socket;

const CHUNK: usize = 64 << 10;

/// The most that is taken from a peer before it has logged in.
pub const MAX_LOGIN_BYTES: usize = 128 << 10;

/// The length of the message that these bytes start with, if they hold the whole of it.
pub type Measure = fn(&[u8]) -> Option<usize>;

pub struct Frames {
    pub socket: Box<dyn Socket>,
    pub measure: Measure,
    /// The most bytes that a message may have.
    pub limit: usize,
    buffer: Vec<u8>,
    /// The part of the buffer that is read and not yet handed out.
    start: usize,
    end: usize,
}

impl Frames {
    pub fn new(socket: Box<dyn Socket>, measure: Measure) -> Frames {
        Frames { socket, measure, limit: MAX_LOGIN_BYTES, buffer: Vec::new(), start: 0, end: 0 }
    }

    /// Waits for one message.
    pub fn one(&mut self) -> io::Result<&[u8]> {
        let length = self.fill()?;
        self.start += length;
        Ok(&self.buffer[self.start - length..self.start])
    }

    /// Waits for one message, and gives all that are whole by then.
    pub fn batch(&mut self) -> io::Result<&[u8]> {
        self.fill()?;
        let from = self.start;
        while let Some(length) = (self.measure)(&self.buffer[self.start..self.end]) {
            self.start += length;
        }
        Ok(&self.buffer[from..self.start])
    }

    fn fill(&mut self) -> io::Result<usize> {
        loop {
            if let Some(length) = (self.measure)(&self.buffer[self.start..self.end]) {
                return Ok(length);
            } else if self.end - self.start > self.limit {
                return Err(io::Error::other("a message is too long"));
            } else if self.start > 0 {
                self.buffer.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
            }
            if self.buffer.len() == self.end {
                self.buffer.extend_from_slice(&[0; CHUNK]);
            }
            match self.socket.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Err(io::Error::other("the connection was closed")),
                Ok(length) => self.end += length,
                Err(why) if why.kind() == io::ErrorKind::Interrupted => {}
                Err(why) => return Err(why),
            }
        }
    }
}

/// The messages of a batch.
pub fn each(mut batch: &[u8], measure: Measure) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let message;
        (message, batch) = batch.split_at(measure(batch)?);
        Some(message)
    })
}

/// Passes bytes both ways, each on a thread of its own, until either side ends. One thread would
/// deadlock on a long pipeline, in which both ends write before they read.
pub fn relay(
    (mut client, mut server): (Frames, Frames),
    mut upward: impl FnMut(&[u8], &mut dyn Socket) -> io::Result<()>,
    mut downward: impl FnMut(Option<&[u8]>, &mut dyn Socket) -> io::Result<()> + Send,
) -> io::Result<()> {
    /// Hangs up on both, also in a panic, so that neither the other thread nor the application waits on.
    struct Ends(Box<dyn Socket>, Box<dyn Socket>);
    impl Drop for Ends {
        fn drop(&mut self) {
            self.0.hang_up();
            self.1.hang_up();
        }
    }
    let ends = || io::Result::Ok(Ends(client.socket.twin()?, server.socket.twin()?));
    let (up, down) = (ends()?, ends()?);
    (client.limit, server.limit) = (usize::MAX, usize::MAX);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut ends = down;
            while server.batch().and_then(|batch| downward(Some(batch), &mut *ends.0)).is_ok() {}
            downward(None, &mut *ends.0).ok();
        });
        let mut ends = up;
        while client.batch().and_then(|batch| upward(batch, &mut *ends.1)).is_ok() {}
    });
    Ok(())
}
