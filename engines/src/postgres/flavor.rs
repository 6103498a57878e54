//! Everything that the releases of PostgreSQL do differently, as far as the engine is concerned.
//!
//! Locks, snapshots and SSI behave alike from release 14 to 18, so there is little here. The rest of
//! this folder never asks which release it models: it asks for one of these rules by name.

use simdb_models::profile::{Profile, Server};

/// The rules of one release.
#[derive(Debug)]
pub struct Flavor {
    /// The error when a parent row still has children under RESTRICT. Before release 18 it is the same
    /// as under NO ACTION.
    pub restrict_violation: KeyViolation,
    /// CREATE INDEX tells the planner how many rows it found, even where autovacuum is off. From
    /// release 18 it does so only where autovacuum is on. Source: `index_update_stats`.
    pub index_always_counts_rows: bool,
}

/// How the server reports that a parent row still has children.
#[derive(Clone, Copy, Debug)]
pub struct KeyViolation {
    pub code: &'static str,
    /// What the message says that the statement violates.
    pub violated: &'static str,
}

impl KeyViolation {
    /// The error under NO ACTION, in every release.
    pub const FOREIGN_KEY: KeyViolation =
        KeyViolation { code: "23503", violated: "foreign key constraint" };

    const RESTRICT: KeyViolation =
        KeyViolation { code: "23001", violated: "RESTRICT setting of foreign key constraint" };
}

const POSTGRES_14: Flavor =
    Flavor { restrict_violation: KeyViolation::FOREIGN_KEY, index_always_counts_rows: true };
const POSTGRES_18: Flavor =
    Flavor { restrict_violation: KeyViolation::RESTRICT, index_always_counts_rows: false };

impl Flavor {
    pub fn of(profile: Profile) -> &'static Flavor {
        match (profile.server(), profile.release().number()) {
            (Server::Postgres, (18, None)) => &POSTGRES_18,
            (Server::Postgres, _) => &POSTGRES_14,
            _ => unreachable!("{profile} has a profile, but no PostgreSQL flavor"),
        }
    }
}
