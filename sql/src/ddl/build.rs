//! From the definitions to a catalog: names become positions, and expressions are bound.

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::error::Failure;
use simdb_models::id::{ColumnId, IndexId, SequenceId, SourceId};
use simdb_models::profile::Server;
use simdb_models::schema::{CheckConstraint, Column, Index, IndexKey, Schema, Table};
use simdb_models::sort;
use simdb_models::sql::{Comparison, Effect, Expr, ExprKind, Function, TextFunction};
use simdb_models::value::{Collation, Type, Value};

use super::Definitions;
use super::definition::{
    ColumnDefault, ColumnDefinition, EVERY_ACCESS, IndexDefinition, KeyPart, NEW_VALUES,
    TableDefinition, same,
};
use super::expression::UnboundExpr;
use super::storage::Storage;
use crate::bind::{bind_row_condition, bind_row_expr};
use crate::catalog::Catalog;
use crate::syntax::{Cursor, Grammar, Parsed};
use crate::typing;

/// The longest key that InnoDB stores, in characters of four bytes.
const LONGEST_KEY: u32 = 768;

impl Definitions {
    /// The catalog as the statements so far leave it.
    pub fn catalog(&self) -> Catalog {
        // Building a table reorders its indexes and adds to its refusals, so it works on a copy.
        let mut oldest_first: Vec<&TableDefinition> = self.tables.values().collect();
        sort::by_key(&mut oldest_first, |definition| definition.statement_number);
        let mut definitions: Vec<TableDefinition> = oldest_first.into_iter().cloned().collect();
        let sequences = &self.sequences.all;
        let mut catalog = Catalog {
            profile: self.profile,
            schema: Schema {
                tables: Vec::new(),
                sequences: sequences.iter().map(|sequence| sequence.finish()).collect(),
            },
            types: self.types.clone(),
            table_positions: definitions
                .iter()
                .map(|definition| definition.name.clone())
                .zip(0..)
                .collect(),
            table_refusals: Vec::new(),
            sequence_positions: self.sequences.positions.clone(),
            sequence_refusals: sequences.iter().map(|sequence| sequence.refusal.clone()).collect(),
            views: self.views.clone(),
            is_changing: false,
            asked_changes: Default::default(),
            routines: self.routines.clone(),
            instances: Default::default(),
        };
        let builder = TableBuilder { catalog: &catalog, server: self.server };
        catalog.schema.tables =
            definitions.iter_mut().map(|definition| builder.table_of(definition)).collect();
        self.add_foreign_keys(&mut catalog, &mut definitions);
        catalog.table_refusals =
            definitions.into_iter().map(|definition| definition.refusals).collect();
        catalog
    }
}

/// Builds each table, but for its foreign keys.
struct TableBuilder<'a> {
    /// It has no tables yet. A table's expressions can name only types, sequences and its own columns.
    catalog: &'a Catalog,
    server: Server,
}

