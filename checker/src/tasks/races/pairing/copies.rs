//! The second calls that one recorded request suggests.
//!
//! An exact copy is only a double click, and the caller's own rows often stop it: one basket gives one order.
//! Another user has other such rows. They are the first ones that the request looks up by a key which it did
//! not read anywhere, and all that refer to those. Whatever it reaches from there is shared.
//! ```text
//! session, user ◀── basket ◀── line ──▶ stock
//! ╰────────── copied ─────────────╯     shared
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::trace::TextRow;

use crate::tasks::races::recording::Kind;
use crate::tasks::races::staging::{
    Catalog, ColumnRef, Mapping, RowOf, Rows, Step, Unit, fresh, key_text,
};
use crate::tasks::races::survey::Second;

/// A request finds out who calls it before it does anything else, so only so many lookups can be for that.
const MOST_ROOTS: usize = 3;
/// A shorter value was hardly drawn at random.
const SHORTEST_TOKEN: usize = 16;

/// For each second call, the rows that both start from and the values in which it differs. The double click is first.
pub fn of(unit: &Unit) -> Vec<(Second, Rows, Mapping)> {
    let (rows, tokens) = (unit.rows_beside(unit), fresh_tokens(unit));
    let mut copies = vec![(Second::Copy, rows.clone(), tokens.clone())];
    copies.extend(
        swaps(unit, &tokens).into_iter().map(|mapping| (Second::Swapped, rows.clone(), mapping)),
    );
    let (all_roots, catalog) = (roots(unit), &unit.stage.catalog);
    let roots = &all_roots[..all_roots.len().min(MOST_ROOTS)];
    let mut callers = (1..=roots.len()).map(|count| roots[..count].to_vec()).collect_vec();
    // A session's row may itself say whose it is.
    let with_parents = |root: &RowOf| {
        [vec![root.clone()], catalog.parents(root, &|table| catalog.stored(&unit.state, table))]
            .concat()
    };
    callers.extend(roots.first().map(with_parents));
    // What else it uses up, such as a coupon, may stop the second user too, and that one may have another.
    let (spent, also_counted) = used_up(unit);
    callers.extend((!spent.is_empty()).then(|| [roots, &spent].concat()));
    // A guessed request may run on into another caller's, who is looked up in the same tables.
    if !unit.is_tagged {
        let is_alike = |later: &&RowOf| roots.iter().any(|(table, _)| *table == later.0);
        let everyone = all_roots.iter().filter(is_alike).cloned().collect_vec();
        // It may also have counted the coupon that it goes on to use up.
        let parts = [everyone, spent, also_counted];
        callers.extend((1..=parts.len()).map(|count| parts[..count].concat()));
    }
    let own_rows = callers.into_iter().map(|roots| with_descendants(unit, roots)).unique();
    copies
        .extend(own_rows.filter_map(|own| other_user(unit, &own, (rows.clone(), tokens.clone()))));
    copies
}

/// New values for the uuids and the like that the request makes up, which first appear as it stores them.
fn fresh_tokens(unit: &Unit) -> Mapping {
    let looks_random = |value: &str| {
        value.len() >= SHORTEST_TOKEN
            && value.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
            && value.chars().any(|letter| letter.is_ascii_digit())
    };
    let cells = unit.stage.rows.iter().flat_map(|(_, row)| row.iter().flatten());
    let (mut known, mut mapping): (BTreeSet<_>, _) =
        (cells.map(|it| key_text(it)).collect(), Mapping::default());
    for literal in
        unit.part.steps.iter().flat_map(|step| &step.literals).filter(|it| looks_random(&it.value))
    {
        if known.insert(key_text(&literal.value)) && literal.is_stored {
            let new = fresh(&literal.value, |it| known.contains(&key_text(it)));
            known.insert(key_text(&new));
            mapping.insert(None, &literal.value, new);
        }
    }
    mapping
}

