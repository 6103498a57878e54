//! Delta debugging (Zeller and Hildebrandt, TSE 2002).
//!
//! It tries to drop halves, then quarters, and so on down to single items. Unlike the paper's ddmin it
//! never tries a part alone, because one transaction alone shows no anomaly.

/// A sublist on which `holds` is still true, and from which no single item can be dropped.
pub fn ddmin<T: Clone, E>(
    mut items: Vec<T>,
    mut holds: impl FnMut(&[T]) -> Result<bool, E>,
) -> Result<Vec<T>, E> {
    let mut size = items.len().div_ceil(2);
    while size > 0 {
        let (mut start, mut dropped) = (0, false);
        while start < items.len() {
            let rest = [&items[..start], &items[items.len().min(start + size)..]].concat();
            if holds(&rest)? {
                (items, dropped) = (rest, true);
            } else {
                start += size;
            }
        }
        // Dropping one item can free another that was tried before it.
        size = if size == 1 { usize::from(dropped) } else { size.div_ceil(2) };
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_only_what_the_failure_needs() {
        let needs =
            |items: &[u32]| Ok::<_, ()>([3, 17, 38].iter().all(|item| items.contains(item)));
        assert_eq!(ddmin((0..40).collect(), needs), Ok(vec![3, 17, 38]));
    }

    #[test]
    fn it_returns_to_an_item_that_a_later_one_held_in_place() {
        let holds = |items: &[u32]| {
            Ok::<_, ()>(items.contains(&1) && (!items.contains(&2) || items.contains(&0)))
        };
        assert_eq!(ddmin(vec![0, 1, 2], holds), Ok(vec![1]));
    }
}
