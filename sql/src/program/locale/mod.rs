//! The locale of a PostgreSQL database, which text has unless it names a collation.
//!
//! While statements are bound, such text has the default [`Collation`], so that `typing` can tell it
//! from text with a COLLATE. [`apply`] then gives it the database's.

mod dependence;
mod texts;

pub use dependence::matters;
use simdb_models::profile::Locale;
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_models::sql::{
    Action, Assignment, Expr, ExprKind, InsertRows, MergeAction, OnConflict, Operation, Relation,
    Select, Statement, TableAction, Write, WriteAction,
};
use simdb_models::value::{Alphabet, Collation, Type};

use crate::typing;

pub fn apply(locale: Locale, program: &mut Program) {
    let database = Database(locale);
    program.schema.tables.iter_mut().for_each(|table| database.table(table));
    for bound in &mut program.statements {
        if let Statement::SchemaChange(change) = &mut bound.statement {
            for action in &mut change.actions {
                if let Action::Table(_, TableAction::Convert { value, .. }) = action {
                    database.expr(value);
                }
            }
        }
        let Statement::Data(data) = &mut bound.statement else { continue };
        for operation in data.ctes.iter_mut().chain([&mut data.body]) {
            match operation {
                Operation::Query(select) => database.select(select),
                Operation::Write(write) => database.write(write),
            }
        }
    }
}

/// Whether it is text, or an array or a record with text in it.
fn holds_text(ty: &Type) -> bool {
    match ty {
        Type::Array(element) => holds_text(element),
        Type::Record(record) => record.fields.iter().any(|field| holds_text(&field.ty)),
        _ => ty.is_text(),
    }
}

/// Visits every type and every comparison.
struct Database(Locale);

impl Database {
    fn collation(&self, collation: &mut Collation) {
        let locale = match collation.alphabet {
            Alphabet::Locale(named) => named,
            _ => self.0,
        };
        collation.alphabet =
            if locale == Locale::C { Alphabet::CodePoints } else { Alphabet::Locale(locale) };
    }

    fn ty(&self, ty: &mut Type) {
        match ty {
            Type::Text { collation, .. } => self.collation(collation),
            Type::Array(element) => self.ty(std::sync::Arc::make_mut(element)),
            // Under `C` the type stays shared, as it is for most programs.
            Type::Record(record) if self.0 != Locale::C => {
                let fields = &mut std::sync::Arc::make_mut(record).fields;
                fields.iter_mut().for_each(|field| self.ty(&mut field.ty));
            }
            _ => {}
        }
    }

    fn expr(&self, expr: &mut Expr) {
        self.ty(&mut expr.ty);
        match &mut expr.kind {
            ExprKind::Compare { left: operand, collation, .. }
            | ExprKind::In { value: operand, collation, .. }
                if holds_text(&operand.ty) || operand.ty == Type::JSONB =>
            {
                self.collation(collation)
            }
            ExprKind::Subquery(_, select) => self.select(select),
            _ => {}
        }
        self.each(expr.operands_mut());
    }

    fn each<'a>(&self, exprs: impl IntoIterator<Item = &'a mut Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    fn table(&self, table: &mut Table) {
        table.columns.iter_mut().for_each(|column| self.ty(&mut column.ty));
        self.each(table.expressions_mut());
    }

    fn select(&self, select: &mut Select) {
        for item in &mut select.from {
            self.each(item.left_join.iter_mut().flatten());
            item.blocks_mut().into_iter().for_each(|inner| self.select(inner));
            self.each(item.arguments_mut());
            if let Relation::Windows { windows, .. } = &mut item.relation {
                for call in windows.iter_mut().flat_map(|window| &mut window.calls) {
                    if let simdb_models::sql::WindowFunction::Aggregate(aggregate) =
                        &mut call.function
                    {
                        self.ty(&mut aggregate.ty);
                    }
                }
            }
        }
        if let Some(grouping) = &mut select.grouping {
            self.each(grouping.keys.iter_mut().chain(&mut grouping.having));
            for aggregate in &mut grouping.aggregates {
                self.ty(&mut aggregate.ty);
                self.each(aggregate.arguments.iter_mut().chain(&mut aggregate.filter));
                self.each(aggregate.order_by.iter_mut().map(|key| &mut key.expr));
            }
        }
        self.each(select.outputs.iter_mut().map(|output| &mut output.expr));
        // The type `jsonb` has no place for the collation of its strings.
        for key in select.order_by.iter_mut().filter(|key| key.expr.ty == Type::JSONB) {
            if !matches!(self.0, Locale::C | Locale::CUtf8) {
                key.expr =
                    typing::unmodelled("sorting jsonb under a locale other than C", Type::JSONB);
            }
        }
        self.each(select.order_by.iter_mut().map(|key| &mut key.expr));
        self.each(select.filter.iter_mut().chain(&mut select.distinct));
        self.each(select.offset.iter_mut().chain(&mut select.limit));
    }

    fn assignments(&self, set: &mut [Assignment]) {
        self.each(set.iter_mut().flat_map(|assignment| &mut assignment.value));
    }

    fn write(&self, write: &mut Write) {
        self.each(write.returning.iter_mut().flatten().map(|output| &mut output.expr));
        match &mut write.action {
            WriteAction::Insert { rows, on_conflict, .. } => {
                match rows {
                    InsertRows::Values(rows) => self.each(rows.iter_mut().flatten().flatten()),
                    InsertRows::Query(rows) => self.select(rows),
                }
                if let OnConflict::Update { set, filter, .. } = on_conflict {
                    self.assignments(set);
                    self.each(filter);
                }
            }
            WriteAction::Update { rows, set } => {
                self.select(rows);
                self.assignments(set);
            }
            WriteAction::Delete { rows } => self.select(rows),
            WriteAction::Merge { rows, clauses } => {
                self.select(rows);
                for clause in clauses {
                    self.each(&mut clause.condition);
                    if let MergeAction::Insert(set) | MergeAction::Update(set) = &mut clause.action
                    {
                        self.assignments(set);
                    }
                }
            }
        }
    }
}
