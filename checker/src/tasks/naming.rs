//! References that only a column's name declares, such as `room_id`, as is the custom in Rails.

/// The names that the table may have to which this column of `child` refers, the likeliest first. They may
/// share a prefix with the child's, as in `wp_posts`.
pub(super) fn parent_names(child: &str, column: &str) -> Vec<String> {
    let column = column.to_lowercase();
    let stem = column.strip_suffix("_id").unwrap_or(&column);
    let plural = format!("{}ies", stem.trim_end_matches('y'));
    let names = [format!("{stem}s"), format!("{stem}es"), plural, stem.to_owned()];
    let prefixes = child.rmatch_indices(['_', '.']).map(|(at, _)| &child[..=at]).chain([""]);
    prefixes.flat_map(|prefix| names.iter().map(move |name| format!("{prefix}{name}"))).collect()
}
