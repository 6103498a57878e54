//! Splits a query block in two, where one part of its work must be done before the other begins.
//!
//! ```text
//! SELECT a, rank() OVER (ORDER BY sum(b)) FROM t GROUP BY a
//!     first stage:    SELECT a, sum(b) FROM t GROUP BY a
//!     second stage:   the window and the select list, on the two columns of the first
//! ```

use simdb_models::id::{ColumnId, SourceId};
use simdb_models::sql::{Expr, ExprKind, FromItem, Output, Relation, Select};

use super::binder::{Binder, Bound};

/// A block whose outputs are gathered as later expressions ask for them.
pub struct Stage {
    pub block: Select,
    /// What the later expressions call its rows.
    pub source: SourceId,
}

impl Stage {
    /// The column that stands for an expression of the block.
    pub fn export(&mut self, expr: &Expr) -> Expr {
        let outputs = &mut self.block.outputs;
        let position =
            outputs.iter().position(|output| output.expr == *expr).unwrap_or_else(|| {
                outputs.push(Output { name: String::new(), expr: expr.clone() });
                outputs.len() - 1
            });
        Expr::column(self.source, ColumnId(position as u16), expr.ty.clone())
    }

    /// Makes the expressions read the block's columns through its outputs.
    pub fn redirect<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) {
        let results = self.block.grouping.as_ref().map(|grouping| grouping.results);
        let own = Vec::from_iter(self.block.from.iter().map(|item| item.source).chain(results));
        for expr in exprs {
            expr.rewrite(&mut |expr| match expr.kind {
                ExprKind::Column(source, _) if own.contains(&source) => Some(self.export(expr)),
                _ => None,
            });
        }
    }
}

impl Binder<'_> {
    /// A stage that joins and filters these items.
    pub fn stage(&mut self, from: Vec<FromItem>, filter: Vec<Expr>) -> Bound<Stage> {
        let block = Select { from, filter, ..self.new_select()? };
        Ok(Stage { block, source: self.new_source(0)? })
    }

    /// Takes FROM, WHERE, GROUP BY and the locks out of the block. What is left of it reads their result.
    pub fn first_stage(&mut self, select: &mut Select) -> Bound<Stage> {
        let (from, filter) = (std::mem::take(&mut select.from), std::mem::take(&mut select.filter));
        let mut stage = self.stage(from, filter)?;
        stage.block.grouping = select.grouping.take();
        stage.block.locks = std::mem::take(&mut select.locks);
        stage.redirect(select.expressions_mut());
        Ok(stage)
    }

    /// The stage as a subquery in FROM.
    pub fn finish_stage(&mut self, Stage { block, source }: Stage) -> FromItem {
        self.source_widths[source.index()] = block.outputs.len();
        item(source, Relation::Query(Box::new(block)))
    }
}

/// A FROM item that has no name, and is no side of an outer join.
pub fn item(source: SourceId, relation: Relation) -> FromItem {
    FromItem { source, name: String::new(), relation, left_join: None }
}
