//! Foreign keys, and the locks that they take though no statement spells them out.
//!
//! A check reads the newest version with a shared lock, at every level. So a child's insert blocks
//! every update of its parent, and two transactions that each insert a child and then update the
//! parent deadlock.
//!
//! MySQL 9.6 checks in the SQL layer, with ordinary scans, *before* the row is touched: the functions
//! that end in `_first`. MariaDB checks inside InnoDB, *as* the write reaches the index that the key
//! uses: those that end in `_at`.

use simdb_models::error::Failure;
use simdb_models::event::LockReason;
use simdb_models::id::{ColumnId, TableId};
use simdb_models::schema::{ForeignKey, ReferentialAction};
use simdb_models::value::{Row, Value};

use crate::exec::{Run, Stop};
use crate::innodb::errors;
use crate::innodb::execution::Execution;
use crate::innodb::flavor::ForeignKeys;
use crate::innodb::layout::{Edge, IndexLayout, Key, Reference};
use crate::innodb::lock::{Kind, Manner, Mode, RecordLock, Spot};
use crate::innodb::scan::{Cursor, Found, Notes, Outcome, Search, Stretch, Visit};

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

    /// `old` is `None` for an insert.
    pub(super) fn check_parents_first(
        &mut self,
        table: TableId,
        old: Option<&Row>,
        new: &Row,
    ) -> Run<()> {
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
    pub(super) fn check_parents_at(&mut self, index: &IndexLayout, row: &Row) -> Run<()> {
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
    ) -> Run<()> {
        for position in 0..self.model.layout.table(table).references.len() {
            let link = self.link((table, position));
            // In a cascade the parent may not have its new key yet.
            let is_cascade =
                self.cascading.last().is_some_and(|parent| parent.along == (table, position));
            let wanted = reference(row, &link.key.columns)
                .filter(|wanted| !is_cascade && is_due(link, wanted));
            let Some(wanted) = wanted else { continue };
            let mut notes =
                Notes::of_check(link.key.parent, &link.indexes.parent_test, wanted.clone());
            if !self.exists(
                self.model.layout.index(link.indexes.parent_index),
                wanted,
                &mut notes,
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
    ) -> Run<()> {
        if self.model.flavor.foreign_keys != ForeignKeys::SqlLayer {
            return Ok(());
        }
        self.check_children(table, key, (old, new), |_| true)
    }

    /// The row's record in this index has just got its delete mark.
    pub(super) fn check_children_at(
        &mut self,
        index: &IndexLayout,
        key: &Key,
        old: &Row,
        new: Option<&Row>,
    ) -> Run<()> {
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
    ) -> Run<()> {
        for &along in &self.model.schema().table(table).referenced_by {
            let link = self.link(along);
            let Some(leaving) = reference(old, &link.key.parent_columns) else { continue };
            let stays = new.is_some_and(|new| {
                reference(new, &link.key.parent_columns).as_ref() == Some(&leaving)
            });
            if is_due(link) && !stays {
                self.cascading.push(Cascading {
                    table,
                    key: key.clone(),
                    is_update: new.is_some(),
                    along,
                });
                self.leave_children(link, leaving, new)?;
                self.cascading.pop();
            }
        }
        Ok(())
    }

    /// The parent gives up the key `leaving`.
    fn leave_children(&mut self, link: Link<'a>, leaving: Key, parent: Option<&Row>) -> Run<()> {
        let index = self.model.layout.index(link.indexes.child_index);
        let notes = &mut Notes::of_check(link.child, &link.indexes.child_test, leaving.clone());
        let action = if parent.is_some() { link.key.on_update } else { link.key.on_delete };
        if !matches!(action, ReferentialAction::Cascade | ReferentialAction::SetNull) {
            return if self.exists(index, leaving, notes)? {
                Err(self.has_child(link))
            } else {
                Ok(())
            };
        }
        let mut children = match self.model.flavor.foreign_keys {
            ForeignKeys::SqlLayer => {
                let search = Search::new(index, Mode::Exclusive, LockReason::ForeignKeyAction);
                Children::Scan(Box::new(Cursor::new(self, search, Stretch::equal_to(leaving))))
            }
            ForeignKeys::Engine => Children::Probe(Probe::new(index, leaving)),
        };
        while let Some(child) = children.next(self, notes)? {
            notes.row(self, &child.version)?;
            self.act_on_child(link, action, parent, child)?;
        }
        Ok(())
    }

    fn act_on_child(
        &mut self,
        link: Link<'a>,
        action: ReferentialAction,
        parent: Option<&Row>,
        child: Found,
    ) -> Run<()> {
        let in_table = || self.cascading.iter().filter(|above| above.table == link.child);
        // An update that comes back to a table that is being updated could go round for ever.
        if in_table().any(|above| above.is_update) {
            return Err(self.has_child(link));
        }
        if in_table().any(|above| above.key == child.key) {
            return Ok(());
        }
        if self.cascading.len() > DEEPEST_CASCADE {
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
        let swallows = !is_cascade
            && parent.is_none()
            && self.model.flavor.foreign_keys == ForeignKeys::SqlLayer;
        self.progress.swallows_deadlock = swallows;
        match self.update_row(link.child, &child.key, old, &new.into()) {
            Err(Stop::Paused) => Err(Stop::Paused),
            Err(Stop::Failed(Failure::Sql(error))) => Err(errors::in_cascade(
                error,
                schema.table(link.key.parent),
                schema.table(link.child),
            )
            .into()),
            result => {
                self.progress.swallows_deadlock = false;
                result
            }
        }
    }

    fn has_child(&self, link: Link<'a>) -> Stop {
        let schema = self.model.schema();
        errors::has_child(schema, schema.table(link.child), link.key).into()
    }

    /// Whether a live record starts with these values. It is left with an S lock.
    fn exists(&mut self, index: &'a IndexLayout, values: Key, notes: &mut Notes<'_>) -> Run<bool> {
        let version = match self.model.flavor.foreign_keys {
            ForeignKeys::SqlLayer => {
                let search = Search {
                    covered: true,
                    ..Search::new(index, Mode::Shared, LockReason::ForeignKeyCheck)
                };
                Cursor::new(self, search, Stretch::equal_to(values))
                    .next(self, notes)?
                    .map(|found| found.version)
            }
            ForeignKeys::Engine => {
                Probe::new(index, values).next(self, notes)?.and_then(|visit| visit.version)
            }
        };
        version.map_or(Ok(false), |version| notes.row(self, &version).map(|()| true))
    }
}

/// Finds and locks the rows that an action changes.
enum Children<'a> {
    Scan(Box<Cursor<'a>>),
    Probe(Probe<'a>),
}

impl<'a> Children<'a> {
    fn next(&mut self, x: &mut Execution<'a, '_>, notes: &mut Notes<'_>) -> Run<Option<Found>> {
        match self {
            Children::Scan(cursor) => cursor.next(x, notes),
            Children::Probe(probe) => probe.next_row(x, notes),
        }
    }
}

/// InnoDB's own search for a key. It locks a live match without its gap, and starts again after a wait.
struct Probe<'a> {
    index: &'a IndexLayout,
    values: Key,
    position: Edge,
}

impl<'a> Probe<'a> {
    fn new(index: &'a IndexLayout, values: Key) -> Probe<'a> {
        Probe { index, position: Edge::before(values.clone()), values }
    }

    /// The next live match.
    fn next(&mut self, x: &mut Execution<'a, '_>, notes: &mut Notes<'_>) -> Run<Option<Visit>> {
        while let Some(visit) = x.attempt(|x, waited_at| self.visit(x, waited_at.is_some()))? {
            self.position = Edge::after(visit.key.clone());
            if visit.outcome != Outcome::Dead {
                return Ok(Some(visit));
            }
            notes.absence(x, visit.version.as_ref())?;
        }
        notes.absence(x, None).map(|()| None)
    }

    fn visit(&self, x: &mut Execution<'a, '_>, has_waited: bool) -> Run<Option<Visit>> {
        let (index, is_low) = (self.index, x.session().is_low());
        x.kernel.lock_table(x.client, index.table, Mode::Shared);
        let start = Edge::before(self.values.clone());
        let next =
            x.state().records(index).above(index, if has_waited { &start } else { &self.position });
        let matching = next.filter(|record| index.compare(&record.key, &self.values).is_eq());
        let (spot, matching) =
            (Spot::of(next), matching.map(|record| (record.key.clone(), record.marked)));
        let kind = match matching {
            None if is_low => return Ok(None),
            None => Kind::Gap,
            Some((_, true)) if !is_low => Kind::NextKey,
            Some(_) => Kind::Record,
        };
        x.acquire(
            RecordLock::new(index.page, spot, Mode::Shared, kind),
            Manner::Wait,
            LockReason::ForeignKeyCheck,
        )?;
        Ok(matching.map(|(key, is_marked)| {
            let outcome =
                if is_marked { Outcome::Dead } else { Outcome::Live { unlockable: false } };
            Visit { version: x.version_behind(index, &key, outcome), key, outcome }
        }))
    }

    /// The row of the next live match, with an X lock. Source: `row_ins_foreign_check_on_constraint`.
    fn next_row(&mut self, x: &mut Execution<'a, '_>, notes: &mut Notes<'_>) -> Run<Option<Found>> {
        let clustered = x.model.layout.clustered(self.index.table);
        while let Some(entry) = self.next(x, notes)? {
            let row = x.attempt(|x, waited_at| {
                let key = x.state().row(clustered, &self.index.row_key(&entry.key)).key.clone();
                x.kernel.lock_table(x.client, clustered.table, Mode::Exclusive);
                x.acquire(
                    RecordLock::of_writer(clustered.page, &key),
                    Manner::Wait,
                    LockReason::ForeignKeyAction,
                )?;
                let outcome = Outcome::Live { unlockable: false };
                let visit =
                    Visit { version: x.version_behind(clustered, &key, outcome), key, outcome };
                Ok(waited_at.is_none().then_some(visit))
            })?;
            match row {
                None => self.position = Edge::before(self.values.clone()),
                Some(Visit { key, version: Some(version), .. }) if !version.deleted => {
                    return Ok(Some(Found { key, version }));
                }
                Some(_) => {}
            }
        }
        Ok(None)
    }
}
