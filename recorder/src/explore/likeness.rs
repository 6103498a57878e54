//! Whether a value of one run can be a value of another, given that a clock or a generator had a part in it.
//!
//! | piece | is the same if |
//! | --- | --- |
//! | a time | It is later by as much as its run is. Times in microseconds also keep their identity. |
//! | a uuid | It keeps its identity: two workers that claim one job are not two that claim two. |
//! | a random number or token | It keeps its identity, and no statement computes with it. |
//! | all else | It is equal. |

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use super::pieces::{Piece, epoch, pieces};

pub const SECOND: i64 = 1_000_000;

/// What the server's clock may gain on the recorder's between two runs.
const DRIFT: i64 = SECOND / 50;

/// A shorter word in a text is more likely a count than a random token.
const SHORTEST_TOKEN: usize = 6;
/// Two draws of this length are never equal by chance.
const SHORTEST_UNIQUE: usize = 16;

/// Best first, so that a whole is as alike as the `max` of its parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Likeness {
    #[default]
    Same,
    /// Chance could explain the difference, and so could an anomaly.
    Unsure,
    Different,
}

/// When a run began and ended.
pub type Period = Range<Instant>;

/// What a scenario does with the values that it draws.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    /// It may write a time as a number.
    pub has_epochs: bool,
    /// It reads a clock that runs within a statement, where two readings may be equal or not.
    pub has_running_clock: bool,
    /// If it computes with drawn times, the least by which that can move one.
    pub time_step: Option<i64>,
    /// It computes with other drawn values, so that they may hide what is not random.
    pub computes: bool,
}

/// What stands for what, in two runs.
#[derive(Clone, Default)]
pub struct Partners {
    forth: HashMap<String, String>,
    back: HashMap<String, String>,
    /// To add whole seconds keeps a time's fraction, which thus names the reading that it came from.
    /// By their fractions in both runs, this has how much later the second reading was.
    shifts: HashMap<[i64; 2], i64>,
}

/// Compares values of two runs.
pub struct Pairing<'a> {
    pub habits: Habits,
    pub periods: [&'a Period; 2],
    pub partners: &'a mut Partners,
    /// Whether the values become partners. They cannot if other rows could as well have been paired.
    pub binds: bool,
}

impl Pairing<'_> {
    /// `has_tokens` is whether more than times and uuids has been seen to vary in this column.
    pub fn values(&mut self, [one, other]: [&str; 2], has_tokens: bool) -> Likeness {
        let cut = |text| self.pieces(text);
        let (own, others) = (cut(one), cut(other));
        let unexplained = if has_tokens { Likeness::Unsure } else { Likeness::Different };
        if own.len() != others.len() {
            return unexplained;
        }
        let shortest = if own.len() == 1 { 1 } else { SHORTEST_TOKEN };
        let compare = |pair| match pair {
            (a, b) if a == b => Likeness::Same,
            (Piece::Time(a), Piece::Time(b)) => self.times(a, b),
            (Piece::Uuid(a), Piece::Uuid(b)) => self.identity(a, b, Likeness::Different),
            (Piece::Word(a), Piece::Word(b)) if has_tokens && a.len().min(b.len()) >= shortest => {
                self.tokens(a, b)
            }
            _ => unexplained,
        };
        own.into_iter().zip(others).map(compare).max().unwrap_or_default()
    }

    fn pieces<'t>(&self, text: &'t str) -> Vec<Piece<'t>> {
        let all = if text.parse::<f64>().is_ok() { vec![Piece::Word(text)] } else { pieces(text) };
        let read = |piece| match piece {
            Piece::Word(word) if self.habits.has_epochs => epoch(word).map_or(piece, Piece::Time),
            _ => piece,
        };
        all.into_iter().map(read).collect()
    }

    fn tokens(&mut self, one: &str, other: &str) -> Likeness {
        if self.habits.computes {
            return Likeness::Unsure;
        }
        let is_unique = one.len().min(other.len()) >= SHORTEST_UNIQUE;
        self.identity(one, other, if is_unique { Likeness::Different } else { Likeness::Unsure })
    }

    fn times(&mut self, one: i64, other: i64) -> Likeness {
        let both_in = |unit| one % unit == 0 && other % unit == 0;
        let rounding = [(SECOND, SECOND), (100, SECOND / 10)].into_iter().find(|it| both_in(it.0));
        let slack = DRIFT + rounding.map_or(0, |it| it.1);
        let [first, second] = self.periods;
        let least = micros_between(first.end, second.start) - slack;
        let most = micros_between(first.start, second.end) + slack;
        let shift = other - one;
        if !(least..=most).contains(&shift) {
            // A new minute, hour or day may have begun between the runs.
            let is_cut = [60, 3600, 86_400].iter().any(|it| shift == it * SECOND && both_in(shift));
            return if is_cut { Likeness::Unsure } else { Likeness::Different };
        }
        let is_blurred = self.habits.time_step.is_some_and(|step| most - least >= step);
        let roughly = if is_blurred { Likeness::Unsure } else { Likeness::Same };
        if rounding.is_some() {
            return roughly;
        }
        let broken =
            if self.habits.has_running_clock { Likeness::Unsure } else { Likeness::Different };
        let fractions = [one, other].map(|time| time.rem_euclid(SECOND));
        let moved = match self.partners.shifts.get(&fractions) {
            Some(known) if *known == shift => Likeness::Same,
            Some(_) => Likeness::Different,
            None => roughly,
        };
        if self.binds {
            self.partners.shifts.insert(fractions, shift);
        }
        moved.max(self.identity(&one.to_string(), &other.to_string(), broken))
    }

    /// Gives `broken` if either has another partner.
    fn identity(&mut self, one: &str, other: &str, broken: Likeness) -> Likeness {
        let Partners { forth, back, .. } = self.partners;
        if forth.get(one).is_some_and(|it| it != other)
            || back.get(other).is_some_and(|it| it != one)
        {
            return broken;
        } else if self.binds {
            forth.insert(one.to_owned(), other.to_owned());
            back.insert(other.to_owned(), one.to_owned());
        }
        Likeness::Same
    }
}

