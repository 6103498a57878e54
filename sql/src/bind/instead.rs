//! A write to a view that has an INSTEAD OF trigger.
//!
//! The server locks no row and re-checks nothing. It reads the view, and calls the trigger for each row.
//! So the write is bound as a query:
//! ```text
//! UPDATE v SET n = n + 1 WHERE id = 1
//!     SELECT the_trigger(NEW => (id, n + 1), OLD => (id, n)) FROM v WHERE id = 1
//! ```
//! A row counts if the trigger does not give NULL. Source: PostgreSQL, `ExecIRUpdateTriggers`.

use simdb_models::schema::{Column, Timing, TriggerEvent};
use simdb_models::sql::{
    CastKind, Effect, Expr, ExprKind, Output, Relation, Reports, Select, Volatility,
};
use simdb_models::value::{Type, Value};
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present, reject};
use super::join::FromClause;
use super::local::fields_of;
use super::ordering::QueryTail;
use super::predicate::not;
use super::query::resolved;
use super::scope::{Namespace, names};
use super::statement::Verb;
use super::whole_row::{is_missing, record};
use crate::catalog::Instance;
use crate::typing;

/// The rows that the trigger is called for.
struct Changes<'s> {
    rows: FromClause,
    old: Option<Expr>,
    new: Option<Expr>,
    returning: Option<&'s [ast::SelectItem]>,
}

