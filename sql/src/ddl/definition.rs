//! A table while the setup may still change it: everything refers to everything else by name.

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::Server;
use simdb_models::schema::{Deferral, IndexMethod, IndexState, ReferentialAction, TableKind};
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::value::Type;

use super::expression::UnboundExpr;
use super::layout::Birth;
use super::partition::{PartitionDefinition, PartitionKey};
use super::storage::Storage;
use crate::catalog::{Access, Refusal, TypeName};
use crate::syntax::Kept;

pub(super) const EVERY_ACCESS: &[Access] =
    &[Access::Read, Access::Insert, Access::Update, Access::Delete];
/// The accesses that a constraint meets.
pub(super) const NEW_VALUES: &[Access] = &[Access::Insert, Access::Update];

#[derive(Clone)]
pub(super) struct TableDefinition {
    pub birth: Birth,
    pub kind: TableKind,
    /// That of a materialized view.
    pub query: Option<Kept>,
    pub partition_key: Option<PartitionKey>,
    pub partition: Option<PartitionDefinition>,
    pub name: String,
    pub server: Server,
    /// The number of the statement that made it.
    pub statement_number: usize,
    /// Its name in that statement.
    pub span: Span,
    pub columns: Vec<ColumnDefinition>,
    pub indexes: Vec<IndexDefinition>,
    pub checks: Vec<CheckDefinition>,
    pub foreign_keys: Vec<ForeignKeyDefinition>,
    /// On MySQL and MariaDB, the collation of each column that names none.
    pub collation: Option<String>,
    pub auto_increment_start: i64,
    /// Whether a statement of the setup may have put rows into it by now.
    pub has_rows: bool,
    pub storage: Storage,
    pub refusals: Vec<Refusal>,
}

#[derive(Clone)]
pub(super) struct ColumnDefinition {
    pub birth: Birth,
    pub name: String,
    pub ty: TypeName,
    /// The type of a column that comes from a query. It counts in place of `ty`.
    pub resolved: Option<Type>,
    pub not_null: bool,
    pub default: Option<ColumnDefault>,
    pub on_update: Option<UnboundExpr>,
    pub auto_increment: bool,
    pub is_identity: bool,
    pub always_generated: bool,
    /// The expression, and whether it is stored.
    pub generated: Option<(UnboundExpr, bool)>,
}

#[derive(Clone, PartialEq)]
pub(super) enum ColumnDefault {
    Expression(UnboundExpr),
    Sequence(Birth),
}

#[derive(Clone, Default)]
pub(super) struct IndexDefinition {
    pub birth: Birth,
    pub state: IndexState,
    pub method: IndexMethod,
    pub nulls_not_distinct: bool,
    /// For an exclusion constraint, the operator of each key.
    pub exclusion: Vec<UnboundExpr>,
    /// In a partition, the index of its parent that it is a part of.
    pub parent: Option<Birth>,
    /// Empty until it is added to its table, if the statement gives none.
    pub name: String,
    pub keys: Vec<KeyDefinition>,
    pub include: Vec<String>,
    pub primary: bool,
    pub unique: bool,
    /// Declared as a constraint, and not by CREATE INDEX.
    pub is_constraint: bool,
    /// Made by MySQL for a foreign key. It is dropped once another index can serve that key.
    pub is_implicit: bool,
    /// It is not a B-tree, or it has an operator class or a collation that is not modelled.
    pub has_unmodelled_order: bool,
    pub deferral: Deferral,
    pub predicate: Option<UnboundExpr>,
}

#[derive(Clone, PartialEq)]
pub(super) struct KeyDefinition {
    pub part: KeyPart,
    pub descending: bool,
    pub prefix: Option<u32>,
}

#[derive(Clone, PartialEq)]
pub(super) enum KeyPart {
    Column(String),
    Expression(UnboundExpr),
}

#[derive(Clone)]
pub(super) struct CheckDefinition {
    pub birth: Birth,
    /// False while it is NOT VALID.
    pub is_valid: bool,
    pub name: String,
    pub condition: UnboundExpr,
}

#[derive(Clone)]
pub(super) struct ForeignKeyDefinition {
    pub birth: Birth,
    /// False while it is NOT VALID, and if it was made with `foreign_key_checks` off.
    pub is_valid: bool,
    /// How many statements the setup had left to run when it was made.
    pub created_after: usize,
    pub name: String,
    pub columns: Vec<String>,
    pub parent: String,
    /// Empty for the primary key.
    pub parent_columns: Vec<String>,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
    pub deferral: Deferral,
    /// The number of the statement that made it.
    pub statement_number: usize,
    pub span: Span,
}

/// The order in which one statement makes its indexes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum IndexRank {
    Primary,
    UniqueNotNull { has_prefix: bool },
    Unique { has_prefix: bool },
    Other,
}

