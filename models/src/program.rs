//! A scenario bound for one server: what the engines and the checker run.

mod consequences;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::diagnostic::Span;
use crate::id::{CatalogId, RoutineId, StatementId, StepId};
use crate::profile::{Profile, Server, Settings};
use crate::routine::{Routine, Within, WrittenAs};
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
    /// Every statement of the setup, the steps and the invariants, and then those of the routines, by
    /// [`StatementId`].
    pub statements: Vec<BoundStatement>,
    /// The routines that those statements can call or set off.
    pub routines: BTreeMap<RoutineId, Routine>,
    /// What fills the tables, in order.
    pub setup: Vec<StatementId>,
    /// The statements of each step, by [`StepId`].
    pub steps: Vec<BoundStep>,
    /// The query of each invariant, in the order of [`Script::invariants`].
    pub invariants: Vec<StatementId>,
    /// The same program bound for each other catalog that its DDL steps can lead to, from [`CatalogId`] 1 on.
    pub later_catalogs: Vec<Arc<Program>>,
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
    /// `None` unless it is in a routine.
    pub within: Option<Within>,
}

impl BoundStatement {
    /// Whether it stands for an expression in a routine.
    pub fn is_expression(&self) -> bool {
        let written_as = self.within.map(|within| within.written_as);
        matches!(written_as, Some(WrittenAs::Assignment | WrittenAs::Expression))
    }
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

    /// The program as it is bound for this catalog.
    pub fn in_catalog(&self, id: CatalogId) -> &Program {
        id.index().checked_sub(1).map_or(self, |later| &self.later_catalogs[later])
    }

    /// The program as it is bound for each catalog, by [`CatalogId`].
    pub fn catalogs(&self) -> impl Iterator<Item = &Program> {
        [self].into_iter().chain(self.later_catalogs.iter().map(|later| &**later))
    }

    /// The statement that a request names.
    pub fn statement(&self, id: StatementId) -> &Statement {
        &self.statements[id.index()].statement
    }

    /// The routine that a statement calls, or that a trigger runs.
    pub fn routine(&self, id: RoutineId) -> &Routine {
        &self.routines[&id]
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
