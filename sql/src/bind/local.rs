//! The names that a routine lends to the statements in it: its parameters and its variables.

use simdb_models::sql::{Expr, ExprKind, Function, Operation, Output, Statement};
use sqlparser::ast::Ident;

use super::binder::{Binder, Bound, Context, reject};
use super::scope::NamespaceItem;
use crate::syntax::{ExtraClauses, Text};

/// What a statement in a routine can name besides tables and columns.
#[derive(Clone, Default)]
pub struct Locals {
    /// The innermost last.
    variables: Vec<Output>,
    /// What can stand before a dot: records such as NEW, and the labels of blocks.
    qualifiers: Vec<NamespaceItem>,
    /// What `$1` and the like stand for.
    pub parameters: Vec<Expr>,
    /// A trigger's transition tables, each as an array of records.
    pub tables: Vec<Output>,
    pub precedence: Precedence,
    /// How many functions have been written into one another to get here.
    pub inlined: usize,
}

/// What a name means if both a variable and a column have it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Precedence {
    /// As in PostgreSQL's SQL functions.
    #[default]
    Column,
    /// As on MySQL and MariaDB.
    Variable,
    /// It is an error, as in PL/pgSQL.
    Neither,
}

impl Locals {
    /// Those of a prepared statement.
    pub fn of_parameters(parameters: Vec<Expr>) -> Locals {
        Locals { parameters, ..Locals::default() }
    }

    /// Adds a variable, which hides earlier ones of its name. `label` is that of its block.
    pub fn declare(&mut self, label: Option<&str>, name: &str, value: Expr) {
        let variable = Output { name: name.to_owned(), expr: value };
        let qualifier = |name: &str, columns| NamespaceItem {
            name: name.to_owned(),
            columns,
            lockable: Vec::new(),
        };
        if let Some(label) = label {
            match self.qualifiers.iter_mut().rfind(|known| known.name == label) {
                Some(block) => block.columns.push(variable.clone()),
                None => self.qualifiers.push(qualifier(label, vec![variable.clone()])),
            }
        }
        if !variable.expr.ty.fields().is_empty() {
            self.qualifiers.push(qualifier(name, fields_of(&variable.expr)));
        }
        self.variables.push(variable);
    }
}

/// Each field of a record, under its name.
pub fn fields_of(record: &Expr) -> Vec<Output> {
    let each = (0..).zip(record.ty.fields()).map(|(position, field)| {
        let kind = ExprKind::Call(Function::Field(position), vec![record.clone()]);
        Output { name: field.name.clone(), expr: Expr { kind, ty: field.ty.clone() } }
    });
    each.collect()
}

/// A query of one row with these values.
pub fn bind_values(text: Text, context: Context, values: Vec<Expr>) -> Bound<Statement> {
    let extra = ExtraClauses::default();
    let mut binder = Binder::new(text, context, &extra);
    let mut select = binder.new_select()?;
    select.outputs.extend(values.into_iter().map(|expr| Output { name: String::new(), expr }));
    Ok(binder.finish(Operation::Query(Box::new(select))))
}

impl<'a> Binder<'a> {
    /// What a name with no dot means, given what it means as a column.
    pub fn column_or_variable(&self, ident: &Ident, column: Bound<Expr>) -> Bound<Expr> {
        let Some(locals) = self.locals else { return column };
        let name = self.text.name(ident);
        let variable = locals.variables.iter().rfind(|known| self.text.same(&known.name, &name));
        match (variable, column, locals.precedence) {
            (None, column, _) | (_, column @ Ok(_), Precedence::Column) => column,
            (Some(_), Ok(_), Precedence::Neither) => {
                reject("42702", format!("column reference \"{name}\" is ambiguous"))
            }
            (Some(variable), ..) => Ok(variable.expr.clone()),
        }
    }

    /// The record or the block of this name.
    pub fn local_qualifier(&self, name: &str) -> Option<&'a NamespaceItem> {
        self.locals?.qualifiers.iter().rfind(|known| self.text.same(&known.name, name))
    }

    /// What a placeholder such as `$1` stands for.
    pub fn numbered_parameter(&self, placeholder: &str) -> Option<Expr> {
        let number: usize = placeholder.strip_prefix('$')?.parse().ok()?;
        self.locals?.parameters.get(number.checked_sub(1)?).cloned()
    }
}
