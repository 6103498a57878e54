//! PostgreSQL's binary values as the text that it would send for them, and parameters as literals.
//!
//! Source: each type's `send` function, such as `numeric_send` and `array_send`.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use simdb_models::capture::quoted;
use simdb_models::profile::Server;
use simdb_models::value::{Float, Inet, Interval, Value};

use super::message::Body;
use postgres::types::{Kind, Type};

/// The types from this number on are a database's own.
const FIRST_OWN_TYPE: u32 = 16384;

const EPOCH: DateTime = date(2000, 1, 1).at(0, 0, 0, 0);

/// `None` if the type is not known, or the bytes are no value of it.
pub fn text(oid: u32, is_binary: bool, bytes: &[u8]) -> Option<String> {
    if is_binary { value(oid, bytes)?.to_text(Server::Postgres) } else { utf8(bytes) }
}

/// SQL for a parameter. One whose type the client has `declared` keeps that, where a literal's own would
/// differ by more than width.
pub fn literal(oid: u32, declared: bool, text: Option<&str>) -> String {
    let ty =
        Type::from_oid(oid).filter(|ty| ![Type::TEXT, Type::VARCHAR, Type::UNKNOWN].contains(ty));
    let literal = text.map_or("NULL".to_owned(), |text| quoted(Server::Postgres, text));
    let is_digits =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
    let is_integer = |text: &str| is_digits(text.strip_prefix('-').unwrap_or(text));
    let is_decimal =
        |text: &str| text.split_once('.').is_some_and(|it| is_integer(it.0) && is_digits(it.1));
    match (ty, text) {
        (Some(Type::INT2 | Type::INT4 | Type::INT8), Some(text)) if is_integer(text) => {
            text.to_owned()
        }
        (Some(Type::NUMERIC), Some(text)) if is_decimal(text) => text.to_owned(),
        (Some(Type::BOOL), Some("t")) => "true".to_owned(),
        (Some(Type::BOOL), Some("f")) => "false".to_owned(),
        (Some(ty), _) if declared => match ty.kind() {
            Kind::Array(item) => format!("{literal}::{}[]", item.name()),
            _ => format!("{literal}::{}", ty.name()),
        },
        _ => literal,
    }
}

fn utf8(bytes: &[u8]) -> Option<String> {
    String::from_utf8(bytes.to_vec()).ok()
}

