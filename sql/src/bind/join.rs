//! Joins, flattened to a list of FROM items.
//!
//! An inner join adds its ON to the block's filter. A left join keeps it on the right-hand item, so
//! that side must be one item; if it is more, it is wrapped in a subquery. A right join is a left
//! join with its sides exchanged. A full join is one item, with a subquery for each side.

use simdb_models::id::{ColumnId, SourceId};
use simdb_models::sql::{Comparison, Expr, ExprKind, FromItem, Output, Relation, Select};
use simdb_models::value::Value;
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present};
use super::scope::{Namespace, names};
use super::stage::{Stage, item};
use super::statement::Verb;
use crate::syntax::{INNODB, POSTGRES};
use crate::typing;

/// MySQL's own limit.
const MAX_JOINED_TABLES: usize = 61;
/// Less than a `ColumnId` can count.
const MAX_JOINED_COLUMNS: usize = 5000;

/// A part of a FROM clause.
#[derive(Default)]
pub struct FromClause {
    pub from: Vec<FromItem>,
    pub filter: Vec<Expr>,
    pub names: Namespace,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

/// What pairs the rows of a join's two sides.
#[derive(Clone, Copy)]
pub enum JoinOn<'a> {
    Nothing,
    Condition(&'a ast::Expr),
    Using(&'a [ast::ObjectName]),
    UsingWithAlias,
    Natural,
}

impl JoinOn<'_> {
    fn of(constraint: &ast::JoinConstraint) -> JoinOn<'_> {
        match constraint {
            ast::JoinConstraint::None => JoinOn::Nothing,
            ast::JoinConstraint::On(condition) => JoinOn::Condition(condition),
            ast::JoinConstraint::Using(columns) => JoinOn::Using(columns),
            ast::JoinConstraint::UsingAlias(..) => JoinOn::UsingWithAlias,
            ast::JoinConstraint::Natural => JoinOn::Natural,
        }
    }
}

