//! Joins, flattened to a list of FROM items.
//!
//! An inner join adds its ON to the block's filter. A left join keeps it on the right-hand item, so
//! that side must be one item; if it is more, it is wrapped in a subquery. A right join is a left
//! join with its sides exchanged.

use simdb_models::id::SourceId;
use simdb_models::sql::{Comparison, Expr, ExprKind, FromItem, Output, Relation, Select};
use sqlparser::ast;

use super::binder::{Binder, Bound, INNODB, refuse, refuse_present};
use super::from::typed_names;
use super::scope::{Names, names};

/// MySQL's own limit.
const MAX_JOINED_TABLES: usize = 61;
/// Less than a `ColumnId` can count.
const MAX_JOINED_COLUMNS: usize = 5000;

/// A part of a FROM clause.
#[derive(Default)]
pub struct Joined {
    pub from: Vec<FromItem>,
    pub filter: Vec<Expr>,
    pub names: Names,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Inner,
    Left,
    Right,
}

impl Binder<'_> {
    /// Adds a list with commas to the items that are there already.
    pub fn join_list(&mut self, list: &[ast::TableWithJoins], mut rows: Joined) -> Bound<Joined> {
        for tree in list {
            let next = self.join_tree(tree, &rows.names)?;
            rows = self.join(rows, next, Side::Inner, &ast::JoinConstraint::None)?;
        }
        Ok(rows)
    }

    pub fn join_tree(&mut self, tree: &ast::TableWithJoins, outside: &Names) -> Bound<Joined> {
        use ast::JoinOperator as J;
        let ast::TableWithJoins { relation, joins } = tree;
        let mut rows = self.factor(relation, outside)?;
        for ast::Join { relation, global, join_operator } in joins {
            refuse_present(&[(*global, "GLOBAL JOIN")])?;
            let (side, constraint) = match join_operator {
                J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (Side::Inner, on),
                J::Left(on) | J::LeftOuter(on) => (Side::Left, on),
                J::Right(on) | J::RightOuter(on) => (Side::Right, on),
                J::FullOuter(_) => return refuse("FULL JOIN"),
                J::StraightJoin(_) => return refuse("STRAIGHT_JOIN"),
                _ => return refuse("this kind of join"),
            };
            if *constraint == ast::JoinConstraint::None && !matches!(join_operator, J::CrossJoin(_))
            {
                self.only_on(
                    if side == Side::Inner { INNODB } else { &[] },
                    "such join without ON",
                )?;
            }
            let visible = if side == Side::Right {
                outside.clone()
            } else {
                outside.clone().and(rows.names.clone())
            };
            let right = self.factor(relation, &visible)?;
            rows = self.join(rows, right, side, constraint)?;
        }
        Ok(rows)
    }

    pub fn join(
        &mut self,
        mut left: Joined,
        mut right: Joined,
        side: Side,
        constraint: &ast::JoinConstraint,
    ) -> Bound<Joined> {
        if let Some(twice) = right
            .names
            .items
            .iter()
            .find(|item| !item.name.is_empty() && left.names.item(&item.name).is_some())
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
        match side {
            Side::Inner => {}
            Side::Left => right = self.one_item(right)?,
            Side::Right => left = self.one_item(left)?,
        }
        let (names, on) = self.join_condition(
            std::mem::take(&mut left.names),
            std::mem::take(&mut right.names),
            side,
            constraint,
        )?;
        self.check_limit(names.columns.len(), MAX_JOINED_COLUMNS, "columns in one FROM clause")?;
        let (mut kept, mut added) = if side == Side::Right { (right, left) } else { (left, right) };
        added.filter.extend(on);
        if side == Side::Inner {
            kept.filter.extend(added.filter);
        } else {
            added.from[0].left_join = Some(added.filter);
        }
        kept.from.extend(added.from);
        Ok(Joined { names, ..kept })
    }

    fn join_condition(
        &mut self,
        left: Names,
        right: Names,
        side: Side,
        constraint: &ast::JoinConstraint,
    ) -> Bound<(Names, Vec<Expr>)> {
        let shared: Vec<ast::Ident> = match constraint {
            ast::JoinConstraint::None => return Ok((left.and(right), Vec::new())),
            ast::JoinConstraint::On(condition) => {
                let names = left.and(right);
                return Ok((
                    names.clone(),
                    self.within(names, |binder| binder.conjuncts(Some(condition)))?,
                ));
            }
            ast::JoinConstraint::Using(columns) => {
                columns.iter().map(|name| self.last_part(name).cloned()).collect::<Bound<_>>()?
            }
            ast::JoinConstraint::Natural => {
                let in_both =
                    |name: &&str| names(&right.columns).any(|other| self.text.same(name, other));
                names(&left.columns)
                    .filter(in_both)
                    .map(|name| ast::Ident::with_quote('"', name))
                    .collect()
            }
            ast::JoinConstraint::UsingAlias(..) => return refuse("an alias for USING"),
        };
        let (mut first, mut on) = (Vec::new(), Vec::new());
        for ident in &shared {
            let [one, other] =
                [&left, &right].map(|side| match self.only_match(&side.columns, ident)? {
                    Some(column) => Ok(column),
                    None => self.no_column(ident, "one side of the join has", names(&side.columns)),
                });
            let (one, other) = (one?, other?);
            let expr = if side == Side::Right { other.clone() } else { one.clone() };
            first.push(Output { name: self.text.name(ident), expr });
            on.push(self.compare_values(one, Comparison::Equal, other)?);
        }
        let exchanged = side == Side::Right && !self.server.is_postgres();
        let mut all = if exchanged { right.and(left) } else { left.and(right) };
        all.columns
            .retain(|column| !names(&first).any(|shared| self.text.same(shared, &column.name)));
        all.columns.splice(..0, first);
        Ok((all, on))
    }

    /// The side of an outer join that may be missing, as one item whose columns then are all NULL.
    fn one_item(&mut self, rows: Joined) -> Bound<Joined> {
        let Joined { from, filter, mut names } = rows;
        let mut columns: Vec<&mut Output> = names
            .items
            .iter_mut()
            .flat_map(|item| &mut item.columns)
            .chain(&mut names.columns)
            .collect();
        if let [only] = from.as_slice()
            && columns.iter().all(|column| is_column_of(&column.expr, only.source))
        {
            return Ok(Joined { from, filter, names });
        }
        let mut outputs: Vec<Output> = Vec::new();
        for column in &columns {
            if !outputs.iter().any(|output| output.expr == column.expr) {
                outputs.push((*column).clone());
            }
        }
        let select = Select { from, filter, outputs: outputs.clone(), ..self.new_select()? };
        let wrapped =
            self.relation(Relation::Query(Box::new(select)), "", typed_names(&outputs))?;
        for column in &mut columns {
            let moved = outputs
                .iter()
                .zip(&wrapped.names.columns)
                .find(|(inner, _)| inner.expr == column.expr);
            moved.into_iter().for_each(|(_, outer)| column.expr = outer.expr.clone());
        }
        Ok(Joined { names, ..wrapped })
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
    use simdb_models::sql::Function::{Abs, Add, Divide, Modulo, Multiply, Negate, Subtract, Text};
    use simdb_models::sql::TextFunction::{Like, LikeAnyCase, Lower, Upper};
    match &expr.kind {
        ExprKind::Compare { op: Comparison::Same, .. } => false,
        ExprKind::Compare { .. }
        | ExprKind::Cast(..)
        | ExprKind::Not(_)
        | ExprKind::Call(Add | Subtract | Multiply | Divide | Modulo | Negate | Abs, _)
        | ExprKind::Call(Text(Like | LikeAnyCase | Lower | Upper), _) => {
            expr.operands().into_iter().any(|operand| turns_null(operand, source))
        }
        _ => is_column_of(expr, source),
    }
}
