//! How a server carries out an ALTER TABLE. It takes the least work that serves all its parts.
//!
//! Source: `ha_innobase::check_if_supported_inplace_alter`.

use simdb_models::error::SqlError;
use simdb_models::id::{ColumnId, TableId};
use simdb_models::schema::{Column, ReferentialAction};
use simdb_models::sql::{Algorithm, AlterLock, ExprKind, SchemaChange, TableAction};
use simdb_models::value::Type;

use crate::innodb::flavor::Alters;
use crate::innodb::{Innodb, errors};

/// From the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// Only the definition changes, and old rows are read as the new one says.
    #[default]
    Instant,
    /// InnoDB builds or drops secondary indexes.
    InPlace,
    /// InnoDB builds the whole table anew.
    Rebuild,
    /// The SQL layer inserts each row into a new table.
    Copy,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Method {
    pub work: Work,
    /// Others can write the table while the work is done.
    pub is_online: bool,
    /// An older read view can no longer read the table.
    pub outdates_views: bool,
    /// Whether InnoDB hears of it. Defaults, CHECKs and triggers are the SQL layer's own.
    pub reaches_engine: bool,
    /// It is instant only if the table has a record. An empty one is rebuilt, to save a row version.
    pub needs_record: bool,
}

/// The table that an ALTER TABLE, or a CREATE or DROP INDEX, is about.
pub fn altered_table(change: &SchemaChange) -> Option<TableId> {
    let is_alter = matches!(&*change.command, "ALTER TABLE" | "CREATE INDEX" | "DROP INDEX");
    change.tables.iter().find(|named| is_alter && !named.is_related)?.table
}

/// One table, in the catalogs before and after.
#[derive(Clone, Copy)]
struct Versions<'m> {
    before: &'m Innodb,
    after: &'m Innodb,
    table: TableId,
}

impl Method {
    /// Fails if the statement asks for an algorithm or a lock that will not do.
    pub fn of(before: &Innodb, after: &Innodb, change: &SchemaChange) -> Result<Method, SqlError> {
        let Some(table) = altered_table(change) else { return Ok(Method::default()) };
        let (versions, rules) = (Versions { before, after, table }, &before.flavor.sql_layer);
        let own = change.table_actions().filter(|(changed, _)| *changed == table);
        let actions: Vec<&TableAction> = own.map(|(_, action)| action).collect();
        let least =
            actions.iter().map(|action| versions.work_for(action)).max().unwrap_or_default();
        let least = least.max(versions.work_for_keys());
        let reshapes = actions.iter().any(|action| versions.reshapes_rows(action));
        let adds_index = actions.iter().any(|action| matches!(action, TableAction::AddIndex(_)));
        let must_rebuild = match rules.alters {
            Alters::InstantAlone => {
                least > Work::Instant || change.algorithm == Some(Algorithm::Inplace)
            }
            Alters::InstantWithDrops => adds_index,
        };
        let mut work = if reshapes && must_rebuild { least.max(Work::Rebuild) } else { least };
        match change.algorithm {
            Some(Algorithm::Instant)
                if change.lock.is_some() && rules.alters == Alters::InstantAlone =>
            {
                return Err(errors::instant_with_lock());
            }
            Some(Algorithm::Copy) => work = Work::Copy,
            Some(asked) if work > most_for(asked) => {
                return Err(errors::unsupported_alter(
                    "ALGORITHM",
                    versions.has_reason(work, &actions),
                ));
            }
            _ => {}
        }
        let can_be_online = !versions.gains_counter()
            && (work < Work::Copy || (rules.copies_online && !versions.follows_parent()));
        if change.lock == Some(AlterLock::None) && !can_be_online {
            return Err(errors::unsupported_alter("LOCK", true));
        }
        let is_sql_layers = |action: &&TableAction| {
            matches!(
                action,
                TableAction::SetDefault(_) | TableAction::DropCheck(_) | TableAction::Restate
            )
        };
        Ok(Method {
            work,
            is_online: can_be_online && change.lock.is_none_or(|lock| lock == AlterLock::None),
            outdates_views: work >= Work::Rebuild
                || (reshapes && rules.alters == Alters::InstantAlone),
            needs_record: rules.rebuilds_empty_tables
                && reshapes
                && work == Work::Instant
                && change.algorithm.is_none(),
            reaches_engine: work > Work::Instant || !actions.iter().all(is_sql_layers),
        })
    }
}

fn most_for(algorithm: Algorithm) -> Work {
    match algorithm {
        Algorithm::Instant => Work::Instant,
        Algorithm::Nocopy => Work::InPlace,
        Algorithm::Inplace => Work::Rebuild,
        Algorithm::Copy => Work::Copy,
    }
}

fn is_virtual(column: &Column) -> bool {
    column.generated.as_ref().is_some_and(|generated| !generated.is_stored)
}

