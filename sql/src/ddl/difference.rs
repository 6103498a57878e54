//! What an engine must do for a DDL statement, found by comparing the catalogs before and after it.

use simdb_models::id::{ColumnId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::Table;
use simdb_models::sql::{
    Action, CastKind, Effect, Expr, ExprKind, Moment, NamedTable, SchemaChange,
};
use simdb_models::sql::{TableAction, TableLockMode, Volatility};
use simdb_models::value::{Type, Value};

use super::definition::{ColumnDefinition, TableDefinition};
use super::index::beside;
use super::{Definitions, Layout, Notes};
use crate::bind::{BindError, bind_row_expr};
use crate::catalog::Catalog;
use crate::typing;

/// Definitions, and the catalog that was made of them.
pub type Built<'a> = (&'a Definitions, &'a Catalog);

/// The change, but for the catalog that it leads to and the ids of the statements that follow it.
pub fn describe(
    notes: &Notes,
    before: Built,
    after: Built,
    layout: &Layout,
) -> Result<SchemaChange, BindError> {
    let named = notes.locks.iter().map(|lock| NamedTable {
        name: lock.table.as_str().into(),
        table: before.1.table(&lock.table),
        mode: lock.mode,
        is_related: lock.is_related,
    });
    let mut change = SchemaChange {
        command: notes.command.as_str().into(),
        tables: named.collect(),
        rejection: notes.rejection.as_ref().map(|(error, _)| error.clone()),
        new_names: notes.new_names.iter().map(|name| name.as_str().into()).collect(),
        notices: notes.notices.clone(),
        algorithm: notes.algorithm,
        lock: notes.alter_lock,
        wait: notes.wait,
        ..SchemaChange::default()
    };
    let (old, new) = (&before.1.schema.sequences, &after.1.schema.sequences);
    let sequences = || (0..).map(simdb_models::id::SequenceId).zip(old.iter().zip(new));
    for (id, (_, new)) in sequences().filter(|(_, (old, new))| new.exists && !old.exists) {
        change.actions.push(Action::CreateSequence(id));
        change.new_names.push(new.name.as_str().into());
    }
    let [olds, news] = [before.0, after.0].map(|definitions| {
        let mut by_id = vec![None; layout.tables];
        for table in definitions.tables.values() {
            layout.table(table.birth).into_iter().for_each(|id| by_id[id.index()] = Some(table));
        }
        by_id
    });
    // The tables that it names come first, and in that order.
    let mut order = Vec::from_iter(change.tables.iter().filter_map(|named| named.table));
    order.extend(before.1.schema.table_ids());
    let mut is_done = vec![false; layout.tables];
    for id in order.into_iter().filter(|id| !std::mem::replace(&mut is_done[id.index()], true)) {
        let (old, new) = (olds[id.index()], news[id.index()]);
        let mut actions = match (old, new) {
            (None, None) => continue,
            (None, Some(_)) => vec![TableAction::Create],
            (Some(_), None) => vec![TableAction::Drop],
            (Some(old), Some(new)) => {
                let (old, new) =
                    ((old, before.1.schema.table(id)), (new, after.1.schema.table(id)));
                Comparison {
                    notes,
                    layout,
                    catalog: before.1,
                    is_empty: !after.0.is_step && !old.0.has_rows && old.0.server.is_postgres(),
                    old,
                    new,
                }
                .actions()?
            }
        };
        if let Some(new) = new {
            let noted =
                notes.actions.iter().filter(|(table, _)| *table == new.birth && old.is_some());
            let is_said = |action: &TableAction| {
                matches!(action, TableAction::Redefine | TableAction::Restate)
                    && !actions.is_empty()
            };
            let noted =
                Vec::from_iter(noted.map(|(_, action)| action.clone()).filter(|it| !is_said(it)));
            actions.extend(noted);
            if notes.fill.as_ref().is_some_and(|(table, _)| *table == new.name) {
                actions.push(TableAction::Fill(Vec::new()));
            }
            let is_new = |name: &String| old.is_none_or(|old| old.index_named(name).is_none());
            let indexes =
                new.indexes.iter().filter(|it| new.server.is_postgres() && is_new(&it.name));
            change.new_names.extend(indexes.map(|index| beside(&new.name, &index.name).into()));
        }
        if let Some(old) = old.filter(|_| actions.iter().any(|it| *it != TableAction::Redefine)) {
            lock_if_not_named(&mut change, id, &old.name);
        }
        change.actions.extend(actions.into_iter().map(|action| Action::Table(id, action)));
    }
    change.actions.extend(notes.sequences.iter().map(|&(birth, restart)| Action::AlterSequence {
        sequence: layout.sequence(birth),
        restart,
    }));
    let dropped = sequences().filter(|(_, (old, new))| old.exists && !new.exists);
    change.actions.extend(dropped.map(|(id, _)| Action::DropSequence(id)));
    change.actions.extend(notes.defines.then_some(Action::Define));
    Ok(change)
}

/// A change to a type reaches tables that the statement does not name.
fn lock_if_not_named(change: &mut SchemaChange, id: TableId, name: &str) {
    if !change.tables.iter().any(|named| named.table == Some(id)) {
        let mode = TableLockMode::AccessExclusive;
        change.tables.push(NamedTable {
            name: name.into(),
            table: Some(id),
            mode,
            is_related: false,
        });
    }
}

/// One table as it was and as it is.
struct Comparison<'a> {
    notes: &'a Notes,
    layout: &'a Layout,
    /// The one before the change.
    catalog: &'a Catalog,
    /// The setup has put no row into it so far.
    is_empty: bool,
    old: (&'a TableDefinition, &'a Table),
    new: (&'a TableDefinition, &'a Table),
}

