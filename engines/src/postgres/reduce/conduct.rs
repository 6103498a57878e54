//! When two plans of a statement count as one.
//!
//! Every plan gives the same rows. All that a scenario can notice of one is its *conduct*:
//!
//! - the order in which it meets rows, unless it finds at most one, sorts them by a unique key, adds
//!   them up, or hands them to a reader that takes them in any order;
//! - whether rows whose order it can notice come out of a hash table;
//! - how often it runs a subquery that locks;
//! - the path itself, if reading leaves a mark: a SIREAD lock on a table that some step writes, or the
//!   effect of a condition on the rows that are only passed.

use std::collections::BTreeSet;

use simdb_models::id::{IndexId, SelectId, SourceId, TableId};
use simdb_models::schema::{Deferral, Index, IndexKey, Schema, Table};
use simdb_models::sql::*;
use simdb_models::value::Value;

use super::workload::{commutes, reachable_key_queries};
use crate::exec::may_hash_distinct;
use crate::levels::Levels;
use crate::plan::{Access, JoinStep, KeySearch, KeyTerm, is_correlated};
use crate::postgres::Postgres;
use crate::postgres::catalog::Catalog;
use crate::postgres::planner::{
    Method, Needed, Path, Planner, TableStatistics, leaves_marks, scans, valid_indexes,
};
use crate::postgres::prepared::assignments;

/// The statements that can run after the setup and that scan a table or hash rows.
pub struct Queries<'q> {
    server: &'q Postgres,
    queries: Vec<Query<'q>>,
    /// The tables on which a SIREAD lock can meet a write.
    watched: BTreeSet<TableId>,
    /// The tables in which an update can be HOT.
    updated_in_place: BTreeSet<TableId>,
}

#[derive(Clone)]
struct Query<'q> {
    schema: &'q Schema,
    statement: &'q DataStatement,
    tables: Vec<TableId>,
    /// The blocks whose reader takes their rows in any order.
    unordered: BTreeSet<SelectId>,
    /// An invariant runs when all transactions have ended.
    runs_alone: bool,
}