impl Binder<'_> {
    /// `None` unless the write's target is a view with a trigger for it.
    pub fn instead_of(
        &mut self,
        statement: &ast::Statement,
        target: &ast::ObjectName,
    ) -> Bound<Option<Select>> {
        let event = match self.writing.verb {
            Verb::Insert => TriggerEvent::Insert,
            Verb::Update => TriggerEvent::Update,
            Verb::Delete => TriggerEvent::Delete,
            Verb::Merge => return Ok(None),
        };
        let Some((view, _)) = self.find_view(target) else { return Ok(None) };
        let catalog = self.catalog;
        let triggers = Vec::from_iter(catalog.routines.triggers_on(&view, event));
        // Without one of these, the view's triggers for the statement do not fire either.
        let position = match triggers[..] {
            _ if triggers.iter().all(|(_, trigger)| trigger.timing != Timing::Instead) => {
                return Ok(None);
            }
            [(position, _)] => position,
            _ => {
                return refuse(format!(
                    "a write that sets off several triggers of the view `{view}`"
                ));
            }
        };
        self.writing.awaits_target = false;
        let Changes { rows, old, new, returning } = match statement {
            ast::Statement::Insert(insert) => self.inserted_into_view(insert, target, &view)?,
            ast::Statement::Update(update) => self.updated_in_view(update, &view)?,
            ast::Statement::Delete(delete) => self.deleted_from_view(delete, &view)?,
            _ => return Ok(None),
        };
        let row = new.iter().chain(&old).map(|row| row.ty.clone()).next().unwrap_or(Type::Unknown);
        let routine = catalog.instances.id_of(Instance::Trigger {
            position,
            event,
            row: row.clone(),
            is_condition: false,
        });
        let gives_new = new.is_some();
        let version =
            |version: Option<Expr>| version.unwrap_or(Expr::literal(Value::Null, row.clone()));
        let no_rows = Expr::literal(Value::Array([].into()), Type::Array(row.clone().into()));
        let arguments = vec![version(new), version(old), no_rows.clone(), no_rows];
        let kind =
            ExprKind::Effect(Effect::Call { routine, volatility: Volatility::Volatile }, arguments);
        let FromClause { from, filter, mut names } = rows;
        let mut calls = self.stage(from, filter)?;
        let result = calls.export(&Expr { kind, ty: row });
        // RETURNING shows the row that the trigger gave, except after a DELETE.
        if gives_new {
            let fields = fields_of(&result);
            names.columns.splice(..fields.len(), fields.clone());
            names.items[0].columns = fields;
        }
        names.items[0].lockable.clear();
        let list = |binder: &mut Self| binder.select_list(returning.unwrap_or_default());
        let mut outputs = resolved(self.within(names, list)?);
        calls.redirect(outputs.iter_mut().map(|output| &mut output.expr));
        Ok(Some(Select {
            from: vec![self.finish_stage(calls)],
            filter: vec![not(is_missing(&result))],
            outputs,
            reports: if returning.is_some() { Reports::RowsAndCount } else { Reports::Count },
            ..self.new_select()?
        }))
    }

    /// The view joined to the statement's other tables, under its WHERE.
    fn rows_of_view(
        &mut self,
        target: &ast::TableWithJoins,
        others: &[ast::TableWithJoins],
        selection: Option<&ast::Expr>,
    ) -> Bound<FromClause> {
        let view = self.written_tables(&target.relation, &target.joins)?;
        let mut rows = self.join_list(others, view)?;
        rows.filter.extend(self.within(rows.names.clone(), |binder| binder.conjuncts(selection))?);
        Ok(rows)
    }

    fn deleted_from_view<'s>(&mut self, delete: &'s ast::Delete, view: &str) -> Bound<Changes<'s>> {
        let ast::Delete { from, using, selection, returning, order_by, limit, .. } = delete;
        let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) = from;
        let ([target], [], None) = (&from[..], &order_by[..], limit) else {
            return refuse("this DELETE from a view");
        };
        let rows =
            self.rows_of_view(target, using.as_deref().unwrap_or_default(), selection.as_ref())?;
        let old = Some(record(view, rows.names.items[0].columns.clone()));
        Ok(Changes { rows, old, new: None, returning: returning.as_deref() })
    }

    fn updated_in_view<'s>(&mut self, update: &'s ast::Update, view: &str) -> Bound<Changes<'s>> {
        let ast::Update { table, assignments, from, selection, returning, order_by, limit, .. } =
            update;
        let others = match (from, &order_by[..], limit, &table.joins[..]) {
            (None, [], None, []) => &[][..],
            (Some(ast::UpdateTableFromKind::AfterSet(others)), [], None, []) => others,
            _ => return refuse("this UPDATE of a view"),
        };
        let rows = self.rows_of_view(table, others, selection.as_ref())?;
        let old = rows.names.items[0].columns.clone();
        let (mut new, mut assigned) = (old.clone(), Vec::new());
        for ast::Assignment { target, value } in assignments {
            let ast::AssignmentTarget::ColumnName(name) = target else {
                return refuse("SET (a, b) = (…) on a view with a trigger");
            };
            let position = self.position_in_view(&old, name, &mut assigned)?;
            let value = self.within(rows.names.clone(), |binder| binder.given(value))?;
            new[position].expr = self.converted(value, &old[position])?;
        }
        let (old, new) = (Some(record(view, old)), Some(record(view, new)));
        Ok(Changes { rows, old, new, returning: returning.as_deref() })
    }

    fn inserted_into_view<'s>(
        &mut self,
        insert: &'s ast::Insert,
        target: &ast::ObjectName,
        view: &str,
    ) -> Bound<Changes<'s>> {
        let ast::Insert {
            table_alias, columns, source, on, returning, ignore, replace_into, ..
        } = insert;
        let (Some(query), None, false, false) = (source, on, ignore, replace_into) else {
            return refuse("this INSERT into a view with a trigger");
        };
        let mut shown = self.view(target, false)?.unwrap_or_default();
        if let Some(ast::TableAliasWithoutColumns { explicit: _, alias }) = table_alias {
            shown = self.renamed(shown, alias);
        }
        let (shape, mut positions) = (shown.names.columns.clone(), Vec::new());
        for name in columns {
            self.position_in_view(&shape, name, &mut positions)?;
        }
        let new_row = |binder: &mut Self, values: Vec<Expr>| {
            let given = if positions.is_empty() {
                Vec::from_iter(0..values.len().min(shape.len()))
            } else {
                positions.clone()
            };
            if given.len() != values.len() {
                return reject("42601", "INSERT has more or fewer expressions than target columns");
            }
            let mut row = shape.clone();
            row.iter_mut().for_each(|column| {
                column.expr = Expr::literal(Value::Null, column.expr.ty.clone())
            });
            for (position, value) in given.into_iter().zip(values) {
                row[position].expr = binder.converted(value, &shape[position])?;
            }
            Ok(record(view, row))
        };
        let relation = match &*query.body {
            ast::SetExpr::Values(values)
                if query.with.is_none() && QueryTail::of(query)?.is_empty() =>
            {
                let mut rows = Vec::new();
                for row in &values.rows {
                    let each = |binder: &mut Self| {
                        row.content.iter().map(|value| binder.given(value)).collect()
                    };
                    let values = self.within(Namespace::default(), each)?;
                    rows.push(vec![new_row(self, values)?]);
                }
                Relation::Values(rows)
            }
            _ => {
                let mut select = self.query(query)?;
                let values = select.outputs.drain(..).map(|output| output.expr).collect();
                select.outputs.push(Output { name: String::new(), expr: new_row(self, values)? });
                Relation::Query(Box::new(select))
            }
        };
        let supplied =
            self.relation(relation, "", vec![(String::new(), record(view, shape).ty)])?;
        let new = Some(supplied.names.columns[0].expr.clone());
        Ok(Changes {
            rows: FromClause { names: shown.names, ..supplied },
            old: None,
            new,
            returning: returning.as_deref(),
        })
    }

    /// Finds a column that is given a value, and adds it to those that have been.
    fn position_in_view(
        &self,
        columns: &[Output],
        name: &ast::ObjectName,
        given: &mut Vec<usize>,
    ) -> Bound<usize> {
        let ident = self.last_part(name)?;
        let Some(position) = names(columns).position(|known| known == self.text.name(ident)) else {
            return Err(self.no_column(ident, "the view has", names(columns).collect()));
        };
        refuse_present(&[(given.contains(&position), "two values for one column of a view")])?;
        given.push(position);
        Ok(position)
    }

    /// A view's columns have no defaults, so DEFAULT is NULL.
    fn given(&mut self, value: &ast::Expr) -> Bound<Expr> {
        match value {
            ast::Expr::Identifier(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
            {
                Ok(typing::null())
            }
            _ => self.expr(value),
        }
    }

    fn converted(&self, value: Expr, column: &Output) -> Bound<Expr> {
        let column = Column::new(&column.name, column.expr.ty.clone());
        let value = typing::assignable(value, &column, self.server)?;
        Ok(typing::cast(value, column.ty, CastKind::Implicit, self.server)?)
    }
}
