//! From the definitions to a catalog: names become positions, and expressions are bound.

use std::collections::HashMap;

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::error::Failure;
use simdb_models::id::{ColumnId, SourceId};
use simdb_models::profile::Server;
use simdb_models::schema::{
    CheckConstraint, Column, ExclusionElement, Generated, Index, IndexKey, IndexState, Schema,
    Sequence, Table,
};
use simdb_models::sort;
use simdb_models::sql::{Comparison, Effect, Expr, ExprKind, Function, TextFunction};
use simdb_models::value::{Collation, Type, Value};

use super::bounds::add_partitions;
use super::definition::{
    ColumnDefault, ColumnDefinition, EVERY_ACCESS, IndexDefinition, KeyPart, NEW_VALUES,
    TableDefinition, same,
};
use super::domain::Domain;
use super::expression::{Template, UnboundExpr};
use super::storage::Storage;
use super::{Definitions, Layout};
use crate::bind::{BindError, bind_row_condition, bind_row_expr};
use crate::catalog::{Catalog, Types};
use crate::syntax::{Cursor, Grammar, Parsed};
use crate::typing;

/// The longest key that InnoDB stores, in characters of four bytes.
const LONGEST_KEY: u32 = 768;

impl Definitions {
    /// The catalog as the statements so far leave it.
    pub fn catalog(&self, layout: &Layout) -> Catalog {
        // Building a table reorders its checks and adds to its refusals, so it works on a copy.
        let tables = self.oldest_first().into_iter();
        let mut definitions =
            Vec::from_iter(tables.filter_map(|it| Some((layout.table(it.birth)?, it.clone()))));
        let absent = Sequence {
            name: String::new(),
            exists: false,
            start: 1,
            increment: 1,
            min: 1,
            max: 1,
            cycles: false,
            unlogged: false,
        };
        let mut catalog = Catalog {
            profile: self.profile,
            schema: Schema { tables: Vec::new(), sequences: vec![absent; layout.sequences] },
            types: self.types.clone(),
            table_positions: HashMap::new(),
            table_refusals: vec![Vec::new(); layout.tables],
            myisam_tables: Vec::from_iter(
                definitions.iter().filter(|(_, it)| it.storage.is_myisam).map(|(id, _)| *id),
            ),
            sequence_positions: HashMap::new(),
            sequence_refusals: vec![None; layout.sequences],
            views: self.views.clone(),
            extensions: self.extensions.clone(),
            is_changing: false,
            asked_changes: Default::default(),
            routines: self.routines_with_inherited_triggers(),
            instances: Default::default(),
        };
        for sequence in self.sequences.existing() {
            let (at, built) = (layout.sequence(sequence.birth).index(), sequence.finish());
            catalog.sequence_positions.insert(built.name.clone(), at);
            catalog.schema.sequences[at] = built;
            catalog.sequence_refusals[at].clone_from(&sequence.refusal);
        }
        let builder =
            TableBuilder { catalog: &catalog, definitions: self, layout, server: self.server };
        let mut tables = vec![Table::default(); layout.tables];
        definitions
            .iter_mut()
            .for_each(|(id, definition)| tables[id.index()] = builder.table_of(definition));
        catalog.schema.tables = tables;
        catalog.table_positions =
            definitions.iter().map(|(id, it)| (it.name.clone(), id.index())).collect();
        add_partitions(&mut catalog, &mut definitions);
        self.add_foreign_keys(&mut catalog, layout, &mut definitions);
        definitions
            .into_iter()
            .for_each(|(id, it)| catalog.table_refusals[id.index()] = it.refusals);
        catalog
    }
}

/// Builds each table, but for its foreign keys and its partitions.
struct TableBuilder<'a> {
    /// It has no tables yet. A table's expressions can name only types, sequences and its own columns.
    catalog: &'a Catalog,
    definitions: &'a Definitions,
    layout: &'a Layout,
    server: Server,
}