impl ColumnDefault {
    /// Whether it is `nextval` of this sequence, and no more.
    pub fn draws_from(&self, sequence: &str) -> bool {
        let ColumnDefault::Expression(expression) = self else { return false };
        let mut call = expression.cursor();
        let argument = call.expect("nextval").and_then(|()| call.bracket()?.string());
        let name = argument.unwrap_or_default().replace('"', "");
        call.is_empty() && name.strip_prefix("public.").unwrap_or(&name) == sequence
    }
}

impl ColumnDefinition {
    /// With no default and no constraint.
    pub fn new(name: String, ty: TypeName) -> ColumnDefinition {
        ColumnDefinition {
            birth: Birth::default(),
            name,
            ty,
            resolved: None,
            not_null: false,
            default: None,
            on_update: None,
            auto_increment: false,
            is_identity: false,
            always_generated: false,
            generated: None,
        }
    }
}

impl KeyDefinition {
    pub fn on(column: &str) -> KeyDefinition {
        KeyDefinition { part: KeyPart::Column(column.to_owned()), descending: false, prefix: None }
    }

    pub fn column(&self) -> Option<&str> {
        match &self.part {
            KeyPart::Column(name) => Some(name),
            KeyPart::Expression(_) => None,
        }
    }
}

impl IndexDefinition {
    pub fn on(columns: &[String]) -> IndexDefinition {
        IndexDefinition {
            keys: columns.iter().map(|name| KeyDefinition::on(name)).collect(),
            ..IndexDefinition::default()
        }
    }

    /// Whether its first keys are the other's columns, with no prefix length on any.
    pub fn starts_with(&self, other: &IndexDefinition, server: Server) -> bool {
        let is_same = |(own, other): (&KeyDefinition, &KeyDefinition)| {
            let names = own.column().zip(other.column());
            own.prefix.is_none() && names.is_some_and(|(own, other)| same(own, other, server))
        };
        self.keys.len() >= other.keys.len() && self.keys.iter().zip(&other.keys).all(is_same)
    }

    /// Whether it could serve in the other's place.
    pub fn is_like(&self, other: &IndexDefinition) -> bool {
        (self.unique, self.method, &self.keys) == (other.unique, other.method, &other.keys)
            && (&self.include, &self.predicate) == (&other.include, &other.predicate)
            && (self.nulls_not_distinct, &self.exclusion)
                == (other.nulls_not_distinct, &other.exclusion)
    }

    pub fn mentions(&self, column: &str, server: Server) -> bool {
        let in_key = |key: &KeyDefinition| match &key.part {
            KeyPart::Column(name) => same(name, column, server),
            KeyPart::Expression(expression) => expression.mentions(column),
        };
        self.keys.iter().any(in_key)
            || self.include.iter().any(|name| same(name, column, server))
            || self.predicate.iter().any(|predicate| predicate.mentions(column))
    }
}

/// Whether two names of columns, indexes or constraints mean the same.
pub(super) fn same(one: &str, other: &str, server: Server) -> bool {
    one == other || !server.is_postgres() && one.eq_ignore_ascii_case(other)
}

impl TableDefinition {
    pub fn new(
        name: String,
        server: Server,
        statement_number: usize,
        span: Span,
    ) -> TableDefinition {
        TableDefinition {
            birth: Birth::default(),
            kind: TableKind::Table,
            query: None,
            partition_key: None,
            partition: None,
            name,
            server,
            statement_number,
            span,
            columns: Vec::new(),
            indexes: Vec::new(),
            checks: Vec::new(),
            foreign_keys: Vec::new(),
            collation: None,
            auto_increment_start: 1,
            has_rows: false,
            storage: Storage::default(),
            refusals: Vec::new(),
        }
    }

    pub fn refuse(&mut self, accesses: &[Access], diagnostic: Diagnostic) {
        self.refuse_named(None, accesses, diagnostic);
    }

    pub fn refuse_named(
        &mut self,
        name: Option<String>,
        accesses: &[Access],
        diagnostic: Diagnostic,
    ) {
        self.refusals.push(Refusal { name, accesses: accesses.to_vec(), diagnostic });
    }

    /// Gives a birth to each part that has none yet.
    pub fn note_births(&mut self, last: &mut Birth) {
        if self.birth == Birth::default() {
            self.birth = last.next();
        }
        let columns = self.columns.iter_mut().map(|it| (&mut it.birth, Some(&it.name)));
        let indexes = self.indexes.iter_mut().map(|index| &mut index.birth);
        let checks = self.checks.iter_mut().map(|check| &mut check.birth);
        let keys = self.foreign_keys.iter_mut().map(|key| &mut key.birth);
        let others = indexes.chain(checks).chain(keys).map(|birth| (birth, None));
        for (birth, column) in
            columns.chain(others).filter(|(birth, _)| **birth == Birth::default())
        {
            *birth = Birth { place: fingerprint(&(self.birth, column)), ..last.next() };
        }
    }

