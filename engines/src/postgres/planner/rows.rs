//! How many rows the planner expects each query block to give, and how many its reader will want.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use simdb_models::id::{SelectId, SourceId, TableId};
use simdb_models::schema::Schema;
use simdb_models::sql::{
    DataStatement, Expr, ExprKind, FromItem, Operation, Relation, Select, SubqueryTest,
};
use simdb_models::value::Value;

use super::Planner;
use super::estimate::{Estimator, list_length, whole_rows};
use crate::plan::is_correlated;

/// The guess for a function in FROM.
const FUNCTION_ROWS: f64 = 1000.0;

pub struct RowCounts<'r> {
    planner: Planner<'r>,
    statement: &'r DataStatement,
    /// The subqueries of EXISTS, of which one row is enough.
    tested: BTreeSet<SelectId>,
    /// Those of them that the server turns into joins, each with the rows that it is tested for.
    semi_joins: BTreeMap<SelectId, f64>,
    /// The subqueries of EXISTS and IN, wherever they stand, each with the rows that it is tested for.
    outer_rows: BTreeMap<SelectId, f64>,
    /// By `CteId`. In a chain of WITH queries that each name the last twice, asking anew doubles the work with each.
    cte_rows: Vec<OnceCell<f64>>,
}

/// The subquery of `EXISTS` or `NOT EXISTS`.
fn tested_block(condition: &Expr) -> Option<&Select> {
    match &condition.kind {
        ExprKind::Subquery(SubqueryTest::Exists, select) => Some(select),
        ExprKind::Not(inner) => tested_block(inner),
        _ => None,
    }
}

fn literal_count(expr: &Expr) -> Option<f64> {
    match &expr.kind {
        ExprKind::Literal(Value::Int(count)) => Some(*count as f64),
        ExprKind::Cast(inner, _) => literal_count(inner),
        _ => None,
    }
}

