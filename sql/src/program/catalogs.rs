//! Binds a script once for each of its catalogs, and makes one program of the results.
//!
//! ```text
//!   the setup's, if it is staged       the steps'
//!   3 ──▶ 4 ──────────────▶ 0 ──▶ 1 ──▶ 2
//! ```
//! Most scripts have only catalog 0.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::{CatalogId, StatementId};
use simdb_models::profile::Locale;
use simdb_models::program::Program;
use simdb_models::sql::{Action, SchemaChange, Stage, TableAction};
use simdb_models::value::Type;

use super::migrations::{Held, Migrations};
use super::reach::Reach;
use super::setup::Setup;
use super::statements::{Bound, bind_in};
use super::{Failed, locale, rejected};
use crate::bind::BindError;
use crate::catalog::Catalog;
use crate::ddl::{Definitions, Layout, Notes, Work, describe, describe_absent};
use crate::syntax::{Kept, Parsed};

/// What one pass learns may teach the next something more, but not for long.
const MAX_PASSES: usize = 16;

pub struct Catalogs<'a> {
    pub setup: &'a Setup<'a>,
    pub migrations: &'a Migrations,
    /// By `CatalogId`.
    pub built: Vec<Catalog>,
    definitions: Vec<&'a Definitions>,
    layout: Layout,
    /// The statements that come after the invariants.
    pub followers: Vec<Follower>,
    pub learned: RefCell<Learned>,
}

/// A statement that runs on behalf of DDL, by its operation.
#[derive(Clone, Copy, PartialEq)]
pub enum Follower {
    Stage(usize),
    /// With its position among those that fill the table.
    Fill(usize, usize),
}

/// What binding a statement needs to know of those that are bound later, or for another catalog.
#[derive(Clone, Default, PartialEq)]
pub struct Learned {
    /// By step and capture: the types that its result has in any catalog.
    pub captured: BTreeMap<(usize, usize), Vec<Type>>,
    pub user_variables: BTreeMap<String, Type>,
    /// The materialized views that the scenario can read. The setup fills no others.
    pub views: BTreeSet<String>,
}

