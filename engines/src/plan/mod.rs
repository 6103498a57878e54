//! Plans: the order of a join, where each condition is tested, and how each table is searched.
//!
//! Which path a server picks is its own affair, so `Path` is each engine's type. What is here is
//! common to all: placing conditions, and finding those that can search an index.

mod keys;
mod predicate;

use std::collections::BTreeSet;
use std::sync::Arc;

use simdb_models::history::RowTest;
use simdb_models::id::{SourceId, TableId};
use simdb_models::sort;
use simdb_models::sql::{
    DataStatement, Expr, ExprKind, FromItem, Relation, Select, SortKey, SubqueryTest,
};

pub(crate) use keys::{KeyRange, KeySearch, KeyTerm};
pub(crate) use predicate::key_test;
pub use predicate::{Argument, row_test};

/// The plans of a statement's query blocks.
#[derive(Debug)]
pub(crate) struct Plan<Path> {
    /// By `SelectId`.
    blocks: Vec<Option<BlockPlan<Path>>>,
}

#[derive(Debug)]
pub(crate) struct BlockPlan<Path> {
    /// The conditions that name none of the block's own rows. They are tested once, first.
    pub precondition: Vec<Expr>,
    /// The outermost loop first.
    pub steps: Vec<JoinStep<Path>>,
    /// The path gives the rows in the order of ORDER BY, so there is no sort and LIMIT stops the scan.
    pub presorted: bool,
    /// A lone `min` or `max` whose path gives the answer first.
    pub first_row_decides: bool,
    /// It names a row of an enclosing block, so it runs again for each.
    pub correlated: bool,
}

/// One loop of a join.
#[derive(Debug)]
pub(crate) struct JoinStep<Path> {
    /// A position in `Select::from`.
    pub item: usize,
    pub source: SourceId,
    /// `None` unless the item is a table.
    pub access: Option<Access<Path>>,
    /// What a row must pass, including the conditions that the path searches by.
    pub filter: Vec<Expr>,
    /// The right side of a LEFT JOIN: if no row passes, one of NULLs stands in.
    pub optional: bool,
    /// The conditions of WHERE that must wait for that row of NULLs.
    pub afterwards: Vec<Expr>,
    /// A subquery in FROM gives all its rows before the first is used.
    pub materialize: bool,
}

#[derive(Debug)]
pub(crate) struct Access<Path> {
    pub table: TableId,
    pub path: Path,
    /// The step's filter as the history keeps it, and where its variables come from.
    pub test: Arc<RowTest>,
    pub arguments: Vec<Argument>,
    /// The test has all of the scan's conditions, so a row that fails it has no effect.
    pub is_exact: bool,
}

/// A table in a join, for which an engine must choose a path.
pub(crate) struct ScanSite<'p> {
    pub item: &'p FromItem,
    pub table: TableId,
    /// 0 for the outermost loop.
    pub depth: usize,
    /// They name only this item and rows that are bound before it.
    pub conditions: &'p [Expr],
}

/// An engine's answer to a [`ScanSite`].
pub(crate) struct Choice<Path> {
    pub path: Path,
    /// The order in which the path meets rows, on `SourceId::ROW`. Empty if it is no order of values.
    pub order: Vec<SortKey>,
}

impl<Path> Plan<Path> {
    pub fn new(
        statement: &DataStatement,
        mut plan_block: impl FnMut(&Select) -> BlockPlan<Path>,
    ) -> Plan<Path> {
        let mut blocks = Vec::new();
        for select in statement.blocks() {
            blocks.resize_with(blocks.len().max(select.id.index() + 1), || None);
            blocks[select.id.index()] = Some(plan_block(select));
        }
        Plan { blocks }
    }

    pub fn block(&self, select: &Select) -> &BlockPlan<Path> {
        self.blocks[select.id.index()].as_ref().expect("every block of the statement is planned")
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }
}

impl<Path> BlockPlan<Path> {
    /// Joins the FROM items in this `order`, and tests each condition as early as it can be. The right
    /// side of a LEFT JOIN, and an item that names another, must come after what they name.
    pub fn new(
        select: &Select,
        order: &[usize],
        mut choose: impl FnMut(&ScanSite<'_>) -> Choice<Path>,
    ) -> BlockPlan<Path> {
        let depth_of = |condition: &Expr| {
            let named =
                order.iter().rposition(|&item| condition.mentions(select.from[item].source));
            // A function with an effect runs for each row, even if it names none.
            let has_effect = condition.contains(|kind| matches!(kind, ExprKind::Effect(..)));
            named.or(order.len().checked_sub(1).filter(|_| has_effect))
        };
        let tested_at = |depth: Option<usize>| -> Vec<Expr> {
            let placed = select.filter.iter().filter(|condition| depth_of(condition) == depth);
            let mut placed: Vec<Expr> = placed.cloned().collect();
            // The servers test what is cheap first, and so spare most rows a subquery.
            sort::by_key(&mut placed, |condition| {
                condition.contains(|kind| matches!(kind, ExprKind::Subquery(..)))
            });
            placed
        };
        let correlated = is_correlated(select);
        let step = |(depth, &position): (usize, &usize)| {
            let item = &select.from[position];
            let (filter, afterwards) = match &item.left_join {
                Some(on) => (on.clone(), tested_at(Some(depth))),
                None => (tested_at(Some(depth)), Vec::new()),
            };
            let access = item.table().map(|table| {
                let Choice { path, order } =
                    choose(&ScanSite { item, table, depth, conditions: &filter });
                let (test, arguments) = predicate::row_test(item.source, &filter, order);
                Access {
                    is_exact: test.conditions.len() == filter.len(),
                    table,
                    path,
                    test,
                    arguments,
                }
            });
            let (source, optional) = (item.source, item.left_join.is_some());
            let materialize = depth > 0 || correlated;
            JoinStep { item: position, source, access, filter, optional, afterwards, materialize }
        };
        BlockPlan {
            precondition: tested_at(None),
            steps: order.iter().enumerate().map(step).collect(),
            presorted: false,
            first_row_decides: false,
            correlated,
        }
    }
}

/// Whether the block names a row that it does not bind itself.
pub(crate) fn is_correlated(select: &Select) -> bool {
    let (mut own, mut named) = (BTreeSet::new(), BTreeSet::new());
    for block in select.blocks() {
        own.extend(block.from.iter().map(|item| item.source));
        own.extend(block.from.iter().filter_map(|item| match item.relation {
            Relation::Recursive { previous, .. } => Some(previous),
            _ => None,
        }));
        own.extend(block.grouping.as_ref().map(|grouping| grouping.results));
    }
    select.walk(&mut |expr| match &expr.kind {
        ExprKind::Column(source, _) => _ = named.insert(*source),
        ExprKind::Subquery(SubqueryTest::Any { row, .. }, _) => _ = own.insert(*row),
        _ => {}
    });
    !named.is_subset(&own)
}
