//! Which units can meet.
//!
//! Two requests race or deadlock only if each can be made to come before the other: it misses the other's
//! write, or holds a lock that the other wants.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::shared::fingerprint;

use crate::search::Budget;
use crate::tasks::races::recording::Kind;
use crate::tasks::races::staging::{ColumnRef, Name, Step, Unit, key_text};

/// The positions of the pairs to search: each unit with itself first, and then one of each set of pairs that
/// meet in the same statements.
pub fn pairs(units: &[Unit], ignored: &BTreeSet<String>, budget: &Budget) -> Vec<[usize; 2]> {
    let keys = units.iter().map(keys).collect_vec();
    let (mut pairs, mut seen) = (Vec::new(), HashSet::new());
    let alone = (0..units.len()).map(|at| [at, at]);
    for [one, other] in
        alone.chain((0..units.len()).flat_map(|at| (0..at).map(move |earlier| [earlier, at])))
    {
        let sides = [[one, other], [other, one]];
        if !sides.iter().all(|[own, other]| can_precede(&units[*own], &units[*other], ignored))
            || !may_pair(&units[one], &units[other])
        {
            continue;
        }
        // Past a limit or a change of the schema, the pairs are only listed, as not searched.
        if budget.out_of_time().is_some() || !fit(&units[one], &units[other]) {
            pairs.push([one, other]);
            continue;
        }
        let mut outlines = sides
            .map(|[own, other]| outline((&units[own], &keys[own]), (&units[other], &keys[other])));
        outlines.sort_unstable();
        if one == other || seen.insert(outlines) {
            pairs.push([one, other]);
        }
    }
    pairs
}

/// A twin meets only the first call of its own path.
fn may_pair(one: &Unit, other: &Unit) -> bool {
    let shapes = |unit: &Unit| unit.part.steps.iter().map(|step| step.shape).collect_vec();
    match (one.is_twin, other.is_twin) {
        (false, false) => true,
        (true, true) => false,
        _ => one.name == other.name && shapes(one) == shapes(other) && fit(one, other),
    }
}

fn can_precede(own: &Unit, other: &Unit, ignored: &BTreeSet<String>) -> bool {
    let (mine, theirs) = (&own.access, &other.access);
    let is_innodb = !own.stage.target.server().is_postgres();
    let shares_key = |table: &Name| {
        let rows = |unit: &'_ Unit| {
            unit.inserted
                .iter()
                .filter(|(own, _)| own == table)
                .map(|(_, row)| row.clone())
                .collect_vec()
        };
        // Generated keys are equal only in recordings that start from the same counter.
        let Ok(keys) = own.stage.catalog.keys(table) else { return true };
        let chosen =
            keys.uniques.iter().filter(|key| !key.iter().any(|at| keys.generated.contains(at)));
        rows(own)
            .iter()
            .cartesian_product(&rows(other))
            .cartesian_product(chosen.collect_vec())
            .any(|((one, other), key)| {
                key.iter().all(|at| one.get(*at) == other.get(*at) || keys.refers(*at))
            })
            || keys.model.indexes.iter().any(|index| !index.exclusion.is_empty())
    };
    let meets = |table: &&Name| {
        mine.searches.contains(*table) && (theirs.writes(table) || theirs.locks.contains(*table))
            || mine.checks.contains(*table) && theirs.excludes.contains(*table)
            || mine.excludes.contains(*table) && theirs.checks.contains(*table)
            || mine.inserts.contains(*table) && is_innodb && theirs.locks.contains(*table)
            || mine.inserts.contains(*table) && theirs.inserts.contains(*table) && shares_key(table)
    };
    mine.touches().filter(|table| !ignored.contains(&***table)).any(|table| meets(&table))
}

/// Whether they were recorded on one schema, as far as their tables go.
pub fn fit(one: &Unit, other: &Unit) -> bool {
    let [mine, theirs] = [one, other].map(|unit| &unit.stage.catalog.schema);
    let columns = |unit: &'_ Unit, table: &str| {
        let catalog = &unit.stage.catalog;
        catalog.table(table).map(|table| catalog.schema.tables[catalog.spelt(table)].clone())
    };
    Arc::ptr_eq(mine, theirs)
        || [one, other]
            .iter()
            .flat_map(|unit| unit.access.touches())
            .all(|table| columns(one, table) == columns(other, table))
}

/// For each step, the keys by which it chooses rows.
type Keys = Vec<Vec<(ColumnRef, String)>>;

fn keys(unit: &Unit) -> Keys {
    let of_step = |step: &Step| {
        let literals = step.literals.iter().filter(|it| it.variable.is_none() && !it.is_stored);
        literals
            .filter_map(|it| {
                Some((unit.stage.catalog.domain(it.column.as_ref()?), key_text(&it.value)))
            })
            .collect()
    };
    unit.part.steps.iter().map(of_step).collect()
}

/// A hash of all of a unit that bears on the other.
fn outline((own, mine): (&Unit, &Keys), (other, theirs): (&Unit, &Keys)) -> u64 {
    let is_shared = |table: &Name| {
        other.access.touches().contains(table)
            && [own, other]
                .iter()
                .any(|it| it.access.writes(table) || it.access.locks.contains(table))
    };
    let (mut parts, mut has_other_effects) = (Vec::new(), false);
    for (step, keys) in own.part.steps.iter().zip(mine) {
        if step.access.touches().any(is_shared) {
            let places = keys.iter().map(|key| theirs.iter().flatten().position(|it| it == key));
            parts.push(fingerprint(&(step.shape, step.fails, places.collect_vec())));
        } else if matches!(step.kind, Kind::Begin | Kind::Commit | Kind::Rollback | Kind::Modes) {
            parts.push(fingerprint(&step.as_sent()));
        } else {
            has_other_effects |= step.kind == Kind::Write;
        }
    }
    let changed = own.changed.iter().filter(|(table, _)| is_shared(table)).collect_vec();
    fingerprint(&(
        own.is_tagged.then_some(&own.name),
        own.stage.target.level,
        parts,
        changed,
        has_other_effects,
    ))
}
