//! PostgreSQL's MERGE.

use simdb_models::sql::{
    Assignment, InsertRows, MergeAction, MergeClause, Select, Write, WriteAction,
};
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, reject};
use super::join::{FromClause, JoinKind, JoinOn};
use super::modify::Target;
use super::scope::Namespace;
use crate::syntax::POSTGRES;

impl Binder<'_> {
    pub fn merge(&mut self, merge: &ast::Merge) -> Bound<Write> {
        let ast::Merge {
            merge_token: _,
            optimizer_hints: _,
            into,
            table,
            source,
            on,
            clauses,
            output,
        } = merge;
        self.only_on(POSTGRES, "MERGE")?;
        self.since_postgres(15, "MERGE")?;
        if output.is_some() {
            self.since_postgres(17, "RETURNING on MERGE")?;
        }
        if !into {
            self.only_on(&[], "MERGE without INTO")?;
        }
        let written = self.written_tables(table, &[])?;
        let target = self.target(&written, 0)?;
        let supplied = self.factor(source, &Namespace::default())?;
        let source_names = supplied.names.clone();
        let inserts =
            clauses.iter().any(|clause| matches!(clause.action, ast::MergeAction::Insert(_)));
        let kind = if inserts { JoinKind::Left } else { JoinKind::Inner };
        let FromClause { from, filter, names } =
            self.join(supplied, written, kind, JoinOn::Condition(on))?;
        let rows = Select { from, filter, ..self.new_select()? };
        let mut bound: Vec<MergeClause> = Vec::new();
        for clause in clauses {
            let matched = match clause.clause_kind {
                ast::MergeClauseKind::Matched => true,
                ast::MergeClauseKind::NotMatched => false,
                ast::MergeClauseKind::NotMatchedByTarget => {
                    self.since_postgres(17, "BY TARGET").map(|()| false)?
                }
                ast::MergeClauseKind::NotMatchedBySource => {
                    return refuse("WHEN NOT MATCHED BY SOURCE");
                }
            };
            if bound.iter().any(|earlier| earlier.matched == matched && earlier.condition.is_none())
            {
                return reject(
                    "42601",
                    "unreachable WHEN clause specified after unconditional WHEN clause",
                );
            }
            let visible = if matched { &names } else { &source_names };
            bound.push(
                self.within(visible.clone(), |binder| {
                    binder.merge_clause(&target, clause, matched)
                })?,
            );
        }
        let returning = match output {
            None => None,
            Some(ast::OutputClause::Returning { returning_token: _, select_items }) => {
                Some(select_items.as_slice())
            }
            Some(ast::OutputClause::Output { .. }) => return refuse("OUTPUT"),
        };
        self.write(target, WriteAction::Merge { rows, clauses: bound }, names, returning)
    }

    fn merge_clause(
        &mut self,
        target: &Target,
        clause: &ast::MergeClause,
        matched: bool,
    ) -> Bound<MergeClause> {
        use ast::MergeAction as A;
        let ast::MergeClause { when_token: _, clause_kind: _, predicate, action } = clause;
        let condition =
            predicate.as_ref().map(|predicate| self.condition(predicate)).transpose()?;
        let action = match action {
            A::DoNothing { do_token: _, nothing_token: _ } => MergeAction::Nothing,
            A::Delete { delete_token: _ } => MergeAction::Delete,
            A::Update(ast::MergeUpdateExpr {
                update_token: _,
                kind: ast::MergeUpdateKind::Set(set),
                update_predicate: None,
                delete_predicate: None,
            }) => MergeAction::Update(self.assignments(target, set)?),
            A::Insert(ast::MergeInsertExpr {
                insert_token: _,
                columns,
                kind_token: _,
                kind: ast::MergeInsertKind::Values(values),
                insert_predicate: None,
            }) if values.rows.len() == 1 => {
                let (columns, rows) = self.inserted_values(target, columns, values)?;
                self.check_insert_columns(
                    target,
                    &columns,
                    &InsertRows::Values(rows.clone()),
                    false,
                )?;
                let pairs = columns.into_iter().zip(rows.into_iter().flatten());
                MergeAction::Insert(
                    pairs.map(|(column, value)| Assignment { column, value }).collect(),
                )
            }
            other => return refuse(format!("`{other}` in MERGE")),
        };
        Ok(MergeClause { matched, condition, action })
    }
}
