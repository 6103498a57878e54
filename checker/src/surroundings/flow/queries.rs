//! Follows those values through a query, and notes where it sorts, groups or scans by them.

use simdb_models::id::{SourceId, TableId};
use simdb_models::schema::Index;
use simdb_models::sql::{
    AggregateFunction, Comparison, Expr, ExprKind, Relation, Select, SetOperator,
};

use super::{Source, Taint, Walk};

impl Walk<'_> {
    pub(super) fn query(&mut self, select: &Select) -> Vec<Taint> {
        for item in &select.from {
            let columns = self.relation(item.source, &item.relation);
            self.sources.insert(item.source, columns);
        }
        let joins = select.from.iter().flat_map(|item| item.left_join.iter().flatten());
        let conditions: Vec<&Expr> = joins.chain(&select.filter).collect();
        conditions.iter().for_each(|condition| _ = self.value(condition));
        for item in &select.from {
            item.table().iter().for_each(|table| self.scan(*table, item.source, &conditions));
        }
        if let Some(grouping) = &select.grouping {
            grouping.keys.iter().for_each(|key| self.equate(key));
            let mut results = Vec::new();
            for aggregate in &grouping.aggregates {
                let taint = self.any_of(&aggregate.arguments);
                aggregate.filter.iter().for_each(|filter| _ = self.value(filter));
                aggregate.order_by.iter().for_each(|key| self.order(&key.expr));
                if aggregate.distinct {
                    self.flow.equated.add(&taint);
                }
                results.push(match aggregate.function {
                    AggregateFunction::Count => Taint::default(),
                    function if function.depends_on_order() => taint,
                    _ => {
                        self.flow.ordered.add(&taint.meeting(&taint));
                        taint
                    }
                });
            }
            self.sources.insert(grouping.results, results);
            grouping.having.iter().for_each(|having| _ = self.value(having));
        }
        if self.source == Source::Number {
            select.limit.iter().chain(&select.offset).for_each(|count| self.equate(count));
        }
        select.distinct.iter().for_each(|key| self.equate(key));
        select.order_by.iter().for_each(|key| self.order(&key.expr));
        select.outputs.iter().map(|output| self.value(&output.expr)).collect()
    }

    fn relation(&mut self, source: SourceId, relation: &Relation) -> Vec<Taint> {
        match relation {
            Relation::Table { table, .. } => self.flow.columns[table.index()].clone(),
            Relation::Query(select) => self.query(select),
            Relation::Cte(id) => self.ctes.get(id.index()).cloned().unwrap_or_default(),
            Relation::Values(rows) => {
                let width = rows.first().map_or(0, Vec::len);
                (0..width).map(|at| self.any_of(rows.iter().map(|row| &row[at]))).collect()
            }
            Relation::SetOperation { op, all, left, right } => {
                let mut columns = self.query(left);
                columns.iter_mut().zip(self.query(right)).for_each(|(own, other)| own.add(&other));
                if !(*all && *op == SetOperator::Union) {
                    columns.iter().for_each(|column| self.flow.equated.add(column));
                }
                columns
            }
            Relation::Series { start, stop, step } => {
                let bounds = self.any_of([start, stop, step].map(|bound| &**bound));
                self.decide(&bounds);
                vec![bounds]
            }
            Relation::Unnest(arrays) => arrays.iter().map(|array| self.value(array)).collect(),
            Relation::Windows { input, windows } => {
                let mut columns = self.query(input);
                self.sources.insert(source, columns.clone());
                for window in windows {
                    // Any of these may be sorted by, compared in a `min` or passed on.
                    let exprs = window.expressions();
                    exprs.iter().for_each(|expr| self.order(expr));
                    let taint = self.any_of(exprs);
                    columns.extend(window.calls.iter().map(|_| taint.clone()));
                }
                columns
            }
            Relation::Recursive { start, step, all, previous } => {
                let mut columns = self.query(start);
                // In each round a value can move to another column.
                for _ in 0..=columns.len() {
                    self.sources.insert(*previous, columns.clone());
                    columns.iter_mut().zip(self.query(step)).for_each(|(own, new)| own.add(&new));
                }
                columns.iter().filter(|_| !all).for_each(|column| self.flow.equated.add(column));
                columns
            }
            Relation::FullJoin { left, right, on } => {
                let columns = [self.query(left), self.query(right)].concat();
                self.sources.insert(source, columns.clone());
                on.iter().for_each(|condition| _ = self.value(condition));
                columns
            }
        }
    }

    /// A step that may follow an index meets its rows, and locks them, in the order of its keys. A
    /// key that the conditions fix with `=` orders nothing.
    fn scan(&mut self, table: TableId, source: SourceId, conditions: &[&Expr]) {
        let is_fixed = |key: &Expr| {
            conditions.iter().any(|condition| match &condition.kind {
                ExprKind::Compare { op: Comparison::Equal, left, right, .. } => {
                    left.kind == key.kind || right.kind == key.kind
                }
                _ => false,
            })
        };
        // InnoDB locks the gap round a key that is searched for, and a new uuid may fall into that.
        let locks_gaps = self.source == Source::Uuid && !self.program.server().is_postgres();
        let is_clustered = |index: &Index| index.primary && !self.program.server().is_postgres();
        let indexes = &self.program.schema.table(table).indexes;
        let keys_of = |index: &Index| -> Vec<Expr> {
            index.keys.iter().map(|key| key.expr.rebased(SourceId::ROW, source)).collect()
        };
        let finds_one_row = |index: &Index| index.unique && keys_of(index).iter().all(is_fixed);
        if self.step.is_none() || (!locks_gaps && indexes.iter().any(finds_one_row)) {
            return;
        }
        let mut free = Vec::new();
        for index in indexes {
            let keys = keys_of(index);
            let is_searched = keys.first().is_some_and(|first| {
                conditions.iter().any(|condition| condition.contains(|kind| *kind == first.kind))
            });
            let is_implied =
                index.predicate.iter().any(|it| self.may_imply(conditions, it, source));
            if is_searched || is_clustered(index) || is_implied {
                free.extend(keys.into_iter().filter(|key| locks_gaps || !is_fixed(key)));
            }
        }
        free.iter().for_each(|key| self.order(key));
    }
}
