//! A scenario bound for one server: what the engines and the checker run.

use crate::diagnostic::Span;
use crate::id::{StatementId, StepId};
use crate::profile::{Profile, Server, Settings};
use crate::schema::Schema;
use crate::script::Script;
use crate::sql::Statement;

/// A script whose SQL has been understood: every name is resolved and every type is known.
#[derive(Clone, Debug)]
pub struct Program {
    /// What it was bound from. The clients, and what they do with each result, are there.
    pub script: Script,
    /// The server that it was bound for, with the settings that the file gives it.
    pub profile: Profile,
    /// The database's locale is not known, and another one would change what a statement does.
    pub depends_on_locale: bool,
    /// Only the tables that the scenario can touch, so that a large dump costs the search nothing.
    pub schema: Schema,
    /// The names of the other tables, which stay empty.
    pub idle_tables: Vec<String>,
    /// Every statement of the setup, the steps and the invariants, by [`StatementId`].
    pub statements: Vec<BoundStatement>,
    /// What fills the tables, in order.
    pub setup: Vec<StatementId>,
    /// The statements of each step, by [`StepId`].
    pub steps: Vec<BoundStep>,
    /// The query of each invariant, in the order of [`Script::invariants`].
    pub invariants: Vec<StatementId>,
}

/// A statement, with the text that it came from.
#[derive(Clone, Debug)]
pub struct BoundStatement {
    /// What an engine runs.
    pub statement: Statement,
    /// Where a message points, should the statement be refused while it runs.
    pub span: Span,
    /// Those of its session, with the `sql_mode` and the AUTO_INCREMENT series that earlier steps set.
    pub settings: Settings,
}

/// The statements that one step needs.
#[derive(Clone, Copy, Debug)]
pub struct BoundStep {
    /// What the step sends to the server.
    pub statement: StatementId,
    /// Its `if`, as a query with one output and no table.
    pub condition: Option<StatementId>,
}

impl Program {
    /// The dialect that it was bound in.
    pub fn server(&self) -> Server {
        self.profile.server()
    }

    /// The statement that a request names.
    pub fn statement(&self, id: StatementId) -> &Statement {
        &self.statements[id.index()].statement
    }

    /// Where that statement is written.
    pub fn span(&self, id: StatementId) -> &Span {
        &self.statements[id.index()].span
    }

    /// The statement and the condition of a step.
    pub fn step(&self, id: StepId) -> BoundStep {
        self.steps[id.index()]
    }
}