fn micros_between(from: Instant, to: Instant) -> i64 {
    let after = |early, late: Instant| late.saturating_duration_since(early).as_micros() as i64;
    after(from, to) - after(to, from)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Likeness::*;
    use super::*;

    /// Each run takes two seconds, and the second begins ten after the first.
    fn compare(habits: Habits, has_tokens: bool, pairs: &[[&str; 2]]) -> Likeness {
        let start = Instant::now();
        let [a, b, c, d] = [0, 2, 10, 12].map(|it| start + Duration::from_secs(it));
        let (periods, partners) = ([&(a..b), &(c..d)], &mut Partners::default());
        let mut pairing = Pairing { habits, periods, partners, binds: true };
        pairs.iter().map(|pair| pairing.values(*pair, has_tokens)).max().unwrap()
    }

    #[test]
    fn a_time_excuses_only_itself_and_only_as_far_as_its_run_is_later() {
        let plain = |pair| compare(Habits::default(), false, &[pair]);
        assert_eq!(plain(["7 at 2030-01-01 00:00:01", "7 at 2030-01-01 00:00:11"]), Same);
        assert_eq!(plain(["7 at 2030-01-01 00:00:01", "8 at 2030-01-01 00:00:11"]), Different);
        assert_eq!(plain(["2030-01-01 00:00:01", "2030-01-01 00:00:41"]), Different);
        assert_eq!(plain(["2030-01-01", "2030-01-02"]), Unsure);
        let epochs = Habits { has_epochs: true, ..Habits::default() };
        assert_eq!(compare(epochs, true, &[["1800000001", "1800000011"]]), Same);
        assert_eq!(compare(epochs, true, &[["1800000001", "1800000041"]]), Different);
    }

    #[test]
    fn a_step_shorter_than_the_runs_shows_only_in_microseconds() {
        let habits = Habits { time_step: Some(SECOND), ..Habits::default() };
        let whole = ["2030-01-01 00:00:01", "2030-01-01 00:00:11"];
        assert_eq!(compare(habits, false, &[whole]), Unsure);
        let read = ["2030-01-01 00:00:01.000123", "2030-01-01 00:00:11.000456"];
        let extended = ["2030-01-01 00:00:02.000123", "2030-01-01 00:00:13.000456"];
        assert_eq!(compare(habits, false, &[read, extended]), Different);
        let reread = ["2030-01-01 00:00:01.000789", read[1]];
        assert_eq!(compare(Habits::default(), false, &[read, reread]), Different);
    }

    #[test]
    fn a_random_value_is_excused_unless_it_may_hide_more() {
        let plain = |pair| compare(Habits::default(), true, &[pair]);
        assert_eq!(plain(["0.25", "1e-05"]), Same);
        assert_eq!(plain(["7 9f3a1c22", "7 b81d0e47"]), Same);
        assert_eq!(plain(["7 9f3a1c22", "8 b81d0e47"]), Unsure);
        let computes = Habits { computes: true, ..Habits::default() };
        assert_eq!(compare(computes, true, &[["4711", "815"]]), Unsure);
    }
}
