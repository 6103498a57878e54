//! Rows as libpq's `PQprint` lays them out.

use itertools::Itertools;

/// Widths count bytes, as `printf` does. A NULL is an empty cell.
pub(super) fn print(headings: &[&str], rows: &[Vec<String>]) -> String {
    if headings.is_empty() {
        return String::new();
    }
    let cells = |column: usize| rows.iter().map(move |row| row[column].as_str());
    let layout = headings.iter().enumerate().map(|(column, heading)| {
        let width = cells(column).map(str::len).fold(heading.len(), usize::max);
        (width, cells(column).all(|cell| cell.is_empty() || looks_numeric(cell)))
    });
    let layout = layout.collect_vec();
    let line = |cells: Vec<&str>| {
        let mut padded = cells.into_iter().zip(&layout).map(|(cell, (width, to_the_right))| {
            let padding = " ".repeat(width - cell.len());
            if *to_the_right { padding + cell } else { cell.to_owned() + &padding }
        });
        padded.join("|") + "\n"
    };
    let rule = layout.iter().map(|(width, _)| "-".repeat(*width)).join("+");
    let body: String =
        rows.iter().map(|row| line(row.iter().map(String::as_str).collect())).collect();
    let plural = if rows.len() == 1 { "" } else { "s" };
    format!("{}{rule}\n{body}({} row{plural})\n\n", line(headings.to_vec()), rows.len())
}

/// libpq goes by the text and not by the type, so a date is a number to it. Source: `do_field`.
fn looks_numeric(cell: &str) -> bool {
    cell.chars().all(|c| c.is_ascii_digit() || ".Ee -".contains(c))
        && !cell.starts_with(['E', 'e'])
        && cell.ends_with(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_looks_like_a_number_stands_to_the_right() {
        let rows =
            [["12-22-2008", "e1", ""], ["7", "2", ""]].map(|row| row.map(String::from).to_vec());
        let expected = "       day|key|null\n----------+---+----\n12-22-2008|e1 |    \n         7|2  |    \n(2 rows)\n\n";
        assert_eq!(print(&["day", "key", "null"], &rows), expected);
    }
}
