//! Only `traces` runs by default. The other tests need real servers, and fail without them:
//!
//! ```text
//! scripts/servers with cargo test -p simdb-recorder -- --ignored
//! ```

mod access;
mod outages;
mod runs;
mod safety;
mod servers;
mod traces;
mod verification;
