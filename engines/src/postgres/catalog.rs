//! The schema at one point of a migration, and all that is worked out from it.
//!
//! The catalog is transactional. A transaction sees the committed one with its own changes on top, and
//! it sees the newest at every level, whatever its snapshot. Table locks make that safe: a change takes
//! a lock that keeps out whoever it would surprise.

use std::collections::BTreeSet;
use std::sync::Arc;

use simdb_models::error::Failure;
use simdb_models::id::{CatalogId, ClientId, StatementId, TableId};
use simdb_models::program::Program;
use simdb_models::schema::{Deferral, ForeignKey, Table};
use simdb_models::sql::{DataStatement, SchemaChange, Statement};

use super::Postgres;
use super::alteration::Altered;
use super::key_queries::{KeyId, KeyQueries};
use super::layout::Layout;
use super::prepared::{Prepared, Preparer};
use super::state::State;

pub struct Catalog {
    pub id: CatalogId,
    /// As it is bound for this catalog.
    pub program: Arc<Program>,
    /// By `StatementId`; `None` for a statement that touches no rows.
    statements: Vec<Option<Arc<Prepared>>>,
    /// By `TableId`.
    pub layouts: Vec<Layout>,
    /// By child, and then by the key's position.
    key_queries: Vec<Vec<KeyQueries>>,
}

impl Catalog {
    /// The setup keeps the plans that it had `earlier`, since it ran before the statistics changed.
    pub fn new(
        id: CatalogId,
        program: Arc<Program>,
        preparer: &Preparer<'_>,
        earlier: Option<&Catalog>,
    ) -> Catalog {
        let mut statements = vec![None; program.statements.len()];
        for (earlier, id) in
            earlier.iter().flat_map(|e| program.setup.iter().map(move |id| (e, id)))
        {
            statements[id.index()] = earlier.statements[id.index()].clone();
        }
        for (prepared, bound) in statements.iter_mut().zip(&program.statements) {
            if let (None, Some(statement)) = (&prepared, bound.statement.as_data()) {
                *prepared = Some(Arc::new(preparer.prepare(statement)));
            }
        }
        let schema = &program.schema;
        let key_queries = |child| {
            let keys = schema.table(child).foreign_keys.iter();
            keys.map(|key| preparer.key_queries(child, key)).collect()
        };
        let layouts = schema.tables.iter().map(Layout::new).collect();
        let key_queries = schema.table_ids().map(key_queries).collect();
        Catalog { id, program, statements, layouts, key_queries }
    }

    pub fn table(&self, table: TableId) -> &Table {
        self.program.schema.table(table)
    }

    /// The table, and then each partitioned table that it is a part of.
    pub fn ancestry(&self, table: TableId) -> impl Iterator<Item = TableId> {
        std::iter::successors(Some(table), |&table| {
            Some(self.table(table).partition.as_ref()?.parent)
        })
    }

    pub fn prepared(&self, statement: StatementId) -> &Prepared {
        self.statements[statement.index()].as_ref().expect("every data statement is prepared")
    }

    pub fn data_statement(&self, id: StatementId) -> Option<(&DataStatement, &Prepared)> {
        Some((self.program.statement(id).as_data()?, self.prepared(id)))
    }

    pub fn schema_change(&self, id: StatementId) -> Option<&SchemaChange> {
        match self.program.statement(id) {
            Statement::SchemaChange(change) => Some(change),
            _ => None,
        }
    }

    /// The id here of a statement that is bound for the other catalog.
    pub fn counterpart(&self, id: StatementId, other: &Catalog) -> Result<StatementId, Failure> {
        let found = self.program.counterpart(id, &other.program);
        found.ok_or_else(|| Failure::unmodelled("a change to a routine while it runs"))
    }