impl<'r> RowCounts<'r> {
    /// Source: `convert_EXISTS_sublink_to_join`.
    pub fn new(planner: Planner<'r>, statement: &'r DataStatement) -> RowCounts<'r> {
        let mut tested = BTreeSet::new();
        for operation in statement.operations() {
            operation.walk(&mut |expr| tested.extend(tested_block(expr).map(|select| select.id)));
        }
        let (semi_joins, outer_rows) = (BTreeMap::new(), BTreeMap::new());
        let cte_rows = vec![OnceCell::new(); statement.ctes.len()];
        let mut counts = RowCounts { planner, statement, tested, semi_joins, outer_rows, cte_rows };
        for block in statement.blocks() {
            let runs_nothing = |condition: &Expr| {
                !condition.contains(|kind| matches!(kind, ExprKind::Subquery(..)))
            };
            // An inner block comes later, and so has the last word on its own subqueries.
            for expr in block.expressions() {
                expr.walk(&mut |expr| {
                    use SubqueryTest::{Any, Exists};
                    if let ExprKind::Subquery(Any { .. } | Exists, inner) = &expr.kind {
                        counts.outer_rows.insert(inner.id, counts.joined(block, runs_nothing));
                    }
                });
            }
            let is_joined = |inner: &&Select| {
                is_correlated(inner) && inner.grouping.is_none() && inner.locks.is_empty()
            };
            for inner in block.filter.iter().filter_map(tested_block).filter(is_joined) {
                let rows = counts.joined(block, |condition| tested_block(condition).is_none());
                counts.semi_joins.insert(
                    inner.id,
                    counts.wanted(block).map_or(rows, |limit| rows.min(2.0 * limit)),
                );
            }
        }
        counts
    }

    pub fn estimator(&self, table: TableId, source: SourceId) -> Estimator<'r> {
        let statistics = &self.planner.statistics[table.index()];
        let table = self.planner.schema.table(table);
        Estimator {
            table,
            source,
            size: statistics.size_of(table),
            sample: statistics.sample.as_ref(),
        }
    }

    pub fn schema(&self) -> &'r Schema {
        self.planner.schema
    }

    pub fn semi_join_rows(&self, block: &Select) -> Option<f64> {
        self.semi_joins.get(&block.id).copied()
    }

    /// Whether the block starts from nothing for each outer row. Only EXISTS and IN can keep rows from
    /// one to the next, in a join or a hashed subplan, and they do not if one outer row is expected.
    pub fn starts_afresh(&self, block: &Select) -> bool {
        is_correlated(block) && self.outer_rows.get(&block.id).is_none_or(|&rows| rows <= 1.0)
    }

    /// `None` for all.
    pub fn wanted(&self, block: &Select) -> Option<f64> {
        let count = |clause: &Option<Expr>| {
            clause.as_ref().map(|count| literal_count(count).unwrap_or(1.0))
        };
        let limit = count(&block.limit).or(self.tested.contains(&block.id).then_some(1.0))?;
        Some(limit.max(1.0) + count(&block.offset).unwrap_or(0.0))
    }

    /// Whether the planner sees that the subquery of `IN` gives no value twice. It looks for a unique
    /// index only in one that is a plain scan. Source: `create_unique_path`, `query_is_distinct_for`.
    pub fn is_distinct(&self, block: &Select) -> bool {
        let [output] = &block.outputs[..] else { return false };
        let is_only = |keys: &[Expr]| matches!(keys, [key] if *key == output.expr);
        if let Some(grouping) = &block.grouping {
            return grouping.keys.is_empty() || is_only(&grouping.keys);
        }
        let is_plain = block.order_by.is_empty()
            && block.limit.is_none()
            && block.offset.is_none()
            && block.locks.is_empty();
        let is_key = |item: &FromItem, table: TableId| {
            super::valid_indexes(self.planner.schema.table(table)).any(|(_, index)| {
                index.unique
                    && index.predicate.is_none()
                    && matches!(&index.keys[..], [key]
                        if key.expr.rebased(SourceId::ROW, item.source).kind == output.expr.kind)
            })
        };
        is_only(&block.distinct)
            || matches!(&block.from[..], [item]
                if is_plain && item.table().is_some_and(|table| is_key(item, table)))
    }

    pub fn of_block(&self, block: &Select) -> f64 {
        let rows = match &block.grouping {
            Some(grouping) if grouping.keys.is_empty() => 1.0,
            _ => self.joined(block, |_| true),
        };
        self.wanted(block).map_or(rows, |limit| rows.min(limit))
    }

    pub fn of_item(&self, item: &FromItem) -> f64 {
        match &item.relation {
            Relation::Table { table, .. } => self.estimator(*table, item.source).size.tuples,
            Relation::Query(select) | Relation::Windows { input: select, .. } => {
                self.of_block(select)
            }
            // The server expects ten rounds. Source: `cost_recursive_union`.
            Relation::Recursive { start, step, .. } => {
                self.of_block(start) + 10.0 * self.of_block(step)
            }
            Relation::FullJoin { left, right, .. } => self.of_block(left).max(self.of_block(right)),
            Relation::SetOperation { left, right, .. } => {
                self.of_block(left) + self.of_block(right)
            }
            Relation::Values(rows) => rows.len() as f64,
            Relation::Unnest(arrays) => list_length(&arrays[..1]).max(1.0),
            Relation::Series { start, stop, .. } => {
                match (literal_count(start), literal_count(stop)) {
                    (Some(start), Some(stop)) => whole_rows(stop - start + 1.0),
                    _ => FUNCTION_ROWS,
                }
            }
            Relation::Cte(cte) => *self.cte_rows[cte.index()].get_or_init(|| {
                match &self.statement.ctes[cte.index()] {
                    Operation::Query(select) => self.of_block(select),
                    Operation::Write(write) => write.rows().map_or(1.0, |rows| self.of_block(rows)),
                }
            }),
        }
    }

    /// The rows of FROM that pass the conditions that `counts`. Each is put to the last table it names.
    fn joined(&self, block: &Select, counts: impl Fn(&Expr) -> bool) -> f64 {
        let kept = |item: &FromItem| {
            let is_own = |condition: &&Expr| {
                let mut tables = block.from.iter().filter(|other| other.table().is_some());
                let last = tables.rfind(|other| condition.mentions(other.source));
                counts(condition) && last.is_some_and(|last| last.source == item.source)
            };
            let own = block.filter.iter().chain(item.left_join.iter().flatten()).filter(is_own);
            self.of_item(item)
                * item.table().map_or(1.0, |table| self.estimator(table, item.source).all(own))
        };
        whole_rows(block.from.iter().map(kept).product())
    }
}
