//! Resolves foreign keys, once every table is built. It cannot be done as each key is declared,
//! because a MySQL dump names a parent before it creates it.

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::id::{ColumnId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::{Column, Deferral, ForeignKey, Index, IndexState, ReferentialAction};
use simdb_models::sort;
use simdb_models::value::Type;

use super::definition::{ForeignKeyDefinition, NEW_VALUES, TableDefinition};
use super::{Definitions, Layout};
use crate::catalog::Catalog;
use crate::syntax::Parsed;

impl Definitions {
    /// The order of the keys decides which is checked first, and so which row is locked first.
    /// PostgreSQL takes the oldest first, and MariaDB goes by name. MySQL checks a table's own keys by name, and those
    /// that point to it oldest first.
    pub(super) fn add_foreign_keys(
        &self,
        catalog: &mut Catalog,
        layout: &Layout,
        definitions: &mut [(TableId, TableDefinition)],
    ) {
        let mut keys = Vec::new();
        let mut places = vec![0; layout.tables];
        // A layout may leave out a parent that does exist.
        let is_in_layout = |key: &&ForeignKeyDefinition| {
            self.tables.get(&key.parent).is_none_or(|parent| layout.table(parent.birth).is_some())
        };
        for (at, (child, definition)) in definitions.iter().enumerate() {
            places[child.index()] = at;
            keys.extend(
                definition
                    .foreign_keys
                    .iter()
                    .filter(is_in_layout)
                    .map(|key| (*child, key.clone())),
            );
        }
        sort::by(&mut keys, |(_, one), (_, other)| match self.server {
            Server::Postgres => one.statement_number.cmp(&other.statement_number),
            Server::Mysql | Server::Mariadb => one.name.cmp(&other.name),
        });
        let mut references = Vec::new();
        for (child, key) in keys {
            match self.foreign_key(catalog, &key, child, &|id| &definitions[places[id.index()]].1) {
                Ok(built) => {
                    let own = &mut catalog.schema.tables[child.index()].foreign_keys;
                    references.push((key.statement_number, built.parent, (child, own.len())));
                    own.push(built);
                }
                Err(refusal) => definitions[places[child.index()]].1.refuse(NEW_VALUES, refusal),
            }
        }
        if self.server == Server::Mysql {
            sort::by_key(&mut references, |(statement_number, ..)| *statement_number);
        }
        for (_, parent, reference) in references {
            catalog.schema.tables[parent.index()].referenced_by.push(reference);
        }
    }

    fn foreign_key<'a>(
        &self,
        catalog: &Catalog,
        key: &ForeignKeyDefinition,
        child: TableId,
        definition: &dyn Fn(TableId) -> &'a TableDefinition,
    ) -> Parsed<ForeignKey> {
        let error = |what: &str| {
            Diagnostic::at(&key.span, format!("the foreign key `{}` {what}", key.name))
        };
        let parent = catalog.table(&key.parent).ok_or_else(|| {
            error(&format!("refers to `{}`, which is not a table", key.parent))
                .suggest(&key.parent, self.tables.keys().map(String::as_str))
        })?;
        let ids = |table: TableId, names: &[String]| -> Parsed<Vec<ColumnId>> {
            let id = |name: &String| {
                Ok(catalog.schema.table(table).column_order
                    [definition(table).require(name, &key.span)?])
            };
            names.iter().map(id).collect()
        };
        let (columns, named) = (ids(child, &key.columns)?, ids(parent, &key.parent_columns)?);
        let mut indexes = catalog.schema.table(parent).numbered_indexes().map(|(_, index)| index);
        let found = indexes.find_map(|index| self.parent_key(index, &named));
        let Some(parent_columns) = found.filter(|found| found.len() == columns.len()) else {
            let cause =
                definition(parent).refusals.first().map(|refusal| refusal.diagnostic.clone());
            let help = "name the columns of its primary key or of a unique key";
            return Err(
                cause.unwrap_or_else(|| error("matches no key of its parent").with_help(help))
            );
        };
        for (own, referenced) in columns.iter().zip(&parent_columns) {
            let own = catalog.schema.table(child).column(*own);
            if let Some((kind, cause)) =
                self.mismatch(key, own, catalog.schema.table(parent).column(*referenced))
            {
                let help = "give both columns one type, and an action that the child can take";
                return Err(Diagnostic { kind, ..error(&cause).with_help(help) });
            }
        }
        let ForeignKeyDefinition { on_delete, on_update, deferral, created_after, .. } = *key;
        let name = key.name.clone();
        Ok(ForeignKey {
            name,
            columns,
            parent,
            parent_columns,
            on_delete,
            on_update,
            deferral,
            created_after,
        })
    }

    /// The index and the referenced columns, if it can serve. No names mean the primary key.
    fn parent_key(&self, index: &Index, named: &[ColumnId]) -> Option<Vec<ColumnId>> {
        let keys: Vec<ColumnId> =
            index.keys.iter().map(|key| key.expr.as_column()).collect::<Option<_>>()?;
        let serves = match self.server {
            Server::Mariadb => !named.is_empty() && keys.starts_with(named),
            _ if named.is_empty() => return index.primary.then_some(keys),
            Server::Mysql => index.unique && keys == named,
            Server::Postgres => {
                let is_whole =
                    index.predicate.is_none() && index.deferral == Deferral::NotDeferrable;
                let is_same_set =
                    keys.len() == named.len() && named.iter().all(|column| keys.contains(column));
                index.unique && index.state == IndexState::Valid && is_whole && is_same_set
            }
        };
        serves.then(|| named.to_vec())
    }

    /// Why one column cannot refer to another.
    fn mismatch(
        &self,
        key: &ForeignKeyDefinition,
        own: &Column,
        referenced: &Column,
    ) -> Option<(DiagnosticKind, String)> {
        let postgres = self.server.is_postgres();
        let is_compatible = match (&own.ty, &referenced.ty) {
            (Type::Int { .. }, Type::Int { .. } | Type::Decimal { .. }) if postgres => true,
            (Type::Text { .. }, Type::Text { .. }) => {
                own.ty.collation() == referenced.ty.collation()
            }
            (Type::Bytes { .. }, Type::Bytes { .. }) => true,
            (own, referenced) => own.unlimited() == referenced.unlimited(),
        };
        let has = |action| !postgres && [key.on_delete, key.on_update].contains(&action);
        if !is_compatible {
            let cause =
                format!("joins `{}` and `{}`, whose types differ", own.name, referenced.name);
            Some((DiagnosticKind::BadInput, cause))
        } else if has(ReferentialAction::SetNull) && own.not_null {
            let cause = format!("would set `{}` to NULL, which it cannot be", own.name);
            Some((DiagnosticKind::BadInput, cause))
        } else if has(ReferentialAction::SetDefault) {
            let cause = "has SET DEFAULT, which InnoDB does not carry out";
            Some((DiagnosticKind::Unmodelled, cause.to_owned()))
        } else {
            None
        }
    }
}
