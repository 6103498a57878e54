//! From a list of statements to the requests that sent them. All of this goes by words, and binds no SQL.
//!
//! ```text
//! statements ── digest, tag ──▶ transactions ──▶ requests ──▶ one of each shape
//! ```

mod digest;
mod requests;
mod tag;
mod transactions;

pub use digest::{Digest, Kind, is_name, name_of, shape, table_at};
pub use requests::{Piece, Purpose, Request, pieces};
pub use transactions::Line;
