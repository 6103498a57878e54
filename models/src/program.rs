//! A scenario bound for one server: what the engines and the checker run.

mod consequences;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::diagnostic::Span;
use crate::id::{CatalogId, Origin, RoutineId, StatementId, StepId};
use crate::profile::{Profile, Server, Settings};
use crate::routine::{Routine, Within, WrittenAs};
use crate::schema::{ForeignKey, Schema};
use crate::script::Script;
use crate::sql::{Control, NamedTable, Statement};
use crate::value::Type;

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
    /// The catalog in which the setup starts. If that is not 0, the setup holds the DDL that leads to 0.
    pub first_catalog: CatalogId,
    /// The parts of `setup` that run with MySQL's `foreign_key_checks` off.
    pub unchecked_setup: Vec<Range<usize>>,
    /// For statements that are rejected here and not in every catalog, the tables that they name.
    pub named_by_rejected: BTreeMap<StatementId, Vec<NamedTable>>,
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
    /// `None` unless it was written as PREPARE or EXECUTE.
    pub prepared: Option<PreparedUse>,
}

/// What a step does with the prepared statement of this name.
#[derive(Clone, Debug)]
pub enum PreparedUse {
    /// PREPARE.
    Defines(Arc<str>),
    /// EXECUTE, which is bound as the statement that it names.
    Runs {
        /// That name.
        name: Arc<str>,
        /// PREPARE left the type of some parameter for the server to infer.
        infers_types: bool,
    },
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

    /// Each statement of the setup, with the program of the catalog that it runs in.
    pub fn setup_statements(&self) -> impl Iterator<Item = (&Program, StatementId)> {
        self.setup.iter().scan(self.first_catalog, |catalog, &id| {
            let program = self.in_catalog(*catalog);
            if let Statement::SchemaChange(change) = program.statement(id) {
                *catalog = change.leads_to;
            }
            Some((program, id))
        })
    }

    /// The id here of a statement of another catalog's program. Only those in routines can differ, and they
    /// have none if the routine is gone or has other variables, or would get another kind of value than it expects.
    pub fn counterpart(&self, id: StatementId, other: &Program) -> Option<StatementId> {
        let found = self.written_alike(id, other)?;
        if std::ptr::eq(self, other) || other.statements[id.index()].within.is_none() {
            return Some(found);
        }
        let [given, expected] = [self.statement(found), other.statement(id)]
            .map(|it| it.as_data().and_then(|data| data.body.outputs()).unwrap_or_default());
        let fits = given.iter().zip(expected).all(|(given, expected)| {
            match (&given.expr.ty, &expected.expr.ty) {
                (Type::Int { .. }, Type::Int { .. }) | (Type::Record(_), Type::Record(_)) => true,
                (given, expected) => given.unlimited() == expected.unlimited(),
            }
        });
        fits.then_some(found)
    }

    /// The same, whatever its result's types are.
    pub fn written_alike(&self, id: StatementId, other: &Program) -> Option<StatementId> {
        let wanted = &other.statements[id.index()];
        let Some(within) = wanted.within.filter(|_| !std::ptr::eq(self, other)) else {
            return Some(id);
        };
        let routine = other.routine(within.routine);
        let alike = |program: &Program| -> Vec<usize> {
            let is_alike = |bound: &BoundStatement| {
                bound.span.range == wanted.span.range
                    && Arc::ptr_eq(&bound.span.file, &wanted.span.file)
                    && bound.within.is_some_and(|own| {
                        let own = program.routine(own.routine);
                        let names = |routine: &Routine| -> Vec<String> {
                            routine.variables.iter().map(|known| known.name.clone()).collect()
                        };
                        own.title == routine.title && names(own) == names(routine)
                    })
            };
            (0..program.statements.len()).filter(|at| is_alike(&program.statements[*at])).collect()
        };
        let (here, there) = (alike(self), alike(other));
        let position = there.iter().position(|at| *at == id.index())?;
        (here.len() == there.len()).then(|| StatementId(here[position] as u32))
    }

    /// The tables that the server locks, in order, for a statement that it does not run: one that it goes on to
    /// reject, or only prepares.
    pub fn tables_only_opened(&self, id: StatementId) -> &[NamedTable] {
        match self.statement(id) {
            Statement::Control(Control::Prepare(tables)) => tables,
            _ => self.named_by_rejected.get(&id).map_or(&[], Vec::as_slice),
        }
    }

    /// Whether a write checks this foreign key and carries out its actions. Those of a dump do not: it makes
    /// its keys after its rows, or switches them off.
    pub fn enforces(&self, key: &ForeignKey, origin: Origin) -> bool {
        let position = usize::from(origin.position);
        origin.client != self.script.admin()
            || position >= key.created_after
                && !self.unchecked_setup.iter().any(|part| part.contains(&position))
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