impl TableBuilder<'_> {
    fn table_of(&self, definition: &mut TableDefinition) -> Table {
        let auto_increment_start = definition.auto_increment_start;
        let Storage { unlogged, fill_factor, analyzed_after, indexed_after } = definition.storage;
        let mut table = Table {
            name: definition.name.clone(),
            exists: true,
            auto_increment_start,
            unlogged,
            fill_factor,
            analyzed_after,
            indexed_after,
            ..Table::default()
        };
        for column in definition.columns.clone() {
            let built = self.column_of(&column, definition);
            // MySQL's UNSIGNED on a decimal or a float only forbids negative values.
            let id = ColumnId(table.columns.len() as u16);
            if column.ty.unsigned && built.ty.is_number() && !matches!(built.ty, Type::Int { .. }) {
                let construct =
                    format!("a negative value for the UNSIGNED column `{}`", built.name);
                table.checks.push(refusing_check(
                    row_column(id, &built),
                    Comparison::Less,
                    0,
                    &construct,
                ));
            }
            table.columns.push(built);
            table.column_order.push(id);
        }
        if !self.server.is_postgres() {
            // The clustered index goes first.
            let clustered = definition.indexes.iter().position(|index| index.primary);
            let clustered = clustered.or_else(|| {
                definition.indexes.iter().position(|index| definition.can_cluster(index))
            });
            clustered.into_iter().for_each(|at| definition.indexes[..=at].rotate_right(1));
        }
        let is_keyed = |name: &String| {
            definition
                .indexes
                .iter()
                .any(|index| index.keys[0].column().is_some_and(|key| same(key, name, self.server)))
        };
        if let Some(column) = definition
            .columns
            .iter()
            .find(|column| column.auto_increment && !is_keyed(&column.name))
        {
            let message = format!("no key starts with the AUTO_INCREMENT column `{}`", column.name);
            let help = "make it the PRIMARY KEY";
            definition
                .refuse(EVERY_ACCESS, Diagnostic::at(&column.ty.span, message).with_help(help));
        }
        for index in definition.indexes.clone() {
            self.add_index(&index, definition, &mut table);
        }
        // PostgreSQL and MySQL test them in the order of their names, and MariaDB as declared.
        if self.server != Server::Mariadb {
            sort::by(&mut definition.checks, |one, other| one.name.cmp(&other.name));
        }
        for check in definition.checks.clone() {
            match self.bind(&check.condition, &table, bind_row_condition) {
                Ok(condition) => {
                    table.checks.push(CheckConstraint { name: check.name, condition, domain: None })
                }
                Err(refusal) => definition.refuse(NEW_VALUES, refusal),
            }
        }
        table
    }

    fn bind(
        &self,
        unbound: &UnboundExpr,
        table: &Table,
        binder: fn(Cursor, &Table, &Catalog) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        binder(unbound.cursor(), table, self.catalog)
    }

    fn column_of(&self, column: &ColumnDefinition, definition: &mut TableDefinition) -> Column {
        if let Some(Err(refusal)) = self.catalog.types.declared.get(&column.ty.name) {
            definition.refuse(NEW_VALUES, refusal.clone());
        }
        let ty = self.catalog.types.column_type(&column.ty).unwrap_or_else(|error| {
            definition.refuse(EVERY_ACCESS, error);
            Type::Unmodelled(column.ty.name.as_str().into())
        });
        let ColumnDefinition { not_null, auto_increment, always_generated, .. } = *column;
        let name = column.name.clone();
        let mut built = Column {
            name,
            ty,
            not_null,
            default: None,
            on_update: None,
            auto_increment,
            always_generated,
            generated: None,
        };
        let default = match (&column.default, &built.ty) {
            (Some(ColumnDefault::Expression(unbound)), _) => Some(self.value_for(&built, unbound)),
            (Some(ColumnDefault::Sequence(position)), _) => {
                Some(match &self.catalog.sequence_refusals[*position] {
                    Some(refusal) => refuse_when_used(&built, cause_of(refusal)),
                    None => {
                        let next = Effect::NextValue(SequenceId(*position as u16));
                        Expr { kind: ExprKind::Effect(next, Vec::new()), ty: Type::BIGINT }
                    }
                })
            }
            // Even in strict mode, MySQL falls back on an ENUM's first member.
            (None, Type::Enum(labels)) if not_null && !self.server.is_postgres() => {
                labels.member(1).map(|first| Expr::literal(first, built.ty.clone()))
            }
            (None, _) => None,
        };
        built.on_update = column.on_update.as_ref().map(|unbound| self.value_for(&built, unbound));
        Column { default, ..built }
    }

    /// A default that is not modelled stops the run only if a row needs it.
    fn value_for(&self, column: &Column, unbound: &UnboundExpr) -> Expr {
        let value = match self.bind(unbound, &Table::default(), bind_row_expr) {
            Ok(value) => value,
            Err(refusal) => return refuse_when_used(column, cause_of(&refusal)),
        };
        typing::assignable(value, column, self.server).unwrap_or_else(|failure| match failure {
            Failure::Sql(error) => refuse_when_used(column, &error.message),
            Failure::Unmodelled(construct) => refuse_when_used(column, &construct),
        })
    }

    fn add_index(
        &self,
        index: &IndexDefinition,
        definition: &mut TableDefinition,
        table: &mut Table,
    ) {
        let id = |name: &String| definition.position(name).map(|at| ColumnId(at as u16));
        let IndexDefinition { primary, unique, deferral, .. } = *index;
        let (name, include) = (index.name.clone(), index.include.iter().filter_map(id).collect());
        let mut built = Index {
            name,
            keys: Vec::new(),
            include,
            primary,
            unique,
            deferral,
            ..Index::default()
        };
        match self.keys_of(index, definition, table) {
            Ok((keys, predicate)) if !index.has_unmodelled_order => {
                (built.keys, built.predicate) = (keys, predicate)
            }
            Err(refusal) if !self.server.is_postgres() => {
                return definition.refuse(EVERY_ACCESS, refusal);
            }
            // PostgreSQL keeps the index without keys. No plan can use it, but a change to one of its
            // columns still rules out a HOT update.
            unsearchable => {
                let names = definition.columns.iter().map(|column| &column.name);
                built.include =
                    names.filter(|name| index.mentions(name, self.server)).filter_map(id).collect();
                (built.primary, built.unique) = (false, false);
                if let (Err(refusal), true) = (unsearchable, unique) {
                    definition.refuse(NEW_VALUES, refusal);
                }
            }
        }
        for key in &built.keys {
            if let Some(prefix) = key.prefix {
                let kind = ExprKind::Call(
                    Function::Text(TextFunction::CharLength),
                    vec![key.expr.clone()],
                );
                let construct =
                    format!("a value that is longer than the prefix in index `{}`", built.name);
                table.checks.push(refusing_check(
                    Expr { kind, ty: Type::BIGINT },
                    Comparison::Greater,
                    prefix,
                    &construct,
                ));
            }
        }
        table.index_order.push(IndexId(table.indexes.len() as u16));
        table.indexes.push(built);
    }

    fn keys_of(
        &self,
        index: &IndexDefinition,
        definition: &TableDefinition,
        table: &Table,
    ) -> Parsed<(Vec<IndexKey>, Option<Expr>)> {
        let mut keys = Vec::new();
        for key in &index.keys {
            let expr = match &key.part {
                KeyPart::Expression(unbound) => self.bind(unbound, table, bind_row_expr)?,
                KeyPart::Column(name) => {
                    let at = definition.require(name, &definition.span)?;
                    row_column(ColumnId(at as u16), &table.columns[at])
                }
            };
            let limit = match expr.ty {
                Type::Text { limit, .. } | Type::Bytes { limit, .. } => limit.unwrap_or(u32::MAX),
                _ => 0,
            };
            let prefix = key.prefix.filter(|prefix| *prefix < limit);
            // MariaDB indexes a hash or a prefix in its place, and MySQL rejects it.
            if !self.server.is_postgres()
                && prefix.is_none()
                && limit > 4 * LONGEST_KEY
                && key.column().is_some()
            {
                return Err(Grammar::Ddl.unmodelled(
                    &definition.span,
                    &format!("the index `{}` on a whole TEXT or BLOB", index.name),
                ));
            }
            keys.push(IndexKey { expr, descending: key.descending, prefix });
        }
        let predicate =
            index.predicate.as_ref().map(|unbound| self.bind(unbound, table, bind_row_condition));
        Ok((keys, predicate.transpose()?))
    }
}