fn value(oid: u32, bytes: &[u8]) -> Option<Value> {
    let string = |text: String| Value::Text(text.into());
    let Some(ty) = Type::from_oid(oid) else {
        // An enum sends its label, and `citext` its text. Whatever has a structure has a zero byte.
        let is_text = oid >= FIRST_OWN_TYPE && !bytes.iter().any(|byte| *byte < b'\t');
        return if is_text { utf8(bytes).map(string) } else { None };
    };
    let (int4, int8) = (
        bytes.try_into().ok().map(i32::from_be_bytes),
        bytes.try_into().ok().map(i64::from_be_bytes),
    );
    Some(match ty {
        Type::BOOL => Value::Bool(*bytes.first()? != 0),
        Type::INT2 => Value::Int(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        Type::INT4 => Value::Int(int4?.into()),
        Type::OID => Value::Int(int4?.cast_unsigned().into()),
        Type::INT8 => Value::Int(int8?),
        Type::FLOAT4 => float(f32::from_bits(int4?.cast_unsigned()).into(), 32),
        Type::FLOAT8 => float(f64::from_bits(int8?.cast_unsigned()), 64),
        Type::NUMERIC => string(numeric(Body::of(bytes))?),
        Type::TEXT
        | Type::VARCHAR
        | Type::BPCHAR
        | Type::NAME
        | Type::CHAR
        | Type::UNKNOWN
        | Type::JSON
        | Type::XML
        | Type::VOID => string(utf8(bytes)?),
        Type::JSONB => string(utf8(bytes.strip_prefix(&[1])?)?),
        Type::BYTEA => Value::Bytes(bytes.into()),
        Type::UUID => {
            let hex = format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?));
            string([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
        }
        Type::DATE => match int4? {
            days @ (i32::MIN | i32::MAX) => Value::Infinity { negative: days < 0 },
            days => {
                Value::Date(after_epoch(SignedDuration::from_hours(i64::from(days) * 24))?.date())
            }
        },
        Type::TIMESTAMP | Type::TIMESTAMPTZ => match int8? {
            micros @ (i64::MIN | i64::MAX) => Value::Infinity { negative: micros < 0 },
            micros => {
                let at = after_epoch(SignedDuration::from_micros(micros))?;
                Value::Timestamp { at, digits: 6, zoned: ty == Type::TIMESTAMPTZ }
            }
        },
        Type::TIME => Value::Time { micros: int8?, digits: 6 },
        Type::INTERVAL => {
            let mut fields = Body::of(bytes);
            let micros =
                fields.0.checked_eat_i64_be().filter(|it| ![i64::MIN, i64::MAX].contains(it))?;
            let (days, months) = (fields.int()?.cast_signed(), fields.int()?.cast_signed());
            Value::Interval(Interval { months, days, micros })
        }
        Type::INET | Type::CIDR => {
            let [_family, bits, is_network, _length, address @ ..] = bytes else { return None };
            let four = <[u8; 4]>::try_from(address).map(std::net::IpAddr::from);
            let address =
                four.or(<[u8; 16]>::try_from(address).map(std::net::IpAddr::from)).ok()?;
            Value::Inet(Inet::parse(&format!("{address}/{bits}"), *is_network != 0).ok()?)
        }
        _ if let Kind::Array(item) = ty.kind() => array(item.oid(), Body::of(bytes))?,
        _ => return None,
    })
}

fn float(number: f64, bits: u8) -> Value {
    let name = || number.to_string().replace("inf", "Infinity");
    Float::new(number, bits).map_or_else(|| Value::Text(name().into()), Value::Float)
}

/// Only the years that print with four digits and no BC.
fn after_epoch(duration: SignedDuration) -> Option<DateTime> {
    EPOCH.checked_add(duration).ok().filter(|at| at.year() > 0)
}

/// Digits of base 10,000. The first counts 10,000 to the power of `weight`.
fn numeric(mut fields: Body) -> Option<String> {
    let (count, weight) = (fields.short()?, i32::from(fields.short()?.cast_signed()));
    let (sign, scale) = (fields.short()?, usize::from(fields.short()?));
    let sign = match sign {
        0x0000 => "",
        0x4000 => "-",
        0xc000 => return Some("NaN".into()),
        0xd000 => return Some("Infinity".into()),
        0xf000 => return Some("-Infinity".into()),
        _ => return None,
    };
    let digits: Vec<u16> = (0..count).map(|_| fields.short()).collect::<Option<_>>()?;
    let group = |at: i32| {
        format!("{:04}", usize::try_from(at).ok().and_then(|at| digits.get(at)).unwrap_or(&0))
    };
    let whole: String = (0..=weight).map(group).collect();
    let whole = Some(whole.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
    let fraction: String = (weight + 1..).take(scale.div_ceil(4)).map(group).collect();
    Some(format!("{sign}{whole}{}{}", if scale > 0 { "." } else { "" }, &fraction[..scale]))
}

/// Only those with one dimension that starts at 1, as in the models.
fn array(item: u32, mut fields: Body) -> Option<Value> {
    let (dimensions, _has_null, _item) = (fields.int()?, fields.int()?, fields.int()?);
    let length = match (dimensions, fields.int(), fields.int()) {
        (0, ..) => 0,
        (1, Some(length), Some(1)) => length,
        _ => return None,
    };
    let items = (0..length).map(|_| fields.cell()?.map_or(Some(Value::Null), |it| value(item, it)));
    items.collect::<Option<_>>().map(Value::Array)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_the_digits_of_its_scale() {
        let shown = |shorts: &[u16]| {
            let bytes: Vec<u8> = shorts.iter().flat_map(|it| it.to_be_bytes()).collect();
            text(Type::NUMERIC.oid(), true, &bytes).unwrap()
        };
        assert_eq!(shown(&[3, 1, 0x4000, 2, 1, 2345, 6700]), "-12345.67");
        assert_eq!(shown(&[1, 0xfffe, 0, 9, 12]), "0.000000120");
        assert_eq!(shown(&[1, 2, 0, 0, 7]), "700000000");
        assert_eq!(shown(&[0, 0, 0, 1]), "0.0");
    }

    #[test]
    fn no_bytes_make_it_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for ty in (0..4000).filter_map(Type::from_oid) {
            for _ in 0..100 {
                let byte = |_| random.choice([0, 0, 1, 0x7f, 0x80, 0xff]).unwrap();
                let bytes: Vec<u8> = (0..32).map(byte).collect();
                text(ty.oid(), true, &bytes[..random.choice([0, 1, 4, 8, 16, 32]).unwrap()]);
            }
        }
        assert_eq!(text(Type::INT4.oid(), true, &[0; 3]), None);
    }

    #[test]
    fn a_parameter_is_a_value_and_never_sql() {
        assert_eq!(literal(Type::INT2.oid(), true, Some("-5")), "-5");
        assert_eq!(literal(Type::INT4.oid(), true, Some("1 OR true")), "'1 OR true'::int4");
        assert_eq!(literal(Type::NUMERIC.oid(), true, Some("5")), "'5'::numeric");
        assert_eq!(literal(Type::INT4_ARRAY.oid(), true, None), "NULL::int4[]");
        assert_eq!(literal(0, false, Some("it's")), "'it''s'");
    }
}
