//! The functions on ranges, on regular expressions and on PostgreSQL's rarer types.

/// The functions on ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RangeFunction {
    /// `int4range` and its kin. It takes both bounds, and brackets such as `[)`.
    Build,
    /// The lower bound, or NULL if there is none.
    Lower,
    /// The upper bound, or NULL if there is none.
    Upper,
    /// `isempty`.
    IsEmpty,
    /// `lower_inc`.
    IncludesLower,
    /// `upper_inc`.
    IncludesUpper,
    /// `lower_inf`.
    LacksLower,
    /// `upper_inf`.
    LacksUpper,
    /// `@>`, with a range or a single value on its right.
    Contains,
    /// `&&`.
    Overlaps,
    /// `-|-`.
    IsAdjacent,
    /// `<<`.
    IsBefore,
    /// `&<`.
    EndsNoLater,
    /// `&>`.
    StartsNoEarlier,
    /// `+`.
    Union,
    /// `*`.
    Intersection,
    /// `-`.
    Difference,
    /// `range_merge`: the smallest range that holds both.
    Merge,
}

/// Each takes the text, the pattern, what is said here, and perhaps flags such as `gi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegexFunction {
    /// `~` and REGEXP.
    IsMatch,
    /// `regexp_replace`. It takes the replacement.
    Replace,
    /// `regexp_substr`: the first match.
    Find,
    /// `substring(… FROM pattern)`: the first group of the first match, or all of it.
    FindGroup,
    /// `regexp_instr`: where the first match starts, or 0.
    Position,
    /// `regexp_count`.
    Count,
    /// `regexp_match`: the groups of the first match.
    Groups,
    /// `regexp_matches`: an array of those.
    AllGroups,
    /// `regexp_split_to_array`.
    Split,
    /// SIMILAR TO. In place of the flags it takes the escape character.
    IsSimilar,
}

/// The functions on bit strings, network addresses, `ltree`, `tsvector` and the keys of partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SpecialFunction {
    /// `get_bit`, which counts from 0 at the left.
    GetBit,
    /// `set_bit`.
    SetBit,
    /// `host`: an address without its prefix length.
    Host,
    /// `masklen`.
    PrefixLength,
    /// `family`: 4 or 6.
    Family,
    /// `>>=`.
    NetworkContains,
    /// `>>`.
    NetworkContainsStrictly,
    /// `nlevel`.
    Levels,
    /// `@>` on `ltree`, which is also true of equal paths.
    IsAncestor,
    /// `~` on an `ltree` and an `lquery`.
    MatchesPath,
    /// `subpath`.
    Subpath,
    /// `||` on `ltree`.
    JoinPaths,
    /// `to_tsvector`. It takes the name of the configuration, the text, and whether the stemmer is
    /// that of PostgreSQL 18.
    ToLexemes,
    /// `setweight`.
    SetWeight,
    /// `||` on `tsvector`.
    JoinLexemes,
    /// Takes the key of a table that is partitioned by hash and a modulus, and gives the remainder.
    HashRemainder {
        /// A uuid is hashed as its bytes, and not as its text.
        of_uuid: bool,
    },
}