impl Binder<'_> {
    /// Adds a list with commas to the items that are there already.
    pub fn join_list(
        &mut self,
        list: &[ast::TableWithJoins],
        mut rows: FromClause,
    ) -> Bound<FromClause> {
        for tree in list {
            let next = self.join_tree(tree, &rows.names)?;
            rows = self.join(rows, next, JoinKind::Inner, JoinOn::Nothing)?;
        }
        Ok(rows)
    }

    pub fn join_tree(
        &mut self,
        tree: &ast::TableWithJoins,
        outside: &Namespace,
    ) -> Bound<FromClause> {
        let ast::TableWithJoins { relation, joins } = tree;
        self.join_chain(relation, joins, outside)
    }

    /// Joins each item in turn to the first and to those between.
    pub fn join_chain(
        &mut self,
        relation: &ast::TableFactor,
        joins: &[ast::Join],
        outside: &Namespace,
    ) -> Bound<FromClause> {
        use ast::JoinOperator as J;
        let mut rows = self.factor(relation, outside)?;
        for ast::Join { relation, global, join_operator } in joins {
            refuse_present(&[(*global, "GLOBAL JOIN")])?;
            let (kind, constraint) = match join_operator {
                J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (JoinKind::Inner, on),
                J::Left(on) | J::LeftOuter(on) => (JoinKind::Left, on),
                J::Right(on) | J::RightOuter(on) => (JoinKind::Right, on),
                J::FullOuter(on) => {
                    self.only_on(POSTGRES, "FULL JOIN").map(|()| (JoinKind::Full, on))?
                }
                J::StraightJoin(_) => return refuse("STRAIGHT_JOIN"),
                _ => return refuse("this kind of join"),
            };
            if matches!(constraint, ast::JoinConstraint::None)
                && !matches!(join_operator, J::CrossJoin(_))
            {
                self.only_on(
                    if kind == JoinKind::Inner { INNODB } else { &[] },
                    "such join without ON",
                )?;
            }
            let visible = if matches!(kind, JoinKind::Right | JoinKind::Full) {
                outside.clone()
            } else {
                outside.clone().and(rows.names.clone())
            };
            let right = self.factor(relation, &visible)?;
            rows = self.join(rows, right, kind, JoinOn::of(constraint))?;
        }
        Ok(rows)
    }

    pub fn join(
        &mut self,
        mut left: FromClause,
        mut right: FromClause,
        kind: JoinKind,
        constraint: JoinOn,
    ) -> Bound<FromClause> {
        let is_taken = |name: &str| left.names.items.iter().any(|item| item.name == name);
        if let Some(twice) =
            right.names.items.iter().find(|item| !item.name.is_empty() && is_taken(&item.name))
        {
            return self.reject_either(
                ("42712", &format!("table name \"{}\" specified more than once", twice.name)),
                ("1066", &format!("Not unique table/alias: '{}'", twice.name)),
            );
        }
        self.check_limit(
            left.from.len() + right.from.len(),
            MAX_JOINED_TABLES,
            "tables in one join",
        )?;
        match kind {
            JoinKind::Inner => {}
            JoinKind::Left => right = self.one_item(right)?,
            JoinKind::Right => left = self.one_item(left)?,
            JoinKind::Full => return self.full_join(left, right, constraint),
        }
        let (names, on) = self.join_condition(
            std::mem::take(&mut left.names),
            std::mem::take(&mut right.names),
            kind,
            constraint,
        )?;
        self.check_limit(names.columns.len(), MAX_JOINED_COLUMNS, "columns in one FROM clause")?;
        let (mut kept, mut added) =
            if kind == JoinKind::Right { (right, left) } else { (left, right) };
        added.filter.extend(on);
        if kind == JoinKind::Inner {
            kept.filter.extend(added.filter);
        } else {
            added.from[0].left_join = Some(added.filter);
        }
        kept.from.extend(added.from);
        Ok(FromClause { names, ..kept })
    }

    fn join_condition(
        &mut self,
        left: Namespace,
        right: Namespace,
        kind: JoinKind,
        constraint: JoinOn,
    ) -> Bound<(Namespace, Vec<Expr>)> {
        let shared: Vec<ast::Ident> = match constraint {
            JoinOn::Nothing => return Ok((left.and(right), Vec::new())),
            JoinOn::Condition(condition) => {
                let names = left.and(right);
                return Ok((
                    names.clone(),
                    self.within(names, |binder| binder.conjuncts(Some(condition)))?,
                ));
            }
            JoinOn::Using(columns) => {
                columns.iter().map(|name| self.last_part(name).cloned()).collect::<Bound<_>>()?
            }
            JoinOn::Natural => {
                let in_both =
                    |name: &&str| names(&right.columns).any(|other| self.text.same(name, other));
                names(&left.columns)
                    .filter(in_both)
                    .map(|name| ast::Ident::with_quote('"', name))
                    .collect()
            }
            JoinOn::UsingWithAlias => return refuse("an alias for USING"),
        };
        let (mut first, mut on) = (Vec::new(), Vec::new());
        for ident in &shared {
            let [one, other] =
                [&left, &right].map(|side| match self.only_match(&side.columns, ident)? {
                    Some(column) => Ok(column),
                    None => Err(self.no_column(
                        ident,
                        "one side of the join has",
                        names(&side.columns).collect(),
                    )),
                });
            let (one, other) = (one?, other?);
            let expr = match kind {
                JoinKind::Inner | JoinKind::Left => one.clone(),
                JoinKind::Right => other.clone(),
                JoinKind::Full => self.coalesce(vec![one.clone(), other.clone()])?,
            };
            first.push(Output { name: self.text.name(ident), expr });
            on.push(self.compare_values(one, Comparison::Equal, other)?);
        }
        let exchanged = kind == JoinKind::Right && !self.server.is_postgres();
        let mut all = if exchanged { right.and(left) } else { left.and(right) };
        all.columns
            .retain(|column| !names(&first).any(|shared| self.text.same(shared, &column.name)));
        all.columns.splice(..0, first);
        Ok((all, on))
    }

    /// Makes the nullable side of an outer join one item, so that all its columns can be NULL at once.
    fn one_item(&mut self, rows: FromClause) -> Bound<FromClause> {
        let FromClause { from, filter, mut names } = rows;
        if let [only] = from.as_slice() {
            let witness = only.table().and_then(|table| {
                let table = self.schema.table(table);
                let column = table.shown_columns().find(|id| table.column(*id).not_null)?;
                Some(Expr::column(only.source, column, table.column(column).ty.clone()))
            });
            let is_merged_into = self.writing.verb == Verb::Merge && only.name == self.writing.name;
            let only_picks = names.expressions_mut().all(|expr| is_column_of(expr, only.source));
            // The table stays in the join, and what is computed from it is NULL where its row is.
            // Source: MariaDB, `Item_direct_view_ref::check_null_ref`.
            let guard = witness.as_ref().filter(|_| !self.server.is_postgres());
            if let Some(witness) = guard {
                let computed = names.expressions_mut().filter(|it| !is_column_of(it, only.source));
                computed.for_each(|expr| make_null_with(expr, witness));
            }
            if (only_picks || guard.is_some())
                && (witness.is_some() || !self.marks_rows || is_merged_into)
            {
                names.rows.iter_mut().for_each(|row| row.witness.clone_from(&witness));
                return Ok(FromClause { from, filter, names });
            }
        }
        let mut stage = self.stage(from, filter)?;
        self.export_names(&mut stage, &mut names);
        Ok(FromClause { from: vec![self.finish_stage(stage)], filter: Vec::new(), names })
    }

    fn export_names(&self, stage: &mut Stage, names: &mut Namespace) {
        for row in names.rows.iter_mut().filter(|_| self.marks_rows) {
            row.witness.get_or_insert(typing::boolean(true));
        }
        names.expressions_mut().for_each(|expr| *expr = stage.export(expr));
    }

    /// The server can run it only as a hash or merge join. Source: `populate_joinrel_with_paths`.
    fn full_join(
        &mut self,
        mut left: FromClause,
        mut right: FromClause,
        constraint: JoinOn,
    ) -> Bound<FromClause> {
        let mut first = self.stage(left.from, left.filter)?;
        self.export_names(&mut first, &mut left.names);
        let mut second = self.stage(right.from, right.filter)?;
        self.export_names(&mut second, &mut right.names);
        let (mut names, mut on) =
            self.join_condition(left.names, right.names, JoinKind::Full, constraint)?;
        let sides = |expr: &Expr| (expr.mentions(first.source), expr.mentions(second.source));
        let pairs_rows = |condition: &Expr| {
            matches!(&condition.kind, ExprKind::Compare { op: Comparison::Equal, left, right, .. }
            if matches!((sides(left), sides(right)), ((true, false), (false, true)) | ((false, true), (true, false))))
        };
        if !on.iter().any(pairs_rows)
            && on.iter().any(|condition| sides(condition) != (false, false))
        {
            return refuse("a FULL JOIN with no equality between its sides");
        }
        let (source, width) = (first.source, first.block.outputs.len() as u16);
        for expr in names.expressions_mut().chain(&mut on) {
            expr.rewrite(&mut |expr| match expr.kind {
                ExprKind::Column(named, ColumnId(at)) if named == second.source => {
                    Some(Expr::column(source, ColumnId(width + at), expr.ty.clone()))
                }
                _ => None,
            });
        }
        self.source_widths[source.index()] = usize::from(width) + second.block.outputs.len();
        let relation =
            Relation::FullJoin { left: Box::new(first.block), right: Box::new(second.block), on };
        Ok(FromClause { from: vec![item(source, relation)], filter: Vec::new(), names })
    }

    /// Adds a WHERE. Where it rejects the rows that a left join pads with NULL, the servers make
    /// that an inner join. Source: PostgreSQL, `reduce_outer_joins`; MySQL, `simplify_joins`.
    pub fn restrict(&mut self, select: &mut Select, selection: Option<&ast::Expr>) -> Bound<()> {
        select.filter.extend(self.conjuncts(selection)?);
        for item in select.from.iter_mut().rev() {
            if select.filter.iter().any(|condition| rejects_null(condition, item.source)) {
                select.filter.extend(item.left_join.take().into_iter().flatten());
            }
        }
        Ok(())
    }
}

