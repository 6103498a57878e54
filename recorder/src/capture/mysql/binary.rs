//! The values of prepared statements: parameters as literals, and rows as the text protocol has them.
//!
//! Source: MySQL's "Binary Protocol Resultset" and COM_STMT_EXECUTE.

use std::collections::HashMap;

use mysql_common::constants::ColumnType::{self, *};
use mysql_common::io::ParseBuf;
use simdb_models::capture::quoted;
use simdb_models::profile::Server;
use simdb_models::trace::TextRow;
use simdb_models::value::{Float, Value};

const UNSIGNED_COLUMN: u16 = 32;
const UNSIGNED_PARAMETER: u8 = 0x80;

/// The type of a value.
#[derive(Clone, Copy)]
pub struct Shape {
    ty: ColumnType,
    is_unsigned: bool,
    /// How many digits of a fraction are shown, if the type says.
    digits: Option<usize>,
}

/// The name and the type in a column's definition. MariaDB may add a field in the middle, so the type is
/// found from the end.
pub fn column(payload: &[u8]) -> Option<(String, Shape)> {
    let mut fields = ParseBuf(payload);
    let name = (0..5).map(|_| fields.checked_eat_lenenc_str()).last()??;
    let &[ty, low, high, digits, _, _] = payload.last_chunk()?;
    let is_unsigned = u16::from_le_bytes([low, high]) & UNSIGNED_COLUMN != 0;
    let shape = Shape {
        ty: ty.try_into().ok()?,
        is_unsigned,
        digits: (digits < 31).then_some(digits.into()),
    };
    Some((String::from_utf8_lossy(name).into_owned(), shape))
}

pub fn row(payload: &[u8], shapes: &[Shape]) -> Option<TextRow> {
    // The bitmap of a row starts with two spare bits.
    let mut fields = ParseBuf(payload.get(1..)?);
    let nulls = fields.checked_eat((shapes.len() + 2).div_ceil(8))?;
    let cell = |(at, shape): (usize, &Shape)| match is_set(nulls, at + 2) {
        true => Some(None),
        false => Some(Some(String::from_utf8_lossy(&value(&mut fields, *shape)?).into_owned())),
    };
    shapes.iter().enumerate().map(cell).collect()
}

/// The parameters of one execution. A client sends their types only when they change, and sends a `long`
/// value beforehand.
pub fn literals(
    mut fields: ParseBuf,
    count: usize,
    shapes: &mut Vec<Shape>,
    mut long: HashMap<usize, Vec<u8>>,
) -> Option<Vec<String>> {
    let nulls = fields.checked_eat(count.div_ceil(8))?;
    if count > 0 && fields.checked_eat_u8()? != 0 {
        let shape = |pair: &[u8]| {
            let is_unsigned = pair[1] & UNSIGNED_PARAMETER != 0;
            Some(Shape { ty: pair[0].try_into().ok()?, is_unsigned, digits: None })
        };
        *shapes = fields.checked_eat(2 * count)?.chunks(2).map(shape).collect::<Option<_>>()?;
    }
    let parameter = |at| match (long.remove(&at), *shapes.get(at)?) {
        (Some(bytes), shape) => Some(literal(bytes, shape.ty)),
        (None, shape) if is_set(nulls, at) || shape.ty == MYSQL_TYPE_NULL => {
            Some("NULL".to_owned())
        }
        (None, shape) => Some(literal(value(&mut fields, shape)?, shape.ty)),
    };
    (0..count).map(parameter).collect()
}

fn is_set(bitmap: &[u8], at: usize) -> bool {
    bitmap[at / 8] & (1 << (at % 8)) != 0
}

fn literal(bytes: Vec<u8>, ty: ColumnType) -> String {
    match String::from_utf8(bytes) {
        // Node's driver sends every number as a double. The server compares a whole one as it would an
        // integer, and only an integer may follow LIMIT.
        Ok(text) if ty.is_numeric_type() && text.parse::<i64>().is_ok() => text,
        Ok(text) if matches!(ty, MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE) && !text.contains('e') => {
            text + "e0"
        }
        Ok(text) if ty.is_numeric_type() && text.parse::<f64>().is_ok_and(f64::is_finite) => text,
        Ok(text) => quoted(Server::Mysql, &text),
        Err(not_text) => Value::Bytes(not_text.into_bytes().into()).to_sql(Server::Mysql),
    }
}