    /// The data statements that can run after the setup: the steps, and those that run on behalf of a
    /// step or an invariant.
    pub fn reachable_statements(&self) -> impl Iterator<Item = (&DataStatement, &Prepared)> {
        let steps = self.program.steps.iter().map(|step| step.statement);
        steps.chain(self.inner_statements()).filter_map(|id| self.data_statement(id))
    }

    /// The statements that can run on behalf of a step or an invariant.
    pub fn inner_statements(&self) -> BTreeSet<StatementId> {
        let program = &self.program;
        let steps = program.steps.iter().map(|step| step.statement);
        let callers = steps.chain(program.invariants.iter().copied());
        callers.flat_map(|id| program.statements_of(id).into_iter().skip(1)).collect()
    }

    pub fn layout(&self, table: TableId) -> &Layout {
        &self.layouts[table.index()]
    }

    pub fn foreign_key(&self, key: KeyId) -> &ForeignKey {
        &self.table(key.child).foreign_keys[key.position]
    }

    /// The foreign keys of which the table's rows are children.
    pub fn keys_from(&self, table: TableId) -> impl Iterator<Item = KeyId> {
        self.ancestry(table).flat_map(|child| {
            (0..self.table(child).foreign_keys.len()).map(move |position| KeyId { child, position })
        })
    }

    /// The foreign keys of which they are parents.
    pub fn keys_to(&self, table: TableId) -> impl Iterator<Item = KeyId> {
        let children = self.ancestry(table).flat_map(|parent| &self.table(parent).referenced_by);
        children.map(|&(child, position)| KeyId { child, position })
    }

    pub fn key_named(&self, table: TableId, name: &str) -> Option<KeyId> {
        self.keys_from(table).find(|&key| self.foreign_key(key).name == name)
    }

    pub fn key_queries(&self, key: KeyId) -> &KeyQueries {
        &self.key_queries[key.child.index()][key.position]
    }

    /// When the constraint of this name is checked.
    pub fn deferral_of(&self, name: &str) -> Option<Deferral> {
        self.program.schema.tables.iter().filter(|table| table.exists).find_map(|table| {
            let keys = table.foreign_keys.iter().map(|key| (&key.name, key.deferral));
            let indexes = table.numbered_indexes().map(|(_, index)| (&index.name, index.deferral));
            let checks = table.checks.iter().map(|check| (&check.name, Deferral::NotDeferrable));
            let triggers = table.triggers.iter().map(|trigger| (&trigger.name, trigger.deferral));
            let mut all = keys.chain(indexes).chain(checks).chain(triggers);
            all.find(|(known, _)| *known == name).map(|(_, when)| when)
        })
    }

    /// Whether a table, an index or a sequence has this name.
    pub fn has_relation(&self, name: &str) -> bool {
        let schema = &self.program.schema;
        let mut tables = schema.tables.iter().filter(|table| table.exists);
        schema.sequences.iter().any(|sequence| sequence.exists && sequence.name == name)
            || tables.any(|table| {
                table.name == name || table.numbered_indexes().any(|(_, index)| index.name == name)
            })
    }
}

impl Postgres {
    pub(super) fn in_catalog(&self, id: CatalogId) -> &Catalog {
        &self.catalogs[id.index()]
    }

    /// The catalog that this client sees now.
    pub(super) fn catalog_of(&self, state: &State, client: ClientId) -> Result<&Catalog, Failure> {
        let mut catalog = self.in_catalog(state.catalog);
        for own in state.sessions.of(client).transaction.iter().flat_map(|txn| &txn.alterations) {
            let Altered::Catalog { statement, bound_for } = own.what else { continue };
            let statement = catalog.counterpart(statement, self.in_catalog(bound_for))?;
            let change = catalog.schema_change(statement).filter(|again| again.rejection.is_none());
            let clash =
                || Failure::unmodelled("schema changes that clash though no lock parts them");
            catalog = self.in_catalog(change.ok_or_else(clash)?.leads_to);
        }
        Ok(catalog)
    }
}
