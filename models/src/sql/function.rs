//! The operators, functions and aggregates that are modelled. The `typing` module of the
//! `simdb-sql` crate maps each dialect's names to them, and the engines compute them.

mod json;
mod special;

pub use json::{JsonFunction, MysqlJsonFunction};
pub use special::{RangeFunction, RegexFunction, SpecialFunction};

use crate::value::Unit;

/// An operator or a function whose result depends on its arguments alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// `+`. It also works on dates, times and intervals, as do the next four.
    Add,
    /// `-` between two operands.
    Subtract,
    /// `*`.
    Multiply,
    /// `/`. The type of the call says whether the fraction is kept.
    Divide,
    /// `-` before one operand.
    Negate,
    /// `%` and `mod`. The result has the sign of the dividend.
    Modulo,
    /// MySQL's DIV.
    IntegerDivide,
    /// The number without its sign.
    Abs,
    /// -1, 0 or 1.
    Sign,
    /// Takes the number and perhaps how many digits to keep after the point.
    Round,
    /// Like `Round`, but always towards zero.
    Truncate,
    /// Rounds down to a whole number.
    Floor,
    /// Rounds up to a whole number.
    Ceiling,
    /// Takes the base and then the exponent.
    Power,
    /// `sqrt`.
    SquareRoot,
    /// `exp`.
    Exponential,
    /// `ln`.
    NaturalLogarithm,
    /// The logarithm to the base 10.
    Logarithm,
    /// `&`.
    BitAnd,
    /// `|`.
    BitOr,
    /// PostgreSQL's `#` and MySQL's `^`.
    BitXor,
    /// `~`.
    BitNot,
    /// `<<`.
    ShiftLeft,
    /// `>>`.
    ShiftRight,
    /// NULL if its two arguments are equal, and otherwise the first.
    NullIf,
    /// The largest argument. PostgreSQL skips NULLs, and MySQL gives NULL if there is one.
    Greatest,
    /// The smallest argument, with NULLs as for `Greatest`.
    Least,
    /// A function on strings.
    Text(TextFunction),
    /// A function on dates, times and intervals.
    Time(TimeFunction),
    /// A function on PostgreSQL's arrays.
    Array(ArrayFunction),
    /// A function on PostgreSQL's ranges.
    Range(RangeFunction),
    /// A function on PostgreSQL's `json` or `jsonb`.
    Json(JsonFunction),
    /// A function on the JSON of MySQL or MariaDB.
    MysqlJson(MysqlJsonFunction),
    /// A function that takes a regular expression.
    Regex(RegexFunction),
    /// A function on one of PostgreSQL's rarer types.
    Special(SpecialFunction),
    /// `ROW(…)`: a record of its arguments.
    Record,
    /// The field of a record that has this position.
    Field(u16),
    /// Refuses the run if it is ever evaluated. Its argument names what is not modelled.
    Unmodelled,
}

/// The functions on strings. Positions in a string count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextFunction {
    /// Its arguments, one after the other.
    Concat,
    /// `concat_ws`. It takes the separator first, and skips NULLs.
    Join,
    /// LIKE. It takes the text, the pattern and perhaps the escape character.
    Like,
    /// PostgreSQL's ILIKE.
    LikeAnyCase,
    /// The text in small letters.
    Lower,
    /// The text in capitals.
    Upper,
    /// The length in characters, which is what PostgreSQL's `length` counts.
    CharLength,
    /// The length in bytes, which is what MySQL's `length` counts.
    ByteLength,
    /// Takes the text, the position to start at and perhaps a length.
    Substring,
    /// So many characters from the start.
    Left,
    /// So many characters from the end.
    Right,
    /// Where one string first occurs in another, or 0. It takes the needle first.
    Position,
    /// Takes the text, what to look for, and what to put in each such place.
    Replace,
    /// `trim`, `ltrim` and `rtrim`.
    Trim {
        /// Whether it trims the start of the text.
        start: bool,
        /// Whether it trims the end of the text.
        end: bool,
    },
    /// `lpad` and `rpad`, which fill or cut the text to a length.
    Pad {
        /// Whether the filling goes before the text.
        start: bool,
    },
    /// The text so many times over.
    Repeat,
    /// The characters from last to first.
    Reverse,
    /// Takes the text, a separator and the number of the part to give.
    SplitPart,
    /// Whether the first argument begins with the second.
    StartsWith,
    /// The MD5 digest, in hexadecimal.
    Md5,
    /// PostgreSQL's `hashtext`, the usual source of an advisory lock's key.
    Hash,
    /// `hashtextextended`, which takes a seed and gives 64 bits.
    LongHash,
    /// The SHA-2 digest of so many bits.
    Sha(u16),
    /// PostgreSQL's `format`.
    Format,
    /// `to_char` of a number.
    FormatNumber,
    /// `quote_ident`.
    QuoteName,
    /// `quote_literal`.
    QuoteLiteral,
    /// MySQL's `SUBSTRING_INDEX`: all before, or after, the nth separator.
    UpToSeparator,
    /// MySQL's STRCMP: -1, 0 or 1.
    Compare,
    /// MySQL's `FIND_IN_SET`: the place of a string in a list with commas, or 0.
    FindInSet,
    /// Takes the text, some characters, and those that replace them one for one.
    Translate,
    /// `initcap`.
    Capitalize,
    /// `ascii`: the number of the first character.
    Code,
    /// `chr`: the character with this number.
    Character,
    /// The hexadecimal digits of a number, or on MySQL of a string too.
    Hex,
    /// Bytes as text. It takes the name of the format second.
    Encode,
    /// The bytes that `Encode` made this text of.
    Decode,
}

