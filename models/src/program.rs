//! A scenario bound for one server: what the engines and the checker run.

use crate::diagnostic::Span;
use crate::id::{StatementId, StepId};
use crate::profile::{Profile, Server};
use crate::schema::Schema;
use crate::script::Script;
use crate::sql::Statement;

#[derive(Clone, Debug)]
pub struct Program {
    pub script: Script,
    pub profile: Profile,
    /// Only the tables that the scenario can touch, so that a large dump costs the search nothing.
    pub schema: Schema,
    /// The names of the other tables, which stay empty.
    pub idle_tables: Vec<String>,
    pub statements: Vec<BoundStatement>,
    /// What fills the tables, in order.
    pub setup: Vec<StatementId>,
    /// By `StepId`.
    pub steps: Vec<BoundStep>,
    /// In the order of `Script::invariants`.
    pub invariants: Vec<StatementId>,
}

#[derive(Clone, Debug)]
pub struct BoundStatement {
    pub statement: Statement,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub struct BoundStep {
    pub statement: StatementId,
    /// Its `if`, as a query with one output and no table.
    pub condition: Option<StatementId>,
}

impl Program {
    /// The dialect that it was bound in.
    pub fn server(&self) -> Server {
        self.profile.server()
    }

    pub fn statement(&self, id: StatementId) -> &Statement {
        &self.statements[id.index()].statement
    }

    pub fn span(&self, id: StatementId) -> &Span {
        &self.statements[id.index()].span
    }

    pub fn step(&self, id: StepId) -> BoundStep {
        self.steps[id.index()]
    }
}
