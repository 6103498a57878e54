//! Splitting numbered work between processes that do not talk to each other.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// One of several equal shares of numbered work, written `I/N` with `I` counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    index: u64,
    of: u64,
}

impl Shard {
    /// Whether the piece of work with this number, counted from 0, is this shard's.
    pub fn owns(self, number: u64) -> bool {
        number % self.of == self.index - 1
    }

    /// Whether it may share work with one of these: it is the same shard, or of another split.
    pub fn overlaps_any(self, others: &[Shard]) -> bool {
        others.iter().any(|other| *other == self || other.of != self.of)
    }

    /// How many shards the whole work has, if these distinct ones are not all of them. The merged
    /// result of only some shards must not pass as a success.
    pub fn whole_if_partial(shards: &[Shard]) -> Option<u64> {
        Some(shards.first().map_or(1, |shard| shard.of)).filter(|all| *all != shards.len() as u64)
    }

    /// How many shards share the work.
    pub fn count(self) -> u64 {
        self.of
    }
}

impl Default for Shard {
    fn default() -> Shard {
        Shard { index: 1, of: 1 }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let numbers = text.split_once('/').map(|(index, of)| (index.parse(), of.parse()));
        match numbers {
            Some((Ok(index), Ok(of))) if (1..=of).contains(&index) => Ok(Shard { index, of }),
            _ => Err(format!("`{text}` is no shard; write I/N with I from 1 to N, such as 2/8")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.of)
    }
}
