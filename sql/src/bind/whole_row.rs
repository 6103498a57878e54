//! PostgreSQL's whole-row values, as in `SELECT to_jsonb(j) FROM jobs j`, and OLD and NEW in RETURNING.

use simdb_models::id::{ColumnId, SourceId};
use simdb_models::profile::Server;
use simdb_models::sql::{Comparison, Expr, ExprKind, Function, Output};
use simdb_models::value::{Collation, Field, RecordType, Type, Value};
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, reject};
use super::scope::{NamespaceItem, WholeRow};
use super::statement::Verb;
use crate::syntax::POSTGRES;
use crate::typing;

impl Binder<'_> {
    /// The row on which the item of this name stands.
    pub fn whole_row(&mut self, ident: &ast::Ident) -> Bound<Expr> {
        self.only_on(POSTGRES, "whole row as a value")?;
        let NamespaceItem { name, columns, .. } = self.item(ident)?.clone();
        let mut known = self.scopes.iter().rev().flat_map(|scope| &scope.names.rows);
        let Some(WholeRow { table, is_scalar, witness, .. }) =
            known.find(|row| row.item == name).cloned()
        else {
            // It is a routine's variable, as in `NEW.*`.
            return self.column_or_variable(ident, refuse(format!("`{name}.*` as a value")));
        };
        let value = match &columns[..] {
            [only] if is_scalar => return self.copy(&only.expr),
            _ => record(table.as_deref().unwrap_or("record"), columns),
        };
        self.findings.uses_whole_rows = true;
        let value = self.copy(&value)?;
        Ok(witness.into_iter().fold(value, |value, witness| unless_missing(&witness, value)))
    }

    /// Binds a list in which `t.*` stands for the columns of `t`, as it does inside `ROW(…)`.
    pub fn spread<'e>(
        &mut self,
        list: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Bound<Vec<Expr>> {
        let mut values = Vec::new();
        for written in list {
            match written {
                ast::Expr::QualifiedWildcard(table, _) => values.extend(self.all_columns(table)?),
                _ => values.push(self.expr(written)?),
            }
        }
        Ok(values)
    }

    pub fn all_columns(&mut self, table: &ast::ObjectName) -> Bound<Vec<Expr>> {
        let columns = self.item(self.last_part(table)?)?.columns.clone();
        columns.iter().map(|column| self.copy(&column.expr)).collect()
    }

    /// The list after RETURNING.
    pub fn outputs(&mut self, items: &[ast::SelectItem]) -> Bound<Vec<Output>> {
        let text = Vec::from_iter(items.iter().map(ToString::to_string)).join(" ").to_lowercase();
        let mut words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        if self.server.is_postgres()
            && words.any(|word| matches!(word, "old" | "new" | "merge_action"))
        {
            self.name_versions()?;
        }
        self.select_list(items)
    }

    /// Brings OLD and NEW into scope, each unless something else has its name.
    fn name_versions(&mut self) -> Bound<()> {
        let target = self.writing.name.clone();
        let Some(NamespaceItem { columns, lockable, .. }) =
            self.scope().names.item(&target).cloned()
        else {
            return Ok(());
        };
        let [target] = lockable[..] else { return Ok(()) };
        let versions = self.new_source(2)?;
        self.writing.versions = Some(versions);
        if self.text.profile.is_before(Server::Postgres, 18) {
            return Ok(());
        }
        for (position, name) in [(0, "old"), (1, "new")] {
            if self.scope().names.item(name).is_some() || self.local_qualifier(name).is_some() {
                continue;
            }
            let (row, mut columns) = (version(versions, position), columns.clone());
            for column in &mut columns {
                column.expr.rewrite(&mut |expr| match expr.kind {
                    ExprKind::Column(source, ColumnId(at)) if source == target => {
                        let kind = ExprKind::Call(Function::Field(at), vec![row.clone()]);
                        Some(Expr { kind, ty: expr.ty.clone() })
                    }
                    _ => None,
                });
                if !matches!(column.expr.kind, ExprKind::Call(Function::Field(_), _)) {
                    column.expr = unless_missing(&row, column.expr.clone());
                }
            }
            let names = &mut self.scope().names;
            names.items.push(NamespaceItem {
                name: name.to_owned(),
                columns,
                lockable: Vec::new(),
            });
            names.rows.push(WholeRow {
                item: name.to_owned(),
                witness: Some(row),
                ..WholeRow::default()
            });
        }
        Ok(())
    }

    /// `merge_action()`, which follows from which of the two rows exist.
    pub fn merge_action(&mut self) -> Bound<Expr> {
        let Some(versions) = self.writing.versions.filter(|_| self.writing.verb == Verb::Merge)
        else {
            return reject(
                "42601",
                "MERGE_ACTION() can only be used in the RETURNING list of a MERGE command",
            );
        };
        let word = |word| typing::resolved(typing::string(word, self.server));
        let lacks = |position| is_missing(&version(versions, position));
        self.choice(vec![(lacks(0), word("INSERT")), (lacks(1), word("DELETE"))], word("UPDATE"))
    }
}

fn version(versions: SourceId, position: u16) -> Expr {
    Expr::column(versions, ColumnId(position), record("record", Vec::new()).ty)
}

/// A record with these fields.
pub fn record(name: &str, columns: Vec<Output>) -> Expr {
    let each = columns
        .into_iter()
        .map(|Output { name, expr }| (Field { name, ty: expr.ty.clone() }, expr));
    let (fields, values) = each.unzip();
    let ty = Type::Record(RecordType { name: name.to_owned(), fields }.into());
    Expr { kind: ExprKind::Call(Function::Record, values), ty }
}

/// Whether the value itself is NULL. `IS NULL` is also true of a record whose fields all are.
pub fn is_missing(value: &Expr) -> Expr {
    let (left, right) = (value.clone().into(), Expr::literal(Value::Null, value.ty.clone()).into());
    Expr::condition(ExprKind::Compare {
        op: Comparison::Same,
        left,
        right,
        collation: Collation::default(),
    })
}

fn unless_missing(witness: &Expr, value: Expr) -> Expr {
    let ty = value.ty.clone();
    let branches = vec![(is_missing(witness), Expr::literal(Value::Null, ty.clone()))];
    Expr { kind: ExprKind::Case { branches, otherwise: Box::new(value) }, ty }
}
