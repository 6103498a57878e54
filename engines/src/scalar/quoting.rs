//! PostgreSQL's functions that write values into SQL text, and bytes into any text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use simdb_models::error::Failure;
use simdb_models::profile::Server::Postgres;
use simdb_models::value::Value;

use super::text::bounded;
use super::{Computed, size};

/// The keywords that cannot be a name everywhere. Source: `pg_get_keywords`.
const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization between \
    bigint binary bit boolean both case cast char character check coalesce collate collation column \
    concurrently constraint create cross current_catalog current_date current_role current_schema \
    current_time current_timestamp current_user dec decimal default deferrable desc distinct do else \
    end except exists extract false fetch float for foreign freeze from full grant greatest group \
    grouping having ilike in initially inner inout int integer intersect interval into is isnull join \
    lateral leading least left like limit localtime localtimestamp national natural nchar none \
    normalize not notnull null nullif numeric offset on only or order out outer overlaps overlay \
    placing position precision primary real references returning right row select session_user setof \
    similar smallint some substring symmetric table tablesample then time timestamp to trailing treat \
    trim true union unique user using values varchar variadic verbose when where window with \
    xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot \
    xmlserialize xmltable";

/// Those that only newer releases reserve.
const NEWLY_RESERVED: &str = "json json_array json_arrayagg json_exists json_object json_objectagg \
    json_query json_scalar json_serialize json_table json_value merge_action system_user";

/// Source: `quote_identifier`.
pub(super) fn name(text: &str) -> Result<String, Failure> {
    let is_among = |words: &str| words.split(' ').any(|word| word == text);
    if is_among(NEWLY_RESERVED) {
        return Err(Failure::unmodelled(format!("quoting the name `{text}`")));
    }
    let is_plain = text.starts_with(|it: char| !it.is_ascii_digit())
        && text.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'_');
    Ok(match is_plain && !is_among(RESERVED) {
        true => text.to_owned(),
        false => format!("\"{}\"", text.replace('"', "\"\"")),
    })
}

/// Source: `quote_literal_internal`.
pub(super) fn literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Fills `%s`, `%I` and `%L`, each perhaps with a position and a width: `%2$-10s`. Source: `text_format`.
pub(super) fn format(pattern: &str, values: &[Value]) -> Computed {
    let invalid = |message: &str| Failure::sql("22023", message);
    let (mut rest, mut output, mut next) = (pattern, String::new(), 0);
    while let Some((before, after)) = rest.split_once('%') {
        output += before;
        if let Some(after) = after.strip_prefix('%') {
            output.push('%');
            rest = after;
            continue;
        }
        let end = after.find(|it: char| !it.is_ascii_digit() && !"$-".contains(it));
        let (options, after) =
            after.split_at(end.ok_or_else(|| invalid("unterminated format() type specifier"))?);
        let unknown = || Failure::unmodelled(format!("the format '{pattern}'"));
        let (position, width) =
            options.split_once('$').map_or((None, options), |(a, b)| (Some(a), b));
        let width: i32 = if width.is_empty() { 0 } else { width.parse().map_err(|_| unknown())? };
        if let Some(position) = position {
            let position = position.parse::<usize>().map_err(|_| unknown())?.checked_sub(1);
            next = position.ok_or_else(|| {
                invalid("format specifies argument 0, but arguments are numbered from 1")
            })?;
        }
        let value = values.get(next).map(|value| value.to_text(Postgres));
        let text = match (after.as_bytes()[0], value) {
            (b'*', _) => return Err(unknown()),
            (b's' | b'I' | b'L', None) => return Err(invalid("too few arguments for format()")),
            (b's', Some(text)) => text.unwrap_or_default(),
            (b'L', Some(text)) => text.map_or_else(|| "NULL".to_owned(), |text| literal(&text)),
            (b'I', Some(Some(text))) => name(&text)?,
            (b'I', _) => {
                return Err(Failure::sql(
                    "22004",
                    "null values cannot be formatted as an SQL identifier",
                ));
            }
            _ => return Err(invalid("unrecognized format() type specifier")),
        };
        let missing = size(width.unsigned_abs()).saturating_sub(text.chars().count());
        bounded(missing.saturating_add(output.len() + text.len()))?;
        let padding = " ".repeat(missing);
        output += &if width < 0 { text + &padding } else { padding + &text };
        (rest, next) = (&after[1..], next + 1);
    }
    Ok(Value::text(output + rest))
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `None` for a format that is not modelled.
pub(super) fn encode(bytes: &[u8], format: &str) -> Option<Value> {
    // A line of base64 ends after 76 characters, which are 57 bytes.
    let line =
        |part: &[u8]| BASE64_STANDARD.encode(part) + if part.len() == 57 { "\n" } else { "" };
    Some(Value::text(match &*format.to_ascii_lowercase() {
        "hex" => hex(bytes),
        "base64" => bytes.chunks(57).map(line).collect(),
        "escape" if bytes.iter().all(|byte| (1..128).contains(byte)) => {
            str::from_utf8(bytes).ok()?.replace('\\', "\\\\")
        }
        _ => return None,
    }))
}

/// `None` too for text that is not in the format.
pub(super) fn decode(text: &str, format: &str) -> Option<Value> {
    match &*format.to_ascii_lowercase() {
        "hex" => Value::from_hex(text),
        "base64" => {
            BASE64_STANDARD.decode(text.replace('\n', "")).ok().map(|it| Value::Bytes(it.into()))
        }
        "escape" if !text.contains('\\') => Some(Value::Bytes(text.as_bytes().into())),
        _ => None,
    }
}
