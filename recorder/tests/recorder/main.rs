//! Only `traces` and `reductions` run by default. The other tests need real servers, and fail without them:
//!
//! ```text
//! scripts/servers with cargo test --workspace --test recorder -- --ignored
//! ```

mod access;
mod applications;
mod capturing;
mod certificates;
mod conditions;
mod exploring;
mod leftovers;
mod outages;
mod reductions;
mod replication;
mod runs;
mod safety;
mod servers;
mod settings;
mod stress;
mod traces;
mod verification;
