//! Runs scenarios on real servers, and holds the models to what they did.
//!
//! A [`Recorder`] owns a scratch schema on one server. It asks the server who waits, so it neither
//! sleeps nor guesses, and it sends no statement that could reach outside the scratch schema.
//! [`verify`] records many schedules and compares each with the model. [`capture`] records an
//! application's own run instead, on the application's own database.

mod admission;
pub mod capture;
mod error;
pub mod explore;
pub mod fuzz;
mod guard;
mod options;
mod padding;
mod recorder;
mod run;
mod scratch;
mod server;
pub mod stress;
mod variable;
pub mod verify;
mod wire;
mod workspace;

pub use error::Error;
pub use options::{Allow, Options};
pub use padding::MAX_PADDING;
pub use recorder::Recorder;
pub use server::ServerInfo;
pub use workspace::{Fate, Leftover, clean};
