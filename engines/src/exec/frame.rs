//! What a running statement works with: the current row of each source, and results to reuse.

use std::sync::Arc;

use simdb_models::id::{ColumnId, Origin, SourceId};
use simdb_models::profile::Server;
use simdb_models::protocol::Surroundings;
use simdb_models::sql::{DataStatement, Select, WriteAction};
use simdb_models::value::{Row, Value};
use smallvec::{SmallVec, smallvec};

use super::reading::OpenRead;
use crate::plan::Plan;
use crate::scalar::{self, Rules};

/// The working memory of one statement. It is not part of the server's state: each replay builds it
/// again.
pub(crate) struct Frame<'a, Path, Place> {
    pub statement: &'a DataStatement,
    pub plan: &'a Plan<Path>,
    pub rules: Rules,
    pub origin: Origin,
    pub variables: Row,
    pub surroundings: Surroundings,
    /// A query stops after so many rows. Only a routine's INTO wants fewer than all.
    pub rows_wanted: usize,
    bindings: SmallVec<[Option<Binding<Place>>; 4]>,
    /// The latest rows of each subquery, by `SelectId`.
    pub(super) subqueries: SmallVec<[Option<Arc<[Row]>>; 2]>,
    pub(super) ctes: Vec<Option<Arc<[Row]>>>,
    /// What the functions in FROM gave, where that is kept.
    pub(super) functions: Vec<(SourceId, Row)>,
    pub(super) reads: Vec<OpenRead>,
}

/// A source's current row.
#[derive(Clone, Debug)]
pub(crate) struct Binding<Place> {
    pub row: Row,
    /// `None` for a row that is in no table.
    pub place: Option<Place>,
}

/// The current rows of one query block, put aside for a sort or a second pass.
#[derive(Clone, Debug)]
pub(crate) struct Position<Place>(SmallVec<[(SourceId, Option<Binding<Place>>); 1]>);

impl<'a, Path, Place: Clone> Frame<'a, Path, Place> {
    pub fn new(
        server: Server,
        (statement, plan): (&'a DataStatement, &'a Plan<Path>),
        origin: Origin,
        (variables, surroundings): (Row, Surroundings),
    ) -> Self {
        Frame {
            statement,
            plan,
            rules: Rules { server, writing: is_strict(server, statement) },
            origin,
            variables,
            surroundings,
            rows_wanted: usize::MAX,
            bindings: smallvec![None; statement.source_widths.len()],
            subqueries: smallvec![None; plan.block_count()],
            ctes: vec![None; statement.ctes.len()],
            functions: Vec::new(),
            reads: Vec::new(),
        }
    }

    /// The uuid that the statement draws after `earlier` others.
    pub fn uuid(&self, earlier: u32) -> Value {
        let given = self.surroundings.uuids.as_ref().and_then(|all| all.get(earlier as usize));
        // A hash would give other uuids in a browser than in the binary.
        let Origin { client, attempt, position, part } = self.origin;
        let numbers = [client.0.into(), attempt.into(), position.into(), part.into(), earlier];
        let seed = numbers
            .into_iter()
            .fold(0_u64, |seed, next| seed.wrapping_mul(1_000_003).wrapping_add(next.into()));
        let made = || Value::text(scalar::uuid(seed));
        given.cloned().unwrap_or_else(made)
    }

    pub fn bind(&mut self, source: SourceId, row: Row, place: Option<Place>) {
        self.bindings[source.index()] = Some(Binding { row, place });
    }

    /// Makes every column of the source NULL, as an outer join does.
    pub fn unbind(&mut self, source: SourceId) {
        self.bindings[source.index()] = None;
    }

    pub fn binding(&self, source: SourceId) -> Option<&Binding<Place>> {
        self.bindings[source.index()].as_ref()
    }

    pub fn column(&self, source: SourceId, column: ColumnId) -> Value {
        self.binding(source).map_or(Value::Null, |binding| binding.row[column.index()].clone())
    }

    pub fn position(&self, block: &Select) -> Position<Place> {
        let aggregates = block.grouping.as_ref().map(|grouping| grouping.results);
        let sources = block.from.iter().map(|item| item.source).chain(aggregates);
        Position(sources.map(|source| (source, self.binding(source).cloned())).collect())
    }

    pub fn return_to(&mut self, position: Position<Place>) {
        for (source, binding) in position.0 {
            self.bindings[source.index()] = binding;
        }
    }
}

/// Whether strict mode turns a warning into an error. IGNORE lifts it, and MariaDB spares DELETE.
fn is_strict(server: Server, statement: &DataStatement) -> bool {
    statement.body.as_write().is_some_and(|write| {
        let deletes = matches!(write.action, WriteAction::Delete { .. });
        !(write.ignore || (deletes && server == Server::Mariadb))
    })
}
