//! Functions that give rows, in FROM and in a select list.
//!
//! Such a function computes an array, which FROM unnests. If the elements are records, their fields are
//! the columns. Only `generate_series` over integers has a relation of its own.

use simdb_models::id::ColumnId;
use simdb_models::sql::{
    ArrayFunction, CastKind, Expr, ExprKind, FrameEdge, FromItem, Function, Output, Relation,
    Select, Window, WindowCall, WindowFunction,
};
use simdb_models::value::{Field, Type};
use sqlparser::ast;

use super::binder::{Binder, Bound, has_effect, refuse, refuse_present, reject};
use super::call::positional;
use super::grouping::columns_in;
use super::join::FromClause;
use super::local::fields_of;
use super::scope::{Namespace, NamespaceItem};
use super::stage::{Stage, item};
use crate::syntax::POSTGRES;
use crate::typing;

/// A call in FROM. sqlparser has a node of its own for `unnest`.
pub enum Callee<'t> {
    Named(&'t ast::ObjectName, &'t [ast::FunctionArg]),
    Unnest(&'t [ast::Expr]),
}

/// What a function gives.
struct Supply {
    relation: Relation,
    /// Of the relation's columns.
    types: Vec<Type>,
    /// The name that the function itself gives to its one column.
    column: Option<String>,
}

impl Supply {
    fn of_arrays(arrays: Vec<Expr>) -> Bound<Supply> {
        let elements = arrays.iter().map(|array| match &array.ty {
            Type::Array(element) => Ok((**element).clone()),
            Type::Unknown => reject("42725", "function unnest(unknown) is not unique"),
            _ => reject("42883", "function unnest does not exist for these argument types"),
        });
        let types = elements.collect::<Bound<_>>()?;
        Ok(Supply { relation: Relation::Unnest(arrays), types, column: None })
    }

    /// Any other function gives one row, as in `SELECT 1 FROM pg_advisory_xact_lock(1)`.
    fn of_one(value: Expr) -> Bound<Supply> {
        let value = typing::resolved(value);
        let ty = Type::Array(value.ty.clone().into());
        let kind = ExprKind::Call(Function::Array(ArrayFunction::Build), vec![value]);
        Supply::of_arrays(vec![Expr { kind, ty }])
    }
}

