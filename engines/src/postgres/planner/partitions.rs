//! Partition pruning: which partitions of a table can hold a row that passes a scan's conditions.
//!
//! A partition that is pruned is not scanned, so it gets no SIREAD lock. If literals prune it, it gets no
//! table lock either. Source: `get_matching_list_bounds`, `get_matching_range_bounds`.

use std::cmp::Ordering;
use std::ops::Bound;

use simdb_models::id::{SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::{PartitionBound, Schema};
use simdb_models::sql::{Expr, ExprKind};
use simdb_models::value::{Type, Value};

use super::{Path, is_constant};
use crate::exec::evaluate_row;
use crate::plan::{Access, KeyRange, KeySearch};
use crate::scalar::hash_remainder;

/// The scan of one partition that holds rows.
#[derive(Debug)]
pub struct PartitionScan {
    pub access: Access<Path>,
    pub pruning: Pruning,
}

/// Each partition on the way down to one that holds rows, with what the conditions say of the first
/// part of its parent's key.
#[derive(Clone, Debug, Default)]
pub struct Pruning(Vec<(TableId, KeySearch)>);

/// The scans that reading a table comes to: its own, or those of its partitions.
pub fn scans(access: &Access<Path>) -> Vec<&Access<Path>> {
    match &access.path.partitions {
        Some(scans) => scans.iter().map(|scan| &scan.access).collect(),
        None => vec![access],
    }
}

/// The table's partitions that hold rows, without those that literals prune.
pub fn leaves(
    schema: &Schema,
    (table, source): (TableId, SourceId),
    conditions: &[Expr],
) -> Vec<(TableId, Pruning)> {
    let Some(partitioning) = &schema.table(table).partitioning else {
        return vec![(table, Pruning::default())];
    };
    let search = KeySearch::find(partitioning.key.first(), source, conditions, false);
    let mut found = Vec::new();
    for &partition in &partitioning.partitions {
        for (leaf, mut pruning) in leaves(schema, (partition, source), conditions) {
            pruning.0.insert(0, (partition, search.clone()));
            found.extend(pruning.keeps_given(schema, None).then_some((leaf, pruning)));
        }
    }
    found
}

impl Pruning {
    pub fn tables(&self) -> impl Iterator<Item = TableId> {
        self.0.iter().map(|(table, _)| *table)
    }

    pub fn searches(&self) -> &[(TableId, KeySearch)] {
        &self.0
    }

    /// Whether the planner keeps the partition, when it knows the literals and perhaps the variables.
    pub fn keeps_given(&self, schema: &Schema, variables: Option<&[Value]>) -> bool {
        let is_unknown = |kind: &ExprKind| match kind {
            ExprKind::Variable(_) => variables.is_none(),
            _ => matches!(kind, ExprKind::Clock(_)),
        };
        let known = |expr: &Expr| {
            let known =
                Some(expr).filter(|expr| is_constant(expr) && !expr.contains(is_unknown))?;
            evaluate_row(Server::Postgres, known, &[], variables.unwrap_or_default()).ok()
        };
        self.0.iter().all(|(partition, search)| {
            search.known_ranges(&known).is_none_or(|ranges| may_hold(schema, *partition, &ranges))
        })
    }
}

/// Whether the partition can hold a key in any of these ranges.
pub fn may_hold(schema: &Schema, table: TableId, ranges: &[KeyRange]) -> bool {
    let Some(partition) = &schema.table(table).partition else { return true };
    let siblings = schema.table(partition.parent).partitioning.iter();
    let takes = |range: &KeyRange| match &partition.bound {
        // Only a single key can be known to belong to another partition.
        PartitionBound::Default => !siblings.clone().any(|all| {
            let mut bounds = all.partitions.iter().flat_map(|&id| &schema.table(id).partition);
            (all.key.len(), range.prefix.len()) == (1, 1)
                && bounds.any(|one| meets(&one.bound, range))
        }),
        // Only a single key has a hash.
        &PartitionBound::Hash { modulus, remainder } => {
            let is_uuid = siblings.clone().any(|all| all.key[0].ty == Type::Uuid);
            let own = range.prefix.first().and_then(|key| hash_remainder(key, is_uuid, modulus));
            own.is_none_or(|own| own == remainder)
        }
        bound => meets(bound, range),
    };
    ranges.iter().any(takes)
}

/// Whether a list or a range of keys has one in common with `range`.
fn meets(bound: &PartitionBound, range: &KeyRange) -> bool {
    let (lower, upper) = match range.prefix.first() {
        Some(key) => (Bound::Included(key), Bound::Included(key)),
        None => (range.lower.as_ref(), range.upper.as_ref()),
    };
    // Whether the range's end lies on this side of the literal, or on it if both include it.
    let reaches = |end: Bound<&Value>, side: Ordering, literal: &Expr, is_included: bool| {
        let ExprKind::Literal(value) = &literal.kind else { return true };
        let compare = |key: &Value| key.compare(value, literal.ty.collation());
        match end {
            Bound::Unbounded => true,
            Bound::Included(key) => compare(key) == side || (is_included && compare(key).is_eq()),
            Bound::Excluded(key) => compare(key) == side,
        }
    };
    match bound {
        PartitionBound::List(values) => values.iter().any(|value| {
            reaches(lower, Ordering::Less, value, true)
                && reaches(upper, Ordering::Greater, value, true)
        }),
        PartitionBound::Range { from, to } => {
            let (first, last) = (from[0].as_ref(), to[0].as_ref());
            !range.prefix.iter().any(Value::is_null)
                && first.is_none_or(|first| reaches(upper, Ordering::Greater, first, true))
                && last.is_none_or(|last| reaches(lower, Ordering::Less, last, to.len() > 1))
        }
        PartitionBound::Hash { .. } | PartitionBound::Default => false,
    }
}
