//! Stable sorting that is compiled once.
//!
//! The standard library's sort is compiled anew for each type and each comparison, and those copies
//! would be a fifth of the machine code of the engines and the checker. These functions sort a list of
//! positions with one shared copy, and then move the items. That costs an allocation, so the few sorts
//! that run for every state of a search still use the standard library's directly.

use std::cmp::Ordering;

/// Sorts the items, and keeps equal ones in their order.
pub fn ascending<T: Ord>(items: &mut [T]) {
    by(items, T::cmp);
}

/// Sorts the items by a key, and keeps those with equal keys in their order.
pub fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    by(items, |one, other| key(one).cmp(&key(other)));
}

/// Sorts the items by a comparison, and keeps those that it finds equal in their order.
pub fn by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let swaps = sorting_swaps(items.len(), &|one, other| compare(&items[one], &items[other]));
    swaps.into_iter().enumerate().for_each(|(place, from)| items.swap(place, from));
}

/// Collects the items in ascending order.
pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    ascending(&mut items);
    items
}

/// For each place in turn, the place to swap it with. Empty if the list is sorted already.
fn sorting_swaps(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    if (1..length).all(|next| compare(next - 1, next).is_le()) {
        return Vec::new();
    }
    let mut sources: Vec<usize> = (0..length).collect();
    sources.sort_by(|one, other| compare(*one, *other));
    for place in 0..length {
        // An item from an earlier place has been swapped away by now, so follow it to where it went.
        while sources[place] < place {
            sources[place] = sources[sources[place]];
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_list_sorts_as_with_the_standard_library() {
        for length in 0..=6 {
            for digits in 0..4_u32.pow(length) {
                let key = |at| (digits / 4_u32.pow(at) % 4, at);
                let mut own: Vec<_> = (0..length).map(key).collect();
                let mut standard = own.clone();
                by_key(&mut own, |(key, _)| *key);
                standard.sort_by_key(|(key, _)| *key);
                assert_eq!(own, standard);
            }
        }
    }
}
