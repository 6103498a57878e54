//! Does a real server's long history satisfy a consistency model?
//!
//! The method is Elle's (Kingsbury and Alvaro, VLDB 2020). No value is written twice to a key, so each
//! read names its writer, and a read of a list also gives the order of the appends before it. That
//! recovers much of Adya's dependency graph from what the clients saw, with no model of the server.
//!
//! ```text
//! T1: [:append x 1] [:append y 1]
//! T2: [:r x [1]]    [:r y []]          T1 --wr--> T2 on x, and T2 --rw--> T1 on y: G-single
//! ```
//!
//! | module | its job |
//! | --- | --- |
//! | `edn`, `file`, `store` | Stream the file into flat arrays. |
//! | `reads` | Says who committed, and which reads are wrong in themselves. |
//! | `lists`, `registers` | Say which writes came after which versions. |
//! | `edges` | Draws the graph, whose cycles [`anomaly`](crate::anomaly) finds and names. |
//! | `model`, `judge` | Say which models the anomalies rule out. |
//!
//! Where it departs from Elle: it ignores the reads of `:info` transactions; it always uses what a
//! model lets it infer about registers, which Elle does only when told to; and it reports a value that
//! nobody wrote.

mod edges;
mod edn;
mod evidence;
mod file;
mod groups;
mod judge;
mod lists;
mod model;
mod reads;
mod registers;
mod store;

pub use evidence::{Anomaly, Conflict, Dependency, Evidence, Flaw, Presumption, Read};
pub use file::{is_history, read};
pub use judge::{Judgement, Validity, judge};
pub use model::Model;
pub use store::{
    History, KeyId, MicroOp, Outcome, ProcessId, Scalar, Txn, TxnId, VersionId, Workload, WriteId,
};