impl Comparison<'_> {
    /// In the order of PostgreSQL's passes: what is dropped, the columns, the indexes, the constraints.
    /// Source: `AlterTablePass`.
    fn actions(&self) -> Result<Vec<TableAction>, BindError> {
        use TableAction::*;
        let (old, new, layout) = (self.old.0, self.new.0, self.layout);
        let mut actions = Vec::from_iter((old.name != new.name).then_some(Rename));
        let keys = old
            .foreign_keys
            .iter()
            .filter(|it| new.foreign_keys.iter().all(|new| new.birth != it.birth));
        actions.extend(keys.map(|key| DropForeignKey(key.name.as_str().into())));
        let checks =
            old.checks.iter().filter(|it| new.checks.iter().all(|new| new.birth != it.birth));
        actions.extend(checks.map(|check| DropCheck(check.name.as_str().into())));
        let indexes = old.indexes.iter().filter(|index| new.index_born(index.birth).is_none());
        actions.extend(indexes.map(|index| DropIndex(layout.index(index.birth))));
        let columns = old.columns.iter().filter(|column| new.column_born(column.birth).is_none());
        actions.extend(columns.map(|column| DropColumn(layout.column(column.birth))));
        let mut converted = Vec::new();
        for column in &new.columns {
            let Some(before) = old.column_born(column.birth) else { continue };
            let own = self.column_actions(before, column)?;
            if own.iter().any(|action| matches!(action, Convert { rewrites: true, .. })) {
                converted.push(&column.name);
            }
            actions.extend(own);
        }
        actions.extend(self.moved_columns().map(MoveColumn));
        for added in new.columns.iter().filter(|column| old.column_born(column.birth).is_none()) {
            let column = layout.column(added.birth);
            let built = self.new.1.column(column);
            let rewrites = built.default.as_ref().is_some_and(is_volatile)
                || built.generated.as_ref().is_some_and(|generated| generated.is_stored)
                || matches!(self.catalog.types.declared.get(&added.ty.name), Some(Err(_)));
            actions.push(AddColumn { column, rewrites });
        }
        for index in &new.indexes {
            let id = layout.index(index.birth);
            match old.index_born(index.birth) {
                None => actions.push(AddIndex(id)),
                Some(_) if self.notes.advanced_index == Some(index.birth) => {
                    actions.push(AdvanceIndex(id))
                }
                Some(_) => {}
            }
        }
        for check in &new.checks {
            let before = old.checks.iter().find(|it| it.birth == check.birth);
            actions.extend(before.is_none().then(|| AddCheck(check.name.as_str().into())));
            let is_stale = converted.iter().any(|column| check.condition.mentions(column));
            if check.is_valid && before.is_none_or(|before| !before.is_valid || is_stale) {
                actions.push(ValidateCheck(check.name.as_str().into()));
            }
        }
        for key in &new.foreign_keys {
            let before = old.foreign_keys.iter().find(|it| it.birth == key.birth);
            actions.extend(before.is_none().then(|| AddForeignKey(key.name.as_str().into())));
            let is_stale = converted.iter().any(|column| key.columns.contains(column));
            if key.is_valid && before.is_none_or(|before| !before.is_valid || is_stale) {
                actions.push(ValidateForeignKey(key.name.as_str().into()));
            }
        }
        Ok(actions)
    }

    fn column_actions(
        &self,
        old: &ColumnDefinition,
        new: &ColumnDefinition,
    ) -> Result<Vec<TableAction>, BindError> {
        let (column, server) = (self.layout.column(new.birth), self.new.0.server);
        let (was, is) = (self.old.1.column(column), self.new.1.column(column));
        let mut actions =
            Vec::from_iter((old.name != new.name).then_some(TableAction::RenameColumn(column)));
        let using =
            self.notes.conversions.iter().find(|(birth, _)| {
                self.layout.column(*birth) == column && self.is_of_family(*birth)
            });
        if was.ty != is.ty || using.is_some() {
            let as_it_is = Expr::column(SourceId::ROW, column, was.ty.clone());
            let mut value = match using {
                Some((_, using)) => bind_row_expr(using.cursor(), self.old.1, self.catalog)?,
                // Several statements of a setup may have changed an empty table.
                None if self.is_empty => Expr::literal(Value::Null, is.ty.clone()),
                None => as_it_is.clone(),
            };
            let is_unchanged = match &value.kind {
                ExprKind::Cast(inner, _) => **inner == as_it_is && holds_all_of(&value.ty, &was.ty),
                _ => value == as_it_is,
            };
            let rewrites = !is_unchanged || !holds_all_of(&is.ty, &was.ty);
            // ALTER TYPE has given the enum more labels.
            if using.is_none()
                && old.ty.name == new.ty.name
                && server.is_postgres()
                && is_enum(&is.ty)
            {
                let text = match is.ty {
                    Type::Array(_) => Type::Array(Type::text(server).into()),
                    _ => Type::text(server),
                };
                value = typing::cast(value, text, CastKind::Explicit, server)?;
                value = typing::cast(value, is.ty.clone(), CastKind::Explicit, server)?;
            }
            let value = typing::assignable(value, is, server)?;
            actions.push(TableAction::Convert { column, value, rewrites });
        }
        if (&old.default, &old.on_update) != (&new.default, &new.on_update) {
            actions.push(TableAction::SetDefault(column));
        }
        match (was.not_null, is.not_null) {
            (false, true) => actions.push(TableAction::SetNotNull(column)),
            (true, false) => actions.push(TableAction::DropNotNull(column)),
            _ => {}
        }
        if old.auto_increment != new.auto_increment && server != Server::Postgres
            || old.generated != new.generated && !self.has_renamed_column()
        {
            return Err(BindError::Unmodelled(
                "changing whether, or how, a column is generated".into(),
            ));
        }
        Ok(actions)
    }

    /// Whether a column is this table's, or is one that it inherits.
    fn is_of_family(&self, column: super::Birth) -> bool {
        self.new.0.partition.is_some() || self.new.0.column_born(column).is_some()
    }

    fn has_renamed_column(&self) -> bool {
        let renamed = |old: &ColumnDefinition| {
            self.new.0.column_born(old.birth).is_some_and(|new| new.name != old.name)
        };
        self.old.0.columns.iter().any(renamed)
    }

    /// The first of the columns that stay whose place among them has changed.
    fn moved_columns(&self) -> Option<ColumnId> {
        let (old, new) = (&self.old.1.column_order, &self.new.1.column_order);
        let both =
            old.iter().filter(|id| new.contains(id)).zip(new.iter().filter(|id| old.contains(id)));
        both.into_iter().find(|(old, new)| old != new).map(|(_, new)| *new)
    }
}