impl Binder<'_> {
    /// `left` holds the items before it, which a function may always name.
    pub fn table_function(
        &mut self,
        callee: Callee,
        with_ordinality: bool,
        alias: Option<&ast::TableAlias>,
        left: &Namespace,
    ) -> Bound<FromClause> {
        let name = match callee {
            Callee::Named(name, _) => self.function_name(name)?,
            Callee::Unnest(_) => "unnest".to_owned(),
        };
        self.only_on(POSTGRES, &format!("function `{name}` in FROM"))?;
        let declared = alias.map(|alias| self.declared_columns(alias)).transpose()?.flatten();
        let Supply { relation, types, column } =
            self.within(left.clone(), |binder| match callee {
                Callee::Unnest(arrays) => Supply::of_arrays(binder.exprs(arrays)?),
                Callee::Named(written, arguments) => binder.supply(written, arguments, declared),
            })?;
        let own_name = alias.map_or(name.clone(), |alias| self.text.name(&alias.name));
        let is_scalar = matches!(&types[..], [only] if only.fields().is_empty());
        // A lone column with no name of its own goes by the alias too.
        let column = column.unwrap_or(if is_scalar { own_name.clone() } else { name.clone() });
        let typed = types.into_iter().map(|ty| (column.clone(), ty)).collect();
        let mut rows = self.relation(relation, &own_name, typed)?;
        let ordinality = with_ordinality.then(|| self.number_rows(&mut rows)).transpose()?;
        let spread = |column: Output| match column.expr.ty.fields() {
            [] => vec![column],
            _ => fields_of(&column.expr),
        };
        let mut columns =
            Vec::from_iter(rows.names.columns.drain(..).flat_map(spread).chain(ordinality));
        if let Some(alias) = alias {
            let names = Vec::from_iter(alias.columns.iter().map(|column| &column.name));
            self.rename_columns(&mut columns, &alias.name, &names)?;
        }
        rows.names = Namespace::of(NamespaceItem { name: own_name, columns, lockable: Vec::new() });
        rows.names.rows[0].is_scalar = is_scalar && !with_ordinality;
        Ok(rows)
    }

    /// The list in `AS t (a int, b text)`.
    fn declared_columns(&self, alias: &ast::TableAlias) -> Bound<Option<Vec<Field>>> {
        let mut fields = Vec::new();
        for ast::TableAliasColumnDef { name, data_type } in &alias.columns {
            let Some(written) = data_type else { return Ok(None) };
            let ty = self.catalog.types.of_cast(&self.text, written)?;
            fields.push(Field { name: self.text.name(name), ty });
        }
        Ok(Some(fields).filter(|fields| !fields.is_empty()))
    }

    fn supply(
        &mut self,
        written: &ast::ObjectName,
        arguments: &[ast::FunctionArg],
        declared: Option<Vec<Field>>,
    ) -> Bound<Supply> {
        let name = self.function_name(written)?;
        let routine = self.routine_call(written, arguments)?;
        if routine.is_none() && typing::returns_set(&name) {
            let arguments = self.exprs(positional(arguments)?)?;
            let (array, column) = typing::set_function(&name, arguments, declared)?;
            return Ok(Supply {
                column: column.map(str::to_owned),
                ..Supply::of_arrays(vec![array])?
            });
        }
        refuse_present(&[(declared.is_some(), "a list of columns and types after this function")])?;
        let Some(call) = routine else {
            let arguments = positional(arguments)?;
            return match name.as_str() {
                "unnest" | "generate_series" => self.built_in_rows(&name, &arguments),
                _ => Supply::of_one(self.plain_function(written, &arguments)?),
            };
        };
        let mut outputs = call.definition.parameters.iter().filter(|parameter| parameter.is_output);
        let column = outputs.next().map(|only| only.name.clone()).filter(|name| !name.is_empty());
        let supply = match call.definition.returns_set {
            true => Supply::of_arrays(vec![call.into_expr()]),
            false => Supply::of_one(call.into_expr()),
        };
        Ok(Supply { column, ..supply? })
    }

    /// `unnest` or `generate_series`.
    fn built_in_rows(&mut self, name: &str, written: &[&ast::Expr]) -> Bound<Supply> {
        let mut arguments = self.exprs(written.iter().copied())?;
        if name == "unnest" {
            return Supply::of_arrays(arguments);
        }
        if !arguments.iter().all(|bound| matches!(bound.ty, Type::Int { .. } | Type::Unknown)) {
            return Supply::of_arrays(vec![typing::set_function(name, arguments, None)?.0]);
        }
        if arguments.len() == 2 {
            arguments.push(typing::number("1", self.server)?);
        }
        let Ok(bounds) = <[Expr; 3]>::try_from(arguments) else {
            return reject("42883", "function generate_series takes two or three arguments");
        };
        let is_wide = bounds.iter().any(|bound| bound.ty == Type::BIGINT);
        let ty = if is_wide { Type::BIGINT } else { Type::INT };
        let [start, stop, step] = bounds.map(|bound| {
            typing::cast(bound, ty.clone(), CastKind::Implicit, self.server).map(Box::new)
        });
        let relation = Relation::Series { start: start?, stop: stop?, step: step? };
        Ok(Supply { relation, types: vec![ty], column: None })
    }

    /// One of a trigger's transition tables, if it has one of this name.
    pub fn transition_table(&mut self, name: &str) -> Bound<Option<FromClause>> {
        let mut tables = self.locals.into_iter().flat_map(|locals| &locals.tables);
        let Some(table) = tables.find(|table| table.name == name) else { return Ok(None) };
        self.rows_of(table.expr.clone(), name).map(Some)
    }

    /// An array of records as a FROM item.
    pub fn rows_of(&mut self, array: Expr, name: &str) -> Bound<FromClause> {
        let Supply { relation, mut types, .. } = Supply::of_arrays(vec![array])?;
        let rows = self.relation(relation, name, vec![(String::new(), types.remove(0))])?;
        let (name, columns) = (name.to_owned(), fields_of(&rows.names.columns[0].expr));
        let names = Namespace::of(NamespaceItem { name, columns, lockable: Vec::new() });
        Ok(FromClause { names, ..rows })
    }

    /// WITH ORDINALITY, as `row_number() OVER ()`. It gives the new column.
    fn number_rows(&mut self, rows: &mut FromClause) -> Bound<Output> {
        let mut input = self.stage(std::mem::take(&mut rows.from), Vec::new())?;
        input.redirect(rows.names.columns.iter_mut().map(|column| &mut column.expr));
        let Stage { block, source } = input;
        let width = block.outputs.len();
        self.source_widths[source.index()] = width + 1;
        let mut number = Expr::column(source, ColumnId(width as u16), Type::BIGINT);
        let (function, edge) = (WindowFunction::RowNumber, FrameEdge::Partition);
        let calls =
            vec![WindowCall { function, arguments: Vec::new(), start: edge.clone(), end: edge }];
        let windows = vec![Window { partition_by: Vec::new(), order_by: Vec::new(), calls }];
        let numbered = item(source, Relation::Windows { input: Box::new(block), windows });
        let mut whole = self.stage(vec![numbered], Vec::new())?;
        whole.redirect(
            rows.names.columns.iter_mut().map(|column| &mut column.expr).chain([&mut number]),
        );
        rows.from.push(self.finish_stage(whole));
        Ok(Output { name: "ordinality".to_owned(), expr: number })
    }

    /// A call of one of the server's own functions that give rows, in a select list.
    pub fn set_function(&mut self, name: &str, arguments: &[&ast::Expr]) -> Bound<Expr> {
        let earlier = self.scopes.last_mut().and_then(|scope| scope.set_function.take());
        let supply = match name {
            "unnest" | "generate_series" => self.built_in_rows(name, arguments)?,
            _ => {
                let arguments = self.exprs(arguments.iter().copied())?;
                Supply::of_arrays(vec![typing::set_function(name, arguments, None)?.0])?
            }
        };
        self.scopes.last_mut().into_iter().for_each(|scope| scope.set_function = earlier.clone());
        self.add_to_select_list(supply)
    }

    /// Each element in turn of what one of the setup's functions gives, in a select list.
    pub fn expanded(&mut self, array: Expr) -> Bound<Expr> {
        self.add_to_select_list(Supply::of_arrays(vec![array])?)
    }

    /// All such calls of a select list are one FROM item, and advance side by side.
    /// Source: PostgreSQL, `ExecProjectSRF`.
    fn add_to_select_list(&mut self, Supply { relation, types, .. }: Supply) -> Bound<Expr> {
        let Some(earlier) = self.scopes.last_mut().and_then(|scope| scope.set_function.take())
        else {
            return refuse(
                "a function that gives rows, outside FROM and the select list or inside another",
            );
        };
        let Ok([ty]) = <[Type; 1]>::try_from(types) else {
            return reject("42883", "function unnest takes one array, except in FROM");
        };
        let (all, position) = match earlier {
            None => (item(self.new_source(1)?, relation), 0),
            Some(FromItem { source, relation: known, .. }) => {
                let (mut arrays, added) = (self.as_arrays(known)?, self.as_arrays(relation)?);
                refuse_present(&[(
                    added[0].mentions(source),
                    "a function that gives rows inside another",
                )])?;
                // The fields of `(f(x)).*` share one call.
                let position =
                    arrays.iter().position(|known| *known == added[0]).unwrap_or(arrays.len());
                arrays.extend(
                    added.into_iter().filter(|_| position == self.source_widths[source.index()]),
                );
                self.source_widths[source.index()] = arrays.len();
                (item(source, Relation::Unnest(arrays)), position)
            }
        };
        let column = Expr::column(all.source, ColumnId(position as u16), ty);
        self.scope().set_function = Some(Some(all));
        Ok(column)
    }

    fn as_arrays(&mut self, relation: Relation) -> Bound<Vec<Expr>> {
        let ty = match relation {
            Relation::Unnest(arrays) => return Ok(arrays),
            Relation::Series { ref start, .. } => start.ty.clone(),
            _ => unreachable!("a function gives an array or a series"),
        };
        let rows = self.relation(relation, "", vec![(String::new(), ty)])?;
        Ok(vec![self.array_of_rows(rows)?])
    }

    /// Joins the select list's functions to the block, after all else that it does.
    pub fn apply_set_functions(
        &mut self,
        select: &mut Select,
        mut functions: FromItem,
    ) -> Bound<()> {
        let calls = functions.arguments();
        let has_effects = calls.iter().any(|call| has_effect(call)) && !select.from.is_empty();
        let is_constant = calls.iter().all(|call| columns_in(call).is_empty());
        let is_cut = select.limit.is_some() && !select.order_by.is_empty();
        refuse_present(&[(
            has_effects && (is_constant || is_cut),
            "a function that gives rows and has side effects, in the select list of this query",
        )])?;
        if is_grouped_by(select, &functions) {
            select.from.push(functions);
            return Ok(());
        }
        if has_effects || select.grouping.is_some() {
            let mut stage = self.first_stage(select)?;
            stage.redirect(functions.arguments_mut());
            select.from.push(self.finish_stage(stage));
        }
        select.from.push(functions);
        Ok(())
    }
}

/// Whether a function that gives rows is a key of GROUP BY, and so is computed before the groups are.
pub fn is_grouped_by(select: &Select, functions: &FromItem) -> bool {
    select
        .grouping
        .iter()
        .flat_map(|grouping| &grouping.keys)
        .any(|key| key.mentions(functions.source))
}