/// The loops of a statement's plan that can be noticed, block by block and the outermost first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conduct {
    loops: Vec<Loop>,
    /// Those that could be noticed without SSI.
    without_ssi: Vec<Loop>,
    /// The order of a hash table can be noticed.
    pub follows_hash: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Loop {
    source: SourceId,
    table: Option<TableId>,
    reading: Reading,
    reruns_subquery: bool,
    /// It only adds up its rows, so it fetches them all, whatever their order.
    reads_to_end: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Reading {
    /// The rows of a subquery or a list, as they come.
    Given,
    /// A sequential scan.
    ByVersion,
    /// A bitmap scan, or the entries of one key.
    ByRoot,
    ByKey {
        index: IndexId,
        backward: bool,
        is_unique: bool,
    },
    /// A search that leaves marks in these indexes. A bitmap has no direction.
    Marking {
        indexes: Vec<IndexId>,
        backward: Option<bool>,
        is_materialized: bool,
    },
}

impl<'q> Queries<'q> {
    pub fn of(server: &'q Postgres) -> Queries<'q> {
        let mut all = Queries {
            server,
            queries: Vec::new(),
            watched: BTreeSet::new(),
            updated_in_place: BTreeSet::new(),
        };
        // Without DDL among the steps, the other catalogs are only those that the setup passes through.
        let count = if server.contested.by_ddl { server.catalogs.len() } else { 1 };
        server.catalogs[..count].iter().for_each(|catalog| all.add(catalog));
        all.queries.retain(|query| !query.tables.is_empty() || query.notices_gathering());
        all
    }

    fn add(&mut self, catalog: &'q Catalog) {
        let program = &catalog.program;
        let mut queries = Vec::new();
        for (step, bound) in program.script.steps.iter().zip(&program.steps) {
            let is_read = !step.captures.is_empty() || step.assertion.is_some();
            let statement = program.statement(bound.statement).as_data();
            queries.extend(statement.map(|statement| Query::new(catalog, statement, is_read)));
        }
        let inner = catalog.inner_statements().into_iter();
        let inner = inner.filter_map(|id| program.statement(id).as_data());
        let key_queries = reachable_key_queries(catalog).into_iter().map(|query| &query.statement);
        queries
            .extend(inner.chain(key_queries).map(|statement| Query::new(catalog, statement, true)));

        let writes = || queries.iter().flat_map(|query| query.statement.writes());
        let written = |write: &Write| program.schema.with_partitions(write.table);
        let uses_ssi = Levels::of_program(program, self.server.level).may_be_serializable();
        self.watched.extend(writes().filter(|_| uses_ssi).flat_map(written));
        let can_be_hot = |write: &&Write| {
            let updates = match &write.action {
                WriteAction::Insert { on_conflict, .. } => {
                    matches!(on_conflict, OnConflict::Update { .. })
                }
                action => !matches!(action, WriteAction::Delete { .. }),
            };
            let layout = catalog.layout(write.table);
            updates && !assignments(write).iter().all(|(column, _)| layout.is_indexed(*column))
        };
        self.updated_in_place.extend(writes().filter(can_be_hot).flat_map(written));

        let invariants =
            program.invariants.iter().filter_map(|&id| program.statement(id).as_data());
        queries.extend(
            invariants.map(|one| Query { runs_alone: true, ..Query::new(catalog, one, false) }),
        );
        self.queries.extend(queries);
    }

    /// For each query, the tables that it scans.
    pub fn tables(&self) -> impl Iterator<Item = &[TableId]> {
        self.queries.iter().map(|query| query.tables.as_slice())
    }

    /// Of the query at this position, when the planner knows this about the tables.
    pub fn conduct(&self, at: usize, statistics: &[TableStatistics]) -> Conduct {
        let (query, schema) = (&self.queries[at], self.queries[at].schema);
        let plan = Planner::new(schema, statistics).plan(query.statement);
        let (mut query, mut follows_hash) = (query.clone(), false);
        for block in query.statement.blocks() {
            for step in &plan.block(block).steps {
                for Access { table, path, .. } in step.access.iter().flat_map(scans) {
                    if let Some((_, subquery)) = path.method.driver()
                        && !gives_one_row(subquery)
                        && !query.takes_any_order(block)
                        && !has_one_order(schema.table(*table), block, step)
                    {
                        follows_hash |= path.hashes_values;
                        if !path.hashes_values {
                            query.unordered.remove(&subquery.id);
                        }
                    }
                }
            }
        }
        let query = &query;
        let loops = |under_ssi: bool| {
            let mut loops = Vec::new();
            for block in query.statement.blocks() {
                for (depth, step) in plan.block(block).steps.iter().enumerate() {
                    let source = step.source;
                    for access in step.access.iter().flat_map(scans) {
                        let is_watched = under_ssi && self.watched.contains(&access.table);
                        let reading = self.reading(query, block, step, access, is_watched);
                        let (table, reruns_subquery) =
                            (Some(access.table), access.path.reruns.is_some());
                        loops.extend(reading.map(|reading| Loop {
                            source,
                            table,
                            reading,
                            reruns_subquery,
                            reads_to_end: block.grouping.is_some()
                                && access.path.needed != Needed::Extreme
                                && !access.path.stops_at_match
                                && query.takes_any_order(block),
                        }));
                    }
                    if step.access.is_none() && !query.takes_any_order(block) {
                        let is_repeated = depth > 0 || plan.block(block).correlated;
                        let reruns_subquery = is_repeated && !step.materialize;
                        loops.push(Loop {
                            source,
                            table: None,
                            reading: Reading::Given,
                            reruns_subquery,
                            reads_to_end: false,
                        });
                    }
                }
            }
            loops
        };
        let follows_hash = follows_hash || query.notices_gathering();
        Conduct { loops: loops(!query.runs_alone), without_ssi: loops(false), follows_hash }
    }

    /// Whether some plan of the server's could let the order of a hash table be noticed.
    pub fn may_notice_hashing(&self) -> bool {
        let is_semi_join = |condition: &Expr| match &condition.kind {
            ExprKind::Subquery(SubqueryTest::Any { .. }, inner) => !gives_one_row(inner),
            ExprKind::Subquery(SubqueryTest::Exists, inner) => is_correlated(inner),
            _ => false,
        };
        self.queries.iter().any(|query| {
            let schema = query.schema;
            let can_be_driven = |block: &Select| {
                let plan = Planner::new(schema, &self.server.statistics).plan(query.statement);
                plan.block(block).steps.iter().any(|step| {
                    let table = step.access.as_ref().map(|access| schema.table(access.table));
                    table.is_some_and(|table| !has_one_order(table, block, step))
                })
            };
            query.notices_gathering()
                || query.statement.blocks().any(|block| {
                    block.filter.iter().any(is_semi_join)
                        && !query.takes_any_order(block)
                        && can_be_driven(block)
                })
        })
    }

    /// Whether some update of the table can be HOT.
    pub fn update_in_place(&self, table: TableId) -> bool {
        self.updated_in_place.contains(&table)
    }

    /// `None` if nothing of the scan can be noticed.
    fn reading(
        &self,
        query: &Query<'_>,
        block: &Select,
        step: &JoinStep<Path>,
        Access { table, path, .. }: &Access<Path>,
        is_watched: bool,
    ) -> Option<Reading> {
        let is_marked = is_watched || step.filter.iter().any(|one| one.contains(has_effect));
        let table = query.schema.table(*table);
        if !is_marked && (query.takes_any_order(block) || has_one_order(table, block, step)) {
            return None;
        }
        let marking = |indexes, backward| Reading::Marking {
            indexes,
            backward,
            is_materialized: path.is_materialized,
        };
        Some(match &path.method {
            Method::Seq => Reading::ByVersion,
            Method::Bitmap(groups) if is_marked => {
                marking(groups.iter().flatten().map(|probe| probe.index).collect(), None)
            }
            Method::Bitmap(_) => Reading::ByRoot,
            Method::Index { probe, backward } if is_marked => {
                marking(vec![probe.index], Some(*backward))
            }
            Method::Index { probe, backward } => {
                let keys = table.index_at(probe.index).keys.len();
                let is_single = |term: &KeyTerm| matches!(term, KeyTerm::One(_) | KeyTerm::Null);
                let equal = &probe.search.equal;
                if !backward && equal.len() == keys && equal.iter().all(is_single) {
                    Reading::ByRoot
                } else {
                    let is_unique = path.has_unique_order;
                    Reading::ByKey { index: probe.index, backward: *backward, is_unique }
                }
            }
        })
    }
}

impl Conduct {
    /// Whether it can tell that an update of the table was not HOT.
    pub fn notices_entries(&self, table: TableId) -> bool {
        self.loops.iter().any(|one| one.follows_entries(table))
    }

    /// Whether it differs from `other` only in that SSI finds more conflicts, when these tables are `full`.
    pub fn is_coarser_than(&self, other: &Conduct, full: &[TableId]) -> bool {
        let covers = |(own, other): (&Loop, &Loop)| {
            let marks_as_much = match (&own.reading, &other.reading) {
                (Reading::ByVersion, _) => true,
                (
                    Reading::Marking { indexes, is_materialized: false, .. },
                    Reading::Marking { indexes: theirs, is_materialized: false, .. },
                ) => indexes == theirs && own.reads_to_end && other.reads_to_end,
                _ => false,
            };
            own == other || (own.source == other.source && marks_as_much)
        };
        let is_reordered = |one: &Loop| full.iter().any(|&table| one.follows_entries(table));
        self.without_ssi == other.without_ssi
            && self.follows_hash == other.follows_hash
            && !self.without_ssi.iter().any(is_reordered)
            && self.loops.len() == other.loops.len()
            && self.loops.iter().zip(&other.loops).all(covers)
    }
}

impl Loop {
    fn follows_entries(&self, table: TableId) -> bool {
        use Reading::{ByKey, ByRoot, Marking};
        self.table == Some(table)
            && matches!(self.reading, ByRoot | ByKey { is_unique: false, .. } | Marking { .. })
    }
}

impl<'q> Query<'q> {
    /// A result that `is_read` gives its first row to a variable, or is compared with an assertion.
    fn new(catalog: &'q Catalog, statement: &'q DataStatement, is_read: bool) -> Query<'q> {
        let mut unordered = BTreeSet::new();
        if let Operation::Query(top) = &statement.body
            && !is_read
            && top.order_by.is_empty()
        {
            unordered.insert(top.id);
        }
        for operation in statement.operations() {
            operation.walk(&mut |expr| {
                use SubqueryTest::{Any, Exists, Scalar};
                if let ExprKind::Subquery(Any { .. } | Exists | Scalar, select) = &expr.kind {
                    unordered.insert(select.id);
                }
            });
        }
        let items = statement.blocks().flat_map(|block| &block.from);
        let schema = &catalog.program.schema;
        let tables: BTreeSet<TableId> =
            items.filter_map(FromItem::table).flat_map(|id| schema.with_partitions(id)).collect();
        Query {
            schema,
            statement,
            tables: tables.into_iter().collect(),
            unordered,
            runs_alone: false,
        }
    }

    fn takes_any_order(&self, block: &Select) -> bool {
        match block.grouping {
            Some(_) => !leaves_marks(block) && commutes(block),
            None => self.gives_any_order(block),
        }
    }

    /// Whether nothing depends on the order of the block's result.
    fn gives_any_order(&self, block: &Select) -> bool {
        let outputs = block.outputs.iter().map(|output| &output.expr);
        self.unordered.contains(&block.id)
            && !leaves_marks(block)
            && block.limit.is_none()
            && block.offset.is_none()
            && (block.distinct.is_empty() || block.distinct.iter().eq(outputs))
    }

    /// Whether it can notice the order in which GROUP BY, DISTINCT or a set operation gives its rows.
    fn notices_gathering(&self) -> bool {
        let mut query = self.clone();
        self.statement.blocks().any(|block| {
            let is_sorted_by = |key: &Expr| block.order_by.iter().any(|sorted| sorted.expr == *key);
            let groups = block.grouping.iter().flat_map(|grouping| &grouping.keys);
            let distinct = block.distinct.iter().filter(|_| may_hash_distinct(block));
            let hashes_result = !groups.chain(distinct).all(is_sorted_by);
            let hashes_input = block.from.iter().any(|item| {
                matches!(item.relation, Relation::SetOperation { op, all, .. }
                    if op != SetOperator::Union || !all)
            });
            let ignores_input = query.takes_any_order(block)
                || (block.grouping.is_none()
                    && !leaves_marks(block)
                    && !block.order_by.is_empty()
                    && block.outputs.iter().all(|output| is_sorted_by(&output.expr)));
            if ignores_input {
                // A window function can tell the order of its input.
                let items = block.from.iter();
                let plain = items.filter(|item| !matches!(item.relation, Relation::Windows { .. }));
                query.unordered.extend(plain.flat_map(FromItem::blocks).map(|inner| inner.id));
            }
            (hashes_result && !query.gives_any_order(block)) || (hashes_input && !ignores_input)
        })
    }
}

fn gives_one_row(block: &Select) -> bool {
    let mut limit = block.limit.as_ref().map(|limit| &limit.kind);
    if let Some(ExprKind::Cast(inner, _)) = limit {
        limit = Some(&inner.kind);
    }
    matches!(limit, Some(ExprKind::Literal(Value::Int(1))))
        || block.grouping.as_ref().is_some_and(|grouping| grouping.keys.is_empty())
}

fn has_effect(kind: &ExprKind) -> bool {
    match kind {
        ExprKind::Subquery(_, select) => leaves_marks(select),
        _ => matches!(kind, ExprKind::Effect(..)),
    }
}

/// Whether the scan finds at most one row, or its rows are then sorted by a unique key.
fn has_one_order(table: &Table, block: &Select, step: &JoinStep<Path>) -> bool {
    let is_sorted_by = |key: &IndexKey| {
        let own = key.expr.rebased(SourceId::ROW, step.source);
        key.expr.as_column().is_some_and(|column| table.column(column).not_null)
            && block.order_by.iter().any(|sort_key| sort_key.expr == own)
    };
    let decides = |index: &Index| {
        let keys = index.keys.iter().map(|key| &key.expr);
        KeySearch::find(keys, step.source, &step.filter, false).pins(index.keys.len())
            || (block.grouping.is_none() && index.keys.iter().all(is_sorted_by))
    };
    let is_key = |index: &&Index| {
        index.unique && index.predicate.is_none() && index.deferral == Deferral::NotDeferrable
    };
    valid_indexes(table).map(|(_, index)| index).filter(is_key).any(decides)
}