/// The keys by which a step names rows, each with the row.
fn named_rows<'u>(
    unit: &'u Unit,
    step: &'u Step,
) -> impl Iterator<Item = (ColumnRef, &'u str, RowOf)> {
    let catalog = &unit.stage.catalog;
    step.literals.iter().filter(|it| it.variable.is_none()).filter_map(move |literal| {
        let column = literal.column.as_ref()?;
        let key = catalog.domain(column);
        let names_one =
            catalog.keys(&key.table).ok()?.is_key(key.at) && (!literal.is_stored || key != *column);
        let is_named = |row: &&Arc<_>| holds(row, key.at, &literal.value);
        let row = unit.stage.rows.of(&key.table).find(is_named).filter(|_| names_one)?.clone();
        Some((key.clone(), literal.value.as_str(), (key.table.clone(), row)))
    })
}

fn holds(row: &TextRow, at: usize, value: &str) -> bool {
    row[at].as_ref().is_some_and(|own| key_text(own) == key_text(value))
}

/// Where one transaction locks two rows of a table in two statements, a call that names them the other way round.
fn swaps(unit: &Unit, tokens: &Mapping) -> Vec<Mapping> {
    let ends = |step: &Step| matches!(step.kind, Kind::Begin | Kind::Commit | Kind::Rollback);
    let mut swaps = Vec::<(ColumnRef, Mapping)>::new();
    let mut is_open = false;
    for stretch in unit.part.steps.split_inclusive(ends) {
        let locking = stretch.iter().filter(|_| is_open).filter_map(|step| {
            named_rows(unit, step).find(|(key, ..)| step.access.locks.contains(&key.table))
        });
        for [(key, one, _), (other_key, other, _)] in
            locking.collect_vec().into_iter().array_combinations()
        {
            if key == other_key && one != other && swaps.iter().all(|(known, _)| *known != key) {
                let mut mapping = tokens.clone();
                mapping.insert(Some(key.clone()), one, other.to_owned());
                mapping.insert(Some(key.clone()), other, one.to_owned());
                swaps.push((key, mapping));
            }
        }
        // The rows may also be named by several columns, or by one that is no key.
        let searches = stretch.iter().filter(|_| is_open).map(conditions).collect_vec();
        for [one, other] in searches.iter().array_combinations() {
            let is_alike = one.iter().map(|it| it.0).eq(other.iter().map(|it| it.0));
            let differing = one.iter().zip(other).filter(|(one, other)| is_alike && one != other);
            let differing = differing
                .map(|(one, other)| (unit.stage.catalog.domain(one.0), one.1, other.1))
                .collect_vec();
            let is_new = |key: &ColumnRef| swaps.iter().all(|(known, _)| known != key);
            if !differing.is_empty() && differing.iter().all(|(key, ..)| is_new(key)) {
                let mut mapping = tokens.clone();
                for (key, one, other) in &differing {
                    mapping.insert(Some(key.clone()), one, (*other).to_owned());
                    mapping.insert(Some(key.clone()), other, (*one).to_owned());
                }
                swaps.push((differing[0].0.clone(), mapping));
            }
        }
        is_open = stretch.last().is_some_and(|last| last.kind == Kind::Begin);
    }
    swaps.into_iter().map(|(_, mapping)| mapping).collect()
}

/// The values by which a step chooses the rows that it locks.
fn conditions(step: &Step) -> Vec<(&ColumnRef, &str)> {
    let literals = step.literals.iter().filter(|it| !it.is_stored && it.variable.is_none());
    let compared = literals.filter_map(|it| Some((it.column.as_ref()?, it.value.as_str())));
    compared.filter(|(column, _)| step.access.locks.contains(&column.table)).collect()
}

/// In order, the rows that it names by a key which no row that it has found so far holds.
fn roots(unit: &Unit) -> Vec<RowOf> {
    let catalog = &unit.stage.catalog;
    let named = unit.part.steps.iter().enumerate().flat_map(|(position, step)| {
        named_rows(unit, step).filter(move |(key, value, _)| {
            let earlier = unit.found.iter().filter(|(found_at, _)| *found_at < position);
            !earlier.into_iter().any(|(_, (table, row))| {
                (0..row.len()).any(|at| {
                    holds(row, at, value)
                        && catalog.domain(&ColumnRef { table: table.clone(), at }) == *key
                })
            })
        })
    });
    named.map(|(.., row)| row).unique().collect()
}

