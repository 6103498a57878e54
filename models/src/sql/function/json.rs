//! The functions on JSON. The two dialects share no name, and few rules.

/// PostgreSQL's. The type of the call says whether the result is `json`, `jsonb` or text. A path
/// is an array of keys, and a function that gives rows gives an array here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JsonFunction {
    /// `->` and `->>`: a member by its key, or an element by its index.
    Get,
    /// `#>`, `#>>` and `jsonb_extract_path`.
    GetPath,
    /// `@>`.
    Contains,
    /// `?` and `?|`: whether any of these strings is a key or an element.
    HasAny,
    /// `?&`.
    HasAll,
    /// `||`.
    Concat,
    /// `-`, which takes a key, an index or an array of keys.
    Delete,
    /// `#-`.
    DeletePath,
    /// `jsonb_set`. It takes the document, the path, the value and whether to create a missing key.
    Set,
    /// `jsonb_insert`. It takes the document, the path, the value and whether to insert after.
    Insert,
    /// `SET doc[key] = value`. It takes the document, the path and the value.
    Assign,
    /// `jsonb_typeof`.
    TypeOf,
    /// `jsonb_array_length`.
    Length,
    /// `jsonb_strip_nulls`.
    StripNulls,
    /// `jsonb_pretty`.
    Pretty,
    /// `to_jsonb`, `row_to_json` and `array_to_json`.
    From,
    /// `jsonb_build_array`.
    BuildArray,
    /// `jsonb_build_object`, which takes keys and values in turn.
    BuildObject,
    /// `jsonb_array_elements`.
    Elements,
    /// `jsonb_each`: a record of a key and a value for each member.
    Each,
    /// `jsonb_object_keys`.
    Keys,
    /// `jsonb_populate_record`. It takes the record that fills the gaps, and the object.
    Populate,
    /// `jsonb_populate_recordset`, which takes an array of objects.
    PopulateSet,
    /// `jsonb_path_query`. It takes the document, the SQL/JSON path, its variables and whether
    /// errors are silent, as do the next four.
    Query,
    /// `jsonb_path_query_array`.
    QueryArray,
    /// `jsonb_path_query_first`.
    QueryFirst,
    /// `jsonb_path_exists` and `@?`.
    Exists,
    /// `jsonb_path_match` and `@@`.
    Match,
    /// `IS JSON`. It takes the text, and the kind of value that is asked for.
    IsValid,
}

/// MySQL's and MariaDB's, each named as in SQL without `JSON_`. A path is text such as `$.a[0]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MysqlJsonFunction {
    /// What some paths lead to. It is also `->`.
    Extract,
    /// The scalar at a path, as text.
    Value,
    /// MariaDB's: the array or the object at a path.
    Query,
    /// The text of a string. After `Extract` it is `->>`.
    Unquote,
    /// Text as a string.
    Quote,
    /// Takes the document, and then paths and values in turn, as do the next four.
    Set,
    /// Like `Set`, where there is no value yet.
    Insert,
    /// Like `Set`, where there is a value.
    Replace,
    /// Adds to the end of an array.
    ArrayAppend,
    /// Adds in the middle of an array.
    ArrayInsert,
    /// The document without what some paths lead to.
    Remove,
    /// Merges as RFC 7396 says.
    MergePatch,
    /// Merges, and makes an array of the values of a key that both have.
    MergePreserve,
    /// Takes the document, the candidate and perhaps a path.
    Contains,
    /// Takes the document, `one` or `all`, and paths.
    ContainsPath,
    /// Whether two documents share an element or a member.
    Overlaps,
    /// `value MEMBER OF (array)`.
    MemberOf,
    /// The paths of the strings that match a LIKE pattern.
    Search,
    /// The keys of an object.
    Keys,
    /// The number of elements or members.
    Length,
    /// How deeply it nests.
    Depth,
    /// The name of its type.
    Type,
    /// Whether text is JSON.
    Valid,
    /// An array of its arguments.
    Array,
    /// An object of keys and values in turn.
    Object,
    /// A value as the JSON that it is compared as.
    From,
    /// MariaDB's: the document without spaces.
    Compact,
    /// The document on several lines.
    Pretty,
    /// An array of records. It takes the document, the path of the rows, and for each column its path,
    /// or NULL for the row's number.
    Table,
}
