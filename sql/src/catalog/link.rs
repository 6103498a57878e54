//! Resolves foreign keys. They wait for the end of the setup, because a MySQL dump names a parent
//! before it makes it.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ColumnId, IndexId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::{Column, Deferral, ForeignKey, Index, ReferentialAction};
use simdb_models::value::Type;

use super::Catalog;
use super::cursor::Parsed;
use super::draft::{DraftForeignKey, DraftTable, NEW_VALUES};

impl Catalog {
    /// The order of the keys decides which is checked first, and so which row is locked first.
    /// PostgreSQL goes by age and MariaDB by name. MySQL checks a table's own keys by name, and those
    /// that point to it by age.
    pub(super) fn link(&mut self, drafts: &mut [DraftTable]) {
        let mut keys = Vec::new();
        for (child, draft) in (0..).map(TableId).zip(drafts.iter()) {
            keys.extend(draft.foreign_keys.iter().map(|key| (child, key.clone())));
        }
        match self.server {
            Server::Postgres => keys.sort_by_key(|(_, key)| key.age),
            _ => keys.sort_by(|(_, one), (_, other)| one.name.cmp(&other.name)),
        }
        let mut references = Vec::new();
        for (child, key) in keys {
            match self.foreign_key(&key, child, drafts) {
                Ok(built) => {
                    let own = &mut self.schema.tables[child.index()].foreign_keys;
                    references.push((key.age, built.parent, (child, own.len())));
                    own.push(built);
                }
                Err(refusal) => drafts[child.index()].refuse(NEW_VALUES, refusal),
            }
        }
        if self.server == Server::Mysql {
            references.sort_by_key(|(age, ..)| *age);
        }
        for (_, parent, reference) in references {
            self.schema.tables[parent.index()].referenced_by.push(reference);
        }
    }

    fn foreign_key(
        &self,
        key: &DraftForeignKey,
        child: TableId,
        drafts: &[DraftTable],
    ) -> Parsed<ForeignKey> {
        let error = |what: &str| {
            Diagnostic::at(&key.span, format!("the foreign key `{}` {what}", key.name))
        };
        let parent = self.table(&key.parent).ok_or_else(|| {
            error(&format!("refers to `{}`, which is not a table", key.parent))
                .suggest(&key.parent, self.ids.keys().map(String::as_str))
        })?;
        let ids = |table: TableId, names: &[String]| -> Parsed<Vec<ColumnId>> {
            let id = |name: &String| {
                Ok(ColumnId(drafts[table.index()].require(name, &key.span)? as u16))
            };
            names.iter().map(id).collect()
        };
        let (columns, named) = (ids(child, &key.columns)?, ids(parent, &key.parent_columns)?);
        let mut indexes = self.schema.table(parent).numbered_indexes();
        let found = indexes.find_map(|(id, index)| self.parent_key(id, index, &named));
        let Some((parent_index, parent_columns)) =
            found.filter(|(_, found)| found.len() == columns.len())
        else {
            let cause =
                drafts[parent.index()].refusals.first().map(|refusal| refusal.diagnostic.clone());
            let help = "name the columns of its primary key or of a unique key";
            return Err(
                cause.unwrap_or_else(|| error("matches no key of its parent").with_help(help))
            );
        };
        for (own, referenced) in columns.iter().zip(&parent_columns) {
            let own = self.schema.table(child).column(*own);
            if let Some(fault) = self.fault(key, own, self.schema.table(parent).column(*referenced))
            {
                return Err(error(&fault).with_help(
                    "give both columns one type, and an action that the child can take",
                ));
            }
        }
        let DraftForeignKey { on_delete, on_update, deferral, .. } = *key;
        let name = key.name.clone();
        Ok(ForeignKey {
            name,
            columns,
            parent,
            parent_columns,
            parent_index,
            on_delete,
            on_update,
            deferral,
        })
    }

    /// The index and the referenced columns, if it can serve. No names mean the primary key.
    fn parent_key(
        &self,
        id: IndexId,
        index: &Index,
        named: &[ColumnId],
    ) -> Option<(IndexId, Vec<ColumnId>)> {
        let keys: Vec<ColumnId> =
            index.keys.iter().map(|key| key.expr.as_column()).collect::<Option<_>>()?;
        let serves = match self.server {
            Server::Mariadb => !named.is_empty() && keys.starts_with(named),
            _ if named.is_empty() => return index.primary.then_some((id, keys)),
            Server::Mysql => index.unique && keys == named,
            Server::Postgres => {
                let is_whole =
                    index.predicate.is_none() && index.deferral == Deferral::NotDeferrable;
                let is_same_set =
                    keys.len() == named.len() && named.iter().all(|column| keys.contains(column));
                index.unique && is_whole && is_same_set
            }
        };
        serves.then(|| (id, named.to_vec()))
    }

    /// Why one column cannot refer to another.
    fn fault(&self, key: &DraftForeignKey, own: &Column, referenced: &Column) -> Option<String> {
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
            Some(format!("joins `{}` and `{}`, whose types differ", own.name, referenced.name))
        } else if has(ReferentialAction::SetNull) && own.not_null {
            Some(format!("would set `{}` to NULL, which it cannot be", own.name))
        } else {
            has(ReferentialAction::SetDefault)
                .then(|| "has SET DEFAULT, which InnoDB does not carry out".to_owned())
        }
    }
}