/// If it adds to a number that it has read, the rows that it overwrites: those in its other tables, and those in the
/// tables of such numbers.
fn used_up(unit: &Unit) -> (Vec<RowOf>, Vec<RowOf>) {
    let accesses = || unit.part.steps.iter().map(|step| &step.access);
    let adjusted = accesses().flat_map(|access| &access.adjusts).collect_vec();
    let is_read = |column| {
        accesses().any(|it| it.is_plain_read && it.outputs.iter().flatten().contains(column))
    };
    let counted = adjusted
        .into_iter()
        .filter(|column| is_read(*column))
        .map(|(table, _)| table)
        .collect_vec();
    let is_overwritten =
        |table| accesses().any(|it| it.changes.contains(table) && it.adjusts.is_empty());
    let rows = unit.found.iter().map(|(_, row)| row).filter(|_| !counted.is_empty());
    let overwritten = rows.filter(|(table, _)| is_overwritten(table)).cloned();
    overwritten.partition(|(table, _)| !counted.contains(&table))
}

/// These, and each of the unit's rows that refers to one of them by any path. Parents come first.
fn with_descendants(unit: &Unit, roots: Vec<RowOf>) -> Vec<RowOf> {
    let (catalog, rows) = (&unit.stage.catalog, &unit.stage.rows);
    let mut own = Rows::default();
    for row in rows.iter() {
        let parents = || catalog.parents(row, &|table| rows.listed(table));
        if roots.contains(row) || parents().iter().any(|parent| own.has(parent)) {
            own.add(row.clone());
        }
    }
    own.iter().cloned().collect()
}

/// `None` if some row cannot have a copy.
fn other_user(
    unit: &Unit,
    own: &[RowOf],
    (mut rows, mut mapping): (Rows, Mapping),
) -> Option<(Second, Rows, Mapping)> {
    let catalog = &unit.stage.catalog;
    for row in own {
        let (table, keys) = (&row.0, catalog.keys(&row.0).ok()?);
        for unique in &keys.uniques {
            let (_, copy) = mapping.of_row(row, catalog);
            if unique.iter().any(|at| copy[*at].is_none() || copy[*at] != row.1[*at]) {
                continue;
            }
            let at = *unique.iter().rfind(|at| !keys.refers(**at))?;
            let others = rows.of(table).chain(catalog.stored(&unit.state, table));
            let inserted = unit.inserted.iter().filter(|(own, _)| own == table).map(|(_, row)| row);
            let taken: BTreeSet<String> =
                others.chain(inserted).filter_map(|row| row[at].as_deref().map(key_text)).collect();
            let old = row.1[at].as_ref()?;
            let new = fresh(old, |it| taken.contains(&key_text(it)));
            mapping.insert(Some(catalog.domain(&ColumnRef { table: table.clone(), at })), old, new);
        }
        rows.add(mapping.of_row(row, catalog));
    }
    vary_derived_values(unit, &mut mapping, catalog);
    Some((Second::OtherUser, rows, mapping))
}

/// A unique value that ends in a copied key of the same row was made from that key, as order 100007 is from basket 7.
fn vary_derived_values(unit: &Unit, mapping: &mut Mapping, catalog: &Catalog) {
    for step in unit.part.steps.iter().filter(|step| step.is_insert) {
        let copied = step
            .literals
            .iter()
            .filter(|it| it.variable.is_none() && mapping.of_literal(it, catalog).is_some())
            .collect_vec();
        for literal in &step.literals {
            let is_unique = |column: &ColumnRef| {
                catalog
                    .keys(&column.table)
                    .is_ok_and(|it| it.is_in_unique(column.at) && !it.refers(column.at))
            };
            let is_derived = copied.iter().any(|key| {
                literal.value.len() > key.value.len() && literal.value.ends_with(&key.value)
            });
            if let Some(column) = literal.column.as_ref().filter(|it| is_derived && is_unique(it)) {
                let is_taken = |value: &str| {
                    catalog
                        .stored(&unit.state, &column.table)
                        .any(|row| holds(row, column.at, value))
                };
                mapping.insert(None, &literal.value, fresh(&literal.value, is_taken));
            }
        }
    }
}