fn value(fields: &mut ParseBuf, shape: Shape) -> Option<Vec<u8>> {
    let text = match shape.ty {
        MYSQL_TYPE_TINY => integer(fields.checked_eat(1)?, shape),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => integer(fields.checked_eat(2)?, shape),
        MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 => integer(fields.checked_eat(4)?, shape),
        MYSQL_TYPE_LONGLONG => integer(fields.checked_eat(8)?, shape),
        MYSQL_TYPE_FLOAT => float(fields.checked_eat_f32_le()?.into(), 32, shape)?,
        MYSQL_TYPE_DOUBLE => float(fields.checked_eat_f64_le()?, 64, shape)?,
        MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            let [low, high, month, day, hour, minute, second, micros @ ..] = padded::<11>(fields)?;
            let date = format!("{:04}-{month:02}-{day:02}", u16::from_le_bytes([low, high]));
            let time = format!(" {hour:02}:{minute:02}:{second:02}{}", fraction(micros, shape));
            date + if shape.ty == MYSQL_TYPE_DATE { "" } else { &time }
        }
        MYSQL_TYPE_TIME => {
            let [is_negative, a, b, c, d, hour, minute, second, micros @ ..] =
                padded::<12>(fields)?;
            let hours = u64::from(u32::from_le_bytes([a, b, c, d])) * 24 + u64::from(hour);
            let sign = if is_negative == 0 { "" } else { "-" };
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros, shape))
        }
        _ => return fields.checked_eat_lenenc_str().map(<[u8]>::to_vec),
    };
    Some(text.into_bytes())
}

fn integer(little_endian: &[u8], shape: Shape) -> String {
    let is_negative =
        !shape.is_unsigned && little_endian.last().is_some_and(|byte| byte & 0x80 != 0);
    let mut wide = [if is_negative { 0xff } else { 0 }; 16];
    wide[..little_endian.len()].copy_from_slice(little_endian);
    i128::from_le_bytes(wide).to_string()
}

fn float(number: f64, bits: u8, shape: Shape) -> Option<String> {
    match shape.digits {
        Some(digits) => Some(format!("{number:.digits$}")),
        None => Value::Float(Float::new(number, bits)?).to_text(Server::Mysql),
    }
}

/// A date or a time leaves out the fields at its end that are zero.
fn padded<const LENGTH: usize>(fields: &mut ParseBuf) -> Option<[u8; LENGTH]> {
    let (given, mut all) = (fields.checked_eat_u8_str()?, [0; LENGTH]);
    all.get_mut(..given.len())?.copy_from_slice(given);
    Some(all)
}

fn fraction(micros: [u8; 4], shape: Shape) -> String {
    let micros = u32::from_le_bytes(micros);
    match shape.digits.unwrap_or(if micros == 0 { 0 } else { 6 }).min(6) {
        0 => String::new(),
        digits => format!(".{micros:06}")[..=digits].to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_keep_the_types_of_an_earlier_execution() {
        let mut shapes = Vec::new();
        let types =
            [MYSQL_TYPE_TINY as u8, 0, MYSQL_TYPE_TINY as u8, 0x80, MYSQL_TYPE_BLOB as u8, 0];
        let first = [&[0, 1], &types[..], &[0xff, 0xff, 2, b'\'', b'\\']].concat();
        let read = literals(ParseBuf(&first), 3, &mut shapes, HashMap::new());
        assert_eq!(read.unwrap(), ["-1", "255", r"'''\\'"]);
        let read = literals(ParseBuf(&[0b001, 0, 7]), 3, &mut shapes, [(2, vec![0xff])].into());
        assert_eq!(read.unwrap(), ["NULL", "7", "x'ff'"]);
        for length in 0..first.len() {
            assert_eq!(literals(ParseBuf(&first[..length]), 3, &mut shapes, HashMap::new()), None);
        }
    }
}