/// The functions on dates, times and intervals, other than arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimeFunction {
    /// An interval of so many of this unit.
    Interval(Unit),
    /// One field, as in `EXTRACT(month FROM …)`.
    Extract(Unit),
    /// The seconds since 1970, or in an interval.
    Epoch,
    /// The timestamp that lies so many seconds after the start of 1970.
    FromEpoch,
    /// The day of the week, counted from this number for Sunday.
    DayOfWeek(u8),
    /// `date_trunc`, which drops every field below this unit.
    Truncate(Unit),
    /// The whole units from the first argument to the second.
    Difference(Unit),
    /// The day of the week, counted from this number for Monday.
    IsoDayOfWeek(u8),
    /// The day of the year, from 1.
    DayOfYear,
    /// The year that the date's ISO week belongs to.
    IsoYear,
    /// MySQL's WEEK, or with the year before it YEARWEEK. It takes the date and the mode.
    Week {
        /// Whether it is YEARWEEK.
        with_year: bool,
    },
    /// The last day of the date's month.
    LastDay,
    /// `age`: the first less the second, in years, months and days of the calendar.
    Age,
    /// `justify_interval` and its kin, which carry into larger units.
    Justify {
        /// Whether 24 hours become a day.
        hours: bool,
        /// Whether 30 days become a month.
        days: bool,
    },
    /// `make_interval`, `make_date` and their kin: a value of the call's type from its fields.
    Make,
    /// `date_bin`. It takes the stride, the instant and the origin.
    Bin,
    /// PostgreSQL's `to_char` and MySQL's `DATE_FORMAT`. The pattern comes second.
    Format,
    /// PostgreSQL's `to_date` and MySQL's `STR_TO_DATE`. The pattern comes second.
    Parse,
    /// MySQL's TIMEDIFF: the first less the second, as a TIME.
    TimeBetween,
    /// MySQL's ADDTIME and SUBTIME.
    AddTime {
        /// Whether it is SUBTIME.
        subtracts: bool,
    },
    /// MySQL's `SEC_TO_TIME`.
    FromSeconds,
    /// MySQL's `TIME_TO_SEC`.
    ToSeconds,
    /// OVERLAPS. It takes both ends of one period, and then those of the other.
    Overlaps,
}

/// The functions on arrays, which have one dimension here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArrayFunction {
    /// `ARRAY[…]`: an array of its arguments.
    Build,
    /// The number of elements, which is 0 for an empty array.
    Cardinality,
    /// `array_length`, which is NULL for an empty array.
    Length,
    /// The elements of one array and then those of another.
    Concat,
    /// The array without the elements that equal a value.
    Remove,
    /// `@>`: whether the first array has every element of the second.
    Contains,
    /// `&&`: whether two arrays have an element in common.
    Overlaps,
    /// `a[i]`, which is NULL outside the array.
    Element,
    /// `a[i:j]`.
    Slice,
    /// `SET a[i] = value`: the array with that element replaced.
    Assign,
    /// `array_position`: where a value first is, or NULL.
    Position,
    /// `array_positions`.
    Positions,
    /// `array_replace`.
    Replace,
    /// `array_to_string`.
    Join,
    /// `string_to_array`.
    Split,
    /// `array_lower` and `array_ndims`: 1, or NULL for an empty array.
    First,
    /// `generate_subscripts`, as an array.
    Subscripts,
    /// `generate_series` of timestamps or decimals, as an array.
    Series,
}

/// The functions that make one value of a group of rows. All but those that build an array or
/// JSON pass over NULLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AggregateFunction {
    /// The number of values. With no argument it is `count(*)`, the number of rows.
    Count,
    /// The total, which is NULL and not 0 when there are no values.
    Sum,
    /// The arithmetic mean.
    Avg,
    /// The value that sorts first.
    Min,
    /// The value that sorts last.
    Max,
    /// Whether every value is true.
    BoolAnd,
    /// Whether any value is true.
    BoolOr,
    /// `string_agg` and `GROUP_CONCAT`. The last argument is the separator.
    Join,
    /// `array_agg`.
    Array,
    /// `json_agg`, `jsonb_agg` and `JSON_ARRAYAGG`.
    JsonArray,
    /// `json_object_agg`, `jsonb_object_agg` and `JSON_OBJECTAGG`. It takes a key and a value.
    JsonObject,
    /// The bits that every value has.
    BitAnd,
    /// The bits that any value has.
    BitOr,
    /// The bits that an odd number of values have.
    BitXor,
    /// `percentile_cont` and `percentile_disc`. It takes the values, sorted, and the fraction.
    Percentile {
        /// Whether it interpolates between two values.
        continuous: bool,
    },
    /// The most frequent value, and of several the first. It takes the values sorted.
    Mode,
}

impl AggregateFunction {
    /// Whether the result shows the order in which the rows came.
    pub fn depends_on_order(self) -> bool {
        use AggregateFunction::{Array, Join, JsonArray, JsonObject};
        matches!(self, Join | Array | JsonArray | JsonObject)
    }
}