fn is_enum(ty: &Type) -> bool {
    match ty {
        Type::Array(element) => is_enum(element),
        _ => matches!(ty, Type::Enum(_)),
    }
}

/// Whether each row would get a value of its own.
fn is_volatile(default: &Expr) -> bool {
    default.contains(|kind| match kind {
        ExprKind::Effect(Effect::Call { volatility, .. }, _) => *volatility == Volatility::Volatile,
        ExprKind::Effect(effect, _) => !matches!(effect, Effect::Setting(_)),
        other => *other == ExprKind::Clock(Moment::Call),
    })
}

/// Whether each value of the old type is one of the new type as it stands. Source: PostgreSQL,
/// `ATColumnChangeRequiresRewrite`.
fn holds_all_of(new: &Type, old: &Type) -> bool {
    let grows = |new: Option<u32>, old: Option<u32>| {
        new.is_none_or(|new| old.is_some_and(|old| old <= new))
    };
    match (new, old) {
        (
            Type::Text { limit: new, padded: false, .. },
            Type::Text { limit: old, padded: false, .. },
        ) => grows(*new, *old),
        (Type::Decimal { precision: None, .. }, Type::Decimal { .. }) => true,
        (
            Type::Decimal { precision, scale },
            Type::Decimal { precision: old, scale: old_scale },
        ) => scale == old_scale && grows(precision.map(u32::from), old.map(u32::from)),
        // The session's time zone is UTC, so that a timestamp and one with a zone are stored alike.
        (Type::Timestamp { digits: new, .. }, Type::Timestamp { digits: old, .. }) => new >= old,
        (Type::Enum(new), Type::Enum(old)) => {
            new.name == old.name && new.labels.starts_with(&old.labels)
        }
        _ => new == old,
    }
}