fn row_column(id: ColumnId, column: &Column) -> Expr {
    Expr::column(SourceId::ROW, id, column.ty.clone())
}

/// What the diagnostic says, in a form that can stand inside another refusal.
fn cause_of(diagnostic: &Diagnostic) -> &str {
    match diagnostic.kind {
        DiagnosticKind::Unmodelled => {
            diagnostic.message.trim_start_matches("simdb does not model ")
        }
        DiagnosticKind::BadInput | DiagnosticKind::Environment => &diagnostic.message,
    }
}

/// A default that refuses the run when a row needs it.
fn refuse_when_used(column: &Column, cause: &str) -> Expr {
    typing::unmodelled(
        &format!("the default of the column `{}` ({cause})", column.name),
        column.ty.clone(),
    )
}

/// A check that no row fails, and that refuses the run for a row where the comparison holds.
fn refusing_check(value: Expr, op: Comparison, bound: u32, construct: &str) -> CheckConstraint {
    let right = Expr::literal(Value::Int(bound.into()), Type::BIGINT).into();
    let is_beyond = Expr::condition(ExprKind::Compare {
        op,
        left: value.into(),
        right,
        collation: Collation::default(),
    });
    let branches = vec![(is_beyond, typing::unmodelled(construct, Type::Bool))];
    let condition =
        Expr::condition(ExprKind::Case { branches, otherwise: typing::boolean(true).into() });
    CheckConstraint { name: String::new(), condition, domain: None }
}
