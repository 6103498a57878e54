//! Sequences. They stand outside transactions: a rollback gives no value back.

use simdb_models::error::SqlError;
use simdb_models::schema::Sequence;

use super::errors;

/// How many values the server logs ahead, and so may skip after a crash. Source: `SEQ_LOG_VALS`.
const LOGGED_AHEAD: i64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SequenceState {
    last: i64,
    /// False while `last` itself is still to be drawn.
    is_called: bool,
}

impl SequenceState {
    pub fn new(sequence: &Sequence) -> SequenceState {
        SequenceState { last: sequence.start, is_called: false }
    }

    /// What `setval` makes of a counter.
    pub fn at(sequence: &Sequence, last: i64, is_called: bool) -> Result<SequenceState, SqlError> {
        if !(sequence.min..=sequence.max).contains(&last) {
            return Err(errors::outside_sequence(
                &sequence.name,
                last,
                (sequence.min, sequence.max),
            ));
        }
        Ok(SequenceState { last, is_called })
    }

    /// What ALTER SEQUENCE makes of it. Source: `init_params`.
    pub fn altered(self, sequence: &Sequence, restart: Option<i64>) -> Result<Self, SqlError> {
        let counter = restart.map_or(self, |last| SequenceState { last, is_called: false });
        match counter.last {
            last if last < sequence.min => {
                Err(errors::bad_restart(last, "less than MINVALUE", sequence.min))
            }
            last if last > sequence.max => {
                Err(errors::bad_restart(last, "greater than MAXVALUE", sequence.max))
            }
            _ => Ok(counter),
        }
    }

    pub fn draw(&mut self, sequence: &Sequence) -> Result<i64, SqlError> {
        let step = if self.is_called { sequence.increment } else { 0 };
        let next = self.last.checked_add(step);
        let again = sequence.cycles.then_some(if step > 0 { sequence.min } else { sequence.max });
        let Some(last) = next.filter(|next| (sequence.min..=sequence.max).contains(next)).or(again)
        else {
            let (end, limit) =
                if step > 0 { ("maximum", sequence.max) } else { ("minimum", sequence.min) };
            return Err(errors::sequence_exhausted(&sequence.name, end, limit));
        };
        *self = SequenceState { last, is_called: true };
        Ok(last)
    }

    /// What a crash leaves of it.
    pub fn recover(&mut self, sequence: &Sequence) {
        if sequence.unlogged {
            *self = SequenceState::new(sequence);
        } else if self.is_called {
            let skipped = self.last.saturating_add(sequence.increment.saturating_mul(LOGGED_AHEAD));
            self.last = skipped.clamp(sequence.min, sequence.max);
        }
    }
}