impl TableBuilder<'_> {
    /// MyISAM draws keys in another way, ignores foreign keys, and cannot undo a row whose trigger fails.
    fn needs_innodb(&self, table: &TableDefinition) -> bool {
        table.columns.iter().any(|column| column.auto_increment)
            || !table.foreign_keys.is_empty()
            || self.definitions.keys_to(&table.name).next().is_some()
            || self.definitions.routines.triggers.iter().any(|trigger| trigger.table == table.name)
    }

    fn table_of(&self, definition: &mut TableDefinition) -> Table {
        let TableDefinition { auto_increment_start, kind, .. } = *definition;
        let Storage { unlogged, fill_factor, analyzed_after, indexed_after, is_myisam } =
            definition.storage;
        if is_myisam && self.needs_innodb(definition) {
            let construct = "a MyISAM table with AUTO_INCREMENT, a foreign key or a trigger";
            definition.refuse(EVERY_ACCESS, Diagnostic::unmodelled(&definition.span, construct));
        }
        let (columns, indexes) = self.layout.size_of(definition.birth);
        let mut table = Table {
            name: definition.name.clone(),
            exists: true,
            columns: vec![Column::new("", Type::Bool); columns],
            indexes: vec![Index { state: IndexState::Absent, ..Index::default() }; indexes],
            auto_increment_start,
            unlogged,
            fill_factor,
            analyzed_after,
            indexed_after,
            kind,
            ..Table::default()
        };
        let columns = definition.columns.clone();
        for column in &columns {
            let (id, built) =
                (self.layout.column(column.birth), self.column_of(column, definition));
            // MySQL's UNSIGNED on a decimal or a float only forbids negative values.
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
            table.columns[id.index()] = built;
            table.column_order.push(id);
        }
        for column in &columns {
            if let Err(refusal) = self.add_generation(column, &mut table) {
                let is_stored = column.generated.as_ref().is_some_and(|(_, is_stored)| *is_stored);
                definition.refuse(if is_stored { NEW_VALUES } else { EVERY_ACCESS }, refusal);
            }
            if let Err(refusal) = self.add_domain_checks(column, &mut table) {
                definition.refuse(NEW_VALUES, refusal);
            }
        }
        let is_keyed = |name: &String| {
            definition
                .indexes
                .iter()
                .any(|index| index.keys[0].column().is_some_and(|key| same(key, name, self.server)))
        };
        if let Some(column) = columns.iter().find(|it| it.auto_increment && !is_keyed(&it.name)) {
            let message = format!("no key starts with the AUTO_INCREMENT column `{}`", column.name);
            let help = "make it the PRIMARY KEY";
            definition
                .refuse(EVERY_ACCESS, Diagnostic::at(&column.ty.span, message).with_help(help));
        }
        for index in Vec::from_iter(definition.indexes_in_order().into_iter().cloned()) {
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

    fn add_generation(&self, column: &ColumnDefinition, table: &mut Table) -> Parsed {
        let Some((written, is_stored)) = &column.generated else { return Ok(()) };
        let (id, expr) =
            (self.layout.column(column.birth), self.bind(written, table, bind_row_expr)?);
        let expr = typing::assignable(expr, table.column(id), self.server).map_err(|failure| {
            BindError::from(failure).into_diagnostic(&written.cursor().span())
        })?;
        table.columns[id.index()].generated = Some(Generated { expr, is_stored: *is_stored });
        Ok(())
    }

    fn add_domain_checks(&self, column: &ColumnDefinition, table: &mut Table) -> Parsed {
        let checks = self.domain_of(column).into_iter().flat_map(|domain| &domain.checks);
        for (name, mut written) in checks.cloned() {
            written.rename("value", &column.name);
            let condition = self.bind(&written, table, bind_row_condition)?;
            table.checks.push(CheckConstraint {
                name,
                condition,
                domain: Some(column.ty.name.clone()),
            });
        }
        Ok(())
    }

    /// The domain of a column that has one, and is not an array of it.
    fn domain_of(&self, column: &ColumnDefinition) -> Option<&Domain> {
        let domain = self.definitions.domains.get(&column.ty.name)?;
        let declared = HashMap::from([(column.ty.name.clone(), Ok(Type::Bool))]);
        let probe = Types { profile: self.catalog.profile, declared, may_pass_for_text: true };
        (probe.column_type(&column.ty) == Ok(Type::Bool)).then_some(domain)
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
        let domain = self.domain_of(column);
        let written = domain.map_or(&column.ty, |domain| &domain.base);
        if let Some(Err(refusal)) = self.catalog.types.declared.get(&written.name) {
            definition.refuse(NEW_VALUES, refusal.clone());
        }
        let ty =
            column.resolved.clone().map_or_else(|| self.catalog.types.column_type(written), Ok);
        let ty = ty.unwrap_or_else(|error| {
            definition.refuse(EVERY_ACCESS, error);
            Type::Unmodelled(column.ty.name.as_str().into())
        });
        let ColumnDefinition { auto_increment, always_generated, .. } = *column;
        let not_null = column.not_null || domain.is_some_and(|domain| domain.not_null);
        let mut built =
            Column { not_null, auto_increment, always_generated, ..Column::new(&column.name, ty) };
        let inherited =
            domain.and_then(|domain| domain.default.clone()).map(ColumnDefault::Expression);
        let default = match (column.default.as_ref().or(inherited.as_ref()), &built.ty) {
            (Some(ColumnDefault::Expression(unbound)), _) => Some(self.value_for(&built, unbound)),
            (Some(ColumnDefault::Sequence(birth)), _) => {
                let id = self.layout.sequence(*birth);
                Some(match &self.catalog.sequence_refusals[id.index()] {
                    Some(refusal) => refuse_when_used(&built, cause_of(refusal)),
                    None => Expr {
                        kind: ExprKind::Effect(Effect::NextValue(id), Vec::new()),
                        ty: Type::BIGINT,
                    },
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
        let ids = Vec::from_iter(definition.columns.iter().map(|it| self.layout.column(it.birth)));
        let id = |name: &String| definition.position(name).map(|at| ids[at]);
        let IndexDefinition {
            primary, unique, deferral, nulls_not_distinct, method, state, ..
        } = *index;
        let mut built = Index {
            name: index.name.clone(),
            include: index.include.iter().filter_map(id).collect(),
            primary,
            unique,
            deferral,
            nulls_not_distinct,
            method,
            state,
            parent_index: index.parent.and_then(|parent| self.layout.index_if_known(parent)),
            ..Index::default()
        };
        match self.keys_of(index, definition, table) {
            Ok((keys, predicate)) if !index.has_unmodelled_order && index.exclusion.is_empty() => {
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
                let elements = unsearchable.and_then(|(keys, predicate)| {
                    let elements =
                        keys.into_iter().zip(&index.exclusion).map(|it| self.element(it));
                    Ok((elements.collect::<Parsed<Vec<_>>>()?, predicate))
                });
                match elements {
                    Ok((elements, _)) if elements.is_empty() => {}
                    Ok(both) => (built.exclusion, built.predicate) = both,
                    Err(refusal) if unique || !index.exclusion.is_empty() => {
                        definition.refuse(NEW_VALUES, refusal)
                    }
                    Err(_) => {}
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
        let id = self.layout.index(index.birth);
        table.index_order.push(id);
        table.indexes[id.index()] = built;
    }

    fn element(&self, (key, operator): (IndexKey, &UnboundExpr)) -> Parsed<ExclusionElement> {
        let columns = ["one", "other"].map(|name| Column::new(name, key.expr.ty.clone())).to_vec();
        let pair =
            Table { columns, column_order: vec![ColumnId(0), ColumnId(1)], ..Table::default() };
        let mut test = Template::new(operator.cursor().text);
        test.put("one ? other", &[operator.cursor()]);
        let conflicts = bind_row_condition(test.finish().cursor(), &pair, self.catalog)?;
        Ok(ExclusionElement { expr: key.expr, conflicts })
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
                    let id = self.layout.column(definition.columns[at].birth);
                    row_column(id, table.column(id))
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
