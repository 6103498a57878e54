//! One unit on the rows of another.
//!
//! Two tests have different fixtures, so `ship` was recorded on order 5 and `cancel` on order 9. Where the
//! host has none of the guest's rows, the guest takes the host's own in their place. Where tests share their
//! fixtures, both orders exist, and the two requests meet only if the guest moves all the same.

use itertools::Itertools;

use crate::tasks::races::staging::{ColumnRef, Mapping, RowOf, Rows, Unit};

/// The rows that both start from, and the keys that the guest must change.
pub fn onto(host: &Unit, guest: &Unit) -> (Rows, Mapping) {
    moving(host, guest, |_| true)
}

/// The same, but the guest leaves each row that the host does not use for one that it does. `None` if that
/// makes no difference.
pub fn onto_same_rows(host: &Unit, guest: &Unit) -> Option<(Rows, Mapping)> {
    Some(moving(host, guest, |row| host.stage.rows.has(row)))
        .filter(|(_, mapping)| *mapping != onto(host, guest).1)
}

/// `may_stay` says on which of the host's rows the guest stays, though it could move.
fn moving(host: &Unit, guest: &Unit, may_stay: impl Fn(&RowOf) -> bool) -> (Rows, Mapping) {
    let (catalog, state) = (&host.stage.catalog, &host.state);
    let (mut rows, mut mapping) = (host.rows_beside(guest), Mapping::default());
    let same = |(table, row): &RowOf| {
        let found = catalog.stored(state, table).find(|own| catalog.collide(table, own, row));
        found.map(|own| (table.clone(), own.clone()))
    };
    let mut taken: Rows = guest.stage.rows.iter().filter_map(same).collect();
    for theirs in guest.stage.rows.iter().filter(|(table, _)| catalog.table(table).is_some()) {
        let (table, row) = mapping.of_row(theirs, catalog);
        let unused = || {
            let mut own = host.stage.rows.of(&table).map(|row| (table.clone(), row.clone()));
            own.find(|own| !taken.has(own))
        };
        let existing = same(&(table.clone(), row.clone()));
        let Some(partner) = existing.clone().filter(&may_stay).or_else(unused).or(existing) else {
            rows.add((table, row));
            continue;
        };
        let Ok(keys) = catalog.keys(&table) else { continue };
        for &at in keys.uniques.iter().flatten().unique().filter(|at| !keys.refers(**at)) {
            if let (Some(old), Some(new)) = (&theirs.1[at], &partner.1[at])
                && old != new
            {
                let domain = catalog.domain(&ColumnRef { table: table.clone(), at });
                mapping.insert(Some(domain), old, new.clone());
            }
        }
        rows.add_with_parents(partner.clone(), catalog, &|table| catalog.stored(state, table));
        taken.add(partner);
    }
    (rows, mapping)
}

/// Whether `later` needs a row that `earlier` makes, so that it cannot begin until that one has done so.
pub fn follows(earlier: &Unit, later: &Unit) -> bool {
    let catalog = &later.stage.catalog;
    earlier.inserted.iter().any(|(table, made)| {
        later.stage.rows.of(table).any(|row| catalog.collide(table, row, made))
    })
}

impl Unit {
    /// Its own rows. InnoDB locks the gaps between rows, so there each row of a table that either locks counts too.
    pub(super) fn rows_beside(&self, other: &Unit) -> Rows {
        let (catalog, mut rows) = (&self.stage.catalog, self.stage.rows.clone());
        let locked = self
            .access
            .locks
            .union(&other.access.locks)
            .filter(|_| !catalog.server().is_postgres());
        for table in locked {
            for row in catalog.stored(&self.state, table) {
                rows.add_with_parents((table.clone(), row.clone()), catalog, &|table| {
                    catalog.stored(&self.state, table)
                });
            }
        }
        rows
    }
}
