//! What a step answered when its application was recorded, as after `-- diverge-unless`.
//!
//! A recording shows one path through the application's code. The client stays on that path for as long as
//! it gets the same answers. After any other it has *diverged*, and nothing is known of what it does next.

use std::fmt;

use crate::trace::TextRow;

/// The answer with which a client goes on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Recorded {
    /// Success, with any result.
    Ok,
    /// These rows, in any order.
    Rows(Vec<Vec<Cell>>),
    /// This count of written rows.
    Affected(u64),
    /// The error with this code.
    Error(String),
}

/// One value of a recorded row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    /// Any value, as for a generated key or a reading of the clock.
    Any,
    /// The value with this text. `None` is NULL.
    Is(Option<String>),
}

/// What a client is told: the rows and the count of a statement that ran, or an error's code.
pub type Heard<'a> = Result<(&'a [TextRow], Option<u64>), &'a str>;

impl Recorded {
    /// Whether a client that hears this is still on the recorded path.
    pub fn admits(&self, heard: Heard) -> bool {
        match (self, heard) {
            (Recorded::Ok, Ok(_)) => true,
            (Recorded::Rows(wanted), Ok((rows, _))) => pair_off(wanted, rows),
            (Recorded::Affected(wanted), Ok((_, affected))) => affected == Some(*wanted),
            (Recorded::Error(wanted), Err(code)) => wanted.eq_ignore_ascii_case(code),
            _ => false,
        }
    }
}

fn fits(wanted: &[Cell], row: &TextRow) -> bool {
    let fits = |(cell, value): (&Cell, &Option<String>)| match cell {
        Cell::Any => true,
        Cell::Is(text) => text == value,
    };
    wanted.len() == row.len() && wanted.iter().zip(row).all(fits)
}

/// Whether each wanted row can have a row of its own. With `*` a row may fit several, so this is a
/// bipartite matching, by augmenting paths. Mostly the rows come in the recorded order, and need none.
fn pair_off(wanted: &[Vec<Cell>], rows: &[TextRow]) -> bool {
    if wanted.len() != rows.len() {
        return false;
    }
    let in_place = |at: usize| fits(&wanted[at], &rows[at]).then_some(at);
    let mut owners: Vec<Option<usize>> = (0..rows.len()).map(in_place).collect();
    let unpaired: Vec<usize> = (0..rows.len()).filter(|at| owners[*at].is_none()).collect();
    unpaired
        .into_iter()
        .all(|at| claim(at, (wanted, rows), &mut owners, &mut vec![false; rows.len()]))
}

fn claim(
    claimant: usize,
    (wanted, rows): (&[Vec<Cell>], &[TextRow]),
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    let suits = |at: &usize| fits(&wanted[claimant], &rows[*at]);
    let free = (0..rows.len()).filter(|at| owners[*at].is_none()).find(suits);
    let found = free.or_else(|| {
        (0..rows.len()).filter(suits).find(|&at| {
            !std::mem::replace(&mut tried[at], true)
                && owners[at].is_some_and(|owner| claim(owner, (wanted, rows), owners, tried))
        })
    });
    found.inspect(|at| owners[*at] = Some(claimant)).is_some()
}

/// As the directive has it.
impl fmt::Display for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Recorded::Ok => f.write_str("ok"),
            Recorded::Affected(count) => write!(f, "affected {count}"),
            Recorded::Error(code) => write!(f, "error {code}"),
            Recorded::Rows(rows) if rows.is_empty() => f.write_str("no rows"),
            Recorded::Rows(rows) => {
                let row = |row: &Vec<Cell>| {
                    format!("({})", Vec::from_iter(row.iter().map(Cell::to_string)).join(", "))
                };
                write!(f, "rows {}", Vec::from_iter(rows.iter().map(row)).join(", "))
            }
        }
    }
}

/// On one line, and so that every server's quotes end in the same place.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cell::Any => f.write_str("*"),
            Cell::Is(None) => f.write_str("NULL"),
            Cell::Is(Some(text)) if Cell::is_number(text) => f.write_str(text),
            Cell::Is(Some(text)) => {
                let text = text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r");
                write!(f, "'{}'", text.replace('\0', r"\0").replace('\'', "''"))
            }
        }
    }
}

impl Cell {
    /// Whether the text may stand without quotes.
    pub fn is_number(text: &str) -> bool {
        let digits = text.strip_prefix('-').unwrap_or(text);
        digits.starts_with(|c: char| c.is_ascii_digit())
            && digits.chars().all(|c| c.is_ascii_digit() || c == '.')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_fits_two_is_left_to_the_one_that_has_no_other() {
        let is = |text: &str| Cell::Is(Some(text.into()));
        let recorded = Recorded::Rows(vec![vec![Cell::Any], vec![is("a")]]);
        let admits = |texts: [&str; 2]| {
            recorded.admits(Ok((&texts.map(|text| vec![Some(text.to_owned())]), None)))
        };
        assert_eq!([["a", "b"], ["b", "a"], ["b", "c"]].map(admits), [true, true, false]);
    }
}