fn make_null_with(expr: &mut Expr, witness: &Expr) {
    let is_missing = Expr::condition(ExprKind::IsNull(Box::new(witness.clone())));
    let null = Expr::literal(Value::Null, expr.ty.clone());
    let otherwise = Box::new(expr.clone());
    expr.kind = ExprKind::Case { branches: vec![(is_missing, null)], otherwise };
}

fn is_column_of(expr: &Expr, source: SourceId) -> bool {
    matches!(expr.kind, ExprKind::Column(named, _) if named == source)
}

/// Whether the condition is surely not true when all of the source's columns are NULL.
fn rejects_null(condition: &Expr, source: SourceId) -> bool {
    match &condition.kind {
        ExprKind::And(all) => all.iter().any(|part| rejects_null(part, source)),
        ExprKind::Or(all) => all.iter().all(|part| rejects_null(part, source)),
        ExprKind::Not(inner) if matches!(inner.kind, ExprKind::IsNull(_)) => {
            turns_null(inner.operands()[0], source)
        }
        ExprKind::In { value, .. } => turns_null(value, source),
        _ => turns_null(condition, source),
    }
}

fn turns_null(expr: &Expr, source: SourceId) -> bool {
    use simdb_models::sql::Function::{
        Abs, Add, Divide, Modulo, Multiply, Negate, Round, Subtract, Text,
    };
    use simdb_models::sql::TextFunction::{Like, LikeAnyCase, Lower, Upper};
    match &expr.kind {
        ExprKind::Compare { op: Comparison::Same, .. } => false,
        ExprKind::Compare { .. }
        | ExprKind::Cast(..)
        | ExprKind::Not(_)
        | ExprKind::Call(Add | Subtract | Multiply | Divide | Modulo | Negate | Abs | Round, _)
        | ExprKind::Call(Text(Like | LikeAnyCase | Lower | Upper), _) => {
            expr.operands().into_iter().any(|operand| turns_null(operand, source))
        }
        _ => is_column_of(expr, source),
    }
}