    pub fn column_born(&self, birth: Birth) -> Option<&ColumnDefinition> {
        self.columns.iter().find(|column| column.birth == birth)
    }

    pub fn index_born(&self, birth: Birth) -> Option<&IndexDefinition> {
        self.indexes.iter().find(|index| index.birth == birth)
    }

    pub fn index_named(&self, name: &str) -> Option<usize> {
        self.indexes.iter().position(|index| same(&index.name, name, self.server))
    }

    /// As writes visit them. InnoDB's clustered index goes first.
    pub fn indexes_in_order(&self) -> Vec<&IndexDefinition> {
        let mut indexes = Vec::from_iter(&self.indexes);
        if !self.server.is_postgres() {
            let clustered = indexes.iter().position(|index| index.primary);
            let clustered =
                clustered.or_else(|| indexes.iter().position(|it| self.can_cluster(it)));
            clustered.into_iter().for_each(|at| indexes[..=at].rotate_right(1));
        }
        indexes
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| same(&known.name, column, self.server))
    }

    pub fn require(&self, column: &str, span: &Span) -> Result<usize, Diagnostic> {
        self.position(column).ok_or_else(|| {
            Diagnostic::at(span, format!("table `{}` has no column `{column}`", self.name))
                .suggest(column, self.columns.iter().map(|known| known.name.as_str()))
        })
    }

    /// The names of its indexes and constraints.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let indexes = self.indexes.iter().map(|index| &index.name);
        let checks = self.checks.iter().map(|check| &check.name);
        indexes.chain(checks).chain(self.foreign_keys.iter().map(|key| &key.name))
    }

    /// Whether InnoDB could make this the clustered index of a table that has no primary key.
    pub fn can_cluster(&self, index: &IndexDefinition) -> bool {
        index.unique
            && self.is_never_null(index)
            && index.keys.iter().all(|key| key.prefix.is_none())
    }

    fn is_never_null(&self, index: &IndexDefinition) -> bool {
        let position = |key: &KeyDefinition| self.position(key.column()?);
        index.keys.iter().all(|key| position(key).is_some_and(|at| self.columns[at].not_null))
    }

    /// Puts the indexes from a position on into the order in which one statement makes them. PostgreSQL
    /// starts with the primary key (`transformIndexConstraints`). MySQL goes on with the unique keys
    /// of NOT NULL columns, and then the other unique keys (`sort_keys`).
    pub fn sort_indexes(&mut self, from: usize) {
        let mut indexes = std::mem::take(&mut self.indexes);
        sort::by_key(&mut indexes[from..], |index| {
            let has_prefix = index.keys.iter().any(|key| key.prefix.is_some());
            match index.unique && !self.server.is_postgres() {
                _ if index.primary => IndexRank::Primary,
                true if self.is_never_null(index) => IndexRank::UniqueNotNull { has_prefix },
                true => IndexRank::Unique { has_prefix },
                false => IndexRank::Other,
            }
        });
        self.indexes = indexes;
    }

    /// Drops each index that MySQL made for a foreign key and that another index starts with. Of two
    /// equal ones the later stays. Gives how many of the first `old` indexes were dropped.
    /// Source: `foreign_key_prefix`.
    pub fn drop_redundant_indexes(&mut self, old: usize) -> usize {
        let (mut at, mut dropped) = (0, 0);
        while let Some(index) = self.indexes.get(at) {
            let mut others = self.indexes.iter().enumerate().filter(|(other, _)| *other != at);
            if index.is_implicit && others.any(|(_, other)| other.starts_with(index, self.server)) {
                self.indexes.remove(at);
                dropped += usize::from(at + dropped < old);
            } else {
                at += 1;
            }
        }
        dropped
    }

    /// PostgreSQL makes one index for equal constraints of one CREATE TABLE, as in `PRIMARY KEY UNIQUE`.
    pub fn merge_equal_constraints(&mut self) {
        self.sort_indexes(0);
        for index in std::mem::take(&mut self.indexes) {
            let is_equal = |kept: &&mut IndexDefinition| {
                kept.is_constraint
                    && index.is_constraint
                    && kept.deferral == index.deferral
                    && kept.is_like(&index)
            };
            match self.indexes.iter_mut().find(is_equal) {
                Some(kept) if kept.name.is_empty() => kept.name = index.name,
                Some(_) => {}
                None => self.indexes.push(index),
            }
        }
    }
}
