//! Foreign keys, and the locks that they take though no statement spells them out.
//!
//! A check reads the newest version with a shared lock, at every level. So a child's insert blocks
//! every update of its parent, and two transactions that each insert a child and then update the
//! parent deadlock.
//!
//! MySQL 9.6 checks in the SQL layer, with ordinary scans, *before* the row is touched: the functions
//! that end in `_first`. MariaDB and MySQL 8 check inside InnoDB, *as* the write reaches the index
//! that the key uses: those that end in `_at`.

use simdb_models::error::Failure;
use simdb_models::event::LockReason;
use simdb_models::id::{ColumnId, TableId};
use simdb_models::schema::{ForeignKey, ReferentialAction};
use simdb_models::value::{Row, Value};

use crate::exec::{ExecResult, Stop};
use crate::innodb::errors;
use crate::innodb::execution::Execution;
use crate::innodb::flavor::ForeignKeys;
use crate::innodb::layout::{IndexLayout, Key, Reference};
use crate::innodb::lock::Mode;
use crate::innodb::scan::{Cursor, ForeignKeyCursor, Found, IndexRange, ReadRecorder, Search};

/// Both servers give up on a longer chain of cascades.
const DEEPEST_CASCADE: usize = 14;

/// A row whose change is being passed on along one foreign key.
pub struct Cascading {
    table: TableId,
    key: Key,
    is_update: bool,
    /// The child table and the key's position in it.
    along: (TableId, usize),
}

/// One foreign key of a child table.
#[derive(Clone, Copy)]
struct Link<'a> {
    child: TableId,
    key: &'a ForeignKey,
    indexes: &'a Reference,
}

impl Link<'_> {
    /// Whether the change of a parent row takes away the key that its children refer to.
    fn loses_parent(self, old: &Row, new: &Row) -> bool {
        self.key.parent_columns.iter().any(|column| old[column.index()] != new[column.index()])
    }
}

/// The values of these columns, or `None` if one is NULL and so refers to nothing.
fn reference(row: &[Value], columns: &[ColumnId]) -> Option<Key> {
    let values = columns.iter().map(|column| &row[column.index()]);
    values.map(|value| (!value.is_null()).then(|| value.clone())).collect()
}

