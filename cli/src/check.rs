//! Checking one scenario from Rust.

use std::fmt;
use std::path::Path;

use simdb_checker::CaseStatus;
use simdb_checker::search::{Exploration, Options, Verdict, explore};
use simdb_checker::tasks::suite::{TestCase, test};
use simdb_checker::tasks::{Scenario, Selection};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::symptom::Symptom;
use simdb_models::target::Level;
use simdb_report::terminal::{self, PIPED_WIDTH, Page};
use simdb_report::{Telling, document, suite};

use crate::with_deep_stack;

/// A scenario, and how to check it. What is not set here is taken from the file's header, its
/// faults too, and otherwise is as for the command: PostgreSQL, at the server's default level.
#[derive(Clone, Debug)]
pub struct Check {
    scenario: Scenario,
    selection: Selection,
    options: Options,
    deny: Vec<Symptom>,
}

/// What a search found. It prints as `simdb explore` does, without colour.
#[derive(Clone, Debug)]
pub struct Explored {
    /// Each symptom with its witness, the outcomes, and what the result rests on.
    pub exploration: Exploration,
    verdict: Verdict,
    text: String,
}

/// What came of holding a scenario to its own file. It prints as `simdb test` does, without colour.
#[derive(Clone, Debug)]
pub struct TestResults {
    /// One for each engine and level, and so at least one.
    pub cases: Vec<TestCase>,
}

impl Check {
    /// The scenario file at this path, or the built-in of this name.
    pub fn file(path: impl AsRef<Path>) -> Check {
        Check::of(Scenario::named(path.as_ref().to_string_lossy()))
    }

    /// The text of a scenario file. Messages call it by this name.
    pub fn text(name: &str, text: &str) -> Check {
        Check::of(Scenario::from_text(name, text))
    }

    fn of(scenario: Scenario) -> Check {
        let (selection, options, deny) = Default::default();
        Check { scenario, selection, options, deny }
    }

    /// Uses `postgres`, `mysql` or `mariadb`, a release such as `mysql-8.4`, or an alias such as
    /// `ssi`, which also fixes the level.
    pub fn engine(mut self, name: &str) -> Check {
        self.selection.engine = Some(name.to_owned());
        self
    }

    /// Uses this level for each transaction that does not choose its own.
    pub fn isolation(mut self, level: Level) -> Check {
        self.selection.level = Some(level);
        self
    }

    /// Searches with these options, such as other limits.
    pub fn options(self, options: Options) -> Check {
        Check { options, ..self }
    }

    /// Makes [`explore`](Check::explore) count this symptom as wrong too, as `--deny` does.
    pub fn deny(mut self, symptom: impl Into<Symptom>) -> Check {
        self.deny.push(symptom.into());
        self
    }

    /// Tries every schedule. If the header names several engines or levels, it uses the first.
    ///
    /// # Errors
    /// The diagnostic's [kind](crate::DiagnosticKind) tells bad input from SQL that is not modelled.
    pub fn explore(&self) -> Result<Explored, Diagnostic> {
        with_deep_stack(|| {
            let (scripts, target) = self.scenario.load(&self.selection)?;
            let exploration = explore(&scripts, target, &self.options)?;
            let document =
                document::exploration(&exploration, &scripts, &self.deny, Telling::Brief)?;
            let text = plain(&terminal::document(&document, PIPED_WIDTH));
            Ok(Explored { verdict: exploration.verdict(&self.deny), exploration, text })
        })
    }

    /// Holds the scenario to its assertions and to its header's `expect`, on each engine and level
    /// that the header names. A file with no `expect` must explore clean.
    ///
    /// ```
    /// let text = "-- engine: mysql, mariadb
    /// -- expect: deadlock
    /// CREATE TABLE t (id int PRIMARY KEY);
    /// ---
    /// a: INSERT INTO t VALUES (1), (2);
    /// b: INSERT INTO t VALUES (2), (1);";
    /// let tested = simdb::Check::text("opposite-inserts.sql", text).test();
    /// assert!(tested.passed(), "{tested}");
    /// assert_eq!(tested.cases.len(), 2);
    /// ```
    pub fn test(&self) -> TestResults {
        let cases = || test(&self.scenario, &self.selection, &self.options).collect();
        TestResults { cases: with_deep_stack(cases) }
    }
}

impl Explored {
    /// Whether the scenario is right. Only [`Verdict::Clean`] says that every schedule is.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Whether some schedule shows the symptom.
    pub fn shows(&self, symptom: impl Into<Symptom>) -> bool {
        self.exploration.shows(&symptom.into())
    }
}

impl TestResults {
    /// Whether every case passed. One that was refused, or that a limit cut short, did not.
    pub fn passed(&self) -> bool {
        self.cases.iter().all(|case| case.status() == CaseStatus::Passed)
    }
}

impl fmt::Display for Explored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for TestResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suite = suite::of_tests(self.cases.iter().map(Into::into).collect());
        f.write_str(&plain(&terminal::suite(&suite, PIPED_WIDTH)))
    }
}

fn plain(page: &Page) -> String {
    anstream::adapter::strip_str(page.as_str()).to_string()
}
