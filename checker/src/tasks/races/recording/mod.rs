//! From a list of statements to the requests that sent them. All of this goes by words, and binds no SQL.
//!
//! ```text
//! statements ── gist, tag ──▶ transactions ──▶ requests ──▶ one of each shape
//! ```

mod gist;
mod requests;
mod tag;
mod transactions;

pub use gist::{Gist, Kind, is_name, name_of, shape, table_at};
pub use requests::{Piece, Purpose, Request, pieces};
pub use transactions::Line;
