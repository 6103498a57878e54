//! What an INSERT does about a duplicate: ON CONFLICT and ON DUPLICATE KEY UPDATE.

use simdb_models::id::{ColumnId, IndexId, SourceId};
use simdb_models::schema::{Index, IndexState};
use simdb_models::sql::{Expr, ExprKind, InsertRows, OnConflict, Output, Select};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present, reject};
use super::from::columns_of;
use super::modify::Target;
use super::scope::{Namespace, NamespaceItem};
use crate::syntax::{INNODB, POSTGRES};

impl Binder<'_> {
    pub fn on_conflict(
        &mut self,
        target: &Target,
        names: &Namespace,
        clause: &ast::OnConflict,
    ) -> Bound<OnConflict> {
        self.only_on(POSTGRES, "ON CONFLICT; write ON DUPLICATE KEY UPDATE or INSERT IGNORE")?;
        refuse_present(&[(self.writing.view.is_some(), "ON CONFLICT on a view")])?;
        let ast::OnConflict { conflict_target, action } = clause;
        let table = self.schema.table(target.table);
        let arbiters = match conflict_target {
            None => {
                let arbitrates = |index: &Index| {
                    index.state == IndexState::Valid
                        && (index.unique || !index.exclusion.is_empty())
                };
                table
                    .numbered_indexes()
                    .filter(|(_, index)| arbitrates(index))
                    .map(|(id, _)| id)
                    .collect()
            }
            Some(ast::ConflictTarget::OnConstraint(name)) => {
                vec![self.index(target.table, self.last_part(name)?)?]
            }
            Some(ast::ConflictTarget::Columns { columns, predicate }) => {
                self.infer_arbiters(target, columns, predicate.as_ref())?
            }
        };
        for index in arbiters.iter().map(|id: &IndexId| table.index_at(*id)) {
            if !index.unique && index.exclusion.is_empty() {
                return reject(
                    "42704",
                    format!(
                        "constraint \"{}\" for table \"{}\" does not exist",
                        index.name, table.name
                    ),
                );
            }
        }
        let ast::OnConflictAction::DoUpdate(ast::DoUpdate { assignments, selection }) = action
        else {
            return Ok(OnConflict::Nothing { arbiters, has_target: conflict_target.is_some() });
        };
        if conflict_target.is_none() {
            return reject(
                "42601",
                "ON CONFLICT DO UPDATE requires inference specification or constraint name",
            );
        }
        if arbiters.iter().any(|id| !table.index_at(*id).unique) {
            return reject(
                "42809",
                "ON CONFLICT DO UPDATE not supported with exclusion constraints",
            );
        }
        let proposed = self.new_source(table.columns.len())?;
        self.within(names.clone().and(Namespace::of_table("excluded", proposed, table)), |binder| {
            let set = binder.assignments(target, assignments)?;
            let filter = selection.as_ref().map(|filter| binder.condition(filter)).transpose()?;
            Ok(OnConflict::Update { arbiters, proposed, set, filter })
        })
    }

    fn unique_indexes(&self, target: &Target) -> impl Iterator<Item = (IndexId, &Index)> {
        self.schema
            .table(target.table)
            .numbered_indexes()
            .filter(|(_, index)| index.unique && index.state == IndexState::Valid)
    }

    /// The unique indexes on just these keys, in any order, whose own WHERE follows from the
    /// clause's. Source: PostgreSQL, `infer_arbiter_indexes`.
    fn infer_arbiters(
        &mut self,
        target: &Target,
        marker: &[ast::Ident],
        predicate: Option<&ast::Expr>,
    ) -> Bound<Vec<IndexId>> {
        let extra = self.extra;
        let written = marker.first().map_or(&[][..], |marker| extra.conflict_keys(marker.span));
        let written = written.iter().map(|key| &**key);
        let row = Namespace::of_table(&target.name, SourceId::ROW, self.schema.table(target.table));
        let (keys, given) =
            self.within(row, |binder| Ok((binder.exprs(written)?, binder.conjuncts(predicate)?)))?;
        let (keys, given) = (normalized(keys), normalized(given));
        let on_keys = self.unique_indexes(target).filter(|(_, index)| {
            let own = normalized(index.keys.iter().map(|key| key.expr.clone()).collect());
            own.iter().all(|key| keys.contains(key)) && keys.iter().all(|key| own.contains(key))
        });
        let (implied, others): (Vec<_>, Vec<_>) = on_keys.partition(|(_, index)| {
            let own = index.predicate.iter().cloned().flat_map(Expr::conjuncts);
            normalized(own.collect()).iter().all(|condition| given.contains(condition))
        });
        match (implied.is_empty(), others.is_empty() || given.is_empty()) {
            (true, true) => reject(
                "42P10",
                "there is no unique or exclusion constraint matching the ON CONFLICT specification",
            ),
            (true, false) => {
                refuse("an ON CONFLICT … WHERE that is not written as the index's own WHERE")
            }
            (false, _) => Ok(implied.into_iter().map(|(id, _)| id).collect()),
        }
    }

    pub fn on_duplicate_key(
        &mut self,
        target: &Target,
        names: &Namespace,
        (columns, rows): (&[ColumnId], &InsertRows),
        alias: Option<&ast::InsertAliases>,
        written: &[ast::Assignment],
    ) -> Bound<OnConflict> {
        self.only_on(INNODB, "ON DUPLICATE KEY UPDATE; write ON CONFLICT")?;
        let table = self.schema.table(target.table);
        let proposed = self.new_source(table.columns.len())?;
        let inserted = Vec::from_iter(columns.iter().map(|id| Output {
            name: table.column(*id).name.clone(),
            expr: Expr::column(proposed, *id, table.column(*id).ty.clone()),
        }));
        refuse_present(&[(
            alias.is_some() && self.writing.view.is_some(),
            "an alias for a row that is inserted through a view",
        )])?;
        let also = match (alias, rows) {
            (Some(alias), _) => self.row_alias(alias, inserted)?,
            (None, InsertRows::Query(select)) => self.selected_columns(select, &inserted),
            (None, InsertRows::Values(_)) => Namespace::default(),
        };
        self.proposed_row = Some((proposed, target.table));
        let set =
            self.within(names.clone().and(also), |binder| binder.assignments(target, written))?;
        let mut values = set.iter().flat_map(|assignment| &assignment.value);
        if let InsertRows::Query(select) = rows
            && values.any(|value| select.from.iter().any(|item| value.mentions(item.source)))
        {
            return refuse(
                "an ON DUPLICATE KEY UPDATE that reads a column which its SELECT does not give",
            );
        }
        let arbiters = self.unique_indexes(target).map(|(id, _)| id).collect();
        Ok(OnConflict::Update { arbiters, proposed, set, filter: None })
    }

    /// MySQL's `VALUES (…) AS new (a, b)`.
    fn row_alias(&self, alias: &ast::InsertAliases, mut columns: Vec<Output>) -> Bound<Namespace> {
        let ast::InsertAliases { row_alias, col_aliases } = alias;
        let name = self.last_part(row_alias)?;
        self.rename_columns(&mut columns, name, &Vec::from_iter(col_aliases.iter().flatten()))?;
        Ok(Namespace::of(NamespaceItem { name: name.value.clone(), columns, lockable: Vec::new() }))
    }

    /// The update may name the tables of an INSERT … SELECT. Of their columns, only those that are
    /// selected are in the proposed row.
    fn selected_columns(&self, select: &Select, inserted: &[Output]) -> Namespace {
        let mut names = Namespace::default();
        for item in select.from.iter().filter(|_| select.grouping.is_none()) {
            let mut columns = match (item.table(), item.blocks().first()) {
                (Some(table), _) => {
                    Namespace::of_table("", item.source, self.schema.table(table)).columns
                }
                (None, Some(block)) => columns_of(item.source, &block.outputs),
                (None, None) => Vec::new(),
            };
            for column in &mut columns {
                if let Some(position) =
                    select.outputs.iter().position(|output| output.expr == column.expr)
                {
                    column.expr = inserted[position].expr.clone();
                }
            }
            names = names.and(Namespace::of(NamespaceItem {
                name: item.name.clone(),
                columns,
                lockable: Vec::new(),
            }));
        }
        names
    }

    /// `VALUES(column)`.
    pub fn proposed_value(&self, argument: &ast::Expr) -> Bound<Expr> {
        let ident = match argument {
            ast::Expr::Identifier(column) => Some(column),
            ast::Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        let (Some(ident), Some((source, table))) = (ident, self.proposed_row) else {
            return refuse("VALUES(…) of anything but a column in ON DUPLICATE KEY UPDATE");
        };
        let table = self.schema.table(table);
        let column = self.table_column(table, ident)?;
        Ok(Expr::column(source, column, table.column(column).ty.clone()))
    }
}

/// The expressions without their types and casts to text, so that they can be compared. pg_dump
/// adds such casts: it prints an index on `lower(email)` as `lower((email)::text)`.
fn normalized(mut exprs: Vec<Expr>) -> Vec<Expr> {
    fn strip(expr: &mut Expr) {
        while let ExprKind::Cast(inner, _) = &expr.kind
            && matches!((&expr.ty, &inner.ty), (Type::Text { limit: None, .. }, Type::Text { .. }))
        {
            *expr = (**inner).clone();
        }
        expr.ty = Type::Unknown;
        expr.operands_mut().into_iter().for_each(strip);
    }
    exprs.iter_mut().for_each(strip);
    exprs
}
