//! The values that padding puts into one column.

use std::time::Duration;

use simdb_models::schema::Column;
use simdb_models::value::{EPOCH, Type};

/// Where numbers begin, if the type has room.
const FAR: i64 = 1_000_000;
/// A scenario's own numbers are seldom larger.
const NEAR: i64 = 1000;
/// Enough letters to tell [`MAX_PADDING`](super::MAX_PADDING) rows apart.
const LETTERS: u32 = 4;
const DAY: u64 = 24 * 3600;
const YEAR: u64 = 365 * DAY;

/// One column of the padding. Values that differ ascend with the row.
#[derive(Clone, Debug)]
pub enum Fill {
    Null,
    /// For a type with too few values to give each row its own.
    Constant(String),
    Series {
        values: Series,
        is_high: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Series {
    Numbers {
        first: i64,
    },
    Words {
        prefix: String,
    },
    /// The first is this many seconds after 1970.
    Seconds {
        first: u64,
    },
    Days {
        first: u64,
    },
    Uuids {
        prefix: &'static str,
    },
}

impl Fill {
    /// Above the scenario's values and then below them, as far as the column allows.
    pub fn on_each_side(column: &Column, rows: u32) -> Vec<Fill> {
        // A high key would move the AUTO_INCREMENT counter.
        let sides =
            [true, false].into_iter().filter(|is_high| !(*is_high && column.auto_increment));
        sides.filter_map(|is_high| Fill::on_side(&column.ty, rows.into(), is_high)).collect()
    }

    fn on_side(ty: &Type, rows: i64, is_high: bool) -> Option<Fill> {
        let series = |values| Some(Fill::Series { values, is_high });
        let either = |high: &str, low: &str| if is_high { high } else { low }.to_owned();
        let numbers = |largest: i64| match FAR.min(largest - rows + 1) {
            ..NEAR => Some(Fill::Constant(if is_high { largest } else { -largest }.to_string())),
            first => {
                series(Series::Numbers { first: if is_high { first } else { 1 - first - rows } })
            }
        };
        match ty {
            Type::Int { unsigned: true, .. } if !is_high => None,
            Type::Int { bits, .. } => numbers(i64::MAX >> (64 - bits)),
            Type::Decimal { precision, scale } => {
                let digits = precision.map_or(18, |all| all.saturating_sub(scale.unwrap_or(0)));
                numbers(10_i64.pow(digits.min(18).into()) - 1)
            }
            Type::Float { .. } => numbers(i64::MAX),
            Type::Text { limit: Some(limit @ ..=LETTERS), .. } => {
                Some(Fill::Constant(either("z", "0").repeat(*limit as usize)))
            }
            Type::Text { limit, .. } => {
                let length = limit.map_or(LETTERS, |limit| LETTERS.min(limit - LETTERS));
                series(Series::Words { prefix: either("z", "0").repeat(length as usize) })
            }
            // MySQL's TIMESTAMP ends in 2038.
            Type::Timestamp { .. } => {
                series(Series::Seconds { first: if is_high { 67 } else { 1 } * YEAR })
            }
            Type::Date => series(Series::Days { first: if is_high { 230 * YEAR } else { 0 } }),
            Type::Uuid if is_high => {
                series(Series::Uuids { prefix: "ffffffff-ffff-4fff-bfff-ffff" })
            }
            Type::Uuid => series(Series::Uuids { prefix: "00000000-0000-4000-8000-0000" }),
            Type::Bool => Some(Fill::Constant(either("t", "f"))),
            Type::Enum(own) => {
                let label = if is_high { own.labels.last() } else { own.labels.first() }?;
                (!label.contains(['\'', '\\'])).then(|| Fill::Constant(label.to_string()))
            }
            _ => None,
        }
    }

    /// Whether each row has a value of its own, which the scenario does not use.
    pub fn is_distinct(&self) -> bool {
        matches!(self, Fill::Series { .. })
    }

    /// `None` is NULL. The text has neither quotes nor backslashes.
    pub fn text(&self, row: u32) -> Option<String> {
        let time = |seconds: u64| EPOCH.saturating_add(Duration::from_secs(seconds));
        let letter = |place: u32| char::from(b'a' + (row / 26_u32.pow(place) % 26) as u8);
        Some(match self {
            Fill::Null => return None,
            Fill::Constant(text) => text.clone(),
            Fill::Series { values, .. } => match values {
                Series::Numbers { first } => (first + i64::from(row)).to_string(),
                Series::Words { prefix } => {
                    prefix.chars().chain((0..LETTERS).rev().map(letter)).collect()
                }
                Series::Seconds { first } => {
                    time(first + u64::from(row)).to_string().replace('T', " ")
                }
                Series::Days { first } => time(first + u64::from(row) * DAY).date().to_string(),
                Series::Uuids { prefix } => format!("{prefix}{row:08x}"),
            },
        })
    }

    pub fn sql(&self, row: u32) -> String {
        self.text(row).map_or("NULL".to_owned(), |text| format!("'{text}'"))
    }

    /// The least and the greatest value, as SQL.
    pub fn bounds(&self, rows: u32) -> [String; 2] {
        [self.sql(0), self.sql(rows - 1)]
    }
}
