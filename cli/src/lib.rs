//! simdb tells you what your transactions can do before production does.
//!
//! This is the front door of the library. It checks a scenario from a Rust test, as `simdb explore`
//! and `simdb test` do from a shell.
//!
//! ```
//! use simdb::{Check, Level, Phenomenon, Symptom, Verdict};
//!
//! let doctors = Check::text(
//!     "doctors.sql",
//!     "CREATE TABLE doctors (name varchar(10) PRIMARY KEY, on_call int NOT NULL);
//! INSERT INTO doctors VALUES ('alice', 1), ('bob', 1);
//! ---
//! alice: BEGIN;
//! alice: SELECT count(*) FROM doctors WHERE on_call = 1;      -- into n
//! alice: UPDATE doctors SET on_call = 0 WHERE name = 'alice'; -- if :n >= 2
//! alice: COMMIT;
//! bob: BEGIN;
//! bob: SELECT count(*) FROM doctors WHERE on_call = 1;        -- into n
//! bob: UPDATE doctors SET on_call = 0 WHERE name = 'bob';     -- if :n >= 2
//! bob: COMMIT;
//! ---
//! SELECT count(*) >= 1 FROM doctors WHERE on_call = 1; -- invariant someone_on_call",
//! )
//! .engine("postgres");
//!
//! // Under snapshot isolation, both doctors can go home.
//! let found = doctors.clone().isolation(Level::RepeatableRead).explore()?;
//! assert_eq!(found.verdict(), Verdict::Wrong);
//! assert!(found.shows(Phenomenon::G2Item));
//! assert!(found.shows(Symptom::Violation("someone_on_call".into())));
//!
//! // At SERIALIZABLE one of them fails instead. Printing `found` tells the whole story.
//! let found = doctors.isolation(Level::Serializable).explore()?;
//! assert_eq!(found.verdict(), Verdict::Clean, "{found}");
//! assert!(found.shows(Symptom::Error("40001".into())));
//! # Ok::<(), simdb::Diagnostic>(())
//! ```
//!
//! The crates behind it are here too, and do all that the command does: [`checker`] for advice,
//! shrinking, matrices and traces, [`recorder`] for real servers, and [`report`] for the wording.

/// Runs the example of the manual as a test.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;

mod check;

pub use check::{Check, Explored, TestResults};
pub use simdb_checker::search::{
    Exploration, Granularity, Limits, Options, Sampling, Strategy, Verdict,
};
pub use simdb_checker::tasks::suite::TestCase;
pub use simdb_checker::with_deep_stack;
pub use simdb_models::condition::Pins;
pub use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
pub use simdb_models::script::Fault;
pub use simdb_models::symptom::{Finding, Phenomenon, Symptom};
pub use simdb_models::target::Level;
pub use {
    simdb_checker as checker, simdb_models as models, simdb_recorder as recorder,
    simdb_report as report, simdb_scenarios as scenarios,
};
