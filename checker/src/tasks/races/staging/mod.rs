//! From a recorded request to a scenario in which the model repeats it.
//!
//! ```text
//! definition what a statement of DDL defines and needs
//! catalog    the definitions that some tables need, and the keys of each table
//! literals   the values in a statement, each with its column
//! step       one statement
//! access     the tables that it can touch
//! rows       sets of rows, and new keys for them
//! part       one client's steps
//! stage      the setup, and the text of the whole scenario
//! solo       runs one client alone
//! secrets    keeps passwords out of scenarios and messages
//! unit       a request that has been calibrated: the model gives what was recorded
//! generated  makes a variable of each key that the server gave
//! dump       the schema and the rows from which a log starts
//! replay     gives a log the results and the rows that a capture has
//! ```

mod access;
mod catalog;
mod definition;
mod dump;
mod generated;
mod literals;
mod part;
mod replay;
mod rows;
mod secrets;
mod solo;
mod stage;
mod step;
mod unit;

pub use access::{Access, assignments, is_relative};
pub use catalog::{Catalog, Catalogs, ColumnRef, Name};
pub use definition::routines;
pub use literals::Literal;
pub use part::Part;
pub use replay::replay;
pub use rows::{Mapping, RowOf, Rows, fresh, key_text};
pub use secrets::{is_credential, is_secret};
pub use solo::SoloRun;
pub use stage::{MOST_STEPS_FOR_ALL_PLANS, Stage};
pub use step::Step;
pub use unit::{Source, Unit};