impl<'a> Execution<'a, '_> {
    fn link(&self, (child, position): (TableId, usize)) -> Link<'a> {
        let key = &self.model.schema().table(child).foreign_keys[position];
        Link { child, key, indexes: &self.model.layout.table(child).references[position] }
    }

    fn enforces(&self, link: Link<'a>) -> bool {
        self.model.program.enforces(link.key, self.origin)
    }

    /// `old` is `None` for an insert.
    pub(super) fn check_parents_first(
        &mut self,
        table: TableId,
        old: Option<&Row>,
        new: &Row,
    ) -> ExecResult<()> {
        if self.model.flavor.foreign_keys != ForeignKeys::SqlLayer {
            return Ok(());
        }
        self.check_parents(table, new, |link, wanted| match old {
            Some(old) => reference(old, &link.key.columns).as_ref() != Some(wanted),
            None => {
                link.key.parent != table
                    || reference(new, &link.key.parent_columns).as_ref() != Some(wanted)
            }
        })
    }

    /// The row is about to get a record in this index, though perhaps only for a new primary key.
    pub(super) fn check_parents_at(&mut self, index: &IndexLayout, row: &Row) -> ExecResult<()> {
        if self.model.flavor.foreign_keys != ForeignKeys::Engine {
            return Ok(());
        }
        self.check_parents(index.table, row, |link, _| link.indexes.child_index == index.page)
    }

    fn check_parents(
        &mut self,
        table: TableId,
        row: &Row,
        is_due: impl Fn(Link<'a>, &Key) -> bool,
    ) -> ExecResult<()> {
        for position in 0..self.model.layout.table(table).references.len() {
            let link = self.link((table, position));
            // In a cascade the parent may not have its new key yet.
            let is_cascade =
                self.tally.cascading.last().is_some_and(|parent| parent.along == (table, position));
            let wanted = reference(row, &link.key.columns)
                .filter(|wanted| !is_cascade && self.enforces(link) && is_due(link, wanted));
            let Some(wanted) = wanted else { continue };
            let mut recorder =
                ReadRecorder::of_check(link.key.parent, &link.indexes.parent_test, wanted.clone());
            if !self.exists(
                self.model.layout.index(link.indexes.parent_index),
                wanted,
                &mut recorder,
            )? {
                let schema = self.model.schema();
                return Err(errors::no_parent(schema, schema.table(table), link.key).into());
            }
        }
        Ok(())
    }

    /// `new` is `None` for a deletion.
    pub(super) fn check_children_first(
        &mut self,
        table: TableId,
        key: &Key,
        old: &Row,
        new: Option<&Row>,
    ) -> ExecResult<()> {
        if self.model.flavor.foreign_keys != ForeignKeys::SqlLayer {
            return Ok(());
        }
        self.check_children(table, key, (old, new), |_| true)
    }

    /// REPLACE deletes `old`, but MySQL spares the children that will find `new` in its place.
    pub(super) fn check_children_of_replaced(
        &mut self,
        table: TableId,
        key: &Key,
        old: &Row,
        new: &Row,
    ) -> ExecResult<()> {
        if self.model.flavor.foreign_keys != ForeignKeys::SqlLayer {
            return Ok(());
        }
        let schema = self.model.schema();
        let goes_deeper = |link: Link<'a>| {
            link.key.on_delete == ReferentialAction::Cascade
                && !schema.table(link.child).referenced_by.is_empty()
        };
        let mut links = schema.table(table).referenced_by.iter().map(|along| self.link(*along));
        // The server would look for the grandchildren by a stale key.
        if links.any(|link| link.loses_parent(old, new) && goes_deeper(link)) {
            return Err(Failure::unmodelled(
                "a REPLACE whose cascade has a second level, on MySQL",
            )
            .into());
        }
        self.check_children(table, key, (old, None), |link| link.loses_parent(old, new))
    }

    /// The row's record in this index has just got its delete mark.
    pub(super) fn check_children_at(
        &mut self,
        index: &IndexLayout,
        key: &Key,
        old: &Row,
        new: Option<&Row>,
    ) -> ExecResult<()> {
        if self.model.flavor.foreign_keys != ForeignKeys::Engine {
            return Ok(());
        }
        self.check_children(index.table, key, (old, new), |link| {
            link.indexes.parent_index == index.page
        })
    }

    fn check_children(
        &mut self,
        table: TableId,
        key: &Key,
        (old, new): (&Row, Option<&Row>),
        is_due: impl Fn(Link<'a>) -> bool,
    ) -> ExecResult<()> {
        for &along in &self.model.schema().table(table).referenced_by {
            let link = self.link(along);
            let Some(leaving) = reference(old, &link.key.parent_columns) else { continue };
            if self.enforces(link)
                && is_due(link)
                && new.is_none_or(|new| link.loses_parent(old, new))
            {
                self.tally.cascading.push(Cascading {
                    table,
                    key: key.clone(),
                    is_update: new.is_some(),
                    along,
                });
                self.handle_children(link, leaving, new)?;
                self.tally.cascading.pop();
            }
        }
        Ok(())
    }

    /// The parent gives up the key `leaving`.
    fn handle_children(
        &mut self,
        link: Link<'a>,
        leaving: Key,
        parent: Option<&Row>,
    ) -> ExecResult<()> {
        let index = self.model.layout.index(link.indexes.child_index);
        let recorder =
            &mut ReadRecorder::of_check(link.child, &link.indexes.child_test, leaving.clone());
        let action = if parent.is_some() { link.key.on_update } else { link.key.on_delete };
        if !matches!(action, ReferentialAction::Cascade | ReferentialAction::SetNull) {
            return if self.exists(index, leaving, recorder)? {
                Err(self.has_child(link))
            } else {
                Ok(())
            };
        }
        let mut children = match self.model.flavor.foreign_keys {
            ForeignKeys::SqlLayer => {
                self.check_index_is_readable(index.page)?;
                let search = Search::new(index, Mode::Exclusive, LockReason::ForeignKeyAction);
                Children::Scan(Box::new(Cursor::new(self, search, IndexRange::equal_to(leaving))))
            }
            ForeignKeys::Engine => {
                Children::ForeignKeyCursor(ForeignKeyCursor::new(index, leaving))
            }
        };
        let mut is_first = true;
        while let Some(child) =
            self.swallowing_failed_wait(!is_first, |x| children.next(x, recorder))?
        {
            is_first = false;
            recorder.row(self, &child.version)?;
            self.act_on_child(link, action, parent, child)?;
            if self.tally.undo_floor.is_some() && matches!(children, Children::Scan(_)) {
                self.tally.undo_floor = Some(self.undo_length()?);
            }
        }
        Ok(())
    }

    fn act_on_child(
        &mut self,
        link: Link<'a>,
        action: ReferentialAction,
        parent: Option<&Row>,
        child: Found,
    ) -> ExecResult<()> {
        let in_table = || self.tally.cascading.iter().filter(|above| above.table == link.child);
        // An update that comes back to a table that is being updated could go round for ever.
        if in_table().any(|above| above.is_update) {
            return Err(self.has_child(link));
        }
        if in_table().any(|above| above.key == child.key) {
            return Ok(());
        }
        if self.tally.cascading.len() > DEEPEST_CASCADE {
            return Err(Failure::unmodelled(format!(
                "a cascade more than {DEEPEST_CASCADE} rows deep"
            ))
            .into());
        }
        let (old, is_cascade) = (&child.version.values, action == ReferentialAction::Cascade);
        if is_cascade && parent.is_none() {
            return self.delete_row(link.child, &child.key, old);
        }
        let (schema, mut new) = (self.model.schema(), old.to_vec());
        for (column, source) in link.key.columns.iter().zip(&link.key.parent_columns) {
            let value = parent
                .filter(|_| is_cascade)
                .map_or(Value::Null, |parent| parent[source.index()].clone());
            if value.is_null() && schema.table(link.child).column(*column).not_null {
                return Err(self.has_child(link));
            }
            new[column.index()] = value;
        }
        let mut new = Row::from(new);
        self.generate(schema.table(link.child), &mut new, 1)?;
        let updated =
            self.swallowing_failed_wait(true, |x| x.update_row(link.child, &child.key, old, &new));
        updated.map_err(|stop| match stop {
            Stop::Failed(Failure::Sql(error)) => {
                errors::in_cascade(error, schema.table(link.key.parent), schema.table(link.child))
                    .into()
            }
            other => other,
        })
    }

    fn swallowing_failed_wait<T>(
        &mut self,
        swallows: bool,
        work: impl FnOnce(&mut Self) -> ExecResult<T>,
    ) -> ExecResult<T> {
        let outer = self.tally.swallows_failed_wait;
        self.tally.swallows_failed_wait |=
            swallows && self.model.flavor.foreign_keys == ForeignKeys::SqlLayer;
        let done = work(self)?;
        self.tally.swallows_failed_wait = outer;
        Ok(done)
    }

    fn has_child(&self, link: Link<'a>) -> Stop {
        let schema = self.model.schema();
        errors::has_child(schema, schema.table(link.child), link.key).into()
    }

    /// Whether a live record starts with these values. It is left with an S lock.
    fn exists(
        &mut self,
        index: &'a IndexLayout,
        values: Key,
        recorder: &mut ReadRecorder<'_>,
    ) -> ExecResult<bool> {
        let version = match self.model.flavor.foreign_keys {
            ForeignKeys::SqlLayer => {
                self.check_index_is_readable(index.page)?;
                let search = Search {
                    covered: true,
                    ..Search::new(index, Mode::Shared, LockReason::ForeignKeyCheck)
                };
                Cursor::new(self, search, IndexRange::equal_to(values))
                    .next(self, recorder)?
                    .map(|found| found.version)
            }
            ForeignKeys::Engine => ForeignKeyCursor::new(index, values)
                .next(self, recorder)?
                .and_then(|visit| visit.version),
        };
        version.map_or(Ok(false), |version| recorder.row(self, &version).map(|()| true))
    }
}

/// Finds and locks the rows that an action changes.
enum Children<'a> {
    Scan(Box<Cursor<'a>>),
    ForeignKeyCursor(ForeignKeyCursor<'a>),
}

impl<'a> Children<'a> {
    fn next(
        &mut self,
        x: &mut Execution<'a, '_>,
        recorder: &mut ReadRecorder<'_>,
    ) -> ExecResult<Option<Found>> {
        match self {
            Children::Scan(cursor) => cursor.next(x, recorder),
            Children::ForeignKeyCursor(cursor) => cursor.next_row(x, recorder),
        }
    }
}
