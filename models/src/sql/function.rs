//! The operators, functions and aggregates that are modelled. [`super::typing`] maps each
//! dialect's names to them.

use crate::value::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// Also on dates, times and intervals, as are the next four.
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
    Modulo,
    /// MySQL's DIV.
    IntegerDivide,
    Abs,
    Sign,
    Round,
    Truncate,
    Floor,
    Ceiling,
    Power,
    SquareRoot,
    BitAnd,
    BitOr,
    BitXor,
    BitNot,
    ShiftLeft,
    ShiftRight,
    NullIf,
    Greatest,
    Least,
    Text(TextFunction),
    Time(TimeFunction),
    Array(ArrayFunction),
    /// Refuses the run if it is ever evaluated. Its argument names what is not modelled.
    Unmodelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextFunction {
    Concat,
    /// Takes the separator first, and skips NULLs.
    Join,
    /// Takes the text, the pattern and perhaps the escape character.
    Like,
    /// PostgreSQL's ILIKE.
    LikeAnyCase,
    Lower,
    Upper,
    CharLength,
    ByteLength,
    Substring,
    Left,
    Right,
    /// Takes the needle first.
    Position,
    Replace,
    Trim {
        start: bool,
        end: bool,
    },
    Pad {
        start: bool,
    },
    Repeat,
    Reverse,
    SplitPart,
    StartsWith,
    Md5,
    /// PostgreSQL's `hashtext`, the usual source of an advisory lock's key.
    Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimeFunction {
    /// So many of a unit.
    Interval(Unit),
    Extract(Unit),
    /// The seconds since 1970, or in an interval.
    Epoch,
    FromEpoch,
    /// Counted from this number for Sunday.
    DayOfWeek(u8),
    Truncate(Unit),
    /// The whole units from the first argument to the second.
    Difference(Unit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArrayFunction {
    Build,
    Cardinality,
    Length,
    Concat,
    Remove,
    Contains,
    Overlaps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AggregateFunction {
    /// With no argument, `count(*)`.
    Count,
    Sum,
    Avg,
    Min,
    Max,
    BoolAnd,
    BoolOr,
    /// `string_agg` and `GROUP_CONCAT`. The last argument is the separator.
    Join,
    Array,
}
