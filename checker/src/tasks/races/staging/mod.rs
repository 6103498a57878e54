//! From a recorded request to a scenario in which the model repeats it.
//!
//! ```text
//! definition what a statement of DDL defines and needs
//! catalog    the definitions that some tables need, and the keys of each table
//! literals   the values in a statement, each with its column
//! step       one statement, and the tables that it can touch
//! rows       sets of rows, and new keys for them
//! stage      writes the text of a scenario, and runs one of its clients alone
//! secrets    keeps passwords out of scenarios and messages
//! unit       a request that has been calibrated: the model gives what was recorded
//! generated  makes a variable of each key that the server gave
//! dump       the schema and the rows from which a log starts
//! replay     gives a log the results and the rows that a capture has
//! ```

mod catalog;
mod definition;
mod dump;
mod generated;
mod literals;
mod replay;
mod rows;
mod secrets;
mod stage;
mod step;
mod unit;

pub use catalog::{Catalog, Catalogs, ColumnRef, Name};
pub use definition::routines;
pub use replay::replay;
pub use rows::{Mapping, RowOf, Rows, fresh, key_text};
pub use secrets::is_secret;
pub use stage::{Alone, MOST_STEPS_FOR_ALL_PLANS, Part, Stage};
pub use step::{Access, Step, assignments, is_relative};
pub use unit::{Source, Unit};
