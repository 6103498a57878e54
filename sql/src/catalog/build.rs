//! From the drafts to the schema: names become positions, and expressions are bound.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::error::Failure;
use simdb_models::id::{ColumnId, SequenceId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::{Check, Column, Index, IndexKey, Table};
use simdb_models::sql::{Comparison, Effect, Expr, ExprKind, Function, TextFunction};
use simdb_models::value::{Collation, Type, Value};

use super::Catalog;
use super::cursor::{Fragment, Parsed};
use super::draft::{
    Default, DraftColumn, DraftIndex, DraftTable, EVERY_TOUCH, KeyPart, NEW_VALUES, same,
};
use crate::bind::{bind_row_condition, bind_row_expr};
use crate::syntax::Text;
use crate::typing;

/// The longest key that InnoDB stores, in characters of four bytes.
const LONGEST_KEY: u32 = 768;

impl Catalog {
    /// Makes the schema, after the last statement of the setup.
    pub fn finish(&mut self) -> Parsed {
        self.schema.sequences =
            self.sequences.all.iter().map(|sequence| sequence.finish()).collect();
        let mut drafts = Vec::from_iter(std::mem::take(&mut self.drafts).into_values());
        drafts.sort_by_key(|draft| draft.age);
        self.ids = drafts.iter().map(|draft| draft.name.clone()).zip((0..).map(TableId)).collect();
        self.schema.tables = drafts.iter_mut().map(|draft| self.table_of(draft)).collect();
        self.link(&mut drafts);
        self.refusals = drafts.into_iter().map(|draft| draft.refusals).collect();
        Ok(())
    }

    fn table_of(&self, draft: &mut DraftTable) -> Table {
        let auto_increment_start = draft.auto_increment_start;
        let mut table =
            Table { name: draft.name.clone(), auto_increment_start, ..Table::default() };
        for column in draft.columns.clone() {
            let built = self.column_of(&column, draft);
            // MySQL's UNSIGNED on a decimal or a float only forbids negative values.
            let id = ColumnId(table.columns.len() as u16);
            if column.ty.unsigned && built.ty.is_number() && !matches!(built.ty, Type::Int { .. }) {
                let construct =
                    format!("a negative value for the UNSIGNED column `{}`", built.name);
                table.checks.push(guard(row_column(id, &built), Comparison::Less, 0, &construct));
            }
            table.columns.push(built);
        }
        if !self.server.is_postgres() {
            let clustered = draft.indexes.iter().position(|index| index.primary);
            let clustered = clustered
                .or_else(|| draft.indexes.iter().position(|index| draft.can_cluster(index)));
            clustered.into_iter().for_each(|at| draft.indexes[..=at].rotate_right(1));
        }
        let is_keyed = |name: &String| {
            draft
                .indexes
                .iter()
                .any(|index| index.keys[0].column().is_some_and(|key| same(key, name, self.server)))
        };
        if let Some(column) =
            draft.columns.iter().find(|column| column.auto_increment && !is_keyed(&column.name))
        {
            let message = format!("no key starts with the AUTO_INCREMENT column `{}`", column.name);
            let help = "make it the PRIMARY KEY";
            draft.refuse(EVERY_TOUCH, Diagnostic::at(&column.ty.span, message).with_help(help));
        }
        for index in draft.indexes.clone() {
            self.add_index(&index, draft, &mut table);
        }
        // PostgreSQL and MySQL test them in the order of their names, and MariaDB as declared.
        if self.server != Server::Mariadb {
            draft.checks.sort_by(|one, other| one.name.cmp(&other.name));
        }
        for check in draft.checks.clone() {
            match self.bind(&check.condition, &table, bind_row_condition) {
                Ok(condition) => table.checks.push(Check { name: check.name, condition }),
                Err(refusal) => draft.refuse(NEW_VALUES, refusal),
            }
        }
        table
    }

    fn bind(
        &self,
        fragment: &Fragment,
        table: &Table,
        binder: fn(&Text, &sqlparser::ast::Expr, &Table, &Catalog) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let text = Text::new(&fragment.sql, self.server);
        binder(
            &text,
            &text.parse(fragment.tokens.clone(), |parser| parser.parse_expr())?,
            table,
            self,
        )
    }

    fn column_of(&self, column: &DraftColumn, draft: &mut DraftTable) -> Column {
        if let Some(Err(refusal)) = self.types.get(&column.ty.name) {
            draft.refuse(NEW_VALUES, refusal.clone());
        }
        let ty = self.column_type(&column.ty).unwrap_or_else(|error| {
            draft.refuse(EVERY_TOUCH, error);
            Type::Unmodelled(column.ty.name.as_str().into())
        });
        let DraftColumn { not_null, auto_increment, always_generated, .. } = *column;
        let name = column.name.clone();
        let mut built = Column {
            name,
            ty,
            not_null,
            default: None,
            on_update: None,
            auto_increment,
            always_generated,
        };
        let default = match (&column.default, &built.ty) {
            (Some(Default::Expression(fragment)), _) => Some(self.value_for(&built, fragment)),
            (Some(Default::Sequence(position)), _) => {
                Some(match &self.sequences.all[*position].refusal {
                    Some(refusal) => refuse_when_used(&built, refusal),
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
        built.on_update =
            column.on_update.as_ref().map(|fragment| self.value_for(&built, fragment));
        Column { default, ..built }
    }

    /// A default that is not modelled stops the run only if a row needs it.
    fn value_for(&self, column: &Column, fragment: &Fragment) -> Expr {
        let bound = self.bind(fragment, &Table::default(), bind_row_expr).and_then(|value| {
            typing::assignable(value, column, self.server).map_err(|failure| {
                Diagnostic::new(match failure {
                    Failure::Sql(error) => error.message.to_string(),
                    Failure::Unmodelled(construct) => construct.to_string(),
                })
            })
        });
        bound.unwrap_or_else(|refusal| refuse_when_used(column, &refusal))
    }

    fn add_index(&self, index: &DraftIndex, draft: &mut DraftTable, table: &mut Table) {
        let id = |name: &String| draft.position(name).map(|at| ColumnId(at as u16));
        let DraftIndex { primary, unique, deferral, .. } = *index;
        let (name, include) = (index.name.clone(), index.include.iter().filter_map(id).collect());
        let mut built =
            Index { name, keys: Vec::new(), include, primary, unique, deferral, predicate: None };
        match self.keys_of(index, draft, table) {
            Ok((keys, predicate)) if !index.is_opaque => {
                (built.keys, built.predicate) = (keys, predicate)
            }
            Err(refusal) if !self.server.is_postgres() => {
                return draft.refuse(EVERY_TOUCH, refusal);
            }
            unsearchable => {
                let names = draft.columns.iter().map(|column| &column.name);
                built.include =
                    names.filter(|name| index.mentions(name, self.server)).filter_map(id).collect();
                (built.primary, built.unique) = (false, false);
                if let (Err(refusal), true) = (unsearchable, unique) {
                    draft.refuse(NEW_VALUES, refusal);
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
                table.checks.push(guard(
                    Expr { kind, ty: Type::BIGINT },
                    Comparison::Greater,
                    prefix,
                    &construct,
                ));
            }
        }
        table.indexes.push(built);
    }

    fn keys_of(
        &self,
        index: &DraftIndex,
        draft: &DraftTable,
        table: &Table,
    ) -> Parsed<(Vec<IndexKey>, Option<Expr>)> {
        let mut keys = Vec::new();
        for key in &index.keys {
            let expr = match &key.part {
                KeyPart::Expression(fragment) => self.bind(fragment, table, bind_row_expr)?,
                KeyPart::Column(name) => {
                    let at = draft.require(name, &draft.span)?;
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
                return Err(super::unmodelled(
                    &draft.span,
                    format!("the index `{}` on a whole TEXT or BLOB", index.name),
                ));
            }
            keys.push(IndexKey { expr, descending: key.descending, prefix });
        }
        let predicate =
            index.predicate.as_ref().map(|fragment| self.bind(fragment, table, bind_row_condition));
        Ok((keys, predicate.transpose()?))
    }
}

fn row_column(id: ColumnId, column: &Column) -> Expr {
    Expr::column(SourceId::ROW, id, column.ty.clone())
}

fn refuse_when_used(column: &Column, cause: &Diagnostic) -> Expr {
    let cause = cause.message.trim_start_matches("simdb does not model ");
    typing::unmodelled(
        &format!("the default of the column `{}` ({cause})", column.name),
        column.ty.clone(),
    )
}

/// A check that no row fails, and that refuses the run for a row where the comparison holds.
fn guard(value: Expr, op: Comparison, bound: u32, construct: &str) -> Check {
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
    Check { name: String::new(), condition }
}