impl<'m> Versions<'m> {
    fn old(self, column: ColumnId) -> &'m Column {
        self.before.schema().table(self.table).column(column)
    }

    fn changed(self, column: ColumnId) -> &'m Column {
        self.after.schema().table(self.table).column(column)
    }

    fn alters(self) -> Alters {
        self.before.flavor.sql_layer.alters
    }

    /// For what MySQL does in place, though it touches no row, and MariaDB at once.
    fn light(self) -> Work {
        if self.alters() == Alters::InstantAlone { Work::InPlace } else { Work::Instant }
    }

    fn work_for(self, action: &TableAction) -> Work {
        match *action {
            TableAction::AddColumn { column, .. } => self.work_to_add(self.changed(column)),
            TableAction::Convert { column, .. } => {
                self.work_to_convert(&self.old(column).ty, &self.changed(column).ty)
            }
            TableAction::MoveColumn(_) if self.alters() == Alters::InstantAlone => Work::Rebuild,
            TableAction::SetNotNull(_) | TableAction::DropNotNull(_) | TableAction::Rebuild => {
                Work::Rebuild
            }
            TableAction::AddIndex(_) | TableAction::DropIndex(_) => Work::InPlace,
            TableAction::AddCheck(_) | TableAction::AddForeignKey(_) => Work::Copy,
            TableAction::DropForeignKey(_)
            | TableAction::SetAutoIncrement
            | TableAction::Redefine => self.light(),
            _ => Work::Instant,
        }
    }

    fn work_to_add(self, column: &Column) -> Work {
        let is_computed = |kind: &ExprKind| match kind {
            ExprKind::Column(..) | ExprKind::Effect(..) => true,
            ExprKind::Call(..) => self.alters() == Alters::InstantAlone,
            _ => false,
        };
        match &column.default {
            _ if column.generated.is_some() && !is_virtual(column) => Work::Copy,
            Some(default) if default.contains(is_computed) => Work::Copy,
            _ if column.auto_increment => Work::Rebuild,
            _ => Work::Instant,
        }
    }

    /// A row stores a `varchar`'s length in one byte if that is sure to do. MariaDB knows that a length below
    /// 128 is written alike either way.
    fn work_to_convert(self, old: &Type, new: &Type) -> Work {
        const BYTES_PER_CHARACTER: u32 = 4;
        const LONGEST_VARCHAR: u32 = 16_383;
        match (old, new) {
            (
                Type::Text { limit: Some(short), padded: false, collation },
                Type::Text { limit: Some(long), padded: false, collation: new_collation },
            ) if short <= long && *long <= LONGEST_VARCHAR && collation == new_collation => {
                let (short, long) = (short * BYTES_PER_CHARACTER, long * BYTES_PER_CHARACTER);
                let is_tiny = short < 128 && self.alters() == Alters::InstantWithDrops;
                if is_tiny || (short < 256) == (long < 256) { self.light() } else { Work::Copy }
            }
            (Type::Enum(old), Type::Enum(new)) if new.labels.starts_with(&old.labels) => {
                Work::Instant
            }
            _ => Work::Copy,
        }
    }

    /// The rows are the clustered index, so another one means another table.
    fn work_for_keys(self) -> Work {
        let (old, new) =
            (self.before.layout.table(self.table), self.after.layout.table(self.table));
        let is_old =
            |(column, _)| self.before.schema().table(self.table).column_order.contains(&column);
        match (old.indexes[0].id, new.indexes[0].id) {
            _ if self.gains_counter() && new.auto_increment.is_some_and(is_old) => Work::Copy,
            (Some(_), None) => Work::Copy,
            (old, new) if old != new => Work::Rebuild,
            _ => Work::Instant,
        }
    }

    fn gains_counter(self) -> bool {
        let counted = |model: &Innodb| model.layout.table(self.table).auto_increment;
        counted(self.after).is_some() && counted(self.after) != counted(self.before)
    }

    /// A cascade writes inside InnoDB, where the log of an online copy would miss it.
    fn follows_parent(self) -> bool {
        let acts =
            |action| matches!(action, ReferentialAction::Cascade | ReferentialAction::SetNull);
        let keys = &self.before.schema().table(self.table).foreign_keys;
        keys.iter().any(|key| acts(key.on_delete) || acts(key.on_update))
    }

    fn reshapes_rows(self, action: &TableAction) -> bool {
        match *action {
            TableAction::AddColumn { column, .. } => !is_virtual(self.changed(column)),
            TableAction::DropColumn(column) => !is_virtual(self.old(column)),
            TableAction::MoveColumn(_) => true,
            _ => false,
        }
    }

    /// Whether the server says why an algorithm will not do, which makes it another error.
    fn has_reason(self, work: Work, actions: &[&TableAction]) -> bool {
        actions.iter().any(|action| match action {
            TableAction::Convert { .. } | TableAction::AddForeignKey(_) => {
                self.work_for(action) == Work::Copy
            }
            TableAction::AddIndex(_) | TableAction::DropIndex(_) => {
                work == Work::InPlace && self.alters() == Alters::InstantWithDrops
            }
            _ => false,
        })
    }
}
