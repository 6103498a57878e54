//! The ids by which races are accepted, and their files are named.
//!
//! An id does not depend on which other races are found, so one that is accepted never passes to another.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::shared::fingerprint;
use simdb_models::sort;

use super::staging::Unit;
use super::survey::{Grade, LONGEST_SLUG, slug};
use super::trial::Candidate;

pub struct Ids<'u> {
    /// The requests and tables that differ from another only in signs or in letter case.
    ambiguous: BTreeSet<&'u str>,
}

impl<'u> Ids<'u> {
    pub fn new(units: &'u [Unit]) -> Ids<'u> {
        let requests = units.iter().map(|unit| unit.name.as_str()).collect_vec();
        let tables = units.iter().flat_map(|unit| unit.access.touches()).map(|it| &**it).collect();
        let alike = [requests, tables].into_iter().flat_map(|names| {
            names.into_iter().unique().into_group_map_by(|it| slug(it).to_lowercase()).into_values()
        });
        Ids { ambiguous: alike.filter(|names| names.len() > 1).flatten().collect() }
    }

    /// A milder race has its grade in its id, so that to accept it is not to accept a later, graver one.
    pub fn of(&self, units: [&Unit; 2], candidate: &Candidate) -> String {
        let names = sort::sorted(units.map(|unit| self.short(&unit.name))).join("+");
        let grade = match candidate.grade {
            Grade::Likely => "",
            Grade::Possible => ".possible",
            Grade::Untested => ".untested",
            Grade::Harmless => ".harmless",
        };
        format!("{names}@{}{grade}", self.short(candidate.subject()))
    }

    /// With a hash, where its slug does not tell it from all others.
    fn short(&self, name: &str) -> String {
        match name.is_ascii() && name.len() <= LONGEST_SLUG && !self.ambiguous.contains(name) {
            true => slug(name),
            false => format!("{}-{:08x}", slug(name), fingerprint(&name) as u32),
        }
    }
}
