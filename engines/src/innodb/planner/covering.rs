//! The scan of all of a covering index, which MySQL weighs against every range.
//!
//! It costs one page and no start-up, so it beats a range that holds every row, and on a tiny table a
//! list of primary keys. It then locks rows that the statement does not name.
//!
//! Source: `test_quick_select`, `find_shortest_key`.

use simdb_models::value::Type;

use super::Planner;
use super::path::{Candidate, Rank};
use crate::innodb::layout::{IndexLayout, Part};

impl<'p> Planner<'p> {
    /// The one of the `wholes`, each a scan of all of an index, that is read if no search is cheaper.
    pub(super) fn covering_scan(&self, wholes: &[Candidate<'p>]) -> Option<Candidate<'p>> {
        let covering = || wholes.iter().filter(|whole| whole.covered);
        let shortest = covering().min_by_key(|whole| self.length_order(whole.index))?;
        // An index of all the columns is no smaller than the table.
        let columns = self.schema.table(shortest.index.table).column_order.len();
        let clustered = covering().find(|whole| whole.index.clustered);
        let shortest = clustered.filter(|_| shortest.index.declared >= columns).unwrap_or(shortest);
        // Once a scan has won, it moves to an index that spares the sort.
        let ordered = wholes.iter().filter(|whole| whole.is_ordered && whole.rank <= Rank::Index);
        let ordered = ordered.min_by_key(|whole| whole.preference());
        let scan = ordered.filter(|_| !shortest.is_ordered).unwrap_or(shortest);
        Some(Candidate { is_covering_scan: true, rank: scan.rank.min(Rank::Index), ..scan.clone() })
    }

    /// Shorter keys first, and then as the server lists them: the unique ones before the others.
    fn length_order(&self, index: &IndexLayout) -> impl Ord + use<> {
        let table = self.schema.table(index.table);
        let parts = &index.parts[..index.declared];
        let is_nullable = |part: &&Part| part.column().is_none_or(|id| !table.column(id).not_null);
        let null_flags = parts.iter().filter(is_nullable).count() as u32;
        let values = parts.iter().filter_map(|part| part.expr.as_ref());
        let bytes = values.map(|key| key_bytes(&key.ty)).fold(null_flags, u32::saturating_add);
        (index.clustered, bytes, !index.unique, index.unique && null_flags > 0)
    }
}

/// The room that a value takes in a key. Text is taken to be utf8mb4.
fn key_bytes(ty: &Type) -> u32 {
    let string = |limit: &Option<u32>, padded: bool, width: u32| {
        let length = if padded { 0 } else { 2 };
        limit.map_or(u32::MAX, |limit| limit.saturating_mul(width).saturating_add(length))
    };
    // Nine digits take four bytes.
    let packed = |digits: u16| u32::from(digits / 9 * 4 + (digits % 9).div_ceil(2));
    let fraction = |digits: &u8| u32::from(digits.div_ceil(2));
    match ty {
        Type::Bool | Type::Enum(_) => 1,
        Type::Int { bits, .. } | Type::Float { bits } | Type::Bit { width: bits } => {
            u32::from(bits.div_ceil(8))
        }
        Type::Decimal { precision, scale } => {
            let (precision, scale) = (precision.unwrap_or(10), scale.unwrap_or(0));
            packed(precision.saturating_sub(scale)) + packed(scale)
        }
        Type::Text { limit, padded, .. } => string(limit, *padded, 4),
        Type::Bytes { limit, padded } => string(limit, *padded, 1),
        Type::Date => 3,
        Type::Time { digits } => 3 + fraction(digits),
        Type::Timestamp { digits, zoned: true } => 4 + fraction(digits),
        Type::Timestamp { digits, zoned: false } => 5 + fraction(digits),
        _ => u32::MAX,
    }
}
