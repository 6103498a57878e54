//! Statements that can pause.
//!
//! A paused statement is just the answers that storage has given it so far. To resume, it runs again
//! from the top: each call to storage takes the next logged answer until there are none left, and
//! from there on the calls are live. So every look at the server's state and every change to it must
//! be inside a logged call, and nothing else may be: the frame is rebuilt by the replay.
//!
//! ```text
//! first move:   snapshot  scan  lock row 1  | pauses        log: [snapshot, rows, granted]
//! second move:  (logged)  (logged) (logged)  lock row 2 …
//! ```

use std::panic::Location;

use simdb_models::error::Failure;

use super::{ExecResult, Stop};

/// What a paused statement has been told so far.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Log<A>(Vec<Entry<A>>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Entry<A> {
    /// The line that made the call, to catch a replay that takes another way.
    line: u32,
    answer: Result<A, Failure>,
}

impl<A> Default for Log<A> {
    fn default() -> Self {
        Log(Vec::new())
    }
}

impl<A> Log<A> {
    pub fn calls(&self) -> usize {
        self.0.len()
    }

    /// The answers of the calls that succeeded, oldest first.
    pub fn answers(&self) -> impl DoubleEndedIterator<Item = &A> {
        self.0.iter().filter_map(|entry| entry.answer.as_ref().ok())
    }
}

/// A log while its statement runs.
pub(crate) struct Replay<A> {
    log: Log<A>,
    next: usize,
    resumed: bool,
    /// This move has done something that others could observe, so it may pause before the next.
    has_stepped: bool,
}

impl<A> Replay<A> {
    pub fn new(log: Log<A>) -> Replay<A> {
        Replay { resumed: !log.0.is_empty(), log, next: 0, has_stepped: false }
    }

    pub fn into_log(self) -> Log<A> {
        self.log
    }

    /// The calls of this move so far did nothing that others could observe, so it need not pause yet.
    pub fn go_on(&mut self) {
        self.has_stepped = false;
    }

    /// False while logged answers remain. Events are emitted only when live, so only once.
    pub fn is_live(&self) -> bool {
        self.next == self.log.0.len()
    }
}

/// An executor that keeps a [`Replay`]. Logged calls do not nest.
pub(crate) trait Resumable: Sized {
    /// Holds any answer; see [`answers`].
    type Answer: Clone;

    fn replay(&mut self) -> &mut Replay<Self::Answer>;

    /// Whether the pace of this move lets another client run now.
    fn should_yield(&mut self) -> bool;

    /// Calls storage once, however often the statement is replayed. A call that pauses is not logged,
    /// and is made again when the statement resumes.
    #[track_caller]
    fn once<T>(&mut self, call: impl FnOnce(&mut Self) -> ExecResult<T>) -> ExecResult<T>
    where
        T: Clone + Into<Self::Answer> + TryFrom<Self::Answer>,
    {
        let line = Location::caller().line();
        let replay = self.replay();
        if let Some(entry) = replay.log.0.get(replay.next) {
            debug_assert_eq!(entry.line, line, "a replay makes the calls that were logged");
            replay.next += 1;
            let answer = T::try_from(entry.answer.clone()?).ok();
            return Ok(answer.expect("a replayed call gets the kind of answer that it logged"));
        }
        let logged = replay.next;
        let answer = match call(self) {
            Ok(answer) => Ok(answer),
            Err(Stop::Failed(failure)) => Err(failure),
            Err(Stop::Paused) => return Err(Stop::Paused),
        };
        let replay = self.replay();
        debug_assert_eq!(replay.next, logged, "logged calls do not nest");
        replay.log.0.push(Entry { line, answer: answer.clone().map(Into::into) });
        replay.next += 1;
        replay.has_stepped |= replay.resumed;
        Ok(answer?)
    }

    /// Like [`Resumable::once`], for a call that other clients may get ahead of.
    #[track_caller]
    fn step<T>(&mut self, call: impl FnOnce(&mut Self) -> ExecResult<T>) -> ExecResult<T>
    where
        T: Clone + Into<Self::Answer> + TryFrom<Self::Answer>,
    {
        if self.replay().is_live()
            && std::mem::replace(&mut self.replay().has_stepped, true)
            && self.should_yield()
        {
            return Err(Stop::Paused);
        }
        self.once(call)
    }
}

/// Declares an enum with one variant for each type that logged calls return.
macro_rules! answers {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident($ty:ty),)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        $visibility enum $name { $($(#[$doc])* $variant($ty),)* }

        $(
            impl From<$ty> for $name {
                fn from(answer: $ty) -> $name {
                    $name::$variant(answer)
                }
            }

            impl TryFrom<$name> for $ty {
                type Error = ();

                fn try_from(answer: $name) -> Result<$ty, ()> {
                    match answer {
                        $name::$variant(answer) => Ok(answer),
                        _ => Err(()),
                    }
                }
            }
        )*
    };
}
pub(crate) use answers;

#[cfg(test)]
mod tests {
    use super::*;

    answers! {
        enum Answer {
            Done(()),
            Drawn(u32),
        }
    }

    struct Counter {
        next: u32,
        replay: Replay<Answer>,
    }

    impl Resumable for Counter {
        type Answer = Answer;

        fn replay(&mut self) -> &mut Replay<Answer> {
            &mut self.replay
        }

        fn should_yield(&mut self) -> bool {
            true
        }
    }

    fn draw_three(counter: &mut Counter) -> ExecResult<Vec<u32>> {
        counter.once(|_| Ok(()))?;
        let draw = |counter: &mut Counter| {
            counter.next += 1;
            Ok(counter.next)
        };
        (0..3).map(|_| counter.step(draw)).collect()
    }

    #[test]
    fn each_move_takes_one_step_and_repeats_no_effect() {
        let mut counter = Counter { next: 0, replay: Replay::new(Log::default()) };
        for _ in 0..2 {
            assert_eq!(draw_three(&mut counter), Err(Stop::Paused));
            // Another client draws ten meanwhile.
            counter =
                Counter { next: counter.next + 10, replay: Replay::new(counter.replay.into_log()) };
        }
        assert_eq!(draw_three(&mut counter), Ok(vec![1, 12, 23]));
    }
}
