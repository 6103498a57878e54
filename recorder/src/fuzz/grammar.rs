//! The grammar from which random scenarios grow. Each feature is a text file of rules:
//! ```text
//! where: id = {id} | v < {small}              `{name}` is a symbol; `|` parts alternatives
//! share mysql mariadb: LOCK IN SHARE MODE     a rule for some servers only
//! transaction: BEGIN >> {body} >> COMMIT      `>>` starts the client's next step
//! ```
//! A symbol picks one of the features in use that have rules for it, and then one of that
//! feature's alternatives. So a feature gets its share however few rules it has, and what it adds
//! to `where` or `set` turns up inside the others' statements. Listing an alternative twice makes it
//! twice as likely. `{fresh}` is a number that the scenario has not used before.

use std::collections::BTreeMap;

use fastrand::Rng;
use simdb_models::diagnostic::did_you_mean;
use simdb_models::profile::Server;

/// From here down a symbol takes its first alternative, which must not lead back to it.
const MAX_RECURSION: usize = 2;

/// A part of the modelled SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feature {
    /// As after `--features`.
    pub name: &'static str,
    rules: &'static str,
}

macro_rules! features {
    ($($name:literal),*) => {
        &[$(Feature { name: $name, rules: include_str!(concat!("grammar/", $name, ".txt")) }),*]
    };
}

impl Feature {
    /// One with rules of the caller's own.
    pub const fn new(name: &'static str, rules: &'static str) -> Feature {
        Feature { name, rules }
    }

    /// The others build on the first, so every scenario has it.
    pub const ALL: &[Feature] = features![
        "rows",
        "indexes",
        "constraints",
        "foreign-keys",
        "upserts",
        "writes",
        "queries",
        "locking",
        "transactions",
        "variables",
        "values",
        "operators",
        "text-keys",
        "clock",
        "timeouts",
        "triggers",
        "routines",
        "migrations",
        "schemas",
        "documents",
        "sessions"
    ];

    /// The feature of this name.
    pub fn parse(name: &str) -> Result<Feature, String> {
        let names = || Feature::ALL.iter().map(|feature| feature.name);
        let found = Feature::ALL.iter().find(|feature| feature.name.eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| {
            let all = || format!("choose from {}", names().collect::<Vec<_>>().join(", "));
            format!("unknown feature `{name}`; {}", did_you_mean(name, names()).unwrap_or_else(all))
        })
    }

    /// Each symbol's alternatives on this server.
    fn alternatives(self, server: Server) -> BTreeMap<&'static str, Vec<&'static str>> {
        let mut symbols = BTreeMap::<_, Vec<_>>::new();
        let lines = self.rules.lines().filter(|line| !line.starts_with('#'));
        for (head, body) in lines.filter_map(|line| line.split_once(": ")) {
            let (symbol, servers) = head.split_once(' ').unwrap_or((head, server.name()));
            if servers.contains(server.name()) {
                symbols.entry(symbol).or_default().extend(body.split(" | "));
            }
        }
        symbols
    }
}

pub struct Grammar<'a> {
    features: Vec<BTreeMap<&'static str, Vec<&'static str>>>,
    rng: &'a mut Rng,
    /// The symbols that are being expanded.
    path: Vec<&'static str>,
    fresh: u32,
}

impl<'a> Grammar<'a> {
    pub fn new(features: &[Feature], server: Server, rng: &'a mut Rng) -> Grammar<'a> {
        let features = features.iter().map(|feature| feature.alternatives(server)).collect();
        Grammar { features, rng, path: Vec::new(), fresh: 100 }
    }

    /// One alternative of the symbol, as steps.
    pub fn one(&mut self, symbol: &'static str) -> Vec<String> {
        steps(&self.symbol(symbol))
    }

    /// All of the symbol's alternatives in every feature, in order.
    pub fn every(&mut self, symbol: &str) -> Vec<String> {
        let all: Vec<&str> =
            self.features.iter().filter_map(|rules| rules.get(symbol)).flatten().copied().collect();
        all.into_iter().flat_map(|text| steps(&self.expand(text))).collect()
    }

    fn symbol(&mut self, symbol: &'static str) -> String {
        if symbol == "fresh" {
            self.fresh += 1;
            return self.fresh.to_string();
        }
        let known: Vec<_> = self.features.iter().filter_map(|rules| rules.get(symbol)).collect();
        assert!(!known.is_empty(), "the grammar has no rule for `{symbol}`");
        let text = if self.path.iter().filter(|open| **open == symbol).count() >= MAX_RECURSION {
            known[0][0]
        } else {
            // `u32`, so that a seed gives the same scenario whatever the size of a pointer.
            let mut pick = |count: usize| self.rng.u32(..count as u32) as usize;
            let alternatives = known[pick(known.len())];
            alternatives[pick(alternatives.len())]
        };
        self.path.push(symbol);
        let expanded = self.expand(text);
        self.path.pop();
        expanded
    }

    fn expand(&mut self, mut text: &'static str) -> String {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once('{')
            && let Some((symbol, after)) = rest.split_once('}')
        {
            expanded += before;
            expanded += &self.symbol(symbol);
            text = after;
        }
        expanded + text
    }
}

fn steps(text: &str) -> Vec<String> {
    text.split(" >> ").map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two features that chose one name by chance would put their text into each other's statements.
    #[test]
    fn features_share_only_the_symbols_of_the_first() {
        for server in Server::ALL {
            let (common, mut owners) = (Feature::ALL[0].alternatives(server), BTreeMap::new());
            for feature in Feature::ALL {
                for symbol in feature.alternatives(server).into_keys() {
                    let owner = owners.insert(symbol, feature.name);
                    assert!(owner.is_none() || common.contains_key(symbol), "{symbol}: {owner:?}");
                }
            }
        }
    }
}
