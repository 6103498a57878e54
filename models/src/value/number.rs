//! Numbers that are not integers.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bigdecimal::{BigDecimal, FromPrimitive, RoundingMode};

/// An exact number, and how many digits of its fraction are printed.
///
/// The two differ on MariaDB, whose division keeps digits that it does not show: `1 / 3` prints as
/// 0.3333, and `1 / 3 * 3` as 1.0000. MySQL does so only in AVG.
#[derive(Clone, Debug)]
pub struct Decimal {
    exact: Arc<BigDecimal>,
    scale: u16,
}

impl Decimal {
    /// Longer numbers are not modelled, which bounds the cost of arithmetic.
    pub const MAX_DIGITS: u16 = 1000;

    /// A decimal that prints all of its digits, or `None` if it has too many.
    pub fn new(exact: BigDecimal) -> Option<Decimal> {
        let scale = exact.fractional_digit_count();
        let whole = (exact.digits() as i64).saturating_sub(scale);
        let fits = scale.max(whole) <= Decimal::MAX_DIGITS.into();
        fits.then(|| Decimal {
            exact: exact.with_scale(scale.max(0)).into(),
            scale: scale.max(0) as u16,
        })
    }

    /// Reads digits with an optional sign, point and exponent.
    pub fn parse(text: &str) -> Option<Decimal> {
        let plausible = text.len() <= 2 * usize::from(Decimal::MAX_DIGITS);
        Decimal::new(plausible.then(|| text.parse().ok())??)
    }

    /// The same number, printed with so many digits after the point.
    pub fn shown_with(self, scale: u16) -> Decimal {
        Decimal { scale, ..self }
    }

    /// Rounds half away from zero, as every server does.
    pub fn rounded(&self, scale: u16) -> Decimal {
        let exact = self.exact.with_scale_round(scale.into(), RoundingMode::HalfUp);
        Decimal { exact: exact.into(), scale }
    }

    /// The number with every digit that is held, printed or not.
    pub fn exact(&self) -> &BigDecimal {
        &self.exact
    }

    /// How many digits are printed after the point.
    pub fn scale(&self) -> u16 {
        self.scale
    }

    fn identity(&self) -> impl Ord + Hash {
        (self.exact.as_bigint_and_scale(), self.scale)
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Decimal) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Decimal) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Decimal) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rounded(self.scale).exact.write_plain_string(f)
    }
}

/// A finite floating-point number of 32 or 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Float {
    bits: u64,
    single: bool,
}

impl Float {
    /// The number rounded to 32 or 64 bits, or `None` if it is too large for so many.
    pub fn new(number: f64, bits: u8) -> Option<Float> {
        let single = bits == 32;
        let number = if single { f64::from(number as f32) } else { number };
        number.is_finite().then_some(Float { bits: number.to_bits(), single })
    }

    /// The number as a double, which holds one of 32 bits exactly too.
    pub fn get(self) -> f64 {
        f64::from_bits(self.bits)
    }

    /// The shortest digits that are nearer to this number than to its neighbours. Rust also takes
    /// digits that lie halfway, and prints as 1e23 what PostgreSQL prints as 9.999999999999999e+22.
    fn unambiguous_digits(self) -> String {
        let (number, narrow) = (self.get(), self.get() as f32);
        let (shortest, neighbours) = match self.single {
            true => (format!("{narrow:e}"), [narrow.next_down(), narrow.next_up()].map(f64::from)),
            false => (format!("{number:e}"), [number.next_down(), number.next_up()]),
        };
        let halfway = |other: f64| {
            Some((BigDecimal::from_f64(number)? + BigDecimal::from_f64(other)?).half())
        };
        let is_clear = |digits: &String| {
            let value = digits.parse().ok();
            neighbours.into_iter().all(|other| halfway(other) != value)
        };
        let longer = (shortest.find('e').unwrap_or(0).saturating_sub(3)..17)
            .map(|places| format!("{number:.places$e}"));
        let reads_back = |digits: &String| {
            digits.parse().ok().and_then(|n| Float::new(n, if self.single { 32 } else { 64 }))
                == Some(self)
        };
        [shortest.clone()]
            .into_iter()
            .chain(longer.filter(reads_back))
            .find(is_clear)
            .unwrap_or(shortest)
    }

    /// Source: PostgreSQL, `float8out`.
    pub(super) fn postgres_text(self) -> String {
        let (scientific, plain_below) =
            (self.unambiguous_digits(), if self.single { 6 } else { 15 });
        match split_exponent(&scientific) {
            (_, exponent) if (-4..plain_below).contains(&exponent) => plain(&scientific),
            (digits, exponent) => format!("{digits}e{exponent:+03}"),
        }
    }

    /// A FLOAT shows six digits. Source: MySQL, `my_gcvt`.
    pub(super) fn mysql_text(self) -> String {
        let six_digits = || format!("{:.5e}", self.get()).parse().unwrap_or(self.get());
        let number: f64 = if self.single { six_digits() } else { self.get() };
        let scientific = format!("{number:e}");
        let is_plain = (-15..15).contains(&split_exponent(&scientific).1);
        if is_plain || number.abs() > 1.0 && number.fract() != 0.0 {
            plain(&scientific)
        } else {
            scientific
        }
    }
}

fn split_exponent(scientific: &str) -> (&str, i32) {
    let (digits, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    (digits, exponent.parse().unwrap_or(0))
}

fn plain(scientific: &str) -> String {
    scientific.parse::<f64>().unwrap_or_default().to_string()
}

/// Splits text into the number that it starts with, which may be empty, and the rest. Spaces around
/// either do not count.
pub fn numeric_prefix(text: &str) -> (&str, &str) {
    let text = text.trim_ascii();
    let bytes = text.as_bytes();
    let sign = |at: usize| at + usize::from(matches!(bytes.get(at), Some(b'+' | b'-')));
    let digits = |at: usize| at + bytes[at..].iter().take_while(|b| b.is_ascii_digit()).count();
    let mut end = digits(sign(0));
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1);
    }
    if !bytes[..end].iter().any(u8::is_ascii_digit) {
        return ("", text);
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) && digits(sign(end + 1)) > sign(end + 1) {
        end = digits(sign(end + 1));
    }
    text.split_at(end)
}
