//! Finding out that the server has come to rest.
//!
//! A statement without a reply is either working or waiting, and only the server knows which. It
//! is at rest when it says twice running that every such statement waits for the same lock, with
//! no deadlock check to come. One answer is not enough, because it is not a snapshot: a session
//! may free another between the moments at which the two are looked at. The pauses here only
//! space the questions; no conclusion is drawn from a reply being late.

use std::cmp::Reverse;
use std::thread;
use std::time::{Duration, Instant};

use simdb_models::id::ClientId;

use super::{LiveRun, Pending};
use crate::Error;
use crate::wire::Failure;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// How long a thread that has been granted a metadata lock is given to wake. The granter only signals it, and
/// its state in the process list stays as it was until it runs (`MDL_wait::timed_wait`), so nothing that can be
/// asked tells such a wait from one that goes on. This is several turns of a busy scheduler, and short enough
/// that a dozen steps fit into the shortest `lock_wait_timeout`.
const WAKING: Duration = Duration::from_millis(60);

/// A cancelled statement that takes longer may need a lock in order to undo its work, as MariaDB's ALTER TABLE
/// does once it has begun to rename its copy. It ends when the other clients have rolled back.
const CANCELLING: Duration = Duration::from_secs(2);

/// What one look at the server shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Look {
    Working,
    /// All wait, but the server may yet end one of the waits.
    Waiting,
    /// All wait for good. `changed` says that one of the waits is new since the last look.
    Resting {
        changed: bool,
    },
}

impl LiveRun<'_> {
    /// Delivers the next replies, or returns false once none can come.
    pub(super) fn await_reply(&mut self) -> Result<bool, Error> {
        let (mut last_wait, mut pause, mut rested) = (Instant::now(), FIRST_PAUSE, false);
        loop {
            let Some(step) = self
                .pending()
                .map(|(_, pending)| pending)
                .min_by_key(|pending| pending.wait.is_some())
                .map(|pending| pending.step)
            else {
                return Ok(false);
            };
            if self.collect_within(if rested { Duration::ZERO } else { pause })? {
                return Ok(true);
            }
            self.scratch.check_interrupt()?;
            let look = self.look()?;
            match look {
                Look::Resting { changed: false } if rested => return self.collect(),
                Look::Working if last_wait.elapsed() > self.scratch.options.timeout => {
                    return Err(self.scratch.hang(&self.script.step(step).sql.span));
                }
                Look::Working => {}
                _ => last_wait = Instant::now(),
            }
            rested = matches!(look, Look::Resting { .. });
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        }
    }

    /// Ends the statements that wait for ever. Cancelling one frees its locks, and another might
    /// then finish and commit. So first go those that none waits for, and those that would commit.
    pub(super) fn cancel_stuck(&mut self) -> Result<(), Error> {
        let mut lingering = Vec::new();
        while let Some(client) = self.next_to_cancel() {
            let session = self.scratch.client(client);
            self.scratch.monitor.query(&self.scratch.dialect.cancel(session.id))?;
            let fault =
                self.clients[client.index()].pending.take().and_then(|pending| pending.fault);
            match session.wait(CANCELLING, None) {
                None | Some(Err(Failure::Lost(_))) if fault.is_some() => {
                    self.scratch.reconnect(client, self.admitted, self.level)?
                }
                Some(Err(Failure::Lost(why))) => return Err(Error::lost(&why)),
                Some(_) => {}
                None => lingering.push(client),
            }
        }
        if !lingering.is_empty() {
            let others = self.script.client_ids().filter(|client| !lingering.contains(client));
            self.scratch.reset_clients(others)?;
        }
        lingering.into_iter().try_for_each(|client| self.scratch.client(client).reply(1).map(drop))
    }

    fn next_to_cancel(&self) -> Option<ClientId> {
        let awaited: Vec<_> = self
            .pending()
            .filter_map(|(_, pending)| pending.wait.as_ref())
            .flat_map(|(wait, _)| &wait.blockers)
            .collect();
        let rank = |&(client, pending): &(ClientId, &Pending)| {
            let blocks = awaited.contains(&&self.scratch.client(client).id);
            let since = pending.wait.as_ref().map(|(_, since)| *since);
            (blocks, self.clients[client.index()].client.in_transaction(), Reverse(since))
        };
        self.pending().min_by_key(rank).map(|(client, _)| client)
    }

    fn pending(&self) -> impl Iterator<Item = (ClientId, &Pending)> {
        self.clients.iter().filter_map(|live| Some((live.client.id, live.pending.as_ref()?)))
    }

    fn look(&mut self) -> Result<Look, Error> {
        let sessions: Vec<_> =
            self.pending().map(|(client, _)| self.scratch.client(client)).collect();
        let asked = Instant::now();
        let Some(waits) =
            self.scratch.dialect.waits(&self.scratch.monitor, &sessions, self.limits_waits)?
        else {
            return Ok(Look::Working);
        };
        let (mut changed, mut ripe) = (false, true);
        for (pending, wait) in
            self.clients.iter_mut().filter_map(|live| live.pending.as_mut()).zip(waits)
        {
            let known = pending.wait.take().filter(|(earlier, _)| earlier.what == wait.what);
            changed |= known.is_none();
            let since = known.map_or_else(Instant::now, |(_, since)| since);
            ripe &= asked.saturating_duration_since(since) >= wait.patience;
            pending.wait = Some((wait, since));
        }
        Ok(if ripe { Look::Resting { changed } } else { Look::Waiting })
    }

    fn collect_within(&mut self, time: Duration) -> Result<bool, Error> {
        let deadline = Instant::now() + time;
        while !self.collect()? {
            let Some(rest) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(false);
            };
            thread::park_timeout(rest);
        }
        Ok(true)
    }

    /// Delivers the replies that have come, and says whether there were any.
    fn collect(&mut self) -> Result<bool, Error> {
        let mut any = false;
        for client in self.script.client_ids() {
            if let Some(reply) = self.scratch.client(client).poll()
                && let Some(pending) = self.clients[client.index()].pending.take()
            {
                self.deliver(client, &pending, reply)?;
                any = true;
            }
        }
        if any {
            self.doubt_waits();
        }
        Ok(any)
    }

    /// The statement that has just ended may have freed a waiter that still shows as one.
    fn doubt_waits(&mut self) {
        let pending = self.clients.iter_mut().filter_map(|live| live.pending.as_mut());
        for (wait, since) in pending.filter_map(|pending| pending.wait.as_mut()) {
            *since = doubted(*since, wait.patience, Instant::now());
        }
    }
}

/// The start from which a wait that needed `patience` to be believed needs [`WAKING`] again.
fn doubted(since: Instant, patience: Duration, now: Instant) -> Instant {
    now.checked_sub(patience.saturating_sub(WAKING)).map_or(since, |earliest| earliest.max(since))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_reply_only_a_wait_that_needed_patience_needs_some_again() {
        let (since, millis) = (Instant::now(), Duration::from_millis);
        let left = |waited, patience| {
            let (now, patience) = (since + millis(waited), millis(patience));
            patience.saturating_sub(now - doubted(since, patience, now))
        };
        assert_eq!(left(1000, 300), WAKING);
        assert_eq!(left(100, 300), millis(200));
        assert_eq!(left(1000, 15), millis(15));
        assert_eq!(left(1000, 0), Duration::ZERO);
    }
}