impl<'a> Catalogs<'a> {
    pub fn new(setup: &'a Setup<'a>, migrations: &'a Migrations) -> Catalogs<'a> {
        let all = [&setup.definitions].into_iter().chain(&migrations.later).chain(setup.earlier());
        let definitions = Vec::from_iter(all);
        let layout = Layout::of(&definitions);
        let mut built = Vec::from_iter(definitions.iter().map(|it| it.catalog(&layout)));
        if built.len() > 1 {
            describe_absent(&mut Vec::from_iter(built.iter_mut().map(|it| &mut it.schema)));
        }
        built.iter_mut().take(migrations.outcomes.len()).for_each(|it| it.is_changing = true);
        let mut followers = Vec::new();
        for (at, operation) in migrations.operations.iter().enumerate() {
            followers.extend((operation.stage > 1).then_some(Follower::Stage(at)));
            let fills =
                migrations.outcomes.iter().filter_map(|all| all[at].as_ref().ok()?.1.fill.as_ref());
            let most = fills.map(|(_, statements)| statements.len()).max().unwrap_or(0);
            followers.extend((0..most).map(|position| Follower::Fill(at, position)));
        }
        Catalogs {
            setup,
            migrations,
            built,
            definitions,
            layout,
            followers,
            learned: RefCell::default(),
        }
    }

    /// How many the steps can run in.
    pub fn live(&self) -> usize {
        self.migrations.later.len() + 1
    }

    /// The catalog that the setup is in after so many of its changes.
    pub fn after_changes(&self, count: usize) -> usize {
        Some(self.live() + count).filter(|at| *at < self.built.len()).unwrap_or(0)
    }

    pub fn first_follower(&self) -> usize {
        let script = self.setup.script;
        let conditions = script.steps.iter().filter(|step| step.condition.is_some()).count();
        self.setup.statements.len() + script.steps.len() + conditions + script.invariants.len()
    }

    /// A change of the setup's, which takes place in the catalog `at`.
    pub fn setup_change(&self, at: usize, notes: &Notes, span: &Span) -> Parsed<SchemaChange> {
        let described = self.described(notes, at, self.after_changes(at + 1 - self.live()));
        let mut change = described.map_err(|error| error.into_diagnostic(span))?;
        // A change with no action would leave the engine in its catalog.
        change.actions.extend(change.actions.is_empty().then_some(Action::Define));
        Ok(change)
    }

    /// What an operation of the steps does in the catalog `at`.
    pub fn change(&self, at: usize, operation: usize) -> Parsed<SchemaChange> {
        let operations = &self.migrations.operations;
        let (statement, number) =
            (operations[operation].statement.cursor(), operations[operation].stage);
        let outcomes = self.migrations.outcomes.get(at);
        let outcomes =
            outcomes.ok_or_else(|| statement.unmodelled("DDL that a routine runs in the setup"))?;
        let (next, notes) = outcomes[operation].as_ref().map_err(Diagnostic::clone)?;
        let described = self.described(notes, at, next.index()).or_else(|error| match error {
            BindError::Rejected(error) => {
                let diagnostic =
                    BindError::Rejected(error.clone()).into_diagnostic(&statement.span());
                self.described(&notes.clone().rejected((error, diagnostic)), at, at)
            }
            other => Err(other),
        });
        let mut change = described.map_err(|error| error.into_diagnostic(&statement.span()))?;
        let id_of = |follower| {
            let position = self.followers.iter().position(|known| *known == follower)?;
            Some(StatementId((self.first_follower() + position) as u32))
        };
        let next = id_of(Follower::Stage(operation + 1));
        if number > 1 || next.is_some() {
            change.stage =
                Some(Stage { number, next: next.filter(|_| !change.actions.is_empty()) });
        }
        for action in &mut change.actions {
            if let Action::Table(_, TableAction::Fill(ids)) = action {
                let count = notes.fill.as_ref().map_or(0, |(_, statements)| statements.len());
                ids.extend(
                    (0..count).filter_map(|position| id_of(Follower::Fill(operation, position))),
                );
            }
        }
        Ok(change)
    }

    fn described(&self, notes: &Notes, at: usize, next: usize) -> Result<SchemaChange, BindError> {
        let [before, after] = [at, next].map(|at| (self.definitions[at], &self.built[at]));
        Ok(SchemaChange {
            leads_to: CatalogId(next as u16),
            ..describe(notes, before, after, &self.layout)?
        })
    }

    /// A statement with which an operation fills a table, as it is written for the catalog `at`.
    pub fn fill(&self, at: usize, operation: usize, position: usize) -> Option<&Kept> {
        let outcomes =
            self.migrations.outcomes.iter().filter_map(|all| all[operation].as_ref().ok());
        let fills = outcomes
            .filter_map(|(next, notes)| Some((next, notes.fill.as_ref()?.1.get(position)?)));
        fills.max_by_key(|(next, _)| next.index() == at).map(|(_, statement)| statement)
    }

    /// Binds the script against all the tables of each catalog.
    pub fn bind_whole(&self) -> Vec<Bound> {
        let fills_views =
            self.setup.statements.iter().any(|it| matches!(it.1.work, Work::Refresh(..)));
        let mut bound = Vec::new();
        for _ in 0..MAX_PASSES {
            let mut before = self.learned.borrow().clone();
            let each = self.built.iter().enumerate();
            bound = each.map(|(at, it)| bind_in(self, at, &it.schema, None)).collect();
            let mut learned = self.learned.borrow_mut();
            for Bound { program, named, .. } in bound.iter().filter(|_| fills_views) {
                learned
                    .views
                    .extend(named.tables.iter().map(|id| program.schema.table(*id).name.clone()));
            }
            // Within one catalog, a step is bound after those whose results it uses.
            if self.live() == 1 {
                before.captured.clone_from(&learned.captured);
            }
            if before == *learned {
                break;
            }
        }
        bound
    }

    /// The DDL that each step holds. A step that has failed to bind may name what such DDL makes.
    pub fn ddl_of_steps(&mut self, strict: &[Bound]) -> Vec<Vec<Held>> {
        if self.built[0].asked_changes.borrow().is_empty() {
            return Vec::new();
        }
        self.built[0].is_changing = true;
        let lenient = (!strict[0].failures.is_empty() || !strict[0].program.routines.is_empty())
            .then(|| bind_in(self, 0, &self.built[0].schema, None));
        self.built[0].is_changing = false;
        let Bound { program, unresolved, .. } = lenient.as_ref().unwrap_or(&strict[0]);
        let of_step = |own: StatementId| {
            let all = BTreeSet::from_iter(program.statements_of(own)).into_iter();
            let held = all.filter_map(|id| {
                Some(Held { statement: unresolved.get(&id)?.clone(), is_in_routine: id != own })
            });
            held.collect()
        };
        program.steps.iter().map(|step| of_step(step.statement)).collect()
    }

    /// `strict` is what failed in catalog 0 while it was taken to be the only one.
    pub fn finish(
        &self,
        mut bound: Vec<Bound>,
        strict: &[(StatementId, Diagnostic)],
    ) -> Result<Program, Failed> {
        let failures = rejected::in_every_catalog(self, &bound, self.live(), strict);
        let in_setup = failures.iter().any(|(id, _)| id.index() < self.setup.statements.len());
        let mut diagnostics =
            Vec::from_iter(failures.into_iter().map(|(_, diagnostic)| diagnostic));
        let mut reach = Reach::default();
        for (Bound { program, named, .. }, catalog) in bound.iter().zip(&self.built) {
            let own = Reach::of(program, named.clone(), bound.len() > 1);
            diagnostics.extend(own.refusals(catalog));
            reach.add(own);
        }
        if !diagnostics.is_empty() {
            return Err(Failed { diagnostics, in_setup });
        }
        reach.complete(&Vec::from_iter(self.built.iter().map(|catalog| &catalog.schema)));
        for (at, catalog) in self.built.iter().enumerate() {
            if let Some((schema, idle_tables)) = reach.prune(&catalog.schema) {
                bound[at] = bind_in(self, at, &schema, Some(&reach));
                bound[at].program.idle_tables = idle_tables;
            }
        }
        let mut programs = Vec::from_iter(bound.into_iter().map(|bound| bound.program));
        rejected::name_tables(&mut programs[..self.live()]);
        if programs[0].server().is_postgres() {
            let known = programs[0].profile.settings().locale;
            let depends_on_locale = known.is_none() && programs.iter().any(locale::matters);
            for program in &mut programs {
                program.depends_on_locale = depends_on_locale;
                locale::apply(known.unwrap_or(Locale::C), program);
            }
        }
        let later_catalogs = programs.drain(1..).map(Arc::new).collect();
        Ok(Program { later_catalogs, ..programs.swap_remove(0) })
    }
}
