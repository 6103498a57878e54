//! Whether a step could match a row of the padding.
//!
//! Each place where a step reads the table needs a conjunct that keeps the padding out. That is either a
//! test of the row alone which the padding fails, or an equality with a value of the scenario's own.

use simdb_engines::exec::evaluate_row;
use simdb_engines::scalar::{self, Rules};
use simdb_models::id::{ColumnId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_models::sql::{CastKind, Comparison, DataStatement, Expr, ExprKind, FromItem, Select};
use simdb_models::value::{Type, Value};

use super::fill::Fill;

/// Conditions are tried on so many of the first rows, and on the last.
const SAMPLE: u32 = 120;

/// What the padding of one table must pass.
pub struct Tests<'p> {
    server: Server,
    table: &'p Table,
    rows: u32,
    readings: Vec<Reading<'p>>,
    /// Those of the statements that use the table.
    literals: Vec<&'p Value>,
}

/// One place where a step reads the table.
struct Reading<'p> {
    /// The conjuncts that depend on nothing but the row.
    filters: Vec<&'p Expr>,
    /// The columns that must equal a value which is not the padding's.
    pinned: Vec<ColumnId>,
}

impl<'p> Tests<'p> {
    pub fn on(program: &'p Program, id: TableId, rows: u32) -> Tests<'p> {
        let steps =
            program.steps.iter().filter_map(|step| program.statement(step.statement).as_data());
        let mut readings = Vec::new();
        for block in steps.flat_map(DataStatement::blocks) {
            let items = block.from.iter().filter(|item| item.table() == Some(id));
            readings.extend(items.map(|item| Reading::of(block, item, id)));
        }
        let mut literals = Vec::new();
        for data in program.statements.iter().filter_map(|bound| bound.statement.as_data()) {
            let reads =
                data.blocks().flat_map(|block| &block.from).any(|item| item.table() == Some(id));
            let uses = reads || data.writes().any(|write| write.table == id);
            for operation in data.operations().filter(|_| uses) {
                operation.walk(&mut |expr| {
                    if let ExprKind::Literal(value) = &expr.kind {
                        literals.push(value);
                    }
                });
            }
        }
        Tests {
            server: program.server(),
            table: program.schema.table(id),
            rows,
            readings,
            literals,
        }
    }

    /// Whether it matters what the column at this position holds.
    pub fn look_at(&self, at: usize) -> bool {
        let filters = self.readings.iter().flat_map(|reading| reading.filters.iter().copied());
        let mut conditions = filters.chain(self.table.checks.iter().map(|check| &check.condition));
        conditions.any(|expr| {
            expr.contains(|kind| matches!(kind, ExprKind::Column(_, own) if own.index() == at))
        })
    }

    /// Whether all that the statements spell out, of values like the column's, is on one side of it.
    pub fn lies_aside(&self, fill: &Fill, ty: &Type) -> bool {
        let &Fill::Series { is_high, .. } = fill else { return true };
        let nearest = self.value(fill, if is_high { 0 } else { self.rows - 1 }, ty);
        let order = |literal: &&Value| match (literal, &nearest) {
            (Value::Text(text), Value::Text(own)) if !text.is_empty() => {
                Some(ty.collation().compare(text, own))
            }
            (Value::Text(_), _) => {
                let time = self.cast((*literal).clone(), ty).as_datetime()?;
                Some(time.cmp(&nearest.as_datetime()?))
            }
            _ => match literal.as_datetime() {
                Some(time) => Some(time.cmp(&nearest.as_datetime()?)),
                None => literal.as_float()?.partial_cmp(&nearest.as_float()?),
            },
        };
        self.literals
            .iter()
            .filter_map(order)
            .all(|order| if is_high { order.is_lt() } else { order.is_gt() })
    }

    /// Whether rows with these columns pass every CHECK, and no step matches them.
    pub fn pass(&self, fills: &[Fill]) -> bool {
        let row = |row: u32| -> Vec<Value> {
            fills
                .iter()
                .zip(&self.table.columns)
                .map(|(fill, column)| self.value(fill, row, &column.ty))
                .collect()
        };
        let is_own = |column: &ColumnId| !matches!(fills[column.index()], Fill::Constant(_));
        let unpinned: Vec<_> =
            self.readings.iter().filter(|it| !it.pinned.iter().any(is_own)).collect();
        let mut sample = [self.rows - 1].into_iter().chain(0..SAMPLE.min(self.rows)).map(row);
        sample.all(|row| {
            let is_not = |truth: bool, expr: &Expr| {
                evaluate_row(self.server, expr, &row, &[])
                    .is_ok_and(|value| value.truth() != Some(truth))
            };
            self.table.checks.iter().all(|check| is_not(false, &check.condition))
                && unpinned
                    .iter()
                    .all(|reading| reading.filters.iter().any(|filter| is_not(true, filter)))
        })
    }

    fn value(&self, fill: &Fill, row: u32, ty: &Type) -> Value {
        fill.text(row).map_or(Value::Null, |text| self.cast(Value::text(text), ty))
    }

    fn cast(&self, text: Value, to: &Type) -> Value {
        let (rules, from) =
            (Rules { server: self.server, writing: false }, Type::text(self.server));
        scalar::cast(rules, text, &from, to, CastKind::Explicit).unwrap_or(Value::Null)
    }
}

impl<'p> Reading<'p> {
    fn of(block: &'p Select, item: &'p FromItem, table: TableId) -> Reading<'p> {
        let is_of_row = |expr: &&Expr| {
            !expr.contains(|kind| match kind {
                ExprKind::Column(source, _) => *source != item.source,
                kind => matches!(
                    kind,
                    ExprKind::Variable(_) | ExprKind::Subquery(..) | ExprKind::Effect(..)
                ),
            })
        };
        // A join keeps the padding out only if the other side has none to offer. Tables are padded in
        // order, so that is settled for the earlier ones.
        let is_clear = |other: &FromItem| {
            other.source != item.source
                && (other.table().is_none_or(|other| other < table)
                    || !pinned(block, other, |_| false).is_empty())
        };
        let filters = conjuncts(block, item).iter().filter(is_of_row).collect();
        Reading { filters, pinned: pinned(block, item, is_clear) }
    }
}

/// What a row of the item must pass in order to count.
fn conjuncts<'p>(block: &'p Select, item: &'p FromItem) -> &'p [Expr] {
    item.left_join.as_ref().unwrap_or(&block.filter)
}

/// The item's columns that must equal a value which comes from no item of the block but `is_clear` ones.
fn pinned(block: &Select, item: &FromItem, is_clear: impl Fn(&FromItem) -> bool) -> Vec<ColumnId> {
    let is_known = |value: &Expr| {
        block.from.iter().all(|other| !value.mentions(other.source) || is_clear(other))
    };
    let equated = |conjunct: &Expr| match &conjunct.kind {
        ExprKind::Compare { op: Comparison::Equal, left, right, .. } => {
            let one_way = |key, value| column_of(item.source, key).filter(|_| is_known(value));
            one_way(left, right).or(one_way(right, left))
        }
        ExprKind::In { value, list, .. } => {
            column_of(item.source, value).filter(|_| list.iter().all(is_known))
        }
        _ => None,
    };
    conjuncts(block, item).iter().filter_map(equated).collect()
}

fn column_of(source: SourceId, expr: &Expr) -> Option<ColumnId> {
    expr.as_column().filter(|_| expr.mentions(source))
}
