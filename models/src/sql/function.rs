//! The operators, functions and aggregates that are modelled. The `typing` module of the
//! `simdb-sql` crate maps each dialect's names to them, and the engines compute them.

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
}

/// The functions that make one value of a group of rows. All but `Array` pass over NULLs.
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
}
